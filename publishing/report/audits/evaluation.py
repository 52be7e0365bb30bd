"""What the four kinds of evaluation share in the report: the paper's table, comparisons, breakdowns and cases."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import cast

from ....formats.comparisons import LEVEL, Contrast
from ....formats.files import read_bytes
from ....formats.images import files_by_digest
from ....formats.messages import with_interval
from ....formats.reliance import NO_IMAGE, SHUFFLED
from ....formats.submission import OK, Output, Slot
from ....generation.images import decode_as_stored
from ....generation.pixels import Pixels
from ....generation.reliance.questions import picture_of
from ....scoring.audits.evaluation import Evaluation, Outputs, outputs_of, runs_of
from ....scoring.audits.evaluation.reliance import GAINS, IGNORES, NOT_SHOWN, SAME, USES
from ....scoring.failures import FAILURES
from ....scoring.measures import Endpoint
from ....scoring.runs import OverRuns
from ....scoring.text_tables import TextTable
from ....verification.claims.export_wording import GROUP, headings_of
from ....verification.release_studies import ReplayedStudy
from ....verification.study_results import Entrant, StudyResults
from ...exports import printed_p
from ...paper import paper_of, printed_names
from ...standings import against_baselines
from ...typesetting import PaperTable
from ...verdicts import verdict_table, verdicts
from ..boards import Board, Row
from ..breakdowns import breakdown, runs_chart
from ..cases import Outcomes, Pane, Selection, blanked, first_of_each, pieces_of
from ..figures import Chart, drawn, forest_plot
from ..pictures import ImageCopy
from . import Presenter, Verdict

_TABLE_WIDTH = 135  # in characters
_MOST_OPEN_ROWS, _MOST_BOARDS, _MOST_PANES = 36, 6, 6
_TESTED = ("Difference [95% interval]", "p", "p (Holm)", "Reading")
_HOW_TESTED = (
    "The reading follows Holm's p-value, which allows for the number of comparisons. "
    "The export command, with {}, gives these for every measure."
)
_VERDICTS = {
    USES: "Uses the image",
    GAINS: "Gains from being given a picture",
    IGNORES: "Shown not to use the image",
    NOT_SHOWN: "Not shown to use the image",
}
_UNREAD = {
    "unreadable": "it holds no answer that can be read",
    "refused": "it is a refusal",
    "cut_off": "it was cut off",
}


class EvaluationPresenter(Presenter):
    """A kind says which `outcomes` its cases are chosen by, and what stands in a case's panes."""

    rule = "For each model, the first item by name with each outcome. They show what happens, not how often."

    def __init__(self, results: StudyResults) -> None:
        super().__init__(results)
        assert results.tabulation is not None
        self.audit, self.study = cast(Evaluation, results.audit), ReplayedStudy.of(results.tabulation)
        self.models = [entrant for entrant in results.entrants if not entrant.is_baseline]
        self._tabulation, self._verdicts = (
            results.tabulation,
            {each.model: each for each in verdicts(results.tabulation)},
        )
        if self.audit.design.questions_sha256:
            self.sources_are = "patients who exchange images count as one"
        self._stored = {each.name: each for each in results.tabulation.panel.submissions}
        self._headings = headings_of(self.study)
        plain = {key._replace(condition=""): cell for key, cell in self.study.cells.items()}
        self._plain_headings = headings_of(replace(self.study, cells=plain))
        paper = paper_of(results.tabulation, results.bootstrap, width=_TABLE_WIDTH)
        self.paper = self._paper = paper._replace(findings=[*paper.findings, *self.findings()])

    def findings(self) -> Iterable[str]:
        """Return what this kind adds to the paper's findings."""
        return ()

    def outcomes(self, entrant: Entrant, outputs: Outputs) -> Outcomes:
        """Sort the items that a model answered, in its first run and under the first condition."""
        return {"Answered": list(outputs)}

    def truth_pane(self, item: str) -> Pane | None:
        return None

    def answer_pane(self, entrant: Entrant, answer: Output) -> Pane:
        return Pane("", pieces_of(self.words_of(entrant, answer.slot), ()))

    def title(self, endpoint: Endpoint) -> str:
        return self._headings[endpoint.name, endpoint.condition] + f", {endpoint.class_name}" * bool(
            endpoint.class_name
        )

    def boards(self) -> list[Board]:
        ranks, boards = self.study.comparisons.ranks, []
        main = (replace(each, condition=under) for each in self._main for under in self.audit.design.conditions)
        for endpoint in list(dict.fromkeys([*main, *self._headlines]))[:_MOST_BOARDS]:
            rows = [Row(e, e.cells[endpoint.key], ranks.get(endpoint.cell(e.name))) for e in self.results.entrants]
            boards.append(Board(endpoint, self.title(endpoint), rows, True))
        return boards

    def featured(self) -> Sequence[Entrant]:
        """Return the submissions, or else every model of a bundle that `audit` made, since the reader ran those."""
        return self.results.submitted or (self.models if self.audit.design.questions_sha256 else ())

    def verdict(self, entrant: Entrant) -> Verdict | None:
        if (found := self._verdicts.get(entrant.name)) is None:
            return None
        table = verdict_table(self._tabulation, entrant.name)
        sentences = [*filter(None, [self.audit.trial_note]), found.headline, *found.details]
        return Verdict(_VERDICTS[found.finding], sentences, table)

    def pictures(self, copy: ImageCopy, slots: Collection[Slot]) -> Iterator[tuple[Slot, Pixels]]:
        assert copy.images is not None
        files = files_by_digest(copy.images, {*self.audit.inputs.images.values()})

        @lru_cache(maxsize=2)
        def pixels_of(digest: str) -> Pixels:
            return decode_as_stored(read_bytes(files[digest][0]), str(files[digest][0]))

        for slot in (each for each in slots if each.condition != NO_IMAGE):
            yield slot, picture_of(self.audit.design.cases[slot.item].shown, slot.condition, pixels_of)

    def standing(self, entrant: Entrant) -> list[str]:
        sentences = [
            f"It {'beats' if each.is_beaten else 'is NOT shown to beat'} a model that never looks ({each.baseline}). "
            f"Its {self.title(each.endpoint)} minus the baseline's is {_difference(each.contrast)}."
            for each in against_baselines([entrant.name], self.study.models, self.audit, self.study.comparisons)
        ]
        return [*sentences, *self.audit.remarks_on(entrant.submission)]

    def paper_tables(self) -> tuple[list[PaperTable], dict[str, list[PaperTable]]]:
        """Return the tables that stand open, and by title those that are folded away."""
        whole = [table for table in self._paper.tables if GROUP not in table.headings[: table.labels]]
        if self.audit.endpoints[0].class_name:
            whole.sort(key=lambda table: -table.labels)
        shown, folded, rows = list[PaperTable](), dict[str, list[PaperTable]](), 0
        for table in whole:
            rows += sum(map(len, table.sections))
            shown += [table] * (rows <= _MOST_OPEN_ROWS or not shown)
        for table in (each for each in self._paper.tables if each not in shown):
            title = table.title.removeprefix(self.study.name).removeprefix(": ").capitalize() or "Further measures"
            folded.setdefault(title, []).append(table)
        return shown, folded

    def submitted_as_printed(self) -> dict[str, Entrant]:
        return {printed_names(self.study)[entrant.name]: entrant for entrant in self.results.submitted}

    def text_tables(self) -> Sequence[TextTable]:
        tables = [*self._differences(), *self._gaps("conditions", "condition"), *self._gaps("groups", "group")]
        return [table for table in tables if table.rows]

    def figures(self, boards: Sequence[Board]) -> tuple[list[Chart], list[Chart]]:
        forest = [forest_plot(self.results, boards)] if boards else []
        return [], [*self._by_condition(), *forest, *self.charts(), *self._by_group(), *self._by_run()]

    def by_row(
        self, name: str, title: str, rows: Mapping[str, Endpoint], caption: str, dashed: Mapping[Entrant, float | None]
    ) -> Iterator[Chart]:
        """Yield a breakdown of the models that have a value in any of the rows."""
        first, panels = next(iter(rows.values())), drawn(self.results)
        entrants = [each for each in panels if not each.is_baseline and any(_has(each, row) for row in rows.values())]
        if entrants and len(rows) > 1:
            axis = self.name_of(first)
            yield breakdown(self.results, entrants, rows, dashed, name=name, title=title, axis=axis, caption=caption)

    def name_of(self, endpoint: Endpoint) -> str:
        """Return an endpoint's heading without its condition or class."""
        return self._plain_headings[endpoint.name, ""]

    def cases(self, most: int) -> Selection:
        rule = self.rule + " A model with several runs shows its first." * (max(self.study.runs.values()) > 1)
        total = len(self.models) * len(self.audit.design.cases)
        return Selection(rule, total, first_of_each(self._outcomes, most, self._case))

    def words_of(self, entrant: Entrant, slot: Slot) -> str:
        """Return the whole reply, and not only the answer that was read from it."""
        stored = self._stored[entrant.name].outputs[slot]
        return blanked(entrant, slot, stored.report or stored.raw or "")

    @cached_property
    def _headlines(self) -> list[Endpoint]:
        """Return the main endpoints of the whole test set under the first condition. Classes have their own figures."""
        plain = [each for each in self.audit.plain_endpoints() if each.headline or self.audit.design.metrics]
        classes = {each.class_name for each in plain} - {""}
        plain = [each for each in plain if not each.class_name or len(classes) == 1] or plain
        found = [replace(each, condition=self.audit.reference_condition) for each in plain]
        found = [each for each in found if any(_has(entrant, each) for entrant in self.models)]
        return [each for each in found if each.better] or found

    @cached_property
    def _main(self) -> list[Endpoint]:
        """Return the first endpoint that each model has. A human reader has no AUROC, and so is compared on another."""
        firsts = {next((each for each in self._headlines if _has(entrant, each)), None) for entrant in self.models}
        return [each for each in self._headlines if each in firsts]

    def _differences(self) -> Iterator[TextTable]:
        """Set each submission, or else the leading model, against every other. The remaining pairs are a detail."""
        names, header = [each.name for each in self.results.entrants], ("Model", "minus", "Measure", *_TESTED)
        leading, others = list[list[str]](), list[list[str]]()
        for main in self._main:
            own = [each for each in self.results.contestants if not each.is_baseline and _has(each, main)]
            leaders = [each.name for each in [each for each in own if each.is_submitted] or own[:1]]
            for endpoint in (replace(main, condition=condition) for condition in self.audit.design.conditions):
                for at, model in enumerate(names):
                    for other in names[at + 1 :]:
                        if contrast := self.study.contrast(endpoint.cell(model), endpoint.cell(other)):
                            row = [model, other, self.title(endpoint), *_tested(endpoint, contrast)]
                            (leading if model in leaders else others).append(row)
        caption = (
            f"Each row is the first model minus the second, on the same items. {_HOW_TESTED.format('--differences')}"
        )
        yield TextTable("Differences between models", caption, header, leading, labels=3)
        yield TextTable("The other pairs of models", caption, header, others, is_detail=True, labels=3)

    def _gaps(self, plural: str, part: str) -> Iterator[TextTable]:
        main = {(endpoint.name, endpoint.class_name): endpoint for endpoint in self._main}
        order, rows = {entrant.name: at for at, entrant in enumerate(self.results.entrants)}, []
        for (key, versus), contrast in self.study.comparisons.differences.items():
            sides, endpoint = [getattr(each, part) for each in (key, versus)], main.get((key.endpoint, key.class_name))
            if endpoint and sides[0] != sides[1] and (part == "group" or not key.group):
                title = self.title(replace(endpoint, condition=key.condition)) if key.group else self._plain(endpoint)
                rows.append([key.model, " minus ".join(sides), title, *_tested(endpoint, contrast)])
        rows.sort(key=lambda row: order[row[0]])
        caption = f"Each row compares two {plural} within one model. {_HOW_TESTED.format('--gaps')}"
        header = ("Model", plural.capitalize(), "Measure", *_TESTED)
        yield TextTable(f"Differences between {plural}", caption, header, rows, (), len(rows) > _MOST_OPEN_ROWS, 3)

    def _plain(self, endpoint: Endpoint) -> str:
        return self.name_of(endpoint) + f", {endpoint.class_name}" * bool(endpoint.class_name)

    def _by_condition(self) -> Iterator[Chart]:
        baseline = next((each for each in self.results.entrants if each.is_baseline), None)
        for number, endpoint in _numbered(self._main):
            rows = {condition: replace(endpoint, condition=condition) for condition in self.audit.design.conditions}
            blind = baseline and baseline.cells[endpoint.key].estimate
            caption = "The dashed line is the blind baseline." * (blind is not None)
            title = f"{self._plain(endpoint)} under each condition"
            yield from self.by_row(f"conditions{number}", title, rows, caption, dict.fromkeys(self.models, blind))

    def _by_group(self) -> Iterator[Chart]:
        groups = self.audit.design.groups()
        caption = (
            "The dashed line is the model's value on the whole test set. Whether two groups differ is in the table of "
            "their differences, and not in whether their lines overlap."
        )
        for number, endpoint in _numbered(self._main if groups else ()):
            rows = {f"{group} ({len(items):,})": replace(endpoint, group=group) for group, items in groups.items()}
            whole = {entrant: entrant.cells[endpoint.key].estimate for entrant in self.models}
            title = f"{self.title(endpoint)} in each group"
            yield from self.by_row(f"groups{number}", title, rows, f"Brackets count items. {caption}", whole)

    def _by_run(self) -> Iterator[Chart]:
        runs = {each: runs_of(each.submission) for each in drawn(self.results) if self.study.runs[each.name] > 1}
        endpoints = [each for each in self._headlines if any(_has(entrant, each) for entrant in runs)][:_MOST_BOARDS]
        if endpoints:
            yield runs_chart(self.results, runs, {self.title(endpoint): endpoint for endpoint in endpoints})

    @cached_property
    def _outcomes(self) -> dict[Entrant, Outcomes]:
        found = {}
        for entrant in self.models:
            submission, run = entrant.submission, self._first_runs[entrant]
            failed: dict[str, dict[str, None]] = {}
            for slot, output in submission.outputs.items():
                if slot.run == run and output.status in FAILURES:
                    failed.setdefault(f"Unread reply ({output.status.replace('_', ' ')})", {})[slot.item] = None
            outputs = outputs_of(submission, self.audit.conditions_of(submission)[0], run)
            answers = {item: output for item, output in outputs.items() if output.status == OK}
            found[entrant] = self._changes(entrant) | {outcome: list(failed[outcome]) for outcome in sorted(failed)}
            found[entrant] |= self.outcomes(entrant, answers)
        return found

    def _changes(self, entrant: Entrant) -> dict[str, Sequence[str]]:
        """Where the study varies the picture, sort the items by whether the answer stays without the right one."""
        if not ((reliance := self.audit.reliance) and (role := reliance.versus(entrant.submission))):
            return {}
        measures, condition = (
            reliance.measures(entrant.submission, self._tabulation.measures[entrant.name]),
            reliance.roles[role],
        )
        same = next(
            its for endpoint, its in measures.items() if (endpoint.name, endpoint.condition) == (SAME, condition)
        )
        first = same.runs[self._first_runs[entrant]] if isinstance(same, OverRuns) else same
        return {
            f"{outcome} under {condition}": [item for item, unit in first.units.items() if unit.tallies[0] == stays]
            for outcome, stays in (("The same answer", 1), ("Another answer", 0))
        }

    @cached_property
    def _first_runs(self) -> dict[Entrant, str]:
        return {entrant: runs_of(entrant.submission)[0] for entrant in self.models}

    def _case(self, entrant: Entrant, item: str) -> tuple[str, Sequence[Pane]]:
        slots = (Slot(item, condition, self._first_runs[entrant]) for condition in self.audit.design.conditions)
        outputs = [output for slot in slots if (output := entrant.submission.outputs.get(slot))]
        panes = [self._pane(entrant, output) for output in outputs[:_MOST_PANES]]
        about = f"{len(panes)} of its {len(outputs)} conditions." * (len(panes) < len(outputs))
        return about, list(chain(filter(None, [self.truth_pane(item)]), panes))

    def _pane(self, entrant: Entrant, output: Output) -> Pane:
        if output.status == OK:
            pane = self.answer_pane(entrant, output)
        elif output.status in _UNREAD:
            remark = f"This reply takes the worst outcome, because {_UNREAD[output.status]}."
            pane = Pane("", pieces_of(self.words_of(entrant, output.slot), ()), remark=remark)
        else:
            # An error's text is not the model's, and may name a host or a key.
            pane = Pane("", remark=f"There is no answer ({output.status.replace('_', ' ')}).")
        if output.slot.condition == SHUFFLED and (
            order := self.audit.design.cases[output.slot.item].shown.get("order")
        ):
            moved = ", ".join(f"{own} as {shown}" for shown, own in zip(sorted(order), order, strict=True))
            pane = pane._replace(facts=[("Shown", moved), *pane.facts])
        return pane._replace(title=output.slot.condition or "The model", slot=output.slot)


def _has(entrant: Entrant, endpoint: Endpoint) -> bool:
    return entrant.cells[endpoint.key].estimate is not None


def _numbered(endpoints: Iterable[Endpoint]) -> Iterator[tuple[str, Endpoint]]:
    """Give each endpoint the end of a file's name. Its own name is the user's, and need not be legal there."""
    return ((f"-{number}" * (number > 1), endpoint) for number, endpoint in enumerate(endpoints, start=1))


def _difference(contrast: Contrast) -> str:
    gap = contrast.difference
    return with_interval(gap.estimate, gap.lower, gap.upper, sign="+")


def _tested(endpoint: Endpoint, contrast: Contrast) -> list[str]:
    reading = _reading(endpoint, contrast, contrast.p_holm)
    return [_difference(contrast), printed_p(contrast.p), printed_p(contrast.p_holm), reading]


def _reading(endpoint: Endpoint, contrast: Contrast, p: float | None) -> str:
    if p is None or p >= LEVEL or not (gap := contrast.difference.estimate):
        return "not shown to differ"
    side = "higher" if gap > 0 else "lower"
    return side if endpoint.better is None else "better" if side == endpoint.better else "worse"
