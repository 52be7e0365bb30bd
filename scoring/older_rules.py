"""Find the models of a stored bundle whose frozen numbers today's rules would not give."""

from ..formats.messages import counted
from ..formats.submission import Submission
from .audits import Audit


def why_outdated(stored: Submission, frozen: Audit, read: Submission, audit: Audit) -> list[str]:
    """Say why today's rules would change a model's numbers. `frozen` has the bundle's rules, and `audit` today's."""
    advice = "Freeze the study afresh to rank it."
    if failed := audit.charged(read):
        replies = counted(len(failed), "failed reply", "failed replies")
        return [f"older rules: its frozen numbers do not give its {replies} the worst outcome. {advice}"]
    if read.outputs != stored.outputs and _units(frozen, stored) != _units(audit, read):
        return [f"older rules: its frozen numbers score text that is not its answer, such as reasoning. {advice}"]
    return []


def _units(audit: Audit, submission: Submission) -> list[object]:
    return [measure.units for measure in audit.measures(submission).values()]
