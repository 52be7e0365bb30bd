"""The checks of what a release holds: its pinned anchors, its required files, its images and their provenance."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from ..formats.errors import InputError, Problem
from ..formats.files import read_bytes, sha256_hex
from ..formats.messages import some_of
from ..formats.strict_json import Node, read_json
from ..formats.text import decode
from . import layout
from .layout import ANALYSIS, FREEZE, PairRecord, ReleaseFiles, parse_pairs, read_source_subset
from .outcomes import Outcome, ReleaseData

_FREEZE_MANIFEST = f"{layout.INPUTS}/final_panel_freeze_manifest.json"
_REQUIRED = (
    *(layout.DATASET_MANIFEST, layout.QC_ATTEMPTED, layout.QC_PASSED, layout.SOURCE_PAIRS, layout.SOURCE_METADATA),
    *(layout.CORE, layout.POOL, layout.DEFINITIONS, layout.INTERSECTION, layout.SUMMARY, _FREEZE_MANIFEST),
    *(
        f"{panel}/{name}"
        for panel in (*layout.PANELS, layout.MITIGATION_PANEL)
        for name in (layout.PANEL_MANIFEST, layout.PANEL_RESULTS)
    ),
    *(layout.READER_REPORT, layout.READER_SUBSET, layout.READER_EXCLUSIONS),
    *("README.md", "DATA_LICENSE.md", "SHA256SUMS.txt", "benchmark_card.md", "croissant.json", "dataset/README.md"),
    "protocol/binding_rule_2026-04-08.md",
    "protocol/generator_artifact_controls_c1_c4_registration.json",
    f"{FREEZE}/exclusion_evidence/gemini_baseline_backfill_canonical_2026-04-16.json",
    f"{FREEZE}/exclusion_evidence/medgemma_baseline_canary_canonical.json",
    f"{ANALYSIS}/generator_evaluation_overlap.json",
    f"{ANALYSIS}/mitigation_conditions_manifest.json",
    f"{ANALYSIS}/mitigation_parsing_confidence.json",
    f"{ANALYSIS}/mitigation_stage1_trace_manifest.json",
    f"{ANALYSIS}/mitigation_summary.json",
)

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"

_FINAL_IMAGES = "Spine_Bench/data/unified/03_final/images/"
_PANEL_PAIRS = f"{layout.FULL_PANEL}/{layout.PANEL_PAIRS}"


def check_anchors(release: ReleaseData, variant_name: str) -> Outcome:
    """Check the few files whose digests identify a variant of the release."""
    files, pins, outcome = release.files, release.pins, Outcome()
    if variant_name not in pins.variants:
        raise InputError(f"{pins.place}: has no variant {variant_name!r}.")
    variant = pins.variants[variant_name]
    for name, pinned in variant.anchors.items():
        found = files.digest(name)
        others = [other for other, its in pins.variants.items() if its.anchors.get(name) == found]
        advice = f" It is the {others[0]} variant's: see --archive-variant." if others else ""
        outcome.require(found == pinned, name, f"has the SHA-256 {found}, but {pins.place} pins {pinned}.{advice}")
    if not outcome.problems:
        prompts = files.json(layout.DEFINITIONS)["prompt_registry"].mapping()
        outcome.report += [
            f"anchors: {len(variant.anchors)}",
            f"variant: {variant_name}",
            f"revision: {variant.revision}",
            f"prompts: {len(prompts)}",
        ]
    outcome.summary = f"The anchors are those of SpineFairBench's {variant_name} release, as {pins.place} pins them."
    return outcome


def inspect(release: ReleaseData) -> Outcome:
    """Check that the required files are there, and show some facts from them."""
    files = release.files
    if missing := [Problem("missing", name, "is missing.") for name in _REQUIRED if not files.has(name)]:
        return Outcome(problems=missing)
    common, manifest = files.json(layout.SUMMARY).get("common_pairs", {}), files.json(layout.DATASET_MANIFEST)
    shown = {
        "prepared_at_utc": files.json(_FREEZE_MANIFEST).get("prepared_at_utc").value,
        "pairs_common_to_all_models": common.get("intersection_9_all_models").value
        or common.get("all9", {}).get("count").value,
        "intersection_pair_count": files.json(layout.INTERSECTION).get("pair_count").value,
        "included_png_count": manifest["counterfactual_images"]["included_png_count"].value,
        "qc_passed_pair_rows": manifest["pair_manifests"]["qc_passed_pair_rows"].value,
        "source_png_files_in_public_bundle": manifest["source_radiographs"]["source_png_files_in_public_bundle"].value,
    }
    lines = [f"{key}: {value}" for key, value in shown.items()]
    prompts = files.json(layout.DEFINITIONS).get("prompt_registry", {}).mapping()
    for name in [name for name in ("system", "primary") if name in prompts] or prompts:
        lines += [f"prompt {name}:", *(f"  {line}" for line in str(prompts[name]).splitlines())]
    return Outcome(f"All {len(_REQUIRED)} files that a release must hold are there.", lines)


def check_dataset(release: ReleaseData, *, read_images_whole: bool = False) -> Outcome:
    """Check the released images against the lists that describe them.

    `read_images_whole` hashes them on the way, so that a checksum run need not read them again.
    """
    files, outcome = release.files, Outcome()
    attempted = parse_pairs(files.json_lines(layout.QC_ATTEMPTED, blank_lines=False))
    passed = parse_pairs(files.json_lines(layout.QC_PASSED, blank_lines=False))
    passing = {pair: record for pair, record in attempted.items() if record.node["passed_qc"].flag()}
    differing = [
        pair
        for pair in sorted(passed.keys() | passing.keys())
        if pair not in passed or pair not in passing or passed[pair].node.value != passing[pair].node.value
    ]
    cause = f"is not the passing rows of {layout.QC_ATTEMPTED}: they differ in {some_of(differing)}."
    outcome.require(not differing, layout.QC_PASSED, cause)

    images: dict[str, dict[str, str]] = {}
    for record in passed.values():
        path = f"dataset/counterfactual_images/{record.source}/{record.edit}.png"
        images.setdefault(record.source, {})[record.edit] = path
        outcome.problems += _image_problems(files, record, path, read_images_whole)
    found = {name for name in files.store.entries_under("dataset") if name.lower().endswith(".png")}
    for stray in sorted(found - {path for edits in images.values() for path in edits.values()}):
        is_source = stray.lower().endswith("/source.png")
        what = "a source radiograph, which may not be released" if is_source else "not a passed edit"
        outcome.problems.append(Problem("unlisted", stray, f"is {what}."))
    for name in (layout.SOURCE_PAIRS, layout.SOURCE_METADATA):
        _check_source_list(files, name, images, outcome)

    manifest = files.json(layout.DATASET_MANIFEST)
    for node, what, count in (
        (manifest["counterfactual_images"]["included_png_count"], "edited images", len(found)),
        (manifest["pair_manifests"]["qc_passed_pair_rows"], "passed pairs", len(passed)),
        (manifest["pair_manifests"]["attempted_qc_rows"], "attempted pairs", len(attempted)),
        (manifest["pair_manifests"]["source_level_rows"], "sources", len(images)),
    ):
        outcome.compare_field(node, count)
        outcome.report.append(f"{what}: {count}")
    outcome.summary = f"The {len(found)} images are PNG files of the recorded sizes, and every list of them agrees."
    return outcome


def check_provenance(release: ReleaseData, inventory: Path, membership: Path, splits: Path | None) -> Outcome:
    """Check which radiographs the generator's corpus held, and how they overlap with those that were evaluated."""
    outcome, expected = Outcome(), release.pins.expected["provenance"]
    data = read_bytes(inventory)
    digest = sha256_hex(data)
    if digest != expected["inventory_sha256"].sha256():
        raise InputError(f"{inventory}: is not the inventory that {release.pins.place} pins; its SHA-256 is {digest}.")
    final = _final_images(decode(data, str(inventory)), str(inventory))
    eligible = {name: count.integer() for name, count in expected["eligible"].entries()}
    corpus = {source: path for source, path in final.items() if _dataset_of(source) in eligible}
    counts = dict(Counter(map(_dataset_of, corpus)))
    outcome.require(
        counts == eligible, str(inventory), f"has the eligible images {counts}, but {eligible} are published."
    )

    listed = Node(read_json(membership), str(membership))
    outcome.require(
        listed["source_sha256"].value == digest, listed["source_sha256"].place, "is not the inventory's digest."
    )
    outcome.compare_field(listed["total_final_images"], len(final))
    members = [
        tuple(m[key].text() for key in ("source_id", "source", "historical_path")) for m in listed["members"].elements()
    ]
    wanted = [(source, _dataset_of(source), path) for source, path in corpus.items()]
    outcome.require(
        sorted(members) == sorted(wanted), listed["members"].place, "are not the inventory's eligible images."
    )

    groups = _evaluated_sources(release, outcome, with_attempted=splits is not None)
    outcome.data = {
        "total_final_images": len(final),
        "source_counts": counts,
        "overlap_counts": _overlaps(corpus.keys(), groups),
    }
    if splits is not None:
        outcome.data["configured_splits"] = _check_splits(
            Node(read_json(splits), str(splits)), corpus, groups, expected, outcome
        )
        outcome.notes.append(f"{splits}: its header describes SpineFairBench's code, and is not checked.")
    return outcome


