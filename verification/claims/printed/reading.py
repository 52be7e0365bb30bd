"""Read a manuscript: tell which of its files are the paper, and give each to the reader of its format."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ....formats.errors import InputError, UsageError
from ....formats.files import archive_kind
from .delimited import read_delimited, read_records, without_row_numbers
from .flow import pictured_tables
from .grid import Printed, Unread
from .latex import read_latex
from .latex_files import documents_among, paper_among
from .markdown import read_markdown
from .sources import Sources, archive_sources, decoded, file_bytes, folder_sources, suffix_of
from .spaced import read_spaced
from .web_page import read_html
from .word import is_word, read_word

_DOCUMENTS = (".pdf", ".docx", ".html", ".htm", ".md", ".tex", ".csv", ".tsv", ".txt", ".zip", ".gz", ".tgz", ".doc")
_PARTS = (
    ".bib",
    ".bbl",
    ".bst",
    ".sty",
    ".cls",
    ".clo",
    ".cfg",
    ".aux",
    ".log",
    ".png",
    ".jpg",
    ".jpeg",
    ".eps",
    ".svg",
)
_JSON = re.compile(r"\s*\[\s*\{")
_HTML = re.compile(r"\s*<(?:!doctype html|html)\b", re.IGNORECASE)
_LATEX = re.compile(r"\\begin ?\{|\\\\[ \t]*$", re.MULTILINE)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


def read_printed(paths: Path | Sequence[Path]) -> Printed:
    """Read one file, or all the documents among several. A folder or an archive stands for its files.

    Raises InputError if there is no table and no sign of one, and UsageError for a PDF without the `papers` extra.
    """
    paths = [paths] if isinstance(paths, Path) else list(paths)
    place = ", ".join(map(str, paths))
    try:
        printed = _read_path(paths[0]) if len(paths) == 1 else _read_several(paths)
    except RecursionError:
        raise InputError(f"{place}: is nested too deeply to be a table. Give the table alone.") from None
    tables = [table for table in printed.tables if table.rows]
    unread = list(dict.fromkeys([*printed.unread, *pictured_tables(printed.figures)]))
    if not tables and not unread:
        raise InputError(
            f"{place}: holds no table. Give a paper as PDF, Word, LaTeX, HTML or Markdown, or a table as CSV or as "
            "text with tabs between its cells."
        )
    return printed._replace(tables=tables, unread=unread)


def _read_path(path: Path) -> Printed:
    if os.path.isdir(path):
        return _read_project(folder_sources(path))
    data = file_bytes(path)
    if archive_kind(data[:512]) and not is_word(data) and path.suffix.lower() not in (".docx", ".xlsx", ".odt"):
        return _read_project(archive_sources(path, data))
    return _read_file(data, str(path), folder_sources(path.parent), path.name)


def _read_several(paths: Sequence[Path]) -> Printed:
    """Read several named files. A LaTeX file may include only what lies in the folder of a named one."""
    latex = sorted({path for path in paths if path.suffix.lower() == ".tex"}, key=lambda path: len(path.parts))
    parts: list[tuple[str, Printed]] = []
    texts = b""
    while latex:
        folder = latex[0].parent
        names = [path.relative_to(folder).as_posix() for path in latex if path.is_relative_to(folder)]
        texts += b"".join(file_bytes(folder / name) for name in names)
        parts += _read_latex_files(folder_sources(folder), names, are_named=True)
        latex = [path for path in latex if not path.is_relative_to(folder)]
    for path in dict.fromkeys(paths):
        is_figure = path.suffix.lower() == ".pdf" and re.search(
            rb"[{/]%b(?:\.pdf)?\}" % re.escape(os.fsencode(path.stem)), texts
        )
        if path.suffix.lower() not in (".tex", *_PARTS) and not is_figure:
            parts.append((path.name, _read_path(path)))
    return _joined(parts)


def _read_project(sources: Sources) -> Printed:
    """Read a folder or an archive. Beside a LaTeX document, the other files are its figures and its data."""
    names = sources.names
    parts = list(_read_latex_files(sources, [name for name in names if suffix_of(name) == ".tex"], are_named=False))
    if documents_among(names, sources):
        return _joined(parts)
    for name in names:
        if suffix_of(name) in _DOCUMENTS and suffix_of(name) != ".tex" and name not in sources.included:
            data = sources.read(name)
            if data is None or (archive_kind(data[:512]) and not is_word(data)):
                unread = Unread("the whole file", "it is a link or an archive. Name it by itself.")
                parts.append((name, Printed([], [unread])))
            else:
                parts.append((name, _read_file(data, f"{sources.place}, {name}", sources, name)))
    return _joined(parts)


def _read_latex_files(sources: Sources, names: list[str], *, are_named: bool) -> Iterator[tuple[str, Printed]]:
    """Read each LaTeX document with the files that it includes. A file that none includes is not the paper."""

    def read(name: str) -> Printed:
        if (data := sources.read(name)) is None:
            return Printed([], [Unread("the whole file", "it is a link that leaves the folder. Name it by itself.")])
        return _read_file(data, f"{sources.place}, {name}", sources, name)

    documents = documents_among(names, sources)
    paper = paper_among(documents, sources) if documents else names
    found = {name: read(name) for name in paper if name not in sources.included}
    yield from ((name, printed) for name, printed in found.items() if name not in sources.included)
    for name in names if are_named else documents:
        is_left = name not in found and name not in sources.included
        if is_left and re.search(rb"\\begin\{(?:tab|longtab)|\\input\b", sources.read(name) or b""):
            cause = f"it is no part of {paper[0]}, and may hold tables. Name it by itself to check them."
            yield name, Printed([], [Unread("the whole file", cause)])


def _joined(parts: Sequence[tuple[str, Printed]]) -> Printed:
    if len(parts) == 1:
        return parts[0][1]
    return Printed(
        [replace(table, unit=f"{name}, {table.unit}") for name, part in parts for table in part.tables],
        [each._replace(place=f"{name}, {each.place}") for name, part in parts for each in part.unread],
        [each._replace(place=f"{name}, {each.place}") for name, part in parts for each in part.prose],
        [each._replace(place=f"{name}, {each.place}") for name, part in parts for each in part.figures],
    )


def _read_file(data: bytes, place: str, sources: Sources, name: str) -> Printed:
    suffix = suffix_of(name)
    if data.startswith(b"%PDF") or (suffix == ".pdf" and b"%PDF" in data[:1024]):
        return _read_pdf(data, place)
    if is_word(data) or (suffix == ".docx" and data.startswith(b"PK")):
        return _typeset(read_word(data, place))
    if suffix in (".doc", ".docx", ".odt", ".rtf") and data.startswith((_OLD_OFFICE, b"PK", b"{\\rtf")):
        raise InputError(f"{place}: is in another format than .docx, or has a password. Save it as a plain .docx.")
    text = decoded(data, place)
    if suffix == ".tex":
        return _typeset(read_latex(text, place, sources, name))
    if suffix in (".csv", ".tsv"):
        return Printed(read_delimited(text, place))
    if suffix == ".json" or _JSON.match(text):
        return Printed(read_records(text, place))
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(text):
        return _typeset(read_html(text, place))
    if (markdown := read_markdown(text, place)).tables:
        return _typeset(markdown)
    if _LATEX.search(text) and not text.startswith("study,"):
        return _typeset(read_latex(text, place, sources, name))
    if "\t" not in text and ((spaced := read_spaced(text, place)).tables or spaced.unread):
        return _typeset(spaced)
    return Printed(read_delimited(text, place))


def _read_pdf(data: bytes, place: str) -> Printed:
    try:
        from .pdf import read_pdf
    except ImportError as error:
        raise UsageError(
            f'{place}: reading a PDF needs the papers extra ({error}). Run: pip install "pypdf~=7.4.2"'
        ) from None
    return _typeset(read_pdf(data, place))


def _typeset(printed: Printed) -> Printed:
    """Drop a column that counts from 0, which is pandas' index. One that counts from 1 may be a ranking."""
    return printed._replace(tables=[without_row_numbers(table, (0,)) for table in printed.tables])
