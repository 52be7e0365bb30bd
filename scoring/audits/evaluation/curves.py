"""The endpoints that follow from the order of a classifier's scores: AUROC, AUPRC and sensitivity at a specificity.

A unit's tallies are its score, and 1 or 0 for whether it has the class. Each statistic is a whole number, which `value`
then divides. `count` defines that number, and `count_in_lanes` finds it for all the resamples in one pass.
"""

import hashlib
import math
from abc import abstractmethod
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import accumulate, compress
from operator import add, ge, itemgetter, mul, ne, not_, sub
from typing import Any, NamedTuple

from ...measures import Rows, Scale, Stratum, WeightedStatistic, Weights, share
from ...weights import Lanes, ResampledWeights

_PRECISION_BITS, _DECIMALS = 42, 12
_MOST_VALUES_KEPT = 3_000_000


class Curve(NamedTuple):
    """The weight of the positives and of the negatives that have at least each score, from infinity down."""

    scores: Sequence[float]
    true_positives: Sequence[int]
    false_positives: Sequence[int]

    def gains(self) -> Iterator[int]:
        """Yield the weight of the positives at each score but the first."""
        return map(sub, self.true_positives[1:], self.true_positives)


class Step(NamedTuple):
    """A score that some positive has. Each field lists the source of every unit of one kind."""

    positives: Sequence[int]
    tied: Sequence[int]
    """The negatives with this score."""
    passed: Sequence[int]
    """The negatives with at least this score that are in no earlier step."""


class Scored(NamedTuple):
    """One class's rows, as a list for each field."""

    sources: Sequence[int]
    scores: Sequence[float]
    truths: Sequence[int]

    @classmethod
    def of(cls, sources: Sequence[int], tallies: Sequence[tuple[float, int] | None]) -> "Scored":
        if len(known := list(filter(None, tallies))) < len(tallies):
            sources = list(compress(sources, tallies))
        return cls(sources, list(map(itemgetter(0), known)), list(map(itemgetter(1), known)))

    def from_the_highest(self) -> "Scored":
        if all(map(ge, self.scores, self.scores[1:])):
            return self
        order = sorted(range(len(self.scores)), key=self.scores.__getitem__, reverse=True)
        return self._make(list(map(column.__getitem__, order)) for column in self)

    def strata(self, weight: float) -> list[Stratum]:
        kinds = (self.truths, map(not_, self.truths))
        return [Stratum(weight, Counter(compress(self.sources, kind))) for kind in kinds]


class SortedRows(Sequence[Any]):
    """Rows that come with each class's units sorted. The rows themselves are made only if somebody reads them."""

    def __init__(self, classes: Sequence[Scored], make: Callable[[], Rows]) -> None:
        self.classes, self._make = classes, make

    @cached_property
    def _rows(self) -> Rows:
        return self._make()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: Any) -> Any:
        return self._rows[at]


def curve(scored: Scored, weights: Weights) -> Curve:
    sources, scores, truths = scored.from_the_highest()
    counted = list(map(weights.__getitem__, sources))
    positives = accumulate(map(mul, counted, truths), initial=0)
    negatives = accumulate(map(mul, counted, map(not_, truths)), initial=0)
    ends_a_tie = [True, *map(ne, scores, scores[1:]), True]
    return Curve._make(list(compress(its, ends_a_tie)) for its in ([math.inf, *scores], positives, negatives))


def _scored(rows: Rows) -> Scored:
    if isinstance(rows, SortedRows):
        return rows.classes[0]
    return Scored.of(list(map(itemgetter(0), rows)), list(map(itemgetter(1), rows)))


def _by_class(rows: Rows) -> Iterable[Scored]:
    if isinstance(rows, SortedRows):
        return rows.classes
    sources, tallies = list(map(itemgetter(0), rows)), list(map(itemgetter(1), rows))
    return (Scored.of(sources, list(map(itemgetter(at), tallies))) for at in range(len(tallies[0]) if rows else 0))


