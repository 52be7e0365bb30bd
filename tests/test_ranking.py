from itertools import combinations

import numpy as np
import pytest

from counterproof.formats.bundles import Bootstrap
from counterproof.scoring.intervals import estimate_all
from counterproof.scoring.measures import mean_of
from counterproof.scoring.ranking import rank_models

BOOTSTRAP = Bootstrap(1000, 42)


def ranks_of(scores, better="higher"):
    """`scores` gives each model one value for each source, or NaN where it did not answer."""
    measures = {
        model: mean_of({f"{n:03}": (f"{n:03}", float(v)) for n, v in enumerate(values) if not np.isnan(v)})
        for model, values in scores.items()
    }
    return rank_models(measures, estimate_all(measures, BOOTSTRAP), better, BOOTSTRAP)


def plain_rank_intervals(table):
    """The same method, stated directly in NumPy."""
    draws = np.random.default_rng(BOOTSTRAP.seed).integers(0, table.shape[1], (BOOTSTRAP.iterations, table.shape[1]))
    pairs = list(combinations(range(len(table)), 2))
    gaps = np.array([table[a] - table[b] for a, b in pairs])
    observed, resampled = np.nanmean(gaps, axis=1), np.nanmean(gaps[:, draws], axis=2)
    spread = resampled.std(axis=1)
    threshold = np.percentile((abs(resampled - observed[:, None]) / spread[:, None]).max(axis=0), 95)
    best, worst = [1] * len(table), [len(table)] * len(table)
    for (a, b), gap, sd in zip(pairs, observed, spread, strict=True):
        if abs(gap) > threshold * sd:
            best[b if gap > 0 else a] += 1
            worst[a if gap > 0 else b] -= 1
    means = np.nanmean(table, axis=1)
    ranks = [1 + (means > mean).sum() for mean in means]
    return [(r, min(r, b), max(r, w)) for r, b, w in zip(ranks, best, worst, strict=True)]


@pytest.mark.parametrize("seed", range(12))
def test_rank_intervals_equal_a_direct_computation(seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=50) + rng.normal(size=(5, 50)) + 0.3 * np.arange(5)[:, None]
    table[1:][rng.random((4, 50)) < 0.1 * (seed % 3)] = np.nan
    ranks = ranks_of({str(model): values for model, values in enumerate(table)})
    assert list(ranks.values()) == plain_rank_intervals(table)


def test_a_pair_with_no_variance_differs_only_if_its_difference_is_not_zero():
    base = np.random.default_rng(0).random(30)
    assert ranks_of({"a": base, "same": base, "shifted": base + 0.001}) == {
        "shifted": (1, 1, 1),
        "a": (2, 2, 3),
        "same": (2, 2, 3),
    }


def test_lower_can_be_better():
    assert ranks_of({"low": [1, 2, 3], "high": [2, 3, 4]}, "lower") == {"low": (1, 1, 1), "high": (2, 2, 2)}


def test_answering_only_the_easy_units_wins_the_rank_but_not_the_comparison():
    everything = np.arange(40.0)
    easy_only = np.where(everything >= 30, everything - 1, np.nan)
    assert ranks_of({"all": everything, "easy": easy_only}) == {"easy": (1, 1, 2), "all": (2, 1, 2)}


def test_models_with_no_unit_in_common_are_not_told_apart():
    assert ranks_of({"a": [9, 8, np.nan, np.nan], "b": [np.nan, np.nan, 1, 2]}) == {"a": (1, 1, 2), "b": (2, 1, 2)}
