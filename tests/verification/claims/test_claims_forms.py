"""Tables as people print them, against a real replay. Each expected figure is computed here from the raw scores."""

import random
import re
import shlex
import statistics
from collections import Counter

import pytest
from support import SHARED_DATA, needs_shared_data

from counterproof.publishing.evaluate import evaluate
from counterproof.verification.claims.check import check_claims, check_tables, replay
from counterproof.verification.claims.printed.reading import read_printed

MODELS = {"A": "R2Gen", "B": "MedGemma-4B", "C": "LLaVA-Rad"}
RNG = random.Random(3)
SCORES = {
    (letter, metric): [round(RNG.gauss(centre + step * at, spread), 3) for _ in range(40)]
    for at, letter in enumerate(MODELS)
    for metric, centre, step, spread in (("dice", 0.62, 0.07, 0.07), ("hd95", 17, -2, 3))
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    rows = [
        f"{model},i{n},p{n // 2},{SCORES[letter, 'dice'][n]},{SCORES[letter, 'hd95'][n]}"
        for letter, model in MODELS.items()
        for n in range(40)
    ]
    (folder / "scores.csv").write_text("\n".join(["model,item,source,dice,hd95", *rows]))
    options = {"lower_is_better": ["hd95"], "iterations": 200, "interval": "percentile"}
    evaluate(folder / "scores.csv", output=folder / "bundle", **options)
    return folder / "bundle"


@pytest.fixture(scope="module")
def studies(bundle):
    return replay(bundle, None, None).studies


def figures(letter, studies):
    dice, distances = SCORES[letter, "dice"], SCORES[letter, "hd95"]
    cell = next(v for k, v in studies[0].cells.items() if (k.model, k.endpoint) == (MODELS[letter], "dice"))
    mean, sd = statistics.fmean(dice), statistics.stdev(dice)
    q1, median, q3 = statistics.quantiles(dice, method="inclusive")
    reach = statistics.NormalDist().inv_cdf(0.95) * sd / 40**0.5
    shares = {"d": mean, "sd": sd, "psd": statistics.pstdev(dice), "se": sd / 40**0.5, "q1": q1, "md": median, "q3": q3}
    shares |= {"lo": cell.lower, "hi": cell.upper, "hw": (cell.upper - cell.lower) / 2, "l90": mean - reach}
    shares |= {"h90": mean + reach, "dn": mean - cell.lower, "up": cell.upper - mean, "o": mean - 0.1, "w": sd / 3}
    shares |= {"min": min(dice), "max": max(dice)}
    texts = {name: f"{value:.4f}" for name, value in shares.items()}
    texts |= {name.upper(): f"{100 * value:.2f}" for name, value in shares.items()}
    texts |= {"h": f"{statistics.fmean(distances):.2f}", "hsd": f"{statistics.stdev(distances):.2f}"}
    gain = mean - statistics.fmean(SCORES["A", "dice"])
    texts |= {"g": f"{gain:+.4f}", "G": f"{100 * gain:+.2f}", "rel": f"{gain / (mean - gain):+.2%}"}
    texts |= {"ng": f"{-gain:+.4f}"}
    return texts | {"m": MODELS[letter], "r": f"{mean:.3f}", "ulp": f"{1e4 * sd:04.0f}", "x": f"{distances[0]:.2f}"}


@pytest.fixture
def check(tmp_path, studies):
    """Each of a table's rows that has a <field> is printed once for each model. A ! marks the figure to be spoiled."""

    def run(*tables, spoil=False, **options):
        text = ""
        for table in tables:
            caption, _, rows = table.rpartition(" :: ")
            lines = []
            for row in rows.split(" // "):
                letters, _, row = row.rpartition("@")
                for letter in letters or (MODELS if re.search(r"<\w+!?>", row) else " "):
                    lines.append(filled(row, letter, studies, spoil and letter == "C"))
            body = "".join(line.replace("|", " & ").replace("%", r"\%") + " \\\\\n" for line in lines)
            caption = caption.replace("%", r"\%") or "Results."
            text += (
                f"\\begin{{table}}\\caption{{{caption}}}\\begin{{tabular}}{{l}}\n{body}\\end{{tabular}}\\end{{table}}\n"
            )
        (tmp_path / "t.tex").write_text(text, encoding="utf-8")
        findings, notes = check_tables(read_printed(tmp_path / "t.tex").tables, studies, **options)
        counts = Counter(finding.status for finding in findings)
        said = "\n".join([*notes, *(finding.cause for finding in findings)])
        return (counts["passed"], counts["failed"], counts["not_checked"]), said

    return run


def filled(row, letter, studies, spoil):
    def figure(match):
        text = figures(letter, studies)[match[1]]
        return text[:-2] + str((int(text[-2]) + 5) % 10) + text[-1] if spoil and match[2] else text

    return re.sub(r"<(\w+)(!?)>", figure, row)


@pytest.mark.parametrize(
    ("table", "passed", "said"),
    [
        ("Model|DSC (%)|95% HD [mm] // <m>|<D>|<h!>", 6, ""),
        ("Approach|Test Dice score|Mean HD95 // <m>|<d!>|<h> px", 6, ""),
        ("Model|Dice|HD95 // ||(mm) // <m>|<d>|<h!>", 6, ""),
        (r"Model|Dice // <m>|$\sim$<d!>", 3, ""),
        ("Model|Dice // <m>|<r!>000", 3, "read to 3 decimals"),
        ("Model|Dice // <m>|$<D>_{<LO>}^{<HI!>}$", 9, "the bundle's 95% interval"),
        ("Model|Dice // <m>|$<D>^{+<UP!>}_{-<DN>}$", 9, "the bundle's 95% interval"),
        ("Model|Dice // <m>|<d>(<ulp!>)", 6, "sample standard deviation over items"),
        ("Model|Dice|HD95 // C@<m>|<d> ± <sd>|<h> ± <hsd!>", 4, "sample standard deviation"),
        ("Model|Dice (mean ± SD) // <m>|<D> ± <PSD!>%", 6, "population standard deviation"),
        (r"Model|Dice // <m>|$<d>_{\pm <se!>}$", 6, "standard error by item"),
        ("Model|Dice // <m>|<D> +/- <HW!>", 6, "half-width of the bundle's"),
        ("Model|Dice (SD) // <m>|<d> (<sd!>)", 6, "standard deviation"),
        ("Model|Dice|SE // <m>|<d>|<se!>", 6, "standard error"),
        ("Model|Dice|Std // <m>|<d>|<sd!>", 6, ""),
        ("Model|Dice|HD95 // <m>|<d> ± <sd!>|<h> ± <hsd> mm", 12, ""),
        ("Model|Dice (90% CI) // <m>|<d> (<l90>, <h90!>)", 9, "90% normal interval"),
        ("Model|Dice // <m>|<D> (95% CI: <LO!> to <HI>)", 9, ""),
        ("Model|Dice, median (IQR) // <m>|<md> (<q1!>-<q3>)", 9, "quartiles"),
        ("Values are medians [IQR]. :: Model|Dice // <m>|<md!> [<q1>, <q3>]", 9, "quartiles"),
        ("Median Dice and HD95 per model. :: Model|Dice // <m>|<md!>", 3, ""),
        ("Results (median). :: Model|Dice // <m>|<md!>", 3, ""),
        ("Median Dice and mean HD95. :: Model|Dice|HD95 // <m>|<md!>|<h>", 6, ""),
        ("Values are means. Dice is given as median. :: Model|Dice|HD95 // <m>|<md>|<h!>", 6, ""),
        ("Mean and median Dice. :: Model|Dice|Median Dice // <m>|<d!>|<md>", 6, ""),
        ("Results. Median age was 61. :: Model|LR|Dice // <m>|0.001|<d!>", 3, ""),
        ("Ranges are in parentheses. :: Model|Dice // <m>|<d> (<min>, <max!>)", 9, "the range over items"),
        ("Dice scores of each method. :: Model|Mean // <m>|<d!>", 3, ""),
        ("Model|Dice // A@<m> (CVPR'20)|<d> // B@MedGemma|<d> // C@<m> 7B|<d!>", 3, "'MedGemma' was taken"),
        ("Model|Dice // AB@<m> (zero-shot)|<d> // C@Ours (<m>)|<d!>", 3, ""),
        ("Phase|Model|Dice // AB@A+P|<m>|<d> // C@A+P|Ours|<d!>", 3, "'Ours' was taken to be the model LLaVA-Rad"),
        ("Dataset|Model|Dice // Kvasir|<m>|<d!>", 3, "'Kvasir' was taken"),
        ("Results on Kvasir-SEG. :: Model|Dice // <m>|<d!>", 3, "'Kvasir-SEG' was taken"),
        ("Model|Dice on Kvasir|HD95 (TN3K) // <m>|<d!>|<h>", 6, "'TN3K' was taken"),
        (r"Model|Dice ($\times 10^{-2}$) // AC@<m> (78.5M)|<D!> (best) // B@<m> (2025)|<D>", 3, ""),
        ("Metric|Dice (R2Gen)|LLaVA-Rad Dice // C@Mean|-|<d!>", 1, ""),
        ("Overlap|Dice|Distance|HD95 // <m>|<d>|<m>|<h!>", 6, ""),
        ("Model|Best Dice|Avg. HD95 // <m>|<d!>|<h>", 6, ""),
        ("Model|Dice // AC@<m>|<d!> // B@<m>-Instruct|<d>", 3, "'MedGemma-4B-Instruct' was taken"),
        (r"Model|GFLOPs|Type|Input|Extra data|Dice // <m>|12.5|3D|$224^2$|\ding{55}|<d!>", 3, ""),
        (r"Model|Learning rate|Epochs|Dice // <m>|$2\times10^{-4}$|30|<d!> // $^{*}p<0.05$, $^{**}p<0.01$", 3, ""),
        ("Gains over R2Gen are in brackets. :: Model|Dice // A@<m>|<D> // BC@<m>|<D> (<G!>)", 5, ""),
        (r"Model|Dice|$\Delta$ // A@<m>|<d>|Ref. // BC@<m>|<d>|<g!>", 5, ""),
        (r"Model|Dice|$\Delta$ vs. R2Gen|HD95|$\Delta$ vs. R2Gen // C@<m>|<d>|<g!>|<h>|-", 3, ""),
    ],
)
@pytest.mark.slow
def test_a_form_passes_and_fails_with_one_number_wrong(check, table, passed, said):
    counts, words = check(table)
    assert counts == (passed, 0, 0) and said in words, words
    counts, words = check(table, spoil=True)
    assert counts == (passed - 1, 1, 0), words


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (["Results on TN3K. :: Model|Dice // <m>|<d!>", "Results on DDTI. :: Model|Dice // <m>|<o>"], (3, 0, 3)),
        (["Model|Dice // <m>|<d!>", "With less data. :: Model|Dice // <m>|<o>"], (3, 0, 3)),
        (["Data set|Model|Dice // Kvasir|<m>|<d!> // ClinicDB|<m>|<o>"], (3, 0, 3)),
        (["Model|Dice // Kvasir // <m>|<d!> // ClinicDB // <m>|<o>"], (3, 0, 3)),
        (["|TN3K|DDTI // Model|Dice|Dice // <m>|<d!>|<o>"], (3, 0, 3)),
        (["Dice on two datasets. :: Model|TN3K|DDTI // <m>|<d!>|<o>"], (3, 0, 3)),
        (["Model|TN3K Dice|DDTI Dice // <m>|<d!>|<o>"], (3, 0, 3)),
        (["Model|HD95 (px)|HD95 (mm) // <m>|<h!>|<x>"], (3, 0, 3)),
        (["Model|Dice (ISIC 2017)|Dice (ISIC 2018) // <m>|<d!>|<o>"], (3, 0, 3)),
        (["Dice is reported as median. :: Model|Dice|HD95 // <m>|<md!>|<h>"], (3, 0, 3)),
        (["Median Dice of each model. :: Model|Dice|HD95 // <m>|<md!>|<h>"], (3, 0, 3)),
        (["Model|Dice|LR- // <m>|<d!>|0.23"], (3, 0, 3)),
        (["Dice of each model. :: Model|Mean // <m>|<d!> // Dropout|0.51"], (3, 0, 1)),
        (["Model|Dice // <m>|<d!> (+1.20)"], (3, 0, 3)),
        (["Model|Dice // <m>|<d!> ± <w>"], (3, 0, 3)),
        (["Mean ± SD over five folds. :: Model|Dice // <m>|<d!> ± <sd>"], (3, 0, 3)),
        (["Mean ± 2 SE. :: Model|Dice // <m>|<d!> ± <se>"], (3, 0, 3)),
        (["Mean ± variance. :: Model|Dice // <m>|<d!> ± <sd>"], (3, 0, 3)),
        (["With 90% confidence intervals. :: Model|Dice (± CI) // <m>|<d!> ± <hw>"], (3, 0, 3)),
        (["Model|Dice ± SD // <m>|<d!> ± <se>"], (3, 0, 3)),
        (["Model|Dice (90% CI) // <m>|<d!> (<lo>, <hi>)"], (3, 0, 6)),
    ],
)
def test_what_the_bundle_cannot_give_is_neither_passed_nor_accused(check, tables, expected):
    counts, words = check(*tables)
    assert counts == expected, words
    assert check(*tables, spoil=True)[0] == (expected[0] - 1, 1, expected[2])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Model|Dice // C@<m> (7B)|<d> // C@<m> (13B)|<o>", (0, 0, 2)),
        ("Model|Dice // C@<m>|<d> // C@<m> (13B)|<o>", (1, 0, 1)),
        ("Model|Dice // C@<m> (zero-shot)|<o> // C@<m> (fine-tuned)|<d>", (0, 0, 2)),
        ("Model|Dice // B@MedGemma (27B)|<d>", (0, 0, 1)),
        (r"Model|Dice // C@<m>|<o> // C@<m>$^\dagger$|<d>", (0, 0, 2)),
        (r"Model|Dice // C@<m>|<d> // C@<m>$^\dagger$|<d>", (2, 0, 0)),
        ("Model|Dice // A@R$^2$Gen|<d>", (1, 0, 0)),
        ("Model|Params|Dice // C@<m>|7B|<d> // C@<m>|13B|<o>", (0, 0, 2)),
        ("Model|Dice // A@<m>|<d> // C@Ours|<d>", (1, 0, 1)),
        ("Model|Dice // AB@<m>|<d> // C@U-Net|<o> // C@Ours|<d>", (2, 0, 2)),
        ("Model|Dice // <m>|<d> // C@Ours|<d>", (3, 0, 1)),
        ("|TN3K|DDTI // Model|Dice|Dice // <m>|<d>|<d>", (0, 0, 6)),
        ("Model|Dice (liver)|Dice (ET)|ASSD // <m>|<d>|<d>|<d>", (0, 0, 9)),
        ("Model|Dice // <m>|<o> (val)", (0, 0, 3)),
        ("Model|Dice (scores)|Dice (DDTI) // <m>|<d>|<d>", (3, 0, 3)),
        ("Model|Val Dice // <m>|<d>", (0, 0, 3)),
        ("Model|Dice // <m>|<r>0", (0, 0, 3)),
        ("Model|Dice // <m>|<o>", (0, 3, 0)),
        (r"Model|Dice|HD95|$\Delta$ vs. R2Gen // C@<m>|<d>|<h>|<g>", (2, 0, 1)),
        (r"Model|Dice|Recall|$\Delta$ vs. R2Gen // C@<m>|<d>|<o>|<g>", (1, 0, 2)),
        ("Model|Dice // A@<m>|<d> // C@<m>|<d> (<g>)", (2, 0, 1)),
        ("Gains over R2Gen or the row above. :: Model|Dice // C@<m>|<d> (<g>)", (1, 0, 1)),
        ("Gains over R2Gen. :: Model|Dice // B@<m>|<D> (<rel>) // C@<m>|<D> (<rel>)", (2, 0, 2)),
        ("Gains over R2Gen. :: Model|Dice // C@<m>|<d> (<ng>)", (1, 0, 1)),
        ("Model|Dice|FPS // C@<m>|<d>|31.5", (1, 0, 1)),
        ("Model|Dice // B@<m>|<r> ± 0.01 // C@<m>|<r> ± 0.03", (2, 0, 2)),
    ],
)
def test_a_value_that_fits_settles_no_name(check, table, expected):
    counts, words = check(table)
    assert counts == expected, words


