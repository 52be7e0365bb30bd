"""Check that the frozen counts follow from a reviewer's copy of the withheld reference reports."""

from collections.abc import Sequence
from pathlib import Path

from ..formats.bundles import Panel
from ..formats.errors import InputError, Problem
from ..scoring.truth import OtherItems, withheld_references
from .results import Check, judged, unreadable

_NAME = "references"


def check_references(panels: Sequence[Panel], truth: Path | None, images: Path | None) -> list[Check]:
    """Return a check for each of these studies, which withhold their references."""
    if truth is None:
        return list(map(_check_without_text, panels))
    checks: dict[str, Check | OtherItems] = {}
    for panel in panels:
        name = f"{_NAME}:{panel.study.name}"
        try:
            checks[name] = _check_counts(name, panel, truth, images)
        except OtherItems as error:
            checks[name] = error
        except InputError as error:
            checks[name] = unreadable(name, error)
    # If the file fits some study, one that has other items is only left unchecked, and does not fail.
    fits_some = any(isinstance(check, Check) for check in checks.values())
    return [check if isinstance(check, Check) else _unmatched(name, check, fits_some) for name, check in checks.items()]


def _check_without_text(panel: Panel) -> Check:
    name = f"{_NAME}:{panel.study.name}"
    try:
        causes = list(withheld_references(panel.study).problems(panel.study, panel.submissions, None))
    except InputError as error:
        return unreadable(name, error)
    if causes:
        problems = tuple(Problem("mismatch", "", cause) for cause in causes)
        return Check(name, "failed", "The frozen counts cannot all be true.", problems)
    summary = (
        "The reference reports are withheld, so BLEU, ROUGE and all else that needs them were replayed from the "
        "author's counts. Check those against your copy of the reports with --truth FILE."
    )
    return Check(name, "not_checked", summary)


def _check_counts(name: str, panel: Panel, truth: Path, images: Path | None) -> Check:
    references = withheld_references(panel.study)
    whole = references.restored(panel.study, truth, images, ())
    causes = references.problems(panel.study, panel.submissions, whole)
    return judged(
        name,
        (Problem("mismatch", "", cause) for cause in causes),
        passed=f"Every frozen count follows from the text of the reports and of the references in {truth}.",
        failed=f"The frozen counts do not follow from the references in {truth}.",
    )


def _unmatched(name: str, error: OtherItems, fits_another: bool) -> Check:
    return Check(name, "not_checked", str(error)) if fits_another else unreadable(name, error)
