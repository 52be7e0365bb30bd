"""The base of the audits that `evaluate` uses, which score predictions against a truth.

A subclass measures one run under one condition. This class repeats that for every condition, group and run.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ....formats.bundles import Bootstrap
from ....formats.comparisons import Comparisons
from ....formats.evaluation import is_baseline, parse_design
from ....formats.messages import Progress, some_of
from ....formats.study import Study
from ....formats.submission import Inputs, Output, Slot, Submission
from ....formats.tables import CellKey, Estimate
from ...comparisons import compare_all
from ...measures import Endpoint, Measure, share
from ...runs import mean_over_runs
from .. import RELIANCE_AUDIT, Audit

if TYPE_CHECKING:
    from .reliance import Reliance

Outputs = Mapping[str, Output]
"""What one run of a model gave under one condition, by item. A gap is absent, or has its status."""


class Evaluation(Audit):
    takes_runs = True

    def __init__(self, study: Study, **known_definitions: Sequence[str]) -> None:
        optional = {"reliance": ["reliance-v1"]} if "reliance" in study.definitions else {}
        super().__init__(study, **known_definitions, **optional)
        self.design = design = parse_design(study)
        self.items_are_independent = design.independent_items
        self.reference_condition = design.conditions[0]
        self.sources = {
            Slot(item, condition): case.source for condition in design.conditions for item, case in design.cases.items()
        }
        if design.questions_sha256:
            shown = (
                (item, key, case.shown[key]) for item, case in design.cases.items() for key in ("swapped", "image")
            )
            names = {digest: f"the {'swapped ' * (key != 'image')}image of {item}" for item, key, digest in shown}
            self.inputs = Inputs(design.questions_sha256, images={name: digest for digest, name in names.items()})

    @property
    def trial_note(self) -> str | None:
        """Says that the study holds only part of the items, if it does."""
        whole = self.design.trial_of
        return f"This is a trial on {len(self.design.cases):,} of the {whole:,} items." if whole else None

    @cached_property
    def reliance(self) -> "Reliance | None":
        """What says whether a model uses the image, if the study's conditions vary the picture."""
        return resolve_name(RELIANCE_AUDIT)(self) if "reliance" in self.study.definitions else None

    @abstractmethod
    def plain_endpoints(self) -> list[Endpoint]:
        """Return the endpoints that `design.metrics` keeps, with no condition or group. The main one comes first."""

    @abstractmethod
    def measure_run(self, outputs: Outputs) -> dict[Endpoint, Measure]:
        """Return a measure for each of `plain_endpoints`. Its units are named by item, so that groups can be cut."""

    @abstractmethod
    def method(self) -> str:
        """Say, for a paper's methods section, how the endpoints were computed."""

    def blind_baselines(self) -> dict[str, Outputs]:
        """Return the outputs of each model that never looks, under a name that starts with BASELINE_PREFIX."""
        return {}

    def remarks(self, outputs: Outputs) -> Iterator[str]:
        """Yield what a reader should know of one run, as a phrase that follows the model's name."""
        return iter(())

    def uneven(self, outputs: Outputs) -> set[str]:
        """Return the items of one run that lack a kind of value that its other items have."""
        return set()

    def convention_of(self, endpoint: Endpoint) -> str | None:
        """Return the name that must be printed beside this endpoint's figures, if they depend on a convention."""
        return None

    def baseline_submissions(self) -> list[Submission]:
        """Return the blind baselines as a panel stores them. Each gives the same outputs under every condition."""
        inputs = Inputs(self.inputs.prompt)
        return [
            Submission(self.study.name, {"name": name}, {s: its[s.item]._replace(slot=s) for s in slots}, inputs)
            for name, its in self.blind_baselines().items()
            for slots in [[slot for slot in self.sources if slot.item in its]]
        ]

    def panel_faults(self, panel: Sequence[Submission]) -> list[str]:
        # Where references are withheld, a baseline's metadata holds its counts, which the truth alone can check.
        stored = {
            each.name: {slot: output._replace(metadata=None) for slot, output in each.outputs.items()}
            for each in panel
            if is_baseline(each.name)
        }
        implied = {each.name: each.outputs for each in self.baseline_submissions()}
        return [
            f"{name!r} is not the blind baseline that the truth gives." if name in stored else f"{name!r} is missing."
            for name in sorted(stored.keys() | implied.keys())
            if stored.get(name) != implied.get(name)
        ]

    def remarks_on(self, submission: Submission) -> list[str]:
        found, runs = [], [] if is_baseline(submission.name) else runs_of(submission)
        for condition in self.design.conditions:
            made: dict[str, list[str]] = {}
            for run in runs:
                outputs = outputs_of(submission, condition, run)
                for remark in self.remarks(outputs) if outputs else ():
                    made.setdefault(remark, []).append(run)
            for remark, its in made.items():
                where = ", ".join(filter(None, [condition, f"run {some_of(its)}" * (len(its) < len(runs))]))
                found.append(f"{submission.name}{f' ({where})' * bool(where)} {remark.rstrip('.')}.")
        used = self.conditions_of(submission)
        if absent := [each for each in self.design.conditions if each not in used]:
            found.append(f"{submission.name} was not run under {some_of(absent)}, so it has no result or rank there.")
        return found

    @cached_property
    def endpoints(self) -> list[Endpoint]:  # pyright: ignore[reportIncompatibleVariableOverride]
        plain = self.plain_endpoints()
        return [
            replace(endpoint, condition=condition, group=group)
            for condition in self.design.conditions
            for group in ("", *self.design.groups())
            for endpoint in plain
        ]

    def slots(self, submission: Submission) -> Mapping[Slot, str]:
        """Ask each of the model's runs for every item, under the conditions that the model was run under at all."""
        runs, conditions = runs_of(submission), self.conditions_of(submission)
        if runs == [""] and len(conditions) == len(self.design.conditions):
            return self.sources
        return {
            Slot(item, condition, run): source
            for run in runs
            for (item, condition, _), source in self.sources.items()
            if condition in conditions
        }

    def conditions_of(self, submission: Submission) -> Sequence[str]:
        found = {slot.condition for slot in submission.outputs}
        return [condition for condition in self.design.conditions if condition in found] or self.design.conditions

    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        outputs: dict[tuple[str, str], dict[str, Output]] = {}
        for (item, condition, run), output in submission.outputs.items():
            outputs.setdefault((condition, run), {})[item] = output
        groups, runs, conditions = self.design.groups(), runs_of(submission), self.conditions_of(submission)
        found = dict.fromkeys(self.endpoints, Measure({}, share, why_empty="not run under this condition"))
        for condition in conditions:
            by_run = {run: self.measure_run(outputs.get((condition, run), {})) for run in runs}
            for endpoint in by_run[runs[0]]:
                measure = mean_over_runs({run: its[endpoint] for run, its in by_run.items()})
                found[replace(endpoint, condition=condition)] = measure
                for group, items in groups.items():
                    found[replace(endpoint, condition=condition, group=group)] = measure.on(items)
        return found

    def contrasts(
        self, submission: Submission, measures: Mapping[Endpoint, Measure], panel: Sequence[Submission]
    ) -> dict[Endpoint, Measure]:
        return self.reliance.measures(submission, measures) if self.reliance else {}

    def estimates(
        self,
        measures: Mapping[CellKey, Measure],
        not_comparable: Collection[str],
        bootstrap: Bootstrap,
        progress: Progress | None = None,
    ) -> tuple[dict[CellKey, Estimate], Comparisons]:
        named = {pair for case in self.design.cases.values() for pair in case.groups.items()}
        columns = {f"{column}={value}": column for column, value in named}
        names = {endpoint.name for endpoint in self.endpoints}
        plain = {key: measure for key, measure in measures.items() if key.endpoint in names}
        cells, comparisons = compare_all(plain, self.endpoints, columns, not_comparable, bootstrap, progress)
        if self.reliance:
            cells |= self.reliance.estimates({key: measures[key] for key in measures if key not in plain}, bootstrap)
        return cells, comparisons


def runs_of(submission: Submission) -> list[str]:
    """Return the names of a model's runs, such as its seeds. A model with a single run has only the empty name."""
    return sorted({slot.run for slot in submission.outputs}) or [""]


def outputs_of(submission: Submission, condition: str, run: str) -> Outputs:
    return {item: each for (item, under, of), each in submission.outputs.items() if under == condition and of == run}
