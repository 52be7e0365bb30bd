"""Tell from a column's title what it holds, and from its cells whether it groups the items as patients do.

Items that share a patient are not independent, so overlooking such a column would make every interval too narrow.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto

from ...formats.cell_values import fold, is_missing, is_number
from ...scoring.audits.metric_names import UNITS, names_a_metric, word_set, words_of
from ..tables import NO, YES

_PERSONS = word_set("""
    patient patients pat pt pid ptid patid patno mrn subject subjects subj sub sbj subjid usubjid participant person
    individual donor volunteer animal empi eid nhs ssn paciente paziente patienten
""")
_IDS = word_set("id ids uid uuid guid identifier accession acc key code hash mrn dob")
_NUMBERINGS = word_set("no nr num number nummer numero name idx index ix")
_THINGS = word_set("""
    case study exam examination series scan visit encounter admission hadm stay record chart image img film file
    filename path doc document sample specimen slide video source cluster family birth birthdate birthday
""")
_DATES = word_set("date dates datetime timestamp datum fecha created")
_TRAITS = word_set("""
    age ages alter edad idade eta year years yr yrs yob month months day sex gender race ethnicity bmi split subset fold
    class classes label labels category type difficulty view modality laterality side organ structure finding diagnosis
    disease pathology language lang slice frame row index idx seed run epoch step trial repeat gt truth target answer
    reference prediction pred predicted output response reply report question prompt text note notes comment comments
    remark remarks status unit units version dataset task topic condition
""")
_STRATA = word_set("""
    site center centre hospital institution clinic scanner vendor manufacturer device cohort group subgroup arm batch
    country region reader rater annotator stage severity
""")
_QUANTITIES = {unit for unit in UNITS if len(unit) > 1} | word_set("""
    score scores rating ratings grade likert stars points count counts length len words chars steps calls time rate
    percent pct value result mean correct pass passed success quality helpfulness relevance fluency coherence
    completeness factuality faithfulness safety preference volume size distance cost rank tp tn fp fn
""")
_FILLERS = word_set("of at in the true ground anon anonymized anonymised instance medical first last full cv data test")
_ABOUT_A_PERSON = _DATES | word_set("age year birth dob height weight")
_PERSONAL = _PERSONS | _ABOUT_A_PERSON | word_set("id uid")
_OF_ITEMS = _PERSONS | _IDS | _NUMBERINGS | _THINGS | _DATES | _TRAITS | _STRATA | _FILLERS
_VOCABULARY = _OF_ITEMS | _QUANTITIES
_ACCESSION = word_set("acc no nr num number anon")
# These may have decimals, or differ from model to model, and still be no score.
_NEVER_SCORES = word_set("""
    age ages alter edad idade eta bmi id uid index idx row seed epoch step fold prediction pred predicted
""")
_JOINED = {"patientno", "subjectno", "subjno", "caseno", "studyno", "patientnr"}
_SUMMARIES = word_set("total grandtotal sum mean average avg overall median std")
PARTS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "tune", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
"""The part of a split that each word stands for, after `fold`."""

MOST_STRATA = 10
LONGEST_ID = 128
# Such as P017 or 7001000, but no age, year or slice's number.
_CODE = re.compile(r"[^\W\d][\w-]*[0-9]|[0-9]{5,}")
_NAMED_PATIENT = re.compile(
    r"(?<![^\W_])(?:patient|pat|pt|pid|p|subject|subj|sub|mrn|person|case)[-_ ]?[0-9]+(?![a-f][0-9a-f]{3})",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[-_/\\.: #]+")
_MOST_PARTS = 12
# Unrelated ids begin alike now and then.
_MOST_GROUPS_PER_ID = 0.9
_NO_PATIENTS = (
    YES | NO | word_set("m male female man woman other unknown train val valid validation test left right l r")
) | word_set("easy medium hard low high pa ap lateral normal abnormal positive negative benign malignant")


class Kind(Enum):
    """What a column holds, going by its title."""

    METRIC = auto()
    """A known metric, such as `dice`."""
    QUANTITY = auto()
    """Something that is counted, measured or rated, such as `tokens` or `rating`."""
    PATIENT = auto()
    ID = auto()
    """An id of anything but a person, such as `study_id`. Items that share one are not independent either."""
    DATE = auto()
    TRAIT = auto()
    """What unrelated items have in common, such as an age, a class or a slice's number."""
    STRATUM = auto()
    """A few large parts of the data, such as sites. Many small parts are more like patients."""
    PERSONAL = auto()
    """It mentions an age, a date or a patient, but may be a score, such as `brain_age_gap`."""
    UNKNOWN = auto()

    @property
    def is_no_score(self) -> bool:
        return self in (Kind.PATIENT, Kind.ID, Kind.DATE, Kind.TRAIT, Kind.STRATUM)


def kind_of(title: str) -> Kind:
    """Return what the words of a title say that its column holds."""
    words = [part for word in words_of(title, _VOCABULARY) for part in _parts(word)]
    found = set(words)
    ends_as_id = bool(words) and (words[-1] in _IDS - {"acc"} or (words[-1] in _NUMBERINGS and len(words) > 1))
    if (
        names_a_metric(title)
        and not (len(found) > 1 and found <= _ACCESSION)
        and not (words and words[-1] in ("id", "uid"))
    ):
        return Kind.METRIC
    if len(words) > 1 and words[0] in ("n", "num") and found.isdisjoint(_PERSONAL):
        return Kind.QUANTITY
    if not found or not (found <= _OF_ITEMS or (ends_as_id and words[-1] != "index")):
        return Kind.PERSONAL if found & _PERSONAL else Kind.QUANTITY if found & _QUANTITIES else Kind.UNKNOWN
    if "birth" in found and "year" not in found:
        return Kind.ID
    if found & _DATES:
        return Kind.DATE
    if found & _PERSONS and (found & (_IDS | _NUMBERINGS) or found.isdisjoint(_TRAITS | _STRATA)):
        return Kind.PATIENT
    if found & _STRATA:
        return Kind.STRATUM
    if found & (_TRAITS - _NUMBERINGS) and not (ends_as_id and found & {"question", "report", "prompt", "note"}):
        return Kind.TRAIT
    return Kind.UNKNOWN if found <= _FILLERS else Kind.ID


