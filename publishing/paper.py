"""Lay an evaluation out as a paper does: a row for each model, with findings above and a methods sentence below."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby
from typing import NamedTuple, cast

from ..formats.bundles import Bootstrap
from ..formats.comparisons import Rank
from ..formats.evaluation import is_baseline
from ..formats.messages import counted, with_interval
from ..formats.tables import CellKey, Estimate
from ..scoring.audits.evaluation import Evaluation
from ..scoring.measures import Endpoint
from ..scoring.replay import Tabulation
from ..verification.claims import export_wording as wording
from ..verification.release_studies import ReplayedStudy
from .standings import against_baselines
from .typesetting import DAGGER, PaperTable

NOTHING = "–"
_FOR_SPREADSHEETS = str.maketrans("–", "-", DAGGER)  # Excel misreads all but ASCII in a CSV file
_NEEDS_NO_NOTE = "a detail"  # the reason of a value that never has an interval, such as a standard deviation
_FEW_SCORES = 6
_BETWEEN_COLUMNS = 3
_MOST_ROWS = 40  # a tabular cannot run on to the next page


class Paper(NamedTuple):
    study: str
    findings: list[str]
    """What a reader should know before the tables."""
    tables: list[PaperTable]
    methods: str


class _Row(NamedTuple):
    group: str
    class_name: str
    model: str


class _Column(NamedTuple):
    heading: str
    texts: Mapping[_Row, str]
    values: Mapping[_Row, Estimate] = {}

    @property
    def width(self) -> int:
        return max(map(len, [self.heading, *self.texts.values()])) + _BETWEEN_COLUMNS


def paper_of(tabulation: Tabulation, bootstrap: Bootstrap, *, width: int = 100, everything: bool = False) -> Paper:
    """Lay out one study in tables of about `width` characters. Only `everything` goes beyond the headlines."""
    layout = _Layout(tabulation, everything)
    remarks = [remark for each in tabulation.judged.read.values() for remark in layout.audit.remarks_on(each)]
    findings = [*_behind_baselines(layout.study, layout.audit), *(f"{each.rstrip('.')}." for each in remarks)]
    verdicts = layout.audit.reliance.verdicts(tabulation) if layout.audit.reliance else []
    findings[:0] = [" ".join([each.headline, *each.details]) for each in verdicts]
    findings[:0] = filter(None, [layout.audit.trial_note])
    return Paper(
        layout.study.name, findings, list(layout.tables(width)), _methods(layout.study, layout.audit, bootstrap)
    )


def as_one_table(tabulations: Sequence[Tabulation]) -> list[list[str]]:
    """Return the headings and rows of every study's tables together, for a spreadsheet."""
    records = [record for each in tabulations for record in _Layout(each, True).records()]
    names = [wording.MODEL, wording.STUDY, wording.GROUP, wording.CLASS]
    headings = dict.fromkeys([*names, *(heading for record in records for heading in record)])
    used = [heading for heading in headings if any(record.get(heading) for record in records)]
    return [used, *([record.get(heading, "") for heading in used] for record in records)]


def footnotes(study: ReplayedStudy, models: Iterable[str], values: Iterable[Estimate]) -> list[str]:
    """Return the notes that explain the marks on these models and values."""
    names = wording.spell(study.models)
    apart = [model for model in dict.fromkeys(models) if model in study.not_comparable]
    notes = [wording.not_comparable_note(study.not_comparable[model], names[model]) for model in apart]
    return notes + [f"{DAGGER} {wording.NO_WIDTH}"] * any(value.degenerate for value in values)


def printed_names(study: ReplayedStudy) -> dict[str, str]:
    names = wording.spell(study.models)
    return {m: wording.marked_not_comparable(name) if m in study.not_comparable else name for m, name in names.items()}


def printed_value(value: Estimate) -> str:
    return with_interval(value.estimate, value.lower, value.upper) + DAGGER * value.degenerate


def printed_rank(rank: Rank) -> str:
    return f"{rank.rank} ({rank.best}–{rank.worst})"


