"""Make an occlusion study from annotations and images."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..formats import occlusion
from ..formats.errors import InputError, UsageError
from ..formats.files import read_bytes, require_vacant, sha256_hex, write_folder
from ..formats.locations import PROMPTS
from ..formats.occlusion import CHEXPERT_CLASSES, Box, Film, OcclusionDesign, Regions
from ..formats.strict_json import dump_json
from ..formats.study import STUDY_FILE, new_study, read_study, require_name
from ..formats.text import counted, encode, read_text, some_of
from ..scoring.audits.occlusion import DEFINITIONS
from .images import ImageFolder, decode_image
from .nih import AnnotatedImage, read_nih

DEFAULT_NAME = "nih-occlusion"
DEFAULT_PROMPT = "chest-findings-v1"
DEFAULT_SEED = 3


@dataclass(frozen=True)
class NewStudy:
    name: str
    design: OcclusionDesign
    notes: list[str]


def init_occlusion(
    annotations: Path,
    images: Path,
    output: Path,
    *,
    name: str | None = None,
    max_images: int | None = None,
    like: Path | None = None,
) -> NewStudy:
    """Write a study folder. With `like`, take that study's films, prompt, seed and definitions."""
    if like and max_images:
        raise UsageError("--like already chooses the images. Leave out --max-images.")
    if name is not None:
        require_name(name)
    require_vacant(output)
    dataset = read_nih(annotations)
    frozen = None
    if like:
        pattern = read_study(like)
        frozen = occlusion.parse_design(pattern)
        name, definitions = name or pattern.name, pattern.definitions
        prompt_name, prompt, seed = frozen.prompt_name, frozen.prompt, frozen.seed
        chosen = [film.name for film in frozen.films]
        if absent := [film for film in chosen if film not in dataset.images]:
            raise InputError(f"{annotations}: has no box for {some_of(absent)}, which {like} needs.")
    else:
        name, definitions = name or DEFAULT_NAME, DEFINITIONS
        prompt_name, seed = DEFAULT_PROMPT, DEFAULT_SEED
        prompt = read_text(PROMPTS / f"{prompt_name}.txt").strip()
        # Ordering by digest picks a sample that depends on neither row order nor anyone's judgement.
        chosen = sorted(dataset.images, key=lambda film: sha256_hex(encode(film)))[:max_images]

    films, regions = _examine({film: dataset.images[film] for film in sorted(chosen)}, ImageFolder(images))
    design = OcclusionDesign(prompt_name, prompt, seed, occlusion.CONDITIONS, _in_order(dataset.classes), films)
    study = new_study(name, occlusion.AUDIT, definitions, design.to_json(), credit=dataset.credit)
    write_folder(
        output,
        {STUDY_FILE: dump_json(study.to_json()), occlusion.REGIONS_FILE: dump_json(occlusion.regions_to_json(regions))},
    )
    notes = list(dataset.notes)
    if frozen:
        notes += _departures(design, frozen)
    if left_out := len(dataset.images) - len(films):
        notes.append(f"Left out {counted(left_out, 'boxed image')}, as asked.")
    return NewStudy(name, design, notes)


def _departures(design: OcclusionDesign, pattern: OcclusionDesign) -> Iterator[str]:
    """Said now, because otherwise it would show only after the model has run."""
    for field, what in (("sha256", "images"), ("regions_sha256", "boxes"), ("findings", "truth")):
        own, theirs = ({film.name: getattr(film, field) for film in each.films} for each in (design, pattern))
        if differing := [name for name in own if own[name] != theirs[name]]:
            yield f"NOT THE SAME STUDY: other {what} than the frozen one, for {some_of(differing, 3)}."


def _examine(images: dict[str, AnnotatedImage], folder: ImageFolder) -> tuple[tuple[Film, ...], dict[str, Regions]]:
    """Open every image now, so that all faults are reported at once and before any model loads."""
    films: list[Film] = []
    regions: dict[str, Regions] = {}
    problems: list[str] = []
    for name, image in images.items():
        try:
            path = folder.find(name)
            data = read_bytes(path)
            height, width = decode_image(data, str(path)).shape
            regions[name] = _clipped_boxes(name, image, width, height)
        except InputError as error:
            problems.append(str(error))
            continue
        films.append(
            Film(
                name=name,
                source=image.source,
                sha256=sha256_hex(data),
                findings=_in_order(image.findings),
                targets=tuple(regions[name]),
                regions_sha256=occlusion.regions_digest(regions[name]),
            )
        )
    if problems:
        heading = f"{counted(len(problems), 'image')} cannot be used. Put them right, or remove their rows:"
        raise InputError("\n  ".join([heading, *problems]))
    return tuple(films), regions


def _clipped_boxes(name: str, image: AnnotatedImage, width: int, height: int) -> Regions:
    boxes: dict[str, set[Box]] = {}
    for finding, corners in image.boxes:
        box = Box.within(corners, width, height)
        # A box that overhangs this far was drawn on a larger copy, and clipping would hide that.
        if box is None or corners[2] > 1.05 * width or corners[3] > 1.05 * height:
            raise InputError(
                f"{name}: its {finding} box, {', '.join(f'{c:.0f}' for c in corners)}, is empty or outside the "
                f"{width} x {height} image. If the images were resized, scale the boxes to match."
            )
        boxes.setdefault(finding, set()).add(box)
    return {finding: sorted(boxes[finding]) for finding in _in_order(set(boxes))}


def _in_order(classes: set[str]) -> tuple[str, ...]:
    return tuple(name for name in CHEXPERT_CLASSES if name in classes)
