"""Find and replace the ids in a study, so that a bundle can withhold them and a holder of the data can get them back.

Each audit says where its own study holds ids, with the `IdLayout` that `AUDITS` names for it.
"""

import hmac
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ...formats.aliases import ITEM, TEST, TEST_FILES, bare_name, holder_key, in_order, passes_check, place_in_order
from ...formats.errors import InputError
from ...formats.files import canonical
from ...formats.images import ImageFolder, files_by_digest
from ...formats.messages import counted, some_of
from ...formats.study import Study
from . import Audit, parts_of

IdLists = dict[str, dict[str, str | None]]
"""A study's ids by kind of list, each with the digest of its image if it has one."""
Names = Mapping[str, Mapping[str, str]]
"""For each kind of list, the new id of each old one. An id that is not there stays as it is."""

_ITEM_ALIAS = re.compile(f'"({ITEM}-[0-9a-f]+-[0-9]+)"')
_MOST_FOLDERS = 5


class HeldImages(NamedTuple):
    aliases: dict[str, dict[str, str]]
    """For each kind of list, the alias of each name that the study was made with."""
    paths: dict[str, Path]
    """The holder's file for each of those names."""


class IdLayout:
    """Where an audit's study holds ids. This default knows no layout, so it replaces an id wherever one stands."""

    item_kind = ITEM
    """The kind of list that a submission's items come from."""

    def lists(self, study: Study) -> IdLists:
        """Return the study's ids. Without a layout, only aliases can be found, by their form."""
        return {ITEM: dict.fromkeys(_ITEM_ALIAS.findall(json.dumps(study.design.value)))}

    def listed_id(self, item: str) -> str:
        """Return the start of an item that is an id from the lists."""
        return item

    def renamed_design(self, study: Study, names: Names, sources: Mapping[str, str]) -> Any:
        return _renamed_anywhere(study.design.value, {**sources, **names[ITEM]})

    def training_sources(self, study: Study) -> Collection[str]:
        """Return the sources that the design names, but that no output belongs to."""
        return ()

    def further_lists(self, audit: Audit) -> Mapping[str, Collection[str]]:
        """Return lists that get no aliases, but of which a bundle keeps a check, so that they can be recognised."""
        return {}

    def alias_endings(self, study: Study) -> Mapping[str, str]:
        """Return the end of each item's id that its alias must keep, because scoring depends on it."""
        return {}

    def concealed(self, study: Study) -> Study:
        """Hide whatever else in the design would confirm a guess at the ids. This comes before they are replaced."""
        return study

    def new_ids(self, study: Study, names: Names) -> dict[str, dict[str, str]]:
        """Return the new id of every id in the lists, even of those that stay as they are."""
        return {kind: {it: names.get(kind, {}).get(it, it) for it in ids} for kind, ids in self.lists(study).items()}


class IdsInRecords(IdLayout):
    """The layout of a design with one list of records, each of which has an id and a `source`."""

    list_key, id_key = "items", "item"

    def lists(self, study: Study) -> IdLists:
        return {ITEM: dict.fromkeys(node[self.id_key].text() for node in study.design[self.list_key].elements())}

    def renamed_design(self, study: Study, names: Names, sources: Mapping[str, str]) -> Any:
        new = {old: name for its in self.new_ids(study, names).values() for old, name in its.items()}
        design, key = study.design.mapping(), self.id_key
        records = (renamed_record(record, **{key: new}, source=sources) for record in design[self.list_key])
        return design | {self.list_key: sorted(records, key=lambda record: record[key])}


class ScoresIds(IdsInRecords):
    def concealed(self, study: Study) -> Study:
        design, key = study.design.mapping(), holder_key(ITEM, self.lists(study)[ITEM])
        items = [it | {"sha256": keyed_digest(key, it["sha256"])} if "sha256" in it else it for it in design["items"]]
        return study.redesigned(design | {"items": items})


def id_layout(study: Study) -> IdLayout:
    return _load_layout(parts_of(study).ids)


def item_kind(study: Study) -> str:
    return id_layout(study).item_kind


def id_lists(study: Study) -> IdLists:
    return id_layout(study).lists(study)


def listed_id(study: Study, item: str) -> str:
    return id_layout(study).listed_id(item)


def renamed_item(study: Study, item: str, names: Names) -> str:
    name = listed_id(study, item)
    return names.get(item_kind(study), {}).get(name, name) + item[len(name) :]


def renamed_study(study: Study, names: Names, sources: Mapping[str, str]) -> Study:
    """Return the study with other ids and sources, in the order of the new ids."""
    return study.redesigned(id_layout(study).renamed_design(study, names, sources))


def renamed_record(record: dict[str, Any], **new_by_key: Mapping[str, str]) -> dict[str, Any]:
    return record | {key: new.get(record[key], record[key]) for key, new in new_by_key.items()}


def with_names_back(study: Study, aliases: Names) -> Study:
    """Return a bundle's study under a holder's ids, given the alias of each. Its sources stay numbered."""
    names = {kind: {alias: name for name, alias in its.items()} for kind, its in aliases.items()}
    return replace(renamed_study(study, names, {}), id_checks={})