class _Layout:
    """Endpoints and conditions go across. Groups and classes go down, in tables of their own."""

    def __init__(self, tabulation: Tabulation, everything: bool) -> None:
        self.audit = audit = cast(Evaluation, tabulation.audit)
        self.study = study = ReplayedStudy.of(tabulation)
        plain, classes = audit.plain_endpoints(), study.names_of("class")
        # A binary study's one class stands with the whole, and a mean over it would only repeat its figure.
        self._sole_class = {each.name: each.class_name for each in plain if each.class_name and len(classes) == 1}
        repeats = {f"{mean}_{name}" for mean in ("macro", "micro") for name in self._sole_class}
        plain = [each for each in plain if each.name not in repeats]
        self._families = _families(plain, everything or bool(audit.design.metrics))
        self._headings, self._names = wording.headings_of(study), printed_names(study)
        self._classes, self._groups = (
            wording.spell([] if self._sole_class else classes),
            wording.spell(sorted(study.names_of("group"), key=_place_of_group)),
        )
        # Beside human readers, who have no AUROC, the ranks are by the first endpoint that they have too.
        ranked = Counter(key[1:] for key in study.comparisons.ranks)
        shown = [each for each in plain if any(each.name in family for family in self._families)]
        self._main = main = max(
            shown, key=lambda each: ranked[each.name, audit.reference_condition, each.class_name, "", ""]
        )

        def place(model: str) -> tuple[int, float]:
            rank = study.comparisons.ranks.get(main.cell(model)._replace(condition=audit.reference_condition))
            return self._standing(model), rank.rank if rank else math.inf

        self._models = sorted(study.models, key=place)

    def tables(self, width: int) -> Iterator[PaperTable]:
        for subtitle, rows, figures in self._parts():
            labels = self._labels(rows)
            room = width - sum(column.width for column in labels) + _BETWEEN_COLUMNS
            for columns in _dealt(figures, room):
                for page in self._pages([row for row in rows if any(row in each.texts for each in columns)]):
                    yield self._table(subtitle, labels, columns, page)

    def records(self) -> Iterator[dict[str, str]]:
        for _, rows, figures in self._parts():
            labels, columns = self._labels(rows), [column for together in figures for column in together]
            for row in rows:
                names = {each.heading: each.texts[row] for each in labels}
                values = {each.heading: each.texts.get(row, "").translate(_FOR_SPREADSHEETS) for each in columns}
                yield {wording.STUDY: self.study.name} | names | {h: "" if v == "-" else v for h, v in values.items()}

    def _cell(self, row: _Row, endpoint: str, condition: str) -> CellKey:
        return CellKey(row.model, endpoint, condition, self._sole_class.get(endpoint, row.class_name), row.group)

    def _standing(self, model: str) -> int:
        return 2 if is_baseline(model) else int(model in self.study.not_comparable)

    def _parts(self) -> Iterator[tuple[str, list[_Row], list[list[_Column]]]]:
        """Yield the whole, then its classes, then the same for the groups. An inner list of columns stays together."""
        for groups, by_group in (([""], []), (list(self._groups), ["group"])):
            for classes, by_class in (([""], []), (list(self._classes), ["class"])):
                rows = [_Row(group, name, model) for group in groups for name in classes for model in self._models]
                if figures := list(self._figures(rows)):
                    rows = [row for row in rows if any(row in together[0].texts for together in figures)]
                    figures[0] = [*self._counts(rows, figures, with_runs=not by_group + by_class), *figures[0]]
                    yield " and ".join(by_group + by_class), rows, figures

    def _figures(self, rows: Sequence[_Row]) -> Iterator[list[_Column]]:
        """Yield each endpoint under its conditions side by side, and after the main one its ranks."""
        conditions = self.audit.design.conditions
        for family in self._families:
            columns = ([*self._values(rows, family, condition)] for condition in conditions)
            ranks = ([*self._ranks(rows, condition)] for condition in conditions if self._main.name in family)
            found = list(filter(None, [*columns, *ranks]))
            yield from [list(chain(*found))] if found and len(conditions) == 1 else found

    def _values(self, rows: Sequence[_Row], endpoints: Sequence[str], condition: str) -> Iterator[_Column]:
        """Yield a column for each endpoint. One for which nobody has a value is left out, unless it is the main one."""
        cells = self.study.cells
        for endpoint in endpoints:
            values = {row: cells[key] for row in rows if (key := self._cell(row, endpoint, condition)) in cells}
            if any(endpoint == self._main.name or value.estimate is not None for value in values.values()):
                yield _Column(self._headings[endpoint, condition], _shown(values), values)

    def _ranks(self, rows: Sequence[_Row], condition: str) -> Iterator[_Column]:
        ranks, main = self.study.comparisons.ranks, self._main.name
        ranked = {row: printed_rank(ranks[key]) for row in rows if (key := self._cell(row, main, condition)) in ranks}
        if len({row.model for row in ranked}) > 1:
            yield _Column(wording.rank_heading(self._headings[main, condition]), ranked)

    def _counts(self, rows: Sequence[_Row], figures: Sequence[list[_Column]], *, with_runs: bool) -> Iterator[_Column]:
        if with_runs and max(self.study.runs.values()) > 1:
            yield _Column(wording.RUNS, {row: str(self.study.runs[row.model]) for row in rows})
        sizes: dict[_Row, set[int]] = defaultdict(set)
        for column in chain(*figures):
            for row, value in column.values.items():
                sizes[row] |= {value.n_units} if value.estimate is not None else set()
        # A share's n is its own denominator, so a row may have no single one.
        if all(len(each) <= 1 for each in sizes.values()):
            yield _Column(wording.SIZE, {row: str(size) for row, each in sizes.items() for size in each})

    def _labels(self, rows: Sequence[_Row]) -> list[_Column]:
        columns = [
            _Column(wording.GROUP, {row: self._groups[row.group] for row in rows if row.group}),
            _Column(wording.CLASS, {row: self._classes[row.class_name] for row in rows if row.class_name}),
            _Column(wording.MODEL, {row: self._names[row.model] for row in rows}),
        ]
        return [column for column in columns if column.texts]

    def _pages(self, rows: Sequence[_Row]) -> Iterator[list[list[_Row]]]:
        """Yield the sections of each table. A rule follows each class or group, or else sets the baselines apart."""
        is_whole = not any(row.group or row.class_name for row in rows)
        by_section = groupby(rows, lambda row: self._standing(row.model) if is_whole else row[:2])
        sections = [list(section) for _, section in by_section]
        sections = [each[at : at + _MOST_ROWS] for each in sections for at in range(0, len(each), _MOST_ROWS)]
        page: list[list[_Row]] = []
        for section in sections:
            if sum(map(len, [*page, section])) > _MOST_ROWS:
                yield page
                page = []
            page.append(section)
        yield page

    def _table(self, by: str, labels: list[_Column], columns: list[_Column], page: list[list[_Row]]) -> PaperTable:
        def cells(row: _Row, is_first: bool) -> list[str]:
            names = [each.texts[row] if is_first or each is labels[-1] else "" for each in labels]
            return names + [each.texts.get(row, NOTHING) for each in columns]

        rows = [row for section in page for row in section]
        values = [each.values[row] for each in columns for row in rows if row in each.values]
        missing = [each for each in values if each.lower is None and each.reason not in (None, _NEEDS_NO_NOTE)]
        return PaperTable(
            f"{self.study.name}: by {by}" if by else self.study.name,
            [each.heading for each in [*labels, *columns]],
            len(labels),
            [[cells(row, row is section[0]) for row in section] for section in page],
            footnotes(self.study, (row.model for row in rows), values)
            + list(dict.fromkeys(map(wording.missing_note, missing))),
        )


