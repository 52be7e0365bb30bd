"""Turn tables and logs of scores into new studies, or into submissions to a study that is frozen already."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...formats.aliases import ITEM, holder_key
from ...formats.bundles import Bundle
from ...formats.cell_values import KnownIds, unpadded
from ...formats.errors import InputError, SubmissionRejected, UsageError
from ...formats.files import StrPath
from ...formats.messages import counted, some_of
from ...formats.study import Study, new_study
from ...formats.tables import Direction
from ...scoring.audits.ids import aliases_for, keyed_digest
from ...scoring.audits.scores import AUDIT, ENDPOINTS, ScoresAudit
from ...scoring.replay import Tabulation
from .. import Candidate, Draft, Importer, Listing, ReadOptions, one_of
from ..original_ids import unknown_ids
from . import Entry, TableOptions, spelled_as, spelling_key
from .columns import unit_in_title
from .gathering import ScoreTable, ScoreTables, holds_scores, read_score_tables


class ScoreFiles(Importer):
    """A table or log of scores, or a folder of them. They are parsed once a study says which metrics to look for."""

    def __init__(self, listing: Listing, options: ReadOptions) -> None:
        super().__init__(listing, options)
        self._listing, self._table_options = listing, options.table or TableOptions()
        self._parsed: ScoreTables | None = None

    @staticmethod
    def recognises(listing: Listing, options: ReadOptions) -> bool:
        return holds_scores(listing) or (options.table is not None and listing.path.is_dir())

    def study_names(self, bundle: Bundle, asked: str | None) -> list[str]:
        names = [one_of(bundle.study_names, asked, "study", bundle.root)] if asked else bundle.study_names
        studies = [each for each in map(bundle.study, names) if each.audit == AUDIT]
        if not studies:
            raise UsageError(
                f"{self.path}: is not a JSON submission, and {', '.join(names)} cannot rank a table of scores. Give "
                "--artifacts a bundle that `freeze --scores` wrote, or for raw predictions one that `evaluate` wrote."
            )
        return [each.name for each in studies_concerned(self._read(studies).tables, studies) or studies[:1]]

    def candidate(self, study: Study, model: str | None) -> Candidate:
        tables, notes = self._read([study])
        matched = _tables_on(tables, study)
        chosen = self._model_in(matched, model) if matched else None
        draft = fit_to_study(tables, study, self._table_options, str(self.path), chosen)
        return Candidate(draft.submissions[0].to_json(), [*draft.notes, *notes], draft.summary, draft.not_comparable)

    def unmatched(self, model: str | None) -> Any:
        return super().unmatched(self._model_in(self._read([]).tables, model))

    def _read(self, studies: Sequence[Study]) -> ScoreTables:
        self._parsed = self._parsed or read_for_studies(studies, [self._listing], self._table_options)
        return self._parsed

    def _model_in(self, tables: Sequence[ScoreTable], model: str | None) -> str:
        return one_of(sorted({name for table in tables for name in table.entries}), model, "model", self.path)


def as_paths(scores: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(scores)] if isinstance(scores, str | os.PathLike) else list(map(Path, scores))


def studies_of_tables(paths: Sequence[Path], options: TableOptions) -> list[Draft]:
    """Make one study for each dataset in the tables, and one for each task in the logs."""
    tables, notes = read_score_tables(list(map(Listing, paths)), options, {})
    studies: list[Draft] = []
    for table in tables:
        found = _new_study(table, free_name(table.task, [each.study.name for each in studies]), options)
        studies.append(found._replace(notes=[*found.notes, *(() if studies else notes)]))
    return studies


def read_for_studies(studies: Sequence[Study], paths: Sequence[Listing], options: TableOptions) -> ScoreTables:
    """Read scores for studies that exist. Datasets are told apart only where the studies tell them apart."""
    audits = list(map(ScoresAudit, studies))
    metrics: dict[str, Direction | None] = {name: its for audit in audits for name, its in audit.directions.items()}
    is_pooled = not (options.tasks or options.dataset_column or any(audit.dataset for audit in audits))
    return read_score_tables(paths, options, metrics, pool_datasets=is_pooled)


def studies_concerned(tables: Sequence[ScoreTable], studies: Sequence[Study]) -> list[Study]:
    """Return the studies that share items with the tables, or else those that are named after their tasks."""
    found = [study for study in studies if _tables_on(tables, study)]
    return found or [study for study in studies if _named_after(tables, study)]


def fit_to_study(
    tables: Sequence[ScoreTable], study: Study, options: TableOptions, place: str, model: str | None = None
) -> Draft:
    """Make submissions of the table that concerns a study, in its ids and metrics. `model` keeps that one alone."""
    audit, matched = ScoresAudit(study), _tables_on(tables, study)
    concerned = matched or _named_after(tables, study) or tables[:1]
    if len(concerned) > 1:
        tasks = ", ".join(each.task or "a table" for each in concerned)
        raise UsageError(f"{place}: several tasks have items of {study.name}. Choose one with --task: {tasks}.")
    table = concerned[0]
    if _is_other_dataset(table, study):
        cause = f"has no row of the study's dataset, {audit.dataset!r}, but rows of {table.dataset!r}."
        raise SubmissionRejected(place, [f"{cause} If they are one, spell it alike."])
    entries = {name: its for name, its in table.entries.items() if model in (None, name)}
    entries, zero_notes = _with_the_studys_ids(entries, audit, place)
    is_unmatched = bool(study.id_checks) and not matched
    if not is_unmatched and (problems := _id_problems(entries, audit)):
        raise SubmissionRejected(place, problems)
    _stated_directions(audit, options)
    names = {metric: spelled_as(metric, audit.directions) for metric in table.directions}
    kept = {metric: name for metric, name in names.items() if name and (name == metric or name not in names)}
    if not kept or len(set(kept.values())) < len(kept):
        cause = "two spellings of one" if kept else "none"
        metrics = f"{', '.join(audit.directions)}. Its own are {', '.join(names)}. Rename them."
        raise SubmissionRejected(place, [f"has {cause} of the study's metrics, {metrics}"])
    if problems := _other_units(table, kept, audit):
        raise SubmissionRejected(place, problems)
    if is_unmatched:
        raise unknown_ids(study, len(table.items), place)
    notes = [*table.notes, *zero_notes]
    if unknown := [repr(metric) for metric in names if metric not in kept]:
        notes.append(f"Left out {some_of(unknown)}, which the study does not score.")
    renamed = {
        name: {item: e._replace(values={kept[m]: e.values.get(m) for m in kept}) for item, e in its.items()}
        for name, its in entries.items()
    }
    table = replace(table, entries=renamed, directions=dict.fromkeys(kept.values()))
    summary = [*table.summary, f"Scored {', '.join(sorted(kept.values()))} on {study.name}, with its sources."]
    others = _other_questions(entries, audit.questions)
    return Draft(study, [table.submission(name, study.name) for name in entries], notes, summary, others)


def with_directions(panel: Tabulation, options: TableOptions) -> Tabulation:
    """Return the panel with the directions that the flags give to metrics that were frozen without one."""
    if not isinstance(panel.audit, ScoresAudit):
        raise UsageError(f"{panel.audit.study.name}: has directions of its own. Leave out the options for tables.")
    stated = _stated_directions(panel.audit, options)
    audit, judging = (ScoresAudit(each.study, stated) for each in (panel.audit, panel.judged.audit))
    directed = dict(zip(panel.audit.endpoints, audit.endpoints, strict=True))
    measures = {model: {directed[e]: measure for e, measure in its.items()} for model, its in panel.measures.items()}
    return replace(panel, audit=audit, measures=measures, judged=panel.judged._replace(audit=judging))


def require_known_metrics(study: Study, options: TableOptions) -> None:
    """Refuse a direction for a metric that the study lacks, so that a misspelled flag is not passed over."""
    known = ScoresAudit(study).directions
    for metric in (*options.lower_is_better, *options.higher_is_better):
        if not spelled_as(metric, known):
            raise UsageError(f"{study.name}: has no metric {metric!r}. Its metrics are {', '.join(known)}.")


def _stated_directions(audit: ScoresAudit, options: TableOptions) -> dict[str, Direction]:
    """Return the directions that the flags add to the study's. Raises UsageError if they contradict those."""
    stated: dict[str, Direction] = {}
    for metric, frozen in audit.directions.items():
        asked = options.direction_asked(metric, audit.directions)
        if asked and frozen not in (None, asked):
            raise UsageError(
                f"{audit.study.name}: was frozen with {frozen} as better for {metric!r}. Leave out --{asked}-is-better."
            )
        if asked and not frozen:
            stated[metric] = asked
    return stated


