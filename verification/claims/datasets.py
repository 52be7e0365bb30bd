"""Tell the numbers that are about the bundle's data from those about other data.

A bundle seldom knows its dataset by the paper's name, and knows no units. So numbers under such a name are judged only
if enough of them agree to show that the data are the same. Which model and endpoint they are about is settled before.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from .findings import Finding
from .layout import is_dataset_like
from .matching import Claim, Settle
from .printed.grid import Cell
from .printed.numbers import readings
from .synonyms import ABOUT, GENERAL_WORDS
from .targets import Target
from .vocabulary import LONGEST_HEADING, LabelReader, Meaning, key, words

_NAME = r"[A-Z][\w+-]{0,40}(?: [A-Z0-9][\w+-]{0,40}){0,2}"
_IN_CAPTION = re.compile(
    rf"\b[Oo]n (?:the )?({_NAME}|[\w+-]{{1,40}})"
    rf"|(?<![\w-])({_NAME}) (?:test |validation )?(?:data ?set|cohort|set|benchmark|challenge|database)\b"
    r"|^\W{0,3}(?:Table \w{1,4}\W{1,4})?([A-Z][\w+-]{0,40}(?: [A-Z0-9][\w+-]{0,40})?)(?: results)?(?:[.:]|\s*$)"
)
_PART_OF_DATA = re.compile(
    r"\b(?:external|validation|development|training (?:set|data)|out-of-distribution|subset|subgroup|(?:fe)?males?"
    r"|(?:wo)?men)\b",
    re.IGNORECASE,
)
# One number of two digits agrees by chance too often to show anything.
_FEWEST_DIGITS = 3
_FEWEST_TO_COMPARE = 3
_OTHER_DATA = "it may be about other data"


class Name(NamedTuple):
    """A name for the data, which the bundle cannot confirm."""

    key: str
    text: str
    """The label that `--column` would settle."""
    is_dataset: bool = True
    """False for a unit, a split or a subset, which may be named together with a dataset."""


class _Scope(NamedTuple):
    block: int
    keys: frozenset[str]


_Doubt = tuple[str, Settle | None]


class Datasets:
    """Collects the names over each cell of a manuscript, so that its tables can be weighed against each other."""

    def __init__(self, label_reader: LabelReader) -> None:
        self._reader = label_reader
        self._cells: dict[Cell, tuple[_Scope, Target, list[Name]]] = {}
        self._named: set[Target] = set()
        """The values that are printed under their own study's name."""
        self._blocks = 0

    def read_caption(self, titles: Sequence[str], caption: str) -> tuple[Meaning, list[Name]]:
        """Return the one study that a table's titles and caption name, if any, and their other names for data."""
        caption = caption[: 4 * LONGEST_HEADING]
        found = [text for its in (*titles, caption) for match in _IN_CAPTION.findall(its[:1200]) for text in match]
        parts = _PART_OF_DATA.findall(caption)
        whole = [title for title in titles if len(title.split()) <= 3 and title.lower() != "table"]
        studies, names = [], []
        for text in filter(None, dict.fromkeys([*whole, *found, *parts])):
            if study := self._reader.name(text, "study"):
                studies.append(study)
            elif text in parts:
                names += [Name(key(text), text, is_dataset=False)] * (text not in whole or not self._reader.read(text))
            elif (text in whole or text[0].isupper()) and _is_particular(text) and not self._reader.read(text):
                names.append(Name(key(text), text))
        return studies[0] if studies and studies.count(studies[0]) == len(studies) else Meaning(), names

    def add(self, claims: Sequence[Claim], in_caption: Sequence[Name], *, is_named: bool) -> None:
        """Record the names for data over one block's cells. `is_named` says that its title or caption names a study."""
        self._blocks += 1
        matched = [claim for claim in claims if claim.target]
        everywhere = frozenset.intersection(*(claim.ignored for claim in matched)) if matched else frozenset()
        for claim in matched:
            names = [*self._names_in(claim, everywhere), *in_caption]
            said = (each.meaning.names for each in (*claim.entry.headings, *claim.entry.row_labels) if each.meaning)
            if claim.target and not any(n.is_dataset for n in names) and (is_named or any("study" in n for n in said)):
                self._named.add(claim.target)
            if claim.target:
                self._cells[claim.entry.cell] = (
                    _Scope(self._blocks, frozenset(n.key for n in names)),
                    claim.target,
                    names,
                )

    def _names_in(self, claim: Claim, everywhere: frozenset[str]) -> Iterator[Name]:
        labels = (*claim.entry.headings, *claim.entry.row_labels)
        for label in labels:
            if label.meaning:
                yield from (Name(f, label.text, False) for f in sorted(label.meaning.flags) if f.startswith(ABOUT))
            if label.may_name_data and (
                label.meaning == Meaning()
                or label.text in claim.telling
                or (
                    not label.meaning
                    and _is_particular(label.text)
                    and (label.text in everywhere or is_dataset_like(label.text))
                )
            ):
                yield Name(key(label.text), label.text)
        if claim.entry.headings and not self._reader.settled(heading := claim.entry.headings[-1].text):
            units = {part.unit for reading in readings(claim.text).values() for part in reading if part.unit}
            yield from (Name(ABOUT + unit, heading, False) for unit in sorted(units))

    def doubts(self, findings: Sequence[Finding]) -> dict[Cell, _Doubt]:
        """Return the cells that cannot be taken to be about the bundle's data, each with the reason."""
        judged: dict[_Scope, dict[Cell, Finding]] = defaultdict(dict)
        for finding in findings:
            # An estimate comes before its bounds, and a count would agree on any data of the same size.
            is_value = finding.replayed and not finding.replayed["part"].startswith(("n_", "pair_"))
            if (cell := finding.place.cell) and cell in self._cells and is_value and finding.status != "not_checked":
                judged[self._cells[cell][0]].setdefault(cell, finding)
        agreed: dict[Target, set[_Scope]] = defaultdict(set)
        claimed: dict[tuple[int, Target], set[_Scope]] = defaultdict(set)
        for scope, its in judged.items():
            for cell, finding in its.items():
                claimed[scope.block, self._cells[cell][1]].add(scope)
                agreed[self._cells[cell][1]] |= {scope} if finding.status == "passed" else set()
        other = set()
        for scope, its in judged.items():
            targets = [self._cells[cell][1] for cell in its]
            has_rival = any(len(claimed[scope.block, target]) > 1 for target in targets)
            elsewhere = sum(any(each.block != scope.block for each in agreed[target]) for target in targets)
            is_repeated = 2 * elsewhere >= len(targets) >= _FEWEST_TO_COMPARE
            if (scope.keys or is_repeated) and not _are_same_data(list(its.values()), has_rival=has_rival):
                other.add(scope)
        found = {
            cell: _about_other(target, its) for cell, (scope, target, its) in self._cells.items() if scope in other
        }
        datasets = {scope: frozenset(n.key for n in its if n.is_dataset) for scope, _, its in self._cells.values()}
        rivals = {target: {datasets[scope] for scope in scopes - other} for target, scopes in agreed.items()}
        for cell, (scope, target, names) in self._cells.items():
            is_agreed = scope in agreed[target] and scope not in other
            named = [frozenset([key(target.study)])] * (target in self._named)
            if is_agreed and any(_differ(datasets[scope], each) for each in (*rivals.get(target, ()), *named)):
                why = f"{_OTHER_DATA}, since the same value is printed for two datasets."
                found[cell] = _with_option(why, target, [name for name in names if name.is_dataset])
        return found

    def notes(self, doubted: Container[Cell]) -> Iterator[str]:
        for _, target, names in (its for cell, its in self._cells.items() if cell not in doubted):
            yield from (f"{n.text!r} was taken to describe the study {target.study}." for n in names if n.is_dataset)


