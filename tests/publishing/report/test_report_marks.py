"""The marked words are the ones that were scored, and no report is too long to show."""

import io
import json

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from support import ROOT

from counterproof.publishing.report.cases import Piece, Span, Tag, pieces_of
from counterproof.publishing.report.figures import fitted, width_of
from counterproof.publishing.report.plain_text import short_name
from counterproof.publishing.report.svg import as_svg
from counterproof.scoring.spine_text import keyword_spans

TAG = Tag("Edema", "positive")


def test_keyword_spans_name_exactly_what_the_frozen_rules_count():
    cases = [json.loads(line) for line in (ROOT / "tests/cases/spine_text.jsonl").read_bytes().splitlines()]
    assert len(cases) > 300
    for case in cases:
        assert {span.category for span in keyword_spans(case["text"])} == {*case["recommendations"], *case["labels"]}


def test_a_letter_that_grows_in_lower_case_does_not_move_the_spans():
    text = "İİİ: no Fracture; refer."
    assert [text[start:end] for start, end, _ in keyword_spans(text)] == ["Fracture", "refer"]


@given(st.integers(1, 200_000), st.lists(st.tuples(st.floats(0, 0.999), st.integers(1, 500)), max_size=100))
@pytest.mark.slow
def test_pieces_account_for_every_character_in_order_and_stay_few(length, places):
    report = ("".join(map(chr, range(0x4E00, 0x4E00 + 997))) * 201)[:length]
    spans = [Span(int(at * length), min(length, int(at * length) + size), (TAG,)) for at, size in places]
    pieces, position = pieces_of(report, spans), 0
    for piece in pieces:
        assert report.startswith(piece.text, position)
        if piece.text and not piece.tags:
            assert not any(span.start < position + len(piece.text) and position < span.end for span in spans)
        position += len(piece.text) + piece.left_out
    assert position == length
    assert sum(len(piece.text) for piece in pieces) < 5000


def test_a_finding_at_the_end_of_a_long_report_is_still_shown():
    assert Piece("Edema", (TAG,)) in pieces_of("x " * 50_000 + "Edema", [Span(100_000, 100_005, (TAG,))])


def test_overlapping_matches_share_one_mark():
    other = Tag("Fracture", "negative")
    assert pieces_of("abcdef", [Span(2, 5, (other,)), Span(1, 3, (TAG,))])[1] == Piece("bcde", (TAG, other))


def test_long_names_stay_apart_and_fit_a_figure():
    first, second = (short_name("a" * 200 + middle + "a" * 200) for middle in "xy")
    assert first != second and len(first) < 100
    assert width_of(fitted(first, 1.5)) <= 1.5
    assert fitted("胸部-7B", 1.5) == "…-7B"


@pytest.mark.slow
def test_a_figure_has_matplotlibs_own_bytes_when_its_texts_were_shaped_before():
    def figure(word):
        axes = Figure().add_subplot(xlabel=word, xticks=[0, 1])
        axes.text(0, 0.5, word, weight="bold")
        axes.text(0.5, 0.5, "AVA edema", size=7, ha="center")
        return axes.figure

    for word in ("AVA edema", "Fracture", "AVA edema"):
        with matplotlib.rc_context({"svg.hashsalt": "fixed"}):
            figure(word).savefig(expected := io.BytesIO(), format="svg", metadata={"Date": None})
            assert as_svg(figure(word), {"Date": None}) == expected.getvalue()
