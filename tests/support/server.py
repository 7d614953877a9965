"""A loopback server that plays the gold solutions over all three protocols, or misbehaves."""

import contextlib
import functools
import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from benchmarks import gold_server
from tests.support.protocols import BY_PATH, Chat, Malformed, Say, check_history

RESET = "reset the connection"


@dataclass
class Http:
    status: int
    body: object = "error"
    headers: dict = field(default_factory=dict)


@dataclass
class Endless:
    """Bytes as they go on the wire: `start`, and then `piece` until the client hangs up."""

    start: bytes
    piece: bytes
    seconds_apart: float = 0.05


def error(status, message, **fields):
    return Http(status, {"error": {"message": message, **fields}})


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    messages: list
    at: float = field(default_factory=time.monotonic)

    @property
    def model(self):
        return self.body["model"]

    @property
    def in_simulation(self):
        return bool(self.messages) and self.messages[0]["role"] == "system"

    @property
    def own_turns(self):
        return sum(message["role"] == "assistant" for message in self.messages)


@functools.cache
def _cast(data, domain):
    tasks = gold_server.load_tasks(data, domain, "base")
    return gold_server.Cast(tasks, diagnose=domain.startswith("telecom"))


class Server(ThreadingHTTPServer):
    """Set `intercept` to a function of a Seen. If it returns None, the gold reply is sent."""

    request_queue_size = 256

    def __init__(self, data, domain="retail", port=0, tls=None):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.data = data
        self.domain, self.seen, self.connections = domain, [], set()
        self.intercept = lambda seen: None
        self.other_paths = {}  # the reply to each, which is otherwise a 404
        self.before_body = lambda: None  # called once a reply's headers have been sent
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self._is_stopped = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        """`serve_forever` would poll."""
        while not self._is_stopped:
            self.handle_request()

    def stop(self):
        if not self._is_stopped:
            self._is_stopped = True
            with socket.socket() as waker:
                waker.connect(self.server_address)
            self._thread.join()
        self.socket.close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def asked(self, model):
        return [seen for seen in self.seen if seen.model == model and seen.in_simulation]

    def started(self):
        """The scenario of each conversation that was begun."""
        return [seen.messages[0]["content"] for seen in self.asked("user") if not seen.own_turns]

    def when(self, model, reply):
        """Answer this model's requests, after the preflight, with `reply` or `reply(seen)`."""
        earlier = self.intercept

        def intercept(seen):
            if seen.model == model and seen.in_simulation:
                return reply(seen) if callable(reply) else reply
            return earlier(seen)

        self.intercept = intercept

    def gold(self, seen):
        if "Rate the relevance" in seen.messages[0]["content"]:
            return Say('{"relevance_score": 8}')
        request = {"model": seen.model, "messages": seen.messages}
        cast = _cast(self.data, self.domain)
        message = gold_server.complete(cast, request, 0)["choices"][0]["message"]
        calls = [call["function"] for call in message.get("tool_calls", [])]
        return Say(message["content"], [(c["name"], json.loads(c["arguments"])) for c in calls])

    def answer(self, path, headers, body):
        protocol = BY_PATH.get(urlsplit(path).path)  # a proxy is given the whole URL
        if path in self.other_paths:
            self.seen.append(Seen(path, headers, body, []))
            return self.other_paths[path]
        if not protocol and path != "/v1/embeddings":
            return error(404, "Not Found")
        try:
            messages = protocol.read(body) if protocol else []
            self.seen.append(seen := Seen(path, headers, body, messages))
            if protocol:
                check_history(messages)
        except Malformed as problem:
            return error(400, str(problem))
        reply = self.intercept(seen)
        if reply is None and not protocol:
            return Http(200, gold_server.embed(body))
        if not isinstance(reply := reply or self.gold(seen), Say):
            return reply
        written = protocol.write(reply, len(messages))
        if not body.get("stream"):
            return Http(200, written)
        if protocol is Chat and not body.get("stream_options", {}).get("include_usage"):
            written["usage"] = None
        text = "".join(map(_as_event, protocol.stream(written)))
        return Http(200, text, {"Content-Type": "text/event-stream"})


def _as_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.connections.add(self.connection)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or {}
        if body and "json" in self.headers["Content-Type"]:
            body = json.loads(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(self.path, headers, body)
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        if isinstance(reply, Endless):
            self.wfile.write(reply.start)
            while True:
                self.wfile.write(reply.piece)
                time.sleep(reply.seconds_apart)
        payload = reply.body
        if not isinstance(payload, bytes):
            payload = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.server.before_body()
        self.wfile.write(payload)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass
