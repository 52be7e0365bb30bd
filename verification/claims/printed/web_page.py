"""Read the tables and the prose of a web page. Nothing that it links to is opened."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from ....formats.errors import InputError
from ....formats.limits import MAX_MARKUP_DEPTH, MAX_PRINTED_COLUMNS
from .flow import TABLE_CAPTION, Item, Paragraph, Picture, printed_from
from .grid import (
    Cell,
    Printed,
    PrintedTable,
    Run,
    Unread,
    cell_of,
    is_loose_row,
    padded,
    require_few_cells,
    text_of,
    unread_rows,
)

_HEADINGS = frozenset(["h1", "h2", "h3", "h4", "h5", "h6"])
_BLOCKS = _HEADINGS | {"p", "div", "li", "dt", "dd", "section", "figure", "figcaption", "blockquote", "pre", "body"}
_EMPTY = frozenset(["br", "img", "hr", "meta", "link", "col", "input", "wbr", "source", "embed", "base", "area"])
_NOT_SHOWN = frozenset(
    ["script", "style", "title", "template", "del", "s", "strike", "annotation", "annotation-xml", "mphantom"]
)
# MathML is read as a browser shows it. Its `alttext` is not shown, and so may say something else.
_MATH_TEXT = frozenset(["math", "mi", "mn", "mo", "ms", "mtext"])
_MATH_LEVELS = {"msup": (0, 1), "msub": (0, -1), "msubsup": (0, -1, 1), "mover": (0, 1), "munderover": (0, -1, 1)}
_MATH_BETWEEN = {"mfrac": "/", **dict.fromkeys(["munder", "mroot", "mmultiscripts", "mtable", "mtr"], " ; ")}
"""What is put between an element's children, so that their digits do not join into one number."""
_PICTURE = Run("(a picture)")
_ROW_GROUPS = ("thead", "tbody", "tfoot")
_BOLD = re.compile(r"font-weight: ?(?:bold|[6-9]00)|font[-_]bold")
_UNDERLINED = re.compile(r"text-decoration[a-z-]{0,5}: ?underline|_underline")
_GONE = re.compile(r"display: ?none")
_BLANK = re.compile(r"visibility: ?hidden|line-through")
# arXiv sets some tables in spans. Pages are laid out in the same way, so only a figure shows that it is a table.
_LIKE_A_TABLE = re.compile(r"\bltx_tabular\b|display: ?(?:inline-)?table")
_FIGURE = re.compile(r"[-−<]?[0-9]{0,9}\.[0-9]{1,20}(?:$| ?[%±(\[])|[0-9]{2,3} ?%?$")


class _Element(NamedTuple):
    tag: str
    style: Run
    is_hidden: bool = False
    takes_room: bool = True
    is_like_table: bool = False
    children: int = 0


class _Entry(NamedTuple):
    runs: list[Run]
    line: int
    width: int
    height: int


@dataclass
class _Table:
    depth: int
    """How many elements were open outside it."""
    groups: list[list[list[_Entry]]] = field(default_factory=lambda: [[]])
    feet: set[int] = field(default_factory=set)
    """The groups that are shown last, wherever they stand."""
    caption: list[Run] = field(default_factory=list)
    target: list[Run] | None = None
    """The cell or caption that is open."""


def read_html(text: str, place: str, first_line: int = 1) -> Printed:
    page = _Page(place, first_line)
    try:
        # Closing the parser would search the rest again for each tag that never ends.
        page.feed(text + "<p>")
    except AssertionError:
        raise InputError(f"{place}, line {page.line}: has a declaration that is not HTML. Remove it.") from None
    if page.tables or page.rawdata.removesuffix("<p>").strip():
        raise InputError(f"{place}, line {page.line}: ends inside a table, a tag or a comment. Give the whole file.")
    printed = printed_from(page.items)
    return printed._replace(unread=[*printed.unread, *page.unread])