@pytest.mark.parametrize(
    "table",
    [
        "Results on DDTI. :: Model|Dice // <m>|<o>",
        "In the external cohort. :: Model|Dice // <m>|<o>",
        "Dataset|Model|Dice // DDTI|<m>|<o>",
        "|DDTI // Model|Dice // <m>|<o>",
        "Model|HD95 (mm) // <m>|<x>",
        "Model|HD95 // <m>|<x> mm",
    ],
)
def test_a_table_about_other_data_is_incomplete_until_its_option_says_otherwise(check, table, tmp_path, bundle):
    counts, words = check(table)
    assert counts == (0, 0, 3), words
    assert check_claims(tmp_path / "t.tex", bundle).verdict == "INCOMPLETE"
    setting = shlex.split(re.findall(r"add --column (.*)\.", words)[0])
    assert check(table, columns=setting)[0] == (0, 3, 0)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Demographics. :: |Train|Test // Patients|800|20 // Age|61.2 ± 9.1|60.3 // Men|400 (50)|9 (45)", (1, 0, 0)),
        ("Demographics. :: |Train (n=800)|Test (n=20) // Age|61.2|60.3 // Images|900|40", (2, 0, 0)),
        ("Dataset statistics. :: Split|Patients|Images // Train|800|900 // Test|20|40", (2, 0, 0)),
        ("Dataset statistics. :: Split|Patients|Images // Train|800|900 // Test|21|40", (1, 1, 0)),
        ("Dataset statistics. :: Split|Patients|Images // Train|800|900 // Test|40|40", (1, 1, 0)),
        ("Dataset statistics. :: Split|Patients|Images // Train|800|900 // Test|20|41", (1, 0, 1)),
        ("Dataset statistics. :: Split|Patients|Images // Validation|20|40 // Test|25|50", (0, 0, 2)),
        ("Demographics. :: |Train (n=20)|Test (n=25) // Age|61.2|60.3", (0, 0, 1)),
        ("Demographics. :: |Test // Patients|25 // Age|40", (0, 0, 2)),
        ("Demographics. :: |Test // Images|40 // Patients|20 // Excluded| // Patients|5", (2, 0, 1)),
        ("Demographics. :: |Test // Images|40 // Patients (%)|100", (1, 0, 1)),
        ("Patient characteristics. :: |Train|Test // Patients|800|25", (0, 0, 2)),
        ("Patient characteristics. :: Group|Patients|Yield // Men|20|0.71", (0, 0, 1)),
        ("Patient characteristics. :: Group|Patients|Sensitivity // Men|20|71", (0, 0, 2)),
        ("By site. :: Group|Patients // Men|20", (0, 0, 1)),
    ],
)
def test_a_table_of_the_patients_has_its_counts_checked_and_the_rest_set_aside(check, table, expected):
    (passed, *others), words = check(table, "Model|Dice // <m>|<d>")
    assert (passed - 3, *others) == expected, words


