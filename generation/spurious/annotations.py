"""The types that every labelled dataset is read into, before it is split."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...formats.errors import InputError
from ...formats.messages import counted


@dataclass(frozen=True)
class Record:
    label: str
    patient: str | None = None
    concepts: str = ""
    """One character for each of the dataset's concepts: 1 if present, 0 if absent and ? if unknown."""
    caption: str = ""
    is_test: bool | None = None
    """Whether the image is in the dataset's own test set, or None if the dataset has none."""


@dataclass
class Dataset:
    key: str
    """The start of the study's default name. A user's own dataset has none, since its name may be private."""
    title: str
    records: dict[str, Record]
    """Each image's record, under its name."""
    classes: tuple[str, ...] = ()
    """The classes in their own order, if they have one."""
    concepts: tuple[str, ...] = ()
    modality: str = "other"
    credit: str = ""
    notes: list[str] = field(default_factory=list)
    mask_files: dict[str, str] = field(default_factory=dict)
    """For each image, where its lesion mask would lie under the dataset's folder of masks."""
    patient_problem: str | None = None
    """If the patients cannot be told, the message with which a new study is refused."""


def add_rows(dataset: Dataset, rows: Iterable[tuple[str, str, Record]]) -> None:
    """Add rows of place, image name and record. A repeated row counts once, and a contradiction is refused."""
    places: dict[str, str] = {}
    repeats = 0
    for place, name, record in rows:
        repeats += name in places
        places.setdefault(name, place)
        if dataset.records.setdefault(name, record) != record:
            raise InputError(f"{place}: describes {name} differently from {places[name]}. Keep one row for each image.")
    if repeats:
        dataset.notes.append(f"Dropped {counted(repeats, 'repeated row')}.")
