"""The verifier's plain command line. `counterproof verify` runs the same one with another display."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..formats import locations
from ..formats.manifests import MANIFEST_FILE
from ..formats.terminal import run_command
from . import summary
from .checksums import check_checksums
from .results import Verification
from .verifier import verify, verify_identity


class Display:
    def progress(self, done: int, total: int) -> None:
        """Files hashed so far. The plain display stays quiet."""

    def show(self, lines: Iterable[summary.Line]) -> None:
        for _, text in lines:
            print(text)


def main() -> int:
    return run_command(lambda: run(sys.argv[1:], "reviewer_verify.py", Display()))


def run(arguments: Sequence[str], program: str, display: Display) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["verify", *arguments]
    options = _parser(program).parse_args(arguments)
    result: Verification = options.check(options, display)
    if options.json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        display.show(summary.summarise(result, options.not_proven))
    return 0 if result.ok else 1


def _verify(options: argparse.Namespace, display: Display) -> Verification:
    return verify(
        options.artifacts,
        strict=options.strict,
        expect_sha256=options.expect_sha256,
        images=options.images,
        progress=display.progress,
    )


def _checksums(options: argparse.Namespace, display: Display) -> Verification:
    check = check_checksums(options.manifest, root=options.root, strict=options.strict, progress=display.progress)
    return Verification(str(options.manifest), (check,), options.strict)


def _release_identity(options: argparse.Namespace, display: Display) -> Verification:
    return verify_identity(options.artifacts, progress=display.progress)


def _path(text: str) -> Path:
    # An unset shell variable must not quietly stand for the current folder.
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program,
        description="Check that a release's files, tables and intervals follow from its raw outputs. "
        "With no command, `verify` runs on the shipped bundle.",
        epilog="Exit code: 0 if nothing failed, 1 for a failure or unreadable input, 2 for bad usage.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, purpose: str, *, bundle: bool = True) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if bundle:
            command.add_argument("--artifacts", type=_path, metavar="PATH", help="default: the shipped bundle")
        command.add_argument("--json", action="store_true", help="print the result as JSON, and nothing else")
        command.add_argument("--strict", action="store_true", help="also fail on anything unlisted or not checked")
        return command

    command = add("verify", "run every check that applies, interval replay included")
    command.add_argument("--expect-sha256", metavar="DIGEST", help=f"the published digest of {MANIFEST_FILE}")
    command.add_argument("--images", type=_path, metavar="DIR", help="your copy of images that the bundle withholds")
    command.set_defaults(check=_verify, not_proven=summary.BEYOND_REPLAY)

    command = add("checksums", "compare files with a checksum manifest or a BagIt bag", bundle=False)
    command.add_argument(
        "manifest",
        nargs="?",
        type=_path,
        default=locations.SHIPPED_BUNDLE / MANIFEST_FILE,
        metavar="MANIFEST_OR_BAG",
        help="default: the shipped bundle's manifest",
    )
    command.add_argument("--root", type=_path, metavar="DIR", help="where names start; default: the manifest's folder")
    command.set_defaults(check=_checksums, not_proven=summary.BEYOND_CHECKSUMS)

    command = add("release-identity", "check that this is a release that release_manifest.json pins")
    command.set_defaults(check=_release_identity, not_proven=summary.BEYOND_IDENTITY)
    return parser
