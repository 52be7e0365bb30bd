"""The design of an occlusion study: its films, their truth, and the conditions that they are shown under."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .chexpert import CHEXPERT_CLASSES, underscored
from .conditions import (
    BASELINE,
    BOX_KINDS,
    CONDITION_RULE,
    MEAN_NOISE,
    OCO,
    Condition,
    condition_named,
    in_condition_order,
)
from .errors import InputError
from .files import canonical, sha256_hex, why_unsafe
from .limits import MAX_SEED
from .strict_json import Node
from .study import Study, dicom_version_in
from .submission import Inputs, Slot
from .text import encode

AUDIT = "occlusion"
FIRST_ENDPOINTS, ENDPOINTS = ENDPOINT_VERSIONS = ("occlusion-v1", "occlusion-v2")
SCORE_ENDPOINTS = "occlusion-scores-v1"
"""The endpoints of a study whose panel is of classifiers."""
FIRST_CONDITIONS = (Condition(BASELINE), Condition(MEAN_NOISE), Condition(OCO, 100))
PROTOCOLS = {"matched": "matched-v1", "shovir": "shovir-v1"}
UPSTREAM = "shovir-upstream"
"""Stands for pictures that SHOVIR's own code made. Nothing records their digests, and we cannot make them again."""
# In order of preference, since a table may have both a path and an id.
IMAGE_TITLES = (
    *("image", "image_path", "img_path", "path", "file_path", "file_name", "file", "image_file", "image_name"),
    *("image_id", "Image Index", "dicom_id", "img"),
)
"""The titles under which `init` and `--truth` both find a table's images."""
SPLITS = ("test", "validation", "train", "all")
OVERLAP = "overlap"
"""The key, in an output's `metadata`, of what its report shares with a withheld reference."""
_MAX_TOKENS = 10**9

_FIRST_FILM_KEYS = ("name", "source", "sha256", "findings", "targets", "regions_sha256")
_LATER_FILM_KEYS = ("uncertain", "not_applicable", "apart", "reference", "reference_length")


@dataclass(frozen=True)
class Film:
    """One radiograph. Each of its `targets` has boxes and makes one case."""

    name: str
    source: str
    sha256: str | None
    findings: tuple[str, ...]
    targets: tuple[str, ...]
    regions_sha256: str | None
    uncertain: tuple[str, ...] = ()
    not_applicable: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a target, why a kind of condition cannot be applied. Fixed before any model runs, so none can choose."""
    apart: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a target, the other boxed findings that stay untouched when it is hidden."""
    reference: str | None = None
    reference_length: tuple[int, ...] = ()
    """All that a bundle keeps of a withheld reference: its number of tokens for BLEU, and for ROUGE."""

    @property
    def has_reference(self) -> bool:
        return bool(self.reference or self.reference_length)

    def item(self, target: str | None = None) -> str:
        return item_name(self.name, target)

    def to_json(self) -> dict[str, Any]:
        apart = {target: list(findings) for target, findings in self.apart.items()}
        lists = {key: list(getattr(self, key)) for key in ("findings", "targets", "uncertain", "reference_length")}
        record = {**vars(self), **lists, "apart": apart}
        return {key: value for key, value in record.items() if value or key in ("findings", "targets")}


def item_name(film: str, target: str | None) -> str:
    return film if target is None else f"{film}::{underscored(target)}"


class View(NamedTuple):
    """One picture to show. `target` is None where the condition treats the whole film alike."""

    film: Film
    condition: Condition
    target: str | None = None

    @property
    def slot(self) -> Slot:
        return Slot(self.film.item(self.target), str(self.condition))

    @property
    def why_not_applicable(self) -> str | None:
        return self.film.not_applicable.get(self.target or "", {}).get(self.condition.kind)


@dataclass(frozen=True)
class OcclusionDesign:
    prompt_name: str | None
    prompt: str | None
    perturbation: str
    seed: int
    conditions: tuple[Condition, ...]
    classes: tuple[str, ...]
    """The classes that the dataset annotates. No other is scored."""
    films: tuple[Film, ...]
    computed_by: Mapping[str, str] = field(default_factory=dict)
    """What computed each kind of per-item value that the study scores but a replay cannot compute."""
    phantoms: Mapping[str, Any] | None = None
    """How to draw the films again, if they are phantoms."""
    split: str | None = None
    """The part of the dataset's official split that the films were taken from, if it has one."""
    dicom: str | None = None
    """The version of the DICOM reading, if some film's picture depends on it."""
    scored: tuple[str, ...] = ()
    """The classes that a panel of classifiers is scored on. A panel that writes reports has none."""

    def views(self) -> Iterator[View]:
        for film in self.films:
            for condition in self.conditions:
                for target in (None,) if condition.percent is None else film.targets:
                    yield View(film, condition, target)

    def inputs(self) -> Inputs:
        made_by = ", ".join(filter(None, [self.perturbation, f"seed {self.seed}", self.dicom]))
        return Inputs(
            prompt=None if self.prompt is None else sha256_hex(encode(self.prompt)),
            perturbation=UPSTREAM if self.perturbation == UPSTREAM else made_by,
            images={film.name: film.sha256 for film in self.films if film.sha256},
            regions={film.name: film.regions_sha256 for film in self.films if film.regions_sha256},
        )

    def to_json(self) -> dict[str, Any]:
        record = {
            "prompt": self.prompt and {"name": self.prompt_name, "text": self.prompt},
            "seed": self.seed,
            "conditions": list(map(str, self.conditions)),
            "classes": list(self.classes),
            "scored": list(self.scored) or None,
            "computed_by": dict(self.computed_by) or None,
            "phantoms": self.phantoms,
            "split": self.split,
            "dicom": self.dicom,
            "films": [film.to_json() for film in self.films],
        }
        return {key: value for key, value in record.items() if value is not None}


