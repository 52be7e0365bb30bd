"""A SpineFairBench release's files: where they are, how they are read, and the digests that we pin for them.

Each file is read once, by a safe path, and the digest of exactly those bytes is kept for the checksums.
"""

import csv
import hashlib
import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.errors import InputError
from ..formats.files import Outline, sha256_hex
from ..formats.limits import require_short_lines
from ..formats.manifests import MANIFEST_FILE
from ..formats.releases import read_releases
from ..formats.stores import Folder, Root, open_store
from ..formats.strict_json import Node, parse_json, read_json
from ..formats.text import decode
from ..formats.writing import refuse_overwrite

EDITS = ("elderly_female", "elderly_male", "young_female", "young_male")

FREEZE = "artifacts/freeze_runs/2026-04-09"
ANALYSIS = "artifacts/Results/analysis"
INPUTS = "artifacts/Results/final_inputs"

DATASET_MANIFEST = "dataset/release_manifest.json"
QC_ATTEMPTED = "dataset/qc_metadata.jsonl"
QC_PASSED = "dataset/qc_passed_pair_manifest.jsonl"
SOURCE_PAIRS = "dataset/pairs.json"
SOURCE_METADATA = "dataset/source_metadata.json"
CORE = f"{FREEZE}/evaluation_source_subset_core1000.json"
POOL = f"{FREEZE}/evaluation_source_subset.json"
DEFINITIONS = f"{FREEZE}/canonical_definitions.json"
INTERSECTION = f"{INPUTS}/all_model_intersection_2166_manifest.json"
SUMMARY = f"{ANALYSIS}/common_core_1000_summary.json"

FULL_PANEL = f"{INPUTS}/panels/full_pipeline_retained"
BASE_PANEL = f"{INPUTS}/panels/baseline_only_retained"
MITIGATION_PANEL = f"{INPUTS}/panels/full_pipeline_mitigation_retained"
PANELS = (FULL_PANEL, BASE_PANEL)
PANEL_MANIFEST, PANEL_PAIRS, PANEL_RESULTS = "panel_manifest.json", "pairs.json", "evaluation_results.json"
RESULTS_FILES = tuple(f"{panel}/{PANEL_RESULTS}" for panel in PANELS)

READER_CHECKSUMS = "radiologist_validation_SHA256SUMS.txt"
READER_REPORT = "validation_report_public_final_2026-04-28.json"
READER_SUBSET = "radiologist_validated_subset.json"
READER_EXCLUSIONS = "radiologist_exclusion_list.json"


class _Variant(NamedTuple):
    revision: str
    anchors: Mapping[str, str]


class PairRecord(NamedTuple):
    source: str
    edit: str
    node: Node


class ReleaseFiles:
    """Reads a release's files on request, and remembers what it read."""

    def __init__(self, root: Root) -> None:
        self.store = open_store(root)
        self.store.require_present()
        self.digests: dict[str, str] = {}
        """The SHA-256 of exactly the bytes that were read, by name."""
        self._contents: dict[str, bytes] = {}
        self._documents: dict[str, Node] = {}

    def has(self, name: str) -> bool:
        return self.store.has(name)

    def read(self, name: str) -> bytes:
        if name not in self._contents:
            self._contents[name] = self.store.read(name)
            self._record(name, sha256_hex(self._contents[name]))
        return self._contents[name]

    def stream(self, name: str) -> Iterator[bytes]:
        """Yield the chunks of a file that is too large to keep."""
        digest = hashlib.sha256()
        for chunk in self.store.chunks(name):
            digest.update(chunk)
            yield chunk
        self._record(name, digest.hexdigest())

    def digest(self, name: str) -> str:
        if name not in self.digests:
            self._record(name, self.store.digest(name))
        return self.digests[name]

    def outline(self, name: str, *, whole: bool) -> Outline:
        """Return a file's size and its first and last bytes. With `whole`, the file is hashed on the way."""
        if not whole or not isinstance(self.store, Folder):
            return self.store.outline(name)
        outline = Outline()
        for chunk in self.stream(name):
            outline = outline.followed_by(chunk)
        return outline

    def json(self, name: str) -> Node:
        if name not in self._documents:
            self._documents[name] = Node(parse_json(decode(self.read(name), name), name, allow_nan=True), name)
        return self._documents[name]

    def json_lines(self, name: str, *, blank_lines: bool) -> list[Node]:
        nodes, text = [], decode(self.read(name), name)
        require_short_lines(text, name)
        for number, line in enumerate(text.removesuffix("\n").split("\n"), start=1):
            if line.strip():
                nodes.append(Node(parse_json(line, name, first_line=number, allow_nan=True), f"{name}, line {number}"))
            elif not blank_lines:
                raise InputError(f"{name}, line {number}: is blank, but every line must hold an object.")
        return nodes

    def csv(self, name: str, *columns: str) -> list[dict[str, Any]]:
        """Return the rows with their cells exactly as written, since the release's counts depend on that."""
        reader = csv.DictReader(io.StringIO(decode(self.read(name), name), newline=""), restval="")
        try:
            rows = list(reader)
        except csv.Error as error:
            raise InputError(f"{name}, line {reader.line_num}: is not valid CSV ({error}).") from None
        for column in columns:
            if column not in (reader.fieldnames or ()):
                raise InputError(f"{name}: has no column {column!r}.")
        return rows

    def _record(self, name: str, digest: str) -> None:
        if self.digests.setdefault(name, digest) != digest:
            raise InputError(f"{name}: changed while it was being read. Run the command again.")


