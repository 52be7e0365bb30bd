"""Tell a table's titles, headings and data rows apart, and give each value the labels of its row and its column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .printed.grid import Cell, PrintedTable
from .printed.numbers import is_placeholder, looks_like_value, readings, split_values
from .synonyms import VAGUE_PARTS, VERSUS
from .vocabulary import LONGEST_HEADING, Label, LabelReader, Meaning, Vocabulary, key, together

# Opacities, class counts and percentiles.
_NUMERIC_HEADING = re.compile(r"(?:[0-9]{1,3}|2\.5|97\.5) ?%?")
_JOINT = re.compile(r" on | ?\(|[:,]? ")
_MOST_JOINTS = 8
_DATASET = re.compile(r"(?=.{4,40}$)(?!.*based)[A-Z][a-z]*[A-Z0-9][\w+-]*(?: [A-Z0-9][\w+-]*)?")
_BOUNDS = frozenset({"lower", "upper"})


@dataclass
class Block:
    """Rows under one header. A table has several if it starts again with new headings."""

    header: list[list[Cell]] = field(default_factory=list)
    body: list[tuple[str, list[Cell]]] = field(default_factory=list)
    """Each row, after the name of its section."""
    titles: list[str] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)
    """Lines below the last row, which may give the scale or the intervals' level."""


def blocks_of(table: PrintedTable, label_reader: LabelReader) -> Iterator[Block]:
    block, section, is_fresh = Block(), "", False
    for row in table.rows:
        filled = [cell for cell in dict.fromkeys(row) if cell.text]
        if block.header and _is_data(row, block, label_reader):
            block.body.append((section, row))
            block.footnotes.clear()
            is_fresh = False
        elif len(filled) == 1 and _is_title(filled[0], row, block, label_reader.vocabulary):
            if block.header:
                section, is_fresh = filled[0].text, True
                block.footnotes.append(section)
            else:
                block.titles.append(filled[0].text)
        else:
            if block.body:
                block.footnotes.clear()  # they are the next block's title
                yield block
                block, section = Block(titles=block.titles), section if is_fresh else ""
            block.header.append(row)
    yield block


def _is_data(row: list[Cell], block: Block, label_reader: LabelReader) -> bool:
    kind_headed = label_reader.vocabulary.kind_headed
    first, others = row[0], [cell for cell in row if cell.text and cell is not row[0]]
    if numeric := [cell for cell in others if _has_number(cell.text, label_reader)]:
        is_corner = not first.text or first is block.header[-1][0] or kind_headed(first.text)
        is_long = len(numeric) < len(others) and any(label_reader.name(cell.text, "model") for cell in row)
        is_heading = is_corner and not is_long and all(_NUMERIC_HEADING.fullmatch(cell.text) for cell in numeric)
        return bool(block.body) or not is_heading
    if not others:
        return False
    if label_reader.name(first.text, "model") or is_placeholder(others[-1].text):
        return True
    if not block.body or kind_headed(first.text):
        return False
    if first.text and (meaning := label_reader.read(first.text)) and meaning.names_a_result:
        return True
    return any(looks_like_value(cell.text) and not label_reader.read(cell.text) for cell in others)


def is_dataset_like(text: str) -> bool:
    """Whether a label looks like a dataset's name, as `TN3K` and `IU X-Ray` do, but `Liver` and `ET` do not."""
    return bool(_DATASET.fullmatch(text))


def _has_number(text: str, label_reader: LabelReader) -> bool:
    """A line of units such as `(mm)` has none."""
    found = (part for piece in split_values(text) for reading in readings(piece).values() for part in reading)
    return any(part.role != "other" or not label_reader.read(text) for part in found)


def _is_title(cell: Cell, row: list[Cell], block: Block, vocabulary: Vocabulary) -> bool:
    if block.body:
        return True
    if cell is row[0]:
        return not vocabulary.kind_headed(cell.text)
    # A heading never spans more than the one above it.
    return bool(block.header) and len({a for a, b in zip(block.header[-1], row, strict=True) if b is cell}) > 1


class Entry(NamedTuple):
    """A cell that holds a value."""

    cell: Cell
    row: int
    column: int
    headings: tuple[Label, ...]
    row_labels: tuple[Label, ...]
    holds_interval: bool
    """Its row or column continues another, so that a lone number in it is no estimate."""


class _Line(NamedTuple):
    labels: tuple[Label, ...]
    holds_interval: bool = False


