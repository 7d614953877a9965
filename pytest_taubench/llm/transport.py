"""One HTTP request through a provider's client."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_taubench._util.documents import MEGABYTE, Json, to_json_safe
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import Connection
from pytest_taubench.llm.request_errors import RequestError

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 32 * MEGABYTE
_CONNECT_SECONDS = 5.0


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # A client for each request in flight: one shared pool costs CPU by the square of its size.
        self._idle: list[Connection] = []

    def post(self, path: str, body: Json, time_left: Callable[[], float]) -> str:
        """The text of a 200. `time_left` raises once the simulation must stop."""
        import httpx2

        provider = provider_for(self._endpoint)
        seconds = time_left()
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = provider.connect()
        try:
            # `post` spares the SDK's typing of both bodies, which is most of its CPU time.
            response = connection.client.post(
                path,
                cast_to=httpx2.Response,
                body=body,
                options={"timeout": timeout, "headers": connection.headers},
                stream=True,
            )
            return _read(response, time_left)
        except UnicodeEncodeError:  # the SDKs write UTF-8, which has no lone surrogates
            encodable = to_json_safe(body)
            if encodable == body:
                raise
            return self.post(path, encodable, time_left)
        except provider.status_error as error:
            text = error.response.text[:100_000]
            raise RequestError.from_body(error.status_code, text, error.response.headers) from None
        except (provider.api_error, httpx2.HTTPError) as error:
            time_left()
            cause = error.__cause__ if isinstance(error, provider.api_error) else error
            unreachable = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
            raise RequestError(
                f"{type(cause or error).__name__}: {cause or error}",
                connected=not isinstance(cause, unreachable),
            ) from None
        finally:
            self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().client.close()


def _read(response: "httpx2.Response", time_left: Callable[[], float]) -> str:
    received = bytearray()
    try:
        for chunk in response.iter_bytes():
            received += chunk
            time_left()
            if len(received) > MAX_REPLY_BYTES:
                limit = MAX_REPLY_BYTES // MEGABYTE
                raise RequestError(f"the reply is over the limit of {limit} MB", 422)
    finally:
        response.close()
    return received.decode("utf-8-sig", "replace")
