"""Join a page's characters into words, phrases and lines, and its strokes into rules. Lengths are in points."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from .grid import Run, text_of
from .pdf_marks import Box, Glyph

# Gaps, as shares of the font's size.
_WORD_GAP = 0.15
_PHRASE_GAP = 0.55
_VALUE = re.compile(r"[\[(]?[<>≤≥~≈±]? ?[-−–+]?[.·]?[0-9](?:[^A-Za-z]|[eE][-−+]?[0-9]|to|CI|mm|pp|n ?=|\^\{[a-z,]+)*")
_DECIMAL = re.compile(r"[.·,][0-9]|[0-9] ?%")
_STARTS_VALUE = re.compile(r"[<>≤≥~≈]?[-−+]?(?:[0-9]*[.,·][0-9]+|[0-9]+%)(?![0-9]*[A-Za-z])")
_ENDS_VALUE = re.compile(r"(?:(?<![A-Za-z0-9-])[-−+]?[0-9]*[.,·][0-9]+%?|[0-9]%|[0-9][.,·][0-9]+[)\]])[*†‡]*$")


class Rules(NamedTuple):
    level: list[Box]
    """The horizontal rules, from the top down."""
    upright: list[Box]

    def part(self, left: float, right: float, height: float) -> bool:
        """Whether an upright rule passes between two places on a line."""
        return any(
            left <= rule.right and rule.left <= right and rule.bottom <= height <= rule.top for rule in self.upright
        )


@dataclass(frozen=True, eq=False)
class Phrase:
    """Words with no more than a space between them."""

    words: list[list[Glyph]]
    order: int
    """The number of glyphs before it on the page."""
    box: Box
    """The box lies on the baseline, and has no height unless the phrase is turned."""
    size: float
    is_turned: bool = False

    @cached_property
    def text(self) -> str:
        return text_of(self.runs())

    @cached_property
    def is_value(self) -> bool:
        return len(self.text) < 100 and bool(_VALUE.fullmatch(self.text))

    @property
    def is_decimal(self) -> bool:
        return self.is_value and bool(_DECIMAL.search(self.text))

    def runs(self, underlines: Sequence[Box] = ()) -> list[Run]:
        baseline = max((word[0] for word in self.words), key=lambda glyph: round(glyph.size)).baseline
        runs: list[Run] = []
        for word in self.words:
            for glyph in word:
                rise = (glyph.baseline - baseline) / self.size if glyph.size < 0.95 * self.size else 0
                level = 1 if rise > 0.15 else -1 if rise < -0.08 else 0
                if runs and glyph is word[0]:
                    runs.append(Run(" ", level=level if level == runs[-1].level else 0))
                is_underlined = any(rule.left < (glyph.left + glyph.right) / 2 < rule.right for rule in underlines)
                runs.append(Run(glyph.text, glyph.is_bold, is_underlined, level))
        return runs


def phrase_of(words: list[list[Glyph]], order: int, quarters: int) -> Phrase:
    """Make a phrase of these words. `quarters` is how far the text around it is turned."""
    glyphs = [glyph for word in words for glyph in word]
    main = max(glyphs, key=lambda glyph: round(glyph.size))
    box = Box(glyphs[0].left, main.baseline, max(glyph.right for glyph in glyphs), main.baseline)
    if main.quarters == quarters:
        return Phrase(words, order, box, main.size)
    box = box._replace(top=box.top + 0.7 * main.size).turned(quarters - main.quarters)
    return Phrase(words, order, box, main.size, is_turned=True)


def phrases_of(glyphs: Sequence[Glyph], rules: Rules, quarters: int) -> Iterator[Phrase]:
    words: list[list[Glyph]] = []
    main, right, order, is_spaced = None, 0.0, 0, False
    for at, glyph in enumerate(glyphs):
        if main is not None:
            size, gap = max(main.size, glyph.size), glyph.left - right
            is_script = min(main.size, glyph.size) < 0.95 * size
            is_beside = (
                glyph.quarters == main.quarters
                and abs(glyph.baseline - main.baseline) < size * (0.6 if is_script else 0.3)
                # A subscript may start again under a superscript, and an accent lies over its letter.
                and (words[-1][0].left - 0.1 * size <= glyph.left or gap > -size)
                and gap < _PHRASE_GAP * size
                and not (gap > 1 and glyph.quarters == quarters and rules.part(right, glyph.left, glyph.baseline + 1))
            )
            if not is_beside or (
                glyph.text.isspace() and is_spaced and gap > -0.1 and right - words[-1][-1].right > size
            ):
                yield from _with_values_apart(words, order, quarters)
                words, main = [], None
        if glyph.text.isspace():
            right, is_spaced = glyph.right, True
            continue
        if main is None:
            main, right, order = glyph, glyph.right, at
        if not words or is_spaced or glyph.left - right > _WORD_GAP * glyph.size:
            words.append([])
        words[-1].append(glyph)
        main, right, is_spaced = glyph if glyph.size > main.size + 0.3 else main, max(right, glyph.right), False
    yield from _with_values_apart(words, order, quarters)


def _with_values_apart(words: list[list[Glyph]], order: int, quarters: int) -> Iterator[Phrase]:
    """Split a phrase between its values, since the cells of a tight table may be as close as two words."""
    texts = ["".join(glyph.text for glyph in word)[:60] for word in words]
    cuts, depth = [], 0
    for at, (before, text) in enumerate(pairwise(texts), start=1):
        depth = max(0, depth + sum(map(before.count, "([")) - sum(map(before.count, ")]")))
        is_raised = words[at][0].size < 0.95 * words[at - 1][0].size
        if not depth and not is_raised and _ENDS_VALUE.search(before) and _STARTS_VALUE.match(text):
            cuts.append(at)
    for start, end in pairwise([0, *cuts, len(words)] if words else []):
        yield phrase_of(words[start:end], order, quarters)


@dataclass(frozen=True, eq=False)
class Line:
    """Phrases that are drawn one after another on one baseline."""

    phrases: list[Phrase]

    @cached_property
    def box(self) -> Box:
        return around(phrase.box for phrase in self.phrases)

    @cached_property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)

    @cached_property
    def size(self) -> float:
        return max(phrase.size for phrase in self.phrases)

    @cached_property
    def widest_gap(self) -> float:
        return max((b.box.left - a.box.right for a, b in pairwise(self.phrases)), default=0) / self.size

    @cached_property
    def is_prose(self) -> bool:
        words = self.text.split()
        plain = sum(word[0].islower() for word in words)
        return plain >= max(4, 0.35 * len(words)) and self.widest_gap < 1.5


def lines_of(phrases: Iterable[Phrase]) -> list[Line]:
    lines: list[list[Phrase]] = []
    for phrase in phrases:
        last = lines[-1][-1] if lines else None
        if (
            not last
            or phrase.box.left < last.box.right - 1
            or abs(phrase.box.bottom - last.box.bottom) > 0.6 * last.size
        ):
            lines.append([])
        lines[-1].append(phrase)
    return list(map(Line, lines))


def around(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


def overlap(one: Box, other: Box) -> bool:
    """Whether one lies above the other, at least in part."""
    return one.left < other.right and other.left < one.right


def rules_of(strokes: Iterable[Box], quarters: int) -> Rules:
    boxes = [stroke.turned(quarters) for stroke in strokes]
    level = _joined(box for box in boxes if box.right - box.left > max(2, box.top - box.bottom))
    upright = _joined(box.turned(1) for box in boxes if box.top - box.bottom > max(2, box.right - box.left))
    return Rules(level, [box.turned(3) for box in upright])


def _joined(pieces: Iterable[Box]) -> list[Box]:
    """Join the pieces of each rule, which a word processor draws cell by cell."""
    by_height: dict[float, list[Box]] = defaultdict(list)
    height = None
    for piece in sorted(pieces, key=lambda box: -box.top - box.bottom):
        middle = (piece.top + piece.bottom) / 2
        height = middle if height is None or height - middle > 0.3 else height
        by_height[height].append(piece)
    rules = []
    for row in by_height.values():
        first, *others = sorted(row)
        rules.append(first)
        for piece in others:
            rules[-1:] = [around([rules[-1], piece])] if piece.left < rules[-1].right + 1.6 else [rules[-1], piece]
    return rules
