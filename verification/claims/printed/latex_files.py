r"""Follow \input and \include, and tell which files of a LaTeX project are the paper."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from ....formats.errors import InputError
from ....formats.limits import MAX_CLAIMS_BYTES, MAX_MANUSCRIPT_FILES
from .grid import Unread, require_few_cells
from .latex_text import Stream, Token, source_of, tokenise
from .sources import Sources, decoded, suffix_of

# The number of arguments that make up the path.
_INCLUDERS = {
    **dict.fromkeys([r"\input", r"\include", r"\subfile", r"\InputIfFileExists", r"\includestandalone"], 1),
    **dict.fromkeys([r"\expandableinput", r"\ExpandableInput"], 1),
    **dict.fromkeys([r"\import", r"\subimport", r"\inputfrom", r"\subinputfrom"], 2),
}
_OTHER_READERS = re.compile(
    r"\\(?:csvauto[a-z]*|csvreader|pgfplotstabletypeset|estauto|estwide|DTLdisplay[a-z]*|includepdf"
    r"|lstinputlisting|[Vv]erbatim[Ii]nput)"
)
_PART_OF_TEX = re.compile(r"(?:glyphtounicode|pdf-trans|epsf|xy)(?:\.tex|\.sty)?")
_DOCUMENT = re.compile(rb"^[^%\n]{0,200}\\document(?:class|style)\b([^{]{0,2000}\{(?:standalone|subfiles)\})?", re.M)
_TOP_LEVEL = re.compile(
    rb'^(\S{1,200})[ \t]+toplevelfile|\{(?=[^{}]{0,400}"toplevel")[^{}]{0,400}?"filename": ?"([^"]{1,200})"', re.M
)
_PAPER_NAME = re.compile(r"main|ms|paper|manuscript|article", re.IGNORECASE)
_APPENDIX_NAME = re.compile(r"supp|appendi", re.IGNORECASE)


class IncludedLine(int):
    """A line's number that is printed with the name of its file, as in "line 4 of tables/main.tex"."""

    files: tuple[str, ...]
    """The files that included this line's file, and then that file itself."""

    def __new__(cls, number: int, files: tuple[str, ...] = ("",)) -> Self:
        line = super().__new__(cls, number)
        line.files = files
        return line

    def __format__(self, _: str) -> str:
        return f"{int(self)} of {self.files[-1]}"


def files_of(token: Token) -> tuple[str, ...]:
    """Return the chain of files that leads to a token, which is empty for one of the document's own file."""
    return token.line.files if isinstance(token.line, IncludedLine) else ()


