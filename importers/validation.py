"""Accept a submission, or give every reason why not, each with its place."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from ..formats.cell_values import KnownIds, fold, is_missing, number_readings
from ..formats.errors import InputError, SubmissionRejected
from ..formats.evaluation import BASELINE_PREFIX
from ..formats.limits import WORST_CASE_ADVICE
from ..formats.strict_json import Node
from ..formats.study import Study
from ..formats.submission import (
    OK,
    RESULT_KEYS,
    STATUSES,
    Output,
    Slot,
    Submission,
    faults_of,
    parse_output,
    parse_submission,
)
from ..scoring.audits import Audit, audit_of
from ..scoring.audits.metric_names import why_impossible
from ..scoring.comparability import under_todays_rules
from ..scoring.inputs import other_images
from ..scoring.replay import why_invalid
from . import Draft
from .original_ids import id_text, with_aliases
from .tables import TRUTH_VALUES, is_infinite


def accept_submission(document: Any, place: str, audit: Audit) -> Submission:
    """Parse a submission for a study. Raises SubmissionRejected, with every fault, unless it is valid and fits."""
    document = with_study_spelling(document, place, audit)
    try:
        submission = parse_submission(document, place)
    except InputError:
        raise SubmissionRejected(
            place, [*faults_of(document), *_study_problems(_outputs_in(document), audit)]
        ) from None
    if problems := list(_study_problems(enumerate(submission.outputs.values()), audit)):
        raise SubmissionRejected(place, problems)
    if audit.takes_runs:
        require_own_name(submission.name, place)
    return submission


def require_own_name(model: str, place: str) -> None:
    """Refuse a model that could pass for one of the baselines that the kit adds."""
    if BASELINE_PREFIX.strip() == fold(model.partition(":")[0]) + model.partition(":")[1]:
        raise SubmissionRejected(place, [f"{model!r}: only blind baselines have names like this. Rename the model."])


def accept_panel(study: Study, documents: Sequence[tuple[Path, Any]]) -> Draft:
    """Accept the submissions of a new panel, each given with its file. Raises SubmissionRejected."""
    conditions = (name for _, document in documents for name in conditions_in(document))
    audit = under_todays_rules(audit_of(study)).with_conditions(conditions)
    submissions: list[Submission] = []
    baselines = {each.name: each for each in audit.baseline_submissions()}
    origins: dict[str, Path] = {}
    for path, document in documents:
        if (name := _name_in(document)) in baselines:
            # The stored one is kept, since it may hold counts of references that are withheld.
            baselines[name] = parse_submission(document, str(path))
            if faults := audit.panel_faults(list(baselines.values())):
                raise SubmissionRejected(str(path), [f"{faults[0]} Leave out this file, or rename its model."])
            continue
        submission = accept_submission(document, str(path), audit)
        problems = other_images(submission, audit)
        if submission.name in origins:
            problems.append(f"model.name: {origins[submission.name]} is also {submission.name!r}. Rename one.")
        if problems:
            raise SubmissionRejected(str(path), problems)
        origins[submission.name] = path
        submissions.append(submission)
    if not submissions:
        raise SubmissionRejected(str(documents[0][0]), ["it is a blind baseline. Give at least one model's outputs."])
    return Draft(audit.study, [*submissions, *baselines.values()], [])


def _name_in(document: Any) -> str:
    model = document.get("model") if isinstance(document, dict) else None
    return str(model.get("name")) if isinstance(model, dict) else ""


def conditions_in(document: Any) -> set[str]:
    """Return the conditions that a submission names, before it is known to be valid."""
    results = document.get("results") if isinstance(document, dict) else None
    records = (result for result in results if isinstance(result, dict)) if type(results) is list else ()
    named = (value for record in records for key, value in record.items() if key.lower() == "condition")
    return {name.lower() for name in named if isinstance(name, str)}


def with_study_spelling(document: Any, place: str, audit: Audit) -> Any:
    """Give the study's ids and letter case to results that came through a spreadsheet or a data frame.

    Where a bundle withholds its ids, the study's are the aliases. A data frame writes null where a result has no
    such key or metric.
    """
    if not (isinstance(document, dict) and isinstance(document.get("results"), list)):
        return document
    metrics = _by_lower_case(set(audit.metrics))
    keys = _by_lower_case(set(RESULT_KEYS))
    items = KnownIds(slot.item for slot in audit.sources)
    words = {
        "condition": {slot.condition.lower(): slot.condition for slot in audit.sources},
        "status": {status: status for status in STATUSES},
    }

    def respelled(index: int, result: dict[str, Any]) -> dict[str, Any]:
        if result.get("condition") == "":
            del result["condition"]
        meant: dict[str, Any] = {key: known.get(str(result.get(key)).lower()) for key, known in words.items()}
        if (item := id_text(result.get("item"))) is not None:
            meant["item"] = items.meant_by(item, f"results[{index}]")
        if isinstance(values := result.get("values"), dict):
            read = {
                name: _as_in_a_cell(value, f"results[{index}].values.{name}")
                for name, value in _with_keys(values, metrics).items()
            }
            given = {name: value for name, value in read.items() if value is not None}
            # A table's row with no score at all is an empty output too.
            if values and not given and metrics and (meant["status"] or result.get("status") or OK) == OK:
                result["status"] = meant["status"] = "empty"
            result["values"] = given or None
        return {key: meant.get(key) or value for key, value in result.items() if value is not None}

    document = with_aliases(document | {"results": _with_result_keys(document["results"], keys)}, place, audit)
    try:
        results = [
            respelled(at, each) if isinstance(each, dict) else each for at, each in enumerate(document["results"])
        ]
    except InputError as error:
        raise SubmissionRejected(place, [str(error)]) from None
    return {key: value for key, value in document.items() if value is not None} | {"results": results}


def _with_result_keys(results: list[Any], keys: Mapping[str, str]) -> list[Any]:
    return [_with_keys(each, keys) if isinstance(each, dict) else each for each in results]


def _as_in_a_cell(value: Any, place: str) -> Any:
    """Read text or a truth value as a table's cell is read. The reader refuses what is still no number."""
    if not isinstance(value, str | bool):
        return value
    text = str(value).strip()
    if is_infinite(text):
        raise InputError(f"{place}: {text!r} is not a finite number. {WORST_CASE_ADVICE}")
    readings = number_readings(TRUTH_VALUES.get(text.lower(), text))
    # With no column to go by, `1,234` could be either, but the point of `1.234` is JSON's own.
    if len(readings) == 1 or (readings and "," not in text):
        number = next(iter(readings.values()))
        return number if math.isfinite(number) else value
    return None if is_missing(text) else value


