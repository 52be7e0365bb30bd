"""Find the one replayed value that a cell's labels name, or the reason why there is none."""

import difflib
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from ...formats.conditions import BASELINE
from ...formats.evaluation import is_baseline
from ...formats.messages import some_of
from ...formats.tables import CellKey
from ..release_studies import ReplayedStudy
from .compared import Compared
from .implied import Implied
from .layout import Entry, is_dataset_like
from .non_results import SETTING, is_cost, kind_under
from .printed.grid import Cell
from .printed.numbers import UNITS as UNITS_OF_MEASURE
from .printed.numbers import out_of, readings, share_first, split_values
from .synonyms import (
    ABOUT,
    ANY_REFUSALS,
    FULL_REFUSALS,
    NOISES,
    PARTIAL_REFUSALS,
    QUALIFIERS,
    READINGS,
    RUNS,
    SOURCES,
    UNITS,
    VERSUS,
)
from .targets import P_VALUES, RANKS, Target, Targets
from .vocabulary import LONGEST_HEADING, Label, LabelReader, Meaning, Vocabulary, key, together, words

_NOISE_FIRST = re.compile(r"noise ?/ ?(?:base|clean)", re.IGNORECASE)
_OTHER_READING = re.compile(r"negat|keyword|second.reading", re.IGNORECASE)


class Settle(NamedTuple):
    """The option that would say what a label means, and every value that it could take, the likeliest first."""

    option: str
    label: str
    """The label that the option takes. It is empty for `--study`, `--model` and `--metric`."""
    choices: Sequence[str]


_Why = tuple[str, Settle | None]


@dataclass(frozen=True)
class Claim:
    """One value of a table: a cell, or one side of a pair such as `.596/.230`."""

    entry: Entry
    text: str
    meaning: Meaning
    ignored: frozenset[str] = frozenset()
    """Labels that were not understood, and seem only to group rows or columns."""
    target: Target | None = None
    count: int | None = None
    """The replayed count, if that is what is claimed."""
    why_unmatched: str = ""
    settle: Settle | None = None
    telling: frozenset[str] = frozenset()
    """The labels in `ignored` that are all that tells this cell from another. They may name datasets."""
    gain: Target | None = None
    """The difference that a `(+1.2)` beside it stands for, if the caption says over which model."""

    @property
    def parts(self) -> frozenset[str]:
        return self.meaning.names.get("part", frozenset())

    @property
    def is_count(self) -> bool:
        return bool(self.parts - {"lower", "upper", *P_VALUES, *RANKS})

    def unmatched(self, why: str, settle: Settle | None = None) -> "Claim":
        return replace(self, target=None, count=None, why_unmatched=why, settle=settle)


