"""The clouds' addresses and logins, on a loopback server and with made-up credentials."""

import base64
import binascii
import json
import re
import struct
import sys
from urllib.parse import unquote, urlsplit

from tests.support.server import Http, Server, error

_OPENAI = r"(?P<api>chat/completions|responses|embeddings)"
ROUTES = [
    rf"/openai/deployments/[^/]+/{_OPENAI}",
    rf"/openai(/v1)?/{_OPENAI}",
    r"/anthropic/v1/messages",
    r"/model/(?P<model>[^/]+)/invoke(?P<frames>-with-response-stream)?",
    rf"/v1/projects/p/locations/global/endpoints/openapi/{_OPENAI}",
    r"/v1/projects/p/locations/global/publishers/anthropic/models/(?P<model>[^/]+):(streamR|r)awPredict",
]


class Cloud(Server):
    """`requests` holds each path with its headers and body, as they arrived."""

    def __init__(self, data):
        super().__init__(data)
        self.requests = []
        self.accepts = lambda headers: True
        self.issue_token = lambda: "made-up-token-0"

    def answer(self, path, headers, body):
        if path == "/token":
            return Http(200, {"access_token": self.issue_token(), "expires_in": 3600})
        self.requests.append((path, headers, body))
        found = next(
            filter(None, (re.fullmatch(route, urlsplit(path).path) for route in ROUTES)), None
        )
        if not found:
            return error(404, "Resource not found", code="404")
        if not self.accepts(headers):
            return error(401, f"Expired: {headers}")
        parts = found.groupdict()
        if parts.get("model"):
            body = body | {"model": unquote(parts["model"])}
        if parts.get("frames"):
            return _as_frames(super().answer("/v1/messages", headers, body | {"stream": True}))
        return super().answer(f"/v1/{parts.get('api', 'messages')}", headers, body)


def _as_frames(reply):
    """AWS's binary event stream."""
    fields = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    head = b"".join(
        struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in fields.items()
    )
    frames = b""
    for event in re.findall(r"data: (.*)", reply.body):
        payload = json.dumps({"bytes": base64.b64encode(event.encode()).decode()}).encode()
        prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
        frame = prelude + struct.pack(">I", binascii.crc32(prelude)) + head + payload
        frames += frame + struct.pack(">I", binascii.crc32(frame))
    return Http(200, frames, {"Content-Type": "application/vnd.amazon.eventstream"})


def printing(path, source):
    """A program that prints `source`'s text."""
    path.write_text(f"#!{sys.executable}\nprint(open({str(source)!r}).read())\n")
    path.chmod(0o755)
    return path


def service_account(path, token_url):
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()).decode()
    account = {"type": "service_account", "project_id": "p", "client_email": "me@example.org"}
    path.write_text(json.dumps(account | {"private_key": pem, "token_uri": token_url}))
    return path
