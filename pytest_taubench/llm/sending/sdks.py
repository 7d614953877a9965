"""Getting the endpoints and their SDKs ready, before any request."""

import contextlib
import dataclasses
import importlib
from collections.abc import Iterable

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.settings import Settings
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import PLACEHOLDER_KEY, Credential
from pytest_taubench.llm.sending import network
from pytest_taubench.schema.roles import ModelRole


def located(settings: Settings, roles: Iterable[ModelRole]) -> Settings:
    """With the whole address of each of these roles that is on a cloud."""
    endpoints = dict(settings.endpoints)
    for role in set(roles) & endpoints.keys():
        endpoints[role] = provider_for(endpoints[role]).locate(endpoints[role])
    return dataclasses.replace(settings, endpoints=endpoints)


def load_sdks(endpoints: Iterable[Endpoint]) -> None:
    """Import now, on one thread, what the first request to each would."""
    for endpoint in endpoints:
        # openai looks into the older httpx on every request, and fails while a user's agent
        # is importing it on another thread.
        with contextlib.suppress(ImportError):
            importlib.import_module("httpx")
        with network.http_client(endpoint) as http:
            provider_for(endpoint).connect(endpoint, Credential(PLACEHOLDER_KEY), http)
