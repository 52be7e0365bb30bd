"""Make a spurious-artifact study from a labelled dataset, or from synthetic phantoms."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...formats.errors import InputError, UsageError
from ...formats.files import sha256_hex
from ...formats.messages import Progress, counted, some_of
from ...formats.spurious import AUDIT, TRAIN, VALIDATION, SpuriousDesign, spurious_study
from ...formats.study import STUDY_FILE
from ...formats.writing import dump_json
from ..dicom import version_needed
from ..identifiers import patients_in_names
from ..images import ImageReader, decode_as_stored, folder_reader, open_each, require_usable
from ..new_outputs import require_new_study, write_folder
from ..public_datasets import public_dataset
from . import phantoms
from .annotations import Dataset
from .datasets import Columns, read_dataset
from .design import CAPTIONS_FILE, DesignOptions, captions_of, choose_kinds, design_study, signatures
from .embed import MASKS_FOLDER, masks_as_png
from .pictures import MOST_NAMED, signature_in_words

_DEFAULT_OPTIONS, _USUAL_COLUMNS = DesignOptions(), Columns()


class NewStudy(NamedTuple):
    name: str
    design: SpuriousDesign
    notes: list[str]


def init_spurious(
    images: Path,
    output: Path,
    options: DesignOptions = _DEFAULT_OPTIONS,
    *,
    annotations: Path | None = None,
    sheet: str | None = None,
    masks: Path | None = None,
    columns: Columns = _USUAL_COLUMNS,
    classes: Sequence[str] | None = None,
    modality: str | None = None,
    name: str | None = None,
    credit: str | None = None,
    progress: Progress | None = None,
) -> NewStudy:
    """Write a study folder. Without `annotations`, `images` holds a folder for each class, or is FGADR's."""
    require_new_study(output, name)
    read, place = folder_reader(images), annotations or images
    dataset = _with_classes(read_dataset(annotations, sheet, images, columns), classes, place)
    if dataset.patient_problem:
        raise InputError(dataset.patient_problem)
    _name_patients(dataset)
    dataset.modality = (modality or "").strip().casefold() or dataset.modality
    dataset.credit = dataset.credit if credit is None else credit
    if masks and not dataset.mask_files:
        raise UsageError(f"--masks is for the EMBED annotations, but {place} is {dataset.title}. Leave it out.")
    # Too few kinds are refused now, since opening every image can take minutes.
    signatures(options.scheme, choose_kinds(dataset.modality, options.kinds), len(dataset.classes))
    digests, shapes = _open_images(sorted(dataset.records), read, progress)
    design = replace(design_study(dataset, digests, options), dicom=version_needed(map(read, digests)))
    files = masks_as_png(masks, dataset.mask_files, shapes) if masks else {}
    if files:
        dataset.notes.append(f"Saved the lesion masks of {counted(len(files), 'image')} in {output / MASKS_FOLDER}.")
    notes = [f"Read {place} as {dataset.title}.", *dataset.notes, *_notes(dataset, digests)]
    return NewStudy(_write(dataset, design, name, output, files), design, notes)


def init_phantoms(
    output: Path,
    options: DesignOptions = _DEFAULT_OPTIONS,
    *,
    name: str | None = None,
    progress: Progress | None = None,
) -> NewStudy:
    """Write a study folder of synthetic fundus images."""
    require_new_study(output, name)
    drawn = phantoms.FundusPhantoms(options.seed)
    dataset = drawn.dataset()
    digests, _ = _open_images(sorted(dataset.records), drawn.read, progress)
    design = design_study(dataset, digests, replace(options, kinds=options.kinds or phantoms.KINDS))
    design = replace(design, phantoms=drawn.recipe)
    note = "The images are synthetic. They are drawn again from the seed, so no command needs --images."
    return NewStudy(_write(dataset, design, name, output, {}), design, [note])


