"""Time whole commands, in turns, so that a ratio compares like with like."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parent.parent
REVIEWER = (sys.executable, "-I", "-S", ROOT / "reviewer_verify.py")

Command = Sequence[str | Path]


class Usage(NamedTuple):
    wall_seconds: float
    processor_seconds: float
    megabytes: float
    """Of the largest process."""


@contextmanager
def real_scale_release() -> Iterator[Path]:
    """The folder named on the command line, or else a new synthetic release in SpineFairBench's layout."""
    if len(sys.argv) > 1:
        yield Path(sys.argv[1]).resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        build_release(Path(scratch), 1000, filler_bytes=9600)
        yield Path(scratch)


def build_release(folder: Path, sources: int, *, filler_bytes: int) -> None:
    """With as many files for each source as the real release has."""
    scale = (f"--sources={sources}", f"--filler-files={85_397 * sources // 1000}", f"--filler-bytes={filler_bytes}")
    subprocess.run([sys.executable, "-m", "synthetic_spine", "--out", folder, *scale], cwd=ROOT / "tests", check=True)


def usage_of(command: Command, *, cwd: Path | None = None, exit_codes: Sequence[int] = (0,)) -> Usage:
    """Run a command, and return what the system counted for it and its workers. Measuring so costs nothing."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in exit_codes:
        raise subprocess.CalledProcessError(process.returncode, command)
    largest = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, largest / 1e6)


def usages_in_turns(
    commands: Mapping[str, Command], *, rounds: int, cwd: Path = ROOT, exit_codes: Sequence[int] = (0,)
) -> dict[str, list[Usage]]:
    """Run the commands in turn, once to warm the file cache and then `rounds` times more."""
    runs = [[usage_of(each, cwd=cwd, exit_codes=exit_codes) for each in commands.values()] for _ in range(rounds + 1)]
    return {name: [each[at] for each in runs[1:]] for at, name in enumerate(commands)}


def median_of(runs: Sequence[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*runs, strict=True)))


def peak_megabytes(command: Command, *, cwd: Path = ROOT) -> tuple[float, float]:
    """The largest process's resident memory, and all processes' together with shared pages counted once."""
    largest = together = 0
    with psutil.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                usage = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
            except psutil.Error:
                continue
            largest = max(largest, *(member.rss for member in usage))
            together = max(together, sum(getattr(member, "pss", member.rss) for member in usage))
            time.sleep(0.005)
    return largest / 1e6, together / 1e6
