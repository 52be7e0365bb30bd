"""Run a repository that holds only a PEFT adapter, such as a LoRA, on the base model that it names.

transformers can follow an adapter by itself, but would neither record the base's commit nor stop at weights that fit
no layer. Importing this module imports torch.
"""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import transformers
from huggingface_hub import snapshot_download

from ...formats.errors import InputError
from ..extras import needing_extra
from .base import ModelOptions
from .torch_setup import pin

_CONFIG = "adapter_config.json"
_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
_NAME = "audited"
_MERGE = "Merge it into its base with PEFT's merge_and_unload, save that with its processor, and give that folder."


class Adapter(NamedTuple):
    """An adapter and its base, each pinned."""

    target: str
    model: dict[str, Any]
    """What identifies both sets of weights."""
    loading: dict[str, Any]
    base: str
    base_loading: dict[str, Any]

    def processor_source(self) -> tuple[str, dict[str, Any]]:
        """Return where to load the processor from: the adapter if it was saved with one, and otherwise its base."""
        folder = self._folder(*_PROCESSOR_FILES)
        has_its_own = any((folder / name).is_file() for name in _PROCESSOR_FILES)
        return (self.target, self.loading) if has_its_own else (self.base, self.base_loading)

    def attach_to(self, network: Any) -> None:
        """Add the adapter's layers to the base in place. They are not merged, which would round them."""
        peft, folder = _peft(), str(self._folder("adapter_*"))
        config = peft.PeftConfig.from_pretrained(folder)
        # These act in PEFT's own `generate`, which the base does not call.
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise InputError(f"{self.target}: is an adapter that acts on the prompt. Run it with a python: function.")
        if any(weights.is_meta for weights in network.parameters()):
            raise self.refused("cannot be added to a base that does not fit on the cards")
        config.task_type, config.inference_mode = None, True
        with warnings.catch_warnings(action="ignore"):
            report = peft.PeftModel(network, config, _NAME).load_adapter(folder, _NAME, torch_device="cpu")
        if unfit := [*report.missing_keys, *report.unexpected_keys]:
            raise self.refused(f"does not fit {self.base} at {unfit[0]}, so part of it would be left out")

    def refused(self, cause: str) -> InputError:
        return InputError(f"{self.target}: is an adapter that {cause}. {_MERGE}")

    def _folder(self, *patterns: str) -> Path:
        if "revision" not in self.loading:
            return Path(self.target)
        revision, cache = self.loading["revision"], self.loading["cache_dir"]
        return Path(snapshot_download(self.target, revision=revision, cache_dir=cache, allow_patterns=list(patterns)))


def adapter_in(target: str, options: ModelOptions) -> Adapter | None:
    """Return the adapter that a target holds, or None for a whole model, even one with an adapter beside it."""
    # It is looked up only now, because the oldest environment's transformers lacks it.
    find = transformers.utils.find_adapter_config_file  # pyright: ignore[reportPrivateImportUsage]
    file = find(target, revision=options.revision, cache_dir=options.cache_dir)
    if file is None:
        return None
    _peft()
    folder = Path(target)
    if folder.is_dir() and any(any(folder.glob(name)) for name in ("model*.safetensors", "pytorch_model*.bin")):
        return None
    config = json.loads(Path(file).read_bytes())
    base = str(config.get("base_model_name_or_path") or "")
    try:
        if not base:
            raise ValueError
        of_base, base_loading = pin(base, replace(options, revision=config.get("revision")))
    except (OSError, ValueError):
        raise InputError(
            f"{target}: is an adapter of {base!r}, which cannot be found. Correct base_model_name_or_path in its "
            f"{_CONFIG}, and log in to Hugging Face if the base is gated."
        ) from None
    model, loading = pin(target, options, config=_CONFIG)
    model |= {f"base_{key}": value for key, value in of_base.items() if key != "backend"}
    return Adapter(target, model, loading, base, base_loading)


def _peft() -> Any:
    with needing_extra("hf"):
        import peft
    return peft
