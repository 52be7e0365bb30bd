"""Colour and progress. Users' text always goes through `as_text`, so it is never read as markup."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from ..formats.text import printable
from ..verification.command_line import Display
from ..verification.summary import Line

_STYLES = {"passed": "bold green", "failed": "bold red", "not_checked": "bold yellow", "plain": ""}


def as_text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(*lines: str, style: str = "") -> None:
    console = Console()
    for line in lines:
        console.print(as_text(line, style), soft_wrap=not console.is_terminal)


def warn(*warnings: str) -> None:
    for warning in warnings:
        Console(stderr=True).print(as_text(f"Warning: {warning}", "yellow"), soft_wrap=True)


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
