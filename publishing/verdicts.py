"""Lay out whether each model uses the image, for the terminal and the page."""

from functools import partial
from typing import cast

from ..formats.messages import counted
from ..formats.reliance import BASELINE, BLANK, NO_IMAGE, SHUFFLED, SWAPPED
from ..formats.tables import Estimate
from ..scoring.audits.evaluation import Evaluation
from ..scoring.audits.evaluation import reliance as audit
from ..scoring.audits.evaluation.reliance import Verdict
from ..scoring.replay import Tabulation
from .paper import NOTHING, printed_value
from .typesetting import PaperTable

_SHOWN = {
    BASELINE: "the right image",
    SWAPPED: "another patient's",
    BLANK: "a blank picture",
    NO_IMAGE: "no picture",
    SHUFFLED: "options moved",
}


def verdicts(tabulation: Tabulation) -> list[Verdict]:
    """Return each model's verdict, or none if the study's conditions do not vary the picture."""
    reliance = getattr(tabulation.audit, "reliance", None)
    return reliance.verdicts(tabulation) if reliance else []


def verdict_table(tabulation: Tabulation, model: str) -> PaperTable:
    """Return one model's main endpoint under each condition. The notes have its other figures, as sentences."""
    reliance = cast(Evaluation, tabulation.audit).reliance
    assert reliance is not None and reliance.endpoint is not None
    main, cell = reliance.endpoint, partial(reliance.estimated, tabulation, model)

    def text(value: Estimate | None) -> str:
        return printed_value(value).removesuffix(" [no interval]") if value else NOTHING

    outputs, rows = tabulation.judged.read[model].outputs, []
    for role, condition in reliance.roles.items():
        if statuses := [output.status for slot, output in outputs.items() if slot.condition == condition]:
            same = cell(audit.SAME, role)
            figures = [text(cell(main.name, role, main.class_name)), f"{same.estimate:.0%}" if same else NOTHING]
            rows.append([condition, _SHOWN[role], *figures, f"{statuses.count('ok'):,}/{len(statuses):,}"])
    notes = []
    if (hard := cell(audit.NOT_BLIND, BASELINE)) and (control := cell(audit.NOT_BLIND, SWAPPED)):
        notes.append(
            f"On the {counted(hard.n_units, 'question')} that it gets wrong blind, its accuracy is {text(hard)} with "
            f"the right image and {text(control)} with another patient's."
        )
    if describes := cell(audit.DESCRIBES, NO_IMAGE):
        anyway = cell(audit.ANSWERS_ANYWAY, NO_IMAGE)
        answers = f"answers {anyway.estimate:.0%} of the questions without saying so, and " if anyway else ""
        notes.append(f"Given no picture, it {answers}describes one in {describes.estimate:.0%} of its replies.")
    return PaperTable(
        model, ["Condition", "Shown", f"{main.name} [95% CI]", "Same answer", "Answered"], 2, [rows], notes
    )
