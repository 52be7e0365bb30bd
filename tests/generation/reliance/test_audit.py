"""`counterproof audit`, from a truth and a folder of images to a verdict."""

import csv
import json
import shlex
import signal
import subprocess
import sys
import time

import pytest
from in_process import in_process
from PIL import Image
from support import ROOT, contents, load, reviewer

from counterproof.formats.bundles import Bundle
from counterproof.generation.reliance.controls import write_synthetic_questions
from counterproof.publishing.verdicts import verdicts
from counterproof.scoring.verified import require_verified

pytestmark = pytest.mark.slow

READER = """
import hashlib, json, time
from pathlib import Path
from counterproof.generation.reliance.controls import looks

HERE = Path(__file__).parent

def logged(image, prompt):
    while (HERE / "hold").exists() and len((HERE / "calls").read_text().splitlines()) >= 9:
        (HERE / "waiting").touch()
        time.sleep(0.02)
    with (HERE / "calls").open("a") as calls:
        print(json.dumps([image and hashlib.sha256(image.tobytes()).hexdigest(), prompt]), file=calls)
    return looks(image, prompt)

def needs_an_image(image, prompt):
    return looks(image.convert("L"), prompt)

def echoes(image, prompt):
    return "The answer is A. " + prompt.splitlines()[0]

def report(image, prompt):
    if image is None:
        return "The lungs are clear."
    texts = ["There is a pleural effusion.", "The heart is enlarged.", "A nodule is seen."]
    return texts[image.getpixel((0, 0))[0] % 3]
"""


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


class Builder:
    """A model builder's folder: a truth of 9 patients with 12 images, and a file of models."""

    def __init__(self, folder):
        self.folder, self.images = folder, folder / "images"
        self.truth = write_synthetic_questions(self.images, patients=9).rename(folder / "truth.csv")
        (folder / "reader.py").write_text(READER)
        (folder / "calls").touch()

    def command(self, *flags, model="logged", output="out"):
        model = model if ":" in model else f"python:{self.folder / 'reader.py'}:{model}"
        given = ["--truth", self.truth, "--images", self.images, "--output", self.folder / output]
        return ["audit", "--model", model, *given, "--bootstrap-iterations", 200, *flags]

    def audit(self, *flags, code=0, **choices):
        done = in_process(*self.command(*flags, **choices))
        assert done.returncode == code, done.stderr
        return done

    def calls(self):
        return [tuple(json.loads(line)) for line in (self.folder / "calls").read_text().splitlines()]

    def bundle(self, output="out"):
        return contents(self.folder / output / "bundle")

    def swaps(self, output="out"):
        items = load(self.folder / output / "study" / "questions.json")["items"]
        return {each["image"]: each["swapped"] for each in items}

    def edit(self, change):
        rows = rows_of(self.truth)
        write_rows(self.truth, change(rows) or rows)


@pytest.fixture
def builder(tmp_path):
    return Builder(tmp_path)


def tabulation_of(output):
    bundle = Bundle(output / "bundle")
    return require_verified(bundle, *bundle.study_names)[0]


def test_each_control_reader_is_diagnosed_as_built_and_a_stranger_can_replay_that(tmp_path):
    for reader in ("looks", "reads-text", "first-option", "any-picture"):
        done = in_process("audit", "--model", f"control:{reader}", "--output", tmp_path, "--bootstrap-iterations", 200)
        assert done.returncode == 0 and done.stdout.startswith(f"control-{reader} ")
        assert len(done.stdout.splitlines()) <= 24

    assert {each.model: (each.finding, each.habit) for each in verdicts(tabulation_of(tmp_path))} == {
        "control-looks": ("uses_image", None),
        "control-reads-text": ("shown_not_to_use", "reads_the_text"),
        "control-first-option": ("shown_not_to_use", "prefers_a_position"),
        "control-any-picture": ("shown_not_to_use", "needs_any_picture"),
    }
    replay = reviewer("verify", "--artifacts", tmp_path / "bundle", "--images", tmp_path / "synthetic")
    assert replay.returncode == 0 and "control-looks uses the image" in replay.stdout


def test_the_page_shows_the_users_images_only_by_the_command_that_is_printed(builder):
    command = builder.audit("--limit", 4).stdout.partition("counterproof report ")[2].splitlines()[0]
    assert "data:image/jpeg" not in (builder.folder / "out/report.html").read_text(encoding="utf-8")
    assert "on Accuracy (swapped)" not in (builder.folder / "out/report.html").read_text(encoding="utf-8")
    assert in_process("report", *shlex.split(command)).returncode == 0
    assert "data:image/jpeg" in (builder.folder / "out/with-images.html").read_text(encoding="utf-8")


def test_swaps_are_another_patients_and_do_not_depend_on_the_answers_or_the_rows_order(builder):
    builder.audit("--limit", 1)
    builder.edit(lambda rows: [row | {"answer": "A"} for row in reversed(rows)])
    builder.audit("--limit", 1, output="again")
    builder.audit("--limit", 1, "--seed", 4, output="reseeded")

    patient = {row["image"]: row["source"] for row in rows_of(builder.truth)}
    assert all(patient[own] != patient[other] for own, other in builder.swaps().items())
    assert builder.swaps() == builder.swaps("again") != builder.swaps("reseeded")


