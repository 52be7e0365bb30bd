"""Make a counterfactual study from a table of pairs, a SpineFairBench release, or synthetic phantoms.

Every image is opened now, so that a bad one is named before any model loads.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.counterfactual import (
    FINDINGS_STAGE,
    PRIMARY,
    REPORT_STAGE,
    SYSTEM,
    CounterfactualDesign,
    ImagePair,
    Prompt,
    StudyImage,
    counterfactual_study,
)
from ...formats.errors import InputError, UsageError
from ...formats.files import read_bytes, sha256_hex
from ...formats.keyword_tables import read_keywords
from ...formats.locations import PROMPTS
from ...formats.messages import Progress, counted
from ...formats.strict_json import Node, read_json
from ...formats.study import STUDY_FILE
from ...formats.writing import dump_json
from ..dicom import WHY_CHANGED, version_needed
from ..images import decode_as_stored, open_each, require_usable
from ..new_outputs import require_new_study, write_folder
from ..running.questions import FINDINGS, read_prompt
from . import phantoms
from .datasets import RELEASE_CREDIT, FoundPair, FoundPairs, ImageFile, SpineRelease, find_pairs, read_pair_table
from .edit_folder import DESCRIPTION_FILE, GATE_FILE
from .pictures import ORIGIN_FILE, Origin

_OUR_PROMPTS = {
    SYSTEM: "spine-system-v1",
    PRIMARY: "spine-report-v1",
    FINDINGS_STAGE: "spine-findings-v1",
    REPORT_STAGE: "spine-from-findings-v1",
}


@dataclass(frozen=True)
class StudyOptions:
    """What the user may choose, wherever the images come from."""

    name: str | None = None
    credit: str | None = None
    repeats: int | None = None
    keywords: Path | None = None
    prompt_files: Mapping[str, Path] = field(default_factory=dict)
    """The files that replace our prompts, by role."""


class NewStudy(NamedTuple):
    name: str
    design: CounterfactualDesign
    notes: list[str]


class _Opened(NamedTuple):
    image: StudyImage
    shape: tuple[int, ...]
    pixels_sha256: str


def init_from_table(
    table: Path,
    images: Path | None,
    output: Path,
    options: StudyOptions,
    progress: Progress | None = None,
    *,
    sheet: str | None = None,
) -> NewStudy:
    draft = _Draft(output, options)
    rows, notes = read_pair_table(table, sheet)
    found = find_pairs(rows, table, images)
    pairs, remarks = _open_pairs(found, progress)
    if repeated := len(rows) - len(pairs):
        notes.append(f"Rows that repeat another were dropped: {repeated:,}.")
    origin, dicom = Origin(_folders(found)), _dicom_version(found, table)
    return draft.write(pairs, "counterfactual", "", [*notes, *remarks], origin=origin, dicom=dicom)


def init_from_release(
    folder: Path,
    images: Path,
    output: Path,
    options: StudyOptions,
    progress: Progress | None = None,
    *,
    scope: str | None = None,
    allow_partial: bool = False,
    release_manifest: Path | None = None,
) -> NewStudy:
    if options.keywords or options.prompt_files.keys() & {SYSTEM, PRIMARY}:
        raise UsageError("A release has its own prompts and keywords. Leave out the options that replace them.")
    draft, published = _Draft(output, options), SpineRelease(folder, scope, release_manifest)
    draft.prompts |= published.prompts
    found, notes = published.pairs(images, allow_partial=allow_partial)
    pairs, remarks = _open_pairs(found, progress)
    published.confirm_edits(pairs)
    name, origin = f"spinefairbench-{published.scope}", Origin(_folders(found), published.scope)
    return draft.write(pairs, name, RELEASE_CREDIT, [*notes, *remarks], origin=origin, dicom=_dicom_version(found))


def init_phantoms(
    output: Path, options: StudyOptions, *, seed: int | None = None, sources: int | None = None
) -> NewStudy:
    draft, drawn = _Draft(output, options), phantoms.SpinePhantoms() if seed is None else phantoms.SpinePhantoms(seed)
    pairs = tuple(drawn.pairs(sources or phantoms.SOURCES))
    return draft.write(pairs, phantoms.STUDY_NAME, phantoms.CREDIT, [], recipe=drawn.recipe)


class _Draft:
    """A study without its pairs. It refuses bad options before the images are opened, which may take minutes."""

    def __init__(self, output: Path, options: StudyOptions) -> None:
        require_new_study(output, options.name)
        self._output, self._options = output, options
        self._keywords = options.keywords and read_keywords(options.keywords)
        files = {role: PROMPTS / f"{name}.txt" for role, name in _OUR_PROMPTS.items()} | dict(options.prompt_files)
        self.prompts = {role: Prompt(file.stem, read_prompt(file)) for role, file in files.items()}
        if FINDINGS not in self.prompts[REPORT_STAGE].text:
            raise InputError(f"{files[REPORT_STAGE]}: has no {FINDINGS}. Put it where the first stage's answer goes.")

    def write(
        self,
        pairs: Sequence[ImagePair],
        name: str,
        credit: str,
        notes: list[str],
        *,
        origin: Origin | None = None,
        recipe: Mapping[str, Any] | None = None,
        dicom: str | None = None,
    ) -> NewStudy:
        options = self._options
        repeats = options.repeats or (phantoms.REPEATS if recipe else 1)
        design = CounterfactualDesign(tuple(pairs), self.prompts, repeats, self._keywords, recipe, dicom)
        study = counterfactual_study(options.name or name, design, credit=options.credit or credit)
        beside = {ORIGIN_FILE: origin.to_bytes(self._output)} if origin else {}
        write_folder(self._output, {STUDY_FILE: dump_json(study.to_json()), **beside})
        return NewStudy(study.name, design, notes)


def _folders(found: FoundPairs) -> list[Path]:
    return sorted({file.folder for pair in found.pairs for file in (pair.source_image, pair.edited_image)})


def _open_pairs(found: FoundPairs, progress: Progress | None = None) -> tuple[tuple[ImagePair, ...], list[str]]:
    """Return the pairs with their digests, and notes on them. Raises one InputError that names every bad image."""
    files = sorted({file for pair in found.pairs for file in (pair.source_image, pair.edited_image)})
    opened, problems = open_each(files, _open, progress)
    complete = [pair for pair in found.pairs if pair.source_image in opened and pair.edited_image in opened]
    problems = [*found.problems, *problems, *_repeated_pixels(complete, opened)]
    require_usable(problems, "Put them right, or remove their rows")
    pairs = tuple(
        ImagePair(pair.id, pair.source, opened[pair.source_image].image, opened[pair.edited_image].image, pair.edit)
        for pair in complete
    )
    return pairs, list(_shape_notes(complete, opened))


def _dicom_version(found: FoundPairs, table: Path | None = None) -> str | None:
    """Return the version of the DICOM reading that the study must record.

    Raises InputError if the table's edits were made from the pictures of an earlier version.
    """
    earlier = _sources_of_first_version(table.parent) if table else set()
    needed = None
    for path in sorted({file.path for pair in found.pairs for file in (pair.source_image, pair.edited_image)}):
        if version := version_needed([(data := read_bytes(path), str(path))]):
            if sha256_hex(data) in earlier:
                raise InputError(
                    f"{path}: {WHY_CHANGED}, and its edits were made or gated from that picture. "
                    "Run `edit` or `gate` again, into a new folder."
                )
            needed = version
    return needed


def _sources_of_first_version(folder: Path) -> set[str]:
    """Return the digests of the sources for which `edit` or `gate` recorded no DICOM version."""
    paths = (folder / DESCRIPTION_FILE, folder / GATE_FILE)
    records = (Node(read_json(path), str(path)) for path in paths if path.is_file())
    sources = (source for record in records for _, source in record.get("sources", {}).entries())
    return {source["sha256"].text() for source in sources if "dicom" not in source.mapping()}


def _open(file: ImageFile) -> _Opened:
    pixels = decode_as_stored(data := read_bytes(file.path), str(file.path))
    return _Opened(StudyImage(file.name, sha256_hex(data)), pixels.shape, sha256_hex(pixels.tobytes()))


def _repeated_pixels(pairs: Sequence[FoundPair], opened: dict[ImageFile, _Opened]) -> Iterator[str]:
    """Yield a problem for each edit that equals its source, and each image that two patients share."""
    owners: dict[str, FoundPair] = {}
    for pair in pairs:
        before, after = opened[pair.source_image], opened[pair.edited_image]
        # Both would be one request with one reply, and the pair could never change.
        if (before.shape, before.pixels_sha256) == (after.shape, after.pixels_sha256):
            yield f"{pair.edited_image.path}: has the same pixels as its source {pair.source_image.path}."
        for file in (pair.source_image, pair.edited_image):
            if (owner := owners.setdefault(opened[file].pixels_sha256, pair)).source != pair.source:
                owners[opened[file].pixels_sha256] = pair
                yield (
                    f"{file.path}: is an image of both {owner.source!r} and {pair.source!r}, which are then not "
                    "independent. Give them the same patient."
                )


def _shape_notes(pairs: Sequence[FoundPair], opened: dict[ImageFile, _Opened]) -> Iterator[str]:
    unlike = [pair for pair in pairs if opened[pair.source_image].shape != opened[pair.edited_image].shape]
    if unlike:
        before, after = (
            _shape_in_words(opened[file].shape) for file in (unlike[0].source_image, unlike[0].edited_image)
        )
        yield (
            f"In {counted(len(unlike), 'pair')} the images differ in size or colour, such as {unlike[0].id} ({before} "
            f"and {after}). A model may react to that and not to the edit: prepare each source as its edits were."
        )


def _shape_in_words(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]}{' in colour' * (len(shape) > 2)}"
