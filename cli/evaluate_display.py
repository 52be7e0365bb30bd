"""Print what `evaluate` found: the findings, then the paper's table, then the sentences for its methods."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..formats.messages import Progress
from ..publishing.evaluated import Evaluated
from ..publishing.typesetting import PaperTable
from .display import as_text, progress_bar, table_console, warn

_PIPED_WIDTH = 120
_SECONDS_BETWEEN_LINES = 20


@contextmanager
def resampling_progress() -> Iterator[Progress]:
    """Show a bar on a terminal, and an occasional line in a log."""
    last_line = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"Resampling: {done / total:.0%} of this study.", file=sys.stderr, flush=True)

    with progress_bar("Resampling") as bar:
        yield bar if sys.stderr.isatty() else log


def show_evaluation(result: Evaluated, everything: bool, format_name: str | None, differences: bool) -> None:
    """Print the result. With a format, all but the table goes to standard error, so that it can be redirected."""
    console = table_console(stderr=bool(format_name))
    papers = result.papers(console.width if console.is_terminal else _PIPED_WIDTH, everything=everything)
    _print(console, result.summary, "dim")
    for paper in papers:
        _print(console, ["", f"== {paper.study} =="] * (len(papers) > 1), "bold")
        if paper.findings:
            _print(console, ["", "Findings"], "bold")
            _print_findings(console, paper.findings)
        for table in () if format_name else paper.tables:
            print_table(console, table)
        _print(console, ["", f"Methods: {paper.methods}"])
    if format_name:
        sys.stdout.write(text := result.table(format_name, differences=differences))
        warn(*["there are no differences: they need two comparable models, or a model and a baseline."] * (not text))
    if frozen := result.frozen:
        _print(console, ["", *filter(None, [frozen.withheld])])
        warn(*frozen.release_warnings)
        for line in frozen.receipt():
            console.print(as_text(line), soft_wrap=True)


def _print(console: Console, lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        console.print(as_text(line, style), soft_wrap=not console.is_terminal)


def _print_findings(console: Console, findings: Iterable[str]) -> None:
    for finding in findings:
        for number, line in enumerate(as_text(finding).wrap(console, console.width - 2)):
            _print(console, [("  " if number else "- ") + line.plain.rstrip()], "yellow")


def print_table(console: Console, paper: PaperTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(paper.headings):
        is_label = position < paper.labels
        table.add_column(as_text(heading), justify="left" if is_label else "right", overflow="fold", no_wrap=False)
    for rows in paper.sections:
        for row in rows:
            table.add_row(*map(as_text, row))
        table.add_section()
    _print(console, ["", paper.title], "bold")
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)
    _print(console, paper.notes, "dim")
