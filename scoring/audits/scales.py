"""Find the models whose scores are percentages where the others' are fractions, or the other way round."""

from collections.abc import Iterable, Sequence
from statistics import median

from ...formats.messages import counted
from ...formats.submission import Submission
from .scores import LARGEST_SHARE

# Ratings out of 5 or 10 are not percentages.
_HIGHEST_RATING, _LOWEST_USUAL_PERCENTAGE = 10, 5
_FRACTIONS, _PERCENTAGES, _OTHER = "fractions", "percentages", "other"


class Scales:
    def __init__(self, units: Iterable[tuple[str, str | None]]) -> None:
        """`units` has each metric with its unit. A metric in any unit but percent has no other scale."""
        self._metrics = [metric for metric, unit in units if unit in (None, "%")]
        self._read: dict[int, tuple[Submission, dict[str, str | None]]] = {}

    def mismatches(self, submission: Submission, others: Sequence[Submission]) -> list[str]:
        """Give a reason for each metric on which more of the other models use the opposite scale than this one's."""
        reasons = []
        for metric, own in self._scales(submission).items():
            own, *theirs = _settled_by_name(metric, [own, *(self._scales(other)[metric] for other in others)])
            opposite = _FRACTIONS if own == _PERCENTAGES else _PERCENTAGES
            if own and theirs.count(opposite) > theirs.count(own):
                reasons.append(
                    f"other scale: its values of {metric} look like {own}, and those of "
                    f"{counted(theirs.count(opposite), 'other model')} like {opposite}. "
                    "Give every model's on one scale."
                )
        return reasons

    def _scales(self, submission: Submission) -> dict[str, str | None]:
        """Every pair of models is compared, so each model's scales are worked out once."""
        if id(submission) not in self._read:
            rows = [answer.values or {} for answer in submission.answers().values()]
            scales = {name: _scale_of([abs(row[name]) for row in rows if row.get(name)]) for name in self._metrics}
            self._read[id(submission)] = submission, scales
        return self._read[id(submission)][1]


def _scale_of(sizes: Sequence[float]) -> str | None:
    """Judge one model's values without their zeros, since zero is the same on every scale."""
    if not sizes or max(sizes) <= LARGEST_SHARE:
        return _FRACTIONS if sizes else None
    is_percentage = _HIGHEST_RATING < max(sizes) <= 100 * LARGEST_SHARE and median(sizes) >= _LOWEST_USUAL_PERCENTAGE
    return _PERCENTAGES if is_percentage else _OTHER


def _settled_by_name(metric: str, scales: Sequence[str | None]) -> list[str | None]:
    """Where only some models exceed 1, the metric's name says whether that is a matter of scale."""
    if _FRACTIONS not in scales or {*scales} <= {_FRACTIONS, None}:
        return [None] * len(scales)
    from .metric_names import is_a_share, is_unbounded  # Most replays need not load its word lists.

    meant = {_FRACTIONS: _FRACTIONS, _PERCENTAGES: _PERCENTAGES, _OTHER: _PERCENTAGES if is_a_share(metric) else None}
    return [None] * len(scales) if is_unbounded(metric) else [each and meant[each] for each in scales]
