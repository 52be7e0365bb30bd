"""Turn a standard error into corrected 95% bounds. Stored bundles rely on every constant here.

A bound is the value that lies t standard errors from the estimate, where the standard error is the one that would hold
if that value were true. For a rate this is Wilson's interval. Only arithmetic and square roots are used, so every
machine gives the same bits.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_Z = 1.959963984540054
FEWEST_TO_TELL_A_SIGN = 6
"""Five sources all fall on one side of a value by chance one time in 16, so no exact test can rule that value out."""
_SKEW_OF_COUNTS = 1.0
_SKEW_OF_SCORES, _SKEW_MISSED, _FEWEST_FOR_SKEW = 1.2, 45, 10
"""A bound moves out by skewness x standard error x these. A few sources seldom reach a score's tail, and so
understate its skew: there the factor is 1.2 + 45 / sources. They were chosen by simulation."""
_SHORTENING = 0.85
"""If the side towards the nearer end of the scale is shortened in full, as Wilson's is, it misses too often."""

Moves = Mapping[float, int]
"""How far a source moves the value (the value, less the value without it), and how many sources do so."""


class Unseen(NamedTuple):
    """One more source at the very end of the scale, such as the first with an event."""

    move: float
    """How far it would move the value."""
    alike: float
    """How many sources of its kind were seen. The more there are, the less it counts."""


class Evidence(NamedTuple):
    """What the corrected bounds are computed from. All of it comes from the value under different weights."""

    estimate: float
    deviation: float
    """The standard deviation of the resampled values."""
    resamples: int
    moves: Moves
    effective_sources: float
    """The number of sources if all weigh the same, and fewer if some weigh more."""
    limits: tuple[float, float]
    unseen: Sequence[Unseen]
    """Empty for a score, whose extremes are unknown."""


def corrected_bounds(evidence: Evidence) -> tuple[float, float]:
    estimate, deviation, resamples, moves, effective_sources, (lowest, highest), unseen = evidence
    sources, weighed = sum(moves.values()), max(2.0, effective_sources)
    error = deviation * math.sqrt(weighed / (weighed - 1))
    # Few resamples leave the error itself uncertain, as few sources do.
    t = student_975(1 / (1 / (weighed - 1) + 1 / (resamples - 1)))
    lean = skewness(moves) * (
        _SKEW_OF_COUNTS if unseen else _SKEW_OF_SCORES + _SKEW_MISSED / max(sources, _FEWEST_FOR_SKEW)
    )
    below, above = estimate - lowest, highest - estimate

    def on(side: int, ahead: float, behind: float) -> float:
        # For a score, the unseen source is as far out as the farthest that was seen, but on this side.
        like_farthest = Unseen(side * min(max(map(abs, moves)), ahead / (sources + 1)), effective_number(moves))
        candidates = [
            (max(0.0, side * move), 1 / ((1 + alike) * (1 + alike))) for move, alike in unseen or [like_farthest]
        ]
        move, weight = max(candidates, key=lambda each: each[0] * math.sqrt(each[1]))
        return reach(error, t, side * lean, move, weight, ahead, behind)

    return max(lowest, estimate - on(-1, below, above)), min(highest, estimate + on(1, above, below))


def reach(error: float, t: float, lean: float, move: float, weight: float, ahead: float, behind: float) -> float:
    """Return how far one bound lies from the estimate. The scale ends `ahead` of the estimate and `behind` it.

    It solves d^2 = t^2 (1 + slope x d - curve x d^2), in units of the standard error with the unseen source added.
    """
    unit = math.sqrt(error * error + weight * move * move)
    ahead, behind = ahead - weight * move, behind + weight * move
    if not unit or ahead <= 0:
        return max(0.0, ahead) if unit else 0.0
    # The variance vanishes at both ends of the scale, as a rate's does.
    to_ahead, to_behind = unit / ahead, unit / behind if behind > 0 else 0.0
    slope, curve = to_behind - to_ahead, to_ahead * to_behind
    # Skew only ever lengthens a side. Estimated from few sources, it is too noisy to shorten the other.
    seen, added = error / unit, move / unit
    by_skew = 2 * lean / (t * t) * seen * seen * seen + weight * added * added * added
    slope = _SHORTENING * min(slope, 0.0) + max(slope, by_skew, 0.0)
    square, half = 1 + t * t * curve, t * t * slope / 2
    return unit * (half + math.sqrt(half * half + square * t * t)) / square


def standard_deviation(values: Sequence[float]) -> float:
    mean = math.fsum(values) / len(values)
    if values[0] == values[-1] == mean and values.count(mean) == len(values):
        return 0.0
    return math.sqrt(math.fsum([(value - mean) * (value - mean) for value in values]) / len(values))


def effective_number(moves: Moves) -> float:
    """Return k if k sources move the value equally far and the others not at all."""
    squares, fourths = _sum_of_powers(moves, 2), _sum_of_powers(moves, 4)
    return squares * squares / fourths if fourths else 0.0


def student_975(freedom: float) -> float:
    """Return the 97.5th percentile of Student's t by Fisher's expansion, within 1% from two degrees of freedom."""
    # Frozen intervals hold these very bits, so the closer `p_values.student_critical` cannot take its place.
    z2, step = _Z * _Z, 1 / max(1.0, freedom)
    terms = (
        (z2 + 1) / 4,
        ((5 * z2 + 16) * z2 + 3) / 96,
        (((3 * z2 + 19) * z2 + 17) * z2 - 15) / 384,
        ((((79 * z2 + 776) * z2 + 1482) * z2 - 1920) * z2 - 945) / 92160,
    )
    return _Z * (1 + step * (terms[0] + step * (terms[1] + step * (terms[2] + step * terms[3]))))


def skewness(moves: Moves) -> float:
    """Return the skewness of the estimate, which is smaller than that of one source."""
    squares = _sum_of_powers(moves, 2)
    return _sum_of_powers(moves, 3) / (squares * math.sqrt(squares)) if squares else 0.0


def _sum_of_powers(moves: Moves, power: int) -> float:
    """Sum a power of the moves, each divided by the largest so that nothing overflows."""
    largest = max(map(abs, moves), default=0.0) or 1.0
    return math.fsum([sources * math.prod([move / largest] * power) for move, sources in moves.items()])
