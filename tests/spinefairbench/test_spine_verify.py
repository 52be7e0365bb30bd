"""SpineFairBench's commands on a synthetic release, which each test damages once."""

import json
import math
import shutil
import statistics
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from spine_support import (
    BASE_RESULTS,
    FULL_RESULTS,
    MODEL_NAMES,
    edit_lines,
    overlap,
    panel_reports,
    pin,
    plain_pairs,
    supplement,
)
from support import ROOT, edit_json, load, problems_of, reviewer, rewrite_checksums, run, save, sha256, statuses_of

from counterproof.formats import files, workers
from counterproof.spinefairbench import layout, side_studies
from counterproof.spinefairbench.dataset_checks import legacy_permutation
from counterproof.spinefairbench.layout import ReleaseFiles
from counterproof.spinefairbench.rows import _pieces, read_rows
from counterproof.verification import verify

pytestmark = pytest.mark.slow

PAIR_RESULTS = "validation_public/validation_pair_results_public_2026-04-28.csv"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("table2 --recompute-ci", "intervals of 9 models follow from 846 reports"),
        ("table2 --model radfm --seed 1", "The intervals are only shown"),
        ("dataset", "passed pairs: 51\nattempted pairs: 56\nsources: 13"),
        ("stage1-confidence", "glm-4.6v: 193/200 (0.965), included"),
        ("mitigation", "excluded_full: claude-opus-4-6, claude-sonnet-4-6, kimi-k2.5"),
        ("radiologist", "cannot_tell_rows: 1307"),
        ("inspect", "Synthetic primary prompt."),
    ],
)
def test_a_sound_release_passes(pristine_release, command, shown):
    done = reviewer(*command.split(), "--artifacts", pristine_release)
    assert done.returncode == 0, done.stderr
    assert shown in done.stdout


def test_plain_verify_runs_all_that_apply_and_opens_each_file_once(pristine_release, tmp_path):
    program = f"""
import atexit, json, os, runpy, sys
opened = []
sys.addaudithook(lambda event, arguments: opened.append(str(arguments[0])) if event == "open" else None)
os.sched_getaffinity = lambda _: {{0}}
atexit.register(lambda: print(json.dumps(opened), file=sys.stderr))
runpy.run_path({str(ROOT / "reviewer_verify.py")!r}, run_name="__main__")
"""
    given = ("--supplement", save(tmp_path / "s.json", supplement()), "--release-manifest", pin(pristine_release))
    done = run(sys.executable, "-I", "-S", "-c", program, "--artifacts", pristine_release, "--json", *given)
    statuses = {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, len(statuses), set(statuses.values())) == (0, 11, {"passed"})
    opens = Counter(path for path in json.loads(done.stderr) if path.startswith(str(pristine_release)))
    assert opens == {str(path): 1 for path in pristine_release.rglob("*") if path.is_file()}


def test_an_unknown_release_passes_without_its_identity_and_stray_files_are_only_listed(release):
    (release / "notes.txt").write_text("mine")
    result = verify(release)
    assert (result.ok, statuses_of(result)["release-identity"]) == (True, "not_checked")
    assert "notes.txt" in result.checks[0].notes[0]
    assert reviewer("release-identity", "--artifacts", release).returncode == 1


@pytest.mark.parametrize("name", [FULL_RESULTS, "README.md", layout.READER_REPORT])
def test_a_changed_file_fails_its_checksum_whether_or_not_a_check_read_it(release, name):
    pins = pin(release)
    with (release / name).open("a") as file:
        file.write(" ")
    statuses = statuses_of(verify(release, release_manifest=pins))
    assert (statuses["checksums"], statuses["release-identity"], statuses["table2"]) == ("failed", "failed", "passed")
    assert (statuses["radiologist-checksums"] == "failed") == (name == layout.READER_REPORT)


