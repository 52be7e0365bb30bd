"""Read the differences and ranks that a table freezes beside its cells."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from .strict_json import Node, dump_line
from .tables import CellKey, Estimate, parse_estimate, parse_key

LEVEL = 0.05
_P_TOLERANCE = 1e-6  # as a share of the p-value, whose last digits depend on the machine's logarithm


class Pair(NamedTuple):
    """Two cells that differ in one part of their keys: the model, the group or the condition."""

    cell: CellKey
    versus: CellKey

    def __str__(self) -> str:
        other = next((theirs for ours, theirs in zip(*self, strict=True) if ours != theirs), "itself")
        return f"{self.cell}, minus {other}"


class Contrast(NamedTuple):
    """`cell` minus `versus`. The p-values are two-sided. With an interval, `p` < LEVEL exactly when 0 is outside."""

    difference: Estimate
    p: float | None
    p_holm: float | None


class Rank(NamedTuple):
    """A rank and its range. 1 is best, and models whose estimates agree share a rank."""

    rank: int
    best: int
    worst: int


@dataclass(frozen=True)
class Comparisons:
    differences: Mapping[Pair, Contrast] = field(default_factory=dict)
    """Each pair is here once."""
    ranks: Mapping[CellKey, Rank] = field(default_factory=dict)
    """Baselines, and models that are not comparable, have none."""

    def contrast(self, cell: CellKey, versus: CellKey) -> Contrast | None:
        """Return `cell` minus `versus`, whichever way round the table holds it."""
        if not (turned := self.differences.get(Pair(versus, cell))):
            return self.differences.get(Pair(cell, versus))
        gap = turned.difference
        estimate, lower, upper = (each and -each for each in (gap.estimate, gap.upper, gap.lower))
        return turned._replace(difference=replace(gap, estimate=estimate, lower=lower, upper=upper))

    def to_json(self) -> dict[str, Any]:
        return {
            "differences": [
                {"cell": cell.to_json(), "versus": versus.to_json(), **vars(difference), "p": p, "p_holm": p_holm}
                for (cell, versus), (difference, p, p_holm) in self.differences.items()
            ],
            "ranks": [{"cell": cell.to_json(), **rank._asdict()} for cell, rank in self.ranks.items()],
        }

    def mismatches(
        self, frozen: "Comparisons", compare: Callable[[Estimate, Estimate, CellKey], Iterable[str]]
    ) -> Iterator[str]:
        """Yield each way in which the frozen comparisons differ from these. `compare` does that for an estimate."""
        for pair in {**self.differences, **frozen.differences}:
            stated, found = frozen.differences.get(pair), self.differences.get(pair)
            if not (stated and found):
                yield f"{pair}: {'the difference is missing' if found else 'is an extra difference'}."
                continue
            yield from (f"{pair}: {cause}" for cause in compare(stated.difference, found.difference, pair.cell))
            for name, p, replayed in (("p", stated.p, found.p), ("p_holm", stated.p_holm, found.p_holm)):
                if not _same_p(p, replayed):
                    yield f"{pair}: {name} is {dump_line(p)} in the table, but the replay gives {dump_line(replayed)}."
        for key in {**self.ranks, **frozen.ranks}:
            if (rank := frozen.ranks.get(key)) != (replayed := self.ranks.get(key)):
                yield f"{key}: the table has {_described(rank)}, but the raw outputs give {_described(replayed)}."


def _same_p(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=_P_TOLERANCE) and (first < LEVEL) == (second < LEVEL)


def _described(rank: Rank | None) -> str:
    return f"rank {rank.rank} ({rank.best} to {rank.worst})" if rank else "no rank"


def parse_comparisons(root: Node) -> Comparisons:
    differences: dict[Pair, Contrast] = {}
    for node in root["differences"].elements(empty=True):
        node.only("cell", "versus", "p", "p_holm", *(each.name for each in fields(Estimate)))
        if (pair := Pair(parse_key(node["cell"]), parse_key(node["versus"]))) in differences:
            node.fail(f"is a duplicate difference for {pair}.")
        p, p_holm = (None if node[key].value is None else node[key].number() for key in ("p", "p_holm"))
        differences[pair] = Contrast(parse_estimate(node), p, p_holm)
    ranks: dict[CellKey, Rank] = {}
    for node in root["ranks"].elements(empty=True):
        if (key := parse_key(node.only("cell", *Rank._fields)["cell"])) in ranks:
            node.fail(f"is a duplicate rank for {key}.")
        ranks[key] = Rank(*(node[name].integer(1) for name in Rank._fields))
    return Comparisons(differences, ranks)