def _tables_on(tables: Sequence[ScoreTable], study: Study) -> list[ScoreTable]:
    """Return the tables that share an item with the study. Ids may repeat across datasets, so that must fit too.

    Where the study withholds its ids, the tables come back with its aliases.
    """
    aliased = (_table_with_aliases(table, study) for table in tables if not _is_other_dataset(table, study))
    tables = [table for table in aliased if table]
    known = {unpadded(slot.item) for slot in ScoresAudit(study).sources}
    found = [table for table in tables if not known.isdisjoint(map(unpadded, table.items))]
    # A study that was frozen from a table knows its items without a task.
    return found or [bare for bare in map(_without_task, tables) if not known.isdisjoint(map(unpadded, bare.items))]


def _named_after(tables: Sequence[ScoreTable], study: Study) -> list[ScoreTable]:
    """Return the tables whose task or dataset gave the study its name."""
    return [table for table in tables if table.task and free_name(table.task, []) == study.name]


def _new_study(table: ScoreTable, name: str, options: TableOptions) -> Draft:
    items, notes = table.items, list(table.notes)
    if table.sources and (lacking := [item for item in items if item not in table.sources]):
        raise InputError(f"Some files give sources, but none does for {some_of(lacking, 3)}. Add a source column.")
    sources = {item: table.sources.get(item, item) for item in items}
    if not table.sources and not options.independent_items:
        kind = "field" if table.is_log else "column"
        notes.append(
            f"There is no source {kind}, so each item counts as independent. If a patient has several items, add "
            f"the patient's {kind} and name it with --source-{kind}. If not, say so with --independent-items."
        )
    questions = {
        item: entry.sha256
        for model in sorted(table.entries, reverse=True)
        for item, entry in table.entries[model].items()
        if entry.sha256
    }
    if others := _other_questions(table.entries, questions):
        raise SubmissionRejected(name, [f"{other} Freeze only runs on the same data." for other in others])
    study = scores_study(name, table.directions, sources, questions=questions, units=table.units, dataset=table.dataset)
    if undirected := [metric for metric, better in table.directions.items() if not better]:
        notes.append(
            f"No model will be ranked on {some_of(undirected)}, since nothing says which way is better. Give "
            "--lower-is-better METRIC or --higher-is-better METRIC."
        )
    submissions = [table.submission(model, name) for model in table.entries]
    return Draft(study, submissions, notes, [*table.summary, _what_was_kept(ScoresAudit(study))])


