"""Prepare one of our own bundles for the report, with the submission of each `score.json` beside its panel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...formats.bundles import Bootstrap, Bundle
from ...formats.errors import UsageError
from ...formats.occlusion import OVERLAP
from ...formats.strict_json import Node
from ...formats.submission import Submission
from ...importers.masking import without_paths
from ...scoring.audits import Audit
from ...scoring.comparability import JudgedPanel, partial_scope
from ...scoring.intervals import estimate_all
from ...scoring.measures import Endpoint, Measure
from ...scoring.ranking import SCORE_VERSION, diagnosis_of
from ...scoring.replay import Tabulation
from ...scoring.same_text import same_text_warnings
from ...scoring.warnings import panel_warnings, worst_outcome_note
from ...verification.study_results import (
    Entrant,
    StudyResults,
    read_score,
    refuse_as_foreign,
    require_agreement,
    texts_of,
)
from ..occlusion_panels import panels_of_scores
from ..score_contents import within_study
from .evaluations import evaluation_results
from .score_files import OTHER_RESAMPLES, UNCHECKED_COUNTS, cells_by_model, named_apart, submission_in


def bundle_results(
    bundle: Bundle, replay: Callable[[str], Tabulation], *, study: str | None, score_files: Sequence[Path]
) -> Iterator[tuple[StudyResults, str]]:
    """Yield each study, with the digest of the manifest that vouches for it. `replay` gives a verified study."""
    root, scores = bundle.store, dict[str, list[Node]]()
    if study not in (None, *bundle.study_names):
        raise UsageError(f"{root}: has no study {study!r}. Choose one with --study: {', '.join(bundle.study_names)}.")
    for score in (read_score(file, SCORE_VERSION) for file in score_files):
        if (scored := score["study"].text()) not in bundle.study_names:
            refuse_as_foreign(score, f"it has no study {scored!r}")
        if study not in (None, scored):
            raise UsageError(f"{score.place}: is a score on the study {scored!r}, not {study!r}. Leave out --study.")
        if (stated := score["bundle_sha256"].value) != (digest := root.manifest().sha256):
            refuse_as_foreign(score, f"it names the digest {stated or 'of no bundle'}, and this one's is {digest}")
        scores.setdefault(scored, []).append(score)
    # The studies that have a submission come first, since the page opens with them.
    for name in [study] if study else dict.fromkeys([*scores, *bundle.study_names]):
        replayed = replay(name)
        prepare = evaluation_results if replayed.audit.takes_runs else _audit_results
        for panel, its_scores in panels_of_scores(scores.get(name, []), replayed, bundle.bootstrap):
            yield prepare(panel, bundle.bootstrap, named_apart(its_scores, panel)), root.manifest().sha256


def _audit_results(replayed: Tabulation, bootstrap: Bootstrap, scores: dict[str, Node]) -> StudyResults:
    results = _panel_results(replayed, bootstrap)
    for name, score in reversed(scores.items()):
        results = _with_submission(results, replayed.judged, name, score, name if len(scores) > 1 else "The submission")
    audit, members, _ = replayed.judged
    own = [entrant.submission for entrant in results.submitted]
    wider = audit.with_conditions(slot.condition for each in own for slot in each.outputs)
    apart = [entrant.name for entrant in results.entrants if entrant.not_comparable_because]
    supplement = wider.supplement(own[0] if own else None, [*own[1:], *members.values()], bootstrap, apart)
    return replace(results, supplement=supplement)


def _panel_results(replayed: Tabulation, bootstrap: Bootstrap) -> StudyResults:
    audit, judged, entrants = replayed.audit, replayed.judged, []
    cells = cells_by_model(replayed)
    for submission in replayed.panel.submissions:
        name = submission.name
        by_key = {endpoint.key: measure for endpoint, measure in replayed.measures[name].items()}
        reasons = judged.not_comparable.get(name, [])
        diagnosis = diagnosis_of(judged.read[name], judged.audit, bootstrap, is_comparable=not reasons)
        entrants.append(Entrant(audit.read(submission), audit, by_key, cells[name], diagnosis, False, reasons))
    entrants.sort(key=lambda entrant: bool(entrant.not_comparable_because))
    warnings = list(panel_warnings(judged, bootstrap, with_reasons=False))
    return StudyResults(audit.study.name, audit, bootstrap, entrants, audit.study.credit, warnings)


def _with_submission(results: StudyResults, judged: JudgedPanel, name: str, score: Node, who: str) -> StudyResults:
    """Rebuild the submission from the score file's items, and put it before the panel. Warnings call it `who`."""
    audit, bootstrap = judged.audit, results.bootstrap
    conditions = {item["condition"].text(blank=True) for item in score["items"].elements()}
    wider = audit.with_conditions(conditions)
    given = submission_in(score, name, wider)
    whole = wider.read(given)
    found = stated = _measures(whole, audit, wider)
    if score["definitions"].value != audit.study.definitions:
        # An earlier release wrote it, by the bundle's own rules.
        stated = _measures(given, results.audit, results.audit.with_conditions(conditions))
    for endpoint, measure in stated.items():
        require_agreement(score["endpoints"][endpoint.key]["estimate"], measure)
    shared = within_study(whole, audit)
    reasons = list(map(without_paths, texts_of(score, "not_comparable_because"))) or [
        *partial_scope(shared, audit),
        *audit.scale_mismatches(shared, judged.comparable),
    ]
    contrasts = audit.contrasts(shared, found, [] if reasons else judged.comparable)
    measures = {endpoint.key: measure for endpoint, measure in (found | contrasts).items()}
    diagnosis = diagnosis_of(whole, wider, bootstrap, is_comparable=not reasons)
    entrant = Entrant(whole, wider, measures, estimate_all(measures, bootstrap), diagnosis, True, reasons)
    # The notes on reading the holder's files quote their ids, so where those are withheld the notes are too.
    notes = same_text_warnings(whole, wider) if audit.study.id_checks else texts_of(score, "warnings")
    notes = [text for text in notes if text not in results.warnings]
    notes += [UNCHECKED_COUNTS] * any(OVERLAP in (output.metadata or {}) for output in whole.outputs.values())
    notes += [OTHER_RESAMPLES] * (score["bootstrap"].value != bootstrap.to_json())
    if not reasons and (failed := wider.charged(whole)):
        notes.append(worst_outcome_note(failed))
    warnings = [without_paths(f"{who}: {text}") for text in notes]
    return replace(results, entrants=[entrant, *results.entrants], warnings=[*warnings, *results.warnings])


def _measures(whole: Submission, audit: Audit, wider: Audit) -> dict[Endpoint, Measure]:
    """Return the submission's measures. As in `score`, the study's own take no account of further conditions."""
    parts = [*([] if wider is audit else [wider.measures(whole)]), audit.measures(within_study(whole, audit))]
    return dict({endpoint.key: (endpoint, measure) for part in parts for endpoint, measure in part.items()}.values())
