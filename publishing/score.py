"""Rank one submission against the panel of a release, and write `score.json`."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.bundles import Bootstrap, Bundle, Panel
from ..formats.errors import InputError, UsageError
from ..formats.files import StrPath, optional_path, same_file
from ..formats.stores import Store
from ..formats.strict_json import Json, read_json, read_submitted_json
from ..formats.submission import submission_file
from ..formats.text import takes_encoding
from ..formats.writing import refuse_overwrite, write_file
from ..importers import Candidate, Importer, ReadOptions, one_of
from ..importers.evaluation import EvaluationOptions, flag_of, paths_in
from ..importers.evaluation.newcomers import RawPredictions, reading_options, takes_predictions
from ..importers.original_ids import PartOfTheIds, ids_in
from ..importers.predictions import PREDICTIONS_FILE, PredictionFolder
from ..importers.scores import TableOptions
from ..importers.scores.studies import ScoreFiles, with_directions
from ..importers.submissions import IMPORTERS, JsonSubmission, read_submission
from ..scoring.audits import audit_of
from ..scoring.comparability import under_todays_rules, with_todays_definitions
from ..scoring.replay import Tabulation, tabulate
from ..scoring.sealed import open_studies
from ..scoring.truth import with_confirmed_truth
from ..scoring.verified import require_verified
from ..spinefairbench.submissions import SCHEMA_VERSION as SPINEFAIRBENCH_SUBMISSION
from ..verification.release_studies import ScoreRequest
from ..verification.releases import NOT_SPINEFAIRBENCH, open_release
from .occlusion_panels import panel_for, study_for
from .score_contents import compare_runs, rank_submission
from .sealing import for_entrant
from .withholding import refuse_unused_truth

_SCORE_VERSIONS = ("counterproof-score-v", "spinefairbench-score-v")


@takes_encoding
def score(
    submission: StrPath | Any,
    *,
    artifacts: StrPath | None = None,
    study: str | None = None,
    output: StrPath | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    interval: str | None = None,
    scope: str | None = None,
    allow_partial: bool = False,
    release_manifest: StrPath | None = None,
    model: str | None = None,
    table: TableOptions | None = None,
    test_protocol: str | None = None,
    against: StrPath | None = None,
    in_depth: bool = False,
    keywords: StrPath | None = None,
    replace_any: bool = True,
    truth: StrPath | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> Json:
    """Rank a submission against a bundle's panel, and return what `score.json` holds.

    `artifacts` defaults to the shipped bundle, `study` to the one that the submission names, and
    `iterations`, `seed` and `interval` ("corrected" or "percentile") to the bundle's. Nothing is written unless
    `output` is given.

    `scope`, `allow_partial` and `release_manifest` concern a SpineFairBench release. `submission` may be a
    folder of SHOVIR's outputs, of `predictions.csv` files (tested under `test_protocol` where they do
    not say), or tables or logs of scores, read as `table` says; `model` then chooses among their models.

    For a bundle that `evaluate` froze, `submission` may be raw predictions in any form that `evaluate` takes, and
    `reading` has that function's options for them, such as `item_column`.

    `against` is another submission, such as the plain run of a mitigated one, to compare with in pairs.
    On a SpineFairBench release, `in_depth` adds direction, the second reading and the panel's noise floors,
    and `keywords` adds a reading by those tables as well.

    `truth` is a table or study with the references or labels that the bundle withholds.
    `encoding` names the code page of any input that is not Unicode.
    With `replace_any=False`, the only file that `output` may replace is an earlier score.

    Raises SubmissionRejected for an invalid submission, InputError for a file that cannot be read
    or a bundle that does not verify, and UsageError if `output` is an input.
    """
    release = open_release(optional_path(artifacts), optional_path(release_manifest))
    studies = release.studies()
    options, other_run = ReadOptions(table, test_protocol), None if against is None else submission_file(Path(against))
    given = list(submission) if isinstance(submission, list | tuple) else [submission]
    if artifacts and not studies.takes_only_json and takes_predictions(release.store, given):
        if against or test_protocol:
            raise UsageError("Raw predictions take no --against or --test-protocol. Leave that out.")
        submitted = RawPredictions(given, reading_options(table, reading))
        if output:
            refuse_overwrite(Path(output), paths_in([given, reading]))
    elif reading or len(given) != 1 or not isinstance(given[0], str | os.PathLike):
        what = flag_of(min(EvaluationOptions.of(reading).given(), default="")) if reading else "Anything but one path"
        raise UsageError(f"{what} is for raw predictions, on a bundle that `evaluate` froze. Check --artifacts.")
    else:
        submitted = _read(Path(given[0]), options, model, other_run, only_json=studies.takes_only_json)
    request = ScoreRequest(
        submission=submitted.path,
        against=other_run,
        output=optional_path(output),
        study=study,
        iterations=iterations,
        seed=seed,
        interval=interval,
        scope=scope,
        allow_partial=allow_partial,
        in_depth=in_depth,
        keywords=optional_path(keywords),
        truth=optional_path(truth),
    )
    if request.output and not replace_any:
        _refuse_other_file(request.output)
    result = studies.score(request, lambda: _rank(submitted, model, release.store, request, artifacts is not None))
    if request.output:
        if not replace_any:
            _refuse_other_file(request.output)  # again, since scoring may have taken minutes
        write_file(request.output, studies.dump_score(result))
    return result


def _read(path: Path, options: ReadOptions, model: str | None, against: Path | None, *, only_json: bool) -> Importer:
    """Read what was submitted, and refuse the options that do not go with its form."""
    submitted = read_submission(path, options, () if only_json else IMPORTERS)
    is_json, table = isinstance(submitted, JsonSubmission), options.table
    # A study of scores may lack a direction, whatever form the submission has.
    gives_directions = table and table.gives_only_directions and is_json and not only_json
    if table and not (gives_directions or isinstance(submitted, ScoreFiles)) and path.exists():
        raise UsageError(f"{path}: is not a table or log of scores. Leave out the options for tables.")
    if isinstance(submitted, JsonSubmission) and submitted.trained:
        submitted = submitted.of_architecture(model)
    elif model is not None and is_json and submitted.path.exists():
        raise UsageError(f"{path}: holds one model, and is not a folder of SHOVIR's outputs. Leave out --model.")
    if options.test_protocol is not None and not isinstance(submitted, PredictionFolder):
        raise UsageError(f"{path}: is not a folder of {PREDICTIONS_FILE} files. Leave out --test-protocol.")
    if against and not is_json:
        raise UsageError(f"{path}: --against compares two JSON submissions, and this is not one. Leave it out.")
    if against and same_file(submitted.path, against):
        raise UsageError(f"{against}: is the submission itself. Give --against the run to compare it with.")
    return submitted


def _rank(submitted: Importer, model: str | None, store: Store, request: ScoreRequest, is_bundle_named: bool) -> Json:
    """Pick the study and the model that are meant, and rank that model against a bundle's panel."""
    document = submitted.document if isinstance(submitted, JsonSubmission) else None
    if isinstance(document, dict) and document.get("schema_version") == SPINEFAIRBENCH_SUBMISSION:
        raise UsageError(f"{store}: {NOT_SPINEFAIRBENCH}")
    bundle, place = open_studies(Bundle(store), request.truth), str(submitted.path)
    bootstrap = bundle.bootstrap.overridden(request.iterations, request.seed, request.interval)
    names = submitted.study_names(bundle, request.study)
    if not (names or is_bundle_named):
        return _rank_among_its_own(submitted, request, model, bootstrap)
    name = one_of(names or bundle.study_names, request.study, "study", bundle.root)
    if document and not request.study:
        name = study_for(document, bundle.study(name), map(bundle.study, bundle.study_names)).name
    panel, digest = require_verified(bundle, name)
    refuse_unused_truth(request.truth, [panel.audit.study])
    panel = panel_for(document, panel, bootstrap)
    if submitted.options.table:
        panel = with_directions(panel, submitted.options.table)
    try:
        candidate = submitted.candidate(panel.audit.study, model)
        panel = _with_references(panel, request.truth, candidate.document)
        result = _score_of(candidate, place, panel, digest, bootstrap)
    except PartOfTheIds as error:
        unmatched = submitted.unmatched(model)
        result = rank_submission(unmatched, place, panel, digest, bootstrap, error.problems, is_matched=False)
        return for_entrant(result, panel.audit)
    if request.against:
        runs = {place: candidate.document, str(request.against): read_submitted_json(request.against)}
        result["against"] = compare_runs(runs, panel.judged.audit, bootstrap)
    return for_entrant(result, panel.audit)


