"""What every reader of a manuscript returns: grids of cells, the prose, and the places that it could not read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ....formats.errors import InputError
from ....formats.limits import MAX_PRINTED_CELLS, MAX_PRINTED_COLUMNS

LOWERED = "\ue000"
"""The mark that stands before a subscript."""
LOWERED_FIGURE = r"[-+−]?\.?[0-9](?:[-–0-9.,]*[0-9])?"
"""As a subscript of a number, this is a spread, a bound or a rank."""
_SUBSCRIPT = re.compile(
    rf"(?<=[0-9%])(\^\{{[^{{}}]{{0,40}}\}})? ?{LOWERED}(?:({LOWERED_FIGURE})|\(({LOWERED_FIGURE})\))"
)
_LOOSE_ROW = re.compile(
    r"(?:[^\s.:!?](?:\t| {2})|[&|]|[^\s0-9][,;])[ \t]{0,80}(?:\\[a-z]{1,20}\{|[*$]{1,3})?[-−+]?"
    r"(?:[0-9]{0,9}[.,][0-9]{1,20}|[0-9]{1,3}(?=\\?%))(?:\\?%)?[*$}]{0,3}(?:[,;][^ ]|\t| {2}| ?(?:$|[&|\\±(\[]))"
    r"|[^\s.:!?] ?\t[ \t]{0,80}[-−+]?[0-9]{1,9}[*†‡]{0,3} ?(?:$|[\t±(\[/])"
)


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell that spans rows or columns is the same object in each of them."""

    text: str
    """The text has no markup. A superscript is kept as `^{...}`, so that its digits join no number."""
    line: int
    is_bold: bool = False
    """Whether its first digit is bold, or its first letter if it has no digit."""
    is_underlined: bool = False


@dataclass(frozen=True)
class PrintedTable:
    rows: list[list[Cell]]
    """Every row has the same width."""
    title: str = ""
    """The heading or comment directly above."""
    caption: str = ""
    has_spans: bool = False
    """Whether the format can merge cells. If not, a group's heading is followed by empty cells."""
    unit: str = "line"
    """What a cell's `line` counts."""
    decimal_mark: str | None = None
    """The decimal mark that the format suggests. Excel parts cells by semicolons where decimals take a comma."""

    @property
    def place(self) -> str:
        return self.unit.removesuffix(", row") if self.unit.endswith(", row") else f"{self.unit} {self.rows[0][0].line}"


class Unread(NamedTuple):
    """A place where further numbers may stand."""

    place: str
    cause: str


class Passage(NamedTuple):
    """A paragraph outside the tables, their captions and the references."""

    text: str
    place: str
    is_abstract: bool = False


class Printed(NamedTuple):
    tables: list[PrintedTable]
    unread: Sequence[Unread] = ()
    prose: Sequence[Passage] = ()
    figures: Sequence[Passage] = ()
    """The captions of the figures, whose pictures are not read."""


class Run(NamedTuple):
    """Text in one style."""

    text: str
    is_bold: bool = False
    is_underlined: bool = False
    level: int = 0
    """1 for a superscript, and -1 for a subscript."""


def text_of(runs: Iterable[Run]) -> str:
    pieces = []
    for level, group in groupby((run for run in runs if run.text), key=lambda run: run.level):
        text = "".join(run.text for run in group)
        if level and text.strip():
            text = "^{" + text.strip() + "}" + " " * text[-1].isspace() if level > 0 else LOWERED + text
        pieces.append(text)
    return with_subscripts("".join(pieces))


def with_subscripts(text: str) -> str:
    """Put a figure that is a number's subscript in brackets, before any superscript, so that it adds no digits."""
    return one_line(_SUBSCRIPT.sub(r" (\2\3)\1", text).replace(LOWERED, ""))


def cell_of(runs: Sequence[Run], line: int) -> Cell:
    return emphasised(text_of(runs), line, runs)


def emphasised(text: str, line: int, runs: Sequence[Run]) -> Cell:
    shown = [run for run in runs if not run.level]
    first = next((run for pattern in (r"[0-9]", r"\w") for run in shown if re.search(pattern, run.text)), Run(""))
    return Cell(text, line, first.is_bold, first.is_underlined)


def unread_rows(lines: Iterable[int]) -> list[Unread]:
    cause = "it has figures, or a picture of a table, outside any table that can be read. Give them as a table."
    return [Unread(f"line {line}", cause) for line in lines]


def is_loose_row(line: str) -> bool:
    """Whether a line sets a figure apart as a table would: by tabs, several spaces, bare commas, bars or &."""
    return bool(_LOOSE_ROW.search(line))


def padded(rows: list[list[Cell]], place: str) -> list[list[Cell]]:
    """Return the rows that hold any text, filled to one width."""
    rows = [row for row in rows if any(cell.text for cell in row)]
    width = max(map(len, rows), default=0)
    if width > MAX_PRINTED_COLUMNS:
        line = max(rows, key=len)[0].line
        raise InputError(f"{place}, line {line}: is over the limit of {MAX_PRINTED_COLUMNS:,} columns. Give a table.")
    require_few_cells(width * len(rows), place)
    return [row + [Cell("", row[-1].line) for _ in range(width - len(row))] for row in rows]


def require_few_cells(cells: int, place: str) -> None:
    if cells > MAX_PRINTED_CELLS:
        raise InputError(f"{place}: is over the limit of {MAX_PRINTED_CELLS:,} cells. Give it in parts.")


def one_line(text: str) -> str:
    return " ".join(text.split())