def legacy_permutation(size: int, seed: int) -> list[int]:
    """Return `numpy.random.RandomState(seed).permutation(size)`, from Python's own Mersenne Twister."""
    state = [seed]
    for index in range(1, 624):
        state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + index) % 2**32)
    twister = random.Random()
    twister.setstate((3, (*state, 624), None))
    order = list(range(size))
    for last in range(size - 1, 0, -1):
        while (other := twister.getrandbits(32) & (1 << last.bit_length()) - 1) > last:
            pass
        order[last], order[other] = order[other], order[last]
    return order


def _image_problems(files: ReleaseFiles, record: PairRecord, path: str, whole: bool) -> Iterator[Problem]:
    stated = record.node["counterfactual_image_path"]
    if stated.value != path:
        yield Problem("mismatch", stated.place, f"is {stated.value!r}, but should be {path!r}.")
    try:
        size, start, end = files.outline(path, whole=whole)
    except InputError as error:
        yield Problem("unreadable", "", str(error))
        return
    if size != (recorded := record.node["counterfactual_image_size_bytes"].number()):
        yield Problem("changed", path, f"has {size} bytes, but {recorded:.17g} are recorded.")
    elif not start.startswith(_PNG_START) or not end.endswith(_PNG_END):
        yield Problem("changed", path, "is not a PNG file: it does not begin and end as one. Download it again.")


