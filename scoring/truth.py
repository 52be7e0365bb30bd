"""Take reference reports out of a study, and put a holder's copy of them back.

In their place a bundle keeps what each report shares with its reference. An audit that has references says how with
the `References` that `AUDITS` names for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..formats.errors import InputError
from ..formats.messages import some_of
from ..formats.study import Study
from ..formats.submission import Submission
from .audits import parts_of

Blank = Callable[[str, str], str]
"""Blanks out what is private in a text, given the id of the patient that it is about."""


class OtherItems(InputError):
    """The file can be read, but its items are not those of the study."""


class References(ABC):
    """How an audit withholds and restores its references. A study is whole once `restored` has put the text back."""

    counts_key: str
    """The key of an output's metadata that holds its counts."""

    @abstractmethod
    def count(self, study: Study) -> int:
        """Return how many references the study holds as text."""

    @abstractmethod
    def blanked(self, study: Study, blank: Blank) -> Study: ...

    @abstractmethod
    def withheld(self, study: Study, panel: Sequence[Submission]) -> tuple[Study, list[Submission]]:
        """Return the study without its references, and the panel with the counts that stand in for them."""

    @abstractmethod
    def restored(self, study: Study, truth: Path, images: Path | None, lists: Sequence[Collection[str]]) -> Study:
        """Return the whole study. If the file has more items, `images` or one of `lists` may show which are meant."""

    @abstractmethod
    def counted(self, whole: Study, panel: Sequence[Submission]) -> list[Submission]:
        """Return the panel with the counts of each report."""

    @abstractmethod
    def problems(self, study: Study, panel: Sequence[Submission], whole: Study | None) -> Iterator[str]:
        """List each way in which the frozen counts do not follow from the text or, without it, cannot all be true."""


def references_of(study: Study) -> References | None:
    name = parts_of(study).references
    return resolve_name(name)() if name else None


def withheld_references(study: Study) -> References:
    """Return the `References` of a study that says it withholds them. Raises InputError if that is not so."""
    references = references_of(study)
    if references is None or references.count(study):
        # Its table would not rest on the counts that a truth is held to.
        cause = "holds a reference" if references else "is of an audit with no references,"
        study.design.fail(f"{cause} although the study says that it withholds them. Freeze it again.")
    return references


def unequal_counts(panel: Sequence[Submission], counts_key: str, agree: Callable[[Any, Any], bool]) -> Iterator[str]:
    """Yield a problem wherever two models have the same report on one item, but counts that do not agree."""
    first: dict[tuple[str, str | None], tuple[str, Any]] = {}
    for submission in panel:
        for slot, answer in submission.answers().items():
            if (counts := (answer.metadata or {}).get(counts_key)) is not None:
                other, its_counts = first.setdefault((slot.item, answer.report), (submission.name, counts))
                if not agree(counts, its_counts):
                    yield f"model {submission.name}: has the same report on {slot.item} as {other}, but other counts."


def with_confirmed_truth(
    study: Study, panel: Sequence[Submission], truth: Path, lists: Iterable[Collection[str]] = ()
) -> Study:
    """Return the whole study. Raises InputError unless the panel was scored against these very references."""
    references = withheld_references(study)
    whole = references.restored(study, truth, None, list(lists))
    if problems := list(references.problems(study, panel, whole)):
        raise InputError(
            f"{truth}: does not give the counts that {study.name} was frozen with. {some_of(problems, 1)} "
            "Give the references that the study was made from."
        )
    return whole
