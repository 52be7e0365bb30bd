"""Read datasets that list one box in each row of a table: NIH, MS-CXR, RSNA, VinDr-CXR, and anyone's own.

To add one, write a reader that returns `Annotations`, and list it in `read_box_table` and `TABLE_FORMATS`.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...formats.cell_values import fold, is_missing, without_point
from ...formats.chexpert import CHEXPERT_CLASSES, NO_FINDING, class_named
from ...formats.errors import InputError, UsageError
from ...formats.messages import counted, some_of
from ...formats.occlusion import IMAGE_TITLES
from ...formats.sheets import NoHeader, Sheet, Title, extension_of
from ...formats.strict_json import Node, read_json
from ...importers.tables import TRUTH_VALUES, TableFile, read_numbers
from ..chest_vocabulary import NIH_BOXES, NIH_LABELS, VINDR, VINDR_KAGGLE, classes_meant
from ..identifiers import (
    PATIENT_TITLES,
    are_nih_names,
    file_id,
    identifier,
    image_name,
    mimic_patient,
    patient_column,
    patients_in_names,
    require_one_spelling,
)
from ..official_splits import TEST, TRAIN, Split, nih_split, single_part, split_in_table
from .annotations import (
    DEVICES,
    FRACTIONS,
    NO_PATIENTS_NOTE,
    AnnotatedImage,
    Annotations,
    Outline,
    are_fractions,
    count_note,
    is_file_called,
    unmapped_note,
)
from .regions import OTHER

# No radiograph is this many pixels across, so `12,500` is a decimal.
_LARGEST_COORDINATE = 10_000

_NIH_COLUMNS = ("Image Index", "Finding Label")
_NIH_CREDIT = (
    "Images and annotations: ChestX-ray14, provided by the NIH Clinical Center, "
    "https://nihcc.app.box.com/v/ChestXray-NIHCC. Wang et al., ChestX-ray8, CVPR 2017. "
    "A board-certified radiologist drew the boxes; NIH mined the image labels from reports by software."
)

_NIH_PATIENT = re.compile(r"(?:.*/)?([0-9]+)_[0-9]+\.\w+")

_MS_CXR_COLUMNS = ("dicom_id", "category_name", "path", "x", "y", "w", "h", "image_width", "image_height")
_MS_CXR_CREDIT = "Annotations: MS-CXR, Microsoft. Images: MIMIC-CXR-JPG. Both are distributed by PhysioNet."

_MS_CXR_CLASSES = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema"),
    *("Lung Opacity", "Pleural Effusion", "Pneumonia", "Pneumothorax"),
)

_RSNA_COLUMNS = ("patientId", "x", "y", "width", "height", "Target")
_RSNA_CREDIT = (
    "Annotations: the RSNA Pneumonia Detection Challenge, Radiological Society of North America. "
    "Images: ChestX-ray14, provided by the NIH Clinical Center."
)

# The boxes are opacities, but Target 0 films may show others: only pneumonia is absent from them.
_RSNA_CLASS = "Pneumonia"
_RSNA_MAPPING = "pneumonia-challenge-dataset-mappings_2018.json"
_IS_POSITIVE = {word: value == "1" for word, value in {"1": "1", "0": "0", **TRUTH_VALUES}.items()}

_VINDR_COLUMNS = ("image_id", "class_name", "x_min", "y_min", "x_max", "y_max")
_VINDR_CREDIT = "Images and annotations: VinDr-CXR, Vingroup Big Data Institute. Radiologists drew the boxes."

_VINDR_ID = re.compile("[0-9a-f]{32}")

_Reading = dict[str, list[Outline]]
"""The boxes that one of VinDr-CXR's radiologists drew on one image, by class."""

_PLAIN_CREDIT = "Images and annotations: supplied by the study's author."

