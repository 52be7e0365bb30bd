"""The `openai:`, `anthropic:` and `gemini:` back ends. Each imports its service's official SDK when it connects."""

import json
import re
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from ...formats.submission import OK
from ..versions import Requirement
from .base import FatalError, Reply, RetryLater
from .hosted import IMAGE, Address, HostedBackend, Request, Service, reply_metadata, with_image, withheld_reply
from .image_rules import ImageLimit
from .redaction import excerpt

_OLD_CAP, _NEW_CAP = "max_tokens", "max_completion_tokens"
_REJECTED = re.compile(
    "unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed|extra", re.I
)
# Gateways pass on the reasons of the service behind them, in its spelling.
_STATUSES = {
    "cut_off": re.compile("length|max_(?:output_)?tokens|context_window|pause_turn|repetition|continuation", re.I),
    "filtered": re.compile("filter|safety|recitation|refusal|prohibited|blocklist|guardrail|sensitive", re.I),
}
# vLLM and its kind otherwise take these from the checkpoint, where `top_k: 1` makes any temperature greedy.
_PLAIN_SAMPLING = {"top_k": 50, "top_p": 1.0}
# The other SDKs' limits. Google's opens only 100 connections and keeps 20, with either of two HTTP libraries.
_CONNECTIONS = SimpleNamespace(max_connections=1000, max_keepalive_connections=100, keepalive_expiry=5.0)
_GAVE_UP = re.compile("error|abort|insufficient_system_resource|malformed_(?:response|model_output)", re.I)


class OpenAIBackend(HostedBackend):
    """Chat completions, from OpenAI or any compatible server. A "cap" is the field that holds the limit on tokens."""

    service = Service(
        "openai",
        "openai",
        (Requirement("openai", at_least="3.0"),),
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        ("OPENAI_API_KEY",),
        ImageLimit(15_000_000),
    )

    @classmethod
    def image_limit(cls, address: Address) -> ImageLimit | None:
        """Set no limit for a server such as vLLM on this machine."""
        return None if address.is_local and cls is OpenAIBackend else cls.service.image_limit

    @property
    def is_openai(self) -> bool:
        """Whether the server is known to take OpenAI's fields, and no others."""
        return self.address.is_official

    def connect(self) -> Any:
        import openai

        self.versions = {"openai": openai.__version__}
        # OpenAI's newer models refuse the old name, and many other servers ignore the new one.
        self._first_cap, self._second_cap = (_NEW_CAP, _OLD_CAP) if self.is_openai else (_OLD_CAP, _NEW_CAP)
        self._cap = self._first_cap
        self._sampling = _PLAIN_SAMPLING if self.temperature and not self.is_openai else {}
        return openai.OpenAI(
            api_key=self.address.key(),
            base_url=self.address.url,
            max_retries=0,
            timeout=self.timeout,
            http_client=openai.DefaultHttpxClient(**self.http_arguments),
        )

    def ask(self, request: Request) -> Reply:
        import openai

        cap, sampling = self._cap, self._sampling
        try:
            return self._read(self._send(request, cap, sampling), cap, request.max_new_tokens)
        except openai.APIConnectionError as error:
            raise self.connection_error(error) from None
        except openai.APIStatusError as error:
            status, body = error.status_code, error.response.text
            # This comes first, since the error for a spent limit also names the cap.
            if withheld_reply(body):
                return self.refusal(status, body, error.response.headers)
            if status in (400, 422) and cap == self._first_cap and cap in body and _REJECTED.search(body):
                self._cap = self._second_cap
                return self.ask(request)
            if status in (400, 422) and any(name in body for name in sampling):
                self._sampling = {name: value for name, value in sampling.items() if name not in body}
                return self.ask(request)
            return self.refusal(status, body, error.response.headers)

    def _send(self, request: Request, cap: str, sampling: dict[str, float]) -> Any:
        """Send and receive plain JSON, since compatible servers add and omit fields, and the SDK's types cost time."""
        url = f"data:{request.media_type};base64,{IMAGE}"
        picture = [{"type": "image_url", "image_url": {"url": url}}] if request.image else []
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages = [*system, {"role": "user", "content": [*picture, {"type": "text", "text": request.prompt}]}]
        limits = {cap: request.max_new_tokens, "temperature": self.temperature, "reasoning_effort": self.effort}
        body = self.body(model=self.name, messages=messages, **limits, **sampling)
        content = with_image(body, request.image)
        return self.client.post("/chat/completions", content=content, cast_to=object, options=self.request_options())

    def request_options(self) -> dict[str, Any]:
        """Return any headers and query that each request needs."""
        return {}

    def _read(self, completion: Any, cap: str, limit: int) -> Reply:
        choices = _object(completion).get("choices")
        choice = _object(choices[0] if choices and isinstance(choices, list) else None)
        message, reason = _object(choice.get("message")), str(choice.get("finish_reason") or "")
        error = choice.get("error") or _object(completion).get("error")
        # A gateway that has begun to answer reports an error under HTTP 200.
        if error and (withheld := withheld_reply(str(error))):
            return withheld
        if choice.get("error"):
            raise RetryLater(f"the server gave up part of the way: {excerpt(choice)}")
        status = "filtered" if message.get("refusal") else status_of(reason)
        text, reasoning = message.get("content") or "", message.get("reasoning_content") or message.get("reasoning")
        if isinstance(text, list):
            reasoning = reasoning or "".join(str(part.get("thinking", "")) for part in text)
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        # An `empty` reply is never asked for again, so a shape that is not understood must not pass for one.
        if not isinstance(text, str) or (status == OK and not message):
            raise RuntimeError(f"the server's reply is not a chat completion: {excerpt(completion)}")
        usage = _object(completion.get("usage"))
        used = _count(usage.get("completion_tokens"))
        if used > limit:
            self._cap = self._second_cap
        # Some servers say "stop" even when the cap ended the reply.
        if status == OK and used == limit:
            status = "cut_off"
        metadata = reply_metadata(
            served_by=completion.get("model"),
            finish_reason=reason,
            tokens=used,
            cap_field=cap,
            reasoning=reasoning,
            reasoning_tokens=_count(_object(usage.get("completion_tokens_details")).get("reasoning_tokens")),
            refusal=message.get("refusal"),
        )
        return Reply(text, status, metadata)


