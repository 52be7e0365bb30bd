"""Read datasets of boxes that come as JSON files: SHOVIR's, PadChest-GR and Chest ImaGenome."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ...formats.chexpert import CHEXPERT_CLASSES, NO_FINDING, class_named, parse_label_vector
from ...formats.errors import InputError
from ...formats.files import read_bytes
from ...formats.limits import FREE_EXPANSION_BYTES
from ...formats.messages import counted, some_of
from ...formats.sheets import Sheet
from ...formats.strict_json import Node, parse_json
from ...importers.tables import TableFile
from ..chest_vocabulary import IMAGENOME, PADCHEST, classes_meant
from ..identifiers import identifier, image_name, mimic_patient
from ..official_splits import TAKE_ALL, Split, imagenome_split, mimic_split, missing_split, split_in_table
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

_MASTER_COLUMNS = ("ImageID", "PatientID")

_SHOVIR, _PADCHEST, _IMAGENOME = "SHOVIR", "PadChest-GR", "Chest ImaGenome"
_KEYS = {_SHOVIR: {"img_path"}, _PADCHEST: {"ImageID", "findings"}, _IMAGENOME: {"image_id", "objects", "attributes"}}
JSON_FORMATS = """\
  SHOVIR: verified_samples.json, imagenome_annotations.json, a per-category file or a folder of them
  PadChest-GR: grounded_reports_20240819.json
  Chest ImaGenome: a scene graph, or a folder of them"""

_SHOVIR_CREDIT = (
    "Annotations: files in the format of SHOVIR (arco-group/ShoViR-Bench), which derives them from PadChest-GR, "
    "and from MIMIC-CXR with Chest ImaGenome."
)

_PADCHEST_CREDIT = (
    "Images and annotations: PadChest-GR, from the BIMCV PadChest collection. Radiologists drew the boxes."
)

_NEGATION = re.compile(r"\b(?:no|not|without|absent)\b", re.IGNORECASE)

_IMAGENOME_CREDIT = (
    "Annotations: Chest ImaGenome, whose scene graphs were made by software. Images: MIMIC-CXR-JPG. "
    "Both are distributed by PhysioNet."
)

_PADCHEST_CATEGORIES = (
    *("Atelectasis", "Cardiomegaly", "Fracture", "Lung Lesion", "Lung Opacity", "Pleural Effusion", "Pleural Other"),
    DEVICES,
)
_DEVICE_TYPES = ("tubesandlines", "device")
_FINDING_TYPES = ("anatomicalfinding", "disease")


class JsonFile(NamedTuple):
    title: str
    """The name of its dataset."""
    path: Path
    keyed: list[tuple[str, Node]]
    """Its entries, each with its key. The key is blank if the file is a list."""


def parse_json_file(text: str, path: Path) -> JsonFile | None:
    """Parse one entry, a list of entries or entries by key. Return None if the first is of no known dataset."""
    root = Node(parse_json(text, str(path), allow_nan=True), str(path))
    if isinstance(root.value, list):
        readings = [[("", entry) for entry in root.elements(empty=True)]]
    else:
        readings = [[("", root)], list(root.entries())] if isinstance(root.value, dict) else []
    for keyed in readings:
        for title, keys in _KEYS.items():
            if keyed and isinstance(first := keyed[0][1].value, dict) and keys <= first.keys():
                return JsonFile(title, path, keyed)
    return None


def read_json_files(first: JsonFile, rest: Iterable[JsonFile], folder: Path) -> Annotations:
    """Read the files of one dataset, one at a time, and refuse a file of another."""

    def files() -> Iterator[JsonFile]:
        for file in chain([first], rest):
            if file.title != first.title:
                raise InputError(
                    f"{folder}: holds both {first.title} ({first.path.name}) and {file.title} "
                    f"({file.path.name}). Name one file, or a folder of one kind."
                )
            yield file

    if first.title == _SHOVIR:
        return _read_shovir(files(), folder)
    entries = (entry for file in files() for _, entry in file.keyed)
    return _read_padchest(entries, folder) if first.title == _PADCHEST else _read_imagenome(entries)


def is_unused_category(file: JsonFile) -> bool:
    """Say whether this is SHOVIR's file for one of the PadChest categories that it left out for having few images."""
    first = file.keyed[0][1]
    if file.title != _SHOVIR or "disease_regions" not in first.mapping() or mimic_patient(first["img_path"].text()):
        return False
    return _category_named_by(file.path) not in (None, *_PADCHEST_CATEGORIES)


