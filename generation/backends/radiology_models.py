"""The back ends of the registry's local models. Each changes only what differs from `TransformersBackend`.

Each follows its authors' own instructions for inference. Importing this module imports torch.
"""

import io
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image

from ...formats.errors import InputError, UsageError
from ...formats.submission import OK
from .base import ModelOptions, Reply
from .hf import Decoding, TransformersBackend, system_turn
from .torch_setup import inference, pinned_folder

# With these tokens CXRMate would declare a section absent, and write nothing.
_CXRMATE_BANNED = ("[NF]", "[NI]")
_CHEXAGENT_JPEG_QUALITY = 95
_RADIALOG_BASE = "liuhaotian/llava-v1.5-7b"
_RADIALOG_CLASSIFIER = "findings_classifier/checkpoints/chexpert_train/ChexpertClassifier.ckpt"
_RADIALOG_PLACEHOLDER = "{findings}"
_RADIALOG_THRESHOLD = 0.5
# The order of the classifier's outputs, which is not CheXbert's.
_RADIALOG_CLASSES = (
    "no finding", "enlarged cardiomediastinum", "cardiomegaly", "lung opacity", "lung lesion", "edema",
    "consolidation", "pneumonia", "atelectasis", "pneumothorax", "pleural effusion", "pleural other", "fracture",
    "support devices",
)  # fmt: skip


class NvReason(TransformersBackend):
    """NV-Reason-CXR, which is tuned from Qwen2.5-VL."""

    decoding = Decoding(2048)
    cuda_dtype = "bfloat16"


class CheXOne(TransformersBackend):
    """CheXOne, which is tuned from Qwen2.5-VL."""

    decoding = Decoding(1024)
    cuda_dtype = "bfloat16"


class _TwoTurnModel(TransformersBackend):
    """A model whose prompt holds a system turn, a line `---`, and the user's turn, so that one digest covers both."""

    def has_system_turn(self) -> bool:
        return True

    def prepare_with_system(self, images: Sequence[Image.Image], system: str, prompt: str) -> Any:
        return self.prepare(images, f"{system}\n---\n{prompt}")


class MedGemma(_TwoTurnModel):
    """MedGemma, which is Gemma 3."""

    decoding = Decoding(450)
    cuda_dtype = "bfloat16"

    def conversation(self, image: Image.Image, prompt: str) -> list[dict[str, Any]]:
        system, user = _split_turns(prompt)
        return [*system_turn(system), {"role": "user", "content": [{"type": "image", "image": image}, *_text(user)]}]


