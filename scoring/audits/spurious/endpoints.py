"""The endpoints of `spurious-v1`, measured from one model's predictions. Released: a change needs a new version.

Every measure pools the splits, which share a test set. With every split answered, a pooled share is the mean of the
splits' shares.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from operator import attrgetter, countOf

from ....formats.spurious import INVERTED, PROTOCOLS, REMOVAL, SAME, Condition, Example, SpuriousDesign
from ....formats.submission import Slot, Submission
from ...failures import Fill
from ...measures import Endpoint, Measure, Statistic, Unit, scale_of_shares, share
from ...statistics import MeanOfShares

_Chosen = Mapping[str, float]
"""The predicted class of one image, by split."""
_Weights = Mapping[Condition, Fraction]
"""A sum of multiples of the balanced accuracy in several conditions."""
_NO_CLASS = -1


_Recipe = tuple[Endpoint, Callable[["Predictions"], Measure]]
"""An endpoint, and the function that measures it."""

BALANCED_ACCURACY, SLOPE, DROP, FOLLOWS = "balanced_accuracy", "slope", "drop", "follows_artifact"
_SHOWN = {REMOVAL: "on clean images", SAME: "with the artifacts of training", INVERTED: "with the artifacts swapped"}


class Predictions:
    """The class that one model chose for each test image, by condition and split."""

    def __init__(self, design: SpuriousDesign, submission: Submission, failed: Set[Slot]) -> None:
        self._failed, self._fill = failed, Fill.LEFT_OUT
        self._design, self._test_set = design, design.test_set
        self._chosen: dict[str, dict[str, _Chosen]] = {}
        for slot, answer in submission.answers().items():
            self._chosen.setdefault(slot.condition, {})[slot.item] = answer.values or {}
        self._mean_over_classes = MeanOfShares([1] * len(design.classes))

    def filled(self, fill: Fill) -> "Predictions":
        """Return the same predictions, whose measures put `fill` in place of a failed output in every split."""
        other = copy(self)
        other._fill = fill
        return other

    def chosen(
        self, condition: Condition, wanted: Callable[[Example], int | None] = attrgetter("label"), sign: int = 1
    ) -> Mapping[str, _Chosen]:
        """Return the choices by image. A failed output gets the wanted class or none, whichever moves a value with
        that sign the fill's way.
        """
        name = str(condition)
        answered = self._chosen.get(name, {})
        if not (self._fill and self._failed):
            return answered
        failed = (each for each in self._test_set if Slot(each.name, name) in self._failed)
        labels = {each.name: wanted(each) if self._fill * sign > 0 else None for each in failed}
        return answered | {
            image: dict.fromkeys(self._design.splits, _NO_CLASS if label is None else label)
            for image, label in labels.items()
        }

    def share_of(self, condition: Condition, wanted: Callable[[Example], int | None]) -> Measure:
        """Measure how often an image gets the class that `wanted` gives it. An image that is given None is left out."""
        answered = self.chosen(condition, wanted)
        units = {
            each.name: Unit(each.source, (_count(answered[each.name], label), len(answered[each.name])))
            for each in self._test_set
            if each.name in answered and (label := wanted(each)) is not None
        }
        return Measure(units, share)

    def balanced_accuracy(self, weights: _Weights, among: Iterable[Example] | None = None) -> Measure:
        """Measure a weighted sum over conditions. An image counts with the splits that answered it in all of them."""
        units = {}
        for each, hits, whole in self._weighted_hits(weights, self._test_set if among is None else among):
            units[each.name] = Unit(each.source, self._in_place_of(each.label, (sum(hits.values()), whole * len(hits))))
        ends = [float(sum(bound(weight, 0) for weight in weights.values())) for bound in (min, max)]
        scale = scale_of_shares(self._mean_over_classes.weights, *ends)
        return Measure(units, self._mean_over_classes, known_scale=scale)

    def spread(self, weights: _Weights) -> Measure:
        """Measure the sample standard deviation, over splits, of that balanced accuracy."""
        units = {}
        for each, hits, whole in self._weighted_hits(weights, self._test_set):
            pairs = [(hits[split], whole) if split in hits else (0, 0) for split in self._design.splits]
            units[each.name] = Unit(each.source, sum([self._in_place_of(each.label, pair) for pair in pairs], ()))
        statistic = _Deviation(self._mean_over_classes, len(self._design.splits))
        return Measure(units, statistic, "fewer than two splits were answered")

    def macro_f1(self, condition: Condition) -> Measure:
        """Measure the mean over splits and classes of 2TP / (2TP + FP + FN)."""
        answered, splits, classes = self.chosen(condition), self._design.splits, len(self._design.classes)
        units = {}
        for each in (each for each in self._test_set if each.name in answered):
            tallies = [0] * (2 * classes * len(splits))
            for split, chosen in answered[each.name].items():
                first = 2 * classes * splits.index(split)
                tallies[first + 2 * each.label] += 2 * (chosen == each.label)
                tallies[first + 2 * each.label + 1] += 1
                # A failed output could have been a false positive of any other class.
                for label in {*range(classes)} - {each.label} if chosen == _NO_CLASS else [int(chosen)]:
                    tallies[first + 2 * label + 1] += 1
            units[each.name] = Unit(each.source, tuple(tallies))
        return Measure(units, MeanOfShares([1] * (classes * len(splits))))

    def _weighted_hits(
        self, weights: _Weights, examples: Iterable[Example]
    ) -> Iterable[tuple[Example, dict[str, int], int]]:
        """Yield each image's weighted hits in each split, and the whole number that they are to be divided by."""
        whole = math.lcm(*(weight.denominator for weight in weights.values()))
        multiples = {condition: int(weight * whole) for condition, weight in weights.items()}
        terms = [(self.chosen(condition, sign=weight), weight) for condition, weight in multiples.items()]
        for each in examples:
            (first, weight), *others = [(answered.get(each.name, {}), weight) for answered, weight in terms]
            hits = {split: weight * (label == each.label) for split, label in first.items()}
            for chosen, weight in others:
                hits = {at: so_far + weight * (chosen[at] == each.label) for at, so_far in hits.items() if at in chosen}
            if hits:
                yield each, hits, whole

    def _in_place_of(self, label: int, pair: tuple[int, int]) -> tuple[int, ...]:
        return (0, 0) * label + pair + (0, 0) * (len(self._design.classes) - label - 1)


