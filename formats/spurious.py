"""The design of a spurious-artifact study: its images, their splits, and which artifact goes with which class."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from .aliases import TRAINING, holder_key
from .errors import InputError
from .files import canonical, why_unsafe
from .limits import MAX_SEED
from .messages import some_of
from .strict_json import Node, content_digest
from .study import Study, dicom_version_in, new_study
from .submission import Inputs, Output, Slot

AUDIT, ENDPOINTS = "spurious", "spurious-v1"
PERTURBATION = "artifacts-v1"
UPSTREAM = "artifacts-upstream"
"""Stands for pictures that the original study's code made. Nothing records them, and we cannot make them again."""
REMOVAL, SAME, INVERTED = PROTOCOLS = ("none", "same", "inverted")
TRAIN, VALIDATION = "t", "v"
BASELINE_ARCHITECTURE = "vlm"
"""The `architecture`, in a submission's `model`, with which the others are compared."""

_CONDITION = re.compile(rf"({'|'.join(PROTOCOLS)})_p(0|[1-9][0-9]?|100)")
_MOST_CLASSES = _MOST_SPLITS = 100

Signature = tuple[str, ...]
"""The kinds of artifact that a marked image of one class gets. Empty for a class that is never marked."""


class Condition(NamedTuple):
    """How the test set is shown to a model that was trained at a prevalence, in percent."""

    protocol: str
    prevalence: int

    def __str__(self) -> str:
        return f"{self.protocol}_p{self.prevalence}"


@dataclass(frozen=True)
class Example:
    name: str
    source: str
    sha256: str | None
    label: int
    """An index into the study's classes."""
    concepts: str = ""
    """For each of the study's concepts in turn, 1, 0, or ? where it is not known."""
    roles: str = ""
    """For each split in turn, TRAIN or VALIDATION. Empty for a test image."""
    marked_from: int | None = None
    """A test image is marked in every condition of at least this prevalence. None if it never is."""

    def is_marked_in(self, condition: Condition) -> bool:
        return (
            condition.protocol != REMOVAL and self.marked_from is not None and condition.prevalence >= self.marked_from
        )

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value not in (None, "")}


@dataclass(frozen=True)
class SpuriousDesign:
    perturbation: str
    seed: int
    modality: str
    """Chooses the default artifacts and training preset."""
    classes: tuple[str, ...]
    concepts: tuple[str, ...]
    same: tuple[Signature, ...]
    """By class."""
    inverted: tuple[Signature, ...]
    prevalences: tuple[int, ...]
    splits: tuple[str, ...]
    examples: tuple[Example, ...]
    captions_sha256: str | None = None
    """The content digest of the captions that lie beside the study. A bundle withholds them."""
    phantoms: Mapping[str, Any] | None = None
    """How to draw the images again, if they are synthetic."""
    sealed: str | None = None
    """The roles, encrypted, where ids are withheld. They are drawn from the ids, so would give them away."""
    dicom: str | None = None
    """The version of the DICOM reading, if some image's picture depends on it."""
    frozen_inputs: Inputs | None = None
    """Those of the bundle's design, where this one has been given its names back. Never stored."""

    @property
    def test_set(self) -> list[Example]:
        return [example for example in self.examples if not example.roles]

    def part(self, split: str, role: str) -> list[Example]:
        position = self.splits.index(split)
        return [example for example in self.examples if example.roles[position : position + 1] == role]

    def conditions(self) -> Iterator[Condition]:
        return (Condition(protocol, prevalence) for protocol in PROTOCOLS for prevalence in self.prevalences)

    def test_marks(self, example: Example, condition: Condition) -> Signature:
        signatures = self.inverted if condition.protocol == INVERTED else self.same
        return signatures[example.label] if example.is_marked_in(condition) else ()

    def inputs(self) -> Inputs:
        """Return one digest for the images, splits and artifacts, so that a submission need not list them."""
        if self.frozen_inputs:
            return self.frozen_inputs
        if self.perturbation == UPSTREAM:
            return Inputs(perturbation=UPSTREAM)
        fixed = {key: value for key, value in self.to_json().items() if key != "prevalences"}
        return Inputs(perturbation=f"{self.perturbation}, design {content_digest(fixed)}")

    def to_json(self) -> dict[str, Any]:
        lists = {key: list(getattr(self, key)) for key in ("classes", "concepts", "prevalences", "splits")}
        signatures = {key: [list(each) for each in getattr(self, key)] for key in (SAME, INVERTED)}
        optional = {
            "captions_sha256": self.captions_sha256,
            "phantoms": self.phantoms,
            "sealed": self.sealed,
            "dicom": self.dicom,
        }
        return {
            "seed": self.seed,
            "modality": self.modality,
            **lists,
            **signatures,
            **{key: value for key, value in optional.items() if value},
            "examples": [example.to_json() for example in self.examples],
        }


def condition_named(text: str) -> Condition | None:
    match = _CONDITION.fullmatch(text)
    return match and Condition(match[1], int(match[2]))


