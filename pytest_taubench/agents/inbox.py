"""What an own agent wants of tau2's orchestrator, in the order in which it asked.

An agent with its own loop calls tools itself, while the orchestrator wants to be handed each call.
So a call waits here, whichever thread it came from, until the orchestrator has run it.
"""

import contextlib
import os
import queue
import threading
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any, Self

from pytest_taubench.llm.exchange import RawCall
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class ToolOutput:
    text: str
    is_error: bool


@dataclass(frozen=True, eq=False)
class ToolRequest:
    call: RawCall
    output: Future[ToolOutput] = field(default_factory=Future)

    @classmethod
    def of(cls, name: str, raw_arguments: str) -> Self:
        return cls(RawCall(f"call{os.urandom(8).hex()}", name, raw_arguments))

    def answer(self, text: str, *, is_error: bool = False) -> None:
        """Give the caller its output, unless it has given up and cancelled `output`."""
        with contextlib.suppress(InvalidStateError):
            self.output.set_result(ToolOutput(text, is_error))

    def abandon(self) -> None:
        with contextlib.suppress(InvalidStateError):
            self.output.set_exception(Cancelled())


# A call, or the outcome of the agent's function or process.
Event = ToolRequest | Future[Any]


class Inbox:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._events: queue.SimpleQueue[Event | TrialError] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._requests: list[ToolRequest] = []
        self._is_closed = False

    def submit(self, request: ToolRequest) -> Future[ToolOutput]:
        """Queue a call. Its output raises `Cancelled` if the conversation ends first."""
        with self._lock:
            if self._is_closed:
                request.abandon()
            else:
                self._requests.append(request)
                self._events.put(request)
        return request.output

    def report(self, outcome: Future[Any]) -> None:
        """Queue the outcome of a piece of the agent's work that has ended."""
        self._events.put(outcome)

    def fail(self, error: TrialError) -> None:
        """End the conversation, whatever the agent goes on to do."""
        self._events.put(error)

    def poll(self) -> Event | None:
        """Return the next event, or None if none comes soon. Raise once the trial must stop."""
        try:
            event = self._events.get(timeout=self._meter.time_left("agent", _POLL_SECONDS))
        except queue.Empty:
            return None
        if isinstance(event, TrialError):
            raise event
        return event

    def wait(self) -> Event:
        while (event := self.poll()) is None:
            pass
        return event

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for request in self._requests:
            request.abandon()
