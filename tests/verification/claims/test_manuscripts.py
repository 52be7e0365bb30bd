"""Whole manuscripts. The PDFs and the Word file are synthetic, and `manuscripts/make.py` typesets them."""

import gzip
from functools import cache
from pathlib import Path

import pytest
from fuzzing.manuscripts import archive_of, drawn, pdf_of, word_of

from counterproof.formats.errors import InputError
from counterproof.publishing import freeze
from counterproof.verification.claims import check_claims
from counterproof.verification.claims.printed.reading import read_printed

MADE = Path(__file__).with_name("manuscripts")
PLAIN = "Model|Dice ↑|HD95 (mm) / R2Gen|0.715|15.4 / MedGemma-4B|0.756|12.0 / LLaVA-Rad|0.847|9.1"
BARE = "|Men|Men|Women|Women / Model|Recall|F1|Recall|F1 / Net A|0.81|0.72|0.79|0.70 / Net B|0.84|0.75|0.77|0.69"
WIDE = (
    "||Internal|Internal|Internal|External|External|External / Size|Model|AUROC|F1|Brier|AUROC|F1|Brier"
    " / Small|Net A|0.912 [0.901, 0.923]|0.61|0.101|0.871 [0.850, 0.890]|0.55|0.131"
    " / Small|Net B|0.915 [0.903, 0.927]|0.62|0.099|0.866 [0.845, 0.886]|0.54|0.135"
    f" / {'|'.join(['With more data'] * 8)}"
    " / Large|Net C|0.931 [0.920, 0.941]|0.66|0.090|0.890 [0.871, 0.908]|0.59|0.120"
)


@cache
def made(name):
    return read_printed(MADE / name)


def grids(printed):
    return [" / ".join("|".join(cell.text for cell in row) for row in table.rows) for table in printed.tables]


def test_a_paper_in_one_column_with_line_numbers():
    plain, ruled, _, bare, on_its_side, over_two_pages = grids(made("one-column.pdf"))
    assert (plain, bare, on_its_side) == (PLAIN, BARE, WIDE)
    assert ruled == (
        "|Liver|Liver|Spleen|Spleen / Model|Dice|IoU|Dice|IoU / Net A|71.5|60.2|80.1|– / Net B|9.6||82.3|70.9"
    )
    assert over_two_pages == "Model|Dice" + "".join(f" / Net {n}|0.70{at}" for at, n in enumerate("ABCDEF", start=1))


def test_raised_and_lowered_figures_are_read_as_in_the_source():
    source = [grid for grid in grids(made("one-column.tex")) if "Δ" in grid]
    assert [grids(made("one-column.pdf"))[2].replace(" ", "").replace("−", "-")] == [
        grid.replace(" ", "").replace("−", "-") for grid in source
    ]


def test_a_paper_in_two_columns_with_captions_below():
    assert grids(made("two-columns.pdf")) == [
        PLAIN,
        "Model|Edema|Pleural effusion|Fracture / Net A|0.91|0.93|0.71 / Net B|0.90|0.94|0.74",
        "Model|Macro F1|Accuracy / Net A|0.61 (0.58, 0.64)|0.81 (0.79, 0.83)"
        " / Net B|0.63 (0.60, 0.66)|0.82 (0.80, 0.84)",
        WIDE,
        "Model|Dice / Net A|0.81 / Net B|0.87",
        "Model|IoU / Net A|0.61 / Net B|0.67",
        BARE,
    ]
    assert [table.caption[:7] for table in made("two-columns.pdf").tables] == [f"Table {n}" for n in range(1, 8)]


