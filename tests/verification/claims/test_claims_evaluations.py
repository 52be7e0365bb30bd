"""Tables about an evaluation: those that we write, and those that papers print."""

import random
import re
from collections import Counter
from dataclasses import replace

import pytest
from evaluation_tables import evaluated
from support import FORMATS, ROOT

from counterproof.formats.comparisons import Comparisons, Contrast, Pair, Rank
from counterproof.formats.errors import UsageError
from counterproof.formats.tables import CellKey, Estimate
from counterproof.publishing.evaluate import evaluate
from counterproof.publishing.exports import formatted
from counterproof.verification.claims.check import check_tables, replay
from counterproof.verification.claims.printed.reading import read_printed
from counterproof.verification.release_studies import ReplayedStudy
from counterproof.verification.releases import open_release

AWKWARD = [
    *(
        "lower",
        "upper",
        "p",
        "n",
        "1",
        "0.5",
        "20",
        "Mean",
        "AP",
        "Runs",
        "Rank",
        "a vs b",
        "a b",
        "A-B",
        "a--b",
        "<40",
    ),
    *(">40", "<b>|*a* [b](c)", r"[1]\input{x} 5% & $", "=1+1", "模型", "α", "Δ", "F1 (%)", "†", "estimate"),
]


def files_of(result, studies):
    for format_name in FORMATS:
        for view in ("estimates", "differences", "gaps", "ranks", "runs"):
            yield f"{view}.{format_name}", formatted(studies, format_name, view)
    yield "paper.csv", result.table("csv").encode()


def with_one_change(tables, finding, rng):
    """Return the table that holds the finding's number, with one of that number's first digits changed."""
    line, column = map(int, re.findall("[0-9]+", str(finding.place)))
    ((table, row),) = (
        (table, row) for table in tables for row in table.rows if row[column - 1 :] and row[column - 1].line == line
    )
    cell, old = row[column - 1], finding.printed
    at = rng.choice([at for at, letter in enumerate(old.partition("e")[0]) if letter.isdigit()][:4])
    new = "0.5" if old.startswith("<") else old[:at] + rng.choice("123456789".replace(old[at], "")) + old[at + 1 :]
    changed = replace(cell, text=re.sub(rf"(?<![0-9.]){re.escape(old)}(?![0-9.])", new, cell.text, count=1))
    return [replace(table, rows=[[changed if each is cell else each for each in row] for row in table.rows])]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["classification", "scores", "answers", "reports"])))
def test_every_table_that_we_write_passes_whole_and_fails_with_one_number_changed(tmp_path, seed, kind):
    rng = random.Random(seed)
    names = {part: rng.sample(AWKWARD, 2) for part in ("models", "groups", "conditions", "names")}
    metrics = {"classification": ["auroc", "brier"], "reports": ["bleu_4", "cider"]}.get(kind, [])
    result = evaluated(tmp_path, kind, runs=2, data_seed=seed, metrics=metrics, **names)
    studies = list(open_release(result.frozen.path).studies().tables())
    for name, content in files_of(result, studies):
        (tmp_path / name).write_bytes(content)
        tables, unread, *_ = read_printed(tmp_path / name)
        findings, _ = check_tables(tables, studies)
        assert not unread and [each for each in findings if each.status != "passed"][:3] == [], (name, names)
        if name.startswith(("estimates", "paper")):
            compared = {CellKey.from_json(each.replayed) for each in findings if each.replayed["part"] == "estimate"}
            assert compared >= {key for key, cell in studies[0].cells.items() if cell.estimate and not key.run}
        numbers = [each for each in findings if each.replayed["value"] is not None]
        for finding in {each.replayed["part"]: each for each in rng.sample(numbers, len(numbers))}.values():
            if name.endswith(("md", "tex")) or rng.random() < 0.25:
                changed, _ = check_tables(with_one_change(tables, finding, rng), studies)
                assert "failed" in {each.status for each in changed}, (name, finding)


def value(*numbers):
    return Estimate(*(*numbers, None, None)[:3], 200, 100)


def key(model, endpoint, class_name="", **more):
    return CellKey(model, endpoint, "", class_name, **more)


