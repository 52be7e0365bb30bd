"""Put counts in place of a `reports` study's references, and check those counts against a holder's copy of the text.

A withheld reference leaves its length and its labels, and each report keeps how much it shares with it. No word of a
reference is stored, and neither are CIDEr's document frequencies.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....formats.evaluation import parse_design
from ....formats.study import Study
from ....formats.submission import OK, Output, Submission
from ...labellers.mentions import POSITIVE, UNCERTAIN
from ...report_overlap import CIDER_TOLERANCE
from ...truth import unequal_counts
from .reports import COUNTS, Reports

ReferenceTexts = Mapping[str, str | None]
"""By the study's own items. An item that has no reference is absent, or has None."""


def references_of(study: Study) -> dict[str, str]:
    return Reports(study).texts


def without_references(study: Study, panel: Sequence[Submission]) -> tuple[Study, list[Submission]]:
    """Return a study and a panel that give the very same numbers, but hold no reference."""
    return _with_truths(study, _stand_ins(Reports(study)), withholds=True), with_counts(study, panel)


def with_references(study: Study, references: ReferenceTexts) -> Study:
    """Return a withheld study as one that scores from the text again, and passes over any frozen counts."""
    return _with_truths(study, references, withholds=False)


def with_counts(whole: Study, panel: Sequence[Submission]) -> list[Submission]:
    """Return the panel with each report's counts against the references, which `whole` must hold."""
    audit = Reports(whole)

    def counted(output: Output) -> Output:
        metadata = {key: value for key, value in (output.metadata or {}).items() if key != COUNTS}
        if counts := _counts_to_freeze(audit, output):
            metadata[COUNTS] = counts
        return output._replace(metadata=metadata or None)

    return [replace(each, outputs={slot: counted(output) for slot, output in each.outputs.items()}) for each in panel]


def count_problems(
    withheld: Study, panel: Sequence[Submission], references: ReferenceTexts | None = None
) -> Iterator[str]:
    """List every way in which the frozen lengths, labels and counts do not follow from the references.

    Without the references, equal reports on one item must still have equal counts.
    """
    if references is None:
        yield from unequal_counts(panel, COUNTS, _agree)
        return
    audit = Reports(with_references(withheld, references))
    stand_ins = _stand_ins(audit)
    for item, case in parse_design(withheld).cases.items():
        if case.truth is None and item in stand_ins:
            yield f"{item}: has a reference in the file, but was frozen without one, so its reports were left out."
        elif case.truth is not None and item not in stand_ins:
            yield f"{item}: had a reference, but the file has none."
        elif case.truth != stand_ins.get(item):
            yield f"{item}: its reference was frozen as {case.truth}, but the text gives {stand_ins[item]}."
    for submission in panel:
        for slot, output in submission.outputs.items():
            frozen = (output.metadata or {}).get(COUNTS)
            if frozen is not None and not _agree(frozen, found := _counts_to_freeze(audit, output)):
                yield f"model {submission.name}: {slot} has the counts {frozen}, but the text gives {found}."


def _counts_to_freeze(audit: Reports, output: Output) -> list[float] | None:
    answer = audit.read_output(output)
    counts = audit.counts_of(answer) if answer.status == OK else None
    return counts.to_json() if counts else None


def _agree(first: Any, second: Any) -> bool:
    """Compare two lists of counts, whose last entry is CIDEr."""
    if not all(isinstance(each, list) and each and type(each[-1]) in (int, float) for each in (first, second)):
        return False
    return first[:-1] == second[:-1] and second[-1] - CIDER_TOLERANCE <= first[-1] <= second[-1] + CIDER_TOLERANCE


def _stand_ins(audit: Reports) -> dict[str, dict[str, Any]]:
    stand_ins = {}
    for item in audit.texts:
        findings = zip((POSITIVE, UNCERTAIN), audit.reference_findings(item), strict=True)
        labels = {state: sorted(names) for state, names in findings if names}
        stand_ins[item] = {"length": list(audit.reference_length(item)), **labels}
    return stand_ins


def _with_truths(study: Study, truths: Mapping[str, Any], *, withholds: bool) -> Study:
    design = parse_design(study)
    cases = {item: case._replace(truth=truths.get(item)) for item, case in design.cases.items()}
    return replace(study.redesigned(replace(design, cases=cases).to_json()), withholds_references=withholds)
