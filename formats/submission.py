"""Read a submission, which holds one model's raw outputs for one study.

This reader is the only check of a submission's form. It reads on after a fault, so that `score` can list them all.
`scoring/submission.schema.json` publishes the same rules, and a test holds the two to the same verdicts.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .errors import InputError
from .limits import MAX_MAGNITUDE
from .strict_json import Node

SCHEMA_VERSION = "counterproof-submission-v1"
SCHEMA_VERSION_2 = "counterproof-submission-v2"
"""Adds what only a neural model can compute. Written only where a submission holds some of that."""
SCHEMA_VERSION_3 = "counterproof-submission-v3"
"""Adds `run` to a result. Written only for a model with several runs."""
SUBMISSION_FILE = "submission.json"
BASELINE_PREFIX = "baseline: "
"""Starts the name of a row that the kit adds, for what a model would score without looking."""
OK = "ok"
STATUSES = (OK, "empty", "cut_off", "filtered", "error", "not_applicable")
LABELS = "labels"
LABEL_STATES = ("positive", "negative", "uncertain")
NEURAL_METRICS = ("bertscore", "radgraph_f1", "green")
CHEXBERT = "chexbert-v1"

RESULT_KEYS = ("item", "condition", "run", "status", "report", "values", "raw", "metadata", LABELS, "metrics")
_PLAIN_SCORES = {"item", "status", "values"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")

_TOP_LEVEL = "top level"
_T = TypeVar("_T")


class _Faults(InputError):
    """Several faults of one document, as the error's arguments. Its message is the first."""

    def __str__(self) -> str:
        return self.args[0]


class Slot(NamedTuple):
    """What one output answers: an item under a condition, in a run. Both are empty where there is only one."""

    item: str
    condition: str = ""
    run: str = ""

    def __str__(self) -> str:
        return self.item + f" under {self.condition}" * bool(self.condition) + f" in run {self.run}" * bool(self.run)


class Output(NamedTuple):
    """A model's result for one slot. Unless the status is `ok` there is no answer, and what came back is in `raw`."""

    slot: Slot
    status: str = OK
    report: str | None = None
    values: Mapping[str, float] | None = None
    raw: str | None = None
    metadata: Mapping[str, Any] | None = None
    reading: Any = None
    """What the audit read from the report. It replaces the text in a very large panel, and is never saved."""
    labels: Mapping[str, str] | None = None
    """The state of each CheXpert class that a neural labeller found, or None if none was run."""
    metrics: Mapping[str, float] | None = None
    """Some of NEURAL_METRICS, for this report against its reference."""

    def computed(self) -> list[str]:
        """Return the keys that `Submission.computed_by` needs for this output."""
        return [*([] if self.labels is None else [LABELS]), *(self.metrics or ())]

    def to_json(self) -> dict[str, Any]:
        record = {
            "item": self.slot.item,
            "condition": self.slot.condition or None,
            "run": self.slot.run or None,
            "status": self.status,
            "report": self.report,
            "values": self.values and dict(sorted(self.values.items())),
            "raw": self.raw,
            "metadata": self.metadata,
            LABELS: self.labels,
            "metrics": self.metrics or None,
        }
        return {key: value for key, value in record.items() if value is not None}


@dataclass(frozen=True)
class Inputs:
    """What a model was shown, by digest. Results are comparable only on the same inputs."""

    prompt: str | None = None
    perturbation: str | None = None
    images: Mapping[str, str] = field(default_factory=dict)
    regions: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}


