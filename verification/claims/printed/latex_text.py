"""Turn LaTeX source into tokens, expand the author's own simple macros, and give the text that would be printed."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ....formats.errors import InputError
from ....formats.limits import MAX_MACRO_TOKENS
from .grid import LOWERED, Cell, Run, emphasised, with_subscripts

# A % in an address or in \verb starts no comment.
_LITERAL = r"\\verb([|+!/])[^\n]{0,200}?\1|(?:(?<=\\url\{)|(?<=\\href\{))\w[^{}\s]*"
_TOKEN = re.compile(_LITERAL + r"|\\[A-Za-z]+|\\.|%[^\n]*\n?[ \t]*|\s+|#[1-9]|-{1,3}|.", re.DOTALL)
_DEFINERS = (
    *(r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareRobustCommand"),
    *(r"\def", r"\gdef", r"\edef", r"\xdef"),
)
_LONGEST_OPTION = 200
_DEEPEST_MACRO = 8
_ORDINARY_TOKEN_CHARS = 100
LENGTH = r"\s*-?[0-9.]*\s*(?:pt|ex|em|mm|cm|in|bp|\\[A-Za-z]+)\s*"
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
MATHS_LETTERS = dict(zip("αβγδεζηθικλμνξπρστφχψωΔ≤≥", [*_GREEK.split(), "Delta", "leq", "geq"], strict=True))
_SYMBOLS = {
    **{name: letter for letter, name in MATHS_LETTERS.items()},
    **{character: character for character in "&%$#_{}"},
    **dict.fromkeys([*",;: \n", "quad", "qquad", "enspace", "thinspace", "newline", "linebreak", "par"], " "),
    **dict.fromkeys([*"!/-'`\"^~@", "xspace", "relax"], ""),
    **dict.fromkeys(["dagger", "dag", "textdagger"], "†"),
    **dict.fromkeys(["ddagger", "ddag", "textdaggerdbl"], "‡"),
    **dict.fromkeys(["uparrow", "Uparrow", "textuparrow", "nearrow", "blacktriangle"], "↑"),
    **dict.fromkeys(["downarrow", "Downarrow", "textdownarrow", "searrow", "blacktriangledown"], "↓"),
    **dict.fromkeys(["varDelta", "triangle"], "Δ"),
    **dict.fromkeys(["textmu", "upmu"], "μ"),
    **dict.fromkeys(["pm", "textpm"], "±"),
    **dict.fromkeys(["times", "texttimes", "cdot"], "×"),
    **dict.fromkeys(["ast", "star", "textasteriskcentered"], "*"),
    **dict.fromkeys(["sim", "approx", "textasciitilde"], "~"),
    "le": "≤",
    "ge": "≥",
    "S": "§",
    "P": "¶",
    "percent": "%",
    **dict.fromkeys(["milli", "meter", "metre"], "m"),
    "centi": "c",
    "micro": "μ",
    "second": "s",
    "degree": "°",
    "decibel": "dB",
    "textminus": "−",
    "textendash": "–",
    "textemdash": "—",
    "to": " to ",
    "textbackslash": "\\",
    "textasciicircum": "^",
    "textless": "<",
    "textgreater": ">",
    "textbar": "|",
    "lbrack": "[",
    "rbrack": "]",
    "checkmark": "✓",
}
# Their argument, if they have one, is printed as it stands.
_STYLES = frozenset(
    """textbf textit textrm textsf texttt textsc textsl textup textnormal text emph underline uline mathbf mathrm
    mathit mathsf mathtt boldsymbol bm pmb bf it rm sf tt sc em bfseries itshape scshape ttfamily sffamily normalfont
    boldmath tiny scriptsize footnotesize small normalsize large Large centering raggedright raggedleft
    arraybackslash left right big mbox hbox fbox boxed ensuremath displaystyle scriptstyle hline
    maketitle hfill strut protect noindent nobreak newpage pagebreak nopagebreak hdashline""".split()  # noqa: SIM905
)
# How many arguments print nothing. Optional ones are dropped too.
_SILENT = {
    **dict.fromkeys(["toprule", "midrule", "bottomrule", "addlinespace", "makecell", "thead", "shortstack"], 0),
    **dict.fromkeys(["num", "tablenum", "SI", "qty", "si", "numprint", "footnotemark"], 0),
    **dict.fromkeys(["cellcolor", "rowcolor", "color", "textcolor", "colorbox", "arrayrulecolor", "href"], 1),
    **dict.fromkeys(["cite", "citep", "citet", "citeyear", "parencite", "autocite", "label", "footnote"], 1),
    **dict.fromkeys(["ref", "eqref", "cref", "Cref", "autoref", "pageref", "url", "thanks", "bibliography"], 1),
    **dict.fromkeys(["hspace", "vspace", "phantom", "hphantom", "vphantom", "noalign", "begin", "end"], 1),
    **dict.fromkeys(["cline", "cmidrule", "cdashline", "hhline", "Xhline", "tablefootnote", "rowfont"], 1),
    **dict.fromkeys(["rotatebox", "raisebox", "parbox", "scalebox", "includegraphics"], 1),
    **dict.fromkeys(["rule", "resizebox", "setlength", "fontsize"], 2),
    "specialrule": 3,
}
_RAISED = ("^", r"\textsuperscript", r"\tnote", r"\tmark", r"\textcircled")
_STRUCK_OUT = ("sout", "st", "cancel", "deleted")
_DINGBATS = {"51": "✓", "52": "✔", "55": "✗", "56": "✘", "72": "★"}
_LIGATURES = {"--": "–", "---": "—"}
_BOLD = (r"\textbf", r"\mathbf", r"\boldsymbol", r"\bm", r"\pmb")
_BOLD_FROM_HERE = (r"\bf", r"\bfseries", r"\boldmath")
_UNDERLINED = (r"\underline", r"\uline", r"\ul", r"\underbar")
_EMPHASES = "\ue001\ue002\ue003\ue004"  # plain, bold, underlined, both
_WHITE = "\ue005"
# White zeros beside other digits only align them. By themselves they are a value on a dark cell.
_PADDING = re.compile(rf"(?<=[0-9]){_WHITE}[0.]+{_WHITE}|{_WHITE}0+{_WHITE}(?=[0-9])")


class Token(NamedTuple):
    text: str
    line: int
    depth: int = 0
    """How many macros were expanded to reach it."""

    @property
    def is_blank(self) -> bool:
        """Whether it is a space or a comment, which TeX passes over on its way to an argument."""
        return self.text.isspace() or self.text.startswith("%")


class _Macro(NamedTuple):
    arguments: int
    body: list[Token]
    default: str | None
    """The default of the first argument, if that is optional."""


class Stream:
    """Tokens, taken from the front as a command takes its arguments."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._reversed = list(tokens)[::-1]

    def __iter__(self) -> Iterator[Token]:
        while self._reversed:
            yield self._reversed.pop()

    def put_back(self, tokens: list[Token]) -> None:
        self._reversed += reversed(tokens)

    def peek(self) -> str:
        """Return the next token that is not blank, without taking it."""
        return next((token.text for token in reversed(self._reversed) if not token.is_blank), "")

    def skip(self, text: str) -> None:
        if self.peek() == text:
            self.argument()

    def argument(self) -> list[Token]:
        """Take one argument, which is a group without its braces or a single token."""
        first = next((token for token in self if not token.is_blank), None)
        if first is None or first.text != "{":
            return [first] if first else []
        inside, depth = [], 1
        for token in self:
            depth += (token.text == "{") - (token.text == "}")
            if not depth:
                break
            inside.append(token)
        return inside

    def option(self, brackets: str = "[]", pattern: str = ".*") -> str | None:
        """Take an optional argument, if one follows and matches the pattern."""
        if self.peek() != brackets[0]:
            return None
        ahead = [token.text for token in islice(reversed(self._reversed), _LONGEST_OPTION)]
        if not {*brackets} <= {*ahead}:
            return None
        end = ahead.index(brackets[1])
        inside = "".join(ahead[ahead.index(brackets[0]) + 1 : end]).rstrip()
        if not re.fullmatch(pattern, inside, re.DOTALL):
            return None
        del self._reversed[-end - 1 :]
        return inside


