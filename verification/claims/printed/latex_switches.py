r"""Leave out what TeX would skip: the branch of an \if that is not taken, and the rest of a file that has ended."""

from ....formats.errors import InputError
from .latex_files import files_of
from .latex_text import Stream, Token, source_of


class Switches:
    """Follows one document's conditions. Where the source does not show which branch is printed, both are read."""

    def __init__(self, place: str) -> None:
        self._place, self._braces = place, 0
        self._values: dict[str, bool | None] = {r"\iftrue": True, r"\iffalse": False}
        self._setters: dict[str, tuple[str, bool]] = {}
        self._open: list[bool | None] = []
        """The values of the conditions that await their \\fi, with None for an undecided one."""
        self._undecided = 0

    def take(self, token: Token, stream: Stream) -> bool:
        """Say whether the token is one of these commands. What it hides is taken off the stream."""
        text = token.text
        if text[0] != "\\":
            self._braces = max(0, self._braces + (text == "{") - (text == "}"))
            return False
        if text == r"\newif":
            name = source_of(stream.argument())
            self._values[name] = False if self._surely_runs else None
            self._setters |= {rf"\{name[3:]}true": (name, True), rf"\{name[3:]}false": (name, False)}
        elif text in self._setters:
            name, value = self._setters[text]
            self._values[name] = value if self._surely_runs else None
        elif self._is_condition(text, stream):
            return self._enter(token, stream)
        elif text == r"\else" and self._open and self._open[-1]:
            self._open.pop()
            self._skip_branch(token, stream)
        elif text == r"\fi":
            self._undecided -= bool(self._open) and self._open.pop() is None
        elif text in (r"\endinput", r"\enddocument"):
            if self._surely_runs:
                rest = next((each for each in stream if files_of(each) != files_of(token)), None)
                stream.put_back([rest] if rest else [])
        else:
            return False
        return True

    @property
    def _surely_runs(self) -> bool:
        """What stands in braces may be an argument that is never used."""
        return not self._undecided and not self._braces

    def _is_condition(self, text: str, stream: Stream) -> bool:
        r"""Commands such as \ifthenelse and \iftoggle take their branches in braces, and have no \fi."""
        return text in self._values or (text.startswith(r"\if") and text != r"\iff" and stream.peek() != "{")

    def _enter(self, token: Token, stream: Stream) -> bool:
        value = self._values.get(token.text)
        if token.text == r"\if" and stream.peek() == "0":  # people write \if0 for \iffalse
            stream.argument()
            value = None if stream.peek() == "0" else False
        elif token.text in (r"\ifx", r"\ifdefined"):
            stream.argument()  # it may be another \if, which is only named here
        if value is not False or self._skip_branch(token, stream) == r"\else":
            self._open.append(value)
        self._undecided += value is None
        return value is not None

    def _skip_branch(self, start: Token, stream: Stream) -> str:
        r"""Return the \else or the \fi that ends the branch."""
        depth = 0
        for text, _, _ in stream:
            if not depth and text in (r"\else", r"\fi"):
                return text
            if text == r"\newif":
                stream.argument()
            depth += self._is_condition(text, stream) - (text == r"\fi")
        raise InputError(f"{self._place}, line {start.line}: no \\fi ends this {start.text}. Remove what it hides.")
