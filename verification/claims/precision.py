"""Compare a printed number with a replayed value, at the precision and on the scale that it was printed.

An endpoint's numbers in a table are all percentages or all fractions. The scale is never chosen cell by cell.
"""

import math
import operator
from collections.abc import Collection, Sequence
from decimal import Context, Decimal
from enum import Enum, auto
from typing import NamedTuple

from .printed.numbers import Printed

# Enough digits to subtract any double from any printable number exactly.
_EXACT = Context(prec=3000)
# Half of the last digit, and a hair for a tie such as 0.75 - 0.7 that floating point misses by a bit.
_REACH = Decimal("0.50000000001")
_RELATIONS = {"<": operator.lt, ">": operator.gt, "≤": operator.le, "≥": operator.ge}
# Scores above this are taken to be stored in percent already; those up to 1 are shares.
_STORED_IN_PERCENT = 10
# Chance gives six zeros at the ends of a column's numbers once in a million tables.
_FEWEST_PADDED, _CERTAIN_ZEROS, _LEAST_DIGITS = 3, 6, 3


def agrees(printed: Printed, replayed: float | None, *, percent: bool, decimals: int | None = None) -> bool:
    """Whether a printed number is the replayed value.

    With `decimals`, the number is taken to have that many, whatever was printed.
    """
    if printed.value is None or replayed is None:
        return printed.value is None and replayed is None
    # A float stands for its shortest decimal as much as for its exact binary value.
    shortest, exact = (_EXACT.scaleb(Decimal(each), 2 * percent) for each in (repr(replayed), replayed))
    if printed.relation:
        return _RELATIONS[printed.relation](shortest, printed.value)
    reach = _EXACT.scaleb(_REACH, -(decimals_of(printed.value) if decimals is None else decimals))
    return any(_EXACT.subtract(printed.value, value).copy_abs() <= reach for value in (shortest, exact))


def is_roughly(printed: Printed, replayed: float | None, *, percent: bool) -> bool:
    """Whether a number such as `~70` is within one of its last digit that is not a zero."""
    if not printed.is_rough or printed.value is None or replayed is None:
        return False
    miss = _EXACT.subtract(printed.value, _EXACT.scaleb(Decimal(replayed), 2 * percent)).copy_abs()
    return miss <= _EXACT.scaleb(1, -decimals_of(printed.value.normalize(_EXACT) or printed.value))


def decimals_of(value: Decimal) -> int:
    return -int(value.as_tuple().exponent)


class Padding(NamedTuple):
    decimals: int
    """The number of decimals before the zeros were added."""
    is_certain: bool


def padding_of(values: Collection[Decimal]) -> Padding | None:
    """Say whether these numbers were rounded and then all padded with zeros, as pandas prints 0.589000."""
    printed, distinct = {decimals_of(value) for value in values}, {*values} - {Decimal(0)}
    if len(printed) != 1 or len(distinct) < _FEWEST_PADDED:
        return None
    least = max(1, _LEAST_DIGITS - max(0, *(value.adjusted() + 1 for value in distinct if value != 1)))
    needed = max(least, *(decimals_of(value.normalize(_EXACT)) for value in distinct))
    zeros = (min(printed) - needed) * len(distinct)
    return Padding(needed, zeros >= _CERTAIN_ZEROS) if zeros > 0 else None


class Scale(Enum):
    AS_STORED = auto()
    PERCENT = auto()
    DOUBTFUL = auto()
    """The scale is unclear, so a number passes only if it fits both ways, and fails only if it fits neither."""


class Pairing(NamedTuple):
    printed: Printed
    replayed: float | None


def without_float_noise(pairing: Pairing) -> Pairing:
    """Another program's unrounded output differs from ours in its last bits, because it adds in another order."""
    printed, replayed = pairing
    if printed.value is None or replayed is None or printed.relation:
        return pairing
    is_noise = len(printed.value.as_tuple().digits) >= 15 and math.isclose(printed.value, replayed, rel_tol=1e-14)
    return Pairing(printed._replace(value=Decimal(repr(replayed))), replayed) if is_noise else pairing


class Column(NamedTuple):
    """All of one endpoint's numbers under like headings."""

    numbers: Sequence[Pairing]
    flags: frozenset[str]
    largest: float
    """The endpoint's largest replayed magnitude over the whole panel."""

    @property
    def is_marked(self) -> bool:
        return "percent" in self.flags or any(printed.percent for printed, _ in self.numbers)

    @property
    def decimals(self) -> int:
        return max((decimals_of(printed.value) for printed, _ in self.numbers if printed.value is not None), default=0)


def scales_of(columns: Sequence[Column], *, caption_says_percent: bool) -> list[Scale]:
    """A `0.7` is doubtful where the caption speaks of percent, or beside a bare `69.4`. A `0.649` there is not."""
    own = [_own_scale(column) for column in columns]
    bare = [c.decimals for c, scale in zip(columns, own, strict=True) if scale is Scale.PERCENT and not c.is_marked]
    return [
        scale or (Scale.DOUBTFUL if caption_says_percent or (bare and c.decimals <= max(bare)) else Scale.AS_STORED)
        for c, scale in zip(columns, own, strict=True)
    ]


def _own_scale(column: Column) -> Scale | None:
    numbers, flags, largest = column
    if column.is_marked:
        return Scale.PERCENT if largest <= 1 else Scale.DOUBTFUL if largest <= _STORED_IN_PERCENT else Scale.AS_STORED
    if largest > 1 or "fraction" in flags:
        return Scale.AS_STORED
    if any(printed.value is not None and printed.value.copy_abs() > 1 for printed, _ in numbers):
        # As fractions these cannot all be right, so the vote decides only which cells are blamed.
        return Scale.PERCENT if fits(numbers, percent=True) >= fits(numbers, percent=False) else Scale.AS_STORED
    return None


def fits(numbers: Sequence[Pairing], *, percent: bool) -> int:
    return sum(agrees(printed, replayed, percent=percent) for printed, replayed in numbers)
