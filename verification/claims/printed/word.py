"""Read the tables and the prose of a Word file, as they stand once its tracked changes are accepted."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import count
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from ....formats.errors import InputError
from ....formats.files import too_large
from ....formats.limits import MAX_MARKUP_DEPTH, MAX_PRINTED_COLUMNS, MAX_WORD_XML_BYTES
from .flow import Item, Paragraph, Picture, printed_from
from .grid import Cell, Printed, PrintedTable, Run, Unread, cell_of, is_loose_row, padded, require_few_cells, text_of
from .numbers import readings, split_values

_BODY = "word/document.xml"
_GONE = frozenset(["del", "moveFrom", "Fallback", "pPr", "rPr"])
_CHARACTERS = {"tab": "\t", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_MARKS = frozenset(["footnoteReference", "endnoteReference"])
_WITH_PAGE_NUMBERS = ("toc ", "contents ", "table of figures")  # the styles of a list of contents
# Of the Symbol font, whose codes Word stores in place of the characters.
SYMBOLS = dict(zip("\xb1\x2d\xa3\xb3\xb4\xad\xaf\x44\x6b\x6d\x2a\x3c\x3e", "±−≤≥×↑↓Δκμ*<>", strict=True))
_LEAST_PICTURE = 1_440_000  # 4 cm across, in Word's units; anything narrower is a logo or a symbol
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, struct.error, ValueError, RuntimeError, OverflowError)


def is_word(data: bytes) -> bool:
    try:
        return data.startswith(b"PK") and _BODY in zipfile.ZipFile(io.BytesIO(data)).namelist()
    except _DAMAGE:
        return False


def read_word(data: bytes, place: str) -> Printed:
    document = _Document(_part(data, "word/styles.xml", place), place)
    items = list(document.items(_part(data, _BODY, place)))
    printed = printed_from(items)
    return printed._replace(unread=[*printed.unread, *document.unread])


class _Builder(TreeBuilder):
    """Drops the namespaces, which differ between Word's two editions of the format, and refuses entities."""

    def __init__(self, place: str) -> None:
        super().__init__()
        self._place, self._depth = place, 0

    def doctype(self, *_: object) -> None:
        raise InputError(f"{self._place}: declares XML entities, which Word never does. Save it again from Word.")

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > MAX_MARKUP_DEPTH:
            raise InputError(f"{self._place}: is nested over the limit of {MAX_MARKUP_DEPTH} levels. Give the tables.")
        return super().start(tag.rpartition("}")[2], {name.rpartition("}")[2]: attrs[name] for name in attrs})

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag.rpartition("}")[2])


def _part(data: bytes, name: str, place: str) -> Element:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if name not in archive.namelist():
                return Element("")
            entry = archive.getinfo(name)
            if entry.file_size > MAX_WORD_XML_BYTES:
                raise too_large(f"{place}, {name}", MAX_WORD_XML_BYTES)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile("it is compressed in an unusual way")
            parser = XMLParser(target=_Builder(place))
            with archive.open(entry) as part:
                # In pieces, since the parser finishes its piece before it stops at an error of ours.
                while piece := part.read(2**16):
                    parser.feed(piece)
            return parser.close()
    except (*_DAMAGE, ParseError, LookupError) as error:
        raise InputError(f"{place}: is damaged or cut short ({error}). Save it again from Word.") from None


