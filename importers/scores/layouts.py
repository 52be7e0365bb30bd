"""Read a table of scores in any of its three layouts.

plain: a row for each model and item, and a column for each metric.
long: a row for each score, with a column that names its metric.
wide: a row for each item, and a column for each model, or for each model and metric.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...formats.cell_values import fold, is_missing, is_number
from ...formats.errors import InputError, UsageError
from ...formats.messages import counted, some_of
from ...formats.sheets import NoHeader, Row, Sheet
from ..tables import read_table, require_undamaged_id
from . import LONG, PLAIN, WIDE, Entry, Reading, TableOptions, as_name, spelled_as
from .column_kinds import Kind, is_a_summary, kind_of, mixed_splits, names_datasets
from .columns import Columns, Keys, TableUnits, has_numbers
from .log_fields import without_folders
from .probabilities import TO_EVALUATE, what_it_predicts

_PATTERN = re.compile(r"([^{}]*)\{(model|metric)\}(?:([^{}]+)\{(model|metric)\})?([^{}]*)")
_SEPARATORS = "/_:.| -"

_DATASET_TITLES = ("dataset", "dataset name", "dataset id", "test set", "benchmark")
_UNNAMED_METRIC = "score"


class Heading(NamedTuple):
    """The model and the metric of a column of scores. Where one is None, each row names its own."""

    model: str | None
    metric: str | None


def read_scores_table(
    path: Path, options: TableOptions, study_metrics: Collection[str], is_named: bool
) -> list[Reading]:
    """Return a reading for each dataset in the table.

    `study_metrics` are those of the study that the table must fit. `is_named` says that it holds one model.
    """
    sheet, keys = _sheet_and_keys(path, options)
    if not study_metrics:
        _require_only_test_items(sheet, keys, options)
    layout = layout_of(sheet, keys, options, study_metrics, is_named)
    return read_scores_sheet(sheet, keys, layout, options, study_metrics, as_name(path.stem))


def read_scores_sheet(
    sheet: Sheet, keys: Keys, layout: str, options: TableOptions, study_metrics: Collection[str], unnamed_model: str
) -> list[Reading]:
    """Return a reading for each dataset. Each has its entries in the order of the rows."""
    columns, headings = find_scores(sheet, keys, layout, options, study_metrics)
    keys = columns.keys
    sheet.require_names(keys.columns())
    names = [[_name_in(sheet, row, column, role) for role, column in keys._asdict().items()] for row in sheet.rows]
    units = TableUnits(sheet)
    if units.appear_in(headings):
        for row, (*_, metric, dataset) in zip(sheet.rows, names, strict=True):
            for column, heading in headings.items():
                units.strip_unit(row, column, dataset, heading.metric or metric or "")
    by_dataset: dict[str | None, list[Entry]] = {}
    all_numbers = columns.numbers(list(headings))
    for row, its_names, numbers in zip(sheet.rows, names, all_numbers, strict=True):
        item, model, source, metric, dataset = its_names
        by_model: dict[str, dict[str, float | None]] = {}
        for heading, number in zip(headings.values(), numbers, strict=True):
            values = by_model.setdefault(heading.model or model or unnamed_model, {})
            values[heading.metric or metric or ""] = number
        entries = by_dataset.setdefault(dataset, [])
        entries += [Entry(row.line, name, item or "", source, values) for name, values in by_model.items()]
    is_melted = keys.metric is not None or layout == WIDE
    has_scores = any(number is not None for row in all_numbers for number in row)
    readings: list[Reading] = []
    for dataset, entries in by_dataset.items():
        if len(by_dataset) > 1 and (has_scores or not study_metrics):
            entries = _without_empty_metrics(entries)
        notes = [] if readings else list(columns.notes)
        if gaps := sum(value is None for entry in entries for value in entry.values.values()):
            notes.append(f"{sheet.place}: {counted(gaps, 'empty cell')} taken as missing, not as zero.")
        metrics = sorted({metric for entry in entries for metric in entry.values})
        readings.append(
            Reading(
                sheet.place,
                f"a {layout} table",
                entries,
                notes,
                dataset,
                left_out=_not_metrics(metrics, sheet, keys, options) if is_melted and not study_metrics else {},
                units=units.by_metric(dataset),
                is_log=False,
                titles=list(filter(None, sheet.header)),
            )
        )
    return readings


def find_scores(
    sheet: Sheet, keys: Keys, layout: str, options: TableOptions, study_metrics: Collection[str]
) -> tuple[Columns, dict[int, Heading]]:
    """Return a table's columns, with the metric's among their keys, and the heading of each column of scores."""
    if layout == LONG or options.metric_column:
        keys = keys._replace(metric=sheet.required(options.metric_column or "metric"))
    elif layout == WIDE:
        keys = keys._replace(metric=sheet.column("metric"))
    columns = Columns(sheet, keys, options, study_metrics)
    return columns, _headings(columns, layout, options, study_metrics)


def _sheet_and_keys(path: Path, options: TableOptions) -> tuple[Sheet, Keys]:
    item = options.item_column or "item"
    named = (item, options.model_column, options.source_column, options.metric_column, options.dataset_column)
    try:
        sheet = read_table(
            path,
            list(dict.fromkeys(filter(None, named))),
            optional=["model"] * (not options.model_column) + ["source"] * (not options.source_column),
            stacked=options.is_wide,
            tab=options.sheet,
        )
    except NoHeader as error:
        raise InputError(f"{error} If it calls one otherwise, say so with --item-column or a flag like it.") from None
    keys = Keys(
        sheet.required(item),
        None if options.is_wide else sheet.column(options.model_column or "model"),
        sheet.column(options.source_column or "source"),
    )
    if keys.source is not None and not options.source_column:
        if options.ignores("source"):
            keys = keys._replace(source=None)
        elif options.independent_items:
            raise UsageError(
                f"{sheet.place}: has a column 'source'. Leave out --independent-items, or give --ignore-column source."
            )
    titles = [options.dataset_column] if options.dataset_column else list(_DATASET_TITLES)
    if not options.dataset_column:
        titles += [each for at, each in enumerate(sheet.header) if names_datasets(each) and not has_numbers(sheet, at)]
    if (dataset := sheet.column(*(title for title in titles if not options.ignores(title)))) not in keys:
        keys = keys._replace(dataset=dataset)
    if options.is_wide:
        metric = sheet.column(options.metric_column) if options.metric_column else None
        sheet = with_joined_header(sheet, keys._replace(metric=metric).columns(), options.column_pattern)
    return sheet, keys


def _require_only_test_items(sheet: Sheet, keys: Keys, options: TableOptions) -> None:
    """Refuse rows that must not enter a new study's mean: summaries, and items of several splits in one dataset."""
    by_dataset: dict[str, list[list[str]]] = {}
    for line, cells in sheet.rows:
        item, source = cells[keys.item], "all" if keys.source is None else cells[keys.source] or "all"
        # R gives a summary's row the id NA.
        if (is_a_summary(item) or (item and is_missing(item))) and (is_a_summary(source) or fold(source) == "all"):
            raise InputError(f"{sheet.place}, line {line}: {item!r} looks like a summary, not an item. Remove the row.")
        by_dataset.setdefault("" if keys.dataset is None else cells[keys.dataset], []).append(cells)
    for column, title in enumerate(sheet.header):
        if column in keys or options.ignores(title) or fold(title) == fold(options.metric_column or "metric"):
            continue
        for rows in by_dataset.values():
            if problem := mixed_splits(title, (cells[column] for cells in rows)):
                raise InputError(f"{sheet.place}: {problem}")


