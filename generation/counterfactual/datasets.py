"""Read the pairs of a new counterfactual study from a table or a SpineFairBench release, and find their files."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...formats.cell_values import fold, in_usual_case, is_missing, unpadded, without_point
from ...formats.counterfactual import PRIMARY, STANDARD_EDITS, SYSTEM, Edit, ImagePair, Prompt
from ...formats.errors import InputError, UsageError
from ...formats.files import canonical
from ...formats.images import ImageFolder
from ...formats.manifests import MANIFEST_FILE
from ...formats.messages import counted, some_of
from ...formats.sheets import Row, Sheet
from ...formats.stores import open_store
from ...importers.tables import NO, YES, read_table
from ...spinefairbench import layout
from ...spinefairbench.layout import ReleaseFiles, parse_pairs
from ...spinefairbench.submissions import CORE, PINNED_FILES, TOY, read_scope
from ...verification.releases import has_spinefairbench_layout
from ..identifiers import (
    PATIENT_TITLES,
    identifier,
    patients_in_names,
    require_one_spelling,
    restore_leading_zeros,
    sure_patient_column,
)
from .gate import Measurements

PAIR_COLUMNS = ("source_image", "edited_image", "edit")
GATE_COLUMNS = (*PAIR_COLUMNS, "patient", "passed_qc", *Measurements._fields, "reason")
"""The header of the table that `edit` and `gate` write."""
_OPTIONAL = (*PATIENT_TITLES, "passed_qc")
_PASSED, _FAILED = YES | {"pass", "passed"}, NO | {"fail", "failed"}
_STANDARD = {
    fold(spelling): edit for edit in STANDARD_EDITS.values() for spelling in (edit.name, f"{edit.sex}{edit.age}")
}

RELEASE_CREDIT = "Edited images and prompts from SpineFairBench. The source radiographs are those of its datasets."
_MOST_NAMED = 20


class ImageFile(NamedTuple):
    folder: Path
    name: str
    """The path relative to that folder, which is all that the study keeps."""

    @property
    def path(self) -> Path:
        return self.folder / self.name


class FoundPair(NamedTuple):
    id: str
    source: str
    source_image: ImageFile
    edited_image: ImageFile
    edit: Edit


class FoundPairs(NamedTuple):
    """The pairs whose files exist. None of these has been opened yet."""

    pairs: Sequence[FoundPair]
    problems: Sequence[str] = ()
    """The reasons for which the files of other pairs were not found."""


class PairRow(NamedTuple):
    place: str
    source_image: str
    edited_image: str
    edit: Edit
    patient: str | None


class PairTable(NamedTuple):
    rows: list[PairRow]
    notes: list[str]


def read_pair_table(path: Path, tab: str | None = None) -> PairTable:
    """Read a table of source images, edited images and edits, without the rows that failed quality control.

    `tab` names a workbook's sheet. Raises InputError.
    """
    sheet = read_table(path, PAIR_COLUMNS, optional=_OPTIONAL, tab=tab, short_rows=True)
    columns = {title: column for title in (*PAIR_COLUMNS, "passed_qc") if (column := sheet.column(title)) is not None}
    if (patient_at := patient_column_of_pairs(sheet)) is not None:
        columns["patient"] = patient_at
    sheet.require_names(column for title, column in columns.items() if title != "passed_qc")

    def cell(row: Row, title: str) -> str:
        text = row.cells[columns[title]] if title in columns else ""
        return "" if is_missing(text) else text

    def place(row: Row) -> str:
        return f"{sheet.place}, line {row.line}"

    kept = [row for row in sheet.rows if "passed_qc" not in columns or _passed(cell(row, "passed_qc"), place(row))]
    if not kept:
        raise InputError(f"{sheet.place}: no pair passed quality control. Make the edits again.")
    has_patients = patient_at is not None
    edits = in_usual_case(cell(row, "edit") for row in kept)
    rows = [
        PairRow(
            place(row),
            identifier(cell(row, "source_image"), "source image", place(row)),
            identifier(cell(row, "edited_image"), "edited image", place(row)),
            _edit(identifier(edits[cell(row, "edit")], "edit", place(row))),
            without_point(identifier(cell(row, "patient"), "patient", place(row))) if has_patients else None,
        )
        for row in kept
    ]
    if not has_patients and (named := patients_in_names([row.source_image for row in rows])):
        rows = [row._replace(patient=named[row.source_image]) for row in rows]
    require_one_spelling((row.patient for row in rows if row.patient), "patients", sheet.place)
    require_one_spelling((row.edit.name for row in rows), "edits", sheet.place)
    used = {*columns.values(), sheet.column("patient")}
    unused = [title for column, title in enumerate(sheet.header) if title and column not in used]
    return PairTable(rows, list(_notes(rows, len(sheet.rows) - len(kept), unused)))


def patient_column_of_pairs(sheet: Sheet) -> int | None:
    """Return the patients' column in a table of pairs. Raises InputError if it has none, but the images look grouped.

    An empty column counts as none, since `edit` and `gate` write one where they know no patients.
    """
    for column in map(sheet.column, PATIENT_TITLES):
        if column is not None and not all(is_missing(row.cells[column]) for row in sheet.rows):
            return column
    used = list(map(sheet.column, GATE_COLUMNS))
    return sure_patient_column(sheet, sheet.rows, sheet.required("source_image"), used)


def _passed(text: str, place: str) -> bool:
    word = without_point(text).casefold()
    if word not in _PASSED | _FAILED:
        raise InputError(
            f"{place}, column 'passed_qc': {text[:40]!r} does not say whether the edit passed. Write true or false."
        )
    return word in _PASSED


def _edit(name: str) -> Edit:
    return _STANDARD.get(fold(name), Edit(name))


def _notes(rows: list[PairRow], failed: int, unused: list[str]) -> Iterator[str]:
    if failed:
        yield f"Left out {counted(failed, 'pair')} that failed quality control."
    if unused:
        yield f"Columns not used: {some_of(unused, 10)}."
    if rows[0].patient is None:
        yield "The table names no patients, so each source image counts as one."
    if others := sorted({row.edit.name for row in rows if row.edit.age is None}):
        yield f"No age or sex is known for {some_of(others)}. It is for {', '.join(STANDARD_EDITS)}."


def find_pairs(rows: Sequence[PairRow], table: Path, images: Path | None) -> FoundPairs:
    """Find each row's files, under `images` if they are there and otherwise under the table's folder."""
    folders = [ImageFolder(_absolute(folder)) for folder in (images, table.parent) if folder is not None]
    rows = _with_zeros_restored(rows, folders, str(table))
    paths: dict[str, Path] = {}
    problems: dict[str, str] = {}
    for row in rows:
        for text in (row.source_image, row.edited_image):
            try:
                paths[text] = paths.get(text) or _path_of(text, folders)
            except InputError as error:
                problems.setdefault(text, f"{row.place}: {error}")
    files = _name_files(set(paths.values()), [folder.folder for folder in folders])
    by_files: dict[tuple[ImageFile, ImageFile], PairRow] = {}
    patients: dict[ImageFile, PairRow] = {}
    for row in rows:
        if row.source_image in paths and row.edited_image in paths:
            source, edited = files[paths[row.source_image]], files[paths[row.edited_image]]
            if (twin := by_files.setdefault((source, edited), row)).edit != row.edit:
                raise InputError(f"{row.place}: gives {edited.name} another edit than {twin.place}. Keep one.")
            if (first := patients.setdefault(source, row)).patient != row.patient:
                raise InputError(f"{row.place}: gives {source.name} another patient than {first.place}. Keep one.")
    return FoundPairs(list(_with_ids(by_files)), list(problems.values()))


def _with_zeros_restored(rows: Sequence[PairRow], folders: Sequence[ImageFolder], place: str) -> Sequence[PairRow]:
    """Give back the leading zeros that a spreadsheet dropped, to ids that no folder has as written."""
    names = list(dict.fromkeys(name for row in rows for name in (row.source_image, row.edited_image)))
    lost = {name for name in names if unpadded(name).isdecimal() and not any(each.matches(name) for each in folders)}
    meant: dict[str, str] = {}
    for folder in folders:
        if lost := lost - meant.keys():
            found = restore_leading_zeros(names, folder.folder, place)
            meant |= {name: found[name] for name in lost if found[name] != name}
    return [
        row._replace(
            source_image=meant.get(row.source_image, row.source_image),
            edited_image=meant.get(row.edited_image, row.edited_image),
        )
        for row in rows
    ]


def _absolute(path: Path) -> Path:
    """Make a path absolute but keep its links, since datasets often link to their images under better names."""
    plain = Path(os.path.abspath(path))
    return plain if os.path.realpath(plain) == os.path.realpath(path) else path.resolve()


def _path_of(text: str, folders: Sequence[ImageFolder]) -> Path:
    for folder in folders:
        for spelling in (text, canonical(text)):
            if os.path.isfile(folder.folder / spelling):
                return _absolute(folder.folder / spelling)
    # Only a bare name is searched for: a missing young_male/a.png must not be taken for the source a.png.
    for folder in folders if "/" not in canonical(text) else ():
        if folder.matches(text):
            return folder.find(text)
    raise InputError(f"{text} is not in {' or '.join(dict.fromkeys(str(each.folder) for each in folders))}.")


def _name_files(paths: set[Path], folders: Sequence[Path]) -> dict[Path, ImageFile]:
    """Give each file a distinct name that reveals nothing above the folders that hold the images."""
    outside = [path.parent for path in paths if not any(map(path.is_relative_to, folders))]
    roots = [*folders, *([Path(os.path.commonpath(outside))] if outside else [])]
    files = {path: _within(next(filter(path.is_relative_to, roots)), path) for path in paths}
    if len({file.name for file in files.values()}) == len(files):
        return files
    above_all = Path(os.path.commonpath([path.parent for path in paths]))
    return {path: _within(above_all, path) for path in paths}


def _within(folder: Path, path: Path) -> ImageFile:
    return ImageFile(folder, path.relative_to(folder).as_posix())


def _with_ids(rows: dict[tuple[ImageFile, ImageFile], PairRow]) -> Iterator[FoundPair]:
    """Name each pair SOURCE__EDIT, after the source's file name, or its whole path where file names repeat."""
    names = {source.name for source, _ in rows}
    stems = {name: PurePosixPath(name).stem for name in names}
    ids = stems if len(set(stems.values())) == len(names) else {name: name for name in names}
    seen: Counter[tuple[str, Edit]] = Counter()
    for (source, edited), row in sorted(rows.items(), key=lambda entry: entry[0][1].name):
        seen[source.name, row.edit] += 1
        number = seen[source.name, row.edit]
        pair = f"{ids[source.name]}__{row.edit.name}{f'__{number}' * (number > 1)}"
        yield FoundPair(pair, row.patient or ids[source.name], source, edited, row.edit)


