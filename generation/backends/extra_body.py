"""Check the fields that `--extra-body` adds to every request, and add them.

They may tune a model. They may not change what the run records that it asked, whom it asked, or how it reads the reply.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...formats.errors import InputError, UsageError
from ...formats.files import sha256_hex
from ...formats.strict_json import parse_json
from .redaction import Redactor

_LONGEST = 65536
_SHORTEST_PRIVATE, _LARGEST_PUBLIC = 4, 10**6
_QUOTE = '"'
_NO_KEYS = "Others on this machine can read a command line. A key goes in the environment."
# Names are matched in lower case and without punctuation, since each service spells them in its own way.
_REFUSED = {
    "models?|modelid|modelname|deployment(?:id|name)?|fallbacks?|route|lora(?:path|request)?|mockresponse": (
        "It would change the model. Use --model."
    ),
    "messages|contents|prompt(?:s|embeds|variables)?|inputs?|system(?:prompt|instruction)?|instructions|documents"
    "|chattemplate|cachedcontent|previousresponseid|truncateprompttokens": (
        "It would change the prompt. Use --prompt-file."
    ),
    "images?|image(?:url|data)|multimodaldata": "It would change the picture.",
    "max(?:new|completion|output)?tokens": "Use --max-new-tokens.",
    "temperature": "Use --temperature.",
    "stream|n|candidatecount|echo": "A run reads one whole reply to each request. For more, use --repeats.",
    "apibase|baseurl|tools|mcpservers|plugins|datasources|websearchoptions|enablesearch": (
        "It could pass the request on to a service that --allow-remote did not name."
    ),
    ".*(?:apikey|accesskey(?:id)?|secret(?:key)?|password|credentials?|headers|(?:auth|access|session|bearer)token)"
    "|key|token|auth|authorization": _NO_KEYS,
}
_EFFORT = re.compile("(?:reasoning)?effort|thinkinglevel")
_SHARED_OBJECTS = ("generationconfig", "inferenceconfig", "outputconfig", "thinkingconfig")
# Inside a schema for the reply, any word may be a name.
_SCHEMA = re.compile(".*schema|guidedjson|json")
# These hold names and numbers of the user's own.
_OWN_WORDS = re.compile(".*(?:metadata|labels|tags|id|identifier|user|project|account)")
_CHOICE = re.compile("type|(?:reasoning)?effort|thinkinglevel|verbosity|mediaresolution|category|threshold|servicetier")


def parse_extra_body(given: str | Mapping[str, Any] | None, *, has_effort: bool) -> dict[str, Any]:
    """Read a JSON object, or raise UsageError. No message quotes a value, since it may be a key."""
    if given is None:
        return {}
    try:
        text = given if isinstance(given, str) else json.dumps(given)
        fields = parse_json(text, "--extra-body") if len(text) <= _LONGEST else None
    except (InputError, TypeError, ValueError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError(
            f"--extra-body: must be a JSON object of at most {_LONGEST:,} characters, with each name once and in "
            """double quotes, such as '{"top_p": 0.9}'."""
        )
    if Redactor().error(plain := json.dumps(fields, ensure_ascii=False)) != plain:
        raise UsageError(f"--extra-body: holds a key, or the value of a variable that is named like one. {_NO_KEYS}")
    for path, value in _walk(fields):
        name, place = _plain(path[-1]), f"--extra-body: {'.'.join(path)!r}"
        # OpenRouter's `reasoning.max_tokens` is a budget for reasoning, and not the limit on the reply.
        if path != ("reasoning", "max_tokens"):
            for pattern, why in _REFUSED.items():
                if re.fullmatch(pattern, name):
                    raise UsageError(f"{place} cannot be set. {why}")
        if has_effort and _EFFORT.fullmatch(name):
            raise UsageError(f"{place} sets what --reasoning-effort does. Give only one of them.")
        if name in _SHARED_OBJECTS and not isinstance(value, dict):
            raise UsageError(f"{place} must be an object, since the run adds fields of its own to it.")
    return fields


def extra_settings(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Describe the fields for a run's settings, which others may read.

    The digest lets a run refuse to resume with other fields. `extra_fields` names them, and gives only the values that
    plainly tune a model.
    """
    listed = {
        ".".join(path) + (f"={json.dumps(value).strip(_QUOTE)}" if _is_public(path, value) else "")
        for path, value in _walk(fields)
        if not any(_OWN_WORDS.fullmatch(_plain(name)) for name in path[:-1])
        and not (isinstance(value, dict) and value and not _is_opaque(path[-1]))
    }
    digest = sha256_hex(json.dumps(fields, sort_keys=True).encode())
    return {"extra_body_sha256": digest, "extra_fields": sorted(listed)} if fields else {}


def private_values(fields: Mapping[str, Any]) -> Iterator[str]:
    """Yield the values that a run does not record, as they are and as an error in JSON would quote them."""
    for path, value in _walk(fields):
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str | int) and len(str(each)) >= _SHORTEST_PRIVATE and not _is_public(path, each):
                yield from (str(each), json.dumps(each).strip(_QUOTE))


def _is_opaque(name: str) -> bool:
    return bool(_SCHEMA.fullmatch(_plain(name)) or _OWN_WORDS.fullmatch(_plain(name)))


def _is_public(path: tuple[str, ...], value: Any) -> bool:
    """Say whether a value is a switch, a number too short to be an account's, or a choice that a service defines."""
    if any(_OWN_WORDS.fullmatch(_plain(name)) for name in path):
        return False
    if isinstance(value, str):
        return bool(_CHOICE.fullmatch(_plain(path[-1])) and re.fullmatch("[A-Za-z_]{1,40}", value))
    return isinstance(value, int | float) and abs(value) < _LARGEST_PUBLIC


def merged(body: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Add fields to a request's body, joining objects that have the same name in any spelling."""
    result, names = dict(body), {_plain(name): name for name in body}
    for name, value in fields.items():
        own = result.get(name := names.get(_plain(name), name))
        result[name] = merged(own, value) if isinstance(own, dict) and isinstance(value, dict) else value
    return result


def _walk(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, path)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield (*path, name), item
            if not _SCHEMA.fullmatch(_plain(name)):
                yield from _walk(item, (*path, name))


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