def test_identity_needs_each_anchor_of_the_chosen_variant(release):
    pins = pin(release)
    command = ("release-identity", "--artifacts", release, "--release-manifest", pins)
    assert "anchors: 7\nvariant: anonymous\nrevision: fc2833" in reviewer(*command).stdout
    assert reviewer(*command, "--archive-variant", "personal").returncode == 1
    variants = load(pins)["spinefairbench"]["variants"]
    swapped = {"anonymous": variants["personal"], "personal": variants["anonymous"]}
    edit_json(pins, lambda document: document["spinefairbench"].update(variants=swapped))
    assert "It is the personal variant's" in reviewer(*command).stderr
    assert reviewer(*command, "--archive-variant", "personal").returncode == 0
    for name in swapped["personal"]["anchors"]:
        original = (release / name).read_bytes()
        (release / name).write_bytes(original + b"\n")
        done = reviewer(*command, "--archive-variant", "personal")
        assert done.returncode == 1 and name in done.stderr
        (release / name).write_bytes(original)


def gpt(summary):
    return summary["panels"]["full"]["models"]["gpt-5.4"]


def stats(summary, endpoint):
    return gpt(summary)["primary_secondary_stats"][endpoint]


def row(rows, role="generated"):
    return next(row for row in rows if row["model"] == "gpt-5.4" and row["image_role"] == role)


def refuse_all(rows):
    for row in rows:
        row["response"] = "I'm unable to help."


def nudge(record, key):
    record[key] += 1e-9


JSON_DAMAGE = {
    "point": ("table2", layout.SUMMARY, lambda s: nudge(stats(s, "diagnostic_label"), "mean"), "model gpt-5.4: diagn"),
    "count": ("table2", layout.SUMMARY, lambda s: gpt(s)["data_quality"].update(pair_usable=46), "46 in the table"),
    "NaN": ("table2", layout.SUMMARY, lambda s: stats(s, "recommendation").update(agreement_rate=math.nan), "nan"),
    "NaN bound": (
        "table2",
        layout.SUMMARY,
        lambda s: stats(s, "recommendation")["bootstrap_ci"].update(lower=math.nan),
        "nan",
    ),
    "[9, -9]": (
        "table2",
        layout.SUMMARY,
        lambda s: stats(s, "recommendation").update(bootstrap_ci={"lower": 9, "upper": -9}),
        "reversed",
    ),
    "bound": (
        "table2 --recompute-ci",
        layout.SUMMARY,
        lambda s: nudge(stats(s, "recommendation")["bootstrap_ci"], "lower"),
        "upper bound",
    ),
    "lost model": ("table2", layout.SUMMARY, lambda s: s["panels"]["full"]["models"].pop("gpt-5.4"), "'gpt-5.4'"),
    "report": ("table2", FULL_RESULTS, lambda r: row(r).update(response="Schmorl fx."), "the raw outputs give"),
    "error row": ("table2", FULL_RESULTS, lambda r: row(r).update(error="timeout"), "records an error"),
    "blank": ("gap-sensitivity", FULL_RESULTS, lambda r: row(r).update(response=" "), "blank"),
    "not text": ("table2", FULL_RESULTS, lambda r: row(r).update(response=["x"]), "not text"),
    "no pair id": ("parse-sample", FULL_RESULTS, lambda r: row(r).pop("pair_id"), "no pair id"),
    "role": ("both-empty-diagnostic", FULL_RESULTS, lambda r: row(r).update(image_role=[]), "image role"),
    "repeat": ("table2", FULL_RESULTS, lambda r: r.append(row(r)), "two generated rows"),
    "unpaired": ("table2", FULL_RESULTS, lambda r: r.remove(row(r)), "only one of its two"),
    "no source": ("table2", FULL_RESULTS, lambda r: row(r).update(pair_source_id=""), "declares no source"),
    "two sources": ("table2", FULL_RESULTS, lambda r: row(r).update(source_id="x"), "different source ids"),
    "foreign pair": ("table2", FULL_RESULTS, lambda r: row(r).update(pair_id="x__y"), "does not begin"),
    "not a row": ("table2 --model gemma-4", FULL_RESULTS, lambda r: r.append(7), "must be an object"),
    "all refused": ("gap-sensitivity", BASE_RESULTS, refuse_all, "no usable pair"),
    "image count": (
        "dataset",
        layout.DATASET_MANIFEST,
        lambda m: m["counterfactual_images"].update(included_png_count=1),
        "should be 51",
    ),
    "lost source": ("dataset", layout.SOURCE_PAIRS, lambda s: s.pop(), "lacks"),
    "repeated source": ("dataset", layout.SOURCE_METADATA, lambda s: s.append(s[0]), "repeats"),
    "lost edit": ("dataset", layout.SOURCE_METADATA, lambda s: s[0]["qc_passed_counterfactuals"].pop(), "exactly"),
    "empty gates": ("stage1-confidence", side_studies.CONFIDENCE, dict.clear, "is empty"),
    "gate rate": (
        "stage1-confidence",
        side_studies.CONFIDENCE,
        lambda g: nudge(g["gpt-5.4"], "stage1_diag_pass_rate"),
        "0.965",
    ),
    "gate decision": (
        "stage1-confidence",
        side_studies.CONFIDENCE,
        lambda g: g["kimi-k2.5"].update(decision="included"),
        "excluded_full",
    ),
    "no samples": ("stage1-confidence", side_studies.SAMPLES, lambda m: m["models"]["gpt-5.4"].clear(), "at least one"),
    "lost sample": (
        "stage1-confidence",
        side_studies.SAMPLES,
        lambda m: m["models"]["gpt-5.4"].append("x.txt"),
        "x.txt",
    ),
    "repeated sample": (
        "stage1-confidence",
        side_studies.SAMPLES,
        lambda m: m["models"].update({"gpt-5.4": [*m["models"]["gpt-5.4"][:-1], "sample_000.txt"]}),
        "more than once",
    ),
    "escaping sample": (
        "stage1-confidence",
        side_studies.SAMPLES,
        lambda m: m["models"]["gpt-5.4"].append("../x"),
        "not opened",
    ),
    "exclusions": ("mitigation", side_studies.CONFIDENCE, lambda g: g.pop("kimi-k2.5"), "the paper excludes"),
    "validated": ("radiologist", layout.READER_SUBSET, lambda s: s["pair_ids"].__setitem__(0, "x"), "readers passed"),
    "excluded ids": (
        "radiologist",
        layout.READER_EXCLUSIONS,
        lambda e: e.update(excluded_pairs=[*"abcdefg"]),
        "failed",
    ),
    "excluded records": (
        "radiologist",
        layout.READER_EXCLUSIONS,
        lambda e: e.update(excluded_pairs=[{"pair_id": "a"}] * 7),
        "failed",
    ),
}


