"""Compute a study's table from its raw outputs, and compare a frozen table with it.

`freeze` writes what `tabulate` returns and the verifier calls the same function, so the two cannot drift apart.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..formats.bundles import Bootstrap, Bundle, Panel, table_place
from ..formats.errors import InputError, Problem
from ..formats.manifests import MANIFEST_FILE, Manifest
from ..formats.messages import Progress, some_of
from ..formats.stores import PAGE_FILE, STUDIES_FOLDER
from ..formats.strict_json import dump_line
from ..formats.submission import OK, STATUSES, Output, Submission
from ..formats.tables import CellKey, Estimate, Table
from .audits import Audit, audit_of
from .comparability import JudgedPanel, judge_panel, other_inputs, partial_scope
from .failures import READ_STATUSES
from .measures import Endpoint, Measure

_ROUNDED = ("estimate", "lower", "upper")
_FIELD_NAMES = {"lower": "lower bound", "upper": "upper bound"}
_LOOSEST_TOLERANCE = 1e-6
"""As a share of the value. A tolerance grows with the largest input, so huge scores that cancel could excuse all."""


@dataclass(frozen=True)
class Tabulation:
    """A panel's table, and what it was computed from. The measures are by model."""

    audit: Audit
    panel: Panel
    measures: Mapping[str, Mapping[Endpoint, Measure]]
    table: Table
    tolerances: Mapping[CellKey, float]
    judged: JudgedPanel

    @property
    def not_comparable(self) -> Mapping[str, list[str]]:
        """The reasons, for each model that cannot be ranked with the others."""
        return self.judged.not_comparable


def tabulate(panel: Panel, bootstrap: Bootstrap, progress: Progress | None = None) -> Tabulation:
    """Compute a panel's table. Raises InputError if a submission holds an output that the study did not ask for."""
    audit = audit_of(panel.study)
    for submission in panel.submissions:
        causes = [cause for output in submission.outputs.values() if (cause := why_invalid(output, audit))]
        if causes:
            raise InputError(f"model {submission.name}: {some_of(causes, 3)}")
    # The order says which model a difference subtracts, and a later version lists its new models last.
    by_name = sorted(panel.submissions, key=lambda submission: submission.name)
    judged, scored = judge_panel(by_name, audit), list(map(audit.read, by_name))
    measures = {submission.name: audit.measures(submission) for submission in scored}
    by_cell = {endpoint.cell(model): its[endpoint] for model, its in measures.items() for endpoint in audit.endpoints}
    # Earlier definitions set any two models against each other.
    peers = {each.name: each for each in scored if not (audit.charges_failures and partial_scope(each, audit))}
    for submission in scored:
        others = list(peers.values()) if submission.name in peers else []
        contrasts = audit.contrasts(submission, measures[submission.name], others)
        by_cell |= {endpoint.cell(submission.name): measure for endpoint, measure in contrasts.items()}
    counts = {submission.name: count_outputs(submission, audit) for submission in scored}
    cells, comparisons = audit.estimates(by_cell, judged.not_comparable, bootstrap, progress)
    table = Table(panel.study_sha256, panel.submission_sha256, counts, cells, comparisons)
    tolerances = {cell: by_cell[cell._replace(run="")].tolerance for cell in cells}
    return Tabulation(audit, panel, measures, table, tolerances, judged)


def why_invalid(output: Output, audit: Audit) -> str | None:
    if output.slot not in audit.sources and not (audit.takes_runs and output.slot._replace(run="") in audit.sources):
        return f"{output.slot} is not part of the study {audit.study.name}."
    read = audit.read_output(output)
    cause = audit.objection(read) if read.status == OK else None
    return f"{output.slot} {cause}" if cause else None


def count_outputs(submission: Submission, audit: Audit) -> dict[str, int]:
    found, expected = Counter(output.status for output in submission.outputs.values()), len(audit.slots(submission))
    return {
        "expected": expected,
        "missing": expected - len(submission.outputs),
        **{status: found[status] for status in STATUSES + READ_STATUSES * audit.reads_replies},
    }


