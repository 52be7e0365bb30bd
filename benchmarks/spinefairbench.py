"""The commands that read a panel, on a synthetic release of real scale: 71,964 reports.

The plain scan is one word-bounded regex search for each keyword in each report. That would take minutes, so it is
timed on a seeded sample of the reports, and scaled up.
Give the release's folder to use one that is already made.
"""

import json
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from timing import REVIEWER, median_of, real_scale_release, usages_in_turns

from counterproof.scoring.spine_text import LABELS, RECOMMENDATIONS, read_report
from counterproof.spinefairbench import layout

SAMPLE = 3000


def plain_scan_seconds(release: Path) -> float:
    """Time the searches alone, with their patterns compiled beforehand: no parsing and no bootstrap."""
    keywords = [word for listing in (*RECOMMENDATIONS.values(), *LABELS.values()) for word in listing.split(", ")]
    patterns = [re.compile(rf"\b{re.escape(keyword)}\b") for keyword in keywords]
    files = (release / name for name in layout.RESULTS_FILES)
    reports = [row["response"] for file in files for row in json.loads(file.read_bytes())]
    sample = random.Random(0).sample(reports, min(SAMPLE, len(reports)))
    start = time.perf_counter()
    for report in sample:
        lowered = report.lower()
        for pattern in patterns:
            pattern.search(lowered)
    return (time.perf_counter() - start) * len(reports) / len(sample)


def measure(release: Path, scratch: Path) -> None:
    # The synthetic files cannot meet the core scope's pins, so its 3,998 pairs are scored as a part of all.
    submission = (
        "--submission",
        release / "metrics" / "core_submission.json",
        "--scope",
        "qc-passed",
        "--allow-partial",
    )
    counterproof = Path(sys.executable).with_name("counterproof")
    commands = {
        "table2": (*REVIEWER, "table2", "--artifacts", release, "--recompute-ci"),
        "score": (counterproof, "score", "--artifacts", release, *submission, "--output", scratch / "score.json"),
        "verify": (*REVIEWER, "--artifacts", release),
        "noise-floor": (*REVIEWER, "noise-floor", "--artifacts", release),
        "report": (counterproof, "report", "--artifacts", release, "--output", scratch / "report.html"),
    }
    # A part of a scope is scored but gets no rank, for which `score` exits with 3.
    usage = {name: median_of(runs) for name, runs in usages_in_turns(commands, rounds=3, exit_codes=(0, 3)).items()}
    for name, (wall, processor, megabytes) in usage.items():
        print(f"{name:<12}{wall:6.2f} s {processor:6.2f} processor s {megabytes:5.0f} MB in its largest process")
    table2 = usage["table2"]
    print(f"score / table2: {usage['score'].wall_seconds / table2.wall_seconds:.2f} (target: at most 0.6)")
    for name, target in (("noise-floor", 3), ("report", 4)):
        ratio = usage[name].processor_seconds / table2.processor_seconds
        print(f"{name} / table2, in processor time: {ratio:.2f} (target: at most {target}; aim: 2)")

    start = time.perf_counter()
    read_report("I cannot read " * 75_000)
    print(f"1 MB of 'I cannot read' {time.perf_counter() - start:.3f} s (target: well under 1)", flush=True)

    plain = plain_scan_seconds(release)
    print(f"plain scan {plain:.0f} s, scaled up from a seeded sample of {SAMPLE:,} reports")
    print(f"plain scan / table2: {plain / table2.wall_seconds:.1f} (target: at least 40, in at most 400 MB)")


if __name__ == "__main__":
    with real_scale_release() as folder, tempfile.TemporaryDirectory() as temporary:
        measure(folder, Path(temporary))
