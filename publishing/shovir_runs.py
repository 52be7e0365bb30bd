"""SHOVIR's command line: make a study from its annotation file, and write the answers where its runner would."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ..formats.conditions import BASELINE, Condition, choose_conditions
from ..formats.errors import UsageError
from ..formats.files import read_bytes, sha256_hex
from ..formats.messages import Progress
from ..formats.occlusion import parse_design
from ..formats.shovir_outputs import RUN_SUFFIX
from ..formats.strict_json import content_digest, read_json
from ..formats.study import read_study
from ..formats.submission import parse_submission
from ..formats.writing import dump_json, write_file
from ..generation.occlusion.studies import init_occlusion
from ..generation.run_folders import RUN_FILE, STUDY_FOLDER, lock_folder
from .radscore import answer_row

_ORIGIN_FILE = ".study-origin.json"


@dataclass(frozen=True, kw_only=True)
class ShovirRun:
    """Each field is the flag of the same name."""

    model: str
    data_json: Path
    data: Path
    experiment: str
    output: Path | None
    output_dir: Path
    output_experiment: str | None
    prompt_label: str
    single_prompt_baseline: bool
    max_images: int | None
    protocol: str
    seed: int

    @property
    def condition(self) -> Condition:
        return choose_conditions([self.experiment])[0]

    @property
    def answers_file(self) -> Path | None:
        """The file of answers in SHOVIR's format, or None if `--output` names an ordinary run's folder."""
        if self.output:
            return self.output if self.output.suffix.lower() in (".json", ".jsonl") else None
        kind, percent = self.condition
        experiment = Path(kind) if percent is None else Path(kind, f"p{percent:02}")
        if self.single_prompt_baseline:
            experiment = Path(f"{BASELINE}_SP")
        name = f"{_file_name(self.model)}_{_file_name(self.prompt_label)}_seed={self.seed}.json"
        return self.output_dir / (self.output_experiment or experiment) / _dataset_name(self.data) / name

    @property
    def folder(self) -> Path:
        return self.answers_file.with_suffix(RUN_SUFFIX) if self.answers_file else self.output or Path()

    def study(self, progress: Progress | None) -> Path:
        """Return the study. It is made once, in the run's folder, so that resuming opens no image again."""
        if self.answers_file and self.answers_file.exists() and not (self.folder / RUN_FILE).exists():
            raise UsageError(f"{self.answers_file}: already exists and will not be overwritten. Choose another output.")
        study, record = self.folder / STUDY_FOLDER, self.folder / _ORIGIN_FILE
        files = sorted(self.data_json.glob("*.json")) if self.data_json.is_dir() else [self.data_json]
        origin = {
            "--data-json": content_digest([sha256_hex(read_bytes(file)) for file in files]),
            "--max-images": self.max_images,
            "--protocol": self.protocol,
            "--seed": self.seed,
        }
        with lock_folder(self.folder):
            if not study.exists():
                write_file(record, dump_json(origin))
                self.make_study(study, progress)
            earlier = read_json(record) if record.exists() else {}
        changed = [flag for flag in origin if earlier.get(flag) != origin[flag]]
        # SHOVIR's file does not name its experiment, so it can hold only one.
        if self.answers_file and self.condition not in parse_design(read_study(study)).conditions:
            changed.append("--experiment")
        if changed:
            raise UsageError(
                f"{self.folder}: holds a run with another {' and '.join(changed)}. Repeat its command, or choose a new "
                "output."
            )
        return study

    def make_study(self, folder: Path, progress: Progress | None) -> Path:
        choices = {"max_images": self.max_images, "protocol": self.protocol, "seed": self.seed}
        init_occlusion(
            self.data_json,
            self.data,
            folder,
            conditions=[self.experiment],
            split="all",  # as SHOVIR runs its files
            keep_unboxed=True,
            progress=progress,
            **choices,
        )
        return folder

    def write_answers(self, submission: Path) -> list[str]:
        """Write the answers alone, since SHOVIR's format has no statuses. Return what to tell the user."""
        if self.answers_file is None:
            return []
        outputs = parse_submission(read_json(submission), str(submission)).answers()
        views = parse_design(read_study(self.folder / STUDY_FOLDER)).views()
        rows = [answer_row(view, outputs[view.slot].report or "") for view in views if view.slot in outputs]
        if not rows:
            return []
        write_file(self.answers_file, dump_json(rows))
        return [f"Wrote the {len(rows):,} answers among them to {self.answers_file}, in SHOVIR's format."]


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.=-]", "_", text.replace("/", "__"))[-100:].strip(".")


def _dataset_name(images: Path) -> str:
    """Guess the dataset as SHOVIR does: the folder before a version, else the one after `data`, else the parent."""
    parts = images.absolute().parts[1:]
    pairs = list(pairwise(parts))
    before_version = [first for first, second in pairs if re.fullmatch(r"[0-9]+(\.[0-9]+)+", second)]
    after_data = [second for first, second in pairs if first == "data"]
    return (before_version or after_data or parts[-2:-1] or ["dataset"])[0]
