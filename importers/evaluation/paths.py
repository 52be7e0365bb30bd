"""List the files that an author gives, and read the model, run, condition and dataset from their paths."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ...formats.errors import InputError, UsageError
from ...formats.files import canonical, same_file, visible_under
from ...formats.messages import counted, some_of
from ..scores import as_name
from . import EvaluationOptions
from .forms import EXTENSIONS, Given, is_path, unzipped_name
from .titles import KEYS

_SEEDED = re.compile(r"(?P<before>.*?)(?:^|[-_ .])(?:seed|run)[-_ =]?(?P<run>[0-9]+)(?P<after>(?:[-_ .].*)?)", re.I)
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
_MAYBE_RUNS = re.compile(r"(?:seed|fold|trial|(?<![a-z])(?:rep|repeat|run|s))[-_ =]?$", re.IGNORECASE)


class Listed(NamedTuple):
    given: Given
    place: str
    names: dict[str, str]
    """The file's model, condition, run and dataset, as far as a flag, a pattern or a mapping states them."""
    stem: str
    """Names the model if nothing else does."""


class Pattern:
    """Text with fields such as `{model}`, and `*` for anything. Neither reaches across a slash."""

    def __init__(self, text: str, flag: str, fields: Sequence[str]) -> None:
        self.text, self._pieces = text, re.split(r"(\{[^{}]*\}|\*+)", canonical(text))
        self.fields = [piece[1:-1] for piece in self._pieces[1::2] if piece[0] == "{"]
        if not self.fields or not set(self.fields) <= set(fields) or "" in self._pieces[2:-1:2]:
            known = ", ".join(f"{{{field}}}" for field in fields)
            raise UsageError(f"{flag} {text!r}: must be made of {known} and *, with some text between them.")
        self.shortest, self.longest = self._compiled("+?"), self._compiled("+")

    def _compiled(self, repeat: str) -> re.Pattern[str]:
        parts, seen = list[str](), set[str]()
        for at, piece in enumerate(self._pieces):
            if at % 2 == 0:
                parts.append(re.escape(piece))
            elif piece[0] == "*":
                parts.append(f"[^/]*{repeat[1:]}")
            else:
                field = piece[1:-1]
                parts.append(f"(?P={field})" if field in seen else f"(?P<{field}>[^/]{repeat})")
                seen.add(field)
        return re.compile("".join(parts))

    def end_of(self, path: str) -> str:
        """Return as many of a path's last parts as the pattern has."""
        return "/".join(canonical(path).split("/")[-1 - "".join(self._pieces).count("/") :])


def list_files(
    predictions: Sequence[Given],
    others: Sequence[Given],
    options: EvaluationOptions,
    summary: list[str],
    *,
    must_fit: bool,
) -> list[Listed]:
    """Return each file, frame or array with its names. A folder's files are listed, except the `others`."""
    names = list(options.model_names)
    if names and len(names) not in (1, len(predictions)):
        raise UsageError(f"Give --model-name once for each of the {counted(len(predictions), 'file')}, in their order.")
    pattern = Pattern(options.path_pattern, "--path-pattern", list(KEYS)) if options.path_pattern else None
    listed: list[Listed] = []
    for at, given in enumerate(predictions):
        stated = {"model": as_name(names[at % len(names)])} if names else {}
        for each, its in _members(given, stated):
            if not is_path(each):
                place = f"the {'data frame' if hasattr(each, 'to_numpy') else 'array'}"
                place += "".join(f", {role} {name}" for role, name in its.items())
                listed.append(Listed(each, place, its, "model"))
                continue
            path = Path(each)
            for file in _in_folder(path, others, pattern, summary) if path.is_dir() else [path]:
                found = _fields(file, pattern) if pattern else {}
                listed.append(Listed(file, str(file), found | its, as_name(unzipped_name(file).stem)))
    if not listed:
        raise UsageError("Give at least one file of predictions.")
    if pattern and must_fit:
        unmatched = [each.place for each in listed if is_path(each.given) and not _fields(each.given, pattern)]
        if len(unmatched) == len(listed) or (unmatched and {"condition", "dataset"} & set(pattern.fields)):
            raise UsageError(f"--path-pattern {pattern.text!r} does not fit the end of {some_of(unmatched, 3)}.")
        summary += [f"The pattern does not fit {some_of(unmatched, 3)}, so the stem is the name."] * bool(unmatched)
    return listed


