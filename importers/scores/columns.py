"""Decide which columns of a table hold scores, by their titles and their cells, and in which units.

An id or an age must not be published as a score, a score must not be dropped, and a patient's column must not be
overlooked. Where a column could be either, the user is asked. Units are checked and recorded, but never converted.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from ...formats.cell_values import is_missing, is_number, number_readings, without_point
from ...formats.errors import InputError, UsageError
from ...formats.messages import counted, some_of
from ...formats.sheets import Row, Sheet
from ...scoring.audits.metric_names import UNITS
from ..tables import TRUTH_VALUES, is_infinite, read_numbers
from . import TableOptions, spelled_as
from .column_kinds import Kind, groups_of, kind_of, kind_of_column, patients_inside, rules_out_scores
from .probabilities import TO_EVALUATE, has_predictions, why_predictions

_WITH_UNIT = re.compile(r"(.{0,40}?[0-9])\s*(%|°|[^\W\d_]{1,12}(?:\^?[23])?(?:/[^\W\d_]{1,12})?)")
_TITLE_UNIT = re.compile(r"[\s_(\[](%|[^\W\d_]{2,12}[23]?|(?<=[(\[])[ms])[)\]]?\W*$")
_UNIT_SPELLINGS = {
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("pixel", "pixels"), "px"),
    **dict.fromkeys(("voxel", "voxels"), "vox"),
    **dict.fromkeys(("mins", "minutes"), "min"),
    **dict.fromkeys(("percent", "pct"), "%"),
    **dict.fromkeys(("°", "degrees"), "deg"),
    **dict.fromkeys(("cc", "cm3"), "ml"),
    "\u03bcm": "um",
    "\u03bcs": "us",
    "hours": "h",
}

_VERDICTS = {
    **TRUTH_VALUES,
    **dict.fromkeys(("yes", "pass", "passed", "correct"), "1"),
    **dict.fromkeys(("no", "fail", "failed", "incorrect", "wrong"), "0"),
}
# What R, PowerShell and Power Query call a column that has no title.
_INVENTED_TITLE = re.compile(r"X(?:\.[0-9])?|H1|Column1")
# Such as <0.001, [0.83], tensor(0.83), 0.8 ± 0.1, 0.8 (0.7-0.9), $0.02 and 4/5.
_DECORATED_NUMBER = re.compile(
    r"(?:[<>≤≥~≈$€£\[(]=?\s?|[\w.]{1,20}\(\[?)-?[0-9][0-9.,]*(?:e-?[0-9]+)?(?:[\])].*|, .*)?"
    r"|-?[0-9]+[.,][0-9]+\s?(?:[±(\[*]|\+/?-).*|[0-9]{1,2}\s?/\s?(?:[2-9]|10)"
)
_IS_EMPTY = "is empty"
ADD_PATIENTS = (
    "If each group is a patient, give it a column and name that with --source-column (in a log, --source-field). "
    "If no two items come from one patient, give --independent-items."
)
_HIGHEST_RATING, _LOWEST_ID, _LOWEST_TIMESTAMP = 10, 1000, 10**9
# On fewer items than this, models agree and ratings fall into blocks by chance.
_ENOUGH_ITEMS = 10


class Keys(NamedTuple):
    """The columns that say what a row is about."""

    item: int
    model: int | None
    source: int | None
    metric: int | None = None
    dataset: int | None = None

    def columns(self) -> list[int]:
        return [column for column in self if column is not None]


class Columns:
    """The columns of one table besides its keys. `notes` says which were left out."""

    def __init__(self, sheet: Sheet, keys: Keys, options: TableOptions, study_metrics: Collection[str]) -> None:
        self.sheet, self.keys, self.notes = sheet, keys, list[str]()
        self._options, self._has_study = options, bool(study_metrics)
        self._columns: list[_Column] = []
        uses = Counter(sheet.header)
        for index, title in enumerate(sheet.header):
            if index in keys or (title and options.ignores(title)):
                continue
            if not title:
                self._require_row_numbers(index)
            elif uses[title] > 1:
                raise InputError(f"{sheet.place}: has more than one column called {title!r}. Keep one.")
            else:
                self._columns.append(_Column(sheet, index, keys))

    def score_columns(self, *, wanted: Collection[str] = (), are_models: bool = False) -> dict[int, str]:
        """Return the titles of the columns of scores. If some are `wanted`, no others are."""
        causes = {column: self._why_left_out(column, wanted, are_models) for column in self._columns}
        if self._has_study and all(causes.values()):
            # A model that failed on every item has a result too: it is not comparable.
            empty = [column for column, cause in causes.items() if cause == _IS_EMPTY]
            causes |= {column: None for column in empty if are_models or spelled_as(column.title, wanted)}
        scores = [column for column, cause in causes.items() if not cause]
        unconfirmed = {each.index: each.title for each in scores if not self._options.names_as_scores(each.title)}
        if not self._has_study and (cause := why_predictions(self.sheet, unconfirmed)):
            raise UsageError(
                f"{self.sheet.place}: {cause}, whose mean is no result. {TO_EVALUATE}\nIf the table does hold scores, "
                "leave such a column out with --ignore-column, or keep it with --keep-column."
            )
        doubts = {
            column: doubt
            for column in scores
            if not (wanted or self._options.names_as_scores(column.title)) and (doubt := column.why_doubtful())
        }
        # Something must be the score, and one metric's columns for several models look alike.
        if len(doubts) == len(scores) and (are_models or len(scores) == 1):
            doubts = {
                column: doubt
                for column, doubt in doubts.items()
                if column.kind is Kind.PERSONAL or column.kind.is_no_score
            }
        self._require_no_patients([column for column in self._columns if causes[column] or column in doubts])
        for column, doubt in doubts.items():
            raise UsageError(
                f"{self.sheet.place}: column {column.title!r} may hold no scores, since {doubt}. Give --ignore-column "
                f"{column.title!r} to leave it out, or --keep-column {column.title!r} if it does hold scores."
            )
        if not scores:
            lacking = f"no column of numbers called {some_of(wanted)}" if wanted else "no metric"
            titles = some_of(filter(None, self.sheet.header), 12)
            advice = "" if wanted else " If one of them holds scores, name it with --keep-column."
            advice += f" {TO_EVALUATE}" * (has_predictions(self.sheet) and not self._has_study)
            raise InputError(f"{self.sheet.place}: has {lacking}. Its columns are {titles}.{advice}")
        self.notes += [
            f"{self.sheet.place}: column {column.title!r} {cause} and was left out."
            for column, cause in causes.items()
            if cause
        ]
        return self._as_numbers(scores)

    def value_column(self) -> int:
        """Return a long table's one column of scores."""
        named = self._options.value_column
        index = self.sheet.required(named) if named else self.sheet.column("value")
        others = [column for column in self._columns if column.index != index]
        numeric = [column for column in others if not (self._why_left_out(column, ()) or column.kind.is_no_score)]
        self._require_no_patients(
            [each for each in others if index is not None or len(numeric) > 1 or each not in numeric]
        )
        if index is None:
            choices = numeric
        else:
            rivals = [] if named else [column for column in numeric if column.kind is Kind.METRIC]
            choices = [_Column(self.sheet, index, self.keys), *rivals]
        if len(choices) != 1:
            titles = ", ".join(column.title for column in choices or others)
            raise UsageError(
                f"{self.sheet.place}: choose the scores with --value-column: {titles}. If each of these is a metric, "
                "give --layout plain."
            )
        if not (named or self._has_study) and (
            cause := why_predictions(self.sheet, {choices[0].index: choices[0].title})
        ):
            raise UsageError(f"{self.sheet.place}: {cause}, whose mean is no result. {TO_EVALUATE}")
        if unread := [repr(column.title) for column in others if column not in choices]:
            self.notes.append(
                f"{self.sheet.place}: left out {some_of(unread)}; the scores are in {choices[0].title!r}."
            )
        return next(iter(self._as_numbers(choices)))

    def numbers(self, columns: Sequence[int]) -> list[list[float | None]]:
        """Return each row's scores. The message for a column with no number at all names the way to leave it out."""
        for index in columns:
            cells = [(row.line, row.cells[index]) for row in self.sheet.rows if not is_missing(row.cells[index])]
            if cells and index not in self.sheet.flaws and not any(_meant_as_number(cell) for _, cell in cells):
                (line, cell), title = cells[0], self.sheet.header[index]
                raise InputError(
                    f"{self.sheet.place}, line {line}, column {title!r}: {cell[:40]!r} is not a number, but the "
                    f"column looks like a metric. Write plain numbers, or give --ignore-column {title!r}."
                )
        return read_numbers(self.sheet, columns)

    def _as_numbers(self, columns: Sequence["_Column"]) -> dict[int, str]:
        for column in columns:
            for row in self.sheet.rows:
                row.cells[column.index] = _VERDICTS.get(row.cells[column.index].lower(), row.cells[column.index])
        return {column.index: column.title for column in columns}

    def _why_left_out(self, column: "_Column", wanted: Collection[str], are_models: bool = False) -> str | None:
        if not column.given and column.index not in self.sheet.flaws:
            return _IS_EMPTY
        if wanted:
            return None if spelled_as(column.title, wanted) else f"is not among {some_of(wanted)},"
        if column.kind is Kind.METRIC or self._options.names_as_scores(column.title):
            return None
        if not _looks_like_scores(self.sheet, column):
            return "holds no numbers"
        if column.kind.is_no_score and not (column.is_a_ratio or column.may_be_scores(of_a_model=are_models)):
            return "holds ids or facts about the items, not scores,"
        is_long_count = column.kind is Kind.UNKNOWN and len(column.given) > _HIGHEST_RATING + 1
        if (_INVENTED_TITLE.fullmatch(column.title) or is_long_count) and column.counts_rows and not column.groups():
            return "was taken for row numbers"
        return None

    def _require_row_numbers(self, index: int) -> None:
        """Refuse a column with no title, unless it holds the row numbers that pandas and R write."""
        cells = [row.cells[index] for row in self.sheet.rows if row.cells[index]]
        stands_first = index < min(self.keys.columns()) and all(cell.isdigit() for cell in cells)
        if cells and not stands_first and not _Column(self.sheet, index, self.keys).counts_rows:
            raise InputError(f"{self.sheet.place}: column {index + 1} has values but no name. Name or remove it.")

    def _require_no_patients(self, unused: Sequence["_Column"]) -> None:
        """Refuse an unused column that groups the items as patients do, unless a study or a flag gives the sources."""
        if self._has_study or self._options.source_column or self._options.independent_items:
            return
        place, source = self.sheet.place, self.keys.source
        for column in sorted(unused, key=lambda column: column.kind is not Kind.PATIENT):
            title = repr(column.title)
            if source is not None:
                if column.kind is Kind.PATIENT and column.joins_sources(source):
                    raise InputError(
                        f"{place}: column {title} gives one patient to items of different sources. Give "
                        f"--source-column {title} if it names the patient, or else --ignore-column {title}."
                    )
            elif _could_be_ids(column) and (groups := column.groups()):
                or_scores = f", or --keep-column {title} if it holds scores" * (
                    bool(column.whole_numbers) and not column.kind.is_no_score
                )
                raise InputError(
                    f"{place}: has no column 'source', but {title} puts the {counted(len(column.by_item), 'item')} "
                    f"into {counted(groups, 'group')}. Give --source-column {title} if each group is a patient, or "
                    f"--independent-items if no two items come from one patient. Give --ignore-column {title} to pass "
                    f"over this column alone{or_scores}."
                )
            elif column.kind is Kind.ID and not column.differs_for_an_item and (how := patients_inside(column.given)):
                raise InputError(f"{place}: has no column 'source', but the values of {title} {how}. {ADD_PATIENTS}")


