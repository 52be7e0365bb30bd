"""The `audit` command, which says whether a model uses the image."""

import shlex
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..formats.messages import printable
from . import display, evaluate, generate, options
from .options import PATH, GroupedCommand, number, only_given, option, shared

if TYPE_CHECKING:
    from ..publishing.audit import Audited


def _named(groups: dict[str, list[click.Parameter]], *names: str) -> list[click.Parameter]:
    by_name = {each.name: each for group in groups.values() for each in group}
    return [by_name[name] for name in names]


_GROUPS: dict[str, list[click.Parameter]] = {
    "What to run": [
        *_named(generate.GROUPS, "model"),
        option(
            "--truth",
            type=PATH,
            multiple=True,
            metavar="FILE",
            help="As for `evaluate`, with `image` and, for answers, `question`. A control reader needs none.",
        ),
        option("--images", type=PATH, metavar="DIR", help="The folder of images."),
        option("--output", type=PATH, required=True, metavar="DIR", help="A new folder, or an audit to go on with."),
        *_named(generate.GROUPS, "limit", "name", "dry_run", "no_progress"),
        option(
            "--conditions",
            metavar="A,B",
            callback=options.comma_separated,
            help="baseline, swapped, and any of blank, no_image and shuffled_options. Default: all.",
        ),
        number("--seed", help="Of the swaps, the shuffles and a local model's sampling. Default: 3."),
        *_named(evaluate.GROUPS, "by", "metrics", "all", "iterations"),
        shared(options.interval(default="corrected")),
    ],
    "Reading the truth": [
        option("--image-column", metavar="TITLE", help="Default: image, or else the item."),
        option("--question-column", metavar="TITLE", help="Default: question."),
        *_named(evaluate.GROUPS, "item_column", "source_column", "source_pattern", "independent_items", "repeated_ids"),
        *_named(evaluate.GROUPS, "sheet", "ignore_columns", "kind", "truth_column", "classes", "positive_class"),
        *_named(evaluate.GROUPS, "uncertain", "blank", "threshold", "convention", "labeller"),
        *_named(generate.GROUPS, "encoding"),
    ],
    "What the model is asked": [
        option("--prompt-file", type=PATH, metavar="FILE", help="The instruction, which follows any question."),
        *_named(generate.GROUPS, "max_new_tokens", "temperature", "max_image_size", "keep_going"),
    ],
    **{title: generate.GROUPS[title] for title in ("Models in this process", "Hosted models")},
    "Beyond one machine": [
        option("--shard", metavar="I/N", help="Run one part. The last to finish writes the results."),
        *options.CLUSTER_OPTIONS[1:],
    ],
}


@click.command(cls=GroupedCommand, groups=_GROUPS)
def audit(output: Path, truth: tuple[Path, ...], images: Path | None, dry_run: bool, **flags: Any) -> int:
    """Say whether a model uses the image. The same command resumes."""
    from ..formats.bundles import Bootstrap
    from ..formats.text import text_encoding
    from ..generation.run_folders import SHARDS_FOLDER
    from ..generation.running.plan import Plan
    from ..generation.running.runs import Run
    from ..generation.running.sharding import distribute, forecast_shards
    from ..importers.evaluation import EvaluationOptions
    from ..publishing.audit import merge_shards, open_audit
    from .evaluate_display import resampling_progress
    from .progress import progress_display

    everything, is_quiet, given = flags.pop("all"), flags.pop("no_progress"), only_given(flags)
    slurm = options.take_slurm_flags(given)
    bootstrap = Bootstrap().overridden(given.pop("iterations", None), None, given.pop("interval", None))
    reading = EvaluationOptions(**_take(given, *(each.name for each in fields(EvaluationOptions))))
    making = _take(given, "image_column", "question_column", "prompt_file")
    with ExitStack() as stack:
        stack.enter_context(text_encoding(given.get("encoding")))
        checked = Plan(output=output, **given)
        with display.progress_bar("Hashing images") as bar:
            opening = open_audit(truth, images, reading, checked, is_dry_run=dry_run, progress=bar, **making)
            folder = stack.enter_context(opening)
        plan = folder.plan(**given)
        with progress_display(quiet=is_quiet) as watcher:
            for line in folder.summary:
                watcher.note(line)
            if dry_run:
                return generate.show_forecast(
                    forecast_shards(plan, slurm.shards, watcher) if slurm else Run(plan, watcher).forecast()
                )
            run = Run(plan, watcher)
            run.require_runnable()
            with display.progress_bar("Opening images") as bar:
                folder.require_readable_images(plan, bar)
            if slurm:
                cluster = slurm.cluster(Path(plan.output))
                outcome = distribute(plan, slurm.shards, cluster, watcher, wait=not slurm.no_wait)
            else:
                outcome = run.execute()
        if outcome is None:
            display.say(options.NOT_WAITED)
            return 0
        if (shard := given.get("shard")) and Path(plan.output).parent.name == SHARDS_FOLDER:
            if (merged := merge_shards(plan)) is None:
                display.say(f"Shard {shard} is done. The last shard to finish in {output} writes the results.")
                return 0
            outcome = merged
        with resampling_progress() as bar:
            result = folder.finish(plan.limit, bootstrap, bar)
    display.warn(*outcome.warnings)
    return show_audit(result, Path(outcome.submission).parent, everything, outcome.first_error)


def _take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: given.pop(name) for name in names if name in given}


def show_audit(result: "Audited", run: Path | None, everything: bool = False, error: str | None = None) -> int:
    """Print the verdict, one table, and what was written. Return 1 if the model that was run has errors."""
    from ..publishing.evaluated import Evaluated
    from ..publishing.verdicts import verdict_table, verdicts
    from .evaluate_display import print_table, show_evaluation

    tabulation, own = result.tabulation, result.models.get(run.name) if run else None
    found = sorted(verdicts(tabulation), key=lambda verdict: verdict.model != own)
    if everything:
        show_evaluation(Evaluated([tabulation], result.bootstrap, [], [[]]), True, None, False)
    else:
        for verdict in found[:1]:
            display.say(verdict.headline, style="bold")
            display.say(*verdict.details)
            print_table(display.table_console(), verdict_table(tabulation, verdict.model)._replace(title=result.scope))
        display.say(*[""] * (len(found) > 1), *(verdict.headline for verdict in found[1:]))
    display.say(
        "",
        f"Wrote {result.report} and {result.frozen.path}. They hold no patient's image, id or file name.",
        f"The bundle's digest is {result.frozen.sha256}",
    )
    if result.withheld_images:
        page = result.report.with_name("with-images.html")
        command = ["--artifacts", result.frozen.path, "--images", result.withheld_images, "--output", page]
        display.say("To see the images beside the replies, run:")
        click.echo(printable(f"counterproof report {shlex.join(map(str, command))}"))  # unwrapped, to be copied
    display.warn(*result.notes, *result.frozen.release_warnings)
    counts = tabulation.table.counts
    if errors := sum(counts[model]["error"] for model in ([own] if own else counts)):
        example = f", such as {error}" if error else ""
        display.warn(f"{errors:,} of the replies are errors{example}. Run the same command again to retry them.")
    if own and counts[own]["cut_off"]:
        display.warn(generate.CUT_OFF_WARNING)
    return int(errors > 0)
