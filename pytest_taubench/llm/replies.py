"""Reading the body of a 200, streamed or not."""

import json
import re

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench.llm.exchange import Dialect, NotAReply, Reply
from pytest_taubench.llm.request_errors import RequestError

_STREAM = re.compile(r"\s*(data:|event:|id:|retry:|:)")


def is_stream(text: str) -> bool:
    return bool(_STREAM.match(text))


def parse_reply(dialect: Dialect, text: str) -> Reply:
    if is_stream(text):
        text = json.dumps(dialect.assemble(_events(text)))
    payload = json.loads(text, parse_constant=lambda _: None)
    _require_no_error(payload, text)
    payload = to_json_safe(payload)
    reply = dialect.parse(payload)
    if not isinstance(reply.text, str | None):
        raise NotAReply("its content is not text")
    reply.raw = payload
    return reply


def _events(text: str) -> list[Json]:
    events = []
    for block in re.split(r"\n\n+", text.replace("\r\n", "\n")):
        lines = [line for line in block.split("\n") if line.startswith("data:")]
        if data := "\n".join(line.removeprefix("data:").strip() for line in lines):
            event = {"done": True} if data == "[DONE]" else json.loads(data)
            _require_no_error(event, data)
            events.append(event)
    return events


def _require_no_error(payload: Json, text: str) -> None:
    if payload.get("error") or payload.get("object") == "error" or payload.get("type") == "error":
        raise RequestError.from_body(200, text, {})
