"""Find each item's patient, and its value in the columns that the results are broken down by.

Items that share a patient are not independent, so whatever seems to name a patient is used or asked about.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

from ...formats.cell_values import fold, is_missing, is_number, without_point
from ...formats.errors import InputError, UsageError
from ...formats.messages import counted, some_of
from ..scores import as_name
from ..scores.column_kinds import MOST_STRATA, Kind, could_be_an_id, groups_of, kind_of, kind_of_column, patients_inside
from ..tables import look_alikes, read_numbers, require_undamaged_id
from . import EvaluationOptions
from .key_columns import Table
from .paths import Pattern
from .titles import CONTENTS, id_rank

_MOST_GROUPS = 50
_OF_CONTENTS = re.compile(r"true|pred|label|class|target|answer|option|choice|^gt|^.$")
_INDEPENDENT = "--independent-items if no two items come from one patient"


def agreed(
    tables: Sequence[Table], column_of: Callable[[Table], int | None], what: str, same: Callable[[str], str] = str
) -> dict[str, str]:
    """Return each item's cell in a column that several files may have. Raises InputError where two differ."""
    found: dict[str, str] = {}
    places: dict[str, Table] = {}
    for table in tables:
        if (column := column_of(table)) is None:
            continue
        for item, row in zip(table.items, table.sheet.rows, strict=True):
            cell, other = row.cells[column], found.get(item)
            if other is None or is_missing(other):
                found[item], places[item] = cell, table
            elif cell != other and not is_missing(cell) and same(cell) != same(other):
                first = places[item].sheet
                line = first.rows[places[item].items.index(item)].line
                raise InputError(
                    f"{table.sheet.place_of(row.line, column)}: gives the item {item!r} the {what} {cell[:60]!r}, but "
                    f"{first.place}, line {line} has {other[:60]!r}. The ids may not mean the same items in both. "
                    f"Correct one, or give --ignore-column {table.title(column)!r}."
                )
    return found


def loosely(cell: str) -> str:
    """Return a cell without its case, spaces, leading zeros or `.0`, which saving it again may change."""
    return "".join(without_point(cell).casefold().split()).lstrip("0")


def source_column(table: Table, options: EvaluationOptions) -> int | None:
    """Return the column that names the patient for certain."""
    if options.source_column or options.source_pattern:
        return table.column(options.source_column) if options.source_column else None
    if (plain := table.column("source")) is not None and "source" not in map(fold, options.by):
        return plain
    header = table.sheet.header
    titled = (at for at in table.free_columns() if header[at] and kind_of(header[at]) is Kind.PATIENT)
    return next((at for at in titled if _surely_names_patients(header[at], table.cells(at))), None)


def find_sources(
    tables: Sequence[Table], items: Sequence[str], options: EvaluationOptions, summary: list[str]
) -> dict[str, str]:
    """Return each item's patient, or the item itself where nothing suggests that two share one."""
    if options.independent_items and (options.source_column or options.source_pattern):
        raise UsageError("Give either --independent-items or the patients, not both.")
    holders = [(table, at) for table in tables if (at := source_column(table, options)) is not None]
    if options.source_column and not holders:
        raise tables[0].lacks(options.source_column, "--source-column")
    for table, column in holders:
        table.sheet.require_names([column])
    cells = agreed(tables, lambda table: source_column(table, options), "patient", loosely)
    if holders:
        place, title = holders[0][0].sheet.place, holders[0][0].title(holders[0][1])
        sources, origin = _checked(cells, items, f"{place}, column {title!r}", summary), f"by column {title!r}"
    else:
        sources, origin = {item: item for item in items}, "by their ids"
        if options.source_pattern:
            sources = _own_ids(tables, options)
    if options.source_pattern:
        sources = _by_pattern(sources, Pattern(options.source_pattern, "--source-pattern", ["source"]))
    count = len(set(sources.values()))
    if options.independent_items and count < len(items):
        raise UsageError(
            f"The {len(items):,} items come from {counted(count, 'patient')} {origin}. Leave out --independent-items, "
            "or leave that column out with --ignore-column."
        )
    if not (options.independent_items or options.source_column or options.source_pattern):
        _require_no_other_patients(tables, sources if holders else None, options)
    if holders or options.source_pattern:
        summary.append(f"The {len(items):,} items come from {count:,} patient{'s' * (count > 1)}, {origin}.")
    elif options.repeated_ids == "all" and not (options.independent_items or options.by_position):
        # Rows with one id may be one patient's, and taking them as such is the cautious reading.
        sources = _own_ids(tables, options)
    elif not options.independent_items:
        summary.append("No column names a patient, so each item counts as independent. See --source-column.")
    return sources


