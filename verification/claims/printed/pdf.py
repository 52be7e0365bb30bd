"""Read a PDF: find the tables on each page, and take the rest for paragraphs.

A PDF has no tables, only characters and lines. Figures that stand in columns and end up in no table are reported.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from ....formats.errors import InputError
from ....formats.limits import MAX_PDF_PAGE_PIECES
from .flow import ADVICE, FIGURE_CAPTION, SUBCAPTION, TABLE_CAPTION, Item, Paragraph, Picture, printed_from
from .grid import Cell, Printed, PrintedTable, Unread
from .pdf_grid import Uncertain, grid_of
from .pdf_marks import UNKNOWN, Box, Marks, pages_of
from .pdf_text import Line, Phrase, Rules, around, lines_of, overlap, phrases_of, rules_of

_FIGURE = re.compile(r"[-−]?[0-9]*[.,·][0-9]")
_FORMULA_WORD = re.compile("and|arg|cos|else|exp|for|log|max|min|otherwise|sin|softmax|tanh|where|with")
_LEAST_PICTURE = 0.02  # of the page; anything smaller is a logo or a symbol
_LEAST_LINE_NUMBERS = 5
_MARGIN = 0.14  # of the page's height, where running heads stand


class _Region(NamedTuple):
    """The phrases that seem to be one table."""

    phrases: list[Phrase]
    box: Box
    is_ruled: bool = True


class _Placed(NamedTuple):
    item: Item
    order: int
    page: int
    box: Box
    is_marginal: bool = False


def read_pdf(data: bytes, place: str) -> Printed:
    placed: list[_Placed] = []
    unread: list[Unread] = []
    for number, marks in enumerate(pages_of(data, place), start=1):
        page = _Page(marks, number, place)
        placed += sorted(page.contents(), key=lambda each: each.order)
        unread += page.unread
    printed = printed_from(list(_across_pages(_without_running_heads(placed), unread)))
    return printed._replace(unread=[*printed.unread, *unread])


class _Page:
    def __init__(self, marks: Marks, number: int, place: str) -> None:
        self._marks, self._number, self._place, self._tables = marks, number, f"page {number}", 0
        self._file = place
        self.unread: list[Unread] = []

    def contents(self) -> Iterator[_Placed]:
        marks = self._marks
        # A watermark lies across the page in large letters.
        glyphs = [glyph for glyph in marks.glyphs if not (glyph.is_slanting and glyph.size > 20)]
        pictures = [(order, box) for order, box in marks.pictures if box.area > _LEAST_PICTURE * marks.paper.area]
        turns = Counter(glyph.quarters for glyph in glyphs)
        if len(glyphs) < 20 and (marks.shapes > 200 or len(marks.pictures) > 20):
            self.unread.append(Unread(self._place, f"it is drawn or scanned, and has no text to read. {ADVICE}"))
        elif sum(glyph.text == UNKNOWN for glyph in glyphs) > len(glyphs) / 5:
            self.unread.append(Unread(self._place, f"its fonts do not say which characters they draw. {ADVICE}"))
        yield from (_Placed(Picture(self._place), order, self._number, box) for order, box in pictures)
        taken: set[int] = set()
        for quarters, _ in turns.most_common():
            rules = rules_of(marks.rules, quarters)
            self._require_few(len(rules.level) + len(rules.upright), "straight lines")
            phrases = [each for each in phrases_of(glyphs, rules, quarters) if id(each.words[0][0]) not in taken]
            self._require_few(len(phrases), "pieces of text")
            numbers = _line_numbers(phrases, rules)
            found = list(self._upright([each for each in phrases if each not in numbers], rules, quarters))
            yield from (each for each, _ in found)
            used = [*numbers, *(phrase for _, its_phrases in found for phrase in its_phrases)]
            taken |= {id(glyph) for phrase in used for word in phrase.words for glyph in word}

    def _require_few(self, count: int, what: str) -> None:
        if count > MAX_PDF_PAGE_PIECES:
            raise InputError(
                f"{self._file}, {self._place}: is over the limit of {MAX_PDF_PAGE_PIECES:,} {what}. "
                "Give the PDF without that page."
            )

    def _upright(self, phrases: list[Phrase], rules: Rules, quarters: int) -> Iterator[tuple[_Placed, list[Phrase]]]:
        """Yield what can be read with the page turned one way, each with its phrases."""
        paper = self._marks.paper.turned(quarters)
        blocks = _with_rows_gathered(_blocks(phrases, _ruled_regions(phrases, rules)))
        for is_table, group in groupby(blocks, key=lambda block: isinstance(block, _Region)):
            run = list(group)
            for region in (each for each in run if isinstance(each, _Region)):
                table = self._table(region, rules)
                yield _Placed(table, region.phrases[0].order, self._number, region.box), region.phrases
            lines = [each for each in run if isinstance(each, Line) and not each.phrases[0].is_turned]
            for paragraph in () if is_table else _paragraphs(lines):
                box, text = around(line.box for line in paragraph), _text(paragraph)
                is_loose = len(paragraph) == 1 and _has_figure_apart(paragraph[0])
                cause = f"it has figures in a row outside any table that could be made out. {ADVICE}"
                item = Unread(self._place, cause) if is_loose else Paragraph(text, self._place)
                edge = min(box.bottom - paper.bottom, paper.top - box.top) / (paper.top - paper.bottom or 1)
                is_marginal = len(paragraph) == 1 and edge < _MARGIN * (1.5 if text.isdecimal() else 1)
                placed = _Placed(item, paragraph[0].phrases[0].order, self._number, box, is_marginal)
                yield placed, [phrase for line in paragraph for phrase in line.phrases]

    def _table(self, region: _Region, rules: Rules) -> PrintedTable | Unread:
        self._tables += 1
        place, box = f"{self._place}, table {self._tables}", region.box
        near = Box(box.left - 1, box.bottom - 8, box.right + 1, box.top + 12)
        own = Rules(
            *([r for r in each if overlap(r, near) and r.bottom < near.top and r.top > near.bottom] for each in rules)
        )
        try:
            return PrintedTable(grid_of(region.phrases, own), has_spans=True, unit=f"{place}, row")
        except Uncertain as doubt:
            if not any(re.search("[0-9]", phrase.text) for phrase in region.phrases):
                return PrintedTable([])
            return Unread(place, f"the table cannot be made out for certain, since {doubt}. {ADVICE}")


def _line_numbers(phrases: Sequence[Phrase], rules: Rules) -> set[Phrase]:
    """Return the line numbers in the margins, but no column of a table."""
    columns: dict[tuple[str, int], list[Phrase]] = defaultdict(list)
    for phrase in phrases:
        if phrase.text.isdecimal() and len(phrase.text) < 6:
            columns["left", round(phrase.box.left)].append(phrase)
            columns["right", round(phrase.box.right)].append(phrase)
    lines = lines_of(each for each in phrases if not each.text.isdecimal())
    prose = [line.box for line in lines if line.is_prose]
    cells = [each for line in lines if len(line.phrases) > 1 and not line.is_prose for each in line.phrases]
    beside_figures = {round(each.box.bottom) for each in phrases if each.is_decimal}
    found: set[Phrase] = set()
    for column in columns.values():
        box, steps = around(each.box for each in column), {int(b.text) - int(a.text) for a, b in pairwise(column)}
        # Under a heading, they are a table's values, even if they rise in equal steps.
        if any(overlap(box, each.box) and 0 < each.box.bottom - box.top < 2.6 * each.size for each in cells):
            continue
        is_clear = not any(overlap(box, other) for other in (*prose, *rules.level))
        is_free = sum(round(each.box.bottom) in beside_figures for each in column) < len(column) / 2
        is_count = len(column) >= _LEAST_LINE_NUMBERS and len(steps) == 1 and min(steps) > 0
        if (is_clear and prose and steps <= {1, 5} and (is_free or len(column) > 1)) or (
            is_count and (is_free or (is_clear and rules.level))
        ):
            found.update(column)
    return found


def _ruled_regions(phrases: Sequence[Phrase], rules: Rules) -> list[_Region]:
    """Return what stands between rules of one length, as far as it holds no caption and no running text."""
    stacks: list[list[Box]] = []
    for rule in (rule for rule in rules.level if rule.right - rule.left > 40):
        stack = next((s for s in stacks if abs(s[0].left - rule.left) < 2 and abs(s[0].right - rule.right) < 2), None)
        stacks += [[rule]] if stack is None else []
        if stack:
            stack.append(rule)
    regions, free = [], list(phrases)
    for stack in sorted((each for each in stacks if len(each) > 1), key=lambda each: each[0].left - each[0].right):
        bands = [(around(pair), _inside(free, around(pair))) for pair in pairwise(stack)]
        for is_table, group in groupby(bands, key=lambda band: _is_part_of_table(*band)):
            boxes, contents = zip(*group, strict=True)
            inside = sorted({phrase for each in contents for phrase in each}, key=free.index) if is_table else []
            lines = lines_of(inside)
            if (
                len(lines) > 1
                and sum(len(line.phrases) > 1 for line in lines) + (len(inside) > 3 and len(boxes) > 1) > 1
            ):
                regions.append(_Region(inside, around(boxes)))
                used = set(inside)
                free = [phrase for phrase in free if phrase not in used]
    return regions


def _inside(phrases: Sequence[Phrase], band: Box) -> list[Phrase]:
    return [each for each in phrases if band.bottom < each.box.bottom + 1 < band.top and overlap(each.box, band)]


def _is_part_of_table(band: Box, phrases: list[Phrase]) -> bool:
    if not phrases:
        return band.top - band.bottom < 7  # a double rule
    lines, box, size = lines_of(phrases), around(each.box for each in phrases), max(each.size for each in phrases)
    wide = [line for line in lines if line.is_prose and line.box.right - line.box.left > 0.8 * (band.right - band.left)]
    slack = max(band.top - box.top - size, box.bottom - band.bottom)
    is_between_tables = all(len(line.phrases) == 1 or line.is_prose for line in lines) and (
        SUBCAPTION.match(lines[0].text) or re.search(r"(?:\b[a-z]+\.|:)$", lines[-1].text) or slack > 1.2 * size
    )
    return (
        box.left > band.left - 2
        and box.right < band.right + 2
        and slack < 4 * size
        and len(wide) < 2
        and not is_between_tables
        and not any(_is_caption(line.text) for line in lines)
    )


def _is_caption(text: str) -> bool:
    return bool(TABLE_CAPTION.match(text) or FIGURE_CAPTION.match(text))


def _blocks(phrases: Sequence[Phrase], regions: Sequence[_Region]) -> Iterator[_Region | Line]:
    owners, seen = {phrase: at for at, region in enumerate(regions) for phrase in region.phrases}, set()
    for owner, group in groupby(phrases, key=owners.get):
        if owner is None:
            yield from lines_of(group)
        elif owner not in seen:
            seen.add(owner)
            yield regions[owner]


def _with_rows_gathered(blocks: Iterator[_Region | Line]) -> list[_Region | Line]:
    """Add to each table the rows outside its rules, and make tables of the rows that have none. Drop formulas."""
    runs: list[list[_Region | Line]] = []
    for block in blocks:
        if not (runs and _is_next(runs[-1], block)):
            runs.append([])
        runs[-1].append(block)
    return [block for run in runs for block in _without_formula(_gathered(run))]


def _without_formula(blocks: list[_Region | Line]) -> list[_Region | Line]:
    """Drop a displayed formula. It looks like a table, but has an equals sign, and no names or no decimals."""
    phrases = [phrase for block in blocks for phrase in block.phrases]
    text = " ".join("".join(run.text for run in phrase.runs() if not run.level) for phrase in phrases)
    has_names = any(not _FORMULA_WORD.fullmatch(word) for word in re.findall("[A-Za-z]{3,}|F1", text))
    is_ruled = any(isinstance(block, _Region) and block.is_ruled for block in blocks)
    if "=" not in text or is_ruled or (has_names and any(phrase.is_decimal for phrase in phrases)):
        return blocks
    has_its_number = any(re.fullmatch(r"\([A-Z]?[0-9.]{1,5}\)", phrase.text) for phrase in phrases)
    if has_names and not has_its_number:
        return blocks
    return [block for block in blocks if isinstance(block, Line) and not _has_figure_apart(block)]


def _is_next(run: list[_Region | Line], block: _Region | Line) -> bool:
    last = run[-1]
    if _share_a_column(last, block):
        return True
    if any(
        isinstance(each, Line) and (each.is_prose or _is_caption(each.text) or SUBCAPTION.match(each.text))
        for each in (last, block)
    ):
        return False
    size, box = block.phrases[0].size, around(each.box for each in run[-40:])
    if isinstance(block, _Region) and any(isinstance(each, _Region) for each in run):
        return False
    if isinstance(block, Line) and _starts_another_table(run[-2:], block):
        return False
    # A row may start to the right of a cell that spans rows, and so higher up.
    is_beside = (
        block.box.left > last.box.right
        and box.bottom - 2 * size < block.box.top < box.bottom + 6 * size
        and isinstance(last, Line)
        and len(last.phrases) == 1
    )
    return is_beside or (overlap(box, block.box) and -6 * size < last.box.bottom - block.box.top < 2.6 * size)


def _share_a_column(upper: _Region | Line, lower: _Region | Line) -> bool:
    """Whether one line has a figure right under one of the other's. Sentences count only if both end in figures."""
    if not (isinstance(upper, Line) and isinstance(lower, Line)) or _is_caption(upper.text) or _is_caption(lower.text):
        return False
    if not 0 < upper.box.bottom - lower.box.bottom < 2.2 * lower.size:
        return False
    if (upper.is_prose or lower.is_prose) and not all(
        re.search(r"[0-9][%)\]]?$", each.text) for each in (upper, lower)
    ):
        return False
    above, below = (
        [
            Box(word[0].left, 0, word[-1].right, 0)
            for word in words[1:][-20:]
            if re.match("[-−<.]?[0-9]", "".join(g.text for g in word))
        ]
        for words in ([word for phrase in line.phrases for word in phrase.words] for line in (upper, lower))
    )
    return any(overlap(one, other) for one in above for other in below)


