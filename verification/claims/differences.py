"""Give differences and p-values to the studies whose tables freeze none, by the code that `evaluate` uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import cast

from ...formats.comparisons import Comparisons, Contrast, Pair
from ...formats.tables import CellKey
from ...scoring.intervals import estimate_all
from ...scoring.measures import Measure
from ...scoring.statistics import difference
from ..release_studies import ReplayedStudy
from .findings import Finding
from .implied import OTHER_TEST
from .precision import agrees
from .printed.grid import Passage
from .printed.numbers import readings
from .synonyms import P_RAW
from .targets import P_VALUES


def with_differences(study: ReplayedStudy) -> ReplayedStudy:
    is_served = study.is_evaluation or isinstance(study.comparisons.differences, _OnDemand)
    return study if is_served else replace(study, comparisons=Comparisons(_OnDemand(study)))


def unless_on_shared_items(finding: Finding, studies: Mapping[str, ReplayedStudy]) -> Finding:
    """Leave a wrong difference unchecked if it fits the items that both models answered, as `score` prints it."""
    about = finding.replayed or {}
    if finding.status != "failed" or "versus" not in about or studies[about["study"]].is_evaluation:
        return finding
    on_demand = cast(_OnDemand, studies[about["study"]].comparisons.differences)
    value = on_demand.on_shared_items(Pair(*map(CellKey.from_json, (about, about["versus"])))).get(about["part"])
    numbers = (its[0] for its in readings(finding.printed).values())
    if value is None or not any(agrees(each, value, percent=way) for each in numbers for way in (False, True)):
        return finding
    cause = "it fits only a comparison on the items that both answered, as `score` makes it."
    return finding._replace(status="not_checked", cause=cause)


def unless_other_test(findings: list[Finding], prose: Sequence[Passage]) -> list[Finding]:
    """Leave wrong p-values unchecked if the text names another test, and no p-value agrees with the bundle's."""
    tested = [each for each in findings if each.replayed and each.replayed["part"] in P_VALUES]
    wrong = {id(each) for each in tested if each.status == "failed"}
    # A limit such as `<0.001` holds under many tests.
    if not wrong or any(each.status == "passed" and each.printed[0] not in "<>≤≥" for each in tested):
        return findings
    if not (named := next(((its[0], each.place) for each in prose if (its := OTHER_TEST.search(each.text))), None)):
        return findings
    cause = f"it is not the bundle's p-value, but the text speaks of another test ({named[0]!r}, {named[1]})."
    return [each._replace(status="not_checked", cause=cause) if id(each) in wrong else each for each in findings]


def in_full(study: ReplayedStudy) -> ReplayedStudy:
    return study.in_full() if study.in_full else study


def measures_by_cell(study: ReplayedStudy) -> dict[CellKey, Measure]:
    return {each.cell(model): its[each] for model, its in study.measures.items() for each in its}


class _OnDemand(Mapping[Pair, Contrast]):
    """Compares all the models on one endpoint, or all of one model's conditions, when a pair of them is asked for."""

    def __init__(self, study: ReplayedStudy) -> None:
        self._study = cache(partial(in_full, study))
        self._measures = cache(lambda: measures_by_cell(self._study()))
        self._found: dict[Pair, Contrast] = {}
        self._done: set[frozenset[CellKey]] = set()
        self.on_shared_items = cache(self._on_shared_items)

    def __getitem__(self, pair: Pair) -> Contrast:
        study = self._study()
        for part in ("model", "condition"):
            rest = pair.cell._replace(**{part: ""})
            if pair.cell == pair.versus or pair.versus._replace(**{part: ""}) != rest or not study.bootstrap:
                continue
            family = {key: its for key, its in self._measures().items() if key._replace(**{part: ""}) == rest}
            if family.keys() >= {*pair} and frozenset(family) not in self._done:
                from ...scoring.comparisons import compare_all

                self._done.add(frozenset(family))
                self._found |= compare_all(family, (), {}, study.not_comparable, study.bootstrap)[1].differences
        return self._found[pair]

    def _on_shared_items(self, pair: Pair) -> dict[str, float | None]:
        from ...scoring.comparisons import compare_all

        bootstrap, (first, second) = self._study().bootstrap, (self._measures()[key] for key in pair)
        assert bootstrap
        gap = estimate_all({pair: (paired := difference(first, second))}, bootstrap)[pair]
        shared = {key: self._measures()[key].on(paired.units.keys()) for key in pair}
        contrast = compare_all(shared, (), {}, (), bootstrap)[1].differences.get(pair)
        return {"estimate": gap.estimate, "lower": gap.lower, "upper": gap.upper, P_RAW: contrast and contrast.p}

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)
