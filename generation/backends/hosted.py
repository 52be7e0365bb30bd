"""What the back ends for web services share: where a service is, how an image is sent, and what a failure means.

Only bare pixels leave, and only for the host that the user allowed. The SDKs' own retries are off, because they differ,
cannot be seen, and would not slow the other workers.
"""

import base64
import io
import ipaddress
import json
import math
import os
import re
import secrets
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from ...formats.errors import UsageError
from ..extras import install_advice, install_command, needing_extra
from ..png import quick_png
from ..versions import Requirement
from .base import Backend, FatalError, Model, ModelOptions, Reply, RetryLater, TokenLimit
from .extra_body import extra_settings, merged, parse_extra_body, private_values
from .image_rules import ImageLimit, Size, token_rule
from .redaction import excerpt, without_accounts, without_aws_account

# The limits are higher than for local models, since a hosted model's hidden reasoning counts against them.
_MAX_NEW_TOKENS, _MOST_NEW_TOKENS = 1024, 16384
_OPTIONS = frozenset(
    {"max_new_tokens", "temperature", "base_url", "image_format", "timeout", "reasoning_effort", "extra_body"}
)
_WORKERS = 4
_TIMEOUT_SECONDS = 600.0
IMAGE = secrets.token_hex(16)
"""The placeholder for the image in a request's body. See `with_image`."""
_JPEG_QUALITY = 95
_PIXEL_LIMIT = "max_image_pixels"
_BYTES_WORTH_COMPRESSING = 2**20  # even on loopback
_BAD_KEY = re.compile(r"api_key_invalid|api key (?:not valid|expired)|invalid_api_key", re.I)
_SPENT_QUOTA = re.compile(
    r"insufficient_quota|billing_(?:error|hard_limit|not_active)|credit balance|usage limits?\b|spend limit|PerDay"
    "|too many tokens per day",
    re.I,
)
_BRIEF_LIMIT = re.compile(r"per[ _-]?(?:min|sec)", re.I)
_LONG_LIMIT = re.compile(r"per[ _-]?(?:day|month)|insufficient_quota", re.I)
_FILTERED = re.compile(
    "content_filter(?!_error)|content_policy_violation|ResponsibleAIPolicyViolation|(?:input|prompt) was flagged"
    "|moderation_blocked|by our safety system|data_?inspection_?failed|content filtering policy"
    "|blocked by our content filters|content violates usage guidelines",
    re.I,
)
_OUT_OF_TOKENS = re.compile("could not finish the message because max_tokens", re.I)
_TOO_LARGE = re.compile(
    r"image(?: size| dimensions?| file)? (?:\w+ ){0,8}?(?:exceed|too large)|image_too_large|request_too_large"
    "|payload size exceeds",
    re.I,
)
_NO_MODEL = re.compile("model identifier is invalid|with on-demand throughput isn", re.I)
_ABOUT_EFFORT = re.compile("effort|thinking.?level", re.I)
_ABOUT_TOKENS = re.compile("tokens|context|max_model_len", re.I)
_RETRY_DELAY = re.compile(r"retryDelay\W+([0-9]+(?:\.[0-9]+)?)s")


class SettingError(UsageError):
    """A service cannot be reached until `variable` is put right in the environment."""

    def __init__(self, message: str, variable: str = "") -> None:
        super().__init__(message)
        self.variable = variable


class Service(NamedTuple):
    """A web service, and the environment variables that give its URL and its key."""

    name: str
    """The KIND in `--model KIND:NAME`, and the name of the extra that installs its SDK."""
    module: str
    """The module of its SDK."""
    needs: tuple[Requirement, ...]
    url: str
    """Empty if each account has its own."""
    url_variable: str
    key_variables: tuple[str, ...]
    image_limit: ImageLimit
    key_advice: str | None = None

    def require_sdk(self) -> None:
        if unmet := [each for need in self.needs if (each := need.unmet())]:
            advice = install_advice(install_command(self.name))
            raise UsageError(f"This needs the {self.name} extra, with {' and '.join(unmet)}. {advice}")


