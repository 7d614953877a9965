"""A loopback OpenAI-compatible server that plays tau2-bench's gold solutions.

Every reply is computed from the request alone. The model name picks the part:

    *user        the customer: recognises its scenario and names the task
    *agent       makes the gold tool calls, then says the communicate_info
    *agent-idle  only chats, so every task that needs an action fails
    *agent-60    the same, in that many words
    any other    the judge: every expected outcome is met

The two sides take turns through a marker in their text, ``<<task id>> step N``:
"the first N gold actions are done". Telecom tasks share their scenario texts, so
there both sides first make read-only calls and the task is told by its symptoms.

Also served: POST /v1/embeddings, GET /stats and POST /reset.
"""

from __future__ import annotations

import argparse
import ast
import asyncio
import base64
import contextlib
import functools
import json
import math
import re
import struct
import time
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from benchmarks.limits import Limit, parse_limit

Json = dict[str, Any]
Call = tuple[str, Json]  # tool name, arguments
Reply = str | Call

MARKER = re.compile(r"<<(.+?)>>(?: step (\d+))?")
DONE = "That is everything."
DEVICE_PROBES: list[Call] = [
    ("check_network_status", {}),
    ("check_apn_settings", {}),
    ("check_wifi_calling_status", {}),
    ("check_data_restriction_status", {}),
    ("check_vpn_status", {}),
    ("check_app_permissions", {"app_name": "messaging"}),
]
LINE_PROBE: Call = ("get_details_by_id", {"id": "L1002"})
# A fault as a telecom task id names it -> how it shows in the probes' output.
SYMPTOMS = {
    "airplane_mode_on": "Airplane Mode: ON",
    "unseat_sim_card": "SIM Card Status: missing",
    "lock_sim_card_pin": "SIM Card Status: locked_pin",
    "data_mode_off": "Mobile Data Enabled: No",
    "bad_network_preference": "Network Type: 2G",
    r"roaming_\w+_on": "Data Roaming Enabled: Yes",
    "break_apn_settings": "APN Name: broken",
    "break_apn_mms_setting": r"messages\): Not Set",
    "bad_wifi_calling": "Calling is currently turned ON",
    "data_saver_mode_on": "Data Saver mode is ON",
    "bad_vpn": "VPN is ON",
    "break_app_(sms|both)": "permission for: (?!.*sms)",
    "break_app_(storage|both)": "permission for: (?!.*storage)",
    "roaming_disabled": '"roaming_enabled": false',
    "data_usage_exceeded": r'"data_used_gb": 15\.1',
    "_suspension": '"status": "Suspended"',
    "contract_end": '"contract_end_date": "2025-01',
}


@dataclass(frozen=True)
class Task:
    id: str
    scenario: tuple[str, ...]  # the texts that the user's system prompt quotes
    actions: list[tuple[str, Call]]  # who makes the call, and the call
    info: list[str]


def squeeze(text: str) -> str:
    return " ".join(text.split())


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def tool_results(messages: list[Json]) -> list[str]:
    return [text_of(m) for m in messages if m["role"] == "tool"]


def parse_task(raw: Json) -> Task:
    given, gold = raw["user_scenario"]["instructions"], raw.get("evaluation_criteria") or {}
    texts = [given] if isinstance(given, str) else [v for k, v in given.items() if k != "domain"]
    return Task(
        id=raw["id"],
        scenario=tuple(squeeze(t) for t in [raw["user_scenario"].get("persona"), *texts] if t),
        actions=[
            (a.get("requestor", "assistant"), (a["name"], a["arguments"]))
            for a in gold.get("actions") or []
        ],
        info=gold.get("communicate_info") or [],
    )


def load_tasks(data: Path, domain: str, split: str) -> list[Task]:
    folder = data / "tau2" / "domains" / domain.removesuffix("-workflow")
    raws = [json.loads(p.read_bytes()) for p in sorted(folder.glob("tasks/task_*.json"))]
    raws = raws or json.loads((folder / "tasks.json").read_bytes())
    if (splits := folder / "split_tasks.json").exists():
        wanted = set(json.loads(splits.read_bytes())[split])
        raws = [raw for raw in raws if raw["id"] in wanted]
    return [parse_task(raw) for raw in raws]


