"""Ranks, and the range of ranks that the data cannot rule out.

All sources are resampled once, jointly. Each pair of models is compared on the units that both
answered, and the largest |t| over all pairs gives one threshold that holds for all of them at once.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..formats.bundles import Bootstrap
from ..formats.tables import Direction, Estimate
from .bootstrap.resampling import percentile
from .bootstrap.with_numpy import weighted_sums
from .intervals import too_many_undefined
from .measures import Measure, Series


class Rank(NamedTuple):
    """1 is best. Models whose estimates agree share a rank."""

    rank: int
    best: int
    worst: int


class _Pair(NamedTuple):
    first: str
    second: str
    gap: float
    series: tuple[Series, Series]
    tolerance: float


def rank_models(
    measures: Mapping[str, Measure], estimates: Mapping[str, Estimate], better: Direction, bootstrap: Bootstrap
) -> dict[str, Rank]:
    """Rank the models that have an interval. The others have no rank."""
    sign = 1 if better == "higher" else -1
    merit = {
        model: sign * cell.estimate
        for model, cell in estimates.items()
        if cell.estimate is not None and cell.lower is not None
    }
    beaten_by, beats = dict.fromkeys(merit, 0), dict.fromkeys(merit, 0)
    for pair in _pairs_that_differ({model: measures[model] for model in merit}, bootstrap):
        winner, loser = (pair.first, pair.second) if sign * pair.gap > 0 else (pair.second, pair.first)
        beats[winner] += 1
        beaten_by[loser] += 1
    tolerance = max((measures[model].tolerance for model in merit), default=0.0)
    ranks: dict[str, Rank] = {}
    for model, own in merit.items():
        rank = 1 + sum(other - own > tolerance for other in merit.values())
        # With unequal coverage, the comparisons on shared units can contradict the estimates' order.
        ranks[model] = Rank(rank, min(rank, 1 + beaten_by[model]), max(rank, len(merit) - beats[model]))
    return ranks


def _pairs_that_differ(measures: Mapping[str, Measure], bootstrap: Bootstrap) -> list[_Pair]:
    """In floating point: unlike a bound, a t value is never stored or compared to the last digit."""
    pairs = list(_comparable_pairs(measures))
    if not pairs:
        return []
    columns = list(dict.fromkeys(column for pair in pairs for side in pair.series for column in side.columns))
    table = np.array([[float(tally) for tally in column] for column in columns]).T
    sums = dict(zip(columns, weighted_sums(table, bootstrap.iterations, bootstrap.seed).T.copy(), strict=True))
    largest_t = np.zeros(bootstrap.iterations)
    spreads: list[tuple[_Pair, float]] = []
    for pair in pairs:
        with np.errstate(divide="ignore", invalid="ignore"):
            first, second = (np.asarray(side.statistic(*map(sums.get, side.columns))) for side in pair.series)
            gaps = first - second
        defined = np.isfinite(gaps)
        if too_many_undefined(int((~defined).sum()), len(gaps)):
            continue
        spread = float(gaps[defined].std())
        if spread > pair.tolerance:
            largest_t = np.maximum(largest_t, np.where(defined, np.abs(gaps - pair.gap), 0) / spread)
        spreads.append((pair, spread if spread > pair.tolerance else 0.0))
    threshold = percentile(np.sort(largest_t).tolist(), 95)
    return [pair for pair, spread in spreads if abs(pair.gap) > threshold * spread + pair.tolerance]


def _comparable_pairs(measures: Mapping[str, Measure]) -> Iterator[_Pair]:
    sources = sorted({source for measure in measures.values() for source in measure.sources()})
    whole = {model: measure.over(sources) for model, measure in measures.items()}

    every_unit = set().union(*(measure.units for measure in measures.values()))
    unanswered = {model: every_unit - measure.units.keys() for model, measure in measures.items()}
    positions = {source: position for position, source in enumerate(sources)}

    def shared_with(model: str, other: str) -> Series:
        """Models mostly answer the same units, so taking the rest away beats summing afresh."""
        units = measures[model].units
        columns = [list(column) for column in whole[model].columns]
        for name in unanswered[other] - unanswered[model]:
            for column, tally in zip(columns, units[name].tallies, strict=True):
                column[positions[units[name].source]] -= tally
        return Series(tuple(map(tuple, columns)), measures[model].statistic)

    for first, second in combinations(measures, 2):
        series = shared_with(first, second), shared_with(second, first)
        minuend, subtrahend = series[0].point(), series[1].point()
        if minuend is not None and subtrahend is not None:
            tolerance = max(measures[first].tolerance, measures[second].tolerance)
            yield _Pair(first, second, minuend - subtrahend, series, tolerance)