class TableUnits:
    """Find the unit of each metric in each dataset of a table whose scores are written as `3.1 mm`."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._column = sheet, sheet.column("unit", "units")
        self._first: dict[tuple[str | None, str], tuple[str | None, int]] = {}

    def appear_in(self, columns: Iterable[int]) -> bool:
        """Say whether the table has a column of units, or any of these columns has a unit in a cell."""
        cells = (row.cells[column] for column in columns for row in self._sheet.rows)
        return self._column is not None or any(_split_unit(cell)[1] for cell in cells)

    def strip_unit(self, row: Row, column: int, dataset: str | None, metric: str) -> None:
        """Leave only the number in the cell. Raises InputError if its unit is not that of the metric's other cells."""
        written = row.cells[column]
        row.cells[column], unit = _split_unit(written)
        if unit is None and (is_missing(written) or written == "0" or not number_readings(written)):
            return
        beside = None if self._column is None else _usual_unit(_normalised(row.cells[self._column]))
        if unit is None and beside and _is_known_unit(beside):
            unit = beside
        first, line = self._first.setdefault((dataset, metric), (unit, row.line))
        if unit != first:
            other = f"is in {first}" if first else "has no unit"
            cause = f"line {line} {other}"
        elif unit and line == row.line and unit_in_title(metric) not in (None, unit):
            cause = f"its name says {unit_in_title(metric)}"
        else:
            return
        raise InputError(
            f"{self._sheet.place}, line {row.line}, column {self._sheet.header[column]!r}: {written[:40]!r} "
            f"{f'is in {unit}' if unit else 'has no unit'}, but {cause}. Give every value of {metric} in one unit."
        )

    def by_metric(self, dataset: str | None) -> dict[str, str]:
        return {metric: unit for (its, metric), (unit, _) in self._first.items() if its == dataset and unit}


