"""Make the reliance audit's study: pair the patients, swap their images, and word every question.

Patients exchange images in pairs, so a swap links only the two, and the pair is the study's source. The pairs and the
orders of options follow from the seed and from positions in sorted lists, and never from the truth or from an id.
"""

import hashlib
import hmac
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...formats.errors import InputError, UsageError
from ...formats.evaluation import ANSWERS, CLASSIFICATION, REPORTS, Case, evaluation_study, parse_design
from ...formats.files import read_bytes, sha256_hex
from ...formats.images import ImageFolder
from ...formats.messages import Progress, counted
from ...formats.reliance import CONDITIONS, RELIANCE, SHUFFLED
from ...formats.strict_json import Node, dump_line, read_json
from ...formats.study import STUDY_FILE, Study, read_study
from ...formats.text import encode
from ...formats.writing import dump_json, write_file
from ...importers.evaluation.audit_truth import AuditTruth
from ...scoring.report_overlap import BLEU
from ..identifiers import joined_sources
from ..images import open_each, require_usable
from ..random_streams import Stream

QUESTIONS_FILE = "questions.json"
_SCHEMA = "counterproof-questions-v1"
_MOST_NAMED = 10
_CHOOSE_ONE = "Answer with the letter of the correct option."
_CHOOSE_ALL = "Answer with the letters of all the correct options."
_ANSWER_BRIEFLY = "Answer with one word or a short phrase."
_WRITE_A_REPORT = "Write the findings of a report on this {}, in a few sentences."
_GIVE_SCORES = "Give this image a score for each of these classes: {}."
_STAYS_IN_PLACE = re.compile(r"\b(?:all|none|both|neither|any)\b.*\b(?:above|these|them|options|previous)\b", re.I)
_NAMES_A_LETTER = re.compile(r"\b[A-E] ?(?:,|and|or|&|\+) ?[A-E]\b|\b[Oo]ptions? [A-E]\b")
_T = TypeVar("_T")


class Asked(NamedTuple):
    """The images and prompts of one item. They stay beside the study, since a bundle holds no name or question."""

    image: str
    swapped: str
    prompt: str
    shuffled_prompt: str


class RelianceStudy(NamedTuple):
    study: Study
    asked: Mapping[str, Asked]
    private_ids: Sequence[str]
    """The patients and the files, which the study does not name, but which a reply could repeat."""

    def write(self, folder: Path) -> None:
        items = [{"item": item, **its._asdict()} for item, its in self.asked.items()]
        questions = {"schema_version": _SCHEMA, "items": items, "private_ids": list(self.private_ids)}
        write_file(folder / QUESTIONS_FILE, dump_json(questions))
        write_file(folder / STUDY_FILE, dump_json(self.study.to_json()))

    @classmethod
    def read(cls, folder: Path, study: Study | None = None) -> "RelianceStudy":
        study, path = study or read_study(folder), folder / QUESTIONS_FILE
        if not path.exists():
            raise UsageError(
                f"{folder}: has no {QUESTIONS_FILE}. Run `counterproof audit` on the truth and the images."
            )
        root = Node(read_json(path), str(path))
        root["schema_version"].version([_SCHEMA])
        asked = {
            node["item"].text(): Asked(*(node[field].text() for field in Asked._fields))
            for node in root["items"].elements()
        }
        if asked.keys() != parse_design(study).cases.keys():
            root.fail("does not have the study's items. Run `counterproof audit` again.")
        return cls(study, asked, root.get("private_ids", []).names(empty=True))


def present_images(names: Collection[str], folder: ImageFolder) -> Collection[str]:
    """Return only the names that the folder holds, if it is plainly a sample of the dataset that the truth lists.

    It is a sample if it holds under half of them and no other image. Otherwise return every name, so that a missing
    image is reported.
    """
    present = [name for name in names if folder.matches(name)]
    is_a_part = len(folder.names()) <= len(present) and 0 < 2 * len(present) < len(names)
    return present if is_a_part else names


