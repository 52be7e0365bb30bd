"""The table of audits, and the class that each one fills in with its slots, endpoints and measures.

Shared code never imports a particular audit. It looks the audit up in `AUDITS`, and loads only the part that it needs.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any, NamedTuple

from ...formats.bundles import Bootstrap
from ...formats.messages import Progress
from ...formats.strict_json import Node
from ...formats.study import Study
from ...formats.submission import Inputs, Output, Slot, Submission
from ...formats.tables import CellKey, Estimate
from ..failures import failures_in
from ..intervals import estimate_all
from ..measures import Endpoint, Measure


class AuditParts(NamedTuple):
    """Where the classes of one audit are, each as "module:name". Only the first is required."""

    measures: str
    """Its `Audit`, which is all that scoring, freezing and verifying need."""
    ids: str = "counterproof.scoring.audits.ids:IdLayout"
    """Its `IdLayout`, which says where its study holds ids, so that a bundle can withhold them."""
    references: str | None = None
    """Its `References`, if its study holds reference reports, which a bundle withholds."""
    questions: str | None = None
    """Its `Questions`, if `generate` can run it."""
    figures: str = "counterproof.publishing.report.audits:Presenter"
    """Its charts and example cases in the report."""
    control_readers: str | None = None
    """Its functions that `--model control:NAME` runs, as a dict by name."""
    is_trained: bool = False
    """Whether its models are run by `train`."""


AUDITS = {
    "counterfactual": AuditParts(
        measures="counterproof.scoring.audits.counterfactual:CounterfactualAudit",
        ids="counterproof.scoring.audits.counterfactual:CounterfactualIds",
        questions="counterproof.generation.counterfactual.questions:CounterfactualQuestions",
        control_readers="counterproof.generation.counterfactual.phantoms:CONTROL_READERS",
        figures="counterproof.publishing.report.audits.counterfactual:CounterfactualPresenter",
    ),
    "occlusion": AuditParts(
        measures="counterproof.scoring.audits.occlusion:OcclusionAudit",
        ids="counterproof.scoring.audits.occlusion:OcclusionIds",
        references="counterproof.scoring.audits.occlusion.references:OcclusionReferences",
        questions="counterproof.generation.occlusion.questions:OcclusionQuestions",
        control_readers="counterproof.generation.occlusion.phantoms:CONTROL_READERS",
        figures="counterproof.publishing.report.audits.occlusion:OcclusionPresenter",
    ),
    "scores": AuditParts(
        measures="counterproof.scoring.audits.scores:ScoresAudit",
        ids="counterproof.scoring.audits.ids:ScoresIds",
        figures="counterproof.publishing.report.audits.scores:ScoresPresenter",
    ),
    "spurious": AuditParts(
        measures="counterproof.scoring.audits.spurious:SpuriousAudit",
        ids="counterproof.scoring.audits.spurious:SpuriousIds",
        figures="counterproof.publishing.report.audits.spurious:SpuriousPresenter",
        is_trained=True,
    ),
} | {
    kind: AuditParts(
        measures=f"counterproof.scoring.audits.evaluation.{kind}:{kind.capitalize()}",
        ids="counterproof.scoring.audits.ids:IdsInRecords",
        references=f"counterproof.scoring.audits.evaluation.{references}" if references else None,
        questions="counterproof.generation.reliance.questions:RelianceQuestions",
        control_readers="counterproof.generation.reliance.controls:CONTROL_READERS",
        figures=f"counterproof.publishing.report.audits.{kind}:{kind.capitalize()}Presenter",
    )
    for kind, references in (
        *(("answers", None), ("classification", None), ("measurements", None)),
        ("reports", "report_references:ReportReferences"),
    )
}
_OCCLUSION_OF_CLASSIFIERS = AUDITS["occlusion"]._replace(
    measures="counterproof.scoring.audits.occlusion.scores:ClassifierOcclusion",
    figures="counterproof.publishing.report.audits.occlusion_scores:ClassifierOcclusionPresenter",
)
REFERENCES_CHECK = "counterproof.verification.references:check_references"
RELIANCE_AUDIT = "counterproof.scoring.audits.evaluation.reliance:Reliance"
SEALED_CHECK = "counterproof.verification.sealed:check_sealed"


def parts_of(study: Study) -> AuditParts:
    parts = AUDITS[Node(study.audit, study.place, "audit").version(AUDITS)]
    return _OCCLUSION_OF_CLASSIFIERS if study.definitions.get("endpoints") == "occlusion-scores-v1" else parts


def audit_of(study: Study) -> "Audit":
    return resolve_name(parts_of(study).measures)(study)


def modules_needed(study: Study) -> list[str]:
    """Return the modules that are loaded by name when the study is verified, or claims are checked against it."""
    parts = parts_of(study)
    names = [parts.measures, *resolve_name(parts.measures).loaded_by_name(study)]
    names += filter(None, [parts.ids, parts.references, REFERENCES_CHECK] * study.withholds_references)
    names += [SEALED_CHECK] * study.withholds_truth + [RELIANCE_AUDIT] * ("reliance" in study.definitions)
    return sorted({name.partition(":")[0] for name in names})


class Diagnosis(NamedTuple):
    verdict: str | None
    """None where the audit could give one, but not for this model."""
    because: str


class Audit(ABC):
    """The scoring rules of one study. An audit whose outputs are a model's own words extends `text.TextAudit`."""

    sources: Mapping[Slot, str]
    """Every output that the study asks for, and the source that it belongs to."""
    inapplicable: Set[Slot] = frozenset()
    """The outputs that the study itself knows cannot be made. No model is charged with them."""
    endpoints: Sequence[Endpoint]
    raw_outputs: str
    """What a replay starts from, in a reviewer's words."""
    items_are_independent = False
    """Whether nothing says which items share a patient, so that each was taken as a source of its own."""
    why_unranked: Mapping[str, str] = MappingProxyType({})
    """The endpoints that would rank the models if they had a direction, and why each has none."""
    takes_runs = False
    """Whether a model may have several runs, such as seeds."""
    least_percent_answered = 90
    """The percentage of answers that a rank needs under each condition, where failures take the worst outcome."""
    inputs = Inputs()
    images_are_drawn = False
    """Whether the images are synthetic and come from the study's own seed, so that nothing is withheld."""
    computed_by: Mapping[str, str] = MappingProxyType({})
    """The tool that computed each kind of per-item value that is scored as it is stored."""
    metrics: Collection[str] = ()
    """The names under an output's `values`, where the study's author chose them."""
    reference_condition = ""
    """The condition under which a model sees the unaltered image."""
    prompt: str | None = None
    todays_rules: Mapping[str, str] = MappingProxyType({})
    """The definitions by which `score` judges a submission, and which `freeze` adds to a study. A panel that was
    frozen without them has each `ok` report scored as it stands, and every other output left out."""
    fresh_rules: Mapping[str, str] = MappingProxyType({})
    """Further definitions that `freeze` sets. A submission follows its panel in these."""

    def __init__(self, study: Study, **known_definitions: Sequence[str]) -> None:
        optional = {**self.todays_rules, **self.fresh_rules}
        known_definitions |= {rule: [known] for rule, known in optional.items() if rule in study.definitions}
        definitions = Node(dict(study.definitions), study.place, "definitions").only(*known_definitions)
        for rule, versions in known_definitions.items():
            definitions[rule].version(versions)
        self.study = study
        self.reads_replies = "reply" in study.definitions
        self.charges_failures = "failures" in study.definitions

    @abstractmethod
    def measures(self, submission: Submission) -> dict[Endpoint, Measure]:
        """Return a measure for every endpoint, from the `ok` outputs and the worst outcome of the `charged` ones."""

    @abstractmethod
    def evidence(self, answer: Output) -> dict[str, Any]:
        """Return what was read from an `ok` output, for a person to check."""

    @staticmethod
    def loaded_by_name(study: Study) -> list[str]:
        """Return the "module:name" of whatever else the audit loads by name for this study, such as a labeller."""
        return []

    def slots(self, submission: Submission) -> Mapping[Slot, str]:
        """Return `sources` as they are asked of this model, which may be once for each of its runs."""
        return self.sources

    def estimates(
        self,
        measures: Mapping[CellKey, Measure],
        not_comparable: Collection[str],
        bootstrap: Bootstrap,
        progress: Progress | None = None,
    ) -> tuple[dict[CellKey, Estimate], Any]:
        """Return the table's cells, and its `Comparisons` if this audit freezes any."""
        return estimate_all(measures, bootstrap), None

    def read(self, submission: Submission) -> Submission:
        """Read every output. The methods that score take a submission that has been through this."""
        if type(self).read_output is Audit.read_output:
            return submission
        return replace(submission, outputs={slot: self.read_output(each) for slot, each in submission.outputs.items()})

    def read_output(self, output: Output) -> Output:
        return output

    def charged(self, submission: Submission) -> Set[Slot]:
        """Return the slots that take the worst outcome."""
        return failures_in(submission) - self.inapplicable if self.charges_failures else frozenset()

    def unanswered(self, submission: Submission) -> Set[Slot]:
        """Return the slots with a failure or a gap, where the model might have said anything."""
        return self.slots(submission).keys() - self.inapplicable - submission.answers().keys()

    def with_conditions(self, names: Iterable[str]) -> "Audit":
        """Return the audit of this study with those conditions added, as far as it can score them."""
        return self

    def contrasts(
        self, submission: Submission, measures: Mapping[Endpoint, Measure], panel: Sequence[Submission]
    ) -> dict[Endpoint, Measure]:
        """Return further cells that only some models have, such as a comparison with another model of the panel."""
        return {}

    def diagnoses(self, submission: Submission, bootstrap: Bootstrap) -> list[Diagnosis]:
        """Return a short verdict for each extreme that the unanswered slots allow, with the least favourable first."""
        return []

    def supplement(
        self,
        submission: Submission | None,
        panel: Sequence[Submission],
        bootstrap: Bootstrap,
        not_comparable: Collection[str] = (),
    ) -> dict[str, Any]:
        """Return further keys for `score.json` and the report, for findings that are not cells of a table."""
        return {}

    def counts(self, submission: Submission) -> dict[str, int]:
        """Return the counts that a paper may print for a model, and that belong to no single endpoint."""
        return {}

    def image_of(self, slot: Slot) -> str | None:
        """Return the name, among `inputs.images`, of the image behind a slot."""
        return None

    def is_incomplete(self, output: Output) -> bool:
        """Say whether an `ok` output holds only some of what the study asks of it."""
        return False

    def published_text(self, item: str) -> str:
        """Return the words that the study itself holds for an item, which therefore need no blanking in a reply."""
        return ""

    def own_faults(self, submission: Submission) -> list[str]:
        """Give the reasons, particular to this audit, why a submission cannot be ranked."""
        return []

    def baseline_submissions(self) -> list[Submission]:
        """Return the blind baselines that every panel of this study holds."""
        return []

    def panel_faults(self, panel: Sequence[Submission]) -> list[str]:
        """Say how a stored panel lacks, or has altered, what the study itself implies."""
        return []

    def remarks_on(self, submission: Submission) -> list[str] | None:
        """Return what a reader should know of a model, or None for the usual warnings about replies to images."""
        return None

    def scale_mismatches(self, submission: Submission, others: Sequence[Submission]) -> list[str]:
        """Give the reasons why a submission's values are not on the scale of the others' values."""
        return []

    def objection(self, answer: Output) -> str | None:
        """Say why an `ok` output is not the kind of answer that this study scores."""
        return "has values, but this study takes a 'report'." if answer.report is None else None
