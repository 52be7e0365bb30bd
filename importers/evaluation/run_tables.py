"""Read an author's files into a table for each dataset and run, and the tables of the truth."""

from collections.abc import Sequence
from dataclasses import replace

from ...formats.errors import InputError, UsageError
from ...formats.evaluation import MEASUREMENTS
from ...formats.messages import some_of
from ..scores import spelling_key
from ..tables import look_alikes
from . import EvaluationOptions, RunKey
from .forms import Given, read_given
from .item_ids import ids_of, require_known, spell_as
from .key_columns import Table, borrow_last_titles, find_items, with_keys
from .paths import Listed, how_to_name, is_table, list_files, named_by_stems
from .score_layouts import as_plain
from .titles import KEYS

Runs = dict[RunKey, Table]


def read_runs(
    predictions: Sequence[Given],
    truth: Given | None,
    options: EvaluationOptions,
    summary: list[str],
    *,
    is_main: bool = False,
) -> tuple[dict[str | None, Runs], list[Table]]:
    """Return each dataset's runs, and the tables of the truth. No row has its item yet.

    The flags describe the main files. Any further file may lack the columns, and the pattern, that they name.
    """
    truths = truth_tables(truth, options)
    others = [*_as_list(truth), *options.validation, options.validation_truth, *options.report_scores]
    listed = list_files(predictions, others, options, summary, must_fit=is_main)
    sheets = [read_given(each.given, each.place, options) for each in listed]
    borrow_last_titles(sheets, summary)
    texts = (
        sheet
        for sheet in (*sheets, *(table.sheet for table in truths))
        if sheet.place.endswith((".csv", ".tsv", ".txt"))
    )
    if headless := [sheet.place for sheet in texts if not (any(sheet.header) or sheet.header_line)]:
        summary.append(f"Found no header in {some_of(headless, 3)}, so the first row counts as an item.")
    tables = [with_keys(sheet, options, KEYS) for sheet in sheets]
    named = [options.item_column] * len(tables) + [options.truth_item_column or options.item_column] * len(truths)
    if is_main:
        _require_flagged_columns(tables, truths, options)
    find_items(tables + truths, named, must_fit=is_main)
    if not truths and options.kind in (None, "scores", MEASUREMENTS):
        tables = [_as_plain(table, options, is_main) for table in tables]
    unnamed = [at for at, each in enumerate(listed) if "model" not in each.names and "model" not in tables[at].keys]
    for at, each in zip(unnamed, named_by_stems([listed[at] for at in unnamed], summary), strict=True):
        listed[at] = each
    datasets = _runs_of(listed, tables, [listed[at].place for at in unnamed])
    if list(datasets) == [None] and options.dataset_column and truths and truths[0].keys:
        datasets = _by_datasets_of(truths[0], datasets[None], summary)
    return datasets, truths


def _require_flagged_columns(tables: list[Table], truths: list[Table], options: EvaluationOptions) -> None:
    for role in KEYS:
        if (title := getattr(options, f"{role}_column")) and not any(role in each.keys for each in tables + truths):
            raise tables[0].lacks(title, f"--{role}-column")
    ignored = {spelling_key(table.title(column)) for table in tables + truths for column in table.spare}
    for title in () if options.report_scores else options.ignore_columns:
        if spelling_key(title) not in ignored:
            raise tables[0].lacks(title, "--ignore-column")


def _as_plain(table: Table, options: EvaluationOptions, is_main: bool) -> Table:
    if table.item is None or (sheet := as_plain(table, table.item, options, is_main=is_main)) is table.sheet:
        return table
    return replace(with_keys(sheet, options, KEYS), item=0, is_item_named=table.is_item_named)


def _as_list(truth: Given | None) -> list[Given]:
    if isinstance(truth, list | tuple) and all(map(is_table, truth)):
        return list(truth)
    return [] if truth is None else [truth]


def truth_tables(truth: Given | None, options: EvaluationOptions) -> list[Table]:
    return [with_keys(read_given(each, "the truth", options), options, ["dataset"]) for each in _as_list(truth)]


