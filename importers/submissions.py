"""Tell which form a submitted path has, and read it. `score` and `freeze` both come through `read_submission`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..formats.bundles import Bundle
from ..formats.strict_json import read_submitted_json
from ..formats.study import Study
from ..formats.submission import SUBMISSION_FILE, submission_file
from . import Candidate, Importer, Listing, ReadOptions, one_of
from .predictions import PredictionFolder
from .scores.studies import ScoreFiles, require_known_metrics
from .shovir import ShovirOutputs

IMPORTERS: tuple[type[Importer], ...] = (ShovirOutputs, PredictionFolder, ScoreFiles)
"""The first that recognises a path reads it. A path that none recognises is our own JSON."""


def read_submission(path: Path, options: ReadOptions, importers: Sequence[type[Importer]] = IMPORTERS) -> Importer:
    """Recognise and read what a path holds. `importers` leaves out the forms that a command does not take."""
    listing = Listing(path)
    others = () if JsonSubmission.recognises(listing, options) else importers
    return next((each for each in others if each.recognises(listing, options)), JsonSubmission)(listing, options)


class JsonSubmission(Importer):
    """A submission of ours, as its file or as the folder of its run. A training run has one for each architecture."""

    def __init__(self, listing: Listing, options: ReadOptions) -> None:
        super().__init__(listing, options)
        self.path = submission_file(self.given)
        self.trained = [] if self.path.exists() else sorted(self.given.glob(f"*/{SUBMISSION_FILE}"))

    @staticmethod
    def recognises(listing: Listing, options: ReadOptions) -> bool:
        """Say whether the path is the folder of a run, whatever else it holds."""
        return (listing.path / SUBMISSION_FILE).exists()

    @cached_property
    def document(self) -> Any:
        return read_submitted_json(self.path)

    def documents(self) -> Iterator[tuple[Path, Any]]:
        """Yield every submission with its file."""
        return ((path, read_submitted_json(path)) for path in self.trained or [self.path])

    def of_architecture(self, model: str | None) -> "JsonSubmission":
        """Return one submission of a training run. Raises UsageError unless `model` says which."""
        name = one_of([each.parent.name for each in self.trained], model, "model", self.given)
        return JsonSubmission(Listing(self.given / name), self.options)

    def study_names(self, bundle: Bundle, asked: str | None) -> list[str]:
        named = self.document.get("study") if isinstance(self.document, dict) else None
        if asked is None and isinstance(named, str) and len(bundle.study_names) > 1:
            return [one_of(bundle.study_names, named, "study", bundle.root)]
        return bundle.study_names

    def candidate(self, study: Study, model: str | None) -> Candidate:
        if self.options.table:
            require_known_metrics(study, self.options.table)
        return Candidate(self.document)

    def unmatched(self, model: str | None) -> Any:
        return self.document
