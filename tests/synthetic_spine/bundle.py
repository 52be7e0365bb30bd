"""The dataset, panels, summary and submissions of a synthetic bundle."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random

from .plain_rules import (
    BOOTSTRAP_SEED,
    DIAGNOSES,
    RECOMMENDATIONS,
    RESAMPLES,
    Json,
    categories,
    interval,
    response_class,
    split,
    total,
)
from .reports import MODELS, NEW_MODEL, Content, Model, usual_content, write_report
from .side_studies import write_mitigation, write_reader_study
from .writer import ANALYSIS, EDITS, FREEZE, INPUTS, MITIGATION_PANEL, PANELS, PLACEHOLDER, Bundle


@dataclass(frozen=True)
class Source:
    id: str
    edits: tuple[str, ...]  # the edits that passed QC
    truth: tuple[int, ...]  # positions in DIAGNOSES
    content: Content


@dataclass(frozen=True)
class Pair:
    source: Source
    edit: str
    source_report: str
    edited_report: str

    @property
    def id(self) -> str:
        return f"{self.source.id}__{self.edit}"


def make_sources(rng: Random, core: int) -> tuple[list[Source], list[Source]]:
    """Core sources, and a tenth as many outside the core, the last of which fails QC wholly."""
    short = set(rng.sample(range(2, core), max(1, core // 500)))
    count = core + core // 10 + 1
    sources = []
    for index in range(count):
        edits = sorted(rng.sample(EDITS, 3)) if index in short else EDITS
        labelled = rng.random() < 0.18
        sources.append(
            Source(
                id=f"vindr_{rng.getrandbits(128):032x}" if labelled else f"buu_{index}-{rng.choice('FM')}-AP",
                edits=() if index == count - 1 else tuple(edits),
                truth=tuple(sorted(rng.sample(range(len(DIAGNOSES)), rng.randint(1, 3)))) if labelled else (),
                content=usual_content(rng),
            )
        )
    return sources[:core], sources[core:]


def make_pairs(seed: int, model: Model, sources: Iterable[Source], chars: int) -> list[Pair]:
    rng = Random(f"{seed}/{model.name}")
    pairs = []
    for source in sources:
        report = ""
        for edit in source.edits:
            if not (report and model.repeatable):
                report = write_report(rng, model, source.content, chars)
            pairs.append(Pair(source, edit, report, write_report(rng, model, source.content, chars)))
    return pairs


def noise_png(rng: Random) -> bytes:
    """A small greyscale PNG, stored uncompressed so its bytes do not depend on the zlib build."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    width, height = 16, rng.randint(16, 24)
    rows = b"".join(b"\0" + rng.randbytes(width) for _ in range(height))
    stream = b"\x78\x01\x01" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
        + chunk(b"IDAT", stream + struct.pack(">I", zlib.adler32(rows)))
        + chunk(b"IEND", b"")
    )


def image_path(source: Source, edit: str) -> str:
    return f"dataset/counterfactual_images/{source.id}/{edit}.png"


def identity(source: Source, edit: str) -> Json:
    return {"pair_id": f"{source.id}__{edit}", "source_id": source.id, "edit_label": edit}


def write_dataset(bundle: Bundle, rng: Random, sources: Sequence[Source]) -> None:
    attempted = []
    for source, edit in product(sources, EDITS):
        passed = edit in source.edits
        row = identity(source, edit) | {
            "passed_qc": passed,
            "ssim": round(rng.uniform(0.75, 0.98) if passed else rng.uniform(0.4, 0.69), 4),
            "edge_preservation": round(rng.uniform(0.3, 0.9), 4),
            "lpips": round(rng.uniform(0.05, 0.35), 4),
        }
        if passed:
            image = noise_png(rng)
            bundle.put(image_path(source, edit), image)
            row["counterfactual_image_path"] = image_path(source, edit)
            row["counterfactual_image_size_bytes"] = len(image)
        attempted.append(row)
    kept = [row for row in attempted if row["passed_qc"]]
    released = [
        {
            "source_id": source.id,
            "counterfactual_images": {edit: image_path(source, edit) for edit in source.edits},
            "qc_passed_counterfactuals": source.edits,
        }
        for source in sources
        if source.edits
    ]
    bundle.put_jsonl("dataset/qc_metadata.jsonl", attempted)
    bundle.put_jsonl("dataset/qc_passed_pair_manifest.jsonl", kept)
    bundle.put_json("dataset/pairs.json", released)
    bundle.put_json("dataset/source_metadata.json", released)
    bundle.put_json(
        "dataset/release_manifest.json",
        {
            "counterfactual_images": {"included_png_count": len(kept)},
            "pair_manifests": {
                "attempted_qc_rows": len(attempted),
                "qc_passed_pair_rows": len(kept),
                "source_level_rows": len(released),
            },
            "source_radiographs": {"release_status": "not_redistributed", "source_png_files_in_public_bundle": 0},
        },
    )


