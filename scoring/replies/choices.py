"""Find which options a reply chooses. The correct answer plays no part, and neither does chance.

    >>> chosen_options("Option A is wrong, so C.", {"A": "Gout", "B": "Lupus", "C": "Psoriasis"})
    'C'

The reply's mentions of options are found first, by letter or by text. Those that it rejects or merely lists are set
aside, and the firmest kind among the rest decides.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from .wording import ANSWER_IS, FILLER, Token, pattern, plain, tokens_of, words_in

_Texts = Mapping[str, tuple[str, ...]]
"""The words of each option, by letter."""

_OPTION = r"(?:options?|choices?|letter|answer|alternativ[ae]|opci[oó]n|opção|opzione|letra|选项|選択肢)"
_THEN = rf"{FILLER}(?:(?:the |la |a |die |l')?{_OPTION}\b[\s:\"'(\[]{{0,4}}+|(?:la|both) )?"
_BEST = (
    r"(?:correct|right|best|true|closest|final|preferred|appropriate"
    r"|most (?!common|frequent|often|severe|serious)\w{3,20})"
)
_SO = r"(?:therefore|thus|hence|so|in conclusion|in summary|overall)\b"
_SOON_IS = r"[^.:\n]{0,100}?\b(?:is|are|be)\b"

# Each of these ends where a mention would start.
_ANNOUNCES = pattern(
    rf"(?:(?<!incorrect )(?<!wrong )(?<!other )(?<!possible ){ANSWER_IS}"
    rf"|\b(?:{_BEST}|my|selected) (?:option|choice|statement|response|guess)s?\b(?::|{_SOON_IS})"
    r"|\b(?:opci[oó]n|opção|alternativa) correc?ta (?:es|é)|(?<!不)选择?(?!项)"
    rf"|\bi(?: would| will|'d|'ll)? (?:choose|select|pick|go with|say|lean towards?)\b){_THEN}"
)
_SETTLES = pattern(rf"(?:\b{_SO}(?:{_SOON_IS})?|\b{_BEST}\b{_SOON_IS}|\b(?:is|be):){_THEN}")
_CONCLUDES = pattern(
    r"(?:\b(?:is|are|be|leaves|leaving|choose|select|it's|shows?|suggests?|indicates?|favou?rs?|but(?= \w\b)"
    r"|(?:points?|corresponds?) to|(?:consistent|aligns?) with|(?:diagnosis|conclusion|option|choice)(?=:))\b"
    rf"|→|[=-]>){_THEN}"
)
_NAMES = pattern(rf"\b{_OPTION}[ :\"'(\[]{{1,3}}+")
_OPENS_A_CLAUSE = pattern(r"(?:\A|\n|[:;] ?|[.!?,)] )[-•>+\"'(\[{ ]{0,6}+")
_DENIES = pattern(
    r"(?:\b(?:not|no|never|neither|nor|without|than|unlike|except|instead of|against|rul(?:es?|ing) out|exclud\w++"
    r"|eliminat\w++|nicht|não|pas|other(?= options))\b(?! only)|n't\b|不是)"
    r"(?: (?:be|choose|select|pick|evidence of|signs? of|(?:think|believe) (?:the answer is|it is|it's))\b)?"
    rf"[ \"'(\[]{{0,3}}+(?:{_OPTION},? \(?)?"
)
_NAMES_A_THING = pattern(r"\b(?:figure|fig\.|image|panel|picture|arrow|vitamin|hepatitis|type|lead|group)s? \(?")
_ARTICLE = pattern(r"(?:an?|the) (?=\w\w)")
_SUPPOSES = pattern(r"\b(?:if|unless|whether)\b(?! i (?:had|have|must|were))[^.:\n]{0,200}+(?::\W{0,3})?")

# Each of these starts where a mention ends.
_AFTER = r"[ .:,)\]\"'(\n-]{0,6}+(?:(?:this|that|it|which)(?: statement| option| answer)? )?"
_IS_RIGHT = pattern(
    rf"{_AFTER}(?:(?:is|are|would be|seems(?: to be)?|appears to be) (?:indeed |likely |therefore )?(?:the )?"
    rf"(?:{_BEST}|answer)\b|(?:correct|true)(?=[.,!:)\n]|\Z)|[✓✔✅])"
)
_IS_WRONG = pattern(
    rf"{_AFTER}(?:(?:is|are|would be|seems?|can be) (?:also |very )?(?:an? )?"
    r"(?:wrong|incorrect|false|unlikely|less|not|ruled out|excluded|eliminated)\b|(?:is|are|does|do|would)(?:n't| not)"
    r"|(?:wrong|incorrect|false)(?=[.,!:)\n]|\Z)|[✗✘❌])"
)
_JOINS = pattern(
    r"[ .)\]\"']{0,3}+(?:(?P<or>,? ?\(?(?:and/or|or|ou|o|oder)\b(?: possibly| maybe| perhaps)?|[/或])"
    rf"|(?P<and>,? ?(?:and|y|e|et|und)\b)|[,;&+\n和与])?[ \"'(\[-]{{0,3}}+(?:{_OPTION} \(?)?"
)
_ENDS_A_CLAUSE = re.compile(r"[\"']?(?: ?(?:[.,;:!(\n]|-(?!\w)|\Z)|[)\]}]|です|입니다)")
_ENDS_A_LINE = re.compile(r"[.)\]]{0,2}+ ?(?:\n|\Z)")
_NEXT_LABEL = re.compile(r"[.,;)]{0,2}+ \(?[A-Z](?:[.)]|\Z)")
_GLOSS = re.compile(r":| -")
_BEFORE_ITS_TEXT = re.compile(r"[ .:,)\]\"'(\n-]{1,6}+")
_IN_A_NAME = re.compile(
    r"[-\\_'+=°]\w|/(?![A-Z]\b)|:[\\/]|\.[a-z0-9]|[- ](?:cells?|lymphocytes?|waves?|dimers?|lines?|peptide|reactive)\b"
    r"|\.? ?(?:coli|diff|difficile|albicans|influenzae|pylori|cereus|fragilis|fumigatus|jejuni|faecalis|histolytica"
    r"|tetani|perfringens|botulinum|trachomatis|neoformans|pertussis|anthracis|burgdorferi|henselae|lamblia)\b"
)
_IS_A_WORD = re.compile(r"[AI] (?!(?:is|and|or|because|as|since|given|based|due|would be|seems|fits|[A-Z])\b)[\w\"]")
_EXPLAINS = pattern(r"\b(?:explanation|other (?:options|choices|answers)|rationale|reasoning|why|because)\b")
_FEW_WORDS, _MOST_TRIES = 40, 2


class _Firmness(IntEnum):
    PASSING = 0
    NAMED = 1
    """As in "option B" or "(B)", with no verdict."""
    APPROVED = 2
    """As in "B is correct"."""
    CONCLUDED = 3
    """As in "it is B"."""
    SETTLED = 4
    """As in "so B" or "the most likely diagnosis is B"."""
    OPENING = 5
    ANNOUNCED = 6
    """As in "the answer is B"."""


class _Mention(NamedTuple):
    letters: str
    """The letters in order, or none for a hedge such as "A or B"."""
    start: int
    end: int
    has_letter: bool
    firmness: _Firmness = _Firmness.PASSING


def chosen_options(reply: str, options: Mapping[str, str]) -> str:
    """Return the letters that a reply chooses, in order, or none. `options` gives each letter's text, if it has any."""
    text = plain(reply)
    tokens, texts = tokens_of(text), {letter: words_in(plain(its)) for letter, its in sorted(options.items())}
    if bare := _bare_choice(text, tuple(token.word for token in tokens), texts):
        return bare
    cues = _Cues(text)
    mentions = [each._replace(firmness=cues.firmness(each)) for each in _joined(text, _mentions(tokens, texts, cues))]
    standing = [each for each in _without_lists(mentions, "".join(texts), cues) if not cues.rejects(each)]
    outright = [each for each in standing if not cues.is_supposed(each)]
    if announced := [each for each in outright if each.firmness == _Firmness.ANNOUNCED]:
        # A reply may correct itself, but not try one option after another.
        return announced[-1].letters if len({each.letters for each in announced}) <= _MOST_TRIES else ""
    if by_letter := [each for each in outright if each.has_letter and each.firmness]:
        return _firmest(by_letter)
    # "If that is air, the answer is C" is an answer, unless the reply has another for another case.
    if firm := [each for each in standing if each.firmness >= _Firmness.APPROVED and _is_explicit(each)]:
        cases = [each for each in mentions if each.has_letter and each.firmness and cues.is_supposed(each)]
        return firm[-1].letters if _has_own_line(text, firm[-1]) else _agreed([*firm, *cases])
    # In a long reply, an option's text may be only part of the discussion.
    least = _Firmness.PASSING if len(tokens) <= _FEW_WORDS else _Firmness.APPROVED
    return _firmest([each for each in outright if not each.has_letter and each.firmness >= least])


