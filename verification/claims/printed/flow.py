"""Give the tables of a laid-out document their captions, and notice the tables that could not be seen.

A PDF, a Word file and a web page are each read into one sequence of paragraphs, tables and pictures.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .grid import Passage, Printed, PrintedTable, Unread

_KIND = r"(?i:(?:supplementa(?:ry|l)|extended data|appendix|online) |e(?=table|fig))?"
_NUMBER = r"(?P<number>(?:[A-Z]\.?)?[0-9]{1,3}(?:\.[0-9]{1,2})?[a-z]?|[IVX]{1,5}|[A-Z])"
_THEN = r"(?: ?[:.|—–-](?![0-9])|$| [A-Z(])"
TABLE_CAPTION = re.compile(rf"{_KIND}(?i:t ?a ?b ?l ?e|tab\.) ?{_NUMBER}{_THEN}")
FIGURE_CAPTION = re.compile(rf"{_KIND}(?i:figure|fig\.?|algorithm) ?{_NUMBER}{_THEN}")
SUBCAPTION = re.compile(r"\(?[a-h]\) \S")
NOTE = re.compile(r"Notes?\b|Abbreviations\b|(?:Values|Data|Numbers) (?:are|in)\b|[*†‡]|\^\{")
_MENTION = re.compile(r"(?<!ary )(?<!tal )\bTable ([0-9]{1,2}|[IVX]{1,4})\b(?!\.[0-9]| (?:of|in|from) )")
_OF_A_TABLE = re.compile(r"(?i:\btab(?:les?|ul(?:ar|ated))\b(?! data)|\bleaderboard)(?! ?(?:S?[0-9]|[IVX]+\b))")
_SECTION = r"(?:[0-9IVXA-Z]{1,3}\.? )?"
_ABSTRACT = re.compile(r"(?i:abstract)(?:$|\s?[.:—–-]\s?| (?=[A-Z]))")
_AFTER_ABSTRACT = re.compile(rf"{_SECTION}(?:introduction|key ?words|index terms)\b|(?:1|I)\.? [a-z ]{{1,40}}$", re.I)
_REFERENCES = re.compile(rf"{_SECTION}(?:references|bibliography)$", re.IGNORECASE)
_APPENDIX = re.compile(r"(?i:appendi|supplement)|A\.? [A-Z][a-zA-Z ]{1,60}$")
_LONGEST_TITLE = 100
ADVICE = "Give its LaTeX or Word source, or paste it as text."


class Paragraph(NamedTuple):
    text: str
    place: str
    is_heading: bool = False


class Picture(NamedTuple):
    place: str


Item = Paragraph | Picture | PrintedTable | Unread
"""One part of a document. `Unread` stands where a table was seen, but could not be made out."""


def printed_from(items: Sequence[Item]) -> Printed:
    items = list(_with_labels_joined(items))
    texts = [item.text if isinstance(item, Paragraph) else "" for item in items]
    floats = _floats(items, texts)
    captions = _captions(floats, {at for at, text in enumerate(texts) if TABLE_CAPTION.match(text)})
    figures = {at for at, text in enumerate(texts) if FIGURE_CAPTION.match(text)}
    pictures = {at: item for at, item in enumerate(items) if isinstance(item, Picture)}
    above = [list(_beside(at, items, -1)) for at in figures]
    in_charts = {at for parts in above if pictures.keys().isdisjoint(parts) for at in parts}
    tables, unread, used = [], [], set(captions.values())
    for each in floats:
        caption = [captions[each]] if each in captions else []
        # The ticks and labels of a chart can look like a table that makes no sense.
        is_chart = not caption and each.start in in_charts
        after = each.stop + (each.stop in caption)
        notes = [at for at in range(after, min(after + 1, len(items))) if NOTE.match(texts[at])]
        used |= {*each, *notes}
        for at in each:
            if isinstance(item := items[at], Unread):
                unread += [item] * (not is_chart)
            elif isinstance(item, PrintedTable) and item.rows:
                near = at - 1 if texts[each.start] else at + 1
                title = texts[near] if near in each else "" if caption else _title(texts, at)
                said = " ".join(
                    filter(None, [item.caption, *(texts[n] for n in caption), title, *(texts[n] for n in notes)])
                )
                tables.append(replace(item, title=title, caption=said))
    paragraphs = [item for at, item in enumerate(items) if isinstance(item, Paragraph) and at not in used]
    uncaptioned = sum(
        each not in captions and each.start not in in_charts and _has_figures(items, each) for each in floats
    )
    orphans = {at for at, text in enumerate(texts) if TABLE_CAPTION.match(text)} - used
    for at in sorted(figures | orphans):
        for part in [each for each in _beside(at, items, -1) if each in pictures] or _beside(at, items, 1):
            pictures.pop(part, None)
    unread += _unseen(items, paragraphs, list(pictures.values()), uncaptioned)
    prose = passages(each for each in paragraphs if not TABLE_CAPTION.match(each.text))
    return Printed(tables, unread, prose, figure_captions(each for each in items if isinstance(each, Paragraph)))


def figure_captions(paragraphs: Iterable[Paragraph]) -> list[Passage]:
    return [Passage(each.text, each.place) for each in paragraphs if FIGURE_CAPTION.match(each.text)]


def pictured_tables(figures: Iterable[Passage]) -> Iterator[Unread]:
    """Yield the figures whose captions say that they are tables. Any other might be one too, but seldom is."""
    cause = "a figure's caption speaks of a table, and figures are not read. Type the table into a CSV file."
    return (Unread(each.place, cause) for each in figures if _OF_A_TABLE.search(each.text))


def _with_labels_joined(items: Iterable[Item]) -> Iterator[Item]:
    """Some styles set `Table 1` on a line of its own, above the rest of the caption."""
    label = None
    for item in items:
        if label and isinstance(item, Paragraph) and not TABLE_CAPTION.match(item.text):
            yield label._replace(text=f"{label.text.rstrip('.:')}. {item.text}")
            label = None
            continue
        yield from [label] if label else []
        label = item if isinstance(item, Paragraph) and TABLE_CAPTION.fullmatch(item.text) else None
        yield from [] if label else [item]
    yield from [label] if label else []


def _floats(items: Sequence[Item], texts: Sequence[str]) -> list[range]:
    """Return each run of tables with only subcaptions between them. They share a caption unless each has its own."""
    kinds = "".join(
        "T"
        if isinstance(item, PrintedTable | Unread)
        else "s"
        if SUBCAPTION.match(text)
        else " C"[bool(TABLE_CAPTION.match(text))]
        for item, text in zip(items, texts, strict=True)
    )
    paired = {at for match in re.finditer("(?<![TCs])(?:TC|CT)++(?![TCs])", kinds) for at in range(*match.span())}
    runs = [range(*match.span()) for match in re.finditer("(?:sT+)+|T+(?:sT+)*s?", kinds)]
    return [part for run in runs for part in ([range(at, at + 1) for at in run] if run.start in paired else [run])]


def _captions(floats: Sequence[range], captions: set[int]) -> dict[range, int]:
    """A caption between two tables goes to the one that has no other, or else to the document's usual side."""
    found: dict[range, int] = {}
    free = set(captions)
    sides = [{each: each.start - 1 for each in floats}, {each: each.stop for each in floats}]
    above, below = (set(side.values()) for side in sides)
    for side, others, order in ((sides[0], below, floats), (sides[1], above, reversed(floats))):
        for each in order:
            if (at := side[each]) in free and each not in found and at not in others:
                found[each] = at
                free.remove(at)
                others.discard(each.stop if at < each.start else each.start - 1)
    for side in sorted(sides, key=lambda side: -len(captions.intersection(side.values()))):
        for each, at in side.items():
            if at in free and each not in found:
                found[each] = at
                free.remove(at)
    return found


