"""The files of a manuscript, in a folder or an archive. Nothing outside them can be opened."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from ....formats.archives import ArchiveReader
from ....formats.errors import InputError
from ....formats.files import archive_kind, read_chunks, too_large, why_unsafe
from ....formats.limits import MAX_CLAIMS_BYTES, MAX_MANUSCRIPT_BYTES, MAX_MANUSCRIPT_FILES
from ....formats.text import decode_users_file, without_file_marks

_PICTURES = (".png", ".jpg", ".jpeg", ".eps", ".ps", ".tif", ".tiff", ".gif", ".svg")
_ASCII_RUN = re.compile(rb"[\t\r\n -~]{6,}")


class Sources:
    """Files by their names, which are relative and have forward slashes."""

    def __init__(self, place: str, listing: Callable[[], Iterator[str]], read: Callable[[str], bytes | None]) -> None:
        self.place, self._listing, self._read = place, listing, read
        self.included: set[str] = set()
        """The files that a LaTeX file has included so far."""

    @cached_property
    def names(self) -> list[str]:
        names = list(islice(self._listing(), MAX_MANUSCRIPT_FILES + 1))
        if len(names) > MAX_MANUSCRIPT_FILES:
            raise InputError(f"{self.place}: is over the limit of {MAX_MANUSCRIPT_FILES:,} files. Name the paper.")
        return sorted(name for name in names if not re.search(r"(?:^|/)(?:[.~]|__MACOSX/)", name))

    def read(self, name: str) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""
        return None if why_unsafe(name) else self._read(name)


def folder_sources(folder: Path) -> Sources:
    def listing() -> Iterator[str]:
        for root, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if not name.startswith(".")]
            yield from (Path(root, name).relative_to(folder).as_posix() for name in files)

    def read(name: str) -> bytes | None:
        path = Path(os.path.realpath(folder / name))
        is_inside = path.is_relative_to(os.path.realpath(folder)) and os.path.isfile(path)
        return file_bytes(path) if is_inside else None

    return Sources(str(folder), listing, read)


def archive_sources(path: Path, data: bytes) -> Sources:
    """Return the files in an archive. A lone gzipped file counts too, since arXiv sends a one-file paper so."""
    files: dict[str, bytes] = {}
    if archive_kind(data[:512]) == "gzip" and archive_kind(_gunzipped(data, path, 512)) != "tar":
        inside = _gunzipped(data, path, MAX_MANUSCRIPT_BYTES + 1)
        if len(inside) > MAX_MANUSCRIPT_BYTES:
            raise too_large(f"{path}, once unpacked", MAX_MANUSCRIPT_BYTES)
        files["paper.pdf" if inside.startswith(b"%PDF") else "paper.tex"] = inside
    else:
        held = 0
        for number, (name, chunks) in enumerate(ArchiveReader(path).members()):
            if number == MAX_MANUSCRIPT_FILES:
                raise InputError(f"{path}: is over the limit of {MAX_MANUSCRIPT_FILES:,} files. Name the paper.")
            kept = []
            for chunk in chunks:
                if not name.lower().endswith(_PICTURES):
                    if (held := held + len(chunk)) > MAX_MANUSCRIPT_BYTES:
                        raise too_large(f"{path}, once unpacked", MAX_MANUSCRIPT_BYTES)
                    kept.append(chunk)
            files[name] = b"".join(kept)
    # An archive is often made of the paper's folder, and not of the files in it.
    tops = {name.partition("/")[0] for name in files} - {"__MACOSX"}
    if len(tops) == 1 and not tops & files.keys():
        files = {name.partition("/")[2]: files[name] for name in files if name.partition("/")[0] in tops}
    return Sources(str(path), lambda: iter(files), files.get)


def _gunzipped(data: bytes, path: Path, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is damaged or cut short ({error}). Download it again.") from None


def file_bytes(path: Path) -> bytes:
    return b"".join(read_chunks(path, most_bytes=MAX_MANUSCRIPT_BYTES))


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def decoded(data: bytes, place: str) -> str:
    if len(data) > MAX_CLAIMS_BYTES:
        raise too_large(place, MAX_CLAIMS_BYTES)
    text = decode_users_file(data, place)
    if "\0" in text or (json.detect_encoding(data).startswith("utf-16") and _hides_ascii_figures(data)):
        raise InputError(
            f"{place}: seems to be partly UTF-16 and partly not, as when rows are appended by another program, so some "
            "numbers cannot be read. Save the whole table as UTF-8."
        )
    return without_file_marks(text.replace("\r\n", "\n").replace("\r", "\n"))


def _hides_ascii_figures(utf16: bytes) -> bool:
    """Say whether UTF-16 holds a row of numbers in ASCII, which would be decoded as ideographs and go unseen."""
    return any(
        re.search(rb"[0-9]", run[0]) and (run.end() == len(utf16) or re.search(rb"[\r\n]|[0-9]\.[0-9]", run[0][:-1]))
        for run in _ASCII_RUN.finditer(utf16)
    )