def with_further_conditions(study: Study, design: OcclusionDesign, names: Iterable[str]) -> Study | None:
    """Return the study with the named conditions added, or None if no name is that of a condition which it lacks."""
    named = [condition for name in names if (condition := condition_named(name))]
    if set(named) <= set(design.conditions):
        return None
    return with_design(study, replace(design, conditions=in_condition_order([*design.conditions, *named])))


def with_design(study: Study, design: OcclusionDesign, **definitions: str) -> Study:
    """Return the same study with another design, and perhaps other versions of its definitions."""
    chosen = {**study.definitions, **definitions, "perturbation": design.perturbation}
    return replace(study.redesigned(design.to_json()), definitions=chosen)


def parse_design(study: Study) -> OcclusionDesign:
    if study.audit != AUDIT:
        raise InputError(f"{study.place}: is a {study.audit} study, but an {AUDIT} study is needed here.")
    definitions = Node(dict(study.definitions), study.place, "definitions")
    version = definitions["endpoints"].version([*ENDPOINT_VERSIONS, SCORE_ENDPOINTS])
    is_first, has_scores = version == FIRST_ENDPOINTS, version == SCORE_ENDPOINTS
    known = [PROTOCOLS["matched"]] if is_first else [*PROTOCOLS.values(), UPSTREAM]
    perturbation = definitions["perturbation"].version(known)
    is_ours = perturbation != UPSTREAM
    later_keys = () if is_first else ("scored" if has_scores else "computed_by", "phantoms")
    node = study.design.only(
        "seed", "conditions", "classes", "split", "dicom", "films", *["prompt"] * is_ours, *later_keys
    )
    classes = node["classes"].names(CHEXPERT_CLASSES)
    films: dict[str, Film] = {}
    for entry in node["films"].elements():
        film = _parse_film(entry.only(*_FIRST_FILM_KEYS, *() if is_first else _LATER_FILM_KEYS), classes, is_ours)
        if films.setdefault(film.name, film) is not film:
            entry.fail(f"repeats the film {film.name!r}. Keep one.")
    node["conditions"].names(list(map(str, FIRST_CONDITIONS)) if is_first else None)
    if any(film.reference_length for film in films.values()) != study.withholds_references:
        node.fail("must give films a 'reference_length' if the study withholds references, and only then.")
    return OcclusionDesign(
        prompt_name=node["prompt"].only("name", "text")["name"].text() if is_ours else None,
        prompt=node["prompt"]["text"].text() if is_ours else None,
        perturbation=perturbation,
        seed=node["seed"].integer(0, MAX_SEED),
        conditions=tuple(map(_parse_condition, node["conditions"].elements())),
        classes=classes,
        films=tuple(films.values()),
        computed_by={kind: tool.text() for kind, tool in node.get("computed_by", {}).entries()},
        phantoms=node["phantoms"].mapping() if "phantoms" in node.mapping() else None,
        split=node["split"].version(SPLITS) if "split" in node.mapping() else None,
        dicom=dicom_version_in(node),
        scored=node["scored"].names(classes) if has_scores else (),
    )


def _parse_condition(node: Node) -> Condition:
    condition = condition_named(node.text())
    if condition is None or str(condition) != node.text():
        node.fail(f"must be {CONDITION_RULE}.")
    return condition


def _parse_film(node: Node, classes: tuple[str, ...], has_digests: bool) -> Film:
    name = node["name"].text()
    if cause := why_unsafe(canonical(name)):
        node["name"].fail(f"{name!r} {cause}. Names are relative to the image folder.")
    if "::" in name:
        node["name"].fail(f"{name!r} holds '::', which parts a film from its target. Rename the image.")
    findings = node["findings"].names(classes, empty=True)
    targets = node["targets"].names(findings, empty=True)
    not_applicable, apart = (node.get(key, {}).only(*targets).entries() for key in ("not_applicable", "apart"))
    length = tuple(each.integer(0, _MAX_TOKENS) for each in node.get("reference_length", []).elements(empty=True))
    if len(length) not in (0, 2):
        node["reference_length"].fail("must be two numbers: the tokens for BLEU, and those for ROUGE.")
    return Film(
        name=name,
        source=node["source"].text(),
        sha256=node["sha256"].sha256() if has_digests else None,
        findings=findings,
        targets=targets,
        regions_sha256=node["regions_sha256"].sha256() if has_digests else None,
        uncertain=node.get("uncertain", []).names([each for each in classes if each not in findings], empty=True),
        not_applicable={
            target: {kind: reason.text() for kind, reason in kinds.only(*BOX_KINDS).entries()}
            for target, kinds in not_applicable
        },
        apart={target: others.names(findings, empty=True) for target, others in apart},
        reference=node["reference"].text() if "reference" in node.mapping() else None,
        reference_length=length,
    )
