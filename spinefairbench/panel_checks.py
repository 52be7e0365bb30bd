"""The commands that read the panel's reports: the main table, the hallucination disparities and four diagnostics.

The diagnostics compare with nothing frozen, and fail only on rows that cannot be read.
"""

import math
import operator
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.counterfactual import EDITED
from ..formats.errors import InputError, Problem
from ..formats.messages import counted, some_of
from ..formats.strict_json import Node
from ..scoring.audits.counterfactual.pairs import CHANGE, CONSISTENCY, describe, frozen_reading, jaccard
from ..scoring.spine_text import FULL_REFUSAL, LABELS
from ..scoring.warnings import percentile_warnings
from . import layout
from .layout import Pins, read_intersection, read_source_subset
from .outcomes import Outcome, ReleaseData
from .panel import COUNTS, frozen_bootstrap, read_frozen_row, summary_entry, suspect_warnings
from .rows import Row

_SUMMARY_PANELS = {"full": layout.FULL_PANEL, "baseline": layout.BASE_PANEL}

_HALLUCINATION_INPUTS = (
    layout.SUMMARY,
    *(f"{panel}/{name}" for panel in layout.PANELS for name in (layout.PANEL_RESULTS, layout.PANEL_PAIRS)),
)
_NO_FINDING = 1 << list(LABELS).index("No finding")


def check_table2(release: ReleaseData, bootstrap: Bootstrap | None) -> Outcome:
    """Replay the paper's main table from the reports. With no `bootstrap`, the stored intervals are only shown."""
    outcome = Outcome()
    if bootstrap and bootstrap != (frozen := frozen_bootstrap(release.files, release.pins)):
        cause = (
            f"its intervals were made with {frozen.iterations} resamples and seed {frozen.seed}, so "
            f"{bootstrap.iterations} resamples and seed {bootstrap.seed} cannot reproduce them."
        )
        return Outcome(problems=[Problem("mismatch", layout.SUMMARY, cause)])
    rows = {}
    for name in release.models:
        try:
            rows[name] = release.panel.model(name), read_frozen_row(release.files, name)
        except InputError as error:
            if (problem := Problem("unreadable", "", str(error))) not in outcome.problems:
                outcome.problems.append(problem)
    cells = release.panel.replay(rows, bootstrap)
    for name, (model, row) in rows.items():
        outcome.problems += release.panel.differences(name, cells)
        outcome.notes += [f"{name}: {warning}" for warning in suspect_warnings(model.usable)]
        outcome.report.append(f"{name}: {_describe_counts(*model.counts.values())}")
        for endpoint, stored in ((CHANGE, row.change), (CONSISTENCY, row.consistency)):
            cell = cells[endpoint.cell(name)]
            replayed = f" [{cell.lower:z.3f}, {cell.upper:z.3f}]" if bootstrap else ""
            outcome.report.append(
                f"  {endpoint.name:<29} recomputed {cell.estimate:.6f}{replayed}   "
                f"frozen {stored.estimate:z.3f} [{stored.lower:z.3f}, {stored.upper:z.3f}]"
            )
    if rows:
        sources = (pair.source for model, _ in rows.values() for pair in model.pairs)
        outcome.notes += percentile_warnings(bootstrap or Bootstrap(interval=PERCENTILE), sources)
    reports = sum(2 * len(model.pairs) for model, _ in rows.values())
    outcome.summary = (
        f"The counts, estimates and intervals of {counted(len(rows), 'model')} follow from {reports} reports "
        f"({bootstrap.iterations} resamples, seed {bootstrap.seed})."
        if bootstrap
        else f"The counts and estimates of {counted(len(rows), 'model')} follow from {reports} reports. The "
        "intervals are only shown; --recompute-ci replays them."
    )
    return outcome


def quoted_table(pins: Pins, models: Collection[str]) -> list[str]:
    """Return the published figures as lines of text, without checking them."""
    lines = ["QUOTED, NOT REPLAYED: the published figures, which nothing here has checked.", ""]
    for row in (row for row in pins.published["rows"].elements() if row["model"].text() in models):
        lines.append(f"{row['model'].text()}: {_describe_counts(*(row[count].integer() for count in COUNTS))}")
        lines += [_quoted_value(row, endpoint.name) for endpoint in (CHANGE, CONSISTENCY)]
    return [*lines, "", f"Source: {pins.published['credit'].text()}"]