def _families(endpoints: Sequence[Endpoint], everything: bool) -> list[list[str]]:
    """Return the endpoints to show, headlines first. A score's standard deviation and median stand beside its mean."""
    headlines = dict.fromkeys(each.name for each in endpoints if each.headline)
    families = {name: [name] for name in headlines}
    for name in dict.fromkeys(each.name for each in endpoints if each.name not in headlines):
        score, _, statistic = name.rpartition("_")
        is_beside = score in families and statistic in ("sd", "median")
        if everything or not headlines or (is_beside and statistic == "sd" and len(headlines) <= _FEW_SCORES):
            families.setdefault(score if is_beside else name, []).append(name)
    return list(families.values())


def _shown(values: Mapping[_Row, Estimate]) -> dict[_Row, str]:
    """Format a column. Small values get more than three decimals, so that the largest has three digits."""
    largest = max(abs(value.estimate or 0) for value in values.values())
    decimals = 3 + (largest < 0.1) + (largest < 0.01) if largest >= 0.001 else 3

    def text(value: Estimate) -> str:
        if decimals == 3:
            return printed_value(value).removesuffix(" [no interval]")
        estimate, lower, upper = (f"{each or 0:z.{decimals}f}" for each in (value.estimate, value.lower, value.upper))
        return estimate + f" [{lower}, {upper}]" * (value.lower is not None) + DAGGER * value.degenerate

    return {row: NOTHING if value.estimate is None else text(value) for row, value in values.items()}


