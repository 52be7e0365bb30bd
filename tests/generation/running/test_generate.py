"""`generate`: resuming, failures, what a run refuses, and the `python:` back end."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from in_process import in_process
from support import (
    ROOT,
    SHARED_DATA,
    SMOLVLM,
    contents,
    edit_json,
    load,
    needs_shared_data,
    require_hub_model,
    reviewer,
    run,
    sha256,
)

from counterproof.formats import InputError, UsageError
from counterproof.formats.locations import SHIPPED_BUNDLE
from counterproof.formats.writing import dump_json
from counterproof.generation import generate
from counterproof.generation.backends import BACKENDS, Kind
from counterproof.generation.backends.base import Backend, Model, OutOfMemory, Reply
from counterproof.generation.extras import install_command
from counterproof.generation.occlusion import pictures
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.progress import Watcher
from counterproof.generation.running import runs
from counterproof.generation.running.journal import JournalWriter, open_journal
from counterproof.generation.running.plan import Plan
from counterproof.scoring import score
from counterproof.scoring.audits import AUDITS

VIEWS = 36


class ControlBackend(Backend):
    """A control reader that describes the pixels, and misbehaves on the calls that a test chooses."""

    def __init__(self):
        self.model, self.settings, self.versions = {"name": "control"}, {"max_new_tokens": 9}, {"library": "1"}
        self.calls, self.faults, self.batches, self.most_at_once = 0, {}, [], 99

    def answer(self, prepared, seed):
        images, self.prompt = prepared
        if len(images) > self.most_at_once:
            raise OutOfMemory("no room")
        self.calls += 1
        fault = self.faults.get(self.calls)
        if isinstance(fault, BaseException):
            raise fault
        self.batches.append(len(images))
        return [fault or Reply(f"Effusion\u2028at grey level {sum(image.tobytes())}.") for image in images]


@pytest.fixture
def backend(monkeypatch):
    control = ControlBackend()
    monkeypatch.setattr(runs, "choose_model", lambda *_: Model(lambda: control))
    return control


@pytest.fixture
def go(study, dataset, tmp_path):
    def start(output="run", study=study, **options):
        return generate(study, images=dataset / "images", model="control", output=tmp_path / output, **options)

    return start


def reports(submission):
    return {(result["item"], result["condition"]): result.get("report") for result in load(submission)["results"]}


def test_an_interrupted_run_with_a_torn_line_resumes_to_the_same_submission(backend, go, tmp_path):
    backend.faults = {8: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        go()
    assert not (tmp_path / "run" / "submission.json").exists()
    with (tmp_path / "run" / "replies.jsonl").open("ab") as replies:
        replies.write(b'{"item": "00000002_000.png", "report": "caf\xc3')
    resumed = go().read_bytes()
    assert backend.calls == VIEWS + 1
    assert go().read_bytes() == resumed and backend.calls == VIEWS + 1
    assert go("unbroken").read_bytes() == resumed == dump_json(json.loads(resumed))


def test_a_journal_cut_at_any_byte_costs_only_the_replies_after_the_cut(backend, go, tmp_path):
    whole = go(conditions=["baseline"]).read_bytes()
    replies = tmp_path / "run" / "replies.jsonl"
    journal = replies.read_bytes()
    first_end = journal.index(b"\n")
    for cut in (first_end, first_end + 1, first_end + 2, len(journal) // 2, len(journal) - 2, len(journal) - 1):
        replies.write_bytes(journal[:cut])
        backend.calls = 0
        assert go(conditions=["baseline"]).read_bytes() == whole and replies.read_bytes() == journal
        assert backend.calls == 6 - journal[: cut + 1].count(b"\n")


def test_a_journal_that_an_editor_saved_resumes_and_a_damaged_line_is_named(backend, go, tmp_path):
    whole = go().read_bytes()
    replies = tmp_path / "run" / "replies.jsonl"
    replies.write_bytes(b"\xef\xbb\xbf" + replies.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert go().read_bytes() == whole and backend.calls == VIEWS
    replies.write_bytes(b"{oops\n" + replies.read_bytes())
    with pytest.raises(InputError, match=r"line 1, column 2.*delete that line"):
        go()


@pytest.mark.parametrize(("frees_space", "repaid"), [(True, 0), (False, 1)])
def test_a_full_disk_stops_the_run_and_the_reserve_saves_the_last_reply(
    backend, go, tmp_path, monkeypatch, frees_space, repaid
):
    room, write = [3000], os.write

    def filling(descriptor, data):
        if frees_space and not (tmp_path / "run" / ".reserve").exists():
            return write(descriptor, data)
        if not room[0]:
            raise OSError(errno.ENOSPC, "No space left on device")
        written = write(descriptor, data[: room[0]])
        room[0] -= written
        return written

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"no space left.*saved so far.*resumes"):
        patch.setattr(os, "write", filling)
        go(conditions=["baseline", "oco_p100"])
    assert 0 < backend.calls < 15
    resumed = go(conditions=["baseline", "oco_p100"]).read_bytes()
    assert backend.calls == 15 + repaid
    assert resumed == go("unbroken", conditions=["baseline", "oco_p100"]).read_bytes()


def test_conditions_can_be_added_later_and_order_changes_no_picture(backend, go):
    assert {result["condition"] for result in load(go(conditions=["oco_p100"]))["results"]} == {"oco_p100"}
    assert go().read_bytes() == go("at-once").read_bytes()
    with pytest.raises(UsageError, match="is not a condition"):
        go(conditions=["oco_50"])


def test_an_identical_request_is_made_once_even_across_commands(backend, go):
    go(conditions=["baseline", "oco_p0", "oco_p100"])
    assert backend.calls == 6 + 9
    later = go(conditions=["roco_p100", "ro_p0"])
    assert backend.calls == 6 + 9
    said = reports(later)
    assert said["00000001_000.png::Lung_Lesion", "oco_p0"] == said["00000001_000.png", "baseline"] is not None
    everything = ["baseline", "oco_p0", "oco_p100", "roco_p100", "ro_p0"]
    assert later.read_bytes() == go("at-once", conditions=everything).read_bytes()


def test_repeats_are_asked_again_and_each_is_a_submission(backend, go, tmp_path, occlusion_bundle):
    first = go(conditions=["baseline", "oco_p0"]).read_bytes()
    backend.faults = {7: Reply("A second opinion.")}
    assert go(conditions=["baseline", "oco_p0"], repeats=3).read_bytes() == first and backend.calls == 18
    second = tmp_path / "run" / "submission-repeat-2.json"
    assert list(reports(second).values()).count("A second opinion.") == 2
    assert score(second, artifacts=occlusion_bundle)["coverage"]["ok"] == 15


def test_each_image_is_decoded_once_for_all_its_conditions(backend, go, monkeypatch):
    decoded, decode = [], pictures.decode_image
    monkeypatch.setattr(pictures, "decode_image", lambda *image: decoded.append(image[1]) or decode(*image))
    go()
    assert len(decoded) == len(set(decoded)) == 6


def test_failures_keep_their_own_status_and_only_errors_are_retried(backend, go, occlusion_bundle):
    backend.faults = {1: RuntimeError("no such kernel"), 2: Reply(" \n"), 3: Reply("Effusion and", "cut_off")}
    backend.faults |= {4: Reply("", "filtered"), 5: Reply("<think>An effusion, or")}
    failed = [result for result in load(go())["results"] if result["status"] not in ("ok", "not_applicable")]
    assert {(result["status"], result["raw"]) for result in failed} == {
        ("error", "RuntimeError: no such kernel"),
        ("empty", " \n"),
        ("cut_off", "Effusion and"),
        ("filtered", ""),
        ("cut_off", "<think>An effusion, or"),
    }
    assert not any("report" in result for result in failed)
    coverage = score(go(), artifacts=occlusion_bundle)["coverage"]
    assert (backend.calls, coverage["error"], coverage["ok"]) == (VIEWS + 1, 0, VIEWS - 4)


def test_reasoning_is_kept_raw_and_is_not_the_report(backend, go):
    backend.faults = {1: Reply("<think>Pneumothorax?</think>\nAn effusion.")}
    for result in load(go(conditions=["baseline", "oco_p0"]))["results"][:2]:
        assert (result["report"], result["raw"]) == ("An effusion.", backend.faults[1].text)


@pytest.mark.parametrize("tags", [("[THINK]", "[/THINK]"), ("◁think▷", "◁/think▷"), ("<|channel>", "<channel|>")])
def test_other_models_reasoning_tags_are_known_too(backend, go, tags):
    opening, closing = tags
    texts = [f"{opening}A mass?{closing} An effusion.", f"{opening}A mass?", f"{opening}A mass?{closing}"]
    backend.faults = {number: Reply(text) for number, text in enumerate(texts, start=1)}
    results = load(go(conditions=["baseline"]))["results"][:3]
    assert [result.get("report", result["status"]) for result in results] == ["An effusion.", "cut_off", "empty"]
    assert [result["raw"] for result in results] == texts


def test_a_report_loses_a_key_but_not_the_words_of_an_innocent_variable(backend, go, monkeypatch):
    variables = {"LABEL_KEY": "cardiomegaly", "SORT_KEY": "Pleural Effusion", "STOP_TOKEN": "</reasoning>"}
    for name, value in {**variables, "SERVICE_TOKEN": "made-up-0123456789"}.items():
        monkeypatch.setenv(name, value)
    backend.faults = {1: Reply("<reasoning>Hm.</reasoning>Pleural Effusion, cardiomegaly, made-up-0123456789")}
    assert load(go(conditions=["baseline"]))["results"][0]["report"] == "Pleural Effusion, cardiomegaly, [hidden]"


def test_a_key_is_hidden_in_a_failure_to_load(study, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "not-a-real-key")
    (tmp_path / "model.py").write_text("import os\nint(os.environ['MY_API_KEY'])")
    with pytest.raises(InputError, match=r"line 2.*'\[hidden\]'"):
        generate(study, images=dataset, model=f"python:{tmp_path / 'model.py'}:read", output=tmp_path / "run")


def test_a_run_that_was_extended_and_interrupted_does_not_look_finished(backend, go, study, dataset, tmp_path):
    go(conditions=["baseline"])
    backend.faults = {backend.calls + 3: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        go(conditions=["oco_p100"])
    assert not (tmp_path / "run" / "submission.json").exists()
    backend.faults = {backend.calls + 1: KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        go(conditions=["baseline"], repeats=2)
    plan = Plan(study=study, images=dataset, model="control", output=tmp_path / "run", conditions=["baseline"])
    (warning,) = runs.Run(plan, Watcher()).execute().warnings
    assert "lacks 22 results" in warning and "--conditions baseline,oco_p100 --repeats 2" in warning
    assert not (tmp_path / "run" / "submission-repeat-2.json").exists()


def test_a_model_that_always_fails_stops_the_run_and_may_then_be_replaced(backend, go):
    backend.faults = dict.fromkeys(range(VIEWS), ValueError("no chat template"))
    with pytest.raises(InputError, match=r"in a row.*no chat template"):
        go()
    assert backend.calls < VIEWS / 2
    backend.faults, backend.model = {}, {"name": "mended"}
    assert go().read_bytes() == go("fresh").read_bytes()


def test_earlier_errors_are_retried_last_so_that_they_block_nothing(backend, go, tmp_path):
    backend.faults = dict.fromkeys(range(2, 15), ValueError("too large"))
    with pytest.raises(InputError, match="in a row"):
        go()
    failed = backend.calls - 1
    backend.faults = dict.fromkeys(range(VIEWS + 1, 99), ValueError("too large"))
    with pytest.raises(InputError, match="in a row"):
        go()
    statuses = [result["status"] for result in load(tmp_path / "run/submission.json")["results"]]
    assert (statuses.count("error"), statuses.count("ok")) == (failed, VIEWS - failed)


def test_batches_shrink_after_out_of_memory_and_one_bad_batch_is_tried_image_by_image(backend, go):
    singly = reports(go("singly"))
    backend.batch_size, backend.most_at_once, backend.batches = 8, 3, []
    backend.faults = {backend.calls + 2: RuntimeError("one odd image")}
    batched = go()
    assert reports(batched) == singly
    assert set(backend.batches) == {1, 2} and sum(backend.batches) == VIEWS
    assert {result["metadata"].get("batch_size") for result in load(batched)["results"]} == {2, None}


@pytest.mark.parametrize(
    "what", ["model revision", "max_new_tokens", "max_image_size", "prompt", "perturbation", "shard"]
)
def test_resuming_as_a_different_run_is_refused_by_name(backend, go, study, tmp_path, what):
    go(conditions=["baseline"])
    before = contents(tmp_path / "run")
    options = {
        "model revision": lambda: backend.model.update(revision="new"),
        "max_new_tokens": lambda: backend.settings.update(max_new_tokens=10),
        "max_image_size": lambda: {"max_image_size": 32},
        "prompt": lambda: edit_json(study / "study.json", lambda s: s["design"]["prompt"].update(text="Describe.")),
        "perturbation": lambda: edit_json(study / "study.json", lambda s: s["design"].update(seed=4)),
        "shard": lambda: {"shard": "1/2"},
    }[what]()
    with pytest.raises(UsageError, match=f"\n  {what} was"):
        go(**options or {})
    assert contents(tmp_path / "run") == before


def test_resuming_with_a_study_of_other_images_names_the_image(backend, go, dataset, tmp_path):
    go(conditions=["baseline"])
    shutil.copy(dataset / "images" / "00000004_000.png", dataset / "images" / "00000002_000.png")
    init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", tmp_path / "again", name="synthetic")
    with pytest.raises(UsageError, match=r"images differ: 00000002_000\.png"):
        go(study=tmp_path / "again")


def test_a_library_that_changed_between_commands_is_recorded(backend, go):
    go(conditions=["baseline"])
    backend.versions = {"library": "2"}
    record = load(go(name="My model"))
    assert [each["library"] for each in (record["run"]["environment"], *record["run"]["later_environments"])] == [
        "1",
        "2",
    ]
    assert record["model"] == {"name": "My model", "id": "control"}


def test_replies_to_pictures_that_were_resized_in_two_ways_are_never_mixed(backend, go):
    go(conditions=["baseline"])  # as a run that did not record it
    backend.versions = {"resizer": "pillow"}
    go(conditions=["oco_p100"])
    backend.versions = {"resizer": "torchvision"}
    with pytest.raises(UsageError, match="resizes pictures was pillow, and is now torchvision"):
        go()


def test_a_prompt_file_replaces_the_prompt_however_it_was_saved(backend, go, tmp_path, occlusion_bundle):
    (tmp_path / "prompt.txt").write_text("Décrivez.\r\nBriefly.\r\n", encoding="utf-16", newline="")
    submission = go(prompt_file=tmp_path / "prompt.txt")
    assert backend.prompt == "Décrivez.\nBriefly."
    assert load(submission)["inputs"]["prompt"] == sha256(backend.prompt.encode())
    assert "other prompt" in score(submission, artifacts=occlusion_bundle)["not_comparable_because"][0]


@pytest.mark.slow
def test_a_bundle_and_the_users_images_give_the_studys_own_submission(backend, go, occlusion_bundle, dataset, tmp_path):
    expected, before = go().read_bytes(), contents(occlusion_bundle)
    assert go("found", study=occlusion_bundle).read_bytes() == expected
    boxes = (dataset / "BBox_List_2017.csv").rename(tmp_path / "BBox_List_2017.csv")
    with pytest.raises(InputError, match="--annotations FILE"):
        go("lost", study=occlusion_bundle)
    assert len(reports(go("unboxed", study=occlusion_bundle, conditions=["baseline"]))) == 6
    assert go("named", study="synthetic", artifacts=occlusion_bundle, annotations=boxes).read_bytes() == expected
    boxes.write_text(boxes.read_text().replace("40,8", "41,8"))
    with pytest.raises(InputError, match=r"boxes for 00000001_000\.png are not the study's"):
        go("moved", study=occlusion_bundle, annotations=boxes)
    with pytest.raises(UsageError, match="inside the bundle"):
        go(occlusion_bundle / "run", study=occlusion_bundle)
    assert contents(occlusion_bundle) == before


def test_a_study_without_images_says_so(backend, go, scores_bundle):
    with pytest.raises(UsageError, match="nothing to show"):
        go(study=scores_bundle)


def test_other_images_or_boxes_are_refused_before_the_model_is_asked(backend, go, study, dataset):
    edit_json(study / "regions.json", lambda r: r["films"]["00000000_000.png"]["Pleural Effusion"].append([0, 0, 1, 1]))
    with pytest.raises(InputError, match="not the study's"):
        go()
    shutil.copy(dataset / "images" / "00000004_000.png", dataset / "images" / "00000005_000.png")
    with pytest.raises(InputError, match=r"00000005_000\.png: is not the image"):
        go()
    assert backend.calls == 0


def test_a_folder_in_use_or_with_other_files_is_left_alone(backend, go, tmp_path):
    with open_journal(tmp_path / "run"), pytest.raises(UsageError, match="another run"):
        go()
    with pytest.raises(UsageError, match="not a run"):
        go("study")


def test_a_submission_that_has_lost_its_journal_is_not_overwritten(backend, go, tmp_path):
    before = go().read_bytes()
    (tmp_path / "run" / "replies.jsonl").unlink()
    with pytest.raises(UsageError, match="Choose a new folder"):
        go(conditions=["baseline"])
    assert (tmp_path / "run" / "submission.json").read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize(("extra", "module"), [("hf", "torch"), ("openai", "openai"), ("gemini", "google.genai")])
def test_a_missing_extra_gives_the_install_command(study, dataset, tmp_path, extra, module):
    program = f"import sys; sys.modules['{module}'] = None; from counterproof.cli import main; sys.exit(main())"
    arguments = ("--study", study, "--images", dataset, "--model", f"{extra}:name", "--output", tmp_path / "run")
    done = run(sys.executable, "-c", program, "generate", *arguments, "--base-url", "http://127.0.0.1:9", cwd=tmp_path)
    assert done.returncode == 2
    assert install_command(extra) in done.stderr


def test_a_dry_run_counts_the_calls_that_remain_and_writes_nothing(study, dataset, tmp_path):
    command = ("generate", "--study", study, "--images", dataset, "--output", tmp_path / "run", "--conditions")
    example = f"python:{ROOT / 'examples' / 'my_model.py'}:report"
    dry = in_process(*command, "baseline,oco_p0,doco_p100", "--model", example, "--dry-run")
    assert "make 12 calls" in dry.stdout and "9 identical" in dry.stdout and "3 not applicable" in dry.stdout
    assert not (tmp_path / "run").exists()
    assert in_process(*command, "baseline", "--model", example).returncode == 0
    before = contents(tmp_path / "run")
    dry = in_process(*command, "baseline,oco_p0,doco_p100", "--model", example, "--dry-run")
    assert "done are by my_model:report" in dry.stdout
    assert "make 6 calls" in dry.stdout and contents(tmp_path / "run") == before


@pytest.mark.parametrize(
    ("body", "status", "kept"),
    [
        ("return None", "empty", ""),
        ("return {'text': 'A mass in', 'status': 'cut_off'}", "cut_off", "A mass in"),
        ("return ['A mass.']", "error", "must return text"),
        ("raise SystemExit(0)", "error", "sys.exit(0)"),
        ("raise KeyError(__import__('os').environ['MY_API_KEY'])", "error", "KeyError: '[hidden]'"),
    ],
)
def test_what_a_function_returns_or_raises_becomes_a_status(study, dataset, tmp_path, monkeypatch, body, status, kept):
    monkeypatch.setenv("MY_API_KEY", "not-a-real-key")
    (tmp_path / "my: model.py").write_text(f"def read(image, prompt):\n    {body}\n")
    model = f"python:{tmp_path / 'my: model.py'}:read"
    submission = generate(
        study, images=dataset, model=model, output=tmp_path / "run", conditions=["baseline"], workers=2
    )
    assert all(result["status"] == status and kept in result["raw"] for result in load(submission)["results"])
    assert str(tmp_path) not in submission.read_text()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", "line 2: failed as it was imported"),
        ("", "no function read"),
        ("read = lambda x: 'A'", "two arguments"),
    ],
)
def test_a_function_that_cannot_be_used_gets_a_message(study, dataset, tmp_path, source, message):
    (tmp_path / "model.py").write_text(source)
    with pytest.raises(InputError, match=message):
        generate(study, images=dataset, model=f"python:{tmp_path / 'model.py'}:read", output=tmp_path / "run")


@pytest.mark.slow
def test_a_folder_that_is_no_model_gets_a_message(study, dataset, tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(InputError, match="cannot be loaded"):
        generate(study, images=dataset, model=f"hf:{dataset}", output=tmp_path / "run")


def test_a_new_back_end_is_one_class_and_one_line(study, dataset, tmp_path, monkeypatch):
    class Parrot(Backend):
        def __init__(self, target, options):
            self.model = {"name": target}

        def answer(self, prepared, seed):
            return [Reply(f"A {self.model['name']}.") for _ in prepared[0]]

    monkeypatch.setitem(BACKENDS, "parrot", Kind("WORD", Parrot.describe))
    options = {"images": dataset, "output": tmp_path / "run", "conditions": ["baseline"]}

    assert set(reports(generate(study, model="parrot:nodule", **options)).values()) == {"A nodule."}
    with pytest.raises(UsageError, match=r"Write hf:ID_OR_FOLDER, .*parrot:WORD, .* readers are .*grounded"):
        generate(study, model="control:parrot", **options)


@pytest.mark.slow
def test_the_code_that_serves_every_audit_imports_none_of_them(tmp_path):
    program = (
        "import sys, counterproof.generation.labelling, counterproof.generation.previews\n"
        "import counterproof.generation.running.sharding\n"
        "print(*{name.split('.')[2] for name in sys.modules if name.startswith('counterproof.generation.')})"
    )
    loaded = set(run(sys.executable, "-c", program, cwd=tmp_path).stdout.split())
    assert "backends" in loaded and not loaded & set(AUDITS)


@pytest.fixture
def one_real_film(tmp_path):
    nih = SHARED_DATA / "cxr" / "nih512"
    arguments = ("--annotations", nih / "BBox_List_2017.csv", "--images", nih / "images", "--max-images", 1)
    assert in_process("init", "occlusion", *arguments, "--output", tmp_path / "study").returncode == 0
    return ["generate", "--study", tmp_path / "study", "--images", nih / "images"]


def is_shown_the_shipped_pictures(results):
    (shipped,) = SHIPPED_BUNDLE.glob("studies/nih-occlusion/panel/*")
    shown = {(r["item"], r["condition"]): r["metadata"] for r in load(shipped)["results"]}
    return all(result["metadata"] == shown[result["item"], result["condition"]] for result in results)


@pytest.mark.slow
@needs_shared_data
def test_a_real_film_gives_the_shipped_panels_pictures_under_every_condition(one_real_film, tmp_path):
    assert in_process(*one_real_film, "--model", "control:blind", "--output", tmp_path / "run").returncode == 0
    results = load(tmp_path / "run" / "submission.json")["results"]
    assert len(results) == 5 and is_shown_the_shipped_pictures(results)


@pytest.mark.slow
@needs_shared_data
def test_smolvlm_survives_a_kill_and_its_run_is_frozen_verified_and_ranked(one_real_film, tmp_path):
    # Two requests: one before the kill and one after. On this film the model can repeat itself until it is cut off.
    brief = ("--conditions", "baseline,oco_p100,doco_p100", "--max-new-tokens", 24)
    command = [*one_real_film, *brief, "--model", f"hf:{require_hub_model(SMOLVLM)}", "--output", tmp_path / "run"]
    replies = tmp_path / "run" / "replies.jsonl"
    with subprocess.Popen([Path(sys.executable).with_name("counterproof"), *map(str, command)]) as first:
        while first.poll() is None and not (replies.exists() and re.search(b"pixels_sha256.*\n", replies.read_bytes())):
            time.sleep(0.05)
        first.kill()
    kept = replies.read_bytes()
    assert not (tmp_path / "run" / "submission.json").exists()

    assert in_process(*command).returncode == 0
    results = load(tmp_path / "run" / "submission.json")["results"]
    assert replies.read_bytes().startswith(kept)
    assert replies.read_bytes().count(b"\n") == len(results) >= 3
    assert "ok" in {result["status"] for result in results} <= {"ok", "cut_off", "not_applicable"}
    assert not any("You are reading" in result.get("report", "") for result in results)
    assert is_shown_the_shipped_pictures(results)

    assert in_process("freeze", tmp_path / "study", tmp_path / "run", "--output", tmp_path / "bundle").returncode == 0
    assert reviewer("--artifacts", tmp_path / "bundle").returncode == 0
    ranked = score(tmp_path / "run" / "submission.json")
    assert [why.split(":")[0] for why in ranked["not_comparable_because"]] == ["partial scope"]


@pytest.mark.slow
@needs_shared_data
def test_smolvlm_at_its_token_limit_is_cut_off(one_real_film, tmp_path):
    brief = ("--conditions", "baseline", "--max-new-tokens", 3)
    done = in_process(
        *one_real_film, *brief, "--model", f"hf:{require_hub_model(SMOLVLM)}", "--output", tmp_path / "run"
    )
    (result,) = load(tmp_path / "run" / "submission.json")["results"]
    assert (result["status"], "report" in result) == ("cut_off", False)
    assert result["raw"].strip() and "--max-new-tokens" in done.stderr


def test_replies_that_arrive_during_a_save_share_the_next_one(go, backend, monkeypatch):
    alone, append, answer, saves = go("alone", conditions=["baseline"]), JournalWriter.append, backend.answer, []
    asked = threading.Semaphore(0)

    def slow_at_first(journal, records):
        # The other five films must be handed out and asked while the first save is under way.
        assert saves or all(asked.acquire(timeout=20) for _ in range(6))
        time.sleep(0.1 * (not saves))
        saves.append(len(records))
        append(journal, records)

    monkeypatch.setattr(runs, "choose_model", lambda *_: Model(lambda: backend, workers=6))
    monkeypatch.setattr(JournalWriter, "append", slow_at_first)
    monkeypatch.setattr(backend, "answer", lambda *given: asked.release() or answer(*given))

    assert load(go("together", conditions=["baseline"]))["results"] == load(alone)["results"]
    assert len(saves) < sum(saves) == 6
