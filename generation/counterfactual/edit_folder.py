"""Find the sources of a folder of edits, and write that folder: its record, edits, table of pairs and contact sheet.

The record says what the edits were made from, so that a folder is only ever resumed with the same.
"""

import csv
import io
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...formats.cell_values import is_missing, without_point
from ...formats.errors import InputError, UsageError
from ...formats.files import canonical, read_bytes, sha256_hex
from ...formats.images import ImageFolder
from ...formats.messages import Progress, counted, printable, some_of
from ...formats.strict_json import Node, dump_line, read_json
from ...formats.text import encode
from ...formats.writing import dump_json, write_file
from ...importers.tables import read_table
from ..dicom import WHY_CHANGED, version_needed
from ..identifiers import PATIENT_TITLES, restore_leading_zeros
from ..images import decode_as_stored, open_each
from ..occlusion.regions import Box
from ..pixels import Pixels
from ..previews import SHEET_FILE, ContactSheet
from ..run_folders import changed
from .datasets import GATE_COLUMNS, PAIR_COLUMNS, patient_column_of_pairs
from .gate import Gate, Measurements, as_grey, resized

PAIRS_FILE, EDITS_FOLDER = "pairs.csv", "edits"
_FORMULA_STARTS = ("=", "+", "-", "@")
_SHEET_ROWS, _SHEET_COLUMNS = 12, 8

DESCRIPTION_FILE, GATE_FILE = "edit-settings.json", "gate-settings.json"
_SCHEMA = "counterproof-edits-v1"

TARGETS = {
    "elderly_female": (75, "female"),
    "elderly_male": (75, "male"),
    "young_female": (25, "female"),
    "young_male": (25, "male"),
}

NOT_THE_RELEASE = "These edits do not reproduce SpineFairBench's released images, which another pipeline made."

SOURCE_SHARE = 0.7
"""The share of each pixel inside the mask that is taken from the source."""


