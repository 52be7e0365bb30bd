"""The outcome of each check, the verdict on them all, and the summary that a reviewer reads.

A failed check is a value, so one run reports them all. The verdict is PASSED only if something was checked and nothing
failed. The summary also says what was not checked, and what a pass does not prove.
"""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..formats.errors import CounterproofError, Problem
from ..formats.locations import IS_CARRIED
from ..formats.messages import printable

Status = Literal["passed", "failed", "not_checked", "incomplete"]
"""A check is incomplete if it found nothing wrong, but could not check all that it was given."""
Verdict = Literal["PASSED", "FAILED", "INCOMPLETE"]
Tone = Status | Literal["plain"]
Line = tuple[Tone, str]

CHECKSUMS_CHECK = "checksums"
IDENTITY_CHECK = "release-identity"
DIGEST_CHECK = "expected-digest"
SIGNATURE_CHECK = "signature"
CLAIMS_CHECK = "claims"
BESIDE_CHECK = "beside"

_WIDTH = 100
_MOST_NOTES = 1000
_HEADINGS: dict[Status, str] = {
    "passed": "PASSED",
    "failed": "FAILED",
    "not_checked": "NOT CHECKED",
    "incomplete": "INCOMPLETE",
}

NOT_PROVEN = {
    "verify": (
        "that the outputs came from the named models, or that no run or model was left out;",
        "that the ground truth, the labeller or the study's design is right;",
        "that any model is safe or fit for clinical use.",
    ),
    "checksums": (
        "that the manifest is the published one: whoever can change a file can change its line too;",
        "that any table follows from the data. The `verify` command replays a bundle.",
    ),
    "claims": (
        "that the text, captions, figures, bold type or stars are right: no verdict rests on them;",
        "that the bundle is the published one. Run `verify` with --expect-sha256 DIGEST;",
        "that the outputs came from the named models, or that no run or model was left out.",
    ),
    "release-identity": ("that the tables follow from the raw outputs. The `verify` command replays them.",),
}
NOT_PROVEN["review"] = (NOT_PROVEN["claims"][0], *NOT_PROVEN["verify"])


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    summary: str
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    """Things worth knowing that are no reason to fail."""
    report: tuple[str, ...] = ()
    """The lines to print when a command runs only this check."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """The figures behind `report`, which --json gives in its place."""
    findings: tuple[str, ...] = ()
    """Findings for a reviewer to weigh. They change no verdict, and --json gives `data` in their place."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "problems": [str(problem) for problem in self.problems],
            "summary": self.summary,
            "notes": list(self.notes),
            **({"data": self.data} if self.data else {"report": list(self.report)} if self.report else {}),
        }


def judged(name: str, problems: Iterable[Problem], *, passed: str, failed: str, notes: Iterable[str] = ()) -> Check:
    """Return a check that fails if there is any problem. `passed` and `failed` are its summary in each case."""
    found = tuple(problems)
    return Check(name, "failed" if found else "passed", failed if found else passed, found, tuple(notes))


def unreadable(name: str, error: CounterproofError) -> Check:
    """Return the failed check of an input that could not be read."""
    return Check(name, "failed", "The input cannot be read.", (Problem("unreadable", "", str(error)),))


@dataclass(frozen=True)
class Verification:
    subject: str
    checks: tuple[Check, ...]
    strict: bool = False
    as_report: bool = False
    """Print the checks' own reports instead of the reviewer's summary."""
    allow_unchecked: bool = False
    """Accept the verdict INCOMPLETE."""

    @property
    def verdict(self) -> Verdict:
        """FAILED if any check failed or none passed. When strict, every check must have passed."""
        statuses = {check.status for check in self.checks}
        if "failed" in statuses or "passed" not in statuses or (self.strict and statuses != {"passed"}):
            return "FAILED"
        return "INCOMPLETE" if "incomplete" in statuses else "PASSED"

    @property
    def ok(self) -> bool:
        return self.verdict == "PASSED" or (self.verdict == "INCOMPLETE" and self.allow_unchecked)

    @property
    def exit_code(self) -> int:
        # Asking for figures to be shown unchecked is a request that can succeed.
        only_shown = self.as_report and not self.strict and all(c.status == "not_checked" for c in self.checks)
        return 0 if self.ok or only_shown else 3 if self.verdict == "INCOMPLETE" else 1

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "verdict": self.verdict, "checks": [check.to_json() for check in self.checks]}


