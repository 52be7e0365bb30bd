"""Keep ids, paths and hosts out of the names in an evaluation: those of its study, conditions, groups and runs.

If one name of a set is private, the whole set is numbered in its sorted order, so that no figure changes.
"""

from collections.abc import Callable, Collection, Sequence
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
    phrases: list[str] = []

    def renamed(what: str, prefix: str, names: Collection[str], is_private: Callable[[str], bool]) -> dict[str, str]:
        if not any(map(is_private, names)):
            return {name: name for name in names}
        new = numbered(prefix, sorted(names))
        phrases.append(f"{what} ({some_of((f'{name} is now {new[name]}' for name in new), 3)})")
        return new

    conditions = renamed("the conditions' names", "condition", design.conditions, mask.is_private_name)
    values: dict[str, dict[str, str]] = {}
    for column in sorted({column for case in design.cases.values() for column in case.groups}):
        its = {case.groups[column] for case in design.cases.values() if column in case.groups}
        values[column] = renamed(f"the values of {column}", "group", its, mask.is_private)
    cases = {
        item: case._replace(groups={column: values[column][value] for column, value in case.groups.items()})
        for item, case in design.cases.items()
    }
    design = replace(design, cases=cases, conditions=tuple(conditions[name] for name in design.conditions))
    # Among all models at once, since runs of the same name may be paired.
    given_runs = {slot.run for each in panel for slot in each.outputs} - {""}
    runs = renamed("the runs' names", "run", given_runs, mask.is_private_name)

    def with_new_slots(submission: Submission) -> Submission:
        slots = {
            slot: Slot(slot.item, conditions[slot.condition], runs.get(slot.run, "")) for slot in submission.outputs
        }
        outputs = {slots[slot]: output._replace(slot=slots[slot]) for slot, output in submission.outputs.items()}
        return replace(submission, outputs=outputs)

    if phrases:
        study, panel = study.redesigned(design.to_json()), [*map(with_new_slots, panel)]
    if mask.is_private(study.name):
        phrases.append(f"the study's name, {study.name}")
        study = replace(study, name=study.audit)
    return study, list(panel), phrases
