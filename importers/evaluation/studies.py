"""Make a study and its submissions of an author's joined files, or further submissions for a study that is frozen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from ...formats.errors import UsageError
from ...formats.evaluation import MEASUREMENTS, Case, EvaluationDesign, evaluation_study
from ...formats.messages import some_of
from ...formats.reliance import RELIANCE, roles_of
from ...formats.study import Study
from ...formats.submission import Output, Slot, Submission
from ...scoring.audits import audit_of
from ...scoring.audits.evaluation import Evaluation
from ...scoring.comparability import with_todays_definitions
from .. import Draft
from ..scores import spelled_as
from ..validation import require_own_name
from . import OPTIONS_OF_KIND, EvaluationOptions, Joined, Kind, Truth, flag_of, study_name_of
from .answers import AnswerColumns
from .classification import ClassColumns
from .measurements import MeasurementColumns
from .reports import ReportColumns

KINDS: Mapping[str, type[Kind]] = {
    "answers": AnswerColumns,
    "reports": ReportColumns,
    "classification": ClassColumns,
    "scores": MeasurementColumns,
}
"""By the name that --kind takes. The first that recognises the files reads them."""

_NAMES = {kind.audit: name for name, kind in KINDS.items()}
_WHAT_EACH_NEEDS = """\
  classification: a 0/1 column for each class, or `label`, in the truth; a score for each class, or `label`, predicted
  reports: `reference` in the truth, and `report` predicted
  answers: `answer` in the truth, and `reply` predicted
  scores: a column for each metric, and no --truth
If your titles differ, give --kind, with --truth-column and --prediction-column."""


def checked_kind(options: EvaluationOptions) -> EvaluationOptions:
    """Return the options with `kind` as the name of its audit. Raises UsageError if there is no such kind."""
    if options.kind is None or options.kind in _NAMES:
        return options
    if (name := spelled_as(options.kind, KINDS)) is None:
        raise UsageError(f"There is no kind {options.kind!r}. Choose among {', '.join(sorted(KINDS))}.")
    return replace(options, kind=KINDS[name].audit)


def drafts_of(datasets: Iterable[Joined], options: EvaluationOptions) -> list[Draft]:
    """Make a study of each dataset, named after it."""
    drafts: list[Draft] = []
    for joined in datasets:
        kind = _kind_of(joined, options)
        name = study_name_of(joined.name or _NAMES[kind.audit])
        if name in (each.study.name for each in drafts):
            raise UsageError(f"{joined.name!r} and another dataset would both be the study {name}. Rename one.")
        drafts.append(_draft_of(joined, kind, name))
    return drafts


def draft_of(joined: Joined, options: EvaluationOptions) -> Draft:
    return drafts_of([joined], options)[0]


def newcomers_of(joined: Joined, study: Study, options: EvaluationOptions) -> Draft:
    """Read predictions by a frozen study's settings. They must have been joined to that study."""
    kind, design = KINDS[_NAMES[study.audit]](options), cast(Evaluation, audit_of(study)).design
    _require_own_options(kind)
    if unknown := sorted({key.condition for key in joined.predictions} - set(design.conditions)):
        known = some_of(filter(None, design.conditions)) or "none"
        cause = f"are under {some_of(unknown)}" if any(unknown) else "name no condition"
        raise UsageError(
            f"The predictions {cause}, but the conditions of {study.name} are {known}. Name each row's in a column "
            "`condition`, or in its path with --path-pattern."
        )
    submissions = _submissions(study.name, joined, kind, design)
    return Draft(study, submissions, kind.notes, joined.summary, original_ids=joined.original_ids)


def _draft_of(joined: Joined, kind: Kind, name: str) -> Draft:
    _require_own_options(kind)
    truth = kind.read_truth(joined)
    cases = {
        item: Case(its, truth.by_item.get(item), joined.groups.get(item, {})) for item, its in joined.sources.items()
    }
    conditions = tuple(dict.fromkeys(key.condition for key in joined.predictions))
    if len(conditions) > 1 and "" in conditions:
        raise UsageError("Some predictions name a condition and others do not. Give every row or file its condition.")
    design = EvaluationDesign(cases, truth.settings, conditions, (), joined.independent_items)
    design = replace(design, metrics=_known_metrics(kind, truth, design))
    has_verdict = kind.audit != MEASUREMENTS and roles_of(conditions)
    definitions = {**truth.definitions, "reliance": RELIANCE} if has_verdict else truth.definitions
    study = with_todays_definitions(evaluation_study(name, kind.audit, definitions, design))
    submissions = [*_submissions(name, joined, kind, design), *audit_of(study).baseline_submissions()]
    return Draft(study, submissions, kind.notes, [*joined.summary, *truth.summary])


def _kind_of(joined: Joined, options: EvaluationOptions) -> Kind:
    asked = checked_kind(options).kind
    for kind in (each(options) for each in KINDS.values()):
        if kind.audit == asked or (asked is None and kind.recognises(joined)):
            return kind
    found = [records for records in (joined.truth, next(iter(joined.predictions.values()))) if records]
    columns = (
        f"{each.sheet.place} has {some_of(filter(None, each.titles().values()), 12) or 'no titles'}" for each in found
    )
    raise UsageError(
        f"The columns do not show what to evaluate: {'; '.join(columns)}. The kinds are\n{_WHAT_EACH_NEEDS}"
    )


def _require_own_options(kind: Kind) -> None:
    for option in kind.options.given():
        owners = [_NAMES[audit] for audit, its in OPTIONS_OF_KIND.items() if option in its]
        if owners and _NAMES[kind.audit] not in owners:
            why = ", since there is no truth" * (kind.audit == MEASUREMENTS and not kind.options.kind)
            raise UsageError(
                f"{flag_of(option)} is for {' or '.join(owners)}, but these files are read as {_NAMES[kind.audit]}"
                f"{why}. Leave it out, or check --truth and --kind."
            )


def _known_metrics(kind: Kind, truth: Truth, design: EvaluationDesign) -> tuple[str, ...]:
    """Return what --metric names, as the audit spells it. Raises UsageError for a name that keeps no endpoint."""

    def kept_by(*metrics: str) -> Sequence[str]:
        study = evaluation_study(kind.audit, kind.audit, truth.definitions, replace(design, metrics=metrics))
        return list(dict.fromkeys(each.name for each in cast(Evaluation, audit_of(study)).plain_endpoints()))

    known = kept_by() if kind.options.metrics else ()
    metrics = tuple(dict.fromkeys(spelled_as(metric, known) or metric for metric in kind.options.metrics))
    for metric in metrics:
        if metric not in known and not kept_by(metric):
            raise UsageError(f"There is no metric {metric!r} here. Choose among {', '.join(known)}.")
    return metrics


def _submissions(study: str, joined: Joined, kind: Kind, design: EvaluationDesign) -> list[Submission]:
    by_model: dict[str, dict[Slot, Output]] = {}
    for key, records in joined.predictions.items():
        require_own_name(key.model, records.sheet.place)
        outputs = kind.read_outputs(key, records, design)
        slots = ((Slot(item, key.condition, key.run), output) for item, output in outputs.items())
        by_model.setdefault(key.model, {}).update({slot: output._replace(slot=slot) for slot, output in slots})
    return [Submission(study, {"name": model}, outputs) for model, outputs in by_model.items()]
