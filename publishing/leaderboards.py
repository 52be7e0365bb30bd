"""Score a folder of entries against a bundle of `evaluate`, and rank them with its panel.

The page and the messages may be public, as a CI job's log is. So they hold only what a sealed bundle states in the
open, and an entry's fault is told in our own fixed words: a reader's message may quote the truth, or a path.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from ..formats.bundles import Bootstrap, Bundle, Panel
from ..formats.errors import CounterproofError, SubmissionRejected, UsageError
from ..formats.evaluation import KINDS, parse_design
from ..formats.files import CLUTTER, StrPath, optional_path
from ..formats.messages import Progress
from ..formats.strict_json import Json, read_submitted_json
from ..formats.study import Study
from ..formats.submission import Submission, name_beside, submission_file
from ..formats.text import takes_encoding
from ..formats.writing import refuse_overwrite, write_file
from ..importers import Listing, ReadOptions, one_of
from ..importers.evaluation import EvaluationOptions, paths_in
from ..importers.evaluation.newcomers import RawPredictions, read_newcomers
from ..importers.original_ids import PartOfTheIds
from ..importers.validation import accept_submission, require_own_name
from ..scoring.audits import audit_of
from ..scoring.audits.evaluation import Evaluation, runs_of
from ..scoring.comparability import why_not_comparable
from ..scoring.replay import Tabulation, tabulate
from ..scoring.sealed import open_studies, stated_table
from ..scoring.truth import with_confirmed_truth
from ..scoring.verified import require_verified
from .report.leaderboard import render_leaderboard
from .withholding import refuse_unused_truth

MOST_RUNS = 20
_NO_ENTRIES = ("readme", "license", "licence")
_ENDINGS = (".gz", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".npy", ".xlsx")


class Leaderboard(NamedTuple):
    """The results of a leaderboard. None of them gives a label away."""

    audit: Evaluation
    bootstrap: Bootstrap
    bundle_sha256: str
    table: Json
    """The table as a sealed bundle states it: rounded, and for the whole test set."""
    entries: list[str]
    """The names of the entries that were scored."""
    refused: Mapping[str, str]
    """Why each other entry was refused."""


class _Refused(Exception):
    """An entry's fault, in words that may be published."""


@takes_encoding
def leaderboard(
    entries: StrPath,
    *,
    artifacts: StrPath,
    output: StrPath,
    truth: StrPath | None = None,
    study: str | None = None,
    progress: Progress | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> Leaderboard:
    """Rank each file or folder in `entries` as one model of that name, and write the page.

    `reading` has the options of `evaluate` for the entries' files. An entry that cannot be ranked is listed with its
    cause. Raises InputError if the bundle does not verify, and UsageError if it needs a `truth` that was not given.
    """
    folder, held, options = Path(entries), optional_path(truth), EvaluationOptions.of(reading)
    if not folder.is_dir():
        raise UsageError(f"{folder}: is not a folder. Give the folder that has a file of predictions for each entry.")
    if held and held.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{held}: is among the entries, where it would be ranked or published. Keep it elsewhere.")
    refuse_overwrite(Path(output), paths_in([folder, artifacts, held, reading]))
    bundle = open_studies(Bundle(Path(artifacts)), held)
    frozen, digest = require_verified(
        bundle, one_of(list(bundle.opened or bundle.study_names), study, "study", bundle.root)
    )
    whole = _whole_study(frozen, held)
    panel, refused = list(frozen.panel.submissions), dict[str, str]()
    for name, path in _named(folder, [each.name for each in panel]):
        try:
            panel.append(_read_entry(name, path, whole, frozen, options))
        except _Refused as cause:
            refused[name] = str(cause)
    ranked = tabulate(Panel.of(whole, panel), bundle.bootstrap, progress)
    table, scored = stated_table(ranked.panel, ranked.table), [each.name for each in panel[len(frozen.measures) :]]
    refused |= dict.fromkeys(table["not_comparable"], "It is not comparable with the other models.")
    scored = [name for name in scored if name not in refused]
    result = Leaderboard(cast(Evaluation, ranked.audit), bundle.bootstrap, digest, table, scored, refused)
    write_file(Path(output), render_leaderboard(*result))
    return result


def _whole_study(frozen: Tabulation, truth: Path | None) -> Study:
    """Return the study with its truth, and without its subgroups, which the page never shows."""
    study = frozen.panel.study
    if study.audit not in KINDS:
        raise UsageError(f"{study.name}: was not frozen by `evaluate`. Rank its submissions with `score`.")
    refuse_unused_truth(truth, [study])
    if study.withholds_references:
        if truth is None:
            raise UsageError(f"{study.name}: withholds its references, which scoring needs. Give --truth FILE.")
        study = with_confirmed_truth(study, frozen.panel.submissions, truth)
    design = parse_design(study)
    cases = {item: case._replace(groups={}) for item, case in design.cases.items()}
    return study.redesigned(replace(design, cases=cases).to_json())


def _named(folder: Path, taken: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield each entry's name and path.

    The name comes from the file and not from its contents, so that a maintainer can see who may change it.
    """
    for path in sorted(folder.iterdir()):
        name = path.name
        while name.lower().endswith(_ENDINGS):
            name = name.rpartition(".")[0]
        if not (path.name.startswith(".") or path.name in CLUTTER or path.stem.lower() in _NO_ENTRIES):
            taken.append(name_beside(" ".join(name.split()) or "entry", taken))
            yield taken[-1], path


def _read_entry(name: str, path: Path, study: Study, frozen: Tabulation, options: EvaluationOptions) -> Submission:
    try:
        require_own_name(name, name)
    except SubmissionRejected:
        raise _Refused("Its name is one that only the baselines may have.") from None
    # A link could lead to the truth.
    if any(each.is_symlink() or not (each.is_file() or each.is_dir()) for each in (path, *path.rglob("*"))):
        raise _Refused("It is or holds a link, or something else that is not a plain file.")
    audit = audit_of(study)
    try:
        if RawPredictions.recognises(Listing(path), ReadOptions()):
            submissions = read_newcomers([path], study, options).submissions
        else:
            submissions = [accept_submission(read_submitted_json(submission_file(path)), name, audit)]
        read = [audit.read(each) for each in submissions[:1] if len(runs_of(each)) <= MOST_RUNS]
        reasons = [why for each in read for why in why_not_comparable(each, audit, frozen.judged.comparable)]
        for each in read:
            audit.measures(each)
    except PartOfTheIds:
        raise _Refused("It has fewer items than the test set.") from None
    except SubmissionRejected:
        raise _Refused("Its items are not the test set's, or it has results that the study does not take.") from None
    except (CounterproofError, OSError):
        raise _Refused("It cannot be read as predictions for this study: check its columns and its values.") from None
    if len(submissions) != 1 or not read:
        raise _Refused(f"It must hold one model, with at most {MOST_RUNS} runs.")
    if reasons:
        # What follows the colon names items.
        raise _Refused(f"It is not comparable ({', '.join(why.partition(':')[0] for why in reasons)}).")
    return replace(submissions[0], study=study.name, model={"name": name})
