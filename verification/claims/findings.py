"""Decide for each printed number whether it is right, wrong, unchecked or no result.

Every number gets a finding, including those in headings, labels and notes, so that none is passed over in silence.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple

from ..release_studies import ReplayedStudy
from .beside import Figure, outcomes
from .compared import EITHER_ORDER
from .grids import Grids
from .matching import Claim, Settle
from .non_results import figures_in, is_a_place, is_unknown_macro, kind_under, numbers_the_rows
from .precision import (
    Column,
    Padding,
    Pairing,
    Scale,
    agrees,
    decimals_of,
    fits,
    is_roughly,
    padding_of,
    scales_of,
    without_float_noise,
)
from .printed.grid import Cell, PrintedTable
from .printed.numbers import OFFSETS, Printed, Reading, is_placeholder, out_of, readings
from .recomputed import Recomputed
from .spreads import Said, said_of
from .synonyms import BEST_RANK, P_HOLM, P_RAW, QUALIFIERS, WORST_RANK
from .targets import P_VALUES, RANKS, Target
from .vocabulary import SAMPLE_SIZE, LabelReader, flags_of, words

_PLACE_NOT_READ = "it gives a place, which is checked only as a number under `Rank`."
_SPOKEN = {"estimate": "the estimate", "lower": "the lower bound", "upper": "the upper bound", "spread": "the spread"}
_QUANTITIES = {
    P_RAW: "the unadjusted p-value",
    P_HOLM: "the Holm-adjusted p-value",
    "rank": "the rank",
    BEST_RANK: "the best possible rank",
    WORST_RANK: "the worst possible rank",
}
_SAY_SCALE = "Say which scale a column has with --column NAME=ENDPOINT% or NAME=ENDPOINT:fraction."
_LEAST_DECIMALS = 2
_P_IN_CELL = re.compile(r"^[pP] ?(?:= ?)?")


@dataclass(frozen=True)
class Place:
    text: str
    cell: Cell | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.text


class Finding(NamedTuple):
    place: Place
    printed: str
    status: Literal["passed", "failed", "not_checked", "no_result"]
    cause: str = ""
    replayed: Mapping[str, Any] | None = None
    """The replayed value that the number was compared with."""
    not_comparable: Sequence[str] = ()
    """Why its model cannot be ranked with the others, if it cannot."""
    settle: Settle | None = None

    def to_json(self, grids: Grids) -> dict[str, Any]:
        where = {"place": self.place.text, "cell": grids.id_of(self.place.cell)}
        return self._asdict() | where | {"settle": self.settle and self.settle._asdict()}


class _Number(NamedTuple):
    claim: Claim
    target: Target
    pairing: Pairing


_Group = tuple[str, str, frozenset[str], bool]
"""The key of numbers that share a scale: study, endpoint, any words for percent, and whether they are differences."""


class Judge:
    """Judges the numbers of one block. `largest` has the largest replayed magnitude of each study's endpoints."""

    def __init__(
        self,
        table: PrintedTable,
        caption: str,
        largest: Mapping[tuple[str, str], float],
        studies: Sequence[ReplayedStudy],
    ) -> None:
        self._unit, self._usual_mark, self._largest = table.unit, table.decimal_mark, largest
        self._caption, self._caption_flags, self._studies = caption, flags_of(caption), studies
        self._said_above = f"{table.title} {caption}"
        self._said_of = cache(said_of)
        self.notes: list[str] = []

    def findings(self, claims: Sequence[Claim]) -> Iterator[Finding]:
        groups: dict[_Group, list[_Number]] = defaultdict(list)
        beside: list[tuple[Claim, Target, Printed]] = []
        numbering = _row_numbers(claims, self._said_above)
        for claim, reading in zip(claims, read_claims(claims, self._usual_mark), strict=True):
            if kind := "a row number" if claim.entry.cell in numbering else _other_than_result(claim):
                yield Finding(self._place(claim), claim.text, "no_result", f"it is {kind}.")
                continue
            if tally := self._tally(claim, claim.text):
                yield tally
                continue
            if not claim.target or isinstance(reading, str):
                yield from self._unread(claim, reading)
                continue
            if aside := next((p.text for p in reading if p.role == "other" and _qualifies(p.text)), None):
                why = f"({aside[:40]}) may mean that it is about other data or another run."
                yield Finding(self._place(claim), claim.text, "not_checked", why)
                continue
            for printed in _with_roles(claim, reading):
                if _is_sample_size(claim, claim.target, printed):
                    yield Finding(self._place(claim), printed.text, "passed")
                elif tally := self._tally(claim, printed.text):
                    yield tally
                elif printed.role == "gain" and claim.gain:
                    gain = Pairing(printed._replace(role="estimate"), claim.gain.values.estimate)
                    groups[_group(claim, claim.gain)].append(_Number(claim, claim.gain, gain))
                elif why := self._why_not_checked(claim, printed, is_alone=len(reading) == 1):
                    yield Finding(self._place(claim), printed.text, "not_checked", why)
                elif claim.is_count:
                    yield self._judged(_Number(claim, claim.target, Pairing(printed, claim.count)), Scale.AS_STORED)
                elif claim.target.quantity:
                    yield self._off_scale(_compared(claim, claim.target, printed))
                elif self._is_in_bundles_table(claim, printed):
                    groups[_group(claim, claim.target)].append(_compared(claim, claim.target, printed))
                else:
                    beside.append((claim, claim.target, printed))
        groups = {group: self._without_padding(numbers) for group, numbers in groups.items()}
        columns = [
            Column([number.pairing for number in numbers], flags, self._largest[study, endpoint])
            for (study, endpoint, flags, _), numbers in groups.items()
        ]
        scales = scales_of(columns, caption_says_percent="percent" in self._caption_flags)
        scales = _like_their_estimates(list(groups), columns, scales)
        for numbers, column, scale in zip(groups.values(), columns, scales, strict=True):
            yield from self._column(numbers, column, scale)
        yield from self._beside(beside, dict(zip(groups, scales, strict=True)))

    def _tally(self, claim: Claim, text: str) -> Finding | None:
        """Judge `46/60`, alone or beside its share, if the value is a count out of that many items."""
        if not (target := claim.target) or claim.parts or target.versus or not (tally := out_of(text)):
            return None
        (printed, total), share = tally, target.values.estimate
        if share is None or total != target.values.n_units or not 0 <= share <= 1:
            return None
        count = round(share * total)
        # The rest of the items may be counted as the errors.
        if not math.isclose(count, share * total) or count != printed == total - count:
            return None
        compared = _replayed(target, *(("estimate", share) if text == claim.text else ("n_counted", count)))
        if count == printed:
            return Finding(self._place(claim), text, "passed", replayed=compared)
        cause = f"{target}: the count is printed as {printed}/{total}, but the raw outputs give {count}/{total}."
        return Finding(self._place(claim), text, "failed", cause, compared)

    def _other_difference(self, number: _Number, scale: Scale) -> str | None:
        """Name another way of working out a difference, if one gives the printed number."""
        claim, target, (printed, _) = number
        cells = next(study.cells for study in self._studies if study.name == target.study)
        first, second = (cells[key].estimate if key and key in cells else None for key in (target.key, target.versus))
        if first is None or second is None or printed.value is None or printed.relation or printed.role != "estimate":
            return None
        signs = (1, -1) if EITHER_ORDER in claim.meaning.flags or target is claim.gain else (1,)
        for sign, percent in product(signs, {scale is Scale.PERCENT, scale is not Scale.AS_STORED}):
            decimals, turned = decimals_of(printed.value) + 2 * percent, ", with the other sign" * (sign < 0)
            if sign < 0 and agrees(printed, second - first, percent=percent):
                return "it has the other sign, and no label says which model is subtracted."
            if agrees(printed, sign * (round(first, decimals) - round(second, decimals)), percent=percent):
                return f"it is the difference only of the two rounded values{turned}."
            is_relative = second and (printed.percent or "percent" in claim.meaning.flags)
            if is_relative and agrees(printed, sign * (first - second) / second, percent=True):
                return f"it is the relative change{turned}, and not the difference."
        return None

    def _said(self, claim: Claim, printed: Printed) -> Said:
        labels = tuple(label.text for label in (*claim.entry.headings, *claim.entry.row_labels) if label.meaning)
        return self._said_of(printed.role == "spread", printed.label, labels, self._caption)

    def _is_in_bundles_table(self, claim: Claim, printed: Printed) -> bool:
        if printed.role == "estimate" or printed.value is None:
            return True
        return printed.role != "spread" and printed.label != OFFSETS and self._said(claim, printed).is_bundles_interval

    def _beside(
        self, numbers: list[tuple[Claim, Target, Printed]], scales: Mapping[_Group, Scale]
    ) -> Iterator[Finding]:
        """Judge spreads and other intervals, on the scale of their estimates."""
        claims: dict[Figure, list[Claim]] = defaultdict(list)
        for claim, target, printed in numbers:
            group = _group(claim, target)
            own = Column([Pairing(printed, None)], group[2], self._largest[group[:2]])
            scale = scales.get(group) or (scales_of([own], caption_says_percent=False)[0] if own.is_marked else None)
            if scale is Scale.DOUBTFUL:
                yield Finding(self._place(claim), printed.text, "not_checked", f"its scale is unclear. {_SAY_SCALE}")
            else:
                column = group, claim.ignored
                claims[Figure(target, printed, scale is Scale.PERCENT, self._said(claim, printed), column)].append(
                    claim
                )
        keys = {study.name: {f.target.key for f in claims if f.target.study == study.name} for study in self._studies}
        raw = {study.name: Recomputed(study, keys[study.name]) for study in self._studies if keys[study.name]}
        for figure, status, cause, kind, value in outcomes(list(claims), raw):
            target, printed = figure.target, figure.printed
            compared = _replayed(target, printed.role, value) | {"kind": kind} if kind else None
            if status == "failed":
                cause = (
                    f"{_differs(f'{target}: {_SPOKEN[printed.role]}', printed, _given(value, figure.percent))} {cause}"
                )
            if kind:
                what = "spreads" if printed.role == "spread" else "bounds"
                self.notes.append(f"The {what} beside {target.key.endpoint} were read as {kind}.")
            yield from (Finding(self._place(claim), printed.text, status, cause, compared) for claim in claims[figure])

    def _without_padding(self, numbers: list[_Number]) -> list[_Number]:
        if not (padding := _padding(numbers)) or not padding.is_certain:
            return numbers
        endpoint, decimals = numbers[0].target.key.endpoint, padding.decimals
        self.notes.append(f"{endpoint} was read to {decimals} decimals, as all its numbers have only zeros after that.")

        def rounded(printed: Printed) -> Printed:
            if printed.value is None or printed.relation:
                return printed
            return printed._replace(value=Decimal(f"{printed.value:.{decimals}f}"))

        return [_compared(claim, target, rounded(pairing.printed)) for claim, target, pairing in numbers]

    def _column(self, numbers: list[_Number], column: Column, scale: Scale) -> Iterator[Finding]:
        if scale is Scale.PERCENT and not column.is_marked:
            self.notes.append(f"{numbers[0].target.key.endpoint} was read in percent, as it has numbers above 1.")
        could_be_percent = scale is Scale.AS_STORED and fits(column.numbers, percent=True) == len(numbers)
        padding = _padding(numbers)
        for number in numbers:
            finding = self._judged(number, scale)
            unpadded = padding and agrees(*number.pairing, percent=scale is Scale.PERCENT, decimals=padding.decimals)
            if finding.status == "failed" and unpadded:
                cause = "it agrees without its last zero, which every number like it has and may be padding."
                finding = finding._replace(status="not_checked", cause=cause)
            if finding.status == "failed" and number.target.versus and (why := self._other_difference(number, scale)):
                finding = finding._replace(status="not_checked", cause=why)
            if finding.status == "failed" and could_be_percent:
                finding = finding._replace(cause=f"{finding.cause} It would fit in percent. {_SAY_SCALE}")
            is_share = scale is not Scale.PERCENT and column.largest <= 1
            yield _unless_coarse(finding, number.pairing) if is_share else finding

    def _off_scale(self, number: _Number) -> Finding:
        """Judge a p-value or a rank, which is never a percentage."""
        finding = _unless_coarse(self._judged(number, Scale.AS_STORED), number.pairing)
        if finding.status == "failed" and number.target.quantity in P_VALUES:
            advice = f"Say which p-value a column has with --column NAME={P_RAW} or NAME={P_HOLM}."
            return finding._replace(cause=f"{finding.cause} {advice}")
        return finding

    def _judged(self, number: _Number, scale: Scale) -> Finding:
        claim, target, (printed, replayed) = number
        part = min(claim.parts) if claim.is_count else printed.role
        if target.quantity:
            part = {"lower": BEST_RANK, "upper": WORST_RANK}.get(part, target.quantity)
        compared, place = _replayed(target, part, replayed), self._place(claim)
        ways = {Scale.AS_STORED: [False], Scale.PERCENT: [True], Scale.DOUBTFUL: [False, True]}[scale]
        fitting = [agrees(printed, replayed, percent=percent) for percent in ways]
        if all(fitting):
            return Finding(place, printed.text, "passed", replayed=compared)
        if any(fitting):
            if self._largest[target.study, target.key.endpoint] > 1:
                why = f"the bundle does not say whether it stores {target.key.endpoint} in percent. Print it as stored."
            else:
                why = f"it is unclear whether {target.key.endpoint} is printed in percent. {_SAY_SCALE}"
            return Finding(place, printed.text, "not_checked", why, compared)
        if any(is_roughly(printed, replayed, percent=percent) for percent in ways):
            return Finding(place, printed.text, "not_checked", "it is marked as approximate, and is near.", compared)
        given = f"no value ({target.values.reason})" if replayed is None else _given(replayed, scale is Scale.PERCENT)
        what = f"model {target.key.model}: {part}" if claim.is_count else f"{target}: {(_SPOKEN | _QUANTITIES)[part]}"
        return Finding(place, printed.text, "failed", _differs(what, printed, given), compared)

    def _why_not_checked(self, claim: Claim, printed: Printed, *, is_alone: bool) -> str | None:
        if printed.role == "gain":
            return "nothing says over what it is a gain. A caption can, as in `Gains over MODEL`."
        if printed.role == "other" or (printed.role == "spread" and (claim.parts or printed.value is None)):
            return "only estimates, spreads, intervals and counts are replayed, and it seems to be another figure."
        if claim.is_count:
            is_share = printed.percent or "percent" in claim.meaning.flags
            return "only the count itself is replayed." if is_share or printed.role != "estimate" else None
        if claim.parts & (P_VALUES | RANKS) and (printed.percent or (claim.parts & P_VALUES and not is_alone)):
            return "a p-value or a rank is replayed only as a plain number."
        if printed.role == "estimate" and claim.entry.holds_interval:
            return "a lone number where an interval belongs could be anything."
        if claim.parts & RANKS and not self._is_in_bundles_table(claim, printed):
            return "the table speaks of an interval other than the 95% one that is replayed."
        return None

    def _unread(self, claim: Claim, reading: Reading | str) -> Iterator[Finding]:
        place, target = self._place(claim), claim.target
        if not isinstance(reading, str):
            yield from (
                Finding(place, printed.text, "not_checked", claim.why_unmatched, settle=claim.settle)
                for printed in reading
            )
        elif any(letter.isnumeric() for letter in claim.text) or (not target and is_unknown_macro(claim.text)):
            yield Finding(place, claim.text, "not_checked", claim.why_unmatched or reading, settle=claim.settle)
        elif any(is_a_place(label.text, claim.text) for label in (*claim.entry.headings, *claim.entry.row_labels)):
            yield Finding(place, claim.text, "not_checked", _PLACE_NOT_READ)
        elif target and claim.text:
            is_bound = claim.entry.holds_interval or claim.parts
            replayed = claim.count if claim.is_count else target.values.lower if is_bound else target.values.estimate
            if not is_placeholder(claim.text):
                yield Finding(place, claim.text, "not_checked", "the cell has no number to compare.")
            elif replayed is not None:
                yield Finding(place, claim.text, "no_result", "it is a value that was left out.")

    def _place(self, claim: Claim) -> Place:
        return Place(f"{self._unit} {claim.entry.cell.line}, column {claim.entry.column + 1}", claim.entry.cell)


