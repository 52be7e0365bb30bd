"""What all figures share, and the forest plot that every audit gets.

The same results always give the same bytes, and a user's text is never read as markup.
"""

import io
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from ...formats.tables import Estimate
from ...verification.study_results import Entrant, StudyResults
from .boards import Board
from .plain_text import short_name
from .svg import as_svg

WIDE, NARROW = 9.6, 3.9
"""A figure's widths in inches. A phone gets each figure drawn again, in one column."""
INK, GREY = "#1c2530", "#66707c"
BLUE, ORANGE, PURPLE = "#0060a0", "#d55e00", "#a05a94"
_SUBMITTED = "submission, not verified"

_NOT_COMPARABLE_MARK = "‡"
_MOST_DRAWN = 24
_POINTS = 9
_STYLE = {
    "font.family": "DejaVu Sans",
    "font.size": _POINTS,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "grid.color": "#e2e6ea",
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
    "hatch.linewidth": 0.8,
    "svg.hashsalt": "counterproof",
    "pdf.fonttype": 42,
}
FIGURE_MARK = "Drawn by Counterproof"
"""This goes into the metadata of every figure, so that a later report knows which files it may replace."""
_NO_DATES: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": FIGURE_MARK},
    "pdf": {"CreationDate": None, "Creator": FIGURE_MARK, "Producer": None},
    "png": {"Software": FIGURE_MARK},
}
FILE_FORMATS = tuple(_NO_DATES)

_MOST_PANELS = 12
ROW_HEIGHT = 0.26
_MARKERS: dict[str, dict[str, Any]] = {
    "panel model": {"marker": "o", "color": BLUE},
    "control reader": {"marker": "s", "color": GREY, "markerfacecolor": "white"},
    _SUBMITTED: {"marker": "D", "color": ORANGE},
    "blind baseline": {"marker": "^", "color": GREY, "markerfacecolor": "white"},
    "not comparable": {"marker": "x", "color": GREY},
}


class Datum(NamedTuple):
    entrant: Entrant
    what: str
    cell: Estimate


class Chart(NamedTuple):
    name: str
    """It becomes part of the file's name."""
    title: str
    caption: str
    draw: Callable[[float], Figure]
    """Draws the figure at a width in inches."""
    data: Sequence[Datum] = ()
    """Its values, for a reader who cannot see it. Empty where the page has them already."""


class Grid:
    """Panels of one size under a legend, with a footnote. Laid out in inches, so that no text is clipped."""

    _TITLE, _TICKS, _LINE, _GAP, _WIDEST = 0.5, 0.55, 0.2, 0.42, 5.5
    _HANDLE, _WIDEST_SQUARE = 0.7, 3.6

    def __init__(
        self,
        results: StudyResults,
        count: int,
        width: float,
        *,
        height: float | None,
        margin: float,
        legend: Sequence[tuple[Artist, str]] = (),
        columns: int | None = None,
    ) -> None:
        """Lay out `count` panels. `margin` is the room for the labels that a row of panels shares.

        With no `height`, the panels are square.
        """
        is_wide = width == WIDE
        columns = min(count, columns or ((2 if count == 4 else 3) if is_wide else 1))
        widest = max((width_of(label) for _, label in legend), default=0) + self._HANDLE
        legend_columns = max(1, min(len(legend), int(width / widest)))
        self.panel_width = min((width - margin) / columns - self._GAP, self._WIDEST if height else self._WIDEST_SQUARE)
        height = height or self.panel_width
        top = self._LINE * math.ceil(len(legend) / legend_columns) + 0.2 * bool(legend)
        notes, row = _footnotes(results), self._TITLE + height + self._TICKS
        total = top + row * math.ceil(count / columns) + self._LINE * len(notes) + 0.05
        self.figure = Figure(figsize=(width, total))
        # A lone panel's title may use the margin, which a phone cannot spare.
        self._overhang = 0 if is_wide or columns > 1 else margin - 0.05
        self.panels: list[Axes] = []
        for index in range(count):
            down, across = divmod(index, columns)
            left = margin + across * (self.panel_width + self._GAP)
            bottom = total - top - down * row - self._TITLE - height
            axes = self.figure.add_axes((left / width, bottom / total, self.panel_width / width, height / total))
            axes.tick_params(labelleft=across == 0)
            self.panels.append(axes)
        self.leftmost = self.panels[::columns]
        if legend:
            handles, labels = zip(*legend, strict=True)
            self.figure.legend(handles, labels, loc="upper left", ncols=legend_columns, frameon=False, handlelength=2.6)
        for line, note in enumerate(reversed(notes)):
            self.figure.text(0.05 / width, (0.08 + line * self._LINE) / total, note, color=GREY, size=_POINTS - 1)

    @property
    def title_width(self) -> float:
        """The room for a title, as measured in the regular face. Titles are bold, which is wider."""
        return (self.panel_width + self._overhang + 0.25) / 1.17

    def title(self, axes: Axes, title: str, subtitle: str) -> None:
        place: dict[str, Any] = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
        left = -72 * self._overhang
        axes.annotate(fitted(title, self.title_width), xytext=(left, 19), weight="bold", **place)
        axes.annotate(fitted(subtitle, self.title_width * 1.3), xytext=(left, 7), color=GREY, size=8, **place)

    def title_model(self, axes: Axes, entrant: Entrant, results: StudyResults) -> None:
        verdict = entrant.diagnosis.verdict if entrant.diagnosis and not entrant.is_submitted else ""
        about = ["not comparable"] if entrant.not_comparable_because else [_role_of(entrant), verdict]
        self.title(axes, label_of(entrant, results, self.title_width), ": ".join(filter(None, about)))


