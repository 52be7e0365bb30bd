"""The single cases that an audit hands to the page, and their reports cut into plain and marked pieces."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ...formats.submission import OK, Output, Slot
from ...importers.masking import Mask
from ...verification.study_results import Entrant

Polarity = Literal["positive", "uncertain", "negative", "recommendation", "keyword"]

_SHOWN_WHOLE = 3000
_OPENING, _CONTEXT = 1000, 80
_MOST_MARKS = 60
_LONGEST_MARK = 300

Outcomes = Mapping[str, Sequence[str]]
"""A model's items by what happened, the most telling outcome first."""


class Tag(NamedTuple):
    label: str
    polarity: Polarity


class Span(NamedTuple):
    start: int
    end: int
    tags: tuple[Tag, ...]


class Piece(NamedTuple):
    """A stretch of a report: plain text, marked words, or a gap where a long report was cut."""

    text: str = ""
    tags: tuple[Tag, ...] = ()
    left_out: int = 0


class Pane(NamedTuple):
    """One output of a case. A case's panes stand side by side."""

    title: str
    pieces: Sequence[Piece] = ()
    facts: Sequence[tuple[str, str]] = ()
    remark: str = ""
    slot: Slot | None = None
    """The slot whose picture stands here, if the user gave the images."""


class Case(NamedTuple):
    entrant: Entrant
    item: str
    outcome: str
    alike: int
    """How many of the model's cases have this outcome."""
    about: str
    panes: Sequence[Pane]


class ValueTable(NamedTuple):
    """One item's values for every model."""

    item: str
    columns: Sequence[str]
    rows: Sequence[tuple[Entrant, Sequence[str]]]
    slots: Sequence[Slot] = ()
    """For each column, the slot whose picture stands over it."""


class Selection(NamedTuple):
    """The cases that the page shows of a study, and the rule by which they were chosen."""

    rule: str
    total: int
    """How many cases there were to choose from."""
    cases: Sequence[Case] = ()
    tables: Sequence[ValueTable] = ()
    legend: Sequence[Tag] = ()
    reading: str = ""
    """How the marked words were found."""

    def slots(self) -> set[Slot]:
        """Return the slots that have a place for a picture."""
        in_panes = (pane.slot for case in self.cases for pane in case.panes if pane.slot)
        return {*in_panes, *(slot for table in self.tables for slot in table.slots)}


def first_of_each(
    outcomes: Mapping[Entrant, Outcomes], most: int, show: Callable[[Entrant, str], tuple[str, Sequence[Pane]]]
) -> list[Case]:
    """Choose each model's first item with each outcome. Models take turns, so that the limit falls on all alike."""
    picks: list[tuple[int, int, Entrant, str, str, int]] = []
    for position, (entrant, by_outcome) in enumerate(outcomes.items()):
        seen: set[str] = set()
        for outcome, items in by_outcome.items():
            if (item := min(set(items) - seen, default=None)) is not None:
                picks.append((len(seen), position, entrant, item, outcome, len(items)))
                seen.add(item)
    kept = sorted(sorted(picks, key=lambda pick: pick[:2])[:most], key=lambda pick: pick[1])
    return [Case(entrant, item, outcome, alike, *show(entrant, item)) for _, _, entrant, item, outcome, alike in kept]


def blanked(entrant: Entrant, slot: Slot, words: str) -> str:
    """Blank out of a submission's words what `freeze` blanked out of the panel's. No character moves."""
    if not entrant.is_submitted:
        return words
    # The withheld ids are not known here, but a mask with any id also blanks out whatever looks like a record number.
    mask = Mask([slot.item] if entrant.audit.study.id_checks else ())
    return mask.text(words, "", entrant.audit.published_text(slot.item))


def pieces_of(report: str, spans: Iterable[Span]) -> list[Piece]:
    """Cut a report into pieces to show. A long one keeps its opening and the surroundings of its first marks."""
    marks, pieces, position = _merged(spans), [], 0
    shown = marks[:_MOST_MARKS]
    # Text beyond the last mark shown would look as if nothing in it had matched.
    end = marks[_MOST_MARKS].start if len(marks) > _MOST_MARKS else len(report)
    room = _SHOWN_WHOLE
    for mark in shown:
        if len(report) > _SHOWN_WHOLE and room <= 0:
            end = mark.start
            break
        words = report[mark.start : mark.end]
        before = list(_between(report, position, mark.start))
        pieces += [*before, Piece(words[:_LONGEST_MARK], mark.tags), Piece(left_out=len(words[_LONGEST_MARK:]))]
        room -= sum(len(piece.text) for piece in before) + len(words)
        position = mark.end
    pieces += [*_between(report, position, end), Piece(left_out=len(report) - end)]
    return [piece for piece in pieces if piece.text or piece.left_out]


def unanswered(title: str, output: Output | None) -> Pane | None:
    """Return a pane that says why there is no answer, or None if there is one."""
    if output and output.status == OK:
        return None
    return Pane(title, remark=f"There is no answer ({output.status.replace('_', ' ') if output else 'missing'}).")


def _between(report: str, start: int, end: int) -> Iterator[Piece]:
    kept = max(start + _CONTEXT, _OPENING)
    if len(report) <= _SHOWN_WHOLE or end <= kept + 2 * _CONTEXT:
        yield Piece(report[start:end])
    else:
        resumed = end - _CONTEXT
        yield from (Piece(report[start:kept]), Piece(left_out=resumed - kept), Piece(report[resumed:end]))


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Join the spans that overlap into one mark with all their tags."""
    marks: list[Span] = []
    for span in sorted(spans):
        if marks and span.start < marks[-1].end:
            last = marks.pop()
            span = Span(last.start, max(last.end, span.end), tuple(dict.fromkeys(last.tags + span.tags)))
        marks.append(span)
    return marks
