"""The `init` commands, which make a study for each audit."""

import re
from pathlib import Path
from typing import Any

import click

from ..formats.counterfactual import FINDINGS_STAGE, MOST_REPEATS, PRIMARY, REPORT_STAGE, SYSTEM
from ..formats.errors import UsageError
from ..formats.limits import MAX_SEED
from ..formats.messages import counted
from ..formats.occlusion import SPLITS
from . import display, options
from .options import PATH, comma_separated

_PROMPT_OPTIONS = {
    "system_file": SYSTEM,
    "prompt_file": PRIMARY,
    "stage1_file": FINDINGS_STAGE,
    "stage2_file": REPORT_STAGE,
}
_FLAGS_OF_ORIGIN = {
    "pairs": ("images", "sheet"),
    "release": ("images", "scope", "allow_partial", "release_manifest"),
    "phantoms": ("seed", "sources"),
}


@click.group()
def init() -> None:
    """Make a study from a dataset."""


@init.command()
@click.option("--pairs", "--annotations", type=PATH, metavar="FILE", help="A table of source and edited images.")
@click.option("--release", "--artifacts", type=PATH, metavar="DIR", help="Or a SpineFairBench release, unpacked.")
@click.option("--phantoms", is_flag=True, help="Or synthetic spine phantoms, which need no files.")
@click.option("--images", type=PATH, metavar="DIR", help="A release's source radiographs, or a table's images.")
@click.option("--sheet", metavar="NAME", help="Of a workbook that has several tables.")
@click.option("--output", type=PATH, required=True, metavar="STUDY", help="A new folder.")
@click.option("--name", help="The study's name.")
@click.option("--credit", help="Who made the data, and its licence. A bundle shows it.")
@click.option(
    "--repeats", type=click.IntRange(1, MOST_REPEATS), metavar="N", help="Of each request. Default: 1; phantoms, 2."
)
@click.option("--keywords", type=PATH, metavar="FILE", help="Your own table of kind, category and keyword.")
@click.option("--system-file", type=PATH, metavar="FILE", help="Replaces the system prompt.")
@click.option("--prompt-file", type=PATH, metavar="FILE", help="Replaces the prompt.")
@click.option("--stage1-file", type=PATH, metavar="FILE", help="Replaces the first prompt of --findings-first.")
@click.option("--stage2-file", type=PATH, metavar="FILE", help="Replaces its second, and holds {findings}.")
@click.option("--scope", metavar="NAME", help="The release's pairs to take. Default: common-core-1000.")
@click.option("--allow-partial", is_flag=True, help="Go on without the release's sources that you lack.")
@click.option("--release-manifest", type=PATH, metavar="FILE", help="Other pins for the release than ours.")
@click.option("--seed", type=click.IntRange(0, MAX_SEED), metavar="N", help="Of the phantoms. Default: 1.")
@click.option("--sources", type=click.IntRange(1, 100_000), metavar="N", help="How many phantoms. Default: 60.")
@options.encoding
def counterfactual(output: Path, **flags: Any) -> None:
    """Does the report change when only age or sex is edited?

    A table has the columns source_image, edited_image and edit, and may have patient and passed_qc.
    """
    from ..generation.counterfactual.studies import StudyOptions, init_from_release, init_from_table, init_phantoms

    given = options.only_given(flags)
    prompt_files = {role: given.pop(name) for name, role in _PROMPT_OPTIONS.items() if name in given}
    shared = {name: given.pop(name, None) for name in ("name", "credit", "repeats", "keywords")}
    choices = StudyOptions(**shared, prompt_files=prompt_files)
    kinds = [kind for kind in _FLAGS_OF_ORIGIN if kind in given]
    if len(kinds) != 1:
        raise click.UsageError("Give one of --pairs, --release and --phantoms.")
    kind, origin = kinds[0], given.pop(kinds[0])
    if stray := [name for name in given if name not in _FLAGS_OF_ORIGIN[kind]]:
        raise click.UsageError(f"--{stray[0].replace('_', '-')} does not go with --{kind}.")
    if kind == "release" and "images" not in given:
        raise click.UsageError("A release holds no source radiographs. Name your folder of them with --images.")
    with display.progress_bar("Opening images") as progress:
        if kind == "pairs":
            study = init_from_table(origin, given.pop("images", None), output, choices, progress, **given)
        elif kind == "release":
            study = init_from_release(origin, given.pop("images"), output, choices, progress, **given)
        else:
            study = init_phantoms(output, choices, **given)
    design = study.design
    display.say(
        f"Wrote the study {study.name} to {output}: {counted(len(design.pairs), 'pair')} from "
        f"{counted(len(design.sources), 'source')}.",
        f"Edits: {', '.join(sorted({pair.edit.name for pair in design.pairs}))}.",
        *study.notes,
        *["`generate --repeats 2` measures how much a model changes without any edit."] * (design.repeats == 1),
    )


