"""Nothing about a table of scores is guessed: directions, patients, datasets, units and scales."""

import json
import math
import random

import pytest
from support import contents, counterproof, edit_json, load, save

from counterproof.formats import CounterproofError, InputError, SubmissionRejected, UsageError
from counterproof.importers.scores.studies import studies_of_tables
from counterproof.publishing import freeze
from counterproof.scoring import TableOptions, score
from counterproof.scoring.audits.metric_names import direction_of
from counterproof.verification import verify

ITEMS = range(60)


def noise(model, item):
    return random.Random(f"{model} {item}").random()


def dice(model, item):
    return round(0.5 + 0.4 * noise(model, item), 3)


def patient(model, item):
    return f"P{item // 3}"


def level(value):
    return lambda model, item: round(value * (0.9 + 0.1 * noise(model, item)), 4)


def table(folder, columns, models="ab", name="t.csv"):
    """Write a table whose cells are `columns[title](model, item)`."""
    rows = [["model", "item", *columns]]
    rows += [[m, f"i{item}", *(str(cell(m, item)) for cell in columns.values())] for m in models for item in ITEMS]
    (folder / name).write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")
    return folder / name


def design(path, **options):
    (found,) = studies_of_tables([path], TableOptions(**options))
    return found.study.design.value


def metrics(path, **options):
    return [metric["name"] for metric in design(path, **options)["metrics"]]


def frozen(*paths, **options):
    output = paths[0].with_suffix("")
    return freeze(scores=paths, table=TableOptions(**options), output=output, iterations=50).path


def ranks(result, metric):
    return {row["model"]: row["rank"] for row in result["ranking"][metric]}


def notes_of(bundle):
    return " ".join(text for check in verify(bundle).checks for text in (check.summary, *check.notes))


LOWER = """HD95; hd_95; 95HD; hd95_liver; hausdorff_mm; Hausdorff Distance (mm); ASSD; error_rate; errorRate; val/loss;
    valloss; MAE; RMSE; Brier; brier_score; dice_loss; DiceLoss; loss_dice; error_score; ECE; FPR; False Positive Rate;
    latency_ms; WER; mean_error; negative log-likelihood; RadCliQ-v1; widgets ↓; F1 (lower is better); age_mae"""
HIGHER = """accuracy; Acc.; top-1 acc; Dice; dice_liver; mDice; DSC (%); IoU; mIoU; AUC; ROC-AUC; F1; macroF1; f1_score;
    F-score; score; BLEU-4; rougeL; BERTScore; RadGraph F1; mAP@0.5; exact_match,strict; précision; correct; PSNR;
    negative predictive value; detected; C-index; widgets ↑; error ↑"""
UNCLEAR = """widgets; value; rating; risk_score; hallucination_score; neg_loss; neg_mean_squared_error; 1-dice;
    1/RadCliQ; accuracy_drop; dice_std; error_reduction; error_detection_accuracy; f1_volume_loss; brier_skill_score;
    survival_time; errors_detected; recall_rate; terms; volume; auc_gap; x ↑↓; dice_penalty; dice_fail;
    low_dice; dice_iqr; registration_accuracy_mm; precision (px); noise_sensitivity"""


@pytest.mark.parametrize(("names", "better"), [(LOWER, "lower"), (HIGHER, "higher"), (UNCLEAR, None)], ids=range(3))
def test_a_name_gives_its_direction_or_none(names, better):
    found = {name.strip(): direction_of(name.strip()) for name in names.split(";")}
    assert found == dict.fromkeys(found, better)


def test_a_model_that_is_merely_bad_is_ranked_last_on_every_kind_of_metric(tmp_path):
    good = {"hausdorff_mm": level(0.9), "error_rate": level(0.05), "loss": level(0.1), "dice": level(0.9)}
    bad = {"hausdorff_mm": level(35), "error_rate": level(0.7), "loss": level(25), "dice": level(0.01)}
    result = score(table(tmp_path, bad, "b", "new.csv"), artifacts=frozen(table(tmp_path, good, "a")))
    assert result["ranked"] and all(ranks(result, metric) == {"a": 1, "b": 2} for metric in good)


