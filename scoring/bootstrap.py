"""Resample sources with the draws of `numpy.random.default_rng(seed).integers`, and sum their tallies exactly.

NumPy may change its method, and a bundle must stay checkable for ever, so `draws` and `plain_sums` are the definition.
The faster ways work on lanes of one big integer, or with NumPy. Sums are integers, so all three agree to the bit.
"""

import io
import math
import struct
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress, count, islice
from typing import NamedTuple, TypeVar

from ..formats.bundles import Bootstrap
from ..formats.errors import InputError
from ..formats.limits import MAX_DRAWS, MAX_RESAMPLED_BYTES
from .measures import Column, Weights

LANES = 2048
_STATE_BYTES = 32  # room for the product of two 128-bit numbers
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_MASK_32, _MASK_64, _MASK_128 = 2**32 - 1, 2**64 - 1, 2**128 - 1
DRAWS_WORTH_IMPORTING_NUMPY = 500_000
_MOST_SUMS_KEPT = 640_000
_Block = TypeVar("_Block")


class _Field(NamedTuple):
    """The bytes that one column takes in a packed integer, and the least tally, which was taken off each."""

    start: int
    stop: int
    floor: int


class Resamples:
    """The sums of columns of tallies in every resample.

    Draws depend only on the seed and the number of sources, so columns of one length share them. All of a source's
    tallies are packed into one integer, and one addition sums every column. `has_weights` says that the caller will
    also ask for `resampled_weights`, which may then be the quicker way to the sums.
    """

    def __init__(self, columns: Iterable[Column], bootstrap: Bootstrap, *, has_weights: bool = False) -> None:
        self._iterations = bootstrap.iterations
        self.sums = lru_cache(maxsize=max(2, min(64, _MOST_SUMS_KEPT // bootstrap.iterations)))(self._unpacked)
        """A column's sum in each resample. Columns of counts recur, so recent ones are kept."""
        self._fields: dict[Column, _Field] = {}
        widths: dict[int, int] = {}
        for column in dict.fromkeys(columns):
            size, floor = len(column), min(column)
            start = widths.get(size, 0)
            widths[size] = start + math.ceil(((max(column) - floor) * size).bit_length() / 8)
            self._fields[column] = _Field(start, widths[size], floor)
        varying = {column: field for column, field in self._fields.items() if field.stop > field.start}
        sources, width, self._in_planes = max(map(len, varying), default=0), sum(widths.values()), None
        _require_within_limits(bootstrap.iterations, sources, width)
        sums_of_groups = packed_sums
        if bootstrap.iterations * sources >= DRAWS_WORTH_IMPORTING_NUMPY:
            from .many_draws import sums_from_weights, sums_of_groups

            self._in_planes = sums_from_weights(varying, width, bootstrap, has_weights=has_weights)
        packed: dict[int, list[int]] = {}
        for column, (start, _, floor) in () if self._in_planes else varying.items():
            earlier = packed.get(len(column), [0] * len(column))
            packed[len(column)] = [low | tally - floor << 8 * start for low, tally in zip(earlier, column, strict=True)]
        groups = list(packed.values())
        self._packed_sums = dict(zip(packed, sums_of_groups(groups, bootstrap), strict=True)) if groups else {}

    def _unpacked(self, column: Column) -> list[int]:
        start, stop, floor = self._fields[column]
        base = floor * len(column)
        if start == stop:
            return [base] * self._iterations
        if self._in_planes:
            return self._in_planes(column)
        packed, from_bytes = self._packed_sums[len(column)], int.from_bytes
        width = len(packed) // self._iterations
        if stop - start > 8:
            return [from_bytes(packed[at + start : at + stop], "little") + base for at in range(0, len(packed), width)]
        # Strided copies widen every resample's field to a machine word at once.
        words = bytearray(8 * self._iterations)
        for byte in range(stop - start):
            words[byte::8] = packed[start + byte :: width]
        sums = struct.unpack(f"<{self._iterations}Q", words)
        return [total + base for total in sums] if base else list(sums)


def resampled_weights(sources: int, bootstrap: Bootstrap) -> Sequence[Weights]:
    """Return how often each source is drawn in each resample. The fast statistics need this very object, unsliced."""
    from .weights import draw_weights

    _require_within_limits(bootstrap.iterations, sources, sources)
    return draw_weights(sources, bootstrap)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Return NumPy's linear percentile, to the last bit."""
    position = (len(ordered) - 1) * (percent / 100)
    index = math.floor(position)
    fraction = position - index
    below, above = ordered[index], ordered[min(index + 1, len(ordered) - 1)]
    if fraction < 0.5:
        return below + (above - below) * fraction
    return above - (above - below) * (1 - fraction)


def _require_within_limits(iterations: int, sources: int, bytes_each: int) -> None:
    for cost, unit, limit in ((sources, "draws", MAX_DRAWS), (bytes_each, "bytes", MAX_RESAMPLED_BYTES)):
        if iterations * cost > limit:
            raise InputError(
                f"{iterations:,} resamples would take {iterations * cost:,} {unit}, over the limit of {limit:,}. "
                "Use fewer resamples, or ask the bundle's author to."
            )


def packed_sums(groups: Sequence[Sequence[int]], bootstrap: Bootstrap) -> list[bytes]:
    """Return `plain_sums` of each group of two or more values, as little-endian numbers of one width end to end."""
    return sums_of_blocks(groups, bootstrap.iterations, output_blocks(bootstrap.seed), block_draws)


def plain_sums(values: Sequence[int], iterations: int, seed: int) -> list[int]:
    """Return the sum of each resample of the values. The faster ways are tested against this."""
    drawn = draws(seed, len(values))
    return [sum(values[index] for index in islice(drawn, len(values))) for _ in range(iterations)]


def draws(seed: int, bound: int) -> Iterator[int]:
    """Yield whole numbers from 0 to `bound` - 1, for a bound under 2**32."""
    words = (word for output in outputs(seed) for word in (output & _MASK_32, output >> 32))
    return _bounded(words, bound)


def outputs(seed: int) -> Iterator[int]:
    for state in states(seed):
        folded, turn = (state >> 64 ^ state) & _MASK_64, state >> 122
        yield (folded >> turn | folded << 64 - turn) & _MASK_64


def states(seed: int) -> Iterator[int]:
    """Yield the state of the PCG64 generator at each output."""
    first, second, third, fourth = _seed_sequence(seed)
    increment = (third << 64 | fourth) * 2 + 1
    state = (increment + (first << 64 | second)) * _MULTIPLIER + increment
    while True:
        state = (state * _MULTIPLIER + increment) & _MASK_128
        yield state


def _seed_sequence(seed: int) -> list[int]:
    """Return the four 64-bit words that NumPy's SeedSequence derives from a seed."""
    words = [(seed >> shift) & _MASK_32 for shift in range(0, max(seed.bit_length(), 128), 32)]
    scramble = _scrambler(0x43B0D7E5, 0x931E8875)
    pool = [scramble(word) for word in words[:4]]
    for source in range(4):
        for target in range(4):
            if target != source:
                pool[target] = _mix(pool[target], scramble(pool[source]))
    for word in words[4:]:
        for target in range(4):
            pool[target] = _mix(pool[target], scramble(word))
    scramble = _scrambler(0x8B51F9DD, 0x58F38DED)
    halves = [scramble(pool[index % 4]) for index in range(8)]
    return [low | high << 32 for low, high in zip(halves[::2], halves[1::2], strict=True)]


def _scrambler(constant: int, factor: int) -> Callable[[int], int]:
    def scramble(value: int) -> int:
        nonlocal constant
        value ^= constant
        constant = constant * factor & _MASK_32
        value = value * constant & _MASK_32
        return value ^ value >> 16

    return scramble


def _mix(first: int, second: int) -> int:
    value = (0xCA01F9DD * first - 0x4973F715 * second) & _MASK_32
    return value ^ value >> 16


def _bounded(words: Iterable[int], bound: int) -> Iterator[int]:
    """Scale each word to the bound by Lemire's method, which skips the few that would make some results likelier."""
    threshold = 2**32 % bound
    return (word * bound >> 32 for word in words if word * bound & _MASK_32 >= threshold)


def sums_of_blocks(
    groups: Sequence[Sequence[int]], iterations: int, blocks: Iterator[_Block], draw: "Callable[[_Block, int], array]"
) -> list[bytes]:
    """Return `packed_sums`. The groups share the generator's outputs, which `draw` scales to each one's size."""
    sums, left, spare = [io.BytesIO() for _ in groups], [iterations] * len(groups), [array("I") for _ in groups]
    widths = [(max(values) * len(values)).bit_length() // 8 + 1 for values in groups]
    while any(left):
        block = next(blocks)
        for at, values in compress(enumerate(groups), left):
            size, width = len(values), widths[at]
            drawn = spare[at] + draw(block, size) if spare[at] else draw(block, size)
            done, picked = min(len(drawn) // size, left[at]), map(values.__getitem__, drawn)
            sums[at].writelines([sum(islice(picked, size)).to_bytes(width, "little") for _ in range(done)])
            left[at], spare[at] = left[at] - done, drawn[done * size :]
    return [each.getvalue() for each in sums]


def output_blocks(seed: int) -> Iterator[int]:
    """Yield the generator's 64-bit outputs, `LANES` of them in each integer, with the earliest lowest."""
    return (_output_block(seed, number) for number in count())


@lru_cache(maxsize=512)  # 9 MB, which the studies of a bundle share
def _output_block(seed: int, number: int) -> int:
    """Return one block of outputs. One big multiplication moves every lane ahead, which beats many small ones."""
    first, increment = _first_states(seed)
    # Any number of steps is again one multiplication and one addition, whose factor is a geometric series.
    multiplier = pow(_MULTIPLIER, LANES * number, _MULTIPLIER - 1 << 128)
    added = ((multiplier - 1) // (_MULTIPLIER - 1) * increment & _MASK_128).to_bytes(_STATE_BYTES, "little") * LANES
    state = first * (multiplier & _MASK_128) + int.from_bytes(added, "little")
    quarters = array("Q", state.to_bytes(LANES * _STATE_BYTES, "little"))
    low, high = (int.from_bytes(quarters[start::4], "little") for start in (0, 1))
    return _rotate_right(low ^ high, high)


@lru_cache(maxsize=1)
def _first_states(seed: int) -> tuple[int, int]:
    """Return the first states, one in each lane, and what every step adds."""
    first = list(islice(states(seed), LANES))
    lanes = b"".join(state.to_bytes(_STATE_BYTES, "little") for state in first)
    return int.from_bytes(lanes, "little"), first[1] - first[0] * _MULTIPLIER


def block_draws(block: int, bound: int) -> "array[int]":
    low_halves = _in_each_lane(_MASK_32)
    even, odd = (block & low_halves) * bound, (block >> 32 & low_halves) * bound
    # Adding this carries into bit 32 exactly where Lemire's method keeps the word.
    lift, carries = _in_each_lane(2**32 - 2**32 % bound), _in_each_lane(2**32)
    if ((even & low_halves) + lift) & ((odd & low_halves) + lift) & carries != carries:
        return array("I", _bounded(_words(block), bound))
    return _words((even >> 32 & low_halves) | (odd & _in_each_lane(_MASK_32 << 32)))


def _rotate_right(values: int, high: int) -> int:
    """Rotate each lane by the top six bits of its lane in `high`, one bit of that amount at a time."""
    for bit in range(6):
        turn = 1 << bit
        chosen = high >> 58 + bit & _in_each_lane(1)
        moving = values & (chosen << 64) - chosen
        wrapping = moving & _in_each_lane(_MASK_64 >> 64 - turn)
        values ^= moving ^ (moving ^ wrapping) >> turn ^ wrapping << 64 - turn
    return values


def _words(block: int) -> "array[int]":
    words = array("I", block.to_bytes(LANES * 8, "little"))
    if sys.byteorder == "big":
        words.byteswap()
    return words


@cache
def _in_each_lane(value: int, lane_bytes: int = 8) -> int:
    return int.from_bytes(value.to_bytes(lane_bytes, "little") * LANES, "little")
