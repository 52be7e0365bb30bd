"""The files of a run: `run.json` says what the run is, and the journal, `replies.jsonl`, holds every reply.

A reply is on disk before it counts, and the journal is only ever appended to. A last line that a crash has torn never
counted, and is dropped. Replies from different models, settings or inputs are never mixed in one journal.
"""

import codecs
import io
import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.errors import InputError, UsageError, describe_os_error
from ...formats.messages import some_of
from ...formats.strict_json import Node, content_digest, dump_line, parse_json, read_json
from ...formats.submission import SUBMISSION_FILE, Inputs, Output, Slot, parse_inputs, parse_output
from ...formats.text import decode, encode
from ...formats.writing import dump_json, unwritable, write_file
from ...scoring.replies import ERROR, read_reply
from ..backends.base import RAISED_LIMIT
from ..run_folders import RUN_FILE, UNSHARDED, Shard, changed, changed_entries, lock_folder, require_same_run

_FIRST_SCHEMA, _SCHEMA = "counterproof-run-v1", "counterproof-run-v2"
_INPUT_KINDS = ("prompt", "perturbation", "images", "regions")
REPLIES_FILE = "replies.jsonl"
OUTPUTS_FILE = "outputs.json"
"""Holds every output in our own format, when the submission is in SpineFairBench's."""
_RESERVE_FILE, _RESERVE_BYTES = ".reserve", 2**19


@dataclass(frozen=True)
class Description:
    """The contents of `run.json`."""

    study: str
    inputs: Inputs
    model: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    shard: Shard = UNSHARDED
    scope: str | None = None
    """The scope of the SpineFairBench release, if the submission takes that release's format."""
    # The rest may grow from one command to the next.
    conditions: tuple[str, ...] = ()
    repeats: int = 1
    limit: int | None = None
    slots: int | None = None
    """How many slots those conditions make in this shard. The first schema did not record it."""
    name: str | None = None
    environments: tuple[Mapping[str, str], ...] = ()
    input_digests: Mapping[str, str] | None = None
    """The digests that the first schema kept in place of `inputs`."""

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key not in ("inputs", "input_digests")}
        own = {key: value for key, value in own.items() if value is not None or key not in ("scope", "limit")}
        return {"schema_version": _SCHEMA, **own, "shard": str(self.shard), "inputs": self.inputs.to_json()}

    def differences(self, later: "Description") -> Iterator[str]:
        """Describe each difference that forbids mixing the two runs' replies. Their shards are not compared."""
        yield from self.input_differences(later)
        yield from (f"model {change}" for change in changed_entries(self.model, later.model))
        yield from changed_entries(self.settings, later.settings)
        # Other libraries may change during a run, but this one decides which pixels the model sees.
        if self._resizer and later._resizer:
            yield from changed("the library that resizes pictures", self._resizer, later._resizer)

    @property
    def _resizer(self) -> str | None:
        return next((each["resizer"] for each in self.environments if "resizer" in each), None)

    def input_differences(self, later: "Description") -> Iterator[str]:
        """Describe the differences that can be found before the model is loaded."""
        yield from changed("study", self.study, later.study)
        yield from changed("scope", self.scope, later.scope)
        for kind in _INPUT_KINDS:
            before, now = getattr(self.inputs, kind), getattr(later.inputs, kind)
            if self.input_digests is not None:
                yield from changed(kind, self.input_digests.get(kind), content_digest(now) if now else None)
            elif not isinstance(before, Mapping):
                yield from changed(kind, before, now)
            elif names := [name for name in {**before, **now} if before.get(name) != now.get(name)]:
                yield f"{kind} differ: {some_of(names, 3)}"

    def continuing(self, earlier: "Description") -> "Description":
        """Return this description, together with what an earlier part of the same run had added."""
        environments = [
            *earlier.environments,
            *(each for each in self.environments if each not in earlier.environments),
        ]
        return replace(
            self,
            conditions=tuple(sorted({*self.conditions, *earlier.conditions})),
            repeats=max(self.repeats, earlier.repeats),
            limit=self.limit and earlier.limit and max(self.limit, earlier.limit),
            name=self.name or earlier.name,
            environments=tuple(environments),
        )


