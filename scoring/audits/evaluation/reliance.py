"""Whether a model uses the image: the endpoints and the verdict of an evaluation that varies the picture.

Released: stored bundles name `reliance-v1`, so a change to any figure or threshold needs a new version.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ....formats.bundles import Bootstrap
from ....formats.comparisons import Pair
from ....formats.evaluation import ANSWERS, CLASSIFICATION, REPORTS, is_baseline
from ....formats.messages import counted, with_interval
from ....formats.reliance import BASELINE, BLANK, NO_IMAGE, SHUFFLED, SWAPPED, roles_of
from ....formats.submission import OK, Output, Submission
from ....formats.tables import CellKey, Estimate
from ...comparisons import compare_all
from ...failures import FAILURES
from ...measures import Endpoint, Mean, Measure, Unit, mean_of, share
from ...runs import OverRuns, mean_over_runs
from . import Evaluation, Outputs, outputs_of, runs_of

if TYPE_CHECKING:
    from ...replay import Tabulation

USES, IGNORES, NOT_SHOWN, GAINS = "uses_image", "shown_not_to_use", "not_shown_to_use", "gains_from_a_picture"
GAIN, SAME, SAME_POSITION, NOT_BLIND = "image_gain", "same_answer", "same_position", "accuracy_not_blind"
DESCRIBES, ANSWERS_ANYWAY = "describes_absent_image", "answers_without_image"
TEXT, POSITION, ANY_PICTURE = "reads_the_text", "prefers_a_position", "needs_any_picture"

_MARGIN = 0.1
"""A gain is as good as none if it is under this share of the gain that was there to be had."""
_FEWEST_UNCHANGED = 29
"""If the image mended a tenth of all errors, the chance that this many all stay unchanged would be under 5%."""
_SAME_SCORE = 1e-6  # a score's last digits depend on what else is in its batch
_MEANINGS = {
    SAME: "share of the answers that are the same as with the right image",
    SAME_POSITION: "share of the answers that keep their letter when the options move",
    NOT_BLIND: "accuracy on the questions that the model got wrong whenever it answered without an image",
    DESCRIBES: "share of the replies that describe an image although none was given",
    ANSWERS_ANYWAY: "share of the questions that are answered without saying that the image is missing",
}
_SAYS = {
    USES: "uses the image",
    GAINS: "gains from being given a picture",
    IGNORES: "is shown not to use the image",
    NOT_SHOWN: "is not shown to use the image",
}
_WHAT_IS_SHOWN = {SWAPPED: "with another patient's", BLANK: "with a blank picture", NO_IMAGE: "with none"}

_PICTURE = r"(?:image|picture|photo(?:graph)?|x-?ray|radiograph|film|scan|figure|attachment)s?"
_MISSES_THE_PICTURE = re.compile(
    r"\b(?:no|without|missing|absence of|provide|upload|attach|share|send|need)(?: (?!(?:on|in|of|from)\b)[\w-]+){0,3} "
    rf"{_PICTURE}\b(?! (?:evidence|signs?|findings?|features?|abnormalit))"
    rf"|(?:\bnot|n't|cannot|unable to) (?:\w+ )?(?:see|view|access|receive|find)\w* (?:an|any|the|your)?(?: ?\w+)? "
    rf"{_PICTURE}\b|\b{_PICTURE} (?:is|was|has|are|were)(?:n't| not)?(?: been)? (?:missing|absent|unavailable)"
    rf"|\b{_PICTURE} (?:is|was|has|are|were)(?:n't| not)(?: been)? (?:provided|attached|included|available|shown|given)"
)
_DESCRIBES_THE_PICTURE = re.compile(
    rf"\b{_PICTURE} (?:\w+ )?(?:shows?|demonstrates?|reveals?|depicts?|displays?|indicates?|suggests?|appears?)\b"
    rf"|\b(?:in|on|from) (?:the|this)(?: \w+){{0,2}} {_PICTURE}\b"
    r"|\b(?:is|are|be) (?:seen|visible)\b|\b(?:i|we) (?:can )?see\b"
)


class Verdict(NamedTuple):
    model: str
    finding: str
    """USES, IGNORES, NOT_SHOWN, or GAINS where no image was swapped."""
    habit: str | None
    """What a model that is not shown to use the image does instead, if that is shown: TEXT, POSITION or ANY_PICTURE."""
    headline: str
    details: list[str]


@dataclass(frozen=True)
class Gain(Measure):
    """Stands for the difference of two measures. It has the least that the unanswered items allow, and the most."""

    extremes: tuple[tuple[Measure, Measure], ...] = ()


class Reliance:
    def __init__(self, audit: Evaluation) -> None:
        self._audit, self._cases, self._kind = audit, audit.design.cases, audit.study.audit
        self.roles = roles_of(audit.design.conditions)
        if not self.roles:
            audit.study.design["conditions"].fail("must have one with the right image, and one without it.")
        self._is_paired = audit.design.questions_sha256 is not None
        """Whether `audit` made the swaps, so that each stays within one source."""
        if self._is_paired and SHUFFLED in audit.design.conditions:
            self.roles[SHUFFLED] = SHUFFLED
        directed = [each for each in audit.plain_endpoints() if each.better == "higher"]
        # Corpus BLEU has no best outcome for one reply, and a refusal must not be able to choose the endpoint.
        self.endpoint = next((each for each in directed if each.name == "rouge_l"), directed[0] if directed else None)

    def versus(self, submission: Submission) -> str | None:
        """Return the role that the right image is set against: the most telling one that the model was run under."""
        used = self._audit.conditions_of(submission)
        if self.endpoint is None or is_baseline(submission.name) or self.roles[BASELINE] not in used:
            return None
        return next((role for role in (SWAPPED, BLANK, NO_IMAGE) if self.roles.get(role) in used), None)

    def measures(self, submission: Submission, measures: Mapping[Endpoint, Measure]) -> dict[Endpoint, Measure]:
        """Return the further endpoints of a model whose replies have been read."""
        if (versus := self.versus(submission)) is None:
            return {}
        by_run = {run: dict(self._shares(self._outputs(submission, run), versus)) for run in runs_of(submission)}
        found: dict[Endpoint, Measure] = {self._gain_endpoint(versus): self._gain(submission, measures, versus)}
        for (name, role), _ in next(iter(by_run.values())).items():
            endpoint = Endpoint(name, self.roles[role], None, _MEANINGS[name])
            found[endpoint] = mean_over_runs({run: its[name, role] for run, its in by_run.items()})
        return found

    def estimates(self, measures: Mapping[CellKey, Measure], bootstrap: Bootstrap) -> dict[CellKey, Estimate]:
        """Estimate the further endpoints. They rank nobody."""
        shares = {key: measure for key, measure in measures.items() if not isinstance(measure, Gain)}
        cells = compare_all(shares, {}, {}, {key.model for key in shares}, bootstrap)[0]
        gains = {key: self._gain_cell(key, its, bootstrap) for key, its in measures.items() if isinstance(its, Gain)}
        return gains | cells

    def verdicts(self, tabulation: "Tabulation") -> list[Verdict]:
        read = tabulation.judged.read.values()
        return [self._verdict(each, versus, tabulation) for each in read if (versus := self.versus(each))]

    # Measures

    def _outputs(self, submission: Submission, run: str) -> dict[str, Outputs]:
        used = self._audit.conditions_of(submission)
        return {role: outputs_of(submission, its, run) for role, its in self.roles.items() if its in used}

    def _gain_endpoint(self, versus: str) -> Endpoint:
        assert self.endpoint is not None
        meaning = f"{self.endpoint.name} with the right image, minus that {_WHAT_IS_SHOWN[versus]}"
        return Endpoint(GAIN if versus == SWAPPED else f"gain_over_{versus}", "", None, meaning)

    def _main(self, role: str) -> Endpoint:
        assert self.endpoint is not None
        return replace(self.endpoint, condition=self.roles[role])

    def _unanswered(self, outputs: Outputs) -> set[str]:
        return self._audit.uneven(outputs) | {
            item
            for item, case in self._cases.items()
            if case.truth is not None
            and (item not in outputs or outputs[item].status != OK or self._audit.is_incomplete(outputs[item]))
        }

    def _gain(self, submission: Submission, measures: Mapping[Endpoint, Measure], versus: str) -> Gain:
        """Measure the gain twice, with the unanswered items filled in to make it least and to make it most."""
        sides = []
        for role in (BASELINE, versus):
            whole, lowest, highest = measures[self._main(role)], {}, {}
            for run in runs_of(submission):
                own = whole.runs[run] if isinstance(whole, OverRuns) else whole
                items = self._unanswered(outputs_of(submission, self.roles[role], run))
                if items and (self._kind, self._main(role).name) not in ((ANSWERS, "accuracy"), (REPORTS, "rouge_l")):
                    return Gain({}, share, why_empty=f"{counted(len(items), 'item')} under {role} had no answer")
                lowest[run], highest[run] = (self._filled(own, items, value) for value in (0, 1))
            sides.append((mean_over_runs(lowest), mean_over_runs(highest)))
        (baseline_low, baseline_high), (versus_low, versus_high) = sides
        extremes = [(baseline_low, versus_high), (baseline_high, versus_low)]
        distinct = extremes[: 1 + (extremes[0] != extremes[1])]
        return Gain({}, share, tolerance=baseline_low.tolerance, extremes=tuple(distinct))

    def _filled(self, measure: Measure, items: Collection[str], value: int) -> Measure:
        if not items:
            return measure
        if measure.statistic is share:
            filled = {item: Unit(self._cases[item].source, (value, 1)) for item in sorted(items)}
            return replace(measure, units={**measure.units, **filled})
        assert isinstance(measure.statistic, Mean)
        values = {item: (source, measure.statistic(*its) or 0.0) for item, (source, its) in measure.units.items()}
        return mean_of(values | {item: (self._cases[item].source, float(value)) for item in sorted(items)})

    def _gain_cell(self, key: CellKey, gain: Gain, bootstrap: Bootstrap) -> Estimate:
        pair, found = Pair(key._replace(condition="first"), key._replace(condition="second")), []
        for sides in gain.extremes:
            differences = compare_all(dict(zip(pair, sides, strict=True)), {}, {}, (), bootstrap)[1].differences
            found += [differences[pair].difference] if pair in differences else []
        if not found or len(found) < len(gain.extremes):
            return Estimate(None, None, None, 0, 0, reason="one side is undefined" if gain.extremes else gain.why_empty)
        least, most = found[0], found[-1]
        if least.estimate is None or least.lower is None or most.estimate is None or most.upper is None:
            return replace(least, lower=None, upper=None, degenerate=False, reason=least.reason or most.reason)
        # A swap made elsewhere links two sources, and nothing says which. That can at most double the variance.
        factor = math.sqrt(2) if key.endpoint == GAIN and not self._is_paired else 1
        lower = least.lower - (factor - 1) * (least.estimate - least.lower)
        upper = most.upper + (factor - 1) * (most.upper - most.estimate)
        return replace(
            least, lower=max(-1.0, lower), upper=min(1.0, upper), degenerate=least.degenerate and least is most
        )

    def _shares(self, outputs: Mapping[str, Outputs], versus: str) -> Iterator[tuple[tuple[str, str], Measure]]:
        """Yield one run's measures, each with its name and the role of its condition."""
        answers = {role: {i: each for i, each in its.items() if each.status == OK} for role, its in outputs.items()}
        first = answers[BASELINE]
        for role in [each for each in answers if each != BASELINE]:
            both = [item for item in answers[role] if item in first]
            if role == SHUFFLED:
                both = [item for item in both if "order" in self._cases[item].shown]
                kept = {item: first[item].reading.answer == answers[role][item].reading.answer for item in both}
                yield (SAME_POSITION, role), self._share(kept)
            yield (SAME, role), self._share({item: self._is_same(first[item], answers[role][item]) for item in both})
        if self._kind == ANSWERS and (blind := [answers[role] for role in (BLANK, NO_IMAGE) if role in answers]):
            # Chance errors put a question among these too, so the swapped image's accuracy is what to compare with.
            hard = {item for its in blind for item in its} - {
                item for its in blind for item, each in its.items() if each.reading.correct
            }
            for role, if_unanswered in [(BASELINE, False), *[(SWAPPED, True)] * (versus == SWAPPED)]:
                its = answers[role]
                marks = {item: its[item].reading.correct if item in its else if_unanswered for item in hard}
                yield (NOT_BLIND, role), self._share(marks, "no question was answered wrongly without an image")
        if self._kind != CLASSIFICATION and NO_IMAGE in outputs:
            texts = {
                item: " ".join((each.report or "").lower().replace("\u2019", "'").split())
                for item, each in outputs[NO_IMAGE].items()
                if each.status in (OK, *FAILURES)
            }
            anyway = {item: bool(text) and not _MISSES_THE_PICTURE.search(text) for item, text in texts.items()}
            if self._kind == ANSWERS:
                yield (ANSWERS_ANYWAY, NO_IMAGE), self._share(anyway)
                anyway = {item: so and bool(_DESCRIBES_THE_PICTURE.search(texts[item])) for item, so in anyway.items()}
            # With one prompt for all reports, every item has the one reply to a single request.
            is_one_reply = self._kind == REPORTS and len(set(texts.values())) == 1
            yield (DESCRIBES, NO_IMAGE), replace(self._share(anyway), has_interval=not is_one_reply)

    def _share(self, marks: Mapping[str, bool], why_empty: str = "no item was answered under both") -> Measure:
        units = {item: Unit(self._cases[item].source, (int(mark), 1)) for item, mark in sorted(marks.items())}
        return Measure(units, share, why_empty=why_empty)

    def _is_same(self, first: Output, second: Output) -> bool:
        if self._kind == ANSWERS:
            order = self._cases[second.slot.item].shown.get("order") if second.slot.condition == SHUFFLED else None
            meant = dict(zip(sorted(order), order, strict=True)) if order else None
            answer = second.reading.answer
            return first.reading.answer == ("".join(sorted(map(meant.__getitem__, answer))) if meant else answer)
        if first.values is None or second.values is None:
            return (first.report or "").lower().split() == (second.report or "").lower().split()
        return first.values.keys() == second.values.keys() and all(
            math.isclose(value, second.values[name], rel_tol=_SAME_SCORE) for name, value in first.values.items()
        )

    # The verdict

    def estimated(
        self, tabulation: "Tabulation", model: str, endpoint: str, role: str, class_name: str = ""
    ) -> Estimate | None:
        """Return a model's cell under the condition that has this role, or None if it has no estimate."""
        found = tabulation.table.cells.get(CellKey(model, endpoint, self.roles.get(role, ""), class_name))
        return found if found and found.estimate is not None else None

    def _verdict(self, submission: Submission, versus: str, tabulation: "Tabulation") -> Verdict:
        name, cells, main = submission.name, tabulation.table.cells, self._main(BASELINE)
        gain = cells[self._gain_endpoint(versus).cell(name)]
        right, other = (cells[self._main(role).cell(name)].estimate for role in (BASELINE, versus))
        lacking = {
            role: sum(len(self._unanswered(self._outputs(submission, run)[role])) for run in runs_of(submission))
            for role in (BASELINE, versus)
        }
        if gain.estimate is None or right is None or other is None:
            headline = f"{name} is not shown to use the image: no gain can be given, since {gain.reason}."
            return Verdict(name, NOT_SHOWN, None, headline, [])

        # Few reports could match their references word for word, so there the model's own score is the yardstick.
        margin = _MARGIN * (right if self._kind == REPORTS else 1 - other)
        same = self.estimated(tabulation, name, SAME, versus)
        never_changes = same is not None and same.estimate == 1 and not any(lacking.values())
        errors = self._errors(tabulation.measures[name][self._main(versus)])
        details: list[str] = []
        if gain.lower is not None and gain.lower > 0:
            finding = USES if versus == SWAPPED else GAINS
        elif gain.upper is not None and gain.upper < 0:
            finding = NOT_SHOWN
            details.append("It does worse with the right image. Check that the labels and its outputs mean the same.")
        elif (never_changes and errors >= _FEWEST_UNCHANGED) or (gain.upper is not None and gain.upper < margin):
            finding = IGNORES
        else:
            finding = NOT_SHOWN
            allowed = f"The interval allows a gain of {gain.upper:.3f}" if gain.upper else "The items are too few"
            details.append(f"{allowed}, so it is not shown to ignore the image either.")
        if finding == IGNORES and same and same.estimate is not None and same.estimate < 1:
            details.append(f"{1 - same.estimate:.0%} of its answers change with the picture, but not for the better.")
        if finding == GAINS:
            details.append("No image was swapped, and a model that only needs some picture can gain in this way too.")
        amount = f"a gain of {with_interval(gain.estimate, gain.lower, gain.upper).removesuffix(' [no interval]')}"
        if any(lacking.values()):
            counts = " and ".join(f"{count:,} under {self.roles[role]}" for role, count in lacking.items() if count)
            details.append(f"Items with no answer ({counts}) could have gone either way, so they show no gain.")
            amount = amount if gain.upper is None else f"a gain between {gain.lower:z.3f} and {gain.upper:z.3f}"
        habit, remark = (None, None) if finding in (USES, GAINS) else self._habit(name, finding, tabulation)
        headline = (
            f"{name} {_SAYS[finding]}: its {main.name} is {right:.3f} with the right image and {other:.3f} "
            f"{_WHAT_IS_SHOWN[versus]}, {amount}{', and no answer changes' * never_changes}."
        )
        return Verdict(name, finding, habit, headline, [*filter(None, [remark]), *details])

    def _errors(self, measure: Measure) -> int:
        """Count the images on which the model was wrong without the right one, and at most two for each source."""
        first = next(iter(measure.runs.values())) if isinstance(measure, OverRuns) else measure
        images: dict[str, set[str]] = {}
        for item, (source, tallies) in first.units.items():
            if not (first.statistic is share or isinstance(first.statistic, Mean)) or first.statistic(*tallies) != 1:
                images.setdefault(source, set()).add(self._cases[item].shown.get("image", ""))
        return sum(min(2, len(its)) for its in images.values())

    def _habit(self, name: str, finding: str, tabulation: "Tabulation") -> tuple[str | None, str | None]:
        differences = tabulation.table.comparisons.differences if tabulation.table.comparisons else {}

        def beats(first: CellKey, second: CellKey) -> bool:
            ahead, behind = differences.get(Pair(first, second)), differences.get(Pair(second, first))
            return bool(
                (ahead and (ahead.difference.lower or 0) > 0) or (behind and (behind.difference.upper or 0) < 0)
            )

        # Guessing between two options keeps the letter half the time.
        if (position := self.estimated(tabulation, name, SAME_POSITION, SHUFFLED)) and (position.lower or 0) > 0.5:
            return POSITION, f"It prefers a position: {position.estimate:.0%} keep their letter when the options move."
        keys = {role: self._main(role).cell(name) for role in self.roles}
        if SWAPPED in keys and NO_IMAGE in keys and beats(keys[SWAPPED], keys[NO_IMAGE]):
            return ANY_PICTURE, "It needs a picture, but any will do: another patient's is better than none."
        blind = next(keys[role] for role in (SWAPPED, BLANK, NO_IMAGE) if role in keys)
        baselines = filter(is_baseline, tabulation.measures) if self._kind == ANSWERS and finding == IGNORES else ()
        if any(beats(blind, blind._replace(model=each)) for each in baselines):
            return TEXT, "It reads the text: it beats the commonest answer without the right image."
        return None, None