def has_numbers(sheet: Sheet, column: int) -> bool:
    """Say whether any cell is meant as a number. A metric with a bad cell must be refused, not dropped as text."""
    flaws = sheet.flaws.get(column, {}).values()
    cells = {row.cells[column] for row in sheet.rows}
    return any(map(_meant_as_number, cells)) or any(flaw.as_name and flaw.as_number for flaw in flaws)


def unit_in_title(title: str) -> str | None:
    """Return the unit that ends a title such as `hd95_mm` or `Dice (%)`."""
    found = _TITLE_UNIT.search(_normalised(title[-40:]))
    return unit if found and _is_known_unit(unit := _usual_unit(found[1])) else None


class _Column:
    """One column that is not a key, with the evidence on whether it holds scores."""

    def __init__(self, sheet: Sheet, index: int, keys: Keys) -> None:
        self._sheet, self._keys = sheet, keys
        self.index, self.title, self.kind = index, sheet.header[index], kind_of(sheet.header[index])
        self.cells = [without_point(row.cells[index]) for row in sheet.rows]
        self.given = {cell for cell in set(self.cells) if not is_missing(cell)}
        if self.kind is Kind.QUANTITY and not _looks_like_scores(sheet, self):
            self.kind = Kind.UNKNOWN
        elif self.kind is Kind.TRAIT:
            self.kind = kind_of_column(self.title, self.given)

    @cached_property
    def by_item(self) -> dict[tuple[str, str], list[str]]:
        """Return the cells that are not missing, by dataset and item."""
        found: dict[tuple[str, str], list[str]] = {}
        for row, cell in zip(self._sheet.rows, self.cells, strict=True):
            if cell in self.given:
                dataset = "" if self._keys.dataset is None else row.cells[self._keys.dataset]
                found.setdefault((dataset, row.cells[self._keys.item]), []).append(cell)
        return found

    @property
    def differs_for_an_item(self) -> bool:
        """Say whether models differ in it by more than leading zeros, so that it cannot be a fact about the item."""
        return any(len({cell.lstrip("0") for cell in cells}) > 1 for cells in self.by_item.values())

    @cached_property
    def whole_numbers(self) -> list[int]:
        """Return the distinct values if all are whole numbers, and otherwise none."""
        is_whole = all(cell.isdecimal() and len(cell) < 100 for cell in self.given)
        return [int(cell) for cell in self.given] if is_whole else []

    @property
    def is_verdicts(self) -> bool:
        return bool(self.given) and all(cell.lower() in _VERDICTS for cell in self.given)

    @property
    def is_a_ratio(self) -> bool:
        """Say whether a column called an index holds measurements, such as a `rand_index` of 0.83."""
        return self.kind is Kind.ID and "index" in self.title.lower() and any(map(_is_measured, self.given))

    def may_be_scores(self, *, of_a_model: bool) -> bool:
        """Say whether the cells cast doubt on a title such as `reader 1` or `severity`."""
        if rules_out_scores(self.title) or not all(map(is_number, self.given)):
            return False
        if not self.whole_numbers:
            return True
        return max(self.whole_numbers) <= _HIGHEST_RATING and (of_a_model or self.differs_for_an_item)

    @property
    def counts_rows(self) -> bool:
        """Say whether it numbers three or more rows from 0 or 1, perhaps shuffled, or starting again part way."""
        cells = list(filter(None, self.cells))
        if len(cells) > 2 and set(cells) == set(map(str, range(len(cells)))):
            return True
        if cells[:3] not in (["0", "1", "2"], ["1", "2", "3"]):
            return False
        return all(this in (cells[0], str(int(last) + 1)) for last, this in pairwise(cells))

    def why_doubtful(self) -> str | None:
        """Say why these numbers may be ids, or facts about the items."""
        if self.kind.is_no_score and not self.is_a_ratio:
            return "its title is that of an id or a fact about the items"
        if self.kind is Kind.PERSONAL and not (self.differs_for_an_item and not self.whole_numbers):
            return "its title mentions an id, a patient, an age or a date"
        if min(self.whole_numbers, default=0) >= _LOWEST_TIMESTAMP:
            return "its whole numbers are as long as ids or timestamps"
        highest = max(self.whole_numbers, default=None)
        if self.kind is Kind.METRIC or self.differs_for_an_item or highest in (0, 1) or self.is_verdicts:
            return None
        if self.kind is Kind.QUANTITY and highest is not None and highest <= _HIGHEST_RATING:
            return None
        if len(self.given) > 1 and sum(len(cells) > 1 for cells in self.by_item.values()) >= _ENOUGH_ITEMS:
            return "every model has the same value for an item"
        if highest is None:
            return None
        if highest <= _HIGHEST_RATING or self.kind is Kind.QUANTITY:
            blocks = len(list(groupby(cells[0] for cells in self.by_item.values())))
            is_sorted = len(self.by_item) >= _ENOUGH_ITEMS and 2 < blocks == len(self.given)
            is_grouped = self.kind is not Kind.QUANTITY or 2 * blocks <= len(self.by_item)
            return "its whole numbers stand in blocks, as ids do" if is_sorted and is_grouped else None
        source = self._keys.source
        if highest < _LOWEST_ID and source is not None and not self.is_constant_within(source):
            return None
        return "it holds whole numbers that could be ids"

    def is_constant_within(self, other: int) -> bool:
        """Say whether rows that agree in the column `other` always agree in this one."""
        pairs = {(row.cells[other], cell) for row, cell in zip(self._sheet.rows, self.cells, strict=True)}
        return len(pairs) == len(dict(pairs))

    def groups(self) -> int:
        """Return how many groups like patients it makes of the items, in the dataset that has most."""
        if self.kind is not Kind.PATIENT and self.differs_for_an_item:
            return 0
        if self.kind is Kind.UNKNOWN and any(map(_is_measured, self.given)):
            return 0
        by_dataset: dict[str, list[str]] = {}
        for (dataset, _), cells in self.by_item.items():
            by_dataset.setdefault(dataset, []).append(cells[0])
        return max((groups_of(self.kind, cells) for cells in by_dataset.values()), default=0)

    def joins_sources(self, source: int) -> bool:
        """Say whether one of its values stands beside two sources of one dataset."""
        dataset, sources = self._keys.dataset, dict[tuple[str, str], str]()
        for row, cell in zip(self._sheet.rows, self.cells, strict=True):
            own = without_point(row.cells[source]).lstrip("0")
            key = "" if dataset is None else row.cells[dataset], cell
            if cell in self.given and sources.setdefault(key, own) != own:
                return True
        return False


