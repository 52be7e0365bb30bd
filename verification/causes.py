"""Explain why a file is missing or differs from its manifest.

This only words a failure that has already been found. It cannot change a verdict, and a pass never loads it.
"""

import codecs
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from ..formats.files import CHUNK_BYTES, LFS_ADVICE, is_lfs_pointer
from ..formats.manifests import Entry
from ..formats.stores import Folder, Store

_GIT_LOOKS_AT_BYTES = 8000  # Git converts a file's line endings unless it finds a NUL this early


def explain_absence(name: str, near_miss: str | None) -> str:
    """Say why a file is missing. `near_miss` is the name of an unlisted file that is spelled almost alike."""
    if near_miss:
        return f"is missing, but {near_miss!r} is there: the names differ only in letter case or outer spaces."
    if name.endswith(("...", "…")):
        return "is missing. PowerShell's table probably cut the name short; make the list with Export-Csv."
    return "is missing."


def explain_change(store: Store, stored_name: str, entry: Entry, found: str, manifest: str) -> str:
    """Say how a file came to have the digest `found`, or else give both digests."""
    cause = None
    with suppress(OSError):
        if file := (store.path / stored_name).open("rb") if isinstance(store, Folder) else store.peek(stored_name):
            with file:
                cause = _known_change(file, entry)
    return cause or f"has changed: {manifest} lists {entry.digest}, but the file gives {found}."


def _known_change(file: BinaryIO, entry: Entry) -> str | None:
    """Recognise the usual accidents: a failed download, Git LFS, converted line endings and an added BOM."""
    start = file.read(_GIT_LOOKS_AT_BYTES)
    if not start:
        return "is empty: it was truncated to 0 bytes. Download or copy it again."
    if is_lfs_pointer(start):
        return LFS_ADVICE
    if b"\0" in start:
        return None
    if any(_matches(file, 0, convert, entry) for convert in (_to_lf, _to_crlf)):
        return (
            "differs from the manifest only in line endings (CRLF and LF). Git probably converted it. "
            "Clone again with core.autocrlf=false."
        )
    if start.startswith(codecs.BOM_UTF8) and _matches(file, len(codecs.BOM_UTF8), bytes, entry):
        return "differs from the manifest only by a byte order mark. An editor probably saved it; restore it."
    return None


def _matches(file: BinaryIO, offset: int, convert: Callable[[bytes], bytes], entry: Entry) -> bool:
    """Whether the file would have the listed digest if it began at `offset` and went through `convert`."""
    digest = hashlib.new(entry.algorithm, usedforsecurity=False)
    file.seek(offset)
    while chunk := file.read(CHUNK_BYTES):
        if len(chunk) == CHUNK_BYTES and chunk.endswith(b"\r"):
            # Leave the CR for the next chunk, where its LF is.
            file.seek(-1, os.SEEK_CUR)
            chunk = chunk[:-1]
        digest.update(convert(chunk))
    return digest.hexdigest() == entry.digest


def _to_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _to_crlf(data: bytes) -> bytes:
    return _to_lf(data).replace(b"\n", b"\r\n")
