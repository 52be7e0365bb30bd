"""The readers of printed tables, and of the numbers in their cells."""

import re

import pytest

from counterproof.formats.errors import InputError
from counterproof.verification.claims.printed.numbers import readings
from counterproof.verification.claims.printed.reading import read_printed


def tables_in(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_printed(tmp_path / name).tables


def texts(table):
    return [[cell.text for cell in row] for row in table.rows]


@pytest.mark.parametrize(
    ("cell", "numbers"),
    [
        ("0.694 [0.678, 0.710]", "0.694 0.678 0.710"),
        (".694 (.678–.710)", "0.694 0.678 0.710"),
        ("0.694 [0.678,0.710]", "0.694 0.678 0.710"),
        ("0,694 [0,678; 0,710]", "0.694 0.678 0.710"),
        ("0,694 [0,678, 0,710]", "0.694 0.678 0.710"),
        ("69,4 (67,8-71,0)", "69.4 67.8 71.0"),
        ("69.4 (67.8--71.0)", "69.4 67.8 71.0"),
        ("69.4% (95% CI 67.8 to 71.0)", "69.4 67.8 71.0"),
        ("69 (67,71)", "69 67 71"),
        ("-0.08 (-0.12-0.05)", "-0.08 -0.12 0.05"),
        ("-0.08 (-0.12--0.05)", "-0.08 -0.12 -0.05"),
        ("−0.08 (−0.12–−0.05)", "-0.08 -0.12 -0.05"),
        ("2.0e-05 [1.2e-05-3.4e-05]", "0.000020 0.000012 0.000034"),
        ("1.2×10^{-3}", "0.0012"),
        ("1.2 × 10⁻³", "0.0012"),
        ("0.69^{2}", "0.69"),
        ("0.69²", "0.69"),
        ("0·69**", "0.69"),
        ("０．６９（０．６７－０．７１）", "0.69 0.67 0.71"),
        ("1,234.5 [1,200.1, 1,300.2]", "1234.5 1200.1 1300.2"),
        ("3\u202f998", "3998"),
        ("-0.08 (-0.12 -0.05)", "-0.08 None"),
        ("0.69 ± 0.02", "0.69 0.02"),
        ("0.69 (0.02)", "0.69 0.02"),
        ("0.925(07)", "0.925 0.007"),
        ("0.925 (7)", "0.925 None"),
        ("0.69 ± 7%", "0.69 None"),
    ],
)
def test_a_cell_has_one_reading(cell, numbers):
    assert {" ".join(str(part.value) for part in reading) for reading in readings(cell).values()} == {numbers}


@pytest.mark.parametrize("cell", ["0.69 0.70", "7B", "1e99999", "0.6.9", "٠.٦"])
def test_what_is_not_plainly_a_number_is_not_read(cell):
    assert readings(cell) == {}


def test_a_manuscript_gives_only_the_tables_that_it_prints(tmp_path):
    (table,) = tables_in(
        tmp_path,
        "paper.tex",
        r"""\newcommand{\ours}{Net\xspace} \def\best#1{\textbf{#1}}
        \iffalse \begin{tabular}{ll} old & 1 \end{tabular} \fi
        \begin{comment} \begin{tabular}{ll} old & 2 \end{tabular} \end{comment}
        \begin{table*}[t] \resizebox{\linewidth}{!}{%
        \begin{tabular*}{\textwidth}{@{\extracolsep{\fill}}l*{2}{S[table-format=1.3]}} \toprule
        \multirow{2}{*}{Model} & \multicolumn{2}{c}{$\mu$-F$_1$ (\%)} \\ \cmidrule(lr){2-3}
         & \begin{tabular}[c]{@{}c@{}}a\\b\end{tabular} & \thead{$\Delta$ $\uparrow$} \\[2pt] \midrule
        % gone & 1 & 2 \\
        \rowcolor{gray!10} \ours~\cite[p.~2]{x20} & \best{3{,}998}\tnote{1} & \makecell[r]{\phantom{0}1.5\\ [1--2]} \\
        \bottomrule \end{tabular*}} \caption{Main.} \end{table*} \end{document}
        \begin{tabular}{ll} late & 3 \end{tabular}""",
    )
    assert texts(table) == [
        ["Model", "μ-F1 (%)", "μ-F1 (%)"],
        ["Model", "a b", "Δ ↑"],
        ["Net", "3,998^{1}", "1.5 [1–2]"],
    ]
    assert (table.caption.strip(), table.rows[2][1].line) == ("Main.", 9)


def tabular(value):
    return rf"\begin{{tabular}}{{ll}} a & {value} \end{{tabular}}"


@pytest.mark.parametrize(
    ("source", "printed"),
    [
        (r"<1> \iffalse \iftoggle{a}{b}{c} <2> \end{document} \fi <3>", "13"),
        (r"<1> \let\ifold\iffalse <2> \ifold <3> \fi", "12"),
        (r"\newif\ifold \ifold <1> \else <2> \fi \oldtrue \ifold <3> \else <4> \fi", "23"),
        (r"\if0 <1> \fi \iftrue <2> \ifx\a\b \else \fi \else <3> \fi", "2"),
        (r"\newif\ifold \IfFileExists{a}{\oldtrue}{\oldfalse} \ifold <1> \else <2> \fi", "12"),
        (r"\ifx\ifold\undefined \newif\ifold \fi \ifold <1> \fi \end{document} <2>", "1"),
        (r"<1> \ifshort \end{document} \fi <2> \iftoggle{a}{\endinput}{} <3> \end{document} <4>", "123"),
        (r"\verb|\end{document}| \href{a%20b}{c} <1> \end{document} <2>", "1"),
        ("\\newcommand{\\x}% a remark\n{7}" + tabular(r"\x"), "7"),
        ("\\newcommand{\\x}[1]%\n{#1}" + tabular("\\x%\n{7}"), "7"),
    ],
)
def test_latex_is_read_as_tex_would_print_it(tmp_path, source, printed):
    tables = tables_in(tmp_path, "t.tex", re.sub("<(.)>", lambda match: tabular(match[1]), source))
    assert "".join(table.rows[0][1].text for table in tables) == printed


@pytest.mark.parametrize(
    ("source", "captions"),
    [
        (r"<table \caption{A} T \caption{B} T table>", ["A", "B"]),
        (r"<table T \caption{A} T \caption{B} \vskip -2mm table>", ["A", "B"]),
        (r"<table \caption{A} T T \caption*{Note.} table>", ["A Note."] * 2),
        (r"<table <minipage{4cm} \caption{A} T minipage> <minipage{4cm} T \caption{B} minipage> table>", ["A", "B"]),
        (r"<table <subtable[t]{4cm} \caption{A} T subtable> \subfloat[B]{T} \caption{C} table>", ["C. A", "C. B"]),
        (r"<figure <center \includegraphics{a} \caption{A} center> \captionof{table}{B} T figure>", ["B"]),
        (r"<table \caption{A} T <tablenotes[para] \item Medians. tablenotes> table> T Words.", ["A. Medians.", ""]),
        (r"<center \captionof{table}{A} T center> T", ["A", ""]),
    ],
)
def test_each_latex_table_has_its_own_caption_and_notes(tmp_path, source, captions):
    source = re.sub(r"(\w+)>", r"\\end{\1}", re.sub(r"<(\w+)", r"\\begin{\1}", source)).replace("T", tabular(1))
    assert [table.caption for table in tables_in(tmp_path, "t.tex", source)] == captions


def test_a_longtable_has_one_header(tmp_path):
    source = r"""\begin{longtable}{ll} \caption{C} \\ M & F \\ \endfirsthead M & F \\ \endhead
        \multicolumn{2}{r}{continued} \\ \endfoot \endlastfoot a & 1 \\ \end{longtable}"""
    assert texts(tables_in(tmp_path, "t.tex", source)[0]) == [["M", "F"], ["a", "1"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", 'Modèle,F1\na,"0.5 [0.4, 0.6]"\n'),
        ("t.csv", "Modèle,F1\na,0.5 [0.4, 0.6]\n"),
        ("t.csv", "\ufeffsep=;\r\nModèle;F1\r\n;\r\na;0.5 [0.4, 0.6]\r\n"),
        ("t.csv", "Modèle;F1\ra;0.5 [0.4, 0.6]"),
        ("t.txt", "Modèle\tF1\na\t0.5\n[0.4, 0.6]\n".encode("utf-16")),
        ("t.txt", "Modèle & F1 \\\\\na & $0.5\\,[0.4, 0.6]$ \\\\\n"),
        ("t.md", "Modèle | $F_1$\n:--|--:\n[`a`](https://example.org) | **0.5**<br>[0.4,&nbsp;0.6]\n"),
        ("t.md", "<!--\n|x|y|\n|-|-|\n-->\n| Modèle | F1 |\n|---|---|\n| _a_ | 0.5 \\[0.4, 0.6\\] |"),
    ],
)
def test_every_format_gives_the_same_grid(tmp_path, name, content):
    assert [texts(t) for t in tables_in(tmp_path, name, content)] == [[["Modèle", "F1"], ["a", "0.5 [0.4, 0.6]"]]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "holds no table"),
        ("t.csv", "Model,F1\na,0,5\n", "line 2: has 3 cells"),
        ("t.csv", 'Model,F1\na,"0.5\n', "line 2: is not valid CSV"),
        ("t.md", "|a|b|\n|-|-|\n|1|2|3|", "line 3: has 3 cells"),
        ("t.tex", "\n\\begin{tabular}{ll} a & 1", "line 2: this table never ends"),
        ("t.tex", "a & \\textbf{5%} \\\\\n b & 2", "line 1: a brace is never closed"),
        ("t.tex", r"a & 1 \iffalse b & 2", "line 1: no .fi ends this"),
        ("t.tex", r"\multicolumn{99999999}{c}{a} & b", "Write a whole number"),
        ("t.tex", r"\def\a{" + r"\a" * 50 + r"} \a & b", "expands without end"),
        ("t.tex", r"\def\a#1{" + "#1" * 20_000 + "}" + r"\a{}" * 5_000 + " & b", "expands without end"),
        ("t.tex", "a & " + "^{" * 1500 + "}" * 1500, "nested too deeply"),
        ("t.json", '[{"a": 1, "a": 2}]', "record 1: repeats a key"),
        ("t.json", '[{"a": 1},\n]', "line 1, column 10: .*a comma with nothing after it"),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.slow
def test_bad_input_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        tables_in(tmp_path, name, content)


@pytest.mark.parametrize("piece", ["[", "(1", "$", "<sup>", "1 ", "-", "\\toprule["])
@pytest.mark.slow
def test_a_long_run_of_one_thing_is_no_number(tmp_path, piece):
    for name, content in [("t.md", "|a|b|\n|-|-|\n|c|{}|"), ("t.tex", "a & {}"), ("t.tsv", "a\tb\nc\t{}")]:
        assert not readings(tables_in(tmp_path, name, content.format(piece * 5000))[0].rows[-1][-1].text)
