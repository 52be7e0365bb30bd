"""The measures that audits build beyond a share and a mean: a mean of shares, a median and a paired difference.

Calling a statistic defines it. Its `columnwise` or `for_each` is a faster way, which a test holds to the same bits.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, repeat
from operator import add, mul, truediv

from .measures import (
    TOLERANCE,
    Measure,
    Part,
    Rows,
    Scale,
    Statistic,
    Sums,
    Unit,
    WeightedStatistic,
    Weights,
    for_each_resample,
    scale_of_shares,
    share,
    values_under,
)

_UNITS_AT_ONCE = 64
_MOST_NESTED = 32  # iterators within iterators save a list at each step, but take stack


@dataclass(frozen=True)
class MeanOfShares:
    """The weighted mean of shares, given as part and whole in turn. An undefined one is left out, not taken as 0."""

    weights: Sequence[int]

    @property
    def scale(self) -> Scale:
        return scale_of_shares(self.weights)

    def __call__(self, *sums: int) -> float | None:
        total, weight_left = 0.0, 0
        for part, whole, weight in zip(sums[::2], sums[1::2], self.weights, strict=True):
            total = total + weight * part / (whole + (whole == 0))
            weight_left = weight_left + weight * (whole != 0)
        return share(total, weight_left)

    def columnwise(self, sums: Sums) -> Sequence[float | None]:
        totals: Iterable[float] | None = None
        weights_left = [sum(self.weights)] * len(sums[0])
        for at, (parts, wholes, weight) in enumerate(zip(sums[::2], sums[1::2], self.weights, strict=True)):
            if not all(wholes):
                weights_left = [left if w else left - weight for left, w in zip(weights_left, wholes, strict=True)]
                wholes = [whole or 1 for whole in wholes]
            if any(parts):
                shares = map(truediv, parts if weight == 1 else map(mul, parts, repeat(weight)), wholes)
                totals = shares if totals is None else map(add, totals, shares)
                totals = list(totals) if at >= _MOST_NESTED else totals
        return list(map(truediv if all(weights_left) else share, totals or repeat(0.0), weights_left))


@dataclass(frozen=True)
class Median(WeightedStatistic):
    """The median of the units' values. With an even number of them, it is the mean of the middle two."""

    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        values = sorted(value for source, (value,) in rows for _ in range(weights[source]))
        return (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2 if values else None

    def for_each(self, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
        """Sort once, and count the running totals that reach half of the weight, in all resamples at once."""
        from .weights import ResampledWeights

        values, sources = zip(*sorted((value, source) for source, (value,) in rows), strict=True)
        if not isinstance(resamples, ResampledWeights):
            return [_middle(values, list(accumulate(map(each.__getitem__, sources)))) for each in resamples]
        count = resamples.total(sources)
        doubled = reached = unpassed = resamples.total([])
        for start in range(0, len(sources), _UNITS_AT_ONCE):
            totals = [doubled := resamples.total([at, at], doubled) for at in sources[start : start + _UNITS_AT_ONCE]]
            reached = resamples.total([], reached, *(resamples.at_most(count, total) for total in totals))
            unpassed = resamples.total([], unpassed, *(resamples.at_most(total, count) for total in totals))
        places, size = zip(resamples.numbers(reached), resamples.numbers(unpassed), strict=True), len(values)
        return [(values[-from_the_end] + values[at]) / 2 if at < size else None for from_the_end, at in places]


def _middle(values: Sequence[float], totals: Sequence[int]) -> float | None:
    if not (count := totals[-1]):
        return None
    return (values[bisect_right(totals, (count - 1) // 2)] + values[bisect_right(totals, count // 2)]) / 2


@dataclass(frozen=True)
class Difference:
    """`first` of the sums before `split`, minus `second` of the rest."""

    first: Statistic
    second: Statistic
    split: int

    def __call__(self, *sums: int) -> float | None:
        minuend, subtrahend = self.first(*sums[: self.split]), self.second(*sums[self.split :])
        return None if minuend is None or subtrahend is None else minuend - subtrahend

    def columnwise(self, sums: Sums) -> Sequence[float | None]:
        return subtract(
            for_each_resample(self.first, sums[: self.split]), for_each_resample(self.second, sums[self.split :])
        )


@dataclass(frozen=True)
class _WeightedDifference(WeightedStatistic):
    """The same as `Difference`, for when either side is no function of sums."""

    first: Statistic
    second: Statistic
    split: int

    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        return self.for_each(rows, [weights])[0]

    def for_each(self, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
        return subtract(
            values_under(self.first, [(source, tallies[: self.split]) for source, tallies in rows], resamples),
            values_under(self.second, [(source, tallies[self.split :]) for source, tallies in rows], resamples),
        )


def median_of(values: Mapping[str, tuple[str, float]]) -> Measure:
    """Return the median of the units' values, each given with its source."""
    units = {name: Unit(source, (float(value),)) for name, (source, value) in values.items()}
    return Measure(units, Median(), tolerance=TOLERANCE * max([1.0, *(abs(value) for _, value in values.values())]))


def difference(first: Measure, second: Measure) -> Measure:
    """Return `first` minus `second`, on the units that both answered."""
    units = {
        name: Unit(unit.source, unit.tallies + second.units[name].tallies)
        for name, unit in first.units.items()
        if name in second.units
    }
    split = len(next(iter(first.units.values())).tallies) if units else 0
    kind = Difference if first.is_sum and second.is_sum else _WeightedDifference
    return Measure(
        units,
        kind(first.statistic, second.statistic, split),
        "one of the two values is undefined on their shared units",
        max(first.tolerance, second.tolerance),
        known_scale=scale_of_difference(first.scale, second.scale, split),
        denominator=first.denominator,
    )


def subtract(first: Sequence[float | None], second: Sequence[float | None]) -> list[float | None]:
    return [None if a is None or b is None else a - b for a, b in zip(first, second, strict=True)]


def scale_of_difference(first: Scale, second: Scale, split: int) -> Scale:
    """Return the scale of `first` minus `second`. The second's tallies start at `split`."""
    pairs = zip(first.parts, second.parts, strict=True) if len(first.parts) == len(second.parts) else ()
    parts = [
        Part((*a.columns, *(split + at for at in b.columns)), a.lowest + b.highest, a.highest + b.lowest, a.weight)
        for a, b in pairs
    ]
    return Scale(first.lowest - second.highest, first.highest - second.lowest, parts)
