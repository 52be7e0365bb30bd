"""Each official SDK against a loopback server. No test calls any other host."""

import io
import signal
import socket
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pytest
from fault_server import CUT_OFF, FILTERED, HANG_UP, SERVICES, Answer, completion, failure, forget_accounts, serving
from in_process import in_process
from PIL import Image, PngImagePlugin
from support import contents, load, sha256

from counterproof.formats import InputError, UsageError
from counterproof.generation import generate
from counterproof.generation.backends.base import ModelOptions
from counterproof.generation.backends.hosted import Address
from counterproof.generation.occlusion.studies import init_occlusion
from counterproof.generation.png import quick_png
from counterproof.generation.registry import choose_model
from counterproof.generation.running import caller, runs

pytestmark = pytest.mark.slow
KEY = "made-up-key-0123456789"
APIS = pytest.mark.parametrize("api", list(SERVICES))
FILMS, VIEWS = 6, 36


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    forget_accounts(monkeypatch)
    for service in SERVICES.values():
        monkeypatch.setenv(service.key_variables[0], KEY)
    monkeypatch.setattr(caller, "_FIRST_WAIT", 0.01)


@pytest.fixture
def server():
    for service in SERVICES.values():
        pytest.importorskip(service.module)
    with serving() as running:
        yield running


@pytest.fixture
def go(study, dataset, tmp_path, server):
    def start(api, output="run", study=study, **options):
        options = {"conditions": ["baseline"], "workers": 1, "base_url": server.url, **options}
        return load(generate(study, images=dataset, model=f"{api}:reader", output=tmp_path / output, **options))

    return start


@pytest.fixture
def command(study, dataset, tmp_path, server):
    places = ("--study", study, "--images", dataset, "--output", tmp_path / "run", "--base-url", server.url)
    return ["generate", *map(str, places), "--model", "openai:reader", "--workers", "4"]


def start(command):
    # Under nohup the command would inherit an ignored SIGHUP.
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        return subprocess.Popen(
            [Path(sys.executable).with_name("counterproof"), *command], stderr=subprocess.PIPE, text=True
        )
    finally:
        signal.signal(signal.SIGHUP, before)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@APIS
def test_the_exact_pixels_go_out_with_no_metadata_and_the_run_is_recorded(go, server, dataset, tmp_path, api):
    note, film = PngImagePlugin.PngInfo(), dataset / "images" / "00000000_000.png"
    note.add_text("PatientName", "SYNTHETIC^PATIENT")
    Image.open(film).save(film, pnginfo=note, dpi=(300, 300))
    init_occlusion(dataset / "BBox_List_2017.csv", dataset / "images", tmp_path / "noted")
    submission = go(api, study=tmp_path / "noted", max_new_tokens=77, temperature=0.0)
    for call, result in zip(server.calls, submission["results"], strict=True):
        sent = Image.open(io.BytesIO(call.image))
        assert sent.info == {} and "_000" not in str(call.body)
        assert sha256(np.asarray(sent).tobytes()) == result["metadata"]["pixels_sha256"]
        assert sha256(call.image)[:12] in result["report"]
        assert "77" in str(call.body) and "'temperature': 0" in str(call.body) and KEY in str(call.headers)
    assert submission["model"] == {"name": "reader", "backend": api, "host": "local", "revision": "served-2026"}
    limit = {"openai": {}, "anthropic": {"max_image_pixels": 2_491_694}, "gemini": {"max_image_pixels": 4_817_275}}[api]
    assert submission["run"]["settings"] == {"max_new_tokens": 77, "temperature": 0.0, "image_format": "png", **limit}


def test_a_picture_can_be_shrunk_and_sent_as_jpeg(go, server):
    settings = go("openai", max_image_size=32, image_format="jpeg")["run"]["settings"]
    sent = Image.open(io.BytesIO(server.calls[0].image))
    assert (sent.format, sent.size, settings["max_image_size"]) == ("JPEG", (32, 32), 32)


@APIS
def test_each_kind_of_reply_keeps_its_status_and_only_the_error_is_asked_again(go, server, api):
    server.faults = {
        1: completion(api, None),
        2: completion(api, "Effusion and", reason=CUT_OFF[api]),
        3: completion(api, "Effusion", reason=FILTERED[api]),
        4: completion(api, "A mass.", reasoning="Or a pneumothorax?"),
        5: failure(400, f"cannot decode the image sent with {KEY}"),
        6: Answer("<html>Sign in to the network</html>"),
    }
    results = go(api)["results"]
    assert [result["status"] for result in results] == ["empty", "cut_off", "filtered", "ok", "error", "error"]
    assert [result["report"] for result in results if "report" in result] == ["A mass."]
    assert results[3]["metadata"]["reasoning"] == "Or a pneumothorax?"
    assert "cannot decode the image sent with [hidden]" in results[4]["raw"]
    assert [result["status"] for result in go(api)["results"]][4:] == ["ok", "ok"] and len(server.calls) == FILMS + 2


