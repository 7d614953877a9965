"""One deadline and one size for each attempt, and the ways to a server."""

import contextlib
import errno
import select
import socket
import socketserver
import ssl
import threading

import pytest

from pytest_taubench._util.documents import MEGABYTE
from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.sending import transport
from tests.support.models import ask
from tests.support.scenes import verdict
from tests.support.server import Endless
from tests.support.shared import PROTOCOLS


def head(status, kind="application/json"):
    return f"HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\n\r\n".encode()


ENDLESS = {
    "pings": Endless(head(200, "text/event-stream"), b": ping\n\n"),
    "blank lines": Endless(head(200), b"\n"),
    "102": Endless(b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    "503": Endless(head(503), b"."),
    "headers": Endless(b"HTTP/1.1 200 OK\r\n", b"X"),
}


@pytest.fixture
def private_ca(servers, tmp_path):
    """A server with a certificate from a CA of its own, and that CA's file."""
    import trustme

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return servers(tls=tls), str(tmp_path / "ca.pem")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", ENDLESS)
def test_a_reply_that_never_ends_is_cut_off_and_asked_for_again(server, protocol, kind):
    server.intercept = lambda seen: ENDLESS[kind] if len(server.seen) == 1 else None
    assert ask(server, protocol, params={"timeout": 1}).text == "OK"
    assert len(server.seen) >= 2


def test_so_is_one_over_tls(private_ca, monkeypatch):
    server, file = private_ca
    monkeypatch.setenv("SSL_CERT_FILE", file)
    server.intercept = lambda seen: ENDLESS["102"] if len(server.seen) == 1 else None
    assert ask(server, "openai-chat", params={"timeout": 1}).text == "OK"


def test_the_preflight_and_a_simulation_end_in_time_too(run, server):
    server.when("agent", ENDLESS["102"])
    assert verdict(run(task="0", timeout=2))[2:] == ("agent", "timeout")
    server.intercept = lambda seen: ENDLESS["pings"] if seen.model == "agent" else None
    run(task="0", model=run.model("agent", params={"timeout": 1})).refused("no whole reply came")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("status", [200, 400, 503])
def test_the_limit_on_size_holds_for_every_status(server, monkeypatch, protocol, status):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", MEGABYTE)
    server.intercept = lambda seen: Endless(head(status), b"x" * 2**18, seconds_apart=0)
    with pytest.raises(ModelError, match=f"HTTP {status}: the reply is over the limit of 1 MB"):
        ask(server, protocol)


def test_that_limit_is_32_mb(server):
    server.intercept = lambda seen: Endless(head(200), b"x" * 2**20, seconds_apart=0)
    with pytest.raises(ModelError, match="the reply is over the limit of 32 MB"):
        ask(server, "openai-chat")


def test_an_unknown_ca_or_a_missing_file_names_the_variable(run, private_ca, monkeypatch):
    server, file = private_ca
    with pytest.raises(ModelError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE"):
        ask(server, "openai-chat")
    monkeypatch.setenv("SSL_CERT_FILE", file)
    assert ask(server, "openai-chat").text == "OK"
    monkeypatch.setenv("SSL_CERT_FILE", f"{file}.gone")
    run("-n2", task="0", model={"id": "agent", "base_url": server.url}).refused(
        "SSL_CERT_FILE names"
    )


class Socks5(socketserver.BaseRequestHandler):
    """It passes everything to `self.server.target`."""

    def handle(self):
        client = self.request
        client.recv(16)
        client.sendall(b"\5\0")
        client.recv(256)
        client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.target) as target, contextlib.suppress(OSError):
            self.server.connections += 1
            while True:
                [ready, *_] = select.select([client, target], [], [])[0]
                if not (data := ready.recv(2**16)):
                    return
                (target if ready is client else client).sendall(data)


@pytest.fixture
def without_proxies(monkeypatch):
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.usefixtures("without_proxies")
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_socks_proxy_works_and_a_dead_one_is_named(server, monkeypatch, protocol):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks5) as proxy:
        proxy.target, proxy.connections = server.server_address, 0
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        assert (ask(server, protocol).text, proxy.connections) == ("OK", 1)
        proxy.shutdown()
    with pytest.raises(ModelError, match="the proxy in ALL_PROXY"):
        ask(server, protocol)


@pytest.mark.usefixtures("without_proxies")
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(run, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hunter2secret@127.0.0.1:1")
    outcome = run(task="0")
    outcome.refused("cannot use ALL_PROXY")
    assert "hunter2secret" not in outcome.text
    with pytest.raises(Refusal, match="cannot use ALL_PROXY"):
        ask(server, "anthropic")


def test_running_out_of_files_is_the_harnesss_fault(server, monkeypatch):
    def no_more(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(socket, "create_connection", no_more)
    with pytest.raises(ModelError, match="ulimit -n") as raised:
        ask(server, "openai-chat")
    assert (raised.value.role, raised.value.kind) == ("harness", "out_of_resources")


def test_https_to_a_plain_port_suggests_http(server):
    with pytest.raises(ModelError, match="try http://"):
        ask(server, "openai-chat", base_url=server.url.replace("http:", "https:"))
