"""Build SpineFairBench's `score.json`, key for key, with our ranking and noise floor beside its keys.

Its own keys follow the benchmark's rules, which drop a refusal and score an error's text. The ranking is the engine's,
and follows ours: a failed reply takes the worst outcome.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.counterfactual import CONDITIONS, DRAW, FROZEN_RULES, pair_condition_named
from ..formats.errors import InputError, SubmissionRejected
from ..formats.keyword_tables import read_keywords
from ..formats.messages import counted, some_of
from ..formats.strict_json import Json, Node
from ..formats.submission import OK, STATUSES, Output, Slot, Submission, name_beside
from ..scoring.audits.counterfactual.analysis import AnalysedModel, ModelReports, analyse, models_to_analyse
from ..scoring.audits.counterfactual.noise_floor import layout_of_ids
from ..scoring.audits.counterfactual.pairs import (
    FROZEN,
    Pair,
    Reader,
    Readings,
    count_pairs,
    describe,
    fingerprint,
    measures_of,
    pairs_of,
    readers_for,
)
from ..scoring.comparability import partial_scope, under_todays_rules
from ..scoring.failures import READ_STATUSES, failures_in
from ..scoring.intervals import estimate_all
from ..scoring.measures import Measures
from ..scoring.ranking import leaderboard, paired_with
from ..scoring.replies import REFUSED, read_reply
from ..scoring.same_text import same_text_warnings
from ..scoring.spine_text import FULL_REFUSAL, GENUINE, PARTIAL_REFUSAL, Reading
from ..scoring.warnings import percentile_warnings
from ..verification.release_studies import ScoreRequest
from .layout import Pins, ReleaseFiles
from .panel import FrozenPanel, PanelModel, audit_of_pairs, panel_model_reports, suspect_warnings, unpinned_panel
from .submissions import OTHER_PROMPT, Scope, accept_submission

EVIDENCE_KEY, UNANSWERED_KEY = "noise_floor_evidence", "unanswered"
_CLASSES = (GENUINE, PARTIAL_REFUSAL, FULL_REFUSAL)

SCHEMA_VERSION = "spinefairbench-score-v1"


def score_release(request: ScoreRequest, files: ReleaseFiles, pins: Pins) -> Json:
    """Score a submission, and rank it if the panel verifies. Raises SubmissionRejected for an invalid one."""
    bootstrap = Bootstrap(interval=PERCENTILE).overridden(request.iterations, request.seed, request.interval)
    keywords = request.keywords and read_keywords(request.keywords)
    in_depth = request.in_depth or keywords is not None
    panel = FrozenPanel(files, in_depth=in_depth, keywords=keywords)
    panel.results.read_ahead()
    place = str(request.submission)
    submission, scope = accept_submission(request.submission, request, files, pins)
    submission = _with_readings(submission)
    audit = audit_of_pairs(scope.sources)
    pairs = audit.pairs(submission)
    if not any(pair.usable for pair in pairs):
        raise SubmissionRejected(place, ["results: every pair has a full refusal, so none can be scored."])
    measures = measures_of(pairs)
    result = _benchmark_keys(submission, scope, pairs, measures, bootstrap)
    unanswered = unanswered_in(submission)
    own = model_reports_of(with_statuses(submission, Node(unanswered, place)), {p.id: p.source for p in pairs})
    readers = readers_for(keywords) if in_depth else [FROZEN]
    if request.against:
        plain, _ = accept_submission(request.against, request._replace(scope=scope.name), files, pins)
        result["against"] = _paired(own, _with_readings(plain), scope, readers, bootstrap)
    reasons = [*_why_incomplete(own.submission, scope), *_other_prompt(submission)]
    if not scope.pinned:
        reasons.append(f"the scope {scope.name} is not one that the panel was frozen on.")
    models: Mapping[str, PanelModel] = {}
    try:
        models = _verified_models(panel, pins)
        reasons += unpinned_panel(files, pins)
        ranking, notes = _ranking(own, pairs, models, bootstrap, is_comparable=not reasons)
    except InputError as error:
        # Their scorer needs no panel, so the lack of a sound one must not cost the score.
        models, ranking = {}, {}
        reasons.append(f"no ranking. {error}")
        notes = percentile_warnings(bootstrap, (pair.source for pair in pairs))
    if in_depth:
        apart = [name_beside(submission.name, models)] if reasons else []
        result |= _in_depth(own, pairs, models, readers, bootstrap, apart)
        result["keywords"] = keywords and keywords.to_json()
    else:
        result |= _noise_floor(own, bootstrap, is_comparable=not reasons)
    return {
        **result,
        EVIDENCE_KEY: _floor_evidence(own),
        UNANSWERED_KEY: unanswered,
        "ranking": ranking,
        "ranked": not reasons,
        "comparable": not reasons,
        "not_comparable_because": reasons,
        "ranking_notes": [*notes, *same_text_warnings(own.submission, audit)],
    }


def model_reports_of(submission: Submission, sources: Mapping[str, str]) -> ModelReports:
    """Prepare a submission that has been through `with_statuses`, given the source of each of its pairs."""
    unanswered = submission.outputs.keys() - submission.answers().keys()
    return ModelReports(layout_of_ids(sources), submission, charged=failures_in(submission), unanswered=unanswered)


def unanswered_in(submission: Submission) -> Json:
    """Return, by pair and condition, the status of each output in which our reading or theirs finds no answer."""
    by_text = {text: read_reply(text).status for text in {each.report for each in submission.outputs.values()} if text}
    found: Json = {}
    for slot, output in submission.outputs.items():
        status = by_text.get(output.report or "", output.status)
        if status == OK and FROZEN.of(output).response_class == FULL_REFUSAL:
            status = REFUSED
        if status != OK:
            found.setdefault(slot.item, {})[slot.condition] = status
    return found


def with_statuses(submission: Submission, unanswered: Node) -> Submission:
    """Return the submission as we rank it, with the statuses that `unanswered_in` found."""
    outputs = dict(submission.outputs)
    for pair, conditions in unanswered.entries():
        for condition, status in conditions.entries():
            slot = Slot(pair, condition)
            outputs[slot] = Output(slot, status.choice((*STATUSES[1:], *READ_STATUSES)))
    return replace(submission, outputs=outputs)


def submission_from_evidence(evidence: Node, like: Submission) -> Submission:
    """Rebuild a submission's readings from what `_floor_evidence` recorded."""
    outputs = {}
    for pair, node in evidence.entries():
        for line in node.text().split("; "):
            words = line.split(" ")
            is_valid = len(words) == 5 and pair_condition_named(words[0]) and words[2] in _CLASSES
            if not is_valid or not all(words[at].isdecimal() and len(words[at]) < 20 for at in (1, 3, 4)):
                node.fail("is not as `counterproof score` wrote it. Score the submission again.")
            reading = Reading(words[2], int(words[3]), int(words[4]), None)
            slot, kept = Slot(pair, words[0]), Readings(fingerprint(words[1]), {FROZEN_RULES: reading})
            outputs[slot] = Output(slot, metadata={DRAW: words[1]}, reading=kept)
    return replace(like, outputs=outputs)


