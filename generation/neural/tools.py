"""Load and run the neural tools: CheXbert, and BERTScore, RadGraph-F1 and GREEN through their own packages.

A tool's packages are imported only when it is used.
"""

import importlib.util
import math
import os
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...formats.errors import InputError, UsageError
from ...formats.files import StrPath, optional_path
from ...formats.messages import Progress
from ...formats.submission import CHEXBERT
from ...formats.writing import refuse_overwrite
from ..extras import install_advice, install_command, own_source, third_party

if TYPE_CHECKING:
    from .chexbert import Chexbert

CHEXBERT_NAMES = ("chexbert", CHEXBERT)
_PACKAGES = {
    "chexbert": (("torch", "transformers"), install_command("hf")),
    "bertscore": (("bert_score",), install_command("bertscore")),
    "radgraph_f1": (("radgraph",), install_command("radgraph")),
    "green": (("green_score",), "pip install git+https://github.com/Stanford-AIMI/GREEN"),
}
BERTSCORE_MODEL = "roberta-large"
"""bert-score's own choice for English."""
_RADGRAPH_MODEL = "radgraph-xl"
_GREEN_MODEL = "StanfordAIMI/GREEN-radllama2-7b"
_PAIRS_AT_ONCE = 64
_ADVICE = "Check that its model can be fetched and fits in memory, or compute it elsewhere and use --import."


class _Scorer(NamedTuple):
    computed_by: str
    score: Callable[[list[str], list[str]], Sequence[Any]]
    """Takes reports and their references, and gives a number for each pair."""


def require_packages(tool: str) -> None:
    """Raise UsageError, with the command that installs them, unless a tool's packages are usable here."""
    modules, command = _PACKAGES[tool]
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise UsageError(f"{tool} needs {' and '.join(missing)}. {install_advice(command)}")
    # radgraph imports under transformers 5, but calls tokeniser methods that are gone.
    if tool == "radgraph_f1" and _transformers_major() >= 5:
        raise UsageError(
            f"radgraph_f1 needs transformers 4, but this is {version('transformers')}. In an environment of its "
            f'own, run: {install_command("radgraph")} "{own_source()}"'
        )


def require_writable(output: Path, *inputs: StrPath | None) -> None:
    """Check the output's path. Call it first, since a model may run for hours before anything is written."""
    refuse_overwrite(output, [Path(path) for path in inputs if path is not None])
    if output.is_dir():
        raise UsageError(f"{output}: is a folder. Name a file to write.")
    existing = next(path for path in (output, *output.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK) or (existing != output and not existing.is_dir()):
        raise UsageError(f"{output}: cannot be written, as {existing} is not a writable folder. Choose another.")


def tokenisable(answer: str) -> str:
    """Remove lone surrogates, which tokenisers refuse."""
    return answer.encode("utf-8", "ignore").decode().strip()


def load_chexbert(checkpoint: StrPath | None) -> "Chexbert":
    require_packages("chexbert")
    with third_party("CheXbert cannot be loaded", "Check the installation of torch and transformers."):
        from .chexbert import Chexbert

        return Chexbert(optional_path(checkpoint))


def compute_metric(
    name: str, pairs: Sequence[tuple[str, str]], progress: Progress, *, bertscore_model: str = BERTSCORE_MODEL
) -> tuple[str, list[float | None]]:
    """Return what computed the metric, and its value for each (report, reference), or None where it gives none."""
    with third_party(f"{name} cannot be loaded", _ADVICE):
        scorer = (
            _bertscore(bertscore_model) if name == "bertscore" else {"radgraph_f1": _radgraph, "green": _green}[name]()
        )
    # With nothing to match, the packages mean 0, but bert-score crashes under transformers 5.
    values: dict[tuple[str, str], float | None] = {pair: 0.0 for pair in pairs if not all(map(str.strip, pair))}
    waiting = sorted(set(pairs) - values.keys())
    for start in range(0, len(waiting), _PAIRS_AT_ONCE):
        batch = waiting[start : start + _PAIRS_AT_ONCE]
        with third_party(f"{name} failed", _ADVICE):
            scores = scorer.score([report for report, _ in batch], [reference for _, reference in batch])
            numbers = [None if score is None or not math.isfinite(score) else float(score) for score in scores]
        if len(numbers) != len(batch):
            raise InputError(f"{name} gave {len(numbers)} values for {len(batch)} reports. Check its version.")
        values.update(zip(batch, numbers, strict=True))
        progress(start + len(batch), len(waiting))
    return scorer.computed_by, [values[pair] for pair in pairs]


def _bertscore(model: str) -> _Scorer:
    if model not in import_module("bert_score.utils").model2layers:
        raise UsageError(
            f"bert-score has no tuned layer for {model!r}. Name a model that it lists, such as {BERTSCORE_MODEL}."
        )
    transformers = import_module("transformers")
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # or it lists the unused pooler and language-model head
    scorer = import_module("bert_score").BERTScorer(model_type=model)
    if scorer._model.config.model_type == "roberta":
        # bert-score asks for a space before the first word. transformers 5 ignores that, which moves the scores.
        scorer._tokenizer = transformers.AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    return _Scorer(
        f"bert-score {version('bert-score')}, {model} layer {scorer.num_layers}, F1, no idf, not rescaled, "
        f"transformers {_transformers_major()}",
        lambda reports, references: scorer.score(reports, references)[2].tolist(),
    )


def _radgraph() -> _Scorer:
    scorer = import_module("radgraph").F1RadGraph(reward_level="partial", model_type=_RADGRAPH_MODEL)
    no_grad = import_module("torch").no_grad()
    return _Scorer(
        f"radgraph {version('radgraph')}, {_RADGRAPH_MODEL}, reward partial",
        no_grad(lambda reports, references: scorer(refs=references, hyps=reports)[1]),
    )


def _green() -> _Scorer:
    scorer = import_module("green_score").GREEN(_GREEN_MODEL, cpu=not import_module("torch").cuda.is_available())
    scorer.compute_summary_stats = False  # the summary clusters the errors with a second model
    return _Scorer(
        f"green_score {version('green_score')}, {_GREEN_MODEL}",
        lambda reports, references: scorer(references, reports)[2],
    )


def _transformers_major() -> int:
    return int(version("transformers").partition(".")[0])