class Matcher:
    def __init__(self, studies: Sequence[ReplayedStudy], label_reader: LabelReader, model: Meaning) -> None:
        """`model` is the model that a number belongs to if no label names one."""
        self._model = model
        self._label_reader, self._studies = label_reader, {study.name: study for study in studies}
        self._may_name_reading = cache(self._search_for_reading)  # a caption is asked about for each of its values
        self._targets, self._vocabulary = Targets(studies), label_reader.vocabulary

    def match(self, entries: Sequence[Entry], context: Meaning, defaults: Meaning, caption: str) -> list[Claim]:
        """Match each entry. `context` holds for all of them, and `defaults` wherever their labels are silent.

        Counts go last, as they belong to the estimates beside them.
        """
        claims = [claim for entry in entries for claim in self._claims(entry, context, defaults, caption)]
        implied = Implied(entries, caption, self._targets, self._vocabulary)
        compared = Compared(entries, caption, self._label_reader)
        claims = [claim if claim.why_unmatched else _completed(claim, implied, compared) for claim in claims]
        claims = [claim if claim.why_unmatched or claim.is_count else self._estimate(claim) for claim in claims]
        if compared.gains_over:
            claims = [self._with_gain(claim, compared.gains_over) for claim in claims]
        beside: dict[tuple[str, int], set[Target]] = defaultdict(set)
        for claim in claims:
            if claim.target:
                beside["row", claim.entry.row].add(claim.target)
                beside["column", claim.entry.column].add(claim.target)
        return _without_rivals(
            [
                self._count(claim, beside["row", claim.entry.row] | beside["column", claim.entry.column])
                if claim.is_count and not claim.why_unmatched
                else claim
                for claim in claims
            ]
        )

    def _with_gain(self, claim: Claim, rival: str) -> Claim:
        if not claim.target or claim.target.versus or claim.parts:
            return claim
        return replace(claim, gain=next(self._targets.differences(claim.target, Meaning.of("versus", [rival])), None))

    def _claims(self, entry: Entry, context: Meaning, defaults: Meaning, caption: str) -> Iterator[Claim]:
        labels = [*entry.row_labels, *entry.headings]
        context = context & self._unnamed_model(labels, context)
        share = self._share_in(entry, context & together(label.meaning for label in labels if label.meaning))
        if share:
            labels = [each._replace(meaning=each.meaning and each.meaning.without("part")) for each in labels]
        texts = [share] if share else split_values(entry.cell.text)
        sides: list[Meaning] = [Meaning()] * len(texts)
        if len(texts) > 1:
            labels, sides = self._sides(labels, len(texts), caption)
            if not sides and out_of(entry.cell.text):
                texts, sides = [entry.cell.text], [Meaning()]
        unknown = [label for label in labels if label.meaning is None]
        meaning = context & together(label.meaning for label in labels if label.meaning)
        blocking = [label for label in unknown if not label.is_optional or self._qualifies(label.text, meaning)]
        if "endpoint" not in meaning.names:
            # Then an unknown heading may be the very name of what was measured.
            of_data = [each for each in unknown if each.may_name_data and is_dataset_like(each.text)]
            unnamed = [each for each in unknown if each not in of_data or "endpoint" not in defaults.names]
            blocking += [label for label in unnamed if label in entry.headings or "part" not in meaning.names]
        if blocking or not sides:
            why = (
                self._unknown(blocking[0], meaning.filled_from(defaults))
                if blocking
                else ("no heading says what each side of the / is.", None)
            )
            if blocking and "model" not in meaning.names and kind_under(blocking[0].text, entry.cell.text) == SETTING:
                meaning = meaning.filled_from(defaults)  # under a caption's endpoint, `Dropout` is the method's name
            yield Claim(entry, entry.cell.text, meaning).unmatched(*why)
            return
        # A caption, or a label that is not understood, may be what names a second reading.
        is_plain = not unknown and not self._may_name_reading(caption)
        for text, side in zip(texts, sides, strict=True):
            whole = (meaning & side).filled_from(defaults)
            whole = self._frozen_unless_named(whole) if is_plain else whole
            yield Claim(entry, text, whole, frozenset(label.text for label in unknown))

    def _search_for_reading(self, caption: str) -> bool:
        for study in self._studies:
            caption = re.sub(rf"(?<![\w-]){re.escape(study)}(?![\w-])", "", caption)
        return bool(_OTHER_READING.search(caption))

    def _frozen_unless_named(self, meaning: Meaning) -> Meaning:
        """Take a counterfactual endpoint to use the frozen reading, unless a label names another."""
        if "condition" in meaning.names or "endpoint" not in meaning.names:
            return meaning
        conditions = {target.key.condition for target in self._targets.candidates(meaning)}
        return meaning & Meaning.of("condition", [""]) if {""} < conditions <= READINGS.keys() else meaning

    def _unnamed_model(self, labels: list[Label], context: Meaning) -> Meaning:
        """Return the model of a table that names none, unless an unknown label could be another model."""
        if not all(label.meaning and "model" not in label.meaning.names for label in labels):
            return Meaning()
        named = context & together(label.meaning for label in labels if label.meaning)
        studies = [study for name, study in self._studies.items() if named.allows("study", name)]
        models = {model for study in studies for model in study.counts if not is_baseline(model)}
        return self._model if self._model.names or len(models) != 1 else Meaning.of("model", models)

    def _share_in(self, entry: Entry, meaning: Meaning) -> str | None:
        """Clinical journals print a share as `n (%)`. That n counts events, not the units behind the estimate."""
        parts = meaning.names.get("part")
        if "endpoint" not in meaning.names or parts not in (None, {UNITS}):
            return None
        share = share_first(entry.cell.text, is_announced=bool(parts) and "percent" in meaning.flags)
        is_share = share and all(0 <= (each.values.estimate or 0) <= 1 for each in self._targets.candidates(meaning))
        return share if is_share and (not parts or "percent" in meaning.flags) else None

    def _qualifies(self, text: str, meaning: Meaning) -> bool:
        """Whether an unknown label changes what a number is: `Female`, or `mini` beside `gpt-5.4`."""
        longer = [key(model + text) for model in meaning.names.get("model", ()) if key(text)]
        is_other_model = any(
            key(model).startswith(name) for name in longer for model in self._vocabulary.names["model"]
        )
        # The P of the phases `A+P` is no p-value.
        return is_other_model or not QUALIFIERS.isdisjoint(words(re.sub(r"\+[Pp]\b", "", text)))

    def _sides(self, labels: list[Label], count: int, caption: str) -> tuple[list[Label], list[Meaning]]:
        """Return the other labels, and what each part of a cell such as `3998 / 0 / 0` means."""
        for label in labels:
            pieces = label.text.split("/")
            if len(pieces) == count and not self._label_reader.settled(label.text):
                sides = [side for piece in pieces if (side := self._label_reader.read(piece.strip(), models=False))]
                if len(sides) == count and all(side.names for side in sides):
                    # In `F1 (baseline / noise)`, F1 holds for both.
                    others = [other for other in labels if other is not label]
                    return others, [side.filled_from(sides[0]).filled_from(sides[-1]) for side in sides]
        named = together(label.meaning for label in labels if label.meaning).names
        conditions = self._vocabulary.names["condition"]
        if count == 2 and not named.keys() & {"condition", "part"} and conditions & set(NOISES):
            pair = [Meaning.of("condition", [BASELINE]), Meaning.of("condition", NOISES)]
            return labels, pair[::-1] if _NOISE_FIRST.search(caption) else pair
        if count == 2 and len(noise := named.get("condition", frozenset()) & set(NOISES)) == 1:
            # `--column F1=micro_f1:all_noise` says which noise a pair has.
            freed = [each._replace(meaning=each.meaning and each.meaning.without("condition")) for each in labels]
            if any(self._label_reader.settled(label.text) for label in labels):
                return freed, [Meaning.of("condition", [BASELINE]), Meaning.of("condition", noise)]
        return labels, []

    def _estimate(self, claim: Claim) -> Claim:
        meaning = claim.meaning
        if "endpoint" not in meaning.names and claim.parts & RANKS:
            return claim.unmatched("no label says by what it ranks. Say so with --column 'NAME=ENDPOINT rank'.")
        if "endpoint" not in meaning.names and not claim.parts and not meaning.flags & {"estimate", "interval"}:
            why = "no label names an endpoint. Say which with --column NAME=ENDPOINT, or --metric."
            return claim.unmatched(why, Settle("--metric", "", sorted(self._vocabulary.names["endpoint"])))
        candidates = self._targets.candidates(meaning)
        if not candidates and "class" not in meaning.names:
            candidates = self._targets.candidates(meaning & Meaning.of("class", self._vocabulary.names["class"]))
            # A binary study's one class need not be named. But a label that is not understood may be another.
            if candidates and (claim.ignored or any(len(self._targets.classes[t.study]) > 1 for t in candidates)):
                return claim.unmatched(*self._no_class(claim, candidates[0]))
        if len(candidates) != 1 or meaning.is_contradictory:
            return claim.unmatched(*_why_not_one(claim, candidates, self._vocabulary))
        quantities = claim.parts & (P_VALUES | RANKS)
        if quantities & RANKS and not self._studies[candidates[0].study].is_evaluation:
            return claim.unmatched("the bundle freezes no ranks, and the estimates beside it do not settle it.")
        if unit := _other_unit(claim, candidates[0].key.endpoint):
            return claim.unmatched(f"it is printed in {unit}, but the bundle has {candidates[0].key.endpoint}.")
        target = self._targets.as_quantity(candidates[0], min(quantities)) if quantities else candidates[0]
        return replace(claim, target=target)

    def _no_class(self, claim: Claim, example: Target) -> _Why:
        label = next((each.text for each in reversed(claim.entry.headings) if each.text), "")
        endpoint = example.key.endpoint
        means = [*{f"macro_{endpoint}"} & self._vocabulary.names["endpoint"]]
        examples = (f"{label or 'NAME'}={choice}" for choice in (f"{endpoint}:{example.key.class_name}", *means))
        settings = " or ".join(f"--column {shlex.quote(each)}" for each in examples)
        choices = [*means, *(f"{endpoint}:{name}" for name in sorted(self._targets.classes[example.study]))]
        why = f"{endpoint} has a value for each class, and no label names one. Settle it with, say, {settings}."
        return why, Settle("--column", label, choices) if label else None

    def _count(self, claim: Claim, beside: set[Target]) -> Claim:
        """Match a count. It needs no endpoint if every endpoint that it could belong to has the same count."""
        if "endpoint" in claim.meaning.names and not claim.parts & {UNITS, SOURCES, RUNS}:
            return claim.unmatched("its labels name both an endpoint and refusals. Say which with --column.")
        candidates = self._targets.candidates(claim.meaning)
        if "class" not in claim.meaning.names and not claim.ignored:
            sole = {name for classes in self._targets.classes.values() if len(classes) == 1 for name in classes}
            of_class = self._targets.candidates(claim.meaning & Meaning.of("class", sole))
            candidates += [target for target in of_class if len(self._targets.classes[target.study]) == 1]
        # The endpoints that a model lacks, as a human reader lacks an AUROC, rest on nothing.
        candidates = [target for target in candidates if target.values.estimate is not None] or candidates
        candidates = [target for target in candidates if target in beside] or candidates
        if len({(target.study, target.key.model) for target in candidates}) != 1:
            return claim.unmatched(*_why_not_one(claim, candidates, self._vocabulary))
        by_part = {part: {self._count_of(target, part) for target in candidates} for part in sorted(claim.parts)}
        counts = set().union(*by_part.values())
        if None in counts:
            return claim.unmatched(f"the study {candidates[0].study} has no count of refused pairs.")
        if len(counts) == 1:
            return replace(claim, target=candidates[0], count=counts.pop())
        if len(by_part) > 1:
            return claim.unmatched(*_choice(claim, "part", list(by_part)))
        return claim.unmatched(*_choice(claim, "part", [f"{_spelled(t.key)}:{min(by_part)}" for t in candidates]))

    def _count_of(self, target: Target, part: str) -> int | None:
        study = self._studies[target.study]
        counts, runs = study.counts[target.key.model], study.runs.get(target.key.model, 1)
        if part == ANY_REFUSALS and counts:
            return counts[FULL_REFUSALS] + counts[PARTIAL_REFUSALS]
        return {UNITS: target.values.n_units, SOURCES: target.values.n_sources, RUNS: runs, **counts}.get(part)

    def _unknown(self, label: Label, meaning: Meaning) -> _Why:
        if is_cost(label.text):
            return f"{label.text!r} is a measure of speed or memory, which raw outputs cannot show.", None
        if "model" not in meaning.names and (label.option == "--row" or "endpoint" in meaning.names):
            kind = "model"
        elif self._vocabulary.names["class"] and "class" not in meaning.names and "endpoint" in meaning.names:
            kind = "class"
        else:
            is_of_data = "endpoint" in meaning.names or (label.may_name_data and len(self._studies) > 1)
            kind = "study" if is_of_data else "endpoint"
        names, printed = self._vocabulary.names[kind], key(label.text[:100])
        near = sorted(names, key=lambda name: (-difflib.SequenceMatcher(None, printed, key(name[:100])).ratio(), name))
        setting = shlex.quote(f"{label.text[:100]}={kind.upper()}")
        return (
            f"{label.text[:100]!r} names nothing in the bundle. If it is one of {some_of(near, 4)}, "
            f"add {label.option} {setting}."
        ), Settle(label.option, label.text, near) if len(label.text) <= LONGEST_HEADING else None


