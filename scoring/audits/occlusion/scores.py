"""The occlusion audit of classifiers: can a finding still be told from its absence after its evidence is hidden?

Scores are only compared with each other, never with a threshold, so they need no calibration. A case's score under a
condition is set against the scores of the clean films that lack its finding.
Released: a change to any endpoint needs a new version. The diagnosis is advice, and may improve.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from types import MappingProxyType
from typing import Any

from ....formats.bundles import Bootstrap
from ....formats.conditions import BASELINE, DOCO, OCO, RO, Condition
from ....formats.messages import some_of, with_interval
from ....formats.occlusion import (
    PROTOCOLS,
    SCORE_ENDPOINTS,
    UPSTREAM,
    OcclusionDesign,
    View,
    parse_design,
    with_further_conditions,
)
from ....formats.study import Study
from ....formats.submission import Output, Slot, Submission
from ....formats.tables import Estimate
from ...failures import FAILURE_RULE, Fill, worst_for
from ...intervals import estimate_all
from ...measures import Endpoint, Measure, Part, Scale, Sums, Unit
from ...statistics import MeanOfShares, difference
from .. import Audit, Diagnosis
from ..ids import has_no_patients
from . import FEWEST_SOURCES, shortcut_shown
from .endpoints import HIDDEN, LOSS_IS, slug

SCORE = "score:"
NO_DETECTION = "no detection"
_CLEAN = Condition(BASELINE)
_TARGET, _COMPANIONS, _PATCH = (Condition(kind, 100) for kind in (OCO, DOCO, RO))
_CHANCE, _NEAR_CHANCE = 0.5, 0.6
_ONE_SIDED = "no class has films both with and without it"
_SKILL, _DROP = "AUROC of the boxed findings on clean films", "lost with the target hidden"
_DROP_AMID_NOISE = "lost with the target hidden, against other films with a patch"
_OWN_EVIDENCE = "lost with the target, beyond a random patch"
_CONTEXT = "lost with its companions, beyond a random patch"

_Scored = dict[str, tuple[str, float]]
"""The source and the score of each unit."""


class ClassifierOcclusion(Audit):
    raw_outputs = "each picture's scores, and its film's true classes"
    reference_condition = BASELINE
    todays_rules = MappingProxyType({"failures": FAILURE_RULE})

    def __init__(self, study: Study) -> None:
        super().__init__(study, endpoints=[SCORE_ENDPOINTS], perturbation=[*PROTOCOLS.values(), UPSTREAM])
        self.design = design = parse_design(study)
        self._views = {view.slot: view for view in design.views()}
        self.sources = {slot: view.film.source for slot, view in self._views.items()}
        self.inapplicable = {
            slot
            for slot, view in self._views.items()
            if view.why_not_applicable or view.target not in (None, *design.scored)
        }
        self.inputs, self.metrics = replace(design.inputs(), prompt=None), [SCORE + name for name in design.classes]
        self.images_are_drawn = design.phantoms is not None
        self.items_are_independent = has_no_patients(self, ((film.name, film.source) for film in design.films))

    @cached_property
    def endpoints(self) -> list[Endpoint]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return list(self.measures(Submission(self.study.name, {}, {})))

    def with_conditions(self, names: Iterable[str]) -> Audit:
        wider = with_further_conditions(self.study, self.design, names)
        return ClassifierOcclusion(wider) if wider else self

    def image_of(self, slot: Slot) -> str:
        return self._views[slot].film.name

    def objection(self, answer: Output) -> str | None:
        if why := self._views[answer.slot].why_not_applicable:
            return f"has an answer, but there is no such picture ({why}). Give it the status 'not_applicable'."
        if answer.values is None:
            return "has a report, but this study takes a classifier's 'values'."
        if stray := answer.values.keys() - set(self.metrics):
            return f"has the value {min(stray)!r}. Write {SCORE}CLASS, for any of {some_of(self.design.classes, 20)}."
        return None

    def is_incomplete(self, output: Output) -> bool:
        return any(SCORE + name not in (output.values or ()) for name in self.design.scored)

    def evidence(self, answer: Output) -> dict[str, Any]:
        view = self._views[answer.slot]
        return {"values": answer.values, "truth": list(view.film.findings), "target": view.target}

    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        scores = _Scores(self.design, submission, self.charged(submission))
        return dict([*_film_measures(scores), *_case_measures(scores)])

    def diagnoses(self, submission: Submission, bootstrap: Bootstrap) -> list[Diagnosis]:
        """Return a diagnosis for every combination of the worst and the best that each figure could have been."""
        if not {_CLEAN, _TARGET, _PATCH} <= set(self.design.conditions):
            return []
        scores = _Scores(self.design, submission, self.unanswered(submission))
        fills = [Fill.LOWEST, Fill.HIGHEST] if scores.failed else [Fill.LEFT_OUT]
        measures = {(_SKILL, fill): scores.of_cases(_CLEAN, fill) for fill in fills}
        losses = {_DROP: (_CLEAN, _TARGET), _OWN_EVIDENCE: (_PATCH, _TARGET), _CONTEXT: (_PATCH, _COMPANIONS)}
        measures |= {(name, fill): scores.loss(*sides, fill) for name, sides in losses.items() for fill in fills}
        measures |= {(_DROP_AMID_NOISE, fill): scores.loss_amid_noise(fill) for fill in fills}
        cells, figures = estimate_all(measures, bootstrap), [_SKILL, *losses, _DROP_AMID_NOISE]
        return [
            _diagnosis({name: cells[name, fill] for name, fill in zip(figures, chosen, strict=True)}, overshoot)
            for overshoot in map(scores.overshoot, fills)
            for chosen in product(fills, repeat=len(figures))
        ]


@dataclass(frozen=True)
class _Auroc:
    """A weighted mean of the classes' AUROCs, as a function of sums (DeLong et al., Biometrics 1988).

    A positive tallies the share of the negatives that it beats. A negative tallies how far the share of the positives
    that beat it lies from the AUROC. Those add up to 0, and serve to carry the negatives' variance into a resample.
    The first sum only counts the units behind the estimate.
    """

    mean: MeanOfShares

    def __call__(self, count: int, *sums: int) -> float | None:
        half = len(sums) // 2
        of_positives, of_negatives = self.mean(*sums[:half]), self.mean(*sums[half:])
        return None if of_positives is None or of_negatives is None else of_positives + of_negatives

    def columnwise(self, sums: Sums) -> Sequence[float | None]:
        half = len(sums) // 2 + 1
        both = zip(self.mean.columnwise(sums[1:half]), self.mean.columnwise(sums[half:]), strict=True)
        return [None if first is None or second is None else first + second for first, second in both]


def _auroc(classes: Sequence[tuple[_Scored, _Scored]], *, of_cases: bool) -> Measure:
    """Measure classes, each given as its positives and negatives. With `of_cases`, each is weighted by its cases."""
    classes = [(positives, negatives) for positives, negatives in classes if positives and negatives]
    tallies: dict[str, tuple[str, list[int]]] = {}

    def tally(name: str, source: str, at: int, part: int, whole: int, *, counts: bool) -> None:
        row = tallies.setdefault(name, (source, [int(counts)] + [0] * 4 * len(classes)))[1]
        row[1 + 2 * at : 3 + 2 * at] = part, whole

    for at, (positives, negatives) in enumerate(classes):
        above, below = (sorted(score for _, score in its.values()) for its in (positives, negatives))
        # In halves, since a tie is half a win.
        wins = {name: bisect_left(below, it) + bisect_right(below, it) for name, (_, it) in positives.items()}
        for name, (source, _) in positives.items():
            tally(name, source, at, wins[name], 2 * len(below), counts=True)
        total = sum(wins.values())
        for name, (source, score) in negatives.items():
            losses = 2 * len(above) - bisect_left(above, score) - bisect_right(above, score)
            whole = 2 * len(above) * len(below)
            tally(name, source, len(classes) + at, losses * len(below) - total, whole, counts=not of_cases)
    weights = [len(positives) if of_cases else 1 for positives, _ in classes]
    parts = [Part((1 + 2 * at, 2 + 2 * at), (0, 1), (1, 1), weight) for at, weight in enumerate(weights)]
    units = {name: Unit(source, tuple(row)) for name, (source, row) in tallies.items()}
    statistic = _Auroc(MeanOfShares(weights))
    return Measure(units, statistic, why_empty=_ONE_SIDED, known_scale=Scale(0, 1, parts), denominator=0)


class _Scores:
    """One classifier's scores. A failed reply scores above or below all others, as a fill's direction needs."""

    def __init__(self, design: OcclusionDesign, submission: Submission, failed: Set[Slot]) -> None:
        self.design, self.failed, self._answers = design, failed, submission.answers()

    def of_films(self, condition: Condition, fill: Fill, classes: Sequence[str]) -> Measure:
        sides = [
            (self._films(condition, name, fill), self._films(condition, name, fill, has=False)) for name in classes
        ]
        return _auroc(sides, of_cases=False)

    def of_cases(
        self, condition: Condition, fill: Fill, classes: Sequence[str] = (), only: Collection[str] | None = None
    ) -> Measure:
        sides = [
            (self._cases(condition, name, fill, only), self._films(_CLEAN, name, fill, has=False))
            for name in classes or self.design.scored
        ]
        return _auroc(sides, of_cases=True)

    def loss(self, before: Condition, after: Condition, fill: Fill) -> Measure:
        """Return the AUROC under one condition minus that under another, on the cases that have both."""
        first, second = (
            {case for name in self.design.scored for case in self._cases(condition, name, fill)}
            for condition in (before, after)
        )
        both = first & second
        loss = difference(self.of_cases(before, fill, only=both), self.of_cases(after, fill.opposite, only=both))
        return replace(loss, why_empty="no case has both pictures, and films without its finding to be set against")

    def loss_amid_noise(self, fill: Fill) -> Measure:
        """Return what is lost with the target hidden, when the films without it hold a patch of noise too.

        Against clean films alone, a classifier that takes any noise for disease would seem to keep the finding.
        """
        before, after = [], []
        for name in self.design.scored:
            hidden, patched = self._cases(_TARGET, name, fill.opposite), self._patched_without(name, fill)
            clean, without = self._cases(_CLEAN, name, fill, hidden), self._films(_CLEAN, name, fill, has=False)
            before.append((clean, {film: without[film] for film in patched if film in without}))
            after.append(({case: hidden[case] for case in clean}, patched))
        return difference(_auroc(before, of_cases=True), _auroc(after, of_cases=True))

    def overshoot(self, fill: Fill) -> float:
        """Return how far hiding the target takes the classes below chance. That must not offset a class that stays."""
        total = cases = 0
        for name in self.design.scored:
            clean, hidden = (self.of_cases(condition, fill, [name]).value() for condition in (_CLEAN, _TARGET))
            if clean is not None and hidden is not None:
                count = len(self._cases(_TARGET, name, fill))
                total, cases = total + count * max(0, min(clean, _CHANCE) - hidden), cases + count
        return total / max(1, cases)

    def _films(self, condition: Condition, name: str, fill: Fill, *, has: bool = True) -> _Scored:
        films = (film for film in self.design.films if (name in film.findings) == has and name not in film.uncertain)
        views = {film.name: View(film, condition) for film in films}
        return self._scored(views, name, fill if has else fill.opposite)

    def _patched_without(self, name: str, fill: Fill) -> _Scored:
        """Return one score under a random patch for each film that lacks a finding."""
        films = (film for film in self.design.films if name not in (*film.findings, *film.uncertain))
        views = (
            View(film, _PATCH, target) for film in films for target in film.targets if target in self.design.scored
        )
        return self._scored({view.film.name: view for view in views if not view.why_not_applicable}, name, fill)

    def _cases(self, condition: Condition, name: str, fill: Fill, only: Collection[str] | None = None) -> _Scored:
        target = None if condition.percent is None else name
        views = {film.item(name): View(film, condition, target) for film in self.design.films if name in film.targets}
        return self._scored({case: view for case, view in views.items() if only is None or case in only}, name, fill)

    def _scored(self, views: Mapping[str, View], name: str, fill: Fill) -> _Scored:
        found = {}
        for unit, view in views.items():
            answer = self._answers.get(slot := view.slot)
            if answer and answer.values and SCORE + name in answer.values:
                found[unit] = view.film.source, answer.values[SCORE + name]
            elif fill and slot in self.failed:
                found[unit] = view.film.source, fill * math.inf
        return found


def _film_measures(scores: _Scores) -> Iterator[tuple[Endpoint, Measure]]:
    classes = scores.design.scored
    clean = scores.of_films(_CLEAN, Fill.LOWEST, classes)
    yield Endpoint("macro_auroc", BASELINE, "higher", "mean of the classes' AUROC, on clean films"), clean
    for name in classes:
        endpoint = Endpoint(f"auroc_{slug(name)}", BASELINE, "higher", f"AUROC of {name}, on clean films", False)
        yield endpoint, scores.of_films(_CLEAN, Fill.LOWEST, [name])
    for noise in (each for each in scores.design.conditions if each.percent is None and each != _CLEAN):
        meaning = "mean of the classes' AUROC, when the film is replaced by noise"
        yield Endpoint("macro_auroc", str(noise), None, meaning), scores.of_films(noise, Fill.LEFT_OUT, classes)


def _case_measures(scores: _Scores) -> Iterator[tuple[Endpoint, Measure]]:
    conditions = scores.design.conditions
    for condition in [_CLEAN, *(each for each in conditions if each.percent is not None)]:
        name, is_clean = str(condition), condition == _CLEAN
        where, better = ("on clean films", "higher") if is_clean else (f"with {HIDDEN[condition.kind]} hidden", None)
        is_main = is_clean or condition == max(each for each in conditions if each.kind == condition.kind)
        meaning = f"AUROC of the boxed findings {where}, against clean films without them"
        yield Endpoint("target_auroc", name, better, meaning, is_main), scores.of_cases(condition, worst_for(better))
        for target in scores.design.scored:
            endpoint = Endpoint(f"target_auroc_{slug(target)}", name, None, f"AUROC of boxed {target}, {where}", False)
            yield endpoint, scores.of_cases(condition, Fill.LEFT_OUT, [target])
        if not is_clean:
            better, meaning = "higher" if condition.kind == OCO else None, f"AUROC on clean films minus that {where}"
            drop = scores.loss(_CLEAN, condition, worst_for(better))
            yield Endpoint("auroc_drop", name, better, meaning, is_main and condition.kind == OCO), drop
        if condition.kind in LOSS_IS and (control := Condition(RO, condition.percent)) in conditions:
            better, meaning = LOSS_IS[condition.kind], f"AUROC with a random patch hidden minus that {where}"
            gap = scores.loss(control, condition, worst_for(better))
            yield Endpoint("auroc_gap", name, better, meaning, is_main), gap


def _diagnosis(cells: Mapping[str, Estimate], overshoot: float) -> Diagnosis:
    """Judge each loss as a share of the AUROC above chance, as a report's is judged as a share of its detections."""
    bounds = {
        name: (cell.lower, cell.upper)
        for name, cell in cells.items()
        if cell.lower is not None and cell.upper is not None and cell.n_sources >= FEWEST_SOURCES
    }
    if _SKILL not in bounds:
        cause = f"fewer than {FEWEST_SOURCES} sources have a boxed finding that it scores and that other films lack"
        return Diagnosis("inconclusive", cause)
    because = "; ".join(f"{name} {with_interval(cells[name].estimate, *bounds[name])}" for name in bounds)
    least, most = (bound - _CHANCE for bound in bounds[_SKILL])
    if least <= 0:
        verdict = NO_DETECTION if bounds[_SKILL][1] < _NEAR_CHANCE else "inconclusive"
        return Diagnosis(verdict, f"{because}; it is not shown to beat chance even on clean films")
    drops = [bounds[name][1] for name in (_DROP, _DROP_AMID_NOISE) if name in bounds]
    survive = 1 - max(0, max(drops) - overshoot) / least if drops else 0
    own_evidence = (bounds[_OWN_EVIDENCE][0] - overshoot) / most if _OWN_EVIDENCE in bounds else 0
    if _CONTEXT not in bounds:
        return Diagnosis(shortcut_shown(survive, own_evidence, None), f"{because}; too few cases have a companion")
    context = bounds[_CONTEXT][0] / most, bounds[_CONTEXT][1] / least
    return Diagnosis(shortcut_shown(survive, own_evidence, context), because)
