"""Set up any torch model in this process: its device, its number type, its exact weights, and clear errors."""

import hashlib
import json
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import snapshot_download
from transformers.utils.hub import cached_file

from ...formats.errors import CounterproofError, InputError, UsageError
from ...formats.files import read_chunks
from ...formats.strict_json import content_digest
from ..extras import install_advice, install_command, require_extra
from .base import ModelOptions, OutOfMemory

EVERY_DEVICE = "all"
_WEIGHTS_ONLY = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "invalid buffer size")


def choose_device(asked: str | None) -> torch.device:
    if asked in (None, "auto"):
        return torch.device(
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        return torch.empty(0, device=asked).device
    except Exception as error:  # torch raises several kinds, by how it was built
        raise UsageError(
            f"--device {asked}: cannot be used ({first_line(error)}). Leave it out to choose one."
        ) from None


class Placement(NamedTuple):
    """Where a model runs: on one device, or spread over every card and then the computer's own memory."""

    device: torch.device
    """Where its inputs go."""
    is_spread: bool

    @classmethod
    def of(cls, asked: str | None) -> "Placement":
        # Older versions of torch need this for cuBLAS to repeat itself, and read it when CUDA starts.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        if asked == EVERY_DEVICE:
            require_extra("hf", "accelerate")
            return cls(choose_device(None), True)
        return cls(choose_device(asked), False)

    def arguments(self) -> dict[str, Any]:
        """The arguments for `from_pretrained`."""
        return {"device_map": "auto"} if self.is_spread else {}

    def make_ready(self, network: Any) -> None:
        (network if self.is_spread else network.to(self.device)).eval()


def choose_dtype(
    asked: str | None, device: torch.device, on_cuda: str = "auto", saved: Callable[[], object] = lambda: None
) -> torch.dtype | str:
    """Choose the number type. Only CUDA has half precision by default, since it is slow on most processors.

    `auto` means the type in which the weights were saved, whose name `saved` gives. On a card without bfloat16,
    float32 stands in for it, since float16 overflows in some models that were trained in bfloat16.
    """
    name = asked or (on_cuda if device.type == "cuda" else "float32")
    if name in ("auto", "bfloat16") and _lacks_bfloat16(device):
        if asked == "bfloat16":
            raise UsageError("--dtype bfloat16: this card does not support it. Give --dtype float32 or float16.")
        name = "float16" if name == "auto" and saved() == "float16" else "float32"
    return name if name == "auto" else getattr(torch, name)


def _lacks_bfloat16(device: torch.device) -> bool:
    """NVIDIA's cards have it from compute capability 8. torch's own test also passes those that only emulate it."""
    if device.type != "cuda" or torch.version.hip:
        return False
    cards = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return any(torch.cuda.get_device_capability(card)[0] < 8 for card in cards)


def config_of(target: str, loading: dict[str, Any]) -> dict[str, Any]:
    """Read a model's config.json as plain data, which runs none of the code that comes with it."""
    file = cached_file(target, "config.json", revision=loading.get("revision"), cache_dir=loading["cache_dir"])
    return json.loads(Path(str(file)).read_bytes())


def dtype_argument(dtype: torch.dtype | str) -> dict[str, Any]:
    """Name the number type as `from_pretrained` expects, which changed in transformers 4.56."""
    is_renamed = tuple(map(int, transformers.__version__.split(".")[:2])) >= (4, 56)
    return {"dtype" if is_renamed else "torch_dtype": dtype}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def versions_on(device: torch.device) -> dict[str, str]:
    """Name the libraries and the kind of device that run a model."""
    torchvision = {each.name: each.version for each in metadata.distributions(name="torchvision")}
    libraries = {"torch": str(torch.__version__), "transformers": transformers.__version__, **torchvision}
    return {**libraries, "device": device.type}


def versions_with_resizer(device: torch.device) -> dict[str, str]:
    """Also name what transformers resizes pictures with: torchvision where it is installed, and otherwise Pillow."""
    versions = versions_on(device)
    return {**versions, "resizer": "torchvision" if "torchvision" in versions else "pillow"}


def pin(
    target: str, options: ModelOptions, *, nested: bool = False, config: str = "config.json"
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what identifies the weights, and the arguments with which `from_pretrained` loads exactly those.

    A hub id is identified by its commit, and a folder by its name and a digest of its files, never its path. Subfolders
    count only if `nested`, because beside transformers weights they hold other checkpoints.
    """
    loading = {"cache_dir": options.cache_dir, "trust_remote_code": options.trust_remote_code}
    folder = Path(target)
    if not folder.is_dir():
        file = cached_file(target, config, revision=options.revision, cache_dir=options.cache_dir)
        commit = Path(str(file)).parent.name
        return {"name": target, "backend": "hf", "revision": commit}, {**loading, "revision": commit}
    if options.revision:
        raise UsageError(f"{target}: is a folder, which has no revisions. Leave out --revision.")
    digests = {}
    for path in folder.rglob("*") if nested else folder.iterdir():
        within = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in within.parts):
            with path.open("rb") as file:
                digests[within.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    name = os.path.basename(os.path.abspath(folder))
    return {"name": name, "backend": "hf", "files_sha256": content_digest(digests)}, loading


def checkpoint_digest(path: Path) -> str:
    """Return a file's SHA-256. Raises InputError if it cannot be read, or is only a Git LFS pointer."""
    digest = hashlib.sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def pinned_folder(target: str, options: ModelOptions) -> tuple[dict[str, Any], Path]:
    """Like `pin`, for a loader that takes no revision. It fetches the whole repository at one commit."""
    model, _ = pin(target, options, nested=True)
    if "revision" not in model:
        return model, Path(target).absolute()
    return model, Path(snapshot_download(target, revision=model["revision"], cache_dir=options.cache_dir))


@contextmanager
def loading_of(model: str) -> Iterator[None]:
    """Load a model safely inside this block. Any failure becomes an error that says what to do next."""
    transformers.logging.disable_progress_bar()
    try:
        with _weights_only():
            yield
    except CounterproofError:
        raise
    except Exception as error:  # transformers and the hub client raise many kinds
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"{model}: needs code that comes with it. Read that code, and give --trust-remote-code to run it."
            ) from None
        if isinstance(error, ImportError):
            cause = first_line(error).partition(". Check out ")[0]
            raise UsageError(f"{model}: needs a package that is missing ({cause}). Install it with pip.") from None
        # Some versions of transformers deny knowing a processor that they cannot import.
        if "Unrecognized image processor" in str(error) and not util.find_spec("torchvision"):
            advice = install_advice(install_command("hf"))
            raise UsageError(
                f"{model}: its image processor was not found, and torchvision is missing. {advice}"
            ) from None
        if isinstance(error, pickle.UnpicklingError):
            raise InputError(
                f"{model}: has a checkpoint that is damaged or holds more than weights, and loading it could run "
                "code. Download it again, or use a copy in the safetensors format."
            ) from None
        advice = "Check the id or folder, and log in to Hugging Face if the model is gated."
        if _is_out_of_memory(error):
            advice = f"Try --dtype bfloat16, or --device {EVERY_DEVICE} to spread it over every card."
        raise InputError(f"{model}: cannot be loaded as an image-text model ({first_line(error)}). {advice}") from None


@contextmanager
def _weights_only() -> Iterator[None]:
    """Make `torch.load` refuse code. Before torch 2.6, a model's own loader would run whatever a pickle holds."""
    earlier = os.environ.get(_WEIGHTS_ONLY)
    os.environ[_WEIGHTS_ONLY] = "1"
    try:
        yield
    finally:
        if earlier is None:
            del os.environ[_WEIGHTS_ONLY]
        else:
            os.environ[_WEIGHTS_ONLY] = earlier


@contextmanager
def inference(seed: int) -> Iterator[None]:
    """Run a model without gradients. It is seeded, so a sampled reply does not depend on the order of work."""
    torch.manual_seed(seed)
    try:
        with torch.inference_mode(), _repeatable_kernels():
            yield
    except (RuntimeError, MemoryError) as error:
        if _is_out_of_memory(error):
            raise OutOfMemory(first_line(error)) from None
        raise


@contextmanager
def _repeatable_kernels() -> Iterator[None]:
    """Have CUDA give the same result each time. An operation that has no such kernel still runs, and torch warns."""
    if not torch.cuda.is_initialized():
        yield
        return
    was_on, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    was_timed, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    torch.use_deterministic_algorithms(True, warn_only=only_warned or not was_on)
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_timed
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in _OUT_OF_MEMORY)
