"""Is this the release that was published? Only a digest from outside the bundle can say."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ..formats import locations
from ..formats.files import same_file
from ..formats.manifests import MANIFEST_FILE
from ..formats.problems import Problem
from ..formats.releases import KnownReleases
from ..formats.text import counted
from .comparison import differences_from
from .results import Check, judged
from .trees import Tree

NAME = "release-identity"
DIGEST_NAME = "expected-digest"
FILES_DIFFER = Problem("changed", "", f"the files are not those of {MANIFEST_FILE}; see `checksums`.")


def check_identity(root: Path, known: KnownReleases, manifest_sha256: str, files: Check, *, required: bool) -> Check:
    """`files` is the checksum check: a pinned manifest says nothing of files that no longer match it."""
    pins = known.place
    matching = [r for r in (known.shipped, *known.others) if r.files[MANIFEST_FILE] == manifest_sha256]
    if same_file(root, locations.SHIPPED_BUNDLE):
        matching = [known.shipped]
    if not matching:
        return unknown_release(pins, manifest_sha256, required=required)
    release = matching[0]
    problems = differences_from(release.files, root, pins)
    if files.status != "passed":
        problems.append(FILES_DIFFER)
    also = ""
    if release is known.shipped:
        problems += _prompt_problems(known.prompts)
        also = f", with its {counted(len(known.prompts), 'prompt')}"
    return judged(
        NAME,
        problems,
        passed=f"This is the release {release.name!r} that {pins} pins{also}.",
        failed=f"This is not the release {release.name!r} as {pins} pins it.",
    )


def unknown_release(pins: str, manifest_sha256: str, *, required: bool) -> Check:
    unknown = f"{pins} does not know this release; its {MANIFEST_FILE} has the SHA-256 {manifest_sha256}."
    if required:
        return Check(NAME, "failed", "This is not a known release.", (Problem("mismatch", "", unknown),))
    return Check(NAME, "not_checked", unknown)


def check_digest(found: str, expected: str) -> Check:
    cause = f"has the SHA-256 {found}, not the expected {expected}."
    return judged(
        DIGEST_NAME,
        [] if found == expected else [Problem("mismatch", MANIFEST_FILE, cause)],
        passed=f"{MANIFEST_FILE} has the digest that you gave.",
        failed="This is not the release that your digest names.",
    )


def _prompt_problems(pins: Mapping[str, str]) -> Iterator[Problem]:
    unpinned = [Problem("unlisted", name, "is not pinned.") for name in Tree(locations.PROMPTS).unlisted(set(pins))]
    for problem in [*differences_from(pins, locations.PROMPTS, locations.RELEASE_MANIFEST.name), *unpinned]:
        yield Problem(problem.kind, f"{locations.PROMPTS.name}/{problem.place}", problem.cause)
