"""Settle what an evaluation's labels mean only together: `Mean` below the classes, `SD` under a score, a bare `p`.

Like the vocabulary, this looks at labels and at the form of a cell, and never at a value.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..release_studies import ReplayedStudy
from .layout import Entry
from .printed.numbers import readings
from .synonyms import P_HOLM, P_RAW, VERSUS
from .targets import P_VALUES, Targets
from .vocabulary import LONGEST_HEADING, Label, Meaning, Vocabulary

_VARIANTS = {"macro": ("macro_", ""), "micro": ("micro_", ""), "median": ("", "_median"), "sd": ("", "_sd")}
"""What each flag puts before and after an endpoint's name."""
_ADJUSTMENT = re.compile(
    r"(?P<denied>\b(?:no|not|non|without|before)[ -](?:(?!signif|differ|after)\w{1,20}[ -]){0,2}|\bun)?"
    r"(?:\bholm|adjust(?:ed|ment|ing)|correct(?:ed|ions?|ing)(?= for multipl| p\b))"
    r"(?P<withdrawn>[\w' -]{0,60}? (?:was|were|is|are) not (?:applied|made|performed|done|used))?",
    re.IGNORECASE,
)
_OF_P_VALUES = re.compile(r"\bp\b|holm|multipl|comparisons|signific", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\bvs)[.;] ")
OTHER_TEST = re.compile(
    r"delong|mcnemar|wilcoxon|whitney|\bt[- ]test|permutation|chi[- ]?squared?|fisher|anova|(?<!holm.)bonferroni"
    r"|benjamini|\bfdr\b|one[- ](?:sided|tailed)|non-?inferior"
    r"|signed[- ]rank|rank[- ]sum|\bz[- ]test|tukey|dunnett|kruskal|friedman(?:'s)? test|[sš]id[aá]k|hochberg",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"\W{0,3}(?:Table \w{1,4}\W{1,4})?(?:(?:comparison of |the |per[- ]\w+ |\w+-?wise )){0,3}(.{1,60}?)(?: scores)?"
    r"(?: (?:comparison|results))?(?: (?:of|for|per|by|on|across)\b|\.(?: |$)|$)",
    re.IGNORECASE,
)
_MEDIANS = re.compile(
    r"\bmedians?\W{1,3}(?:and |with )?(?:the )?\W?(?:IQR|interquartile|range|Q1|25th)"
    r"|\b(?:are|report|as|shows?) (?:the )?medians?\b|[(\[]medians?[)\]]|^\W{0,3}(?:Table \w{1,4}\W{1,4})?medians?\b",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.;] |(?:,| and) (?=(?:the )?(?:mean|median)s? |\w{1,20} (?:is |are )?as )", re.IGNORECASE)
_SEX = re.compile(r"(\b(?:in|for|on|among) (?:the )?)?\b((?:fe)?males?|(?:wo)?men)\b", re.IGNORECASE)


