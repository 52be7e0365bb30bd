"""A run's folder: what the run is, and every reply, on disk before it counts."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..formats.errors import UsageError
from ..formats.fields import Node
from ..formats.files import read_bytes, unwritable, write_file
from ..formats.strict_json import dump_json, dump_line, parse_json_lines, read_json
from ..formats.submission import SUBMISSION_FILE, Output, Slot, parse_output
from ..formats.text import decode, encode

SCHEMA_VERSION = "counterproof-run-v1"
RUN_FILE = "run.json"
REPLIES_FILE = "replies.jsonl"
_LOCK_FILE = ".lock"


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outputs: dict[Slot, Output] = {}
        """The last record for each slot. An earlier one is an error that was tried again."""
        self._replies = folder / REPLIES_FILE
        self._recorded: Mapping[str, Any] = {}
        if (path := folder / RUN_FILE).exists():
            recorded = Node(read_json(path), str(path))
            recorded["schema_version"].version([SCHEMA_VERSION])
            self._recorded = recorded.mapping()
        if self._replies.exists():
            self._load()
        if (folder / SUBMISSION_FILE).exists() and not self.outputs:
            raise UsageError(f"{folder}: has a {SUBMISSION_FILE} but not its {REPLIES_FILE}. Choose a new folder.")

    def _load(self) -> None:
        data = read_bytes(self._replies)
        whole_lines = data[: data.rfind(b"\n") + 1]
        place = str(self._replies)
        for number, value in parse_json_lines(decode(whole_lines, place), place):
            output = parse_output(Node(value, f"{place}, line {number}"))
            self.outputs[output.slot] = output
        if len(whole_lines) < len(data):
            # The writer died mid-line, so that reply never counted.
            os.truncate(self._replies, len(whole_lines))

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Record what this run is, or refuse to mix its replies with those of another."""
        if self.outputs:
            changed = [
                f"{key} was {self._recorded.get(key)}, and is now {value}"
                for key, value in identity.items()
                if self._recorded.get(key) != value
            ]
            if changed:
                heading = f"{self.folder}: holds a different run. Repeat its command, or choose a new output."
                raise UsageError("\n  ".join([heading, *changed]))
        else:
            write_file(self.folder / RUN_FILE, dump_json({"schema_version": SCHEMA_VERSION, **identity}))

    def append(self, output: Output) -> None:
        try:
            with self._replies.open("ab") as file:
                file.write(encode(dump_line(output.to_json()) + "\n"))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(self._replies, error) from None
        self.outputs[output.slot] = output


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """Hold a run's folder against other writers. The lock goes with the process, however that ends."""
    lock = FileLock(folder / _LOCK_FILE, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
        if visible and not (folder / RUN_FILE).exists():
            raise UsageError(f"{folder}: holds other files and is not a run. Choose a new folder.")
        lock.acquire()
    except Timeout:
        raise UsageError(f"{folder}: another run is writing here. Wait for it, or choose a new folder.") from None
    except OSError as error:
        raise unwritable(folder, error) from None
    try:
        yield Journal(folder)
    finally:
        lock.release()