class Cast:
    """The scripted customer and agent of one domain."""

    def __init__(self, tasks: list[Task], diagnose: bool) -> None:
        self.diagnose = diagnose
        self.tasks = {task.id: task for task in tasks}
        self.twins: dict[tuple[str, ...], list[Task]] = defaultdict(list)
        for task in tasks:
            self.twins[task.scenario].append(task)
        self.recognise = functools.lru_cache(maxsize=4096)(self._recognise)

    def _recognise(self, prompt: str) -> Task:
        """Return the first task with the longest scenario that the prompt quotes in full."""
        prompt = squeeze(prompt)
        quoted = [s for s in self.twins if all(text in prompt for text in s)]
        if not quoted:
            raise ValueError("the system prompt quotes no scenario of this domain and split")
        return self.twins[max(quoted, key=lambda s: sum(map(len, s)))][0]

    def likeliest_twin(self, task: Task, evidence: str) -> Task:
        seen = {fault: bool(re.search(sign, evidence)) for fault, sign in SYMPTOMS.items()}
        return max(
            self.twins[task.scenario],
            key=lambda twin: sum(bool(re.search(f, twin.id)) == s for f, s in seen.items()),
        )

    def last_marker(self, messages: list[Json]) -> tuple[Task, int | None, str, list[str]] | None:
        """Return the other side's latest task, step and text, and our tool results since."""
        for i in reversed(range(len(messages))):
            if messages[i]["role"] == "user":
                text = text_of(messages[i])
                if not (found := MARKER.search(text)):
                    return None
                step = int(found[2]) if found[2] else None
                return self.tasks[found[1]], step, text, tool_results(messages[i:])
        return None

    def user(self, messages: list[Json]) -> Reply:
        if marker := self.last_marker(messages):
            task, step, text, results = marker
            if DONE in text:
                return "Thank you. ###STOP###"
            return self.advance(task, (step or 0) + len(results), "user")
        if any(m["role"] == "assistant" and MARKER.search(text_of(m)) for m in messages):
            return "Never mind. ###STOP###"  # the agent did not take the case up
        task = self.recognise(text_of(messages[0]))
        results = tool_results(messages) if self.diagnose else []
        if self.diagnose and len(results) < len(DEVICE_PROBES):
            return DEVICE_PROBES[len(results)]
        return "\n".join([f"My case is <<{task.id}>>", *results])

    def agent(self, messages: list[Json]) -> Reply:
        if not (marker := self.last_marker(messages)):
            return "Which case is this about?"
        task, step, text, results = marker
        if self.diagnose and step is None:
            if not results:
                return LINE_PROBE
            task = self.likeliest_twin(task, f"{text}\n{results.pop(0)}")
        return self.advance(task, (step or 0) + len(results), "assistant")

    @staticmethod
    def advance(task: Task, step: int, side: str) -> Reply:
        """Make the next gold call if it is this side's, or else hand over."""
        marker = f"<<{task.id}>> step {step}."
        if step < len(task.actions):
            requestor, call = task.actions[step]
            return call if requestor == side else f"Over to you: {marker}"
        return " ".join([marker, *task.info, DONE]) if side == "assistant" else f"Done: {marker}"


def judge(messages: list[Json]) -> str:
    _, found, listed = text_of(messages[-1]).rpartition("expectedOutcomes:")
    outcomes = ast.literal_eval(listed.strip()) if found else []
    met = [{"expectedOutcome": o, "reasoning": "gold", "metExpectation": True} for o in outcomes]
    return json.dumps({"results": met})


def complete(cast: Cast, request: Json, size: int) -> Json:
    model, messages = request["model"], request["messages"]
    reply: Reply
    if messages[0]["role"] not in ("system", "developer"):
        reply = "OK"  # no part of a simulation: a connection check
    elif model.endswith("user"):
        reply = cast.user(messages)
    elif model.endswith("agent"):
        reply = cast.agent(messages)
    elif model.endswith("agent-idle"):
        reply = "Hmm."
    elif words := re.search(r"agent-(\d+)$", model):
        reply = "word " * int(words[1])
    else:
        reply = judge(messages)
    message: Json = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"id": f"call_{model[-4:]}_{len(messages)}", "type": "function"}
        message.update(content=None, tool_calls=[call | {"function": function}])
    finish = "stop" if isinstance(reply, str) else "tool_calls"
    read, wrote = size // 4, len(str(reply)) // 4 + 1
    return {
        "id": f"chatcmpl-{len(messages)}",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote},
    }


def as_stream(completion: Json) -> str:
    """An event for each word."""
    [choice] = completion["choices"]
    message = choice["message"]
    deltas = [{"content": word} for word in re.findall(r"\S+\s*", message["content"] or "")]
    deltas += [{"tool_calls": [call | {"index": 0}]} for call in message.get("tool_calls", [])]
    choices = [{"index": 0, "delta": delta} for delta in [{"role": "assistant"}, *deltas, {}]]
    choices[-1]["finish_reason"] = choice["finish_reason"]
    head = completion | {"object": "chat.completion.chunk", "usage": None}
    events = [head | {"choices": [each]} for each in choices]
    events.append(head | {"choices": [], "usage": completion["usage"]})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"


