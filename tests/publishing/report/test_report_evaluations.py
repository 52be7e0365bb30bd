"""`counterproof report` on the bundles of `evaluate`. All the data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from report_support import MARKUP, text_of
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve
from support import edit_json, load, rewrite_checksums

from counterproof.formats import InputError
from counterproof.formats.messages import with_interval
from counterproof.publishing.report import figures, page, write_report
from counterproof.scoring import evaluate, score
from counterproof.scoring.audits.evaluation import Evaluation
from counterproof.verification import verify

ITEMS = [f"PX{number:03}q" for number in range(60)]
REFERENCES = [
    "There is a zebroid pleural effusion.",
    "The quokkoid heart is enlarged.",
    "The lungs are wombatly clear.",
]


@pytest.fixture
def charts(monkeypatch):
    """The charts by name. None is drawn, since that takes most of the time."""
    found = {}
    monkeypatch.setattr(page, "render", lambda chart, *_: found.update({chart.name: chart}) or {"svg": b"<svg/>"})
    return found


def frozen(folder, predictions, truth=None, **options):
    return evaluate(pd.concat(predictions), truth, output=folder / "bundle", iterations=100, **options).frozen.path


def scored(bundle, predictions, name="score.json", **options):
    score(predictions, artifacts=bundle, output=bundle.with_name(name), **options)
    return bundle.with_name(name)


def read(bundle, **options):
    assert write_report(bundle.with_name("report.html"), artifacts=bundle, **options).verification.ok
    return text_of(bundle.with_name("report.html"))


def films():
    edema, mass = np.random.default_rng(0).random((2, len(ITEMS))) < 0.4
    return pd.DataFrame({"item": ITEMS, "sex": list("FM") * 30, "edema": 1 * edema, "mass": 1 * mass})


def classifier(name, skill, seed=1, **more):
    """Its scores are rounded, so that some tie."""
    truth, random = films(), np.random.default_rng(seed)
    scores = {c: (skill * truth[c] + (1 - skill) * random.random(len(ITEMS))).round(2) for c in ("edema", "mass")}
    return pd.DataFrame({"model": name, "item": ITEMS, **more, **scores})


def reader(name):
    decisions = classifier(name, 0.3, seed=9)
    return decisions.assign(edema=1 * (decisions.edema > 0.5), mass=1 * (decisions.mass > 0.5))


def lines_in(chart, panel):
    return [line.get_xydata() for line in chart.draw(figures.WIDE).axes[panel].lines]


def is_among(across, up, lines):
    points = np.column_stack([across, up])
    return any(line.shape == points.shape and np.allclose(line, points) for line in lines)


@pytest.mark.slow
def test_the_drawn_curves_are_scikit_learns_and_a_reader_is_a_point_on_them(tmp_path, charts):
    truth, model, human = films(), classifier("net", 0.2), reader("resident")
    read(frozen(tmp_path, [model, human], truth.drop(columns="sex")))

    roc, precision_recall, calibration = (
        lines_in(charts[name], 1) for name in ("roc", "precision-recall", "calibration")
    )
    assert is_among(*roc_curve(truth.mass, model.mass, drop_intermediate=False)[:2], roc)
    precision, recall, _ = precision_recall_curve(truth.mass, model.mass)
    assert is_among(recall[::-1], precision[::-1], precision_recall)
    assert is_among(*calibration_curve(truth.mass, model.mass, n_bins=3, strategy="quantile")[::-1], calibration)
    sensitivity, false_alarms = human.mass[truth.mass == 1].mean(), human.mass[truth.mass == 0].mean()
    assert is_among([false_alarms], [sensitivity], roc)
    assert is_among([sensitivity], [truth.mass[human.mass == 1].mean()], precision_recall)


@pytest.mark.slow
def test_the_page_has_the_frozen_figures_and_compares_only_once(tmp_path, charts, monkeypatch):
    runs = [classifier("net", 0.25, seed, run=f"seed{seed}") for seed in range(1, 6)]
    bundle = frozen(tmp_path, [*runs, classifier("coin", 0, run="seed1")], films(), by="sex", metrics="auroc")
    calls, estimates = [], Evaluation.estimates
    monkeypatch.setattr(Evaluation, "estimates", lambda *given: calls.append(1) or estimates(*given))

    text, table = read(bundle), load(next(bundle.glob("studies/*/table.json")))

    assert len(calls) == 1
    assert "coin is not shown to beat a model that never looks" in text.partition("A pass does not prove")[0]
    for row in (row for row in table["rows"] if row["lower"] is not None):
        assert with_interval(row["estimate"], row["lower"], row["upper"]) in text
    gap = next(d for d in table["differences"] if (d["cell"]["model"], d["versus"]["model"]) == ("coin", "net"))
    turned = with_interval(-gap["estimate"], -gap["upper"], -gap["lower"], sign="+")
    assert f"net coin Macro AUROC {turned}" in text and "sex=F minus sex=M" in text and "1 (1–1)" in text
    assert "corrected bootstrap" in text and not any(item in text for item in ITEMS)
    seeds = [r["estimate"] for r in table["rows"] if r["endpoint"] == "macro_auroc" and "run" in r and "group" not in r]
    assert is_among(seeds, [-0.2] * 5, lines_in(charts["runs"], 0))


@pytest.mark.slow
def test_figures_are_saved_whatever_the_classes_and_groups_are_called(tmp_path):
    names = {"edema": "../$x^$", "mass": "胸部"}
    truth, model = films().rename(columns=names), classifier(MARKUP, 0.2).rename(columns=names)
    read(frozen(tmp_path, [model], truth, by="sex", metrics="auroc"), figures=tmp_path / "figures")

    drawn = ("forest", "roc", "precision-recall", "calibration", "classes-auroc", "groups")
    expected = {f"classification-{name}.{kind}" for name in drawn for kind in ("svg", "pdf", "png")}
    assert {file.name for file in (tmp_path / "figures").iterdir()} == expected
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_page_opens_with_the_submission_ranked_as_score_ranked_it(tmp_path, charts):
    bundle = frozen(tmp_path, [classifier("net", 0.3), classifier("coin", 0)], films(), metrics="auroc")
    file = scored(bundle, pd.concat([classifier("mine", 0.15, seed, run=f"seed{seed}") for seed in (3, 4)]))
    row = next(row for row in load(file)["ranking"]["macro_auroc"] if row["submitted"])

    opening, _, rest = read(bundle, score=file).partition("The submission is not verified")

    assert f"Rank {row['rank']} of 3 on Macro AUROC" in opening and "PASSED" not in opening and "✓ PASSED" in rest
    value, ends = with_interval(row["estimate"], *row["ci95"].values()), row["rank_interval"]
    assert f"{value} {row['rank']} of 3 ({ends['lower']}–{ends['upper']})" in opening

    edit_json(file, lambda result: result["endpoints"]["macro_auroc"].update(estimate=0.99))
    with pytest.raises(InputError, match="own items give"):
        read(bundle, score=file)


def test_several_submissions_are_ranked_together_and_a_partial_one_stands_apart(tmp_path, charts):
    bundle = frozen(tmp_path, [classifier("net", 0.2)], films(), metrics="auroc")
    models = classifier("mine", 0), classifier("mine", 0.6), classifier("gappy", 0.6)
    files = [scored(bundle, model, f"{number}.json") for number, model in enumerate(models)]
    models[2].loc[:5, ["edema", "mass"]] = None
    scored(bundle, models[2], "2.json")

    weak, strong, gappy = read(bundle, score=files).partition("are not verified")[0].split(" on classification ")[1:]

    assert "Rank 3 of 3" in weak and "is NOT shown to beat" in weak and weak.endswith("mine (2)")
    assert "Rank 1 of 3" in strong and "It beats a model that never looks" in strong
    assert gappy.startswith("NOT COMPARABLE") and "Rank 1" not in gappy


def test_a_failed_bundle_shows_nothing_of_the_submission(tmp_path, charts):
    bundle = frozen(tmp_path, [classifier("net", 0.2)], films(), metrics="auroc")
    file = scored(bundle, classifier("newcomer", 0.3))
    edit_json(next(bundle.glob("studies/*/table.json")), lambda table: table["ranks"][0].update(worst=9))
    rewrite_checksums(bundle)

    assert not write_report(tmp_path / "page.html", artifacts=bundle, score=file).verification.ok
    assert "✗ FAILED" in text_of(tmp_path / "page.html") and "newcomer" not in text_of(tmp_path / "page.html")


def test_unread_replies_and_the_authors_other_grading_are_shown_by_condition(tmp_path, charts):
    truth = pd.DataFrame({"item": ITEMS, "answer": list("AB") * 30, "A": "Gout", "B": "Lupus"})
    seeing = [f"The answer is {letter}." for letter in truth.answer]
    blind = [f"I cannot see {ITEMS[0]}. {MARKUP}", *seeing[1:]]
    replies = [
        pd.DataFrame({"model": "vlm", "condition": name, "item": ITEMS, "reply": its, "hit": hit})
        for name, its, hit in (("seeing", seeing, 1), ("blind", blind, 0))
    ]
    bundle = frozen(tmp_path, replies, truth)
    mine = replies[0].drop(columns="hit").assign(model="mine", reply=["Look at /home/ann/scan.png", *seeing[1:]])

    text = read(bundle, score=scored(bundle, mine))

    assert "vlm (blind): the author's own grading has 0 of 60 right, and ours has 59." in text
    assert "vlm (blind) has 1 unread reply of 60" in text and "I cannot see" in text and "A. Gout" in text
    assert "Look at" in text and "/home/ann" not in text and not any(item in text for item in ITEMS)
    assert {datum.what for datum in charts["conditions"].data} == {"seeing", "blind"}


@pytest.mark.parametrize("publish", [(), ("references",)])
@pytest.mark.slow
def test_references_stand_beside_the_reports_only_if_they_are_published(tmp_path, charts, publish):
    truth = pd.DataFrame({"item": ITEMS[:12], "reference": REFERENCES * 4})
    truth.to_csv(tmp_path / "truth.csv", index=False)
    same = pd.DataFrame({"model": "parrot", "item": truth.item, "report": "The lungs are clear. No effusion."})
    bundle = frozen(tmp_path, [same], truth, publish=publish)
    copier = same.assign(model="copier", report=truth.reference)
    file = scored(bundle, copier, truth=None if publish else tmp_path / "truth.csv")

    text = read(bundle, score=file)

    assert "parrot wrote only 1 distinct report" in text and "Rank 1 of 2 on BLEU-4 (r2gen)" in text
    assert any(reference in text for reference in REFERENCES) == bool(publish)
    assert ("rest on counts in the score file" in text) != bool(publish)
    assert not any(item in text for item in ITEMS)


def test_a_submission_scored_without_the_references_is_ranked_on_what_it_has(tmp_path, charts):
    truth = pd.DataFrame({"item": ITEMS[:12], "reference": REFERENCES * 4})
    same = pd.DataFrame({"model": "parrot", "item": truth.item, "report": "The lungs are clear. No effusion."})
    bundle = frozen(tmp_path, [same], truth)
    file = scored(bundle, same.assign(model="mine", report=["Pleural effusion.", "Cardiomegaly.", "Normal chest."] * 4))

    text = read(bundle, score=file)

    assert "Rank 1 of 2 on Micro F1" in text and not any(reference in text for reference in REFERENCES)


def test_scores_with_runs_get_their_table_and_the_items_that_differ_most(tmp_path, charts):
    def dice(name, run, level):
        values = level + np.random.default_rng(run).random(len(ITEMS)) / 10
        return pd.DataFrame({"model": name, "run": f"seed{run}", "item": ITEMS, "dice": values.round(3)})

    text = read(frozen(tmp_path, [dice("unet", 1, 0.8), dice("unet", 2, 0.8), dice("atlas", 3, 0.5)]))

    assert "unet atlas dice +0." in text and "better" in text and "runs" in charts
    assert "lies furthest apart" in text and "unet none" not in text


def test_a_submissions_runs_are_numbered_if_paths_name_them_and_its_record_numbers_are_blanked(tmp_path, charts):
    truth = pd.DataFrame({"item": ITEMS[:8], "answer": list("ABCD") * 2})
    replies = truth.rename(columns={"answer": "reply"})
    bundle = frozen(tmp_path, [replies.assign(model="panel")], truth, independent_items=True)
    runs = [replies.assign(run=f"/scratch/avery/{n}", reply=f"The answer is {n}. See MRN1234567.") for n in "AB"]
    text = read(bundle, score=(file := scored(bundle, pd.concat(runs))))
    assert {item["run"] for item in load(file)["items"]} == {"run-001", "run-002"} and "avery" not in file.read_text()
    assert "run run-002 0.250" in text and "See MRN0000000." in text and "avery" not in text


def test_the_ids_that_raw_predictions_repeat_reach_neither_the_score_nor_the_page(tmp_path, charts):
    ids = {"item": [f"doe_{n}.png" for n in range(8)], "patient": [f"ward-{n // 2}7" for n in range(8)]}
    truth = pd.DataFrame({**ids, "answer": list("ABCD") * 2})
    bundle = frozen(tmp_path, [pd.DataFrame({**ids, "reply": "A", "model": "panel"})], truth)
    replies = [f"The answer is B. See {item} of {patient}." for item, patient in zip(*ids.values(), strict=True)]

    file = scored(bundle, pd.DataFrame({**ids, "reply": replies}))

    for text in (file.read_text(), read(bundle, score=file)):
        assert "B. See xxx_0.xxx of xxxx-00." in text and "doe_" not in text and "ward-" not in text
    assert load(file)["endpoints"]["accuracy"]["estimate"] == 0.25


def test_patients_with_one_item_each_are_not_said_to_be_unnamed(tmp_path, charts):
    truth = pd.DataFrame({"item": ITEMS[:8], "patient": [f"ward-{n}7" for n in range(8)], "answer": list("ABCD") * 2})
    bundle = frozen(tmp_path, [truth[["item"]].assign(reply="A", model="panel")], truth)

    for text in (read(bundle), str(verify(bundle).checks)):
        assert "groups no items by patient" in text and "names no patients" not in text


def test_score_and_report_hold_a_model_to_the_baseline_only_where_it_saw_the_image(tmp_path, charts):
    truth = pd.DataFrame({"item": ITEMS, "answer": list("ABCD") * 15})
    replies = truth.rename(columns={"answer": "reply"})
    looks = pd.concat([replies.assign(condition="baseline"), replies.assign(condition="swapped", reply="A")])
    bundle = frozen(tmp_path, [looks.assign(model="panel")], truth, independent_items=True)

    assert not [each for each in score(looks, artifacts=bundle)["warnings"] if "never looks" in each]
    file = scored(bundle, looks.assign(reply="A"))
    assert [each[-21:] for each in load(file)["warnings"] if "never looks" in each] == ["on accuracy:baseline."]
    blind = read(bundle, score=scored(bundle, looks[looks.condition == "swapped"]))
    assert "never looks (" not in blind