def find_groups(
    tables: Sequence[Table], items: Sequence[str], options: EvaluationOptions, summary: list[str]
) -> dict[str, dict[str, str]]:
    """Return each item's value in each --by column. `age:40:65` cuts a number at those values."""
    groups: dict[str, dict[str, str]] = {item: {} for item in items} if options.by else {}
    for asked in options.by:
        title, *cuts = asked.split(":")
        holders = [(table, at) for table in tables if (at := table.column(title)) is not None]
        if not holders:
            raise tables[0].lacks(title, "--by")
        table, column = holders[0]
        cells = agreed(tables, lambda each, title=title: each.column(title), title, loosely)
        values = {item: as_name(without_point(cell)) for item in items if not is_missing(cell := cells.get(item, ""))}
        if not values:
            raise InputError(f"{table.sheet.place}: column {title!r} is empty, so --by cannot use it.")
        distinct, kind = set(values.values()), kind_of(table.title(column))
        is_id = column in (table.item, source_column(table, options)) or (
            len(distinct) > MOST_STRATA and (kind in (Kind.PATIENT, Kind.ID, Kind.DATE) or _are_long_numbers(distinct))
        )
        is_numeric = 2 * sum(map(is_number, distinct)) > len(distinct) > MOST_STRATA and kind is not Kind.STRATUM
        if not is_id and (cuts or is_numeric):
            values = _in_bands(holders, title, cuts, summary)
        else:
            table.sheet.require_names([column])
            spellings = {name.casefold(): name for name, _ in reversed(Counter(sorted(values.values())).most_common())}
            values = {item: spellings[name.casefold()] for item, name in values.items()}
            summary += [f"Values of {title} that differ only in case are one group."] * (len(spellings) < len(distinct))
        count = len(set(values.values()))
        if (
            is_id
            or count > _MOST_GROUPS
            or (count > MOST_STRATA and 2 * count > len(values))
            or count == len(values) > 3
        ):
            raise UsageError(
                f"{table.sheet.place}: column {title!r} has {count:,} values for {len(values):,} items, and may "
                "identify them. A release shows every group's name, so give --by a column such as sex or site, with "
                f"at most {_MOST_GROUPS} values."
            )
        if len(values) < len(items):
            summary.append(f"{counted(len(items) - len(values), 'item')} with no {title} count in none of its groups.")
        for item, value in values.items():
            groups[item][title] = value
    return groups


def _in_bands(
    holders: Sequence[tuple[Table, int]], title: str, cuts: Sequence[str], summary: list[str]
) -> dict[str, str]:
    numbers = {
        item: number
        for table, column in holders
        for item, (number,) in zip(table.items, read_numbers(table.sheet, [column]), strict=True)
        if number is not None
    }
    if not all(is_number(cut) and "," not in cut and cut.isascii() for cut in cuts):
        raise UsageError(f"--by {title}: write the numbers to cut at after colons, as in {title}:40:65.")
    ordered = sorted(numbers.values())
    # Three digits, so that a bound is no one patient's exact value.
    quartiles = {float(f"{ordered[len(ordered) * quarter // 4]:.3g}") for quarter in (1, 2, 3)}
    bounds = sorted(set(map(float, cuts)) or quartiles)
    shown = [f"{bound:.12g}" for bound in bounds]
    names = [f"under {shown[0]}", *(f"{a} to under {b}" for a, b in pairwise(shown)), f"{shown[-1]} and over"]
    if not cuts:
        summary.append(
            f"Cut {title} at its quartiles. To choose the bands, write them as in --by '{':'.join([title, *shown])}'."
        )
    return {item: names[bisect_right(bounds, number)] for item, number in numbers.items()}


def _checked(cells: dict[str, str], items: Sequence[str], place: str, summary: list[str]) -> dict[str, str]:
    sources = {item: as_name(without_point(cells.get(item, ""))) for item in items}
    if lacking := [item for item, source in sources.items() if is_missing(source) or source == "None"]:
        raise InputError(
            f"{place}: names no patient for {some_of(map(repr, lacking), 3)}. All unknown patients would count as "
            "one, so fill them in."
        )
    for source in set(sources.values()):
        require_undamaged_id(source, "patient", place)
    for first, second in look_alikes(sources.values()):
        if first.lstrip("0") != second.lstrip("0"):
            raise InputError(
                f"{place}: {first!r} and {second!r} could be one patient or two. Spell them alike, or rename one."
            )
        summary.append(f"{place}: ids that differ in leading zeros count as different patients.")
    return sources


def _own_ids(tables: Sequence[Table], options: EvaluationOptions) -> dict[str, str]:
    """Return each item's id as a file has it, though it may be named after its row or its repeats."""
    for table in tables if options.by_position else ():
        if table.item is not None:
            return dict(zip(table.items, table.cells(table.item), strict=True))
    items = {item: item for table in tables for item in table.items}
    return {item: first if (first := item.rpartition("#")[0]) in items else item for item in items}


def _by_pattern(names: dict[str, str], pattern: Pattern) -> dict[str, str]:
    sources: dict[str, str] = {}
    for item, name in names.items():
        if not (found := pattern.shortest.fullmatch(pattern.end_of(name))):
            raise UsageError(f"--source-pattern {pattern.text!r} does not fit {name!r}.")
        sources[item] = found["source"]
    return sources