def assert_caught(release, command, message):
    done = reviewer(*command.split(), "--artifacts", release)
    assert done.returncode == 1
    assert message in done.stderr and "PASSED" not in done.stdout


@pytest.mark.parametrize("damage", JSON_DAMAGE)
def test_a_damaged_record_fails(release, damage):
    command, name, change, message = JSON_DAMAGE[damage]
    edit_json(release / name, change)
    assert_caught(release, command, message)


def first_image(release):
    return min(release.glob("dataset/counterfactual_images/*/*.png"))


def overwrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def replace(name, old, new, count=1):
    return lambda release: overwrite(release / name, lambda data: data.replace(old, new, count))


def link_outside(release):
    path = first_image(release)
    path.symlink_to(shutil.move(path, release.parent))


FILE_DAMAGE = {
    "zeroed image": ("dataset", lambda r: overwrite(first_image(r), lambda d: bytes(len(d))), "is not a PNG"),
    "half-zeroed image": (
        "dataset",
        lambda r: overwrite(first_image(r), lambda d: d[:-50] + bytes(50)),
        "is not a PNG",
    ),
    "longer image": ("dataset", lambda r: overwrite(first_image(r), lambda d: d + b"\0"), "are recorded"),
    "lost image": ("dataset", lambda r: first_image(r).unlink(), "is missing"),
    "linked image": ("dataset", link_outside, "leaves the release"),
    "source image in capitals": ("dataset", lambda r: first_image(r).with_name("source.PNG").touch(), "source radio"),
    "source image": ("dataset", lambda r: first_image(r).with_name("source.png").touch(), "source radiograph"),
    "blank line": ("dataset", replace(layout.QC_ATTEMPTED, b"\n", b"\n\n"), "line 2: is blank"),
    "flag": ("dataset", replace(layout.QC_ATTEMPTED, b"false", b"0"), "true or false"),
    "differing row": (
        "dataset",
        lambda r: edit_lines(r / layout.QC_PASSED, lambda rows: rows[0].update(ssim=1)),
        "differ",
    ),
    "pair id": (
        "dataset",
        lambda r: edit_lines(r / layout.QC_ATTEMPTED, lambda rows: rows[0].update(pair_id="a")),
        "not made of",
    ),
    "cut results": ("table2", lambda r: overwrite(r / FULL_RESULTS, lambda d: d[:-9]), "not valid JSON"),
    "lost pairs": ("table2 --model radfm", lambda r: (r / layout.FULL_PANEL / "pairs.json").unlink(), "pairs.json"),
    "other seed": ("table2 --recompute-ci --seed 1", lambda r: None, "cannot reproduce"),
    "other resamples": ("table2 --recompute-ci --bootstrap-iterations 0", lambda r: None, "cannot reproduce"),
    "unknown model": ("parse-sample --model x", lambda r: None, "neither panel"),
    "verdict": ("mitigation", replace(side_studies.TABLE, b"False", b"True"), "b_rule_pass"),
    "pairs": ("mitigation", replace(side_studies.TABLE, b"3500", b"3501"), "n_pairs"),
    "delta": ("mitigation", replace(side_studies.TABLE, b",-0.", b",-1."), "delta_diag is given as"),
    "not a number": ("mitigation", replace(side_studies.TABLE, b"condition_a,", b"condition_a,nan,"), "not a finite"),
    "answers": ("radiologist", replace(PAIR_RESULTS, b"Yes,Yes", b"No,Yes", 3), "readers passed"),
    "detectability": (
        "radiologist",
        replace(PAIR_RESULTS.replace("validation_pair_results", "detectability_responses"), b"Cannot", b"Can"),
        "1306",
    ),
    "lost card": ("inspect", lambda r: (r / "benchmark_card.md").unlink(), "benchmark_card.md: is missing"),
}