@pytest.fixture(scope="module")
def shares(tmp_path_factory):
    """Of 400 items, a gets 300 right, b 302 and c 305."""
    folder, rights = tmp_path_factory.mktemp("shares"), {"a": 300, "b": 302, "c": 305}
    rows = [f"{model},i{n},{int(n < right)}" for model, right in rights.items() for n in range(400)]
    (folder / "s.csv").write_text("\n".join(["model,item,accuracy", *rows]))
    evaluate(folder / "s.csv", output=folder / "b", iterations=20)
    return folder / "b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Model|Accuracy\nb|302/400", (1, 0, 0)),
        ("Model|Accuracy\nb|320/400", (0, 1, 0)),
        ("Model|Accuracy\nb|75.5% (320/400)", (1, 1, 0)),
        ("Model|Accuracy\nb|151/200", (0, 0, 1)),
        ("Model|Accuracy (%)|Δ vs. a\nb|75.5|+0.5", (2, 0, 0)),
        ("Model|Accuracy (%)|Δ vs. a\nb|75.5|+0.7", (1, 1, 0)),
        ("Model|Accuracy|Δ vs. b\nc|0.7625|0.008", (2, 0, 0)),
        ("Model|Accuracy|p\na|0.750|Reference\nb|0.755|0.012", (2, 1, 0)),
        ("Model|Accuracy|p\na|0.750|Reference\nb|0.755|0.012\n\nWe used McNemar's test.", (2, 0, 1)),
    ],
)
@pytest.mark.slow
def test_counts_small_differences_and_p_values(shares, tmp_path, text, expected):
    heading, _, rest = text.partition("\n")
    (tmp_path / "t.md").write_text(f"{heading}\n{'|'.join('-' * len(heading.split('|')))}\n{rest}\n", encoding="utf-8")
    assert counted(tmp_path / "t.md", shares) == expected


