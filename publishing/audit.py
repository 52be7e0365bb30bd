"""Run the reliance audit: make its study, run a model on it, freeze every finished run, and write the page.

DIR/study         the study of the whole truth, and its questions
DIR/runs/MODEL    one run for each model, as `generate` writes it
DIR/bundle        the finished runs, fit to publish; made afresh by each command
DIR/report.html   the bundle's page, which shows pictures only if they are synthetic
DIR/trial-N       the bundle and the page of a trial on N items, where those above cover more
"""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock

from ..formats.bundles import Bootstrap, Bundle
from ..formats.errors import InputError, UsageError
from ..formats.evaluation import CLASSIFICATION, EvaluationDesign, evaluation_study, parse_design
from ..formats.files import sha256_hex
from ..formats.images import ImageFolder
from ..formats.messages import Progress, counted, some_of
from ..formats.reliance import BASELINE, NO_IMAGE, SWAPPED
from ..formats.stores import is_bundle
from ..formats.strict_json import read_json
from ..formats.study import STUDY_FILE
from ..formats.submission import SUBMISSION_FILE, Slot, Submission, parse_submission
from ..formats.writing import draft_beside, refuse_overwrite, unwritable
from ..generation.backends.redaction import without_aws_account
from ..generation.images import decode_as_stored, folder_reader, open_each, require_usable
from ..generation.reliance.controls import CONTROL_READERS, write_synthetic_questions
from ..generation.reliance.label_questions import as_questions, writes_text
from ..generation.reliance.questions import chosen_conditions, in_asking_order
from ..generation.reliance.studies import QUESTIONS_FILE, RelianceStudy, describe, make_study, present_images
from ..generation.run_folders import RUN_FILE, SHARDS_FOLDER, STUDY_FOLDER, UNSHARDED, Shard
from ..generation.running import sharding
from ..generation.running.journal import REPLIES_FILE, read_description
from ..generation.running.plan import Plan
from ..generation.running.questions import read_prompt, within_limit
from ..generation.running.results import Outcome
from ..importers import Draft
from ..importers.evaluation import EvaluationOptions, paths_in
from ..importers.evaluation.audit_truth import read_audit_truth
from ..importers.evaluation.studies import checked_kind
from ..importers.masking import Mask, without_paths
from ..importers.validation import require_own_name
from ..scoring.audits import audit_of
from ..scoring.audits.evaluation.classification import GIVEN, PROBABILITIES
from ..scoring.replay import Tabulation
from ..scoring.replies import ERROR
from .freezing import Frozen, freeze_drafts, plan_release
from .report import write_report
from .sealing import ready_to_withhold

BUNDLE_FOLDER, REPORT_FILE, RUNS_FOLDER, _SYNTHETIC_FOLDER = "bundle", "report.html", "runs", "synthetic"
_MOST_NAMED = 10


class Audited(NamedTuple):
    tabulation: Tabulation
    bootstrap: Bootstrap
    frozen: Frozen
    report: Path
    withheld_images: Path | None
    """The folder of the user's images, which the page leaves out."""
    scope: str
    """What the results cover."""
    models: Mapping[str, str]
    """The name in the bundle of each run's model, by the run's folder."""
    notes: list[str]