def _completed(claim: Claim, implied: Implied, compared: Compared) -> Claim:
    meaning = implied.complete(compared.complete(claim.meaning, claim.entry), claim.entry, claim.text)
    return claim.unmatched(meaning) if isinstance(meaning, str) else replace(claim, meaning=meaning)


def _why_not_one(claim: Claim, candidates: list[Target], vocabulary: Vocabulary) -> _Why:
    if "model" not in claim.meaning.names:
        why = "no label names a model of the bundle. Say which with --row NAME=MODEL, or --model if it has no label."
        label = next((each.text for each in reversed(claim.entry.row_labels) if each.text and not each.meaning), "")
        return why, Settle("--row" if label else "--model", label, sorted(vocabulary.names["model"]))
    if claim.meaning.is_contradictory:
        return "its labels contradict each other, or --study. Say what is meant with --row or --column.", None
    if len(models := sorted({target.key.model for target in candidates})) > 1:
        return _choice(claim, "model", models)
    if len(studies := sorted({target.study for target in candidates})) > 1:
        why = f"could belong to the studies {some_of(studies, 12)}. Settle it with, say, --study {studies[0]}."
        return why, Settle("--study", "", studies)
    for kind in ("class", "group", "run", *VERSUS):
        if candidates and len(names := claim.meaning.names.get(kind, ())) > 1:
            return _choice(claim, kind, sorted(names))
    if (
        "endpoint" not in claim.meaning.names
        and not claim.parts
        and len(names := {t.key.endpoint for t in candidates}) > 1
    ):
        why = f"no label names an endpoint. Say which of {some_of(sorted(names), 12)} it is with --metric."
        return why, Settle("--metric", "", sorted(names))
    if candidates:
        has_readings = any(target.key.condition in READINGS for target in candidates if target.key.condition)
        keys = [t.key._replace(condition=t.key.condition or READINGS[""][0] * has_readings) for t in candidates]
        return _choice(claim, "endpoint", list(map(_spelled, keys)))
    named = "; ".join(f"{kind} {some_of(sorted(names))}" for kind, names in sorted(claim.meaning.names.items()))
    return f"the bundle has no value for: {named}.", None


