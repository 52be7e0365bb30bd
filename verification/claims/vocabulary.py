"""Work out which study, model, endpoint or condition a table's label names.

Nothing here sees a value, so a value can never decide what a cell is about.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

from ...formats.conditions import condition_named
from ...formats.errors import UsageError
from ...formats.evaluation import BASELINE_PREFIX, is_baseline
from ...formats.messages import some_of
from ..release_studies import ReplayedStudy
from . import synonyms
from .export_wording import RUNS, SIZE, headings_of, rank_heading, spellings
from .printed.grid import one_line
from .printed.numbers import UNITS, without_superscripts

LONGEST_HEADING = 300
SAMPLE_SIZE = re.compile(r"\b[nN] ?= ?[0-9][0-9,. ]*")
_CITATION = re.compile(r"\[[0-9][0-9,–\- ]*\]|[(\[][^()\[\]]{1,60}[ ,](?:19|20)[0-9]{2}[a-z]?[)\]]")
_DATA_OF_A_YEAR = re.compile(r"[(\[][A-Z][a-z]{0,20}[A-Z][\w+-]{0,20} (?:19|20)[0-9]{2}[)\]]")
_RAISED_IN_NAME = re.compile(r"(?<=\b[A-Z])(?:\^\{[2-9]\}|[²³])(?=[- ]?[A-Za-z])")
_POINT_IN_SIZE = re.compile(r"(?<=[0-9])\.(?=[0-9]{1,2} ?[bm](?![a-z0-9]))")
_OURS = re.compile(r"[(\[](?:ours|not comparable)[)\]]", re.IGNORECASE)
_LEVEL = re.compile(
    r"(?<![0-9.])([0-9]{2}(?:\.[0-9])?) ?%?[ -]?(?:bootstrap )?(?:CIs?|confidence intervals?|intervals?)\b"
    r"|\bCI[ _]?([0-9]{2})(?![0-9.]) ?%?",
    re.IGNORECASE,
)
_PERCENT = re.compile(
    r"(?<![0-9])(?<![0-9] )%|[×x] ?100\b|[×x] ?10(?:⁻²|\^\{[-−]2\})|(?<=[(\[])0[-–]100(?=[)\]])"
    r"|\bper ?cent(?:ages?)?\b",
    re.IGNORECASE,
)
_SPELLED = str.maketrans(
    {"δ": " delta ", "∆": " delta ", "μ": " mu ", "+": " plus ", "#": " n "}
    | {"<": " below ", ">": " above ", "≤": " at most ", "≥": " at least "}  # or `age <40` would be `age >40`
)
_VERSUS = re.compile(r"(?<![^\s(_])(?P<word>vs\.?|versus|minus)[\s_]+| [-–] |−", re.IGNORECASE)
_OPENING = re.compile(r"[(\[:,]")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_Index = dict[str, set[str]]
# If a phrase could be several kinds of thing, the bundle's own names win over aliases.
_PRECEDENCE = (
    *("endpoint", "condition", "class alias", "part", "endpoint alias", "condition alias", "flag"),
    *("group alias", "run alias", "convention", "study", "aside"),
)
_MOST_WORDS = 30


@dataclass(frozen=True)
class Meaning:
    """What a label says about the numbers under it."""

    names: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each kind of name in the label, such as `model` or `part`, the names that it could mean."""
    flags: frozenset[str] = frozenset()
    """The flags that `synonyms` lists, and one for each unit or split."""

    @classmethod
    def of(cls, kind: str, names: Iterable[str]) -> "Meaning":
        return cls({kind: frozenset(names)})

    def __and__(self, other: "Meaning") -> "Meaning":
        shared = {kind: names & other.names[kind] for kind, names in self.names.items() if kind in other.names}
        return Meaning({**self.names, **other.names, **shared}, self.flags | other.flags)

    @property
    def is_contradictory(self) -> bool:
        return not all(self.names.values())

    @property
    def names_a_result(self) -> bool:
        """Whether it names a study, a model, an endpoint or the like, and not only a bound or a count."""
        return bool(self.names.keys() - {"part"})

    def allows(self, kind: str, name: str) -> bool:
        return kind not in self.names or name in self.names[kind]

    def without(self, kind: str) -> "Meaning":
        return Meaning({its: names for its, names in self.names.items() if its != kind}, self.flags)

    def filled_from(self, other: "Meaning") -> "Meaning":
        return Meaning({**other.names, **self.names}, self.flags | other.flags)


