"""The commands that run a model: `generate`, `merge` and `models`."""

import json
import tempfile
import textwrap
from contextlib import ExitStack
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..formats.errors import InputError
from ..formats.messages import counted, printable
from ..formats.text import text_encoding
from . import display, options
from .completion import model_keys, offering
from .options import PATH, GroupedCommand, flag, number, only_given, option, require_switch, shared

if TYPE_CHECKING:
    from ..generation.running.results import Outcome
    from ..generation.running.runs import Forecast
    from ..publishing.shovir_runs import ShovirRun

_SHORT_DTYPES = {"fp32": "float32", "fp16": "float16", "half": "float16", "bf16": "bfloat16"}
_FILTER_LABELS = "--filter-labels"
_NEED_DATA_JSON = ("output_dir", "output_experiment", "max_images", "protocol")
CUT_OFF_WARNING = "Cut-off replies count as failures. A new run with more --max-new-tokens may finish them."
_WIDTH = 80
_FOOTER = (
    "Ready means that its packages, and any key, are here. Access to the model and the size of your device are not "
    "checked. Use a new virtual environment for each file in environments/."
)


def _dtype(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    return name and _SHORT_DTYPES.get(name.lower(), name.lower())


GROUPS: dict[str, list[click.Parameter]] = {
    "What to run": [
        option("--study", type=PATH, metavar="STUDY", help="A folder that `init` wrote, a bundle, or a study's name."),
        option("--artifacts", type=PATH, metavar="BUNDLE", help="The bundle that holds that study."),
        option("--images", "--data", type=PATH, metavar="DIR", help="The folder of images. Phantoms need none."),
        option("--edited-images", type=PATH, metavar="DIR", help="Counterfactual edits, if not among those images."),
        option("--annotations", type=PATH, metavar="FILE", help="For a bundle: the boxes, if not beside the images."),
        option(
            "--model",
            required=True,
            metavar="MODEL",
            shell_complete=model_keys,
            help="A key of `counterproof models`, hf:ID_OR_FOLDER, openai:NAME, anthropic:NAME, gemini:NAME, "
            "azure:DEPLOYMENT, vertex:NAME, bedrock:ID, python:FILE:FUNCTION or control:READER.",
        ),
        shared(options.conditions),
        option("--output", type=PATH, metavar="RUN", help="A new folder, or a run to resume."),
        number("--limit", help="A trial on the first N items. A later run without it asks only for the rest."),
        option("--name", help="The model's name in tables."),
        flag("--dry-run", "Count the calls and estimate their tokens, but make none."),
        flag("--no-progress", "Show no progress."),
    ],
    "What the model is asked": [
        option("--prompt-file", type=PATH, metavar="FILE", help="Replaces the prompt."),
        option("--encoding", metavar="NAME", help="Of your text files that are not Unicode, such as cp1252."),
        option("--prompt-key", metavar="NAME", help="`study`, or one of the kit's prompts."),
        number("--max-new-tokens", help="A longer reply is cut off. Default: a limit that rises if the model reasons."),
        number("--temperature", type=float, help="Default: the registry's, greedy, or the server's if hosted."),
        number("--max-image-size", help="Shrink larger pictures to N pixels on the longer side."),
        number("--repeats", help="Make each request N times: in one counterfactual submission, else for N."),
        flag("--findings-first", "Counterfactual studies: ask for findings, and then for a report from them."),
        flag("--keep-going", "Do not stop when the replies hold no answers."),
        number("--seed", help="Of a local model's sampling, and with --data-json of the noise. Default: 3."),
    ],
    "Models in this process": [
        option("--device", help="Such as cuda:1, or `all` to use every card. Default: CUDA, else MPS, else the CPU."),
        option(
            "--dtype",
            callback=_dtype,
            metavar="TYPE",
            shell_complete=offering("auto", "float32", "float16", "bfloat16"),
            help="auto, float32, float16 or bfloat16.",
        ),
        option("--revision", metavar="COMMIT", help="Of the weights. The commit used is always recorded."),
        number("--batch-size", "--num-images", help="Images at once. Default: 1."),
        flag("--trust-remote-code", "Run the code that comes with the model."),
        option("--cache-dir", type=click.Path(readable=False), metavar="DIR", help="For downloaded weights."),
    ],
    "Hosted models": [
        option("--base-url", metavar="URL", help="A compatible server, such as http://localhost:8000/v1."),
        flag("--allow-remote", "Let images go to a host that is not this machine."),
        option(
            "--reasoning-effort",
            metavar="LEVEL",
            shell_complete=offering("none", "minimal", "low", "medium", "high", "xhigh", "max"),
            help="Such as low or high. Default: the service's.",
        ),
        option("--extra-body", metavar="JSON", help="""More fields for every request, such as '{"top_p": 0.9}'."""),
        number("--workers", help="Requests at once. Default: 4, or 1 for a function."),
        number("--rate-limit", type=float, help="Requests a minute, at most."),
        number("--retries", help="After a 429, a 5xx or a lost connection. Default: 5."),
        number("--timeout", type=float, help="Seconds to wait for a reply. Default: 600."),
        option(
            "--image-format",
            metavar="png|jpeg",
            shell_complete=offering("png", "jpeg"),
            help="Default: png, which changes no pixel.",
        ),
    ],
    "Beyond one machine": options.CLUSTER_OPTIONS,
    "SHOVIR's flags": [
        option(
            "--data-json", type=PATH, metavar="FILE", help="Annotations to make the study from, in place of --study."
        ),
        option("--experiment", metavar="CONDITION", help="One condition."),
        option("--output-dir", type=PATH, metavar="DIR", help="The root of SHOVIR's layout. Default: outputs."),
        option("--output-experiment", metavar="NAME", help="The experiment's folder in it."),
        flag("--single-prompt-baseline", "The baseline, with the shared prompt."),
        option("--shared-prompt-key", metavar="NAME", help="That prompt. Default: the study's."),
        option("--max-images", type=click.IntRange(min=1), metavar="N", help="Keep a fixed sample of N images."),
        shared(options.protocol),
        option(_FILTER_LABELS, is_flag=False, flag_value="", expose_value=False, help="No effect, as in SHOVIR."),
    ],
}


class _Generate(GroupedCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Drop the words after SHOVIR's --filter-labels, since a click option cannot take any number of values."""
        if _FILTER_LABELS in args:
            after = args.index(_FILTER_LABELS) + 1
            args = [*args[:after], *dropwhile(lambda word: not word.startswith("-"), args[after:])]
        return super().parse_args(ctx, args)


@click.command(cls=_Generate, groups=GROUPS)
def generate(dry_run: bool, no_progress: bool, **flags: Any) -> int:
    """Run a model on a study. The same command resumes."""
    from ..generation.running.plan import Plan
    from ..generation.running.runs import Run
    from ..generation.running.sharding import distribute, forecast_shards
    from .progress import progress_display

    given = only_given(flags)
    slurm = options.take_slurm_flags(given)
    require_switch(given, "data_json", _NEED_DATA_JSON)
    shovir = _take_shovir_flags(given)
    if "output" not in given:
        raise click.UsageError("Missing option '--output'.")
    with ExitStack() as stack:
        stack.enter_context(text_encoding(given.get("encoding")))
        if shovir:
            with display.progress_bar("Opening images") as progress:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "study")
                given["study"] = shovir.make_study(scratch, progress) if dry_run else shovir.study(progress)
        plan, watcher = Plan(**given), stack.enter_context(progress_display(quiet=no_progress))
        if not slurm:
            if dry_run:
                return show_forecast(Run(plan, watcher).forecast())
            outcome = Run(plan, watcher).execute()
        else:
            cluster = slurm.cluster(Path(plan.output))
            if dry_run:
                return show_forecast(forecast_shards(plan, slurm.shards, watcher))
            outcome = distribute(plan, slurm.shards, cluster, watcher, wait=not slurm.no_wait)
    if outcome is None:
        display.say(options.NOT_WAITED)
        return 0
    code = _show_outcome(outcome, "Run the same command again to retry them.")
    display.say(*shovir.write_answers(outcome.submission) if shovir else ())
    return code


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH, metavar="RUN...")
@click.option("--output", type=PATH, required=True, metavar="RUN", help="A new folder, or an earlier merge.")
def merge(runs: tuple[Path, ...], output: Path) -> int:
    """Join the parts of a run or an audit. --shard, --conditions and --architecture make such parts."""
    from ..generation.running import sharding
    from ..generation.spurious.training import run_folder
    from ..publishing.audit import is_audit, merge_audits
    from .audit import show_audit

    if all(map(is_audit, runs)):
        return show_audit(merge_audits(runs, output), None)
    if run_folder.holds_training(runs):
        display.say(*(f"Wrote {path}." for path in run_folder.merge(runs, output)))
        return 0
    return _show_outcome(sharding.merge(runs, output), "Run those shards again to retry them, and merge again.")


