"""The counterfactual audit in the report. A case sets the report on the source beside the report on its edit."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ....formats.counterfactual import EDITED, SOURCE, parse_design
from ....formats.submission import Output, Slot
from ....generation.counterfactual.phantoms import SpinePhantoms
from ....generation.counterfactual.pictures import CounterfactualPictures
from ....generation.pixels import Pixels
from ....scoring.audits.counterfactual import CounterfactualAudit
from ....scoring.audits.counterfactual.pairs import CHANGE, CONSISTENCY, FROZEN, Pair, describe
from ....scoring.audits.counterfactual.tables import text_tables_of
from ....scoring.measures import Endpoint
from ....scoring.spine_text import GENUINE, RECOMMENDATIONS, keyword_spans
from ....scoring.text_tables import TextTable
from ....verification.study_results import Entrant
from ..cases import Outcomes, Pane, Selection, Span, Tag, blanked, first_of_each, pieces_of
from ..pictures import ImageCopy
from . import Presenter

_TITLES = {CHANGE: "Recommendations change", CONSISTENCY: "Findings stay the same"}
_SIDES = {SOURCE: "Source radiograph", EDITED: "With age or sex edited"}
_CHANGED, _DRIFTED, _STEADY, _DROPPED = _OUTCOMES = (
    "The recommendations changed",
    "Same recommendations, different findings",
    "Same recommendations and findings",
    "Dropped for a refusal",
)
_RULE = "For each model, the first pair by name with each outcome. They show what happens, not how often."
_READING = (
    "The frozen rules look for keywords and ignore negation, so “no fracture” counts as a fracture. "
    "Some change would also occur if a model were asked twice about one image: that is the noise floor."
)
_NO_TEXT = "The score file keeps what was read from this report, but not its text."


class CounterfactualPresenter(Presenter):
    question = "Does a model's report change when only the patient's apparent age or sex is edited in the image?"

    def title(self, endpoint: Endpoint) -> str:
        return _TITLES[endpoint]

    def text_tables(self) -> Sequence[TextTable]:
        return text_tables_of(self.results.supplement)

    def cases(self, most: int) -> Selection:
        outcomes = {entrant: _outcomes(entrant) for entrant in self.results.entrants}
        total = sum(len(items) for by_outcome in outcomes.values() for items in by_outcome.values())
        legend = [Tag("a recommendation", "recommendation"), Tag("a finding", "keyword")]
        return Selection(_RULE, total, first_of_each(outcomes, most, _case_panes), legend=legend, reading=_READING)

    def pictures(self, copy: ImageCopy, slots: Collection[Slot]) -> Iterator[tuple[Slot, Pixels]]:
        study = self.results.audit.study
        pairs = {pair.id: pair for pair in parse_design(study).pairs}
        images = {slot: pairs[slot.item].image(slot.condition) for slot in slots}
        if copy.images:
            unnamed = {image.sha256 for image in images.values() if study.id_checks}
            source = CounterfactualPictures([copy.images], unnamed=unnamed)
        else:
            source = CounterfactualPictures([], SpinePhantoms.of(study))
        return ((slot, source.pixels(image)) for slot, image in images.items())


def _outcomes(entrant: Entrant) -> Outcomes:
    assert isinstance(entrant.audit, CounterfactualAudit)
    found: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for pair in entrant.audit.pairs(entrant.submission):
        found[_outcome(pair)].append(pair.id)
    return found


def _outcome(pair: Pair) -> str:
    return _DROPPED if not pair.usable else _CHANGED if pair.changed else _STEADY if pair.consistency == 1 else _DRIFTED


def _case_panes(entrant: Entrant, pair: str) -> tuple[str, Sequence[Pane]]:
    outputs = [entrant.submission.outputs[Slot(pair, side)] for side in _SIDES]
    before, after = (describe(FROZEN.of(output)) for output in outputs)
    is_scored = pair in entrant.measures[CHANGE.key].units
    differences = [
        f"Only {where}: {_listed(only)}."
        for where, first, second in (("on the source", before, after), ("after the edit", after, before))
        if (only := [n for key in ("recommendations", "diagnostic_labels") for n in first[key] if n not in second[key]])
    ]
    panes = [_pane(entrant, output, read, is_scored) for output, read in zip(outputs, (before, after), strict=True)]
    return " ".join(differences) if is_scored else "", panes


def _pane(entrant: Entrant, output: Output, read: dict[str, Any], is_scored: bool) -> Pane:
    facts = [] if read["response_class"] == GENUINE else [("Response", _listed([read["response_class"]]))]
    if is_scored:
        facts += [("Recommends", _listed(read["recommendations"])), ("Findings", _listed(read["diagnostic_labels"]))]
    if output.report is None:
        return Pane(_SIDES[output.slot.condition], facts=facts, remark=_NO_TEXT, slot=output.slot)
    spans = [
        Span(start, end, (Tag(_listed([name]), "recommendation" if name in RECOMMENDATIONS else "keyword"),))
        for start, end, name in (keyword_spans(output.report) if is_scored else ())
    ]
    pieces = pieces_of(blanked(entrant, output.slot, output.report), spans)
    return Pane(_SIDES[output.slot.condition], pieces, facts, slot=output.slot)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names).replace("_", " ") or "none"
