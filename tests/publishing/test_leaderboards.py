"""Ranking newcomers against hidden labels, one with `score` and a folder with `leaderboard`."""

import json
import re

import pytest
from evaluations import files_of, predictions_of, published_bytes, write_rows
from support import counterproof, statuses_of

from counterproof.formats.errors import InputError, UsageError
from counterproof.publishing.evaluate import evaluate
from counterproof.publishing.freezing import freeze
from counterproof.publishing.leaderboards import leaderboard
from counterproof.scoring import score
from counterproof.verification import verify

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    files = files_of("answers", tmp_path_factory.mktemp("exam"), 70)
    files.evaluate(withhold="truth", by=["site"])
    return files


def scored(files, rows, folder, **options):
    return score(write_rows(folder / "new.csv", rows), artifacts=files.folder / "bundle", **options)


@pytest.mark.parametrize("kind", ["classification", "answers", "reports"])
def test_a_newcomer_gets_the_rounded_figures_and_ranks_that_evaluate_gives_and_nothing_about_an_item(kind, tmp_path):
    files = files_of(kind, tmp_path, 70)
    files.evaluate(withhold="truth", by=["site"])
    files.models["new"] = predictions_of(kind, files.truth, 0.8)
    together = files.evaluate(None).studies[0]
    key = next(each for each in together.audit.endpoints if not each.class_name)

    result = scored(files, files.models["new"], tmp_path, truth=files.truth_file)

    (own,) = (row for row in result["ranking"][key.key] if row["submitted"])
    assert own["estimate"] == round(together.table.cells[key.cell("new")].estimate, 3)
    assert (own["rank"], *own["rank_interval"].values()) == together.table.comparisons.ranks[key.cell("new")]
    assert not re.search(r"\.[0-9]{4}|item-|scan_|source-0|north|undefined|correct\"|lungs", json.dumps(result))


def test_an_entry_that_answers_one_question_learns_nothing_of_it(exam, tmp_path):
    results = []
    for guess in "AB":
        rows = [{"item": row["item"], "reply": "Error: HTTP 500 Internal Server Error"} for row in exam.truth]
        rows[0]["reply"] = guess if guess == "A" else exam.truth[0]["answer"].replace("A", "B")
        results.append(scored(exam, rows, tmp_path, truth=exam.truth_file) | {"submission_sha256": ""})
    assert results[0] == results[1] and not results[0]["ranked"] and not results[0]["endpoints"]


def test_without_the_very_truth_nobody_is_scored(exam, tmp_path):
    with pytest.raises(InputError, match="--truth FILE"):
        scored(exam, exam.models["fair"], tmp_path)
    wrong = [exam.truth[0] | {"answer": "B" if exam.truth[0]["answer"] == "A" else "A"}, *exam.truth[1:]]
    with pytest.raises(InputError, match="does not open"):
        scored(exam, exam.models["fair"], tmp_path, truth=write_rows(tmp_path / "wrong.csv", wrong))


def test_a_truth_that_would_go_unused_is_refused(tmp_path):
    files = files_of("answers", tmp_path, 8)
    files.evaluate()
    entry = write_rows(tmp_path / "entries/new.csv", files.models["fair"])
    given = {"artifacts": tmp_path / "bundle", "truth": files.truth_file, "output": tmp_path / "out"}

    for command in (
        lambda: score(entry, **given),
        lambda: leaderboard(entry.parent, **given),
        lambda: freeze(given.pop("artifacts"), **given),
    ):
        with pytest.raises(UsageError, match=r"truth\.csv: would go unused.*Leave out --truth"):
            command()


def test_a_holders_long_numbers_are_graded_and_their_ids_stay_out_of_a_later_version(tmp_path):
    files = files_of("answers", tmp_path, 24)
    files.evaluate()
    rows = [{"item": row["item"], "reply": row[row["answer"]]} for row in files.truth]
    assert scored(files, rows, tmp_path)["endpoints"]["accuracy"]["estimate"] == 1

    rows = [row | {"reply": f"{row['reply']} I looked at {row['item']}."} for row in files.models["perfect"]]
    evaluate(write_rows(tmp_path / "new.csv", rows), add_to=tmp_path / "bundle", output=tmp_path / "later")
    held = published_bytes(tmp_path / "later")
    assert b"I looked at" in held and not [each for each in files.ids() if each.encode() in held]


