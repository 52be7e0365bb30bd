"""The commands. Each imports its machinery when it runs, so that `--help` and `verify` start at once."""

import sys
from pathlib import Path
from typing import Any

import click

from ..formats import locations
from ..formats.bundles import Bootstrap
from ..formats.files import refuse_overwrite, write_file
from ..formats.terminal import run_command
from ..formats.text import counted
from . import display
from .score_display import show_score

_PATH = click.Path(path_type=Path, readable=False)
_artifacts = click.option("--artifacts", type=_PATH, help="A bundle. Default: the shipped one.")
_images = click.option("--images", type=_PATH, required=True, metavar="DIR", help="The folder of images.")


def main() -> int:
    return run_command(_dispatch)


def _dispatch() -> int:
    try:
        return counterproof.main(prog_name="counterproof", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="counterproof")
def counterproof() -> None:
    """Checkable audits of medical vision-language models."""


@counterproof.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def verify(arguments: tuple[str, ...]) -> int:
    """Check a bundle's files and replay its tables."""
    from ..verification.command_line import run

    with display.progress_bar("Hashing files") as progress:
        return run(arguments, "counterproof verify", display.ColourDisplay(progress))


@counterproof.command()
@click.option("--submission", type=_PATH, metavar="FILE", help="A model's outputs, such as RUN/submission.json.")
@click.option("--example", is_flag=True, help="Score the example submission that ships with the kit.")
@_artifacts
@click.option("--study", metavar="NAME", help="Default: the one that the submission names.")
@click.option("--output", type=_PATH, default="score.json", show_default=True, metavar="FILE")
@click.option("--bootstrap-iterations", "iterations", type=int, metavar="N", help="Default: the bundle's.")
@click.option("--seed", type=int, metavar="N", help="Default: the bundle's.")
@click.option("--scope", metavar="NAME", help="SpineFairBench: use this scope, whatever the file says.")
@click.option("--allow-partial", is_flag=True, help="SpineFairBench: score although pairs are missing.")
@click.option("--release-manifest", type=_PATH, metavar="FILE", help="SpineFairBench: other pins than ours.")
def score(submission: Path | None, example: bool, output: Path, **options: Any) -> None:
    """Rank a submission against a bundle's frozen panel."""
    from .. import scoring

    if example == (submission is not None):
        raise click.UsageError("Give --submission FILE, or --example.")
    show_score(scoring.score(submission or locations.EXAMPLE_SUBMISSION, output=output, **options))
    display.say(f"Wrote {output}, with the evidence for each item.")


@counterproof.group()
def init() -> None:
    """Make a study from a dataset."""


@init.command()
@click.option("--annotations", type=_PATH, required=True, metavar="FILE", help="NIH's BBox_List_2017.csv.")
@_images
@click.option("--output", type=_PATH, required=True, metavar="STUDY", help="A new folder.")
@click.option("--name", help="The study's name. Default: nih-occlusion.")
@click.option("--max-images", type=click.IntRange(min=1), metavar="N", help="Keep a fixed sample of N images.")
@click.option("--like", type=_PATH, metavar="STUDY", help="Take the images, prompt and seed of a frozen study.")
def occlusion(
    annotations: Path, images: Path, output: Path, name: str | None, max_images: int | None, like: Path | None
) -> None:
    """Does a finding survive the removal of its evidence?"""
    from ..generation.studies import init_occlusion

    study = init_occlusion(annotations, images, output, name=name, max_images=max_images, like=like)
    films = study.design.films
    display.say(
        f"Wrote the study {study.name} to {output}: {counted(sum(len(film.targets) for film in films), 'case')} on "
        f"{counted(len(films), 'image')} from {counted(len({film.source for film in films}), 'patient')}.",
        f"Classes: {', '.join(study.design.classes)}.",
        f"Conditions: {', '.join(study.design.conditions)}; "
        f"{counted(len(list(study.design.views())), 'report')} for each model.",
        *study.notes,
    )


