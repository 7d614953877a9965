"""OpenAI's API, and any server that speaks it."""

from dataclasses import dataclass

import openai

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base


@dataclass(frozen=True)
class OpenAIProvider:
    endpoint: Endpoint

    api_error = openai.APIError
    status_error = openai.APIStatusError

    def connect(self) -> base.Connection:
        client = openai.OpenAI(
            api_key=self.endpoint.key or base.PLACEHOLDER_KEY,
            base_url=self.endpoint.base_url,
            default_query=self.endpoint.query,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(**base.http_options(self.endpoint)),
        )
        from_environment = [
            "OpenAI-Organization",  # OPENAI_ORG_ID
            "OpenAI-Project",  # OPENAI_PROJECT_ID
            *base.custom_header_names("OPENAI_CUSTOM_HEADERS"),
        ]
        headers = base.own_headers_only(self.endpoint, from_environment, openai.omit)
        return base.Connection(client, headers)