def test_withheld_references_give_a_newcomer_the_same_bleu_as_the_text(tmp_path):
    files = files_of("reports", tmp_path, 16)
    cells = files.evaluate().studies[0].table.cells
    (bleu,) = (cell.estimate for key, cell in cells.items() if key[:2] == ("fair", "bleu_4"))
    assert scored(files, files.models["fair"], tmp_path)["endpoints"]["bleu_4"]["estimate"] is None
    held = scored(files, files.models["fair"], tmp_path, truth=files.truth_file)
    assert held["endpoints"]["bleu_4"]["estimate"] == pytest.approx(bleu)


def test_faulty_entries_are_listed_and_the_others_are_ranked_on_a_page_that_shows_no_label(exam, tmp_path):
    entries, good = tmp_path / "entries", predictions_of("answers", exam.truth, 0.8)
    write_rows(entries / "<img src=x onerror=alert(1)>.csv", good)
    write_rows(
        entries / "perfect.csv", [row | {"model": "someone else"} for row in predictions_of("answers", exam.truth, 0)]
    )
    write_rows(entries / "short.csv", good[:1])
    write_rows(entries / "two models.csv", [row | {"model": name} for name in "ab" for row in good])
    write_rows(entries / "baseline: mine.csv", good)
    write_rows(entries / "Baseline: posing.csv", [row | {"model": "plain"} for row in good])
    (entries / "broken.json").write_text("{")
    (entries / "link.csv").symlink_to(exam.truth_file)
    (entries / "README.md").write_text("Put your file here.")
    bundle, page = exam.folder / "bundle", tmp_path / "page.html"

    done = counterproof("leaderboard", entries, "--artifacts", bundle, "--truth", exam.truth_file, "--output", page)

    text = page.read_text(encoding="utf-8")
    assert done.returncode == 0 and "with 2 entries" in done.stdout
    board, unranked = text.split('<h3 id="unranked">')
    assert re.findall(r'class="model"><bdi>(.*?)</bdi>', board) == [
        *("perfect", "&lt;img src=x onerror=alert(1)&gt;", "fair", "perfect (submission)", "baseline: commonest answer")
    ]
    assert re.findall("<bdi>(.*?)</bdi>", unranked) == [
        *("Baseline: posing", "baseline: mine", "broken", "link", "short", "two models")
    ]
    assert re.search(r"<b>1</b> <span class=\"interval\">\(1–[12]\)", board)
    public = text + done.stdout + done.stderr.replace("<img src=x", "")
    assert not re.search(rf"item-[0-9a-f]|scan_|MRN|north|Lupus|<img|<script|https?:|{exam.folder}", public)


def test_the_truth_is_not_left_among_the_entries(exam, tmp_path):
    truth = write_rows(tmp_path / "entries/truth.csv", exam.truth)
    with pytest.raises(UsageError, match="among the entries"):
        leaderboard(truth.parent, artifacts=exam.folder / "bundle", truth=truth, output=tmp_path / "page.html")


def test_the_page_never_replaces_a_file_that_an_option_names(exam, tmp_path):
    (tmp_path / "entries").mkdir()
    other = write_rows(tmp_path / "validation.csv", exam.truth)
    with pytest.raises(UsageError, match="is an input"):
        leaderboard(tmp_path / "entries", artifacts=exam.folder / "bundle", validation=other, output=other)


def test_one_datasets_truth_ranks_on_that_dataset_and_passes_nothing_of_the_other(tmp_path):
    files = files_of("answers", tmp_path, 100)
    for rows in (files.truth, *files.models.values()):
        for at, row in enumerate(rows):
            row["dataset"] = "early" if at < 50 else "late"
    files.evaluate(withhold="truth")
    late = write_rows(tmp_path / "late.csv", files.truth[50:])

    assert verify(tmp_path / "bundle", truth=files.truth_file).verdict == "PASSED"
    partly = verify(tmp_path / "bundle", truth=late)
    assert partly.verdict == "INCOMPLETE" and statuses_of(partly)["replay:late"] == "passed"
    assert scored(files, files.models["fair"][50:], tmp_path, truth=late)["study"] == "late"