def together(meanings: Iterable[Meaning]) -> Meaning:
    whole = Meaning()
    for meaning in meanings:
        whole &= meaning
    return whole


class Label(NamedTuple):
    text: str
    option: str
    """`--row` or `--column`: the one that would settle it."""
    meaning: Meaning | None
    is_optional: bool = False
    """It may only group things, as `Open models` does, so that it need not be understood."""
    may_name_data: bool = False
    """It stands where a dataset's name could: over a group of columns, above a section, or under `Dataset`."""


class Vocabulary:
    def __init__(self, studies: Sequence[ReplayedStudy]) -> None:
        evaluations = [study for study in studies if study.is_evaluation]
        self.has_evaluation = bool(evaluations)
        self._p_is_opacity = not evaluations and any(study.audit == "occlusion" for study in studies)
        self.names = {
            "study": {study.name for study in studies},
            "audit": {study.audit for study in studies},
            "model": {model for study in studies for model in study.counts},
            "convention": {name for study in studies for name in study.conventions.values()},
        }
        for kind in ("endpoint", "condition", "class", "group", "run"):
            self.names[kind] = {name for study in studies for name in study.names_of(kind)}
        self.names["convention"] |= {*synonyms.CONVENTIONS} if self.names["convention"] else set()
        self._exact = {kind: _index((s, n) for n in names for s in spellings(n)) for kind, names in self.names.items()}
        self._exported = _exported_headings(evaluations)
        self._group_values = _index((name.partition("=")[2], name) for name in self.names["group"])
        self._phrases = {kind: _index((key(name), name) for name in names) for kind, names in self.names.items()}
        self._phrases |= {kind: _index((key(a), name) for a, name in pairs) for kind, pairs in self._aliases().items()}
        if {study.conventions.get("bleu_2") for study in studies} == {"rexrank"}:  # which prints BLEU-2 as BLEU
            self._phrases["endpoint alias"]["bleu"] = {"bleu_2"}
        self._phrases["condition alias"] = _condition_aliases(self.names["condition"])
        more = {k: its for k, its in synonyms.EVALUATION_KIND_HEADINGS.items() if evaluations or k == "versus"}
        kinds = synonyms.KIND_HEADINGS | more
        self._kinds = {key(h): kind for kind, listed in kinds.items() for h in listed if h != "p" or self._p_is_opacity}
        self.heading = cache(self._heading)
        self.name = cache(self._name)

    def _aliases(self) -> dict[str, list[tuple[str, str]]]:
        """Return, for each kind of phrase, its texts with the name that each stands for."""
        names, parts, flags = self.names, [*synonyms.PARTS.items()], [*synonyms.FLAGS.items()]
        if self.has_evaluation:
            parts += synonyms.EVALUATION_PARTS.items()
            flags += synonyms.EVALUATION_FLAGS.items()
        else:
            for part in (synonyms.P_RAW, synonyms.P_HOLM):
                parts.append((part, tuple(a for a in synonyms.EVALUATION_PARTS[part] if a != "p" * self._p_is_opacity)))
            flags += [(flag, synonyms.EVALUATION_FLAGS[flag]) for flag in ("difference", "estimate")]
            flags += [("mean", ("average", "avg")), ("", ("all cases", "all items"))]
        asides = (*UNITS.items(), *product(synonyms.TEST_SPLIT, ["test"]), *((word, word) for word in synonyms.ASIDES))
        return {
            "short model": [(alias, name) for name in names["model"] for alias in _short_names(name)],
            "part": [(alias, part) for part, listed in parts for alias in (part, *listed)],
            "flag": [(alias, flag) for flag, listed in flags for alias in listed],
            "aside": [(alias, synonyms.ABOUT + name) for alias, name in asides],
            "endpoint alias": [(a, name) for name in names["endpoint"] for a in synonyms.endpoint_aliases(name)],
            "class alias": [(a, n) for n in names["class"] for a in (n, f"class {n}", f"grade {n}") if _is_word(a)],
            "group alias": [(a, n) for n in names["group"] for a in (n, *synonyms.group_aliases(n)) if _is_word(a)],
            "run alias": [(a, n) for n in names["run"] for a in (n, f"run {n}", f"seed {n}") if _is_word(a)],
        }

    def kind_headed(self, text: str) -> str | None:
        """What a column lists, if its heading is a word such as `Model`."""
        return self._kinds.get("".join(heading_words(text[:50])))

    def is_own(self, text: str) -> bool:
        """Whether the text is exactly one of the bundle's names, or a heading that `export` makes of them."""
        return text in self._exported or any(text in names for names in self._exact.values())

    def _name(self, text: str, kind: str) -> Meaning | None:
        """Read the text as one whole name. If several names look alike, only an exact spelling picks one."""
        if kind in synonyms.VERSUS:
            other = self.name(text, synonyms.VERSUS[kind])
            return other and Meaning.of(kind, other.names[synonyms.VERSUS[kind]])
        found = self._exact[kind].get(text)
        if not found and len(text) <= LONGEST_HEADING:
            found = self._models(text) if kind == "model" else self._phrases[kind].get(name_key(text))
        return Meaning.of(kind, found) if found else None

    def _models(self, text: str) -> set[str]:
        printed, short = name_key(text), name_key(_without_hub(text))
        found = self._phrases["model"].get(printed, set()) | self._phrases["short model"].get(printed, set())
        # Two different hub prefixes are two different models.
        return found or {name for name in self._phrases["model"].get(short, ()) if _without_hub(name) == name}

    def _heading(self, text: str, without: frozenset[str] = frozenset()) -> Meaning | None:
        """Read the text as anything but a lone model. Returns None unless every word of it is understood."""
        simple = self._simple(text, without)
        is_read = simple and not simple.is_contradictory
        return simple if is_read else self._comparison(text, without) or simple

    def _comparison(self, text: str, without: frozenset[str]) -> Meaning | None:
        """Read `A - B`, `Female vs. male` or `ΔAUC (vs B)`. A dash subtracts only between two names of one kind."""
        for match in _VERSUS.finditer(text) if len(text) <= LONGEST_HEADING else ():
            before, second = text[: match.start()].strip(), self._side(text[match.end() :].rstrip(")] "), without)
            cuts = [("", before), *((before[: at.start()], before[at.end() :]) for at in _OPENING.finditer(before))]
            for (kind, part), (opening, name) in product(synonyms.VERSUS.items(), cuts):
                if second and second.names.keys() == {part}:
                    rest, first = self._simple(opening, without), self._side(name.strip(), without)
                    if rest and first and (match["word"] or part in first.names):
                        is_bare = match[0].strip("_ ").lower().startswith("v")
                        flags = frozenset({"estimate", "bare versus"} if is_bare else {"estimate"})
                        return rest & first & Meaning({kind: second.names[part]}, flags)
        return None

    def _side(self, text: str, without: frozenset[str]) -> Meaning | None:
        return self.name(text, "model") or self._simple(text, without & {"endpoint"})

    def _simple(self, text: str, without: frozenset[str]) -> Meaning | None:
        with_endpoints = "endpoint" not in without
        if (exported := self._exported.get(text)) and not exported.names.keys() & without:
            return exported
        exact = {"endpoint": self._exact["endpoint"], "class": self._exact["class"], "group": self._group_values}
        for kind, names in exact.items():
            if text in names and kind not in without:
                return Meaning.of(kind, names[text])
        # A bare # numbers the rows, and `(ISIC 2018)` is no citation.
        if len(text) > LONGEST_HEADING or text == "#" or _DATA_OF_A_YEAR.search(text):
            return None
        # A column may give the opacity of a condition whose kind is in the heading.
        kinds = [k for k in _PRECEDENCE if k.removesuffix(" alias") not in without or k == "condition alias"]
        words, flags = heading_words(text), Meaning(flags=flags_of(text))
        # The 2 of R² is no footnote mark.
        raised = self._phrases["endpoint"].get(key(text), set()) if with_endpoints else set()
        if raised and re.search(r"\^|[²³]", text):
            return Meaning.of("endpoint", raised | self._phrases["endpoint"].get("".join(words), set())) & flags
        meaning = self._cover(words, kinds) if len(words) <= _MOST_WORDS else None
        if meaning and not meaning.names and not text.startswith(("(", "[")):
            # By itself, `MS` or `CC` is more likely a class or a view than a unit.
            meaning = None if any(flag.startswith(synonyms.ABOUT) for flag in meaning.flags) else meaning
        return meaning & flags if meaning and (words or flags.flags or not text) else None

    def _cover(self, words: list[str], kinds: list[str]) -> Meaning | None:
        """Cut the words into the fewest known phrases."""
        best: dict[int, tuple[int, Meaning]] = {len(words): (0, Meaning())}
        for start in reversed(range(len(words))):
            ways = [
                (best[end][0] + 1, phrase & best[end][1])
                for end in sorted(best, reverse=True)
                if (phrase := self._phrase("".join(words[start:end]), kinds))
            ]
            if ways:
                best[start] = min(ways, key=lambda way: (way[1].is_contradictory, way[0]))
        return best[0][1] if 0 in best else None

    def _phrase(self, phrase: str, kinds: list[str]) -> Meaning | None:
        for kind in kinds:
            if (found := self._phrases[kind].get(phrase)) is not None:
                if kind in ("flag", "aside"):
                    return Meaning(flags=frozenset(found - {""}))
                return Meaning.of(kind.removesuffix(" alias"), found)
        return None


