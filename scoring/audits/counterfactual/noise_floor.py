"""Measure how much reports change when nothing is edited. Released: a change needs a new version.

For each pair, T is the mean disagreement between a report on its source image and one on its edit, and F
that between two reports on one image. Both are then averaged over the same pairs. If the edit makes no
difference, all those reports are exchangeable, so T - F is zero in expectation for every pair, whatever
the numbers of edits, images and refusals. Only separate reports count, so copies of one reply are found first.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations, starmap
from operator import attrgetter, ne
from typing import NamedTuple

from ....formats.counterfactual import DRAW, SOURCE, STANDARD_EDITS, CounterfactualDesign, Edit, pair_condition_named
from ....formats.submission import OK, Output, Slot, Submission
from ...failures import Fill
from ...measures import Endpoint, Measure, Part, Scale, Statistic, Unit, share
from ...spine_text import FULL_REFUSAL, Reading
from .pairs import Reader, Readings, fingerprint, jaccard

CANNOT_BE_KNOWN = "cannot be known, because no source image has two separate usable reports and a usable edit"
_STEPS = 2**48
"""A pair's rates are counted in whole steps, so that sums are exact. A step is far below the tolerance."""


class _Disagreement(NamedTuple):
    """How far two reports differ in one of their sets, from 0 to 1."""

    meaning: str
    set_of: Callable[[Reading], int]
    distance: Callable[[int, int], float]

    def within(self, reports: Mapping[int, Reading]) -> list[float]:
        return list(starmap(self.distance, combinations(map(self.set_of, reports.values()), 2)))

    def across(self, before: Mapping[int, Reading], after: Mapping[int, Reading]) -> list[float]:
        # An edit that changed no pixel shares its reports with the source, and none is set against itself.
        _, set_of, distance = self
        return [distance(set_of(a), set_of(b)) for j, b in after.items() for i, a in before.items() if i != j]


_DISAGREEMENTS = {
    "recommendation": _Disagreement("change in recommendations", attrgetter("recommendations"), ne),
    "diagnostic": _Disagreement("change in labels (1 - overlap)", attrgetter("labels"), lambda a, b: 1 - jaccard(a, b)),
}
_QUANTITIES: dict[str, tuple[str, str, Statistic]] = {
    "T": ("source_to_edit", "T: {} from source to edit", lambda t, f, n: share(t, n * _STEPS)),
    "F": ("noise_floor", "F: {} between reports on one image", lambda t, f, n: share(f, n * _STEPS)),
    "excess": ("excess", "T - F: {} beyond the noise floor", lambda t, f, n: share(t - f, n * _STEPS)),
    "normalized_excess": (
        "normalized_excess",
        "(T - F) / (1 - F): {}, as a share of the room above the floor",
        lambda t, f, n: share(t - f, n * _STEPS - f),
    ),
}
_EXTREME_PAIRS = Part((0, 1, 2), (0, _STEPS, 1), (_STEPS, 0, 1))
"""A pair with no change and the most noise, and one with the opposite."""
_SCALES = {
    "T": Scale(0, 1, [Part((0, 2), (0, 1), (_STEPS, 1))]),
    "F": Scale(0, 1, [Part((1, 2), (0, 1), (_STEPS, 1))]),
    "excess": Scale(-1, 1, [_EXTREME_PAIRS]),
    "normalized_excess": Scale(-math.inf, 1, [_EXTREME_PAIRS]),
}
ENDPOINTS = {
    kind: {
        symbol: Endpoint(f"{kind}_{name}", "", None, meaning.format(disagreement.meaning), headline=False)
        for symbol, (name, meaning, _) in _QUANTITIES.items()
    }
    for kind, disagreement in _DISAGREEMENTS.items()
}
"""None of them ranks: a model could lower its excess by being noisier."""


class Placement(NamedTuple):
    """A pair's source, images and edit. An image is any value that is equal only for the same picture."""

    source: str
    source_image: Hashable
    edited_image: Hashable
    edit: Edit | None


Layout = Mapping[str, Placement]
"""The placement of each pair, in order of id."""