def describe(design: SpuriousDesign) -> Iterator[str]:
    """Yield the lines with which `init` sums up a new study."""
    first = design.splits[0]
    parts = (design.part(first, TRAIN), design.part(first, VALIDATION), design.test_set)
    train, validation, test = (Counter(example.label for example in part) for part in parts)
    yield (
        f"Test set: {counted(test.total(), 'image')}. {counted(len(design.splits), 'split')} of the rest; the first "
        f"has {train.total()} for training and {validation.total()} for validation."
    )
    for label, name in enumerate(design.classes):
        yield (
            f"  {name}: {train[label]} training, {validation[label]} validation, {test[label]} test; "
            f"{signature_in_words(design.same[label])}, and inverted {signature_in_words(design.inverted[label])}."
        )
    yield f"Modality: {design.modality}. Concepts: {', '.join(design.concepts) or 'none'}."
    yield f"Prevalences in percent: {', '.join(map(str, design.prevalences))}."


def _with_classes(dataset: Dataset, asked: Sequence[str] | None, place: Path) -> Dataset:
    counts = Counter(record.label for record in dataset.records.values())
    found = [label for label in dataset.classes if counts[label]] or sorted(counts, key=_natural_order)
    if asked is not None and (len(set(asked)) != len(asked) or not set(asked) <= set(found)):
        raise UsageError(f"--classes {','.join(asked)}: name each once, from those of {place}: {some_of(found, 20)}.")
    classes = tuple(found if asked is None else asked)
    if len(classes) < 2:
        raise InputError(f"{place}: gives {counted(len(classes), 'class', 'classes')}, but a study needs two or more.")
    notes = [
        *(f"No image is of the class {label}, so it is left out." for label in dataset.classes if not counts[label]),
        *(f"Dropped {counted(counts[each], 'image')} of {each}, as asked." for each in found if each not in classes),
    ]
    records = {name: record for name, record in dataset.records.items() if record.label in classes}
    return replace(dataset, classes=classes, records=records, notes=[*dataset.notes, *notes])


def _name_patients(dataset: Dataset) -> None:
    records = dataset.records
    if not any(record.patient for record in records.values()) and (named := patients_in_names(records)):
        dataset.records = {name: replace(record, patient=named[name]) for name, record in records.items()}
        dataset.notes.append("The patient is in the image's name.")


def _natural_order(label: str) -> list[str]:
    """Return a sort key under which grade 10 comes after grade 9."""
    return [*(part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", label.casefold())), label]


def _open_images(
    names: Sequence[str], read: ImageReader, progress: Progress | None
) -> tuple[dict[str, str], dict[str, tuple[int, ...]]]:
    """Return each image's digest and shape. All are decoded now, so that none fails hours into training."""

    def open_image(name: str) -> tuple[str, tuple[int, ...]]:
        data, place = read(name)
        return sha256_hex(data), decode_as_stored(data, place).shape[:2]

    opened, problems = open_each(names, open_image, progress)
    require_usable(problems, "Put them right, or remove them", most_named=MOST_NAMED)
    digests = {name: digest for name, (digest, _) in opened.items()}
    return digests, {name: shape for name, (_, shape) in opened.items()}


def _notes(dataset: Dataset, digests: Mapping[str, str]) -> Iterator[str]:
    records = dataset.records
    if not any(record.patient for record in records.values()):
        yield (
            "No patients are named, so each image counts as one. If a patient has several, they can leak into the "
            "test set: name patients in a table, with --annotations and --patient-column."
        )
    if any(record.is_test is not None for record in records.values()):
        yield "The test set is the dataset's own. Training and validation are split afresh from the rest."
    copies: dict[str, list[str]] = {}
    for name, digest in digests.items():
        copies.setdefault(digest, []).append(name)
    if sets := [names for names in copies.values() if len(names) > 1]:
        yield f"Kept together {counted(len(sets), 'set')} of identical files."
    if conflicts := [" = ".join(names) for names in sets if len({records[name].label for name in names}) > 1]:
        yield f"Identical files have different labels: {some_of(conflicts, 3)}."


def _write(dataset: Dataset, design: SpuriousDesign, name: str | None, output: Path, files: Mapping[str, bytes]) -> str:
    study = spurious_study(name or AUDIT, design, dataset.credit)
    if not name and (key := dataset.key or public_dataset(study)):
        study = replace(study, name="-".join([*key.lower().split(), AUDIT]))
    captions = {CAPTIONS_FILE: dump_json(captions_of(dataset))} if design.captions_sha256 else {}
    write_folder(output, {STUDY_FILE: dump_json(study.to_json()), **captions, **files})
    return study.name