@dataclass(frozen=True)
class AuditFolder:
    """An audit's output, with its study in place."""

    path: Path
    made: RelianceStudy
    images: Path | None = None
    truth: Sequence[Any] = ()
    options: EvaluationOptions = field(default_factory=EvaluationOptions)
    summary: Sequence[str] = ()
    is_synthetic: bool = False

    def plan(self, **flags: Any) -> Plan:
        """Return the run of one model. A shard runs in the folder that a job array would give it."""
        plan = Plan(study=self.path / STUDY_FOLDER, images=self.images, output=self.path, **flags)
        if plan.name:
            require_own_name(plan.name, "--name")
        conditions = chosen_conditions(parse_design(self.made.study).conditions, plan.conditions)
        if BASELINE not in conditions or SWAPPED not in conditions:
            raise UsageError(f"The verdict needs {BASELINE} and {SWAPPED}. Add them to --conditions.")
        label = plan.name or without_aws_account(plan.model)
        words = "-".join(re.findall("[a-z0-9]+", without_paths(label).lower()))[-60:].strip("-")
        run = self.path / RUNS_FOLDER / f"{words}-{sha256_hex(label.encode(errors='replace'))[:6]}".lstrip("-")
        if (shard := Shard.parse(plan.shard)) != UNSHARDED:
            run = shard.folder_in(run)
        return replace(plan, output=run)

    def require_readable_images(self, plan: Plan, progress: Progress | None = None) -> None:
        """Decode the images that a command needs, so that a damaged one is found before any call is paid for."""
        assert self.images is not None
        cases, read = parse_design(self.made.study).cases, folder_reader(self.images)
        is_kept, items = within_limit(self.made.study, plan.limit), in_asking_order(cases, plan.shard)
        # The images that an earlier command asked about were decoded then.
        begun = read_description(Path(plan.output))
        was_kept = within_limit(self.made.study, begun.limit if begun else 0)
        new = [item for item in items if is_kept(Slot(item)) and not was_kept(Slot(item))]
        names = {name for item in new for name in self.made.asked[item][:2]}
        with ThreadPoolExecutor() as pool:
            shapes = {name: pool.submit(lambda it: decode_as_stored(*read(it)).shape, name) for name in sorted(names)}
            _, problems = open_each(shapes, lambda name: shapes[name].result(), progress)
        require_usable(problems, "Replace them, or remove their rows", most_named=_MOST_NAMED)

    def finish(self, limit: int | None, bootstrap: Bootstrap, progress: Progress | None = None) -> Audited:
        """Freeze every run that covers the items, in place of the last bundle, and write the page."""
        with FileLock(self.path / ".finishing"):
            draft, models = self._draft(limit)
            folder = self._folder_for(parse_design(draft.study))
            bundle, page = folder / BUNDLE_FOLDER, folder / REPORT_FILE
            if bundle.exists() and not is_bundle(bundle):
                raise UsageError(f"{bundle}: is not a bundle, and will not be replaced. Move it.")
            with _replacing(bundle) as new:
                plan = plan_release(new, None, False, None, (), None, ())
                ready = ready_to_withhold(draft, self.truth, self.options, plan.publish, seals=False)
                (tabulation,), frozen = freeze_drafts([ready], None, bootstrap, plan, None, progress)
                page.unlink(missing_ok=True)
            # People pass pages around, so as with `report` a patient's picture is shown only on request.
            shown, withheld = (self.images, None) if self.is_synthetic else (None, self.images)
            if not write_report(page, artifacts=bundle, images=shown).verification.ok:
                raise InputError(f"{bundle}: does not verify. {page} says why.")
        scope = describe(draft.study, len(self.made.asked))
        return Audited(tabulation, bootstrap, replace(frozen, path=bundle), page, withheld, scope, models, draft.notes)

    def _folder_for(self, design: EvaluationDesign) -> Path:
        """Return where the bundle and the page go. A trial never takes the place of results on more items."""
        bundle, items = self.path / BUNDLE_FOLDER, len(design.cases)
        if not design.trial_of or not (bundle.exists() or (self.path / REPORT_FILE).exists()):
            return self.path
        # An earlier bundle that cannot be read may cover more items, so it stays too.
        with suppress(InputError):
            earlier = Bundle(bundle)
            if all(len(parse_design(earlier.study(name)).cases) <= items for name in earlier.study_names):
                return self.path
        return self.path / f"trial-{items}"

    def _draft(self, limit: int | None) -> tuple[Draft, dict[str, str]]:
        """Return the study of those items with its panel, and each model's name by the folder of its run."""
        whole, notes, panel = self.made.study, list[str](), dict[str, Submission]()
        design, is_kept = parse_design(whole), within_limit(whole, limit)
        cases = {item: case for item, case in design.cases.items() if is_kept(Slot(item))}
        mask = Mask([*self.made.private_ids, *cases])
        for run in _runs_in(self.path):
            file = run / SUBMISSION_FILE
            entry = parse_submission(read_json(file), str(file)) if file.exists() else None
            entry = entry and _on_items(entry, cases, notes)
            if entry:
                taken = [each.name for each in panel.values()]
                name = mask.name(without_paths(entry.name))
                name += f" ({run.name[-6:]})" * (name in taken)
                panel[run.name] = replace(entry, study=whole.name, model={**entry.model, "name": name})
            elif any(run.rglob(REPLIES_FILE)):
                notes.append(f"{run} has not finished these items, so it is left out. Run its command again.")
        if len(cases) < len(design.cases):
            design = replace(design, trial_of=len(design.cases))
        used = {slot.condition for each in panel.values() for slot in each.outputs}
        design = replace(design, cases=cases, conditions=tuple(each for each in design.conditions if each in used))
        if any(map(_gives_probabilities, panel.values())):
            gives = [each for each in GIVEN if each in (*design.settings["gives"], PROBABILITIES)]
            design = replace(design, settings={**design.settings, "gives": gives})
        study = evaluation_study(whole.name, whole.audit, whole.definitions, design)
        baselines = audit_of(study).baseline_submissions()
        draft = Draft(study, [*panel.values(), *baselines], notes, original_ids=self.made.private_ids)
        return draft, {run: entry.name for run, entry in panel.items()}


