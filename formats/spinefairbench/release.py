"""A release's files. Each is read once, and only by a safe path."""

import csv
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError, describe_os_error
from ..fields import Node
from ..files import read_bytes, read_chunks, refuse_overwrite, sha256_hex
from ..paths import resolve_inside, why_unsafe
from ..strict_json import parse_json, read_json
from ..text import decode


class ReleaseFiles:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: is not a folder. Give --artifacts the unpacked SpineFairBench release.")
        self.root = root
        self.digests: dict[str, str] = {}
        """The SHA-256 of exactly the bytes that were read, by name."""
        self._contents: dict[str, bytes] = {}
        self._documents: dict[str, Node] = {}
        self._safe_folders: set[str] = set()

    def path(self, name: str) -> Path:
        """Raises InputError unless the name is a plain relative path that stays inside the release."""
        if cause := why_unsafe(name) or (("\\" in name or ":" in name) and "has a backslash or a colon"):
            raise InputError(f"{name}: {cause}, so it was not opened.")
        path, folder = self.root / name, name.rpartition("/")[0]
        if folder not in self._safe_folders and resolve_inside(self.root, folder):
            self._safe_folders.add(folder)
        if (folder not in self._safe_folders or os.path.islink(path)) and not resolve_inside(self.root, name):
            raise InputError(f"{name}: is a link that leaves the release, so it was not opened.")
        return path

    def has(self, name: str) -> bool:
        return os.path.isfile(self.path(name))

    def read(self, name: str) -> bytes:
        if name not in self._contents:
            self._contents[name] = read_bytes(self.path(name))
            self._record(name, sha256_hex(self._contents[name]))
        return self._contents[name]

    def stream(self, name: str) -> Iterator[bytes]:
        """For a file too large to keep."""
        digest = hashlib.sha256()
        for chunk in read_chunks(self.path(name)):
            digest.update(chunk)
            yield chunk
        self._record(name, digest.hexdigest())

    def digest(self, name: str) -> str:
        if name not in self.digests:
            for _ in self.stream(name):
                pass
        return self.digests[name]

    def outline(self, name: str, length: int, *, whole: bool) -> tuple[int, bytes, bytes]:
        """A file's size, and its first and last `length` bytes. With `whole`, it is hashed on the way."""
        if whole:
            size, start, end = 0, b"", b""
            for chunk in self.stream(name):
                size, start, end = size + len(chunk), start or chunk[:length], (end + chunk[-length:])[-length:]
            return size, start, end
        if not self.has(name):
            raise InputError(f"{name}: is missing.")
        try:
            with self.path(name).open("rb", buffering=0) as file:
                start, size = file.read(length), file.seek(0, io.SEEK_END)
                file.seek(max(0, size - length))
                return size, start, file.read(length)
        except OSError as error:
            raise InputError(f"{name}: cannot be read ({describe_os_error(error)}).") from None

    def json(self, name: str) -> Node:
        if name not in self._documents:
            self._documents[name] = Node(parse_json(decode(self.read(name), name), name, allow_nan=True), name)
        return self._documents[name]

    def json_lines(self, name: str, *, blank_lines: bool) -> list[Node]:
        nodes = []
        for number, line in enumerate(decode(self.read(name), name).removesuffix("\n").split("\n"), start=1):
            if line.strip():
                nodes.append(Node(parse_json(line, name, first_line=number, allow_nan=True), f"{name}, line {number}"))
            elif not blank_lines:
                raise InputError(f"{name}, line {number}: is blank, but every line must hold an object.")
        return nodes

    def csv(self, name: str, *columns: str) -> list[dict[str, Any]]:
        """Cells exactly as written: the release's counts depend on that."""
        reader = csv.DictReader(io.StringIO(decode(self.read(name), name), newline=""), restval="")
        try:
            rows = list(reader)
        except csv.Error as error:
            raise InputError(f"{name}, line {reader.line_num}: is not valid CSV ({error}).") from None
        for column in columns:
            if column not in (reader.fieldnames or ()):
                raise InputError(f"{name}: has no column {column!r}.")
        return rows

    def _record(self, name: str, digest: str) -> None:
        if self.digests.setdefault(name, digest) != digest:
            raise InputError(f"{name}: changed while it was being read. Run the command again.")


def refuse_overwrite_in(root: Path, output: Path, inputs: Iterable[Path | None], *, own_key: str) -> None:
    """SpineFairBench's users keep results in the release's folder, so a new file may go there.

    So may one that replaces an earlier result, which is known by having `own_key`.
    """
    try:
        is_harmless = own_key in Node(read_json(output.resolve()), "").mapping()
    except InputError:
        is_harmless = not output.resolve().exists()
    refuse_overwrite(output, [*filter(None, inputs), *([] if is_harmless else [root])])
