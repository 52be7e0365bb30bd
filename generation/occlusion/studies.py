"""Make an occlusion study from annotations and images. Every film is opened now, so that none fails during a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...formats import occlusion
from ...formats.aliases import FILM
from ...formats.chexpert import in_class_order
from ...formats.conditions import BOX_KINDS, choose_conditions
from ...formats.errors import InputError, UsageError
from ...formats.files import sha256_hex
from ...formats.locations import PROMPTS, study_path
from ...formats.messages import Progress, counted, some_of
from ...formats.occlusion import PROTOCOLS, Film, OcclusionDesign
from ...formats.study import STUDY_FILE, Study, new_study, read_study
from ...formats.text import encode, read_text
from ...formats.writing import dump_json
from ...scoring.audits.ids import aliases_for, find_held_images, with_names_back
from ...scoring.labellers import DEFAULT_LABELLER
from ..dicom import version_needed
from ..images import ImageReader, decode_image, folder_reader, open_each, require_usable
from ..new_outputs import require_new_study, write_folder
from .annotations import AnnotatedImage, Annotations
from .datasets import choose_split, read_annotations
from .perturbations import PERTURBERS, NotApplicable, Perturber, status_in_words
from .regions import REGIONS_FILE, Regions, regions_digest, regions_to_json

DEFAULT_PROMPT = "chest-findings-v1"
DEFAULT_PROTOCOL = "matched"
DEFAULT_SEED = 3
DEFAULT_CONDITIONS = ("baseline", "all_noise_mean", "oco_p100", "doco_p100", "ro_p100")


class NewStudy(NamedTuple):
    name: str
    design: OcclusionDesign
    notes: list[str]


def init_occlusion(
    annotations: Path,
    images: Path,
    output: Path,
    *,
    name: str | None = None,
    max_images: int | None = None,
    like: Path | None = None,
    protocol: str | None = None,
    conditions: Sequence[str] | None = None,
    seed: int | None = None,
    split: str | None = None,
    keep_unboxed: bool = False,
    references: bool = True,
    progress: Progress | None = None,
) -> NewStudy:
    """Write a study folder from the dataset's official test split, if it has one, or from the named `split`.

    With `like`, the films, prompt, conditions, seed and definitions are those of that study instead.
    """
    if like and (max_images or split or protocol or conditions or keep_unboxed or seed is not None):
        raise UsageError(
            "--like already chooses the images, protocol, conditions and seed. Leave out --max-images and the rest."
        )
    require_new_study(output, name)
    design, definitions = blank_design(protocol, conditions, seed), {}
    dataset = read_annotations(annotations, images)
    if not like:
        dataset, split = choose_split(dataset, split, annotations, images)
        design = replace(design, split=split)
        if dataset.patient_problem:
            raise InputError(dataset.patient_problem)
    notes = [f"Read {annotations} as {dataset.title}.", *dataset.notes]
    frozen = None
    if like:
        pattern = read_study(study_path(like))
        frozen = occlusion.parse_design(_with_names(pattern, dataset, images) if pattern.id_checks else pattern)
        name, design, definitions = name or pattern.name, _design_like(frozen), dict(pattern.definitions)
        chosen = _images_like(frozen, dataset, annotations, like)
    else:
        chosen = _sample(dataset, max_images, keep_unboxed, notes)
    read = folder_reader(images)
    films, regions = open_films(chosen, read, design.perturbation, design.seed, progress)
    if not references:
        films = tuple(replace(film, reference=None) for film in films)
    if definitions.get("endpoints") == occlusion.FIRST_ENDPOINTS:
        films = tuple(replace(film, uncertain=(), not_applicable={}, apart={}, reference=None) for film in films)
    design = replace(
        design, classes=in_class_order(dataset.classes), films=films, dicom=version_needed(map(read, chosen))
    )
    study = study_of(design, name or f"{dataset.key}-occlusion", dataset.credit, definitions)
    write_folder(output, study_files(study, regions))
    return NewStudy(
        study.name,
        design,
        [*notes, *_not_applicable_notes(design), *(_differences_from(design, frozen) if frozen else ())],
    )


def blank_design(
    protocol: str | None = None, conditions: Sequence[str] | None = None, seed: int | None = None
) -> OcclusionDesign:
    """Return a design with the kit's defaults and no films yet."""
    return OcclusionDesign(
        prompt_name=DEFAULT_PROMPT,
        prompt=read_text(PROMPTS / f"{DEFAULT_PROMPT}.txt").strip(),
        perturbation=PROTOCOLS[protocol or DEFAULT_PROTOCOL],
        seed=DEFAULT_SEED if seed is None else seed,
        conditions=choose_conditions(DEFAULT_CONDITIONS if conditions is None else conditions),
        classes=(),
        films=(),
    )


def study_of(design: OcclusionDesign, name: str, credit: str, definitions: Mapping[str, str] | None = None) -> Study:
    latest = {"endpoints": occlusion.ENDPOINTS, "labeller": DEFAULT_LABELLER}
    chosen = {**latest, **(definitions or {}), "perturbation": design.perturbation}
    study = new_study(name, occlusion.AUDIT, chosen, design.to_json(), credit=credit)
    # Parsing it now refuses a study that could be written but never read back.
    occlusion.parse_design(study)
    return study


def study_files(study: Study, regions: Mapping[str, Regions]) -> dict[str, bytes]:
    return {STUDY_FILE: dump_json(study.to_json()), REGIONS_FILE: dump_json(regions_to_json(regions))}