def _is_explicit(mention: _Mention) -> bool:
    return mention.has_letter or mention.firmness == _Firmness.ANNOUNCED


def _firmest(mentions: Sequence[_Mention]) -> str:
    firmness = max((each.firmness for each in mentions), default=_Firmness.PASSING)
    found = [each for each in mentions if each.firmness == firmness]
    return found[-1].letters if firmness == _Firmness.SETTLED else _agreed(found)


def _agreed(mentions: Sequence[_Mention]) -> str:
    choices = {each.letters for each in mentions}
    return choices.pop() if len(choices) == 1 else ""


class _Cues:
    """The places in one reply where the words before a mention say how it is meant."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.announced, self._settled, self._concluded, self._denied = (
            self._past_articles(cue) for cue in (_ANNOUNCES, _SETTLES, _CONCLUDES, _DENIES)
        )
        self._named, self._clauses, self._things = (
            {found.end() for found in cue.finditer(text)} for cue in (_NAMES, _OPENS_A_CLAUSE, _NAMES_A_THING)
        )
        self._suppositions = [found.span() for found in _SUPPOSES.finditer(text)]
        self._headings = self._clauses | {name.end() for at in self._clauses if (name := _NAMES.match(text, at))}
        self._opening = len(text) - len(text.lstrip("-•>\"'([{ "))
        if option := _NAMES.match(text, self._opening):
            self._opening = option.end()

    def is_letter(self, start: int) -> bool:
        """Say whether a lone letter stands for an option, although that option's text does not follow it."""
        text = self.text
        if start in self._things or _IN_A_NAME.match(text, start + 1):
            return False
        if text[start].islower():
            is_expected = start in self.announced or start in self._named or start == self._opening
            return is_expected and bool(_ENDS_A_CLAUSE.match(text, start + 1))
        return not (_IS_A_WORD.match(text, start) and (start in self._clauses or text[start] == "I"))

    def firmness(self, mention: _Mention) -> _Firmness:
        text, (_, start, end, has_letter, _) = self.text, mention
        is_closed, is_named = bool(_ENDS_A_CLAUSE.match(text, end)), start in self._named
        is_marked = end - start > 1 or is_named or text[start - 1 : start] in ("(", "[")
        is_last_line = text[start - 1 : start] == "\n" and len(text) - end < 3
        if start in self.announced:
            return _Firmness.ANNOUNCED
        if start == self._opening and (is_closed or (has_letter and not is_named)):
            return _Firmness.OPENING
        if (start in self._settled and (is_closed or (has_letter and end - start > 1))) or is_last_line:
            return _Firmness.SETTLED
        if start in self._concluded and (is_closed or has_letter):
            return _Firmness.CONCLUDED
        if _IS_RIGHT.match(text, end) and (is_marked or start in self._clauses or start in self._settled):
            return _Firmness.APPROVED
        stands_out = end - start > 1 or (is_closed and (is_marked or start in self._clauses))
        is_subject = is_named and start in self._headings
        return _Firmness.NAMED if has_letter and (stands_out or is_subject) else _Firmness.PASSING

    def is_heading(self, mention: _Mention) -> bool:
        is_one = mention.has_letter and len(mention.letters) == 1
        return is_one and mention.firmness > _Firmness.PASSING and mention.start in self._headings

    def rejects(self, mention: _Mention) -> bool:
        """Say whether the reply rejects this option. "This is not true" after a firm answer may only explain it."""
        # An option's own text may be a question.
        is_asked = self.text.startswith("?", mention.end) and mention.end - mention.start == 1
        if mention.start in self._denied or is_asked:
            return True
        wrong = _IS_WRONG.match(self.text, mention.end)
        return bool(wrong) and not (mention.firmness >= _Firmness.SETTLED and re.search(r"[.\n]", wrong[0]))

    def is_supposed(self, mention: _Mention) -> bool:
        before = bisect_left(self._suppositions, (mention.start, 0))
        return before > 0 and mention.start <= self._suppositions[before - 1][1]

    def _past_articles(self, cue: re.Pattern[str]) -> set[int]:
        ends = {found.end() for found in cue.finditer(self.text)}
        return ends | {article.end() for end in ends if (article := _ARTICLE.match(self.text, end))}


