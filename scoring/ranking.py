"""Rank models, give the range of ranks that the data cannot rule out, and lay the comparisons out for score.json.

Two models differ only if a paired permutation test says so. If they are equally good, it is as likely that any
source's results were the other way round, so the test exchanges their results source by source, at random. The
largest standardised difference over all pairs makes the test hold for all of them at once.

Plain percentile intervals, which stored bundles name, go with a bootstrap of that largest difference instead.

The tests here are the definitions, and serve any measure. `with_numpy.py` gives the same verdicts faster for sums.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.comparisons import Rank
from ..formats.messages import counted
from ..formats.strict_json import Json
from ..formats.submission import Submission, name_beside
from ..formats.tables import Direction, Estimate
from .audits import Audit, Diagnosis
from .bootstrap import outputs, percentile, resampled_weights
from .bounds import standard_deviation
from .intervals import estimate_all
from .measures import Endpoint, Mean, Measure, Measures, Rows, Statistic, too_many_undefined, values_under
from .statistics import difference, subtract

SCORE_VERSION = "counterproof-score-v1"
NOBODY_TO_RANK_WITH = "no model of the panel is comparable, so there is none to rank the submission with"

_EXCHANGES = 10_000
_MOST_AS_EXTREME = 435
"""5% of the exchanges, less three standard errors: chance must not tell apart what the exact test would not."""
_EXCHANGES_AT_ONCE = 500  # which bounds the memory that their weights take
_AS_WEIGHTS, _AS_OTHER_WEIGHTS = bytes.maketrans(b"01", b"\0\1"), bytes.maketrans(b"01", b"\1\0")

_Gaps = dict[tuple[str, str], float]
"""For each pair of models that differ, the first one's value minus the second's on the units that they share."""


def leaderboard(
    name: str,
    own: Measures,
    panel: Mapping[str, Measures],
    bootstrap: Bootstrap,
    not_comparable: Collection[str] = (),
    *,
    is_comparable: bool = True,
    unranked: Collection[str] = (),
) -> dict[str, list[Json]]:
    """Return a row for every model under each endpoint that has a direction: best first, not comparable last.

    `not_comparable` names members of the panel, and `is_comparable` is about the submission. The endpoints in
    `unranked` lack a direction. They have estimates and differences, but no ranks.
    """
    name = name_beside(name, panel)
    everyone = {name: own, **panel}
    apart = {*not_comparable, *([] if is_comparable else [name])}
    peers = [model for model in panel if model not in apart]
    has_rank = is_comparable and has_peers(panel, not_comparable)
    contestants = [name, *peers] if has_rank else peers
    ranked = [endpoint for endpoint in own if endpoint.better or endpoint.key in unranked]
    values = {(model, endpoint, False): everyone[model][endpoint] for model in everyone for endpoint in ranked}
    gaps = {(model, e, True): difference(own[e], panel[model][e]) for model in peers if has_rank for e in ranked}
    # One call, so that values and differences share their draws.
    estimates = estimate_all(values | gaps, bootstrap)
    board: dict[str, list[Json]] = {}
    for endpoint in ranked:
        cells = {model: estimates[model, endpoint, False] for model in everyone}
        measures = {model: everyone[model][endpoint] for model in contestants}
        contested = {model: cells[model] for model in contestants}
        ranks = rank_models(measures, contested, endpoint.better, bootstrap) if endpoint.better else {}
        order = {model: (model in apart, ranks[model].rank if model in ranks else len(cells), model) for model in cells}
        board[endpoint.key] = [
            {
                "model": model,
                "submitted": model == name,
                "comparable": model not in apart,
                **cell_to_json(cells[model]),
                **rank_to_json(ranks.get(model)),
                **({"difference": cell_to_json(gap)} if (gap := estimates.get((model, endpoint, True))) else {}),
            }
            for model in sorted(cells, key=order.__getitem__)
        ]
    return board


def has_peers(panel: Collection[str], not_comparable: Collection[str]) -> bool:
    """Return False if a panel has members but none is comparable, since first place above them would mean nothing."""
    return not panel or any(model not in not_comparable for model in panel)


def paired_with(
    plain: Submission,
    own: Measures,
    theirs: Measures,
    bootstrap: Bootstrap,
    warnings: Iterable[str] = (),
    *,
    not_comparable: Sequence[str] = (),
    is_paired: bool = True,
    differences: Mapping[Endpoint, Estimate] | None = None,
) -> dict[str, Any]:
    """Set the submission against another run: both values of each endpoint and their difference, if `is_paired`.

    `differences` is for an audit that computes its own.
    """
    gaps = {e: difference(measure, theirs[e]) for e, measure in own.items() if is_paired and e in theirs}
    endpoints = {}
    for endpoint, cell in (estimate_all(gaps, bootstrap) if differences is None else differences).items():
        shared = gaps[endpoint].units.keys()
        endpoints[endpoint.key] = {
            "meaning": endpoint.meaning,
            "better": endpoint.better,
            "headline": endpoint.headline,
            "submission": own[endpoint].on(shared).value(),
            "against": theirs[endpoint].on(shared).value(),
            "difference": cell_to_json(cell),
        }
    return {
        "model": dict(plain.model),
        "comparable": not not_comparable,
        "not_comparable_because": list(not_comparable),
        "endpoints": endpoints,
        "warnings": list(warnings),
    }


def diagnosis_of(
    submission: Submission, audit: Audit, bootstrap: Bootstrap, *, is_comparable: bool
) -> Diagnosis | None:
    """Return the diagnosis shown beside a rank, or None if the audit makes none. Like a rank, it may be withheld."""
    possible = audit.diagnoses(submission, bootstrap)
    if not possible:
        return None
    if not is_comparable:
        return Diagnosis(None, "the model is not comparable")
    unknown = counted(len(audit.unanswered(submission)), "failed or missing reply", "failed or missing replies")
    verdicts = list(dict.fromkeys(repr(each.verdict) for each in possible))
    if len(verdicts) > 1:
        return Diagnosis(None, f"it could be {' or '.join(verdicts)}, depending on what {unknown} would have said")
    if audit.unanswered(submission):
        return Diagnosis(possible[0].verdict, f"{possible[0].because}; it holds whatever {unknown} would have said")
    return possible[0]


def cell_to_json(cell: Estimate) -> dict[str, Any]:
    return {
        "estimate": cell.estimate,
        "ci95": {"lower": cell.lower, "upper": cell.upper},
        "n_units": cell.n_units,
        "n_sources": cell.n_sources,
        "undefined_resamples": cell.undefined_resamples,
        "degenerate": cell.degenerate,
        "reason": cell.reason,
    }


def rank_models(
    measures: Mapping[str, Measure], estimates: Mapping[str, Estimate], better: Direction, bootstrap: Bootstrap
) -> dict[str, Rank]:
    """Rank the models of a study whose table freezes no ranks."""
    merit = merits_of(estimates, better, bootstrap)
    gaps = _pairs_that_differ({model: measures[model] for model in merit}, bootstrap)
    wins = [pair if (gap > 0) == (better == "higher") else pair[::-1] for pair, gap in gaps.items()]
    return rank_ranges(merit, wins, max((measures[model].tolerance for model in merit), default=0.0))


def merits_of(estimates: Mapping[str, Estimate], better: Direction, bootstrap: Bootstrap) -> dict[str, float]:
    """Turn estimates so that higher is better. One that is undefined, or too often so in resamples, is left out."""
    return {
        model: cell.estimate if better == "higher" else -cell.estimate
        for model, cell in estimates.items()
        if cell.estimate is not None and not too_many_undefined(cell.undefined_resamples, bootstrap.iterations)
    }


def rank_ranges(merit: Mapping[str, float], wins: Sequence[Sequence[str]], tolerance: float) -> dict[str, Rank]:
    """Give each model its rank and range. Each of `wins` is a model, and another that it is shown to beat."""
    beats, beaten_by = Counter(winner for winner, _ in wins), Counter(loser for _, loser in wins)
    ranks: dict[str, Rank] = {}
    for model, own in merit.items():
        rank = 1 + sum(other - own > tolerance for other in merit.values())
        # With unequal coverage, the comparisons on shared units can contradict the estimates' order.
        ranks[model] = Rank(rank, min(rank, 1 + beaten_by[model]), max(rank, len(merit) - beats[model]))
    return ranks


def rank_to_json(rank: Rank | None) -> Json:
    if rank is None:
        return {"rank": None, "rank_interval": None}
    return {"rank": rank.rank, "rank_interval": {"lower": rank.best, "upper": rank.worst}}


def _pairs_that_differ(measures: Mapping[str, Measure], bootstrap: Bootstrap) -> _Gaps:
    is_plain = bootstrap.interval == PERCENTILE
    if all(measure.is_sum for measure in measures.values()):
        try:
            from . import with_numpy
        except ImportError:
            pass
        else:
            if is_plain:
                return with_numpy.differ_by_bootstrap(measures, bootstrap)
            return with_numpy.differ_by_permutation(measures, bootstrap.seed, _EXCHANGES, _MOST_AS_EXTREME)
    return (_differ_by_bootstrap if is_plain else _differ_by_permutation)(measures, bootstrap)


def _differ_by_permutation(measures: Mapping[str, Measure], bootstrap: Bootstrap) -> _Gaps:
    sources = _sources_of(measures)
    # Each exchange takes a bit for every source from whole outputs of the generator.
    stream, words = outputs(bootstrap.seed), math.ceil(len(sources) / 64)
    exchanges = [b"".join(word.to_bytes(8, "little") for word in islice(stream, words)) for _ in range(_EXCHANGES)]
    largest, tested = [0.0] * _EXCHANGES, {}
    for pair, gap, paired in _pairs(measures):
        first, second = (measures[model].on(paired.units.keys()) for model in pair)
        gaps = list(_exchanged_gaps(first, second, sources, exchanges))
        sizes = [abs(each or 0.0) for each in gaps]
        if (spread := math.hypot(*sizes) / math.sqrt(_EXCHANGES)) > paired.tolerance:
            largest = [max(most, size / spread) for most, size in zip(largest, sizes, strict=True)]
            tested[pair] = gap, (abs(gap) - paired.tolerance) / spread, gaps
    return {
        pair: gap
        for pair, (gap, seen, gaps) in tested.items()
        if sum(most >= seen or each is None for most, each in zip(largest, gaps, strict=True)) <= _MOST_AS_EXTREME
    }


def _exchanged_gaps(
    first: Measure, second: Measure, sources: Sequence[str], exchanges: Sequence[bytes]
) -> Iterator[float | None]:
    """Yield the difference after each exchange, which weighs one model's results for a source 1 and the other's 0."""
    statistic, rows = _pooled(first, second, sources)
    for start in range(0, len(exchanges), _EXCHANGES_AT_ONCE):
        block = exchanges[start : start + _EXCHANGES_AT_ONCE]
        bits = [f"{int.from_bytes(each):0{8 * len(each)}b}"[: len(sources)].encode() for each in block]
        halves = [(each.translate(_AS_OTHER_WEIGHTS), each.translate(_AS_WEIGHTS)) for each in bits]
        yield from subtract(
            values_under(statistic, rows, [kept + handed for kept, handed in halves]),
            values_under(statistic, rows, [handed + kept for kept, handed in halves]),
        )


def _pooled(first: Measure, second: Measure, sources: Sequence[str]) -> tuple[Statistic, Rows]:
    """Return the units of both models as one measure, in which the second's sources come after the first's."""
    ours, theirs = first.rows(sources), [(len(sources) + at, tallies) for at, tallies in second.rows(sources)]
    if not (isinstance(first.statistic, Mean) and isinstance(second.statistic, Mean)):
        return first.statistic, [*ours, *theirs]
    # Two means must first be counted in the same steps.
    steps = max(first.statistic.steps, second.statistic.steps)
    sides = (ours, steps // first.statistic.steps), (theirs, steps // second.statistic.steps)
    return Mean(steps), [(at, (total * factor, count)) for rows, factor in sides for at, (total, count) in rows]


def _differ_by_bootstrap(measures: Mapping[str, Measure], bootstrap: Bootstrap) -> _Gaps:
    sources = _sources_of(measures)
    largest, tested = [0.0] * bootstrap.iterations, {}
    for pair, gap, paired in _pairs(measures):
        gaps = values_under(paired.statistic, paired.rows(sources), resampled_weights(len(sources), bootstrap))
        defined = [each for each in gaps if each is not None]
        if too_many_undefined(len(gaps) - len(defined), len(gaps)):
            continue
        if (spread := standard_deviation(defined)) > paired.tolerance:
            sizes = [0.0 if each is None else abs(each - gap) / spread for each in gaps]
            largest = list(map(max, largest, sizes))
        tested[pair] = gap, spread if spread > paired.tolerance else 0.0, paired.tolerance
    threshold = percentile(sorted(largest), 95)
    return {pair: gap for pair, (gap, spread, slack) in tested.items() if abs(gap) > threshold * spread + slack}


def _pairs(measures: Mapping[str, Measure]) -> Iterator[tuple[tuple[str, str], float, Measure]]:
    """Yield each pair of models whose difference is defined, with that difference as a value and as a measure."""
    for first, second in combinations(measures, 2):
        paired = difference(measures[first], measures[second])
        if (gap := paired.value()) is not None:
            yield (first, second), gap, paired


def _sources_of(measures: Mapping[str, Measure]) -> list[str]:
    return sorted({unit.source for measure in measures.values() for unit in measure.units.values()})