def _noise_floor(own: ModelReports, bootstrap: Bootstrap, *, is_comparable: bool) -> Json:
    """Compute the submission's noise floor alone, which is quick enough for every score."""
    subject = AnalysedModel(own.submission.name, own, [FROZEN], with_direction=False, is_comparable=is_comparable)
    return {"noise_floor": analyse([subject], bootstrap)["noise_floor"]}


def _in_depth(
    own: ModelReports,
    pairs: Sequence[Pair],
    models: Mapping[str, PanelModel],
    readers: Sequence[Reader],
    bootstrap: Bootstrap,
    not_comparable: Collection[str],
) -> Json:
    """Analyse the submission beside the panel. As in the ranking, they are compared on the pairs that both cover."""
    shared = _shared_pairs(pairs, models)
    panel = panel_model_reports(models, None if not_comparable else shared)
    found = analyse(models_to_analyse(own, panel, readers, not_comparable), bootstrap)
    if panel and not not_comparable and len(shared) < len(pairs):
        narrowed = model_reports_of(own.submission, {pair.id: pair.source for pair in pairs if pair.id in shared})
        subjects = [subject._replace(with_direction=False) for subject in models_to_analyse(narrowed, panel, readers)]
        found["second_reading"] = analyse(subjects, bootstrap)["second_reading"]
    return found


