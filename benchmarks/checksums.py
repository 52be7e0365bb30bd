"""`checksums` against `sha256sum -c` on a synthetic bundle of real scale: 91,844 files, 1 GB.

Give the bundle's folder to use one that is already made.
"""

from pathlib import Path

from timing import REVIEWER, median_seconds, peak_megabytes, real_scale_release


def measure(bundle: Path) -> None:
    ours = (*REVIEWER, "checksums", "SHA256SUMS.txt")
    commands = {"sha256sum -c": ("sha256sum", "-c", "--quiet", "SHA256SUMS.txt"), "checksums": ours}
    seconds = median_seconds(commands, rounds=5, cwd=bundle)
    for name, taken in seconds.items():
        print(f"{name:<14}{taken:6.2f} s")
    print(f"ratio         {seconds['sha256sum -c'] / seconds['checksums']:6.2f}   (target: at least 3)")
    print(
        "memory        {:.0f} MB largest process, {:.0f} MB in all (target: under 150)".format(
            *peak_megabytes(ours, cwd=bundle)
        )
    )


if __name__ == "__main__":
    with real_scale_release() as folder:
        measure(folder)