@contextmanager
def open_audit(
    truth: Sequence[Any],
    images: Path | None,
    options: EvaluationOptions,
    plan: Plan,
    *,
    image_column: str | None = None,
    question_column: str | None = None,
    prompt_file: Path | None = None,
    is_dry_run: bool = False,
    progress: Progress | None = None,
) -> Iterator[AuditFolder]:
    """Make the study, and write it unless the folder's runs were asked other questions. A dry run writes elsewhere."""
    _require_audit_folder(output := Path(plan.output))
    with TemporaryDirectory() as scratch:
        is_synthetic = not truth and images is None and plan.model.removeprefix("control:") in CONTROL_READERS
        if is_synthetic:
            images = (Path(scratch) if is_dry_run else output) / _SYNTHETIC_FOLDER
            truth = [write_synthetic_questions(images)]
        elif not truth or images is None:
            raise UsageError("Give the items with --truth, and the folder of their images with --images.")
        refuse_overwrite(output / BUNDLE_FOLDER, [*paths_in(truth), images])
        _require_outside_bundles(output, paths_in([truth, images, prompt_file]))
        folder = ImageFolder(images)
        read = read_audit_truth(truth, options, image_column, question_column, lambda its: present_images(its, folder))
        kind = checked_kind(options).kind
        if read.draft.study.audit == CLASSIFICATION != kind and (kind or writes_text(plan.model, plan)):
            read = as_questions(read, plan.seed)
        made = make_study(read, folder, plan.seed, prompt_file and read_prompt(prompt_file), progress)
        _require_same_questions(output, made)
        made.write((Path(scratch) if is_dry_run else output) / STUDY_FOLDER)
        summary = [*read.draft.summary, *read.draft.notes]
        opened = AuditFolder(output, made, images, truth, options, summary, is_synthetic)
        yield _DryRun(**vars(opened), study=Path(scratch, STUDY_FOLDER)) if is_dry_run else opened


@dataclass(frozen=True, kw_only=True)
class _DryRun(AuditFolder):
    study: Path

    def plan(self, **flags: Any) -> Plan:
        return replace(super().plan(**flags), study=self.study)


def merge_shards(plan: Plan) -> Outcome | None:
    """Merge the shards beside this one. Return None while some have yet to finish the same items."""
    shard, run = Shard.parse(plan.shard), Path(plan.output).parent.parent
    parts = [each.folder_in(run) for each in Shard.all_of(shard.total)]
    with FileLock(run / ".merging"):
        if not all((part / SUBMISSION_FILE).exists() for part in parts):
            return None
        limits = {_limit_of(part) for part in parts}
        return sharding.merge(parts, run) if len(limits) == 1 else None


def is_audit(folder: Path) -> bool:
    return (folder / STUDY_FOLDER / QUESTIONS_FILE).exists()


def merge_audits(folders: Sequence[Path], output: Path) -> Audited:
    """Join audits of one truth, whether they hold a model's shards or different models."""
    _require_audit_folder(output)
    made, parts = RelianceStudy.read(folders[0] / STUDY_FOLDER), dict[str, list[Path]]()
    if not made.private_ids:
        raise InputError(
            f"{folders[0] / STUDY_FOLDER / QUESTIONS_FILE}: does not list the ids that a bundle must not hold. Run "
            "that folder's `audit` command again, which makes no new call."
        )
    for folder in folders:
        refuse_overwrite(output, [folder])
        if RelianceStudy.read(folder / STUDY_FOLDER).study.to_json() != made.study.to_json():
            raise InputError(f"{folder} and {folders[0]} are audits of different truths, images or seeds.")
        for run in _runs_in(folder):
            parts.setdefault(run.name, []).append(run if (run / RUN_FILE).exists() else run / SHARDS_FOLDER)
    _require_same_questions(output, made)
    made.write(output / STUDY_FOLDER)
    runs = [sharding.merge(its, output / RUNS_FOLDER / name).submission.parent for name, its in parts.items()]
    if not runs:
        raise InputError(f"{folders[0]}: holds no run. Run its `audit` command first.")
    limits = filter(None, map(_limit_of, runs))
    return AuditFolder(output, made).finish(min(limits, default=None), Bootstrap())


