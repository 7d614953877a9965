"""The three APIs from the server's side. Each refuses malformed histories as the real one does.

A request is read into chat-completions messages. A reply is written from `Say`.
"""

import itertools
import json
from dataclasses import dataclass, field


@dataclass
class Say:
    text: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments as text or as an object)
    reasoning: str | None = None
    cut_off: bool = False
    input_tokens: int = 100
    output_tokens: int = 10


class Malformed(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Malformed(message)


def check_history(messages):
    require(messages, "at least one message is required")
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool result answers no call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "a tool call has no result")
            waiting = [call["id"] for call in message.get("tool_calls") or []]
            require(waiting or message.get("content"), "a message is empty")
    require(not waiting and messages[-1]["role"] != "assistant", "the last turn is the model's")


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _joined(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _is_in_text_parts(message):
    content = message.get("content")
    return isinstance(content, list) and all(part.get("type") == "text" for part in content)


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


class Chat:
    @staticmethod
    def read(body):
        for message in body["messages"]:
            require(message.get("tool_calls", True), "tool_calls must be a non-empty array")
            for call in message.get("tool_calls", []):
                require("name" not in call, "extra inputs are not permitted")
                require(isinstance(call["function"]["arguments"], str), "arguments must be text")
        require("tools" in body or "tool_choice" not in body, "a choice needs some tools")
        return [
            m | {"content": _joined(m["content"])} if _is_in_text_parts(m) else m
            for m in body["messages"]
        ]

    @staticmethod
    def write(say, turn):
        message = {"role": "assistant", "content": say.text}
        calls = [_call(f"call_{turn}_{n}", c[0], _text(c[1])) for n, c in enumerate(say.calls)]
        if calls:
            message["tool_calls"] = calls
        if say.reasoning:
            message["reasoning_content"] = say.reasoning
            for call in calls:
                call["extra_content"] = {"google": {"thought_signature": f"sig-{say.reasoning}"}}
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "length" if say.cut_off else "stop",
        }
        usage = {"prompt_tokens": say.input_tokens, "completion_tokens": say.output_tokens}
        usage["total_tokens"] = say.input_tokens + say.output_tokens
        head = {"id": f"chat-{turn}", "object": "chat.completion", "created": 1, "model": "any"}
        return head | {"choices": [choice], "usage": usage}

    @staticmethod
    def stream(reply):
        [choice] = reply["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant"}]
        for key in ("reasoning_content", "content"):
            deltas += [{key: half} for half in _halves(message[key])] if message.get(key) else []
        for index, call in enumerate(message.get("tool_calls", [])):
            first, second = _halves(call["function"]["arguments"])
            opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
            rest = {"index": index, "function": {"arguments": second}}
            deltas += [{"tool_calls": [opening]}, {"tool_calls": [rest]}]
        yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if reply["usage"]:
            yield {"choices": [], "usage": reply["usage"]}
        yield "[DONE]"


class Responses:
    @staticmethod
    def read(body):
        require(not {"seed", "messages"} & body.keys(), "this API does not know a field")
        require(all("name" in tool for tool in body.get("tools", [])), "a tool has no name")
        messages = []
        if body.get("instructions"):
            messages.append({"role": "system", "content": body["instructions"]})
        for item in body["input"]:
            if item.get("role") == "user" or item["type"] == "message":
                messages.append({"role": item["role"], "content": _joined(item["content"])})
            elif item["type"] == "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                call = _call(item["call_id"], item["name"], item["arguments"])
                messages[-1].setdefault("tool_calls", []).append(call)
            elif item["type"] == "function_call_output":
                result = {"tool_call_id": item["call_id"], "content": _joined(item["output"])}
                messages.append({"role": "tool", **result})
            else:
                require(item["type"] == "reasoning", "a bad item")
                require(item.get("encrypted_content") or item.get("content"), "an empty item")
        return messages

    @staticmethod
    def write(say, turn):
        output = []
        if say.reasoning:
            output.append({"type": "reasoning", "summary": [], "encrypted_content": say.reasoning})
        if say.text is not None:
            content = [{"type": "output_text", "text": say.text}]
            message = {"id": f"msg-{turn}", "role": "assistant", "content": content}
            output.append({"type": "message", **message})
        for n, (name, arguments) in enumerate(say.calls):
            call = {"call_id": f"call_{turn}_{n}", "name": name, "arguments": _text(arguments)}
            output.append({"type": "function_call", **call})
        return {
            "id": f"resp-{turn}",
            "status": "incomplete" if say.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": say.input_tokens,
                "output_tokens": say.output_tokens,
                "total_tokens": say.input_tokens + say.output_tokens,
            },
        }

    @staticmethod
    def stream(reply):
        yield {"type": "response.created", "response": {"status": "in_progress"}}
        yield from ({"type": "response.output_item.done", "item": i} for i in reply["output"])
        yield {"type": f"response.{reply['status']}", "response": reply}


