"""Faster ways to resample and rank measures that are sums, for where NumPy is installed.

Nothing depends on them: `bootstrap.py` and `ranking.py` hold the definitions, and tests hold these to the same
results. NumPy is asked only for PCG64's raw stream, which it promises not to change.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..formats.bundles import Bootstrap
from .measures import Column, Mean, Measure, Statistic, share, too_many_undefined

MOST_VALUES = 2**21  # sums of this many 32-bit limbs are still exact in a double
_BLOCK_DRAWS = 2**16  # few enough for the processor's cache
_MOST_LIMBS_PICKED = 3  # with more, it is quicker to count the draws and multiply
_BLOCK_BITS = 2**21
_TILE_SIDE, _TILE_DEPTH = 32, 256
_MOST_COUNTS_KEPT = 2**27  # a byte each; enough for 10,000 resamples of 10,000 sources

Gaps = dict[tuple[str, str], float]
Words = NDArray[np.uint32]


class _Side(NamedTuple):
    """One model's tallies by source, on the units that the other model of a pair answered too."""

    columns: list[Column]
    statistic: Statistic


class _Pair(NamedTuple):
    models: tuple[str, str]
    gap: float
    sides: tuple[_Side, _Side]
    tolerance: float


def packed_sums(values: Sequence[int], bootstrap: Bootstrap) -> bytes:
    """Return what `bootstrap.packed_sums` does for one group, in numbers of whole 32-bit limbs."""
    limbs = max(values).bit_length() // 32 + 1
    words = np.frombuffer(b"".join([value.to_bytes(4 * limbs, "little") for value in values]), "<u4")
    way, packed = _picked_sums if limbs <= _MOST_LIMBS_PICKED else _blocks_of_sums, io.BytesIO()
    for block in way(words.reshape(len(values), limbs), bootstrap.iterations, bootstrap.seed):
        # Each row has a spare limb, so one long addition carries within every row and never into the next.
        totals = np.zeros((len(block), limbs + 1), "<u8")
        totals[:, :limbs] = block
        lows, carries = (int.from_bytes(totals.view("<u4")[:, half::2].tobytes(), "little") for half in (0, 1))
        packed.write((lows + (carries << 32)).to_bytes(4 * totals.size, "little"))
    return packed.getvalue()


def differ_by_permutation(measures: Mapping[str, Measure], seed: int, exchanges: int, most_as_extreme: int) -> Gaps:
    if not (pairs := list(_pairs(measures))):
        return {}
    columns, table = _table_of(pairs)
    totals = dict(zip(columns, table.sum(axis=1), strict=True))
    exchanged = dict(zip(columns, _sums_of_random_halves(table, seed, exchanges), strict=True))

    def sums_of(side: _Side) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the sums that a model keeps and those that it hands over in each exchange, with means in one unit."""
        steps = np.array([[float(side.statistic.steps)], [1.0]]) if isinstance(side.statistic, Mean) else 1.0
        handed = np.array([exchanged[column] for column in side.columns])
        return (np.array([[totals[column]] for column in side.columns]) - handed) / steps, handed / steps

    largest = np.zeros(exchanges)
    tested = []
    for pair in pairs:
        statistic = share if isinstance(pair.sides[0].statistic, Mean) else pair.sides[0].statistic
        (first_keeps, first_hands), (second_keeps, second_hands) = map(sums_of, pair.sides)
        with np.errstate(divide="ignore", invalid="ignore"):
            first, second = statistic(*first_keeps + second_hands), statistic(*second_keeps + first_hands)
            gaps = np.abs(np.asarray(first) - np.asarray(second))
        undefined = ~np.isfinite(gaps)
        gaps[undefined] = 0
        if (spread := float(np.sqrt(np.mean(gaps * gaps)))) > pair.tolerance:
            largest = np.maximum(largest, gaps / spread)
            tested.append((pair, (abs(pair.gap) - pair.tolerance) / spread, undefined))
    return {
        pair.models: pair.gap
        for pair, seen, undefined in tested
        if ((largest >= seen) | undefined).sum() <= most_as_extreme
    }


def differ_by_bootstrap(measures: Mapping[str, Measure], bootstrap: Bootstrap) -> Gaps:
    if not (pairs := list(_pairs(measures))):
        return {}
    columns, table = _table_of(pairs)
    resampled = np.concatenate(list(_blocks_of_sums(table.T, bootstrap.iterations, bootstrap.seed)))
    sums = dict(zip(columns, resampled.T.copy(), strict=True))
    largest_t = np.zeros(bootstrap.iterations)
    spreads: list[tuple[_Pair, float]] = []
    for pair in pairs:
        with np.errstate(divide="ignore", invalid="ignore"):
            first, second = (np.asarray(side.statistic(*map(sums.get, side.columns))) for side in pair.sides)
            gaps = first - second
        defined = np.isfinite(gaps)
        if too_many_undefined(int((~defined).sum()), len(gaps)):
            continue
        spread = float(gaps[defined].std())
        if spread > pair.tolerance:
            largest_t = np.maximum(largest_t, np.where(defined, np.abs(gaps - pair.gap), 0) / spread)
        spreads.append((pair, spread if spread > pair.tolerance else 0.0))
    threshold = np.percentile(largest_t, 95)
    return {pair.models: pair.gap for pair, spread in spreads if abs(pair.gap) > threshold * spread + pair.tolerance}


def _pairs(measures: Mapping[str, Measure]) -> Iterator[_Pair]:
    sources = sorted({source for measure in measures.values() for source in measure.sources()})
    whole = {model: measure.columns(sources) for model, measure in measures.items()}

    every_unit = set().union(*(measure.units for measure in measures.values()))
    unanswered = {model: every_unit - measure.units.keys() for model, measure in measures.items()}
    positions = {source: position for position, source in enumerate(sources)}

    def shared_with(model: str, other: str) -> _Side:
        """Return a model's side on the units that both answered. Subtracting the few others beats summing afresh."""
        units = measures[model].units
        columns = [list(column) for column in whole[model]]
        for name in unanswered[other] - unanswered[model]:
            for column, tally in zip(columns, units[name].tallies, strict=True):
                column[positions[units[name].source]] -= tally
        return _Side(list(map(tuple, columns)), measures[model].statistic)

    for first, second in combinations(measures, 2):
        sides = shared_with(first, second), shared_with(second, first)
        minuend, subtrahend = (statistic(*map(sum, columns)) if columns else None for columns, statistic in sides)
        if minuend is not None and subtrahend is not None:
            tolerance = max(measures[first].tolerance, measures[second].tolerance)
            yield _Pair((first, second), minuend - subtrahend, sides, tolerance)


