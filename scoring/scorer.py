"""Score one submission against a bundle's frozen panel."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..formats.bundles import Bootstrap, Bundle
from ..formats.errors import UsageError
from ..formats.files import StrPath, refuse_overwrite, write_file
from ..formats.locations import SHIPPED_BUNDLE
from ..formats.strict_json import content_digest, dump_json, read_json
from ..formats.submission import OK, Submission
from ..formats.tables import CellKey, Estimate
from ..formats.text import some_of
from . import cautions
from .audits import Audit
from .intervals import estimate_all
from .measures import Endpoint, Measure, difference
from .ranking import Rank, rank_models
from .replay import require_sound
from .tabulation import Tabulation, count_outputs
from .validation import accept_submission

SCHEMA_VERSION = "counterproof-score-v1"

Json = dict[str, Any]


def score(
    submission: StrPath, *, artifacts: StrPath | None = None, study: str | None = None, output: StrPath | None = None
) -> Json:
    """Rank a submission against a bundle's panel, and return what `score.json` holds.

    `artifacts` defaults to the shipped bundle, and `study` to the one that the submission names.
    Nothing is written unless `output` is given.

    Raises SubmissionRejected for an invalid submission, InputError for a file that cannot be read
    or a bundle that does not verify, and UsageError if `output` is an input.
    """
    path, root = Path(submission), SHIPPED_BUNDLE if artifacts is None else Path(artifacts)
    if output is not None:
        refuse_overwrite(Path(output), [path, root])
    document = read_json(path)
    bundle = Bundle(root)
    panel, bundle_sha256 = require_sound(bundle, _study_name(bundle, study, document))
    accepted = accept_submission(document, str(path), panel.audit)
    result = {
        "schema_version": SCHEMA_VERSION,
        "submission_sha256": content_digest(document),
        "bundle_sha256": bundle_sha256,
        **_score_against(panel, accepted, bundle.bootstrap),
    }
    if output is not None:
        write_file(Path(output), dump_json(result))
    return result


def _study_name(bundle: Bundle, asked: str | None, document: Any) -> str:
    names = bundle.study_names
    wanted = asked or (document.get("study") if isinstance(document, dict) else None)
    if wanted in names:
        return str(wanted)
    if asked is None and len(names) == 1:
        return names[0]
    raise UsageError(f"{bundle.root}: has no study {wanted!r}. Choose one with --study: {', '.join(names)}.")


def _score_against(panel: Tabulation, submission: Submission, bootstrap: Bootstrap) -> Json:
    audit = panel.audit
    label = submission.name
    while label in panel.measures:
        label += " (submission)"
    own = audit.measures(submission)
    ranked = [endpoint for endpoint in audit.endpoints if endpoint.better]
    # One call, so that the submission's intervals and its differences share their draws.
    estimates = estimate_all(
        {
            **{(label, endpoint): own[endpoint] for endpoint in audit.endpoints},
            **{
                (model, endpoint): difference(own[endpoint], measures[endpoint])
                for model, measures in panel.measures.items()
                for endpoint in ranked
            },
        },
        bootstrap,
    )
    everyone = {endpoint: {label: own[endpoint]} | _panel_measures(panel, endpoint) for endpoint in ranked}
    not_comparable = cautions.why_not_comparable(submission, audit)
    return {
        "model": dict(submission.model),
        "study": audit.study.name,
        "audit": audit.study.audit,
        "definitions": dict(audit.study.definitions),
        "bootstrap": bootstrap.to_json(),
        "comparable": not not_comparable,
        "not_comparable_because": not_comparable,
        "warnings": list(_warnings(panel, submission, everyone)),
        "coverage": count_outputs(submission, audit),
        "endpoints": {
            endpoint.key: {"meaning": endpoint.meaning, "better": endpoint.better, **_cell(estimates[label, endpoint])}
            for endpoint in audit.endpoints
        },
        "ranking": {
            endpoint.key: _rows(endpoint, measures, label, estimates, panel, bootstrap)
            for endpoint, measures in everyone.items()
        },
        "items": list(_evidence(submission, audit)),
    }


def _panel_measures(panel: Tabulation, endpoint: Endpoint) -> dict[str, Measure]:
    return {model: measures[endpoint] for model, measures in panel.measures.items()}


def _rows(
    endpoint: Endpoint,
    measures: Mapping[str, Measure],
    label: str,
    estimates: Mapping[tuple[str, Endpoint], Estimate],
    panel: Tabulation,
    bootstrap: Bootstrap,
) -> list[Json]:
    """`estimates` holds the submission's own value under its label, and a difference under each other name."""
    assert endpoint.better is not None
    cells = {model: panel.table.cells[CellKey(model, endpoint.name, endpoint.condition)] for model in panel.measures}
    cells[label] = estimates[label, endpoint]
    ranks = rank_models(measures, cells, endpoint.better, bootstrap)
    rows = []
    for model in sorted(cells, key=lambda model: (ranks[model].rank if model in ranks else len(cells) + 1, model)):
        row = {"model": model, "submitted": model == label, **_cell(cells[model]), **_rank(ranks.get(model))}
        rows.append(row if model == label else {**row, "difference": _cell(estimates[model, endpoint])})
    return rows


def _cell(cell: Estimate) -> Json:
    return {
        "estimate": cell.estimate,
        "ci95": {"lower": cell.lower, "upper": cell.upper},
        "n_units": cell.n_units,
        "n_sources": cell.n_sources,
        "undefined_resamples": cell.undefined_resamples,
        "degenerate": cell.degenerate,
        "reason": cell.reason,
    }


def _rank(rank: Rank | None) -> Json:
    if rank is None:
        return {"rank": None, "rank_interval": None}
    return {"rank": rank.rank, "rank_interval": {"lower": rank.best, "upper": rank.worst}}


def _warnings(
    panel: Tabulation, submission: Submission, everyone: Mapping[Endpoint, Mapping[str, Measure]]
) -> Iterator[str]:
    audit = panel.audit
    if submission.study != audit.study.name:
        yield f"the submission names the study {submission.study!r}, but was scored on {audit.study.name!r}."
    yield from cautions.flattery_warnings(submission, audit)
    if others := [entry.name for entry in panel.panel.submissions if cautions.other_prompt(entry, audit)]:
        yield f"in the panel, {some_of(others)} did not use the study's prompt."
    unequal = [
        endpoint.key
        for endpoint, measures in everyone.items()
        if len({frozenset(measure.units) for measure in measures.values()}) > 1
    ]
    if unequal:
        yield (
            f"unequal coverage: the models answered different units for {some_of(unequal, 3)}. Differences and "
            "rank intervals use the units that both models answered; estimates and ranks use each model's own."
        )
    yield from cautions.few_sources(audit)


def _evidence(submission: Submission, audit: Audit) -> Iterator[Json]:
    for slot, source in audit.sources.items():
        output = submission.outputs.get(slot)
        status = output.status if output else "missing"
        read = audit.evidence(output) if output and status == OK else {}
        yield {**slot._asdict(), "source": source, "status": status, **read}
