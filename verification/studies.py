"""Check a bundle's studies: replay each table from the raw outputs, and confirm that no result lies outside them."""

from collections.abc import Collection
from itertools import filterfalse
from pathlib import Path
from pkgutil import resolve_name

from ..formats.bundles import Bootstrap, Bundle, Panel
from ..formats.errors import InputError, Problem
from ..formats.manifests import Manifest
from ..formats.messages import Progress, counted, some_of
from ..formats.stores import PAGE_FILE, STUDIES_FOLDER, VERIFIER_FOLDER
from ..formats.submission import BASELINE_PREFIX
from ..scoring.audits import REFERENCES_CHECK, SEALED_CHECK, Audit
from ..scoring.replay import Tabulation, layout_problems, replay_study
from ..scoring.warnings import panel_warnings
from .results import Check, judged, unreadable

PAGE_CHECK = "counterproof.verification.table_page:check_page"


def check_studies(
    bundle: Bundle,
    images: Path | None,
    truth: Path | None,
    kept: dict[str, Tabulation] | None,
    progress: Progress | None,
) -> list[Check]:
    """Replay each study that is not among the sound ones in `kept`. Withheld images and references are checked too."""
    panels: list[Panel] = []
    replays: dict[str, Check] = {}
    with_images: list[Audit] = []
    not_comparable: dict[str, Collection[str]] = {}
    seals = resolve_name(SEALED_CHECK)(bundle, truth) if any(map(bundle.is_sealed, bundle.study_names)) else {}
    in_parallel = {}
    if kept is None and len(bundle.study_names) > 1:
        from .parallel_replay import replay_in_parallel

        in_parallel = replay_in_parallel(bundle, check_replay, progress)
    for name in filterfalse(bundle.is_sealed, bundle.study_names):
        if name in in_parallel:
            (replays[name], not_comparable[name], panel), audit = in_parallel[name]
        else:
            try:
                replayed, faults = (kept[name], []) if kept and name in kept else replay_study(bundle, name, progress)
            except InputError as error:
                replays[name] = unreadable(f"replay:{name}", error)
                continue
            replays[name] = check_replay(replayed, faults, bundle.bootstrap)
            not_comparable[name], panel, audit = replayed.not_comparable, replayed.panel, replayed.audit
            if kept is not None and not faults and name not in seals:
                kept[name] = replayed
        if panel and panel.study.withholds_references:
            panels.append(panel)
        if audit.inputs.images or audit.images_are_drawn:
            with_images.append(audit)
    of_images: dict[str, Check] = {}
    if withheld := [audit for audit in with_images if not audit.images_are_drawn]:
        from .images import check_images

        of_images = check_images(withheld, images)
    by_study = [its[name] for name in bundle.study_names for its in (seals, replays, of_images) if name in its]
    if bundle.store.exists(PAGE_FILE) and all(check.status == "passed" for check in replays.values()):
        by_study.append(resolve_name(PAGE_CHECK)(bundle, not_comparable))
    if images and not with_images:
        by_study.append(Check("images", "not_checked", "No replayed study names any image, so --images was not used."))
    if panels:
        return [*by_study, *resolve_name(REFERENCES_CHECK)(panels, truth, images)]
    unused = Check("references", "not_checked", "No study withholds its references, so --truth was not used.")
    return by_study if truth is None or seals else [*by_study, unused]


def check_replay(replayed: Tabulation, problems: list[Problem], bootstrap: Bootstrap) -> Check:
    """Turn one study's replay into a check, which says how much was replayed and what to bear in mind."""
    audit, cells = replayed.audit, replayed.table.cells.values()
    models = [
        each for each in replayed.panel.submissions if not (audit.takes_runs and each.name.startswith(BASELINE_PREFIX))
    ]
    outputs, frozen = sum(len(each.outputs) for each in models), replayed.table.comparisons
    compared = (
        f", {counted(len(frozen.differences), 'difference')}, {counted(len(frozen.ranks), 'rank')}" if frozen else ""
    )
    blind = f" and {counted(count, 'blind baseline')}" if (count := len(replayed.measures) - len(models)) else ""
    reliance = getattr(audit, "reliance", None)
    notes = [each.headline for each in reliance.verdicts(replayed)] if reliance else []
    notes[:0] = filter(None, [getattr(audit, "trial_note", None)])
    notes += panel_warnings(replayed.judged, bootstrap)
    sources = counted(len(set(audit.sources.values())), "source")
    if audit.items_are_independent:
        sources = f"{counted(len(set(audit.sources.values())), 'item')} taken as independent"
        notes.append(
            "The bundle groups no items by patient, so they were taken as independent. The intervals hold only if no "
            "two items come from one patient, which cannot be checked here."
        )
    for cause in dict.fromkeys(audit.why_unranked.values()):
        notes.append(
            f"No model is ranked on {some_of(m for m, its in audit.why_unranked.items() if its == cause)}: {cause}."
        )
    if audit.images_are_drawn:
        notes.append("The images are synthetic phantoms, drawn from the study's seed.")
    return judged(
        f"replay:{audit.study.name}",
        problems,
        passed=(
            f"Every count, {counted(sum(cell.estimate is not None for cell in cells), 'estimate')}{compared} and "
            f"{counted(sum(cell.lower is not None for cell in cells), 'bootstrap interval')} follow from "
            f"{audit.raw_outputs}: {counted(len(models), 'model')}{blind}, {counted(outputs, 'output')}, "
            f"{sources}, "
            f"{counted(bootstrap.iterations, 'resample')}, seed {bootstrap.seed}."
        ),
        failed="The table does not follow from the raw outputs.",
        notes=notes,
    )


def check_layout(bundle: Bundle, manifest: Manifest) -> Check:
    """Check that the replays read exactly the files that the manifest lists under `studies/`."""
    unread = sorted(manifest.entries.keys() - bundle.file_names() - bundle.digests_read.keys())
    extras = [name for name in unread if not name.startswith(STUDIES_FOLDER) and name != ".gitattributes"]
    extras = dict.fromkeys(VERIFIER_FOLDER if name.startswith(VERIFIER_FOLDER) else name for name in extras)
    return judged(
        "layout",
        layout_problems(bundle, manifest),
        passed=f"The bundle holds {counted(len(bundle.study_names), 'study', 'studies')}, and no result outside one.",
        failed="The files that were replayed are not exactly those that the manifest lists.",
        notes=[f"{name}: only its checksum is checked, not what it says." for name in extras],
    )