@counterproof.command()
@click.option("--study", type=_PATH, required=True, metavar="STUDY", help="A folder that `init` wrote.")
@_images
@click.option("--model", required=True, metavar="MODEL", help="hf:ID_OR_FOLDER")
@click.option("--conditions", metavar="A,B", help="Default: all of the study's.")
@click.option(
    "--max-new-tokens", type=click.IntRange(min=1), metavar="N", help="A longer reply is cut off. Default: 256."
)
@click.option("--output", type=_PATH, required=True, metavar="RUN", help="A new folder, or a run to resume.")
def generate(
    study: Path, images: Path, model: str, conditions: str | None, max_new_tokens: int | None, output: Path
) -> int:
    """Run a model on a study. The same command resumes."""
    from ..generation import runs

    chosen = None if conditions is None else [name.strip() for name in conditions.split(",") if name.strip()]
    with display.progress_bar("Generating") as progress:
        path = runs.generate(
            study,
            images=images,
            model=model,
            output=output,
            conditions=chosen,
            max_new_tokens=max_new_tokens or runs.DEFAULT_MAX_NEW_TOKENS,
            progress=progress,
        )
    statuses = runs.count_statuses(path)
    display.say(f"Wrote {path}: {', '.join(f'{count:,} {status}' for status, count in statuses.items())}.")
    if statuses["cut_off"]:
        display.warn("Cut-off replies are kept but not scored. A new run with more --max-new-tokens may finish them.")
    if statuses["error"]:
        display.warn("Some replies are errors. Run the same command again to retry them.")
    return 1 if statuses["error"] else 0


@counterproof.command()
@click.argument("study", type=_PATH, required=False)
@click.argument("submissions", type=_PATH, nargs=-1, metavar="[SUBMISSION]...")
@click.option("--scores", type=_PATH, metavar="TABLE", help="CSV or JSON Lines: model, item, source and metrics.")
@click.option("--lower-is-better", multiple=True, metavar="METRIC", help="With --scores. May be repeated.")
@click.option("--name", help="The study's name in the bundle.")
@click.option("--bootstrap-iterations", type=int, default=Bootstrap.iterations, show_default=True, metavar="N")
@click.option("--seed", type=int, default=Bootstrap.seed, show_default=True, metavar="N")
@click.option("--output", type=_PATH, required=True, metavar="BUNDLE", help="A new folder.")
def freeze(
    study: Path | None,
    submissions: tuple[Path, ...],
    scores: Path | None,
    lower_is_better: tuple[str, ...],
    name: str | None,
    bootstrap_iterations: int,
    seed: int,
    output: Path,
) -> None:
    """Turn a study and its submissions, or a table of scores, into a bundle."""
    from .. import publishing

    frozen = publishing.freeze(
        study,
        submissions,
        output=output,
        scores=scores,
        name=name,
        lower_is_better=lower_is_better,
        iterations=bootstrap_iterations,
        seed=seed,
    )
    display.warn(*frozen.warnings)
    display.say(
        f"Froze {counted(len(frozen.models), 'model')} into {output}.",
        "Quote this digest in the paper; reviewers give it to --expect-sha256:",
        frozen.sha256,
    )


@counterproof.command()
@_artifacts
@click.option("--format", "format_name", type=click.Choice(["csv", "json", "md", "tex"]), required=True)
@click.option("--output", type=_PATH, metavar="FILE", help="Default: standard output.")
def export(artifacts: Path | None, format_name: str, output: Path | None) -> None:
    """Print a bundle's tables, once they have replayed."""
    from ..publishing import exports

    root = artifacts or locations.SHIPPED_BUNDLE
    if output is None:
        sys.stdout.buffer.write(exports.export(root, format_name))
    else:
        refuse_overwrite(output, [root])
        write_file(output, exports.export(root, format_name))
