"""Checksum manifests in the dialects that common tools write, read into one form."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from .files import read_bytes, sha256_hex
from .paths import canonical, why_unsafe
from .problems import Problem
from .sheets import fold
from .text import decode, encode

MANIFEST_FILE = "SHA256SUMS.txt"
HEX_DIGITS = {"md5": 32, "sha1": 40, "sha224": 56, "sha256": 64, "sha384": 96, "sha512": 128}
WEAK_ALGORITHMS = {"md5": "MD5", "sha1": "SHA-1"}

_BY_LENGTH = {length: algorithm for algorithm, length in HEX_DIGITS.items()}
_HEX = re.compile("[0-9a-fA-F]+")
_GNU = re.compile(r"[ \t]*(\\?)([0-9a-fA-F]{32,})(?: [ *]|[ \t])(.+)")
_TAGGED = re.compile(r"[ \t]*(\\?)([A-Za-z][A-Za-z0-9-]*) ?\((.+)\) ?= ?([0-9a-fA-F]+)[ \t]*")
_GNU_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LIST_FIELD = re.compile(r"(Algorithm|Hash|Path) *: ?(.*)")
_POWERSHELL_HEADERS = ({"algorithm", "hash", "path"}, {"hash", "path"})

Lines = Iterable[tuple[int, str]]
# Line number, algorithm if stated, digest, name. A line that makes no sense has no digest.
RawEntry = tuple[int, str | None, str, str]


class Entry(NamedTuple):
    algorithm: str
    digest: str
    line: int


@dataclass(frozen=True)
class Manifest:
    """Entries by canonical name, each safe to open. A line that gave no entry is among the problems."""

    place: str
    entries: Mapping[str, Entry]
    problems: tuple[Problem, ...]
    sha256: str = ""
    """The digest of the manifest's own bytes, where it was read from a file."""

    def digests(self) -> dict[str, str]:
        return {name: entry.digest for name, entry in self.entries.items()}


def read_manifest(path: Path) -> Manifest:
    data = read_bytes(path)
    manifest = parse_manifest(decode(data, str(path), legacy=True), path.name)
    return replace(manifest, sha256=sha256_hex(data))


def parse_manifest(text: str, place: str) -> Manifest:
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    lines = [(number, line) for number, line in numbered_lines(text) if not line.lstrip().startswith("#")]
    # Names that differ only in case are one file on Windows and macOS.
    return collect_entries(_read_dialect(lines), place, same_file=str.casefold)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Only CR and LF end one."""
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1):
        if line and not line.isspace():
            yield number, line


def collect_entries(raw: Iterable[RawEntry], place: str, *, same_file: Callable[[str], str]) -> Manifest:
    entries: dict[str, Entry] = {}
    first_lines: dict[str, int] = {}
    problems: list[Problem] = []
    for line, stated, digest, written in raw:
        algorithm = stated or _BY_LENGTH.get(len(digest))
        name = canonical(written)
        if not digest or not name:
            kind, cause = "malformed", f"is not a checksum line: {written[:80]!r}. Correct or remove it."
        elif stated and stated not in HEX_DIGITS:
            kind, cause = "malformed", f"uses {stated}, which is not one of {', '.join(HEX_DIGITS)}."
        elif algorithm is None or HEX_DIGITS[algorithm] != len(digest):
            kind = "malformed"
            cause = f"the digest of {name} has {len(digest)} digits, which does not fit {stated or 'any hash'}."
        elif unsafe := why_unsafe(name):
            kind, cause = ("unsafe", f"{written} {unsafe}, so it was not opened. List names relative to the root.")
        elif (first := first_lines.setdefault(same_file(name), line)) != line:
            kind, cause = "malformed", f"{name} is a repeated name, first listed on line {first}. Keep one."
        else:
            entries[name] = Entry(algorithm, digest.lower(), line)
            continue
        problems.append(Problem(kind, f"{place}, line {line}", cause))
    if not entries and not problems:
        problems.append(Problem("malformed", place, "is empty: it lists no files, so nothing can be checked."))
    return Manifest(place, entries, tuple(problems))


def write_manifest(files: Mapping[str, bytes]) -> bytes:
    return encode("".join(f"{sha256_hex(files[name])}  {name}\n" for name in sorted(files)))


def _read_dialect(lines: list[tuple[int, str]]) -> Iterator[RawEntry]:
    first = lines[0][1] if lines else ""
    if _LIST_FIELD.fullmatch(first):
        return _powershell_list(lines)
    for delimiter in ",;":
        if {fold(title) for title in first.split(delimiter)} in _POWERSHELL_HEADERS:
            return _powershell_rows(lines, lambda line, d=delimiter: _csv_cells(line, d))
    if set(first.lower().split()) in _POWERSHELL_HEADERS:
        rows = [(number, line) for number, line in lines if line.strip("- ")]
        return _powershell_rows(rows, lambda line: line.strip().split(None, len(first.split()) - 1))
    return _one_per_line(lines)


def _one_per_line(lines: Lines) -> Iterator[RawEntry]:
    for number, line in lines:
        if match := _GNU.fullmatch(line):
            algorithm, (escaped, digest, name) = None, match.groups()
        elif match := _TAGGED.fullmatch(line):
            escaped, tag, name, digest = match.groups()
            algorithm = _algorithm(tag)
        else:
            algorithm, escaped, digest, name = None, "", "", line
        if escaped:
            name = re.sub(r"\\[\\nr]", lambda escape: _GNU_ESCAPES[escape[0]], name)
        yield number, algorithm, digest, name


def _csv_cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True))
    except csv.Error:
        return []


def _powershell_rows(lines: list[tuple[int, str]], split: Callable[[str], list[str]]) -> Iterator[RawEntry]:
    titles = [fold(title) for title in split(lines[0][1])]
    for number, line in lines[1:]:
        cells = split(line)
        if len(cells) == len(titles):
            yield _powershell_entry(number, dict(zip(titles, cells, strict=True)))
        else:
            yield number, None, "", line


def _powershell_list(lines: Lines) -> Iterator[RawEntry]:
    record: dict[str, str] = {}
    start, key = 0, ""
    for number, line in lines:
        if field := _LIST_FIELD.fullmatch(line):
            key = field[1].lower()
            if key in record:
                yield _powershell_entry(start, record)
                record = {}
            start = start if record else number
            record[key] = field[2]
        elif line.startswith("    "):
            # Format-List wraps a long value onto indented lines.
            record[key] += line.lstrip()
        else:
            yield number, None, "", line
    yield _powershell_entry(start, record)


def _powershell_entry(line: int, record: Mapping[str, str]) -> RawEntry:
    digest, name = record.get("hash", "").strip(), record.get("path", "").strip()
    if not name or not _HEX.fullmatch(digest):
        cut = " (PowerShell cut it short; use Export-Csv)" if digest.endswith(("...", "…")) else ""
        return line, None, "", f"{digest[-24:]}{cut} {name}".strip()
    return line, _algorithm(record["algorithm"]) if "algorithm" in record else None, digest, name


def _algorithm(tag: str) -> str:
    """SHA256, SHA-256 and OpenSSL's SHA2-256 are all `sha256`."""
    return tag.strip().lower().replace("sha2-", "sha").replace("sha-", "sha")
