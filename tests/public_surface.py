"""What programs may rely on: each name with its terms, such as a parameter's position and default.

Each release keeps its whole listing. `python tests/public_surface.py` writes what has been added since to
`public_surface.json`: run it when the surface grows on purpose. Annotations and help are left out.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import re
import typing
from pathlib import Path

import click

from counterproof.cli.commands import counterproof
from counterproof.generation.running.plan import Plan
from counterproof.verification.command_line import build_parser

DOCUMENTED = {
    "formats": ("CounterproofError", "InputError", "SubmissionRejected", "UsageError"),
    "formats.spurious": ("TRAIN",),
    "generation": ("generate",),
    "generation.editing": ("EditSettings", "GateOptions", "Generator", "gate_edits", "make_edits"),
    "generation.labelling": ("label_reports",),
    "generation.neural": ("measure",),
    "generation.spurious.pictures": ("SpuriousPictures",),
    "generation.training": ("TrainingPlan", "train", "tune"),
    "publishing": ("freeze",),
    "publishing.report": ("write_report",),
    "scoring": ("TableOptions", "clustered_interval", "evaluate", "score"),
    "scoring.labellers": ("DEFAULT_LABELLER", "LABELLERS"),
    "scoring.labellers.mentions": ("states_of",),
    "scoring.replies": ("read_reply",),
    "scoring.replies.grading": ("Key", "grade"),
    "verification": ("verify",),
    "verification.claims": ("check_claims",),
}
"""The names that the docs tell users to import. No other Python name is public."""
NAMES = [f"{module}.{name}" for module, names in DOCUMENTED.items() for name in names]
UNDOCUMENTED = tuple(f"scoring.evaluate().{field}" for field in ("bootstrap", "notes", "papers", "studies", "summary"))
"""Fields that no doc shows, and that lead into the engine's own types."""
ADDED = Path(__file__).with_suffix(".json")
RELEASED = sorted(ADDED.parent.glob(f"released/*/{ADDED.name}"))
REQUIRED = {"required": True}


def surface():
    facts = {name: terms for name, terms in _python_names() if not name.startswith(UNDOCUMENTED)}
    facts |= _click_command("counterproof", counterproof)
    facts |= _argparse_command("reviewer_verify.py", build_parser("reviewer_verify.py"))
    return dict(sorted(facts.items()))


def read_listings(*paths):
    """An early release also listed names that no doc showed, and those are left out."""
    public = ("counterproof", "reviewer_verify.py", *NAMES)
    listed = (each for path in paths for each in json.loads(path.read_bytes()).items())
    return {name: terms for name, terms in listed if re.match(rf"({'|'.join(public)})\b", name)}


def write_listing(path, facts):
    lines = ",".join(f"\n  {json.dumps(name)}: {json.dumps(terms)}" for name, terms in facts.items())
    path.write_bytes(f"{{{lines}\n}}\n".encode())


def _module(name):
    return importlib.import_module(f"counterproof.{name}")


def _python_names():
    # `generate` hands its further keywords to this class. Its own parameters replace those of the same name.
    yield from _parameters("generation.generate", Plan)
    for path in NAMES:
        module, _, name = path.rpartition(".")
        value = getattr(_module(module), name)
        yield path, {}
        if inspect.isclass(value) or inspect.isfunction(value):
            yield from _parameters(path, value)
            yield from _members(path, value) if inspect.isclass(value) else _results(f"{path}()", _returned(value))


def _parameters(path, function):
    if inspect.isclass(function) and not inspect.isfunction(function.__init__) and not issubclass(function, tuple):
        return
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        is_starred = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        terms = {"position": position} if each.kind <= each.VAR_POSITIONAL else {}
        terms |= {} if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) else {"by_keyword": True}
        terms |= {} if is_starred else REQUIRED if each.default is each.empty else {"default": _plain(each.default)}
        yield f"{path}({'*' * is_starred}{each.name})", terms


def _plain(value):
    if dataclasses.is_dataclass(value):
        return type(value).__name__
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def _returned(function):
    return inspect.get_annotations(function).get("return")


def _members(path, kind):
    fields = {
        name: hint for base in kind.__mro__ if _is_ours(base) for name, hint in inspect.get_annotations(base).items()
    }
    own = {name for base in kind.__mro__ if _is_ours(base) for name in vars(base)}
    for name in sorted(name for name in {*fields, *own} if not name.startswith("_")):
        # A named tuple can be unpacked, so there the order counts.
        yield f"{path}.{name}", {"position": kind._fields.index(name)} if name in getattr(kind, "_fields", ()) else {}
    if issubclass(kind, Exception):
        bases = [base.__name__ for base in kind.__mro__[1:-2]]
        yield path, _terms(bases=bases, exit_code=getattr(kind, "exit_code", None))
    return fields


def _results(path, annotation):
    """The fields of what is returned, and of what those fields hold."""
    for inner in typing.get_args(annotation):
        yield from _results(path, inner)
    if inspect.isclass(annotation) and _is_ours(annotation):
        fields = yield from _members(path, annotation)
        for name, hint in fields.items():
            yield from () if name.startswith("_") else _results(f"{path}.{name}", hint)


def _is_ours(kind):
    return kind.__module__.startswith("counterproof.")


def _click_command(path, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    yield path, {}
    for position, each in enumerate(each for each in command.params if isinstance(each, click.Argument)):
        yield f"{path} <{position + 1}>", _click_terms(each)
    # Not by `get_params`: click keeps a command's first help option, which lacks -h if a test ran it without its group.
    for each in (*command.params, *[click.Option(context.help_option_names, is_flag=True)] * command.add_help_option):
        if isinstance(each, click.Option):
            yield from ((f"{path} {flag}", _click_terms(each)) for flag in (*each.opts, *each.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _click_command(f"{path} {name}", inner, context)


def _click_terms(parameter):
    info = parameter.to_info_dict()
    return _terms(
        switch=info.get("is_flag"),
        required=parameter.required,
        repeats=parameter.multiple or parameter.nargs == -1,
        default=None if info.get("is_flag") else info["default"],
        number=next((kind for kind in ("int", "float") if parameter.type.name.startswith(kind)), None),
        **{key: info["type"].get(key) for key in ("choices", "min", "max")},
    )


def _argparse_command(path, parser):
    yield path, {}
    positions = iter(range(1, 100))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _argparse_command(f"{path} {name}", inner)
            continue
        terms = _terms(
            switch=action.nargs == 0,
            required=action.required,
            repeats=isinstance(action, argparse._AppendAction) or action.nargs in ("*", "+"),
            default=action.default if action.nargs != 0 and isinstance(action.default, str | int) else None,
            number=action.type.__name__ if action.type in (int, float) else None,
            choices=action.choices,
        )
        yield from ((f"{path} {flag}", terms) for flag in action.option_strings or [f"<{next(positions)}>"])


def _terms(**terms):
    return {key: _plain(value) for key, value in terms.items() if value is not None and value is not False}


if __name__ == "__main__":
    released = read_listings(*RELEASED)
    write_listing(ADDED, {name: terms for name, terms in surface().items() if released.get(name) != terms})
