"""Find which columns of an author's table name the item, the model, the run, the condition and the dataset."""

from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, field, replace

from ...formats.cell_values import fold, is_missing, number_readings, without_point
from ...formats.errors import InputError, UsageError
from ...formats.messages import some_of
from ...formats.sheets import Row, Sheet, extension_of
from ..scores import as_name, spelling_key
from ..scores.column_kinds import Kind, kind_of
from . import EvaluationOptions
from .titles import ITEMS, KEYS, id_rank

_LONGEST_ID = 1000


@dataclass
class Table:
    """One file's sheet, or some of its rows, and the columns that say what a row is about."""

    sheet: Sheet
    keys: dict[str, int] = field(default_factory=dict)
    """The columns that name the model, condition, run and dataset, for those that the table has."""
    item: int | None = None
    is_item_named: bool = False
    """Says that a flag named the item's column, so that its numbers are ids even if they count the rows."""
    spare: set[int] = field(default_factory=set)
    """Row numbers and ignored columns."""
    items: list[str] = field(default_factory=list)
    """The item of each row, once it is known."""

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.sheet.rows]

    def title(self, column: int) -> str:
        """Return a column's title, or else its number. A flag takes either."""
        return self.sheet.header[column] or str(column + 1)

    def column(self, title: str) -> int | None:
        """Return the column with this title or number, unless it is ignored."""
        found = self.sheet.column(title) if fold(title) else None
        if found is None and title.isdecimal() and 0 < int(title) <= len(self.sheet.header):
            return int(title) - 1
        return None if found in self.spare else found

    def free_columns(self) -> list[int]:
        taken = {self.item, *self.keys.values(), *self.spare}
        return [column for column in range(len(self.sheet.header)) if column not in taken]

    def listing(self) -> str:
        """List the columns for a message."""
        if not any(self.sheet.header):
            return "It has no header."
        titles = (repr(title) if title else f"{at + 1} (untitled)" for at, title in enumerate(self.sheet.header))
        return f"Its columns are {some_of(titles, 20)}."

    def lacks(self, title: str, flag: str) -> UsageError:
        return UsageError(f"{self.sheet.place}: has no column {title!r} for {flag}. {self.listing()}")

    def with_rows(self, positions: Sequence[int]) -> "Table":
        rows, items = self.sheet.rows, self.items
        sheet = replace(self.sheet, rows=[rows[at] for at in positions])
        return replace(self, sheet=sheet, items=[items[at] for at in positions] if items else [])

    def with_items(self, wanted: Container[str]) -> "Table":
        return self.with_rows([at for at, item in enumerate(self.items) if item in wanted])

    def split(self) -> list[tuple[dict[str, str], "Table"]]:
        """Return the rows of each model, condition, run and dataset that its columns name."""
        if not self.keys:
            return [({}, self)]
        self.sheet.require_names(self.keys.values())
        by_cells: dict[tuple[str, ...], list[int]] = {}
        for at, row in enumerate(self.sheet.rows):
            by_cells.setdefault(tuple(row.cells[column] for column in self.keys.values()), []).append(at)
        parts: dict[tuple[str, ...], list[int]] = {}
        for cells, positions in by_cells.items():
            names = tuple(
                self._name(role, cell, self.sheet.rows[positions[0]])
                for role, cell in zip(self.keys, cells, strict=True)
            )
            parts.setdefault(names, []).extend(positions)
        return [(dict(zip(self.keys, names, strict=True)), self.with_rows(sorted(its))) for names, its in parts.items()]

    def _name(self, role: str, cell: str, row: Row) -> str:
        if role == "run":
            # A reader or a rule has no seed.
            return "" if is_missing(cell) else as_name(without_point(cell))
        if not cell:
            raise InputError(f"{self.sheet.place_of(row.line, self.keys[role])}: has no {role}. Fill it in.")
        return as_name(cell)


def with_keys(sheet: Sheet, options: EvaluationOptions, roles: Collection[str]) -> Table:
    """Find the columns of these roles, and set aside those that are ignored."""
    table, ignored = Table(sheet), set(map(spelling_key, options.ignore_columns))
    table.spare = {at for at in range(len(sheet.header)) if spelling_key(table.title(at)) in ignored}
    if options.truth_column and "model" not in roles:
        table.spare.discard(sheet.column(options.truth_column))
    # A column that a flag puts to another use is no key, whatever its title.
    flagged = (value for flag, value in vars(options).items() if flag.endswith("_column") and value)
    used = {fold(title.partition(":")[0]) for title in (*options.by, *flagged, *options.keep_columns)}
    for role in roles:
        named = getattr(options, f"{role}_column")
        titles = [named] if named else [title for title in KEYS[role] if title not in used]
        if (column := next((at for at in map(table.column, titles) if at is not None), None)) is not None:
            table.keys[role] = column
    return table


