"""The `claims` check: the release must verify, and each number in the printed table must match its replayed value."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...formats import locations
from ...formats.errors import InputError, Problem, UsageError
from ...formats.files import StrPath
from ...formats.limits import MAX_HEADING_ROWS
from ...formats.messages import Progress, counted, printable, some_of
from ...formats.text import takes_encoding
from ..command_line import add_shared_arguments, path_argument
from ..release_studies import REPLAY, Replay, ReplayedStudy
from ..releases import Release, open_release
from ..results import CLAIMS_CHECK, Check, Verification, unreadable
from ..review import set_aside
from .best import MatchedBlock, best_findings
from .datasets import Datasets, unmatched_if_doubted, without_doubted
from .descriptive import unless_descriptive
from .differences import in_full, unless_on_shared_items, unless_other_test, with_differences
from .export_wording import NO_WIDTH, for_pdflatex, marked_not_comparable, missing_note, not_comparable_note, spellings
from .findings import Finding, Judge, Place, outside_values
from .grids import Grids
from .implied import captioned_endpoint
from .layout import Layout, blocks_of
from .matching import Claim, Matcher
from .model_names import implied_models
from .printed.grid import Cell, Passage, PrintedTable, Unread
from .printed.reading import read_printed
from .quoted import MOST_QUOTES, quoted_findings
from .ranks import with_ranks
from .synonyms import CONVENTIONS, P_HOLM, P_RAW, RANK
from .vocabulary import LabelReader, Meaning, Vocabulary, words

NAME = CLAIMS_CHECK
_COVERAGE = "claims-coverage"
_Explanations = Mapping[int, list[dict[str, str]]]  # by a finding's position


@takes_encoding
def check_claims(
    table: StrPath | Sequence[StrPath],
    artifacts: StrPath | Release | None = None,
    *,
    study: str | None = None,
    model: str | None = None,
    metric: str | None = None,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    strict: bool = False,
    allow_unchecked: bool = False,
    release_manifest: Path | None = None,
    progress: Progress | None = None,
    encoding: str | None = None,
) -> Verification:
    """Compare a printed table with a bundle's replay. `rows` and `columns` hold texts such as `NAME=MODEL`.

    The result's `verdict` is FAILED for a wrong number or an unreadable file, INCOMPLETE if some result could not be
    checked, and otherwise PASSED. Its `ok` is true for PASSED, and with `allow_unchecked` for INCOMPLETE too,
    provided that some number was checked.
    With `strict`, any number that was not checked fails, even a year.
    Raises UsageError if `study`, `model`, `metric`, or one of `rows` or `columns`, names nothing.
    """
    if strict and allow_unchecked:
        raise UsageError("--strict fails on what --allow-unchecked accepts. Leave out one of them.")
    root = locations.SHIPPED_BUNDLE if artifacts is None else artifacts
    paths = [Path(table)] if isinstance(table, str | PathLike) else [Path(each) for each in table]
    name = ", ".join(map(str, paths))
    subject = f"{name} against {root.store if isinstance(root, Release) else Path(root)}"
    try:
        printed = read_printed(paths)
    except InputError as error:
        return Verification(subject, (unreadable(NAME, error),), strict)
    checks, studies = replay(root, release_manifest, progress, paths)
    if not studies:
        skipped = Check(NAME, "not_checked", "The bundle does not verify, so no number was compared with it.")
        return Verification(subject, (*checks, skipped), strict)
    grids, blocks, studies = Grids(), list[MatchedBlock](), list(map(with_differences, studies))
    findings, notes = check_tables(
        printed.tables,
        studies,
        study=study,
        model=model,
        metric=metric,
        rows=rows,
        columns=columns,
        grids=grids,
        blocks=blocks,
    )
    findings = unless_other_test(findings, printed.prose)
    if strict:
        findings = [each._replace(status="not_checked") if each.status == "no_result" else each for each in findings]
    gaps = [*_coverage(findings), *_unread(printed.unread)]
    notes = [
        *_notes_on_models(findings, studies),
        *_notes_on_definitions(findings, studies),
        *notes,
        *_notes_on_others(findings),
        *_notes_on_figures(printed.figures),
    ]
    explanations = _explanations(findings, studies, grids)
    verdict = _verdict(findings, explanations, notes, name, grids, has_gaps=bool(gaps), accepts_gaps=allow_unchecked)
    verdict = replace(verdict, data={**verdict.data, "figures": len(printed.figures)})
    checks = (*checks, _with_findings(verdict, blocks, printed.prose, findings, studies, grids), *gaps)
    return Verification(subject, checks, strict, allow_unchecked=allow_unchecked)


def check_tables(
    tables: Sequence[PrintedTable],
    studies: Sequence[ReplayedStudy],
    *,
    study: str | None = None,
    model: str | None = None,
    metric: str | None = None,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    grids: Grids | None = None,
    blocks: list[MatchedBlock] | None = None,
) -> tuple[list[Finding], list[str]]:
    """Return a finding for each number, and notes on how it was read. Raises UsageError for an unused option.

    `grids` and `blocks` are filled with the tables as they were read, and as they were matched.
    """
    studies = list(map(with_differences, studies))
    vocabulary = Vocabulary(studies)
    label_reader, chosen = LabelReader(vocabulary, rows, columns), Meaning()
    if study is not None and not (chosen := vocabulary.name(study, "study")):
        raise UsageError(f"--study {study!r}: no such study. Choose among {some_of(s.name for s in studies)}.")
    whose = Meaning() if model is None else vocabulary.name(model, "model")
    if not whose or len(whose.names.get("model", ())) > 1:
        raise UsageError(
            f"--model {model!r}: is not one model. Choose among {some_of(sorted(vocabulary.names['model']), 40)}."
        )
    measured = Meaning() if metric is None else vocabulary.heading(metric)
    if not measured or (metric is not None and not measured.names.get("endpoint")):
        endpoints = some_of(sorted(vocabulary.names["endpoint"]), 40)
        raise UsageError(f"--metric {metric!r}: is not an endpoint. Choose among {endpoints}.")
    matcher, largest = Matcher(studies, label_reader, whose), _largest_magnitudes(studies)
    findings: list[Finding] = []
    notes: list[str] = []
    blocks = [] if blocks is None else blocks
    tables, datasets = without_export_marks(tables, studies), Datasets(label_reader)
    label_reader.implied_models = implied_models(tables, label_reader)
    notes += (f"{text!r} was taken to be the model {name}." for text, name in label_reader.implied_models.items())
    for table in tables:
        if grids:
            grids.add(table)
        all_claims: list[Claim] = []
        start = len(findings)
        headings: dict[Cell, str] = {}
        for block in blocks_of(table, label_reader):
            if len(block.header) > MAX_HEADING_ROWS:
                place = Place(f"{table.unit} {block.header[0][0].line}")
                cause = f"its headings are over the limit of {MAX_HEADING_ROWS} rows. Give the rows of numbers alone."
                findings += [Finding(place, "a table", "not_checked", cause)] * bool(block.body)
                continue
            titled, defaults = _read_titles([*block.titles, table.title], vocabulary)
            caption = " ".join([*block.titles, table.caption, *block.footnotes])
            named, data_names = datasets.read_caption([*block.titles, table.title], table.caption)
            defaults = defaults.filled_from(named if study is None else Meaning()).filled_from(measured)
            defaults = defaults.filled_from(captioned_endpoint(table.caption, vocabulary))
            layout = Layout(block, label_reader, has_spans=table.has_spans)
            claims = matcher.match(list(layout.entries()), chosen & titled, defaults, f"{table.title} {caption}")
            judge = Judge(table, caption, largest, studies)
            findings += judge.findings(claims)
            ignored = sorted({text for claim in claims if claim.target for text in claim.ignored - claim.telling})
            notes += [*judge.notes, *(f"{text!r} was taken only to group rows or columns." for text in ignored)]
            datasets.add(claims, () if titled.names else data_names, is_named=bool(titled.names or named.names))
            all_claims += claims
            blocks.append(MatchedBlock(claims, caption, table.unit))
            headings |= layout.label_headings()
        findings += outside_values(table, all_claims, headings, label_reader)
        findings[start:] = unless_descriptive(findings[start:], table, all_claims, label_reader, studies)
    label_reader.require_all_used()
    doubts = datasets.doubts(findings)
    findings, notes = without_doubted(findings, doubts), [*notes, *datasets.notes(doubts)]
    if doubts:
        blocks[:] = (each._replace(claims=unmatched_if_doubted(each.claims, doubts)) for each in blocks)
    by_name = {each.name: each for each in studies}
    findings = with_ranks(findings, [each.claims for each in blocks], by_name)
    findings = [_marked(unless_on_shared_items(finding, by_name), by_name) for finding in findings]
    return findings, list(dict.fromkeys(notes))


def _read_titles(titles: Sequence[str], vocabulary: Vocabulary) -> tuple[Meaning, Meaning]:
    """Return the study that a table's titles name, and what else they say of its values, as `Edema` or `AUROC` does."""
    studies, named = [], {}
    for title in titles:
        if study := vocabulary.name(title, "study") or vocabulary.name(title.rpartition(": by ")[0], "study"):
            studies.append(study)
        elif model := vocabulary.name(title, "model"):
            named |= model.names
        elif vocabulary.has_evaluation and (meaning := vocabulary.heading(title)):
            named |= {kind: names for kind, names in meaning.names.items() if kind not in ("part", "model")}
    return next(iter(studies), Meaning()), Meaning(named)


