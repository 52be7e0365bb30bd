"""`checksums` against `sha256sum -c` on a synthetic bundle of real scale: 91,844 files, 1 GB.

Give the bundle's folder to use one that is already made.
"""

from pathlib import Path

from timing import REVIEWER, median_of, peak_megabytes, real_scale_release, usages_in_turns


def measure(bundle: Path) -> None:
    ours = (*REVIEWER, "checksums", "SHA256SUMS.txt")
    commands = {"sha256sum -c": ("sha256sum", "-c", "--quiet", "SHA256SUMS.txt"), "checksums": ours}
    usages = usages_in_turns(commands, rounds=5, cwd=bundle)
    for name, runs in usages.items():
        print(f"{name:<14}{median_of(runs).wall_seconds:6.2f} s")
    ratios = [plain.wall_seconds / own.wall_seconds for plain, own in zip(*usages.values(), strict=True)]
    print(f"ratio by run  {', '.join(f'{ratio:.2f}' for ratio in ratios)} (target: at least 3 in every run; aim: 4.5)")
    largest, together = peak_megabytes(ours, cwd=bundle)
    print(f"memory        {largest:.0f} MB largest process, {together:.0f} MB in all (target: under 150)")


if __name__ == "__main__":
    with real_scale_release() as folder:
        measure(folder)
