"""Typed calls and events between two processes, as JSON over any channel of bytes."""

import contextlib
import functools
import itertools
import json
import queue
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.events import Event, Stop

HostT = TypeVar("HostT")
Result = TypeVar("Result")

_EVENT_TYPES: dict[str, type] = {kind.__name__: kind for kind in get_args(Event)}


class Channel(Protocol):
    """As execnet's. Once it closes, the callback gets the end marker."""

    def send(self, item: bytes, /) -> None: ...

    def setcallback(self, callback: Callable[[Any], None], /, endmarker: None = ...) -> None: ...


class RemoteCall(ABC, Generic[HostT, Result]):
    """A dataclass of arguments. It is sent to the server, which runs it on its host."""

    @abstractmethod
    def run(self, host: HostT) -> Result: ...


@dataclass(frozen=True)
class _Frame:
    number: int | None = None  # pairs a result with its call; an event has none
    type_name: str = ""  # of a call or an event
    value: Any = None
    refusal: str | None = None
    crash: str | None = None  # a traceback

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()  # pydantic's JSON refuses lone surrogates

    @classmethod
    def decode(cls, data: bytes) -> "_Frame":
        return cls(**json.loads(data))


class Server(Generic[HostT]):
    """Calls run on the channel's own thread, so results are saved while pytest is busy."""

    def __init__(
        self, channel: Channel, host: HostT, calls: Iterable[type[RemoteCall[HostT, Any]]]
    ) -> None:
        self._channel, self._host = channel, host
        self._call_types: dict[str, type] = {kind.__name__: kind for kind in calls}
        channel.setcallback(self._receive)

    def announce(self, event: Event) -> None:
        self._send(_frame_of(event))

    def _receive(self, data: bytes) -> None:
        frame = _Frame.decode(data)
        try:
            call: RemoteCall[HostT, Any] = _message_in(frame, self._call_types)
            result = _result_adapter(call).dump_python(call.run(self._host))
            reply = _Frame(frame.number, value=result)
        except Refusal as refusal:
            reply = _Frame(frame.number, refusal=str(refusal))
        except Exception:
            reply = _Frame(frame.number, crash=traceback.format_exc())
        self._send(reply)

    def _send(self, frame: _Frame) -> None:
        with contextlib.suppress(OSError):  # that worker has ended
            self._channel.send(frame.encode())


class Client(Generic[HostT]):
    """Any thread may call. Once the server is gone, each call raises Cancelled."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._listeners: list[Callable[[Event], None]] = []
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[_Frame | None]] = {}
        self._is_closed = False
        channel.setcallback(self._receive, endmarker=None)

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def call(self, call: RemoteCall[HostT, Result]) -> Result:
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        try:
            self._channel.send(_frame_of(call, number).encode())
            reply = None if self._is_closed else replies.get()
        except OSError:
            reply = None
        finally:
            del self._waiting[number]
        if reply is None:
            raise Cancelled
        if reply.refusal is not None:
            raise Refusal(reply.refusal)
        if reply.crash is not None:
            raise RuntimeError(f"the controlling process failed:\n{reply.crash}")
        result: Result = _result_adapter(call).validate_python(reply.value)
        return result

    def _receive(self, data: bytes | None) -> None:
        if data is None:
            self._is_closed = True
            for waiting in list(self._waiting.values()):
                waiting.put(None)
            # With the server dead nothing can be saved, so nothing more may be paid for.
            self._announce(Stop(cancel=True))
            return
        frame = _Frame.decode(data)
        if frame.number is None:
            self._announce(_message_in(frame, _EVENT_TYPES))
        elif replies := self._waiting.get(frame.number):
            replies.put(frame)

    def _announce(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def _frame_of(message: object, number: int | None = None) -> _Frame:
    kind: type = type(message)
    return _Frame(number, kind.__name__, _adapter(kind).dump_python(message))


def _message_in(frame: _Frame, types: dict[str, type]) -> Any:
    return _adapter(types[frame.type_name]).validate_python(frame.value)


def _result_adapter(call: RemoteCall[Any, Any]) -> TypeAdapter[Any]:
    return _adapter_of_return(type(call).run)


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@functools.cache
def _adapter_of_return(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function, include_extras=True)["return"])