class AnthropicBackend(HostedBackend):
    """Anthropic's Messages API."""

    service = Service(
        "anthropic",
        "anthropic",
        (Requirement("anthropic", at_least="2.0"),),
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY",),
        ImageLimit(7_500_000, 8000),
    )

    def connect(self) -> Any:
        import anthropic

        self.versions = {"anthropic": anthropic.__version__}
        return anthropic.Anthropic(
            api_key=self.address.key(),
            base_url=self.address.url,
            max_retries=0,
            timeout=self.timeout,
            http_client=anthropic.DefaultHttpxClient(**self.http_arguments),
        )

    @property
    def http_arguments(self) -> dict[str, Any]:
        # Unless it is told of a transport, version 2.0 of the SDK uses the environment's proxy despite `trust_env`.
        return super().http_arguments | ({"transport": None} if self.address.is_local else {})

    def ask(self, request: Request) -> Reply:
        import anthropic

        source = {"type": "base64", "media_type": request.media_type, "data": IMAGE}
        picture = [{"type": "image", "source": source}] if request.image else []
        content = [*picture, {"type": "text", "text": request.prompt}]
        body = self.body(
            model=self.name,
            max_tokens=request.max_new_tokens,
            messages=[{"role": "user", "content": content}],
            system=request.system or None,
            temperature=self.temperature,
            output_config={"effort": self.effort},
        )
        try:
            return self._read(self.post(body, request.image))
        except anthropic.APIConnectionError as error:
            raise self.connection_error(error) from None
        except anthropic.APIStatusError as error:
            return self.refusal(error.status_code, error.response.text, error.response.headers)

    def post(self, body: dict[str, Any], image: bytes) -> Any:
        return self.client.post("/v1/messages", content=with_image(body, image), cast_to=object)

    def _read(self, message: Any) -> Reply:
        if not isinstance(blocks := _object(message).get("content"), list):
            raise RuntimeError(f"the server's reply is not a message: {excerpt(message)}")
        metadata = reply_metadata(
            served_by=message.get("model"),
            finish_reason=message.get("stop_reason"),
            tokens=_count(_object(message.get("usage")).get("output_tokens")),
            reasoning="".join(block.get("thinking") or "" for block in blocks),
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return Reply(text, status_of(message.get("stop_reason") or ""), metadata)


class GeminiBackend(HostedBackend):
    """Google's Gemini API."""

    service = Service(
        "gemini",
        "google.genai",
        (Requirement("google-genai", at_least="1.40"),),
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        # The limit is on the whole request, so this leaves room for the prompt.
        ImageLimit(14_500_000),
    )

    def connect(self) -> Any:
        from google import genai
        from google.genai import types

        self.versions = {"google-genai": genai.__version__}
        arguments = self.http_arguments | {"limits": _CONNECTIONS}
        http = types.HttpOptions(base_url=self.address.url, timeout=round(self.timeout * 1000), client_args=arguments)
        return genai.Client(**self.account(), http_options=http)

    def account(self) -> dict[str, Any]:
        return {"vertexai": False, "api_key": self.address.key()}

    def resource(self) -> str:
        return self.name if self.name.startswith(("models/", "tunedModels/")) else f"models/{self.name}"

    def ask(self, request: Request) -> Reply:
        from google.genai import errors

        data = {"mimeType": request.media_type, "data": IMAGE}
        parts = [*[{"inlineData": data}] * bool(request.image), {"text": request.prompt}]
        body = self.body(
            contents=[{"role": "user", "parts": parts}],
            systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
            generationConfig={
                "maxOutputTokens": request.max_new_tokens,
                "temperature": self.temperature,
                "thinkingConfig": {"thinkingLevel": self.effort and self.effort.upper()},
            },
        )
        path = f"{quote(self.resource(), safe='/@')}:generateContent"
        try:
            return _gemini_reply(json.loads(self._post(path, body, request.image)))
        except errors.APIError as error:
            response: Any = error.response
            return self.refusal(error.code, json.dumps(error.details), getattr(response, "headers", {}))
        except Exception as error:
            # The SDK lets the errors of its HTTP library through, and has changed that library before.
            if any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
                raise self.connection_error(error) from None
            raise

    def _post(self, path: str, body: dict[str, Any], image: bytes) -> str:
        """Take the last steps of `models.generate_content`, whose conversions cost more than all the rest."""
        api = self.client._api_client
        request = api._build_request("post", path, body)
        content = with_image(request.data, image)
        # For Vertex AI the SDK takes no bytes.
        request.data = json.loads(content) if api.vertexai else content
        return api._request(request).response_stream[0]


def status_of(reason: str) -> str:
    """Read a service's reason for ending a reply. Raises RetryLater if the fault was the server's."""
    if _GAVE_UP.fullmatch(reason):
        raise RetryLater(f"the server gave up part of the way: {reason}")
    return next((name for name, pattern in _STATUSES.items() if pattern.search(reason)), OK)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: Any) -> int:
    """Read a count of tokens. A malformed one counts as zero, since it is no reason to lose the reply."""
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _gemini_reply(response: Any) -> Reply:
    response = _object(response)
    served_by, usage = response.get("modelVersion"), _object(response.get("usageMetadata"))
    if blocked := _object(response.get("promptFeedback")).get("blockReason"):
        return Reply("", "filtered", reply_metadata(served_by=served_by, finish_reason=blocked))
    if not (response.get("candidates") or usage):
        raise RuntimeError("the server's reply has no candidates, and does not say why")
    candidate = (response.get("candidates") or [{}])[0]
    parts, reason = _object(candidate.get("content")).get("parts") or [], candidate.get("finishReason") or ""
    if reason == "PUP_LIMITED_DISABLED":
        raise FatalError("Google has limited the account under its policy on prohibited use. Ask Google to restore it.")
    metadata = reply_metadata(
        served_by=served_by,
        finish_reason=reason,
        tokens=usage.get("candidatesTokenCount"),
        reasoning_tokens=usage.get("thoughtsTokenCount"),
        reasoning="".join(part.get("text") or "" for part in parts if part.get("thought")),
    )
    text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
    # Every other reason to stop, such as SPII or LANGUAGE, withholds some of the reply.
    status = OK if reason in ("", "STOP") else "cut_off" if status_of(reason) == "cut_off" else "filtered"
    return Reply(text, status, metadata)
