"""The threads of a run. One draws and prepares pictures while the model, or several workers, answer them.

However a run is stopped, it first waits for the replies that are under way, because they have been paid for.
"""

import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..progress import Watcher
from .caller import Caller, Stopped
from .questions import Question
from .requests import PendingSlot, Request, RequestTracker

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_BATCHES_AHEAD = 2
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 20


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Treat a request to end, from a scheduler or a closed terminal, as Ctrl-C is treated.

    A signal that someone else handles or ignores, as submitit and nohup do, is left to them.
    """
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]

    def end(number: int, frame: object) -> None:
        # `timeout` and shells signal both the process and its group. The second must not drop the pending replies.
        for each in ours:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    try:
        for number in ours:
            signal.signal(number, end)
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


class Pipeline:
    def __init__(self, tracker: RequestTracker, caller: Caller, watcher: Watcher) -> None:
        self._tracker, self._caller, self._watcher, self._stop = tracker, caller, watcher, caller.stop
        self._batches: queue.Queue[tuple[list[Request], Any] | None] = queue.Queue(_BATCHES_AHEAD)
        self._failures: list[BaseException] = []

    @_exit_on_signals()
    def run(self, slots: Iterator[tuple[Question, PendingSlot]], workers: int | None) -> None:
        """Fill the pending slots. Without `workers` the model answers on this thread, where Ctrl-C reaches it."""
        # Replies come in bursts, and each worker that is freed must find a picture waiting.
        self._batches.maxsize = _BATCHES_AHEAD + (workers or 0)
        feeder = self._start(lambda: self._feed(slots, workers))
        threads = [self._start(self._work) for _ in range(workers or 0)]
        try:
            if workers is None:
                self._keep_failure(self._work)
            while not self._stop.is_set() and any(thread.is_alive() for thread in threads):
                self._stop.wait(_POLL_SECONDS / 10)
        except BaseException as error:
            self._failures.append(error)
        self._stop.set()
        self._wait_for_replies(threads)
        feeder.join()
        if self._failures:
            raise self._failures[0]

    def _wait_for_replies(self, threads: list[threading.Thread]) -> None:
        """Wait for the requests that have left. After an interruption, wait only for a short while."""
        start, has_said = time.monotonic(), False
        is_interrupted = any(not isinstance(failure, Exception) for failure in self._failures)
        while busy := sum(thread.is_alive() for thread in threads):
            waited = time.monotonic() - start
            if is_interrupted and waited > _GRACE_SECONDS:
                return
            if waited > 3 * _POLL_SECONDS and not has_said:
                with suppress(OSError):  # the terminal may be gone
                    self._watcher.note(f"Stopping once the replies under way are saved ({busy}). Ctrl-C drops them.")
                has_said = True
            time.sleep(_POLL_SECONDS / 10)

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        # Not a ThreadPoolExecutor, whose threads would keep the process alive until a hung request timed out.
        thread = threading.Thread(target=self._keep_failure, args=[job], daemon=True)
        thread.start()
        return thread

    def _keep_failure(self, job: Callable[[], None]) -> None:
        """Run a job. If it fails, stop the run and keep the exception for the main thread to raise."""
        try:
            with suppress(Stopped):
                job()
        except BaseException as error:
            self._failures.append(error)
            self._stop.set()

    def _feed(self, slots: Iterator[tuple[Question, PendingSlot]], workers: int | None) -> None:
        def hand_over(batch: list[Request]) -> None:
            # Workers prepare their own, in parallel.
            self._put((batch, None if workers else self._caller.prepare_ahead(batch)))

        batch: list[Request] = []
        for question, pending in slots:
            if self._stop.is_set():
                return
            request = self._tracker.request_for(question, pending)
            # A batch has one prompt, and each second stage has its own.
            if request and request.first_stage:
                hand_over([request])
            elif request:
                if batch and batch[0].batch_key != request.batch_key:
                    hand_over(batch)
                    batch = []
                batch.append(request)
            if len(batch) >= self._caller.batch_size:
                hand_over(batch)
                batch = []
        if batch:
            hand_over(batch)
        for _ in range(workers or 1):
            self._put(None)

    def _put(self, entry: tuple[list[Request], Any] | None) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                return self._batches.put(entry, timeout=_POLL_SECONDS)
        raise Stopped

    def _work(self) -> None:
        while not self._stop.is_set():
            try:
                entry = self._batches.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if entry is None:
                return
            self._ask(*entry)

    def _ask(self, batch: list[Request], prepared: Any = None) -> None:
        for answered in self._caller.answers(batch, prepared):
            for second_stage in self._tracker.record(answered):
                self._ask([second_stage])
