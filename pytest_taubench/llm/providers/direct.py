"""OpenAI's and Anthropic's APIs, and any server that speaks one of them.

These need only a key in a header. An SDK would add a second to each run's start, and a quarter to
the CPU of each trial.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from pytest_taubench._util.secrets import KEY_LIKE_NAME
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.exchange import HttpRequest
from pytest_taubench.llm.providers import base
from pytest_taubench.llm.providers.base import Credential, Login

if TYPE_CHECKING:
    import httpx2

_JSON = "application/json"


@dataclass(frozen=True, repr=False)
class DirectClient:
    endpoint: Endpoint
    http: "httpx2.Client"
    headers: dict[str, Any]
    stream_errors: tuple[type[Exception], ...] = ()

    def send(
        self, request: HttpRequest, headers: dict[str, Any], timeout: "httpx2.Timeout"
    ) -> "httpx2.Response":
        built = self.http.build_request(
            "GET" if request.is_get else "POST",
            self.endpoint.base_url.rstrip("/") + request.path,
            content=None if request.is_get else to_json(request.body),
            params=self.endpoint.query or None,
            headers=headers,
            timeout=timeout,
        )
        return self.http.send(built, stream=True)


def locate(endpoint: Endpoint) -> Endpoint:
    return endpoint


def log_in(endpoint: Endpoint) -> Login:
    return Credential  # with no key


def connect(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> DirectClient:
    ambient = base.headers_in_environment(endpoint) if endpoint.ambient else {}
    headers = {"accept": _JSON, "content-type": _JSON, "user-agent": "pytest-taubench"}
    if endpoint.vendor == "anthropic":
        headers["anthropic-version"] = base.ANTHROPIC_VERSION
    headers |= {name.lower(): value for name, value in ambient.items()}
    # Some servers reject a request with two keys, even if one is only our placeholder.
    if credential.key or not any(map(KEY_LIKE_NAME.search, ambient | endpoint.headers)):
        headers["authorization"] = f"Bearer {credential.key or base.PLACEHOLDER_KEY}"
    headers |= {name.lower(): value for name, value in endpoint.headers.items()}
    return DirectClient(endpoint, http, headers)
