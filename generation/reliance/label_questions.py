"""Turn a truth of class labels into multiple-choice questions, for a model that writes text and gives no scores."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from ...formats.errors import UsageError
from ...formats.evaluation import ANSWERS, CLASSIFICATION, evaluation_study, parse_design
from ...formats.messages import some_of
from ...formats.reliance import RELIANCE
from ...importers.evaluation.audit_truth import AuditTruth
from ...scoring.audits.evaluation.answers import DEFINITIONS
from ...scoring.comparability import with_todays_definitions
from ...scoring.replies.grading import Key
from ..backends.base import ModelOptions
from ..extras import needing_extra
from ..random_streams import Stream
from .studies import shuffled

_OPTIONS, _NONE = 4, "None of these"


def writes_text(model: str, options: ModelOptions) -> bool:
    """Say whether a model is known to write text. What a function returns is not known until it is called."""
    kind, _, target = model.partition(":")
    if kind != "hf":
        return kind not in ("python", "control")
    with needing_extra("hf"):
        from ..backends.hf import classifier_of
    return classifier_of(target, options) is None


def as_questions(truth: AuditTruth, seed: int) -> AuditTruth:
    """Ask of each image which of some classes it shows, where exactly one of the options is right."""
    study, design = truth.draft.study, parse_design(truth.draft.study)
    names = [name.replace("_", " ") for name in design.settings["classes"]]
    if nameless := [name for name in names if not any(map(str.isalpha, name))]:
        raise UsageError(
            f"The model writes text, so it must be asked about the classes by name, but they are {some_of(nameless)}. "
            "Write their names in the truth, or name a single one with --positive-class."
        )
    marks = {item: case.truth or "" for item, case in sorted(design.cases.items())}
    offers_none = any("1" not in each for each in marks.values())
    cases, questions = {}, {}
    for position, (item, its) in enumerate(marks.items()):
        present = [name for name, mark in zip(names, its, strict=False) if mark == "1"]
        absent = [name for name, mark in zip(names, its, strict=False) if mark == "0"]
        if len(names) == 1:
            question, options, right = f"Does this image show {names[0]}?", ["Yes", "No"], "Yes" if present else "No"
        else:
            question = "Which of these does this image show?"
            options, right = _options(present, absent, offers_none, Stream(seed, RELIANCE, "labels", str(position)))
        if (present or absent) and len(options) > 1:
            key = Key.of([ascii_uppercase[options.index(right)]], dict(zip(ascii_uppercase, options, strict=False)))
            cases[item], questions[item] = design.cases[item]._replace(truth=key.to_json()), question
    name = ANSWERS if study.name == CLASSIFICATION else study.name
    asked = evaluation_study(name, ANSWERS, DEFINITIONS, replace(design, cases=cases, settings={}, metrics=()))
    summary = [
        *(line for line in truth.draft.summary if "--threshold" not in line),
        f"The model writes text, so {len(cases):,} of the {len(marks):,} items got a multiple-choice question.",
    ]
    draft = truth.draft._replace(study=with_todays_definitions(asked), summary=summary, notes=[])
    return AuditTruth(draft, {item: truth.images[item] for item in cases}, questions)


def _options(present: Sequence[str], absent: Sequence[str], offers_none: bool, stream: Stream) -> tuple[list[str], str]:
    """Return the options and the right one."""
    chosen = [*shuffled(present, stream)[:1], *shuffled(absent, stream)][: _OPTIONS - offers_none]
    return [*shuffled(chosen, stream), *[_NONE] * offers_none], chosen[0] if present else _NONE