def _category_named_by(path: Path) -> str | None:
    return class_named(path.stem.lower().partition("_samples")[0])


def _optional_list(node: Node, key: str) -> list[Node]:
    """Return the entries of a list that may be absent or null."""
    return [] if node.get(key).value is None else node[key].elements(empty=True)


def _outlines_under(node: Node, key: str, tally: Counter[str]) -> list[Outline]:
    """Read one box or a list of boxes, as corners in pixels or fractions. Empty boxes are counted and dropped."""
    entries = _optional_list(node, key)
    # Length cannot tell the two apart, since a list may hold exactly four boxes.
    is_flat = bool(entries) and not isinstance(entries[0].value, list)
    outlines = [_outline(box) for box in ([node[key]] if is_flat else entries)]
    tally["empty"] += sum(outline.is_empty for outline in outlines)
    return [outline for outline in outlines if not outline.is_empty]


def _outline(node: Node) -> Outline:
    numbers = [number.number() for number in node.elements()]
    if len(numbers) != 4:
        node.fail(f"has {len(numbers)} numbers, but a box is x1, y1, x2, y2. Correct it.")
    left, top, right, bottom = numbers
    return Outline((left, top, right, bottom), FRACTIONS if are_fractions(numbers) else None)


def _read_shovir(files: Iterable[JsonFile], folder: Path) -> Annotations:
    """Read SHOVIR's annotations, which are one file for a whole dataset or one for each category."""
    reader = _ShovirReader()
    for file in files:
        for key, entry in file.keyed:
            reader.read(key, entry, file)
    images, tally = reader.images, reader.tally
    overruled = 0
    for name, image in images.items():
        overruled += len(image.outlines.keys() - reader.labelled[name] - {OTHER})
        if image.outlines.keys() - {DEVICES, OTHER}:
            image.findings.discard(NO_FINDING)
    notes = [
        "Truth is the boxes plus " + ("chexbert_labels, or else labels." if tally["chexbert"] else "labels."),
        *count_note("Boxed, so positive although the label vector says otherwise", overruled, "finding"),
        *count_note("Dropped as empty", tally["empty"], "box", "boxes"),
        *count_note("Dropped for naming no finding", tally["normal"], "region"),
        *unmapped_note(reader.others),
    ]
    folders = [folder]
    if tally["per category"]:
        notes.append("Only a class with disease_regions makes a case, and its companions are co_occurrence_regions.")
        folders.append(folder.absolute().parent)
    if len(outside := {name: image for name, image in images.items() if not mimic_patient(name)}) < len(images):
        notes.append("The patient is in the image's MIMIC path.")
    if outside:
        notes.append(_assign_padchest_patients(outside, folders))

    def find_split(near: Sequence[Path]) -> Split:
        splits = [_padchest_split(folders)] if outside else []
        if len(outside) < len(images):
            if (of_mimic := mimic_split(near)) is None:
                raise missing_split("MIMIC-CXR", "Put mimic-cxr-2.0.0-split.csv.gz beside the annotations.")
            splits.append(of_mimic)
        parts = {image: part for split in splits for image, part in split.parts.items()}
        return Split(parts, " and ".join(split.evidence for split in splits))

    classes = {name for name in CHEXPERT_CLASSES if name != NO_FINDING}
    return Annotations("shovir", _SHOVIR, images, classes, _SHOVIR_CREDIT, notes, find_split)


