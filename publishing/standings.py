"""Rank a new model on a study that `evaluate` froze, by the very rule that gave the frozen ranks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..formats.bundles import Bootstrap
from ..formats.comparisons import Comparisons, Pair
from ..formats.evaluation import is_baseline
from ..formats.strict_json import Json
from ..formats.tables import CellKey, Estimate
from ..scoring.audits import Audit
from ..scoring.measures import Endpoint, Measures
from ..scoring.ranking import cell_to_json, has_peers, rank_to_json
from ..scoring.replay import Tabulation


def standings(
    name: str, own: Measures, panel: Tabulation, bootstrap: Bootstrap, *, is_comparable: bool
) -> tuple[dict[Endpoint, Estimate], dict[str, list[Json]]]:
    """Return the model's estimates, and score.json's `ranking`. A later version with this model would hold the same."""
    audit, everyone = panel.judged.audit, dict(sorted({**panel.measures, name: own}.items()))
    apart = {*panel.not_comparable, *([] if is_comparable else [name])}
    by_cell = {each.cell(model): its[each] for model, its in everyone.items() for each in audit.endpoints}
    cells, comparisons = audit.estimates(by_cell, apart, bootstrap)
    is_contested = has_peers([model for model in panel.measures if not is_baseline(model)], apart)
    ranks, ranking = comparisons.ranks if is_contested else {}, {}
    for endpoint in (each for each in audit.endpoints if each.better or each.name in audit.why_unranked):
        rows = [
            {
                "model": key.model,
                "submitted": key.model == name,
                "comparable": key.model not in apart,
                "baseline": is_baseline(key.model),
                **cell_to_json(cells[key]),
                **rank_to_json(ranks.get(key)),
                **_difference(endpoint.cell(name), key, comparisons),
            }
            for key in map(endpoint.cell, everyone)
        ]
        ranking[endpoint.key] = sorted(rows, key=lambda r: (r["baseline"], not r["comparable"], r["rank"] or len(rows)))
    # Each endpoint is a table of its own on the terminal, so groups and several classes wait for --all.
    shown = [each for each in audit.endpoints if each.headline and not each.group]
    if len({each.class_name for each in shown} - {""}) > 1:
        shown = [each for each in shown if not each.class_name] or shown
    return {replace(each, headline=each in shown): cells[each.cell(name)] for each in audit.endpoints}, ranking


def differences_between(own: Measures, other: Measures, audit: Audit, bootstrap: Bootstrap) -> dict[Endpoint, Estimate]:
    """Return one model's differences from another, as a table of the two would freeze them."""
    sides = {"own": own, "other": other}
    by_cell = {each.cell(side): its[each] for side, its in sides.items() for each in audit.endpoints}
    found = audit.estimates(by_cell, (), bootstrap)[1].differences
    return {each: found[pair].difference for each in audit.endpoints if (pair := Pair(*map(each.cell, sides))) in found}


def behind_baselines(ranking: Mapping[str, list[Json]], own: Mapping[Endpoint, Estimate]) -> Iterator[str]:
    """Say where the submission is not shown to beat a blind baseline, on the first endpoint that both have."""
    judged = set()
    for endpoint in (each for each in own if each.better and not each.group):
        for row in ranking.get(endpoint.key, ()):
            gap, pair = row.get("difference"), (row["model"], endpoint.condition)
            if row.get("baseline") and gap and gap["estimate"] is not None and pair not in judged:
                judged.add(pair)
                bound = gap["ci95"]["lower" if endpoint.better == "higher" else "upper"]
                if bound is None or (bound <= 0 if endpoint.better == "higher" else bound >= 0):
                    yield f"it is not shown to beat a model that never looks ({row['model']}) on {endpoint.key}."


def _difference(own: CellKey, other: CellKey, comparisons: Comparisons) -> Json:
    """Return the keys of a row that give the submission minus the other model, if the table has that pair."""
    if not (contrast := comparisons.contrast(own, other)):
        return {}
    return {"difference": cell_to_json(contrast.difference) | {"p": contrast.p, "p_holm": contrast.p_holm}}