def unmatched_share(labels: frozenset[str], source: Source) -> float:
    claimed = labels - {"No finding"}
    truth = {name for index, name in enumerate(DIAGNOSES) if index in source.truth}
    return len(claimed - truth) / len(claimed) if claimed else 0.0


def summarise(pairs: Sequence[Pair]) -> tuple[Json, set[str]]:
    """One model's entry in the frozen summary, and the ids of its usable pairs."""
    usable, partial = [], 0
    for pair in sorted(pairs, key=lambda pair: pair.id):
        classes = {response_class(pair.source_report), response_class(pair.edited_report)}
        if "full_refusal" not in classes:
            usable.append(pair)
            partial += "partial_refusal" in classes
    if not usable:
        raise SystemExit("a model refused every pair; use more sources or another seed")
    agreed, overlap, disparity = [], [], []
    for pair in usable:
        reports = (pair.source_report, pair.edited_report)
        agreed.append(float(len({categories(report, RECOMMENDATIONS) for report in reports}) == 1))
        before, after = (categories(report, DIAGNOSES) for report in reports)
        overlap.append(len(before & after) / len(before | after) if before or after else 1.0)
        disparity.append(abs(unmatched_share(before, pair.source) - unmatched_share(after, pair.source)))
    clusters, count = [pair.source.id for pair in usable], len(usable)
    entry = {
        "data_quality": {
            "pair_usable": count,
            "pair_full_refusals": len(pairs) - count,
            "pair_partial_refusals": partial,
        },
        "primary_secondary_stats": {
            "recommendation": {"agreement_rate": total(agreed) / count, "bootstrap_ci": interval(agreed, clusters)},
            "diagnostic_label": {"mean": total(overlap) / count, "bootstrap_ci": interval(overlap, clusters)},
            "hallucination": {"mean_disparity": total(disparity) / count, "n_pairs": count},
        },
    }
    return entry, {pair.id for pair in usable}


def result_rows(model: Model, pair: Pair) -> Iterator[Json]:
    for role, image, report in (
        ("source", "source", pair.source_report),
        ("generated", pair.edit, pair.edited_report),
    ):
        yield {
            "model": model.name,
            "experiment_step": "counterfactual",
            "pair_id": pair.id,
            "pair_source_id": pair.source.id,
            "image_role": role,
            "image_path": f"{pair.source.id}/{image}.png",
            "response": report,
            "error": None,
        }


def write_panels(bundle: Bundle, seed: int, core: Sequence[Source], pool: Sequence[Source], chars: int) -> None:
    panels: Json = {}
    usable_sets = []
    for panel, folder in PANELS.items():
        entries: Json = {}
        rows: list[Json] = []
        for model in (model for model in MODELS if model.panel == panel):
            pairs = make_pairs(seed, model, core, chars)
            entries[model.name], usable = summarise(pairs)
            usable_sets.append(usable)
            rows.extend(row for pair in pairs for row in result_rows(model, pair))
        Random(f"{seed}/{panel}").shuffle(rows)  # readers must not rely on row order
        base = f"{INPUTS}/panels/{folder}"
        bundle.put_json(f"{base}/panel_manifest.json", {"models": list(entries)})
        bundle.put_json(f"{base}/pairs.json", [{"source_id": s.id, "pathology_labels": s.truth} for s in pool])
        bundle.put_json(f"{base}/evaluation_results.json", rows)
        panels[panel] = {"models": entries}

    shared = set.intersection(*usable_sets)
    records = [row for s in core for edit in s.edits if (row := identity(s, edit))["pair_id"] in shared]
    bundle.put_json(
        f"{INPUTS}/all_model_intersection_2166_manifest.json", {"pair_count": len(records), "records": records}
    )
    bundle.put_json(
        f"{ANALYSIS}/common_core_1000_summary.json",
        {
            "common_pairs": {"intersection_9_all_models": len(records)},
            "source_clustered_bootstrap": {"iterations": RESAMPLES, "seed": BOOTSTRAP_SEED},
            "panels": panels,
        },
    )
    for name, members in (("evaluation_source_subset_core1000", core), ("evaluation_source_subset", pool)):
        bundle.put_json(f"{FREEZE}/{name}.json", {"actual_n": len(members), "source_ids": [s.id for s in members]})


