"""Invented outputs in the two layouts that SHOVIR describes."""

import json
import shutil

import pytest
from support import counterproof, edit_json, load, reviewer, save
from ways_of_saving import as_json_lines, as_workbook

from counterproof.formats import InputError, UsageError
from counterproof.formats.chexpert import label_vector
from counterproof.generation import generate
from counterproof.publishing import freeze
from counterproof.publishing.radscore import export_radscore
from counterproof.scoring import score

HEART, FLUID = "Cardiomegaly", "Pleural Effusion"
FILMS = {f"p99/p9900000{n // 2}/s5900000{n}/d{n}.jpg": [HEART, FLUID] if n % 2 else [FLUID] for n in range(8)}
READERS = {
    "lab__grounded_default::seed=3": lambda findings, hidden: " ".join(f"{f}." for f in findings if f not in hidden),
    "lab__blind_default": lambda findings, hidden: "Pleural effusion.",
}


def rows_of(experiment, reader):
    for image, findings in FILMS.items():
        about = {
            "image_path": image,
            "reference": " ".join(f"{f}." for f in findings),
            "label": label_vector(findings, []),
        }
        if "/" not in experiment:
            yield {**about, "prediction": reader(findings, findings * (experiment != "baseline")) or "Clear lungs."}
        for target in findings if "/" in experiment else ():
            hidden = {"oco/p100": [target], "doco/p100": [f for f in findings if f != target]}.get(experiment, [])
            if hidden or experiment != "doco/p100":
                report = reader(findings, hidden) or "Clear lungs."
                yield {**about, "prediction": report, "target_category": target.replace(" ", "_")}


@pytest.fixture
def outputs(tmp_path):
    for experiment in ("baseline", "all_noise_mean", "oco/p00", "oco/p100", "doco/p100", "ro/p100"):
        folder = tmp_path / "outputs" / experiment / "mimic-cxr-jpg"
        folder.mkdir(parents=True)
        for name, reader in READERS.items():
            save(folder / f"{name}.json", list(rows_of(experiment, reader)))
    return tmp_path / "outputs"


def estimates(result):
    return {key: cell["estimate"] for key, cell in result["endpoints"].items()}


def scored(path, **options):
    return score(path, iterations=200, **options)


@pytest.mark.slow
def test_a_folder_is_frozen_with_its_own_truth_and_patients_and_then_ranked(outputs, tmp_path):
    done = counterproof("freeze", outputs, "--bootstrap-iterations", 200, "--output", tmp_path / "bundle")
    assert "Froze 2 models" in done.stdout and "8 reference reports" in done.stdout and "partial" not in done.stderr
    assert reviewer("--artifacts", tmp_path / "bundle").returncode == 0
    result = scored(outputs, artifacts=tmp_path / "bundle", model="lab/grounded_default", truth=outputs)
    assert result["comparable"] and result["study"] == "shovir-mimic-cxr-jpg"
    assert result["endpoints"]["delta_oco:oco_p100"]["n_sources"] == 4
    found = estimates(result)
    keys = ("micro_f1:baseline", "delta_oco:oco_p100", "delta_doco:doco_p100", "flip_rate:oco_p100", "rouge_l:baseline")
    assert [found[key] for key in keys] == [1, 1, 0, 0, 1]


@pytest.mark.slow
def test_with_no_bundle_the_folders_other_models_are_the_panel(outputs, tmp_path):
    with pytest.raises(UsageError, match="--model: lab/blind_default, lab/grounded_default"):
        scored(outputs)
    done = counterproof("score", "--submission", outputs, "--model", "lab/blind_default", "--all", cwd=tmp_path)
    rows = load(tmp_path / "score.json")["ranking"]["delta_oco:oco_p100"]
    assert [(row["model"], row["estimate"]) for row in rows] == [("lab/grounded_default", 1), ("lab/blind_default", 0)]
    assert "mu_f1 as the noise grows" in done.stdout
    alone = scored(outputs / "baseline/mimic-cxr-jpg/lab__blind_default.json")
    assert estimates(alone)["micro_f1:baseline"] == pytest.approx(16 / 20)


