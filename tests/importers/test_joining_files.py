"""An author's files are read as they are, and joined only where the join is certain."""

import gzip
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SHARED_DATA, needs_shared_data

from counterproof.formats.errors import CounterproofError, SubmissionRejected
from counterproof.formats.evaluation import Case, EvaluationDesign, evaluation_study
from counterproof.importers.evaluation import EvaluationOptions, RunKey, files, forms
from counterproof.importers.evaluation.audit_truth import read_audit_truth
from counterproof.importers.evaluation.further_files import join_beside, join_validation

TRUTH = "item,label\na,1\nb,0\nc,1\n"
SCORES = "item,score\na,0.9\nb,0.2\nc,0.7\n"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def join(predictions, truth=None, **options):
    """Join files, each of which may be given as its text."""
    if isinstance(predictions, str) and "\n" in predictions:
        predictions = saved("m.csv", predictions)
    if isinstance(truth, str) and "\n" in truth:
        truth = saved("truth.csv", truth)
    given = predictions if isinstance(predictions, list) else [predictions]
    (joined,) = files.join_files(given, truth, EvaluationOptions(**options))
    return joined


def refusal(*given, **options):
    with pytest.raises(CounterproofError) as caught:
        join(*given, **options)
    return str(caught.value)


def cells(records):
    return {item: [row.cells[column] for column in records.columns] for item, row in records.rows().items()}


def predicted(joined):
    (records,) = joined.predictions.values()
    return cells(records)


# Forms


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv.gz", gzip.compress(SCORES.encode(), mtime=0)),
        ("m.tsv", SCORES.replace(",", "\t")),
        ("m.csv", "Results of the final run\n" + SCORES),
        ("m.csv", "unet,\n,dice\na,0.9\nb,0.2\nc,0.7\n"),
        ("m.csv", ",Image Index,score\n0,a,0.9\n1,b,0.2\n2,c,0.7\n"),
        ("m.csv", "a,0.9\nb,0.2\nc,0.7\n"),
        ("m.txt", "a 0.9\nb 0.2\nc 0.7\n"),
        ("m.json", '{"a": 0.9, "b": 0.2, "c": 0.7}'),
        ("m.json", '{"a": [0.9], "b": [0.2], "c": [0.7]}'),
        ("m.json", '{"a": {"p": 0.9}, "b": {"p": 0.2}, "c": {"p": 0.7}}'),
        ("m.json", '{"a": [{"p": 0.9}], "b": [{"p": 0.2}], "c": [{"p": 0.7}]}'),
        ("m.json", '{"id": ["a", "b", "c"], "p": [0.9, 0.2, 0.7]}'),
        ("m.json", '{"v": 1, "results": [{"id": "a", "p": 0.9}, {"id": "b", "p": 0.2}, {"id": "c", "p": 0.7}]}'),
        ("m.jsonl", '{"id": "a", "p": 0.9}\n{"id": "b", "p": 0.2}\n{"id": "c", "p": 0.7}\n'),
    ],
)
def test_every_form_gives_the_same_rows(name, content):
    joined = join(saved(name, content), TRUTH)

    assert list(joined.predictions) == [RunKey("m")]
    assert predicted(joined) == {"a": ["0.9"], "b": ["0.2"], "c": ["0.7"]}


def test_a_key_that_is_also_a_usual_title_is_still_an_id():
    joined = join(saved("m.json", '{"a": "Clear.", "case": "Small effusion.", "c": "Clear."}'))

    assert list(predicted(joined)) == ["a", "case", "c"]


def test_float32_keeps_its_exact_value():
    array = np.array([[0.124, 0.1], [0.3, 1e-9], [0.5, 0.7]], dtype="float32")
    np.save("m.npy", array)
    np.savez("m.npz", array)

    for given in ("m.npy", "m.npz", array, pd.DataFrame(array)):
        rows = predicted(join(given, TRUTH, by_position=True)).values()
        assert [list(map(float, row)) for row in rows] == array.tolist()


