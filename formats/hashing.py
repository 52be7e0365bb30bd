"""Hash files, streaming. Worker processes import this, so it imports little."""

import hashlib
import os
from collections.abc import Sequence

_CHUNK_BYTES = 64 * 1024
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def hash_files(prefix: str, algorithm: str, names: Sequence[str]) -> list[str | OSError]:
    """The digest of each regular file `prefix + name`, or the error that reading it gave."""
    blank = hashlib.new(algorithm, usedforsecurity=False)
    results: list[str | OSError] = []
    for name in names:
        digest = blank.copy()
        try:
            descriptor = os.open(prefix + name, _READ_ONLY)
            try:
                while chunk := os.read(descriptor, _CHUNK_BYTES):
                    digest.update(chunk)
            finally:
                os.close(descriptor)
        except OSError as error:
            results.append(error)
        else:
            results.append(digest.hexdigest())
    return results
