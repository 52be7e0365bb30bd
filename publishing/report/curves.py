"""Draw a classifier's ROC, precision-recall and calibration curves, with a panel for each class.

The scores are those that the replay measured, and the points of 0/1 decisions are cells of its table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ...scoring.audits.evaluation.classification import PROBABILITIES, Classification
from ...scoring.audits.evaluation.curves import Scored, curve
from ...scoring.measures import Endpoint, Measure
from ...scoring.runs import OverRuns
from ...verification.study_results import Entrant, StudyResults
from .figures import BLUE, GREY, INK, ORANGE, PURPLE, WIDE, Chart, Grid, drawn, label_of
from .plain_text import short_name

Points = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The values across, and the values up."""

_COLOURS = (BLUE, "#00875f", PURPLE, INK, "#c99700", "#3fa0d8", "#8c5a2b", GREY)
_SUBMITTED_COLOURS = (ORANGE, "#a3120b", "#f09a50")
_DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.5, 1, 1.5)))
_SHAPES = "os^DvP<X>ph*"
_MOST_CURVES, _MOST_READERS, _MOST_LINES, _MOST_CLASSES = 8, 12, 16, 30
_MOST_BINS, _LEAST_IN_A_BIN = 10, 20
_CLOSE_UPS, _NEAR_THE_TOP = (0.05, 0.1, 0.2), 0.9


class _Model(NamedTuple):
    entrant: Entrant
    runs: Mapping[str, Sequence[Measure]]
    """By class, the scores of each run that is drawn."""
    style: dict[str, Any]


def roc_points(scored: Measure) -> Points:
    """Return 1 - specificity and sensitivity at every threshold, from the highest down."""
    true, false = _counts(scored)
    return false / false[-1], true / true[-1]


def precision_recall_points(scored: Measure) -> Points:
    """Return recall and precision at every threshold. As in scikit-learn, the curve starts at a precision of 1."""
    true, false = _counts(scored)
    return true / true[-1], np.concatenate([[1], true[1:] / (true + false)[1:]])


