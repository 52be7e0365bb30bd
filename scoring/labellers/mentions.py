"""What a labeller finds, and the one state that a report's mentions give each class."""

from collections.abc import Iterable
from typing import NamedTuple

POSITIVE, UNCERTAIN, NEGATIVE = _PRECEDENCE = ("positive", "uncertain", "negative")


class Mention(NamedTuple):
    finding: str
    state: str
    start: int
    end: int


def states_of(mentions: Iterable[Mention]) -> dict[str, str]:
    """Positive outranks uncertain, which outranks negative. Unmentioned classes are left out."""
    states: dict[str, str] = {}
    for mention in mentions:
        earlier = states.get(mention.finding, NEGATIVE)
        states[mention.finding] = min(earlier, mention.state, key=_PRECEDENCE.index)
    return states
