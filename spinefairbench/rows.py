"""Read the panels' `evaluation_results.json` files, a piece at a time on all cores.

Such a file is one JSON list of over 100 MB. It is cut where a new row seems to begin, and each piece is parsed as a
list of its own. A piece that starts at the top level and parses also ends there, so if all of them parse, together
they are exactly the whole. Otherwise the whole is parsed in the plain way. Every worker process imports this module,
so it imports little.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ..formats.counterfactual import EDITED, SOURCE
from ..formats.errors import InputError
from ..formats.limits import MAX_LINE_CHARS, MAX_TEXT_FILE_BYTES
from ..formats.strict_json import Node, parse_json
from ..formats.submission import OK, Output, Slot, Submission
from ..formats.text import decode
from ..formats.workers import Workers, core_count
from . import layout
from .layout import ReleaseFiles

ReadReport = Callable[[str], Any]
"""Returns what is to be kept of a report. It runs in other processes."""

_FIRST_KEY = re.compile(rb'\s*\[\s*\{\s*("\w+")\s*:')
_BYTES_WORTH_PROCESSES = 4_000_000
_BOUNDARY_WITHIN_BYTES = 2**16

STUDY_NAME = "spinefairbench"
_CONDITION_OF_ROLE = {"source": SOURCE, "generated": EDITED}


class Row(NamedTuple):
    """One row's fields as the file has them, before any is checked."""

    model: Any
    pair: Any
    role: Any
    sources: tuple[Any, ...]
    """The distinct source ids that the row declares."""
    image: Any
    error: bool
    reading: Any
    """What was kept of the response, or None if that is blank or not text."""


class PanelRows:
    """Reads each results file at most once. With `only`, other models' reports are not even looked at."""

    def __init__(self, files: ReleaseFiles, read: ReadReport, only: Collection[str] | None = None) -> None:
        self._files, self._read_report, self._only = files, read, only
        self._reader = ThreadPoolExecutor(1)
        self._rows: dict[str, Future[dict[str, list[Row]]]] = {}

    def read_ahead(self, panels: Sequence[str] = layout.PANELS) -> None:
        """Start reading the panels. Other processes do most of that, so this one is free meanwhile."""
        if unread := [panel for panel in dict.fromkeys(panels) if panel not in self._rows]:
            workers = Workers()
            self._rows |= {panel: self._reader.submit(self._read, panel, workers) for panel in unread}
            self._reader.submit(workers.close)

    def rows(self, panel: str) -> Mapping[str, list[Row]]:
        """Return a panel's rows by model, in the file's order."""
        self.read_ahead([panel, *(layout.PANELS if self._only is None else ())])
        return self._rows[panel].result()

    def _read(self, panel: str, workers: Workers) -> dict[str, list[Row]]:
        by_model: dict[str, list[Row]] = {}
        for row in read_rows(self._files, f"{panel}/{layout.PANEL_RESULTS}", self._read_report, self._only, workers):
            if isinstance(row.model, str):
                by_model.setdefault(row.model, []).append(row)
        return by_model

    def panel_of(self, model: str) -> str:
        """Return the folder of the first panel whose manifest names the model."""
        for panel in layout.PANELS:
            self._files.json(f"{panel}/{layout.PANEL_PAIRS}")
            if not self._files.has(f"{panel}/{layout.PANEL_RESULTS}"):
                raise InputError(f"{panel}/{layout.PANEL_RESULTS}: is missing. Download the whole release.")
            if model in (
                node.value
                for node in self._files.json(f"{panel}/{layout.PANEL_MANIFEST}")["models"].elements(empty=True)
            ):
                return panel
        raise InputError(f"model {model}: is in neither panel's {layout.PANEL_MANIFEST}.")

    def load(self, model: str) -> tuple[Submission, dict[str, str]]:
        """Return a model's outputs in the file's order, and the source of each of its pairs."""
        panel = self.panel_of(model)
        outputs: dict[Slot, Output] = {}
        sources: dict[str, str] = {}

        def fail(pair: object, cause: str) -> NoReturn:
            raise InputError(f"{panel}/{layout.PANEL_RESULTS}: model {model}, pair {pair}: {cause}")

        for _, pair, role, declared, _, error, reading in self.rows(panel).get(model, ()):
            if error:
                fail(pair, "the row records an error.")
            if not pair or not isinstance(pair, str):
                fail(repr(pair), "the row has no pair id.")
            if reading is None:
                fail(pair, "the response is blank or is not text.")
            if not isinstance(role, str) or role not in _CONDITION_OF_ROLE:
                fail(pair, f"the image role {role!r} is neither 'source' nor 'generated'.")
            source = next(iter(declared), None)
            if source is None:
                fail(pair, "the row declares no source id.")
            if len(declared) > 1 or sources.setdefault(pair, source) != source:
                fail(pair, "its rows declare different source ids.")
            if not isinstance(source, str) or not pair.startswith(source + "__"):
                fail(pair, f"the pair id does not begin with its source id, {source}.")
            slot = Slot(pair, _CONDITION_OF_ROLE[role])
            if slot in outputs:
                fail(pair, f"there are two {role} rows.")
            outputs[slot] = Output(slot, OK, getattr(reading, "text", None), reading=reading)
        if len(outputs) != 2 * len(sources):
            for pair in sources:
                if (pair, SOURCE) not in outputs or (pair, EDITED) not in outputs:
                    fail(pair, "it has only one of its two rows.")
        return Submission(STUDY_NAME, {"name": model}, outputs), sources


