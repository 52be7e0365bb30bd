"""Say of each cell that is marked as the best whether it is, and whether the data can tell it from the runner-up.

These are findings for a reviewer. None of them changes the verdict.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...formats.comparisons import LEVEL
from ...formats.messages import counted
from ...formats.tables import CellKey
from ...scoring.measures import TOLERANCE
from ..release_studies import ReplayedStudy
from .grids import Grids
from .matching import Claim
from .printed.numbers import readings

_AXES = ("model", "condition", "group")
"""The parts of a cell's key by which a table may compare cells, with the likeliest first."""
_CLAUSE_END = re.compile(r"[.;,](?: |$)|\b(?:and|while|whereas)\b", re.IGNORECASE)
_RUNNER_UP = re.compile(r"second|2nd|runner|\bnext", re.IGNORECASE)
_BEST = re.compile(r"\b(?:best|highest|lowest|top|winner)", re.IGNORECASE)
_IN_TURN = re.compile(
    r"best,? and (?:the )?(?:second|2nd)[^.;]{0,60}?(bold|underlin)[^.;]{0,20}? and [^.;]{0,20}?(bold|underlin)",
    re.IGNORECASE,
)
"""As in `The best and second-best results are bold and underlined`."""
_OTHER_MEANING = re.compile(r"significan|\bp ?[<≤]|worst|\bours?\b|proposed|default|exclud", re.IGNORECASE)
_STYLES = {"bold": re.compile("bold", re.IGNORECASE), "underlined": re.compile("underlin", re.IGNORECASE)}
_HIGHER_IS_BETTER = re.compile(r"(?:m[ai]cro_|mu_|balanced_)?(?:f1|accuracy|auroc|dice|iou)(?:_5)?(?:_plus)?")
_SIGNS, _MEDAL = "*†‡★", re.compile(r"🥇|🏆|(?<!second.)\bbest\b", re.IGNORECASE)


class MatchedBlock(NamedTuple):
    claims: Sequence[Claim]
    caption: str
    unit: str


class _Estimate(NamedTuple):
    claim: Claim
    key: CellKey
    value: float


def best_findings(
    blocks: Sequence[MatchedBlock], studies: Sequence[ReplayedStudy], grids: Grids
) -> Iterator[dict[str, Any]]:
    """Yield a record for each marked value. `is_best` and `told_apart` are None where the bundle cannot say."""
    by_name = {study.name: study for study in studies}
    for claims, caption, unit in blocks:
        marks = _marks_of_the_best(caption)
        values = [claim for claim in claims if _is_estimate(claim)]
        if not (marked := {claim.entry.cell: mark for claim in values if (mark := _mark_on(claim, marks))}):
            continue
        field = _Field(values, marked, by_name, grids)
        for claim in values:
            if claim.entry.cell in marked and (found := field.judge(claim)):
                cell = claim.entry.cell
                place = f"{unit} {cell.line}, column {claim.entry.column + 1}"
                yield {"cell": grids.id_of(cell), "place": place, "printed": claim.text, "mark": marked[cell], **found}


def _marks_of_the_best(caption: str) -> set[str]:
    """Bold marks the best unless the caption gives it another meaning. Any other mark must be announced."""
    marks = {"bold"}
    for clause in _CLAUSE_END.split(_IN_TURN.sub(r"best \1; second \2", caption)):
        named = {mark for mark, word in _STYLES.items() if word.search(clause)} | {*_SIGNS} & {*clause}
        if _RUNNER_UP.search(clause) or (_OTHER_MEANING.search(clause) and not _BEST.search(clause)):
            # `Best in bold (second best underlined)` is one clause about two marks.
            marks -= set() if len(named) > 1 else named
        elif _BEST.search(clause):
            marks |= named
    return marks


def _mark_on(claim: Claim, marks: set[str]) -> str | None:
    cell = claim.entry.cell
    found = {"best": bool(_MEDAL.search(cell.text)), "bold": cell.is_bold, "underlined": cell.is_underlined}
    found |= {sign: sign in cell.text for sign in _SIGNS}
    return next((mark for mark, is_there in found.items() if is_there and mark in {"best", *marks}), None)


def _is_estimate(claim: Claim) -> bool:
    """Leave out p-values and differences, since bold there means significant and not best."""
    if claim.parts or claim.entry.holds_interval or "difference" in claim.meaning.flags:
        return False
    if claim.target:
        return not claim.target.versus and any(map(str.isdigit, claim.text))
    return any(its[0].role == "estimate" and "." in its[0].text for its in readings(claim.text).values())


