"""The one event loop of a process's async agents, so that they can share a client."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from pytest_taubench._util.threads import ThreadForEachJob, in_thread
from pytest_taubench.agents.python.blocked_loop import BlockedLoopWatch
from pytest_taubench.llm.meter import Meter

_UNWINDING_SECONDS = 1.0


class SharedLoop:
    """An event loop that starts on first use, and is replaced if an agent blocks it for good."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._lock = threading.Lock()
        self._running: _RunningLoop | None = None

    def new_task(self, meter: Meter) -> "ConversationTask":
        while True:
            with self._lock:
                if self._running is None or self._running.watch.is_stuck:
                    self._running = _RunningLoop(self._warn)
                running = self._running
            if running.watch.wait_until_usable(meter):
                return ConversationTask(running.loop, running.watch, meter)

    def close(self) -> None:
        if self._running:
            self._running.stop()


class _RunningLoop:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadForEachJob())
        self.watch = BlockedLoopWatch(self.loop, warn)
        self._stopping: asyncio.Future[None] = self.loop.create_future()
        self._ended = contextvars.Context().run(in_thread, self._run)

    def stop(self) -> None:
        self.watch.stop()
        self.loop.call_soon_threadsafe(self._stopping.set_result, None)
        concurrent.futures.wait([self._ended], _UNWINDING_SECONDS)

    def _run(self) -> None:
        asyncio.set_event_loop(self.loop)
        self.watch.start()
        # Closing the runner cancels the tasks that agents have left.
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            while not self._stopping.done():
                # asyncio lets these two out of any task, and they are that task's alone.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    runner.get_loop().run_until_complete(self._stopping)


@dataclass(frozen=True)
class _Job:
    awaitable: Awaitable[Any]
    outcome: Future[Any] = field(default_factory=Future)


class ConversationTask:
    """The one asyncio task that awaits all of a conversation's jobs.

    A client that one of them opens, such as an MCP session, must be closed by the same task.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, watch: BlockedLoopWatch, meter: Meter
    ) -> None:
        self._loop, self._watch, self._meter = loop, watch, meter
        self._jobs: asyncio.Queue[_Job | None] = asyncio.Queue()
        self._latest: _Job | None = None
        self._task: asyncio.Task[None] | None = None
        self._was_interrupted = False
        watch.join(meter)
        loop.call_soon_threadsafe(self._start)

    def run(self, awaitable: Awaitable[Any]) -> Any:
        job = self._latest = _Job(awaitable)
        with self._watch.waiting(self._meter):
            self._loop.call_soon_threadsafe(self._jobs.put_nowait, job)
            return job.outcome.result()

    def note_if_blocking_others(self) -> None:
        self._watch.note_if_blocking_others(self._meter)

    def interrupt(self) -> None:
        """Cancel the job in hand, if there is one."""
        job = self._latest
        if job and not job.outcome.done() and not job.outcome.cancel():
            self._loop.call_soon_threadsafe(self._cancel, job)

    def end(self) -> None:
        self._watch.leave(self._meter)
        with contextlib.suppress(RuntimeError):  # the run has closed the loop
            self._loop.call_soon_threadsafe(self._jobs.put_nowait, None)

    def _start(self) -> None:
        self._task = self._loop.create_task(self._serve())
        self._watch.adopt(self._task, self._meter)

    def _cancel(self, job: _Job) -> None:
        if self._task and not job.outcome.done():
            self._was_interrupted = self._task.cancel()

    async def _serve(self) -> None:
        while job := await self._next_job():
            if not job.outcome.set_running_or_notify_cancel():
                if inspect.iscoroutine(job.awaitable):
                    job.awaitable.close()
                continue
            try:
                job.outcome.set_result(await job.awaitable)
            except BaseException as error:
                job.outcome.set_exception(error)
            if self._task and self._was_interrupted:
                self._task.uncancel()
                self._was_interrupted = False

    async def _next_job(self) -> _Job | None:
        while not self._watch.is_stopped:
            # A session that the agent has left open cancels this task if it fails. The next job
            # must meet that, and the callbacks must still run.
            with contextlib.suppress(asyncio.CancelledError):
                return await self._jobs.get()
        return None