def _starts_another_table(above: list[_Region | Line], line: Line) -> bool:
    """Whether these are headings, further below a row of figures than that is below the row before it."""
    first, last = above[0], above[-1]
    pitch = first.box.bottom - last.box.bottom if first is not last else line.size
    is_apart = last.box.bottom - line.box.bottom > 1.3 * pitch
    has_figures = [any(phrase.is_decimal for phrase in each.phrases) for each in (last, line)]
    return is_apart and len(line.phrases) > 1 and has_figures == [True, False]


def _gathered(run: list[_Region | Line]) -> list[_Region | Line]:
    ruled = next((each.box for each in run if isinstance(each, _Region)), None)

    def is_row(block: _Region | Line) -> bool:
        is_within = not ruled or (ruled.left - 2 < block.box.left and block.box.right < ruled.right + 2)
        return isinstance(block, _Region) or (is_within and (block.widest_gap > 0.9 or _has_figure_apart(block)))

    rows = [at for at, block in enumerate(run) if is_row(block)]
    lines = [block for at in rows if isinstance(block := run[at], Line)]
    counted = sum(any(p.is_value and p.text[0] != "(" for p in line.phrases[1:]) for line in lines)
    if not ruled and (len(rows) < 2 or not (counted or any(map(_has_figure_apart, lines)))):
        return run
    start, end = rows[0], rows[-1] + 1
    # The row with the longest name may have no gap wider than a space.
    while start and _share_a_column(run[start - 1], run[start]):
        start -= 1
    while end < len(run) and _share_a_column(run[end - 1], run[end]):
        end += 1
    box = around(block.box for block in run[start:end])
    # A heading over some of the columns is a line of one phrase, and so is the second line of a cell.
    while start and isinstance(run[start], Line) and _is_in_columns(run[start - 1], run[start], box):
        start -= 1
    while (
        end < len(run)
        and isinstance(run[end - 1], Line)
        and run[end].phrases[0].is_value
        and _is_in_columns(run[end - 1], run[end], box._replace(left=-1e9))
    ):
        end += 1
    phrases = [phrase for block in run[start:end] for phrase in block.phrases]
    return [*run[:start], _Region(phrases, around(block.box for block in run[start:end]), bool(ruled)), *run[end:]]


