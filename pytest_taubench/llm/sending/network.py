"""The way to a server: its address, its client, proxies and certificates, or why there is none."""

import contextlib
import dataclasses
import errno
import functools
import importlib
import os
import ssl
import urllib.request
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.config.settings import Settings
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.errors.server_errors import Meaning
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import PLACEHOLDER_KEY, Credential, require_recent_sdk
from pytest_taubench.schema.roles import ModelRole

if TYPE_CHECKING:
    import httpx2

_THIS_MACHINES_FAULTS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_OUT_OF_RESOURCES = Meaning(
    "out_of_resources", "Raise `ulimit -n`, or lower --taubench-concurrency."
)
_UNKNOWN_CERTIFICATE = Meaning(
    "unreachable", "If its certificate is from a private CA, name that CA's file in SSL_CERT_FILE."
)
_NOT_TLS = Meaning("unreachable", "It does not speak TLS: try http:// in its base_url.")


def http_client(endpoint: Endpoint) -> "httpx2.Client":
    """Build an HTTP client. It follows no redirect, which could carry a key elsewhere."""
    import httpx2

    certificates = _certificates(endpoint.base_url.startswith("https"))
    try:
        return httpx2.Client(verify=certificates, follow_redirects=False)
    except (ValueError, httpx2.InvalidURL):
        # The error itself may quote a proxy's password.
        names = [name for name in sorted(os.environ) if name.lower().endswith("_proxy")]
        raise Refusal(
            f"cannot use {' or '.join(names)}. A proxy's URL is written like http://host:3128 or "
            "socks5://host:1080, and NO_PROXY lists hosts with commas."
        ) from None


def request_error(endpoint: Endpoint, error: BaseException) -> RequestError:
    """Explain the error of a request that got no HTTP answer."""
    import httpx2

    message, causes = f"{type(error).__name__}: {error}", list(_causes(error))
    if any(isinstance(each, OSError) and each.errno in _THIS_MACHINES_FAULTS for each in causes):
        return RequestError(message, meaning=_OUT_OF_RESOURCES)
    if any(isinstance(each, ssl.SSLCertVerificationError) for each in causes):
        return RequestError(message, meaning=_UNKNOWN_CERTIFICATE)
    if "WRONG_VERSION_NUMBER" in message:
        return RequestError(message, meaning=_NOT_TLS)
    if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return RequestError(message)
    fix = f"Is the server up? Check {variable(endpoint.role, 'base_url')}."
    if proxy := _proxy_variable(endpoint):
        fix += f" It is reached through the proxy in {proxy}, unless NO_PROXY lists it."
    return RequestError(message, meaning=Meaning("unreachable", fix))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _proxy_variable(endpoint: Endpoint) -> str | None:
    url = urlsplit(endpoint.base_url)
    if urllib.request.proxy_bypass(url.netloc):
        return None
    names = (f"{url.scheme}_proxy", f"{url.scheme}_proxy".upper(), "all_proxy", "ALL_PROXY")
    return next((name for name in names if os.environ.get(name)), None)


def _certificates(is_secure: bool) -> ssl.SSLContext:
    if not is_secure:
        return _no_certificates()  # plain HTTP need not wait for them to load
    return _trusted(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _no_certificates() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.cache
def _trusted(file: str | None, _folder: str | None) -> ssl.SSLContext:
    """Load the trusted certificates once, since that takes tens of milliseconds."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise Refusal(
            f"SSL_CERT_FILE names {file}, which cannot be read as certificates "
            f"({error.strerror}). Correct it, or unset it."
        ) from None


def located(settings: Settings, roles: Iterable[ModelRole]) -> Settings:
    """Return the settings with the whole address of each of these roles that is on a cloud."""
    endpoints = dict(settings.endpoints)
    for role in set(roles) & endpoints.keys():
        if endpoints[role].provider:
            require_recent_sdk(endpoints[role])
        endpoints[role] = provider_for(endpoints[role]).locate(endpoints[role])
    return dataclasses.replace(settings, endpoints=endpoints)


def load_clients(endpoints: Iterable[Endpoint]) -> None:
    """Import now, on one thread, what the first request to each would."""
    for endpoint in endpoints:
        # openai looks into the older httpx on every request, and fails while a user's agent
        # is importing it on another thread.
        if endpoint.provider:
            with contextlib.suppress(ImportError):
                importlib.import_module("httpx")
        with http_client(endpoint) as http:
            provider_for(endpoint).connect(endpoint, Credential(PLACEHOLDER_KEY), http)