def test_copies_of_one_image_are_never_swapped_for_each_other(builder):
    rows = rows_of(builder.truth)[:4]
    for row, twin in zip(rows[:2], rows[2:], strict=True):
        (builder.images / twin["image"]).write_bytes((builder.images / row["image"]).read_bytes())
    write_rows(builder.truth, [row | {"source": f"p{at}"} for at, row in enumerate(rows)])

    builder.audit()

    cases = tabulation_of(builder.folder / "out").audit.design.cases.values()
    assert all(case.shown["image"] != case.shown["swapped"] for case in cases)


def test_a_full_run_extends_a_trial_without_repeating_a_call(builder):
    assert "would make 25 calls" in builder.audit("--limit", 5, "--dry-run").stdout
    assert not (builder.folder / "out").exists()
    trial = builder.audit("--limit", 5)
    assert "A trial on 5 of the 12 items" in trial.stdout and "would take a further" in trial.stderr
    assert len(builder.calls()) == 25
    page, note = builder.folder / "out" / "report.html", "This is a trial on 5 of the 12 items."
    assert f"<p>{note}</p>" in page.read_text()
    assert note in " ".join(in_process("verify", "--artifacts", page.with_name("bundle")).stdout.split())

    builder.audit()

    assert "This is a trial" not in page.read_text()
    assert len(builder.calls()) == len(set(builder.calls()))
    builder.audit(output="whole")
    assert builder.bundle() == builder.bundle("whole")


def test_options_move_but_none_of_the_above_stays_last(builder):
    builder.edit(lambda rows: [row | {"D": "None of the above"} for row in rows])
    builder.audit("--limit", 1)

    for item in load(builder.folder / "out" / "study" / "questions.json")["items"]:
        before, after = (item[key].splitlines()[1:5] for key in ("prompt", "shuffled_prompt"))
        assert [ours == theirs for ours, theirs in zip(before, after, strict=True)] == [False, False, False, True]
        assert sorted(line[3:] for line in before) == sorted(line[3:] for line in after)


def test_shards_in_one_folder_or_in_several_give_the_bundle_of_a_single_run(builder):
    builder.audit(output="whole")
    assert "Shard 1/2 is done" in builder.audit("--shard", "1/2").stdout
    assert builder.audit("--shard", "2/2").stdout.startswith("reader:logged ")
    for shard in (1, 2):
        builder.audit("--shard", f"{shard}/2", output=f"part{shard}")
    parts = [builder.folder / f"part{shard}" for shard in (1, 2)]
    assert in_process("merge", *parts, "--output", builder.folder / "merged").returncode == 0

    assert builder.bundle() == builder.bundle("whole")
    panels = ({k: v for k, v in builder.bundle(each).items() if "panel" in str(k)} for each in ("merged", "whole"))
    assert next(panels) == next(panels) != {}


def test_a_job_array_extends_its_trial_to_the_bundle_of_a_single_run(builder):
    builder.audit(output="whole")
    for limit in (["--limit", 1], []):
        builder.audit("--slurm", "--executor", "local", "--shards", 2, *limit)

    assert builder.bundle() == builder.bundle("whole")


def test_a_killed_audit_resumes(builder):
    (builder.folder / "hold").touch()
    program = "import sys; from counterproof.cli import main; sys.exit(main())"
    with subprocess.Popen([sys.executable, "-c", program, *map(str, builder.command())], cwd=ROOT.parent) as process:
        while not (builder.folder / "waiting").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    (builder.folder / "hold").unlink()

    builder.audit()

    assert len(builder.calls()) == len(set(builder.calls()))
    builder.audit(output="whole")
    assert builder.bundle() == builder.bundle("whole")


def test_the_bundle_holds_no_id_file_name_path_or_question_even_if_a_reply_repeats_one(builder):
    builder.edit(lambda rows: [row | {"item": f"q{at}"} for at, row in enumerate(rows)])
    builder.edit(lambda rows: [row | {"question": f"What is in {row['image']} of {row['source']}?"} for row in rows])

    builder.audit(model="echoes")
    assert in_process("merge", builder.folder / "out", "--output", builder.folder / "merged").returncode == 0

    private = ("phantom-0", "patient-0", ".png", str(builder.folder), "reader.py")
    for output in ("out", "merged"):
        held = b"".join(builder.bundle(output).values()).decode()
        assert "What is in" in held
        assert not [word for word in private if word in held]


def test_an_audit_that_lists_no_private_ids_merges_only_after_it_is_run_again(builder):
    builder.audit(model="echoes")
    questions = builder.folder / "out" / "study" / "questions.json"
    questions.write_text(json.dumps({key: load(questions)[key] for key in ("schema_version", "items")}))
    merge = ("merge", builder.folder / "out", "--output", builder.folder / "merged")

    refused = in_process(*merge)

    assert refused.returncode != 0 and "does not list the ids" in refused.stderr
    assert not (builder.folder / "merged").exists()
    builder.audit(model="echoes")
    assert in_process(*merge).returncode == 0


