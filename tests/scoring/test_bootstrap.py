"""Our stream is NumPy's, the fast ways equal the plain one, and intervals match SpineFairBench's own."""

import json
import random
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from counterproof.formats import workers
from counterproof.formats.bundles import Bootstrap
from counterproof.scoring import bootstrap, clustered_interval, many_draws, weights, with_numpy
from counterproof.scoring.bootstrap import Resamples, percentile, plain_sums
from counterproof.scoring.intervals import estimate_all
from counterproof.scoring.measures import Measure, Unit, mean_of, share

CASES_FILE = ROOT / "tests" / "cases" / "spine_bootstrap.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text().splitlines()]
seeds = st.integers(0, 2**200) | st.sampled_from([0, 42, 2**32, 2**128 - 1, 2**128])


def interval_of(case):
    options = {"iterations": case["iterations"], "seed": case["seed"], "method": "percentile"}
    return clustered_interval(case["values"], case["source_ids"], **options)


def sums_by_each_fast_way(groups, iterations, seed):
    chosen = Bootstrap(iterations, seed)
    with patch.object(weights, "_OUTPUTS_AT_ONCE", 2**8):  # the usual blocks take long to start
        in_planes = many_draws.sums_in_planes(groups, chosen)
    in_arrays = [with_numpy.packed_sums(values, chosen) for values in groups]
    return [
        [[int.from_bytes(row, "little") for row in np.frombuffer(its, np.uint8).reshape(iterations, -1)] for its in way]
        for way in (bootstrap.packed_sums(groups, chosen), in_planes, in_arrays)
    ]


def test_known_outputs_of_seed_42():
    assert next(bootstrap.outputs(42)) == 0xC621FBCD16D92688
    assert list(islice(bootstrap.draws(42, 1000), 6)) == [89, 773, 654, 438, 433, 858]
    assert list(islice(bootstrap.draws(42, 2**31 + 1), 4)) == [942484272, 1843824993, 184566854, 1497586439]


@given(seeds, st.integers(1, 2**32 - 1))
def test_plain_draws_are_numpys(seed, bound):
    assert (
        list(islice(bootstrap.draws(seed, bound), 101)) == np.random.default_rng(seed).integers(0, bound, 101).tolist()
    )


@pytest.mark.parametrize("bound", [2, 3, 1000, 1024, 3_000_001, 2**31 + 1, 2**32 - 1])
def test_lanes_give_the_plain_draws_across_blocks_and_skipped_words(bound):
    fast = [draw for block in islice(bootstrap.output_blocks(7), 5) for draw in bootstrap.block_draws(block, bound)]
    assert len(fast) > 4 * bootstrap.LANES
    assert fast == list(islice(bootstrap.draws(7, bound), len(fast)))


@settings(max_examples=25, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2**150), min_size=2, max_size=60), min_size=1, max_size=3), seeds)
def test_fast_sums_equal_plain_sums(groups, seed):
    expected = [plain_sums(values, 90, seed) for values in groups]
    assert sums_by_each_fast_way(groups, 90, seed) == [expected] * 3


def test_numpys_sums_are_exact_across_tiles_and_carries():
    values = [2**1100 - 1 - random.Random(at).getrandbits(1000) for at in range(301)]

    assert sums_by_each_fast_way([values], 70, 5) == [[plain_sums(values, 70, 5)]] * 3


@pytest.mark.slow
def test_fast_sums_agree_where_words_are_skipped():
    values = list(range(300_007))
    words = np.random.PCG64(1).random_raw(len(values)).view(np.uint32).astype(np.uint64)
    assert ((words * len(values)) % 2**32 < 2**32 % len(values)).any()
    expected = np.random.default_rng(1).integers(0, len(values), (3, len(values))).sum(axis=1).tolist()
    assert sums_by_each_fast_way([values], 3, 1) == [[expected]] * 3


@given(st.lists(st.lists(st.integers(-(2**70), 2**70) | st.just(5), min_size=1, max_size=4), min_size=1, max_size=8))
def test_packed_columns_do_not_disturb_each_other(columns):
    resamples = Resamples(map(tuple, columns), Bootstrap(40, 3))
    for column in columns:
        assert resamples.sums(tuple(column)) == plain_sums(column, 40, 3)


