"""Write a synthetic bundle. In tests/, run: python -m synthetic_spine --out FOLDER --sources 120"""

import argparse
from pathlib import Path

from .bundle import build


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="bundle root; must be new or empty")
    parser.add_argument("--sources", type=int, default=40, help="core sources, at least 3 (default 40)")
    parser.add_argument("--seed", type=int, default=0, help="seed for all content (default 0)")
    parser.add_argument("--report-chars", type=int, default=2000, help="typical report length (default 2000)")
    parser.add_argument("--filler-files", type=int, default=0, help="extra files to add and list (default 0)")
    parser.add_argument("--filler-bytes", type=int, default=1024, help="size of each extra file (default 1024)")
    args = parser.parse_args()
    if args.sources < 3:
        parser.error("--sources must be at least 3")
    if min(args.seed, args.report_chars, args.filler_files, args.filler_bytes) < 0:
        parser.error("the seed, counts and sizes cannot be negative")
    if args.out.exists() and (not args.out.is_dir() or any(args.out.iterdir())):
        parser.error(f"{args.out} exists and is not an empty directory")
    entries = build(args.out, args.sources, args.seed, args.report_chars, args.filler_files, args.filler_bytes)
    print(f"Wrote {args.out}: {args.sources} core sources, {entries} manifest entries")


if __name__ == "__main__":
    main()