def layout_of(sheet: Sheet, keys: Keys, options: TableOptions, study_metrics: Collection[str], is_named: bool) -> str:
    if options.is_wide:
        return WIDE
    if options.layout or options.metric_column or options.value_column:
        return options.layout or LONG
    holds_a_known_metric = any(spelled_as(title, study_metrics) for title in sheet.header)
    if _names_its_metrics(sheet) and not options.ignores("metric"):
        pairs = {(keys.model is not None and row.cells[keys.model], row.cells[keys.item]) for row in sheet.rows}
        return PLAIN if holds_a_known_metric and len(pairs) == len(sheet.rows) else LONG
    if keys.model is not None or is_named or holds_a_known_metric:
        return PLAIN
    raise UsageError(
        f"{sheet.place}: has no column 'model', so its columns of numbers could be models or metrics. Give "
        "--layout wide if they are models, --layout plain if they are one model's metrics, or --model-column NAME."
    )


def _names_its_metrics(sheet: Sheet) -> bool:
    columns = [column for column, title in enumerate(sheet.header) if fold(title) == "metric"]
    return len(columns) == 1 and any(row.cells[columns[0]] for row in sheet.rows) and not has_numbers(sheet, *columns)


def _headings(
    columns: Columns, layout: str, options: TableOptions, study_metrics: Collection[str]
) -> dict[int, Heading]:
    sheet, keys, known = columns.sheet, columns.keys, options.metrics or study_metrics
    if layout == LONG:
        return {columns.value_column(): Heading(None, None)}
    if layout == PLAIN:
        return {column: Heading(None, title) for column, title in columns.score_columns(wanted=known).items()}
    titles = columns.score_columns(are_models=True)
    split = _split_titles(titles, options.column_pattern, known, sheet.place)
    if unfit := [repr(title) for column, title in titles.items() if column not in split]:
        if not known:
            raise UsageError(
                f"{sheet.place}: column {unfit[0]} holds numbers but does not fit {options.column_pattern!r}. Rename "
                f"it, or give --ignore-column {unfit[0]}."
            )
        columns.notes.append(f"{sheet.place}: left out {some_of(unfit)}, as not among the metrics asked for.")
    if len(set(split.values())) < len(split):
        raise InputError(f"{sheet.place}: has two columns for the same model and metric. Keep one.")
    unnamed = None
    if keys.metric is None and not any(metric for _, metric in split.values()):
        if len(known) > 1:
            raise UsageError(f"{sheet.place}: holds one metric. Say which, with one --metric: {', '.join(known)}.")
        unnamed = next(iter(known), _UNNAMED_METRIC)
    return {column: Heading(model, metric or unnamed) for column, (model, metric) in split.items()}