def source_of(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens).strip()


def tokenise(text: str) -> Iterator[Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        yield Token(match[0], line)
        line += match[0].count("\n")


def expand_macros(tokens: Iterable[Token], place: str, run: Callable[[Token, Stream], bool]) -> Iterator[Token]:
    r"""`run` carries out any other command that changes the stream, such as \input, and says whether it did."""
    stream, expanded = Stream(tokens), 0
    macros: dict[str, _Macro] = {}
    for token in stream:
        if token.text in _DEFINERS:
            name, macro = _definition(stream)
            if name.startswith("\\") and not (token.text == r"\providecommand" and name in macros):
                macros[name] = macro
        elif token.text == r"\let":
            name = source_of(stream.argument())
            stream.skip("=")
            if (other := source_of(stream.argument())) in macros:
                macros[name] = macros[other]
            elif other.startswith(r"\if"):
                macros[name] = _Macro(0, [token._replace(text=other)], None)
            else:
                macros.pop(name, None)
        elif token.text in macros and token.depth < _DEEPEST_MACRO:
            body, given = macros[token.text].body, _arguments(macros[token.text], stream)
            sizes = {name: sum(map(_size, argument)) for name, argument in given.items()}
            expanded += sum(sizes.get(part.text) or _size(part) for part in body)
            if expanded > MAX_MACRO_TOKENS:
                raise InputError(
                    f"{place}, line {token.line}: {token.text} expands without end, or over the limit of "
                    f"{MAX_MACRO_TOKENS:,} tokens. Give the table alone."
                )
            parts = (each for part in body for each in given.get(part.text, [part]))
            stream.put_back([Token(part.text, token.line, token.depth + 1) for part in parts])
        elif not run(token, stream):
            yield token


def _size(token: Token) -> int:
    """Return what a token counts for against the limit. A long run of spaces is one token, but counts for more."""
    return 1 + len(token.text) // _ORDINARY_TOKEN_CHARS


def _arguments(macro: _Macro, stream: Stream) -> dict[str, list[Token]]:
    given = []
    if macro.default is not None:
        option = stream.option()
        given.append(list(tokenise(macro.default if option is None else option)))
    given += [stream.argument() for _ in range(macro.arguments - len(given))]
    return {f"#{number}": argument for number, argument in enumerate(given, start=1)}


def _definition(stream: Stream) -> tuple[str, _Macro]:
    stream.skip("*")
    name = source_of(stream.argument())
    count = int(stream.option(pattern="[0-9]") or 0)
    default = stream.option()
    while re.fullmatch("#[1-9]", stream.peek()):
        count = int(stream.argument()[0].text[1])
    return name, _Macro(count, stream.argument(), default)


def plain_text(tokens: Iterable[Token]) -> str:
    return with_subscripts(_PADDING.sub("", "".join(_pieces(Stream(tokens)))).replace(_WHITE, ""))


def latex_cell(tokens: list[Token], line: int) -> Cell:
    return emphasised(plain_text(tokens), line, styled_runs(tokens))


def styled_runs(tokens: list[Token]) -> list[Run]:
    """Return the printed letters and digits with their emphasis. Those of options and colours are left out."""
    if not any(token.text in (*_BOLD, *_BOLD_FROM_HERE, *_UNDERLINED) for token in tokens):
        return [Run(plain_text(tokens))]
    marked, groups, pending = [], [0], 0
    for token in tokens:
        if token.text == "{":
            groups.append(groups[-1] | pending)
        elif token.text == "}" and len(groups) > 1:
            groups.pop()
        elif token.text in _BOLD_FROM_HERE:
            groups[-1] |= 1
        is_shown = token.text.isalnum()
        marked.append(token._replace(text=_EMPHASES[groups[-1] | pending] + token.text) if is_shown else token)
        if not token.text.isspace():
            pending = pending | 1 if token.text in _BOLD else pending | 2 if token.text in _UNDERLINED else 0
    text = re.sub(r"\^\{[^{}]{0,200}\}", "", plain_text(marked))
    found = re.findall(f"([{_EMPHASES}])(.)", text)
    return [Run(shown, bool(_EMPHASES.index(mark) & 1), _EMPHASES.index(mark) > 1) for mark, shown in found]


def _pieces(stream: Stream) -> Iterator[str]:
    in_math = False
    for text, _, _ in stream:
        if text in ("$", r"\(", r"\)"):
            in_math = not in_math
        elif text in _RAISED:
            yield "^{" + plain_text(stream.argument()) + "}"
        elif text == r"\textsubscript" or (text == "_" and in_math):
            yield LOWERED
        elif text == "\\\\":
            stream.option(pattern=LENGTH)
            yield " "
        elif text.startswith("\\"):
            yield _command(text[1:], stream)
        elif text == "~":
            yield " "
        elif text not in ("{", "}") and not text.startswith("%"):
            yield text if in_math else _LIGATURES.get(text, text)


def _command(name: str, stream: Stream) -> str:
    if name in _SYMBOLS:
        return _SYMBOLS[name]
    if name in _STYLES:
        return ""
    if name == "ding":  # its number is a place in a font of ticks, crosses and stars
        return _DINGBATS.get(source_of(stream.argument()), "◆")
    if name in _SILENT:
        stream.skip("*")
        while stream.option() is not None or (name == "cmidrule" and stream.option("()") is not None):
            pass
        arguments = [source_of(stream.argument()) for _ in range(_SILENT[name])]
        return _white_zeros(name, stream) if name in ("color", "textcolor") and arguments == ["white"] else ""
    # An unknown \best{0.69} is taken for a style. An unknown \ours may print anything, so it stays as written.
    if stream.peek() == "{" and name not in _STRUCK_OUT and (inside := plain_text(stream.argument())):
        return f" {inside} "
    return f"\\{name} "


def _white_zeros(command: str, stream: Stream) -> str:
    """Take the zeros that open a white text, and mark them if they are all of it."""
    if command == "textcolor" and stream.peek() == "{":
        next(token for token in stream if not token.is_blank)
    zeros = ""
    while stream.peek() in ("0", "."):
        zeros += source_of(stream.argument())
    return _WHITE + zeros + _WHITE if zeros and stream.peek() == "}" else zeros