class Layout:
    def __init__(self, block: Block, label_reader: LabelReader, *, has_spans: bool) -> None:
        self._block, self._label_reader = block, label_reader
        self._kind_headed = label_reader.vocabulary.kind_headed
        self._rows = [row for _, row in block.body]
        self._header = block.header if has_spans else _with_groups_spread(block.header, label_reader.vocabulary)
        self._paths = [[cell for cell in dict.fromkeys(path) if cell.text] for path in zip(*self._header, strict=True)]
        self._kinds = {at: kind for at in range(len(self._paths)) if (kind := self._kind_listed(at))}
        self._models_in_rows = "model" in self._kinds.values() or self._rows_name_more_models()
        self._value_columns = [at for at in range(len(self._paths)) if self._holds_values(at)]
        self._label_columns = sorted(set(range(len(self._paths))) - set(self._value_columns))
        self._roles = {at: self._role(at) for at in self._label_columns}

    def _role(self, at: int) -> str | int:
        """Return what a column lists. A later column with the same role replaces it, as in a table of two halves."""
        starts_half = at - 1 in self._value_columns or at == 0 or self._kinds.get(at) == "model"
        is_of_models = any(self._label_reader.name(row[at].text, "model") for row in self._rows)
        if is_of_models and starts_half and self._kinds.get(at, "model") == "model":
            return "model"
        return self._leaf(at) or at

    def entries(self) -> Iterator[Entry]:
        columns, sections = self._columns(), self._sections()
        sides = {at: self._label_columns_of(at) for at in self._value_columns}
        rows = {side: self._row_lines(side) for side in set(sides.values())}
        for number, (section, row) in enumerate(self._block.body):
            for at, column in columns.items():
                if row[at].text and not (at and row[at] is row[at - 1] and column.holds_interval):
                    line = rows[sides[at]][number]
                    holds_interval = column.holds_interval or line.holds_interval
                    yield Entry(row[at], number, at, column.labels, sections[section] + line.labels, holds_interval)

    def label_headings(self) -> dict[Cell, str]:
        """Return the heading above each cell that labels a row."""
        return {row[at]: self._leaf(at) for at in self._label_columns for row in self._rows}

    def _leaf(self, at: int) -> str:
        return self._paths[at][-1].text if self._paths[at] else ""

    def _kind_listed(self, at: int) -> str | None:
        """`Model` in a corner may head the row of models instead, so the column must name one."""
        kind = self._kind_headed(self._leaf(at))
        texts, reader = {row[at].text for row in self._rows} - {""}, self._label_reader
        if kind == "condition":
            meanings = (reader.read(text, models=False, without=frozenset({"endpoint"})) for text in texts)
            if any(meaning and meaning.names.get(kind) for meaning in meanings):
                return kind
        return kind if kind and any(reader.name(text, kind) for text in texts) else None

    def _rows_name_more_models(self) -> bool:
        def models(rows: Sequence[Sequence[Cell]]) -> int:
            return len({cell.text for row in rows for cell in row if self._label_reader.name(cell.text, "model")})

        return models(self._rows) >= max(models(self._header), 1)

    def _holds_values(self, at: int) -> bool:
        texts = [row[at].text for row in self._rows if row[at].text]
        if at in self._kinds or any(self._label_reader.name(text, "model") for text in texts if not readings(text)):
            return False
        heading = self._heading(self._leaf(at))
        if at and heading and heading.names.keys() & {"endpoint", "part", "model", "class", *VERSUS}:
            return True
        return any(looks_like_value(text) and (readings(text) or not self._label_reader.read(text)) for text in texts)

    def _heading(self, text: str) -> Meaning | None:
        return self._label_reader.read(
            text, models=not self._models_in_rows, without=frozenset(self._kinds.values()) - {"study"}
        )

    def _columns(self) -> dict[int, _Line]:
        groups = {cell: self._heading(cell.text) for at in self._value_columns for cell in self._paths[at][:-1]}
        # Beside a group that names a study or a condition, an unknown one is likely to name another.
        telling = {cell for cell, meaning in groups.items() if meaning and meaning.names_a_result}
        strict = {cell for row in self._header if telling & set(row) for cell in row}
        columns: dict[int, _Line] = {}
        owner: int | None = None
        for at in self._value_columns:
            path = self._paths[at]
            labels = tuple(Label(c.text, "--column", self._heading(c.text), c not in strict, True) for c in path[:-1])
            labels += self._leaf_labels(path[-1].text) if path else ()
            shares_heading = at - 1 in columns and bool(path) and path == self._paths[at - 1]
            is_sequel = not path or _names_only_interval(labels[-1:]) or shares_heading
            if shares_heading and _names_only_interval(labels[-1:]) and columns[at - 1].holds_interval:
                columns[at] = _bound(columns[at - 1], "upper")
                columns[at - 1] = _bound(columns[at - 1], "lower")
            elif owner is not None and _is_spread_of(labels, columns[owner].labels) and self._may_continue(at, owner):
                columns[at] = _Line(columns[owner].labels + labels[-1:])
            elif is_sequel and owner is not None and self._may_continue(at, owner):
                columns[at] = _Line(columns[owner].labels + (() if shares_heading else labels[-1:]), True)
            else:
                columns[at] = _Line(self._as_phrase(labels, at), bool(labels) and _names_only_interval(labels[-1:]))
                owner = owner if _names_part(labels) else at
        return columns

    def _leaf_labels(self, text: str) -> tuple[Label, ...]:
        """One heading may join an endpoint with a model or a dataset, as `F1 (ResNet)` and `Dice on TN3K` do."""
        # Beside `Sp`, `Se` is no standard error.
        is_sensitivity = key(text) == "se" and "sp" in self._leaf_keys and not self._label_reader.settled(text)
        if (whole := self._heading("sensitivity" if is_sensitivity else text)) or len(text) > LONGEST_HEADING:
            return (Label(text, "--column", whole),)
        may_be_data = not self._label_reader.vocabulary.names["class"]
        for cut in islice(_JOINT.finditer(text), _MOST_JOINTS):
            sides = text[: cut.start()], text[cut.end() :].removesuffix(")" * ("(" in cut[0]))
            for own, other in (sides, sides[::-1]):
                if not (measured := self._heading(own)) or not measured.names.get("endpoint"):
                    continue
                named = self._label_reader.settled(other) or (
                    None if self._models_in_rows else self._label_reader.name(other, "model")
                )
                # What stands beside F1 is as often a labeller, as in `F1 (CheXbert)`.
                is_data = cut[0] == " on " or (may_be_data and is_dataset_like(other) and "f1" not in key(own))
                if named or (is_data and is_dataset_like(other.upper())):
                    return Label(other, "--column", named, True, True), Label(own, "--column", measured)
        is_data = may_be_data and self._models_in_rows and not self._heads_endpoints and is_dataset_like(text)
        return (Label(text, "--column", None, is_data, is_data),)

    @cached_property
    def _leaf_keys(self) -> set[str]:
        return {key(self._leaf(at)) for at in self._value_columns}

    @cached_property
    def _heads_endpoints(self) -> bool:
        leaves = (self._heading(self._leaf(at)) for at in self._value_columns)
        return any(meaning and "endpoint" in meaning.names for meaning in leaves)

    def _may_continue(self, at: int, owner: int) -> bool:
        groups = self._paths[at][:-1]
        return _names_only_interval(
            [Label("", "", self._heading(c.text)) for c in groups if c not in self._paths[owner]]
        )

    def _as_phrase(self, labels: tuple[Label, ...], at: int) -> tuple[Label, ...]:
        """Headings on two lines may be one name: `Recommendation` over `change`, or `ΔFN` over `F1-5`."""
        for start in range(len(labels) - 1 - (len(labels) > len(self._paths[at]))):
            text, meanings = " ".join(label.text for label in labels[start:]), [each.meaning for each in labels[start:]]
            is_clear = all(meanings) and not together(filter(None, meanings)).is_contradictory
            if whole := self._label_reader.settled(text) or (None if is_clear else self._heading(text)):
                return (*labels[:start], Label(text, "--column", whole))
        return labels

    def _sections(self) -> dict[str, tuple[Label, ...]]:
        texts = {section for section, _ in self._block.body if section}
        meanings = {text: self._beside_rows(text, models=not self._models_in_rows) for text in texts}
        is_optional = not any(meaning and meaning.names_a_result for meaning in meanings.values())
        return {"": ()} | {
            text: (Label(text, "--row", meaning, is_optional, True),) for text, meaning in meanings.items()
        }

    def _label_columns_of(self, at: int) -> tuple[int, ...]:
        """Where two halves of a table stand side by side, each has labels of its own."""
        nearest: dict[str | int, int] = {}
        for column, role in self._roles.items():
            if column < at or role not in nearest:
                nearest[role] = column
        return tuple(sorted(nearest.values()))

    def _row_lines(self, side: tuple[int, ...]) -> list[_Line]:
        labelled = [self._labels_down(at) for at in side]
        lines: list[_Line] = []
        above: list[Label | None] = [None] * len(side)
        for number, row in enumerate(self._rows):
            own = [column[number] for column in labelled]
            printed = tuple(filter(None, own))
            is_repeated = bool(number) and all(not row[at].text or row[at] is self._rows[number - 1][at] for at in side)
            if lines and (is_repeated or _names_only_interval(printed)):
                lines.append(_Line(tuple(filter(None, above)) + (() if is_repeated else printed), True))
                continue
            # A name that is printed once stands for the rows below it, if the table starts that way.
            blank = next((at for at, label in enumerate(own) if label), 0)
            above = [above[at] if at < blank and labelled[at][0] else own[at] for at in range(len(own))]
            lines.append(_Line(tuple(filter(None, above))))
        return lines

    def _labels_down(self, at: int) -> list[Label | None]:
        kind, texts = self._kinds.get(at), [row[at].text for row in self._rows]
        meanings = {text: self._row_label(text, kind) for text in set(texts) if text}
        is_optional = not self._kind_headed(self._leaf(at)) and not any(
            m and m.names_a_result for m in meanings.values()
        )
        meanings = {text: meaning for text, meaning in meanings.items() if meaning or not is_placeholder(text)}
        # The bundle may know its dataset by another name. But a column called `Study` as often lists papers.
        is_of_data = self._kind_headed(self._leaf(at)) == "study" and key(self._leaf(at)) != "study"
        if is_of_data and not any(meaning and meaning.names for meaning in meanings.values()):
            return [Label(text, "--row", Meaning(), may_name_data=True) if text in meanings else None for text in texts]
        is_constant = len(meanings) == 1 and len(texts) > 1 and not any(meanings.values())
        return [
            Label(text, "--row", meanings[text], is_optional, is_constant) if text in meanings else None
            for text in texts
        ]

    def _row_label(self, text: str, kind: str | None) -> Meaning | None:
        named = self._label_reader.name(text, kind) if kind else None
        return named or self._beside_rows(text, models=self._models_in_rows and "model" not in self._kinds.values())

    def _beside_rows(self, text: str, *, models: bool) -> Meaning | None:
        """`Full` heads a column of refusals, but beside a row it is more likely a panel."""
        meaning = self._label_reader.read(text, models=models)
        is_vague = meaning and not meaning.names_a_result and text.casefold() in VAGUE_PARTS
        return self._label_reader.settled(text) if is_vague else meaning


