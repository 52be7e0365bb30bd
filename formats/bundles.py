"""Read a bundle: `bundle.json`, and for each study its design, its panel of submissions and its frozen table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .errors import InputError, UsageError
from .files import canonical, sha256_hex, why_unsafe
from .limits import MAX_ITERATIONS, MAX_SEED
from .stores import INDEX_FILE, STUDIES_FOLDER, TABLE_FILE, Root, open_store
from .strict_json import Node, content_digest, parse_json
from .study import NAME_PATTERN, NAME_RULE, STUDY_FILE, Study, parse_study
from .submission import Submission, parse_submission
from .tables import CellKey, Table, parse_key, parse_table
from .text import decode

SCHEMA_VERSION = "counterproof-bundle-v1"
CORRECTED, PERCENTILE = "corrected", "percentile"
INTERVALS = {CORRECTED: "source-clustered-corrected-pcg64-v1", PERCENTILE: "source-clustered-percentile-pcg64-v1"}
"""Each kind of interval, and the version by which a bundle names it."""
SEALED_FILE = "panel.sealed"
"""The file that replaces the panel's files where the truth is withheld."""


class Sealed(InputError):
    """A study's numbers were asked for, but its truth is withheld."""


@dataclass(frozen=True)
class Bootstrap:
    """How a bundle's intervals are drawn."""

    iterations: int = 10_000
    seed: int = 42
    interval: str = CORRECTED

    def overridden(self, iterations: int | None, seed: int | None, interval: str | None = None) -> "Bootstrap":
        """Return a copy with the settings that the user gave. Raises UsageError for one that is out of range."""
        given = {"iterations": iterations, "seed": seed, "interval": interval}
        chosen = replace(self, **{name: value for name, value in given.items() if value is not None})
        if chosen.interval not in INTERVALS:
            raise UsageError(f"There is no interval called {interval!r}. Use {' or '.join(INTERVALS)}.")
        if not (1 <= chosen.iterations <= MAX_ITERATIONS and 0 <= chosen.seed <= MAX_SEED):
            raise UsageError(f"Use 1 to {MAX_ITERATIONS:,} resamples, and a seed from 0 to 2**128 - 1.")
        return chosen

    def to_json(self) -> dict[str, Any]:
        return {"method": INTERVALS[self.interval], "iterations": self.iterations, "seed": self.seed}


@dataclass(frozen=True)
class Panel:
    """A study and its submissions, with the content digest of each as it is stored."""

    study: Study
    submissions: Sequence[Submission]
    study_sha256: str
    submission_sha256: Mapping[str, str]

    @classmethod
    def of(cls, study: Study, submissions: Sequence[Submission]) -> "Panel":
        ordered = sorted(submissions, key=lambda submission: submission.name)
        digests = {submission.name: content_digest(submission.to_json()) for submission in ordered}
        return cls(study, ordered, content_digest(study.to_json()), digests)


