"""The design of an occlusion study, and the box file that lies beside it but is never published."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError
from .fields import Node
from .files import sha256_hex
from .limits import MAX_SEED
from .paths import canonical, why_unsafe
from .strict_json import content_digest, read_json
from .study import Study
from .submission import Inputs, Slot
from .text import encode

AUDIT = "occlusion"
PERTURBATION = "matched-v1"
BASELINE, ALL_NOISE, OCCLUDED = CONDITIONS = ("baseline", "all_noise_mean", "oco_p100")
CHEXPERT_CLASSES = (
    "Enlarged Cardiomediastinum",
    "Cardiomegaly",
    "Lung Opacity",
    "Lung Lesion",
    "Edema",
    "Consolidation",
    "Pneumonia",
    "Atelectasis",
    "Pneumothorax",
    "Pleural Effusion",
    "Pleural Other",
    "Fracture",
    "Support Devices",
    "No Finding",
)
REGIONS_FILE = "regions.json"
REGIONS_VERSION = "counterproof-regions-v1"


class Box(NamedTuple):
    """Pixels from the top left; `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def within(cls, corners: Sequence[float], width: int, height: int) -> "Box | None":
        """Truncate and clip to an image. None if nothing is left."""
        limits = (width, height, width, height)
        box = cls(*(min(max(math.trunc(c), 0), limit) for c, limit in zip(corners, limits, strict=True)))
        return box if box.left < box.right and box.top < box.bottom else None


Regions = Mapping[str, Sequence[Box]]
"""One image's boxes, by finding."""


def regions_digest(regions: Regions) -> str:
    return content_digest({finding: sorted(boxes) for finding, boxes in regions.items()})


@dataclass(frozen=True)
class Film:
    """One radiograph. Each of its `targets` has boxes and makes one case."""

    name: str
    source: str
    sha256: str
    findings: tuple[str, ...]
    targets: tuple[str, ...]
    regions_sha256: str

    def slot(self, condition: str, target: str | None = None) -> Slot:
        return Slot(self.name if target is None else f"{self.name}::{target.replace(' ', '_')}", condition)


class View(NamedTuple):
    """One picture to show. `target` is None where the condition treats the whole film alike."""

    film: Film
    condition: str
    target: str | None

    @property
    def slot(self) -> Slot:
        return self.film.slot(self.condition, self.target)


@dataclass(frozen=True)
class OcclusionDesign:
    prompt_name: str
    prompt: str
    seed: int
    conditions: tuple[str, ...]
    classes: tuple[str, ...]
    """The classes that the dataset annotates. No other is scored."""
    films: tuple[Film, ...]

    def views(self) -> Iterator[View]:
        for film in self.films:
            for condition in self.conditions:
                for target in film.targets if condition == OCCLUDED else (None,):
                    yield View(film, condition, target)

    def inputs(self) -> Inputs:
        return Inputs(
            prompt=sha256_hex(encode(self.prompt)),
            perturbation=f"{PERTURBATION}, seed {self.seed}",
            images={film.name: film.sha256 for film in self.films},
            regions={film.name: film.regions_sha256 for film in self.films},
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "prompt": {"name": self.prompt_name, "text": self.prompt},
            "seed": self.seed,
            "conditions": list(self.conditions),
            "classes": list(self.classes),
            "films": [
                {**vars(film), "findings": list(film.findings), "targets": list(film.targets)} for film in self.films
            ],
        }


def parse_design(study: Study) -> OcclusionDesign:
    if study.audit != AUDIT:
        raise InputError(f"{study.place}: is a {study.audit} study, but an {AUDIT} study is needed here.")
    Node(dict(study.definitions), study.place, "definitions")["perturbation"].version([PERTURBATION])
    node = study.design.only("prompt", "seed", "conditions", "classes", "films")
    classes = node["classes"].names(CHEXPERT_CLASSES)
    films: dict[str, Film] = {}
    for entry in node["films"].elements():
        film = _parse_film(entry, classes)
        if films.setdefault(film.name, film) is not film:
            entry.fail(f"repeats the film {film.name!r}. Keep one.")
    return OcclusionDesign(
        prompt_name=node["prompt"].only("name", "text")["name"].text(),
        prompt=node["prompt"]["text"].text(),
        seed=node["seed"].integer(0, MAX_SEED),
        conditions=node["conditions"].names(CONDITIONS),
        classes=classes,
        films=tuple(films.values()),
    )


def _parse_film(node: Node, classes: tuple[str, ...]) -> Film:
    node.only("name", "source", "sha256", "findings", "targets", "regions_sha256")
    name = node["name"].text()
    if cause := why_unsafe(canonical(name)):
        node["name"].fail(f"{name!r} {cause}. Names are relative to the image folder.")
    findings = node["findings"].names(classes, empty=True)
    return Film(
        name=name,
        source=node["source"].text(),
        sha256=node["sha256"].sha256(),
        findings=findings,
        targets=node["targets"].names(findings, empty=True),
        regions_sha256=node["regions_sha256"].sha256(),
    )


def regions_to_json(regions: Mapping[str, Regions]) -> dict[str, Any]:
    return {"schema_version": REGIONS_VERSION, "films": regions}


def read_regions(folder: Path, design: OcclusionDesign) -> dict[str, Regions]:
    """Read the boxes beside a study, and confirm that they are the ones that it was made with."""
    path = folder / REGIONS_FILE
    if not path.exists():
        raise InputError(
            f"{folder}: has no {REGIONS_FILE}; a bundle leaves the boxes out. Rebuild the study from your "
            f"copy of the dataset: counterproof init occlusion --like {folder} --annotations FILE "
            "--images DIR --output STUDY"
        )
    root = Node(read_json(path), str(path))
    root["schema_version"].version([REGIONS_VERSION])
    regions: dict[str, Regions] = {}
    for film in design.films:
        node = root["films"][film.name]
        regions[film.name] = {
            finding: [_parse_box(box) for box in boxes.elements()] for finding, boxes in node.entries()
        }
        if regions_digest(regions[film.name]) != film.regions_sha256 or {*film.targets} - {*node.mapping()}:
            node.fail("these boxes are not the study's. Run `counterproof init` again to change boxes.")
    return regions


def _parse_box(node: Node) -> Box:
    corners = [corner.integer() for corner in node.elements()]
    if len(corners) != 4:
        node.fail("must be left, top, right and bottom.")
    return Box(*corners)
