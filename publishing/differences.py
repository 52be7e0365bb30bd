"""Find what changed between two versions of a bundle: its files, models, cells, differences and ranks."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..formats.comparisons import Comparisons, Pair, Rank
from ..formats.files import CLUTTER
from ..formats.messages import counted, some_of, with_interval
from ..formats.strict_json import Json, dump_line
from ..formats.tables import CellKey
from ..verification.releases import open_release
from .paper import printed_rank

_Key = TypeVar("_Key")


class _Version(NamedTuple):
    files: dict[str, str]
    models: dict[tuple[str, str], Mapping[Any, Any]]
    """Each model's outputs, by study and name."""
    cells: dict[tuple[str, CellKey], Json]
    not_comparable: dict[tuple[str, str], list[str]]
    differences: dict[tuple[str, Pair], Json]
    ranks: dict[tuple[str, CellKey], Json]


def compare(first: Path, second: Path) -> Json:
    """Compare two releases. Files are hashed afresh, since a manifest may be wrong, but cells are not replayed."""
    old, new = _read(first), _read(second)
    result = {
        "files": [{"change": change, "file": name} for change, name in _changes(old.files, new.files)],
        "models": [
            {"change": change, "study": key[0], "model": key[1]}
            | (
                {"outputs": [str(slot) for _, slot in _changes(old.models[key], new.models[key])]}
                if change == "changed"
                else {}
            )
            for change, key in _changes(old.models, new.models)
        ],
        "cells": list(_changed_values(old.cells, new.cells)),
        "differences": list(_changed_values(old.differences, new.differences)),
        "ranks": list(_changed_values(old.ranks, new.ranks)),
        "not_comparable": [
            {
                "study": study,
                "model": model,
                "before": old.not_comparable.get((study, model), []),
                "after": new.not_comparable.get((study, model), []),
            }
            for study, model in {**old.not_comparable, **new.not_comparable}
        ],
        "unchanged_cells": sum(new.cells.get(key) == cell for key, cell in old.cells.items()),
    }
    return {"identical": not result["files"], **result}


def describe(result: Json) -> Iterator[str]:
    """Yield the result of `compare` as lines of text."""
    if result["identical"]:
        yield "The two hold the same files, byte for byte."
        return
    marks = {(each["study"], each["model"]): f" ({_sides(each)})" for each in result["not_comparable"]}
    yield "Files"
    yield from (f"  {each['change']:<8} {each['file']}" for each in result["files"])
    yield "Models" if result["models"] else "Models: no change."
    for each in result["models"]:
        outputs = each.get("outputs")
        detail = f": {counted(len(outputs), 'output')} ({some_of(outputs, 3)})" if outputs else ""
        mark = marks.get((each["study"], each["model"]), "")
        yield f"  {each['change']:<8} {each['study']}: {each['model']}{mark}{detail}"
    yield from ["Cells: no change."] * (not result["cells"])
    for part in ("cells", "differences", "ranks"):
        yield from [part.title()] * bool(result[part])
        for each in result[part]:
            key = CellKey.from_json(each)
            name = Pair(key, CellKey.from_json(each["versus"])) if "versus" in each else key
            mark = marks.get((each["study"], each["model"]), "")
            yield f"  {each['change']:<8} {each['study']}: {name}: {_values(each['before'], each['after'])}{mark}"
    for each in result["not_comparable"]:
        yield f"{each['study']}: {each['model']} is {_sides(each)}: {' '.join(each['after'] or each['before'])}"
    yield f"{counted(result['unchanged_cells'], 'cell')} did not change. Nothing was replayed: `verify` does that."


def _sides(model: Json) -> str:
    return f"not comparable in {' or '.join(name for name, key in (('A', 'before'), ('B', 'after')) if model[key])}"


def _values(before: Json | None, after: Json | None) -> str:
    if before and after:
        return ", ".join(
            f"{field} {dump_line(before.get(field))} -> {dump_line(value)}"
            for field, value in after.items()
            if before.get(field) != value
        )
    cell = before or after or {}
    if "rank" in cell:
        return printed_rank(Rank(**cell))
    return with_interval(cell["estimate"], cell["lower"], cell["upper"])


def _changed_values(old: Mapping[Any, Json], new: Mapping[Any, Json]) -> Iterator[Json]:
    """Yield a record for each value that changed. Each key is a study's name with a cell's key or a pair of them."""
    for change, (study, key) in _changes(old, new):
        place = key.cell.to_json() | {"versus": key.versus.to_json()} if isinstance(key, Pair) else key.to_json()
        yield {
            "change": change,
            "study": study,
            **place,
            "before": old.get((study, key)),
            "after": new.get((study, key)),
        }


def _changes(old: Mapping[_Key, Any], new: Mapping[_Key, Any]) -> Iterator[tuple[str, _Key]]:
    for key in {**old, **new}:
        if key not in old or key not in new or old[key] != new[key]:
            yield "added" if key not in old else "removed" if key not in new else "changed", key


def _read(path: Path) -> _Version:
    release, version = open_release(path), _Version({}, {}, {}, {}, {}, {})
    for study in release.studies().stored():
        version.models.update({(study.name, model): outputs for model, outputs in study.outputs.items()})
        version.cells.update({(study.name, key): cell for key, cell in study.cells.items()})
        version.not_comparable.update({(study.name, model): why for model, why in study.not_comparable.items()})
        comparisons = study.comparisons or Comparisons()
        for pair, (difference, p, p_holm) in comparisons.differences.items():
            version.differences[study.name, pair] = asdict(difference) | {"p": p, "p_holm": p_holm}
        version.ranks.update({(study.name, key): rank._asdict() for key, rank in comparisons.ranks.items()})
    store = release.store
    for name in sorted(store.entries_under("")):
        if not {*name.split("/")} & {*CLUTTER} and store.has(name):
            version.files[name] = store.digest(name)
    return version
