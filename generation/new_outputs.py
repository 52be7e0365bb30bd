"""Create a file or folder that must not exist yet. It appears whole or not at all, and of two writers one wins.

The output is put together in a hidden draft folder. A writer locks its draft, and only then adds this machine's tag to
the name. The lock ends with the process, so a tagged draft that can be locked was left by a killed command, and is
cleared. Locks may not reach other machines, and some systems have none, so any other draft is cleared only after a
day without a change.
"""

import os
import platform
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..formats.errors import UsageError
from ..formats.files import on_disk, sha256_hex
from ..formats.study import require_name
from ..formats.writing import draft_beside, unwritable, write_durably

_DRAFT_NAME = re.compile(r"\.draft-[0-9a-f]{16}(-[0-9a-f]{8})?")
_DAY_SECONDS = 24 * 60 * 60


def create_file(path: Path, data: bytes) -> None:
    """Write a new file in one step. Raises UsageError if it exists, even if another writer has only just made it."""
    try:
        with _draft_folder_beside(path) as folder:
            write_durably(draft := folder / "file", data)
            try:
                os.link(draft, path)
            except OSError:
                # FAT and many network drives have no hard links. Only one writer can create the empty file.
                path.touch(exist_ok=False)
                draft.replace(path)
    except OSError as error:
        require_absent(path)
        raise unwritable(path, error) from None


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Create `folder` with all of `files` in one step."""
    with new_folder(folder) as draft:
        for name, data in files.items():
            path = draft / on_disk(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, data)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft to fill, which becomes `folder` only if the block ends without an error."""
    require_vacant(folder)
    target = Path(os.path.realpath(folder))
    try:
        with _draft_folder_beside(target) as draft:
            yield draft
            # Neither step can touch a folder that another writer has filled meanwhile.
            with suppress(FileNotFoundError):
                target.rmdir()
            draft.rename(target)
    except OSError as error:
        require_vacant(folder)
        raise unwritable(folder, error) from None


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path}: already exists and will not be overwritten. Choose a new name.")


def require_vacant(folder: Path) -> None:
    """Raise UsageError unless `folder` is absent or empty."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.glob("*"))):
        raise UsageError(f"{folder}: already exists and will not be overwritten. Choose a new folder.")


def require_new_study(folder: Path, name: str | None) -> None:
    """Refuse a new study's name or folder. Call it before its images are opened, which may take minutes."""
    if name is not None:
        require_name(name)
    require_vacant(folder)


@contextmanager
def _draft_folder_beside(path: Path) -> Iterator[Path]:
    """Yield an empty folder that is removed when the block ends, unless it has been renamed."""
    draft = draft_beside(path)
    _clear_abandoned(path.parent)
    draft.mkdir()
    with ExitStack() as locks:
        try:
            with suppress(OSError, ImportError):
                locks.enter_context(_locked(draft))
                draft = draft.rename(f"{draft}{_machine_tag()}")
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _clear_abandoned(folder: Path) -> None:
    for draft in folder.glob(".draft-*"):
        with suppress(OSError):
            if _DRAFT_NAME.fullmatch(draft.name) and not draft.is_symlink() and _is_abandoned(draft):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _is_abandoned(draft: Path) -> bool:
    if draft.is_dir() and draft.name.endswith(_machine_tag()):
        with suppress(BlockingIOError), _locked(draft):
            return True
        return False
    return all(time.time() - path.lstat().st_mtime > _DAY_SECONDS for path in (draft, *draft.rglob("*")))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import fcntl  # Windows has none

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _machine_tag() -> str:
    return "-" + sha256_hex(os.fsencode(platform.node()))[:8]