def aliases_for(
    study: Study, kind: str, candidates: Iterable[Collection[str]], *, exactly: bool = False
) -> dict[str, str] | None:
    """Return the alias of each id in the first candidate that is the study's whole list, or None if none is.

    Unless the names are needed `exactly`, test images are also known by their bare names.
    """
    aliases = in_order(kind, id_lists(study).get(kind, ()))
    for ids in (each for each in candidates if aliases and len(set(each)) == len(aliases)):
        by_file = kind == TEST and not exactly and passes_check(study, TEST_FILES, set(map(bare_name, ids)))
        if by_file or passes_check(study, kind, ids):
            return dict(zip(in_order(kind, ids), aliases, strict=True))
    return None


def has_no_patients(audit: Audit, images: Iterable[tuple[str, str]]) -> bool:
    """Say whether each image is its own source, given the name and source of each.

    Under aliases, a study with one patient for each image looks the same.
    """
    sources = dict(images)
    if audit.images_are_drawn or len(set(sources.values())) < len(sources):
        return False
    return bool(audit.study.id_checks) or all(name == source for name, source in sources.items())


def keyed_digest(key: bytes, sha256: str) -> str:
    """Key a question's digest. A question may be only a template with an id in it, which could be guessed."""
    return hmac.new(key, sha256.encode(), "sha256").hexdigest()


def find_held_images(study: Study, folder: Path, listed: Iterable[str] = ()) -> HeldImages:
    """Find a holder's copies of a bundle's images by digest, and from their paths the names that it withholds.

    Raises InputError unless the folder holds every image, under names that the study's checks confirm.
    `listed` are the names in the holder's annotations, which may spell a file otherwise than its path does.
    """
    lists = id_lists(study)
    digests = {alias: digest or "" for its in lists.values() for alias, digest in its.items()}
    files = files_by_digest(folder, set(digests.values()))
    if absent := [alias for alias, digest in digests.items() if digest not in files]:
        raise InputError(
            f"{folder}: no file has the SHA-256 of {len(absent):,} of the study's {counted(len(digests), 'image')} "
            f"({some_of(absent, 3)}). Name the folder that holds the very files that the study was made with."
        )
    spellings = list(_spellings_of(files, folder, listed))
    found = HeldImages({}, {})
    for kind, its in lists.items():
        ordered = [digests[alias] for alias in in_order(kind, its)]
        aliases = aliases_for(study, kind, (_rising(kind, ordered, names) for names in spellings), exactly=True)
        if aliases is None:
            raise InputError(
                f"{folder}: holds the study's images, but not under the names that the study was made with. Its "
                "pictures are drawn from those names, so the model would not see what the panel saw. Use a copy with "
                "the dataset's own file names and folders."
            )
        found.aliases[kind] = aliases
        found.paths.update({name: files[digests[alias]][0] for name, alias in aliases.items()})
    return found


def spellings(paths: Collection[str]) -> Iterator[dict[str, str]]:
    """Yield each way in which a study could have named these files: with more or fewer folders, and as bare ids."""
    parts = {path: canonical(path).strip("/").split("/") for path in paths}
    shortest = min(map(len, parts.values()), default=0)
    for folders in range(min(_MOST_FOLDERS + 1, shortest)):
        # Where the files lie at several depths, their names begin in one folder instead of having one length.
        for start in (-1 - folders, shortest - 1 - folders):
            names = {path: "/".join(its[start:]) for path, its in parts.items()}
            yield names
            yield {path: os.path.splitext(name)[0] for path, name in names.items()}


def _spellings_of(
    files: Mapping[str, list[Path]], folder: Path, listed: Iterable[str]
) -> Iterator[dict[str, set[str]]]:
    """Yield, for each way of naming, the names that each digest could have."""
    digests = {path.as_posix(): digest for digest, paths in files.items() for path in paths}
    images = ImageFolder(Path(os.path.abspath(folder)))
    as_listed = [(path.as_posix(), name) for name in listed for path in images.matches(name)]
    for pairs in (as_listed, *(each.items() for each in spellings(digests))):
        names: dict[str, set[str]] = defaultdict(set)
        for path, name in pairs:
            if path in digests:
                names[digests[path]].add(name)
        yield names


def _rising(kind: str, digests: Sequence[str], names: Mapping[str, set[str]]) -> list[str]:
    """Choose a name for each digest, so that the names sort as the aliases do. That also settles identical files."""
    chosen = [""]
    for digest in digests:
        last = place_in_order(kind, chosen[-1])
        if not (later := [name for name in names.get(digest, ()) if place_in_order(kind, name) > last]):
            return []
        chosen.append(in_order(kind, later)[0])
    return chosen[1:]


@cache
def _load_layout(name: str) -> IdLayout:
    return resolve_name(name)()


def _renamed_anywhere(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed_anywhere(each, names) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed_anywhere(each, names) for each in value]
    return names.get(value, value) if isinstance(value, str) else value
