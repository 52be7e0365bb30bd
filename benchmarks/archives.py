"""Verifying a real-scale release inside its `.tar.gz`, against unpacking it first.

Give the release's folder to use one that is already made.
"""

import subprocess
import tempfile
from pathlib import Path

from timing import REVIEWER, real_scale_release, usages_in_turns


def measure(release: Path, scratch: Path) -> None:
    archive = scratch / "release.tar.gz"
    subprocess.run(["tar", "-c", "-I", "gzip -1", "-f", archive, "-C", release, "."], check=True)
    script = 'to=$(mktemp -d -p "$0") && tar xzf "$0/release.tar.gz" -C "$to" && "$@" --artifacts "$to"'
    commands = {
        "tar xzf, then verify": ("sh", "-c", script, scratch, *REVIEWER),
        "in place": (*REVIEWER, "--artifacts", archive),
    }
    usages = {name: run for name, (run,) in usages_in_turns(commands, rounds=1).items()}
    for name, (wall, processor, megabytes) in usages.items():
        print(f"{name:<22}{wall:6.1f} s {processor:6.1f} processor s {megabytes:5.0f} MB in its largest process")
    unpacked, in_place = usages.values()
    print(f"in place is {unpacked.wall_seconds / in_place.wall_seconds:.2f} times as fast (target: over 1)")


if __name__ == "__main__":
    with real_scale_release() as folder, tempfile.TemporaryDirectory() as temporary:
        measure(folder, Path(temporary))
