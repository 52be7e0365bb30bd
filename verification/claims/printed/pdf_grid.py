"""Rebuild a table's rows and columns from where its phrases stand. Wherever two readings fit, none is given."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise, product
from statistics import median

from .grid import Cell, Run, cell_of
from .pdf_marks import UNKNOWN, Box, Glyph
from .pdf_text import Phrase, Rules, around, overlap, phrase_of

_MOST_READINGS = 5000
_MOST_WORDS = 40
_MOST_COLUMNS = 60
_UNCLEAR_HEADING = "it is unclear over which columns a heading stands"


class Uncertain(Exception):
    """Says why a table cannot be made out."""


@dataclass(eq=False)
class _Entry:
    """The phrases of one cell."""

    phrases: list[Phrase]
    box: Box
    columns: range = range(0)

    @property
    def is_value(self) -> bool:
        return self.phrases[0].is_value

    @property
    def text(self) -> str:
        return " ".join(phrase.text for phrase in self.phrases)


_Row = list[_Entry]


def grid_of(phrases: Sequence[Phrase], rules: Rules) -> list[list[Cell]]:
    """Arrange a table's phrases into rows and columns, by its own `rules`. Raises Uncertain."""
    if any(glyph.is_slanting for phrase in phrases for word in phrase.words for glyph in word):
        raise Uncertain("some of its text is set at a slant")
    if sum(UNKNOWN in phrase.text for phrase in phrases) > len(phrases) / 2:
        raise Uncertain("its font does not say which characters it draws")
    return _Table(phrases, rules).cells()