def _take_shovir_flags(given: dict[str, Any]) -> "ShovirRun | None":
    """Replace SHOVIR's flags in `given` with ours. Return the run that they describe, if --data-json is one."""
    is_shared, shared_key = given.pop("single_prompt_baseline", False), given.pop("shared_prompt_key", "study")
    if experiment := given.pop("experiment", None):
        if "conditions" in given:
            raise click.UsageError("Give --experiment or --conditions, not both.")
        given["conditions"] = [experiment]
    if is_shared:
        if given.setdefault("conditions", ["baseline"]) != ["baseline"]:
            raise click.UsageError("--single-prompt-baseline goes with --experiment baseline.")
        given["prompt_key"] = shared_key
    if "data_json" not in given:
        return None
    if given.keys() & {"study", "artifacts"} or "images" not in given or len(given.get("conditions", ())) != 1:
        raise click.UsageError("--data-json goes with --data and one --experiment, and in place of --study.")
    from ..generation.running.plan import Plan
    from ..publishing.shovir_runs import ShovirRun

    run = ShovirRun(
        model=given.get("name", given["model"]),
        data_json=given.pop("data_json"),
        data=given["images"],
        experiment=given["conditions"][0],
        output=given.get("output"),
        output_dir=given.pop("output_dir", Path("outputs")),
        output_experiment=given.pop("output_experiment", None),
        prompt_label=given["prompt_file"].stem if "prompt_file" in given else given.get("prompt_key", "default"),
        single_prompt_baseline=is_shared,
        max_images=given.pop("max_images", None),
        protocol=given.pop("protocol", "shovir"),
        seed=given.get("seed", Plan.seed),
    )
    given["output"] = run.folder
    return run


