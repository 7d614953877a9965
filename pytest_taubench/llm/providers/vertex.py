"""Google's Vertex AI, on all three protocols."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base
from pytest_taubench.llm.providers.base import Credential, Login, SdkClient

if TYPE_CHECKING:
    import httpx2

_ANTHROPIC_VERSION = "vertex-2023-10-16"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_LIBRARY = "google.auth.transport.requests"


def locate(endpoint: Endpoint) -> Endpoint:
    if endpoint.vendor == "openai":
        base.require_extra(endpoint, "openai.providers.vertex")
    if not (endpoint.key or endpoint.has_key_hook):
        base.require_login_library(endpoint, _LIBRARY)
    if endpoint.vendor == "anthropic" or not endpoint.base_url:
        endpoint = _with_region_and_project(endpoint)
    url = base.address_of(lambda http: _client(endpoint, base.PLACEHOLDER_KEY, http))
    if endpoint.protocol == "openai-chat" and not endpoint.base_url:
        # The SDK's address is that of the Responses API. Gemini and the open models are here.
        url = url.replace("/publishers/openai/v1", "/endpoints/openapi")
    return replace(endpoint, base_url=url)


def log_in(endpoint: Endpoint) -> Login:
    base.require_login_library(endpoint, _LIBRARY)
    from google.auth.transport.requests import Request

    found, _ = _default_login()

    def login() -> Credential:
        if not found.valid:  # which it is not, from some minutes before it expires
            with base.as_refusal(_LOG_IN):
                found.refresh(Request())
        return Credential(found.token)

    return login


def connect(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> SdkClient:
    client = _client(endpoint, credential.key or base.PLACEHOLDER_KEY, http)
    fields = {"anthropic_version": _ANTHROPIC_VERSION} if endpoint.vendor == "anthropic" else {}
    return SdkClient(client, base.headers_for(endpoint), fields)


def _client(endpoint: Endpoint, token: str, http: "httpx2.Client") -> Any:
    """Build the SDK's client. With no base_url, the SDK makes the region's."""
    options = base.client_options(endpoint, http)
    url = endpoint.base_url or None
    if endpoint.vendor == "openai":
        import openai
        from openai.providers import vertex

        provider = vertex(
            project=endpoint.project,
            location=endpoint.region,
            base_url=url,
            token_provider=lambda: token,
        )
        return openai.OpenAI(provider=provider, **options)
    import anthropic

    return anthropic.AnthropicVertex(
        region=endpoint.region or "",
        project_id=endpoint.project or "",
        access_token=token,
        base_url=url,
        **options,
    )


def _with_region_and_project(endpoint: Endpoint) -> Endpoint:
    if not endpoint.region:
        raise base.lacking(endpoint, "a region", "CLOUD_ML_REGION or GOOGLE_CLOUD_LOCATION")
    project = endpoint.project
    if not (project or endpoint.key):
        base.require_login_library(endpoint, _LIBRARY)
        _, project = _default_login()
    if not project:
        raise base.lacking(endpoint, "a project", "GOOGLE_CLOUD_PROJECT")
    return replace(endpoint, project=project)


def _default_login() -> tuple[Any, str | None]:
    """Find Google's application default credentials, and their project."""
    import google.auth

    with base.as_refusal(_LOG_IN):
        found, project = google.auth.default(scopes=_SCOPES)
    return found, project
