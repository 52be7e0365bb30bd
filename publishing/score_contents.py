"""Rank one submission against a study's frozen panel, and build the contents of score.json."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..formats.bundles import Bootstrap
from ..formats.messages import some_of
from ..formats.strict_json import Json, Node, content_digest
from ..formats.submission import OK, Submission, name_beside
from ..importers.masking import Mask
from ..importers.validation import accept_submission, conditions_in
from ..scoring.audits import Audit, Diagnosis
from ..scoring.comparability import why_not_comparable
from ..scoring.failures import READ_STATUSES
from ..scoring.inputs import other_prompt
from ..scoring.intervals import estimate_all
from ..scoring.measures import Measures
from ..scoring.ranking import SCORE_VERSION, cell_to_json, diagnosis_of, has_peers, leaderboard, paired_with
from ..scoring.replay import Tabulation, count_outputs
from ..scoring.same_text import same_text_warnings
from ..scoring.text_overlap import NEEDS_TRUTH
from ..scoring.warnings import percentile_warnings
from .evaluation_names import with_plain_runs
from .standings import differences_between, standings


def rank_submission(
    document: Any,
    place: str,
    panel: Tabulation,
    bundle_sha256: str | None,
    bootstrap: Bootstrap,
    further_reasons: Sequence[str] = (),
    *,
    is_matched: bool = True,
) -> Json:
    """Score a submission by today's rules, and rank it against the panel's frozen numbers.

    Conditions that the panel was not run under are scored too, but rank nobody. `further_reasons` say why the
    submission is not comparable, where only the file that it was made from shows that. One that is not
    matched has ids that the bundle does not recognise, so none of its outputs is scored, for those reasons alone.
    """
    audit, members, apart = panel.judged
    wider = audit.with_conditions(conditions_in(document))
    if is_matched:
        given = _accepted(document, place, wider)
    else:
        given = Submission(audit.study.name, {"name": Node(document, place)["model"]["name"].text()}, {})
    whole = wider.read(given)
    shared = within_study(whole, audit)
    reasons = [*(why_not_comparable(shared, audit, panel.judged.comparable) if is_matched else ()), *further_reasons]
    own = audit.measures(shared)
    ranked = {endpoint.key for endpoint in own}
    extra = (
        {} if wider is audit else {e: measure for e, measure in wider.measures(whole).items() if e.key not in ranked}
    )
    contrasts = audit.contrasts(shared, own, [] if reasons else panel.judged.comparable)
    if audit.takes_runs:
        name = name_beside(whole.name, members)
        cells, ranking, behind = standings(name, own, panel, bootstrap, is_comparable=not reasons)
        is_ranked = any(row["submitted"] and row["rank"] for rows in ranking.values() for row in rows)
    else:
        cells, behind = estimate_all(own | extra | contrasts, bootstrap), []
        ranking = leaderboard(
            whole.name, own, panel.measures, bootstrap, apart, is_comparable=not reasons, unranked=audit.why_unranked
        )
        is_ranked = not reasons and has_peers(members, apart) and len(audit.why_unranked) < len(own)
    diagnoses = {
        name: diagnosis_of(member, audit, bootstrap, is_comparable=name not in apart)
        for name, member in members.items()
    }
    everyone_apart = {*apart, *([name_beside(whole.name, members)] if reasons else [])}
    return {
        "schema_version": SCORE_VERSION,
        "submission_sha256": content_digest(document),
        "bundle_sha256": bundle_sha256,
        "model": dict(whole.model),
        "study": audit.study.name,
        "audit": audit.study.audit,
        "definitions": dict(audit.study.definitions),
        "bootstrap": bootstrap.to_json(),
        "ranked": is_ranked,
        "comparable": not reasons,
        "not_comparable_because": reasons,
        "panel_not_comparable": dict(apart),
        "warnings": [
            *_warnings(audit, whole, wider),
            *behind,
            *_need_of_truth(own),
            *percentile_warnings(bootstrap, audit.sources.values()),
        ],
        "coverage": (counts := count_outputs(whole, wider)) | {each: counts.get(each, 0) for each in READ_STATUSES},
        **_diagnoses_to_json(diagnosis_of(whole, wider, bootstrap, is_comparable=not reasons), diagnoses),
        "endpoints": {
            e.key: {"meaning": e.meaning, "better": e.better, "headline": e.headline, **cell_to_json(cell)}
            for e, cell in cells.items()
        },
        "ranking": ranking,
        "not_ranked_because": {e.key: why for e in own if (why := audit.why_unranked.get(e.name))},
        **wider.supplement(whole, list(members.values()), bootstrap, everyone_apart),
        "items": list(_evidence(given, whole, wider)),
    }


def compare_runs(runs: Mapping[str, Any], audit: Audit, bootstrap: Bootstrap) -> Json:
    """Compare two submissions item by item. `runs` holds them by place: the one that is scored, and then the other."""
    wider = audit.with_conditions(name for document in runs.values() for name in conditions_in(document))
    own, plain = (wider.read(_accepted(document, place, wider)) for place, document in runs.items())
    reasons, obstacles = [], []
    for who, run, others in (("the submission", own, [plain]), ("the other run", plain, [])):
        causes = why_not_comparable(within_study(run, audit), audit, others)
        reasons += [f"{who}: {cause}" for cause in causes]
        # A mitigation is often another prompt, and then that is the very thing to measure.
        obstacles += [cause for cause in causes if cause not in other_prompt(run, audit)]
    doubts = [f"it names the study {plain.study!r}."] * (plain.study != audit.study.name)
    warnings = [f"the other run: {doubt}" for doubt in (*doubts, *same_text_warnings(plain, wider))]
    measures = wider.measures(own), wider.measures(plain)
    gaps = differences_between(*measures, wider, bootstrap) if wider.takes_runs and not obstacles else None
    return paired_with(
        plain, *measures, bootstrap, warnings, not_comparable=reasons, is_paired=not obstacles, differences=gaps
    )


def within_study(submission: Submission, audit: Audit) -> Submission:
    """Return the submission without the conditions that the study does not have."""
    slots = audit.slots(submission)
    return replace(submission, outputs={slot: each for slot, each in submission.outputs.items() if slot in slots})


def _accepted(document: Any, place: str, audit: Audit) -> Submission:
    """Validate a submission. Runs that are named by paths are numbered, as a bundle numbers them."""
    (submission,), _ = with_plain_runs([accept_submission(document, place, audit)], Mask())
    return submission


def _diagnoses_to_json(own: Diagnosis | None, panel: Mapping[str, Diagnosis | None]) -> Json:
    return {
        "diagnosis": own._asdict() if own and own.verdict else None,
        "no_diagnosis_because": own.because if own and not own.verdict else None,
        "panel_diagnoses": {model: found._asdict() for model, found in panel.items() if found and found.verdict},
        "panel_without_diagnosis": {
            model: found.because for model, found in panel.items() if found and not found.verdict
        },
    }


def _warnings(audit: Audit, submission: Submission, wider: Audit) -> Iterator[str]:
    if submission.study != audit.study.name:
        yield f"the submission names the study {submission.study!r}, but was scored on {audit.study.name!r}."
    if extra := sorted({slot.condition for slot in submission.outputs.keys() - audit.slots(submission).keys()}):
        yield f"the panel was not run under {some_of(extra)}, so those are scored but not ranked."
    if unused := sorted(submission.computed_by.keys() - audit.computed_by.keys()):
        yield f"the study does not score the submission's stored {some_of(unused)}."
    remarks = audit.remarks_on(submission)
    yield from same_text_warnings(submission, wider) if remarks is None else remarks


def _need_of_truth(own: Measures) -> Iterator[str]:
    if unscored := [endpoint.name for endpoint, measure in own.items() if measure.why_empty == NEEDS_TRUTH]:
        yield f"no value or rank for {some_of(unscored)}: {NEEDS_TRUTH}."


def _evidence(given: Submission, read: Submission, audit: Audit) -> Iterator[Json]:
    """Yield what was read from each output. It includes `reply`, the raw text, wherever reading changed that."""
    for slot, source in audit.slots(read).items():
        run = {"run": slot.run} if slot.run else {}
        record = {"item": slot.item, "condition": slot.condition, **run, "source": source, "status": "missing"}
        if output := read.outputs.get(slot):
            reply = given.outputs[slot].report
            record |= {"status": output.status, **({} if reply == output.report else {"reply": reply})}
            record |= audit.evidence(output) if output.status == OK else {}
        yield record
