"""Read a holder's truth for a frozen study, in any form that `evaluate` takes, and as its author's was read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...formats.strict_json import Node
from ...formats.study import Study
from ...scoring.audits.evaluation.held_truth import Labels, TruthTable, label_in
from . import EvaluationOptions, Joined, Records
from .files import read_truth_alone
from .forms import Given
from .studies import KINDS

_IN_WORDS = (
    *("item_column", "truth_item_column", "dataset_column", "truth_column", "source_column"),
    *("sheet", "repeated_ids", "uncertain", "blank", "convention"),
)
_OPTIONS = {
    **dict.fromkeys(_IN_WORDS, Node.text),
    "by_position": Node.flag,
    "ignore_columns": Node.names,
}
"""The options that bear on the truth, each with its reader. None of them names a file."""


def options_for_truth(options: EvaluationOptions) -> dict[str, Any]:
    given = options.given().items()
    return {name: list(value) if type(value) is tuple else value for name, value in given if name in _OPTIONS}


def truth_tables(truth: Given, study: Study) -> list[TruthTable]:
    """Return each dataset in the truth. Raises InputError or UsageError if it cannot be read."""
    recorded = Node(study.truth_file.get("options", {}), study.place, "withheld.truth_file.options").only(*_OPTIONS)
    given: dict[str, Any] = {name: _OPTIONS[name](value) for name, value in recorded.entries()}
    classes = study.design["settings"].get("classes", []).names(empty=True)
    options = EvaluationOptions(kind=study.audit, classes=classes, **given)
    datasets = read_truth_alone(truth, options).values()
    return [TruthTable(records.items, partial(_labels, records, options)) for records in datasets]


def _labels(records: Records, options: EvaluationOptions, ids: Sequence[str]) -> Labels:
    rows = records.rows()
    chosen = Records(replace(records.sheet, rows=[rows[name] for name in ids]), ids, records.columns)
    kind = next(each for each in KINDS.values() if each.audit == options.kind)(options)
    by_item = kind.read_truth(Joined(None, chosen, {}, {name: name for name in ids})).by_item
    return {name: label_in(by_item.get(name)) for name in ids}
