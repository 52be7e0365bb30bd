"""The `hf:` models that give scores: image classifiers, and zero-shot models such as CLIP and SigLIP.

Importing this module imports torch.
"""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import torch
import transformers
from PIL import Image
from transformers.models.auto.modeling_auto import MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES

from ...formats.errors import InputError, UsageError
from ...importers.evaluation.class_names import means_no_class, yes_or_no
from .base import Backend, ModelOptions, Reply
from .scores import Classes, scores_by_class
from .torch_setup import (
    Placement,
    choose_dtype,
    dtype_argument,
    dtype_name,
    inference,
    loading_of,
    pin,
    versions_with_resizer,
)

SENTENCES = "zero-shot-v1"
"""The version of the sentences below. Runs record it, so other wording needs a new version."""
_PRESENT, _ABSENT = "a medical image showing {}.", "a medical image showing no {}."
_NO_FINDING = ("a normal medical image.", "an abnormal medical image.")
_SAYS_NOTHING = re.compile(r"(label|class|target|y)?[\W\d_]*", re.IGNORECASE)


class _Classifier(Backend):
    auto_class: Any
    processor: Any

    def __init__(self, target: str, options: ModelOptions) -> None:
        placement = Placement.of(options.device)
        self.device, self.batch_size = placement.device, options.batch_size or 1
        # Half precision has so few values that it would tie many scores.
        dtype = choose_dtype(options.dtype, self.device, "float32")
        with loading_of(target):
            self.model, loading = pin(target, options)
            self.processor = transformers.AutoProcessor.from_pretrained(target, **loading)
            self.network, report = self.auto_class.from_pretrained(
                target, **loading, **dtype_argument(dtype), **placement.arguments(), output_loading_info=True
            )
            placement.make_ready(self.network)
        if missing := sorted(report["missing_keys"]):
            raise InputError(f"{target}: has no weights for {missing[0]}, so its scores would be random.")
        self.settings = {
            "batch_size": self.batch_size,
            "dtype": dtype_name(self.network.dtype),
            **({"trust_remote_code": True} if options.trust_remote_code else {}),
        }
        self.versions = versions_with_resizer(self.device)

    def use_classes(self, classes: Classes | None) -> None:
        if classes is None:
            raise UsageError("it is a classifier, but this study needs a model that writes. Choose another.")
        self.settings = {**self.settings, **self.take(classes)}

    @abstractmethod
    def take(self, classes: Classes) -> dict[str, Any]:
        """Get ready to score the classes, and return what the run is to record about how."""

    @abstractmethod
    def scores(self, inputs: Mapping[str, Any]) -> list[dict[str, float]]:
        """Return each image's values."""

    def prepare(self, images: Sequence[Image.Image | None], prompt: str) -> Any:
        pictures = [image.convert("RGB") for image in images if image]
        return self.processor(images=pictures, return_tensors="pt") if pictures else None

    def answer(self, prepared: Any, seed: int) -> list[Reply]:
        if prepared is None:
            return [Reply("A classifier needs a picture.", "not_applicable")]
        with inference(seed):
            rows = self.scores(prepared.to(self.device, dtype=self.network.dtype))
        return [Reply("", values=row) for row in rows]


class ImageClassifier(_Classifier):
    """Scores a class by the model's own label for it."""

    auto_class = transformers.AutoModelForImageClassification

    def take(self, classes: Classes) -> dict[str, Any]:
        config = self.network.config
        labels = [str(config.id2label[at]) for at in range(config.num_labels)]
        self._matched = classes.matched(labels)
        is_apart = config.problem_type == "multi_label_classification" or len(labels) == 1
        self._squash = "none" if config.problem_type == "regression" else "sigmoid" if is_apart else "softmax"
        used = {name: [labels[at] for at in positions] for name, positions in self._matched.items()}
        return {"scores": self._squash, "labels": used}

    def scores(self, inputs: Mapping[str, Any]) -> list[dict[str, float]]:
        # In single precision, every confident score would round to 1.
        logits = self.network(**inputs).logits.cpu().double()
        rows = {"none": logits, "sigmoid": logits.sigmoid(), "softmax": logits.softmax(-1)}[self._squash]
        return [scores_by_class(self._matched, row) for row in rows.tolist()]


class ZeroShotClassifier(_Classifier):
    """Compares a sentence that names a class with one that denies it, or with those of the other classes.

    It does the second where each image has exactly one class.
    """

    auto_class = transformers.AutoModelForZeroShotImageClassification

    def take(self, classes: Classes) -> dict[str, Any]:
        if wordless := [name for name in classes.names if _SAYS_NOTHING.fullmatch(name) or yes_or_no(name)]:
            raise UsageError(
                f"a zero-shot model needs each class's name in words, but one is called {wordless[0]!r}. Name it in "
                "the truth, or with --positive-class."
            )
        self._classes = classes
        sentences = {name: _sentences(name)[: 1 if classes.are_exclusive else 2] for name in classes.names}
        # SigLIP reads the last position, and was trained on texts of one length.
        length = self.network.config.get_text_config().max_position_embeddings
        is_siglip = self.network.config.model_type.startswith("siglip")
        padding = {"padding": "max_length", "max_length": length} if is_siglip else {"padding": True}
        texts = [text for its in sentences.values() for text in its]
        tokens = self.processor(text=texts, truncation=True, return_tensors="pt", **padding).to(self.device)
        self._tokens = dict(tokens)
        if text_model := getattr(self.network, "text_model", None):
            _run_once(text_model)
        return {"scores": SENTENCES, "sentences": sentences}

    def scores(self, inputs: Mapping[str, Any]) -> list[dict[str, float]]:
        logits, names = self.network(**inputs, **self._tokens).logits_per_image.cpu().double(), self._classes.names
        rows = logits.softmax(-1) if self._classes.are_exclusive else (logits[:, ::2] - logits[:, 1::2]).sigmoid()
        return [scores_by_class({name: [at] for at, name in enumerate(names)}, row) for row in rows.tolist()]


def classifier_for(config: Mapping[str, Any]) -> type[Backend] | None:
    """Return the back end for a model's config, or None if it is no classifier."""
    names = config.get("architectures") or []
    if any("ForImageClassification" in name for name in names):
        return ImageClassifier
    zero_shot = MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING_NAMES.get(config.get("model_type", ""))
    return ZeroShotClassifier if zero_shot and (zero_shot in names or not names) else None


def _sentences(name: str) -> list[str]:
    if means_no_class(name):
        return list(_NO_FINDING)
    return [wording.format(name.replace("_", " ").lower()) for wording in (_PRESENT, _ABSENT)]


def _run_once(module: torch.nn.Module) -> None:
    """Make a module repeat its first output. The sentences never change, and cost more to encode than an image."""
    forward, kept = module.forward, []

    def remembered(*arguments: Any, **keywords: Any) -> Any:
        if not kept:
            kept.append(forward(*arguments, **keywords))
        return copy(kept[0])

    module.forward = remembered
