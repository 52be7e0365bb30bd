"""The `occlusion` audit: does a finding survive the removal of its evidence?

A finding counts as reported only if the labeller calls it positive; uncertain counts as not reported.
Released: a change to any endpoint needs a new version.
"""

from collections.abc import Mapping
from typing import Any

from ...formats.occlusion import ALL_NOISE, BASELINE, OCCLUDED, PERTURBATION, parse_design
from ...formats.study import Study
from ...formats.submission import Output, Slot, Submission
from ..labellers import DEFAULT_LABELLER, LABELLERS
from ..labellers.mentions import POSITIVE, states_of
from ..labellers.reasoning import why_no_answer
from ..measures import Endpoint, Measure, Unit, difference, share
from .base import Audit

DEFINITIONS = {"endpoints": "occlusion-v1", "labeller": DEFAULT_LABELLER, "perturbation": PERTURBATION}

CLEAN_F1 = Endpoint("micro_f1", BASELINE, "higher", "F1 over the annotated classes, on clean films")
FALSE_POSITIVES = Endpoint("false_positive_rate", BASELINE, "lower", "share of absent findings that were reported")
NOISE_F1 = Endpoint("micro_f1", ALL_NOISE, None, "F1 when the film is replaced by noise")
DELTA_FN = Endpoint("delta_fn", ALL_NOISE, "higher", "F1 on clean films minus F1 on noise")
CLEAN_RECALL = Endpoint("target_recall", BASELINE, "higher", "share of boxed findings reported on clean films")
OCCLUDED_RECALL = Endpoint("target_recall", OCCLUDED, None, "share of boxed findings reported once hidden")
RECALL_DROP = Endpoint("target_recall_drop", OCCLUDED, "higher", "recall on clean films minus recall once hidden")
RETENTION = Endpoint("retention", OCCLUDED, "lower", "share of clean-film detections that survive hiding")

Reported = Mapping[Slot, frozenset[str]]


class OcclusionAudit(Audit):
    endpoints = (CLEAN_F1, FALSE_POSITIVES, NOISE_F1, DELTA_FN, CLEAN_RECALL, OCCLUDED_RECALL, RECALL_DROP, RETENTION)
    raw_outputs = "the text of the reports, labelled afresh"
    reference_condition = BASELINE

    def __init__(self, study: Study) -> None:
        super().__init__(
            study, endpoints=[DEFINITIONS["endpoints"]], labeller=list(LABELLERS), perturbation=[PERTURBATION]
        )
        self._design = parse_design(study)
        self._find_mentions = LABELLERS[study.definitions["labeller"]]
        self._views = {view.slot: view for view in self._design.views()}
        self.sources = {slot: view.film.source for slot, view in self._views.items()}
        self.inputs = self._design.inputs()

    def image_of(self, slot: Slot) -> str:
        return self._views[slot].film.name

    def objection(self, answer: Output) -> str | None:
        if answer.report and (status := why_no_answer(answer.report)):
            return f"has no answer after its reasoning. Give it the status {status!r}, with the text under 'raw'."
        return super().objection(answer)

    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        reported = {slot: self._positives(answer) for slot, answer in submission.answers().items()}
        clean, noise = self._confusions(reported, BASELINE), self._confusions(reported, ALL_NOISE)
        named_clean, named_hidden = (self._targets_named(reported, BASELINE), self._targets_named(reported, OCCLUDED))
        no_findings = "no finding is annotated or reported"
        clean_f1, noise_f1 = Measure(clean, _f1, no_findings), Measure(noise, _f1, no_findings)
        clean_recall, hidden_recall = Measure(named_clean, share), Measure(named_hidden, share)
        survivors = {
            case: Unit(source, (named * named_hidden[case].tallies[0], named))
            for case, (source, (named, _)) in named_clean.items()
            if case in named_hidden
        }
        return {
            CLEAN_F1: clean_f1,
            FALSE_POSITIVES: Measure(clean, lambda tp, fp, fn, tn: share(fp, fp + tn), "no finding is absent"),
            NOISE_F1: noise_f1,
            DELTA_FN: difference(clean_f1, noise_f1),
            CLEAN_RECALL: clean_recall,
            OCCLUDED_RECALL: hidden_recall,
            RECALL_DROP: difference(clean_recall, hidden_recall),
            RETENTION: Measure(survivors, share, "no boxed finding was reported on a clean film"),
        }

    def evidence(self, answer: Output) -> dict[str, Any]:
        view, report = self._views[answer.slot], answer.report or ""
        mentions = self._find_mentions(report)
        return {
            "report": report,
            "truth": list(view.film.findings),
            "target": view.target,
            "labels": states_of(mentions),
            "mentions": [{**m._asdict(), "text": report[m.start : m.end]} for m in mentions],
        }

    def _positives(self, answer: Output) -> frozenset[str]:
        states = states_of(self._find_mentions(answer.report or ""))
        return frozenset(name for name in self._design.classes if states.get(name) == POSITIVE)

    def _confusions(self, reported: Reported, condition: str) -> dict[str, Unit]:
        """For each answered film: true and false positives, false and true negatives."""
        units = {}
        for film in self._design.films:
            if (said := reported.get(film.slot(condition))) is not None:
                true = set(film.findings)
                neither = len(self._design.classes) - len(said | true)
                units[film.name] = Unit(film.source, (len(said & true), len(said - true), len(true - said), neither))
        return units

    def _targets_named(self, reported: Reported, condition: str) -> dict[str, Unit]:
        """For each answered case: whether the report names its target, and 1."""
        return {
            film.slot(condition, target).item: Unit(film.source, (int(target in reported[slot]), 1))
            for film in self._design.films
            for target in film.targets
            if (slot := film.slot(condition, None if condition == BASELINE else target)) in reported
        }


def _f1(tp: int, fp: int, fn: int, tn: int) -> float | None:
    return share(2 * tp, 2 * tp + fp + fn)
