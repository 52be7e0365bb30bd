"""Run the shards of any job as a Slurm array, through submitit. Each shard gets a folder inside the run's own.

A job is never submitted twice: the same command again waits for the jobs that are still in the queue.
"""

import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..formats.errors import CounterproofError, InputError, UsageError
from ..formats.files import sha256_hex
from ..formats.messages import some_of
from ..formats.strict_json import Node, read_json
from ..formats.text import encode
from ..formats.writing import dump_json, write_file
from .extras import needing_extra
from .progress import Watcher
from .run_folders import RUN_FILE, SHARDS_FOLDER, UNSHARDED, Shard, lock_folder

_JOBS_FILE = "jobs.json"
_DEFAULT_MINUTES, _MOST_TIMEOUTS = 240, 20
_POLL_SECONDS = {"slurm": 10.0, "local": 0.2}
# These reach a job script, so only what cannot break out of an #SBATCH line is let through.
_OPTION = re.compile(r"(?:--)?([a-z][a-z_-]*)(?:=([\w@%+=:,./\[\]&|*() -]+))?", re.ASCII)
_RESERVED_OPTIONS = (
    "array",
    "output",
    "error",
    "signal",
    "open-mode",
    "wrap",
    "no-requeue",
    "ntasks",
    "nodes",
    "ntasks-per-node",
)
_FLAGS_FILE = "flags.json"


@dataclass(frozen=True)
class Cluster:
    """Submits jobs to Slurm, or to local processes as a trial, and waits for them."""

    folder: Path
    """Holds the job scripts, the logs and the ids of the latest array. Every node must see it."""
    executor: str = "slurm"
    options: Mapping[str, str | bool] = field(default_factory=dict)
    _handles: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def require_usable(self) -> None:
        with needing_extra("slurm"):
            import submitit  # noqa: F401
        if self.executor == "slurm" and not all(map(shutil.which, ("sbatch", "squeue"))):
            raise UsageError("--slurm needs sbatch and squeue. Run it on a login node, or try --executor local.")
        if re.search(r"""[%\\'"\x00-\x1f]""", str(self.folder.absolute())):
            raise UsageError(
                f"{self.folder}: Slurm would misread the %, quote or backslash in this path. Choose another."
            )

    def submit(self, tasks: Sequence[Callable[[], object]]) -> list[str]:
        import submitit

        if self.executor == "local":
            executor = submitit.LocalExecutor(self.folder, max_num_timeout=_MOST_TIMEOUTS)
            executor.update_parameters(timeout_min=10**6)
        else:
            executor = submitit.SlurmExecutor(self.folder, max_num_timeout=_MOST_TIMEOUTS)
            # submitit spells some of its own with underscores, and a second line for one option would be ambiguous.
            chosen = {name.replace("-", "_"): value for name, value in {"requeue": True, **self.options}.items()}
            executor.update_parameters(job_name="counterproof", time=_DEFAULT_MINUTES, additional_parameters=chosen)
        try:
            with executor.batch():
                jobs = [executor.submit(_Job(task)) for task in tasks]
        except Exception as error:  # submitit wraps sbatch's complaint in several kinds
            raise UsageError(
                f"Slurm refused the jobs ({' '.join(str(error).split())}). Check --slurm-option."
            ) from None
        ids = [str(job.job_id) for job in jobs]
        write_file(self.folder / _JOBS_FILE, dump_json({"executor": self.executor, "jobs": ids}))
        self._handles.update(zip(ids, jobs, strict=True))
        return ids

    def still_queued(self) -> list[str]:
        """Return the jobs of an earlier command that Slurm has not finished."""
        if not (path := self.folder / _JOBS_FILE).exists():
            return []
        record = Node(read_json(path), str(path))
        return _in_queue(record["jobs"].names()) if record["executor"].text() == self.executor == "slurm" else []

    def wait(self, ids: Sequence[str], report: Callable[[int], None]) -> list[str]:
        """Wait for the jobs, and return a line for each that failed. `report` is told how many have ended."""
        delay = 0.2
        while running := self._running(ids):
            report(len(ids) - len(running))
            time.sleep(delay := min(delay * 1.5, _POLL_SECONDS[self.executor]))
        report(len(ids))
        return [f"job {each}: {why}" for each in ids if (why := self._failure(each))]

    def _running(self, ids: Sequence[str]) -> list[str]:
        return _in_queue(ids) if self.executor == "slurm" else [each for each in ids if not self._handles[each].done()]

    def _failure(self, job: str) -> str | None:
        """Say why a job failed, if it did. A result is a pickle, so only this process's own jobs have theirs read."""
        if (handle := self._handles.get(job)) is None:
            return None
        try:
            return (
                handle.result() if handle.paths.result_pickle.exists() else f"was stopped. See {handle.paths.stderr}."
            )
        except Exception:  # submitit raises the job's own traceback
            return f"failed. See {handle.paths.stderr}."


