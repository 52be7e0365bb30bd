"""Which printed numbers are no results: years, row numbers, citations, parameter counts and sizes.

Both the label and the number's form must say so. In any doubt a number is a result, since it would otherwise pass.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .printed.numbers import is_placeholder, without_superscripts
from .vocabulary import LONGEST_HEADING, heading_words

SETTING = "a setting of the training"
_YEAR = "(?:19|20)[0-9]{2}"
_CITED = r"\[[1-9][0-9]{0,2}(?: ?[,–-] ?[1-9][0-9]{0,2})*\]"
_WHOLE = "[0-9]{1,3}(?:[, ][0-9]{3})+|[0-9]+"
_AMOUNT = r"[0-9][0-9,]{0,14}(?:\.[0-9]{1,3})?"
_WITH_UNIT = rf"(?:[0-9]{{1,3}} ?[×x] ?)?{_AMOUNT} ?(?:[kmbt]|[kmgt]i?b|bn|million|billion|px|pixels)\b"
_TINY = rf"[0-9]{{0,6}}\.?[0-9]{{1,8}}e[-−][0-9]{{1,2}}|(?:{_AMOUNT} ?[×x·] ?)?10\^\{{[-−][0-9]\}}"
_SIDES = r"[0-9]{1,5}(?: ?[×x] ?[0-9]{1,5}){1,2}(?: ?px)?"
_UNIT_IN_LABEL = re.compile(r"\b(?:[kmbg]|[kmgt]i?b|bn|millions?|billions?|px|pixels)$")


class _Kind(NamedTuple):
    name: str
    label: str
    """A pattern for the label's words, in small letters and without a unit."""
    form: str


_KINDS = (
    _Kind(
        "a year",
        "(?:(?:publication|pub|release) )?(?:year|date)(?: published| released| ref)?"
        "|pub|published|released?|venue(?: year)?|conference",
        rf"[a-z .,&(]{{0,40}}(?:[0-3]?[0-9][-/.]){{0,2}}(?:{_YEAR}(?:[-/.][0-3]?[0-9]){{0,2}}[a-z]?|['’][0-9]{{2}})\)?"
        rf"(?: ?{_CITED})?",
    ),
    _Kind(
        "a citation",
        "refs?|references?|citations?|cite|papers?|sources?|stud(?:y|ies)|authors?",
        rf"(?:[^0-9]{{0,60}}(?:{_CITED}|[a-z.,] \(?{_YEAR}[a-z]?\)?|arxiv: ?[0-9]{{4}}\.[0-9]{{4,5}}))+",
    ),
    _Kind("a citation", "citation", "[1-9][0-9]{0,2}"),
    _Kind(
        "a parameter count",
        "(?:(?:n|no|num|number)(?: of)? )?(?:(?:total|trainable|active|model) )?(?:params?|parameters)(?: count)?"
        "|parameter count|model size",
        rf"(?:{_WITH_UNIT}|[1-9][0-9,]{{0,14}}(?:\.[0-9]{{1,3}})?(?:e[0-9]{{1,2}})?)\+?"
        rf"(?: ?(?:/|\() ?{_WITH_UNIT}(?: active)?\)?| \([a-z. ]{{1,20}}\))?",
    ),
    _Kind(
        "a size",
        "(?:(?:image|img|input|patch|batch|train|training|data|dataset|file|vocabulary)(?: set| data)? )?size"
        "|(?:(?:image|input) )?resolution|context(?: length| window)?"
        "|(?:n |no of |number of )?(?:train|training|pretraining) (?:images|samples|pairs|examples)",
        rf"{_WITH_UNIT}|{_SIDES}|{_WHOLE}",
    ),
    _Kind("a size", "scale|weights|input|res|capacity", f"{_WITH_UNIT}|{_SIDES}"),
    _Kind("a count of operations", "(?:n )?[kmgt]?(?:flops|macs|madds)(?: t)?", rf"{_AMOUNT} ?[kmgt]?"),
    _Kind("a number of dimensions", "type|input|dim|dims|dimensions?|model type", r"[23](?:\.5)?d"),
    _Kind(
        SETTING,
        "(?:(?:initial|base|peak|max|maximum|min|n|no of|number of|total|training) )?"
        "(?:learning rate|epochs|weight decay|momentum|dropout(?: rate)?|warm ?up(?: steps| epochs| ratio)?"
        "|label smoothing|gradient (?:clipping|accumulation)|lora (?:r|rank|alpha|dropout)|beam (?:size|width)"
        "|gpus|layers|λ(?: [0-9])?|β [12])",
        rf"[0-9]{{0,6}}\.?[0-9]{{1,8}}(?: ?k)?|{_WHOLE}|{_TINY}",
    ),
    # LR is also a likelihood ratio, and logistic regression.
    _Kind(SETTING, "(?:(?:initial|base|peak|max|maximum|min) )?lr", rf"0?\.(?:00[0-9]{{1,6}}|0?1|0[1-5])|{_TINY}"),
    _Kind(
        "part of a name",
        "backbone|(?:vision |image |text )?encoder|decoder|llm|(?:base|language) model|architecture",
        r"[a-z][\w/+-]{0,30}(?: [a-z][\w/+-]{0,30}){0,2}(?:[ -][1-9](?:\.[0-9])?)?"
        rf"(?:[ -](?:{_WITH_UNIT}|[a-z]{{1,20}})){{0,2}}",
    ),
)
_NUMBERING = ("", "n", "no", "nr", "id", "idx", "index", "row", "exp", "experiment")
_MEDALS = frozenset("🥇🥈🥉")
_PLACE_IN_WORDS = re.compile("first|second|third|last|best|worst|winner|gold|silver|bronze|(?-i:[IVX]+)", re.IGNORECASE)
_OF_RANKING = re.compile(
    r"(?<!signed.)(?<!low.)(?<!log.)\brank(?:s|ed|ings?)?\b(?!.sum|.correlation)|\b(?:leader ?boards?|standings)\b"
    r"|\b(?:sorted|ordered) (?:by|from)\b",
    re.IGNORECASE,
)

