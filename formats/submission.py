"""A submission: one model's raw outputs for one study.

`scoring/submission.schema.json` publishes the same rules. This reader exists because the verifier
cannot import jsonschema; a test holds the two to the same verdicts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .fields import Node

SCHEMA_VERSION = "counterproof-submission-v1"
SUBMISSION_FILE = "submission.json"
OK = "ok"
STATUSES = (OK, "empty", "cut_off", "filtered", "error", "not_applicable")


class Slot(NamedTuple):
    """What one output answers: an item under a condition (empty where the audit has none)."""

    item: str
    condition: str = ""

    def __str__(self) -> str:
        return f"{self.item} under {self.condition}" if self.condition else self.item


class Output(NamedTuple):
    """Only an `ok` output is scored. Any other keeps its status, and what came back stays in `raw`."""

    slot: Slot
    status: str = OK
    report: str | None = None
    values: Mapping[str, float] | None = None
    raw: str | None = None
    metadata: Mapping[str, Any] | None = None
    reading: Any = None
    """What the audit read from the report, kept in its place where a panel is too large to hold. Never stored."""

    def to_json(self) -> dict[str, Any]:
        record = {
            "item": self.slot.item,
            "condition": self.slot.condition or None,
            "status": self.status,
            "report": self.report,
            "values": self.values,
            "raw": self.raw,
            "metadata": self.metadata,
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

    @property
    def name(self) -> str:
        return self.model["name"]

    def answers(self) -> dict[Slot, Output]:
        return {slot: output for slot, output in self.outputs.items() if output.status == OK}

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "study": self.study,
            "model": dict(self.model),
            "run": dict(self.run),
            "inputs": self.inputs.to_json(),
            "results": [self.outputs[slot].to_json() for slot in sorted(self.outputs)],
        }


def submission_file(path: Path) -> Path:
    """A run's folder stands for the submission in it."""
    return path / SUBMISSION_FILE if path.is_dir() else path


def parse_submission(value: Any, place: str) -> Submission:
    root = Node(value, place)
    root["schema_version"].version([SCHEMA_VERSION])
    root.only("schema_version", "study", "model", "run", "inputs", "results")
    root["model"]["name"].text()
    outputs: dict[Slot, Output] = {}
    for node in root["results"].elements():
        output = parse_output(node)
        if output.slot in outputs:
            node.fail(f"is a second result for {output.slot}. Keep one.")
        outputs[output.slot] = output
    return Submission(
        study=root["study"].text(),
        model=root["model"].mapping(),
        outputs=outputs,
        inputs=_parse_inputs(root.get("inputs", {})),
        run=root.get("run", {}).mapping(),
    )


def parse_output(node: Node) -> Output:
    keys = node.only("item", "condition", "status", "report", "values", "raw", "metadata").mapping()
    status = node.get("status", OK).choice(STATUSES)
    answers = ("report" in keys) + ("values" in keys)
    if status == OK and answers != 1:
        node.fail("must have either 'report' or 'values', or a 'status' that says why there is no answer.")
    if status != OK and answers:
        node.fail(f"has the status {status!r} and an answer too. Put what came back under 'raw'.")
    if "values" in keys and not node["values"].mapping():
        node["values"].fail("must hold at least one metric.")
    return Output(
        slot=Slot(node["item"].text(), node["condition"].text() if "condition" in keys else ""),
        status=status,
        report=node["report"].text() if "report" in keys else None,
        values={k: v.number() for k, v in sorted(node["values"].entries())} if "values" in keys else None,
        raw=node["raw"].text(blank=True) if "raw" in keys else None,
        metadata=node["metadata"].mapping() if "metadata" in keys else None,
    )


def _parse_inputs(node: Node) -> Inputs:
    keys = node.only("prompt", "perturbation", "images", "regions").mapping()
    return Inputs(
        prompt=node["prompt"].sha256() if "prompt" in keys else None,
        perturbation=node["perturbation"].text() if "perturbation" in keys else None,
        images={name: digest.sha256() for name, digest in node.get("images", {}).entries()},
        regions={name: digest.sha256() for name, digest in node.get("regions", {}).entries()},
    )
