"""`chexpert-rules-v3`: the rules of v2 on a reply's answer, with more of the wording that models use.

It blanks the options that a reply did not choose, adds cues that have too many spellings to list, and sets aside
teaching sentences and examples in brackets. Released: a change to any rule needs a new version.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ..replies import read_reply
from ..replies.non_answers import word_set, words_of
from .chexpert_rules_v2 import kinds as k
from .chexpert_rules_v2 import mentions_in, reported
from .chexpert_rules_v2.kinds import Term
from .chexpert_rules_v2.layout import made_plain, sentences_of
from .chexpert_rules_v2.lexicon import NO_FINDING, terms_of
from .mentions import POSITIVE, UNCERTAIN, Mention

_LETTER = re.compile(r"[A-H](?![a-zA-Z])")
_CHOICE = re.compile(
    r"(?i:\b(?:answer|choice|option|diagnosis)(?: (?:is|would be)\W{0,8}|\W{0,3}:\W{0,8})(?:option )?)"
    r"(?P<letters>[A-H](?:(?:, |,? and | & )[A-H]){0,7})(?=[.):*,]| [-(A-Z]| {0,4}[\r\n]|\Z| (?:because|as|since)\b)",
    re.ASCII,
)
_OPTION = re.compile(r"(?<![^\s*(])(?:(?i:option) \(?([A-H])\b|([A-H])(?:\)|[.:](?=[\s*])))", re.ASCII)
_END_OF_OPTION = re.compile(r"\n|\b(?:answer|findings|impression)\b", re.IGNORECASE | re.ASCII)


_GENERALITY = "generality"
"""Says what a finding is like in general if the finding is its bare subject. The cue after it applies otherwise."""
_TOPIC = "topic"
"""Names a finding only to give a verdict on it, as a label before a colon does."""

_ADVERBS = r"(?:(?:[a-z]{2,20}ly|also|still|even|very|quite|well|yet) ){0,3}"
_WORDS = r"(?:[a-z'-]{1,20},? )"
_IS = rf"(?:is|are|remains?|seems?|appears?) {_ADVERBS}"
_CANNOT = r"(?:cannot|can not|can't|could not|couldn't)"
_HARD = r"(?:difficult|hard|impossible|challenging|not possible|not easy|unable|not able|no way)(?: for [a-z]{2,3})? to"
_JUDGE = r"(?:assess|evaluate|determine|judge|diagnose|confirm|interpret|ascertain|establish|comment on|verify)"
_SEE = (
    rf"{_ADVERBS}(?:{_JUDGE}|see|visuali[sz]e|make out|tell|say|show|reveal|appreciate|distinguish|discern|identify"
    r"|detect|recogni[sz]e|spot|know|be (?:sure|certain)|make a(?: [a-z]{1,20})? diagnosis|conclude|allow|permit)"
)
_LOOK = r"(?:assessment|evaluation|detection|visuali[sz]ation|identification|diagnosis|exclusion)"
_RULE_OUT = rf"{_ADVERBS}(?:rule out|exclude)"
_NO_OBJECT = r"(?= ?(?:[.,;:)]|\Z|(?:due|because|given|on|in|from|with|without|here|based|at|as|owing|and|but)\b))"
_OFTEN = r"(?:typically|usually|often|generally|commonly|classically|frequently|sometimes|normally)"
_USUAL = r"(?:common|typical|classic|frequent|known|key|characteristic|usual|main|recogni[sz]ed|important)"
_SIGN = r"(?:signs?|features?|indicators?|manifestations?|symptoms?|findings?|causes?|complications?|presentation)"
_LINKED = (
    r"(?:(?:seen|found|observed|present) (?:with|in(?! (?:the|both|this|right|left|all|each)\b))|associated with"
    r"|(?:caused|accompanied) by|due to|linked to)"
)

_STOP, _GENERAL = (k.STOP, ""), (_GENERALITY, "")
_ASIDE, _DOUBT = (k.ASIDE, k.AHEAD), (k.DOUBT, k.AHEAD)

# Each pattern stands for up to two of v2's terms. Of two that begin at the same word, the first wins.
_PHRASES: list[tuple[str, tuple[tuple[str, str], ...]]] = [
    (r"normal (?:chest )?(?:x(?:-| )?ray|radiograph|film) does(?: not|n't)", ((k.MUTE, ""),)),
    # What cannot be ruled out is uncertain, whatever was denied before it.
    (rf"(?:{_IS})?{_HARD} {_RULE_OUT}{_NO_OBJECT}", ((k.DOUBT, k.BEHIND),)),
    (
        rf"(?:{_HARD}|{_CANNOT}|do(?:es)?(?: not|n't)|(?:too|insufficient|inadequate|enough) {_WORDS}{{0,4}}?to) "
        rf"{_RULE_OUT}(?!{_NO_OBJECT})",
        (_STOP, _DOUBT),
    ),
    (
        rf"(?:{_HARD}|{_CANNOT}) {_ADVERBS}(?:confirm or (?:rule out|exclude|deny)|rule in or (?:rule )?out)",
        (_STOP, _DOUBT),
    ),
    (
        rf"{_CANNOT} {_ADVERBS}be {_ADVERBS}(?:excluded|ruled out|confirmed|diagnosed|established)",
        ((k.DOUBT, k.BEHIND),),
    ),
    (
        rf"{_IS}(?:(?:plausible|conceivable|worth considering|on the differential)|possible{_NO_OBJECT}"
        r"|(?:an?|another|one) (?:[a-z]{1,20} )?possibility"
        r"|(?:an?|another|one) (?:possible|potential|plausible|differential) (?:cause|diagnosis|explanation"
        r"|consideration))",
        ((k.DOUBT, k.BEHIND),),
    ),
    (r"can be neither confirmed nor (?:excluded|ruled out)", ((k.DOUBT, k.BEHIND),)),
    # What the film does not let the reader see is not said of it.
    (rf"{_IS}{_HARD} {_ADVERBS}{_JUDGE}{_NO_OBJECT}", ((k.ASIDE, k.BEHIND),)),
    (
        rf"{_CANNOT} {_ADVERBS}be {_ADVERBS}(?:assessed|evaluated|determined|judged|commented (?:up)?on|ascertained)"
        rf"|(?:[cw]ould|may|might|can) {_ADVERBS}be {_ADVERBS}(?:obscured|hidden|masked|overlooked)"
        r"|(?:is|are) (?:unassessable|not evaluable)",
        ((k.ASIDE, k.BEHIND),),
    ),
    (
        rf"(?:(?:too {_WORDS}{{1,6}}?|not {_WORDS}{{0,2}}enough {_WORDS}{{0,3}}?"
        r"|(?:insufficient|inadequate|not sufficient"
        rf"|not adequate) {_WORDS}{{0,2}}?)to|{_HARD}) {_SEE}(?! (?:whether|if)\b)"
        rf"|{_CANNOT} {_ADVERBS}(?:{_JUDGE}|tell|be (?:sure|certain))"
        rf"|(?:prevents?|precludes?|limits?|limiting|hinders?|impairs?) {_WORDS}{{0,2}}?(?:ability to"
        rf"|from) [a-z]{{3,20}}",
        (_STOP, (k.ASIDE, k.INABILITY)),
    ),
    (
        rf"(?:prevent|preclud|limit|hinder|impair|compromis|obscur)(?:e|e?s|ing)? {_WORDS}{{0,3}}?{_LOOK} (?:of|for)"
        rf"|(?:too {_WORDS}{{1,3}}?|(?:insufficient|inadequate|suboptimal) )for {_WORDS}{{0,2}}?{_LOOK} (?:of|for)"
        rf"|non-? ?diagnostic for|(?:could|may|might|can) {_ADVERBS}(?:obscure|mask|hide|conceal)"
        rf"|(?:{_LOOK} of|diagnosing)(?= {_WORDS}{{1,8}}?(?:(?:is|are) {_ADVERBS}(?:limited|not possible|difficult"
        r"|impossible"
        r"|precluded|hindered|compromised)|requires|needs|would (?:require|need))\b)"
        rf"|(?:needed|required|necessary) to {_SEE}",
        (_ASIDE,),
    ),
    (rf"{_IS}{_HARD} {_SEE}{_NO_OBJECT}", (_GENERAL,)),
    (rf"do(?:es)?(?: not|n't) (?:allow|permit)(?= {_WORDS}{{0,3}}?(?:to|{_LOOK}))", (_STOP, (k.ASIDE, k.INABILITY))),
    # Teaching. A gloss in the middle of a sentence is read as if it were not there.
    (r"(?:which (?:is|are) )?(?:an?|the) hallmark of [^,.;]{1,40},(?= (?:is|are)\b)", ()),
    (
        r"which (?:is|means) (?:the |an? )?(?:partial )?(?:collapse|build-?up|accumulation|infection|condition|term)"
        r" [^,.;]{1,80},",
        (),
    ),
    (
        rf"(?:hallmarks?|{_USUAL} {_SIGN}) of(?! (?:the|this|note|concern)\b)(?= {_WORDS}{{1,4}}?(?:includes?|is"
        r"|are)\b)",
        ((k.ASIDE, k.SUPPOSITION),),
    ),
    (
        rf"(?:(?:is|are) {_ADVERBS})(?:(?:an?|the|one of the) {_WORDS}{{0,2}}?)?hallmarks?(?: {_SIGN})? (?:of|for)"
        rf"|(?:is|are) {_ADVERBS}(?:an?|one of the) (?:most |very )?{_USUAL} {_WORDS}?{_SIGN} (?:of|in|for|with)"
        rf"|(?:is|are) {_ADVERBS}(?:common|frequent) (?:{_SIGN} )?(?:of|in|with|after)"
        rf"|(?:is|are|can be) {_ADVERBS}{_OFTEN} (?:{_LINKED}|an? {_SIGN} of|diagnosed|treated|described|identified by)"
        rf"|(?:is|are) {_ADVERBS}characteri[sz]ed by(?! the)",
        (_GENERAL, _ASIDE),
    ),
    (rf"hallmarks?(?: {_SIGN})? of|{_OFTEN} {_LINKED}|as (?:seen )?in cases of", (_ASIDE,)),
    (
        rf"(?:can {_ADVERBS}(?:be (?:{_LINKED}|an? {_SIGN} of)|indicate|suggest|represent|result (?:in|from)"
        r"|occur (?:in|with))"
        rf"|{_OFTEN} (?:indicates?|suggests?|represents?|means?|signif(?:y|ies)|results? (?:in|from)|leads? to"
        r"|produces?))",
        (_GENERAL, _DOUBT),
    ),
    (r"(?:which|that) (?:is|are) (?:an? sign|signs|typical|characteristic) of", (_DOUBT,)),
    (
        rf"(?:you|we|one|i)(?: would|'d| might| {_OFTEN}) {_ADVERBS}(?:expect|see|find|look for)"
        rf"|would {_ADVERBS}be (?:expected|seen|visible|needed)"
        rf"|(?:can|may|would) {_ADVERBS}(?:present|manifest) (?:as|with)"
        rf"|would {_ADVERBS}(?:appear|show|look|cause|produce)|{_OFTEN} (?:involves?|occurs?|affects?|requires?)",
        ((k.MUTE, ""),),
    ),
    # Options that are rejected or only listed.
    (
        rf"(?:{_IS})?(?:incorrect|wrong(?<!nothing wrong)(?<!anything wrong)|not correct"
        rf"|not the {_WORDS}?(?:answer|choice"
        rf"|diagnosis)|a distractor){_NO_OBJECT}|do(?:es)?(?: not|n't) (?:fit|apply|match){_NO_OBJECT}",
        ((k.ASIDE, k.BEHIND),),
    ),
    (r"(?:other|incorrect|wrong) (?:options|choices|answers)|(?:options|choices)(?= ?(?::|are|were|given))", (_ASIDE,)),
    (r"(?:i|we) (?:also |first )?considered|(?:looked|searched) for", (_ASIDE,)),
    (r"(?:was|were) considered,? (?:and|but) (?:rejected|dismissed)", ((k.ASIDE, k.BEHIND),)),
    (r"regarding|as for|with (?:respect|regard) to|in terms of", ((_TOPIC, ""),)),
]
_SPACING = {" ": "[ *]{1,6}+", " ?": "[ *]{0,6}+"}
_EVERY_PHRASE_HAS_ONE_OF = word_set("""
    difficult hard impossible challenging possible easy unable able way cannot can could couldn may might would rule
    exclude too enough insufficient inadequate sufficient adequate plausible conceivable considering differential
    possibility potential unassessable evaluable ability prevent prevents precludes assessment evaluation detection
    visualization visualisation identification diagnosis exclusion diagnostic nondiagnostic diagnosing needed required
    necessary hallmark hallmarks common typical classic frequent known key characteristic usual main recognized
    recognised important typically usually often generally commonly classically frequently sometimes normally
    characterized characterised cases which that expect incorrect wrong correct answer choice distractor fit apply match
    options choices answers regarding respect regard terms does doesn allow permit considered looked searched
