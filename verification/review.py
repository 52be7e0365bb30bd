"""Check a release and a manuscript together, as `reviewer_verify.py PATH [PAPER]` and the reviewer's page do."""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.archives import ARCHIVE_SUFFIXES
from ..formats.errors import InputError, UsageError
from ..formats.files import canonical, is_archive
from ..formats.locations import IS_CARRIED, SHIPPED_BUNDLE
from ..formats.messages import Progress
from ..formats.stores import Folder
from .command_line import path_argument
from .releases import Release, is_release, open_release
from .results import CLAIMS_CHECK, Check, Verification, unreadable
from .verifier import verify

_PAPERS = (".tex", ".pdf", ".docx")
_ZIPPED_DOCUMENTS = (".docx", ".odt", ".xlsx")


class Given(NamedTuple):
    """A release, or the reason why the file that seems to be one cannot be opened."""

    path: Path
    release: Release | InputError


def pick_release(paths: Sequence[Path], pins: Path | None = None) -> Given | None:
    """Tell the release from a manuscript's files, in any order. Raises UsageError if there are two releases."""
    releases: list[Given] = []
    doubtful: list[Given] = []
    for path in filter(_could_be_release, paths):
        # A manuscript's folder may well be where the release was saved.
        if releases and path.is_dir() and not is_release(Folder(path)):
            continue
        given = _opened(path, pins)
        if isinstance(given.release, InputError):
            # arXiv sends a paper of one file gzipped, which is no archive.
            doubtful += [given] * (os.path.isdir(path) or path.name.lower().endswith(ARCHIVE_SUFFIXES))
        elif is_release(given.release.store):
            releases.append(given)
        elif not any(name.lower().endswith(_PAPERS) for name in given.release.store.entries_under("")):
            doubtful.append(given)
    if len(releases) > 1:
        raise UsageError(f"{releases[0].path} and {releases[1].path} are both releases. Give one at a time.")
    return next(iter(releases or doubtful), None)


def review(given: Given, claims: Callable[[Release], Verification] | None, **options: Any) -> Verification:
    """Verify a release with the options of `verify`, and then let `claims` compare a manuscript with it."""
    if isinstance(given.release, InputError):
        return Verification(str(given.path), (unreadable("archive", given.release),))
    verified = verify(given.release, **options)
    if claims is None:
        return verified
    if replace(verified, strict=False).verdict != "PASSED":
        why = "does not verify" if any(c.status == "failed" for c in verified.checks) else "cannot be replayed"
        skipped = Check(CLAIMS_CHECK, "not_checked", f"The release {why}, so the manuscript was not compared with it.")
        return replace(verified, checks=(*verified.checks, skipped))
    compared = claims(given.release)
    own = (each for each in compared.checks if each.name.startswith(CLAIMS_CHECK) or each.status != "passed")
    return replace(compared, checks=(*verified.checks, *own))


def run(arguments: Sequence[str], parsed: argparse.Namespace, progress: Progress) -> Verification:
    """Run a review. `parsed` has the options of `verify`, and `arguments` the paths and the options of `claims`."""
    options = {name: value for name, value in vars(parsed).items() if name not in ("command", "run", "json")}
    if any(each.startswith("-") for each in arguments):
        chosen = _claims_options(arguments)
        paths = [chosen.table, *chosen.more]
    else:
        paths = [Path(each) for each in arguments]
    if "" in arguments:
        raise UsageError("A path is empty.")
    artifacts, pins = options.pop("artifacts"), options["release_manifest"]
    if not os.path.lexists(first := paths[0]) and first.stem == arguments[0]:
        raise UsageError(f"{first}: is neither a command nor a file. Give a release, or see --help for the commands.")
    given = _opened(artifacts, pins) if artifacts else pick_release(paths, pins)
    if given is None and not IS_CARRIED:
        raise UsageError(f"{first}: is not a release. Give the release's folder, .zip or .tar.gz, and then the paper.")
    given = given or _opened(SHIPPED_BUNDLE, pins)
    manuscript = [path for path in paths if path is not given.path]
    if not manuscript and len(arguments) > 1:
        raise UsageError(f"Name the paper after the release, or leave out {' '.join(arguments[1:])}.")
    if isinstance(given.release, Release):
        set_aside(manuscript, given.release)

    def claims(release: Release) -> Verification:
        chosen = _claims_options(arguments)
        vars(chosen).update(table=manuscript, artifacts=release, strict=options["strict"])
        return chosen.run(chosen, progress)

    return review(given, claims if manuscript else None, **options, progress=progress)


def _claims_options(arguments: Sequence[str]) -> argparse.Namespace:
    from .claims.check import set_up

    set_up(parser := argparse.ArgumentParser(prog="verify", usage="%(prog)s PATH [PAPER]", allow_abbrev=False))
    parser.add_argument("more", nargs="*", type=path_argument, default=[])
    return parser.parse_intermixed_args(arguments)


def _could_be_release(path: Path) -> bool:
    if path.name.lower().endswith(ARCHIVE_SUFFIXES) or os.path.isdir(path):
        return True
    return is_archive(path) and path.suffix.lower() not in _ZIPPED_DOCUMENTS


def _opened(path: Path, pins: Path | None) -> Given:
    try:
        return Given(path, open_release(path, pins, keep_replays=True))
    except InputError as error:
        return Given(path, error)


def set_aside(manuscript: Sequence[Path], release: Release) -> None:
    """Keep the named paper from failing as an unlisted file, if it was saved in the release's top folder."""
    if isinstance(store := release.store, Folder):
        home = store.path.resolve()
        store.clutter += [
            canonical(each.name) for each in manuscript if each.is_file() and each.parent.resolve() == home
        ]
    named = {os.path.realpath(path) for path in manuscript}
    release.beside = [place for place in release.beside if os.path.realpath(place) not in named]
