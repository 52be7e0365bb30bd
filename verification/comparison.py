"""Compare the files under a root with their listed digests, hashing on all cores.

Every listed file ends as a match or as a problem. Only regular files are opened, and a link is followed only if it
stays under the root.
"""

import os
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence, Set
from concurrent.futures import Future
from functools import partial
from typing import Self

from ..formats.errors import Problem, describe_os_error
from ..formats.files import CLUTTER, canonical, hash_files, on_disk, resolve_inside
from ..formats.limits import MAX_FOLDER_DEPTH
from ..formats.manifests import Entry, Manifest
from ..formats.messages import Progress, counted, some_of
from ..formats.stores import Folder, Root, Store, open_store
from ..formats.workers import Workers, core_count
from .results import CHECKSUMS_CHECK, Check, judged

_LARGEST_BATCH = 2048
# Threads hash large files in parallel, but for many small ones the interpreter's lock is the limit.
_FILES_WORTH_PROCESSES = 1000
_WEAK_ALGORITHMS = {"md5": "MD5", "sha1": "SHA-1"}


def differences_from(digests: Mapping[str, str], root: Root, listed_by: str) -> list[Problem]:
    """Check files against SHA-256 digests that come from somewhere other than a manifest."""
    entries = {name: Entry("sha256", digest, 0) for name, digest in digests.items()}
    with Comparison(root) as comparison:
        return list(comparison.differences(Manifest(listed_by, entries, ())))