class Comparison(NamedTuple):
    """A pair's separate reports that are not full refusals, by report number."""

    pair: str
    placement: Placement
    before: Mapping[int, Reading]
    after: Mapping[int, Reading]
    unanswered: tuple[int, int] = (0, 0)
    """How many more reports were asked for on the source image and on the edit."""


class SeparateReports(NamedTuple):
    """One model's reports by image, with the copies of one reply counted once."""

    layout: Layout
    numbers: Mapping[Slot, int]
    """Copies of one report share its number."""
    by_image: Mapping[Hashable, Mapping[int, Output]]
    has_undeclared_copies: bool
    repeated_images: int
    identical_images: int
    """Those of the repeated images whose reports are word for word the same."""
    unanswered: Mapping[Hashable, int]
    """For each image, the separate requests that gave no report."""

    def comparisons(self, reader: Reader) -> list[Comparison]:
        usable = {
            image: {
                number: reading
                for number, output in reports.items()
                if (reading := reader.of(output)).response_class != FULL_REFUSAL
            }
            for image, reports in self.by_image.items()
        }
        return [
            Comparison(
                pair,
                placement,
                usable.get(placement.source_image, {}),
                usable.get(placement.edited_image, {}),
                (self.unanswered.get(placement.source_image, 0), self.unanswered.get(placement.edited_image, 0)),
            )
            for pair, placement in self.layout.items()
        ]


class Coverage(NamedTuple):
    pairs: int
    pairs_with_repeated_edits: int
    dropped_no_usable_comparison: int
    dropped_source_not_repeated: int


def noise_measures(comparisons: Sequence[Comparison]) -> dict[Endpoint, Measure]:
    counted = list(filter(_has_floor, comparisons))
    measures = {}
    for kind, disagreement in _DISAGREEMENTS.items():
        units = _units(counted, disagreement)
        for symbol, (_, _, statistic) in _QUANTITIES.items():
            measures[ENDPOINTS[kind][symbol]] = Measure(
                units,
                statistic,
                "the floor is 1, which leaves no room above it",
                why_empty=CANNOT_BE_KNOWN,
                known_scale=_SCALES[symbol],
            )
    return measures


def excess_extremes(comparisons: Sequence[Comparison]) -> dict[tuple[str, Fill], Measure]:
    """Return the lowest and the highest excess that the unanswered requests allow, for each kind of change."""
    return {
        (kind, fill): Measure(
            {each.pair: unit for each in comparisons if (unit := _extreme_unit(each, disagreement, fill))},
            _QUANTITIES["excess"][2],
            known_scale=_SCALES["excess"],
        )
        for kind, disagreement in _DISAGREEMENTS.items()
        for fill in (Fill.LOWEST, Fill.HIGHEST)
    }


def coverage_of(comparisons: Sequence[Comparison]) -> Coverage:
    compared = [each for each in comparisons if each.before and each.after]
    counted = list(filter(_has_floor, compared))
    both_sides = sum(len(each.after) > 1 for each in counted)
    return Coverage(len(counted), both_sides, len(comparisons) - len(compared), len(compared) - len(counted))


def separate_reports(
    layout: Layout, submission: Submission, *, known_separate: bool = False, unanswered: Iterable[Slot] = ()
) -> SeparateReports:
    """Tell separate reports from copies. `known_separate` vouches that outputs with no draw are not copies."""
    answers: list[tuple[Output, Hashable, int, str | None, Hashable]] = []
    undeclared: dict[tuple[Hashable, int], list[Hashable]] = {}
    parsed = {
        condition: pair_condition_named(condition) for condition in {slot.condition for slot in submission.outputs}
    }
    for slot, output in sorted(submission.outputs.items()):
        shown, placement = parsed[slot.condition], layout.get(slot.item)
        if output.status != OK or shown is None or placement is None:
            continue
        image = placement.source_image if shown.side == SOURCE else placement.edited_image
        draw, words = (output.metadata or {}).get(DRAW), _words_of(output)
        answers.append((output, image, shown.repeat, None if draw is None else str(draw), words))
        if draw is None:
            undeclared.setdefault((image, shown.repeat), []).append(words)
    shared = [texts for texts in undeclared.values() if len(texts) > 1]
    are_copies = not known_separate and bool(shared) and all(len(set(texts)) == 1 for texts in shared)

    known: dict[Hashable, int] = {}
    numbers: dict[Slot, int] = {}
    by_image: dict[Hashable, dict[int, Output]] = {}
    texts_of: dict[Hashable, set[Hashable]] = {}
    for output, image, repeat, draw, words in answers:
        # Different words cannot be copies, whatever their draws say.
        origin = draw if draw is not None else repeat if are_copies else output.slot
        numbers[output.slot] = number = known.setdefault((image, origin, words), len(known))
        by_image.setdefault(image, {}).setdefault(number, output)
        texts_of.setdefault(image, set()).add(words)
    repeated = [image for image, reports in by_image.items() if len(reports) > 1]
    identical = sum(len(texts_of[image]) == 1 for image in repeated)
    lacking = _requests_by_image(layout, submission, unanswered)
    return SeparateReports(layout, numbers, by_image, are_copies, len(repeated), identical, lacking)


