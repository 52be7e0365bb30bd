"""Keep like with like in an occlusion study: models that write, and classifiers that score the same classes.

A classifier runs on the same study as a model that writes. It is scored on a twin of that study, which has the same
pictures, the endpoints for scores, and only the classes that the classifier knows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..formats.bundles import Bootstrap, Panel
from ..formats.chexpert import NO_FINDING
from ..formats.messages import some_of
from ..formats.occlusion import AUDIT, ENDPOINTS, SCORE_ENDPOINTS, parse_design, with_design
from ..formats.strict_json import Node
from ..formats.study import Study
from ..formats.submission import Submission
from ..scoring.audits.occlusion.scores import SCORE
from ..scoring.comparability import with_todays_definitions
from ..scoring.labellers import DEFAULT_LABELLER
from ..scoring.replay import Tabulation, tabulate

_Documents = list[tuple[Path, Any]]


def panels_of(study: Study, documents: _Documents) -> Iterator[tuple[Study, _Documents]]:
    """Split submissions into panels of one kind each. The models that write, or else the widest, keep the name."""
    kinds: dict[tuple[str, ...], _Documents] = {}
    for path, document in documents:
        kinds.setdefault(_classes_scored(study, document), []).append((path, document))
    for number, classes in enumerate(sorted(kinds, key=lambda its: (bool(its), -len(its), its))):
        ending = "" if not number else "-scores" if number == 1 else f"-scores-{number}"
        yield replace(_twin(study, classes), name=study.name + ending), kinds[classes]


def study_for(document: Any, named: Study, studies: Iterable[Study]) -> Study:
    """Return the named study, or else its twin in the same bundle whose panel is like the submission."""
    if _fits(named, document):
        return named
    twins = [each for each in studies if _pictures(each) == _pictures(named) and _fits(each, document)]
    return max(twins, key=lambda each: len(parse_design(each).scored), default=named)


def panel_for(document: Any, panel: Tabulation, bootstrap: Bootstrap) -> Tabulation:
    """Return the panel, or for a submission of another kind, a twin of its study in which no member is comparable."""
    study = panel.audit.study
    if _fits(study, document):
        return panel
    theirs, own = parse_design(study).scored, _classes_scored(study, document)
    cause = f"it {_kind(theirs)}, but the submission {_kind(own)}."
    members = [Submission(study.name, each.model, {}, each.inputs) for each in panel.panel.submissions]
    apart = tabulate(Panel.of(with_todays_definitions(_twin(study, own)), members), bootstrap)
    return replace(apart, judged=apart.judged._replace(not_comparable={each.name: [cause] for each in members}))


def panels_of_scores(
    scores: Sequence[Node], panel: Tabulation, bootstrap: Bootstrap
) -> list[tuple[Tabulation, list[Node]]]:
    """Group score files with the panels that `score` set them against."""
    study, kinds = panel.audit.study, dict[object, list[Node]]()
    for score in scores:
        kinds.setdefault(_fits(study, score.value) or _classes_scored(study, score.value), []).append(score)
    return [(panel_for(its[0].value, panel, bootstrap), its) for its in kinds.values()] or [(panel, [])]


def _classes_scored(study: Study, document: Any) -> tuple[str, ...]:
    """Return the findings that a submission or a score file has scores for, before it is known to be valid."""
    records = document.get("results", document.get("items")) if isinstance(document, dict) else None
    given = (each.get("values") for each in records if isinstance(each, dict)) if type(records) is list else ()
    keys = {key.lower() for values in given if isinstance(values, Mapping) for key in values}
    if study.audit != AUDIT or not keys:
        return ()
    findings = tuple(name for name in study.design["classes"].names() if name != NO_FINDING)
    # Values that name no class are left for the audit to object to.
    return tuple(name for name in findings if (SCORE + name).lower() in keys) or findings


def _fits(study: Study, document: Any) -> bool:
    """Say whether a submission is of the panel's kind. A classifier may know more classes than the panel."""
    if study.audit != AUDIT:
        return True
    theirs, own = parse_design(study).scored, _classes_scored(study, document)
    return bool(theirs) == bool(own) and set(theirs) <= set(own)


def _twin(study: Study, classes: Sequence[str]) -> Study:
    if study.audit != AUDIT or (design := parse_design(study)).scored == classes:
        return study
    films = tuple(replace(film, reference=None, reference_length=()) for film in design.films)
    definitions = {"endpoints": SCORE_ENDPOINTS} if classes else {"endpoints": ENDPOINTS, "labeller": DEFAULT_LABELLER}
    bare = replace(study, definitions=definitions, withholds_references=False)
    return with_design(bare, replace(design, films=films, scored=tuple(classes), computed_by={}))


def _pictures(study: Study) -> object:
    if study.audit != AUDIT:
        return None
    design = parse_design(study)
    return design.perturbation, design.seed, {(film.sha256, film.regions_sha256) for film in design.films}


def _kind(classes: Sequence[str]) -> str:
    return f"scores {some_of(classes, 14)}" if classes else "writes reports"