class Bundle:
    """Reads a bundle's parts on request, and remembers the digest of exactly the bytes that it read."""

    def __init__(self, root: Root) -> None:
        self.store = store = open_store(root)
        store.require_present()
        if not store.exists(INDEX_FILE):
            raise InputError(
                f"{root}: is not a Counterproof bundle, or has lost its {INDEX_FILE}. To check files against a "
                "manifest and nothing more, use the `checksums` command."
            )
        self.root = store.path
        self.digests_read: dict[str, str] = {}
        self.opened: dict[str, tuple[Panel, Table]] = {}
        """The sealed studies that a truth has opened. They are then read like any other."""
        index = Node(self.read_json(INDEX_FILE), INDEX_FILE)
        index["schema_version"].version([SCHEMA_VERSION])
        index.only("schema_version", "bootstrap", "studies")
        settings = index["bootstrap"].only("method", "iterations", "seed")
        by_version = {version: interval for interval, version in INTERVALS.items()}
        interval = by_version[settings["method"].version(by_version)]
        self.bootstrap = Bootstrap(
            settings["iterations"].integer(1, MAX_ITERATIONS), settings["seed"].integer(0, MAX_SEED), interval
        )
        self.panel_files: dict[str, tuple[str, ...]] = {}
        for node in index["studies"].elements():
            name = node.only("name", "panel")["name"].text()
            if not NAME_PATTERN.fullmatch(name) or name in self.panel_files:
                node["name"].fail(f"must be used once, and be {NAME_RULE}.")
            self.panel_files[name] = node["panel"].names(empty=True) or (SEALED_FILE,)

    @property
    def study_names(self) -> list[str]:
        return list(self.panel_files)

    def file_names(self) -> set[str]:
        """Return the name of every file that a replay reads."""
        return {INDEX_FILE} | {
            f"{STUDIES_FOLDER}{study}/{name}"
            for study, panel in self.panel_files.items()
            for name in (STUDY_FILE, TABLE_FILE, *panel)
        }

    def is_sealed(self, name: str) -> bool:
        return self.panel_files[name] == (SEALED_FILE,) and name not in self.opened

    def study(self, name: str) -> Study:
        if name in self.opened:
            return self.opened[name][0].study
        place = f"{STUDIES_FOLDER}{name}/{STUDY_FILE}"
        study = parse_study(self.read_json(place), place)
        if study.name != name:
            raise InputError(f"{place}: calls the study {study.name!r}, but {INDEX_FILE} calls it {name!r}.")
        if study.withholds_truth != self.is_sealed(name):
            raise InputError(f"{place}: must withhold its truth if, and only if, {INDEX_FILE} lists no panel for it.")
        return study

    def panel(self, name: str) -> Panel:
        study = self.study(name)
        if study.withholds_truth:
            return self._opened(name)[0]
        submissions: list[Submission] = []
        digests: dict[str, str] = {}
        for file in self.panel_files[name]:
            place = f"{STUDIES_FOLDER}{name}/{file}"
            document = self.read_json(place)
            submission = parse_submission(document, place)
            if submission.name in digests:
                raise InputError(f"{place}: is a second submission for model {submission.name}.")
            submissions.append(submission)
            digests[submission.name] = content_digest(document)
        return Panel(study, submissions, content_digest(study.to_json()), digests)

    def table(self, name: str) -> Table:
        place = table_place(name)
        if self.panel_files[name] == (SEALED_FILE,):
            return self._opened(name)[1]
        return parse_table(self.read_json(place), place)

    def stated_cells(self, name: str) -> dict[CellKey, dict[str, float | None]]:
        """Return the figures that a sealed study states. They are only its author's word."""
        place, figures = table_place(name), ("estimate", "lower", "upper")
        return {
            parse_key(row, *row.mapping()): {
                key: None if row[key].value is None else row[key].number() for key in figures
            }
            for row in Node(self.read_json(place), place)["rows"].elements(empty=True)
        }

    def hash_unread(self) -> None:
        """Add to `digests_read` the files that have not been parsed, such as those of other studies."""
        for name in sorted(self.file_names() - self.digests_read.keys()):
            self.digests_read[name] = sha256_hex(self._bytes_of(name))

    def _opened(self, name: str) -> tuple[Panel, Table]:
        if name not in self.opened:
            raise Sealed(
                f"{self.store}: withholds the truth of {name}, so its table cannot be replayed, and its numbers will "
                "not be used. If you hold the truth, give it with --truth FILE to `verify`, `score` or `leaderboard`."
            )
        return self.opened[name]

    def _bytes_of(self, name: str) -> bytes:
        if name != canonical(name) or why_unsafe(name):
            raise InputError(f"{name}: is not a plain path inside the bundle, so it was not opened.")
        return self.store.read(name)

    def read_bytes(self, name: str) -> bytes:
        data = self._bytes_of(name)
        digest = sha256_hex(data)
        if self.digests_read.setdefault(name, digest) != digest:
            raise InputError(f"{name}: changed while it was being read. Run the command again.")
        return data

    def read_json(self, name: str) -> Any:
        return parse_json(decode(self.read_bytes(name), name), name)


def table_place(study: str) -> str:
    return f"{STUDIES_FOLDER}{study}/{TABLE_FILE}"