def _steps(scored: Scored) -> list[Step]:
    sources, scores, truths = scored.from_the_highest()
    steps, done = [], 0
    for at in compress(range(len(scores)), truths):
        if at >= done:
            start, stop = at, at + 1
            while start and scores[start - 1] == scores[at]:
                start -= 1
            while stop < len(scores) and scores[stop] == scores[at]:
                stop += 1
            equal, kinds = sources[start:stop], truths[start:stop]
            tied = list(compress(equal, map(not_, kinds)))
            steps.append(Step(list(compress(equal, kinds)), tied, [*sources[done:start], *tied]))
            done = stop
    return steps


def _walk(steps: Iterable[Step], resamples: ResampledWeights[Lanes]) -> Iterator[tuple[Lanes, Lanes]]:
    """Yield the weight of each step's positives, and the false positives so far."""
    false_positives = resamples.total([])
    for step in steps:
        false_positives = resamples.total(step.passed, false_positives)
        yield resamples.total(step.positives), false_positives


class CurveStatistic(WeightedStatistic):
    scale = Scale(0, 1)
    sway = 1.0
    """How much of its share of the value a unit loses if the model misses it."""

    @abstractmethod
    def count(self, points: Curve) -> int: ...

    @abstractmethod
    def count_in_lanes(
        self, steps: Sequence[Step], negatives: Sequence[int], resamples: ResampledWeights[Any]
    ) -> Iterable[int]: ...

    @abstractmethod
    def value(self, count: int, positives: int, negatives: int) -> float | None: ...

    @abstractmethod
    def count_if_constant(self, positives: int, negatives: int) -> int:
        """Return the count where every unit has the same score, as a blind baseline's have."""

    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        return self.under(_scored(rows), [weights])[0]

    def for_each(self, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
        return self.under(_scored(rows), resamples)

    def strata(self, rows: Rows) -> list[Stratum]:
        return _scored(rows).strata(self.sway)

    def under(self, scored: Scored, resamples: Sequence[Weights]) -> Sequence[float | None]:
        if isinstance(resamples, ResampledWeights):
            return self._in_lanes(scored, resamples)
        curves = (curve(scored, weights) for weights in resamples)
        return [self.value(self.count(its), its.true_positives[-1], its.false_positives[-1]) for its in curves]

    def _in_lanes(self, scored: Scored, resamples: ResampledWeights[Any]) -> Sequence[float | None]:
        sources, scores, truths = scored
        # A class's values are wanted for its own cell and for the mean over classes. A gain asks once more, and so
        # does a baseline under each condition, but only a small study can afford to keep them that long.
        key = self, _digest(array("I", sources), array("d", scores), array("B", truths))
        is_small = len(resamples.kept) * len(resamples) <= _MOST_VALUES_KEPT
        if kept := (resamples.kept.get if is_small else resamples.kept.pop)(key, None):
            return [None if math.isnan(value) else value for value in kept] if math.isnan(sum(kept)) else list(kept)
        positives = _total(sorted(compress(sources, truths)), resamples)
        negatives = list(map(sub, _total(sorted(sources), resamples), positives))
        if len(set(scores)) == 1:
            # A constant score's value follows from the two totals, which few resamples have to themselves.
            values = list(map(cache(lambda p, n: self.value(self.count_if_constant(p, n), p, n)), positives, negatives))
        else:
            counts = self.count_in_lanes(_steps(scored), negatives, resamples)
            values = list(map(self.value, counts, positives, negatives))
        resamples.kept[key] = array("d", [math.nan if value is None else value for value in values])
        return values


def _digest(*columns: "array[Any]") -> bytes:
    return hashlib.sha256(b"".join(columns)).digest()


def _total(sources: Sequence[int], resamples: ResampledWeights[Any]) -> Sequence[int]:
    """Return the weight of these units in each resample. Other classes or models will ask for the same."""
    if (key := _digest(array("I", sources))) not in resamples.kept:
        resamples.kept[key] = array("q", resamples.numbers(resamples.total(sources)))
    return resamples.kept[key]


@dataclass(frozen=True)
class Auroc(CurveStatistic):
    """The chance that a positive scores above a negative. It counts the halves that are lost, one for a tie."""

    sway = 0.5  # a missed positive lands at random among the negatives

    def count(self, points: Curve) -> int:
        return sum(map(mul, points.gains(), map(add, points.false_positives, points.false_positives[1:])))

    def count_in_lanes(
        self, steps: Sequence[Step], negatives: Sequence[int], resamples: ResampledWeights[Any]
    ) -> Iterable[int]:
        ties = ((resamples.total(step.positives), resamples.total(step.tied)) for step in steps if step.tied)
        not_won, tied = (resamples.numbers(resamples.sum_of_products(its)) for its in (_walk(steps, resamples), ties))
        return map(sub, map(add, not_won, not_won), tied)

    def count_if_constant(self, positives: int, negatives: int) -> int:
        return positives * negatives

    def value(self, count: int, positives: int, negatives: int) -> float | None:
        return (halves - count) / halves if (halves := 2 * positives * negatives) else None


@dataclass(frozen=True)
class Auprc(CurveStatistic):
    """Average precision: the mean, over the positives, of the precision at each one's score.

    Precisions are counted in steps of 2**-42, so that no order of addition can matter. That leaves 12 sound decimals.
    """

    def count(self, points: Curve) -> int:
        each = zip(points.gains(), points.true_positives[1:], points.false_positives[1:], strict=True)
        return sum(gain * ((tp << _PRECISION_BITS) // (tp + fp)) for gain, tp, fp in each if gain)

    def count_in_lanes(
        self, steps: Sequence[Step], negatives: Sequence[int], resamples: ResampledWeights[Lanes]
    ) -> Iterable[int]:
        def precisions() -> Iterator[tuple[Lanes, Lanes]]:
            tp = resamples.total([])
            for gain, fp in _walk(steps, resamples):
                tp = resamples.total([], tp, gain)
                yield gain, resamples.fraction(tp, resamples.total([], tp, fp), _PRECISION_BITS)

        return resamples.numbers(resamples.sum_of_products(precisions()))

    def count_if_constant(self, positives: int, negatives: int) -> int:
        return positives and positives * ((positives << _PRECISION_BITS) // (positives + negatives))

    def value(self, count: int, positives: int, negatives: int) -> float | None:
        return round(count / (positives << _PRECISION_BITS), _DECIMALS) if positives else None


@dataclass(frozen=True)
class SensitivityAt(CurveStatistic):
    """The highest sensitivity at any point of the curve that has at least this specificity."""

    specificity: Fraction

    def count(self, points: Curve) -> int:
        (allowed,) = self._false_positives_allowed(points.false_positives[-1:])
        return max(tp for tp, fp in zip(points.true_positives, points.false_positives, strict=True) if fp <= allowed)

    def count_in_lanes(
        self, steps: Sequence[Step], negatives: Sequence[int], resamples: ResampledWeights[Any]
    ) -> Iterable[int]:
        allowed = resamples.lanes(self._false_positives_allowed(negatives))
        found = ((gain, resamples.at_most(fp, allowed)) for gain, fp in _walk(steps, resamples))
        return resamples.numbers(resamples.sum_of_products(found))

    def count_if_constant(self, positives: int, negatives: int) -> int:
        return 0

    def value(self, count: int, positives: int, negatives: int) -> float | None:
        return share(count, positives) if negatives else None

    def _false_positives_allowed(self, negatives: Iterable[int]) -> list[int]:
        top, bottom = self.specificity.as_integer_ratio()
        return [each * (bottom - top) // bottom for each in negatives]


@dataclass(frozen=True)
class Macro(WeightedStatistic):
    """The mean over the classes for which a statistic is defined, so that a rare class voids no resample.

    A unit has one tally for each class: that class's own tallies, or None where the unit does not count for it.
    """

    statistic: CurveStatistic
    scale = Scale(0, 1)

    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        return self.for_each(rows, [weights])[0]

    def for_each(self, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
        by_class = [self.statistic.under(its, resamples) for its in _by_class(rows)]
        return list(map(mean_of_defined, zip(*by_class, strict=True))) or [None] * len(resamples)

    def strata(self, rows: Rows) -> list[Stratum]:
        defined = [its for its in _by_class(rows) if any(its.truths) and not all(its.truths)]
        return [each for its in defined for each in its.strata(self.statistic.sway / len(defined))]


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return share(math.fsum(defined), len(defined))
