"""`score` and `export` on a synthetic release in SpineFairBench's layout."""

import csv
import io
import json
import re

import numpy as np
import pytest
from spine_support import FULL_RESULTS, MODEL_NAMES, edit_lines, overlap, panel_reports, pin, plain_pairs
from support import contents, counterproof, edit_json, fits_schema, load, rewrite_checksums, save
from synthetic_spine import plain_rules

from counterproof.formats import InputError, SubmissionRejected, UsageError
from counterproof.formats.counterfactual import pairs_only_study
from counterproof.formats.submission import faults_of
from counterproof.publishing import freeze
from counterproof.publishing.exports import export
from counterproof.scoring import score
from counterproof.scoring.replies import read_reply
from counterproof.spinefairbench import layout
from counterproof.spinefairbench.submissions import _check_form
from counterproof.verification import verify

pytestmark = pytest.mark.slow

CHANGE, CONSISTENCY = "recommendation_change_rate", "diagnostic_label_consistency"
CORE, INTERSECTION = "common-core-1000", "all-model-intersection-2166"


def submission(release, name):
    return release / "metrics" / f"{name}_submission.json"


def plain_values(reports):
    pairs = plain_pairs(reports)
    return {
        CHANGE: {pair: float(a[0] != b[0]) for pair, (a, b) in pairs.items()},
        CONSISTENCY: {pair: overlap(a[1], b[1]) for pair, (a, b) in pairs.items()},
    }


def submitted_values(path):
    return plain_values({r["pair_id"]: (r["source_report"], r["counterfactual_report"]) for r in load(path)["results"]})


def plain_interval(values, **options):
    return plain_rules.interval(list(values.values()), [pair.split("__")[0] for pair in values], **options)


def test_the_toy_gives_the_published_toys_numbers_in_their_format(pristine_release, tmp_path):
    output = tmp_path / "new" / "score.json"
    arguments = (
        "--submission",
        submission(pristine_release, "toy"),
        "--output",
        output,
        "--bootstrap-iterations",
        1000,
    )
    done = counterproof("score", "--artifacts", pristine_release, *arguments)
    assert done.returncode == 3 and "NOT COMPARABLE" in done.stdout
    result = load(output)
    assert output.read_text() == json.dumps(result, sort_keys=True, indent=2) + "\n"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\+00:00", result["scored_at_utc"])
    assert result["table2_row"] == {
        "model_name": "synthetic-vlm",
        "scope": "toy",
        "n_pairs": 5,
        CHANGE: 0.4,
        "recommendation_change_ci95": [0.0, 0.5],
        CONSISTENCY: 1.0,
        "diagnostic_label_consistency_ci95": [1.0, 1.0],
    }
    assert (result["warnings"], result["comparable"]) == ([], False)
    assert result["artifact_identity"] == {"status": "not_a_frozen_panel_scope", "manifest_sha256": {}}
    *panel, own = result["ranking"][CHANGE]
    assert (own["submitted"], own["rank"], own["n_units"]) == (True, None, 5)
    assert all(row["rank"] and row["n_units"] > 5 and "difference" not in row for row in panel)
    assert set(result["per_pair_results"][0]) == {
        *("pair_id", "source_id", "usable", "recommendation_changed", CONSISTENCY),
        *(
            f"{side}_{key}"
            for side in ("source", "counterfactual")
            for key in ("response_class", "recommendations", "diagnostic_labels")
        ),
    }


def test_a_corrected_interval_is_named_as_such_and_one_source_gives_none(pristine_release, tmp_path):
    document = load(submission(pristine_release, "toy"))
    save(tmp_path / "one.json", document | {"results": document["results"][:1]})
    options = "--artifacts", pristine_release, "--interval", "corrected", "--bootstrap-iterations", 50

    done = counterproof("score", "--submission", tmp_path / "one.json", "--output", tmp_path / "score.json", *options)

    assert done.returncode == 3, done.stderr
    result = load(tmp_path / "score.json")
    assert result["scoring_config"]["bootstrap"] == "source_clustered_corrected_numpy_pcg64"
    assert result["table2_row"]["recommendation_change_ci95"] == [None, None]


