"""Read the numbers in a cell, each with the precision at which it was printed."""

import re
from decimal import Decimal
from typing import Literal, NamedTuple

Role = Literal["estimate", "lower", "upper", "spread", "gain", "other"]
DECIMAL_MARKS = ".,"
SCRIPTS, OFFSETS = "scripts", "offsets"
"""The labels of bounds that stand as subscript and superscript, and of those that are added to the estimate there."""
UNITS = {
    **{unit: unit for unit in ("mm", "cm", "ms", "dB", "HU", "Gy", "cc", "years", "months", "days")},
    **dict.fromkeys(("µm", "μm", "um"), "um"),
    **dict.fromkeys(("px", "pixel", "pixels"), "px"),
    **dict.fromkeys(("vox", "voxel", "voxels"), "voxels"),
    **dict.fromkeys(("s", "sec", "seconds"), "s"),
    **dict.fromkeys(("mL", "ml"), "mL"),
    **dict.fromkeys(("°", "deg", "degrees"), "degrees"),
}
"""Each spelling of a unit, with the usual one."""

_LONGEST_CELL = 300
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_RAISED = re.compile(rf"\^\{{[^{{}}]*\}}|\^[0-9a-z,*†‡]{{1,5}}\^?|[{_SUPERSCRIPTS}ªᵃᵇᶜᵈᵉᶠ]+")
_RAISED_FIGURE = re.compile(r"\.[0-9]|\b0,[0-9]|(?<![0-9])[-−–+±↑↓] ?[0-9]|[0-9] ?%|[⁺⁻][⁰¹²³⁴-⁹]")
_POWER = re.compile(rf" ?[×x·] ?10(?:\^\{{([-−–+]?[0-9]+)\}}|\^([-−–+]?[0-9]+)|([{_SUPERSCRIPTS}]+))")
_ORDINARY_DIGITS = str.maketrans(_SUPERSCRIPTS, "0123456789-+")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_LOOK_ALIKES = _FULL_WIDTH | {ord(dash): ord("-") for dash in "−–—‐‑‒﹣"} | {ord("·"): ord(".")}
_ROUGHLY = "~≈∼≃"
_MARKS = re.compile(r"[*†‡§¶↑↓▲▼★⋆∗🥇🥈🥉🏆✓✔\ufe0f\u200b\u200e\u2060\ufeff]+|(?<=[0-9%\])])[a-d](?!\w)")
_SPREADSHEET_TEXT = re.compile(r"^'|^=\"|\"$")
_UNDEFINED = re.compile(r"undefined|undef\.?|nan|null|none|no interval", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"-{1,3}|n ?[/.]? ?a\.?|#n/a|n\.?r\.?|\?", re.IGNORECASE)
_FIGURE = r"[0-9]{0,9}[.,]?[0-9]{1,20}"
_ASIDE = re.compile(r" ?(?:[\[(](?P<inside>[^\[\]()]*)[\])] ?(?P<percent>%?)|±(?P<spread>[^\[(±]*))")
_LABEL = re.compile(
    r"(?:(?:[0-9]{2}(?:\.[0-9])? ?% ?)?CI|S\.?D\.?|std\.?|SEM?|IQR|range|scripts|offsets)(?![a-z])[:,= ]*",
    re.IGNORECASE,
)
_UNIT = re.compile(rf"(?<=[0-9)\]]) ?({'|'.join(UNITS)})(?![\w/])")
_SCRIPTS = re.compile(rf"\((-?{_FIGURE})\) ?\^\{{ ?([-+]?{_FIGURE}) ?\}}")
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\+ ?/ ?-|\+-", "±"),
        (r"^(?:approx\.?|ca\.) ?", "~"),
        (r"(?i)(?<=[0-9%)]) ?\((?:best|sota|ours|test)\)$", ""),
        (rf"\(({_FIGURE}%?) ?([↑▲↓▼])\)$", r"(\2\1)"),
        (rf"(?<=[0-9%)]) ?(?:\(|\^\{{)? ?[↑▲] ?\+?({_FIGURE} ?%?)[)}}]?$", r" (+\1)"),
        (rf"(?<=[0-9%)]) ?(?:\(|\^\{{)? ?[↓▼] ?-?({_FIGURE} ?%?)[)}}]?$", r" (-\1)"),
        (rf"(?<=[0-9%)]) ?\^\{{ ?\(?([-+±] ?{_FIGURE} ?%?)\)? ?\}}$", r" (\1)"),
        (rf"(?<=[0-9%)]) ?(\+ ?{_FIGURE} ?%?)$", r" (\1)"),
        (rf"^({_FIGURE}%?) (-{_FIGURE}%?)$", r"\1 (\2)"),
        (r"(?<=[0-9%])[,;]? ([0-9]{2} ?% ?CI[^\[\]()]*)$", r" (\1)"),
    )
]
"""Other ways to set a spread, a gain or an interval beside a number, each with the plain way."""
_SEPARATOR = re.compile(r"[,;~∼]|to|-")
_TALLY = r"[0-9]{1,9}(?:,[0-9]{3}){0,2}"
_TALLY_THEN_SHARE = re.compile(rf"({_TALLY}( ?/ ?{_TALLY})?) ?\(([0-9]{{1,3}}(?:[.,][0-9]{{1,9}})? ?(%?))\)")
_SHARE_THEN_TALLY = re.compile(rf"[^/()]{{1,30}}\({_TALLY} ?/ ?{_TALLY}\)[^/()]{{0,10}}")
_NUMBER = {
    mark: re.compile(
        rf"(?P<relation>[<>≤≥]|[<>]=)? ?(?P<sign>[-+]?) ?(?=[{mark}]?[0-9])"
        rf"(?P<whole>[1-9][0-9]{{0,2}}(?:[{grouping} '’][0-9]{{3}})+|0|[1-9][0-9]*|)"
        rf"(?:[{mark}](?P<decimals>[0-9]+))?(?P<power>[eE][-+]?[0-9]{{1,3}})? ?(?P<percent>%|pp)?"
    )
    for mark, grouping in (".,", ",.")
}


