"""What a provider gives the transport, and what all of them do alike."""

import contextlib
import importlib
import importlib.metadata
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, cast

from packaging.version import Version

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import HttpRequest
from pytest_taubench.schema.roles import role_key

if TYPE_CHECKING:
    import httpx2

# As `tau2 run` sends. The SDK's default version rejects a temperature.
ANTHROPIC_VERSION = "2023-06-01"
# Given no key, an SDK would send the environment's to whichever host it is pointed at.
PLACEHOLDER_KEY = "no-key"
_SDK_FOR_CLOUDS = {"anthropic": "2.25", "openai": "3.76"}  # as in the clouds' extras
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True, repr=False)
class Credential:
    key: str | None = None
    is_entra_token: bool = False  # Azure takes it in another header than a key
    aws_access_key: str | None = None  # with this, `key` is the secret that signs
    aws_session_token: str | None = None

    def remember(self) -> None:
        for secret in (self.key, self.aws_access_key, self.aws_session_token):
            remember(secret or "")


Login = Callable[[], Credential]  # it renews the credential before that expires


class Client(Protocol):
    """What sends a provider's requests, over the HTTP client that it was given."""

    @property
    def headers(self) -> dict[str, Any]:
        """Those for each request. They were settled when it was built, from the environment too."""

    @property
    def stream_errors(self) -> tuple[type[Exception], ...]:
        """What reading a broken body raises, besides the HTTP library's errors."""

    def send(
        self, request: HttpRequest, headers: dict[str, Any], timeout: "httpx2.Timeout"
    ) -> "httpx2.Response":
        """Return the response with its body unread, or raise the HTTP library's error."""


@dataclass(frozen=True, repr=False)
class SdkClient:
    client: Any  # either SDK's
    headers: dict[str, Any]  # which beat the client's own
    body_fields: Json = field(default_factory=dict)  # where the user's params have none
    stream_errors: tuple[type[Exception], ...] = ()

    def send(
        self, request: HttpRequest, headers: dict[str, Any], timeout: "httpx2.Timeout"
    ) -> "httpx2.Response":
        import httpx2

        # A raw response spares the SDK's typing of both bodies, which is most of its CPU time.
        how = {
            "cast_to": httpx2.Response,
            "options": {"timeout": timeout, "headers": headers},
            "stream": True,
        }
        if not request.is_get:
            how["body"] = self.body_fields | request.body
        send = self.client.get if request.is_get else self.client.post
        try:
            return cast("httpx2.Response", send(request.path, **how))
        except _sdk_of(self.client).APIError as error:
            raise error.__cause__ or RequestError(f"{type(error).__name__}: {error}") from None


def _sdk_of(client: object) -> Any:
    return importlib.import_module(type(client).__module__.partition(".")[0])


class Provider(Protocol):
    """What a provider's module has. It is named for its row in `config.providers.PROVIDERS`."""

    def locate(self, endpoint: Endpoint) -> Endpoint:
        """Return the endpoint with its whole address. Refuse if that, or a library, is missing."""

    def log_in(self, endpoint: Endpoint) -> Login:
        """Find the login for an endpoint that has no key."""

    def connect(
        self, endpoint: Endpoint, credential: Credential, http: "httpx2.Client"
    ) -> Client: ...


def sdk_for(endpoint: Endpoint) -> ModuleType:
    return importlib.import_module(endpoint.vendor)


def require_recent_sdk(endpoint: Endpoint) -> None:
    """Refuse an SDK that a framework or a lock file has kept too old for a cloud."""
    found, needed = importlib.metadata.version(endpoint.vendor), _SDK_FOR_CLOUDS[endpoint.vendor]
    if Version(found) < Version(needed):
        raise Refusal(
            f"{role_key(endpoint.role)} on {endpoint.provider} needs {endpoint.vendor} {needed} or "
            f'later, and {found} is installed. Run: pip install "pytest-taubench'
            f'[{endpoint.provider}]". If `uv run` puts the old one back, give it --no-sync.'
        )


def client_options(endpoint: Endpoint, http: "httpx2.Client") -> dict[str, Any]:
    return {"default_query": endpoint.query, "max_retries": 0, "http_client": http}


def headers_for(endpoint: Endpoint, defaults: dict[str, str] | None = None) -> dict[str, Any]:
    """Return a cloud's headers, and the SDK's `omit` for those meant for the vendor's own API."""
    given = {name.lower() for name in endpoint.headers}
    own = {name: value for name, value in (defaults or {}).items() if name.lower() not in given}
    own |= endpoint.headers
    # The omissions come first, since a name may differ from one of ours only in its case.
    omitted = [name for name in headers_in_environment(endpoint) if name not in own]
    return dict.fromkeys(omitted, sdk_for(endpoint).omit) | own


def headers_in_environment(endpoint: Endpoint) -> dict[str, str]:
    """Read the headers that the vendor's SDK takes from its variables."""
    variables = _OPENAI_HEADERS if endpoint.vendor == "openai" else {}
    headers = {name: os.environ[each] for name, each in variables.items() if os.environ.get(each)}
    for line in os.environ.get(f"{endpoint.vendor.upper()}_CUSTOM_HEADERS", "").split("\n"):
        name, found, value = line.partition(":")
        if found:
            headers[name.strip()] = value.strip()
    return headers


def address_of(make_client: Callable[["httpx2.Client"], Any]) -> str:
    """Return the base URL that an SDK settles on."""
    import httpx2

    with (
        as_refusal("Check this model's region, project and base_url."),
        httpx2.Client(transport=httpx2.BaseTransport()) as unconnected,
    ):
        return str(make_client(unconnected).base_url).rstrip("/")


def require_extra(endpoint: Endpoint, module: str, alternative: str = "") -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        raise Refusal(
            f"{role_key(endpoint.role)} on {endpoint.provider} needs an extra ({module} is "
            f'missing). Where the plugin is installed, run: pip install "pytest-taubench'
            f'[{endpoint.provider}]"{alternative}'
        ) from None


def require_login_library(endpoint: Endpoint, module: str) -> None:
    name = variable(endpoint.role, "api_key")
    require_extra(endpoint, module, f". Or, in place of a login, give it a key in {name}.")


def lacking(endpoint: Endpoint, what: str, variables: str) -> Refusal:
    key = role_key(endpoint.role)
    return Refusal(
        f"{key} on {endpoint.provider} needs {what}. Give it in {key}, or set {variables}."
    )


@contextlib.contextmanager
def as_refusal(fix: str) -> Iterator[None]:
    """Turn any error of a cloud's library into a usage error with this fix."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:400]
        raise Refusal(f"{type(error).__name__}: {first_line.rstrip('.')}. {fix}") from None
