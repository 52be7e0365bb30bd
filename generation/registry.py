"""Turn a `--model` argument into a model, and hold the registry: SHOVIR's eleven models, under its keys.

Whether a model can run here is judged from package metadata, so nothing in this module imports torch or uses the
network. To give a model a key, add an entry to `_ENTRIES`, its prompt to `prompts/` and any pins to `environments/`.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from ..formats.errors import UsageError
from ..formats.locations import PACKAGE_ROOT
from .backends import BACKENDS, describe_transformers
from .backends.base import Backend, Model, ModelOptions
from .backends.clouds import choose_service, describe_hosted
from .backends.function import control_readers
from .backends.hosted import Service, SettingError
from .backends.services import GeminiBackend, OpenAIBackend
from .extras import install_command, own_source
from .versions import Requirement


class Evidence(StrEnum):
    """How far the kit's own tests have run a model."""

    WEIGHTS = "weights"
    RANDOM_WEIGHTS = "random_weights"
    INTERFACE = "interface"

    @property
    def words(self) -> str:
        return {
            Evidence.WEIGHTS: "with its weights",
            Evidence.RANDOM_WEIGHTS: "with tiny random weights of its architecture",
            Evidence.INTERFACE: "only against its documented interface",
        }[self]


@dataclass(frozen=True)
class Entry:
    """All that is known of one of the registry's models without loading it."""

    key: str
    id: str
    needs: tuple[Requirement, ...]
    tested: Evidence = Evidence.INTERFACE
    takes_prompt: bool = True
    caveat: str | None = None
    """Something that may stop the model from running, and cannot be checked from this machine."""
    runs_remote_code: bool = False

    def missing_packages(self) -> list[str]:
        return [unmet for need in self.needs if (unmet := need.unmet())]


@dataclass(frozen=True, kw_only=True)
class LocalEntry(Entry):
    backend: str
    """The name of its class in `backends/radiology_models.py`."""
    environment: str
    """The name of its requirements file in `environments/`."""
    batches: bool = False
    reads_image_file: bool = False

    def install_command(self) -> str:
        return f'pip install "{own_source()}" -r "{PACKAGE_ROOT / "environments" / self.environment}.txt"'

    def describe(self, target: str, options: ModelOptions) -> Model:
        options = options if self.batches else replace(options, batch_size=None)
        model = describe_transformers(target, options, f"radiology_models.{self.backend}")
        uses = model.uses if self.batches else model.uses - {"batch_size"}
        return replace(model, uses=uses | {"image_format"} if self.reads_image_file else uses)


@dataclass(frozen=True, kw_only=True)
class HostedEntry(Entry):
    service: Service
    max_image_size: int | None = None

    def install_command(self) -> str:
        return install_command(self.service.name)

    def describe(self, target: str, options: ModelOptions) -> Model:
        options = replace(options, image_format=options.image_format or "jpeg")
        model = describe_hosted(self.service.name, target, options, default_tokens=512)
        return replace(model, max_image_size=self.max_image_size)


class Readiness(NamedTuple):
    """Whether this environment can run an entry."""

    entry: Entry
    missing: tuple[str, ...]
    commands: tuple[str, ...]
    """The commands that supply what is missing."""

    @property
    def notes(self) -> list[str]:
        return [*["Needs --trust-remote-code."] * self.entry.runs_remote_code, *filter(None, [self.entry.caveat])]

    def to_json(self) -> dict[str, Any]:
        return {
            "key": self.entry.key,
            "id": self.entry.id,
            "ready": not self.missing,
            "missing": list(self.missing),
            "commands": list(self.commands),
            "tested": self.entry.tested.value,
            "notes": self.notes,
        }


def _packages(*names: str) -> tuple[Requirement, ...]:
    return tuple(map(Requirement, names))