def kind_of_column(title: str, cells: Iterable[str]) -> Kind:
    """Like `kind_of`, but notice ids under a title that suggests something else, as `participant_label` does."""
    kind = kind_of(title)
    if kind not in (Kind.QUANTITY, Kind.TRAIT, Kind.PERSONAL):
        return kind
    given, words = {cell for cell in set(cells) if not is_missing(cell)}, set(words_of(title, _VOCABULARY))
    if kind is Kind.QUANTITY:
        # A `volume` may be the name of a scan.
        return Kind.UNKNOWN if all(cell[0].isalpha() for cell in given) else kind
    is_of_a_person = words & (_PERSONAL - _ABOUT_A_PERSON) and not words & (_ABOUT_A_PERSON | {"years", "yrs"})
    return Kind.ID if is_of_a_person and len(given) > MOST_STRATA and all(map(could_be_an_id, given)) else kind


def could_be_an_id(cell: str) -> bool:
    """Say whether a cell is neither several words nor a number with decimals or a sign."""
    return " " not in cell and (cell.isdecimal() or not is_number(cell))


def is_a_summary(name: str) -> bool:
    """Say whether a row's id, such as `Total`, shows that it sums up the other rows."""
    return fold(name) in _SUMMARIES


def mixed_splits(title: str, cells: Iterable[str]) -> str | None:
    """Return the message for a column that shows test items among those that a model was trained or tuned on."""
    words = map(fold, {cell for cell in cells if not cell[-1:].isdigit()})
    if len(parts := {PARTS[word] for word in words if word in PARTS}) < 2:
        return None
    return (
        f"column {title!r} mixes items of several splits ({', '.join(sorted(parts))}), which would flatter a model. "
        f"Give --dataset-column {title!r} to evaluate each part alone, or --ignore-column {title!r} if no model saw "
        "any of them."
    )


def names_datasets(title: str) -> bool:
    """Say whether a column names datasets, as `test_dataset` does but `dataset_split` does not."""
    return words_of(title, _VOCABULARY)[-1:] == ("dataset",)


def rules_out_scores(title: str) -> bool:
    """Say whether the title alone settles that a column holds no scores, however much its cells look like them."""
    words = words_of(title, _VOCABULARY)
    is_of_a_run = words in (("run",), ("trial",), ("repeat",), ("version",), ("answer",), ("response",), ("output",))
    return kind_of(title) in (Kind.PATIENT, Kind.DATE) or is_of_a_run or not _NEVER_SCORES.isdisjoint(words)


def groups_of(kind: Kind, cells: Iterable[str]) -> int:
    """Return how many groups the items form, given one cell for each, or 0 if those are not like patients."""
    sizes = Counter(cell for cell in cells if not is_missing(cell))
    if len(sizes) == sizes.total() or kind in (Kind.METRIC, Kind.QUANTITY):
        return 0
    if kind is Kind.TRAIT and not (len(sizes) > MOST_STRATA and all(map(_CODE.fullmatch, sizes))):
        return 0
    if kind is Kind.PATIENT or (len(sizes) > 1 and all(map(_NAMED_PATIENT.fullmatch, sizes))):
        return len(sizes)
    if len(sizes) == 1 or all(cell.casefold() in _NO_PATIENTS for cell in sizes):
        return 0
    if kind is Kind.STRATUM and len(sizes) <= MOST_STRATA:
        return 0
    # Unrelated items share a date now and then.
    if kind is Kind.DATE and (len(sizes) <= MOST_STRATA or sizes.total() < 2 * len(sizes)):
        return 0
    return len(sizes)


def patients_inside(ids: Collection[str]) -> str | None:
    """Say how distinct ids or file names show a patient, as P012_slice3 and P012_slice4 do, if they seem to."""
    names = sorted(ids)
    named = [(found := _NAMED_PATIENT.search(name)) and name[: found.end()] for name in names]
    alone = [(found := _NAMED_PATIENT.search(name)) and found[0] for name in names]
    # What stands before the patient may be a site, whose numbers are its own, or else the slice.
    is_a_slice = all(named) and len(set(named)) == len(names) and len(set(alone)) > MOST_STRATA
    ways: list[tuple[Sequence[str | None], int, float]] = [(alone if is_a_slice else named, 1, len(names) - 1)]
    ends = [[each.start() for each in _SEPARATOR.finditer(name[: LONGEST_ID * 2])] for name in names]
    for part in range(min(_MOST_PARTS, *map(len, ends)) if names else 0):
        starts = [name[: its[part]] for name, its in zip(names, ends, strict=True)]
        ways.append((starts, MOST_STRATA, _MOST_GROUPS_PER_ID * len(names)))
    for parts, too_few, most in ways:
        sizes = Counter(parts)
        if None not in sizes and too_few < len(sizes) <= most:
            shared = sizes.most_common(1)[0][0]
            first, second, *_ = (name for name, its in zip(names, parts, strict=True) if its == shared)
            return f"fall into {len(sizes):,} groups, as {first[:80]!r} and {second[:80]!r} share {shared!r}"
    return None


def _parts(word: str) -> tuple[str, ...]:
    return (word[:-2], word[-2:]) if word in _JOINED else (word,)
