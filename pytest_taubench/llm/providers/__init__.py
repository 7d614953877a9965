"""A module for each `provider`. A cloud's uses the official SDK's client, imported on use."""

import importlib
from typing import cast

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers.base import Provider


def provider_for(endpoint: Endpoint) -> Provider:
    return cast(Provider, importlib.import_module(f"{__name__}.{endpoint.provider or 'direct'}"))