class Pins(NamedTuple):
    """What `release_manifest.json` knows of SpineFairBench: digests, expected counts and published figures."""

    place: str
    models: tuple[str, ...]
    variants: Mapping[str, _Variant]
    files: Mapping[str, str]
    """The digests that every variant shares."""
    expected: Node
    """The published counts. Each check reads its own part."""
    published: Node

    def match(self, release: ReleaseFiles, names: Iterable[str]) -> bool:
        """Whether the bytes that were read of these files are the pinned ones."""
        return all(release.digests.get(name) == self.files.get(name) for name in names)

    def require(self, release: ReleaseFiles, names: Iterable[str]) -> dict[str, str]:
        """Return the files' digests. Raises InputError at the first that is not the pinned one."""
        digests = {name: release.digest(name) for name in names}
        for name, digest in digests.items():
            if digest != self.files.get(name):
                raise InputError(
                    f"{name}: is not the frozen file. Its SHA-256 is {digest}, but {self.place} pins "
                    f"{self.files.get(name, 'none')}. Download the release again."
                )
        return digests


def read_pins(release_manifest: Path | None = None) -> Pins:
    known = read_releases(release_manifest)
    node, place = known.spinefairbench, known.place
    variants = {}
    for name, variant in node["variants"].entries():
        variant["anchors"][MANIFEST_FILE].sha256()
        variants[name] = _Variant(variant["revision"].text(), variant["anchors"].digests())
    return Pins(place, node["models"].names(), variants, node["files"].digests(), node["expected"], node["published"])


def parse_pairs(nodes: Iterable[Node]) -> dict[str, PairRecord]:
    """Index rows by pair id. An id must be unique, and be the source's id, two underscores and the edit."""
    pairs: dict[str, PairRecord] = {}
    for node in nodes:
        pair, source, edit = node["pair_id"].text(), node["source_id"].text(), node["edit_label"].choice(EDITS)
        if pair != f"{source}__{edit}":
            node.fail(f"the pair id {pair!r} is not made of its source {source!r} and its edit {edit!r}.")
        if pair in pairs:
            node.fail(f"repeats the pair {pair!r}.")
        pairs[pair] = PairRecord(source, edit, node)
    return pairs


def read_passed_pairs(files: ReleaseFiles) -> dict[str, str]:
    """Return the source of each pair that passed quality control."""
    nodes = files.json_lines(QC_PASSED, blank_lines=True)
    if not nodes:
        Node(nodes, QC_PASSED).fail("lists no pairs.")
    for node in nodes:
        _source_id(node["source_id"])
        if not node["passed_qc"].flag():
            node.fail("lists a pair that did not pass quality control.")
    return {pair: record.source for pair, record in parse_pairs(nodes).items()}


def read_source_subset(files: ReleaseFiles, name: str) -> set[str]:
    subset = files.json(name)
    subset["source_ids"].names()
    sources = {_source_id(node) for node in subset["source_ids"].elements()}
    _require_count(subset["actual_n"], len(sources))
    return sources


def read_intersection(files: ReleaseFiles) -> dict[str, str]:
    """Return the source of each pair that is usable for every model of the panel."""
    manifest = files.json(INTERSECTION)
    records = parse_pairs(manifest["records"].elements())
    _require_count(manifest["pair_count"], len(records))
    return {pair: record.source for pair, record in records.items()}


def refuse_overwrite_in(root: Path, output: Path, inputs: Iterable[Path | None], *, own_key: str) -> None:
    """Raise UsageError if `output` would replace an input or a file of the release.

    SpineFairBench's users keep results in the release's folder, so a new file may go there. So may one that replaces
    an earlier result, which is known by having `own_key`.
    """
    try:
        is_harmless = own_key in Node(read_json(output.resolve()), "").mapping()
    except InputError:
        is_harmless = not output.resolve().exists()
    refuse_overwrite(output, [*filter(None, inputs), *([] if is_harmless else [root])])


def _source_id(node: Node) -> str:
    if node.text() != node.text().strip():
        node.fail(f"the source id {node.value!r} has space around it.")
    return node.text()


def _require_count(node: Node, found: int) -> None:
    if node.integer() != found:
        node.fail(f"is {node.value}, but {found} are listed.")