class _Side:
    """What the labels of all the rows, or of all the columns, name."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self.named: dict[str, set[str]] = defaultdict(set)
        self.is_understood = True
        for label in labels:
            self.is_understood &= bool(label.meaning) or label.is_optional
            for kind, names in label.meaning.names.items() if label.meaning else ():
                self.named[kind] |= names if len(names) == 1 else set()


class Implied:
    """Completes the meanings in one block of a table."""

    def __init__(self, entries: Sequence[Entry], caption: str, targets: Targets, vocabulary: Vocabulary) -> None:
        self._targets = targets
        self._rows = _Side(label for entry in entries for label in entry.row_labels)
        self._columns = _Side(label for entry in entries for label in entry.headings)
        self._names_other_test = bool(OTHER_TEST.search(caption))
        labels = {label.text for entry in entries for label in (*entry.row_labels, *entry.headings)}
        self._averages = _averages(caption, vocabulary, is_labelled=any("median" in each.lower() for each in labels))
        shows_groups = "group" in self._rows.named or "group" in self._columns.named
        self._group = Meaning() if shows_groups else _captioned_group(caption, vocabulary)
        shows_holm = P_HOLM in self._rows.named.get("part", set()) | self._columns.named.get("part", set())
        # The first mention counts, as in `Unadjusted p-values. Stars mark those that survive Holm's method.`
        adjustment = _ADJUSTMENT.search(". ".join(filter(_OF_P_VALUES.search, _SENTENCE_END.split(caption))))
        is_adjusted = adjustment and not adjustment["denied"] and not adjustment["withdrawn"]
        self._bare_p = P_HOLM if is_adjusted and not shows_holm else P_RAW

    def complete(self, meaning: Meaning, entry: Entry, text: str) -> Meaning | str:
        """Return the whole meaning of a value, or the reason why it is not certain."""
        parts, is_difference = meaning.names.get("part", frozenset()), bool(meaning.names.keys() & VERSUS.keys())
        if parts & P_VALUES and self._names_other_test:
            return "the table speaks of another test or adjustment than the bundle's."
        if (parts & P_VALUES or "difference" in meaning.flags) and not is_difference:
            what = "p" if parts else "difference"
            return f"no label says what is compared. Say so with --column 'NAME=ENDPOINT {what} vs MODEL'."
        if is_difference and not parts and "difference" not in meaning.flags and _may_be_no_difference(entry, meaning):
            return "`A vs B` may be an agreement or a p-value. For a difference, add --row 'A vs B=A minus B'."
        if parts == P_VALUES:
            meaning &= Meaning.of("part", [self._bare_p])
        for side, labels in ((self._rows, entry.row_labels), (self._columns, entry.headings)):
            if any(label.meaning and "mean" in label.meaning.flags for label in labels):
                own = {kind for label in labels if label.meaning for kind in label.meaning.names}
                over = side.named.keys() & {"class", "group", "condition", "study", "model"} - own
                if over == {"class"} and side.is_understood and self._are_all_classes(side.named["class"], meaning):
                    meaning &= Meaning(flags=frozenset({"macro"}))
                elif over and not meaning.flags & {"macro", "micro"} and not _is_mean_over_classes(meaning):
                    return "it may be a mean of only what is printed. Say what it is with --row or --column."
        meaning = meaning.filled_from(self._group)
        return self._variant(meaning, text) if "endpoint" in meaning.names else meaning

    def _are_all_classes(self, printed: set[str], meaning: Meaning) -> bool:
        classes = [self._targets.classes[study.name] for study in self._studies(meaning)]
        return all(each == printed for each in classes if each)

    def _studies(self, meaning: Meaning) -> Iterable[ReplayedStudy]:
        return (study for name, study in self._targets.studies.items() if meaning.allows("study", name))

    def _variant(self, meaning: Meaning, text: str) -> Meaning | str:
        flags, endpoints = meaning.flags, meaning.names["endpoint"]
        has_median = any(f"{name}_median" in self._targets.endpoints for name in endpoints)
        if self._averages and has_median and not flags & {"mean", "median", "sd"}:
            said = {word for name in endpoints for word in self._averages.get(name, ())} or self._averages.get("", ())
            if len(said) != 1:
                return "by the caption it may be a median. Settle it with, say, --column 'NAME=mean ENDPOINT'."
            flags |= {"median"} & {*said}
        if "sd" in flags or any(name.endswith("_sd") for name in endpoints):
            runs = (s.runs.get(model, 1) for s in self._studies(meaning) for model in meaning.names.get("model", ()))
            if any(part.role in ("spread", "other") for reading in readings(text).values() for part in reading):
                # In `0.75 (0.12)` under `Dice (SD)`, the first number is the mean.
                flags, endpoints = flags - {"sd"}, {name.removesuffix("_sd") for name in endpoints}
            elif "mean" in flags or max(runs, default=1) > 1:  # then it may be the spread of the runs
                flags -= {"sd"}
            elif "sd" in flags:
                flags -= {"spread"}
        for flag in flags & _VARIANTS.keys():
            before, after = _VARIANTS[flag]
            endpoints = {before + name.removeprefix(before).removesuffix(after) + after for name in endpoints}
        return Meaning({**meaning.names, "endpoint": frozenset(endpoints)}, flags)


def _averages(caption: str, vocabulary: Vocabulary, *, is_labelled: bool) -> dict[str, set[str]]:
    """If a caption speaks of medians, return `mean` or `median` for each endpoint, and under "" for the rest."""
    found: dict[str, set[str]] = defaultdict(set)
    for clause in _CLAUSE_END.split(caption):
        if said := {word.lower() for word in re.findall(r"(?i)\b(mean|median)s?\b", clause)}:
            meanings = filter(None, map(vocabulary.heading, re.findall(r"\w{2,40}", clause)))
            endpoints = {name for meaning in meanings for name in meaning.names.get("endpoint", ())}
            # A median age is none of the table's.
            is_about_all = ("mean" in said or _MEDIANS.search(clause)) and not re.search(r"(?i)\bage\b", clause)
            for name in endpoints or [""] * bool(is_about_all):
                found[name] |= said
    words = set().union(*found.values())
    # Where the labels say which are the medians, the others are the means.
    return found if "median" in words and not (is_labelled and "mean" in caption.lower()) else {}


def _captioned_group(caption: str, vocabulary: Vocabulary) -> Meaning:
    """Return the subgroup of a caption such as `Results in female patients`."""
    mentions = _SEX.findall(caption)
    groups = {name for _, word in mentions for name in (vocabulary.heading(word) or Meaning()).names.get("group", ())}
    return Meaning.of("group", groups) if len(groups) == 1 and any(where for where, _ in mentions) else Meaning()


def captioned_endpoint(caption: str, vocabulary: Vocabulary) -> Meaning:
    """Return the endpoint that a caption opens with, as in `Per-class AUROC of each model`."""
    match = _OPENING.match(caption[:LONGEST_HEADING]) if vocabulary.has_evaluation else None
    meaning = match and vocabulary.heading(match[1])
    if not meaning or meaning.names.keys() != {"endpoint"} or meaning.is_contradictory or "difference" in meaning.flags:
        return Meaning()
    # As a flag, the median would also hold for the columns that name other endpoints.
    ending = "_median" * (meaning.flags & {"mean", "median"} == {"median"})
    names = frozenset(name.removesuffix(ending) + ending for name in meaning.names["endpoint"])
    return Meaning({"endpoint": names}, meaning.flags & {"macro", "micro"})


def _may_be_no_difference(entry: Entry, meaning: Meaning) -> bool:
    """Say whether a bare `A vs B` may head a kappa or a p-value, and so need not be a difference."""
    labels = [label for label in (*entry.row_labels, *entry.headings) if label.meaning]
    is_named = any(label.meaning and "endpoint" in label.meaning.names for label in labels)
    is_bare = any(label.meaning and "bare versus" in label.meaning.flags for label in labels)
    return is_bare and (not is_named or any("kappa" in name for name in meaning.names["endpoint"]))


def _is_mean_over_classes(meaning: Meaning) -> bool:
    return all(name.startswith(("macro_", "micro_")) for name in meaning.names.get("endpoint", [""]))
