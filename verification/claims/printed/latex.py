"""Read the tables of a LaTeX snippet or a whole manuscript."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from ....formats.errors import InputError
from ....formats.limits import MAX_BRACE_DEPTH, MAX_PRINTED_COLUMNS
from .grid import Cell, Passage, Printed, PrintedTable, is_loose_row, padded, require_few_cells, unread_rows
from .latex_captions import TABLE_FLOATS, Captions
from .latex_files import Includer
from .latex_switches import Switches
from .latex_text import LENGTH, Stream, Token, expand_macros, latex_cell, plain_text, source_of
from .numbers import looks_like_value
from .sources import Sources

_MOST_STEPS = 20 * MAX_PRINTED_COLUMNS
# The number of arguments before the first row.
_TABULARS = {
    **dict.fromkeys(["tabular", "longtable", "longtable*", "supertabular", "array", "NiceTabular", "tblr"], 1),
    **dict.fromkeys(["longtblr", "talltblr", "xtabular", "tabu", "longtabu"], 1),
    **dict.fromkeys(["tabular*", "tabularx", "tabulary", "xltabular", "NiceTabular*", "NiceTabularX"], 2),
}
_FORMULAS = ("equation", "align", "alignat", "flalign", "eqnarray", "gather", "cases", "pmatrix", "bmatrix")
_VERBATIM = ("verbatim", "Verbatim", "lstlisting")
_VERBATIM_ROWS = "verbatim rows"  # the token that stands for verbatim text with rows of figures
_NO_PROSE = (*TABLE_FLOATS, *_FORMULAS, "figure", "wrapfigure", "tikzpicture", "pgfpicture", "thebibliography")
_HEADINGS = (r"\chapter", r"\section", r"\subsection", r"\subsubsection", r"\paragraph")
_FIGURE = re.compile(r"(?<![\w.])[0-9]{0,20}\.[0-9]{1,20}(?![\w.])|[0-9] ?%")
_ROW_ENDS = ("\\\\", r"\tabularnewline")
_PAGE_PARTS = (r"\endfirsthead", r"\endhead", r"\endfoot", r"\endlastfoot")


def _with_decimals_joined(rows: list[list[Cell]], specification: list[Token]) -> list[list[Cell]]:
    for at, mark in reversed(list(_decimal_marks(specification))):
        for row in rows:
            if 0 < at < len(row):
                whole, decimals = row[at - 1], row.pop(at)
                if decimals.text and decimals is not whole:
                    row[at - 1] = replace(whole, text=whole.text + mark + decimals.text, line=decimals.line)
    return rows


def _decimal_marks(specification: list[Token]) -> Iterator[tuple[int, str]]:
    """Yield each decimal mark or ± that joins two columns, with the number of columns before it."""
    stream, columns = Stream(specification), 0
    for _, token in zip(range(_MOST_STEPS), stream, strict=False):
        if token.text == "*":
            count, repeated = source_of(stream.argument()), stream.argument()
            times = int(count) if count.isdecimal() and len(count) < 3 else 1
            stream.put_back(repeated[:MAX_PRINTED_COLUMNS] * times)
        elif token.text == "@":
            if (mark := plain_text(stream.argument())) in (".", ",", "±"):
                yield columns, mark
        elif token.text in ("<", ">", "!"):
            stream.argument()
        elif token.text.isalpha():
            columns += 1
            stream.option()
            while stream.peek() == "{":
                stream.argument()


def read_latex(text: str, place: str, sources: Sources, name: str) -> Printed:
    """Read the file `name` of `sources`, whose text is given, and the files that it includes.

    A table of a kind that is not known, such as a picture or a single column of figures, is listed as unread.
    """
    files, switches = Includer(sources, name, place, _without_verbatim), Switches(place)
    tokens = list(expand_macros(files.tokens_of(text), place, lambda *at: switches.take(*at) or files.include(*at)))
    _require_shallow(tokens, place)
    unread = [token.line for token in tokens if token.text == _VERBATIM_ROWS]
    tokens = [token for token in tokens if token.text != _VERBATIM_ROWS]
    stream, title, captions = Stream(tokens), "", Captions()
    opened: list[tuple[Token, str, list[Token], list[Token]]] = []
    outside: list[Token] = []
    for token in stream:
        name = source_of(stream.argument()) if token.text in (r"\begin", r"\end") else ""
        if not opened:
            outside.append(token._replace(text=f"{token.text} {name}") if name else token)
            if name and token.text == r"\begin":
                captions.begin(name.rstrip("*"), stream)
        if name in _TABULARS and token.text == r"\begin":
            opened.append((token, title, [], _column_specification(name, stream)))
            if len(opened) > MAX_BRACE_DEPTH:
                raise _too_deep(token, place)
        elif name in _TABULARS and opened:
            begin, its_title, body, specification = opened.pop()
            if any(part.text == "&" for part in body):
                rows = _with_decimals_joined(_grid(body, place), specification)
                captions.add(PrintedTable(rows, its_title, has_spans=True))
            elif opened:  # one column inside a cell only breaks its lines
                opened[-1][2].extend([token._replace(text="{"), *body, token._replace(text="}")])
            elif _FIGURE.search(plain_text(body)):
                unread.append(begin.line)
        elif not name and not token.text.startswith("%") and not captions.take(token, stream):
            (opened[-1][2].append if opened else captions.add_text)(token)
        if not token.text.isspace():
            title = token.text[1:].strip() if token.text.startswith("%") else ""
        if not opened and name and token.text == r"\end":
            captions.end(name.rstrip("*"), token.line)
    if opened:
        raise InputError(f"{place}, line {opened[0][0].line}: this table never ends. Add its \\end, or close a brace.")
    captions.finish()
    if not captions.tables and not captions.pictured and any(token.text == "&" for token in outside):
        return Printed([PrintedTable(_grid(tokens, place), has_spans=True)], files.unread + unread_rows(unread))
    unread += [*_other_tables(outside), *captions.pictured]
    return Printed(captions.tables, files.unread + unread_rows(unread), list(_prose(outside)), captions.figures)


def _prose(outside: Sequence[Token]) -> Iterator[Passage]:
    stream, paragraph, hidden, is_abstract = Stream([*outside, Token(r"\par", 0)]), [], 0, False
    in_preamble = any(token.text == r"\begin document" for token in outside)
    for token in stream:
        command, _, name = token.text.rstrip("*").partition(" ")
        is_edge = command in (r"\begin", r"\end")
        if is_edge and name in _NO_PROSE:
            hidden = max(0, hidden + (1 if command == r"\begin" else -1))
        elif is_edge or command in (*_HEADINGS, r"\par", r"\item", r"\abstract") or token.text.count("\n") > 1:
            if text := plain_text(paragraph):
                yield Passage(text, f"line {paragraph[0].line}", is_abstract)
            paragraph, in_preamble = [], in_preamble and name != "document"
            if name == "abstract":
                is_abstract = command == r"\begin"
            elif command in _HEADINGS:
                stream.skip("*")
                stream.option()
                heading = plain_text(stream.argument())
                is_abstract = heading.lower() == "abstract" or (is_abstract and command not in _HEADINGS[:2])
            elif command == r"\abstract" and stream.peek() == "{":
                yield Passage(plain_text(stream.argument()), f"line {token.line}", True)
        elif not hidden and (is_abstract or not in_preamble) and (paragraph or not token.text.isspace()):
            paragraph.append(token)


def _other_tables(outside: list[Token]) -> Iterator[int]:
    """Yield the lines where a table may have been missed: cells outside any tabular, and floats without one."""
    in_formula, empty_float = False, None
    for at, token in enumerate(outside):
        command, _, name = token.text.rstrip("*").partition(" ")
        if name in _FORMULAS:
            in_formula = command == r"\begin"
        elif name in _TABULARS:
            empty_float = None
        elif name in TABLE_FLOATS:
            yield from [empty_float] if empty_float else []
            empty_float = token.line if command == r"\begin" else None
        elif token.text in ("&", r"\>") and not in_formula:
            cell = takewhile(lambda each: each.text not in ("&", r"\>", *_ROW_ENDS), outside[at + 1 : at + 40])
            yield from [token.line] if looks_like_value(plain_text(cell)) else []


def _require_shallow(tokens: Iterable[Token], place: str) -> None:
    depth = 0
    for token in tokens:
        if token.text == "}":
            depth = max(0, depth - 1)
        elif token.text == "{" and (depth := depth + 1) > MAX_BRACE_DEPTH:
            raise _too_deep(token, place)


def _too_deep(token: Token, place: str) -> InputError:
    return InputError(
        f"{place}, line {token.line}: is nested too deeply: the limit is {MAX_BRACE_DEPTH} levels. "
        "Close the braces, or give the table alone."
    )


def _column_specification(name: str, stream: Stream) -> list[Token]:
    while name.endswith("tabu") and stream.peek() not in ("{", ""):
        stream.argument()  # as in `to \linewidth`
    last: list[Token] = []
    for _ in range(_TABULARS[name]):
        stream.option()
        last = stream.argument()
    return last


def _without_verbatim(tokens: Iterable[Token], source: str) -> Iterator[Token]:
    r"""Leave out `comment` and verbatim environments, and write \end{document} as the one token \enddocument."""
    stream, lines = Stream(tokens), source.split("\n")
    for token in stream:
        if token.text not in (r"\begin", r"\end"):
            yield token
            continue
        argument = stream.argument()
        name = source_of(argument)
        if (token.text, name) == (r"\end", "document"):
            yield token._replace(text=r"\enddocument")
        elif token.text == r"\begin" and name in ("comment", *_VERBATIM):
            end = next((t for t in stream if t.text == r"\end" and source_of(stream.argument()) == name), token)
            if name in _VERBATIM and any(map(is_loose_row, lines[token.line : end.line])):
                yield token._replace(text=_VERBATIM_ROWS)
        else:
            yield from [token, token._replace(text="{"), *argument, token._replace(text="}")]


def _grid(body: Iterable[Token], place: str) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    tall: list[tuple[int, range, int]] = []
    covered = 0
    for cells in _rows(Stream(_as_on_one_page(body)), place):
        row: list[Cell] = []
        for tokens in cells:
            cell, width, height = _cell(tokens, place)
            require_few_cells(covered := covered + width * max(1, abs(height)), place)
            if height != 1:
                tall.append((len(rows), range(len(row), len(row) + width), height))
            row += [cell] * width if len(row) <= MAX_PRINTED_COLUMNS else []
        rows.append(row)
    for at, columns, height in tall:
        for other in rows[at + 1 : at + height] if height > 0 else rows[max(at + height + 1, 0) : at]:
            for column in columns:
                if column < min(len(other), len(rows[at])) and not other[column].text:
                    other[column] = rows[at][column]
    return padded(rows, place)


def _as_on_one_page(body: Iterable[Token]) -> list[Token]:
    """Put a longtable's rows in reading order, since its source lists the repeated heads and feet first."""
    parts: dict[str, list[Token]] = {}
    rest: list[Token] = []
    for token in body:
        if token.text in _PAGE_PARTS:
            parts[token.text], rest = [*rest, token._replace(text="\\\\")], []
        else:
            rest.append(token)
    head, foot = parts.get(r"\endfirsthead") or parts.get(r"\endhead", []), parts.get(r"\endlastfoot", [])
    return head + rest + foot[-1:] + foot


