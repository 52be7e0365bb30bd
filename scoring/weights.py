"""How often each source is drawn in each resample, and arithmetic on those weights in all the resamples at once.

`bootstrap.draws` is the definition. Everything here is in whole numbers, so NumPy and bit planes give the same bits.
"""

from abc import abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice, pairwise, zip_longest
from typing import Any, Generic, TypeVar

from ..formats.bundles import Bootstrap
from . import bit_planes
from .bit_planes import Planes, added, added_within, exceeds, numbers_of, planes_of, summed, transposed, words_of
from .bootstrap import DRAWS_WORTH_IMPORTING_NUMPY, block_draws, draws, output_blocks, states
from .measures import Column, Weights

Lanes = TypeVar("Lanes")
"""A whole number in each resample."""

_OUTPUTS_AT_ONCE = 2**15  # a power of two, so that the state's differences soon run out
DRAWS_WORTH_PLANES = 4_000_000


class ResampledWeights(Sequence[Weights], Generic[Lanes]):
    """Each resample's weights, as bytes. The chance of a weight over 255 is nil."""

    def __init__(self, sources: int, bootstrap: Bootstrap) -> None:
        self.sources, self.bootstrap = sources, bootstrap
        self.kept: dict[Any, Any] = {}
        """Results that a statistic will need again under these weights."""

    def __len__(self) -> int:
        return self.bootstrap.iterations

    @abstractmethod
    def total(self, sources: Sequence[int], *more: Lanes) -> Lanes:
        """Add up the weights of these sources, which may repeat, and any more numbers."""

    @abstractmethod
    def sum_of_products(self, pairs: Iterable[tuple[Lanes, Lanes]]) -> Lanes: ...

    @abstractmethod
    def fraction(self, part: Lanes, whole: Lanes, bits: int) -> Lanes:
        """Return `(part << bits) // whole`, for a part that is at most the whole, or anything where that is 0."""

    @abstractmethod
    def at_most(self, first: Lanes, second: Lanes) -> Lanes:
        """Return 1 where the first is at most the second, and 0 elsewhere."""

    @abstractmethod
    def lanes(self, numbers: Sequence[int]) -> Lanes: ...

    @abstractmethod
    def numbers(self, lanes: Lanes) -> Sequence[int]: ...


@lru_cache(maxsize=2)
def draw_weights(sources: int, bootstrap: Bootstrap) -> ResampledWeights[Any]:
    """Use NumPy unless it is absent, broken, or disagrees with the definition on the first resample."""
    if sources * bootstrap.iterations >= DRAWS_WORTH_IMPORTING_NUMPY:
        try:
            from .weights_with_numpy import WeightsInArrays

            found, first = WeightsInArrays(sources, bootstrap), Counter(islice(draws(bootstrap.seed, sources), sources))
            if list(found[0]) == [first[source] for source in range(sources)]:
                return found
        except Exception:  # a damaged install fails in many ways, and none of them may change a verdict
            pass
    return WeightsInPlanes(sources, bootstrap)


