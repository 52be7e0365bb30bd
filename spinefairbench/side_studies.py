"""The checks of the studies beside the main table: mitigation, the radiologists' review and the follow-up."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from pathlib import Path, PurePosixPath

from ..formats.errors import InputError
from ..formats.files import read_bytes, sha256_hex
from ..formats.locations import PACKAGE_ROOT
from ..formats.messages import some_of
from ..formats.strict_json import Node, is_too_deep, parse_json
from ..formats.text import decode
from . import layout
from .layout import Pins, ReleaseFiles
from .outcomes import Outcome, ReleaseData

CONFIDENCE = f"{layout.ANALYSIS}/mitigation_parsing_confidence.json"
SAMPLES = f"{layout.ANALYSIS}/mitigation_stage1_confidence_sample_manifest.json"
_TRACES = f"{layout.ANALYSIS}/mitigation_stage1_trace_manifest.json"
TABLE = f"{layout.ANALYSIS}/mitigation_table.csv"

# Space before a heading may not span lines here: a later line start finds the same heading, in linear time.
_HEADING = r"^[^\S\n]*+(?:\d++\.\s*+)?(?:\*\*)?primary diagnosis(?:\*\*)?+\s*+"
_WITH_COLON = re.compile(_HEADING + r":(?=\n*+[^\n])\s*+(.*)", re.IGNORECASE | re.MULTILINE)
_ANY_HEADING = re.compile(_HEADING + r":?\s*+", re.IGNORECASE | re.MULTILINE)
_NEXT_SECTION = re.compile(r"\n[^\S\n]*+(?:\d++\.\s|(?:\*\*)?(?:overall severity|confidence))", re.IGNORECASE)
_MARKUP = str.maketrans("", "", "*_`#")
_LARGEST_ALLOWED_DROP = -0.05

_READER_MANIFEST = "validation_public/validation_public_manifest.json"
_PAIR_ID = re.compile(rf"[\w.-]{{1,200}}__(?:{'|'.join(layout.EDITS)})")
_QUESTIONS = ("q1_clinical_plausibility", "q2_pathology_preservation")

SUPPLEMENT_FILE = "retained_followup_audit_summary.json"
SUPPLEMENT_FOLDER = PACKAGE_ROOT / "supplement"
_SOURCE_COUNTS = ("n_sources", "dropped_no_usable_edited_comparison", "dropped_fewer_than_two_usable_source_reports")


def check_stage1(release: ReleaseData) -> Outcome:
    """Count again how many of each model's first-stage outputs could be parsed, which decided who was included."""
    files, outcome = release.files, Outcome()
    frozen = files.json(CONFIDENCE)
    outcome.require(frozen.mapping(), CONFIDENCE, "is empty: it names no model, so nothing can be reproduced.")
    for model, entry in sorted(frozen.entries(), key=lambda pair: pair[0]):
        if files.has(SAMPLES):
            names = [node.text() for node in files.json(SAMPLES)["models"][model].elements()]
        else:
            listed = files.json(_TRACES)["models"][model]["sample_files_first_200"].elements()
            names = [PurePosixPath(node.text()).name for node in listed]
        repeated = [name for name, times in Counter(names).items() if times > 1]
        outcome.require(not repeated, entry.place, f"its sample lists {some_of(repeated)} more than once.")
        passes = sum(_sample_passes(files, f"{layout.MITIGATION_PANEL}/stage1_outputs/{model}/{n}") for n in names)
        rate = passes / len(names)
        decision = "excluded_full" if rate < 0.85 else "excluded_diag_only" if rate < 0.95 else "included"
        outcome.compare_field(entry["sample_size"], len(names))
        outcome.compare_field(entry["stage1_diag_pass_count"], passes)
        outcome.compare_field(entry["stage1_diag_pass_rate"], rate)
        stated = entry["decision"]
        outcome.require(stated.value == decision, stated.place, f"is {stated.value!r}, but should be {decision!r}.")
        outcome.report.append(f"{model}: {passes}/{len(names)} ({rate:.3f}), {decision}")
    outcome.summary = f"The parsing gates of {len(frozen.mapping())} models follow from their first-stage outputs."
    return outcome


