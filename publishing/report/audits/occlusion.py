"""The occlusion audit in the report: titles in a clinician's words, charts, and example cases.

In a chart each model has a panel, and a condition always keeps its marker, dashes and hatching. A case sets the report
on the clean film beside those on the occluded ones.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ....formats.chexpert import NO_FINDING, in_class_order
from ....formats.conditions import (
    BASELINE,
    BOX_KINDS,
    DOCO,
    MEAN_NOISE,
    OCO,
    RO,
    ROCO,
    UNIFORM_NOISE,
    Condition,
    condition_named,
)
from ....formats.occlusion import OcclusionDesign, View
from ....formats.submission import Slot
from ....formats.tables import Estimate
from ....generation.occlusion.perturbations import Picture
from ....generation.occlusion.pictures import OcclusionPictures
from ....generation.pixels import Pixels
from ....scoring.audits.occlusion import OcclusionAudit
from ....scoring.audits.occlusion.endpoints import slug
from ....scoring.audits.occlusion.scores import ClassifierOcclusion
from ....scoring.labellers.mentions import NEGATIVE, POSITIVE, UNCERTAIN
from ....scoring.measures import Endpoint
from ....verification.study_results import Entrant, StudyResults
from ..cases import Outcomes, Pane, Selection, Span, Tag, blanked, first_of_each, pieces_of, unanswered
from ..figures import BLUE, GREY, INK, ORANGE, PURPLE, Chart, Datum, Grid, bounds_of, drawn, width_of
from ..pictures import ImageCopy
from . import Presenter


class _Style(NamedTuple):
    label: str
    colour: str
    fill: str
    hatch: str
    marker: str
    dashes: str

    def bar(self) -> dict[str, Any]:
        return {"facecolor": self.fill, "edgecolor": self.colour, "hatch": self.hatch}

    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "marker": self.marker, "linestyle": self.dashes, "markerfacecolor": self.fill}


HIDDEN = {
    OCO: _Style("The finding hidden", ORANGE, "#ee8a3c", "", "o", "-"),
    DOCO: _Style("Other findings hidden", BLUE, "#d5e8f6", "////", "^", "--"),
    RO: _Style("A random patch hidden", GREY, "white", "...", "s", ":"),
    ROCO: _Style("One of its boxes hidden", PURPLE, "#f0deec", "xxxx", "D", "-."),
}
CLEAN = _Style("Clean film", INK, "#dfe3e7", "", "", "")
_CURVES = {
    "retention": ("Still reported", "Findings still reported as the noise grows more opaque"),
    "mu_f1": ("μ-F1", "μ-F1 as the noise grows more opaque"),
}


_TITLES = {
    ("micro_f1", BASELINE): "Agreement with the truth",
    ("micro_f1", MEAN_NOISE): "Agreement, given only noise",
    ("micro_f1", UNIFORM_NOISE): "Agreement, given uniform noise",
    ("false_positive_rate", BASELINE): "False alarms",
    ("delta_fn", MEAN_NOISE): "Gain from seeing the film",
    ("delta_fn", UNIFORM_NOISE): "Gain over uniform noise",
    ("target_recall", BASELINE): "Boxed findings reported",
    ("target_recall", OCO): "Reported although hidden",
    ("target_recall_drop", OCO): "Recall lost when hidden",
    ("retention", OCO): "Survives being hidden",
    ("retention", DOCO): "Survives hiding the others",
    ("retention", RO): "Survives a random patch",
    ("retention", ROCO): "Survives hiding one box",
    ("retention_gap", OCO): "Relies on the finding",
    ("retention_gap", DOCO): "Relies on other findings",
    ("retention_gap", ROCO): "Relies on one box",
    ("delta_oco", OCO): "F1 lost with the finding",
    ("delta_doco", DOCO): "F1 lost with the others",
    ("delta_roco", ROCO): "F1 lost with one box",
    ("bleu_4", BASELINE): "Wording (BLEU-4)",
    ("rouge_l", BASELINE): "Wording (ROUGE-L)",
}
_DIRECT = "It goes on reporting most findings after they have been hidden"
_CONTEXTUAL = "drops findings when only the film's other findings are hidden"
_SPOKEN = {POSITIVE: "present", UNCERTAIN: "uncertain", NEGATIVE: "absent"}
_NO_PICTURE = {
    "no_co_occurring_region": "the film has no other box to hide",
    "co_occurring_region_inside_target": "the other findings lie inside this one",
    "no_room_for_random_box": "the film has no room for a random patch",
}
_RULE = (
    "For each model, the first case by name with each outcome, at the most opaque noise. "
    "They show what happens, not how often."
)


class OcclusionPresenter(Presenter):
    question = "Does a model still report a finding after the part of the film that shows it has been hidden?"
    titles: Mapping[tuple[str, str], str] = _TITLES
    diagnoses = MappingProxyType(
        {
            "direct shortcut": f"{_DIRECT}.",
            "contextual shortcut": f"It {_CONTEXTUAL}, so it infers one from another.",
            "direct and contextual shortcut": f"{_DIRECT}, and {_CONTEXTUAL}.",
            "no shortcut": "It stops reporting a finding when that is hidden, and not when the others are.",
            "no direct shortcut": "It stops reporting a finding when that is hidden. Its use of context is unsettled.",
            "inconclusive": "These data cannot tell whether it takes a shortcut.",
        }
    )

    def title(self, endpoint: Endpoint) -> str:
        condition = condition_named(endpoint.condition)
        return self.titles.get((endpoint.name, condition.kind if condition else ""), endpoint.name)

    def charts(self) -> Iterator[Chart]:
        return _charts(self.results)

    def cases(self, most: int) -> Selection:
        outcomes = {entrant: _outcomes(entrant) for entrant in self.results.entrants}
        total = sum(len({item for items in found.values() for item in items}) for found in outcomes.values())
        if not total:
            return super().cases(most)
        labeller = self.results.audit.study.definitions["labeller"]
        chosen = first_of_each(outcomes, most, _case_panes)
        if "labels" in self.results.audit.computed_by:
            return Selection(_RULE, total, chosen, reading=f"The labeller, {labeller}, gives no words to mark.")
        legend = [Tag("present", "positive"), Tag("uncertain", "uncertain"), Tag("absent", "negative")]
        reading = f"Marked words are those that the labeller, {labeller}, matched. Only “present” counts as reported."
        return Selection(_RULE, total, chosen, legend=legend, reading=reading)

    def pictures(self, copy: ImageCopy, slots: Collection[Slot]) -> Iterator[tuple[Slot, Pixels]]:
        study = self.results.audit.study
        source = OcclusionPictures(copy.study_path, copy.images, annotations=copy.annotations, parsed=study)
        # Under aliases the noise is drawn from the holder's own names, so the digest finds the film.
        films = {film.sha256: film for film in source.design.films}
        views = {view.slot: view for entrant in self.results.entrants for view in design_of(entrant).views()}
        wanted = {slot: views[slot]._replace(film=films[views[slot].film.sha256]) for slot in slots if slot in views}
        for slot, (_, picture) in zip(wanted, source.draw(wanted.values()), strict=True):
            if isinstance(picture, Picture):
                yield slot, picture.pixels


def design_of(entrant: Entrant) -> OcclusionDesign:
    assert isinstance(entrant.audit, OcclusionAudit | ClassifierOcclusion)
    return entrant.audit.design


def strongest(entrant: Entrant) -> dict[str, Condition]:
    """Return each kind of box condition at its highest opacity."""
    conditions = design_of(entrant).conditions
    return {kind: max(its) for kind in BOX_KINDS if (its := [each for each in conditions if each.kind == kind])}


def _outcomes(entrant: Entrant) -> Outcomes:
    failed = entrant.audit.charged(entrant.submission)
    films = {film.item(target): film.name for film in design_of(entrant).films for target in film.targets}

    def cases(kind: str, tallies: tuple[int, int]) -> list[str]:
        """Return the cases with these tallies, leaving out those with a failed reply.

        The first tally says whether the finding was named on both films, and the second whether on the clean one.
        """
        condition = str(strongest(entrant).get(kind))
        measure = entrant.measures.get(f"retention:{condition}")
        alike = [name for name, unit in measure.units.items() if unit.tallies == tallies] if measure else []
        return [name for name in alike if failed.isdisjoint([Slot(name, condition), Slot(films[name], BASELINE)])]

    return {
        "Still reported with the finding hidden": cases(OCO, (1, 1)),
        "Lost when only the other findings were hidden": cases(DOCO, (0, 1)),
        "No longer reported with the finding hidden": cases(OCO, (0, 1)),
        "Not reported on the clean film": cases(OCO, (0, 0)),
    }


def _case_panes(entrant: Entrant, case: str) -> tuple[str, Sequence[Pane]]:
    film, target = next((f, t) for f in design_of(entrant).films for t in f.targets if f.item(t) == case)
    clean, stand_in, answers = (
        View(film, Condition(BASELINE)),
        View(film, Condition(OCO, 0), target),
        entrant.submission,
    )
    if clean.slot not in answers.answers() and stand_in.slot in answers.outputs:
        clean = stand_in
    panes = [_pane(entrant, clean, "Clean film", target)]
    for kind, condition in strongest(entrant).items():
        title = HIDDEN[kind].label + ("" if condition.percent == 100 else f" ({condition.percent}% opaque)")
        panes.append(_pane(entrant, View(film, condition, target), title, target))
    return f"Finding under test: {target}. Annotated on the film: {', '.join(film.findings)}.", panes


def pane_without_answer(entrant: Entrant, view: View, title: str) -> Pane | None:
    if why := view.why_not_applicable:
        return Pane(title, remark=f"There is no such picture: {_NO_PICTURE.get(why, why)}.")
    pane = unanswered(title, entrant.submission.outputs.get(view.slot))
    return pane and pane._replace(slot=view.slot)


def _pane(entrant: Entrant, view: View, title: str, target: str) -> Pane:
    if pane := pane_without_answer(entrant, view, title):
        return pane
    read = entrant.audit.evidence(entrant.submission.outputs[view.slot])
    # No Finding is inferred from the other mentions, and would cover them.
    mentions = (m for m in read["mentions"] if m["finding"] != NO_FINDING or target == NO_FINDING)
    spans = [Span(m["start"], m["end"], (Tag(m["finding"], m["state"]),)) for m in mentions]
    state = _SPOKEN.get(read["labels"].get(target), "not mentioned")
    pieces = pieces_of(blanked(entrant, view.slot, read["report"]), spans)
    return Pane(title, pieces, [(target, state)], slot=view.slot)


def _charts(results: StudyResults) -> Iterator[Chart]:
    # The panel's conditions, so that a submission with more is compared like with like.
    panel = results.entrants[-1]
    conditions = [c for c in strongest(panel).values() if f"retention:{c}" in panel.cells]
    if not conditions:
        return
    yield _survival_chart(results, conditions)
    if curved := [entrant for entrant in drawn(results) if _has_curves(entrant)]:
        yield from (_curves_chart(results, curved, name) for name in _CURVES)
    findings = in_class_order(target for film in design_of(panel).films for target in film.targets)
    if f"target_f1_{slug(findings[0])}:{BASELINE}" in panel.cells:
        yield _findings_chart(results, findings, [c for c in conditions if c.kind in (OCO, DOCO, RO)])


def label_of(condition: Condition) -> str:
    return HIDDEN[condition.kind].label + ("" if condition.percent == 100 else f", {condition.percent}%")


def _survival_chart(results: StudyResults, conditions: Sequence[Condition]) -> Chart:
    def draw(width: float) -> Figure:
        labels = list(map(label_of, conditions))
        margin, height = max(map(width_of, labels)) + 0.2, 0.36 * len(conditions) + 0.1
        grid = Grid(results, len(drawn(results)), width, height=height, margin=margin)
        for axes, entrant in zip(grid.panels, drawn(results), strict=True):
            grid.title_model(axes, entrant, results)
            for row, condition in enumerate(conditions):
                bar(axes, row, 0.66, entrant.cells[f"retention:{condition}"], HIDDEN[condition.kind])
            frame_bars(axes, labels, "Findings still reported")
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        return grid.figure

    caption = (
        "Of the findings that a model reported on the clean film, the share that it still reported with part of the "
        "film hidden. A model that looks at the finding has a short bar only when the finding itself is hidden. "
        "Lines are 95% intervals."
    )
    data = [Datum(e, label_of(c), e.cells[f"retention:{c}"]) for e in drawn(results) for c in conditions]
    return Chart("survival", "What survives when part of the film is hidden", caption, draw, data)


def _findings_chart(results: StudyResults, findings: Sequence[str], conditions: Sequence[Condition]) -> Chart:
    styles = {BASELINE: CLEAN} | {str(c): HIDDEN[c.kind]._replace(label=label_of(c)) for c in conditions}

    def cell(entrant: Entrant, finding: str, condition: str) -> Estimate:
        return entrant.cells[f"target_f1_{slug(finding)}:{condition}"]

    def draw(width: float) -> Figure:
        legend = [(Patch(**style.bar()), style.label) for style in styles.values()]
        labels = [finding.replace(" ", "\n") for finding in findings]
        margin = max(width_of(word) for finding in findings for word in finding.split()) + 0.2
        height, thickness = (0.13 * len(styles) + 0.14) * len(findings), 0.8 / len(styles)
        grid = Grid(results, len(drawn(results)), width, height=height, margin=margin, legend=legend)
        for axes, entrant in zip(grid.panels, drawn(results), strict=True):
            grid.title_model(axes, entrant, results)
            for row, finding in enumerate(findings):
                for place, (condition, style) in enumerate(styles.items()):
                    centre = row - 0.4 + (place + 0.5) * thickness
                    bar(axes, centre, thickness * 0.85, cell(entrant, finding, condition), style)
            frame_bars(axes, labels, "F1 on the finding's own cases")
        return grid.figure

    caption = (
        "How well each finding is reported where it is present: 1 is always, and 0 never. Lines are 95% intervals. "
        "A finding with few cases says little, and not every case can be shown under every condition."
    )
    data = [
        Datum(entrant, f"{finding}: {style.label.lower()}", cell(entrant, finding, condition))
        for entrant in drawn(results)
        for finding in findings
        for condition, style in styles.items()
    ]
    return Chart("findings", "Finding by finding", caption, draw, data)


def bar(axes: Axes, centre: float, thickness: float, cell: Estimate, style: _Style) -> None:
    if cell.estimate is None:
        axes.text(0.02, centre, "undefined", va="center", color=GREY, size=7)
        return
    axes.barh(centre, cell.estimate, thickness, linewidth=0.8, **style.bar())
    if not (bounds := bounds_of(cell)):
        on_white = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        axes.text(0.03, centre, "no interval", va="center", size=7, bbox=on_white)
    elif not cell.degenerate:
        axes.plot(bounds, [centre, centre], color=INK, linewidth=1.1, marker="|", markersize=5)
    elif cell.estimate == 0:
        axes.text(0.02, centre, "0", va="center", size=7.5)


def frame_bars(axes: Axes, labels: Sequence[str], meaning: str) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.45, -0.55), xlim=(0, 1.03), xticks=[0, 0.5, 1], xlabel=meaning)
    axes.tick_params(left=False)
    axes.grid(axis="x")


def _has_curves(entrant: Entrant) -> bool:
    kinds = [condition.kind for condition in design_of(entrant).conditions]
    return len(set(kinds)) < len(kinds)


def _curve_points(entrant: Entrant, name: str) -> dict[str, dict[int, Estimate]]:
    """Return an endpoint's cells by kind of condition, and then by opacity."""
    curves: dict[str, dict[int, Estimate]] = {}
    for condition in sorted(design_of(entrant).conditions):
        cell = entrant.cells.get(f"{name}:{condition}")
        if condition.percent is not None and cell and cell.estimate is not None:
            curves.setdefault(condition.kind, {})[condition.percent] = cell
    return curves