# What a label or a note may hold without claiming anything.
_HARMLESS = re.compile(
    rf"""\b(?:tables?|tab|figures?|fig|sections?|sec|appendix|eq|version)\.?\ ?[a-z]?[0-9]{{1,2}}(?:\.[0-9]{{1,2}})?\b
    | (?<![0-9.])[0-9]{{2}}\ ?%\ ?(?:bootstrap\ |percentile\ )?(?:cis?|confidence|intervals?)\b | [×x]\ ?100\b
    | (?<![0-9.,])[0-9][0-9,]{{0,9}}[ -](?:bootstrap\ )?(?:resamples|iterations|seeds|runs|folds?|epochs|shots?|bit)\b
    | (?<=[a-z.,][ (]){_YEAR}[a-z]?\b(?![.,][0-9]|\ ?%) | (?<=\ \(){_YEAR}[a-z]?(?=\))
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HARMLESS_FORMS = re.compile(rf"{_CITED}|(?<![0-9.,])(?:{_WITH_UNIT}|{_SIDES}\b)", re.IGNORECASE)
# Digits that are joined to a word, as in ResNet-50 or v1.5, are part of a name. So is the one digit of `Stage 2`.
_FIGURE = re.compile(
    r"""(?<![\w.])(?<![^\W\d]-)[0-9]{0,20}[.,][0-9]{1,20}(?!\.?[0-9])
    | (?<=[^\W\d])0\.[0-9]{2,20} | (?<=[^\W\d]-)0\.[0-9]{2,20}
    | (?<![0-9.,])[0-9]{1,20}(?=\ ?%|(?:[mc]m|m?s|min|h|dB|pp|x)\b)
    | (?<![\w.])(?<!\w-)(?:(?<![^\W\d]\ )[0-9]{1,20}|[0-9]{2,20})(?![\w-]|[.,][0-9])""",
    re.VERBOSE,
)
_DECIMAL_ASIDE = re.compile(r"[(\[{][^()\[\]{}]{0,60}?((?<![\w.-])[0-9]{0,20}\.[0-9]{1,20})")
_COST = re.compile(
    r"(?:(?:inference|infer|training|train|peak|gpu) ){0,2}"
    r"(?:fps|time|runtime|latency|speed|throughput|memory|mem|vram)"
    r"(?: (?:m?s|sec|min|h|[mg]i?b|fps|per|img|images?|cases?)){0,3}"
)
# What the stars of a table stand for.
_LEGEND = re.compile(
    r"(?:^|(?<=[,;.:] ))(?:\^\{)?[*∗†‡]{1,4}\}?:? ?(?:indicates |denotes )?p ?[<≤] ?0?\.(?:05|0{1,3}1)\b", re.IGNORECASE
)
# A tick, a cross, a rule or a space is no result.
_UNKNOWN_MACRO = re.compile(
    r"\\(?![a-z]{0,20}(?:mark|tick|check|cross|yes|rule|line|space|skip|sep)|no$)[a-z]+", re.IGNORECASE
)


def is_unknown_macro(text: str) -> bool:
    """Whether a cell starts with a LaTeX macro that is defined in another file, and so may print a result."""
    return bool(_UNKNOWN_MACRO.match(text))


def is_cost(label: str) -> bool:
    """Whether a label names a speed or a use of memory. That is a result, but none that can be replayed."""
    return len(label) <= LONGEST_HEADING and bool(_COST.fullmatch(" ".join(heading_words(label))))


def kind_under(label: str, text: str) -> str | None:
    """Return what a cell holds, such as `a year`, if its label and its form agree that it is no result."""
    if len(label) > LONGEST_HEADING or len(text) > LONGEST_HEADING or "%" in label + text:
        return None
    words = " ".join(heading_words(label))
    bare, has_unit = _UNIT_IN_LABEL.sub("", words).strip(), bool(_UNIT_IN_LABEL.search(words))
    if _DECIMAL_ASIDE.search(text) and "^" in text:
        return None
    squared = re.sub(r"^([0-9]{2,4})(?:\^\{[23]\}|[²³])$", r"\1x\1", text)
    plain = without_superscripts(text).casefold().strip("~≈<>*†‡ ")
    forms = [plain, squared, *[f"{plain} m"] * has_unit]
    fitting = (kind for kind in _KINDS if re.fullmatch(kind.label, bare))
    return next((kind.name for kind in fitting if any(re.fullmatch(kind.form, form) for form in forms)), None)


def numbers_the_rows(heading: str, texts: Sequence[str], caption: str) -> bool:
    """Whether a column counts its rows from 0 or 1, under a heading such as `#` or under none.

    Under a caption that speaks of ranking, a count from 1 gives the models' places, and those are results.
    """
    numbers = [text.strip("#().") for text in texts if not is_placeholder(text)]
    starts = (0,) if _OF_RANKING.search(caption) else (0, 1)
    is_count = numbers in ([str(start + n) for n in range(len(numbers))] for start in starts)
    return is_count and "%" not in heading and " ".join(heading_words(heading[:LONGEST_HEADING])) in _NUMBERING


def is_a_place(heading: str, text: str) -> bool:
    """Whether a cell ranks a model without digits. A medal always does, but `first` may as well name a visit."""
    is_headed = heading == "#" or bool(_OF_RANKING.search(heading[:LONGEST_HEADING]))
    return not _MEDALS.isdisjoint(text) or (is_headed and bool(_PLACE_IN_WORDS.fullmatch(text)))


def figures_in(text: str, *, is_understood: bool) -> list[str]:
    """The numbers in a label or a note that could be results.

    The digits of a label that is understood are part of a name, except in a superscript or what looks like a citation.
    """
    if is_understood:
        return _DECIMAL_ASIDE.findall(re.sub(r"(?<![0-9.])[0-9]{1,4}\.[0-9]{1,2} ?[BM]\b", " ", text))
    raised = re.findall(r"\^\{[^{}]{0,60}\}", text)
    rest = _HARMLESS_FORMS.sub(" ", _HARMLESS.sub(" ", without_superscripts(_LEGEND.sub(" ", text))))
    return _FIGURE.findall(rest) + _DECIMAL_ASIDE.findall(" ".join(raised))
