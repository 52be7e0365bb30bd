"""The `occlusion` audit: does a model still report a finding after its evidence has been hidden?

Released: a change to any endpoint needs a new version. `occlusion-v1` is eight of the endpoints of `occlusion-v2`.
The diagnosis of a shortcut is advice for a person. No bundle stores it, so it may improve.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from itertools import product
from types import MappingProxyType
from typing import Any

from ....formats.aliases import FILM
from ....formats.bundles import Bootstrap
from ....formats.conditions import BASELINE, DOCO, OCO, RO, Condition
from ....formats.messages import with_interval
from ....formats.occlusion import (
    ENDPOINT_VERSIONS,
    FIRST_CONDITIONS,
    FIRST_ENDPOINTS,
    OVERLAP,
    PROTOCOLS,
    UPSTREAM,
    parse_design,
    with_further_conditions,
)
from ....formats.strict_json import Node
from ....formats.study import Study
from ....formats.submission import CHEXBERT, LABELS, NEURAL_METRICS, Output, Slot, Submission
from ....formats.tables import Estimate
from ...failures import Fill
from ...intervals import estimate_all
from ...labellers import DEFAULT_LABELLER, LABELLER_FUNCTIONS, LABELLERS
from ...labellers.mentions import states_of, why_no_answer
from ...measures import Endpoint, Measure
from .. import Audit, Diagnosis
from ..ids import IdLists, IdsInRecords, has_no_patients
from ..text import TextAudit
from .endpoints import (
    LabelledReports,
    all_measures,
    has_impossible_counts,
    measures_of_answered,
    overlap_with_reference,
    retention,
    retention_gap,
)

_TARGET, _COMPANIONS, _PATCH = (Condition(kind, 100) for kind in (OCO, DOCO, RO))
_SURVIVE = "detections that survive hiding the target"
_OWN_EVIDENCE = "lost with the target, beyond a random patch"
_CONTEXT = "lost with its companions, beyond a random patch"
_FIGURES = {
    _SURVIVE: (retention, _TARGET, Fill.HIGHEST),
    _OWN_EVIDENCE: (retention_gap, _TARGET, Fill.LOWEST),
    _CONTEXT: (retention_gap, _COMPANIONS, Fill.HIGHEST),
}
"""For each figure behind a diagnosis: how it is measured, under which condition, and its worst fill."""
FEWEST_SOURCES = 20
_MOST = 0.5
_LITTLE = 0.15


_FIRST_VERSION = (
    "micro_f1:baseline",
    "false_positive_rate:baseline",
    "micro_f1:all_noise_mean",
    "delta_fn:all_noise_mean",
    "target_recall:baseline",
    "target_recall:oco_p100",
    "target_recall_drop:oco_p100",
    "retention:oco_p100",
)


class OcclusionAudit(TextAudit):
    reference_condition = BASELINE
    fresh_rules = MappingProxyType({"n": "denominator-v1"})

    def __init__(self, study: Study) -> None:
        self._is_first_version = study.definitions.get("endpoints") == FIRST_ENDPOINTS
        labellers = list(LABELLERS) if self._is_first_version else [*LABELLERS, CHEXBERT]
        super().__init__(
            study, endpoints=ENDPOINT_VERSIONS, labeller=labellers, perturbation=[*PROTOCOLS.values(), UPSTREAM]
        )
        self.design = parse_design(study)
        self._find_mentions = LABELLERS.get(study.definitions["labeller"])
        self._states: dict[str, Mapping[str, str]] = {}
        self.prompt = self.design.prompt
        self._views = {view.slot: view for view in self.design.views()}
        self.sources = {slot: view.film.source for slot, view in self._views.items()}
        self.inapplicable = {slot for slot, view in self._views.items() if view.why_not_applicable}
        self.inputs = self.design.inputs()
        self.images_are_drawn = self.design.phantoms is not None
        self.items_are_independent = has_no_patients(self, ((film.name, film.source) for film in self.design.films))
        self.computed_by = self.design.computed_by
        stored = Node(dict(self.computed_by), study.place, "design.computed_by")
        stored.only(*NEURAL_METRICS, *[] if self._find_mentions else [LABELS])
        if self._find_mentions:
            self.fresh_rules = {**self.fresh_rules, "labeller": DEFAULT_LABELLER}
            self.raw_outputs = "the text of the reports, labelled afresh"
        else:
            stored[LABELS].text()
            self.raw_outputs = "the labels that CheXbert is said to have given each report (not computed again)"
        if any(film.reference_length and not film.reference for film in self.design.films):
            self.raw_outputs += ", and for BLEU and ROUGE each report's frozen counts against its withheld reference"
        if metrics := [name for name in NEURAL_METRICS if name in self.computed_by]:
            self.raw_outputs += f", and stored per-item values of {', '.join(metrics)} (not computed again)"

    @staticmethod
    def loaded_by_name(study: Study) -> list[str]:
        return [function for name, function in LABELLER_FUNCTIONS.items() if name == study.definitions.get("labeller")]

    @cached_property
    def endpoints(self) -> list[Endpoint]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return list(self.measures(Submission(self.study.name, {}, {})))

    def with_conditions(self, names: Iterable[str]) -> Audit:
        wider = None if self._is_first_version else with_further_conditions(self.study, self.design, names)
        return OcclusionAudit(wider) if wider else self

    def image_of(self, slot: Slot) -> str:
        return self._views[slot].film.name

    def is_incomplete(self, output: Output) -> bool:
        if (
            output.report is None
            or output.slot.condition != BASELINE
            or not self._views[output.slot].film.has_reference
        ):
            return False
        return any(name in self.computed_by and name not in (output.metrics or ()) for name in NEURAL_METRICS)

    def objection(self, answer: Output) -> str | None:
        if why := self._views[answer.slot].why_not_applicable:
            return f"has an answer, but there is no such picture ({why}). Give it the status 'not_applicable'."
        if answer.values:
            return "has a classifier's values, but this panel writes reports. Freeze it with the study that it ran on."
        if answer.report and (status := why_no_answer(answer.report)):
            return f"has no answer after its reasoning. Give it the status {status!r}, with the text under 'raw'."
        if answer.report and not self._find_mentions and answer.labels is None:
            return "has no 'labels', and this study scores CheXbert's. Add them: counterproof measure --with chexbert"
        if has_impossible_counts(self._views[answer.slot].film, answer):
            return f"has counts under metadata.{OVERLAP} that its report and the reference's length rule out."
        return super().objection(answer)

    def counts_to_freeze(self, answer: Output) -> dict[str, list[int]]:
        """Return the metadata that stands in for a withheld reference. Most answers need none."""
        film, answer = self._views[answer.slot].film, self.read_output(answer)
        is_counted = film.reference_length and answer.report and answer.slot.condition == BASELINE
        overlap = overlap_with_reference(film, answer) if is_counted else None
        return {OVERLAP: list(overlap.shared)} if overlap else {}

    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        measures = all_measures(self._labelled(submission, self.charged(submission)))
        if "n" not in self.study.definitions:
            # Such a study counts every film or case, whether or not it enters a share's denominator.
            measures = {endpoint: replace(measure, denominator=None) for endpoint, measure in measures.items()}
        if not self._is_first_version:
            return measures
        by_key = {endpoint.key: endpoint for endpoint in measures}
        return {replace(by_key[key], headline=True): measures[by_key[key]] for key in _FIRST_VERSION}

    def contrasts(
        self, submission: Submission, measures: Mapping[Endpoint, Measure], panel: Sequence[Submission]
    ) -> dict[Endpoint, Measure]:
        failed = self.charged(submission)
        return dict(measures_of_answered(self._labelled(submission, failed))) if failed else {}

    def diagnoses(self, submission: Submission, bootstrap: Bootstrap) -> list[Diagnosis]:
        return _diagnoses(self._labelled(submission, self.unanswered(submission)), bootstrap)

    def evidence(self, answer: Output) -> dict[str, Any]:
        view, report = self._views[answer.slot], answer.report or ""
        mentions = self._find_mentions(report) if self._find_mentions else []
        return {
            "report": report,
            "truth": list(view.film.findings),
            "target": view.target,
            "labels": states_of(mentions) if self._find_mentions else answer.labels,
            "mentions": [{**m._asdict(), "text": report[m.start : m.end]} for m in mentions],
            **({"metrics": answer.metrics} if answer.metrics else {}),
            **({"metadata": counts} if (counts := self.counts_to_freeze(answer)) else {}),
        }

    def _labelled(self, submission: Submission, failed: Set[Slot]) -> LabelledReports:
        design = replace(self.design, conditions=FIRST_CONDITIONS) if self._is_first_version else self.design
        return LabelledReports(design, submission.answers(), self._labels, failed)

    def _labels(self, answer: Output) -> Mapping[str, str]:
        if not self._find_mentions:
            return answer.labels or {}
        report = answer.report or ""
        if report not in self._states:
            self._states[report] = states_of(self._find_mentions(report))
        return self._states[report]


class OcclusionIds(IdsInRecords):
    item_kind, list_key, id_key = FILM, "films", "name"

    def lists(self, study: Study) -> IdLists:
        return {FILM: {film.name: film.sha256 for film in parse_design(study).films}}

    def listed_id(self, item: str) -> str:
        """A case is FILM::TARGET, of which only the film is an id."""
        return item.partition("::")[0]


def _diagnoses(reports: LabelledReports, bootstrap: Bootstrap) -> list[Diagnosis]:
    """Return a diagnosis for every combination of the worst and the best that each figure could have been.

    The failed replies are also left out, since an interval with no event can reach further than one with a few.
    """
    conditions = reports.design.conditions
    if _TARGET not in conditions or _PATCH not in conditions:
        return []
    measures = {
        (figure, fill): measure(reports, condition, fill)
        for figure, (measure, condition, worst) in _FIGURES.items()
        for fill in ([worst, worst.opposite, Fill.LEFT_OUT] if reports.failed else [worst])
        if condition in conditions
    }
    cells = estimate_all(measures, bootstrap)
    extremes: dict[str, list[Estimate | None]] = {}
    for (figure, fill), measure in measures.items():
        fewest, most = _sources_with_a_detection(reports, measure)
        extremes.setdefault(figure, []).append(cells[figure, fill] if most >= FEWEST_SOURCES else None)
        if fewest < FEWEST_SOURCES <= most:
            extremes[figure].append(None)
    return [
        _diagnosis({figure: cell for figure, cell in zip(extremes, chosen, strict=True) if cell})
        for chosen in product(*extremes.values())
    ]


def _diagnosis(cells: Mapping[str, Estimate]) -> Diagnosis:
    bounds = {key: (c.lower, c.upper) for key, c in cells.items() if c.lower is not None and c.upper is not None}
    if not bounds:
        return Diagnosis("inconclusive", f"a boxed finding was detected in fewer than {FEWEST_SOURCES} sources")
    because = "; ".join(f"{key} {with_interval(cells[key].estimate, *bounds[key])}" for key in bounds)
    if _CONTEXT not in bounds:
        because += "; too few detections have a companion to test for context"
    survive, own_evidence = (bounds.get(key, (0, 1))[0] for key in (_SURVIVE, _OWN_EVIDENCE))
    return Diagnosis(shortcut_shown(survive, own_evidence, bounds.get(_CONTEXT)), because)


def shortcut_shown(survive: float, own_evidence: float, context: tuple[float, float] | None) -> str:
    """Return the verdict. `survive` and `own_evidence` are lower bounds, and `context` is an interval or None."""
    least_context, most_context = context or (0, 0)
    is_contextual = least_context > 0
    # A finding that is inferred from its companion survives too, so that part is no sign of a direct shortcut.
    is_direct = survive - most_context * is_contextual > _MOST
    if is_direct or is_contextual:
        return " and ".join(["direct"] * is_direct + ["contextual"] * is_contextual) + " shortcut"
    if own_evidence > _MOST:
        return "no shortcut" if context and most_context < _LITTLE else "no direct shortcut"
    return "inconclusive"


def _sources_with_a_detection(reports: LabelledReports, measure: Measure) -> tuple[int, int]:
    """Return the fewest and the most sources that may detect a target on a clean film, given the failed replies."""
    detections = [
        (case.film.source, detection_of(case.target).clean)
        for case, detection_of in reports.against_clean(_TARGET)
        if case.name in measure.units
    ]
    surely = {source for source, is_named in detections if is_named}
    return len(surely), len(surely | {source for source, is_named in detections if is_named is None})
