"""Join each model's rows to the truth by item.

`run_tables` finds those rows in an author's files, `item_ids` matches the items, and `patients` finds their sources
and groups.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...formats.aliases import ITEM
from ...formats.cell_values import fold
from ...formats.errors import InputError, SubmissionRejected
from ...formats.evaluation import parse_design
from ...formats.messages import counted, some_of
from ...formats.sheets import Row
from ...formats.study import Study
from ...scoring.audits.ids import aliases_for, spellings
from ..original_ids import unknown_ids
from ..scores.column_kinds import mixed_splits
from ..scores.studies import require_same_groups
from . import EvaluationOptions, Joined, Records, RunKey, study_name_of
from .forms import Given
from .item_ids import (
    Orders,
    ids_of,
    is_renumbered,
    join_by_position,
    renumbered,
    require_known,
    require_same_numbering,
    row_names,
    spell_as,
    without_repeats,
)
from .key_columns import Table, find_items
from .patients import agreed, find_groups, find_sources, loosely, source_column
from .run_tables import Runs, of_dataset, read_runs, run_in_words, truth_tables
from .titles import CONTENTS, ITEMS, ROW_COUNTERS, TRUTHS, id_rank


def join_files(predictions: Sequence[Given], truth: Given | None, options: EvaluationOptions) -> list[Joined]:
    """Return each dataset's joined rows. Raises InputError or UsageError for what cannot be joined for certain."""
    return join_all(predictions, truth, options, is_main=True)


def join_all(
    predictions: Sequence[Given], truth: Given | None, options: EvaluationOptions, *, is_main: bool
) -> list[Joined]:
    summary: list[str] = []
    datasets, truths = read_runs(predictions, truth, options, summary, is_main=is_main)
    joined: list[Joined] = []
    for name, runs in datasets.items():
        said = [] if joined else summary
        known = _join(runs, [of_dataset(table, name) for table in truths], options, said)
        if is_main:
            _require_one_split([*([known] if known else []), *runs.values()], options)
        joined.append(replace(_described(name, runs, known, options, said), given_truth=truth))
    return joined


def read_truth_alone(truth: Given, options: EvaluationOptions) -> dict[str | None, Records]:
    """Return every row of the truth, by dataset, with its items named as `join_files` names them."""
    tables = truth_tables(truth, options)
    find_items(tables, [options.truth_item_column or options.item_column] * len(tables), must_fit=False)
    found: dict[str | None, Records] = {}
    for name in [names.get("dataset") for names, _ in tables[0].split()]:
        parts = [of_dataset(table, name) for table in tables]
        if options.by_position or parts[0].item is None:
            join_by_position(parts, [])
        else:
            parts[0].items = ids_of(parts[0])
            parts[0] = without_repeats(parts[0], options, [])
            parts[1:] = [_cut(table, parts[:1], options, []) for table in parts[1:]]
        found[name] = records_of(side_by_side(parts), options)
    return found


def join_to_study(
    predictions: Sequence[Given], study: Study, options: EvaluationOptions, *, as_truth: bool = False
) -> Joined:
    """Join a newcomer's rows to a frozen study, under the ids of its bundle. Raises SubmissionRejected."""
    cases, summary = parse_design(study).cases, list[str]()
    if as_truth:
        datasets = {
            name: {RunKey(""): as_table(its)} for name, its in read_truth_alone(list(predictions), options).items()
        }
    else:
        datasets = read_runs(predictions, None, replace(options, kind=study.audit), summary)[0]
    # Datasets may number their items alike, so a study that is named after one takes no other.
    is_any = len(datasets) == 1 and (None in datasets or study.name in (study.audit, "scores"))
    name = next((each for each in datasets if is_any or study_name_of(each or "") == study.name), "")
    if name not in datasets:
        cause = f"is none of the datasets {some_of(map(str, datasets))}."
        raise SubmissionRejected(study.name, [f"{cause} If one is the study's, give --ignore-column for that column."])
    runs = datasets[name]
    for key, table in runs.items():
        if not table.items:
            table.items = row_names(len(table.sheet.rows)) if options.by_position else ids_of(table)
        if options.by_position and len(table.items) != len(cases):
            cause = f"has {counted(len(table.items), 'row')}, but {study.name} has {len(cases)} items."
            raise SubmissionRejected(table.sheet.place, [f"{cause} To be joined by position they must be as many."])
        runs[key] = without_repeats(table, options, summary)
    items = {item for table in runs.values() for item in table.items}
    place = next(iter(runs.values())).sheet.place
    if is_aliased := bool(study.id_checks) and items.isdisjoint(cases):
        for names in ({item: item for item in items}, *spellings(items)):
            if aliases := aliases_for(study, ITEM, [list(names.values())]):
                break
        else:
            raise unknown_ids(study, len(items), place)
        for table in runs.values():
            table.items = [aliases[names[item]] for item in table.items]
    private_ids = set(items)
    try:
        for table in runs.values():
            spell_as(table, cases, "the study", summary)
            require_known(table, cases, "the study")
            if not options.source_pattern and (column := source_column(table, options)) is not None:
                given = {item: loosely(cell) for item, cell in zip(table.items, table.cells(column), strict=True)}
                require_same_groups(given, {item: cases[item].source for item in given}, study.name)
                private_ids.update(table.cells(column))
    except InputError as error:
        raise SubmissionRejected(study.name, [str(error)]) from None
    records = {key: records_of(table, options) for key, table in runs.items()}
    sources, groups = (
        {item: case.source for item, case in cases.items()},
        {item: case.groups for item, case in cases.items()},
    )
    truth = records.pop(RunKey("")) if as_truth else None
    independent, original = len(set(sources.values())) == len(sources), sorted(private_ids) if is_aliased else ()
    return Joined(name, truth, records, sources, groups, independent, summary, original_ids=original)