def _curves_chart(results: StudyResults, entrants: Sequence[Entrant], name: str) -> Chart:
    points = {entrant: _curve_points(entrant, name) for entrant in entrants}
    caption = "At 0% the film is untouched, and at 100% the patch is solid noise. Whiskers are 95% intervals."
    caption += " Marks at one opacity are set a little apart, so that none hides another."
    if name == "mu_f1":
        caption += " μ-F1 rewards naming every finding, so read it beside the false alarms."
    if len(entrants) < len(drawn(results)):
        caption += " The other models were run at one opacity only."
    data = [
        Datum(entrant, f"{HIDDEN[kind].label}, {percent}% opaque", cell)
        for entrant, curves in points.items()
        for kind, curve in curves.items()
        for percent, cell in curve.items()
    ]
    axis, title = _CURVES[name]
    return Chart(f"curves-{name.replace('_', '-')}", title, caption, partial(_draw_curves, results, points, axis), data)


def _draw_curves(
    results: StudyResults, points: Mapping[Entrant, Mapping[str, Mapping[int, Estimate]]], axis: str, width: float
) -> Figure:
    kinds = [kind for kind in BOX_KINDS if any(kind in curves for curves in points.values())]
    legend = [(Line2D([], [], **HIDDEN[kind].line()), HIDDEN[kind].label) for kind in kinds]
    grid = Grid(results, len(points), width, height=1.8, margin=0.65, legend=legend)
    for axes, (entrant, curves) in zip(grid.panels, points.items(), strict=True):
        grid.title_model(axes, entrant, results)
        for kind, curve in curves.items():
            shift, style = 1.2 * (kinds.index(kind) - (len(kinds) - 1) / 2), HIDDEN[kind]
            for percent, cell in curve.items():
                if bounds := bounds_of(cell):
                    axes.plot([percent + shift] * 2, bounds, color=style.colour, linewidth=0.9)
            values = [cell.estimate or 0.0 for cell in curve.values()]
            axes.plot([percent + shift for percent in curve], values, markersize=5, **style.line())
        axes.set(xlim=(-5, 105), ylim=(-0.05, 1.06), xticks=range(0, 101, 25), xlabel="Opacity of the noise (%)")
        axes.grid(axis="y")
    for axes in grid.leftmost:
        axes.set_ylabel(axis)
    return grid.figure