@pytest.mark.slow
def test_an_unknown_metric_has_differences_but_no_rank_until_a_flag_says(tmp_path):
    bundle = frozen(table(tmp_path, {"dice": dice, "wobble": level(0.25)}, "a"))
    new = table(tmp_path, {"dice": dice, "wobble": level(0.75)}, "b", "new.csv")
    done = counterproof("score", "--submission", new, "--artifacts", bundle, cwd=tmp_path)
    result = load(tmp_path / "score.json")
    assert done.returncode == 0 and "--lower-is-better 'wobble'" in done.stdout
    assert result["comparable"] and result["endpoints"]["wobble"]["better"] is None
    assert ranks(result, "wobble") == {"a": None, "b": None}
    assert result["ranking"]["wobble"][0]["difference"]["estimate"] == pytest.approx(0.475, abs=0.02)
    for flag, first in (("lower_is_better", "a"), ("higher_is_better", "b")):
        assert ranks(score(new, artifacts=bundle, table=TableOptions(**{flag: "wobble"})), "wobble")[first] == 1


def test_a_flag_beats_a_name(tmp_path):
    assert design(table(tmp_path, {"loss": dice}), higher_is_better="loss")["metrics"][0]["better"] == "higher"


def submission(path, name, values):
    results = [{"item": f"i{item}", "values": values(item)} for item in ITEMS]
    header = {"schema_version": "counterproof-submission-v1", "study": "scores", "model": {"name": name}}
    return save(path, {**header, "results": results})


def test_a_first_version_bundle_is_not_ranked_upside_down_and_shows_its_independent_items(tmp_path):
    items = [{"item": f"i{item}", "source": f"i{item}"} for item in ITEMS]
    study = {"schema_version": "counterproof-study-v1", "name": "scores", "audit": "scores", "credit": ""}
    study["definitions"] = {"endpoints": "scores-v1"}
    study["design"] = {"metrics": [{"name": "hd95", "better": "higher"}], "items": items}
    good = submission(tmp_path / "good.json", "good", lambda item: {"hd95": 2 + item % 3})
    bad = submission(tmp_path / "bad.json", "bad", lambda item: {"hd95": 30 + item % 5})
    bundle = freeze(save(tmp_path / "study.json", study), [good], output=tmp_path / "b", iterations=50).path

    result = score(bad, artifacts=bundle)

    assert ranks(result, "hd95") == {"good": None, "bad": None} and result["comparable"] and not result["ranked"]
    assert "the name says that lower is" in result["not_ranked_because"]["hd95"]
    assert ranks(score(bad, artifacts=bundle, table=TableOptions(lower_is_better="hd95")), "hd95")["good"] == 1
    assert "60 items taken as independent" in notes_of(bundle)
    with pytest.raises(UsageError, match="has no metric 'hd59'"):
        score(bad, artifacts=bundle, table=TableOptions(lower_is_better="hd59"))


PATIENT_TITLES = (
    "pid MRN case_id pat_id subj patient_no PatientName person_id StudyInstanceUID Fallnr 患者 group k s AccNum"
)


@pytest.mark.parametrize("models", ["a", "ab"])
@pytest.mark.parametrize("ids", ["P{}", "{}", "70010{:02}", "{}.0"])
def test_a_column_that_groups_the_items_stops_the_command_whatever_its_title(tmp_path, ids, models):
    for title in PATIENT_TITLES.split():
        path = table(tmp_path, {title: lambda model, item: ids.format(item % 20), "dice": dice}, models)
        with pytest.raises(InputError, match=f"60 items into 20 groups. Give --source-column '{title}'"):
            design(path)


