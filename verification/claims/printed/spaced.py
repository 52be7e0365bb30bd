"""Read tables whose cells are parted by spaces, as when they are pasted from a terminal or a PDF."""

import re
from collections.abc import Iterator, Sequence

from .flow import NOTE, TABLE_CAPTION, Item, Paragraph, printed_from
from .grid import Cell, Printed, PrintedTable, Unread, is_loose_row, one_line, padded, require_few_cells, unread_rows

_NUMBER = r"[<>≤≥~]?[-−–+]?(?:[0-9]{1,12}(?:[.,][0-9]{1,20})?|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,3})?(?: ?%)?[*†‡]{0,3}"
_VALUE = re.compile(
    rf"(?<!\S)(?:{_NUMBER}(?: ?(?:±|\+/-) ?{_NUMBER})?(?: ?[\[(][^()\[\]]{{1,50}}[\])][*†‡]{{0,3}})?"
    r"|[-–—]{1,3}|[nN]/[aA]|NaN)(?!\S)"
)
_SPACED_CELL = re.compile(r"\S+(?: \S+)*")
_HEADING = re.compile(
    r"(?:(?i:macro|micro|mean|avg\.?|average|test|balanced) )*\S+"
    r"(?: (?:[\[(][^()\[\]]{1,40}[\])]|[↑↓%]|(?i:score|name))(?!\S))*"
)
_RULE = re.compile(r"[-=_─━+ ]{3,}")
_DELIMITED = re.compile(r"[;|&]|,$|,\S")
_FIGURE = re.compile(r"(?<![\w.-])[-−]?(?:[0-9]{0,9}[.,·][0-9]|[0-9]{1,9} ?[%/])")
_LONGEST_ROW = 2000
_Line = tuple[int, str]


def read_spaced(text: str, place: str) -> Printed:
    """Read pasted text. It holds a table only if some line is a name followed by figures."""
    lines = [(n, line.replace("\xa0", " ").rstrip()) for n, line in enumerate(text.split("\n"), start=1)]
    lines = [(number, line) for number, line in lines if line and not _RULE.fullmatch(line)]
    items: list[Item] = []
    last_rows: set[int] = set()
    at = cells = 0
    while at < len(lines):
        end = at + 1
        while end < len(lines) and _split(lines[end][1]):
            require_few_cells(cells := cells + len(lines[end][1].split()), place)
            end += 1
        number, line = lines[at]
        rows = [row for _, row in lines[at + 1 : end]]
        is_table = any(re.search(r"[0-9%] |[.,][0-9]", row) or "  " in row for row in rows) or len(rows) > 1
        items.append(_table(lines[at:end], place) if is_table else Paragraph(one_line(line), f"line {number}"))
        last_rows |= {lines[end - 1][0]} if is_table else set()
        at = end if is_table else at + 1
    if not any(isinstance(item, PrintedTable | Unread) for item in items):
        return Printed([])
    printed = printed_from(items)
    prose = {item.place for item in items if isinstance(item, Paragraph)}
    loose = (n for n, line in lines if f"line {n}" in prose and _may_be_row(line, is_under_table=n - 1 in last_rows))
    return printed._replace(unread=[*printed.unread, *unread_rows(loose)])


def _may_be_row(line: str, *, is_under_table: bool) -> bool:
    """Whether a line outside the tables may hold results, as `Net 0.76↑` does. A caption or a sentence does not."""
    if is_loose_row(line) or _split(line):
        return True
    is_sentence = sum(word[0].islower() for word in line.split()) > 3 and (line.endswith(".") or not is_under_table)
    if is_sentence or TABLE_CAPTION.match(line) or NOTE.match(line):
        return False
    return bool(re.search(" [-−]?[0-9]", line) if is_under_table else _FIGURE.search(line, 1))


def _split(line: str) -> list[str]:
    """Split a line into a name and the values that end it, or return nothing if it has no such form."""
    if len(line) > _LONGEST_ROW or TABLE_CAPTION.match(line):
        return []
    values, end = [], len(line)
    for match in reversed(list(_VALUE.finditer(line))):
        if line[match.end() : end].strip() or not line[: match.start()].strip():
            break
        values.insert(0, match[0])
        end = match.start()
    name = line[:end].strip()
    is_name = "  " in line.strip() or len(name.split()) <= 5
    return [name, *values] if values and is_name and not _DELIMITED.search(name) else []


def _table(lines: Sequence[_Line], place: str) -> PrintedTable | Unread:
    texts = [line for _, line in lines]
    rows = None if TABLE_CAPTION.match(texts[0]) else _by_wide_gaps(texts) or _by_single_spaces(texts)
    if rows is None:
        cause = "its rows cannot be matched with headings for certain. Put a tab between cells, and fill empty ones."
        return Unread(f"line {lines[0][0]}", cause)
    return PrintedTable(padded([[Cell(t, n) for t in row] for (n, _), row in zip(lines, rows, strict=True)], place))


def _by_wide_gaps(lines: Sequence[str]) -> list[list[str]] | None:
    found = [list(_SPACED_CELL.finditer(line[:_LONGEST_ROW])) for line in lines]
    widest = max(found, key=len)
    if len(widest) < 2:
        return None
    is_even = all(len(cells) == len(widest) for cells in found[1:])
    rows = []
    for cells in found:
        if len(cells) == len(widest):
            rows.append([cell[0] for cell in cells])
            continue
        columns = [[at for at, other in enumerate(widest) if _overlap(cell, other)] for cell in cells]
        if is_even and len(cells) == len(widest) - 1 and columns[0] != [0]:  # the corner is empty
            columns = [[at + 1] for at in range(len(cells))]
        placed = {each[0]: cell[0] for each, cell in zip(columns, cells, strict=True) if len(each) == 1}
        if len(placed) < len(cells):
            return None
        rows.append([placed.get(at, "") for at in range(len(widest))])
    # Text that is not lined up says nothing about which cell is the empty one.
    is_aligned = all(all(map(_overlap, cells, widest)) for cells in found if len(cells) == len(widest))
    is_merged = any(len(_split(f"x {text}")) > 2 for row in rows[1:] for text in row)
    return rows if (is_even or (is_aligned and len(found[0]) == len(widest))) and not is_merged else None


def _overlap(one: re.Match[str], other: re.Match[str]) -> bool:
    return one.start() < other.end() and other.start() < one.end()


def _by_single_spaces(lines: Sequence[str]) -> list[list[str]] | None:
    rows = [_split(line) for line in lines[1:]]
    width, headings = min(map(len, rows)), _HEADING.findall(one_line(lines[0][:_LONGEST_ROW]))
    if width == 2 and len(headings) > 2 and headings[0].lower() in ("model", "method"):
        headings[1:] = [" ".join(headings[1:])]
    if len(headings) == width - 1 and headings[0].lower() not in ("model", "method"):
        headings.insert(0, "")
    rows = list(_with_names_whole(rows, width))
    return [headings, *rows] if {len(row) for row in rows} == {len(headings)} else None


def _with_names_whole(rows: list[list[str]], width: int) -> Iterator[list[str]]:
    """Keep the 3 of `Llama 3 0.71` in the name, unless another row has a whole number in its first column."""
    has_counts = any(row[1].isdecimal() for row in rows if len(row) == width)
    for row in rows:
        is_split = len(row) == width + 1 and row[1].isdecimal() and not has_counts
        yield [f"{row[0]} {row[1]}", *row[2:]] if is_split else row
