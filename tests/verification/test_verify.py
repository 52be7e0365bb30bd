"""No false "verified": each test damages a valid bundle once, and most then cover their tracks."""

import json
import math
import shutil
import sys

import pytest
from support import (
    ROOT,
    SHARED_DATA,
    blind_reader,
    contents,
    control_submission,
    counterproof,
    edit_json,
    load,
    needs_shared_data,
    problems_of,
    reviewer,
    rewrite_checksums,
    run,
    save,
    score_rows,
    sha256,
    statuses_of,
    write_scores,
)

from counterproof.formats import InputError
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.publishing import freeze
from counterproof.publishing.exports import export
from counterproof.verification import verify

TABLE = "studies/scores/table.json"
MODEL_A = "studies/scores/panel/01-model-a.json"


def verify_after(bundle, name, change):
    edit_json(bundle / name, change)
    rewrite_checksums(bundle)
    return verify(bundle)


@pytest.mark.slow
def test_an_untouched_bundle_passes_with_its_identity_not_checked(scores_bundle):
    result = verify(scores_bundle)
    assert result.ok
    assert statuses_of(result) == {
        "checksums": "passed",
        "release-identity": "not_checked",
        "layout": "passed",
        "replay:scores": "passed",
    }
    assert not verify(scores_bundle, strict=True).ok
    assert "IDENTITY NOT CHECKED" in reviewer("--artifacts", scores_bundle).stdout
    assert reviewer("release-identity", "--artifacts", scores_bundle).returncode == 1


@pytest.mark.parametrize("name", [TABLE, MODEL_A, "bundle.json", "studies/scores/study.json"])
def test_saving_a_file_again_fails_its_checksum_and_nothing_else(scores_bundle, name):
    edit_json(scores_bundle / name, lambda document: None)
    assert statuses_of(verify(scores_bundle))["checksums"] == "failed"
    rewrite_checksums(scores_bundle)
    assert verify(scores_bundle).ok


@pytest.mark.parametrize("field", ["estimate", "lower", "upper", "n_units", "n_sources", "undefined_resamples"])
def test_an_edited_cell_is_named_with_its_model_and_both_values(scores_bundle, field):
    true = load(scores_bundle / TABLE)["rows"][2][field]
    edited = true + (1 if isinstance(true, int) else 1e-10)
    result = verify_after(scores_bundle, TABLE, lambda table: table["rows"][2].update({field: edited}))
    assert not result.ok
    (message,) = problems_of(result).splitlines()
    assert all(part in message for part in ("model-b", "accuracy", field, repr(true), repr(edited)))


def test_a_difference_in_the_last_bit_is_within_tolerance(scores_bundle):
    def nudge(table):
        table["rows"][0]["estimate"] = math.nextafter(table["rows"][0]["estimate"], 9)

    assert verify_after(scores_bundle, TABLE, nudge).ok


def test_an_edited_report_is_caught_even_after_rehashing(occlusion_bundle):
    def edit(submission):
        next(r for r in submission["results"] if r["condition"] == "baseline")["report"] = "No effusion."

    result = verify_after(occlusion_bundle, "studies/synthetic/panel/01-blind-control.json", edit)
    assert (
        f"model blind-control, target_recall under baseline: estimate is {6 / 9} in the table, "
        f"but the raw outputs give {5 / 9}."
    ) in problems_of(result)


def test_an_edit_that_moves_no_number_is_caught_too(occlusion_bundle):
    def edit(submission):
        submission["results"][0]["report"] += " Thank you."

    result = verify_after(occlusion_bundle, "studies/synthetic/panel/01-blind-control.json", edit)
    assert "blind-control: its submission was edited" in problems_of(result)


def swap_bounds(table):
    row = table["rows"][0]
    row["lower"], row["upper"] = row["upper"], row["lower"]


