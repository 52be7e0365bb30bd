"""Score one submission against a bundle's frozen panel."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..formats.bundles import Bootstrap, Bundle
from ..formats.errors import UsageError
from ..formats.files import StrPath, refuse_overwrite, write_file
from ..formats.locations import SHIPPED_BUNDLE
from ..formats.releases import read_releases
from ..formats.spinefairbench.layout import is_release
from ..formats.spinefairbench.panels import STUDY_NAME
from ..formats.spinefairbench.release import ReleaseFiles, refuse_overwrite_in
from ..formats.strict_json import content_digest, dump_json, dump_sorted, read_json
from ..formats.submission import OK, Submission, submission_file
from ..formats.text import some_of
from . import cautions
from .audits import Audit
from .intervals import estimate_all
from .leaderboard import Json, cell_to_json, coverage_warnings, leaderboard
from .replay import require_sound
from .spinefairbench.scorer import score_release
from .spinefairbench.submissions import SCHEMA_VERSION as SPINEFAIRBENCH_SUBMISSION
from .tabulation import Tabulation, count_outputs
from .validation import accept_submission

SCHEMA_VERSION = "counterproof-score-v1"


def score(
    submission: StrPath,
    *,
    artifacts: StrPath | None = None,
    study: str | None = None,
    output: StrPath | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    scope: str | None = None,
    allow_partial: bool = False,
    release_manifest: StrPath | None = None,
) -> Json:
    """Rank a submission against a bundle's panel, and return what `score.json` holds.

    `artifacts` defaults to the shipped bundle, `study` to the one that the submission names, and
    `iterations` and `seed` to the bundle's. Nothing is written unless `output` is given. `scope`,
    `allow_partial` and `release_manifest` concern a SpineFairBench release.

    Raises SubmissionRejected for an invalid submission, InputError for a file that cannot be read
    or a bundle that does not verify, and UsageError if `output` is an input.
    """
    path, root = submission_file(Path(submission)), SHIPPED_BUNDLE if artifacts is None else Path(artifacts)
    if is_release(root):
        pins = None if release_manifest is None else Path(release_manifest)
        if output is not None:
            refuse_overwrite_in(root, Path(output), [path, pins], own_key="table2_row")
        if study not in (None, STUDY_NAME):
            raise UsageError(f"{root}: is a SpineFairBench release, which has no study {study!r}. Leave out --study.")
        result = score_release(
            path,
            ReleaseFiles(root),
            read_releases(pins).spinefairbench,
            scope_name=scope,
            allow_partial=allow_partial,
            bootstrap=Bootstrap().overridden(iterations, seed),
        )
        dump = dump_sorted
    else:
        if output is not None:
            refuse_overwrite(Path(output), [path, root])
        result = _score_bundle(path, root, study, scope, iterations, seed)
        dump = dump_json
    if output is not None:
        write_file(Path(output), dump(result))
    return result


def _score_bundle(
    path: Path, root: Path, study: str | None, scope: str | None, iterations: int | None, seed: int | None
) -> Json:
    document = read_json(path)
    if scope or (isinstance(document, dict) and document.get("schema_version") == SPINEFAIRBENCH_SUBMISSION):
        raise UsageError(f"{root}: is not a SpineFairBench release. Give --artifacts the folder that holds dataset/.")
    bundle = Bundle(root)
    bootstrap = bundle.bootstrap.overridden(iterations, seed)
    panel, bundle_sha256 = require_sound(bundle, _study_name(bundle, study, document))
    return {
        "schema_version": SCHEMA_VERSION,
        "submission_sha256": content_digest(document),
        "bundle_sha256": bundle_sha256,
        **_score_against(panel, accept_submission(document, str(path), panel.audit), bootstrap),
    }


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
    own = audit.measures(submission)
    not_comparable = cautions.why_not_comparable(submission, audit)
    return {
        "model": dict(submission.model),
        "study": audit.study.name,
        "audit": audit.study.audit,
        "definitions": dict(audit.study.definitions),
        "bootstrap": bootstrap.to_json(),
        "comparable": not not_comparable,
        "not_comparable_because": not_comparable,
        "warnings": [*_warnings(panel, submission), *coverage_warnings(own, panel.measures)],
        "coverage": count_outputs(submission, audit),
        "endpoints": {
            endpoint.key: {"meaning": endpoint.meaning, "better": endpoint.better, **cell_to_json(cell)}
            for endpoint, cell in estimate_all(own, bootstrap).items()
        },
        "ranking": leaderboard(submission.name, own, panel.measures, bootstrap),
        "items": list(_evidence(submission, audit)),
    }


def _warnings(panel: Tabulation, submission: Submission) -> Iterator[str]:
    audit = panel.audit
    if submission.study != audit.study.name:
        yield f"the submission names the study {submission.study!r}, but was scored on {audit.study.name!r}."
    yield from cautions.flattery_warnings(submission, audit)
    if others := [entry.name for entry in panel.panel.submissions if cautions.other_prompt(entry, audit)]:
        yield f"in the panel, {some_of(others)} did not use the study's prompt."
    yield from cautions.few_sources(audit.sources.values())


def _evidence(submission: Submission, audit: Audit) -> Iterator[Json]:
    for slot, source in audit.sources.items():
        output = submission.outputs.get(slot)
        status = output.status if output else "missing"
        read = audit.evidence(output) if output and status == OK else {}
        yield {**slot._asdict(), "source": source, "status": status, **read}
