"""The commands. Each imports its machinery when it runs, so that `--help` and `verify` start at once."""

import click

from .. import __version__
from ..formats.messages import run_command
from . import display
from .audit import audit
from .bundles import diff, export, freeze
from .completion import CompletingGroup
from .edit import edit, gate
from .evaluate import evaluate
from .generate import generate, merge, models
from .init import init
from .labels import label, measure
from .leaderboard import leaderboard
from .perturb import perturb
from .report import report
from .score import demo, score
from .train import train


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


@click.group(
    cls=CompletingGroup,
    commands=[
        audit,
        demo,
        diff,
        edit,
        evaluate,
        export,
        freeze,
        gate,
        generate,
        init,
        label,
        leaderboard,
        measure,
        merge,
        models,
        perturb,
        report,
        score,
        train,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def counterproof() -> None:
    """Make evaluations of medical AI checkable."""


@counterproof.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def verify(arguments: tuple[str, ...]) -> int:
    """Check a release, and a paper against it: verify PATH [PAPER]."""
    from ..verification.command_line import run
    from .progress import ColourDisplay

    with display.progress_bar("Checking") as progress:
        return run(arguments, "counterproof verify", ColourDisplay(progress))