@pytest.mark.parametrize(
    ("api", "answer", "status"),
    [
        ("openai", failure(400, "The response was filtered", code="content_filter"), "filtered"),
        ("openai", Answer({"choices": [{"message": {"content": None, "refusal": "No."}}]}), "filtered"),
        ("openai", completion("openai", "Effusion and", tokens=1024), "cut_off"),
        ("openai", Answer({"error": {"message": "upstream failed"}}), "error"),
        ("gemini", Answer({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), "filtered"),
        ("gemini", completion("gemini", None, reasoning="Hmm", reason="MAX_TOKENS"), "cut_off"),
        ("anthropic", completion("anthropic", "A", reason="model_context_window_exceeded"), "cut_off"),
    ],
)
def test_a_services_own_ways_of_not_answering(go, server, api, answer, status):
    server.faults = {1: answer}
    assert go(api, max_new_tokens=1024)["results"][0]["status"] == status and len(server.calls) == FILMS


@APIS
def test_429_5xx_and_a_lost_connection_are_retried_after_the_wait_that_is_asked(go, server, api):
    asked = failure(429, "slow down", {"Retry-After": "1"})
    if api == "gemini":
        asked = failure(429, "You exceeded your current quota", details=[{"retryDelay": "1s"}])
    server.faults = {1: asked, 2: failure(503, "busy", {"retry-after-ms": "300"}), 3: failure(529), 4: HANG_UP}
    assert {result["status"] for result in go(api)["results"]} == {"ok"}
    first, second, third, *_ = (call.time for call in server.calls)
    assert len(server.calls) == FILMS + 4 and second - first >= 1 and third - second >= 0.3


def test_a_429_holds_back_every_worker(go, server):
    server.faults, server.latency = {1: failure(429, headers={"retry-after-ms": 700})}, 0.05
    go("openai", workers=2, rate_limit=300)
    assert len(server.calls) == FILMS + 1 and server.calls[-FILMS + 1].time - server.calls[0].time >= 0.7


def test_a_server_error_that_persists_becomes_an_error_after_its_retries(go, server):
    server.faults = dict.fromkeys((1, 2, 3), failure(500, "broken"))
    results = go("openai", retries=2)["results"]
    assert [result["status"] for result in results] == ["error"] + ["ok"] * 5 and "HTTP 500" in results[0]["raw"]


@pytest.mark.parametrize(
    ("api", "answer", "message"),
    [
        *((api, failure(401, f"Incorrect key {KEY}"), "key was refused") for api in SERVICES),
        ("gemini", failure(400, "API key not valid.", details=[{"reason": "API_KEY_INVALID"}]), "key was refused"),
        ("openai", failure(429, code="insufficient_quota"), "quota is spent"),
        ("anthropic", failure(400, "Your credit balance is too low"), "quota is spent"),
        ("gemini", failure(429, details=[{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]), "quota is spent"),
        ("openai", failure(404, "no such model"), "no such model"),
        (
            "openai",
            failure(429, headers={"Retry-After": formatdate(time.time() + 86400, usegmt=True)}),
            "asks for a wait",
        ),
    ],
)
def test_a_bad_key_or_spent_quota_stops_at_once_and_resumes(go, server, tmp_path, api, answer, message):
    server.faults = {3: answer}
    with pytest.raises(InputError, match=f"{message}.*same command resumes") as stop:
        go(api)
    assert len(server.calls) == 3 and KEY not in str(stop.value)
    assert {result["status"] for result in go(api)["results"]} == {"ok"} and len(server.calls) == FILMS + 1
    assert not any(KEY.encode() in data for data in contents(tmp_path / "run").values())


@APIS
def test_a_server_that_is_down_stops_the_run_and_may_return_on_another_port(go, api):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="server is up"):
            go(api, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}", retries=1)
    assert len(go(api)["results"]) == FILMS


def test_a_refused_token_cap_is_switched_once_and_recorded(go, server):
    refusal = failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    server.rule = lambda call: "max_tokens" in call.body and refusal
    assert {result["metadata"]["cap_field"] for result in go("openai")["results"]} == {"max_completion_tokens"}
    assert len(server.calls) == FILMS + 1


def test_an_ignored_token_cap_is_switched_too_and_the_reply_kept(go, server):
    server.rule = lambda call: "max_tokens" in call.body and completion("openai", "At length.", tokens=50)
    first, second, *_ = go("openai", max_new_tokens=10)["results"]
    assert (first["report"], first["metadata"]["tokens"]) == ("At length.", 50)
    assert second["metadata"]["cap_field"] == "max_completion_tokens" and len(server.calls) == FILMS


def test_a_refused_temperature_stops_the_run_which_can_go_on_without_it(go, server):
    server.rule = lambda call: "temperature" in call.body and failure(400, "Unsupported value: 'temperature'")
    with pytest.raises(InputError, match="Leave out --temperature"):
        go("openai", temperature=0.0)
    assert go("openai")["run"]["settings"]["temperature"] is None


def test_workers_overlap_and_change_nothing_and_the_rate_limit_spaces_calls(go, server):
    alone = go("openai", "alone", conditions=None)
    together = threading.Barrier(6, timeout=60)
    server.rule = lambda call: together.wait() and None
    assert go("openai", conditions=None, workers=6) == alone and server.most_at_once == 6
    server.rule, began = lambda call: None, time.monotonic()
    go("openai", "paced", workers=6, rate_limit=600)
    assert server.calls[-1].time - began >= 0.5


def test_a_model_that_changes_on_the_server_is_recorded_and_warned_of(command, server, tmp_path):
    server.faults = {2: completion("openai", "Newer.", model="served-2027")}
    assert "several models" in in_process(*command).stderr
    assert load(tmp_path / "run" / "submission.json")["model"]["revision"] == "served-2026, served-2027"


@pytest.mark.parametrize(
    ("url", "host"),
    [
        (None, "api.openai.com"),
        ("http://localhost.example.invalid/v1", "localhost.example.invalid"),
        ("http://127.0.0.1.example.invalid/v1", "127.0.0.1.example.invalid"),
        ("http://192.0.2.7:8000/v1", "192.0.2.7"),
        ("http://LOCALHOST:8000/v1", None),
        ("http://[::1]:8000/v1", None),
    ],
)
def test_which_hosts_are_this_machine(url, host):
    assert choose_model("openai:reader", ModelOptions(base_url=url)).remote_host == host


def test_a_url_from_the_environment_counts_and_one_with_a_password_is_refused_unquoted(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://proxy.example.invalid")
    assert choose_model("anthropic:reader", ModelOptions()).remote_host == "proxy.example.invalid"
    with pytest.raises(UsageError, match="no user, password or query") as refusal:
        Address.of(SERVICES["openai"], "http://localhost:hunter2@example.invalid/")
    assert "hunter2" not in str(refusal.value)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UsageError, match="Set OPENAI_API_KEY"):
        Address.of(SERVICES["openai"], None).key()


@APIS
def test_nothing_goes_to_another_machine_without_the_flag(go, server, tmp_path, monkeypatch, api):
    # The test's own server stands in for the other machine.
    monkeypatch.setattr(Address, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    notes = []
    monkeypatch.setattr(runs._ProgressCallback, "note", lambda _, text: notes.append(text), raising=False)
    with pytest.raises(UsageError, match=r"go to 127\.0\.0\.1, which is not this machine.*--allow-remote"):
        go(api)
    assert not server.calls and not (tmp_path / "run").exists()
    assert len(go(api, allow_remote=True)["results"]) == FILMS and "Sending images to" in notes[0]


def test_ctrl_c_saves_the_replies_under_way_so_that_none_is_paid_twice(command, server, tmp_path):
    release = threading.Event()
    server.rule = lambda call: len(server.calls) > 8 and release.wait(60) and None
    with start(command) as first:
        wait_until(lambda: server.open_now == 4 and len(server.calls) > 8)
        second = in_process(*command)
        assert second.returncode == 2 and "another run is writing here" in second.stderr
        first.send_signal(signal.SIGINT)
        assert "replies under way" in first.stderr.readline()
        release.set()
        assert first.wait(60) == 130 and "Traceback" not in first.stderr.read()
    assert len(server.calls) < VIEWS
    assert in_process(*command).returncode == 0
    assert len(server.calls) == len({call.image for call in server.calls}) == VIEWS


def test_kill_9_costs_only_the_requests_under_way(command, go, server, tmp_path):
    release = threading.Event()
    server.rule = lambda call: len(server.calls) > 8 and release.wait(60) and None
    with start(command) as first:
        wait_until(lambda: server.open_now == 4 and len(server.calls) > 8)
        first.kill()
    release.set()
    assert in_process(*command).returncode == 0 and len(server.calls) == VIEWS + 4
    assert load(tmp_path / "run" / "submission.json") == go("openai", "unbroken", conditions=None)


@pytest.mark.parametrize(
    ("choice", "usage", "status"),
    [
        ({"message": {"content": {"text": "A mass."}}}, None, "error"),
        ({"message": {"content": 7}}, None, "error"),
        ({"text": "A mass.", "finish_reason": "stop"}, None, "error"),
        ({"message": "A mass."}, None, "error"),
        ({"message": {"content": "A mass."}}, {"completion_tokens": "5"}, "ok"),
        ({"message": {"content": "A mass \ud83d."}, "finish_reason": {"type": "stop"}}, [5], "ok"),
        ({"message": {"content": "A mass"}, "finish_reason": "MAX_TOKENS"}, None, "cut_off"),
        ({"message": {"content": "A mass"}, "finish_reason": "content_filter: RECITATION"}, None, "filtered"),
        ({"finish_reason": "content_filter"}, None, "filtered"),
    ],
)
def test_an_odd_completion_is_neither_lost_nor_misread(go, server, choice, usage, status):
    server.faults = {1: Answer({"choices": [choice], "usage": usage})}
    first = go("openai")["results"][0]
    assert first["status"] == status and (status != "ok" or first["report"] == choice["message"]["content"])
    assert go("openai")["results"][0]["status"] == ("ok" if status == "error" else status)


def test_one_flagged_image_is_not_taken_for_a_bad_key(go, server):
    server.faults = {1: failure(403, 'This model requires moderation. Your input was flagged for "graphic".')}
    assert [result["status"] for result in go("openai")["results"]] == ["filtered"] + ["ok"] * 5


def test_a_limit_by_the_minute_is_not_a_spent_quota(go, server):
    server.faults = {1: failure(429, "You have reached your usage limit of 60 requests per minute.")}
    assert {result["status"] for result in go("openai")["results"]} == {"ok"}


@pytest.mark.parametrize("headers", [None, {"Retry-After": "0"}, {"Retry-After": formatdate(0, usegmt=True)}])
def test_retries_outlast_a_minute_when_a_429_names_no_wait_and_then_stop(go, server, monkeypatch, headers):
    waits = []
    monkeypatch.setattr(caller, "_FIRST_WAIT", 0.5)
    monkeypatch.setattr(caller._RateLimiter, "pause", lambda _, seconds: waits.append(seconds))
    server.rule = lambda call: failure(429, headers=headers)
    with pytest.raises(InputError, match="gave up after 6 tries"):
        go("openai")
    assert sum(waits) > 60


def test_a_date_to_retry_at_is_in_gmt_even_if_it_does_not_say_so(go, server, monkeypatch):
    server.faults = {1: failure(429, headers={"Retry-After": time.asctime(time.gmtime(time.time() + 1))})}
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "WEST+8")
            time.tzset()
            assert len(go("openai")["results"]) == FILMS
    finally:
        time.tzset()


def test_no_part_of_a_key_survives_the_shortening_of_an_error(go, server):
    server.faults = {1: Answer("x" * 585 + KEY, 400)}
    assert KEY[:10] not in go("openai")["results"][0]["raw"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_request_to_end_saves_the_replies_under_way_too(command, server, tmp_path, number):
    release = threading.Event()
    server.rule = lambda call: release.wait(60) and None
    with start(command) as first:
        wait_until(lambda: server.open_now == 4)
        first.send_signal(number)
        assert "replies under way" in first.stderr.readline()
        first.send_signal(number)
        release.set()
        assert first.wait(60) == 128 + number and "Traceback" not in first.stderr.read()
    assert len(server.calls) == 4 == (tmp_path / "run" / "replies.jsonl").read_text().count('"ok"')


def test_a_second_ctrl_c_leaves_a_hung_server_at_once(command, server):
    release = threading.Event()
    server.rule = lambda call: release.wait(60) and None
    with start(command) as first:
        wait_until(lambda: server.open_now == 4)
        first.send_signal(signal.SIGINT)
        assert "replies under way" in first.stderr.readline()
        first.send_signal(signal.SIGINT)
        assert first.wait(15) == 130 and "Traceback" not in first.stderr.read()
    release.set()


@pytest.mark.parametrize("shape", [(1, 1), (37, 300), (300, 301, 3)])
@pytest.mark.parametrize("compress", [True, False])
def test_our_png_holds_exactly_the_pixels(shape, compress):
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    Image.open(io.BytesIO(data := quick_png(pixels, compress=compress))).verify()
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(data))), pixels)