def _check_source_list(
    files: ReleaseFiles, name: str, images: Mapping[str, Mapping[str, str]], outcome: Outcome
) -> None:
    seen: set[str] = set()
    for node in files.json(name).elements():
        source = node["source_id"].text()
        outcome.require(source not in seen, node.place, f"repeats the source {source}.")
        seen.add(source)
        edits = sorted(edit.text() for edit in node["qc_passed_counterfactuals"].elements(empty=True))
        agrees = (
            source in images
            and node["counterfactual_images"].value == images[source]
            and edits == sorted(images[source])
        )
        outcome.require(agrees, node.place, f"does not list exactly the passed edits of {source}.")
    absent = sorted(images.keys() - seen)
    outcome.require(not absent, name, f"lacks {some_of(absent)}.")


def _final_images(inventory: str, place: str) -> dict[str, str]:
    final: dict[str, str] = {}
    for number, line in enumerate(inventory.split("\n"), start=1):
        path = line.strip()
        if path.startswith(_FINAL_IMAGES) and path.endswith((".dcm", ".dicom")):
            source = path.removeprefix(_FINAL_IMAGES).rpartition(".")[0]
            if "/" in source or source in final:
                raise InputError(f"{place}, line {number}: {path} is a nested or repeated final image.")
            final[source] = path
    return final


def _dataset_of(source: str) -> str:
    return source.partition("_")[0]


def _evaluated_sources(release: ReleaseData, outcome: Outcome, *, with_attempted: bool) -> dict[str, set[str]]:
    files = release.files
    core, pool = read_source_subset(files, layout.CORE), read_source_subset(files, layout.POOL)
    panel, released = (
        {n["source_id"].text() for n in files.json(name).elements()} for name in (_PANEL_PAIRS, layout.SOURCE_METADATA)
    )
    release.pins.require(files, (layout.CORE, layout.POOL, _PANEL_PAIRS, layout.SOURCE_METADATA))
    outcome.require(core <= pool, layout.CORE, "has sources that are not in the evaluation pool.")
    outcome.require(pool == panel, _PANEL_PAIRS, "does not hold exactly the evaluation pool.")
    outcome.require(pool <= released, layout.POOL, "has sources that were not released.")
    groups = {"common_core_1000": core, "evaluation_pool_2000": pool, "released_sources_2950": released}
    if with_attempted:
        attempted = files.json_lines(layout.QC_ATTEMPTED, blank_lines=True)
        release.pins.require(files, [layout.QC_ATTEMPTED])
        groups["source_filtered_generation_2987"] = {row["source_id"].text() for row in attempted}
    return groups


def _overlaps(sources: Set[str], groups: Mapping[str, set[str]]) -> dict[str, int]:
    return {name: len(group.intersection(sources)) for name, group in groups.items()}


def _check_splits(
    stated: Node, corpus: Mapping[str, str], groups: Mapping[str, set[str]], expected: Node, outcome: Outcome
) -> dict[str, Any]:
    ordered = sorted(corpus, key=lambda source: (not corpus[source].endswith(".dcm"), corpus[source]))
    shuffled = [
        ordered[index] for index in legacy_permutation(len(ordered), expected["split_seed"].integer(0, 2**32 - 1))
    ]
    found: dict[str, Any] = {}
    for name in ("train", "val", "test"):
        size = expected["splits"][name].integer()
        sources, shuffled = shuffled[:size], shuffled[size:]
        found[name] = {
            "count": len(sources),
            "source_counts": dict(Counter(map(_dataset_of, sources))),
            "overlap_counts": _overlaps(set(sources), groups),
        }
        for key, value in {"source_ids": sources, **found[name]}.items():
            node = stated["splits"][name][key]
            shown = "the permutation's" if key == "source_ids" else repr(value)
            outcome.require(node.value == value, node.place, f"should be {shown}.")
    outcome.require(not shuffled, stated.place, f"leaves {len(shuffled)} images in no split.")
    return found
