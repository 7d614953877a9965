"""Anthropic's API, and any server that speaks it."""

from dataclasses import dataclass

import anthropic

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base


@dataclass(frozen=True)
class AnthropicProvider:
    endpoint: Endpoint

    api_error = anthropic.APIError
    status_error = anthropic.APIStatusError

    def connect(self) -> base.Connection:
        client = anthropic.Anthropic(
            api_key=self.endpoint.key or base.PLACEHOLDER_KEY,
            base_url=self.endpoint.base_url,
            default_query=self.endpoint.query,
            max_retries=0,
            http_client=anthropic.DefaultHttpxClient(**base.http_options(self.endpoint)),
        )
        from_environment = base.custom_header_names("ANTHROPIC_CUSTOM_HEADERS")
        headers = base.own_headers_only(self.endpoint, from_environment, anthropic.omit)
        return base.Connection(client, headers)