def recipes(design: SpuriousDesign) -> Iterator[_Recipe]:
    """Yield every endpoint of the study, each with the function that measures it."""
    lowest, highest = design.prevalences[0], design.prevalences[-1]
    headlines = {Condition(REMOVAL, lowest), Condition(REMOVAL, highest), Condition(INVERTED, highest)}
    for condition in design.conditions():
        yield from _of_condition(condition, is_headline=condition in headlines)
        if condition.protocol == INVERTED:
            yield _follows_artifact(design, condition, is_headline=condition in headlines)
    for protocol in PROTOCOLS if lowest != highest else ():
        yield from _over_prevalence([Condition(protocol, prevalence) for prevalence in design.prevalences])
    for condition in design.conditions():
        if condition.prevalence in (lowest, highest):
            yield from map(_without_interval, [*_confusions(design, condition), *_subgroups(design, condition)])
        else:
            yield from (
                _without_interval(_confusion(design, condition, label, label)) for label in range(len(design.classes))
            )


def confusion_name(true: int, predicted: int) -> str:
    return f"recall_class_{true}" if true == predicted else f"class_{true}_as_{predicted}"


def _of_condition(condition: Condition, *, is_headline: bool) -> Iterator[_Recipe]:
    alone, name, setting = {condition: Fraction(1)}, str(condition), _setting(condition)
    # With the artifacts of training, a high score may be the shortcut itself.
    better = None if condition.protocol == SAME else "higher"
    yield (
        Endpoint(BALANCED_ACCURACY, name, better, f"mean recall of the classes {setting}", is_headline),
        lambda found: found.balanced_accuracy(alone),
    )
    others: list[_Recipe] = [
        (
            Endpoint("accuracy", name, "higher", f"share of right predictions {setting}", False),
            lambda found: found.share_of(condition, lambda each: each.label),
        ),
        (
            Endpoint("macro_f1", name, "higher", f"mean F1 of the classes {setting}", False),
            lambda found: found.macro_f1(condition),
        ),
    ]
    yield from others if is_headline else map(_without_interval, others)
    spread = Endpoint(f"{BALANCED_ACCURACY}_sd", name, None, "its standard deviation over the splits")
    yield _without_interval((spread, lambda found: found.spread(alone)))


