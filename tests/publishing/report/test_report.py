"""`counterproof report`: what the page may claim, and what it refuses."""

import re
import shutil
import sys
import zipfile
from unittest.mock import Mock

import pytest
from report_support import text_of
from spine_support import FULL_RESULTS, MODEL_NAMES, pin
from support import (
    ROOT,
    contents,
    control_submission,
    counterproof,
    edit_json,
    grounded_reader,
    load,
    rewrite_checksums,
    run,
    save,
    score_rows,
    scores_submission,
    sha256,
    write_scores,
)

from counterproof.formats import InputError, UsageError
from counterproof.formats.counterfactual import pairs_only_study
from counterproof.formats.messages import with_interval
from counterproof.publishing import freeze
from counterproof.publishing.report import page, write_report, writing
from counterproof.scoring import score
from counterproof.scoring.audits import AUDITS, AuditParts
from counterproof.spinefairbench import layout
from counterproof.spinefairbench import rows as panel_rows
from counterproof.spinefairbench.submissions import INTERSECTION


@pytest.fixture
def output(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def no_drawing(monkeypatch):
    """Drawing takes most of the time, and these tests read only words."""
    monkeypatch.setattr(page, "render", lambda *_: {"svg": b"<svg/>"})


@pytest.fixture
def score_file(tmp_path, scores_bundle):
    own = scores_submission(tmp_path / "own.json", score_rows({"newcomer": 0.29}))
    score(own, artifacts=scores_bundle, output=tmp_path / "score.json")
    return tmp_path / "score.json"


def printed(row):
    return with_interval(row["estimate"], row["ci95"]["lower"], row["ci95"]["upper"])


def assert_ranked_as_scored(text, ranking):
    for rows in ranking.values():
        for row in rows:
            badge = " ◆ submission, not verified" * row["submitted"]
            badge += " not comparable" * (not row["comparable"])
            ends = row["rank_interval"]
            rank = f"{row['rank']} ({ends['lower']}–{ends['upper']})" if ends else "none"
            assert f"{rank} {row['model']}{badge} {printed(row)}" in text


@pytest.mark.slow
def test_a_pass_says_what_it_does_not_prove_and_whether_identity_was_checked(scores_bundle, output, no_drawing):
    assert write_report(output, artifacts=scores_bundle).verification.ok
    text = text_of(output)
    assert "✓ PASSED" in text and "that any model is safe" in text and "Identity not checked" in text
    assert "↓ lower is better" in text and "6 of 60 cases shown" in text
    assert str(scores_bundle.parent) not in output.read_text()
    for row in load(scores_bundle / "studies/scores/table.json")["rows"]:
        assert f"{row['model']} {with_interval(row['estimate'], row['lower'], row['upper'])}" in text

    write_report(output, artifacts=scores_bundle, expect_sha256=sha256((scores_bundle / "SHA256SUMS.txt").read_bytes()))
    assert "Identity not checked" not in text_of(output)


@pytest.mark.slow
def test_an_edited_table_fails_even_after_rehashing_and_shows_no_result(scores_bundle, output, tmp_path):
    edit_json(scores_bundle / "studies/scores/table.json", lambda table: table["rows"][0].update(estimate=0.987))
    rewrite_checksums(scores_bundle)
    done = counterproof("report", "--artifacts", scores_bundle, "--output", output, "--figures", tmp_path / "figures")
    text = text_of(output)
    assert done.returncode == 1 and "FAILED" in done.stdout
    assert "<title>FAILED" in output.read_text() and "is 0.987 in the table, but the raw outputs give" in text
    assert "PASSED" not in text and "Leaderboard" not in text and not (tmp_path / "figures").exists()


@pytest.mark.parametrize("fault", ["other digest", "no bundle", "broken archive"])
@pytest.mark.slow
def test_a_failure_replaces_an_older_page(scores_bundle, output, tmp_path, fault):
    output.write_text("PASSED")
    (tmp_path / "broken.zip").write_bytes(b"PK\x03\x04")
    path = {"other digest": scores_bundle, "no bundle": tmp_path / "absent"}.get(fault, tmp_path / "broken.zip")
    assert not write_report(output, artifacts=path, expect_sha256="0" * 64).verification.ok
    assert "✗ FAILED" in text_of(output) and "PASSED" not in output.read_text()


def test_a_bundle_swapped_after_its_verification_is_not_shown(scores_bundle, output, tmp_path, monkeypatch):
    other = freeze(scores=write_scores(tmp_path / "b.csv", score_rows({"c": 0})), output=tmp_path / "b", iterations=50)
    verify = writing.verify

    def verify_then_swap(*arguments, **options):
        verification = verify(*arguments, **options)
        shutil.copytree(other.path, scores_bundle, dirs_exist_ok=True)
        return verification

    monkeypatch.setattr(writing, "verify", verify_then_swap)
    with pytest.raises(InputError, match="changed while"):
        write_report(output, artifacts=scores_bundle)
    assert not output.exists()


@pytest.mark.slow
def test_an_archive_gives_the_same_results(scores_bundle, output, tmp_path, no_drawing):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        for name, data in contents(scores_bundle).items():
            archive.writestr(name, data)
    write_report(output, artifacts=scores_bundle)
    write_report(tmp_path / "zipped.html", artifacts=tmp_path / "bundle.zip")
    assert text_of(tmp_path / "zipped.html").split("Leaderboard")[1] == text_of(output).split("Leaderboard")[1]


@pytest.mark.slow
def test_a_submission_ranks_as_score_ranked_it_and_its_files_rows_are_not_trusted(
    scores_bundle, score_file, output, no_drawing
):
    ranking = load(score_file)["ranking"]
    edit_json(score_file, lambda result: [row.update(estimate=7.777) for row in result["ranking"]["accuracy"]])
    write_report(output, artifacts=scores_bundle, score=score_file)
    assert_ranked_as_scored(text_of(output), ranking)
    assert "The submission is not verified" in text_of(output) and "7.777" not in text_of(output)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda s: s.update(bundle_sha256="0" * 64), UsageError, "not made against this bundle"),
        (lambda s: s.update(study="other"), UsageError, "has no study 'other'"),
        (lambda s: s.update(schema_version="spinefairbench-score-v1"), UsageError, "SpineFairBench's format"),
        (lambda s: s.pop("schema_version"), InputError, "is not a score file"),
        (lambda s: s["endpoints"]["accuracy"].update(estimate=0.99), InputError, "own items give"),
        (lambda s: s["items"][0].update(values="high"), InputError, r"items\[0\]"),
        (lambda s: s["items"][0].update(item="stranger"), InputError, "not part of the study"),
    ],
)
@pytest.mark.slow
def test_a_foreign_or_edited_score_file_is_refused(scores_bundle, score_file, output, change, error, message):
    edit_json(score_file, change)
    with pytest.raises(error, match=message):
        write_report(output, artifacts=scores_bundle, score=score_file)
    assert not output.exists()