class Address(NamedTuple):
    """The URL at which a service is reached in this run."""

    service: Service
    url: str
    host: str
    api_version: str = ""

    @classmethod
    def of(cls, service: Service, base_url: str | None) -> "Address":
        """Choose and check the URL. The SDK is always given it, so the host that the user allowed is the one called."""
        return cls.checked(service, base_url or first_set(service.url_variable) or service.url, base_url)

    @classmethod
    def checked(cls, service: Service, url: str, base_url: str | None) -> "Address":
        url = url.strip()
        try:
            parts = urlsplit(url)
            is_plain = parts.port != 0 and not (parts.username or parts.password or re.search(r"[\\?#]", url))
            if parts.scheme in ("http", "https") and parts.hostname and is_plain and url.isprintable():
                return cls(service, url, parts.hostname)
        except ValueError:
            pass
        # The URL is not quoted, since it may hold a key.
        raise SettingError(
            f"{'--base-url' if base_url else service.url_variable}: must be a URL such as http://localhost:8000/v1, "
            f"with no user, password or query but Azure's api-version. A key goes in {service.key_variables[0]}.",
            service.url_variable,
        )

    @property
    def is_local(self) -> bool:
        """Whether the host is this machine, judged by its name alone, since what a name resolves to can change."""
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified

    @property
    def is_official(self) -> bool:
        return self.host == urlsplit(self.service.url).hostname

    def key(self) -> str:
        for variable in self.service.key_variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise SettingError(f"{variable}: holds characters that no key has. Copy the key again.", variable)
                return key
        if self.is_official or not (self.service.url or self.is_local):
            variable = self.service.key_variables[0]
            raise SettingError(f"The service needs a key. Set {variable}.", variable)
        return "unused"


class Request(NamedTuple):
    image: bytes
    """Empty in a request without a picture."""
    media_type: str
    prompt: str
    system: str = ""
    max_new_tokens: int = _MAX_NEW_TOKENS
    shrunk_to: Size | None = None


class _TooManyTokens(RuntimeError):
    """The server refused a request, perhaps for its limit on tokens."""


