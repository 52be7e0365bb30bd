"""What a spread after ±, or a pair of bounds, can be, and which of those a table's own words allow."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from statistics import NormalDist, fmean, pstdev, stdev
from typing import NamedTuple

from ...scoring.bootstrap import percentile
from ...scoring.p_values import student_critical
from .printed.numbers import OFFSETS, SCRIPTS
from .recomputed import USUAL_RESAMPLES, Recomputed
from .targets import Target
from .vocabulary import levels_in

SD, SE, HALF_WIDTH, OTHER_SPREAD, QUARTILES, RANGE = "sd", "se", "half-width", "other", "iqr", "range"
ITEMS, SOURCES, RUNS, RESAMPLES = "items", "patients", "seeds", "bootstrap"
BUNDLES_LEVEL = 95.0

_OVER = r"\b(?:over|across|between|among|by|per)[ -](?:(?:the|all|test|[0-9,]{1,9}) ){0,3}"
_SPREADS = {
    SD: r"(?i:standard deviation|\bst(?:d\.? ?)?dev|\bstd\b(?!\.? ?err)|\bs\.?d\b)",
    # In a medical table, a lone SE is often sensitivity.
    SE: r"(?i:standard error|\bstd\.? ?err|\bs\.e\.|\bsem\b|± ?se\b|(?<!sensitivity )\(se\)|^se$| se$)",
    HALF_WIDTH: r"(?i:half[- ]width|margin of error|confidence interval)|\bCIs?\b",
    OTHER_SPREAD: r"(?i:± ?(?:(?:[23]|1\.96|two|three) ?[×x*]? ?(?:s\.?[de]|std|standard|σ)|(?:variance|mad|iqr)\b))",
}
_BOUNDS = {
    QUARTILES: r"\bIQR\b|(?i:quartile|\bq1\b|25th)",
    RANGE: r"(?i:[(\[]range[)\]]|^range$|(?:mean|median)s? (?:and|with) (?:the )?ranges?"
    r"|\bmin(?:imum)?\W{1,3}(?:and )?max"
    r"|(?<!quartile )\branges? (?:is |are )?(?:given |shown )?in (?:square )?(?:parenthes|bracket)"
    r"|(?:parentheses|brackets) (?:are|give|show|indicate|denote) (?:the )?ranges?\b)",
}
_POPULATIONS = {
    RUNS: r"(?i:\b(?:seeds?|runs|trials|repeats|repetitions|initiali[sz]ations|folds?|splits|cross[- ]validation)\b)",
    SOURCES: rf"(?i:{_OVER}(?:patient|subject|participant|source)s?\b|\bcluster)",
    ITEMS: rf"(?i:{_OVER}(?:item|image|slice|question|report|film)s?\b)",
    RESAMPLES: r"(?i:bootstrap|resampl)",
}
_OTHER_METHOD = re.compile(r"delong|wilson|clopper|\bwald\b|\bbca\b|agresti|credible|normal approx", re.IGNORECASE)

Values = Callable[[Recomputed, Target], Sequence[float]]
"""Returns a spread alone, or a lower and an upper bound, or nothing if the cell has no such figure."""


class Said(NamedTuple):
    """What a table says of the figures beside an estimate."""

    kinds: frozenset[str] = frozenset()
    over: frozenset[str] = frozenset()
    levels: frozenset[float] = frozenset()
    is_open: bool = False
    """Whether the bounds are unexplained subscripts and superscripts, or come from another method than the bundle's."""

    @property
    def is_bundles_interval(self) -> bool:
        return not self.kinds and self.levels <= {BUNDLES_LEVEL} and not self.is_open


class Kind(NamedTuple):
    name: str
    values: Values
    is_allowed: bool = True
    """False if the table says that it prints something else."""
    can_pass: bool = True
    is_random: bool = False
    """It rests on resamples, so an author's own draws give a slightly different figure."""
    is_likely: bool = False
    """Whether the table names this kind, or no other is near its size. Less evidence is then needed for it."""


def said_of(is_spread: bool, own: str, labels: Sequence[str], caption: str) -> Said:
    """A cell's own word outweighs its headings, and they outweigh the caption."""
    patterns = _SPREADS if is_spread else _BOUNDS
    for texts in ([own], labels, [caption]):
        kinds, levels = _named(patterns, texts), frozenset().union(*map(levels_in, texts))
        if kinds or levels:
            break
    over = _named(_POPULATIONS, labels) or _named(_POPULATIONS, [caption])
    if OTHER_SPREAD in kinds:
        return Said(frozenset({OTHER_SPREAD}), over, levels)
    if is_spread:
        if HALF_WIDTH in kinds and not levels:  # a heading's bare CI has the caption's level
            levels = frozenset().union(*map(levels_in, labels)) or levels_in(caption)
        # If the words name both a spread and a confidence interval, the interval is about the table's bounds.
        return Said(kinds - {HALF_WIDTH} or kinds, over, levels)
    is_bare = own in (SCRIPTS, OFFSETS) and not kinds and not levels
    return Said(kinds, over, levels, is_bare or any(_OTHER_METHOD.search(text) for text in (*labels, caption)))


def _named(patterns: dict[str, str], texts: Sequence[str]) -> frozenset[str]:
    return frozenset(name for name, pattern in patterns.items() if any(re.search(pattern, text) for text in texts))


