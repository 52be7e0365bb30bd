"""BLEU, ROUGE-L and CIDEr of reports against their references, under each convention that papers use.

    >>> round(overlap_under("r2gen", {"a": "The lungs are clear."}, {"a": "Lungs are clear."})["bleu_1"], 3)
    0.8

A report is first reduced to `Counts`, and every figure follows from those, so a bundle can hold them in place of the
references. Released: a change to a convention needs a new version.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from .measures import Measure, Scale, Statistic, Unit, mean_of, share
from .text_overlap import bleu_tokens, longest_common_subsequence, rouge_tokens, sacre_bleu

SIZES = (1, 2, 3, 4)
BLEU = tuple(f"bleu_{size}" for size in SIZES)
OVERLAP_METRICS = (*BLEU, "rouge_l", "cider")

_HIGHEST_CIDER, _CIDER_SIGMA, _ROUGE_BETA = 10, 6, 1.2
CIDER_TOLERANCE = 1e-9
"""Logarithms may differ in their last digit from one machine to another."""

_STOPS = re.compile(r"\.{2,}")
_LATER_LIST_NUMBER = re.compile(r"\.? [2-5]\. ")
_PUNCTUATION = str.maketrans("", "", "\"'/\\.,?;*!%^&_+():[]{}<=>@")

Ngrams = list[Counter[tuple[str, ...]]]  # for each size


class Counts(NamedTuple):
    """All that the metrics need to know of a report and its reference."""

    report_length: tuple[int, int]
    """The number of tokens for BLEU and CIDEr, and for ROUGE."""
    reference_length: tuple[int, int]
    matched: tuple[int, ...] = (0, 0, 0, 0)
    """The report's n-grams of each size that the reference has too."""
    subsequence: int = 0
    """The length of the longest common subsequence."""
    cider: float = 0.0

    def to_json(self) -> list[float]:
        """Return what a bundle keeps beside the report. The lengths follow from its text and from the study."""
        return [*self.matched, self.subsequence, self.cider]

    def written(self, size: int) -> int:
        return max(0, self.report_length[0] - size + 1)


class Convention(NamedTuple):
    tokens: Callable[[str], list[str]]
    corpus_bleu: Statistic | None
    """None where BLEU is the mean of each report's own."""
    description: str
    rouge_tokens: Callable[[str], Sequence[str | bytes]] | None = None
    """This is set only where ROUGE splits a text differently from BLEU."""
    rouge_beta: float = _ROUGE_BETA

    def length_of(self, text: str) -> tuple[int, int]:
        length = len(self.tokens(text))
        return length, len(self.rouge_tokens(text)) if self.rouge_tokens else length

    def is_possible(self, counts: Counts) -> bool:
        """Say whether texts of these lengths could share so much."""
        for_bleu, for_rouge = map(min, counts.report_length, counts.reference_length)
        matched, longest = counts.matched, sum(map(bool, counts.matched))
        return (
            all(0 <= hits <= max(0, for_bleu - size + 1) for size, hits in zip(SIZES, matched, strict=True))
            and list(matched) == sorted(matched, reverse=True)
            and 0 <= counts.subsequence <= for_rouge
            and (self.rouge_tokens is not None or longest <= counts.subsequence <= matched[0])
            and 0 <= counts.cider <= _HIGHEST_CIDER * longest / len(SIZES) + CIDER_TOLERANCE
        )

    def measures(self, counted: Mapping[str, tuple[str, Counts]]) -> dict[str, Measure]:
        """Return each of OVERLAP_METRICS, given each unit's source and counts."""

        def mean(value: Callable[[Counts], float]) -> Measure:
            return mean_of({name: (source, value(counts)) for name, (source, counts) in counted.items()})

        def bleu(size: int) -> Measure:
            if self.corpus_bleu is None:
                return mean(lambda counts: _sentence_bleu(counts, size))
            units = {name: Unit(source, _bleu_tallies(counts, size)) for name, (source, counts) in counted.items()}
            return Measure(units, self.corpus_bleu, known_scale=Scale(0, 1))

        return dict(zip(BLEU, map(bleu, SIZES), strict=True)) | {
            "rouge_l": mean(self._rouge_l),
            "cider": replace(mean(lambda counts: counts.cider), known_scale=Scale(0, _HIGHEST_CIDER)),
        }

    def _rouge_l(self, counts: Counts) -> float:
        """Return the F-measure of the subsequence, in which recall weighs beta times as much as precision."""
        weight, common = self.rouge_beta * self.rouge_beta, counts.subsequence
        return (
            (1 + weight) * common / (counts.report_length[1] + weight * counts.reference_length[1]) if common else 0.0
        )


class _Text(NamedTuple):
    length: tuple[int, int]
    for_rouge: Sequence[str | bytes]
    ngrams: Ngrams