def make_study(
    truth: AuditTruth, folder: ImageFolder, seed: int, instruction: str | None, progress: Progress | None = None
) -> RelianceStudy:
    """Pair the patients and word each item's prompts. Raises InputError for a missing image or a single patient."""
    plain, design = truth.draft.study, parse_design(truth.draft.study)
    paths, digests = _digests(sorted(set(truth.images.values())), folder, progress)
    items, names = sorted(design.cases), {digest: name for name, digest in reversed(digests.items())}
    images = {item: digests[truth.images[item]] for item in items}
    patients = _patients({item: design.cases[item].source for item in items}, images)
    if len(patients) < 2:
        raise InputError("The truth has one patient, so there is no other patient's image to swap in. Add more.")
    closing = instruction or _instruction(plain.audit, design.settings, [case.truth for case in design.cases.values()])
    cases, asked, positions = {}, {}, {item: str(at) for at, item in enumerate(items)}
    for number, pair in enumerate(_pairs(shuffled(patients, Stream(seed, RELIANCE, "pairs"))), start=1):
        for patient, donor in zip(pair, [*pair[1:], pair[0]], strict=True):
            own, theirs = (list(dict.fromkeys(map(images.__getitem__, its))) for its in (patient, donor))
            swaps = {digest: theirs[at % len(theirs)] for at, digest in enumerate(own)}
            for item in patient:
                case, question = design.cases[item], truth.questions.get(item, "")
                options = _options_to_show(case.truth, question) if plain.audit == ANSWERS else {}
                order = _order_of(options, Stream(seed, RELIANCE, "options", positions[item]))
                shown = {"image": images[item], "swapped": swaps[images[item]]} | ({"order": order} if order else {})
                cases[item] = Case(f"pair-{number:07}", case.truth, case.groups, shown)
                is_short = plain.audit == ANSWERS and not instruction and "options" not in case.truth
                last = _ANSWER_BRIEFLY if is_short else "" if question and plain.audit == REPORTS else closing
                prompts = (_prompt(question, options, its, instruction or last) for its in (options, order or options))
                asked[item] = Asked(names[shown["image"]], names[shown["swapped"]], *prompts)
    # A question may be only a template with an id in it. Keyed by an image, the digest cannot confirm a guess.
    key = hashlib.sha256(b"questions" + read_bytes(paths[truth.images[items[0]]])).digest()
    record = [[item, cases[item].shown, *asked[item][2:]] for item in items]
    private_ids = sorted({*truth.images.values(), *(case.source for case in design.cases.values())})
    can_shuffle = any("order" in case.shown for case in cases.values())
    design = replace(
        design,
        cases=cases,
        # Any run may yet have a reply that fails, which leaves a corpus BLEU no value.
        settings={**design.settings, "unranked": list(BLEU)} if plain.audit == REPORTS else design.settings,
        conditions=tuple(each for each in CONDITIONS if each != SHUFFLED or can_shuffle),
        independent_items=False,
        questions_sha256=hmac.new(key, encode(dump_line(record)), "sha256").hexdigest(),
    )
    definitions = {**plain.definitions, "reliance": RELIANCE}
    return RelianceStudy(evaluation_study(plain.name, plain.audit, definitions, design), asked, private_ids)


def _digests(
    names: Sequence[str], folder: ImageFolder, progress: Progress | None
) -> tuple[dict[str, Path], dict[str, str]]:
    paths, problems = open_each(names, folder.find)
    advice = "Name the folder that holds them, or their column with --image-column"
    require_usable(problems, advice, most_named=_MOST_NAMED)
    digests: dict[str, str] = {}
    with ThreadPoolExecutor() as pool:
        for name, digest in zip(names, pool.map(lambda name: sha256_hex(read_bytes(paths[name])), names), strict=True):
            digests[name] = digest
            if progress:
                progress(len(digests), len(names))
    return paths, digests


def _patients(sources: Mapping[str, str], images: Mapping[str, str]) -> list[list[str]]:
    """Return each patient's items. Sources that share an image are one patient, whatever its files are called."""
    found: dict[str, list[str]] = {}
    for item, source in joined_sources(sources, images).items():
        found.setdefault(source, []).append(item)
    return list(found.values())


def _pairs(patients: Sequence[_T]) -> list[Sequence[_T]]:
    """Group the patients in twos. If their number is odd, the last group has three."""
    starts = range(0, len(patients) - 1, 2)
    return [patients[at : None if at == starts[-1] else at + 2] for at in starts]


def shuffled(values: Iterable[_T], stream: Stream, *, moves_all: bool = False) -> list[_T]:
    """Shuffle by Fisher and Yates's method. With `moves_all` use Sattolo's, which leaves no value in its place."""
    found = list(values)
    for at in reversed(range(1, len(found))):
        other = stream.below(at + 1 - moves_all)
        found[at], found[other] = found[other], found[at]
    return found


def _options_to_show(key: Mapping[str, Mapping[str, str]], question: str) -> dict[str, str]:
    """Return the options to print under a question, or none if its own text lists them."""
    options = dict(key.get("options", {}))
    listed = (re.search(rf"\b{letter}[.:)]\s*{re.escape(text)}", question) for letter, text in options.items())
    return {} if all(listed) or not any(options.values()) else options


def _order_of(options: Mapping[str, str], stream: Stream) -> str:
    """Return the options' letters in their new order, or nothing if moving them would change what they mean."""
    movable = [letter for letter, text in options.items() if not _STAYS_IN_PLACE.search(text)]
    is_above_some = any(letter not in movable for letter in list(options)[: len(movable)])
    if len(movable) < 2 or is_above_some or any(map(_NAMES_A_LETTER.search, options.values())):
        return ""
    return "".join([*shuffled(movable, stream, moves_all=True), *list(options)[len(movable) :]])


def _prompt(question: str, options: Mapping[str, str], order: Iterable[str], instruction: str) -> str:
    lines = [f"{letter}. {options[its]}" for letter, its in zip(options, order, strict=True)]
    return "\n".join(filter(None, [question, *lines, instruction]))


def _instruction(kind: str, settings: Mapping, truths: Sequence) -> str:
    if kind == CLASSIFICATION:
        return _GIVE_SCORES.format(", ".join(settings["classes"]))
    if kind == REPORTS:
        return _WRITE_A_REPORT.format("chest X-ray" if settings["chest"] else "image")
    # Every question gets the same instruction, which would otherwise reveal those that have several answers.
    several = any(len(each) > 1 for key in truths if "options" in key for each in key["accepted"])
    return _CHOOSE_ALL if several else _CHOOSE_ONE


def describe(study: Study, whole: int) -> str:
    """Say how many items and pairs a study has. `whole` is the number of items in the truth."""
    cases = parse_design(study).cases
    items = counted(whole, "item") if len(cases) == whole else f"A trial on {len(cases):,} of the {whole:,} items"
    pairs = counted(len({case.source for case in cases.values()}), "pair")
    return f"{items}, from {pairs} of patients who exchange images"
