"""A bundle is for strangers: it holds no secret, changes no number, and still serves whoever holds the test set."""

import csv
import random
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from counterfactual_support import design_of, submission_of
from in_process import in_process
from PIL import Image
from support import (
    ROOT,
    contents,
    edit_json,
    load,
    problems_of,
    reviewer,
    rewrite_checksums,
    save,
    sha256,
    statuses_of,
    write_dataset,
)

from counterproof.formats import spurious
from counterproof.formats.aliases import ITEM
from counterproof.formats.bundles import Bundle
from counterproof.formats.chexpert import label_vector
from counterproof.formats.counterfactual import pairs_only_study
from counterproof.formats.errors import InputError, SubmissionRejected, UsageError
from counterproof.formats.strict_json import content_digest
from counterproof.formats.study import read_study
from counterproof.formats.submission import Submission
from counterproof.generation import generate
from counterproof.generation.counterfactual.studies import StudyOptions, init_from_table
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.public_datasets import public_dataset
from counterproof.generation.spurious.design import DesignOptions
from counterproof.generation.spurious.pictures import SpuriousPictures
from counterproof.generation.spurious.studies import init_spurious
from counterproof.importers.masking import Mask, distinct_names
from counterproof.importers.scores.studies import scores_study
from counterproof.publishing import freeze
from counterproof.publishing.report import write_report
from counterproof.publishing.withholding import check_of
from counterproof.scoring import score
from counterproof.verification import verify

SECRET = re.compile(rb"(?i)secret|MRN-[0-9]|7654321")
QUICK = {"iterations": 100}
AUDITS = ("occlusion", "counterfactual", "spurious", "scores", "imported")
# Not padded, so that their order as text is not their order as numbers.
PATIENTS = [f"MRN-{number}" for number in (9, 1000, 85, 23456, 310, 77, 4, 51200)]
MODEL = """
def read(image, prompt):
    return ["Cardiomegaly. The lungs are clear.", "Pleural effusion. Refer for surgery.", "The lungs are clear."][
        sum(image.tobytes()) % 3
    ]
"""


def write_image(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(40, 256, (48, 48), dtype=np.uint8)).save(path)


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def run_on(study, home, output, **options):
    options.setdefault("images", home / "secret-site")
    return generate(study, model=f"python:{home / 'model.py'}:read", output=output, **options)


def with_secrets(document, name):
    """A submission with a secret in every place that takes free text."""
    document["model"] |= {"name": name, "host": "llm.secret.example", "owner": "secret", "revision": "/secret/x/v2"}
    document["run"] = {
        "settings": {"temperature": 0.5, "base_url": "https://secret.example", "dtype": "/secret/a/b", "x": ["secret"]},
        "environment": {"numpy": "2.0", "hostname": "secret", "secret": "1.0"},
        "operator": "secret",
    }
    for result in document["results"]:
        result["raw"] = f"secret {result['item']}"
        result["metadata"] = result.get("metadata", {}) | {"mrn": 7654321, "reasoning": "secret", "reason": "a secret"}
    return document


def panel_of(home, document):
    """One model that answers everything, and one with an error, an error's text and a report that repeats its item."""
    save(home / "whole.json", with_secrets(document, "/scratch/secret/ckpt/a"))
    failing = with_secrets(load(home / "whole.json"), "C:\\Users\\Secret Name\\runs\\b")
    first, second, third, *_ = (each for each in failing["results"][1:] if each.get("status", "ok") == "ok")
    for key in ("report", "values"):
        first.pop(key, None)
    first |= {"status": "error", "raw": "OSError: /home/secret/weights.bin"}
    if "report" in second:
        second["report"] = "ConnectionError: secret.example refused the request"
        third["report"] += f" See {third['item'].partition('::')[0]} at https://secret.example/ or /mnt/secret/x."
    return [home / "whole.json", save(home / "failing.json", failing)]