class Record(NamedTuple):
    """One line of the journal."""

    output: Output
    repeat: int = 1
    request: str | None = None
    """The digest of what was asked. Within a run, records with the same digest share a reply."""
    is_first_stage: bool = False
    """Whether this is the first of two stages. Its report goes into the second stage's prompt, and fills no slot."""

    @property
    def status_as_read(self) -> str:
        """The status as scoring will read it: the stored one, or what a report turns out to be, such as `refused`."""
        return self.output.status if self.output.report is None else read_reply(self.output.report).status

    def to_json(self) -> dict[str, Any]:
        own = {"repeat": self.repeat > 1 and self.repeat, "request": self.request, "stage": int(self.is_first_stage)}
        return {**self.output.to_json(), **{key: value for key, value in own.items() if value}}


class _Entry(NamedTuple):
    """What is kept in memory of a record. Its text stays on disk."""

    start: int
    size: int
    status: str
    status_as_read: str
    served_by: str
    raised_limit: int


@contextmanager
def open_journal(folder: Path) -> Iterator["JournalWriter"]:
    """Lock a run's folder, and open its journal for writing."""
    with lock_folder(folder), closing(JournalWriter(folder)) as journal:
        is_lost = not journal.count() and (journal.description is None or journal.description.slots != 0)
        if is_lost and (folder / SUBMISSION_FILE).exists():
            raise UsageError(f"{folder}: has a {SUBMISSION_FILE} but not its {REPLIES_FILE}. Choose a new folder.")
        yield journal


