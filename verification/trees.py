"""The files that are really under a root. Links are followed only to where they are known to be safe."""

import os
from pathlib import Path

from ..formats.errors import describe_os_error
from ..formats.paths import canonical, resolve_inside
from ..formats.problems import Problem

_CLUTTER = (".DS_Store", ".git")


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.names: dict[str, str] = {}
        """The name on disk of everything but folders, by canonical name."""
        self.clutter: list[str] = []
        """What an operating system or Git adds by itself."""
        self.problems: list[Problem] = []
        self._prefix = os.path.join(root, "")
        self._not_regular: set[str] = set()
        folders = [""]
        while folders:
            folder = folders.pop()
            try:
                folders += self._scan(folder)
            except OSError as error:
                cause = f"cannot be listed ({describe_os_error(error)}), so it may hide files."
                self.problems.append(Problem("unreadable", folder or str(root), cause))

    def _scan(self, folder: str) -> list[str]:
        subfolders = []
        with os.scandir(self._prefix + folder) as entries:
            for entry in entries:
                name = folder + entry.name
                is_regular = entry.is_file(follow_symlinks=False)
                is_folder = not is_regular and entry.is_dir(follow_symlinks=False)
                if entry.name in _CLUTTER and (entry.name == ".git" or not is_folder):
                    self.clutter.append(name)
                elif is_folder:
                    subfolders.append(name + "/")
                elif (other := self.names.setdefault(canonical(name), name)) is not name:
                    cause = f"is two files whose names differ only in spelling: {other!a} and {name!a}. Keep one."
                    self.problems.append(Problem("malformed", name, cause))
                elif not is_regular:
                    self._not_regular.add(name)
        return subfolders

    def locate(self, name: str) -> str | Problem | None:
        """The path of a regular file that is safe to open, why it is not, or None if there is nothing."""
        on_disk = self.names.get(name)
        if on_disk is not None and on_disk not in self._not_regular:
            return self._prefix + on_disk
        try:
            if not os.path.lexists(self._prefix + (on_disk or name)):
                return None
            target = resolve_inside(self.root, on_disk or name)
            if target is None:
                return Problem("unsafe", name, "is a link that leaves the root, so it was not opened.")
            if not target.exists():
                return Problem("missing", name, "is missing: it is a link to nothing.")
            if not target.is_file():
                return Problem("unreadable", name, "is not a regular file, so it was not opened.")
        except OSError as error:
            return Problem("unreadable", name, f"cannot be read ({describe_os_error(error)}).")
        return str(target)

    def unlisted(self, listed: set[str]) -> list[str]:
        names = self.names.keys() - listed
        if names and self._not_regular:
            # A link to a folder is accounted for by the names listed through it.
            names -= {name[:at] for name in listed for at, letter in enumerate(name) if letter == "/"}
        return sorted(names)
