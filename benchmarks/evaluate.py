"""How `evaluate` and the check of its zip grow, with ten times CheXNet's films and with ten times the models.

All inputs are synthetic, with 14 classes and about 3.6 films a patient. Every setting is the default, and every time
is processor time. Memory is that of the largest process.
"""

import argparse
import math
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import Usage, usage_of

COUNTERPROOF = Path(sys.executable).with_name("counterproof")
PREVALENCES = (0.108, 0.026, 0.123, 0.176, 0.051, 0.06, 0.011, 0.049, 0.043, 0.018, 0.023, 0.016, 0.033, 0.002)


class Size(NamedTuple):
    films: int
    models: int

    @property
    def outputs(self) -> int:
        return self.films * self.models

    @property
    def paired_outputs(self) -> int:
        """Every two models are compared on every film, and so is each model with the baseline."""
        return self.films * math.comb(self.models + 1, 2)


GROWTHS = {"films": (Size(22_400, 1), Size(224_000, 1)), "models": (Size(2_240, 5), Size(2_240, 50))}


def write_study(folder: Path, size: Size) -> list[Path]:
    """Write `truth.csv`, and return a file for each model. No rows are kept, since a child inherits our peak memory."""
    classes, patients = ",".join(f"finding{at}" for at in range(len(PREVALENCES))), size.films * 62 // 224
    rng, paths = random.Random(0), [folder / f"model-{model}.csv" for model in range(size.models)]
    truths = bytes(rng.random() < prevalence for _ in range(size.films) for prevalence in PREVALENCES)

    def truth_of(film: int) -> bytes:
        return truths[film * len(PREVALENCES) : (film + 1) * len(PREVALENCES)]

    with (folder / "truth.csv").open("w") as file:
        print(f"item,source,{classes}", file=file)
        for film in range(size.films):
            patient = film if film < patients else rng.randrange(patients)
            print(f"film{film:06}.png", patient, *truth_of(film), sep=",", file=file)
    for model, path in enumerate(paths):
        with path.open("w") as file:
            print(f"item,{classes}", file=file)
            for film in range(size.films):
                logits = (rng.gauss((1.4 + model / 100) * has - 3, 1) for has in truth_of(film))
                print(f"film{film:06}.png", *(f"{1 / (1 + math.exp(-x)):.8g}" for x in logits), sep=",", file=file)
    return paths


def measure(size: Size) -> dict[str, Usage]:
    """Either command raises an error if it fails, so a zip that does not verify ends the benchmark."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, release = Path(scratch), Path(scratch, "release.zip")
        files = (*write_study(folder, size), "--truth", folder / "truth.csv", "--output", release)
        return {
            "evaluate": usage_of([COUNTERPROOF, "evaluate", *files]),
            "verify": usage_of([COUNTERPROOF, "verify", "--artifacts", release]),
        }


def compare(small: Size, large: Size) -> None:
    print(f"{small.films:,} films x {small.models} models, and {large.films:,} x {large.models}", flush=True)
    before, after = measure(small), measure(large)
    for name in before:
        (_, seconds, megabytes), (_, more_seconds, more_megabytes) = before[name], after[name]
        print(
            f"  {name:<9}{seconds:7.1f} s {more_seconds:7.1f} s {more_seconds / seconds:5.1f}x"
            f"{megabytes:9,.0f} MB {more_megabytes:6,.0f} MB {more_megabytes / megabytes:5.1f}x"
        )
    outputs, pairs = large.outputs / small.outputs, large.paired_outputs / small.paired_outputs
    print(f"  Target: no faster than the job, which has {outputs:.0f}x the outputs and {pairs:.0f}x the paired ones.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=GROWTHS, action="append")
    for growth in parser.parse_args().only or GROWTHS:
        compare(*GROWTHS[growth])
