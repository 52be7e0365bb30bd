"""What the bundle of an evaluation withholds by default, and that this changes no number."""

import gzip
import random
import sys
import zipfile

import pytest
from evaluations import files_of, published_bytes, write_rows
from support import run, save, statuses_of

from counterproof.formats.errors import InputError
from counterproof.publishing import freeze
from counterproof.publishing.evaluate import evaluate
from counterproof.verification import verify

pytestmark = pytest.mark.slow
KINDS = ["classification", "answers", "reports"]
PLACES = ("/home/avery/scans", "pacs.mercy.internal", "CUDA out of memory")


def numbers_of(result) -> list:
    """Return every figure of a table in order, without the names that a bundle may replace."""
    table = result.studies[0].table
    return [sorted(map(repr, part.values())) for part in (table.cells, *vars(table.comparisons).values())]


@pytest.mark.parametrize("kind", KINDS)
def test_a_release_holds_no_id_or_path_has_the_same_numbers_and_verifies_itself(kind, tmp_path):
    files = files_of(kind, tmp_path, 40)
    for row, known in zip(files.models["fair"], files.truth, strict=True):
        for key in row.keys() & {"reply", "report"}:
            row[key] += f" Read {PLACES[0]}/{row['item']} of {known['source']} on {PLACES[1]}"
    for key in files.models["perfect"][0].keys() & {"reply", "report"}:
        files.models["perfect"][0][key] = f"RuntimeError: {PLACES[2]}"

    frozen = files.evaluate("release.zip", by=["site"])

    assert numbers_of(frozen) == numbers_of(files.evaluate(None, by=["site"]))
    held = published_bytes(tmp_path / "release.zip").decode()
    secrets = {*files.ids(), *PLACES, "truth.csv", str(tmp_path), "tortuous", "sternotomy"}
    assert not [each for each in secrets if each.removesuffix(".png").removeprefix("scan_") in held]
    zipfile.ZipFile(tmp_path / "release.zip").extractall(tmp_path)
    table = tmp_path / "table.md"
    table.write_text(frozen.table("md"), encoding="utf-8")
    for command in (["verify", "--truth", files.truth_file], ["claims", table]):
        done = run(sys.executable, "-I", "-S", tmp_path / kind / "reviewer_verify.py", *command)
        assert done.returncode == 0 and "Result: PASSED" in done.stdout, done.stdout + done.stderr


def test_names_that_hold_paths_or_hosts_are_replaced_and_no_number_changes(tmp_path):
    files = files_of("answers", tmp_path, 24)
    for row in files.truth:
        row["site"] = f"{row['site']}.mercy.internal"
    files.models.update(
        fair=[
            row | {"model": "/home/avery/ckpt/net.pt", "run": f"/scratch/avery/{seed}", "condition": f"/mnt/avery/{it}"}
            for seed, name in enumerate(files.models)
            for it in ("with", "without")
            for row in files.models[name]
        ]
    )
    del files.models["perfect"]
    for row in (*files.truth, *files.models["fair"]):
        row["dataset"] = "/home/avery/exam"

    frozen = files.evaluate(by=["site"])

    held = published_bytes(tmp_path / "bundle").decode()
    assert not [each for each in (*files.ids(), "avery", "mercy") if each in held]
    assert numbers_of(frozen) == numbers_of(files.evaluate(None, by=["site"]))
    assert verify(tmp_path / "bundle").ok


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_later_version_withholds_what_the_first_would(form, tmp_path):
    files = files_of("answers", tmp_path, 12)
    files.evaluate()
    rows = [
        {"item": row["item"], "run": seed, "report": f"The answer is A. I looked at {row['source']}."}
        for seed in ("/home/avery/1", files.truth[0]["item"])
        for row in files.truth
    ]
    new = tmp_path / f"new.{form}"
    header = {"schema_version": "counterproof-submission-v3", "study": "answers", "model": {"name": "new"}}
    save(new, header | {"results": rows}) if form == "json" else write_rows(new, rows)

    freeze(tmp_path / "bundle", [new], output=tmp_path / "later")

    held = published_bytes(tmp_path / "later").decode()
    assert "I looked at" in held and not [each for each in (*files.ids(), "avery") if each in held]


def test_a_blanked_name_never_replaces_a_frozen_model(tmp_path):
    files = files_of("answers", tmp_path, 12)
    first, second = (f"tuned on {row['item']}" for row in files.truth[:2])
    files.evaluate(model_names=[first, "fair"])
    with pytest.raises(InputError, match="already has"):
        evaluate(tmp_path / "fair.csv", model_names=second, add_to=tmp_path / "bundle", output=tmp_path / "later")


def test_a_reply_that_is_a_long_number_or_names_an_error_keeps_its_grade(tmp_path):
    files = files_of("answers", tmp_path, 24)
    for row, known in zip(files.models["perfect"], files.truth, strict=True):
        known["A"] = "Type I error"
        row["reply"] = known[known["answer"]]
    cells = files.evaluate().studies[0].table.cells
    assert [cell.estimate for key, cell in cells.items() if key.model == "perfect"] == [1]


def test_an_id_that_a_report_shares_with_its_reference_is_refused_and_not_blanked_at_the_cost_of_bleu(tmp_path):
    files = files_of("reports", tmp_path, 12)
    files.truth[0]["reference"] += f" Patient {files.truth[0]['source']}"
    files.models["fair"][0]["report"] += f" Patient {files.truth[0]['source']}"
    with pytest.raises(InputError, match="blanking that out would change"):
        files.evaluate()
    assert not (tmp_path / "bundle").exists()


def test_publishing_puts_in_the_ids_and_the_references(tmp_path):
    files = files_of("reports", tmp_path, 12)
    files.evaluate(publish="ids,references")
    held = published_bytes(tmp_path / "bundle").decode()
    assert all(each in held for each in (*files.ids(), *(row["reference"] for row in files.truth)))
    assert "references:reports" not in statuses_of(verify(tmp_path / "bundle"))


def test_withheld_references_are_checked_by_the_authors_own_longer_file_or_by_a_plain_one(tmp_path):
    files = files_of("reports", tmp_path, 24)
    theirs = [{"uid": row["item"], "indication": "Cough.", "final": row["reference"]} for row in files.truth]
    own = tmp_path / "own.csv.gz"
    own.write_bytes(gzip.compress(write_rows(tmp_path / "own.csv", theirs).read_bytes()))
    predictions = write_rows(tmp_path / "fair.csv", files.models["fair"][:16])
    options = {"truth_item_column": "uid", "truth_column": "final", "independent_items": True}
    evaluate(predictions, own, output=tmp_path / "bundle", iterations=200, **options)
    plain = random.Random(0).sample(files.truth[:16], 16)

    def check_by(truth):
        return statuses_of(verify(tmp_path / "bundle", truth=truth))["references:reports"]

    assert check_by(None) == "not_checked"
    assert check_by(own) == check_by(write_rows(tmp_path / "plain.csv", plain)) == "passed"
    plain[0]["reference"] = "The lungs are clear."
    assert check_by(write_rows(tmp_path / "plain.csv", plain)) == "failed"
