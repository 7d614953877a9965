"""The model gateway: the three protocols' paths, each leading to the model under test.

A reply is passed on only once it is whole, so that a stream that breaks can be asked for again.
"""

import asyncio
import contextlib
import functools
import json
import math
import re
import threading
from collections.abc import Iterator, Mapping
from typing import NoReturn

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from pytest_taubench._util.documents import MEGABYTE, Json
from pytest_taubench._util.secrets import scrub_error, scrub_ours
from pytest_taubench._util.text import one_line
from pytest_taubench.agents.model_access import ModelAccess
from pytest_taubench.agents.servers.listener import MAX_REQUEST_BYTES, Listener, on_hang_up
from pytest_taubench.config.endpoint import ApiProtocol
from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.dialects.replies import is_stream
from pytest_taubench.llm.exchange import HttpResponse
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

_PROTOCOLS: dict[str, ApiProtocol] = {
    "/v1/chat/completions": "openai-chat",
    "/v1/responses": "openai-responses",
    "/v1/messages": "anthropic",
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
        routes = [Route(path, self._relay, methods=["POST"]) for path in _PROTOCOLS]
        routes += [Route("/v1/models", self._models), Route("/{_:path}", self._unknown_path)]
        routes[-1].methods = None  # any
        super().__init__(host, Starlette(routes=routes, exception_handlers={HTTPException: _error}))

    async def _relay(self, request: Request) -> Response:
        model = self._model_of(request)
        with _noting_rejection(model):
            body = await _body_of(request)
        protocol, headers = _PROTOCOLS[request.scope["path"]], _passed_on(request.headers)
        hung_up = threading.Event()
        relay = functools.partial(model.relay, protocol, body, headers, hung_up)
        try:
            with on_hang_up(request.receive, hung_up.set):
                reply = await anyio.to_thread.run_sync(
                    relay, abandon_on_cancel=True, limiter=self._threads
                )
        except (Cancelled, asyncio.CancelledError):
            raise HTTPException(401, _NO_CONVERSATION) from None
        except TrialError as error:
            response = error.last_error.response if isinstance(error, ModelError) else None
            if response is None or response.status < 400:
                status = 400 if error.kind in ("bad_parameter", "context_overflow") else 502
                raise HTTPException(status, error.message) from None
            return _as_it_came(response)
        assert reply.response
        return _as_it_came(reply.response)

    async def _models(self, request: Request) -> Response:
        listed = {"id": self._model_of(request).endpoint.id, "object": "model", "type": "model"}
        return JSONResponse({"object": "list", "data": [listed], "has_more": False})

    async def _unknown_path(self, request: Request) -> NoReturn:
        """Answer 404. Passed on, the request would spend with the real key, and not be counted."""
        asked = one_line(f"{request.method} {request.scope['path']}")
        with _noting_rejection(self._model_of(request)):
            raise HTTPException(404, f"{asked} is not served, only POST {', '.join(_PROTOCOLS)}.")

    def _model_of(self, request: Request) -> ModelAccess:
        for name in _KEY_HEADERS:
            if model := self.guest(request.headers.get(name, "").rpartition(" ")[2]):
                return model
        self.wrong_keys += 1
        raise HTTPException(401, _NO_CONVERSATION)


@contextlib.contextmanager
def _noting_rejection(model: ModelAccess) -> Iterator[None]:
    try:
        yield
    except HTTPException as rejection:
        problem = f"the gateway refused a request: {rejection.detail}"
        model.blame.failed(None, TrialError("agent", "bad_request", problem))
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


async def _error(_: Request, error: Exception) -> Response:
    """Write an error in a shape that both vendors' clients read."""
    assert isinstance(error, HTTPException)
    body = {"type": "error", "error": {"type": "taubench", "message": f"taubench: {error.detail}"}}
    return JSONResponse(body, error.status_code, _WE_HAVE_RETRIED)
