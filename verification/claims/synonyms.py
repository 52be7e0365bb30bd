"""The words that papers use for our endpoints, conditions and counts.

Letter case, spacing and punctuation do not matter. Δ is `delta`, and μ is `mu`.
"""

from collections.abc import Iterator

from ...formats.conditions import BASELINE, DOCO, MEAN_NOISE, OCO, RO, ROCO, UNIFORM_NOISE
from .printed.numbers import UNITS as UNITS_OF_MEASURE


def _listed(text: str) -> tuple[str, ...]:
    return tuple(phrase.strip() for phrase in text.split(","))


UNITS, SOURCES = "n_units", "n_sources"
FULL_REFUSALS, PARTIAL_REFUSALS = "pair_full_refusals", "pair_partial_refusals"
ANY_REFUSALS = "pair_refusals_of_either_kind"
RUNS, P_RAW, P_HOLM, RANK, BEST_RANK, WORST_RANK = "n_runs", "p_raw", "p_holm", "rank", "best_rank", "worst_rank"
VERSUS = {"versus": "model", "versus group": "group", "versus condition": "condition"}
"""The kinds of name that say what is subtracted, and the part of a cell's key that each replaces."""
NOISES = (UNIFORM_NOISE, MEAN_NOISE)

KIND_HEADINGS = {
    "model": _listed(
        "model, models, model name, method, methods, system, vlm, approach, algorithm, model architecture"
    ),
    "endpoint": _listed("endpoint, metric, measure, outcome"),
    "condition": _listed("condition, perturbation, setting, occlusion, opacity, strength, p"),
    "study": _listed("study, dataset, datasets, benchmark, cohort, test set, test data"),
    "audit": ("audit",),
}

# A phrase that is listed for several things is ambiguous between them.
PARTS = {
    "lower": _listed("lower, lower bound, lower limit, low, lo, lb, lcl, 2.5%"),
    "upper": _listed("upper, upper bound, upper limit, high, hi, ub, ucl, 97.5%"),
    UNITS: _listed(
        "n, units, items, cases, n units, n items, n cases, count, pairs, n pairs, usable, usable pairs, n usable, "
        "usable n, pair usable, n usable pairs, no of pairs, no of cases, no of items, number of pairs, "
        "number of cases, number of items, sample size"
    ),
    SOURCES: _listed(
        "sources, n sources, patients, n patients, clusters, n clusters, no of sources, no of patients, "
        "number of sources, number of patients"
    ),
    FULL_REFUSALS: _listed("full, full refusal, full refusals, full ref, full refusal pairs, refusals, refused"),
    PARTIAL_REFUSALS: _listed("partial, partial refusal, partial refusals, partial ref, partial refusal pairs"),
    ANY_REFUSALS: _listed("refusals, refused"),
    RANK: _listed("ranking, rank by, rank range"),
}
VAGUE_PARTS = _listed("full, partial, low, high")
FLAGS = {
    "estimate": _listed("estimate, est, point estimate, value, mean, score"),
    "interval": _listed(
        "ci, cis, interval, confidence interval, bootstrap ci, iqr, interquartile range, q1 q3, min max"
    ),
    "spread": _listed("sd, se, std, sem, std dev, stdev, standard deviation, standard error, std err, std error"),
    "fraction": _listed("fraction, proportion"),
    "percent": _listed("percent, per cent, pct, pp, in percent"),
    "": _listed(
        "higher is better, lower is better, higher better, lower better, with, and, overall, "
        "values, metrics, results, endpoints, primary endpoints, final, in, under, on"
    ),
}

ABOUT = "about "
"""The prefix of the flag for a unit or a split, which a heading may add to a name and the bundle cannot confirm."""
TEST_SPLIT = _listed("test, test set, testing, test split, held out, holdout, internal test")
ASIDES = _listed("best, segmentation, seg, classification, cls, vqa")
"""Other words that a heading may add to an endpoint's name, as in `Best Dice`."""
GENERAL_WORDS = frozenset(
    _listed(
        "table, tab, result, results, main, overall, summary, comparison, comparisons, performance, evaluation, "
        "benchmark, benchmarks, leaderboard, experiments, quantitative, metric, metrics, score, scores, outcomes, "
        "model, models, method, methods, baselines, ours, the, a, an, our, of, on, and, test, set, data, dataset, nlg, "
        "ce, segmentation, classification, ablation, study, continued, i, ii, iii, iv, v, vi, s"
    )
)
"""A title that has only these words names no dataset."""