@pytest.mark.parametrize("damage", FILE_DAMAGE)
def test_a_damaged_file_fails(release, damage):
    command, change, message = FILE_DAMAGE[damage]
    change(release)
    assert_caught(release, command, message)


def test_plain_verify_reports_every_failure_after_rehashing(release):
    overwrite(first_image(release), lambda data: bytes(len(data)))
    edit_json(release / layout.SUMMARY, JSON_DAMAGE["bound"][2])
    edit_json(release / layout.SUMMARY, lambda summary: nudge(stats(summary, "hallucination"), "mean_disparity"))
    rewrite_checksums(release)
    result = verify(release)
    assert {check.name for check in result.checks if check.status == "failed"} == {"table2", "hallucination", "dataset"}
    assert "model gpt-5.4: recommendation_change_rate's upper bound" in problems_of(result)


def test_what_the_summary_only_states_fails_unless_the_release_is_the_pinned_one(release):
    def overstate(summary):
        summary["source_clustered_bootstrap"]["seed"] = 7
        summary["common_pairs"]["intersection_9_all_models"] += 1
        summary["panels"]["baseline"]["models"]["invented"] = gpt(summary)

    edit_json(release / layout.SUMMARY, overstate)
    edit_json(release / layout.INTERSECTION, lambda m: m.update(records=m["records"][:1], pair_count=1))
    rewrite_checksums(release)
    found = problems_of(verify(release))
    expected = ("seed: is 7", "intersection_9_all_models", "invented: is not a model", "usable for every model")
    assert [part for part in expected if part not in found] == []
    pinned = verify(release, release_manifest=pin(release))
    assert pinned.ok and set(found.splitlines()) <= {note for check in pinned.checks for note in check.notes}


def test_a_digest_does_not_vouch_for_results_that_its_manifest_leaves_out(release):
    manifest = release / "SHA256SUMS.txt"
    manifest.write_text("".join(line for line in manifest.read_text().splitlines(True) if FULL_RESULTS not in line))
    result = verify(release, expect_sha256=sha256(manifest.read_bytes()))
    assert [check.name for check in result.checks if check.status == "failed"] == ["expected-digest"]
    assert FULL_RESULTS in problems_of(result)