def occlusion_inputs(home):
    rows = [("image", "finding", "patient", "x", "y", "w", "h", "report")]
    for number, patient in enumerate([*PATIENTS, PATIENTS[0]]):
        name = f"ward/SECRET_{number * 37 % 11}_19500101.png"
        write_image(home / "secret-site" / name, number)
        reference = f"Mr Secret has cardiomegaly{'.' if number % 2 else ' and'} The lungs are clear."
        rows.append((name, "Cardiomegaly", patient, 5, 6, 10, 12, reference))
    init_occlusion(write_rows(home / "boxes.csv", rows), home / "secret-site", home / "study")
    return {"study": home / "study", "submissions": panel_of(home, load(run_on(home / "study", home, home / "run")))}


def counterfactual_inputs(home):
    rows = [("source_image", "edited_image", "edit", "patient")]
    for number, patient in enumerate(PATIENTS):
        names = [f"{folder}/SECRET_{number}.png" for folder in ("originals", "young_male", "elderly_female")]
        for at, name in enumerate(names):
            write_image(home / "secret-site" / name, 3 * number + at)
        rows += [(names[0], name, name.split("/")[0], patient) for name in names[1:]]
    (home / "secret-prompt.txt").write_text("Report.")
    choices = StudyOptions(
        repeats=2, credit="From /home/secret/films.", prompt_files={"primary": home / "secret-prompt.txt"}
    )
    init_from_table(write_rows(home / "pairs.csv", rows), home / "secret-site", home / "study", choices)
    document = load(run_on(home / "study", home, home / "run"))
    for result in document["results"]:
        result["metadata"]["draw"] = f"secret-{result['metadata']['draw']}"
    return {"study": home / "study", "submissions": panel_of(home, document)}


def spurious_inputs(home):
    rows = [("image", "label", "patient", "caption")]
    for number in range(40):
        name = f"{'ab'[number % 2]}/SECRET_{number}.png"
        write_image(home / "secret-site" / name, number)
        rows.append((name, "ab"[number % 2], f"MRN-{number * 13}", "a secret caption"))
    plan = DesignOptions(splits=2, prevalences=(0, 50, 100))
    table = write_rows(home / "labels.csv", rows)
    design = init_spurious(home / "secret-site", home / "study", plan, annotations=table).design
    rng = random.Random(0)
    outputs = [
        spurious.prediction(example.name, condition, {split: rng.randrange(2) for split in design.splits})
        for condition in design.conditions()
        for example in design.test_set
    ]
    document = Submission("spurious", {"name": ""}, {each.slot: each for each in outputs}, design.inputs()).to_json()
    return {"study": home / "study", "submissions": panel_of(home, document)}


def score_rows(model, seed):
    rng = random.Random(seed)
    return [
        (model, f"/mnt/secret/{patient}/{view}.dcm", patient, round(rng.random(), 3))
        for patient in PATIENTS
        for view in ("ap", "lateral")
    ]


def score_table(path, rows):
    return write_rows(path, [("model", "item", "source", "dice"), *rows])


def scores_inputs(home):
    score_table(home / "whole.json.csv", score_rows("c", 3))
    rows = [*score_rows("/scratch/secret/1/best", 1), *score_rows("/scratch/secret/2/best", 2)]
    return {"scores": score_table(home / "scores.csv", rows)}


