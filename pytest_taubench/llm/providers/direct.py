"""OpenAI's and Anthropic's APIs, and any server that speaks one of them."""

from typing import TYPE_CHECKING

from pytest_taubench._util.secrets import KEY_LIKE_NAME
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base
from pytest_taubench.llm.providers.base import Credential, Login, SdkClient

if TYPE_CHECKING:
    import httpx2


def locate(endpoint: Endpoint) -> Endpoint:
    return endpoint


def log_in(endpoint: Endpoint) -> Login:
    return Credential  # with no key


def connect(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> SdkClient:
    sdk = base.sdk_for(endpoint)
    key = credential.key or base.PLACEHOLDER_KEY
    make = sdk.Anthropic if endpoint.vendor == "anthropic" else sdk.OpenAI
    client = make(api_key=key, base_url=endpoint.base_url, **base.client_options(endpoint, http))

    given = list(endpoint.headers)
    if endpoint.ambient:
        given += base.headers_in_environment(endpoint)
    lower_case = [name.lower() for name in given]
    defaults = {}
    if endpoint.vendor == "anthropic" and "anthropic-version" not in lower_case:
        defaults["anthropic-version"] = base.ANTHROPIC_VERSION
    # Some servers reject a request with two keys, even if one is only our placeholder.
    has_key_in_header = any(KEY_LIKE_NAME.search(name) for name in given)
    if credential.key or not has_key_in_header:
        defaults["Authorization"] = f"Bearer {key}"
    headers = base.headers_for(endpoint, defaults)
    if "Authorization" not in defaults and "authorization" not in lower_case:
        headers["Authorization"] = sdk.omit
    return SdkClient(client, headers)
