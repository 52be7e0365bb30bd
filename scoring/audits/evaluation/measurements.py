"""The `measurements` audit: the mean, standard deviation and median of scores that an author computed for each item.

A metric need not apply to every item. The study records where it does not, so no model can choose the items that count.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import pstdev, stdev
from typing import Any

from ....formats.evaluation import Case
from ....formats.messages import counted, some_of
from ....formats.study import Study
from ....formats.submission import Output, Submission
from ....formats.tables import parse_direction
from ...measures import Endpoint, Measure, Rows, WeightedStatistic, Weights, mean_of
from ...statistics import median_of
from ..scales import Scales
from . import Evaluation, Outputs

ENDPOINTS = "measurements-v1"
POPULATION = "population"
CONVENTIONS = ("sample", POPULATION)
SD, MEDIAN = SUMMARIES = ("sd", "median")
"""Each follows a metric's name and an underscore. The mean has the name alone."""
_FEW_METRICS = 4
"""With more than these, only the means are shown unless everything is asked for."""


@dataclass(frozen=True)
class StandardDeviation(WeightedStatistic):
    convention: str

    def __call__(self, rows: Rows, weights: Weights) -> float | None:
        values = [value for source, (value,) in rows for _ in range(weights[source])]
        if self.convention == POPULATION:
            return pstdev(values) if values else None
        return stdev(values) if len(values) > 1 else None


class Measurements(Evaluation):
    raw_outputs = "the author's per-item scores (how those were computed is not checked)"

    def __init__(self, study: Study) -> None:
        super().__init__(study, endpoints=[ENDPOINTS])
        settings = study.design["settings"].only("metrics", "sd")
        self._convention = settings["sd"].choice(CONVENTIONS)
        self.metrics = list(settings["metrics"].mapping())
        self._origins: dict[Endpoint, tuple[str, str]] = {}
        units, are_few = {}, len(self.metrics) <= _FEW_METRICS
        for name, node in settings["metrics"].entries():
            better = None if node.only("better", "unit")["better"].value is None else parse_direction(node["better"])
            units[name] = node["unit"].text() if "unit" in node.mapping() else None
            over = "over items" + f", in {units[name]}" * bool(units[name])
            self._origins[Endpoint(name, "", better, f"mean {over}")] = name, ""
            for summary, meaning in ((SD, f"{self._convention} standard deviation"), (MEDIAN, "median")):
                if (title := f"{name}_{summary}") not in self.metrics:
                    self._origins[Endpoint(title, "", None, f"{meaning} {over}", headline=are_few)] = name, summary
        self.why_unranked = {
            each.name: "nothing says whether higher or lower is better"
            for each in self.plain_endpoints()
            if each.name in self.metrics and not each.better
        }
        self._scales = Scales(units.items())
        for node in study.design["items"].elements():
            for _, lacking in node.get("truth", {}).entries():
                if not set(lacking.names()) <= set(self.metrics):
                    lacking.fail("names a metric that the study does not have.")
        self.inapplicable = {slot for slot in self.sources if not self._asked(slot.item, slot.condition)}

    def plain_endpoints(self) -> list[Endpoint]:
        kept = self.design.metrics
        return [each for each, (metric, _) in self._origins.items() if not kept or metric in kept or each.name in kept]

    def measure_run(self, outputs: Outputs) -> dict[Endpoint, Measure]:
        values: dict[str, dict[str, tuple[str, float]]] = {metric: {} for metric in self.metrics}
        for item, output in outputs.items():
            case = self.design.cases[item]
            for metric, value in (output.values or {}).items():
                if metric not in does_not_apply(case, output.slot.condition):
                    values[metric][item] = case.source, value
        origins = ((endpoint, *self._origins[endpoint]) for endpoint in self.plain_endpoints())
        return {endpoint: self._summary(values[metric], summary) for endpoint, metric, summary in origins}

    def method(self) -> str:
        return (
            "Each score was summarised over the items to which it applies, by its mean, "
            f"{self._convention} standard deviation and median."
        )

    def convention_of(self, endpoint: Endpoint) -> str | None:
        is_a_deviation = endpoint.name.endswith(f"_{SD}") and endpoint.name not in self.metrics
        return POPULATION if is_a_deviation and self._convention == POPULATION else None

    def own_faults(self, submission: Submission) -> list[str]:
        """Object to a model that lacks only some of a metric's values, since it may have left out its worst."""
        answers = submission.answers()
        given = {(slot.condition, metric) for slot, output in answers.items() for metric in output.values or ()}
        lacking: dict[str, list[str]] = {}
        for slot, output in answers.items():
            for metric in self._asked(slot.item, slot.condition):
                if metric not in (output.values or ()) and (slot.condition, metric) in given:
                    lacking.setdefault(metric, []).append(str(slot))
        return [
            f"partial scope: it has no {metric} for {counted(len(slots), 'item')} to which that applies "
            f"({some_of(slots, 2)}). Give each a value, the worst possible if the model failed."
            for metric, slots in lacking.items()
        ]

    def scale_mismatches(self, submission: Submission, others: Sequence[Submission]) -> list[str]:
        return self._scales.mismatches(submission, others)

    def objection(self, answer: Output) -> str | None:
        if answer.values is None:
            return "has a report, but this study takes 'values'."
        if unknown := answer.values.keys() - self.metrics:
            return f"has the metric {min(unknown)!r}, but the study's are {', '.join(self.metrics)}."
        return None

    def evidence(self, answer: Output) -> dict[str, Any]:
        return {"values": answer.values}

    def _asked(self, item: str, condition: str) -> list[str]:
        unasked = does_not_apply(self.design.cases[item], condition)
        return [metric for metric in self.metrics if metric not in unasked]

    def _summary(self, values: dict[str, tuple[str, float]], summary: str) -> Measure:
        measure = replace((median_of if summary else mean_of)(values), why_empty="it has no values of this metric")
        if summary != SD:
            return measure
        # A bootstrap's interval for a standard deviation covers far too seldom where the scores are skewed.
        statistic = StandardDeviation(self._convention)
        return replace(measure, statistic=statistic, has_interval=False, why_undefined="one value has no spread")


def does_not_apply(case: Case, condition: str) -> Collection[str]:
    """Return the metrics that an item does not have. In this audit they stand in place of its truth."""
    return (case.truth or {}).get(condition, ())