def _is_in_columns(upper: _Region | Line, lower: _Region | Line, table: Box) -> bool:
    size = lower.phrases[0].size
    is_near = upper.box.bottom - lower.box.top < 1.7 * size and not upper.phrases[-1].text.endswith(".")
    # The headings of a tight table may make one phrase, which starts with its first column and reaches its last.
    is_tight = (
        abs(upper.box.left - lower.box.left) < 0.2 and 0 <= upper.box.right - lower.phrases[-1].box.left < 8 * size
    )
    is_tight = is_tight and any(each.is_value for each in lower.phrases) and not upper.phrases[-1].is_value
    return is_near and (is_tight or upper.box.left > table.left + 2 * size or upper.box.right < lower.box.left)


def _has_figure_apart(line: Line) -> bool:
    return not line.is_prose and any(
        b.is_decimal and (b.box.left - a.box.right > 0.9 * b.size or a.is_decimal) for a, b in pairwise(line.phrases)
    )


def _paragraphs(lines: Sequence[Line]) -> list[list[Line]]:
    paragraphs: list[list[Line]] = []
    for line in lines:
        if not (paragraphs and _goes_on(paragraphs[-1], line)):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _goes_on(paragraph: list[Line], line: Line) -> bool:
    last, size = paragraph[-1], line.size
    drop = last.box.bottom - line.box.bottom
    usual = paragraph[-2].box.bottom - last.box.bottom if len(paragraph) > 1 else size * (2.3 if last.is_prose else 1.3)
    if not (0.5 * size < drop < 1.2 * usual and overlap(last.box, line.box)) or abs(last.size - size) > 0.25 * size:
        return False
    if _has_figure_apart(last) or _has_figure_apart(line):
        return False
    if _is_caption(line.text):  # a sentence may end with "in Table 1." at the start of a line
        return bool(re.search(r"[a-z,(]$", last.text)) and last.is_prose and last.box.right > line.box.right - 2 * size
    first_word = line.phrases[0].words[0]
    is_full = last.box.right + first_word[-1].right - first_word[0].left + size > line.box.right
    is_indented = (
        last.text.endswith(".") and line.box.left > last.box.left + 0.8 * size and not _is_caption(paragraph[0].text)
    )
    return is_full and not is_indented and (len(last.text) > 25 or _is_caption(paragraph[0].text))


