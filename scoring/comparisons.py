"""Compute the cells of a table together with all its comparisons: differences, p-values and ranks.

The cells of one endpoint and class are resampled over the same sources with the same draws, so that any two can be
subtracted. Two models differ in rank where their Holm-adjusted p-value is under 0.05.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from ..formats.bundles import Bootstrap
from ..formats.comparisons import LEVEL, Comparisons, Contrast, Pair, Rank
from ..formats.evaluation import is_baseline
from ..formats.messages import Progress
from ..formats.tables import CellKey, Direction, Estimate
from .bootstrap import Resamples
from .contrasts import Tested, contrast
from .intervals import point_estimate
from .measures import Endpoint, Measure
from .p_values import holm
from .ranking import merits_of, rank_ranges
from .resampled import Resampled, RunNoise, columns_of
from .runs import OverRuns


def compare_all(
    measures: Mapping[CellKey, Measure],
    endpoints: Iterable[Endpoint],
    group_columns: Mapping[str, str],
    not_comparable: Collection[str],
    bootstrap: Bootstrap,
    progress: Progress | None = None,
) -> tuple[dict[CellKey, Estimate], Comparisons]:
    """Return every cell, each run's own estimate, and the comparisons.

    `group_columns` gives the column that each group comes from.
    """
    cells: dict[CellKey, Estimate] = {}
    for key, measure in measures.items():
        cells |= _points(key, measure)
    # A model that is not comparable stands alone, so that it cannot move anybody's draws.
    blocks = _grouped(
        (key for key, measure in measures.items() if cells[key].estimate is not None and measure.has_interval),
        lambda key: (key.endpoint, key.class_name, key.model in not_comparable and key.model),
    )
    sources = [sorted(set().union(*(measures[key].sources() for key in block))) for block in blocks]
    columns = {key: columns_of(measures[key], its) for block, its in zip(blocks, sources, strict=True) for key in block}
    every_column = (column for runs in columns.values() for run in runs for column in run)
    sums = Resamples(every_column, bootstrap, has_weights=not all(measures[key].is_sum for key in columns))
    differences: dict[Pair, Contrast] = {}
    ranks: dict[CellKey, Rank] = {}
    better: dict[tuple[str, str], Direction | None] = {(e.name, e.class_name): e.better for e in endpoints}
    done = 0
    for block, its_sources in zip(blocks, sources, strict=True):
        resampled: dict[CellKey, Resampled] = {}
        for key in block:
            resampled[key] = Resampled(measures[key], cells[key], its_sources, columns[key], sums, bootstrap)
            cells[key], done = resampled[key].cell, done + 1
            if progress:
                progress(done, len(columns))
        if block[0].model in not_comparable:
            continue
        tested: dict[Pair, Tested] = {}
        for family in _families(block, group_columns):
            for pair in family:
                first, second = resampled[pair.cell], resampled[pair.versus]
                tested[pair] = contrast(first, second, _noise(pair, first, second), bootstrap)
            for pair, adjusted in zip(family, holm([tested[pair].p for pair in family]), strict=True):
                differences[pair] = Contrast(tested[pair].difference, tested[pair].p, adjusted)
        if direction := better.get((block[0].endpoint, block[0].class_name)):
            for panel in _panels(key for key in block if not is_baseline(key.model)):
                ranks |= _ranks({key: resampled[key] for key in panel}, tested, direction, bootstrap)
    return cells, Comparisons(differences, ranks)


def _points(key: CellKey, measure: Measure) -> dict[CellKey, Estimate]:
    """Return the cell with no interval yet, and after it a cell for each run."""
    cell = point_estimate(measure)
    runs = {name: point_estimate(run) for name, run in measure.runs.items()} if isinstance(measure, OverRuns) else {}
    if runs:
        # A denominator, such as that of precision, can differ from run to run.
        units, sources = (
            min(counts) for counts in zip(*((r.n_units, r.n_sources) for r in runs.values()), strict=True)
        )
        cell = replace(cell, n_units=units, n_sources=sources)
    return {
        key: cell if measure.has_interval else replace(cell, reason=cell.reason or "a detail"),
        **{key._replace(run=name): replace(run, reason=run.reason or "a single run") for name, run in runs.items()},
    }


def _grouped(keys: Iterable[CellKey], by: Callable[[CellKey], Hashable]) -> list[list[CellKey]]:
    found: dict[Hashable, list[CellKey]] = {}
    for key in keys:
        found.setdefault(by(key), []).append(key)
    return list(found.values())


def _panels(keys: Iterable[CellKey]) -> list[list[CellKey]]:
    return _grouped(keys, lambda key: (key.condition, key.group))


def _pairs(keys: Iterable[CellKey]) -> list[Pair]:
    return [Pair(*pair) for pair in combinations(keys, 2)]


def _families(block: Sequence[CellKey], group_columns: Mapping[str, str]) -> Iterator[list[Pair]]:
    """Yield each set of pairs that Holm's method adjusts together. Baselines are apart, so that they move no rank."""
    for panel in _panels(block):
        models, baselines = ([key for key in panel if is_baseline(key.model) == kind] for kind in (False, True))
        yield _pairs(models)
        yield [Pair(model, baseline) for model in models for baseline in baselines]
    own = [key for key in block if not is_baseline(key.model)]
    yield from map(_pairs, _grouped(own, lambda key: (key.model, key.group)))
    in_groups = (key for key in own if key.group)
    yield from map(_pairs, _grouped(in_groups, lambda key: (key.model, key.condition, group_columns[key.group])))


def _noise(pair: Pair, first: Resampled, second: Resampled) -> RunNoise | None:
    """Return the variance that the choice of runs adds to a difference."""
    if first.noise and second.noise:
        is_one_model = pair.cell.model == pair.versus.model
        return RunNoise.of(first.departures, second.departures) if is_one_model else first.noise.plus(second.noise)
    several = first if first.noise else second
    if not several.noise or is_baseline(pair.versus.model):
        return several.noise
    # A single run is one draw too. It shows no spread of its own, so it is taken to vary as the other's runs do.
    return several.noise.times(1 + len(several.departures))


def _ranks(
    panel: Mapping[CellKey, Resampled], tested: Mapping[Pair, Tested], better: Direction, bootstrap: Bootstrap
) -> dict[CellKey, Rank]:
    merit = merits_of({key.model: each.cell for key, each in panel.items()}, better, bootstrap)
    pairs = _pairs(panel)
    wins = [
        sorted((pair.cell.model, pair.versus.model), key=merit.__getitem__, reverse=True)
        for pair, p in zip(pairs, holm([tested[pair].p_for_ranks for pair in pairs]), strict=True)
        if p is not None and p < LEVEL and pair.cell.model in merit and pair.versus.model in merit
    ]
    ranks = rank_ranges(merit, wins, max(each.measure.tolerance for each in panel.values()))
    return {key: ranks[key.model] for key in panel if key.model in ranks}
