"""Check a column or row of ranks that no frozen rank was matched with, against the order of the estimates beside it.

A bare `Rank` does not say what it ranks by. It is checked only if every endpoint beside it gives the same order.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from ...formats.evaluation import is_baseline
from ...scoring.measures import TOLERANCE
from ..release_studies import ReplayedStudy
from .best import plain_direction
from .findings import Finding
from .matching import Claim, Settle
from .printed.grid import Cell
from .printed.numbers import without_superscripts
from .synonyms import RANK
from .targets import Target

_PLACE = re.compile(r"[=#]?([1-9][0-9]{0,3})(?:st|nd|rd|th|[.=])?")
_MOST_RANKS = 300  # in one table; any more stay unchecked, since each is compared with all the others


class _Ranked(NamedTuple):
    claim: Claim
    printed: int
    target: Target
    merit: float
    """The estimate, turned so that higher is better."""
    in_bundle: int
    """Its place among all the bundle's comparable models."""


def with_ranks(
    findings: list[Finding], blocks: Sequence[Sequence[Claim]], studies: Mapping[str, ReplayedStudy]
) -> list[Finding]:
    """Return the findings, with each rank judged where the estimates beside it allow that."""
    unchecked = {each.place.cell: each for each in findings if each.status == "not_checked"}
    judged: dict[Cell | None, Finding] = {}
    for claims in blocks:
        if not 0 < sum(RANK in each.parts and not each.target for each in claims) <= _MOST_RANKS:
            continue
        lines: dict[tuple[str, int], list[Claim]] = defaultdict(list)
        for claim in claims:
            lines["row", claim.entry.row].append(claim)
            lines["column", claim.entry.column].append(claim)
        for (along, _), line in lines.items():
            ranks = [each for each in line if _is_rank(each, along) and each.entry.cell in unchecked]
            across = "column" if along == "row" else "row"
            if ranks:
                beside = [(each, lines[across, getattr(each.entry, across)]) for each in ranks]
                judged |= {each.place.cell: each for each in _judge(beside, unchecked, studies)}
    return [judged.get(each.place.cell, each) if each.status == "not_checked" else each for each in findings]


def _is_rank(claim: Claim, along: str) -> bool:
    labels = claim.entry.headings if along == "column" else claim.entry.row_labels
    is_headed = any(label.meaning and RANK in label.meaning.names.get("part", ()) for label in labels)
    # A mean rank and a percentile rank have flags, and are no places.
    return is_headed and not claim.target and claim.parts == {RANK} and not claim.meaning.flags


def _judge(
    ranks: Sequence[tuple[Claim, Sequence[Claim]]],
    unchecked: Mapping[Cell | None, Finding],
    studies: Mapping[str, ReplayedStudy],
) -> Iterator[Finding]:
    """Judge one line of ranks. Each comes with the claims in its model's own row or column."""
    orders: dict[object, list[_Ranked]] = defaultdict(list)
    for rank, beside in ranks:
        for each in _ranked(rank, beside, unchecked, studies):
            orders[each.target.study, each.target.key._replace(model="")].append(each)
    known = [[each.claim.entry.cell for each in order] for order in orders.values()]
    if not known or any(cells != known[0] or len(set(cells)) < len(cells) for cells in known):
        return
    order, is_whole = next(iter(orders.values())), len(known[0]) == len(ranks) > 1
    endpoints = sorted({its[0].target.key.endpoint for its in orders.values()})
    if len({tuple(_places(its, by_section=False)) for its in orders.values()}) > 1:
        entry = order[0].claim.entry
        label = next(e.text for e in (*entry.headings, *entry.row_labels) if e.meaning and "part" in e.meaning.names)
        choices = [f"{name} rank" for name in endpoints]
        why = f"nothing says by what it ranks, and the orders differ. Say which with --column '{label}={choices[0]}'."
        settle = Settle("--column", label, choices)
        yield from (unchecked[cell]._replace(cause=why, settle=settle) for cell in known[0])
        return
    readings = [_places(order, by_section=False), _places(order, by_section=True)] if is_whole else []
    if len({tuple(each.in_bundle for each in its) for its in orders.values()}) == 1:
        readings.append([each.in_bundle for each in order])
    if [each.printed for each in order] in readings:
        for each in order:
            replayed = {"study": each.target.study, **each.target.key.to_json(), "part": RANK, "value": each.printed}
            yield Finding(unchecked[each.claim.entry.cell].place, each.claim.text, "passed", replayed=replayed)
        return
    # Ranks may come from a larger field or allow for ties, so only a worse model ahead of a better one is wrong.
    ahead = {
        one.claim.entry.cell: (one, other)
        for one, other in permutations(order, 2)
        if one.claim.ignored == other.claim.ignored and one.printed < other.printed and _beats(other.merit, one.merit)
    }
    for cell in known[0]:
        why = "the ranks are not the places that the raw outputs give, among these models or among all the bundle's."
        finding = unchecked[cell]._replace(cause=why, settle=None)
        if cell in ahead:
            ours, theirs = (each.target for each in ahead[cell])
            why = (
                f"model {ours.key.model}: its rank is printed as {finding.printed}, ahead of {theirs.key.model}, but "
                f"the raw outputs give it the worse {' and '.join(endpoints)}."
            )
            finding = finding._replace(status="failed", cause=why)
        yield finding


def _ranked(
    rank: Claim, beside: Sequence[Claim], unchecked: Mapping[Cell | None, Finding], studies: Mapping[str, ReplayedStudy]
) -> list[_Ranked]:
    """Return the rank once for each estimate that it could go by, or nothing if one of them is unknown."""
    if not (place := _PLACE.fullmatch(without_superscripts(rank.text).strip())):
        return []
    found, named = [], rank.meaning.without("part")
    for claim in beside:
        is_meant = not (named & claim.meaning).is_contradictory
        if claim.parts or claim.entry.holds_interval or "spread" in claim.meaning.flags or not is_meant:
            continue
        if not (target := claim.target):
            if claim.entry.cell in unchecked and "endpoint" not in named.names:
                return []
            continue
        if target.versus or not rank.ignored <= claim.ignored or not named.names.keys() <= claim.meaning.names.keys():
            continue
        study, key = studies[target.study], target.key
        better = study.better.get(key.endpoint) or plain_direction(claim, key.endpoint)
        if not better or target.values.estimate is None or key.model in study.not_comparable:
            return []
        sign = 1 if better == "higher" else -1
        rivals = [model for model in study.counts if model not in study.not_comparable and not is_baseline(model)]
        cells = filter(None, (study.cells.get(key._replace(model=model)) for model in rivals))
        merit = sign * target.values.estimate
        beaten = sum(_beats(sign * cell.estimate, merit) for cell in cells if cell.estimate is not None)
        found.append(_Ranked(rank, int(place[1]), target, merit, 1 + beaten))
    return found


def _places(order: Sequence[_Ranked], *, by_section: bool) -> list[int]:
    def is_ahead(other: _Ranked, own: _Ranked) -> bool:
        return _beats(other.merit, own.merit) and (not by_section or other.claim.ignored == own.claim.ignored)

    return [1 + sum(is_ahead(other, own) for other in order) for own in order]


def _beats(merit: float, other: float) -> bool:
    return merit - other > TOLERANCE * max(1, abs(other))
