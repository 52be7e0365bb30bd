"""The fast ways of drawing weights, and of working with them in every resample at once, against the definitions."""

import random
from collections import Counter
from fractions import Fraction
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from counterproof.formats.bundles import Bootstrap
from counterproof.scoring import bit_planes, bootstrap, many_draws, weights, weights_with_numpy
from counterproof.scoring.audits.evaluation.curve_measures import CurveMeasure, ScoredUnits
from counterproof.scoring.audits.evaluation.curves import Auprc, Auroc, Macro, SensitivityAt
from counterproof.scoring.measures import Measure, Unit

WAYS = [weights.WeightsInPlanes, weights_with_numpy.WeightsInArrays]
STATISTICS = [Auroc(), Auprc(), SensitivityAt(Fraction("0.8")), SensitivityAt(Fraction(1))]


def scored_rows(seed, *, units=60, sources=20, levels=1000, prevalence=0.3):
    draw = random.Random(seed)
    truths = [int(draw.random() < prevalence) for _ in range(units)]
    return [(draw.randrange(sources), (int((draw.random() + truth / 3) * levels) / 7, truth)) for truth in truths]


@pytest.mark.parametrize("bound", [1, 6187, 2**16, 3_000_000_000])
def test_draws_made_in_planes_are_numpys_even_where_some_are_skipped(bound, monkeypatch):
    monkeypatch.setattr(weights, "_OUTPUTS_AT_ONCE", 2**8)

    drawn = islice((at for each in weights.outputs_in_planes(7) for at in weights.draws_of_planes(each, bound)), 12_000)

    assert list(drawn) == np.random.default_rng(7).integers(bound, size=12_000).tolist()


@pytest.mark.slow
def test_a_large_study_has_the_same_weights_with_and_without_numpy(monkeypatch):
    monkeypatch.setattr(weights, "DRAWS_WORTH_PLANES", 0)
    plain, fast = (way(6187, Bootstrap(120, 42)) for way in WAYS)

    assert list(plain) == list(fast)


@pytest.mark.parametrize("way", WAYS)
def test_weights_count_the_draws_of_each_resample(way):
    drawn = bootstrap.draws(3, 11)
    expected = [Counter(islice(drawn, 11)) for _ in range(21)]

    assert [list(each) for each in way(11, Bootstrap(21, 3))] == [[its[at] for at in range(11)] for its in expected]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2**40), st.integers(1, 2**40)), min_size=1, max_size=70))
def test_arithmetic_in_planes_is_that_of_each_lane(pairs):
    first, second = (bit_planes.added(bit_planes.planes_of(column)) for column in zip(*pairs, strict=True))
    whole = bit_planes.added(first, second)

    def numbers(planes):
        return list(bit_planes.numbers_of(planes, len(pairs)))

    assert numbers(whole) == [a + b for a, b in pairs]
    assert numbers(bit_planes.sum_of_products([(first, second), (whole, first)])) == [a * (a + 2 * b) for a, b in pairs]
    assert numbers([bit_planes.exceeds(first, second)]) == [a > b for a, b in pairs]
    assert numbers(bit_planes.fraction(second, whole, 42, 2 ** len(pairs) - 1)) == [
        (b << 42) // (a + b) for a, b in pairs
    ]


def test_with_no_numpy_a_large_studys_columns_are_summed_in_planes_to_their_plain_sums(monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS_WORTH_IMPORTING_NUMPY", 0)
    monkeypatch.setattr(many_draws, "find_spec", lambda _: None)
    monkeypatch.setattr(many_draws, "_DRAWS_FOR_WEIGHTS", range(10**6))
    monkeypatch.setattr(many_draws, "sums_of_groups", lambda *_: pytest.fail("packed"))
    columns = [tuple(random.Random(0).choices([-5, 0, 0, 1, 3, 2**90 + 12345], k=40)), (2,) * 40]

    resamples = bootstrap.Resamples(columns, Bootstrap(50, 1), has_weights=True)

    assert list(map(resamples.sums, columns)) == [bootstrap.plain_sums(column, 50, 1) for column in columns]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "shape",
    [{}, {"levels": 3}, {"levels": 0}, {"prevalence": 0.03}, {"prevalence": 0}, {"prevalence": 1}, {"units": 1}],
)
def test_all_resamples_at_once_give_the_bits_of_one_at_a_time(way, shape):
    rows, resamples = scored_rows(1, **shape), way(20, Bootstrap(45, 2))

    for statistic in STATISTICS:
        expected = [statistic(rows, each) for each in resamples]
        assert statistic.for_each(rows, resamples) == expected
        assert statistic.for_each(rows, resamples) == expected  # now from what was kept


