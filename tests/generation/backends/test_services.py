"""What differs among the services and clouds: each real SDK, with made-up credentials, against a loopback server."""

import io
import json
import re
import socket
import ssl
import tomllib
from functools import cache
from urllib.parse import unquote

import numpy as np
import pytest
from fault_server import CUT_OFF, FILTERED, HANG_UP, Answer, completion, failure, forget_accounts, serving
from in_process import in_process
from PIL import Image
from support import ROOT, contents, load

from counterproof.formats import InputError, UsageError
from counterproof.generation import generate, versions
from counterproof.generation.backends.base import ModelOptions
from counterproof.generation.backends.clouds import choose_service
from counterproof.generation.backends.hosted import Address
from counterproof.generation.backends.image_rules import ImageLimit, token_rule
from counterproof.generation.backends.services import AnthropicBackend
from counterproof.generation.registry import choose_model, survey
from counterproof.generation.reliance.controls import write_synthetic_questions
from counterproof.generation.running import caller
from counterproof.publishing import freeze

pytestmark = pytest.mark.slow
KEY, FILMS = "made-up-key-0123456789", 6
# Each model, and the form in which the server answers it.
FORMS = {
    "openai:reader": "openai",
    "anthropic:reader": "anthropic",
    "gemini:reader": "gemini",
    "azure:reader": "openai",
    "vertex:reader": "gemini",
    "vertex:claude-reader": "anthropic",
    "bedrock:reader": "bedrock",
}
EVERY_MODEL = pytest.mark.parametrize("model", FORMS)
CLOUDS = pytest.mark.parametrize("model", list(FORMS)[3:])


@pytest.fixture(scope="module", autouse=True)
def _quick_clients():
    """Spare each new client the reading of Amazon's catalogue, and of certificates that plain HTTP never uses."""
    for module in ("openai", "anthropic", "google.genai", "boto3"):
        pytest.importorskip(module)
    from botocore import session

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "create_loader", cache(session.create_loader))
        patch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
        yield


@pytest.fixture(autouse=True)
def _accounts(monkeypatch):
    forget_accounts(monkeypatch)
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "AZURE_OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"{KEY}-{name}")
    accounts = {
        "CLOUDSDK_AUTH_ACCESS_TOKEN": f"{KEY}-VERTEX",
        "GOOGLE_CLOUD_PROJECT": "ward",
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
        "AWS_ACCESS_KEY_ID": "made-up-id",
        "AWS_SECRET_ACCESS_KEY": f"{KEY}-AWS",
        "AWS_REGION": "eu-west-2",
    }
    for name, value in accounts.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(caller, "_FIRST_WAIT", 0.01)


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def go(study, dataset, tmp_path, server):
    def start(model, output="run", **options):
        options = {"conditions": ["baseline"], "workers": 1, "base_url": server.url, **options}
        return load(generate(study, images=dataset, model=model, output=tmp_path / output, **options))

    return start


@pytest.fixture
def ask(server):
    """Put one request straight to a back end, and return its reply and what the server saw."""

    def once(model, image=None, *, system="", **options):
        backend = choose_model(model, ModelOptions(**{"base_url": server.url, **options})).load()
        (reply,) = backend.answer(backend.prepare_with_system([image], system, "What is seen?"), 0)
        backend.close()
        return reply, server.calls[-1]

    return once


@pytest.fixture
def dry_run(study, dataset, tmp_path, server):
    places = ("--study", study, "--images", dataset, "--output", tmp_path / "run", "--base-url", server.url)
    return lambda *flags: in_process("generate", *map(str, places), "--conditions", "baseline", "--dry-run", *flags)


def headers_of(call):
    return {name.lower(): value for name, value in call.headers.items()}


@EVERY_MODEL
def test_a_request_needs_no_picture_and_may_have_a_system_prompt(ask, model):
    reply, call = ask(model, system="Be brief.")
    assert reply.status == "ok" and call.api == FORMS[model] and call.image == b""
    assert "What is seen?" in str(call.body) and "Be brief." in str(call.body) and "None" not in str(call.body)


