"""Time whole commands, in turns, so that a ratio compares like with like."""

import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
REVIEWER = (sys.executable, "-I", "-S", ROOT / "reviewer_verify.py")

Command = Sequence[str | Path]


def median_seconds(commands: Mapping[str, Command], *, rounds: int, cwd: Path = ROOT) -> dict[str, float]:
    """The first round only warms the file cache."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def peak_megabytes(command: Command, *, cwd: Path = ROOT) -> tuple[float, float]:
    """The largest process's resident memory, and all processes' together with shared pages counted once."""
    largest = together = 0
    with psutil.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                usage = [member.memory_full_info() for member in (process, *process.children(recursive=True))]
            except psutil.Error:
                continue
            largest = max(largest, *(member.rss for member in usage))
            together = max(together, sum(getattr(member, "pss", member.rss) for member in usage))
            time.sleep(0.005)
    return largest / 1e6, together / 1e6
