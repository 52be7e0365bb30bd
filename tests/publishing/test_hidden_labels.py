"""`--withhold truth`: a bundle from which no label can be read, and that passes only with the very truth."""

import json
import random
import re
import shutil
import sys
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from evaluations import CLASSES, files_of, published_bytes, write_rows
from support import edit_json, load, problems_of, reviewer, rewrite_checksums, run, save

from counterproof.formats.bundles import Bundle
from counterproof.formats.errors import InputError, UsageError
from counterproof.formats.seals import seal, unseal
from counterproof.formats.strict_json import content_digest
from counterproof.publishing.differences import compare, describe
from counterproof.publishing.evaluate import evaluate
from counterproof.publishing.exports import export
from counterproof.publishing.report import write_report
from counterproof.scoring.audits.evaluation.held_truth import labels_of
from counterproof.scoring.sealed import open_studies, secret_of, stated_table
from counterproof.verification import verify

pytestmark = pytest.mark.slow
KINDS = ["classification", "answers", "reports"]
CHANGED = {"Edema": lambda old: 1 - old, "answer": {"A": "B"}.get, "reference": lambda old: f"{old} No mass."}


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    files = files_of("classification", tmp_path_factory.mktemp("sealed"))
    files.evaluate(withhold="truth", by=["site"], threshold=0.5)
    return files


@pytest.fixture
def copy(sealed, tmp_path):
    return shutil.copytree(sealed.folder / "bundle", tmp_path / "bundle")


@pytest.mark.parametrize("kind", KINDS)
def test_a_release_replays_with_its_truth_in_any_order_and_never_passes_without_it(kind, tmp_path):
    files = files_of(kind, tmp_path)
    files.evaluate("release.zip", withhold="truth")
    zipfile.ZipFile(tmp_path / "release.zip").extractall(tmp_path)
    rows = random.Random(1).sample(files.truth, len(files.truth))

    def verified(*truth):
        return run(sys.executable, "-I", "-S", tmp_path / kind / "reviewer_verify.py", *truth)

    alone = verified()
    assert alone.returncode == 3 and "NOT replayed" in alone.stdout and "Result: INCOMPLETE" in alone.stdout
    assert "only the author's word" in (tmp_path / kind / "README.md").read_text()
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    held = verified("--truth", tmp_path / "rows.jsonl")
    assert held.returncode == 0 and f"PASSED       replay:{kind}" in held.stdout, held.stdout + held.stderr
    (column,) = rows[0].keys() & CHANGED.keys()
    rows[0][column] = CHANGED[column](rows[0][column]) or "A"
    wrong = verify(tmp_path / "release.zip", truth=write_rows(tmp_path / "wrong.csv", rows))
    assert wrong.verdict == "FAILED" and "does not open" in str(wrong.checks)


@pytest.mark.parametrize("kind", KINDS)
def test_dealing_the_labels_out_afresh_changes_nothing_in_the_open_but_the_figures(kind, tmp_path):
    """So nothing that can be read says which item has which label, although one model's outputs are the labels."""
    opened = []
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        files = files_of(kind, tmp_path / name)
        items = [row["item"] for row in files.truth]
        random.Random(name).shuffle(items)
        for rows in (files.truth, *files.models.values()):
            for row, item in zip(rows, items, strict=True):
                row["item"] = item
        files.evaluate(withhold="truth", by=["site"])
        folder = files.folder / "bundle" / "studies" / kind
        assert sorted(path.name for path in folder.iterdir()) == ["panel.sealed", "study.json", "table.json"]
        opened.append([(folder / name).read_bytes() for name in ("study.json", "table.json")])
        held = published_bytes(files.folder / "bundle")
        assert not [
            it for it in (*files.ids(), "north", "Lupus", "answer is", "lungs", "source-0") if it.encode() in held
        ]
    assert opened[0] == opened[1]


def test_the_stated_table_is_rounded_and_has_no_subgroup_digest_or_rare_class(tmp_path):
    files = files_of("classification", tmp_path, 120)
    for at, row in enumerate(files.truth):
        row["Mass"] = int(at == 17)
    exact = files.evaluate(withhold="truth", by=["site"]).studies[0].table.cells
    text = (tmp_path / "bundle/studies/classification/table.json").read_text()

    assert not re.search(r"\.[0-9]{4}|[0-9a-f]{16}|group|undefined|Mass", text)
    stated = Bundle(tmp_path / "bundle").stated_cells("classification")
    assert {key.class_name for key in stated} == {"", "Edema"}
    assert all(
        cell["estimate"] == (exact[key].estimate and round(exact[key].estimate, 3)) for key, cell in stated.items()
    )


@pytest.mark.parametrize(
    ("count", "label_of", "cause"),
    [
        (30, lambda at, rng: rng.random() < 0.5, "too few"),
        (400, lambda at, rng: at in (5, 90, 311), "nearly all are alike"),
        (400, lambda at, rng: at < 200, "their order"),
        (400, lambda at, rng: at % 3 == 0, "their order"),
    ],
)
def test_a_truth_that_could_be_guessed_is_refused(count, label_of, cause, tmp_path):
    rng = random.Random(0)
    truth = pd.DataFrame({"item": range(count), "label": [int(label_of(at, rng)) for at in range(count)]})
    scores = pd.DataFrame({"item": range(count), "score": [rng.random() for _ in range(count)]})
    with pytest.raises(UsageError, match=f"could be guessed.*{cause}"):
        evaluate({"model": scores}, truth, output=tmp_path / "bundle", withhold="truth", independent_items=True)


def test_labels_that_the_ids_spell_out_are_refused(tmp_path):
    files = files_of("answers", tmp_path)
    for rows in (files.truth, *files.models.values()):
        for row, known in zip(rows, files.truth, strict=True):
            row["item"] = f"{row['item']}-{known['answer']}"
    with pytest.raises(UsageError, match="follow from the ids"):
        files.evaluate(withhold="truth", publish="ids")