def _rank_among_its_own(submitted: Importer, request: ScoreRequest, model: str | None, bootstrap: Bootstrap) -> Json:
    """Rank one model of an imported folder against the folder's other models, where no bundle is about them."""
    drafts = {each.study.name: each for each in submitted.new_studies(None)}
    draft = drafts[one_of(list(drafts), request.study, "study", submitted.path)]
    refuse_unused_truth(request.truth, [draft.study])
    candidate = draft.candidate(model, submitted.path)
    others = [each for each in draft.submissions if each.name != candidate.document["model"]["name"]]
    panel = tabulate(Panel.of(with_todays_definitions(draft.study), others), bootstrap)
    return _score_of(candidate, str(submitted.path), panel, None, bootstrap)


def _score_of(candidate: Candidate, place: str, panel: Tabulation, digest: str | None, bootstrap: Bootstrap) -> Json:
    result = rank_submission(candidate.document, place, panel, digest, bootstrap, candidate.not_comparable)
    result["warnings"] = [*candidate.notes, *result["warnings"]]
    return result | {"read": list(candidate.summary)} if candidate.summary else result


def _with_references(panel: Tabulation, truth: Path | None, document: Any) -> Tabulation:
    """Let the submission be scored against withheld references, once they are seen to give the frozen counts."""
    study = panel.audit.study
    if truth is None or not study.withholds_references:
        return panel
    whole = with_confirmed_truth(study, panel.panel.submissions, truth, ids_in(document, study))
    return replace(panel, judged=panel.judged._replace(audit=under_todays_rules(audit_of(whole))))


def _refuse_other_file(path: Path) -> None:
    with suppress(InputError):
        earlier = read_json(path)
        if isinstance(earlier, dict) and str(earlier.get("schema_version")).startswith(_SCORE_VERSIONS):
            return
    if os.path.lexists(path):
        raise UsageError(
            f"{path}: already exists and is not a Counterproof score, so it will not be overwritten. "
            "Name another file with --output."
        )