def _name_in(sheet: Sheet, row: Row, column: int | None, role: str) -> str | None:
    if column is None:
        return None
    if not (name := as_name(row.cells[column])):
        raise InputError(f"{sheet.place}, line {row.line}: has no {role}. Fill it in, or remove the row.")
    if role == "source" and (is_missing(name) or name == "None"):
        raise InputError(
            f"{sheet.place}, line {row.line}: has no source, unless {name!r} names one. All unknown patients would "
            "count as one, so fill it in or rename it."
        )
    if role == "source":
        require_undamaged_id(name, role, f"{sheet.place}, line {row.line}")
    return without_folders(name, most_slashes=1) if role == "dataset" else name


def _without_empty_metrics(entries: list[Entry]) -> list[Entry]:
    """Drop the metrics that a dataset has no score for, since datasets in one table need not share all of them."""
    given = {metric for entry in entries for metric, value in entry.values.items() if value is not None}
    return [entry._replace(values={m: v for m, v in entry.values.items() if m in given}) for entry in entries]


def _not_metrics(metrics: Iterable[str], sheet: Sheet, keys: Keys, options: TableOptions) -> dict[str, str]:
    """Return the names that are no metrics, with the cause. Melting a table turns its ids and ages into rows too."""
    kinds = {metric: kind_of(metric) for metric in metrics if not options.names_as_scores(metric)}
    for metric, kind in kinds.items():
        if what_it_predicts(metric, ()) == "probabilities" and "log" not in metric.lower():
            raise UsageError(
                f"{sheet.place}: {metric!r} looks like probabilities, whose mean is no result. {TO_EVALUATE}"
            )
        if kind is Kind.PATIENT and keys.source is None and not options.independent_items:
            raise InputError(
                f"{sheet.place}: has {metric!r} among its metrics, which may be the patient. Give it a column of its "
                "own and name that with --source-column, or give --independent-items."
            )
    return {metric: "it describes the item, and is no score" for metric, kind in kinds.items() if kind.is_no_score}


