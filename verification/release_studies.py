"""The results in a release, as `claims`, `export`, `diff`, `noise-floor`, `score` and `report` ask for them.

`Studies` is the same for every layout, and `BundleStudies` is our own bundle's side of it. Apart from `stored`, every
number comes from raw outputs that match their checksums, and never from a frozen table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..formats.bundles import Bootstrap, Bundle, table_place
from ..formats.comparisons import Comparisons, Contrast, Rank
from ..formats.errors import InputError, Problem, UsageError
from ..formats.messages import Progress, counted
from ..formats.stores import PAGE_FILE, Store
from ..formats.strict_json import Json, Node
from ..formats.tables import CellKey, Direction, Estimate, parse_key
from ..formats.writing import dump_json, refuse_overwrite
from ..scoring.audits import audit_of
from ..scoring.comparability import judge_panel
from ..scoring.measures import Measures
from ..scoring.replay import Tabulation, replay_study
from ..scoring.verified import require_verified
from ..scoring.warnings import panel_warnings
from . import checksums
from .releases import NOT_SPINEFAIRBENCH
from .results import Check, judged
from .studies import PAGE_CHECK, check_layout, check_replay

if TYPE_CHECKING:
    from ..scoring.audits.evaluation import Evaluation
    from .study_results import StudyResults

REPLAY = "replay"
_NO_KEYWORDS = "--keywords is for a SpineFairBench release. A study of your own carries its tables."

ReportedStudies = Iterable[tuple["StudyResults", str]]
"""Each study that a report shows, with the digest of the manifest that vouches for it."""
ReportBundle = Callable[[Bundle, Callable[[str], Tabulation]], ReportedStudies]
"""Prepares a bundle for the report, given a function that returns a verified study by its name."""


@dataclass(frozen=True)
class ReplayedStudy:
    name: str
    audit: str
    cells: Mapping[CellKey, Estimate]
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Each model's counts that belong to no single endpoint."""
    raw_outputs: str = ""
    not_comparable: Mapping[str, list[str]] = field(default_factory=dict)
    """The reasons, for each model that cannot be ranked with the others."""
    notes: Sequence[str] = ()
    """What `verify` says of this study."""
    comparisons: Comparisons = field(default_factory=Comparisons)
    better: Mapping[str, Direction] = field(default_factory=dict)
    """Which way is better, for each endpoint that ranks the models."""
    measures: Mapping[str, Measures] = field(default_factory=dict)
    """Each model's measures. They are kept only if `bootstrap` is."""
    runs: Mapping[str, int] = field(default_factory=dict)
    """How many runs each model has. Only an evaluation says."""
    conventions: Mapping[str, str] = field(default_factory=dict)
    """For each endpoint that depends on a convention, its name."""
    tabulation: Tabulation | None = None
    bootstrap: Bootstrap | None = None
    """The paper's table is made from this and `tabulation`. `replay` keeps neither, to save memory."""
    in_full: "Callable[[], ReplayedStudy] | None" = field(default=None, compare=False)
    """Returns the study with `bootstrap` and `tabulation`, for a check that turns out to need them."""

    @classmethod
    def of(cls, tabulation: Tabulation, bootstrap: Bootstrap | None = None) -> "ReplayedStudy":
        audit, table, submissions = tabulation.audit, tabulation.table, tabulation.panel.submissions
        study = cls(
            audit.study.name,
            audit.study.audit,
            table.cells,
            {each.name: audit.counts(each) for each in submissions},
            audit.raw_outputs,
            tabulation.not_comparable,
            better={each.name: each.better for each in audit.endpoints if each.better},
            measures=tabulation.measures if bootstrap else {},
            tabulation=bootstrap and tabulation,
            bootstrap=bootstrap,
        )
        if table.comparisons is None:
            return study
        audit = cast("Evaluation", audit)
        return replace(
            study,
            comparisons=table.comparisons,
            runs={each.name: len({slot.run for slot in each.outputs}) or 1 for each in submissions},
            conventions={each.name: its for each in audit.plain_endpoints() if (its := audit.convention_of(each))},
        )

    @property
    def is_evaluation(self) -> bool:
        return bool(self.runs)

    @property
    def models(self) -> list[str]:
        return self.names_of("model")

    def names_of(self, kind: str) -> list[str]:
        """Return the models, endpoints, conditions, classes, groups or runs that its cells have, in their order."""
        part = attrgetter("class_name" if kind == "class" else kind)
        return list(filter(None, dict.fromkeys(map(part, self.cells))))

    def contrast(self, cell: CellKey, versus: CellKey) -> Contrast | None:
        return self.comparisons.contrast(cell, versus)


