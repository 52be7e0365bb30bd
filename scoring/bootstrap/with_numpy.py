"""The sums of `lanes`, faster, where NumPy is installed. It is asked only for PCG64's raw stream."""

from collections.abc import Sequence

import numpy as np

MOST_VALUES = 2**21  # sums of this many 32-bit limbs are still exact in a double
_BLOCK_OUTPUTS = 2**16


def resampled_sums(values: Sequence[int], iterations: int, seed: int) -> list[int]:
    size = len(values)
    limb_bytes = 4 * (max(values).bit_length() // 32 + 1)
    packed = b"".join(value.to_bytes(limb_bytes, "little") for value in values)
    limbs = np.frombuffer(packed, "<u4").reshape(size, -1).astype(np.float64)
    generator = np.random.PCG64(seed)
    drawn = np.empty(0, np.int64)
    sums: list[int] = []
    while len(sums) < iterations:
        words = np.asarray(generator.random_raw(max(_BLOCK_OUTPUTS, 8 * size)), "<u8").view("<u4")
        scaled = words.astype(np.uint64) * np.uint64(size)
        kept = scaled[scaled.astype(np.uint32) >= 2**32 % size]
        drawn = np.concatenate([drawn, (kept >> np.uint64(32)).view(np.int64)])
        rows = min(len(drawn) // size, iterations - len(sums))
        cells = drawn[: rows * size].reshape(rows, size) + np.arange(rows)[:, None] * size
        counts = np.bincount(cells.ravel(), minlength=rows * size).reshape(rows, size)
        totals = (counts.astype(np.float64) @ limbs).astype(np.uint64)
        for low, carry in zip(totals.astype("<u4"), (totals >> np.uint64(32)).astype("<u4"), strict=True):
            sums.append(int.from_bytes(low.tobytes(), "little") + (int.from_bytes(carry.tobytes(), "little") << 32))
        drawn = drawn[rows * size :]
    return sums