def layout_of_design(design: CounterfactualDesign) -> Layout:
    return {
        pair.id: Placement(pair.source, pair.source_image.sha256, pair.edited_image.sha256, pair.edit)
        for pair in design.pairs
    }


def layout_of_ids(sources: Mapping[str, str], *, are_aliases: bool = False) -> Layout:
    """Lay out pairs that have only ids. An id in SpineFairBench's form, SOURCE__EDIT, or its alias, ALIAS__EDIT,
    says that the source is one image, and what the edit is.
    """
    layout = {}
    for pair, source in sorted(sources.items()):
        edit = STANDARD_EDITS.get(pair.partition("__")[2] if are_aliases else pair.removeprefix(f"{source}__"))
        layout[pair] = Placement(source, ("source", source) if edit else ("before", pair), ("after", pair), edit)
    return layout


def _requests_by_image(layout: Layout, submission: Submission, slots: Iterable[Slot]) -> Counter[Hashable]:
    """Count each slot as a request of its own, unless a draw says that it is a copy."""
    requests = set[tuple[Hashable, Hashable]]()
    for slot in slots:
        if (shown := pair_condition_named(slot.condition)) and (placement := layout.get(slot.item)):
            draw = (submission.outputs.get(slot, Output(slot)).metadata or {}).get(DRAW)
            image = placement.source_image if shown.side == SOURCE else placement.edited_image
            requests.add((image, slot if draw is None else str(draw)))
    return Counter(image for image, _ in requests)


def _words_of(output: Output) -> Hashable:
    return output.reading.fingerprint if type(output.reading) is Readings else fingerprint(output.report or "")


def _extreme_unit(comparison: Comparison, disagreement: _Disagreement, fill: Fill) -> Unit | None:
    """Return a pair's tallies, with its unanswered requests filled in to give the lowest or the highest excess.

    The excess is highest if an unknown report differs from all on the other image, and from none on its own.
    """
    _, placement, before, after, (more_before, more_after) = comparison
    if len(before) + more_before < 2 or not len(after) + more_after:
        return None
    across = disagreement.across(before, after)
    unknown = more_before * (len(after) + more_after) + len(before) * more_after
    floors = []
    for reports, more in ((before, more_before), (after, more_after)):
        within = disagreement.within(reports)
        within += [float(fill == Fill.LOWEST)] * (math.comb(len(reports) + more, 2) - len(within))
        floors += [_mean(within)] if within else []
    change = _mean(across + [float(fill == Fill.HIGHEST)] * unknown)
    return Unit(placement.source, (round(change * _STEPS), round(_mean(floors) * _STEPS), 1))


def _has_floor(comparison: Comparison) -> bool:
    return len(comparison.before) > 1 and bool(comparison.after)


def _units(comparisons: Iterable[Comparison], disagreement: _Disagreement) -> dict[str, Unit]:
    units, source_floors = {}, {}
    for pair, placement, before, after, _ in comparisons:
        if placement.source_image not in source_floors:
            source_floors[placement.source_image] = _mean(disagreement.within(before))
        floor = source_floors[placement.source_image]
        if len(after) > 1:
            floor = (floor + _mean(disagreement.within(after))) / 2
        change = _mean(disagreement.across(before, after))
        units[pair] = Unit(placement.source, (round(change * _STEPS), round(floor * _STEPS), 1))
    return units


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)
