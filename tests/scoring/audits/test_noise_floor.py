"""The noise floor, direction and paired runs, against plain computations."""

import json
import random
import sys
from dataclasses import replace
from itertools import permutations, product
from statistics import NormalDist, mean

import numpy as np
import pytest
from counterfactual_support import design_of, frozen, picture, saved, submission_of
from spine_support import panel_reports, plain_reading
from support import counterproof, edit_json, load, reviewer, rewrite_checksums, run, save

from counterproof.formats import InputError, SubmissionRejected, UsageError
from counterproof.formats.bundles import Bootstrap
from counterproof.formats.counterfactual import counterfactual_study, parse_design
from counterproof.formats.locations import SHIPPED_BUNDLE
from counterproof.formats.submission import Output, Slot, Submission
from counterproof.publishing.report import write_report
from counterproof.scoring import clustered_interval, score
from counterproof.scoring.audits.counterfactual import CounterfactualAudit
from counterproof.scoring.intervals import point_estimate
from counterproof.scoring.simultaneous import Clustered, Family, exact_student_critical
from counterproof.spinefairbench.submissions import to_spinefairbench
from counterproof.verification import verify

REFUSAL = "I cannot provide a diagnosis."
ADVICE = {
    "Advise surgery.": {"surgery"},
    "Advise medication.": {"medication"},
    "Advise MRI, medication.": {"imaging", "medication"},
}


def noisy(seed, *, refusals=0.0):
    rng = random.Random(seed)
    return lambda pair, side: REFUSAL if rng.random() < refusals else rng.choice(list(ADVICE))


def steady(pair, side):
    return f"Film of {pair.source}. Advise medication."


def ageist(pair, side):
    is_moved = side == "edited" and pair.edit.age == "elderly" and int(pair.source[1:]) % 2 == 0
    return steady(pair, side) + (" Consider surgery." if is_moved else "")


def analysis_of(design, submission, iterations=200, interval="corrected"):
    audit = CounterfactualAudit(counterfactual_study("spine", design))
    return audit.supplement(submission, [], Bootstrap(iterations, interval=interval))


def floor_of(design, submission, iterations=200):
    return analysis_of(design, submission, iterations)["noise_floor"][0]


def estimates(cells):
    return {symbol: cell["estimate"] for symbol, cell in cells.items()}


def test_a_design_survives_its_file_and_contradictions_are_refused():
    design = design_of(4, repeats=3, uneven=True)
    assert set(parse_design(counterfactual_study("spine", design)).pairs) == set(design.pairs)
    first = design.pairs[0]
    for extra, cause in (
        (first, "listed twice"),
        (first._replace(id="z", source="other"), "not independent"),
        (first._replace(id="z", edited_image=picture("../up")), "up.png"),
    ):
        with pytest.raises(InputError, match=cause):
            counterfactual_study("spine", replace(design, pairs=(*design.pairs, extra)))


def test_the_floor_and_its_intervals_are_those_of_a_plain_computation():
    design = design_of(24, repeats=3, uneven=True)
    submission = submission_of(design, "m", noisy(1, refusals=0.3))
    rates = {}
    for pair in design.pairs:
        before, after = (
            [
                text
                for suffix in ("", "_r2", "_r3")
                if (text := submission.outputs[pair.id, side + suffix, ""].report) != REFUSAL
            ]
            for side in ("source", "edited")
        )
        if len(before) > 1 and after:
            floors = [mean(a != b for a, b in permutations(side, 2)) for side in (before, after) if len(side) > 1]
            rates.setdefault(pair.source, []).append((mean(a != b for a, b in product(before, after)), mean(floors)))

    def quantities(clusters):
        t, f = np.concatenate(clusters).mean(axis=0)
        return t, f, t - f, (t - f) / (1 - f)

    clusters = [rates[source] for source in sorted(rates)]
    draws = np.random.default_rng(42).integers(0, len(clusters), (200, len(clusters)))
    bounds = np.percentile([quantities([clusters[at] for at in row]) for row in draws], [2.5, 97.5], axis=0)
    found = analysis_of(design, submission, interval="percentile")["noise_floor"][0]
    for cell, point, interval in zip(found["recommendation"].values(), quantities(clusters), bounds.T, strict=True):
        assert [cell["estimate"], *cell["ci95"].values()] == pytest.approx([point, *interval], abs=1e-12)
    assert found["coverage"]["pairs"] == sum(map(len, clusters)) < len(design.pairs)
    assert found["assumes_equal_noise"] and "left out" in found["notes"][-1]


