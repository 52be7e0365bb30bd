"""Read a zip or tar archive in one pass, with nothing written to disk.

Anything that an unpacking tool could read differently from us is refused: links, repeated names and hidden members.
A tar cannot be read again in part, so every member is hashed as it goes by, and text is kept in memory.
"""

import hashlib
import io
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple, NoReturn

from .errors import InputError, describe_os_error
from .files import (
    CHUNK_BYTES,
    CLUTTER,
    LFS_ADVICE,
    Outline,
    archive_kind,
    canonical,
    is_lfs_pointer,
    require_plain,
    too_large,
    why_unsafe,
)
from .limits import (
    FREE_EXPANSION_BYTES,
    MAX_ARCHIVE_MEMBERS,
    MAX_EXPANSION,
    MAX_HELD_BYTES,
    MAX_TAR_HEADER_BYTES,
    MAX_TEXT_FILE_BYTES,
)
from .manifests import MANIFEST_FILE, Manifest, manifest_of

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
_TEXT_SUFFIXES = (".json", ".jsonl", ".csv", ".txt", ".sealed")
_HELD_UNCOMPRESSED = 2**28  # bytes, after which further text is compressed in memory
_STORED_BLOCK_BYTES = 2**18
_GZIP_FORMAT = 16 + zlib.MAX_WBITS  # zlib then checks the header, the checksum and the length
_APPLE_DOUBLE = b"\0\x05\x16\x07"
_ZIP_UTF8, _ZIP_ENCRYPTED, _ZIP_UNICODE_PATH = 0x800, 0x1, 0x7075
_TAR_EXTENSIONS = (
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, struct.error),
    NotImplementedError,  # what zipfile makes of a wrong version or flag
)


class Member(NamedTuple):
    name: str
    """Canonical, safe to open, and unique in the archive."""
    chunks: Iterator[bytes]
    """Must be read to its end before the next member is asked for."""


class _Inner(NamedTuple):
    """An archive that is a member of another."""

    place: Path
    data: bytes


class _HeldFile(NamedTuple):
    """The digest, outline and perhaps the bytes of a member that has been read."""

    sha256: str
    outline: Outline
    pieces: tuple[bytes, ...] | None
    """None for a file that is not text: no check parses those."""
    is_compressed: bool

    def chunks(self) -> Iterator[bytes] | None:
        return None if self.pieces is None else map(zlib.decompress if self.is_compressed else bytes, self.pieces)


