"""A run as radscore's input: for each condition, one JSON list of predictions and references."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ..formats.chexpert import label_vector, underscored
from ..formats.errors import UsageError
from ..formats.locations import study_path
from ..formats.messages import counted
from ..formats.occlusion import View, parse_design
from ..formats.shovir_outputs import holds_outputs
from ..formats.strict_json import read_json
from ..formats.study import read_study
from ..formats.submission import submission_file
from ..formats.writing import dump_json
from ..generation.new_outputs import write_folder
from ..importers.validation import accept_submission, conditions_in
from ..scoring.audits import audit_of
from ..scoring.replies import read_reply


def answer_row(view: View, report: str) -> dict[str, Any]:
    """Return one answer as SHOVIR's runner writes it and radscore reads it."""
    row = {
        "image_path": view.film.name,
        "prediction": read_reply(report).answer,
        "reference": view.film.reference or "",
        "label": label_vector(view.film.findings, view.film.uncertain),
    }
    return row | ({"target_category": underscored(view.target)} if view.target else {})


def export_radscore(submission: Path, study: Path, output: Path) -> list[str]:
    """Write `CONDITION.json` files into a new folder, and return a note on whatever is left out."""
    if holds_outputs(submission):
        raise UsageError(
            f"{submission}: holds SHOVIR's outputs, not a run. Its .json files are radscore's input already. For "
            ".jsonl, run `freeze STUDY OUTPUTS`, then export a file of the bundle's panel with the study beside it."
        )
    path = submission_file(submission)
    document = read_json(path)
    audit = audit_of(read_study(study_path(study))).with_conditions(conditions_in(document))
    outputs = accept_submission(document, str(path), audit).outputs
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    unanswered = unreferenced = 0
    for view in parse_design(audit.study).views():
        film, answer = view.film, outputs.get(view.slot)
        if answer is None or view.why_not_applicable:
            continue
        if answer.report is None:
            unanswered += 1
        elif film.reference is None:
            unreferenced += 1
        else:
            rows[view.slot.condition].append(answer_row(view, answer.report))
    if not rows:
        raise UsageError(f"{study}: has no reference report for any answered film, and radscore needs them.")
    write_folder(output, {f"{condition}.json": dump_json(its) for condition, its in rows.items()})
    left_out = ((unanswered, "with no answer"), (unreferenced, "on films with no reference"))
    return [f"Left out {counted(count, 'output')} {why}." for count, why in left_out if count]
