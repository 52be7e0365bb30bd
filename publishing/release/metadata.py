"""Describe a release: what its author says of it, its README for a reviewer, and its Croissant 1.0 metadata."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ...formats.bundles import SEALED_FILE, Panel, table_place
from ...formats.errors import UsageError
from ...formats.evaluation import KINDS, is_baseline
from ...formats.files import sha256_hex
from ...formats.messages import counted
from ...formats.study import Study
from ...scoring.audits import audit_of
from ...scoring.comparability import judge_panel
from ..typesetting import markdown_text

_SPDX = "https://spdx.org/licenses/"
README_FILE = "README.md"
_HOW = """## Read it

Open `tables.html` in a browser. It shows the tables, which are the authors' word until you check them.

## Verify it

With no terminal, open `verify.html`, the reviewer's page of Counterproof, and drop in this release and the paper. It
works offline. Take that page from Counterproof itself, and not from the authors.

In a terminal:

1. Check the archive **before you unpack it or run anything from it**. A tampered archive can bring a verifier that
   lies, and a README that lies too, so take the digest from the paper and nowhere else:

   ```sh
   sha256sum ARCHIVE
   ```

   On macOS that is `shasum -a 256 ARCHIVE`, and on Windows `Get-FileHash ARCHIVE`.

2. If it is the paper's digest, unpack the archive and run this in its folder. It needs Python 3.11 or later, and no
   packages:

   ```sh
   python3 reviewer_verify.py
   ```

{what_it_does}

If you have no archive or no digest to compare, run nothing from here. Obtain Counterproof's verifier elsewhere, and run
`python3 reviewer_verify.py THIS_RELEASE` in that copy. It reads an archive without unpacking it.
"""
_REPLAYS = "It checks every file, and computes every table and bootstrap interval again from the raw model outputs."
_CANNOT_REPLAY = """\
It checks every file. **The truth is withheld, so it cannot replay the tables, and its verdict is INCOMPLETE.** Until
someone who holds the truth adds `--truth FILE`, the numbers are only the author's word."""
_CLAIMS = """
To check the paper's numbers too, run `python3 reviewer_verify.py PAPER`, with the manuscript or one of its tables.
"""
_WITHOUT_REFERENCES = (
    " Its reference reports are withheld, so BLEU, ROUGE and all else that needs them start from the author's counts "
    "unless you add --truth FILE."
)
_WITHOUT_TRUTH = " Its truth is withheld. To be ranked, send your predictions to its maintainer."
_SIGNED = """
`SHA256SUMS.txt` is signed. Get the author's allowed-signers file from outside this release, and add
`--allowed-signers FILE`.
"""
_FILES = """
A pass does not show that the outputs came from the named models, that no run was left out, that the ground truth is
right, or that any model is fit for clinical use.

## Files

| Path | Holds |
|---|---|
| `tables.html` | the tables as a page, which the verifier compares with each `table.json` |
| `studies/NAME/study.json` | the items, and the version of each definition |
{results}
| `bundle.json` | the studies, and the bootstrap's seed and resample count |
| `SHA256SUMS.txt` | the digest of every other file, for `sha256sum -c` |
| `reviewer_verify.py`, `verifier/` | the verifier; the script's first lines say how to compare it with its source |
| `croissant.json` | Croissant 1.0 metadata |
"""
_OPEN_RESULTS = """\
| `studies/NAME/panel/` | each model's raw outputs |
| `studies/NAME/table.json` | every estimate and interval |"""
_SEALED_RESULTS = f"""\
| `studies/NAME/{SEALED_FILE}` | each model's raw outputs and the exact table, encrypted under the truth |
| `studies/NAME/table.json` | the rounded figures and ranks for the whole test set |"""
CROISSANT_FILE = "croissant.json"
_VOCABULARY = "http://mlcommons.org/croissant/"
_TERMS = (
    *("citeAs", "column", "equivalentProperty", "extract", "field", "fileObject", "fileProperty", "fileSet", "format"),
    *("includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField", "path", "recordSet", "references", "regex"),
    *("repeated", "replace", "samplingRate", "separator", "source", "subField", "transform"),
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": _VOCABULARY,
    "rai": f"{_VOCABULARY}RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: f"cr:{term}" for term in _TERMS},
}
_COLUMNS = {
    "model": ("Text", "The model's name."),
    "endpoint": ("Text", "What is measured."),
    "condition": ("Text", "What was done to the images, where the audit has conditions."),
    "estimate": ("Float", "Null where it is undefined."),
    "lower": ("Float", "The lower bound of the 95% bootstrap interval."),
    "upper": ("Float", "The upper bound."),
    "n_units": ("Integer", "The units behind the estimate."),
    "n_sources": ("Integer", "The independent sources that were resampled."),
}
_WHOLE_ROWS = (
    "A row for one class, subgroup or run also has the key class, group or run in table.json. Those keys are not among "
    "these fields, because the other rows lack them. Read the file itself to tell such rows apart."
)
_MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/jsonlines",
    "csv": "text/csv",
    "html": "text/html",
    "md": "text/markdown",
    "png": "image/png",
    "pdf": "application/pdf",
}