def _by_lower_case(names: Set[str]) -> dict[str, str]:
    """Map each name's lower case to the name, leaving out names that differ only in letter case."""
    uses = Counter(map(str.lower, names))
    return {name.lower(): name for name in names if uses[name.lower()] == 1}


def _with_keys(record: dict[str, Any], known: Mapping[str, str]) -> dict[str, Any]:
    """Return a copy with its keys in the known letter case, unless that would make two of them one."""
    respelled = {known.get(key.lower(), key): value for key, value in record.items()}
    return respelled if len(respelled) == len(record) else dict(record)


def _study_problems(outputs: Iterable[tuple[int, Output]], audit: Audit) -> Iterator[str]:
    lower = [each.name for each in audit.endpoints if each.better == "lower" and each.name in audit.metrics]
    for index, output in outputs:
        impossible = (why_impossible(name, (output.values or {}).get(name, 0)) for name in lower)
        if cause := why_invalid(output, audit) or next(filter(None, impossible), None):
            yield f"results[{index}]: {cause}"


def _outputs_in(document: Any) -> Iterator[tuple[int, Output]]:
    """Yield the results of a faulty submission that can still be checked against the study, with their positions."""
    results = document.get("results") if isinstance(document, dict) else None
    for index, result in enumerate(results if isinstance(results, list) else []):
        try:
            yield index, parse_output(Node(result, ""))
        except InputError:
            slot = Slot(result.get("item", 0), result.get("condition", "")) if isinstance(result, dict) else None
            if slot and all(isinstance(part, str) for part in slot):
                yield index, Output(slot, "error")
