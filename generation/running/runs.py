"""Show a study's pictures to a model and collect a submission, resuming where a run stopped.

Everything that can be checked is checked before the model loads, and no image leaves this machine without consent.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import PIL

from ... import __version__
from ...formats.bundles import Bundle
from ...formats.errors import CounterproofError, InputError, UsageError
from ...formats.files import StrPath, is_archive
from ...formats.locations import study_path
from ...formats.messages import Progress
from ...formats.stores import STUDIES_FOLDER, is_bundle
from ...formats.study import Study, read_study
from ...formats.text import takes_encoding
from ...scoring.audits import AUDITS, audit_of
from ...scoring.replies import ERROR
from ...spinefairbench.submissions import OTHER_PROMPT
from ..backends.base import Backend, FatalError, Model
from ..backends.image_rules import CHARACTERS_PER_TOKEN, GUESSED_IMAGE_TOKENS, within
from ..backends.redaction import hiding_keys, without_aws_account
from ..backends.scores import classes_of
from ..progress import Watcher
from ..registry import choose_model
from ..run_folders import RUN_FILE, SHARDS_FOLDER, Shard, changed, require_run_folder, require_same_run
from .caller import Caller
from .journal import Description, Journal, open_journal
from .pipeline import Pipeline
from .plan import Plan
from .questions import Question, Questions, within_limit
from .requests import RequestTracker, pending_slots, slot_statuses
from .results import Outcome, write_submissions

_RESUME = "The replies saved so far are kept, and the same command resumes."


class Forecast(NamedTuple):
    """What a command would do, for `--dry-run`."""

    calls: int
    done: int
    shared: int
    """How many slots an identical request would serve."""
    not_applicable: int
    remote_host: str | None
    done_by: str | None
    """The model that gave the replies so far. Only loading can tell whether it is the one that is now asked for."""
    obstacle: str | None
    """What would stop the run before its first call."""
    shrunk: int
    """How many calls have a picture that is shrunk to meet the service's limits."""
    input_tokens: int
    """An estimate for all the calls."""
    guessed_image_tokens: int | None
    """What each picture was taken to cost, if no rule is known for this model."""


