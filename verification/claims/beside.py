"""Judge the spreads, and the bounds other than the bundle's own, that are printed beside estimates.

A table seldom says exactly which kind it prints, and it may be one that the bundle cannot give, such as the spread over
folds. So one kind must hold for a whole column, and a figure is called wrong only where the others show the kind.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .precision import agrees, decimals_of
from .printed.numbers import OFFSETS, Printed
from .recomputed import Recomputed
from .spreads import Kind, Said, kinds_of_bounds, kinds_of_spread
from .targets import Target

# How many digits must agree before a kind counts as shown. Two spreads of 0.01 agree with many kinds by chance.
_DIGITS, _DIGITS_IF_LIKELY = 3, 1.5
# How far other resamples may move a figure, as a share of its distance from the estimate.
_NOISE = 0.3
# Where this share of the figures agrees to the last digit, the resamples are the same or very many, so noise is less.
_NEARLY_ALL, _LESS_NOISE = 0.75, 0.15


class Figure(NamedTuple):
    target: Target
    printed: Printed
    percent: bool
    said: Said
    column: Hashable


class Outcome(NamedTuple):
    figure: Figure
    status: Literal["passed", "failed", "not_checked"]
    cause: str = ""
    kind: str = ""
    value: float | None = None


def outcomes(figures: Sequence[Figure], raw: Mapping[str, Recomputed]) -> Iterator[Outcome]:
    """Judge each printed spread and bound. `raw` has the figures' studies by name."""
    alike: dict[tuple[bool, Said], list[Figure]] = defaultdict(list)
    for figure in figures:
        alike[figure.printed.role == "spread", figure.said].append(figure)
    for (is_spread, said), left in alike.items():
        kinds = list(kinds_of_spread(said) if is_spread else kinds_of_bounds(said))
        while trial := _best([kind for kind in kinds if kind.is_allowed and kind.can_pass], left, raw):
            yield from trial.outcomes(raw, kinds)
            left = [figure for figure in left if figure not in trial.values]
        yield from _unexplained(kinds, left, raw)


class _Trial:
    """A test of one kind of spread or interval against the columns that could be of that kind."""

    def __init__(self, kind: Kind, figures: Sequence[Figure], raw: Mapping[str, Recomputed]) -> None:
        values = {each: value for each in figures if (value := _value(kind, each, raw)) is not None}
        self.kind = kind
        self.fitting = {each for each, value in values.items() if agrees(each.printed, value, percent=each.percent)}
        sizes, fitted = Counter(each.column for each in values), {each.column for each in self.fitting}
        self.values = {each: its for each, its in values.items() if each.column in fitted or sizes[each.column] == 1}

    def shows_kind(self, share: float) -> bool:
        """Whether at least this share of the figures agrees, in enough digits to rule out chance."""
        digits = sum({each.printed.value: _digits(each) for each in self.fitting}.values())
        is_enough = digits >= (_DIGITS_IF_LIKELY if self.kind.is_likely else _DIGITS)
        return len(self.fitting) >= share * len(self.values) and is_enough

    def outcomes(self, raw: Mapping[str, Recomputed], kinds: Sequence[Kind]) -> Iterator[Outcome]:
        if not self.shows_kind(0.5) and len(self.fitting) < len(self.values):
            yield from _unexplained(kinds, list(self.values), raw)
            return
        for figure, value in self.values.items():
            if figure in self.fitting:
                yield Outcome(figure, "passed", kind=self.kind.name, value=value)
        yield from self.misses()

    def misses(self) -> Iterator[Outcome]:
        name, noise = self.kind.name, _LESS_NOISE if self.shows_kind(_NEARLY_ALL) else _NOISE
        for figure, value in self.values.items():
            if figure in self.fitting:
                continue
            if self.kind.is_random and _is_near(figure, value, noise):
                yield Outcome(figure, "not_checked", f"it is near {name}, and other resamples may give it.")
            else:
                yield Outcome(figure, "failed", f"The figures like it are {name}.", name, value)


def _best(kinds: Sequence[Kind], figures: Sequence[Figure], raw: Mapping[str, Recomputed]) -> _Trial | None:
    best = None
    for kind in kinds if figures else ():
        trial = _Trial(kind, figures, raw)
        best = trial if len(trial.fitting) > (len(best.fitting) if best else 0) else best
        if len(trial.fitting) == len(figures):
            break
    return best


def _unexplained(kinds: Sequence[Kind], figures: Sequence[Figure], raw: Mapping[str, Recomputed]) -> Iterator[Outcome]:
    other = _best([kind for kind in kinds if not (kind.is_allowed and kind.can_pass)], figures, raw)
    is_shown = other and other.kind.is_allowed and len(other.values) == len(figures) and other.shows_kind(_NEARLY_ALL)
    # If nearly all fit a kind that cannot pass, the rest are wrong, unless they are the bundle's own interval.
    misses = {each.figure: each for each in other.misses()} if other and is_shown else {}
    own = _Trial(kinds[0], list(misses), raw).fitting
    for figure in figures:
        if figure in misses and figure not in own:
            yield misses[figure]
            continue
        if other and figure in other.fitting and (is_shown or len(other.fitting) == len(figures)):
            which = "the bundle gives" if other.kind.is_allowed else "the table says"
            cause = f"it agrees with {other.kind.name}, which is not what {which}."
        elif figure.printed.role == "spread":
            cause = "no one standard deviation, standard error or half-width of the bundle fits it and those like it."
        else:
            cause = "no one interval, range or pair of quartiles of the bundle fits it and those like it."
        yield Outcome(figure, "not_checked", cause)


def _value(kind: Kind, figure: Figure, raw: Mapping[str, Recomputed]) -> float | None:
    values, estimate = kind.values(raw[figure.target.study], figure.target), figure.target.values.estimate
    if not values or estimate is None:
        return None
    return values[figure.printed.role == "upper"] - (estimate if figure.printed.label == OFFSETS else 0)


def _reach(figure: Figure) -> float:
    """Return how far from the estimate the figure lies, on the printed scale."""
    is_relative = figure.printed.role == "spread" or figure.printed.label == OFFSETS
    centre = 0 if is_relative else (figure.target.values.estimate or 0) * (100 if figure.percent else 1)
    return abs(float(figure.printed.value or 0) - centre)


def _digits(figure: Figure) -> float:
    value, reach = figure.printed.value, _reach(figure)
    return max(0, math.log10(reach) + decimals_of(value)) if value and reach and not figure.printed.relation else 0


def _is_near(figure: Figure, value: float, noise: float) -> bool:
    printed = figure.printed.value
    if printed is None:
        return False
    miss = abs(float(printed) - value * (100 if figure.percent else 1))
    return miss <= max(noise * _reach(figure), 1.5 * 10 ** -max(0, decimals_of(printed)))
