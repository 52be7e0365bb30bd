"""The boxes of an occlusion study. They lie beside it in `regions.json`, and are never published."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.strict_json import Node, content_digest, read_json

REGIONS_FILE = "regions.json"
REGIONS_VERSION = "counterproof-regions-v1"
OTHER = "Other"
"""The key of the boxes of abnormalities that belong to no class."""

_COMPANIONS = " companions"


class Box(NamedTuple):
    """A rectangle, in pixels from the top left of its image. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def within(cls, corners: Sequence[float], width: int, height: int) -> "Box | None":
        """Truncate the corners to whole pixels and clip them to an image. Return None if nothing is left."""
        limits = (width, height, width, height)
        box = cls(*(min(max(math.trunc(c), 0), limit) for c, limit in zip(corners, limits, strict=True)))
        return box if box.left < box.right and box.top < box.bottom else None

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, across: int, down: int) -> "Box":
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def overlap(self, other: "Box") -> "Box | None":
        box = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return box if box.left < box.right and box.top < box.bottom else None


Regions = Mapping[str, Sequence[Box]]
"""One image's boxes, by finding."""


def companions_key(target: str) -> str:
    """Return the key of the co-occurring boxes that a SHOVIR file chose for one case."""
    return target + _COMPANIONS


def other_boxes(regions: Regions, target: str) -> list[Box]:
    """Return every annotated box that is not one of the target's."""
    annotated = {box for key, boxes in regions.items() if not key.endswith(_COMPANIONS) for box in boxes}
    return sorted(annotated - set(regions[target]))


def regions_digest(regions: Regions) -> str:
    return content_digest({finding: sorted(boxes) for finding, boxes in regions.items()})


def regions_to_json(regions: Mapping[str, Regions]) -> dict[str, Any]:
    return {"schema_version": REGIONS_VERSION, "films": regions}


def read_regions(folder: Path, digests: Mapping[str, str]) -> dict[str, Regions]:
    """Read the boxes beside a study, and confirm by each film's digest that it was made with them."""
    path = folder / REGIONS_FILE
    root = Node(read_json(path), str(path))
    root["schema_version"].version([REGIONS_VERSION])
    regions: dict[str, Regions] = {}
    for film, digest in digests.items():
        node = root["films"][film]
        regions[film] = {key: sorted(map(_parse_box, boxes.elements(empty=True))) for key, boxes in node.entries()}
        if regions_digest(regions[film]) != digest:
            node.fail("these boxes are not the study's. Run `counterproof init` again to change boxes.")
    return regions


def _parse_box(node: Node) -> Box:
    corners = [corner.integer() for corner in node.elements()]
    if len(corners) != 4:
        node.fail("must be left, top, right and bottom.")
    return Box(*corners)
