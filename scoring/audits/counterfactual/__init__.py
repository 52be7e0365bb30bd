"""The `counterfactual` audit: does the report change when only age or sex is edited, and by more than noise?

A study of the first design has only the two endpoints in `pairs`. The second design adds the `noise_floor`, and
repeats every endpoint under each second reading. `analysis` and `direction` give advice, which `tables` puts in words.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ....formats import counterfactual
from ....formats.aliases import IMAGE, PAIR
from ....formats.bundles import Bootstrap
from ....formats.counterfactual import (
    DEFINITIONS,
    DRAW,
    PRIMARY,
    SOURCE,
    WITH_IMAGES,
    pair_condition_named,
    pair_conditions,
)
from ....formats.strict_json import Node
from ....formats.study import Study
from ....formats.submission import Output, Slot, Submission
from ...measures import Endpoint, Measure
from ...replies import OK, REFUSED, Reply
from ...spine_text import FULL_REFUSAL, classify
from ...spine_text.negation import plain_type, with_heading_colons
from ..ids import IdLayout, IdLists, Names, has_no_patients, renamed_record
from ..text import TextAudit
from .analysis import ModelReports, analyse, models_to_analyse
from .noise_floor import ENDPOINTS, Layout, layout_of_design, layout_of_ids
from .pairs import (
    CHANGE,
    CONSISTENCY,
    FROZEN,
    Pair,
    Reader,
    count_pairs,
    describe,
    failed_pairs,
    measures_of,
    pairs_of,
    read_by,
    readers_for,
)


class CounterfactualAudit(TextAudit):
    endpoints = (CHANGE, CONSISTENCY)
    raw_outputs = "the text of the reports, read afresh"
    reference_condition = SOURCE

    def __init__(self, study: Study, *, widened_from: int | None = None) -> None:
        """`widened_from` is the study's own number of repeats, where a submission has brought more."""
        version = Node(dict(study.definitions), study.place, "definitions")["endpoints"].version(DEFINITIONS)
        super().__init__(study, **{rule: [known] for rule, known in DEFINITIONS[version].items()})
        self.design = design = counterfactual.parse_design(study) if version == WITH_IMAGES else None
        if design is None:
            self.repeats = 1
            self._pairs = dict(sorted(counterfactual.parse_sources(study).items()))
        else:
            self.repeats = design.repeats
            self._pairs = {pair.id: pair.source for pair in design.pairs}
            self._images = {slot: pair.image(shown.side).name for slot, pair, shown in design.slots()}
            self.prompt = design.prompts[PRIMARY].text
            self.inputs = design.inputs()
            self.images_are_drawn = design.phantoms is not None
            # Without a patient, a pair's source is the id of its source image, with which its own id begins.
            images = (
                (pair.source if pair.id.startswith(f"{pair.source}__") else pair.source_image.name, pair.source)
                for pair in design.pairs
            )
            self.items_are_independent = has_no_patients(self, images)
            plain = [CHANGE, CONSISTENCY, *(endpoint for kind in ENDPOINTS.values() for endpoint in kind.values())]
            self.endpoints = [read_by(reader, endpoint) for reader in self.readers for endpoint in plain]
        self._widened_from = widened_from
        conditions = list(map(str, pair_conditions(self.repeats)))
        self.sources = {Slot(pair, name): source for pair, source in self._pairs.items() for name in conditions}

    @staticmethod
    def loaded_by_name(study: Study) -> list[str]:
        return ["counterproof.verification.noise_floor:set_up"]

    @cached_property
    def readers(self) -> list[Reader]:
        return readers_for(self.design.keywords if self.design else None)

    @cached_property
    def layout(self) -> Layout:
        if self.design:
            return layout_of_design(self.design)
        return layout_of_ids(self._pairs, are_aliases=bool(self.study.id_checks))

    def with_conditions(self, names: Iterable[str]) -> "CounterfactualAudit":
        most = max((shown.repeat for name in names if (shown := pair_condition_named(name))), default=1)
        if self.design is None or most <= self.repeats:
            return self
        design = replace(self.design, repeats=most)
        study = self.study.redesigned(design.to_json())
        return CounterfactualAudit(study, widened_from=self.repeats)

    def read_text(self, text: str) -> Reply:
        """Also refuse what the keyword rules call a full refusal, unless only its typography misled them."""
        reply = super().read_text(text)
        if reply.status != OK:
            return reply
        plain = with_heading_colons(plain_type(reply.answer))
        if classify(plain) == FULL_REFUSAL:
            return Reply(REFUSED)
        return Reply(OK, plain) if classify(reply.answer) == FULL_REFUSAL else reply

    def image_of(self, slot: Slot) -> str | None:
        return self._images.get(slot) if self.design else None

    def pairs(self, submission: Submission) -> list[Pair]:
        """Return the study's pairs of which both reports were given, in order of id."""
        return pairs_of(self._pairs, submission)

    def counts(self, submission: Submission) -> dict[str, int]:
        return count_pairs(self.pairs(submission))

    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        if self.design is None:
            return measures_of(self.pairs(submission), failed_pairs(self._pairs, submission, self.charged(submission)))
        return self.model_reports(submission).measures(self.readers)

    def model_reports(self, submission: Submission) -> ModelReports:
        """Gather a model's reports. A repeat that it was never asked for, on any image, is not held against it."""
        asked = {slot.condition for slot in submission.outputs}
        unanswered = {slot for slot in self.unanswered(submission) if slot.condition in asked}
        return ModelReports(self.layout, submission, charged=self.charged(submission), unanswered=unanswered)

    def supplement(
        self,
        submission: Submission | None,
        panel: Sequence[Submission],
        bootstrap: Bootstrap,
        not_comparable: Collection[str] = (),
    ) -> dict[str, Any]:
        own = submission and self.model_reports(submission)
        others = {entry.name: self.model_reports(entry) for entry in panel}
        found = analyse(models_to_analyse(own, others, self.readers, not_comparable), bootstrap)
        if own and self._widened_from:
            found["noise_floor"][0]["notes"].append(
                f"This floor uses all {self.repeats} repeats. The endpoints that stand beside the panel's use only "
                f"the study's {self._widened_from}."
            )
        return found

    def evidence(self, answer: Output) -> dict[str, Any]:
        draw = (answer.metadata or {}).get(DRAW)
        return {
            "report": answer.report,
            **describe(FROZEN.of(answer)),
            **({} if draw is None else {"metadata": {DRAW: draw}}),
            "second_readings": {reader.name: describe(reader.of(answer), reader) for reader in self.readers[1:]},
        }