CELLS = {
    key("ours", "macro_auroc"): value(0.85, 0.81, 0.88),
    key("ours", "auroc", "Edema"): value(0.91),
    key("ours", "auroc", "Mass"): value(0.82),
    key("ours", "auroc", "Hernia"): value(0.83),
    key("ours", "auprc", "Edema"): value(0.41),
    key("ours", "sensitivity", "Edema"): value(0.72),
    key("ours", "precision", "Edema"): value(0.33),
    key("ours", "accuracy"): value(0.77),
    key("ours", "accuracy", group="sex=F"): value(0.79),
    key("ours", "accuracy", group="sex=M"): value(0.75),
    key("ours", "accuracy", group="age=<40"): value(0.66),
    key("ours", "accuracy", run="1"): value(0.76),
    key("ours", "bleu_4"): value(0.155),
    key("other", "macro_auroc"): value(0.8),
    key("other", "dice"): value(0.753),
    key("other", "dice_sd"): value(0.123),
    key("other", "dice_median"): value(0.781),
    key("baseline: prevalence", "macro_auroc"): value(0.5),
}
DIFFERENCES = {
    Pair(key("ours", "macro_auroc"), key("other", "macro_auroc")): Contrast(value(0.05, 0.01, 0.09), 0.012, 0.036),
    Pair(key("ours", "macro_auroc"), key("baseline: prevalence", "macro_auroc")): Contrast(value(0.35), 1e-5, 2e-5),
    Pair(key("ours", "accuracy", group="sex=F"), key("ours", "accuracy", group="sex=M")): Contrast(
        value(0.04), 0.3, 0.3
    ),
}
RUNS = {"ours": 5, "other": 1, "baseline: prevalence": 1}
STUDY = ReplayedStudy(
    "films",
    "classification",
    CELLS,
    {model: {} for model in RUNS},
    comparisons=Comparisons(DIFFERENCES, {key("ours", "macro_auroc"): Rank(1, 1, 2)}),
    runs=RUNS,
    conventions={"bleu_4": "r2gen"},
)


@pytest.fixture
def tally(tmp_path):
    def run(table, title="", study=STUDY, **options):
        heading, *rows = table.split(" // ")
        lines = [heading, "|".join(["---"] * (heading.count("|") + 1)), *rows]
        (tmp_path / "t.md").write_text(f"{title}\n\n" + "".join(f"|{line}|\n" for line in lines), encoding="utf-8")
        findings, _ = check_tables(read_printed(tmp_path / "t.md").tables, [study], **options)
        counts = Counter(finding.status for finding in findings)
        return counts["passed"], counts["failed"], counts["not_checked"]

    return run


