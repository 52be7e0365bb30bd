"""Design a study of a labelled dataset: which artifacts go with which class, which images carry them, and the splits.

There is one fixed test set, and several seeded splits of the rest into training and validation. All are stratified by
class, and none divides a source. Nothing depends on the order of the records. The choice of marked images is part of
`artifacts-v1`, so another choice needs a new version.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations

from ...formats.errors import InputError, UsageError
from ...formats.messages import counted, some_of
from ...formats.spurious import PERTURBATION, TRAIN, VALIDATION, Example, Signature, SpuriousDesign
from ...formats.strict_json import content_digest
from ..identifiers import joined_sources
from ..random_streams import Stream
from .annotations import Dataset, Record
from .artifacts import KINDS

BALANCED, PAPER = "balanced", "paper"
FUNDUS, MAMMOGRAPHY = "fundus", "mammography"

_KINDS_BY_MODALITY = {FUNDUS: ("blur", "dots", "lashes", "ring"), MAMMOGRAPHY: ("collimator", "grid")}
# Those that only darken come last, since they show least on dark images.
_KINDS_OTHERWISE = ("collimator", "grid", "dots", "ring", "blur", "lashes")

_Signatures = tuple[Signature, ...]

_HELD_OUT = Fraction(1, 5)

_Groups = Mapping[str, Counter[str]]
"""For each source, its number of images in each class."""

CAPTIONS_FILE = "captions.json"


@dataclass(frozen=True)
class DesignOptions:
    """What a study's author chooses, apart from the data."""

    seed: int = 42
    splits: int = 5
    prevalences: Sequence[int] = (0, 25, 50, 75, 100)
    scheme: str = BALANCED
    kinds: Sequence[str] | None = None
    """The kinds of artifact to use, by default those that suit the modality."""


def design_study(dataset: Dataset, digests: Mapping[str, str], options: DesignOptions) -> SpuriousDesign:
    same, inverted = signatures(options.scheme, choose_kinds(dataset.modality, options.kinds), len(dataset.classes))
    splits = tuple(str(number) for number in range(options.splits))
    sources = joined_sources({name: record.patient or name for name, record in dataset.records.items()}, digests)
    roles = _assign_roles(dataset.records, sources, splits, options.seed)
    examples = [
        Example(
            name=name,
            source=sources[name],
            sha256=digests[name],
            label=dataset.classes.index(record.label),
            concepts=record.concepts,
            roles=roles[sources[name]],
        )
        for name, record in sorted(dataset.records.items())
    ]
    captions = captions_of(dataset)
    return SpuriousDesign(
        perturbation=PERTURBATION,
        seed=options.seed,
        modality=dataset.modality,
        classes=dataset.classes,
        concepts=dataset.concepts,
        same=same,
        inverted=inverted,
        prevalences=tuple(sorted(set(options.prevalences))),
        splits=splits,
        examples=_with_test_marks(examples, options.scheme, options.seed),
        captions_sha256=content_digest(captions) if captions else None,
    )


def captions_of(dataset: Dataset) -> dict[str, str]:
    """Return the training captions. They are kept beside the study, since a bundle must not publish them."""
    return {name: record.caption for name, record in sorted(dataset.records.items()) if record.caption}


def choose_kinds(modality: str, asked: Sequence[str] | None) -> tuple[str, ...]:
    if asked is None:
        return _KINDS_BY_MODALITY.get(modality, _KINDS_OTHERWISE)
    if len(set(asked)) != len(asked) or len(asked) < 2 or not set(asked) <= KINDS.keys():
        raise UsageError(f"--kinds {','.join(asked)}: name two or more of {', '.join(sorted(KINDS))}, each once.")
    return tuple(asked)


def signatures(scheme: str, kinds: Sequence[str], classes: int) -> tuple[_Signatures, _Signatures]:
    """Return each class's artifacts under the protocol `same`, and under `inverted`."""
    count = len(kinds)
    singles: list[Signature] = [(kind,) for kind in kinds]
    if scheme == PAPER:
        _require_enough_kinds(scheme, kinds, classes, count + 1)
        shift = 1 if count == 2 else count // 2 + 1
        same, inverted = ([singles[(label + by) % count] for label in range(1, classes)] for by in (0, shift))
        return ((), *same), ((), *inverted)
    available = [*singles, *combinations(kinds, 2)]
    _require_enough_kinds(scheme, kinds, classes, len(available))
    return tuple(available[:classes]), (*available[1:classes], available[0])


def _require_enough_kinds(scheme: str, kinds: Sequence[str], classes: int, most: int) -> None:
    if classes > most:
        advice = "Name more with --kinds, or merge classes." if len(kinds) < len(KINDS) else "Merge classes."
        raise UsageError(
            f"There are {classes} classes, but under the {scheme} scheme the kinds {', '.join(kinds)} can tell "
            f"only {most} apart. {advice}"
        )