def open_films(
    images: Mapping[str, AnnotatedImage],
    read: ImageReader,
    perturbation: str,
    seed: int,
    progress: Progress | None = None,
) -> tuple[tuple[Film, ...], dict[str, Regions]]:
    """Record each film's digest, boxes and possible conditions. Raises one InputError that names every bad image."""

    def open_film(name: str) -> tuple[Film, Regions]:
        data, place = read(name)
        pixels = decode_image(data, place)
        regions = images[name].regions(name, pixels.shape[1], pixels.shape[0])
        return _film(name, images[name], data, PERTURBERS[perturbation](pixels, name, regions, seed)), regions

    opened, problems = open_each(sorted(images), open_film, progress)
    require_usable(problems, "Put them right, or remove their rows")
    return tuple(film for film, _ in opened.values()), {name: regions for name, (_, regions) in opened.items()}


def _film(name: str, image: AnnotatedImage, data: bytes, perturber: Perturber) -> Film:
    findings, targets = in_class_order(image.findings), in_class_order(image.targets & perturber.regions.keys())
    return Film(
        name=name,
        source=image.source,
        sha256=sha256_hex(data),
        findings=findings,
        targets=targets,
        regions_sha256=regions_digest(perturber.regions),
        uncertain=in_class_order(image.uncertain - image.findings),
        not_applicable={target: why for target in targets if (why := _not_applicable(perturber, target))},
        apart={target: others for target in targets if (others := _untouched_findings(perturber, target, findings))},
        reference=image.reference if image.reference and image.reference.strip() else None,
    )


def _not_applicable(perturber: Perturber, target: str) -> dict[str, str]:
    reasons = {}
    for kind in BOX_KINDS:
        try:
            perturber.boxes(kind, target)
        except NotApplicable as reason:
            reasons[kind] = str(reason)
    return reasons


def _untouched_findings(perturber: Perturber, target: str, findings: tuple[str, ...]) -> tuple[str, ...]:
    """Return the boxed findings that the noise over the target does not reach."""
    regions = perturber.regions
    touched = [box.grown(perturber.reach) for box in regions[target]]
    return tuple(
        finding
        for finding in findings
        if regions.get(finding) and not any(box.overlap(patch) for box in regions[finding] for patch in touched)
    )


def _with_names(pattern: Study, dataset: Annotations, images: Path) -> Study:
    """Restore the film names that a bundle withholds, from the whole list of films or else from their digests."""
    boxed = [name for name, image in dataset.images.items() if image.targets]
    if aliases := aliases_for(pattern, FILM, [boxed, dataset.images]):
        return with_names_back(pattern, {FILM: aliases})
    if pattern.definitions["perturbation"] == occlusion.UPSTREAM:
        raise InputError(
            f"{pattern.place}: withholds its films' names and has no digests, so they are recognised only as the whole "
            "list. Give annotations of exactly those films, under the names that the study's author used."
        )
    return with_names_back(pattern, find_held_images(pattern, images, dataset.images).aliases)


def _design_like(frozen: OcclusionDesign) -> OcclusionDesign:
    if frozen.perturbation != occlusion.UPSTREAM:
        return replace(frozen, phantoms=None)
    return replace(blank_design("shovir"), seed=frozen.seed, conditions=frozen.conditions)


def _images_like(frozen: OcclusionDesign, dataset: Annotations, place: Path, like: Path) -> dict[str, AnnotatedImage]:
    if absent := [film.name for film in frozen.films if film.name not in dataset.images]:
        raise InputError(f"{place}: has no box for {some_of(absent)}, which {like} needs.")
    # A study that took each film as its own source is rebuilt as it was, even if its patients can now be told.
    alone = {film.name for film in frozen.films if film.source == film.name and film.sha256}
    chosen = {film.name: dataset.images[film.name] for film in frozen.films}
    return {name: replace(image, source=name) if name in alone else image for name, image in chosen.items()}


def _sample(dataset: Annotations, most: int | None, keep_unboxed: bool, notes: list[str]) -> dict[str, AnnotatedImage]:
    boxed = [name for name, image in dataset.images.items() if image.targets]
    names = list(dataset.images) if keep_unboxed else boxed
    if unboxed := len(dataset.images) - len(names):
        notes.append(f"Left out {counted(unboxed, 'image')} with no boxed class; --keep-unboxed keeps them.")
    # Ordering by digest picks a sample that depends on neither row order nor anyone's judgement.
    chosen = sorted(names, key=lambda name: sha256_hex(encode(name)))[:most]
    if left_out := len(names) - len(chosen):
        notes.append(f"Left out {counted(left_out, 'image' if keep_unboxed else 'boxed image')}, as asked.")
    return {name: dataset.images[name] for name in chosen}


def _not_applicable_notes(design: OcclusionDesign) -> Iterable[str]:
    counts = Counter((view.condition, why) for view in design.views() if (why := view.why_not_applicable))
    for (condition, why), count in sorted(counts.items()):
        yield f"{condition} cannot be applied to {counted(count, 'case')}: {status_in_words(why)}."


def _differences_from(design: OcclusionDesign, pattern: OcclusionDesign) -> Iterator[str]:
    """Warn of each way in which a new study differs from `--like`'s, before a model has been run on it."""
    if design.dicom != pattern.dicom and pattern.perturbation != occlusion.UPSTREAM:
        yield "NOT THE SAME STUDY: some of its DICOM images are now read otherwise, so its panel must be run again."
    for field, what in (("sha256", "images"), ("regions_sha256", "boxes"), ("findings", "truth")):
        own, theirs = ({film.name: getattr(film, field) for film in each.films} for each in (design, pattern))
        if differing := [name for name in own if theirs[name] not in (None, own[name])]:
            yield f"NOT THE SAME STUDY: other {what} than the frozen one, for {some_of(differing, 3)}."
