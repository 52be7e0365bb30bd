"""Intervals for plain means of values that are clustered by source: for one mean, and for a family of them at once.

In a family, each mean gets an equal part of the error (Bonferroni). Those intervals come from a formula, because
resamples say little about so far a tail, and nothing about an event that was never seen.
"""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

from ..formats.bundles import CORRECTED, INTERVALS, Bootstrap
from ..formats.limits import MAX_MAGNITUDE
from .intervals import estimate_all
from .measures import mean_of

LEVEL = 0.95


class Interval(NamedTuple):
    """An estimate and its bounds. With only one source there are no bounds."""

    estimate: float
    lower: float | None = None
    upper: float | None = None


class Clustered(NamedTuple):
    """A mean, and how much each source contributes to its error."""

    mean: float
    units: int
    influence: Mapping[str, float]
    """Each source's summed residuals, divided by the number of units."""

    @classmethod
    def of(cls, values: Sequence[float], sources: Sequence[str]) -> "Clustered":
        return next(cls.of_each([values], sources))

    @classmethod
    def of_each(cls, columns: Iterable[Sequence[float]], sources: Sequence[str]) -> Iterator["Clustered"]:
        """Yield the mean of each column of values. They all have the same sources."""
        sizes, units = Counter(sources), len(sources)
        zeros = dict.fromkeys(sizes, 0.0)
        for values in columns:
            mean, totals = math.fsum(values) / units, zeros.copy()
            for source, value in compress(zip(sources, values, strict=True), values):
                totals[source] += value
            yield cls(mean, units, {s: (total - mean * sizes[s]) / units for s, total in totals.items()})


class Family(NamedTuple):
    """A number of intervals that all hold together, 95 times in 100."""

    size: int

    def share(self, share: Clustered) -> Interval:
        """Return Wilson's interval, on the number of independent units that would give the clustered variance."""
        p, sources = share.mean, len(share.influence)
        if sources < 2:
            return Interval(p)
        variance, t = _variance(share.influence), self._critical(sources)
        effective = min(share.units, p * (1 - p) / variance) if variance > 1e-24 else sources
        weight = t * t / effective
        centre, half = p + weight / 2, math.sqrt(weight * p * (1 - p) + weight * weight / 4)
        return Interval(p, max(0.0, (centre - half) / (1 + weight)), min(1.0, (centre + half) / (1 + weight)))

    def signed(self, first: Clustered, *, minus: Clustered | None = None) -> Interval:
        """Return the interval of a mean from -1 to 1, or of the difference of two, paired where they share sources."""
        estimate, influence, sources, limit = first.mean, dict(first.influence), len(first.influence), 1.0
        if minus:
            estimate, sources, limit = estimate - minus.mean, min(sources, len(minus.influence)), 2.0
            for source, value in minus.influence.items():
                influence[source] = influence.get(source, 0.0) - value
        if sources < 2:
            return Interval(estimate)
        t = self._critical(sources)
        # As if t squared / 2 more sources had moved, half each way: few events must not give a narrow interval.
        half = t * math.sqrt(_variance(influence) + t * t / 2 / sources**2)
        return Interval(estimate, max(-limit, estimate - half), min(limit, estimate + half))

    def _critical(self, sources: int) -> float:
        return exact_student_critical(1 - (1 - LEVEL) / self.size, sources - 1)


def clustered_interval(
    values: Iterable[float],
    source_ids: Iterable[object],
    *,
    iterations: int = 10_000,
    seed: int = 42,
    method: str = CORRECTED,
) -> tuple[float, float]:
    """Return the 95% interval of the mean of `values`, resampling whole sources. Ids are sorted as text.

    `method` is "corrected" or "percentile". Where the corrected method can give no interval, as with one source
    or a score that never varies, the bounds are minus and plus infinity. Raises ValueError for no values, unequal
    lengths, a value that is not finite, fewer than one iteration, a negative seed or another method.
    """
    numbers, sources = [float(value) for value in values], [str(source) for source in source_ids]
    bootstrap = Bootstrap(operator.index(iterations), operator.index(seed), method)
    if not numbers or len(numbers) != len(sources):
        raise ValueError(f"Need one source id for each of at least one value, not {len(sources)} for {len(numbers)}.")
    if not all(abs(number) <= MAX_MAGNITUDE for number in numbers):
        raise ValueError(f"Every value must be finite and within ±{MAX_MAGNITUDE:g}.")
    if bootstrap.iterations < 1 or bootstrap.seed < 0:
        raise ValueError("iterations must be at least 1, and seed at least 0.")
    if method not in INTERVALS:
        raise ValueError(f"method must be {' or '.join(map(repr, INTERVALS))}, not {method!r}.")
    measure = mean_of({str(index): pair for index, pair in enumerate(zip(sources, numbers, strict=True))})
    result = estimate_all({"mean": measure}, bootstrap)["mean"]
    return (-math.inf, math.inf) if result.lower is None or result.upper is None else (result.lower, result.upper)


def _variance(influence: Mapping[str, float]) -> float:
    return math.fsum([value * value for value in influence.values()]) * len(influence) / (len(influence) - 1)


@cache
def exact_student_critical(level: float, freedom: int) -> float:
    """Return the t for which that share of Student's distribution lies between -t and t."""
    # `p_values.student_critical` approximates the 95% level alone, at any freedom. Stored results hold its bits.
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _central_mass(middle, freedom) < level else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def _central_mass(angle: float, freedom: int) -> float:
    """Sum the finite series for that share at whole degrees of freedom, where t = sqrt(freedom) x tan(angle)."""
    cosine, is_odd = math.cos(angle), freedom % 2
    term, total = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