def test_the_authors_longer_workbook_of_label_lists_opens_the_bundle_and_so_does_a_plain_table(tmp_path):
    files = files_of("classification", tmp_path, 120)
    lists = ["|".join(name for name in CLASSES if row[name]) or "No Finding" for row in files.truth]
    pd.DataFrame({"Image Index": [row["item"] for row in files.truth], "Finding Labels": lists}).to_excel(
        own := tmp_path / "own.xlsx", index=False
    )
    predictions = write_rows(tmp_path / "fair.csv", files.models["fair"][:90])
    evaluate(predictions, own, output=tmp_path / "bundle", withhold="truth", iterations=200, independent_items=True)
    for truth in (own, write_rows(tmp_path / "plain.csv", files.truth[:90])):
        assert verify(tmp_path / "bundle", truth=truth).verdict == "PASSED"
    assert verify(tmp_path / "bundle", truth=write_rows(tmp_path / "part.csv", files.truth[:89])).verdict == "FAILED"


def test_no_command_shows_the_stated_numbers_as_replayed(sealed, copy, tmp_path):
    bundle, other = sealed.folder / "bundle", copy
    edit_json(other / "studies/classification/table.json", lambda table: table["rows"][0].update(estimate=0.5))
    with pytest.raises(InputError, match="cannot be replayed"):
        export(bundle, "csv")
    (tmp_path / "paper.md").write_text("| Model | Macro AUROC |\n|---|---|\n| perfect | 1.000 |\n")
    claims = reviewer("claims", tmp_path / "paper.md", "--artifacts", bundle)
    assert claims.returncode == 1 and "cannot be replayed" in claims.stdout + claims.stderr
    assert any("Nothing was replayed" in line for line in describe(compare(bundle, other)))
    assert not write_report(tmp_path / "page.html", artifacts=bundle).verification.ok
    page = (tmp_path / "page.html").read_text()
    assert "INCOMPLETE" in page and "PASSED" not in page and "perfect" not in page
    with pytest.raises(InputError, match="leaderboard"):
        write_report(tmp_path / "page.html", artifacts=bundle, truth=sealed.truth_file)


def test_diff_shows_the_stated_ranks_and_models(sealed, copy):
    def change(table):
        table["rows"] = [row for row in table["rows"] if row["model"] != "perfect"]
        table["rows"] += [table["rows"][0] | {"model": "new"}]
        table["not_comparable"] = ["perfect"]
        next(row for row in table["rows"] if row["model"] == "fair" and "rank" in row).update(rank=1)

    edit_json(copy / "studies/classification/table.json", change)

    found = compare(sealed.folder / "bundle", copy)

    (moved,) = (each for each in found["ranks"] if each["change"] == "changed")
    assert (moved["model"], moved["before"]["rank"], moved["after"]["rank"]) == ("fair", 2, 1)
    assert [(each["change"], each["model"]) for each in found["models"]] == [("added", "new")]
    assert "classification: perfect is not comparable in B" in "\n".join(describe(found))


def test_a_raised_figure_in_the_stated_table_is_not_passed_with_the_truth_or_without(sealed, copy):
    table = load(place := copy / "studies/classification/table.json")
    next(row for row in table["rows"] if row["model"] == "fair")["estimate"] = 0.999
    save(place, table)
    rewrite_checksums(copy)
    assert verify(copy).verdict == "INCOMPLETE" and not verify(copy).ok
    assert "is not the sealed table" in problems_of(verify(copy, truth=sealed.truth_file))


@pytest.mark.parametrize("forged", ["figure", "label"])
def test_a_forger_who_holds_the_truth_cannot_seal_false_figures_or_other_labels(sealed, copy, forged):
    bundle, folder = open_studies(Bundle(copy), sealed.truth_file), copy / "studies/classification"
    panel, table = bundle.opened["classification"]
    secret = secret_of(labels_of(panel.study))
    contents = unseal((folder / "panel.sealed").read_bytes(), secret, "")
    if forged == "figure":
        key = next(key for key in table.cells if key.model == "fair")
        table = replace(table, cells={**table.cells, key: replace(table.cells[key], estimate=0.999)})
        contents["table"] = table.to_json()
        save(folder / "table.json", stated_table(panel, table))
    else:
        first = contents["study"]["design"]["items"][0]
        first["truth"] = first["truth"].translate(str.maketrans("01", "10"))
    (folder / "panel.sealed").write_bytes(seal(contents, secret))
    rewrite_checksums(copy)

    cause = "is 0.999 in the table" if forged == "figure" else "other labels"
    assert cause in problems_of(verify(copy, truth=sealed.truth_file))


@pytest.mark.parametrize("withheld", ["truth", "references"])
def test_an_ordinary_bundle_cannot_pass_by_saying_that_its_truth_is_withheld(withheld, tmp_path):
    files_of("answers", tmp_path, 12).evaluate()
    study = load(place := tmp_path / "bundle/studies/answers/study.json")
    study["withheld"][withheld] = True
    save(place, study)
    table = load(place := place.with_name("table.json"))
    save(place, table | {"study_sha256": content_digest(study)})
    rewrite_checksums(tmp_path / "bundle")
    assert verify(tmp_path / "bundle").verdict == "FAILED"


def test_two_seals_under_one_truth_share_no_key_stream():
    first, second = (seal({"model": name}, ["01", "10"]) for name in "ab")
    assert first[-1000:] != second[-1000:] and len(first) == len(second)
    assert unseal(first, ["01", "10"], "") == {"model": "a"} and unseal(first, ["01", "11"], "") is None