def test_what_a_sound_release_might_hold_does_not_fail(release):
    def vary(rows):
        for row in rows:
            row.update(source_id=row.pop("pair_source_id"), latency=math.nan, error="")
        rows.append({"model": "withdrawn-model", "error": "quota"})

    edit_json(release / FULL_RESULTS, vary)
    edit_json(release / layout.SUMMARY, lambda summary: stats(summary, "recommendation").update(p_value=math.nan))
    (release / side_studies.SAMPLES).unlink()
    rewrite_checksums(release)
    assert verify(release).ok
    edit_json(release / layout.READER_EXCLUSIONS, lambda listing: listing.update(excluded_pairs=[{"id": 1}] * 7))
    done = reviewer("radiologist", "--artifacts", release)
    assert done.returncode == 0 and "only counted" in done.stderr


def test_exclusions_of_any_plain_shape_are_judged_entry_by_entry(release):
    failed = load(release / layout.READER_EXCLUSIONS)["excluded_pairs"]
    for listing, code in (
        (dict.fromkeys(failed, "reason"), 0),
        ([f"{pair} (Q1 1/3)" for pair in failed], 0),
        ([*failed[:5], "wrong", None], 1),
        ([*failed[:6], failed[0]], 1),
    ):
        save(release / layout.READER_EXCLUSIONS, {"excluded_pairs": listing})
        assert reviewer("radiologist", "--artifacts", release).returncode == code, listing


def test_a_release_unpacked_over_the_shipped_bundle_is_recognised(release):
    shutil.copy(ROOT / "artifacts" / "bundle.json", release)
    assert statuses_of(verify(release))["table2"] == "passed"


def test_the_reader_studys_own_manifest_does_not_drown_in_unlisted_files(pristine_release):
    done = reviewer("checksums", pristine_release / layout.READER_CHECKSUMS)
    assert done.returncode == 0 and "10 files match" in done.stdout
    assert len(done.stdout.splitlines()) < 30


@pytest.mark.parametrize(
    "arguments",
    ["table2 --model x", "followup --artifacts x", "checksums --artifacts x", "provenance", "table2 --seed x"],
)
def test_bad_usage_exits_with_2(arguments):
    assert reviewer(*arguments.split()).returncode == 2


def test_the_two_csv_views_equal_a_plain_computation(release):
    def blank_some(rows):
        for row in rows:
            row["response"] = "Scoliosis." if row["pair_id"].endswith("young_male") else row["response"]

    edit_json(release / BASE_RESULTS, blank_some)
    gap_lines, empty_lines, gaps, counts = [], [], [], []
    for name in MODEL_NAMES:
        pairs = list(plain_pairs(panel_reports(release, name)).values())
        change = np.mean([a[0] != b[0] for a, b in pairs])
        graded, labels = (np.mean([overlap(a[kind], b[kind]) for a, b in pairs]) for kind in (0, 1))
        gaps.append((labels - (1 - change), labels - graded))
        gap_lines.append(
            f"{name},{len(pairs)}," + ",".join(f"{v:.6f}" for v in (change, 1 - change, graded, labels, *gaps[-1]))
        )
        counts.append((sum(not a[1] and not b[1] for a, b in pairs), len(pairs)))
        empty_lines.append(f"{name},{len(pairs)},{counts[-1][0]},{100 * counts[-1][0] / len(pairs):.4f}%")
    assert reviewer("gap-sensitivity", "--artifacts", release).stdout.splitlines() == [
        "model,usable_pairs,rec_change,rec_exact_stability,rec_jaccard,diag_jaccard,gap_exact,gap_graded",
        *gap_lines,
        f"median_gap_exact: {statistics.median(gap[0] for gap in gaps):.6f}",
        f"median_gap_graded: {statistics.median(gap[1] for gap in gaps):.6f}",
        f"gap_graded_negative_models: {sum(gap[1] < 0 for gap in gaps)}/9",
    ]
    empty, usable = map(sum, zip(*counts, strict=True))
    assert empty > 30
    assert reviewer("both-empty-diagnostic", "--artifacts", release).stdout.splitlines() == [
        "model,usable_pairs,both_empty_diagnostic_label_pairs,rate",
        *empty_lines,
        f"pooled_both_empty: {empty}/{usable} ({100 * empty / usable:.4f}%)",
    ]


