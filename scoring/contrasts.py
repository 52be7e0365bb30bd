"""The difference of two resampled cells, with its interval and its p-value.

For functions of sums on the same sources, p is that of the paired permutation test. Elsewhere it is read from the
interval. The two always agree: where only one of them would show a difference, neither does.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from operator import add, itemgetter, mul, ne, sub
from typing import NamedTuple, cast

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.comparisons import LEVEL
from ..formats.tables import Estimate
from .intervals import (
    NEVER_VARIES,
    Tallied,
    bounds_of_sums,
    shares_in,
    sources_off_zero,
    why_no_interval,
    with_percentiles,
)
from .measures import Mean, Measure, Scale, Statistic, share
from .p_values import SMALLEST_P, least_p, sign_flip_p, student_critical, student_p
from .resampled import Resampled, RunNoise, is_constant, pooled_freedom, reaches_of, widened
from .statistics import Difference, scale_of_difference


class Tested(NamedTuple):
    difference: Estimate
    p: float | None
    p_for_ranks: float | None = None
    """The same as `p`, except that it heeds the exact test beside a plain percentile interval too."""


def contrast(first: Resampled, second: Resampled, noise: RunNoise | None, bootstrap: Bootstrap) -> Tested:
    """Return `first` minus `second`. `noise` is what the choice of runs adds to that difference."""
    gap, tolerance = (
        first.spread.estimate - second.spread.estimate,
        max(first.measure.tolerance, second.measure.tolerance),
    )
    deviation, defined = first.spread.deviation(second.spread)
    is_paired = first.measure.units.keys() == second.measure.units.keys()
    sources = len(first.own_sources if is_paired else first.own_sources | second.own_sources)
    if is_paired:
        counts = min(first.cell.n_units, second.cell.n_units), min(first.cell.n_sources, second.cell.n_sources)
    else:
        counts = first.cell.n_units + second.cell.n_units, min(sources, first.cell.n_sources + second.cell.n_sources)
    cell = Estimate(gap, None, None, *counts, undefined_resamples=bootstrap.iterations - defined)
    if reason := why_no_interval(cell, bootstrap):
        return Tested(replace(cell, reason=reason), None)

    width = len(first.by_source[0]) if first.measure.is_sum else 0
    scale, exact = scale_of_difference(first.measure.scale, second.measure.scale, width), None
    if is_paired and first.measure.is_sum and second.measure.is_sum:
        statistic = Difference(first.measure.statistic, second.measure.statistic, width)
        measure = Measure({}, statistic, tolerance=tolerance, known_scale=scale)
        rows = Counter(map(add, first.by_source, second.by_source))
        exact = None if first.noise or second.noise else _permutation_p(first.measure, second.measure, rows, tolerance)
        floored = partial(max, least_p(sources_off_zero(measure, rows)) if exact is None else exact)
        if deviation > tolerance or shares_in(measure, rows):
            lower, upper = bounds_of_sums(measure, rows, deviation, defined, first.sizes) if defined > 1 else (gap, gap)
            corrected = replace(cell, lower=float(lower), upper=float(upper))
        else:
            corrected = replace(cell, reason=NEVER_VARIES)
    else:
        floored = partial(_floored, first.measure, second.measure) if is_paired else partial(max, least_p(sources))
        corrected = _from_both_intervals(cell, first, second, deviation, scale, is_paired=is_paired)

    is_plain = bootstrap.interval == PERCENTILE
    if is_plain:
        offsets = first.spread.defined_offsets(second.spread)
        cell = with_percentiles(cell, sorted(gap + offset for offset in offsets), tolerance)
    else:
        cell = corrected
    freedom = first.freedom
    if not is_paired:
        freedom = pooled_freedom([(each.deviation * each.deviation, each.freedom) for each in (first, second)])
    if noise:
        further, within = noise.reach(deviation), math.fsum(reaches_of(cell)) / 2
        freedom = pooled_freedom([(within * within, freedom), (further * further, noise.freedom)])
        cell = widened(cell, further, scale, tolerance)
    if cell.lower is None or cell.upper is None:
        # With no spread to go by, only a count of the sources that differ can speak.
        p = (1.0 if abs(gap) <= tolerance else floored(0.0)) if is_paired and is_constant(cell) else None
        return Tested(cell, p, p)
    p = _p_of_interval(gap, cell.lower, cell.upper, freedom)
    if is_plain:
        return Tested(cell, p, floored(p))
    if exact is not None and (p < LEVEL or exact >= LEVEL):
        p = exact
    if (p := floored(p)) >= LEVEL:
        cell = replace(cell, lower=min(cell.lower, 0.0), upper=max(cell.upper, 0.0))
    return Tested(cell, p, p)


def _floored(first: Measure, second: Measure, p: float) -> float:
    """Raise `p` to the least that an exact test could give, counting no more of the differing sources than needed."""
    ours, theirs, sources = first.units.values(), map(second.units.__getitem__, first.units), set[str]()
    differing = compress(ours, map(ne, ours, theirs))
    while least_p(len(sources)) > max(p, SMALLEST_P) and (some := list(islice(differing, 32))):
        sources.update(map(itemgetter(0), some))
    return max(p, least_p(len(sources)))


def _from_both_intervals(
    cell: Estimate, first: Resampled, second: Resampled, deviation: float, scale: Scale, *, is_paired: bool
) -> Estimate:
    """Square and add the reaches of the two intervals, as Newcombe does, and shrink that by their correlation."""
    assert cell.estimate is not None
    ours, theirs, tolerance = first.without_runs, second.without_runs, first.measure.tolerance
    for side in (ours, theirs):
        # On the same items, a side that never varies is a fixed mark, such as a constant score's AUROC.
        if side.lower is None and not (is_paired and is_constant(side)):
            return replace(cell, reason=f"one side has no interval: {side.reason}")
    if_independent = math.hypot(first.deviation, second.deviation)
    shrinking = deviation / if_independent if if_independent > tolerance else 1.0
    (our_below, our_above), (their_below, their_above) = reaches_of(ours), reaches_of(theirs)
    below, above = shrinking * math.hypot(our_below, their_above), shrinking * math.hypot(our_above, their_below)
    if max(below, above, deviation) <= tolerance or deviation <= tolerance < if_independent or not below + above:
        return replace(cell, reason=NEVER_VARIES)
    lower, upper = max(scale.lowest, cell.estimate - below), min(scale.highest, cell.estimate + above)
    return replace(cell, lower=float(lower), upper=float(upper))


def _p_of_interval(gap: float, lower: float, upper: float, freedom: float) -> float:
    """Take the side of the interval that faces 0 for t standard errors, as Altman and Bland do."""
    reach = gap - lower if gap > 0 else upper - gap
    p = student_p(student_critical(freedom) * gap / reach, freedom) if reach > 0 else SMALLEST_P if gap else 1.0
    return max(p, LEVEL) if lower <= 0 <= upper else min(p, math.nextafter(LEVEL, 0))


def _permutation_p(first: Measure, second: Measure, rows: Tallied, tolerance: float) -> float | None:
    """Exchange the two sides' results source by source. For a mean the effects add up exactly, and for F1 nearly."""
    statistic, width = first.statistic, len(next(iter(rows))) // 2
    tallies: Collection[Sequence[float]] = rows.keys()
    if isinstance(first.statistic, Mean) and isinstance(second.statistic, Mean):
        # Two means may be counted in different steps.
        tallies = [(a / first.statistic.steps, m, b / second.statistic.steps, n) for a, m, b, n in rows]
        statistic = cast(Statistic, share)
    elif statistic != second.statistic:
        return None
    totals = [math.fsum(map(mul, column, rows.values())) for column in zip(*tallies, strict=True)]
    # Exchanges scatter around the middle of the two sides, so that is where each effect is measured.
    middle, effects = [total / 2 for total in map(add, totals[:width], totals[width:])], Counter[float]()
    for row, sources in zip(tallies, rows.values(), strict=True):
        if any(half := [handed / 2 for handed in map(sub, row[:width], row[width:])]):
            ours, theirs = statistic(*map(add, middle, half)), statistic(*map(sub, middle, half))
            if ours is None or theirs is None:
                return None
            if abs(ours - theirs) > tolerance / 1000:
                effects[ours - theirs] += sources
    return sign_flip_p(effects, tolerance)