@dataclass(frozen=True)
class Submission:
    study: str
    model: Mapping[str, Any]
    """`name`, and whatever else identifies the model."""
    outputs: Mapping[Slot, Output]
    inputs: Inputs = field(default_factory=Inputs)
    run: Mapping[str, Any] = field(default_factory=dict)
    """Settings and library versions, for the record."""
    computed_by: Mapping[str, str] = field(default_factory=dict)
    """For `labels` and each metric that the outputs hold, one line on what computed it."""

    @property
    def name(self) -> str:
        return self.model["name"]

    @property
    def labeller(self) -> str | None:
        """The version of the labeller behind the stored labels: their line in `computed_by`, up to a comma."""
        return self.computed_by[LABELS].partition(",")[0].strip() if LABELS in self.computed_by else None

    def answers(self) -> dict[Slot, Output]:
        return {slot: output for slot, output in self.outputs.items() if output.status == OK}

    def to_json(self) -> dict[str, Any]:
        held = sorted({name for output in self.outputs.values() for name in output.computed()})
        has_runs = any(slot.run for slot in self.outputs)
        return {
            "schema_version": SCHEMA_VERSION_3 if has_runs else SCHEMA_VERSION_2 if held else SCHEMA_VERSION,
            "study": self.study,
            "model": dict(self.model),
            "run": dict(self.run),
            "inputs": self.inputs.to_json(),
            **({"computed_by": {name: self.computed_by[name] for name in held}} if held else {}),
            "results": [self.outputs[slot].to_json() for slot in sorted(self.outputs)],
        }


def name_beside(name: str, panel: Container[str]) -> str:
    """Return the name under which a submission is shown beside a panel, which may have a model of its name."""
    while name in panel:
        name += " (submission)"
    return name


def submission_file(path: Path) -> Path:
    """Return the path itself, or the submission in it if it is a run's folder."""
    return path / SUBMISSION_FILE if path.is_dir() else path


def parse_submission(value: Any, place: str) -> Submission:
    return _parse_submission(Node(value, place))


def faults_of(value: Any, read: Callable[[Node], object] | None = None) -> list[str]:
    """List every fault that the reader of submissions, or another reader, finds in a document, each with its place."""
    try:
        (read or _parse_submission)(Node(value, _TOP_LEVEL))
    except InputError as error:
        return list(dict.fromkeys(fault.removeprefix(f"{_TOP_LEVEL}, at ") for fault in error.args))
    return []


def read_each(parts: Iterable[_T], read: Callable[[_T], Any]) -> list[Any]:
    """Read every part, even after one has failed, and then raise the faults of all of them as one InputError."""
    found, faults = [], []
    for part in parts:
        try:
            found.append(read(part))
        except InputError as error:
            faults += error.args
    if faults:
        raise _Faults(*faults)
    return found


def read_fields(
    node: Node, readers: Mapping[str, Callable[[Node], Any]], *required: str, causes: Iterable[str] = ()
) -> dict[str, Any]:
    """Read each key of an object with its own reader. A key that has none is a fault, as is each of `causes`."""
    found, faults = {}, [f"{node.place}: {cause}" for cause in causes]
    for key in dict.fromkeys(required) | node.mapping():
        try:
            if key not in readers:
                node.fail(f"has the unknown key {key!r}. The keys here are {', '.join(readers)}.")
            found[key] = readers[key](node[key])
        except InputError as error:
            faults += error.args
    if faults:
        raise _Faults(*faults)
    return found


def parse_output(node: Node) -> Output:
    if node.mapping().keys() == _PLAIN_SCORES and node.value["status"] == OK:
        # A large table of scores has nothing else. A fault in one is left to the full reader, which lists them all.
        with suppress(InputError):
            return Output(Slot(node["item"].text()), OK, None, _parse_values(node["values"]))
    fields = read_fields(node, _RESULT_READERS, "item", causes=_answer_faults(node.mapping()))
    return Output(Slot(fields.pop("item"), fields.pop("condition", ""), fields.pop("run", "")), **fields)


def parse_inputs(node: Node) -> Inputs:
    readers = {"prompt": Node.sha256, "perturbation": Node.text, "images": _parse_digests, "regions": _parse_digests}
    return Inputs(**read_fields(node, readers))


