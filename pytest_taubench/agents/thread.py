"""The thread on which a user's agent runs for one conversation.

An agent with its own loop calls tools itself, while tau2's orchestrator wants to be handed each
call. So a tool call blocks the agent's thread until the orchestrator has run it.
"""

import asyncio
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.errors import describe_exception
from pytest_taubench.llm.exchange import Call
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import Cancelled, TrialError


@dataclass(frozen=True)
class Returned:
    value: Any


class AgentThread:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._jobs: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._events: queue.SimpleQueue[Call | Returned | BaseException] = queue.SimpleQueue()
        self._tool_results: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._one_call_at_a_time = threading.Lock()
        run_in_this_context = contextvars.copy_context().run
        threading.Thread(target=run_in_this_context, args=(self._serve,), daemon=True).start()

    def close(self) -> None:
        self._jobs.put(None)
        self._tool_results.put(None)

    def start(self, job: Callable[[], Any]) -> None:
        self._jobs.put(job)

    def give_tool_result(self, text: str) -> None:
        self._tool_results.put(text)

    def wait(self) -> Call | Returned:
        """Until the job wants a tool run, or ends."""
        while True:
            try:
                event = self._events.get(timeout=self._meter.time_left("agent", 0.2))
            except queue.Empty:
                continue
            if isinstance(event, BaseException):
                raise _as_trial_error(event)
            return event

    def result_of(self, job: Callable[[], Any]) -> Any:
        """Run a job that may call no tool."""
        self.start(job)
        event = self.wait()
        if isinstance(event, Call):
            raise TrialError("agent", "bad_parameter", "context.call works only while replying.")
        return event.value

    def call_tool(self, call: Call) -> str:
        """For the agent's side, on any of its threads."""
        with self._one_call_at_a_time:
            self._events.put(call)
            result = self._tool_results.get()
            if result is None:
                self._tool_results.put(None)  # for the next caller
                raise Cancelled
        return result

    def _serve(self) -> None:
        async def awaited(pending: Any) -> Any:
            return await pending

        runner = asyncio.Runner()  # one loop for the conversation, made only if it is needed
        while job := self._jobs.get():
            try:
                result = job()
                if inspect.isawaitable(result):
                    result = runner.run(awaited(result))
                self._events.put(Returned(result))
            except BaseException as error:
                self._events.put(error)
        runner.close()


def _as_trial_error(error: BaseException) -> BaseException:
    """One of ours keeps its blame, even from inside a task group."""
    while isinstance(error, BaseExceptionGroup):
        ours = error.subgroup((TrialError, Cancelled))
        if ours is None:
            break
        error = ours.exceptions[0]
    if isinstance(error, TrialError | Cancelled):
        return error
    # It may be the agent's own endpoint that failed, so nothing valid was measured.
    return TrialError("agent", "exception", describe_exception(error))
