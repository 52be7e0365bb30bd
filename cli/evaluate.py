"""The `evaluate` command."""

from pathlib import Path
from typing import Any

import click

from ..importers.scores import LAYOUTS
from . import options
from .options import PATH, GroupedCommand, flag, number, option, shared

_JOINING: list[click.Parameter] = [
    option("--item-column", metavar="TITLE", help="Default: item."),
    option("--truth-item-column", metavar="TITLE", help="If the truth gives that column another title."),
    option("--source-column", metavar="TITLE", help="The patient's column. Default: source."),
    option("--source-pattern", metavar="PATTERN", help="Where the patient is part of the id, as in '{source}_*'."),
    flag("--independent-items", "No two items come from one patient."),
    option("--model-column", metavar="TITLE", help="Default: model."),
    option("--run-column", metavar="TITLE", help="The seed's column. Default: run."),
    option("--condition-column", metavar="TITLE", help="Default: condition."),
    option("--dataset-column", metavar="TITLE", help="Each dataset is a study. Default: dataset."),
    option("--model-name", "model_names", multiple=True, metavar="NAME", help="Names each file's model, in order."),
    option("--path-pattern", metavar="PATTERN", help="Where paths hold the names, as in '{model}/seed{run}.csv'."),
    flag("--by-position", "Join the rows in their order, because the files have no ids."),
    option("--repeated-ids", type=click.Choice(["first", "all"]), help="Which rows to keep where an id repeats."),
    option("--sheet", metavar="NAME", help="Which sheet of a workbook."),
    option("--ignore-column", "ignore_columns", multiple=True, metavar="TITLE", help="Do not read it. Repeatable."),
    option("--kind", metavar="KIND", help="classification, reports, answers or scores, if the titles do not say."),
    option("--truth-column", metavar="TITLE", help="The column of true labels, references or answers."),
    option("--prediction-column", metavar="TITLE", help="The column of predicted labels, reports or replies."),
]

_CLASSIFICATION: list[click.Parameter] = [
    option("--classes", metavar="A,B", callback=options.comma_separated, help="In the order of untitled columns."),
    option("--positive-class", metavar="NAME", help="The class that a single column of scores is for."),
    option("--uncertain", type=click.Choice(["positive", "negative", "ignore"]), help="What -1 in the truth means."),
    option("--blank", type=click.Choice(["negative", "ignore"]), help="What a blank in the truth means."),
    option("--threshold", metavar="T|CLASS=T,...", help="A score above this is positive."),
    option("--validation", type=PATH, multiple=True, metavar="FILE", help="Predictions on which to fit thresholds."),
    option("--validation-truth", type=PATH, metavar="FILE", help="Their truth. Default: --truth."),
    option("--specificity", type=float, multiple=True, metavar="S", help="Also give the sensitivity there."),
]

_REPORTS: list[click.Parameter] = [
    option(
        "--convention",
        metavar="NAME",
        help="r2gen (the default), coco, rexrank or sacrebleu. For scores, sample or population.",
    ),
    option("--labeller", metavar="NAME", help="For the F1 of findings."),
    option("--report-scores", type=PATH, multiple=True, metavar="FILE", help="Neural scores for each report."),
]

_ANSWERS: list[click.Parameter] = [
    option("--graded-column", metavar="TITLE,...", help="Your own grading, to compare with ours."),
]

_SCORES: list[click.Parameter] = [
    option("--lower-is-better", multiple=True, metavar="METRIC", help="Ranks this metric. Repeatable."),
    option("--higher-is-better", multiple=True, metavar="METRIC", help="Ranks this metric. Repeatable."),
    option("--keep-column", "keep_columns", multiple=True, metavar="TITLE", help="It holds scores. Repeatable."),
    option("--layout", type=click.Choice(LAYOUTS), help="A column per metric, a row per score, or a column per model."),
    option("--metric-column", metavar="TITLE", help="In a long table. Default: metric."),
    option("--value-column", metavar="TITLE", help="In a long table. Default: value."),
    option("--column-pattern", metavar="PATTERN", help="A wide table's titles, such as '{model}_{metric}'."),
]

_MAIN: list[click.Parameter] = [
    click.Argument(["predictions"], type=PATH, nargs=-1, required=True),
    option(
        "--truth", type=PATH, multiple=True, metavar="FILE", help="The true labels, reports or answers. Repeatable."
    ),
    option("--by", metavar="COLUMN,...", callback=options.comma_separated, help="Subgroups. age:40:65 cuts a number."),
    option("--metric", "metrics", multiple=True, metavar="NAME", help="Keep only this endpoint. Repeatable."),
    flag("--all", "Show every endpoint, not only the headline ones."),
    option("--table", type=PATH, metavar="FILE", help="Also write the table to a .tex, .md or .csv file."),
    option("--format", type=click.Choice(["tex", "md", "csv"]), help="Print only the table, in this format."),
    flag("--differences", "Print the differences between models, with p-values, in place of the table."),
    number("--bootstrap-iterations", "iterations", help="Default: 10000."),
    number("--seed", help="Default: 42."),
    shared(options.interval(default="corrected")),
    shared(options.encoding),
]

_RELEASE: list[click.Parameter] = [
    option("--output", type=PATH, metavar="BUNDLE", help="Freeze the results into a new folder, .zip or .tar.gz."),
    option("--name", metavar="NAME", help="The study's name in the bundle."),
    option("--add-to", type=PATH, metavar="BUNDLE", help="Add the models to this bundle's, for a later version of it."),
    option("--withhold", type=click.Choice(["truth"]), help="Make a benchmark whose labels stay hidden."),
    *options.RELEASE_OPTIONS,
]

GROUPS = {
    "Options": _MAIN,
    "The release": _RELEASE,
    "Reading the files": _JOINING,
    "Classification": _CLASSIFICATION,
    "Reports": _REPORTS,
    "Answers": _ANSWERS,
    "Scores": _SCORES,
}
_OF_A_NEW_MODEL = (
    *("run_column", "condition_column", "path_pattern", "by_position", "repeated_ids", "prediction_column", "classes"),
    *("positive_class", "threshold", "validation", "validation_truth", "report_scores", "graded_column"),
)
FOR_PREDICTIONS = [each for group in GROUPS.values() for each in group if each.name in _OF_A_NEW_MODEL]
"""The options with which `score` and `leaderboard` read a new model's raw predictions."""


@click.command(cls=GroupedCommand, groups=GROUPS)
def evaluate(predictions: tuple[Path, ...], **choices: Any) -> None:
    """Turn predictions into the paper's table, and a release."""
    from ..publishing.evaluate import evaluate
    from .evaluate_display import resampling_progress, show_evaluation

    everything, format_name, about = choices.pop("all"), choices.pop("format"), options.take_about(choices)
    differences = choices.pop("differences")
    with resampling_progress() as progress:
        given = options.only_given(choices)
        result = evaluate(predictions, about=about, progress=progress, **given)
    show_evaluation(result, everything, format_name or ("md" if differences else None), differences)
