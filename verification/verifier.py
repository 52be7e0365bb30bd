"""Run every check that applies to a bundle."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..formats import locations
from ..formats.bundles import Bundle, require_folder
from ..formats.errors import InputError, UsageError
from ..formats.files import StrPath
from ..formats.manifests import MANIFEST_FILE, Manifest
from ..formats.paths import resolve_inside
from . import checksums, identity
from .results import Check, Progress, Verification, unreadable


def verify(
    artifacts: StrPath | None = None,
    *,
    strict: bool = False,
    expect_sha256: str | None = None,
    images: StrPath | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Check a bundle's files and identity, and replay its tables. The default is the shipped bundle.

    A failed check or an unreadable file is reported in the result, whose `ok` is the verdict.
    Raises UsageError only if `expect_sha256` is not a digest.
    """
    root = locations.SHIPPED_BUNDLE if artifacts is None else Path(artifacts)
    expected = None if expect_sha256 is None else _parse_digest(expect_sha256)
    manifest, checks = _check_release(root, expected, progress, identity_required=False)
    if root.is_dir():
        checks += _check_contents(root, manifest, None if images is None else Path(images))
    return Verification(str(root), tuple(checks), strict)


def verify_identity(artifacts: Path | None, *, progress: Progress | None = None) -> Verification:
    """The files and their identity alone. Here a release that is not known fails."""
    root = artifacts or locations.SHIPPED_BUNDLE
    return Verification(str(root), tuple(_check_release(root, None, progress, identity_required=True)[1]))


def _parse_digest(text: str) -> str:
    digest = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise UsageError(f"{text!r} is not a SHA-256 digest. Give all 64 hex digits of {MANIFEST_FILE}'s digest.")
    return digest


def _check_release(
    root: Path, expected: str | None, progress: Progress | None, *, identity_required: bool
) -> tuple[Manifest | None, list[Check]]:
    path = root / MANIFEST_FILE
    try:
        require_folder(root)
        if resolve_inside(root, MANIFEST_FILE) is None:
            raise InputError(f"{path}: is a link that leaves the bundle, so it was not opened.")
        manifest, files = checksums.check_manifest(path, root, closed=True, progress=progress)
    except InputError as error:
        return None, [unreadable(checksums.NAME, error)]
    checks = [files, identity.check_identity(root, manifest.sha256, files, required=identity_required)]
    if expected is not None:
        checks.append(identity.check_digest(manifest.sha256, expected))
    return manifest, checks


def _check_contents(root: Path, manifest: Manifest | None, images: Path | None) -> Iterator[Check]:
    # Imported here so that `checksums` does not wait for the audits to load.
    from .studies import check_layout, check_study

    try:
        bundle = Bundle(root)
    except InputError as error:
        yield unreadable("layout", error)
        return
    studies = [check for name in bundle.study_names for check in check_study(bundle, name, images)]
    if manifest is not None:
        yield check_layout(bundle, manifest)
    yield from studies