def imported_inputs(home):
    for experiment in ("baseline", "oco/p100"):
        (folder := home / "outputs" / experiment / "secret-hospital").mkdir(parents=True)
        for model in ("first", "second"):
            rows = [
                {
                    "image_path": f"/mnt/secret/{patient}.png",
                    "reference": "Mr Secret has cardiomegaly.",
                    "label": label_vector(["Cardiomegaly"], []),
                    "prediction": "He has cardiomegaly." if len(patient + model) % 2 else "Clear lungs.",
                }
                | ({"target_category": "Cardiomegaly"} if "/" in experiment else {})
                for patient in PATIENTS
            ]
            save(folder / f"{model}.json", rows)
    return {"study": home / "outputs"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Gives an audit's private inputs, made once, with their default bundle in `bundle`."""
    homes = {}

    def of(audit):
        if audit not in homes:
            home = tmp_path_factory.mktemp(audit)
            (home / "model.py").write_text(MODEL)
            inputs = globals()[f"{audit}_inputs"](home)
            freeze(**inputs, output=home / "bundle", **QUICK)
            homes[audit] = home, inputs
        return homes[audit]

    return of


def newcomer(home, audit):
    if audit == "imported":
        return {"submission": home / "outputs", "model": "first"}
    return {"submission": home / ("whole.json.csv" if audit == "scores" else "whole.json")}


def study_in(bundle):
    return next((bundle / "studies").iterdir())


def numbers_of(bundle):
    opened = Bundle(bundle)
    tables = map(opened.table, opened.study_names)
    return [(table.cells, table.counts) for table in tables]


def secrets_in(files):
    return {name: found[0] for name, data in files.items() if (found := SECRET.search(name.encode() + b" " + data))}


def pictures_in(submission):
    return [each.get("metadata", {}).get("pixels_sha256") for each in load(submission)["results"]]


@pytest.mark.parametrize("audit", AUDITS)
@pytest.mark.slow
def test_no_secret_reaches_a_bundle_a_release_a_page_or_an_export(made, audit, tmp_path):
    home, inputs = made(audit)
    assert "Withheld patient ids" in freeze(**inputs, output=tmp_path / "paper.zip", **QUICK).withheld
    score(**newcomer(home, audit), artifacts=home / "bundle", output=home / "score.json")
    assert write_report(tmp_path / "page.html", artifacts=home / "bundle", score=home / "score.json").verification.ok
    for form in ("csv", "json", "md", "tex"):
        done = in_process("export", "--artifacts", home / "bundle", "--format", form, "--output", tmp_path / form)
        assert done.returncode == 0
    with zipfile.ZipFile(tmp_path / "paper.zip") as archive:
        release = {
            name: archive.read(name) for name in archive.namelist() if not re.search("reviewer_verify|/verifier/", name)
        }
    (tmp_path / "paper.zip").unlink()
    assert secrets_in(contents(home / "bundle") | release | contents(tmp_path)) == {}


@pytest.mark.parametrize("audit", AUDITS)
@pytest.mark.slow
def test_withholding_changes_no_number_and_gives_the_same_bytes_again(made, audit, tmp_path):
    home, inputs = made(audit)
    public = freeze(**inputs, output=tmp_path / "public", publish="ids,references", **QUICK).path
    assert numbers_of(public) == numbers_of(home / "bundle")
    assert SECRET.search((study_in(public) / "study.json").read_bytes())
    assert not re.search(rb"weights\.bin|secret\.example|/scratch", b"".join(contents(public).values()))
    assert contents(freeze(**inputs, output=tmp_path / "again", **QUICK).path) == contents(home / "bundle")
    assert contents(freeze(home / "bundle", output=tmp_path / "later").path) == contents(home / "bundle")


@pytest.mark.parametrize("audit", AUDITS)
@pytest.mark.slow
def test_original_ids_are_scored_as_against_a_bundle_that_publishes_them(made, audit, tmp_path):
    home, inputs = made(audit)
    public = freeze(**inputs, output=tmp_path / "public", publish=["ids", "references"], **QUICK).path
    truth = {"occlusion": home / "boxes.csv", "imported": home / "outputs"}.get(audit)
    ours = score(**newcomer(home, audit), artifacts=home / "bundle", truth=truth)
    theirs = score(**newcomer(home, audit), artifacts=public)
    assert ours["comparable"] and (ours["endpoints"], ours["ranking"]) == (theirs["endpoints"], theirs["ranking"])


@pytest.mark.parametrize("audit", AUDITS[:4])
@pytest.mark.slow
def test_the_bundles_own_ids_are_scored_too(made, audit):
    bundle = made(audit)[0] / "bundle"
    result = score(min((study_in(bundle) / "panel").iterdir()), artifacts=bundle)
    assert result["comparable"] and not SECRET.search(str(result).encode())


@pytest.mark.parametrize("audit", AUDITS[:4])
@pytest.mark.slow
def test_a_model_is_added_later_under_its_original_ids(made, audit, tmp_path):
    home, inputs = made(audit)
    if audit == "scores":
        added = {"scores": home / "whole.json.csv"}
        together = {"scores": [inputs["scores"], added["scores"]]}
    else:
        added = {"submissions": [save(tmp_path / "c.json", with_secrets(load(home / "whole.json"), "/secret/c"))]}
        together = inputs | {"submissions": [*inputs["submissions"], *added["submissions"]]}
    truth = home / "study" if audit == "occlusion" else None
    later = freeze(home / "bundle", **added, output=tmp_path / "later", truth=truth).path
    assert numbers_of(later) == numbers_of(freeze(**together, output=tmp_path / "together", **QUICK).path)
    assert verify(later, truth=truth).ok and secrets_in(contents(later)) == {}


@pytest.mark.parametrize("audit", AUDITS[:2])
def test_a_holder_runs_the_bundles_study_on_the_very_pictures_that_the_panel_saw(made, audit, tmp_path):
    home, _ = made(audit)
    options = {"annotations": home / "boxes.csv", "images": home / "secret-site/ward"} if audit == "occlusion" else {}
    run = run_on(home / "bundle", home, tmp_path / "run", **options)
    assert pictures_in(run) == pictures_in(home / "run" / "submission.json")
    assert score(run, artifacts=home / "bundle")["comparable"]


def test_a_holder_gets_the_same_splits_and_artifacts_from_a_bundle(made):
    home, _ = made("spurious")
    ours, theirs = (
        SpuriousPictures(each, home / "secret-site") for each in (home / "study", study_in(home / "bundle"))
    )
    assert [replace(each, source="") for each in ours.design.examples] == [
        replace(each, source="") for each in theirs.design.examples
    ]
    assert ours.training_marks("1", "t", 50) == theirs.training_marks("1", "t", 50)
    for mine, other in zip(ours.design.test_set, theirs.design.test_set, strict=True):
        assert np.array_equal(
            ours.draw(ours.clean(mine), mine, ("dots",)), theirs.draw(theirs.clean(other), other, ("dots",))
        )
    frozen = spurious.parse_design(read_study(study_in(home / "bundle")))
    assert theirs.design.inputs() == frozen.inputs() != ours.design.inputs()
    assert {each.roles for each in frozen.examples} == {"", "tt"}


def test_predictions_that_give_only_file_names_are_matched_with_a_withheld_study(made, tmp_path):
    home, _ = made("spurious")
    (folder := tmp_path / "model" / "pct_100" / "split0").mkdir(parents=True)
    test_set = spurious.parse_design(read_study(home / "study")).test_set
    rows = [(each.name[2:], each.label, each.label) for each in test_set]
    write_rows(folder / "predictions.csv", [("filename", "y_true", "y_pred"), *rows])
    result = score(tmp_path / "model", artifacts=home / "bundle", test_protocol="same")
    answers = [item for item in result["items"] if item["status"] == "ok"]
    assert len(answers) == len(rows) and all(item["values"]["0"] == item["truth"] for item in answers)


@pytest.mark.slow
def test_renamed_images_pass_the_check_but_are_refused_where_names_seed_the_pictures(made, tmp_path):
    for audit in ("counterfactual", "spurious", "occlusion"):
        home, _ = made(audit)
        (copy := tmp_path / audit).mkdir()
        for number, path in enumerate(sorted((home / "secret-site").rglob("*.png"))):
            shutil.copy(path, copy / f"{number:03}.png")
        assert statuses_of(verify(home / "bundle", images=copy))[f"images:{study_in(home / 'bundle').name}"] == "passed"
    with pytest.raises(InputError, match="not under the names that the study was made with"):
        run_on(home / "bundle", home, tmp_path / "run", images=copy)
    with pytest.raises(InputError, match="not under the names"):
        SpuriousPictures(study_in(made("spurious")[0] / "bundle"), tmp_path / "spurious")
    home = made("counterfactual")[0]
    run = run_on(home / "bundle", home, tmp_path / "pairs", images=tmp_path / "counterfactual")
    assert pictures_in(run) == pictures_in(home / "run" / "submission.json")
    write_image(tmp_path / "counterfactual" / "000.png", 999)
    assert "no file of its own" in problems_of(verify(home / "bundle", images=tmp_path / "counterfactual"))


def test_renamed_images_are_found_by_digest_where_the_study_has_its_names(made, tmp_path):
    for audit in ("spurious", "occlusion"):
        (tmp_path / audit).mkdir()
        for number, path in enumerate(sorted((made(audit)[0] / "secret-site").rglob("*.png"))):
            shutil.copy(path, tmp_path / audit / f"{number:03}.png")
    home = made("occlusion")[0]
    run = run_on(home / "study", home, tmp_path / "run", images=tmp_path / "occlusion")
    assert pictures_in(run) == pictures_in(home / "run" / "submission.json")
    pictures = SpuriousPictures(made("spurious")[0] / "study", tmp_path / "spurious")
    assert pictures.clean(pictures.design.examples[0]).any()


def test_the_table_that_made_a_study_is_its_truth_with_numbered_boxes_and_na_for_no_report(made, tmp_path):
    home, _ = made("occlusion")
    header, *rows = (home / "boxes.csv").read_text().splitlines()
    rows.append(",".join([*rows[0].split(",")[:7], "NA"]))
    table = tmp_path / "boxes.csv"
    table.write_text("\n".join([f"item,{header}", *(f"{at},{row}" for at, row in enumerate(rows))]))

    checks = verify(home / "bundle", truth=table).checks

    assert [each.status for each in checks if each.name.startswith("references")] == ["passed"]


def test_init_like_a_bundle_gives_the_original_study_back_from_a_larger_dataset(made, tmp_path):
    home, _ = made("occlusion")
    images = shutil.copytree(home / "secret-site", tmp_path / "images")
    write_image(images / "ward" / "other.png", 99)
    table = tmp_path / "boxes.csv"
    table.write_text((home / "boxes.csv").read_text() + "ward/other.png,Cardiomegaly,MRN-1,5,6,10,12,Other.\n")
    init_occlusion(table, images, tmp_path / "study", like=study_in(home / "bundle"))
    assert load(tmp_path / "study" / "study.json")["design"] == load(home / "study" / "study.json")["design"]
    assert "does not list the 9 films" in problems_of(verify(home / "bundle", truth=table))
    assert verify(home / "bundle", truth=table, images=images).ok
    assert score(home / "whole.json", artifacts=home / "bundle", truth=table)["endpoints"]["rouge_l:baseline"][
        "estimate"
    ]


@pytest.mark.slow
def test_the_replay_says_that_it_starts_from_counts_and_truth_takes_it_back_to_the_text(made, tmp_path):
    home, _ = made("occlusion")
    plain = reviewer("--artifacts", home / "bundle")
    assert plain.returncode == 0 and "frozen counts" in " ".join(plain.stdout.split())
    assert "NOT CHECKED  references:" in plain.stdout
    assert "PASSED       references:" in reviewer("--artifacts", home / "bundle", "--truth", home / "boxes.csv").stdout
    other = tmp_path / "other.csv"
    other.write_text((home / "boxes.csv").read_text().replace("lungs are", "bases look"))
    assert "but the text gives" in problems_of(verify(home / "bundle", truth=other))
    with pytest.raises(InputError, match="does not give the counts"):
        score(home / "whole.json", artifacts=home / "bundle", truth=other)


@pytest.mark.parametrize(
    ("counts", "complaint"),
    [
        ([9, 0, 0, 0, 0, 0], "rule out"),
        ([1, 2, 0, 0, 0, 0], "rule out"),
        ([1, 0, 0, 0, 1, 1], "rule out"),
        ([1, 0, 0, 0, 0, -1], "rule out"),
        ([1, 0, 0], "rule out"),
        ("many", "rule out"),
        ([0, 0, 0, 0, 0, 1], "but other counts"),
    ],
)
def test_counts_that_the_reports_rule_out_fail_without_the_references(made, tmp_path, counts, complaint):
    bundle = shutil.copytree(made("occlusion")[0] / "bundle", tmp_path / "bundle")
    document = load(file := study_in(bundle) / "panel" / "01-a.json")
    next(each for each in document["results"][::-1] if each["condition"] == "baseline")["metadata"]["overlap"] = counts
    save(file, document)
    rewrite_checksums(bundle)
    assert complaint in problems_of(verify(bundle))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda film: film.pop("reference_length"), "was frozen without one"),
        (lambda film: film.update(reference="Whatever the model wrote."), "holds a reference although"),
        (lambda film: film.update(reference_length=[90, 80]), "is not as long"),
    ],
)
def test_truth_catches_a_reference_that_was_left_out_or_swapped(made, tmp_path, change, complaint):
    home, _ = made("occlusion")
    bundle = shutil.copytree(home / "bundle", tmp_path / "bundle")
    edit_json(study_in(bundle) / "study.json", lambda study: change(study["design"]["films"][0]))
    (check,) = (each for each in verify(bundle, truth=home / "study").checks if each.name.startswith("references"))
    assert check.status == "failed" and complaint in str(list(map(str, check.problems)))


