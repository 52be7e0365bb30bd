"""Turn a study and its submissions, or a table of scores, into a bundle."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.bundles import SCHEMA_VERSION, Bootstrap, Panel
from ..formats.errors import InputError, UsageError
from ..formats.evaluation import is_baseline
from ..formats.files import StrPath, optional_path
from ..formats.messages import Progress, counted
from ..formats.stores import INDEX_FILE, STUDIES_FOLDER, TABLE_FILE
from ..formats.strict_json import Json
from ..formats.study import STUDY_FILE, require_name
from ..formats.submission import CHEXBERT
from ..formats.text import takes_encoding
from ..formats.writing import dump_json
from ..importers import Draft
from ..importers.scores import TableOptions
from ..importers.scores.studies import as_paths
from ..scoring.labellers import LABELLERS
from ..scoring.replay import Tabulation, tabulate
from ..scoring.warnings import panel_warnings
from .panels import drafts_of, drafts_of_scores
from .release.metadata import About
from .release.writing import Destination, read_extras
from .sealing import published_study
from .versions import EarlierVersion, earlier_version
from .withholding import drafts_for_strangers, parse_publish


@dataclass(frozen=True)
class Frozen:
    path: Path
    sha256: str
    """The digest of `SHA256SUMS.txt`: quote it in the paper, unless there is an archive."""
    models: tuple[str, ...]
    warnings: tuple[str, ...]
    archive_sha256: str | None = None
    summary: tuple[str, ...] = ()
    """What was read from tables and logs of scores, and as what."""
    withheld: str | None = None
    """One line on what was left out of the bundle, if anything was."""
    release_warnings: tuple[str, ...] = ()
    """The entries of `warnings` that concern the files written, and not the results."""

    def receipt(self) -> list[str]:
        """Say what was frozen, and which digest to quote."""
        advice = (
            "Quote the archive's SHA-256 in the paper; reviewers check it with sha256sum or --expect-sha256:"
            if self.archive_sha256
            else "Quote this digest in the paper; reviewers give it to --expect-sha256:"
        )
        return [
            f"Froze {counted(len(self.models), 'model')} into {self.path}.",
            advice,
            self.archive_sha256 or self.sha256,
        ]


class ReleasePlan(NamedTuple):
    """Where a bundle goes, and what goes with it."""

    destination: Destination
    extras: Mapping[str, bytes]
    publish: Collection[str]
    earlier: EarlierVersion | None


def plan_release(
    output: StrPath,
    earlier: EarlierVersion | None,
    release: bool,
    about: Mapping[str, Any] | None,
    include: Iterable[StrPath],
    sign: StrPath | None,
    publish: str | Iterable[str],
) -> ReleasePlan:
    """Check the options for a release before any long work begins. Raises UsageError."""
    public = parse_publish(publish)
    destination = Destination(Path(output), release, About.of(about or {}), optional_path(sign))
    destination.require_free()
    return ReleasePlan(destination, {**(earlier.extras if earlier else {}), **read_extras(include)}, public, earlier)


@takes_encoding
def freeze(
    study: StrPath | None = None,
    submissions: Iterable[StrPath] = (),
    *,
    output: StrPath,
    scores: StrPath | Iterable[StrPath] | None = None,
    table: TableOptions | None = None,
    name: str | None = None,
    lower_is_better: Iterable[str] = (),
    iterations: int | None = None,
    seed: int | None = None,
    interval: str | None = None,
    labeller: str | None = None,
    test_protocol: str | None = None,
    release: bool = False,
    about: Mapping[str, Any] | None = None,
    include: Iterable[StrPath] = (),
    sign: StrPath | None = None,
    publish: str | Iterable[str] = (),
    truth: StrPath | None = None,
    encoding: str | None = None,
) -> Frozen:
    """Write a bundle from a study and its submissions, or from per-item tables and logs (`scores`).

    A further study among `submissions` takes the submissions after it. A folder of SHOVIR's outputs,
    or of `predictions.csv` files (see `test_protocol` in `score`), may stand for the submissions, or for the
    study as well. A bundle in place of the study gives a later version of itself, with the
    submissions or the table's models added.

    An `output` that ends in `.zip` or `.tar.gz` is an archive, and carries a verifier, a README and
    Croissant metadata; `release` adds those to a folder. `about` has their `title`, `description`,
    `creator`, `license`, `url`, `date` and `cite_as`. `include` names further files, and `sign` an SSH key.

    The bundle appears whole or not at all, and the same inputs give the same bytes. `name` renames
    the study, and `labeller` replaces its labeller. `table` says how to read `scores`, and
    `lower_is_better` names some of their metrics. `encoding` names the code page of any input that is not Unicode.
    `interval` is "corrected", the default, or "percentile".

    Ids, file names and reference reports are withheld unless `publish` has "ids" or "references". `truth` has the
    references that an earlier version withholds, which a new model's BLEU and ROUGE need.

    Raises UsageError if `output` exists, SubmissionRejected for a submission that is invalid or was
    made on other images, and InputError for a file that cannot be read or holds an API key.
    """
    paths = [Path(submissions)] if isinstance(submissions, str | os.PathLike) else list(map(Path, submissions))
    lower = [lower_is_better] if isinstance(lower_is_better, str) else list(lower_is_better)
    if name is not None:
        require_name(name)
    if labeller not in (None, *LABELLERS, CHEXBERT):
        raise UsageError(f"{labeller!r} is not a labeller. Choose among {', '.join([*LABELLERS, CHEXBERT])}.")
    earlier = None if study is None else earlier_version(Path(study), Path(output))
    bootstrap = (earlier.bundle.bootstrap if earlier else Bootstrap()).overridden(iterations, seed, interval)
    release_plan = plan_release(output, earlier, release, about, include, sign, publish)
    if earlier:
        if name or labeller or lower:
            raise UsageError(
                "A later version keeps its bundle's names, labeller and directions. Leave out that option."
            )
        earlier.add_submissions(paths, test_protocol)
        if scores:
            earlier.add_scores(as_paths(scores), table or TableOptions())
        drafts = list(earlier.drafts.values())
    elif scores and study is None and not paths and not labeller:
        options = table or TableOptions()
        options = replace(options, lower_is_better=[*options.lower_is_better, *lower])
        drafts = drafts_of_scores(as_paths(scores), options, name)
    elif scores is None and study is not None and not lower and not table:
        drafts = list(drafts_of([Path(study), *paths], labeller, test_protocol))
    else:
        raise UsageError(
            "Give either a study and at least one submission, or --scores TABLE. The options for tables go with "
            "--scores, and --labeller with a study."
        )
    return freeze_drafts(drafts, name, bootstrap, release_plan, optional_path(truth))[1]


def freeze_drafts(
    drafts: Sequence[Draft],
    name: str | None,
    bootstrap: Bootstrap,
    plan: ReleasePlan,
    truth: Path | None = None,
    progress: Progress | None = None,
) -> tuple[list[Tabulation], Frozen]:
    """Withhold what strangers must not see, compute each study's table from the rest, and write the bundle."""
    earlier_files = plan.earlier.panel_files if plan.earlier else {}
    drafts, withheld = drafts_for_strangers(drafts, plan.publish, truth, earlier_files)
    tabulations = tabulate_drafts(drafts, name, bootstrap, progress)
    warnings = []
    for draft, tabulated in zip(drafts, tabulations, strict=True):
        if faults := tabulated.audit.panel_faults(tabulated.panel.submissions):
            raise InputError(f"{draft.study.name}: would not verify once its ids are withheld: {faults[0]}")
        cautions = [*draft.notes, *panel_warnings(tabulated.judged, bootstrap)]
        warnings += [f"{tabulated.panel.study.name}: {each}" if len(drafts) > 1 else each for each in cautions]
    studies = [published_study(each) for each in tabulations]
    files = bundle_files([(each.panel, each.table) for each in studies], bootstrap, earlier_files)
    files |= {name: data for each in studies for name, data in each.sealed.items()}
    apart = {each.panel.study.name: each.not_comparable for each in tabulations}
    written = plan.destination.write({**files, **plan.extras}, [each.panel for each in studies], apart)
    return tabulations, Frozen(
        plan.destination.path,
        written.sha256,
        tuple(dict.fromkeys(model for each in tabulations for model in each.measures if not is_baseline(model))),
        (*warnings, *written.warnings),
        written.archive_sha256,
        tuple(line for draft in drafts for line in draft.summary),
        withheld,
        tuple(written.warnings),
    )