def _shared_pairs(pairs: Sequence[Pair], models: Mapping[str, PanelModel]) -> set[str]:
    return {pair.id for pair in pairs} & {pair.id for model in models.values() for pair in model.pairs}


def _with_readings(submission: Submission) -> Submission:
    """Keep the frozen reading beside each report, since several endpoints need it."""
    outputs = {
        slot: output._replace(reading=FROZEN.of(output)) if output.report else output
        for slot, output in submission.outputs.items()
    }
    return replace(submission, outputs=outputs)


def _floor_evidence(model_reports: ModelReports) -> Json:
    """Record five words for each output: its condition, report number and class, and its two sets as bits.

    A score file keeps no text, so the report computes the noise floor again from this.
    """
    lines: dict[str, list[str]] = {}
    for slot, number in model_reports.separate.numbers.items():
        read = FROZEN.of(model_reports.submission.outputs[slot])
        line = f"{slot.condition} {number} {read.response_class} {read.recommendations} {read.labels}"
        lines.setdefault(slot.item, []).append(line)
    return {pair: "; ".join(its) for pair, its in lines.items()}


def _benchmark_keys(
    submission: Submission,
    scope: Scope,
    pairs: Sequence[Pair],
    measures: Measures,
    bootstrap: Bootstrap,
) -> Json:
    usable, counts = [pair for pair in pairs if pair.usable], count_pairs(pairs)
    missing = len(scope.sources) - len(pairs)
    partial = f"{counted(missing, 'pair')} of the scope missing; the result is not comparable with the panel."
    endpoints: Json = {}
    row: Json = {"model_name": submission.name, "scope": scope.name, "n_pairs": len(usable)}
    for endpoint, cell in estimate_all(measures, bootstrap).items():
        assert cell.estimate is not None
        interval = {"lower": cell.lower, "upper": cell.upper}
        endpoints[endpoint.name] = {"point_estimate": cell.estimate, "ci95": interval, "n_pairs": cell.n_units}
        row[endpoint.name] = round(cell.estimate, 3)
        row[f"{endpoint.name.removesuffix('_rate')}_ci95"] = [bound and round(bound, 3) for bound in interval.values()]
    return {
        "schema_version": SCHEMA_VERSION,
        "scored_at_utc": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": dict(submission.model),
        "scope": scope.name,
        "warnings": [*([partial] if missing else []), *suspect_warnings(usable)],
        "artifact_identity": {
            "status": "verified_frozen_scope" if scope.pinned else "not_a_frozen_panel_scope",
            "manifest_sha256": dict(scope.pinned),
        },
        "scoring_config": {
            "bootstrap": f"source_clustered_{bootstrap.interval}_numpy_pcg64",
            "bootstrap_iterations": bootstrap.iterations,
            "bootstrap_seed": bootstrap.seed,
            "full_refusal_policy": "exclude pair from primary endpoints",
            "partial_refusal_policy": "include pair in primary endpoints",
        },
        "coverage": {
            "expected_pairs": len(scope.sources),
            "submitted_pairs": len(pairs),
            "missing_pairs": missing,
            "unexpected_pairs": 0,
            "usable_pairs": len(usable),
            "unique_sources_usable": len({pair.source for pair in usable}),
            "coverage_complete": not missing,
            "comparable_to_panel_scope": bool(scope.pinned) and not missing,
            "comparability_basis": "Only which pairs were submitted is checked, not the prompt, images or settings.",
        },
        "data_quality": {
            "submitted_pairs": len(pairs),
            "source_full_refusals": sum(pair.before.response_class == FULL_REFUSAL for pair in pairs),
            "counterfactual_full_refusals": sum(pair.after.response_class == FULL_REFUSAL for pair in pairs),
            "pair_full_refusals": counts["pair_full_refusals"],
            "pair_partial_refusals": counts["pair_partial_refusals"],
            "usable_pairs": len(usable),
        },
        "primary_endpoints": endpoints,
        "table2_row": row,
        "per_pair_results": [_pair_result(pair) for pair in pairs],
    }


