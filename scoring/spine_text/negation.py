"""`negation-aware-v1`: find the keywords that a spine report affirms. A doubt counts, and a denial does not.

A report is first reduced to clauses of plain words, so that typography makes no difference.
Released: a change needs a new version.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import groupby, product
from operator import or_
from typing import Generic, NamedTuple, TypeVar

_COMMA, _COLON = ",", ":"

_PLAIN = {
    **dict.fromkeys(map(ord, "\u2018\u2019\u201b\u02bc\u2032"), "'"),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u2014\u2015"), " - "),
    **dict.fromkeys(map(ord, "\u2022\u25e6\u25aa"), "- "),
    **dict.fromkeys(map(ord, "\u0085\u2028\u2029"), "\n"),
    # Invisible characters, and the accents that decomposition has set apart.
    **dict.fromkeys([0xAD, 0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF, *range(0x300, 0x370)]),
}
_ASCII = bytes(range(128))
_FEW_CHARACTERS = 16  # up to which replacing each in turn is quicker than one pass over a text
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ODD_GAPS = ("  ", *"\t\v\f\x1c\x1d\x1e\x1f\u1680")  # decomposition turns every other kind into a plain space
_WRAPPED_LINE = re.compile(r"\n(?=[a-z])(?![^\n:]{0,40}:)")
_DENIED_LIST = re.compile(
    r"((?:no|without) (?:\w+ ){0,2}(?:evidence|signs?) of|negative for)(?: the following)?: ?"
    r"((?:\n ?(?:[-+]|\d+[.)]) [^\n]*)+)"
)
_BULLET = re.compile(r"\.? ?\n ?(?:[-+]|\d+[.)]) ")
_ANSWER_BELOW = re.compile(r": ?\n(?:[-+] )?(?=(?:none|nil|absent|not seen|not identified)\b)")
# The slash of "L4/L5" is no "or", and "non-surgical" is one word.
_LEVELS, _NON = re.compile(r"/(?<=\d/)(?=[clst]?\d)"), re.compile(r"non(?<!\wnon)[- ](?=[a-z])")
_SPELLED_OUT = (
    *(("can't", "cannot"), ("can not", "cannot"), ("won't", "will not"), ("n't", " not"), ("'s ", " ")),
    *(("e.g.", " "), ("i.e.", " "), (" vs.", " or "), ("w/o ", "without "), ("/", " or ")),
    *((" - ", _COLON), ("|", _COLON), (_COLON, f" {_COLON} "), (_COMMA, f" {_COMMA} ")),
)
_BARE_HEADING = re.compile(r"^[^\n:]{0,30}\b(?:findings?|diagnosis|impression)$", re.IGNORECASE | re.MULTILINE)
_DECIMAL_POINT = re.compile(r"\.(?=\d)")
_ENDS_AND_GAPS = re.sub(rb"[.;!?]", b"\n", re.sub(rb"[^a-zA-Z0-9,:.;!?\n\x80-\xff]", b" ", bytes(range(256))))
_OTHER_MARKS = re.compile(r"[^\w\x00-\x7f]")


_Value = TypeVar("_Value")
_Words = tuple[str, ...]

_BEFORE, _AFTER, _STOP, _JOIN, _NEITHER = "before", "after", "stop", "join", "neither"
_SEEN_OR_ADVISED = (
    "seen, identified, present, evident, visible, visualized, visualised, noted, observed, detected, appreciated, "
    "apparent, demonstrated, found, recommended, indicated, required, needed, necessary, warranted, advised, suggested"
)
_HOW = (
    ", be, been, currently, presently, clearly, definitely, yet, typically, usually, generally, routinely, "
    "immediately, urgently, readily, considered, deemed, appear, appear to be, seem, seem to be"
)
_HOW_FULLY = ", entirely, completely, fully, definitely, definitively, reliably, confidently, totally"


def _every_phrase(*parts: str) -> str:
    """Join one choice from each part, in every combination. A part that starts with a comma may be left out."""
    return ", ".join(" ".join(filter(None, chosen)) for chosen in product(*(part.split(", ") for part in parts)))


_NOT_SEEN = ", ".join(_every_phrase(*start, _SEEN_OR_ADVISED) for start in (("not", _HOW), ("no longer",)))
_DOUBTS = _every_phrase("not, cannot", ", be, been", _HOW_FULLY, "exclude, excluded, rule out, ruled out")
_UNCHANGED = _every_phrase("no", ", significant", ", interval", "change, progression, increase, worsening, improvement")
_CUES = {
    _BEFORE: "no, not, without, neither, nor, never, negative for, free of, absence of, lack of, avoid, avoiding, "
    "rather than, instead of, against, cannot see, cannot identify, rules out",
    _AFTER: f"{_NOT_SEEN}, absent, unnecessary, excluded, ruled out, contraindicated, be avoided, has resolved",
    _STOP: "but, however, although, though, yet, except, apart from, aside from, other than, besides, with, which, "
    "while, whereas, because, due to, so, therefore, thus, then, unless, until, despite, only, after, following, "
    "beyond, around, adjacent to",
    _JOIN: "and",
    # These hold a cue's words, and deny nothing. The longest phrase wins.
    _NEITHER: f"{_DOUBTS}, {_UNCHANGED}, no relief, no response, not only, not improve, not improving, not respond, "
    "not responding, not resolve, not controlled, not hesitate, be excluded, be ruled out, without contrast, "
    "with or without, with and without, without delay, not limited to, whether or not, if not, consistent with, "
    "compatible with, associated with, proceed with",
}
_ALTERNATIVES = frozenset({"or", "nor"})
_AFFIRMING = frozenset(
    {"recommend", "recommended", "recommends", "consider", "suggest", "advise", "continue", "should", "may", "there"}
)
_COMMANDS = frozenset({"please", "take", "use", "start", "begin", "try", "obtain", "consult"})
_GRADES = frozenset({"mild", "moderate", "severe", "minimal", "small", "multilevel", "normal"})
_OF_DENIALS = frozenset({"acute", "any", "obvious", "definite", "significant", "suspicious"})
_CONDITIONAL = frozenset({"if", "when", "should", "given", "since", "as"})
_DENYING_ANSWERS = frozenset({"none", "negative", "nil"})


class _Found(NamedTuple, Generic[_Value]):
    start: int
    stop: int
    value: _Value


class _Phrases(Generic[_Value]):
    def __init__(self, entries: Iterable[tuple[_Words, _Value]]) -> None:
        self._values: dict[_Words, list[_Value]] = {}
        for words, value in entries:
            self._values.setdefault(words, []).append(value)
        self.lengths_by_first_word: dict[str, list[int]] = {}
        for first, length in sorted({(words[0], len(words)) for words in self._values}, reverse=True):
            self.lengths_by_first_word.setdefault(first, []).append(length)

    def find(self, words: _Words) -> list[_Found[_Value]]:
        """Return the phrases among the words, by position and with the longest first."""
        return [
            _Found(start, start + length, value)
            for start, word in enumerate(words)
            if word in self.lengths_by_first_word
            for length in self.lengths_by_first_word[word]
            if start + length <= len(words)
            for value in self._values.get(words[start : start + length], ())
        ]


_CUE_PHRASES = _Phrases(
    [
        ((_COLON,), _STOP),
        ((_COMMA,), _JOIN),
        *((tuple(cue.split()), kind) for kind, cues in _CUES.items() for cue in cues.split(", ")),
    ]
)


class AffirmedKeywords:
    """Finds which categories a text from `plain_type` affirms. Category n is bit n of the result."""

    def __init__(self, categories: Sequence[Iterable[str]]) -> None:
        self._keywords = _Phrases(
            (form, 1 << number)
            for number, keywords in enumerate(categories)
            for keyword in keywords
            for form in _forms(keyword)
        )
        self._first_words = frozenset(self._keywords.lengths_by_first_word)
        self._in_clause = lru_cache(maxsize=2**14)(self._read_clause)

    def find(self, plain: str) -> int:
        return reduce(or_, set(map(self._in_clause, clauses_of(plain))))

    def _read_clause(self, clause: str) -> int:
        words = tuple(clause.split())
        if self._first_words.isdisjoint(words) or not (mentions := self._keywords.find(words)):
            return 0
        denied = set(_denied_positions(words, mentions))
        last_denial = {mention.value: mention.start for mention in mentions if mention.start in denied}
        found = 0
        for mention in mentions:
            # In "Fracture: no acute fracture" the first is only a heading.
            is_heading = last_denial.get(mention.value, 0) > mention.stop and words[mention.stop] == _COLON
            if mention.start not in denied and not is_heading:
                found |= mention.value
        return found


def plain_type(text: str) -> str:
    """Remove Markdown's emphasis, accents, ligatures, curly quotes, odd dashes and odd spaces."""
    if not text.isascii():
        others = _beyond_ascii(text)
        # The accents that stay are put in order, so those must be read together with their neighbours.
        if any(map(_keeps_an_accent, others)):
            text = _NOT_ASCII.sub(lambda run: _plain_run(run[0]), text)
        else:
            text = _respelled(text, others, _plain_run)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\n* ", "\n- ").replace("_", " ")
    for mark in "*`#":
        text = text.replace(mark, "")
    text = "\n".join(map(str.strip, text.split("\n")))
    if any(map(text.__contains__, _ODD_GAPS)):
        return "\n".join([" ".join(line.split()) for line in text.split("\n")])
    return text