def tabulate_drafts(
    drafts: Sequence[Draft], name: str | None, bootstrap: Bootstrap, progress: Progress | None = None
) -> list[Tabulation]:
    """Compute each study's table, under the study's final name."""
    names = [name or draft.study.name for draft in drafts]
    if len({each.lower() for each in names}) < len(names):
        raise UsageError(f"Each study needs a name of its own, but these are {', '.join(names)}. See `init --name`.")
    tabulations = []
    for own_name, draft in zip(names, drafts, strict=True):
        entries = [replace(entry, study=own_name) for entry in draft.submissions]
        tabulations.append(tabulate(Panel.of(replace(draft.study, name=own_name), entries), bootstrap, progress))
    return tabulations


def bundle_files(
    studies: Sequence[tuple[Panel, Json]], bootstrap: Bootstrap, earlier_names: Mapping[str, Mapping[str, str]]
) -> dict[str, bytes]:
    """Return every file of a bundle but its manifest. No clock, path or order of arguments reaches the bytes.

    `earlier_names` gives, by study and model, the panel files of an earlier version. They keep their names.
    """
    # Without this, Git on Windows converts line endings and every digest changes.
    files = {".gitattributes": b"* -text\n"}
    index = []
    for panel, table in sorted(studies, key=lambda pair: pair[0].study.name):
        folder = f"{STUDIES_FOLDER}{panel.study.name}/"
        files[folder + STUDY_FILE] = dump_json(panel.study.to_json())
        files[folder + TABLE_FILE] = dump_json(table)
        names = dict(earlier_names.get(panel.study.name, {}))
        for submission in panel.submissions:
            unused = (_panel_file(number, submission.name) for number in count(len(names) + 1))
            name = names.setdefault(submission.name, next(each for each in unused if each not in names.values()))
            files[folder + name] = dump_json(submission.to_json())
        index.append({"name": panel.study.name, "panel": list(names.values())})
    files[INDEX_FILE] = dump_json(
        {"schema_version": SCHEMA_VERSION, "bootstrap": bootstrap.to_json(), "studies": index}
    )
    return files


def _panel_file(number: int, model: str) -> str:
    """Name a model's file. The number keeps names distinct and legal on Windows, whatever the model is called."""
    words = re.findall("[a-z0-9]+", model.lower())
    return f"panel/{'-'.join([f'{number:02}', *words])[:80]}.json"
