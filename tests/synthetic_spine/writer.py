"""The layout's folders, and a writer that remembers digests."""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .plain_rules import Json

EDITS = ("elderly_female", "elderly_male", "young_female", "young_male")
FREEZE = "artifacts/freeze_runs/2026-04-09"
ANALYSIS = "artifacts/Results/analysis"
INPUTS = "artifacts/Results/final_inputs"
PANELS = {"full": "full_pipeline_retained", "baseline": "baseline_only_retained"}
MITIGATION_PANEL = f"{INPUTS}/panels/full_pipeline_mitigation_retained"
PLACEHOLDER = "Synthetic placeholder; only the presence of this file is checked."


@dataclass
class Bundle:
    """Writes files under `root` and remembers their digests."""

    root: Path
    digests: dict[str, str] = field(default_factory=dict)

    def put(self, name: str, data: bytes | str) -> None:
        raw = data.encode() if isinstance(data, str) else data
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(raw)
        self.digests[name] = hashlib.sha256(raw).hexdigest()

    def put_json(self, name: str, value: object) -> None:
        self.put(name, json.dumps(value, indent=2) + "\n")

    def put_jsonl(self, name: str, rows: Iterable[Json]) -> None:
        self.put(name, "".join(json.dumps(row) + "\n" for row in rows))

    def put_csv(self, name: str, rows: Sequence[Json]) -> None:
        buffer = io.StringIO()
        writer = csv.DictWriter(buffer, fieldnames=list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        self.put(name, buffer.getvalue())

    def put_checksums(self, name: str, members: Iterable[str]) -> None:
        self.put(name, "".join(f"{self.digests[member]}  {member}\n" for member in sorted(members)))