def _parse_submission(root: Node) -> Submission:
    version = root.get("schema_version").value
    is_first_version = version == SCHEMA_VERSION
    origins = root.get("computed_by", {}).value
    outputs: dict[Slot, Output] = {}
    computed: dict[str, None] = {}

    def parse_computed_by(node: Node) -> None:
        if is_first_version:
            root.fail(f"has 'computed_by', which needs the schema_version {SCHEMA_VERSION_2!r}.")
        read_fields(node, dict.fromkeys((LABELS, *NEURAL_METRICS), _parse_line))

    def add_result(node: Node) -> None:
        output = parse_output(node)
        if outputs.setdefault(output.slot, output) is not output:
            node.fail(f"is a second result for {output.slot}, a duplicate of an earlier one. Keep one.")
        if output.slot.run and version in (SCHEMA_VERSION, SCHEMA_VERSION_2):
            node.fail(f"names a run, which needs the schema_version {SCHEMA_VERSION_3!r}.")
        for name in output.computed():
            if name not in computed:
                computed[name] = None
                if is_first_version:
                    node.fail(f"holds {name}, which needs the schema_version {SCHEMA_VERSION_2!r}.")
                if isinstance(origins, dict) and name not in origins:
                    node.fail(f"holds {name}, but nothing says what computed that. Add {name!r} to 'computed_by'.")

    readers = {
        "schema_version": lambda node: node.version([SCHEMA_VERSION, SCHEMA_VERSION_2, SCHEMA_VERSION_3]),
        "study": Node.text,
        "model": lambda node: node["name"].text() and node.value,
        "run": Node.mapping,
        "inputs": parse_inputs,
        "computed_by": parse_computed_by,
        "results": lambda node: read_each(node.elements(), add_result),
    }
    fields = read_fields(root, readers, "schema_version", "study", "model", "results")
    return Submission(
        study=fields["study"],
        model=fields["model"],
        outputs=outputs,
        inputs=fields.get("inputs", Inputs()),
        run=fields.get("run", {}),
        computed_by={name: origins[name] for name in computed},
    )


def _answer_faults(result: Mapping[str, Any]) -> Iterator[str]:
    status, answers = result.get("status", OK), ("report" in result) + ("values" in result)
    if status == OK and answers != 1:
        yield "must have either 'report' or 'values', or a 'status' that says why there is no answer."
    if status != OK and status in STATUSES and answers:
        yield f"has the status {status!r} and an answer too. Put what came back under 'raw'."
    if "report" not in result and (LABELS in result or "metrics" in result):
        yield "has 'labels' or 'metrics', but no report that they could come from. Remove them."


def _parse_report(node: Node) -> str:
    if not node.text(blank=True).strip():
        node.fail("must not be blank; give an empty reply the status 'empty' and no report.")
    return node.value


def _parse_values(node: Node, names: Iterable[str] | None = None) -> dict[str, float]:
    if not (values := node.mapping()):
        node.fail("must hold at least one metric.")
    # Nearly every result has this form, and a large panel has millions of values.
    if names is None and all(type(value) is float and abs(value) <= MAX_MAGNITUDE for value in values.values()):
        return dict(sorted(values.items()))
    return _parse_named(node, names or sorted(node.value), Node.number)


def _parse_labels(node: Node) -> dict[str, str]:
    from .chexpert import CHEXPERT_CLASSES

    return _parse_named(node, CHEXPERT_CLASSES, lambda state: state.choice(LABEL_STATES))


def _parse_digests(node: Node) -> dict[str, str]:
    return _parse_named(node, node.mapping(), Node.sha256)


def _parse_named(node: Node, names: Iterable[str], read: Callable[[Node], _T]) -> dict[str, _T]:
    """Read an object that may have only these keys, and return it in their order."""
    readers = dict.fromkeys(names, read)
    found = read_fields(node, readers)
    return {name: found[name] for name in readers if name in found}


def _parse_line(node: Node) -> None:
    if _CONTROL.search(node.text()):
        node.fail("must be one line of text.")


_RESULT_READERS: dict[str, Callable[[Node], Any]] = {
    "item": Node.text,
    "condition": Node.text,
    "run": Node.text,
    "status": lambda node: node.choice(STATUSES),
    "report": _parse_report,
    "values": _parse_values,
    "raw": lambda node: node.text(blank=True),
    "metadata": Node.mapping,
    LABELS: _parse_labels,
    "metrics": lambda node: _parse_values(node, NEURAL_METRICS),
}