class _Page(HTMLParser):
    def __init__(self, place: str, first_line: int) -> None:
        super().__init__()
        self._place, self._first_line, self._start, self._cells = place, first_line, first_line, 0
        self._open = [_Element("", Run(""))]
        self._paragraph: list[Run] = []
        self.tables: list[_Table] = []
        self.items: list[Item] = []
        self.unread: list[Unread] = []

    @property
    def line(self) -> int:
        return self.getpos()[0] + self._first_line - 1

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if self.tables and tag in ("td", "th", "tr", "caption", *_ROW_GROUPS):
            # The end tags of cells and rows may be left out.
            parents = ("tr", *_ROW_GROUPS, "table") if tag in ("td", "th") else (*_ROW_GROUPS, "table")
            while self._open[-1].tag not in (parents if tag in ("td", "th", "tr") else ("table",)):
                self._open.pop()
        elif tag in ("p", "li", "dt", "dd", "option") and self._open[-1].tag == tag:
            self.handle_endtag(tag)
        parent = self._open[-1]
        element = _styled(parent, tag, given)
        self._open[-1] = parent._replace(children=parent.children + 1)
        if not element.is_hidden or (tag in ("td", "th") and element.takes_room):
            if parent.children and parent.tag in _MATH_BETWEEN:
                self._add(parent.style._replace(text=_MATH_BETWEEN[parent.tag]))
            self._begin(tag, given)
        if tag not in _EMPTY:
            self._open.append(element)
        if len(self._open) > MAX_MARKUP_DEPTH:
            raise InputError(
                f"{self._place}, line {self.line}: is nested too deeply: the limit is {MAX_MARKUP_DEPTH} levels. "
                "Close the tags, or give the table alone."
            )

    def _begin(self, tag: str, given: dict[str, str]) -> None:
        table = self.tables[-1] if self.tables else None
        if tag in _BLOCKS or tag in ("table", "br"):
            self._end_paragraph(is_break=tag == "br")
        if tag == "table":
            self.tables.append(_Table(len(self._open)))
        elif tag in ("msqrt", "mroot"):
            self._add(Run("√"))
        elif not table and given.get("role") in ("table", "grid"):
            self.unread += unread_rows([self.line])
        elif tag in ("iframe", "object", "embed") or (tag == "img" and self._may_show_table(given.get("alt", ""))):
            self.items.append(Picture(f"line {self.line}"))
        elif table and tag == "img" and table.target is not None and table.target is not table.caption:
            table.target.append(_PICTURE)
        elif table and tag in _ROW_GROUPS:
            table.feet |= {len(table.groups)} if tag == "tfoot" else set()
            table.groups.append([])
        elif table and tag == "caption":
            table.target = table.caption
        elif table and tag in ("tr", "td", "th"):
            rows, table.target = table.groups[-1], None
            rows += [[]] if tag == "tr" or not rows else []
            if tag != "tr":
                table.target = []
                width, height = (_span(given.get(name, "")) for name in ("colspan", "rowspan"))
                rows[-1].append(_Entry(table.target, self.line, width or 1, height))

    def _may_show_table(self, description: str) -> bool:
        """Whether a picture follows a table's caption or is described as a table. Most are logos and icons."""
        last = self.items[-1] if self.items and not self.tables and not self._paragraph else None
        is_captioned = isinstance(last, Paragraph) and TABLE_CAPTION.match(last.text)
        return bool(is_captioned or re.search(r"(?i)\btable\b", description))

    def handle_endtag(self, tag: str) -> None:
        floor = self.tables[-1].depth if self.tables else 1
        at = next((at for at in reversed(range(floor, len(self._open))) if self._open[at].tag == tag), None)
        if at is None:
            return
        if tag in _BLOCKS:
            self._end_paragraph(is_heading=tag in _HEADINGS)
        del self._open[at:]
        if self.tables and at == floor:
            self._end_table(self.tables.pop())
        elif self.tables and tag in ("td", "th", "caption"):
            self.tables[-1].target = None

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if element.is_hidden:
            return
        if all(each.tag != "math" for each in self._open):
            self._add(element.style._replace(text=data))
        elif element.tag in _MATH_TEXT:
            self._add(_math_run(data, element.style))
        if not self.tables and element.is_like_table and _FIGURE.match(data.strip()):
            self.unread += unread_rows([self.line])

    def _add(self, run: Run) -> None:
        if self.tables and (target := self.tables[-1].target) is not None:
            target.append(run)
        elif self.tables:
            self.unread += unread_rows([self.line] * bool(re.search("[0-9]", run.text)))
        elif self._paragraph or run.text.strip():
            self._start = self._start if self._paragraph else self.line
            self._paragraph.append(run)

    def _end_paragraph(self, *, is_heading: bool = False, is_break: bool = False) -> None:
        if self.tables or is_break:
            self._add(Run("\n"))
        elif self._paragraph:
            text = "".join(run.text for run in self._paragraph)
            if all(each.tag != "pre" for each in self._open):
                # Only spaces that do not break keep their width, and Word saves a tab as those.
                text = re.sub(r"\s+", lambda gap: "\t" if gap[0].count("\xa0") > 1 else " ", text.rstrip())
                text *= "\t" in text
            self.unread += unread_rows([self._start] * any(map(is_loose_row, text.split("\n"))))
            self.items.append(Paragraph(text_of(self._paragraph), f"line {self._start}", is_heading))
            self._paragraph = []

    def _end_table(self, table: _Table) -> None:
        order = sorted(range(len(table.groups)), key=lambda at: at in table.feet)
        rows = padded([row for at in order for row in self._placed(table.groups[at])], self._place)
        if self.tables and all(len(row) == 1 for row in rows):  # one column inside a cell only breaks its lines
            for (cell,) in rows:
                self._add(Run(f" {cell.text} ", cell.is_bold, cell.is_underlined))
        elif rows:
            self.items.append(PrintedTable(rows, caption=text_of(table.caption), has_spans=True))

    def _placed(self, rows: list[list[_Entry]]) -> Iterator[list[Cell]]:
        """Yield one group of rows with its spans filled in. A span ends with the group, and 0 means all the rest."""
        slots: list[dict[int, Cell]] = [{} for _ in rows]
        for number, row in enumerate(rows):
            column = 0
            for runs, line, width, height in row:
                while column in slots[number]:
                    column += 1
                below = range(number, min(len(rows), number + (height or len(rows))))
                self._cells += width * len(below)
                require_few_cells(self._cells, self._place)
                covered = dict.fromkeys(range(column, column + width), _cell(runs, line))
                for at in below:
                    slots[at].update(covered)
            if filled := slots[number]:
                self._cells += max(filled) + 1 - len(filled)
                require_few_cells(self._cells, self._place)
                yield [filled.get(at) or Cell("", row[0].line if row else self.line) for at in range(max(filled) + 1)]