def _choice(claim: Claim, kind: str, candidates: list[str]) -> _Why:
    labels = [label for label in (*claim.entry.headings, *claim.entry.row_labels) if label.text]
    label = next((each for each in labels if each.meaning and kind in each.meaning.names), labels[0])
    setting = shlex.quote(f"{label.text}={candidates[0]}")
    why = f"{label.text!r} could be {some_of(candidates, 12)}. Settle it with, say, {label.option} {setting}."
    return why, Settle(label.option, label.text, candidates)


def _other_unit(claim: Claim, endpoint: str) -> str | None:
    """Return the printed unit, if the endpoint's name ends in another."""
    if not (stored := UNITS_OF_MEASURE.get(endpoint.removesuffix("_sd").removesuffix("_median").rpartition("_")[2])):
        return None
    printed = {part.unit for reading in readings(claim.text).values() for part in reading}
    printed |= {unit for unit in UNITS_OF_MEASURE.values() if ABOUT + unit in claim.meaning.flags}
    return min(printed - {stored, ""}, default=None)


def _spelled(cell: CellKey) -> str:
    return f"{cell.endpoint}:{cell.condition}" if cell.condition else cell.endpoint


def _without_rivals(claims: list[Claim]) -> list[Claim]:
    """Unmatch claims that only an unknown label tells apart, as with the names of two cohorts."""
    ignored: dict[tuple[Target, frozenset[str]], set[frozenset[str]]] = defaultdict(set)
    for claim in claims:
        if claim.target:
            ignored[claim.target, claim.parts].add(claim.ignored)
    telling = {text for sets in ignored.values() for text in frozenset.union(*sets) - frozenset.intersection(*sets)}

    def why(text: str) -> str:
        return (
            f"only {text!r}, which names nothing in the bundle, tells it from another cell. If it stands for a "
            f"study or a condition, add --column {shlex.quote(text + '=STUDY')}."
        )

    def kept(claim: Claim) -> Claim:
        labels = (*claim.entry.headings, *claim.entry.row_labels)
        if other := claim.ignored & telling - {label.text for label in labels if label.may_name_data}:
            return claim.unmatched(why(min(other)))
        return replace(claim, telling=claim.ignored & telling)

    return _without_twins([kept(claim) if claim.target and claim.ignored & telling else claim for claim in claims])


