"""Read the true classes, from a 0/1 column for each class or from one column of labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NoReturn

from ...formats.cell_values import is_number
from ...formats.errors import InputError, UsageError
from ...formats.messages import some_of
from ...scoring.audits.evaluation.classification import UNKNOWN
from . import EvaluationOptions, Joined
from .class_names import BARE, TRUE, in_natural_order, key_of, read_title, split_labels, yes_or_no
from .files import agreed_cells

_MARKS = {"positive": "1", "negative": "0", "ignore": UNKNOWN}
_MOST_GRADES = 20
"""Labels may be decimals, as half grades are, but not this many."""


class TruthColumns:
    """The columns that could hold the truth. Without a file of its own, it is in every file of predictions."""

    def __init__(self, joined: Joined, options: EvaluationOptions) -> None:
        self._joined, self._options = joined, options
        self._records = joined.truth or next(iter(joined.predictions.values()))
        self.sheet, self.titles = self._records.sheet, self._records.titles()
        self.summary: list[str] = []
        if options.truth_column:
            at = self.sheet.required(options.truth_column)
            self.titles = {at: self.sheet.header[at]}
        self._roles = {at: read_title(title) for at, title in self.titles.items()}

    def cells(self, column: int) -> Mapping[str, str]:
        if self._joined.truth is None:
            return agreed_cells(self._joined, self.titles[column])
        return {item: row.cells[column] for item, row in self._records.rows().items()}

    def label_columns(self) -> list[int]:
        if len(self.titles) == 1 and (self._options.truth_column or not any(self.titles.values())):
            ((at, (_, name)),) = self._roles.items()
            return [] if name and self.is_binary(at) else [at]
        plain = {
            role: [at for at, its in self._roles.items() if its == (role, "") and self.titles[at]]
            for role in (TRUE, BARE)
        }
        return plain[TRUE] or plain[BARE]

    def label_column(self) -> int | None:
        if len(found := self.label_columns()) > 1:
            self.refuse(f"any of {some_of(repr(self.titles[at]) for at in found)} could hold the truth.")
        return found[0] if found else None

    def class_columns(self) -> dict[str, int]:
        """Return the columns of yes and no, each under the name of its class."""
        if len(self.titles) > 1 and not any(self.titles.values()):
            names = self._options.classes or [str(at) for at in range(len(self.titles))]
            if len(names) != len(self.titles):
                self.refuse(f"has {len(self.titles)} untitled columns, but --classes names {len(names)}.")
            return dict(zip(names, self.titles, strict=True))
        is_apart = self._joined.truth is not None
        found: dict[str, int] = {}
        for at, (role, name) in sorted(self._roles.items(), key=lambda each: each[1].role != TRUE):
            if name and (is_apart or role in (TRUE, BARE)) and self.has_flags(at):
                name = name if role in (TRUE, BARE) else self.titles[at]
                if not is_apart:
                    found.setdefault(name, at)
                elif found.setdefault(name, at) != at:
                    self.refuse(f"has two columns for the class {name!r}.")
        return found

    def has_flags(self, column: int) -> bool:
        """Say whether most of a column is yes or no. A stray value must be refused, and not hide a class."""
        counts = Counter(row.cells[column] for row in self.sheet.rows)
        others = [count for text, count in counts.items() if yes_or_no(text) is None]
        return 10 * sum(others) <= counts.total() or sum(others) == 1 < counts.total() - 1

    def is_binary(self, column: int) -> bool:
        return None not in map(yes_or_no, set(self.cells(column).values()))

    def flags(self, columns: Collection[int]) -> dict[str, str]:
        """Return each item's truth, from a column for each class."""
        marks = []
        for at in columns:
            cells = self.cells(at)
            meanings = {text: self._mark(text, at) for text in dict.fromkeys(cells.values())}
            marks.append({item: meanings[text] for item, text in cells.items()})
        return {item: "".join(its[item] for its in marks) for item in marks[0]}

    def labels(self, column: int, known: Collection[str]) -> tuple[dict[str, list[str] | None], list[str]]:
        """Return each item's labels, or None where it is left out, and then every distinct label."""
        self.sheet.require_names([column])
        cells = self.cells(column)
        decimals = [text for text in dict.fromkeys(cells.values()) if re.search(r"\.0*[1-9]", text) and is_number(text)]
        if len(decimals) > _MOST_GRADES and not set(known) & set(decimals) and 2 * len(decimals) > len(cells):
            raise UsageError(
                f"{self._place_of(decimals[0], column)}: the truth has numbers such as {decimals[0]}, which are no "
                "classes. If these are the predictions, swap the two files. For a regression, give a table of each "
                "item's error, with no --truth."
            )
        labels = split_labels(cells.values(), known)
        for text, its in labels.items():
            if its is None and self._mark(text, column) == "0":
                labels[text] = []
        # A class is named by its commonest spelling.
        uses = Counter(label for text in cells.values() for label in labels[text] or ())
        spellings = {key_of(label): label for label, _ in reversed(uses.most_common())}
        return {item: labels[text] for item, text in cells.items()}, in_natural_order(spellings.values())

    def _mark(self, text: str, column: int) -> str:
        flag, options = yes_or_no(text), self._options
        if flag in ("0", "1"):
            return flag
        if flag is None:
            raise InputError(f"{self._place_of(text, column)}: {text[:40]!r} is neither yes nor no. Write 1 or 0.")
        # CheXpert, whose -1 --uncertain is for, leaves a finding blank where the report does not mention it.
        choice = options.uncertain if flag else options.blank or (options.uncertain and "negative")
        what = "uncertain (-1)" if flag else "blank"
        if not choice:
            advice = "--uncertain positive, negative or ignore" if flag else "--blank negative or ignore"
            raise UsageError(f"{self._place_of(text, column)}: the truth is {what}. Say what that means with {advice}.")
        line = f"Where the truth is {what}, it is {'left out' if choice == 'ignore' else f'taken as {choice}'}."
        self.summary += [line] * (line not in self.summary)
        return _MARKS[choice]

    def _place_of(self, text: str, column: int) -> str:
        lines = (row.line for row in self.sheet.rows if row.cells[column] == text)
        return self.sheet.place_of(line, column) if (line := next(lines, None)) else f"column {self.titles[column]!r}"

    def refuse(self, cause: str) -> NoReturn:
        raise UsageError(
            f"{self.sheet.place}: {cause} Its columns are {some_of(map(repr, self.sheet.header), 30)}. Choose the "
            "column of labels with --truth-column TITLE, or the columns of 0 and 1 with --classes A,B,..."
        )


def marks_of(labels: Sequence[str] | None, classes: Sequence[str], keys: Mapping[str, str]) -> str:
    """Return one item's truth, from its labels."""
    named = {keys.get(key_of(label)) for label in labels or ()}
    return "".join(UNKNOWN if labels is None else "01"[name in named] for name in classes)
