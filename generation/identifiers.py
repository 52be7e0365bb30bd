"""Check the image names and patient ids in a dataset, and work out which images belong to one patient.

Intervals and splits treat patients as independent. So where images look grouped but nothing says by what, a new study
is refused and the user is asked.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..formats.cell_values import KnownIds, fold, is_missing, unpadded
from ..formats.errors import InputError
from ..formats.files import canonical, why_unsafe
from ..formats.images import ImageFolder
from ..formats.messages import counted
from ..formats.sheets import Row, Sheet
from ..importers.scores.column_kinds import Kind, groups_of, kind_of, kind_of_column, patients_inside
from ..importers.tables import look_alikes, require_undamaged_id

PATIENT_TITLES = ("patient", "patient_id", "subject_id")
_MIMIC_PATH = re.compile(r"(?:^|/)p([0-9]+)/s[0-9]+/[^/]+$")
_EXTENSION = re.compile(r"\.(?:png|jpe?g|tiff?|bmp|dcm|dicom)$", re.IGNORECASE)

_COPIES = re.compile("similar|duplicate")
_MEASURES = re.compile("width|height|rows|col(?:umn)?s|spacing|conf|area")
_MOST_CATEGORIES = 10
_CHEXPERT_PATH = re.compile(r"(?:^|/)(patient[0-9]+)/study[0-9]+/[^/]+$")


class PatientColumn(NamedTuple):
    column: int | None
    problem: str | None = None
    """The message for the user, if the images are grouped but nothing says that the groups are patients."""


def identifier(text: str, what: str, place: str) -> str:
    """Return an id from a table, unless it is empty or a spreadsheet has damaged it."""
    if not text:
        raise InputError(f"{place}: gives no {what}. Fill it in, or remove the entry.")
    require_undamaged_id(text, what, place)
    return text


def image_name(text: str, place: str) -> str:
    """Return an image's name in canonical form, unless it leads outside the image folder."""
    name = canonical(identifier(text.strip(), "image name", place))
    if cause := why_unsafe(name):
        raise InputError(f"{place}: {name!r} {cause}. Name each image relative to the image folder.")
    return name


def file_id(name: str) -> str:
    """Return an image's name without its folders or extension, as a dataset's other files may give it."""
    return _EXTENSION.sub("", canonical(name.strip()).rpartition("/")[2])


def are_nih_names(names: Iterable[str]) -> bool:
    return all(re.fullmatch("[0-9]{8}_[0-9]{3}", file_id(name)) for name in names)


def restore_leading_zeros(names: Iterable[str], images: Path, place: str) -> dict[str, str]:
    """Map each name to itself, or to its file's id if a spreadsheet has dropped that id's leading zeros."""
    meant = {name: name for name in names}
    if numbers := [name for name in meant if unpadded(name).isdecimal()]:
        folder = ImageFolder(images)
        ids = KnownIds(PurePosixPath(name).stem for name in folder.names())
        found = {name: ids.meant_by(name, place) for name in numbers if not folder.matches(name)}
        # A table that tells 7 from 007 has not lost its zeros.
        meant |= {name: padded for name, padded in found.items() if padded not in meant}
    first_for: dict[str, str] = {}
    for name, padded in meant.items():
        if (other := first_for.setdefault(padded, name)) != name:
            raise InputError(f"{place}: has the images {other!r} and {name!r}, which are one file. Spell them alike.")
    return meant


def require_one_spelling(names: Iterable[str], what: str, place: str) -> None:
    """Refuse look-alike names. A typing slip would otherwise add a class, or count one patient as two."""
    for other, name in look_alikes(names):
        raise InputError(
            f"{place}: has the {what} {other!r} and {name!r}. Spell them alike if they are one, and more "
            "differently if not."
        )


def mimic_patient(name: str) -> str | None:
    """Return the subject id in a MIMIC-CXR path, such as p10/p10000032/s50414267/IMAGE.jpg."""
    match = _MIMIC_PATH.search(name)
    return match[1] if match else None


def patient_column(sheet: Sheet, rows: Sequence[Row], name_at: int, used: Collection[int | None]) -> PatientColumn:
    """Look for the patients among the unused columns of a table that has none of the usual titles for them."""
    sure, doubtful, has_own_patients, names = [], [], False, {row.cells[name_at] for row in rows}
    for at, title in enumerate(sheet.header):
        by_image = {(row.cells[name_at], row.cells[at]) for row in rows if not is_missing(row.cells[at])}
        # An image has one patient, whereas its boxes may have several readers.
        if at in used or not title or not by_image or len(dict(by_image)) < len(by_image):
            continue
        kind = Kind.PATIENT if _COPIES.search(fold(title)) else kind_of_column(title, dict(by_image).values())
        groups = groups_of(kind, dict(by_image).values())
        has_own_patients |= kind_of(title) is Kind.PATIENT and not groups and len(by_image) == len(names)
        if kind is Kind.PATIENT and groups and not _is_flag(dict(by_image).values()):
            sure.append((at, groups))
        elif groups > (0 if kind is Kind.ID else _MOST_CATEGORIES) and not _MEASURES.search(fold(title)):
            doubtful.append((at, groups))
    if len(sure) == 1:
        return PatientColumn(sure[0][0])
    for at, groups in sure or doubtful:
        problem = (
            f"{sheet.place}: its column {sheet.header[at]!r} puts the images in {counted(groups, 'group')}, so they "
            "may not be independent. If each group is one patient, or must stay together, call that column "
            "'patient'. If not, remove it."
        )
        return PatientColumn(None, problem)
    if not has_own_patients and (how := patients_inside(names)):
        problem = (
            f"{sheet.place}: names no patients, but its images {how}, so they may not be independent. Name them in a "
            "column 'patient'. If no two images come from one patient, repeat the image's name in it."
        )
        return PatientColumn(None, problem)
    return PatientColumn(None)


def sure_patient_column(sheet: Sheet, rows: Sequence[Row], name_at: int, used: Collection[int | None]) -> int | None:
    """Like `patient_column`, but raise its problem as an InputError, unless the images' names give the patients."""
    column, problem = patient_column(sheet, rows, name_at, used)
    if problem and not patients_in_names([row.cells[name_at] for row in rows]):
        raise InputError(problem)
    return column


def patients_in_names(names: Collection[str]) -> dict[str, str]:
    """Map each image to the patient in its NIH, MIMIC-CXR or CheXpert name. Empty unless every name has one."""
    if are_nih_names(names):
        return {name: file_id(name).partition("_")[0] for name in names}
    found = {name: mimic_patient(name) or ((match := _CHEXPERT_PATH.search(name)) and match[1]) for name in names}
    return {name: patient for name, patient in found.items() if patient} if all(found.values()) else {}


def joined_sources(sources: Mapping[str, str], digests: Mapping[str, str]) -> dict[str, str]:
    """Map each item to its source. Sources that share an image become one, and take the name that sorts first."""
    joined_to: dict[str, str] = {}

    def root(source: str) -> str:
        while source in joined_to:
            source = joined_to[source]
        return source

    holders: dict[str, str] = {}
    for item, source in sources.items():
        first, second = sorted([root(source), root(holders.setdefault(digests[item], source))])
        if first != second:
            joined_to[second] = first
    return {item: root(source) for item, source in sources.items()}


def _is_flag(cells: Iterable[str]) -> bool:
    """Tell whether a column, such as `is_duplicate`, holds only yes and no, and so identifies no group."""
    return {cell.casefold() for cell in cells} <= {"0", "1", "true", "false", "yes", "no"}
