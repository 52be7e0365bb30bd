"""Find which recommendations appear and disappear with an edit. This is advice for a person, and no table stores it.

Noise alone makes a recommendation both appear and disappear, so only the net is evidence of a direction.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from ...failures import Fill
from ...simultaneous import LEVEL, Clustered, Family, Interval
from ...spine_text import Reading
from .noise_floor import Comparison

_METHOD = "bonferroni-cluster-robust-v1"
MORE, LESS, NO_CLEAR_SHIFT = "more", "less", "no_clear_shift"
_GROUPINGS = {"edit": "name", "age": "age", "sex": "sex"}

_EXTREMES = (Fill.LOWEST, Fill.HIGHEST)

_Group = tuple[str, str]


class _Shift(NamedTuple):
    appear: Clustered
    disappear: Clustered
    net: Clustered


def direction_of(comparisons: Sequence[Comparison], recommendations: Sequence[str]) -> dict[str, Any]:
    """Return the shifts by edit, age and sex. A `verdict` is None where unanswered requests could have changed it."""
    compared = [each for each in comparisons if each.before and each.after]
    groups = _grouped(compared)
    asked = _grouped([each for each in comparisons if _was_asked(each)])
    is_all_answered = not any(any(each.unanswered) for each in comparisons)
    order = sorted(groups, key=lambda group: (list(_GROUPINGS).index(group[0]), group[1]))
    # An artifact of editing moves every group alike, and cancels between two ages or sexes.
    contrasts = [(a, b) for a, b in combinations(order, 2) if a[0] == b[0] != "edit"]
    family = Family(len(recommendations) * (len(_Shift._fields) * len(groups) + len(contrasts)))
    rates = {each.pair: _rates(each, len(recommendations)) for each in compared}
    shifts_in_turn = {group: _shifts(groups[group], rates) for group in order}
    rows, differences = [], []
    for bit, name in enumerate(recommendations):
        shifts = {group: next(each) for group, each in shifts_in_turn.items()}
        # Where every request was answered, the net that was seen is its own lowest and highest.
        fills = () if is_all_answered else _EXTREMES
        nets = {(group, fill): _extreme_net(asked[group], bit, fill) for group in order for fill in fills}
        for (by, group), shift in shifts.items():
            net = family.signed(shift.net)
            rows.append(
                {
                    "by": by,
                    "group": group,
                    "recommendation": name,
                    "n_units": shift.net.units,
                    "n_sources": len(shift.net.influence),
                    "appear": _to_json(family.share(shift.appear)),
                    "disappear": _to_json(family.share(shift.disappear)),
                    "net": _to_json(net),
                    "verdict": _verdict([family.signed(nets[(by, group), fill]) for fill in fills] or [net]),
                }
            )
        for first, second in contrasts:
            net = family.signed(shifts[first].net, minus=shifts[second].net)
            extremes = [family.signed(nets[first, fill], minus=nets[second, fill.opposite]) for fill in fills]
            differences.append(
                {
                    "by": first[0],
                    "group": f"{first[1]} minus {second[1]}",
                    "recommendation": name,
                    "net": _to_json(net),
                    "verdict": _verdict(extremes or [net]),
                }
            )
    return {
        "method": _METHOD,
        "family_level": LEVEL,
        "comparisons": family.size,
        "settled": asked.keys() == groups.keys() and all(row["verdict"] for row in (*rows, *differences)),
        "rows": rows,
        "contrasts": differences,
    }


def _grouped(comparisons: Sequence[Comparison]) -> dict[_Group, list[Comparison]]:
    groups: dict[_Group, list[Comparison]] = {}
    for by, field in _GROUPINGS.items():
        for each in comparisons:
            if value := each.placement.edit and getattr(each.placement.edit, field):
                groups.setdefault((by, value), []).append(each)
    return groups


def _was_asked(comparison: Comparison) -> bool:
    return bool((comparison.before or comparison.unanswered[0]) and (comparison.after or comparison.unanswered[1]))


def _extreme_net(members: Sequence[Comparison], bit: int, fill: Fill) -> Clustered:
    """Return the lowest or the highest net shift that the unanswered requests allow.

    It is highest if every unknown report on an edit has the recommendation, and none on a source has.
    """

    def rate(reports: Mapping[int, Reading], unknown: int, lean: Fill) -> float:
        known = sum(reading.recommendations >> bit & 1 for reading in reports.values())
        return (known + unknown * (lean == Fill.HIGHEST)) / (len(reports) + unknown)

    nets = [
        rate(each.after, each.unanswered[1], fill) - rate(each.before, each.unanswered[0], fill.opposite)
        for each in members
    ]
    return Clustered.of(nets, [each.placement.source for each in members])


def _verdict(extremes: Sequence[Interval]) -> str | None:
    found = {MORE if (net.lower or 0) > 0 else LESS if (net.upper or 0) < 0 else NO_CLEAR_SHIFT for net in extremes}
    return found.pop() if len(found) == 1 else None


def _rates(comparison: Comparison, recommendations: int) -> list[float]:
    """Return how often each recommendation in turn appears, how often it disappears, and the net."""
    before, after = (
        _shares(tuple([reading.recommendations for reading in side.values()]), recommendations)
        for side in (comparison.before, comparison.after)
    )
    return [rate for b, a in zip(before, after, strict=True) for rate in ((1 - b) * a, b * (1 - a), a - b)]


@lru_cache(maxsize=1024)
def _shares(reports: tuple[int, ...], recommendations: int) -> list[float]:
    """Return the share of an image's separate reports that make each recommendation."""
    return [sum([bits >> bit & 1 for bits in reports]) / len(reports) for bit in range(recommendations)]


def _shifts(members: Sequence[Comparison], rates: Mapping[str, Sequence[float]]) -> Iterator[_Shift]:
    """Yield a group's shift in each recommendation in turn."""
    columns = zip(*(rates[each.pair] for each in members), strict=True)
    means = Clustered.of_each(columns, [each.placement.source for each in members])
    return map(_Shift, means, means, means)


def _to_json(interval: Interval) -> dict[str, Any]:
    # The bounds are not under `ci95`, since each of these is wider than a 95% interval.
    return {"estimate": interval.estimate, "simultaneous": {"lower": interval.lower, "upper": interval.upper}}
