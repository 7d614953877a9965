"""Where a user's code runs for one conversation: on a thread, and if it is async, in one task."""

import concurrent.futures
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pytest_taubench._util.errors import describe_exception
from pytest_taubench._util.text import one_line
from pytest_taubench._util.threads import in_thread, outcome_of
from pytest_taubench.agents.python.event_loop import ConversationTask, SharedLoop
from pytest_taubench.llm.meter import Meter

Job = Callable[[], Any]

_UNWINDING_SECONDS = 1.0
_CALLBACK_SECONDS = 30.0


class AgentThread:
    """A thread that runs one conversation's jobs in turn, and gives `report` each outcome."""

    def __init__(
        self, meter: Meter, loop: SharedLoop, report: Callable[[Future[Any]], None]
    ) -> None:
        self._meter, self._loop, self._report = meter, loop, report
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._task: ConversationTask | None = None
        self._callbacks: list[Job] = []
        self._calling_back = threading.Lock()
        self._is_free = threading.Event()  # of its last job
        self._context = contextvars.copy_context()
        self._serving = in_thread(self._serve)

    def start(self, job: Job) -> None:
        self._jobs.put(job)

    def on_close(self, callback: Job) -> None:
        self._callbacks.append(callback)

    def note_if_blocking_others(self) -> None:
        """Note a blocked loop, if the caller is on it and about to wait for a model."""
        if self._task:
            self._task.note_if_blocking_others()

    def close(self) -> None:
        """End the thread and run the callbacks: on it, unless its last job will not end."""
        has_callbacks = bool(self._callbacks)
        if self._task:
            self._task.interrupt()
        self._jobs.put(None)
        if not has_callbacks:
            return
        calling_back = self._serving
        if not self._is_free.wait(_UNWINDING_SECONDS):
            calling_back = self._context.run(in_thread, self._call_back)
        if concurrent.futures.wait([calling_back], _CALLBACK_SECONDS).not_done:
            self._meter.note(
                "cleanup_failed",
                f"an on_close callback had not ended after {_CALLBACK_SECONDS:g} s",
            )

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._report(self._outcome_of(job))
        self._is_free.set()
        self._call_back()
        if self._task:
            self._task.end()

    def _outcome_of(self, job: Job) -> Future[Any]:
        def awaited() -> Any:
            result = job()
            if not inspect.isawaitable(result):
                return result
            self._task = self._task or self._loop.new_task(self._meter)
            return self._task.run(result)

        return outcome_of(awaited)

    def _call_back(self) -> None:
        """Run the callbacks. A failure is only noted: the conversation is over, and paid for."""
        with self._calling_back:
            while self._callbacks:
                if (error := self._outcome_of(self._callbacks.pop()).exception()) is not None:
                    problem = one_line(describe_exception(error), 400)
                    self._meter.note("cleanup_failed", f"an on_close callback raised {problem}")
