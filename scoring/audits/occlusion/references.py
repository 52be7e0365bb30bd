"""The references of an occlusion study. A bundle keeps the length of each, and what each report shares with it."""

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ....formats.aliases import FILM
from ....formats.cell_values import KnownIds, is_missing
from ....formats.errors import InputError
from ....formats.files import canonical, read_bytes
from ....formats.messages import counted
from ....formats.occlusion import IMAGE_TITLES, OVERLAP, parse_design, with_design
from ....formats.sheets import Sheet, read_sheet
from ....formats.shovir_outputs import holds_outputs, read_outputs, records_by_film, reference_in
from ....formats.study import STUDY_FILE, Study, read_study
from ....formats.submission import OK, Output, Submission
from ...text_overlap import length_of
from ...truth import Blank, OtherItems, References, unequal_counts
from ..ids import aliases_for, find_held_images
from . import OcclusionAudit

_NAME = (*IMAGE_TITLES, "item")
_REFERENCE = ("reference", "report", "report_text")

_Texts = dict[str, str | None]
"""Each film's reference report, by the name of the film."""


class OcclusionReferences(References):
    counts_key = OVERLAP

    def count(self, study: Study) -> int:
        return sum(bool(film.reference) for film in parse_design(study).films)

    def blanked(self, study: Study, blank: Blank) -> Study:
        design = parse_design(study)
        films = (
            replace(film, reference=film.reference and blank(film.reference, film.source * (film.source != film.name)))
            for film in design.films
        )
        return with_design(study, replace(design, films=tuple(films)))

    def withheld(self, study: Study, panel: Sequence[Submission]) -> tuple[Study, list[Submission]]:
        """Replace the references with lengths and counts. No digest is kept, since a guess could be tested on it."""
        design, study = parse_design(study), replace(study, withholds_references=True)
        films = [replace(f, reference_length=length_of(f.reference)) if f.reference else f for f in design.films]
        counted_panel = self.counted(with_design(study, replace(design, films=tuple(films))), panel)
        bare = tuple(replace(film, reference=None) for film in films)
        return with_design(study, replace(design, films=bare)), counted_panel

    def restored(self, study: Study, truth: Path, images: Path | None, lists: Sequence[Collection[str]]) -> Study:
        design = parse_design(study)
        for references in _read_truth(truth):
            if names := _names_in(references, study, images, lists):
                films = [replace(film, reference=references.get(names[film.name])) for film in design.films]
                return with_design(study, replace(design, films=tuple(films)))
        raise OtherItems(
            f"{truth}: does not list the {counted(len(design.films), 'film')} of {study.name}. Give the study's own "
            f"{STUDY_FILE}, or a table of exactly those films. `init occlusion --like` makes the first from a dataset."
        )

    def counted(self, whole: Study, panel: Sequence[Submission]) -> list[Submission]:
        audit = OcclusionAudit(whole)

        def with_counts(output: Output) -> Output:
            counts = audit.counts_to_freeze(output) if output.status == OK else {}
            return output._replace(metadata={**(output.metadata or {}), **counts}) if counts else output

        return [replace(each, outputs={slot: with_counts(it) for slot, it in each.outputs.items()}) for each in panel]

    def problems(self, study: Study, panel: Sequence[Submission], whole: Study | None) -> Iterator[str]:
        if whole is None:
            yield from unequal_counts(panel, OVERLAP, operator.eq)
            return
        audit = OcclusionAudit(whole)
        for film in audit.design.films:
            name = film.name
            if film.reference_length and not film.reference:
                yield f"{name}: had a reference, but the file has none."
            elif film.reference and not film.reference_length:
                yield f"{name}: has a reference in the file, but was frozen without one, so its reports were left out."
            elif film.reference and length_of(film.reference) != film.reference_length:
                yield f"{name}: its reference in the file is not as long as the one that was frozen."
        for submission in panel:
            for slot, answer in submission.answers().items():
                frozen, found = (answer.metadata or {}).get(OVERLAP), audit.counts_to_freeze(answer).get(OVERLAP)
                if frozen is not None and frozen != found:
                    yield f"model {submission.name}: {slot.item} has the counts {frozen}, but the text gives {found}."


def _names_in(
    references: _Texts, study: Study, images: Path | None, lists: Sequence[Collection[str]]
) -> dict[str, str] | None:
    """Return the name in the file of each of the study's films."""
    own, known = [film.name for film in parse_design(study).films], KnownIds(references)
    if not study.id_checks or not references.keys().isdisjoint(own):
        names = {name: known.meant_by(name, study.name) for name in own}
        return None if references.keys().isdisjoint(names.values()) else names
    aliases = aliases_for(study, FILM, [references, *lists])
    if aliases is None and images:
        aliases = find_held_images(study, images, references).aliases[FILM]
    return aliases and {alias: known.meant_by(name, study.name) for name, alias in aliases.items()}


def _read_truth(path: Path) -> Iterator[_Texts]:
    """Yield the references of a study, of a table, or of each dataset in a folder of SHOVIR's outputs."""
    if path.is_dir() and not (path / STUDY_FILE).exists() and holds_outputs(path):
        for _, models in sorted(read_outputs(path).records.items()):
            yield {name: reference_in(records) for name, records in records_by_film(models).items()}
    elif path.is_dir() or b'"counterproof-study-' in read_bytes(path):
        yield {film.name: film.reference for film in parse_design(read_study(path)).films}
    else:
        sheet = read_sheet(path, (_NAME, _REFERENCE))
        sheet.require_rows()
        # `item` may name the films, or only number the boxes beside a column of images.
        for name_at in dict.fromkeys((sheet.required(("item", *_NAME)), sheet.required(_NAME))):
            yield _references_in(sheet, name_at)


def _references_in(sheet: Sheet, name_at: int) -> _Texts:
    text_at = sheet.required(_REFERENCE)
    references: _Texts = {}
    for line, cells in sheet.rows:
        # A table of boxes has several rows for a film, and need give its report in only one.
        name, text = canonical(cells[name_at]), None if is_missing(cells[text_at]) else " ".join(cells[text_at].split())
        if text and references.get(name) not in (None, text):
            raise InputError(f"{sheet.place}, line {line}: gives {name} a second, different reference. Keep one.")
        references[name] = text or references.get(name)
    return references
