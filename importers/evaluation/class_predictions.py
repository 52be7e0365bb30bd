"""Find the columns that hold one run's scores and decisions, and read them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...formats.cell_values import fold, is_missing, is_number
from ...formats.errors import InputError, UsageError
from ...formats.messages import some_of
from ..tables import read_numbers
from . import EvaluationOptions, Records
from .class_names import BARE, PREDICTED, SCORED, Title, is_attribute, key_of, read_title, split_labels, yes_or_no

ByClass = dict[str, list[float | None]]
"""For each class, a value for each row, or None for a gap."""


class Layout(NamedTuple):
    scores: Mapping[str, int]
    decisions: Mapping[str, int]
    """This and `scores` give each class's column."""
    labels: int | None = None


class Predictions:
    """One run's columns. `taken` are the titles of those that hold the truth."""

    def __init__(self, records: Records, options: EvaluationOptions, taken: Sequence[str] = ()) -> None:
        self.records, self.sheet, self._options = records, records.sheet, options
        self.titles = {at: title for at, title in records.titles().items() if title not in taken}
        if options.prediction_column:
            at = self.sheet.required(options.prediction_column)
            self.titles = {at: self.sheet.header[at]}
        self.is_untitled = not any(self.titles.values())

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.sheet.rows]

    @cached_property
    def roles(self) -> dict[int, Title]:
        return {at: read_title(title) for at, title in self.titles.items() if title}

    def named(self, role: str) -> dict[str, int]:
        return {title.name: at for at, title in self.roles.items() if title.role == role and title.name}

    def by_class(self, classes: Sequence[str]) -> dict[str, dict[str, int]]:
        """Return, for each role, the column that is titled after each of these classes."""
        keys, found = class_keys(classes, self._options), {role: dict[str, int]() for role in (SCORED, PREDICTED, BARE)}
        for at, title in self.roles.items():
            # A class may itself have a name such as "High risk".
            role, name = Title(BARE, self.titles[at]) if key_of(self.titles[at]) in keys else title
            if (its := keys.get(key_of(name))) and role in found and (first := found[role].setdefault(its, at)) != at:
                raise UsageError(
                    f"{self.sheet.place}: both {self.titles[first]!r} and {self.titles[at]!r} could be for the class "
                    f"{its!r}. Give --ignore-column for one of them."
                )
        return found

    def layout(self, classes: Sequence[str], other_labels: Sequence[str]) -> Layout:
        """Find each class's score and decision. Raises UsageError unless the columns give them in just one way."""
        if self.is_untitled and len(self.titles) > 1:
            groups = {BARE: self._in_order(classes)}
        else:
            groups = self.by_class(classes)
        scores, decisions = {}, {}
        for role, columns in groups.items():
            if role == SCORED or not all(map(self._has_flags, columns.values())):
                scores = scores or columns
            elif role == PREDICTED or not scores:  # beside scores, a class's own title is a copy of the truth
                decisions = decisions or columns
        plain = {
            role: [at for at, its in self.roles.items() if its == (role, "")] for role in (SCORED, PREDICTED, BARE)
        }
        is_chosen = len(self.titles) == 1 and (self.is_untitled or self._options.prediction_column)
        if len(self.titles) == 1 and not is_chosen:
            # A challenge's entry has the title of the truth's own column.
            ((at, title),) = self.titles.items()
            if plain[BARE] or fold(title) in ("target", "targets", "y"):
                plain[BARE], is_chosen = [at], len(classes) == 1 and self.holds_shares(at)
        if is_chosen and not (scores or decisions or plain[SCORED]):
            plain[PREDICTED] = list(self.titles)
        if len(classes) == 1 and not scores:
            labels = {key_of(label) for label in (*classes, *other_labels)}
            numeric = [at for at in plain[PREDICTED] if self._has_scores(at, labels)]
            plain[PREDICTED] = [at for at in plain[PREDICTED] if at not in numeric]
            found = plain[SCORED] + numeric
            if not (found or decisions or plain[PREDICTED]):
                found = self._possible_scores(labels)
                self._only([*found, *plain[BARE]])
            scores = dict.fromkeys(classes, at) if (at := self._only(found)) is not None else {}
        label = None if decisions else self._only(plain[PREDICTED] or ([] if scores else plain[BARE]))
        if scores or decisions or label is not None:
            return Layout(scores, decisions, label)
        if plain[SCORED]:
            raise UsageError(
                f"{self.sheet.place}: has a single column of scores, but the truth has {some_of(classes, 20)}. Say "
                "which class it scores with --positive-class NAME."
            )
        raise UsageError(
            f"{self.sheet.place}: has no column for {some_of(classes, 20)}. {self.columns_found()} Title each column "
            "after its class, as in prob_CLASS, or give --prediction-column TITLE for labels or a single score."
        )

    def beside_possible_truth(self, layout: Layout) -> list[str]:
        """Return the unused columns' titles, if the columns read as decisions could be a copy of the truth."""
        used = [*layout.decisions.values()] if layout.labels is None else [layout.labels]
        if layout.scores or any(at not in self.roles or self.roles[at].role == PREDICTED for at in used):
            return []
        return [
            title
            for at, title in self.titles.items()
            if at not in used and not is_attribute(title) and len(set(self.cells(at))) > 1
        ]

    def columns_found(self) -> str:
        return f"Its columns are {some_of((repr(title) for title in self.sheet.header), 30)}."

    def _in_order(self, classes: Sequence[str]) -> dict[str, int]:
        columns, own = list(self.titles), class_keys(classes, self._options)
        order = self._options.classes or (["0", "1"] if list(classes) == ["1"] else classes)
        if len(order) != len(columns):
            raise UsageError(
                f"{self.sheet.place}: has {len(columns)} untitled columns, and the classes are {some_of(order, 20)}. "
                "Name every column, in order, with --classes A,B,..."
            )
        return {own[key_of(name)]: at for name, at in zip(order, columns, strict=True) if key_of(name) in own}

    def _only(self, columns: Sequence[int]) -> int | None:
        if len(columns) > 1:
            raise UsageError(
                f"{self.sheet.place}: any of {some_of(repr(self.titles[at]) for at in columns)} could hold the "
                "predictions. Choose one with --prediction-column TITLE."
            )
        return columns[0] if columns else None

    def _has_flags(self, column: int) -> bool:
        return all(yes_or_no(text) in ("0", "1", "") for text in set(self.cells(column)))

    def _has_scores(self, column: int, labels: Iterable[str]) -> bool:
        texts = {text for text in self.cells(column) if not is_missing(text)}
        return all(map(is_number, texts)) and not (self._has_flags(column) or set(map(key_of, texts)) <= set(labels))

    def _possible_scores(self, labels: set[str]) -> list[int]:
        """Return the columns that could score a binary task, though their titles name no class of the truth."""
        return [
            at
            for at, (role, name) in self.roles.items()
            if name and key_of(name) not in labels and yes_or_no(name) != "0" and fold(name) != "confidence"
            if role in (SCORED, PREDICTED) or (role == BARE and self.holds_shares(at))
        ]

    def holds_shares(self, column: int) -> bool:
        """Say whether a column has only numbers from 0 to 1, and could be a class's probability."""
        if is_attribute(self.titles[column]) or not self._has_scores(column, ()):
            return False
        return all(0 <= (value or 0) <= 1 for (value,) in read_numbers(self.sheet, [column], largest=1))

    def scores(self, columns: Mapping[str, int]) -> ByClass:
        rows = read_numbers(self.sheet, list(columns.values()), largest=1)
        return {name: [row[at] for row in rows] for at, name in enumerate(columns)}

    def decisions(
        self, layout: Layout, classes: Sequence[str], other_labels: Sequence[str]
    ) -> tuple[ByClass, list[str]]:
        """Return the decisions, and the predicted labels that the truth never has."""
        if layout.labels is None:
            found: ByClass = {}
            for name, at in layout.decisions.items():
                cells = self.cells(at)
                flags = {text: float(flag) if (flag := yes_or_no(text)) else None for text in set(cells)}
                found[name] = [flags[text] for text in cells]
            return found, []
        cells, keys = self.cells(layout.labels), class_keys(classes, self._options)
        if len(classes) == 1 and not other_labels and self._has_flags(layout.labels):
            return self.decisions(Layout({}, {classes[0]: layout.labels}), classes, ())
        self.sheet.require_names([layout.labels])
        labels = split_labels(cells, [*classes, *other_labels])
        named = {
            text: None if its is None else {keys.get(key_of(each)) for each in its} for text, its in labels.items()
        }
        known = {*keys, *map(key_of, other_labels)}
        strange = {each: text for text, its in labels.items() for each in its or () if key_of(each) not in known}
        never = [name for name in classes if not any(name in its for its in named.values() if its)]
        if strange and (never or (len(classes) == 1 and not other_labels)):
            label, text = next(iter(strange.items()))
            raise InputError(
                f"{self.sheet.place_of(self.sheet.rows[cells.index(text)].line, layout.labels)}: {label[:40]!r} is no "
                f"label of the truth, which has {some_of([*classes, *other_labels], 20)}. Spell the labels alike, or "
                "list every class in the order of its number with --classes A,B,..."
            )
        said = [named[text] for text in cells]
        return {name: [None if its is None else float(name in its) for its in said] for name in classes}, list(strange)


def class_keys(classes: Sequence[str], options: EvaluationOptions) -> dict[str, str]:
    """Return the class that each spelling means. The numbers from 0 stand for the names given with --classes."""
    keys = {key_of(name): name for name in classes}
    if len(options.classes) > 1 and not any(map(is_number, options.classes)):
        keys |= {str(at): keys[key_of(name)] for at, name in enumerate(options.classes) if key_of(name) in keys}
    if list(classes) == ["1"]:
        keys |= dict.fromkeys(("yes", "positive", "pos"), "1")
    return keys
