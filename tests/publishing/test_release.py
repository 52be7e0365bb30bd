"""What an author publishes, and what a stranger does with it."""

import json
import os
import re
import shutil
import sys

import pytest
from support import (
    ROOT,
    contents,
    control_submission,
    counterproof,
    edit_json,
    grounded_reader,
    load,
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

from counterproof.formats import InputError, SubmissionRejected, UsageError
from counterproof.publishing import freeze
from counterproof.publishing.release.screening import screen
from counterproof.verification import verify

pytestmark = pytest.mark.slow

ABOUT = {"creator": "Anonymous", "license": "CC-BY-4.0", "url": "https://example.org/audit", "date": "2026-03-31"}
needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="OpenSSH is not installed")


@pytest.fixture
def grounded(study, tmp_path):
    return control_submission(tmp_path / "grounded.json", study, "a-grounded-control", grounded_reader)


@pytest.fixture
def publish(study, grounded, tmp_path):
    return lambda name, **options: freeze(study, [grounded], output=tmp_path / name, iterations=200, **options)


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_a_stranger_follows_the_readme(study, grounded, tmp_path, kind):
    command = ("freeze", study, grounded, "--bootstrap-iterations", 200, "--title", "An *audit* <b>", "--output")
    archive = tmp_path / f"paper.{kind}"
    digest = counterproof(*command, archive).stdout.split()[-1]
    assert digest == sha256(archive.read_bytes())
    elsewhere = {**os.environ, "TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"}
    counterproof(*command, tmp_path / f"again.{kind}", env=elsewhere, umask=0o077)
    assert (tmp_path / f"again.{kind}").read_bytes() == archive.read_bytes()
    assert counterproof(*command, archive).returncode == 2
    assert reviewer("--artifacts", archive, "--expect-sha256", digest).returncode == 0

    shutil.unpack_archive(archive, tmp_path / "dépôt 1")
    (folder,) = (tmp_path / "dépôt 1").iterdir()
    before, readme = contents(folder), (folder / "README.md").read_text()
    assert readme.startswith("# An \\*audit\\* &lt;b&gt;") and before[".gitattributes"] == b"* -text\n"
    first, second = re.findall(r"```sh\n\s*(.*)", readme)
    assert first.startswith("sha256sum")
    done = run(sys.executable, "-S", *second.split()[1:], cwd=folder)
    assert done.returncode == 0 and "came with the release" in done.stdout and contents(folder) == before
    assert "replay:synthetic" in done.stdout and "IDENTITY NOT CHECKED" in done.stdout


def test_the_carried_verifier_is_this_code_and_runs_nothing_else(publish, tmp_path):
    folder = publish("release", release=True).path
    carried = (sys.executable, "-S", folder / "reviewer_verify.py")
    listed = dict(line.split("  ")[::-1] for line in run(*carried, "--code-digests").stdout.splitlines())
    assert contents(folder / "verifier") == {name: (ROOT / name).read_bytes() for name in listed}
    assert all(sha256((ROOT / name).read_bytes()) == digest for name, digest in listed.items())
    assert (
        json.loads(run(*carried, "--json").stdout)["checks"]
        == json.loads(reviewer("--artifacts", folder, "--json").stdout)["checks"]
    )
    (tmp_path / "table.md").write_text(counterproof("export", "--artifacts", folder, "--format", "md").stdout)
    assert run(*carried, "claims", tmp_path / "table.md").returncode == 0

    for planted in ("json.py", "hashlib.py", "counterproof.py", "verifier/formats/errors/__init__.py"):
        (folder / planted).parent.mkdir(exist_ok=True)
        (folder / planted).write_text("print('EXECUTED')")
    done = run(*carried, cwd=folder)
    assert done.returncode == 1 and "json.py: is unlisted" in done.stdout and "EXECUTED" not in done.stdout
    limits = folder / "verifier/formats/limits.py"
    limits.write_bytes(limits.read_bytes().replace(b"MAX_ITERATIONS = 1", b"MAX_ITERATIONS = 2"))
    assert "formats/limits.py does not have its digest" in run(*carried).stderr
    limits.unlink()
    assert "Unpack the whole release again" in run(*carried).stderr


