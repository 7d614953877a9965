"""Keeping a client of the gateway waiting for a stream, since SDKs' timeouts limit silence."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import Coroutine, Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import Send

_TICK_SECONDS = 0.2
_LONGEST_SILENCE = 10.0
_STATED_TIMEOUTS = ("x-stainless-read-timeout", "x-stainless-timeout")  # by both vendors' SDKs
_OPENING = {
    "type": "http.response.start",
    "status": 200,
    "headers": [(b"content-type", b"text/event-stream; charset=utf-8")],
}


async def kept_alive(
    responding: Coroutine[Any, Any, Response],
    accepted: threading.Event,
    headers: Mapping[str, str],
    send: Send,
) -> Response | None:
    """Return the response if it comes in time. Else send it as a stream that begins with comments.

    An open stream can no longer carry an error's status, which agents act on. So it is opened only
    once the server has `accepted` the request, or the client may be about to give up.
    """
    answer, latest = asyncio.create_task(responding), time.monotonic() + _patience(headers)
    is_open = False
    try:
        while not (await asyncio.wait([answer], timeout=_TICK_SECONDS))[0]:
            if not is_open and (accepted.is_set() or time.monotonic() >= latest):
                await send(_OPENING)
                is_open = True
            if is_open:
                await send({"type": "http.response.body", "body": b": wait\n\n", "more_body": True})
    finally:
        answer.cancel()
    response = answer.result()
    if not is_open:
        return response
    body = bytes(response.body)
    rest = body if response.status_code == 200 else _as_event(body.decode())
    await send({"type": "http.response.body", "body": rest})
    return None


def _patience(headers: Mapping[str, str]) -> float:
    for name in _STATED_TIMEOUTS:
        with contextlib.suppress(KeyError, ValueError):
            return min(_LONGEST_SILENCE, float(headers[name]) / 2)
    return _LONGEST_SILENCE


def _as_event(failure: str) -> bytes:
    """Write an error's body as an event at which the clients of all three protocols raise."""
    error = {"type": "taubench", "message": failure}
    with contextlib.suppress(ValueError, LookupError, TypeError):  # it is in a shape of its own
        error |= json.loads(failure)["error"]
    event = {
        "type": "error",
        "error": error,
        "code": error.get("code"),
        "message": error["message"],
    }
    return f"event: error\ndata: {json.dumps(event)}\n\n".encode()
