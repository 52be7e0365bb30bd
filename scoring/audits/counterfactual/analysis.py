"""Build the JSON of noise floors, directions and second readings that `score`, `noise-floor` and the report share."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from itertools import combinations
from typing import Any, NamedTuple

from ....formats.bundles import Bootstrap
from ....formats.strict_json import Json
from ....formats.submission import Slot, Submission, name_beside
from ....formats.tables import Estimate
from ...failures import Fill
from ...intervals import estimate_all
from ...measures import TOLERANCE, Endpoint, Measure
from ...ranking import cell_to_json
from ...statistics import difference
from .direction import direction_of
from .noise_floor import (
    CANNOT_BE_KNOWN,
    ENDPOINTS,
    Comparison,
    Coverage,
    Layout,
    SeparateReports,
    coverage_of,
    excess_extremes,
    noise_measures,
    separate_reports,
)
from .pairs import CHANGE, CONSISTENCY, FROZEN, Reader, failed_pairs, measures_of, pairs_of, read_by

SURVIVES, WITHIN_CHANCE, REVERSED, NO_RANKING = "survives", "changes_within_chance", "reversed", "no_ranking"

_Ranks = Mapping[str, Sequence[int]]
"""Each comparable model's rank under the frozen reading and under a second one."""


class ModelReports:
    """One model's reports on a study, which any reader can be asked to read."""

    def __init__(
        self,
        layout: Layout,
        submission: Submission,
        *,
        known_separate: bool = False,
        charged: Set[Slot] = frozenset(),
        unanswered: Set[Slot] = frozenset(),
    ) -> None:
        """The `charged` slots take the worst outcome, and no verdict may depend on the `unanswered` ones."""
        self.submission = submission
        self.separate = separate_reports(layout, submission, known_separate=known_separate, unanswered=unanswered)
        self._sources = {pair: placement.source for pair, placement in layout.items()}
        self._failed = failed_pairs(self._sources, submission, charged)
        self._comparisons: dict[str, list[Comparison]] = {}

    def comparisons(self, reader: Reader) -> list[Comparison]:
        if reader.name not in self._comparisons:
            self._comparisons[reader.name] = self.separate.comparisons(reader)
        return self._comparisons[reader.name]

    def headline(self, reader: Reader) -> dict[Endpoint, Measure]:
        return measures_of(pairs_of(self._sources, self.submission, reader), self._failed)

    def measures(self, readers: Sequence[Reader]) -> dict[Endpoint, Measure]:
        return {
            read_by(reader, endpoint): measure
            for reader in readers
            for endpoint, measure in (self.headline(reader) | noise_measures(self.comparisons(reader))).items()
        }


class AnalysedModel(NamedTuple):
    """A model to analyse, under the name that the tables give it."""

    name: str
    reports: ModelReports
    readers: Sequence[Reader]
    """The frozen reader comes first. The others need the text of the reports."""
    with_direction: bool = True
    is_comparable: bool = True


def analyse(models: Sequence[AnalysedModel], bootstrap: Bootstrap) -> Json:
    """Return the three lists of findings, each in the order of the readers and then of the models."""
    readers = list({reader.name: reader for model in models for reader in model.readers}.values())
    cases = [(model, reader) for reader in readers for model in models if reader in model.readers]
    measures = {
        (model.name, reader.name, endpoint): measure
        for model, reader in cases
        for endpoint, measure in (
            noise_measures(model.reports.comparisons(reader))
            | (model.reports.headline(reader) if len(readers) > 1 else {})
        ).items()
    }
    ranks = [(reader, e, _ranks(models, reader, e, measures)) for reader in readers[1:] for e in (CHANGE, CONSISTENCY)]
    gaps = {
        ((a, b), name, endpoint): difference(measures[a, name, endpoint], measures[b, name, endpoint])
        for reader, endpoint, its in ranks
        for a, b in _swapped(its)
        for name in (FROZEN.name, reader.name)
    }
    # One call, so that values and differences share their draws.
    cells: dict[Any, Estimate] = estimate_all(measures | gaps, bootstrap)
    return {
        "noise_floor": [_noise_floor(model, reader, cells, bootstrap) for model, reader in cases],
        "direction": [
            {
                "model": model.name,
                "comparable": model.is_comparable,
                "reading": reader.name,
                **direction_of(model.reports.comparisons(reader), reader.recommendations),
            }
            for model, reader in cases
            if model.with_direction
        ],
        "second_reading": [_second_reading(models, reader, endpoint, its, cells) for reader, endpoint, its in ranks],
    }


def models_to_analyse(
    own: ModelReports | None,
    panel: Mapping[str, ModelReports],
    readers: Sequence[Reader],
    not_comparable: Collection[str] = (),
) -> list[AnalysedModel]:
    """List the submitted model, if there is one, and then the panel."""
    everyone = {name_beside(own.submission.name, panel): own, **panel} if own else panel
    return [
        AnalysedModel(name, each, readers, is_comparable=name not in not_comparable) for name, each in everyone.items()
    ]


