"""Rank a new model on a study that `evaluate` froze, by the very rule that gave the frozen ranks.

`against_baselines` is the one rule by which `score`, the paper and the report set a model against a blind baseline.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, cast

from ..formats.bundles import Bootstrap
from ..formats.comparisons import LEVEL, Comparisons, Contrast, Pair
from ..formats.evaluation import is_baseline
from ..formats.reliance import BASELINE
from ..formats.strict_json import Json
from ..formats.tables import CellKey, Estimate
from ..scoring.audits import Audit
from ..scoring.audits.evaluation import Evaluation
from ..scoring.measures import Endpoint, Measures
from ..scoring.ranking import cell_to_json, has_peers, rank_to_json
from ..scoring.replay import Tabulation


class AgainstBaseline(NamedTuple):
    model: str
    baseline: str
    endpoint: Endpoint
    contrast: Contrast
    """The model minus the baseline."""
    is_beaten: bool
    """Whether the model is shown to beat the baseline."""


def standings(
    name: str, own: Measures, panel: Tabulation, bootstrap: Bootstrap, *, is_comparable: bool
) -> tuple[dict[Endpoint, Estimate], dict[str, list[Json]], list[str]]:
    """Return the model's estimates, score.json's `ranking`, and a warning for each baseline that it may not beat.

    A later version with this model would hold the same figures.
    """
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
    behind = [
        f"it is not shown to beat a model that never looks ({each.baseline}) on {each.endpoint.key}."
        for each in against_baselines([name], everyone, cast(Evaluation, audit), comparisons)
        if not each.is_beaten
    ]
    return {replace(each, headline=each in shown): cells[each.cell(name)] for each in audit.endpoints}, ranking, behind


def differences_between(own: Measures, other: Measures, audit: Audit, bootstrap: Bootstrap) -> dict[Endpoint, Estimate]:
    """Return one model's differences from another, as a table of the two would freeze them."""
    sides = {"own": own, "other": other}
    by_cell = {each.cell(side): its[each] for side, its in sides.items() for each in audit.endpoints}
    found = audit.estimates(by_cell, (), bootstrap)[1].differences
    return {each: found[pair].difference for each in audit.endpoints if (pair := Pair(*map(each.cell, sides))) in found}


def against_baselines(
    models: Sequence[str], panel: Iterable[str], audit: Evaluation, comparisons: Comparisons
) -> Iterator[AgainstBaseline]:
    """Set the models against each baseline in the panel, under each condition that shows the right image.

    Each is judged on the first endpoint that it shares with the baseline, since a human reader has no AUROC.
    """
    directed = [each for each in audit.plain_endpoints() if each.better]
    if len({each.class_name for each in directed} - {""}) > 1:
        directed.sort(key=lambda each: bool(each.class_name))
    blind = [its for role, its in audit.reliance.roles.items() if role != BASELINE] if audit.reliance else []
    conditions = [each for each in audit.design.conditions if each not in blind]
    for baseline, condition, model in product(filter(is_baseline, panel), conditions, models):
        for endpoint in (replace(each, condition=condition) for each in directed):
            contrast = comparisons.contrast(endpoint.cell(model), endpoint.cell(baseline))
            if contrast and (gap := contrast.difference.estimate) is not None:
                is_ahead = gap > 0 if endpoint.better == "higher" else gap < 0
                is_clear = contrast.p is not None and contrast.p < LEVEL
                yield AgainstBaseline(model, baseline, endpoint, contrast, is_ahead and is_clear)
                break


def _difference(own: CellKey, other: CellKey, comparisons: Comparisons) -> Json:
    """Return the keys of a row that give the submission minus the other model, if the table has that pair."""
    if not (contrast := comparisons.contrast(own, other)):
        return {}
    return {"difference": cell_to_json(contrast.difference) | {"p": contrast.p, "p_holm": contrast.p_holm}}
