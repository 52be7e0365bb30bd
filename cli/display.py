"""Colour, progress and tables. Users' text always goes through `_text`, so it is never read as markup."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from ..formats.text import counted, printable, with_interval
from ..verification.command_line import Display
from ..verification.summary import Line

_STYLES = {"passed": "bold green", "failed": "bold red", "not_checked": "bold yellow", "plain": ""}
_UNLIMITED_WIDTH = 1000


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(*lines: str, style: str = "") -> None:
    for line in lines:
        Console().print(_text(line, style), soft_wrap=True)


def warn(*warnings: str) -> None:
    for warning in warnings:
        Console(stderr=True).print(_text(f"Warning: {warning}", "yellow"), soft_wrap=True)


class ProgressBar:
    """Appears at its first report, and only on a terminal."""

    def __init__(self, description: str) -> None:
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task(description)
        self._visible = console.is_terminal

    def __call__(self, done: int, total: int) -> None:
        if self._visible:
            self._bar.update(self._task, completed=done, total=total)
            self._bar.start()
            if done == total:
                self.close()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


@contextmanager
def progress_bar(description: str) -> Iterator[ProgressBar]:
    bar = ProgressBar(description)
    try:
        yield bar
    finally:
        bar.close()


class ColourDisplay(Display):
    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar

    def progress(self, done: int, total: int) -> None:
        self._bar(done, total)

    def show(self, lines: Iterable[Line]) -> None:
        console = Console()
        for tone, line in lines:
            console.print(Text(line, _STYLES[tone]), soft_wrap=True)


def show_score(score: Mapping[str, Any]) -> None:
    coverage = score["coverage"]
    say(f"{score['model']['name']} on {score['study']}", style="bold")
    say(f"{coverage['ok']:,} of {counted(coverage['expected'], 'output')} answered.")
    console = Console()
    if not console.is_terminal:
        # A file has no right-hand edge, and a name broken over two lines cannot be searched for.
        console.width = _UNLIMITED_WIDTH
    for key, endpoint in score["endpoints"].items():
        if key in score["ranking"]:
            say("", f"{key}: {endpoint['meaning']}; {endpoint['better']} is better")
            console.print(_ranking_table(score["ranking"][key]))
            say(*_remarks(score["ranking"][key]))
    context = {key: endpoint for key, endpoint in score["endpoints"].items() if key not in score["ranking"]}
    if context:
        say("", "Not ranked:", *(f"  {key} {_value(cell)}: {cell['meaning']}" for key, cell in context.items()))
    say(
        "",
        "* marks the submission; a difference is its value minus that model's, on the units that both answered.",
        "Brackets are 95% intervals. After a rank stands its range: where ranges overlap, the order may be chance.",
    )
    if score["comparable"]:
        say("Comparable with the panel: the same scope and inputs.", style="green")
    else:
        say(
            "NOT COMPARABLE with the panel:",
            *(f"  - {why}" for why in score["not_comparable_because"]),
            style="bold red",
        )
    say(*(f"Warning: {warning}" for warning in score["warnings"]), style="yellow")


def _ranking_table(rows: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Rank", no_wrap=True)
    table.add_column("Model", overflow="fold")
    for title in ("Estimate", "Difference", "n"):
        table.add_column(title, justify="right", no_wrap=True)
    for row in rows:
        bounds = row["rank_interval"]
        table.add_row(
            f"{row['rank']} ({bounds['lower']}-{bounds['upper']})" if bounds else "none",
            _text(row["model"] + (" *" if row["submitted"] else "")),
            _text(_value(row)),
            _text(_value(row["difference"], sign="+") if "difference" in row else ""),
            f"{row['n_units']:,}",
            style="bold" if row["submitted"] else "",
        )
    return table


def _remarks(rows: list[dict[str, Any]]) -> Iterator[str]:
    for row in rows:
        if row["reason"]:
            yield f"  {row['model']} has no rank: {row['reason']}."
        elif row["degenerate"]:
            yield f"  {row['model']}: the interval is degenerate, so it says nothing about uncertainty."


def _value(cell: Mapping[str, Any], *, sign: str = "") -> str:
    return with_interval(cell["estimate"], cell["ci95"]["lower"], cell["ci95"]["upper"], sign=sign)