class _ShovirReader:
    """Merges SHOVIR's entries by image, since each category's file has its own entry for the same image."""

    def __init__(self) -> None:
        self.images: dict[str, AnnotatedImage] = {}
        self.labelled: dict[str, set[str]] = {}
        self.tally: Counter[str] = Counter()
        self.others: Counter[str] = Counter()
        self._categories: dict[Path, str] = {}

    def read(self, key: str, entry: Node, file: JsonFile) -> None:
        name = image_name(entry["img_path"].text(), entry.place)
        image = self.images.setdefault(name, AnnotatedImage(source=mimic_patient(name) or name))
        has_chexbert = entry.get("chexbert_labels").value is not None
        self.tally["chexbert"] += has_chexbert
        positive, uncertain = parse_label_vector(entry["chexbert_labels" if has_chexbert else "labels"])
        self.labelled.setdefault(name, set()).update(positive)
        image.findings |= positive
        image.uncertain |= uncertain
        if image.reference is None and entry.get("report").value is not None:
            image.reference = entry["report"].text(blank=True).strip() or None
        if "disease_regions" in entry.mapping():
            self._read_case(entry, image, self._category(key, entry, file))
            return
        for region in entry["regions"].elements(empty=True):
            if all(class_named(label) == NO_FINDING for label in _labels(region)):
                self.tally["normal"] += 1
            else:
                self._add_region(region, image, makes_case=True)

    def _read_case(self, entry: Node, image: AnnotatedImage, target: str) -> None:
        self.tally["per category"] += 1
        if target == NO_FINDING:
            return
        outlines = [
            box
            for region in _optional_list(entry, "disease_regions")
            for box in self._add_region(region, image, target)
        ]
        companions = [
            box for region in _optional_list(entry, "co_occurrence_regions") for box in self._add_region(region, image)
        ]
        if outlines:
            image.targets.add(target)
            if entry.get("co_occurrence_regions").value is not None:
                image.companions.setdefault(target, []).extend(companions)

    def _add_region(self, region: Node, image: AnnotatedImage, *known: str, makes_case: bool = False) -> list[Outline]:
        """Add a region's boxes to the classes that it names and to those `known` to apply, and return them."""
        outlines = _outlines_under(region, "bbox", self.tally)
        classes = _classes(region) | set(known)
        if not classes:
            self.others.update(_labels(region))
        for finding in classes or (OTHER,):
            if outlines:
                image.add(finding, outlines, makes_case=makes_case)
        return outlines

    def _category(self, key: str, entry: Node, file: JsonFile) -> str:
        given_name = key.rpartition("::")[2] if "::" in key else entry.get("target_category").value
        if isinstance(given_name, str) and (category := class_named(given_name)):
            return category
        if file.path not in self._categories:
            named = _category_named_by(file.path)
            self._categories[file.path] = named or _common_class(file.path, [entry for _, entry in file.keyed])
        return self._categories[file.path]


def _labels(region: Node) -> list[str]:
    return [label.text() for key in ("findings", "chexpert_categories") for label in _optional_list(region, key)]


def _classes(region: Node) -> set[str]:
    if region.get("chexpert_categories").value is None:
        return {name for label in _labels(region) for name in classes_meant(label)} - {NO_FINDING}
    return {
        class_named(category.text()) or category.fail(f"{category.value!r} is not a CheXpert class. Correct it.")
        for category in _optional_list(region, "chexpert_categories")
    } - {NO_FINDING}


def _common_class(path: Path, entries: Sequence[Node]) -> str:
    """Find the category of a renamed file: the one class that all of its disease regions have."""
    regions = (region for entry in entries for region in _optional_list(entry, "disease_regions"))
    common = set(CHEXPERT_CLASSES).intersection(*map(_classes, regions))
    if len(common) != 1:
        raise InputError(
            f"{path}: does not show which category its disease_regions are of. Name the file for it, as SHOVIR "
            "does: Pleural_Effusion_samples.json."
        )
    return common.pop()


