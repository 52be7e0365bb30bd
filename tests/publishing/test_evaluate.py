"""`evaluate` as an author uses it, and `score` and later versions on what it froze. All data here is synthetic."""

import io
import shutil

import pandas as pd
import pytest
from evaluations import files_of
from in_process import in_process
from support import ROOT, fits_schema, load, problems_of, rewrite_checksums, save

from counterproof.formats import SubmissionRejected, UsageError
from counterproof.formats.bundles import Bundle
from counterproof.importers import Draft
from counterproof.publishing import freeze
from counterproof.publishing.freezing import bundle_files, tabulate_drafts
from counterproof.scoring import evaluate, score
from counterproof.verification import verify

TRUTH, PREDICTIONS, NEW = (ROOT / f"examples/synthetic-{n}.csv" for n in ("truth", "predictions", "new-predictions"))
QUICK = {"iterations": 200, "metrics": ["auroc"]}
QUICK_FLAGS = ("--bootstrap-iterations", 200, "--metric", "auroc")


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    return evaluate(PREDICTIONS, TRUTH, by="sex", output=tmp_path_factory.mktemp("paper") / "bundle", **QUICK)


def main_rows(result):
    return {row["model"]: row for row in next(iter(result["ranking"].values()))}


def answers(tmp_path, replies):
    """Write thirty questions. `replies` has a function of the question's number for each model and condition."""
    truth = pd.DataFrame({"item": [f"q{n}" for n in range(30)], "answer": [*"ABC"] * 10, "A": "x", "B": "y", "C": "z"})
    rows = [
        {"model": model, "condition": condition, "item": f"q{n}", "reply": reply(n)}
        for (model, condition), reply in replies.items()
        for n in range(30)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "replies.csv", index=False)
    truth.to_csv(tmp_path / "answers.csv", index=False)
    return tmp_path / "replies.csv", tmp_path / "answers.csv"


def right(number):
    return "ABC"[number % 3]


@pytest.mark.slow
def test_the_printed_table_has_the_numbers_of_the_frozen_one(paper):
    printed = evaluate(pd.read_csv(PREDICTIONS), pd.read_csv(TRUTH), by=["sex"], **QUICK)

    for view in ("cells", "differences", "gaps", "ranks"):
        assert not getattr(printed, view).empty
        pd.testing.assert_frame_equal(getattr(printed, view), getattr(paper, view))
    assert printed.frozen is None and verify(paper.frozen.path, expect_sha256=paper.frozen.sha256).ok
    assert paper.frozen.models == ("model-a", "model-b")


def test_findings_come_first_then_the_table_then_the_methods(tmp_path):
    files = answers(tmp_path, {("reader", "seen"): right, ("parrot", "seen"): lambda _: "A"})

    done = in_process("evaluate", files[0], "--truth", files[1], "--bootstrap-iterations", 200)

    finding, row = done.stdout.index("- parrot is not shown to beat"), done.stdout.index("\nreader ")
    assert done.returncode == 0 and finding < row < done.stdout.index("\nMethods: ")


def test_a_format_leaves_only_the_table_on_standard_output(tmp_path):
    done = in_process(
        "evaluate", PREDICTIONS, "--truth", TRUTH, *QUICK_FLAGS, "--format", "tex", "--table", tmp_path / "t.tex"
    )

    assert done.stdout == (tmp_path / "t.tex").read_text(encoding="utf-8") and "tabular" in done.stdout
    assert "Methods: " in done.stderr


def test_differences_are_printed_without_freezing(paper):
    done = in_process("evaluate", PREDICTIONS, "--truth", TRUTH, *QUICK_FLAGS, "--differences", "--format", "csv")

    printed = pd.read_csv(io.StringIO(done.stdout))
    assert printed.estimate.tolist() == pytest.approx(paper.differences.query("group == ''").estimate.tolist())


def test_the_table_never_replaces_an_input_or_spoils_the_bundle(tmp_path):
    truth = shutil.copy(TRUTH, tmp_path)

    with pytest.raises(UsageError, match="is an input"):
        evaluate(PREDICTIONS, truth, table=truth)
    with pytest.raises(UsageError, match="lies in the bundle"):
        evaluate(PREDICTIONS, truth, output=tmp_path / "bundle", table=tmp_path / "bundle/table.md")