def test_a_pickle_is_never_loaded():
    np.save("objects.npy", np.array([{"a": 1}]))

    for name in ("objects.npy", saved("m.pkl", pickle.dumps([1])), saved("m.csv", pickle.dumps([1]))):
        assert "never loads a pickle" in refusal(name)


def test_damaged_and_oversized_files_are_refused(monkeypatch):
    np.save("m.npy", np.zeros((50, 2)))
    monkeypatch.setattr(forms, "FREE_EXPANSION_BYTES", 2**20)

    assert "not a whole NumPy array" in refusal(saved("m.npy", Path("m.npy").read_bytes()[:-9]))
    assert "incomplete gzip" in refusal(saved("m.csv.gz", gzip.compress(SCORES.encode())[:-9]))
    assert "unpacks to over" in refusal(saved("m.csv.gz", gzip.compress(b"0" * 2**22)))


def test_a_workbook_keeps_the_line_breaks_of_a_reply():
    pd.DataFrame({"index": [4, 9], "prediction": ["Not A.\n\nB", "C"]}).to_excel("m.xlsx", index=False)

    assert predicted(join("m.xlsx")) == {"4": ["Not A.\n\nB"], "9": ["C"]}


@pytest.mark.parametrize("name", ["m.txt", "m.csv"])
@pytest.mark.parametrize("first", ["Heart, lungs and bones are normal.", "Normal"])
def test_one_report_a_line_keeps_commas_and_empty_reports(name, first):
    reports = [first, "", "Clear, with no effusion.", "Clear, with no effusion.", "No mass."]

    assert list(predicted(join(saved(name, "\n".join(reports) + "\n"))).values()) == [[each] for each in reports]


@pytest.mark.parametrize("title", ["report", "gen_text", "Generated report", "0"])
def test_a_title_over_one_column_of_reports_is_no_report(title):
    assert list(predicted(join(f"{title}\nNo mass.\nLarge heart.\n")).values()) == [["No mass."], ["Large heart."]]


def test_a_header_alone_is_no_item():
    assert "has no rows" in refusal(",Putamen,CSF\n")


def test_data_frames_may_have_their_ids_as_the_index_and_lists_of_them_are_runs():
    frame = pd.DataFrame({"score": [0.9, None, 0.7]}, index=["c", "b", "a"])

    joined = join({"unet": [frame, frame], "vit": frame["score"]}, {"a": 1, "b": 0, "c": 1})

    assert list(joined.predictions) == [("unet", "", "1"), ("unet", "", "2"), ("vit", "", "")]
    assert cells(joined.predictions[RunKey("vit")]) == {"c": ["0.9"], "b": [""], "a": ["0.7"]}


def test_a_missing_last_title_is_taken_only_from_another_file():
    short = saved("short.csv", ",dice,hd\np,0.9,3,0.1\nq,0.8,4,0.2\n")
    whole = saved("whole.csv", ",dice,hd,folds\np,0.9,3,0.1\nq,0.8,4,0.2\n")

    assert "column 4 has values but no title" in refusal(short)
    assert list(join([short, whole]).predictions[RunKey("short")].titles().values()) == ["dice", "hd", "folds"]


# Names


def test_two_files_with_one_stem_are_not_merged_and_the_suggested_pattern_works():
    given = [saved("unet/preds.csv", SCORES), saved("vit/preds.csv", SCORES)]

    assert "--path-pattern '{model}/*'" in refusal(given, TRUTH)
    assert [key.model for key in join(given, TRUTH, path_pattern="{model}/*").predictions] == ["unet", "vit"]


def test_seeds_in_names_are_runs():
    given = [saved(f"{model}_seed{seed}.csv", SCORES) for model in ("unet", "vit") for seed in (1, 2)]

    assert list(join(given).predictions) == [(model, "", run) for model in ("unet", "vit") for run in "12"]


def test_seeds_of_two_folders_are_not_pooled():
    assert "would both be" in refusal([saved("a/preds_seed1.csv", SCORES), saved("b/preds_seed2.csv", SCORES)])