@pytest.mark.parametrize(
    ("table", "options", "passed"),
    [
        ("Model|Finding|AUC|AP|Sens.|Recall|PPV // Ours|Edema|0.91|0.41|72|72|0.33", {}, 5),
        ("Method|Edema|Mass|Hernia|Mean // Ours|0.91|0.82|0.83|0.85", {"metric": "AUC"}, 4),
        ("Pathology|Ours // Edema|0.91 // Mass|0.82 // Hernia|0.83 // Average|0.85", {"title": "## AUROC"}, 4),
        ("label|auc // Edema|0.91 // Macro avg|0.85", {"model": "ours"}, 2),
        ("Model|Edema AUC|mAUC|Macro AUC|Acc. // Ours|0.91|0.85|0.85|0.77", {}, 4),
        ("Model|AUC // Ours|0.91", {"title": "### Edema"}, 1),
        ("Category|AUC // Edema|0.91", {"title": "### Ours"}, 1),
        ("Model|Accuracy // Ours|77% (154/200)", {}, 2),
        ("Model|Accuracy // Ours|0.79", {"title": "Table 1: Results in female patients."}, 1),
        ("Model|Accuracy // Ours|0.77", {"title": "Table 1: Results in men and women."}, 1),
        ("Model|Sex|Acc // Ours|Female|0.79 // Ours|M|0.75 // Ours|All|0.77 // Ours|Age <40|0.66", {}, 4),
        ("Model|Seed|Accuracy // Ours|1|0.76 // Ours|Mean|0.77", {}, 2),
        ("Model|Seeds|Macro AUROC|Macro AUROC rank // Ours|5|0.85|1 (1-2) // Prevalence baseline|1|0.50|-", {}, 7),
        ("Model|B-4|BLEU-4 (R2Gen) // Ours|0.155|0.16", {}, 2),
        ("Model|Mean Dice|Dice SD|Median Dice // Other|0.753|0.123|0.781", {}, 3),
        ("Model|Metric|Mean|SD|Median // Other|Dice|0.753|0.123|0.781", {}, 3),
        ("Comparison|ΔmAUC|p|Holm-adjusted p // Ours − Other|0.05 (0.01, 0.09)|0.012|0.036", {"metric": "mAUC"}, 5),
        ("Model|ΔmAUC (vs. Ours)|mAUC p vs. Ours // Other|-0.05 (-0.09, -0.01)|p = 0.01", {}, 4),
        ("Comparison|p // Ours vs baseline: prevalence|<0.001", {"metric": "mAUC"}, 1),
        ("Comparison|p // Ours vs Other|0.036", {"metric": "mAUC", "title": "Holm-adjusted p-values"}, 1),
        ("Subgroups|Accuracy gap // Female vs male|0.04 // Men − women|-0.04", {"model": "ours"}, 2),
        ("Model|P // Ours|0.012", {"columns": ["P=macro_auroc p vs other"]}, 1),
    ],
)
def test_a_papers_table_is_understood(tally, table, options, passed):
    assert tally(table, **options) == (passed, 0, 0)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("Model|Class|AUC // Ours|Mass|0.91", {}),
        ("Model|Group|Accuracy // Ours|Female|0.77", {}),
        ("Model|Accuracy // Ours|0.79", {}),
        ("Model|Accuracy // Ours|0.76", {}),
        ("Model|Accuracy // Ours|0.77", {"title": "## Women"}),
        ("Comparison|ΔmAUC // Other vs Ours|0.05", {}),
        ("Comparison|p // Ours vs Other|0.036", {"metric": "mAUC"}),
        ("Comparison|p (Holm) // Ours vs Other|0.012", {"metric": "mAUC"}),
        ("Comparison|p // Ours vs Other|<0.001", {"metric": "mAUC"}),
        ("Model|Median Dice // Other|0.753", {}),
    ],
)
def test_another_cells_value_fails(tally, table, options):
    assert tally(table, **options) == (0, 1, 0)


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ("Model|AUC // Ours|0.91", {}, (0, 0, 1)),
        ("Model|AUC // Ours|0.85", {}, (0, 0, 1)),
        ("Model|Class|Accuracy // Ours|Edema|0.77", {}, (0, 0, 1)),
        ("Model|Class|Accuracy // Ours|Fracture|0.77", {}, (0, 0, 1)),
        ("Model|Group|Accuracy // Ours|Age >40|0.66", {}, (0, 0, 2)),
        ("Model|Edema|Mass|Mean // Ours|0.91|0.82|0.85", {"metric": "auroc"}, (2, 0, 1)),
        ("Model|Edema|Mass|Hernia|Fracture|Mean // Ours|0.91|0.82|0.83|0.8|0.85", {"metric": "auroc"}, (3, 0, 2)),
        ("Model|Female|Male|Average // Ours|0.79|0.75|0.77", {"metric": "accuracy"}, (2, 0, 1)),
        ("Model|BLEU-4 (coco) // Ours|0.155", {}, (0, 0, 1)),
        ("Model|ΔmAUC // Ours|0.85", {}, (0, 0, 1)),
        ("Model|mAUC|p // Ours|0.85|0.012", {}, (1, 0, 1)),
        ("Comparison|p // Ours vs Other|0.012", {"metric": "mAUC", "title": "DeLong's test"}, (0, 0, 1)),
        ("Comparison|p // Female vs male|0", {"metric": "accuracy", "model": "ours"}, (0, 0, 1)),
        ("Model|Accuracy // Ours|77% (77/100)", {}, (1, 0, 1)),
        ("Comparison|Macro // Ours vs Other|0.05", {"metric": "mAUC"}, (0, 0, 1)),
        ("Model|Median accuracy // Ours|0.77", {}, (0, 0, 1)),
        ("Model|Accuracy // Ours|0.77", {"title": "Table 1: Results in female patients."}, (0, 0, 1)),
        ("Model|Dice (SD) // Other|0.753 (0.123)", {}, (1, 0, 1)),
        ("Rank|Model|mAUC // 7|Ours|0.85", {}, (1, 0, 1)),
    ],
)
def test_what_the_labels_leave_in_doubt_is_not_checked_even_if_the_value_fits(tally, table, options, expected):
    assert tally(table, **options) == expected