class Comparison:
    """Compares one root with any number of manifests. Use it in a `with` block, which ends its workers."""

    def __init__(self, root: Root, progress: Progress | None = None, hashed: Mapping[str, str] | None = None) -> None:
        """`hashed` gives the SHA-256 of files that were already read, and need not be again."""
        self._hashed = hashed or {}
        self.store = open_store(root)
        self.tree = Tree(self.store)
        self._progress = progress or (lambda done, total: None)
        self._workers = Workers()
        self._pending: deque[tuple[str, Sequence[str], Future[list[str | OSError]]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.close()

    def start(self, algorithm: str, names: Sequence[str]) -> None:
        """Begin hashing these files, perhaps while the manifest is still being parsed. The names must be safe."""
        if not isinstance(archive := self.store, Folder):
            self._add(algorithm, {name: archive.digest_by(algorithm, name) for name in names if name in archive.names})
            return
        if self._hashed and algorithm == "sha256":
            self._add(algorithm, {name: self._hashed[name] for name in names if name in self._hashed})
            names = [name for name in names if name not in self._hashed]
        work = partial(hash_files, os.path.join(self.tree.root, ""), algorithm)
        size = max(1, min(_LARGEST_BATCH, len(names) // (2 * core_count())))
        known, locate = self.tree.regular.get, self.tree.locate
        for at in range(0, len(names), size):
            batch = {n: found for n in names[at : at + size] if isinstance(found := known(n) or locate(n), str)}
            future = self._workers.submit(work, list(batch.values()), delegate=len(names) >= _FILES_WORTH_PROCESSES)
            self._pending.append((algorithm, list(batch), future))

    def differences(self, manifest: Manifest, unlisted: Sequence[str] = ()) -> Iterator[Problem]:
        """Yield the manifest's own faults, and a problem for every entry that was not seen to match."""
        yield from manifest.problems
        unseen = dict(manifest.entries)
        yield from self._collect(manifest, unseen)
        for algorithm in sorted({entry.algorithm for entry in unseen.values()}):
            self.start(algorithm, [name for name, entry in unseen.items() if entry.algorithm == algorithm])
        yield from self._collect(manifest, unseen)
        if not unseen:
            return
        from .causes import explain_absence

        near_misses = {name.strip().casefold(): name for name in unlisted}
        for name in unseen:
            obstacle, near_miss = self.tree.locate(name), near_misses.get(name.strip().casefold())
            absent = Problem("missing", name, explain_absence(name, near_miss))
            yield obstacle if isinstance(obstacle, Problem) else absent

    def verdict(
        self, manifests: Sequence[Manifest], problems: list[Problem], unlisted: Sequence[str], *, closed: bool
    ) -> Check:
        """Return the `checksums` check. With `closed`, a file that no manifest lists is a failure, and not a note."""
        tree = self.tree
        strays = tree.problems + [Problem("unlisted", name, "is unlisted: no manifest names it.") for name in unlisted]
        # A folder that cannot be listed matters only where every file must be accounted for.
        failing = [problem for problem in strays if closed or problem.kind == "malformed"]
        problems = list(dict.fromkeys([*problems, *failing]))
        used = {entry.algorithm for manifest in manifests for entry in manifest.entries.values()}
        weak = [title for algorithm, title in _WEAK_ALGORITHMS.items() if algorithm in used]
        notes = [
            *(f"{title} is weak: it shows accidental damage, but not deliberate forgery." for title in weak),
            *(str(problem) for problem in strays if not closed and problem.kind != "malformed"),
        ]
        listed = set().union(*(manifest.entries for manifest in manifests))
        if clutter := sorted(set(tree.clutter) - listed):
            notes.append(f"Ignored: {some_of(clutter)}.")
        kinds = Counter(problem.kind for problem in problems)
        if listed and kinds["missing"] >= len(listed) and not closed:
            advice = "If the names start elsewhere, say where with --root."
            notes.insert(0, f"No listed file is under {tree.root}. {advice}")
        files, places = counted(len(listed), "file"), ", ".join(manifest.place for manifest in manifests)
        others = f"; {counted(len(unlisted), 'unlisted file')} not checked" if unlisted else ", and there is no other"
        return judged(
            CHECKSUMS_CHECK,
            problems,
            passed=f"{files} {'matches' if len(listed) == 1 else 'match'} {places}{others}.",
            failed=f"{files} listed: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}.",
            notes=notes,
        )

    def _add(self, algorithm: str, digests: Mapping[str, str | OSError]) -> None:
        done: Future[list[str | OSError]] = Future()
        done.set_result(list(digests.values()))
        self._pending.append((algorithm, list(digests), done))

    def _collect(self, manifest: Manifest, unseen: dict[str, Entry]) -> Iterator[Problem]:
        """Wait for all that was started, and strike each file that was hashed from `unseen`."""
        while self._pending:
            algorithm, names, future = self._pending.popleft()
            for name, found in zip(names, future.result(), strict=True):
                entry = unseen.get(name)
                if entry and entry.algorithm == algorithm and unseen.pop(name).digest != found:
                    yield self._mismatch(name, entry, found, manifest.place)
            self._progress(len(manifest.entries) - len(unseen), len(manifest.entries))

    def _mismatch(self, name: str, entry: Entry, found: str | OSError, manifest: str) -> Problem:
        if isinstance(found, OSError):
            return Problem("unreadable", name, f"cannot be read ({describe_os_error(found)}).")
        from .causes import explain_change

        return Problem("changed", name, explain_change(self.store, str(self.tree.locate(name)), entry, found, manifest))


class Tree:
    """The files that a store holds, listed as needed. `clutter` and `problems` are complete after `unlisted`."""

    def __init__(self, store: Store) -> None:
        self.root = store.path
        self.regular: dict[str, str] = {}
        """The name on disk of each regular file found so far, by canonical name."""
        self.clutter = list(store.clutter)
        self.problems: list[Problem] = []
        self._prefix = os.path.join(store.path, "")
        self._irregular: dict[str, str] = {}
        self._folders: dict[str, str] = {}
        self._unscanned = {"": ""}
        self._is_archive = not isinstance(store, Folder)
        if not isinstance(store, Folder):
            self.regular, self._unscanned = {name: name for name in store.names}, {}

    def locate(self, name: str) -> str | Problem | None:
        """Return a file's name on disk if it is safe to open, a problem if it is not, or None if it is absent."""
        if name not in self.regular:
            end = 0
            while end >= 0:
                if name[:end] in self._unscanned:
                    self._scan(self._unscanned.pop(name[:end]))
                end = name.find("/", end + 1)
        return self.regular.get(name) or self._follow(name, self._irregular.get(name) or on_disk(name))

    def unlisted(self, listed: Set[str]) -> list[str]:
        """List every folder, and return the files that are not among `listed`."""
        while self._unscanned:
            self._scan(self._unscanned.popitem()[1])
        return sorted((self.regular.keys() | self._irregular.keys()) - listed - {*self.clutter})

    def _scan(self, folder: str) -> None:
        start = folder and folder + "/"
        if start.count("/") > MAX_FOLDER_DEPTH:
            cause = f"lies over the limit of {MAX_FOLDER_DEPTH} folders deep, so it may hide files. Move it out."
            self.problems.append(Problem("unreadable", folder, cause))
            return
        regular, irregular, folders = self.regular, self._irregular, self._folders
        try:
            with os.scandir(self._prefix + start) as entries:
                for entry in entries:
                    name = start + entry.name
                    is_regular = entry.is_file(follow_symlinks=False)
                    is_folder = not is_regular and entry.is_dir(follow_symlinks=False)
                    if entry.name in CLUTTER and (entry.name == ".git" or not is_folder):
                        self.clutter.append(name)
                        continue
                    key = name if name.isascii() and "\\" not in name else canonical(name)
                    if key in regular or key in irregular or key in folders:
                        other = regular.get(key) or irregular.get(key) or folders[key]
                        cause = f"is two entries whose names differ only in spelling: {other!a} and {name!a}. Keep one."
                        self.problems.append(Problem("malformed", name, cause))
                    elif is_folder:
                        folders[key] = self._unscanned[key] = name
                    else:
                        (regular if is_regular else irregular)[key] = name
        except OSError as error:
            cause = f"cannot be listed ({describe_os_error(error)}), so it may hide files."
            self.problems.append(Problem("unreadable", folder or str(self.root), cause))

    def _follow(self, name: str, stored: str) -> str | Problem | None:
        try:
            if self._is_archive or not os.path.lexists(self._prefix + stored):
                return None
            target = resolve_inside(self.root, stored)
            if target is None:
                return Problem("unsafe", name, "is a link that leaves the root, so it was not opened.")
            if not target.exists():
                return Problem("missing", name, "is missing: it is a link to nothing.")
            if not target.is_file():
                return Problem("unreadable", name, "is not a regular file, so it was not opened.")
        except OSError as error:
            return Problem("unreadable", name, f"cannot be read ({describe_os_error(error)}).")
        return stored
