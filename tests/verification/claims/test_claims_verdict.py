"""`claims` says PASSED only when it checked every result, and passes on what `verify` says of a model."""

import json

import pytest
from in_process import in_process
from support import FORMATS, reviewer

from counterproof.formats.errors import UsageError
from counterproof.publishing import freeze
from counterproof.publishing.exports import export
from counterproof.verification import verify
from counterproof.verification.claims import check_claims

TABULAR = "\\begin{tabular}{ll}\nModel & Dice \\\\\na & 0.50\n\\end{tabular}\n"
PIPES = "|Model|Dice|\n|-|-|\n|a|0.50|\n\n"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The means are 0.5 for `a` and 0.75 for `b`, over 30 items. `partial` has 0.9 over 20 of them."""
    folder = tmp_path_factory.mktemp("claims")
    rows = [
        {"model": model, "item": f"item-{item}", "dice": mean + (-1) ** item / 16}
        for model, mean, items in (("a", 0.5, 30), ("b", 0.75, 30), ("partial", 0.9, 20))
        for item in range(items)
    ]
    (folder / "scores.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return freeze(scores=folder / "scores.jsonl", output=folder / "bundle", iterations=50).path


@pytest.fixture
def check(bundle, tmp_path):
    def run(text, name="table.txt", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return check_claims(tmp_path / name, bundle, **options)

    return run


def beside(heading, first, second):
    return f"Model\t{heading}\tDice\na\t{first}\t0.50\nb\t{second}\t0.75\n"


@pytest.mark.parametrize(
    "column",
    [
        ("Year", "2023", "2024"),
        ("Venue", "CVPR 2023", "MICCAI'24"),
        ("Release date", "2024-05", "May 2025"),
        ("LoRA rank", "8", "16"),
        ("Params", "7B", "86.6M"),
        ("# Params (B)", "0.5", "13"),
        ("Parameters", "25,557,032", "8x7B"),
        ("Size", "7B", "~0.5B"),
        ("Size (MB)", "98.5", "1,024"),
        ("Resolution", "224×224", "512"),
        ("Training images", "377,110", "1.2M"),
        ("Ref.", "[12]", "[3, 4]"),
        ("Reference", "Smith et al. (2020)", "Li 2021a"),
        ("Backbone", "ViT-B/16", "Llama 3.1 8B"),
        ("Scale", "7B", "70B"),
        ("Year published", "2023 [1]", "2024 [2]"),
        ("Type", "ResNet-50", "Stage 2"),
        ("Sample size", "30", "30"),
    ],
)
@pytest.mark.slow
def test_a_number_that_is_no_result_leaves_a_pass(check, column):
    result = check(beside(*column))
    assert result.verdict == "PASSED", result.checks[-1].notes


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        (beside("Rank", "2nd", "1st"), "PASSED"),
        (beside("Dice rank", "2", "1"), "PASSED"),
        ("Metric\ta\tb\nDice\t0.50\t0.75\nRanking\t2\t1\n", "PASSED"),
        (beside("Rank", "1", "2"), "FAILED"),
        (beside("Dice rank", "1", "2"), "FAILED"),
        ("Rank\tModel\tDice\n1\ta\t0.50\n2\tb\t0.75\n", "FAILED"),
        ("Metric\ta\tb\nDice\t0.50\t0.75\nRank\t1\t2\n", "FAILED"),
        (beside("Rank", "first", "second"), "INCOMPLETE"),
        ("Model\tDice\n🥇 a\t0.50\n🥈 b\t0.75\n", "INCOMPLETE"),
        ("Rank\tModel\tDice\nfirst\ta\t0.50\nsecond\tb\t0.75\n", "INCOMPLETE"),
        ("#\tModel\tDice\n🥇\ta\t0.50\n🥈\tb\t0.75\n", "INCOMPLETE"),
        ("#\tModel\tDice\n2\tb\t0.75\n1\ta\t0.50\n", "INCOMPLETE"),
        ("## Leaderboard\n\n|#|Model|Dice|\n|-|-|-|\n|1|a|0.50|\n|2|b|0.75|\n", "INCOMPLETE"),
        (beside("Rank", "7", "1"), "INCOMPLETE"),
        (beside("Rank", "1", "1"), "INCOMPLETE"),
        (beside("Rank", "2 (2-2)", "1"), "INCOMPLETE"),
        (beside("Place", "1", "2"), "INCOMPLETE"),
        (beside("Challenge rank", "1", "2"), "INCOMPLETE"),
        ("Rank\tModel\tDice\n1\ta\t0.50\n", "INCOMPLETE"),
        ("Rank\tModel\tDice\n1\tpartial\t0.90\n2\tb\t0.75\n3\ta\t0.50\n", "INCOMPLETE"),
        ("Rank\tModel\tDice\tNSD\n1\ta\t0.50\t0.9\n2\tb\t0.75\t0.1\n", "INCOMPLETE"),
    ],
)
def test_a_rank_passes_only_if_it_is_the_place_that_the_estimates_give(check, table, verdict):
    result = check(table)
    assert result.verdict == verdict, result.checks[-1].notes


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("t.tex", TABULAR + r"\begin{figure}\includegraphics{a.png}\caption{%s}\end{figure}"),
        ("t.md", PIPES + "![](a.png)\n\nFigure 1: %s"),
        ("t.html", "<table><tr><th>Model<th>Dice<tr><td>a<td>0.50</table><img src=a.png><p>Figure 1: %s"),
    ],
)
def test_figures_are_listed_as_unread_and_one_that_is_called_a_table_is_no_pass(check, name, figure):
    plot, table = (
        check(figure % caption, name) for caption in ("Plotted from Supplementary Table 1.", "A table of results.")
    )
    assert (plot.verdict, table.verdict) == ("PASSED", "INCOMPLETE")
    assert plot.checks[-1].notes[-1].startswith("1 figure was not read (line ")


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        ('<math alttext="0.99"> <mrow> <mn>𝟎.𝟕𝟓</mn> </mrow> </math>', "PASSED"),
        ("<math><semantics><mn>0.75</mn><mn>1</mn></semantics></math>", "PASSED"),
        ('<math alttext="0.75"><mn>0.99</mn></math>', "FAILED"),
        ("<math><mn>0.9</mn><mphantom><mn>0.75</mn></mphantom></math>", "FAILED"),
        ("<math><msup><mn>0.</mn><mn>75</mn></msup></math>", "INCOMPLETE"),
        ("<math><mfrac><mn>0.7</mn><mn>5</mn></mfrac></math>", "INCOMPLETE"),
        ('<img src="0.99.png" alt="0.75">', "INCOMPLETE"),
    ],
)
def test_a_web_page_is_read_as_it_is_shown(check, cell, verdict):
    page = f"<table><tr><th>Model<th>Dice<tr><td><img src=icon.png>a<td>0.50<tr><td>b<td>{cell}</table>"
    assert check(page, "t.html").verdict == verdict


@pytest.mark.parametrize(
    "table",
    [
        "#\tModel\tDice\n1\tb\t0.75\n2\ta\t0.50\n",
        "||Model|Dice|\n|-|-|-|\n|1|b|0.75|\n|2|a|0.50|\n",
        "Metric\ta\tb\nYear\t2023\t2024\nParams\t7B\t13B\nDice\t0.50\t0.75\n",
        "Table 12. Results in 2024\nModel\tDice (n = 30)\na [12]\t0.50 (n=30)\nb (Li et al., 2021)\t--\n"
        "Values are means with 95% CI from 1,000 resamples.\n",
        PIPES + "Dice was 0.5 in all.  Then 0.75, and more.\n",
        TABULAR + "\\begin{align} x &= 1 \\\\ y & 2 \\end{align}\n\\begin{verbatim}\nlr = 0.001\n\\end{verbatim}",
    ],
)
def test_row_numbers_titles_and_prose_leave_a_pass(check, table):
    result = check(table)
    assert result.verdict == "PASSED", (result.checks[-1].summary, result.checks[-1].notes)


@pytest.mark.parametrize(
    "column",
    [
        ("Sensitivity", "97", "98"),
        ("Errors", "2023", "2024"),
        ("Errors", "1", "2"),
        ("No.", "1", "2"),
        ("Year", "0.97", "0.98"),
        ("Mean rank", "2", "1"),
        ("Rank", "1.5", "1.5"),
        ("Rank (%)", "2", "1"),
        ("Rank-1", "97", "98"),
        ("Effect size", "2", "1"),
        ("Size", "0.97", "0.98"),
        ("Params", "0.97", "0.98"),
        ("Params", "7B (0.97)", "13B"),
        ("Reference", "97", "98"),
        ("Backbone", "AUC 0.97", "ViT"),
        ("Note", "AUC 97", "none given"),
        ("Note", "up by 5%", "the same"),
        ("Note", "AUC0.97", "the same"),
        ("Note", "won 9/10", "the same"),
        ("Ref", "97", "98"),
        ("Backbone", "acc 97", "ViT"),
        ("Note", "off by 12mm", "the same"),
        ("Latency", "12ms", "15ms"),
        ("Recall", "\\recallA", "\\recallB"),
    ],
)
@pytest.mark.slow
def test_a_number_in_any_doubt_is_a_result(check, column):
    assert check(beside(*column)).verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    "rest",
    [
        "Ours\t0.999",
        "Ours\t99",
        "\\ourRows",
        "Ours\t\\ourDice",
        "b\t0.75 ± 0.31",
        "b\t0.75 (0.31)",
        "b\t0.75 (n=50)",
        "b (n=50)\t0.75",
        "b\t0.75^{+2}",
        "b\t0.7.5",
        "b\tabout 0.75",
        "b^{0.99}\t0.75",
        "b (AUC 0.99, 2024)\t0.75",
        "Size\t97",
        "Ours reached 99",
        "Model\tDice (90% CI)\nb\t0.75 [0.70, 0.80]",
    ],
)
def test_a_row_with_an_unchecked_result_makes_the_verdict_incomplete(check, rest):
    result = check(f"Model\tDice\na\t0.50\n{rest}\n")
    assert (result.verdict, result.ok, result.exit_code) == ("INCOMPLETE", False, 3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tex", TABULAR + r"\input{other}"),
        ("t.tex", TABULAR + r"\begin{table*}\includegraphics{results.png}\caption{More}\end{table*}"),
        ("t.tex", TABULAR + r"\begin{deluxetable}{ll}\startdata Ours & \textbf{99} \\ \enddata\end{deluxetable}"),
        ("t.tex", TABULAR + r"\begin{tabbing} Ours \> 0.99 \end{tabbing}"),
        ("t.tex", TABULAR + r"\begin{tabular}{l} Dice \\ 0.99 \end{tabular}"),
        ("t.tex", TABULAR + r"\begin{tabular}{lll} Ours & 97 & 98 \end{tabular}"),
        ("t.tex", TABULAR + "\\begin{verbatim}\nOurs    0.99\n\\end{verbatim}"),
        ("t.md", PIPES + "<table><tr><td>0.99</td></tr></table>"),
        ("t.md", PIPES + "Model   Dice\n-----   ----\nOurs    0.99\n"),
        ("t.md", PIPES + "```\nOurs,0.99\n```\n"),
        ("t.md", PIPES + "Ours | 99\n"),
        ("t.md", PIPES[:-1] + "Ours 0.99\n"),
        ("t.md", PIPES + "Ours\t99%\n"),
        ("t.md", PIPES + "![Table 2](results.png)\n"),
        ("t.md", PIPES + r"\begin{tabular}{l|l} Ours & 99 \end{tabular}"),
    ],
)
def test_a_table_that_is_skipped_makes_the_verdict_incomplete(check, name, text):
    assert check(text, name).verdict == "INCOMPLETE"


@pytest.mark.parametrize("command", [reviewer, lambda *arguments: in_process("verify", *arguments)])
@pytest.mark.parametrize(
    ("rows", "flags", "verdict", "code"),
    [
        ("a,0.50", [], "PASSED", 0),
        ("a,0.50\nOurs,0.99", [], "INCOMPLETE", 3),
        ("a,0.50\nOurs,0.99", ["--allow-unchecked"], "INCOMPLETE", 0),
        ("a,0.50\nOurs,0.99", ["--strict"], "FAILED", 1),
        ("a,0.60\nOurs,0.99", ["--allow-unchecked"], "FAILED", 1),
        ("Ours,0.99", ["--allow-unchecked"], "FAILED", 1),
    ],
)
@pytest.mark.slow
def test_the_verdict_and_exit_code_in_text_and_json(bundle, tmp_path, command, rows, flags, verdict, code):
    (tmp_path / "t.csv").write_text(f"Model,Dice\n{rows}\n")
    arguments = ["claims", tmp_path / "t.csv", "--artifacts", bundle, *flags]
    shown, as_json = command(*arguments), command(*arguments, "--json")
    assert shown.stdout.splitlines()[-1].startswith(f"Result: {verdict} ")
    assert (shown.returncode, as_json.returncode) == (code, code)
    assert [json.loads(as_json.stdout)[key] for key in ("verdict", "ok")] == [verdict, code == 0]


def test_strict_excuses_not_even_a_year_and_cannot_allow_unchecked(check):
    assert check(beside("Year", "2023", "2024"), strict=True).verdict == "FAILED"
    with pytest.raises(UsageError, match="--allow-unchecked"):
        check(PIPES, strict=True, allow_unchecked=True)


def test_each_cell_of_a_model_that_is_not_comparable_is_marked_with_the_note_of_verify(check, bundle):
    (note,) = [note for each in verify(bundle).checks for note in each.notes if "partial scope" in note]

    claims = check("Model,Dice,n\na,0.50,30\npartial,0.90,20\n").to_json()["checks"][-1]

    assert note in claims["notes"]
    assert "partial is NOT COMPARABLE" in claims["notes"][0] and "0.90 (line 3, column 2)" in claims["notes"][0]
    marked = {each["printed"]: each["not_comparable"] for each in claims["data"]["numbers"] if each["not_comparable"]}
    assert marked == {printed: [note.removeprefix("partial is not comparable: ")] for printed in ("0.90", "20")}
    assert "partial" not in str(check(PIPES).checks[-1].notes)


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_export_with_such_a_model_passes_whole(check, bundle, format_name):
    result = check(export(bundle, format_name).decode(), f"table.{format_name}", strict=True)
    assert result.verdict == "PASSED", result.checks[-1].notes


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_note_that_is_not_the_bundles_own_is_not_excused(check, bundle, format_name):
    text = export(bundle, format_name).decode().replace("partial scope: 10", "partial scope: 0.99")
    # In Markdown the note stands under the table, where it is text.
    assert check(text, f"table.{format_name}").verdict == ("PASSED" if format_name == "md" else "INCOMPLETE")


APPENDED = {
    "table.md": (PIPES.rstrip() + "\n", "|b|0.99|\n"),
    "table.csv": ("Model,Dice\r\na,0.50\r\n", "b,1\r\nb,1"),
    "table.tex": (TABULAR, TABULAR.replace("0.50", "0.99")),
}


@pytest.mark.parametrize("name", APPENDED)
@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize("encodings", [("utf-16", "ascii"), ("utf-16-be", "ascii"), ("ascii", "utf-16-le")])
def test_rows_appended_in_another_encoding_never_pass(bundle, tmp_path, name, padding, encodings):
    (table, rows), path = APPENDED[name], tmp_path / name
    path.write_bytes(table.encode(encodings[0]))
    assert check_claims(path, bundle).verdict == "PASSED"
    path.write_bytes(table.encode(encodings[0]) + (rows + padding).encode(encodings[1]))
    assert check_claims(path, bundle).verdict == "FAILED"


def test_a_table_in_utf_16_may_have_a_title_in_ideographs(bundle, tmp_path):
    (tmp_path / "table.md").write_text("# 以上各模型的分割结果\n\n" + PIPES, encoding="utf-16")
    assert check_claims(tmp_path / "table.md", bundle).verdict == "PASSED"
