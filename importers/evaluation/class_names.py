"""Tell what a column's title or a cell's label says about classes, however an author spelt it."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...formats.cell_values import fold, is_missing, without_point
from ..tables import NO, YES

SCORED, PREDICTED, TRUE, BARE = "scored", "predicted", "true", "bare"
_WORDS = {
    SCORED: "y_scores?|y_prob[as]?|y_pred_proba?|pred_proba?|pred_score|predicted_prob(?:a|ability)?|"
    "probabilit(?:y|ies)|probas?|probs?|scores?|logits?|softmax|sigmoid|outputs?|risk|risk_score|p",
    PREDICTED: "y_preds?|y_hat|yhat|pred(?:icted)?_(?:label|class)(?:e?s)?|predictions?|predicted|preds?|decision",
    TRUE: "y_true|true_(?:label|class)(?:e?s)?|ground_?truth|truth|true|gt|targets?|actual|gold|y",
}
_GAP = r"[\s_.:(\[-]"
_PATTERNS = [
    (role, re.compile(pattern.format(f"(?:{words.replace('_', _GAP)})", _GAP), re.IGNORECASE))
    for pattern in ("{0}()", r"{0}{1}+(?:class{1}*)?(.+?)[)\]]?", r"(?:class{1}*)?(.+?){1}+{0}[)\]]?", "{0}([0-9]+)")
    for role, words in _WORDS.items()
]
_LABEL_TITLES = ("label", "labels", "findinglabels", "class", "classes", "findings", "diagnosis", "category", "dx")
_AS_NUMPY_SAVES = re.compile(r"-?[0-9](?:\.[0-9]+)?[eE]\+0?[0-2]")
_AS_A_MODEL_WRITES = re.compile(r"(\*\*|\*|`|)([^*`]*[^*`.])\.?\1\.?")
_ATTRIBUTES = re.compile(r"(patient|subject|study|image)?(age|sex|gender|id|index|male|female|fold|split|year|view)")
_NO_FINDING = ("nofinding", "nofindings", "none")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}", re.DOTALL)


class Title(NamedTuple):
    role: str
    name: str
    """The class, or nothing for a column of labels or a binary task's only score."""


def read_title(title: str) -> Title:
    if fold(title) in _LABEL_TITLES:
        return Title(BARE, "")
    found = (Title(role, match[1]) for role, pattern in _PATTERNS if (match := pattern.fullmatch(title)))
    if its := next(found, None):
        return its
    numbered = re.fullmatch(r"class[\s_]*([0-9]+)|labels?[\s_]+(.+)", title, re.IGNORECASE)
    return Title(BARE, numbered[1] or numbered[2] if numbered else title)


def key_of(name: str) -> str:
    """Return a class's name without its case, spacing, emphasis or full stop.

    Signs stay, since HER2+ and HER2- are two classes.
    """
    name = unicodedata.normalize("NFKC", name).rstrip("\0")
    if written := _AS_A_MODEL_WRITES.fullmatch(name):
        name = written[2]
    if name in ("-1.0", "-1,0"):
        return "-1"
    if _AS_NUMPY_SAVES.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    return re.sub(r"[\s_]+|(?<=[^\W\d])[.-](?=\w)", "", without_point(name).casefold())


def is_attribute(title: str) -> bool:
    """Say whether a title is that of a patient's attribute or an id, which is a class only if --classes says so."""
    return bool(_ATTRIBUTES.fullmatch(fold(title)))


def yes_or_no(text: str) -> str | None:
    """Return "1" for yes, "0" for no, "-1" for uncertain, "" for a blank, and None for anything else."""
    word = key_of(text)
    if word in YES or word in ("positive", "pos", "present"):
        return "1"
    if word in NO or word in ("negative", "neg", "absent"):
        return "0"
    return "-1" if word in ("-1", "\u22121", "uncertain") else "" if is_missing(text) else None


def split_labels(texts: Iterable[str], known: Collection[str] = ()) -> dict[str, list[str] | None]:
    """Return the labels in each distinct cell, or None for a blank one.

    A comma or a semicolon may be part of a name, so it parts labels only where one of them is also found alone.
    """
    texts = list(dict.fromkeys(texts))
    alone = set(map(key_of, [*texts, *known]))
    marks = [
        mark
        for mark in ";,"
        if any(key_of(part) in alone for text in texts if mark in text for part in text.split(mark))
        and not any(mark in name for name in known)
    ]

    def labels(text: str) -> list[str]:
        if bracketed := _BRACKETED.fullmatch(text):
            parts = [part.strip().strip("'\"") for part in (bracketed[1] or bracketed[2] or "").split(",")]
        else:
            parts = re.split(f"[|{''.join(marks)}]", text)
        return [without_point(part.strip()) for part in parts if part.strip()]

    return {text: None if is_missing(text) else labels(text) for text in texts}


def means_no_class(label: str) -> bool:
    return fold(label) in _NO_FINDING


def in_natural_order(labels: Iterable[str]) -> list[str]:
    return sorted(labels, key=lambda label: (len(label) if label.isdecimal() else 100, label))