def replay(
    artifacts: StrPath | Release, release_manifest: Path | None, progress: Progress | None, paper: Sequence[Path] = ()
) -> Replay:
    """Replay a release. The result holds no study unless every check passed."""
    try:
        release = artifacts if isinstance(artifacts, Release) else open_release(Path(artifacts), release_manifest)
        set_aside(paper, release)
        found = release.studies().replay(progress)
    except InputError as error:
        return Replay([unreadable(REPLAY, error)], [])
    return found if all(check.status == "passed" for check in found.checks) else Replay(found.checks, [])


def without_export_marks(tables: Sequence[PrintedTable], studies: Sequence[ReplayedStudy]) -> list[PrintedTable]:
    """Remove the marks and notes that `export` adds. They are the bundle's own words, and so are not claims."""
    notes, names = {NO_WIDTH}, {}
    for study in studies:
        for model, reasons in study.not_comparable.items():
            note = not_comparable_note(reasons)
            notes |= {note, f"{note} {NO_WIDTH}", *(not_comparable_note(reasons, name) for name in spellings(model))}
            names |= {marked_not_comparable(name): name for name in spellings(model)}
        notes |= {missing_note(cell) for cell in study.cells.values() if cell.reason}
    known = {_letters(text) for note in map(printable, notes) for text in (note, for_pdflatex(note))}

    def plain(cell: Cell) -> Cell:
        return replace(cell, text="" if _letters(cell.text) in known else names.get(cell.text, cell.text))

    def cleared(table: PrintedTable) -> PrintedTable:
        cells = {cell: plain(cell) for row in table.rows for cell in row}
        rows = [[cells[cell] for cell in row] for row in table.rows if any(cells[cell].text for cell in row)]
        # In Markdown, the note under a table is read as the end of its caption.
        below = table.caption.partition(table.title)[2] if table.title else ""
        return replace(table, rows=rows, caption=table.caption.removesuffix(below * (_letters(below) in known)))

    return list(map(cleared, tables))