def agreed_cells(joined: Joined, title: str) -> dict[str, str]:
    """Return each item's cell in a column of the predictions. Raises InputError where two files differ."""
    tables = list(map(as_table, joined.predictions.values()))
    return agreed(tables, lambda table: table.column(title), title, loosely)


def _join(runs: Runs, truths: list[Table], options: EvaluationOptions, summary: list[str]) -> Table | None:
    """Give every run its items, and return the truth for just those."""
    tables = [*truths, *runs.values()]
    if options.by_position or (len(tables) == 1 and tables[0].item is None):
        join_by_position(tables, summary)
        return side_by_side(truths) if truths else None
    for table in tables:
        table.items = ids_of(table)
    first = truths[0] if truths else max(runs.values(), key=lambda table: len(table.items))
    known, whose = dict.fromkeys(first.items), "the truth" if truths else first.sheet.place
    orders: Orders = {}
    for key, table in runs.items():
        spell_as(table, known, whose, summary)
        if truths:
            require_known(table, known, whose)
            require_same_numbering(table, first)
        elif is_renumbered(table) and not known.keys() >= set(table.items):
            raise renumbered(table, known, whose)
        runs[key] = without_repeats(table, options, summary, orders)
    _require_shared_items(runs)
    if not truths:
        return None
    truth = side_by_side([_cut(table, runs.values(), options, summary) for table in truths])
    if len(known) > len(truth.items):
        summary.append(f"Used the {len(truth.items):,} of the truth's {len(known):,} items that have a prediction.")
    return truth


def _cut(truth: Table, runs: Iterable[Table], options: EvaluationOptions, summary: list[str]) -> Table:
    """Return the rows of the truth that some run has. Raises InputError if a run has one that it lacks."""
    runs = list(runs)
    wanted = {item: None for table in runs for item in table.items}
    truth.items = truth.items or ids_of(truth)
    if not wanted.keys() <= set(truth.items):
        spell_as(truth, wanted, "the predictions", summary)
    # A repeated id is a fault only if some run has it. Its later rows are then renamed, and the runs may lack those.
    truth = without_repeats(truth.with_items(wanted), options, summary).with_items(wanted)
    if len(truth.items) < len(wanted):
        for table in runs:
            require_known(replace(table, is_item_named=True), dict.fromkeys(truth.items), truth.sheet.place)
    return truth


def _require_one_split(tables: Sequence[Table], options: EvaluationOptions) -> None:
    """Refuse to pool test items with those that a model was trained or tuned on."""
    asked = {fold(title) for title in (*options.by, options.truth_column, options.prediction_column) if title}
    for table in tables:
        for column in table.free_columns():
            title = table.title(column)
            if fold(title) not in asked | CONTENTS and (problem := mixed_splits(title, table.cells(column))):
                raise InputError(f"{table.sheet.place}: {problem}")


def _require_shared_items(runs: Runs) -> None:
    """Refuse runs that have no item in common, such as folds, or models on different datasets."""
    key, largest = max(runs.items(), key=lambda each: len(each[1].items))
    items = set(largest.items)
    for other, table in runs.items():
        if items.isdisjoint(table.items):
            differing = [
                role for role in table.keys if role != "dataset" and getattr(key, role) != getattr(other, role)
            ]
            advice = "If they are different datasets, say so with --dataset-column or {dataset} in --path-pattern."
            if differing and (title := table.title(table.keys[differing[0]])):
                advice = f"If {title!r} is a fact about the items, give --by {title!r} or --ignore-column {title!r}."
            raise InputError(
                f"{table.sheet.place}: {run_in_words(other)} has no item in common with {run_in_words(key)}. Its ids "
                f"are {some_of(map(repr, table.items), 3)}, against {some_of(map(repr, largest.items), 3)}. {advice}"
            )


