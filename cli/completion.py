"""Shell completion for values that click cannot list by itself. It runs at every Tab, so it imports little."""

import argparse
from collections.abc import Callable

import click


class CompletingGroup(click.Group):
    """`verify` hands its arguments to argparse. While completing, a copy in click's terms stands in for it."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, _verifier(rest) if ctx.resilient_parsing and name == "verify" else command, rest


def offering(*words: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Return a `shell_complete` that offers these words, for a value that is checked later and not by click."""
    return lambda context, parameter, start: [word for word in words if word.startswith(start)]


def model_keys(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from ..generation.registry import REGISTRY

    return offering(*REGISTRY)(context, parameter, start)


def _verifier(typed: list[str]) -> click.Command:
    from ..verification.command_line import build_parser

    (subcommands,) = (each for each in build_parser("verify")._actions if isinstance(each, argparse._SubParsersAction))
    commands = {
        name: click.Command(name, params=[*map(_parameter, parser._actions)], help=parser.description)
        for name, parser in subcommands.choices.items()
    }
    # Arguments that begin with a flag belong to the default subcommand, which is also called `verify`.
    if typed and typed[0].startswith("-"):
        return commands["verify"]
    return click.Group("verify", commands, params=commands["verify"].params)


def _parameter(action: argparse.Action) -> click.Parameter:
    from ..verification.command_line import path_argument

    kind = click.Choice(action.choices) if action.choices else click.Path() if action.type is path_argument else None
    if not action.option_strings:
        return click.Argument([action.dest], type=kind)
    repeats = isinstance(action, argparse._AppendAction)
    return click.Option(action.option_strings, type=kind, is_flag=action.nargs == 0, multiple=repeats, help=action.help)