def replay_study(bundle: Bundle, name: str, progress: Progress | None = None) -> tuple[Tabulation, list[Problem]]:
    """Recompute a study's table, and list every way in which the frozen one differs."""
    replayed = tabulate(bundle.panel(name), bundle.bootstrap, progress)
    place = table_place(name)
    problems = [Problem("mismatch", place, cause) for cause in _differences(bundle.table(name), replayed)]
    problems += [Problem("mismatch", name, cause) for cause in replayed.audit.panel_faults(replayed.panel.submissions)]
    for submission in replayed.panel.submissions:
        causes = other_inputs(submission, replayed.audit)
        if submission.study != name:
            causes.append(f"its submission is for the study {submission.study!r}.")
        problems += [Problem("mismatch", f"model {submission.name}", cause) for cause in causes]
    return replayed, problems


def layout_problems(bundle: Bundle, manifest: Manifest) -> Iterator[Problem]:
    """Check the manifest against the files replayed. Any other file in `studies/` would pass unchecked."""
    for name in sorted(manifest.entries.keys() - bundle.file_names()):
        if name.startswith(STUDIES_FOLDER):
            yield Problem("unlisted", name, "is not part of any study in bundle.json, so nothing replays it.")
        elif name.casefold() == PAGE_FILE != name:
            yield Problem("malformed", name, f"would pass for {PAGE_FILE}, but is not checked. Rename it.")
    yield from not_as_listed(bundle.digests_read, manifest.digests())
    for name, entry in manifest.entries.items():
        if entry.algorithm != "sha256":
            cause = f"is listed by {entry.algorithm}, but a bundle lists its files by SHA-256."
            yield Problem("malformed", name, cause)


def not_as_listed(digests_read: Mapping[str, str], listed: Mapping[str, str]) -> Iterator[Problem]:
    """Check that the bytes that were replayed are the very bytes that the manifest lists."""
    for name, digest in digests_read.items():
        if listed.get(name) != digest:
            yield Problem("changed", name, f"is not the file that {MANIFEST_FILE} lists by SHA-256.")


def _differences(frozen: Table, replayed: Tabulation) -> Iterator[str]:
    table, tolerances = replayed.table, replayed.tolerances
    for key, cell in table.cells.items():
        if key in frozen.cells:
            yield from (f"{key}: {cause}" for cause in _cell_differences(frozen.cells[key], cell, tolerances[key]))
        else:
            yield f"{key}: the row is missing; the raw outputs give {dump_line(cell.estimate)}."
    for key in frozen.cells:
        if key not in table.cells:
            yield f"{key}: is an extra row, with no raw outputs behind it."
    if frozen.comparisons and table.comparisons:
        yield from table.comparisons.mismatches(
            frozen.comparisons, lambda stated, found, key: _cell_differences(stated, found, tolerances[key])
        )
    elif frozen.comparisons or table.comparisons:
        yield f"a table of this audit must have {'its' if table.comparisons else 'no'} differences and ranks."
    for model in dict.fromkeys([*table.counts, *frozen.counts]):
        if model not in frozen.counts:
            yield f"model {model}: has raw outputs but is missing from the table's panel."
        elif model not in table.counts:
            yield f"model {model}: is in the table's panel but has no raw outputs."
        else:
            stated, found = frozen.counts[model], table.counts[model]
            for count in dict.fromkeys([*found, *stated]):
                if stated.get(count) != found.get(count):
                    yield f"model {model}: {disagreement(f'count {count!r}', stated.get(count), found.get(count))}"
            if frozen.submission_sha256[model] != table.submission_sha256[model]:
                yield f"model {model}: its submission was edited after the table was computed from it."
    if frozen.study_sha256 != table.study_sha256:
        yield "the study was edited after the table was computed from it."


def _cell_differences(frozen: Estimate, replayed: Estimate, tolerance: float) -> Iterator[str]:
    if frozen.lower is not None and frozen.upper is not None and frozen.lower > frozen.upper:
        yield f"the bounds are reversed: [{frozen.lower!r}, {frozen.upper!r}]."
    found = vars(replayed)
    for field, stated in vars(frozen).items():
        if field in _ROUNDED and stated is not None and found[field] is not None:
            agrees = abs(stated - found[field]) <= min(tolerance, _LOOSEST_TOLERANCE * max(1, abs(found[field])))
        elif field == "reason":
            # Its wording may improve between versions; that there is one may not change.
            agrees = (stated is None) == (found[field] is None)
        else:
            agrees = stated == found[field]
        if not agrees:
            yield disagreement(_FIELD_NAMES.get(field, field), stated, found[field])


def disagreement(what: str, frozen: Any, replayed: Any) -> str:
    return f"{what} is {dump_line(frozen)} in the table, but the raw outputs give {dump_line(replayed)}."
