"""Write a run's submissions from its journal, one record at a time, so that the replies need not fit in memory."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ...formats.messages import counted, some_of
from ...formats.strict_json import read_json
from ...formats.submission import SUBMISSION_FILE, Submission, parse_submission
from ...formats.writing import stream_json, write_file
from ...spinefairbench.submissions import to_spinefairbench
from ..run_folders import UNSHARDED
from .journal import OUTPUTS_FILE, Journal

_PROMPT_SETTINGS = ("prompt", "findings_first")


class Outcome(NamedTuple):
    """What a finished command has to tell its user."""

    submission: Path
    statuses: Counter[str]
    """The statuses of all repeats as scoring will read them, so `refused` and `unreadable` are apart from `ok`."""
    repeats: int
    first_error: str | None
    warnings: list[str]


def write_submissions(journal: Journal) -> Outcome:
    """Write the first repeat as `submission.json`, and each later one as a submission of its own."""
    run = journal.description
    assert run is not None
    model, versions = dict(run.model), journal.served_by()
    if run.name and run.name != model["name"]:
        model |= {"name": run.name, "id": model["name"]}
    if versions:
        model["revision"] = ", ".join(versions)
    raised = {"max_new_tokens_raised_to": limit} if (limit := journal.raised_limit()) else {}
    required = {"settings": {**run.settings, **raised}, "environment": run.environments[0]}
    optional = {"later_environments": run.environments[1:], "shard": run.shard != UNSHARDED and str(run.shard)}
    path = journal.folder / (OUTPUTS_FILE if run.scope else SUBMISSION_FILE)
    for repeat in range(1, run.repeats + 1):
        if repeat > 1 and run.slots and not journal.count(repeat):
            continue
        given = {key: value for key, value in {**optional, "repeat": repeat > 1 and repeat}.items() if value}
        header = Submission(run.study, model, {}, run.inputs, required | given).to_json()
        results = (each.output.to_json() for each in journal.records(repeat))
        file = path if repeat == 1 else path.with_name(f"submission-repeat-{repeat}.json")
        write_file(file, stream_json(header, results))
    warnings: list[str] = []
    if run.scope:
        path = _write_for_release(path, run.scope, warnings)
    if len(versions) > 1:
        warnings.append(f"The server answered with several models: {', '.join(versions)}. Each result names its own.")
    if (missing := (run.slots or 0) * run.repeats - journal.count()) > 0:
        flags = f"--conditions {','.join(run.conditions)}" + f" --repeats {run.repeats}" * (run.repeats > 1)
        flags += f" --limit {run.limit}" if run.limit else ""
        warnings.append(f"The run lacks {counted(missing, 'result')} that an earlier command asked for. Give {flags}.")
    failed = (record := journal.first_error()) and record.output
    example = f"{failed.slot} ({(failed.raw or failed.report or '')[:300]})" if failed else None
    return Outcome(path, journal.statuses(), run.repeats, example, warnings)


def _write_for_release(outputs: Path, scope: str, warnings: list[str]) -> Path:
    """Write the submission in SpineFairBench's format, which has no statuses and so holds only complete pairs."""
    submission = parse_submission(read_json(outputs), str(outputs))
    document = to_spinefairbench(submission, scope)
    results = document.pop("results")
    if not results:
        warnings.append(f"No pair has both its reports, so there is no {SUBMISSION_FILE} to score.")
        return outputs
    if lacking := sorted({slot.item for slot in submission.outputs} - {result["pair_id"] for result in results}):
        warnings.append(
            f"{SUBMISSION_FILE} leaves out {counted(len(lacking), 'pair')} without both reports "
            f"({some_of(lacking, 3)}), so `score` may need --allow-partial. {outputs.name} has every status."
        )
    # A release's scorer checks no prompt, but copies `model` into its result, so a changed prompt is noted there.
    document["model"] |= {key: value for key, value in submission.run["settings"].items() if key in _PROMPT_SETTINGS}
    header = {**document, "run": dict(submission.run), "inputs": submission.inputs.to_json(), "results": []}
    write_file(path := outputs.with_name(SUBMISSION_FILE), stream_json(header, results))
    return path