class CheXagent(_TwoTurnModel):
    """CheXagent-2, which is given the name of an image file and opens it while it generates."""

    decoding = Decoding(512)
    cuda_dtype = "bfloat16"

    def __init__(self, target: str, options: ModelOptions) -> None:
        self._format = options.image_format or "jpeg"
        super().__init__(target, options)

    def extra_settings(self) -> dict[str, Any]:
        return {
            "image_format": self._format,
            **({"jpeg_quality": _CHEXAGENT_JPEG_QUALITY} if self._format == "jpeg" else {}),
        }

    def load_processor(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoTokenizer.from_pretrained(target, **loading)

    def load_network(self, target: str, loading: dict[str, Any]) -> Any:
        network: Any = transformers.AutoModelForCausalLM.from_pretrained(target, **loading)
        # Its authors cast the whole model after loading, which covers any part that is built in another type.
        dtype = loading.get("dtype") or loading["torch_dtype"]
        return network.to(dtype) if isinstance(dtype, torch.dtype) else network

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> tuple[bytes, str]:
        (image,), buffer = images, io.BytesIO()
        image.convert("RGB").save(buffer, self._format, quality=_CHEXAGENT_JPEG_QUALITY)
        return buffer.getvalue(), prompt

    def answer(self, prepared: tuple[bytes, str], seed: int) -> list[Reply]:
        """Write the image file only now, so that a batch which is never answered leaves no image on disk."""
        image, prompt = prepared
        system, user = _split_turns(prompt)
        with tempfile.TemporaryDirectory(prefix="counterproof-") as folder, inference(seed):
            file = Path(folder, f"image.{self._format}")
            file.write_bytes(image)
            request = self.tokenizer.from_list_format([{"image": str(file)}, {"text": user}])
            turns = [*([{"from": "system", "value": system}] if system else []), {"from": "human", "value": request}]
            tokens = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
            input_ids = torch.tensor([tokens], device=self.device)
            return self.replies(input_ids=input_ids, attention_mask=torch.ones_like(input_ids))


class Maira2(TransformersBackend):
    """MAIRA-2, whose processor writes the prompt."""

    decoding = Decoding(450)
    cuda_dtype = "bfloat16"

    def load_network(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(target, **loading)

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> Any:
        """Give the frontal view alone, since any context would let it report a finding that it cannot see."""
        (image,) = images
        return self.processor.format_and_preprocess_reporting_input(
            current_frontal=image.convert("RGB"),
            current_lateral=None,
            prior_frontal=None,
            indication="",
            technique="",
            comparison="",
            prior_report=None,
            get_grounding=False,
            return_tensors="pt",
        )


class CxrMate(TransformersBackend):
    """CXRMate-RRG24, which takes no prompt and writes findings, then an impression."""

    # Its authors' limit of 512 counts the start token.
    decoding = Decoding(511, beams=4)
    cuda_dtype = "float32"

    def extra_settings(self) -> dict[str, Any]:
        return {"banned_tokens": " ".join(_CXRMATE_BANNED), "section": "findings"}

    def load_processor(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoTokenizer.from_pretrained(target, **loading)

    def load_network(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoModel.from_pretrained(target, **loading)

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> Any:
        encoder = self.network.config.encoder
        mean, spread = (torch.tensor(values).view(-1, 1, 1) for values in (encoder.image_mean, encoder.image_std))
        crops = torch.stack([centre_crop(image, encoder.image_size, encoder.image_size) for image in images])
        # The second axis holds the views of one study.
        return transformers.BatchFeature({"pixel_values": ((crops - mean) / spread).unsqueeze(1)})

    def replies(self, **inputs: Any) -> list[Reply]:
        banned = [[self.tokenizer.convert_tokens_to_ids(token)] for token in _CXRMATE_BANNED]
        return [self._findings(row[1:]) for row in self.generate(**inputs, bad_words_ids=banned).tolist()]

    def _findings(self, tokens: list[int]) -> Reply:
        """Return the findings. If they reached their separator they are complete, even if the impression is cut off."""
        if (separator := self.tokenizer.sep_token_id) not in tokens:
            return self.reader.reply(tokens)
        end = tokens.index(separator)
        findings, impression = self.reader.reply(tokens[:end]), self.reader.reply(tokens[end + 1 :])
        return Reply(findings.text, OK, {"impression": impression.text})


class _LlavaFork(TransformersBackend):
    """What forks of LLaVA share: a loader, a table of conversations, and a token that stands for the image."""

    package: ClassVar[str]
    loader_name: ClassVar[str]
    """The loader chooses what to build by words in this name, so the name of a folder must not reach it."""
    template: ClassVar[str]
    after_image: ClassVar[str]

    def extra_settings(self) -> dict[str, Any]:
        return {"conversation": self.template}

    def has_system_turn(self) -> bool:
        """Its conversation has a fixed system turn, with which it was trained, so it takes no other."""
        return False

    def module(self, name: str) -> Any:
        return import_module(f"{self.package}.{name}")

    def load_fork(self, folder: Path, base: Path | None, dtype: torch.dtype | str) -> None:
        if self.placement.is_spread:
            raise UsageError("--device all: this model's own loader is given one device. Name one, such as cuda:0.")
        device = str(self.device)
        # The loaders print their progress.
        with redirect_stdout(sys.stderr):
            self.processor, self.network, self.image_processor, _ = self.module("model.builder").load_pretrained_model(
                str(folder), base and str(base), self.loader_name, device_map={"": device}, device=device
            )
        # They also fix the number type, whatever they are asked for.
        if isinstance(dtype, torch.dtype):
            self.network.to(dtype)

    def reply(self, pixels: torch.Tensor, prompt: str) -> Reply:
        conversation = self.module("conversation").conv_templates[self.template].copy()
        conversation.append_message(conversation.roles[0], self._with_image(prompt))
        conversation.append_message(conversation.roles[1], None)
        tokens = self.module("mm_utils").tokenizer_image_token(
            conversation.get_prompt(), self.tokenizer, self.module("constants").IMAGE_TOKEN_INDEX
        )
        input_ids, images = torch.tensor([tokens], device=self.device), pixels.to(self.device, self.network.dtype)
        (reply,) = self.replies(input_ids=input_ids, attention_mask=torch.ones_like(input_ids), images=images)
        # The end of its turn may come spelled out, and not as the one token that stops it.
        text, ended, _ = reply.text.partition(conversation.sep2)
        return Reply(text, OK if ended else reply.status, reply.metadata)

    def _with_image(self, prompt: str) -> str:
        names = self.module("constants")
        if (place := names.DEFAULT_IMAGE_TOKEN) in prompt:
            return prompt
        if getattr(self.network.config, "mm_use_im_start_end", False):
            place = names.DEFAULT_IM_START_TOKEN + place + names.DEFAULT_IM_END_TOKEN
        return place + self.after_image + prompt


class Libra(_LlavaFork):
    """Libra, run through the `libra` package of its authors."""

    decoding = Decoding(300, temperature=0.2)
    package, loader_name, template, after_image = "libra", "libra-v1.0-7b", "libra_v1", "\n"

    def __init__(self, target: str, options: ModelOptions) -> None:
        super().__init__(target, options)
        self.versions = {**self.versions, "libra": _installed_libra()}

    def load(self, target: str, options: ModelOptions, dtype: torch.dtype | str) -> None:
        self.model, folder = pinned_folder(target, options)
        self.load_fork(folder, None, dtype)

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> tuple[torch.Tensor, str]:
        (image,) = images
        batch = self.module("mm_utils").process_images(
            [image.convert("RGB")], self.image_processor, self.network.config
        )
        if batch is None:
            raise ValueError("Libra's process_images failed, and printed why")
        # It compares a current image with a prior one. Where there is none, its authors repeat the current one.
        return torch.stack([batch, batch]), prompt

    def answer(self, prepared: tuple[torch.Tensor, str], seed: int) -> list[Reply]:
        with inference(seed):
            return [self.reply(*prepared)]


class LlavaRad(Libra):
    """LLaVA-Rad, run through the same package as Libra."""

    decoding = Decoding(1024, temperature=0.2, beams=5)
    loader_name, template = "libra-llava-rad", "v1"


class _RaDialogInput(NamedTuple):
    for_classifier: torch.Tensor
    for_writer: torch.Tensor
    prompt: str


class RaDialog(_LlavaFork):
    """RaDialog, a LoRA on LLaVA 1.5 whose prompt holds what a classifier finds in the same image."""

    decoding = Decoding(300)
    package, loader_name, template, after_image = "LLAVA_Biovil.llava", "llava-v1.5-7b-task-lora", "vicuna_v1", ". "

    def extra_settings(self) -> dict[str, Any]:
        return {**super().extra_settings(), "classifier_threshold": _RADIALOG_THRESHOLD}

    def load(self, target: str, options: ModelOptions, dtype: torch.dtype | str) -> None:
        model, folder = pinned_folder(target, options)
        for part in ("LLAVA_Biovil", _RADIALOG_CLASSIFIER):
            if not (folder / part).exists():
                raise InputError(f"{target}: has no {part}. Give a whole copy of RaDialog's repository.")
        base, base_folder = pinned_folder(_RADIALOG_BASE, replace(options, revision=None))
        self.model = {**model, **{f"base_{key}": value for key, value in base.items() if key != "backend"}}
        # Its code comes with its weights. That folder goes last, because it also has a module named `utils`.
        sys.path.append(str(folder))
        self._classifier = _load_classifier(folder / _RADIALOG_CLASSIFIER).to(self.device).eval()
        self.load_fork(folder, base_folder, dtype)

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> _RaDialogInput:
        (image,) = images
        return _RaDialogInput(centre_crop(image, 512, 488)[None], centre_crop(image, 512, 448)[None], prompt)

    def answer(self, prepared: _RaDialogInput, seed: int) -> list[Reply]:
        with inference(seed):
            if _RADIALOG_PLACEHOLDER not in prepared.prompt:
                return [self.reply(prepared.for_writer, prepared.prompt)]
            chances = self._classifier(prepared.for_classifier.to(self.device))[0].sigmoid().tolist()
            findings = ", ".join(
                name for name, chance in zip(_RADIALOG_CLASSES, chances, strict=True) if chance > _RADIALOG_THRESHOLD
            )
            reply = self.reply(prepared.for_writer, prepared.prompt.replace(_RADIALOG_PLACEHOLDER, findings))
        return [reply._replace(metadata={"predicted_findings": findings})]


def _split_turns(prompt: str) -> tuple[str, str]:
    """Split a prompt at its first line `---` into the system's text and the user's. Without one, all is the user's."""
    *system, user = re.split(r"^---$", prompt, maxsplit=1, flags=re.MULTILINE)
    return "".join(system).strip(), user.strip()


def _text(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text else []


def centre_crop(image: Image.Image, shorter_side: int, side: int) -> torch.Tensor:
    """Cut a square from the middle of a grey image, as three equal channels from 0 to 1.

    It rounds as torchvision's Resize and CenterCrop do.
    """
    width, height = (int(shorter_side * length / min(image.size)) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    resized = image.convert("L").resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.array(resized.crop((left, top, left + side, top + side)), np.float32)
    return torch.from_numpy(pixels).div(255).repeat(3, 1, 1)


def _installed_libra() -> str:
    """Identify the installed package by its commit, if pip recorded one, since many commits share a version."""
    try:
        installed = metadata.distribution("libra")
    except metadata.PackageNotFoundError:
        return "unknown"
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", installed.version)


def _load_classifier(checkpoint: Path) -> torch.nn.Module:
    """Load RaDialog's classifier without its Lightning wrapper, which would import the whole training stack."""
    classifier = import_module("findings_classifier.chexpert_model").ChexpertClassifier(len(_RADIALOG_CLASSES))
    weights = torch.load(checkpoint, map_location="cpu", weights_only=True)["state_dict"]
    own = {name.removeprefix("model."): value for name, value in weights.items() if name.startswith("model.")}
    # Spare weights do no harm, but a missing one would be left random.
    if missing := classifier.load_state_dict(own, strict=False).missing_keys:
        raise InputError(f"{checkpoint}: has no weights for {missing[0]}. Download it again.")
    return classifier