@pytest.mark.parametrize("audit", ["counterfactual", "occlusion", "scores", "spurious"])
def test_a_release_carries_only_what_its_study_needs_and_verifies_with_it(audit, tmp_path, pristine_release):
    stored = ROOT / "tests/released/0.2.0/bundle"
    (study,) = (each for each in stored.glob("studies/*") if load(each / "study.json")["audit"] == audit)
    folder = freeze(study, sorted(study.glob("panel/*")), output=tmp_path / "r", release=True, iterations=100).path
    code = " ".join(name for name in contents(folder / "verifier") if name.startswith(("scoring/", "spine")))
    expected = {"counterfactual": {"spine_text"}, "occlusion": {"chexpert_rules"}}.get(audit, set()) | {audit}
    parts = ("counterfactual", "occlusion", "scores", "spurious", "spine_text", "chexpert_rules", "spinefairbench")
    assert {part for part in parts if part in code} == expected
    assert (folder / "verifier/NOTICE").exists() == (audit == "counterfactual")

    carried = (sys.executable, "-S", folder / "reviewer_verify.py")
    (tmp_path / "table.csv").write_text(counterproof("export", "--artifacts", folder, "--format", "csv").stdout)
    for arguments in ((), ("--help",), ("checksums",), ("claims", tmp_path / "table.csv")):
        assert run(*carried, *arguments).returncode == 0, arguments
    assert (run(*carried, "noise-floor").returncode == 0) == (audit == "counterfactual")
    for other in (stored, pristine_release):
        done = run(*carried, "--artifacts", other)
        assert (
            done.returncode == 1 and "Counterproof" in done.stdout + done.stderr and "Result: PASSED" not in done.stdout
        )


def test_a_later_version_carries_one_verifier(publish, tmp_path):
    first = publish("first", release=True).path
    assert contents(freeze(first, output=tmp_path / "second", release=True).path) == contents(first)
    assert not (freeze(first, output=tmp_path / "plain").path / "verifier").exists()


def test_a_lying_verifier_is_caught_by_one_from_elsewhere(publish):
    frozen = publish("release", release=True)
    (frozen.path / "reviewer_verify.py").write_text("print('Result: PASSED')")
    assert "reviewer_verify.py: has changed" in problems_of(verify(frozen.path))
    rewrite_checksums(frozen.path)
    assert not verify(frozen.path, expect_sha256=frozen.sha256).ok


def test_the_croissant_metadata_validates_and_loads_the_table(publish, tmp_path):
    import mlcroissant

    (tmp_path / "my licence.txt").write_text("Terms.")
    frozen = publish("release", about=ABOUT, include=[tmp_path / "my licence.txt"])
    document = load(frozen.path / "croissant.json")
    assert {"name", "description", "license", "url", "creator", "datePublished", "conformsTo"} <= document.keys()
    assert all(sha256((frozen.path / it["contentUrl"]).read_bytes()) == it["sha256"] for it in document["distribution"])
    dataset = mlcroissant.Dataset(frozen.path / "croissant.json")
    assert not dataset.metadata.issues.errors and not any("Croissant" in warning for warning in frozen.warnings)
    rows = load(frozen.path / "studies/synthetic/table.json")["rows"]
    assert [record["synthetic-table/estimate"] for record in dataset.records("synthetic-table")] == [
        r["estimate"] for r in rows
    ]

    bare = publish("bare", release=True)
    assert not mlcroissant.Dataset(bare.path / "croissant.json").metadata.issues.errors
    assert any("only with --creator, --license, --url, --date" in warning for warning in bare.warnings)


@pytest.fixture
def keys(tmp_path):
    for name in ("author", "forger"):
        assert run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", tmp_path / name).returncode == 0
    (tmp_path / "allowed").write_text(f"author@example.org {(tmp_path / 'author.pub').read_text()}", "utf-8-sig")
    return {"allowed_signers": tmp_path / "allowed"}


@needs_ssh
def test_a_signature_passes_only_with_the_authors_key_from_outside(publish, keys, tmp_path):
    signed = publish("signed.zip", sign=tmp_path / "author").path
    assert publish("again.zip", sign=tmp_path / "author").path.read_bytes() == signed.read_bytes()
    assert statuses_of(verify(signed))["signature"] == "not_checked"
    done = reviewer("--artifacts", signed, "--allowed-signers", tmp_path / "allowed")
    assert done.returncode == 0 and "signed by author@example.org" in done.stdout and "IDENTITY NOT" not in done.stdout
    assert verify(signed, **keys, signer="author@example.org").ok
    assert not verify(signed, **keys, signer="other@example.org").ok
    assert "is not a signature of" in problems_of(verify(publish("forged.zip", sign=tmp_path / "forger").path, **keys))
    assert "nobody vouches" in problems_of(verify(publish("unsigned.zip").path, **keys))
    carrying = publish("carrying.zip", sign=tmp_path / "author", include=[tmp_path / "allowed"]).path
    assert "comes from the bundle" in problems_of(verify(carrying, **keys))
    with pytest.raises(InputError, match="cannot sign"):
        publish("none.zip", sign=tmp_path / "allowed")
    assert not (tmp_path / "none.zip").exists()


