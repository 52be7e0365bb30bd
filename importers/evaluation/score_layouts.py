"""Give a long or a wide table of scores the plain layout, which has a row for each model and item."""

from collections import Counter
from dataclasses import replace

from ...formats.cell_values import fold, without_point
from ...formats.errors import InputError
from ...formats.sheets import Row, Sheet
from ..scores import PLAIN, as_name
from ..scores.column_kinds import kind_of
from ..scores.columns import Keys, TableUnits, has_numbers
from ..scores.gathering import metric_key
from ..scores.layouts import find_scores, layout_of, with_joined_header
from . import EvaluationOptions
from .key_columns import Table
from .patients import source_column

_OF_A_RUN = ("run", "seed", "condition")


def as_plain(given: Table, item: int, options: EvaluationOptions, *, is_main: bool) -> Sheet:
    """Return a plain table's sheet as it is. In any other, the item's column becomes the first.

    Other columns of numbers are dropped. So if the table `is_main`, they are first searched for patients.
    """
    sheet, named = given.sheet, (options.run_column, options.condition_column, *_OF_A_RUN)
    of_a_run = _columns_called(sheet, *named, *(given.title(at) for role, at in given.keys.items() if role == "run"))
    about_items = _columns_called(sheet, options.source_column, *options.by)
    ignored = [*options.ignore_columns, *(sheet.header[column] for column in (*of_a_run, *about_items))]
    are_patients_settled = options.independent_items or options.source_column or options.source_pattern or not is_main
    table = replace(options.for_scores(), ignore_columns=ignored, independent_items=bool(are_patients_settled))
    model = None if table.is_wide else given.keys.get("model")
    keys = Keys(item, model, source_column(given, options), dataset=given.keys.get("dataset"))
    if (layout := layout_of(sheet, keys, table, (), is_named=True)) == PLAIN:
        return sheet
    if table.is_wide:
        sheet = with_joined_header(sheet, keys.columns(), table.column_pattern)
    columns, headings = find_scores(sheet, keys, layout, table, ())
    units, of_metric = TableUnits(sheet), columns.keys.metric
    places = [
        (row, column, heading.model, heading.metric or as_name(row.cells[of_metric or 0]))
        for row in sheet.rows
        for column, heading in headings.items()
    ]
    # `Dice` in one row and `dice` in the others are one metric, under its usual spelling.
    uses = Counter(metric for *_, metric in places)
    usual = {metric_key(metric): metric for metric in sorted(uses, key=lambda metric: (uses[metric], metric))}
    spelled = {metric: usual[metric_key(metric)] for metric in uses}
    places = [(row, column, its_model, spelled[metric]) for row, column, its_model, metric in places]
    for row, column, _, metric in places if units.appear_in(headings) else ():
        units.strip_unit(row, column, None, metric)
    numbers = (number for row in columns.numbers(list(headings)) for number in row)
    identity, unit_of = (
        [each for each in (item, model, keys.dataset, *of_a_run) if each is not None],
        units.by_metric(None),
    )
    rows: dict[tuple[str | None, ...], tuple[Row, dict[str, str]]] = {}
    varying = {*headings, of_metric, sheet.column("unit", "units")}
    for (row, column, its_model, metric), number in zip(places, numbers, strict=True):
        first, cells = rows.setdefault((its_model, *(row.cells[each] for each in identity)), (row, {}))
        if not metric or metric in cells:
            cause = f"repeats {metric!r} for the item {row.cells[item]!r}" if metric else "names no metric"
            raise InputError(
                f"{sheet.place_of(row.line, column)}: {cause}. Correct the row, or name the column that tells the rows "
                "apart with --run-column, --condition-column or --dataset-column."
            )
        cells[metric] = "" if number is None else f"{without_point(repr(number))} {unit_of.get(metric, '')}".strip()
        differing = {at for at, cell in enumerate(row.cells) if cell != first.cells[at]}
        if clash := differing & {keys.source, *about_items}:
            raise InputError(
                f"{sheet.place_of(row.line, min(clash))}: differs from line {first.line}, for one item. Correct one."
            )
        varying |= differing
    needed = {*identity, keys.source, *about_items}
    carried = [item] + [
        at
        for at, title in enumerate(sheet.header)
        if at != item
        and at not in varying
        and (at in needed or kind_of(title).is_no_score or not has_numbers(sheet, at))
    ]
    metrics = list(dict.fromkeys(metric for *_, metric in places))
    header = [*(sheet.header[at] for at in carried), *["model"] * table.is_wide, *metrics]
    plain = [
        Row(
            row.line, [*(row.cells[at] for at in carried), *filter(None, key[:1]), *(cells.get(m, "") for m in metrics)]
        )
        for key, (row, cells) in rows.items()
    ]
    flaws = {new: sheet.flaws[old] for new, old in enumerate(carried) if old in sheet.flaws}
    return replace(sheet, delimiter=",", header=header, rows=plain, above=[], flaws=flaws)


def _columns_called(sheet: Sheet, *titles: str | None) -> list[int]:
    wanted = {fold(title) for title in titles if title}
    return [column for column, title in enumerate(sheet.header) if fold(title) in wanted]
