"""The options that several commands share, and help that lists a command's options in groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ..formats.bundles import INTERVALS
from ..formats.occlusion import PROTOCOLS
from ..formats.text import text_encoding
from ..importers.scores import LAYOUTS, TableOptions
from .completion import offering

if TYPE_CHECKING:
    from ..generation.job_arrays import Cluster

PATH = click.Path(path_type=Path, readable=False)
artifacts = click.option("--artifacts", type=PATH, help="A bundle. Default: the shipped one.")
images = click.option("--images", type=PATH, metavar="DIR", help="The folder of images. Phantoms need none.")
study = click.option(
    "--study", type=PATH, required=True, metavar="STUDY", help="A folder that `init` wrote, or phantom-occlusion."
)
test_protocol = click.option(
    "--test-protocol",
    metavar="none|same|inverted",
    shell_complete=offering("none", "same", "inverted"),
    help="Of predictions.csv files outside a test_only folder.",
)
protocol = click.option(
    "--protocol", type=click.Choice(list(PROTOCOLS)), help="How to hide: with matched controls, or as SHOVIR does."
)
NOT_WAITED = "Run the same command without --no-wait to collect the results."
_TABLE_OPTIONS = (
    click.option(
        "--layout", type=click.Choice(LAYOUTS), help="A column per metric, a row per score, or a column per model."
    ),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook."),
    click.option("--model-column", metavar="TITLE", help="Default: model."),
    click.option("--item-column", metavar="TITLE", help="Default: item."),
    click.option(
        "--source-column",
        "--source-field",
        metavar="TITLE",
        help="The patient's column, or its field in a log. Default: source.",
    ),
    click.option("--independent-items", is_flag=True, help="No two items come from one patient."),
    click.option("--dataset-column", metavar="TITLE", help="Each dataset is a study. Default: dataset."),
    click.option("--metric-column", metavar="TITLE", help="In a long table. Default: metric."),
    click.option("--value-column", metavar="TITLE", help="In a long table. Default: value."),
    click.option("--column-pattern", metavar="PATTERN", help="A wide table's titles, such as '{model}_{metric}'."),
    click.option(
        "--model-name", "model_names", multiple=True, metavar="NAME", help="Names the model of each file, in order."
    ),
    click.option(
        "--task", "tasks", multiple=True, metavar="NAME", help="Keep only this task or dataset. May be repeated."
    ),
    click.option(
        "--metric", "metrics", multiple=True, metavar="METRIC", help="Keep only this metric. May be repeated."
    ),
    click.option("--lower-is-better", multiple=True, metavar="METRIC", help="Ranks this metric. May be repeated."),
    click.option("--higher-is-better", multiple=True, metavar="METRIC", help="Ranks this metric. May be repeated."),
    click.option(
        "--ignore-column", "ignore_columns", multiple=True, metavar="TITLE", help="Do not read it. May be repeated."
    ),
    click.option(
        "--keep-column",
        "keep_columns",
        multiple=True,
        metavar="TITLE",
        help="It holds scores, whatever it looks like. May be repeated.",
    ),
)


def comma_separated(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _use_encoding(context: click.Context, option: click.Parameter, name: str | None) -> None:
    if not context.resilient_parsing:
        context.with_resource(text_encoding(name))


encoding = click.option(
    "--encoding",
    metavar="NAME",
    callback=_use_encoding,
    expose_value=False,
    help="Of your text files that are not Unicode, such as cp1252.",
)


def interval(default: str) -> Callable[[Any], Any]:
    meaning = f"Corrected for few sources and rare events, or the plain bootstrap. Default: {default}."
    return click.option("--interval", type=click.Choice(list(INTERVALS)), help=meaning)


conditions = click.option(
    "--conditions",
    metavar="A,B",
    callback=comma_separated,
    help="Any of baseline, all_noise, all_noise_mean, oco_pN, doco_pN, ro_pN and roco_pN. Default: the study's.",
)


def option(*names: str, help: str, **more: Any) -> click.Option:
    return click.Option(list(names), help=help, **more)


def number(*names: str, help: str, type: type | click.ParamType = int) -> click.Option:
    return option(*names, type=type, metavar="N", help=help)


def flag(name: str, help: str) -> click.Option:
    return option(name, is_flag=True, help=help)


def shared(decorator: Callable[[Any], Any]) -> click.Parameter:
    """Return the parameter that a `click.option` decorator adds, so that a group of options can list it."""
    return decorator(click.Command("")).params[0]


def only_given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None and value is not False and value != ()}


def require_switch(given: Mapping[str, Any], switch: str, dependants: Sequence[str]) -> None:
    """Refuse any of the `dependants` that is given without the flag `switch`."""
    if switch not in given and (stray := [name for name in dependants if name in given]):
        raise click.UsageError(f"--{stray[0]} goes with --{switch}.".replace("_", "-"))


_ABOUT = ("title", "description", "creator", "license", "url", "date", "cite_as")
RELEASE_OPTIONS: list[click.Parameter] = [
    option("--publish", multiple=True, metavar="ids,references", help="Put in what is withheld by default."),
    flag("--release", "Give a folder the verifier, README and metadata that an archive has."),
    option("--include", type=PATH, multiple=True, metavar="PATH", help="Carry this too, under extras/. Repeatable."),
    option("--sign", type=PATH, metavar="KEY", help="Sign with this SSH key."),
    option("--title", help="For the README and Croissant metadata, as are the options below."),
    option("--description", help=""),
    option("--creator", multiple=True, metavar="NAME", help="Repeatable. Write Anonymous during review."),
    option("--license", metavar="SPDX_OR_URL", help="Such as CC-BY-4.0."),
    option("--url", metavar="URL", help=""),
    option("--date", metavar="YYYY-MM-DD", help=""),
    option("--cite-as", metavar="TEXT", help=""),
]


def take_about(choices: dict[str, Any]) -> dict[str, Any]:
    """Remove the options that describe a release from `choices`, and return those that were given."""
    return only_given({key: choices.pop(key) for key in _ABOUT})


class GroupedCommand(click.Command):
    def __init__(self, *, groups: Mapping[str, Sequence[click.Parameter]], **more: Any) -> None:
        super().__init__(**{**more, "params": [each for group in groups.values() for each in group]})
        self._groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in self._groups.items():
            with formatter.section(title):
                formatter.write_dl([record for each in group if (record := each.get_help_record(ctx))])


CLUSTER_OPTIONS: list[click.Parameter] = [
    option("--shard", metavar="I/N", help="Run one part, with I from 1 to N. `merge` joins them."),
    flag("--slurm", "Submit all shards as a job array, wait, and merge them."),
    option("--shards", type=click.IntRange(1, 1000), metavar="N", help="How many. Default: 4."),
    option("--slurm-option", multiple=True, metavar="KEY=VALUE", help="For sbatch, such as gres=gpu:1. Repeatable."),
    option("--executor", type=click.Choice(["slurm", "local"]), help="`local` runs the jobs here, as a trial."),
    flag("--no-wait", "Return once the jobs are submitted."),
]


class Slurm(NamedTuple):
    shards: int = 4
    slurm_option: tuple[str, ...] = ()
    executor: str = "slurm"
    no_wait: bool = False

    def cluster(self, output: Path) -> "Cluster":
        from ..generation.job_arrays import Cluster, parse_options
        from ..generation.run_folders import SLURM_FOLDER

        return Cluster(output / SLURM_FOLDER, self.executor, parse_options(self.slurm_option))


def take_slurm_flags(given: dict[str, Any]) -> Slurm | None:
    require_switch(given, "slurm", Slurm._fields)
    chosen = {name: given.pop(name) for name in Slurm._fields if name in given}
    return Slurm(**chosen) if given.pop("slurm", False) else None


def table_options(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Add the options, and hand them to the command as `table`: None if none was given."""

    @wraps(command)
    def with_table(**choices: Any) -> int | None:
        table = TableOptions(**{field.name: choices.pop(field.name) for field in fields(TableOptions)})
        return command(table=None if table == TableOptions() else table, **choices)

    decorated: Callable[..., int | None] = with_table
    for option in reversed(_TABLE_OPTIONS):
        decorated = option(decorated)
    return decorated
