"""A later version of a bundle: the same studies and panel, with more models."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..formats.archives import Archive
from ..formats.bundles import Bundle, Panel
from ..formats.errors import SubmissionRejected, UsageError
from ..formats.files import is_archive, sha256_hex
from ..formats.messages import some_of
from ..formats.stores import Folder, Store, is_bundle
from ..formats.submission import Submission
from ..formats.writing import refuse_overwrite
from ..importers import Draft, Listing, ReadOptions
from ..importers.evaluation import EvaluationOptions, paths_in
from ..importers.evaluation.forms import Given
from ..importers.evaluation.newcomers import newcomers_in, reading_options, takes_predictions
from ..importers.masking import without_paths
from ..importers.original_ids import ids_in
from ..importers.predictions import PredictionFolder
from ..importers.scores import TableOptions
from ..importers.scores.studies import fit_to_study, read_for_studies, studies_concerned
from ..importers.submissions import JsonSubmission, read_submission
from ..importers.validation import accept_submission, conditions_in
from ..scoring.audits import audit_of
from ..scoring.audits.scores import AUDIT as SCORES
from ..scoring.comparability import other_inputs
from ..scoring.verified import require_intact, require_verified
from .occlusion_panels import study_for
from .release.writing import is_generated


class EarlierVersion:
    """A bundle to add models to. It must verify, so that an edited one cannot be passed off by freezing it again."""

    def __init__(self, store: Store) -> None:
        self.bundle = bundle = Bundle(store)
        panels: list[Panel] = []
        self._comparable: dict[str, list[Submission]] = {}
        for name in bundle.study_names:
            replayed = require_verified(bundle, name)[0]
            panels.append(replayed.panel)
            self._comparable[name] = [it for it in replayed.panel.submissions if it.name not in replayed.not_comparable]
        self.drafts = {panel.study.name: Draft(panel.study, list(panel.submissions), []) for panel in panels}
        self.panel_files: Mapping[str, Mapping[str, str]] = {
            panel.study.name: dict(
                zip((each.name for each in panel.submissions), bundle.panel_files[panel.study.name], strict=True)
            )
            for panel in panels
        }
        others = [name for name in store.manifest().entries.keys() - bundle.file_names() if not is_generated(name)]
        self.extras = {name: b"".join(store.chunks(name)) for name in sorted(others)}
        require_intact(store, {name: sha256_hex(data) for name, data in self.extras.items()}, [])

    def add_submissions(self, paths: Sequence[Path], test_protocol: str | None) -> None:
        for path in paths:
            if takes_predictions(self.bundle.store, [path]):
                self.add_predictions([path], EvaluationOptions())
                continue
            given = read_submission(path, ReadOptions(test_protocol=test_protocol), [PredictionFolder])
            if isinstance(given, JsonSubmission):
                for file, document in given.documents():
                    self._add(document, file)
            elif isinstance(given, PredictionFolder):
                name = self._only([name for name, draft in self.drafts.items() if given.concerns(draft.study)], path)
                found = given.submissions_for(self.drafts[name].study)
                self.drafts[name].notes.extend(found.notes)
                for submission in found.submissions:
                    self._add(submission.to_json(), path)

    def add_predictions(self, given: Sequence[Given], options: EvaluationOptions) -> None:
        """Add each model to every study that it has predictions for."""
        place = next(iter(paths_in(given)), Path("the data frame"))
        if not takes_predictions(self.bundle.store, given):
            raise UsageError(
                f"{place}: only raw predictions can be added here, to a bundle of `evaluate`. See `freeze`."
            )
        found = newcomers_in(given, [draft.study for draft in self.drafts.values()], options)
        for name, draft in found.items():
            self.drafts[name].notes.extend(draft.notes)
            added = f"Added {some_of(each.name for each in draft.submissions)} to {name}."
            summary = [*self.drafts[name].summary, *draft.summary, added]
            self.drafts[name] = self.drafts[name]._replace(summary=summary)
            self._note_ids(name, draft.original_ids)
            for submission in draft.submissions:
                self._add(submission.to_json(), place)

    def add_scores(self, paths: Sequence[Path], options: TableOptions) -> None:
        if takes_predictions(self.bundle.store, paths):
            self.add_predictions(paths, reading_options(options, {}))
            return
        studies = [draft.study for draft in self.drafts.values() if draft.study.audit == SCORES]
        if not studies:
            raise UsageError(f"{self.bundle.store}: has no study of scores. Give a submission in place of --scores.")
        tables, notes = read_for_studies(studies, list(map(Listing, paths)), options)
        for table in tables:
            name = self._only([each.name for each in studies_concerned([table], studies) or studies], paths[0])
            found = fit_to_study([table], self.drafts[name].study, options, str(paths[0]))
            if found.not_comparable:
                raise SubmissionRejected(str(paths[0]), found.not_comparable)
            self.drafts[name].notes.extend([*found.notes, *notes])
            for submission in found.submissions:
                self._add(submission.to_json(), paths[0])

    def _add(self, document: Any, place: Path) -> None:
        named = document.get("study") if isinstance(document, dict) else None
        name = self._only([each for each in self.drafts if each == named] or list(self.drafts), place)
        name = study_for(document, self.drafts[name].study, (each.study for each in self.drafts.values())).name
        audit = audit_of(self.drafts[name].study).with_conditions(conditions_in(document))
        draft = self.drafts[name] = self.drafts[name]._replace(study=audit.study)
        submission = accept_submission(document, str(place), audit)
        # The majority's scale counts in a bundle, so newcomers on another could leave the frozen models unranked.
        problems = other_inputs(submission, audit) + audit.scale_mismatches(submission, self._comparable[name])
        is_taken = submission.name in (each.name for each in draft.submissions)
        model = submission.name if is_taken else without_paths(submission.name)
        if is_taken or model in self.panel_files[name]:
            problems.append(f"model.name: the panel already has {model!r}, which is never replaced. Rename it.")
        if problems:
            raise SubmissionRejected(str(place), problems)
        draft.submissions.append(submission)
        if audit.study.id_checks:
            self._note_ids(name, chain(*ids_in(document, audit.study)))

    def _note_ids(self, name: str, ids: Iterable[str]) -> None:
        """Keep the ids that a new model came with, so that the bundle blanks them wherever the model repeats one."""
        draft = self.drafts[name]
        self.drafts[name] = draft._replace(original_ids=sorted({*draft.original_ids, *ids}))

    def _only(self, names: Sequence[str], place: Path) -> str:
        if len(names) != 1:
            raise UsageError(f"{place}: is not for exactly one study of {self.bundle.store}: {', '.join(self.drafts)}.")
        return names[0]


def earlier_version(path: Path, output: Path | None) -> EarlierVersion | None:
    """Open the bundle at a path, or return None if the path is not a bundle."""
    if not (is_archive(path) or (path.is_dir() and is_bundle(path))):
        return None
    if output:
        refuse_overwrite(output, [path])
    return EarlierVersion(Folder(path) if path.is_dir() else Archive(path, keep_binary=True))