def _what_was_kept(audit: ScoresAudit) -> str:
    metrics = "; ".join(
        metric
        + (f" in {audit.units[metric]}" if metric in audit.units else "")
        + (f" ({better} is better)" if better else " (no direction)")
        for metric, better in audit.directions.items()
    )
    sources = counted(len(set(audit.sources.values())), "source")
    origin = ", taken as independent" if audit.items_are_independent else f" from {sources}"
    return f"Kept {counted(len(audit.sources), 'item')}{origin}: {metrics}."


def _is_other_dataset(table: ScoreTable, study: Study) -> bool:
    own = study.design.get("dataset").value
    return bool(own and table.dataset) and spelling_key(own) != spelling_key(table.dataset or "")


def _other_units(table: ScoreTable, names: Mapping[str, str], audit: ScoresAudit) -> list[str]:
    """List the metrics whose unit is not the study's. `names` gives the study's name for each of the table's."""
    return [
        f"has {name} in {table.units[metric]}, but the study has it in {unit}. Convert the values."
        for metric, name in names.items()
        if (unit := audit.units.get(name) or unit_in_title(name)) and table.units.get(metric, unit) != unit
    ]


def free_name(task: str | None, taken: list[str]) -> str:
    """Return a study's name for a task or dataset, with a number if another study has it."""
    name = "-".join(re.findall("[a-z0-9]+", (task or "").lower()))[:56].rstrip("-") or AUDIT
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}-{n}") not in taken)


def _without_task(table: ScoreTable) -> ScoreTable:
    prefix = f"{table.task}/" if table.is_log else ""
    entries = {model: {i.removeprefix(prefix): e for i, e in its.items()} for model, its in table.entries.items()}
    return replace(table, entries=entries)


def _with_the_studys_ids(
    entries: Mapping[str, Mapping[str, Entry]], audit: ScoresAudit, place: str
) -> tuple[dict[str, dict[str, Entry]], list[str]]:
    """Spell the ids with the study's leading zeros, and return them with a note if any changed."""
    known = KnownIds(slot.item for slot in audit.sources)
    try:
        meant = {item: known.meant_by(item, "item") for its in entries.values() for item in its}
    except InputError as error:
        raise SubmissionRejected(place, [str(error)]) from None
    found = {model: {meant[item]: entry for item, entry in its.items()} for model, its in entries.items()}
    if twice := [model for model, its in entries.items() if len(found[model]) < len(its)]:
        cause = "has one item under two ids. Leading zeros differ: save the ids as text."
        raise SubmissionRejected(place, [f"{model}: {cause}" for model in twice])
    changed = [f"{item} as {name}" for item, name in meant.items() if item != name]
    return found, [f"Read {some_of(changed, 3)}, since only the leading zeros differ."] * bool(changed)