def _read_padchest(studies: Iterable[Node], folder: Path) -> Annotations:
    """Read PadChest-GR, whose reports are split into sentences. Each abnormal one has labels and boxes."""
    images: dict[str, AnnotatedImage] = {}
    tally: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for study in studies:
        name = image_name(study["ImageID"].text(), study.place)
        if name in images:
            study.fail(f"repeats the image {name}. Keep one entry.")
        image = images[name] = AnnotatedImage(source=name)
        findings = study["findings"].elements(empty=True)
        # Normal sentences stay: a model writes them too, and text metrics would count them against it.
        image.reference = " ".join(dict.fromkeys(filter(None, map(_sentence, findings)))) or None
        abnormal = list(filter(_is_abnormal, findings))
        for finding in abnormal:
            _add_padchest_finding(image, finding, tally, others)
        if not abnormal:
            image.findings.add(NO_FINDING)
    notes = [
        "Truth is the labels of the abnormal sentences. Cases follow SHOVIR's selection without its CheXbert "
        "filter, so they differ from the published ones. extra_boxes are not used.",
        *count_note("Holding no, not, without or absent, so uncertain and no case", tally["negated"], "sentence"),
        *count_note("Without a box, so truth but no case", tally["unboxed"], "sentence"),
        *count_note("Dropped as empty", tally["empty"], "box", "boxes"),
        *unmapped_note(others),
        "The reference is every English sentence, normal ones too, in the file's order.",
        _assign_padchest_patients(images, [folder]),
    ]
    classes = set(PADCHEST.classes)
    return Annotations(
        "padchest-gr", _PADCHEST, images, classes, _PADCHEST_CREDIT, notes, lambda _: _padchest_split([folder])
    )


def _sentence(finding: Node) -> str:
    sentence = finding.get("sentence_en")
    return "" if sentence.value is None else " ".join(sentence.text(blank=True).split())


def _is_abnormal(finding: Node) -> bool:
    # Only abnormal findings are ever boxed.
    return (
        bool(_optional_list(finding, "boxes")) if finding.get("abnormal").value is None else finding["abnormal"].flag()
    )


def _add_padchest_finding(image: AnnotatedImage, finding: Node, tally: Counter[str], others: Counter[str]) -> None:
    labels = [label.text(blank=True).strip() for label in _optional_list(finding, "labels")]
    classes = {name for label in labels for name in PADCHEST[label]}
    outlines = _outlines_under(finding, "boxes", tally)
    if not classes:
        image.add(OTHER, outlines)
        others.update((labels or ["unlabelled"]) if outlines else [])
    elif _NEGATION.search(_sentence(finding)):
        # "Effusion without change" is dropped as a case, but must not then count as no effusion.
        image.uncertain |= classes
        image.add(OTHER, outlines)
        tally["negated"] += 1
    else:
        for name in classes:
            image.add(name, outlines)
        tally["unboxed"] += not outlines


def _assign_padchest_patients(images: Mapping[str, AnnotatedImage], folders: Iterable[Path]) -> str:
    """Set each image's patient from PadChest-GR's master table, and return a note on what was done."""
    if (path := _find_master_table(folders)) is None:
        return f"{NO_PATIENTS_NOTE} For PadChest-GR, put master_table.csv or its zip beside the annotations."
    sheet = _read_master_table(path)
    image_at, patient_at = map(sheet.required, _MASTER_COLUMNS)
    patients: dict[str, str] = {}
    for line, cells in sheet.rows:
        place = f"{path}, line {line}"
        patient = identifier(cells[patient_at], "PatientID", place)
        if patients.setdefault(_stem(cells[image_at]), patient) != patient:
            raise InputError(f"{place}: gives {cells[image_at]} a second patient. Use the original table.")
    if absent := sorted(name for name in images if _stem(name) not in patients):
        raise InputError(
            f"{path}: has no row for {counted(len(absent), 'image')} ({some_of(absent)}). Use the whole table, "
            "or move it away to make each image its own source."
        )
    for name, image in images.items():
        image.source = patients[_stem(name)]
    return f"The patient is PatientID in {path.name}."


def _padchest_split(folders: Iterable[Path]) -> Split:
    if (path := _find_master_table(folders)) is None:
        raise missing_split("PadChest-GR", "Put master_table.csv or its zip beside the annotations.")
    sheet = _read_master_table(path)
    if (split := split_in_table(sheet, sheet.required("ImageID"))) is None:
        raise InputError(f"{path}: has no column 'split'. Use the original table. {TAKE_ALL}")
    return split


def _find_master_table(folders: Iterable[Path]) -> Path | None:
    paths = (path for folder in folders for path in sorted(folder.glob("*")))
    return next((path for path in paths if is_file_called(path, "mastertable", ".csv", ".zip")), None)


def _read_master_table(path: Path) -> Sheet:
    return TableFile(path, _unzipped(path)).sheet(_MASTER_COLUMNS)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].removesuffix(".png")


