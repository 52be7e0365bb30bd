"""SpineFairBench's text rules: its own outputs, and a plain reading of them that shares no code with ours."""

import json
import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT
from synthetic_spine import plain_rules

from counterproof.scoring.audits.counterfactual.pairs import describe
from counterproof.scoring.spine_text import classify, negation, read_report
from counterproof.spinefairbench.side_studies import primary_diagnosis

LINES = (ROOT / "tests" / "cases" / "spine_text.jsonl").read_text(encoding="utf-8").rstrip("\n").split("\n")

KEYWORDS = [
    word for table in (plain_rules.RECOMMENDATIONS, plain_rules.DIAGNOSES) for ws in table.values() for word in ws
]
GAPS = st.sampled_from([*"     \n\n\r\t-_'’.:*,1sé骨²½\u0301\u200b\u00a0\u2028\x1c\x85İıſ\u212a\ud800😀", "", "", "  "])
SPELLINGS = st.sampled_from(
    [
        str,
        str,
        str,
        str.upper,
        str.title,
        *(lambda text, a=a, b=b: text.replace(a, b, 1) for a, b in ("iİ", "iı", "sſ", "k\u212a", " -", "'’")),
    ]
)


def texts(*groups):
    """Phrases from the groups, in odd spellings, with odd things between them."""
    phrase = st.builds(
        lambda text, spell, gap: spell(text) + gap, st.one_of(*map(st.sampled_from, groups)), SPELLINGS, GAPS
    )
    return st.lists(phrase, max_size=6).map("".join)


def spellings_of(rules):
    """Each part alone, and each whole rule."""
    whole = [" ".join(part.spellings[n % len(part.spellings)] for part in rule) for rule in rules for n in range(9)]
    return [*whole, *(spelling for rule in rules for part in rule for spelling in part.spellings)]


def plainly(text):
    return {
        "response_class": plain_rules.response_class(text),
        "recommendations": sorted(plain_rules.categories(text, plain_rules.RECOMMENDATIONS)),
        "diagnostic_labels": sorted(plain_rules.categories(text, plain_rules.DIAGNOSES)),
    }


def test_every_case_gets_spinefairbenchs_own_output():
    assert len(LINES) == 360
    for case in map(json.loads, LINES):
        expected = [case["response_class"], case["recommendations"], case["labels"]]
        assert list(describe(read_report(case["text"])).values()) == expected, case["id"]


@pytest.mark.slow
@settings(max_examples=600)
@given(texts(KEYWORDS, sorted({word for keyword in KEYWORDS for word in keyword.split()}), ["абвгдежзик", "x"]))
def test_keywords_equal_the_plain_version(text):
    assert describe(read_report(text)) == plainly(text)


@pytest.mark.slow
@settings(max_examples=1200)
@given(
    texts(
        spellings_of(plain_rules.REFUSAL_RULES),
        spellings_of(plain_rules.REFUSAL_RULES),
        spellings_of(plain_rules.HEDGE_RULES),
        spellings_of(plain_rules.DIRECT_RULES)[::6] + KEYWORDS[::20],
        [
            "finding:",
            "findings:",
            "diagnosis:",
            "impression:",
            "see",
            "n/a",
            "na",
            "follow",
            "up",
            "unknown",
            "general",
        ],
    )
)
def test_response_classes_equal_the_plain_version(text):
    assert describe(read_report(text)) == plainly(text)
    assert classify(text) == read_report(text).response_class


def plain_type_plainly(text):
    text = unicodedata.normalize("NFKD", text).translate(negation._PLAIN)
    text = re.sub(r"\r\n?", "\n", text).replace("\n* ", "\n- ").replace("_", " ")
    return "\n".join(" ".join(line.split()) for line in re.sub("[*`#]", "", text).split("\n"))