def kinds_of_spread(said: Said) -> list[Kind]:
    """Return every kind of spread, the commonest first."""
    level = min(said.levels) if len(said.levels) == 1 else BUNDLES_LEVEL

    def kind(name: str, values: Values, what: str, over: str | None) -> Kind:
        is_allowed = (not said.kinds or what in said.kinds) and (not said.over or over in {None, *said.over})
        return Kind(name, values, is_allowed, is_likely=what in said.kinds or (what, over) == (SD, ITEMS))

    found = []
    for what, name in ((SD, "standard deviation over"), (SE, "standard error by")):
        for over, noun in ((ITEMS, "item"), (SOURCES, "patient"), (RUNS, "seed")):
            for deviation, which in ((stdev, "sample"), (pstdev, "population")):
                title = f"the {which} {name} {noun}s" if what == SD else f"the {name} {noun} ({which} formula)"
                found.append(kind(title, partial(_spread, over, deviation, what == SE), what, over))
    found.append(kind("the standard error clustered by patient", _clustered_error, SE, SOURCES))
    if level == BUNDLES_LEVEL:
        found.append(kind("the half-width of the bundle's 95% interval", _half_width, HALF_WIDTH, None))
    for over, noun in ((ITEMS, "item"), (SOURCES, "patient"), (RUNS, "seed")):
        for by_student in (False, True) if level == BUNDLES_LEVEL else (False,):
            title = f"the half-width of a {level:g}% {'t' if by_student else 'normal'} interval by {noun}"
            found.append(kind(title, partial(_reach, over, level, by_student), HALF_WIDTH, over))
    # Only a table that speaks of a bootstrap can mean this by a standard deviation.
    what = SD if SD in said.kinds and RESAMPLES in said.over else SE
    over = SOURCES if SOURCES in said.over else RESAMPLES
    error = kind("the bootstrap's standard error by patient", _bootstrap_error, what, over)
    return [*found, error._replace(is_random=True)]


def kinds_of_bounds(said: Said) -> Iterator[Kind]:
    """Yield every kind of interval, the likeliest first."""
    is_unsaid = not said.kinds and not said.levels
    yield Kind("the bundle's 95% interval", _bundles_bounds, is_unsaid or BUNDLES_LEVEL in said.levels)
    for over, (what, name, tail) in product((ITEMS, RUNS), ((QUARTILES, "quartiles", 25), (RANGE, "range", 0))):
        is_allowed = (is_unsaid or what in said.kinds) and (over == RUNS or RUNS not in said.over)
        yield Kind(f"the {name} over {over}", partial(_percentiles, over, tail), is_allowed)
    for level in sorted(said.levels or [BUNDLES_LEVEL] * is_unsaid):
        # At 95% the bundle has an interval of its own, and only that can pass.
        can_pass = level != BUNDLES_LEVEL
        for count in (None, *USUAL_RESAMPLES):
            name = f"the plain {level:g}% percentile interval" + (f" of {count:,} resamples" if count else "")
            yield Kind(name, partial(_resampled_bounds, level, count), can_pass=can_pass, is_random=True)
        for over, noun in ((ITEMS, "item"), (SOURCES, "patient")):
            name = f"the {level:g}% normal interval by {noun}"
            yield Kind(name, partial(_normal_bounds, over, level), can_pass=can_pass)


def _sample(over: str, raw: Recomputed, target: Target) -> list[float]:
    values = [] if target.versus else {ITEMS: raw.items, SOURCES: raw.source_means, RUNS: raw.runs}[over](target.key)
    return values if len(values) > 1 else []


def _spread(
    over: str, deviation: Callable[[list[float]], float], is_error: bool, raw: Recomputed, target: Target
) -> list[float]:
    values = _sample(over, raw, target)
    return [deviation(values) / math.sqrt(len(values) if is_error else 1)] if values else []


def _clustered_error(raw: Recomputed, target: Target) -> list[float]:
    if not _sample(SOURCES, raw, target):
        return []
    sources, items = raw.by_source(target.key), raw.items(target.key)
    mean = fmean(items)
    residuals = math.hypot(*(math.fsum(values) - mean * len(values) for values in sources))
    return [residuals * math.sqrt(len(sources) / (len(sources) - 1)) / len(items)]


def _bootstrap_error(raw: Recomputed, target: Target) -> list[float]:
    values = [] if target.versus else raw.resampled(target.key)
    return [pstdev(values)] if values else []


def _half_width(raw: Recomputed, target: Target) -> list[float]:
    bounds = _bundles_bounds(raw, target)
    return [(bounds[1] - bounds[0]) / 2] if bounds else []


def _reach(over: str, level: float, by_student: bool, raw: Recomputed, target: Target) -> list[float]:
    freedom = len(_sample(over, raw, target)) - 1
    errors = student_critical(freedom) if by_student else NormalDist().inv_cdf(0.5 + level / 200)
    return [errors * error for error in _spread(over, stdev, True, raw, target)]


def _bundles_bounds(_: Recomputed, target: Target) -> list[float]:
    return [bound for bound in (target.values.lower, target.values.upper) if bound is not None]


def _percentiles(over: str, tail: float, raw: Recomputed, target: Target) -> list[float]:
    return _tails(sorted(_sample(over, raw, target)), tail)


def _resampled_bounds(level: float, count: int | None, raw: Recomputed, target: Target) -> list[float]:
    return [] if target.versus else _tails(raw.resampled(target.key, count), (100 - level) / 2)


def _normal_bounds(over: str, level: float, raw: Recomputed, target: Target) -> list[float]:
    estimate = target.values.estimate or 0.0
    return [estimate + side * reach for reach in _reach(over, level, False, raw, target) for side in (-1, 1)]


def _tails(ordered: Sequence[float], tail: float) -> list[float]:
    return [percentile(ordered, tail), percentile(ordered, 100 - tail)] if ordered else []