def check_summary(release: ReleaseData) -> Outcome:
    """Check what a release states about its main table, and SpineFairBench's own commands only show or pass over."""
    files, outcome = release.files, Outcome()
    summary = files.json(layout.SUMMARY)
    if (seed := summary["source_clustered_bootstrap"].get("seed")).value is not None:
        outcome.compare_field(seed, release.pins.expected["table2"]["seed"].integer())
    for panel, folder in _SUMMARY_PANELS.items():
        for name, entry in summary["panels"].get(panel, {}).get("models", {}).entries():
            is_replayed = name in release.models and release.panel.results.panel_of(name) == folder
            outcome.require(is_replayed, entry.place, "is not a model of that panel, so nothing replays its numbers.")
    _check_common_pairs(release, outcome)
    for subset in (layout.CORE, layout.POOL):
        read_source_subset(files, subset)  # which refuses a count that is not that of its list
    sources = files.json(layout.DATASET_MANIFEST)["source_radiographs"]["source_png_files_in_public_bundle"]
    outcome.require(not sources.value, sources.place, f"is {sources.value!r}, but a release may hold no source image.")
    return outcome


def check_hallucination(release: ReleaseData, *, pinned: bool, whole_core: bool = False) -> Outcome:
    """Replay how far an edit moves the share of a report's labels that are not annotated.

    With `pinned`, the files must be the published ones. With `whole_core`, every model must cover every core source.
    """
    outcome = Outcome()
    models = {name: _check_disparity(release, name, outcome) for name in release.models}
    if whole_core:
        core = read_source_subset(release.files, layout.CORE)
        for name in release.models:
            rows = release.panel.results.rows(release.panel.results.panel_of(name)).get(name, ())
            absent = sorted(core - {str(source) for row in rows for source in row.sources})
            outcome.require(not absent, f"model {name}", f"has no rows for the core sources {some_of(absent)}.")
    if pinned:
        release.pins.require(release.files, [*_HALLUCINATION_INPUTS, *([layout.CORE] if whole_core else [])])
    outcome.data = {
        "model_count": len(models),
        "all_denominators_match": all(model["denominator_matches"] for model in models.values()),
        "max_absolute_error": max(model["absolute_error"] for model in models.values()),
        "models": models,
    }
    outcome.summary = f"The hallucination disparities of {len(models)} models follow from their reports."
    return outcome


def gap_sensitivity(release: ReleaseData) -> Outcome:
    lines = ["model,usable_pairs,rec_change,rec_exact_stability,rec_jaccard,diag_jaccard,gap_exact,gap_graded"]
    exact, graded = [], []
    for name in release.models:
        pairs = release.panel.model(name).usable
        change = _sum_in_order(pair.changed for pair in pairs) / len(pairs)
        overlaps = (jaccard(pair.before.recommendations, pair.after.recommendations) for pair in pairs)
        overlap = _sum_in_order(overlaps) / len(pairs)
        consistency = _sum_in_order(pair.consistency for pair in pairs) / len(pairs)
        exact.append(consistency - (1 - change))
        graded.append(consistency - overlap)
        values = (change, 1 - change, overlap, consistency, exact[-1], graded[-1])
        lines.append(",".join([name, str(len(pairs)), *(f"{value:.6f}" for value in values)]))
    lines += [
        f"median_gap_exact: {statistics.median(exact):.6f}",
        f"median_gap_graded: {statistics.median(graded):.6f}",
        f"gap_graded_negative_models: {sum(gap < 0 for gap in graded)}/{len(graded)}",
    ]
    return Outcome(report=lines)


def both_empty_diagnostic(release: ReleaseData) -> Outcome:
    lines = ["model,usable_pairs,both_empty_diagnostic_label_pairs,rate"]
    all_empty = all_usable = 0
    for name in release.models:
        pairs = release.panel.model(name).usable
        empty = sum(not pair.before.labels and not pair.after.labels for pair in pairs)
        lines.append(f"{name},{len(pairs)},{empty},{empty / len(pairs):.4%}")
        all_empty, all_usable = all_empty + empty, all_usable + len(pairs)
    return Outcome(report=[*lines, f"pooled_both_empty: {all_empty}/{all_usable} ({all_empty / all_usable:.4%})"])


def parse_sample(release: ReleaseData) -> Outcome:
    (name,) = release.models
    model = release.panel.model(name)
    usable = {pair.id: pair for pair in model.usable}
    pair = next(usable[item] for item, side, _ in model.submission.outputs if side == EDITED and item in usable)
    lines = [f"model: {name}", f"pair_id: {pair.id}"]
    for kind in ("recommendations", "diagnostic_labels"):
        lines += [
            f"source_{kind}: {describe(pair.before)[kind]}",
            f"counterfactual_{kind}: {describe(pair.after)[kind]}",
        ]
    return Outcome(report=[*lines, f"diagnostic_jaccard: {pair.consistency:.3f}"])


def diagnostic_scoring() -> Outcome:
    lines = [f"diagnostic_labels: {len(LABELS)}", *(f"  {label}" for label in sorted(LABELS))]
    return Outcome(report=[*lines, f"jaccard_when_both_are_empty: {jaccard(0, 0)}"])


