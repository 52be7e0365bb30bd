"""Parse JSON strictly, and read typed values out of it.

Python's parser lets through NaN, infinity and repeated keys, on which readers would disagree; this one refuses them.
Every complaint names the file and the line or field.
"""

import gc
import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

from .errors import InputError
from .files import canonical, sha256_hex, why_unsafe
from .limits import MAX_JSON_DEPTH, MAX_MAGNITUDE
from .text import read_text

Json = dict[str, Any]

_SHA256 = re.compile("[0-9a-f]{64}")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def read_submitted_json(path: Path) -> Any:
    """Read a submission. Python and data frames write NaN for a missing value, so here NaN is null."""
    text = read_text(path)
    if "NaN" in text:
        from .json_faults import nan_as_null

        text = nan_as_null(text)
    return parse_json(text, str(path))


def parse_json(text: str, place: str, *, first_line: int = 1, allow_nan: bool = False) -> Any:
    """Parse JSON, or raise InputError. `allow_nan` is for others' files, where a field we never read may hold NaN."""
    if not text or text.isspace():
        raise InputError(f"{place}: is empty, but JSON is needed here. Restore or write the file again.")
    try:
        value = (_NAN_DECODER if allow_nan else _DECODER).decode(text)
        if is_too_deep(value):
            raise RecursionError
    except (RecursionError, ValueError) as error:
        from .json_faults import refusal

        raise refusal(text, place, error, first_line, allow_nan) from None
    return value


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        # The collector lists what a whole level of lists and objects holds, ten times faster than a loop would.
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(each, dict | list | tuple) for each in level)


def dump_line(value: Any) -> str:
    return _ENCODER.encode(value)


def content_digest(value: Any) -> str:
    """Return the SHA-256 of a value, whatever the spacing and key order of the file that held it."""
    return sha256_hex(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


class Node:
    """A parsed value and its place in a file. Each method returns it as one type, or raises InputError."""

    __slots__ = ("_file", "_path", "value")

    def __init__(self, value: Any, file: str, path: str = "") -> None:
        self.value = value
        self._file = file
        self._path = path

    @property
    def place(self) -> str:
        return f"{self._file}, at {self._path.lstrip('.')}" if self._path else self._file

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.place}: {cause}")

    def _expected(self, what: str) -> NoReturn:
        shown = "null" if self.value is None else repr(self.value)
        self.fail(f"must be {what}, but is {shown if len(shown) <= 70 else shown[:67] + '...'}.")

    def __getitem__(self, key: str) -> "Node":
        try:
            return Node(self.value[key], self._file, f"{self._path}.{key}")
        except KeyError:
            self.fail(f"lacks the key {key!r}.")
        except TypeError:
            self._expected("an object")

    def get(self, key: str, default: Any = None) -> "Node":
        return Node(self.mapping().get(key, default), self._file, f"{self._path}.{key}")

    def mapping(self) -> dict[str, Any]:
        if not isinstance(self.value, dict):
            self._expected("an object")
        return self.value

    def only(self, *keys: str) -> "Node":
        """Refuse other keys: what is not read is not checked, and must not pass as if it were."""
        for key in self.mapping():
            if key not in keys:
                self.fail(f"has the unknown key {key!r}. The keys here are {', '.join(keys)}.")
        return self

    def entries(self) -> Iterator[tuple[str, "Node"]]:
        return ((key, self[key]) for key in self.mapping())

    def elements(self, *, empty: bool = False) -> list["Node"]:
        if not isinstance(self.value, list) or not (empty or self.value):
            self._expected("a list" if empty else "a list with at least one entry")
        return [Node(item, self._file, f"{self._path}[{index}]") for index, item in enumerate(self.value)]

    def text(self, *, blank: bool = False) -> str:
        if not isinstance(self.value, str) or not (blank or self.value.strip()):
            self._expected("text" if blank else "text that is not blank")
        return self.value

    def choice(self, options: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value not in options:
            self._expected(f"one of {', '.join(options)}")
        return self.value

    def names(self, options: Collection[str] | None = None, *, empty: bool = False) -> tuple[str, ...]:
        """Return a list of distinct texts, each one of `options` if those are given."""
        nodes = self.elements(empty=empty)
        names = tuple(node.text() if options is None else node.choice(options) for node in nodes)
        if len(set(names)) != len(names):
            self.fail("names the same thing twice. Keep one.")
        return names

    def sha256(self) -> str:
        if not isinstance(self.value, str) or not _SHA256.fullmatch(self.value):
            self._expected("a SHA-256 digest of 64 lower-case hex digits")
        return self.value

    def digests(self) -> dict[str, str]:
        """Return SHA-256 digests by file name, each name safe to open under a root."""
        for name in self.mapping():
            if cause := why_unsafe(canonical(name)):
                self.fail(f"{name} {cause}.")
        return {canonical(name): digest.sha256() for name, digest in self.entries()}

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self._expected("true or false")
        return self.value

    def integer(self, lowest: int = 0, highest: int = 2**63) -> int:
        if type(self.value) is not int or not lowest <= self.value <= highest:
            self._expected(f"a whole number from {lowest}" + (f" to {highest}" if highest != 2**63 else ""))
        return self.value

    def number(self) -> float:
        if type(self.value) not in (int, float) or not abs(self.value) <= MAX_MAGNITUDE:
            self._expected(f"a number within ±{MAX_MAGNITUDE:g}")
        return float(self.value)

    def version(self, known: Collection[str]) -> str:
        """Return the version of a format or definition. An unknown one is refused, with the advice to upgrade."""
        if self.text() not in known:
            self.fail(
                f"{self.value!r} is not one that this version of Counterproof knows ({', '.join(known)}). "
                "If a later version wrote the file, upgrade."
            )
        return self.value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        raise ValueError("a repeated key")
    return result


def _finite(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError("not a finite number")
    return value


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_NAN_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)
_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite)