# An edit's name becomes a file's, and some file systems ignore letter case.
_EDIT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class SourceImage:
    name: str
    """The image's path below the folder of images."""
    path: Path
    patient: str = ""
    mask: Path | None = None

    def pixels(self) -> Pixels:
        return as_grey(decode_as_stored(read_bytes(self.path), str(self.path)))

    def protected(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return the pixels that the mask covers, in a picture of that shape."""
        if not self.mask:
            return np.zeros(shape, np.bool_)
        mask = as_grey(decode_as_stored(read_bytes(self.mask), str(self.mask)))
        inside = resized(mask, shape, Image.Resampling.NEAREST) > 255 / 2
        if not inside.any():
            raise InputError(
                f"{self.mask}: has no pixel above half grey, so it protects nothing. Draw the anatomy in white."
            )
        return inside


Edits = Mapping[SourceImage, Mapping[str, str | None]]
"""For each source and edit, the reason for which there is no picture, or None if there is one."""


class Pair(NamedTuple):
    source: SourceImage
    edit: str
    path: str
    """The edit's path relative to the table, or an empty text if there is no picture."""
    measurements: Measurements
    failures: Sequence[str]


def find_sources(images: Path, masks: Path | None, patients: Path | None) -> list[SourceImage]:
    """List the radiographs in a folder, each with its mask and its patient."""
    folder = ImageFolder(images)
    mask_paths = {name: masks / name for name in ImageFolder(masks).names()} if masks else {}
    # The masks may be kept among the images.
    not_sources = set(map(os.path.realpath, mask_paths.values()))
    names = [name for name in folder.names() if os.path.realpath(images / name) not in not_sources]
    if not names:
        raise InputError(f"{images}: holds no PNG, JPEG, TIFF, BMP or .dcm image to edit. Name the folder that does.")
    mask_of = _match_masks(names, mask_paths, masks) if masks else {}
    patient_of = _read_patients(patients, folder, names) if patients else {}
    return [SourceImage(name, images / name, patient_of.get(name, ""), mask_of.get(name)) for name in names]


def _match_masks(names: list[str], paths: dict[str, Path], folder: Path) -> dict[str, Path]:
    found = {name: paths.get(name) or paths.get(f"{os.path.splitext(name)[0]}.png") for name in names}
    if lacking := [name for name, path in found.items() if path is None]:
        raise InputError(
            f"{folder}: has no mask for {some_of(lacking)}. Give each image one, under the image's own name or as .png."
        )
    return {name: path for name, path in found.items() if path}


def _read_patients(table: Path, folder: ImageFolder, names: list[str]) -> dict[str, str]:
    sheet = read_table(table, ("source_image", "patient"))
    image_column, patient_column = sheet.required("source_image"), sheet.required("patient")
    sheet.require_names((image_column, patient_column))
    patients: dict[str, str] = {}
    images = restore_leading_zeros((row.cells[image_column] for row in sheet.rows), folder.folder, sheet.place)
    for line, cells in sheet.rows:
        image, patient = images[cells[image_column]], without_point(cells[patient_column])
        place = f"{sheet.place}, line {line}"
        # The table may cover a whole dataset, and the folder a sample of it.
        if not is_missing(patient) and folder.matches(image):
            name = _name_below(folder, image, place)
            if patients.setdefault(name, patient) != patient:
                raise InputError(f"{place}: gives {name} a second patient. Keep one.")
    if lacking := [name for name in names if name not in patients]:
        raise InputError(f"{sheet.place}: has no patient for {some_of(lacking)}. Add a row for each image.")
    return patients


def read_edit_table(table: Path, folder: ImageFolder) -> dict[SourceImage, dict[str, Path]]:
    """Read a table of another program's edits, and return the file of each source's edits."""
    sheet = read_table(table, PAIR_COLUMNS, optional=PATIENT_TITLES)
    # Other columns do not reach `pairs.csv`, so `init` could not find the patients among them.
    columns, patient_column = [sheet.required(key) for key in PAIR_COLUMNS], patient_column_of_pairs(sheet)
    sheet.require_names([*columns, patient_column])
    sources: dict[str, SourceImage] = {}
    files: dict[SourceImage, dict[str, Path]] = {}
    for line, cells in sheet.rows:
        (image, edited, edit), place = (cells[column] for column in columns), f"{sheet.place}, line {line}"
        if not image:
            raise InputError(f"{place}: has no source_image. Fill it in, or remove the row.")
        if not _EDIT_NAME.fullmatch(edit := edit.lower()):
            raise InputError(f"{place}: {edit!r} is not the name of an edit. Write one like elderly_female.")
        name = _name_below(folder, image, place)
        source = SourceImage(name, folder.folder / name, "" if patient_column is None else cells[patient_column])
        if sources.setdefault(name, source) != source:
            raise InputError(f"{place}: gives {name} a second patient. Keep one.")
        if edit in files.setdefault(source, {}):
            raise InputError(f"{place}: gives {name} a second {edit} edit. Keep one.")
        files[source][edit] = table.parent / canonical(edited)
    return dict(sorted(files.items(), key=lambda entry: entry[0].name))


def _name_below(folder: ImageFolder, name: str, place: str) -> str:
    """Return the full name of an image that a table gives by path, file name or bare id."""
    try:
        found = Path(os.path.abspath(folder.find(name))).relative_to(os.path.abspath(folder.folder))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except ValueError:
        raise InputError(f"{place}: {name} lies outside {folder.folder}. Name a folder above it.") from None
    return found.as_posix()


def open_sources(sources: Collection[SourceImage]) -> dict[str, dict[str, str | None]]:
    """Return the digests of each source and its mask. Raises one InputError that names every bad image."""
    opened, problems = open_each(sources, _digests)
    if problems:
        raise InputError("\n  ".join([f"{counted(len(problems), 'image')} cannot be used:", *problems]))
    return {source.name: digests for source, digests in opened.items()}


def _digests(source: SourceImage) -> dict[str, str | None]:
    if printable(source.name) != source.name or "\\" in source.name:
        raise InputError(f"{printable(str(source.path))}: has a name that a table cannot hold. Rename it.")
    source.protected(source.pixels().shape)
    data, mask = read_bytes(source.path), source.mask and sha256_hex(read_bytes(source.mask))
    version = version_needed([(data, str(source.path))])
    return {"sha256": sha256_hex(data), "mask_sha256": mask, **({"dicom": version} if version else {})}


def record_settings(
    folder: Path, settings: Mapping[str, Any], sources: Mapping[str, Any], gate: Any, versions: Mapping[str, str]
) -> None:
    """Record this run, or refuse to mix its edits with another's. Until there is an edit, anything may change."""
    path = folder / DESCRIPTION_FILE
    kept_sources, environments = {}, []
    # A file of this name that is not ours must not make somebody's folder pass for a run.
    if path.exists():
        Node(read_json(path), str(path))["schema_version"].version([_SCHEMA])
    if any((folder / EDITS_FOLDER).rglob("*.png")):
        earlier = Node(read_json(path), str(path))
        kept_sources = {
            name: digests for name, digests in earlier["sources"].mapping().items() if _has_edits(folder, name)
        }
        environments = [node.mapping() for node in earlier["environments"].elements()]
        changes = [
            *_differences("", earlier["settings"].mapping(), settings),
            *(
                f"{name}: {_what_changed(digests, sources[name])}"
                for name, digests in kept_sources.items()
                if sources.get(name, digests) != digests
            ),
        ]
        if changes:
            heading = f"{folder}: holds edits that were made differently. Repeat that command, or choose a new output."
            raise UsageError("\n  ".join([heading, *changes]))
    description = {
        "schema_version": _SCHEMA,
        "note": NOT_THE_RELEASE,
        "settings": settings,
        "gate": gate,
        "environments": environments if versions in environments else [*environments, versions],
        "sources": dict(sorted({**kept_sources, **sources}.items())),
    }
    write_file(path, dump_json(description))


def _what_changed(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    return WHY_CHANGED if {**earlier, "dicom": now.get("dicom")} == now else "the image or its mask has changed"


def _has_edits(folder: Path, source: str) -> bool:
    return any((folder / edit_path(source, target)).exists() for target in TARGETS)


def _differences(name: str, earlier: Any, now: Any) -> Iterator[str]:
    if isinstance(earlier, dict) and isinstance(now, dict):
        for key in earlier | now:
            yield from _differences(f"{name}.{key}".lstrip("."), earlier.get(key), now.get(key))
    else:
        yield from changed(f"{name}:", earlier, now, dump_line)


def edit_path(source: str, edit: str) -> str:
    """Return an edit's path in the folder. It keeps the source's extension, so a.png and a.jpg do not collide."""
    return f"{EDITS_FOLDER}/{source}/{edit}.png"


def protect(source: Pixels, generated: Pixels, inside: NDArray[np.bool_]) -> Pixels:
    blend = np.rint(SOURCE_SHARE * source + (1 - SOURCE_SHARE) * generated)
    return np.where(inside, blend, generated).astype(np.uint8)


def bare_png(pixels: Pixels) -> bytes:
    """Encode the pixels alone, since metadata could give the edit's target away to the model under audit."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def copy_edit(file: Path, destination: Path) -> str | None:
    """Copy an edit as a bare PNG. If that cannot be done, return the reason."""
    if not os.path.isfile(file):
        return "edited_image not found from the table's folder"
    try:
        pixels = decode_as_stored(read_bytes(file), str(file))
    except InputError:
        return "edited_image cannot be read"
    write_file(destination, bare_png(pixels))
    return None


def write_pairs(folder: Path, edits: Edits, gate: Gate, progress: Progress | None) -> list[Pair]:
    """Measure each edit against the gate, and write the table of pairs and the contact sheet."""
    columns = sorted({edit for each in edits.values() for edit in each})[:_SHEET_COLUMNS]
    sheet = ContactSheet([source.name for source in edits][:_SHEET_ROWS], ["source image", *columns])
    pairs = []
    for row, source in enumerate(edits):
        original = source.pixels()
        if row < _SHEET_ROWS:
            sheet.show(row, "source image", original)
        for edit, why_absent in sorted(edits[source].items()):
            is_on_sheet = row < _SHEET_ROWS and edit in columns
            if why_absent:
                pairs.append(Pair(source, edit, "", Measurements(), [why_absent]))
                if is_on_sheet:
                    sheet.explain(row, edit, why_absent)
                continue
            path = edit_path(source.name, edit)
            pixels = decode_as_stored(read_bytes(folder / path), str(folder / path))
            measurements = gate.measure(original, pixels)
            pairs.append(Pair(source, edit, path, measurements, measurements.failures()))
            if is_on_sheet:
                frame = Box(0, 0, pixels.shape[1], pixels.shape[0])
                sheet.show(row, edit, pixels, [(frame, "red")] if pairs[-1].failures else [])
        if progress:
            progress(row + 1, len(edits))
    write_file(folder / SHEET_FILE, sheet.png())
    write_file(folder / PAIRS_FILE, _pairs_csv(pairs))
    return pairs


def _pairs_csv(pairs: Sequence[Pair]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(GATE_COLUMNS)
    for source, edit, path, measurements, failures in pairs:
        # "./" keeps a spreadsheet from running a name and a reader from trimming it, and leads to the same file.
        image = "./" * source.name.startswith((*_FORMULA_STARTS, " ")) + source.name
        patient = "'" * source.patient.startswith(_FORMULA_STARTS) + printable(source.patient)
        values = [repr(value) if math.isfinite(value) else "" for value in measurements]
        writer.writerow([image, path, edit, patient, "false" if failures else "true", *values, "; ".join(failures)])
    return encode(text.getvalue())
