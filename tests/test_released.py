"""What users stored with an earlier release opens whole.

Each folder under `released/` was written by its release: all but the first through `released/write.py`.
"""

import shutil
from pathlib import Path

import pytest
from in_process import in_process
from support import SMOLVLM, contents, load, require_hub_model, reviewer, sha256, statuses_of

from counterproof.formats import UsageError
from counterproof.formats.study import read_study
from counterproof.generation import generate
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.training import TrainingPlan, train
from counterproof.publishing import freeze
from counterproof.publishing.report import write_report
from counterproof.scoring import score
from counterproof.scoring.labellers import DEFAULT_LABELLER
from counterproof.verification import verify

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/bundle"))
FIRST, *LATER = RELEASES
every_release = pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.name)
later_releases = pytest.mark.parametrize("stored", LATER, ids=lambda path: path.name)
every_evaluation = pytest.mark.parametrize(
    "stored", sorted(FIRST.parent.glob("*/evaluations/*")), ids=lambda path: f"{path.parents[1].name}-{path.name}"
)
every_audit = pytest.mark.parametrize(
    "stored", [path for path in RELEASES if (path / "audit").is_dir()], ids=lambda path: path.name
)
WORDING = ("warnings", "not_comparable_because", "because", "reason", "meaning")


def panel_of(stored, study):
    return sorted(stored.glob(f"bundle/studies/{study}/panel/*"))


def facts(value, place=""):
    """Every value by its place. Of words for people, only the place counts."""
    if not isinstance(value, dict | list) or not value:
        return {place: value}
    found = {}
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        found |= {f"{place}/{key}": None} if key in WORDING else facts(inner, f"{place}/{key}")
    return found


@every_release
@pytest.mark.slow
def test_its_bundle_verifies_with_no_packages(stored):
    done = reviewer("--artifacts", stored / "bundle")
    assert done.returncode == 0
    assert all(f"replay:{study.name}" in done.stdout for study in stored.glob("bundle/studies/*"))


@every_release
@pytest.mark.slow
def test_a_later_version_of_its_bundle_keeps_its_definitions_and_its_bytes(stored, tmp_path):
    withholds = any("withheld" in load(study) for study in stored.glob("bundle/studies/*/study.json"))
    again = freeze(stored / "bundle", output=tmp_path / "again", publish=() if withholds else "ids,references")
    assert contents(again.path) == contents(stored / "bundle")


@every_release
@pytest.mark.slow
def test_its_studies_are_frozen_afresh_under_todays_definitions(stored, tmp_path):
    studies = sorted(stored.glob("bundle/studies/*"))
    first, *rest = (path for study in studies for path in (study, *panel_of(stored, study.name)))
    afresh = freeze(first, rest, output=tmp_path / "afresh", iterations=50).path
    assert verify(afresh).ok
    for study in map(read_study, afresh.glob("studies/*")):
        assert ("failures" in study.definitions) == (study.audit != "scores")
        assert ("reply" in study.definitions) == (study.audit in ("occlusion", "counterfactual"))
        assert study.definitions.get("labeller", DEFAULT_LABELLER) == DEFAULT_LABELLER


@later_releases
def test_its_signed_archive_verifies_against_its_digest_and_its_key(stored):
    if not shutil.which("ssh-keygen"):
        pytest.skip("OpenSSH is not installed")
    archive = stored / "release.zip"
    result = verify(archive, expect_sha256=sha256(archive.read_bytes()), allowed_signers=stored / "allowed_signers")
    passed = {name for name, status in statuses_of(result).items() if status == "passed"}
    replays = {f"replay:{audit}" for audit in ("counterfactual", "occlusion", "scores", "spurious")}
    assert result.ok and passed >= {"checksums", "expected-digest", "signature", *replays}


@later_releases
def test_its_submission_gets_every_key_and_number_of_its_score(stored):
    then = facts(load(stored / "score.json"))
    now = facts(score(stored / "submission.json", artifacts=stored / "bundle"))
    assert {place: now.get(place, "gone") for place in then} == then


@later_releases
@pytest.mark.slow
def test_its_score_stands_beside_the_panel_in_a_report(stored, tmp_path):
    page, kept = tmp_path / "report.html", stored / "score.json"
    assert write_report(page, artifacts=stored / "bundle", study="occlusion", score=kept).verification.ok
    assert load(kept)["model"]["name"] in page.read_text(encoding="utf-8")


