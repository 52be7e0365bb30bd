"""Choose the quickest way to the sums of a study with many draws. Every way gives those of `bootstrap.plain_sums`."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec

from ..formats.bundles import Bootstrap
from ..formats.limits import MAX_RESAMPLED_BYTES
from ..formats.workers import Workers, core_count
from .bootstrap import packed_sums, plain_sums, sums_of_blocks
from .measures import Column
from .weights import DRAWS_WORTH_PLANES, draw_weights, draws_of_planes, outputs_in_planes

_DRAWS_WORTH_PROCESSES = 2_000_000
_DRAWS_FOR_WEIGHTS = range(5_000_000, 2**28)  # each is kept, in a byte and a half


def sums_from_weights(
    columns: Collection[Column], width: int, bootstrap: Bootstrap, *, has_weights: bool
) -> Callable[[Column], list[int]] | None:
    """Return a way to sum columns one at a time, if with no NumPy that beats packing them into `width` bytes.

    With `has_weights`, the caller will draw the weights anyway.
    """
    size, *others = set(map(len, columns))
    most_draws = MAX_RESAMPLED_BYTES if has_weights else _DRAWS_FOR_WEIGHTS.stop
    if others or not _DRAWS_FOR_WEIGHTS.start <= size * bootstrap.iterations < most_draws or find_spec("numpy"):
        return None
    # Costs are counted in packed bytes. A set bit costs 2. The packed way's draws cost 300, and drawing the
    # weights costs 60 more than that.
    bits = sum((tally - floor).bit_count() for column in columns for floor in [min(column)] for tally in column)
    is_quicker = 2 * bits <= size * (width + (300 if has_weights else -60))
    return getattr(draw_weights(size, bootstrap), "sums", None) if is_quicker else None


def sums_of_groups(groups: Sequence[Sequence[int]], bootstrap: Bootstrap) -> list[bytes]:
    """Return `packed_sums`, though perhaps in wider numbers."""
    if sums := _try_numpy(groups, bootstrap):
        return sums
    most_draws = bootstrap.iterations * max(map(len, groups))
    work = partial(sums_in_planes if most_draws >= DRAWS_WORTH_PLANES else packed_sums, bootstrap=bootstrap)
    if most_draws < _DRAWS_WORTH_PROCESSES or len(groups) == 1:
        return work(groups)
    size = math.ceil(len(groups) / core_count())
    with closing(Workers()) as workers:
        shares = [workers.submit(work, groups[at : at + size], delegate=True) for at in range(0, len(groups), size)]
        return [sums for share in shares for sums in share.result()]


def sums_in_planes(groups: Sequence[Sequence[int]], bootstrap: Bootstrap) -> list[bytes]:
    """Draw in bit planes, which takes a quarter of a second to start and is then twice as quick as lanes."""
    return sums_of_blocks(groups, bootstrap.iterations, outputs_in_planes(bootstrap.seed), draws_of_planes)


def _try_numpy(groups: Sequence[Sequence[int]], bootstrap: Bootstrap) -> list[bytes] | None:
    """Return None if NumPy is absent, broken, or disagrees with the definition on the first resample."""
    try:
        from . import with_numpy

        if any(len(values) > with_numpy.MOST_VALUES for values in groups):
            return None
        sums = [with_numpy.packed_sums(values, bootstrap) for values in groups]
    except Exception:  # a damaged install fails in many ways, and none of them may change a verdict
        return None
    firsts = [[int.from_bytes(found[: len(found) // bootstrap.iterations], "little")] for found in sums]
    return sums if firsts == [plain_sums(values, 1, bootstrap.seed) for values in groups] else None