def render(chart: Chart, width: float, formats: Sequence[str]) -> dict[str, bytes]:
    """Draw a chart at a width in inches, and return its file in each format."""
    # A user's own matplotlibrc must not reach the bytes.
    with matplotlib.style.context(["default", _STYLE]):
        figure = chart.draw(width)
        return {name: _file_of(figure, name) for name in formats}


def _file_of(figure: Figure, kind: str) -> bytes:
    if kind == "svg":
        return as_svg(figure, _NO_DATES[kind])
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150, metadata=_NO_DATES[kind])
    return buffer.getvalue()


def forest_plot(results: StudyResults, boards: Sequence[Board]) -> Chart:
    """Plot every model's estimate and interval on each ranked endpoint."""
    shown = ([board for board in boards if board.endpoint.better] or boards)[:_MOST_PANELS]
    caption = "Each mark is a model's estimate, and its line the 95% interval. The tables hold the same values."
    if len(shown) == _MOST_PANELS < len(boards):
        caption += f" Only the first {_MOST_PANELS} measures are drawn."
    return Chart("forest", "Every model on the main measures", caption, partial(_draw_forest, results, shown))


def drawn(results: StudyResults) -> Sequence[Entrant]:
    """Return the models that a figure has room for. A blind baseline always has its place."""
    baselines = [entrant for entrant in results.entrants if entrant.is_baseline]
    return [*[each for each in results.entrants if not each.is_baseline][: _MOST_DRAWN - len(baselines)], *baselines]


def label_of(entrant: Entrant, results: StudyResults, inches: float) -> str:
    """Label a model. A name that cannot be drawn whole carries its number in the page's list of models."""
    name, mark = short_name(entrant.name), f"{_NOT_COMPARABLE_MARK} " * bool(entrant.not_comparable_because)
    if fitted(mark + name, inches) == mark + name:
        return mark + name
    number = f"{mark}[{results.entrants.index(entrant) + 1}] "
    return number + fitted(name, inches - width_of(number))


def fitted(text: str, inches: float) -> str:
    """Cut text in the middle until it fits. An ellipsis also stands for whatever the font lacks."""
    known = _drawable()
    runs = groupby(text, key=lambda character: ord(character) in known)
    whole = shown = "".join("".join(run) if is_known else "…" for is_known, run in runs)
    kept = len(whole)
    while kept > 2 and (width := width_of(shown)) > inches:
        kept = max(2, min(kept - 1, int(kept * inches / width)))
        shown = f"{whole[: kept // 2]}…{whole[kept // 2 - kept :]}"
    return shown


@cache
def width_of(text: str) -> float:
    return text_to_path.get_text_width_height_descent(text, _font(), ismath=False)[0] / 72


def bounds_of(cell: Estimate) -> list[float]:
    """Return both ends of the interval, or neither."""
    return [] if cell.lower is None or cell.upper is None else [cell.lower, cell.upper]


