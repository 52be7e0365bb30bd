"""Give each LaTeX table its own caption and notes, since one float may hold several tables and pictures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ....formats.limits import MAX_BRACE_DEPTH
from .flow import Picture
from .grid import Passage, PrintedTable
from .latex_text import Stream, Token, plain_text, source_of, tokenise

TABLE_FLOATS = ("table", "sidewaystable", "wraptable")
_FIGURES = ("figure", "wrapfigure")
_LAYOUT = re.compile(r"\\[A-Za-z]+|-?[0-9.]{1,9}(?:pt|ex|em|in|[cm]m)\b")
_SUBFLOATS = ("subtable", "subfigure")


class _Caption(NamedTuple):
    text: str
    line: int
    is_of_table: bool
    is_subcaption: bool


_Part = PrintedTable | Picture | _Caption | Token


class Captions:
    """Follows a document's environments. A caption belongs to the innermost one that has a table or a picture."""

    def __init__(self) -> None:
        self.tables: list[PrintedTable] = []
        self.figures: list[Passage] = []
        self.pictured: list[int] = []
        """The lines of the tables' captions that have only a picture."""
        self._open: list[tuple[str, list[_Part]]] = [("", [])]
        self._float, self._figure_caption, self._next_subcaption = "", "", ""

    def add(self, table: PrintedTable) -> None:
        if subcaption := self._next_subcaption:
            table, self._next_subcaption = replace(table, title=subcaption.rstrip("."), caption=subcaption), ""
        self._open[-1][1].append(table)

    def take(self, token: Token, stream: Stream) -> bool:
        """Say whether the token is a caption's command, whose arguments are then taken off the stream."""
        if token.text in (r"\caption", r"\captionof", r"\subcaption"):
            stream.skip("*")
            kind = source_of(stream.argument()) if token.text == r"\captionof" else self._float
            stream.option()
            text = plain_text(stream.argument())
            is_subcaption = token.text == r"\subcaption" or self._open[-1][0] in _SUBFLOATS
            self._open[-1][1].append(_Caption(text, token.line, kind in TABLE_FLOATS, is_subcaption))
            self._figure_caption += f" {text}"
        elif token.text in (r"\subfloat", r"\subtable", r"\subfigure", r"\subcaptionbox"):
            said = stream.argument() if token.text == r"\subcaptionbox" else tokenise(stream.option() or "")
            self._next_subcaption = plain_text(said)
        else:
            self._open[-1][1].extend([Picture("")] * (token.text == r"\includegraphics"))
            return False
        return True

    def add_text(self, token: Token) -> None:
        """Keep what stands in a table's float, outside its rows, since it may be a note."""
        if self._float in TABLE_FLOATS or self._open[-1][0] == "tablenotes":
            self._open[-1][1].append(token._replace(text=" ") if token.text == r"\item" else token)

    def begin(self, name: str, stream: Stream) -> None:
        if name in (*TABLE_FLOATS, *_FIGURES):
            self.finish()
            self._float = name
        elif name in ("minipage", "tablenotes", *_SUBFLOATS):
            while stream.option() is not None:
                pass
            if name != "tablenotes":
                stream.argument()  # its width
        if name != "document" and len(self._open) <= MAX_BRACE_DEPTH:
            self._open.append((name, []))

    def end(self, name: str, line: int) -> None:
        if name in (*TABLE_FLOATS, *_FIGURES):
            before, caption = len(self.tables), self._figure_caption
            self.finish()
            if name in _FIGURES and len(self.tables) == before:
                self.figures.append(Passage(caption, f"line {line}"))
        elif name == self._open[-1][0] != "":
            self._close()

    def finish(self) -> None:
        """Close every open environment, so that no later caption reaches the tables so far."""
        while len(self._open) > 1:
            self._close()
        self.tables += [part for part in self._captioned(self._open[0][1]) if isinstance(part, PrintedTable)]
        self._open, self._float, self._figure_caption, self._next_subcaption = [("", [])], "", "", ""

    def _close(self) -> None:
        _, parts = self._open.pop()
        self._open[-1][1].extend(self._captioned(parts))

    def _captioned(self, parts: list[_Part]) -> Iterator[_Part]:
        """Yield the tables and pictures with their captions. If there is none, leave all to the outer environment."""
        shown = [at for at, part in enumerate(parts) if isinstance(part, PrintedTable | Picture)]
        if not shown:
            yield from parts
            return
        below = plain_text(part for part in parts[shown[-1] :] if isinstance(part, Token))
        note = " ".join(_LAYOUT.sub("", below).split())
        groups = _by_caption([part for part in parts if not isinstance(part, Token)])
        for captions, members in groups:
            said = " ".join(caption.text for caption in captions)
            title = said.rstrip(".") if captions and all(each.is_subcaption for each in captions) else ""
            tables = [each for each in members if isinstance(each, PrintedTable) and each.rows]
            for table in tables:
                texts = [text for text in (said, table.caption, note * (members is groups[-1][1])) if text]
                caption = " ".join([*(f"{text.rstrip('.')}." for text in texts[:-1]), *texts[-1:]])
                yield replace(table, title=title or table.title, caption=caption)
            if not tables and any(isinstance(each, Picture) for each in members):
                self.pictured += [each.line for each in captions if each.is_of_table][:1]
                yield from [Picture("")] * (not captions or bool(title))


def _by_caption(parts: list[PrintedTable | Picture | _Caption]) -> list[tuple[list[_Caption], list[_Part]]]:
    """Group the tables and pictures with their captions, which all stand on the same side as the first one."""
    is_above = isinstance(parts[0], _Caption)
    groups: list[tuple[list[_Caption], list[_Part]]] = [([], [])]
    for part in parts:
        if all(groups[-1]) and isinstance(part, _Caption) == is_above:
            groups.append(([], []))
        if isinstance(part, _Caption):
            groups[-1][0].append(part)
        else:
            groups[-1][1].append(part)
    if len(groups) > 1 and not all(groups[-1]):  # a second caption below is a note, and a last table shares one
        captions, members = groups.pop()
        groups[-1][0].extend(captions)
        groups[-1][1].extend(members)
    return groups