def test_numbered_files_that_may_be_runs_are_asked_about():
    given = [saved(f"seeds/res_net_{number}.csv", SCORES) for number in (1, 2)]

    assert "--path-pattern '{model}_{run}.*'" in refusal(given)
    assert list(join(given, path_pattern="{model}_{run}.*").predictions) == [("res_net", "", run) for run in "12"]
    assert len(join([saved("resnet18.csv", SCORES), saved("resnet50.csv", SCORES)]).predictions) == 2


def test_a_file_with_no_run_is_not_pooled_with_the_runs_of_its_name():
    given = [saved(f"{name}.csv", SCORES) for name in ("unet", "unet_seed1", "unet_seed2")]

    assert "with no run" in refusal(given)


def test_a_pattern_that_fits_in_two_ways_is_refused():
    assert "in two ways" in refusal(saved("gpt_4_blind.csv", SCORES), path_pattern="{model}_{condition}.csv")


def test_a_folder_gives_a_study_for_each_dataset_and_leaves_out_the_truth():
    for name in ("nih/unet_blind.csv", "nih/unet_seen.csv", "mimic/unet_seen.csv"):
        saved(f"out/{name}", SCORES)
    options = EvaluationOptions(path_pattern="{dataset}/{model}_{condition}.csv")

    found = files.join_files(["out"], saved("out/nih/the_truth.csv", TRUTH), options)

    assert {each.name: [key.condition for key in each.predictions] for each in found} == {
        "mimic": ["seen"],
        "nih": ["blind", "seen"],
    }


def test_a_column_of_diagnoses_is_not_taken_for_conditions():
    text = "item,condition,score\na,flu,0.9\nb,flu,0.2\nc,cold,0.7\n"

    assert "--by 'condition'" in refusal(text, TRUTH)
    assert join(text, TRUTH, by=["condition"]).groups["c"] == {"condition": "cold"}


# Joining


def test_a_longer_truth_is_cut_and_a_model_with_fewer_items_has_gaps():
    joined = join([saved("all.csv", SCORES), saved("some.csv", "item,score\nb,0.1\n")], TRUTH + "d,0\nd,1\n")

    assert list(joined.sources) == list(joined.truth.items) == ["a", "b", "c"]
    assert "Used the 3 of the truth's 4 items that have a prediction." in joined.summary
    assert "'some' lacks 2 of the items." in joined.summary


@pytest.mark.parametrize("known", [range(1, 6), range(50), [f"{n}.png" for n in range(5)], "vwxyz"])
@pytest.mark.parametrize("title", ["id", "index"])
def test_renumbered_items_are_refused(known, title):
    message = refusal(table(f"{title},score", enumerate([0.5] * 5)), table(f"{title},label", ((n, 1) for n in known)))

    assert "renumbered" in message


def test_models_that_count_from_0_and_from_1_are_refused():
    given = [saved(f"from{n}.csv", table("item,dice", enumerate([0.5] * 5, n))) for n in (0, 1)]

    assert "renumbered" in refusal(given)


def test_row_numbers_are_not_joined_to_patients_that_have_the_same_numbers():
    assert "renumbered" in refusal("id,score\n1,0.1\n2,0.2\n3,0.3\n", "patient_id,label\n3,1\n1,0\n2,0\n")


def test_the_index_of_a_data_frame_is_not_joined_to_other_numbers():
    message = refusal(",score\n9,0.1\n4,0.2\n", "patient_id,label\n4,1\n9,0\n")

    assert "--item-column '1' --truth-item-column 'patient_id'" in message


def test_files_are_joined_by_the_kind_of_id_that_both_have():
    joined = join("study_id,score\n7,0.1\n9,0.2\n", "image_id,study_id,label\n9,7,1\n7,9,0\n")

    assert cells(joined.truth) == {"7": ["1"], "9": ["0"]}


def test_row_numbers_do_not_hide_that_the_true_ids_differ():
    text = "index,image,score\n0,x,0.1\n1,x,0.2\n2,y,0.3\n"

    assert "may not mean the same" in refusal(text, "index,image,label\n0,y,1\n1,x,1\n2,x,0\n", independent_items=True)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("7", "007"), ("x.png", "x"), ("x", "data/test/x.png"), ("C:\\d\\test\\x.png", "test/x.png")]
)
def test_another_spelling_of_an_id_is_joined_and_the_summary_says_so(ours, theirs):
    joined = join(f"item,score\n{ours},0.5\n", f"item,label\n{theirs},1\nother,0\n")

    assert predicted(joined) == {theirs: ["0.5"]}
    assert any(f"{ours!r} to {theirs!r}" in line for line in joined.summary)