def test_a_notebook_shows_a_name_as_text():
    frame = pd.read_csv(NEW).assign(model="<b>ours")

    shown = evaluate(frame, TRUTH, **QUICK)._repr_html_()

    assert "<table>" in shown and "&lt;b&gt;ours" in shown and "<b>ours" not in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--graded-column", "hit"], "--graded-column is for answers, but these files are read as classification"),
        (["--layout", "long"], "--layout is for scores"),
        (["--metric", "aurco"], "auroc, "),
        (["--kind", "segmentation"], "Choose among answers, classification, reports, scores"),
        (["--creator", "Anonymous"], "--creator is for a release"),
        (["--table", "table.docx"], ".tex, .md, .csv"),
    ],
)
def test_an_option_that_does_not_fit_is_bad_usage(flags, message):
    done = in_process("evaluate", PREDICTIONS, "--truth", TRUTH, *flags)

    assert done.returncode == 2 and message in done.stderr


def test_a_misspelled_keyword_gets_the_closest_option():
    with pytest.raises(UsageError, match="closest is 'metrics'"):
        evaluate(PREDICTIONS, TRUTH, metric="auroc")


@pytest.mark.slow
def test_an_archive_carries_its_verifier_and_what_the_author_says_of_it(tmp_path):
    flags = (
        "--output",
        tmp_path / "paper.zip",
        "--name",
        "films",
        "--title",
        "Synthetic films",
        "--include",
        ROOT / "LICENSE",
    )

    done = in_process("evaluate", PREDICTIONS, "--truth", TRUTH, *QUICK_FLAGS, *flags)

    shutil.unpack_archive(tmp_path / "paper.zip", tmp_path)
    assert {"reviewer_verify.py", "croissant.json", "extras"} <= {each.name for each in (tmp_path / "films").iterdir()}
    assert "Synthetic films" in (tmp_path / "films/README.md").read_text(encoding="utf-8")
    assert verify(tmp_path / "paper.zip", expect_sha256=done.stdout.split()[-1]).ok


def test_claims_reads_on_below_a_group_in_which_a_class_has_no_value(tmp_path):
    files = files_of("classification", tmp_path, 40)
    for row in files.truth:
        row["Mass"] *= row["site"] == "south"
    bundle = files.evaluate(by="site", metrics=["auroc"]).frozen.path
    in_process("export", "--artifacts", bundle, "--format", "md", "--output", tmp_path / "table.md")

    assert in_process("verify", "claims", tmp_path / "table.md", "--artifacts", bundle).returncode == 0


def test_labels_as_numpy_saves_them_give_the_same_table(paper, tmp_path):
    pd.read_csv(TRUTH).astype({"pneumonia": float}).to_csv(tmp_path / "truth.csv", index=False, float_format="%.18e")

    pd.testing.assert_frame_equal(evaluate(PREDICTIONS, tmp_path / "truth.csv", by="sex", **QUICK).cells, paper.cells)


def test_a_model_cannot_take_a_baselines_name(paper):
    impostor = pd.read_csv(NEW).assign(model="Baseline : chance")

    for attempt in (lambda: evaluate(impostor, TRUTH), lambda: score(impostor, artifacts=paper.frozen.path)):
        with pytest.raises(SubmissionRejected, match="only blind baselines"):
            attempt()


@pytest.mark.parametrize("kind", ["classification", "answers", "reports"])
@pytest.mark.slow
def test_a_stored_evaluation_is_frozen_afresh_with_the_same_table(tmp_path, kind):
    files = files_of(kind, tmp_path, 16)
    (study,) = (files.evaluate().frozen.path / "studies").iterdir()
    truth = files.truth_file if kind == "reports" else None

    again = freeze(study, study.glob("panel/*.json"), output=tmp_path / "again", iterations=200, truth=truth).path

    assert load(again / "studies" / study.name / "table.json") == load(study / "table.json")


def test_freezing_afresh_adds_a_missing_baseline_and_refuses_an_altered_one(paper, tmp_path):
    (study,) = (paper.frozen.path / "studies").iterdir()
    models, (baseline,) = list(study.glob("panel/*model*")), study.glob("panel/*baseline*")
    weakened = load(baseline)
    weakened["results"].pop()

    assert verify(freeze(study, models, output=tmp_path / "again", iterations=20).path).ok
    with pytest.raises(SubmissionRejected, match="not the blind baseline"):
        freeze(study, [*models, save(tmp_path / "weakened.json", weakened)], output=tmp_path / "forged")


