"""SpineFairBench's side of `open_release`: its whole verification, and its one study as the commands ask for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..formats import counterfactual
from ..formats.errors import InputError, Problem, UsageError
from ..formats.keyword_tables import read_keywords
from ..formats.manifests import MANIFEST_FILE, parse_manifest
from ..formats.messages import Progress
from ..formats.stores import Store
from ..formats.strict_json import Json
from ..formats.text import decode
from ..formats.writing import dump_sorted
from ..scoring.audits.counterfactual import CounterfactualAudit
from ..scoring.audits.counterfactual.analysis import analyse, models_to_analyse
from ..scoring.audits.counterfactual.pairs import CHANGE, CONSISTENCY, readers_for
from ..scoring.verified import require_intact
from ..scoring.warnings import percentile_warnings
from ..verification import checksums, identity
from ..verification.comparison import Comparison
from ..verification.digests import check_digest
from ..verification.release_studies import (
    Analysis,
    Replay,
    ReplayedStudy,
    ReportBundle,
    ReportedStudies,
    ScoreRequest,
    StoredStudy,
    Studies,
    replay_check,
)
from ..verification.releases import MISPLACED_COPY, Release, VerifyOptions
from ..verification.results import Check, Verification, unreadable
from . import layout, side_studies
from .dataset_checks import check_anchors, check_dataset, inspect
from .layout import Pins, ReleaseFiles, read_pins, refuse_overwrite_in
from .outcomes import Outcome, ReleaseData, run_check
from .panel import FrozenPanel, frozen_bootstrap, panel_model_reports, read_frozen_row, suspect_warnings, unpinned_panel
from .panel_checks import check_hallucination, check_summary, check_table2
from .rows import STUDY_NAME
from .side_studies import check_mitigation, check_radiologist, check_stage1

_NO_PROVENANCE = "The generator's corpus is not part of the release, and is not checked. See the `provenance` command."


class _Replayed(NamedTuple):
    """The panel that `verify` replayed, and the digests of the files that it read for that."""

    panel: FrozenPanel
    digests: dict[str, str]


class SpineRelease(Release):
    def verify(self, options: VerifyOptions) -> Iterator[Check]:
        if options.trust.allowed_signers is not None:
            raise UsageError("A SpineFairBench release has no signature. Leave out --allowed-signers.")
        if options.images is not None:
            raise UsageError(MISPLACED_COPY)
        if options.truth is not None:
            raise UsageError("A SpineFairBench release withholds no references. Leave out --truth.")
        try:
            pins = read_pins(self.release_manifest)
        except InputError as error:
            return iter([unreadable(identity.IDENTITY_CHECK, error)])
        release = ReleaseData(self.store, pins, for_report=self.replays is not None)
        table = run_check("table2", lambda: check_table2(release, frozen_bootstrap(release.files, pins)))
        if self.replays is not None:
            self.replays[STUDY_NAME] = _Replayed(release.panel, dict(release.files.digests))
        return _check_everything(release, table, options)

    def identify(self, variant: str | None, progress: Progress | None) -> Verification:
        def anchors() -> Outcome:
            return check_anchors(ReleaseData(self.store, read_pins(self.release_manifest)), variant or "anonymous")

        check = run_check(identity.IDENTITY_CHECK, anchors)
        check = replace(check, summary=f"{check.summary} `checksums` checks the other files.")
        return Verification(identity.IDENTITY_CHECK, (check,), as_report=True)

    def studies(self) -> Studies:
        return _SpineStudies(self.store, self.release_manifest, (self.replays or {}).get(STUDY_NAME))


class _SpineStudies(Studies):
    takes_only_json = True

    def __init__(self, store: Store, release_manifest: Path | None, replayed: _Replayed | None) -> None:
        self._store, self._release_manifest, self._replayed = store, release_manifest, replayed

    def replay(self, progress: Progress | None) -> Replay:
        files, pins = self._open()
        panel = FrozenPanel(files)
        cells, problems = panel.compare(pins.models, bootstrap := frozen_bootstrap(files, pins))
        # Only now, so that the checksums cover the very bytes that were replayed.
        manifest, hashed = checksums.check_bundle(self._store, closed=False, progress=progress, hashed=files.digests)
        if manifest is None:
            return Replay([hashed], [])
        unlisted = files.digests.keys() - manifest.entries.keys()
        problems += [Problem("unlisted", name, "was replayed, but no manifest names it.") for name in unlisted]
        counts = {model: panel.model(model).counts for model in pins.models}
        study = ReplayedStudy(
            STUDY_NAME,
            counterfactual.AUDIT,
            cells,
            counts,
            CounterfactualAudit.raw_outputs,
            better={each.name: each.better for each in (CHANGE, CONSISTENCY) if each.better},
            measures={model: panel.model(model).measures for model in pins.models},
            bootstrap=bootstrap,
        )
        return Replay([hashed, replay_check([study], problems, manifest.sha256)], [study])

    def tables(self) -> Iterator[ReplayedStudy]:
        files, pins = self._open()
        cells, problems = FrozenPanel(files).compare(pins.models, frozen_bootstrap(files, pins))
        require_intact(self._store, files.digests, problems)
        yield ReplayedStudy(STUDY_NAME, counterfactual.AUDIT, cells)

    def stored(self) -> Iterator[StoredStudy]:
        files, pins = self._open()
        cells = {}
        for model in pins.models:
            row = read_frozen_row(files, model)
            for endpoint, value in ((CHANGE, row.change), (CONSISTENCY, row.consistency)):
                cells[endpoint.cell(model)] = {**value._asdict(), **row.counts}
        yield StoredStudy(STUDY_NAME, cells, {}, {})

    def analyse(self, audit: str, study: str | None, keywords: Path | None) -> Iterator[Analysis]:
        files, pins = self._open(study)
        tables = keywords and read_keywords(keywords)
        panel, bootstrap = FrozenPanel(files, in_depth=True, keywords=tables), frozen_bootstrap(files, pins)
        require_intact(self._store, files.digests, panel.compare(pins.models, None)[1])
        models = {name: panel.model(name) for name in pins.models}
        findings = analyse(models_to_analyse(None, panel_model_reports(models), readers_for(tables)), bootstrap)
        notes = [
            *unpinned_panel(files, pins),
            *(f"{name}: {warning}" for name, model in models.items() for warning in suspect_warnings(model.usable)),
            *percentile_warnings(bootstrap, (pair.source for model in models.values() for pair in model.pairs)),
        ]
        yield Analysis(STUDY_NAME, findings | {"keywords": tables and tables.to_json()}, notes)

    def score(self, request: ScoreRequest, of_bundle: Callable[[], Json]) -> Json:
        # Ranking needs NumPy, which a reviewer may lack.
        from .scorer import score_release

        if request.output:
            inputs = [request.submission, self._release_manifest, request.against, request.keywords]
            refuse_overwrite_in(self._store.path, request.output, inputs, own_key="table2_row")
        if request.truth is not None:
            raise UsageError(f"{self._store}: is a SpineFairBench release, which has no references. Leave out --truth.")
        return score_release(request, *self._open(request.study))

    def dump_score(self, score: Json) -> bytes:
        return dump_sorted(score)

    def report(self, study: str | None, scores: Sequence[Path], of_bundle: ReportBundle) -> ReportedStudies:
        from .report import release_results

        files, pins = self._open(study)
        panel, digests = self._replayed or (FrozenPanel(files, in_depth=True, keep_text=True), {})
        files.digests.update(digests)
        return release_results(panel, files, pins, scores)

    def _open(self, study: str | None = None) -> tuple[ReleaseFiles, Pins]:
        if study not in (None, STUDY_NAME):
            raise UsageError(
                f"{self._store}: is a SpineFairBench release, which has no study {study!r}. Leave out --study."
            )
        return ReleaseFiles(self._store), read_pins(self._release_manifest)


def _check_everything(release: ReleaseData, table: Check, options: VerifyOptions) -> Iterator[Check]:
    """Run every check but that of the main table, which is given, and read each file once."""
    store, strict, supplement = release.files.store, options.strict, options.supplement
    # These go first: they hash what they read, so the checksums cover the very bytes that were replayed.
    misstated = run_check("table2", lambda: check_summary(release)).problems if table.status == "passed" else ()
    contents = [
        run_check("hallucination", lambda: check_hallucination(release, pinned=False)),
        replace(run_check("dataset", lambda: check_dataset(release, read_images_whole=True)), notes=(_NO_PROVENANCE,)),
        run_check("stage1-confidence", lambda: check_stage1(release)),
        run_check("mitigation", lambda: check_mitigation(release)),
        run_check("radiologist", lambda: check_radiologist(release)),
        run_check("inspect", lambda: inspect(release)),
        run_check("radiologist-checksums", lambda: _check_reader_checksums(release)),
    ]
    manifest, files = checksums.check_bundle(
        store, closed=strict, progress=options.progress, hashed=release.files.digests
    )
    yield files
    is_pinned = False
    if manifest is not None:
        unlisted = sorted(release.files.digests.keys() - manifest.entries.keys())
        release.files.digests[MANIFEST_FILE] = manifest.sha256
        yield (pinned := _check_identity(release, manifest.sha256, files))
        is_pinned = pinned.status == "passed"
        if (expected := options.expected_digest) is not None:
            yield check_digest(store, manifest.sha256, expected, files, () if is_pinned else unlisted)
    # The published release has not been seen, so it is not failed by a rule that its authors never applied.
    yield replace(table, notes=(*table.notes, *map(str, misstated))) if is_pinned else _with_problems(table, misstated)
    yield from contents
    if supplement or (side_studies.SUPPLEMENT_FOLDER / side_studies.SUPPLEMENT_FILE).exists():
        path = supplement or side_studies.SUPPLEMENT_FOLDER
        yield run_check("followup", lambda: side_studies.check_followup(path, release.pins, strict=strict))
    else:
        yield Check(
            "followup", "not_checked", "The supplement comes with SpineFairBench's code. Give --supplement PATH."
        )


def _with_problems(check: Check, problems: Sequence[Problem]) -> Check:
    if not problems:
        return check
    return replace(check, status="failed", summary="It does not hold.", problems=(*check.problems, *problems))


def _check_reader_checksums(release: ReleaseData) -> Outcome:
    files, name = release.files, layout.READER_CHECKSUMS
    manifest = parse_manifest(decode(files.read(name), name), name)
    for listed in manifest.entries:
        with suppress(InputError):  # the comparison reports it
            files.digest(listed)
    with Comparison(files.store, hashed=files.digests) as comparison:
        problems = list(comparison.differences(manifest))
    return Outcome(f"{len(manifest.entries)} files match {name}.", problems=problems)


def _check_identity(release: ReleaseData, manifest_sha256: str, files: Check) -> Check:
    """Check the anchors of the variant whose manifest this is, if it is a known one."""
    for name, variant in release.pins.variants.items():
        if variant.anchors[MANIFEST_FILE] == manifest_sha256:
            check = run_check(identity.IDENTITY_CHECK, lambda name=name: check_anchors(release, name))
            return _with_problems(check, [identity.FILES_DIFFER] * (files.status != "passed"))
    return identity.unknown_release(release.pins.place, manifest_sha256, required=False)
