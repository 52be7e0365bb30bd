"""Time the commands that replay or freeze a bundle, each as a ratio within this run. The tables are synthetic.

With --earlier, each command is also run from another checkout, which needs its own .venv. Two targets are shares of the
time that commit f6c4b51 took.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from timing import ROOT, Command, Usage, median_of, usage_of, usages_in_turns

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
FREEZE_IN_PYTHON = (
    "import sys; from counterproof.publishing import freeze; freeze(scores=sys.argv[1], output=sys.argv[2])"
)


def reviewer(checkout: Path, *arguments: str | Path) -> Command:
    return sys.executable, "-I", "-S", checkout / "reviewer_verify.py", *arguments


def installed(checkout: Path, program: str, *arguments: str | Path) -> Command:
    return checkout / ".venv" / "bin" / program, *arguments


def write_scores(path: Path, models: int, sources: int) -> Path:
    draw = random.Random(0).random
    rows = (f"m{model},{at},p{at},{int(draw() < 0.5)},{draw()}\n" for model in range(models) for at in range(sources))
    path.write_text("".join(["model,item,source,correct,similarity\n", *rows]))
    return path


def show(title: str, usages: dict[str, Usage]) -> None:
    """Print each time, and the first one's as a share of it."""
    print(title)
    ours = next(iter(usages.values()))
    for name, (wall, processor, _) in usages.items():
        shares = f"the first row takes {ours.wall_seconds / wall:.2f} and {ours.processor_seconds / processor:.2f}"
        print(f"  {name:<36}{wall:6.1f} s wall {processor:6.1f} s processor   {shares}", flush=True)


def shipped(folder: Path, checkouts: dict[str, Path]) -> None:
    commands = {name: reviewer(checkout) for name, checkout in checkouts.items()}
    if shutil.which("taskset"):
        commands["on one core"] = ("taskset", "-c", str(min(os.sched_getaffinity(0))), *reviewer(ROOT))
    runs = usages_in_turns(commands, rounds=3)
    show("The shipped bundle with no packages (target: under 5 s wall)", {k: median_of(v) for k, v in runs.items()})


def report(folder: Path, checkouts: dict[str, Path]) -> None:
    arguments = "counterproof", "report", "--output", folder / "report.html"
    usages = {name: usage_of(installed(checkout, *arguments)) for name, checkout in checkouts.items()}
    usages["verify alone"] = usage_of(installed(ROOT, "counterproof", "verify"))
    show("The shipped bundle's report (target: 0.33 of the earlier processor time)", usages)


def rows(folder: Path, checkouts: dict[str, Path]) -> None:
    table, bundle = write_scores(folder / "large.csv", 10, 20_000), folder / "large"
    usage_of(installed(ROOT, "counterproof", "freeze", "--scores", table, "--output", bundle))
    usages = {name: usage_of(reviewer(its, "verify", "--artifacts", bundle)) for name, its in checkouts.items()}
    usages["with NumPy"] = usage_of(installed(ROOT, "counterproof", "verify", "--artifacts", bundle))
    show("200,000 rows of scores with no packages (target: 0.5 of the earlier processor time)", usages)


@contextmanager
def busy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def threads(folder: Path, checkouts: dict[str, Path]) -> None:
    table, bundle = write_scores(folder / "small.csv", 9, 4000), folder / "small"

    def freezing(command: Command) -> Usage:
        shutil.rmtree(bundle, ignore_errors=True)
        return usage_of(command, cwd=folder)

    for name, checkout in checkouts.items():
        command = installed(checkout, "counterproof", "freeze", "--scores", table, "--output", bundle)
        in_python = installed(checkout, "python", "-c", FREEZE_IN_PYTHON, table, bundle)
        usages = {"alone": freezing(command)}
        with busy_cores():
            usages["beside other work"] = freezing(command)
            usages["beside it, from Python"] = freezing(in_python)
            usages["beside it, with BLAS on one thread"] = freezing(("env", f"{THREAD_SETTINGS[0]}=1", *command))
        show(f"Freezing 36,000 rows, {name} (target: the same processor time in every row)", usages)


PARTS = {part.__name__: part for part in (shipped, report, rows, threads)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    for setting in THREAD_SETTINGS:
        os.environ.pop(setting, None)
    versions = {"this checkout": ROOT} | (
        {"the earlier checkout": options.earlier.resolve()} if options.earlier else {}
    )
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in options.only or PARTS:
            PARTS[chosen](Path(scratch), versions)