def test_without_truth_only_the_text_endpoints_are_unranked_and_submitted_counts_are_not_taken(made, tmp_path):
    home, _ = made("occlusion")
    document = load(study_in(home / "bundle") / "panel" / "01-a.json") | {"model": {"name": "c"}}
    result = score(save(tmp_path / "c.json", document), artifacts=home / "bundle")
    own = {key: next(row for row in rows if row["submitted"]) for key, rows in result["ranking"].items()}
    assert result["comparable"] and own["micro_f1:baseline"]["rank"] == 1
    assert own["rouge_l:baseline"]["rank"] is None and "--truth" in result["endpoints"]["rouge_l:baseline"]["reason"]
    assert any("needs --truth FILE" in each for each in result["warnings"])
    later = freeze(home / "bundle", [tmp_path / "c.json"], output=tmp_path / "later")
    assert any("c: has no BLEU or ROUGE" in each for each in later.warnings) and verify(later.path).ok


@pytest.mark.slow
def test_row_order_and_lost_zeros_do_not_matter_and_other_ids_are_never_joined(tmp_path):
    rows = [("a", f"{n:04}", f"MRN-{n // 2}", n / 20) for n in range(1, 13)]
    bundle = freeze(scores=score_table(tmp_path / "a.csv", rows), output=tmp_path / "bundle", **QUICK).path

    def scored(new):
        return score(score_table(tmp_path / "new.csv", [("b", *row[1:]) for row in new]), artifacts=bundle)

    result = scored([("b", int(item), source, value) for _, item, source, value in rows[::-1]])
    assert result["comparable"] and [item["values"]["dice"] for item in result["items"]] == [row[3] for row in rows]
    for other, cause in (
        ([*rows[1:], ("b", "0013", "MRN-6", 0.5)], "not the same ids"),
        ([*rows, ("b", "0013", "MRN-6", 0.5)], "Remove the 1 extra id"),
        ([("b", "0001", "MRN-5", 0.5), *rows[1:]], "another source"),
    ):
        with pytest.raises(SubmissionRejected, match=cause):
            scored(other)
    part = score_table(tmp_path / "part.csv", rows[1:])
    done = in_process("score", "--submission", part, "--artifacts", bundle, "--output", tmp_path / "score.json")
    result = load(tmp_path / "score.json")
    assert done.returncode == 3 and "Give the full list" in result["not_comparable_because"][0]
    assert [row["rank"] for row in result["ranking"]["dice"] if row["submitted"]] == [None]
    assert {item["status"] for item in result["items"]} == {"missing"}
    assert write_report(tmp_path / "page.html", artifacts=bundle, score=tmp_path / "score.json").verification.ok


