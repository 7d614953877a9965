"""An own agent's side of a conversation, with real servers, but without pytest's session or tau2."""

import os
from pathlib import Path

from pytest_taubench.agents.conversation import LiveConversations
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.llm.asking.chat_model import connect
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import located
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from pytest_taubench.reuse.log import ExchangeLog
from pytest_taubench.schema.domain import domain_named
from pytest_taubench.schema.task import TrialKey
from tests.support.settings import resolve

KEY = "sk-the-real-key-0123456789"


def models_of(settings, retry_seconds, key_hook=None):
    endpoints = list(located(settings, ["agent"]).endpoints.values())
    servers = Servers(endpoints, retry_seconds, key_hook)
    for endpoint in endpoints:
        servers.set_pricing(endpoint.role, pricing_of(endpoint))
    return connect(endpoints, RetryPolicy(retry_seconds), servers)


def trial_of(config, retry_seconds=0.2, key_hook=None):
    settings = resolve(config, os.environ)
    models = models_of(settings, retry_seconds, key_hook)
    log = ExchangeLog(domain_named("shop"), meter := Meter())
    return TrialContext(TrialKey("shop", "0"), {}, None, settings, Path(), models, meter, log)


def model_with_key(server, protocol="openai-chat", **fields):
    url = server.root if protocol == "anthropic" else server.url
    return {"id": "m", "base_url": url, "api_protocol": protocol, "api_key": KEY} | fields


def sdk_of(conversation, vendor="openai"):
    import anthropic
    import openai

    client = anthropic.Anthropic if vendor == "anthropic" else openai.OpenAI
    return client(base_url=conversation.base_url(vendor), api_key=conversation.api_key())


def conversation_of(shared: LiveConversations, config, **options):
    trial = trial_of(config, **options)
    conversation = shared.open(trial, [])
    for model in trial.models.values():
        conversation.cleanup.callback(model.close)
    return conversation
