"""Export a bundle's results as CSV or JSON records, or as Markdown or LaTeX tables.

A model that is not comparable comes last, and is marked in every one of its rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..formats.bundles import Bootstrap
from ..formats.comparisons import Contrast
from ..formats.errors import UsageError
from ..formats.tables import CellKey, Estimate
from ..formats.text import encode
from ..formats.writing import dump_json
from ..scoring.replay import Tabulation
from ..verification.claims import export_wording as wording
from ..verification.release_studies import ReplayedStudy
from ..verification.releases import open_release
from .paper import NOTHING, Paper, as_one_table, footnotes, paper_of, printed_names, printed_value
from .typesetting import PaperTable, csv_table, latex_display, latex_table, latex_text, markdown_table, markdown_text

Record = dict[str, Any]

_SIDES = ("model", "versus", "condition", "endpoint")
_VALUE = ("estimate", "lower", "upper")
_SIZES = ("n_units", "n_sources")
_WITHIN = ("class", "group")
_TESTED = (*_VALUE, "p", "p_holm", *_SIZES)
_COLUMNS = {
    "estimates": ("model", "condition", "endpoint", *_VALUE, *_SIZES, *_WITHIN),
    "runs": ("model", "run", "condition", "endpoint", *_VALUE, *_SIZES, *_WITHIN),
    "differences": (*_SIDES, *_TESTED, *_WITHIN),
    "gaps": ("model", "endpoint", "class", "group", "versus_group", "condition", "versus_condition", *_TESTED),
    "ranks": ("model", "condition", "endpoint", "rank", "best_rank", "worst_rank", *_WITHIN),
}
"""Each view has rows of one sort, so that a single run or a gap between groups is never taken for anything else."""
_LABELS = {
    "model": "Model",
    "versus": "Versus",
    "run": "Run",
    "endpoint": "Endpoint",
    "convention": "Convention",
    "class": "Class",
    "group": "Group",
    "versus_group": "Versus group",
    "condition": "Condition",
    "versus_condition": "Versus condition",
}
_MOST_ROWS = 40
_LATEX_WIDTH, _MARKDOWN_WIDTH = 87, 140  # in characters: the first is what an article's line holds in small type


class _Row(NamedTuple):
    key: CellKey
    value: Estimate
    more: Mapping[str, Any] = {}


def export(root: Path, format_name: str, view: str = "estimates") -> bytes:
    """Replay and format the results. Raises InputError unless they verify: an edited table must not reach a paper."""
    studies = list(open_release(root).studies().tables())
    if view != "estimates" and not any(chain(*(_rows(study, view) for study in studies))):
        raise UsageError(f"{root}: has no {view} to export. {_why_none(studies, view)}")
    return formatted(studies, format_name, view)


def formatted(studies: Sequence[ReplayedStudy], format_name: str, view: str) -> bytes:
    if format_name == "json":
        return dump_json(_records(studies, view))
    if format_name == "csv":
        found = _records(studies, view)
        columns = [column for column in found[0] if column != "note" or any(each[column] for each in found)]
        return encode(csv_table([columns, *([each[column] for column in columns] for each in found)]))
    return _typeset(studies, view, format_name)


def records(tabulations: Sequence[Tabulation], bootstrap: Bootstrap, view: str = "estimates") -> list[Record]:
    """Return the records that `export` writes for these studies. The views are those of its flags, and `estimates`."""
    return _records([ReplayedStudy.of(each, bootstrap) for each in tabulations], view)


def paper_file(tabulations: Sequence[Tabulation], bootstrap: Bootstrap, format_name: str) -> bytes:
    """Return the paper's table of these evaluations as `md`, `tex` or `csv`."""
    if format_name == "csv":
        return encode(csv_table(as_one_table(tabulations)))
    return formatted([ReplayedStudy.of(each, bootstrap) for each in tabulations], format_name, "estimates")


def _why_none(studies: Sequence[ReplayedStudy], view: str) -> str:
    if not any(study.is_evaluation for study in studies):
        return "Only a bundle from `evaluate` freezes them. For this one, `score` compares a model with the panel."
    return {
        "runs": "No model in it has more than one run.",
        "differences": "They need two comparable models, or a model and a baseline.",
        "gaps": "They need several conditions, or groups from `evaluate --by`.",
        "ranks": "They need an endpoint for which higher or lower is better.",
    }[view]


def _rows(study: ReplayedStudy, view: str) -> Iterator[_Row]:
    if view in ("estimates", "runs"):
        for key in sorted(study.cells, key=lambda key: key.model in study.not_comparable):
            if bool(key.run) == (view == "runs"):
                yield _Row(key, study.cells[key])
    elif view == "ranks":
        for key, rank in study.comparisons.ranks.items():
            yield _Row(key, study.cells[key], dict(zip(("rank", "best_rank", "worst_rank"), rank, strict=True)))
    else:
        for (key, versus), contrast in study.comparisons.differences.items():
            if (key.model == versus.model) == (view == "gaps"):
                yield _Row(key, contrast.difference, _compared(key, versus, contrast))


def _compared(key: CellKey, versus: CellKey, contrast: Contrast) -> Record:
    return {
        "versus": versus.model,
        "versus_group": versus.group * (versus.group != key.group),
        "versus_condition": versus.condition * (versus.condition != key.condition),
        "p": contrast.p,
        "p_holm": contrast.p_holm,
    }