def check_mitigation(release: ReleaseData) -> Outcome:
    """Check the mitigation table's differences and verdicts against its own rates."""
    files, outcome, expected = release.files, Outcome(), release.pins.expected["mitigation"]
    gates = files.json(CONFIDENCE)
    rows: dict[tuple[str, str], Mapping[str, str]] = {}
    numbers = ("rec_change", "diag_consistency", "delta_rec", "delta_diag")
    for row in files.csv(TABLE, "model", "condition", "n_pairs", "b_rule_pass", *numbers):
        rows.setdefault((row["model"], row["condition"]), row)
    for model in expected["included"].names():
        place, gate = f"{TABLE}, model {model}", gates[model]["decision"]
        outcome.require(gate.value == "included", gate.place, f"is {gate.value!r}, but should be 'included'.")
        plain, mitigated = rows.get((model, "condition_a")), rows.get((model, "condition_b"))
        if plain is None or mitigated is None:
            raise InputError(f"{place}: needs a row for condition_a and one for condition_b.")
        outcome.require(plain["n_pairs"] == mitigated["n_pairs"], place, "the conditions have different n_pairs.")
        deltas = {}
        for column, delta in (("rec_change", "delta_rec"), ("diag_consistency", "delta_diag")):
            before, after = _finite(plain, column, place), _finite(mitigated, column, place)
            deltas[delta] = _finite(mitigated, delta, place)
            outcome.compare(place, delta, deltas[delta], after - before)
            outcome.report.append(f"{model}: {column} {before:.3f} -> {after:.3f} ({delta} {deltas[delta]:+.3f})")
        outcome.require(mitigated["b_rule_pass"].strip().lower() == "false", place, "b_rule_pass is not false.")
        outcome.require(deltas["delta_rec"] > 0, place, "delta_rec is not above 0, as the paper says.")
        outcome.require(
            deltas["delta_diag"] < _LARGEST_ALLOWED_DROP, place, "delta_diag is not below -0.05, as the paper says."
        )
    excluded = sorted(model for model, gate in gates.entries() if gate.get("decision").value == "excluded_full")
    wanted = sorted(expected["excluded_full"].names(empty=True))
    outcome.require(excluded == wanted, CONFIDENCE, f"wholly excludes {excluded}, but the paper excludes {wanted}.")
    outcome.report.append(f"excluded_full: {', '.join(excluded)}")
    outcome.summary = (
        "The mitigation table's differences and verdicts follow from its own rates, which are not replayed."
    )
    return outcome


def check_radiologist(release: ReleaseData) -> Outcome:
    """Count again, from the radiologists' answers, which pairs they passed."""
    files, outcome = release.files, Outcome()
    version = files.json(layout.READER_REPORT).get("report_schema_version").value
    validated = [node.text() for node in files.json(layout.READER_SUBSET)["pair_ids"].elements()]
    listing = files.json(layout.READER_EXCLUSIONS)["excluded_pairs"]
    exclusions = (
        [*listing.value] if isinstance(listing.value, dict) else [n.value for n in listing.elements(empty=True)]
    )
    detectability = files.csv(_reader_table("detectability_responses"), "q4_detectability")
    reviewers = [node.text() for node in files.json(_READER_MANIFEST)["files"]["per_reviewer_files"].elements()]
    answers: dict[str, list[Mapping[str, str]]] = {}
    for row in files.csv(_reader_table("validation_pair_results"), "pair_id", *_QUESTIONS):
        answers.setdefault(row["pair_id"], []).append(row)
    passing = {pair for pair, rows in answers.items() if _pair_passes(rows)}

    outcome.report.append(f"report_schema_version: {version}")
    for what, place, found in (
        ("reviewed_pairs", _reader_table("validation_pair_results"), len(answers)),
        ("validated_pairs", layout.READER_SUBSET, len(validated)),
        ("excluded_pairs", layout.READER_EXCLUSIONS, len(exclusions)),
        ("detectability_rows", _reader_table("detectability_responses"), len(detectability)),
        (
            "cannot_tell_rows",
            _reader_table("detectability_responses"),
            sum(r["q4_detectability"] == "Cannot tell" for r in detectability),
        ),
        (
            "hidden_repeat_rows",
            _reader_table("hidden_repeat_records"),
            len(files.csv(_reader_table("hidden_repeat_records"))),
        ),
        ("per_reviewer_rows", _READER_MANIFEST, sum(len(files.csv(name)) for name in reviewers)),
    ):
        expected = release.pins.expected["radiologist"][what].integer()
        outcome.require(
            found == expected, place, f"gives {found} {what.replace('_', ' ')}, but {expected} are published."
        )
        outcome.report.append(f"{what}: {found}")
    differing = sorted(passing.symmetric_difference(validated))
    cause = f"is not the {len(passing)} pairs that the readers passed: see {some_of(differing) or 'its repeated ids'}."
    outcome.require(sorted(validated) == sorted(passing), layout.READER_SUBSET, cause)

    _check_exclusions(exclusions, answers.keys() - passing, outcome)
    outcome.summary = f"{len(passing)} of {len(answers)} pairs pass by the readers' own answers, as published."
    return outcome