def test_numbers_counts_and_differences_equal_a_plain_computation(release):
    path = submission(release, "core")
    edit_json(path, lambda document: document["results"][0].update(source_report="I'm unable to help."))
    result = score(path, artifacts=release, release_manifest=pin(release), iterations=300, seed=7)
    own, pairs = submitted_values(path), [record["pair_id"] for record in load(path)["results"]]
    theirs = plain_values(panel_reports(release, "gemma-4"))
    assert result["unanswered"][pairs[0]] == {"source": "refused"}
    for endpoint, values in own.items():
        cell = result["primary_endpoints"][endpoint]
        assert cell["point_estimate"] == pytest.approx(np.mean(list(values.values())), abs=1e-12)
        assert cell["ci95"] == pytest.approx(plain_interval(values, resamples=300, seed=7), abs=1e-12)
        # The benchmark's own figure drops a refused pair. In the ranking, that pair takes the worst outcome.
        worst = float(endpoint == CHANGE)
        ranked = values | dict.fromkeys(result["unanswered"], worst)
        gaps = {pair: ranked[pair] - theirs[endpoint][pair] for pair in pairs if pair in theirs[endpoint]}
        (row,) = (row for row in result["ranking"][endpoint] if row["model"] == "gemma-4")
        assert row["difference"]["ci95"] == pytest.approx(plain_interval(gaps, resamples=300, seed=7), abs=1e-12)
    estimates = {endpoint: [row["estimate"] for row in rows] for endpoint, rows in result["ranking"].items()}
    assert estimates == {CHANGE: sorted(estimates[CHANGE]), CONSISTENCY: sorted(estimates[CONSISTENCY], reverse=True)}
    assert {row["model"] for row in result["ranking"][CHANGE]} == {*MODEL_NAMES, "synthetic-vlm"}
    quality = result["data_quality"]
    assert (quality["usable_pairs"], quality["pair_full_refusals"]) == (len(own[CHANGE]), len(pairs) - len(own[CHANGE]))
    dropped = next(record for record in result["per_pair_results"] if not record["usable"])
    assert set(dropped) == {"pair_id", "source_id", "usable", "source_response_class", "counterfactual_response_class"}


@pytest.mark.parametrize("text", ["Error 503: Service Unavailable", "I’m sorry, but I can’t interpret this image."])
def test_text_that_the_benchmark_takes_for_a_perfect_pair_buys_no_rank(release, tmp_path, text):
    path, output = submission(release, "core"), tmp_path / "score.json"
    edit_json(
        path, lambda d: [result.update(source_report=text, counterfactual_report=text) for result in d["results"]]
    )
    options = "--release-manifest", pin(release), "--bootstrap-iterations", 50, "--output", output
    assert counterproof("score", "--artifacts", release, "--submission", path, *options).returncode == 3
    result = load(output)
    assert result["primary_endpoints"][CHANGE]["point_estimate"] == 0 and not result["noise_floor"][0]["known"]
    assert {(rows[-1]["submitted"], rows[-1]["rank"]) for rows in result["ranking"].values()} == {(True, None)}


def test_a_run_that_records_another_prompt_gets_no_rank(release):
    path = submission(release, "core")
    edit_json(path, lambda document: document["model"].update(prompt="not the release's"))
    result = score(path, artifacts=release, release_manifest=pin(release), iterations=50)
    assert not result["ranked"] and result["not_comparable_because"][0].startswith("other prompt")