def outside_values(
    table: PrintedTable, claims: Sequence[Claim], headings: Mapping[Cell, str], label_reader: LabelReader
) -> Iterator[Finding]:
    """Judge the numbers in headings, labels and notes. `headings` has the heading above each row's labels."""
    places = {cell: at for row in table.rows for at, cell in reversed(list(enumerate(row, start=1)))}
    values, vocabulary = {claim.entry.cell for claim in claims}, label_reader.vocabulary
    labelled: dict[str, set[Target]] = {}
    for claim in claims:
        for label in (*claim.entry.headings, *claim.entry.row_labels):
            labelled.setdefault(label.text, set()).update(filter(None, [claim.target]))
    everything = set().union(*labelled.values())
    for cell, column in places.items():
        if cell in values or vocabulary.is_own(cell.text):
            continue
        place, text = Place(f"{table.unit} {cell.line}, column {column}", cell), cell.text
        for size in SAMPLE_SIZE.findall(text):
            yield _sample_size(place, size.rstrip(" ,."), labelled.get(cell.text, everything))
        is_understood = bool(label_reader.read(cell.text) or vocabulary.name(cell.text, "study"))
        figures = figures_in(SAMPLE_SIZE.sub(" ", text), is_understood=is_understood)
        if is_a_place(headings.get(cell, ""), text):
            yield Finding(place, text, "not_checked", _PLACE_NOT_READ)
        if not is_understood and is_unknown_macro(text):
            yield Finding(place, text, "not_checked", "this macro is not defined in the file, and may print a result.")
        elif figures and (kind := kind_under(headings.get(cell, ""), text)):
            yield Finding(place, text, "no_result", f"it is {kind}.")
        else:
            yield from (Finding(place, figure, "not_checked", "it stands in a label or a note.") for figure in figures)


