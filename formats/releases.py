"""`release_manifest.json`: the digests of the shipped bundle and prompts, and of known outside releases."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .fields import Node
from .manifests import MANIFEST_FILE
from .paths import canonical, why_unsafe
from .strict_json import read_json

SCHEMA_VERSION = "counterproof-releases-v1"


@dataclass(frozen=True)
class Release:
    name: str
    files: Mapping[str, str]
    """Digests by path. They include the manifest's, which fixes every other file."""


@dataclass(frozen=True)
class KnownReleases:
    shipped: Release
    others: tuple[Release, ...]
    prompts: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "shipped": vars(self.shipped),
            "prompts": self.prompts,
            "others": [vars(release) for release in self.others],
        }


def read_releases(path: Path) -> KnownReleases:
    root = Node(read_json(path), path.name)
    root["schema_version"].version([SCHEMA_VERSION])
    root.only("schema_version", "shipped", "prompts", "others")
    return KnownReleases(
        shipped=_parse_release(root["shipped"]),
        others=tuple(_parse_release(node) for node in root["others"].elements(empty=True)),
        prompts={name: digest.sha256() for name, digest in root["prompts"].entries()},
    )


def _parse_release(node: Node) -> Release:
    files = node.only("name", "files")["files"]
    files[MANIFEST_FILE].sha256()
    for name in files.mapping():
        if cause := why_unsafe(canonical(name)):
            files.fail(f"{name} {cause}.")
    return Release(node["name"].text(), {name: digest.sha256() for name, digest in files.entries()})
