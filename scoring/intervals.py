"""Estimate each measure, with a 95% interval from a bootstrap of its sources.

The default interval is corrected for few sources, skew and rare events, and `benchmarks/interval_coverage.py` measures
how often it covers. This module serves functions of sums, and `weighted_intervals.py` serves any other measure.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, repeat
from operator import mul
from typing import TypeVar

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.tables import Estimate
from .bootstrap import Resamples, percentile, resampled_weights
from .bounds import (
    FEWEST_TO_TELL_A_SIGN,
    Evidence,
    Moves,
    Unseen,
    corrected_bounds,
    effective_number,
    standard_deviation,
)
from .measures import MOST_UNDEFINED, Column, Measure, Part, for_each_resample, too_many_undefined, values_under

NEVER_VARIES = "every source gives the same value, which says nothing of how far it can vary"
TOO_OFTEN_UNDEFINED = f"more than {MOST_UNDEFINED:.0%} of resamples are undefined"

Key = TypeVar("Key")
Tallied = Mapping[tuple[int, ...], int]
"""Each distinct row of a source's summed tallies, and how many sources have it."""


def estimate_all(measures: Mapping[Key, Measure], bootstrap: Bootstrap) -> dict[Key, Estimate]:
    """Estimate every measure with its interval. Each is resampled over its own sources, from the seed afresh."""
    estimates = {key: point_estimate(measure) for key, measure in measures.items()}
    defined = {key: measures[key] for key, cell in estimates.items() if cell.estimate is not None}
    estimates |= {key: replace(estimates[key], reason="a detail") for key in defined if not measures[key].has_interval}
    defined = {key: measure for key, measure in defined.items() if measure.has_interval}
    columns = {key: measure.columns(measure.sources()) for key, measure in defined.items() if measure.is_sum}
    resamples = Resamples(chain(*columns.values()), bootstrap, has_weights=len(columns) < len(defined))
    # Models that answer alike, and conditions that change nothing, give the same measure many times over.
    first_alike: dict[object, tuple[Key, object]] = {}
    for key, measure in defined.items():
        rules = measure.statistic, measure.scale, measure.tolerance, measure.is_sum and sizes_of(measure)
        twin, its_rules = first_alike.setdefault((estimates[key], *columns.get(key, ())), (key, rules))
        if twin != key and measure.is_sum and its_rules == rules:
            estimates[key] = estimates[twin]
            continue
        if measure.is_sum:
            values = for_each_resample(measure.statistic, [resamples.sums(column) for column in columns[key]])
        else:
            sources = measure.sources()
            values = values_under(measure.statistic, measure.rows(sources), resampled_weights(len(sources), bootstrap))
        estimates[key] = with_interval(estimates[key], values, measure, columns.get(key, []), bootstrap)
    return estimates


def with_interval(
    cell: Estimate, values: Sequence[float | None], measure: Measure, columns: Sequence[Column], bootstrap: Bootstrap
) -> Estimate:
    """Add the interval that the resampled values give, or why there is none. Only a function of sums has columns."""
    resampled = [value for value in values if value is not None]
    cell = replace(cell, undefined_resamples=bootstrap.iterations - len(resampled))
    if reason := why_no_interval(cell, bootstrap):
        return replace(cell, reason=reason)
    if bootstrap.interval == PERCENTILE:
        return with_percentiles(cell, sorted(resampled), measure.tolerance)
    if not measure.is_sum:
        from .weighted_intervals import with_weighted_interval

        return with_weighted_interval(cell, resampled, measure)
    rows = Counter(zip(*columns, strict=True))
    if not shares_in(measure, rows) and max(resampled) - min(resampled) <= measure.tolerance:
        return replace(cell, reason=NEVER_VARIES)
    lower, upper = bounds_of_sums(measure, rows, standard_deviation(resampled), len(resampled), sizes_of(measure))
    if measure.scale.lowest < 0 < measure.scale.highest and sources_off_zero(measure, rows) < FEWEST_TO_TELL_A_SIGN:
        lower, upper = min(lower, 0.0), max(upper, 0.0)
    return replace(cell, lower=float(lower), upper=float(upper))


def why_no_interval(cell: Estimate, bootstrap: Bootstrap) -> str | None:
    if too_many_undefined(cell.undefined_resamples, bootstrap.iterations):
        return TOO_OFTEN_UNDEFINED
    if bootstrap.interval != PERCENTILE and min(cell.n_sources, bootstrap.iterations - cell.undefined_resamples) < 2:
        scarce = "source" if cell.n_sources < 2 else "resample"
        return f"one {scarce} gives no interval" if cell.n_sources else "nothing was counted"
    return None