class References:
    """A test set's references, by item. CIDEr weighs an n-gram by how few of all these have it."""

    def __init__(self, convention: Convention, texts: Mapping[str, str]) -> None:
        self._convention = convention
        split = {text: self._split(text) for text in set(texts.values())}
        self._references = {item: split[text] for item, text in texts.items()}
        self._unseen_weight = math.log(max(1, len(texts))) ** 2
        self._norms: dict[str, list[float]] = {}
        self._last: tuple[str, _Text, list[float]] | None = None

    def counts(self, item: str, report: str) -> Counts:
        # A blind model repeats one report, which need be split only once.
        if self._last is None or self._last[0] != report:
            written = self._split(report)
            self._last = report, written, self._norms_of(written)
        (_, written, norms), wanted, weights = self._last, self._references[item], self._weights
        if item not in self._norms:
            self._norms[item] = self._norms_of(wanted)
        matched, cosines = [], []
        for ours, theirs, *both in zip(written.ngrams, wanted.ngrams, norms, self._norms[item], strict=True):
            clipped = {ngram: min(ours[ngram], theirs[ngram]) for ngram in ours.keys() & theirs.keys()}
            matched.append(sum(clipped.values()))
            if product := math.fsum([hits * theirs[ngram] * weights[ngram] for ngram, hits in clipped.items()]):
                cosines.append(product / math.prod(both))
        penalty = math.exp(-((written.length[0] - wanted.length[0]) ** 2) / (2 * _CIDER_SIGMA**2))
        cider = _HIGHEST_CIDER * penalty * math.fsum(cosines) / len(SIZES)
        subsequence = longest_common_subsequence(written.for_rouge, wanted.for_rouge)
        return Counts(written.length, wanted.length, tuple(matched), subsequence, cider)

    @cached_property
    def _weights(self) -> dict[tuple[str, ...], float]:
        """Return the square of each n-gram's inverse document frequency."""
        documents = Counter(ngram for text in self._references.values() for its in text.ngrams for ngram in its)
        by_count = {count: math.log(len(self._references) / count) ** 2 for count in set(documents.values())}
        return {ngram: by_count[count] for ngram, count in documents.items()}

    def _norms_of(self, text: _Text) -> list[float]:
        weight, unseen = self._weights.get, self._unseen_weight
        return [
            math.sqrt(math.fsum([n * n * weight(ngram, unseen) for ngram, n in its.items()])) for its in text.ngrams
        ]

    def _split(self, text: str) -> _Text:
        tokens = self._convention.tokens(text)
        for_rouge = self._convention.rouge_tokens(text) if self._convention.rouge_tokens else tokens
        ngrams = [Counter(zip(*(tokens[skip:] for skip in range(size)), strict=False)) for size in SIZES]
        return _Text((len(tokens), len(for_rouge)), for_rouge, ngrams)


def overlap_under(
    convention: str, reports: Mapping[str, str], references: Mapping[str, str]
) -> dict[str, float | None]:
    """Return each metric of these reports under a convention such as `r2gen`. Both mappings are by item."""
    rules = CONVENTIONS[VERSION_OF[convention]]
    known = References(rules, references)
    counted = {item: (item, known.counts(item, report)) for item, report in reports.items()}
    return {name: measure.value() for name, measure in rules.measures(counted).items()}


def _r2gen_tokens(text: str) -> list[str]:
    """Clean a report as R2Gen does, which also takes `1. ` from the end of a longer number."""
    text = _STOPS.sub(".", " ".join(text.split())).replace("1. ", "")
    sentences = _LATER_LIST_NUMBER.sub(". ", text).strip().lower().split(". ")
    return [token for sentence in sentences for token in (*sentence.translate(_PUNCTUATION).split(), ".")]


def _rexrank_tokens(text: str) -> list[str]:
    return list(filter(None, text.lower().replace(".", " .").split(" ")))


def _bleu_tallies(counts: Counts, largest: int) -> tuple[int, ...]:
    by_size = ((counts.matched[size - 1], counts.written(size)) for size in SIZES[:largest])
    return 1, counts.reference_length[0], *(tally for both in by_size for tally in both)


def _coco_bleu(reports: int, reference_length: int, *ngrams: int) -> float | None:
    """Return corpus BLEU from the sums that `sacre_bleu` takes. It is plain arithmetic, so it works on arrays too.

    pycocoevalcap smooths only by adding these two small numbers, and they show wherever a size has no match.
    """
    above, below, precision = 1e-15, 1e-9, 1.0
    for hits, total in zip(ngrams[::2], ngrams[1::2], strict=True):
        precision = precision * (hits + above) / (total + below)
    shortfall = (reference_length + below) / (ngrams[1] + above) - 1
    return share(precision ** (2 / len(ngrams)) * math.e ** (-shortfall * (shortfall > 0)), reports > 0)


def _sentence_bleu(counts: Counts, largest: int) -> float:
    """Return one report's BLEU. As in NLTK's first method, a size with no match is given a tenth of one."""
    if not counts.matched[0]:
        return 0.0
    precision = math.prod((counts.matched[size - 1] or 0.1) / max(1, counts.written(size)) for size in SIZES[:largest])
    return precision ** (1 / largest) * math.exp(min(0, 1 - counts.reference_length[0] / counts.report_length[0]))


_AS_COCO = "corpus BLEU, ROUGE-L (beta 1.2) and CIDEr-D as in pycocoevalcap"
CONVENTIONS = {
    "r2gen-v1": Convention(_r2gen_tokens, _coco_bleu, f"{_AS_COCO}, after cleaning both texts as R2Gen does"),
    # That library's ROUGE splits at each single space, so two in a row make an empty token.
    "coco-v1": Convention(str.split, _coco_bleu, f"{_AS_COCO}, on the texts' own words", lambda text: text.split(" ")),
    "rexrank-v1": Convention(
        _rexrank_tokens,
        None,
        "the mean of each report's BLEU (NLTK's smoothing method 1), ROUGE-L (beta 1.2) and CIDEr-D, in lower case "
        "and with full stops set apart",
    ),
    "sacrebleu-v1": Convention(
        bleu_tokens,
        sacre_bleu,
        "corpus BLEU as in sacreBLEU (13a tokens, case kept, from 0 to 1), CIDEr-D on the same tokens, and ROUGE-L as "
        "in rouge-score",
        rouge_tokens,
        rouge_beta=1,
    ),
}
"""By version, as a study names them."""
VERSION_OF = {version.rpartition("-")[0]: version for version in CONVENTIONS}
"""The latest version of each convention, by its name."""
DEFAULT_CONVENTION = "r2gen"