@dataclass(frozen=True)
class About:
    """What an author says about a release.

    Each field is the `freeze` flag of the same name. Nothing is taken from the clock or the machine.
    """

    title: str | None = None
    description: str | None = None
    creator: tuple[str, ...] = ()
    license: str | None = None
    url: str | None = None
    date: str | None = None
    cite_as: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "About":
        creators = given.get("creator") or ()
        return cls(**{**given, "creator": (creators,) if isinstance(creators, str) else tuple(creators)})

    def __post_init__(self) -> None:
        try:
            is_plain = self.date is None or datetime.date.fromisoformat(self.date).isoformat() == self.date
        except ValueError:
            is_plain = False
        if not is_plain:
            raise UsageError(f"--date {self.date}: must be a day such as 2026-03-31.")
        if self.url and not re.fullmatch(r"https?://\S+", self.url):
            raise UsageError(f"--url {self.url}: must begin with https://.")

    @property
    def license_url(self) -> str | None:
        """Return the licence's address. An SPDX identifier such as CC-BY-4.0 becomes the address of its page."""
        return f"{_SPDX}{self.license}.html" if re.fullmatch(r"[\w.+-]+", self.license or "") else self.license

    def missing(self) -> list[str]:
        """Return the flags that Croissant requires and the author did not give."""
        return [f"--{name}" for name in ("creator", "license", "url", "date") if not getattr(self, name)]


def readme(panels: Sequence[Panel], about: About, *, is_signed: bool) -> str:
    title = about.title or ", ".join(panel.study.name for panel in panels)
    is_sealed = any(panel.study.withholds_truth for panel in panels)
    summary = about.description or f"{_contents([panel.study for panel in panels])}."
    facts = {"Authors": ", ".join(about.creator), "Licence": about.license, "Home": about.url, "Cite": about.cite_as}
    how = _HOW.format(what_it_does=_CANNOT_REPLAY) if is_sealed else _HOW.format(what_it_does=_REPLAYS) + _CLAIMS
    files = _FILES.format(results=_SEALED_RESULTS if is_sealed else _OPEN_RESULTS)
    lines = [f"# {markdown_text(title)}", "", markdown_text(summary), "", how + _SIGNED * is_signed + files]
    lines += ["## Studies", ""]
    for panel in panels:
        study, names = panel.study, [submission.name for submission in panel.submissions]
        models = [name for name in names if not is_baseline(name)]
        text = f"{study.name}: the {study.audit} audit"
        text += f" of {counted(len(models), 'model')} ({', '.join(models)})" * bool(models)
        text += f", with {counted(len(names) - len(models), 'blind baseline')}" * (models != names) + "."
        text += " Its patient ids and file names are replaced by numbers." * bool(study.id_checks)
        text += _WITHOUT_REFERENCES * study.withholds_references + _WITHOUT_TRUTH * study.withholds_truth
        lines.append(f"- {markdown_text(f'{text} {study.credit}'.strip())}")
        apart = judge_panel(panel.submissions, audit_of(study)).not_comparable if names else {}
        for model, reasons in apart.items():
            lines.append(f"  - {markdown_text(model)} is **not comparable**: {markdown_text(' '.join(reasons))}")
    lines += [f"\n{label}: {markdown_text(fact)}" for label, fact in facts.items() if fact]
    return "\n".join(lines) + "\n"


def croissant(files: Mapping[str, bytes], studies: Sequence[Study], about: About) -> dict[str, Any]:
    """Return the Croissant metadata. What the author has not said is left out, and never made up."""
    names = ", ".join(f"{study.name} ({study.audit} audit)" for study in studies)
    summary = f"{_contents(studies)}, for {names}."
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": f"{_VOCABULARY}1.0",
        "name": about.title or ", ".join(study.name for study in studies),
        "description": about.description or " ".join([summary, *(study.credit for study in studies)]).strip(),
        "creator": [{"@type": "sc:Person", "name": name} for name in about.creator],
        "license": about.license_url,
        "url": about.url,
        "datePublished": about.date,
        "citeAs": about.cite_as,
        "distribution": [_file_object(name, files[name]) for name in sorted(files)],
        "recordSet": [_record_set(study.name, study.audit in KINDS) for study in studies],
    }
    return {key: value for key, value in document.items() if value}


def _contents(studies: Sequence[Study]) -> str:
    if any(study.withholds_truth for study in studies):
        return "The stated results of a benchmark whose truth is withheld, and the sealed model outputs behind them"
    return "Raw model outputs, and the tables that follow from them"


def _file_object(name: str, data: bytes) -> dict[str, Any]:
    fallback = "application/octet-stream" if b"\0" in data else "text/plain"
    return {
        "@type": "cr:FileObject",
        "@id": quote(name),
        "name": quote(name),
        "contentUrl": name,
        "contentSize": f"{len(data)} B",
        "encodingFormat": _MEDIA_TYPES.get(name.rpartition(".")[2].lower(), fallback),
        "sha256": sha256_hex(data),
    }


def _record_set(study: str, has_parts: bool) -> dict[str, Any]:
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{study}-table/{column}",
            "name": column,
            "description": meaning,
            "dataType": f"sc:{kind}",
            "source": {
                "fileObject": {"@id": quote(table_place(study))},
                "extract": {"jsonPath": f"$.rows[*].{column}"},
            },
        }
        for column, (kind, meaning) in _COLUMNS.items()
    ]
    record_set = {"@type": "cr:RecordSet", "@id": f"{study}-table", "name": f"{study}-table", "field": fields}
    return record_set | ({"description": _WHOLE_ROWS} if has_parts else {})
