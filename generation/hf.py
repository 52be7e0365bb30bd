"""The `hf:` back end: a transformers image-text model with a chat template, decoded greedily."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.utils.hub import cached_file

from ..formats.errors import InputError
from ..formats.strict_json import content_digest
from .backends import Reply


class TransformersBackend:
    def __init__(self, target: str, max_new_tokens: int) -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        transformers.logging.disable_progress_bar()
        try:
            self.model: Mapping[str, Any] = _identify(target)
            # Code that comes with a model is never run.
            self._processor: Any = transformers.AutoProcessor.from_pretrained(target, trust_remote_code=False)
            network: Any = transformers.AutoModelForImageTextToText.from_pretrained(
                target, dtype="auto" if device == "cuda" else torch.float32, trust_remote_code=False
            )
            self._network = network.to(device).eval()
        except Exception as error:  # transformers and the hub client raise many kinds
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise InputError(
                f"hf:{target}: cannot be loaded as an image-text model ({cause}). Check the id or folder, and "
                "log in to Hugging Face if the model is gated."
            ) from None
        settings: dict[str, Any] = {
            "decoding": "greedy",
            "max_new_tokens": max_new_tokens,
            "batch_size": 1,
            "dtype": str(self._network.dtype).removeprefix("torch."),
        }
        image_processor = getattr(self._processor, "image_processor", None)
        if image_processor is not None and hasattr(image_processor, "do_image_splitting"):
            # Splitting enlarges a film into 17 tiles, at many times the cost.
            image_processor.do_image_splitting = settings["image_splitting"] = False
        self.settings: Mapping[str, Any] = settings
        self.versions: Mapping[str, str] = {
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
            "device": device,
        }
        stop = self._network.generation_config.eos_token_id
        self._stop_tokens = set(stop if isinstance(stop, list) else [stop])

    def reply(self, image: Image.Image, prompt: str) -> Reply:
        turn = {"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": prompt}]}
        inputs = self._processor.apply_chat_template(
            [turn], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(self._network.device, dtype=self._network.dtype)
        limit = self.settings["max_new_tokens"]
        with torch.inference_mode():
            tokens = self._network.generate(**inputs, max_new_tokens=limit, do_sample=False)[0].tolist()
        if not self._network.config.is_encoder_decoder:
            tokens = tokens[inputs["input_ids"].shape[1] :]
        return Reply(
            self._processor.decode(tokens, skip_special_tokens=True),
            cut_off=len(tokens) >= limit and tokens[-1] not in self._stop_tokens,
        )


def _identify(target: str) -> dict[str, Any]:
    """A hub id with its commit, or a folder's name with a digest of its files, never its path."""
    folder = Path(target)
    if not folder.is_dir():
        return {"name": target, "backend": "hf", "revision": Path(str(cached_file(target, "config.json"))).parent.name}
    digests = {}
    for path in folder.iterdir():
        if path.is_file() and not path.name.startswith("."):
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return {"name": os.path.basename(os.path.abspath(folder)), "backend": "hf", "files_sha256": content_digest(digests)}