def with_heading_colons(plain: str) -> str:
    """Add a colon to each bare heading, since without one the frozen rules take a disclaimer for a refusal."""
    return _BARE_HEADING.sub(r"\g<0>:", plain)


def clauses_of(plain: str) -> list[str]:
    """Return the clauses in lower case, with spaces between words, commas and colons, and no other punctuation."""
    text = _WRAPPED_LINE.sub(" ", plain)
    if not text.isascii():
        text = _respelled(text, _beyond_ascii(text), _folded)
    text = text.casefold() + " "
    if "of:" in text or "for:" in text or "following:" in text:
        text = _DENIED_LIST.sub(lambda match: match[1] + _BULLET.sub(" or ", match[2]), text)
    text = _NON.sub("non", _LEVELS.sub(" ", _ANSWER_BELOW.sub(": ", text)))
    for written, meant in _SPELLED_OUT:
        text = text.replace(written, meant)
    return _DECIMAL_POINT.sub(" ", text).encode().translate(_ENDS_AND_GAPS).decode().split("\n")


def _beyond_ascii(text: str) -> set[str]:
    return set(text.encode("utf-8", "surrogatepass").translate(None, _ASCII).decode("utf-8", "surrogatepass"))


def _respelled(text: str, characters: set[str], spell: Callable[[str], str]) -> str:
    """Replace each of the characters with its spelling. Spelling a second time must change nothing."""
    if len(characters) > _FEW_CHARACTERS:
        return text.translate({ord(character): spell(character) for character in characters})
    for character in characters:
        text = text.replace(character, spell(character))
    return text


