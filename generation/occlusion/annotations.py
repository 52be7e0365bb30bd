"""The types that every dataset of boxes is read into, and the helpers that its readers share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...formats.cell_values import fold
from ...formats.chexpert import CHEXPERT_CLASSES
from ...formats.errors import InputError
from ...formats.messages import counted, some_of
from ..official_splits import Split
from .regions import OTHER, Box, companions_key

# CheXpert counts a film that shows nothing but a device as having no finding.
DEVICES = "Support Devices"
FRACTIONS = (1.0, 1.0)

_OVERHANG = 1.05

NO_PATIENTS_NOTE = (
    "There are no patient ids, so each image is its own source. The intervals hold only if no patient has "
    "several images."
)


class Outline(NamedTuple):
    """A box as its dataset gives it, before the image has been opened."""

    corners: tuple[float, float, float, float]
    """The left, top, right and bottom edges."""
    frame: tuple[float, float] | None = None
    """The width and height in which the corners are measured, or None if they are the image's own pixels."""

    @property
    def is_empty(self) -> bool:
        left, top, right, bottom = self.corners
        return right <= left or bottom <= top

    def on_image(self, width: int, height: int) -> list[float]:
        across, down = (width / self.frame[0], height / self.frame[1]) if self.frame else (1, 1)
        return [corner * scale for corner, scale in zip(self.corners, (across, down, across, down), strict=True)]


def are_fractions(numbers: Sequence[float]) -> bool:
    """Tell whether coordinates are fractions of the image. They may go a little over 1 and still not be pixels."""
    return all(abs(number) <= _OVERHANG for number in numbers)


@dataclass
class AnnotatedImage:
    source: str
    findings: set[str] = field(default_factory=set)
    """The classes that are present. Every boxed class is among them."""
    uncertain: set[str] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    """The classes whose boxes the study hides. Each makes one case."""
    reference: str | None = None
    outlines: dict[str, list[Outline]] = field(default_factory=dict)
    """The boxes of each CheXpert class. Those of other findings are under OTHER."""
    companions: dict[str, list[Outline]] = field(default_factory=dict)
    """For each target, the boxes that accompany it, where the dataset itself lists them."""
    detected: Sequence[Outline] = ()
    """All that a detector drew on the image. Such boxes may stray beyond it, and are then clipped or dropped."""

    def add(self, finding: str, outlines: Sequence[Outline], *, makes_case: bool = True) -> None:
        """Record a class, or OTHER, as present. A class without boxes counts as truth, but makes no case."""
        if finding != OTHER:
            self.findings.add(finding)
        if outlines:
            self.outlines.setdefault(finding, []).extend(outlines)
            if makes_case and finding != OTHER:
                self.targets.add(finding)

    def regions(self, name: str, width: int, height: int) -> dict[str, list[Box]]:
        """Return sorted, distinct pixel boxes for each class, for OTHER, and for each target's companions."""
        groups = {key: self.outlines[key] for key in (*CHEXPERT_CLASSES, OTHER) if key in self.outlines}
        groups |= {companions_key(key): self.companions[key] for key in CHEXPERT_CLASSES if key in self.companions}
        # A few of a detector's boxes may lie outside the image. If many do, the image is a smaller copy.
        strays = sum(_strays(outline, width, height) for outline in self.detected)
        may_stray = bool(self.detected) and strays <= max(1, len(self.detected) / 4)
        found = {}
        for key, outlines in groups.items():
            if not may_stray and (stray := next((each for each in outlines if _strays(each, width, height)), None)):
                raise InputError(
                    f"{name}: its {key} box, {', '.join(f'{c:.0f}' for c in stray.on_image(width, height))}, is empty "
                    f"or outside the {width} x {height} image. If the images were resized, scale the boxes to match."
                )
            boxes = {box for each in outlines if (box := Box.within(each.on_image(width, height), width, height))}
            if boxes or not outlines:
                found[key] = sorted(boxes)
        return found


def _strays(outline: Outline, width: int, height: int) -> bool:
    corners = outline.on_image(width, height)
    # A box that overhangs this far was drawn on a larger copy, and clipping would hide that.
    overhangs = corners[2] > _OVERHANG * width or corners[3] > _OVERHANG * height
    # A larger copy never gives negative corners, so these get more room.
    is_centred_outside = corners[0] + corners[2] < 0 or corners[1] + corners[3] < 0
    return Box.within(corners, width, height) is None or overhangs or is_centred_outside


@dataclass(frozen=True)
class Annotations:
    key: str
    title: str
    images: dict[str, AnnotatedImage]
    """Each image under its name, which is a path relative to the image folder or a bare id."""
    classes: set[str]
    """The classes that the dataset annotates. One that an image lacks counts as absent from it."""
    credit: str
    notes: list[str]
    """Notes that tell the user what was kept and dropped, and where truth and patient ids came from."""
    find_split: Callable[[Sequence[Path]], Split | None] = field(compare=False)
    """Looks for the official split in the given folders. It is called only when a new study is made.

    It returns None if the dataset has no split, and raises InputError if it has one whose file is absent.
    """
    patient_problem: str | None = None
    """If the patients cannot be told, the message with which a new study is refused."""


def count_note(heading: str, number: int, noun: str, plural: str | None = None) -> list[str]:
    """Return a note with the count, or no note if it is zero."""
    return [f"{heading}: {counted(number, noun, plural)}."] if number else []


def unmapped_note(labels: Counter[str]) -> list[str]:
    """Return a note on the commonest labels that have no CheXpert class, if there are any."""
    if not labels:
        return []
    commonest = (f"{label} ({n})" for label, n in sorted(labels.items(), key=lambda item: (-item[1], item[0])))
    return [f"No CheXpert class, so no case, but random boxes avoid them: {some_of(commonest, 8)}."]


def is_file_called(path: Path, start: str, *suffixes: str) -> bool:
    """Match a dataset's file loosely by name, but not the "._" copy that macOS leaves beside it on a foreign disk."""
    return fold(path.name).startswith(start) and path.suffix.lower() in suffixes and path.name[0] != "."
