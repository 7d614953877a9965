"""An HTTP server on a thread of its own, which knows each live conversation by a token."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from pytest_taubench._util.documents import MEGABYTE
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import new_token
from pytest_taubench._util.threads import in_thread

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive

Guest = TypeVar("Guest")

MAX_REQUEST_BYTES = 32 * MEGABYTE
_LOG = "uvicorn.error"
_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 75  # longer than clients keep a connection, so that they close it first


def listen_on(host: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, 0), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise Refusal(
            f"cannot listen on {host}: {error.strerror}. "
            "Give --taubench-listen an address of this machine."
        ) from None
    # asyncio does not set it on such a socket, and each reply would wait 40 ms.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


@contextlib.contextmanager
def on_hang_up(receive: "Receive", callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` if the client leaves meanwhile. The request's body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        callback()

    watching = asyncio.create_task(watch())
    try:
        yield
    finally:
        watching.cancel()


class Listener(Generic[Guest]):
    def __init__(self, host: str, app: "ASGIApp", lifespan: Literal["on", "off"] = "on") -> None:
        import uvicorn

        self._guests: dict[str, Guest] = {}
        listening = listen_on(host)
        self.origin = _origin(host, listening)
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan=lifespan,
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=0,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._thread_id = 0
        logging.getLogger(_LOG).addFilter(self._is_worth_logging)
        # Not on the agents' loop, which one of them may block while it waits for us.
        self._serving = in_thread(lambda: self._serve(listening))

    def admit(self, guest: Guest) -> str:
        token = new_token()
        self._guests[token] = guest
        return token

    def revoke(self, token: str) -> None:
        self._guests.pop(token, None)

    def guest(self, token: str) -> Guest | None:
        return self._guests.get(token)

    def stop(self) -> None:
        self._server.should_exit = True
        self._serving.result()
        logging.getLogger(_LOG).removeFilter(self._is_worth_logging)

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        """uvicorn warns of each WebSocket, and calls a request that an interrupt left an error."""
        if record.thread != self._thread_id:
            return True
        return record.levelno >= logging.ERROR and not self._server.should_exit

    def _serve(self, listening: socket.socket) -> None:
        self._thread_id = threading.get_ident()
        asyncio.run(self._server.serve([listening]))


def _origin(host: str, listening: socket.socket) -> str:
    address, port = listening.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:  # every address, so none to give a client
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
