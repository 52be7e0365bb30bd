"""A study: the items that every model is asked about, and the definitions that score its answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError, UsageError
from .fields import Node
from .strict_json import read_json

SCHEMA_VERSION = "counterproof-study-v1"
STUDY_FILE = "study.json"
# A study's name is also its folder in a bundle, on every file system.
NAME_PATTERN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,62}[A-Za-z0-9])?")
NAME_RULE = "up to 64 letters, digits, dots, hyphens and underscores, with a letter or digit at each end"


@dataclass(frozen=True)
class Study:
    """The part that all audits share. The audit reads its own part from `design`."""

    name: str
    audit: str
    credit: str
    definitions: Mapping[str, str]
    """The version of each rule, such as the labeller's. A released version never changes."""
    design: Node
    place: str

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "name": self.name,
            "audit": self.audit,
            "credit": self.credit,
            "definitions": dict(self.definitions),
            "design": self.design.value,
        }


def require_name(name: str) -> None:
    if not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} cannot name a study. Use {NAME_RULE}.")


def new_study(
    name: str, audit: str, definitions: Mapping[str, str], design: dict[str, Any], *, credit: str = ""
) -> Study:
    place = f"study {name!r}"
    draft = Study(name, audit, credit, definitions, Node(design, place), place)
    return parse_study(draft.to_json(), place)


def parse_study(value: Any, place: str) -> Study:
    root = Node(value, place)
    root["schema_version"].version([SCHEMA_VERSION])
    root.only("schema_version", "name", "audit", "credit", "definitions", "design")
    if not NAME_PATTERN.fullmatch(root["name"].text()):
        root["name"].fail(f"must be {NAME_RULE}.")
    return Study(
        name=root["name"].text(),
        audit=root["audit"].text(),
        credit=root["credit"].text(blank=True),
        definitions={rule: version.text() for rule, version in root["definitions"].entries()},
        design=root["design"],
        place=place,
    )


def read_study(path: Path) -> Study:
    """Read a study's folder, or the `study.json` in it."""
    file = path / STUDY_FILE if path.is_dir() else path
    if not file.exists():
        raise InputError(f"{path}: is not a study (no {STUDY_FILE}). Make one with `counterproof init`.")
    return parse_study(read_json(file), str(file))
