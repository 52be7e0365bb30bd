"""Read a checksum manifest into entries whose names are safe to open.

A line that cannot be understood becomes a problem and is never skipped, since its file would go unchecked. What
`sha256sum` writes is read here, and `manifest_dialects` is loaded for anything else.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from .errors import Problem
from .files import sha256_hex
from .limits import MAX_FOLDER_DEPTH, require_short_lines
from .text import decode_users_file, runs_of_lines

MANIFEST_FILE = "SHA256SUMS.txt"
SIGNATURE_FILE = f"{MANIFEST_FILE}.sig"

_DIGEST, _SEPARATOR, _NAME = (itemgetter(slice(*span)) for span in ((0, 64), (64, 66), (66, None)))
_SIGNATURE = re.compile(rb"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]{1,8000}-----END SSH SIGNATURE-----\n")

OnNames = Callable[[str, Sequence[str]], None]
"""Is told an algorithm and some safe names while a manifest is being parsed, so that hashing can begin."""


class Entry(NamedTuple):
    algorithm: str
    digest: str
    line: int


_as_entry = partial(tuple.__new__, Entry)  # twice as quick as the class, which is called through Python


@dataclass(frozen=True)
class Manifest:
    """A manifest's entries by canonical name, and a problem for each line that gave no entry."""

    place: str
    entries: Mapping[str, Entry]
    problems: tuple[Problem, ...]
    sha256: str = ""
    """The digest of the manifest's own bytes, where it was read from a file."""

    def digests(self) -> dict[str, str]:
        return {name: entry.digest for name, entry in self.entries.items()}


def manifest_of(data: bytes, path: Path, on_names: OnNames | None = None) -> Manifest:
    """Parse the bytes of a manifest file, and record their digest."""
    digest, text = sha256_hex(data), decode_users_file(data, str(path))
    del data  # a large manifest should not be held twice
    return replace(parse_manifest(text, path.name, on_names), sha256=digest)


def parse_manifest(text: str, place: str, on_names: OnNames | None = None) -> Manifest:
    require_short_lines(text, place, ends="\r\n")
    entries = _sha256sum_entries(text, on_names)
    return Manifest(place, entries, ()) if entries else parse_any_dialect(text, place)


def _sha256sum_entries(text: str, on_names: OnNames | None) -> dict[str, Entry] | None:
    """Parse plain `sha256sum` lines quickly. Return None at anything unusual, which the slower reader then explains."""
    entries: dict[str, Entry] = {}
    folded: set[int] = set()
    lines = 0
    for piece in runs_of_lines(text, 2**20):
        found = piece.split("\n")
        if not piece.isascii() or not {"  ", " *"}.issuperset(map(_SEPARATOR, found)):
            return None
        digests, names = list(map(_DIGEST, found)), list(map(_NAME, found))
        if "".join(digests).encode().translate(None, b"0123456789abcdef"):
            return None
        enclosed = "/" + "/\n/".join(names) + "/"
        if any(odd in enclosed for odd in ("//", "/./", "/../", "\\", ":", "\0", "\r", "\x1a", "\x1b")):
            return None
        if max(map(len, names)) > 2 * MAX_FOLDER_DEPTH and max(map(str.count, names, repeat("/"))) > MAX_FOLDER_DEPTH:
            return None
        if on_names:
            on_names("sha256", names)
        entries.update(zip(names, map(_as_entry, zip(repeat("sha256"), digests, count(lines + 1))), strict=True))
        folded.update(map(hash, enclosed.lower().split("\n")))
        lines += len(found)
    return entries if len(folded) == lines else None


def parse_any_dialect(text: str, place: str) -> Manifest:
    from .manifest_dialects import check_entries, read_dialect

    # Names that differ only in case are one file on Windows and macOS.
    return Manifest(place, *check_entries(read_dialect(text, place), place, Entry, same_file=str.casefold))


def is_signature(data: bytes) -> bool:
    """Whether the bytes are one SSH signature and nothing more."""
    return bool(_SIGNATURE.fullmatch(data.replace(b"\r\n", b"\n")))