@pytest.mark.parametrize(
    ("model", "path", "header", "value"),
    [
        ("azure:reader", "/openai/v1/chat/completions", "api-key", f"{KEY}-AZURE_OPENAI"),
        (
            "vertex:reader",
            "/projects/ward/locations/europe-west4/publishers/google/models/reader:generateContent",
            "authorization",
            f"Bearer {KEY}-VERTEX",
        ),
        (
            "vertex:claude-reader",
            "/v1/projects/ward/locations/europe-west4/publishers/anthropic/models/claude-reader:rawPredict",
            "authorization",
            f"Bearer {KEY}-VERTEX",
        ),
        ("bedrock:reader", "/model/reader/converse", "authorization", "/eu-west-2/bedrock/aws4_request"),
    ],
)
def test_a_cloud_gets_the_pixels_and_its_own_credential_alone(ask, model, path, header, value):
    film = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 30), dtype=np.uint8))
    _, call = ask(model, film)
    headers = headers_of(call)
    assert call.path.endswith(path) and value in headers.pop(header) and KEY not in str(headers)
    assert Image.open(io.BytesIO(call.image)).tobytes() == film.tobytes()


def test_azure_takes_a_token_in_place_of_a_key(ask, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", KEY)
    headers = headers_of(ask("azure:reader")[1])
    assert headers["authorization"] == f"Bearer {KEY}" and "api-key" not in headers


@CLOUDS
def test_a_cloud_keeps_each_status_retries_and_stops_at_a_refused_credential(go, server, tmp_path, model):
    form = FORMS[model]
    server.faults = {
        1: completion(form, "Effusion and", reason=CUT_OFF[form]),
        2: completion(form, "Sorry.", reason=FILTERED[form]),
        3: failure(429, "Too many requests"),
        4: HANG_UP,
        5: completion(form, "A mass.", reasoning="Or not?"),
        6: Answer("<html>Sign in to the network</html>"),
        7: failure(403, f"Denied to {KEY}-AWS and ya29.made-up-0123456789"),
    }
    with pytest.raises(InputError, match=r"key was refused.*Denied to \[hidden\] and \[hidden\]"):
        go(model, max_new_tokens=99)
    submission = go(model, max_new_tokens=99)
    assert [result["status"] for result in submission["results"]] == ["cut_off", "filtered"] + ["ok"] * 4
    assert submission["results"][2]["metadata"]["reasoning"] == "Or not?" and len(server.calls) == 10
    assert submission["model"]["backend"] == model.partition(":")[0]
    assert not any(KEY.encode() in data for data in contents(tmp_path / "run").values())


@EVERY_MODEL
def test_neither_a_redirect_nor_a_proxy_carries_an_image_elsewhere(go, server, monkeypatch, model):
    with serving() as elsewhere:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", elsewhere.url)
        server.faults = {2: Answer({}, 307, {"Location": f"{elsewhere.url}/v1/messages"})}
        with pytest.raises(InputError, match="HTTP 307"):
            go(model)
        assert len(server.calls) == 2 and not elsewhere.calls


@CLOUDS
def test_a_cloud_gets_nothing_without_consent_and_no_bundle_names_it(go, server, study, tmp_path, monkeypatch, model):
    # The test's own server stands in for the other machine.
    monkeypatch.setattr(Address, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(UsageError, match="--allow-remote"):
        go(model)
    assert not server.calls and not (tmp_path / "run").exists()
    server.faults = {1: failure(400, "content_filter at 127.0.0.1")}
    assert "content_filter at [hidden]" in str(go(model, allow_remote=True, conditions=None)["results"])
    bundle = freeze(study, [tmp_path / "run" / "submission.json"], output=tmp_path / "bundle", iterations=200).path
    assert not re.search(rf"127\.0\.0\.1|\bward\b|{KEY}", str(contents(bundle)))


@CLOUDS
def test_a_cloud_that_is_down_stops_the_run(go, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="server is up"):
            go(model, base_url=f"http://127.0.0.1:{closed.getsockname()[1]}", retries=1)


@pytest.mark.parametrize(
    ("given", "called"),
    [
        ("/", "/openai/v1/chat/completions"),
        ("/openai/v1/", "/openai/v1/chat/completions"),
        ("/openai/deployments/reader", "/openai/v1/chat/completions"),
        ("?api-version=2024-10-21", "/openai/deployments/reader/chat/completions?api-version=2024-10-21"),
        (
            "/openai/responses?api-version=1-preview",
            "/openai/deployments/reader/chat/completions?api-version=1-preview",
        ),
        ("/openai/deployments/reader/chat/completions?api-version=1", None),
        ("/gateway/deployments/reader/chat/completions?api-version=1", None),
        ("/models/chat/completions?api-version=1", None),
    ],
)
def test_each_url_that_azure_shows_reaches_the_deployment(ask, server, given, called):
    for model in ["azure:reader", "openai:reader"][: 1 + ("api-version" in given)]:
        _, call = ask(model, base_url=server.url + given, temperature=1.0)
        assert call.path == (called or given) and headers_of(call)["api-key"] == f"{KEY}-AZURE_OPENAI"
        assert call.body.keys() == {"model", "messages", "max_completion_tokens", "temperature"}


@pytest.mark.parametrize(
    ("model", "settings", "host"),
    [
        ("gemini:x", {"GOOGLE_GENAI_USE_VERTEXAI": "True"}, "europe-west4-aiplatform.googleapis.com"),
        ("gemini", {"GOOGLE_GENAI_USE_ENTERPRISE": "1"}, "europe-west4-aiplatform.googleapis.com"),
        ("gemini:x", {"GOOGLE_GENAI_USE_VERTEXAI": "false"}, "generativelanguage.googleapis.com"),
        ("vertex:x", {"GOOGLE_CLOUD_LOCATION": "global"}, "aiplatform.googleapis.com"),
        ("vertex:claude-x", {"CLOUD_ML_REGION": "eu"}, "aiplatform.eu.rep.googleapis.com"),
        ("gpt54", {"OPENAI_API_TYPE": "azure", "AZURE_OPENAI_ENDPOINT": "https://ward.invalid"}, "ward.invalid"),
        ("openai:x", {"OPENAI_BASE_URL": "https://ward.invalid/?api-version=1"}, "ward.invalid"),
        ("openai:x", {"OPENAI_API_TYPE": "openai", "AZURE_OPENAI_ENDPOINT": "https://ward.invalid"}, "api.openai.com"),
        ("bedrock:x", {}, "bedrock-runtime.eu-west-2.amazonaws.com"),
        ("bedrock:x", {"AWS_USE_FIPS_ENDPOINT": "true"}, "bedrock-runtime-fips.eu-west-2.amazonaws.com"),
        ("bedrock:x", {"AWS_ENDPOINT_URL": "https://ward.invalid"}, "ward.invalid"),
    ],
)
def test_the_host_that_needs_consent_is_the_one_that_the_settings_name(monkeypatch, model, settings, host):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert choose_model(model, ModelOptions()).remote_host == host


def test_an_aws_profile_gives_the_region_endpoint_and_credentials(ask, server, monkeypatch, tmp_path):
    profile = f"region=us-east-2\nendpoint_url={server.url}\naws_access_key_id=ward\naws_secret_access_key=made-up"
    (tmp_path / "config").write_text(f"[default]\n{profile}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    for name in ("AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert choose_model("bedrock:reader", ModelOptions()).remote_host is None
    signature = headers_of(ask("bedrock:reader", base_url=None)[1])["authorization"]
    assert "Credential=ward/" in signature and "/us-east-2/" in signature


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("openai:x", {"AZURE_OPENAI_ENDPOINT": "https://ward.invalid"}, "write azure:DEPLOYMENT"),
        ("openai:x", {"OPENAI_API_TYPE": "azure"}, "Set AZURE_OPENAI_ENDPOINT"),
        ("anthropic:x", {"ANTHROPIC_VERTEX_PROJECT_ID": "ward"}, "write vertex:NAME"),
        ("azure:x", {"AZURE_OPENAI_ENDPOINT": "https://ward.invalid/openai/deployments/y"}, "Write azure:y"),
        ("azure:x", {"AZURE_OPENAI_ENDPOINT": f"https://ward.invalid?api-version=1&key={KEY}"}, "no user, password"),
        ("azure:x", {"AZURE_OPENAI_ENDPOINT": "https://ward.invalid", "AZURE_OPENAI_API_KEY": ""}, "needs a key"),
        ("gemini:x", {"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_CLOUD_LOCATION": ""}, "needs a location"),
        ("vertex:x", {"GOOGLE_CLOUD_LOCATION": "ward.invalid/"}, "needs a location"),
        ("vertex:x", {"GOOGLE_CLOUD_PROJECT": ""}, "needs a project"),
        ("vertex:projects/ward/locations/us/endpoints/5", {}, "must not hold a project"),
        ("bedrock:x", {"AWS_REGION": ""}, "Check AWS_REGION"),
        ("bedrock:x", {"AWS_PROFILE": "gone"}, "could not be found"),
    ],
)
def test_settings_that_leave_the_service_in_doubt_are_refused(monkeypatch, model, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=message) as refusal:
        choose_model(model, ModelOptions()).check()
    assert KEY not in str(refusal.value)


def test_the_listing_names_the_setting_that_vertex_lacks(monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "1")
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
    assert [each.missing for each in survey() if each.entry.key == "gemini"] == [("a usable GOOGLE_CLOUD_PROJECT",)]


@pytest.mark.parametrize("model", list(FORMS)[4:])
def test_missing_credentials_stop_the_run_before_any_request(go, server, monkeypatch, model):
    for name in ("CLOUDSDK_AUTH_ACCESS_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises((UsageError, InputError), match=r"gcloud auth|Check your AWS credentials"):
        go(model)
    assert not server.calls


@pytest.mark.parametrize("model", ["vertex:reader", "vertex:claude-reader"])
def test_a_google_login_that_has_lapsed_stops_the_run(go, server, monkeypatch, model):
    from google.oauth2.credentials import Credentials

    monkeypatch.delenv("CLOUDSDK_AUTH_ACCESS_TOKEN")
    # With no token, and no address at which to renew one, these fail without any request.
    monkeypatch.setattr("google.auth.default", lambda **_: (Credentials(None), None))
    with pytest.raises(InputError, match=r"credentials were refused.*gcloud auth"):
        go(model)
    assert not server.calls


SPENT = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.mark.parametrize(
    ("model", "answer", "status"),
    [
        ("openai:reader", failure(400, SPENT), "cut_off"),
        ("azure:reader", failure(400, SPENT), "cut_off"),
        ("openai:reader", completion("openai", "No no no", reason="repetition"), "cut_off"),
        ("gemini:reader", completion("gemini", "A", reason="CONTINUATION"), "cut_off"),
        ("bedrock:reader", completion("bedrock", "A", reason="model_context_window_exceeded"), "cut_off"),
        ("openai:reader", failure(400, code="data_inspection_failed"), "filtered"),
        ("openai:reader", failure(400, "<400> InternalError.Algo.DataInspectionFailed"), "filtered"),
        ("openai:reader", failure(200, code="data_inspection_failed"), "filtered"),
        ("openai:reader", failure(403, "Content violates usage guidelines."), "filtered"),
        (
            "azure:reader",
            failure(400, "Your input image may contain content not allowed by our safety system"),
            "filtered",
        ),
        ("vertex:claude-reader", failure(400, "Output blocked by content filtering policy"), "filtered"),
        ("vertex:reader", completion("gemini", None, reason="SPII"), "filtered"),
        ("bedrock:reader", failure(400, "This request has been blocked by our content filters."), "filtered"),
        ("bedrock:reader", completion("bedrock", "Blocked.", reason="content_filtered"), "filtered"),
        ("azure:reader", failure(500, code="content_filter_error"), "ok"),
        ("gemini:reader", completion("gemini", None, reason="MALFORMED_RESPONSE"), "ok"),
        ("bedrock:reader", completion("bedrock", "A", reason="malformed_model_output"), "ok"),
    ],
)
def test_the_models_failures_are_kept_and_the_servers_are_retried(go, server, model, answer, status):
    server.faults = {1: answer}
    (result,) = go(model, max_new_tokens=99, limit=1)["results"]
    assert result["status"] == status and len(server.calls) == 1 + (status == "ok")


def test_a_spent_default_limit_rises_when_the_service_reports_it_as_an_error(go, server):
    server.rule = lambda call: call.body["max_completion_tokens"] < 2000 and failure(400, SPENT)
    assert {result["status"] for result in go("azure:reader")["results"]} == {"ok"} and len(server.calls) == FILMS + 1


@pytest.mark.parametrize(
    ("model", "answer", "message"),
    [
        ("anthropic:reader", failure(400, "source.base64: image exceeds 5 MB maximum"), "--max-image-size"),
        (
            "azure:reader",
            failure(400, "The image size must be greater than zero and cannot exceed 1"),
            "--max-image-size",
        ),
        ("openai:reader", Answer("<html>Request Entity Too Large</html>", 413), "--max-image-size"),
        ("gemini:reader", failure(400, "Thinking level is not supported for this model."), "--reasoning-effort"),
        ("bedrock:reader", failure(400, "The provided model identifier is invalid."), "no such model"),
        ("bedrock:reader", failure(429, "Too many tokens per day, please wait."), "quota is spent"),
    ],
)
def test_an_error_that_no_retry_can_mend_stops_the_run_at_once(go, server, model, answer, message):
    server.faults = {1: answer}
    with pytest.raises(InputError, match=message):
        go(model, reasoning_effort="low")
    assert len(server.calls) == 1


@EVERY_MODEL
def test_effort_and_extra_fields_join_the_request_in_each_services_form(ask, model):
    effort = {"effort": "low"}
    extra, expected = {
        "openai": ({"seed": 1}, {"seed": 1, "reasoning_effort": "low"}),
        "anthropic": ({"output_config": {"x": 1}}, {"output_config": {**effort, "x": 1}, "max_tokens": 9}),
        "gemini": (
            {"generation_config": {"seed": 1}},
            {"generationConfig": {"maxOutputTokens": 9, "thinkingConfig": {"thinkingLevel": "LOW"}, "seed": 1}},
        ),
        "bedrock": (
            {"inferenceConfig": {"topP": 0.5}},
            {"inferenceConfig": {"maxTokens": 9, "topP": 0.5}, "outputConfig": effort},
        ),
    }[FORMS[model]]
    _, call = ask(model, reasoning_effort="low", extra_body=extra, max_new_tokens=9)
    assert {name: call.body[name] for name in expected} == expected


def test_gemini_is_sent_what_the_sdks_public_call_would_send(ask, server):
    from google import genai

    _, ours = ask("gemini:reader", Image.new("L", (8, 8)), system="Be brief.", temperature=0.5, max_new_tokens=9)
    options = {"base_url": server.url, "client_args": {"trust_env": False}}
    with genai.Client(api_key=KEY, http_options=options) as client:
        contents = [genai.types.Part.from_bytes(data=ours.image, mime_type="image/png"), "What is seen?"]
        config = {"system_instruction": "Be brief.", "temperature": 0.5, "max_output_tokens": 9}
        client.models.generate_content(model="reader", contents=contents, config=config)
    theirs = server.calls[-1]
    for call in (ours, theirs):
        call.body["contents"][0]["parts"].pop(0)
        call.body["systemInstruction"].pop("role", None)
    assert (ours.path, ours.body, ours.image) == (theirs.path, theirs.body, theirs.image)


def test_extra_fields_must_match_to_resume_and_no_file_or_message_gets_their_text(go, server, study, tmp_path):
    public = {"top_p": 0.9, "thinking": {"type": "adaptive"}, "chat_template_kwargs": {"enable_thinking": False}}
    extra = {"user": "ward-seven", "cost_centre": 70707070, "metadata": {"ward-six": "x"}, **public}
    options = {"extra_body": extra, "reasoning_effort": "low", "conditions": None}
    server.faults = {1: failure(400, "content_filter for ward-seven"), 2: failure(400, "ward-seven is not 70707070")}
    said = str(go("openai:reader", **options, limit=1))
    assert "content_filter for [hidden]" in said and "[hidden] is not [hidden]" in said
    for change in ({"extra_body": {**extra, "user": "ward-eight"}}, {"extra_body": None}, {"reasoning_effort": "high"}):
        with pytest.raises(UsageError, match=f"{next(iter(change))}(_sha256)? was") as refusal:
            go("openai:reader", **options | change)
        said += str(refusal.value)
    go("openai:reader", **options | {"extra_body": json.dumps(dict(reversed(extra.items())), indent=1)})
    bundle = freeze(study, [tmp_path / "run" / "submission.json"], output=tmp_path / "bundle", iterations=200).path
    text = b"".join(contents(bundle).values()).decode()
    said += text + str(contents(tmp_path / "run"))
    assert "ward-" not in said and "70707070" not in said and "reasoning_effort" in text
    fields = ("top_p=0.9", "thinking.type=adaptive", "chat_template_kwargs.enable_thinking=false", "user", "metadata")
    assert all(f'"{field}"' in text for field in fields)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ("vertex:endpoints/5", "projects/123456789012/locations/x, in project 123456789012 (ward)"),
        (
            "bedrock:arn:aws:bedrock:eu-west-2:123456789012:application-inference-profile/a1",
            "arn:aws:sts::123456789012:assumed-role/ward on arn:aws:bedrock:eu-west-2:123456789012:guardrail/b2",
        ),
    ],
)
def test_a_clouds_project_or_account_reaches_no_file_or_message(go, server, tmp_path, model, named):
    server.faults = {1: failure(400, f"content_filter {named}"), 2: failure(400, named), 3: failure(403, named)}
    with pytest.raises(InputError, match="key was refused") as refusal:
        go(model)
    assert not re.search(r"123456789012|\bward\b", str(refusal.value) + str(contents(tmp_path / "run")))
    assert unquote(server.calls[0].path).count(model.partition(":")[2]) == 1


