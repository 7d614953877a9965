"""Reading the body of a 200, streamed or not."""

import json
import re

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench.llm.dialects import anthropic_messages, openai_chat, openai_responses
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import Dialect, NotAReply, Reply, Tokens

_STREAM = re.compile(r"\s*(data:|event:|id:|retry:|:)")
_DATA_LINES = re.compile(r"\ndata:(.*(?:\ndata:.*)*)")  # of one event


def is_stream(text: str) -> bool:
    return bool(_STREAM.match(text))


def parse_reply(dialect: Dialect, text: str) -> Reply:
    if is_stream(text):
        events = _events(text)
        for event in events:
            _require_no_error(event)
        text = json.dumps(dialect.assemble(events))
    payload = json.loads(text, parse_constant=lambda _: None)
    _require_no_error(payload)
    payload = to_json_safe(payload)
    reply = dialect.parse(payload)
    if not isinstance(reply.text, str | None):
        raise NotAReply("its content is not text")
    reply.raw = payload
    return reply


def stated_tokens(text: str) -> Tokens | None:
    """Read the billed tokens from a body that is no usable reply, in any protocol's words."""
    stated: Json = {"usage": {}}
    try:
        for event in _events(text) if is_stream(text) else [json.loads(text)]:
            for part in (event, event.get("message"), event.get("response")):
                if isinstance(part, dict) and isinstance(usage := part.get("usage"), dict):
                    stated["usage"] |= {key: value for key, value in usage.items() if value}
                    stated["service_tier"] = part.get("service_tier")
    except (ValueError, AttributeError, RecursionError):
        return None
    if "input_tokens_details" in stated["usage"]:
        return openai_responses.tokens(stated)
    return openai_chat.tokens(stated) or anthropic_messages.tokens(stated)


def _events(text: str) -> list[Json]:
    found = _DATA_LINES.findall("\n" + text.replace("\r\n", "\n"))
    data = filter(None, (lines.replace("\ndata:", "\n").strip() for lines in found))
    # As one list, which takes half the time of hundreds of small documents.
    listed = ",".join('{"done": true}' if each == "[DONE]" else each for each in data)
    events: list[Json] = json.loads(f"[{listed}]")
    return events


def _require_no_error(payload: Json) -> None:
    if payload.get("error") or payload.get("object") == "error" or payload.get("type") == "error":
        raise RequestError.from_body(200, json.dumps(payload, ensure_ascii=False), {})