class HostedBackend(Backend):
    """A model behind a web service. A subclass sets `service`, and implements `connect` and `ask`."""

    service: ClassVar[Service]

    def __init__(self, name: str, address: Address, options: ModelOptions, default_tokens: int | None = None) -> None:
        self.name, self.address = name, address
        first = options.max_new_tokens or default_tokens or _MAX_NEW_TOKENS
        self.token_limit = TokenLimit(first, None if options.max_new_tokens else _MOST_NEW_TOKENS, sees_reasoning=False)
        self.temperature = options.temperature
        self.effort = options.reasoning_effort
        self._extra = parse_extra_body(options.extra_body, has_effort=bool(self.effort))
        self._limit = self.image_limit(address)
        self.timeout = options.timeout or _TIMEOUT_SECONDS
        self._format = options.image_format or "png"
        # A local server's port is left out: it may come back on another.
        self.model = {
            "name": without_aws_account(name),
            "backend": address.service.name,
            "host": "local" if address.is_local else address.host,
        }
        self.settings = {"max_new_tokens": first, "temperature": self.temperature, "image_format": self._format}
        optional = {"reasoning_effort": self.effort, _PIXEL_LIMIT: self._limit and self._limit.pixels(self._format)}
        self.settings |= _given(optional) | extra_settings(self._extra)
        with needing_extra(self.service.name):
            self.client = self.connect()

    @classmethod
    def describe(cls, target: str, options: ModelOptions, default_tokens: int | None = None) -> Model:
        """`default_tokens` replaces the default limit on a reply. Unlike a limit that the user sets, it can rise."""
        address = cls.locate(target, options.base_url)
        parse_extra_body(options.extra_body, has_effort=bool(options.reasoning_effort))
        limit = cls.image_limit(address)
        return Model(
            lambda: cls(target, address, options, default_tokens),
            _OPTIONS,
            None if address.is_local else address.host,
            _WORKERS,
            check=lambda: (cls.service.require_sdk(), cls.require_account(address)),
            sent_size=lambda size: limit.fit(size, options.image_format or "png") if limit else size,
            image_tokens=token_rule(target),
        )

    @classmethod
    def locate(cls, name: str, base_url: str | None) -> Address:
        return Address.of(cls.service, base_url)

    @classmethod
    def require_account(cls, address: Address) -> None:
        """Raise SettingError if a key, or the like, is missing. This must not use the network."""
        address.key()

    @classmethod
    def image_limit(cls, address: Address) -> ImageLimit | None:
        return cls.service.image_limit

    def resume(self, settings: Mapping[str, Any]) -> None:
        """If a run was begun with no limit on pixels, go on without one, so that an item's pictures stay alike."""
        if _PIXEL_LIMIT not in settings:
            self._limit = None
            self.settings = {name: value for name, value in self.settings.items() if name != _PIXEL_LIMIT}

    @abstractmethod
    def connect(self) -> Any:
        """Import the SDK, set `versions`, and return a client that makes no retries of its own."""

    @abstractmethod
    def ask(self, request: Request) -> Reply:
        """Send one request. If it fails, raise what `connection_error` returns, or return what `refusal` does."""

    def body(self, **fields: Any) -> dict[str, Any]:
        """Build a request's body from the fields that are not None, and add the user's."""
        return merged(_given(fields), self._extra) if self._extra else _given(fields)

    def close(self) -> None:
        self.client.close()

    @property
    def http_arguments(self) -> dict[str, Any]:
        """Arguments for the HTTP client, so that no redirect or proxy carries an image off this machine."""
        return {"follow_redirects": False, "trust_env": not self.address.is_local}

    def prepare(self, images: Sequence[Image.Image | None], prompt: str) -> Request:
        """Encode the image. It was made from bare pixels, so it has no metadata to strip."""
        (image,), buffer = images, io.BytesIO()
        if image is None:
            return Request(b"", "", prompt)
        shrunk_to = None
        if self._limit and (size := self._limit.fit(image.size, self._format)) != image.size:
            image, shrunk_to = image.resize(size, Image.Resampling.LANCZOS), size
        if self._format == "jpeg":
            image.save(buffer, "jpeg", quality=_JPEG_QUALITY)
            return Request(buffer.getvalue(), "image/jpeg", prompt, shrunk_to=shrunk_to)
        pixels = np.asarray(image)
        compress = not self.address.is_local or pixels.nbytes > _BYTES_WORTH_COMPRESSING
        return Request(quick_png(pixels, compress=compress), "image/png", prompt, shrunk_to=shrunk_to)

    def has_system_turn(self) -> bool:
        return True

    def prepare_with_system(self, images: Sequence[Image.Image], system: str, prompt: str) -> Request:
        return self.prepare(images, prompt)._replace(system=system)

    def answer(self, prepared: Request, seed: int) -> list[Reply]:
        sent = dict(zip(("sent_width", "sent_height"), prepared.shrunk_to or (), strict=False))
        while True:
            tokens = self.token_limit.tokens
            try:
                reply = self._ask_discreetly(prepared._replace(max_new_tokens=tokens))
                return [self.token_limit.mark(reply._replace(metadata={**reply.metadata, **sent}), tokens)]
            except _TooManyTokens as refusal:
                if not self.token_limit.lower_below(tokens):
                    raise RuntimeError(str(refusal)) from None

    def _ask_discreetly(self, request: Request) -> Reply:
        """Ask, and hide what is private in all that the service says about the request. A model's text is kept."""
        try:
            reply = self.ask(request)
        except Exception as error:
            error.args = tuple(self.without_private(each) if isinstance(each, str) else each for each in error.args)
            raise
        # Only accounts are hidden in `served_by`, since its other words tell one version of a model from another.
        words = {"refusal": self.private_words(), "served_by": []}
        told = words.keys() & reply.metadata.keys()
        hidden = {name: without_accounts(str(reply.metadata[name]), words[name]) for name in told}
        return reply._replace(metadata={**reply.metadata, **hidden})

    def private_words(self) -> list[str]:
        """List what must not be repeated from an error: the text of extra fields, and a host of the user's own."""
        is_private = not (self.address.is_local or self.address.is_official)
        return [*private_values(self._extra), *[self.address.host] * is_private]

    def without_private(self, error: str) -> str:
        return without_accounts(error, self.private_words())

    def connection_error(self, error: Exception) -> RetryLater:
        """Ask for a retry. All workers wait if the connection never opened, since this request cannot be the cause."""
        causes = (error, error.__cause__)
        never_opened = any(type(cause).__name__.startswith("Connect") for cause in causes)
        return RetryLater(f"no reply from the server: {error.__cause__ or error}", affects_all=never_opened)

    def refusal(self, status: int, body: str, headers: Mapping[str, str]) -> Reply:
        """Return a cut-off or filtered reply, if that is what an HTTP error means. Raise for any other error."""
        if status in (400, 403, 422, 424, 451) and (reply := withheld_reply(body)):
            return reply
        raise self._http_error(status, body, headers) from None

    def _http_error(self, status: int, body: str, headers: Mapping[str, str]) -> Exception:
        """Choose the exception for an HTTP error: one that stops the run, asks for a retry, or fails this request."""
        cause = f"HTTP {status}: {excerpt(self.without_private(body))}"
        soon_lifts = status == 429 and _BRIEF_LIMIT.search(body) and not _LONG_LIMIT.search(body)
        if status == 402 or (status < 500 and _SPENT_QUOTA.search(body) and not soon_lifts):
            return FatalError(f"the quota is spent ({cause}). Add credit, or wait until it renews.")
        if status in (401, 403) or _BAD_KEY.search(body):
            advice = self.service.key_advice or f"Check {self.service.key_variables[0]}."
            return FatalError(f"the key was refused ({cause}). {advice}")
        if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(body):
            return FatalError(f"there is no such model at that URL ({cause}). Check its name and --base-url.")
        if status in (408, 409, 429) or status >= 500:
            return RetryLater(cause, _seconds_asked(headers, body), is_rate_limit=status == 429)
        # Noisy pictures make the largest requests, so going on would lose some conditions and keep the others.
        if (status == 413 or _TOO_LARGE.search(body)) and not _ABOUT_TOKENS.search(body):
            return FatalError(
                f"the server takes no request this large ({cause}). Start again with a smaller --max-image-size or "
                "with --image-format jpeg, and a new --output."
            )
        if self.effort and _ABOUT_EFFORT.search(body):
            return FatalError(f"the reasoning effort was refused ({cause}). Change or leave out --reasoning-effort.")
        if self.temperature is not None and "temperature" in body.lower():
            return FatalError(f"the temperature was refused ({cause}). Leave out --temperature.")
        return _TooManyTokens(cause) if _ABOUT_TOKENS.search(body) else RuntimeError(cause)