def test_part_of_a_run_is_matched_if_it_states_every_film_and_is_otherwise_not_comparable(made, tmp_path):
    for audit, is_matched in (("occlusion", True), ("counterfactual", False)):
        home, _ = made(audit)
        document = load(home / "whole.json")
        part = save(tmp_path / "part.json", document | {"results": document["results"][:4]})
        result = score(part, artifacts=home / "bundle")
        assert not result["comparable"] and bool(result["coverage"]["ok"]) == is_matched


def test_a_bundle_holds_no_digest_that_a_guessed_id_would_confirm(made):
    home, _ = made("occlusion")
    films = load(home / "study" / "study.json")["design"]["films"]
    texts = [film[key] for film in films for key in ("name", "source", "reference")]
    digests = [sha256(each.encode()) for each in texts] + [content_digest(each) for each in texts]
    digests += [content_digest([film["name"] for film in films]), *pictures_in(home / "run" / "submission.json")]
    stored = b"".join(contents(home / "bundle").values()).decode()
    assert not [digest for digest in digests if digest and digest[:12] in stored]
    assert len(check_of(ITEM, [f"MRN-{n}" for n in range(5000, 5200)])) == len(check_of(ITEM, ["Doe", "Roe"])) == 5
    assert len(check_of(ITEM, [f"MRN-{n**3}" for n in range(20)])) == 32
    # Stored bundles rely on this.
    assert check_of(ITEM, ["a", "007", "10"]) == "89dc4"