_GATED = "Gated: accept its terms on Hugging Face, and log in."
_QWEN = (Requirement("transformers", at_least="4.56.1"), *_packages("torch", "torchvision"))
_LIBRA = (
    Requirement("transformers", series="4.51"),
    Requirement("torch"),
    Requirement("libra", own_file="mm_utils.py"),
)
_ENTRIES = (
    LocalEntry(
        "medgemma",
        "google/medgemma-1.5-4b-it",
        (Requirement("transformers", at_least="4.51.3"), Requirement("torch")),
        Evidence.RANDOM_WEIGHTS,
        caveat=_GATED,
        backend="MedGemma",
        environment="transformers-4.51",
        batches=True,
    ),
    LocalEntry(
        "maira-2",
        "microsoft/maira-2",
        (Requirement("transformers", series="4.51"), *_packages("torch", "sentencepiece", "protobuf")),
        takes_prompt=False,
        caveat=_GATED,
        backend="Maira2",
        environment="transformers-4.51",
        runs_remote_code=True,
    ),
    LocalEntry(
        "cxrmateed",
        "aehrc/cxrmate-rrg24",
        (Requirement("transformers", series="4.51"), *_packages("torch", "torchvision", "timm")),
        takes_prompt=False,
        backend="CxrMate",
        environment="transformers-4.51",
        runs_remote_code=True,
        batches=True,
    ),
    LocalEntry(
        "nv-reason-cxr-3b",
        "nvidia/NV-Reason-CXR-3B",
        _QWEN,
        Evidence.RANDOM_WEIGHTS,
        backend="NvReason",
        environment="transformers-4.56",
        batches=True,
    ),
    LocalEntry(
        "chexone",
        "StanfordAIMI/CheXOne",
        _QWEN,
        Evidence.RANDOM_WEIGHTS,
        backend="CheXOne",
        environment="transformers-4.56",
        batches=True,
    ),
    LocalEntry(
        "chexagent",
        "StanfordAIMI/CheXagent-2-3b-srrg-findings",
        (Requirement("transformers", series="4.39"), *_packages("torch", "torchvision", "albumentations", "einops")),
        backend="CheXagent",
        environment="chexagent",
        runs_remote_code=True,
        reads_image_file=True,
    ),
    LocalEntry("libra", "X-iZhang/libra-v1.0-7b", _LIBRA, backend="Libra", environment="libra"),
    LocalEntry("llavarad", "X-iZhang/libra-llava-rad", _LIBRA, backend="LlavaRad", environment="libra"),
    LocalEntry(
        "radialog",
        "ChantalPellegrini/RaDialog-interactive-radiology-report-generation",
        (
            Requirement("transformers", series="4.31"),
            *_packages("torch", "torchvision", "accelerate", "peft", "sentencepiece", "timm"),
        ),
        backend="RaDialog",
        environment="radialog",
        runs_remote_code=True,
    ),
    HostedEntry(
        "gemini",
        "gemini-2.0-flash",
        GeminiBackend.service.needs,
        caveat="Google has deprecated it, and may no longer serve it.",
        service=GeminiBackend.service,
    ),
    HostedEntry("gpt54", "gpt-5.4", OpenAIBackend.service.needs, service=OpenAIBackend.service, max_image_size=224),
)
REGISTRY = {entry.key: entry for entry in _ENTRIES}


def choose_model(spec: str, options: ModelOptions) -> Model:
    """Describe the model that `--model` names, as KIND:TARGET or by its key in the registry. Nothing is loaded."""
    kind, _, target = spec.partition(":")
    if kind in BACKENDS and target and (model := BACKENDS[kind].describe(target, options)):
        return model
    if kind.lower() in REGISTRY:
        return registry_model(kind.lower(), target or None, options)
    forms = ", ".join(f"{name}:{each.target}" for name, each in BACKENDS.items())
    raise UsageError(
        f"{spec!r} is not a model that can be run. Write {forms}, or a key that `counterproof models` lists: "
        f"{', '.join(REGISTRY)}. The control readers are {', '.join(control_readers())}."
    )


def registry_model(key: str, target: str | None, options: ModelOptions) -> Model:
    """Describe an entry's model. `target` replaces its weights, or its name at a service."""
    entry = REGISTRY[key]
    target = target or entry.id
    model = entry.describe(target, options)

    def check() -> None:
        if entry.runs_remote_code and not options.trust_remote_code:
            raise UsageError(
                f"{key}: runs code that comes with {target}. Read that code, and give --trust-remote-code to run it."
            )
        _require_packages(entry)
        model.check()

    def load() -> Backend:
        check()
        backend = model.load()
        backend.model = {**backend.model, "key": key}
        return backend

    prompt = f"{key}-v1" if entry.takes_prompt else None
    return replace(model, load=load, check=check, prompt=prompt, takes_prompt=entry.takes_prompt)


def survey() -> list[Readiness]:
    """Check every entry against this environment, for `counterproof models`."""
    return [_readiness(entry) for entry in REGISTRY.values()]


def _readiness(entry: LocalEntry | HostedEntry) -> Readiness:
    missing = entry.missing_packages()
    commands = [entry.install_command()] if missing else []
    if isinstance(entry, HostedEntry):
        try:
            backend, base_url = choose_service(entry.service.name, entry.id, None)
            backend.require_account(backend.locate(entry.id, base_url))
        except SettingError as error:
            missing.append(f"a usable {error.variable}")
            commands.append(f"export {error.variable}=...")
    return Readiness(entry, tuple(missing), tuple(commands))


def _require_packages(entry: LocalEntry | HostedEntry) -> None:
    if missing := entry.missing_packages():
        advice = "In a new virtual environment, run" if isinstance(entry, LocalEntry) else "Run"
        raise UsageError(f"{entry.key}: needs {', '.join(missing)}. {advice}: {entry.install_command()}")