# These hold only for a bundle with an evaluation, since no other has such values.
EVALUATION_KIND_HEADINGS = {
    "class": _listed("class, classes, finding, findings, pathology, disease, abnormality, diagnosis, label, category"),
    "group": _listed("group, subgroup, stratum"),
    "run": _listed("run, seed"),
    "convention": ("convention",),
    "versus": _listed("versus, vs, minus, comparator, compared with, reference model"),
    "versus group": ("versus group",),
    "versus condition": ("versus condition",),
}
_BARE_P = _listed("p, p value, p values, p val")
EVALUATION_PARTS = {
    RUNS: _listed("runs, seeds, n seeds, no of runs, no of seeds, number of runs, number of seeds"),
    P_RAW: (*_BARE_P, *_listed("raw, unadjusted, uncorrected")),
    P_HOLM: (*_BARE_P, *_listed("holm, holm bonferroni, adjusted, adj")),
    BEST_RANK: (),
    WORST_RANK: (),
}
_DIFFERENCES = _listed("difference, diff, delta, gain, gap, improvement")
EVALUATION_FLAGS = {
    "difference": _DIFFERENCES,
    "estimate": _DIFFERENCES,
    "mean": _listed("mean, average, avg"),
    "macro": _listed("macro, macro average, macro avg, macro averaged, macro mean"),
    "micro": _listed("micro, micro average, micro avg, micro averaged"),
    "median": ("median",),
    "sd": _listed("sd, std, std dev, stdev, standard deviation"),
    "": _listed("all, all patients, all cases, all items"),
}
CONVENTIONS = ("r2gen", "coco", "rexrank", "sacrebleu")
_SEXES = (_listed("f, female, females, women, female patients"), _listed("m, male, males, men, male patients"))

