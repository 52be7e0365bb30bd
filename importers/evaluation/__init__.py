"""Read the predictions and the truth that an author already has, for `evaluate`.

`run_tables` finds each model's rows, and `files` joins them to the truth by item, whatever they hold. A `Kind` then
says what their other columns mean, and `studies` makes a study and its submissions of that.
"""

import os
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.errors import UsageError
from ...formats.evaluation import ANSWERS, CLASSIFICATION, MEASUREMENTS, REPORTS, EvaluationDesign
from ...formats.files import sha256_hex
from ...formats.sheets import Row, Sheet
from ...formats.submission import Output
from ..masking import without_paths
from ..scores import TableOptions


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """How to read and score the files. Each field is the flag of the same name."""

    # Finding and joining rows
    item_column: str | None = None
    truth_item_column: str | None = None
    source_column: str | None = None
    source_pattern: str | None = None
    independent_items: bool = False
    model_column: str | None = None
    run_column: str | None = None
    condition_column: str | None = None
    dataset_column: str | None = None
    model_names: Sequence[str] = ()
    path_pattern: str | None = None
    by_position: bool = False
    repeated_ids: str | None = None
    sheet: str | None = None
    ignore_columns: Sequence[str] = ()
    by: Sequence[str] = ()

    # Every kind
    kind: str | None = None
    metrics: Sequence[str] = ()
    truth_column: str | None = None
    prediction_column: str | None = None

    # Classification
    classes: Sequence[str] = ()
    positive_class: str | None = None
    uncertain: str | None = None
    blank: str | None = None
    threshold: float | str | Mapping[str, float] | None = None
    validation: Sequence[Any] = ()
    validation_truth: Any = None
    specificity: Sequence[float] = ()

    # Reports
    convention: str | None = None
    labeller: str | None = None
    report_scores: Sequence[Any] = ()

    # Answers
    graded_column: str | None = None

    # Scores
    lower_is_better: Sequence[str] = ()
    higher_is_better: Sequence[str] = ()
    keep_columns: Sequence[str] = ()
    layout: str | None = None
    metric_column: str | None = None
    value_column: str | None = None
    column_pattern: str | None = None

    def __post_init__(self) -> None:
        """Take one name, number or file for a list of one."""
        for each in fields(self):
            if each.default == () and not isinstance(value := getattr(self, each.name), tuple):
                is_list = isinstance(value, list | Set)
                object.__setattr__(self, each.name, tuple(value) if is_list else () if value is None else (value,))

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "EvaluationOptions":
        """Raises UsageError for a keyword that is no option."""
        known = [each.name for each in fields(cls)]
        for name in keywords.keys() - known:
            raise UsageError(
                f"There is no option {name!r}. The closest is {get_close_matches(name, known, 1, 0)[0]!r}."
            )
        return cls(**keywords)

    def given(self) -> dict[str, Any]:
        """Return the options that were set. A value may be a data frame, so none is compared."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {k: v for k, v in values.items() if v is not None and v is not False and (type(v) is not tuple or v)}

    @property
    def is_wide(self) -> bool:
        return self.for_scores().is_wide

    def for_scores(self) -> TableOptions:
        """Return the options for judging columns of scores. The patients are settled when the files are joined."""
        names = ("metrics", *OPTIONS_OF_KIND[MEASUREMENTS] - {"convention"})
        return TableOptions(independent_items=True, **{name: getattr(self, name) for name in names})


_WITH_A_TRUTH = {"truth_column", "prediction_column"}
OPTIONS_OF_KIND = {
    CLASSIFICATION: {
        *_WITH_A_TRUTH,
        *("classes", "positive_class", "uncertain", "blank"),
        *("threshold", "validation", "validation_truth", "specificity"),
    },
    REPORTS: {
        *_WITH_A_TRUTH,
        "convention",
        "labeller",
        "report_scores",
        "lower_is_better",
        "higher_is_better",
        "keep_columns",
    },
    ANSWERS: {*_WITH_A_TRUTH, "graded_column"},
    MEASUREMENTS: {
        *("lower_is_better", "higher_is_better", "keep_columns", "convention"),
        *("layout", "metric_column", "value_column", "column_pattern"),
    },
}
"""An option that is here is refused for any kind that does not list it."""
_LONGEST_NAME = 56
_FLAGS = {name: name.removesuffix("s") for name in ("model_names", "ignore_columns", "keep_columns", "metrics")}


def flag_of(option: str) -> str:
    return "--" + _FLAGS.get(option, option).replace("_", "-")


def study_name_of(dataset: str) -> str:
    """Return the name of a dataset's study. Letters that a name cannot hold become a digest, so none is lost."""
    spelled = unicodedata.normalize("NFKD", without_paths(dataset).lower())
    letters = "".join(each for each in spelled if not unicodedata.combining(each))
    words = re.findall("[a-z0-9]+", letters)
    name = "-".join(words)
    if words and len(name) <= _LONGEST_NAME and all(each.isascii() for each in letters if each.isalnum()):
        return name
    return f"{name[:_LONGEST_NAME].rstrip('-') or 'dataset'}-{sha256_hex(letters.encode(errors='replace'))[:6]}"


