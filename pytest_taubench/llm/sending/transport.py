"""One HTTP request through a provider's client, within a deadline and a size."""

import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError

from pytest_taubench._util.documents import MEGABYTE, to_json_safe
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.errors.server_errors import Meaning
from pytest_taubench.llm.exchange import HttpRequest
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.sending import network

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 32 * MEGABYTE
_CONNECT_SECONDS = 5.0
_TICK_SECONDS = 0.2
_SILENT_SECONDS = 60


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._watchdog = Watchdog()
        # A client for each request in flight: one shared pool costs CPU by the square of its size.
        # Those that stream are kept apart, since Bedrock's client is built for one or the other.
        self._idle: dict[bool, list[_Connection]] = {False: [], True: []}

    def post(
        self, request: HttpRequest, credential: Credential, time_left: Callable[[], float]
    ) -> str:
        """Post a request, and return a 200's text. `time_left` raises once the trial must stop."""
        seconds = time_left()
        streams = bool(request.body.get("stream"))
        connection = self._connection_for(credential, streams)
        try:
            with self._watchdog.deadline(seconds, connection.hang_up):
                return connection.post(request, seconds)
        except RequestError as error:
            if error.status is None:
                time_left()
            raise
        finally:
            self._idle[streams].append(connection)

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

    def _connection_for(self, credential: Credential, streams: bool) -> "_Connection":
        with contextlib.suppress(IndexError):  # once none is idle
            while True:
                connection = self._idle[streams].pop()
                if connection.credential == credential and not connection.is_hung_up:
                    return connection
                connection.close()
        params = self._endpoint.params | {"stream": streams}
        return _Connection(replace(self._endpoint, params=params), credential)


class _Connection:
    """A client that one request uses at a time, so it has one socket."""

    def __init__(self, endpoint: Endpoint, credential: Credential) -> None:
        self.credential = credential
        self.is_hung_up = False
        self._endpoint = endpoint
        self._socket: socket.socket | None = None
        self._session = network.http_client(endpoint)
        self._session.event_hooks = {"request": [self._follow], "response": [_require_success]}
        self._client = provider_for(endpoint).connect(endpoint, credential, self._session)

    def post(self, request: HttpRequest, seconds: float) -> str:
        import httpx2

        try:
            text = self._exchange(request, seconds)
        except (UnicodeEncodeError, PydanticSerializationError):  # UTF-8 has no lone surrogates
            encodable = to_json_safe(request.body)
            if encodable == request.body:
                raise
            return self.post(replace(request, body=encodable), seconds)
        except RequestError:
            if not self.is_hung_up:
                raise
        except httpx2.HTTPError as error:
            if not self.is_hung_up:
                raise network.request_error(self._endpoint, error) from None
        if self.is_hung_up:
            raise RequestError(f"ReadTimeout: no whole reply came in {seconds:.3g} s")
        return text

    def hang_up(self) -> None:
        """End the request from another thread, whatever it is waiting for."""
        self.is_hung_up = True
        if self._socket:
            with contextlib.suppress(OSError):
                # Not a TLS socket's own method, which would free state that a read is using.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._session.close()

    def _exchange(self, request: HttpRequest, seconds: float) -> str:
        import httpx2

        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        response = self._client.send(request, self._headers(request), timeout)
        if request.accepted:
            request.accepted.set()
        try:
            return _read(response)
        except self._client.stream_errors as error:
            raise RequestError(f"the stream is damaged: {error}", response.status_code) from None

    def _headers(self, request: HttpRequest) -> dict[str, Any]:
        """Merge the headers. An own agent's beat our defaults, but not the model's own."""
        configured = {name.lower() for name in self._endpoint.headers}
        theirs = {name: each for name, each in request.headers.items() if name not in configured}
        ours = self._client.headers
        return {name: each for name, each in ours.items() if name.lower() not in theirs} | theirs

    def _follow(self, request: "httpx2.Request") -> None:
        request.extensions["trace"] = self._note_socket

    def _note_socket(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            _keep_alive(self._socket)


def _keep_alive(connection: socket.socket) -> None:
    """Probe a silent connection, which a router might otherwise drop while a model thinks."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _SILENT_SECONDS)


def _require_success(response: "httpx2.Response") -> None:
    """Raise for an error's status before the SDK does, since it would read a body of any size."""
    if not response.is_success:
        raise RequestError.from_body(response.status_code, _read(response), response.headers)


def _read(response: "httpx2.Response") -> str:
    received = bytearray()
    with contextlib.closing(response):
        for chunk in response.iter_bytes():
            received += chunk
            if len(received) > MAX_REPLY_BYTES:
                raise RequestError(
                    f"the reply is over the limit of {MAX_REPLY_BYTES // MEGABYTE} MB",
                    response.status_code,
                    meaning=Meaning("bad_request"),
                )
    return received.decode("utf-8-sig", "replace")


class Watchdog:
    """A thread that enforces any number of deadlines, and runs only while there is one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[Callable[[], None], float] = {}
        self._is_running = False

    @contextlib.contextmanager
    def deadline(self, seconds: float, expire: Callable[[], None]) -> Iterator[None]:
        """Call `expire` at each tick from the deadline until the block ends."""
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_running = True
            self._deadlines[expire] = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[expire]

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._is_running = False
                    return
                now = time.monotonic()
                for expire, deadline in self._deadlines.items():
                    if deadline <= now:
                        expire()