class Printed(NamedTuple):
    role: Role
    """A `spread` follows ± or stands in brackets, a `gain` has a sign, and `other` is anything else beside a number."""
    text: str
    value: Decimal | None = None
    """The number, whose exponent is its precision. It is None where the cell says that there is no value."""
    percent: bool = False
    relation: str = ""
    """One of < > ≤ ≥, if the cell gives only a limit."""
    is_rough: bool = False
    """It is marked as approximate, as by ≈."""
    unit: str = ""
    label: str = ""
    """What the cell itself says of a spread or a bound, such as `SD` or `90% CI`."""


Reading = tuple[Printed, ...]


def without_superscripts(text: str) -> str:
    return _RAISED.sub(" ", text)


def is_placeholder(text: str) -> bool:
    """Whether a cell is a dash or the like, which may mean undefined or only not reported."""
    return bool(_PLACEHOLDER.fullmatch(_tidy(text)))


def looks_like_value(text: str) -> bool:
    text = _tidy(text)
    return bool(re.match(r"[-+<>=≤≥~≈∼±\[( ]*[.,]?\d", text) or _UNDEFINED.fullmatch(text))


def split_values(text: str) -> list[str]:
    """Return the parts of a cell such as `.596/.230`."""
    if _SHARE_THEN_TALLY.fullmatch(text):
        return [text]
    parts = re.split(r"(?<![+nN])(?<!\+ )/", text)
    return [part.strip() for part in parts] if len(parts) <= 4 else [text]


def share_first(text: str, *, is_announced: bool) -> str | None:
    """Put the share of `46/60 (76.7)` or `46 (76.7%)` in front. `46 (76.7)` needs a heading such as `n (%)`."""
    match = _TALLY_THEN_SHARE.fullmatch(_tidy(text[:_LONGEST_CELL]))
    return f"{match[3]} (n={match[1]})" if match and (match[2] or match[4] or is_announced) else None


def out_of(text: str) -> tuple[int, int] | None:
    """Return the two counts of a tally such as `46/60`."""
    if not (match := re.fullmatch(rf"(?:n=)?({_TALLY}) ?/ ?({_TALLY})", text)):
        return None
    return int(match[1].replace(",", "")), int(match[2].replace(",", ""))


def readings(text: str) -> dict[str, Reading]:
    """Return the cell's numbers under each decimal mark with which it can be read."""
    if len(text) > _LONGEST_CELL:
        return {}
    text = _tidy(text)
    found = {mark: reading for mark in DECIMAL_MARKS if (reading := _read(text, mark))}
    # `69 (67,71)` is an interval, not an estimate with the spread 67,71.
    doubts = {
        mark: [sum(part.role == role for part in its) for role in ("other", "spread")] for mark, its in found.items()
    }
    return {mark: reading for mark, reading in found.items() if doubts[mark] == min(doubts.values())}


def _tidy(text: str) -> str:
    text = _POWER.sub(lambda match: "e" + (match[1] or match[2] or match[3]).translate(_ORDINARY_DIGITS), text)
    text = _SPREADSHEET_TEXT.sub("", text.replace("\\%", "%").replace("$", ""))
    text = " ".join(text.translate(_LOOK_ALIKES).split())
    if len(text) <= _LONGEST_CELL:
        text = _SCRIPTS.sub(_as_interval, text)
        for pattern, replacement in _RESPELLINGS:
            text = pattern.sub(replacement, text)
    # Any other superscript with decimals, a sign or % is a number in its own right, and keeps the cell from being read.
    text = _RAISED.sub(lambda match: match[0] if _RAISED_FIGURE.search(match[0]) else " ", text)
    return " ".join(_MARKS.sub(" ", text).split())