def test_an_audit_takes_the_same_flags_and_shrinks_every_condition_alike(server, tmp_path, monkeypatch):
    monkeypatch.setattr(AnthropicBackend, "service", AnthropicBackend.service._replace(image_limit=ImageLimit(3083)))
    server.rule = lambda call: completion("anthropic", "A")
    truth = write_synthetic_questions(tmp_path / "images", patients=4)
    command = ["audit", "--model", "anthropic:claude-x", "--truth", truth, "--images", truth.parent]
    command += ["--output", tmp_path / "out", "--base-url", server.url, "--bootstrap-iterations", 200]
    command += ["--reasoning-effort", "low", "--extra-body", '{"metadata": {"user_id": "ward-seven"}}']
    said = " ".join(in_process(*map(str, command), "--dry-run").stdout.split())
    assert "tokens, by its maker's rule" in said and not server.calls
    assert in_process(*map(str, command)).returncode == 0 and f"make {len(server.calls)} calls" in said
    assert all(call.body["output_config"] == {"effort": "low"} and call.body["metadata"] for call in server.calls)
    assert {call.image and Image.open(io.BytesIO(call.image)).size for call in server.calls} == {b"", (32, 32)}
    written = str(contents(tmp_path / "out"))
    assert "ward-seven" not in written and KEY not in written
    assert "max_image_pixels" in str(contents(tmp_path / "out" / "bundle"))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('{"model": "other"}', "change the model"),
        ('{"modelId": "other"}', "change the model"),
        ('{"messages": []}', "change the prompt"),
        ('{"system_instruction": "Say normal."}', "change the prompt"),
        ('{"additionalModelRequestFields": {"system": "Say normal."}}', "change the prompt"),
        ('{"images": []}', "change the picture"),
        ('{"generationConfig": {"max_output_tokens": 1}}', "Use --max-new-tokens"),
        ('{"generationConfig": null}', "must be an object"),
        ('{"stream": true}', "one whole reply"),
        ('{"api_base": "https://ward.invalid"}', "pass the request on"),
        ('{"provider": [{"x-api-key": "hunter2"}]}', "key goes in the environment"),
        (f'{{"note": "{KEY}-AWS"}}', "key goes in the environment"),
        ('{"note": "sk-hunter2-0123"}', "key goes in the environment"),
        ('{"reasoning": {"effort": "high"}}', "Give only one"),
        *((text, "must be a JSON object") for text in ("", "[]", "{'a': 'hunter2'}", '{"a": NaN}', '{"a": 1, "a": 2}')),
    ],
)
def test_an_extra_field_cannot_replace_what_is_asked_or_carry_a_key(extra, message):
    with pytest.raises(UsageError, match=message) as refusal:
        choose_model("openai:reader", ModelOptions(extra_body=extra, reasoning_effort="low"))
    assert "hunter2" not in str(refusal.value) and KEY not in str(refusal.value)


