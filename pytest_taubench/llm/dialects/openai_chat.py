"""The openai-chat protocol."""

import json

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.errors.server_errors import note_declined, note_stop_reasons
from pytest_taubench.llm.exchange import (
    CACHED,
    NotAReply,
    Reply,
    Request,
    Tokens,
    parse_call,
    parse_tokens,
    system_texts,
    without_nones,
)

PATH = "/chat/completions"
_ENDED_BY_THE_SERVER = ("error", "abort", "insufficient_system_resource")
_OF_THE_ENDING = ("finish_reason", "native_finish_reason", "error")
_REASONING = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
    "provider_specific_fields",
    "thought_signature",
)


def defaults(request: Request, endpoint: Endpoint) -> Json:
    wanted, params = request.defaults, endpoint.params
    added: Json = {
        "temperature": wanted.temperature,
        "seed": wanted.seed,
        "tool_choice": wanted.tool_choice,
        "reasoning_effort": wanted.reasoning_effort,
    }
    if "max_tokens" not in params:
        added["max_completion_tokens"] = wanted.max_tokens
    if wanted.json_schema:
        added["response_format"] = {"type": "json_schema", "json_schema": wanted.json_schema}
    if params.get("stream"):
        added["stream_options"] = {"include_usage": True}
    if wanted.cache and "anthropic/claude" in endpoint.id:  # as OpenRouter and its like name it
        added["cache_control"] = CACHED
    return without_nones(added)


def body(request: Request, parameters: Json) -> Json:
    tools = {"tools": request.tools} if request.tools else {}
    messages, sent = list(map(_message, request.messages)), dict(parameters)
    if mark := sent.pop("cache_control", None):
        messages = [
            _marked(each, mark) if each is messages[-1] or _is_the_prompt(each, place) else each
            for place, each in enumerate(messages)
        ]
    return {"messages": messages, **tools, **sent}


def _is_the_prompt(message: Json, place: int) -> bool:
    return place == 0 and message["role"] == "system"


def _marked(message: Json, mark: Json) -> Json:
    """Mark a message as the end of what is cached, which only a part of its content can say."""
    parts = _as_parts(message.get("content"))
    if not parts:
        return message
    return message | {"content": [*parts[:-1], parts[-1] | {"cache_control": mark}]}


def _message(message: Json) -> Json:
    if "native" not in message and "needs_reasoning" not in message:
        return message
    sent = dict(message)
    reasoning, signatures = sent.pop("native", ({}, {}))
    sent |= reasoning
    if sent.get("tool_calls"):
        sent["tool_calls"] = [call | signatures.get(call["id"], {}) for call in sent["tool_calls"]]
    if sent.pop("needs_reasoning", False) and not sent.get("reasoning_content"):
        sent["reasoning_content"] = sent.get("reasoning") or " "
    return sent


def system_prompt(body: Json) -> str:
    return "\n\n".join(system_texts(body.get("messages")))


def parse(payload: Json) -> Reply:
    choice = payload["choices"][0]
    finish = choice.get("finish_reason")
    reply = Reply(truncated=finish == "length", tokens=tokens(payload))
    note_stop_reasons(reply, finish, choice.get("native_finish_reason"))
    if not reply.fault:
        _require_finished(choice)
    if not ("message" in choice or finish or reply.tokens):
        raise NotAReply("it has no message")
    message = choice.get("message") or {}  # Gemini leaves an empty one out
    content, reasoning = message.get("content"), _reasoning(message)
    if isinstance(content, list):
        if any(part.get("type") == "thinking" for part in content):  # as Mistral's is
            reasoning["content"] = content
        content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    reply.text = content
    signatures = {}
    for given in message.get("tool_calls") or []:
        if "custom" in given and "function" not in given:
            reply.has_other_calls = True
            continue
        function = given["function"]
        call = parse_call(
            given.get("id"), function.get("name"), function.get("arguments"), reply.calls
        )
        reply.calls.append(call)
        signatures[call.id] = _reasoning(given)
    reply.native = (reasoning, signatures)
    note_declined(reply, message.get("refusal"))
    return reply


def tokens(payload: Json) -> Tokens | None:
    return parse_tokens(payload, "prompt_tokens", "completion_tokens")


def _require_finished(choice: Json) -> None:
    if choice.get("error"):
        raise RequestError.from_body(200, json.dumps({"error": choice["error"]}), {})
    if choice.get("finish_reason") in _ENDED_BY_THE_SERVER:
        raise NotAReply(f"the server gave up ({choice['finish_reason']})")


def _reasoning(holder: Json) -> Json:
    return {key: holder[key] for key in _REASONING if holder.get(key) is not None}


def assemble(events: list[Json]) -> Json:
    message: Json = {}
    calls: list[Json] = []
    ending: Json = {}
    billing: Json = {"usage": None}
    for event in events:
        for key in ("usage", "service_tier"):
            if event.get(key):
                billing[key] = event[key]
        for choice in event.get("choices") or []:
            if choice.get("index"):
                continue
            for key in _OF_THE_ENDING:
                if choice.get(key):
                    ending[key] = choice[key]
            delta = dict(choice.get("delta") or {})
            for part in delta.pop("tool_calls", None) or []:
                _extend(_call_of(part, calls), part)
            _extend(message, delta)
    said = calls or any(value for key, value in message.items() if key != "role")
    if not ending and not (said and any(event.get("done") for event in events)):
        raise NotAReply("the stream ended early")
    message["tool_calls"] = calls
    return {"choices": [{"message": message, "finish_reason": None, **ending}], **billing}


def _call_of(part: Json, calls: list[Json]) -> Json:
    """Find or open the call that a streamed part belongs to.

    Some servers give no index, or the same one for every call. A new id and name open a call.
    """
    alike = [call for call in calls if part.get("index") in (None, call.get("index"))]
    for call in reversed(alike):
        if part.get("id") and call.get("id") == part["id"]:
            return call
    has_id_and_name = part.get("id") and (part.get("function") or {}).get("name")
    if not alike or (has_id_and_name and alike[-1].get("id")):
        calls.append({})
        return calls[-1]
    return alike[-1]


def _extend(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        known = whole.get(key)
        if known is None or (key in ("role", "type", "id", "name", "index") and value):
            whole[key] = value
        elif isinstance(known, str) and isinstance(value, str):  # nearly every event
            whole[key] = known + value
        elif isinstance(value, dict):
            _extend(known, value)
        elif key == "content" and list in (type(known), type(value)):
            whole[key] = _as_parts(known) + _as_parts(value)
        elif isinstance(value, list):
            whole[key] = known + value


def _as_parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []
