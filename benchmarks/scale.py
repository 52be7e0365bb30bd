"""Time and memory at the real scale of 1,000 sources, and at ten times that. All inputs are synthetic.

The releases are in SpineFairBench's layout, with 91,844 files and about ten times as many. Their filler files have
256 bytes, not the real 9,600, at both scales. Building them takes a quarter of an hour and 7 GB, so give --folder to
keep them. The bundles are our own, frozen from a table of nine models, four items a source and two metrics.
"""

import argparse
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from timing import REVIEWER, Command, Usage, build_release, usage_of

SCALES = (1_000, 10_000)
COUNTERPROOF = Path(sys.executable).with_name("counterproof")
SCORE = (COUNTERPROOF, "score", "--output")
PANEL = [f"model-{number}" for number in range(9)]


def write_scores(path: Path, models: Sequence[str], sources: int) -> Path:
    rng = random.Random(path.name)
    rows = (
        f"{model},{source}-{item},{source},{int(rng.random() < 0.5 + rank / 100)},{rng.random()}\n"
        for rank, model in enumerate(models)
        for source in range(sources)
        for item in range(4)
    )
    with path.open("w") as file:
        file.write("model,item,source,correct,similarity\n")
        file.writelines(rows)
    return path


def release_commands(folder: Path, sources: int) -> Iterator[tuple[str, Command]]:
    release = folder / f"release-{sources}"
    if not (release / "SHA256SUMS.txt").exists():
        build_release(release, sources, filler_bytes=256)
    yield "release: checksums", (*REVIEWER, "checksums", release)
    yield "release: table2", (*REVIEWER, "table2", "--artifacts", release, "--recompute-ci")
    yield "release: verify", (*REVIEWER, "--artifacts", release)
    # The synthetic files cannot meet the core scope's pins, so its pairs are scored as a part of all.
    core = ("--submission", release / "metrics" / "core_submission.json", "--scope", "qc-passed", "--allow-partial")
    yield "release: score", (*SCORE, folder / "score.json", "--artifacts", release, *core)


def bundle_commands(folder: Path, sources: int) -> Iterator[tuple[str, Command]]:
    bundle = folder / f"bundle-{sources}"
    shutil.rmtree(bundle, ignore_errors=True)
    table = write_scores(folder / "panel.csv", PANEL, sources)
    yield "bundle: freeze", (COUNTERPROOF, "freeze", "--scores", table, "--output", bundle)
    yield "bundle: verify", (*REVIEWER, "--artifacts", bundle)
    table = write_scores(folder / "new.csv", ["new"], sources)
    yield "bundle: score", (*SCORE, folder / "score.json", "--artifacts", bundle, "--submission", table)


KINDS = {"release": release_commands, "bundle": bundle_commands}


def measure(folder: Path, rounds: int, kinds: Sequence[str]) -> None:
    """The least of each figure over the rounds, since the first must fill the file cache."""
    found: dict[str, dict[int, list[Usage]]] = {}
    folder.mkdir(parents=True, exist_ok=True)
    for kind, sources in product(kinds, SCALES * rounds):
        for name, command in KINDS[kind](folder, sources):
            # A part of a scope is scored but gets no rank, for which `score` exits with 3.
            found.setdefault(name, {}).setdefault(sources, []).append(usage_of(command, exit_codes=(0, 3)))
    print(f"{'':<20}{'wall, s':>26}{'processor, s':>26}{'largest process, MB':>26}")
    for name, runs in found.items():
        small, large = (map(min, zip(*runs[sources], strict=True)) for sources in SCALES)
        figures = (f"{one:10.1f}{ten:9.1f}{ten / one:6.1f}x" for one, ten in zip(small, large, strict=True))
        print(f"{name:<20}{''.join(figures)}")
    print("Target: time grows at most twelvefold, and memory no faster than the job needs.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, help="where the inputs are kept, and found again")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", choices=KINDS, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure((options.folder or Path(temporary)).resolve(), options.rounds, options.only or list(KINDS))