def _dealt(figures: Sequence[list[_Column]], room: int) -> list[list[_Column]]:
    """Deal the columns into as few tables as fit, and as evenly as can be, so that the last has no lone column."""

    def within(width: int) -> list[list[_Column]]:
        tables: list[list[_Column]] = [[]]
        for together in figures:
            if tables[-1] and sum(each.width for each in [*tables[-1], *together]) > width:
                tables.append([])
            tables[-1] += together
        return tables

    # Columns that belong together are parted only if they do not fit even by themselves.
    figures = [
        part
        for together in figures
        for part in ([together] if sum(each.width for each in together) <= room else [[each] for each in together])
    ]
    fewest = len(within(room))
    return next(tables for width in count() if len(tables := within(width)) <= fewest)


def _behind_baselines(study: ReplayedStudy, audit: Evaluation) -> Iterator[str]:
    """Name the models that are not shown to beat a baseline."""
    headings, has_classes = wording.headings_of(study), len(study.names_of("class")) > 1
    models, unproven = [each for each in study.models if not is_baseline(each)], defaultdict(list)
    for model, baseline, endpoint, _, is_beaten in against_baselines(models, study.models, audit, study.comparisons):
        if not is_beaten:
            of_class = f" for {endpoint.class_name}" if endpoint.class_name and has_classes else ""
            unproven[baseline, headings[endpoint.name, endpoint.condition] + of_class].append(model)
    for (baseline, heading), names in unproven.items():
        verb = "is" if len(names) == 1 else "are"
        yield f"{', '.join(names)} {verb} not shown to beat a model that never looks ({baseline}) on {heading}."


def _methods(study: ReplayedStudy, audit: Evaluation, bootstrap: Bootstrap) -> str:
    items, sources = len(audit.design.cases), len({case.source for case in audit.design.cases.values()})
    drawn = f"the {items:,} items, taken as independent"
    if not audit.items_are_independent:
        what = "pairs of patients who exchange images" if audit.design.questions_sha256 else "patients"
        drawn = f"the {sources:,} sources ({what}) of the {items:,} items"
    sentences = [
        audit.method(),
        f"The 95% intervals come from a {bootstrap.interval} bootstrap of {drawn}, with "
        f"{bootstrap.iterations:,} resamples and seed {bootstrap.seed}.",
    ]
    if several := sorted({runs for runs in study.runs.values() if runs > 1}):
        runs = counted(several[0], "run") if len(several) == 1 else f"{several[0]} to {several[-1]} runs"
        sentences.append(
            f"For a model with {runs}, the estimate is their mean, and the interval includes their spread."
        )
    if study.comparisons.differences:
        sentences.append(
            "Differences between models are paired, and their two-sided p-values are given both unadjusted and "
            "adjusted by Holm's method."
        )
    if len({key.model for key in study.comparisons.ranks}) > 1:
        sentences.append("Each rank is followed by the range of ranks that the data cannot rule out.")
    return " ".join(sentences)


def _place_of_group(name: str) -> tuple[str, float]:
    """Put the bands of a number from low to high, which is not their alphabetical order."""
    column, _, value = name.partition("=")
    band = re.fullmatch(r"(-?[0-9]+(?:\.[0-9]+)?)(?: to under .+| and over)?", value)
    return column, float(band[1]) if band else -math.inf if value.startswith("under ") else math.inf
