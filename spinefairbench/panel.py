"""The release's nine models, scored from their raw reports and compared with the frozen summary."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from functools import cached_property, partial
from typing import NamedTuple

from ..formats.bundles import PERCENTILE, Bootstrap
from ..formats.counterfactual import pairs_only_study
from ..formats.errors import InputError, Problem
from ..formats.keyword_tables import Keywords
from ..formats.limits import MAX_ITERATIONS
from ..formats.messages import counted
from ..formats.strict_json import Node
from ..formats.submission import Submission
from ..formats.tables import CellKey, Estimate
from ..scoring.audits.counterfactual import CounterfactualAudit
from ..scoring.audits.counterfactual.analysis import ModelReports
from ..scoring.audits.counterfactual.noise_floor import layout_of_ids
from ..scoring.audits.counterfactual.pairs import CHANGE, CONSISTENCY, Pair, count_pairs, measures_of, read_every_way
from ..scoring.intervals import estimate_all, point_estimate
from ..scoring.measures import TOLERANCE, Endpoint, Measure
from ..scoring.replay import disagreement
from ..scoring.spine_text import CURLY_REFUSAL, ERROR_TEXT, read_report
from . import layout
from .layout import Pins, ReleaseFiles
from .rows import STUDY_NAME, PanelRows

COUNTS = ("pair_usable", "pair_full_refusals", "pair_partial_refusals")

_SUSPECTS = {ERROR_TEXT: "API error text", CURLY_REFUSAL: "a refusal typed with a curly apostrophe"}


class _FrozenValue(NamedTuple):
    estimate: float
    lower: float
    upper: float


class _FrozenRow(NamedTuple):
    """One model's numbers in the summary behind the paper's main table."""

    counts: dict[str, float]
    change: _FrozenValue
    consistency: _FrozenValue


class PanelModel:
    """One model of the panel, with its reports read and paired."""

    def __init__(self, submission: Submission, pairs: list[Pair]) -> None:
        self.submission = submission
        self.pairs = pairs
        self.counts = count_pairs(pairs)

    @cached_property
    def usable(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.usable]

    @cached_property
    def measures(self) -> dict[Endpoint, Measure]:
        return measures_of(self.usable)


class FrozenPanel:
    """Loads models on request. `only` saves the time of reading the others' reports.

    `in_depth` keeps the second readings too, and that by `keywords` if there are any. It is several times slower.
    `keep_text` then keeps the reports themselves as well.
    """

    def __init__(
        self,
        files: ReleaseFiles,
        only: Sequence[str] | None = None,
        *,
        in_depth: bool = False,
        keywords: Keywords | None = None,
        keep_text: bool = False,
    ) -> None:
        self.files = files
        read = partial(read_every_way, keywords, keep_text=keep_text) if in_depth else read_report
        self.results = PanelRows(files, read, only)
        self._replays: dict[tuple[Bootstrap | None, tuple[str, ...]], dict[CellKey, Estimate]] = {}
        self._models: dict[str, PanelModel] = {}
        self._audits: list[tuple[dict[str, str], CounterfactualAudit]] = []

    def model(self, name: str) -> PanelModel:
        """Load a model. Raises InputError if its rows are faulty, or give no usable pair."""
        if name not in self._models:
            submission, sources = self.results.load(name)
            model = PanelModel(submission, self._audit_of(sources).pairs(submission))
            if not model.usable:
                raise InputError(f"model {name}: has no usable pair in {self.results.panel_of(name)}.")
            self._models[name] = model
        return self._models[name]

    def replay(self, names: Collection[str], bootstrap: Bootstrap | None) -> dict[CellKey, Estimate]:
        """Compute each model's two endpoints, with intervals only if there is a `bootstrap`."""
        if (asked := (bootstrap, tuple(names))) not in self._replays:
            measures = {e.cell(name): measure for name in names for e, measure in self.model(name).measures.items()}
            self._replays[asked] = (
                estimate_all(measures, bootstrap) if bootstrap else {k: point_estimate(m) for k, m in measures.items()}
            )
        return self._replays[asked]

    def compare(
        self, names: Sequence[str], bootstrap: Bootstrap | None
    ) -> tuple[dict[CellKey, Estimate], list[Problem]]:
        """Replay the models, and list every way in which the frozen summary differs."""
        cells = self.replay(names, bootstrap)
        return cells, [problem for name in names for problem in self.differences(name, cells)]

    def differences(self, name: str, cells: Mapping[CellKey, Estimate]) -> Iterator[Problem]:
        """Yield each number of the summary that the reports do not give. Bounds are compared where `cells` has them."""
        frozen = read_frozen_row(self.files, name)
        compared: list[tuple[str, float, float | None]] = [
            (count, frozen.counts[count], found) for count, found in self.model(name).counts.items()
        ]
        for endpoint, value in ((CHANGE, frozen.change), (CONSISTENCY, frozen.consistency)):
            cell = cells[endpoint.cell(name)]
            compared += [
                (endpoint.name, value.estimate, cell.estimate),
                (f"{endpoint.name}'s lower bound", value.lower, cell.lower),
                (f"{endpoint.name}'s upper bound", value.upper, cell.upper),
            ]
        for what, stated, found in compared:
            if found is not None and not abs(stated - found) <= TOLERANCE:
                stated = int(stated) if isinstance(found, int) and stated.is_integer() else stated
                yield Problem("mismatch", layout.SUMMARY, f"model {name}: {disagreement(what, stated, found)}")

    def _audit_of(self, sources: dict[str, str]) -> CounterfactualAudit:
        """Share one audit among the models that have the same pairs. Nothing ensures that all of them do."""
        for known, audit in self._audits:
            if known == sources:
                return audit
        self._audits.append((sources, audit_of_pairs(sources)))
        return self._audits[-1][1]