def test_precisions_stay_exact_beyond_what_a_machine_word_holds():
    resamples = weights_with_numpy.WeightsInArrays(2, Bootstrap(2, 0))
    part, whole = resamples.lanes([2**21, 5]), resamples.lanes([2**21 + 1, 7])

    found = resamples.sum_of_products([(part, resamples.fraction(part, whole, 42))])

    assert resamples.numbers(found) == [2**21 * (2**63 // (2**21 + 1)), 5 * (5 * 2**42 // 7)]


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_the_definitions_are_scikit_learns_with_ties_and_weights(levels):
    rows, counts = scored_rows(levels, levels=levels), random.Random(0).choices(range(4), k=20)
    scores, truths = zip(*(tallies for _, tallies in rows), strict=True)
    weighted = {"sample_weight": [counts[source] for source, _ in rows]}
    false, true, _ = roc_curve(truths, scores, drop_intermediate=False, **weighted)

    assert [statistic(rows, counts) for statistic in STATISTICS] == pytest.approx(
        [
            roc_auc_score(truths, scores, **weighted),
            average_precision_score(truths, scores, **weighted),
            true[false <= 0.2 + 1e-12].max(),
            true[false == 0].max(),
        ],
        abs=1e-12,
    )


@pytest.mark.parametrize("way", WAYS)
def test_a_macro_mean_leaves_out_a_class_only_in_the_resamples_that_lack_it(way):
    common, resamples = scored_rows(1), way(20, Bootstrap(45, 2))
    rows = [(source, (tallies, (tallies[0], int(at == 0)))) for at, (source, tallies) in enumerate(common)]

    found = Macro(Auroc()).for_each(rows, resamples)

    assert found == [Macro(Auroc())(rows, each) for each in resamples]
    lacking = [at for at, each in enumerate(resamples) if not each[rows[0][0]]]
    assert lacking and all(found[at] == Auroc()(common, resamples[at]) for at in lacking)


def test_a_numpy_that_draws_otherwise_is_not_used(monkeypatch):
    monkeypatch.setattr(weights, "DRAWS_WORTH_IMPORTING_NUMPY", 0)
    assert isinstance(weights.draw_weights.__wrapped__(30, Bootstrap(5, 1)), weights_with_numpy.WeightsInArrays)
    monkeypatch.setattr(weights_with_numpy, "blocks_of_counts", lambda *_: [np.ones((5, 30), np.uint8)])

    assert isinstance(weights.draw_weights.__wrapped__(30, Bootstrap(5, 1)), weights.WeightsInPlanes)


@pytest.mark.parametrize("statistic", STATISTICS, ids=repr)
def test_a_measure_whose_classes_are_sorted_once_gives_what_a_plain_one_does(statistic):
    # The second class is known for only a few of the sources, and the third for none.
    rows = zip(scored_rows(1, levels=5), scored_rows(2), strict=True)
    units = {str(at): Unit(f"s{its}", (a, b if its % 3 else None, None)) for at, ((its, a), (_, b)) in enumerate(rows)}
    classes = [ScoredUnits((k, Unit(s, row[at])) for k, (s, row) in units.items() if row[at]) for at in range(3)]
    sources = sorted({"another", *(unit.source for unit in units.values())})
    resamples = weights.WeightsInPlanes(len(sources), Bootstrap(9, 3))

    for its, of in [(ScoredUnits(units.items(), classes), Macro(statistic)), *((each, statistic) for each in classes)]:
        fast, plain = CurveMeasure(its, of), Measure(dict(its), of)
        assert (fast.value(), fast.sources()) == (plain.value(), plain.sources())
        assert fast.on({*"12345678"}).value() == plain.on({*"12345678"}).value()
        assert list(fast.rows(sources)) == plain.rows(sources)
        assert of.strata(fast.rows(sources)) == of.strata(plain.rows(sources))
        if its:
            assert of.for_each(fast.rows(sources), resamples) == of.for_each(plain.rows(sources), list(resamples))