class WeightsInPlanes(ResampledWeights[Planes]):
    def __init__(self, sources: int, bootstrap: Bootstrap) -> None:
        super().__init__(sources, bootstrap)
        self._every_lane, self._resamples = (1 << len(self)) - 1, list[bytearray]()
        if sources * len(self) >= DRAWS_WORTH_PLANES:
            blocks = (draws_of_planes(output, sources) for output in outputs_in_planes(bootstrap.seed))
        else:
            blocks = (block_draws(block, sources) for block in output_blocks(bootstrap.seed))
        drawn = next(blocks)
        for _ in range(len(self)):
            while len(drawn) < sources:
                drawn.extend(next(blocks))
            weights = [0] * sources
            for source in drawn[:sources]:
                weights[source] += 1
            del drawn[:sources]
            self._resamples.append(bytearray(weights))

    def __getitem__(self, at: Any) -> Any:
        return self._resamples[at]

    @cached_property
    def _by_source(self) -> list[Planes]:
        """Return each source's weights as planes. Transposing eight resamples gives one byte of every plane."""
        size, tables = self.sources, [bytearray() for _ in range(8)]
        for start in range(0, len(self), 8):
            eight = [int.from_bytes(weights, "little") for weights in self._resamples[start : start + 8]]
            for table, row in zip(tables, transposed([*eight, *[0] * (8 - len(eight))], size), strict=True):
                if row:
                    table += bytes(start // 8 * size - len(table)) + row.to_bytes(size, "little")
        planes = ([int.from_bytes(table[source::size], "little") for table in tables] for source in range(size))
        return [its[: max((bit + 1 for bit in range(8) if its[bit]), default=0)] for its in planes]

    def total(self, sources: Sequence[int], *more: Planes) -> Planes:
        numbers = [*map(self._by_source.__getitem__, sources), *more]
        return numbers[0] if len(numbers) == 1 else added(*numbers)

    def sums(self, column: Column) -> list[int]:
        """Return a column's sum in each resample."""
        floor, by_bit = min(column), list[list[int]]()
        by_tally: dict[int, list[int]] = {}
        for source, tally in enumerate(column):
            by_tally.setdefault(tally - floor, []).append(source)
        for tally, sources in by_tally.items():
            planes = self.total(sources) if tally else ()
            by_bit += [[] for _ in range(tally.bit_length() + len(planes) - len(by_bit))]
            for shift in range(tally.bit_length()):
                if tally >> shift & 1:
                    for at, plane in enumerate(planes, shift):
                        by_bit[at].append(plane)
        return [total + floor * len(column) for total in self.numbers(summed(by_bit))]

    def sum_of_products(self, pairs: Iterable[tuple[Planes, Planes]]) -> Planes:
        return bit_planes.sum_of_products(pairs)

    def fraction(self, part: Planes, whole: Planes, bits: int) -> Planes:
        return bit_planes.fraction(part, whole, bits, self._every_lane)

    def at_most(self, first: Planes, second: Planes) -> Planes:
        return [self._every_lane ^ exceeds(first, second)]

    def lanes(self, numbers: Sequence[int]) -> Planes:
        return added(planes_of(numbers))

    def numbers(self, lanes: Planes) -> Sequence[int]:
        return numbers_of(lanes, len(self))


def outputs_in_planes(seed: int) -> Iterator[list[int]]:
    """Yield `bootstrap.outputs` in blocks, with a lane for each."""
    for state in _states_in_planes(seed):
        output = [low ^ high for low, high in zip(state[:64], state[64:], strict=True)]
        for bit, turning in enumerate(state[122:]):
            turned = output[1 << bit :] + output[: 1 << bit]
            output = [still ^ (still ^ moved) & turning for still, moved in zip(output, turned, strict=True)]
        yield output


def draws_of_planes(output: list[int], bound: int) -> "array[int]":
    """Return the `bootstrap.draws` that a block of outputs gives."""
    every_lane, width = (1 << _OUTPUTS_AT_ONCE) - 1, 16 if bound < 2**16 else 32
    threshold = [every_lane if 2**32 % bound >> bit & 1 else 0 for bit in range(32)]
    shifts = [shift for shift in range(bound.bit_length()) if bound >> shift & 1]
    halves, skipped = [], []
    for half, word in enumerate((output[:32], output[32:])):
        scaled = summed(zip_longest(*([0] * shift + word for shift in shifts), fillvalue=0))
        halves.append(words_of(scaled[32:], _OUTPUTS_AT_ONCE, width))
        lanes = exceeds(threshold, scaled[:32])
        while lanes:
            skipped.append(2 * (lanes.bit_length() - 1) + half)
            lanes ^= 1 << lanes.bit_length() - 1
    block = halves[0] * 2
    block[::2], block[1::2] = halves
    for at in sorted(skipped, reverse=True):
        del block[at]
    return block


def _states_in_planes(seed: int) -> Iterator[list[int]]:
    """Yield the generator's states, a lane for each, with no multiplication.

    From block to block a lane's state changes by a multiple of 2**15, that change by a multiple of 2**32, and so on
    until nothing is left of 128 bits. So each block follows from the last by adding up a table of differences.
    """
    stream, zeros = states(seed), [0, *range(_OUTPUTS_AT_ONCE.bit_length() - 1, 128, _OUTPUTS_AT_ONCE.bit_length() + 1)]
    blocks, table = [list(islice(stream, _OUTPUTS_AT_ONCE)) for _ in zeros], []
    for _ in zeros:
        low, high = ([number >> shift & 2**64 - 1 for number in blocks[0]] for shift in (0, 64))
        table.append(planes_of(low) + planes_of(high))
        blocks = [[b - a for a, b in zip(earlier, later, strict=True)] for earlier, later in pairwise(blocks)]
    while True:
        yield table[0]
        for (number, change), start in zip(pairwise(table), zeros[1:], strict=True):
            number[start:] = added_within(number[start:], change[start:])