def _runs_of(listed: Sequence[Listed], tables: Sequence[Table], by_stem: Sequence[str]) -> dict[str | None, Runs]:
    datasets: dict[str | None, Runs] = {}
    origins: dict[tuple[str | None, RunKey], Listed] = {}
    stems: dict[tuple[tuple[str, str], ...], Listed] = {}
    for each, table in zip(listed, tables, strict=True):
        parts = table.split()
        for role in each.names.keys() & table.keys.keys():
            if len(values := {names[role] for names, _ in parts}) > 1:
                raise UsageError(
                    f"{each.place}: is named as the {role} {each.names[role]!r}, but its column "
                    f"{table.title(table.keys[role])!r} has {some_of(sorted(values), 3)}. Leave out one of the two."
                )
        other = stems.setdefault(tuple(sorted(each.names.items())), each) if each.place in by_stem else each
        for names, part in parts:
            names |= each.names
            name, key = names.get("dataset"), RunKey(names["model"], names.get("condition", ""), names.get("run", ""))
            if other is not each or (other := origins.setdefault((name, key), each)) is not each:
                raise UsageError(
                    f"{other.place} and {each.place} would both be {run_in_words(key)}. "
                    f"{how_to_name(other.given, each.given)}"
                )
            datasets.setdefault(name, {})[key] = part
    if None in datasets and len(datasets) > 1:
        lacking = next(iter(datasets[None].values())).sheet.place
        raise UsageError(f"{lacking}: names no dataset, but other files do. Add the column, or use --path-pattern.")
    for runs in datasets.values():
        seeded = {key[:2]: key for key in runs if key.run}
        for key in (key for key in runs if not key.run and key[:2] in seeded):
            raise UsageError(
                f"{runs[key].sheet.place}: is {run_in_words(key)} with no run, but there is also "
                f"{run_in_words(seeded[key[:2]])}. Give it a run or another name, or leave it out."
            )
    keys = [key for runs in datasets.values() for key in runs]
    for role, names in (
        ("model", {key.model for key in keys}),
        ("condition", {key.condition for key in keys}),
        ("dataset", filter(None, datasets)),
    ):
        for first, second in look_alikes(names):
            raise InputError(f"{first!r} and {second!r} could be one {role} or two. Spell them alike, or rename one.")
    return datasets


def run_in_words(key: RunKey) -> str:
    return f"{key.model!r}" + f" under {key.condition!r}" * bool(key.condition) + f", run {key.run}" * bool(key.run)


def _by_datasets_of(truth: Table, runs: Runs, summary: list[str]) -> dict[str | None, Runs]:
    """Split the runs by a column of datasets that only the truth has."""
    truth.items = ids_of(truth)
    pairs = {(item, names["dataset"]) for names, part in truth.split() for item in part.items}
    if len(dataset_of := dict(pairs)) < len(pairs):
        raise InputError(
            f"{truth.sheet.place}: has one id in several datasets, so the predictions need that column too."
        )
    datasets: dict[str | None, Runs] = {name: {} for name in sorted(set(dataset_of.values()))}
    for key, table in runs.items():
        table.items = ids_of(table)
        spell_as(table, dataset_of, "the truth", summary)
        require_known(table, dataset_of, "the truth")
        for name, its in datasets.items():
            if positions := [at for at, item in enumerate(table.items) if dataset_of[item] == name]:
                its[key] = replace(table.with_rows(positions), is_item_named=True)
    return {name: its for name, its in datasets.items() if its}


def of_dataset(truth: Table, name: str | None) -> Table:
    if name is None or "dataset" not in truth.keys:
        return replace(truth)
    parts = {names["dataset"]: part for names, part in truth.split()}
    if name not in parts:
        raise InputError(
            f"{truth.sheet.place}: has no row of the dataset {name!r}, but of {some_of(parts)}. Spell it alike."
        )
    return parts[name]