@later_releases
@pytest.mark.parametrize("audit", ["occlusion", "counterfactual"])
def test_its_half_finished_run_asks_only_for_what_it_lacks(stored, audit, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    journal, expected = Path("runs", audit, "replies.jsonl"), load(panel_of(stored, audit)[0])["results"]
    held, options, steps = journal.read_bytes(), load(Path("runs/options.json"))[audit], []

    submission = generate(
        f"studies/{audit}", output=journal.parent, progress=lambda done, _: steps.append(done), **options
    )

    assert load(submission)["results"] == expected
    assert 0 < held.count(b"\n") <= steps[0] < len(expected)
    assert journal.read_bytes().startswith(held) and journal.read_bytes().count(b"\n") == len(expected)


@later_releases
@pytest.mark.slow
def test_its_half_finished_training_keeps_its_cells_and_trains_the_rest(stored, tmp_path):
    run, study = shutil.copytree(stored / "runs" / "spurious", tmp_path / "run"), stored / "studies" / "spurious"
    held = {path: path.stat().st_mtime_ns for path in run.glob("*/cells/*/*")}
    options = load(stored / "runs" / "options.json")["spurious"]

    submissions = train(TrainingPlan(study, run, images=stored / "classes", device="cpu", **options))

    assert 0 < len(held) < len([*run.glob("*/cells/*/*")])
    assert held == {path: path.stat().st_mtime_ns for path in held}
    assert verify(freeze(study, submissions, output=tmp_path / "bundle", iterations=50).path).ok


@later_releases
def test_its_study_is_rebuilt_to_the_same_bytes(stored, tmp_path):
    study = stored / "studies" / "occlusion"
    init_occlusion(stored / "boxes.csv", stored / "films", tmp_path / "again", like=study)
    assert contents(tmp_path / "again") == contents(study)


def test_the_first_bundle_is_still_known():
    assert statuses_of(verify(FIRST / "bundle"))["release-identity"] == "passed"


def test_the_first_panel_keeps_its_numbers_but_stands_apart_since_they_leave_out_a_failure():
    result = score(FIRST / "submission.json", artifacts=FIRST / "bundle")
    assert result["comparable"] and not result["ranked"]
    assert [why.split(":")[0] for reasons in result["panel_not_comparable"].values() for why in reasons] == [
        "older rules"
    ]
    for key, rows in load(FIRST / "ranking.json").items():
        then, now = ({row["submitted"]: row for row in each} for each in (rows, result["ranking"][key]))
        assert all(now[False][field] == then[False][field] for field in ("estimate", "ci95", "n_units"))
        assert now[True]["n_units"] > then[True]["n_units"] and now[True]["rank"] is now[False]["rank"] is None


@pytest.mark.slow
def test_the_first_submission_is_scored_against_todays_panel():
    today = score(FIRST / "submission.json", iterations=200)
    assert today["ranking"].keys() >= load(FIRST / "ranking.json").keys()
    assert [why.split(":")[0] for why in today["not_comparable_because"]] == ["partial scope"]


def test_the_first_study_is_rebuilt_to_the_same_bytes(tmp_path):
    dataset = FIRST / "dataset"
    init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", tmp_path / "again", like=FIRST / "study")
    assert contents(tmp_path / "again") == contents(FIRST / "study")


@pytest.mark.slow
def test_the_first_half_finished_run_resumes(tmp_path):
    run = shutil.copytree(FIRST / "run", tmp_path / "run")
    options = {"images": FIRST / "dataset", "output": run, "max_new_tokens": 4}
    options["model"] = f"hf:{require_hub_model(SMOLVLM)}"
    assert len(load(generate(FIRST / "study", **options))["results"]) == 3
    replies = (run / "replies.jsonl").read_bytes()
    assert replies.startswith((FIRST / "run" / "replies.jsonl").read_bytes()) and replies.count(b"\n") == 3
    with pytest.raises(UsageError, match="occlusion-v1 scores no others"):
        generate(FIRST / "study", conditions=["ro_p100"], **options)


@every_evaluation
@pytest.mark.slow
def test_its_evaluation_verifies_and_gives_a_newcomer_every_key_and_number_of_its_score(stored, tmp_path):
    truth = ("--truth", stored / "truth.csv") if stored.name in ("reports", "hidden") else ()
    assert reviewer("--artifacts", stored / "release.zip", *truth).returncode == 0
    inputs = ("--submission", stored / "newcomer.csv", "--artifacts", stored / "release.zip", *truth)
    assert in_process("score", *inputs, "--output", tmp_path / "score.json").returncode == 0
    then, now = facts(load(stored / "score.json")), facts(load(tmp_path / "score.json"))
    assert {place: now.get(place, "gone") for place in then} == then


@every_audit
@pytest.mark.slow
def test_its_trial_of_an_audit_goes_on_and_keeps_its_replies(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    (journal,) = Path("audit").glob("runs/*/replies.jsonl")
    held = journal.read_bytes()
    assert verify(Path("audit/bundle")).ok

    assert in_process(*Path("audit.txt").read_text().split()).returncode == 0

    assert journal.read_bytes().startswith(held) and journal.read_bytes() != held
    assert verify(Path("audit/bundle")).ok
