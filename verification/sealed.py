"""Check a study whose truth is withheld. Without the truth none of its numbers is checked, so nothing can pass."""

from pathlib import Path

from ..formats.bundles import Bundle
from ..formats.errors import InputError
from ..formats.strict_json import dump_line
from ..scoring.sealed import DECIMALS, open_study
from ..scoring.truth import OtherItems
from .results import Check, unreadable


def check_sealed(bundle: Bundle, truth: Path | None) -> dict[str, Check]:
    """Open each sealed study that the truth is for, and return a check of each. The replay comes after this."""
    found: dict[str, Check | OtherItems] = {}
    for name in filter(bundle.is_sealed, bundle.study_names):
        try:
            found[name] = _opened(bundle, name, truth) if truth else _not_replayed(bundle, name, "")
        except OtherItems as error:
            found[name] = error
        except InputError as error:
            found[name] = unreadable(f"truth:{name}", error)
    # If the truth opened some study, one that has other items is only left unreplayed, and does not fail.
    return {
        name: each
        if isinstance(each, Check)
        else _not_replayed(bundle, name, f" {each}")
        if bundle.opened
        else unreadable(f"truth:{name}", each)
        for name, each in found.items()
    }


def _opened(bundle: Bundle, name: str, truth: Path) -> Check:
    open_study(bundle, name, truth)
    recipe = bundle.study(name).truth_file
    notes = ["The study has only some items of its author's truth file."] * ("rows" in recipe)
    notes += [f"Its author read their truth file with {dump_line(recipe.get('options'))}."] * ("options" in recipe)
    summary = (
        f"The sealed study has exactly the labels in {truth}, and the stated table is its sealed table, rounded to "
        f"{DECIMALS} decimals."
    )
    return Check(f"truth:{name}", "passed", summary, notes=tuple(notes))


def _not_replayed(bundle: Bundle, name: str, cause: str) -> Check:
    bundle.study(name)
    bundle.stated_cells(name)
    summary = (
        "The table was NOT replayed. The truth is withheld and the models' outputs are sealed, so its numbers are "
        f"only the author's word. Someone who holds the truth can check them with --truth FILE.{cause}"
    )
    return Check(f"replay:{name}", "incomplete", summary)
