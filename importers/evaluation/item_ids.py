"""Name each row's item, and match one file's items to another's. Ids that only seem to match are refused."""

import os
from collections import Counter
from collections.abc import Collection, Sequence

from ...formats.cell_values import fold, is_missing, unpadded, without_point
from ...formats.errors import InputError, UsageError
from ...formats.files import canonical
from ...formats.messages import counted, some_of
from ...formats.sheets import extension_of
from ..scores import as_name
from ..scores.column_kinds import is_a_summary
from ..tables import require_undamaged_id
from . import EvaluationOptions
from .key_columns import Table, counts_rows
from .titles import ROW_COUNTERS, TRUTHS

Orders = dict[str, list[tuple[str, ...]]]
"""For each repeated id, what its rows say of the item, in the order of the first file."""

_BY_POSITION = "If the rows are in the same order in every file, give --by-position."


def ids_of(table: Table) -> list[str]:
    """Return the id in each row. Raises an error if the table has none, or one is missing or damaged."""
    sheet, column = table.sheet, table.item
    if column is None:
        raise UsageError(
            f"{sheet.place}: has no column of ids. {table.listing()} Name it with --item-column, or with "
            f"--truth-item-column for the truth. {_BY_POSITION}"
        )
    sheet.require_names([column])
    ids = [as_name(without_point(cell)) for cell in table.cells(column)]
    for row, name in zip(sheet.rows, ids, strict=True):
        if is_missing(name):
            raise InputError(f"{sheet.place_of(row.line, column)}: has no id. Fill it in, or remove the row.")
        if is_a_summary(name):
            raise InputError(f"{sheet.place}, line {row.line}: {name!r} looks like a summary, not an item. Remove it.")
        if name[0] == "#" or "+" in name:
            require_undamaged_id(name, "id", f"{sheet.place}, line {row.line}")
    return ids


def row_names(count: int) -> list[str]:
    """Name the items of files that have no ids. The names sort in the order of the rows."""
    return [f"row-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def without_repeats(
    table: Table, options: EvaluationOptions, summary: list[str], orders: Orders | None = None
) -> Table:
    """Refuse a repeated id, or keep the rows that --repeated-ids asks for. A second `84` becomes `84#2`.

    Files may hold such rows in different orders. Those that share `orders` tell them apart by question and truth.
    """
    items, place = table.items, table.sheet.place
    if len(distinct := set(items)) == len(items):
        return table
    seen, names, rows_of = Counter(items), list(items), dict[str, list[int]]()
    for at, item in enumerate(items):
        if seen[item] > 1:
            rows_of.setdefault(item, []).append(at)
    titles = {*TRUTHS, fold(options.truth_column or "truth")}
    of_facts = [at for at in table.free_columns() if fold(table.sheet.header[at]) in titles]
    for item, rows in rows_of.items():
        facts = {tuple(table.sheet.rows[row].cells[at] for at in of_facts): row for row in rows}
        order = list(facts) if orders is None else orders.setdefault(item, list(facts))
        if len(facts) == len(rows) and facts.keys() == set(order) and list(facts) != order:
            rows = [facts[each] for each in order]
            summary.append(
                "Some files hold a repeated id's rows in another order. They were matched by their contents."
            )
        for number, row in enumerate(rows[1:], start=2):
            names[row] = f"{item}#{number}"
    repeated = [item for item, count in seen.items() if count > 1]
    if options.repeated_ids == "first":
        summary.append(f"Kept only the first row of the repeated ids {some_of(repeated, 3)}.")
        return table.with_rows([at for at, name in enumerate(names) if name == items[at]])
    if options.repeated_ids == "all" and len(set(names)) == len(names):
        summary.append(f"Kept every row of the repeated ids {some_of(repeated, 3)}, in order, as in {repeated[0]}#2.")
        table.items = names
        return table
    lines = [str(row.line) for row, item in zip(table.sheet.rows, items, strict=True) if item == repeated[0]]
    advice = "Give --repeated-ids all if they are different items, or --repeated-ids first to keep the first of each."
    if 2 * len(repeated) > len(distinct):
        advice = (
            f"{table.listing()} If another column tells these rows apart, name it with --item-column, "
            f"--model-column, --run-column, --condition-column or --dataset-column. {advice}"
        )
    raise InputError(
        f"{place}: {counted(len(repeated), 'id')} in column {table.title(table.item or 0)!r} on several rows, such as "
        f"{repeated[0]!r} on lines {some_of(lines, 3)}. {advice}"
    )


