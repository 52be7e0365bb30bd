"""What a bundle keeps of a submission beside its answers. Anything that is not listed here is left out."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..formats.counterfactual import DRAW
from ..importers.masking import Mask, without_paths
from ..scoring.audits.evaluation.answers import OWN_MARK
from ..scoring.audits.evaluation.reports import IMPORTED

_MODEL_NAMES = ("id", "backend", "revision", "architecture", "backbone", "base_name", "base_revision")
_MODEL_DIGESTS = ("file_sha256", "files_sha256", "base_files_sha256")
_SETTINGS_IN_WORDS = (
    *("decoding", "dtype", "image_format", "system_prompt", "prompt", "conversation", "banned_tokens", "section"),
    *("best_epoch_by", "augmentation", "lora_targets", "checkpoint_settings_ignored"),
    *("reasoning_effort", "extra_fields", "scores"),
)
_VERSIONS = (
    *("counterproof", "numpy", "pillow", "torch", "transformers", "peft", "scikit-learn", "device", "precision"),
    *("openai", "anthropic", "google-genai", "boto3", "torchvision", "resizer"),
)
_OUTPUT_NUMBERS = (
    "tokens",
    "reasoning_tokens",
    "max_new_tokens",
    "batch_size",
    "epochs",
    "failed_epochs",
    "failed_stage",
    "sent_width",
    "sent_height",
    OWN_MARK,
)
_OUTPUT_CODES = ("finish_reason", "cap_field", "reason")
_CODE = re.compile("[A-Za-z][A-Za-z_]{0,63}")
_SETTING = re.compile("[a-z][a-z0-9_]{0,63}")
_DIGEST = re.compile("[0-9a-f]{64}")


def is_code(value: Any) -> bool:
    """Whether a value is a word of a program's, such as `no_room_for_random_box`, and not free text."""
    return isinstance(value, str) and bool(_CODE.fullmatch(value))


def model_record(model: Mapping[str, Any], mask: Mask) -> dict[str, Any]:
    """Return what a bundle keeps of a model. The caller replaces `name`, which must stay distinct within a panel."""
    return {
        key: mask.name(without_paths(str(value))) if key in _MODEL_NAMES else value
        for key, value in model.items()
        if key == "name"
        or (key in _MODEL_NAMES and isinstance(value, str))
        or (key in _MODEL_DIGESTS and _DIGEST.fullmatch(str(value)))
        or (key == "frozen" and isinstance(value, bool))
    }


def run_record(run: Mapping[str, Any], mask: Mask) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in run.items():
        if key == "settings" and isinstance(value, dict):
            kept[key] = {name: each for name, each in value.items() if _is_setting(name, each, mask)}
        elif key in ("environment", "versions"):
            kept[key] = _versions(value, mask)
        elif key == "later_environments" and isinstance(value, list):
            kept[key] = [_versions(each, mask) for each in value]
        elif key in ("tool", "version", "shard", "repeat") and _is_plain(value, mask):
            kept[key] = value
    return kept


def output_record(metadata: Mapping[str, Any], mask: Mask, *, names_are_public: bool) -> Iterator[tuple[str, Any]]:
    for key, value in metadata.items():
        is_number, is_word = key in _OUTPUT_NUMBERS and type(value) is int, key in _OUTPUT_CODES and is_code(value)
        if is_number or is_word or key == DRAW:
            yield key, value
        elif key == IMPORTED and isinstance(value, dict):
            yield key, {name: score for name, score in value.items() if type(score) in (int, float)}
        elif key == "served_by" and isinstance(value, str):
            yield key, mask.name(without_paths(value))
        elif names_are_public:
            yield from _of_named_images(key, value, mask)


def _of_named_images(key: str, value: Any, mask: Mask) -> Iterator[tuple[str, Any]]:
    """Yield the metadata that may stay only where the images' names are public.

    A picture is drawn from its image's name, so its digest would confirm a guess. A model's notes may quote a name.
    """
    if (key == "pixels_sha256" and _DIGEST.fullmatch(str(value))) or (key == "hidden_share" and type(value) is float):
        yield key, value
    elif key in ("reasoning", "refusal", "report") and isinstance(value, str):
        yield key, mask.report(value)
    elif key == "first_stage" and isinstance(value, dict):
        yield key, dict(output_record(value, mask, names_are_public=True))


def _versions(record: Any, mask: Mask) -> dict[str, Any]:
    entries = record.items() if isinstance(record, dict) else ()
    return {name: value for name, value in entries if name in _VERSIONS and _is_plain(value, mask)}


def _is_setting(name: str, value: Any, mask: Mask) -> bool:
    """Say whether a bundle keeps a setting. Any number or flag may stay, but only the kit's own may be words."""
    parts = value if isinstance(value, list) else [value]
    is_allowed = name in _SETTINGS_IN_WORDS or not any(isinstance(each, str) for each in parts)
    return is_allowed and bool(_SETTING.fullmatch(name)) and all(_is_plain(each, mask) for each in (name, *parts))


def _is_plain(value: Any, mask: Mask) -> bool:
    return not isinstance(value, dict | list) and mask.name(without_paths(str(value))) == str(value)
