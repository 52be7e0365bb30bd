"""`verify`, which runs every check that applies to a release."""

import re
from typing import TYPE_CHECKING

from ..formats.errors import InputError, UsageError
from ..formats.files import StrPath, optional_path
from ..formats.messages import Progress, some_of
from ..formats.text import takes_encoding
from .results import BESIDE_CHECK, Check, Verification, unreadable

if TYPE_CHECKING:
    from .releases import Release


@takes_encoding
def verify(
    artifacts: "StrPath | Release | None" = None,
    *,
    strict: bool = False,
    expect_sha256: str | None = None,
    images: StrPath | None = None,
    supplement: StrPath | None = None,
    release_manifest: StrPath | None = None,
    progress: Progress | None = None,
    allowed_signers: StrPath | None = None,
    signer: str | None = None,
    truth: StrPath | None = None,
    encoding: str | None = None,
) -> Verification:
    """Check a bundle's files and identity, and replay its tables. The default is the shipped bundle.

    `artifacts` is a folder, a `.zip` or a `.tar.gz` that is or wraps a release. `allowed_signers` is ssh-keygen's file
    of the keys that you trust, and `signer` the name in it that must have signed.
    `images` is a copy of those that one of our bundles withholds, and `truth` a table or study with its withheld
    references or labels. `supplement` is SpineFairBench's follow-up file, and `release_manifest` holds other pins
    than ours.

    A failed check or an unreadable file is reported in the result, whose `ok` is the verdict.
    Raises UsageError only for an argument that makes no sense, such as a digest that is too short.
    """
    # Imported here because `checksums` loads this module too, and needs neither.
    from .identity import Trust
    from .releases import Release, VerifyOptions, open_release

    digest = expect_sha256 and expect_sha256.strip().lower().removeprefix("sha256:")
    if digest is not None and not re.fullmatch("[0-9a-f]{64}", digest):
        raise UsageError(f"{expect_sha256!r} is not a SHA-256 digest. Give all 64 hex digits.")
    if signer is not None and allowed_signers is None:
        raise UsageError("--signer goes with --allowed-signers.")
    # An unset shell variable must not quietly stand for any signer.
    if signer == "":
        raise UsageError("--signer is empty. Give a name from the allowed-signers file, or leave it out.")
    try:
        is_open = isinstance(artifacts, Release)
        release = artifacts if is_open else open_release(optional_path(artifacts), optional_path(release_manifest))
    except InputError as error:
        return Verification(str(artifacts), (unreadable("archive", error),))
    copies = optional_path(images), optional_path(truth), optional_path(supplement)
    options = VerifyOptions(strict, digest, Trust(optional_path(allowed_signers), signer), *copies, progress)
    beside = Check(BESIDE_CHECK, "not_checked", f"These files lie outside the release: {some_of(release.beside, 20)}.")
    return Verification(str(release.store), (*release.verify(options), *[beside] * bool(release.beside)), strict)
