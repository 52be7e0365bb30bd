"""Check the counts in a table that describes the patients, and set aside the rest, which no bundle holds.

The caption or the corner must say so, and each number's label or form must bear it out. A table that names a model or
an endpoint, or has any word for a result, is never set aside.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...formats.evaluation import CLASSIFICATION, parse_design
from ...formats.messages import some_of
from ..release_studies import ReplayedStudy
from .differences import in_full
from .findings import Finding
from .matching import Claim
from .precision import agrees
from .printed.grid import Cell, PrintedTable
from .printed.numbers import readings, share_first
from .synonyms import SOURCES, UNITS
from .targets import P_VALUES
from .vocabulary import LONGEST_HEADING, SAMPLE_SIZE, LabelReader, heading_words, together

_COHORT = re.compile(
    r"\bdemographics?\b|(?<!operating )\bcharacteristics?\b|\bdata ?sets? (?:statistics|summary|overview|splits?)\b"
    r"|\b(?:statistics|summary|overview|description) of (?:the |our )?(?:[\w-]+ ){0,2}(?:data ?sets?|cohorts?)\b",
    re.IGNORECASE,
)
_COUNTED = re.compile(
    r"\b(?:age|sex|gender|(?:fe)?males?|(?:wo)?men|patients|participants|subjects|images|scans|studies|cases|reports)\b",
    re.IGNORECASE,
)
_MEASURED = re.compile(r"(?:(?:mean|median) )?(?:age|bmi|body mass index|height|weight|follow-up)\b", re.IGNORECASE)
_COUNT = re.compile(r"[0-9]{1,9}(?:[, ][0-9]{3}){0,2}")
_OF_RESULTS = re.compile(
    r"\b(?:results?|perform|accura|acc\b|au-?[cpr]|f?roc\b|f-?[12]\b|sensitiv|specific|precision|recall|dice|dsc|m?iou"
    r"|bleu|rouge|cider|meteor|errors?\b|kappa|[pn]pv|metrics?\b|predict|detect|correct|agree|models?\b|ours\b|proposed"
    r"|(?:true|false)\b|missed|misclass|classified|calibrat)|[↑↓]",
    re.IGNORECASE,
)
_NO_SIZE = "its table seems to describe the data, but gives neither the bundle's number of items nor of sources."
_NOT_HELD = "it describes the data, and only the test set's counts are compared with the bundle."
_TOTALS = {
    (SOURCES,): "patients|participants|subjects|individuals",
    (UNITS,): "images|items|questions|reports|radiographs|films|x rays",
    (UNITS, SOURCES): "|cases|scans|studies|exams|examinations|samples|sample size|size|count",
}
"""The labels for a cohort's size, grouped by which of the bundle's counts they may mean."""
_FILLERS = frozenset(["n", "no", "number", "of", "total", "unique", "set", "cohort", "data", "split"])
_TESTED = ("test", "testing", "held out", "holdout", "internal test", "evaluation")
_WHOLE = ("", "all", "overall", "value", "values")
_SPOKEN = {UNITS: "items", SOURCES: "patients"}


class _Count(NamedTuple):
    """A printed size of one cohort, or of a subgroup or a class in it."""

    cell: Cell | None
    printed: int
    parts: tuple[str, ...]
    group: str
    class_name: str
    line: tuple[str, int]
    """The row or column of its cohort."""
    cohort: str
    """The words that name its cohort."""
    is_whole: bool = False
    """Whether its one label names a count, with no section above that could make it a part or a share."""

    @property
    def within(self) -> str:
        return self.group or self.class_name


def unless_descriptive(
    findings: list[Finding],
    table: PrintedTable,
    claims: Sequence[Claim],
    reader: LabelReader,
    studies: Sequence[ReplayedStudy],
) -> list[Finding]:
    """Take one table's findings. If it only describes the data, check its counts and set the other numbers aside."""
    title = f"{table.title} {table.caption}"[: 4 * LONGEST_HEADING]
    opening = f"{title[:LONGEST_HEADING]} {table.rows[0][0].text[:LONGEST_HEADING]}" if table.rows else ""
    if not _COHORT.search(opening) or any(claim.target for claim in claims):
        return findings
    texts = {cell.text for row in table.rows for cell in row}
    meanings = [*(claim.meaning for claim in claims), *filter(None, map(reader.read, texts))]
    names_result = any(meaning.names.keys() & {"model", "endpoint"} for meaning in meanings)
    if names_result or any(map(_OF_RESULTS.search, (title, *texts))) or not any(map(_COUNTED.search, texts)):
        return findings
    counts = [*filter(None, (_count_in(claim, reader) for claim in claims)), *_counts_in_labels(findings, claims)]
    held = {count: _held(count, studies) for count in counts}
    agreeing = [count for count in counts if not count.within and count.printed in held[count]]
    # A cohort is the bundle's if it is called the test set, or if it has the bundle's size.
    ours = {count.line for count in counts if count.cohort in _TESTED or count in agreeing}
    compared = {count.cell: count for count in counts if count.line in ours and held[count]}
    described = {claim.entry.cell for claim in claims if _describes(claim)}

    def judged(finding: Finding) -> Finding:
        place, printed = finding.place, finding.printed
        if finding.status in ("passed", "failed") or not (place.cell in described or printed[:1] in ("n", "N")):
            return finding
        if not (count := compared.get(place.cell)):
            return Finding(place, printed, *(("no_result", _NOT_HELD) if agreeing else ("not_checked", _NO_SIZE)))
        if count.printed not in held[count]:
            return _differing(finding, count, held[count], agreeing)
        if count.printed != _whole_number(printed) and not _is_share(printed, count, studies):
            return Finding(place, printed, "not_checked", "it is not the count's share of the bundle's test set.")
        if count.cohort in (*_TESTED, *_WHOLE):
            return Finding(place, printed, "passed")
        return Finding(place, printed, "no_result", "it fits the bundle, but no label says that this is the test set.")

    return list(map(judged, findings))