@pytest.mark.parametrize("forgery", ["dropped", "weakened"])
def test_a_forged_baseline_fails_the_replay_even_with_a_table_to_match(paper, tmp_path, forgery):
    panel = paper.studies[0].panel
    (blind,) = (each for each in panel.submissions if each.name.startswith("baseline: "))
    models = [each for each in panel.submissions if each is not blind]
    weaker = type(blind)(blind.study, blind.model, models[1].outputs)
    draft = Draft(panel.study, models + [weaker] * (forgery == "weakened"), [])
    (forged,) = tabulate_drafts([draft], None, paper.bootstrap)
    for name, data in bundle_files([(forged.panel, forged.table.to_json())], paper.bootstrap, {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    rewrite_checksums(tmp_path)

    result = verify(tmp_path)

    assert not result.ok and blind.name in problems_of(result)


@pytest.mark.slow
def test_a_newcomer_gets_the_place_that_a_later_version_gives_it(paper, tmp_path):
    scored = score(NEW, artifacts=paper.frozen.path)
    later = evaluate(NEW, add_to=paper.frozen.path, output=tmp_path / "later")

    table, rows = later.studies[0].table, main_rows(scored)
    main = later.studies[0].audit.endpoints[0]
    for model, row in rows.items():
        cell, rank = table.cells[main.cell(model)], table.comparisons.ranks.get(main.cell(model))
        assert (row["estimate"], row["ci95"]["lower"], row["rank"]) == (cell.estimate, cell.lower, rank and rank.rank)
        assert row["rank_interval"] == (rank and {"lower": rank.best, "upper": rank.worst})
    assert [row["rank"] for row in rows.values()] == [1, 2, 3, None] and list(rows.values())[-1]["baseline"]
    gap = rows["model-b"]["difference"]
    assert gap["estimate"] == pytest.approx(rows["model-c"]["estimate"] - rows["model-b"]["estimate"])
    assert 0 < gap["ci95"]["lower"] < gap["estimate"] < gap["ci95"]["upper"] and gap["p"] < 0.05
    assert scored["ranked"] and verify(tmp_path / "later").ok
    assert freeze(paper.frozen.path, [NEW], output=tmp_path / "again").sha256 == later.frozen.sha256


@pytest.mark.slow
def test_a_newcomers_seeds_score_alike_as_files_and_as_json(paper, tmp_path):
    for seed, frame in pd.read_csv(PREDICTIONS).groupby("model"):
        (tmp_path / "ours").mkdir(exist_ok=True)
        frame.drop(columns="model").rename(columns={"item": "film"}).to_csv(tmp_path / f"ours/{seed}.csv", index=False)
    flags = [part for path in sorted(tmp_path.glob("ours/*")) for part in ("--submission", path)]
    flags += ["--path-pattern", "{model}/model-{run}.csv", "--item-column", "film", "--output", tmp_path / "score.json"]

    done = in_process("score", "--artifacts", paper.frozen.path, *flags)

    from_files = load(tmp_path / "score.json")
    rows = main_rows(from_files)
    assert done.returncode == 0, done.stderr
    assert rows["ours"]["estimate"] == pytest.approx((rows["model-a"]["estimate"] + rows["model-b"]["estimate"]) / 2)
    results = [
        {"item": i, "run": m[-1], "values": {"score:pneumonia": p}} for m, i, p in pd.read_csv(PREDICTIONS).values
    ]
    document = {"schema_version": "counterproof-submission-v3", "study": "classification", "model": {"name": "ours"}}
    document["results"] = results
    assert fits_schema(document) and not fits_schema(document | {"schema_version": "counterproof-submission-v2"})
    assert (
        score(save(tmp_path / "ours.json", document), artifacts=paper.frozen.path)["ranking"] == from_files["ranking"]
    )


@pytest.mark.parametrize("publish", ["ids", ()])
@pytest.mark.slow
def test_a_newcomer_that_leaves_items_out_has_no_rank(tmp_path, publish):
    evaluate(PREDICTIONS, TRUTH, output=tmp_path / "bundle", publish=publish, **QUICK)
    pd.read_csv(NEW)[5:].to_csv(tmp_path / "part.csv", index=False)

    done = in_process(
        "score",
        "--submission",
        tmp_path / "part.csv",
        "--artifacts",
        tmp_path / "bundle",
        "--output",
        tmp_path / "s.json",
    )

    rows = main_rows(load(tmp_path / "s.json")).values()
    assert done.returncode == 3 and "partial scope" in done.stdout
    assert [(row["rank"], row["submitted"]) for row in rows] == [(1, False), (2, False), (None, True), (None, False)]


def test_a_newcomer_cannot_change_the_frozen_settings(paper):
    with pytest.raises(UsageError, match="frozen with its own --metric"):
        score(NEW, artifacts=paper.frozen.path, metrics=["brier"])


def test_a_model_that_lacks_a_whole_condition_is_ranked_under_the_others(tmp_path):
    replies = {("both", "seen"): lambda n: right(n + (n < 9)), ("both", "blind"): lambda _: "B", ("one", "seen"): right}

    result = evaluate(*answers(tmp_path, replies), iterations=200, output=tmp_path / "bundle")

    ranks = result.ranks.query("endpoint == 'accuracy'").set_index(["model", "condition"])["rank"].to_dict()
    assert ranks == {("one", "seen"): 1, ("both", "seen"): 2, ("both", "blind"): 1}
    assert "one was not run under blind, so it has no result or rank there." in result.findings
    notes = [note for check in verify(tmp_path / "bundle").checks for note in check.notes]
    assert any("not run under blind" in note for note in notes) and not any("unaltered" in note for note in notes)


def test_each_dataset_is_a_study_of_the_models_that_have_it(tmp_path):
    def scores(model, dataset):
        return pd.DataFrame(
            {"model": model, "dataset": dataset, "item": range(12), "dice": [n / 20 for n in range(12)]}
        )

    table = pd.concat([scores("a", "São Paulo"), scores("b", "São Paulo"), scores("a", "Tokyo")])
    first = evaluate(table, iterations=200, output=tmp_path / "first")
    evaluate(scores("b", "Tokyo"), add_to=first.frozen.path, output=tmp_path / "second")

    assert {name: len(files) for name, files in Bundle(tmp_path / "first").panel_files.items()} == {
        "sao-paulo": 2,
        "tokyo": 1,
    }
    assert {name: len(files) for name, files in Bundle(tmp_path / "second").panel_files.items()} == {
        "sao-paulo": 2,
        "tokyo": 2,
    }
    assert score(scores("c", "Tokyo"), artifacts=first.frozen.path)["study"] == "tokyo"
    with pytest.raises(UsageError, match="sao-paulo, tokyo alike"):
        evaluate(scores("c", "Tokyo").drop(columns="dataset"), add_to=first.frozen.path)
    with pytest.raises(SubmissionRejected, match="tokyo"):
        evaluate(
            pd.concat([scores("c", "São Paulo"), scores("c", "Tokyo").assign(item=range(50, 62))]),
            add_to=first.frozen.path,
        )


@pytest.mark.slow
def test_a_later_version_verifies_even_if_the_new_model_sorts_first(paper, tmp_path):
    evaluate(NEW, model_names="a-newcomer", add_to=paper.frozen.path, output=tmp_path / "later")
    assert verify(tmp_path / "later").ok


def test_a_later_version_refuses_a_truth_that_it_would_not_score_by(paper):
    with pytest.raises(UsageError, match="Leave out --truth"):
        evaluate(NEW, TRUTH, add_to=paper.frozen.path)


@pytest.mark.parametrize("column", ["score", "prediction"])
def test_a_classifier_that_gives_a_column_only_where_it_is_right_is_not_ranked(column):
    truth = pd.DataFrame({"item": [f"q{n}" for n in range(20)], "label": [0, 1] * 10})
    whole = truth[["item"]].assign(score=[0.2, 0.8] * 7 + [0.8, 0.2] * 3, prediction=[0, 1] * 7 + [1, 0] * 3)
    choosy = whole.assign(**{column: whole[column].where(whole.index < 14)})

    (study,) = evaluate({"whole": whole, "choosy": choosy}, truth, iterations=50).studies

    assert {key.model for key in study.table.comparisons.ranks} == {"whole"}
    assert study.not_comparable["choosy"][0].startswith("partial scope: 6 outputs lack")


def test_the_table_never_replaces_a_file_that_the_release_includes(tmp_path):
    (notes := tmp_path / "notes.md").write_text("Ours.")
    with pytest.raises(UsageError, match="is an input"):
        evaluate(PREDICTIONS, TRUTH, output=tmp_path / "bundle", include=[notes], table=notes, **QUICK)


def test_newcomers_on_another_scale_cannot_take_the_rank_of_a_frozen_model(tmp_path):
    fractions = pd.DataFrame({"item": [f"q{n}" for n in range(8)], "dice": [0.5, 0.75] * 4})
    percentages = fractions.assign(dice=100 * fractions["dice"])
    evaluate({"first": fractions}, output=tmp_path / "bundle", iterations=50)
    with pytest.raises(SubmissionRejected, match="other scale"):
        evaluate({"a": percentages, "b": percentages}, add_to=tmp_path / "bundle")
