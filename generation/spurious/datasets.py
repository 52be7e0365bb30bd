"""Read a labelled dataset: a folder for each class, a plain table, or EMBED or FGADR, which have their own modules."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...formats.cell_values import MISSING, fold, in_usual_case, is_missing, without_point
from ...formats.errors import InputError, UsageError
from ...formats.files import canonical, walk
from ...formats.messages import counted, some_of
from ...formats.sheets import NoHeader, Row, Sheet
from ...importers.scores.column_kinds import PARTS, patients_inside
from ...importers.tables import NO, YES, TableFile, flag, read_table
from ..identifiers import (
    PATIENT_TITLES,
    are_nih_names,
    file_id,
    identifier,
    image_name,
    patients_in_names,
    require_one_spelling,
    restore_leading_zeros,
    sure_patient_column,
)
from ..official_splits import TEST, nih_split, split_column
from .annotations import Dataset, Record, add_rows
from .embed import CATEGORY, read_embed
from .fgadr import GRADES_FILE, read_fgadr

_IMAGE = re.compile(r".*\.(?:png|jpe?g|tiff?|bmp|dcm|dicom)", re.IGNORECASE)
_MASK = re.compile(r".*_mask(?:_[0-9]+)?\.\w+", re.IGNORECASE)

_USUAL_TITLES = {
    "image": ("image", "path", "image_path", "filename", "file", "image_id"),
    "label": ("label", "class"),
    "patient": PATIENT_TITLES,
    "caption": ("caption",),
    "test": ("test", "split"),
}
_CONCEPT_PREFIX = re.compile(r"\Ahas[_ .-](?=\w)", re.IGNORECASE)
_CONCEPT_LIST = "concepts"


@dataclass(frozen=True)
class Columns:
    """The column titles that the user named. The other columns are looked for under their usual titles."""

    image: str | None = None
    label: str | None = None
    patient: str | None = None
    caption: str | None = None
    test: str | None = None
    concepts: Sequence[str] | None = None


def read_dataset(annotations: Path | None, tab: str | None, images: Path, columns: Columns) -> Dataset:
    """Recognise the kind of dataset and read it. Naming a column makes any table a plain one."""
    if columns != Columns():
        if annotations is None:
            raise UsageError("A column was named, but no table. Name it with --annotations.")
        return _read_plain_table(annotations, tab, images, columns)
    if annotations is None:
        return read_fgadr(images / GRADES_FILE) if (images / GRADES_FILE).exists() else read_class_folders(images)
    if annotations.name.casefold() == GRADES_FILE.casefold():
        return read_fgadr(annotations)
    try:
        TableFile(annotations).sheet([CATEGORY], tab=tab)
    except NoHeader:
        return _read_plain_table(annotations, tab, images, columns)
    return read_embed(annotations, tab, images)


def read_class_folders(folder: Path) -> Dataset:
    """Read a folder for each class. These may lie inside folders called train, val and test."""
    files = _visible_files(folder)
    tops = {parts[0].casefold() for parts in files if not _why_dropped(parts, 0)}
    others = sorted(top for top in tops if fold(top) not in PARTS)
    official = {PARTS[fold(top)] for top in tops if top not in others}
    if others and TEST in official and len(official) > 1:
        raise InputError(
            f"{folder}: has folders for training and test, but also images in {some_of(others)}, so its folders are "
            "neither all parts nor all classes. Move those out, or name a table of labels with --annotations."
        )
    depth = int(not others)
    has_test_set = not others and TEST in official
    dataset = Dataset("", "a folder for each class", {})
    dropped: dict[str, list[str]] = {}
    for parts in files:
        name = canonical("/".join(parts))
        if reason := _why_dropped(parts, depth):
            dropped.setdefault(reason, []).append(name)
        else:
            is_test = PARTS[fold(parts[0])] == TEST if has_test_set else None
            dataset.records[name] = Record(canonical(parts[depth]), is_test=is_test)
    if not dataset.records:
        raise InputError(
            f"{folder}: has no folders of images. Put each class in a folder of its own, or name a table of labels "
            "with --annotations."
        )
    # A class groups its images too, and may stand in their names.
    own = {name.split("/", depth + 1)[-1].removeprefix(each.label) for name, each in dataset.records.items()}
    if not patients_in_names(dataset.records) and (how := patients_inside(own)):
        raise InputError(
            f"{folder}: its images {how}, so they may not be independent. Name a table with the columns image, label "
            "and patient with --annotations. If no two images come from one patient, repeat the image's name there."
        )
    dataset.notes += [
        f"Dropped {counted(len(names), 'file')} {why}: {some_of(names, 3)}." for why, names in dropped.items()
    ]
    return dataset


def _why_dropped(parts: tuple[str, ...], depth: int) -> str | None:
    if not _IMAGE.fullmatch(parts[-1]):
        return "not named as an image"
    if _MASK.fullmatch(parts[-1]):
        return "named as a mask"
    return "outside the class folders" if len(parts) < depth + 2 else None


def _visible_files(folder: Path) -> list[tuple[str, ...]]:
    files = []
    for parent, folders, names in walk(folder, follow_links=True):
        # Class folders are often links, but one that leads back up would never end.
        here = Path(parent).resolve()
        folders[:] = [
            each for each in folders if _is_visible(each) and not here.is_relative_to((here / each).resolve())
        ]
        files += [(*Path(parent).relative_to(folder).parts, name) for name in names if _is_visible(name)]
    return sorted(files)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _read_plain_table(path: Path, tab: str | None, images: Path, columns: Columns) -> Dataset:
    """Read a table with a row for each image: its class, and perhaps its patient, concepts, caption and part."""
    table = _PlainTable(_read_sheet(path, tab, columns), images, columns)
    dataset = Dataset("", "a plain table", {}, concepts=table.concepts, notes=list(table.notes()))
    rows = list(map(table.read, table.labelled))
    names = restore_leading_zeros((name for _, name, _ in rows), images, str(path))
    labels = in_usual_case(record.label for _, _, record in rows)
    add_rows(dataset, ((place, names[name], replace(each, label=labels[each.label])) for place, name, each in rows))
    _take_nih_test_set(dataset, path.parent)
    if renamed := [f"{label!r} as {usual!r}" for label, usual in labels.items() if label != usual]:
        dataset.notes.append(f"Read the class {some_of(renamed)}.")
    require_one_spelling(labels.values(), "classes", str(path))
    require_one_spelling((record.patient for _, _, record in rows if record.patient), "patients", str(path))
    return dataset


def _take_nih_test_set(dataset: Dataset, folder: Path) -> None:
    records = dataset.records
    is_unsplit = all(record.is_test is None for record in records.values())
    if is_unsplit and are_nih_names(records) and (split := nih_split(records, [folder])):
        for name, record in records.items():
            records[name] = replace(record, is_test=split.parts[file_id(name)] == TEST)
        dataset.notes.append(f"Took the test set from {split.evidence}.")


def _read_sheet(path: Path, tab: str | None, columns: Columns) -> Sheet:
    named = [title for role in _USUAL_TITLES if (title := getattr(columns, role))]
    unnamed = [role for role in ("image", "label") if not getattr(columns, role)]
    keys = [*named, *(columns.concepts or ()), *(_USUAL_TITLES[role] for role in unnamed)]
    try:
        return read_table(path, keys, optional=[title for each in _USUAL_TITLES.values() for title in each], tab=tab)
    except NoHeader as error:
        if (role := error.lacking) not in unnamed:
            raise
        raise InputError(
            f"{path}: has no column {role!r}. Add a header row, or name the column with --{role}-column."
        ) from None


class _PlainTable:
    def __init__(self, sheet: Sheet, images: Path, columns: Columns) -> None:
        self._sheet, self._root = sheet, os.path.join(images.absolute(), "")
        found = {role: self._find(role, getattr(columns, role)) for role in _USUAL_TITLES}
        self._columns = {role: column for role, column in found.items() if column is not None}
        self.labelled = [row for row in sheet.rows if not is_missing(self._cell(row, "label"))]
        titles = columns.concepts
        if titles is None:
            titles = [title for title in sheet.header if _CONCEPT_PREFIX.match(title)]
        # Sorted unless the user gave an order, so that moving a column does not make another study.
        self._flags = [sheet.required(title) for title in (columns.concepts or sorted(titles, key=fold))]
        self._list = None if titles else sheet.column(_CONCEPT_LIST)
        listed = sorted({concept for row in self.labelled for concept in self._listed(row)})
        self.concepts = tuple(listed or (_CONCEPT_PREFIX.sub("", sheet.header[column]) for column in self._flags))
        if "test" not in self._columns and (column := split_column(sheet)) is not None:
            self._columns["test"] = column
        if "patient" not in self._columns:
            self._find_patients()
        sheet.require_names(self._columns.values())

    def read(self, row: Row) -> tuple[str, str, Record]:
        place = f"{self._sheet.place}, line {row.line}"
        flags = [flag(row.cells[column], f"{place}, column {self._sheet.header[column]!r}") for column in self._flags]
        record = Record(
            label=without_point(self._cell(row, "label")),
            patient=self._patient(row, place) if "patient" in self._columns else None,
            concepts="".join(flags or (str(int(concept in self._listed(row))) for concept in self.concepts)),
            caption=" ".join(self._cell(row, "caption").split()),
            is_test=self._is_test(row, place) if "test" in self._columns else None,
        )
        return place, image_name(self._cell(row, "image").removeprefix(self._root), place), record

    def notes(self) -> Iterator[str]:
        used = {*self._columns.values(), *self._flags, self._list}
        if unused := [title for column, title in enumerate(self._sheet.header) if title and column not in used]:
            yield f"Columns not used: {some_of(unused, 10)}."
        if "patient" in self._columns:
            yield f"Images that share a {self._sheet.header[self._columns['patient']]!r} stay together."
        if unlabelled := len(self._sheet.rows) - len(self.labelled):
            yield f"Dropped {counted(unlabelled, 'row')} with no label."

    def _find_patients(self) -> None:
        used = {*self._columns.values(), *self._flags, self._list}
        if (column := sure_patient_column(self._sheet, self.labelled, self._columns["image"], used)) is not None:
            self._columns["patient"] = column

    def _find(self, role: str, title: str | None) -> int | None:
        return self._sheet.required(title) if title else self._sheet.column(*_USUAL_TITLES[role])

    def _cell(self, row: Row, role: str) -> str:
        return row.cells[self._columns[role]] if role in self._columns else ""

    def _listed(self, row: Row) -> set[str]:
        text = "" if self._list is None else row.cells[self._list].replace("|", ";").replace(",", ";")
        return {part.strip().casefold() for part in text.split(";")} - MISSING - {"none"}

    def _patient(self, row: Row, place: str) -> str:
        text = self._cell(row, "patient")
        return without_point(identifier("" if is_missing(text) else text, "patient", place))

    def _is_test(self, row: Row, place: str) -> bool:
        word = without_point(self._cell(row, "test")).casefold()
        if part := PARTS.get(fold(word)):
            return part == TEST
        if word not in YES | NO:
            raise InputError(
                f"{place}, column {self._sheet.header[self._columns['test']]!r}: {word[:40]!r} does not say whether "
                "this is a test image. Write test, train or val; or yes or no."
            )
        return word in YES
