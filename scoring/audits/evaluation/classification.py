"""The `classification` audit: binary, multi-class and multi-label, from scores or from decisions.

A case's truth has one character for each class: 1, 0, or ? where it does not count. An output's values are
`score:CLASS`, `decision:CLASS` and, in a run with thresholds of its own, `threshold:CLASS`.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, cached_property
from itertools import compress
from operator import itemgetter
from typing import Any

from ....formats.errors import InputError
from ....formats.evaluation import BASELINE_PREFIX
from ....formats.messages import counted, some_of
from ....formats.strict_json import Node
from ....formats.study import Study
from ....formats.submission import Output, Slot, Submission
from ...measures import Endpoint, Mean, Measure, Scale, Unit
from . import Evaluation, Outputs, outputs_of, runs_of
from .curve_measures import CurveMeasure, ScoredUnits
from .curves import Auprc, Auroc, CurveStatistic, Macro, SensitivityAt
from .decisions import BY_CLASS, COUNTS, Outcomes, Rule, over_classes

ENDPOINTS = "classification-v1"
BINARY, MULTI_CLASS, MULTI_LABEL = TASKS = ("binary", "multi-class", "multi-label")
SCORES, PROBABILITIES, DECISIONS = GIVEN = ("scores", "probabilities", "decisions")
SCORE, DECISION, THRESHOLD = "score:", "decision:", "threshold:"
UNKNOWN = "?"
CONFUSION = "confusion"
"""The name under which `--metric` asks for all four counts."""

_BRIER_STEPS = 2**48  # a squared error is counted in these, which keeps its sums exact and short
_FEW_OUTPUTS, _ITEMS_FOR_EACH_OUTPUT = 10, 10
_FLAGS = {"1": 1, "0": 0}
_ONE_SIDED = "it needs both a positive and a negative item, and these items lack one"
_BLIND = {SCORES: "each class's prevalence in the test set as its score", DECISIONS: "the commonest answer"}
_MEANINGS = {
    "auroc": "area under the ROC curve",
    "auprc": "average precision",
    "sensitivity": "share of the positives that are called positive",
    "specificity": "share of the negatives that are called negative",
    "precision": "share of the positive calls that are right",
    "f1": "harmonic mean of precision and sensitivity",
    "kappa": "Cohen's kappa with the truth",
    "accuracy": "share of the items that are right in every class",
    "balanced_accuracy": "accuracy with rare and common answers weighted equally",
    "macro_f1": "mean of the classes' F1",
    "micro_f1": "F1 of all the classes' decisions together",
    "brier": "mean squared error of the probabilities",
    "tp": "true positives",
    "fp": "false positives",
    "fn": "false negatives",
    "tn": "true negatives",
}
_NOT_HEADLINES = {
    BINARY: ("kappa", "balanced_accuracy", "micro_f1", "macro_f1", "macro_auroc", "macro_auprc"),
    MULTI_CLASS: ("micro_f1",),
    MULTI_LABEL: ("kappa", "accuracy", "balanced_accuracy"),
}

Table = dict[str, tuple[Any, ...]]
"""By item, a pair for each class, or None where its truth or the model's output is not known."""


@dataclass(frozen=True)
class Settings:
    classes: Sequence[str]
    task: str
    gives: Sequence[str]
    """What some model of the panel gives, which decides the endpoints."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """The author's, for every run that has neither decisions nor thresholds of its own."""
    specificities: Sequence[float] = ()
    other_labels: Sequence[str] = ()
    """The labels in the truth that no model predicts."""
    fitted_for: str = ""
    """What the runs' own thresholds were chosen for on validation data, in the author's account."""

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in vars(self).items()}


