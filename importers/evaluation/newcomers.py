"""Read a new model's raw predictions for a study that `evaluate` froze, as `score` and later versions do."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...formats.bundles import Bundle
from ...formats.errors import InputError, SubmissionRejected, UsageError
from ...formats.evaluation import KINDS
from ...formats.stores import Store
from ...formats.strict_json import read_submitted_json
from ...formats.study import Study
from ...formats.submission import Output, submission_file
from ...scoring.audits import audit_of
from .. import Candidate, Draft, Importer, Listing, ReadOptions, one_of
from ..masking import Mask
from ..scores import TableOptions
from ..validation import accept_submission
from . import EvaluationOptions, Joined, flag_of
from .files import join_to_study
from .forms import Given
from .studies import newcomers_of

_OTHER_DATASET = "is none of the datasets"
_SETTLED = ("by", "kind", "metrics", "convention", "labeller", "specificity", "uncertain")
_SETTLED += ("lower_is_better", "higher_is_better")


class RawPredictions(Importer):
    """Files or data frames as `evaluate` takes them. The kit grades them, by the study's frozen settings."""

    def __init__(self, given: Sequence[Given], options: EvaluationOptions) -> None:
        first = given[0] if isinstance(given[0], str | os.PathLike) else "the data frame"
        super().__init__(Listing(Path(first)), ReadOptions())
        self._given, self._options, self._read = given, options, dict[str, Draft]()

    @staticmethod
    def recognises(listing: Listing, options: ReadOptions) -> bool:
        """Say whether the path may hold predictions, as anything but our own JSON may."""
        path = submission_file(listing.path)
        if listing.path.is_dir():
            return not path.exists()
        with suppress(InputError):
            document = read_submitted_json(path) if path.suffix.lower() == ".json" else None
            return not (isinstance(document, dict) and ("schema_version" in document or "study" in document))
        return True

    def study_names(self, bundle: Bundle, asked: str | None) -> list[str]:
        if asked or len(bundle.study_names) == 1:
            return [one_of(bundle.study_names, asked, "study", bundle.root)]
        names = [name for name in bundle.study_names if not bundle.is_sealed(name)]
        with suppress(SubmissionRejected):
            self._read = newcomers_in(self._given, list(map(bundle.study, names)), self._options) if names else {}
        return list(self._read) or names or bundle.study_names[:1]

    def candidate(self, study: Study, model: str | None) -> Candidate:
        draft = self._read.get(study.name) or read_newcomers(self._given, study, self._options)
        return _without_original_ids(draft).candidate(model, self.path)

    def unmatched(self, model: str | None) -> Any:
        return super().unmatched(model or next(iter(self._options.model_names), self.path.stem))


def takes_predictions(store: Store, given: Sequence[Given]) -> bool:
    """Say whether a bundle is one of `evaluate`, and what was given for it is no submission of ours."""
    paths = (Listing(Path(each)) for each in given if isinstance(each, str | os.PathLike))
    if not all(RawPredictions.recognises(each, ReadOptions()) for each in paths):
        return False
    bundle = Bundle(store)
    return all(bundle.study(name).audit in KINDS for name in bundle.study_names)


def reading_options(table: TableOptions | None, keywords: dict[str, Any]) -> EvaluationOptions:
    """Join the options for tables, which `score` and `freeze` have, with the further ones of `evaluate`."""
    given = {name: value for name, value in asdict(table or TableOptions()).items() if value}
    if "tasks" in given:
        raise UsageError("--task is for logs and tables of scores. Choose a dataset with --study.")
    return EvaluationOptions.of(given | keywords)


def read_newcomers(given: Sequence[Given], study: Study, options: EvaluationOptions) -> Draft:
    """Return a submission for each model, in the bundle's own ids. Raises SubmissionRejected unless they fit."""
    return newcomers_in(given, [study], options)[study.name]


def newcomers_in(given: Sequence[Given], studies: Sequence[Study], options: EvaluationOptions) -> dict[str, Draft]:
    """Read each dataset's predictions for its study. Raises SubmissionRejected if they fit none."""
    if settled := [name for name in _SETTLED if name in options.given()]:
        raise UsageError(f"The bundle was frozen with its own {flag_of(settled[0])}. Leave out that option.")
    fitting: list[tuple[Study, Joined]] = []
    refusals: list[SubmissionRejected] = []
    for study in studies:
        try:
            fitting.append((study, join_to_study(given, study, options)))
        except SubmissionRejected as error:
            refusals.append(error)
    faults = [error for error in refusals if not error.problems[0].startswith(_OTHER_DATASET)]
    are_named = any(joined.name for _, joined in fitting)
    if not fitting or (are_named and faults):
        raise (faults or refusals)[0]
    if len(fitting) > 1 and not are_named:
        raise UsageError(
            f"The predictions have the ids of {', '.join(study.name for study, _ in fitting)} alike. Name their "
            "dataset in a column `dataset`, or give `score` --study."
        )
    return {study.name: _accepted(newcomers_of(joined, study, options)) for study, joined in fitting}


def _without_original_ids(draft: Draft) -> Draft:
    """Blank the withheld ids that replies repeat. A score file holds the replies, and a report shows them."""
    if not draft.original_ids:
        return draft
    mask, audit = Mask(draft.original_ids), audit_of(draft.study)

    def blanked(output: Output) -> Output:
        if not (output.report or output.raw):
            return output
        published, texts = audit.published_text(output.slot.item), {"report": output.report, "raw": output.raw}
        return output._replace(**{field: mask.name(text, published) for field, text in texts.items() if text})

    submissions = [
        replace(each, outputs={slot: blanked(output) for slot, output in each.outputs.items()})
        for each in draft.submissions
    ]
    return draft._replace(submissions=submissions)


def _accepted(draft: Draft) -> Draft:
    audit = audit_of(draft.study)
    return draft._replace(submissions=[accept_submission(it.to_json(), it.name, audit) for it in draft.submissions])