def show_forecast(forecast: "Forecast") -> int:
    display.say(
        f"This command would make {counted(forecast.calls, 'call')}.",
        f"No call is needed for {forecast.done:,} already done, {forecast.shared:,} identical to another request, and "
        f"{forecast.not_applicable:,} not applicable.",
    )
    if forecast.input_tokens:
        guess = forecast.guessed_image_tokens
        basis = f"a guess of {guess:,} for each picture" if guess else "its maker's rule for pictures"
        display.say(
            f"The model would read about {int(float(f'{forecast.input_tokens:.2g}')):,} tokens, by {basis}. That "
            "estimate leaves out its replies and any reasoning."
        )
    if forecast.shrunk:
        display.say(f"In {counted(forecast.shrunk, 'call')}, the picture would be shrunk to meet the service's limits.")
    if forecast.remote_host:
        display.say(f"The images would go to {forecast.remote_host}, which needs --allow-remote.")
    if forecast.done_by:
        display.say(f"Those done are by {forecast.done_by}. Another model or setting would be refused once it loads.")
    if forecast.obstacle:
        display.warn(f"The run would not start here. {forecast.obstacle}")
    return 0


def _show_outcome(outcome: "Outcome", how_to_retry: str) -> int:
    from ..generation.running.requests import why_no_answers

    statuses = outcome.statuses
    listing = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()) or "no results"
    display.say(f"Wrote {outcome.submission}{' and its repeats' * (outcome.repeats > 1)}: {listing}.")
    display.warn(*outcome.warnings)
    if statuses["error"]:
        display.warn(f"Some replies are errors, such as {outcome.first_error}. {how_to_retry}")
    if not statuses["ok"] and (cause := why_no_answers(statuses)):
        raise InputError(f"{outcome.submission}: holds no answer. {cause}")
    if statuses["cut_off"]:
        display.warn(CUT_OFF_WARNING)
    return 1 if statuses["error"] else 0


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list and nothing else.")
def models(as_json: bool) -> None:
    """List the models that have a key, and which can run here."""
    from ..generation.registry import survey

    if as_json:
        click.echo(json.dumps([each.to_json() for each in survey()], indent=2))
        return
    for each in survey():
        verdict, style = ("not ready", "bold yellow") if each.missing else ("ready", "bold green")
        display.say(f"{each.entry.key}: {verdict}", style=style)
        _field("id", each.entry.id)
        _field("tested", each.entry.tested.words)
        _field("missing", ", ".join(each.missing))
        for command in each.commands:
            click.echo(printable(f"  run      {command}"))  # unwrapped, to be copied
        _field("note", " ".join(each.notes))
    display.say("", *textwrap.wrap(_FOOTER, _WIDTH))


def _field(name: str, text: str) -> None:
    label = f"  {name:9}"
    lines = textwrap.wrap(
        text, _WIDTH, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False
    )
    display.say(*lines)