def test_opacity_0_stands_in_for_a_missing_baseline(outputs):
    shutil.rmtree(outputs / "baseline")
    assert estimates(scored(outputs, model="lab/blind_default"))["retention:oco_p100"] == 1


@pytest.mark.slow
def test_json_lines_give_the_same_scores_against_a_study_with_truth(outputs, tmp_path):
    bundle = freeze(outputs, output=tmp_path / "bundle", iterations=200).path
    for path in outputs.rglob("lab__grounded*"):
        experiment = "_".join(path.relative_to(outputs).parts[:-2])
        lines = [
            {
                "model": "grounded",
                "image_path": f"C:\\data\\files\\{row['image_path']}",
                "generated_text": row["prediction"],
                "metadata": {"target_category": row.get("target_category")},
            }
            for row in load(path)
        ]
        file = tmp_path / "lines" / experiment / "mimic" / "grounded.jsonl"
        file.parent.mkdir(parents=True)
        file.write_text("".join(json.dumps(line) + "\r\n" for line in lines), encoding="utf-8-sig")
    expected = estimates(scored(outputs, artifacts=bundle, model="lab/grounded_default"))
    assert estimates(scored(tmp_path / "lines", artifacts=bundle)) == expected
    again = freeze(bundle / "studies/shovir-mimic-cxr-jpg", [tmp_path / "lines"], output=tmp_path / "b", iterations=200)
    assert again.models == ("grounded",)
    with pytest.raises(InputError, match="truth is unknown"):
        freeze(tmp_path / "lines", output=tmp_path / "no-truth")


def test_outputs_never_pass_for_answers_on_our_own_pictures(study, occlusion_bundle, tmp_path):
    file = tmp_path / "outputs/doco/p100/nih/model.json"
    file.parent.mkdir(parents=True)
    names = [f"{patient:08}_000.png" for patient in (0, 1, 77)]
    save(
        file, [{"image_path": name, "prediction": "Effusion.", "target_category": "pleural-effusion"} for name in names]
    )
    result = scored(tmp_path / "outputs", artifacts=occlusion_bundle)
    assert "perturbed by shovir-upstream" in " ".join(result["not_comparable_because"])
    assert (result["coverage"]["ok"], result["coverage"]["not_applicable"]) == (1, 1)
    assert "left out 1 output" in result["warnings"][0]
    bundle = freeze(study, [tmp_path / "outputs"], output=tmp_path / "bundle", iterations=200).path
    assert "sha256" not in (bundle / "studies/synthetic/study.json").read_text()
    with pytest.raises(UsageError, match="--like"):
        generate(bundle / "studies/synthetic", images=tmp_path, model="control:blind", output=tmp_path / "run")


def test_nothing_is_lost_without_a_word(outputs):
    baseline = outputs / "baseline/mimic-cxr-jpg"
    save(outputs / "metrics.json", {})
    edit_json(baseline / "lab__blind_default.json", lambda rows: rows[0].update(prediction=None))
    edit_json(baseline / "lab__blind_default.json", lambda rows: rows[1].update(prediction="<think>The heart"))
    result = scored(outputs, model="lab/blind_default")
    assert (result["coverage"]["empty"], result["coverage"]["cut_off"]) == (1, 1)
    assert "did not read 1 file" in result["warnings"][0]
    shutil.copy(baseline / "lab__blind_default.json", baseline / "lab__grounded_default::seed=4.json")
    with pytest.raises(UsageError, match=r"\(seed 3\), lab/grounded_default \(seed 4\)"):
        scored(outputs)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.append({**rows[0], "prediction": "Other."}), r"at \[12\]: is a second, different report"),
        (lambda rows: rows[1].pop("target_category"), r"at \[1\]: does not say which finding"),
        (lambda rows: rows[1].update(target_category="Hernia"), "not one of the 14"),
        (lambda rows: rows[2].update(label=[1, 0]), r"at \[2\].label: must be 14 values"),
        (lambda rows: rows[3].pop("prediction"), "lacks the key 'prediction'"),
    ],
)
def test_a_bad_record_is_refused_with_its_place(outputs, change, cause):
    edit_json(outputs / "oco/p100/mimic-cxr-jpg/lab__blind_default.json", change)
    with pytest.raises(InputError, match=cause):
        scored(outputs, model="lab/blind_default")