@pytest.mark.parametrize(
    ("caption", "said"),
    [
        ("P values after adjustment for multiple comparisons.", "the Holm-adjusted p-value"),
        ("P values are corrected for multiple testing.", "the Holm-adjusted p-value"),
        ("ns, not significant after Holm correction.", "the Holm-adjusted p-value"),
        ("P values have not been adjusted.", "the unadjusted p-value"),
        ("P values without Holm correction.", "the unadjusted p-value"),
        ("P values, with no formal adjustment for multiplicity.", "the unadjusted p-value"),
        ("Adjustment for multiple comparisons was not performed.", "the unadjusted p-value"),
        ("Results after adjusting the threshold.", "the unadjusted p-value"),
        ("P values of the signed-rank test.", "another test"),
    ],
)
def test_the_caption_says_which_p_value_is_printed(check, caption, said):
    assert said in check(f"{caption} :: Model|Dice|p // A@<m>|<d>|Reference // C@<m>|<d>|0.987")[1]


def test_a_difference_of_rounded_values_is_not_called_wrong(check):
    means = [statistics.fmean(SCORES[letter, "dice"]) for letter in MODELS]
    rows = [
        (name, f"{round(mean, digits) - round(means[0], digits):+.{digits}f}", f"{mean - means[0]:+.{digits}f}")
        for name, mean in zip(MODELS.values(), means, strict=True)
        for digits in range(2, 7)
    ]
    name, rounded, _ = next(row for row in rows if row[1] != row[2])
    counts, words = check(rf"Model|$\Delta$Dice vs. R2Gen // {name}|{rounded}")
    assert counts == (0, 0, 1) and "two rounded values" in words


