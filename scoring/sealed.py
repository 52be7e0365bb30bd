"""Open a study whose truth is withheld, and say what may be shown of it to someone without the truth.

A good model's outputs give the labels away, and so do subgroups, per-item grades and exact figures. So the study, its
panel and its whole table are sealed under the labels. In the open stand only the items' aliases, and a stated table of
rounded figures for the whole test set. Stored bundles rely on what `stated_table` keeps.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..formats.aliases import ITEM, in_order
from ..formats.bundles import SEALED_FILE, Bundle, Panel, table_place
from ..formats.errors import InputError
from ..formats.evaluation import CLASSIFICATION, parse_design
from ..formats.seals import seal, unseal
from ..formats.stores import STUDIES_FOLDER
from ..formats.strict_json import Json, Node, content_digest
from ..formats.study import Study, parse_study
from ..formats.submission import parse_submission
from ..formats.tables import CellKey, Table, parse_table
from .audits import audit_of
from .audits.evaluation.held_truth import Labels, held_labels, labels_of
from .comparability import judge_panel
from .truth import OtherItems

STATED_VERSION = "counterproof-stated-table-v1"
DECIMALS = 3
FEWEST_OF_A_CLASS = 5
"""With fewer cases, or fewer without it, a class's AUROC would point to them among a model's scores."""


def sealed_contents(panel: Panel, table: Table) -> bytes:
    contents = {"study": panel.study.to_json(), "panel": [each.to_json() for each in panel.submissions]}
    return seal(contents | {"table": table.to_json()}, secret_of(labels_of(panel.study)))


def secret_of(labels: Labels) -> list[Any]:
    """Return the labels in a form that no row order, spelling of the ids or line ending changes."""
    ordered = (labels[item] for item in in_order(ITEM, labels))
    return [" ".join(label.split()) if isinstance(label, str) else label for label in ordered]


def outline_of(study: Study) -> Study:
    """Return what stands in the open: the items, and the classes by which a truth is read."""
    design = parse_design(study)
    settings = {key: value for key, value in design.settings.items() if key == "classes"}
    outline = {"settings": settings, "items": [{"item": item} for item in sorted(design.cases)]}
    return study.redesigned(outline)


def stated_table(panel: Panel, table: Table) -> Json:
    """Return the rounded figures and ranks for the whole test set. A model that is not comparable has none."""
    apart = judge_panel(panel.submissions, audit_of(panel.study)).not_comparable
    ranks, rare = table.comparisons.ranks if table.comparisons else {}, rare_classes(panel.study)
    rows = [
        key.to_json()
        | {name: rounded(getattr(cell, name)) for name in ("estimate", "lower", "upper")}
        | {"n_units": cell.n_units, "n_sources": cell.n_sources}
        | (ranks[key]._asdict() if key in ranks else {})
        for key, cell in table.cells.items()
        if is_stated(key, rare) and key.model not in apart
    ]
    return {"schema_version": STATED_VERSION, "not_comparable": sorted(apart), "rows": rows}


def is_stated(key: CellKey, rare: Collection[str]) -> bool:
    return not (key.group or key.run or key.class_name in rare)


def rare_classes(study: Study) -> set[str]:
    if study.audit != CLASSIFICATION:
        return set()
    columns = zip(study.design["settings"]["classes"].names(), *labels_of(study).values(), strict=True)
    return {name for name, *marks in columns if min(marks.count("0"), marks.count("1")) < FEWEST_OF_A_CLASS}


def rounded(value: float | None) -> float | None:
    return value and round(value, DECIMALS)


def open_study(bundle: Bundle, name: str, truth: Path) -> None:
    """Let the bundle give this study like any other. Raises InputError unless all that it states follows from that."""
    outline, place = bundle.study(name), f"{STUDIES_FOLDER}{name}/{SEALED_FILE}"
    data = bundle.read_bytes(place)
    for secret in map(secret_of, held_labels(outline, truth)):
        if (contents := unseal(data, secret, place)) is not None:
            break
    else:
        raise InputError(
            f"{truth}: does not open {name}. Either a label differs from the truth that it was frozen with, or "
            f"{place} was changed. Give the very truth that its author used. Only the installed kit reads a file "
            "that is not in the plain layout."
        )
    root = Node(contents, place).only("study", "panel", "table")
    study = parse_study(root["study"].value, place)
    # Whoever knows the key can seal anything, so the contents are held to the holder's file and to what is public.
    if outline_of(study).to_json() != outline.to_json() or secret_of(labels_of(study)) != secret:
        raise InputError(f"{place}: opens, but holds another study or other labels than those of {truth}.")
    submissions = [parse_submission(node.value, place) for node in root["panel"].elements()]
    if len({each.name for each in submissions}) < len(submissions):
        root["panel"].fail("has two submissions for one model.")
    panel, table = Panel.of(study, submissions), parse_table(root["table"].value, place)
    if cause := _first_difference(Node(bundle.read_json(table_place(name)), table_place(name)), panel, table):
        raise InputError(f"{table_place(name)}: is not the sealed table, rounded. {cause}")
    bundle.opened[name] = panel, table


def open_studies(bundle: Bundle, truth: Path | None) -> Bundle:
    """Open each sealed study that the truth is for. Raises InputError if there are some, and it is for none."""
    if truth is None:
        return bundle
    sealed, errors = list(filter(bundle.is_sealed, bundle.study_names)), []
    for name in sealed:
        try:
            open_study(bundle, name, truth)
        except InputError as error:
            errors.append(error)
    if errors and len(errors) == len(sealed):
        raise min(errors, key=lambda error: isinstance(error, OtherItems))
    return bundle


def _first_difference(stated: Node, panel: Panel, table: Table) -> str | None:
    stated["schema_version"].version([STATED_VERSION])
    expected = stated_table(panel, table)
    if content_digest(stated.value) == content_digest(expected):
        return None
    rows: list[Mapping[str, Any]] = [node.mapping() for node in stated["rows"].elements(empty=True)]
    wrong = next((row for row in expected["rows"] if row not in rows), None)
    return f"It should have the row {wrong}." if wrong else "It holds something that the sealed table does not give."
