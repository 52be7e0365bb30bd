"""Intervals against SciPy's, and against scikit-learn's the endpoints that no audit's own tests check so."""

from dataclasses import replace

import numpy as np
import pytest
from counterfactual_support import design_of, submission_of
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, jaccard_score, recall_score

from counterproof.formats.bundles import Bootstrap
from counterproof.formats.counterfactual import counterfactual_study
from counterproof.formats.occlusion import Film
from counterproof.formats.submission import Output, Submission
from counterproof.generation.occlusion.studies import blank_design, study_of
from counterproof.scoring import clustered_interval
from counterproof.scoring.audits import audit_of
from counterproof.scoring.intervals import estimate_all, point_estimate
from counterproof.scoring.measures import mean_of
from counterproof.scoring.simultaneous import Clustered, Family, exact_student_critical
from counterproof.scoring.statistics import difference

SOURCES, RESAMPLES = 40, 300
RNG = np.random.default_rng(0)
OWNERS = np.repeat(np.arange(SOURCES), RNG.geometric(1 / 3, SOURCES))
NAMES = [f"{owner:02}" for owner in OWNERS]
FIRST, SECOND = np.exp(RNG.normal(size=(2, SOURCES))[:, OWNERS] + RNG.normal(size=(2, len(OWNERS))))


def scipys_interval(values):
    """SciPy draws the same sources from the same seed, so the bounds agree to rounding."""
    found = stats.bootstrap(
        [np.arange(SOURCES)],
        lambda drawn: np.nanmean(np.concatenate([values[source == OWNERS] for source in drawn])),
        n_resamples=RESAMPLES,
        vectorized=False,
        method="percentile",
        random_state=np.random.default_rng(42),
    )
    return pytest.approx(tuple(found.confidence_interval), abs=1e-12)


def test_a_clustered_interval_is_scipys_bootstrap_over_sources():
    assert clustered_interval(FIRST, NAMES, iterations=RESAMPLES, method="percentile") == scipys_interval(FIRST)


def test_a_paired_difference_is_scipys_bootstrap_of_the_units_that_both_answered():
    # Each source keeps its first unit, so both sides resample the same sources.
    partial = np.where((np.diff(OWNERS, prepend=-1) == 0) & (np.arange(len(OWNERS)) % 3 == 0), np.nan, SECOND)
    first, second = (
        mean_of({str(at): (NAMES[at], value) for at, value in enumerate(values.tolist()) if not np.isnan(value)})
        for values in (FIRST, partial)
    )
    cell = estimate_all({"gap": difference(first, second)}, Bootstrap(RESAMPLES, interval="percentile"))["gap"]
    assert cell.n_units < len(OWNERS) and (cell.lower, cell.upper) == scipys_interval(FIRST - partial)


@pytest.mark.parametrize("level", [0.95, 1 - 0.05 / 182])
def test_students_t_is_scipys(level):
    freedoms = [1, 2, 3, 4, 9, 30, 199, 1000]
    expected = stats.t.ppf((1 + level) / 2, freedoms)
    assert [exact_student_critical(level, freedom) for freedom in freedoms] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("events", [0, 1, 12, 39, 40])
def test_a_share_of_independent_sources_has_scipys_wilson_interval(events):
    """With Student's t for z, and one source fewer where the variance had to be estimated."""
    share = Clustered.of([float(at < events) for at in range(SOURCES)], list(map(str, range(SOURCES))))
    effective = SOURCES - (0 < events < SOURCES)
    z = stats.t.ppf(1 - 0.025 / 10, SOURCES - 1) * (SOURCES / effective) ** 0.5
    expected = stats.binomtest(events, SOURCES).proportion_ci(2 * stats.norm.cdf(z) - 1, method="wilson")
    assert Family(10).share(share)[1:] == pytest.approx(tuple(expected), abs=1e-9)


def test_a_signed_interval_is_scipys_t_interval_widened_as_stated():
    values = np.random.default_rng(1).uniform(-0.5, 0.5, SOURCES)
    plain = stats.ttest_1samp(values, 0).confidence_interval()
    half = np.hypot((plain.high - plain.low) / 2, stats.t.ppf(0.975, SOURCES - 1) ** 2 / 2**0.5 / SOURCES)
    found = Family(1).signed(Clustered.of(values.tolist(), list(map(str, range(SOURCES)))))
    assert found == pytest.approx(values.mean() + np.array([0, -half, half]), abs=1e-9)


def estimates_of(study, submission):
    return {e.key: point_estimate(measure).estimate for e, measure in audit_of(study).measures(submission).items()}


def test_consistency_is_scikit_learns_jaccard_index_and_change_its_error_rate():
    design, words = design_of(10), np.array(["Fracture.", "Hardware.", "Osteophytes.", "Surgery.", "MRI."])
    images = dict.fromkeys(pair.image(side) for pair in design.pairs for side in ("source", "edited"))
    said = dict(zip(images, np.random.default_rng(2).random((len(images), len(words))) < 0.4, strict=True))
    submission = submission_of(design, "m", lambda pair, side: " ".join(["Spine.", *words[said[pair.image(side)]]]))
    found = estimates_of(counterfactual_study("spine", design), submission)
    before, after = (np.array([said[pair.image(side)] for pair in design.pairs]) for side in ("source", "edited"))
    overlap = jaccard_score(before[:, :3], after[:, :3], average="samples", zero_division=1)
    assert found["diagnostic_label_consistency"] == pytest.approx(overlap)
    assert found["recommendation_change_rate"] == pytest.approx(1 - accuracy_score(before[:, 3:], after[:, 3:]))


def test_a_targets_recall_and_f1_are_scikit_learns():
    films = tuple(Film(f"{n}.png", f"p{n}", "0" * 64, ("Edema",), ("Edema",), "0" * 64) for n in range(11))
    design = replace(blank_design(conditions=["baseline"]), classes=("Edema",), films=films)
    named = [n % 3 > 0 for n in range(len(films))]
    outputs = {
        view.slot: Output(view.slot, report="Edema." if is_named else "Clear lungs.")
        for view, is_named in zip(design.views(), named, strict=True)
    }
    found = estimates_of(study_of(design, "synthetic", ""), Submission("synthetic", {"name": "m"}, outputs))
    assert found["target_recall:baseline"] == pytest.approx(recall_score([True] * len(films), named))
    assert found["target_f1_edema:baseline"] == pytest.approx(f1_score([True] * len(films), named))
