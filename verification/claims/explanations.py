"""Name each known cause that gives exactly a wrong number. The number stays wrong.

This is loaded only when a number is wrong. A cause must give every number of its cell that it bears on, because one
that fits by chance would mislead.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import ROUND_DOWN, Context, Decimal
from functools import cache
from typing import NamedTuple

from ...formats.messages import counted
from ...formats.tables import CellKey
from ..release_studies import ReplayedStudy
from .findings import Finding
from .grids import Grids
from .other_ways import BOUNDS, Figures, OtherWays, Subject
from .precision import agrees, decimals_of
from .printed.numbers import Printed, readings
from .synonyms import P_HOLM, P_RAW
from .targets import P_VALUES

_PARTS = ("estimate", *BOUNDS, P_RAW, P_HOLM)
_EXACT = Context(prec=3000)
_TELLING_DIGITS = 3


class _Number(NamedTuple):
    at: int
    """The number's position among the findings."""
    printed: Printed
    percent: bool
    is_wrong: bool
    replayed: float

    def fits(self, value: float | None) -> bool:
        return value is not None and agrees(self.printed, value, percent=self.percent)

    @property
    def value(self) -> Decimal:
        return Decimal(0) if self.printed.value is None else self.printed.value

    @property
    def digits(self) -> int:
        """Count the printed digits. Leading zeros count, since 0.085 is as hard to hit by chance as 0.851."""
        if self.printed.relation:
            return 0
        return max(len(self.value.as_tuple().digits), decimals_of(self.value) + 2 * self.percent)

    @property
    def is_cut_off(self) -> bool:
        scaled = _EXACT.scaleb(Decimal(repr(self.replayed)), 2 * self.percent)
        return self.digits > 1 and scaled.quantize(self.value, ROUND_DOWN, _EXACT) == self.value


_Value = dict[str, _Number]
"""The printed parts of one value, such as its estimate and its bounds."""


def explanations_of(
    findings: Sequence[Finding], studies: Sequence[ReplayedStudy], grids: Grids
) -> dict[int, list[dict[str, str]]]:
    """Return the explanations of each wrong number that has any, by its position among the findings."""
    table_of = {cell["id"]: at for at, table in enumerate(grids.tables) for row in table["rows"] for cell in row}
    tables: dict[int | None, dict[int, Finding]] = defaultdict(dict)
    for at, finding in enumerate(findings):
        tables[table_of.get(grids.id_of(finding.place.cell))][at] = finding
    values = [list(_values_in(its)) for its in tables.values() if any(f.status == "failed" for f in its.values())]
    with_bounds = [subject for its in values for subject, value in its if _only_bounds_are_wrong(value)]
    by_name = {study.name: study for study in studies}
    ways = cache(lambda name: OtherWays(by_name[name], [each for each in with_bounds if each.study == name]))
    found: dict[int, list[dict[str, str]]] = defaultdict(list)
    for its in values:
        for number, cause, text in (*_truncations(its), *_other_figures(its, ways)):
            if all(each["text"] != text for each in found[number.at]):
                found[number.at].append({"cause": cause, "text": text})
    return dict(found)


def _values_in(findings: Mapping[int, Finding]) -> Iterator[tuple[Subject, _Value]]:
    numbers = [each for at, finding in findings.items() for each in _number_of(at, finding)]
    # As in the check itself, all of an endpoint's numbers share one scale.
    votes = Counter[tuple[str, bool]]()
    for subject, part, number in numbers:
        as_stored, in_percent = (abs(float(number.value) - factor * number.replayed) for factor in (1, 100))
        votes[subject.key.endpoint, bool(subject.versus)] += (part not in P_VALUES) * (
            1 if in_percent < as_stored else -1
        )
    values: dict[Subject, list[_Value]] = defaultdict(list)
    for subject, part, number in numbers:
        if not (its := values[subject]) or part in its[-1]:
            its.append({})
        is_percent = part not in P_VALUES and votes[subject.key.endpoint, bool(subject.versus)] > 0
        its[-1][part] = number._replace(percent=is_percent)
    return ((subject, value) for subject, its in values.items() for value in its)


def _number_of(at: int, finding: Finding) -> Iterator[tuple[Subject, str, _Number]]:
    """Yield a finding's number, unless it is a count, a rank, a spread, or a bound of another kind of interval."""
    replayed = finding.replayed or {}
    if replayed.get("part") in _PARTS and replayed["value"] is not None and finding.status != "not_checked":
        reading = readings(finding.printed).get("," if "," in finding.printed else ".")
        if reading and reading[0].value is not None and "kind" not in replayed:
            versus = CellKey.from_json(replayed["versus"]) if "versus" in replayed else None
            number = _Number(at, reading[0], False, finding.status == "failed", replayed["value"])
            yield Subject(replayed["study"], CellKey.from_json(replayed), versus), replayed["part"], number


def _only_bounds_are_wrong(value: _Value) -> bool:
    wrong = {part for part, number in value.items() if number.is_wrong}
    return value.keys() >= {*BOUNDS} and "estimate" not in wrong and bool(wrong & {*BOUNDS})


def _truncations(values: Sequence[tuple[Subject, _Value]]) -> Iterator[tuple[_Number, str, str]]:
    """Half of all slips by one in the last digit look like truncation, so say if the table rounds elsewhere."""
    numbers = [number for _, value in values for number in value.values()]
    rounded_up = sum(not number.is_wrong and number.digits > 1 and not number.is_cut_off for number in numbers)
    but = f", though the table rounds {counted(rounded_up, 'other number')} up" * bool(rounded_up)
    for _, value in values:
        if all(number.is_cut_off for number in value.values() if number.is_wrong):
            text = f"Truncating the value, in place of rounding it, gives this{but}."
            yield from ((number, "truncation", text) for number in value.values() if number.is_wrong)


def _other_figures(
    values: Sequence[tuple[Subject, _Value]], ways: Callable[[str], OtherWays]
) -> Iterator[tuple[_Number, str, str]]:
    """Yield the other computations that give a wrong number. With few digits, one must give two wrong numbers."""
    found: list[tuple[_Number, Figures]] = []
    for subject, value in values:
        if not (wrong := {part for part, number in value.items() if number.is_wrong}):
            continue
        its = ways(subject.study)
        candidates = [
            *(its.estimates(subject) if "estimate" in wrong else ()),
            *(its.intervals(subject) if _only_bounds_are_wrong(value) else ()),
            *(its.p_values(subject) if wrong & P_VALUES else ()),
        ]
        for figures in candidates:
            shared = {part: value[part] for part in figures.values if part in value}
            if all(number.fits(figures.values[part]) for part, number in shared.items()):
                found += [(number, figures) for number in shared.values() if number.is_wrong and number.digits > 1]
    support = Counter(figures.text for _, figures in found)
    for number, figures in found:
        if number.digits >= _TELLING_DIGITS or support[figures.text] > 1:
            yield number, figures.cause, figures.text
