"""Resample each cell of a table once, and keep what its interval and all its differences are computed from.

A model with several runs has two sources of chance. Resampling gives that of the sources, and the spread of the runs'
own estimates gives that of training.
"""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import sub
from typing import Any, NamedTuple

from ..formats.bundles import Bootstrap
from ..formats.tables import Estimate
from .bootstrap import Resamples, resampled_weights
from .bounds import standard_deviation
from .intervals import NEVER_VARIES, Tallied, sizes_of, with_interval
from .measures import Column, Measure, Scale, for_each_resample, values_under
from .p_values import student_critical
from .runs import OverRuns, mean_if_defined
from .statistics import subtract
from .weighted_intervals import SELDOM_VARIES, freedom_of

_Z = student_critical(math.inf)


@dataclass(frozen=True, eq=False)
class Spread:
    """An estimate, and how far from it each resample fell. An undefined resample is NaN."""

    estimate: float
    offsets: Sequence[float]
    mean_offset: float

    @classmethod
    def of(cls, estimate: float, values: Sequence[float | None]) -> "Spread":
        offsets = array("d", [math.nan if value is None else value - estimate for value in values])
        return cls(estimate, offsets, math.fsum(offsets) / len(offsets))

    def defined_offsets(self, minus: "Spread | None" = None) -> list[float]:
        offsets = map(sub, self.offsets, minus.offsets) if minus else self.offsets
        return [offset for offset in offsets if not math.isnan(offset)]

    def deviation(self, minus: "Spread | None" = None) -> tuple[float, int]:
        """Return the standard deviation over resamples, of this or of a difference, and how many are defined."""
        mean = self.mean_offset - (minus.mean_offset if minus else 0.0)
        if math.isnan(mean):
            defined = self.defined_offsets(minus)
            return standard_deviation(defined) if defined else 0.0, len(defined)
        length = math.dist(_unpacked(self), _unpacked(minus)) if minus else math.hypot(*self.offsets)
        return math.sqrt(max(0.0, length * length / len(self.offsets) - mean * mean)), len(self.offsets)


@lru_cache(maxsize=128)
def _unpacked(spread: Spread) -> tuple[float, ...]:
    """Return the offsets as a tuple, which is several times quicker to subtract than an array but four times as big."""
    return tuple(spread.offsets)


class RunNoise(NamedTuple):
    """The variance that the choice of runs gives a mean over them."""

    variance: float
    from_sources: float
    """The part that comes from runs erring on different sources, which resampling has counted already."""
    freedom: float

    @classmethod
    def of(cls, runs: Sequence[Spread], minus: Sequence[Spread] = ()) -> "RunNoise":
        """Compute the variance from each run's departure from the mean. The runs in `minus` are paired with `runs`."""
        pairs = list(zip(runs, minus or [None] * len(runs), strict=True))
        departures = math.hypot(*(run.estimate - (other.estimate if other else 0.0) for run, other in pairs))
        deviations = math.hypot(*(run.deviation(other)[0] for run, other in pairs))
        divisor = len(runs) * (len(runs) - 1)
        return cls(departures * departures / divisor, deviations * deviations / divisor, len(runs) - 1)

    def times(self, factor: float) -> "RunNoise":
        return RunNoise(self.variance * factor, self.from_sources * factor, self.freedom)

    def plus(self, other: "RunNoise") -> "RunNoise":
        freedom = pooled_freedom([(self.variance, self.freedom), (other.variance, other.freedom)])
        return RunNoise(self.variance + other.variance, self.from_sources + other.from_sources, freedom)

    def reach(self, deviation: float) -> float:
        """Return how far Student's interval over the runs reaches beyond what resampling has counted."""
        t, counted = student_critical(self.freedom), min(self.from_sources, deviation * deviation)
        return math.sqrt(max(0.0, t * t * self.variance - _Z * _Z * counted))


