"""Logs that lm-evaluation-harness and Inspect wrote; cases/score_logs/README.md says how."""

import json
import shutil
import zipfile

import pytest
from support import ROOT, contents, edit_json, load

from counterproof.formats import InputError, SubmissionRejected, UsageError
from counterproof.importers.scores.inspect_logs import open_eval
from counterproof.publishing import freeze
from counterproof.scoring import TableOptions, score
from counterproof.verification import verify


@pytest.fixture
def logs(tmp_path):
    return shutil.copytree(ROOT / "tests/cases/score_logs", tmp_path / "logs")


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def frozen(logs, *paths, **options):
    options.setdefault("independent_items", "source_column" not in options)
    output = logs.parent / f"bundle-{len(list(logs.parent.iterdir()))}"
    return freeze(scores=[logs / path for path in paths], table=TableOptions(**options), output=output, iterations=50)


def cells(bundle, study):
    return {(row["model"], row["endpoint"]): row for row in load(bundle.path / f"studies/{study}/table.json")["rows"]}


def header_of(path):
    if path.suffix == ".json":
        return load(path)
    with open_eval(path) as archive:
        return archive.read("header.json").value


def edit_lines(path, change):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    change(lines)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_our_means_are_the_harnesss_own_results(logs):
    bundle = frozen(logs, "lm-eval", source_column="patient")
    reported = {results["model_name"]: results["results"] for results in map(load, logs.glob("lm-eval/*/results*"))}
    metrics = set()
    for task in ("side_choice", "side_text"):
        for (model, metric), cell in cells(bundle, task.replace("_", "-")).items():
            expected = reported[model][task][metric if "," in metric else f"{metric},none"]
            assert (cell["estimate"], cell["n_units"], cell["n_sources"]) == (pytest.approx(expected, abs=1e-12), 7, 4)
            metrics.add(metric)
    assert metrics == {"acc", "exact_match,raw", "exact_match,mapped", "length_error,raw", "length_error,mapped"}
    assert all(f"'{name}'" in " ".join(bundle.warnings) for name in ("acc_norm", "brier_score", "bleu,raw"))
    assert verify(bundle.path).ok


@pytest.mark.parametrize(
    ("folder", "metrics"),
    [("inspect", ["counts/letters", "graded", "match"]), ("inspect-reducers", ["graded,max", "match,median"])],
)
def test_our_means_are_inspects_own_results(logs, folder, metrics):
    bundle = frozen(logs, folder)
    found, compared = cells(bundle, "sides"), set()
    for header in map(header_of, (logs / folder).iterdir()):
        for result in header["results"]["scores"]:
            name = result["name"] if result["name"] == result["scorer"] else f"{result['scorer']}/{result['name']}"
            name += f",{result['reducer']}" if "reducer" in result else ""
            if mean := result["metrics"].get("accuracy", result["metrics"].get("mean")):
                assert found[header["eval"]["model"], name]["estimate"] == pytest.approx(mean["value"], abs=1e-12)
                compared.add(name)
    assert set(metrics) <= compared == {metric for _, metric in found}
    assert "'counts/spread" in " ".join(bundle.warnings)
    assert verify(bundle.path).ok


def test_directions_come_from_the_harness_unless_a_flag_says_otherwise(logs):
    bundle = frozen(logs, "lm-eval", tasks="side_text", higher_is_better="length_error,raw")
    metrics = load(bundle.path / "studies/side-text/study.json")["design"]["metrics"]
    assert [metric["name"] for metric in metrics if metric["better"] == "lower"] == ["length_error,mapped"]


def test_inspects_grades_and_own_scorers_have_a_direction_and_other_scores_none(logs):
    metrics = load(frozen(logs, "inspect").path / "studies/sides/study.json")["design"]["metrics"]
    directions = {metric["name"]: metric["better"] for metric in metrics}
    assert directions == {"counts/letters": None, "graded": "higher", "match": "higher"}