def _letters(text: str) -> str:
    """Drop the punctuation, which each format escapes in its own way."""
    return "".join(words(text))


def _largest_magnitudes(studies: Sequence[ReplayedStudy]) -> Mapping[tuple[str, str], float]:
    largest: dict[tuple[str, str], float] = defaultdict(float)
    for study in studies:
        for key, cell in study.cells.items():
            magnitudes = (abs(value or 0) for value in (cell.estimate, cell.lower, cell.upper))
            largest[study.name, key.endpoint] = max(largest[study.name, key.endpoint], *magnitudes)
    return largest


def _marked(finding: Finding, studies: Mapping[str, ReplayedStudy]) -> Finding:
    if not (cell := finding.replayed):
        return finding
    return finding._replace(not_comparable=studies[cell["study"]].not_comparable.get(cell["model"], ()))


def _explanations(findings: list[Finding], studies: Sequence[ReplayedStudy], grids: Grids) -> _Explanations:
    if all(finding.status != "failed" for finding in findings):
        return {}
    from .explanations import explanations_of

    return explanations_of(findings, studies, grids)


def _verdict(
    findings: list[Finding],
    explanations: _Explanations,
    notes: list[str],
    file: str,
    grids: Grids,
    *,
    has_gaps: bool,
    accepts_gaps: bool,
) -> Check:
    counts = Counter(finding.status for finding in findings)
    checked = counts["passed"] + counts["failed"]
    problems = [
        Problem("mismatch", f"{file}, {f.place}", " ".join([f.cause, *(e["text"] for e in explanations.get(at, ()))]))
        for at, f in enumerate(findings)
        if f.status == "failed"
    ]
    if not checked:
        cause = "no number in it could be matched with the bundle. Check --artifacts, or use --row and --column."
        # Results that were not matched are not wrong, but a check of nothing must never succeed.
        if has_gaps and not accepts_gaps:
            notes = [f"{file}: {cause}", *notes]
        else:
            problems.append(Problem("mismatch", file, cause))
    summary = (
        f"{counted(checked, 'number')} checked against the replay at the precision printed: {counts['failed']} "
        f"wrong. {counted(counts['not_checked'], 'number')} not checked."
    )
    if aside := counts["no_result"]:
        summary += f" {counted(aside, 'other was', 'others were')} set aside as no result, and not checked either."
    if has_gaps and not counts["not_checked"]:
        summary += " Part of the file was not read."
    data = {
        "checked": checked,
        "wrong": counts["failed"],
        "not_checked": counts["not_checked"],
        "no_result": counts["no_result"],
        "numbers": [f.to_json(grids) | {"explanations": explanations.get(at, [])} for at, f in enumerate(findings)],
        "tables": grids.tables,
    }
    status = "failed" if problems else "incomplete" if has_gaps else "passed"
    return Check(NAME, status, summary, tuple(problems), tuple(notes), data=data)