def with_joined_header(sheet: Sheet, keys: Collection[int], pattern: str | None) -> Sheet:
    """Join a header of two rows, as merged cells and pandas write it, into one row of `upper/lower` titles."""
    others = [column for column in range(len(sheet.header)) if column not in keys]
    above = [(row.cells + [""] * len(sheet.header))[: len(sheet.header)] for row in sheet.above]
    titles, first = [sheet.header[column] for column in others if sheet.header[column]], sheet.rows[0].cells
    is_below = all(first[key] in ("", sheet.header[key]) for key in keys) and not any(map(is_number, first))
    lacks_a_part = len(set(titles)) < len(titles) or ("/" in (pattern or "") and "/" not in "".join(titles))
    rows = sheet.rows
    if is_below:
        upper, lower, rows = sheet.header, first, rows[1:]
    elif not titles and len(above) > 1:
        upper, lower = above[-2:]
    elif lacks_a_part and above:
        upper, lower = above[-1], sheet.header
    else:
        return sheet
    if pattern is None:
        raise UsageError(
            f"{sheet.place}: has a header of two rows. Say which is on top, with --column-pattern "
            "'{model}/{metric}' or '{metric}/{model}'."
        )
    header, spanning = list(sheet.header), ""
    for column in range(min(keys), len(header)):
        spanning = "" if column in keys else upper[column] or spanning
        if spanning and lower[column] and column not in keys:
            header[column] = f"{spanning}/{lower[column]}"
    return replace(sheet, header=header, rows=rows)


def _split_titles(
    titles: Mapping[int, str], pattern: str | None, metrics: Collection[str], place: str
) -> dict[int, Heading]:
    """Split each title that fits the pattern into a model and a metric. Known `metrics` settle where it divides."""
    if pattern is None:
        _require_no_grid(titles.values(), place)
    parts = _PATTERN.fullmatch(pattern or "{model}")
    if not parts or (parts[2], parts[4]) not in (("model", None), ("model", "metric"), ("metric", "model")):
        raise UsageError(
            f"{pattern!r} is not a column pattern. Write one such as '{{model}}' or '{{model}}_{{metric}}'."
        )
    choices = {column: list(_splits(title, parts)) for column, title in titles.items()}
    for column, splits in choices.items():
        if metrics and len(splits) > 1:
            choices[column] = [split for split in splits if spelled_as(split.metric or "", metrics)]
    certain = {splits[0].model for splits in choices.values() if len(splits) == 1}
    for column, splits in choices.items():
        if len(splits) > 1:
            choices[column] = [split for split in splits if split.model in certain]
            if len(choices[column]) != 1:
                ways = " or ".join(f"{metric!r} of {model!r}" for model, metric in splits)
                raise UsageError(f"{place}: column {titles[column]!r} could be {ways}. Name each metric with --metric.")
    if not any(choices.values()):
        raise InputError(f"{place}: no column of numbers fits {pattern!r}. They are {', '.join(titles.values())}.")
    return {column: splits[0] for column, splits in choices.items() if splits}


def _splits(title: str, parts: re.Match[str]) -> Iterator[Heading]:
    prefix, first, separator, _, suffix = parts.groups()
    if not (inner := re.fullmatch(f"{re.escape(prefix)}(.+){re.escape(suffix)}", title, re.IGNORECASE | re.DOTALL)):
        return
    if separator is None:
        yield Heading(as_name(inner[1]), None)
        return
    for found in re.finditer(re.escape(separator), inner[1]):
        left, right = as_name(inner[1][: found.start()]), as_name(inner[1][found.end() :])
        if left and right:
            yield Heading(left, right) if first == "model" else Heading(right, left)


def _require_no_grid(titles: Collection[str], place: str) -> None:
    """Ask for --column-pattern where the titles form a grid.

    a_f1, a_auc, b_f1 and b_auc are probably two models, but x_7b, x_13b, y_7b and y_13b are four.
    """
    for separator in _SEPARATORS:
        cuts = [
            (title[:at], title[at + 1 :], title)
            for title in titles
            for at in range(len(title))
            if title[at] == separator
        ]
        rights: dict[str, set[str]] = {}
        for left, right, _ in cuts:
            rights.setdefault(left, set()).add(right)
        shared = [frozenset(each) for each in rights.values() if len(each) > 1]
        if any(shared.count(each) > 1 for each in shared):
            raise UsageError(
                f"{place}: titles such as {cuts[0][2]!r} could each name a model, or a model and a metric. Give "
                f"--column-pattern '{{model}}', '{{model}}{separator}{{metric}}' or '{{metric}}{separator}{{model}}'."
            )