def test_a_mask_blanks_out_ids_and_places_but_no_prose():
    mask = Mask(["ward/DOE_JANE_01.png", "MRN-0042", "12", "left"])
    assert (
        mask.text("File doe_jane_01.png of MRN-0042, Mrs Doe.", "Doe") == "File xxx_xxxx_00.xxx of xxx-0000, Mrs xxx."
    )
    assert mask.text(r"See http://pacs.example:80/a, C:\Users\jo\a or 7654321") == (
        r"See http://xxxx.xxxxxxx:00/x, x:\xxxxx\xx\x or 0000000"
    )
    prose = "A 12 mm left nodule and/or scar /atelectasis/ at L4/L5/S1, ratio 0.5123456, since 03/04/2019."
    prose += " No effusion.no edema. Motion error: repeat at 10:30. See 1.2.3.4, heart:12 cm @ T4."
    assert mask.text(prose) == prose


@pytest.mark.parametrize(
    "leak",
    [
        *("pacs.secret.local", "gpu.secret.de:8042", "10.77.3.4", "secret@secret.de", "C:/Users/secret/a"),
        *("file:///home/secret/a", "https://a.b/secret?mrn=77", "/pacs/secret/case", "ValueError: secret 77"),
        "Traceback (most recent call last):\n  File secret\n    secret()",
    ],
)
def test_a_mask_blanks_out_a_host_a_path_or_an_exception_in_any_form(leak):
    masked = Mask().text(f"Cardiomegaly. {leak}")
    assert masked.startswith("Cardiomegaly. ") and "secret" not in masked and "77" not in masked