def _differing(finding: Finding, count: _Count, held: set[int], agreeing: Sequence[_Count]) -> Finding:
    """Judge a count that differs. It is wrong only if it surely counts the bundle's patients, and else unchecked."""
    what = " or ".join(_SPOKEN[part] for part in count.parts) + f" with {count.within}" * bool(count.within)
    cause = f"the count is printed as {count.printed}, but the bundle has {some_of(map(str, sorted(held)))} {what}."
    is_sure = count.is_whole and count.cohort in (*_TESTED, *_WHOLE) and count.line in (its.line for its in agreeing)
    if is_sure and count.parts == (SOURCES,) and count.printed == _whole_number(finding.printed):
        return Finding(finding.place, finding.printed, "failed", cause)
    return Finding(finding.place, finding.printed, "not_checked", f"{cause} It may count something else.")


def _is_share(text: str, count: _Count, studies: Sequence[ReplayedStudy]) -> bool:
    """Say whether the text is the count's percentage, as the `45.0` in `9 (45.0)` is."""
    # A count of patients is a share of the patients, and never of the images.
    ways = [each for part in count.parts if count.printed in _held(each := count._replace(parts=(part,)), studies)]
    totals = {total for each in ways for total in _held(each._replace(group="", class_name=""), studies)}
    figures = [reading[0] for reading in readings(text.strip("()[] ")).values()]
    return any(agrees(figure, count.printed / total, percent=True) for figure in figures for total in totals)


def _held(count: _Count, studies: Sequence[ReplayedStudy]) -> set[int]:
    """Return each study's size. A value may rest on part of the study, so the size is the largest of its counts."""
    found: set[int] = set()
    for study in studies:
        cells = [cell for key, cell in study.cells.items() if key.group == count.group]
        sizes = {part: max((getattr(cell, part) for cell in cells), default=0) for part in (UNITS, SOURCES)}
        sizes = _positives(study, count.class_name) if count.class_name else sizes
        # The bundle may know nothing of patients where each item is a source, and a swap joins two patients into one.
        is_unknown = count.parts == (SOURCES,) and sizes[UNITS] == sizes[SOURCES] != count.printed
        if is_unknown or "image_gain" in study.names_of("endpoint"):
            sizes[SOURCES] = 0
        found |= {sizes[part] for part in count.parts if sizes[part]}
    return found


