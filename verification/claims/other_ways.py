"""Compute a cell in the other ways that papers are known to take. This is loaded only when a number is wrong."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name
from statistics import NormalDist, fmean, stdev
from typing import TYPE_CHECKING, NamedTuple, cast

from ...formats.bundles import CORRECTED, PERCENTILE
from ...formats.comparisons import Comparisons
from ...formats.submission import Output, Slot
from ...formats.tables import CellKey, Estimate
from ...scoring.bootstrap import percentile
from ...scoring.comparisons import compare_all
from ...scoring.intervals import estimate_all
from ...scoring.measures import Measure, Unit
from ...scoring.runs import OverRuns, mean_if_defined, mean_over_runs
from ..release_studies import ReplayedStudy
from .differences import in_full, measures_by_cell
from .recomputed import USUAL_RESAMPLES, Recomputed
from .synonyms import P_HOLM, P_RAW

if TYPE_CHECKING:
    from ...scoring.audits.evaluation import Evaluation

BOUNDS = ("lower", "upper")
_CONVENTIONS = "counterproof.scoring.report_overlap:VERSION_OF"  # by name, as only a release with reports carries it
_Z = NormalDist().inv_cdf(0.975)
_AVERAGES = {"macro_": "micro", "micro_": "macro"}
_AS_IF_INDEPENDENT = "as if no two items shared a patient"


class Subject(NamedTuple):
    """An estimate, or with `versus` a difference."""

    study: str
    key: CellKey
    versus: CellKey | None


class Figures(NamedTuple):
    """What a cell would hold if it were computed in another way."""

    cause: str
    text: str
    values: Mapping[str, float | None]
    """The estimate and bounds by name. Any that this way does not compute is left out."""


class OtherWays:
    def __init__(self, study: ReplayedStudy, with_bounds: Sequence[Subject]) -> None:
        """`with_bounds` lists the subjects whose intervals will be needed, so that they are resampled together."""
        self.study = study = replace(in_full(study), comparisons=study.comparisons)
        self._measures = measures_by_cell(study)
        self._keys = {key for each in with_bounds for key in (each.key, each.versus) if key and key in self._measures}
        self._recomputed = Recomputed(study, self._keys)
        self._resampled, self._measured, self._audit = cache(self._resample), cache(self._measure), cache(self._altered)

    def estimates(self, subject: Subject) -> Iterator[Figures]:
        key, study = subject.key, self.study
        if subject.versus:
            if turned := _cell(study, Subject(study.name, subject.versus, key)):
                yield Figures("reversed", "Subtracting the other way round gives this.", _parts(turned))
        elif not key.run:
            for run in getattr(self._measures.get(key), "runs", ()):
                text = f"Seed (run) {run} alone gives this, in place of the mean over the runs."
                yield Figures("one-seed", text, {"estimate": study.cells[key._replace(run=run)].estimate})
        if average := _AVERAGES.get(key.endpoint[:6]):
            other = average + key.endpoint[5:]
            value = _value(subject, lambda its: self._other_average(its, other))
            yield Figures(
                "micro-macro", f"The {average} average gives this, in place of the {key.endpoint[:5]}.", value
            )
        own = study.conventions.get(key.endpoint)
        # Without the references' text, nothing can be counted again.
        if own and study.tabulation and getattr(study.tabulation.audit, "texts", None):
            for name, version in (versions := resolve_name(_CONVENTIONS)).items():
                if own in versions and name != own:
                    value = _value(subject, lambda its, version=version: self._again(its, version))
                    yield Figures("convention", f"The text convention {name} gives this, in place of {own}.", value)

    def p_values(self, subject: Subject) -> Iterator[Figures]:
        if contrast := subject.versus and self.study.contrast(subject.key, subject.versus):
            yield Figures("adjustment", "The unadjusted p-value gives this.", {P_HOLM: contrast.p})
            yield Figures("adjustment", "The Holm-adjusted p-value gives this.", {P_RAW: contrast.p_holm})

    def intervals(self, subject: Subject) -> Iterator[Figures]:
        measure, bootstrap = self._measures.get(subject.key), self.study.bootstrap
        if not measure or not bootstrap:
            return
        plain = "The plain percentile interval gives this."
        if bootstrap.interval != PERCENTILE:
            yield Figures("percentile", plain, _bounds(_cell(self._resampled(PERCENTILE, False), subject)))
        for count in USUAL_RESAMPLES if not subject.versus else ():
            if values := self._recomputed.resampled(subject.key, count):
                bounds = {"lower": percentile(values, 2.5), "upper": percentile(values, 97.5)}
                text = f"The plain percentile interval from {count:,} resamples gives this."
                yield Figures("percentile", text if bootstrap.interval == PERCENTILE else plain, bounds)
        if len(measure.sources()) == len(measure.units):
            return
        for interval, name in ((CORRECTED, "The corrected interval"), (PERCENTILE, "A percentile bootstrap")):
            bounds = _bounds(_cell(self._resampled(interval, True), subject))
            yield Figures("ignores-patients", f"{name} over items gives this, {_AS_IF_INDEPENDENT}.", bounds)
        for name, *ends in _formulas(self._recomputed.items(subject.key)) if not subject.versus else ():
            text = f"{name} over items gives this, {_AS_IF_INDEPENDENT}."
            yield Figures("ignores-patients", text, dict(zip(BOUNDS, ends, strict=True)))

    def _resample(self, interval: str, by_item: bool) -> ReplayedStudy:
        """Return the study as it would be with these settings, but with only the cells that are asked for."""
        study = self.study
        assert study.bootstrap
        bootstrap = replace(study.bootstrap, interval=interval)
        # The draws are over every source of the endpoint, so a subgroup needs its whole beside it.
        keys = self._keys | {key._replace(group="") for key in self._keys}
        measures = {key: _by_item(its) if by_item else its for key, its in self._measures.items() if key in keys}
        if not study.is_evaluation:
            return replace(study, cells=estimate_all(measures, bootstrap), comparisons=Comparisons())
        columns = {key.group: key.group.partition("=")[0] for key in keys}
        cells, comparisons = compare_all(measures, (), columns, study.not_comparable, bootstrap)
        return replace(study, cells=cells, comparisons=comparisons)

    def _other_average(self, key: CellKey, endpoint: str) -> float | None:
        if cell := self.study.cells.get(key._replace(endpoint=endpoint)):
            return cell.estimate
        if not self.study.is_evaluation or not self.study.tabulation:
            return None
        if endpoint.endswith(("auroc", "auprc")):
            return self._pooled(key, endpoint.partition("_")[2])
        return self._again(key._replace(endpoint=endpoint), None)

    def _pooled(self, key: CellKey, endpoint: str) -> float | None:
        """Return a curve's area with each item's score for each class as one unit."""
        values = []
        for run in self._runs(key):
            measures = self._measured(None, key.model, key.condition, run)
            kept = [self._in_group(its, key.group) for (name, _), its in measures.items() if name == endpoint]
            units = {f"{at} {item}": unit for at, its in enumerate(kept) for item, unit in its.units.items()}
            values.append(replace(kept[0], units=units).value() if kept else None)
        return mean_if_defined(values)

    def _again(self, key: CellKey, convention: str | None) -> float | None:
        """Measure the raw outputs again, with every endpoint and under this version of a text convention."""
        measures = [self._measured(convention, key.model, key.condition, run) for run in self._runs(key)]
        found = [its.get((key.endpoint, key.class_name)) for its in measures]
        return mean_if_defined([its and self._in_group(its, key.group).value() for its in found])

    def _runs(self, key: CellKey) -> list[str]:
        return [key.run] if key.run else sorted({slot.run for slot in self._outputs(key.model)}) or [""]

    def _outputs(self, model: str) -> Mapping[Slot, Output]:
        assert self.study.tabulation
        return self.study.tabulation.judged.read[model].outputs

    def _in_group(self, measure: Measure, group: str) -> Measure:
        return measure.on(self._audit(None).design.groups()[group]) if group else measure

    def _measure(self, convention: str | None, model: str, condition: str, run: str) -> dict[tuple[str, str], Measure]:
        outputs = {slot.item: its for slot, its in self._outputs(model).items() if slot[1:] == (condition, run)}
        measures = self._audit(convention).measure_run(outputs)
        return {(endpoint.name, endpoint.class_name): its for endpoint, its in measures.items()}

    def _altered(self, convention: str | None) -> "Evaluation":
        assert self.study.tabulation
        own = self.study.tabulation.audit
        definitions = {**own.study.definitions, **({"convention": convention} if convention else {})}
        audit = cast("Evaluation", type(own)(replace(own.study, definitions=definitions)))
        audit.design = audit.design if convention else replace(audit.design, metrics=())
        return audit


def _cell(study: ReplayedStudy, subject: Subject) -> Estimate | None:
    if not subject.versus:
        return study.cells.get(subject.key)
    contrast = study.contrast(subject.key, subject.versus)
    return contrast and contrast.difference


def _value(subject: Subject, value_of: Callable[[CellKey], float | None]) -> dict[str, float | None]:
    first, second = value_of(subject.key), value_of(subject.versus) if subject.versus else 0.0
    return {"estimate": None if first is None or second is None else first - second}


def _bounds(cell: Estimate | None) -> dict[str, float | None]:
    return {part: cell and getattr(cell, part) for part in BOUNDS}


def _parts(cell: Estimate) -> dict[str, float | None]:
    return {"estimate": cell.estimate, **_bounds(cell)}


def _by_item(measure: Measure) -> Measure:
    if isinstance(measure, OverRuns):
        return mean_over_runs({name: _by_item(run) for name, run in measure.runs.items()})
    return replace(measure, units={item: Unit(item, unit.tallies) for item, unit in measure.units.items()})


def _formulas(values: Sequence[float]) -> Iterator[tuple[str, float, float]]:
    """Yield the textbook intervals of a mean of independent values."""
    if (count := len(values)) < 2:
        return
    mean, is_share = fmean(values), {*values} <= {0, 1}
    variance = mean * (1 - mean) if is_share else stdev(values) ** 2
    reach = _Z * math.sqrt(variance / count)
    yield "The normal approximation", mean - reach, mean + reach
    if is_share:
        pull = _Z * _Z / count
        middle, reach = mean + pull / 2, math.sqrt(pull * variance + pull * pull / 4)
        yield "Wilson's interval", (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
