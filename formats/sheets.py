"""Delimited text as people and spreadsheets save it. The one reader behind every table that users supply."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from .errors import InputError
from .limits import MAX_MAGNITUDE

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_SEP_LINE = re.compile(r'"?sep=(.)"?[^\r\n]*(?:\r\n|\r|\n)', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A header and the rows under it. Cells are trimmed text, so ids keep their leading zeros."""

    place: str
    delimiter: str
    header: list[str]
    header_line: int
    rows: list[Row]
    """Each is padded to the header's width. Blank rows are left out."""
    short_lines: list[int]
    """The rows that had to be padded."""

    def column(self, name: str) -> int | None:
        found = [index for index, title in enumerate(self.header) if fold(title) == fold(name)]
        if len(found) > 1:
            raise InputError(f"{self.place}: has {len(found)} columns called {name!r}. Keep one.")
        return found[0] if found else None

    def required(self, name: str) -> int:
        index = self.column(name)
        if index is None:
            raise InputError(f"{self.place}: has no column {name!r}. Add it to the header row.")
        return index

    def numbers(self, columns: Sequence[int]) -> list[list[float | None]]:
        """Each row's cells in those columns as numbers; None for an empty cell."""
        cells = [(row.line, column, _plain(row.cells[column])) for row in self.rows for column in columns]
        for line, column, text in cells:
            if text and not (_NUMBER.fullmatch(text) and abs(_to_float(text)) <= MAX_MAGNITUDE):
                raise InputError(
                    f"{self._cell(line, column)}: {text[:40]!r} is not a finite number within "
                    f"±{MAX_MAGNITUDE:g}. Write a plain number, or leave the cell empty if there is none."
                )
        self._require_one_decimal_mark(cells)
        values = (_to_float(text) if text else None for _, _, text in cells)
        return [list(islice(values, len(columns))) for _ in self.rows]

    def _require_one_decimal_mark(self, cells: Sequence[tuple[int, int, str]]) -> None:
        marked = {mark: [cell for cell in cells if mark in cell[2]] for mark in ".,"}
        if marked["."] and marked[","]:
            (line, column, text), (other_line, _, other) = marked[","][0], marked["."][0]
            raise InputError(
                f"{self._cell(line, column)}: {text!r} has a comma, but {other!r} on line {other_line} has a "
                "point. Use one decimal mark and no thousands separator."
            )
        # Semicolons go with decimal commas, so there a point may group thousands; elsewhere a comma may.
        suspects = marked["." if self.delimiter == ";" else ","]
        if suspects and all(_COULD_BE_THOUSANDS.fullmatch(text) for _, _, text in suspects):
            line, column, text = suspects[0]
            raise InputError(
                f"{self._cell(line, column)}: {text!r} could be a decimal or a number in thousands. Save the "
                "file with commas between cells, decimal points and no thousands separator."
            )

    def _cell(self, line: int, column: int) -> str:
        return f"{self.place}, line {line}, column {self.header[column] or column + 1!r}"


def fold(title: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return "".join(filter(str.isalnum, title.casefold()))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(text)))


def parse_sheet(text: str, place: str, required: Sequence[str]) -> Sheet:
    """Find the row that names the `required` columns, whatever the delimiter and the rows above it."""
    delimiters, skipped = _DELIMITERS, 0
    if declared := _SEP_LINE.match(text):
        delimiters, skipped, text = declared[1], 1, text[declared.end() :]
    wanted = {fold(name) for name in required}
    best: set[str] = set()
    for delimiter in delimiters:
        lines = islice(io.StringIO(text, newline=""), _HEADER_WITHIN_ROWS)
        for number, line in enumerate(lines):
            found = wanted & {fold(cell) for cell in line.split(delimiter)}
            if found == wanted:
                _require_only_titles_above(text, place, delimiter, number, len(required), skipped)
                return _read_rows(text, place, delimiter, number, skipped)
            best = max(best, found, key=len)
    lacking = ", ".join(repr(name) for name in required if fold(name) not in best)
    raise InputError(f"{place}: no header row names the column {lacking}. The table needs {', '.join(required)}.")


def _require_only_titles_above(text: str, place: str, delimiter: str, count: int, keys: int, skipped: int) -> None:
    """Sorting a file can move its header down, and the data above it must not be dropped as a title."""
    *above, header = (line.strip().split(delimiter) for line in islice(io.StringIO(text, newline=""), count + 1))
    for number, cells in enumerate(above, start=skipped + 1):
        is_as_wide = len(cells) >= sum(map(bool, header)) and not cells[0].startswith("#")
        if is_as_wide and sum(bool(fold(cell)) for cell in cells) >= keys:
            raise InputError(
                f"{place}, line {number}: looks like data, but stands above the header on line "
                f"{skipped + count + 1}. Move the header to the top, or remove the line."
            )


def _read_rows(text: str, place: str, delimiter: str, above_header: int, skipped: int) -> Sheet:
    lines = list(io.StringIO(text, newline=""))[above_header:]
    offset = above_header + skipped
    if lines[-1].endswith("\x1a"):
        lines[-1] = lines[-1][:-1]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    start = offset + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                rows.append(Row(start, cells))
            start = offset + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{place}, line {start}: is not valid CSV ({error}). Check the quotation marks.") from None
    header = rows.pop(0).cells
    # Files joined end to end repeat their header.
    rows = [row for row in rows if [row.cells[0].lstrip("\ufeff"), *row.cells[1:]] != header]
    short_lines = [row.line for row in rows if any(header[len(row.cells) :])]
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{place}, line {line}: has {len(cells)} cells under a header of {len(header)}. Put quotation "
                f"marks round any cell that holds {delimiter!r}."
            )
        cells[:] = (cells + [""] * len(header))[: len(header)]
    return Sheet(place, delimiter, header, offset + 1, rows, short_lines)


def _plain(text: str) -> str:
    return text.replace("\u2212", "-")


def _to_float(text: str) -> float:
    return float(text.replace(",", "."))
