"""Read a dataset's official split into training, validation and test images."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..formats.cell_values import fold
from ..formats.errors import InputError
from ..formats.files import read_bytes, too_large
from ..formats.limits import MAX_TEXT_FILE_BYTES
from ..formats.messages import some_of
from ..formats.occlusion import SPLITS
from ..formats.sheets import Sheet
from ..formats.text import read_text
from ..importers.scores.column_kinds import PARTS
from ..importers.tables import TableFile
from .identifiers import are_nih_names, file_id

TEST, VALIDATION, TRAIN, ALL = SPLITS
TAKE_ALL = f"Or give --split {ALL} to take every image, even those that models were trained on."
_NIH_LISTS = {"testlist": TEST, "trainvallist": TRAIN}


class Split(NamedTuple):
    parts: Mapping[str, str]
    """The part of each image, by its `file_id`."""
    evidence: str
    """The file or column that gave the split, in words for the user."""


def split_column(sheet: Sheet) -> int | None:
    """Find the column called `split`, or else one that holds nothing but words such as train and test."""
    if (named := sheet.column("split")) is not None:
        return named
    words = ({fold(row.cells[at]) for row in sheet.rows} - {""} for at in range(len(sheet.header)))
    return next((at for at, its in enumerate(words) if len(its) > 1 and its <= PARTS.keys()), None)


def split_in_table(sheet: Sheet, name_at: int) -> Split | None:
    """Read the split from a table's own column, if it has one. Any one row of an image may give its part."""
    if (split_at := split_column(sheet)) is None:
        return None
    parts: dict[str, str] = {}
    for line, cells in sheet.rows:
        image, word = file_id(cells[name_at]), fold(cells[split_at])
        if word and word not in PARTS:
            raise InputError(
                f"{sheet.place}, line {line}: {cells[split_at][:40]!r} is not train, val or test. "
                f"Correct it. {TAKE_ALL}"
            )
        if word and parts.setdefault(image, PARTS[word]) != PARTS[word]:
            raise InputError(f"{sheet.place}, line {line}: puts {cells[name_at]} in a second split. Keep it in one.")
    if lacking := sorted({row.cells[name_at] for row in sheet.rows if file_id(row.cells[name_at]) not in parts}):
        raise InputError(f"{sheet.place}: gives no split for {some_of(lacking)}. Fill it in. {TAKE_ALL}")
    return Split(parts, f"the column {sheet.header[split_at]!r} of {Path(sheet.place).name}")


def nih_split(names: Iterable[str], folders: Iterable[Path]) -> Split | None:
    """Read NIH's test_list.txt or train_val_list.txt. One is enough, since every film is in one of the two."""
    for wanted, part in _NIH_LISTS.items():
        for path in _files_in(folders, "*.[tT][xX][tT]"):
            if fold(path.stem) == wanted:
                listed = {file_id(word) for word in re.split(r"[\s,;\"']+", read_text(path))}
                if not any(are_nih_names([name]) for name in listed):
                    raise InputError(f"{path}: names none of NIH's films. Fetch it again, or move it away.")
                other = TRAIN if part == TEST else TEST
                return Split({each: part if each in listed else other for each in map(file_id, names)}, path.name)
    return None


def mimic_split(folders: Iterable[Path]) -> Split | None:
    """Read MIMIC-CXR-JPG's table of splits, which lies at the top of its download."""
    if (path := next(_files_in(folders, "mimic-cxr-*split.csv*"), None)) is None:
        return None
    sheet = TableFile(path, _read_gzip(path)).sheet(("dicom_id", "split"))
    return split_in_table(sheet, sheet.required("dicom_id"))


def imagenome_split(folders: Iterable[Path]) -> Split | None:
    """Read Chest ImaGenome's train.csv, valid.csv and test.csv, which lie in `silver_dataset/splits`."""
    for folder in (each / "splits" for each in folders):
        if (folder / "test.csv").is_file():
            parts: dict[str, str] = {}
            for path in (path for path in sorted(folder.glob("*.csv")) if path.stem in PARTS):
                sheet = TableFile(path).sheet(("dicom_id",))
                name_at = sheet.required("dicom_id")
                parts |= {file_id(row.cells[name_at]): PARTS[path.stem] for row in sheet.rows}
            return Split(parts, "the tables in splits/")
    return None


def single_part(part: str, images: Mapping[str, object], evidence: str) -> Split:
    """Return a split that puts every image in the same part."""
    return Split(dict.fromkeys(map(file_id, images), part), evidence)


def missing_split(title: str, step: str) -> InputError:
    return InputError(
        f"{title} has an official test split, but the file that gives it was not found. {step} {TAKE_ALL}"
    )


def _files_in(folders: Iterable[Path], pattern: str) -> Iterator[Path]:
    return (path for folder in folders for path in sorted(folder.glob(pattern)) if path.name[0] != ".")


def _read_gzip(path: Path) -> bytes:
    if path.suffix != ".gz":
        return read_bytes(path)
    try:
        with gzip.open(path) as file:
            data = file.read(MAX_TEXT_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path}: is not a whole gzip file. Fetch it again.") from None
    if len(data) > MAX_TEXT_FILE_BYTES:
        raise too_large(f"{path}, unpacked")
    return data