@pytest.mark.slow
def test_each_dataset_becomes_a_study(outputs, tmp_path):
    rows = [{"image_path": "/data/a1.png", "prediction": "Large heart.", "reference": "The heart is enlarged."}]
    (outputs / "baseline/padchest-gr").mkdir()
    save(outputs / "baseline/padchest-gr/lab__blind_default.json", rows)
    frozen = freeze(outputs, output=tmp_path / "bundle", iterations=200, publish="ids")
    (film,) = load(frozen.path / "studies/shovir-padchest-gr/study.json")["design"]["films"]
    assert (film["name"], film["findings"]) == ("a1.png", [HEART])
    assert "shovir-padchest-gr: The outputs name no patients" in " ".join(frozen.warnings)
    assert reviewer("--artifacts", frozen.path).returncode == 0


def views_of(tmp_path, name, patients):
    """Each patient's film has the same file name, as in CheXpert."""
    file = tmp_path / name / "baseline/own/model.json"
    file.parent.mkdir(parents=True)
    about = {"prediction": "Effusion.", "reference": "Effusion."}
    save(file, [{"image_path": f"/{name}/{patient}/study1/view1.jpg", **about} for patient in patients])
    return tmp_path / name


def test_images_that_share_a_file_name_stay_apart(tmp_path):
    bundle = freeze(views_of(tmp_path, "here", "ab"), output=tmp_path / "bundle", iterations=200, publish="ids").path
    films = load(bundle / "studies/shovir-own/study.json")["design"]["films"]
    assert [film["name"] for film in films] == ["a/study1/view1.jpg", "b/study1/view1.jpg"]
    result = scored(views_of(tmp_path, "there", "bc"), artifacts=bundle)
    assert (result["coverage"]["ok"], result["coverage"]["missing"]) == (1, 1)
    assert "left out 1 output" in result["warnings"][0]


def test_two_models_in_one_file_are_not_taken_for_one(outputs):
    def sign(rows):
        rows[0]["model"], rows[1]["model"] = "one", "two"

    edit_json(outputs / "baseline/mimic-cxr-jpg/lab__blind_default.json", sign)
    with pytest.raises(InputError, match=r"at \[1\]: is by 'two', but the file began with 'one'"):
        scored(outputs, model="lab/blind_default")


def test_the_way_from_outputs_to_radscore_is_explained(outputs, study, tmp_path):
    with pytest.raises(UsageError, match="freeze STUDY OUTPUTS"):
        export_radscore(outputs, study, tmp_path / "radscore")


@pytest.mark.slow
def test_a_reviewer_with_no_packages_checks_the_counts_by_the_outputs_or_by_a_table(outputs, tmp_path):
    bundle = freeze(outputs, output=tmp_path / "bundle", iterations=20).path
    rows = [{"image": image, "report": " ".join(f"{f}." for f in findings)} for image, findings in FILMS.items()]
    table = "image,report\n" + "".join(f"{row['image']},{row['report']}\n" for row in rows)
    forms = {"t.csv": table.encode(), "t.jsonl": as_json_lines(rows).encode(), "t.xlsx": as_workbook(table)}
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)

    for truth in (outputs, tmp_path / "t.csv", tmp_path / "t.jsonl"):
        assert "PASSED       references:" in reviewer("--artifacts", bundle, "--truth", truth).stdout
    refused = reviewer("--artifacts", bundle, "--truth", tmp_path / "t.xlsx")
    assert refused.returncode == 2 and "pip install openpyxl" in refused.stderr
    installed = counterproof("verify", "--artifacts", bundle, "--truth", tmp_path / "t.xlsx")
    assert "PASSED       references:" in installed.stdout
