"""Read a table that a person supplies, as delimited text or JSON records, with the standard library alone.

The verifier reads CSV manifests, claims, `--keywords` and `--truth` with this, and `importers.tables` builds on it.
Every cell stays text, so ids keep their leading zeros. Every row keeps its line number. No row of data is dropped
in silence: a file that could be read in two ways is refused.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice, takewhile
from os.path import splitext
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from .cell_values import as_whole_number, fold, is_missing, is_number, number_readings
from .errors import InputError, UsageError
from .files import read_bytes
from .limits import MAX_TABLE_CELLS, MAX_TABLE_COLUMNS, MAX_TABLE_LINES, require_short_lines
from .strict_json import Node, parse_json
from .text import decode_users_file, without_file_marks

ZIP_START = b"PK\x03\x04"
_HEADER_WITHIN_LINES, _SAMPLE_ROWS, _LONGEST_TITLE, _PHRASE_WORDS = 50, 1000, 1000, 3
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])[^\r\n]*', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_ROW_NUMBERS = re.compile(r"Unnamed(?:: |\.\.)[0-9]+(?:\.[0-9]+|_level_[0-9]+)?(?:_[xy])?|\.\.\.[0-9]+")
# How a CSV file keeps Excel from dropping leading zeros.
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')

Title = str | tuple[str, ...]
"""A column's title, or the titles that it may have."""


class NoHeader(InputError):
    """No row names the columns that were asked for. `lacking` is the first one that was not found."""

    def __init__(self, message: str, lacking: str = "") -> None:
        super().__init__(message)
        self.lacking = lacking


class Row(NamedTuple):
    line: int
    cells: list[str]


class Flaw(NamedTuple):
    """Why a cell cannot be trusted. It is an error only if the cell is then used as a name, or as a number."""

    cause: str
    as_name: bool = True
    as_number: bool = True


Flaws = dict[int, dict[int, Flaw]]
"""The flaws of a table, by column and then by line."""


@dataclass(frozen=True)
class Sheet:
    """A header and the rows under it, as trimmed text."""

    place: str
    delimiter: str
    header: list[str]
    header_line: int
    rows: list[Row]
    """Each row is padded to the header's width. Blank rows are left out."""
    short_lines: list[int] = field(default_factory=list)
    """The line numbers of the rows that had to be padded."""
    above: list[Row] = field(default_factory=list)
    """The rows over the header, kept only where the header may take several rows."""
    flaws: Flaws = field(default_factory=dict)

    def column(self, *names: str) -> int | None:
        """Return the index of the column that has the first of these titles to be found, or None."""
        for name in names:
            found = [index for index, title in enumerate(self.header) if fold(title) == fold(name)]
            if len(found) > 1:
                raise InputError(f"{self.place}: has {len(found)} columns called {name!r}. Keep one.")
            if found:
                return found[0]
        return None

    def required(self, title: Title) -> int:
        """Return the index of a column. Raises InputError if there is none."""
        index = self.column(*_spellings(title))
        if index is None:
            raise InputError(f"{self.place}: has no column {_spellings(title)[0]!r}. Add it to the header row.")
        return index

    def require_rows(self) -> None:
        if not self.rows:
            raise InputError(f"{self.place}: has a header but no rows, so it may be cut short.")

    def require_names(self, columns: Iterable[int | None]) -> None:
        """Raise InputError if a cell of these columns cannot be trusted as a name or an id."""
        self.require_no_flaw((column for column in columns if column is not None), as_name=True)

    def require_no_flaw(self, columns: Iterable[int], *, as_name: bool) -> None:
        for column in filter(self.flaws.__contains__, columns):
            for row in self.rows:
                if (flaw := self.flaws[column].get(row.line)) and (flaw.as_name if as_name else flaw.as_number):
                    raise InputError(f"{self.place_of(row.line, column)}: {flaw.cause}")

    def place_of(self, line: int, column: int) -> str:
        """Name a cell for a message."""
        return f"{self.place}, line {line}, column {self.header[column] or column + 1!r}"


def read_sheet(path: Path, required: Sequence[Title]) -> Sheet:
    """Read a table for the verifier. Raises InputError, or UsageError for a workbook if the kit is not installed."""
    data = read_bytes(path)
    if not data.startswith(ZIP_START):
        return parse_table(decode_table(data, str(path)), path, required)
    try:
        # Only an installed kit reads workbooks. Their reader is no part of what a reviewer has to trust.
        table_file = resolve_name("counterproof.importers.tables:TableFile")
    except ModuleNotFoundError:
        raise UsageError(
            f"{path}: reading a workbook needs the installed kit. Save it as CSV, or install Counterproof."
        ) from None
    return table_file(path, data).sheet(required)


