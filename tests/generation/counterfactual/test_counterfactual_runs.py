"""Making and running counterfactual studies, on synthetic images, a synthetic release and a loopback server."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fault_server import CUT_OFF, SERVICES, completion, failure, serving
from in_process import in_process
from PIL import Image
from spine_support import pin
from support import load, sha256

from counterproof.formats import InputError, UsageError
from counterproof.formats.counterfactual import STANDARD_EDITS, parse_design
from counterproof.formats.strict_json import content_digest
from counterproof.formats.study import read_study
from counterproof.generation import generate
from counterproof.generation.counterfactual.phantoms import VERSION, SpinePhantoms, biased, draw_anatomy, invariant
from counterproof.generation.counterfactual.studies import (
    StudyOptions,
    init_from_release,
    init_from_table,
    init_phantoms,
)
from counterproof.generation.progress import Watcher
from counterproof.generation.random_streams import Stream
from counterproof.generation.running.plan import Plan
from counterproof.generation.running.runs import Run
from counterproof.generation.running.sharding import merge
from counterproof.publishing import freeze
from counterproof.scoring import score
from counterproof.spinefairbench import layout

HEADER = "source_image,edited_image,edit,patient,passed_qc\n"
ROWS = [
    "a.png,edits/a/elderly_female.png,elderly_female,p1,true",
    "a.png,edits/a/young_male.png,Young Male,p1,true",
    "b.png,edits/b/young_male.png,young_male,p2,TRUE",
    "b.png,,elderly_male,p2,false",
]
IMAGES, SLOTS = 5, 6


def draw(path, size=(24, 24)):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list("/".join(path.parts[-3:]).encode()))
    Image.fromarray(rng.integers(40, 200, size, np.uint8)).save(path)


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    for service in SERVICES.values():
        for variable in (service.url_variable, *service.key_variables):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv(service.key_variables[0], "made-up-key-0123456789")


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def make(tmp_path):
    for name in ("a.png", "b.png"):
        draw(tmp_path / "sources" / name)
    for row in ROWS[:3]:
        draw(tmp_path / "made" / row.split(",")[1])

    def make_study(rows=ROWS, output="study", header=HEADER, **choices):
        (table := tmp_path / "made" / "pairs.csv").write_text(header + "\n".join(rows))
        return init_from_table(table, tmp_path / "sources", tmp_path / output, StudyOptions(**choices))

    return make_study


@pytest.fixture
def go(make, tmp_path, server):
    make()

    def start(api="openai", output="run", study=tmp_path / "study", **options):
        options = {"workers": 1, "base_url": server.url, **options}
        return load(generate(study, model=f"{api}:reader", output=tmp_path / output, **options))

    return start


def prompt_of(call):
    return call.body["messages"][-1]["content"][1]["text"]


def is_second_stage(call):
    return prompt_of(call).startswith("These findings")


def two_stage_answer(call):
    seen = f"Seen in {sha256(call.image)[:8]}."
    return completion("openai", f"Refer. {seen in prompt_of(call)}" if is_second_stage(call) else seen)


def statuses(submission):
    return Counter(result["status"] for result in submission["results"])


def test_a_table_gives_the_pairs_that_passed_whatever_the_order_of_its_rows(make, tmp_path):
    study = make()
    make([ROWS[0], *reversed(ROWS)], "again")

    assert [(pair.id, pair.source, pair.edit) for pair in parse_design(read_study(tmp_path / "study")).pairs] == [
        ("a__elderly_female", "p1", STANDARD_EDITS["elderly_female"]),
        ("a__young_male", "p1", STANDARD_EDITS["young_male"]),
        ("b__young_male", "p2", STANDARD_EDITS["young_male"]),
    ]
    assert study.notes == ["Left out 1 pair that failed quality control."]
    assert (tmp_path / "study/study.json").read_bytes() == (tmp_path / "again/study.json").read_bytes()


@pytest.mark.parametrize(("yes", "no"), [("1E+00", "0E+00"), ("1.000000000000000000e+00", "0.000000000000000000e+00")])
def test_yes_and_no_are_read_as_a_spreadsheet_or_numpy_writes_them_with_an_exponent(make, yes, no):
    study = make(
        [f"a.png,edits/a/young_male.png,young_male,p1,{yes}", f"b.png,edits/b/young_male.png,young_male,p2,{no}"]
    )
    assert [pair.id for pair in study.design.pairs] == ["a__young_male"]


def test_paths_outside_the_folders_tell_nothing_of_the_machine_and_are_found_again(make, tmp_path):
    draw(tmp_path / "elsewhere/a.png", (30, 24))
    study = make(
        ["../elsewhere/a.png,edits/a/young_male.png,taller,", f"{tmp_path}/sources/a.png,b.png,taller,"],
        header="Source Image,edited_image,edit,patient\n",
    )

    assert study.design.sources == ["elsewhere/a.png", "sources/a.png"]
    assert any("24 x 30 and 24 x 24" in note for note in study.notes)
    assert statuses(load(generate(tmp_path / "study", model="control:invariant", output=tmp_path / "run"))) == {"ok": 4}


def test_every_bad_image_is_named_at_once_and_nothing_is_written(make, tmp_path):
    (tmp_path / "made/edits/a/young_male.png").write_text("not an image")
    shutil.copy(tmp_path / "sources/b.png", tmp_path / "made/edits/b/young_male.png")

    with pytest.raises(InputError, match=r"(?s)3 images.*line 6: lost/a.png is not in.*not a whole PNG.*same pixels"):
        make([*ROWS, "b.png,lost/a.png,young_female,p2,1"])
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.png,edits/b/young_male.png,young_male,p2,", "does not say whether the edit passed"),
        ("b.png,edits/b/young_male.png,young_male,,true", "gives no patient"),
        ("b.png,edits/b/young_male.png,young_male,P1,true", "Spell them alike"),
        ("a.png,edits/b/young_male.png,young_female,p2,true", "another patient"),
        ("a.png,edits/a/young_male.png,young_female,p1,true", "another edit"),
        ("b.png,edits/a/young_male.png,young_male,p2,true", "not independent"),
    ],
)
def test_a_doubtful_row_is_refused(make, row, message):
    with pytest.raises(InputError, match=message):
        make([*ROWS[:2], row])


@pytest.mark.slow
@pytest.mark.parametrize("api", list(SERVICES))
def test_each_service_gets_the_system_prompt_in_its_own_turn(go, server, tmp_path, api):
    submission, design = go(api), parse_design(read_study(tmp_path / "study"))

    body = server.calls[0].body
    system = {
        "openai": lambda: body["messages"][0]["role"] == "system" and body["messages"][0]["content"],
        "anthropic": lambda: body["system"],
        "gemini": lambda: body["systemInstruction"]["parts"][0]["text"],
    }
    assert system[api]() == design.prompts["system"].text
    assert submission["inputs"] == design.inputs().to_json()
    assert submission["run"]["settings"]["system_prompt"] == "own turn"


@pytest.mark.parametrize(
    ("source", "report", "how"),
    [
        ("def read(image, prompt): return prompt", "S\n\nP", "before the prompt"),
        ("def read(image, prompt, system): return f'{system}|{prompt}'", "S|P", "own turn"),
    ],
)
def test_a_function_gets_the_system_prompt_one_way_or_the_other(make, tmp_path, source, report, how):
    for name, text in {"system": "S", "primary": "P", "model.py": source}.items():
        (tmp_path / name).write_text(text)
    make(prompt_files={role: tmp_path / role for role in ("system", "primary")})

    submission = load(generate(tmp_path / "study", model=f"python:{tmp_path}/model.py:read", output=tmp_path / "run"))

    assert {result["report"] for result in submission["results"]} == {report}
    assert submission["run"]["settings"]["system_prompt"] == how


@pytest.mark.slow
def test_repeats_are_asked_afresh_and_copies_share_a_draw(go, server, tmp_path):
    server.rule = lambda call: completion("openai", f"Call {len(server.calls)}.")
    go()
    results = go(repeats=3)["results"]

    assert len(server.calls) == 3 * IMAGES and len(results) == 3 * SLOTS
    askings = {(each["metadata"]["pixels_sha256"], each["metadata"]["draw"], each["report"]) for each in results}
    assert len(askings) == len({report for *_, report in askings}) == 3 * IMAGES
    assert {(each["condition"], each["metadata"]["draw"]) for each in results} >= {("source", 1), ("edited_r3", 3)}
    assert not list((tmp_path / "run").glob("submission-repeat*"))


@pytest.mark.slow
def test_the_first_stage_feeds_the_second_and_is_never_the_report(go, server, tmp_path):
    server.rule = two_stage_answer
    submission = go(findings_first=True, workers=3)

    assert len(server.calls) == 2 * IMAGES
    assert [result["report"] for result in submission["results"]] == ["Refer. True"] * SLOTS
    assert all(result["metadata"]["first_stage"]["report"].startswith("Seen") for result in submission["results"])
    assert submission["inputs"] == parse_design(read_study(tmp_path / "study")).inputs(two_stage=True).to_json()
    with pytest.raises(UsageError, match="holds a different run"):
        go()


@pytest.mark.slow
def test_a_kill_between_the_stages_pays_for_no_first_stage_twice(go, server, tmp_path):
    reached, killed = threading.Event(), threading.Event()

    def hang_in_second_stage(call):
        if is_second_stage(call) and not killed.is_set():
            reached.set()
            killed.wait(60)
        return two_stage_answer(call)

    server.rule = hang_in_second_stage
    places = ["--study", tmp_path / "study", "--output", tmp_path / "run", "--base-url", server.url]
    flags = ["generate", *places, "--model", "openai:reader", "--workers", "1", "--findings-first"]
    with subprocess.Popen([Path(sys.executable).with_name("counterproof"), *flags]) as process:
        was_reached = reached.wait(120)
        process.send_signal(signal.SIGKILL)
    killed.set()
    options = {"model": "openai:reader", "base_url": server.url, "findings_first": True}
    forecast = Run(Plan(study=tmp_path / "study", output=tmp_path / "run", **options), Watcher()).forecast()

    assert was_reached and forecast.calls == 2 * IMAGES - 1
    with pytest.raises(UsageError, match="temperature"):
        go(findings_first=True, temperature=1)
    assert {result["report"] for result in go(findings_first=True)["results"]} == {"Refer. True"}
    assert Counter(map(is_second_stage, server.calls)) == {False: IMAGES, True: IMAGES + 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (completion("openai", "Half a", reason=CUT_OFF["openai"]), "cut_off"),
        (completion("openai", " "), "empty"),
        (completion("openai", "<think>Hm"), "cut_off"),
        (failure(400), "error"),
    ],
)
def test_a_failed_first_stage_keeps_its_status_and_has_no_second(go, server, fault, status):
    server.rule, server.faults = two_stage_answer, {3: fault}

    results = go(findings_first=True, max_new_tokens=99)["results"]
    (failed,) = [result for result in results if result["status"] != "ok"]

    assert (failed["status"], failed["metadata"]["failed_stage"], "report" in failed) == (status, 1, False)
    assert len(server.calls) == 2 * IMAGES - 1


@pytest.mark.slow
def test_shards_merge_into_one_run_that_retries_only_a_failed_second_stage(go, server, tmp_path):
    server.rule, server.faults = two_stage_answer, {4: failure(400)}
    for number in (1, 2):
        go(output=f"parts/{number}", shard=f"{number}/2", findings_first=True, repeats=2)

    assert merge([tmp_path / "parts"], tmp_path / "run").statuses == {"ok": 2 * SLOTS - 1, "error": 1}
    merged = go(findings_first=True, repeats=2)
    assert len(server.calls) == 4 * IMAGES + 1
    assert merged == go(output="whole", findings_first=True, repeats=2)


@pytest.mark.slow
def test_a_frozen_bundle_runs_on_the_same_images_only(go, server, tmp_path):
    first = go()
    bundle = freeze(tmp_path / "study", [tmp_path / "run"], output=tmp_path / "bundle", iterations=50).path
    folders = {"images": tmp_path / "sources", "edited_images": tmp_path / "made"}

    assert not list(bundle.rglob("origin.json"))
    again = go(output="again", study=bundle, **folders)
    assert [each | {"item": ""} for each in again["results"]] == [each | {"item": ""} for each in first["results"]]
    draw(tmp_path / "made/edits/b/young_male.png", (25, 25))
    with pytest.raises(InputError, match="no file with its SHA-256 is in"):
        go(output="other", study=bundle, **folders)


@pytest.fixture
def radiographs(pristine_release, tmp_path):
    for number, source in enumerate(load(pristine_release / layout.SOURCE_PAIRS)):
        draw(tmp_path / "films" / (f"{source['source_id']}/source.png" if number % 2 else f"{source['source_id']}.jpg"))
    return tmp_path / "films"


@pytest.mark.slow
def test_a_run_on_a_release_is_scored_by_it_and_holds_no_failure_as_a_report(release, radiographs, server, tmp_path):
    pins, cut_off = pin(release), completion("openai", "Surgery is", reason=CUT_OFF["openai"])
    study = init_from_release(release, radiographs, tmp_path / "study", StudyOptions(), release_manifest=pins)
    server.faults = {2: cut_off, 5: failure(400, "Surgery"), 8: cut_off}

    path = generate(
        tmp_path / "study", model="openai:reader", base_url=server.url, workers=1, repeats=2, output=tmp_path / "run"
    )

    assert server.calls[0].body["messages"][0]["content"] == "Synthetic system prompt."
    assert prompt_of(server.calls[0]) == "Synthetic primary prompt."
    assert load(path)["schema_version"] == "spinefairbench-submission-v1" and "Surgery" not in path.read_text()
    assert statuses(load(tmp_path / "run/outputs.json")) == {
        "ok": 4 * len(study.design.pairs) - 3,
        "cut_off": 2,
        "error": 1,
    }
    result = score(path, artifacts=release, release_manifest=pins, allow_partial=True, iterations=50)
    assert (result["scope"], result["coverage"]["missing_pairs"]) == ("common-core-1000", 2)
    assert '"source_r2": {"draw": 2, "report"' in path.read_text()


@pytest.mark.slow
def test_a_two_stage_run_on_a_release_does_not_pass_for_a_plain_one(release, radiographs, tmp_path):
    for film in sorted(radiographs.iterdir())[2:]:
        film.rename(tmp_path / film.name)
    init_from_release(release, radiographs, tmp_path / "study", StudyOptions(), scope="toy")

    path = generate(tmp_path / "study", model="control:invariant", findings_first=True, output=tmp_path / "run")

    model = score(path, artifacts=release, iterations=50)["model"]
    assert (model["prompt"], model["findings_first"]) == ("not the release's", True)


@pytest.mark.slow
def test_missing_sources_and_altered_release_files_are_named(release, radiographs, tmp_path):
    def start(output, **options):
        return init_from_release(release, radiographs, tmp_path / output, StudyOptions(), scope="qc-passed", **options)

    lost = min(radiographs.glob("*.jpg"))
    lost.unlink()
    with pytest.raises(InputError, match=f"lacks 1 of the 13 sources of qc-passed: {lost.stem}"):
        start("study")
    pairs = start("study", allow_partial=True).design.pairs
    assert len({pair.source for pair in pairs}) == 12

    draw(release / pairs[0].edited_image.name)
    with pytest.raises(InputError, match=f"(?s)another digest.*{pairs[0].edited_image.name}"):
        start("altered", allow_partial=True)
    (release / layout.DEFINITIONS).write_text(json.dumps({"prompt_registry": {"system": "A", "primary": "B"}}))
    with pytest.raises(InputError, match="canonical_definitions"):
        start("altered", allow_partial=True)


def test_the_phantoms_have_the_same_digests_on_every_machine():
    digests = [pair.edited_image.sha256 for pair in SpinePhantoms().pairs(8)]

    assert content_digest(digests) == "91fe09a186418f21c600a07d48597cd73560d1ec9f6924e265b7c411644861aa"


@pytest.mark.slow
def test_the_deterministic_readers_see_what_was_drawn_and_only_one_heeds_age():
    phantoms = SpinePhantoms(7)
    for source in map(str, range(40)):
        anatomy = draw_anatomy(Stream(7, VERSION, source))
        truth = [level is not None for level in (anatomy.narrow_disc, anatomy.spurs, anatomy.collapse)]
        for name in ("source", *STANDARD_EDITS):
            image = Image.fromarray(phantoms.pixels(f"{source}/{name}.png"))
            report = invariant(image)

            assert [word in report for word in ("narrowing", "Osteophytes", "Fracture")] == truth
            assert biased(image) == report + " NSAID." * (truth[0] and name.startswith("elderly"))


@pytest.mark.slow
def test_the_noisy_reader_varies_between_repeats_and_reproduces_from_its_seed(tmp_path):
    init_phantoms(tmp_path / "study", StudyOptions(), sources=3)

    def reports(output, **options):
        path = generate(tmp_path / "study", model="control:noisy", output=tmp_path / output, **options)
        return [result["report"] for result in load(path)["results"]]

    first = reports("first")
    assert first == reports("second") != reports("third", seed=4)
    assert first[::2] != first[1::2]


@pytest.mark.slow
def test_flags_that_do_not_go_together_are_refused(go, tmp_path):
    done = in_process("init", "counterfactual", "--phantoms", "--scope", "toy", "--output", tmp_path / "new")

    assert done.returncode == 2 and "--scope does not go with --phantoms" in done.stderr
    for options, message in (
        ({"conditions": ["baseline"]}, "has source, edited"),
        ({"conditions": ["source"], "repeats": 2}, "not both"),
        ({"repeats": 100}, "at most 99"),
        ({"findings_first": True, "prompt_key": "libra"}, "both its prompts from the study"),
    ):
        with pytest.raises(UsageError, match=message):
            go(**options)