DAMAGE = {
    "NaN": (TABLE, lambda t: t["rows"][0].update(estimate=math.nan), "NaN under 'estimate'"),
    "infinity": (TABLE, lambda t: t["rows"][0].update(upper=math.inf), "Infinity under 'upper'"),
    "null": (TABLE, lambda t: t["rows"][0].update(lower=None), "lower bound is null"),
    "text for a number": (TABLE, lambda t: t["rows"][0].update(lower="0.5"), "rows[0].lower: must be a number"),
    "false for zero": (TABLE, lambda t: t["rows"][0].update(undefined_resamples=False), "must be a whole number"),
    "reversed bounds": (TABLE, swap_bounds, "reversed"),
    "missing row": (TABLE, lambda t: t["rows"].pop(), "model-b, error: the row is missing"),
    "no rows": (TABLE, lambda t: t["rows"].clear(), "the row is missing"),
    "extra row": (TABLE, lambda t: t["rows"].append({**t["rows"][0], "model": "c"}), "extra row"),
    "repeated row": (TABLE, lambda t: t["rows"].append(t["rows"][0]), "duplicate row"),
    "unchecked number": (TABLE, lambda t: t["rows"][0].update(p_value=0.01), "unknown key 'p_value'"),
    "count": (TABLE, lambda t: t["panel"][0]["counts"].update(ok=61), "'ok' is 61 in the table, but the raw outputs"),
    "lost count": (TABLE, lambda t: t["panel"][0]["counts"].pop("error"), "'error' is null"),
    "lost panel entry": (TABLE, lambda t: t["panel"].pop(), "missing from the table's panel"),
    "score": (MODEL_A, lambda s: s["results"][0]["values"].update(accuracy=9.0), "model-a, accuracy: estimate"),
    "dropped output": (MODEL_A, lambda s: s["results"].pop(), "n_units is 60"),
    "repeated output": (MODEL_A, lambda s: s["results"].append(s["results"][0]), "second result"),
    "foreign output": (MODEL_A, lambda s: s["results"][0].update(item="x"), "not part of the study"),
    "renamed model": (MODEL_A, lambda s: s["model"].update(name="model-b"), "second submission"),
    "seed": ("bundle.json", lambda b: b["bootstrap"].update(seed=43), "lower bound"),
    "resamples": ("bundle.json", lambda b: b["bootstrap"].update(iterations=499), "bound"),
    "endless resamples": ("bundle.json", lambda b: b["bootstrap"].update(iterations=10**12), "from 1 to 1000000"),
    "dropped model": ("bundle.json", lambda b: b["studies"][0]["panel"].pop(), "nothing replays it"),
    "no studies": ("bundle.json", lambda b: b["studies"].clear(), "at least one entry"),
    "escaping path": ("bundle.json", lambda b: b["studies"][0]["panel"].append("../../../x"), "not opened"),
    "later format": ("bundle.json", lambda b: b.update(schema_version="counterproof-bundle-v9"), "upgrade"),
    "source": ("studies/scores/study.json", lambda s: s["design"]["items"][1].update(source="000"), "bound"),
    "direction": (
        "studies/scores/study.json",
        lambda s: s["design"]["metrics"][0].update(better="lower"),
        "study was edited",
    ),
    "definition": ("studies/scores/study.json", lambda s: s["definitions"].update(endpoints="scores-v9"), "upgrade"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.slow
def test_damage_is_caught_even_after_rehashing(scores_bundle, damage):
    name, change, message = DAMAGE[damage]
    result = verify_after(scores_bundle, name, change)
    assert not result.ok
    assert statuses_of(result)["checksums"] == "passed"
    assert message in problems_of(result)


@pytest.mark.parametrize(
    ("new", "message"),
    [('"estimate": 0.9, "estimate":', "line 9: duplicate key 'estimate'"), ('"x": 1e999, "estimate":', "1e999")],
)
def test_json_that_python_would_accept_fails_with_its_line(scores_bundle, new, message):
    path = scores_bundle / TABLE
    path.write_text(path.read_text().replace('"estimate":', new, 1))
    rewrite_checksums(scores_bundle)
    assert message in problems_of(verify(scores_bundle))


def test_removing_or_emptying_any_file_fails_even_after_rehashing(scores_bundle):
    for name, data in contents(scores_bundle).items():
        if name not in (".gitattributes", "SHA256SUMS.txt"):
            for damage in (lambda path: path.write_bytes(b""), lambda path: path.unlink()):
                damage(scores_bundle / name)
                rewrite_checksums(scores_bundle)
                assert not verify(scores_bundle).ok, name
            (scores_bundle / name).write_bytes(data)


def places_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places_in(child, (*path, key))


@pytest.mark.slow
def test_no_value_of_any_type_in_any_field_passes_or_crashes(occlusion_bundle):
    tried = 0
    for path in occlusion_bundle.rglob("*.json"):
        original = load(path)
        for *parents, key in places_in(original):
            for wrong in (None, -1, "\0\ud800", [[]], {"a": 1}):
                document = holder = json.loads(json.dumps(original))
                for parent in parents:
                    holder = holder[parent]
                if holder[key] != wrong:
                    holder[key] = wrong
                    save(path, document)
                    rewrite_checksums(occlusion_bundle)
                    assert not verify(occlusion_bundle).ok, (path.name, parents, key, wrong)
                    tried += 1
        save(path, original)
    assert tried > 300


@pytest.mark.slow
def test_an_unlisted_file_fails_our_own_bundle_under_either_command(scores_bundle):
    (scores_bundle / "better_results.csv").write_text("1.0")
    assert "better_results.csv" in problems_of(verify(scores_bundle))
    assert reviewer("checksums", scores_bundle / "SHA256SUMS.txt").returncode == 1
    published = shutil.copy(scores_bundle / "SHA256SUMS.txt", scores_bundle.parent / "published.txt")
    assert reviewer("checksums", published, "--root", scores_bundle).returncode == 1
    (scores_bundle / "better_results.csv").unlink()
    assert reviewer("checksums", published, "--root", scores_bundle).returncode == 0


def test_files_cannot_hide_in_a_linked_folder(scores_bundle):
    (scores_bundle / "studies").rename(scores_bundle / ".git")
    (scores_bundle / "studies").symlink_to(".git")
    assert "studies: is unlisted" in problems_of(verify(scores_bundle))


@pytest.mark.slow
def test_the_expected_digest_tells_a_refrozen_bundle_from_the_published_one(scores_bundle):
    published = sha256((scores_bundle / "SHA256SUMS.txt").read_bytes())
    assert reviewer("--artifacts", scores_bundle, "--expect-sha256", published.upper()).returncode == 0
    assert verify_after(scores_bundle, TABLE, lambda table: None).ok
    assert statuses_of(verify(scores_bundle, expect_sha256=published))["expected-digest"] == "failed"


def test_withheld_images_are_not_checked_until_a_copy_is_given(occlusion_bundle, dataset):
    images = dataset / "images"
    assert statuses_of(verify(occlusion_bundle))["images:synthetic"] == "not_checked"
    assert statuses_of(verify(occlusion_bundle, images=dataset))["images:synthetic"] == "passed"
    (images / "00000001_000.png").write_bytes(b"other")
    assert "00000001_000.png: has changed" in problems_of(verify(occlusion_bundle, images=images))


@pytest.mark.slow
def test_the_shipped_bundle_passes_with_no_packages(scores_bundle):
    done = reviewer()
    assert (done.returncode, done.stderr) == (0, "")
    assert all(words in done.stdout for words in ("bootstrap intervals", "NOT CHECKED", "A pass does not prove"))
    assert reviewer("checksums").returncode == reviewer("release-identity").returncode == 0
    assert counterproof("verify", scores_bundle).stdout == reviewer(scores_bundle).stdout != ""


@pytest.mark.slow
def test_json_is_all_that_is_printed_even_for_unreadable_input(scores_bundle, tmp_path):
    for bundle, ok in ((scores_bundle, True), (tmp_path / "absent", False)):
        done = reviewer("--json", "--artifacts", bundle)
        printed = json.loads(done.stdout)
        assert (printed["ok"], done.returncode) == (ok, 0 if ok else 1)
        assert all({"name", "status", "problems"} <= set(check) for check in printed["checks"])


@pytest.mark.parametrize("arguments", [["nonsense"], ["--artifact", "x"], ["--expect-sha256", ""], ["--artifacts", ""]])
@pytest.mark.slow
def test_bad_usage_exits_with_2(arguments):
    assert reviewer(*arguments).returncode == counterproof("verify", *arguments).returncode == 2


@pytest.fixture
def checkout(tmp_path):
    for folder in ("artifacts", "prompts", "formats", "scoring", "verification"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ("reviewer_verify.py", "release_manifest.json"):
        shutil.copy(ROOT / file, tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "rehash"),
    [("prompts/chest-findings-v1.txt", False), ("prompts/new.txt", False), ("artifacts/bundle.json", True),
     ("artifacts/bundle.json", False)],
)  # fmt: skip
@pytest.mark.slow
def test_a_changed_shipped_bundle_or_prompt_loses_its_identity(checkout, name, rehash):
    with (checkout / name).open("a") as file:
        file.write("\n")
    if rehash:
        rewrite_checksums(checkout / "artifacts")
    # The whole replay takes seconds, so it is run for the one change that only the identity shows.
    for command in ("release-identity", *["verify"] * rehash):
        # Not isolated: the checkout's own code and data must win over the installed copy.
        done = run(sys.executable, checkout / "reviewer_verify.py", command, "--json")
        statuses = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
        assert (done.returncode, statuses["release-identity"]) == (1, "failed")


def test_images_that_a_study_knows_by_id_are_found_with_their_extension(dataset, tmp_path):
    (dataset / "boxes.csv").write_text(
        "image,finding,x,y,w,h\n00000000_000,Edema,1,1,9,9\n00000001_000,Edema,1,1,9,9\n"
    )
    init_occlusion(dataset / "boxes.csv", dataset, tmp_path / "study")
    blind = control_submission(tmp_path / "blind.json", tmp_path / "study", "blind-control", blind_reader)
    bundle = freeze(tmp_path / "study", [blind], output=tmp_path / "bundle", iterations=50).path
    assert statuses_of(verify(bundle, images=dataset))["images:boxes-occlusion"] == "passed"
    (dataset / "images/00000001_000.png").write_bytes(b"another")
    assert statuses_of(verify(bundle, images=dataset))["images:boxes-occlusion"] == "failed"


@needs_shared_data
@pytest.mark.slow
def test_one_datasets_images_are_checked_and_the_others_are_left_unchecked(occlusion_bundle, tmp_path):
    statuses = statuses_of(verify(images=SHARED_DATA / "classify" / "busi"))
    assert (statuses["images:busi-spurious"], statuses["images:nih-occlusion"]) == ("passed", "not_checked")
    (tmp_path / "empty").mkdir()
    assert not verify(occlusion_bundle, images=tmp_path / "empty").ok


def test_two_huge_scores_that_cancel_do_not_widen_the_tolerance(tmp_path):
    rows = [*score_rows({"model-a": 0.0}), ("model-a", "up", "000", 1e90, 0.0), ("model-a", "down", "000", -1e90, 0.0)]
    bundle = freeze(scores=write_scores(tmp_path / "s.csv", rows), output=tmp_path / "bundle", iterations=50).path
    assert verify(bundle).ok
    result = verify_after(bundle, TABLE, lambda table: table["rows"][0].update(estimate=0.99, upper=1.0))
    assert "accuracy: estimate is 0.99" in problems_of(result) and "upper bound is 1.0" in problems_of(result)


def test_a_model_that_is_hidden_from_the_table_but_still_in_the_bundle_stops_export(scores_bundle):
    def hide(table):
        table.update(panel=table["panel"][:1], rows=[row for row in table["rows"] if row["model"] == "model-a"])

    edit_json(scores_bundle / "bundle.json", lambda index: index["studies"][0]["panel"].pop())
    assert statuses_of(verify_after(scores_bundle, TABLE, hide))["replay:scores"] == "passed"
    with pytest.raises(InputError, match=r"02-model-b\.json: is not part of any study"):
        export(scores_bundle, "csv")


def test_a_copy_that_lost_a_file_with_no_result_fails_verify_but_still_exports(scores_bundle):
    whole = export(scores_bundle, "csv")
    (scores_bundle / ".gitattributes").unlink()
    assert not verify(scores_bundle).ok and export(scores_bundle, "csv") == whole


def test_images_that_no_study_needs_are_said_to_be_unchecked(scores_bundle, tmp_path):
    assert statuses_of(verify(scores_bundle, images=tmp_path / "absent"))["images"] == "not_checked"