def point_estimate(measure: Measure) -> Estimate:
    """Return the estimate alone, with no interval."""
    if not measure.units:
        return Estimate(None, None, None, 0, 0, reason=measure.why_empty)
    value, units, at = measure.value(), measure.units.values(), measure.denominator
    counts = [1] * len(units) if at is None else [tallies[at] for _, tallies in units]
    reason = measure.why_undefined if value is None else None
    sources = measure.sources() if at is None and not measure.is_sum else {u.source for u in compress(units, counts)}
    return Estimate(value, None, None, sum(counts), len(sources), reason=reason)


def with_percentiles(cell: Estimate, ordered: Sequence[float], tolerance: float) -> Estimate:
    lower, upper = percentile(ordered, 2.5), percentile(ordered, 97.5)
    return replace(cell, lower=lower, upper=upper, degenerate=upper - lower <= tolerance)


def bounds_of_sums(
    measure: Measure, rows: Tallied, deviation: float, resamples: int, sizes: Tallied
) -> tuple[float, float]:
    """Return the corrected bounds. The measure's units are not read, since `rows` and `sizes` stand for them."""
    totals, parts = totals_of(rows), shares_in(measure, rows)
    estimate, moves = measure.statistic(*totals), _moves(measure, rows, totals, range(len(totals)))
    assert estimate is not None
    unseen = [each for part in parts for each in _unseen(measure, rows, totals, part)]
    sizes = _only(rows, [part.columns[-1] for part in parts]) if parts else sizes
    weighed = _effective_sources(sizes, [part.weight for part in parts] or [1])
    return corrected_bounds(Evidence(estimate, deviation, resamples, moves, weighed, measure.scale[:2], unseen))


def shares_in(measure: Measure, rows: Tallied) -> list[Part]:
    return [part for part in measure.scale.parts if any(row[part.columns[-1]] for row in rows)]


def sizes_of(measure: Measure) -> Tallied:
    """Count the sources by their number of units."""
    return Counter(zip(Counter(unit.source for unit in measure.units.values()).values()))


def totals_of(rows: Tallied) -> list[int]:
    return [sum(map(mul, column, rows.values())) for column in zip(*rows, strict=True)]


def sources_off_zero(measure: Measure, rows: Tallied) -> int:
    own_values = ((measure.statistic(*row), sources) for row, sources in rows.items() if any(row))
    return sum(sources for value, sources in own_values if value is None or abs(value) > measure.tolerance)


def _only(rows: Tallied, chosen: Sequence[int]) -> Tallied:
    if list(chosen) == list(range(len(next(iter(rows))))):
        return rows
    fewer = Counter[tuple[int, ...]]()
    for row, sources in rows.items():
        fewer[tuple(map(row.__getitem__, chosen))] += sources
    return fewer


def _moves(measure: Measure, rows: Tallied, totals: Sequence[int], chosen: Sequence[int]) -> Moves:
    """Leave out each source's tallies in the chosen columns in turn, and see how far the value moves."""
    value, moves = measure.statistic(*totals), Counter[float]()
    for row, sources in _only(rows, chosen).items():
        without = _value_with(measure, totals, chosen, [-tally for tally in row])
        move = 0.0 if value is None or without is None else value - without
        # A rounding error is no move, and must not count as an event that was seen.
        moves[move if abs(move) > measure.tolerance / 1000 else 0.0] += sources
    return moves


def _unseen(measure: Measure, rows: Tallied, totals: Sequence[int], part: Part) -> Iterator[Unseen]:
    """Add one more source of the usual size at either end of this part's scale, and see how far the value moves."""
    value, whole = measure.statistic(*totals), part.columns[-1]
    size = totals[whole] / sum(sources for row, sources in rows.items() if row[whole])
    alike = effective_number(_moves(measure, rows, totals, part.columns))
    for end in (part.lowest, part.highest):
        moved = _value_with(measure, totals, part.columns, [size * tally for tally in end])
        if value is not None and moved is not None:
            yield Unseen(moved - value, alike)


def _value_with(measure: Measure, totals: Sequence[int], chosen: Sequence[int], added: Sequence[float]) -> float | None:
    sums: list[float] = list(totals)
    for at, tally in zip(chosen, added, strict=True):
        sums[at] += tally
    return measure.statistic(*sums)


def _effective_sources(sizes: Tallied, weights: Sequence[float]) -> float:
    """Return Kish's effective number, from each source's share of the denominators, or else of the units."""
    totals = totals_of(sizes)
    distinct = [
        math.fsum([w * size / total for w, size, total in zip(weights, row, totals, strict=True)]) for row in sizes
    ]
    shares = list(chain.from_iterable(map(repeat, distinct, sizes.values())))
    total = math.fsum(shares)
    return total * total / math.fsum(map(mul, shares, shares))