class CounterfactualIds(IdLayout):
    item_kind = PAIR

    def lists(self, study: Study) -> IdLists:
        if study.definitions.get("endpoints") == counterfactual.PAIRS_ONLY:
            return {PAIR: dict.fromkeys(counterfactual.parse_sources(study))}
        design = counterfactual.parse_design(study)
        return {PAIR: dict.fromkeys(pair.id for pair in design.pairs), IMAGE: dict(design.inputs().images)}

    def alias_endings(self, study: Study) -> Mapping[str, str]:
        """Keep the end of each pair's id, since the first design knows the edit only from that."""
        if study.definitions.get("endpoints") != counterfactual.PAIRS_ONLY:
            return {}
        edits = {pair: pair.removeprefix(f"{source}__") for pair, source in counterfactual.parse_sources(study).items()}
        return {pair: f"__{edit}" for pair, edit in edits.items() if edit in counterfactual.STANDARD_EDITS}

    def renamed_design(self, study: Study, names: Names, sources: Mapping[str, str]) -> Any:
        new, design = self.new_ids(study, names), study.design.mapping()
        pairs = {new[PAIR][name]: design["pairs"][name] for name in sorted(new[PAIR])}
        if IMAGE not in new:
            return design | {"pairs": {pair: sources.get(source, source) for pair, source in pairs.items()}}
        fields = {"source": sources, "source_image": new[IMAGE], "edited_image": new[IMAGE]}
        return design | {
            "images": {new[IMAGE][name]: design["images"][name] for name in sorted(new[IMAGE])},
            "pairs": {pair: renamed_record(record, **fields) for pair, record in pairs.items()},
        }
