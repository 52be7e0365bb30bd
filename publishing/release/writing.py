"""Write a bundle as a folder or an archive, with the files that a release adds.

An archive's bytes depend only on its files, and not on the clock, the user or the output's name.
"""

import gzip
import io
import json
import os
import stat
import tarfile
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...formats.bundles import SEALED_FILE, Panel, table_place
from ...formats.errors import InputError
from ...formats.files import CLUTTER, StrPath, canonical, read_chunks, sha256_hex
from ...formats.manifests import MANIFEST_FILE, SIGNATURE_FILE, is_signature
from ...formats.stores import PAGE_FILE, VERIFIER_FOLDER
from ...formats.strict_json import Node
from ...formats.text import encode
from ...formats.writing import dump_json
from ...generation.new_outputs import create_file, require_absent, require_vacant, write_folder
from ...verification.signatures import NAMESPACE, ssh_keygen
from ...verification.table_page import table_page
from .metadata import CROISSANT_FILE, README_FILE, About, croissant, readme
from .screening import refuse_keys, screen
from .verifier import VERIFIER_FILE, carried_verifier

_MODE = 0o644
_UNIX = 3
# Zip's earliest date. Tar's zero makes it warn of an implausibly old file.
_DATE, _SECONDS = (1980, 1, 1, 0, 0, 0), 315532800
_GENERATED_FILES = (
    MANIFEST_FILE,
    SIGNATURE_FILE,
    CROISSANT_FILE,
    README_FILE,
    PAGE_FILE,
    VERIFIER_FILE,
    ".gitattributes",
)
_EXTRAS_FOLDER = "extras/"
_NOT_PORTABLE = set('<>:"|?*\\')


class Written(NamedTuple):
    sha256: str
    archive_sha256: str | None
    warnings: list[str]


@dataclass(frozen=True)
class Destination:
    path: Path
    release: bool = False
    """Add the verifier, README, page of tables and metadata to a folder. An archive always has them."""
    about: About = field(default_factory=About)
    key: Path | None = None

    def require_free(self) -> None:
        (require_absent if _names_archive(self.path) else require_vacant)(self.path)

    def write(
        self, contents: Mapping[str, bytes], panels: Sequence[Panel], not_comparable: Mapping[str, Collection[str]]
    ) -> Written:
        # As the author typed them, since the README's escapes can break up a key that the metadata holds whole.
        refuse_keys({f"--{name.replace('_', '-')}": encode(str(text)) for name, text in vars(self.about).items()})
        files = dict(contents)
        panels = sorted(panels, key=lambda panel: panel.study.name)
        is_release = self.release or _names_archive(self.path) or self.about != About()
        if is_release:
            files[README_FILE] = encode(readme(panels, self.about, is_signed=self.key is not None))
        # A seal's bytes are as good as random, so they would now and then look like an address or a key.
        warnings = screen({name: data for name, data in files.items() if not name.endswith(f"/{SEALED_FILE}")})
        if is_release:
            studies = [panel.study for panel in panels]
            tables = {each.name: Node(json.loads(files[table_place(each.name)]), each.name) for each in studies}
            files[PAGE_FILE] = table_page(tables, not_comparable)
            files[CROISSANT_FILE] = dump_json(croissant(files, studies, self.about))
            files |= carried_verifier(studies)
            if missing := self.about.missing():
                warnings.append(f"{CROISSANT_FILE} is valid, but conforms to Croissant only with {', '.join(missing)}.")
        _require_distinct(files)
        files[MANIFEST_FILE] = _manifest_of(files)
        if self.key:
            files[SIGNATURE_FILE] = _sign(files[MANIFEST_FILE], self.key)
            warnings.append("The signature holds your public key. For anonymous review, use a key made for it.")
        if not _names_archive(self.path):
            write_folder(self.path, files)
            return Written(sha256_hex(files[MANIFEST_FILE]), None, warnings)
        archive = _pack(files, panels[0].study.name if len(panels) == 1 else "release", self.path)
        create_file(self.path, archive)
        return Written(sha256_hex(files[MANIFEST_FILE]), sha256_hex(archive), warnings)


def _require_distinct(names: Collection[str]) -> None:
    """Refuse two files that would be one where case is ignored, and a file with a folder's name. Neither verifies."""
    files = {name.casefold(): name for name in names}
    for name in names:
        parts = name.casefold().split("/")
        for depth in range(1, len(parts) + 1):
            if (other := files.get("/".join(parts[:depth]), name)) != name:
                raise InputError(f"{name}: cannot be in one bundle with {other}. Rename the file that you include.")


def _names_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", ".tar.gz", ".tgz"))


def _pack(files: Mapping[str, bytes], folder: str, like: Path) -> bytes:
    """Return the files as an archive, in the format that the suffix of `like` names."""
    buffer, members = io.BytesIO(), {f"{folder}/{name}": files[name] for name in sorted(files)}
    if like.suffix.lower() == ".zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in members.items():
                entry = zipfile.ZipInfo(name, _DATE)
                entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | _MODE) << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=6)
    else:
        with (
            gzip.GzipFile("", "wb", compresslevel=6, fileobj=buffer, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar,
        ):
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode, member.mtime = len(data), _MODE, _SECONDS
                tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def is_generated(name: str) -> bool:
    """Whether `freeze` makes this file afresh for each version of a release."""
    return name in _GENERATED_FILES or name.startswith(VERIFIER_FOLDER)


def read_extras(paths: Iterable[StrPath]) -> dict[str, bytes]:
    """Further files of the author's, such as a licence, by their names in the bundle."""
    extras: dict[str, bytes] = {}
    taken: set[str] = set()
    for given in (Path(os.path.abspath(each)) for each in ([paths] if isinstance(paths, str) else paths)):
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            parts = path.relative_to(given.parent).parts
            if (path.is_dir() and not path.is_symlink()) or {*parts} & {*CLUTTER}:
                continue
            name = canonical(_EXTRAS_FOLDER + "/".join(parts))
            if _NOT_PORTABLE & {*"".join(parts)} or not name.isprintable() or name.casefold() in taken:
                raise InputError(f"{path}: its name is repeated, or is not one that every system can hold. Rename it.")
            taken.add(name.casefold())
            extras[name] = b"".join(read_chunks(path))
    return extras


def _manifest_of(files: Mapping[str, bytes]) -> bytes:
    return encode("".join(f"{sha256_hex(files[name])}  {name}\n" for name in sorted(files)))


def _sign(data: bytes, key: Path) -> bytes:
    # Through stdin: given a file name, ssh-keygen can keep an old signature and still exit with 0.
    done = ssh_keygen("sign", "-f", key.absolute(), "-n", NAMESPACE, stdin=data)
    if done.returncode or not is_signature(done.stdout):
        complaint = " ".join(done.stderr.decode(errors="replace").replace("@", "").split())[-200:]
        raise InputError(f"{key}: cannot sign ({complaint}). Name a private SSH key, readable by you alone.")
    return done.stdout.replace(b"\r\n", b"\n")