@pytest.mark.parametrize(("ours", "theirs"), [("7", "07 007"), ("x", "a/x.png b/x.png"), ("train/x.png", "test/x.png")])
def test_a_spelling_that_could_mean_another_item_is_refused(ours, theirs):
    truth = table("item,label", ((name, 1) for name in theirs.split()))

    assert "not in the truth" in refusal(f"item,score\n{ours},0.5\n", truth)


def test_joining_by_position_is_explicit_and_checked():
    assert "--by-position" in refusal("score\n0.9\n0.2\n0.7\n", TRUTH)
    assert "as many" in refusal("score\n0.9\n0.2\n", TRUTH, by_position=True)
    assert "another order" in refusal("item,score\nb,0.2\na,0.9\nc,0.7\n", TRUTH, by_position=True)
    assert predicted(join("score\n0.9\n0.2\n0.7\n", TRUTH, by_position=True))["row-2"] == ["0.2"]


def test_rows_of_a_repeated_id_are_matched_by_their_question():
    rows = [(84, "Which drug?", "A"), (84, "Which sign?", "B")]
    given = [saved(f"{name}.csv", table("index,question,reply", its)) for name, its in (("x", rows), ("y", rows[::-1]))]

    assert "'84' on lines 2, 3" in refusal(given)
    for keep, expected in (("first", {"84": "A"}), ("all", {"84": "A", "84#2": "B"})):
        for records in join(given, repeated_ids=keep).predictions.values():
            assert {item: its[1] for item, its in cells(records).items()} == expected


def test_a_repeated_row_of_the_truth_that_no_model_answers_is_left_out():
    joined = join("item,score\na,0.9\n", "item,label\na,1\na,0\nb,0\nb,1\n", repeated_ids="all")

    assert list(joined.truth.items) == ["a"]


@pytest.mark.parametrize(("title", "by"), [("source", []), ("sex", ["sex"]), ("reference", [])])
def test_files_that_disagree_about_an_item_are_refused(title, by):
    given = [saved(f"{value}.csv", f"item,{title},report\na,{value},Clear.\n") for value in "FM"]

    assert "gives the item 'a'" in refusal(given, by=by)


def test_an_error_lists_the_columns():
    message = refusal("film,score\na,0.9\n", TRUTH)

    assert "'film', 'score'" in message and "--item-column" in message
    assert predicted(join("film,score\na,0.9\n", TRUTH, item_column="film")) == {"a": ["0.9"]}


# Patients and groups

FILMS = [f"film{n:x}z" for n in range(48)]
FILM_SCORES = table("item,score", ((film, 0.5) for film in FILMS))


def with_column(title, value_of):
    return table(f"item,label,{title}", ((film, n % 2, value_of(n)) for n, film in enumerate(FILMS)))


