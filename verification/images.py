"""Check a reviewer's copy of the images that a bundle withholds, against the digests in its studies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..formats.errors import InputError, Problem
from ..formats.images import ImageFolder, files_by_digest
from ..formats.messages import counted
from ..scoring.audits import Audit
from .comparison import differences_from
from .results import Check, judged, unreadable


def check_images(audits: Sequence[Audit], folder: Path | None) -> dict[str, Check]:
    """Return a check for each study, by its name. Without a folder, each says that the images were not checked."""
    found = {audit.study.name: _check_study(audit, folder) for audit in audits}
    # If the folder has some study's images, one with none of its own there is only left unchecked, and does not fail.
    holds_some = not all(are_all_absent for _, are_all_absent in found.values())
    advice = "Give --images that dataset's folder in another run."
    return {
        study: Check(check.name, "not_checked", f"{check.summary} {advice}") if are_all_absent and holds_some else check
        for study, (check, are_all_absent) in found.items()
    }


def _check_study(audit: Audit, folder: Path | None) -> tuple[Check, bool]:
    """Return the check of one study's images, and whether every one of them is absent."""
    name, digests = f"images:{audit.study.name}", audit.inputs.images
    images = counted(len(digests), "image")
    if folder is None:
        advice = "Check your copy with --images DIR."
        return Check(name, "not_checked", f"{images} withheld and named by digest. {advice}"), False
    # An evaluation's items are not the names of its images.
    is_unnamed = audit.study.id_checks or audit.takes_runs
    try:
        problems = list((_absent_by_digest if is_unnamed else _differing_by_name)(digests, folder))
    except InputError as error:
        return unreadable(name, error), False
    are_all_absent = sum(problem.kind == "missing" for problem in problems) == len(digests)
    failed = f"None of the study's {images} is" if are_all_absent else f"The study's {images} are not all"
    check = judged(
        name, problems, passed=f"The study's {images} are those in {folder}.", failed=f"{failed} in {folder}."
    )
    return check, are_all_absent


def _differing_by_name(digests: Mapping[str, str], folder: Path) -> list[Problem]:
    copies = ImageFolder(folder)
    located: dict[str, str] = {}
    for image, digest in digests.items():
        # One file cannot vouch for two images, so the second is looked for under its own name.
        places = (path.relative_to(folder).as_posix() for path in copies.matches(image))
        located[next((place for place in places if place not in located and place not in digests), image)] = digest
    return differences_from(located, folder, "the study")


def _absent_by_digest(digests: Mapping[str, str], folder: Path) -> Iterator[Problem]:
    """Look for images whose names are withheld. A file of any name counts, but for only one image."""
    unused = Counter({digest: len(paths) for digest, paths in files_by_digest(folder, {*digests.values()}).items()})
    for alias, digest in digests.items():
        unused[digest] -= 1
        if unused[digest] < 0:
            yield Problem("missing", alias, f"no file of its own has the SHA-256 {digest}.")