def _cell(runs: list[Run], line: int) -> Cell:
    """Make a cell. A picture beside text is dropped as an icon, but one that fills the cell may show a result."""
    cell = cell_of([run for run in runs if run is not _PICTURE], line)
    return Cell(_PICTURE.text, line) if not cell.text and _PICTURE in runs else cell


def _math_run(text: str, style: Run) -> Run:
    """Return a formula's text in plain letters, without the invisible signs that it has for products."""
    is_bold = bool(re.search("[\U0001d7ce-\U0001d7d7\U0001d7ec-\U0001d7f5]", text))
    text = re.sub("[\U0001d400-\U0001d7ff]", lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
    return style._replace(text=re.sub("[\u2061-\u2064]", "", text.strip(" \t\n")), is_bold=is_bold or style.is_bold)


def _styled(parent: _Element, tag: str, given: dict[str, str]) -> _Element:
    look = f"{given.get('style', '')} {given.get('class', '')}".lower()
    levels = _MATH_LEVELS.get(parent.tag, (0,))
    is_raised = tag == "sup" or "vertical-align:super" in look.replace(" ", "")
    level = 1 if is_raised else -1 if tag == "sub" else levels[min(parent.children, len(levels) - 1)]
    is_bold = tag in ("b", "strong") or bool(_BOLD.search(look)) or "bold" in given.get("mathvariant", "")
    is_underlined = tag in ("u", "ins") or bool(_UNDERLINED.search(look))
    style = Run(
        "", parent.style.is_bold or is_bold, parent.style.is_underlined or is_underlined, level or parent.style.level
    )
    is_alternative = parent.tag in ("semantics", "maction") and parent.children > 0
    is_gone = is_alternative or tag in _NOT_SHOWN or "hidden" in given or _GONE.search(look)
    takes_room = parent.takes_room and not is_gone
    is_hidden = parent.is_hidden or not takes_room or bool(_BLANK.search(look))
    return _Element(tag, style, is_hidden, takes_room, parent.is_like_table or bool(_LIKE_A_TABLE.search(look)))


def _span(text: str) -> int:
    digits = re.match(r"\s*([0-9]{1,9})", text)
    return min(int(digits[1]), MAX_PRINTED_COLUMNS + 1) if digits else 1
