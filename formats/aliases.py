"""Match a user's ids with the aliases that stand for them in a bundle.

Ids are numbered in their sorted order, so an alias says nothing about its id. The bundle keeps no digest of any one
id, only a check of the whole list. Whoever has that list sorts it, and so knows which alias is which.

Stored bundles rely on the order, the key and the check, so none of them may change.
"""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from .cell_values import unpadded
from .strict_json import content_digest
from .study import Study

ITEM, FILM, PAIR, IMAGE, TEST, TRAINING = "item", "film", "pair", "image", "test", "training"
"""The kinds of id that a study may list. Each is also the first word of its aliases."""
TEST_FILES = "test-files"
"""The check of the test images' bare names, which are all that some files of predictions give."""
DESIGN = "design"
"""The check of what a run on a spurious study states as its inputs, which is a digest that covers the ids."""

SHORTEST_CHECK = 5
"""The length is in hex digits. A bundle keeps only the start of a check."""

_EXTENSION = re.compile(r"\.(?:png|jpe?g|tiff?|bmp|dcm|dicom)$", re.IGNORECASE)


def in_order(kind: str, ids: Iterable[str]) -> list[str]:
    return sorted(set(ids), key=lambda name: place_in_order(kind, name))


def place_in_order(kind: str, name: str) -> tuple[bool, int, str, str]:
    """Return an id's sort key, which survives the loss of an item's leading zeros or a test image's folders."""
    plain = unpadded(name) if kind == ITEM else bare_name(name) if kind == TEST else name
    is_number = kind == ITEM and plain.isdecimal()
    return not is_number, len(plain) * is_number, plain, name


def bare_name(path: str) -> str:
    return _EXTENSION.sub("", path.rpartition("/")[2])


def holder_key(kind: str, ids: Iterable[str]) -> bytes:
    """Return a secret that only someone with the whole list can form."""
    return _stretched(kind, ids)[32:]


def full_check(kind: str, ids: Iterable[str]) -> str:
    return _stretched(kind, ids)[:32].hex()


def passes_check(study: Study, kind: str, ids: Collection[str]) -> bool:
    """Whether these ids are the whole list that the study withholds."""
    check = study.id_checks.get(kind, "")
    return len(check) >= SHORTEST_CHECK and full_check(kind, ids).startswith(check)


def _stretched(kind: str, ids: Iterable[str]) -> bytes:
    spelled = [unpadded(name) if kind == ITEM else name for name in in_order(kind, ids)]
    return _scrypt(content_digest(spelled), f"counterproof-ids-v1 {kind} {len(spelled)}")


@lru_cache(maxsize=64)
def _scrypt(digest: str, salt: str) -> bytes:
    """Hash slowly and with much memory, so that each guess at a list is costly."""
    return hashlib.scrypt(digest.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=64)
