"""One HTTP request through an official SDK, which is imported on first use."""

import functools
import json
import os
import ssl
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from pytest_taubench._util.documents import MEGABYTE, Json
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.request_errors import Failure
from pytest_taubench.llm.sdks import client_class, import_lean, import_old_httpx, sdk_for

MAX_REPLY_BYTES = 32 * MEGABYTE
_CONNECT_SECONDS = 5.0


def load_sdks(endpoints: Iterable[Endpoint], *, lean: bool) -> None:
    """Import now what the first request would."""
    for endpoint in endpoints:
        import_old_httpx()
        if lean:
            import_lean(endpoint.protocol)
        Transport(endpoint)._connect(sdk_for(endpoint.protocol)).close()


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        # A client for each request in flight: one shared pool costs CPU by the square of its size.
        self._idle: list[Any] = []

    def post(self, path: str, body: Json, time_left: Callable[[], float]) -> str:
        """The text of a 200. `time_left` raises once the simulation must stop."""
        sdk = sdk_for(self._endpoint.protocol)
        import httpx2

        seconds = time_left()
        timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect(sdk)
        try:
            # The low-level call skips the SDK's own typing of both bodies, most of its CPU time.
            response = client.post(
                path,
                cast_to=httpx2.Response,
                content=json.dumps(body).encode(),
                options={"timeout": timeout},
                stream=True,
            )
            return _read(response, time_left)
        except sdk.APIStatusError as error:
            text = error.response.text[:100_000]
            raise Failure.from_body(error.status_code, text, error.response.headers) from None
        except (sdk.APIError, httpx2.HTTPError) as error:
            time_left()
            cause = error.__cause__ if isinstance(error, sdk.APIError) else error
            unreachable = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
            raise Failure(
                f"{type(cause or error).__name__}: {cause or error}",
                connected=not isinstance(cause, unreachable),
            ) from None
        finally:
            self._idle.append(client)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _connect(self, sdk: ModuleType) -> Any:
        endpoint = self._endpoint
        # Given no key, an SDK would send the environment's to this host.
        key = endpoint.key or "no-key"
        unwanted = [] if endpoint.ambient else _ambient_headers(sdk.__name__)
        ours = {"Authorization": f"Bearer {key}"} if endpoint.key or not endpoint.ambient else {}

        def settle_headers(request: Any) -> None:
            """Last of all, since each SDK release merges the environment's headers differently."""
            for name in unwanted:
                request.headers.pop(name, None)
            for name, value in (*ours.items(), *endpoint.headers.items()):
                request.headers[name] = value

        return client_class(sdk)(
            api_key=key,
            base_url=endpoint.base_url,
            max_retries=0,
            default_query=endpoint.query,
            # A redirect could carry a key in a custom header to another host.
            http_client=sdk.DefaultHttpxClient(
                verify=_certificates(endpoint.base_url.startswith("https")),
                follow_redirects=False,
                event_hooks={"request": [settle_headers]},
            ),
        )


def _ambient_headers(sdk_name: str) -> list[str]:
    lines = os.environ.get(f"{sdk_name.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*names, "OpenAI-Organization", "OpenAI-Project"]


@functools.cache
def _certificates(secure: bool) -> ssl.SSLContext:
    """Loading them takes tens of milliseconds, so it is done once, and never for plain HTTP."""
    import httpx2

    return httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _read(response: Any, time_left: Callable[[], float]) -> str:
    received = bytearray()
    try:
        for chunk in response.iter_bytes():
            received += chunk
            time_left()
            if len(received) > MAX_REPLY_BYTES:
                raise Failure(
                    f"the reply is over the limit of {MAX_REPLY_BYTES // MEGABYTE} MB", 422
                )
    finally:
        response.close()
    return received.decode("utf-8-sig", "replace")