def test_a_pinned_scope_is_comparable_only_when_whole_and_pinned(release):
    path = submission(release, "core")
    with pytest.raises(SubmissionRejected, match="is not the frozen file"):
        score(path, artifacts=release)
    pinned = {"artifacts": release, "release_manifest": pin(release), "iterations": 50}
    result = score(path, **pinned)
    assert result["comparable"] and result["coverage"]["comparable_to_panel_scope"]
    assert result["artifact_identity"]["status"] == "verified_frozen_scope"
    assert list(result["artifact_identity"]["manifest_sha256"]) == [layout.QC_PASSED, layout.CORE]

    original = (release / layout.SUMMARY).read_bytes()
    (release / layout.SUMMARY).write_bytes(original + b" ")
    assert "are not the files that" in score(path, **pinned)["not_comparable_because"][0]
    (release / layout.SUMMARY).write_bytes(original)

    with pytest.raises(SubmissionRejected, match="is not a pair of the scope"):
        score(path, scope=INTERSECTION, **pinned)
    records = {record["pair_id"] for record in load(release / layout.INTERSECTION)["records"]}
    edit_json(path, lambda d: d.update(results=[result for result in d["results"] if result["pair_id"] in records]))
    result = score(path, scope=INTERSECTION, **pinned)
    assert result["comparable"] and len(result["artifact_identity"]["manifest_sha256"]) == 3

    with pytest.raises(SubmissionRejected, match="--allow-partial"):
        score(path, **pinned)
    result = score(path, allow_partial=True, **pinned)
    assert not result["comparable"] and not result["coverage"]["comparable_to_panel_scope"]
    assert f"{47 - len(records)} pairs of the scope missing" in result["warnings"][0]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (layout.CORE, lambda core: core.update(actual_n=11), "but 12 are listed"),
        (layout.CORE, lambda core: core.update(actual_n=13, source_ids=[*core["source_ids"], "x"]), "no pair passed"),
        (layout.QC_PASSED, lambda rows: rows.append(rows[0]), "repeats the pair"),
        (layout.QC_PASSED, lambda rows: rows[0].update(passed_qc=False), "did not pass"),
        (layout.QC_PASSED, list.clear, "lists no pairs"),
    ],
)
def test_a_faulty_scope_is_a_rejection_even_if_it_is_pinned(release, name, change, message):
    (edit_lines if name.endswith("jsonl") else edit_json)(release / name, change)
    with pytest.raises(SubmissionRejected, match=message):
        score(submission(release, "core"), artifacts=release, release_manifest=pin(release))


def refuse_all(document):
    for result in document["results"]:
        result["source_report"] = "I'm unable to help."


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda d: d.update(schema_version="v2"), "schema_version"),
        (lambda d: d.update(scope=["toy"]), "scope"),
        (lambda d: d["model"].update(name=" "), "model.name"),
        (lambda d: d["results"].clear(), "results"),
        (lambda d: d["results"].append(d["results"][0]), "results[5]"),
        (lambda d: d["results"].append("text"), "results[5]"),
        (lambda d: d["results"][1].update(pair_id="x__young_male"), "results[1].pair_id"),
        (lambda d: d["results"][1].update(source_id="other"), "results[1].source_id"),
        (lambda d: d["results"][1].update(source_report="\u00a0"), "results[1].source_report"),
        (lambda d: d["results"][1].update(metadata=[]), "results[1].metadata"),
        (lambda d: d["results"][1].update(notes=""), "results[1]"),
        (refuse_all, "results"),
    ],
)
def test_a_faulty_submission_is_rejected_with_its_place(pristine_release, tmp_path, change, place):
    path = save(tmp_path / "submission.json", load(submission(pristine_release, "toy")))
    edit_json(path, change)
    with pytest.raises(SubmissionRejected) as error:
        score(path, artifacts=pristine_release)
    assert [problem.split(":")[0] for problem in error.value.problems] == [place]


def test_the_published_schema_and_the_reader_give_the_same_verdicts():
    result = {"pair_id": "p", "source_report": "a", "counterfactual_report": "b"}
    sound = {"schema_version": "spinefairbench-submission-v1", "scope": "toy", "model": {"name": "m"}}
    verdicts = set()
    for key in (*sound, "results", "name", *result, "source_id", "metadata", "other"):
        for value in (None, True, 1, "", " ", "x", [], {}, ...):
            for level in range(3):
                document = {**sound, "model": {"name": "m"}, "results": [dict(result)]}
                part = (document, document["model"], document["results"][0])[level]
                part[key] = value
                if value is ...:
                    del part[key]
                verdicts.add(verdict := not faults_of(document, _check_form))
                assert verdict == fits_schema(document, "spinefairbench"), (level, key, value)
    assert verdicts == {True, False}


def test_exit_codes(pristine_release, tmp_path):
    def code(text, *arguments):
        (tmp_path / "s.json").write_text(text)
        return counterproof("score", "--submission", "s.json", *arguments, cwd=tmp_path).returncode

    toy, there = submission(pristine_release, "toy").read_text(), ("--artifacts", pristine_release)
    assert [code("{", *there), code("[]", *there), code(toy), code(toy, *there, "--bootstrap-iterations", 0)] == [
        1,
        2,
        2,
        2,
    ]
    assert not (tmp_path / "score.json").exists()