def test_a_schema_for_the_reply_may_use_any_name(ask):
    extra = {"response_format": {"json_schema": {"schema": {"properties": {"image": {"type": "string"}}}}}}
    assert ask("openai:reader", extra_body=extra)[1].body["response_format"] == extra["response_format"]


@pytest.mark.parametrize("image_format", ["png", "jpeg"])
def test_a_full_size_film_and_its_noise_in_colour_fit_at_one_size(ask, monkeypatch, image_format):
    # The test's own server stands in for another machine, so that the pictures are compressed.
    monkeypatch.setattr(Address, "is_local", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    noise = np.random.default_rng(0).integers(0, 256, (1500, 1249, 3), dtype=np.uint8)
    size = {"png": (1018, 1223), "jpeg": (1249, 1500)}[image_format]
    # Noise that is just small enough is not smoothed by shrinking, so it makes the largest file.
    fitting = noise[: size[1], : size[0]]
    for pixels in (np.zeros((3056, 2544), np.uint8), fitting, fitting // 128 * 255):
        reply, call = ask("bedrock:reader", Image.fromarray(pixels), image_format=image_format)
        assert len(call.image) <= 3_750_000 and Image.open(io.BytesIO(call.image)).size == size
        recorded = reply.metadata.get("sent_width"), reply.metadata.get("sent_height")
        assert recorded == (size if pixels.ndim == 2 else (None, None))


def test_a_long_side_is_shrunk_for_claude_and_a_local_server_gets_any_size(ask):
    strip = Image.new("L", (16_000, 400))
    sizes = [Image.open(io.BytesIO(ask(f"{kind}:reader", strip)[1].image)).size for kind in ("anthropic", "openai")]
    assert sizes == [(8000, 200), (16_000, 400)]


def test_shrinking_is_forecast_and_recorded_but_never_begins_half_way_through_a_run(go, dry_run, tmp_path, monkeypatch):
    monkeypatch.setattr(AnthropicBackend, "service", AnthropicBackend.service._replace(image_limit=ImageLimit(3083)))
    assert "In 6 calls, the picture would be shrunk" in dry_run("--model", "anthropic:reader").stdout
    submission = go("anthropic:reader", "shrunk")
    assert submission["run"]["settings"]["max_image_pixels"] == 1024
    assert {result["metadata"]["sent_width"] for result in submission["results"]} == {32}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(AnthropicBackend, "image_limit", classmethod(lambda *_: None))
        go("anthropic:reader", limit=1)
    assert [result["metadata"].get("sent_width") for result in go("anthropic:reader")["results"]] == [None] * FILMS


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4.1-mini", (1024, 1024), 1659),
        ("gpt-5.4", (224, 224), 59),
        ("gpt-5.4", (3000, 3000), 3000),
        ("claude-sonnet-5-5", (2356, 1530), 4675),
        ("claude-opus-4-7", (2356, 1530), 4675),
        ("eu.anthropic.claude-sonnet-4-20250514-v1:0", (2356, 1530), 1568),
        ("gemini-2.5-flash", (384, 384), 258),
        ("gemini-2.5-flash", (960, 540), 6 * 258),
        ("gemini-3-pro", (960, 540), 1120),
    ],
)
def test_a_picture_costs_what_its_makers_rule_says(model, size, tokens):
    assert token_rule(model)(size) == tokens