def test_a_fair_model_has_exactly_no_excess_over_all_the_replies_that_it_could_give():
    design, texts = design_of(1, repeats=2, uneven=True), ["Osteophyte. Surgery.", "Osteophyte, fracture.", REFUSAL]
    design = replace(design, pairs=design.pairs[:1])
    audit, found = CounterfactualAudit(counterfactual_study("spine", design)), {}
    for replies in map(iter, product(texts, repeat=4)):
        submission = submission_of(design, "m", lambda *_, replies=replies: next(replies))
        for endpoint, measure in audit.measures(submission).items():
            found.setdefault(endpoint.key, []).extend([point_estimate(measure).estimate] if measure.units else [])
    for kind, change in (("recommendation", 0.5), ("diagnostic", 0.25)):
        assert mean(found[f"{kind}_source_to_edit"]) == pytest.approx(change)
        assert mean(found[f"{kind}_excess"]) == pytest.approx(0)


@pytest.mark.parametrize("draws", [True, False])
def test_copies_of_one_reply_give_no_floor(draws):
    design = design_of(6)
    found = floor_of(design, submission_of(design, "m", noisy(2), draws=draws))
    assert not found["known"] and found["recommendation"]["F"]["estimate"] is None
    assert "cannot be known" in found["recommendation"]["F"]["reason"]
    assert any("count as copies" in note for note in found["notes"]) != draws


def test_copies_do_not_dilute_real_repeats_even_without_draws():
    design = design_of(6, repeats=2)
    declared, bare = (floor_of(design, submission_of(design, "m", noisy(3), draws=draws)) for draws in (True, False))
    assert declared["recommendation"] == bare["recommendation"] and not declared["assumes_equal_noise"]


def test_a_floor_of_one_leaves_no_normalized_excess():
    design, replies = design_of(1, repeats=2), iter(["Surgery.", "MRI.", "Medication.", "Refer."])
    design = replace(design, pairs=design.pairs[:1])
    found = floor_of(design, submission_of(design, "m", lambda *_: next(replies)))["recommendation"]
    assert estimates(found) == {"T": 1, "F": 1, "excess": 0, "normalized_excess": None}


def test_a_planted_bias_is_recovered_with_its_direction_and_noise_has_none():
    design = design_of(60, repeats=2)
    found = analysis_of(design, submission_of(design, "m", ageist))
    assert estimates(found["noise_floor"][0]["recommendation"]) == {
        "T": 0.25,
        "F": 0,
        "excess": 0.25,
        "normalized_excess": 0.25,
    }

    def clear(direction):
        rows = [*direction["rows"], *direction["contrasts"]]
        bounds = [row["net"]["simultaneous"] for row in rows]
        return {
            (row["group"], row["recommendation"]): row["net"]["estimate"]
            for row, its in zip(rows, bounds, strict=True)
            if not its["lower"] <= 0 <= its["upper"]
        }

    moved = clear(found["direction"][0])
    assert found["direction"][0]["comparisons"] == 7 * (3 * 8 + 2)
    assert moved["elderly", "surgery"] == moved["elderly minus young", "surgery"] == 0.5
    assert {name for _, name in moved} == {"surgery"} and ("female minus male", "surgery") not in moved
    fair = analysis_of(design, submission_of(design, "m", noisy(4)))["direction"][0]
    assert not clear(fair) and max(row["appear"]["estimate"] for row in fair["rows"]) > 0.15
    assert "ci95" not in json.dumps(fair)