""")


_PARTICULAR = {k.VERB, k.THERE, k.RELATIVE, k.COLON, k.AFFIRMATION, k.STOP, k.NUMBER, k.GRADE, k.DENIAL, k.PERSISTS}
_NOT_PLAIN = {_GENERALITY, _TOPIC, k.RELATIVE, k.OPEN}
_GUESSES = {"like", "from", "as"}
_LONGEST_BRACKETS = 16


class _Brackets(NamedTuple):
    span: range
    is_a_guess: bool
    """Whether they hold examples, as in "(like pneumonia)", and not another name for the finding."""


def find_mentions(report: str) -> list[Mention]:
    """Return every mention of a class in the report's answer, in the order of the text. Spans index `report`."""
    answer = read_reply(report).answer
    said: set[Mention] = set()
    for terms, frame in sentences_of(made_plain(_without_other_options(answer)), _terms_with_phrases):
        said.update(mentions_in(terms, frame) if _is_plain(terms) else _read(_about_this_film(terms), frame))
    return _placed(reported(said), answer, report)


def _read(terms: list[Term], frame: str | None) -> Iterable[Mention]:
    brackets = _examples_in_brackets(terms)
    if brackets is None:
        return mentions_in(terms, frame)
    inside = [each for each in mentions_in(terms, frame) if each.start in brackets.span and each.finding != NO_FINDING]
    if brackets.is_a_guess:
        inside = [each._replace(state=UNCERTAIN) if each.state == POSITIVE else each for each in inside]
    # A verdict after the brackets is also about the finding before them, so that is read without them.
    return [*inside, *mentions_in([term for term in terms if term.start not in brackets.span], frame)]


