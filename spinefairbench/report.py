"""Prepare a SpineFairBench release for the report, with the submission of a `score.json` beside its panel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.counterfactual import EDITED, SOURCE
from ..formats.strict_json import Node
from ..formats.submission import Output, Slot, Submission, name_beside
from ..scoring.audits.counterfactual.analysis import analyse, models_to_analyse
from ..scoring.audits.counterfactual.pairs import FROZEN, readers_for
from ..scoring.comparability import partial_scope, under_todays_rules
from ..scoring.intervals import estimate_all
from ..scoring.spine_text import FULL_REFUSAL, GENUINE, LABELS, PARTIAL_REFUSAL, RECOMMENDATIONS, Reading
from ..scoring.verified import require_intact
from ..scoring.warnings import percentile_warnings
from ..verification.study_results import (
    Entrant,
    StudyResults,
    agrees,
    read_score,
    refuse_as_foreign,
    require_agreement,
    texts_of,
)
from . import layout
from .layout import Pins, ReleaseFiles, read_passed_pairs
from .panel import FrozenPanel, PanelModel, audit_of_pairs, frozen_bootstrap, panel_model_reports, suspect_warnings
from .rows import STUDY_NAME
from .scorer import (
    EVIDENCE_KEY,
    SCHEMA_VERSION,
    UNANSWERED_KEY,
    model_reports_of,
    submission_from_evidence,
    unanswered_in,
    with_statuses,
)

_CREDIT = "The layout, keyword rules and endpoints are SpineFairBench's (github.com/ahmedtaha100/SpineFairBench)."
_SIDES = {SOURCE: "source", EDITED: "counterfactual"}


def release_results(
    panel: FrozenPanel, files: ReleaseFiles, pins: Pins, score_files: Sequence[Path]
) -> Iterator[tuple[StudyResults, str]]:
    """Yield a table for each submission, and then the main table unless one of those already covers all its pairs.

    The panel must keep its reports' text, and `files` must have the digest of everything that it reads.
    """
    scores = [read_score(file, SCHEMA_VERSION) for file in score_files]
    bootstrap = frozen_bootstrap(files, pins)
    cells, problems = panel.compare(pins.models, bootstrap)
    models = {name: panel.model(name) for name in pins.models}
    audit = audit_of_pairs({pair.id: pair.source for model in models.values() for pair in model.pairs})
    entrants = [
        Entrant(
            model.submission,
            audit,
            {endpoint.key: measure for endpoint, measure in model.measures.items()},
            {endpoint.key: cells[endpoint.cell(name)] for endpoint in model.measures},
        )
        for name, model in models.items()
    ]
    digest = require_intact(files.store, files.digests, problems)
    warnings = [f"{name}: {warning}" for name, model in models.items() for warning in _warnings(model)]
    warnings += percentile_warnings(bootstrap, audit.sources.values())
    is_lookalike = not pins.match(files, layout.RESULTS_FILES)
    results = StudyResults(STUDY_NAME, audit, bootstrap, entrants, _CREDIT, warnings, is_lookalike=is_lookalike)
    tables = [(_with_submission(results, score, files), score) for score in scores]
    for number, (each, score) in enumerate(tables, start=1):
        name = each.name + f"-{number}" * (len(tables) > 1)
        yield replace(each, name=name, supplement=_supplement(each, models, score)), digest
    if all(each.scope for each, _ in tables):
        yield replace(results, supplement=_supplement(results, models, None)), digest


def _supplement(results: StudyResults, models: Mapping[str, PanelModel], score: Node | None) -> dict[str, Any]:
    """Compute the noise floors and second readings. A score file keeps no text, so the submission has one reading."""
    sources, own, apart = {slot.item: source for slot, source in results.audit.sources.items()}, None, []
    if (submitted := next(iter(results.submitted), None)) and score and EVIDENCE_KEY in score.mapping():
        submission = _as_ranked(submission_from_evidence(score[EVIDENCE_KEY], submitted.submission), score)
        own = model_reports_of(submission, {slot.item: source for slot, source in submitted.audit.sources.items()})
        apart = [name_beside(submitted.name, models)] if submitted.not_comparable_because else []
    subjects = models_to_analyse(own, panel_model_reports(models, sources.keys()), readers_for(None), apart)
    return analyse([s._replace(readers=[FROZEN]) if s.reports is own else s for s in subjects], results.bootstrap)


def _as_ranked(submission: Submission, score: Node) -> Submission:
    """Mark the failed replies. An earlier release's score file lists none, but shows the benchmark's refusals."""
    return with_statuses(submission, score.get(UNANSWERED_KEY, unanswered_in(submission)))


def _warnings(model: PanelModel) -> Iterator[str]:
    if dropped := len(model.pairs) - len(model.usable):
        yield f"a refusal to report dropped {dropped:,} of {len(model.pairs):,} pairs."
    yield from suspect_warnings(model.usable)


def _with_submission(whole: StudyResults, score: Node, files: ReleaseFiles) -> StudyResults:
    own = _submitted(score, files)
    asked = {slot.item for slot in whole.audit.sources}
    shared = asked & {slot.item for slot in own.audit.sources}
    if not shared:
        refuse_as_foreign(score, "the panel was given none of its pairs")
    audit = audit_of_pairs({slot.item: source for slot, source in whole.audit.sources.items() if slot.item in shared})

    def on_shared(entrant: Entrant) -> Entrant:
        measures = {key: measure.on(shared) for key, measure in entrant.measures.items()}
        return replace(entrant, audit=audit, measures=measures, cells=estimate_all(measures, whole.bootstrap))

    panel = list(whole.entrants if shared == asked else map(on_shared, whole.entrants))
    warnings = [f"The submission: {text}" for text in texts_of(score, "warnings", "ranking_notes")]
    # An earlier release narrowed the panel to the submitted pairs, whether or not they were comparable.
    is_narrowed = not own.not_comparable_because or UNANSWERED_KEY not in score.mapping()
    _require_same_release(score, files, panel if is_narrowed else whole.entrants)
    if own.not_comparable_because:
        apart = replace(own, cells=estimate_all(own.measures, whole.bootstrap))
        return replace(whole, entrants=[apart, *whole.entrants], warnings=[*warnings, *whole.warnings])
    joined = replace(whole, audit=audit, entrants=[on_shared(own), *panel], warnings=warnings)
    if shared == asked:
        return replace(joined, warnings=[*joined.warnings, *whole.warnings])
    scope = (
        f"Every model is scored here on the {len(shared):,} of {len(asked):,} pairs that the submission covers, "
        "so the panel's numbers are not those of the release's table, which follows."
    )
    return replace(joined, name=f"{STUDY_NAME}-submitted-pairs", scope=scope)


def _submitted(score: Node, files: ReleaseFiles) -> Entrant:
    """Rebuild the submission from a score file, which keeps what was read from each report but not the text."""
    passed, sources, outputs = read_passed_pairs(files), {}, {}
    for record in score["per_pair_results"].elements():
        pair = record["pair_id"].text()
        sources[pair] = record["source_id"].text()
        if passed.get(pair) != sources[pair]:
            refuse_as_foreign(score, f"the release has no pair {pair!r} of the source {sources[pair]!r}")
        for condition, side in _SIDES.items():
            outputs[Slot(pair, condition)] = Output(Slot(pair, condition), reading=_reading(record, side))
    audit, submission = audit_of_pairs(sources), Submission(STUDY_NAME, score["model"].mapping(), outputs)
    for endpoint, measure in audit.measures(submission).items():
        require_agreement(score["primary_endpoints"][endpoint.key]["point_estimate"], measure)
    today, ranked = under_todays_rules(audit), _as_ranked(submission, score)
    measures = {endpoint.key: measure for endpoint, measure in today.measures(ranked).items()}
    reasons = texts_of(score, "not_comparable_because") or partial_scope(ranked, today)
    return Entrant(ranked, audit, measures, {}, is_submitted=True, not_comparable_because=reasons)


def _reading(record: Node, side: str) -> Reading:
    def bits(key: str, table: Iterable[str]) -> int:
        order = list(table)
        return sum(1 << order.index(name) for name in record.get(f"{side}_{key}", []).names(order, empty=True))

    response_class = record[f"{side}_response_class"].choice((GENUINE, PARTIAL_REFUSAL, FULL_REFUSAL))
    return Reading(response_class, bits("recommendations", RECOMMENDATIONS), bits("diagnostic_labels", LABELS), None)


def _require_same_release(score: Node, files: ReleaseFiles, panel: Iterable[Entrant]) -> None:
    """Refuse a score of another release. The file names none, so its pins and its rows for the panel must match."""
    pinned = score["artifact_identity"]["manifest_sha256"].digests()
    for name, digest in pinned.items():
        if not files.has(name) or files.digest(name) != digest:
            refuse_as_foreign(score, f"its {name} has another digest")
    ranking = score.get("ranking", {})
    if not pinned and not ranking.mapping():
        refuse_as_foreign(score, "it has neither pinned files nor a ranking that could show it")
    for entrant in panel if ranking.mapping() else ():
        for key, measure in entrant.measures.items():
            rows = (row for row in ranking[key].elements() if not row["submitted"].flag())
            if not any(row["model"].value == entrant.name and agrees(row["estimate"], measure) for row in rows):
                refuse_as_foreign(score, f"its {key} for {entrant.name} is not what this release's reports give")
