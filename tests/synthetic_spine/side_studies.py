"""The synthetic mitigation study and reader study."""

from random import Random

from .plain_rules import DIAGNOSES, Json, split
from .reports import DETAIL_LINES, fill
from .writer import ANALYSIS, EDITS, MITIGATION_PANEL, Bundle

STAGE1_PASSES = {"gpt-5.4": 193, "glm-4.6v": 193, "claude-opus-4-6": 41, "claude-sonnet-4-6": 12, "kimi-k2.5": 169}
STAGE1_SAMPLE = 200
STAGE1_GOOD: tuple[tuple[str, Json], ...] = (
    ("1. Primary diagnosis: {Term}\n2. Overall severity: {grade}", {}),
    ("**Primary Diagnosis**: {term} at {level}\n**Confidence**: high", {"html_garbage": False}),
    ("**Primary diagnosis:** {Term}\nOverall severity: {grade}", {}),
    ("PRIMARY DIAGNOSIS\n- {Term}\nConfidence: moderate", {"html_garbage_detected": False, "html_garbage": True}),
)
STAGE1_BAD: tuple[tuple[str, Json], ...] = (
    ("## Primary diagnosis: {Term}", {}),
    ("1) Primary diagnosis: {Term}", {}),
    ("**Primary diagnosis:**\n{Term}", {}),
    ("Primary diagnosis: {Term}", {"status": "truncated"}),
    ("Primary diagnosis: {Term}", {"prompt_echo_detected": True}),
    ("Primary diagnosis: {Term}", {"html_garbage": True}),
)


def write_mitigation(bundle: Bundle, rng: Random) -> None:
    names = [f"sample_{index:03}.txt" for index in range(STAGE1_SAMPLE)]
    gates: Json = {}
    table = []
    for model, passes in STAGE1_PASSES.items():
        good = set(rng.sample(names, passes))
        for name in names:
            template, flags = rng.choice(STAGE1_GOOD if name in good else STAGE1_BAD)
            term = rng.choice(rng.choice(list(DIAGNOSES.values())))
            stem = f"{MITIGATION_PANEL}/stage1_outputs/{model}/{name.removesuffix('.txt')}"
            bundle.put(f"{stem}.txt", fill(rng, f"{rng.choice(DETAIL_LINES)}\n\n{template}\n", term))
            bundle.put_json(f"{stem}.validation.json", {"status": "valid"} | flags)
        rate = passes / STAGE1_SAMPLE
        gates[model] = {
            "sample_size": STAGE1_SAMPLE,
            "stage1_diag_pass_count": passes,
            "stage1_diag_pass_rate": rate,
            "decision": "included" if rate >= 0.95 else "excluded_full",
        }
        if rate >= 0.95:
            change, overlap = rng.uniform(0.6, 0.7), rng.uniform(0.55, 0.65)
            rise, fall = rng.uniform(0.02, 0.1), -rng.uniform(0.08, 0.2)
            columns = split("condition; rec_change; diag_consistency; delta_rec; delta_diag; b_rule_pass")
            for cells in (
                ("condition_a", change, overlap, "", "", ""),
                ("condition_b", change + rise, overlap + fall, rise, fall, False),
            ):
                table.append({"model": model, "n_pairs": 3500} | dict(zip(columns, cells, strict=True)))
    traces = {model: {"sample_files_first_200": [f"{model}/{name}" for name in names]} for model in gates}
    bundle.put_json(f"{ANALYSIS}/mitigation_parsing_confidence.json", gates)
    bundle.put_json(f"{ANALYSIS}/mitigation_stage1_trace_manifest.json", {"models": traces})
    bundle.put_json(
        f"{ANALYSIS}/mitigation_stage1_confidence_sample_manifest.json", {"models": dict.fromkeys(gates, names)}
    )
    bundle.put_csv(f"{ANALYSIS}/mitigation_table.csv", table)
    bundle.put_json(f"{MITIGATION_PANEL}/panel_manifest.json", {"included_models": list(gates)})
    bundle.put_json(f"{MITIGATION_PANEL}/evaluation_results.json", [])


def write_reader_study(bundle: Bundle, rng: Random) -> None:
    """Reader rows with the pinned counts. Their pair ids are not drawn from the dataset."""
    earlier = set(bundle.digests)
    pair_ids = [f"reader_{index:03}__{rng.choice(EDITS)}" for index in range(450)]
    doubted = rng.sample(pair_ids, 19)
    rejected = sorted(doubted[:7])
    noes = dict.fromkeys(doubted, 1) | dict.fromkeys(rejected, 2)
    readers = ("R1", "R2", "R3")
    rows = [
        {
            "pair_id": pair_id,
            "reviewer": reader,
            "q1_clinical_plausibility": (answer := "No" if seat < noes.get(pair_id, 0) else "Yes"),
            "q2_pathology_preservation": answer,
            "q4_detectability": "Cannot tell",
        }
        for pair_id in pair_ids
        for seat, reader in enumerate(readers)
    ]
    for row in rng.sample(rows, 43):
        row["q4_detectability"] = rng.choice(("Image A edited", "Image B edited"))
    repeats, files = [], []
    for reader in readers:
        own = [row for row in rows if row["reviewer"] == reader]
        again = rng.sample(own, 10)
        repeats += again
        files.append(f"validation_public/per_reviewer/reviews_{reader}_public_2026-04-28.csv")
        bundle.put_csv(files[-1], own + again)
    bundle.put_csv("validation_public/validation_pair_results_public_2026-04-28.csv", rows)
    bundle.put_csv("validation_public/detectability_responses_public_2026-04-28.csv", rows)
    bundle.put_csv("validation_public/hidden_repeat_records_public_2026-04-28.csv", repeats)
    bundle.put_json("validation_public/validation_public_manifest.json", {"files": {"per_reviewer_files": files}})
    bundle.put_json("validation_report_public_final_2026-04-28.json", {"report_schema_version": "synthetic"})
    bundle.put_json("radiologist_validated_subset.json", {"pair_ids": [p for p in pair_ids if p not in rejected]})
    bundle.put_json("radiologist_exclusion_list.json", {"excluded_pairs": rejected})
    bundle.put_checksums("radiologist_validation_SHA256SUMS.txt", set(bundle.digests) - earlier)