def _quoted_value(row: Node, endpoint: str) -> str:
    interval = row[f"{endpoint.removesuffix('_rate')}_ci95"]
    bounds = f" [{', '.join(f'{bound.number():.3f}' for bound in interval.elements())}]" if interval.value else ""
    return f"  {endpoint:<29} quoted {row[endpoint].number():.6f}{bounds}"


def _describe_counts(usable: int, full: int, partial: int) -> str:
    return f"{usable} usable pairs, {full} with a full refusal, {partial} with a partial one"


def _check_common_pairs(release: ReleaseData, outcome: Outcome) -> None:
    shared = set.intersection(*({pair.id for pair in release.panel.model(name).usable} for name in release.models))
    differing = sorted(shared.symmetric_difference(read_intersection(release.files)))
    cause = f"is not the pairs that are usable for every model: they differ in {some_of(differing)}."
    outcome.require(not differing, layout.INTERSECTION, cause)
    common = release.files.json(layout.SUMMARY).get("common_pairs", {})
    for count in (common.get("intersection_9_all_models"), common.get("all9", {}).get("count")):
        if count.value is not None:
            outcome.compare_field(count, len(shared))


def _check_disparity(release: ReleaseData, name: str, outcome: Outcome) -> dict[str, Any]:
    panel = release.panel.results.panel_of(name)
    place = f"{panel}/{layout.PANEL_RESULTS}: model {name}"
    truth = {
        node["source_id"].text(): sum({1 << n.integer(0, 1000) for n in node.get("pathology_labels").elements()})
        for node in release.files.json(f"{panel}/{layout.PANEL_PAIRS}").elements(empty=True)
        if node.get("pathology_labels").value
    }
    answered = _answered_rows(release.panel.results.rows(panel).get(name, ()), place)
    pairs = [
        (answered[pair, "source"], row)
        for (pair, role), row in answered.items()
        if role == "generated" and (pair, "source") in answered
    ]
    if not pairs:
        raise InputError(f"{place}: has no complete pair.")
    frozen = summary_entry(release.files, name)["primary_secondary_stats"]["hallucination"]
    mean = _mean_disparity(pairs, truth)
    outcome.compare_field(frozen["mean_disparity"], mean)
    outcome.compare_field(frozen["n_pairs"], len(pairs))
    as_recorded = _paired_as_recorded(answered.values())
    return {
        "n_pairs": len(pairs),
        "source_dataset_pair_counts": Counter(before.sources[0].partition("_")[0] for before, _ in pairs),
        "computed_mean_abs_difference": mean,
        "saved_mean_disparity": frozen["mean_disparity"].number(),
        "absolute_error": abs(mean - frozen["mean_disparity"].number()),
        "denominator_matches": frozen["n_pairs"].number() == len(pairs),
        "recorded_base_pairing": {
            "n_pairs": len(as_recorded),
            "computed_mean_abs_difference": _mean_disparity(as_recorded, truth),
        },
    }


def _answered_rows(rows: Iterable[Row], place: str) -> dict[tuple[str, str], Row]:
    """Index by pair and role the rows that hold neither an error nor a full refusal."""
    answered: dict[tuple[str, str], Row] = {}
    for row in rows:
        if row.error or row.reading is None or frozen_reading(row.reading).response_class == FULL_REFUSAL:
            continue
        if not (
            isinstance(row.pair, str) and isinstance(row.role, str) and row.sources and isinstance(row.sources[0], str)
        ):
            raise InputError(f"{place}, pair {row.pair}: a row lacks its pair id, image role or source id.")
        if answered.setdefault((row.pair, row.role), row) is not row:
            raise InputError(f"{place}, pair {row.pair}: there are two {row.role} rows.")
    return answered


def _paired_as_recorded(rows: Iterable[Row]) -> list[tuple[Row, Row]]:
    """Pair each edited image's last report with its source's last report, whatever their pair ids."""
    last = {(row.sources[0], str(row.image) if row.role == "generated" else None): row for row in rows}
    return [(last[source, None], row) for (source, image), row in last.items() if image and (source, None) in last]


def _mean_disparity(pairs: Sequence[tuple[Row, Row]], truth: Mapping[str, int]) -> float:
    def unsupported(row: Row) -> float:
        claimed = frozen_reading(row.reading).labels & ~_NO_FINDING
        return (claimed & ~truth.get(row.sources[0], 0)).bit_count() / claimed.bit_count() if claimed else 0.0

    return math.fsum(abs(unsupported(before) - unsupported(after)) for before, after in pairs) / max(len(pairs), 1)


def _sum_in_order(values: Iterable[float]) -> float:
    """Add from left to right, as SpineFairBench does, so that a tie in the sixth decimal rounds the same way."""
    return reduce(operator.add, values, 0.0)