def _id_problems(entries: Mapping[str, Mapping[str, Entry]], audit: ScoresAudit) -> list[str]:
    sources, problems = {slot.item: source for slot, source in audit.sources.items()}, []
    for model, its in entries.items():
        if foreign := [item for item in its if item not in sources]:
            problems.append(
                f"{model}: {some_of(foreign, 3)} {'is' if len(foreign) == 1 else 'are'} not part of the study "
                f"{audit.study.name}, whose items are {some_of(sources, 3)}. Use the study's ids."
            )
        given = {item: entry.source for item, entry in its.items() if entry.source and item in sources}
        if moved := [item for item, source in given.items() if unpadded(source) != unpadded(sources[item])]:
            problems.append(
                f"{model}: {counted(len(moved), 'item')} with another source than the study's, such as {moved[0]} with "
                f"{its[moved[0]].source!r} for {sources[moved[0]]!r}. Check the ids, or leave the sources out."
            )
    return problems


def _other_questions(entries: Mapping[str, Mapping[str, Entry]], questions: Mapping[str, str]) -> list[str]:
    return [
        f"other questions: {model} was asked something else than the study under the same id, for "
        f"{some_of(differing, 3)}. The data may have been changed or shuffled."
        for model, its in entries.items()
        if (differing := [item for item, e in its.items() if e.sha256 and questions.get(item, e.sha256) != e.sha256])
    ]


def _table_with_aliases(table: ScoreTable, study: Study) -> ScoreTable | None:
    """Return the table in the ids of the bundle, or None if its ids are not the study's whole list."""
    if not study.id_checks:
        return table
    sources = {node["item"].text(): node["source"].text() for node in study.design["items"].elements()}
    if not sources.keys().isdisjoint(table.items):
        return table
    # A study that was frozen from a table knows its items without a task.
    for prefix in dict.fromkeys(["", f"{table.task}/" if table.task else ""]):
        lists = ([item.removeprefix(prefix) for item in its] for its in (table.items, *table.entries.values()))
        if found := aliases_for(study, ITEM, lists):
            aliases, key = {prefix + item: alias for item, alias in found.items()}, holder_key(ITEM, found)
            require_same_groups(table.sources, {item: sources[alias] for item, alias in aliases.items()}, study.name)
            entries = {
                model: {aliases.get(item, item): _with_alias(entry, aliases, key) for item, entry in its.items()}
                for model, its in table.entries.items()
            }
            return replace(table, entries=entries, sources={})
    return None


def _with_alias(entry: Entry, aliases: Mapping[str, str], key: bytes) -> Entry:
    question = entry.sha256 and keyed_digest(key, entry.sha256)
    return entry._replace(item=aliases.get(entry.item, entry.item), source=None, sha256=question)


def require_same_groups(given: Mapping[str, str], frozen: Mapping[str, str], study: str) -> None:
    """Refuse sources that group the items otherwise than the study's do. A bundle may have renamed its sources."""
    first_of: dict[tuple[int, str], str] = {}
    for item in sorted(given.keys() & frozen.keys()):
        ours, theirs = (first_of.setdefault(side, item) for side in enumerate((given[item], frozen[item])))
        if ours != theirs:
            other, where = (ours, "here but not in the study") if theirs == item else (theirs, "only in the study")
            cause = f"{item} has another source than the study's: it shares one with {other} {where}"
            raise SubmissionRejected(study, [f"{cause}. Check the ids, or leave the sources out."])


def scores_study(
    name: str,
    directions: Mapping[str, Direction | None],
    sources: Mapping[str, str],
    *,
    questions: Mapping[str, str] = MappingProxyType({}),
    units: Mapping[str, str] = MappingProxyType({}),
    dataset: str | None = None,
) -> Study:
    """Make a study, given each item's source. `questions` has a digest for each item that came from a log."""
    design = {
        **({"dataset": dataset} if dataset else {}),
        "metrics": [
            {"name": metric, "better": better} | ({"unit": units[metric]} if metric in units else {})
            for metric, better in directions.items()
        ],
        "independent_items": all(item == source for item, source in sources.items()),
        "items": [
            {"item": item, "source": source} | ({"sha256": questions[item]} if item in questions else {})
            for item, source in sources.items()
        ],
    }
    return new_study(name, AUDIT, {"endpoints": ENDPOINTS}, design)