def summarise(result: Verification, command: str) -> Iterator[Line]:
    """Yield the reviewer's summary: each check, the limits of a pass, and the verdict."""
    compared = any(check.name == CLAIMS_CHECK and check.status != "not_checked" for check in result.checks)
    yield "plain", f"Checking {printable(result.subject)}"
    for check in result.checks:
        yield "plain", ""
        yield from _describe(check)
    yield "plain", ""
    if result.verdict == "PASSED":
        yield "plain", "A pass does not prove:"
        for claim in NOT_PROVEN["review" if compared and command == "verify" else command]:
            yield "plain", f"  - {claim}"
        yield "plain", ""
    if result.ok and is_identity_unchecked(result):
        yield (
            "not_checked",
            "IDENTITY NOT CHECKED: these files agree with each other, but may not be the published ones.",
        )
        yield "not_checked", "Take the digest from the paper and run again with --expect-sha256 DIGEST."
    if result.ok and IS_CARRIED:
        yield "not_checked", "This verifier came with the release. Trust it only if sha256sum gave the paper's digest."
    counts = Counter(check.status for check in result.checks)
    unchecked = counts["not_checked"] + counts["incomplete"]
    tally = f"{counts['passed']} passed, {counts['failed']} failed, {unchecked} not checked"
    if result.verdict == "INCOMPLETE":
        step = "--allow-unchecked accepted that" if result.ok else "--allow-unchecked would accept that"
        why = f"no wrong number was found, but not every result was checked; {step}"
        yield "incomplete", f"Result: INCOMPLETE ({why if compared else 'a table was not replayed'})."
    elif result.ok:
        yield "passed", f"Result: PASSED ({tally})."
    else:
        why = "" if counts["failed"] else "; --strict needs every check to run"
        yield "failed", f"Result: FAILED ({tally}{why})."


def is_identity_unchecked(result: Verification) -> bool:
    """Whether nothing from outside the bundle says that it is the published one."""
    statuses = {check.name: check.status for check in result.checks}
    is_vouched_for = DIGEST_CHECK in statuses or statuses.get(SIGNATURE_CHECK) == "passed"
    return statuses.get(IDENTITY_CHECK) == "not_checked" and not is_vouched_for


def first_failure(result: Verification) -> list[str]:
    """Say briefly why the exit code is not 0, for someone who has redirected the summary."""
    if result.verdict == "INCOMPLETE" and not result.ok:
        return [f"INCOMPLETE: {check.name}: {check.summary}" for check in result.checks if check.status == "incomplete"]
    return [f"FAILED: {check.name}: {problem}" for check in result.checks for problem in check.problems[:1]][:1]


def _describe(check: Check) -> Iterator[Line]:
    yield check.status, f"{_HEADINGS[check.status]:<11}  {printable(check.name)}"
    for line in textwrap.wrap(printable(check.summary), _WIDTH, break_long_words=False, break_on_hyphens=False):
        yield "plain", f"  {line}"
    # One line each, however long, so that they can be searched and counted.
    for text in (*(f"- {problem}" for problem in check.problems), *check.findings):
        yield "plain", f"  {printable(text)}"
    shown = check.notes if len(check.notes) <= _MOST_NOTES else check.notes[:10]
    for note in shown:
        yield "plain", f"  Note: {printable(note)}"
    if shown != check.notes:
        yield "plain", f"  ... and {len(check.notes) - len(shown)} more notes, which --json lists."
