"""A classifier's files as authors have them, and every endpoint against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import edit_json, reviewer, rewrite_checksums

from counterproof.formats.errors import CounterproofError
from counterproof.formats.tables import CellKey
from counterproof.scoring import evaluate

CLASSES = ["Edema", "Mass", "Pleural Effusion"]
ITEMS = [f"film{at}" for at in range(60)]
SOURCES = [f"patient{at // 2}" for at in range(60)]
_generator = np.random.default_rng(1)
TRUTH = (_generator.random((60, 3)) < 0.35).astype(int)
SCORES = np.round(0.6 * _generator.random((60, 3)) + 0.3 * TRUTH, 1)  # with many ties
LABELS = _generator.integers(3, size=60)
SOFTMAX = (lambda raw: raw / raw.sum(1, keepdims=True))(_generator.random((60, 3)) + 0.4 * np.eye(3)[LABELS])
WEIGHTS = dict(zip(sorted(set(SOURCES)), _generator.integers(4, size=30).tolist(), strict=True))
BY_WEIGHT = {"sample_weight": [WEIGHTS[source] for source in SOURCES]}


def columns(values, title="{}", names=CLASSES):
    return {title.format(name): values[:, at] for at, name in enumerate(names)}


def listed(values, mark="|", nothing="No Finding"):
    return [mark.join(name for name, has in zip(CLASSES, row, strict=True) if has) or nothing for row in values]


@pytest.fixture
def run(tmp_path):
    def write(name, table):
        if isinstance(table, np.ndarray):
            np.save(tmp_path / f"{name}.npy", table)
            return tmp_path / f"{name}.npy"
        pd.DataFrame({"item": ITEMS, **table}).to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path / f"{name}.csv"

    def run(predictions, truth=None, *, others=(), validation=None, **options):
        files = [write(name, table) for name, table in {"model": predictions, **dict(others)}.items()]
        if validation:
            options |= {"validation": write("val", validation[0]), "validation_truth": write("known", validation[1])}
        return evaluate(files, truth and write("truth", {"source": SOURCES, **truth}), iterations=40, **options)

    return run


def cell(result, endpoint, class_name="", model="model", group=""):
    return result.studies[0].table.cells[CellKey(model, endpoint, "", class_name, group)]


def weighted(result):
    return {(e.name, e.class_name): each.value(WEIGHTS) for e, each in result.studies[0].measures["model"].items()}


def by_class(name, truth, scores, said):
    return {
        ("auroc", name): metrics.roc_auc_score(truth, scores, **BY_WEIGHT),
        ("auprc", name): metrics.average_precision_score(truth, scores, **BY_WEIGHT),
        ("sensitivity", name): metrics.recall_score(truth, said, **BY_WEIGHT),
        ("specificity", name): metrics.recall_score(truth, said, pos_label=0, **BY_WEIGHT),
        ("precision", name): metrics.precision_score(truth, said, **BY_WEIGHT),
        ("f1", name): metrics.f1_score(truth, said, **BY_WEIGHT),
        ("kappa", name): metrics.cohen_kappa_score(truth, said, **BY_WEIGHT),
    }


def over_classes(truth, said, indicators, scores):
    return {
        ("macro_auroc", ""): metrics.roc_auc_score(indicators, scores, **BY_WEIGHT),
        ("macro_auprc", ""): metrics.average_precision_score(indicators, scores, **BY_WEIGHT),
        ("macro_f1", ""): metrics.f1_score(truth, said, average="macro", **BY_WEIGHT),
        ("micro_f1", ""): metrics.f1_score(truth, said, average="micro", **BY_WEIGHT),
        ("accuracy", ""): metrics.accuracy_score(truth, said, **BY_WEIGHT),
    }


def test_every_multi_label_endpoint_is_scikit_learns_and_a_score_at_the_threshold_is_negative(run):
    said, each = (SCORES > 0.5).astype(int), range(3)
    expected = over_classes(TRUTH, said, TRUTH, SCORES) | {
        ("balanced_accuracy", ""): np.mean(
            [metrics.balanced_accuracy_score(TRUTH[:, at], said[:, at], **BY_WEIGHT) for at in each]
        ),
        ("brier", ""): np.mean([metrics.brier_score_loss(TRUTH[:, at], SCORES[:, at], **BY_WEIGHT) for at in each]),
    }
    for at, name in enumerate(CLASSES):
        expected |= by_class(name, TRUTH[:, at], SCORES[:, at], said[:, at])

    assert weighted(run(columns(SCORES), columns(TRUTH), threshold=0.5)) == pytest.approx(expected, abs=1e-12)


def test_every_multi_class_endpoint_is_scikit_learns(run):
    said, indicators = SOFTMAX.argmax(1), np.eye(3, dtype=int)[LABELS]
    expected = over_classes(LABELS, said, indicators, SOFTMAX) | {
        ("balanced_accuracy", ""): metrics.balanced_accuracy_score(LABELS, said, **BY_WEIGHT),
        ("kappa", ""): metrics.cohen_kappa_score(LABELS, said, **BY_WEIGHT),
        ("brier", ""): metrics.brier_score_loss(LABELS, SOFTMAX, **BY_WEIGHT),
    }
    for at, name in enumerate(CLASSES):
        expected |= by_class(name, indicators[:, at], SOFTMAX[:, at], (said == at).astype(int))

    result = run(columns(SOFTMAX), {"label": np.array(CLASSES)[LABELS]})

    assert weighted(result) == pytest.approx(expected, abs=1e-12)


def test_every_binary_endpoint_is_scikit_learns(run):
    truth, scores = TRUTH[:, 0], SCORES[:, 0]
    said = (scores > 0.4).astype(int)
    expected = by_class("1", truth, scores, said) | over_classes(truth, said, truth, scores)
    expected["balanced_accuracy", ""] = metrics.balanced_accuracy_score(truth, said, **BY_WEIGHT)
    expected["brier", ""] = metrics.brier_score_loss(truth, scores, **BY_WEIGHT)

    assert weighted(run({"score": scores}, {"label": truth}, threshold=0.4)) == pytest.approx(expected, abs=1e-12)


AGE_AND_SEX = {"age": np.arange(60) + 20, "sex": np.arange(60) % 2, "smoker": np.arange(60) // 30}
MULTI_LABEL = {
    **{title: (columns(SCORES, title), columns(TRUTH), {}) for title in ("prob_{}", "p_{}", "{}_prob", "P({})")},
    "logits": (columns(SCORES * 9 - 4, "logit_{}"), columns(TRUTH), {}),
    "other spelling": (columns(SCORES, names=["edema", "MASS", "pleural_effusion"]), columns(TRUTH), {}),
    "yes and no": (columns(SCORES), columns(np.where(TRUTH, "Yes", "no")), {}),
    "floats": (columns(SCORES), columns(TRUTH.astype(float)), {}),
    "lists": (columns(SCORES, "prob_{}"), {"Finding Labels": listed(TRUTH)}, {}),
    "lists with commas": (columns(SCORES), {"labels": listed(TRUTH, ", ")}, {}),
    "Python's lists": (columns(SCORES), {"labels": [str(its.split("|")) for its in listed(TRUTH)]}, {}),
    "lists with blanks": (columns(SCORES), {"label": listed(TRUTH, nothing="")}, {"blank": "negative"}),
    "more true classes": (columns(SCORES), columns(TRUTH) | {"Hernia": TRUTH[::-1, 0]}, {}),
    "attributes in both": (columns(SCORES) | AGE_AND_SEX, columns(TRUTH) | AGE_AND_SEX, {}),
    "a copy of the truth": (columns(TRUTH) | columns(SCORES, "prob_{}"), columns(TRUTH), {}),
    "one file": ({"source": SOURCES} | columns(TRUTH) | columns(SCORES, "{}_pred") | AGE_AND_SEX, None, {}),
    "one file with prefixes": (columns(TRUTH, "y_true_{}") | columns(SCORES, "y_score_{}"), None, {}),
    "an array": (SCORES, columns(TRUTH), {"by_position": True}),
    "a named array": (SCORES[:, ::-1], {"label": listed(TRUTH)}, {"by_position": True, "classes": CLASSES[::-1]}),
}


@pytest.mark.parametrize("layout", MULTI_LABEL)
@pytest.mark.slow
def test_each_multi_label_layout_gives_just_the_three_aurocs_and_their_mean(run, layout):
    predictions, truth, options = MULTI_LABEL[layout]
    expected = dict(zip(CLASSES, metrics.roc_auc_score(TRUTH, SCORES, average=None), strict=True))

    cells = run(predictions, truth, metrics=["auroc"], **options).studies[0].table.cells

    found = {key.class_name: each.estimate for key, each in cells.items() if key.model == "model"}
    assert found == pytest.approx(expected | {"": np.mean(list(expected.values()))})


NAMED, SCORE = np.where(TRUTH[:, 0], "malignant", "benign"), SCORES[:, 0]
BINARY = {
    "scikit-learn's names": ({"y_true": TRUTH[:, 0], "y_score": SCORE}, None, {}),
    "label and prob": ({"label": TRUTH[:, 0], "prob": SCORE, **AGE_AND_SEX}, None, {}),
    "a copied label": ({"label": TRUTH[:, 0], "prediction": SCORE}, {"label": TRUTH[:, 0]}, {}),
    "a named column": ({"score": SCORE}, {"cancer": TRUTH[:, 0], "sex": AGE_AND_SEX["sex"]}, {}),
    "a named score": ({"prob_cancer": SCORE}, {"label": TRUTH[:, 0] == 1}, {}),
    "a named class": ({"score": SCORE}, {"label": NAMED}, {"positive_class": "Malignant"}),
    "a titled class": ({"p_malignant": SCORE}, {"label": NAMED}, {}),
    "0 is positive": ({"score": SCORE}, {"label": 1 - TRUTH[:, 0]}, {"positive_class": "0"}),
    "both sides": ({"prob_0": 1 - SCORE, "prob_1": SCORE}, {"label": TRUTH[:, 0]}, {}),
    "the first of two names": (
        {"score": SCORE},
        {"label": 1 - TRUTH[:, 0]},
        {"classes": ["sick", "well"], "positive_class": "sick"},
    ),
    "a rating": ({"birads": SCORE * 10}, {"label": TRUTH[:, 0]}, {"prediction_column": "birads"}),
    "an array": (SCORE, {"label": TRUTH[:, 0]}, {"by_position": True}),
    "two columns": (np.stack([1 - SCORE, SCORE], 1), {"label": TRUTH[:, 0]}, {"by_position": True, "threshold": 0.5}),
}


@pytest.mark.parametrize("layout", BINARY)
def test_each_binary_layout_gives_the_auroc(run, layout):
    predictions, truth, options = BINARY[layout]

    result = run(predictions, truth, metrics=["auroc"], **options)

    assert cell(result, "macro_auroc").estimate == pytest.approx(metrics.roc_auc_score(TRUTH[:, 0], SCORE))


SAID, TRUE_NAMES = SOFTMAX.argmax(1), np.array(CLASSES)[LABELS]
MULTI_CLASS = {
    "labels": ({"label": np.array(CLASSES)[SAID]}, {"label": TRUE_NAMES}, {}),
    "one file": ({"y_true": LABELS, "y_pred": SAID}, None, {}),
    "a confidence": ({"label": SAID, "score": SOFTMAX.max(1)}, {"label": LABELS}, {}),
    "a copied label": ({"label": LABELS, "pred": SAID}, {"label": LABELS}, {}),
    "one-hot": (columns(SOFTMAX), columns(np.eye(3, dtype=int)[LABELS]), {}),
    "numbered scores": (columns(SOFTMAX, "prob_class_{}", range(3)), {"label": LABELS}, {}),
    "numbers for names": ({"pred": SAID}, {"label": TRUE_NAMES}, {"classes": CLASSES}),
    "an array": (SOFTMAX, {"label": LABELS}, {"by_position": True}),
    "a named array": (SOFTMAX, {"label": LABELS}, {"by_position": True, "classes": CLASSES}),
}


@pytest.mark.parametrize("layout", MULTI_CLASS)
def test_each_multi_class_layout_gives_the_accuracy(run, layout):
    predictions, truth, options = MULTI_CLASS[layout]

    assert cell(run(predictions, truth, metrics=["accuracy"], **options), "accuracy").estimate == np.mean(
        SAID == LABELS
    )


def test_a_rare_third_grade_is_a_class_and_no_typing_slip(run):
    grades = np.where(np.arange(60) == 0, 2, TRUTH[:, 0])

    assert cell(run({"pred": TRUTH[:, 0]}, {"grade": grades}, truth_column="grade"), "accuracy").estimate == 59 / 60


@pytest.mark.parametrize("title", ["{}", "prob_{}"])
def test_a_class_that_no_item_has_can_still_be_the_wrong_answer(run, title):
    result = run(columns(SOFTMAX, title), {"label": np.array(CLASSES)[LABELS % 2]})

    assert cell(result, "accuracy").estimate == np.mean(SAID == LABELS % 2)
    assert cell(result, "macro_f1").estimate == pytest.approx(
        metrics.f1_score(LABELS % 2, SAID, labels=[0, 1], average="macro")
    )
    assert any("no positive" in warning and "Pleural Effusion" in warning for warning in result.notes[0])


@pytest.mark.parametrize("written", ["Œdème.", "**Œdème**", "**Œdème.**", "Œde\u0300me", "Œ\uff44ème", "Œdème\0"])
@pytest.mark.parametrize("where", ["predictions", "truth"])
def test_a_label_is_its_class_however_it_is_punctuated_or_composed(run, written, where):
    clean = [["Œdème", "HER2+", "HER2-"][label] for label in LABELS]
    typed = [*clean]
    typed[clean.index("Œdème")] = written
    result = (
        run({"label": typed}, {"label": clean}) if where == "predictions" else run({"label": clean}, {"label": typed})
    )
    assert cell(result, "accuracy").estimate == cell(result, "sensitivity", "HER2-").estimate == 1
    assert cell(result, "sensitivity", "Œdème").estimate == 1


STRAY = TRUTH.copy()
STRAY[4, 1] = 2
UNCERTAIN = np.where(TRUTH, 1.0, np.nan)
UNCERTAIN[::7] = -1
REFUSED = {
    "line 6, column 'Mass': '2' is neither": (columns(SCORES), columns(STRAY), {}),
    "--uncertain positive, negative or ignore": (columns(SCORES), columns(UNCERTAIN), {}),
    "--blank negative or ignore": (columns(SCORES), columns(np.where(TRUTH, 1.0, np.nan)), {}),
    "--positive-class": ({"score": SCORE}, {"label": NAMED}, {}),
    "--prediction-column": ({"score": SCORE, "prob": SCORE / 2}, {"label": TRUTH[:, 0]}, {}),
    "has no column for 1": ({"age": AGE_AND_SEX["age"]}, {"label": TRUTH[:, 0]}, {}),
    "may be the confidence": ({"label": TRUTH[::-1, 0], "score": 0.5 + SCORE / 2}, {"label": TRUTH[:, 0]}, {}),
    "is no label of the truth": ({"label": SAID}, {"label": TRUE_NAMES}, {}),
    "in no order": (SOFTMAX, {"label": TRUE_NAMES}, {"by_position": True}),
    "has 2 untitled columns": (SCORES[:, :2], columns(TRUTH), {"by_position": True}),
    "needs decisions": (columns(SCORES), columns(TRUTH), {"metrics": ["f1"]}),
    "fitted on the test set": (columns(SCORES), columns(TRUTH), {"threshold": "youden"}),
    "has none for Mass": (columns(SCORES), columns(TRUTH), {"threshold": "Edema=0.3,pleural_effusion=0.1"}),
    "no class": (columns(SCORES), columns(TRUTH), {"threshold": {"Hernia": 0.3}}),
    "is not a number": (columns(SCORES), columns(TRUTH), {"threshold": "nan"}),
    "outside 0 to 1": (columns(SCORES), columns(TRUTH), {"threshold": 50}),
    "cannot serve both": (columns(SCORES), columns(TRUTH), {"threshold": 0.5, "others": {"b": columns(SCORES - 1)}}),
    "at most 1": (columns(SCORES), columns(TRUTH), {"specificity": [90]}),
    "the test set itself": (columns(SCORES), columns(TRUTH), {"validation": (columns(SCORES), columns(TRUTH))}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(run, message):
    predictions, truth, options = REFUSED[message]

    with pytest.raises(CounterproofError, match=message):
        run(predictions, truth, **options)


@pytest.mark.parametrize(("choice", "value"), [("positive", 1), ("negative", 0), ("ignore", -1)])
def test_chexperts_uncertain_labels_are_what_the_author_says_and_its_blanks_are_negative(run, choice, value):
    truth = np.nan_to_num(np.where(UNCERTAIN == -1, value, UNCERTAIN))[:, 0]

    found = cell(run(columns(SCORES), columns(UNCERTAIN), uncertain=choice, metrics=["auroc"]), "auroc", "Edema")

    assert found.estimate == pytest.approx(metrics.roc_auc_score(truth[truth >= 0], SCORE[truth >= 0]))
    assert found.n_units == sum(truth >= 0)


def test_with_no_threshold_scores_give_no_decisions_and_logits_no_brier(run):
    result = run(columns(SCORES * 9 - 4), columns(TRUTH))

    assert {key.endpoint for key in result.studies[0].table.cells} == {"auroc", "auprc", "macro_auroc", "macro_auprc"}
    assert any("--threshold" in line for line in result.summary)


def test_a_reader_has_no_auroc_and_is_ranked_on_the_rest(run):
    result = run(columns(SCORES), columns(TRUTH), others={"reader": {"label": listed(TRUTH)}}, threshold=0.5)

    assert cell(result, "macro_auroc", model="reader").estimate is None and not result.studies[0].not_comparable
    assert cell(result, "macro_f1", model="reader").estimate == 1
    assert CellKey("reader", "macro_f1", "") in result.studies[0].table.comparisons.ranks


def test_a_missing_score_is_a_gap_that_takes_the_model_out_of_the_ranking(run):
    gapped = SCORES.copy()
    gapped[3, 1] = np.nan

    result = run(columns(gapped), columns(TRUTH), metrics=["auroc"])

    assert list(result.studies[0].not_comparable) == ["model"] and cell(result, "auroc", "Mass").n_units == 59


def test_never_naming_a_class_gives_it_a_precision_and_an_f1_of_0(run):
    result = run(columns(TRUTH * [1, 1, 0]), columns(TRUTH))

    assert cell(result, "precision", CLASSES[2]).estimate == 0
    assert cell(result, "macro_f1").estimate == pytest.approx(2 / 3)


def test_a_class_with_one_positive_leaves_the_macro_interval_in_every_group(run):
    rare = TRUTH.copy()
    rare[:, 1] = np.arange(60) == 0
    truth = columns(rare) | {"site": ["a"] * 30 + ["b"] * 30}

    result = run(columns(SCORES), truth, by=["site"], threshold=0.5, metrics=["auroc", "f1"])

    assert cell(result, "auroc", "Mass").lower is None
    for group in ("", "site=a", "site=b"):
        assert None not in [cell(result, name, group=group).lower for name in ("macro_auroc", "macro_f1")]
    without = metrics.roc_auc_score(rare[30:, ::2], SCORES[30:, ::2])
    assert cell(result, "macro_auroc", group="site=b").estimate == pytest.approx(without)


def test_the_blind_baseline_knows_only_the_prevalence(run):
    result, blind = run({"score": SCORE}, {"label": TRUTH[:, 0]}, threshold=0.1), {"model": "baseline: prevalence"}
    prevalence = TRUTH[:, 0].mean()

    found = [cell(result, *key, **blind).estimate for key in (["auroc", "1"], ["auprc", "1"], ["brier"], ["accuracy"])]

    assert found == pytest.approx([0.5, prevalence, prevalence * (1 - prevalence), max(prevalence, 1 - prevalence)])


def test_a_model_with_few_distinct_scores_is_remarked_on(run):
    (study,) = run({"score": (SCORE > 0.4) / 2}, {"label": TRUTH[:, 0]}, metrics=["auroc"]).studies

    assert study.audit.remarks_on(study.panel.submissions[-1]) == ["model gives only 2 distinct scores for 60 items."]


OTHER_PATIENTS = {"item": list("abcdefgh")}
VALIDATION = (
    OTHER_PATIENTS | {"score": [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]},
    OTHER_PATIENTS | {"source": list("ABCDEFGH"), "label": [0, 0, 1, 0, 0, 1, 0, 1]},
)


@pytest.mark.parametrize(("rule", "threshold"), [(None, 0.45), ("f1", 0.45), ("specificity=0.9", 0.65)])
def test_a_threshold_is_fitted_on_the_validation_patients_and_printed(run, rule, threshold):
    result = run({"score": SCORE}, {"label": TRUTH[:, 0]}, validation=VALIDATION, threshold=rule, metrics=["f1"])

    assert cell(result, "f1", "1").estimate == pytest.approx(metrics.f1_score(TRUTH[:, 0], threshold < SCORE))
    (study,) = result.studies
    assert "fitted on separate validation data" in study.audit.method()
    assert any(remark.endswith(f"above {threshold}.") for remark in study.audit.remarks_on(study.panel.submissions[-1]))


def test_a_threshold_fitted_on_probabilities_is_not_used_on_logits(run):
    with pytest.raises(CounterproofError, match="one scale"):
        run({"score": SCORE * 9 - 4}, {"label": TRUTH[:, 0]}, validation=VALIDATION)


@pytest.mark.slow
def test_a_release_replays_with_no_packages_until_its_threshold_is_edited(run, tmp_path):
    bundle = tmp_path / "bundle"
    run(columns(SCORES), columns(TRUTH), threshold=0.5, specificity=[0.9], output=bundle)
    assert reviewer("verify", "--artifacts", bundle).returncode == 0

    (study,) = bundle.glob("studies/*/study.json")
    edit_json(study, lambda document: document["design"]["settings"]["thresholds"].update(Mass=0.2))
    rewrite_checksums(bundle)

    done = reviewer("verify", "--artifacts", bundle)
    assert done.returncode == 1 and "class Mass" in done.stdout


@pytest.mark.parametrize("title", ["target", "label"])
def test_a_challenges_entry_has_the_title_of_its_truth(run, title):
    result = run({title: SOFTMAX[:, 0]}, {title: TRUTH[:, 0]}, metrics=["auroc"])
    assert cell(result, "auroc", "1").estimate == pytest.approx(metrics.roc_auc_score(TRUTH[:, 0], SOFTMAX[:, 0]))
    with pytest.raises(CounterproofError, match="swap the two files"):
        run({title: TRUTH[:, 0]}, {title: SOFTMAX[:, 0]})


@pytest.mark.parametrize("truth", [{"label": TRUTH[:, 0]}, {"label": LABELS}, columns(TRUTH)])
def test_a_copy_of_the_truth_is_not_taken_for_a_perfect_model(run, truth):
    predictions = truth | {"distance": 10 * SOFTMAX[:, 0]}
    with pytest.raises(CounterproofError, match=r"is the truth itself.*'distance'"):
        run(predictions, truth)
    assert cell(run(predictions, truth, ignore_columns=["distance"], metrics=["accuracy"]), "accuracy").estimate == 1


def test_training_items_are_not_pooled_with_test_items(run):
    truth = {"label": TRUTH[:, 0], "fold": ["Train"] * 20 + ["test"] * 40}
    with pytest.raises(CounterproofError, match="--dataset-column 'fold'"):
        run({"score": SOFTMAX[:, 0]}, truth)
    assert len(run({"score": SOFTMAX[:, 0]}, truth, dataset_column="fold", metrics=["auroc"]).studies) == 2
    only_test = run({"item": ITEMS[20:], "score": SOFTMAX[20:, 0]}, truth, metrics=["auroc"])
    assert cell(only_test, "auroc", "1").n_units == 40


def test_validation_rows_without_ids_are_other_items_unless_their_scores_are_the_test_sets(tmp_path):
    rows = pd.DataFrame({"y_true": TRUTH[:, 0], "y_score": SOFTMAX[:, 0]})

    def fitted_on(validation):
        validation.to_csv(tmp_path / "val.csv", index=False)
        return evaluate({"model": rows[:30]}, validation=tmp_path / "val.csv", iterations=40, metrics=["f1"])

    assert "fitted on 30 validation items" in " ".join(fitted_on(rows[30:]).summary)
    with pytest.raises(CounterproofError, match="same scores as rows of the test set"):
        fitted_on(rows[20:0:-1].assign(y_pred=1))


def test_bands_are_printed_from_low_to_high(run):
    result = run(
        columns(SCORES), columns(TRUTH) | {"age": [at // 2 for at in range(60)]}, by=["age:8:20"], metrics=["auroc"]
    )
    table = result.table("md")
    assert table.index("age=under 8") < table.index("age=8 to under 20") < table.index("age=20 and over")


@pytest.mark.slow
def test_adding_a_model_leaves_the_files_of_the_others_as_they_were(run, tmp_path):
    names = CLASSES[::-1]
    run(columns(SCORES, names=names), columns(TRUTH, names=names), metrics=["auroc"], output=tmp_path / "first")
    newer = pd.DataFrame({"item": ITEMS, **columns(SOFTMAX, names=names)})
    evaluate({"newer": newer}, add_to=tmp_path / "first", output=tmp_path / "second")
    first, second = (next((tmp_path / each).rglob("*-model.json")).read_bytes() for each in ("first", "second"))
    assert first == second


@pytest.mark.parametrize("ends", [(0.0, 0.9), (0.1, 1.0)])
def test_a_few_distinct_scores_that_include_0_or_1_take_a_threshold(run, ends):
    said = SCORES > 0.5
    result = run(columns(np.where(said, ends[1], ends[0])), columns(TRUTH), threshold=0.5)

    assert cell(result, "sensitivity", "Mass").estimate == metrics.recall_score(TRUTH[:, 1], said[:, 1])