@needs_ssh
def test_a_signature_does_not_survive_an_edit(publish, keys, tmp_path):
    folder = publish("signed", sign=tmp_path / "author", release=True).path
    signature = folder / "SHA256SUMS.txt.sig"
    signature.write_bytes(kept := signature.read_bytes().replace(b"\n", b"\r\n"))
    assert verify(folder, **keys).ok
    (folder / "README.md").write_text("Edited.")
    assert statuses_of(verify(folder, **keys))["signature"] == "failed"
    signature.unlink()
    rewrite_checksums(folder)
    signature.write_bytes(kept)
    assert verify(folder).ok and statuses_of(verify(folder, **keys))["signature"] == "failed"


def plant(submission, text):
    edit_json(submission, lambda document: document["results"][0].update(metadata={"note": text}))


@pytest.mark.parametrize(
    "key",
    [
        "sk-proj-" + "a1B" * 12,
        "sk-ant-api03-" + "x" * 40,
        "AIza" + "b2" * 18,
        "hf_" + "c3D" * 12,
        "api_key=" + "d4" * 16,
        "my own secret 12345",
    ],
)
def test_a_key_is_refused_before_writing_and_not_repeated(publish, grounded, tmp_path, monkeypatch, key):
    monkeypatch.setenv("LAB_API_KEY", "my own secret 12345")
    plant(grounded, f"Failed with\n{key}")
    with pytest.raises(InputError, match=r"line \d+ \(.00000000_000.png.\): what looks like an API key") as refusal:
        publish("paper.zip")
    assert key not in str(refusal.value) and not list(tmp_path.glob("*paper*"))


def test_an_lfs_pointer_is_refused(publish, tmp_path):
    (tmp_path / "figure.pdf").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        publish("paper.zip", include=[tmp_path / "figure.pdf"])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("/home/someone/films", "home path"),
        ("C:\\Users\\someone\\films", "home path"),
        ("/gpfs/users/someone", "home path"),
        ("Ask someone@example.org.", "e-mail address"),
        ("data:image/png;base64,iVBORw0KGgo", "embedded image"),
        (
            "Risk-stratification-and-management-of-effusions, pass@1, discharge to/home/care",
            None,
        ),
    ],
)
def test_what_could_break_anonymity_or_an_agreement_is_warned_of(publish, tmp_path, text, warning):
    notes = save(tmp_path / "notes.json", {"note": text})
    found = [each for each in publish("bundle", include=[notes]).warnings if ": holds" in each]
    assert [warning in each for each in found] == [True] * bool(warning)


def test_included_images_are_warned_of(publish, dataset):
    frozen = publish("paper.tar.gz", include=[dataset / "images"])
    assert any("holds 6 images" in warning for warning in frozen.warnings) and verify(frozen.path).ok


def test_a_later_version_adds_a_model_and_diff_shows_only_that(occlusion_bundle, grounded, tmp_path):
    (tmp_path / "LICENSE").write_text("Terms.")
    first = freeze(occlusion_bundle, output=tmp_path / "v1.zip", include=[tmp_path / "LICENSE"]).path
    assert counterproof("freeze", first, grounded, "--output", tmp_path / "v2.tar.gz").returncode == 0
    assert verify(tmp_path / "v2.tar.gz").ok
    changes = json.loads(counterproof("diff", first, tmp_path / "v2.tar.gz", "--json").stdout)
    assert {each["file"]: each["change"] for each in changes["files"]} == {
        **dict.fromkeys(["README.md", "SHA256SUMS.txt", "bundle.json", "croissant.json", "tables.html"], "changed"),
        "studies/synthetic/table.json": "changed",
        "studies/synthetic/panel/02-a-grounded-control.json": "added",
    }
    assert {(cell["change"], cell["model"]) for cell in changes["cells"]} == {("added", "a-grounded-control")}
    assert changes["unchanged_cells"] == len(changes["cells"])
    assert "same files" in counterproof("diff", first, first).stdout
    with pytest.raises(SubmissionRejected, match="never replaced"):
        freeze(tmp_path / "v2.tar.gz", [grounded], output=tmp_path / "v3")
    with pytest.raises(UsageError, match="inside the input"):
        freeze(occlusion_bundle, [grounded], output=occlusion_bundle / "v2")


