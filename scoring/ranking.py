"""Ranks, and the range of ranks that the data cannot rule out.

All sources are resampled once, jointly. Each pair of models is compared on the units that both
answered, and the largest |t| over all pairs gives one threshold that holds for all of them at once.
"""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from ..formats.bundles import Bootstrap
from ..formats.tables import Direction, Estimate
from .bootstrap.resampling import Resamples, percentile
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
    pairs = list(_comparable_pairs(measures))
    resamples = Resamples((column for pair in pairs for side in pair.series for column in side.columns), bootstrap)
    resampled = lru_cache(maxsize=2 * len(measures))(lambda series: series.resampled(resamples))
    largest_t = [0.0] * bootstrap.iterations
    spreads: list[tuple[_Pair, float]] = []
    for pair in pairs:
        gaps = [
            None if first is None or second is None else first - second
            for first, second in zip(*map(resampled, pair.series), strict=True)
        ]
        defined = [gap for gap in gaps if gap is not None]
        if too_many_undefined(len(gaps) - len(defined), len(gaps)):
            continue
        centre = math.fsum(defined) / len(defined)
        spread = math.sqrt(math.fsum([(gap - centre) ** 2 for gap in defined]) / len(defined))
        if spread > pair.tolerance:
            t_values = [0.0 if gap is None else abs(gap - pair.gap) / spread for gap in gaps]
            largest_t = list(map(max, largest_t, t_values))
        spreads.append((pair, spread if spread > pair.tolerance else 0.0))
    threshold = percentile(sorted(largest_t), 95)
    return [pair for pair, spread in spreads if abs(pair.gap) > threshold * spread + pair.tolerance]


def _comparable_pairs(measures: Mapping[str, Measure]) -> Iterator[_Pair]:
    sources = sorted({source for measure in measures.values() for source in measure.sources()})
    whole = {model: measure.over(sources) for model, measure in measures.items()}

    def shared_with(model: str, other: str) -> Series:
        own, others = measures[model], measures[other].units
        return whole[model] if own.units.keys() <= others.keys() else own.on(others).over(sources)

    for first, second in combinations(measures, 2):
        series = shared_with(first, second), shared_with(second, first)
        minuend, subtrahend = series[0].point(), series[1].point()
        if minuend is not None and subtrahend is not None:
            tolerance = max(measures[first].tolerance, measures[second].tolerance)
            yield _Pair(first, second, minuend - subtrahend, series, tolerance)
