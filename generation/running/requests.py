"""Decide which requests a run must make, and record their replies.

An identical request is made only once, even across commands, and its reply fills every slot that asks it.
"""

import hashlib
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...formats.submission import Output, Slot
from ...scoring.replies import CUT_OFF, EMPTY, ERROR, OK, REFUSED, UNREADABLE, read_reply
from ...scoring.replies.markup import final_text
from ..backends.base import FatalError, Reply
from ..backends.image_rules import within
from ..pixels import Pixels
from ..progress import Watcher
from .journal import Journal, JournalWriter, Record
from .questions import Question, Questions, Wording

_FIRST_STAGE, _FAILED_STAGE, _PIXELS = "first_stage", "failed_stage", "pixels_sha256"
_FIRST_REPLIES, _LATEST_REPLIES, _TOO_FEW = 20, 50, 2
# One picture that the model will not read must not stop a run.
_FEWEST_IMAGES = 3
_REMEDIES = {
    CUT_OFF: "The replies reach the limit on tokens. Raise it with --max-new-tokens, or in your function, and choose "
    "a new --output.",
    EMPTY: "The replies are empty. If the model reasons, raise --max-new-tokens; otherwise check the prompt and the "
    "model's chat template. Then choose a new --output.",
    REFUSED: "The model declines to answer. Try another prompt or model, with a new --output.",
    "filtered": "The service's content filter blocks the replies. Try another prompt or model, with a new --output.",
    UNREADABLE: "The replies are not in English, or nothing shows where their reasoning ends. Ask for English, or have "
    "the server keep special tokens, and choose a new --output.",
}


class Request(NamedTuple):
    """One distinct picture to show the model. `slot` is the first slot that asked for it."""

    digest: str
    slot: Slot
    image_name: str
    pixels: Pixels
    first_stage: Output | None = None
    """The answer to the first stage, if this request is the second."""
    prompt: str | None = None
    """Its own prompt, if it does not take the run's."""

    @property
    def batch_key(self) -> tuple[str | None, bool]:
        """A batch has one prompt, and a picture in every request or in none."""
        return self.prompt, bool(self.pixels.size)

    def image(self, longest_side: int | None) -> Image.Image | None:
        """Return the picture, shrunk if it is larger than `longest_side`, or None if the request has none."""
        if not self.pixels.size:
            return None
        image = Image.fromarray(self.pixels)
        size = within(image.size, longest_side)
        return image if size == image.size else image.resize(size, Image.Resampling.LANCZOS)


class PendingSlot(NamedTuple):
    """A slot that has no reply yet in one repeat."""

    slot: Slot
    repeat: int
    request: str
    """The digest of the request that would fill it."""
    metadata: Mapping[str, Any]
    """What its record will say about its picture."""
    prompt: str | None = None


def pending_slots(questions: Questions, journal: Journal) -> Iterator[tuple[Question, PendingSlot]]:
    """Draw the picture of each slot that has no reply, or whose reply was an error.

    Earlier errors come last, so that an image which always fails cannot keep a run from the rest.
    """
    repeats = range(1, questions.repeats + 1)

    def statuses(slot: Slot) -> set[str | None]:
        return {journal.status(slot, repeat) for repeat in repeats}

    def is_new(slot: Slot) -> bool:
        return questions.is_within_limit(slot) and slot not in retried and None in statuses(slot)

    retried = {slot for slot in questions.asked() if ERROR in statuses(slot)}
    for is_wanted in (is_new, retried.__contains__):
        for question in questions.draw(is_wanted):
            metadata, pixels = question.metadata, question.pixels
            if pixels is not None:
                metadata = {_PIXELS: hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest(), **metadata}
            # The model, its settings and the run's prompt are the same throughout a run.
            picture = f"{metadata.get(_PIXELS)} {np.shape(pixels) if pixels is not None else ()}"
            picture += f" {question.prompt!r}" if question.prompt else ""
            for repeat in repeats:
                if journal.status(question.slot, repeat) in (None, ERROR):
                    digest = hashlib.sha256(f"{picture} {question.draw or repeat}".encode()).hexdigest()
                    yield question, PendingSlot(question.slot, repeat, digest, metadata, question.prompt)


