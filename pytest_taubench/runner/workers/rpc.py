"""Typed calls and events between two processes, as JSON over any channel of bytes."""

import contextlib
import functools
import itertools
import json
import os
import queue
import traceback
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast, get_args, get_type_hints

from pydantic import TypeAdapter

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.events import Event, Stop

Interface = TypeVar("Interface")

_EVENT_TYPES: dict[str, type] = {kind.__name__: kind for kind in get_args(Event)}


class Channel(Protocol):
    """A channel of bytes, as execnet's. Once it closes, the callback gets the end marker."""

    def send(self, item: bytes, /) -> None: ...

    def setcallback(self, callback: Callable[[Any], None], /, endmarker: None = ...) -> None: ...


@dataclass(frozen=True)
class _Frame:
    number: int | None = None  # pairs a result with its call; an event has none
    name: str = ""  # of an event's type, or of an interface and its method
    value: Any = None
    refusal: str | None = None
    crash: str | None = None  # a traceback

    def encode(self) -> bytes:
        return json.dumps(vars(self), default=os.fspath).encode()  # pydantic's refuses surrogates

    @classmethod
    def decode(cls, data: bytes) -> "_Frame":
        return cls(**json.loads(data))


class Server:
    """Runs calls on the channel's own thread, so that results are saved while pytest is busy."""

    def __init__(self, channel: Channel, services: Mapping[type, Callable[[], object]]) -> None:
        """Serve each Protocol of `services` from the object that its function returns."""
        self._channel = channel
        self._services = {kind.__name__: (kind, find) for kind, find in services.items()}
        channel.setcallback(self._receive)

    def announce(self, event: Event) -> None:
        kind: type = type(event)
        self._send(_Frame(name=kind.__name__, value=_adapter(kind).dump_python(event)))

    def _receive(self, data: bytes) -> None:
        frame = _Frame.decode(data)
        try:
            service, method = frame.name.split(".")
            interface, find = self._services[service]
            takes, returns = _signature(interface, method)
            result = getattr(find(), method)(*takes.validate_python(frame.value))
            reply = _Frame(frame.number, value=returns.dump_python(result))
        except Refusal as refusal:
            reply = _Frame(frame.number, refusal=str(refusal))
        except Exception:
            reply = _Frame(frame.number, crash=traceback.format_exc())
        self._send(reply)

    def _send(self, frame: _Frame) -> None:
        with contextlib.suppress(OSError):  # that worker has ended
            self._channel.send(frame.encode())


class Client:
    """Calls the server from any thread. Once that is gone, each call raises Cancelled."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._listeners: list[Callable[[Event], None]] = []
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[_Frame | None]] = {}
        self._is_closed = False
        channel.setcallback(self._receive, endmarker=None)

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def proxy(self, interface: Callable[..., Interface]) -> Interface:
        """Make an object whose methods, those of this Protocol, run in the server."""
        names = _methods(interface)
        methods = {name: functools.partial(self._call, interface, name) for name in names}
        return cast(Interface, types.SimpleNamespace(**methods))

    def _call(self, interface: Any, method: str, *arguments: Any) -> Any:
        takes, returns = _signature(interface, method)
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        try:
            call = _Frame(number, f"{interface.__name__}.{method}", takes.dump_python(arguments))
            self._channel.send(call.encode())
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
        return returns.validate_python(reply.value)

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
            self._announce(_adapter(_EVENT_TYPES[frame.name]).validate_python(frame.value))
        elif replies := self._waiting.get(frame.number):
            replies.put(frame)

    def _announce(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)


def prepare(interface: type) -> None:
    """Build now what the first call of each of its methods would."""
    for method in _methods(interface):
        _signature(interface, method)


def _methods(interface: object) -> list[str]:
    return [name for name in vars(interface) if not name.startswith("_")]


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@functools.cache
def _signature(interface: type, method: str) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """Make the adapters of a method's arguments and of its result, from its type hints."""
    *takes, returns = get_type_hints(getattr(interface, method), include_extras=True).values()
    arguments: Any = types.GenericAlias(tuple, tuple(takes))
    return TypeAdapter(arguments), TypeAdapter(returns)