class Journal:
    """Reads a run's folder. Threads may share it.

    Only a slot's last record counts. An earlier one is an error that was tried again.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / REPLIES_FILE
        self.description = read_description(folder)
        self._lock = threading.RLock()
        self._file: io.FileIO | None = None
        self._load()

    def status(self, slot: Slot, repeat: int) -> str | None:
        entry = self._slots[repeat].get(slot)
        return entry and entry.status

    def record(self, slot: Slot, repeat: int) -> Record:
        return self._read(self._slots[repeat][slot])

    def records(self, repeat: int) -> Iterator[Record]:
        """Read one repeat's records, in the order of their slots."""
        return (self.record(slot, repeat) for slot in sorted(self._slots[repeat]))

    def answer_to(self, request: str) -> Record | None:
        """Read a record of this request that is not an error, if there is one."""
        entry = self._answers.get(bytes.fromhex(request))
        return entry and self._read(entry)

    def first_stage(self, request: str | None) -> Record | None:
        entry = self._first_stages.get(request or "")
        return entry and self._read(entry)

    def first_stages(self) -> Iterator[Record]:
        return (self._read(entry) for _, entry in sorted(self._first_stages.items()))

    def first_error(self) -> Record | None:
        for repeat, entries in sorted(self._slots.items()):
            if errors := [slot for slot, entry in entries.items() if entry.status == ERROR]:
                return self.record(min(errors), repeat)
        return None

    def statuses(self) -> Counter[str]:
        """Count the records by their status as scoring will read it."""
        return Counter(dict(sorted(Counter(entry.status_as_read for entry in self._entries()).items())))

    def count(self, repeat: int | None = None) -> int:
        """Count the slots that have a record, in one repeat or in all."""
        return sum(map(len, self._slots.values())) if repeat is None else len(self._slots[repeat])

    def conditions(self) -> set[str]:
        return {slot.condition for entries in self._slots.values() for slot in entries}

    def raised_limit(self) -> int:
        """The highest limit on tokens that a reply had, or 0 if the run's first limit was never raised."""
        return max((entry.raised_limit for entry in self._entries()), default=0)

    def served_by(self) -> list[str]:
        """The versions of the model that a server says it answered with."""
        return sorted({entry.served_by for entry in (*self._entries(), *self._first_stages.values())} - {""})

    @property
    def has_replies(self) -> bool:
        """Errors do not count, so a run that has only failed may be tried again with anything changed."""
        return bool(self._first_stages) or any(
            entry.status not in (ERROR, "not_applicable") for entry in self._entries()
        )

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()

    def _entries(self) -> Iterator[_Entry]:
        return (entry for entries in self._slots.values() for entry in entries.values())

    def _read(self, entry: _Entry) -> Record:
        with self._lock:
            self._file = self._file or io.FileIO(self.path)
            self._file.seek(entry.start)
            return _parse_record(self._file.read(entry.size), str(self.path))

    def _load(self) -> None:
        self._slots: dict[int, dict[Slot, _Entry]] = defaultdict(dict)
        """By repeat, and then by slot."""
        self._answers: dict[bytes, _Entry] = {}
        self._first_stages: dict[str, _Entry] = {}
        self._end, self._lacks_newline = 0, False
        """Where the last complete record ends, and whether its line break is missing."""
        if not self.path.exists():
            return
        try:
            with self.path.open("rb") as file:
                for number, line in enumerate(file, start=1):
                    try:
                        if line.removeprefix(codecs.BOM_UTF8).strip():
                            self._index(_parse_record(line, str(self.path), number), self._end, len(line))
                    except InputError as error:
                        if not line.endswith(b"\n"):
                            return
                        raise InputError(f"{error} Or delete that line, and its item is asked again.") from None
                    self._end, self._lacks_newline = self._end + len(line), not line.endswith(b"\n")
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read ({describe_os_error(error)}). Check the path.") from None

    def _index(self, record: Record, start: int, size: int) -> None:
        """Remember where a record is. Texts that many records repeat are interned, to save memory in a long run."""
        output, as_read = record.output, record.status_as_read
        # An earlier version stored an error's text as a report. It is asked again like any error.
        status = ERROR if as_read == ERROR else output.status
        metadata = output.metadata or {}
        server, limit = str(metadata.get("served_by", "")), metadata.get(RAISED_LIMIT)
        limit = limit if type(limit) is int and 0 < limit < 2**31 else 0
        entry = _Entry(start, size, sys.intern(status), sys.intern(as_read), sys.intern(server), limit)
        if record.is_first_stage:
            self._first_stages[record.request or ""] = entry
            return
        self._slots[record.repeat][Slot(*map(sys.intern, output.slot))] = entry
        if record.request and status != ERROR:
            self._answers[bytes.fromhex(record.request)] = entry


