"""Choose the source files that a release carries, so that it can be verified with nothing installed.

They are the verifier's command line, the modules that the release's studies load by name, and all that those import.
"""

import ast
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...formats.errors import UsageError
from ...formats.files import sha256_hex
from ...formats.locations import PACKAGE_ROOT, RELEASE_MANIFEST
from ...formats.stores import VERIFIER_FOLDER
from ...formats.study import Study
from ...scoring.audits import modules_needed
from ...verification.command_line import IN_EVERY_RELEASE

VERIFIER_FILE = "reviewer_verify.py"
_LOADER = Path(__file__).with_name("loader.py")
_EMPTY_LIST = 'DIGESTS: "dict[str, str]" = {}'


def carried_verifier(studies: Sequence[Study]) -> dict[str, bytes]:
    """Return the verifier's files by their names in the release.

    Raises UsageError for a study whose audit is not part of Counterproof, since its release could not verify itself.
    """
    modules = [*IN_EVERY_RELEASE, *(module for study in studies for module in _own_modules(study))]
    start = [path for module in modules for path in _files_of(PACKAGE_ROOT.joinpath(*module.split(".")[1:]))]
    sources = {
        _name(path): _source(path) for path in (*_imported_from(start), RELEASE_MANIFEST, PACKAGE_ROOT / "LICENSE")
    }
    if any(b"NOTICE" in source for source in sources.values()):  # the licence of lists that the code holds
        sources["NOTICE"] = _source(PACKAGE_ROOT / "NOTICE")
    digests = json.dumps({name: sha256_hex(sources[name]) for name in sorted(sources)}, indent=4)
    loader = _source(_LOADER).decode().replace(_EMPTY_LIST, _EMPTY_LIST.replace("{}", digests))
    return {VERIFIER_FILE: loader.encode(), **{VERIFIER_FOLDER + name: source for name, source in sources.items()}}


def _own_modules(study: Study) -> list[str]:
    modules = modules_needed(study)
    if outside := [module for module in modules if not module.startswith("counterproof.")]:
        raise UsageError(
            f"{study.name}: its audit is in {outside[0]}, which is not part of Counterproof, so a release could not "
            "carry a verifier for it. Freeze it to a plain folder, or add the audit to the package."
        )
    return modules


def _name(path: Path) -> str:
    return path.relative_to(PACKAGE_ROOT).as_posix()


def _source(path: Path) -> bytes:
    """Read a source file with plain line endings, so that a checkout on Windows freezes the same bytes."""
    return path.read_text(encoding="utf-8").encode()


def _imported_from(start: Sequence[Path]) -> set[Path]:
    found, unread = set(), list(start)
    while unread:
        if (path := unread.pop()) not in found:
            found.add(path)
            unread += _imported_by(path)
    return found


def _imported_by(path: Path) -> Iterator[Path]:
    """Yield the files that this one imports, even inside functions, but not those only for the type checker."""
    yield from (folder / "__init__.py" for folder in path.parents if PACKAGE_ROOT in folder.parents)
    tree = ast.parse(_source(path))
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for candidate in (module, *(module / alias.name for alias in node.names)):
                yield from _files_of(candidate)


def _files_of(module: Path) -> list[Path]:
    return [path for path in (module.with_name(f"{module.name}.py"), module / "__init__.py") if path.is_file()]
