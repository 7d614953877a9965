"""The wire formats: a module for each `api_protocol`."""

from pytest_taubench.config.endpoint import ApiProtocol
from pytest_taubench.llm.dialects import anthropic_messages, openai_chat, openai_responses
from pytest_taubench.llm.exchange import Dialect

DIALECTS: dict[ApiProtocol, Dialect] = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
}