def _records(studies: Sequence[ReplayedStudy], view: str) -> list[Record]:
    """Return the records of one view. A record has a `note` only if its value needs a warning."""
    # Names that differ only in spacing would look the same in print, to a reader and to `claims`.
    kinds = ("model", "endpoint", "condition", "class", "group", "run")
    names = {kind: wording.spell(name for study in studies for name in study.names_of(kind)) for kind in kinds}
    names |= {"versus": names["model"], "versus_group": names["group"], "versus_condition": names["condition"]}
    has_runs = view == "estimates" and any(count > 1 for study in studies for count in study.runs.values())
    columns = [c for c in _COLUMNS[view] if c not in _WITHIN or any(study.is_evaluation for study in studies)]
    columns += ["runs"] * has_runs + ["convention"] * any(study.conventions for study in studies)
    found = []
    for study in studies:
        for key, value, more in _rows(study, view):
            fields = key.to_json() | vars(value) | dict(more)
            fields |= {kind: its[fields[kind]] for kind, its in names.items() if fields.get(kind)}
            fields |= {"runs": study.runs.get(key.model, 1), "convention": study.conventions.get(key.endpoint, "")}
            reasons = study.not_comparable.get(key.model)
            notes = [wording.not_comparable_note(reasons)] if reasons else []
            notes += [wording.NO_WIDTH] * (value.degenerate and view != "ranks")
            record = {"study": study.name, "audit": study.audit} | {each: fields.get(each, "") for each in columns}
            found.append(record | {"note": " ".join(notes)})
    return found


def _typeset(studies: Sequence[ReplayedStudy], view: str, format_name: str) -> bytes:
    of_paper, of_table, width = _TYPESETTERS[format_name]
    blocks: list[str] = []
    for study in studies:
        if view == "estimates" and study.is_evaluation and study.tabulation and study.bootstrap:
            blocks += of_paper(paper_of(study.tabulation, study.bootstrap, width=width, everything=True))
        elif format_name == "tex" and study.is_evaluation:
            blocks += (latex_display(table, "scriptsize") for table in _long_tables(study, view))
        else:
            blocks += map(of_table, _long_tables(study, view))
    return encode("\n".join(blocks))


def _markdown_paper(paper: Paper) -> Iterator[str]:
    study = markdown_text(paper.study)
    if paper.findings:
        yield f"## {study}: findings\n\n" + "".join(f"- {markdown_text(each)}\n" for each in paper.findings)
    yield from map(markdown_table, paper.tables)
    yield f"## {study}: methods\n\n{markdown_text(paper.methods)}\n"


def _latex_paper(paper: Paper) -> Iterator[str]:
    """Yield the tables in LaTeX. The findings and methods are comments, for the author to move into the text."""
    if paper.findings:
        yield "".join(f"% Finding: {latex_text(each)}\n" for each in paper.findings)
    yield from (latex_display(table, "footnotesize") for table in paper.tables)
    yield f"% Methods: {latex_text(paper.methods)}\n"


_TYPESETTERS: dict[str, tuple[Callable[[Paper], Iterator[str]], Callable[[PaperTable], str], int]] = {
    "md": (_markdown_paper, markdown_table, _MARKDOWN_WIDTH),
    "tex": (_latex_paper, latex_table, _LATEX_WIDTH),
}


def _long_tables(study: ReplayedStudy, view: str) -> Iterator[PaperTable]:
    """Yield a study's records, rounded, with no empty column. Classes and groups have tables of their own."""
    rows, found, names = list(_rows(study, view)), _records([study], view), printed_names(study)
    parts: dict[tuple[bool, bool], list[tuple[_Row, Record]]] = defaultdict(list)
    for row, record in zip(rows, found, strict=True):
        parts[bool(row.key.group), bool(row.key.class_name)].append((row, record))
    step = _MOST_ROWS if study.is_evaluation else max(1, len(rows))
    for page in (part[at : at + step] for _, part in sorted(parts.items()) for at in range(0, len(part), step)):
        labels = [column for column in _LABELS if any(record.get(column) for _, record in page)]
        figures = [_figures(row, view) for row, _ in page]
        body = [
            [names[row.key.model], *(record[column] for column in labels[1:]), *its.values()]
            for (row, record), its in zip(page, figures, strict=True)
        ]
        values = [row.value for row, _ in page if view != "ranks"]
        notes = footnotes(study, (row.key.model for row, _ in page), values)
        yield PaperTable(study.name, [*(_LABELS[each] for each in labels), *figures[0]], len(labels), [body], notes)


def _figures(row: _Row, view: str) -> dict[str, str]:
    value, more = row.value, row.more
    if view == "ranks":
        return {"Rank": str(more["rank"]), "Best rank": str(more["best_rank"]), "Worst rank": str(more["worst_rank"])}
    if view in ("differences", "gaps"):
        return {
            "Difference [95% CI]": printed_value(value),
            "p": printed_p(more["p"]),
            "p (Holm)": printed_p(more["p_holm"]),
        }
    return {"Estimate [95% CI]": printed_value(value), "Units": str(value.n_units), "Sources": str(value.n_sources)}


def printed_p(p: float | None) -> str:
    return NOTHING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