def named_by_stems(listed: Sequence[Listed], summary: list[str]) -> list[Listed]:
    """Name the model of files that nothing else names. `unet_seed1` and `unet_seed2` are two runs of `unet`."""
    paths = [Path(os.path.abspath(each.given)) if is_path(each.given) else Path(each.stem) for each in listed]
    seeded = [None if "run" in each.names else _SEEDED.fullmatch(each.stem) for each in listed]
    bases = [
        its and ((its["before"] + its["after"]).strip("-_ .") or path.parent.name)
        for its, path in zip(seeded, paths, strict=True)
    ]
    uses, named = Counter(bases), list[Listed]()
    for each, match, base in zip(listed, seeded, bases, strict=True):
        is_run = match and base and uses[base] > 1
        names = {"model": base, "run": match["run"]} if match and base and is_run else {"model": each.stem}
        named.append(each._replace(names=names | each.names))
    summary += [
        f"Took {count} files for runs of {base}, by their names." for base, count in uses.items() if base and count > 1
    ]
    folders: dict[str, Path] = {}
    for base, path in zip(bases, paths, strict=True):
        # Two folders may hold two models, whose files have the same names.
        other = folders.setdefault(base, path) if base and uses[base] > 1 else path
        if other.parent != path.parent and not any(each.names for each in listed):
            raise UsageError(f"{other} and {path} would both be {base!r}. {how_to_name(other, path)}")
    _require_no_runs([path for path, each in zip(paths, named, strict=True) if "run" not in each.names])
    return named


def how_to_name(first: Given, second: Given) -> str:
    """Say how to tell two files apart."""
    if not (is_path(first) and is_path(second)):
        return "Name them, as in {'first': ..., 'second': ...}."
    ours, theirs = (Path(os.path.abspath(each)).parts[::-1] for each in (first, second))
    depth = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if at and a != b), 0)
    if not depth:
        return "Give each file once, and name each with --model-name."
    rest = "/*" * depth
    return (
        f"Give --path-pattern '{{model}}{rest}' if the folders are models, or write {{run}}, {{condition}} or "
        "{dataset} there. Or name each file with --model-name."
    )


def _require_no_runs(paths: Sequence[Path]) -> None:
    """Refuse numbered files that may well be runs. Ranked as models, they would be told apart by chance."""
    families: dict[tuple[Path, str], list[Path]] = {}
    for path in paths:
        if found := _NUMBERED.fullmatch(unzipped_name(path).stem):
            families.setdefault((path.parent, found[1]), []).append(path)
    for (folder, start), files in families.items():
        if len(files) > 1 and (_MAYBE_RUNS.search(start) or "seed" in folder.name.casefold()):
            model = start.rstrip("-_ =")
            pattern = f"{{model}}{start[len(model) :]}" if model else "{model}/"
            raise UsageError(
                f"{some_of((file.name for file in files), 3)} may be runs of one model. If they are, give "
                f"--path-pattern '{pattern}{{run}}.*'. If each is a model, give --path-pattern '{{model}}'."
            )


def _members(given: Given, stated: dict[str, str]) -> list[tuple[Given, dict[str, str]]]:
    """Open a mapping from models' names, in which a list of files, frames or arrays holds a model's runs."""
    if not isinstance(given, Mapping):
        return [(given, stated)]
    members: list[tuple[Given, dict[str, str]]] = []
    for name, value in given.items():
        model = {"model": as_name(str(name))}
        if isinstance(value, list | tuple) and value and all(map(is_table, value)):
            members += [(each, model | {"run": str(run)}) for run, each in enumerate(value, start=1)]
        else:
            members.append((value, model))
    return members


def is_table(value: Given) -> bool:
    if isinstance(value, str):
        return unzipped_name(Path(value)).suffix.lower() in EXTENSIONS
    return is_path(value) or bool(getattr(value, "ndim", 0))


def _in_folder(folder: Path, others: Sequence[Given], pattern: Pattern | None, summary: list[str]) -> list[Path]:
    files = [path for path in visible_under(folder, also_hidden=("~$",)) if not path.is_dir()]
    chosen = [
        file
        for file in files
        if (_fields(file, pattern) if pattern else True)
        and unzipped_name(file).suffix.lower() in EXTENSIONS
        and not any(is_path(other) and same_file(file, Path(other)) for other in others)
    ]
    if not chosen:
        what = f"that fits {pattern.text!r}" if pattern else f"of the kinds {', '.join(EXTENSIONS)}"
        has = some_of((file.relative_to(folder).as_posix() for file in files), 3) or "nothing"
        raise InputError(f"{folder}: holds no file {what}. It holds {has}.")
    if skipped := sorted(set(files) - set(chosen)):
        summary.append(f"{folder}: did not read as predictions {some_of((file.name for file in skipped), 3)}.")
    return chosen


def _fields(path: Path, pattern: Pattern) -> dict[str, str]:
    end = pattern.end_of(os.path.abspath(path))
    # A pattern need not mention .gz, or the extension.
    for name in (
        (end.removesuffix(".gz"), end)
        if "." in pattern.text.rpartition("}")[2]
        else (os.path.splitext(end.removesuffix(".gz"))[0],)
    ):
        readings = [
            found.groupdict() for each in (pattern.shortest, pattern.longest) if (found := each.fullmatch(name))
        ]
        numbered = [each for each in readings if each.get("run", "").isdecimal()] or readings
        if numbered and numbered[0] != numbered[-1]:
            first, second = (", ".join(f"{field} {value!r}" for field, value in each.items()) for each in numbered)
            raise UsageError(
                f"{path}: fits {pattern.text!r} in two ways, as {first} and as {second}. Spell out more of the name."
            )
        if numbered:
            return {field: as_name(value) for field, value in numbered[0].items()}
    return {}
