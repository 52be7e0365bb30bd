"""Read the truth that `audit` takes. It is `evaluate`'s, with each item's image and perhaps its question."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...formats.cell_values import is_missing
from ...formats.errors import InputError, UsageError
from ...formats.evaluation import ANSWERS, CLASSIFICATION, MEASUREMENTS, REPORTS
from ...formats.messages import some_of
from ...scoring.audits.evaluation.reports import REFERENCE_TITLES
from .. import Draft
from . import EvaluationOptions, Joined, Records
from .answer_keys import columns_called
from .files import read_truth_alone
from .forms import Given
from .key_columns import Table, with_keys
from .patients import find_groups, find_sources, require_no_patients_inside, source_column
from .studies import checked_kind, draft_of

_IMAGE_TITLES = (
    *("image", "image_path", "img_path", "image_name", "img_name", "image_file", "img", "filename", "file_path"),
    *("path", "file", "image_index", "image_id", "img_id", "dicom_id"),
)
_QUESTION_TITLES = ("question", "prompt")


class AuditTruth(NamedTuple):
    draft: Draft
    """The study that `evaluate` would make of it, with no model yet."""
    images: Mapping[str, str]
    """By item, as the truth names it."""
    questions: Mapping[str, str]
    """By item. Empty if the truth has none."""


def read_audit_truth(
    truth: Given | Sequence[Given],
    options: EvaluationOptions,
    image_column: str | None,
    question_column: str | None,
    choose_images: Callable[[Collection[str]], Collection[str]],
) -> AuditTruth:
    """Read the rows whose images `choose_images` keeps. Raises InputError or UsageError."""
    options, datasets = checked_kind(options), read_truth_alone(truth, options)
    if len(datasets) > 1:
        raise UsageError(
            f"The truth has several datasets ({some_of(map(str, datasets))}), and an audit takes one. Give each its "
            "own file and --output, or give --ignore-column for that column to audit them as one."
        )
    ((name, records),) = datasets.items()
    table = replace(with_keys(records.sheet, options, ["dataset"]), items=list(records.items))
    image_at = _column(table, image_column, _IMAGE_TITLES, "--image-column")
    question_at = _column(table, question_column, _QUESTION_TITLES, "--question-column")
    images = dict(zip(table.items, table.items if image_at is None else _filled(table, image_at), strict=True))
    kept = set(choose_images(set(images.values())))
    table = table.with_rows([at for at, item in enumerate(table.items) if images[item] in kept])
    summary = [f"Used the {len(table.items):,} of the truth's {len(images):,} items whose image is in the folder."]
    summary, images = summary * (len(table.items) < len(images)), {item: images[item] for item in table.items}
    questions = {} if question_at is None else dict(zip(table.items, _filled(table, question_at), strict=True))
    columns = [at for at in records.columns if at not in (image_at, question_at)]
    records = Records(table.sheet, table.items, columns)
    sources = _sources(table, images, image_at, options, summary)
    groups = find_groups([table], table.items, options, summary)
    joined = Joined(name, records, {}, sources, groups, summary=summary)
    return AuditTruth(draft_of(joined, replace(options, kind=_kind(records, questions, options))), images, questions)


def _column(table: Table, named: str | None, titles: Sequence[str], flag: str) -> int | None:
    found = next((at for at in map(table.column, [named] if named else titles) if at is not None), None)
    if named and found is None:
        raise table.lacks(named, flag)
    return found


def _filled(table: Table, column: int) -> list[str]:
    for row in table.sheet.rows:
        if is_missing(row.cells[column]):
            raise InputError(f"{table.sheet.place_of(row.line, column)}: is blank. Fill it in, or remove the row.")
    return table.cells(column)


def _sources(
    table: Table, images: Mapping[str, str], image_at: int | None, options: EvaluationOptions, summary: list[str]
) -> dict[str, str]:
    """Return each item's source. Where nothing names the patients, the questions on one image share a source."""
    if source_column(table, options) is not None or options.source_pattern:
        return find_sources([table], table.items, options, summary)
    rows = {images[item]: at for at, item in enumerate(table.items)}
    one_for_each = table.with_rows(list(rows.values()))
    find_sources([one_for_each], one_for_each.items, options, [])
    if not options.independent_items:
        if image_at is not None:
            require_no_patients_inside(table, image_at)
        summary.append("No column names a patient, so each image counts as one. See --source-column.")
    return dict(images)


def _kind(records: Records, questions: Mapping[str, str], options: EvaluationOptions) -> str:
    has_answers = bool(columns_called(records, "answer", "correct_answer", "correct_option"))
    has_references = bool(columns_called(records, *REFERENCE_TITLES, "report"))
    is_report = bool(columns_called(records, "reference", "report")) if questions else has_references
    kind = options.kind or (
        REPORTS if is_report and not has_answers else ANSWERS if questions or has_answers else CLASSIFICATION
    )
    if kind == MEASUREMENTS:
        raise UsageError("An audit runs a model on images, so its --kind is answers, reports or classification.")
    if kind == ANSWERS and not (questions or has_answers):
        return CLASSIFICATION  # the questions will be made from its labels
    if kind == ANSWERS and not questions:
        titles = some_of(map(repr, records.sheet.header), 20)
        raise UsageError(
            f"{records.sheet.place}: has answers, but no column 'question'. Its columns are {titles}. Add it, or name "
            "it with --question-column."
        )
    return kind