class Messages:
    @staticmethod
    def read(body):
        require("max_tokens" in body and "seed" not in body, "a field is missing or unknown")
        require(body["messages"], "at least one message is required")
        require(all("input_schema" in tool for tool in body.get("tools", [])), "a bad tool")
        require(isinstance(body.get("tool_choice", {}), dict), "the choice must be an object")
        messages = [
            {"role": "system", "content": block["text"]} for block in body.get("system", [])
        ]
        roles = [turn["role"] for turn in body["messages"]]
        require(all(a != b for a, b in itertools.pairwise(roles)), "two turns have one role")
        for turn in body["messages"]:
            require(turn["role"] in ("user", "assistant") and turn["content"], "a bad turn")
            said = {"role": turn["role"], "content": None}
            for block in turn["content"]:
                if block["type"] == "text":
                    require(block["text"].strip(), "text blocks must not be blank")
                    said["content"] = block["text"]
                elif block["type"] == "tool_use":
                    require(isinstance(block["input"], dict), "the input must be an object")
                    call = _call(block["id"], block["name"], json.dumps(block["input"]))
                    said.setdefault("tool_calls", []).append(call)
                elif block["type"] == "tool_result":
                    result = {"tool_call_id": block["tool_use_id"], "content": block["content"]}
                    messages.append({"role": "tool", **result})
                elif block["thinking"].strip():
                    require(block["signature"] == f"sig-{block['thinking']}", "a bad signature")
            if said["content"] or "tool_calls" in said:
                messages.append(said)
        return messages

    @staticmethod
    def write(say, turn):
        content = []
        if say.reasoning:
            signed = {"thinking": say.reasoning, "signature": f"sig-{say.reasoning}"}
            content.append({"type": "thinking", **signed})
        if say.text is not None:
            content.append({"type": "text", "text": say.text})
        for n, (name, arguments) in enumerate(say.calls):
            call = {"id": f"call_{turn}_{n}", "name": name, "input": arguments}
            content.append({"type": "tool_use", **call})
        return {
            "type": "message",
            "content": content,
            "stop_reason": "max_tokens" if say.cut_off else "end_turn",
            "usage": {
                "input_tokens": say.input_tokens - 40,
                "cache_read_input_tokens": 40,
                "output_tokens": say.output_tokens,
            },
        }

    @staticmethod
    def stream(reply):
        started = {
            "role": "assistant",
            "content": [],
            "usage": reply["usage"] | {"output_tokens": 1},
        }
        yield {"type": "message_start", "message": started}
        for index, block in enumerate(reply["content"]):
            parts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
            empty = block | dict.fromkeys(parts, "")
            if "input" in block:
                parts, empty = {"partial_json": _text(block["input"])}, block | {"input": {}}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for key, whole in parts.items():
                kind = "input_json_delta" if key == "partial_json" else f"{key}_delta"
                for piece in [whole] if key == "signature" else _halves(whole):
                    delta = {"type": kind, key: piece}
                    yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": reply["stop_reason"]}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}}
        yield {"type": "message_stop"}


BY_PATH = {"/v1/chat/completions": Chat, "/v1/responses": Responses, "/v1/messages": Messages}