def _beside(caption: int, items: Sequence[Item], step: int) -> Iterator[int]:
    """Yield the positions on one side of a caption, as far as the next sentence or caption."""
    for at in range(caption + step, len(items) if step > 0 else -1, step):
        text = item.text if isinstance(item := items[at], Paragraph) else ""
        is_sentence = len(text) > _LONGEST_TITLE or (text.endswith(".") and not SUBCAPTION.match(text))
        if is_sentence or TABLE_CAPTION.match(text) or FIGURE_CAPTION.match(text):
            return
        yield at


def _has_figures(items: Sequence[Item], among: range) -> bool:
    """Whether the tables hold numbers, since a list of authors may be laid out as a table too."""
    rows = (row for at in among if isinstance(item := items[at], PrintedTable) for row in item.rows)
    return any(re.match("[-−<.]?[0-9]", cell.text) for row in rows for cell in row[1:])


def _title(texts: Sequence[str], at: int) -> str:
    above = texts[at - 1] if at else ""
    return above if len(above) <= _LONGEST_TITLE and not TABLE_CAPTION.match(above) else ""


def _unseen(
    items: Sequence[Item], paragraphs: Sequence[Paragraph], pictures: Sequence[Picture], uncaptioned: int
) -> Iterator[Unread]:
    """Yield the traces of missed tables: a caption, a picture that is no figure, or a mention in the text."""
    orphans = [(each.place, label) for each in paragraphs if (label := TABLE_CAPTION.match(each.text))]
    for place, label in orphans:
        cause = f"no table was found at the caption of Table {label['number']}. It may be a picture. {ADVICE}"
        yield Unread(place, cause)
    for picture in pictures:
        yield Unread(picture.place, f"it has a picture without a figure's caption, which may be a table. {ADVICE}")
    texts = (item.text if isinstance(item, Paragraph) else getattr(item, "caption", "") for item in items)
    captioned = {label["number"].rstrip("abcdefgh") for text in texts if (label := TABLE_CAPTION.match(text))}
    missing = {n: each.place for each in paragraphs for n in _MENTION.findall(each.text) if n not in captioned}
    if len(missing) > uncaptioned:
        yield from (Unread(at, f"it mentions Table {n}, which was not found. {ADVICE}") for n, at in missing.items())


def passages(paragraphs: Iterable[Paragraph]) -> list[Passage]:
    found, part, has_abstract = [], "body", False
    for text, place, is_heading in paragraphs:
        if not has_abstract and (start := _ABSTRACT.match(text)):
            text, part, is_heading, has_abstract = text[start.end() :], "abstract", False, True
        elif _REFERENCES.match(text):
            part = "references"
        elif is_heading or (_AFTER_ABSTRACT if part == "abstract" else _APPENDIX).match(text):
            part = "body"
        if text and part != "references" and not is_heading:
            found.append(Passage(text, place, part == "abstract"))
    return found
