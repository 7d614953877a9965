"""The openai-responses protocol, used without server-side state."""

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.errors.server_errors import note_declined, note_stop_reasons
from pytest_taubench.llm.exchange import (
    NotAReply,
    Reply,
    Request,
    Tokens,
    parse_call,
    parse_tokens,
    system_texts,
    text_of,
    without_nones,
)

PATH = "/responses"
_BLANK_REASONING = {
    "type": "reasoning",
    "summary": [],
    "content": [{"type": "reasoning_text", "text": " "}],
}


def defaults(request: Request, endpoint: Endpoint) -> Json:
    wanted = request.defaults
    added: Json = {
        "temperature": wanted.temperature,
        "tool_choice": wanted.tool_choice,
        "store": False,
        "max_output_tokens": wanted.max_tokens,
    }
    if not endpoint.params.get("store"):  # without this, reasoning cannot be sent back
        added["include"] = ["reasoning.encrypted_content"]
    if wanted.reasoning_effort:
        added["reasoning"] = {"effort": wanted.reasoning_effort}
    if wanted.json_schema:
        added["text"] = {"format": {"type": "json_schema", **wanted.json_schema}}
    return without_nones(added)


def body(request: Request, parameters: Json) -> Json:
    sent: Json = {"input": [item for message in request.messages for item in _items(message)]}
    if request.tools:
        # Left unsaid, strict is on, and would rewrite tau2's schemas.
        sent["tools"] = [
            {"type": "function", **tool["function"], "strict": False} for tool in request.tools
        ]
    return sent | parameters


def _items(message: Json) -> list[Json]:
    items = _own_items(message)
    if "needs_reasoning" in message and all(item.get("type") != "reasoning" for item in items):
        return [_BLANK_REASONING, *items]
    return items


def _own_items(message: Json) -> list[Json]:
    if "native" in message:
        return list(message["native"])
    if message["role"] == "tool":
        call_id, output = message["tool_call_id"], message["content"] or ""
        return [{"type": "function_call_output", "call_id": call_id, "output": output}]
    items = []
    if message.get("content"):
        items.append({"type": "message", "role": message["role"], "content": message["content"]})
    for call in message.get("tool_calls") or []:
        items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items


def system_prompt(body: Json) -> str:
    texts = [text_of(body.get("instructions")), *system_texts(body.get("input"))]
    return "\n\n".join(filter(None, texts))


def parse(payload: Json) -> Reply:
    if (status := payload.get("status")) in ("failed", "cancelled", "queued", "in_progress"):
        raise NotAReply(f"the response has status {status}")
    for echoed in ("tools", "instructions"):
        payload.pop(echoed, None)  # they would be saved with every turn
    why_incomplete = (payload.get("incomplete_details") or {}).get("reason")
    reply = Reply(
        native=[],
        truncated=why_incomplete == "max_output_tokens",
        tokens=tokens(payload),
    )
    note_stop_reasons(reply, why_incomplete)
    if "output" not in payload and not why_incomplete:
        raise NotAReply("it has no output")
    declined = ""
    for item in payload.get("output") or []:
        if item.get("type") == "function_call":
            call = parse_call(
                item.get("call_id"), item.get("name"), item.get("arguments"), reply.calls
            )
            reply.calls.append(call)
            item = item | {"call_id": call.id, "arguments": call.raw_arguments.strip() or "{}"}
        elif str(item.get("type")).endswith(("_call", "_approval_request")):
            reply.has_other_calls = True
        elif item.get("type") == "message":
            parts = item.get("content") or []
            text = "".join(part.get("text") or "" for part in parts)
            declined += "".join(part.get("refusal") or "" for part in parts)
            reply.text = f"{reply.text}\n\n{text}" if reply.text else text
        reply.native.append(without_nones(item))
    note_declined(reply, declined)
    return reply


def tokens(payload: Json) -> Tokens | None:
    return parse_tokens(payload, "input_tokens", "output_tokens")


def assemble(events: list[Json]) -> Json:
    endings = ("response.completed", "response.incomplete", "response.failed")
    for event in reversed(events):
        if event.get("type") in endings:
            items = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
            return {**event["response"], "output": event["response"].get("output") or items}
    raise NotAReply("the stream ended early")
