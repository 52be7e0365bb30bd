"""Read a study: the items that every model is asked about, and the definitions that score its answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import InputError, UsageError
from .strict_json import Node, read_json

SCHEMA_VERSION = "counterproof-study-v1"
SCHEMA_VERSION_2 = "counterproof-study-v2"
"""This version adds `withheld`. It is written only where a bundle withholds a study's ids, references or truth."""
DICOM_VERSION = "dicom-v2"
"""The way of decoding DICOM that honours padding. A design records it under `dicom` if a picture depends on it."""
STUDY_FILE = "study.json"
# A study's name is also its folder in a bundle, on every file system.
NAME_PATTERN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,62}[A-Za-z0-9])?")
NAME_RULE = "up to 64 letters, digits, dots, hyphens and underscores, with a letter or digit at each end"


@dataclass(frozen=True)
class Study:
    """The fields that every study has. Each audit reads its own further fields from `design`."""

    name: str
    audit: str
    credit: str
    definitions: Mapping[str, str]
    """The version of each rule, such as the labeller's. A released version never changes."""
    design: Node
    place: str
    id_checks: Mapping[str, str] = field(default_factory=dict)
    """Empty unless the ids are withheld. For each list of ids, the check by which a holder's list is recognised."""
    withholds_references: bool = False
    withholds_truth: bool = False
    """Whether a bundle seals the study and its panel, so that only a holder of the whole truth can read them."""
    truth_file: Mapping[str, Any] = field(default_factory=dict)
    """The options for reading the author's own truth, unless that is a plain table of just these items."""

    def redesigned(self, design: Mapping[str, Any]) -> "Study":
        """Return the study with another design, given as JSON."""
        return replace(self, design=Node(design, self.place, "design"))

    def to_json(self) -> dict[str, Any]:
        parts = {"ids": dict(self.id_checks), "references": self.withholds_references, "truth": self.withholds_truth}
        parts |= {"truth_file": dict(self.truth_file)}
        withheld = {part: value for part, value in parts.items() if value}
        return {
            "schema_version": SCHEMA_VERSION_2 if withheld else SCHEMA_VERSION,
            "name": self.name,
            "audit": self.audit,
            "credit": self.credit,
            "definitions": dict(self.definitions),
            **({"withheld": withheld} if withheld else {}),
            "design": self.design.value,
        }


def require_name(name: str) -> None:
    if not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a study. Use {NAME_RULE}.")


def new_study(
    name: str, audit: str, definitions: Mapping[str, str], design: dict[str, Any], *, credit: str = ""
) -> Study:
    """Build a study, and check it as if it had been read from a file."""
    place = f"study {name!r}"
    draft = Study(name, audit, credit, definitions, Node(design, place), place)
    return parse_study(draft.to_json(), place)


def parse_study(value: Any, place: str) -> Study:
    root = Node(value, place)
    is_first_version = root["schema_version"].version([SCHEMA_VERSION, SCHEMA_VERSION_2]) == SCHEMA_VERSION
    later_keys = () if is_first_version else ("withheld",)
    root.only("schema_version", "name", "audit", "credit", "definitions", "design", *later_keys)
    withheld = root.get("withheld", {}).only("ids", "references", "truth", "truth_file")
    if not NAME_PATTERN.fullmatch(root["name"].text()):
        root["name"].fail(f"must be {NAME_RULE}.")
    return Study(
        name=root["name"].text(),
        audit=root["audit"].text(),
        credit=root["credit"].text(blank=True),
        definitions={rule: version.text() for rule, version in root["definitions"].entries()},
        design=root["design"],
        place=place,
        id_checks={kind: check.text() for kind, check in withheld.get("ids", {}).entries()},
        withholds_references=withheld.get("references", False).flag(),
        withholds_truth=withheld.get("truth", False).flag(),
        truth_file=withheld.get("truth_file", {}).mapping(),
    )


def dicom_version_in(design: Node) -> str | None:
    return design["dicom"].version([DICOM_VERSION]) if "dicom" in design.mapping() else None


def read_study(path: Path) -> Study:
    """Read a study's folder, or the `study.json` in it."""
    file = path / STUDY_FILE if path.is_dir() else path
    if not file.exists():
        raise InputError(f"{path}: is not a study (no {STUDY_FILE}). Make one with `counterproof init`.")
    return parse_study(read_json(file), str(file))