def _runs_in(audit: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, audit.glob(f"{RUNS_FOLDER}/*")))


def _limit_of(run: Path) -> int | None:
    return (description := read_description(run)) and description.limit


def _on_items(entry: Submission, items: Mapping[str, Any], notes: list[str]) -> Submission | None:
    """Cut a run to these items and to its complete conditions. Return None if baseline or swapped is not one."""
    outputs = {slot: output for slot, output in entry.outputs.items() if slot.item in items}
    whole = {slot.condition for slot in outputs}
    whole = {each for each in whole if all(Slot(item, each) in outputs for item in items)}
    # Declining is a reply. Raising an error, or giving no scores, only shows that the model needs its input.
    unasked = [outputs[Slot(item, NO_IMAGE)] for item in items] if NO_IMAGE in whole else []
    gives_scores = any(output.values for output in outputs.values())
    if unasked and all(each.status == ERROR or (gives_scores and not each.values) for each in unasked):
        whole.remove(NO_IMAGE)
        if unasked[0].status == ERROR:
            cause = (unasked[0].raw or "")[:120]
            notes.append(f"{entry.name} failed every call without a picture ({cause}), so {NO_IMAGE} is left out.")
    kept = {slot: output for slot, output in outputs.items() if slot.condition in whole}
    return replace(entry, outputs=kept) if {BASELINE, SWAPPED} <= whole else None


def _gives_probabilities(entry: Submission) -> bool:
    scores = [score for output in entry.outputs.values() for score in (output.values or {}).values()]
    return bool(scores) and min(scores) >= 0 and max(scores) <= 1


def _require_audit_folder(output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output}: is a file. Name a new folder, or an audit to resume.")
    names = {path.name for path in output.glob("*") if not path.name.startswith(".")}
    has_study = (output / STUDY_FOLDER / STUDY_FILE).exists()
    if not is_audit(output) and (has_study or names - {STUDY_FOLDER, _SYNTHETIC_FOLDER}):
        raise UsageError(f"{output}: holds other files and is not an audit. Choose a new folder.")


def _require_outside_bundles(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an input that would be deleted with the bundle that holds it."""
    for path, folder in product(inputs, [output, *output.glob("trial-*")]):
        if path.resolve().is_relative_to((bundle := folder / BUNDLE_FOLDER).resolve()):
            raise UsageError(f"{path}: lies in {bundle}, which is made afresh by each command. Move it elsewhere.")


def _require_same_questions(output: Path, made: RelianceStudy) -> None:
    """Refuse a study whose questions are not those that the runs were asked.

    Corrected answers are allowed, since no reply depends on them.
    """
    if not any(file.stat().st_size for file in output.glob(f"{RUNS_FOLDER}/**/{REPLIES_FILE}")):
        return
    earlier = RelianceStudy.read(output / STUDY_FOLDER)
    before, now = (parse_design(each.study) for each in (earlier, made))
    if before.questions_sha256 == now.questions_sha256:
        return

    def differing(what: str, part: Any) -> str | None:
        items = [i for i in now.cases if part(earlier.asked[i], before.cases[i]) != part(made.asked[i], now.cases[i])]
        return f"{what} of {some_of(items, 3)}" if items else None

    if items := sorted(before.cases.keys() ^ now.cases.keys()):
        cause = f"{counted(len(items), 'item')} ({some_of(items, 3)})"
    else:
        cause = differing("the image", lambda asked, case: case.shown["image"])
        cause = cause or differing("the prompt", lambda asked, case: asked.prompt) or "the seed or the patients"
    raise UsageError(
        f"{output}: holds replies to other questions, which differ in {cause}. Repeat its command, or choose a new "
        "--output."
    )


@contextmanager
def _replacing(folder: Path) -> Iterator[Path]:
    """Yield an unused path. What is written there then takes the folder's place."""
    new, old = draft_beside(folder), draft_beside(folder)
    try:
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    except OSError as error:
        raise unwritable(folder, error) from None
    finally:
        for each in (new, old):
            shutil.rmtree(each, ignore_errors=True)