class Archive:
    """An archive that has been read whole, with the methods of `stores.Folder`. Raises InputError if it is unsound.

    Of a file that is not text, only the digest and the outline are kept, unless `keep_binary` is given. `inner` and
    `folder` are for `part`. Whichever part is read, `path` is the file on disk.
    """

    def __init__(self, path: Path, *, keep_binary: bool = False, inner: _Inner | None = None, folder: str = "") -> None:
        reader = ArchiveReader(path, inner)
        files = {name: held for name, held in _hold_members(reader, keep_binary) if name.startswith(folder)}
        self.path, self.sha256, self._inner = path, reader.sha256, inner
        aside = {name: files.pop(name) for name, held in list(files.items()) if _is_clutter(name, held)}
        # Most archives wrap the release in a folder.
        wrapper = ""
        while MANIFEST_FILE not in files and len(tops := {name[: name.find("/") + 1] for name in files}) == 1:
            if not (top := tops.pop()):
                break
            files = {name.removeprefix(top): held for name, held in files.items()}
            wrapper += top
        self._files, self.names, self._wrapper = files, files.keys(), wrapper
        if aside:
            # A manifest that was made on a Mac may list .DS_Store, which must then be checked like any file.
            with suppress(InputError):
                listed = self.manifest().entries
                files.update({name: aside.pop(wrapper + name) for name in listed if wrapper + name in aside})
        self.clutter = list(aside)

    def __str__(self) -> str:
        return str(self._inner.place if self._inner else self.path)

    def part(self, name: str) -> "Archive":
        """Read a folder, whose name ends in a slash, or a member that is an archive, as an archive of its own."""
        if name.endswith("/"):
            return Archive(self.path, inner=self._inner, folder=self._wrapper + name)
        place, data = Path(str(self), name), b""
        if self.size(name) > MAX_HELD_BYTES:
            raise InputError(f"{place}: is over the limit of {MAX_HELD_BYTES:,} bytes in memory. Unpack {self}.")
        for member, chunks in ArchiveReader(self.path, self._inner).members():
            data += b"".join(chunk for chunk in chunks if member == self._wrapper + name)
        return Archive(self.path, inner=_Inner(place, data))

    def require_present(self) -> None:
        """Do nothing: an archive that has been read is present."""

    def manifest(self) -> Manifest:
        return manifest_of(self.read(MANIFEST_FILE), self.path / MANIFEST_FILE)

    def exists(self, name: str) -> bool:
        return name in self._files or name.removesuffix("/") in self._folders

    def has(self, name: str) -> bool:
        require_plain(name)
        return name in self._files

    def size(self, name: str) -> int:
        return self.outline(name).size

    def read(self, name: str) -> bytes:
        if self.size(name) > MAX_TEXT_FILE_BYTES:
            raise too_large(name)
        return b"".join(self.chunks(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        pieces = self._find(name).chunks()
        if pieces is None:
            raise InputError(f"{name}: is not text, so it was not kept from {self.path}. Unpack the archive.")
        if is_lfs_pointer(first := next(pieces, b"")):
            raise InputError(f"{name}: {LFS_ADVICE}")
        if first:
            yield first
        yield from pieces

    def peek(self, name: str) -> BinaryIO | None:
        """Open a file without checking what it holds, or return None if its bytes were not kept."""
        pieces = self._find(name).chunks()
        return None if pieces is None else io.BytesIO(b"".join(pieces))

    def outline(self, name: str) -> Outline:
        return self._find(name).outline

    def entries_under(self, folder: str) -> Iterator[str]:
        start = folder and f"{folder.removesuffix('/')}/"
        return (name for name in (*self._files, *self._folders) if name.startswith(start))

    def digest(self, name: str) -> str:
        return self._find(name).sha256

    def digest_by(self, algorithm: str, name: str) -> str | OSError:
        """Return a file's digest by any algorithm, or the reason why it cannot be computed."""
        if algorithm == "sha256":
            return self.digest(name)
        if (file := self.peek(name)) is None:
            return OSError("in an archive only its SHA-256 is computed; unpack it")
        return hashlib.new(algorithm, file.read(), usedforsecurity=False).hexdigest()

    @cached_property
    def _folders(self) -> set[str]:
        folders: set[str] = set()
        for name in self._files:
            while (name := name.rpartition("/")[0]) and name not in folders:
                folders.add(name)
        return folders

    def _find(self, name: str) -> _HeldFile:
        if name not in self._files:
            require_plain(name)
            raise InputError(f"{name}: is missing from {self.path}.")
        return self._files[name]


def _hold_members(reader: "ArchiveReader", keep_binary: bool) -> Iterator[tuple[str, _HeldFile]]:
    held_bytes = 0
    for name, chunks in reader.members():
        digest, outline = hashlib.sha256(), Outline()
        pieces: list[bytes] | None = []
        is_compressed = held_bytes > _HELD_UNCOMPRESSED
        is_wanted = keep_binary or name.lower().endswith(_TEXT_SUFFIXES)
        for chunk in chunks:
            if not is_wanted and not outline.size and b"\0" in chunk:
                pieces = None
            digest.update(chunk)
            outline = outline.followed_by(chunk)
            if pieces is not None:
                pieces.append(zlib.compress(chunk, 1) if is_compressed else chunk)
                held_bytes += len(pieces[-1])
                if held_bytes > MAX_HELD_BYTES:
                    raise InputError(
                        f"{reader.path}: its text is over the limit of {MAX_HELD_BYTES:,} bytes in memory. "
                        "Unpack it, and name the folder."
                    )
        yield name, _HeldFile(digest.hexdigest(), outline, None if pieces is None else (*pieces,), is_compressed)


def _is_clutter(name: str, held: _HeldFile) -> bool:
    *folders, file = name.split("/")
    is_apple_double = file.startswith("._") and held.outline.start.startswith(_APPLE_DOUBLE)
    return is_apple_double or file in CLUTTER or ".git" in folders


class ArchiveReader:
    """Yields an archive's files, or raises InputError if it is damaged or unsafe. `sha256` is set at the end."""

    def __init__(self, path: Path, inner: _Inner | None = None) -> None:
        self.path, self.sha256 = inner.place if inner else path, ""
        self._on_disk, self._inner = path, inner
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._allowance = self._members = 0

    def members(self) -> Iterator[Member]:
        try:
            with io.BufferedReader(io.BytesIO(self._inner.data)) if self._inner else self.path.open("rb") as file:
                start = file.peek(512)[:512]
                if (kind := archive_kind(start)) is None:
                    advice = "is not a folder, a .zip or a .tar.gz. Name the release, or unpack it first."
                    raise InputError(f"{self.path}: {LFS_ADVICE if is_lfs_pointer(start) else advice}")
                self._allowance = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * self._on_disk.stat().st_size)
                yield from self._zip_members(file) if kind == "zip" else self._tar_members(file, kind == "gzip")
        except _LongHeader:
            raise InputError(
                f"{self.path}: a member's header is over the limit of {MAX_TAR_HEADER_BYTES:,} bytes. If you trust "
                "it, unpack it and name the folder."
            ) from None
        except (*_DAMAGE, OSError, RecursionError) as error:
            self._fail(error)

    def _zip_members(self, file: "io.BufferedReader[Any]") -> Iterator[Member]:
        self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                stored, kind = _zip_name(entry), stat.S_IFMT(entry.external_attr >> 16)
                if kind not in (0, stat.S_IFREG, stat.S_IFDIR):
                    self._refuse(stored, "is a link or a special file")
                if entry.flag_bits & _ZIP_ENCRYPTED or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
                    self._refuse(stored, "is encrypted, or compressed in an unusual way")
                if name := self._checked_name(stored, is_folder=stored.endswith(("/", "\\"))):
                    self._count_expansion(entry.file_size)
                    with archive.open(entry) as content:
                        yield Member(name, self._chunks(iter(partial(content.read, CHUNK_BYTES), b"")))

    def _tar_members(self, file: IO[bytes], is_compressed: bool) -> Iterator[Member]:
        digest = hashlib.sha256()

        def stored() -> Iterator[bytes]:
            while block := file.read(_STORED_BLOCK_BYTES):
                digest.update(block)
                yield block

        with closing(_read_ahead(_gunzipped(stored()) if is_compressed else stored())) as blocks:
            plain: Any = _TarStream(blocks, self._count_expansion)
            archive: Any = tarfile.TarFile(fileobj=plain, encoding="utf-8", tarinfo=_TarHeader)
            end = 0
            while entry := archive.next():
                end = archive.offset
                archive.members.clear()
                if not (entry.isfile() or entry.isdir()) or entry.issparse():
                    self._refuse(entry.name, "is a link or a special file")
                if name := self._checked_name(entry.name, is_folder=entry.isdir()):
                    yield Member(name, self._chunks(plain.chunks(entry.offset_data, entry.size)))
            while plain.read(CHUNK_BYTES):
                pass
        # Python stops at a bad header or an end mark, where tar can skip ahead to more members.
        if plain.last_content > end:
            raise tarfile.ReadError("there is data after its last readable member")
        self.sha256 = digest.hexdigest()

    def _chunks(self, content: Iterator[bytes]) -> Iterator[bytes]:
        try:
            yield from content
        except (*_DAMAGE, OSError) as error:
            self._fail(error)

    def _checked_name(self, stored: str, *, is_folder: bool) -> str | None:
        """Check a member's name, and return its canonical form, or None for a folder."""
        self._members += 1
        if self._members > MAX_ARCHIVE_MEMBERS:
            raise InputError(f"{self.path}: has over {MAX_ARCHIVE_MEMBERS:,} members. Unpack it, and name the folder.")
        name = canonical(stored).removesuffix("/") if is_folder else canonical(stored)
        if is_folder and name in ("", "."):
            return None
        if cause := why_unsafe(name):
            self._refuse(stored, cause)
        # Names that differ only in case would overwrite each other on most desktops.
        key = name.casefold()
        if key in self._files or (not is_folder and key in self._folders):
            self._refuse(stored, "is repeated, so unpacking could give other bytes than were checked")
        (self._folders if is_folder else self._files).add(key)
        while (key := key.rpartition("/")[0]) and key not in self._folders:
            if key in self._files:
                self._refuse(stored, "lies inside a name that is also a file's")
            # One deep name implies many folders, and each is held in memory.
            self._count_expansion(tarfile.BLOCKSIZE + len(key))
            self._folders.add(key)
        return None if is_folder else name

    def _count_expansion(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise InputError(
                f"{self.path}: expands to over {MAX_EXPANSION} times its size. If you trust it, unpack it and name "
                "the folder."
            )

    def _refuse(self, name: str, cause: str) -> NoReturn:
        raise InputError(f"{self.path}: the member {name!r} {cause}. Ask the author for an archive of plain files.")

    def _fail(self, error: BaseException) -> NoReturn:
        if isinstance(error, OSError) and not isinstance(error, _DAMAGE):
            raise InputError(f"{self.path}: cannot be read ({describe_os_error(error)}). Check the path.") from None
        raise InputError(f"{self.path}: is damaged or cut short ({error}). Download it again.") from None


class _TarHeader(tarfile.TarInfo):
    """Limits the size of a long name or a list of attributes, which Python would read into memory whole."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:  # the hook that tarfile offers subclasses
        if self.type in _TAR_EXTENSIONS and self.size > MAX_TAR_HEADER_BYTES:
            raise _LongHeader
        return super()._proc_member(archive)  # pyright: ignore[reportAttributeAccessIssue]


class _LongHeader(Exception):
    pass


class _TarStream:
    """A tar's bytes, which can be read only forwards. `tarfile`'s own stream copies its whole buffer at every read."""

    def __init__(self, blocks: Iterator[bytes], count_expansion: Callable[[int], None]) -> None:
        self._blocks, self._count_expansion = blocks, count_expansion
        self._block, self._block_start = io.BytesIO(), 0
        self.last_content = 0
        """The end of the last byte so far that is not zero."""

    def tell(self) -> int:
        return self._block_start + self._block.tell()

    def read(self, size: int) -> bytes:
        if size < 0:
            raise tarfile.ReadError("a header gives a size below zero")
        data = self._block.read(size)
        while len(data) < size and (block := next(self._blocks, b"")):
            self._count_expansion(len(block))
            self._block, self._block_start = io.BytesIO(block), self.tell()
            if content := len(block.rstrip(b"\0")):
                self.last_content = self._block_start + content
            data += self._block.read(size - len(data))
        return data

    def seek(self, position: int) -> None:
        while (ahead := position - self.tell()) and self.read(min(ahead, CHUNK_BYTES)):
            pass

    def chunks(self, start: int, size: int) -> Iterator[bytes]:
        self.seek(start)
        while size:
            if not (chunk := self.read(min(size, CHUNK_BYTES))):
                raise tarfile.ReadError("unexpected end of data")
            size -= len(chunk)
            yield chunk


def _gunzipped(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield what `gzip` would read. That module works in steps too small for a second thread to gain anything."""
    inflater = zlib.decompressobj(_GZIP_FORMAT)
    for data in blocks:
        # After one gzip stream there may be zeros, and then another stream.
        while data := data.lstrip(b"\0") if inflater.eof else data:
            if inflater.eof:
                inflater = zlib.decompressobj(_GZIP_FORMAT)
            if plain := inflater.decompress(data, CHUNK_BYTES):
                yield plain
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise EOFError("it ends inside its compressed data")


def _read_ahead(blocks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Yield the blocks, while another thread prepares the next one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, blocks, b"")
        while block := coming.result():
            coming = thread.submit(next, blocks, b"")
            yield block


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """Return a member's name as `unzip` would write it, on every version of Python."""
    name, extra = entry.orig_filename, entry.extra
    stored = name.encode("utf-8" if entry.flag_bits & _ZIP_UTF8 else "cp437")
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _ZIP_UNICODE_PATH and extra[4:9] == struct.pack("<BL", 1, zlib.crc32(stored)):
            return extra[9 : 4 + size].decode()
        extra = extra[4 + size :]
    # macOS writes UTF-8 without saying so.
    with suppress(UnicodeDecodeError):
        return stored.decode()
    return name