class _Document:
    def __init__(self, styles: Element, place: str) -> None:
        self._styles = {style.get("styleId"): style for style in styles.iter("style")}
        self._place, self._tables, self._paragraphs, self._cells = place, count(1), count(1), 0
        self.unread: list[Unread] = []

    def items(self, parent: Element) -> Iterator[Item]:
        for block in _found(parent, "p", "tbl", "altChunk"):
            if block.tag == "tbl":
                yield from self._table(block)
                continue
            runs = list(self._runs(block))
            place = f"paragraph {next(self._paragraphs)}"
            style = self._styles.get(_value(block, "pPr/pStyle"))
            kind = "" if style is None else _value(style, "name").lower()
            is_row = is_loose_row("".join(run.text for run in runs)) and not kind.startswith(_WITH_PAGE_NUMBERS)
            if block.tag == "altChunk" or is_row:
                self.unread.append(Unread(place, "it is embedded, or set out with tabs or spaces. Make it a table."))
            if text := text_of(runs):
                yield Paragraph(text, place, kind.startswith("heading"))
            yield from self._drawn(block, place)

    def _drawn(self, paragraph: Element, place: str) -> Iterator[Item]:
        for drawing in _found(paragraph, "drawing", "pict", "object"):
            widths = [_number(extent.get("cx", "")) for extent in drawing.iter("extent")]
            if boxes := list(_found(drawing, "txbxContent")):
                yield from (item for box in boxes for item in self.items(box))
            is_drawn = not boxes or drawing.find(".//blip") is not None
            if (
                is_drawn
                and max(widths, default=_LEAST_PICTURE * bool(drawing.findall(".//imagedata"))) >= _LEAST_PICTURE
            ):
                yield Picture(place)

    def _table(self, table: Element) -> Iterator[Item]:
        rows = [row for row in _found(table, "tr") if row.find("trPr/del") is None]
        if self._is_frame(rows):
            yield from (item for row in rows for item in self.items(row))
            return
        place, grid = f"table {next(self._tables)}", []
        for number, row in enumerate(rows, start=1):
            cells = [Cell("", number) for _ in range(self._width(_number(_value(row, "trPr/gridBefore"))))]
            for entry in _found(row, "tc"):
                if entry.find("tcPr/cellDel") is not None:
                    continue
                if _continues(entry, "vMerge") and grid and len(cells) < len(grid[-1]):
                    cell = grid[-1][len(cells)]
                elif _continues(entry, "hMerge") and cells:
                    cell = cells[-1]
                else:
                    cell = cell_of(
                        [run for each in _found(entry, "p") for run in (*self._runs(each), Run(" "))], number
                    )
                cells += [cell] * self._width(_number(_value(entry, "tcPr/gridSpan")) or 1)
            grid.append(cells)
        if grid := padded(grid, self._place):
            yield PrintedTable(grid, has_spans=True, unit=f"{place}, row")
        yield from (item for row in rows for item in self._drawn(row, place))

    def _is_frame(self, rows: list[Element]) -> bool:
        """Whether a table only lays out other tables, or pictures and their captions, and has no value of its own."""
        if not any(next(_found(row, "tbl", "drawing"), None) is not None for row in rows):
            return False
        own = (text_of(self._runs(each)) for row in rows for each in _found(row, "p", "tbl") if each.tag == "p")
        return not any(re.search("[0-9]", text) and any(map(readings, split_values(text))) for text in own)

    def _width(self, columns: int) -> int:
        self._cells += (columns := min(columns, MAX_PRINTED_COLUMNS + 1))
        require_few_cells(self._cells, self._place)
        return columns

    def _runs(self, parent: Element, style: str = "", level: int = 0) -> Iterator[Run]:
        style = _value(parent, "pPr/pStyle") or style
        for child in _found(parent, "r", "sup", "sub", "d", "den"):
            if child.tag != "r":
                yield from self._equation(child, style, level)
                continue
            look = self._look(child, style)
            if look.keys() & {"vanish", "strike", "dstrike"}:
                continue
            # LibreOffice may store a superscript as smaller text that is moved up.
            moved = ("position" in look) * (-1 if look.get("position", "").startswith("-") else 1)
            raised = {"superscript": 1, "subscript": -1}.get(look.get("vertAlign", ""), moved or level)
            for part in child:
                text, is_mark = _text(part), part.tag in _MARKS
                yield Run("*" if is_mark else text, "b" in look, "u" in look, 1 if is_mark else raised)

    def _equation(self, part: Element, style: str, level: int) -> Iterator[Run]:
        """An equation stores no brackets and no fraction bar, and without them 46/60 would be read as 4660."""
        brackets = _value(part, "dPr/begChr") or "(", _value(part, "dPr/endChr") or ")"
        before, after = {"d": brackets, "den": ("/", "")}.get(part.tag, ("", ""))
        level = {"sup": 1, "sub": -1}.get(part.tag, level)
        yield from (Run(before, level=level), *self._runs(part, style, level), Run(after, level=level))

    def _look(self, run: Element, paragraph_style: str) -> dict[str, str]:
        """Return the properties that are switched on, by the run itself or else by its styles."""
        styles = [self._styles.get(name) for name in (paragraph_style, _value(run, "rPr/rStyle"))]
        look = {
            name: found.get("val", "")
            for owner in (*styles, run)
            for name in ("b", "u", "vertAlign", "position", "vanish", "strike", "dstrike")
            if owner is not None and (found := owner.find(f"rPr/{name}")) is not None
        }
        return {name: value for name, value in look.items() if value not in ("0", "false", "off", "none")}


def _found(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost elements with these tags, looking inside links, content controls and insertions."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in _GONE and child.tag != "txbxContent":
            yield from _found(child, *tags)


def _text(part: Element) -> str:
    if part.tag == "sym":
        code = part.get("char", "")[-2:]
        is_known = part.get("font") == "Symbol" and re.fullmatch("[0-9A-Fa-f]{2}", code)
        return SYMBOLS.get(chr(int(code, 16)), "\ufffd") if is_known else "\ufffd"
    if part.tag == "t":
        return re.sub("[\uf020-\uf0ff]", lambda code: SYMBOLS.get(chr(ord(code[0]) & 0xFF), "\ufffd"), part.text or "")
    return _CHARACTERS.get(part.tag, "")


def _continues(cell: Element, merge: str) -> bool:
    return (found := cell.find(f"tcPr/{merge}")) is not None and found.get("val") != "restart"


def _value(parent: Element, path: str) -> str:
    return "" if (found := parent.find(path)) is None else found.get("val", "")


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,12}", text) else 0