def test_a_freeze_is_refused_where_blanking_out_a_name_would_change_a_finding(tmp_path):
    design = design_of(2)
    design = replace(design, pairs=tuple(pair._replace(source=f"surgery {pair.source}") for pair in design.pairs))
    submission = submission_of(
        design, "a", lambda pair, side: f"Disc narrowing. Refer {pair.source * (side == 'edited')}"
    )
    study = pairs_only_study("spine", {pair.id: pair.source for pair in design.pairs})
    inputs = save(tmp_path / "study.json", study.to_json()), [save(tmp_path / "a.json", submission.to_json())]
    with pytest.raises(InputError, match="would change recommendation_change_rate"):
        freeze(*inputs, output=tmp_path / "bundle", **QUICK)


def test_the_first_counterfactual_design_keeps_the_edits_that_its_ids_show(tmp_path):
    design = design_of(6)
    pairs = tuple(pair._replace(id=f"{pair.source}__{pair.edit.name}") for pair in design.pairs)
    rng, texts = random.Random(0), ["Disc narrowing. Refer for surgery.", "Fracture. Order an MRI."]
    document = submission_of(replace(design, pairs=pairs), "a", lambda *_: rng.choice(texts), draws=False).to_json()
    study = save(tmp_path / "study.json", pairs_only_study("spine", {each.id: each.source for each in pairs}).to_json())
    run, results = save(tmp_path / "a.json", document), []
    for name, publish in (("private", ()), ("public", "ids")):
        bundle = freeze(study, [run], output=tmp_path / name, publish=publish, **QUICK).path
        results.append({key: score(run, artifacts=bundle)[key] for key in ("direction", "noise_floor")})
    assert results[0] == results[1]


def test_model_names_lose_their_paths_and_stay_distinct():
    kept = ["org/name", "hf:org/name", "vlm (siglip, frozen)", "net w/ aug", "best", "llama3.1:70b", "m@2024"]
    cut = {
        "/x/1/best": "best (1)",
        "/x/2/best/": "best (2)",
        "runs/jdoe/a": "a",
        "ckpt/b.pt": "b.pt",
        "mine (/home/jdoe/c)": "mine (c)",
        "/home/jdoe": "model (1)",
        "10.77.3.4:8000": "model (2)",
        "https://llm.example:8000": "model (3)",
        "openai:qwen@gpu.clinic.de:8000": "openai:qwen",
        "llm.example/llama": "llama",
    }
    assert distinct_names([*kept, *cut], Mask()) == dict(zip(kept, kept, strict=True)) | cut