@pytest.mark.slow
@pytest.mark.parametrize("cores", [1, 2])
def test_sums_are_the_same_when_shared_out_among_processes(monkeypatch, cores):
    monkeypatch.setattr(bootstrap, "DRAWS_WORTH_IMPORTING_NUMPY", 0)
    monkeypatch.setattr(with_numpy, "MOST_VALUES", 0)
    monkeypatch.setattr(many_draws, "_DRAWS_WORTH_PROCESSES", 0)
    for module in (many_draws, workers):
        monkeypatch.setattr(module, "core_count", lambda: cores)
    columns = [tuple(range(size)) for size in (5, 9, 30)]
    resamples = Resamples(columns, Bootstrap(40, 3))
    assert [resamples.sums(column) for column in columns] == [plain_sums(column, 40, 3) for column in columns]


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=200), st.sampled_from([2.5, 95, 97.5]))
def test_percentile_is_numpys_to_the_bit(values, percent):
    assert percentile(sorted(values), percent) == np.percentile(values, percent)


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
@pytest.mark.slow
def test_interval_matches_spinefairbench(case):
    tolerance = 1e-12 * max(1, *map(abs, case["values"]))
    assert interval_of(case) == pytest.approx((float(case["lower"]), float(case["upper"])), rel=0, abs=tolerance)


def test_a_numpy_with_another_stream_changes_nothing(monkeypatch):
    case = CASES[12]
    expected = interval_of(case)
    asked = []
    monkeypatch.setattr(with_numpy, "_MOST_COUNTS_KEPT", 0)
    monkeypatch.setattr(np.random, "PCG64", lambda seed: asked.append(seed) or np.random.PCG64DXSM(seed))
    assert interval_of(case) == expected
    assert asked == [case["seed"]]


def test_the_seed_governs_the_interval_and_the_order_of_rows_does_not():
    rng = random.Random(0)
    rows = [(rng.random(), f"s{rng.randrange(20)}") for _ in range(80)]
    first = clustered_interval(*zip(*rows, strict=True), iterations=200)
    rng.shuffle(rows)
    assert clustered_interval(*zip(*rows, strict=True), iterations=200) == first
    assert clustered_interval(*zip(*rows, strict=True), iterations=200, seed=43) != first


@pytest.mark.parametrize(
    ("values", "sources", "options"),
    [
        ([], [], {}),
        ([1.0], ["a", "b"], {}),
        ([float("nan")], ["a"], {}),
        ([float("inf")], ["a"], {}),
        ([1.0], ["a"], {"iterations": 0}),
        ([1.0], ["a"], {"seed": -1}),
        ([1.0], ["a"], {"method": "bca"}),
    ],
)
def test_senseless_arguments_are_refused(values, sources, options):
    with pytest.raises(ValueError):
        clustered_interval(values, sources, **options)


def test_percentiles_of_constant_scores_are_exactly_that_value_marked_degenerate():
    measure = mean_of({str(index): (f"s{index % 7 % 4}", 0.1) for index in range(30)})
    cell = estimate_all({"m": measure}, Bootstrap(100, interval="percentile"))["m"]
    assert (cell.estimate, cell.lower, cell.upper, cell.degenerate) == (0.1, 0.1, 0.1, True)


def test_measures_with_the_same_sums_share_an_interval_only_if_they_are_the_same():
    units = {str(n): Unit(f"s{n:02}", (n % 2, 1)) for n in range(20)}
    squared = Measure(units, lambda part, whole: 2 * (part / whole) ** 2)
    measures = {"share": Measure(units, share), "again": Measure(dict(units), share), "squared": squared}

    together = estimate_all(measures, Bootstrap(200))

    assert together == {key: estimate_all({key: each}, Bootstrap(200))[key] for key, each in measures.items()}
    assert together["squared"].estimate == together["share"].estimate and together["squared"] != together["share"]


def detections_in(sources):
    units = {str(n): Unit(f"s{n:02}", (n % 2, 1) if n < sources else (0, 0)) for n in range(40)}
    return estimate_all({"m": Measure(units, share, "no detections")}, Bootstrap(2000))["m"]


def test_an_undefined_value_is_none_with_a_reason():
    cell = detections_in(0)
    assert (cell.estimate, cell.lower, cell.reason, cell.n_units) == (None, None, "no detections", 40)


def test_undefined_resamples_are_counted_and_too_many_leave_no_interval():
    few, many = detections_in(4), detections_in(2)
    assert 0 < few.undefined_resamples <= 100 and few.lower is not None
    assert many.undefined_resamples > 100
    assert (many.estimate, many.lower, many.upper) == (0.5, None, None)
    assert "5%" in many.reason
