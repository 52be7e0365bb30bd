"""Show a study's pictures to a model and collect a submission, resuming where a run stopped."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL
from PIL import Image

from ..formats.errors import InputError, UsageError
from ..formats.files import StrPath, read_bytes, sha256_hex, write_file
from ..formats.occlusion import Film, OcclusionDesign, Regions, View, parse_design, read_regions
from ..formats.strict_json import content_digest, dump_json, read_json
from ..formats.study import read_study
from ..formats.submission import SUBMISSION_FILE, Output, Slot, Submission, parse_submission
from ..formats.text import counted
from ..scoring.labellers.reasoning import why_no_answer
from .backends import Backend, load_backend
from .images import ImageFolder, Pixels, decode_image
from .journal import open_journal
from .perturbations import perturb

DEFAULT_MAX_NEW_TOKENS = 256
_ERRORS_IN_A_ROW = 3


def generate(
    study: StrPath,
    *,
    images: StrPath,
    model: str,
    output: StrPath,
    conditions: Sequence[str] | None = None,
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Run `model` on a study and return the path of its submission.

    Call it again to resume: only replies that are missing, or were errors, are asked for.
    `progress` is given the number of replies done and the total.

    Raises InputError for a study, image or model that cannot be read, and UsageError if `output`
    holds a different run.
    """
    study, run = Path(study), Path(output)
    folder = study if study.is_dir() else study.parent
    frozen = read_study(study)
    design = parse_design(frozen)
    views = _chosen_views(design, conditions)
    regions = read_regions(folder, design)
    paths = _confirmed_images(design.films, ImageFolder(Path(images)))
    inputs = design.inputs()

    with open_journal(run) as journal:
        backend = load_backend(model, max_new_tokens)
        journal.claim(
            {
                "study": frozen.name,
                "model": dict(backend.model),
                **backend.settings,
                **{kind: content_digest(value) for kind, value in inputs.to_json().items()},
            }
        )
        done = {slot for slot, earlier in journal.outputs.items() if earlier.status != "error"}
        pending = [view for view in views if view.slot not in done]
        report_progress = progress or (lambda done, total: None)
        report_progress(len(views) - len(pending), len(views))
        errors = 0
        for number, (view, pixels) in enumerate(_pictures(pending, paths, regions, design.seed), start=1):
            result = _ask(backend, view.slot, pixels, design.prompt)
            journal.append(result)
            errors = errors + 1 if result.status == "error" else 0
            if errors == _ERRORS_IN_A_ROW:
                raise InputError(
                    f"{model}: failed {errors} times in a row, last on {view.slot} ({result.raw}). Every reply "
                    "so far is kept. Put that right and run the same command again."
                )
            report_progress(len(views) - len(pending) + number, len(views))
        versions = {**backend.versions, "numpy": np.__version__, "pillow": PIL.__version__}
        record = {"settings": dict(backend.settings), "environment": versions}
        submission = Submission(frozen.name, backend.model, journal.outputs, inputs, record)
        write_file(run / SUBMISSION_FILE, dump_json(submission.to_json()))
    return run / SUBMISSION_FILE


def count_statuses(submission: Path) -> Counter[str]:
    outputs = parse_submission(read_json(submission), str(submission)).outputs
    return Counter(output.status for output in outputs.values())


def _chosen_views(design: OcclusionDesign, conditions: Sequence[str] | None) -> list[View]:
    chosen = design.conditions if conditions is None else conditions
    if not chosen or not set(chosen) <= set(design.conditions):
        raise UsageError(
            f"The study's conditions are {', '.join(design.conditions)}, not {', '.join(chosen) or 'none'}. "
            "Choose among those."
        )
    return [view for view in design.views() if view.condition in chosen]


def _confirmed_images(films: Sequence[Film], folder: ImageFolder) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    problems: list[str] = []
    for film in films:
        try:
            paths[film.name] = folder.find(film.name)
            _read_film(film, paths[film.name])
        except InputError as error:
            problems.append(str(error))
    if problems:
        heading = f"{counted(len(problems), 'image')} cannot be used. Name the folder that `init` was given:"
        raise InputError("\n  ".join([heading, *problems]))
    return paths


def _read_film(film: Film, path: Path) -> bytes:
    data = read_bytes(path)
    if sha256_hex(data) != film.sha256:
        raise InputError(f"{path}: is not the image that the study was made with (its SHA-256 differs).")
    return data


def _pictures(
    views: Sequence[View], paths: Mapping[str, Path], regions: Mapping[str, Regions], seed: int
) -> Iterator[tuple[View, Pixels]]:
    for film, its_views in groupby(views, key=lambda view: view.film):
        pixels = decode_image(_read_film(film, paths[film.name]), str(paths[film.name]))
        for view in its_views:
            yield view, perturb(pixels, view, regions[film.name], seed)


def _ask(backend: Backend, slot: Slot, pixels: Pixels, prompt: str) -> Output:
    shown = {"pixels_sha256": sha256_hex(pixels.tobytes())}
    try:
        reply = backend.reply(Image.fromarray(pixels).convert("RGB"), prompt)
    except Exception as error:  # a failure is kept as a status, and never as the text of a report
        return Output(slot, "error", raw=f"{type(error).__name__}: {error}", metadata=shown)
    if status := "cut_off" if reply.cut_off else why_no_answer(reply.text):
        return Output(slot, status, raw=reply.text, metadata=shown)
    return Output(slot, report=reply.text, metadata=shown)