class _Table:
    def __init__(self, phrases: Sequence[Phrase], rules: Rules) -> None:
        self._size = median(phrase.size for phrase in phrases)
        self._underlines = {phrase: [r for r in rules.level if _underlines(r, phrase)] for phrase in phrases}
        drawn_under = {rule for each in self._underlines.values() for rule in each}
        self._rules = rules._replace(level=[rule for rule in rules.level if rule not in drawn_under])
        self._box = around(phrase.box for phrase in phrases)
        self._rows = self._rows_of(self._entries(phrases))
        self._heights = [self._height(row) for row in self._rows]
        if any(upper - lower < 0.4 * self._size for upper, lower in pairwise(self._heights)):
            raise Uncertain("its cells are not drawn row by row")
        self._start = self._first_of_body()
        self._columns = self._find_columns()

    def cells(self) -> list[list[Cell]]:
        for row in self._rows[self._start :]:
            self._place_in_body(row)
        body = [row for row in self._rows[self._start :] if len(row) > 1]
        has_more_headings = any(not any(entry.is_value for entry in row) for row in body)
        if has_more_headings and any(len(row[0].columns) > 1 and row[-1].is_value for row in body):
            raise Uncertain("it may be two tables with different columns")
        for upper, lower in pairwise(self._rows[self._start :]):
            if upper[0].columns.start and len(lower) > len(upper) and not any(e.is_value for e in (*upper, *lower)):
                raise Uncertain("it has a second set of headings in two rows")
        for number in reversed(range(self._start)):
            self._place_headings(number)
        slots: list[list[_Entry | None]] = [[None] * len(self._columns) for _ in self._rows]
        for row, filled in zip(self._rows, slots, strict=True):
            for entry in row:
                if not entry.columns or any(filled[at] for at in entry.columns):
                    raise Uncertain("its cells do not line up in columns")
                filled[entry.columns.start : entry.columns.stop] = [entry] * len(entry.columns)
        for number, row in enumerate(self._rows):
            for entry in row:
                for other in self._rows_spanned(entry, number, slots):
                    slots[other][entry.columns.start : entry.columns.stop] = [entry] * len(entry.columns)
        cells = {entry: self._cell(entry, number) for number, row in enumerate(self._rows, start=1) for entry in row}
        return [[cells[e] if e else Cell("", number) for e in row] for number, row in enumerate(slots, start=1)]

    def _cell(self, entry: _Entry, number: int) -> Cell:
        runs: list[Run] = []
        for phrase in entry.phrases:
            # A line may break inside a name or a range, after its dash.
            runs += [] if len(runs) > 1 and runs[-1].text in "-–" and runs[-2].text != " " else [Run(" ")]
            runs += phrase.runs(self._underlines.get(phrase, ()))
        return cell_of(runs, number)

    def _entries(self, phrases: Sequence[Phrase]) -> list[_Entry]:
        entries: list[_Entry] = []
        for at, phrase in enumerate(phrases):
            if entries and self._continues(entries, phrase, phrases[at + 1 : at + 30]):
                entries[-1] = _Entry([*entries[-1].phrases, phrase], around([entries[-1].box, phrase.box]))
            else:
                entries.append(_Entry([phrase], phrase.box))
        return entries

    def _continues(self, entries: list[_Entry], phrase: Phrase, later: Sequence[Phrase]) -> bool:
        """Whether a phrase is more of the last cell. The lines of a cell are drawn before the next cell is."""
        entry, box, near = entries[-1], phrase.box, 0.3 * self._size
        last = entry.phrases[-1]
        drop, gap = last.box.bottom - box.bottom, box.left - last.box.right
        if phrase.is_turned or last.is_turned:
            return False
        if abs(drop) < near and gap > 0:
            return (
                phrase.text[0] == "±"
                or last.text[-1] == "±"
                or (len(entry.phrases) > 1 and box.right < entry.box.right + 1)
            )
        if not (0 < drop < 2.6 * self._size and overlap(entry.box, box)) or self._rules_between(last.box, box):
            return False
        before = entries[-2].box if len(entries) > 1 and entries[-2].box.right < min(entry.box.left, box.left) else None
        after = next((each.box for each in later if not overlap(each.box, box)), None)
        after = after if after and after.left > max(entry.box.right, box.right) else None
        if (before and before.bottom < last.box.bottom - near) or (after and after.bottom > box.bottom + near):
            return bool(before or after) and not (after and before and abs(after.bottom - box.bottom) < near)
        return (
            bool(before)
            and not after
            and not (phrase.is_value and last.is_value and phrase.text[0] not in "[(±" and last.text[-1] not in ",-–")
        )

    def _rules_between(self, upper: Box, lower: Box) -> list[Box]:
        return [
            r for r in self._rules.level if lower.top < r.top < upper.bottom and overlap(r, upper) and overlap(r, lower)
        ]

    def _rows_of(self, entries: list[_Entry]) -> list[_Row]:
        rows: list[_Row] = []
        for entry in entries:
            last = rows[-1][-1] if rows else None
            if (
                not last
                or entry.box.left < last.box.right - 1
                or (len(rows[-1]) == 1 and self._is_over(last, entry, entries))
            ):
                rows.append([])
            rows[-1].append(entry)
        return rows

    def _is_over(self, lone: _Entry, entry: _Entry, entries: list[_Entry]) -> bool:
        """Say whether the table's first cell is a row by itself, because the next cell lies lower as well as right."""
        return (
            lone.box.bottom - entry.box.top > 0.9 * self._size
            and any(abs(other.box.top - entry.box.top) < 1 and other is not entry for other in entries[:50])
            and lone is entries[0]
        )

    def _height(self, row: _Row) -> float:
        """Return the height at which most of the row's cells are centred. Any other cell spans several rows."""
        upright = [entry for entry in row if not entry.phrases[0].is_turned]
        if len(upright) <= len(row) / 2 and len(row) > 2:
            return min(entry.box.bottom for entry in row)
        middles = [(entry.box.top + entry.box.bottom) / 2 for entry in upright or row]
        return max(middles, key=lambda y: (sum(abs(y - other) < 0.2 * self._size for other in middles), y))

    def _is_ruled_off(self, number: int) -> bool:
        """Whether a rule runs across the whole table above this row."""
        return any(
            self._heights[number] < rule.top < self._heights[number - 1]
            and rule.left < self._box.left + self._size
            and rule.right > self._box.right - self._size
            for rule in self._rules.level
        )

    def _first_of_body(self) -> int:
        rows = self._rows
        for number, row in enumerate(rows):
            if not any(entry.is_value for entry in row):
                continue
            is_last_above_rule = number + 1 < len(rows) and self._is_ruled_off(number + 1)
            is_under_rule = any(map(self._is_ruled_off, range(1, number + 1)))
            is_whole = not any(entry.phrases[0].is_decimal for entry in row)
            # Headings may be numbers, as in BLEU 1, 2, 3 and 4.
            if not is_under_rule and (is_last_above_rule or (is_whole and (row[0].is_value or not number))):
                continue
            while (
                number > 1
                and len(rows[number - 1]) == 1
                and not self._is_ruled_off(number)
                and any(len(r) > 1 for r in rows[: number - 1])
            ):
                number -= 1
            return max(
                number
                - (
                    number > 1
                    and len(rows[number - 1]) == 1
                    and self._is_ruled_off(number - 1)
                    and any(len(r) > 1 for r in rows[: number - 1])
                ),
                0,
            )
        return min(1, len(rows) - 1)

    def _find_columns(self) -> list[Box]:
        """Return the stretches that the body's cells cover, leaving out any cell that lies over two of another row."""
        rows = [row for row in self._rows[self._start :] if len(row) > 1]
        gaps = {(round(a.box.right, 1), round(b.box.left, 1)) for row in rows for a, b in pairwise(row)}
        single = [e.box for row in rows for e in row if not any(e.box.left < a and b < e.box.right for a, b in gaps)]
        columns: list[Box] = []
        for box in sorted(single):
            columns[-1:] = (
                [around([columns[-1], box])] if columns and overlap(columns[-1], box) else [*columns[-1:], box]
            )
        if not 2 <= len(columns) <= _MOST_COLUMNS:
            raise Uncertain("its cells do not line up in columns")
        return columns

    def _under(self, box: Box) -> range:
        found = [at for at, column in enumerate(self._columns) if overlap(column, box)]
        return range(found[0], found[-1] + 1) if found else range(0)

    def _place_in_body(self, row: _Row) -> None:
        row[:] = [part for entry in row for part in self._parted(entry, is_alone=len(row) == 1)]
        if len(row) == 1 and not row[0].is_value:
            under = self._under(row[0].box)
            if 0 in under or len(under) != 1 or self._is_centred(row[0].box, self._box):
                row[0].columns = range(len(self._columns))
                return
        for entry in row:
            entry.columns = self._under(entry.box) or self._between_rules(entry, row)
            if len(entry.columns) > 1 and re.search("[0-9][.,·][0-9]", entry.text):
                raise Uncertain("a number lies across two columns")

    def _parted(self, entry: _Entry, *, is_alone: bool = False) -> list[_Entry]:
        """Split a phrase that is really several cells of a tight table. A title across the table is left whole."""
        under, phrase = self._under(entry.box), entry.phrases[0]
        if len(entry.phrases) > 1 or phrase.is_turned or not 1 < len(under) <= len(phrase.words) <= _MOST_WORDS:
            return [entry]
        words, quarters = phrase.words, phrase.words[0][0].quarters
        cuts = [at for at in range(1, len(words)) if words[at][0].left - words[at - 1][-1].right > 0.39 * phrase.size]
        parts = [phrase_of(words[a:b], phrase.order, quarters) for a, b in pairwise([0, *cuts, len(words)])]
        if [list(self._under(part.box)) for part in parts] != [[at] for at in under]:
            ways = list(islice(self._lined_up(words, under), 2))
            if len(ways) != 1:
                return [entry]
            parts = [phrase_of(each, phrase.order, quarters) for each in ways[0]]
        if is_alone and not parts[-1].is_value:
            return [entry]
        self._underlines |= dict.fromkeys(parts, self._underlines[phrase])
        return [_Entry([part], part.box) for part in parts]

    def _lined_up(self, words: list[list[Glyph]], columns: range) -> Iterator[list[list[list[Glyph]]]]:
        """Yield each way to share out the words so that every part is flush with its column, or centred in it."""
        if not columns or not words:
            yield from [] if columns or words else [[]]
            return
        column = self._columns[columns[0]]
        for end in range(1, len(words) + 1):
            box = Box(words[0][0].left, 0, words[end - 1][-1].right, 0)
            left, right = box.left - column.left, box.right - column.right
            slack = 0.15 if column.right - column.left > self._size else 3  # the edges of turned text are less exact
            if min(abs(left), abs(right), abs(left + right) / 2) < slack and self._under(box) == columns[:1]:
                yield from ([words[:end], *rest] for rest in self._lined_up(words[end:], columns[1:]))

    def _between_rules(self, entry: _Entry, row: _Row) -> range:
        """Return the columns between the upright rules on either side of a cell, if it is alone there."""
        box = entry.box
        beside = [rule.left for rule in self._rules.upright if rule.bottom <= box.bottom + 1 <= rule.top]
        left = max((x for x in beside if x < box.left), default=self._box.left - 1)
        right = min((x for x in beside if x > box.left), default=self._box.right + 1)
        is_alone = all(other is entry or not left < other.box.left < right for other in row)
        return self._within(left, right) if beside and is_alone else range(0)

    def _within(self, left: float, right: float) -> range:
        found = [at for at, column in enumerate(self._columns) if left < (column.left + column.right) / 2 < right]
        return range(found[0], found[-1] + 1) if found else range(0)

    def _is_centred(self, box: Box, over: Box, slack: float = 0.3) -> bool:
        """`slack` is a share of the font's size."""
        return abs(box.left + box.right - over.left - over.right) < 2 * slack * self._size

    def _place_headings(self, number: int) -> None:
        """Give each heading of this row its columns. The rows under it must have been placed already."""
        row = self._rows[number]
        lower = {
            at: entry for later in self._rows[self._start - 1 : number : -1] for entry in later for at in entry.columns
        }
        row[:] = [p for e in row for p in (self._parted(e) if not lower or _is_spaced_unevenly(e) else [e])]
        choices = [self._spans(entry, number, set(lower)) for entry in row]
        if not lower and len(row) == len(self._columns) and all(len(self._under(entry.box)) < 2 for entry in row):
            # A heading that is set to the left may miss numbers that are set to the right.
            choices = [each or [range(at, at + 1)] for at, each in enumerate(choices)]
        every = list(islice(product(*choices), _MOST_READINGS + 1))
        readings = [each for each in every if all(a.stop <= b.start for a, b in pairwise(each))]
        if len(readings) > 1:
            readings = self._likely(readings, row, lower)
        if len(readings) != 1 or len(every) > _MOST_READINGS:
            raise Uncertain(_UNCLEAR_HEADING)
        numbered = {e.columns.start for each in self._rows[self._start :] for e in each if e.text[0].isdigit()}
        for entry, columns in zip(row, readings[0], strict=True):
            # These may be the headings of several columns, which could not be told apart.
            if " " in entry.text and len(numbered.intersection(columns) - lower.keys()) > 1:
                raise Uncertain(_UNCLEAR_HEADING)
            if len(columns) > 1 and _is_spaced_unevenly(entry):
                raise Uncertain(_UNCLEAR_HEADING)
            entry.columns = columns
            if len(columns) == 1:
                self._columns[columns[0]] = around([self._columns[columns[0]], entry.box])

    def _spans(self, entry: _Entry, number: int, headed: set[int]) -> list[range]:
        """Return each run of columns that a heading may stand over. `headed` have a heading further down."""
        box, row, under = entry.box, self._rows[number], self._under(entry.box)
        boxed = self._between_rules(entry, row)
        is_last = not headed or (len(under) == 1 and under[0] not in headed)
        if len(boxed) == 1 or (is_last and under and not (len(boxed) > 1 and not headed)):
            return [boxed if len(boxed) == 1 else under]
        below = self._heights[number + 1]
        for rule in self._rules.level:
            if below < rule.top < box.bottom and [other for other in row if overlap(other.box, rule)] == [entry]:
                covered = self._within(rule.left, rule.right)
                if covered and set(under) <= set(covered) <= headed and len(covered) < len(self._columns):
                    return [covered]
        spans = list(self._spans_by_position(box, under, headed))
        is_fully_ruled = len({round(rule.left) for rule in self._rules.upright}) >= len(self._columns) - 1
        if boxed and (
            is_fully_ruled or boxed in spans or self._is_centred(box, around(self._columns[at] for at in boxed))
        ):
            return [boxed]
        return spans or ([under] if len(under) > 1 or (under and is_last) else [])

    def _spans_by_position(self, box: Box, under: range, headed: set[int]) -> Iterator[range]:
        for first, one in enumerate(self._columns):
            for last, other in enumerate(self._columns[first:], start=first):
                if headed and last not in headed:
                    break
                span, both = range(first, last + 1), around([one, other])
                is_placed = self._is_set_on(box, span) or (headed and self._may_be_centred(box, span))
                is_covering = all(at in span for at in under) and (headed or overlap(box, both))
                if is_placed and is_covering and (headed or last - first < 2):
                    yield span

    def _is_set_on(self, box: Box, span: range, slack: float = 0.3) -> bool:
        """Say whether a heading is flush left with these columns, or centred on their edges or on their middles."""
        one, other = self._columns[span[0]], self._columns[span[-1]]
        middles = Box((one.left + one.right) / 2, 0, (other.left + other.right) / 2, 0)
        is_flush = abs(box.left - one.left) < 0.1 and abs(box.right - one.right) > 0.1
        return is_flush or any(self._is_centred(box, over, slack) for over in (around([one, other]), middles))

    def _may_be_centred(self, box: Box, span: range) -> bool:
        """Say whether a heading may be centred on these columns, whose edges may lie anywhere in the gaps."""
        columns, whole = self._columns, around([self._box, *self._rules.level])
        widest = max(b.left - a.right for a, b in pairwise(columns))
        before = columns[span.start - 1].right if span.start else whole.left - widest
        beyond = columns[span.stop].left if span.stop < len(columns) else whole.right + widest * (not self._rules.level)
        left, right = min(box.left, columns[span[0]].left), max(box.right, columns[span[-1]].right)
        return before <= left and right <= beyond + 1 and before + right - 1 < box.left + box.right < left + beyond + 1

    def _likely(
        self, readings: list[tuple[range, ...]], row: _Row, lower: dict[int, _Entry]
    ) -> list[tuple[range, ...]]:
        """Keep the readings in which repeated headings differ by those above, and no column lies between groups."""

        def is_distinct(reading: tuple[range, ...]) -> bool:
            above = {at: entry for entry, columns in zip(row, reading, strict=True) for at in columns}
            paths = Counter(
                (above.get(at), entry.text) for at, entry in {e.columns[0]: e for e in lower.values()}.items()
            )
            return all(count == 1 for count in paths.values())

        def is_tiling(reading: tuple[range, ...]) -> bool:
            covered = {at for columns in reading for at in columns}
            groups = sum(columns[0] in lower for columns in reading)
            return groups > 1 and all(at in covered for at in lower if at)

        def is_alike(reading: tuple[range, ...]) -> bool:
            texts = [tuple(lower[at].text for at in columns if at in lower) for columns in reading]
            return len(list(groupby(filter(None, texts)))) == 1 and sum(map(bool, texts)) > 1

        def is_set(reading: tuple[range, ...]) -> bool:
            # This chooses among readings that all fit, so a near miss, which may be chance, does not count.
            return all(self._is_set_on(entry.box, columns, 0.03) for entry, columns in zip(row, reading, strict=True))

        readings = list(filter(is_distinct, readings)) or readings
        if alike := list(filter(is_alike, readings)):
            return list(filter(is_tiling, alike)) or alike
        # A last column of means may stand outside every group, so a gap is closed only if nothing speaks against it.
        readings = list(filter(is_set, readings)) or readings
        if tiling := list(filter(is_tiling, readings)):
            return tiling if all(map(is_set, readings)) or len(readings) == 1 else readings
        return readings

    def _rows_spanned(self, entry: _Entry, number: int, slots: list[list[_Entry | None]]) -> range:
        """Return the rows that a cell spans. It is centred on them, and drawn with the first or the last."""
        # Heights are those of baselines, which lie under the middle of the letters.
        middle = (entry.box.top + entry.box.bottom) / 2 - 0.3 * self._size * entry.phrases[0].is_turned
        own = self._heights[number]
        step, best = (1 if middle < own else -1), number
        row = self._rows[number]
        is_level = any(o is not entry and abs(o.box.top - entry.box.top) < 1 for o in row) or len(row) == 1
        if abs(middle - own) < 0.3 * self._size or (is_level and entry.is_value) or number < self._start:
            return range(0)
        other = number + step
        while self._start <= other < len(slots) and not any(slots[other][at] for at in entry.columns):
            if self._is_ruled_off(max(other, other - step)):
                break
            if abs(own + self._heights[other] - 2 * middle) < abs(own + self._heights[best] - 2 * middle):
                best = other
            other += step
        ends_block = other in (self._start - 1, len(slots)) or self._is_ruled_off(max(other, other - step))
        if best != number and ends_block and self._rules.level and abs(other - step - best) == 1:
            best = other - step  # authors nudge a label, or miscount its rows
        is_apart = all(o is entry or o.box.bottom > entry.box.top + 1 or o.box.top < entry.box.bottom - 1 for o in row)
        if is_apart and abs(own + self._heights[best] - 2 * middle) > 1.6 * self._size:
            raise Uncertain("it is unclear to which row a cell belongs")
        return range(min(number, best), max(number, best) + 1)


def _is_spaced_unevenly(entry: _Entry) -> bool:
    """Say whether the gaps between words differ. Those of one cell are equal, so this may be two cells."""
    phrase = entry.phrases[0]
    pairs = ((before[-1], after[0]) for before, after in pairwise(phrase.words))
    gaps = [b.left - a.right for a, b in pairs if (a.text + b.text).isalpha()]
    return bool(gaps) and max(gaps) - min(gaps) > 0.03 * phrase.size


def _underlines(rule: Box, phrase: Phrase) -> bool:
    """Say whether a rule underlines the phrase. One that parts rows is longer, and lies further below."""
    box = phrase.box
    return (
        box.left - 1 < rule.left < rule.right - 0.48 * phrase.size
        and rule.right < box.right + 1
        and 0 < box.bottom - rule.top < 0.42 * phrase.size
        and (box.bottom - rule.top < 0.3 * phrase.size or phrase.is_value)
    )
