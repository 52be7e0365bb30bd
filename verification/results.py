"""A check's outcome is a value, so that one run reports them all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ..formats.errors import CounterproofError
from ..formats.problems import Problem

Status = Literal["passed", "failed", "not_checked"]
Progress = Callable[[int, int], None]
"""Is given the number done and the total."""


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    summary: str
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    """Worth knowing, but no reason to fail."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "problems": [str(problem) for problem in self.problems],
            "summary": self.summary,
            "notes": list(self.notes),
        }


def judged(name: str, problems: Iterable[Problem], *, passed: str, failed: str, notes: Iterable[str] = ()) -> Check:
    found = tuple(problems)
    return Check(name, "failed" if found else "passed", failed if found else passed, found, tuple(notes))


def unreadable(name: str, error: CounterproofError) -> Check:
    return Check(name, "failed", "The input cannot be read.", (Problem("unreadable", "", str(error)),))


@dataclass(frozen=True)
class Verification:
    subject: str
    checks: tuple[Check, ...]
    strict: bool = False

    @property
    def ok(self) -> bool:
        """Nothing failed, and something was checked. When strict, everything was."""
        statuses = {check.status for check in self.checks}
        return statuses == {"passed"} or (statuses == {"passed", "not_checked"} and not self.strict)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": [check.to_json() for check in self.checks]}
