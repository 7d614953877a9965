"""A loopback chat-completions server whose agent and customer say what real models once said."""

import contextlib
import itertools
import json
import os
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks import gold_server
from benchmarks.gold_server import Json, text_of

# A real model words everything after a changed output anew, so this one does too.
CHANGED = " (changed)"
_SPEAKERS = {"agent": "assistant", "user": "user"}


class PlaybackServer(ThreadingHTTPServer):
    def __init__(self, cast: gold_server.Cast, simulations: list[Json]) -> None:
        """No two of the simulations may have the same scenario."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = 0
        self._cast = cast
        self._by_scenario = {cast.tasks[each["task_id"]].scenario: each for each in simulations}

    def complete(self, request: Json) -> Json:
        self.requests += 1
        messages, speaker = request["messages"], _SPEAKERS.get(request["model"])
        if speaker is None or messages[0]["role"] != "system":  # the judge, or a preflight
            return gold_server.complete(self._cast, request, len(json.dumps(messages)))
        recorded = [
            m for m in self._simulation(speaker, messages)["messages"] if m["role"] == speaker
        ]
        # tau2's greeting is recorded as the agent's, and an own agent may not send it.
        heard = itertools.dropwhile(lambda message: message["role"] != "user", messages)
        said = recorded[(speaker == "assistant") + sum(m["role"] == "assistant" for m in heard)]
        text = said["content"]
        if text and any(CHANGED in text_of(message) for message in messages):
            text += CHANGED
        message = {"role": "assistant", "content": text, "refusal": None, "annotations": []}
        if calls := said.get("tool_calls"):
            message["tool_calls"] = list(map(_call, calls))
        return _as_openai_would(message, said["usage"], request["model"])

    def _simulation(self, speaker: str, messages: list[Json]) -> Json:
        if speaker == "user":
            return self._by_scenario[self._cast.recognise(text_of(messages[0])).scenario]
        heard = [text_of(m).replace(CHANGED, "") for m in messages if m["role"] == "user"]
        return next(each for each in self._by_scenario.values() if _begins_with(each, heard))


def _begins_with(simulation: Json, heard: list[str]) -> bool:
    said = [m["content"] for m in simulation["messages"] if m["role"] == "user" and m["content"]]
    return said[: len(heard)] == heard


def _as_openai_would(message: Json, usage: Json, model: str) -> Json:
    """Add all that comes with a real reply, since an own agent's is stored whole."""
    read, written = usage["prompt_tokens"], usage["completion_tokens"]
    ending = "tool_calls" if "tool_calls" in message else "stop"
    kinds = ("reasoning", "audio", "accepted_prediction", "rejected_prediction")
    return {
        "id": f"chatcmpl-{os.urandom(15).hex()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": ending}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": read // 256 * 128, "audio_tokens": 0},
            "completion_tokens_details": {f"{kind}_tokens": 0 for kind in kinds},
        },
        "service_tier": "default",
        "system_fingerprint": "fp_0123456789",
    }


def _call(call: Json) -> Json:
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"id": call["id"], "type": "function", "function": function}


class _Handler(BaseHTTPRequestHandler):
    server: PlaybackServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.complete(request)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def playing_back(cast: gold_server.Cast, simulations: list[Json]) -> Iterator[PlaybackServer]:
    with PlaybackServer(cast, simulations) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
