"""Hash many files on all cores, streaming."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor

from .results import Progress

Job = tuple[str, str]
"""A regular file's path, and the algorithm."""

_CHUNK_BYTES = 256 * 1024
_LARGEST_BATCH = 1024
# Threads hash large files in parallel, but for many small ones the interpreter's lock is the limit.
_FILES_WORTH_PROCESSES = 2000
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def hash_files(jobs: Sequence[Job], progress: Progress | None = None) -> list[str | OSError]:
    """Each file's digest, or the error that reading it gave, in order."""
    results: list[str | OSError] = []
    for batch in _hash_batches(jobs):
        results += batch
        if progress:
            progress(len(results), len(jobs))
    return results


def _hash_batches(jobs: Sequence[Job]) -> Iterator[list[str | OSError]]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    size = max(1, min(_LARGEST_BATCH, len(jobs) // (8 * cores)))
    batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    done = 0
    if cores > 1 and len(jobs) > 1:
        try:
            pool = _pool(cores, len(jobs))
            try:
                for results in pool.map(_hash_batch, batches):
                    done += 1
                    yield results
            finally:
                pool.shutdown(cancel_futures=True)
        except (OSError, ImportError, NotImplementedError, AssertionError, BrokenExecutor):
            pass  # some sandboxes and daemon processes may not have workers; this process does the rest
    yield from map(_hash_batch, batches[done:])


def _pool(cores: int, files: int) -> Executor:
    if files < _FILES_WORTH_PROCESSES:
        return ThreadPoolExecutor(cores)
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(min(cores, 61))  # the most that Windows allows


def _hash_batch(jobs: Sequence[Job]) -> list[str | OSError]:
    results: list[str | OSError] = []
    for path, algorithm in jobs:
        digest = getattr(hashlib, algorithm)(usedforsecurity=False)
        try:
            descriptor = os.open(path, _READ_ONLY)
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