def counted(path, bundle):
    data = next(check.data for check in check_claims(path, bundle).checks if check.name == "claims")
    return data["checked"] - data["wrong"], data["wrong"], data["not_checked"]


@pytest.mark.slow
def test_a_spread_over_seeds_is_told_from_one_over_items(tmp_path):
    rows, lines = ["model,run,item,dice"], []
    for letter, model in MODELS.items():
        runs = [SCORES[letter, "dice"][start::4] for start in range(4)]
        rows += [f"{model},{run},i{n},{value}" for run, values in enumerate(runs) for n, value in enumerate(values)]
        means = list(map(statistics.fmean, runs))
        lines.append(f"{model}\t{statistics.fmean(means):.4f} ± {statistics.stdev(means):.4f}\n")
    (tmp_path / "s.csv").write_text("\n".join(rows))
    evaluate(tmp_path / "s.csv", output=tmp_path / "b", iterations=20)
    for heading, last, expected in [
        ("Dice", lines[2], (6, 0, 0)),
        ("Dice (mean ± SD)", lines[2], (6, 0, 0)),
        ("Dice", lines[2].replace("± 0.0", "± 0.1"), (5, 1, 0)),
    ]:
        (tmp_path / "t.tsv").write_text("".join([f"Model\t{heading}\n", *lines[:2], last]), encoding="utf-8")
        assert counted(tmp_path / "t.tsv", tmp_path / "b") == expected


