"""Seal a JSON value under a key that is derived slowly from a secret, with the standard library alone.

The cipher is SHAKE-256 as a key stream, started from an HMAC of the contents (the SIV construction). So the same
contents give the same bytes, and two seals under one key share no stream. Stored bundles rely on every step.
"""

import hashlib
import hmac
import json
import zlib
from functools import lru_cache
from typing import Any

from .errors import InputError
from .limits import MAX_TEXT_FILE_BYTES
from .strict_json import content_digest, parse_json
from .text import decode

_HEADER = b"counterproof-seal-v1\n"
_TAG_BYTES = 32
_BLOCK = 4096  # the length is rounded up to this, so that it says little of the contents


def seal(value: Any, secret: Any) -> bytes:
    packed = zlib.compress(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())
    packed += bytes(-len(packed) % _BLOCK)
    for_tag, for_stream = _keys(content_digest(secret))
    tag = hmac.digest(for_tag, packed, "sha256")
    return _HEADER + tag + crossed(packed, for_stream + tag)


def unseal(data: bytes, secret: Any, place: str) -> Any:
    """Return the sealed value, or None if this is not its secret or the seal was changed. Raises InputError."""
    if not data.startswith(_HEADER):
        raise InputError(f"{place}: is not a seal that this version knows. If a later version wrote it, upgrade.")
    tag, body = data[len(_HEADER) :][:_TAG_BYTES], data[len(_HEADER) + _TAG_BYTES :]
    for_tag, for_stream = _keys(content_digest(secret))
    packed = crossed(body, for_stream + tag)
    if not hmac.compare_digest(tag, hmac.digest(for_tag, packed, "sha256")):
        return None
    try:
        # Contents past the limit are cut short, and so are refused as JSON.
        text = zlib.decompressobj().decompress(packed, MAX_TEXT_FILE_BYTES)
    except zlib.error:
        raise InputError(f"{place}: opens, but its contents are damaged. Ask its author for another copy.") from None
    return parse_json(decode(text, place), place)


def crossed(data: bytes, key: bytes) -> bytes:
    """Return the exclusive or of the data and the key's stream. Doing so twice gives the data back."""
    stream = hashlib.shake_256(key).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


@lru_cache(maxsize=16)
def _keys(digest: str) -> tuple[bytes, bytes]:
    """Derive the two keys with scrypt, so that each guess at the secret costs 64 MB and a good part of a second."""
    keys = hashlib.scrypt(digest.encode(), salt=_HEADER, n=2**16, r=8, p=1, maxmem=2**27, dklen=64)
    return keys[:32], keys[32:]