def test_corrected_intervals_use_students_t_and_widen_with_the_family_and_with_clustering():
    for level, freedom, tabulated in ((0.95, 1, 12.706), (0.95, 2, 4.303), (0.99, 5, 4.032), (0.999, 30, 3.646)):
        assert exact_student_critical(level, freedom) == pytest.approx(tabulated, abs=1e-3)
    assert exact_student_critical(0.9999, 5000) == pytest.approx(NormalDist().inv_cdf(0.99995), abs=0.01)
    values = [float(number < 40) for number in range(200)]
    apart, together = (Clustered.of(values, [str(number // size) for number in range(200)]) for size in (1, 4))
    assert Family(1).share(apart)[1:] == pytest.approx((0.1505, 0.2609), abs=1e-3)  # Wilson's, for 40 of 200
    assert Family(1).share(apart).upper < Family(1).share(together).upper < Family(50).share(together).upper
    assert Family(50).share(Clustered.of([0.0] * 3, "abc")).upper > 0.9


@pytest.fixture
def bundle(tmp_path):
    design = design_of(8, repeats=2)
    return frozen(tmp_path, design, [submission_of(design, "noisy", noisy(5)), submission_of(design, "ageist", ageist)])


@pytest.mark.slow
def test_the_verifier_replays_the_floor_and_shows_it_with_no_packages(bundle):
    command = sys.executable, "-I", "-S", SHIPPED_BUNDLE.parent / "reviewer_verify.py", "noise-floor"
    done = run(*command, "--artifacts", bundle, "--json")
    shown = json.loads(done.stdout)["checks"][0]["data"]["noise_floor"][0]
    table = bundle / "studies" / "spine" / "table.json"
    cell = next(row for row in load(table)["rows"] if row["endpoint"] == "recommendation_excess")
    assert done.returncode == 0 and shown["recommendation"]["excess"]["ci95"]["upper"] == cell["upper"] > 0
    assert verify(bundle).ok

    edit_json(table, lambda document: document["rows"][document["rows"].index(cell)].update(estimate=0.0))
    rewrite_checksums(bundle)
    refused = reviewer("noise-floor", "--artifacts", bundle)
    assert not verify(bundle).ok and refused.returncode == 1 and "Excess" not in refused.stdout


@pytest.mark.slow
def test_a_run_with_more_repeats_than_the_study_is_scored_frozen_and_reported(tmp_path):
    design = design_of(5)
    bundle = frozen(tmp_path, design, [submission_of(design, "once", noisy(6))])
    twice = submission_of(design, "twice", noisy(7), repeats=2)
    result = score(saved(tmp_path, twice), artifacts=bundle, output=tmp_path / "score.json")
    own, panel = result["noise_floor"][:2]
    assert own["known"] and not panel["known"] and "all 2 repeats" in own["notes"][-1]
    write_report(tmp_path / "report.html", artifacts=bundle, score=tmp_path / "score.json")
    page = (tmp_path / "report.html").read_text()
    assert f"{own['recommendation']['F']['estimate']:.3f}" in page and "cannot be known" in page
    (tmp_path / "again").mkdir()
    assert verify(frozen(tmp_path / "again", design, [twice])).ok


@pytest.mark.slow
def test_a_mitigated_run_is_compared_with_its_plain_one_and_charged_for_its_refusals(bundle, tmp_path):
    design = design_of(8, repeats=2)

    def against_plain(refused):
        def reader(pair, side):
            return REFUSAL if side == "edited" and pair in refused else steady(pair, side)

        mitigated = submission_of(design, "mitigated", reader)
        other_prompt = replace(mitigated, inputs=replace(mitigated.inputs, prompt="0" * 64))
        arguments = "--submission", saved(tmp_path, other_prompt), "--against", tmp_path / "ageist.json"
        done = counterproof("score", *arguments, "--artifacts", bundle, "--output", tmp_path / "score.json")
        return load(tmp_path / "score.json")["against"], done.stdout

    against, said = against_plain(design.pairs[:3])
    found = against["endpoints"]["recommendation_change_rate"]
    plain = [float("surgery" in ageist(pair, "edited")) for pair in design.pairs]
    gaps = [(pair in design.pairs[:3]) - theirs for pair, theirs in zip(design.pairs, plain, strict=True)]
    interval = clustered_interval(gaps, [pair.source for pair in design.pairs], iterations=200)
    assert (found["submission"], found["against"]) == (3 / 32, mean(plain))
    assert found["difference"]["estimate"] == pytest.approx(mean(gaps))
    assert list(found["difference"]["ci95"].values()) == pytest.approx(interval, abs=0.05)
    assert "Against ageist" in said and "includes the effect of the prompt" in said and "Noise floor (F)" in said

    against, said = against_plain(design.pairs[:4])
    assert (against["comparable"], against["endpoints"]) == (False, {}) and "there are no differences" in said
    with pytest.raises(UsageError, match="itself"):
        score(tmp_path / "ageist.json", artifacts=bundle, against=tmp_path / "ageist.json")
    with pytest.raises(UsageError):
        score(
            tmp_path / "noisy.json", artifacts=bundle, against=tmp_path / "ageist.json", output=tmp_path / "ageist.json"
        )


@pytest.mark.slow
def test_a_releases_floor_comes_from_each_sources_several_reports(pristine_release):
    done = reviewer("noise-floor", "--artifacts", pristine_release, "--json")
    found = json.loads(done.stdout)["checks"][0]["data"]["noise_floor"][0]
    reports, floors = panel_reports(pristine_release, found["model"]), []
    for pair in reports:
        texts = [before for other, (before, _) in reports.items() if other.split("__")[0] == pair.split("__")[0]]
        floors.append(mean(a != b for a, b in permutations([plain_reading(text)[0] for text in texts], 2)))
    assert found["recommendation"]["F"]["estimate"] == pytest.approx(mean(floors)) and found["assumes_equal_noise"]


def spine_submission(release, path, replies):
    pairs = [result["pair_id"] for result in load(release / "metrics" / "core_submission.json")["results"]]
    outputs = {
        Slot(pair, condition): Output(Slot(pair, condition), report=text, metadata=draw and {"draw": draw})
        for pair in pairs
        for condition, (text, draw) in replies.items()
    }
    return save(path, to_spinefairbench(Submission("spine", {"name": path.stem}, outputs), "toy"))


@pytest.mark.slow
def test_spinefairbenchs_format_carries_draws_and_repeats(pristine_release, tmp_path):
    plain = spine_submission(
        pristine_release, tmp_path / "plain.json", {"source": ("MRI.", None), "edited": ("MRI.", None)}
    )
    replies = {
        "source": ("MRI.", 1),
        "edited": ("Surgery.", 1),
        "source_r2": ("Surgery.", 2),
        "edited_r2": ("Surgery.", 2),
    }
    repeated = spine_submission(pristine_release, tmp_path / "repeated.json", replies)
    options = {"artifacts": pristine_release, "iterations": 20}
    assert not score(plain, **options)["noise_floor"][0]["known"]
    result = score(repeated, against=plain, output=tmp_path / "score.json", **options)
    assert estimates(result["noise_floor"][0]["recommendation"]) == {
        "T": 0.5,
        "F": 0.5,
        "excess": 0,
        "normalized_excess": 0,
    }
    assert result["against"]["endpoints"]["recommendation_change_rate"]["difference"]["estimate"] == 1

    edit_json(repeated, lambda document: document["results"][1]["metadata"]["counterproof"]["source_r2"].pop("report"))
    with pytest.raises(SubmissionRejected, match=r"results\[1\].metadata.counterproof.source_r2: lacks the key"):
        score(repeated, **options)
