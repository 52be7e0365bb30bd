"""Spread pure work over all cores.

The workers are fresh, isolated interpreters, not `multiprocessing`'s: fork would copy a large parent
and its threads' locks, and spawn would run the caller's script again. Only our own calls and their
results cross the pipes; no file is ever unpickled.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from .locations import REVIEWER_SCRIPT

Task = TypeVar("Task")
Result = TypeVar("Result")

_PROGRAM = """
import gc, pickle, runpy, sys
gc.set_threshold(200_000)  # as `run_command` does
runpy.run_path(sys.argv[1], run_name="worker")  # makes the package importable
while True:
    work, task = pickle.load(sys.stdin.buffer)
    pickle.dump(work(task), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A pool that starts its threads and processes as they are needed. Close it when done."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(core_count())
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._closed = False

    def submit(self, work: Callable[[Task], Result], task: Task, *, delegate: bool) -> Future[Result]:
        """With `delegate`, in another process: `work` must then be importable with the standard library alone."""
        if delegate and core_count() > 1 and sys.executable:
            return self._threads.submit(self._delegate, work, task)
        return self._threads.submit(work, task)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            with suppress(OSError), process:
                process.kill()

    def _delegate(self, work: Callable[[Task], Result], task: Task) -> Result:
        try:
            thread = threading.get_ident()
            process = self._processes.get(thread) or self._processes.setdefault(thread, _start_worker())
            assert process.stdin and process.stdout
            process.stdin.write(pickle.dumps((work, task)))
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._closed:
                raise
            # Processes are forbidden here, or the work raised an error. Doing it here settles both.
            return work(task)


def _start_worker() -> "subprocess.Popen[bytes]":
    flags = ["-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", *["-B"] * sys.dont_write_bytecode]
    command = [sys.executable, *flags, "-c", _PROGRAM, str(REVIEWER_SCRIPT)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