def _noise_floor(
    model: AnalysedModel, reader: Reader, cells: Mapping[tuple[str, str, Endpoint], Estimate], bootstrap: Bootstrap
) -> Json:
    comparisons = model.reports.comparisons(reader)
    coverage = coverage_of(comparisons)
    excesses = {kind: [cells[model.name, reader.name, its["excess"]]] for kind, its in ENDPOINTS.items()}
    if coverage.pairs and any(any(each.unanswered) for each in comparisons):
        extremes = estimate_all(excess_extremes(comparisons), bootstrap)
        excesses = {kind: [extremes[kind, Fill.LOWEST], extremes[kind, Fill.HIGHEST]] for kind in ENDPOINTS}
    return {
        "model": model.name,
        "comparable": model.is_comparable,
        "reading": reader.name,
        "above_floor": {kind: _is_above_floor(found) for kind, found in excesses.items()},
        "known": bool(coverage.pairs),
        "assumes_equal_noise": coverage.pairs_with_repeated_edits < coverage.pairs,
        "coverage": coverage._asdict(),
        "notes": list(_notes(model.reports.separate, coverage)),
        **{
            kind: {symbol: cell_to_json(cells[model.name, reader.name, e]) for symbol, e in endpoints.items()}
            for kind, endpoints in ENDPOINTS.items()
        },
    }


def _is_above_floor(excesses: Sequence[Estimate]) -> bool | None:
    """Say whether the excess is clearly above 0, or return None if it is unknown or unanswered requests decide it."""
    found = {None if excess.estimate is None else (excess.lower or 0) > TOLERANCE for excess in excesses}
    return found.pop() if len(found) == 1 else None


def _notes(reports: SeparateReports, coverage: Coverage) -> Iterator[str]:
    if reports.has_undeclared_copies:
        yield (
            "The reports on each source image are word for word the same, and no draw says that they were asked "
            "for separately, so they count as copies of one. If they were, give each its own draw."
        )
    if not coverage.pairs:
        yield f"The noise floor {CANNOT_BE_KNOWN}. Any or all of the change may be noise: generate with --repeats 2."
        return
    if not coverage.pairs_with_repeated_edits:
        yield "Edits were not repeated, so the excess assumes that edited images are as noisy as their sources."
    elif single := coverage.pairs - coverage.pairs_with_repeated_edits:
        yield (
            f"For {single:,} of {coverage.pairs:,} pairs the edit has one usable report, so there the excess "
            "assumes that it is as noisy as its source."
        )
    if dropped := coverage.dropped_no_usable_comparison + coverage.dropped_source_not_repeated:
        yield (
            f"{dropped:,} of {dropped + coverage.pairs:,} pairs are left out: "
            f"{coverage.dropped_no_usable_comparison:,} with no usable report on one side, and "
            f"{coverage.dropped_source_not_repeated:,} with only one on the source."
        )
    if 2 * reports.identical_images > reports.repeated_images:
        yield (
            f"For {reports.identical_images:,} of {reports.repeated_images:,} repeated images the reports are word "
            "for word the same. A deterministic model gives that, but so does a cache, which would hide the noise."
        )


def _second_reading(
    models: Sequence[AnalysedModel], reader: Reader, endpoint: Endpoint, ranks: _Ranks, cells: Mapping[Any, Estimate]
) -> Json:
    """Set both readings side by side, and say whether the order of the models survives the second.

    Two models that change places are a clear reversal if both paired intervals exclude 0, on opposite sides.
    """
    sides = {"frozen": FROZEN.name, "second": reader.name}
    swaps = [
        {
            "models": list(two),
            "clear": math.prod(_side_of_zero(cells[two, name, endpoint]) for name in sides.values()) < 0,
        }
        for two in _swapped(ranks)
    ]
    verdict = REVERSED if any(swap["clear"] for swap in swaps) else WITHIN_CHANCE if swaps else SURVIVES
    return {
        "reading": reader.name,
        "endpoint": endpoint.name,
        "rows": [
            {"model": model.name, "comparable": model.is_comparable}
            | {side: cell_to_json(cells[model.name, name, endpoint]) for side, name in sides.items()}
            for model in models
            if reader in model.readers
        ],
        "ranking": {
            "verdict": verdict if len(ranks) > 1 else NO_RANKING,
            "ranks": {model: dict(zip(sides, both, strict=True)) for model, both in ranks.items()},
            "swaps": swaps,
        },
    }


def _ranks(
    models: Sequence[AnalysedModel], reader: Reader, endpoint: Endpoint, measures: Mapping[Any, Measure]
) -> _Ranks:
    points = {
        model.name: [measures[model.name, each.name, endpoint].value() for each in (FROZEN, reader)]
        for model in models
        if model.is_comparable and reader in model.readers
    }
    sign = 1 if endpoint.better == "higher" else -1
    merits = {model: (sign * a, sign * b) for model, (a, b) in points.items() if a is not None and b is not None}
    return {
        model: [1 + sum(other[at] - own[at] > TOLERANCE for other in merits.values()) for at in (0, 1)]
        for model, own in merits.items()
    }


def _swapped(ranks: _Ranks) -> list[tuple[str, str]]:
    """Return each two models whose order differs between the readings."""
    return [
        (a, b)
        for a, b in combinations(ranks, 2)
        if _sign(ranks[a][0] - ranks[b][0]) != _sign(ranks[a][1] - ranks[b][1])
    ]


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _side_of_zero(gap: Estimate) -> int:
    if gap.lower is None or gap.upper is None:
        return 0
    return (gap.lower > TOLERANCE) - (gap.upper < -TOLERANCE)
