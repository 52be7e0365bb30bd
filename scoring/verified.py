"""Refuse a release that does not verify, for the commands that go on to use its numbers."""

from collections.abc import Mapping, Sequence

from ..formats.bundles import Bundle
from ..formats.errors import InputError, Problem
from ..formats.messages import some_of
from ..formats.stores import Root, open_store
from .replay import Tabulation, layout_problems, not_as_listed, replay_study


def require_verified(bundle: Bundle, name: str) -> tuple[Tabulation, str]:
    """Return the replayed study and the bundle's digest. Raises InputError unless it replays and no study changed."""
    replayed, problems = replay_study(bundle, name)
    manifest = bundle.store.manifest()
    try:
        bundle.hash_unread()
    except InputError as error:
        problems.append(Problem("unreadable", "", str(error)))
    _refuse(bundle.store, [*manifest.problems, *layout_problems(bundle, manifest), *problems])
    return replayed, manifest.sha256


def require_intact(root: Root, digests_read: Mapping[str, str], problems: Sequence[Problem]) -> str:
    """Return the manifest's digest. Raises InputError for any problem, or if what was read is not what it lists."""
    manifest = open_store(root).manifest()
    _refuse(root, [*manifest.problems, *not_as_listed(digests_read, manifest.digests()), *problems])
    return manifest.sha256


def _refuse(root: Root, problems: Sequence[Problem]) -> None:
    if problems:
        raise InputError(
            f"{root}: does not verify, so its numbers will not be used. "
            f"{some_of(map(str, problems), 1)}\nRun `counterproof verify --artifacts {root}` for details."
        )
