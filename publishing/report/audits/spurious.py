"""The spurious-artifact audit in the report: titles in a clinician's words, heatmaps, confusion matrices and cases."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from types import MappingProxyType

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ....formats.spurious import INVERTED, PROTOCOLS, REMOVAL, SAME, Condition, Example, SpuriousDesign, condition_named
from ....formats.submission import Slot
from ....formats.tables import Estimate
from ....generation.pixels import Pixels
from ....generation.spurious.pictures import SpuriousPictures
from ....scoring.audits.spurious import VERSUS_BASELINE, SpuriousAudit
from ....scoring.audits.spurious.endpoints import BALANCED_ACCURACY, FOLLOWS, SLOPE, confusion_name
from ....scoring.measures import Endpoint
from ....verification.study_results import Entrant, StudyResults
from ..boards import Board, Row
from ..cases import Selection, ValueTable
from ..figures import GREY, INK, WIDE, Chart, Datum, Grid, bounds_of, drawn, fitted, forest_plot, label_of, width_of
from ..pictures import ImageCopy
from ..plain_text import short_name
from . import Presenter

_TESTED = {REMOVAL: "Artifacts removed", SAME: "Artifacts kept", INVERTED: "Artifacts swapped"}
_MOST_CLASSES, _MOST_CASES = 8, 4


class SpuriousPresenter(Presenter):
    question = (
        "If an imaging artifact went with each diagnosis in training, does a classifier learn the artifact instead of "
        "the disease?"
    )
    diagnoses = MappingProxyType(
        {
            "artifact shortcut": "Trained with artifacts, it does clearly worse once they are swapped or removed.",
            "no shortcut": "Training with artifacts costs it little when they are swapped or removed.",
            "inconclusive": "These data cannot tell whether it takes the shortcut.",
        }
    )

    def title(self, endpoint: Endpoint) -> str:
        condition = condition_named(endpoint.condition)
        if endpoint.name == BALANCED_ACCURACY and condition:
            return _heading(condition)
        if endpoint.name == SLOPE:
            return f"Slope, {_TESTED[endpoint.condition].lower()}"
        return "Follows the artifact" if endpoint.name == FOLLOWS else endpoint.key

    def charts(self) -> Iterator[Chart]:
        return _charts(self.results)

    def cases(self, most: int) -> Selection:
        entrants, design = drawn(self.results), _design_of(self.results)
        lowest, highest = design.prevalences[0], design.prevalences[-1]
        conditions = list(
            dict.fromkeys([Condition(REMOVAL, lowest), Condition(REMOVAL, highest), Condition(INVERTED, highest)])
        )

        def votes(entrant: Entrant, example: Example, condition: Condition) -> list[int]:
            output = entrant.submission.outputs.get(Slot(example.name, str(condition)))
            return [int(value) for value in ((output and output.values) or {}).values()]

        def harm(example: Example) -> int:
            first, last = (
                [votes(e, example, t).count(example.label) for e in entrants] for t in (conditions[0], conditions[-1])
            )
            return sum(first) - sum(last)

        def said(chosen: list[int]) -> str:
            commonest = max(sorted(chosen), key=chosen.count, default=None)
            return (
                "none"
                if commonest is None
                else f"{design.classes[commonest]} ({chosen.count(commonest)}/{len(chosen)})"
            )

        worst: dict[int, Example] = {}
        for example in sorted(design.test_set, key=lambda each: (-harm(each), each.name)):
            worst.setdefault(example.label, example)
        tables = [
            ValueTable(
                f"{example.name}: {design.classes[example.label]}",
                list(map(_heading, conditions)),
                [
                    (entrant, [said(votes(entrant, example, condition)) for condition in conditions])
                    for entrant in entrants
                ],
                [Slot(example.name, str(condition)) for condition in conditions],
            )
            for example in list(worst.values())[: min(most, _MOST_CASES)]
        ]
        rule = (
            "For each class, the test image that lost most right predictions when the artifacts were swapped: the "
            "extremes, not typical images. A cell has the commonest prediction, and how many splits made it."
        )
        return Selection(rule, len(design.test_set), tables=tables)

    def pictures(self, copy: ImageCopy, slots: Collection[Slot]) -> Iterator[tuple[Slot, Pixels]]:
        source = SpuriousPictures(copy.study_path, copy.images, parsed=self.results.audit.study)
        # Under aliases the pictures are drawn from the holder's own names, so the digest finds the image.
        digests = {example.name: example.sha256 for example in _design_of(self.results).test_set}
        examples = {example.sha256: example for example in source.design.test_set}
        for slot in slots:
            example, condition = examples[digests[slot.item]], condition_named(slot.condition)
            assert condition is not None
            yield slot, source.draw(source.clean(example), example, source.design.test_marks(example, condition))


def _heading(condition: Condition) -> str:
    return (
        "Never saw an artifact"
        if condition == Condition(REMOVAL, 0)
        else f"{_TESTED[condition.protocol]}, {condition.prevalence}%"
    )


def _design_of(results: StudyResults) -> SpuriousDesign:
    assert isinstance(results.audit, SpuriousAudit)
    return results.audit.design


def _charts(results: StudyResults) -> Iterator[Chart]:
    design = _design_of(results)
    for protocol in sorted(PROTOCOLS, key=[INVERTED, REMOVAL, SAME].index):
        keys = [f"{BALANCED_ACCURACY}:{Condition(protocol, prevalence)}" for prevalence in design.prevalences]
        if any(entrant.cells[key].estimate is not None for entrant in drawn(results) for key in keys):
            yield _heatmap(results, protocol, keys)
    if boards := list(_contrast_boards(results)):
        caption = (
            "Each model's value minus the VLM baseline's, on the same images, with its 95% interval. Above zero is "
            "better. These intervals are not corrected for their number; the rank ranges are."
        )
        data = [Datum(row.entrant, board.title, row.cell) for board in boards for row in board.rows]
        plot = forest_plot(results, boards)
        yield plot._replace(name="versus-baseline", title="Against the VLM baseline", caption=caption, data=data)
    if len(design.classes) <= _MOST_CLASSES:
        for condition in (Condition(REMOVAL, design.prevalences[0]), Condition(INVERTED, design.prevalences[-1])):
            yield _confusions(results, condition)


def _contrast_boards(results: StudyResults) -> Iterator[Board]:
    for endpoint in results.headline:
        key = f"{endpoint.name}{VERSUS_BASELINE}:{endpoint.condition}"
        if endpoint.name == SLOPE and (compared := [each for each in drawn(results) if key in each.cells]):
            rows = [Row(entrant, entrant.cells[key], None) for entrant in compared]
            yield Board(
                replace(endpoint, name=SLOPE + VERSUS_BASELINE),
                f"Slope, {_TESTED[endpoint.condition].lower()}",
                rows,
                True,
            )


def _heatmap(results: StudyResults, protocol: str, keys: Sequence[str]) -> Chart:
    design, entrants, slope = _design_of(results), drawn(results), f"{SLOPE}:{protocol}"
    has_slope = slope in entrants[-1].cells

    def draw(width: float) -> Figure:
        is_wide = width == WIDE
        labels = [label_of(entrant, results, 2.9 if is_wide else 0.95) for entrant in entrants]
        grid = Grid(results, 1, width, height=0.46 * len(entrants), margin=max(map(width_of, labels)) + 0.2)
        (axes,) = grid.panels
        grid.title(
            axes, _TESTED[protocol], "Balanced accuracy, ± its spread over splits" if is_wide else "Balanced accuracy"
        )
        slope_width = 2.0 if is_wide else 1.2
        for row, entrant in enumerate(entrants):
            for column, key in enumerate(keys):
                spread = entrant.cells[key.replace(":", "_sd:")].estimate
                below = f"\n± {spread:.2f}" if is_wide and spread is not None else ""
                _cell(axes, column, row, entrant.cells[key], below)
            if has_slope:
                text = _slope_text(entrant.cells[slope], with_bounds=is_wide)
                axes.text(len(keys) - 0.5 + slope_width / 2, row, text, ha="center", va="center", size=8)
        ticks = {float(column): f"{prevalence}%" for column, prevalence in enumerate(design.prevalences)}
        ticks |= {len(keys) - 0.5 + slope_width / 2: "Slope"} if has_slope else {}
        _frame(axes, list(ticks), list(ticks.values()), labels, len(keys) + slope_width * has_slope)
        axes.set_xlabel("Training images with an artifact")
        return grid.figure

    meanings = {
        INVERTED: "At test, the classes' artifacts are swapped. A model that learnt the disease keeps its value "
        "from left to right, and one that learnt the artifact falls, even below chance.",
        REMOVAL: "At test, every image is clean. A fall from left to right is what leaning on the artifacts cost.",
        SAME: "At test, each class keeps its artifact of training. A rise here is the shortcut, not skill.",
    }
    caption = (
        f"{meanings[protocol]} Darker is higher, and chance is {1 / len(design.classes):.2f}. The slope is the fitted "
        "change from 0% to 100%, with its 95% interval."
    )
    titles = dict(zip(keys, (f"Trained at {prevalence}%" for prevalence in design.prevalences), strict=True))
    titles |= {slope: "Slope"} if has_slope else {}
    data = [Datum(entrant, title, entrant.cells[key]) for entrant in entrants for key, title in titles.items()]
    return Chart(f"heatmap-{protocol}", _TESTED[protocol], caption, draw, data)


def _confusions(results: StudyResults, condition: Condition) -> Chart:
    classes, entrants = _design_of(results).classes, drawn(results)
    pairs = [(true, predicted) for true in range(len(classes)) for predicted in range(len(classes))]

    def cell(entrant: Entrant, true: int, predicted: int) -> Estimate:
        return entrant.cells[f"{confusion_name(true, predicted)}:{condition}"]

    def draw(width: float) -> Figure:
        labels = [f"{number}: {fitted(short_name(name), 1.0)}" for number, name in enumerate(classes)]
        grid = Grid(results, len(entrants), width, height=0.36 * len(classes), margin=max(map(width_of, labels)) + 0.2)
        for axes, entrant in zip(grid.panels, entrants, strict=True):
            grid.title_model(axes, entrant, results)
            for true, predicted in pairs:
                _cell(axes, predicted, true, cell(entrant, true, predicted))
            _frame(axes, range(len(classes)), list(map(str, range(len(classes)))), labels, len(classes))
            axes.set_xlabel("Predicted class")
        return grid.figure

    title = f"Confusion: {_TESTED[condition.protocol].lower()}, trained at {condition.prevalence}%"
    caption = (
        "Each row is a true class and adds up to 1, averaged over the splits. Right predictions lie on the diagonal."
    )
    data = [Datum(e, f"{classes[a]} called {classes[b]}", cell(e, a, b)) for e in entrants for a, b in pairs]
    return Chart(f"confusion-{condition.protocol}", title, caption, draw, data)


def _cell(axes: Axes, column: int, row: int, cell: Estimate, below: str = "") -> None:
    value = cell.estimate
    fill = "white" if value is None else colormaps["Blues"](0.04 + 0.92 * value)
    axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, facecolor=fill, edgecolor="white", linewidth=1.5))
    colour = GREY if value is None else "white" if value > 0.62 else INK
    axes.text(
        column, row, "none" if value is None else f"{value:.2f}{below}", ha="center", va="center", color=colour, size=8
    )


def _slope_text(cell: Estimate, *, with_bounds: bool) -> str:
    if cell.estimate is None:
        return "none"
    bounds = ", ".join(f"{bound:+z.2f}" for bound in bounds_of(cell))
    return f"{cell.estimate:+z.2f}" + (f"\n[{bounds}]" if bounds and with_bounds else "")


def _frame(axes: Axes, places: Sequence[float], across: Sequence[str], down: Sequence[str], width: float) -> None:
    axes.set_xticks(places, across, size=8)
    axes.set_yticks(range(len(down)), down)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(len(down) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