def _split_unit(cell: str) -> tuple[str, str | None]:
    """Return a cell's number and its unit, or else the whole cell and None."""
    found = None if cell.replace(".", "").isdecimal() else _WITH_UNIT.fullmatch(_normalised(cell))
    if found and number_readings(found[1]) and not number_readings(cell):
        return found[1], _usual_unit(found[2])
    return cell, None


def _is_known_unit(unit: str) -> bool:
    return unit == "%" or unit.rstrip("23") in UNITS


def _normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _usual_unit(unit: str) -> str:
    unit = unit.casefold().replace("^", "")
    return _UNIT_SPELLINGS.get(unit, unit)


def _could_be_ids(column: _Column) -> bool:
    """Say whether a column could hold ids. A rating that was not asked for groups the items too, but is no id."""
    return column.kind is not Kind.UNKNOWN or not column.whole_numbers or column.why_doubtful() is not None


def _looks_like_scores(sheet: Sheet, column: _Column) -> bool:
    if column.is_verdicts:
        is_truth = all(cell.lower() in TRUTH_VALUES for cell in column.given)
        return is_truth or column.kind is Kind.QUANTITY or column.differs_for_an_item
    decorated = sum(_is_measured(cell) or bool(_DECORATED_NUMBER.fullmatch(cell[:80])) for cell in column.given)
    return 2 * decorated > len(column.given) or has_numbers(sheet, column.index)


def _is_measured(cell: str) -> bool:
    """Say whether a cell has decimals or a unit, as no id has."""
    number, unit = _split_unit(cell)
    if unit and _is_known_unit(unit) and (len(unit) > 1 or cell[-2:-1].isspace() or unit in "%s"):
        return True
    return is_number(number) and not number.lstrip("+-").isdecimal()


def _meant_as_number(cell: str) -> bool:
    bare = "".join(cell.strip("%'").split()).replace(",", "")
    return cell.lower() in ("true", "false") or is_infinite(cell) or bool(number_readings(cell)) or is_number(bare)