def _with_findings(
    check: Check,
    blocks: Sequence[MatchedBlock],
    prose: Sequence[Passage],
    findings: Sequence[Finding],
    studies: Sequence[ReplayedStudy],
    grids: Grids,
) -> Check:
    """Add what the cells marked as best and the results in the text claim. Neither changes the status."""
    best, quoted = list(best_findings(blocks, studies, grids)), list(quoted_findings(prose, findings, studies, grids))
    unknown: dict[str, list[str]] = defaultdict(list)
    for each in best:
        if each["is_best"] is None:
            unknown[each["text"]].append(f"{each['printed']} ({each['place']})")
    lines = [
        *(f"Marked best: {e['printed']} ({e['place']}): {e['text']}" for e in best if e["is_best"] is not None),
        *(f"Marked best: {some_of(cells, 4)}: {text}" for text, cells in unknown.items()),
        *map(_quote_line, quoted),
    ]
    notes = [f"Only the first {MOST_QUOTES:,} results in the text were looked up."] * (len(quoted) == MOST_QUOTES)
    data = {**check.data, "best": best, "quoted": quoted}
    return replace(check, data=data, findings=tuple(lines), notes=(*check.notes, *notes))


def _quote_line(quote: Mapping[str, Any]) -> str:
    where = "abstract" if quote["is_abstract"] else "text"
    return f"In the {where}: {quote['printed']} ({quote['place']}): {quote['text']}"