def read_rows(
    files: ReleaseFiles, name: str, read: ReadReport, models: Collection[str] | None, workers: Workers
) -> list[Row]:
    """Return the rows of `models`, or of all models if that is None, in the file's order."""
    work = partial(_rows_of, name, read, None if models is None else list(models))
    size = files.store.size(name) if files.has(name) else 0
    large, only_in_pieces = size > _BYTES_WORTH_PROCESSES, size > MAX_TEXT_FILE_BYTES
    rows: list[Row] = []
    try:
        pending: deque[Future[list[tuple[Any, ...]]]] = deque()
        for piece in _pieces(files.stream(name), must_cut=only_in_pieces):
            pending.append(workers.submit(work, piece, delegate=large))
            if len(pending) > 2 * core_count():
                rows += map(Row._make, pending.popleft().result())
        while pending:
            rows += map(Row._make, pending.popleft().result())
    except InputError:
        if only_in_pieces:
            raise InputError(
                f"{name}: cannot be read row by row, and is over the limit of {MAX_TEXT_FILE_BYTES:,} bytes for "
                "reading it whole. Download it again."
            ) from None
        # A cut fell inside a row, or the file is faulty. Only the whole can tell, and give the place.
        rows = list(map(Row._make, work(b"".join(files.stream(name)))))
    return rows


def _pieces(chunks: Iterable[bytes], *, must_cut: bool = False) -> Iterator[bytes]:
    held: list[bytes] = []
    boundary = None
    for chunk in chunks:
        if not held and (opening := _FIRST_KEY.match(chunk)):
            boundary = re.compile(rb"\}\s*+,(?=\s*+\{\s*+%b\s*+:)" % opening[1])
        cut = boundary.search(chunk, 0, _BOUNDARY_WITHIN_BYTES) if boundary and held else None
        if cut:
            yield b"".join([*held, chunk[: cut.end() - 1], b"]"])
            held = [b"[", chunk[cut.end() :]]
        elif must_cut and sum(map(len, held)) > MAX_LINE_CHARS:
            raise InputError("No row begins where one should.")
        else:
            held.append(chunk)
    yield b"".join(held)


def _rows_of(name: str, read: ReadReport, models: list[str] | None, data: bytes) -> list[tuple[Any, ...]]:
    """Parse a list of rows into plain tuples, which cross to another process faster than named ones."""
    records = parse_json(decode(data, name), name, allow_nan=True)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        for node in Node(records, name).elements(empty=True):
            node.mapping()
    rows = []
    for record in records:
        get = record.get
        if models is None or get("model") in models:
            response, first, second = get("response"), get("pair_source_id"), get("source_id")
            sources = (first, second) if first and second and first != second else (first or second,)
            reading = read(response) if isinstance(response, str) and response and not response.isspace() else None
            about = get("model"), get("pair_id"), get("image_role"), sources if sources[0] else (), get("image_path")
            rows.append((*about, bool(get("error")), reading))
    return rows
