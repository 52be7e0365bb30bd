"""Time whole commands, in turns, so that a ratio compares like with like."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
REVIEWER = (sys.executable, "-I", "-S", ROOT / "reviewer_verify.py")

Command = Sequence[str | Path]


@contextmanager
def real_scale_release() -> Iterator[Path]:
    """The folder named on the command line, or else a new synthetic release in SpineFairBench's layout."""
    if len(sys.argv) > 1:
        yield Path(sys.argv[1]).resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        scale = ("--sources", "1000", "--filler-files", "85397", "--filler-bytes", "9600")
        subprocess.run(
            [sys.executable, "-m", "synthetic_spine", "--out", scratch, *scale], cwd=ROOT / "tests", check=True
        )
        yield Path(scratch)


def median_seconds(commands: Mapping[str, Command], *, rounds: int, cwd: Path = ROOT) -> dict[str, float]:
    """The first round only warms the file cache."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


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
