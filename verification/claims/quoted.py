"""Find the results that a paper's abstract and text quote, and the cell that each repeats.

These are findings for a reviewer. A figure in a sentence has no labels, so none of them changes the verdict.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_HALF_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import cache
from typing import Any, NamedTuple

from ...formats.messages import some_of
from ...formats.tables import CellKey
from ..release_studies import ReplayedStudy
from .findings import Finding
from .grids import Grids
from .precision import agrees, decimals_of
from .printed.grid import Passage
from .printed.numbers import Printed, readings
from .synonyms import P_HOLM, P_RAW, endpoint_aliases
from .vocabulary import key, words

MOST_QUOTES = 2000
_CONTEXT, _LONGEST_NAME = 60, 6
_EXACT = Context(prec=3000)
_SENTENCE_END = re.compile(r"(?<!\bvs\.)(?<!\bal\.)(?<!\b[ei]\.[ge]\.)(?<!\bFig\.)(?<!\bTab\.)(?<=[.!?]) (?=[A-Z])")
_PIECE = re.compile(r"\S.{0,1000}\S*")  # of an endless sentence, ending at a space
_FIGURE = re.compile(
    r"(?<![\w.,:@#^{])(?<![^0-9%]/)(?<![^\W\d][-–])(?P<sign>(?<![0-9%)])(?<![0-9%] )[-−])?"
    r"(?P<digits>[0-9]{0,6}[.·][0-9]{1,12}|0,[0-9]{2,4}|[0-9]{1,3},[0-9]{1,2}(?= ?%)|[0-9]{1,3})(?![.,·]?[0-9])"
    r"(?P<percent> ?%| ?(?:per ?cent(?:age points?)?|pp|points?)\b)?(?!\w|/[^0-9.])"
)
_P_BEFORE = re.compile(r"\b[pP](?:[- ]?values?)?(?: ?(?P<relation>[<>≤≥])|(?: ?=| of| was)) ?$")
_USUAL_LEVELS = (Decimal("0.05"), Decimal("0.01"))
_SETTING_BEFORE = re.compile(
    r"(?:\b(?:tables?|tabs?|figures?|figs?|sections?|secs?|appendix|eqs?|equations?|chapter|theorem|version|release|v"
    r"|python|pytorch|torch|tensorflow|cuda|scikit-learn|numpy|scipy|spss|stata|ubuntu|doi|arxiv)\.?"
    r"|CC[ -]BY|§|(?:\b(?:learning rate|lr|dropout(?: rate)?|momentum|decay|temperature|top-p|threshold|cut-?off|alpha"
    r"|beta|lambda|gamma|epsilon|level|probability|weight|smoothing|opacity|prevalence|ages?|aged|power|margin"
    r"|factor|split|spacing|resampled|thickness)s?"
    r"|[αβλγετ][0-9]?)(?: (?:of|at|was|is|were|set|fixed|to)){0,3} ?[=:,]?) ?\(?$",
    re.IGNORECASE,
)
_SETTING_AFTER = re.compile(
    r"[ -]?(?:CIs?\b|[×x] ?[0-9]|×|(?:bootstrap |percentile )?(?:confidence|credible|interval)"
    r"|[BMKT]\b|(?:billion|million"
    r"|thousand|[GMT]B|GHz|years?|months?|weeks?|days?|hours?|h|minutes?|epochs?|times|fold|tesla|mg|kg|kVp?|significance"
    r"|level|threshold|power|prevalence|opacity|dropout|women|men|female|male)\b|(?:was |were )?(?:used |held out )?"
    r"for (?:training|validation|testing|tuning)|(?:train|validation|test)\w* (?:set|split)|(?:of (?:the |all )?"
    r"(?:\w+ )?(?:patients|participants|subjects|images|data|cohort) )?(?:were|are) (?:women|men|female|male)"
    r"|of (?:the |our )?(?:training |labell?ed )?(?:data|labels|parameters)\b|[cmµ]m (?:spacing|isotropic|slice|thick))"
)
_RANGE_GAP = re.compile(r"(?: years)? ?(?:[-–—,;±/]|to|and|vs\.?|versus|\((?:95 ?% ?CI[:,]?|SD|±)?|\[) ?")
_RESULT_WORDS = re.compile(
    r"\b(?:accura|au(?:ro|pr)?c\b|f1\b|dice\b|iou\b|bleu|rouge|cider|meteor|sensitiv|specificit|precision|recall|kappa"
    r"|error|scor(?:es?|ed|ing)\b|achiev|reach|attain|outperform|surpass|improv|gain|perform(?:ance|s)|drop(?:s|ped)?\b)",
    re.IGNORECASE,
)


class _Number(NamedTuple):
    """One number of a table."""

    finding: Finding
    value: Decimal
    relation: str

    @property
    def about(self) -> Mapping[str, Any]:
        return self.finding.replayed or {}


def quoted_findings(
    prose: Sequence[Passage], findings: Sequence[Finding], studies: Sequence[ReplayedStudy], grids: Grids
) -> Iterator[dict[str, Any]]:
    """Yield a record for each result in the prose, up to MOST_QUOTES."""
    tables, names, count = _Tables(findings), _Names(studies), 0
    for passage in prose:
        for whole in _SENTENCE_END.split(passage.text):
            for sentence in _PIECE.findall(whole):
                for match, figure, cells, others, is_repeated in _results_in(sentence, tables, names):
                    if (count := count + 1) > MOST_QUOTES:
                        return
                    yield {
                        "place": passage.place,
                        "is_abstract": passage.is_abstract,
                        "printed": figure.text,
                        "before": sentence[: match.start()][-_CONTEXT:],
                        "after": sentence[match.end() :][:_CONTEXT],
                        "cells": list(dict.fromkeys(grids.id_of(each.finding.place.cell) for each in cells)),
                        "text": _said(cells, others, is_repeated=is_repeated),
                    }


def _results_in(
    sentence: str, tables: "_Tables", names: "_Names"
) -> Iterator[tuple[re.Match[str], Printed, list[_Number], list[_Number], bool]]:
    """Yield each result, its cells, the cells that fit whatever their endpoint, and whether they print its digits."""
    figures = [each for each in _FIGURE.finditer(sentence) if each["percent"] or not each["digits"].isdecimal()]
    if not figures:
        return
    endpoints, models, classes, in_names = names.named_in(sentence)
    speaks_of_results, set_aside = bool(endpoints or models or _RESULT_WORDS.search(sentence)), None
    for match in figures:
        before, after = sentence[: match.start()][-_CONTEXT:], sentence[match.end() :][:_CONTEXT]
        is_level = match["percent"] and re.match(r"[ -]?(?:CI|conf|boot|perc|cred|interval)", after)
        # The bounds and the spread of an age are no more results than the age is.
        follows = set_aside is not None and _RANGE_GAP.fullmatch(sentence[set_aside : match.start()])
        if follows or _is_no_result(match, before, after, in_names):
            set_aside = set_aside if is_level else match.end()
            continue
        p_value = _P_BEFORE.search(before)
        value = Decimal("-" * bool(match["sign"]) + re.sub("[,·]", ".", match["digits"]))
        relation = (p_value and p_value["relation"]) or ""
        if relation and value in _USUAL_LEVELS and re.search("consider|deemed|defined|regarded|taken", sentence):
            continue
        figure = Printed("estimate", relation + match[0], value, bool(match["percent"]), relation)
        found = tables.repeated_by(figure, is_p=bool(p_value))
        if not speaks_of_results and not p_value and not (found and len(value.as_tuple().digits) >= 3):
            continue
        is_repeated, found = bool(found), found or ([] if p_value else tables.behind(figure))
        cells = [each for each in found if not endpoints or _is_about(each, "endpoint", endpoints, default=True)]
        for part, named in (("endpoint", endpoints), ("model", models), ("class", classes)):
            cells = [each for each in cells if _is_about(each, part, named)] or cells
        yield (
            match,
            figure,
            sorted(cells, key=lambda each: each.about.get("part") in ("lower", "upper")),
            found,
            is_repeated,
        )


def _is_no_result(match: re.Match[str], before: str, after: str, models: set[str]) -> bool:
    """Tell a setting, a heading's number, or a part of a name such as `Llama 3.1`. `Dice 5.1` is a result."""
    setting = _SETTING_BEFORE.search(before)
    if (setting and models.isdisjoint(words(setting[0]))) or _SETTING_AFTER.match(after):
        return True
    if match["percent"]:
        return before.endswith((" at ", " at a ")) and after.startswith((" specificity", " sensitivity", " recall"))
    name = re.search(r"\b[A-Z]\w+ $", before)
    is_version = name and re.fullmatch(r"[1-9]\.[0-9]", match["digits"]) and not _RESULT_WORDS.search(name[0])
    return bool(is_version) or not before or key(before + match[0]).endswith(tuple(models))


