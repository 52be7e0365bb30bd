"""Replay the studies of a bundle side by side, in workers that are handed each study's bytes.

Only a replay that passes is taken from a worker. The caller replays any other study itself, and so words its faults.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from copy import copy
from importlib.util import find_spec
from typing import NamedTuple, cast

from ..formats.bundles import Bootstrap, Bundle, Panel
from ..formats.errors import InputError, Problem
from ..formats.messages import Progress
from ..formats.stores import STUDIES_FOLDER, Store
from ..formats.workers import Workers, core_count
from ..scoring.audits import Audit, audit_of
from ..scoring.replay import Tabulation, replay_study
from .results import Check

_WORK_WORTH_WORKERS = 5 * 10**9  # bytes x resamples, which take about a second
_MOST_BYTES = 2**24  # of one study, since each core holds one in memory
_MOST_DRAWS_WITHOUT_NUMPY = 2_000_000  # a worker has no packages, so a larger study is quicker where NumPy is

_Judge = Callable[[Tabulation, list[Problem], Bootstrap], Check]


class Passed(NamedTuple):
    check: Check
    not_comparable: Mapping[str, list[str]]
    panel: Panel | None
    """The panel is sent back only if the study withholds its references, which are checked next."""


class _Files(dict[str, bytes]):
    """Serves as a bundle's store in a worker."""

    def read(self, name: str) -> bytes:
        return self[name]


def replay_in_parallel(bundle: Bundle, judge: _Judge, progress: Progress | None) -> dict[str, tuple[Passed, Audit]]:
    """Return the studies that passed in a worker, and add the files that they read to the bundle's `digests_read`."""
    sizes = dict(_sizes(bundle)) if core_count() > 1 and sys.executable else {}
    if len(sizes) < 2 or sum(sizes.values()) * bundle.bootstrap.iterations < _WORK_WORTH_WORKERS:
        return {}
    started, found, has_numpy = [], {}, find_spec("numpy")
    with closing(Workers()) as workers:
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            with suppress(InputError):
                held = _held_in_memory(bundle, name)
                audit = audit_of(held.study(name))
                draws = len(set(audit.sources.values())) * bundle.bootstrap.iterations
                if not has_numpy or draws <= _MOST_DRAWS_WITHOUT_NUMPY:
                    task = held, name, judge
                    started.append((name, audit, held.digests_read, workers.submit(_replay, task, delegate=True)))
        for done, (name, audit, digests, replay) in enumerate(started, 1):
            if (passed := replay.result()) and all(bundle.digests_read.get(f, d) == d for f, d in digests.items()):
                bundle.digests_read |= digests
                found[name] = passed, audit
            if progress:
                progress(done, len(started))
    return found


def _files_of(bundle: Bundle, name: str) -> list[str]:
    return [file for file in bundle.file_names() if file.startswith(f"{STUDIES_FOLDER}{name}/")]


def _sizes(bundle: Bundle) -> Iterator[tuple[str, int]]:
    """Yield the bytes of each study that a worker could take."""
    for name in bundle.study_names:
        files = _files_of(bundle, name)
        with suppress(InputError, OSError):
            is_whole = name not in bundle.opened and not bundle.is_sealed(name) and all(map(bundle.store.has, files))
            if is_whole and (size := sum(map(bundle.store.size, files))) <= _MOST_BYTES:
                yield name, size


def _held_in_memory(bundle: Bundle, name: str) -> Bundle:
    """Return a copy of the bundle that holds one study's files, and has their digests."""
    held = copy(bundle)
    held.digests_read, held.opened = {}, {}
    held.store = cast(Store, _Files({file: held.read_bytes(file) for file in _files_of(bundle, name)}))
    return held


def _replay(task: tuple[Bundle, str, _Judge]) -> Passed | None:
    bundle, name, judge = task
    try:
        replayed, problems = replay_study(bundle, name)
    except InputError:
        return None
    check, panel = judge(replayed, problems, bundle.bootstrap), replayed.panel
    passed = Passed(check, replayed.not_comparable, panel if panel.study.withholds_references else None)
    return passed if check.status == "passed" else None