def test_a_dry_run_estimates_tokens_and_says_when_it_guesses(dry_run, server):
    for flags in ((), ("--slurm", "--shards", "2", "--executor", "local")):
        said = " ".join(dry_run("--model", "gemini:gemini-3-pro", *flags).stdout.split())
        assert "6 calls" in said and "about 6,900 tokens, by its maker's rule" in said
    said = " ".join(dry_run("--model", "openai:my-model").stdout.split())
    assert "about 6,100 tokens, by a guess of 1,000 for each picture" in said and not server.calls


def test_an_sdk_below_its_floor_is_named_before_any_request(go, dry_run, server, monkeypatch):
    monkeypatch.setattr(versions, "_installed_version", lambda package: "1.60.0")
    for model in ("gpt54", "openai:reader", "azure:reader"):
        assert "openai>=3.0 (found 1.60.0)" in " ".join(dry_run("--model", model).stderr.split())
        with pytest.raises(UsageError, match=r"found 1\.60\.0.*pip install"):
            go(model)
    assert not server.calls


def test_the_floors_that_are_checked_are_those_that_pip_installs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for kind in ("openai", "anthropic", "gemini", "bedrock"):
        (need,) = choose_service(kind, "reader", None)[0].service.needs
        assert extras[kind] == [f"{need.package}>={need.at_least}"]