def _is_about(number: _Number, part: str, named: set[str], *, default: bool = False) -> bool:
    return number.about[part] in named if part in number.about else default


def _said(cells: Sequence[_Number], others: Sequence[_Number], *, is_repeated: bool) -> str:
    if cells and not is_repeated:
        return f"No cell prints this number, but it is the value that the raw outputs give for {_listed(cells)}."
    if not cells and others and is_repeated:
        return f"No cell about what the sentence names has this number. It stands only in {_listed(others)}."
    return f"It repeats {_listed(cells)}." if cells else "No cell of the tables has this number."


def _listed(numbers: Sequence[_Number]) -> str:
    def described(number: _Number) -> str:
        finding = number.finding
        state = {"passed": "agrees", "failed": "is WRONG"}.get(finding.status, "was not checked")
        about = f"{CellKey.from_json(number.about)}; " if number.about else ""
        return f"{finding.printed} at {finding.place} ({about}that cell {state})"

    return some_of([described(each) for each in numbers], 3)


class _Tables:
    """The tables' numbers, found by what a sentence would print for them."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._numbers = [
            _Number(finding, value, relation)
            for finding in findings
            if finding.place.cell and finding.status != "no_result" and "=" not in finding.printed
            for value, relation in {
                (its[0].value, its[0].relation) for its in readings(finding.printed.lstrip("± ")).values()
            }
            if value is not None and abs(value.adjusted()) < 30 and not _is_count(finding)
        ]
        estimates = (each for each in self._numbers if each.about.get("part") == "estimate")
        self._estimates = [(each.about["value"], each) for each in estimates if each.about["value"] is not None]
        self._rounded_to = cache(self._index)

    def _index(self, decimals: int) -> Mapping[Decimal, list[_Number]]:
        found, step = defaultdict(list), Decimal(1).scaleb(-decimals)
        for number in self._numbers:
            if decimals_of(number.value) >= decimals:
                for way in {number.value.quantize(step, way, _EXACT) for way in (ROUND_HALF_UP, ROUND_HALF_DOWN)}:
                    found[abs(way)].append(number)
        return found

    def behind(self, figure: Printed) -> list[_Number]:
        """Return the cells whose replayed estimate is this figure, though they print fewer digits or wrong ones."""
        assert figure.value is not None
        if len(figure.value.as_tuple().digits) < 3:
            return []
        printed, reach = float(figure.value), 10.0 ** -decimals_of(figure.value)
        ways = (False, True) if figure.percent or abs(printed) > 1 else (False,)
        return [
            each
            for percent in ways
            for value, each in self._estimates
            if percent or not figure.percent or abs(value) > 1
            if abs(printed - value * 100**percent) < reach and agrees(figure, value, percent=percent)
        ]

    def repeated_by(self, figure: Printed, *, is_p: bool) -> list[_Number]:
        """A sentence may round a cell, give it in percent or as a fraction, and put a difference's sign in words."""
        assert figure.value is not None
        shifts = [0] if is_p else [0, -2] if figure.percent or abs(figure.value) > 1 else [0, 2]
        found = [
            number
            for shift in shifts
            for value in [figure.value.scaleb(shift)]
            for number in self._rounded_to(decimals_of(value)).get(abs(value), ())
            if number.relation == figure.relation
            and (number.about.get("part") in (P_RAW, P_HOLM) if number.about else is_p) == is_p
            and (value * number.value >= 0 or value > 0)
            and _is_same_scale(figure, number, shift)
        ]
        # A cell with the very digits is a likelier source than one that rounds to them.
        digits = figure.value.as_tuple().digits
        return [each for each in found if each.value.as_tuple().digits == digits] or [
            each for each in found if len(digits) > 1 and _rounds_to(figure, each)
        ]