@takes_encoding
def generate(
    study: StrPath,
    *,
    images: StrPath | None = None,
    model: str,
    output: StrPath,
    conditions: Sequence[str] | None = None,
    max_new_tokens: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Path:
    """Run `model` on a study, or on a bundle's, and return the path of its submission.

    Call it again to resume: only replies that are missing, or were errors, are asked for.
    `progress` is given the number of replies done and the total. `options` are the command's
    further flags, such as `workers=8` or `base_url=...`; `counterproof generate --help` lists them.

    Raises InputError for a study, image or model that cannot be used, and UsageError if `output`
    holds a different run or images would leave this machine without `allow_remote=True`.
    """
    plan = Plan(
        study=study, images=images, model=model, output=output, conditions=conditions, max_new_tokens=max_new_tokens,
        **options,
    )  # fmt: skip
    return Run(plan, _ProgressCallback(progress)).execute().submission


class Run:
    """A plan whose model, study, images and prompt have been found. Making one loads no model and writes nothing."""

    def __init__(self, plan: Plan, watcher: Watcher) -> None:
        self._plan, self._watcher, self._folder = plan, watcher, Path(plan.output)
        self._model = choose_model(plan.model, plan)
        self._label = without_aws_account(plan.model)
        if unused := list(plan.unused_flags(self._model)):
            watcher.warn(f"{self._label} has no use for {', '.join(unused)}.")
        require_run_folder(self._folder)
        self._study, questions = _open_questions(plan)
        self._questions, questions.is_within_limit = questions, within_limit(self._study, plan.limit)
        self._wording = wording = questions.wording(self._model)
        self._longest_side = plan.max_image_size or self._model.max_image_size
        for note in filter(None, (*questions.notes, wording.note)):
            watcher.note(note)
        inputs = replace(questions.inputs, prompt=wording.digest)
        self._draft = Description(
            questions.study_name, inputs, shard=Shard.parse(plan.shard), conditions=tuple(sorted(questions.conditions)),
            repeats=questions.repeats, limit=plan.limit, name=plan.name, scope=questions.scope,
        )  # fmt: skip

    def forecast(self) -> Forecast:
        """Count the calls that remain. This draws every missing picture, to find the requests that are the same."""
        self._require_no_unmerged_shards()
        with closing(Journal(self._folder)) as journal:
            self._require_same_inputs(journal)
            counts: Counter[str] = Counter()
            seen: set[str] = set()
            for question, pending in pending_slots(self._questions, journal):
                is_shared = pending.request in seen or journal.answer_to(pending.request)
                kind = "none" if question.pixels is None else "shared" if is_shared else "call"
                needs_two_calls = (
                    kind == "call" and self._wording.follow_up and not journal.first_stage(pending.request)
                )
                calls = 2 if needs_two_calls else 1
                counts[kind] += calls
                if kind == "call":
                    is_shrunk, tokens = self._estimate(question)
                    counts.update(shrunk=calls * is_shrunk, tokens=calls * tokens)
                seen.add(pending.request)
            statuses = slot_statuses(self._questions, journal)
            done = statuses.total() - statuses[None] - statuses[ERROR]
            done_by = journal.description.model["name"] if journal.description and journal.has_replies else None
        try:
            self._model.check()
            self._model.rehearse()
            obstacle = None
        except CounterproofError as error:
            obstacle = str(error)
        return Forecast(
            counts["call"], done, counts["shared"], counts["none"], self._model.remote_host, done_by, obstacle,
            counts["shrunk"], counts["tokens"], None if self._model.image_tokens else GUESSED_IMAGE_TOKENS,
        )  # fmt: skip

    def _estimate(self, question: Question) -> tuple[bool, int]:
        """Say whether the service's limits shrink a question's picture, and estimate the tokens of its request."""
        text = len(self._wording.system + (question.prompt or self._wording.prompt)) // CHARACTERS_PER_TOKEN
        if question.pixels is None or not question.pixels.size:
            return False, text
        size = within((question.pixels.shape[1], question.pixels.shape[0]), self._longest_side)
        sent, rule = self._model.sent_size(size), self._model.image_tokens
        return sent != size, text + (rule(sent) if rule else GUESSED_IMAGE_TOKENS)

    def require_runnable(self) -> None:
        """Raise any error that can be found without loading the model."""
        if (host := self._model.remote_host) and not self._plan.allow_remote:
            raise UsageError(
                f"The images would go to {host}, which is not this machine. Dataset agreements often forbid that. If "
                "yours allows it, add --allow-remote."
            )
        self._model.check()

    def execute(self) -> Outcome:
        """Load the model, ask for every missing reply, and write the submission."""
        self.require_runnable()
        self._require_no_unmerged_shards()
        with open_journal(self._folder) as journal:
            self._require_same_inputs(journal)
            with hiding_keys():
                backend = self._model.load()
            with closing(backend):
                if journal.description and journal.has_replies:
                    backend.resume(journal.description.settings)
                self._tell_classes(backend)
                journal.claim(self._describe(backend, journal))
                if self._model.remote_host:
                    self._watcher.note(f"Sending images to {self._model.remote_host}, as --allow-remote permits.")
                caller = Caller(backend, self._wording, self._longest_side, self._plan, self._watcher)
                tracker = RequestTracker(
                    journal, self._questions, self._wording, self._watcher, keep_going=self._plan.keep_going
                )
                pipeline, start, before = Pipeline(tracker, caller, self._watcher), time.monotonic(), journal.count()
                try:
                    pipeline.run(pending_slots(self._questions, journal), _workers(self._model, self._plan))
                except FatalError as cause:
                    if None not in slot_statuses(self._questions, journal):
                        write_submissions(journal)
                    raise InputError(f"{self._label}: {cause} {_RESUME}") from None
                except InputError as cause:
                    raise InputError(f"{cause} {_RESUME}") from None
                self._note_time_for_the_rest(time.monotonic() - start, journal.count() - before, journal)
            return write_submissions(journal)

    def _note_time_for_the_rest(self, seconds: float, done: int, journal: Journal) -> None:
        """After a trial, say how long the run would take without --limit."""
        questions = self._questions
        rest = sum(journal.status(slot, 1) is None for slot in questions.slots(questions.conditions))
        if self._plan.limit and done > 0 and rest:
            time_left = timedelta(seconds=round(seconds * rest * questions.repeats / done))
            self._watcher.note(f"At this rate, the same command without --limit would take a further {time_left}.")

    def _tell_classes(self, backend: Backend) -> None:
        try:
            backend.use_classes(classes_of(self._study))
        except UsageError as cause:
            raise UsageError(f"{self._label}: {cause}") from None

    def _require_no_unmerged_shards(self) -> None:
        """Refuse a folder that holds shards which were never merged, since their replies would be paid for again."""
        if not (self._folder / RUN_FILE).exists() and any(self._folder.glob(f"{SHARDS_FOLDER}/*/{RUN_FILE}")):
            raise UsageError(f"{self._folder}: was begun with --slurm. Finish it that way, or choose a new output.")

    def _require_same_inputs(self, journal: Journal) -> None:
        """Refuse to resume with other inputs. This comes before the model loads, which may take minutes."""
        if (earlier := journal.description) and journal.has_replies:
            shard = changed("shard", earlier.shard, self._draft.shard)
            require_same_run(self._folder, [*earlier.input_differences(self._draft), *shard])

    def _describe(self, backend: Backend, journal: Journal) -> Description:
        """Build the contents of `run.json`, now that the back end can say what it has loaded."""
        seed = self._plan.seed if backend.is_sampled else None
        own: dict[str, Any] = {"max_image_size": self._longest_side, "seed": seed}
        if self._wording.system:
            own["system_prompt"] = "own turn" if backend.has_system_turn() else "before the prompt"
        if self._wording.follow_up:
            own["findings_first"] = True
        if self._draft.scope and self._wording.note:
            own["prompt"] = OTHER_PROMPT
        settings = {**backend.settings, **{key: value for key, value in own.items() if value is not None}}
        versions = {
            **backend.versions,
            "numpy": np.__version__,
            "pillow": PIL.__version__,
            "counterproof": __version__,
        }
        run = replace(self._draft, model=dict(backend.model), settings=settings, environments=(versions,))
        earlier = journal.description
        if earlier and earlier.shard == run.shard and not any(earlier.differences(run)):
            run = run.continuing(replace(earlier, conditions=(*earlier.conditions, *journal.conditions())))
        return replace(run, slots=sum(map(within_limit(self._study, run.limit), self._questions.slots(run.conditions))))


class _ProgressCallback(Watcher):
    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress

    def progress(self, done: int, total: int, failures: int) -> None:
        if self._progress:
            self._progress(done, total)


def _workers(model: Model, plan: Plan) -> int | None:
    """Return how many threads call the model, or None if it is to run on the calling thread."""
    workers = model.workers and (plan.workers or model.workers)
    return None if workers == model.workers == 1 else workers


def _open_questions(plan: Plan) -> tuple[Study, Questions]:
    """Find the study that the plan names, alone or in a bundle, and open its questions."""
    path = _locate_study(plan)
    study = read_study(path)
    if study.audit in AUDITS and AUDITS[study.audit].is_trained:
        raise UsageError(f"{path}: audits classifiers, which are trained and not prompted. Use `counterproof train`.")
    if not (questions := _questions_class(study)):
        raise UsageError(
            f"{path}: is a {study.audit} study, which names no images and no prompt, so there is nothing to show a "
            "model. Write its submission yourself: see docs/formats.md."
        )
    return study, questions(path, study, plan)


def _questions_class(study: Study) -> Callable[[Path, Study, Plan], Questions] | None:
    """Return the audit's `Questions`, or None if the study has nothing to show a model."""
    name = AUDITS[study.audit].questions if study.audit in AUDITS else None
    return questions if name and (questions := resolve_name(name)).can_ask(study) else None


def _locate_study(plan: Plan) -> Path:
    if plan.artifacts is not None:
        return _study_in_bundle(Path(plan.artifacts), None if plan.study is None else str(plan.study), plan)
    if plan.study is None:
        raise UsageError("Name a study with --study, or a bundle with --artifacts.")
    path = study_path(Path(plan.study))
    return _study_in_bundle(path, None, plan) if is_archive(path) or (path.is_dir() and is_bundle(path)) else path


def _study_in_bundle(root: Path, name: str | None, plan: Plan) -> Path:
    if root.is_file():
        raise UsageError(f"{root}: is not a folder. Verify the archive, unpack it, and name its folder.")
    bundle = Bundle(root)
    names = [each for each in bundle.study_names if name in (None, each)]
    if len(names) > 1:
        names = [each for each in names if _questions_class(bundle.study(each))]
    if len(names) > 1:
        # Only a study of real images has a use for the user's.
        wants_drawn = plan.images is None
        names = [each for each in names if audit_of(bundle.study(each)).images_are_drawn == wants_drawn]
    if len(names) != 1:
        raise UsageError(
            f"{root}: choose one of its studies with --artifacts and --study: {', '.join(bundle.study_names)}."
        )
    return root / STUDIES_FOLDER / names[0]
