"""What an audit hands to the engine: for each endpoint, a measure that has a value under any weights of the sources.

A resample is a weight for each source. Most measures are functions of sums of whole-number tallies, which are exact
and quick to resample. Any other, such as a median, has a `WeightedStatistic`. The engine serves both kinds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from operator import itemgetter, mul, truediv
from typing import Any, NamedTuple

from ..formats.tables import CellKey, Direction

TOLERANCE = 1e-12
MOST_UNDEFINED = 0.05  # with a larger share of undefined resamples, the rest no longer stand for the whole
_FINEST_STEPS = 2**600  # about 1e-180 each, which keeps every sum within a double's range
_RATE_VALUES = ((0, 1), (-1, 0, 1), (0, 100))  # right or wrong, the difference of two such, or the first in percent

Statistic = Callable[..., float | None]
"""A function of one sum for each tally, or else a `WeightedStatistic`. It returns None where it is undefined.

A function of sums must be plain arithmetic that divides only through `share`, because ranking gives it whole arrays.
It may have a `scale`, and a method `columnwise` that gives the same bits for many resamples at once.
"""
Column = tuple[int, ...]  # one tally for each source
Sums = Sequence[Sequence[int]]  # for each tally, its sum in every resample
Weights = Sequence[int]  # how many times each source counts
Rows = Sequence[tuple[int, tuple[Any, ...]]]  # for each unit, the position of its source, and its tallies


class WeightedStatistic(ABC):
    """A statistic that needs the units themselves, and not only their sums."""

    @abstractmethod
    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        """Return the value when each unit counts as many times as its source does."""

    def for_each(self, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
        """Return the value in each resample. Override this where there is a faster way to the same bits."""
        return [self(rows, weights) for weights in resamples]

    def strata(self, rows: Rows) -> Sequence["Stratum"]:
        """Return the kinds of unit that a statistic with a bounded `scale` is a mean over. A median has none."""
        return ()


class Stratum(NamedTuple):
    """One kind of unit, such as the positives of an AUROC. It can move `weight` of the value."""

    weight: float
    sizes: Mapping[int, int]
    """The number of such units, by the position of their source."""


@dataclass(frozen=True)
class Endpoint:
    name: str
    condition: str
    better: Direction | None
    """None for an endpoint that only gives context, and ranks nobody."""
    meaning: str
    headline: bool = True
    """Whether it is among the few that are printed unless all are asked for."""
    class_name: str = ""
    group: str = ""
    run: str = ""

    @property
    def key(self) -> str:
        marks = {":": self.condition, ", class ": self.class_name, ", group ": self.group, ", run ": self.run}
        return self.name + "".join(mark + part for mark, part in marks.items() if part)

    def cell(self, model: str) -> CellKey:
        return CellKey(model, self.name, self.condition, self.class_name, self.group, self.run)


class Unit(NamedTuple):
    source: str
    tallies: tuple[Any, ...]
    """Whole numbers, or whatever a `WeightedStatistic` needs to know of the unit."""


class Part(NamedTuple):
    """One share among a measure's tallies, such as a class's recall in a mean of recalls."""

    columns: tuple[int, ...]
    """The positions of its tallies. The last is its denominator."""
    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    """Those tallies for one unit at each end of the scale."""
    weight: float = 1


class Scale(NamedTuple):
    """The values that a measure can take. The corrected interval uses them to allow for events that were never seen."""

    lowest: float = -math.inf
    highest: float = math.inf
    parts: Sequence[Part] = ()
    """A score has no parts, because nobody knows how far out one source could lie."""


@dataclass(frozen=True)
class Measure:
    """The units that one model answered for one endpoint, and the statistic that turns them into a value."""

    units: Mapping[str, Unit]
    statistic: Statistic
    why_undefined: str = "nothing was answered"
    tolerance: float = TOLERANCE
    """Two values of this measure agree if they are at most this far apart."""
    has_interval: bool = True
    """False for a detail that no paper would print with an interval, which keeps a replay quick."""
    why_empty: str = "nothing was answered"
    known_scale: Scale | None = None
    """This is needed unless the statistic is `share` or has a scale of its own."""
    denominator: int | None = None
    """The position of the tally that counts what lies behind the estimate, if that is not the units themselves."""

    @property
    def is_sum(self) -> bool:
        return not isinstance(self.statistic, WeightedStatistic)

    @property
    def scale(self) -> Scale:
        usual = scale_of_shares() if self.statistic is share else getattr(self.statistic, "scale", Scale())
        return self.known_scale or usual

    def value(self, weights: Mapping[str, int] | None = None) -> float | None:
        """Return the value when each source counts as many times as its weight says. By default each counts once."""
        if not self.units:
            return None
        if weights is None and self.is_sum:
            return self.statistic(*map(sum, zip(*map(itemgetter(1), self.units.values()), strict=True)))
        sources = self.sources()
        in_order = [1 if weights is None else weights.get(source, 0) for source in sources]
        return values_under(self.statistic, self.rows(sources), [in_order])[0]

    def sources(self) -> list[str]:
        return sorted({unit.source for unit in self.units.values()})

    def on(self, units: Set[str]) -> "Measure":
        """Return the measure of only those units."""
        if self.units.keys() <= units:
            return self
        return replace(self, units={name: unit for name, unit in self.units.items() if name in units})

    def rows(self, sources: Sequence[str]) -> Rows:
        positions = {source: position for position, source in enumerate(sources)}
        return [(positions[source], tallies) for source, tallies in self.units.values()]

    def columns(self, sources: Sequence[str]) -> list[Column]:
        return _columns_of(self.rows(sources), len(sources))


Measures = Mapping[Endpoint, Measure]  # of one model


def share(part: float, whole: int) -> float | None:
    try:
        return part / whole
    except ZeroDivisionError:
        return None


@dataclass(frozen=True)
class Mean:
    """A total divided by a count. The total is a whole number of steps, and `steps` of them make 1."""

    steps: int

    def __call__(self, total: int, count: int) -> float | None:
        return share(total, count * self.steps)

    def columnwise(self, sums: Sums) -> Sequence[float | None]:
        return for_each_resample(share, [sums[0], [count * self.steps for count in sums[1]]])


def mean_of(values: Mapping[str, tuple[str, float]]) -> Measure:
    """Return the mean of the units' values, each given with its source.

    A float is a whole multiple of a power of two, so counted in the smallest such step the sums are
    exact: the order of addition cannot matter, and the mean is rounded once.
    """
    ratios = {value: value.as_integer_ratio() for _, value in values.values()}
    steps = max((denominator for _, denominator in ratios.values()), default=1)
    steps = min(steps, _FINEST_STEPS)
    tallies = {value: (top * steps // bottom, 1) for value, (top, bottom) in ratios.items()}
    return Measure(
        {name: Unit(source, tallies[value]) for name, (source, value) in values.items()},
        Mean(steps),
        tolerance=TOLERANCE * max([1.0, *map(abs, ratios)]),
        known_scale=_scale_of_values(ratios),
    )


def values_under(statistic: Statistic, rows: Rows, resamples: Sequence[Weights]) -> Sequence[float | None]:
    """Return the value of a statistic of either kind in each resample. `Resamples` gives the same sums faster."""
    if isinstance(statistic, WeightedStatistic):
        return statistic.for_each(rows, resamples)
    columns = _columns_of(rows, len(resamples[0]))
    return [statistic(*(sum(map(mul, column, weights)) for column in columns)) for weights in resamples]


def _columns_of(rows: Rows, sources: int) -> list[Column]:
    """Sum each tally by source. A source with no unit counts for nothing when it is drawn."""
    positions, columns = list(map(itemgetter(0), rows)), []
    for tallies in zip(*map(itemgetter(1), rows), strict=True):
        sums = [0] * sources
        for position, tally in zip(positions, tallies, strict=True):
            sums[position] += tally
        columns.append(tuple(sums))
    return columns


def for_each_resample(statistic: Statistic, sums: Sums) -> Sequence[float | None]:
    if columnwise := getattr(statistic, "columnwise", None):
        return columnwise(sums)
    return list(map(truediv if statistic is share and all(sums[1]) else statistic, *sums))


def too_many_undefined(undefined: int, iterations: int) -> bool:
    return undefined > math.floor(MOST_UNDEFINED * iterations)


def scale_of_shares(weights: Sequence[float] = (1,), lowest: float = 0, highest: float = 1) -> Scale:
    """Return the scale of a weighted mean of shares, whose tallies are part and whole in turn."""
    parts = [Part((2 * at, 2 * at + 1), (lowest, 1), (highest, 1), weight) for at, weight in enumerate(weights)]
    return Scale(lowest, highest, parts)


def _scale_of_values(values: Collection[float]) -> Scale:
    for possible in _RATE_VALUES:
        if all(value in possible for value in values):
            return scale_of_shares(lowest=possible[0], highest=possible[-1])
    least, most = min(values), max(values)
    if least >= 0:
        return Scale(0, 1 if most <= 1 else math.inf)
    return Scale(highest=0 if most <= 0 else math.inf)
