"""The `hf:` back end, which runs any transformers image-text model in this process.

The models in `radiology_models` subclass it where they differ. Importing this module imports torch.
"""

import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
import transformers
from PIL import Image

from ...formats.submission import OK
from ...scoring.replies import CUT_OFF, read_reply
from ...scoring.replies.markup import is_marker
from .base import DEFAULT_MAX_NEW_TOKENS, Backend, ModelOptions, Reply, TokenLimit
from .hf_adapters import Adapter, adapter_in
from .hf_classifiers import classifier_for
from .torch_setup import (
    Placement,
    choose_dtype,
    config_of,
    dtype_argument,
    dtype_name,
    inference,
    loading_of,
    pin,
    versions_with_resizer,
)

# These are transformers' defaults. They replace a checkpoint's own, such as `top_k: 1`, which makes sampling greedy.
_PLAIN_SAMPLING = {"top_k": 50, "top_p": 1.0, "typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0}
# Not every version knows these, so they are given only where a checkpoint sets them.
_FURTHER_SAMPLING = {
    "min_p": 0.0,
    "top_h": None,
    "num_beam_groups": 1,
    "diversity_penalty": 0.0,
    "penalty_alpha": None,
    "dola_layers": None,
    "num_return_sequences": 1,
}
_IS_VERSION_4 = transformers.__version__.startswith("4.")
_PROBE = "A system prompt."
_MARKER_TOKENS = 12
_MOST_NEW_TOKENS = 8192


class Decoding(NamedTuple):
    """How the model chooses its tokens."""

    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS
    temperature: float = 0.0
    """Zero is greedy."""
    beams: int = 1
    sampling: Mapping[str, Any] = MappingProxyType({})
    """Sampling settings that replace the checkpoint's own."""
    ignored: tuple[str, ...] = ()
    """The names of the checkpoint's settings that `sampling` changes."""

    def with_plain_sampling(self, config: Any) -> "Decoding":
        """Drop beam search, and any setting in the checkpoint's generation config that would narrow the sampling."""
        plain = _PLAIN_SAMPLING | _FURTHER_SAMPLING
        ignored = {name: value for name, value in plain.items() if getattr(config, name, None) not in (None, value)}
        return self._replace(beams=1, sampling=_PLAIN_SAMPLING | ignored, ignored=tuple(ignored))

    def with_options(self, options: ModelOptions) -> "Decoding":
        return self._replace(
            max_new_tokens=options.max_new_tokens or self.max_new_tokens,
            temperature=self.temperature if options.temperature is None else options.temperature,
        )

    def arguments(self) -> dict[str, Any]:
        """The arguments for transformers' `generate`, except the limit on tokens, which may rise during a run."""
        sampling = {"do_sample": True, "temperature": self.temperature} if self.temperature else {"do_sample": False}
        return {"num_beams": self.beams, "use_cache": True, **sampling, **self.sampling}

    def settings(self) -> dict[str, Any]:
        """What the run records about the decoding."""
        return {
            "decoding": "sampled" if self.temperature else "greedy" if self.beams == 1 else "beam search",
            "max_new_tokens": self.max_new_tokens,
            **({"temperature": self.temperature} if self.temperature else {}),
            **({"beams": self.beams} if self.beams > 1 else {}),
            **({"checkpoint_settings_ignored": ", ".join(self.ignored)} if self.ignored else {}),
        }


class TransformersBackend(Backend):
    decoding = Decoding()
    cuda_dtype = "auto"

    def __init__(self, target: str, options: ModelOptions) -> None:
        self.placement = Placement.of(options.device)
        self.device = self.placement.device
        self.decoding = self.decoding.with_options(options)
        self.batch_size, self.is_sampled = options.batch_size or 1, bool(self.decoding.temperature)
        with loading_of(target):
            dtype = choose_dtype(options.dtype, self.device, self.cuda_dtype, lambda: _saved_dtype(target, options))
            self.load(target, options, dtype)
            self.placement.make_ready(self.network)
            self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
            self.stops = _stop_tokens(self.network, self.tokenizer)
            self.token_limit = TokenLimit(
                self.decoding.max_new_tokens, None if options.max_new_tokens else _MOST_NEW_TOKENS
            )
            self.reader = TokenReader(self.tokenizer, self.stops, self.token_limit)
        if options.temperature:
            self.decoding = self.decoding.with_plain_sampling(self.network.generation_config)
        # A decoder continues from the last token, so padding must not come last.
        self.tokenizer.padding_side = "right" if self.network.config.is_encoder_decoder else "left"
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        settings = {**self.decoding.settings(), "batch_size": self.batch_size, "dtype": dtype_name(self.network.dtype)}
        image_processor = getattr(self.processor, "image_processor", None)
        if image_processor is not None and hasattr(image_processor, "do_image_splitting"):
            # Splitting enlarges a picture into 17 tiles, at many times the cost.
            image_processor.do_image_splitting = settings["image_splitting"] = False
        self.settings = {
            **settings,
            **self.extra_settings(),
            **({"trust_remote_code": True} if options.trust_remote_code else {}),
        }
        self.versions = versions_with_resizer(self.device)

    def extra_settings(self) -> dict[str, Any]:
        """Any further settings that shape a subclass's replies, for the run to record."""
        return {}

    def load(self, target: str, options: ModelOptions, dtype: torch.dtype | str) -> None:
        """Set `model`, `processor` (which may be a bare tokenizer) and `network`."""
        placing = {**dtype_argument(dtype), **self.placement.arguments()}
        if adapter := adapter_in(target, options):
            self.model, self.processor = adapter.model, self.load_processor(*adapter.processor_source())
            self.network = self.load_network(adapter.base, {**adapter.base_loading, **placing})
            adapter.attach_to(self.network)
        else:
            self.model, loading = pin(target, options)
            self.processor = self.load_processor(target, loading)
            self.network = self.load_network(target, {**loading, **placing})

    def load_processor(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoProcessor.from_pretrained(target, **loading)

    def load_network(self, target: str, loading: dict[str, Any]) -> Any:
        return transformers.AutoModelForImageTextToText.from_pretrained(target, **loading)

    def conversation(self, image: Image.Image, prompt: str) -> list[dict[str, Any]]:
        return [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": prompt}]}]

    def has_system_turn(self) -> bool:
        """Try the chat template, since one without a system turn may refuse it, drop it, or print its structure."""
        turns = [*system_turn(_PROBE), *self.conversation(Image.new("RGB", (32, 32)), "Describe it.")]
        try:
            text = self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        except Exception:  # a template raises what it likes
            return False
        return _PROBE in text and repr(_PROBE) not in text

    @cached_property
    def _takes_system(self) -> bool:
        return self.has_system_turn()

    def prepare_with_system(self, images: Sequence[Image.Image], system: str, prompt: str) -> Any:
        if not self._takes_system:
            return super().prepare_with_system(images, system, prompt)
        return self._tokenized(images, system, prompt)

    def prepare(self, images: Sequence[Image.Image], prompt: str) -> Any:
        return self._tokenized(images, "", prompt)

    def _tokenized(self, images: Sequence[Image.Image], system: str, prompt: str) -> Any:
        if images[0] is None:
            return self._without_picture(system, prompt)
        # In transformers 4.56, Qwen's image models give a padded row wrong positions, which changes its reply.
        pads_wrongly = _IS_VERSION_4 and self.network.config.model_type.startswith("qwen")
        if pads_wrongly and len({image.size for image in images}) > 1:
            return [self._tokenized([image], system, prompt) for image in images]
        images = [image.convert("RGB") for image in images]
        if not getattr(self.processor, "chat_template", None):
            # Some processors add the image's place themselves, but one that names a token for it may not.
            place = str(getattr(self.processor, "image_token", None) or "")
            prompt = prompt if place in prompt else place + prompt
            return self.processor(images=images, text=[prompt] * len(images), padding=True, return_tensors="pt")
        return self.processor.apply_chat_template(
            [[*system_turn(system), *self.conversation(image, prompt)] for image in images],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **_padding(),
        )

    def _without_picture(self, system: str, prompt: str) -> Any:
        if not getattr(self.processor, "chat_template", None):
            return self.processor(text=[prompt], return_tensors="pt")
        turns = [
            turn | {"content": [part for part in turn["content"] if part["type"] != "image"]}
            for turn in self.conversation(Image.new("RGB", (1, 1)), prompt)
        ]
        return self.processor.apply_chat_template(
            [[*system_turn(system), *turns]],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    def answer(self, prepared: Any, seed: int) -> list[Reply]:
        if isinstance(prepared, list):
            return [reply for part in prepared for reply in self.answer(part, seed)]
        with inference(seed):
            return self.replies(**prepared.to(self.device, dtype=self.network.dtype))

    def generate(self, **inputs: Any) -> Any:
        ends = {"eos_token_id": self.stops or None, "pad_token_id": self.tokenizer.pad_token_id}
        # BLIP passes its own end and padding tokens, and fails if it is given them too.
        ends = {} if self.network.config.model_type == "blip" else ends
        return self.network.generate(
            **inputs, max_new_tokens=self.token_limit.tokens, **self.decoding.arguments(), **ends
        )

    def replies(self, **inputs: Any) -> list[Reply]:
        rows, opening = self._new_tokens(self.generate(**inputs), inputs).tolist(), self._opened_reasoning(inputs)
        return [reply._replace(text=opening + reply.text) for reply in map(self.reader.reply, rows)]

    def _opened_reasoning(self, inputs: Any) -> str:
        """Return the opening marker of reasoning, if the chat template wrote it for the model.

        Without it, reasoning that was cut off would have no marker at all, and would pass for an answer.
        """
        last = inputs["input_ids"][0, -_MARKER_TOKENS:].tolist() if "input_ids" in inputs else []
        marker = re.search(r"<[^<>]+>\s*\Z", self.tokenizer.decode([token for token in last if token >= 0]))
        return marker[0] if marker and read_reply(marker[0]).status == CUT_OFF else ""

    def _new_tokens(self, rows: Any, inputs: Any) -> Any:
        """Remove what precedes the reply: the prompt, which most models echo, or one start token."""
        given = inputs.get("input_ids")
        if given is not None and rows[:, : given.shape[1]].equal(given):
            return rows[:, given.shape[1] :]
        if self.network.config.is_encoder_decoder:
            return rows[:, 1:]
        # BLIP answers after all but the last token of its prompt.
        if given is not None and rows[:, 1 : given.shape[1] - 1].equal(given[:, 1:-1]):
            return rows[:, given.shape[1] - 1 :]
        return rows


def load_model(target: str, options: ModelOptions) -> Backend:
    """Load a classifier or a model that writes, whichever its config describes."""
    return (classifier_of(target, options) or TransformersBackend)(target, options)


def classifier_of(target: str, options: ModelOptions) -> Any:
    """Return the back end of the classifier that a model's config describes, or None if the model writes text."""
    with loading_of(target):
        adapter = adapter_in(target, options)
        classifier = classifier_for(config_of(*_weights_of(target, options, adapter)))
    if adapter and classifier:
        raise adapter.refused("belongs to a classifier, and does not record its labels")
    return classifier


def rehearse(target: str, options: ModelOptions) -> None:
    """Load all but the weights, and raise what that raises. Only transformers knows which packages a model needs."""
    choose_dtype(options.dtype, Placement.of(options.device).device)
    classifier = classifier_of(target, options)
    with loading_of(target):
        adapter = adapter_in(target, options)
        weights, loading = _weights_of(target, options, adapter)
        source, its_loading = adapter.processor_source() if adapter else (weights, loading)
        transformers.AutoProcessor.from_pretrained(source, **its_loading)
        config = transformers.AutoConfig.from_pretrained(weights, **loading)
        auto_class = classifier.auto_class if classifier else transformers.AutoModelForImageTextToText
        # Some models cannot be built empty, which says nothing of how they load.
        with suppress(RuntimeError), torch.device("meta"):
            auto_class.from_config(config, trust_remote_code=options.trust_remote_code)


def _weights_of(target: str, options: ModelOptions, adapter: Adapter | None) -> tuple[str, dict[str, Any]]:
    """Return the whole model behind a target, and its arguments for `from_pretrained`, without hashing its files."""
    if adapter:
        return adapter.base, adapter.base_loading
    return target, {name: getattr(options, name) for name in ("revision", "cache_dir", "trust_remote_code")}


def _saved_dtype(target: str, options: ModelOptions) -> str | None:
    config = config_of(*_weights_of(target, options, adapter_in(target, options)))
    return config.get("dtype") or config.get("torch_dtype")


def _padding() -> dict[str, Any]:
    """Ask a chat template for padding. Before transformers 5.4, `processor_kwargs` is taken and silently ignored."""
    is_nested = "processor_kwargs" in inspect.signature(transformers.ProcessorMixin.apply_chat_template).parameters
    return {"processor_kwargs": {"padding": True}} if is_nested else {"padding": True}


class TokenReader:
    """Decodes tokens into a reply. Special tokens are dropped, except the markers that set reasoning apart."""

    def __init__(self, tokenizer: Any, stops: Collection[int], limit: TokenLimit) -> None:
        self._tokenizer, self._stops, self._limit = tokenizer, set(stops), limit
        self._tags = {token: text for text, token in tokenizer.get_added_vocab().items() if is_marker(text)}

    def reply(self, new_tokens: Sequence[int]) -> Reply:
        """Decode one row of new tokens, which in a batch is padded after its end."""
        end = next((index for index, token in enumerate(new_tokens) if token in self._stops), None)
        kept = new_tokens[:end]
        pieces, start = [], 0
        for index, token in enumerate(kept):
            if token in self._tags:
                pieces += [self._plain(kept[start:index]), self._tags[token]]
                start = index + 1
        is_cut_off = end is None and len(new_tokens) >= self._limit.tokens
        reply = Reply("".join([*pieces, self._plain(kept[start:])]), "cut_off" if is_cut_off else OK)
        return self._limit.mark(reply, self._limit.tokens)

    def _plain(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(tokens, skip_special_tokens=True)


def _stop_tokens(network: Any, tokenizer: Any) -> list[int]:
    """Find the tokens that end a reply. Some models name theirs only in the tokenizer."""
    if network.config.model_type == "blip":
        return [network.config.text_config.sep_token_id]
    named = network.generation_config.eos_token_id
    named = tokenizer.eos_token_id if named is None else named
    return [] if named is None else [named] if isinstance(named, int) else list(named)


def system_turn(system: str) -> list[dict[str, Any]]:
    return [{"role": "system", "content": [{"type": "text", "text": system}]}] if system else []