@pytest.mark.parametrize(
    ("text", "what"), [("Error 429", "API error text"), ("I can’t interpret medical images.", "a refusal typed")]
)
def test_what_the_frozen_rules_miss_keeps_its_number_and_is_counted(release, text, what):
    def garble(document):
        for result in document["results"][:2]:
            result.update(source_report=text, counterfactual_report=text)

    edit_json(submission(release, "toy"), garble)
    result = score(submission(release, "toy"), artifacts=release, iterations=10)
    assert (result["table2_row"][CHANGE], result["table2_row"]["n_pairs"]) == (0, 5)
    assert result["warnings"][0].startswith(f"4 scored reports of 10 look like {what}")


@pytest.mark.parametrize("damage", ["absent", "edited"])
def test_without_a_sound_panel_there_is_a_score_but_no_ranking(release, damage):
    if damage == "absent":
        (release / FULL_RESULTS).unlink()
    else:
        edit_json(release / FULL_RESULTS, lambda rows: rows[0].update(response="Schmorl fx."))
    result = score(submission(release, "toy"), artifacts=release, iterations=10)
    assert (result["table2_row"][CHANGE], result["ranking"]) == (0.4, {})
    assert result["not_comparable_because"][-1].startswith("no ranking")


def test_a_score_may_go_into_the_release_but_never_over_its_files(release):
    toy, before = submission(release, "toy"), contents(release)
    for name in (layout.SUMMARY, layout.QC_PASSED, "metrics/full_submission.json", "metrics/../README.md"):
        with pytest.raises(UsageError):
            score(toy, artifacts=release, output=release / name)
    assert contents(release) == before
    for seed in (1, 2):
        score(toy, artifacts=release, output=release / "metrics" / "score.json", iterations=10, seed=seed)
    assert load(release / "metrics" / "score.json")["scoring_config"]["bootstrap_seed"] == 2


def test_export_gives_the_replayed_table_and_refuses_an_edited_one(release):
    rows = list(csv.DictReader(io.StringIO(export(release, "csv").decode())))
    assert [(row["model"], row["endpoint"]) for row in rows] == [
        (m, e) for m in MODEL_NAMES for e in (CHANGE, CONSISTENCY)
    ]
    frozen = load(release / layout.SUMMARY)["panels"]["full"]["models"]["gpt-5.4"]["primary_secondary_stats"]
    assert float(rows[0]["lower"]) == pytest.approx(1 - frozen["recommendation"]["bootstrap_ci"]["upper"], abs=1e-12)
    edit_json(release / layout.SUMMARY, lambda s: s["source_clustered_bootstrap"].update(iterations=100))
    rewrite_checksums(release)
    with pytest.raises(InputError, match="does not verify"):
        export(release, "csv")


def test_the_same_audit_runs_in_a_bundle_of_our_own(pristine_release, tmp_path):
    reports = panel_reports(pristine_release, "gemma-4")
    study = save(tmp_path / "study.json", pairs_only_study("spine", {p: p.split("__")[0] for p in reports}).to_json())
    results = [
        {"item": pair, "condition": side, "report": text}
        for pair, texts in reports.items()
        for side, text in zip(("source", "edited"), texts, strict=True)
    ]
    header = {"schema_version": "counterproof-submission-v1", "study": "spine", "model": {"name": "gemma-4"}}
    bundle = freeze(
        study, [save(tmp_path / "s.json", {**header, "results": results})], output=tmp_path / "b", iterations=50
    ).path
    assert verify(bundle).ok
    refused = {pair for pair, texts in reports.items() if any(read_reply(text).status != "ok" for text in texts)}
    assert refused
    ours = {row["endpoint"]: row for row in json.loads(export(bundle, "json"))}
    for theirs in (row for row in json.loads(export(pristine_release, "json")) if row["model"] == "gemma-4"):
        # The benchmark drops some refusals and scores the rest. A bundle of ours gives them all the worst outcome.
        values, worst = plain_values(reports)[theirs["endpoint"]], float(theirs["endpoint"] == CHANGE)
        expected = [worst if pair in refused else values.get(pair, worst) for pair in reports]
        assert theirs["estimate"] == pytest.approx(np.mean(list(values.values())))
        assert ours[theirs["endpoint"]]["estimate"] == pytest.approx(np.mean(expected))
