"""Check that a release is the published one, by a digest that is pinned outside it.

A digest of the manifest vouches for the other files only if they match the manifest, so this check takes the result
of the `checksums` check as `files`.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..formats import locations
from ..formats.errors import Problem
from ..formats.files import same_file
from ..formats.manifests import MANIFEST_FILE
from ..formats.messages import counted
from ..formats.releases import KnownReleases
from ..formats.stores import Folder, Store
from .comparison import Tree, differences_from
from .results import IDENTITY_CHECK, Check, judged

FILES_DIFFER = Problem("changed", "", f"the files are not those of {MANIFEST_FILE}; see `checksums`.")


class Trust(NamedTuple):
    """The file of keys that a reviewer trusts, and the name of the one signer that they demand, if any."""

    allowed_signers: Path | None = None
    signer: str | None = None


def check_identity(store: Store, known: KnownReleases, manifest_sha256: str, files: Check, *, required: bool) -> Check:
    """Check a bundle against the release that is pinned under its digest. An unknown one fails if `required`."""
    pins = known.place
    matching = [r for r in (known.shipped, *known.others) if r.files[MANIFEST_FILE] == manifest_sha256]
    if same_file(store.path, locations.SHIPPED_BUNDLE) and not locations.IS_CARRIED:
        matching = [known.shipped]
    if not matching:
        return unknown_release(pins, manifest_sha256, required=required)
    release = matching[0]
    problems = differences_from(release.files, store, pins)
    if files.status != "passed":
        problems.append(FILES_DIFFER)
    also = ""
    if release is known.shipped and not locations.IS_CARRIED:
        problems += _prompt_problems(known.prompts)
        also = f", with its {counted(len(known.prompts), 'prompt')}"
    return judged(
        IDENTITY_CHECK,
        problems,
        passed=f"This is the release {release.name!r} that {pins} pins{also}.",
        failed=f"This is not the release {release.name!r} as {pins} pins it.",
    )


def unknown_release(pins: str, manifest_sha256: str, *, required: bool) -> Check:
    unknown = f"{pins} does not know this release; its {MANIFEST_FILE} has the SHA-256 {manifest_sha256}."
    if required:
        return Check(IDENTITY_CHECK, "failed", "This is not a known release.", (Problem("mismatch", "", unknown),))
    return Check(IDENTITY_CHECK, "not_checked", unknown)


def _prompt_problems(pins: Mapping[str, str]) -> Iterator[Problem]:
    prompts = Folder(locations.PROMPTS)
    unpinned = [Problem("unlisted", name, "is not pinned.") for name in Tree(prompts).unlisted(set(pins))]
    for problem in [*differences_from(pins, prompts, locations.RELEASE_MANIFEST.name), *unpinned]:
        yield Problem(problem.kind, f"{locations.PROMPTS.name}/{problem.place}", problem.cause)
