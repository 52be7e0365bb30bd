"""Rebuild a submission from the items of its `score.json`, whose own totals and ranks are never shown."""

from collections.abc import Iterable
from itertools import count

from ...formats.strict_json import Node
from ...formats.submission import LABELS, OK, Output, Slot, Submission, name_beside, parse_output
from ...formats.tables import Estimate
from ...importers.masking import without_paths
from ...scoring.audits import Audit
from ...scoring.failures import READ_STATUSES
from ...scoring.measures import Endpoint
from ...scoring.replay import Tabulation, why_invalid

UNCHECKED_COUNTS = "its BLEU and ROUGE rest on counts in the score file, which cannot be checked here."
OTHER_RESAMPLES = "its score file was made with other resamples. The intervals here use the bundle's."

_KEPT = ("item", "status", "report", "values", "metrics", "metadata")


def named_apart(scores: Iterable[Node], panel: Tabulation) -> dict[str, Node]:
    """Return the score files by their models' names, which are made to differ from each other and from the panel's."""
    named: dict[str, Node] = {}
    for score in scores:
        own = name_beside(without_paths(score["model"]["name"].text()), panel.measures)
        candidates = (own + f" ({number})" * (number > 1) for number in count(1))
        named[next(name for name in candidates if name not in named and name not in panel.measures)] = score
    return named


def submission_in(score: Node, name: str, audit: Audit) -> Submission:
    outputs = (_output_of(item, audit) for item in score["items"].elements() if item["status"].value != "missing")
    return Submission(
        audit.study.name, score["model"].mapping() | {"name": name}, {each.slot: each for each in outputs}
    )


def cells_by_model(tabulation: Tabulation) -> dict[str, dict[str, Estimate]]:
    """Return each model's cells by endpoint key, as an `Entrant` has them."""
    found: dict[str, dict[str, Estimate]] = {name: {} for name in tabulation.measures}
    for (model, name, condition, class_name, group, run), cell in tabulation.table.cells.items():
        found[model][Endpoint(name, condition, None, "", class_name=class_name, group=group, run=run).key] = cell
    return found


def _output_of(item: Node, audit: Audit) -> Output:
    slot = Slot(item["item"].text(), item["condition"].text(blank=True), item.get("run", "").text(blank=True))
    # Labels that a rule gave are found again; only a neural labeller's are kept.
    kept = (*_KEPT, *([LABELS] if LABELS in audit.computed_by else []))
    record = {key: value for key, value in item.mapping().items() if key in kept and value is not None}
    is_read = (status := record.get("status")) in READ_STATUSES
    output = Output(slot, str(status)) if is_read else parse_output(Node(record, item.place))._replace(slot=slot)
    if output.status != OK and item.get("reply").value is not None:
        output = output._replace(raw=item["reply"].text(blank=True))
    if cause := why_invalid(output, audit):
        item.fail(cause)
    return output
