"""A channel of our own between the controller and each xdist worker, local or remote."""

import contextlib
import itertools
import json
import queue
from collections.abc import Callable
from typing import Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.trial_errors import Cancelled

_CLOSED = None


def _send(channel: Any, *message: Any) -> None:
    channel.send(json.dumps(message).encode())


class ControllerEnd:
    """`answer` runs on the channel's own thread, so results are saved while pytest is busy."""

    def __init__(self, channel: Any, answer: Callable[..., Any]) -> None:
        self._channel, self._answer = channel, answer
        channel.setcallback(self._receive)

    def announce(self, news: str, **details: Any) -> None:
        with contextlib.suppress(OSError):  # that worker has ended
            _send(self._channel, "news", news, details)

    def _receive(self, data: bytes) -> None:
        number, method, arguments = json.loads(data)
        try:
            outcome = {"value": self._answer(method, **arguments)}
        except Exception as error:
            outcome = {"error": str(error) if isinstance(error, Refusal) else repr(error)}
        with contextlib.suppress(OSError):
            _send(self._channel, "answer", number, outcome)


class WorkerEnd:
    def __init__(self, channel: Any) -> None:
        self.hear: Callable[..., None] = lambda news, **details: None
        self._channel = channel
        self._numbers = itertools.count()
        self._asked: dict[int, queue.SimpleQueue[Any]] = {}
        self._closed = False
        channel.setcallback(self._receive, endmarker=_CLOSED)

    def ask(self, method: str, **arguments: Any) -> Any:
        number = next(self._numbers)
        answers = self._asked[number] = queue.SimpleQueue()
        try:
            _send(self._channel, number, method, arguments)
            outcome = _CLOSED if self._closed else answers.get()
        except OSError:
            outcome = _CLOSED
        finally:
            del self._asked[number]
        if outcome is _CLOSED:
            raise Cancelled
        if "error" in outcome:
            raise Refusal(outcome["error"])
        return outcome["value"]

    def _receive(self, data: bytes | None) -> None:
        if data is None:
            # With the controller dead nothing can be saved, so nothing more may be paid for.
            self._closed = True
            for answers in list(self._asked.values()):
                answers.put(_CLOSED)
            self.hear("stop", cancel=True)
            return
        kind, subject, content = json.loads(data)
        if kind == "news":
            self.hear(subject, **content)
        elif waiting := self._asked.get(subject):
            waiting.put(content)