def _bare_choice(text: str, words: tuple[str, ...], texts: _Texts) -> str:
    """Read a reply that is nothing but a letter, an option's text, or several letters run together."""
    if len(words) == 1 and words[0].upper() in texts:
        return words[0].upper()
    if words and len(same := [letter for letter, its in texts.items() if its == words]) == 1:
        return same[0]
    run = text.strip("()[]. ")
    return run if _are_letters(run, texts) else ""


def _are_letters(word: str, texts: _Texts) -> bool:
    return list(word) == sorted(texts.keys() & set(word))


def _mentions(tokens: Sequence[Token], texts: _Texts, cues: _Cues) -> Iterator[_Mention]:
    text, words = cues.text, tuple(token.word for token in tokens)
    # Longer texts go first, since one option's text may begin another's.
    by_first_word: dict[str, list[str]] = {}
    for letter in sorted(filter(texts.get, texts), key=lambda letter: -len(texts[letter])):
        by_first_word.setdefault(texts[letter][0], []).append(letter)

    def spelled_at(at: int) -> tuple[list[str], int]:
        """Return the options whose text starts at this token, and its last token."""
        starting = by_first_word.get(words[at], ()) if at < len(words) else ()
        found = [letter for letter in starting if words[at : at + len(texts[letter])] == texts[letter]]
        longest = texts[found[0]] if found else ()
        return [letter for letter in found if texts[letter] == longest], at + len(longest) - 1

    taken = -1
    for at, (word, start, end) in enumerate(tokens):
        if at <= taken:
            continue
        letter, (here, last_here) = word.upper(), spelled_at(at)
        is_lone = letter in texts and not (start > 1 and text[start - 1] in "-\\_'.°" and text[start - 2].isalnum())
        gap = _BEFORE_ITS_TEXT.match(text, end) if is_lone else None
        is_label = gap and (gap[0][0] in ".):" or (text[start].isupper() and (letter != "A" or gap[0] != " ")))
        following, last = spelled_at(at + 1) if is_label else ([], at)
        if letter in following:
            taken = last
            yield _Mention(letter, start, tokens[last].end, True)
        elif here and not (is_lone and last_here == at):
            taken = last_here
            yield _Mention(here[0] if len(here) == 1 else "", start, tokens[taken].end, False)
        elif is_lone and cues.is_letter(start):
            # One option's letter with another's text names two answers.
            whole = text[end : tokens[last].end] if following and _ENDS_A_LINE.match(text, tokens[last].end) else ""
            taken = last if len(whole) > len(". No") and "\n" not in whole else at
            yield _Mention(letter if taken == at else "", start, tokens[taken].end, True)
        elif start in cues.announced and _are_letters(text[start:end], texts) and end - start > 1:
            yield _Mention(letter, start, end, True)