def embed(request: Json) -> Json:
    """Hash each input's words into a unit vector, so that similar texts are close."""
    given, size = request["input"], request.get("dimensions") or 256
    data = []
    for index, text in enumerate([given] if isinstance(given, str) else given):
        counts = [0] * size
        for word in re.findall(r"\w+", str(text).lower()) or [""]:
            counts[zlib.crc32(word.encode()) % size] += 1
        norm = math.hypot(*counts)
        packed = struct.pack(f"<{size}f", *(count / norm for count in counts))
        b64 = request.get("encoding_format") == "base64"
        vector = base64.b64encode(packed).decode() if b64 else struct.unpack(f"<{size}f", packed)
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": len(data), "total_tokens": len(data)}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}


class Server:
    """HTTP/1.1 with keep-alive. asyncio sets TCP_NODELAY on every connection."""

    def __init__(self, cast: Cast, latency: float, limit: Limit | None = None) -> None:
        self.cast, self.latency, self.limit, self.in_flight = cast, latency, limit, 0
        self.reset()

    def reset(self) -> None:
        self.requests: Counter[str] = Counter()
        self.keys: dict[str, set[str]] = defaultdict(set)
        self.peak = self.in_flight
        self.first_request_at: float | None = None
        self.limited_at: list[float] = []  # when each of the agent's requests was accepted
        self.refused = 0

    async def route(self, method: str, path: str, key: str, body: bytes) -> tuple[int, Any]:
        if (method, path) == ("POST", "/reset"):
            self.reset()
            return 200, {}
        if (method, path) == ("GET", "/stats"):
            return 200, {
                "requests": self.requests,
                "peak_in_flight": self.peak,
                "authorization": {model: sorted(keys) for model, keys in self.keys.items()},
                "first_request_at": self.first_request_at,
                "limited_at": self.limited_at,
                "refused": self.refused,
            }
        if method != "POST" or path not in ("/chat/completions", "/embeddings"):
            return 404, {"error": {"message": f"no route for {method} {path}"}}
        self.first_request_at = self.first_request_at or time.time()
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            request = json.loads(body)
            if self.limit and request["model"] == "agent":
                if (closed_for := self.limit.admit(time.monotonic())) is not None:
                    self.refused += 1
                    return 429, {"error": {"message": "slow down"}, "retry_after": closed_for}
                self.limited_at.append(time.monotonic())
            self.requests[request["model"]] += 1
            self.keys[request["model"]].add(key)
            await asyncio.sleep(self.latency)
            if path == "/embeddings":
                return 200, embed(request)
            completion = complete(self.cast, request, len(body))
            return 200, as_stream(completion) if request.get("stream") else completion
        except (ValueError, LookupError, TypeError, AttributeError, SyntaxError) as error:
            return 400, {"error": {"message": repr(error), "type": "invalid_request_error"}}
        finally:
            self.in_flight -= 1

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        hung_up = (EOFError, ConnectionError, ValueError, asyncio.LimitOverrunError)
        with contextlib.closing(writer), contextlib.suppress(*hung_up, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                first, *lines = head.decode("latin-1").split("\r\n")
                method, target, _ = first.split(" ")
                headers = {k.lower(): v.strip() for k, _, v in (x.partition(":") for x in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                path = target.partition("?")[0].removeprefix("/v1")
                key = headers.get("authorization", "")
                status, reply = await self.route(method, path, key, body)
                is_stream = isinstance(reply, str)
                payload = (reply if is_stream else json.dumps(reply)).encode()
                wait = (
                    f"Retry-After: {math.ceil(reply['retry_after'])}\r\n" if status == 429 else ""
                )
                writer.write(
                    f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{wait}"
                    f"Content-Type: {'text/event-stream' if is_stream else 'application/json'}\r\n"
                    f"Content-Length: {len(payload)}\r\n\r\n".encode()
                    + payload
                )
                await writer.drain()
                if headers.get("connection", "").lower() == "close":
                    return

    async def serve(self, port: int) -> None:
        listener = await asyncio.start_server(self.talk, "127.0.0.1", port, backlog=1024)
        print(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1", flush=True)
        await listener.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description="Play tau2-bench's gold solutions.")
    parser.add_argument("--data", type=Path, required=True, help="a TAU2_DATA_DIR")
    parser.add_argument("--domain", required=True)
    parser.add_argument("--split", default="base", help="ignored if the domain has no splits")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds per model request")
    parser.add_argument("--limit", type=parse_limit, help="on the agent, such as bucket:20:5")
    args = parser.parse_args()
    try:
        tasks = load_tasks(args.data, args.domain, args.split)
    except (OSError, KeyError) as error:
        parser.error(f"cannot load split {args.split!r} of {args.domain!r}: {error}")
    cast = Cast(tasks, diagnose=args.domain.startswith("telecom"))
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(Server(cast, args.latency, args.limit).serve(args.port))


if __name__ == "__main__":
    main()
