"""The `leaderboard` command."""

from pathlib import Path
from typing import Any

import click

from ..formats.messages import counted
from . import display, options
from .evaluate import FOR_PREDICTIONS
from .options import PATH


@click.command(params=list(FOR_PREDICTIONS))
@click.argument("entries", type=PATH)
@click.option("--artifacts", type=PATH, required=True, metavar="BUNDLE", help="A bundle that `evaluate` froze.")
@click.option("--truth", type=PATH, metavar="FILE", help="The labels or references that the bundle withholds.")
@click.option("--study", metavar="NAME", help="Which study, if the bundle has several.")
@click.option("--output", type=PATH, required=True, metavar="FILE", help="The page, such as leaderboard.html.")
@options.encoding
def leaderboard(entries: Path, output: Path, **choices: Any) -> None:
    """Rank a folder of entries against a bundle. The page that it writes shows no label."""
    from ..publishing.leaderboards import leaderboard
    from .evaluate_display import resampling_progress

    with resampling_progress() as progress:
        result = leaderboard(entries, output=output, progress=progress, **options.only_given(choices))
    display.warn(*(f"{name} is not ranked. {cause}" for name, cause in result.refused.items()))
    display.say(f"Wrote {output}, with {counted(len(result.entries), 'entry', 'entries')}.")
    if result.refused:
        display.say("To see an entry's fault in full, run `counterproof score` on it where nobody else can read along.")