def read_claims(claims: Sequence[Claim], usual_mark: str | None) -> list[Reading | str]:
    """Return each claim's numbers, or the reason why they cannot be read.

    Whether `1,234` is a thousand or about one is decided by the rest of its column, never by which value would fit.
    """
    found = [readings(_P_IN_CELL.sub("", c.text) if c.parts & P_VALUES else c.text) for c in claims]
    in_column: dict[int, set[str]] = defaultdict(set)
    for claim, ways in zip(claims, found, strict=True):
        if len(ways) == 1 and claim.target and not claim.is_count:
            in_column[claim.entry.column] |= {mark for mark in ways if mark in claim.text}
    in_table = set().union(*in_column.values())
    if not in_table and usual_mark and not any("." in claim.text for claim in claims):
        in_table = {usual_mark}
    return [_choose(c, ways, in_column[c.entry.column], in_table) for c, ways in zip(claims, found, strict=True)]


def _choose(claim: Claim, ways: dict[str, Reading], in_column: set[str], in_table: set[str]) -> Reading | str:
    if not ways:
        return "the cell cannot be read as a number or an interval."
    if len(set(ways.values())) == 1:
        return next(iter(ways.values()))
    if claim.is_count:
        # A count has no decimals, so the one mark in it groups thousands.
        return ways["." if "," in claim.text else ","]
    marks = in_column or in_table
    # A comma before a space parts two bounds, and marks nothing.
    if not re.search(",[0-9]", claim.text) and "," not in marks:
        return ways["."]
    if marks == {"."} or (marks == {","} and ("." not in claim.text or in_column)):
        return ways[min(marks)]
    return "its comma or point could mark decimals or thousands. Use a decimal point and no thousands separator."