def without_doubted(findings: Sequence[Finding], doubts: Mapping[Cell, _Doubt]) -> list[Finding]:
    def unchecked(finding: Finding, cause: str, settle: Settle | None) -> Finding:
        return Finding(finding.place, finding.printed, "not_checked", cause, settle=settle)

    return [
        unchecked(each, *doubts[cell])
        if (cell := each.place.cell) and cell in doubts and each.status != "no_result"
        else each
        for each in findings
    ]


def unmatched_if_doubted(claims: Sequence[Claim], doubts: Mapping[Cell, _Doubt]) -> list[Claim]:
    return [each.unmatched(*doubts[each.entry.cell]) if each.entry.cell in doubts else each for each in claims]


def _is_particular(text: str) -> bool:
    return any(not word.isdecimal() and word not in GENERAL_WORDS for word in words(text[:LONGEST_HEADING]))


def _are_same_data(findings: Sequence[Finding], *, has_rival: bool) -> bool:
    agreeing = [finding.printed for finding in findings if finding.status == "passed"]
    digits = [len(re.sub("[^0-9]", "", text).lstrip("0")) for text in set(agreeing)]
    if has_rival and len(digits) < 2:
        return False
    if len(agreeing) == len(findings):
        return True
    is_half = 2 * len(agreeing) >= len(findings) and sum(digits) >= _FEWEST_DIGITS
    return is_half or sum(count >= _FEWEST_DIGITS for count in digits) >= max(_FEWEST_TO_COMPARE, len(findings) / 4)


def _differ(first: frozenset[str], second: frozenset[str]) -> bool:
    """Whether two names are of different datasets. `MIMIC` may be short for `MIMIC-CXR`."""
    return all(
        any(not any(a in b or b in a for b in others) for a in own)
        for own, others in ((first, second), (second, first))
    )


def _about_other(target: Target, names: Sequence[Name]) -> _Doubt:
    if not names:
        why = f"{_OTHER_DATA}, since another table has the bundle's values for the same cells."
        return f"{why} If it is not, check it in a file of its own.", None
    why = f"{_OTHER_DATA} or in another unit, since too few numbers under {names[0].text[:100]!r} agree."
    return _with_option(why, target, names)


def _with_option(why: str, target: Target, names: Sequence[Name]) -> _Doubt:
    label = names[0].text[:LONGEST_HEADING]
    is_heading = names[0].key.startswith(ABOUT)
    meant = f"{target.key.endpoint}:{target.key.condition}".rstrip(":") if is_heading else target.study
    setting = shlex.quote(f"{label}={meant}")
    return f"{why} To compare them all the same, add --column {setting}.", Settle("--column", label, [meant])