def draw_estimate(axes: Axes, row: float, entrant: Entrant, cell: Estimate) -> list[float]:
    """Draw a model's mark and interval in a row, and return the values that the axis must span."""
    style = _MARKERS[_kind_of(entrant)]
    if cell.estimate is None:
        axes.text(0.03, row, "undefined", transform=axes.get_yaxis_transform(), va="center", color=GREY, size=8)
        return []
    if bounds := bounds_of(cell):
        axes.plot(bounds, [row, row], color=style["color"], linewidth=1.6, marker="|", markersize=6)
    else:
        axes.annotate("no interval", (cell.estimate, row), (0, 5), textcoords="offset points", ha="center", size=6)
    axes.plot([cell.estimate], [row], markersize=5.5, **style)
    return [cell.estimate, *bounds]


def frame_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Give a panel a named row for each label, from the top down."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.grid(axis="both")
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)


def _role_of(entrant: Entrant) -> str:
    roles = {
        _SUBMITTED: entrant.is_submitted,
        "control reader": entrant.is_control,
        "blind baseline": entrant.is_baseline,
    }
    return next((role for role, holds in roles.items() if holds), "")


def _font() -> FontProperties:
    return FontProperties(family="DejaVu Sans", size=_POINTS)


@cache
def _drawable() -> frozenset[int]:
    return frozenset(get_font(findfont(_font())).get_charmap())


def _footnotes(results: StudyResults) -> list[str]:
    """Return the warnings that a figure repeats, since it may travel without its page."""
    notes = ["Synthetic phantoms, not patients."] * results.audit.images_are_drawn
    if any(entrant.not_comparable_because for entrant in drawn(results)):
        notes.append(f"{_NOT_COMPARABLE_MARK} Not comparable with the others, and not ranked.")
    if results.is_lookalike:
        notes.append("Not the benchmark's published results.")
    if results.scope:
        notes.append("Only the pairs that the submission covers.")
    if len(results.entrants) > _MOST_DRAWN:
        notes.append(f"The first {_MOST_DRAWN} of {len(results.entrants)} models.")
    return notes


def _draw_forest(results: StudyResults, boards: Sequence[Board], width: float) -> Figure:
    entrants = sorted(drawn(results), key=lambda entrant: bool(entrant.not_comparable_because))
    labels = [label_of(entrant, results, 2.7 if width == WIDE else 1.5) for entrant in entrants]
    kinds = dict.fromkeys(map(_kind_of, entrants))
    legend = [(Line2D([], [], **_MARKERS[kind]), kind) for kind in kinds if list(kinds) != ["panel model"]]
    margin, height = max(map(width_of, labels)) + 0.25, ROW_HEIGHT * (len(entrants) + 0.4)
    grid = Grid(results, len(boards), width, height=height, margin=margin, legend=legend)
    for axes, board in zip(grid.panels, boards, strict=True):
        better = board.endpoint.better
        direction = {"higher": "higher is better →", "lower": "← lower is better", None: "not ranked"}[better]
        grid.title(axes, short_name(board.title), direction)
        frame_rows(axes, labels)
        _draw_forest_panel(axes, entrants, board.endpoint.key)
    return grid.figure


def _draw_forest_panel(axes: Axes, entrants: Sequence[Entrant], key: str) -> None:
    cells = [(row, entrant, entrant.cells[key]) for row, entrant in enumerate(entrants) if key in entrant.cells]
    values = [value for row, entrant, cell in cells for value in draw_estimate(axes, row, entrant, cell)]
    # Values like shares get their whole range, so that a small gap looks small, unless that would hide them.
    largest = max(map(abs, values), default=0)
    if largest == 0 or 0.1 <= largest <= 1:
        axes.set_xlim(min([0, *values]) - 0.05, 1.05)
    elif largest < 0.1:
        axes.set_xlim(min([0, *values]) - largest / 20, max([0, *values]) + largest / 20)
    if axes.get_xlim()[0] < 0 < axes.get_xlim()[1]:
        axes.axvline(0, color=GREY, linewidth=0.7, zorder=1)
    axes.xaxis.set_major_locator(MaxNLocator(4 if largest > 100 or 0 < largest < 0.1 else 5, steps=[1, 2, 2.5, 5, 10]))


def _kind_of(entrant: Entrant) -> str:
    if entrant.not_comparable_because:
        return "not comparable"
    return _role_of(entrant) or "panel model"
