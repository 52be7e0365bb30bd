"""What an audit adds to its leaderboard and forest plot in the report. `AUDITS` names each audit's `Presenter`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pkgutil import resolve_name
from types import MappingProxyType
from typing import NamedTuple

from ....formats.strict_json import dump_line
from ....formats.submission import Slot
from ....generation.pixels import Pixels
from ....scoring.audits import parts_of
from ....scoring.measures import Endpoint
from ....scoring.text_tables import TextTable
from ....verification.study_results import Entrant, StudyResults
from ...paper import Paper
from ...typesetting import PaperTable
from ..boards import Board, board_of
from ..cases import Pane, Selection, blanked, first_of_each, pieces_of, unanswered
from ..figures import Chart, forest_plot
from ..pictures import ImageCopy
from ..plain_text import clipped

_MOST_PANES = 6


class Verdict(NamedTuple):
    """What the page opens with, in place of a model's rank."""

    title: str
    sentences: Sequence[str]
    table: PaperTable | None = None
    """It stands in place of the model's ranks."""


class Presenter:
    """The plain presentation, which serves an audit that has none of its own."""

    question = "How do the models compare when each is given the same items?"
    sources_are = "patients, or else images"
    diagnoses: Mapping[str, str] = MappingProxyType({})
    """What each of the audit's diagnoses means, in a clinician's words."""
    paper: Paper | None = None
    """The findings, tables and methods that stand in place of the leaderboards."""

    def __init__(self, results: StudyResults) -> None:
        self.results = results

    def title(self, endpoint: Endpoint) -> str:
        return endpoint.key

    def boards(self) -> list[Board]:
        """Rank the models on each main endpoint. The page opens with a submission's place on the first few."""
        return [board_of(self.results, endpoint, self.title(endpoint)) for endpoint in self.results.headline]

    def featured(self) -> Sequence[Entrant]:
        """Return the reader's own models, with which the page opens."""
        return self.results.submitted

    def verdict(self, entrant: Entrant) -> Verdict | None:
        if not (entrant.diagnosis and (verdict := entrant.diagnosis.verdict)):
            return None
        return Verdict(
            verdict.capitalize(), [self.diagnoses.get(verdict, ""), f"Because: {entrant.diagnosis.because}."]
        )

    def standing(self, entrant: Entrant) -> list[str]:
        """Return the sentences that a submission's author should read first, beside its rank."""
        return []

    def figures(self, boards: Sequence[Board]) -> tuple[list[Chart], list[Chart]]:
        """Return the charts that stand above the tables, and those below."""
        own = list(self.charts())
        return [*own[:1], *([forest_plot(self.results, boards)] if boards else [])], own[1:]

    def charts(self) -> Iterator[Chart]:
        """Yield further charts. The first stands above the leaderboard, and the others below."""
        yield from ()

    def text_tables(self) -> Sequence[TextTable]:
        """Further tables, which stand right below the leaderboard."""
        return ()

    def cases(self, most: int) -> Selection:
        items = {entrant: {slot.item for slot in entrant.submission.answers()} for entrant in self.results.entrants}
        chosen = first_of_each({e: {"Answered": list(its)} for e, its in items.items()}, most, self._outputs)
        return Selection("For each model, its first answered item by name.", sum(map(len, items.values())), chosen)

    def pictures(self, copy: ImageCopy, slots: Collection[Slot]) -> Iterator[tuple[Slot, Pixels]]:
        """Yield the picture that a model was shown for each slot that had one. The slots come sorted, with no run."""
        return iter(())

    def _outputs(self, entrant: Entrant, item: str) -> tuple[str, Sequence[Pane]]:
        outputs, panes = [output for slot, output in entrant.submission.outputs.items() if slot.item == item], []
        for output in outputs[:_MOST_PANES]:
            title = output.slot.condition or "Output"
            if (pane := unanswered(title, output)) is None:
                read = {key: value for key, value in entrant.audit.evidence(output).items() if key != "report"}
                facts = [(key, clipped(dump_line(value), 300)) for key, value in read.items()]
                pane = Pane(title, pieces_of(blanked(entrant, output.slot, output.report or ""), ()), facts)
            panes.append(pane._replace(slot=output.slot))
        return f"{len(panes)} of its {len(outputs)} outputs.", panes


def presenter_of(results: StudyResults) -> Presenter:
    return resolve_name(parts_of(results.audit.study).figures)(results)