def side_by_side(tables: Sequence[Table]) -> Table:
    """Return the first table with the further columns of the others, which have the same items."""
    first = tables[0]
    for table in tables[1:]:
        added = [at for at in table.free_columns() if first.column(table.sheet.header[at]) is None]
        # Where both have a column, either fills the other's gaps.
        shared = {
            first.column(title): agreed([first, table], lambda each, title=title: each.column(title), title, loosely)
            for title in filter(None, (table.sheet.header[at] for at in table.free_columns() if at not in added))
        }
        table.sheet.require_no_flaw(added, as_name=False)
        cells = dict(zip(table.items, table.sheet.rows, strict=True))
        rows: list[Row] = []
        for item, (line, own) in zip(first.items, first.sheet.rows, strict=True):
            filled = (shared[at][item] if at in shared else cell for at, cell in enumerate(own))
            rows.append(Row(line, [*filled, *(cells[item].cells[at] for at in added)]))
        header = [*first.sheet.header, *(table.sheet.header[at] for at in added)]
        first = replace(
            first,
            sheet=replace(first.sheet, place=f"{first.sheet.place} with {table.sheet.place}", header=header, rows=rows),
        )
    return first


def _described(
    name: str | None, runs: Runs, truth: Table | None, options: EvaluationOptions, summary: list[str]
) -> Joined:
    tables = [*([truth] if truth else []), *runs.values()]
    items = list({item: None for table in tables for item in table.items})
    _require_same_facts(runs, truth, options)
    sources, groups = find_sources(tables, items, options, summary), find_groups(tables, items, options, summary)
    models, conditions = ({key[part]: None for key in runs} for part in (0, 1))
    first = next(iter(runs.values()))
    read = f"{counted(len(models), 'model')} on {len(items):,} item{'s' * (len(items) > 1)}" + f" of {name}" * bool(
        name
    )
    read += f", under {counted(len(conditions), 'condition')}" * (len(conditions) > 1)
    read += f", in {len(runs)} runs" * any(key.run for key in runs)
    if not options.by_position and first.item is not None:
        titles = dict.fromkeys(table.sheet.header[table.item or 0] for table in tables)
        read += f", with the ids in {some_of(repr(title) if title else 'an untitled column' for title in titles)}"
    gaps = [
        f"{run_in_words(key)} lacks {len(items) - len(its.items):,} of the items."
        for key, its in runs.items()
        if len(its.items) < len(items)
    ]
    return Joined(
        name,
        truth and records_of(truth, options),
        {key: records_of(table, options) for key, table in runs.items()},
        sources,
        groups,
        len(set(sources.values())) == len(sources),
        list(dict.fromkeys([f"Read {read}.", *summary, *gaps])),
    )


def _require_same_facts(runs: Runs, truth: Table | None, options: EvaluationOptions) -> None:
    """Refuse files that give one item different truths, or give one number to different images."""
    tables = [*([truth] if truth else []), *runs.values()]
    titles = {fold(title): title for table in tables for title in table.sheet.header if title}
    are_numbers = options.by_position or all(map(str.isdecimal, tables[0].items))
    for folded, title in titles.items():
        is_id = are_numbers and folded in ITEMS and folded not in {*ROW_COUNTERS, "id", "uid"}
        is_truth = folded in TRUTHS or (not truth and folded == fold(options.truth_column or ""))
        if (is_id or is_truth) and folded != fold(options.prediction_column or ""):
            # A condition may reword the question or swap the image.
            varies = is_id or folded == "question"
            for condition in {key.condition for key in runs} if varies else [None]:
                its = [table for key, table in runs.items() if condition in (None, key.condition)]
                its[:0] = [truth] if truth and not condition else []
                if len(its) > 1:
                    agreed(its, partial(_other_than_item, title), title, _last_part if is_id else loosely)


def _other_than_item(title: str, table: Table) -> int | None:
    return None if (column := table.column(title)) == table.item else column


def _last_part(cell: str) -> str:
    return loosely(Path(cell.replace("\\", "/")).stem)


def records_of(table: Table, options: EvaluationOptions) -> Records:
    asked = (
        options.truth_column,
        options.prediction_column,
        options.graded_column,
        *options.keep_columns,
        *options.classes,
    )
    kept, header = {fold(title) for title in asked if title}, table.sheet.header
    # Results may be broken down by the label itself.
    taken = {
        table.column(title) for title in (each.partition(":")[0] for each in options.by) if fold(title) not in CONTENTS
    }
    taken.add(source_column(table, options))
    columns = [
        at
        for at in table.free_columns()
        if fold(header[at]) in kept or (at not in taken and (not header[at] or id_rank(header[at]) is None))
    ]
    return Records(table.sheet, table.items, columns)


def as_table(records: Records) -> Table:
    spare = set(range(len(records.sheet.header))) - set(records.columns)
    return Table(records.sheet, spare=spare, items=list(records.items))