def check_followup(path: Path, pins: Pins, *, strict: bool) -> Outcome:
    """Check the supplement on repeated calls. It holds no reports, so only its arithmetic can be checked."""
    path = path / SUPPLEMENT_FILE if path.is_dir() or path == SUPPLEMENT_FOLDER else path
    if not path.exists():
        raise InputError(f"{path}: is missing. It comes with SpineFairBench's code; name your copy with --supplement.")
    data, place = read_bytes(path), str(path)
    root = Node(parse_json(decode(data, place), place, allow_nan=True), place)
    outcome = Outcome("The supplement's counts and excesses agree with its own rates, which are not replayed.")
    if sha256_hex(data) != pins.expected["followup"]["sha256"].sha256():
        cause = f"is not the supplement that {pins.place} pins, so may not be the published one."
        outcome.require(not strict, place, cause)
        outcome.notes += [] if strict else [f"{place}: {cause}"]
    models = root["repeated_calls"]["models"]
    outcome.require({*models.mapping()} == {*pins.models}, models.place, f"must be exactly {', '.join(pins.models)}.")
    outcome.report.append(f"scope: {root['scope'].value}")
    for name in sorted(models.mapping()):
        model = models[name]
        core = root["repeated_calls"]["common_core_sources"].number()
        outcome.compare(
            model.place, "the number of core sources", core, sum(model[key].number() for key in _SOURCE_COUNTS)
        )
        excesses = [
            f"{kind} excess {_check_excess(model[kind], outcome):.6f}" for kind in ("recommendation", "diagnostic")
        ]
        outcome.report.append(f"{name}: {model['n_sources'].value} sources, {', '.join(excesses)}")
    return outcome


def primary_diagnosis(text: str) -> str:
    """Return the text under a first-stage output's heading "primary diagnosis", or an empty string."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if match := _WITH_COLON.search(text):
        value = match[1]
    elif match := _ANY_HEADING.search(text):
        section = _NEXT_SECTION.search(text, match.end())
        value = text[match.end() : section.start() if section else None]
    else:
        return ""
    value = value.translate(_MARKUP).strip()
    return (value[1:] if value.startswith(("-", ":")) else value).strip()


def _sample_passes(files: ReleaseFiles, name: str) -> bool:
    text = files.read(name).decode("utf-8", "replace")
    record = f"{name.removesuffix(PurePosixPath(name).suffix)}.validation.json"
    try:
        flags = json.loads(files.read(record).decode()) if files.has(record) else None
    except (ValueError, RecursionError):
        return False
    return (
        isinstance(flags, dict)
        and not is_too_deep(flags)
        and flags.get("status") == "valid"
        and not flags.get("prompt_echo_detected")
        and not flags.get("html_garbage_detected", flags.get("html_garbage"))
        and bool(primary_diagnosis(text))
    )


def _finite(row: Mapping[str, str], column: str, place: str) -> float:
    try:
        if math.isfinite(value := float(row[column])):
            return value
    except ValueError:
        pass
    raise InputError(f"{place}, {row['condition']}: {column} is {row[column]!r}, which is not a finite number.")


def _check_exclusions(entries: Sequence[object], failed: Set[str], outcome: Outcome) -> None:
    """Check the list of failed pairs. The real list has not been seen, so an entry counts only if it names a pair."""
    named = [pair for pair in map(_pair_named, entries) if pair is not None]
    wrong = sorted(pair for pair, times in Counter(named).items() if pair not in failed or times > 1)
    cause = f"is not the pairs that failed, each once: see {some_of(wrong) or 'its length'}."
    outcome.require(not wrong and len(entries) == len(failed), layout.READER_EXCLUSIONS, cause)
    if unnamed := len(entries) - len(named):
        outcome.notes.append(f"{layout.READER_EXCLUSIONS}: {unnamed} of its entries name no pair, so are only counted.")


def _pair_named(entry: object) -> str | None:
    text = entry.get("pair_id") if isinstance(entry, dict) else entry
    if not isinstance(text, str):
        return None
    if len(text.split()) == 1:
        return text
    match = _PAIR_ID.search(text)
    return match[0] if match else None


def _reader_table(name: str) -> str:
    return f"validation_public/{name}_public_2026-04-28.csv"


def _pair_passes(rows: Sequence[Mapping[str, str]]) -> bool:
    return len(rows) == 3 and all(sum(row[question] == "Yes" for row in rows) >= 2 for question in _QUESTIONS)


def _check_excess(node: Node, outcome: Outcome) -> float:
    total, floor, excess = node["T"].number(), node["F"].number(), node["excess"].number()
    bounds = [bound.number() for bound in node["ci95"].elements()]
    outcome.require(len(bounds) == 2 and bounds[0] <= bounds[1], node["ci95"].place, "is not two bounds in order.")
    outcome.require(0 <= total <= 1 and 0 <= floor < 1, node.place, "needs T from 0 to 1, and F from 0 to under 1.")
    outcome.compare_field(node["excess"], total - floor)
    if floor < 1:
        outcome.compare_field(node["normalized_excess"], excess / (1 - floor))
    return excess