def _without_twins(claims: list[Claim]) -> list[Claim]:
    """Unmatch rows that differ only in a size, a year or a mark such as †, since they are two models under one name."""
    sizes: dict[int, set[str]] = defaultdict(set)
    for claim in claims:
        if not claim.target and any(kind_under(label.text, claim.text) for label in claim.entry.headings[-1:]):
            sizes[claim.entry.row].add(claim.text)
    alike: dict[tuple[object, ...], set[frozenset[str]]] = defaultdict(set)
    places = [
        (claim.target, claim.entry.column, tuple(each.text for each in claim.entry.row_labels)) for claim in claims
    ]
    for claim, place in zip(claims, places, strict=True):
        alike[place] |= {frozenset(sizes[claim.entry.row])} if sizes[claim.entry.row] else set()
    twins = {claim.entry.cell for claim, at in zip(claims, places, strict=True) if len(alike[at]) > 1}
    spelled: dict[tuple[object, ...], list[tuple[Cell, str, str]]] = defaultdict(list)
    for claim, entry in ((claim, claim.entry) for claim in claims if claim.target):
        for labels, line in ((entry.row_labels, ("column", entry.column)), (entry.headings, ("row", entry.row))):
            for label in (each for each in labels if each.meaning and "model" in each.meaning.names):
                spelled[claim.target, claim.parts, entry.holds_interval, line] += [(entry.cell, label.text, claim.text)]
    for its in spelled.values():
        cells, names, texts = map(set, zip(*its, strict=True))
        twins |= cells if len(names) > 1 and len(texts) > 1 else set()
    why = "another row has the same name with another size, year or mark. Keep only the row that the bundle is about."
    return [claim.unmatched(why) if claim.target and claim.entry.cell in twins else claim for claim in claims]