class Includer:
    """Gives the tokens of one document's files. `shown` filters out the tokens that print nothing."""

    def __init__(
        self, sources: Sources, name: str, place: str, shown: Callable[[Iterable[Token], str], Iterable[Token]]
    ) -> None:
        self._sources, self._name, self._place, self._shown = sources, name, place, shown
        self._characters = self._files = self._cells = 0
        self._flattened: dict[str, str] = {}
        self.unread: list[Unread] = []

    def tokens_of(self, text: str, files: tuple[str, ...] = ()) -> list[Token]:
        self._characters += len(text)
        self._cells += text.count("&") + text.count("\\\\")
        require_few_cells(self._cells, self._place)
        if self._characters > MAX_CLAIMS_BYTES:
            raise InputError(
                f"{self._place}: with the files that it includes, is over the limit of {MAX_CLAIMS_BYTES:,} "
                "characters. Give the tables alone."
            )
        return list(self._shown(_in_file(tokenise(text), files) if files else tokenise(text), text))

    def include(self, token: Token, stream: Stream) -> bool:
        if token.text not in _INCLUDERS:
            if token.text[0] == "\\" and _OTHER_READERS.fullmatch(token.text):
                cause = f"what {token.text} prints is not read. Give that file too, or the paper as a PDF."
                self.unread.append(Unread(f"line {token.line}", cause))
            return False
        place = f"{self._place}, line {token.line}"
        self._files += 1
        if self._files > MAX_MANUSCRIPT_FILES:
            raise InputError(f"{place}: is over the limit of {MAX_MANUSCRIPT_FILES:,} included files. Give the tables.")
        stream.skip("*")
        stream.option()
        wanted = "/".join(_path(stream) for _ in range(_INCLUDERS[token.text]))
        chain = files_of(token) or (self._name,)
        try:
            name, text = self._find(wanted, chain[-1])
        except InputError as error:
            if not _PART_OF_TEX.fullmatch(wanted):
                self.unread.append(Unread(f"line {token.line}", str(error)))
            return True
        if name in chain:
            raise InputError(f"{place}: {name} includes itself, without end. Remove that {token.text}.")
        self._sources.included.add(name)
        stream.put_back(self.tokens_of(text, (*chain, name)))
        return True

    def _find(self, wanted: str, including: str) -> tuple[str, str]:
        folders = dict.fromkeys(map(posixpath.dirname, (self._name, including, "")))
        paths = [posixpath.normpath(posixpath.join(folder, wanted)) for folder in folders]
        if not posixpath.isabs(wanted) and ".." not in wanted.split("/"):
            # A file chooser leaves the folders out. A name that two includes share is no longer certain.
            flat = posixpath.basename(wanted)
            paths += [flat] * (self._flattened.setdefault(flat.removesuffix(".tex"), paths[0]) == paths[0])
        for at, path in enumerate(paths):
            for name in (f"{path}.tex", path):
                if (at < len(folders) or name != self._name) and (data := self._sources.read(name)) is not None:
                    return name, decoded(data, name)
        raise InputError(f"the included file {wanted[:100]!r} is not in the manuscript's folder. Put it there.")


def _in_file(tokens: Iterable[Token], files: tuple[str, ...]) -> Iterator[Token]:
    line = IncludedLine(1, files)
    for token in tokens:
        line = line if line == token.line else IncludedLine(token.line, files)
        yield Token(token.text, line)


def _path(stream: Stream) -> str:
    """Read an included file's path, either in braces or in TeX's own form, which ends at a space."""
    if stream.peek() == "{":
        return source_of(stream.argument()).strip('"').replace("\\_", "_").rstrip("/")
    letters = stream.argument()
    for token in stream:
        if token.text.isspace() or token.text[0] in "\\%}":
            stream.put_back([token])
            break
        letters.append(token)
    return source_of(letters)


def documents_among(names: Iterable[str], sources: Sources) -> list[str]:
    """Return the files that are whole documents, on which LaTeX could be run."""
    starts = ((name, _DOCUMENT.search(sources.read(name) or b"")) for name in names if suffix_of(name) == ".tex")
    return [name for name, start in starts if start and not start[1]]


def paper_among(documents: list[str], sources: Sources) -> list[str]:
    """Tell the paper from any template, letter or draft beside it. Raises InputError if nothing does."""
    notes = b"\n".join(sources.read(name) or b"" for name in ("00README.json", "00README.XXX", "00README"))
    listed = {(first or second).decode(errors="replace") for first, second in _TOP_LEVEL.findall(notes[:100_000])}
    appendices = [name for name in documents if _APPENDIX_NAME.search(posixpath.basename(name))]
    others = [name for name in documents if name not in appendices]
    if declared := [name for name in documents if name in listed]:
        return declared
    for chosen in (
        others,
        [name for name in others if "/" not in name],
        [name for name in others if f"{name[:-4]}.bbl" in sources.names],
        [name for name in others if _PAPER_NAME.fullmatch(name[:-4])],
    ):
        if len(chosen) == 1 or not others:
            return chosen + appendices
    raise InputError(
        f"{sources.place}: holds several LaTeX documents, such as {others[0]} and {others[1]}. Name the one that is "
        "the paper, after unpacking any archive."
    )
