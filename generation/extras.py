"""Give a clear message when an optional library is not installed, or fails."""

import json
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import metadata
from importlib.util import find_spec
from itertools import chain

from ..formats.errors import CounterproofError, InputError, UsageError
from ..formats.locations import PACKAGE_ROOT

_PROJECT_FILE = PACKAGE_ROOT / "pyproject.toml"


def install_command(extra: str) -> str:
    """Name an extra's own packages. Counterproof is on no index, and only some users have a clone of it."""
    packages = " ".join(f'"{each}"' for each in dict.fromkeys(_packages_of(extra)))
    return f"pip install {packages}" if packages else f'pip install "{own_source()}[{extra}]"'


def install_advice(command: str) -> str:
    return f"Run: {command}"


def own_source() -> str:
    """Return what to give pip to install this copy elsewhere: its clone, or the wheel or URL that it came from."""
    if not _PROJECT_FILE.exists():
        with suppress(metadata.PackageNotFoundError, KeyError, ValueError):
            origin = json.loads(metadata.distribution("counterproof").read_text("direct_url.json") or "")
            control = origin.get("vcs_info")
            return f"{control['vcs']}+{origin['url']}@{control['commit_id']}" if control else origin["url"]
        return "PATH_TO_COUNTERPROOF"
    return str(PACKAGE_ROOT)


def _packages_of(extra: str) -> Iterator[str]:
    for each in _requirements_of(extra):
        if included := re.fullmatch(r"counterproof\[(.*)\]", each):
            yield from chain.from_iterable(map(_packages_of, included[1].split(",")))
        else:
            yield each


def _requirements_of(extra: str) -> list[str]:
    if _PROJECT_FILE.exists():
        return tomllib.loads(_PROJECT_FILE.read_text("utf-8"))["project"]["optional-dependencies"][extra]
    with suppress(metadata.PackageNotFoundError):
        listed = (each.partition(";") for each in metadata.requires("counterproof") or ())
        return [requirement.strip() for requirement, _, marker in listed if marker.strip() == f'extra == "{extra}"']
    return []


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn an ImportError inside this block into the command that installs the extra."""
    try:
        yield
    except ImportError as error:
        raise UsageError(f"This needs the {extra} extra ({error}). {install_advice(install_command(extra))}") from None


def require_extra(extra: str, *modules: str) -> None:
    """Check that an extra's modules are installed without importing them, which can take seconds."""
    with needing_extra(extra):
        for module in modules:
            if find_spec(module) is None:
                raise ImportError(f"No module named {module!r}")


@contextmanager
def third_party(what: str, advice: str) -> Iterator[None]:
    """Run another project's code, sending what it prints to standard error and making any failure an InputError."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except CounterproofError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{what} ({type(error).__name__}: {cause[:200]}). {advice}") from None
