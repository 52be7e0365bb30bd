"""The `reports` audit: how far a model's reports agree with reference reports, in their words and in their findings.

Released: a change to any endpoint, or to the text of a blind baseline, needs a new version.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ....formats.cell_values import fold, is_missing
from ....formats.chexpert import CHEXPERT_CLASSES, FIVE_CLASSES
from ....formats.evaluation import BASELINE_PREFIX
from ....formats.limits import MAX_MAGNITUDE
from ....formats.messages import counted
from ....formats.strict_json import Node
from ....formats.study import Study
from ....formats.submission import OK, Output, Slot
from ....formats.tables import parse_direction
from ...failures import FAILURES, UNREADABLE
from ...labellers import LABELLER_FUNCTIONS, LABELLERS
from ...labellers.mentions import POSITIVE, UNCERTAIN, states_of
from ...measures import Endpoint, Measure, Scale, Unit, mean_of, share
from ...replies import Reply, read_reply
from ...replies.markup import final_text
from ...report_overlap import BLEU, CONVENTIONS, OVERLAP_METRICS, SIZES, Counts, References
from ...statistics import MeanOfShares
from ...text_overlap import NEEDS_TRUTH
from ..text import TextAudit
from . import Evaluation, Outputs

ENDPOINTS = "reports-v1"
COUNTS, IMPORTED = "report_counts", "report_scores"
"""The keys of an output's metadata for what stands in for a withheld reference, and for the author's own scores."""
UNRANKED = "_unranked"
"""The suffix of an unranked figure, given where a failed reply or a missing score leaves the ranked one undefined."""
REFERENCE_TITLES = (
    *("reference", "references", "reference_report", "reference_text", "ref", "ground_truth", "ground_truth_report"),
    *("gt", "gts", "gt_report", "true_report", "target_report", "gold", "gold_report"),
)

_NORMAL_CHEST = (
    "The heart size is normal. The mediastinal contours are within normal limits. The lungs are clear. There is no "
    "focal consolidation, pleural effusion or pneumothorax. There is no acute bony abnormality."
)
_NORMAL_STUDY = (
    "There is no acute abnormality. The visualized structures are normal in size and appearance. No mass or focal "
    "lesion is seen. The soft tissues are within normal limits."
)
_TITLES = {name: f"BLEU-{size}" for size, name in zip(SIZES, BLEU, strict=True)} | {
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
}
_F1_FORMS = {
    "": (CHEXPERT_CLASSES, False, "the 14 CheXpert classes"),
    "_5": (FIVE_CLASSES, False, "the five main classes"),
    "_plus": (CHEXPERT_CLASSES, True, "the 14 CheXpert classes, counting uncertain as positive"),
    "_5_plus": (FIVE_CLASSES, True, "the five main classes, counting uncertain as positive"),
}
F1_METRICS = [f"{mean}_f1{ending}" for ending in _F1_FORMS for mean in ("micro", "macro")]

# Matched against an imported score's folded title.
_NEVER_BELOW_ZERO = re.compile("radgraph|green|ratescore|meteor|spice|f1$")
_PRINTED_AS_RECIPROCAL = re.compile("radcliq|finerad")
_RECIPROCAL_STEPS = 2**60

_NO_WORST_OUTCOME = "a reply failed, and this measure has no worst outcome"
_FEW_OUTPUTS, _FEWEST_TO_REMARK = 0.1, 5


class Findings(NamedTuple):
    positive: frozenset[str]
    uncertain: frozenset[str]

    def counted(self, with_uncertain: bool) -> frozenset[str]:
        return self.positive | self.uncertain if with_uncertain else self.positive


class Reports(Evaluation, TextAudit):  # pyright: ignore[reportIncompatibleVariableOverride]
    def __init__(self, study: Study) -> None:
        labellers = {"labeller": list(LABELLERS)} if "labeller" in study.definitions else {}
        super().__init__(study, endpoints=[ENDPOINTS], convention=list(CONVENTIONS), **labellers)
        self.convention, self.labeller = CONVENTIONS[study.definitions["convention"]], study.definitions.get("labeller")
        settings = study.design["settings"].only("english", "chest", "cleaned", "imported", "unranked")
        self._is_english, self._is_chest = settings["english"].flag(), settings["chest"].flag()
        self._is_cleaned = settings.get("cleaned", False).flag()
        self._imported: dict[str, Any] = {
            name: better.value and parse_direction(better) for name, better in settings["imported"].entries()
        }
        self._unranked = settings["unranked"].names(empty=True)
        self.texts: dict[str, str] = {}
        """The references by item, unless they are withheld."""
        self._withheld: dict[str, tuple[tuple[int, int], Findings]] = {}
        for node in study.design["items"].elements():
            if node.get("truth").value is not None and study.withholds_references:
                self._withheld[node["item"].text()] = _parse_withheld(node["truth"])
            elif node.get("truth").value is not None:
                self.texts[node["item"].text()] = node["truth"].text()
        self._items = sorted(self.texts or self._withheld)
        self.raw_outputs = "the text of the reports and of their references"
        if study.withholds_references:
            self.raw_outputs = "each report's frozen counts against its withheld reference"
            self.raw_outputs += ", its text, and the reference's frozen labels" * bool(self.labeller)
        if self._imported:
            self.raw_outputs += f", and the author's values of {', '.join(self._imported)} (not computed again)"
        if len({each.name for each in self._all_endpoints()}) < len(self._all_endpoints()):
            settings["imported"].fail("has the name of a figure that is computed. Give it another.")

    @staticmethod
    def loaded_by_name(study: Study) -> list[str]:
        return [function for name, function in LABELLER_FUNCTIONS.items() if name == study.definitions.get("labeller")]

    def plain_endpoints(self) -> list[Endpoint]:
        return [each for each in self._all_endpoints() if is_asked_for(each.name, self.design.metrics)]

    def convention_of(self, endpoint: Endpoint) -> str | None:
        name = endpoint.name.removesuffix(UNRANKED)
        if name in OVERLAP_METRICS:
            return self.study.definitions["convention"].rpartition("-")[0]
        return self.labeller if name in F1_METRICS else "imported"

    def method(self) -> str:
        names = {each.name for each in self.plain_endpoints()}
        version, imported = self.study.definitions["convention"], [name for name in self._imported if name in names]
        sentences = {
            f"Text overlap follows the {version} convention: {self.convention.description}.": set(_TITLES) & names,
            "CIDEr's document frequencies come from all the references, and stay fixed in resamples and subgroups.": (
                "cider" in names
            ),
            f"F1 compares the CheXpert classes that the rule-based labeller {self.labeller} finds in a report and in "
            "its reference; it is not CheXbert's F1.": set(F1_METRICS) & names,
            f"The per-report values of {', '.join(imported)} were imported, and not computed again.": imported,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def blind_baselines(self) -> dict[str, Outputs]:
        report = _NORMAL_CHEST if self._is_chest else _NORMAL_STUDY
        if self._is_cleaned:
            # Capitals and punctuation that no reference has would make the baseline too easy to beat.
            report = " ".join(CONVENTIONS["r2gen-v1"].tokens(report))
        name = f"{BASELINE_PREFIX}one {'normal' if self._is_english else 'English'} report"
        return {name: {item: Output(Slot(item), report=report) for item in self.design.cases}}

    def remarks(self, outputs: Outputs) -> Iterator[str]:
        texts = Counter(" ".join(each.report.lower().split()) for each in outputs.values() if each.report)
        total, commonest = texts.total(), max(texts.values(), default=0)
        if total >= _FEWEST_TO_REMARK and len(texts) == 1:
            yield f"wrote only 1 distinct report, the same for all {total:,} cases"
        elif total >= _FEWEST_TO_REMARK and (len(texts) <= _FEW_OUTPUTS * total or 2 * commonest > total):
            distinct = counted(len(texts), "distinct report")
            yield f"wrote only {distinct} for {total:,} cases, and one of them {commonest:,} times"
        if failed := sum(outputs[item].status in FAILURES for item in self._items if item in outputs):
            has_corpus_bleu = self.convention.corpus_bleu and any(each.name in BLEU for each in self.plain_endpoints())
            replies = counted(failed, "failed reply", "failed replies")
            yield f"takes the worst outcome for {replies}" + ", and so has no corpus BLEU" * bool(has_corpus_bleu)

    def read_text(self, text: str) -> Reply:
        return read_report(text, is_english=self._is_english)

    def objection(self, answer: Output) -> str | None:
        metadata = answer.metadata or {}
        scores = metadata.get(IMPORTED, {})
        if not (isinstance(scores, dict) and all(map(_is_number, scores.values()))):
            return f"must have a number for each name under metadata.{IMPORTED}."
        if self.study.withholds_references and COUNTS in metadata:
            counts = self._frozen_counts(answer)
            if counts is None or not self.convention.is_possible(counts):
                return f"has counts under metadata.{COUNTS} that its report and the reference's length rule out."
        return super().objection(answer)

    def evidence(self, answer: Output) -> dict[str, Any]:
        item, found = answer.slot.item, dict[str, Any](report=answer.report)
        metadata = {key: value for key, value in (answer.metadata or {}).items() if key == IMPORTED}
        if counts := self.counts_of(answer):
            metadata[COUNTS] = counts.to_json()
            found |= {name: each.value() for name, each in self.convention.measures({item: (item, counts)}).items()}
        if self.labeller:
            found["labels"] = states_of(LABELLERS[self.labeller](answer.report or ""))
        return found | ({"metadata": metadata} if metadata else {})

    def measure_run(self, outputs: Outputs) -> dict[Endpoint, Measure]:
        """Measure one run. A failed reply shares no word with its reference, and is wrong on every class."""
        endpoints = self.plain_endpoints()
        statuses = (OK, *FAILURES) if self.charges_failures else (OK,)
        scored = {item: each for item in self._items if (each := outputs.get(item)) and each.status in statuses}
        measures = self._imported_measures(scored)
        if any(each.name in OVERLAP_METRICS for each in endpoints):
            measures |= self._overlap_measures(scored)
        if any(each.name in F1_METRICS for each in endpoints):
            measures |= self._f1_measures(scored)
        return {each: measures[each.name] for each in endpoints}

    def counts_of(self, answer: Output) -> Counts | None:
        """Count from the reference's text. Where that is withheld, take the answer's frozen counts, if it has any."""
        item = answer.slot.item
        return self._references.counts(item, answer.report or "") if item in self.texts else self._frozen_counts(answer)

    def reference_length(self, item: str) -> tuple[int, int]:
        return self.convention.length_of(self.texts[item]) if self.texts else self._withheld[item][0]

    def reference_findings(self, item: str) -> Findings:
        return _findings_in(self.labeller, self.texts[item]) if self.texts else self._withheld[item][1]

    @cached_property
    def _references(self) -> References:
        return References(self.convention, self.texts)

    def _all_endpoints(self) -> list[Endpoint]:
        is_corpus = self.convention.corpus_bleu is not None
        usual_bleu = "bleu_4" if is_corpus else "bleu_2"
        # The first endpoint ranks the table, so it must be one that every model has.
        main = "rouge_l" if usual_bleu in self._unranked else usual_bleu
        found = []
        for name in dict.fromkeys([main, *OVERLAP_METRICS]):
            meaning = f"{'corpus' if is_corpus and name in BLEU else 'mean'} {_TITLES[name]} against the reference"
            found.append(Endpoint(name, "", "higher", meaning, name not in BLEU[1:] or name == usual_bleu))
        for ending, (_, _, classes) in _F1_FORMS.items() if self.labeller else ():
            found.append(Endpoint(f"micro_f1{ending}", "", "higher", f"F1 over {classes}", not ending))
            found.append(Endpoint(f"macro_f1{ending}", "", "higher", f"mean F1 of {classes}", not ending))
        for name, better in self._imported.items():
            found.append(Endpoint(name, "", better, "mean of the author's own values, which were not computed again"))
            if _has_reciprocal(name):
                found.append(Endpoint(f"1/{name}", "", None, f"1 over the mean of {name}, as papers print it"))
        for each in [each for each in found if each.name.removeprefix("1/") in self._unranked]:
            how = "with each failed reply as an empty text" if each.name in BLEU else "over the reports that have one"
            found.append(replace(each, name=each.name + UNRANKED, better=None, meaning=f"{each.meaning}, {how}"))
        return found

    def _frozen_counts(self, answer: Output) -> Counts | None:
        stated, item = (answer.metadata or {}).get(COUNTS), answer.slot.item
        if not (item in self._withheld and isinstance(stated, list) and len(stated) == len(SIZES) + 2):
            return None
        *matched, subsequence, cider = stated
        if not (all(type(count) is int for count in stated[:-1]) and _is_number(cider)):
            return None
        length = self.convention.length_of(answer.report or "")
        return Counts(length, self.reference_length(item), tuple(matched), subsequence, float(cider))

    def _overlap_measures(self, scored: Outputs) -> dict[str, Measure]:
        counted = {
            item: (self.design.cases[item].source, counts)
            for item, each in scored.items()
            if (counts := self.counts_of(each) if each.status == OK else Counts((0, 0), self.reference_length(item)))
        }
        measures = self.convention.measures(counted)
        # Counts for only some reports would let the worst be left out.
        if len(counted) < len(scored):
            measures = {name: _emptied(each, NEEDS_TRUTH) for name, each in measures.items()}
        measures |= {name + UNRANKED: measures[name] for name in measures}
        # One long and wrong report can pull a corpus BLEU as near to 0 as it likes, so silence could always gain.
        if self.convention.corpus_bleu and any(each.status != OK for each in scored.values()):
            measures |= {name: _emptied(measures[name], _NO_WORST_OUTCOME) for name in BLEU}
        return measures

    def _f1_measures(self, scored: Outputs) -> dict[str, Measure]:
        true = {item: self.reference_findings(item) for item in scored}
        said = {item: _findings_in(self.labeller, each.report) for item, each in scored.items() if each.report}
        measures, why = {}, "no report or reference has any of these findings"
        for ending, (classes, with_uncertain, _) in _F1_FORMS.items():
            micro, macro = {}, {}
            for item in scored:
                wanted, source = true[item].counted(with_uncertain), self.design.cases[item].source
                named = said[item].counted(with_uncertain) if item in said else frozenset(classes) - wanted
                by_class, together = _f1_tallies(classes, named, wanted)
                macro[item], micro[item] = Unit(source, by_class), Unit(source, together)
            measures[f"micro_f1{ending}"] = Measure(micro, share, why)
            measures[f"macro_f1{ending}"] = Measure(macro, MeanOfShares([1] * len(classes)), why)
        return measures

    def _imported_measures(self, scored: Outputs) -> dict[str, Measure]:
        measures, cases = {}, self.design.cases
        failed = {item for item, each in scored.items() if each.status != OK}
        stated = {item: (each.metadata or {}).get(IMPORTED) for item, each in scored.items()}
        for name, better in self._imported.items():
            values = {
                item: (cases[item].source, float(its[name]))
                for item, its in stated.items()
                if isinstance(its, dict) and _is_number(its.get(name))
            }
            unscored = scored.keys() - failed - values.keys()
            if not values:
                why = "the author gave no such score"
            elif unscored:
                why = f"the author gave no such score for {counted(len(unscored), 'report')}"
            else:
                why = _NO_WORST_OUTCOME if failed and not has_worst_outcome(name, better) else None
            charged = values | {item: (cases[item].source, 0.0) for item in failed}
            for title, mean in {name: mean_of, f"1/{name}": _reciprocal_of_mean}.items():
                measures[title] = Measure({}, share, why_empty=why) if why else mean(charged)
                measures[title + UNRANKED] = mean(values)
        return measures


def reference_in(cell: str) -> str | None:
    """Return the reference that a cell of the truth holds, or None if it has none."""
    return None if is_missing(cell.strip()) or not any(map(str.isalnum, cell)) else cell.strip()


def read_report(text: str, *, is_english: bool) -> Reply:
    """Find the report in a reply. Another language is unreadable only where the references are English."""
    reply = read_reply(text)
    if reply.status == UNREADABLE and not is_english and type(answer := final_text(text)) is str:
        return Reply(OK, answer)
    return reply


def is_asked_for(endpoint: str, metrics: Sequence[str]) -> bool:
    """Say whether `--metric` keeps an endpoint. `bleu` keeps every size, and `f1` every form."""
    name = endpoint.removesuffix(UNRANKED).removeprefix("1/")
    family = "bleu" if name in BLEU else "f1" if name in F1_METRICS else name
    return not metrics or not {fold(name), fold(family)}.isdisjoint(map(fold, metrics))


def has_worst_outcome(imported: str, better: str | None) -> bool:
    """Say whether 0 is the worst that an imported score can be. A rescaled BERTScore and RadCliQ have no such end."""
    title = fold(imported)
    return better == "higher" and bool(_NEVER_BELOW_ZERO.search(title)) and "bertscore" not in title


def _has_reciprocal(imported: str) -> bool:
    return bool(_PRINTED_AS_RECIPROCAL.match(fold(imported)))


def _reciprocal_of_mean(values: Mapping[str, tuple[str, float]]) -> Measure:
    steps = _RECIPROCAL_STEPS
    units = {item: Unit(source, (steps, round(value * steps))) for item, (source, value) in values.items()}
    return Measure(units, share, "the mean is 0", known_scale=Scale())


@lru_cache(maxsize=2**16)
def _findings_in(labeller: str | None, text: str) -> Findings:
    states = states_of(LABELLERS[labeller](text)) if labeller else {}
    return Findings(*(frozenset(name for name in states if states[name] == state) for state in (POSITIVE, UNCERTAIN)))


@lru_cache(maxsize=2**14)
def _f1_tallies(
    classes: tuple[str, ...], named: frozenset[str], true: frozenset[str]
) -> tuple[tuple[int, ...], tuple[int, int]]:
    """Tally 2TP and 2TP + FP + FN, for each class in turn and for all together."""
    counts = [(name in named) + (name in true) for name in classes]
    return tuple(tally for count in counts for tally in (2 * (count == 2), count)), (2 * counts.count(2), sum(counts))


def _parse_withheld(truth: Node) -> tuple[tuple[int, int], Findings]:
    lengths = truth.only("length", POSITIVE, UNCERTAIN)["length"].value
    if not (
        isinstance(lengths, list) and len(lengths) == 2 and all(type(n) is int and 0 <= n < 2**32 for n in lengths)
    ):
        truth["length"].fail("must be two counts of tokens.")
    names = (truth.get(state, []).elements(empty=True) for state in (POSITIVE, UNCERTAIN))
    return (lengths[0], lengths[1]), Findings(*(frozenset(n.choice(CHEXPERT_CLASSES) for n in its) for its in names))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= MAX_MAGNITUDE


def _emptied(measure: Measure, why: str) -> Measure:
    return replace(measure, units={}, why_empty=why)