def _as_interval(match: re.Match[str]) -> str:
    """Rewrite `x (lo)^{hi}`, which was `x_{lo}^{hi}`, as an interval. If the decimals differ, `hi` is a footnote."""
    lower, upper = match.groups()
    if len({len(re.sub("^[^.,]*", "", bound)) for bound in (lower, upper)}) > 1:
        return match[0]
    return f"({OFFSETS if upper.startswith('+') else SCRIPTS} {lower}; {upper})"


def _read(text: str, mark: str) -> Reading | None:
    if _UNDEFINED.fullmatch(text):
        return (Printed("estimate", text),)
    units = {UNITS[unit] for unit in _UNIT.findall(text)}
    plain = _UNIT.sub("", text.lstrip(_ROUGHLY + " ")) if len(units) < 2 else text
    point = re.split(r"[\[(±]", plain, maxsplit=1)[0]
    asides = list(_ASIDE.finditer(plain, len(point)))
    estimate = _number(point.strip(), mark, "estimate")
    if not asides and not estimate:
        return _interval(plain, mark, is_bracketed=False)
    if (point and not estimate) or point + "".join(aside[0] for aside in asides) != plain:
        return None
    parts = [estimate._replace(is_rough=text[0] in _ROUGHLY)] if estimate else []
    for aside in asides:
        parts += _aside(aside, mark, estimate)
    # A gain in percent may stand beside a fraction.
    percent = any(aside["percent"] for aside in asides) or any(part.percent for part in parts if part.role != "gain")
    return tuple(
        part if part.role == "gain" else part._replace(percent=percent, unit=min(units, default="")) for part in parts
    )


def _aside(aside: re.Match[str], mark: str, estimate: Printed | None) -> Reading:
    """Read what follows ±, or one pair of brackets."""
    whole = ("± " + aside["spread"].strip() if aside["inside"] is None else aside["inside"]).strip()
    label = found[0] if (found := _LABEL.match(whole)) else ""
    text = whole.removeprefix(label)
    if bounds := _interval(text, mark, is_bracketed=True):
        return tuple(bound._replace(label=label.strip(":,= ")) for bound in bounds)
    if estimate and estimate.value is not None and text.isdecimal() and not label and mark in estimate.text:
        # In `0.925(07)`, the digits are the spread of the last digits. In `0.925 (7)` they may be a rank or a count.
        is_concise = text.isascii() and (text[0] == "0" or aside.string.startswith(estimate.text + "("))
        spread = Decimal(text).scaleb(int(estimate.value.as_tuple().exponent)) if is_concise else None
        return (Printed("spread", f"({text})", spread) if is_concise else Printed("other", whole),)
    if not (number := _number(text.lstrip("± "), mark, "spread")):
        return (Printed("other", whole),)
    if text.startswith(("+", "-")):
        return (number._replace(role="gain" if estimate and not label else "other"),)
    # The % of `84.7 ± 7.9%` holds for both, but not that of `46 (77%)` or `0.847 ± 7.9%`.
    is_shared = estimate and (label or whole.startswith("±")) and (number.value or 0) <= (estimate.value or 0)
    if number.percent and estimate and not estimate.percent and not is_shared:
        return (Printed("other", whole),)
    return (number._replace(label=label.strip(":,= ")),)


def _interval(text: str, mark: str, *, is_bracketed: bool) -> Reading | None:
    """Read two bounds, or return None unless the text falls into two numbers in exactly one way."""
    if _UNDEFINED.fullmatch(text):
        return Printed("lower", text), Printed("upper", text)
    if not text.startswith("-"):
        text = re.sub(r"(?<=[0-9%]) ?-- ?", "-", text, count=1)  # no interval falls from positive to negative
    found = []
    for separator in _SEPARATOR.finditer(text):
        left, right = text[: separator.start()], text[separator.end() :]
        is_spaced = right.startswith(" ")
        could_be_sign = separator[0] == "-" and text.startswith("-") and left.endswith(" ") and not is_spaced
        if could_be_sign or (separator[0] == "," and not is_bracketed and not is_spaced):
            continue
        lower, upper = _number(left.strip(), mark, "lower"), _number(right.strip(), mark, "upper")
        if lower and upper:
            found.append(tuple(bound._replace(percent=lower.percent or upper.percent) for bound in (lower, upper)))
    return found[0] if len(found) == 1 else None


def _number(text: str, mark: str, role: Role) -> Printed | None:
    if not (match := _NUMBER[mark].fullmatch(text)):
        return None
    whole = re.sub("[^0-9]", "", match["whole"]) or "0"
    value = Decimal(f"{match['sign']}{whole}.{match['decimals'] or ''}{match['power'] or ''}")
    relation = (match["relation"] or "").replace("<=", "≤").replace(">=", "≥")
    return Printed(role, text, value, bool(match["percent"]), relation)
