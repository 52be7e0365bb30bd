"""What the runs of `generate`, `train` and `edit` share: a locked folder, shards, and a refusal to mix two runs.

A run never writes to a folder that holds other files, lies inside a bundle, or is being written by another run.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock, Timeout

from ..formats.errors import InputError, UsageError
from ..formats.files import same_file
from ..formats.manifests import MANIFEST_FILE
from ..formats.stores import is_bundle
from ..formats.writing import unwritable

RUN_FILE = "run.json"
STUDY_FOLDER, SHARDS_FOLDER, SLURM_FOLDER = _OWN_FOLDERS = ("study", "shards", "slurm")
_LOCK_FILE = ".lock"
_Show = Callable[[Any], str]
_Part = TypeVar("_Part")


class Shard(NamedTuple):
    """One of N parts of a job, numbered from 1."""

    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"{text!r} is not a shard. Write I/N with I from 1 to N, such as 1/4.")
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def all_of(cls, total: int) -> list["Shard"]:
        return [cls(number, total) for number in range(1, total + 1)]

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def folder_in(self, run: Path) -> Path:
        return run / SHARDS_FOLDER / f"{self.number}-of-{self.total}"

    def select(self, parts: Iterable[_Part], group: Callable[[_Part], Hashable]) -> Iterator[_Part]:
        """Yield this shard's parts. Whole groups are dealt out in turn, so that their shared work is done once."""
        turns: dict[Hashable, int] = {}
        return (part for part in parts if turns.setdefault(group(part), len(turns)) % self.total == self.number - 1)


UNSHARDED = Shard()


@contextmanager
def lock_folder(folder: Path, marker: str = RUN_FILE) -> Iterator[None]:
    """Lock a run's folder against other writers. The lock ends with the process, however that ends."""
    require_run_folder(folder, marker)
    lock = FileLock(folder / _LOCK_FILE, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(f"{folder}: another run is writing here. Wait for it, or choose a new folder.") from None
    except NotImplementedError:
        raise UsageError(
            f"{folder}: its file system has no locks, so two runs could collide. Choose another."
        ) from None
    except OSError as error:
        raise unwritable(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def require_run_folder(folder: Path, marker: str = RUN_FILE) -> None:
    """Refuse a folder that is neither new nor a run. `marker` is the file by which a run of this kind is known."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file. Name a new folder, or a run to resume.")
    names = {path.name for path in folder.glob("*") if not path.name.startswith(".")}
    if names - {*_OWN_FOLDERS} and marker not in names:
        raise UsageError(f"{folder}: holds other files and is not a run. Choose a new folder.")
    if bundle := next(filter(_is_frozen_bundle, folder.absolute().parents), None):
        raise UsageError(f"{folder}: lies inside the bundle {bundle}. Choose an output outside it.")


def runs_at(folder: Path) -> list[Path]:
    """Return the folder itself if it is a run, and otherwise the runs in it."""
    if (folder / RUN_FILE).exists():
        return [folder]
    return sorted(file.parent for file in folder.glob(f"*/{RUN_FILE}"))


def changed(what: str, before: Any, now: Any, show: _Show | None = None) -> Iterator[str]:
    """Describe the change in one value, if there is one."""
    if before != now:
        show = show or (lambda value: "not set" if value is None else str(value))
        yield f"{what} was {show(before)}, and is now {show(now)}"


def changed_entries(before: Mapping[str, Any], now: Mapping[str, Any], show: _Show | None = None) -> Iterator[str]:
    for key in {**before, **now}:
        yield from changed(key, before.get(key), now.get(key), show)


def require_same_run(folder: Path, differences: Iterable[str]) -> None:
    """Refuse to resume in a folder if there are differences between its run and this command."""
    if lines := list(differences):
        heading = f"{folder}: holds a different run. Repeat its command, or choose a new output."
        raise UsageError("\n  ".join([heading, *lines]))


def mismatch(part: Path, first: Path, differences: Iterable[str]) -> str:
    """Say why a part cannot be merged with the first."""
    return f"{part} is a different run from {first}: {'; '.join(differences)}."


def require_not_a_part(output: Path, parts: Iterable[Path]) -> None:
    """Refuse to write a merge over one of the runs that are being merged."""
    if any(same_file(output, part) for part in parts):
        raise UsageError(f"{output}: is one of the runs to merge, and will not be changed. Choose a new folder.")


def require_mergeable(problems: Sequence[str]) -> None:
    if problems:
        raise InputError("\n  ".join(["These runs cannot be merged:", *problems]))


def _is_frozen_bundle(folder: Path) -> bool:
    return (folder / MANIFEST_FILE).is_file() and is_bundle(folder)