def _text(lines: Sequence[Line]) -> str:
    return re.sub(r"(?<=[a-z])-\n(?=[a-z])|(?<=\S[-–])\n", "", "\n".join(line.text for line in lines)).replace(
        "\n", " "
    )


def _without_running_heads(placed: list[_Placed]) -> list[_Placed]:
    def key(each: _Placed) -> tuple[str, int] | None:
        if not (each.is_marginal and isinstance(each.item, Paragraph)) or _is_caption(each.item.text):
            return None
        return re.sub("[0-9]+", "", each.item.text), round(each.box.bottom)

    counts = Counter(map(key, placed))
    return [each for each in placed if not (its := key(each)) or (its[0] and counts[its] == 1)]


def _has_lost_its_top(placed: Sequence[_Placed], at: int) -> bool:
    """Whether the first thing on a page is a table without headings, or with some between its caption and itself."""
    table = placed[at].item
    if not isinstance(table, PrintedTable) or not table.rows:
        return False
    kinds = "".join(_kind(each.item) for each in placed[max(0, at - 5) : at])
    is_captioned_below = any(_kind(each.item) == "C" for each in placed[at + 1 : at + 2])
    return _is_headless(table) or (bool(re.search("C[s-]{1,4}$", kinds)) and not is_captioned_below)