class LabelReader:
    """Reads a label as --row or --column says, or else by the vocabulary. Either option may name any label."""

    def __init__(self, vocabulary: Vocabulary, rows: Sequence[str], columns: Sequence[str]) -> None:
        self.vocabulary = vocabulary
        self._settled: dict[str, Meaning] = {}
        self._unused: dict[str, str] = {}
        self.implied_models: Mapping[str, str] = {}
        """The model of each text that only the manuscript as a whole shows to be one."""
        for option, setting in [*(("--row", each) for each in rows), *(("--column", each) for each in columns)]:
            name, meaning = self._parse(option, setting)
            if self._settled.setdefault(name, meaning) != meaning:
                raise UsageError(f"{option} {setting!r}: {name!r} was already given another meaning. Keep one.")
            self._unused[name] = f"{option} {setting!r}"
        self._keys = {name: "".join(heading_words(name)) for name in self._settled}

    def settled(self, text: str) -> Meaning | None:
        if not self._settled or len(text) > LONGEST_HEADING:
            return None
        key = "".join(heading_words(text))
        names = [text] if text in self._settled else [name for name, its in self._keys.items() if key and its == key]
        if len(names) != 1:
            return None
        self._unused.pop(names[0], None)
        return self._settled[names[0]] & Meaning(flags=flags_of(text))

    def name(self, text: str, kind: str) -> Meaning | None:
        if settled := self.settled(text):
            return settled if kind in settled.names else None
        return self._model(text) if kind == "model" else self.vocabulary.name(text, kind)

    def _model(self, text: str) -> Meaning | None:
        return self.vocabulary.name(self.implied_models.get(text, text), "model")

    def read(self, text: str, *, models: bool = True, without: frozenset[str] = frozenset()) -> Meaning | None:
        """Return a label's meaning. `without` has the kinds of name to rule out, since a column lists those."""
        found = self.settled(text) or (self._model(text) if models else None)
        return found or self.vocabulary.heading(text, without)

    def require_all_used(self) -> None:
        for name, setting in self._unused.items():
            raise UsageError(f"{setting}: no row or column is headed {name!r}. Give its text, without markup.")

    def _parse(self, option: str, setting: str) -> tuple[str, Meaning]:
        # Either side may hold an equals sign of its own.
        splits = [(setting[:at], setting[at + 1 :]) for at, letter in enumerate(setting) if letter == "="]
        for name, target in ((one_line(name), one_line(target)) for name, target in splits):
            readings = [self.vocabulary.name(target, "model"), self.vocabulary.heading(target)]
            meaning = next(filter(None, readings if option == "--row" else readings[::-1]), None)
            if name and meaning and (meaning.names or meaning.flags) and not meaning.is_contradictory:
                return name, meaning
        kind = "model" if option == "--row" else "endpoint"
        cause = (
            f"the bundle has no {kind} {splits[-1][1]!r}"
            if splits and splits[0][0]
            else "it is not NAME=" + kind.upper()
        )
        raise UsageError(
            f"{option} {setting!r}: {cause}. Choose among {some_of(sorted(self.vocabulary.names[kind]), 40)}."
        )