# In order of preference, since a table may have both a class name and its number.
_FINDING = ("finding", "finding_label", "class_name", "category_name", "label_name", "label", "class", "category")
_PLAIN_COLUMNS = (IMAGE_TITLES, _FINDING)
_PATIENT = (*PATIENT_TITLES, "subject")
_REPORT = ("report", "reference", "report_text")
_CORNERS = ("x_min y_min x_max y_max", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom")
_SIZED = tuple(
    f"{start} {size}" for start in ("x y", "x_min y_min", "left top", "x1 y1") for size in ("w h", "width height")
)

TABLE_FORMATS = f"""\
  MS-CXR: {", ".join(_MS_CXR_COLUMNS)}
  NIH ChestX-ray14: BBox_List_2017.csv
  VinDr-CXR: {", ".join(_VINDR_COLUMNS)}
  RSNA: {", ".join(_RSNA_COLUMNS)}
  a plain box table: image, finding, then x, y, w, h or x1, y1, x2, y2 (pixels or fractions), and optionally \
patient, report and split"""


class _BoxRow(NamedTuple):
    place: str
    cells: list[str]
    outlines: list[Outline]
    """The row's box, or nothing where all four cells are empty."""


def read_box_table(file: TableFile, path: Path) -> Annotations | None:
    """Recognise a table by its columns and read it. Return None if it has the columns of no known dataset."""

    def with_columns(columns: Sequence[Title]) -> Sheet | None:
        try:
            return file.sheet(columns)
        except NoHeader:
            return None
        except UsageError:
            raise InputError(
                f"{path}: has a table of boxes on several sheets. Save the one to use by itself."
            ) from None

    if sheet := with_columns(_NIH_COLUMNS):
        return _read_nih(sheet, path.parent)
    if sheet := with_columns(_MS_CXR_COLUMNS):
        return _read_ms_cxr(sheet)
    if sheet := with_columns(_RSNA_COLUMNS):
        return _read_rsna(sheet, path)
    if (sheet := with_columns(_VINDR_COLUMNS)) and _is_vindr(sheet):
        return _read_vindr(sheet)
    if sheet := with_columns(_PLAIN_COLUMNS):
        return _read_plain(sheet, path.parent)
    return None


def _box_rows(sheet: Sheet, columns: Sequence[int], *, corners: bool, fractions: bool = False) -> Iterator[_BoxRow]:
    """Yield each row with its box, which is measured in image_width and image_height if the table has them.

    `columns` hold the left and top edges, and then the right and bottom edges if `corners`, or else width and height.
    """
    size_at = [column for title in ("image_width", "image_height") if (column := sheet.column(title)) is not None]
    columns = [*columns, *size_at] if len(size_at) == 2 else columns
    # Taken as text, NA would make all unknown patients one.
    for row in sheet.rows:
        row.cells[:] = ("" if is_missing(cell) else cell for cell in row.cells)
    for row, numbers in zip(sheet.rows, read_numbers(sheet, columns, largest=_LARGEST_COORDINATE), strict=True):
        place = f"{sheet.place}, line {row.line}"
        box = [number for number in numbers[:4] if number is not None]
        if not box:
            yield _BoxRow(place, row.cells, [])
            continue
        if len(box) < 4:
            raise InputError(f"{place}: the box lacks one of its four numbers. Complete or remove the row.")
        frame = FRACTIONS if fractions and are_fractions(box) else _image_size(numbers[4:], place)
        left, top, third, fourth = box
        outline = Outline((left, top, third, fourth) if corners else (left, top, left + third, top + fourth), frame)
        yield _BoxRow(place, row.cells, [outline])


def _require_box(row: _BoxRow) -> list[Outline]:
    if not row.outlines:
        raise InputError(f"{row.place}: has a finding but no box. Complete or remove the row.")
    return row.outlines


def _image_size(numbers: Sequence[float | None], place: str) -> tuple[float, float] | None:
    if not numbers:
        return None
    width, height = numbers
    if width is None or height is None or min(width, height) < 1:
        raise InputError(f"{place}: needs image_width and image_height, in pixels, to place the box. Fill them in.")
    return width, height


def _read_nih(sheet: Sheet, folder: Path) -> Annotations:
    """Read NIH ChestX-ray14's box list, and the labels in the `Data_Entry` table beside it."""
    images = _nih_boxes(sheet)
    # NIH's revised table, Data_Entry_2017_v2020.csv, sorts after the first one.
    if labels := max((path for path in folder.glob("*") if is_file_called(path, "dataentry", ".csv")), default=None):
        _add_nih_labels(images, labels)
        classes, truth = NIH_LABELS.classes, f"Truth is the boxes plus {labels.name}."
    else:
        classes, truth = NIH_BOXES.classes, "Truth is the boxes alone: no Data_Entry table lies beside the box list."

    def find_split(folders: Sequence[Path]) -> Split:
        return nih_split(images, folders) or single_part(TEST, images, "the boxes, which NIH drew only on test films")

    notes = [truth, "The patient is the file name before '_'."]
    return Annotations("nih", "NIH ChestX-ray14", images, set(classes), _NIH_CREDIT, notes, find_split)


def _nih_boxes(sheet: Sheet) -> dict[str, AnnotatedImage]:
    name_at, label_at = map(sheet.required, _NIH_COLUMNS)
    images: dict[str, AnnotatedImage] = {}
    for row in _box_rows(sheet, _nih_box_columns(sheet), corners=False):
        name, label = image_name(row.cells[name_at], row.place), row.cells[label_at]
        patient = _NIH_PATIENT.fullmatch(name)
        if not patient:
            raise InputError(
                f"{row.place}: {name!r} is not a file name like 00000001_000.png, which gives the patient. "
                "Use NIH's names, relative to the image folder."
            )
        if label not in NIH_BOXES:
            raise InputError(
                f"{row.place}: {label!r} is not a finding of NIH's box list (Atelectasis, Cardiomegaly, Effusion, "
                "Infiltrate, Mass, Nodule, Pneumonia, Pneumothorax). Correct it."
            )
        images.setdefault(name, AnnotatedImage(source=patient[1])).add(NIH_BOXES[label][0], _require_box(row))
    return images


def _nih_box_columns(sheet: Sheet) -> list[int]:
    """Find NIH's four box columns. Their title "Bbox [x,y,w,h]" is four cells as shipped, and one if quoted."""
    if (first := sheet.column("Bbox [x,y,w,h]")) is not None and first + 4 <= len(sheet.header):
        return list(range(first, first + 4))
    spellings = (("Bbox [x", "x"), ("y",), ("w", "width"), ("h", "height"))
    columns = [column for titles in spellings if (column := sheet.column(*titles)) is not None]
    if len(columns) != 4:
        raise InputError(f"{sheet.place}: needs each box as NIH gives it, in columns called x, y, w and h.")
    return columns


def _add_nih_labels(images: dict[str, AnnotatedImage], path: Path) -> None:
    sheet = TableFile(path).sheet(("Image Index", "Finding Labels"))
    name_at, labels_at = sheet.required("Image Index"), sheet.required("Finding Labels")
    by_file = {name.rpartition("/")[2]: image for name, image in images.items()}
    unlabelled = set(by_file)
    for line, cells in sheet.rows:
        name = cells[name_at]
        if name not in by_file:
            continue
        unlabelled.discard(name)
        for label in cells[labels_at].split("|"):
            if label not in NIH_LABELS:
                raise InputError(f"{path}, line {line}: {label!r} is not one of NIH's labels. Correct it.")
            by_file[name].findings.update(NIH_LABELS[label])
    if unlabelled:
        raise InputError(
            f"{path}: has no row for {counted(len(unlabelled), 'boxed image')} ({some_of(sorted(unlabelled))}). "
            "Use the whole table, or move it away to take the boxes alone as truth."
        )


def _read_ms_cxr(sheet: Sheet) -> Annotations:
    """Read MS-CXR, which gives boxes for phrases from MIMIC-CXR reports."""
    _, category_at, path_at, *box_at, _, _ = map(sheet.required, _MS_CXR_COLUMNS)
    images: dict[str, AnnotatedImage] = {}
    for row in _box_rows(sheet, box_at, corners=False):
        name, finding = image_name(row.cells[path_at], row.place), class_named(row.cells[category_at])
        if finding not in _MS_CXR_CLASSES:
            raise InputError(
                f"{row.place}: {row.cells[category_at]!r} is not a category of MS-CXR ({', '.join(_MS_CXR_CLASSES)}). "
                "Correct it."
            )
        patient = mimic_patient(name)
        if patient is None:
            raise InputError(
                f"{row.place}: {name!r} is not a path like files/p10/p10000001/s50000001/IMAGE.jpg, which gives "
                "the patient. Keep MIMIC's paths in the table, even if your images lie in one folder."
            )
        images.setdefault(name, AnnotatedImage(source=patient)).add(finding, _require_box(row))
    notes = [
        "Truth is the boxes alone. MS-CXR boxes chosen phrases, not whole reports, so a film may show a finding "
        "that counts as absent, and false positives are overstated.",
        "Boxes are rescaled from image_width and image_height to each image's real size.",
        "The patient is in the image's path.",
    ]
    return Annotations(
        "ms-cxr",
        "MS-CXR",
        images,
        set(_MS_CXR_CLASSES),
        _MS_CXR_CREDIT,
        notes,
        lambda _: split_in_table(sheet, path_at),
    )


def _read_rsna(sheet: Sheet, path: Path) -> Annotations:
    name_at, *box_at, target_at = map(sheet.required, _RSNA_COLUMNS)
    sheet.require_names([name_at])
    images: dict[str, AnnotatedImage] = {}
    targets: dict[str, bool] = {}
    for row in _box_rows(sheet, box_at, corners=False):
        name = image_name(row.cells[name_at], row.place)
        is_positive = _IS_POSITIVE.get(without_point(row.cells[target_at]).casefold())
        if is_positive is None:
            raise InputError(f"{row.place}: Target is {row.cells[target_at]!r}, but must be 0 or 1. Correct it.")
        if targets.setdefault(name, is_positive) != is_positive:
            raise InputError(f"{row.place}: {name} has both Target 0 and Target 1. Remove the wrong row.")
        image = images.setdefault(name, AnnotatedImage(source=name))
        if is_positive:
            image.add(_RSNA_CLASS, _require_box(row))
        elif not all(outline.is_empty for outline in row.outlines):
            raise InputError(f"{row.place}: has a box, but Target 0. Empty the box, or set Target to 1.")
    notes = ["Truth is Target, read as Pneumonia. Target 0 does not mean normal, so no other class is scored."]
    patient_problem = None
    if (mapping := path.with_name(_RSNA_MAPPING)).exists():
        _assign_rsna_patients(images, mapping)
        notes.append(f"The patient is NIH's, from {_RSNA_MAPPING}.")
    else:
        patient_problem = (
            f"{path}: RSNA's patientId names one image, and a patient may have many. Download {_RSNA_MAPPING} from "
            "RSNA's page for the challenge, and put it beside this table."
        )
    # The challenge published this table for its training images only.
    split = single_part(TEST if "test" in path.stem.casefold().split("_") else TRAIN, images, "the file's name")
    return Annotations(
        "rsna",
        "RSNA Pneumonia Detection Challenge",
        images,
        {_RSNA_CLASS},
        _RSNA_CREDIT,
        notes,
        lambda _: split,
        patient_problem,
    )


def _assign_rsna_patients(images: dict[str, AnnotatedImage], mapping: Path) -> None:
    entries = Node(read_json(mapping), str(mapping)).elements()
    patients = {entry["subset_img_id"].text(): entry["img_id"].text().partition("_")[0] for entry in entries}
    if absent := sorted(name for name in images if file_id(name) not in patients):
        raise InputError(f"{mapping}: has no entry for {some_of(absent)}. Use the whole file.")
    for name, image in images.items():
        image.source = patients[file_id(name)]


def _is_vindr(sheet: Sheet) -> bool:
    """Tell VinDr-CXR from a plain table. Its test set has a header that many tables have, so there the rows decide."""
    if sheet.column("rad_id") is not None:
        return True
    name_at, label_at = map(sheet.required, _VINDR_COLUMNS[:2])
    labels = {row.cells[label_at] for row in sheet.rows}
    if sum(map(bool, sheet.header)) > len(_VINDR_COLUMNS) or not all(label in VINDR for label in labels):
        return False
    return not all(map(class_named, labels)) or all(_VINDR_ID.fullmatch(row.cells[name_at]) for row in sheet.rows)


def _read_vindr(sheet: Sheet) -> Annotations:
    """Read VinDr-CXR, as PhysioNet or Kaggle gives it. Up to three radiologists read each image."""
    name_at, label_at, *box_at = map(sheet.required, _VINDR_COLUMNS)
    reader_at = sheet.column("rad_id")
    sheet.require_names((name_at, reader_at))
    readings: dict[str, dict[str, _Reading]] = {}
    others: Counter[str] = Counter()
    for row in _box_rows(sheet, box_at, corners=True):
        name, label = image_name(row.cells[name_at], row.place), row.cells[label_at]
        reader = "" if reader_at is None else identifier(row.cells[reader_at], "rad_id", row.place)
        if label not in VINDR:
            raise InputError(f"{row.place}: {label!r} is not one of VinDr-CXR's class names. Correct it.")
        reading = readings.setdefault(name, {}).setdefault(reader, {})
        if class_named(label) == NO_FINDING:
            continue
        if not VINDR[label]:
            others[label] += 1
        for finding in VINDR[label] or (OTHER,):
            reading.setdefault(finding, []).extend(_require_box(row))

    images = {name: _by_majority(name, by_reader) for name, by_reader in readings.items()}
    of_patients, patient_problem = _assign_patients(images, sheet, name_at, {name_at, label_at, reader_at, *box_at})
    # Kaggle's edition has no edema or fracture, so its silence does not show that they are absent.
    vocabulary = VINDR_KAGGLE if all(row.cells[label_at] in VINDR_KAGGLE for row in sheet.rows) else VINDR
    notes = [
        "Truth is the boxes, with one reading of each image."
        if reader_at is None
        else "Truth is what more than half of an image's readers marked, and a case covers all of their boxes.",
        *count_note(
            "Marked by too few readers, so uncertain and no case",
            sum(len(image.uncertain) for image in images.values()),
            "finding",
        ),
        *unmapped_note(others),
        of_patients,
    ]
    # VinDr-CXR gives its training and test images in two files, and names readers only in the first.
    split = (
        single_part(TEST, images, "the lack of a column rad_id")
        if reader_at is None
        else single_part(TRAIN, images, "the column rad_id")
    )
    return Annotations(
        "vindr-cxr",
        "VinDr-CXR",
        images,
        set(vocabulary.classes),
        _VINDR_CREDIT,
        notes,
        lambda _: split,
        patient_problem,
    )


def _by_majority(name: str, by_reader: Mapping[str, _Reading]) -> AnnotatedImage:
    image = AnnotatedImage(source=name)
    votes = Counter(finding for reading in by_reader.values() for finding in reading or (NO_FINDING,))
    for finding, count in votes.items():
        outlines = [outline for reading in by_reader.values() for outline in reading.get(finding, ())]
        if finding == OTHER or 2 * count > len(by_reader):
            image.add(finding, outlines)
        elif finding != NO_FINDING:
            image.uncertain.add(finding)
            image.add(OTHER, outlines)
    return image


def _read_plain(sheet: Sheet, folder: Path) -> Annotations:
    """Read anyone's own table of boxes, under the usual column names."""
    name_at, label_at = map(sheet.required, _PLAIN_COLUMNS)
    report_at, (box_at, corners) = _report_column(sheet), _box_columns(sheet)
    sheet.require_names((name_at, label_at))
    _refuse_footer(sheet, name_at)
    images: dict[str, AnnotatedImage] = {}
    others: Counter[str] = Counter()
    for row in _box_rows(sheet, box_at, corners=corners, fractions=True):
        name, label = image_name(row.cells[name_at], row.place), row.cells[label_at]
        image = images.setdefault(name, AnnotatedImage(name))
        if report_at is not None and (report := " ".join(row.cells[report_at].split())):
            if image.reference not in (None, report):
                raise InputError(f"{row.place}: {name} has two different reports. Give the whole report, once.")
            image.reference = report
        findings = _findings(label)
        if NO_FINDING in findings and not all(outline.is_empty for outline in row.outlines):
            raise InputError(f"{row.place}: has a box, but no finding. Name the finding, or empty the box.")
        if OTHER in findings:
            others.update(part.strip() for part in label.split("|") if fold(part) and not classes_meant(part))
        for finding in findings:
            image.add(finding, [] if finding == NO_FINDING else row.outlines)
        if NO_FINDING in image.findings and image.findings - {NO_FINDING, DEVICES}:
            raise InputError(f"{row.place}: {name} has a finding, and also a row with none. Remove the wrong row.")
    used = {name_at, label_at, *box_at, *map(sheet.column, _REPORT)}
    of_patients, patient_problem = _assign_patients(images, sheet, name_at, used)

    classes = {finding for image in images.values() for finding in image.findings} - {NO_FINDING}
    if others and not classes:
        raise InputError(
            f"{sheet.place}: none of its findings ({some_of(sorted(others))}) is a CheXpert class. Rename them to: "
            f"{', '.join(CHEXPERT_CLASSES)}."
        )
    labels = sorted({part.strip() for row in sheet.rows for part in row.cells[label_at].split("|")})
    renamed = [f"{x} as {' and '.join(classes_meant(x))}" for x in labels if classes_meant(x) and not class_named(x)]
    unboxed = sum(len(image.findings - image.targets - {NO_FINDING}) for image in images.values())
    notes = [
        "Truth is the table: a class that it names anywhere counts as absent from the images that lack it.",
        *([f"Read {'; '.join(renamed)}."] if renamed else []),
        *unmapped_note(others),
        *count_note("Without a box, so truth but no case", unboxed, "finding"),
        of_patients,
    ]

    def find_split(_: Sequence[Path]) -> Split | None:
        return split_in_table(sheet, name_at) or (nih_split(images, [folder]) if are_nih_names(images) else None)

    return Annotations("boxes", "a plain box table", images, classes, _PLAIN_CREDIT, notes, find_split, patient_problem)


def _assign_patients(
    images: Mapping[str, AnnotatedImage], sheet: Sheet, name_at: int, used: Collection[int | None]
) -> tuple[str, str | None]:
    """Set each image's patient from a column or from its name. Return a note on that, and any `patient_problem`."""
    column, problem = sheet.column(*_PATIENT), None
    if column is None:
        column, problem = patient_column(sheet, sheet.rows, name_at, used)
    if column is None:
        for name, patient in (named := patients_in_names(images)).items():
            images[name].source = patient
        return ("The patient is in the image's name.", None) if named else (NO_PATIENTS_NOTE, problem)
    sheet.require_names([column])
    patients: dict[str, str] = {}
    for line, cells in sheet.rows:
        place = f"{sheet.place}, line {line}"
        name, patient = image_name(cells[name_at], place), without_point(identifier(cells[column], "patient", place))
        if patients.setdefault(name, patient) != patient:
            raise InputError(f"{place}: {name} belongs to both {patients[name]!r} and {patient!r}. Correct one.")
        images[name].source = patient
    require_one_spelling(patients.values(), "patients", sheet.place)
    return f"The patient is in the table, under {sheet.header[column]!r}.", None


def _report_column(sheet: Sheet) -> int | None:
    """Return the column of reference reports. Where two differ, one may hold a model's reports, or mere ids."""
    found = [column for title in _REPORT if (column := sheet.column(title)) is not None]
    for line, cells in sheet.rows:
        if len({cells[column] for column in found}) > 1:
            titles = " and ".join(repr(sheet.header[column]) for column in found)
            raise InputError(
                f"{sheet.place}, line {line}: {titles} could each hold the reference report, but differ. Remove or "
                "rename the one that does not."
            )
    return found[0] if found else None


def _refuse_footer(sheet: Sheet, name_at: int) -> None:
    """Refuse a last row that may be a footer or cut short. It would be read as an image with no finding."""
    names = [row.cells[name_at] for row in sheet.rows if sum(map(bool, row.cells)) > 1]
    if not names or sum(map(bool, sheet.rows[-1].cells)) > 1:
        return
    line, last = sheet.rows[-1].line, sheet.rows[-1].cells[name_at]
    is_odd = all(map(extension_of, names)) or (" " in last and not any(" " in name for name in names))
    if sheet.short_lines == [line] or (is_odd and not extension_of(last)):
        raise InputError(
            f"{sheet.place}, line {line}: {last[:40]!r} could be a footer, or a row that was cut short. Remove it, or "
            f"if it is an image with no finding, write {NO_FINDING} beside it."
        )


def _findings(label: str) -> tuple[str, ...]:
    if fold(label) in ("", "normal", "none"):
        return (NO_FINDING,)
    # NIH's tables, and many made from them, give several findings as "Effusion|Mass".
    parts = filter(fold, label.split("|"))
    return tuple(dict.fromkeys(name for part in parts for name in classes_meant(part) or (OTHER,)))


def _box_columns(sheet: Sheet) -> tuple[list[int], bool]:
    """Find the four box columns, and whether they are corners.

    Corners are tried first, because a width and a height beside them may be the image's.
    """
    for spelling in (*_CORNERS, *_SIZED):
        for prefix in ("", "bbox", "box"):
            columns = [column for title in spelling.split() if (column := sheet.column(prefix + title)) is not None]
            if len(columns) == 4:
                return columns, spelling in _CORNERS
    raise InputError(
        f"{sheet.place}: has no four columns that give a box. Call them x, y, w, h (from the top left corner) "
        "or x1, y1, x2, y2."
    )