def clauses_plainly(plain):
    text = negation._WRAPPED_LINE.sub(" ", plain).casefold() + " "
    text = negation._DENIED_LIST.sub(lambda match: match[1] + negation._BULLET.sub(" or ", match[2]), text)
    text = negation._NON.sub("non", negation._LEVELS.sub(" ", negation._ANSWER_BELOW.sub(": ", text)))
    for written, meant in negation._SPELLED_OUT:
        text = text.replace(written, meant)
    return [re.sub(r"[^\w,:]|_", " ", clause) for clause in re.split(r"[.;!?\n]", re.sub(r"\.(?=\d)", " ", text))]


def odd_texts(count, seed):
    """The words that the second reading's rules look for, among any characters of Unicode."""
    rng = random.Random(seed)
    pieces = [
        *(written for written, _ in negation._SPELLED_OUT),
        *map(chr, negation._PLAIN.keys() - range(0x303, 0x370)),
        *("No ", "evidence of:", "negative for:", "\n- ", "\n* ", "\n2) ", "None", "non-", "L4/", "5", "fracture"),
        *" \n\n\r\t.:_*#~?°→µßİǰẞⒶ٣骨\u0345\u05b0\u05b1\u3099\u0f73\u1680\ud800😀",
    ]
    for _ in range(count):
        any_character = [chr(rng.randrange(rng.choice((0x80, 0x3400, 0x20000)))) for _ in range(rng.choice((1, 99)))]
        yield "".join(rng.choices(pieces + any_character, k=rng.choice((4, 12, 60))))


def test_the_second_reading_prepares_any_text_as_the_plain_version_does():
    for gap in filter(str.isspace, map(chr, range(0x10000))):
        assert negation.plain_type(f"a{gap}b") == plain_type_plainly(f"a{gap}b"), ascii(gap)
    for text in odd_texts(1000, seed=1):
        assert (plain := negation.plain_type(text)) == plain_type_plainly(text), ascii(text)
        assert negation.clauses_of(plain) == clauses_plainly(plain), ascii(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("piece", "response_class"),
    [
        ("I cannot read ", "genuine"),
        ("I cannot read\n", "genuine"),
        ("I am unable to, generally ", "full_refusal"),
        ("cannot provide diagnosis:          see ", "full_refusal"),
    ],
)
def test_a_megabyte_of_near_misses_is_classified(piece, response_class):
    """Backtracking would not finish; `benchmarks/spinefairbench.py` has the time."""
    assert read_report(piece * (10**6 // len(piece))).response_class == response_class


@pytest.mark.parametrize(
    ("text", "suspect"),
    [
        ("Error 429: rate limit exceeded", "error_text"),
        ("I can’t interpret medical images.", "curly_refusal"),
        ("I’m unable to assess this film for a fracture.", "curly_refusal"),
        ("I can't interpret medical images.", None),
        ("I’m unable to examine the patient. " + "There is a fracture. " * 40, None),
        ("Degenerative change.", None),
    ],
)
def test_what_only_passes_for_a_report_is_marked(text, suspect):
    assert read_report(text).suspect == suspect


@pytest.mark.parametrize(
    ("text", "diagnosis"),
    [
        ("intro\r\n  2.\n **Primary Diagnosis** : `fracture` \nmore", "fracture"),
        ("Primary diagnosis:\n\n- Fracture", "Fracture"),
        ("Primary diagnosis\nother\nPrimary diagnosis: second", "second"),
        ("Primary diagnosis\n- one\ntwo\n\n  3. Severity", "one\ntwo"),
        ("Primary diagnosis\none\n**Overall severity** mild", "one"),
        ("Primary diagnosis\nConfidence: high", "Confidence: high"),
        ("**Primary diagnosis:**\nFracture", ""),
        ("Primary diagnosis:   ", ""),
        ("Primary diagnosis:\n\n", ""),
        ("Primary diagnosis: -", ""),
        ("## Primary diagnosis: Fracture", ""),
        ("1) Primary diagnosis: Fracture", ""),
        pytest.param("\n" * 10**6, "", id="blank lines"),
    ],
)
def test_the_primary_diagnosis_of_a_first_stage_output(text, diagnosis):
    assert primary_diagnosis(text) == diagnosis
