"""Read a holder's copy of the truth that an evaluation's bundle withholds.

An item's label is the secret part of its truth: its classes, its accepted answers or its reference. A table in the
plain layout is read here, with the standard library. Any other file needs the installed kit, which reads it with the
options that the author gave to `evaluate`.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from pkgutil import resolve_name
from string import ascii_uppercase
from typing import Any, NamedTuple

from ....formats.aliases import ITEM, holder_key, in_order
from ....formats.cell_values import KnownIds, without_point
from ....formats.errors import CounterproofError, InputError
from ....formats.evaluation import ANSWERS, CLASSIFICATION, REPORTS, parse_design
from ....formats.messages import counted
from ....formats.seals import crossed
from ....formats.sheets import Row, Sheet, read_sheet
from ....formats.strict_json import Node
from ....formats.study import Study
from ...truth import OtherItems
from ..ids import aliases_for, id_lists

Labels = dict[str, Any]
"""By item."""

_KIT = "counterproof.importers.evaluation.held_truth:truth_tables"
_MARKS = {"0": "0", "false": "0", "no": "0", "1": "1", "true": "1", "yes": "1"}


class TruthTable(NamedTuple):
    """One way to read a file, or one dataset in it."""

    ids: Sequence[str]
    labels: Callable[[Sequence[str]], Labels]
    """Reads just these of its ids, since a row that is no part of the study may be faulty."""


def labels_of(study: Study) -> Labels:
    """Return the labels of a study that holds its truth."""
    return {item: label_in(case.truth) for item, case in parse_design(study).cases.items()}


def label_in(truth: Any) -> Any:
    """Return the secret part of a truth. A question's options are no secret, and a file of answers may lack them."""
    return truth.get("accepted") if isinstance(truth, dict) else truth


def held_labels(study: Study, truth: Path) -> Iterator[Labels]:
    """Yield the labels of the study's items under each reading of the file. Raises InputError if there is none."""
    Node(study.audit, study.place, "audit").choice(_PLAIN_READERS)
    errors: list[InputError] = []
    is_read = False
    readers = [_plain_tables, _tables_by_the_kit]
    # The author's options may name another column than the plain layout's.
    for reader in reversed(readers) if "options" in study.truth_file else readers:
        try:
            for table in reader(truth, study):
                if items := items_in(study, table.ids):
                    is_read = True
                    yield {items[name]: label for name, label in table.labels(list(items)).items()}
        except CounterproofError as error:
            errors.append(InputError(str(error)))
    if errors and (not is_read or len(errors) == len(readers)):
        raise errors[0]
    if not is_read:
        items = counted(len(id_lists(study)[ITEM]), "item")
        raise OtherItems(
            f"{truth}: does not list the {items} of {study.name}. Give the file that the study was made from, or a "
            "table of exactly those items."
        )


def items_in(study: Study, ids: Collection[str]) -> dict[str, str] | None:
    """Return the study's item for each id that is one, or None unless the ids include them all."""
    own = id_lists(study)[ITEM]
    if study.id_checks and own.keys().isdisjoint(ids):
        return aliases_for(study, ITEM, [ids]) or aliases_for(study, ITEM, [_chosen(study, ids)])
    known = KnownIds(ids)
    items = {known.meant_by(item, study.name): item for item in own}
    return items if len(items) == len(own) and items.keys() <= set(ids) else None


def choice_among(ids: Collection[str], chosen: Collection[str]) -> str:
    """Say which rows of a longer truth are the study's, in a form that only its whole list of ids can read."""
    marks = "".join("01"[name in chosen] for name in in_order(ITEM, ids))
    return crossed(int(marks, 2).to_bytes(-(-len(marks) // 8)), holder_key(ITEM, ids)).hex()


def _chosen(study: Study, ids: Collection[str]) -> list[str]:
    choice = study.truth_file.get("rows")
    if not (isinstance(choice, str) and re.fullmatch("(?:[0-9a-f]{2})+", choice)):
        return []
    marks = int.from_bytes(crossed(bytes.fromhex(choice), holder_key(ITEM, ids)))
    return list(compress(in_order(ITEM, ids), map(int, f"{marks:0{len(ids)}b}")))


def _tables_by_the_kit(truth: Path, study: Study) -> list[TruthTable]:
    try:
        return resolve_name(_KIT)(truth, study)
    except ModuleNotFoundError:
        raise InputError(
            f"{truth}: is not a plain table of the items of {study.name}, with the column `item`. The installed kit "
            "also reads the author's own file."
        ) from None


def _plain_tables(truth: Path, study: Study) -> list[TruthTable]:
    sheet = read_sheet(truth, ["item"])
    column, rows = sheet.required("item"), dict[str, Row]()
    for row in sheet.rows:
        if rows.setdefault(without_point(row.cells[column]), row).cells != row.cells:
            raise InputError(f"{sheet.place_of(row.line, column)}: repeats an id, with other values. Keep one row.")
    read = _PLAIN_READERS[study.audit]
    return [TruthTable(list(rows), lambda ids: read(sheet, {name: rows[name].cells for name in ids}, study))]


def _plain_classes(sheet: Sheet, rows: Mapping[str, list[str]], study: Study) -> Labels:
    """Read a 0/1 column for each class, or else `label`, which names an item's classes."""
    classes = study.design["settings"]["classes"].names()
    columns = [column for name in classes if (column := sheet.column(name)) is not None]
    if len(columns) < len(classes):
        column = sheet.required("label")
        named = {name: {without_point(it.strip()) for it in cells[column].split("|")} for name, cells in rows.items()}
        if len(classes) > 1 or any(each.intersection(classes) for each in named.values()):
            return {name: "".join("01"[each in its] for each in classes) for name, its in named.items()}
        columns = [column]
    return {
        name: "".join(_MARKS.get(without_point(cells[column]).lower(), "?") for column in columns)
        for name, cells in rows.items()
    }


def _plain_answers(sheet: Sheet, rows: Mapping[str, list[str]], study: Study) -> Labels:
    """Read an option's letter or its text, or else short answers with `|` between them."""
    column = sheet.required("answer")
    options = {letter: at for letter in ascii_uppercase if (at := sheet.column(letter)) is not None}
    if all(re.fullmatch("[A-Ja-j]", cells[column]) for cells in rows.values()):
        return {name: [cells[column].upper()] for name, cells in rows.items()}
    return {
        name: [letter for letter, at in options.items() if cells[at] == cells[column]]
        or sorted({part.strip() for part in cells[column].split("|")} - {""})
        for name, cells in rows.items()
    }


def _plain_references(sheet: Sheet, rows: Mapping[str, list[str]], study: Study) -> Labels:
    reports = resolve_name("counterproof.scoring.audits.evaluation.reports")  # only a release of reports carries it
    column = sheet.required(reports.REFERENCE_TITLES)
    return {name: reports.reference_in(cells[column]) for name, cells in rows.items()}


_PLAIN_READERS = {CLASSIFICATION: _plain_classes, ANSWERS: _plain_answers, REPORTS: _plain_references}
