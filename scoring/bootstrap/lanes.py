"""The draws of `pcg64`, thousands at a time, as lanes of one big integer.

Python's cost is per operation far more than per digit, so one multiplication steps every lane.
"""

import sys
from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from operator import itemgetter

from . import pcg64
from .pcg64 import MASK_32, MASK_64, MASK_128

LANES = 2048
_STATE_BYTES = 32  # room for the product of two 128-bit numbers


def resampled_sums(groups: Sequence[Sequence[int]], iterations: int, seed: int) -> list[list[int]]:
    """For each group of two or more values, the sum of each resample. The groups share one raw stream."""
    sums: list[list[int]] = [[] for _ in groups]
    waiting: list[list[int]] = [[] for _ in groups]
    blocks = output_blocks(seed)
    while any(len(found) < iterations for found in sums):
        block = next(blocks)
        for values, found, drawn in zip(groups, sums, waiting, strict=True):
            if len(found) < iterations:
                size = len(values)
                drawn += block_draws(block, size)
                used = min(len(drawn) // size, iterations - len(found)) * size
                found += [sum(itemgetter(*drawn[at : at + size])(values)) for at in range(0, used, size)]
                del drawn[:used]
    return sums


def output_blocks(seed: int) -> Iterator[int]:
    """Consecutive 64-bit outputs, `LANES` of them in each integer, the earliest lowest."""
    first = list(islice(pcg64.states(seed), LANES + 1))
    # LANES steps at once are again one multiplication and one addition.
    multiplier = pow(pcg64.MULTIPLIER, LANES, 2**128)
    increment = _in_each_lane((first[LANES] - first[0] * multiplier) & MASK_128, _STATE_BYTES)
    keep = _in_each_lane(MASK_128, _STATE_BYTES)
    state = int.from_bytes(b"".join(lane.to_bytes(_STATE_BYTES, "little") for lane in first[:LANES]), "little")
    while True:
        quarters = array("Q", state.to_bytes(LANES * _STATE_BYTES, "little"))
        low, high = (int.from_bytes(quarters[start::4], "little") for start in (0, 1))
        yield _rotate_right(low ^ high, high)
        state = (state * multiplier + increment) & keep


def block_draws(block: int, bound: int) -> list[int]:
    low_halves = _in_each_lane(MASK_32)
    even, odd = (block & low_halves) * bound, (block >> 32 & low_halves) * bound
    # Adding this carries into bit 32 exactly where Lemire's method keeps the word.
    lift, carries = _in_each_lane(2**32 - 2**32 % bound), _in_each_lane(2**32)
    if ((even & low_halves) + lift) & ((odd & low_halves) + lift) & carries != carries:
        return list(pcg64.bounded(_words(block), bound))
    return _words((even >> 32 & low_halves) | (odd & _in_each_lane(MASK_32 << 32)))


def _rotate_right(values: int, high: int) -> int:
    """Rotate each lane by the top six bits of its lane in `high`, one bit of that amount at a time."""
    for bit in range(6):
        turn = 1 << bit
        chosen = high >> 58 + bit & _in_each_lane(1)
        moving = values & (chosen << 64) - chosen
        wrapping = moving & _in_each_lane(MASK_64 >> 64 - turn)
        values ^= moving ^ (moving ^ wrapping) >> turn ^ wrapping << 64 - turn
    return values


def _words(block: int) -> list[int]:
    words = array("I", block.to_bytes(LANES * 8, "little"))
    if sys.byteorder == "big":
        words.byteswap()
    return words.tolist()


@cache
def _in_each_lane(value: int, lane_bytes: int = 8) -> int:
    return int.from_bytes(value.to_bytes(lane_bytes, "little") * LANES, "little")