@lru_cache(maxsize=1024)
def _folded(character: str) -> str:
    """Fold a letter's case, and make any other mark a tilde. No rule knows the tilde, and ASCII is quicker to read."""
    return _OTHER_MARKS.sub("~", character.casefold())


@lru_cache(maxsize=1024)
def _keeps_an_accent(character: str) -> bool:
    return any(map(unicodedata.combining, _plain_run(character)))


@lru_cache(maxsize=1024)
def _plain_run(run: str) -> str:
    """Apply NFKD in its two steps, since Python would put a long row of accents in order in quadratic time."""
    decomposed = "".join([unicodedata.normalize("NFKD", character) for character in run])
    rows = groupby(decomposed, key=lambda character: unicodedata.combining(character) > 0)
    return "".join(["".join(sorted(row, key=unicodedata.combining)) for _, row in rows]).translate(_PLAIN)


def _forms(keyword: str) -> set[_Words]:
    """Return a keyword as written, with its last word in the plural, and as one word if it has two."""
    words = tuple(" ".join(clauses_of(plain_type(keyword))).split())
    forms: set[_Words] = set()
    for *first, last in [words, *([("".join(words),)] if len(words) == 2 else [])] if words else []:
        endings = {last}
        if len(last) > 2:
            endings |= {last + "es" if last.endswith(("s", "x", "ch", "sh")) else last + "s"}
            endings |= {
                last.removesuffix(singular) + plural
                for singular, plural in (("y", "ies"), ("is", "es"), ("a", "ae"))
                if last.endswith(singular)
            }
        forms |= {(*first, ending) for ending in endings}
    return forms