def test_the_one_class_of_a_binary_study_need_not_be_named_but_another_name_is_not_ignored(tally):
    binary = replace(STUDY, cells={key("ours", "auroc", "Edema"): value(0.91)})
    assert tally("Model|AUC // Ours|0.91", study=binary) == (1, 0, 0)
    assert tally("Model|Target|AUC // Ours|Fracture|0.91", study=binary) == (0, 0, 1)


@pytest.mark.parametrize(
    ("stored", "other"), [("U-Net", "U²-Net"), ("U-Net", "U<sup>2</sup>-Net"), ("OPT-13B", "OPT-1.3B")]
)
def test_a_raised_digit_or_a_decimal_point_makes_another_model(tally, stored, other):
    study = replace(STUDY, cells={key(stored, "dice"): value(0.75)}, counts={stored: {}})
    passed, failed, unchecked = tally(f"Model|Dice // {other}|0.75", study=study)
    assert (passed, failed) == (0, 0) and unchecked


def test_a_bare_rank_beside_endpoints_that_disagree_must_be_settled(tally):
    cells = {
        key("ours", "auroc"): 0.9,
        key("other", "auroc"): 0.8,
        key("ours", "brier"): 0.2,
        key("other", "brier"): 0.1,
    }
    ranks = {key("ours", "auroc"): Rank(1, 1, 1), key("other", "auroc"): Rank(2, 2, 2)}
    cells, better = {its: value(mean) for its, mean in cells.items()}, {"auroc": "higher", "brier": "lower"}
    study = replace(STUDY, cells=cells, better=better, comparisons=Comparisons({}, ranks))
    table = "Rank|Model|AUROC|Brier // 2|Ours|0.90|0.20 // 1|Other|0.80|0.10"
    assert tally(table, study=study) == (4, 0, 2)
    assert tally(table, study=study, columns=["Rank=auroc rank"]) == (4, 2, 0)


@pytest.mark.slow
def test_subgroups_and_classes_are_counted_in_a_table_of_the_patients(tally, tmp_path):
    files = (ROOT / f"examples/synthetic-{name}.csv" for name in ("predictions", "truth"))
    evaluate(*files, by=["sex"], metrics=["auroc"], iterations=50, output=tmp_path / "bundle")
    (study,) = replay(tmp_path / "bundle", None, None).studies
    table = "Characteristic|Test // Patients|200 // Female|133 (44.3) // Pneumonia|90 (30.0%) // Smokers|12"
    assert tally(table, study=study) == (5, 0, 0)
    assert tally(table.replace("44.3", "45.3"), study=study) == (4, 0, 1)
    assert tally(table.replace("44.3", "66.5"), study=study) == (4, 0, 1)  # images, as a share of patients
    assert tally(table.replace("Female", "Female patients"), study=study) == (3, 0, 2)
    assert tally(table.replace("133", "134"), study=study) == (3, 0, 2)
    assert tally(table.replace("Female|133", "Female sex — no. (%)|134"), study=study) == (3, 0, 2)
    assert tally(table.replace("Female", "No. of women"), study=study) == (5, 0, 0)
    assert tally(table.replace("90 (30.0", "93 (31.0"), study=study) == (3, 0, 2)


def test_an_unknown_metric_is_bad_usage(tally):
    with pytest.raises(UsageError, match="is not an endpoint"):
        tally("Model|Edema // Ours|0.91", metric="Edema")


def test_a_column_that_was_rounded_and_then_padded_is_read_as_rounded_but_a_few_zeros_are_digits(tally):
    study = replace(STUDY, cells={key("ours", "auroc", f"c{n}"): value(n / 7) for n in range(1, 6)})
    rows = ["Class|AUC", *(f"c{n}|{n / 7:.3f}000" for n in range(1, 6))]
    assert tally(" // ".join(rows), study=study, model="ours") == (5, 0, 0)
    assert tally(" // ".join(rows).replace("0.143", "0.144"), study=study, model="ours") == (4, 1, 0)
    assert tally(" // ".join(rows[:3]), study=study, model="ours") == (0, 2, 0)


@pytest.mark.parametrize(
    ("printed", "expected"), [("0.9100000000000002", (1, 0, 0)), ("0.9100000000002000", (0, 1, 0))]
)
def test_another_programs_unrounded_output_may_differ_only_in_its_last_bits(tally, printed, expected):
    assert tally(f"label|auc // Edema|{printed}", model="ours") == expected