def test_a_function_that_cannot_take_none_still_gets_its_verdict(builder):
    for _ in range(2):
        done = builder.audit(model="needs_an_image")

    assert "so no_image is left out" in done.stderr
    assert "no_image" not in tabulation_of(builder.folder / "out").audit.design.conditions


def test_a_trial_of_a_second_model_is_set_beside_the_same_items_of_the_first_and_replaces_nothing(builder):
    builder.audit()
    out = builder.folder / "out"
    before = builder.bundle(), (out / "report.html").read_bytes()
    builder.audit("--limit", 4, model="control:first-option")
    assert {counts["expected"] for counts in tabulation_of(out / "trial-4").table.counts.values()} == {20}
    assert before == (builder.bundle(), (out / "report.html").read_bytes())

    assert "has not finished these items" in builder.audit().stderr


def test_other_questions_are_refused_but_a_corrected_answer_needs_no_call(builder):
    builder.audit()
    calls, before = builder.calls(), builder.bundle()
    builder.edit(lambda rows: rows[0].update(answer="ABCDA"["ABCD".index(rows[0]["answer"]) + 1]))
    builder.audit()
    assert builder.calls() == calls and builder.bundle() != before

    builder.edit(lambda rows: rows[0].update(question="Where is it?"))
    assert "the prompt of phantom-0000-0" in builder.audit(code=2).stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda it: (it.images / "phantom-0003-0.png").unlink(), "phantom-0003-0.png: is not in"),
        (lambda it: (it.images / "phantom-0003-0.png").write_bytes(b"text"), "is not a whole PNG"),
        (lambda it: it.edit(lambda rows: rows[2].update(question="")), "line 4"),
        (lambda it: it.edit(lambda rows: [row | {"source": "p1"} for row in rows]), "no other patient"),
        (lambda it: it.truth.write_text(it.truth.read_text().replace(",question,", ",text,")), "--question-column"),
        (lambda it: (it.folder / "out").mkdir() or (it.folder / "out" / "notes").touch(), "is not an audit"),
    ],
)
def test_bad_input_is_named_before_any_call(builder, damage, message):
    damage(builder)

    done = in_process(*builder.command())

    assert done.returncode in (1, 2) and message in done.stderr and not builder.calls()


def test_a_report_generator_is_audited_and_its_references_are_withheld(builder):
    texts, rows = ["There is a pleural effusion.", "The heart is enlarged.", "A nodule is seen."], []
    for number in range(40):
        Image.new("L", (8, 8), number).save(builder.images / f"film{number}.png")
        reference = f"{texts[number % 3]} The chest wall is unremarkable."
        rows.append({"item": f"r{number}", "image": f"film{number}.png", "reference": reference})
    write_rows(builder.truth, rows)

    done = builder.audit(model="report")

    assert done.stdout.startswith("reader:report uses the image: its rouge_l")
    assert "describes one in 100%" in done.stdout
    assert b"unremarkable" not in b"".join(builder.bundle().values())
    assert in_process("verify", "--artifacts", builder.folder / "out/bundle", "--truth", builder.truth).returncode == 0


def test_a_model_that_writes_text_is_asked_one_question_with_one_right_option_for_each_labelled_image(builder):
    labels = ["Edema|Mass", "Nodule", "No Finding", "Hernia", "Effusion|Nodule", "Mass"] * 2
    images = sorted(path.name for path in builder.images.glob("*.png"))
    write_rows(builder.truth, [{"item": i, "source": i, "label": its} for i, its in zip(images, labels, strict=True)])

    builder.audit("--kind", "answers", "--conditions", "baseline,swapped")

    truths = {case["item"]: case["truth"] for case in load(builder.folder / "out/study/study.json")["design"]["items"]}
    for image, its in zip(images, labels, strict=True):
        options = truths[image]["options"]
        shown = [letter for letter, option in options.items() if option in its.split("|")]
        assert truths[image]["accepted"] == (shown or ["D"]) and options["D"] == "None of these"


def test_a_truth_where_the_audit_writes_is_refused_and_kept(builder):
    builder.audit("--limit", 1)
    for place in ("out/bundle/truth.csv", "out/trial-2/bundle/truth.csv"):
        (builder.folder / place).parent.mkdir(parents=True, exist_ok=True)
        builder.truth = builder.truth.rename(builder.folder / place)

        done = in_process(*builder.command("--limit", 1))

        assert "is made afresh" in done.stderr and done.returncode and builder.truth.exists()


def test_a_stray_file_among_the_runs_does_not_stop_a_merge(builder):
    builder.audit("--limit", 1)
    (builder.folder / "out/runs/.DS_Store").touch()

    assert in_process("merge", builder.folder / "out", "--output", builder.folder / "merged").returncode == 0