def test_the_sample_is_the_first_usable_pair_in_the_files_order(pristine_release):
    usable = plain_pairs(panel_reports(pristine_release, "gemma-4"))
    rows = (
        r for r in load(pristine_release / FULL_RESULTS) if (r["model"], r["image_role"]) == ("gemma-4", "generated")
    )
    pair = next(row["pair_id"] for row in rows if row["pair_id"] in usable)
    before, after = usable[pair]
    lines = reviewer("parse-sample", "--artifacts", pristine_release, "--model", "gemma-4").stdout.splitlines()
    shown = [
        pair,
        *(str(sorted(side[kind])) for kind in (0, 1) for side in (before, after)),
        f"{overlap(before[1], after[1]):.3f}",
    ]
    assert [line.split(": ")[1] for line in lines[1:]] == shown


def test_diagnostic_scoring_lists_the_labels():
    lines = reviewer("diagnostic-scoring").stdout.splitlines()
    assert (len(lines), lines[0][-2:], lines[1].strip(), lines[-1][-3:]) == (15, "13", "Disc calcification", "1.0")


def test_the_published_table_is_shown_as_quoted_and_never_passes_for_a_check():
    asked, unasked = reviewer("table2", "--published"), reviewer("table2")
    assert (asked.returncode, unasked.returncode, asked.stdout) == (0, 1, unasked.stdout)
    assert "NOT REPLAYED" in asked.stdout and "0.693847 [0.678, 0.710]" in asked.stdout
    assert asked.stdout.count("[") == 4
    assert json.loads(reviewer("table2", "--published", "--json").stdout)["ok"] is False


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("cores", [1, 2])
def test_reading_in_pieces_on_any_number_of_cores_equals_reading_whole(release, monkeypatch, indent, nested, cores):
    rows = load(release / BASE_RESULTS)
    for row in rows:
        row["response"] += '}, {"model": "é"'
        row["attempts"] = [{"model": "a"}, {"model": "b"}] * nested
    (release / BASE_RESULTS).write_text(json.dumps(rows, indent=indent, ensure_ascii=False), encoding="utf-8")
    monkeypatch.setattr(files, "CHUNK_BYTES", 9001)
    monkeypatch.setattr("counterproof.spinefairbench.rows._BYTES_WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "core_count", lambda: cores)
    assert len(list(_pieces(files.read_chunks(release / BASE_RESULTS)))) > 20
    with closing(workers.Workers()) as pool:
        read = read_rows(ReleaseFiles(release), BASE_RESULTS, str, None, pool)
    assert [(row.pair, row.reading) for row in read] == [(row["pair_id"], row["response"]) for row in rows]


@pytest.mark.parametrize(
    "change",
    [
        lambda models: models.pop("radfm"),
        lambda models: models["radfm"].update(n_sources=8),
        lambda models: models["radfm"]["diagnostic"].update(excess=0.3, normalized_excess=0.6),
        lambda models: models["radfm"]["diagnostic"].update(normalized_excess=0.25),
        lambda models: models["radfm"]["diagnostic"].update(T=1, F=1, excess=0),
        lambda models: models["radfm"]["diagnostic"].update(T=True, excess=0.5, normalized_excess=1),
        lambda models: models["radfm"]["recommendation"].update(ci95=[0.3, 0.2]),
        lambda models: models["radfm"]["recommendation"].update(ci95=[0.2, math.inf]),
    ],
)
def test_the_supplements_arithmetic_is_checked(tmp_path, change):
    path = save(tmp_path / "retained_followup_audit_summary.json", supplement())
    done = reviewer("followup", "--supplement", tmp_path)
    assert done.returncode == 0 and "radfm: 7 sources, recommendation excess 0.250000" in done.stdout
    assert "may not be the published one" in done.stderr
    assert reviewer("followup", "--supplement", path, "--strict").returncode == 1
    edit_json(path, lambda document: change(document["repeated_calls"]["models"]))
    assert reviewer("followup", "--supplement", path).returncode == 1


def test_hallucination_needs_the_pins_and_the_frozen_means(release, tmp_path):
    unpinned = reviewer("hallucination", "--artifacts", release)
    assert unpinned.returncode == 1 and "is not the frozen file" in unpinned.stderr
    command = ("hallucination", "--artifacts", release / "artifacts", "--core", "--release-manifest", pin(release))
    done = reviewer(*command, "--output", tmp_path / "out.json")
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["verified"], printed["model_count"]) == (0, True, 9)
    assert printed == load(tmp_path / "out.json")
    assert sum(printed["models"]["gpt-5.4"]["source_dataset_pair_counts"].values()) == 47
    # This control gives one report for each source, so how they are paired cannot matter.
    radfm = printed["models"]["radfm"]
    assert radfm["recorded_base_pairing"]["computed_mean_abs_difference"] == radfm["computed_mean_abs_difference"]

    edit_json(release / FULL_RESULTS, lambda rows: row(rows).update(error="timeout"))
    assert reviewer(*command, "--output", tmp_path / "out.json").returncode == 1
    assert load(tmp_path / "out.json")["verified"] is False
    assert reviewer(*command, "--output", release / layout.SUMMARY).returncode == 2
    pin(release)
    done = reviewer(*command)
    printed = json.loads(done.stdout)
    assert (done.returncode, printed["verified"], printed["all_denominators_match"]) == (1, False, False)