def _table_of(pairs: Sequence[_Pair]) -> tuple[list[Column], NDArray[np.float64]]:
    """Return the distinct columns, and the same in floating point. No digit of what follows from them is stored."""
    columns = list(dict.fromkeys(column for pair in pairs for side in pair.sides for column in side.columns))
    return columns, np.array([[float(tally) for tally in column] for column in columns])


def _sums_of_random_halves(table: NDArray[np.float64], seed: int, exchanges: int) -> NDArray[np.float64]:
    """Return each row's sum over the sources that each exchange picks."""
    generator, sources = np.random.PCG64(seed), table.shape[1]
    words, rows, blocks = -(-sources // 64), max(1, _BLOCK_BITS // sources), []
    for start in range(0, exchanges, rows):
        raw = np.asarray(generator.random_raw((min(rows, exchanges - start), words)), "<u8")
        blocks.append(_product(np.unpackbits(raw.view(np.uint8), axis=1, count=sources), table.T))
    return np.concatenate(blocks).T.copy()


def _product(counts: NDArray[np.uint8], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Multiply two matrices in tiles that are too small for BLAS to start its threads.

    Those threads spin while they wait, which on a busy machine costs more than the work itself. Switching them off
    instead would reach the caller's own program.
    """
    found = np.zeros((len(counts), values.shape[1]))
    for top, start in product(range(0, len(counts), _TILE_SIDE), range(0, len(values), _TILE_DEPTH)):
        rows, inner = slice(top, top + _TILE_SIDE), slice(start, start + _TILE_DEPTH)
        tile = counts[rows, inner].astype(np.float64)
        for left in range(0, values.shape[1], _TILE_SIDE):
            found[rows, left : left + _TILE_SIDE] += tile @ values[inner, left : left + _TILE_SIDE]
    return found


def _picked_sums(table: NDArray[np.generic], iterations: int, seed: int) -> Iterator[NDArray[np.int64]]:
    columns = table.T.astype(np.int64, order="C")
    for drawn in _draws(len(table), iterations, seed):
        yield np.transpose([column.take(drawn, mode="wrap").sum(axis=1) for column in columns])


def _blocks_of_sums(table: NDArray[np.generic], iterations: int, seed: int) -> Iterator[NDArray[np.float64]]:
    values = table.astype(np.float64)
    return (_product(counts, values) for counts in blocks_of_counts(len(table), iterations, seed))


def blocks_of_counts(size: int, iterations: int, seed: int) -> Iterable[NDArray[np.uint8]]:
    return (_kept_counts if size * iterations <= _MOST_COUNTS_KEPT else _counts)(size, iterations, seed)


@lru_cache(maxsize=3)
def _kept_counts(size: int, iterations: int, seed: int) -> list[NDArray[np.uint8]]:
    """Keep the counts, because scoring resamples the same sources several times over."""
    return list(_counts(size, iterations, seed))


def _counts(size: int, iterations: int, seed: int) -> Iterator[NDArray[np.uint8]]:
    """Yield how often each source is drawn, with a row for each resample. The chance of over 255 is nil."""
    parts: list[NDArray[np.uint8]] = []
    for drawn in _draws(size, iterations, seed):
        drawn += np.arange(len(drawn))[:, None] * size
        parts.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.uint8))
        if sum(map(len, parts)) >= _TILE_SIDE:
            yield np.concatenate(parts)
            parts.clear()
    if parts:
        yield np.concatenate(parts)


def _draws(size: int, iterations: int, seed: int) -> Iterator[NDArray[np.int64]]:
    """Yield `bootstrap.draws`, with a row for each resample. Each block is written over the last."""
    generator, spare = np.random.PCG64(seed), np.empty(0, np.uint32)
    rows = 1 << max(1, _BLOCK_DRAWS // size).bit_length() - 1  # a power of two, so that blocks make whole tiles
    block = np.empty(rows * size, np.uint64)
    for done in range(0, iterations, rows):
        scaled = block[: min(rows, iterations - done) * size]
        scaled[:], spare = _kept_words(generator, spare, len(scaled), size)
        scaled *= np.uint64(size)
        scaled >>= np.uint64(32)
        yield scaled.view(np.int64).reshape(-1, size)


def _kept_words(generator: "np.random.PCG64", words: Words, wanted: int, bound: int) -> tuple[Words, Words]:
    """Add to `words` from the generator, less those that Lemire's method skips. Return the wanted ones and the rest."""
    while len(words) < wanted:
        new = np.asarray(generator.random_raw((wanted - len(words) + 1) // 2), "<u8").view("<u4")
        if (remainders := new * np.uint32(bound)).min() < 2**32 % bound:
            new = new[remainders >= 2**32 % bound]
        words = np.concatenate([words, new]) if len(words) else new
    return words[:wanted], words[wanted:]