def parse_settings(root: Node) -> Settings:
    root.only("classes", "task", "gives", "thresholds", "specificities", "other_labels", "fitted_for")
    classes, task = root["classes"].names(), root["task"].choice(TASKS)
    if (task == BINARY) != (len(classes) == 1):
        root["task"].fail(f"must be {BINARY!r} exactly when there is one class.")
    thresholds = {name: root["thresholds"][name].number() for name in classes if root["thresholds"].mapping()}
    specificities = [node.number() for node in root["specificities"].elements(empty=True)]
    if not all(0 < each <= 1 for each in specificities):
        root["specificities"].fail("must each be above 0, and at most 1.")
    others, fitted_for = root["other_labels"].names(empty=True), root.get("fitted_for", "").text(blank=True)
    return Settings(classes, task, root["gives"].names(GIVEN), thresholds, specificities, others, fitted_for)


class Classification(Evaluation):
    raw_outputs = "each item's scores or decisions, and its true classes"

    def __init__(self, study: Study) -> None:
        super().__init__(study, endpoints=[ENDPOINTS])
        self.settings = settings = parse_settings(study.design["settings"])
        self.classes = classes = settings.classes
        self._keys = {kind: [kind + name for name in classes] for kind in (SCORE, DECISION, THRESHOLD)}
        self._known_keys = {key for keys in self._keys.values() for key in keys}
        self._curves: Mapping[str, CurveStatistic] = {"auroc": Auroc(), "auprc": Auprc()} | {
            f"sensitivity_at_specificity_{each:.15g}": SensitivityAt(Fraction(str(each)))
            for each in settings.specificities
        }
        self._over_classes = over_classes(len(classes), exclusive=settings.task == MULTI_CLASS)
        self._truth = {item: self._checked(item, case.truth) for item, case in self.design.cases.items()}

    def _checked(self, item: str, truth: Any) -> str:
        classes = len(self.classes)
        if truth is None:
            return UNKNOWN * classes
        if not isinstance(truth, str) or len(truth) != classes or truth.strip("01?"):
            self.study.design.fail(f"must give item {item!r} a truth of 1, 0 or ? for each of its {classes} classes.")
        if self.settings.task == MULTI_CLASS and truth.replace("0", "") not in ("1", UNKNOWN * classes):
            self.study.design.fail(f"must give item {item!r} exactly one class, since the task is {MULTI_CLASS}.")
        return truth

    def plain_endpoints(self) -> list[Endpoint]:
        return self._endpoints

    @cached_property
    def _endpoints(self) -> list[Endpoint]:
        task, gives, asked = self.settings.task, self.settings.gives, set(self.design.metrics)
        curves = list(self._curves) * (SCORES in gives)
        macros, decided = [f"macro_{name}" for name in curves], list(self._over_classes) * (DECISIONS in gives)
        if task == MULTI_LABEL:
            decided.sort(key=lambda name: "f1" not in name)
        together = [*decided, *macros] if task == MULTI_CLASS else [*macros, *decided]
        counts = [name for name in COUNTS if asked & {name, CONFUSION}]
        apart = [*curves, *[*BY_CLASS, *counts] * (DECISIONS in gives)]
        whole, by_class = [(name, "") for name in together], [(name, each) for name in apart for each in self.classes]
        found = [*by_class, *whole] if task == BINARY else [*whole, *by_class]
        found.insert(len(found if task == BINARY else whole), ("brier", ""))
        asked |= {*counts, *(f"macro_{name}" for name in asked)}
        return [
            self._endpoint(name, class_name)
            for name, class_name in found
            if (name in asked or not asked) and (name != "brier" or PROBABILITIES in gives)
        ]

    def _endpoint(self, name: str, class_name: str) -> Endpoint:
        task, plain = self.settings.task, name.removeprefix("macro_")
        meaning = _MEANINGS.get(name) or "mean of the classes' " * (plain != name) + _MEANINGS.get(
            plain, f"highest sensitivity at a specificity of at least {plain.rpartition('_')[2]}"
        )
        is_detail = name in _NOT_HEADLINES[task] or (task == BINARY and plain != name)
        is_detail |= task != BINARY and bool(class_name) and name in ("kappa", "auprc")
        better = None if name in COUNTS else "lower" if name == "brier" else "higher"
        return Endpoint(name, "", better, meaning, headline=not is_detail, class_name=class_name)

    def measure_run(self, outputs: Outputs) -> dict[Endpoint, Measure]:
        given = {item: output.values for item, output in outputs.items() if output.values}
        scored, outcomes = self._scored(given), self._outcomes(given) if DECISIONS in self.settings.gives else {}
        # Most items repeat the tallies of another of their source. One cache would take a score of 1.0 for a count.
        unit, scored_unit = cache(Unit), cache(Unit)
        sources = {item: case.source for item, case in self.design.cases.items()}

        @cache
        def scored_units() -> ScoredUnits:
            owners, classes = list(map(sources.__getitem__, scored)), []
            for at in range(len(self.classes)):
                pairs = list(map(itemgetter(at), scored.values()))
                make = scored_unit if len(_first_distinct(pairs)) <= _FEW_OUTPUTS else Unit
                classes.append(ScoredUnits(compress(zip(scored, map(make, owners, pairs), strict=True), pairs)))
            return ScoredUnits(zip(scored, map(Unit, owners, scored.values()), strict=True), classes)

        def of_decisions(rule: Rule, at: int | None, has_interval: bool) -> Measure:
            tallies, part = cache(rule.tallies), slice(None) if at is None else slice(at, at + 1)
            units = {item: unit(sources[item], tallies(its)) for item, row in outcomes.items() if any(its := row[part])}
            return Measure(
                units,
                rule.statistic,
                _ONE_SIDED,
                has_interval=has_interval,
                why_empty="it has no decisions, and no threshold to make them",
                known_scale=rule.scale,
                denominator=rule.denominator,
            )

        def measure(name: str, at: int | None) -> Measure:
            if statistic := self._curves.get(name.removeprefix("macro_")):
                whole = scored_units()
                units, its = (whole, Macro(statistic)) if at is None else (whole.classes[at], statistic)
                return CurveMeasure(units, its, _ONE_SIDED, why_empty="it gives decisions, and no scores")
            if name == "brier":
                return self._brier(scored, sources)
            rules = self._over_classes if at is None else BY_CLASS | COUNTS
            return of_decisions(rules[name], at, name not in COUNTS)

        positions = {name: at for at, name in enumerate(self.classes)}
        return {each: measure(each.name, positions.get(each.class_name)) for each in self._endpoints}

    def _scored(self, given: Mapping[str, Mapping[str, float]]) -> Table:
        """Pair each score with its truth. Working a class at a time keeps its pairs together in memory."""
        truths, columns = [self._truth[item] for item in given], []
        for at, key in enumerate(self._keys[SCORE]):
            pairs = zip([its.get(key) for its in given.values()], [_FLAGS.get(its[at]) for its in truths], strict=True)
            distinct = {}
            columns.append([None if None in pair else distinct.setdefault(pair, pair) for pair in pairs])
        return {item: row for item, row in zip(given, zip(*columns, strict=True), strict=True) if any(row)}

    def _outcomes(self, given: Mapping[str, Mapping[str, float]]) -> Table:
        """Pair each truth with its decision."""

        @cache
        def paired(truth: str, decisions: tuple[int | None, ...]) -> Outcomes:
            pairs = zip(map(_FLAGS.get, truth), decisions, strict=True)
            return tuple(None if true is None or said is None else (true, said) for true, said in pairs)

        thresholds = self._own_thresholds(given) or self.settings.thresholds
        rows = ((item, paired(self._truth[item], self._decisions(its, thresholds))) for item, its in given.items())
        return {item: tuple(row) for item, row in rows if any(row)}

    def _decisions(self, values: Mapping[str, float], thresholds: Mapping[str, float]) -> tuple[int | None, ...]:
        if any(map(values.__contains__, self._keys[DECISION])):
            return tuple(None if said is None else int(said) for said in map(values.get, self._keys[DECISION]))
        scores = list(map(values.get, self._keys[SCORE]))
        if self.settings.task == MULTI_CLASS and len(known := [s for s in scores if s is not None]) == len(scores):
            highest = known.index(max(known))
            return tuple(int(at == highest) for at in range(len(scores)))
        pairs = zip(scores, map(thresholds.get, self.classes), strict=True)
        return tuple(None if score is None or limit is None else int(score > limit) for score, limit in pairs)

    def _own_thresholds(self, given: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
        distinct = {tuple(map(values.get, self._keys[THRESHOLD])) for values in given.values()}
        if len(distinct) > 1:
            raise InputError(f"{self.study.place}: a run's thresholds differ from item to item. Give each class one.")
        return {
            name: each for its in distinct for name, each in zip(self.classes, its, strict=True) if each is not None
        }

    def _brier(self, scored: Table, sources: Mapping[str, str]) -> Measure:
        # As scikit-learn has it, the errors of three or more exclusive classes are added, and all others averaged.
        is_sum, units = self.settings.task == MULTI_CLASS and len(self.classes) > 2, {}
        for item, row in scored.items():
            errors = [(score - truth) * (score - truth) for score, truth in filter(None, row) if 0 <= score <= 1]
            if len(errors) + row.count(None) < len(row):
                return Measure({}, Mean(1), why_empty="its scores are not probabilities")
            units[item] = Unit(sources[item], (round(math.fsum(errors) * _BRIER_STEPS), 1 if is_sum else len(errors)))
        scale = Scale(0, len(self.classes) if is_sum else 1)
        return Measure(units, Mean(_BRIER_STEPS), why_empty="it gives decisions, and no scores", known_scale=scale)

    @cached_property
    def class_counts(self) -> dict[str, tuple[int, int]]:
        """For each class, its positives and the items whose truth is known."""
        columns = zip(self.classes, zip(*self._truth.values(), strict=True), strict=True)
        return {name: (column.count("1"), len(column) - column.count(UNKNOWN)) for name, column in columns}

    def blind_baselines(self) -> dict[str, Outputs]:
        prevalences = [positives / max(1, known) for positives, known in self.class_counts.values()]
        answers = [float(prevalence > 0.5) for prevalence in prevalences]
        if self.settings.task == MULTI_CLASS:
            answers = [float(at == prevalences.index(max(prevalences))) for at in range(len(prevalences))]
        values = {
            key: value
            for given, kind, its in ((SCORES, SCORE, prevalences), (DECISIONS, DECISION, answers))
            for key, value in zip(self._keys[kind], its, strict=True)
            if given in self.settings.gives
        }
        name = BASELINE_PREFIX + ("prevalence" if SCORES in self.settings.gives else "commonest answer")
        return {name: {item: Output(Slot(item), values=values) for item in self._truth}}

    def remarks(self, outputs: Outputs) -> Iterator[str]:
        given = {item: output.values for item, output in outputs.items() if output.values}
        distinct = _first_distinct(frozenset(values.items()) for values in given.values())
        has_scores = any(key in values for values in given.values() for key in self._keys[SCORE])
        if len(distinct) == 1 < len(given):
            yield f"gives the same output for all {len(given):,} items"
        elif has_scores and 0 < len(distinct) <= min(_FEW_OUTPUTS, len(given) // _ITEMS_FOR_EACH_OUTPUT):
            yield f"gives only {len(distinct)} distinct scores for {len(given):,} items"
        if own := self._own_thresholds(given):
            yield f"has thresholds of its own: positive means above {spell_thresholds(own)}"

    def method(self) -> str:
        settings, names = self.settings, {endpoint.name.removeprefix("macro_") for endpoint in self._endpoints}
        absent = [name for name, (positives, _) in self.class_counts.items() if not positives]
        is_decided = not names <= {*self._curves, "brier"}
        has_argmax = is_decided and settings.task == MULTI_CLASS and SCORES in settings.gives
        blind = [each for kind, each in _BLIND.items() if kind in settings.gives and (is_decided or kind == SCORES)]
        sentences = [
            (settings.task != BINARY, "Each class was scored against the rest."),
            ("auroc" in names, "AUROC counts a tie as a half."),
            ("auprc" in names, "AUPRC is average precision, with no interpolation."),
            (
                any(name.startswith("sensitivity_at") for name in names),
                "Sensitivity at a specificity is the highest on the test set's ROC curve at that specificity or more.",
            ),
            (is_decided and settings.thresholds, f"Positive means above {spell_thresholds(settings.thresholds)}."),
            (settings.fitted_for, f"Thresholds were fitted on separate validation data, for {settings.fitted_for}."),
            (has_argmax, "The predicted class was the one with the highest score."),
            ("precision" in names, "Precision was taken as 0 for a class that a model never named."),
            (settings.task != BINARY, "A mean over classes leaves out any class with no positive in the sample."),
            (absent, f"The test set has no positive for {some_of(absent, 20)}."),
            (blind, f"The blind baseline gives {', and '.join(blind)}."),
        ]
        return " ".join(sentence for applies, sentence in sentences if applies)

    def objection(self, answer: Output) -> str | None:
        if (values := answer.values) is None:
            return "has a report, but this study takes 'values'."
        if not values.keys() <= self._known_keys:
            stray = min(values.keys() - self._known_keys)
            return f"has the value {stray!r}. Write {SCORE}CLASS or {DECISION}CLASS, for {some_of(self.classes, 20)}."
        decisions = [values[key] for key in self._keys[DECISION] if key in values]
        if not {0, 1}.issuperset(decisions):
            return "has a decision that is neither 0 nor 1."
        if self.settings.task == MULTI_CLASS and (
            sum(decisions) > 1 or not values.keys().isdisjoint(self._keys[THRESHOLD])
        ):
            return "has thresholds or names several classes, but each item of this study has exactly one class."
        return None

    def is_incomplete(self, output: Output) -> bool:
        """Say whether an output has no score or decision, or has values for only some of the classes."""
        values = output.values or {}
        counts = [sum(map(values.__contains__, keys)) for keys in self._keys.values()]
        return not any(counts[:2]) or not {0, len(self.classes)}.issuperset(counts)

    def uneven(self, outputs: Outputs) -> set[str]:
        given, found = {item: output.values for item, output in outputs.items() if output.values}, set[str]()
        for kind in (SCORE, DECISION):
            lacking = {item for item, values in given.items() if values.keys().isdisjoint(self._keys[kind])}
            if len(lacking) < len(given):
                found |= lacking
        return found

    def own_faults(self, submission: Submission) -> list[str]:
        """Object to a run that has scores, or decisions, for only some items, since it may have left out its worst."""
        slots = [
            str(Slot(item, condition, run))
            for run in runs_of(submission)
            for condition in self.design.conditions
            for item in sorted(self.uneven(outputs_of(submission, condition, run)))
        ]
        if not slots:
            return []
        return [
            f"partial scope: {counted(len(slots), 'output lacks', 'outputs lack')} the scores or the decisions that "
            f"the others have ({some_of(slots, 2)}). Give every item the same columns."
        ]

    def evidence(self, answer: Output) -> dict[str, Any]:
        return {"values": answer.values}


def _first_distinct(values: Iterable[Hashable]) -> set[Hashable]:
    """Return the distinct values, but stop as soon as they are more than a few."""
    distinct = set[Hashable]()
    for value in values:
        distinct.add(value)
        if len(distinct) > _FEW_OUTPUTS:
            break
    return distinct


def spell_thresholds(thresholds: Mapping[str, float]) -> str:
    """Write thresholds in full, as `--threshold` takes them."""
    if len(distinct := set(thresholds.values())) == 1:
        return repr(distinct.pop())
    return ", ".join(f"{name}={value!r}" for name, value in thresholds.items())
