"""What `claims` says of cells that are marked as the best, and of results that the text quotes."""

import json
from itertools import combinations
from typing import Any

import pytest
from evaluation_tables import write_rows

from counterproof.publishing import freeze
from counterproof.publishing.evaluate import evaluate
from counterproof.scoring.statistics import difference
from counterproof.verification.claims import check_claims
from counterproof.verification.claims.check import check_tables
from counterproof.verification.claims.printed.reading import read_printed
from counterproof.verification.releases import open_release
from counterproof.verification.results import summarise


def score_rows():
    """The means of dice are 0.8125, 0.8105 and 0.5125. Only the last model is worse on every source."""
    shifts = {"alpha": lambda at: 0, "beta": lambda at: (-0.042, 0.038)[at // 2 % 2], "gamma-3.5": lambda at: -0.3}
    return [
        {"model": model, "item": f"i{at}", "source": f"s{at // 2}", "dice": round(dice, 4), "error": round(1 - dice, 4)}
        for model, shift in shifts.items()
        for at in range(40)
        for dice in [0.715 + at / 200 + shift(at)]
    ]


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    scores = write_rows(folder / "scores.csv", score_rows())
    options = {"lower_is_better": ["error"], "iterations": 300}
    evaluate(scores, kind="scores", higher_is_better=["dice"], output=folder / "evaluation", **options)
    freeze(scores=scores, output=folder / "older", **options)
    return {name: folder / name for name in ("evaluation", "older")}


@pytest.fixture
def checked(bundles, tmp_path):
    def run(table, text="", bundle="evaluation", caption=""):
        heading, *rows = table.split(" // ")
        lines = [heading, "|".join(["---"] * (heading.count("|") + 1)), *rows]
        grid = "".join(f"|{line}|\n" for line in lines)
        (tmp_path / "t.md").write_text(f"{text}\n\n# Results\n\n{caption}\n\n{grid}", encoding="utf-8")
        result = check_claims(tmp_path / "t.md", bundles[bundle])
        (check,) = (each for each in json.loads(json.dumps(result.to_json()))["checks"] if each["name"] == "claims")
        texts = {cell["id"]: cell["text"] for its in check["data"]["tables"] for row in its["rows"] for cell in row}
        return result, check["data"], texts

    return run


@pytest.mark.parametrize("bundle", ["evaluation", "older"])
@pytest.mark.parametrize(
    ("table", "is_best", "told_apart", "rival"),
    [
        ("Model|Dice // alpha|**0.8125** // beta|0.8105 // gamma-3.5|0.5125", True, False, "0.8105"),
        ("Model|Dice // alpha|0.8125 // beta|**0.8105** // gamma-3.5|0.5125", False, False, "0.8125"),
        ("Metric|alpha|gamma-3.5 // Error|**0.1875**|0.4875", True, True, "0.4875"),
        ("Metric|alpha|gamma-3.5 // Error|0.1875|**0.4875**", False, True, "0.1875"),
    ],
)
def test_a_bold_cell_is_set_against_the_best_of_the_others_and_never_fails(
    checked, bundle, table, is_best, told_apart, rival
):
    result, data, texts = checked(table, bundle=bundle)
    (best,) = data["best"]
    assert result.verdict == "PASSED" and f"**{texts[best['cell']]}**" in table
    assert (best["is_best"], best["told_apart"], texts[best["rival"]["cell"]]) == (is_best, told_apart, rival)
    assert any(best["text"] in line for _, line in summarise(result, "claims"))


def test_a_best_cell_says_what_its_comparison_leaves_out(checked):
    _, data, _ = checked("Model|Dice // beta|**0.8105** // gamma-3.5|0.5125 // Published|0.9000")
    (best,) = data["best"]
    assert "1 unchecked value in its column" in best["text"] and "alpha does better (0.8125)" in best["text"]
    _, data, _ = checked("Model|Dice // beta|0.8105 // Published|**0.9000**")
    assert [each["is_best"] for each in data["best"]] == [None]


@pytest.mark.parametrize(
    ("caption", "marked"),
    [
        ("Table 1: Best in bold (second best underlined).", ["0.8125"]),
        ("Table 1: The best and second-best results are in bold and underlined, respectively.", ["0.8125"]),
        ("Table 1: Bold marks a significant difference.", []),
        ("Table 1: The best is underlined, and ours is in bold.", ["0.8105"]),
    ],
)
def test_the_caption_says_what_marks_the_best(checked, caption, marked):
    _, data, _ = checked("Model|Dice // alpha|**0.8125** // beta|<u>0.8105</u>", caption=caption)
    assert [each["printed"] for each in data["best"]] == marked


def test_each_section_may_have_its_own_best_and_a_row_that_is_all_bold_has_none(checked):
    rows = "Kind|Model|Dice // Open|alpha|**0.8125** // Closed|beta|**0.8105** // Closed|gamma-3.5|0.5125"
    assert [each["is_best"] for each in checked(rows)[1]["best"]] == [True, True]
    assert checked("Metric|alpha|beta|gamma-3.5 // Dice|**0.8125**|**0.8105**|**0.5125**")[1]["best"] == []


@pytest.mark.parametrize("bundle", ["evaluation", "older"])
@pytest.mark.parametrize(
    ("row", "wrong"),
    [
        ("alpha vs gamma-3.5|0.300|<0.001", []),
        ("beta − alpha|-0.002|>0.05", []),
        ("alpha vs beta|0.002|<0.001", ["<0.001"]),
        ("alpha vs beta|0.020|> 0.5", ["0.020"]),
    ],
)
def test_differences_and_p_values_are_checked_for_any_audit(checked, bundle, row, wrong):
    _, data, _ = checked(f"Comparison|ΔDice|Dice p // {row}", bundle=bundle)
    assert data["checked"] == 2 and [each["printed"] for each in data["numbers"] if each["status"] == "failed"] == wrong


@pytest.mark.slow
def test_a_spinefairbench_difference_on_the_shared_pairs_is_not_called_wrong(pristine_release, tmp_path):
    (study,) = open_release(pristine_release).studies().replay(None).studies
    rates: dict[str, Any] = {model: next(iter(its.values())) for model, its in study.measures.items()}
    gaps: dict[str, Any] = {
        f"{a} vs {b}": (rates[a].value() - rates[b].value(), difference(rates[a], rates[b]).value())
        for a, b in combinations(rates, 2)
    }
    label, (whole, shared) = max(gaps.items(), key=lambda each: abs(each[1][0] - each[1][1]))
    rows = "".join(f"{label},{value:.5f}\n" for value in (whole, shared, whole + 0.3))
    (tmp_path / "t.csv").write_text(f"Comparison,Difference in rec. change\n{rows}")
    findings, _ = check_tables(read_printed(tmp_path / "t.csv").tables, [study])
    assert [each.status for each in findings if each.replayed] == ["passed", "not_checked", "failed"]


TABLE = "Model|Dice|Error // alpha|0.8125|0.1875 // beta|0.8105|0.2895 // gamma-3.5|0.5125|0.4875"


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("We reach a Dice of 0.8125, against 51.25% for gamma-3.5.", {"0.8125": ["0.8125"], "51.25%": ["0.5125"]}),
        ("The Dice of beta is 81%.", {"81%": ["0.8105"]}),
        ("We reach a Dice of 0.83 (p < 0.001).", {"0.83": [], "<0.001": []}),
        ("Its Dice is 0.1875.", {"0.1875": []}),
        ("The error of beta is 18.95%.", {"18.95%": ["0.2895"]}),
        ("F1 was 0.64/0.59 at 95% specificity, on 20% of the data.", {"0.64": [], "0.59": []}),
        ("Its Dice rose by 0.8125%.", {"0.8125%": []}),
        ("In 2019, gamma-3.5 and Llama 3.1 scored 1,200 films of 40 patients [3, 12] (Table 2.1, Section 4.2).", {}),
        ("For alpha, the learning rate was 0.001, with 80% for training, 7.5B weights and 95% CIs.", {}),
        ("Dice was measured in patients of mean age 63.2 ± 11.4, of whom 45% were female.", {}),
        ("Pneumonia causes 14.5% of deaths. For Dice, p < 0.05 was considered significant.", {}),
    ],
)
@pytest.mark.slow
def test_a_result_in_the_text_is_tied_to_the_cell_that_it_repeats(checked, sentence, expected):
    _, data, texts = checked(TABLE, f"# Abstract\n\n{sentence}")
    assert {each["printed"]: [texts[cell] for cell in each["cells"]] for each in data["quoted"]} == expected
    assert all(each["is_abstract"] for each in data["quoted"])


def test_a_quote_of_a_wrong_cell_says_so_and_one_with_no_cell_does_not_fail(checked):
    assert "is WRONG" in checked(TABLE, "The error of beta is 0.2895.")[1]["quoted"][0]["text"]
    result, _, _ = checked("Model|Dice // alpha|0.8125", "We reach a Dice of 0.95.")
    assert result.verdict == "PASSED"
    assert any("0.95 (line 1): No cell" in line for _, line in summarise(result, "claims"))