def respelled(ids: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Return the known id for each other id that differs from just one in folders, extension or leading zeros."""
    strangers = [name for name in ids if name not in known]
    by_stem: dict[str, list[tuple[str, list[str]]]] = {}
    for name in known if strangers else ():
        parts = _parts(name)
        by_stem.setdefault(parts[-1], []).append((name, parts))
    found: dict[str, str] = {}
    ends: dict[tuple[str, int], dict[tuple[str, ...], list[str]]] = {}
    for name in strangers:
        parts = _parts(name)
        # Thousands of files may be called view1_frontal.jpg, so those of one stem are looked up by their folders.
        if (index := ends.get((parts[-1], len(parts)))) is None:
            index = ends[parts[-1], len(parts)] = {}
            for other, its in by_stem.get(parts[-1], ()):
                index.setdefault(tuple(its[-len(parts) :]), []).append(other)
        matches = [other for start in range(len(parts)) for other in index.get(tuple(parts[start:]), ())]
        if len(matches) == 1:
            found[name] = matches[0]
    uses = Counter(found.get(name, name) for name in set(ids))
    return {name: other for name, other in found.items() if uses[other] == 1}


def spell_as(table: Table, known: Collection[str], whose: str, summary: list[str]) -> None:
    """Spell a table's items as they are known, and say so."""
    if meant := respelled(table.items, known):
        name, other = next(iter(meant.items()))
        if is_renumbered(table) and any(unpadded(theirs) != ours for ours, theirs in meant.items()):
            raise renumbered(table, known, whose)
        table.items = [meant.get(item, item) for item in table.items]
        summary.append(
            f"{table.sheet.place}: matched {counted(len(meant), 'id')} to {whose} without regard to folders, "
            f"extensions or leading zeros, such as {name!r} to {other!r}."
        )


def require_known(table: Table, known: Collection[str], whose: str) -> None:
    """Refuse items that are not known, and row numbers that pick out just the first of the known ones."""
    strangers = [item for item in table.items if item not in known]
    is_cut = len(known) > len(table.items) and fold(table.title(table.item or 0)) != "item"
    if (strangers or is_cut) and is_renumbered(table):
        raise renumbered(table, known, whose)
    if strangers:
        row = table.sheet.rows[table.items.index(strangers[0])]
        raise InputError(
            f"{table.sheet.place}: {len(strangers):,} of its {len(table.items):,} ids are not in {whose}, such as "
            f"{strangers[0]!r} on line {row.line}, in column {table.title(table.item or 0)!r}. Those of {whose} are "
            f"{some_of(map(repr, known), 3)}. {table.listing()} Remove those rows, or name the right columns with "
            "--item-column and --truth-item-column."
        )


def require_same_numbering(table: Table, truth: Table) -> None:
    """Refuse row numbers that happen to be among the numbers of a column with another title, such as the patient's."""
    titles = [fold(each.sheet.header[each.item or 0]) for each in (table, truth)]
    if titles[0] == titles[1] or table.is_item_named or truth.is_item_named or table.items == truth.items:
        return
    if is_renumbered(table) and "item" not in titles:
        raise renumbered(table, truth.items, "the truth")
    if all(map(str.isdecimal, table.items)) and not {"", *ROW_COUNTERS}.isdisjoint(titles) and "item" not in titles:
        ours, theirs = table.title(table.item or 0), truth.title(truth.item or 0)
        raise UsageError(
            f"{table.sheet.place}: the numbers in column {ours!r} may not be those of the truth's column {theirs!r}. "
            f"If they are, give --item-column {ours!r} --truth-item-column {theirs!r}."
        )


def is_renumbered(table: Table) -> bool:
    """Say whether its ids may be no more than the numbers of its rows."""
    if table.item is None or table.is_item_named or len(table.items) < 3:
        return False
    return counts_rows([without_point(cell) for cell in table.cells(table.item)])


def renumbered(table: Table, known: Collection[str], whose: str) -> InputError:
    title, cells = table.title(table.item or 0), table.cells(table.item or 0)
    advice = _BY_POSITION if len(known) == len(cells) else "Save the true ids with the rows."
    if set(table.items) <= set(known) or len(known) != len(cells):
        advice += f" If these are the true ids, give --item-column {title!r}."
    return InputError(
        f"{table.sheet.place}: column {title!r} runs from {cells[0]} to {cells[-1]}, so the items may have been "
        f"renumbered. The {len(known):,} of {whose} are {some_of(map(repr, known), 3)}. {advice}"
    )


def join_by_position(tables: Sequence[Table], summary: list[str]) -> None:
    """Give every table the same items. They are named after the rows, so that a later file needs no ids."""
    first, count = tables[0], len(tables[0].sheet.rows)
    for table in tables:
        if len(table.sheet.rows) != count:
            raise InputError(
                f"{table.sheet.place}: has {counted(len(table.sheet.rows), 'row')}, but {first.sheet.place} has "
                f"{count}. To be joined by position they must have as many. Check for a header, a blank line or a "
                "line break inside a cell."
            )
    with_ids = [(table, ids_of(table)) for table in tables if table.item is not None]
    for table, ids in with_ids[1:]:
        require_same_order(table, ids, with_ids[0][1], with_ids[0][0].sheet.place)
    items = row_names(count)
    for table in tables:
        table.items = items
    summary += ["Joined the rows by position."] * (len(tables) > 1)


def require_same_order(table: Table, ids: Sequence[str], others: Sequence[str], whose: str) -> None:
    """Refuse to join by position where the ids show that the rows are in another order."""
    meant, known = respelled(ids, set(others)), set(others)
    ids = [meant.get(name, name) for name in ids]
    if set(ids) != known and (counts_rows(ids) or counts_rows(others)):
        return
    for row, name, other in zip(table.sheet.rows, ids, others, strict=True):
        if name != other and name in known:
            raise InputError(
                f"{table.sheet.place}, line {row.line}: has the id {name!r} where {whose} has {other!r}, so the rows "
                "are in another order. Leave out --by-position to join them by id."
            )


def _parts(name: str) -> list[str]:
    *folders, last = canonical(name).split("/")
    return [*filter(None, folders), unpadded(os.path.splitext(last)[0] if extension_of(last) else last)]