def pooled_freedom(parts: Sequence[tuple[float, float]]) -> float:
    """Return Welch and Satterthwaite's degrees of freedom for a sum of variances, each given with its own."""
    if not (total := math.fsum(variance for variance, _ in parts)):
        return min(freedom for _, freedom in parts)
    return 1 / math.fsum(variance / total * (variance / total) / freedom for variance, freedom in parts)


def widened(cell: Estimate, further: float, scale: Scale, tolerance: float) -> Estimate:
    """Add a further reach to both sides of an interval, as independent errors add."""
    if further <= tolerance or cell.estimate is None or not (cell.lower is not None or is_constant(cell)):
        return cell
    below, above = reaches_of(cell)
    lower = max(scale.lowest, cell.estimate - math.hypot(below, further))
    upper = min(scale.highest, cell.estimate + math.hypot(above, further))
    return replace(cell, lower=float(lower), upper=float(upper), degenerate=False, reason=None)


def is_constant(cell: Estimate) -> bool:
    return cell.reason in (NEVER_VARIES, SELDOM_VARIES)


def reaches_of(cell: Estimate) -> tuple[float, float]:
    """Return how far the interval reaches below and above the estimate, which is nowhere if there is none."""
    if cell.estimate is None or cell.lower is None or cell.upper is None:
        return 0.0, 0.0
    return cell.estimate - cell.lower, cell.upper - cell.estimate


def runs_in(measure: Measure) -> list[Measure]:
    return list(measure.runs.values()) if isinstance(measure, OverRuns) else [measure]


def columns_of(measure: Measure, sources: Sequence[str]) -> list[list[Column]]:
    """Return each run's columns, which the caller hands to `Resamples`. Only a function of sums has any."""
    return [run.columns(sources) if run.is_sum else [] for run in runs_in(measure)]


class Resampled:
    """One cell with a defined estimate, resampled over `sources`. Those include its own, and are shared with others."""

    def __init__(
        self,
        measure: Measure,
        point: Estimate,
        sources: Sequence[str],
        columns: Sequence[Sequence[Column]],
        sums: Resamples,
        bootstrap: Bootstrap,
    ) -> None:
        assert point.estimate is not None
        self.measure, self._sources, runs = measure, sources, runs_in(measure)
        by_run = [
            for_each_resample(run.statistic, [sums.sums(column) for column in its])
            if run.is_sum
            else values_under(run.statistic, run.rows(sources), resampled_weights(len(sources), bootstrap))
            for run, its in zip(runs, columns, strict=True)
        ]
        values = by_run[0] if len(runs) == 1 else list(map(mean_if_defined, zip(*by_run, strict=True)))
        self.own_sources = set(measure.sources())
        self._columns = [column for its in columns for column in its] if measure.is_sum else []
        if len(self.own_sources) < len(sources):
            self._columns = [tuple(self._of_own_sources(column)) for column in self._columns]
        self.spread = Spread.of(point.estimate, values)
        self.without_runs = self.cell = with_interval(point, values, measure, self._columns, bootstrap)
        self.departures: list[Spread] = []
        """How each run departs from the mean, if there are several."""
        self.noise: RunNoise | None = None
        if len(runs) > 1:
            self.departures = [
                Spread.of((run.value() or 0.0) - point.estimate, subtract(its, values))
                for run, its in zip(runs, by_run, strict=True)
            ]
            self.noise = RunNoise.of(self.departures)
            self.cell = widened(self.cell, self.noise.reach(self.deviation), measure.scale, measure.tolerance)

    @cached_property
    def deviation(self) -> float:
        return self.spread.deviation()[0]

    @cached_property
    def freedom(self) -> float:
        return freedom_of(self.measure)

    @cached_property
    def sizes(self) -> Tallied:
        return sizes_of(self.measure)

    @cached_property
    def by_source(self) -> list[tuple[int, ...]]:
        """The summed tallies of each of its own sources. Only a function of sums has any."""
        return list(zip(*self._columns, strict=True))

    def _of_own_sources(self, values: Iterable[Any]) -> Iterable[Any]:
        return (value for source, value in zip(self._sources, values, strict=True) if source in self.own_sources)
