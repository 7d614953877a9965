"""One HTTP request through a provider's client, within a deadline and a size."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, to_json

from pytest_taubench._util.documents import MEGABYTE, to_json_safe
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.errors.server_errors import Meaning
from pytest_taubench.llm.exchange import HttpRequest
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import Credential, http_library, sdk_for
from pytest_taubench.llm.sending import network

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 32 * MEGABYTE
_CONNECT_SECONDS = 5.0
_TICK_SECONDS = 0.2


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
        self._endpoint, self._http = endpoint, http_library(endpoint)
        self._socket: socket.socket | None = None
        http = network.http_client(endpoint)
        http.event_hooks = {"request": [self._follow], "response": [_require_success]}
        self._sdk = provider_for(endpoint).connect(endpoint, credential, http)

    def post(self, request: HttpRequest, seconds: float) -> str:
        try:
            text = self._exchange(request, seconds)
        except (UnicodeEncodeError, PydanticSerializationError):  # UTF-8 has no lone surrogates
            encodable = to_json_safe(request.body)
            if encodable == request.body:
                raise
            return self.post(replace(request, body=encodable), seconds)
        except (sdk_for(self._endpoint).APIError, self._http.HTTPError, RequestError) as error:
            is_wrapped = not isinstance(error, self._http.HTTPError | RequestError)
            cause = (is_wrapped and error.__cause__) or error
            if not self.is_hung_up:
                if isinstance(cause, RequestError):
                    raise cause from None
                raise network.request_error(self._endpoint, cause) from None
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
        self._sdk.client.close()

    def _exchange(self, request: HttpRequest, seconds: float) -> str:
        timeout = self._http.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        # These spare the SDK's typing of both bodies, which is most of its CPU time.
        send = self._sdk.client.get if request.is_get else self._sdk.client.post
        response = send(
            request.path,
            cast_to=self._http.Response,
            **self._payload(request),
            options={"timeout": timeout, "headers": self._headers(request)},
            stream=True,
        )
        if request.accepted:
            request.accepted.set()
        try:
            return _read(response)
        except self._sdk.stream_errors as error:
            raise RequestError(f"the stream is damaged: {error}", response.status_code) from None

    def _payload(self, request: HttpRequest) -> dict[str, Any]:
        """Give the body to the SDK, already encoded where that can be, in a tenth of its time."""
        if request.is_get:
            return {}
        if request.is_relayed and not self._endpoint.provider:  # a cloud's client reads the model
            return {"content": to_json(request.body)}
        return {"body": self._sdk.body_fields | request.body}

    def _headers(self, request: HttpRequest) -> dict[str, Any]:
        """Merge the headers. An own agent's beat our defaults, but not the model's own."""
        configured = {name.lower() for name in self._endpoint.headers}
        theirs = {name: each for name, each in request.headers.items() if name not in configured}
        ours = self._sdk.headers
        return {name: each for name, each in ours.items() if name.lower() not in theirs} | theirs

    def _follow(self, request: "httpx2.Request") -> None:
        request.extensions["trace"] = self._note_socket

    def _note_socket(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")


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
