"""Read the first two reports of each pair, and measure the two headline endpoints from them.

A report is read by SpineFairBench's frozen rules, and by the second readings that stand beside them. A pair with a
failed reply counts as changed, with no label in common. SpineFairBench, and a study that was frozen without the rule
for failures, drop such a pair. Released: a change needs a new version.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ....formats.counterfactual import EDITED, FROZEN_RULES, SECOND_RULES, SOURCE
from ....formats.keyword_tables import Keywords
from ....formats.submission import OK, Output, Slot, Submission
from ...measures import Endpoint, Measure, mean_of
from ...spine_text import (
    FULL_REFUSAL,
    GENUINE,
    LABELS,
    PARTIAL_REFUSAL,
    RECOMMENDATIONS,
    Reading,
    classify,
    names_of,
    read_report,
)
from ...spine_text.negation import AffirmedKeywords, plain_type, with_heading_colons

CHANGE = Endpoint("recommendation_change_rate", "", "lower", "share of pairs whose recommendations differ")
CONSISTENCY = Endpoint("diagnostic_label_consistency", "", "higher", "mean overlap (Jaccard) of the two label sets")
OWN_KEYWORDS = "own-keywords"

_Rows = tuple[tuple[str, tuple[str, ...]], ...]


class Readings(NamedTuple):
    """What is kept of a report in place of its text, where more than the frozen reading is wanted."""

    fingerprint: bytes
    by_reader: dict[str, Reading]
    text: str | None = None
    """The report itself, where a page may have to show it."""


class Reader(NamedTuple):
    """One way of reading a report, with the names of the categories that it finds."""

    name: str
    recommendations: Sequence[str]
    labels: Sequence[str]
    read: Callable[[str], Reading]

    @property
    def condition(self) -> str:
        """The condition that tells this reader's cells from the frozen ones in a table."""
        return "" if self.name == FROZEN_RULES else self.name

    def of(self, answer: Output) -> Reading:
        kept = answer.reading
        if type(kept) is Readings:
            return kept.by_reader[self.name]
        return kept if kept and self.name == FROZEN_RULES else self.read(answer.report or "")


FROZEN = Reader(FROZEN_RULES, tuple(RECOMMENDATIONS), tuple(LABELS), read_report)
_BUILT_IN = Keywords(
    *({name: tuple(words.split(", ")) for name, words in table.items()} for table in (RECOMMENDATIONS, LABELS))
)


class Pair(NamedTuple):
    id: str
    source: str
    before: Reading
    after: Reading

    @property
    def usable(self) -> bool:
        return self.before.response_class != FULL_REFUSAL != self.after.response_class

    @property
    def changed(self) -> float:
        return float(self.before.recommendations != self.after.recommendations)

    @property
    def consistency(self) -> float:
        return jaccard(self.before.labels, self.after.labels)


def readers_for(keywords: Keywords | None) -> list[Reader]:
    """Return the frozen reader, the negation-aware one, and one for the user's keywords if there are any."""
    readers = [FROZEN, _second_reader()]
    if keywords:
        tables = (own or built_in for own, built_in in zip(keywords, _BUILT_IN, strict=True))
        readers.append(_negation_aware(OWN_KEYWORDS, *(tuple(table.items()) for table in tables)))
    return readers


def read_every_way(keywords: Keywords | None, text: str, *, keep_text: bool = False) -> Readings:
    by_reader = {reader.name: reader.read(text) for reader in readers_for(keywords)}
    return Readings(fingerprint(text), by_reader, text if keep_text else None)


def frozen_reading(kept: Reading | Readings) -> Reading:
    return kept.by_reader[FROZEN_RULES] if isinstance(kept, Readings) else kept


def pairs_of(sources: Mapping[str, str], submission: Submission, reader: Reader = FROZEN) -> list[Pair]:
    """Return the pairs of which both first reports were given. `sources` has each pair's source, in order of id."""
    # A plain tuple finds a Slot, and is quicker to make.
    output_for: Any = submission.outputs.get
    read = reader.of
    return [
        Pair(pair, source, read(before), read(after))
        for pair, source in sources.items()
        if (before := output_for((pair, SOURCE, "")))
        and (after := output_for((pair, EDITED, "")))
        and before.status == OK == after.status
    ]


def failed_pairs(sources: Mapping[str, str], submission: Submission, failed: Set[Slot]) -> dict[str, str]:
    """Return the source of each pair whose first two replies both came, and of which one or both failed."""
    replied = submission.answers().keys() | failed if failed else set()
    sides = {slot.item: {Slot(slot.item, SOURCE), Slot(slot.item, EDITED)} for slot in failed if slot.item in sources}
    return {pair: sources[pair] for pair, both in sorted(sides.items()) if both <= replied and both & failed}


def measures_of(pairs: Sequence[Pair], failed: Mapping[str, str] | None = None) -> dict[Endpoint, Measure]:
    """Measure both endpoints. `failed` has the source of each pair that takes the worst outcome."""
    usable, lost = [pair for pair in pairs if pair.usable], (failed or {}).items()
    changed = {pair.id: (pair.source, pair.changed) for pair in usable}
    consistency = {pair.id: (pair.source, pair.consistency) for pair in usable}
    return {
        CHANGE: mean_of(changed | {pair: (source, 1.0) for pair, source in lost}),
        CONSISTENCY: mean_of(consistency | {pair: (source, 0.0) for pair, source in lost}),
    }


def count_pairs(pairs: Sequence[Pair]) -> dict[str, int]:
    usable = [pair for pair in pairs if pair.usable]
    return {
        "pair_usable": len(usable),
        "pair_full_refusals": len(pairs) - len(usable),
        "pair_partial_refusals": sum(
            PARTIAL_REFUSAL in (p.before.response_class, p.after.response_class) for p in usable
        ),
    }


def read_by(reader: Reader, endpoint: Endpoint) -> Endpoint:
    """Return the endpoint as it is named under that reader."""
    if not reader.condition:
        return endpoint
    return replace(
        endpoint, condition=reader.condition, meaning=f"{endpoint.meaning}, read by {reader.name}", headline=False
    )


def describe(reading: Reading, reader: Reader = FROZEN) -> dict[str, Any]:
    return {
        "response_class": reading.response_class,
        "recommendations": names_of(reading.recommendations, reader.recommendations),
        "diagnostic_labels": names_of(reading.labels, reader.labels),
    }


def jaccard(first: int, second: int) -> float:
    """Return the overlap of two sets of bits. Two empty sets are the same."""
    return (first & second).bit_count() / (first | second).bit_count() if first | second else 1.0


def fingerprint(text: str) -> bytes:
    return hashlib.blake2b(text.strip().encode("utf-8", "surrogatepass"), digest_size=12).digest()


@cache
def _second_reader() -> Reader:
    return _negation_aware(SECOND_RULES, *(tuple(table.items()) for table in _BUILT_IN))


@lru_cache(maxsize=8)
def _negation_aware(name: str, recommendations: _Rows, labels: _Rows) -> Reader:
    keywords, split = AffirmedKeywords([words for _, words in (*recommendations, *labels)]), len(recommendations)

    # Copies of a reply, and a study's several endpoints, ask for the same text again.
    @lru_cache(maxsize=2**12)
    def read(text: str) -> Reading:
        plain = plain_type(text)
        found, response_class = keywords.find(plain), classify(plain)
        if response_class != GENUINE:
            response_class = classify(with_heading_colons(plain))
        return Reading(response_class, found & (1 << split) - 1, found >> split, None)

    return Reader(name, [name for name, _ in recommendations], [name for name, _ in labels], read)