def _joined(text: str, mentions: Iterator[_Mention]) -> Iterator[_Mention]:
    """Make one mention of those that are given together, as in "A and C" or "A or C"."""
    last = next(mentions, None)
    if last is None:
        return
    for mention in mentions:
        join = _JOINS.fullmatch(text, last.end, mention.start)
        if join and (join["or"] or last.letters == mention.letters or _go_together(text, last, mention, join)):
            is_hedge = (join["or"] and last.letters != mention.letters) or not (last.letters and mention.letters)
            letters = "" if is_hedge else "".join(sorted({*last.letters, *mention.letters}))
            last = _Mention(letters, last.start, mention.end, last.has_letter or mention.has_letter)
        else:
            yield last
            last = mention
    yield last


def _go_together(text: str, first: _Mention, second: _Mention, join: re.Match[str]) -> bool:
    """Say whether two mentions make one answer. Those in "The answer is B. A is wrong" do not."""
    if first.has_letter != second.has_letter or text.startswith((" is ", " does ", " would "), second.end):
        return False
    if "." not in join[0] and "\n" not in join[0]:
        return True
    stands_alone = _ENDS_A_LINE.match(text, second.end) or _NEXT_LABEL.match(text, second.end)
    is_onward = first.letters[-1:] < second.letters or not first.has_letter or len(first.letters) == 1
    return is_onward and bool(join["and"] or stands_alone)


def _has_own_line(text: str, mention: _Mention) -> bool:
    return text[mention.start - 1 : mention.start] == "\n" and bool(_ENDS_A_LINE.match(text, mention.end))


def _without_lists(mentions: Sequence[_Mention], letters: str, cues: _Cues) -> Iterator[_Mention]:
    """Leave out what only repeats the options, or goes through them in turn without calling one correct."""
    text, listed = cues.text, set[_Mention]()
    for first, second in pairwise(filter(cues.is_heading, mentions)):
        if first.letters >= second.letters or second.firmness > _Firmness.APPROVED:
            continue
        is_answer = first.firmness > _Firmness.APPROVED and not _GLOSS.match(text, first.end)
        if is_answer and first.firmness != _Firmness.ANNOUNCED and first.letters == letters[0]:
            is_answer = cues.rejects(second) or _EXPLAINS.search(text, first.end, second.start)
        listed |= {second} if is_answer else {first, second}
    list_start = min((each.start for each in listed), default=len(text))
    for each in mentions:
        if each in listed:
            yield from [each._replace(firmness=_Firmness.APPROVED)] if _IS_RIGHT.match(text, each.end) else []
        elif each.letters == letters and (each is not mentions[-1] or each.firmness < _Firmness.OPENING):
            continue
        # After a list, "option B" only refers back to it, but an option repeated on a line of its own is chosen.
        elif each.start < list_start or each.firmness > _Firmness.NAMED or _has_own_line(text, each):
            yield each