def _row_numbers(claims: Sequence[Claim], caption: str) -> set[Cell]:
    """Return the cells of the first column, if they only number the rows. In a leaderboard they are places."""
    first = [claim for claim in claims if claim.entry.column == 0]
    if not first or any(claim.target or claim.meaning.names.keys() & {"endpoint", "part"} for claim in first):
        return set()
    heading = " ".join(label.text for label in first[0].entry.headings)
    is_numbering = numbers_the_rows(heading, [claim.text for claim in first], caption)
    return {claim.entry.cell for claim in first if is_numbering}


def _other_than_result(claim: Claim) -> str | None:
    """Return what the number is, such as a year, if it is no result. A label that the bundle knows marks a result."""
    # Under `Accuracy`, a row that is called `Size` is a subgroup.
    if claim.target or "endpoint" in claim.meaning.names:
        return None
    labels = [each for each in (*claim.entry.headings[-1:], *claim.entry.row_labels[-1:]) if not each.meaning]
    return next(filter(None, (kind_under(label.text, claim.text) for label in labels)), None)


def _with_roles(claim: Claim, reading: Reading) -> Reading:
    """Read a lone number under a heading such as `Lower` or `SE` as that bound or that spread."""
    if len(reading) == 1 and reading[0].role == "estimate" and "spread" in claim.meaning.flags:
        # Under `Mean ± SD` it may as well be a mean that has no spread.
        return (reading[0]._replace(role="other" if _heads_both(claim) else "spread"),)
    if len(reading) == 1 and reading[0].role == "estimate" and claim.parts in ({"lower"}, {"upper"}):
        return (reading[0]._replace(role="lower" if "lower" in claim.parts else "upper"),)
    return reading