@pytest.mark.parametrize(
    "name",
    ["one-column.tex", "one-column.pdf", "two-columns.pdf", *(f"word-processor.{s}" for s in ("pdf", "docx", "html"))],
)
def test_each_reader_gives_the_emphasis_and_the_prose(name):
    printed = made(name)
    cells = [cell for row in printed.tables[0].rows[1:] for cell in row]
    assert (grids(printed)[0], printed.unread) == (PLAIN, [])
    assert [cell.text for cell in cells if cell.is_bold] == ["0.847", "9.1"]
    assert [cell.text for cell in cells if cell.is_underlined] == ["0.756"]
    assert [each.text for each in printed.prose if each.is_abstract] == [
        "Our model reaches a Dice of 0.847 on the synthetic test set, and these words fill the line."
    ]
    text = " ".join(each.text for each in printed.prose if not each.is_abstract)
    assert "stand among running text, as they would in a paper" in text and "0.715" not in text


def test_a_picture_and_an_unclear_heading_are_reported():
    unclear, picture = made("unreadable.pdf").unread
    assert grids(made("unreadable.pdf")) == [PLAIN]
    assert "unclear over which columns" in unclear.cause and "caption of Table 2" in picture.cause


@pytest.mark.parametrize("suffix", ["pdf", "docx", "html"])
def test_merged_cells_wrapped_lines_and_footnote_marks_of_a_word_processor(suffix):
    printed = made(f"word-processor.{suffix}")
    _, merged, bare = grids(printed)
    assert merged.replace(" / Model|", " / |").split(" / ") == [
        "Model|Liver|Liver|Spleen|Spleen",
        "|F1|Change from the baseline|F1|Change from the baseline",
        "Net A^{2}|0.715 (0.690–0.741)|−0.021 ± 0.004|0.801^{a}|",
        "Net B, with a name that is too long for one line|0.756 (0.731–0.780)|0.020 ± 0.011|0.823|<0.001",
    ]
    assert printed.tables[1].caption == "Table 2. Merged cells. Note: the intervals are at 90%."
    assert bare == "Model|Recall|Accuracy / Net A|0.81|0.72 / Net B|0.84|0.75"