def _unzipped(path: Path) -> bytes:
    data = read_bytes(path)
    if path.suffix.lower() != ".zip":
        return data
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                if (
                    is_file_called(Path(member.filename), "mastertable", ".csv")
                    and member.file_size <= FREE_EXPANSION_BYTES
                ):
                    return archive.read(member)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise InputError(f"{path}: is not a zip archive that can be read. Fetch it again, or unpack it.") from None
    raise InputError(f"{path}: holds no master_table.csv. Put the table itself beside the annotations.")


def _read_imagenome(graphs: Iterable[Node]) -> Annotations:
    """Read Chest ImaGenome's scene graphs, each of which ties a MIMIC-CXR report's phrases to anatomy."""
    images: dict[str, AnnotatedImage] = {}
    others: Counter[str] = Counter()
    for graph in graphs:
        name = image_name(graph["image_id"].text(), graph.place)
        if name in images:
            graph.fail(f"repeats the image {name}. Keep one scene graph for it.")
        images[name] = _read_graph(graph, others)
    unboxed = sum(len(image.findings - image.targets - {NO_FINDING}) for image in images.values())
    notes = [
        "Boxes outline anatomy, not lesions: a case hides every region to which the report ties the finding.",
        "Truth is the attributes marked yes, under a model-made mapping to CheXpert classes.",
        *count_note("Only in regions without a box, so truth but no case", unboxed, "finding"),
        *unmapped_note(others),
        "The reference is the scene graph's distinct phrases, in the file's order.",
        "The patient is patient_id.",
    ]
    return Annotations(
        "chest-imagenome", _IMAGENOME, images, {*IMAGENOME.classes, DEVICES}, _IMAGENOME_CREDIT, notes, _imagenome_split
    )


def _imagenome_split(folders: Sequence[Path]) -> Split:
    if split := imagenome_split(folders) or mimic_split(folders):
        return split
    raise missing_split(_IMAGENOME, "Put its folder splits/, or mimic-cxr-2.0.0-split.csv.gz, beside the scene graphs.")


def _read_graph(graph: Node, others: Counter[str]) -> AnnotatedImage:
    patient = graph["patient_id"]
    image = AnnotatedImage(source=patient.text() if isinstance(patient.value, str) else str(patient.integer()))
    anatomy: dict[str, list[Outline]] = {}
    for region in graph["objects"].elements(empty=True):
        # The corners without "original_" in their names are measured in a padded 224-pixel frame.
        left, top, right, bottom = (region[f"original_{corner}"].number() for corner in ("x1", "y1", "x2", "y2"))
        if not (outline := Outline((left, top, right, bottom))).is_empty:
            anatomy.setdefault(region["bbox_name"].text(), []).append(outline)
    image.detected = list(chain(*anatomy.values()))
    phrases: list[str] = []
    is_normal = True
    for region in graph["attributes"].elements(empty=True):
        outlines = anatomy.get(region["bbox_name"].text(), [])
        phrases += (" ".join(phrase.text(blank=True).split()) for phrase in _optional_list(region, "phrases"))
        for kind, label in set(_affirmed(region)):
            if kind in _DEVICE_TYPES:
                image.add(DEVICES, outlines)
            elif kind in _FINDING_TYPES:
                is_normal = False
                for finding in IMAGENOME[label] or (OTHER,):
                    image.add(finding, outlines)
                if outlines and not IMAGENOME[label]:
                    others[label] += 1
    if is_normal:
        image.findings.add(NO_FINDING)
    image.reference = " ".join(dict.fromkeys(filter(None, phrases))) or None
    return image


def _affirmed(region: Node) -> Iterator[tuple[str, str]]:
    for of_phrase in _optional_list(region, "attributes"):
        for attribute in of_phrase.elements(empty=True):
            parts = [part.strip().lower() for part in attribute.text().split("|")]
            if len(parts) != 3 or parts[1] not in ("yes", "no"):
                attribute.fail(f"{attribute.value!r} is not like 'anatomicalfinding|yes|lung opacity'. Correct it.")
            if parts[1] == "yes":
                yield parts[0], parts[2]
