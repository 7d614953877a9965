"""Asking a loopback server through the model layer alone, without pytest's session or tau2."""

import contextlib
import os
from dataclasses import replace

import pytest

from pytest_taubench.llm.asking.chat_model import ChatModel, ModelError
from pytest_taubench.llm.asking.preflight import Probe, check
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.network import located
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from tests.support.settings import resolve


def endpoint_at(server, protocol, **fields):
    url = server.root if protocol == "anthropic" else server.url
    config = {"model": {"id": "any", "base_url": url, "api_protocol": protocol, **fields}}
    return located(resolve(config, os.environ), ["agent"]).endpoints["agent"]


def model_at(server, protocol, retry_seconds=0, key_hook=None, **fields):
    endpoint = replace(endpoint_at(server, protocol, **fields), has_key_hook=bool(key_hook))
    servers = Servers([endpoint], retry_seconds, key_hook)
    return ChatModel(endpoint, RetryPolicy(retry_seconds), servers)


def request_of(text):
    return Request([{"role": "user", "content": text}])


def ask(server, protocol, request="Reply with OK.", meter=None, **fields):
    request = request_of(request) if isinstance(request, str) else request
    with contextlib.closing(model_at(server, protocol, **fields)) as model:
        return model.complete(request, meter or Meter())


def failure(server, protocol, *request, **fields):
    with pytest.raises(ModelError) as raised:
        ask(server, protocol, *request, **fields)
    return raised.value


def preflight(server, protocol, **fields):
    """Checks the agent's model as a run does, and returns what was learnt."""
    endpoint = endpoint_at(server, protocol, **fields)
    servers = Servers([endpoint], retry_seconds=0)
    assert check(Probe(endpoint, gets_tools=True, greets=True), servers, Meter())
    return servers.traits("agent").adaptations
