"""The `answers` audit: the share of multiple-choice or short-answer questions that a model's raw replies get right."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....formats.evaluation import BASELINE_PREFIX
from ....formats.messages import counted, some_of
from ....formats.strict_json import Node
from ....formats.study import Study
from ....formats.submission import OK, Output, Slot
from ...failures import FAILURES, UNREADABLE
from ...measures import Endpoint, Measure, Unit, share
from ...replies.grading import GRADING, Grade, Key, grade
from ..text import TextAudit
from . import Evaluation, Outputs

DEFINITIONS = {"endpoints": "answers-v1", "grading": GRADING}
ACCURACY = Endpoint("accuracy", "", "higher", "share of questions answered correctly; an unread reply is wrong")
COMMONEST_ANSWER = f"{BASELINE_PREFIX}commonest answer"
OWN_MARK = "own_mark"
"""The key of an output's metadata for the author's own grade, 1 or 0. It is shown beside ours, and never scored."""

_ENOUGH_TO_REMARK, _NEARLY_ALWAYS, _FEW_ANSWERS = 20, 0.8, 3


class Answers(Evaluation, TextAudit):  # pyright: ignore[reportIncompatibleVariableOverride]
    raw_outputs = "the models' raw replies"
    least_percent_answered = 0
    """An unread reply is simply wrong, so the accuracy is exact however many there are, and none can raise a rank."""

    def __init__(self, study: Study) -> None:
        super().__init__(study, **{rule: [version] for rule, version in DEFINITIONS.items()})
        study.design["settings"].only()
        self.reads_replies = self.charges_failures = True
        self.keys = {
            node["item"].text(): parse_key(node["truth"])
            for node in study.design["items"].elements()
            if node.get("truth").value is not None
        }
        self._shuffled_keys = {
            item: _shuffled(self.keys[item], case.shown["order"], study.design)
            for item, case in self.design.cases.items()
            if "order" in case.shown and item in self.keys
        }

    def plain_endpoints(self) -> list[Endpoint]:
        return [ACCURACY]

    def read_output(self, output: Output) -> Output:
        """Grade a reply, or give it the status that says why it holds no answer."""
        if output.report is None or (key := self.keys.get(output.slot.item)) is None:
            return output
        is_shuffled = output.slot.condition == "shuffled_options"
        found = grade(output.report, self._shuffled_keys.get(output.slot.item, key) if is_shuffled else key)
        if found.status == OK:
            return output._replace(reading=found)
        return Output(output.slot, found.status, metadata=output.metadata)

    def measure_run(self, outputs: Outputs) -> dict[Endpoint, Measure]:
        units = {
            item: Unit(self.design.cases[item].source, (int(found.correct), 1))
            for item, found in self._grades(outputs).items()
        }
        why_empty = "nothing was answered" if self.keys else "the correct answers are withheld"
        return {ACCURACY: Measure(units, share, why_empty=why_empty)}

    def blind_baselines(self) -> dict[str, Outputs]:
        """Give the commonest answer to every question. Among equally common ones, the first in sorted order wins."""
        counts = Counter(answer for key in self.keys.values() for answer in _as_replies(key))
        if not counts:
            return {}
        reply = max(sorted(counts), key=counts.__getitem__)
        return {COMMONEST_ANSWER: {item: Output(Slot(item), report=reply) for item in self.design.cases}}

    def remarks(self, outputs: Outputs) -> Iterator[str]:
        grades = self._grades(outputs)
        if unread := Counter(each.status for each in grades.values() if each.status != OK):
            kinds = (
                f"{count} {'naming no answer or several' if status == UNREADABLE else status.replace('_', ' ')}"
                for status, count in unread.most_common()
            )
            replies = counted(unread.total(), "unread reply", "unread replies")
            yield f"has {replies} of {len(grades)}, counted as wrong ({', '.join(kinds)})"
        answers = Counter(each.answer for each in grades.values() if each.status == OK)
        if answers.total() < _ENOUGH_TO_REMARK:
            return
        ((usual, count),) = answers.most_common(1)
        keys = [self.keys[item] for item, each in grades.items() if each.status == OK]
        right = sum(each.correct for each in grades.values() if each.answer == usual)
        if count >= _NEARLY_ALWAYS * len(keys) > right and count - right > (1 - _NEARLY_ALWAYS) * len(keys):
            yield f"gives the answer {usual[:40]!r} in {count} of its {len(keys)} answers"
        elif len(answers) <= _FEW_ANSWERS and len({key.accepted for key in keys}) >= 2 * len(answers):
            yield f"gives only {len(answers)} distinct answers ({some_of(repr(each[:40]) for each in sorted(answers))})"

    def method(self) -> str:
        return (
            f"Accuracy is the share of questions answered correctly. Each answer was read from the raw reply by fixed "
            f"rules ({GRADING}), and a refusal or a reply that named no single answer counted as wrong."
        )

    def evidence(self, answer: Output) -> dict[str, Any]:
        found = self.read_output(answer).reading
        return {"report": answer.report} | ({"answer": found.answer, "correct": found.correct} if found else {})

    def published_text(self, item: str) -> str:
        """Return the words that the study itself holds for an item, which therefore need no blanking in a reply."""
        key = self.keys.get(item, Key(()))
        return "\n".join([*key.accepted, *dict(key.options).values()])

    def _grades(self, outputs: Outputs) -> dict[str, Grade]:
        """Return the grade of each answer and each failure. A gap has none."""
        read = {item: self.read_output(output) for item, output in outputs.items() if item in self.keys}
        return {
            item: output.reading or Grade(output.status)
            for item, output in read.items()
            if output.reading or output.status in FAILURES
        }


def parse_key(node: Node) -> Key:
    """Read one item's truth, which `Key.to_json` wrote."""
    options = {
        letter: text.text(blank=True) for letter, text in node.only("accepted", "options").get("options", {}).entries()
    }
    accepted = node["accepted"].names()
    if not all(re.fullmatch("[A-Z]", letter) for letter in options):
        node["options"].fail("must have a capital letter for each option.")
    if options and any(list(each) != sorted(options.keys() & set(each)) for each in accepted):
        node["accepted"].fail("must hold the letters of this item's options, in order.")
    return Key.of(accepted, options)


def _shuffled(key: Key, order: str, design: Node) -> Key:
    """Return the key of a question whose options were shown in this order."""
    options = dict(key.options)
    if sorted(order) != list(options):
        design.fail(f"has the order {order!r}, which is not that of its item's options.")
    letters = dict(zip(order, options, strict=True))
    accepted = ("".join(sorted(map(letters.__getitem__, each))) for each in key.accepted)
    return Key.of(accepted, {letters[letter]: text for letter, text in options.items()})


def _as_replies(key: Key) -> set[str]:
    """Spell alike the answers that are graded alike, such as "Yes" and "yes"."""
    return {", ".join(each) if key.options else each.lower() for each in key.accepted}