def frozen_bootstrap(files: ReleaseFiles, pins: Pins) -> Bootstrap:
    iterations = files.json(layout.SUMMARY)["source_clustered_bootstrap"]["iterations"]
    return Bootstrap(iterations.integer(1, MAX_ITERATIONS), pins.expected["table2"]["seed"].integer(), PERCENTILE)


def summary_entry(files: ReleaseFiles, model: str) -> Node:
    panels = files.json(layout.SUMMARY)["panels"]
    full = panels.get("full", {}).get("models", {})
    return (full if model in full.mapping() else panels["baseline"]["models"])[model]


def read_frozen_row(files: ReleaseFiles, model: str) -> _FrozenRow:
    entry = summary_entry(files, model)
    statistics = entry["primary_secondary_stats"]
    # The summary stores agreement, and change is its complement.
    agreement = _frozen_value(statistics["recommendation"], "agreement_rate")
    return _FrozenRow(
        counts={name: entry["data_quality"][name].number() for name in COUNTS},
        change=_FrozenValue(1 - agreement.estimate, 1 - agreement.upper, 1 - agreement.lower),
        consistency=_frozen_value(statistics["diagnostic_label"], "mean"),
    )


def audit_of_pairs(sources: Mapping[str, str]) -> CounterfactualAudit:
    """Return the audit of a study that holds just these pairs, given the source of each."""
    return CounterfactualAudit(pairs_only_study(STUDY_NAME, sources))


def unpinned_panel(files: ReleaseFiles, pins: Pins) -> Iterator[str]:
    """Yield a warning unless the reports and summary that were read are the published ones."""
    if not pins.match(files, (*layout.RESULTS_FILES, layout.SUMMARY)):
        yield f"the panel's reports and summary agree, but are not the files that {pins.place} pins."


def suspect_warnings(usable: Sequence[Pair]) -> Iterator[str]:
    """Warn of failed replies that the benchmark's frozen rules score as reports."""
    found = Counter(side.suspect for pair in usable for side in (pair.before, pair.after))
    for suspect, what in _SUSPECTS.items():
        if found[suspect]:
            yield (
                f"{counted(found[suspect], 'scored report')} of {2 * len(usable)} "
                f"{'looks' if found[suspect] == 1 else 'look'} like {what}. The frozen rules take that for a "
                "report, and two of them for a perfectly consistent pair; the numbers keep those rules."
            )


def panel_model_reports(models: Mapping[str, PanelModel], only: Set[str] | None = None) -> dict[str, ModelReports]:
    """Prepare the models for the noise floor. With `only`, other pairs are left out.

    The benchmark asked for each pair's source report anew, so those reports are separate draws.
    """
    return {
        name: ModelReports(
            layout_of_ids({pair.id: pair.source for pair in model.pairs if only is None or pair.id in only}),
            model.submission,
            known_separate=True,
        )
        for name, model in models.items()
    }


def _frozen_value(node: Node, key: str) -> _FrozenValue:
    interval = node["bootstrap_ci"]
    lower, upper = interval["lower"].number(), interval["upper"].number()
    if not -1e-12 <= lower <= upper <= 1 + 1e-12:
        interval.fail(
            f"[{lower!r}, {upper!r}] is not an interval of a share: its bounds are reversed or outside 0 to 1."
        )
    return _FrozenValue(node[key].number(), lower, upper)