def test_the_shipped_studies_keep_their_names_and_their_outputs(tmp_path):
    for folder in (ROOT / "artifacts" / "studies").iterdir():
        study = read_study(folder)
        assert public_dataset(study) or study.id_checks or "phantoms" in load(folder / "study.json")["design"]
    folder = ROOT / "artifacts" / "studies" / "nih-occlusion"
    frozen = freeze(folder, panel := sorted((folder / "panel").iterdir()), output=tmp_path / "bundle", iterations=10)
    assert frozen.withheld is None
    assert load(next((study_in(frozen.path) / "panel").iterdir())) == load(panel[0])


@pytest.mark.parametrize(
    ("item", "source", "dataset"),
    [
        ("00012345_002.png", "00012345", "NIH ChestX-ray14"),
        ("00412345_002.png", "00412345", None),
        ("00012345_002.png", "MRN-7", None),
        ("jdoe/00012345_002.png", "12345", None),
        ("benign/benign (12).png", "11", "BUSI"),
        ("benign/Doe (12).png", "11", None),
        ("p10/p10000001/s50000001/0000000a-0000000b-0000000c-0000000d-0000000e.jpg", "10000001", "MIMIC-CXR"),
        ("a" * 32 + ".png", "a" * 32 + ".png", None),
    ],
)
def test_a_dataset_is_public_only_if_every_name_and_source_is_its_own(item, source, dataset):
    assert public_dataset(scores_study("scores", {"dice": "higher"}, {item: source})) == dataset


def test_a_public_dataset_keeps_its_names_but_not_its_reports(tmp_path):
    dataset = write_dataset(tmp_path / "dataset", patients=2)
    (tmp_path / "model.py").write_text(MODEL)
    init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", tmp_path / "study")
    edit_json(tmp_path / "study/study.json", lambda study: study["design"]["films"][0].update(reference="Secret mass."))
    run = run_on(tmp_path / "study", tmp_path, tmp_path / "run", images=dataset / "images")
    bundle = freeze(tmp_path / "study", [run], output=tmp_path / "bundle", **QUICK).path
    assert "00000001_000.png" in (study_in(bundle) / "study.json").read_text() and secrets_in(contents(bundle)) == {}
    assert statuses_of(verify(bundle, truth=tmp_path / "study"))["references:nih-occlusion"] == "passed"


def test_a_later_version_publishes_what_the_earlier_one_did_and_cleans_only_the_new_model(made, tmp_path):
    home, inputs = made("occlusion")
    first = freeze(**inputs, output=tmp_path / "first", publish="ids", **QUICK).path
    added = load(home / "failing.json") | {"model": {"name": "/secret/c"}}
    later = freeze(first, [save(tmp_path / "c.json", added)], output=tmp_path / "later")
    assert any("publishes its ids, so this one does too" in each for each in later.warnings)
    new = {name: data for name, data in contents(later.path).items() if contents(first).get(name) != data}
    assert sorted(name.rpartition("/")[2] for name in new) == [
        "03-c.json",
        "SHA256SUMS.txt",
        "bundle.json",
        "table.json",
    ]
    assert not re.search(rb"weights\.bin|secret\.example|/secret", b"".join(new.values()))
    with pytest.raises(UsageError, match="its references were withheld when it was frozen"):
        freeze(first, output=tmp_path / "back", publish="references")
    with pytest.raises(UsageError, match="not 'names'"):
        freeze(first, output=tmp_path / "back", publish="names")


def test_a_stored_bundles_study_is_frozen_afresh_without_its_ids(tmp_path):
    folder = ROOT / "tests" / "released" / "0.2.0" / "bundle" / "studies" / "scores"
    bundle = freeze(folder, sorted((folder / "panel").iterdir()), output=tmp_path / "bundle", **QUICK).path
    assert load(study_in(bundle) / "study.json")["design"]["items"][0]["source"] == "source-001"