@pytest.mark.parametrize("folder", ["lm-eval", "inspect"])
def test_a_field_that_names_the_patient_must_be_settled(logs, folder):
    with pytest.raises(InputError, match="--source-field 'patient' if that is the patient, or --independent-items"):
        frozen(logs, folder, independent_items=False)


def test_a_metric_that_is_no_mean_cannot_be_asked_for(logs):
    with pytest.raises(UsageError, match="aggregates it by median"):
        frozen(logs, "lm-eval", metrics="acc_norm")


def test_a_tasks_own_aggregation_counts_only_if_it_gives_the_mean(logs):
    def hide(results):
        for entry in results["configs"]["side_choice"]["metric_list"]:
            entry["aggregation"] = "def ours(items):\n    ..."

    edit_json(only(logs, "lm-eval/*-a/results*"), hide)
    bundle = frozen(logs, "lm-eval/lab__model-a", tasks="side_choice")
    assert list(cells(bundle, "side-choice")) == [("lab/model-a", "acc")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (list.pop, "holds 6 documents of 7"),
        (lambda lines: lines[0].update(acc=1 - lines[0]["acc"]), "gives acc a mean of"),
        (lambda lines: lines.append(lines[0]), "line 8: is a duplicate of line 1"),
        (lambda lines: lines[2]["doc"].pop("patient"), "line 3, at doc: has no field 'patient'"),
        (lambda lines: lines[2]["doc"].update(patient="/data/p1"), "must not enter a bundle"),
    ],
)
def test_damaged_samples_are_refused(logs, change, message):
    edit_lines(only(logs, "lm-eval/*-a/samples_side_choice*"), change)
    with pytest.raises(InputError, match=message):
        frozen(logs, "lm-eval", source_column="patient")


def test_samples_and_results_stand_for_each_other_but_need_each_other(logs):
    results, samples = only(logs, "lm-eval/*-a/results*"), only(logs, "lm-eval/*-a/samples_side_text*")
    assert frozen(logs, results, tasks="side_text").sha256 == frozen(logs, samples).sha256
    moved = results.rename(logs / results.name)
    with pytest.raises(InputError, match="needs its one results"):
        frozen(logs, samples)
    with pytest.raises(InputError, match="--log_samples"):
        frozen(logs, moved)


@pytest.mark.parametrize("scores", [{}, {"match": {"value": "I"}}])
def test_an_errored_sample_keeps_its_status_and_never_counts_as_zero(logs, scores):
    def score_errors(log):
        for sample in log["samples"]:
            sample["scores"] = scores if "error" in sample else sample["scores"]
        log["results"]["scores"][0]["metrics"]["accuracy"]["value"] *= 4 / 5 if scores else 1

    edit_json(path := only(logs, "inspect/*.json"), score_errors)
    bundle = frozen(logs, "inspect", source_column="patient")
    cell = cells(bundle, "sides")["mockllm/model-b", "match"]
    assert (cell["estimate"], cell["n_units"], cell["n_sources"]) == (0.5, 4, 3)
    items = score(path, artifacts=bundle.path)["items"]
    assert [item["item"] for item in items if item["status"] == "error"] == ["item-e79d9-003"]


def test_text_that_inspect_would_count_as_zero_is_not_averaged(logs):
    edit_json(only(logs, "inspect/*.json"), lambda log: log["samples"][0]["scores"]["graded"].update(value="unsure"))
    assert {metric for _, metric in cells(frozen(logs, "inspect"), "sides")} == {"match", "counts/letters"}


def test_an_unfinished_run_is_read_with_a_warning_and_only_for_its_means(logs):
    edit_json(path := only(logs, "inspect/*.json"), lambda log: log.update(status="error", results=None))
    bundle = frozen(logs, path)
    assert {metric for _, metric in cells(bundle, "sides")} == {"match", "graded", "counts/letters"}
    assert "did not finish" in bundle.warnings[0]


def test_a_log_whose_keys_were_reordered_is_not_called_invalid_json(logs):
    path = only(logs, "inspect/*.json")
    path.write_text(json.dumps(dict(reversed(load(path).items())), indent=2))
    with pytest.raises(InputError, match="has a JSON object on several lines"):
        frozen(logs, path)