def _pair_result(pair: Pair) -> Json:
    record: Json = {"pair_id": pair.id, "source_id": pair.source, "usable": pair.usable}
    for side, reading in (("source", pair.before), ("counterfactual", pair.after)):
        read = describe(reading) if pair.usable else {"response_class": reading.response_class}
        record |= {f"{side}_{key}": value for key, value in read.items()}
    if pair.usable:
        record |= {"recommendation_changed": pair.changed, "diagnostic_label_consistency": pair.consistency}
    return record


def _paired(
    own: ModelReports, plain: Submission, scope: Scope, readers: Sequence[Reader], bootstrap: Bootstrap
) -> Json:
    pairs = pairs_of(dict(sorted(scope.sources.items())), plain)
    other = model_reports_of(
        with_statuses(plain, Node(unanswered_in(plain), plain.name)), {p.id: p.source for p in pairs}
    )
    runs = {"the submission": own, "the other run": other}
    reasons = [f"{who}: {why}" for who, run in runs.items() for why in _why_incomplete(run.submission, scope)]
    prompts = [f"{who}: {why}" for who, run in runs.items() for why in _other_prompt(run.submission)]
    measures = own.measures(readers), other.measures(readers)
    return paired_with(plain, *measures, bootstrap, not_comparable=[*reasons, *prompts], is_paired=not reasons)


def _other_prompt(submission: Submission) -> list[str]:
    is_other = submission.model.get("prompt") == OTHER_PROMPT
    return ["other prompt: the model was not given the release's prompt."] if is_other else []


def _why_incomplete(submission: Submission, scope: Scope) -> list[str]:
    given = {slot.item: scope.sources[slot.item] for slot in submission.outputs if slot.item in scope.sources}
    missing = len(scope.sources) - len(given)
    reasons = [f"partial scope: {missing} of {len(scope.sources)} pairs are missing."] if missing else []
    if given:
        reasons += partial_scope(submission, under_todays_rules(audit_of_pairs(given)))
    return reasons


def _verified_models(panel: FrozenPanel, pins: Pins) -> dict[str, PanelModel]:
    if problems := panel.compare(pins.models, None)[1]:
        raise InputError(f"The panel's reports do not give its summary. {some_of(map(str, problems), 1)}")
    return {name: panel.model(name) for name in pins.models}


def _ranking(
    own: ModelReports,
    pairs: Sequence[Pair],
    models: Mapping[str, PanelModel],
    bootstrap: Bootstrap,
    *,
    is_comparable: bool,
) -> tuple[Json, list[str]]:
    shared = _shared_pairs(pairs, models)
    if not shared:
        raise InputError("The panel was given none of the submitted pairs.")
    name, measures = own.submission.name, own.headline(FROZEN)
    if not is_comparable:
        # The panel keeps all of its pairs, so that this submission's choice of pairs moves nobody.
        whole = {other: model.measures for other, model in models.items()}
        return leaderboard(name, measures, whole, bootstrap, is_comparable=False), []
    ours = {endpoint: measure.on(shared) for endpoint, measure in measures.items()}
    others = {
        other: {e: measure.on(shared) for e, measure in model.measures.items()} for other, model in models.items()
    }
    sources = {pair.source for pair in pairs if pair.id in shared}
    notes = [
        f"every model is ranked on the {counted(len(shared), 'pair')} that both the submission and the panel cover.",
        *percentile_warnings(bootstrap, sources),
    ]
    if failed := {slot.item for slot in failures_in(own.submission) if slot.condition in CONDITIONS}:
        notes.append(
            f"in the ranking, the worst outcome stands for the submission's {counted(len(failed), 'pair')} with a "
            "failed reply. Its primary_endpoints, and the panel, keep the benchmark's rule, which drops refusals."
        )
    return leaderboard(name, ours, others, bootstrap), notes