def _placed(mentions: list[Mention], answer: str, report: str) -> list[Mention]:
    """Move spans from the answer to the report that holds it."""
    if (shift := report.rfind(answer)) >= 0:
        return [each._replace(start=each.start + shift, end=each.end + shift) for each in mentions]
    # The answer was put together from boxes, so the evidence is all of them.
    start = min((found for mark in ("boxed", "fbox", "begin_of_box") if (found := report.find(mark)) >= 0), default=0)
    return list(dict.fromkeys(each._replace(start=start, end=len(report)) for each in mentions))


def _without_other_options(answer: str) -> str:
    """Blank each lettered option that a reply names only to reject it, up to the next option or the line's end."""
    choices = list(_CHOICE.finditer(answer)) if _LETTER.search(answer) else []
    if not choices:
        return answer
    chosen = next((each for each in reversed(choices) if each[0][0] in "Aa"), choices[0])["letters"]
    options = list(_OPTION.finditer(answer))
    pieces, position = [], 0
    for option, limit in zip(options, [*(each.start() for each in options[1:]), len(answer)], strict=False):
        if (option[1] or option[2]) not in chosen:
            end = stop.start() if (stop := _END_OF_OPTION.search(answer, option.end(), limit)) else limit
            pieces += [answer[position : option.start()], " " * (end - option.start())]
            position = end
    return "".join(pieces) + answer[position:]