def paths_in(value: Any) -> list[Path]:
    """Return whatever could name a file among some arguments, so that none of those is overwritten."""
    if isinstance(value, list | tuple | Mapping):
        return [path for each in (value.values() if isinstance(value, Mapping) else value) for path in paths_in(each)]
    return [Path(value)] if isinstance(value, str | os.PathLike) else []


class RunKey(NamedTuple):
    model: str
    condition: str = ""
    run: str = ""


@dataclass(frozen=True)
class Records:
    """The truth, or what one run of a model gave under one condition."""

    sheet: Sheet
    """Holds just these rows. Its `place_of` names a cell for a message."""
    items: Sequence[str]
    """The item of each row. None is repeated."""
    columns: Sequence[int]
    """The columns that are no id, source, model, run, condition or group. A file with no header has blank titles."""

    def rows(self) -> dict[str, Row]:
        return dict(zip(self.items, self.sheet.rows, strict=True))

    def titles(self) -> dict[int, str]:
        return {column: self.sheet.header[column] for column in self.columns}


@dataclass(frozen=True)
class Joined:
    """One dataset's predictions, and its truth for just the items that some model has."""

    name: str | None
    """The dataset's name, if the files or their paths give one."""
    truth: Records | None
    """None without --truth. The predictions may then hold the truth in a column of their own."""
    predictions: Mapping[RunKey, Records]
    sources: Mapping[str, str]
    """Every item, and its source."""
    groups: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By item, as in `Case.groups`."""
    independent_items: bool = False
    summary: Sequence[str] = ()
    """What was read, and as what."""
    given_truth: Any = None
    """What --truth named, from which the validation set's rows may be taken too."""
    original_ids: Sequence[str] = ()
    """The ids as they were given, if a frozen study's aliases have replaced them."""


class Truth(NamedTuple):
    """What a kind makes of a dataset as a whole."""

    by_item: Mapping[str, Any]
    """Each is a `Case.truth`. An item that is missing here has None."""
    settings: Mapping[str, Any]
    definitions: Mapping[str, str]
    summary: Sequence[str] = ()


class Kind(ABC):
    """Reads the columns of one kind of evaluation. Each method raises InputError or UsageError for what it cannot."""

    audit: str

    def __init__(self, options: EvaluationOptions) -> None:
        self.options = options
        self.notes: list[str] = []
        """What the author should know of the reading, such as where their own grading differs."""

    @abstractmethod
    def recognises(self, joined: Joined) -> bool:
        """Say whether the files are meant as this kind. They may still turn out to be faulty."""

    @abstractmethod
    def read_truth(self, joined: Joined) -> Truth: ...

    @abstractmethod
    def read_outputs(self, key: RunKey, records: Records, design: EvaluationDesign) -> dict[str, Output]:
        """Return an output for each item, whose slot names only the item. `design` may be that of a frozen study."""