def _kind(item: Item) -> str:
    """Return C for a table's caption, s for a short line, - for a table without figures, and otherwise a space."""
    if isinstance(item, Paragraph):
        return "C" if TABLE_CAPTION.match(item.text) else "s" if len(item.text) < 100 and item.text[-1:] != "." else " "
    is_bare = isinstance(item, PrintedTable) and not any(_FIGURE.match(c.text) for row in item.rows for c in row)
    return "-" if is_bare else " "


def _is_headless(table: PrintedTable) -> bool:
    return any(_FIGURE.match(cell.text) for cell in table.rows[0][1:])


def _across_pages(placed: Sequence[_Placed], unread: list[Unread]) -> Iterator[Item]:
    """A table may go on overleaf, with its headings repeated or not. One that cannot be joined is added to `unread`."""
    held: _Placed | None = None
    for at, each in enumerate(placed):
        first, rest = held and held.item, each.item
        if held and isinstance(first, PrintedTable) and isinstance(rest, PrintedTable) and first.rows and rest.rows:
            is_overleaf = each.page == held.page + 1 and abs(each.box.left - held.box.left) < 2
            pairs = zip(first.rows, rest.rows, strict=False)
            repeated = next((at for at, (a, b) in enumerate(pairs) if [c.text for c in a] != [c.text for c in b]), 0)
            if is_overleaf and len(first.rows[0]) == len(rest.rows[0]) and (repeated or _is_headless(rest)):
                shift, rows = len(first.rows) - repeated, rest.rows[repeated:]
                moved: dict[Cell, Cell] = {cell: replace(cell, line=cell.line + shift) for row in rows for cell in row}
                held = each._replace(item=replace(first, rows=first.rows + [[moved[c] for c in row] for row in rows]))
                continue
        if held and each.page > held.page and _has_lost_its_top(placed, at):
            cause = f"the table may have begun on the page before, so its headings are uncertain. {ADVICE}"
            unread.append(Unread(f"page {each.page}", cause))
            each = each._replace(item=unread[-1])
        yield from [held.item] if held else []
        held = each
    yield from [held.item] if held else []