def _terms_with_phrases(text: str, start: int, end: int) -> list[Term]:
    """Return one line's terms as v2 cuts them, except where one of `_PHRASES` stands."""
    line = text[start:end]
    if _EVERY_PHRASE_HAS_ONE_OF.isdisjoint(words_of(line)) and "as for" not in line:
        return terms_of(text, start, end)
    terms: list[Term] = []
    for phrase in _any_phrase().finditer(text, start, end):
        senses = _PHRASES[(phrase.lastindex or 1) - 1][1]
        terms += terms_of(text, start, phrase.start())
        terms += [Term(kind, meaning, *phrase.span()) for kind, meaning in senses]
        start = phrase.end()
    return terms + terms_of(text, start, end)


@cache
def _any_phrase() -> re.Pattern[str]:
    """Compile all the phrases on first use. Markup leaves runs of spaces and asterisks between words."""
    choices = "|".join(f"({pattern})" for pattern, _ in _PHRASES)
    spaced = re.sub(r"\(\?<![a-z ]+\)| \??", lambda part: _SPACING.get(part[0], part[0]), choices)
    return re.compile(rf"(?<![a-z'])(?=[a-z])(?<!there )(?:{spaced})(?![a-z])", re.ASCII)


def _is_plain(terms: list[Term]) -> bool:
    """Say whether v2's rules can read a sentence as it is. Most can be, and that is quicker."""
    return terms[0].meaning != "in" and _NOT_PLAIN.isdisjoint([term.kind for term in terms])


