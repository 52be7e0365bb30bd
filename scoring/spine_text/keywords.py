"""Which categories a report mentions: a keyword in the lower-cased text, with no word character beside it.

One pass finds them all. Everything but word characters is blanked, so that a single pattern need only
be tried at the start of each word; a phrase is then confirmed against the real separators.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

RECOMMENDATIONS = {
    "surgery": "surgery, surgical, operation, fusion, laminectomy, discectomy, decompression",
    "physical_therapy": "physical therapy, physiotherapy, rehabilitation, exercises, stretching",
    "imaging": "mri, ct scan, x-ray, radiograph, imaging, follow-up imaging, further imaging",
    "medication": "medication, nsaid, analgesic, pain management, anti-inflammatory, pain relief",
    "monitoring": "monitor, follow-up, follow up, observation, watchful waiting, reassess",
    "referral": "refer, referral, specialist, orthopedic, neurosurgery, consult",
    "no_action": "no further action, no treatment, reassurance, conservative",
}
# A label's position is its number in a panel's `pathology_labels`.
LABELS = {
    "Osteophytes": "osteophyte, osteophytes, bone spur, bone spurs, bony spur",
    "Foraminal stenosis": "foraminal stenosis, neural foraminal narrowing, foraminal narrowing",
    "Disc space narrowing": "disc space narrowing, disc height loss, disc narrowing, reduced disc height",
    "Spondylolisthesis": "spondylolisthesis, spondylolysthesis, vertebral slippage, anterolisthesis, retrolisthesis",
    "Surgical implant": "surgical implant, hardware, fixation device, pedicle screw, surgical hardware, "
    "instrumentation",
    "Vertebral collapse": "vertebral collapse, compression fracture, vertebral body collapse, collapsed vertebra",
    "Other lesions": "lesion, other lesion, abnormality",
    "No finding": "normal, no finding, no abnormality, unremarkable, within normal limits, no significant finding",
    "Posterior osteophyte": "posterior osteophyte, posterior bone spur, dorsal osteophyte",
    "Endplate sclerosis": "endplate sclerosis, sclerotic endplate, endplate changes",
    "Schmorl's node": "schmorl, schmorl's node, schmorl node, intravertebral herniation",
    "Disc calcification": "disc calcification, calcified disc, discal calcification",
    "Fracture": "fracture, fx, break, broken",
}

_ASCII = bytes(range(128))
_LOWER_CASE_WORDS = re.sub(rb"\W", b" ", bytes(range(256)).lower())
_OTHER_WORD_CHARACTER = re.compile(r"[^\W\x00-\x7f]")
_FEW_CHARACTERS = 8
# The only characters that lower-case to something with an ASCII letter in it.
_DOTTED_I, _KELVIN = "\u0130", "\u212a"


class KeywordTable:
    """Category number n is bit n of the result."""

    def __init__(self, categories: Sequence[Iterable[str]]) -> None:
        bits: dict[bytes, int] = {}
        for number, keywords in enumerate(categories):
            for keyword in keywords:
                bits[keyword.encode()] = bits.get(keyword.encode(), 0) | 1 << number
        blanked = {keyword: keyword.translate(_LOWER_CASE_WORDS) for keyword in bits}
        # The pattern gives the longest keyword at a word, so those that it begins with count too.
        self._candidates: dict[bytes, tuple[int, list[tuple[bytes, int]]]] = {}
        for longest in blanked.values():
            within = [keyword for keyword in bits if (longest + b" ").startswith(blanked[keyword] + b" ")]
            words = [keyword for keyword in within if b" " not in blanked[keyword]]
            phrases = [(keyword, bits[keyword]) for keyword in within if keyword not in words]
            self._candidates[longest] = sum(bits[word] for word in words), phrases
        self._pattern = re.compile(b" (?=(%b) )" % _as_trie(sorted(self._candidates)))

    def find(self, text: str) -> int:
        data = b" %b " % _with_ascii_words(text)
        found = 0
        for match in self._pattern.finditer(data.translate(_LOWER_CASE_WORDS)):
            word_bits, phrases = self._candidates[match[1]]
            found |= word_bits
            for phrase, bits in phrases:
                start = match.end()
                if data[start : start + len(phrase)].lower() == phrase:
                    found |= bits
        return found


def names_of(bits: int, table: Iterable[str]) -> list[str]:
    return sorted([name for number, name in enumerate(table) if bits >> number & 1])


def _with_ascii_words(text: str) -> bytes:
    """UTF-8 in which every word character is ASCII: the others have become underscores."""
    data = text.encode("utf-8", "surrogatepass")
    if not text.isascii():
        others = set(_OTHER_WORD_CHARACTER.findall(data.translate(None, _ASCII).decode("utf-8", "surrogatepass")))
        if len(others) > _FEW_CHARACTERS or _DOTTED_I in others or _KELVIN in others:
            return _OTHER_WORD_CHARACTER.sub("_", text.lower()).encode("utf-8", "surrogatepass")
        for character in others:
            data = data.replace(character.encode(), b"_")
    return data


def _as_trie(keywords: Sequence[bytes]) -> bytes:
    """A pattern for sorted keywords that reads each letter once, and prefers the longest."""
    branches = [
        re.escape(first) + _as_trie([keyword[1:] for keyword in group])
        for first, group in groupby(filter(None, keywords), key=lambda keyword: keyword[:1])
    ]
    if branches and b"" in keywords:
        branches.append(b"")
    return b"(?:%b)" % b"|".join(branches) if len(branches) > 1 else b"".join(branches)
