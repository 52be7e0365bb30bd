"""`chexpert-rules-v1`: phrases for the CheXpert classes, and cues for negation and doubt in their clause.

Released: a change to any rule needs a new module. Matching is ASCII only, so that no Unicode
version can alter a label, and every gap is bounded, so that time is linear in the text.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from .mentions import NEGATIVE, POSITIVE, UNCERTAIN, Mention


def _words(pattern: str) -> re.Pattern[str]:
    """Whole words. A space in the pattern stands for any short run of spaces and hyphens."""
    return re.compile(rf"\b(?:{pattern})\b".replace(" ", "[ -]{1,8}"), re.ASCII)


_HEART = r"heart|cardiac (?:silhouette|shadow|contour|size)|cardiothoracic ratio"
_MEDIASTINUM = r"mediastinum|(?:cardio)?mediastinal (?:silhouettes?|contours?|shadow|width)"
_FILLER = (
    r"(?:[\x20:-]{1,8}(?:size|shadow|silhouette|contour|that|which|is|are|was|appears?|seems?|remains?|looks?"
    r"|to|be|has|may|might|not|again|still|now|also|borderline|stable|and|[a-z]{2,12}ly)){0,6}[\x20:-]{1,8}"
)
_GRADE = r"(?:(?:the|[a-z]{2,12}ly) ){0,2}"

_PHRASES = {
    "Enlarged Cardiomediastinum": rf"(?:widened|wide|enlarged|(?:widening|enlargement) of) {_GRADE}(?:{_MEDIASTINUM})"
    rf"|(?:{_MEDIASTINUM}|mediastinal){_FILLER}(?:widened|widening|wide|enlarged|enlargement)",
    "Cardiomegaly": rf"cardiomegaly|(?:enlarged|large|enlargement of|increased size of) {_GRADE}(?:{_HEART})"
    rf"(?! (?:murmur|rate))|(?:{_HEART}|cardiac){_FILLER}(?:enlarged|enlargement|larger?|increased)",
    "Lung Opacity": r"opacit(?:y|ies)|opacifi(?:cations?|ed)|infiltrat(?:es?|ions?)|air(?: )?space disease"
    r"|ground glass|haziness",
    "Lung Lesion": r"nodules?|mass(?:es)?(?! effect)|tumou?rs?|neoplasms?|nodular (?:opacit|densit)(?:y|ies)"
    r"|(?:lung|pulmonary|cavitary) (?:lesions?|cancer|carcinoma)"
    r"|lesions?(?= (?:in|of|on) (?:(?:the|right|left|upper|middle|lower|both) ){0,3}(?:lungs?|lobes?))",
    "Edema": r"o?edema|(?:vascular|pulmonary) congestion|congestive heart failure|chf",
    "Consolidation": r"consolidat(?:ions?|ive|ed)",
    "Pneumonia": r"(?:broncho)?pneumonias?|infectious process|(?:lung|pulmonary|chest) infections?",
    "Atelectasis": r"atelecta(?:s[ie]s|tic)|(?:lobar|lobe|lung) collapse"
    r"|collapse(?:d| of) (?:(?:the|right|left|upper|middle|lower) ){0,3}(?:lungs?|lobes?)",
    "Pneumothorax": r"(?:hydro|ha?emo)?pneumothora(?:x|xes|ces)",
    "Pleural Effusion": r"effusions?|pleural fluid|hydro(?:pneumo)?thorax"
    r"|fluid (?:in|within) (?:(?:the|right|left|both) ){0,2}pleural",
    "Pleural Other": r"pleural (?:thickening|plaques?|scar(?:ring)?|calcifications?)|fibrothorax"
    r"|thicken(?:ed|ing of) (?:(?:the|right|left) ){0,2}pleura",
    "Fracture": r"fractur(?:es?|ed)|broken (?:ribs?|bones?|clavicle)",
    "Support Devices": r"catheters?|tubes?|pacemakers?|pacer|defibrillator|a?icd|picc|stents?|tracheostomy"
    r"|(?:central|venous|arterial|jugular|subclavian) lines?|port a cath|(?:support|medical) devices?",
}
_FINDINGS = {finding: _words(pattern) for finding, pattern in _PHRASES.items()}
_NORMAL_SIZE = {
    finding: _words(rf"normal(?: sized?)? (?:{organ})|(?:{organ}){_FILLER}(?:normal|within normal|unremarkable)")
    for finding, organ in (("Cardiomegaly", _HEART), ("Enlarged Cardiomediastinum", _MEDIASTINUM))
}
_ELSEWHERE = re.compile(
    r"\b(?:pericardial|joint|soft[ -]tissue|subcutaneous|breast|thyroid|mediastinal|abdominal|body|bronchial) $"
)

_REASONING = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_NOT_A_FINDING = re.compile(
    r"^[ \t#>\d.)-]{0,12}(?:(?:clinical|patient) )?(?:history|indications?|comparison|technique"
    r"|recommendations?) {0,8}:[^\n.]*",
    re.MULTILINE | re.ASCII,
)
_CLAUSE_END = re.compile(
    r"[.!?](?!\d)|[;\n\r]|\b(?:but|however|although|though|whereas|while|except|(?:aside|apart) from"
    r"|other than|and (?:there (?:is|are)|an?))\b|, (?=there (?:is|are)\b)"
    # "No pneumothorax, small effusion" starts afresh; "no mass, large effusion or edema" goes on.
    r"|, (?=(?:with|small|mild|moderate|large|severe|stable|persistent)\b(?![^.;\n]{0,120}\bor\b))",
    re.ASCII,
)
# Tried in order at each word, so "no change" is never read as "no".
_CUES = re.compile(
    "|".join(
        f"(?P<{name}>{_words(pattern).pattern})"
        for name, pattern in {
            "neutral": r"(?:no|without|not) (?:(?:significant(?:ly)?|interval|appreciable) ){0,2}"
            r"(?:changed?|increased?|worsening|improvement)|not only|partial resolution of",
            "doubt": r"(?:can(?: )?not|can't|(?:difficult|unable) to|not) (?:[a-z]{2,12}ly )?(?:exclude|rule out)"
            r"|possibl[ey]|possibility|probabl[ey]|may|might|could|suspicio(?:us|n)|suspected|questionable"
            r"|question of|concern(?:ing)? for|worrisome|suggest(?:s|ing|ive|ion)?|rule out|versus|vs"
            r"|differential|borderline|equivocal|potential(?:ly)?|(?:evaluat(?:e|ion)|correlate) for",
            "denial": r"no|not|without|neither|nor|negative for|(?:free|clear|absence|resolution|removal) of"
            r"|resolved|absent|history of|(?:does|do|is|are)n't",
        }.items()
    ),
    re.ASCII,
)
_PLAIN_WORD = r"(?!(?:with|no|not|without)\b)[a-z-]{1,24}"
# What may stand between a finding and a verdict that follows it, as in "effusion or edema is not seen".
_BRIDGE = (
    rf"(?:(?:[ ,/]{{1,8}}{_PLAIN_WORD}){{0,6}}?,? (?:and|or)\b)?(?:[ /]{{1,8}}{_PLAIN_WORD}){{0,5}}?"
    r"[ :|(=-]{1,12}(?:(?:is|are|was|were|has|have|had|been|now|since|completely) ){0,4}"
)
_DOUBT_AFTER = re.compile(
    _BRIDGE + r"(?:(?:can ?not|can't|not|difficult to) (?:be )?(?:[a-z]{2,12}ly )?(?:be )?(?:excluded?|ruled? out)"
    r"|(?:possible|probable|suspected|questionable|uncertain|equivocal) *(?:[,|)]|$)"
    r"|(?:may|might|could) be present|versus|vs)(?![a-z])",
    re.ASCII,
)
_DENIAL_AFTER = re.compile(
    _BRIDGE + r"(?:(?:not|no longer) (?:[a-z]{2,12}ly )?(?:seen|present|identified|visible|visualized|evident"
    r"|observed|detected|noted|appreciated|demonstrated|apparent)|(?<!ly )resolved|removed|ruled out|unlikely"
    r"|absent|(?:no|none|negative) *(?=[|)]|$))(?![a-z])",
    re.ASCII,
)
# "Pneumothorax: none" and "| Edema | No |" name a finding only to give a verdict on it.
_VERDICT = re.compile(r" {0,8}[:|][ \n\r|>-]{0,16}([^\n.|]{0,200})")
_NOTHING_THERE = _words(r"none|negative|normal|unremarkable|clear")
_LONGEST_SCOPE = 300
# One character for one, so that spans still index the report.
_PLAIN = {
    **{code: code + 32 for code in range(ord("A"), ord("Z") + 1)},
    **str.maketrans("*_`\t\u00a0\u2019\u2010\u2011\u2013\u2014", "     '----"),
}


def find_mentions(report: str) -> list[Mention]:
    """Every mention of a class, in the order of the text. No Finding is never given."""
    text = report.translate(_PLAIN)
    for skipped in (_REASONING, _NOT_A_FINDING):
        text = skipped.sub(lambda match: "\n" * len(match[0]), text)
    return sorted(_mentions(text), key=lambda mention: (mention.start, mention.finding))


def _mentions(text: str) -> Iterator[Mention]:
    breaks = [(0, 0), *(match.span() for match in _CLAUSE_END.finditer(text)), (len(text), len(text))]
    starts = [end for _, end in breaks[:-1]]
    for finding, pattern in _FINDINGS.items():
        for match in pattern.finditer(text):
            start, end = match.span()
            if _ELSEWHERE.search(text, max(0, start - 16), start):
                continue
            verdict = _VERDICT.match(text, end)
            if verdict and pattern.search(verdict[1]):
                continue
            clause = bisect_right(starts, start) - 1
            before = text[max(starts[clause], start - _LONGEST_SCOPE) : end]
            after = text[end : min(breaks[clause + 1][0], end + _LONGEST_SCOPE)]
            yield Mention(finding, _state(before, after, verdict[1] if verdict else ""), start, end)
    for finding, pattern in _NORMAL_SIZE.items():
        for match in pattern.finditer(text):
            yield Mention(finding, UNCERTAIN if "not" in match[0].split() else NEGATIVE, *match.span())


def _state(up_to_mention: str, after: str, verdict: str) -> str:
    cues = {cue.lastgroup for cue in _CUES.finditer(up_to_mention)}
    if opening := _CUES.match(verdict.removeprefix("there is ").removeprefix("there are ")):
        cues.add(opening.lastgroup)
    if _DOUBT_AFTER.match(after):
        return UNCERTAIN
    # Denial comes before doubt: "no opacity to suggest pneumonia" denies both.
    if "denial" in cues or _DENIAL_AFTER.match(after) or _NOTHING_THERE.match(verdict):
        return NEGATIVE
    return UNCERTAIN if "doubt" in cues else POSITIVE