@dataclass(frozen=True)
class _Job:
    """What submitit runs, and queues again after pre-emption or a time limit. The task must resume by itself."""

    task: Callable[[], object]

    def __call__(self) -> str | None:
        try:
            self.task()
        except CounterproofError as error:
            return str(error)
        return None

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def parse_options(options: Sequence[str]) -> dict[str, str | bool]:
    """Turn `partition=gpu` and the like into sbatch's long options."""
    parsed: dict[str, str | bool] = {}
    for option in options:
        if not (match := _OPTION.fullmatch(option)):
            raise UsageError(f"--slurm-option {option!r}: must be one of sbatch's long options, such as partition=gpu.")
        if (name := match[1].replace("_", "-")) in _RESERVED_OPTIONS:
            raise UsageError(f"--slurm-option {name}: is set by Counterproof. Leave it out.")
        parsed[name] = match[2] or True
    return parsed


def shard_folders(output: Path, asked_shard: str, total: int) -> dict[Shard, Path]:
    """Return each shard's folder. Raises UsageError if the run was begun with another split."""
    if Shard.parse(asked_shard) != UNSHARDED:
        raise UsageError("--slurm runs every shard. Leave out --shard, and give their number with --shards.")
    folders = {shard: shard.folder_in(output) for shard in Shard.all_of(total)}
    _require_same_split(output, list(folders.values()))
    return folders


def run_as_array(
    output: Path,
    tasks: Mapping[Path, Callable[[], object]],
    flags: Mapping[str, Any],
    cluster: Cluster,
    watcher: Watcher,
    *,
    wait: bool,
) -> None:
    """Submit the tasks, unless an earlier command's jobs are still queued, and wait for them.

    `tasks` maps each shard's folder to a function that resumes by itself. `flags` are those that shape the results.
    """
    # Digests, because a URL may hold a key.
    digests = {name: sha256_hex(encode(str(value))) for name, value in flags.items()}
    with lock_folder(output):
        _require_same_split(output, list(tasks))
        if jobs := cluster.still_queued():
            _require_same_flags(output, cluster.folder / _FLAGS_FILE, digests, jobs)
            watcher.note(f"Jobs {some_of(jobs)} of this run are still in the queue, so nothing new was submitted.")
        else:
            write_file(cluster.folder / _FLAGS_FILE, dump_json(digests))
            jobs = cluster.submit(list(tasks.values()))
            watcher.note(f"Submitted jobs {some_of(jobs)}. Their logs are in {cluster.folder}.")
    if not wait:
        return
    watcher.note("Waiting for them. Ctrl-C leaves them running, and the same command waits again.")
    if failures := cluster.wait(jobs, lambda ended: watcher.progress(ended, len(jobs), 0)):
        raise InputError("\n  ".join(["Not every shard finished. The same command submits the rest again.", *failures]))


def _in_queue(ids: Sequence[str]) -> list[str]:
    """Ask squeue which jobs have not ended. submitit would ask sacct, whose accounting not every cluster has."""
    pauses = [1, 5, 30]
    while True:
        done = subprocess.run(
            ["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True
        )
        if done.returncode == 0:
            return [job for job in ids if job in done.stdout.split()]
        if not pauses:
            raise InputError(f"squeue failed ({done.stderr.strip()}). The jobs go on: run the same command later.")
        time.sleep(pauses.pop(0))


def _require_same_split(output: Path, folders: Sequence[Path]) -> None:
    if others := sorted({*output.glob(f"{SHARDS_FOLDER}/*-of-*")} - {*folders}):
        raise UsageError(f"{output}: was split into {others[0].name.rpartition('-')[2]} shards. Give that as --shards.")
    if (output / RUN_FILE).exists() and not (output / SHARDS_FOLDER).exists():
        raise UsageError(f"{output}: was begun without --slurm. Finish it that way, or choose a new output.")


def _require_same_flags(output: Path, record: Path, digests: Mapping[str, str], jobs: Sequence[str]) -> None:
    """Refuse queued jobs that have other flags, or this command would hand over their results as its own."""
    earlier = Node(read_json(record), str(record)).mapping() if record.exists() else {}
    if changed := [name for name, digest in digests.items() if earlier.get(name, digest) != digest]:
        raise UsageError(
            f"{output}: its jobs {some_of(jobs)} are still in the queue, with another {' and '.join(changed)}. "
            "Repeat their command, or choose a new output."
        )
