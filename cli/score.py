"""The `score` command, and `demo`, which ends by showing a score."""

from pathlib import Path
from typing import Any

import click

from ..formats import locations
from . import display, options
from .evaluate import FOR_PREDICTIONS
from .options import PATH, table_options

_INCOMPLETE = 3


@click.command(params=list(FOR_PREDICTIONS))
@click.option(
    "--submission",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Raw predictions (repeatable), RUN/submission.json, a table or log of scores, or an output folder.",
)
@click.option("--example", is_flag=True, help="Score the example submission that ships with the kit.")
@click.option(
    "--against", type=PATH, metavar="FILE", help="Another run, such as the plain one, to compare with in pairs."
)
@options.artifacts
@click.option("--study", metavar="NAME", help="Default: the one that the submission names.")
@click.option("--model", metavar="NAME", help="Which model, in a table or folder that holds several.")
@click.option(
    "--output",
    type=PATH,
    default="score.json",
    metavar="FILE",
    help="Default: score.json, which replaces only an earlier score.",
)
@click.option("--truth", type=PATH, metavar="FILE", help="The references or labels that the bundle withholds.")
@click.option("--all", "everything", is_flag=True, help="Print every endpoint, not only the main one.")
@click.option("--bootstrap-iterations", "iterations", type=int, metavar="N", help="Default: the bundle's.")
@click.option("--seed", type=int, metavar="N", help="Default: the bundle's.")
@options.interval(default="the bundle's")
@click.option("--scope", metavar="NAME", help="SpineFairBench: use this scope, whatever the file says.")
@click.option("--allow-partial", is_flag=True, help="SpineFairBench: score although pairs are missing.")
@click.option(
    "--in-depth", is_flag=True, help="SpineFairBench: add direction, a second reading and the panel's floors."
)
@click.option("--keywords", type=PATH, metavar="FILE", help="SpineFairBench: --in-depth, with your own tables too.")
@click.option("--release-manifest", type=PATH, metavar="FILE", help="SpineFairBench: other pins than ours.")
@options.test_protocol
@table_options
@options.encoding
def score(submission: tuple[Path, ...], example: bool, output: Path, everything: bool, **choices: Any) -> int:
    """Rank a submission against a bundle's frozen panel. Exits with 3 if it cannot be ranked."""
    from .. import scoring
    from .score_display import show_score

    if example == bool(submission):
        raise click.UsageError("Give --submission FILE, or --example.")
    is_named = click.get_current_context().get_parameter_source("output") is not click.core.ParameterSource.DEFAULT
    reading = options.only_given({str(each.name): choices.pop(str(each.name)) for each in FOR_PREDICTIONS})
    given = submission or locations.EXAMPLE_SUBMISSION
    result = scoring.score(given, output=output, replace_any=is_named, **choices, **reading)
    display.say(*result.get("read", ()))
    show_score(result, everything)
    evidence = ", with every endpoint and the evidence for each item" * (result.get("items") != [])
    display.say(f"Wrote {output}{evidence}.")
    return 0 if result["ranked"] else _INCOMPLETE


@click.command()
@click.option("--output", type=PATH, required=True, metavar="DIR", help="A new folder.")
def demo(output: Path) -> int:
    """Run a whole audit on synthetic images. It ends with a verified bundle and three control readers' ranks."""
    from ..publishing.demo import run_demo
    from .score_display import show_panel_diagnoses, show_score

    verification, score = run_demo(output, display.say)
    checks = ", ".join(f"{check.name} {check.status.replace('_', ' ')}" for check in verification.checks)
    display.say(f"{'Verified' if verification.ok else 'DOES NOT VERIFY'}: {checks}.", "")
    show_score(score, everything=False)
    show_panel_diagnoses(score)
    display.say(
        f"Wrote {output / 'score.json'}. To rank a model of your own on these phantoms:",
        "  counterproof generate --study phantom-occlusion --model hf:ID_OR_FOLDER --output run",
        "  counterproof score --submission run",
    )
    return 0 if verification.ok else 1