def decode_table(data: bytes, place: str) -> str:
    """Return a table's text. Raises InputError if it is empty."""
    text = decode_users_file(data, place)
    if not text[declared.end() if (declared := _SEP_LINE.match(text)) else 0 :].strip():
        raise InputError(f"{place}: is empty. Fetch or save it again.")
    return text


def parse_table(
    text: str, path: Path, required: Sequence[Title], *, optional: Sequence[str] = (), stacked: bool = False
) -> Sheet:
    """Parse JSON records, or else delimited text as `parse_sheet` does."""
    if looks_like_records(text) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return sheet_of_records(json_records(text, str(path)), str(path), is_one_list(text), required, optional)
    return parse_sheet(text, str(path), required, optional=optional, stacked=stacked)


def parse_sheet(
    text: str,
    place: str,
    required: Sequence[Title],
    *,
    optional: Sequence[str] = (),
    stacked: bool = False,
    delimiters: str = _DELIMITERS,
) -> Sheet:
    """Parse delimited text. The header is the row that names the `required` columns, under any delimiter.

    Among several such rows, the first with most of the `optional` columns wins. With `stacked`, the
    header may go on in the rows above, which are kept.
    """
    source = DelimitedText(text, place, delimiters)
    lines = list(islice(source.lines(), _HEADER_WITHIN_LINES))
    wanted = [set(map(fold, _spellings(title))) for title in required]
    known = set(map(fold, optional)).union(*wanted)
    candidates = [
        (known.intersection(titles), delimiter, number)
        for delimiter in source.delimiters
        for number, line in enumerate(lines)
        # One word alone on its line is a title, whatever it says.
        if len(titles := _folded_cells(line, delimiter)) > 1 or len(known) == len(wanted)
    ]
    found, delimiter, number = max(
        candidates,
        key=lambda each: (sum(not each[0].isdisjoint(titles) for titles in wanted), len(each[0])),
        default=(set[str](), "", 0),
    )
    _require_columns(found, required, place)
    # Each line is split by itself, since a title may open a quotation mark and never close it.
    above = [
        row
        for at, line in enumerate(lines[:number])
        for row in DelimitedText("\n" * at + line, place).rows(delimiter, strict=False)
    ]
    width = sum(map(bool, lines[number].strip().split(delimiter, MAX_TABLE_COLUMNS)))
    sheet = _read_from_header(source, delimiter, number, known)
    keys = {at for at, title in enumerate(sheet.header) if fold(title) in found}
    column = cache(partial(_ColumnSample, sheet.rows[:_SAMPLE_ROWS]))
    for line, cells in above:
        if (not stacked or any(map(is_number, cells))) and _looks_like_data(cells, column, keys, width):
            raise InputError(
                f"{place}, line {line}: looks like data, but stands above the header on line {number + 1}. "
                "Move the header to the top, or remove the line."
            )
    return replace(sheet, above=[Row(line, _titles(cells, known)) for line, cells in above]) if stacked else sheet