def _notes_on_models(findings: list[Finding], studies: Sequence[ReplayedStudy]) -> Iterator[str]:
    """Repeat the notes that `verify` gives on the studies and models whose numbers were compared."""
    for study in studies:
        by_model: dict[str, list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.replayed and finding.replayed["study"] == study.name:
                by_model[finding.replayed["model"]].append(finding)
        where = f"{study.name}: " if len(studies) > 1 else ""
        for model in sorted(by_model.keys() & study.not_comparable.keys()):
            cells = ", ".join(map(_shown, by_model[model]))
            yield f"{where}{model} is NOT COMPARABLE with the other models, so do not rank it by {cells}."
        absent, present = _openings(study.counts.keys() - by_model.keys()), _openings(by_model)
        yield from (where + n for n in study.notes if by_model and (n.startswith(present) or not n.startswith(absent)))


def _notes_on_definitions(findings: list[Finding], studies: Sequence[ReplayedStudy]) -> Iterator[str]:
    """Say which text convention and which p-values the numbers were compared with."""
    compared = [finding.replayed for finding in findings if finding.replayed]
    for study in studies:
        endpoints = {each["endpoint"] for each in compared if each["study"] == study.name}
        for convention in sorted({study.conventions.get(name, "") for name in endpoints} & {*CONVENTIONS}):
            names = some_of(sorted(name for name in endpoints if study.conventions.get(name) == convention), 8)
            yield f"{study.name}: {names} followed the convention {convention}. Another gives other figures."
        wrong = (f.replayed for f in findings if f.status == "failed" and f.replayed)
        is_of_text = any(study.conventions.get(f["endpoint"]) in CONVENTIONS for f in wrong if f["study"] == study.name)
        if is_of_text and (whole := in_full(study).tabulation) and whole.audit.study.withholds_references:
            yield f"{study.name}: the references are withheld, so no other convention was tried on the wrong numbers."
    if ranked := sorted({each["endpoint"] for each in compared if each["part"] == RANK}):
        yield f"Ranks were compared with the order by {some_of(ranked, 8)}."
    for part, kind in ((P_RAW, "unadjusted"), (P_HOLM, "adjusted by Holm's method")):
        if count := sum(each["part"] == part for each in compared):
            yield f"{counted(count, 'p-value was', 'p-values were')} read as {kind}."


def _openings(models: Iterable[str]) -> tuple[str, ...]:
    """Return the words with which a note about one of these models begins."""
    return tuple(f"{model}{words}: " for model in models for words in ("", " is not comparable"))


def _notes_on_others(findings: list[Finding]) -> Iterator[str]:
    for cause, numbers in _by_cause(findings, "no_result").items():
        yield f"{some_of(numbers, 4)}: not checked and not counted as a result, since {cause}"


def _notes_on_figures(figures: Sequence[Passage]) -> Iterator[str]:
    if figures:
        yield (
            f"{counted(len(figures), 'figure was', 'figures were')} not read "
            f"({some_of(dict.fromkeys(each.place for each in figures), 12)}). Look there yourself: a picture of a "
            "table, like any number in a figure, is not checked."
        )


def _by_cause(findings: list[Finding], status: str) -> dict[str, list[str]]:
    by_cause: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        if finding.status == status:
            by_cause[finding.cause].append(_shown(finding))
    return by_cause


def _shown(finding: Finding) -> str:
    return f"{finding.printed[:40]} ({finding.place})"


def _coverage(findings: list[Finding]) -> Iterator[Check]:
    if by_cause := _by_cause(findings, "not_checked"):
        summary = f"Nothing vouches for {counted(sum(map(len, by_cause.values())), 'number')}. --json lists each."
        notes = tuple(f"{some_of(numbers, 4)}: {cause}" for cause, numbers in by_cause.items())
        yield Check(_COVERAGE, "not_checked", summary, notes=notes)


def _unread(unread: Sequence[Unread]) -> Iterator[Check]:
    by_cause: dict[str, list[str]] = defaultdict(list)
    for place, cause in unread:
        by_cause[cause].append(place)
    if unread:
        summary = f"Parts that may hold results were not read ({some_of(dict.fromkeys(p for p, _ in unread))})."
        notes = tuple(f"{some_of(places)}: {cause}" for cause, places in by_cause.items())
        yield Check("claims-unread", "not_checked", summary, notes=notes)


def set_up(command: argparse.ArgumentParser) -> None:
    add_shared_arguments(command, _run, encoding=True)
    command.add_argument(
        "table",
        type=path_argument,
        metavar="TABLE",
        help="a paper or a table: PDF, Word, LaTeX or its archive, HTML, Markdown, CSV or pasted text",
    )
    command.add_argument("--study", metavar="NAME", help="the study that the table is about, if several could be")
    command.add_argument("--model", metavar="NAME", help="the model that the table is about, if no label names one")
    command.add_argument("--metric", metavar="NAME", help="the endpoint that it is about, if no label names one")
    command.add_argument(
        "--row", action="append", default=[], metavar="NAME=MODEL", help="what a label stands for; may be repeated"
    )
    command.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME=ENDPOINT",
        help="what a heading stands for: ENDPOINT[:CONDITION], a study or a count; may be repeated",
    )
    command.add_argument(
        "--allow-unchecked", action="store_true", help="exit with 0, not 3, where some results could not be checked"
    )


def _run(options: argparse.Namespace, progress: Progress) -> Verification:
    return check_claims(
        options.table,
        options.artifacts,
        study=options.study,
        model=options.model,
        metric=options.metric,
        rows=options.row,
        columns=options.column,
        strict=options.strict,
        allow_unchecked=options.allow_unchecked,
        release_manifest=options.release_manifest,
        progress=progress,
    )