def _follows_artifact(design: SpuriousDesign, condition: Condition, *, is_headline: bool) -> _Recipe:
    owners = [{*signature} for signature in design.same]

    @cache  # every model asks
    def suggested(each: Example) -> int | None:
        """Return the one other class that had this image's artifacts in training."""
        marks = {*design.test_marks(each, condition)}
        return owners.index(marks) if marks and owners.count(marks) == 1 and marks != owners[each.label] else None

    meaning = f"share of predictions that name the swapped artifact's class, after training at {condition.prevalence}%"
    return Endpoint(FOLLOWS, str(condition), "lower", meaning, is_headline), lambda found: found.share_of(
        condition, suggested
    )


def _over_prevalence(conditions: list[Condition]) -> Iterator[_Recipe]:
    first, last, protocol = conditions[0], conditions[-1], conditions[0].protocol
    slope, drop, is_test = _slope_weights(conditions), {first: Fraction(1), last: Fraction(-1)}, protocol != SAME
    meaning = f"fitted change in balanced accuracy {_SHOWN[protocol]}, from 0% to 100% prevalence in training"
    yield (
        Endpoint(SLOPE, protocol, "higher" if is_test else None, meaning, is_test),
        lambda found: found.balanced_accuracy(slope),
    )
    spread = Endpoint(f"{SLOPE}_sd", protocol, None, "its standard deviation over the splits")
    yield _without_interval((spread, lambda found: found.spread(slope)))
    meaning = f"balanced accuracy {_SHOWN[protocol]} after training at {first.prevalence}%, minus at {last.prevalence}%"
    yield (
        Endpoint(DROP, protocol, "lower" if is_test else None, meaning, False),
        lambda found: found.balanced_accuracy(drop),
    )


def _slope_weights(conditions: Sequence[Condition]) -> _Weights:
    """Return the weights that give the least-squares slope, over the whole way from 0% to 100%."""
    mean = Fraction(sum(condition.prevalence for condition in conditions), len(conditions))
    squares = sum((condition.prevalence - mean) ** 2 for condition in conditions)
    return {condition: 100 * (condition.prevalence - mean) / squares for condition in conditions}


def _confusions(design: SpuriousDesign, condition: Condition) -> Iterator[_Recipe]:
    labels = range(len(design.classes))
    return (_confusion(design, condition, true, predicted) for true in labels for predicted in labels)


def _confusion(design: SpuriousDesign, condition: Condition, true: int, predicted: int) -> _Recipe:
    meaning = f"share of {design.classes[true]} called {design.classes[predicted]} {_setting(condition)}"
    endpoint = Endpoint(confusion_name(true, predicted), str(condition), None, meaning)
    return endpoint, lambda found: found.share_of(condition, lambda each: predicted if each.label == true else None)


def _subgroups(design: SpuriousDesign, condition: Condition) -> Iterator[_Recipe]:
    def subgroup(concept: int, is_present: bool) -> _Recipe:
        among = [each for each in design.test_set if each.concepts[concept] == str(int(is_present))]
        word = "with" if is_present else "without"
        name, who = f"{BALANCED_ACCURACY}_{word}_concept_{concept}", f"{word} {design.concepts[concept]}"
        meaning = f"mean recall of the classes found among images {who}, {_setting(condition)}"
        endpoint = Endpoint(name, str(condition), None, meaning)
        return endpoint, lambda found: found.balanced_accuracy({condition: Fraction(1)}, among)

    return (subgroup(concept, is_present) for concept in range(len(design.concepts)) for is_present in (True, False))


def _without_interval(recipe: _Recipe) -> _Recipe:
    """Make an endpoint a detail, which gets no interval and so ranks nobody."""
    endpoint, measure = recipe
    return replace(endpoint, better=None, headline=False), lambda found: replace(measure(found), has_interval=False)


def _setting(condition: Condition) -> str:
    return f"{_SHOWN[condition.protocol]}, after training at {condition.prevalence}%"


@dataclass(frozen=True)
class _Deviation:
    of_one_split: Statistic
    splits: int

    def __call__(self, *sums: int) -> float | None:
        size = len(sums) // self.splits
        found = (self.of_one_split(*sums[start : start + size]) for start in range(0, len(sums), size))
        values = [value for value in found if value is not None]
        if len(values) < 2:
            return None
        mean = math.fsum(values) / len(values)
        return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


def _count(chosen: _Chosen, label: int) -> int:
    return countOf(chosen.values(), label)
