"""Keep ids, paths and hosts out of the names in an evaluation: those of its study, conditions, groups and runs.

If one name of a set is private, the whole set is numbered in its sorted order, so that no figure changes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from ..formats.evaluation import EvaluationDesign
from ..formats.messages import some_of
from ..formats.study import Study
from ..formats.submission import Slot, Submission
from ..importers.masking import Mask, numbered


def with_plain_names(
    study: Study, design: EvaluationDesign, panel: Sequence[Submission], mask: Mask
) -> tuple[Study, list[Submission], list[str]]:
    """Return the study and the panel under names that may be published, and a phrase for each set that changed."""
    conditions, phrases = _new_names("the conditions' names", "condition", design.conditions, mask.is_private_name)
    values: dict[str, dict[str, str]] = {}
    for column in sorted({column for case in design.cases.values() for column in case.groups}):
        its = {case.groups[column] for case in design.cases.values() if column in case.groups}
        values[column], said = _new_names(f"the values of {column}", "group", its, mask.is_private)
        phrases += said
    if phrases:
        cases = {
            item: case._replace(groups={column: values[column][value] for column, value in case.groups.items()})
            for item, case in design.cases.items()
        }
        design = replace(design, cases=cases, conditions=tuple(conditions[name] for name in design.conditions))
        study, panel = study.redesigned(design.to_json()), [_renamed(each, conditions, {}) for each in panel]
    panel, said = with_plain_runs(panel, mask)
    phrases += said
    if mask.is_private(study.name):
        phrases.append(f"the study's name, {study.name}")
        study = replace(study, name=study.audit)
    return study, panel, phrases


def with_plain_runs(panel: Sequence[Submission], mask: Mask) -> tuple[list[Submission], list[str]]:
    """Return the panel with runs whose names may be published, and a phrase if they changed."""
    given = {slot.run for each in panel for slot in each.outputs} - {""}
    runs, phrases = _new_names("the runs' names", "run", given, mask.is_private_name)
    return [_renamed(each, {}, runs) if phrases else each for each in panel], phrases


def _new_names(
    what: str, prefix: str, names: Collection[str], is_private: Callable[[str], bool]
) -> tuple[dict[str, str], list[str]]:
    if not any(map(is_private, names)):
        return {name: name for name in names}, []
    new = numbered(prefix, sorted(names))
    return new, [f"{what} ({some_of((f'{name} is now {new[name]}' for name in new), 3)})"]


def with_new_slots(submission: Submission, new_slot: Callable[[Slot], Slot]) -> Submission:
    moved = (output._replace(slot=new_slot(slot)) for slot, output in submission.outputs.items())
    return replace(submission, outputs={output.slot: output for output in moved})


def _renamed(submission: Submission, conditions: Mapping[str, str], runs: Mapping[str, str]) -> Submission:
    return with_new_slots(
        submission, lambda it: Slot(it.item, conditions.get(it.condition, it.condition), runs.get(it.run, it.run))
    )
