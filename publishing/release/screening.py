"""Search the files that are about to be published for credentials and personal details.

A credential stops the freeze and is never quoted. That cannot be overridden, so ordinary words must never match.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...formats.errors import InputError
from ...formats.files import LFS_ADVICE, is_lfs_pointer
from ...formats.messages import counted, some_of
from ...formats.text import decode

# A word may also follow an escape of JSON, of a URL or of a terminal.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4})|(?<=%[0-9A-F]{2})|(?<=\[[0-9]m)|(?<=[\[;][0-9]{2}m))"
_ASSIGNED = r"""\\?["']?\s{0,9}[:=]\s{0,9}\\?["']?(?=[A-Za-z_/+-]*+[0-9])(?P<body>[\w/+-]{20,})"""
_FORMS = {
    ("sk-",): r"sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,}|(?=[a-z_-]*+[A-Z0-9])[\w-]{24,})",
    ("aiza", "ya29."): r"(?:AIza|ya29\.)[\w-]{30,}",
    ("hf_", "api_org_", "r8_"): r"(?:hf|api_org|r8)_[A-Za-z0-9]{30,}",
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"): r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    ("akia", "asia"): r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    ("xox", "glpat-"): r"(?:xox[abprs]|glpat)-[\w-]{20,}",
    ("gsk_", "xai-", "nvapi-", "pplx-"): r"(?:gsk_|xai-|nvapi-|pplx-)[\w-]{36,}",
    (".eyj",): r"eyJ[\w-]{10,500}\.eyJ[\w-]{10,5000}\.[\w-]{20,}",
    ("bearer ",): r"[Bb]earer (?P<body>[\w.~+/-]{24,})",
    ("private key",): r"BEGIN [A-Z ]{0,20}PRIVATE KEY",
    ("key", "token"): r"(?i:api[_-]?key|secret_access_key|subscription-key|(?:access|auth)[_-]?token)" + _ASSIGNED,
    ("://",): r"https?://[\w.%-]{0,64}:(?!password@)[\w.%~+!-]{8,200}@",
}
_WORD = re.compile(r"(?:[A-Za-z][a-z]{0,19}(?:[A-Z][a-z]{2,19})*|[A-Z]{1,12})?(?:[0-9]{1,8}(?:\.[0-9])?[A-Za-z]?)?")
_SECRET_VARIABLE = re.compile(
    r"(?:API_?KEY|_TOKEN|_SECRET|PASSWORD|(?:SECRET|OPENAI|AZURE|ANTHROPIC|GEMINI)\w*_KEY)$", re.IGNORECASE
)
_SHORTEST_SECRET = 16
_LFS_INSIDE = "version https://git-lfs.github.com/spec/"
_HOME = re.compile(
    r"(?:(?<![\w.])|(?<=\\[nrt]))/(?:[\w-]{1,20}/){0,3}(?:home[0-9]?|Users|users)/[\w.-]{1,64}"
    r"|(?<![\w.])/root/[\w.-]{1,64}|[A-Za-z]:[\\/]{1,4}Users[\\/]{1,4}[\w.-]{1,64}"
)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@(?:[\w-]{1,63}+\.)+[A-Za-z]{2,24}\b")
_EMBEDDED = re.compile(r"data:image/\w+;base64|iVBORw0KGgo|/9j/4[AQ]")
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*|GIF8|BM.{4}\0{4}|RIFF.{4}WEBP|NRRD|.{128}DICM", re.DOTALL)
_NOT_ON_WINDOWS = re.compile(r"(?:^|/)(?:con|prn|aux|nul|com[1-9]|lpt[1-9]) *(?:[./]|$)|[. ](?:/|$)", re.IGNORECASE)


class _Pattern(NamedTuple):
    clues: tuple[str, ...]
    """Words in lower case, one of which every match holds."""
    pattern: re.Pattern[str]


class _IndexedText:
    """A large text that is quick to search, because a pattern is tried only on lines that hold one of its clues."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._folded = text.encode("ascii", "replace").lower()  # one byte a character, so that offsets agree

    def matches(self, wanted: _Pattern) -> Iterator[re.Match[str]]:
        for start, end in sorted({line for clue in wanted.clues for line in self._lines_with(clue.encode())}):
            yield from wanted.pattern.finditer(self.text, start, end)

    def _lines_with(self, clue: bytes) -> Iterator[tuple[int, int]]:
        folded, end = self._folded, 0
        while (at := folded.find(clue, end)) >= 0:
            end = folded.find(b"\n", at) + 1 or len(folded)
            yield folded.rfind(b"\n", 0, at) + 1, end


_KEYS = [_Pattern(clues, re.compile(f"{_START}(?:{form})", re.ASCII)) for clues, form in _FORMS.items()]


def _key_offsets(text: _IndexedText) -> Iterator[int]:
    for secret in _own_secrets():
        if (at := text.text.find(secret)) >= 0:
            yield at
    for wanted in _KEYS:
        yield from (m.start() for m in text.matches(wanted) if not _is_phrase(m.groupdict().get("body") or m[0]))


def _is_phrase(text: str) -> bool:
    """Say whether it is a row of words and no key, as `xai-gradcam-chest-radiograph-saliency-v2` is."""
    parts = re.split(r"[-_/]|\.(?![0-9])", text)
    return len(parts) > 2 and all(map(_WORD.fullmatch, parts))


def _own_secrets() -> Iterator[str]:
    """Yield the secrets in the environment.

    A tokenizer's mark, as in EOS_TOKEN, is none, and nor is the path of a key.
    """
    for value in (value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)):
        is_innocent = re.fullmatch(r"<.*>|\[.*\]", value) or (os.path.isabs(value) and os.path.exists(value))
        if len(value) >= _SHORTEST_SECRET and not is_innocent:
            yield value


_CONCERNS = {
    "a home path, which may name you": _Pattern(("/home", "users", "/root/"), _HOME),
    "an e-mail address, which may name you": _Pattern(("@",), _ADDRESS),
    "an embedded image, which a data agreement may forbid": _Pattern(
        ("data:image/", "ivborw0kggo", "/9j/4"), _EMBEDDED
    ),
}


def screen(files: Mapping[str, bytes]) -> list[str]:
    """Return warnings about anonymity, images and file names. Raises InputError for a key or a Git LFS pointer."""
    refusals, warnings = list[str](), list[str]()
    for name, text in _texts(dict(sorted(files.items()))):
        refusals += _refusals(name, files[name], text)
        warnings += _concerns(name, text)
    if refusals:
        raise InputError("\n  ".join(["Nothing was written, because the bundle would hold:", *refusals]))
    if images := [name for name in sorted(files) if _IMAGE.match(files[name])]:
        warnings.append(
            f"The bundle holds {counted(len(images), 'image')} ({some_of(images, 3)}). Publish source images only if "
            "the dataset's terms allow that."
        )
    if names := [name for name in sorted(files) if _NOT_ON_WINDOWS.search(name)]:
        warnings.append(f"{some_of(names, 3)}: Windows cannot unpack such a name, so the check fails there. Rename it.")
    return warnings


def refuse_keys(files: Mapping[str, bytes]) -> None:
    """Raise InputError for a key in an input. The bundle might leave it out, but it must still be revoked."""
    if refusals := [line for name, text in _texts(files) for line in _keys(name, text)]:
        raise InputError("\n  ".join(["Nothing was written, because an input holds:", *refusals]))


def _texts(files: Mapping[str, bytes]) -> Iterator[tuple[str, _IndexedText]]:
    """Yield one text at a time, since each takes twice its file's size."""
    return ((name, _IndexedText(_as_text(data))) for name, data in files.items())


def _as_text(data: bytes) -> str:
    try:
        return decode(data, "")
    except InputError:
        return data.decode("latin-1")


def _refusals(name: str, data: bytes, searchable: _IndexedText) -> Iterator[str]:
    text = searchable.text
    if is_lfs_pointer(data):
        yield f"{name}: {LFS_ADVICE}"
    elif (at := text.find(f'"{_LFS_INSIDE}')) >= 0:
        yield f"{_place(name, text, at)}: a Git LFS pointer in place of content. Run `git lfs pull`, and redo it."
    yield from _keys(name, searchable)


def _keys(name: str, searchable: _IndexedText) -> Iterator[str]:
    if (at := min(_key_offsets(searchable), default=None)) is not None:
        place = _place(name, searchable.text, at)
        yield f"{place}: what looks like an API key. Remove it from the input, and revoke it."


def _concerns(name: str, searchable: _IndexedText) -> Iterator[str]:
    for what, wanted in _CONCERNS.items():
        if matches := list(searchable.matches(wanted)):
            more = f", and {len(matches) - 1:,} more" if matches[1:] else ""
            yield f"{_place(name, searchable.text, matches[0].start())}: holds {what}: {matches[0][0]}{more}."


def _place(name: str, text: str, offset: int) -> str:
    """Name the file, the line and the item on it. The user's own file has other line numbers, but the same items."""
    start = text.rfind("\n", 0, offset) + 1
    line = text[start:offset]
    label = re.match(r'\s*\{"item": ("[^"]{1,200}")', line) or re.match(r'\s*("\w{1,50}"):', line)
    return f"{name}, line {text.count(chr(10), 0, offset) + 1}" + (f" ({label[1]})" if label else "")
