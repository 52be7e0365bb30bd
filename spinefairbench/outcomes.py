"""The release that each of SpineFairBench's checks reads, and the outcome that it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..formats.errors import InputError, Problem
from ..formats.stores import Root
from ..formats.strict_json import Node
from ..scoring.measures import TOLERANCE
from ..verification.results import Check, unreadable
from .layout import Pins, ReleaseFiles
from .panel import FrozenPanel


class ReleaseData:
    """A release's files, pins and panel. With `only`, the reports of other models are not read.

    With `for_report`, the panel keeps all that a report needs, so that the report need not read it again.
    """

    def __init__(self, root: Root, pins: Pins, only: Sequence[str] | None = None, *, for_report: bool = False) -> None:
        self.files = ReleaseFiles(root)
        self.pins = pins
        self.panel = FrozenPanel(self.files, only, in_depth=for_report, keep_text=for_report)
        self.models = only or pins.models


@dataclass
class Outcome:
    """What a check has found so far."""

    summary: str = ""
    """What a pass shows."""
    report: list[str] = field(default_factory=list)
    """What the command prints."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    """The document, for the commands that print JSON."""

    def require(self, holds: object, place: str, cause: str) -> None:
        if not holds:
            self.problems.append(Problem("mismatch", place, cause))

    def compare(self, place: str, what: str, stated: float, found: float) -> None:
        self.require(abs(stated - found) <= TOLERANCE, place, f"{what} is given as {stated!r}, but is {found!r}.")

    def compare_field(self, node: Node, found: float) -> None:
        """Compare a number in a file with what it should be."""
        self.require(
            abs(node.number() - found) <= TOLERANCE, node.place, f"is {node.value!r}, but should be {found!r}."
        )


def run_check(name: str, check: Callable[[], Outcome]) -> Check:
    """Run a check. A file that cannot be read fails it."""
    try:
        outcome = check()
    except InputError as error:
        return unreadable(name, error)
    status, summary = ("failed", "It does not hold.") if outcome.problems else ("passed", outcome.summary)
    return Check(
        name, status, summary, tuple(outcome.problems), tuple(outcome.notes), tuple(outcome.report), outcome.data
    )