CONDITIONS = {
    BASELINE: _listed("baseline, base, clean, original, unperturbed, no occlusion"),
    UNIFORM_NOISE: _listed("noise, full noise, fn, uniform noise"),
    MEAN_NOISE: _listed("noise, full noise, fn, mean noise, matched noise"),
    OCO: _listed("oco, object class occlusion"),
    DOCO: _listed("doco, different object class occlusion"),
    RO: _listed("ro, random, random occlusion"),
    ROCO: ("roco",),
}
_ENDPOINTS = {
    "recommendation_change_rate": _listed(
        "recommendation change, rec change, rec change rate, rec chg, recommendation changes, change rate, change, "
        "rcr, recommendation drift"
    ),
    "diagnostic_label_consistency": _listed(
        "diagnostic consistency, diag consistency, diag label consistency, label consistency, dx consistency, "
        "diag cons, diagnosis consistency, consistency, dlc, diag jaccard, diagnostic jaccard"
    ),
    "micro_f1": _listed("f1, f1 14, micro f1 14, f1 micro"),
    "micro_f1_5": _listed("f1 5"),
    "macro_f1": _listed("f1, macro f1 14, f1 macro"),
    "mu_f1": _listed("f1, weighted f1"),
    "delta_fn": _listed("delta fn 14, delta fn f1 14, f1 14 delta fn, delta f1 14"),
    "delta_fn_5": _listed("delta fn f1 5, f1 5 delta fn, delta f1 5"),
    "false_positive_rate": _listed("fpr, fp rate"),
    "target_recall": ("recall",),
    "target_recall_drop": ("recall drop",),
    "retention": ("retention rate",),
    "flip_rate": ("flips",),
    **{f"bleu_{n}": (f"b {n}", f"bl {n}", "bleu") for n in range(1, 5)},
    "cider": ("cider d", "c"),
    "rouge_2": ("r 2",),
    "rouge_l": _listed("r l, rg l, rouge"),
    "radgraph_f1": _listed("radgraph, f1 radgraph, rg f1"),
    "accuracy": ("acc",),
    "balanced_accuracy": _listed("balanced acc, bal acc, bacc"),
    "auroc": _listed(
        "auc, roc auc, auc roc, c statistic, area under the curve, area under the roc curve, area under roc curve, "
        "area under the receiver operating characteristic curve"
    ),
    "macro_auroc": _listed("mauc, mauroc, macro auc"),
    "auprc": _listed("ap, average precision, aupr, pr auc, auc pr, area under the precision recall curve"),
    "macro_auprc": _listed("map, mean average precision"),
    "sensitivity": _listed("sens, sen, sn, recall, tpr, true positive rate"),
    "specificity": _listed("spec, spe, sp, tnr, true negative rate"),
    "precision": _listed("prec, ppv, positive predictive value"),
    "kappa": _listed("κ, cohen's kappa, cohen's κ"),
}
_SAME_METRICS = tuple(
    map(
        _listed,
        (
            "dice, dsc, mdice, mdsc, dice coefficient, dice coef, dice coeff, dice index, dice similarity coefficient",
            "iou, miou, jaccard, jaccard index, intersection over union",
            "hd95, 95hd, hausdorff95, 95 hausdorff, 95 hausdorff distance, hausdorff distance 95, "
            "hausdorff distance hd95, 95th percentile hausdorff distance, 95th percentile hd",
            "hd, hausdorff, hausdorff distance",
            "assd, average symmetric surface distance",
            "nsd, normalized surface dice, normalised surface dice, surface dice",
            "mae, mean absolute error",
            "mse, mean squared error",
            "rmse, root mean squared error, root mean square error",
            "mcc, matthews correlation coefficient",
            "npv, negative predictive value",
            "ece, expected calibration error",
            "meteor, mtr",
            "acc, accuracy, top 1 accuracy, top 1 acc",
        ),
    )
)
"""A `scores` study may have any of these names, since its author chose it."""

# A heading with one of these words is about other cases or another quantity than the bundle's, so it is never ignored.
READINGS = {
    "": ("frozen", "frozen reading", "spinefairbench-v1"),
    "negation-aware-v1": ("negation-aware", "second reading"),
    "own-keywords": (),
}
"""The conditions of a counterfactual study's cells. The frozen reading has none."""
QUALIFIERS = frozenset(
    _listed(
        "delta, diff, difference, gain, drop, gap, change, vs, versus, minus, ratio, relative, normalized, normalised, "
        "rank, p, sd, se, std, median, min, max, best, worst, subgroup, subset, stratum, stratified, sex, gender, "
        "male, males, female, females, men, women, age, aged, young, elderly, old, older, ablation, mitigation, "
        "mitigated, without, after, before, shot, tuned, finetuned, seed, run, split, train, validation, val, "
        "external, reported, published, condition, noise, occlusion, occluded, oco, doco, roco, ro"
    )
)


def endpoint_aliases(name: str) -> Iterator[str]:
    """`_plus` counts uncertain findings as positive, and papers write it as a + sign."""
    stem = name.lower().removesuffix("_plus")
    turned = [f"{stem.removeprefix('f1_')} f1"] if stem.startswith("f1_") else []  # as in `Edema F1`
    yield from (alias + name.lower().removeprefix(stem) for alias in _ENDPOINTS.get(stem, turned))
    bare, _, unit = stem.rpartition("_")
    plain = (bare if unit in UNITS_OF_MEASURE and bare else name.lower()).replace("_", " ")
    yield from [plain] if unit in UNITS_OF_MEASURE else ()
    yield from (alias for listed in _SAME_METRICS if {plain, plain.replace(" ", "")} & {*listed} for alias in listed)


def group_aliases(name: str) -> Iterator[str]:
    """`sex=F` is also `F` and `Female`. Its column's name stands for all of that column's groups."""
    column, _, value = name.partition("=")
    yield from (column, value)
    for spelled in _SEXES if "sex" in column.lower() or "gender" in column.lower() else ():
        yield from spelled if value.lower() in spelled else ()
