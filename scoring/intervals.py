"""Estimates and paired differences, each with a source-clustered percentile interval."""

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from ..formats.bundles import Bootstrap
from ..formats.limits import MAX_MAGNITUDE
from ..formats.tables import Estimate
from .bootstrap.resampling import Resamples, percentile
from .measures import Measure, mean_of

MOST_UNDEFINED = 0.05
"""With a larger share of undefined resamples, the rest no longer stand for the whole."""

Key = TypeVar("Key")


def clustered_interval(
    values: Iterable[float], source_ids: Iterable[object], *, iterations: int = 10_000, seed: int = 42
) -> tuple[float, float]:
    """The 95% percentile interval of the mean of `values`, resampling whole sources.

    Ids are sorted as text. Raises ValueError for no values, unequal lengths, a value that is not
    finite, fewer than one iteration or a negative seed.
    """
    numbers, sources = [float(value) for value in values], [str(source) for source in source_ids]
    bootstrap = Bootstrap(operator.index(iterations), operator.index(seed))
    if not numbers or len(numbers) != len(sources):
        raise ValueError(f"Need one source id for each of at least one value, not {len(sources)} for {len(numbers)}.")
    if not all(abs(number) <= MAX_MAGNITUDE for number in numbers):
        raise ValueError(f"Every value must be finite and within ±{MAX_MAGNITUDE:g}.")
    if bootstrap.iterations < 1 or bootstrap.seed < 0:
        raise ValueError("iterations must be at least 1, and seed at least 0.")
    measure = mean_of({str(index): pair for index, pair in enumerate(zip(sources, numbers, strict=True))})
    result = estimate_all({"mean": measure}, bootstrap)["mean"]
    assert result.lower is not None and result.upper is not None
    return result.lower, result.upper


def estimate_all(measures: Mapping[Key, Measure], bootstrap: Bootstrap) -> dict[Key, Estimate]:
    """Each measure is resampled over its own sources, from the seed afresh."""
    series = {key: measure.over(measure.sources()) for key, measure in measures.items()}
    points = {key: laid_out.point() for key, laid_out in series.items()}
    defined = [laid_out for key, laid_out in series.items() if points[key] is not None]
    resamples = Resamples((column for laid_out in defined for column in laid_out.columns), bootstrap)
    estimates: dict[Key, Estimate] = {}
    for key, measure in measures.items():
        bare = Estimate(points[key], None, None, len(measure.units), len(measure.sources()))
        if points[key] is None:
            estimates[key] = replace(bare, reason=measure.why_undefined if measure.units else "nothing was answered")
        else:
            estimates[key] = _with_interval(bare, series[key].resampled(resamples), measure.tolerance)
    return estimates


def too_many_undefined(undefined: int, iterations: int) -> bool:
    return undefined > math.floor(MOST_UNDEFINED * iterations)


def _with_interval(bare: Estimate, resampled: list[float | None], tolerance: float) -> Estimate:
    ordered = sorted(value for value in resampled if value is not None)
    undefined = len(resampled) - len(ordered)
    if too_many_undefined(undefined, len(resampled)):
        reason = f"more than {MOST_UNDEFINED:.0%} of resamples are undefined"
        return replace(bare, undefined_resamples=undefined, reason=reason)
    lower, upper = percentile(ordered, 2.5), percentile(ordered, 97.5)
    return replace(bare, lower=lower, upper=upper, undefined_resamples=undefined, degenerate=upper - lower <= tolerance)
