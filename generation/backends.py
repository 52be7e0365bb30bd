"""What a run needs from a model, and the way from a MODEL argument to one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from PIL import Image

from ..formats.errors import UsageError


class Reply(NamedTuple):
    text: str
    cut_off: bool = False


class Backend(Protocol):
    model: Mapping[str, Any]
    """`name`, and whatever tells these weights from others."""
    settings: Mapping[str, Any]
    """Everything else that shapes a reply."""
    versions: Mapping[str, str]

    def reply(self, image: Image.Image, prompt: str) -> Reply: ...


def load_backend(model: str, max_new_tokens: int) -> Backend:
    kind, _, target = model.partition(":")
    if kind != "hf" or not target:
        raise UsageError(f"{model!r} is not a model that can be run. Write hf:ID_OR_FOLDER.")
    try:
        from .hf import TransformersBackend
    except ImportError as error:
        raise UsageError(
            f'hf: models need torch and transformers ({error}). In a clone of Counterproof, run: pip install ".[hf]"'
        ) from None
    return TransformersBackend(target, max_new_tokens)