@pytest.fixture
def read(tmp_path):
    def run(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_printed(tmp_path / name)

    return run


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The mean Dice is 0.5 for `a` and 0.75 for `b`."""
    folder = tmp_path_factory.mktemp("manuscripts")
    rows = (
        f"{model},{item},{mean + (-1) ** item / 16}" for model, mean in (("a", 0.5), ("b", 0.75)) for item in range(30)
    )
    (folder / "scores.csv").write_text("\n".join(["model,item,dice", *rows]))
    return freeze(scores=folder / "scores.csv", output=folder / "bundle", iterations=50).path


@pytest.mark.parametrize(
    "hidden",
    [
        "<figure><figcaption>Table 2: Results</figcaption><img src=a.png></figure>",
        "<div role=table><div role=row><span role=cell>b</span><span role=cell>0.76</span></div></div>",
        "<span class=ltx_tabular><span class=ltx_td>b</span><span class=ltx_td>0.76</span></span>",
        "<div style='display: table'><div>b</div><div>76</div></div>",
        "<p>b<span style='mso-tab-count:1'>&nbsp;&nbsp; </span>0.76</p>",
        "<pre><span>b</span>   <span>0.76</span></pre>",
    ],
)
def test_a_web_page_does_not_pass_over_a_table_that_is_no_table_element(read, hidden):
    shown = "<img src=logo.png><table><tr><th>Model<th>Dice<tr><td>a<td>0.50</table>"
    assert not read("a.html", shown).unread and read("a.html", shown + hidden).unread


def test_a_web_pages_cells_stand_where_a_browser_shows_them(read):
    page = "<table><tfoot><tr><td>b<td>2<td>3<tbody><tr><td>a<td style=visibility:hidden>0<td hidden>0<td>1</table>"
    assert grids(read("a.html", page)) == ["a||1 / b|2|3"]


def test_white_zeros_that_align_a_number_are_no_digits(read):
    cells = r"\textcolor{white}{0}9.1 & 0.5{\color{white}0} & \textcolor{white}{0.50} & \textcolor{white}{0}"
    assert grids(read("a.tex", rf"\begin{{tabular}}{{l}}{cells}\end{{tabular}}")) == ["9.1|0.5|0.50|0"]


@pytest.mark.parametrize(("text", "is_unread"), [("b\t76", True), ("b\t76 ± 2\t61", True), ("Words:\t3500", False)])
def test_a_row_of_whole_numbers_that_word_sets_with_tabs_is_noticed(read, text, is_unread):
    table = "<tbl><tr><tc><p><r><t>a</t></r></p></tc></tr></tbl>"
    assert bool(read("a.docx", word_of(f"<body>{table}<p><r><t>{text}</t></r></p></body>")).unread) == is_unread


def test_latex_joins_columns_at_a_plus_minus_sign_and_spells_units(read):
    table = r"\begin{tabular}{lr@{$\pm$}ll}a&0.50&0.06&\SI{5.4}{\milli\meter}\end{tabular}"
    assert grids(read("a.tex", table)) == ["a|0.50±0.06|5.4mm"]


RIGHT = drawn("Table 1: Results.\n-\nModel|Dice\n-\na|0.50\nb|0.75\n-")
PICTURE = b"q 300 0 0 100 100 400 cm /I Do Q\n"
WHITE = drawn("Model|Dice\na|0.50\nb|0.76").replace(b"BT /R 10 Tf 160 676", b"1 g BT /R 10 Tf 160 676")
SENTENCE = "These are the words of a sentence in the running text."


@pytest.mark.parametrize(
    ("pages", "verdict"),
    [
        pytest.param([RIGHT], "PASSED", id="right"),
        pytest.param([RIGHT.replace(b"0.75", b"0.76")], "FAILED", id="wrong"),
        pytest.param([RIGHT, PICTURE + drawn("Figure 1: A plot.", 380)], "PASSED", id="a figure"),
        pytest.param([RIGHT, drawn(f"{SENTENCE}\n\nL = 0.5|0.25\nw = 0.1|0.75")], "PASSED", id="a formula"),
        pytest.param([RIGHT, drawn("Table 2: More.", 520) + PICTURE], "INCOMPLETE", id="a picture of a table"),
        pytest.param([RIGHT, drawn(f"Figure 1: Drawn.\n\n{SENTENCE}") + PICTURE], "INCOMPLETE", id="no caption"),
        pytest.param([RIGHT, drawn("The rest of the results are in Table 2.")], "INCOMPLETE", id="only mentioned"),
        pytest.param([RIGHT, drawn(f"{SENTENCE}\n\nModel|Dice\nb|0.76")], "FAILED", id="no rules"),
        pytest.param([RIGHT, drawn(f"{SENTENCE}\n\nModel|Dice\nb|76")], "FAILED", id="one whole number"),
        pytest.param([RIGHT, drawn(f"{SENTENCE}\n\nModel|||||Dice\na|||||70\nb|||||75")], "FAILED", id="in steps"),
        pytest.param([b"155 673 40 11 re f " + b"9 9 9 9 re f " * 200 + WHITE], "FAILED", id="white in a heat map"),
        pytest.param([b"155 673 m 195 673 l 199 673 199 684 195 684 c 155 684 l f " + WHITE], "FAILED", id="rounded"),
        pytest.param([drawn("Model|Dice\na|0.50\nb|0.75\nmy very long 0.76")], "INCOMPLETE", id="a full last row"),
        pytest.param(
            [drawn("Model||Dice\na name that is long||0.1\nModel|IoU|Dice\na|0.2|0.3\nb|0.4|0.5")],
            "INCOMPLETE",
            id="two tables that touch",
        ),
        pytest.param([RIGHT, b"0 1 -1 0 800 0 cm " + RIGHT.replace(b"0.75", b"0.76")], "FAILED", id="on its side"),
        pytest.param([RIGHT, b".9 .4 -.4 .9 200 0 cm " + RIGHT], "INCOMPLETE", id="at a slant"),
        pytest.param([drawn("Model|Dice\na|0.50\nb|0.75"), drawn("a|0.50\nb|0.76")], "FAILED", id="overleaf"),
        pytest.param([RIGHT, drawn("a|0.1|0.2\nb|0.3|0.4\nFigure 1: Drawn.")], "INCOMPLETE", id="no headings"),
        pytest.param(
            [RIGHT + drawn("Table 2: More.\n|Another site", 200), drawn("Model|Dice\na|0.11\nb|0.12")],
            "INCOMPLETE",
            id="a heading on the page before",
        ),
        pytest.param([PICTURE + b"3 Tr " + RIGHT], "INCOMPLETE", id="a scan with recognised text"),
    ],
)
@pytest.mark.slow
def test_a_pdf_passes_only_if_every_table_was_read(bundle, tmp_path, pages, verdict):
    (tmp_path / "paper.pdf").write_bytes(pdf_of(*pages))
    assert check_claims(tmp_path / "paper.pdf", bundle).verdict == verdict


def test_cells_no_further_apart_than_words_are_told_apart():
    assert grids(made("tight.pdf")) == [
        "|Liver|Liver|Spleen|Spleen / Model|AUROC|Macro F1|AUROC|Macro F1"
        " / ResNet 50|64.9|41.9|55.5|44.4 / LLaVA-Rad|61.6|43.3|66.6|33.3",
        "Data|Model|Dice|Acc. / NIH|A|0.14 (0.02)|0.16 (0.02) / NIH|B|0.66 (0.02)|0.33 (0.02)"
        " / NIH|C|0.72 (0.02)|0.34 (0.02)",
    ]
    assert [table.caption for table in made("tight.pdf").tables] == ["Table 1: Above.", "Table 2: Below."]
    assert not made("tight.pdf").unread


TABULAR = r"\begin{tabular}{ll} Model & Dice \\ a & 0.%d \end{tabular}"
DOCUMENT = r"\documentclass{article} \begin{document} %s \end{document}"


def test_nothing_is_read_outside_the_manuscripts_folder(read, tmp_path):
    read("secret.tex", TABULAR % 9)
    read("paper/part.tex", TABULAR % 1)
    (tmp_path / "paper/link.tex").symlink_to(tmp_path / "secret.tex")
    (tmp_path / "paper/up").symlink_to(tmp_path)
    ways = ["../secret", (tmp_path / "secret").as_posix(), "link", "up/secret", "x/../../secret"]
    printed = read("paper/main.tex", DOCUMENT % "\n".join(rf"\input{{{name}}}" for name in ["part", *ways]))
    assert grids(printed) == grids(read_printed(tmp_path / "paper")) == ["Model|Dice / a|0.1"]
    assert ["not in the manuscript's folder" in each.cause for each in printed.unread] == [True] * len(ways)


def test_a_source_archive_gives_only_what_its_paper_includes(read):
    files = {"main.tex": DOCUMENT % r"\input{tables/new}", "tables/new.tex": TABULAR % 1, "old.tex": TABULAR % 9}
    printed = read("2501.00001", archive_of({name: text.encode() for name, text in files.items()}))
    assert (grids(printed), printed.unread) == (["Model|Dice / a|0.1"], [])
    assert printed.tables[0].place == "line 1 of tables/new.tex"
    assert grids(read("one-file.gz", gzip.compress((DOCUMENT % (TABULAR % 2)).encode()))) == ["Model|Dice / a|0.2"]


def test_pasted_text_is_read_unless_a_cell_could_be_in_either_column(read):
    printed = read("a.txt", "Model Dice HD95 (mm)\nLlama 3 0.71 ± 0.01 12.5\nNet B 0.72 (0.70, 0.74) 9.1\n")
    assert grids(printed) == ["Model|Dice|HD95 (mm) / Llama 3|0.71 ± 0.01|12.5 / Net B|0.72 (0.70, 0.74)|9.1"]
    printed = read("b.txt", "Model Dice IoU\nA 0.71 0.61\nB 0.62\n")
    assert not printed.tables and "cannot be matched with headings" in printed.unread[0].cause


@pytest.mark.parametrize(
    ("rest", "is_unread"),
    [
        *((row, True) for row in ("b 0.76↑", "b 12.5 mm", "b 46/60", "b 76 ✓", "b with a very long name 0.76")),
        ("\nModel IoU\na 0.61a\nb 0.62b", True),
        ("Note: on 30 items\n\n3.1 Results\nThe score of 0.50 is the lowest that we have\nseen so far.", False),
    ],
)
def test_no_pasted_row_is_passed_over_as_prose(read, rest, is_unread):
    assert bool(read("a.txt", f"Model Dice\na 0.50\n{rest}\n").unread) == is_unread


@pytest.mark.parametrize(
    "hidden",
    [
        r"\begin{center} \captionof{table}{More.} \includegraphics{a} \end{center}",
        r"\begin{table} \caption{More.} \begin{tabular}{c} \includegraphics{a} \end{tabular} \end{table}",
        rf"\begin{{table}} \caption{{One.}} {TABULAR % 2} \caption{{Two.}} \includegraphics{{a}} \end{{table}}",
    ],
)
def test_latex_does_not_pass_over_a_picture_of_a_table(read, hidden):
    assert read("a.tex", TABULAR % 1 + hidden).unread


@pytest.mark.parametrize(
    ("first", "value", "printed"),
    [
        ("<p><r><drawing/></r></p>", "<r><t>0.76 ± 0.01</t></r>", "|0.76 ± 0.01"),
        ("<tbl><tr><tc><p><r><t>b</t></r></p></tc></tr></tbl>", "<r><t>0.76</t></r>", "b|0.76"),
        ("", "<r><t>0.76</t></r><d><e><r><t>2</t></r></e></d>", "|0.76(2)"),
        ("", "<f><num><r><t>46</t></r></num><den><r><t>60</t></r></den></f>", "|46/60"),
    ],
)
def test_a_word_table_may_hold_a_drawing_a_table_or_an_equation(read, first, value, printed):
    body = f"<body><tbl><tr><tc>{first}</tc><tc><p>{value}</p></tc></tr></tbl></body>"
    assert grids(read("a.docx", word_of(body))) == [printed]


def test_a_word_file_is_read_with_its_tracked_changes_accepted(read):
    cell = "<tc><p><r><t>0.7</t></r><del><r><t>1</t></r></del><ins><r><t>2</t></r></ins></p></tc>"
    body = f"<d><tbl><tr>{cell}{cell}</tr><tr><trPr><del/></trPr>{cell}</tr></tbl></d>"
    assert grids(read("a.docx", word_of(body))) == ["0.72|0.72"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", pdf_of(RIGHT)[:400], "damaged or cut short"),
        ("a.pdf", pdf_of(*[b""] * 501), "limit of 500 pages"),
        ("a.pdf", pdf_of(drawn("x" * 50_001)), "over 50,000 characters"),
        ("a.docx", word_of("<d>")[:60], "damaged or cut short"),
        ("a.docx", word_of('<!DOCTYPE d [<!ENTITY a "b">]><d>&a;</d>'), "declares XML entities"),
        ("a.docx", word_of("<d>" * 200), "limit of 100 levels"),
        ("a.html", "<table>" + "<tr><td colspan=1000 rowspan=0>1" * 1001 + "</table>", "limit of 1,000,000 cells"),
        ("a.html", "<table><tr><td>1", "ends inside a table"),
        ("a.tex", r"\input{a}", "includes itself"),
        ("a.tgz", archive_of(dict.fromkeys(["a.tex", "b.tex"], DOCUMENT.encode())), "several LaTeX documents"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
@pytest.mark.slow
def test_a_bad_manuscript_is_refused_with_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)