def _with_groups_spread(header: list[list[Cell]], vocabulary: Vocabulary) -> list[list[Cell]]:
    """Repeat a merged heading over the empty cells that a spreadsheet saves after it."""
    spread = [list(row) for row in header]
    for level, row in enumerate(spread[:-1]):
        for at in range(2, len(row)):
            starts_group = any(above[at].text for above in header[: level + 1])
            if not starts_group and header[-1][at].text and header[-1][at - 1].text:
                row[at] = row[at] if vocabulary.kind_headed(row[at - 1].text) else row[at - 1]
    return spread


def _names_only_interval(labels: Sequence[Label]) -> bool:
    def does(meaning: Meaning | None) -> bool:
        if not meaning or meaning.names_a_result or "estimate" in meaning.flags:
            return False
        return meaning.names["part"] <= _BOUNDS if meaning.names else "interval" in meaning.flags

    return all(does(label.meaning) for label in labels)


def _is_spread_of(labels: Sequence[Label], before: Sequence[Label]) -> bool:
    """`SD` or `± SE` gives the spread of the column before it, but `Mean ± SD` has estimates of its own."""
    own, other = (each[-1].meaning if each else None for each in (labels, before))
    is_spread = own and not own.names and own.flags & {"spread", "estimate"} == {"spread"}
    return bool(is_spread and (not other or other.names_a_result))


def _names_part(labels: Sequence[Label]) -> bool:
    return any(label.meaning and "part" in label.meaning.names for label in labels)


def _bound(line: _Line, which: str) -> _Line:
    return _Line((*line.labels, Label("", "--column", Meaning.of("part", [which]))), True)