class _Field:
    """The estimates of one block, grouped by what they compete with."""

    def __init__(
        self, claims: Sequence[Claim], marked: Mapping[Any, str], studies: Mapping[str, ReplayedStudy], grids: Grids
    ) -> None:
        self._marked, self._studies, self._grids = marked, studies, grids
        self._rivals: dict[tuple[str, str, CellKey], list[_Estimate]] = defaultdict(list)
        self._unchecked: dict[tuple[str, int], list[Claim]] = defaultdict(list)
        for claim in claims:
            if (target := claim.target) and target.values.estimate is not None:
                for axis in _AXES:
                    rivals = self._rivals[target.study, axis, target.key._replace(**{axis: ""})]
                    rivals.append(_Estimate(claim, target.key, target.values.estimate))
            elif not target:
                self._unchecked["row", claim.entry.row].append(claim)
                self._unchecked["column", claim.entry.column].append(claim)

    def judge(self, claim: Claim) -> dict[str, Any] | None:
        """Return None where the mark singles nothing out, as in a row of means that is all bold."""
        if not (target := claim.target) or target.values.estimate is None:
            return _unknown("its value was not checked")
        study, key = self._studies[target.study], target.key
        own = _Estimate(claim, key, target.values.estimate)
        fields = ((axis, self._rivals[study.name, axis, key._replace(**{axis: ""})]) for axis in _AXES)
        axis, others = next(((a, rest) for a, its in fields if (rest := [e for e in its if e.key != key])), ("", []))
        if not others:
            return _unknown("nothing that it could be compared with was checked")
        if all(each.claim.entry.cell in self._marked for each in others) and len(others) > 1:
            return None
        if key.model in study.not_comparable:
            return _unknown(f"{key.model} is not comparable with the other models")
        if not (better := study.better.get(key.endpoint) or plain_direction(claim, key.endpoint)):
            return _unknown(f"nothing says whether a higher or a lower {key.endpoint} is better")
        # Where each section has its own bold cell, each is the best of its section.
        alike = [each for each in others if each.claim.ignored == claim.ignored]
        by_section = alike and any(
            e.claim.entry.cell in self._marked and e.claim.ignored != claim.ignored for e in others
        )
        rivals = [each for each in (alike if by_section else others) if each.key.model not in study.not_comparable]
        if not rivals:
            return _unknown("the others are not comparable with it")
        sign = 1 if better == "higher" else -1
        rival = max(rivals, key=lambda each: sign * each.value)
        found = self._against(study, own, rival, axis, sign, " of its section" * bool(by_section))
        remarks = [found["text"], *self._beyond(study, own, rival, others, axis, sign)]
        return found | {"better": better, "text": " ".join(remarks)}

    def _against(
        self, study: ReplayedStudy, own: _Estimate, rival: _Estimate, axis: str, sign: int, within: str
    ) -> dict[str, Any]:
        lead, contrast = sign * (own.value - rival.value), study.contrast(own.key, rival.key)
        is_tie = abs(lead) <= TOLERANCE * max(1, abs(own.value))
        name, theirs = (getattr(each.key, axis) or "the whole" for each in (own, rival))
        ours, other = _apart(own.value, rival.value) if not is_tie else [f"{own.value:.4g}"] * 2
        p, p_holm = (contrast.p, contrast.p_holm) if contrast else (None, None)
        told_apart = False if is_tie else None if p_holm is None else p_holm < LEVEL
        if is_tie:
            text = f"{name} shares the best value{within} with {theirs} ({ours})."
        elif lead > 0:
            text = f"{name} is the best{within} ({ours}), and the runner-up is {theirs} ({other})."
        else:
            text = f"{name} is NOT the best{within} ({ours}): {theirs} has {other}."
        if p is not None and p_holm is not None and not is_tie:
            adjusted = f", or {_p(p_holm)} after Holm's adjustment for all pairs" * (_p(p) != _p(p_holm))
            text += f" The data {'can' if told_apart else 'CANNOT'} tell the two apart (p {_p(p, '= ')}{adjusted})."
        elif not is_tie:
            text += " The bundle has no test of their difference."
        gap = contrast and {part: getattr(contrast.difference, part) for part in ("estimate", "lower", "upper")}
        return {
            "is_best": is_tie or lead > 0,
            "told_apart": told_apart,
            "replayed": {"study": study.name, **own.key.to_json(), "value": own.value},
            "rival": {"cell": self._grids.id_of(rival.claim.entry.cell), **rival.key.to_json(), "value": rival.value},
            "difference": gap,
            "p": p,
            "p_holm": p_holm,
            "text": text,
        }

    def _beyond(
        self, study: ReplayedStudy, own: _Estimate, rival: _Estimate, others: list[_Estimate], axis: str, sign: int
    ) -> Iterator[str]:
        """Name what the comparison leaves out: the table's unchecked values, and the bundle's better models."""
        entry, theirs = own.claim.entry, rival.claim.entry
        line = ("row", entry.row) if entry.row == theirs.row else ("column", entry.column)
        if unchecked := self._unchecked[line]:
            yield f"This leaves out {counted(len(unchecked), 'unchecked value')} in its {line[0]}."
        printed = {each.key.model for each in (own, *others)}
        for model in sorted(study.counts.keys() - printed - study.not_comparable.keys()) if axis == "model" else ():
            cell = study.cells.get(own.key._replace(model=model))
            if cell and cell.estimate is not None and sign * (cell.estimate - own.value) > TOLERANCE:
                value = _apart(cell.estimate, own.value)[0]
                yield f"The bundle's {model} does better ({value}), and no checked cell beside it shows that."


def _unknown(why: str) -> dict[str, Any]:
    empty = dict.fromkeys(("is_best", "told_apart", "replayed", "rival", "difference", "p", "p_holm", "better"))
    return empty | {"text": f"Whether it is the best is unknown, since {why}."}


def plain_direction(claim: Claim, endpoint: str) -> str | None:
    """Return which way is better for an endpoint that the audit does not rank by, from an arrow or from its name."""
    labels = "".join(label.text for label in (*claim.entry.headings, *claim.entry.row_labels))
    named = [better for arrow, better in (("↑", "higher"), ("↓", "lower")) if arrow in labels]
    return named[0] if len(named) == 1 else "higher" if _HIGHER_IS_BETTER.fullmatch(endpoint) else None


def _apart(*values: float) -> list[str]:
    """Write values with four digits, or with as many as show that they differ."""
    written = ([f"{value:.{digits}g}" for value in values] for digits in range(4, 18))
    return next(each for each in written if len({*each}) > 1)


def _p(p: float, equals: str = "") -> str:
    """Never round a p-value onto the level that it is held against."""
    return "< 0.001" if p < 0.001 else equals + (f"{p:.2g}" if f"{p:.2g}" != str(LEVEL) else f"{p:.4g}")
