"""The back ends that call a Python function: `python:` for the user's own, and `control:` for the kit's."""

import asyncio
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from PIL import Image

from ...formats.errors import InputError, UsageError
from ...formats.files import read_bytes, sha256_hex
from ...formats.submission import OK
from ...scoring.audits import AUDITS
from .base import Backend, Model, ModelOptions, Reply
from .redaction import excerpt
from .scores import Classes

_STATUSES = (OK, "cut_off", "filtered")
_SYSTEM = "system"


class FunctionBackend(Backend):
    """Runs a function in the user's file, which takes an image and a prompt and returns text or scores."""

    _classes: Classes | None = None

    def __init__(self, file: Path, name: str) -> None:
        source = read_bytes(file)
        self.model = {"name": f"{file.stem}:{name}", "backend": "python", "file_sha256": sha256_hex(source)}
        self._function: Any = getattr(_import_source(source, file), name, None)
        if not callable(self._function):
            raise InputError(f"{file}: has no function {name}. Write python:FILE:FUNCTION.")
        self._needs_two = InputError(f"{file}: {name} must take two arguments: a Pillow image and the prompt.")
        try:
            signature = inspect.signature(self._function)
            self._takes_prompt = len(signature.parameters) != 1 or "*" in str(signature)
            self._has_system_turn = _SYSTEM in list(signature.parameters)[2:]
            needs_system = self._has_system_turn and signature.parameters[_SYSTEM].default is inspect.Parameter.empty
            # A default of the function's own holds where the study has no system prompt.
            self._without_system = {_SYSTEM: ""} if needs_system else {}
            signature.bind(
                "image", *["prompt"] * self._takes_prompt, **dict.fromkeys([_SYSTEM] * self._has_system_turn)
            )
        except (TypeError, ValueError):
            raise self._needs_two from None

    @classmethod
    def describe(cls, target: str, options: ModelOptions) -> Model | None:
        file, _, name = target.rpartition(":")
        if not (file and name.isidentifier()):
            return None
        path = Path(file).expanduser()
        return Model(lambda: cls(path, name), workers=1, check=lambda: read_bytes(path))

    def use_classes(self, classes: Classes | None) -> None:
        """Keep the classes. If there are none the function must write text, and so must take the prompt."""
        if not (classes or self._takes_prompt):
            raise self._needs_two
        self._classes = classes

    def has_system_turn(self) -> bool:
        return self._has_system_turn

    def prepare_with_system(self, images: Sequence[Image.Image], system: str, prompt: str) -> Any:
        if not self._has_system_turn:
            return super().prepare_with_system(images, system, prompt)
        return *self.prepare(images, prompt), system

    def answer(self, prepared: Any, seed: int) -> list[Reply]:
        images, prompt, *system = prepared
        keywords = {_SYSTEM: system[0]} if system else self._without_system
        results = [self._call(image and image.copy(), prompt, keywords) for image in images]
        if not self._takes_prompt and any(isinstance(result, str) for result in results):
            raise self._needs_two
        return [_as_reply(result, self._classes) for result in results]

    def _call(self, image: Image.Image | None, prompt: str, keywords: Mapping[str, str]) -> Any:
        try:
            result = self._function(image, *[prompt] * self._takes_prompt, **keywords)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except SystemExit as exit:
            # A failing exit ends the run, as one from a signal handler must. Exit code 0 would pass for success.
            if exit.code:
                raise
            raise RuntimeError(f"the function called sys.exit({exit.code!r})") from None


class ControlBackend(Backend):
    """Runs a control reader: a function of the image, with known habits. It may also take `seed` or `prompt`."""

    _classes: Classes | None = None

    def __init__(self, name: str) -> None:
        self._read = control_readers()[name]
        self._takes = inspect.signature(self._read).parameters
        self.is_sampled = "seed" in self._takes
        self.model = {"name": f"control-{name}", "backend": "control"}

    @classmethod
    def describe(cls, target: str, options: ModelOptions) -> Model | None:
        return Model(lambda: cls(target)) if target in control_readers() else None

    def use_classes(self, classes: Classes | None) -> None:
        self._classes = classes

    def answer(self, prepared: tuple[Sequence[Image.Image], str], seed: int) -> list[Reply]:
        given = {name: value for name, value in (("seed", seed), ("prompt", prepared[1])) if name in self._takes}
        return [_as_reply(self._read(image, **given), self._classes) for image in prepared[0]]


def control_readers() -> dict[str, Callable[..., Any]]:
    """Load the control readers of every audit, by name."""
    tables = (resolve_name(parts.control_readers) for parts in AUDITS.values() if parts.control_readers)
    return {name: reader for table in tables for name, reader in table.items()}


def _import_source(source: bytes, file: Path) -> types.ModuleType:
    """Run the very bytes that were hashed. As in a script, they can import the files beside them."""
    module = types.ModuleType(f"counterproof_user_{sha256_hex(source)[:12]}")
    module.__file__ = str(file.absolute())
    sys.modules[module.__name__] = module
    if (folder := str(file.absolute().parent)) not in sys.path:
        sys.path.insert(0, folder)
    try:
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module.__file__
        ]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"{place}: failed as it was imported ({type(error).__name__}: {error}). Correct it.") from None
    return module


def _as_reply(result: Any, classes: Classes | None) -> Reply:
    if isinstance(result, str) and result and classes and not classes.are_optional:
        raise UsageError(
            f"it returned the text {excerpt(repr(result))}, but this study needs a score for each class. To ask it "
            "about the classes in multiple-choice questions, give `audit` --kind answers."
        )
    if result is None or isinstance(result, str):
        return Reply(result or "")
    is_reply = isinstance(result, Mapping) and result.keys() <= {"text", "status"}
    if is_reply and isinstance(result.get("text"), str) and result.get("status", OK) in _STATUSES:
        return Reply(result["text"], result.get("status", OK))
    if classes and not is_reply:
        return Reply("", values=classes.values_of(result))
    raise TypeError(
        f"the function must return text, or a dict of 'text' and 'status', but returned {excerpt(repr(result))}"
    )
