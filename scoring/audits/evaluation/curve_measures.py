"""Measures on a classifier's curves that sort each class once, however many endpoints and steps read it.

They give what a plain `Measure` of the same units gives, and one that is cut to a group is treated as a plain one.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import itemgetter

from ...measures import Measure, Rows, Unit
from .curves import CurveStatistic, Macro, Scored, SortedRows, mean_of_defined


class ScoredUnits(dict[str, Unit]):
    """The units of one class, or of all the classes together. They must not be changed."""

    def __init__(self, units: Iterable[tuple[str, Unit]], classes: Sequence["ScoredUnits"] = ()) -> None:
        super().__init__(units)
        self.classes, self._values = classes, dict[CurveStatistic, float | None]()
        for each in classes:
            if list(each) == list(self):  # as is usual, and numbering the sources again would be slow
                each.sources, each._owners = self.sources, self._owners

    @cached_property
    def sources(self) -> list[str]:
        return sorted(set(map(itemgetter(0), self.values())))

    @cached_property
    def _owners(self) -> Sequence[int]:
        """The position of each unit's source."""
        return array("I", _positions(map(itemgetter(0), self.values()), self.sources))

    @cached_property
    def _sorted(self) -> Scored:
        scored = Scored.of(self._owners, list(map(itemgetter(1), self.values())))
        return _in_arrays(_in_arrays(scored).from_the_highest())

    def among(self, sources: Sequence[str]) -> Scored:
        """Return one class's sorted units, with each source as its position in a list that includes it."""
        if sources == self.sources:
            return self._sorted
        positions = _positions(self.sources, sources)
        return self._sorted._replace(sources=list(map(positions.__getitem__, self._sorted.sources)))

    def value(self, statistic: CurveStatistic) -> float | None:
        if statistic not in self._values:
            self._values[statistic] = statistic.under(self._sorted, [[1] * len(self.sources)])[0]
        return self._values[statistic]


class CurveMeasure(Measure):
    def sources(self) -> list[str]:
        return self.units.sources if isinstance(self.units, ScoredUnits) else super().sources()

    def rows(self, sources: Sequence[str]) -> Rows:
        if not isinstance(units := self.units, ScoredUnits):
            return super().rows(sources)
        return SortedRows([each.among(sources) for each in units.classes or [units]], partial(super().rows, sources))

    def value(self, weights: Mapping[str, int] | None = None) -> float | None:
        if weights is None and isinstance(units := self.units, ScoredUnits):
            if isinstance(self.statistic, Macro):
                return mean_of_defined(each.value(self.statistic.statistic) for each in units.classes)
            if isinstance(self.statistic, CurveStatistic):
                return units.value(self.statistic)
        return super().value(weights)


def _in_arrays(scored: Scored) -> Scored:
    """Copy the lists into arrays. A list's numbers lie all over the memory, and are slow to fetch in a new order."""
    return Scored(array("I", scored.sources), array("d", scored.scores), array("B", scored.truths))


def _positions(names: Iterable[str], among: Sequence[str]) -> list[int]:
    return list(map({name: at for at, name in enumerate(among)}.__getitem__, names))
