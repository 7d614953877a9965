"""What a provider gives the transport, and what all of them do alike."""

import functools
import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pytest_taubench.config.endpoint import Endpoint

if TYPE_CHECKING:
    import anthropic
    import openai

Omit = TypeVar("Omit")

# Given no key, an SDK would send the environment's to whichever host it is pointed at.
PLACEHOLDER_KEY = "no-key"


@dataclass(frozen=True, repr=False)
class Connection:
    """A client reads the environment as it is built, so its headers are settled at that moment."""

    client: "openai.OpenAI | anthropic.Anthropic"  # it neither retries nor follows redirects
    headers: dict[str, Any]  # for each request, where they beat the client's own


class Provider(Protocol):
    """An endpoint's address and credentials, as one SDK takes them."""

    @property
    def api_error(self) -> "type[openai.APIError | anthropic.APIError]": ...

    @property
    def status_error(self) -> "type[openai.APIStatusError | anthropic.APIStatusError]": ...

    def connect(self) -> Connection: ...


def http_options(endpoint: Endpoint) -> dict[str, Any]:
    """For an SDK's `DefaultHttpxClient`. A redirect could carry a key to another host."""
    is_secure = endpoint.base_url.startswith("https")
    return {"verify": _certificates(is_secure), "follow_redirects": False}


def own_headers_only(
    endpoint: Endpoint, from_environment: Iterable[str], omit: Omit
) -> dict[str, str | Omit]:
    """The endpoint's headers, and the SDK's `omit` for those that were meant for another host."""
    own: dict[str, str] = {}
    if endpoint.key or not endpoint.ambient:
        own["Authorization"] = f"Bearer {endpoint.key or PLACEHOLDER_KEY}"
    own |= endpoint.headers
    replaced = {name.lower() for name in own}
    # The omissions come first, since a name may differ from one of ours only in its case.
    headers: dict[str, str | Omit] = {}
    for name in from_environment:
        if name not in own and (name.lower() in replaced or not endpoint.ambient):
            headers[name] = omit
    headers.update(own)
    return headers


def custom_header_names(variable: str) -> list[str]:
    """Both SDKs read a `Name: value` from each line of such a variable."""
    lines = os.environ.get(variable, "").split("\n")
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


@functools.cache
def _certificates(is_secure: bool) -> ssl.SSLContext:
    """Loading them takes tens of milliseconds, so it is done once, and never for plain HTTP."""
    import httpx2

    return httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