def _positives(study: ReplayedStudy, class_name: str) -> dict[str, int]:
    sources = []
    is_known = study.audit == CLASSIFICATION and class_name in study.names_of("class")
    if is_known and (tabulation := in_full(study).tabulation):
        design = parse_design(tabulation.audit.study)
        at = design.settings["classes"].index(class_name)
        sources = [case.source for case in design.cases.values() if case.truth and case.truth[at] == "1"]
    return {UNITS: len(sources), SOURCES: len(set(sources))}


def _count_in(claim: Claim, reader: LabelReader) -> _Count | None:
    entry = claim.entry
    # Only without its fillers is `No. of women` understood.
    row, column = (
        [each._replace(meaning=each.meaning or reader.read(_words(each.text))) for each in labels if each.text]
        for labels in (entry.row_labels, entry.headings)
    )
    whole = claim.meaning & together(each.meaning for each in (*row, *column) if each.meaning)
    groups, classes = (whole.names.get(kind, ()) for kind in ("group", "class"))
    if (printed := _whole_number(claim.text)) is None or len(groups) + len(classes) > 1:
        return None
    within = min(groups, default=""), min(classes, default="")
    ways = [(row, column, ("column", entry.column)), (column, row, ("row", entry.row))]
    found = []
    for labels, others, line in (way for way in ways if way[0]):
        cohort, name = _words(" ".join(label.text for label in others)), _words(labels[-1].text)
        if (meaning := labels[-1].meaning) and meaning.names.keys() & {"group", "class"}:
            named = (parts for parts, pattern in _TOTALS.items() if re.search(rf"\b(?:{pattern})\b", name))
            return _Count(entry.cell, printed, next(named, (UNITS, SOURCES)), *within, line, cohort)
        is_whole = len(labels) == 1 and not any("%" in label.text for label in (*labels, *others))
        meant = (parts for parts, pattern in _TOTALS.items() if re.fullmatch(pattern, name))
        counts = (_Count(entry.cell, printed, parts, "", "", line, cohort, is_whole) for parts in meant)
        found += () if any(within) else counts
    # Where the labels `Patients` and `Total` cross, the more specific one says what is counted.
    return min(found, key=lambda count: len(count.parts), default=None)


def _counts_in_labels(findings: Sequence[Finding], claims: Sequence[Claim]) -> Iterator[_Count]:
    """Yield the `n = 20` of a label such as `Test (n = 20)`."""
    lines = {label.text: ("row", claim.entry.row) for claim in claims for label in claim.entry.row_labels}
    lines |= {label.text: ("column", claim.entry.column) for claim in claims for label in claim.entry.headings}
    for finding in findings:
        cell, printed = finding.place.cell, _whole_number(finding.printed)
        if cell and printed is not None and SAMPLE_SIZE.match(finding.printed):
            line = lines.get(cell.text, ("note", 0))
            yield _Count(cell, printed, (UNITS, SOURCES), "", "", line, _words(cell.text))


def _whole_number(text: str) -> int | None:
    """Return the count in `1,024`, `n = 20` or `9 (45.0)`."""
    match = re.fullmatch(rf"(?:[nN] ?= ?)?({_COUNT.pattern})(?: ?\(.*)?", text)
    return int(re.sub("[, ]", "", match[1])) if match else None


def _words(label: str) -> str:
    return " ".join(word for word in heading_words(label[:LONGEST_HEADING]) if word not in _FILLERS)


def _describes(claim: Claim) -> bool:
    """Whether it is a count, a count with its share, an age or the like, or the p-value of two groups."""
    labels = (*claim.entry.headings[-1:], *claim.entry.row_labels)
    is_count = _COUNT.fullmatch(claim.text) or share_first(claim.text, is_announced=True)
    return bool(is_count or claim.parts & P_VALUES or any(_MEASURED.match(label.text) for label in labels))