class DelimitedText:
    """Text to be split into rows and cells, whatever the table means."""

    def __init__(self, text: str, place: str, delimiters: str = _DELIMITERS) -> None:
        """`delimiters` are those to consider, in order of preference, unless a `sep=` line names one."""
        require_short_lines(text, place, ends="\r\n")
        if max(map(text.count, "\r\n")) > MAX_TABLE_LINES:
            raise InputError(f"{place}: is over the limit of {MAX_TABLE_LINES:,} lines in a table. Check the path.")
        declared = _SEP_LINE.match(text)
        self.place, self.delimiters = place, declared[1] if declared else delimiters
        # The end of the `sep=` line stays, so that lines keep their numbers.
        self.text = without_file_marks(text[declared.end() if declared else 0 :])

    def lines(self) -> Iterator[str]:
        return (match[0] for match in _LINE.finditer(self.text))

    def rows(self, delimiter: str, *, skip: int = 0, strict: bool = True) -> Iterator[Row]:
        """Yield the rows that hold any text, with their cells trimmed, after the first `skip` lines."""
        lines = self._within_limit(islice(enumerate(self.lines(), start=1), skip, None), delimiter)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        start = skip + 1
        try:
            for written in reader:
                if any(cells := [cell.strip() for cell in written]):
                    yield Row(start, cells)
                start = skip + reader.line_num + 1
        except csv.Error as error:
            cause = f"is not valid CSV ({error})"
            if "field limit" in cause:
                cause = f"has a cell over the limit of {csv.field_size_limit():,} characters"
            raise InputError(f"{self.place}, line {start}: {cause}. Check the quotation marks.") from None

    def evenest_delimiter(self, read: Callable[[str], Iterator[Row]]) -> str | None:
        """Return the delimiter that gives most rows the same width, or None if none splits any row.

        This is for a table whose titles are not known in advance.
        """
        shares: dict[str, float] = {}
        errors: dict[str, InputError] = {}
        for delimiter in self.delimiters:
            try:
                widths = [len(row.cells) for row in islice(read(delimiter), _SAMPLE_ROWS)]
            except InputError as error:
                errors[delimiter] = error
            else:
                commonest = max(Counter(width for width in widths if width > 1).values(), default=0)
                shares[delimiter] = commonest / max(len(widths), 1)
        best = max(shares.values(), default=0)
        if errors and best < 0.5:
            raise errors[max(errors, key=self.text.count)]
        return max(shares, key=shares.__getitem__) if best else None

    def _within_limit(self, lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[str]:
        for number, line in lines:
            if len(line) > MAX_TABLE_COLUMNS and line.count(delimiter) >= MAX_TABLE_COLUMNS:
                raise InputError(
                    f"{self.place}, line {number}: is over the limit of {MAX_TABLE_COLUMNS:,} cells in a row. "
                    "Write one record on each line."
                )
            yield line


def json_records(text: str, place: str) -> Iterator[tuple[int, Node]]:
    """Yield each record of JSON Lines with its line, or each record of one JSON list with its number.

    NaN is let through, because Python writes it for a missing value.
    """
    if is_one_list(text):
        yield from enumerate(Node(parse_json(text, place, allow_nan=True), place).elements(empty=True), start=1)
        return
    if re.match(r"\s*\{\s*\n", text):
        raise InputError(f"{place}: has a JSON object on several lines. Give a list of records, or one on each line.")
    require_short_lines(text, place)
    # Only LF ends a line: U+2028 may stand inside a string.
    for number, line in enumerate(text.split("\n"), start=1):
        if line := line.lstrip("\ufeff").strip(" \t\r"):
            yield number, Node(parse_json(line, place, first_line=number, allow_nan=True), f"{place}, line {number}")


def looks_like_records(text: str) -> bool:
    """Say whether the text begins as JSON records do. A bracket is not enough, since a title may begin with one."""
    return bool(re.match(r"\s*(?:\{|\[\s*[{\]])", text))


def is_one_list(text: str) -> bool:
    return bool(re.match(r"\s*\[", text))


def is_json_lines(text: str) -> bool:
    """Say whether the text has a record on each of its first two lines, and so cannot be one JSON document."""
    return bool(re.match(r"\s*\{[^\n]*\}[ \t\r]*\n\s*\ufeff?\{", text))


def is_untitled(title: str) -> bool:
    """Say whether a title is empty, or is the one that pandas or R invents for its own row numbers."""
    return not title or bool(_ROW_NUMBERS.fullmatch(title))


def extension_of(name: str) -> str:
    """Return a file name's extension in lower case. The end of a number or a version is not one."""
    extension = splitext(name)[1].lower()
    return extension if extension[1:].isalpha() else ""


def _read_from_header(source: DelimitedText, delimiter: str, above_header: int, known: set[str]) -> Sheet:
    below = source.rows(delimiter, skip=above_header)
    written = next(below).cells
    header = _titles(written, known)
    titled = len(header) - len(list(takewhile("".__eq__, reversed(header))))
    rows: list[Row] = []
    width, padding, keeps_text = titled, 0, '="' in source.text
    for line, cells in below:
        # Files joined end to end repeat their header, and what stands over it.
        if cells == written or (cells[0].startswith(("sep=", "#TYPE ")) and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            from_r = " If R wrote it, give row.names = FALSE." * (len(cells) == len(header) + 1 and not rows)
            raise InputError(
                f"{source.place}, line {line}: has {len(cells)} cells under a header of {len(header)}. Put quotation "
                f"marks round any cell that holds {delimiter!r}.{from_r}"
            )
        if keeps_text:
            cells = [match[1] if (match := _KEPT_AS_TEXT.fullmatch(cell)) else cell for cell in cells]
        del cells[len(header) :]
        if len(cells) != width:
            padding += len(rows) * (len(cells) - width) if len(cells) > width else width - len(cells)
            width = max(width, len(cells))
            _require_little_padding(padding, width, source.place)
        rows.append(Row(line, cells))
    short_lines = [row.line for row in rows if len(row.cells) < titled]
    for _, cells in rows:
        cells += [""] * (width - len(cells))
    return Sheet(source.place, delimiter, header[:width], above_header + 1, rows, short_lines)


def sheet_of_records(
    nodes: Iterable[tuple[int, Node]], place: str, is_listed: bool, required: Sequence[Title], optional: Sequence[str]
) -> Sheet:
    names = {fold(name): name for title in (*required, *optional) for name in _spellings(title)}
    no_name = Flaw("must be text or a whole number.", as_number=False)
    records: dict[int, dict[str, str]] = {}
    columns: dict[str, int] = {}
    flaws: Flaws = {}
    for line, node in nodes:
        record = records[line] = {}
        for key, value in node.mapping().items():
            title = names.get(fold(key), key.strip())
            if title in record:
                node[key].fail("is given twice, in different spellings. Keep one.")
            value = as_whole_number(value)
            record[title], column = "" if value is None else str(value).strip(), columns.setdefault(title, len(columns))
            if value is not None and type(value) not in (str, int, bool):
                flaws.setdefault(column, {})[line] = no_name
        if len(columns) > MAX_TABLE_COLUMNS:
            node.fail(f"is over the limit of {MAX_TABLE_COLUMNS:,} columns in a table. Leave out those not used.")
    _require_columns(set(map(fold, columns)), required, place)
    _require_little_padding(sum(len(columns) - len(record) for record in records.values()), len(columns), place)
    rows = [Row(line, [record.get(title, "") for title in columns]) for line, record in records.items()]
    place += " (each record counts as a line)" * is_listed
    return Sheet(place, ",", _titles(columns, set(names)), 0, rows, flaws=flaws)


class _ColumnSample:
    """What one column holds in the first rows below the header."""

    def __init__(self, rows: Sequence[Row], at: int) -> None:
        self.texts = {text for row in rows for text in row.cells[at : at + 1] if not is_missing(text)}
        self.has_numbers = bool(self.texts) and all(map(number_readings, self.texts))
        self.extensions = set(map(extension_of, self.texts))
        self.has_plain_ids = self.has_numbers or (bool(self.texts) and "" not in self.extensions)

    def has_files_like(self, cell: str) -> bool:
        return bool(extension := extension_of(cell)) and extension in self.extensions and {":", "*"}.isdisjoint(cell)


def _looks_like_data(cells: Sequence[str], column: Callable[[int], _ColumnSample], keys: set[int], width: int) -> bool:
    """Say whether a row above the header is data, and no title. Sorting a file can move its header down.

    `keys` are the columns that say what a row is about, and `width` counts the columns that have a title.
    """
    if cells[0].startswith("#") or len(cells) < min(2, width):
        return False
    filled = {at: cell for at, cell in enumerate(cells) if not is_missing(cell)}
    if any(column(at).has_files_like(filled[at]) for at in keys & filled.keys()):
        return True
    numbers = {at for at, cell in filled.items() if column(at).has_numbers and number_readings(cell)}
    words = {at for at in filled if column(at).has_numbers} - numbers
    has_keys, is_label = filled.keys() >= keys, next(filter(None, cells)).endswith(":")
    is_phrase = 0 in keys and column(0).has_plain_ids and len(cells[0].split()) >= _PHRASE_WORDS
    if len(cells) < width:
        return has_keys and bool(numbers - keys) and not (is_label or is_phrase)
    is_familiar = numbers or any(cell in column(at).texts for at, cell in filled.items())
    if not is_familiar and (is_label or is_phrase or (words and not has_keys)):
        return False
    return sum(any(map(str.isalnum, cell)) for cell in cells) >= max(len(keys), 2)


def _require_columns(folded_titles: set[str], required: Sequence[Title], place: str) -> None:
    if lacking := [_spellings(each)[0] for each in required if folded_titles.isdisjoint(map(fold, _spellings(each)))]:
        raise NoHeader(
            f"{place}: no header row names the column {', '.join(map(repr, lacking))}. The table needs "
            f"{', '.join(_spellings(each)[0] for each in required)}.",
            lacking[0],
        )


def _require_little_padding(empty_cells: int, width: int, place: str) -> None:
    if empty_cells > MAX_TABLE_CELLS:
        raise InputError(
            f"{place}: has {width:,} columns, and its rows leave out over {MAX_TABLE_CELLS:,} of their cells. "
            "Remove the columns that are not used."
        )


def _spellings(title: Title) -> tuple[str, ...]:
    return (title,) if isinstance(title, str) else title


def _folded_cells(line: str, delimiter: str) -> list[str]:
    cells = filter(None, line.split(delimiter, MAX_TABLE_COLUMNS))
    return [folded for cell in cells if len(cell) <= _LONGEST_TITLE and (folded := fold(cell))]


def _titles(cells: Iterable[str], known: set[str]) -> list[str]:
    return ["" if is_untitled(cell) and fold(cell) not in known else cell for cell in cells]