class Replay(NamedTuple):
    checks: list[Check]
    studies: list[ReplayedStudy]


class StoredStudy(NamedTuple):
    name: str
    cells: Mapping[CellKey, Json]
    outputs: Mapping[str, Mapping[Any, Any]]
    """By model."""
    not_comparable: Mapping[str, list[str]]
    comparisons: Comparisons | None = None


class Analysis(NamedTuple):
    study: str
    findings: Json
    notes: list[str]


class ScoreRequest(NamedTuple):
    """The arguments of `score` whose meaning depends on the layout."""

    submission: Path
    against: Path | None
    output: Path | None
    study: str | None
    iterations: int | None
    seed: int | None
    interval: str | None
    scope: str | None
    allow_partial: bool
    in_depth: bool
    keywords: Path | None
    truth: Path | None


class Studies(ABC):
    """Each method raises InputError if the release cannot be read, and UsageError for an option that does not fit.

    Our own scores and reports are made by code that a reviewer need not trust, and that this package does not import.
    So `score` and `report` are handed that code as `of_bundle`, and a layout with a score file of its own ignores it.
    """

    takes_only_json = False
    """Whether `score` takes JSON submissions alone, and no tables, logs or folders of outputs."""

    @abstractmethod
    def replay(self, progress: Progress | None) -> Replay:
        """Check every file, and replay every study with its counts and notes. A failure is reported as a check."""

    @abstractmethod
    def tables(self) -> Iterator[ReplayedStudy]:
        """Replay each study's cells, and raise InputError unless the frozen table agrees."""

    @abstractmethod
    def stored(self) -> Iterator[StoredStudy]:
        """Read each study as it is stored, and check nothing."""

    @abstractmethod
    def analyse(self, audit: str, study: str | None, keywords: Path | None) -> Iterator[Analysis]:
        """Compute what the audit finds beyond the table, for one of its studies or for all."""

    @abstractmethod
    def score(self, request: ScoreRequest, of_bundle: Callable[[], Json]) -> Json:
        """Rank a submission against the panel, and return what `score.json` holds. Nothing is written."""

    @abstractmethod
    def dump_score(self, score: Json) -> bytes:
        """Return the bytes of `score.json`."""

    @abstractmethod
    def report(self, study: str | None, scores: Sequence[Path], of_bundle: ReportBundle) -> ReportedStudies:
        """Prepare one study or all for the report, with the submission of each `score.json` beside its panel."""