class SpineRelease:
    """The pairs and prompts of a SpineFairBench release. Each file that is read must match its manifest."""

    def __init__(self, folder: Path, scope: str | None, pins: Path | None) -> None:
        self.scope = scope or CORE
        if self.scope not in PINNED_FILES:
            raise UsageError(f"--scope must be one of {', '.join(PINNED_FILES)}.")
        if folder.is_file():
            raise UsageError(f"{folder}: is not a folder. Verify the archive, unpack it, and name its folder.")
        if not has_spinefairbench_layout(open_store(folder)):
            raise InputError(f"{folder}: is not a SpineFairBench release. Name the folder that holds dataset/.")
        self._folder, self._files = folder, ReleaseFiles(folder)
        self._listed = self._files.store.manifest().digests()
        self._sources = read_scope(self.scope, self._files, layout.read_pins(pins)).sources
        registry = self._files.json(layout.DEFINITIONS)["prompt_registry"]
        self.prompts = {role: Prompt(f"spinefairbench-{role}", registry[role].text()) for role in (SYSTEM, PRIMARY)}
        self._require_listed(self._files.digests.items())

    def pairs(self, images: Path, *, allow_partial: bool) -> tuple[FoundPairs, list[str]]:
        """Join the release's edits with the user's source radiographs, and return them with notes for the user."""
        folder, wanted = ImageFolder(images), sorted(set(self._sources.values()))
        matches = {source: _source_files(source, folder) for source in wanted}
        missing = [source for source in wanted if not matches[source]]
        listing = f"{len(missing):,} of the {counted(len(wanted), 'source')} of {self.scope}"
        if missing and (missing == wanted or not (allow_partial or self.scope == TOY)):
            way_out = "" if missing == wanted else ", or go without them with --allow-partial"
            raise InputError(
                f"{images}: lacks {listing}: {some_of(missing, _MOST_NAMED)}. A source is SOURCE_ID.png (or another "
                f"image format) or SOURCE_ID/source.png, at any depth. Add them{way_out}."
            )
        problems = [
            f"{source}: is both {paths[0]} and {paths[1]}. Name a folder that holds one."
            for source, paths in matches.items()
            if len(paths) > 1
        ]
        notes = ["Nothing here shows that the source radiographs are the pixels that SpineFairBench's models saw."]
        if missing:
            needs = "" if self.scope == TOY else " `score` will need --allow-partial."
            notes.append(f"Left out {listing}, which {images} lacks: {some_of(missing)}.{needs}")
        sources = {
            source: ImageFile(images, paths[0].relative_to(images).as_posix())
            for source, paths in matches.items()
            if len(paths) == 1
        }
        return FoundPairs(list(self._pairs_of(sources)), problems), notes

    def confirm_edits(self, pairs: Sequence[ImagePair]) -> None:
        self._require_listed(pair.edited_image for pair in pairs)

    def _pairs_of(self, sources: dict[str, ImageFile]) -> Iterator[FoundPair]:
        for pair, (source, edit, _) in parse_pairs(self._files.json_lines(layout.QC_PASSED, blank_lines=True)).items():
            if pair in self._sources and source in sources:
                name = f"dataset/counterfactual_images/{source}/{edit}.png"
                if name not in self._listed:
                    raise InputError(f"{name}: is not listed in {MANIFEST_FILE}. Download the release again.")
                yield FoundPair(pair, source, sources[source], ImageFile(self._folder, name), STANDARD_EDITS[edit])

    def _require_listed(self, digests: Iterable[tuple[str, str]]) -> None:
        if changed := [name for name, digest in digests if self._listed.get(name) != digest]:
            heading = f"{self._folder}: its {MANIFEST_FILE} has another digest, or none, for these. Download it again:"
            raise InputError("\n  ".join([heading, *changed]))


def _source_files(source: str, folder: ImageFolder) -> list[Path]:
    # The lenient search would take a lone source.png for that of every source.
    in_own_folder = [path for path in folder.matches(f"{source}/source") if path.parent.name == source]
    return sorted({*folder.matches(source), *in_own_folder})
