"""Colour and progress. Users' text always goes through `as_text`, so it is never read as markup.

rich is imported when something is shown, since shell completion imports every command and shows nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..formats.messages import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

UNLIMITED_WIDTH = 10_000


def as_text(text: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(text), style)


def say(*lines: str, style: str = "") -> None:
    from rich.console import Console

    console = Console()
    for line in lines:
        console.print(as_text(line, style), soft_wrap=not console.is_terminal)


def table_console(*, stderr: bool = False) -> "Console":
    """Return a console that reads no markup, and that wraps lines only on a terminal."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, stderr=stderr)
    if not console.is_terminal:
        # A file has no right-hand edge, and a name broken over two lines cannot be searched for.
        console.width = UNLIMITED_WIDTH
    return console


def warn(*warnings: str) -> None:
    from rich.console import Console

    for warning in warnings:
        Console(stderr=True).print(as_text(f"Warning: {warning}", "yellow"), soft_wrap=True)


class ProgressBar:
    """A bar that appears when it is first called, and only on a terminal."""

    def __init__(self, description: str) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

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