def words(text: str) -> list[str]:
    # In pieces, since normalising a long row of accents takes quadratic time.
    pieces = [text[at : at + LONGEST_HEADING] for at in range(0, len(text), LONGEST_HEADING)]
    normal = "".join([unicodedata.normalize("NFKC", piece) for piece in pieces])
    normal = _POINT_IN_SIZE.sub(" point ", normal.casefold())  # or 1.3B would be 13B
    return _WORD.findall(normal.replace("<=", "≤").replace(">=", "≥").translate(_SPELLED))


@lru_cache(maxsize=4096)  # each label of a row is asked for again by each of its values
def key(text: str) -> str:
    return "".join(words(text))


def name_key(text: str) -> str:
    """Return the key of a model's name, without the citations and marks that a paper adds."""
    text = _RAISED_IN_NAME.sub(lambda digit: key(digit[0]), text)  # U²-Net is not U-Net with a footnote
    return key(_OURS.sub(" ", _CITATION.sub(" ", SAMPLE_SIZE.sub(" ", without_superscripts(text)))))


def heading_words(text: str) -> list[str]:
    text = _PERCENT.sub(" ", _LEVEL.sub(" ", SAMPLE_SIZE.sub(" ", text)))
    return words(_CITATION.sub(" ", without_superscripts(re.sub(r"\(0[-–]1\)", " ", text))))