def _is_count(finding: Finding) -> bool:
    parts = ("estimate", "lower", "upper", "spread", P_RAW, P_HOLM)
    return finding.printed.isdecimal() and (finding.replayed or {}).get("part") not in parts


def _is_same_scale(figure: Printed, number: _Number, shift: int) -> bool:
    """Whether both are on one scale, since `0.9%` does not repeat the fraction 0.9."""
    value = number.about.get("value")
    if value is None or abs(value) > 1:
        return value is None or shift == 0
    is_percent = abs(abs(float(number.value)) - 100 * abs(value)) < abs(abs(float(number.value)) - abs(value))
    return shift == (0 if is_percent else -2) if figure.percent else shift != (-2 if is_percent else 2)


def _rounds_to(figure: Printed, number: _Number) -> bool:
    """Say whether the value behind a cell rounds to the figure. 0.8446 prints as 0.845, but never gives 0.85."""
    value = number.about.get("value")
    if value is None or number.finding.status != "passed":
        return True
    return any(agrees(figure, each, percent=percent) for each in (value, -value) for percent in (False, True))


class _Names:
    def __init__(self, studies: Sequence[ReplayedStudy]) -> None:
        self._named: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for study in studies:
            for name in study.names_of("endpoint"):
                # A sentence says AUROC for a mean of AUROCs too.
                plain = re.sub("^m[ai]cro_|_(?:5|plus|median|sd)$", "", name)
                for alias in (name, plain, *endpoint_aliases(name), *endpoint_aliases(plain)):
                    self._add(alias, "endpoint", name)
            for kind in ("model", "class"):
                for name in study.names_of(kind):
                    self._add(name.rpartition("/")[2], kind, name)

    def _add(self, alias: str, kind: str, name: str) -> None:
        if len(key(alias)) > 1 and not key(alias).isdecimal() and alias != "change":
            self._named[key(alias)].add((kind, name))

    def named_in(self, sentence: str) -> tuple[set[str], set[str], set[str], set[str]]:
        """Return the endpoints, the models and the classes that a sentence names, and the keys of those models."""
        said = words(sentence)
        phrases = {"".join(said[at : at + size]) for at in range(len(said)) for size in range(1, _LONGEST_NAME + 1)}
        found = {(phrase, *each) for phrase in phrases & self._named.keys() for each in self._named[phrase]}
        endpoints, models, classes = (
            {n for _, its, n in found if its == kind} for kind in ("endpoint", "model", "class")
        )
        return endpoints, models, classes, {phrase for phrase, kind, _ in found if kind == "model"}
