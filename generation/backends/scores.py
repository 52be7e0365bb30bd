"""What a study asks of a classifier, and how a classifier's labels and numbers become the study's scores."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from ...formats import occlusion
from ...formats.chexpert import NO_FINDING
from ...formats.errors import UsageError
from ...formats.evaluation import CLASSIFICATION
from ...formats.messages import counted, some_of
from ...formats.study import Study
from ...importers.evaluation.class_names import key_of, yes_or_no
from ...scoring.audits.evaluation.classification import MULTI_CLASS, SCORE, parse_settings
from ..chest_vocabulary import classes_meant
from .redaction import excerpt

_MOST_NAMED = 20


class Classes(NamedTuple):
    """The classes that a study has a classifier score."""

    names: tuple[str, ...]
    are_exclusive: bool = False
    """Whether each image has exactly one of them."""
    are_optional: bool = False
    """Whether the study also takes reports, and a classifier that knows only some of them."""

    def matched(self, labels: Sequence[str]) -> dict[str, list[int]]:
        """Return the positions of each class's labels. Raises UsageError, with both lists, if too few match."""
        found = {name: positions for name in self.names if (positions := self._positions(name, labels))}
        if (found.keys() - {NO_FINDING}) if self.are_optional else len(found) == len(self.names):
            return found
        lacking = some_of((repr(name) for name in self.names if name not in found), _MOST_NAMED)
        advice = "Rename the model's labels"
        if not self.are_optional:
            advice += f", or name the truth's with {'--positive-class' if len(self.names) == 1 else '--classes'}"
        raise UsageError(
            f"the model has no label for {lacking}. Its labels are {some_of(map(repr, labels), _MOST_NAMED)}. The "
            f"study's classes are {some_of(map(repr, self.names), _MOST_NAMED)}. {advice}."
        )

    def _positions(self, name: str, labels: Sequence[str]) -> list[int]:
        """Match by the strictest rule that finds any label. A label that transformers made up is only its number."""
        key, is_binary = key_of(name), len(self.names) == 1 and not self.are_optional
        rules = (
            lambda label: key_of(label) == key,
            lambda label: key in map(key_of, re.sub(r"^LABEL_(?=\d+$)", "", label).split(", ")),
            lambda label: name in classes_meant(label),
            lambda label: is_binary and (yes_or_no(label) == "1" or list(labels) == ["LABEL_0"]),
        )
        matches = ([at for at, label in enumerate(labels) if rule(label)] for rule in rules)
        return next(filter(None, matches), [])

    def values_of(self, result: Any) -> dict[str, float]:
        """Read what a function returned: scores by label, one for each class in order, or one number.

        Raises UsageError if it does not fit the classes, and ValueError if a score is not a finite number.
        """
        if hasattr(result, "items"):
            labels, given = [str(label) for label, _ in result.items()], [_numbers(its) for _, its in result.items()]
            if all(len(its) == 1 for its in given):
                return scores_by_class(self.matched(labels), [its[0] for its in given])
        elif len(numbers := _numbers(result)) == len(self.names):
            return scores_by_class({name: [at] for at, name in enumerate(self.names)}, numbers)
        elif numbers:
            raise UsageError(
                f"the function returned {counted(len(numbers), 'score')}, but the study has "
                f"{counted(len(self.names), 'class', 'classes')}: {some_of(map(repr, self.names), _MOST_NAMED)}. "
                "Return one score for each, in that order, or a dict of scores by class."
            )
        raise TypeError(f"the function must return text or scores, but returned {excerpt(repr(result))}")


def classes_of(study: Study) -> Classes | None:
    """Return the classes that a classifier is to score, or None if the study takes no scores."""
    if study.audit == CLASSIFICATION:
        settings = parse_settings(study.design["settings"])
        return Classes(tuple(settings.classes), are_exclusive=settings.task == MULTI_CLASS)
    return Classes(study.design["classes"].names(), are_optional=True) if study.audit == occlusion.AUDIT else None


def scores_by_class(matched: Mapping[str, Sequence[int]], numbers: Sequence[float]) -> dict[str, float]:
    """Return an output's values. A class with several labels, as Mass and Nodule are lesions, takes the highest."""
    if not all(math.isfinite(numbers[at]) for positions in matched.values() for at in positions):
        raise ValueError("a score is NaN or infinite")
    return {SCORE + name: max(numbers[at] for at in positions) for name, positions in matched.items()}


def _numbers(given: Any) -> list[float]:
    """Flatten a number, a sequence, an array or a tensor, even in a batch of one. Anything else has no numbers."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, Real):
        return [float(given)]
    parts = list(map(_numbers, given)) if isinstance(given, list | tuple) else []
    return parts[0] if len(parts) == 1 else [its[0] for its in parts] if all(len(its) == 1 for its in parts) else []
