"""Read CSV, text with tabs between its cells, and JSON records.

No column name is known in advance and every row is kept, because a heading may take several rows.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ....formats.errors import InputError
from ....formats.json_faults import invalid_json
from ....formats.messages import printable
from ....formats.sheets import DelimitedText, Row, is_untitled
from ....formats.strict_json import is_too_deep
from .grid import Cell, PrintedTable, one_line, padded, require_few_cells

_MOST_COLUMNS = 3
_WHOLE = re.compile("[0-9]+")
Rows = list[list[Cell]]
_INTERVAL_START = re.compile(r"[\[(][-−–+]?[0-9]*[.,][0-9]")
_OPEN_INTERVAL = re.compile(r"[\[(][-−+0-9.eE% ]{1,40}$")
_CLOSING_BOUND = re.compile(r"[-−+0-9.eE% ]{1,40}[\])]")


def read_delimited(text: str, place: str) -> list[PrintedTable]:
    source = DelimitedText(text, place, "\t;|,")
    delimiter = source.evenest_delimiter(partial(_rows, source))
    if delimiter is None:
        return []
    rows: list[list[Cell]] = []
    cells = 0
    for line, texts in _rows(source, delimiter):
        require_few_cells(cells := cells + len(texts), place)
        rows.append([Cell(one_line(each), line) for each in texts])
    _align_header(rows, delimiter, place)
    table = PrintedTable(padded(rows, place), decimal_mark="," if delimiter == ";" else None)
    return [without_row_numbers(table, (0, 1))]


def _rows(source: DelimitedText, delimiter: str) -> Iterator[Row]:
    held = None
    # Pasted text is not quoted, so there a stray quotation mark is only a character.
    for line, cells in source.rows(delimiter, strict=delimiter != "\t"):
        if held and delimiter == "\t" and _INTERVAL_START.match(cells[0]):
            # A browser copies a line break inside a cell as the end of a line.
            held.cells[-1:] = [f"{held.cells[-1]} {cells[0]}", *cells[1:]]
            continue
        if held:
            yield held
        held = Row(line, _rejoined(cells) if delimiter == "," else cells)
    if held:
        yield held


def _rejoined(texts: list[str]) -> list[str]:
    """Join the two cells into which an interval such as `0.69 [0.67, 0.71]` falls when it is not quoted."""
    joined: list[str] = []
    for text in texts:
        if joined and _CLOSING_BOUND.match(text) and _OPEN_INTERVAL.search(joined[-1]):
            joined[-1] += ", " + text
        else:
            joined.append(text)
    return joined


def _align_header(rows: list[list[Cell]], delimiter: str, place: str) -> None:
    """Line the header up with the rows. Raises InputError for a wider row, since its cells may have slipped."""
    header, *body = (row for row in rows if len(row) > 1)
    if delimiter == "\t" and body and all(len(row) == len(header) + 1 and row[-1].text for row in body):
        header.insert(0, Cell("", header[0].line))  # a selection starts after the empty corner
    width = len(header)
    for row in body:
        if not any(re.match(r"[-−+]?[.,]?[0-9]", cell.text) for cell in row[1:]):
            width = max(width, len(row))
        elif any(cell.text for cell in row[width:]):
            raise InputError(
                f"{place}, line {row[0].line}: has {len(row)} cells under a header of {width}. Give each column "
                f"a heading, and put quotation marks round any cell that holds {delimiter!r}."
            )


def read_records(text: str, place: str) -> list[PrintedTable]:
    """Cells are placed by record number, as JSON has no rows of lines."""
    try:
        records = json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise invalid_json(error, place) from None
    if is_too_deep(records):
        raise RecursionError  # as another Python would have, so that `read_printed` says the same on each
    if not isinstance(records, list) or not records or not all(isinstance(record, tuple) for record in records):
        raise InputError(f"{place}: is not a list of records. Give what `counterproof export --format json` writes.")
    keys = [key for key, _ in records[0]]
    rows = [[Cell(key, 0) for key in keys]]
    for number, record in enumerate(records, start=1):
        values = dict(record)
        if len(record) != len(values) or values.keys() != set(keys):
            raise InputError(f"{place}, record {number}: repeats a key, or differs in keys from the first. Fix that.")
        rows.append([Cell(_text(values[key]), number) for key in keys])
    return [PrintedTable(padded(rows, place), unit="record")]


def _text(value: object) -> str:
    return "undefined" if value is None else one_line(printable(str(value)))


def without_row_numbers(table: PrintedTable, starts: tuple[int, ...]) -> PrintedTable:
    """Drop the first columns if they only number the rows. `starts` are the numbers from which they may count."""
    rows = table.rows
    for _ in range(_MOST_COLUMNS):
        if not rows or (narrower := _without_first_count(rows, starts)) is None:
            break
        rows = narrower
    return replace(table, rows=rows)


def _without_first_count(rows: Rows, starts: tuple[int, ...]) -> Rows | None:
    column = min(next(at for at, cell in enumerate(row) if cell.text) for row in rows)
    wide = [row[column:] for row in rows if len(_filled(row)) > 1]
    first = next((at for at, row in enumerate(wide) if _WHOLE.fullmatch(row[0].text)), 0)
    if not first:
        return None
    headings, body = wide[:first], wide[first:]
    header = headings[-1]
    # Models that are only numbered have no names beside the numbers.
    has_names = len(header) > 2 and any(is_untitled(header[1].text) or row[1].text[:1].isalpha() for row in body)
    # Any other numbers, such as 20 and 60, may say what a row is about.
    is_count = {row[0].text for row in body} in ({str(start + n) for n in range(len(body))} for start in starts)
    if not (has_names and is_count and all(is_untitled(row[0].text) for row in headings)):
        return None
    return [narrow for row in rows if _filled(narrow := _narrowed(row[column:]))]


def _narrowed(row: list[Cell]) -> list[Cell]:
    """Drop the row's first cell, unless that is a title which stands alone over the row numbers."""
    is_title = _filled(row) == [row[0]] and not is_untitled(row[0].text)
    return row[:-1] if is_title else row[1:]


def _filled(row: list[Cell]) -> list[Cell]:
    return [cell for cell in dict.fromkeys(row) if cell.text]
