"""Read one value as Excel, pandas, R and people write it: as missing, as a number, or as another spelling of a name."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .errors import InputError
from .messages import some_of

# Not a dash, which is also how Excel's accounting formats write zero, and the name of a class.
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "#n/b", "#n/d", "#nv", "<na>", "nan", "null", "\\n"})
ANY_MARK = ""
"""Stands for the decimal mark of a number that has none."""

_UNGROUPED = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([., '\u2019\xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)([.,])[0-9]+)?")
_WHOLE_NUMBER = re.compile(r"([0-9]+)[.,]0{1,2}|([0-9])(?:[.,]0+)?[eE]\+00")
_OTHER_MARK = {".": ",", ",": "."}


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING


def is_number(text: str) -> bool:
    """Say whether the text is a number that has no thousands separator."""
    return bool(_UNGROUPED.fullmatch(text.replace("\u2212", "-")))


def number_readings(text: str) -> dict[str, float]:
    """Return the text's value under each decimal mark that fits it, with the smaller value first.

    `1,234` has two readings, `12` has one under ANY_MARK, and a word has none.
    """
    text, readings = text.replace("\u2212", "-"), {}
    if _UNGROUPED.fullmatch(text):
        readings["." if "." in text else "," if "," in text else ANY_MARK] = float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        separator, mark = grouped.groups()
        readings[mark or _OTHER_MARK.get(separator, ANY_MARK)] = float(text.replace(separator, "").replace(",", "."))
    return readings


def as_whole_number(value: Any) -> Any:
    """Turn 7.0 back into 7, and leave any other value as it is.

    A data frame writes ids as floats once their column has a gap. From 2**53 on, such an id may have lost digits.
    """
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else value


class KnownIds:
    """Look up ids, such as a study's, under spellings that have lost or gained leading zeros in a spreadsheet."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids, self._by_number = set(ids), dict[str, list[str]]()
        for name in sorted(filter(str.isdecimal, self._ids)):
            self._by_number.setdefault(unpadded(name), []).append(name)

    def meant_by(self, name: str, place: str) -> str:
        """Return the known id that differs from `name` only in leading zeros, or else `name` itself."""
        found = [name] if name in self._ids else self._by_number.get(unpadded(name), [name])
        if len(found) > 1:
            raise InputError(
                f"{place}: {name!r} could be any of {some_of(found)}. Leading zeros differ: save the ids as text."
            )
        return found[0]


def in_usual_case(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the letter case that most of its uses have. Where there is a tie, each stays as it is."""
    uses: dict[str, Counter[str]] = {}
    for name in names:
        uses.setdefault(name.casefold(), Counter())[name] += 1
    usual = {}
    for spellings in uses.values():
        (first, most), *others = spellings.most_common(2)
        usual |= {name: name if others and others[0][1] == most else first for name in spellings}
    return usual


def fold(title: str) -> str:
    """Return a name without its letter case, spacing and punctuation."""
    return "".join(filter(str.isalnum, title.casefold()))


def without_point(text: str) -> str:
    """Turn `1.0` and `1.000e+00` into `1`. pandas writes the first once a column has a gap, and NumPy the second."""
    return match[1] or match[2] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def unpadded(name: str) -> str:
    """Return an id as it comes back from a spreadsheet: if it is a whole number, without its leading zeros."""
    digits = without_point(name)
    return digits.lstrip("0") or "0" if digits.isdecimal() else name