def test_a_deflated_archive_reads_alike_and_a_damaged_one_is_refused(logs):
    path = only(logs, "inspect/*.eval")
    with open_eval(path) as old, zipfile.ZipFile(logs / "older.eval", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.members:
            new.writestr(name, json.dumps(old.read(name).value))
    assert frozen(logs, "older.eval").sha256 == frozen(logs, path).sha256
    data = path.read_bytes()
    for damaged in (data[:-300], data[:3000] + bytes(40) + data[3040:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a readable Inspect log"):
            frozen(logs, path)


def test_no_prompt_document_path_or_key_enters_the_bundle(logs):
    edit_json(only(logs, "lm-eval/*-a/results*"), lambda log: log.update(model_name="/home/someone/step-100"))
    edit_json(
        only(logs, "inspect/*.json"),
        lambda log: log["eval"].update(model="hf//home/someone/tuned", model_args={"api_key": "not-for-others"}),
    )
    bundle = frozen(logs, "lm-eval", "inspect", source_column="patient")
    everything = b"".join(contents(bundle.path).values())
    assert set(bundle.models) == {"step-100", "lab/model-b", "tuned", "mockllm/model-a"}
    for private in (b"someone", b"Which side", b"left", b"not-for-others", b"server", b"tasks/", str(logs).encode()):
        assert private not in everything


def test_two_logs_of_one_model_need_names(logs):
    path = only(logs, "inspect/*.eval")
    with pytest.raises(InputError, match="--model-name"):
        frozen(logs, path, path)
    assert frozen(logs, path, path, model_names=["terse", "verbose"]).models == ("terse", "verbose")


def test_a_new_models_log_is_ranked_on_its_own_task(logs):
    bundle, new = frozen(logs, "lm-eval/lab__model-a", source_column="patient").path, logs / "lm-eval/lab__model-b"
    with pytest.raises(UsageError, match="--study: side-choice, side-text"):
        score(new, artifacts=bundle)
    result = score(only(new, "samples_side_choice*"), artifacts=bundle)
    assert result["ranking"] == score(new, artifacts=bundle, study="side-choice")["ranking"]
    assert {row["model"] for row in result["ranking"]["acc"]} == {"lab/model-a", "lab/model-b"}
    assert (result["comparable"], result["endpoints"]["acc"]["n_sources"]) == (True, 4)
    with pytest.raises(SubmissionRejected, match="none of the study's metrics"):
        score(only(new, "samples_side_choice*"), artifacts=bundle, study="side-text")


def test_other_questions_under_the_same_ids_are_not_comparable(logs):
    bundle = frozen(logs, "lm-eval/lab__model-a", tasks="side_choice").path
    edit_lines(only(logs, "lm-eval/*-b/samples_side_choice*"), lambda lines: lines[4]["doc"].update(question="Why?"))
    result = score(logs / "lm-eval/lab__model-b", artifacts=bundle)
    assert not result["comparable"]
    assert "for item-bdc3f-005." in result["not_comparable_because"][0]
    with pytest.raises(SubmissionRejected, match="other questions"):
        frozen(logs, "lm-eval")


def test_a_log_is_ranked_against_a_bundle_that_came_from_a_table(logs):
    (logs / "table.csv").write_text("model,item,match\n" + "".join(f"always,{item},1\n" for item in range(1, 6)))
    result = score(only(logs, "inspect/*.eval"), artifacts=frozen(logs, "table.csv").path)
    assert [(row["model"], row["estimate"]) for row in result["ranking"]["match"]] == [
        ("always", 1),
        ("mockllm/model-a", 0.6),
    ]


def test_a_log_whose_documents_name_images_is_not_taken_for_shovirs_outputs(logs):
    path = only(logs, "lm-eval/*-b/samples_side_choice*")
    edit_lines(path, lambda lines: lines[0]["doc"].update(image_path="film.png"))
    assert score(path, artifacts=frozen(logs, path).path)["comparable"]