@pytest.mark.parametrize("title", ["source", "Patient ID", "subject_id", "patient"])
def test_a_usual_title_names_the_patient(title):
    joined = join(FILM_SCORES, with_column(title, lambda n: n // 2))

    assert len(set(joined.sources.values())) == 24 and list(joined.truth.titles().values()) == ["label"]


@pytest.mark.parametrize("title", ["study_id", "who", "bcr_patient_barcode", "participant_label", "volume"])
def test_an_unused_column_that_groups_the_items_must_be_settled(title):
    truth = with_column(title, lambda n: f"K{n // 2}")

    assert f"--source-column '{title}'" in refusal(FILM_SCORES, truth)
    assert len(set(join(FILM_SCORES, truth, source_column=title).sources.values())) == 24
    assert join(FILM_SCORES, truth, independent_items=True).independent_items


@pytest.mark.parametrize(
    ("title", "values"),
    [("sex", 2), ("view", 3), ("Effusion", 2), ("age", 24), ("y_true", 20), ("patient_weight", 24), ("volume", 24)],
)
def test_classes_and_traits_are_no_patients(title, values):
    assert join(FILM_SCORES, with_column(title, lambda n: n % values)).independent_items


@pytest.mark.parametrize("form", ["P{:03}_slice{}", "train/patient{:05}/study{}/view1.jpg", "scan_P{:03}_{}.png"])
def test_a_patient_inside_the_ids_is_asked_about_and_the_suggested_pattern_works(form):
    text = table("item,dice", ((form.format(n // 2, n % 2), 0.5) for n in range(24)))

    pattern = refusal(text).split("--source-pattern '")[1].split("'")[0]

    assert len(set(join(text, source_pattern=pattern).sources.values())) == 12


@pytest.mark.parametrize("title", ["image_file", "path"])
def test_a_patient_inside_a_files_name_is_asked_about_despite_a_gap(title):
    truth = with_column(title, lambda n: f"P{n // 2}_{n % 2}.png" if n else "")

    assert f"--source-column '{title}' --source-pattern" in refusal(FILM_SCORES, truth)


def test_audit_asks_about_a_patient_inside_the_images_names_under_any_title():
    truth = saved("truth.csv", with_column("xray", lambda n: f"P{n // 2}_{n % 2}.png"))

    with pytest.raises(CounterproofError, match="--source-column 'xray' --source-pattern"):
        read_audit_truth(truth, EvaluationOptions(), "xray", None, set)


def test_ids_that_repeat_are_asked_about_in_a_join_by_position():
    given = "score\n" + "0.5\n" * 24, table("case_id,label", ((f"K{n // 2}", n % 2) for n in range(24)))

    assert "--source-column 'case_id'" in refusal(*given, by_position=True)
    assert len(set(join(*given, by_position=True, source_column="case_id").sources.values())) == 12


def test_a_patient_with_several_sources_is_refused_despite_a_gap():
    truth = with_column("source,patient_id", lambda n: f"{n},{n // 2 or 'NA'}")

    assert "gives one patient to items of different sources" in refusal(FILM_SCORES, truth)


def test_a_long_table_loses_no_column_of_patients():
    def long(title, value_of):
        rows = ((m, FILMS[n], value_of(n, k), k, 0.5) for m in "ab" for n in range(24) for k in ("dice", "iou"))
        return table(f"method,item,{title},metric,value", rows)

    assert len(set(join(long("patient_id", lambda n, _: n // 2)).sources.values())) == 12
    assert "'patient_id': differs" in refusal(long("patient_id", lambda n, k: n // 2 if n or k == "dice" else ""))
    assert "--source-column 'lesion'" in refusal(long("lesion", lambda n, _: 100 + n // 2))


def test_a_missing_patient_is_refused():
    assert "names no patient" in refusal(FILM_SCORES, with_column("source", lambda n: n or ""))


def test_groups_merge_letter_case_and_leave_out_missing_values():
    joined = join(FILM_SCORES, with_column("sex", lambda n: ["f", "NA", "M"][n] if n < 3 else "F"), by=["sex"])

    assert [joined.groups[film] for film in FILMS[:3]] == [{"sex": "F"}, {}, {"sex": "M"}]


def test_a_number_is_cut_at_its_quartiles_or_where_the_flag_says():
    truth = with_column("age", lambda n: 20 + n)

    bands = [its["age"] for its in join(FILM_SCORES, truth, by=["age"]).groups.values()]
    assert bands[::12] == ["under 32", "32 to under 44", "44 to under 56", "56 and over"]
    assert join(FILM_SCORES, truth, by=["age:21"]).groups[FILMS[1]] == {"age": "21 and over"}


@pytest.mark.parametrize("title", ["patient_id", "accession", "name"])
def test_ids_cannot_become_the_names_of_groups(title):
    truth = with_column(title, lambda n: 7001000 + n // 2)

    assert "may identify them" in refusal(FILM_SCORES, truth, by=[title])


def test_a_second_truth_file_adds_columns():
    truth = [saved("labels.csv", TRUTH), saved("people.csv", "item,sex\nc,F\nb,M\na,M\nz,F\n")]

    assert join(SCORES, truth, by=["sex"]).groups == {"a": {"sex": "M"}, "b": {"sex": "M"}, "c": {"sex": "F"}}


def test_a_second_truth_file_fills_the_gaps_of_the_first():
    truth = [saved("labels.csv", "item,label\na,1\nb,0\nc,\n"), saved("more.csv", "item,label\nc,1\nb,\na,1\n")]

    assert cells(join(SCORES, truth).truth) == {"a": ["1"], "b": ["0"], "c": ["1"]}


# Further files


@pytest.mark.parametrize(("row", "shared"), [("a,9", "1 item"), ("z,7", "1 patient")])
def test_another_spelling_does_not_hide_the_test_set_in_the_validation_set(row, shared):
    joined = join("item,source,label,score\na.png,007,1,0.9\nb.png,008,0,0.2\n")
    options = EvaluationOptions(validation=[saved("val.csv", f"item,source,label,score\n{row},1,0.5\n")])

    with pytest.raises(CounterproofError, match=shared):
        join_validation(joined, options)


def test_validation_must_hold_other_items_and_other_patients():
    joined = join(SCORES, "item,source,label\na,1,1\nb,2,0\nc,3,1\nd,3,0\ne,4,1\n")

    def validation(item):
        options = EvaluationOptions(validation=[saved("val.csv", f"item,score\n{item},0.5\n")])
        return join_validation(joined, options)

    assert cells(validation("e").predictions[RunKey("m")]) == {"e": ["0.5"]}
    for item, shared in (("a", "1 item"), ("d", "1 patient")):
        with pytest.raises(CounterproofError, match=shared):
            validation(item)


def test_renumbered_report_scores_are_joined_only_if_their_reports_prove_the_order():
    reports = ["No mass.", "Small effusion.", "Large heart."]
    joined = join(table("item,report", zip("abc", reports, strict=True)))

    def beside(texts):
        scores = saved("scores.csv", table("study_id,report,bertscore", ((n, t, n / 4) for n, t in enumerate(texts))))
        return cells(join_beside([scores], joined, EvaluationOptions())[RunKey("m")])

    assert beside(reports)["c"] == ["Large heart.", "0.5"]
    with pytest.raises(CounterproofError, match="renumbered"):
        beside(reports[::-1])


def test_a_newcomer_is_joined_to_a_frozen_study():
    design = EvaluationDesign({"a.png": Case("p1"), "b.png": Case("p1")})
    study, options = evaluation_study("nih", "classification", {}, design), EvaluationOptions()

    joined = files.join_to_study([saved("new.csv", "id,score\nb,0.5\n")], study, options)

    assert predicted(joined) == {"b.png": ["0.5"]} and joined.sources == {"a.png": "p1", "b.png": "p1"}
    with pytest.raises(SubmissionRejected, match="'z' on line 2"):
        files.join_to_study([saved("new.csv", "id,score\nz,0.5\n")], study, options)
    with pytest.raises(SubmissionRejected, match="as many"):
        files.join_to_study([np.array([0.5])], study, replace(options, by_position=True))


def test_the_truth_alone_has_the_items_that_a_join_gives():
    truth = saved("truth.json", json.dumps({"a": 1, "b": 0, "c": 1}))

    for options in ({}, {"by_position": True}):
        alone = files.read_truth_alone(truth, EvaluationOptions(**options))[None]
        assert cells(alone) == cells(join(SCORES, truth, **options).truth)


@pytest.mark.slow
@needs_shared_data
def test_published_files_are_joined_as_their_authors_saved_them():
    root = SHARED_DATA / "published"
    nih, moerad = root / "chexnet-nih", root / "moerad-iu/results/iu_xray"

    films = join(nih / "pretrained/preds.csv.gz", nih / "Data_Entry_2017_v2020.csv.gz").sources
    assert (len(films), len(set(films.values()))) == (22_433, 6_187)
    assert len(join(root / "transmorph-ixi/IXI/Results").predictions) == 18
    assert "renumbered" in refusal(moerad / "report_scores.csv", moerad / "gts.csv")