class JournalWriter(Journal):
    """Appends to a run's journal. Get one from `open_journal`, which holds the folder's lock."""

    _has_appended = False

    def claim(self, description: Description) -> None:
        """Record what this run is, or refuse to mix its replies with those of another."""
        differences = list(self.description.differences(description)) if self.description else []
        if self.has_replies:
            require_same_run(self.folder, differences)
        elif differences or (self.description and self.description.shard != description.shard):
            self._remove_submissions()
            self.path.unlink(missing_ok=True)
            self._load()
        if description != self.description:
            write_file(self.folder / RUN_FILE, dump_json(description.to_json()))
            self.description = description
        self._open()

    def append(self, records: Iterable[Record]) -> None:
        """Save the records to disk. Raises InputError if the disk is full, even if the reserve let them be saved."""
        lines = [(record, encode(dump_line(record.to_json()) + "\n")) for record in records]
        with self._lock:
            if not self._has_appended:
                self._has_appended = True
                self._remove_submissions()
            start, disk_error = self._end, self._write_using_reserve(b"".join(line for _, line in lines))
            for record, line in lines:
                self._index(record, start, len(line))
                start += len(line)
        if disk_error:
            raise unwritable(self.path, disk_error)

    def close(self) -> None:
        super().close()
        with suppress(OSError):
            (self.folder / _RESERVE_FILE).unlink()

    def _remove_submissions(self) -> None:
        """Remove submissions that no longer match the journal, or an interrupted run would look finished."""
        own = [SUBMISSION_FILE, *([OUTPUTS_FILE] if self.description and self.description.scope else [])]
        for stale in (*(self.folder / name for name in own), *self.folder.glob("submission-repeat-*.json")):
            with suppress(OSError):
                stale.unlink()

    def _open(self) -> None:
        try:
            if self._file:
                self._file.close()
            self._file = io.FileIO(self.path, "a+")
            self._write(b"\n" * self._lacks_newline)
        except OSError as error:
            raise unwritable(self.path, error) from None
        # Space to give back when the disk fills, for the replies that are already paid for.
        with suppress(OSError):
            (self.folder / _RESERVE_FILE).write_bytes(os.urandom(_RESERVE_BYTES))

    def _write_using_reserve(self, data: bytes) -> OSError | None:
        """Write the data, deleting the reserve file if that is the only way. Return any error that it overcame."""
        try:
            self._write(data)
            return None
        except OSError as error:
            try:
                (self.folder / _RESERVE_FILE).unlink()
                self._write(data)
            except OSError:
                raise unwritable(self.path, error) from None
            return error

    def _write(self, data: bytes) -> None:
        assert self._file is not None
        # Whatever a failed write left behind must not end up in the middle of the file.
        if self._file.seek(0, os.SEEK_END) > self._end:
            self._file.truncate(self._end)
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._file.fileno(), rest) :]
        os.fsync(self._file.fileno())
        self._end += len(data)


def read_description(folder: Path) -> Description | None:
    if not (path := folder / RUN_FILE).exists():
        return None
    root = Node(read_json(path), str(path))
    is_first = root["schema_version"].version([_FIRST_SCHEMA, _SCHEMA]) == _FIRST_SCHEMA
    study, model = root["study"].text(), root["model"].mapping()
    root["model"]["name"].text()
    if is_first:
        rest = {key: value for key, value in root.mapping().items() if key not in ("schema_version", "study", "model")}
        digests = {kind: rest.pop(kind) for kind in _INPUT_KINDS if kind in rest}
        return Description(study, Inputs(), model, rest, input_digests=digests)
    return Description(
        study=study,
        inputs=parse_inputs(root["inputs"]),
        model=model,
        settings=root["settings"].mapping(),
        shard=Shard.parse(root["shard"].text()),
        scope=root["scope"].text() if "scope" in root.mapping() else None,
        conditions=root["conditions"].names(),
        repeats=root["repeats"].integer(1),
        limit=root["limit"].integer(1) if "limit" in root.mapping() else None,
        slots=root["slots"].integer(),
        name=None if root["name"].value is None else root["name"].text(),
        environments=tuple(each.mapping() for each in root["environments"].elements()),
    )


def _parse_record(line: bytes, file: str, number: int = 1) -> Record:
    place = f"{file}, line {number}"
    try:
        text = decode(line, file)
    except InputError:
        raise InputError(f"{place}: is not UTF-8 text. Restore it.") from None
    node = Node(parse_json(text.rstrip("\r\n"), file, first_line=number), place)
    fields = node.mapping()
    request = node["request"].sha256() if "request" in fields else None
    rest = {key: value for key, value in fields.items() if key not in ("repeat", "request", "stage")}
    output, is_first_stage = parse_output(Node(rest, place)), "stage" in fields
    if is_first_stage and not (node["stage"].integer(1, 1) and request and output.report):
        node.fail("is a first stage without its request or its report. Restore it.")
    return Record(output, node.get("repeat", 1).integer(1), request, is_first_stage)
