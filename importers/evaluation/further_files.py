"""Join the files that go with a test set: a validation set, or more columns for the same runs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...formats.errors import InputError, UsageError
from ...formats.evaluation import REPORTS
from ...formats.messages import counted, some_of
from ...formats.sheets import Sheet
from . import EvaluationOptions, Joined, Records, RunKey
from .files import as_table, join_all, records_of, side_by_side
from .forms import Given
from .item_ids import (
    ids_of,
    is_renumbered,
    join_by_position,
    renumbered,
    require_known,
    require_same_order,
    respelled,
    row_names,
    spell_as,
    without_repeats,
)
from .key_columns import Table
from .patients import loosely
from .run_tables import read_runs, run_in_words


def join_validation(joined: Joined, options: EvaluationOptions) -> Joined:
    """Join --validation to its truth. Raises InputError if it shares an item or a patient with the test set."""
    own_truth = options.validation_truth is not None
    names = options.model_names if len(options.model_names) == len(options.validation) else ()
    truth = options.validation_truth if own_truth else joined.given_truth
    reading = replace(options, by=(), model_names=names)
    held = _one_dataset(join_all(options.validation, truth, reading, is_main=False), joined.name)
    runs = {
        _key_among(key, joined.predictions, len(held.predictions), its.sheet): its
        for key, its in held.predictions.items()
    }
    place = next(iter(runs.values())).sheet.place
    # Two files that each number their rows share those numbers, and nothing else.
    numbers = {*row_names(len(held.sources)), *map(str, range(len(held.sources) + 1) if own_truth else ())}
    are_numbered = (own_truth or truth is None) and held.sources.keys() <= numbers
    for key, records in runs.items():
        test = joined.predictions[key]
        if [row.cells for row in records.sheet.rows] == [row.cells for row in test.sheet.rows]:
            raise InputError(f"{records.sheet.place}: holds the test set itself. Give other patients, or --threshold.")
        if are_numbered and _has_rows_of(records, test):
            raise InputError(
                f"{records.sheet.place}: has the same scores as rows of the test set, so it seems to hold the same "
                "items. Give other patients, or --threshold."
            )
    # The two sets may have been saved by different programs, so ids are matched as a join would match them.
    items, tested = held.sources.keys() - (numbers if are_numbered else ()), set(map(loosely, joined.sources.values()))
    patients = {source for item, source in held.sources.items() if source != item or not are_numbered}
    for noun, found in (
        ("item", (items & joined.sources.keys()) | respelled(items, joined.sources).keys()),
        ("patient", {patient for patient in patients if loosely(patient) in tested}),
    ):
        if shared := sorted(found):
            raise InputError(
                f"{place}: shares {counted(len(shared), noun)} with the test set, such as {shared[0]!r}. A "
                "threshold that is fitted on them would flatter the model. Give other patients, or --threshold."
            )
    return replace(held, predictions=runs)


def _has_rows_of(records: Records, other: Records) -> bool:
    """Say whether two files without ids have rows in common, beyond what rounded scores could share by chance."""
    few, many = sorted(
        ([tuple(row.cells[at] for at in each.columns) for row in each.sheet.rows] for each in (records, other)), key=len
    )
    ours, theirs = ([cell for row in its for cell in row if re.search("[.,][0-9]{6}", cell)] for its in (few, many))
    # Scores that seldom repeat within the larger file would not repeat across the two.
    are_distinct = len(set(theirs)) > 0.9 * len(theirs)
    return sorted(few) == sorted(many) or (are_distinct and 2 * len({*ours} & {*theirs}) > max(len(ours), len(few)))


def join_beside(given: Sequence[Given], joined: Joined, options: EvaluationOptions) -> dict[RunKey, Records]:
    """Join files that hold more columns for the same runs, such as each report's neural scores."""
    reading = replace(options, kind=REPORTS, model_names=(), by=())
    found: dict[RunKey, Records] = {}
    for each in given:
        datasets = read_runs([each], None, reading, [])[0]
        tables = datasets.get(joined.name) or datasets.get(None) or {}
        for key, table in tables.items():
            if key not in joined.predictions and len(tables) == 1 and len(given) == len(joined.predictions) > 1:
                key = _key_by_text(table, joined.predictions) or key
            key = _key_among(key, joined.predictions, len(tables), table.sheet)
            run = as_table(joined.predictions[key])
            is_in_step = _has_same_texts(table, run)
            if options.by_position or is_in_step:
                if table.item is not None and not is_in_step and len(table.sheet.rows) == len(run.items):
                    require_same_order(table, ids_of(table), run.items, run.sheet.place)
                join_by_position([run, replace(table, item=None)], [])
                table.items = list(joined.predictions[key].items)
            else:
                table.items = ids_of(table)
                spell_as(table, joined.sources, "the predictions", [])
                table = without_repeats(table, options, [])
                require_known(table, joined.sources, "the predictions")
                if is_renumbered(table) and table.items != run.items:
                    raise renumbered(table, run.items, "the predictions")
            records = records_of(table, options)
            if key in found and list(found[key].items) != table.items:
                raise InputError(
                    f"{table.sheet.place}: has other rows than {found[key].sheet.place}. Put both in one file."
                )
            found[key] = (
                records_of(side_by_side([as_table(found[key]), as_table(records)]), options)
                if key in found
                else records
            )
    return found


def _one_dataset(found: Sequence[Joined], name: str | None) -> Joined:
    matching = [each for each in found if each.name in (name, None) or (name is None and len(found) == 1)]
    if not matching:
        raise InputError(
            f"--validation has no row of the dataset {name!r}, but of {some_of(str(each.name) for each in found)}."
        )
    return matching[0]


def _key_among(key: RunKey, runs: Mapping[RunKey, Records], count: int, sheet: Sheet) -> RunKey:
    """Return the run that a further file is about: the only one, or the one whose name is part of its own."""
    if key in runs:
        return key
    if len(runs) == count == 1:
        return next(iter(runs))
    words = f"_{re.sub(r'[^a-z0-9]+', '_', key.model.casefold())}_"
    for name_of in (
        lambda model: model,
        lambda model: re.sub(r"(?:^|_)(?:test|preds?|predictions)(?=_|$)", "", model).strip("_"),
    ):
        inside = [
            each
            for each in runs
            if each[1:] == key[1:] and f"_{name_of(re.sub(r'[^a-z0-9]+', '_', each.model.casefold()))}_" in words
        ]
        if len(inside) == 1:
            return inside[0]
    raise UsageError(
        f"{sheet.place}: is about {run_in_words(key)}, which is none of {some_of(map(run_in_words, runs))}. "
        "Put the model's name in the file's name, or in a column 'model'."
    )


def _key_by_text(table: Table, runs: Mapping[RunKey, Records]) -> RunKey | None:
    matching = [key for key, records in runs.items() if _has_same_texts(table, as_table(records))]
    return matching[0] if len(matching) == 1 else None


def _has_same_texts(table: Table, run: Table) -> bool:
    """Say whether a table repeats a run's texts row for row, and these differ enough to prove the order."""
    if len(table.sheet.rows) != len(run.sheet.rows):
        return False
    texts = [
        cells
        for at in run.free_columns()
        if len(set(cells := run.cells(at))) > 2 and any(" " in cell for cell in cells)
    ]
    return any(table.cells(at) in texts for at in table.free_columns())
