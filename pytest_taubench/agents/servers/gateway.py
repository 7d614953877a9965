"""The model gateway: the three protocols' paths, leading to the agent's models.

A reply is passed on only once it is whole, so that a stream that breaks can be asked for again.
"""

import asyncio
import contextlib
import json
import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from pytest_taubench._util.documents import MEGABYTE, Json
from pytest_taubench._util.secrets import scrub_error, scrub_ours
from pytest_taubench._util.text import one_line
from pytest_taubench.agents.model_access import ModelAccess
from pytest_taubench.agents.servers.keep_alive import kept_alive
from pytest_taubench.agents.servers.listener import MAX_REQUEST_BYTES, Listener, on_hang_up
from pytest_taubench.config.endpoint import ApiProtocol
from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.asking.side_requests import SIDE_PATHS, SideRequest
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.replies import is_stream
from pytest_taubench.llm.exchange import HttpRequest, HttpResponse
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

# Clients differ in whether they or their base URL bring it, so it may come twice or not at all.
_VERSION = re.compile(r"^(/+v1)*/+")
_PROTOCOLS: dict[str, ApiProtocol] = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# About the connection to us, the agent's SDK, or an account that is not the model's.
_NOT_PASSED_ON = re.compile(
    r"(host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|user-agent"
    r"|authorization|cookie|(.*-)?api-?key|openai-(organization|project)"
    r"|(accept|content|proxy|x-stainless|x-amz)(-.*)?)"
)
_WE_HAVE_RETRIED = {"x-should-retry": "false"}  # which both SDKs obey
_NO_CONVERSATION = "this key is not that of a live conversation. Use its context.api_key."


class Gateway(Listener[ModelAccess]):
    def __init__(self, host: str) -> None:
        self.wrong_keys = 0  # requests that no conversation can be blamed for
        # They are daemons, as the listener's is, so none holds up an interrupted run.
        self._threads = anyio.CapacityLimiter(math.inf)
        super().__init__(host, self.__call__, lifespan="off")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive), send)
        except HTTPException as error:
            response = _error(error.status_code, error.detail)
        if response:
            await response(scope, receive, send)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """Return the response, or None if it has been sent."""
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise HTTPException(426, "WebSockets are not served. Use HTTP.")  # as Codex then does
        model, headers = self._model_of(request), _passed_on(request.headers)
        path = _VERSION.sub("/", request.scope["path"]).rstrip("/")
        if request.method == "GET" and path == "/models":
            return await self._on_a_thread(lambda: _listing(model.names))
        if request.method == "GET" and path.startswith("/models/"):
            name = path.removeprefix("/models/")
            return await self._on_a_thread(lambda: _details(model, name, headers))
        if request.method == "POST" and path in _PROTOCOLS:
            return await self._relay(model, _PROTOCOLS[path], request, send)
        with _noting_rejection(model.blame.refused):
            if request.method != "POST" or path not in SIDE_PATHS:
                # Passed on, it would spend with the real key, and not be counted.
                asked = one_line(f"{request.method} {request.scope['path']}")
                served = ", ".join(f"/v1{each}" for each in (*_PROTOCOLS, *SIDE_PATHS))
                raise HTTPException(404, f"{asked} is not served, only POST {served}.")
            side = SideRequest(path, await _body_of(request), headers)
        return await self._on_a_thread(lambda: _as_it_came(model.relay_aside(side)))

    async def _relay(
        self, model: ModelAccess, protocol: ApiProtocol, request: Request, send: Send
    ) -> Response | None:
        with _noting_rejection(lambda error: model.blame.failed(None, error)):
            body = await _body_of(request)
        accepted, hung_up = threading.Event(), threading.Event()
        headers = _passed_on(request.headers)
        relayed = HttpRequest(DIALECTS[protocol].PATH, body, headers, accepted=accepted)

        def relay() -> Response:
            reply = model.relay(protocol, relayed, hung_up)
            assert reply.response
            return _as_it_came(reply.response)

        with on_hang_up(request.receive, hung_up.set):
            if body.get("stream"):
                return await kept_alive(self._on_a_thread(relay), accepted, request.headers, send)
            return await self._on_a_thread(relay)

    async def _on_a_thread(self, respond: Callable[[], Response]) -> Response:
        """Wait for a response, and make one of a failure too."""
        try:
            return await anyio.to_thread.run_sync(
                respond, abandon_on_cancel=True, limiter=self._threads
            )
        except (Cancelled, asyncio.CancelledError):
            return _error(401, _NO_CONVERSATION)
        except TrialError as error:
            response = error.last_error.response if isinstance(error, ModelError) else None
            if response is None or response.status < 400:
                is_the_requests = error.kind in ("bad_parameter", "bad_request", "context_overflow")
                return _error(400 if is_the_requests else 502, error.message)
            return _as_it_came(response)

    def _model_of(self, request: Request) -> ModelAccess:
        for name in _KEY_HEADERS:
            if model := self.guest(request.headers.get(name, "").rpartition(" ")[2]):
                return model
        self.wrong_keys += 1
        raise HTTPException(401, _NO_CONVERSATION)


@contextlib.contextmanager
def _noting_rejection(note: Callable[[TrialError], None]) -> Iterator[None]:
    try:
        yield
    except HTTPException as rejection:
        problem = f"the gateway refused a request: {rejection.detail}"
        note(TrialError("agent", "bad_request", problem))
        raise


async def _body_of(request: Request) -> Json:
    received = bytearray()
    try:
        async for chunk in request.stream():
            received += chunk
            if len(received) > MAX_REQUEST_BYTES:
                limit = MAX_REQUEST_BYTES // MEGABYTE
                raise HTTPException(413, f"the request is over the limit of {limit} MB.")
        body = json.loads(received, parse_constant=_reject_constant)
    except (ValueError, RecursionError, ClientDisconnect):
        body = None
    if not isinstance(body, dict):
        raise HTTPException(400, "the request's body must be a JSON object.")
    if body.get("background"):
        raise HTTPException(400, "a response in the background cannot be counted. Wait for it.")
    return body


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in headers.items()
        if not _NOT_PASSED_ON.fullmatch(name) and value.isascii() and scrub_ours(value) == value
    }


def _as_it_came(response: HttpResponse) -> Response:
    """Pass on a server's response, without the real key, which it may quote."""
    if response.status != 200:
        text = scrub_error(response.text).encode(errors="replace")
        return Response(text, response.status, _WE_HAVE_RETRIED, "application/json")
    kind = "text/event-stream" if is_stream(response.text) else "application/json"
    return Response(scrub_ours(response.text), media_type=kind)


def _listing(names: list[str]) -> Response:
    return JSONResponse({"object": "list", "data": list(map(_outline, names)), "has_more": False})


def _details(model: ModelAccess, name: str, headers: dict[str, str]) -> Response:
    """Pass on the server's description of a model. Many have none, and then ours stands in."""
    described = model.details_of(name, headers)
    return _as_it_came(described) if described else JSONResponse(_outline(name))


def _outline(name: str) -> Json:
    return {"id": name, "object": "model", "type": "model"}


def _error(status: int, problem: str) -> Response:
    """Write an error in a shape that both vendors' clients read."""
    body = {"type": "error", "error": {"type": "taubench", "message": f"taubench: {problem}"}}
    return JSONResponse(body, status, _WE_HAVE_RETRIED)
