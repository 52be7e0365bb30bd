"""The design that `evaluate` gives a study: each item with its source, its truth and its groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .study import Study, new_study
from .submission import BASELINE_PREFIX

CLASSIFICATION, REPORTS, ANSWERS, MEASUREMENTS = KINDS = ("classification", "reports", "answers", "measurements")
"""Each is the name of an audit. `measurements` is for scores that the author has already computed."""


class Case(NamedTuple):
    source: str
    truth: Any = None
    """JSON in the form that its audit reads. None if the audit has no truth, or if the bundle withholds it."""
    groups: Mapping[str, str] = {}
    """Its value in each column that the results are broken down by, such as {"sex": "F"}."""
    shown: Mapping[str, str] = {}
    """Where `audit` ran the models: the SHA-256 of its `image`, that of the one `swapped` in, and the `order` of its
    shuffled options, in which "CAB" shows option C first."""


@dataclass(frozen=True)
class EvaluationDesign:
    cases: Mapping[str, Case]
    """By item."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the audit needs, such as classes and thresholds. Only that audit reads it."""
    conditions: tuple[str, ...] = ("",)
    metrics: tuple[str, ...] = ()
    """The endpoints to keep, or none to keep them all."""
    independent_items: bool = False
    questions_sha256: str | None = None
    """Where `audit` ran the models, a digest of every prompt and picture."""
    trial_of: int | None = None
    """Where `audit` ran them on only part of the items, the number of all the items."""

    def groups(self) -> dict[str, set[str]]:
        """Return the items of each group, under its name as `sex=F`, in order."""
        found: dict[tuple[str, str], set[str]] = {}
        for item, case in self.cases.items():
            for column_and_value in case.groups.items():
                found.setdefault(column_and_value, set()).add(item)
        return {f"{column}={value}": found[column, value] for column, value in sorted(found)}

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": dict(self.settings),
            "conditions": [name for name in self.conditions if name],
            "metrics": list(self.metrics),
            "independent_items": self.independent_items,
            **({"questions_sha256": self.questions_sha256} if self.questions_sha256 else {}),
            **({"trial_of": self.trial_of} if self.trial_of else {}),
            "items": [
                {"item": item, "source": source}
                | ({} if truth is None else {"truth": truth})
                | ({"groups": dict(groups)} if groups else {})
                | ({"shown": dict(shown)} if shown else {})
                for item, (source, truth, groups, shown) in sorted(self.cases.items())
            ],
        }


def evaluation_study(name: str, kind: str, definitions: Mapping[str, str], design: EvaluationDesign) -> Study:
    return new_study(name, kind, definitions, design.to_json())


def parse_design(study: Study) -> EvaluationDesign:
    keys = "settings", "conditions", "metrics", "independent_items", "questions_sha256", "trial_of", "items"
    root = study.design.only(*keys)
    questions = root["questions_sha256"].sha256() if "questions_sha256" in root.mapping() else None
    cases: dict[str, Case] = {}
    for node in root["items"].elements():
        item = node.only("item", "source", "truth", "groups", *["shown"] * bool(questions))["item"].text()
        if item in cases:
            node.fail(f"repeats the item {item!r}.")
        groups = {column: value.text() for column, value in node.get("groups", {}).entries()}
        shown = {key: node["shown"][key].sha256() for key in ("image", "swapped")} if questions else {}
        if questions and "order" in node["shown"].only(*shown, "order").mapping():
            shown["order"] = node["shown"]["order"].text()
        cases[item] = Case(node["source"].text(), node.get("truth").value, groups, shown)
    independent = root["independent_items"].flag()
    if independent and len({case.source for case in cases.values()}) < len(cases):
        root["independent_items"].fail("is true, but some items share a source.")
    conditions, metrics = root["conditions"].names(empty=True), root["metrics"].names(empty=True)
    settings = root["settings"].mapping()
    trial_of = root["trial_of"].integer(len(cases) + 1) if "trial_of" in root.mapping() else None
    return EvaluationDesign(cases, settings, conditions or ("",), metrics, independent, questions, trial_of)


def is_baseline(model: str) -> bool:
    return model.startswith(BASELINE_PREFIX)
