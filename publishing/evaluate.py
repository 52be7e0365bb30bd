"""Turn the predictions that an author already has into the paper's table, and into a release that replays it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..formats.bundles import Bootstrap
from ..formats.errors import UsageError
from ..formats.evaluation import MEASUREMENTS
from ..formats.files import StrPath, optional_path
from ..formats.messages import Progress
from ..formats.study import require_name
from ..formats.text import takes_encoding
from ..formats.writing import refuse_overwrite, write_file
from ..importers import Draft
from ..importers.evaluation import EvaluationOptions, paths_in
from ..importers.evaluation.files import join_files
from ..importers.evaluation.forms import Given
from ..importers.evaluation.studies import checked_kind, drafts_of
from .evaluated import TABLE_FORMATS, Evaluated
from .freezing import freeze_drafts, plan_release, tabulate_drafts
from .sealing import ready_to_withhold
from .versions import EarlierVersion, earlier_version
from .withholding import drafts_for_strangers

_TABLE_FORMATS = {f".{name}": name for name in TABLE_FORMATS}


@takes_encoding
def evaluate(
    predictions: Given | Sequence[Given],
    truth: Given | Sequence[Given] | None = None,
    *,
    output: StrPath | None = None,
    table: StrPath | None = None,
    name: str | None = None,
    add_to: StrPath | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    interval: str | None = None,
    withhold: str | None = None,
    publish: str | Iterable[str] = (),
    release: bool = False,
    about: Mapping[str, Any] | None = None,
    include: Iterable[StrPath] = (),
    sign: StrPath | None = None,
    progress: Progress | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Evaluated:
    """Score predictions against the truth, and return every estimate, difference and rank.

    `predictions` is a path, a data frame, a list of those, or a dict of them by model. `truth` is a path or a data
    frame. `options` are the command's flags for reading them, such as `by=["sex"]`, `metrics=["auroc"]`, `threshold`
    and `source_column`.

    Nothing is written unless `output` names a bundle, or `table` a `.tex`, `.md` or `.csv` file. The arguments from
    `publish` to `sign` are those of `freeze`. `add_to` is an earlier bundle: the predictions are scored by its truth
    and settings, and join its models. `progress` is called with the work done and the total.

    Raises UsageError for an option that does not fit the files, and InputError for a file that cannot be read.
    """
    truth = (truth[0] if len(truth) == 1 else list(truth) or None) if isinstance(truth, list | tuple) else truth
    reading = checked_kind(EvaluationOptions.of(options))
    given = list(predictions) if isinstance(predictions, list | tuple) else [predictions]
    include = list(include)
    of_a_release = dict(withhold=withhold, publish=publish, release=release, include=include, sign=sign, **about or {})
    if output is None and (stray := [option for option, value in of_a_release.items() if value]):
        raise UsageError(f"--{stray[0].replace('_', '-')} is for a release. Give --output, or leave it out.")
    if withhold not in (None, "truth"):
        raise UsageError(f"--withhold takes truth, but not {withhold!r}. Ids are withheld by default.")
    if name is not None:
        require_name(name)
    if table is not None:
        _require_table_path(Path(table), [given, truth, add_to, include, reading.given()], output)
    earlier = None if add_to is None else earlier_version(Path(add_to), optional_path(output))
    if add_to is not None and (earlier is None or name or withhold):
        raise UsageError(f"{add_to}: --add-to takes a bundle, whose names and truth stay as they are.")
    references = _references_for(earlier, truth) if earlier and truth is not None else None
    bootstrap = (earlier.bundle.bootstrap if earlier else Bootstrap()).overridden(iterations, seed, interval)
    plan = None if output is None else plan_release(output, earlier, release, about, include, sign, publish)
    if earlier:
        earlier.add_predictions(given, reading)
    drafts = list(earlier.drafts.values()) if earlier else drafts_of(join_files(given, truth, reading), reading)
    _require_options_to_fit(drafts, name, withhold)
    if plan and not earlier:
        truths = given if truth is None else truth if isinstance(truth, list) else [truth]
        drafts = [ready_to_withhold(each, truths, reading, plan.publish, seals=bool(withhold)) for each in drafts]
    if plan:
        studies, frozen = freeze_drafts(drafts, name, bootstrap, plan, references, progress)
    else:
        drafts = drafts_for_strangers(drafts, (), references, earlier.panel_files)[0] if earlier else drafts
        studies, frozen = tabulate_drafts(drafts, name, bootstrap, progress), None
    summary = list(dict.fromkeys(line for draft in drafts for line in draft.summary))
    result = Evaluated(studies, bootstrap, summary, [draft.notes for draft in drafts], frozen)
    if table is not None:
        write_file(Path(table), result.table(_TABLE_FORMATS[Path(table).suffix.lower()]).encode())
    return result


def _references_for(earlier: EarlierVersion, truth: Any) -> Path:
    """Return the file of references that a bundle withholds. Any other truth would go unused, and so is refused."""
    if not any(draft.study.withholds_references for draft in earlier.drafts.values()):
        raise UsageError(
            f"{earlier.bundle.store}: scores a new model by its own truth. Leave out --truth, or leave out --add-to "
            "and evaluate every model afresh."
        )
    if not isinstance(truth, str | os.PathLike):
        raise UsageError(f"{earlier.bundle.store}: withholds its references. Give --truth one file that has them all.")
    return Path(truth)


def _require_options_to_fit(drafts: Sequence[Draft], name: str | None, withhold: str | None) -> None:
    if name and len(drafts) > 1:
        names = ", ".join(each.study.name for each in drafts)
        raise UsageError(f"Each dataset is a study, named after it: {names}. Leave out --name.")
    if withhold and any(each.study.audit == MEASUREMENTS for each in drafts):
        raise UsageError("Scores have no truth to withhold. Leave out --withhold.")


def _require_table_path(table: Path, inputs: Any, output: StrPath | None) -> None:
    if table.suffix.lower() not in _TABLE_FORMATS:
        raise UsageError(f"{table}: --table writes {', '.join(_TABLE_FORMATS)}. Give the file one of those endings.")
    if output is not None and table.resolve().is_relative_to(Path(output).resolve()):
        raise UsageError(f"{table}: lies in the bundle, which would then not verify. Write the table elsewhere.")
    refuse_overwrite(table, paths_in(inputs))