def _pattern_for(names: Collection[str]) -> str:
    """Suggest the pattern that puts these ids into the fewest groups that could be patients."""
    sample = sorted(names)[:2000]
    texts = ["{source}" + "/*" * depth for depth in (1, 2, 3)]
    texts += [f"*{mark}" * before + f"{{source}}{mark}*" for mark in "_-. " for before in (0, 1, 2)]
    texts += [f"*{mark}{{source}}" for mark in "_-"]
    counts: dict[str, int] = {}
    for text in texts:
        pattern = Pattern(text, "", ["source"])
        found = [
            match and match["source"] for name in sample for match in [pattern.shortest.fullmatch(pattern.end_of(name))]
        ]
        sizes = Counter(found)
        if None not in sizes and 1 < len(sizes) < len(sample):
            counts[text] = len(sizes)
    return max(counts, key=lambda text: (counts[text] > MOST_STRATA, text.startswith("{")), default="{source}_*")


def require_no_patients_inside(table: Table, column: int) -> None:
    """Refuse a column of ids or file names that show their patient, as P012_slice3 and P012_slice4 do."""
    names, title = {cell for cell in table.cells(column) if not is_missing(cell)}, table.title(column)
    if how := patients_inside(names):
        raise InputError(
            f"{table.sheet.place}: the values of {title!r} {how}. Give --source-column {title!r} --source-pattern "
            f"'{_pattern_for(names)}' if each group is a patient, or {_INDEPENDENT}."
        )


def _require_no_other_patients(
    tables: Sequence[Table], sources: dict[str, str] | None, options: EvaluationOptions
) -> None:
    """Refuse a column or ids that group the items as patients do, unless the sources keep those groups together."""
    named = (options.truth_column, options.prediction_column, options.graded_column, *options.keep_columns)
    used = {
        fold(title.partition(":")[0]) for title in (*named, *options.by, *options.classes, *options.metrics) if title
    }
    for table in {table.sheet.place: table for table in reversed(tables)}.values():
        place = table.sheet.place
        # In a join by position, nothing else has looked for repeats among the ids.
        ids = [table.item] if options.by_position and table.item is not None else []
        for column in (*ids, *table.free_columns()):
            title = table.sheet.header[column]
            if not title or fold(title) in used | CONTENTS or column == source_column(table, options):
                continue
            cells = [without_point(cell) for cell in table.cells(column)]
            kind = kind_of_column(title, cells)
            if kind in (Kind.METRIC, Kind.QUANTITY, Kind.TRAIT, Kind.PERSONAL) or (
                sources and kind is not Kind.PATIENT
            ):
                continue
            if sources:
                pairs = {
                    (cell, sources[item]) for item, cell in zip(table.items, cells, strict=True) if not is_missing(cell)
                }
                if len(pairs) > len(dict(pairs)) and _surely_names_patients(title, cells):
                    raise InputError(
                        f"{place}: column {title!r} gives one patient to items of different sources. Give "
                        f"--source-column {title!r} if it names the patient, or else --ignore-column {title!r}."
                    )
            elif groups := _groups_like_patients(title, kind, cells, tables):
                raise InputError(
                    f"{place}: has no column 'source', but {title!r} puts the {counted(len(cells), 'item')} into "
                    f"{counted(groups, 'group')}. Give --source-column {title!r} if each group is a patient, or "
                    f"{_INDEPENDENT}. Give --ignore-column {title!r} to pass over this column alone."
                )
            elif column not in ids and (kind is Kind.ID or id_rank(title) is not None):
                require_no_patients_inside(table, column)
    items = set(_own_ids(tables, options).values())
    if not sources and (how := patients_inside(items)):
        raise InputError(
            f"{tables[0].sheet.place}: has no column 'source', but its ids {how}. Give --source-pattern "
            f"'{_pattern_for(items)}' if each group is a patient, or {_INDEPENDENT}."
        )


def _groups_like_patients(title: str, kind: Kind, cells: Sequence[str], tables: Sequence[Table]) -> int:
    if kind is not Kind.UNKNOWN:
        return groups_of(kind, cells)
    # Classes, options and replies group the items too, but have few values, or decimals, or several words.
    if _OF_CONTENTS.search(fold(title)) or not all(map(could_be_an_id, cells)):
        return 0
    try:
        agreed(tables, lambda table: table.column(title), title, loosely)
    except InputError:
        return 0  # it differs from run to run, so it is no fact about the item
    groups = groups_of(kind, cells)
    return groups if groups > MOST_STRATA or groups_of(Kind.STRATUM, cells) else 0


def _surely_names_patients(title: str, cells: Collection[str]) -> bool:
    """Confirm a title that suggests the patient. `subject` may be the topic of a question, and `PT` a clotting time."""
    return bool(re.search("patient|id$", fold(title))) or all(
        re.search("[0-9]", cell) and (cell.isdecimal() or not is_number(cell))
        for cell in map(without_point, cells)
        if not is_missing(cell)
    )


def _are_long_numbers(values: Collection[str]) -> bool:
    return all(value.isdecimal() and len(value) > 4 for value in values)