def find_items(tables: Sequence[Table], named: Sequence[str | None], *, must_fit: bool) -> None:
    """Give each table its column of ids, if it has one. `named` is the title that a flag gives for each."""
    shared = Counter(title for table in tables for title in set(map(fold, table.sheet.header)))
    for table, title in zip(tables, named, strict=True):
        table.item = table.column(title) if title else None
        table.is_item_named = table.item is not None
        if table.item is None:
            table.item = _likeliest_ids(table, shared)
    # A file with ids of both images and studies is joined by those that the other files have.
    chosen = dict.fromkeys(table.sheet.header[table.item] for table in tables if table.item is not None)
    for title in filter(None, chosen) if len(chosen) > 1 and not any(named) else ():
        if None not in (columns := [table.column(title) for table in tables]):
            for table, column in zip(tables, columns, strict=True):
                table.item = column
            break
    for title in dict.fromkeys(filter(None, named)) if must_fit else ():
        meant = [table for table, its in zip(tables, named, strict=True) if its == title]
        if not any(table.is_item_named for table in meant):
            raise meant[0].lacks(title, "the ids")
    for table in tables:
        _set_untitled_aside(table)


def counts_rows(cells: Sequence[str]) -> bool:
    """Say whether these are the numbers from 0 or 1 upwards, in order."""
    start = int(cells[0] == "1")
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def borrow_last_titles(sheets: list[Sheet], summary: list[str]) -> None:
    """Give a header that lacks only its last title the one that the other files have there."""
    for sheet in sheets:
        if len(sheet.header) > 2 and sheet.header[-2] and not sheet.header[-1]:
            titles = {other.header[-1] for other in sheets if other.header[:-1] == sheet.header[:-1]} - {""}
            if len(titles) == 1:
                sheet.header[-1] = titles.pop()
                summary.append(
                    f"{sheet.place}: its untitled last column was read as {sheet.header[-1]!r}, as in the other files."
                )


def _likeliest_ids(table: Table, shared: Counter[str]) -> int | None:
    header, rows = table.sheet.header, table.sheet.rows
    if (plain := table.column("item")) is not None:
        return plain
    keys = list(table.keys.values())
    starts = [tuple(row.cells[column] for column in keys) for row in rows]
    choices: list[tuple[bool, int, int, int]] = []
    for column in table.free_columns():
        rank = id_rank(header[column]) if header[column] else len(ITEMS) + 2 if column == 0 else None
        if rank is None:
            continue
        cells = table.cells(column)
        is_unique = len(set(zip(starts, cells, strict=True))) == len(rows)
        if not header[column]:
            is_id = len(header) > 1 and _are_untitled_ids(cells, has_header=any(header))
        else:
            # A patient names the item only where each has one.
            is_id = (
                any(cells)
                and max(map(len, cells)) <= _LONGEST_ID
                and (is_unique or kind_of(header[column]) is not Kind.PATIENT)
            )
        if is_id:
            choices.append((not is_unique, -shared[fold(header[column])] * bool(header[column]), rank, column))
    return min(choices)[-1] if choices else None


def _are_untitled_ids(cells: Sequence[str], *, has_header: bool) -> bool:
    if all(cell.isdecimal() for cell in cells):
        # Under a header this is the index of a data frame. Elsewhere, small numbers may be labels.
        is_count = all(
            int(cell[:20]) in (0, 1, int(last[:20]) + 1) for last, cell in zip(["-1", *cells], cells, strict=False)
        )
        return not is_count and (has_header or len(set(cells)) == len(cells) > 2)
    if all(is_missing(cell) or number_readings(cell) for cell in cells):
        return False
    return has_header or all(" " not in cell or extension_of(cell) for cell in cells)


def _set_untitled_aside(table: Table) -> None:
    """Leave out row numbers and empty columns. Any other column must have a title, unless none of them has."""
    header = table.sheet.header
    has_titles = any(header[column] for column in table.free_columns())
    for column in table.free_columns():
        if header[column]:
            continue
        cells = table.cells(column)
        stands_first = not any(header[:column]) and all(cell.isdecimal() for cell in cells)
        is_count = column == 0 and len(header) > 1 and len(cells) > 2 and counts_rows(cells)
        if is_count or (has_titles and (stands_first or not any(cells) or counts_rows(cells))):
            table.spare.add(column)
        elif has_titles:
            raise InputError(
                f"{table.sheet.place}: column {column + 1} has values but no title. Give it one, or give "
                f"--item-column {column + 1} if it holds the ids, or --ignore-column {column + 1}. {table.listing()}"
            )