def calibration_points(scored: Measure) -> Points:
    """Return the mean probability and the share of positives, in bins that hold equally many items."""
    scores, truths = np.array([unit.tallies for unit in scored.units.values()], float).T
    edges = np.percentile(scores, np.linspace(0, 1, min(_MOST_BINS, max(2, len(scores) // _LEAST_IN_A_BIN)) + 1) * 100)
    bins = np.searchsorted(edges[1:-1], scores)
    sizes = np.bincount(bins)
    means = (np.bincount(bins, values)[sizes > 0] / sizes[sizes > 0] for values in (scores, truths))
    return next(means), next(means)


def curve_charts(results: StudyResults, audit: Classification) -> Iterator[Chart]:
    figures = _Figures(results, audit)
    if not (classes := figures.classes):
        return
    with_scores = [model for model in figures.models if model.runs]
    notes = f" Only the first {len(classes)} classes are drawn." * (len(classes) == _MOST_CLASSES < len(audit.classes))
    notes += " Only the first models are drawn." * figures.lacks_some
    notes += f" The condition is {audit.reference_condition}." * (len(audit.design.conditions) > 1)
    if runs := max(len(runs) for model in with_scores for runs in model.runs.values()) - 1:
        notes += f" Each of a model's runs, up to {runs + 1}, has a thin line."
    points = (
        " A mark is a model's or a reader's 0/1 decisions."
        if any("marker" in model.style for model in figures.models)
        else ""
    )
    yield Chart(
        "roc",
        "ROC curves",
        f"Nearer the top left is better, and the dotted line is chance.{points} A panel is a close-up where every "
        f"curve is near the top early.{notes}",
        partial(figures.draw, figures.roc, figures.models, "1 − specificity", "Sensitivity"),
    )
    yield Chart(
        "precision-recall",
        "Precision-recall curves",
        f"Nearer the top right is better, and the dotted line is the class's prevalence.{points}{notes}",
        partial(figures.draw, figures.precision_recall, figures.models, "Recall (sensitivity)", "Precision"),
    )
    if PROBABILITIES in audit.settings.gives and (calibrated := list(filter(_gives_probabilities, with_scores))):
        lines = [model._replace(style=model.style | {"marker": "o", "markersize": 2.5}) for model in calibrated]
        yield Chart(
            "calibration",
            "Calibration curves",
            f"Items are sorted by probability into at most {_MOST_BINS} bins of equal size. On the dotted line a "
            f"probability means what it says, and below it the model overstates. Each panel has its own scale.{notes}",
            partial(figures.draw, figures.calibration, lines, "Mean probability", "Share of positives"),
        )


class _Figures:
    def __init__(self, results: StudyResults, audit: Classification) -> None:
        self._results, self._audit = results, audit
        counts = audit.class_counts
        classes = [name for name in audit.classes if 0 < counts[name][0] < counts[name][1]][:_MOST_CLASSES]
        entrants = [entrant for entrant in drawn(results) if not entrant.is_baseline]
        scores = {each: {name: runs for name in classes if (runs := self._scores(each, name))} for each in entrants}
        deciding = [each for each in entrants if any(self._cell(each, "sensitivity", c) is not None for c in classes)]
        curves, readers = [each for each in entrants if scores[each]], [each for each in deciding if not scores[each]]
        self.lacks_some = len(curves) > _MOST_CURVES or len(readers) > _MOST_READERS
        curves, readers = curves[:_MOST_CURVES], readers[:_MOST_READERS]
        self.classes = classes if curves else []
        colours = {False: cycle(_COLOURS), True: cycle(_SUBMITTED_COLOURS)}
        self.models: list[_Model] = []
        for entrant, dashes, shape in zip([*curves, *readers], cycle(_DASHES), cycle(_SHAPES)):
            style = {"color": next(colours[entrant.is_submitted]), "linestyle": dashes if scores[entrant] else ""}
            style |= {"marker": shape, "markerfacecolor": "white"} if entrant in deciding else {}
            runs = {name: its[: _MOST_LINES // len(curves)] for name, its in scores[entrant].items()}
            self.models.append(_Model(entrant, runs, style))

    def draw(
        self,
        draw_panel: Callable[[Axes, str, Sequence[_Model]], None],
        models: Sequence[_Model],
        across: str,
        up: str,
        width: float,
    ) -> Figure:
        results, count, is_wide = self._results, len(self.classes), width == WIDE
        legend = [(Line2D([], [], **model.style), self._label(model.entrant, is_wide)) for model in models]
        columns = (5 if count > 12 else 4 if count > 6 else None) if is_wide else 1 + (count > 3)
        grid = Grid(results, count, width, height=None, margin=0.65, legend=legend, columns=columns)
        for axes, name in zip(grid.panels, self.classes, strict=True):
            grid.title(axes, short_name(name), "{:,} of {:,} positive".format(*self._audit.class_counts[name]))
            axes.set_xlabel(across, size=8)
            axes.tick_params(labelleft=True, labelsize=7.5, length=2, pad=2)
            axes.grid(linewidth=0.5)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(3 if grid.panel_width < 2 else 5, steps=[1, 2, 5, 10]))
                axis.set_major_formatter("{x:g}")
            # The first model is drawn last, so that nothing hides it.
            draw_panel(axes, name, models[::-1])
        for axes in grid.leftmost:
            axes.set_ylabel(up, size=8)
        return grid.figure

    def roc(self, axes: Axes, name: str, models: Sequence[_Model]) -> None:
        reach = [0.0]
        for model in models:
            for across, up in _plot_runs(axes, model, name, roc_points):
                reach.append(across[np.searchsorted(up, _NEAR_THE_TOP)])
            sensitivity, specificity = (self._cell(model.entrant, of, name) for of in ("sensitivity", "specificity"))
            if sensitivity is not None and specificity is not None:
                _plot_decisions(axes, model, 1 - specificity, sensitivity)
                reach.append(1 - specificity)
        _frame(axes, next((end for end in _CLOSE_UPS if max(reach) <= end), 1), 1, (0, 1))

    def precision_recall(self, axes: Axes, name: str, models: Sequence[_Model]) -> None:
        for model in models:
            # Steps, so that the area below is the average precision of the table.
            _plot_runs(axes, model, name, precision_recall_points, drawstyle="steps-pre")
            recall, precision = (self._cell(model.entrant, of, name) for of in ("sensitivity", "precision"))
            if recall is not None and precision is not None:
                _plot_decisions(axes, model, recall, precision)
        positives, known = self._audit.class_counts[name]
        _frame(axes, 1, 1, (positives / known, positives / known))

    def calibration(self, axes: Axes, name: str, models: Sequence[_Model]) -> None:
        dots = {"marker": "o", "markersize": 2.5}
        curves = [each for model in models for each in _plot_runs(axes, model, name, calibration_points, **dots)]
        end = min(1, 1.05 * max((np.max(each) for each in curves), default=0)) or 1
        _frame(axes, end, end, (0, 1))

    def _label(self, entrant: Entrant, is_wide: bool) -> str:
        role = " (submission)" * entrant.is_submitted
        return label_of(entrant, self._results, (3.9 if is_wide else 3.0) - bool(role)) + role

    def _key(self, endpoint: str, class_name: str) -> str:
        return Endpoint(endpoint, self._audit.reference_condition, None, "", class_name=class_name).key

    def _cell(self, entrant: Entrant, endpoint: str, class_name: str) -> float | None:
        cell = entrant.cells.get(self._key(endpoint, class_name))
        return cell.estimate if cell else None

    def _scores(self, entrant: Entrant, class_name: str) -> list[Measure]:
        """Return each run's scores with their truths, which both AUROC and AUPRC have as their units."""
        for endpoint in ("auroc", "auprc"):
            if self._cell(entrant, endpoint, class_name) is not None:
                measure = entrant.measures[self._key(endpoint, class_name)]
                runs = measure.runs.values() if isinstance(measure, OverRuns) else [measure]
                return [run for run in runs if len({unit.tallies[1] for unit in run.units.values()}) == 2]
        return []


def _counts(scored: Measure) -> Points:
    found = curve(Scored.of([0] * len(scored.units), [unit.tallies for unit in scored.units.values()]), [1])
    return np.array(found.true_positives, float), np.array(found.false_positives, float)


def _gives_probabilities(model: _Model) -> bool:
    return all(0 <= unit.tallies[0] <= 1 for runs in model.runs.values() for run in runs for unit in run.units.values())


def _plot_runs(
    axes: Axes, model: _Model, name: str, points_of: Callable[[Measure], Points], **more: Any
) -> list[Points]:
    """Draw each run's curve, and return the points.

    Matplotlib leaves out of the file every point that would not show, which keeps a long curve small.
    """
    curves = list(map(points_of, model.runs.get(name, ())))
    weight = {"linewidth": 1.2} if len(curves) == 1 else {"linewidth": 0.6, "alpha": 0.6}
    for across, up in curves:
        axes.plot(
            across, up, **{"color": model.style["color"], "linestyle": model.style["linestyle"], **weight, **more}
        )
    return curves


def _plot_decisions(axes: Axes, model: _Model, across: float, up: float) -> None:
    style: dict[str, Any] = model.style | {"linestyle": ""}
    axes.plot([across], [up], **style, markersize=5.5, markeredgewidth=1.3, zorder=3, clip_on=False)


def _frame(axes: Axes, right: float, top: float, chance: tuple[float, float]) -> None:
    """Set the axes' ends, and dot a line whose heights at 0 and at 1 are `chance`."""
    axes.plot([0, 1], chance, color=GREY, linewidth=0.7, linestyle=":", zorder=1.5)
    axes.set(xlim=(-0.03 * right, 1.03 * right), ylim=(-0.03 * top, 1.03 * top))
