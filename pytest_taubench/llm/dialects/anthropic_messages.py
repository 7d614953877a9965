"""The anthropic protocol."""

import contextlib
import json

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.errors.server_errors import note_stop_reasons
from pytest_taubench.llm.exchange import (
    CACHED,
    OPENING,
    NotAReply,
    RawCall,
    Reply,
    Request,
    Tokens,
    int_or_zero,
    parse_call,
    text_of,
    without_nones,
)

PATH = "/v1/messages"
_BLANK_THINKING = {"type": "thinking", "thinking": " ", "signature": ""}


def defaults(request: Request, endpoint: Endpoint) -> Json:
    wanted = request.defaults
    added: Json = {"temperature": wanted.temperature}
    if wanted.max_tokens:  # otherwise `negotiation.ReplyLimit` finds one
        added["max_tokens"] = thinking_budget(endpoint.params) + wanted.max_tokens
    if choice := wanted.tool_choice:
        added["tool_choice"] = {"type": "any" if choice == "required" else choice}
    if wanted.json_schema:
        schema = wanted.json_schema["schema"]
        added["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    if wanted.cache:
        added["cache_control"] = CACHED
    return without_nones(added)


def thinking_budget(params: Json) -> int:
    """Return the tokens that the params set aside for thinking, which `max_tokens` includes."""
    return int_or_zero(params.get("thinking"), "budget_tokens")


def body(request: Request, parameters: Json) -> Json:
    sent = dict(parameters)
    system = "\n\n".join(m["content"] for m in request.messages if m["role"] == "system")
    turns: list[Json] = []
    for message in request.messages:
        if message["role"] != "system":
            role = "assistant" if message["role"] == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += _blocks(message)
    if not _opens_validly(turns):
        turns.insert(0, {"role": "user", "content": [{"type": "text", "text": OPENING}]})
    # Bedrock takes the mark only on blocks. The last one's caches this conversation, and the
    # system prompt's is shared by all of them.
    mark = {"cache_control": sent.pop("cache_control")} if "cache_control" in sent else {}
    if (last := turns[-1]["content"]) and "thinking" not in last[-1]["type"]:
        last[-1] = last[-1] | mark
    if system:
        sent["system"] = [{"type": "text", "text": system, **mark}]
    if request.tools:
        sent["tools"] = [_tool(tool["function"]) for tool in request.tools]
    return {"messages": turns, **sent}


def _opens_validly(turns: list[Json]) -> bool:
    if not turns:  # solo mode has no user at all, yet the API needs a message
        return False
    if turns[0]["role"] == "user":
        return True
    return all(block["type"] != "tool_use" for block in turns[0]["content"])


def _tool(function: Json) -> Json:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function["parameters"],
    }


def _blocks(message: Json) -> list[Json]:
    blocks = _own_blocks(message)
    if "needs_reasoning" in message and all("thinking" not in block["type"] for block in blocks):
        return [_BLANK_THINKING, *blocks]
    return blocks


def _own_blocks(message: Json) -> list[Json]:
    if "native" in message:
        return list(message["native"])
    text = message.get("content") or ""
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": text}]
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for call in message.get("tool_calls") or []:
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


def system_prompt(body: Json) -> str:
    return text_of(body.get("system"))


def parse(payload: Json) -> Reply:
    stop_reason = payload.get("stop_reason")
    reply = Reply(native=[], truncated=stop_reason == "max_tokens", tokens=tokens(payload))
    note_stop_reasons(reply, stop_reason)
    if "content" not in payload and not stop_reason:
        raise NotAReply("it has no content")
    for block in payload.get("content") or []:
        if block["type"] == "tool_use":
            call = parse_call(block.get("id"), block.get("name"), block.get("input"), reply.calls)
            reply.calls.append(call)
            block = block | {"id": call.id, "input": _input(call)}
        elif block["type"].endswith("_tool_use"):  # which the server runs
            reply.has_other_calls = True
        elif block["type"] == "text":
            reply.text = (reply.text or "") + (block.get("text") or "")
            if not (block.get("text") or "").strip():
                continue  # the API writes blank blocks, but rejects them in a request
        reply.native.append(without_nones(block))
    return reply


def _input(call: RawCall) -> Json:
    with contextlib.suppress(ValueError):  # then the conversation ends, and it is never sent
        return call.arguments()
    return {}


def tokens(payload: Json) -> Tokens | None:
    usage = payload.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get("input_tokens"), int):
        return None
    cached = int_or_zero(usage, "cache_read_input_tokens")
    written = int_or_zero(usage, "cache_creation_input_tokens")
    total = usage["input_tokens"] + cached + written
    by_lifetime = usage.get("cache_creation")
    return Tokens(
        total,
        int_or_zero(usage, "output_tokens"),
        cached,
        written,
        int_or_zero(by_lifetime, "ephemeral_1h_input_tokens") if by_lifetime else None,
        usage.get("service_tier"),
        usage.get("speed"),
    )


def assemble(events: list[Json]) -> Json:
    message: Json = {"usage": {}}
    blocks: dict[int, Json] = {}
    for event in events:
        kind = event.get("type")
        if kind == "message_start":
            message |= {key: value for key, value in event["message"].items() if value}
        elif kind == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            block = blocks[event["index"]]
            for key in ("text", "thinking", "signature", "partial_json"):
                if key in event["delta"]:
                    block[key] = (block.get(key) or "") + event["delta"][key]
        elif kind == "message_delta":
            message |= event["delta"]
            message["usage"] |= {key: n for key, n in (event.get("usage") or {}).items() if n}
        elif kind == "message_stop":
            for block in blocks.values():
                if arguments := block.pop("partial_json", None):
                    block["input"] = arguments
            return message | {"content": list(blocks.values())}
    raise NotAReply("the stream ended early")