@pytest.mark.parametrize("title", ["label", "volume"])
def test_patients_ids_are_known_by_their_form_under_a_misleading_title(tmp_path, title):
    with pytest.raises(InputError, match=f"--source-column '{title}'"):
        design(table(tmp_path, {title: patient, "dice": dice}))


def test_a_model_is_not_dropped_from_a_wide_table_because_of_its_name(tmp_path):
    (wide := tmp_path / "wide.csv").write_text("item,ours,reader 1\nx,1,0\ny,0,1\nz,1,1\n")
    with pytest.raises(CounterproofError, match="--keep-column 'reader 1'"):
        design(wide, layout="wide")
    (found,) = studies_of_tables([wide], TableOptions(layout="wide", keep_columns="reader 1"))
    assert [each.name for each in found.submissions] == ["ours", "reader 1"]


def test_each_flag_settles_the_patients_and_the_verifier_tells_of_independent_items(tmp_path):
    path = table(tmp_path, {"MRN": lambda model, item: 7001000 + item // 3, "dice": dice})
    clustered = design(path, source_column="MRN")
    assert len({item["source"] for item in clustered["items"]}) == 20 and not clustered["independent_items"]
    assert design(path, ignore_columns="mrn") == design(path, independent_items=True)
    bundle = frozen(path, independent_items=True)
    assert b"7001000" not in b"".join(contents(bundle).values())
    assert "60 items taken as independent" in notes_of(bundle) and "60 sources" not in notes_of(bundle)


def test_a_patient_column_is_found_in_every_layout_and_beside_a_metric_that_was_asked_for(tmp_path):
    with pytest.raises(InputError, match="--source-column 'k'"):
        design(table(tmp_path, {"k": lambda model, item: 500 + item // 3, "dice": dice}), metrics="dice")
    with pytest.raises(InputError, match="--source-column 'k'"):
        design(table(tmp_path, {"k": patient, "metric": lambda *_: "dice", "value": dice}))
    (wide := tmp_path / "wide.csv").write_text("item,k,a,b\n" + "".join(f"{n},{500 + n // 3},0.5,1\n" for n in ITEMS))
    with pytest.raises(InputError, match="--source-column 'k'"):
        design(wide, layout="wide")


def with_items(folder, name_of):
    rows = (f"a,{name_of(item)},{dice('a', item)}\n" for item in ITEMS)
    (folder / "t.csv").write_text("model,item,dice\n" + "".join(rows))
    return folder / "t.csv"


@pytest.mark.parametrize(
    "form", ["P{:03}_slice{}", "P{}S{}", "slice{1}_pt{0}", "/d/sub-{}/{}.png", "70010{:02}-{}", "1.2.840.{}.{}"]
)
def test_a_patient_inside_the_items_id_or_its_file_stops_the_command(tmp_path, form):
    path = with_items(tmp_path, lambda item: form.format(*divmod(item, 3)))
    with pytest.raises(InputError, match=r"its items fall into 20 groups.*--source-column"):
        design(path)
    assert design(path, independent_items=True)["independent_items"]
    with pytest.raises(InputError, match="the values of 'filename' fall into 20 groups"):
        design(table(tmp_path, {"filename": lambda model, item: form.format(*divmod(item, 3)), "dice": dice}))


@pytest.mark.parametrize("form", ["img_{0}.png", "P{0}_slice1", "site{1}_{0}", "site{1}/p{2}", "task/{0}"])
def test_ids_that_show_no_shared_patient_pass(tmp_path, form):
    assert design(with_items(tmp_path, lambda item: form.format(item, item % 3, item // 3 % 20 + 20 * (item % 3))))


def test_few_patients_under_a_stratums_title_and_numbered_volumes_are_asked_about(tmp_path):
    with pytest.raises(InputError, match="--source-column 'group'"):
        design(table(tmp_path, {"group": lambda model, item: f"P{item // 10}", "dice": dice}))
    for title, cell in (("volume", lambda model, item: item // 3), ("height_cm", lambda model, item: 150.5 + item)):
        with pytest.raises(UsageError, match=f"--ignore-column '{title}'"):
            design(table(tmp_path, {title: cell, "dice": dice}, "a"))


@pytest.mark.parametrize("title", ["test_dataset", "Source Dataset", "evalDataset"])
def test_datasets_are_not_pooled_under_a_longer_title(tmp_path, title):
    path = table(tmp_path, {title: lambda model, item: "xy"[item % 2], "dice": dice})
    assert [each.study.name for each in studies_of_tables([path], TableOptions())] == ["x", "y"]


def test_training_items_are_not_pooled_with_test_items(tmp_path):
    path = table(tmp_path, {"split": lambda model, item: ["train", "test"][item % 2], "dice": dice})

    with pytest.raises(InputError, match="'split' mixes items of several splits"):
        design(path)
    assert len(studies_of_tables([path], TableOptions(dataset_column="split"))) == 2
    assert len(design(path, ignore_columns="split")["items"]) == len(ITEMS)


def test_a_row_whose_id_is_missing_is_no_item(tmp_path):
    (path := tmp_path / "t.csv").write_text("model,item,dice\na,x,0.2\na,y,0.4\na,NA,0.3\n")

    with pytest.raises(InputError, match="line 4: 'NA' looks like a summary"):
        design(path)


def test_numbered_participants_are_asked_about_under_the_title_that_bids_gives_them(tmp_path):
    with pytest.raises(InputError, match="--source-column 'participant_label'"):
        design(table(tmp_path, {"participant_label": lambda model, item: f"{item // 2:02}", "dice": dice}))


def test_a_patient_with_several_sources_is_refused(tmp_path):
    path = table(tmp_path, {"source": lambda model, item: f"scan{item}", "patient_id": patient, "dice": dice})
    with pytest.raises(InputError, match="one patient to items of different sources"):
        design(path)


FACTS = {
    "sex": lambda model, item: "FM"[item % 2],
    "site": lambda model, item: ("Oslo", "Lima", "Pune")[item % 3],
    "split": lambda model, item: "test",
    "fold": lambda model, item: item % 5,
    "class": lambda model, item: item % 14,
    "difficulty": lambda model, item: 1 + item % 5,
    "Age (years)": lambda model, item: 30.5 + item % 25,
    "study_date": lambda model, item: 20200101 + item,
    "year": lambda model, item: 2010 + item % 12,
    "slice_idx": lambda model, item: item % 15,
    "index": lambda model, item: item,
    "patient_id": lambda model, item: 7001000 + item,
}


@pytest.mark.parametrize("source", [{}, {"source": patient}])
def test_ids_and_facts_about_the_items_are_no_metrics_and_stop_nothing(tmp_path, source):
    path = table(tmp_path, {**source, **FACTS, "dice": dice})
    assert metrics(path) == ["dice"]
    assert metrics(path, keep_columns="year") == metrics(path, metrics=["dice", "year"]) == ["dice", "year"]


def test_melted_ages_are_no_metric(tmp_path):
    (path := tmp_path / "long.csv").write_text("model,item,metric,value\nm,1,dice,0.5\nm,1,age,61\n")
    assert metrics(path) == ["dice"]


@pytest.mark.parametrize("models", ["a", "ab"])
def test_verdicts_ratings_and_counts_stay_metrics(tmp_path, models):
    columns = {
        "flagged": lambda model, item: item % 2,
        "grounded": lambda model, item: 1 + int(5 * noise(model, item)),
        "rating": lambda model, item: 1 + item % 5,
        "n_tokens": lambda model, item: int(3000 * noise(model, item)),
        "correct": lambda model, item: "yes" if noise(model, item) < 0.7 else "no",
        "rand_index": dice,
        "patient_accuracy": dice,
    }
    assert metrics(table(tmp_path, columns, models)) == sorted(columns)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("kennung", lambda model, item: 7001000 + 37 * item),
        ("height", lambda model, item: 1.5 + item / 200),
        ("weight_kg", lambda model, item: 50 + item),
        ("time", lambda model, item: 1_700_000_000 + ord(model) + item),
        ("severity", dice),
    ],
)
def test_numbers_that_may_describe_the_items_are_asked_about(tmp_path, title, cell):
    path = table(tmp_path, {"source": patient, title: cell, "dice": dice})
    with pytest.raises(UsageError, match=f"--ignore-column '{title}' to leave it out, or --keep-column"):
        design(path)
    assert metrics(path, ignore_columns=title) == ["dice"]


def datasets(folder, name, levels, model):
    rows = [
        f"{dataset},{model},i{item},{patient(model, item)},{level(value)(model, item)}\n"
        for dataset, value in levels.items()
        for item in ITEMS
    ]
    (folder / name).write_text("dataset,model,item,source,bleu_4\n" + "".join(rows), encoding="utf-8")
    return folder / name


def test_each_dataset_is_a_study_although_item_ids_repeat(tmp_path):
    bundle = frozen(datasets(tmp_path, "t.csv", {"IU X-ray": 0.2, "mimic": 0.6}, "a"))
    new = datasets(tmp_path, "new.csv", {"iu_xray": 0.4, "MIMIC": 0.4}, "b")
    with pytest.raises(UsageError, match="--study: iu-x-ray, mimic"):
        score(new, artifacts=bundle)
    assert ranks(score(new, artifacts=bundle, study="iu-x-ray"), "bleu_4") == {"b": 1, "a": 2}
    assert ranks(score(datasets(tmp_path, "one.csv", {"mimic": 0.4}, "b"), artifacts=bundle), "bleu_4")["a"] == 1
    with pytest.raises(SubmissionRejected, match="has no row of the study's dataset"):
        score(datasets(tmp_path, "other.csv", {"padchest": 0.4}, "b"), artifacts=bundle)
    later = freeze(bundle, scores=new, output=tmp_path / "later").path
    assert [len(load(path)["panel"]) for path in later.glob("studies/*/table.json")] == [2, 2]


def test_datasets_that_were_pooled_on_purpose_are_scored_pooled(tmp_path):
    columns = {"dataset": lambda model, item: "xy"[item % 2], "source": patient, "dice": dice}
    bundle = frozen(table(tmp_path, columns, "a"), ignore_columns="dataset")
    result = score(table(tmp_path, columns, "b", "new.csv"), artifacts=bundle)
    assert result["ranked"] and result["endpoints"]["dice"]["n_units"] == 60


def with_unit(unit):
    return lambda model, item: f"{2 + item % 2}.5{unit}"


@pytest.mark.parametrize("unit", [" mm", "mm", "\xa0MM"])
def test_a_column_with_units_is_read(tmp_path, unit):
    study = frozen(table(tmp_path, {"dice": dice, "hd95": with_unit(unit)}, "a")) / "studies/scores"
    assert load(study / "study.json")["design"]["metrics"][1] == {"name": "hd95", "better": "lower", "unit": "mm"}
    assert load(study / "table.json")["rows"][1]["estimate"] == 3


def test_two_units_of_one_metric_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 3, column 'hd95': '1 cm' is in cm, but line 2 is in mm"):
        design(table(tmp_path, {"hd95": lambda model, item: "1 cm" if item else "1 mm"}))
    with pytest.raises(InputError, match="its name says mm"):
        design(table(tmp_path, {"hd95_mm": with_unit(" cm")}))
    with pytest.raises(InputError, match="is in cm, but line 2 is in mm"):
        design(table(tmp_path, {"metric": lambda *_: "hd", "value": dice, "unit": lambda m, _: f"{'mc'[m == 'b']}m"}))
    panel, new = table(tmp_path, {"hd": with_unit("mm")}, "a"), table(tmp_path, {"hd": with_unit("cm")}, "b", "n.csv")
    with pytest.raises(InputError, match="Give every value in one unit"):
        frozen(panel, new)
    with pytest.raises(SubmissionRejected, match="has hd in cm, but the study has it in mm"):
        score(new, artifacts=frozen(panel))


@pytest.mark.parametrize(
    ("title", "cell"), [("iou", "high"), ("x", "tensor(0.83)"), ("x", "0.8 ± 0.1"), ("x", "<0.001"), ("x", "4/5")]
)
def test_a_column_that_looks_like_a_metric_is_never_dropped(tmp_path, title, cell):
    path = table(tmp_path, {"source": patient, "dice": dice, title: lambda *_: cell})
    with pytest.raises(InputError, match=f"line 2, column '{title}'.*--ignore-column"):
        design(path)


@pytest.mark.parametrize("value", [math.inf, "inf", "-Infinity", "inf mm"])
def test_an_infinite_value_is_never_advised_away(tmp_path, value):
    bundle = frozen(table(tmp_path, {"hd95": level(3)}, "a"))
    (lines := tmp_path / "new.jsonl").write_text(json.dumps({"model": "b", "item": "i0", "hd95": value}))
    as_table = table(tmp_path, {"hd95": lambda model, item: item or value}, "b", "new.csv")
    for path in (as_table, lines, submission(tmp_path / "new.json", "b", lambda item: {"hd95": item or value})):
        with pytest.raises(CounterproofError, match=r"write a worst-case value.* flatter the model"):
            score(path, artifacts=bundle)


@pytest.mark.parametrize("gap", [math.nan, "NaN", ""])
def test_nan_and_numbers_as_text_read_the_same_in_json_as_in_csv(tmp_path, gap):
    def cell(model, item):
        return str(dice(model, item)) if item else gap

    bundle = frozen(table(tmp_path, {"dice": dice}, "a"))
    records = [{"model": "b", "item": f"i{item}", "dice": cell("b", item)} for item in ITEMS]
    paths = (
        table(tmp_path, {"dice": cell}, "b", "new.csv"),
        save(tmp_path / "records.json", records),
        submission(tmp_path / "new.json", "b", lambda item: {"dice": cell("b", item)}),
    )
    first, *others = (score(path, artifacts=bundle) for path in paths)
    assert first["endpoints"]["dice"]["n_units"] == 59
    assert all(other[key] == first[key] for other in others for key in ("endpoints", "ranking", "coverage"))


def percent(model, item):
    return (0, 0.4)[item] if item < 2 else 100 * level(0.4)(model, item)


@pytest.mark.parametrize("metric", ["dice", "error_rate", "score", "wobble"])
@pytest.mark.parametrize(("old", "new"), [(dice, percent), (percent, dice)])
def test_percentages_and_fractions_are_not_ranked_together(tmp_path, metric, old, new):
    bundle = frozen(table(tmp_path, {metric: old}, "ab"), higher_is_better=metric)
    result = score(table(tmp_path, {metric: new}, "c", "new.csv"), artifacts=bundle)
    assert not result["ranked"] and result["not_comparable_because"][0].startswith("other scale")
    assert ranks(result, metric)["c"] is None and 1 in ranks(result, metric).values()


@pytest.mark.parametrize(("models", "apart"), [("abc", {"c"}), ("ac", {"a", "c"})])
def test_in_a_panel_the_minority_stands_apart_or_both_sides_on_a_tie(tmp_path, models, apart):
    bundle = frozen(table(tmp_path, {"dice": lambda m, item: (percent if m == "c" else dice)(m, item)}, models))
    result = score(table(tmp_path, {"dice": dice}, "d", "new.csv"), artifacts=bundle)
    assert result["panel_not_comparable"].keys() == apart


def test_a_bundle_cannot_call_items_independent_that_share_a_source(tmp_path):
    bundle = frozen(table(tmp_path, {"source": patient, "dice": dice}))
    edit_json(study := bundle / "studies/scores/study.json", lambda s: s["design"].update(independent_items=True))
    with pytest.raises(InputError, match="some items share a source"):
        freeze(study, list(bundle.glob("studies/scores/panel/*")), output=tmp_path / "again")


def with_a_failed_case(model, item):
    return -1 if (model, item) == ("b", 4) else 3 + dice(model, item)


@pytest.mark.parametrize("metric", ["hd95", "HD95 (mm)", "assd_liver", "mae", "error", "mean_abs_error", "latency_ms"])
def test_minus_one_for_a_failed_distance_or_error_is_refused_with_its_line(tmp_path, metric):
    with pytest.raises(InputError, match=r"t.csv, line 66: .* 'b', item 'i4', .* is -1, but cannot be negative"):
        frozen(table(tmp_path, {"dice": dice, metric: with_a_failed_case}))


def test_a_new_models_negative_distance_is_refused_in_a_table_and_in_json(tmp_path):
    bundle = frozen(table(tmp_path, {"hd95": with_a_failed_case}, "ac"))
    with pytest.raises(InputError, match=r"new.csv, line 6: .* HD95 is -1, but cannot be negative"):
        score(table(tmp_path, {"HD95": with_a_failed_case}, "b", "new.csv"), artifacts=bundle)
    results = [{"item": f"i{item}", "values": {"hd95": with_a_failed_case("b", item)}} for item in ITEMS]
    document = {"schema_version": "counterproof-submission-v1", "study": "scores", "model": {"name": "b"}}
    save(tmp_path / "new.json", document | {"results": results})
    with pytest.raises(SubmissionRejected, match=r"results\[4\]: hd95 is -1, but cannot be negative"):
        score(tmp_path / "new.json", artifacts=bundle)


@pytest.mark.parametrize(
    ("metric", "options"),
    [("signed_distance", {}), ("mean_error", {}), ("log_mse", {}), ("loss", {}), ("mse", {"higher_is_better": "mse"})],
)
def test_a_metric_with_a_sign_keeps_its_negative_values(tmp_path, metric, options):
    bundle = frozen(table(tmp_path, {metric: level(-2)}), **options)
    result = score(table(tmp_path, {metric: lambda model, item: -1}, "c", "new.csv"), artifacts=bundle)
    assert result["endpoints"][metric]["estimate"] == -1


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("model,item,accuracy", "c,i{},", {}),
        ("model,item,Accuracy,note", "c,i{},NA,", {}),
        ("model,item,metric,value", "c,i{},accuracy,", {}),
        ("item,c", "i{},", {"layout": "wide"}),
    ],
)
def test_a_model_with_no_score_at_all_is_not_comparable(tmp_path, header, row, options):
    bundle = frozen(table(tmp_path, {"accuracy": dice}))
    (tmp_path / "new.csv").write_text("\n".join([header, *map(row.format, ITEMS)]))
    result = score(tmp_path / "new.csv", artifacts=bundle, table=TableOptions(**options))
    assert not result["comparable"] and result["coverage"]["empty"] == len(ITEMS)
    assert ranks(result, "accuracy")["c"] is None


@pytest.mark.slow
def test_a_table_with_no_score_exits_as_incomplete_but_cannot_start_a_study(tmp_path):
    def nothing(model, item):
        return ""

    def dataset(model, item):
        return "AB"[item % 2]

    bundle = frozen(table(tmp_path, {"dataset": dataset, "accuracy": dice}))
    empty = table(tmp_path, {"dataset": dataset, "accuracy": nothing}, "c", "new.csv")
    done = counterproof("score", "--submission", empty, "--artifacts", bundle, "--study", "a", cwd=tmp_path)
    assert done.returncode == 3 and load(tmp_path / "score.json")["comparable"] is False
    with pytest.raises(InputError, match="has no metric"):
        frozen(empty)
