"""Recognise, from a study alone, the datasets whose file names and patient ids are public already."""

import re
from typing import NamedTuple

from ..formats import counterfactual
from ..formats.study import Study
from ..scoring.audits.ids import IdsInRecords, id_layout

# A folder of any other name is the user's own, and its name may identify a person.
_FOLDERS = r"(?:(?:images|images_0[01][0-9]|Original_Images|files|train|test|stage_[12]_(?:train|test)_images)/)*"
_EXTENSION = r"(?:\.(?:png|jpe?g|dcm|dicom))?"
_NIH_PATIENTS = 30_805


class _Dataset(NamedTuple):
    title: str
    names: str
    """Every image's name has this form, with the patient in the first group where the name shows one."""
    sources: str = ""
    """The form of a patient's id that the name does not show. An image may always be its own source."""
    credit: str = ""
    """Where a private set could have such names by chance, the study must also have been read as this dataset."""


_NIH = _Dataset("NIH ChestX-ray14", r"(000[0-9]{5})_[01][0-9]{2}\.png")
_DATASETS = (
    _NIH,
    _Dataset(
        "BUSI",
        r"(?:Dataset_BUSI_with_GT/)?(?:(?:benign|malignant|normal)/)?(?:benign|malignant|normal) \([0-9]{1,3}\)\.png",
        "[0-9]{1,3}",
    ),
    _Dataset(
        "MIMIC-CXR",
        rf"(?:(?:p1[0-9]/)?p(1[0-9]{{7}})/s5[0-9]{{7}}/)?[0-9a-f]{{8}}(?:-[0-9a-f]{{8}}){{4}}{_EXTENSION}",
        "1[0-9]{7}",
    ),
    _Dataset("PadChest", r"[0-9]{30,50}_[a-z0-9_-]{6,16}\.png", "[0-9]{30,50}"),
    _Dataset("VinDr-CXR", rf"[0-9a-f]{{32}}{_EXTENSION}", credit="VinDr-CXR"),
    _Dataset("RSNA Pneumonia", rf"[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}{_EXTENSION}", credit="RSNA"),
    _Dataset("FGADR", r"[0-9]{4}_[0-9]\.png", credit="FGADR"),
)


def has_phantoms(study: Study) -> bool:
    return "phantoms" in study.design.mapping()


def public_dataset(study: Study) -> str | None:
    """Return the title of the public dataset that every name and source of the study comes from, if there is one."""
    if not isinstance(layout := id_layout(study), IdsInRecords):
        return "SpineFairBench" if _is_spinefairbench(study) else None
    images = {node[layout.id_key].text(): node["source"].text() for node in study.design[layout.list_key].elements()}
    for dataset in _DATASETS:
        if dataset.credit in study.credit and all(_belongs(name, images, dataset) for name in images):
            return dataset.title
    return None


def _belongs(name: str, sources: dict[str, str], dataset: _Dataset) -> bool:
    if not (match := re.fullmatch(_FOLDERS + dataset.names, name)):
        return False
    patient, source = match[1] if match.lastindex else None, sources[name]
    if dataset is _NIH and int(match[1]) > _NIH_PATIENTS:
        return False
    if patient:
        return source in sources or source.lstrip("0") == patient.lstrip("0")
    return source in sources or bool(re.fullmatch(dataset.sources, source))


def _is_spinefairbench(study: Study) -> bool:
    """Say whether the study names its pairs and images by nothing but the ids that SpineFairBench publishes."""
    if study.definitions.get("endpoints") != counterfactual.WITH_IMAGES or "SpineFairBench" not in study.credit:
        return False
    return all(
        pair.id == f"{pair.source}__{pair.edit.name}"
        and pair.edited_image.name == f"dataset/counterfactual_images/{pair.source}/{pair.edit.name}.png"
        and re.fullmatch(rf"{_FOLDERS}{re.escape(pair.source)}(?:/source)?{_EXTENSION}", pair.source_image.name)
        for pair in counterfactual.parse_design(study).pairs
    )
