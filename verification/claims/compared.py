"""Find what a table's differences and p-values compare, where their own headings leave it to the rest of the table.

Only labels, the caption and the word `Reference` are looked at, and never a value.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from .layout import Entry
from .non_results import kind_under
from .synonyms import VERSUS
from .targets import P_VALUES
from .vocabulary import LONGEST_HEADING, LabelReader, Meaning, together

EITHER_ORDER = "either order"
"""The flag of a difference for which no label says which side is subtracted."""

_REFERENCE = re.compile(r"[(\[]?ref(?:\.|erence)?[)\]]?", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\bvs)[.;](?: |$)")
_SPEAKS_OF_P = re.compile(r"\bp[- ]?values?\b|\bp:? (?:is |are )?(?:vs|versus|against|for)\b", re.IGNORECASE)
_SPEAKS_OF_GAIN = re.compile(r"\b(?:gain|difference|improvement|change|delta)s?\b|[Δ∆]", re.IGNORECASE)
_AGAINST = re.compile(
    r"\b(?:vs\.?|versus|against|over|from|(?:compared|comparisons?|relative|respect) (?:with|to)) (?:the )?"
    r"(?:baseline,? )?(?=([^,:]{1,80}))",
    re.IGNORECASE,
)
_MOST_WORDS_IN_NAME = 4
_STATISTICS = frozenset({"macro", "micro", "median"})


class Compared:
    """Fills in what each difference and p-value of one block compares."""

    def __init__(self, entries: Sequence[Entry], caption: str, reader: LabelReader) -> None:
        sentences = _SENTENCE_END.split(caption[: 4 * LONGEST_HEADING])
        self.gains_over = _rival_in([each for each in sentences if _SPEAKS_OF_GAIN.search(each)], reader)
        self._tested_against = _rival_in([each for each in sentences if _SPEAKS_OF_P.search(each)], reader)
        self._measured = _measures_beside(entries)
        self._references: dict[int, list[frozenset[str]]] = defaultdict(list)
        for entry in entries:
            if _REFERENCE.fullmatch(entry.cell.text):
                row = together(label.meaning for label in entry.row_labels if label.meaning)
                self._references[entry.column].append(row.names.get("model", frozenset()))

    def complete(self, meaning: Meaning, entry: Entry) -> Meaning:
        if not _compares(meaning):
            return meaning
        if "endpoint" not in meaning.names and (measured := self._measured.get(entry.column)):
            meaning = meaning.filled_from(measured)
        if meaning.names.keys() & VERSUS.keys():
            return meaning
        captioned = self._tested_against if "part" in meaning.names else self.gains_over
        rivals = set(self._references.get(entry.column, [frozenset(filter(None, [captioned]))]))
        if len(rivals) == 1 and len(rival := rivals.pop()) == 1:
            return meaning & Meaning({"versus": rival}, frozenset({EITHER_ORDER}))
        return meaning


def _compares(meaning: Meaning) -> bool:
    parts = meaning.names.get("part")
    return parts <= P_VALUES if parts else "difference" in meaning.flags


def _rival_in(sentences: Sequence[str], reader: LabelReader) -> str | None:
    """Return the one model that these sentences compare with. Anything else after `vs.` leaves that open."""
    rivals: set[str | None] = set()
    for rest in (rest for sentence in sentences for rest in _AGAINST.findall(sentence)):
        words = rest.split()
        starts = (" ".join(words[:count]) for count in range(_MOST_WORDS_IN_NAME, 0, -1))
        named = next(filter(None, (reader.name(start.rstrip(")"), "model") for start in starts)), None)
        rivals |= named.names["model"] if named and not {"and", "or"} & {*words[:_MOST_WORDS_IN_NAME]} else {None}
    return rivals.pop() if len(rivals) == 1 else None


def _measures_beside(entries: Sequence[Entry]) -> dict[int, Meaning]:
    """A bare `p` or `Δ` is about the table's one measure, or about the one before it if every measure has its own."""
    runs: list[tuple[Meaning | None, dict[str, int]]] = []
    for column, entry in sorted({entry.column: entry for entry in entries if entry.headings}.items()):
        leaf, meaning = entry.headings[-1], together(label.meaning for label in entry.headings if label.meaning)
        if leaf.meaning and "endpoint" not in meaning.names and _compares(meaning):
            for _, followers in runs[-1:]:
                followers[leaf.text] = column
        elif leaf.meaning and "endpoint" in meaning.names and "part" not in meaning.names:
            if not entry.holds_interval:
                is_understood = all(label.meaning for label in entry.headings)
                measure = Meaning(meaning.without("model").names, meaning.flags & _STATISTICS)
                runs.append((measure if is_understood else None, {}))
        elif not (meaning.names.keys() <= {"part"} if leaf.meaning else kind_under(leaf.text, entry.cell.text)):
            runs.append((None, {}))
    # `Dice` and `ΔDice vs. A` are one measure.
    subtracts = [measure for measure, _ in runs if measure and "versus" in measure.names]
    runs = [run for run in runs if run[1] or not any(run[0] == each.without("versus") for each in subtracts)]
    return {
        column: measure
        for measure, followers in runs
        for heading, column in followers.items()
        if measure and all(other == measure or heading in its for other, its in runs)
    }