def _rows(stream: Stream, place: str) -> Iterator[list[list[Token]]]:
    cells: list[list[Token]] = [[]]
    braces: list[int] = []
    for token in stream:
        if token.text == "&" and not braces:
            cells.append([token._replace(text=" ")])
        elif token.text in _ROW_ENDS and not braces:
            stream.skip("*")
            stream.option(pattern=LENGTH)
            yield cells
            cells = [[]]
        else:
            cells[-1].append(token)
            if token.text == "{":
                braces.append(token.line)
            elif token.text == "}" and braces:
                braces.pop()
    if braces:
        raise InputError(f"{place}, line {braces[0]}: a brace is never closed. Close it, or write \\% for a % sign.")
    yield cells


def _cell(tokens: list[Token], place: str) -> tuple[Cell, int, int]:
    """Return a cell, and the numbers of columns and of rows that it spans."""
    stream, kept, spans = Stream(tokens), [], {r"\multicolumn": 1, r"\multirow": 1}
    for token in stream:
        if token.text not in spans:
            kept.append(token)
            continue
        stream.option()
        count = source_of(stream.argument())
        if not re.fullmatch(r"[1-9][0-9]{0,2}" if token.text == r"\multicolumn" else r"-?[0-9]{1,3}(\.[0-9]*)?", count):
            raise InputError(f"{place}, line {token.line}: {token.text} spans {count[:20]!r}. Write a whole number.")
        spans[token.text] = int(float(count))
        stream.option()
        stream.argument()
        stream.option()
    line = next((token.line for token in reversed(tokens) if not token.text.isspace()), tokens[0].line if tokens else 1)
    return latex_cell(kept, line), spans[r"\multicolumn"], spans[r"\multirow"]