def parse_design(study: Study) -> SpuriousDesign:
    if study.audit != AUDIT:
        raise InputError(f"{study.place}: is a {study.audit} study, but a {AUDIT} study is needed here.")
    definitions = Node(dict(study.definitions), study.place, "definitions")
    perturbation = definitions["perturbation"].version([PERTURBATION, UPSTREAM])
    node = study.design.only(
        *("seed", "modality", "classes", "concepts", "prevalences", "splits", SAME, INVERTED),
        *("captions_sha256", "phantoms", "sealed", "dicom", "examples"),
    )
    classes, concepts, splits = node["classes"].names(), node["concepts"].names(empty=True), node["splits"].names()
    if not 2 <= len(classes) <= _MOST_CLASSES or len(splits) > _MOST_SPLITS:
        node.fail(f"must have 2 to {_MOST_CLASSES} classes, and at most {_MOST_SPLITS} splits.")
    prevalences = tuple(each.integer(0, 100) for each in node["prevalences"].elements())
    if list(prevalences) != sorted(set(prevalences)):
        node["prevalences"].fail("must rise.")
    same, inverted = (tuple(each.names(empty=True) for each in node[key].elements()) for key in (SAME, INVERTED))
    if not len(same) == len(inverted) == len(classes):
        node.fail(f"must give each class its artifacts under {SAME!r} and under {INVERTED!r}.")
    examples: dict[str, Example] = {}
    for entry in node["examples"].elements():
        example = _parse_example(entry, len(classes), len(concepts), len(splits), perturbation == PERTURBATION)
        if examples.setdefault(example.name, example) is not example:
            entry.fail(f"repeats the image {example.name!r}.")
    design = SpuriousDesign(
        perturbation=perturbation,
        seed=node["seed"].integer(0, MAX_SEED),
        modality=node["modality"].text(),
        classes=classes,
        concepts=concepts,
        same=same,
        inverted=inverted,
        prevalences=prevalences,
        splits=splits,
        examples=tuple(examples.values()),
        captions_sha256=node["captions_sha256"].sha256() if "captions_sha256" in node.mapping() else None,
        phantoms=node["phantoms"].mapping() if "phantoms" in node.mapping() else None,
        dicom=dicom_version_in(node),
        sealed=node["sealed"].text() if "sealed" in node.mapping() else None,
    )
    if not design.test_set:
        node["examples"].fail("has no test image.")
    if leaks := list(_leaks(design)):
        node["examples"].fail(f"leak between training, validation and test: {some_of(leaks, 3)}.")
    return design


def spurious_study(name: str, design: SpuriousDesign, credit: str = "") -> Study:
    """Make a study of the design. Raises InputError if it could not be read back, as when it leaks."""
    definitions = {"endpoints": ENDPOINTS, "perturbation": design.perturbation}
    study = new_study(name, AUDIT, definitions, design.to_json(), credit=credit)
    parse_design(study)
    return study


def with_design(study: Study, design: SpuriousDesign) -> Study:
    return study.redesigned(design.to_json())


def prediction(example: str, condition: Condition, classes: Mapping[str, int]) -> Output:
    """Return the output for one image. `classes` has, by split, the class that the model trained on it chose."""
    return Output(Slot(example, str(condition)), values={split: float(classes[split]) for split in sorted(classes)})


def sealed(design: SpuriousDesign) -> SpuriousDesign:
    """Encrypt the roles of a design that still has its names. A replay needs to know only which are test images."""
    examples = sorted(design.examples, key=lambda each: each.name)
    roles = "".join(each.roles for each in examples).encode()
    blank = (replace(each, roles=TRAIN * len(each.roles)) for each in examples)
    return replace(design, examples=tuple(blank), sealed=_with_key_stream(design, roles).hex() or None)


def unsealed(design: SpuriousDesign) -> SpuriousDesign:
    """Undo `sealed`, once the design has its names back. Raises ValueError if what is sealed does not fit it."""
    roles = _with_key_stream(design, bytes.fromhex(design.sealed or "")).decode("ascii")
    if len(roles) != sum(len(each.roles) for each in design.examples):
        raise ValueError("the sealed roles are too few or too many")
    letters, examples = iter(roles), sorted(design.examples, key=lambda each: each.name)
    with_roles = (replace(each, roles="".join(islice(letters, len(each.roles)))) for each in examples)
    return replace(design, examples=tuple(with_roles), sealed=None)


def _leaks(design: SpuriousDesign) -> Iterator[str]:
    """Yield the images whose patient, or whose bytes, have more than one role in a split."""
    for what, key in (("the patient {}", "source"), ("the same image", "sha256")):
        first: dict[str, Example] = {}
        for example in design.examples:
            if (value := getattr(example, key)) and (other := first.setdefault(value, example)).roles != example.roles:
                yield f"{other.name} and {example.name} ({what.format(value)})"


def _parse_example(node: Node, classes: int, concepts: int, splits: int, is_ours: bool) -> Example:
    keys = node.only("name", "source", "sha256", "label", "concepts", "roles", "marked_from").mapping()
    name = node["name"].text()
    if is_ours and (cause := why_unsafe(canonical(name))):
        node["name"].fail(f"{cause}.")
    flags, roles = node.get("concepts", "").text(blank=True), node.get("roles", "").text(blank=True)
    if len(flags) != concepts or flags.strip("01?"):
        node.fail(f"must have 'concepts' with a 1, 0 or ? for each of the study's {concepts}.")
    if roles and (len(roles) != splits or roles.strip(TRAIN + VALIDATION) or "marked_from" in keys):
        node.fail(f"must have 'roles' with a t or v for each of the {splits} splits, or none if it is a test image.")
    return Example(
        name=name,
        source=node["source"].text(),
        sha256=node["sha256"].sha256() if is_ours or "sha256" in keys else None,
        label=node["label"].integer(0, classes - 1),
        concepts=flags,
        roles=roles,
        marked_from=node["marked_from"].integer(0, 100) if "marked_from" in keys else None,
    )


def _with_key_stream(design: SpuriousDesign, data: bytes) -> bytes:
    key = holder_key(TRAINING, (each.name for each in design.examples))
    stream = hashlib.shake_256(key + str(design.seed).encode()).digest(len(data))
    return bytes(byte ^ mask for byte, mask in zip(data, stream, strict=True))