def slot_statuses(questions: Questions, journal: Journal) -> Counter[str | None]:
    """Count this command's slots by their stored status, with None for those that have no record."""
    slots, repeats = questions.asked(), range(1, questions.repeats + 1)
    return Counter(journal.status(slot, repeat) for slot in slots for repeat in repeats)


@dataclass
class _Arrival:
    """The replies that one worker has brought, and the second stages that they call for."""

    replies: list[tuple[Request, Reply]]
    second_stages: list[Request]
    is_taken: bool = False


class RequestTracker:
    """Hands out the requests that must be made, and records each reply for every slot that waits for it."""

    def __init__(
        self, journal: JournalWriter, questions: Questions, wording: Wording, watcher: Watcher, *, keep_going: bool
    ) -> None:
        self._journal, self._wording, self._watcher, self._keep_going = journal, wording, watcher, keep_going
        self._picture_keys = {_PIXELS, *questions.metadata_keys}
        self._monitor = _AnswerMonitor(has_answers=journal.statuses()[OK] > 0)
        self._lock = threading.Lock()
        self._waiting: dict[str, list[PendingSlot]] = {}
        self._arrived: deque[_Arrival] = deque()
        statuses = slot_statuses(questions, journal)
        self._total, self._failures = statuses.total(), 0
        self._done = self._total - statuses[None] - statuses[ERROR]
        watcher.progress(self._done, self._total, 0)

    def request_for(self, question: Question, pending: PendingSlot) -> Request | None:
        """Return the request that the slot needs, or None if it needs no new one. Only one thread may call this."""
        # A request leaves `_waiting` only after its reply is saved, so a new one is recognised without the lock.
        if question.pixels is not None and not (
            pending.request in self._waiting or self._journal.answer_to(pending.request)
        ):
            return self._new_request(question.image, question.pixels, pending)
        with self._lock:
            if question.pixels is None:
                self._save([Record(Output(pending.slot, "not_applicable", metadata=pending.metadata), pending.repeat)])
            elif pending.request in self._waiting:
                self._waiting[pending.request].append(pending)
            elif earlier := self._journal.answer_to(pending.request):
                self._save([self._record_for(pending, self._reply_in(earlier.output))])
            else:
                return self._new_request(question.image, question.pixels, pending)
        return None

    def _new_request(self, image: str, pixels: Pixels, pending: PendingSlot) -> Request:
        self._waiting[pending.request] = [pending]
        first = self._journal.first_stage(pending.request)
        return Request(pending.request, pending.slot, image, pixels, first and first.output, pending.prompt)

    def record(self, replies: Iterable[tuple[Request, Reply]]) -> list[Request]:
        """Save the replies, and return the second stages that they call for. Raises FatalError if none are answers.

        Each save waits for the disk, so a worker also saves the replies of those that have arrived meanwhile.
        """
        own = _Arrival(list(replies), [])
        self._arrived.append(own)
        with self._lock:
            if not own.is_taken:
                self._save_arrivals()
            if not self._keep_going:
                self._monitor.require_answers()
        return own.second_stages

    def _save_arrivals(self) -> None:
        records: list[Record] = []
        while self._arrived:
            arrival = self._arrived.popleft()
            arrival.is_taken = True
            for request, reply in arrival.replies:
                records += self._records_of(request, reply, arrival.second_stages)
        self._save(records)
        for digest in {record.request for record in records if record.request and not record.is_first_stage}:
            del self._waiting[digest]

    def _records_of(self, request: Request, reply: Reply, second_stages: list[Request]) -> list[Record]:
        """Return what a reply adds to the journal. If it calls for a second stage, add that to `second_stages`."""
        if request.first_stage:
            reply = self._with_first_stage(reply, request.first_stage)
        elif self._wording.follow_up is not None:
            first = self._record_for(self._waiting[request.digest][0], reply)
            if first.status_as_read == OK:
                second_stages.append(request._replace(first_stage=first.output))
                return [first._replace(is_first_stage=True)]
            reply = reply._replace(metadata={**reply.metadata, _FAILED_STAGE: 1})
        records = [self._record_for(each, reply) for each in self._waiting[request.digest]]
        self._monitor.add(records[-1].status_as_read, request.image_name)
        return records

    def _save(self, records: list[Record]) -> None:
        self._journal.append(records)
        statuses = [record.status_as_read for record in records if not record.is_first_stage]
        self._done += len(statuses)
        self._failures += sum(status not in (OK, "not_applicable") for status in statuses)
        self._watcher.progress(self._done, self._total, self._failures)

    def _record_for(self, pending: PendingSlot, reply: Reply) -> Record:
        """Store the answer as the report. If the model wrote more than that, all of it stays under `raw`.

        A refusal or an unreadable reply has no stored status. It is kept as a report, and scoring recognises it again.
        """
        prompt = self._wording.full_text(pending.prompt, is_second_stage=_FIRST_STAGE in reply.metadata)
        metadata, answer = {**pending.metadata, **reply.metadata}, final_text(reply.text, prompt)
        status = read_reply(reply.text, prompt).status if reply.status == OK else reply.status
        if reply.values:
            output = Output(pending.slot, values=reply.values, metadata=metadata)
        elif reply.status != OK or status in (EMPTY, CUT_OFF, ERROR):
            output = Output(pending.slot, status, raw=reply.text, metadata=metadata)
        elif isinstance(answer, str) and answer != reply.text.strip():
            output = Output(pending.slot, report=answer, raw=reply.text, metadata=metadata)
        else:
            output = Output(pending.slot, report=reply.text, metadata=metadata)
        return Record(output, pending.repeat, pending.request)

    def _reply_in(self, output: Output) -> Reply:
        """Recover the reply behind a stored output, without the metadata that describes that slot's own picture."""
        metadata = {key: value for key, value in (output.metadata or {}).items() if key not in self._picture_keys}
        return Reply(
            (output.report or "") if output.raw is None else output.raw, output.status, metadata, output.values
        )

    def _with_first_stage(self, reply: Reply, first: Output) -> Reply:
        """Add the first stage to the second's metadata. It goes into the submission, where nothing scores it."""
        fields = {"report": first.report, "raw": first.raw, **self._reply_in(first).metadata}
        kept = {key: value for key, value in fields.items() if value is not None}
        return reply._replace(metadata={**reply.metadata, _FIRST_STAGE: kept})