def first_set(*variables: str) -> str:
    """Return the value of the first of these environment variables that has one."""
    return next((value for name in variables if (value := os.environ.get(name, "").strip())), "")


def withheld_reply(error: str) -> Reply | None:
    """Recognise an error that is the outcome of a request, which asking again would not change."""
    if _OUT_OF_TOKENS.search(error):
        return Reply("", "cut_off", {"finish_reason": "length"})
    if _FILTERED.search(error):
        return Reply("", "filtered", {"finish_reason": "content_filter", "refusal": excerpt(error)})
    return None


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the fields that are None, and the objects that this leaves empty."""
    inner = {name: _given(value) or None if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in inner.items() if value is not None}


def with_image(body: Mapping[str, Any], image: bytes) -> bytes:
    """Encode the body as JSON, with the image in place of IMAGE.

    Passing the image through the JSON encoder would hold the GIL for milliseconds.
    """
    if not image:
        return json.dumps(body).encode()
    before, _, after = json.dumps(body).encode().partition(IMAGE.encode())
    return b"".join([before, base64.b64encode(image), after])


def reply_metadata(**values: Any) -> dict[str, Any]:
    """Build a reply's metadata, leaving out what the server did not say."""
    return {key: value for key, value in values.items() if value and type(value) in (str, int)}


def _seconds_asked(headers: Mapping[str, str], body: str) -> float | None:
    in_body = _RETRY_DELAY.search(body)
    for text, unit in (
        (headers.get("retry-after-ms"), 0.001),
        (headers.get("retry-after"), 1),
        (in_body and in_body[1], 1),
    ):
        # Zero, or a date gone by, would use up every retry at once.
        if text and 0 < (seconds := _as_seconds(text) * unit) < math.inf:
            return seconds
    return None


def _as_seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            date = parsedate_to_datetime(text)
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return math.nan