def _padding(numbers: Sequence[_Number]) -> Padding | None:
    """Find the zeros that pad a column. A limit such as `<0.001` has decimals of its own, and is left out."""
    printed = (number.pairing.printed for number in numbers)
    return padding_of([each.value for each in printed if each.value is not None and not each.relation])


def _qualifies(aside: str) -> bool:
    return not any(map(str.isdigit, aside)) and not QUALIFIERS.isdisjoint(words(aside))


def _heads_both(claim: Claim) -> bool:
    return any(
        re.search(r"\w ?[±(]", label.text)
        for label in claim.entry.headings
        if label.meaning and "spread" in label.meaning.flags
    )


def _group(claim: Claim, target: Target) -> _Group:
    return target.study, target.key.endpoint, claim.meaning.flags & {"percent", "fraction"}, bool(target.versus)


def _replayed(target: Target, part: str, value: float | None) -> dict[str, Any]:
    compared = {"study": target.study, **target.key.to_json(), "part": part, "value": value}
    return compared | ({"versus": target.versus.to_json()} if target.versus else {})


def _given(value: float | None, percent: bool) -> str:
    return repr(value) + (f", which is {100 * value:.6g}%" if percent and value is not None else "")


def _differs(what: str, printed: Printed, given: str) -> str:
    return f"{what} is printed as {printed.text}, but the raw outputs give {given}."


