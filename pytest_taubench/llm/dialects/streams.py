"""Writing a whole reply as a stream again. Each text comes in pieces, as a server's would."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import ApiProtocol

_PIECES = 3
_CHAT_TEXTS = ("reasoning_content", "reasoning", "content", "refusal")
# By the type of a part of a response's item: the name of its events, and the key of its text.
_RESPONSE_TEXTS = {
    "output_text": ("output_text", "text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("reasoning_text", "text"),
    "summary_text": ("reasoning_summary_text", "text"),
}
_RESPONSE_CALLS = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}


def as_stream(protocol: ApiProtocol, payload: Json, request: Json) -> str:
    """Reverse a dialect's `assemble`."""
    if protocol == "openai-chat":
        wants_usage = bool((request.get("stream_options") or {}).get("include_usage"))
        chunks = [*map(json.dumps, _chat_chunks(payload, wants_usage)), "[DONE]"]
        return "".join(f"data: {chunk}\n\n" for chunk in chunks)
    if protocol == "anthropic":
        events = list(_message_events(payload))
    else:
        events = [each | {"sequence_number": n} for n, each in enumerate(_response_events(payload))]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _pieces(text: Any) -> list[str]:
    if not (text and isinstance(text, str)):
        return []
    size = -(-len(text) // _PIECES)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat_chunks(payload: Json, wants_usage: bool) -> Iterator[Json]:
    head = {key: value for key, value in payload.items() if key not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    ending = dict(payload["choices"][0])
    for delta in _chat_deltas(dict(ending.pop("message", None) or {})):
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}} | ending]}
    if wants_usage and payload.get("usage"):
        yield head | {"choices": [], "usage": payload["usage"]}


def _chat_deltas(message: Json) -> Iterator[Json]:
    calls = message.pop("tool_calls", None) or []
    texts = {key: pieces for key in _CHAT_TEXTS if (pieces := _pieces(message.get(key)))}
    yield {key: value for key, value in message.items() if key not in texts}
    yield from ({key: piece} for key, pieces in texts.items() for piece in pieces)
    for call in calls:
        pieces = _pieces((call.get("function") or {}).get("arguments"))
        opening = call | {"function": call["function"] | {"arguments": ""}} if pieces else call
        yield {"tool_calls": [opening]}
        place = {"index": call["index"]} if "index" in call else {}
        yield from ({"tool_calls": [place | {"function": {"arguments": p}}]} for p in pieces)


def _message_events(payload: Json) -> Iterator[Json]:
    ending = {key: value for key, value in payload.items() if key.startswith("stop_")}
    message = {"type": "message", "role": "assistant", **payload, **dict.fromkeys(ending)}
    yield {"type": "message_start", "message": message | {"content": []}}
    for index, block in enumerate(payload.get("content") or []):
        opening, deltas = dict(block), []
        for key in (key for key in ("thinking", "text", "signature") if block.get(key)):
            opening[key] = ""
            pieces = [block[key]] if key == "signature" else _pieces(block[key])
            deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces]
        if given := block.get("input"):
            opening["input"] = {}
            pieces = _pieces(given if isinstance(given, str) else json.dumps(given))
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": payload.get("usage") or {}}
    yield {"type": "message_stop"}


def _response_events(payload: Json) -> Iterator[Json]:
    started: Json = payload | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(payload.get("output") or []):
        opening = item | {key: [] for key in ("summary", "content") if item.get(key)}
        place = {"output_index": index, "item_id": item.get("id")}
        name, key = _RESPONSE_CALLS.get(item.get("type"), ("", ""))
        opening |= {key: ""} if key else {}
        yield {"type": "response.output_item.added", "output_index": index, "item": opening}
        yield from _text_events(name, key, item, place)
        yield from _part_events("summary", "reasoning_summary_part", item, place)
        yield from _part_events("content", "content_part", item, place)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{payload.get('status') or 'completed'}", "response": payload}


def _part_events(holder: str, event: str, item: Json, place: Json) -> Iterator[Json]:
    for index, part in enumerate(item.get(holder) or []):
        at = place | {f"{holder}_index": index}
        name, key = _RESPONSE_TEXTS.get(part.get("type"), ("", ""))
        yield {"type": f"response.{event}.added", **at, "part": part | ({key: ""} if key else {})}
        yield from _text_events(name, key, part, at | {"logprobs": []})
        yield {"type": f"response.{event}.done", **at, "part": part}


def _text_events(name: str, key: str, holder: Json, place: Json) -> Iterator[Json]:
    if key in holder:
        for piece in _pieces(holder[key]):
            yield {"type": f"response.{name}.delta", **place, "delta": piece}
        yield {"type": f"response.{name}.done", **place, key: holder[key]}