def training_marks(design: SpuriousDesign, split: str, role: str, prevalence: int) -> dict[str, Signature]:
    """Return the marked images of one part of a split. They include those of every lower prevalence."""
    return {
        example.name: design.same[example.label]
        for example, lowest in _lowest_prevalences(design.part(split, role), design.seed, split, role)
        if prevalence >= lowest and design.same[example.label]
    }


def _with_test_marks(examples: Sequence[Example], scheme: str, seed: int) -> tuple[Example, ...]:
    test_set = [example for example in examples if not example.roles]
    if scheme == PAPER:
        lowest = {each.name: p for each, p in _lowest_prevalences(test_set, seed, "test") if each.label}
    else:
        lowest = {each.name: 0 for each in test_set}
    return tuple(replace(example, marked_from=lowest.get(example.name)) for example in examples)


def _lowest_prevalences(examples: Iterable[Example], seed: int, *part: str) -> Iterator[tuple[Example, int]]:
    """Yield each image with the lowest prevalence, in percent, at which it is marked.

    At a prevalence p above 0, max(1, round(p n)) of a class's n images are marked.
    """
    queues: dict[int, list[Example]] = {}
    for example in sorted(
        examples, key=lambda each: Stream(seed, PERTURBATION, "selection", *part, each.name).below(2**64)
    ):
        queues.setdefault(example.label, []).append(example)
    for queue in queues.values():
        marked = 0
        for prevalence in range(1, 101):
            count = max(1, round(Fraction(prevalence * len(queue), 100)))
            yield from ((example, prevalence) for example in queue[marked:count])
            marked = count


def _assign_roles(
    records: Mapping[str, Record], sources: Mapping[str, str], splits: Sequence[str], seed: int
) -> dict[str, str]:
    """Give each source one letter for each split, for training or validation. A test source gets none."""
    groups: dict[str, Counter[str]] = {}
    for name, record in records.items():
        groups.setdefault(sources[name], Counter())[record.label] += 1
    if any(record.is_test is not None for record in records.values()):
        test = _own_test_set(records, sources)
    else:
        test = _hold_out(groups, 2, seed, "test")
    rest = {source: labels for source, labels in groups.items() if source not in test}
    _require_every_class(groups, test, "the test set")
    roles = dict.fromkeys(groups, "")
    for split in splits:
        validation = _hold_out(rest, 1, seed, "validation", split)
        _require_every_class(groups, validation, "a validation set")
        for source in rest:
            roles[source] += VALIDATION if source in validation else TRAIN
    return roles


def _own_test_set(records: Mapping[str, Record], sources: Mapping[str, str]) -> set[str]:
    tested = {sources[name]: name for name in sorted(records, reverse=True) if records[name].is_test}
    leaks = []
    for name, record in sorted(records.items()):
        if not record.is_test and (other := tested.get(sources[name])):
            is_one_patient = record.patient and record.patient == records[other].patient
            link = f"the patient {record.patient}" if is_one_patient else "linked by identical files"
            leaks.append(f"{name} and {other} ({link})")
    if leaks:
        raise InputError(
            f"The test set leaks into training: {some_of(leaks)}. Move each pair to one side, or leave out the "
            "test column to have the images split by patient."
        )
    return set(tested)


def _hold_out(groups: _Groups, spare: int, seed: int, *purpose: str) -> set[str]:
    """Choose sources that hold about a fifth of each class, leaving at least `spare` sources of each behind."""
    images: Counter[str] = Counter()
    for labels in groups.values():
        images.update(labels)
    sources_left = Counter(label for labels in groups.values() for label in labels)
    wanted = {label: max(1, round(_HELD_OUT * count)) for label, count in images.items()}
    queue = sorted(groups, key=lambda source: Stream(seed, "splits", *purpose, source).below(2**64))
    held: set[str] = set()
    counts: Counter[str] = Counter()

    def is_free(source: str) -> bool:
        return source not in held and all(sources_left[label] > spare for label in groups[source])

    def take(source: str) -> None:
        held.add(source)
        counts.update(groups[source])
        sources_left.subtract(groups[source].keys())

    def gain(source: str) -> Fraction | int:
        """Return how much taking it would cut the squared error of the counts, relative to each class's size."""
        return sum(
            Fraction(count * (2 * (wanted[label] - counts[label]) - count), images[label])
            for label, count in groups[source].items()
        )

    for source in queue:
        if is_free(source) and gain(source) > 0:
            take(source)
    for label in sorted(images, key=lambda label: (images[label], label)):
        if not counts[label] and (able := [each for each in queue if label in groups[each] and is_free(each)]):
            take(max(able, key=gain))
    return held


def _require_every_class(groups: _Groups, part: set[str], title: str) -> None:
    present = {label for source in part for label in groups[source]}
    if absent := sorted({label for labels in groups.values() for label in labels} - present):
        counts = [labels[absent[0]] for labels in groups.values() if absent[0] in labels]
        raise InputError(
            f"The class {absent[0]!r} ({counted(sum(counts), 'image')} from {counted(len(counts), 'patient')}) has "
            f"none for {title}. Training, validation and test each need a patient of every class: add images, "
            "merge it with another class, or leave it out with --classes."
        )
