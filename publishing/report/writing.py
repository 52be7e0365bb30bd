"""`write_report` verifies a bundle, and only then reads, draws and writes it."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...formats.errors import InputError, Problem, UsageError
from ...formats.files import StrPath, optional_path, read_bytes
from ...formats.locations import SHIPPED_BUNDLE
from ...formats.messages import counted
from ...formats.stores import STUDIES_FOLDER, Store
from ...formats.writing import refuse_overwrite, write_file
from ...verification import verify
from ...verification.releases import Release, open_release
from ...verification.results import BESIDE_CHECK, Verification, unreadable
from ...verification.study_results import StudyResults
from .bundles import bundle_results
from .figures import FIGURE_MARK
from .page import Section, render_page, section_of
from .pictures import ImageCopy


class Written(NamedTuple):
    verification: Verification
    figures: list[Path]


def write_report(
    output: StrPath,
    *,
    artifacts: StrPath | None = None,
    study: str | None = None,
    score: StrPath | Sequence[StrPath] | None = None,
    expect_sha256: str | None = None,
    allowed_signers: StrPath | None = None,
    signer: str | None = None,
    images: StrPath | None = None,
    figures: StrPath | None = None,
    truth: StrPath | None = None,
    annotations: StrPath | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> Written:
    """Write the page, and with `figures` each figure into that folder as SVG, PDF and PNG.

    `score` is one score file or several, and the page then opens with their models.
    `expect_sha256`, `allowed_signers`, `signer`, `images` and `truth` are as in `verify`. With `images` the page also
    shows the pictures of its cases, and `annotations` has an occlusion study's boxes. Where some picture cannot be
    drawn the page says so, and `warn` is given the cause, which may name a path.
    A bundle that does not verify gets a page that says so and holds no result; look at `verification.ok`.
    Raises UsageError if an output is an input or `score` was made against another bundle, and
    InputError if `score` cannot be read or does not follow from its own items.
    """
    path, page = SHIPPED_BUNDLE if artifacts is None else Path(artifacts), Path(output)
    given = [] if score is None else [score] if isinstance(score, str | os.PathLike) else score
    scores = list({Path(each).resolve(): Path(each) for each in given}.values())
    if annotations is not None and images is None:
        raise UsageError("--annotations goes with --images.")
    others = (allowed_signers, images, truth, annotations)
    inputs = [path, *scores, *(Path(each) for each in others if each is not None)]
    folder = optional_path(figures)
    refuse_overwrite(page, inputs)
    if folder is not None:
        _require_folder(folder, page, inputs)
    sections: list[Section] = []
    try:
        release = open_release(path, keep_replays=True)
    except InputError as error:
        # An older page that says PASSED must not be left standing.
        release, digest, verification = None, None, Verification(str(path), (unreadable("archive", error),))
    else:
        digest = _digest_of(release.store)
        verification = verify(
            release,
            expect_sha256=expect_sha256,
            allowed_signers=allowed_signers,
            signer=signer,
            images=images,
            truth=truth,
        )
    if release and verification.ok:
        for results in _studies(release, digest, study, scores):
            copy = _image_copy(results, verification, path, optional_path(images), optional_path(annotations))
            sections.append(section_of(results, copy, with_files=folder is not None))
            if cause := sections[-1].pictures.cause:
                warn(f"some pictures of {results.name} are not shown. {cause}")
    files = {folder / name: data for s in sections for name, data in s.figure_files().items()} if folder else {}
    for file in files:
        refuse_overwrite(file, inputs)
        if file.exists() and FIGURE_MARK.encode() not in read_bytes(file):
            raise UsageError(
                f"{file}: already exists and is not marked as our figure, so it will not be overwritten. "
                "Move it, or give --figures another folder."
            )
        if file.resolve() == page.resolve():
            raise UsageError(f"{page}: is where a figure goes. Choose another output.")
    shown = _without_folders(_without_names_beside(verification, len(release.beside) if release else 0), inputs)
    name = "the shipped bundle" if artifacts is None else path.resolve().name
    for file, data in {**files, page: render_page(name, digest, shown, sections)}.items():
        write_file(file, data)
    return Written(verification, list(files))


def _without_names_beside(verification: Verification, count: int) -> Verification:
    """Count the files that lie beside the release. They are the user's own, and may be named after patients."""
    summary = f"{counted(count, 'file outside the release was', 'files outside the release were')} not checked."
    checks = (replace(each, summary=summary) if each.name == BESIDE_CHECK else each for each in verification.checks)
    return replace(verification, checks=tuple(checks))


def _without_folders(verification: Verification, paths: Iterable[Path]) -> Verification:
    """Cut each of the paths to its last part, wherever a check mentions it.

    A whole path would put its owner's name into a page that may go to anonymous review.
    """
    names = {str(path): path.name for path in paths if len(path.parts) > 1}
    if not names:
        return verification
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def cut(text: str) -> str:
        return pattern.sub(lambda match: names[match[0]], text)

    checks = (
        replace(
            check,
            summary=cut(check.summary),
            problems=tuple(Problem(each.kind, cut(each.place), cut(each.cause)) for each in check.problems),
            notes=tuple(map(cut, check.notes)),
        )
        for check in verification.checks
    )
    return replace(verification, checks=tuple(checks))


def _require_folder(folder: Path, page: Path, inputs: list[Path]) -> None:
    if (folder.exists() and not folder.is_dir()) or folder.resolve().is_relative_to(page.resolve()):
        raise UsageError(f"{folder}: is a file, or is where the report goes. Give --figures a folder.")
    refuse_overwrite(folder, inputs)


def _digest_of(root: Store) -> str | None:
    try:
        return root.manifest().sha256
    except InputError:
        return None  # the verification reports it


def _studies(release: Release, digest: str | None, study: str | None, scores: Sequence[Path]) -> list[StudyResults]:
    studies = list(release.studies().report(study, scores, partial(bundle_results, study=study, score_files=scores)))
    # The verdict is about the bytes that were verified, so what is shown must be those bytes.
    if any(read != digest for _, read in studies):
        raise InputError(f"{release.store}: changed while it was being read. Run the command again.")
    return [results for results, _ in studies]


def _image_copy(
    results: StudyResults, verification: Verification, bundle: Path, images: Path | None, annotations: Path | None
) -> ImageCopy | None:
    """Return where a study's pictures come from, if the user asked for pictures and holds this study's images."""
    study_path = bundle / STUDIES_FOLDER / results.name
    if images and results.audit.images_are_drawn:
        return ImageCopy(study_path, None, None)
    is_held = any(each.name == f"images:{results.name}" and each.status == "passed" for each in verification.checks)
    return ImageCopy(study_path, images, annotations) if is_held else None
