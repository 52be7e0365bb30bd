"""Read a Markdown file: its pipe tables, its HTML tables and its prose."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ....formats.errors import InputError
from .flow import Paragraph, figure_captions, passages
from .grid import (
    LOWERED_FIGURE,
    Cell,
    Printed,
    PrintedTable,
    Run,
    emphasised,
    is_loose_row,
    one_line,
    padded,
    require_few_cells,
    unread_rows,
)
from .latex_text import plain_text, styled_runs, tokenise
from .numbers import looks_like_value
from .web_page import read_html

_CELL = re.compile(r"\|((?:\\.?|[^\\|]+)*+)")
_RULE = re.compile(r":?[-–—]+:?")
_OTHER_TABLE = re.compile(
    r"\\begin ?\{[a-z]{0,9}(?:tabu|table|tblr)|<table\b(?!>`)|!\[[^\]]{0,200}\btable\b", re.IGNORECASE
)
_ENDS_IN_FIGURE = re.compile(r"^[^#].{0,300} \*{0,2}[0-9]{0,9}[.,]?[0-9]{1,20}%?\*{0,2} ?$")
_LOWERED = re.compile(rf"(?<=[0-9%*])(?:<sub>({LOWERED_FIGURE})</sub>|\$_\{{?({LOWERED_FIGURE})\}}?\$)")
_HTML_TABLE = re.compile(r"<(/?)table\b[^<>]{0,2000}>", re.IGNORECASE)
_EMPHASIS = re.compile(r"(\*\*|__|</?(?:b|strong|u|ins)>|\$[^$]{1,200}\$)")
_MARKUP = re.compile(
    r"""\\(?P<escaped>[!-/:-@\[-`{-~])
    | \$(?P<maths>[^$]{1,200})\$
    | <sup>(?P<raised>[^<]{0,50})</sup> | \[\^(?P<note>[^\]]{1,50})\]
    | \[(?P<link>[^\[\]]{1,200})\]\((?:https?:|\#|\.{1,2}/)[^()\s]{0,500}\)
    | (?P<space><br\s?/?>)
    | (?P<entity>&\#?\w{1,10};)
    | (?P<kept>(?<=[0-9])\*(?=[0-9]) | (?<=[^\W_])_(?=[^\W_]))
    | </?(?:b|i|u|em|strong|span|sub|small|ins|mark|code|a|font)\b[^<>]{0,200}> | [*_`]""",
    re.VERBOSE,
)


class _Run(NamedTuple):
    """Lines that follow each other, and that all have a bar or all have none."""

    lines: list[tuple[int, str]]
    rows: list[tuple[int, list[str]]]
    width: int
    """The number of columns in the rule under its headings, or 0 if it has none."""


def read_markdown(text: str, place: str) -> Printed:
    """Rows with no rule above them are no table, and are listed as unread if they hold a figure."""
    require_few_cells(text.count("|") - text.count("\n"), place)
    text, embedded = _without_html_tables(_without_comments(text), place)
    runs = _runs(text)
    tables, unread = [table for each in embedded for table in each.tables], []
    for at, run in enumerate(runs):
        if not run.width:
            unread += [number for number, line in run.lines if _is_row_of_figures(line)]
            # Markdown takes the line under a table for one more row, even without a bar.
            unread += [n for n, line in run.lines[:1] if at and runs[at - 1].width and _ENDS_IN_FIGURE.search(line)]
            continue
        for number, cells in run.rows:
            if any(cells[run.width :]):
                raise InputError(
                    f"{place}, line {number}: has {len(cells)} cells in a table of {run.width} columns. "
                    "Write \\| for a bar inside a cell."
                )
        rows = [[_cell(cell, number) for cell in cells] for number, cells in run.rows if not _is_rule(cells)]
        above = [line for _, line in runs[at - 1].lines if line.strip()][-1:] if at else []
        below = [line for _, line in runs[at + 1].lines if line.strip()][:1] if at + 1 < len(runs) else []
        caption = " ".join(above + [line for line in below if not line.startswith("#")])
        tables.append(PrintedTable(padded(rows, place), _plain("".join(above).strip("# ")), _plain(caption)))
    tables = sorted((table for table in tables if table.rows), key=lambda table: table.rows[0][0].line)
    others = [each for printed in embedded for each in printed.unread]
    paragraphs = list(_paragraphs(runs))
    return Printed(tables, unread_rows(unread) + others, passages(paragraphs), figure_captions(paragraphs))


def _without_html_tables(text: str, place: str) -> tuple[str, list[Printed]]:
    """Take out the HTML tables, and leave blank lines so that the other lines keep their numbers."""
    kept, found, depth, start, line = [], [], 0, 0, 1
    for tag in _HTML_TABLE.finditer(text):
        is_opening = not tag[1]
        if is_opening and not depth and text[tag.start() - 1 : tag.start()] != "`":
            kept.append(text[start : tag.start()])
            depth, start, line = 1, tag.start(), line + kept[-1].count("\n")
        elif depth and not (depth := depth + (1 if is_opening else -1)):
            source, above = text[start : tag.end()], kept[-1].rstrip().rpartition("\n")[2]
            title, printed = _plain(above.strip("# ")) * ("|" not in above), read_html(source, place, line)
            tables = [replace(each, title=title, caption=f"{title} {each.caption}".strip()) for each in printed.tables]
            found.append(printed._replace(tables=tables))
            kept.append("\n" * source.count("\n"))
            start, line = tag.end(), line + len(kept[-1])
    return "".join([*kept, text[start:]]), found


def _paragraphs(runs: list[_Run]) -> Iterator[Paragraph]:
    lines = [(number, "" if run.width else line.strip()) for run in runs for number, line in run.lines]
    for is_filled, group in groupby(lines, key=lambda each: each[1] and (each[0] if each[1][0] == "#" else True)):
        if is_filled:
            numbers, texts = zip(*group, strict=True)
            yield Paragraph(_plain(" ".join(texts).lstrip("# ")), f"line {numbers[0]}", texts[0][0] == "#")


def _cell(source: str, line: int) -> Cell:
    runs, is_bold, is_underlined = [], False, False
    for piece in _EMPHASIS.split(source):
        if piece in ("**", "__", "<b>", "</b>", "<strong>", "</strong>"):
            is_bold = not is_bold
        elif piece in ("<u>", "</u>", "<ins>", "</ins>"):
            is_underlined = not is_underlined
        else:
            inner = styled_runs(list(tokenise(piece))) if piece[:1] == piece[-1:] == "$" else [Run(_plain(piece))]
            runs += [Run(run.text, run.is_bold or is_bold, run.is_underlined or is_underlined) for run in inner]
    return emphasised(_plain(source), line, runs)


def _runs(text: str) -> list[_Run]:
    runs: list[_Run] = []
    numbered = enumerate(text.split("\n"), start=1)
    for has_bars, group in groupby(numbered, key=lambda line: "|" in line[1]):
        lines = list(group)
        rows = [(number, _split(line)) for number, line in lines] if has_bars else []
        run = _Run(lines, rows, next((len(cells) for _, cells in rows if _is_rule(cells)), 0))
        if has_bars and len(runs) > 1 and _continues(runs[-2], runs[-1], run):
            runs.pop()
            runs[-1].rows.extend(rows)
        else:
            runs.append(run)
    return runs


def _continues(table: _Run, gap: _Run, run: _Run) -> bool:
    """Say whether the run is more rows of the table. People set groups of rows apart with a blank line."""
    is_alike = all(len(cells) == table.width for _, cells in run.rows) and run.lines[0][1].lstrip().startswith("|")
    return bool(table.width) and not run.width and is_alike and not any(line.strip() for _, line in gap.lines)


def _without_comments(text: str) -> str:
    def pieces() -> Iterator[str]:
        first, *others = text.split("<!--")
        yield first
        for other in others:
            hidden, closed, shown = other.partition("-->")
            yield "\n" * hidden.count("\n") + shown if closed else "<!--" + other

    return "".join(pieces())


def _split(line: str) -> list[str]:
    cells = _CELL.findall("|" + line.strip().removeprefix("> "))
    # The outer bars are optional.
    return [cell.strip() for cell in cells[not cells[0] : len(cells) - (not cells[-1])]]


def _is_row_of_figures(line: str) -> bool:
    """Say whether a line is a row with numbers. A bar is not enough, since prose has them too, as in |d| > 0.5."""
    if "|" not in line:
        return is_loose_row(line) or bool(_OTHER_TABLE.search(line))
    figures = [text for cell in _split(line) if looks_like_value(text := _plain(cell))]
    if line.lstrip().startswith("|") and line.rstrip().endswith("|"):
        return bool(figures)
    return bool(_OTHER_TABLE.search(line)) or any(
        re.match("[-+−]?[0-9]*(?:[.,][0-9]|%)|[0-9]{1,3}$", figure) for figure in figures
    )


def _is_rule(cells: list[str]) -> bool:
    return bool(cells) and all(_RULE.fullmatch(cell) for cell in cells)


def _plain(text: str) -> str:
    return one_line(_MARKUP.sub(_printed, _LOWERED.sub(r" (\1\2)", text)))


def _printed(match: re.Match[str]) -> str:
    inside = match[match.lastgroup] if match.lastgroup else ""
    match match.lastgroup:
        case "maths":
            return plain_text(tokenise("$" + re.sub(r"(?<!\\)%", r"\\%", inside)))
        case "raised" | "note":
            return "^{" + inside + "}"
        case "link":
            return _plain(inside)
        case "space":
            return " "
        case "entity":
            return html.unescape(inside)
    return inside