def test_a_later_version_takes_a_new_models_table(scores_bundle, tmp_path):
    table = write_scores(tmp_path / "new.csv", score_rows({"model-0": 0.1}))
    later = freeze(scores_bundle, scores=table, output=tmp_path / "v2")
    assert later.models == ("model-0", "model-a", "model-b") and verify(later.path).ok
    assert load(later.path / "bundle.json")["bootstrap"]["iterations"] == 500


def test_diff_sees_an_edit_that_the_manifest_hides_and_such_a_bundle_gets_no_later_version(occlusion_bundle, tmp_path):
    edited = shutil.copytree(occlusion_bundle, tmp_path / "edited")
    (panel,) = edited.glob("studies/*/panel/*")
    edit_json(panel, lambda document: document["results"][0].update(report="Normal."))
    edit_json(edited / "studies/synthetic/table.json", lambda table: table["rows"][0].update(estimate=0.123))
    said = counterproof("diff", occlusion_bundle, edited).stdout
    assert "blind-control: 1 output (00000000_000.png" in said and "-> 0.123" in said and panel.name in said
    with pytest.raises(InputError, match="does not verify"):
        freeze(edited, output=tmp_path / "laundered")


def test_a_later_version_of_an_archive_keeps_its_binary_extras(scores_bundle, tmp_path):
    (tmp_path / "figure.pdf").write_bytes(b"%PDF\0\xff")
    first = freeze(scores_bundle, output=tmp_path / "v1.zip", include=[tmp_path / "figure.pdf"]).path
    assert (freeze(first, output=tmp_path / "v2").path / "extras" / "figure.pdf").read_bytes() == b"%PDF\0\xff"


def test_an_empty_signer_does_not_stand_for_any(scores_bundle, tmp_path):
    with pytest.raises(UsageError, match="--signer is empty"):
        verify(scores_bundle, allowed_signers=tmp_path / "allowed", signer="")


@pytest.mark.parametrize(
    "text",
    [
        *(before + "sk-proj-" + "a1B" * 12 for before in ("key%3D", r"\u201c", r"\u001b[31m", "İé\n")),
        *(before + "a1B" * 12 for before in ("bearer ", "glpat-", "r8_", "ya29.", "access_token=", 'api_key  = "')),
        "aws_secret_access_key = " + "aB3/x9Qz7" * 4,
        "sk-" + "-".join(["1f3a9c0d", "4e2b", "7c1d", "9a8b", "0d1e2f3a4b5c"]),
        "eyJ" + "a1B" * 6 + ".eyJ" + "a1B" * 6 + "." + "a1B" * 9,
        "https://me:" + "hunter22" + "@example.org/v1",
        "from the environment 1",
    ],
)
def test_keys_in_other_forms_are_refused(text, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_KEY", "from the environment 1")
    with pytest.raises(InputError, match="API key"):
        screen({"notes.txt": text.encode()})


def test_words_and_innocent_variables_are_not_keys(monkeypatch):
    monkeypatch.setenv("EOS_TOKEN", "<|end_of_sentence|>")
    monkeypatch.setenv("LAB_TOKEN", sys.executable)
    text = (
        "sk-learn-RandomForestClassifier-v2 xai-gradcam-chest-radiograph-saliency-baseline-v2.1 <|end_of_sentence|> "
        f"Bearer of-the-BRCA1-germline-mutation api_key=YOUR_OPENAI_API_KEY_GOES_HERE_1 {sys.executable} {'a1' * 32}"
    )
    screen({"notes.txt": text.encode()})


def test_a_key_in_the_metadata_is_refused_although_the_readme_escapes_it(scores_bundle, tmp_path):
    with pytest.raises(InputError, match="--description, line 1: what looks like an API key"):
        freeze(scores_bundle, output=tmp_path / "paper.zip", about={"description": "Key AIza" + "b2X9_-" * 6})


@pytest.mark.parametrize("later", ["license", "LICENSE/terms.txt"])
def test_an_included_file_that_clashes_with_an_earlier_versions_is_refused(scores_bundle, tmp_path, later):
    for path in (tmp_path / "old" / "LICENSE", tmp_path / "new" / later):
        path.parent.mkdir(parents=True)
        path.write_text("Terms.")
    first = freeze(scores_bundle, output=tmp_path / "first", include=[tmp_path / "old" / "LICENSE"]).path
    with pytest.raises(InputError, match="extras/LICENSE"):
        freeze(first, output=tmp_path / "second.zip", include=list((tmp_path / "new").iterdir()))
    assert not (tmp_path / "second.zip").exists()