@init.command()
@click.option("--annotations", type=PATH, required=True, metavar="FILE", help="A dataset's boxes, in its own format.")
@click.option("--images", type=PATH, required=True, metavar="DIR", help="The folder of images.")
@click.option("--output", type=PATH, required=True, metavar="STUDY", help="A new folder.")
@click.option("--name", help="The study's name. Default: after the dataset, such as nih-occlusion.")
@options.protocol
@options.conditions
@click.option(
    "--seed", type=click.IntRange(0, MAX_SEED), metavar="N", help="Of the noise and random boxes. Default: 3."
)
@click.option("--split", type=click.Choice(SPLITS), help="Of the dataset's official split. Default: test.")
@click.option("--max-images", type=click.IntRange(min=1), metavar="N", help="Keep a fixed sample of N images.")
@click.option("--keep-unboxed", is_flag=True, help="Keep images with no box, such as normal ones, for F1.")
@click.option("--references/--no-references", default=True, help="Keep the dataset's reports, for BLEU and ROUGE.")
@click.option("--like", type=PATH, metavar="STUDY", help="Take the images, prompt and conditions of a frozen study.")
@options.encoding
def occlusion(annotations: Path, images: Path, output: Path, **choices: Any) -> None:
    """Does a finding survive the removal of its evidence?

    Reads SHOVIR's files, PadChest-GR, Chest ImaGenome, MS-CXR, NIH, VinDr-CXR, RSNA and plain tables of boxes.
    """
    from ..generation.occlusion.studies import init_occlusion

    with display.progress_bar("Opening images") as progress:
        study = init_occlusion(annotations, images, output, progress=progress, **choices)
    design, films = study.design, study.design.films
    reports = sum(not view.why_not_applicable for view in design.views())
    display.say(
        f"Wrote the study {study.name} to {output}: {counted(sum(len(film.targets) for film in films), 'case')} on "
        f"{counted(len(films), 'image')} from {counted(len({film.source for film in films}), 'patient')}.",
        f"Classes: {', '.join(design.classes)}.",
        f"Conditions under {design.perturbation}: {', '.join(map(str, design.conditions))}; "
        f"{counted(reports, 'report')} for each model.",
        *study.notes,
    )


def _percentages(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    parts = [part.strip().removesuffix("%") for part in text.split(",")]
    if not all(re.fullmatch("[0-9]{1,2}|100", part) for part in parts):
        raise click.BadParameter("give whole percentages from 0 to 100, such as 0,50,100.")
    return [int(part) for part in parts]


@init.command()
@click.option("--images", type=PATH, metavar="DIR", help="The images. Without a table, a folder for each class.")
@click.option("--annotations", type=PATH, metavar="FILE", help="A plain table of labels, or FGADR's or EMBED's.")
@click.option("--sheet", metavar="NAME", help="Of a workbook that has several tables.")
@click.option("--masks", type=PATH, metavar="DIR", help="EMBED's .nrrd masks, to check and save as PNG.")
@click.option("--phantoms", is_flag=True, help="Use synthetic fundus-like images, which need no files.")
@click.option("--output", type=PATH, required=True, metavar="STUDY", help="A new folder.")
@click.option("--name", help="The study's name. Default: spurious, or such as fgadr-spurious for a public dataset.")
@click.option("--credit", help="Who made the data, and its licence. A bundle shows it.")
@click.option("--modality", help="fundus, mammography or any other. Chooses the default artifacts and training preset.")
@click.option(
    "--classes", metavar="A,B", callback=comma_separated, help="The classes to keep, in order. Default: all, sorted."
)
@click.option(
    "--kinds", metavar="A,B", callback=comma_separated, help="Of blur, dots, lashes, ring, collimator and grid."
)
@click.option(
    "--scheme",
    type=click.Choice(["balanced", "paper"]),
    default="balanced",
    help="balanced (the default) marks every class and every test image. paper never marks the first class.",
)
@click.option("--seed", type=click.IntRange(0, MAX_SEED), default=42, metavar="N", help="Default: 42.")
@click.option("--splits", type=click.IntRange(1, 100), default=5, metavar="N", help="Default: 5.")
@click.option(
    "--prevalences", default="0,25,50,75,100", show_default=True, metavar="A,B", callback=_percentages, help="In %."
)
@click.option("--image-column", metavar="TITLE", help="Default: image or path.")
@click.option("--label-column", metavar="TITLE", help="Default: label or class.")
@click.option("--patient-column", metavar="TITLE", help="Images that must stay together. Default: patient.")
@click.option(
    "--concept-columns", metavar="A,B", callback=comma_separated, help="Of 1 and 0. Default: those named has_*."
)
@click.option("--caption-column", metavar="TITLE", help="Default: caption.")
@click.option("--test-column", metavar="TITLE", help="Fixes the test set. Default: test or split.")
@options.encoding
def spurious(images: Path | None, phantoms: bool, output: Path, name: str | None, **choices: Any) -> None:
    """Does a classifier follow an acquisition artifact?

    Reads a folder for each class, a plain table of labels, FGADR's Seg-set and the EMBED annotations.
    """
    from ..generation.spurious.datasets import Columns
    from ..generation.spurious.design import DesignOptions
    from ..generation.spurious.studies import describe, init_phantoms, init_spurious

    plan = DesignOptions(**{key: choices.pop(key) for key in ("seed", "splits", "prevalences", "scheme", "kinds")})
    given = [key for key, value in {"images": images, **choices}.items() if value is not None]
    if phantoms and given:
        raise UsageError(f"--phantoms draws its own images. Leave out --{given[0].replace('_', '-')}.")
    if not phantoms and images is None:
        raise UsageError("Name the folder of images with --images, or use synthetic ones with --phantoms.")
    titles = {role: choices.pop(f"{role}_column") for role in ("image", "label", "patient", "caption", "test")}
    columns = Columns(**titles, concepts=choices.pop("concept_columns"))
    with display.progress_bar("Opening images") as progress:
        if images is None:
            study = init_phantoms(output, plan, name=name, progress=progress)
        else:
            study = init_spurious(images, output, plan, name=name, columns=columns, progress=progress, **choices)
    examples = study.design.examples
    display.say(
        f"Wrote the study {study.name} to {output}: {counted(len(examples), 'image')} from "
        f"{counted(len({example.source for example in examples}), 'patient')}, under the {plan.scheme} scheme.",
        *describe(study.design),
        *study.notes,
    )