def test_a_wrong_bound_is_found_among_95_percent_bounds_that_are_not_the_bundles(check):
    reaches = {each: 1.959964 * statistics.stdev(SCORES[each, "dice"]) / 40**0.5 for each in MODELS}
    for shift, expected in [(0, (3, 0, 6)), (0.01, (3, 1, 5))]:
        rows = ["Model|Dice"]
        for letter, reach in reaches.items():
            mean = statistics.fmean(SCORES[letter, "dice"])
            rows.append(f"{letter}@<m>|$<d>_{{{mean - reach:.4f}}}^{{{mean + reach + shift * (letter == 'C'):.4f}}}$")
        counts, words = check(" // ".join(rows))
        assert counts == expected and "95% normal interval by item" in words, words


def test_a_90_percent_interval_is_that_of_the_bundles_own_resamples(check):
    np = pytest.importorskip("numpy")
    drawn, rows = np.random.default_rng(42).integers(0, 20, (200, 20)), []
    for letter in MODELS:
        by_patient = np.reshape(SCORES[letter, "dice"], (20, 2)).mean(axis=1)[sorted(range(20), key=str)]
        rows.append((letter, *np.percentile(by_patient[drawn].mean(axis=1), [5, 95])))
    for shift, expected in [(0, (9, 0, 0)), (0.0002, (8, 0, 1)), (0.02, (8, 1, 0))]:
        body = (f"{letter}@<m>|<d> [{low:.4f}, {high + shift * (letter == 'C'):.4f}]" for letter, low, high in rows)
        counts, words = check(" // ".join(["With 90% confidence intervals. :: Model|Dice", *body]))
        assert counts == expected, words


@needs_shared_data
@pytest.mark.slow
def test_a_published_table_with_classes_in_rows_passes_as_it_is(tmp_path):
    folder = SHARED_DATA / "published" / "ribeiro-ecg"
    labels = folder / "data" / "annotations"
    readers = {"cardio.": "cardiology_residents", "emerg.": "emergency_residents", "stud.": "medical_students"}
    files = {name: labels / f"{stem}.csv" for name, stem in readers.items()}
    evaluate(files, labels / "gold_standard.csv", by_position=True, iterations=2, output=tmp_path / "b")
    assert counted(folder / "outputs" / "tables" / "scores.csv", tmp_path / "b") == (72, 0, 24)