class BundleStudies(Studies):
    def __init__(self, store: Store, verified: Mapping[str, Tabulation]) -> None:
        self._store, self._verified = store, verified

    def replay(self, progress: Progress | None) -> Replay:
        manifest, files = checksums.check_bundle(self._store, closed=True, progress=progress)
        if manifest is None or files.status != "passed":
            return Replay([files], [])
        bundle, studies, problems = Bundle(self._store), [], []
        for name in bundle.study_names:
            replayed, differences = (self._verified[name], []) if name in self._verified else replay_study(bundle, name)
            problems += differences
            notes = check_replay(replayed, differences, bundle.bootstrap).notes
            # Holding a bundle's only study takes no more memory than replaying it did.
            in_full = partial(_in_full, bundle, name, replayed if len(bundle.study_names) == 1 else None)
            studies.append(replace(ReplayedStudy.of(replayed), notes=notes, in_full=in_full))
        if not problems and self._store.exists(PAGE_FILE):
            problems += resolve_name(PAGE_CHECK)(bundle, {each.name: each.not_comparable for each in studies}).problems
        problems += check_layout(bundle, manifest).problems
        return Replay([files, replay_check(studies, problems, manifest.sha256)], studies)

    def tables(self) -> Iterator[ReplayedStudy]:
        bundle = Bundle(self._store)
        for name in bundle.study_names:
            yield ReplayedStudy.of(require_verified(bundle, name)[0], bundle.bootstrap)

    def stored(self) -> Iterator[StoredStudy]:
        bundle = Bundle(self._store)
        for name in bundle.study_names:
            if bundle.is_sealed(name):
                yield _stated(bundle, name)
                continue
            panel = bundle.panel(name)
            not_comparable = judge_panel(panel.submissions, audit_of(panel.study)).not_comparable
            table, outputs = bundle.table(name), {each.name: each.outputs for each in panel.submissions}
            cells = {key: asdict(cell) for key, cell in table.cells.items()}
            yield StoredStudy(name, cells, outputs, not_comparable, table.comparisons)

    def analyse(self, audit: str, study: str | None, keywords: Path | None) -> Iterator[Analysis]:
        bundle = Bundle(self._store)
        if keywords:
            raise UsageError(_NO_KEYWORDS)
        names = [name for name in bundle.study_names if bundle.study(name).audit == audit]
        if not names:
            raise InputError(f"{bundle.root}: has no {audit} study. Give --artifacts a bundle that has one.")
        if study not in (None, *names):
            raise UsageError(f"{bundle.root}: has no {audit} study {study!r}. Choose {', '.join(names)}.")
        for name in [study] if study else names:
            panel = require_verified(bundle, name)[0].judged
            findings = panel.audit.supplement(None, list(panel.read.values()), bundle.bootstrap, panel.not_comparable)
            yield Analysis(name, findings, list(panel_warnings(panel, bundle.bootstrap)))

    def score(self, request: ScoreRequest, of_bundle: Callable[[], Json]) -> Json:
        if request.keywords:
            raise UsageError(_NO_KEYWORDS)
        if request.output:
            inputs = request.submission, self._store.path, request.against, request.truth
            refuse_overwrite(request.output, filter(None, inputs))
        if request.scope:
            raise UsageError(f"{self._store}: {NOT_SPINEFAIRBENCH}")
        return of_bundle()

    def dump_score(self, score: Json) -> bytes:
        return dump_json(score)

    def report(self, study: str | None, scores: Sequence[Path], of_bundle: ReportBundle) -> ReportedStudies:
        bundle = Bundle(self._store)
        return of_bundle(bundle, lambda name: self._verified.get(name) or require_verified(bundle, name)[0])


def _stated(bundle: Bundle, name: str) -> StoredStudy:
    """Read what a sealed study states in the open: its models, figures and ranks, but no outputs."""
    cells, table = bundle.stated_cells(name), Node(bundle.read_json(table_place(name)), table_place(name))
    ranks = {
        parse_key(row, *row.mapping()): Rank(*(row[field].integer(1) for field in Rank._fields))
        for row in table["rows"].elements(empty=True)
        if "rank" in row.mapping()
    }
    apart = {model: ["the reasons are sealed."] for model in table["not_comparable"].names(empty=True)}
    outputs = {model: {} for model in (*(key.model for key in cells), *apart)}
    return StoredStudy(name, cells, outputs, apart, Comparisons(ranks=ranks))


def _in_full(bundle: Bundle, name: str, kept: Tabulation | None) -> ReplayedStudy:
    return ReplayedStudy.of(kept or require_verified(bundle, name)[0], bundle.bootstrap)


def replay_check(studies: Sequence[ReplayedStudy], problems: Iterable[Problem], manifest_sha256: str) -> Check:
    return judged(
        REPLAY,
        problems,
        passed=" ".join(f"{s.name}: {counted(len(s.cells), 'value')} from {s.raw_outputs}." for s in studies),
        failed="The bundle's own tables do not follow from its listed raw outputs.",
        notes=[f"The manifest's SHA-256 is {manifest_sha256}."],
    )
