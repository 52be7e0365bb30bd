"""Time the resampling of 1,000 sources against a plain loop and SciPy. All inputs are synthetic."""

import random
import time
from collections.abc import Callable, Mapping

import numpy as np
from scipy import stats

from counterproof.formats.bundles import Bootstrap
from counterproof.scoring import bootstrap, clustered_interval, many_draws, with_numpy

SOURCES, ITEMS_EACH, SETTINGS = 1000, 4, Bootstrap(10_000, 42)


def least_seconds(ways: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The ways take turns, and none finds draws that an earlier one has kept."""
    seconds = dict.fromkeys(ways, float("inf"))
    for name, way in [*ways.items()] * rounds:
        with_numpy._kept_counts.cache_clear()
        start = time.process_time()
        way()
        seconds[name] = min(seconds[name], time.process_time() - start)
    return seconds


def sums() -> None:
    values, found = random.Random(0).choices(range(2**40), k=SOURCES), []
    ways = {
        "plain loop": lambda: found.append(bootstrap.plain_sums(values, SETTINGS.iterations, SETTINGS.seed)),
        "standard library": lambda: found.append(many_draws.sums_in_planes([values], SETTINGS)[0]),
        "with NumPy": lambda: found.append(with_numpy.packed_sums(values, SETTINGS)),
    }
    print("The sums of 10,000 resamples of 1,000 sources")
    for name, each in (seconds := least_seconds(ways, rounds=1)).items():
        print(f"  {name:<34}{each:7.3f} s {seconds['plain loop'] / each:6.1f} x as fast as the plain loop")
    for packed in found[1:]:
        rows = np.frombuffer(packed, np.uint8).reshape(SETTINGS.iterations, -1)
        if [int.from_bytes(row, "little") for row in rows] != found[0]:
            raise SystemExit("The three ways disagree.")


def means() -> None:
    """SciPy is handed each source's sum, where we start from the items. All three make the same draws."""
    scores = np.random.default_rng(0).random((SOURCES, ITEMS_EACH))
    values, ids = scores.ravel().tolist(), [f"{source:04}" for source in range(SOURCES) for _ in range(ITEMS_EACH)]
    totals, counts, found = scores.sum(axis=1), np.full(SOURCES, float(ITEMS_EACH)), []

    def by_scipy(data: tuple[np.ndarray, ...], statistic: Callable[..., np.ndarray]) -> None:
        options = {"paired": len(data) > 1, "n_resamples": SETTINGS.iterations, "method": "percentile"}
        found.append(stats.bootstrap(data, statistic, rng=SETTINGS.seed, **options).confidence_interval)

    ways = {
        "ours": lambda: found.append(clustered_interval(values, ids, method="percentile")),
        "SciPy on sums and counts": lambda: by_scipy((totals, counts), lambda a, b, axis: a.sum(axis) / b.sum(axis)),
        "SciPy on sums, for equal sources": lambda: by_scipy((totals / ITEMS_EACH,), np.mean),
    }
    print("The percentile interval of a mean over those sources (target: SciPy over 1)")
    for name, each in (seconds := least_seconds(ways, rounds=15)).items():
        print(f"  {name:<34}{each:7.3f} s {each / seconds['ours']:6.2f} x ours")
    if not np.allclose(found, found[0], rtol=0, atol=1e-12):
        raise SystemExit("The intervals disagree.")


if __name__ == "__main__":
    sums()
    means()