def levels_in(text: str) -> frozenset[float]:
    """Return the confidence levels that a text names, in percent."""
    return frozenset(level for match in _LEVEL.finditer(text) if (level := float(match[1] or match[2])))


def flags_of(text: str) -> frozenset[str]:
    found = {
        "percent": bool(_PERCENT.search(_LEVEL.sub(" ", text))),
        "interval": bool(_LEVEL.search(text)),
        "spread": "±" in text,
    }
    return frozenset(flag for flag, holds in found.items() if holds)


def _index(pairs: Iterable[tuple[str, str]]) -> _Index:
    index: _Index = defaultdict(set)
    for phrase, name in pairs:
        if phrase:
            index[phrase].add(name)
    return dict(index)


def _without_hub(name: str) -> str:
    return re.sub(r"^(?:(?:hf|openai|anthropic|gemini):)?(?:[\w.-]+/)?", "", name)


def _short_names(model: str) -> list[str]:
    return [f"{model.removeprefix(BASELINE_PREFIX)} baseline"] if is_baseline(model) else [_without_hub(model)]


def _is_word(name: str) -> bool:
    """Whether a name may be part of a label. A class called `1` or `F` may not, or `F1` would be two names."""
    return len(key(name)) > 1 and not key(name).isdecimal()


def _exported_headings(studies: Sequence[ReplayedStudy]) -> dict[str, Meaning]:
    """Return what `export` means by each heading of an evaluation's table, whatever else its words could be."""
    found = {}
    for study in studies:
        for (endpoint, condition), heading in headings_of(study).items():
            named = {"endpoint": endpoint, "condition": condition, "convention": study.conventions.get(endpoint)}
            meaning = together(Meaning.of(kind, [name]) for kind, name in named.items() if name)
            found |= dict.fromkeys(spellings(rank_heading(heading)), meaning & Meaning.of("part", [synonyms.RANK]))
            found |= dict.fromkeys(spellings(heading), meaning)
    parts = {SIZE: [synonyms.UNITS], RUNS: [synonyms.RUNS], "p": [synonyms.P_RAW, synonyms.P_HOLM]}
    return {heading: Meaning.of("part", names) for heading, names in parts.items() if studies} | found


def _condition_aliases(names: set[str]) -> _Index:
    """`OCO` stands for every opacity and `p60` for every kind, so that together they name one condition."""
    readings = sorted(names & synonyms.READINGS.keys())
    pairs = [(key(alias), name) for name in ["", *readings] if readings for alias in synonyms.READINGS[name]]
    for name in names:
        if condition := condition_named(name):
            pairs += [(key(alias), name) for alias in synonyms.CONDITIONS[condition.kind]]
            if condition.percent is not None:
                pairs += [(f"{p}{condition.percent:0{width}}", name) for p in ("", "p") for width in (1, 2)]
    return _index(pairs)