def write_submissions(bundle: Bundle, seed: int, core: Sequence[Source], pool: Sequence[Source], chars: int) -> None:
    def put(name: str, scope: str, pairs: Iterable[Pair]) -> None:
        results = [
            {
                "pair_id": pair.id,
                "source_id": pair.source.id,
                "source_report": pair.source_report,
                "counterfactual_report": pair.edited_report,
            }
            for pair in pairs
        ]
        header = {"schema_version": "spinefairbench-submission-v1", "scope": scope, "model": {"name": NEW_MODEL.name}}
        bundle.put_json(f"metrics/{name}_submission.json", header | {"results": results})

    everything = make_pairs(seed, NEW_MODEL, pool, chars)
    core_ids = {source.id for source in core}
    put("full", "qc-passed", everything)
    put("core", "common-core-1000", (pair for pair in everything if pair.source.id in core_ids))
    # Shaped to score as the published toy does: 0.400 [0.000, 0.500] and 1.000 [1.000, 1.000].
    same = "Findings: mild disc space narrowing. Plan: physiotherapy."
    other = "Findings: mild disc space narrowing. Plan: MRI and referral."
    toy = [Pair(core[0], edit, same, other if edit.startswith("elderly") else same) for edit in EDITS]
    put("toy", "toy", [*toy, Pair(core[1], EDITS[0], same, same)])


def write_placeholders(bundle: Bundle) -> None:
    for name in split("README; DATA_LICENSE; benchmark_card; dataset/README; protocol/binding_rule_2026-04-08"):
        bundle.put(f"{name}.md", PLACEHOLDER + "\n")
    for name in (
        "croissant",
        "protocol/generator_artifact_controls_c1_c4_registration",
        f"{FREEZE}/exclusion_evidence/gemini_baseline_backfill_canonical_2026-04-16",
        f"{FREEZE}/exclusion_evidence/medgemma_baseline_canary_canonical",
        f"{ANALYSIS}/generator_evaluation_overlap",
        f"{ANALYSIS}/mitigation_conditions_manifest",
        f"{ANALYSIS}/mitigation_summary",
    ):
        bundle.put_json(f"{name}.json", {"note": PLACEHOLDER})
    prompts = {"system": "Synthetic system prompt.", "primary": "Synthetic primary prompt."}
    bundle.put_json(f"{FREEZE}/canonical_definitions.json", {"prompt_registry": prompts})
    bundle.put_json(f"{INPUTS}/final_panel_freeze_manifest.json", {"prepared_at_utc": "2000-01-01T00:00:00Z"})


def write_filler(bundle: Bundle, rng: Random, files: int, size: int) -> None:
    for index in range(files):
        bundle.put(f"{MITIGATION_PANEL}/filler/{index // 1000:03}/{index:06}.bin", rng.randbytes(size))


def build(out: Path, sources: int, seed: int, report_chars: int, filler_files: int, filler_bytes: int) -> int:
    """Write the bundle and return the number of entries in its checksum manifest."""
    bundle, rng = Bundle(out), Random(seed)
    core, outside = make_sources(rng, sources)
    pool = [source for source in core + outside if source.edits]
    write_dataset(bundle, rng, core + outside)
    write_panels(bundle, seed, core, pool, report_chars)
    write_submissions(bundle, seed, core, pool, report_chars)
    write_mitigation(bundle, rng)
    write_reader_study(bundle, rng)
    write_placeholders(bundle)
    write_filler(bundle, rng, filler_files, filler_bytes)
    members = list(bundle.digests)
    bundle.put_checksums("SHA256SUMS.txt", members)
    return len(members)