def _is_sample_size(claim: Claim, target: Target, printed: Printed) -> bool:
    """Whether it is the right `n` in `0.69 (n = 50)`. A cell that was turned round counts events there instead."""
    sizes = {f"n={count}" for count in (target.values.n_units, target.values.n_sources)}
    return claim.text == claim.entry.cell.text and printed.text.replace(" ", "").replace(",", "").lower() in sizes


def _like_their_estimates(groups: Sequence[_Group], columns: Sequence[Column], scales: Sequence[Scale]) -> list[Scale]:
    """Return the scales, taking a difference such as `0.4` for percent if it stands beside estimates such as `71.5`."""
    alike = list(zip(groups, columns, scales, strict=True))
    decimals = {group[:2]: column.decimals for group, column, scale in alike if scale is Scale.PERCENT and not group[3]}
    return [
        Scale.PERCENT if group[3] and not group[2] and column.decimals <= decimals.get(group[:2], -1) else scale
        for group, column, scale in alike
    ]


def _compared(claim: Claim, target: Target, printed: Printed) -> _Number:
    pairing = Pairing(printed, getattr(target.values, printed.role))
    # Only our own records name the audit, and they hold to the last bit.
    return _Number(claim, target, pairing if "audit" in claim.meaning.names else without_float_noise(pairing))


def _unless_coarse(finding: Finding, pairing: Pairing) -> Finding:
    """Leave a share that is printed as 0 or 1 unchecked, unless it also agrees to two decimals."""
    is_coarse = _is_whole(pairing.printed) and not agrees(*pairing, percent=False, decimals=_LEAST_DECIMALS)
    if finding.status == "passed" and is_coarse:
        return finding._replace(status="not_checked", cause="a whole number is too coarse for a share.")
    return finding


def _is_whole(printed: Printed) -> bool:
    return printed.value is not None and not printed.relation and decimals_of(printed.value) <= 0


def _sample_size(place: Place, text: str, targets: set[Target]) -> Finding:
    """Pass `n = 50` if each value under it rests on that many units or sources, and otherwise leave it unchecked."""
    stated = {reading[0].value for reading in readings(text.partition("=")[2]).values()}
    if targets and all(stated & {target.values.n_units, target.values.n_sources} for target in targets):
        return Finding(place, text, "passed")
    return Finding(place, text, "not_checked", "it is not the number of units or sources behind each value under it.")
