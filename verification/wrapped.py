"""Find the one release that lies inside a folder or archive, as in a journal's supplement.

Where a release lies never decides which is checked: if there are two, the user must name one.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..formats.archives import ARCHIVE_SUFFIXES, Archive
from ..formats.errors import InputError, UsageError
from ..formats.files import walk
from ..formats.manifests import MANIFEST_FILE
from ..formats.messages import some_of
from ..formats.stores import INDEX_FILE, Folder, Store
from .releases import Release, is_release, open_release

_DEEPEST_FOLDER, _DEEPEST_ARCHIVE, _MOST_CANDIDATES = 4, 2, 16


class Found(NamedTuple):
    store: Store
    place: str
    beside: list[str]
    """The other files in whatever wraps it."""


def release_inside(outer: Store, pins: Path | None, keep_replays: bool) -> Release | None:
    """Return the release inside, or None. Raises UsageError for several, or InputError for an unreadable archive."""
    search = _Search(outer)
    found = list(search.inside(outer, _DEEPEST_ARCHIVE))
    if len(found) > 1:
        places = some_of(each.place for each in found)
        raise UsageError(f"{outer}: holds {len(found)} releases ({places}). Take one out, and give that alone.")
    if not found and search.errors:
        raise search.errors[0]
    if not found:
        return None
    release = open_release(found[0].store, pins, keep_replays=keep_replays)
    release.beside = [str(Path(str(outer), name)) for name in found[0].beside]
    return release


class _Search:
    def __init__(self, outermost: Store) -> None:
        self._outermost, self._opened = outermost, 0
        self.errors: list[InputError] = []

    def inside(self, outer: Store, depth: int) -> Iterator[Found]:
        names, releases = _names_in(outer), ()
        marked = {name.rpartition("/")[0] for name in names if PurePosixPath(name).name in (MANIFEST_FILE, INDEX_FILE)}
        # Sorted, so that a release comes before anything that it holds.
        for folder in sorted(marked - {""}):
            if not f"{folder}/".startswith(releases) and is_release(store := self._open(outer, f"{folder}/")):
                releases += (f"{folder}/",)
                yield Found(store, folder, [name for name in names if not name.startswith(f"{folder}/")])
        for name in names:
            if not depth or name.startswith(releases) or not name.lower().endswith(ARCHIVE_SUFFIXES):
                continue
            try:
                store = self._open(outer, name)
            except InputError as error:
                self.errors.append(error)
                continue
            for each in [Found(store, "", [])] if is_release(store) else self.inside(store, depth - 1):
                beside = [*(other for other in names if other != name), *(f"{name}/{other}" for other in each.beside)]
                yield Found(each.store, f"{name}/{each.place}".rstrip("/"), beside)

    def _open(self, outer: Store, name: str) -> Store:
        self._opened += 1
        if self._opened > _MOST_CANDIDATES:
            raise UsageError(
                f"{self._outermost}: is not a release, and holds over {_MOST_CANDIDATES} folders and archives that "
                "could be. Take the release out, and give that alone."
            )
        if isinstance(outer, Folder):
            return Folder(outer.path / name) if name.endswith("/") else Archive(outer.path / name)
        return outer.part(name)


def _names_in(store: Store) -> list[str]:
    names = _files_near(store.path) if isinstance(store, Folder) else store.names
    return sorted(name for name in names if not any(map(_is_hidden, name.split("/"))))


def _files_near(root: Path) -> Iterator[str]:
    for parent, folders, files in walk(root):
        above = Path(parent).relative_to(root)
        folders[:] = [name for name in folders if len(above.parts) < _DEEPEST_FOLDER and not _is_hidden(name)]
        yield from ((above / name).as_posix() for name in files)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))