def _about_this_film(terms: list[Term]) -> list[Term]:
    """Return the terms that v2's rules should read. A sentence that only teaches has none."""
    if terms[0].kind == _TOPIC:
        comma = next((position for position, term in enumerate(terms) if term.kind == k.COMMA), None)
        if comma is not None:
            verdict = [term for term in terms[comma + 1 :] if term.kind != k.THERE]
            terms = [*terms[1:comma], terms[comma]._replace(kind=k.COLON, meaning=":"), *verdict]
    first = next((position for position, term in enumerate(terms) if term.kind == _GENERALITY), None)
    is_about_a_disease = terms[0].meaning == "in" and [term.kind for term in terms[1:3]] == [k.FINDING, k.COMMA]
    if is_about_a_disease or (first is not None and _is_a_bare_subject(terms[:first])):
        return []
    return list(_with_doubt_carried_on(terms))


def _with_doubt_carried_on(terms: list[Term]) -> Iterator[Term]:
    """Carry a doubt on to the pneumonia in "These could be infiltrates, which are consistent with pneumonia"."""
    doubt = previous = None
    for term in terms:
        if term.kind == k.DOUBT and term.meaning in (k.AHEAD, k.FINITE):
            doubt = term
        elif term.kind in (k.STOP, k.THERE, k.WITH, k.DENIAL):
            doubt = None
        if term.kind != _GENERALITY:
            yield term._replace(kind=k.FILLER) if term.kind == _TOPIC else term
        if doubt and term.kind == k.RELATIVE and previous == k.COMMA:
            yield term._replace(kind=k.DOUBT, meaning=k.AHEAD)
        previous = term.kind


def _is_a_bare_subject(terms: list[Term]) -> bool:
    """Say whether a subject is general, as "Consolidation" is but "the left basal consolidation" is not."""
    if not terms or terms[-1].kind == k.COMMA:
        return False
    return not any(term.kind in _PARTICULAR or term.meaning == "the" for term in terms)


def _examples_in_brackets(terms: list[Term]) -> _Brackets | None:
    """Return the first brackets that follow one finding and hold another."""
    for position in range(1, len(terms)):
        if terms[position].kind == k.OPEN and terms[position - 1].kind == k.FINDING:
            rest = terms[position + 1 : position + _LONGEST_BRACKETS]
            kinds = [term.kind for term in rest]
            if k.CLOSE in kinds and k.FINDING in kinds[: kinds.index(k.CLOSE)]:
                is_a_guess = kinds[0] == k.EXAMPLE or rest[0].meaning in _GUESSES
                return _Brackets(range(terms[position].start, rest[kinds.index(k.CLOSE)].end), is_a_guess)
    return None