class _AnswerMonitor:
    """Stops a run whose replies hold no answers, before it has cost hours or money.

    Errors are left out, because `Caller` stops a run for those by a rule of its own.
    """

    def __init__(self, *, has_answers: bool) -> None:
        self._has_answers = has_answers
        self._latest: deque[tuple[str, str]] = deque(maxlen=_LATEST_REPLIES)

    def add(self, status: str, image: str) -> None:
        if status != ERROR:
            self._latest.append((status, image))
            self._has_answers |= status == OK

    def require_answers(self) -> None:
        if len(self._latest) < (_LATEST_REPLIES if self._has_answers else _FIRST_REPLIES):
            return
        statuses = Counter(status for status, _ in self._latest)
        is_varied = len({image for _, image in self._latest}) >= _FEWEST_IMAGES or not self._has_answers
        if statuses[OK] <= _TOO_FEW and is_varied:
            listing = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
            raise FatalError(
                f"is yielding no answers: its last {len(self._latest)} replies were {listing}. "
                f"{why_no_answers(statuses)} To finish this run as it is, add --keep-going."
            )


def why_no_answers(statuses: Mapping[str, int]) -> str | None:
    """Explain the model's commonest kind of failure and give the next step, or return None if it had none."""
    failures = [status for status in _REMEDIES if statuses.get(status)]
    return _REMEDIES[max(failures, key=statuses.__getitem__)] if failures else None
