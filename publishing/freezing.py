"""Turn a study and its submissions, or a table of scores, into a bundle."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ..formats.bundles import Bootstrap, Panel, bundle_files
from ..formats.errors import SubmissionRejected, UsageError
from ..formats.files import StrPath, require_vacant, sha256_hex, write_folder
from ..formats.manifests import MANIFEST_FILE
from ..formats.score_tables import read_score_table
from ..formats.strict_json import read_json
from ..formats.study import Study, read_study, require_name
from ..formats.submission import Submission, submission_file
from ..scoring.audits import audit_of
from ..scoring.audits.scores import scores_study
from ..scoring.cautions import other_images, panel_warnings
from ..scoring.tabulation import tabulate
from ..scoring.validation import accept_submission


@dataclass(frozen=True)
class Frozen:
    path: Path
    sha256: str
    """The digest of `SHA256SUMS.txt`: quote it in the paper."""
    models: tuple[str, ...]
    warnings: tuple[str, ...]


def freeze(
    study: StrPath | None = None,
    submissions: Iterable[StrPath] = (),
    *,
    output: StrPath,
    scores: StrPath | None = None,
    name: str | None = None,
    lower_is_better: Iterable[str] = (),
    iterations: int = Bootstrap.iterations,
    seed: int = Bootstrap.seed,
) -> Frozen:
    """Write a bundle from a study and its submissions, or from a per-item table (`scores`).

    The bundle appears whole or not at all, and the same inputs give the same bytes. `name` renames
    the study. `lower_is_better` names metrics of the table.

    Raises UsageError if `output` exists, SubmissionRejected for a submission that is invalid or was
    made on other images, and InputError for a file that cannot be read.
    """
    paths = [Path(submissions)] if isinstance(submissions, str | os.PathLike) else list(map(Path, submissions))
    lower = [lower_is_better] if isinstance(lower_is_better, str) else list(lower_is_better)
    bootstrap = Bootstrap().overridden(iterations, seed)
    if name is not None:
        require_name(name)
    require_vacant(Path(output))
    if scores is not None and study is None and not paths:
        design, entries, notes = _from_table(Path(scores), lower)
    elif scores is None and study is not None and paths and not lower:
        design, entries, notes = _from_submissions(Path(study), paths)
    else:
        raise UsageError(
            "Give either a study and at least one submission, or --scores TABLE. --lower-is-better goes with --scores."
        )
    design = replace(design, name=name or design.name)
    panel = Panel.of(design, [replace(entry, study=design.name) for entry in entries])
    tabulation = tabulate(panel, bootstrap)
    files = bundle_files([(panel, tabulation.table)], bootstrap)
    write_folder(Path(output), files)
    warnings = (*notes, *panel_warnings(panel.submissions, tabulation.audit))
    return Frozen(Path(output), sha256_hex(files[MANIFEST_FILE]), tuple(panel.submission_sha256), warnings)


def _from_table(path: Path, lower_is_better: list[str]) -> tuple[Study, list[Submission], list[str]]:
    table = read_score_table(path)
    for metric in lower_is_better:
        if metric not in table.metrics:
            raise UsageError(f"{path}: has no metric {metric!r}. Its metrics are {', '.join(table.metrics)}.")
    study = scores_study("scores", table.metrics, table.sources, lower_is_better)
    return study, table.submissions(study.name), table.notes


def _from_submissions(folder: Path, paths: list[Path]) -> tuple[Study, list[Submission], list[str]]:
    study = read_study(folder)
    audit = audit_of(study)
    submissions: list[Submission] = []
    origins: dict[str, Path] = {}
    for path in map(submission_file, paths):
        submission = accept_submission(read_json(path), str(path), audit)
        problems = other_images(submission, audit)
        if submission.name in origins:
            problems.append(f"model.name: {origins[submission.name]} is also {submission.name!r}. Rename one.")
        if problems:
            raise SubmissionRejected(str(path), problems)
        origins[submission.name] = path
        submissions.append(submission)
    return study, submissions, []