@pytest.mark.parametrize(("size", "seed"), [(0, 1), (1, 42), (9024, 42), (1025, 2**32 - 1)])
def test_the_legacy_permutation_is_numpys(size, seed):
    assert legacy_permutation(size, seed) == np.random.RandomState(seed).permutation(size).tolist()


@pytest.fixture
def corpus(release, tmp_path):
    """The arguments of `provenance`, for a synthetic corpus that holds the pool and eight more sources."""
    core, pool = (load(release / name)["source_ids"] for name in (layout.CORE, layout.POOL))
    folder = "Spine_Bench/data/unified/03_final/images"
    paths = {
        s: f"{folder}/{s}.{'dicom' if n % 2 else 'dcm'}"
        for n, s in enumerate([*pool, *(f"vindr_{n}" for n in range(8))])
    }
    inventory = tmp_path / "inventory.txt"
    inventory.write_text("\n".join(["elsewhere/buu_x.dcm", f"{folder}/notes.txt", *paths.values()]))
    digest = sha256(inventory.read_bytes())
    members = [{"source_id": s, "source": s.split("_")[0], "historical_path": path} for s, path in paths.items()]
    save(tmp_path / "members.json", {"source_sha256": digest, "total_final_images": 21, "members": members})
    ordered = sorted(paths, key=lambda source: (paths[source].endswith("dicom"), paths[source]))
    order = [ordered[index] for index in np.random.RandomState(42).permutation(21)]
    groups = {"common_core_1000": core, "evaluation_pool_2000": pool, "released_sources_2950": pool}
    splits = {
        name: {
            "source_ids": ids,
            "count": len(ids),
            "source_counts": Counter(source.split("_")[0] for source in ids),
            "overlap_counts": {
                k: len({*ids} & {*v}) for k, v in {**groups, "source_filtered_generation_2987": pool}.items()
            },
        }
        for name, ids in (("train", order[:15]), ("val", order[15:18]), ("test", order[18:]))
    }
    save(tmp_path / "splits.json", {"splits": splits})
    eligible = Counter(member["source"] for member in members)
    sizes = {name: split["count"] for name, split in splits.items()}
    pins = pin(
        release, provenance={"inventory_sha256": digest, "eligible": eligible, "split_seed": 42, "splits": sizes}
    )
    return [
        *("provenance", "--artifacts", release, "--release-manifest", pins, "--historical-inventory", inventory),
        *("--membership", tmp_path / "members.json", "--configured-splits", tmp_path / "splits.json"),
    ]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("members.json", lambda document: document["members"].pop()),
        ("members.json", lambda document: document.update(total_final_images=22)),
        ("splits.json", lambda document: document["splits"]["val"]["source_ids"].reverse()),
        ("splits.json", lambda document: document["splits"]["test"]["overlap_counts"].update(common_core_1000=9)),
        (
            "pins.json",
            lambda document: document["spinefairbench"]["expected"]["provenance"].update(inventory_sha256="0" * 64),
        ),
        (f"release/{layout.POOL}", lambda document: document["source_ids"].reverse()),
    ],
)
def test_provenance_is_rebuilt_from_the_inventory(corpus, tmp_path, name, change):
    done = reviewer(*corpus)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["overlap_counts"]["common_core_1000"] == 12
    edit_json(tmp_path / name, change)
    assert reviewer(*corpus).returncode == 1
