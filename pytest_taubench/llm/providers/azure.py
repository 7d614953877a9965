"""Azure: OpenAI's protocols on Azure OpenAI, and Anthropic's on Microsoft Foundry."""

import logging
import os
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base
from pytest_taubench.llm.providers.base import Credential, Login, SdkClient

if TYPE_CHECKING:
    import httpx2

_SCOPES = {
    "openai": "https://cognitiveservices.azure.com/.default",
    "anthropic": "https://ai.azure.com/.default",
}
_LOG_IN = "Run `az login`, set Azure's usual variables, or give this model an api_key."


def locate(endpoint: Endpoint) -> Endpoint:
    """Complete a resource's address. Without an api-version, its v1 API is used."""
    if not endpoint.base_url:
        is_foundry = endpoint.vendor == "anthropic"
        name = "ANTHROPIC_FOUNDRY_RESOURCE" if is_foundry else "AZURE_OPENAI_ENDPOINT"
        raise base.lacking(endpoint, "a base_url", name)
    if not (endpoint.key or endpoint.has_key_hook):
        base.require_login_library(endpoint, "azure.identity")
    url, query = endpoint.base_url, endpoint.query
    is_resource = not urlsplit(url).path
    if endpoint.vendor == "anthropic":
        return replace(endpoint, base_url=f"{url}/anthropic") if is_resource else endpoint
    if is_resource:
        url += "/openai"
    if not url.endswith("/v1") and (version := os.environ.get("OPENAI_API_VERSION", "").strip()):
        query = {"api-version": version} | query
    if url.endswith("/openai") and query.get("api-version") in (None, "v1", "preview"):
        url += "/v1"
    return replace(endpoint, base_url=url, query=query)


def log_in(endpoint: Endpoint) -> Login:
    base.require_login_library(endpoint, "azure.identity")
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    # It logs each failure at length as well as raising it.
    logging.getLogger("azure.identity").setLevel(logging.ERROR)
    with base.as_refusal(_LOG_IN):
        latest_token = get_bearer_token_provider(DefaultAzureCredential(), _SCOPES[endpoint.vendor])

    def login() -> Credential:
        with base.as_refusal(_LOG_IN):
            return Credential(latest_token(), is_entra_token=True)

    return login


def connect(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> SdkClient:
    key = credential.key or base.PLACEHOLDER_KEY
    is_token = credential.is_entra_token or _is_token(key)
    options = base.client_options(endpoint, http) | {"base_url": endpoint.base_url}
    sdk, version = base.sdk_for(endpoint), endpoint.query.get("api-version")
    if endpoint.vendor == "openai" and (endpoint.base_url.endswith("/v1") or not version):
        client = sdk.OpenAI(api_key=key, **options)  # the v1 API takes either as a bearer token
        return SdkClient(client, base.headers_for(endpoint, {"Authorization": f"Bearer {key}"}))
    options |= {"azure_ad_token_provider": lambda: key} if is_token else {"api_key": key}
    defaults = {"Authorization": f"Bearer {key}"} if is_token else {}
    if endpoint.vendor == "openai":
        client = sdk.AzureOpenAI(api_version=version, **options)
    else:
        client = sdk.AnthropicFoundry(**options)
        defaults["anthropic-version"] = base.ANTHROPIC_VERSION
    return SdkClient(client, base.headers_for(endpoint, defaults))


def _is_token(key: str) -> bool:
    """Tell whether a key is a JWT, as a hook may give, or the environment's token."""
    return key.startswith("eyJ") or key == os.environ.get("AZURE_OPENAI_AD_TOKEN", "").strip()