def test_no_input_is_overwritten_and_an_unknown_study_is_named(scores_bundle, score_file, output, tmp_path):
    before = contents(tmp_path)
    for page_path, choices in [
        (score_file, {"score": score_file}),
        (scores_bundle / "report.html", {}),
        (output, {"figures": scores_bundle / "figures"}),
        (output, {"figures": scores_bundle}),
        (output, {"figures": score_file}),
        (output, {"study": "other"}),
    ]:
        with pytest.raises(UsageError):
            write_report(page_path, artifacts=scores_bundle, **choices)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_another_process_with_other_settings_writes_the_same_bytes(scores_bundle, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_report(first / "report.html", artifacts=scores_bundle, figures=first)
    (tmp_path / "matplotlibrc").write_text("lines.linewidth: 9\ntext.usetex: True\nsavefig.bbox: tight\n")
    arguments = ("--artifacts", scores_bundle, "--figures", second, "--output", second / "report.html")
    assert counterproof("report", *arguments, cwd=tmp_path).returncode == 0
    assert set(contents(first)) == {"report.html", "scores-forest.svg", "scores-forest.pdf", "scores-forest.png"}
    assert contents(first) == contents(second)


def test_a_submission_with_stored_labels_and_metrics_is_computed_again_from_them(study, tmp_path, output, no_drawing):
    def measure(document):
        document["schema_version"] = "counterproof-submission-v2"
        document["computed_by"] = {"labels": "chexbert-v1, a stand-in", "green": "a stand-in"}
        for result in (result for result in document["results"] if "report" in result):
            result.update(labels={"Pleural Effusion": "positive"}, metrics={"green": 0.375})

    path = control_submission(tmp_path / "own.json", study, "measured", grounded_reader)
    edit_json(path, measure)
    bundle = freeze(study, [path], output=tmp_path / "bundle", iterations=100, labeller="chexbert-v1").path
    score(path, artifacts=bundle, output=tmp_path / "score.json")
    write_report(output, artifacts=bundle, score=tmp_path / "score.json")
    assert "not verified 0.375 [no interval]" in text_of(output) and "gives no words to mark" in text_of(output)


def test_a_counterfactual_bundle_of_our_own_shows_what_changed(tmp_path, output, no_drawing):
    study = save(tmp_path / "study.json", pairs_only_study("spine", {"a__young": "a"}).to_json())
    reports = {"source": "No fracture.", "edited": "No fracture. Consider SURGERY."}
    results = [{"item": "a__young", "condition": side, "report": text} for side, text in reports.items()]
    header = {"schema_version": "counterproof-submission-v1", "study": "spine", "model": {"name": "m"}}
    own = save(tmp_path / "own.json", {**header, "results": results})
    write_report(output, artifacts=freeze(study, [own], output=tmp_path / "bundle", iterations=50).path)
    assert "Only after the edit: surgery." in text_of(output)
    assert '<mark class="recommendation">SURGERY</mark>' in output.read_text()


def test_the_first_releases_bundle_gets_a_page(output, no_drawing):
    write_report(output, artifacts=ROOT / "tests/released/0.1.0/bundle")
    assert "Survives being hidden" in text_of(output) and "Identity not checked" not in text_of(output)


def test_an_audit_with_no_presenter_still_gets_a_page(occlusion_bundle, output, monkeypatch, no_drawing):
    monkeypatch.setitem(AUDITS, "occlusion", AuditParts(AUDITS["occlusion"].measures))
    write_report(output, artifacts=occlusion_bundle)
    assert "first answered item" in text_of(output) and "Pleural effusion and pneumonia." in text_of(output)


@pytest.mark.slow
def test_a_page_over_the_limit_sheds_cases_and_says_how_many_are_left(scores_bundle, output, monkeypatch, no_drawing):
    write_report(output, artifacts=scores_bundle)
    monkeypatch.setattr(page, "MOST_BYTES", output.stat().st_size - 1000)
    write_report(output, artifacts=scores_bundle)
    assert "4 of 60 cases shown" in text_of(output)
    monkeypatch.setattr(page, "MOST_BYTES", 1000)
    with pytest.raises(UsageError, match="--study"):
        write_report(output, artifacts=scores_bundle)


@pytest.mark.slow
def test_a_release_is_ranked_on_the_pairs_that_a_submission_covers_and_then_whole(
    release, output, no_drawing, monkeypatch
):
    score_file = output.with_name("score.json")
    result = score(release / "metrics/toy_submission.json", artifacts=release, output=score_file)
    monkeypatch.setattr(panel_rows, "read_rows", read_rows := Mock(wraps=panel_rows.read_rows))
    assert write_report(output, artifacts=release, score=score_file).verification.ok
    assert read_rows.call_count == len(layout.PANELS)
    assert_ranked_as_scored(text_of(output), result["ranking"])
    assert "NOT COMPARABLE" in text_of(output) and "Part of the study" not in text_of(output)

    path = save(output.with_name("own.json"), load(release / "metrics/core_submission.json"))
    kept = {record["pair_id"] for record in load(release / layout.INTERSECTION)["records"]}
    edit_json(path, lambda d: d.update(results=[each for each in d["results"] if each["pair_id"] in kept]))
    edit_json(path, lambda d: d["results"][0].update(source_report="I'm unable to help."))
    result = score(path, artifacts=release, release_manifest=pin(release), scope=INTERSECTION, output=score_file)
    assert result["ranked"] and write_report(output, artifacts=release, score=score_file).verification.ok
    part, whole = text_of(output).split("Credit and definitions")[:2]
    assert_ranked_as_scored(part, result["ranking"])
    assert "NOT COMPARABLE" not in part and "but not its text" in part and "Part of the study" in part
    assert all(name in whole for name in MODEL_NAMES) and "submission" not in whole
    assert "Not the published results" in whole
    assert re.search(r'<mark class="recommendation">\w', output.read_text())

    edit_json(score_file, lambda s: [row.update(estimate=0.123) for row in s["ranking"]["recommendation_change_rate"]])
    with pytest.raises(UsageError, match="not what this release's reports give"):
        write_report(output, artifacts=release, score=score_file)


@pytest.mark.slow
def test_a_release_with_an_edited_report_fails(release, output):
    edit_json(release / FULL_RESULTS, lambda rows: rows[0].update(response="Findings: fracture. Surgery and MRI."))
    assert not write_report(output, artifacts=release).verification.ok
    assert "Leaderboard" not in text_of(output)


def test_the_command_line_starts_without_matplotlib():
    program = "import sys, counterproof.cli.commands; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert run(sys.executable, "-c", program).stdout == "set()\n"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="OpenSSH is not installed")
@pytest.mark.slow
def test_the_page_has_the_signature_and_images_but_no_path(occlusion_bundle, dataset, tmp_path, output, no_drawing):
    assert run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key").returncode == 0
    (allowed := tmp_path / "allowed").write_text(f"author {(tmp_path / 'key.pub').read_text()}")
    frozen = freeze(occlusion_bundle, output=tmp_path / "paper.zip", sign=tmp_path / "key")
    given = {"allowed_signers": allowed, "images": dataset / "images", "expect_sha256": frozen.archive_sha256}
    assert write_report(output, artifacts=frozen.path, signer="author", **given).verification.ok
    html = output.read_text(encoding="utf-8")
    assert "signed by author" in html and "are those in images" in html and str(tmp_path) not in html
    options = ["--allowed-signers", allowed, "--signer", "other", "--images", dataset / "images"]
    assert counterproof("report", "--artifacts", frozen.path, *options, "--output", output).returncode == 1
    assert str(tmp_path) not in output.read_text(encoding="utf-8")


@pytest.mark.slow
def test_every_score_file_on_the_command_line_is_shown_and_ranked_with_the_others(scores_bundle, score_file, output):
    other = output.with_name("other.json")
    score(
        scores_submission(other.with_name("b.json"), score_rows({"second": 0.15})),
        artifacts=scores_bundle,
        output=other,
    )
    done = counterproof(
        "report", "--artifacts", scores_bundle, "--score", score_file, "--score", other, "--output", output
    )
    opening, _, rest = text_of(output).partition("The submissions are not verified")
    assert done.returncode == 0 and "PASSED" not in opening and "✓ PASSED" in rest
    assert "newcomer on scores Rank" in opening and "second on scores Rank 3 of 4 on accuracy" in opening
    assert "newcomer minus this model" in rest and "second minus this model" in rest


@pytest.mark.slow
def test_a_submission_with_a_diagnosis_opens_the_page_with_it(occlusion_bundle, study, output, no_drawing):
    own = control_submission(output.with_name("own.json"), study, "mine", grounded_reader)
    verdict = score(own, artifacts=occlusion_bundle, output=output.with_name("score.json"))["diagnosis"]["verdict"]
    write_report(output, artifacts=occlusion_bundle, score=output.with_name("score.json"))
    assert text_of(output).startswith(
        f"Counterproof Audit report on your model mine on synthetic {verdict.capitalize()}"
    )


def test_the_page_counts_the_files_beside_a_release_and_names_none(scores_bundle, output, tmp_path, no_drawing):
    shutil.copytree(scores_bundle, tmp_path / "project" / "bundle")
    (tmp_path / "project" / "MRN1234567.png").touch()
    assert write_report(output, artifacts=tmp_path / "project").verification.ok
    assert "MRN" not in text_of(output) and "1 file outside the release was not checked." in text_of(output)


def test_a_submissions_reports_are_blanked_as_a_bundles_are(tmp_path, output, no_drawing):
    study = save(tmp_path / "study.json", pairs_only_study("spine", {"a__young": "a"}).to_json())

    def submission(name, report):
        results = [{"item": "a__young", "condition": side, "report": report} for side in ("source", "edited")]
        header = {"schema_version": "counterproof-submission-v1", "study": "spine", "model": {"name": name}}
        return save(tmp_path / f"{name}.json", {**header, "results": results})

    panel = [submission("m", "No fracture.")]
    bundle = freeze(study, panel, output=tmp_path / "bundle", iterations=50, publish="ids").path
    own = submission("own", "Read /home/avery/a.png first. Consider SURGERY.")
    score(own, artifacts=bundle, output=tmp_path / "score.json")
    write_report(output, artifacts=bundle, score=tmp_path / "score.json")
    assert "Read /xxxx/xxxxx/x.xxx first. Consider SURGERY" in text_of(output)


@pytest.mark.slow
def test_an_occlusion_submissions_reports_are_blanked_too(occlusion_bundle, study, tmp_path, output, no_drawing):
    own = control_submission(tmp_path / "own.json", study, "own", lambda _: "Sent by pacs.mercy.internal. Edema.")
    score(own, artifacts=occlusion_bundle, output=tmp_path / "score.json")
    write_report(output, artifacts=occlusion_bundle, score=tmp_path / "score.json")
    assert "Sent by xxxx.xxxxx.xxxxxxxx. Edema" in text_of(output) and "mercy" not in text_of(output)
