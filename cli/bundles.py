"""The commands that write or read a bundle: `freeze`, `diff` and `export`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from ..formats import locations
from ..formats.bundles import Bootstrap
from ..formats.writing import refuse_overwrite, write_file
from . import display, options
from .options import PATH, table_options

_RADSCORE = "radscore"


@click.command(params=list(options.RELEASE_OPTIONS))
@click.argument("study", type=PATH, required=False)
@click.argument("submissions", type=PATH, nargs=-1, metavar="[SUBMISSION]...")
@click.option("--scores", type=PATH, multiple=True, metavar="TABLE", help="A table, a log or a folder. Repeatable.")
@table_options
@options.test_protocol
@click.option("--name", help="The study's name in the bundle.")
@click.option("--labeller", metavar="NAME", help="Another than the study's, such as chexbert-v1.")
@click.option("--bootstrap-iterations", "iterations", type=int, metavar="N", help=f"Default: {Bootstrap.iterations}.")
@click.option("--seed", type=int, metavar="N", help=f"Default: {Bootstrap.seed}.")
@options.interval(default=Bootstrap.interval)
@click.option("--output", type=PATH, required=True, metavar="BUNDLE", help="A new folder, .zip or .tar.gz.")
@click.option(
    "--truth", type=PATH, metavar="FILE", help="For a later version: the references that the bundle withholds."
)
@options.encoding
def freeze(study: Path | None, submissions: tuple[Path, ...], output: Path, **choices: Any) -> None:
    """Pack studies and their outputs, or scores, into a bundle.

    Each STUDY takes the submissions after it. A folder of SHOVIR's outputs, or of predictions.csv files, may follow
    a study or stand alone.
    A bundle in place of STUDY gives a later version of itself, with the submissions added to its panel.
    """
    from .. import publishing

    about = options.take_about(choices)
    choices["scores"] = choices["scores"] or None
    frozen = publishing.freeze(study, submissions, output=output, about=about, **choices)
    display.say(*frozen.summary, *filter(None, [frozen.withheld]))
    display.warn(*frozen.warnings)
    display.say(*frozen.receipt())


@click.command()
@click.argument("first", type=PATH, metavar="A")
@click.argument("second", type=PATH, metavar="B")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
def diff(first: Path, second: Path, as_json: bool) -> None:
    """List what differs between two bundles."""
    from ..publishing import differences

    result = differences.compare(first, second)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        display.say(*differences.describe(result))


@click.command()
@options.artifacts
@click.option("--format", "format_name", type=click.Choice(["csv", "json", "md", "tex", _RADSCORE]), required=True)
@click.option("--differences", is_flag=True, help="Give each model minus each other, with p-values.")
@click.option("--gaps", is_flag=True, help="Give each model's differences between groups, and between conditions.")
@click.option("--ranks", is_flag=True, help="Give each model's rank and its range.")
@click.option("--runs", is_flag=True, help="Give each run's own values, in place of the mean of a model's runs.")
@click.option("--submission", type=PATH, metavar="RUN", help="With radscore: the run to export.")
@click.option("--study", type=PATH, metavar="STUDY", help="With radscore: the study that holds the references.")
@click.option("--output", type=PATH, metavar="FILE", help="Default: standard output. With radscore, a new folder.")
def export(
    artifacts: Path | None,
    format_name: str,
    submission: Path | None,
    study: Path | None,
    output: Path | None,
    **views: bool,
) -> None:
    """Print a bundle's tables, once they have replayed. Or write a run as radscore's input."""
    from ..publishing import exports, radscore

    chosen = [view for view, is_given in views.items() if is_given]
    if len(chosen) + (format_name == _RADSCORE) > 1:
        raise click.UsageError("Give only one of --differences, --gaps, --ranks, --runs and --format radscore.")
    if format_name == _RADSCORE and submission and study and output and not artifacts:
        display.warn(*radscore.export_radscore(submission, study, output))
        display.say(f"Wrote one file for each condition to {output}.")
        return
    if format_name == _RADSCORE or submission or study:
        raise click.UsageError("--format radscore goes with --submission, --study and --output, and no --artifacts.")
    root = artifacts or locations.SHIPPED_BUNDLE
    if output is None:
        sys.stdout.buffer.write(exports.export(root, format_name, *chosen))
    else:
        refuse_overwrite(output, [root])
        write_file(output, exports.export(root, format_name, *chosen))
