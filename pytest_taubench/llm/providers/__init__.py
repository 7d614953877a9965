"""The official SDKs' clients. Each module imports its SDK, so it is loaded only when needed."""

import contextlib
import importlib
from collections.abc import Iterable

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers.base import Provider


def provider_for(endpoint: Endpoint) -> Provider:
    """A new provider is a module here with a `Provider`, and a branch below."""
    if endpoint.vendor == "anthropic":
        from pytest_taubench.llm.providers.anthropic_api import AnthropicProvider

        return AnthropicProvider(endpoint)
    from pytest_taubench.llm.providers.openai_api import OpenAIProvider

    return OpenAIProvider(endpoint)


def load_sdks(endpoints: Iterable[Endpoint]) -> None:
    """Import now, on one thread, what the first request to each would."""
    for endpoint in endpoints:
        # openai looks into the older httpx on every request, and fails while a user's agent
        # is importing it on another thread.
        with contextlib.suppress(ImportError):
            importlib.import_module("httpx")
        provider_for(endpoint).connect().client.close()