def _denied_positions(words: _Words, mentions: Sequence[_Found[int]]) -> Iterator[int]:
    cues: list[_Found[str]] = []
    for cue in _CUE_PHRASES.find(words):
        if not cues or cue.start >= cues[-1].stop:
            cues.append(cue)
    cues = [cue for cue in cues if cue.value != _NEITHER]
    if not any(cue.value in (_BEFORE, _AFTER) or words[cue.start] == _COLON for cue in cues):
        return
    keywords = {(mention.start, mention.stop) for mention in mentions}
    # Item n is the words before cue n; the last is those after every cue.
    starts, stops = [0, *(cue.stop for cue in cues)], [*(cue.start for cue in cues), len(words)]
    items = list(map(range, starts, stops))
    # In "If pain does not settle, surgery or referral" the denial ends with the premise.
    premise_end = words.index(_COMMA) if words[0] in _CONDITIONAL and _COMMA in words else 0
    for index, cue in enumerate(cues):
        if cue.value == _BEFORE and cue.start < premise_end:
            yield from items[index + 1]
        elif cue.value == _BEFORE:
            yield from _denied_after(words, cues, items, index, keywords)
        elif cue.value == _AFTER:
            yield from _denied_before(words, cues, items, index, keywords)
        elif words[cue.start] == _COLON and _is_denying_answer(words[cue.stop : cue.stop + 4]):
            yield from items[index]


def _denied_after(
    words: _Words, cues: Sequence[_Found[str]], items: Sequence[range], index: int, keywords: set[tuple[int, int]]
) -> Iterator[int]:
    """Yield the positions in the cue's own item and in the rest of its list: up to an "or", and bare keywords."""
    yield from items[index + 1]
    waiting: list[int] = []
    for later in range(index + 1, len(cues)):
        item = items[later + 1]
        said = words[item.start : item.stop]
        if cues[later].value != _JOIN or not _AFFIRMING.isdisjoint(said) or not _COMMANDS.isdisjoint(said[:1]):
            return
        # A grade starts a finding of its own, unless it closes the list, as in ", or severe narrowing".
        if not _GRADES.isdisjoint(said) and _ALTERNATIVES.isdisjoint(said[:1]):
            return
        waiting += item
        if not _ALTERNATIVES.isdisjoint(said):
            yield from waiting
            return
        if len(waiting) == len(item) and (item.start, item.stop) in keywords:
            yield from waiting
            waiting = []


def _denied_before(
    words: _Words, cues: Sequence[_Found[str]], items: Sequence[range], index: int, keywords: set[tuple[int, int]]
) -> Iterator[int]:
    """Yield the positions in the item before the cue, and in bare keywords that "and" or "or" lists with it."""
    if not items[index] and index and words[cues[index - 1].start] == _COLON:
        index -= 1
    yield from items[index]
    is_list = not _ALTERNATIVES.isdisjoint(words[items[index].start : items[index].stop])
    for earlier in reversed(range(index)):
        item = items[earlier]
        is_list = is_list or words[cues[earlier].start] == "and"
        start = item.start + (bool(item) and words[item.start] in _OF_DENIALS)
        if cues[earlier].value != _JOIN or not is_list or (item and (start, item.stop) not in keywords):
            return
        yield from item


def _is_denying_answer(answer: _Words) -> bool:
    answer = answer[: answer.index(_COLON)] if _COLON in answer else answer
    return bool(answer) and (answer[0] in _DENYING_ANSWERS or answer in (("no",), ("no", "evidence")))
