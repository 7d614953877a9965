"""The official SDKs' clients: a module for each `provider`. Each imports its SDK on use."""

from pytest_taubench.config.endpoint import Cloud, Endpoint
from pytest_taubench.llm.providers import azure, bedrock, direct, vertex
from pytest_taubench.llm.providers.base import Provider

_PROVIDERS: dict[Cloud | None, Provider] = {
    None: direct,
    "azure": azure,
    "bedrock": bedrock,
    "vertex": vertex,
}


def provider_for(endpoint: Endpoint) -> Provider:
    return _PROVIDERS[endpoint.provider]
