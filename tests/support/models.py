"""Asking a loopback server through the model layer alone, without pytest's session or tau2."""

import contextlib
import os

from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from tests.support.settings import resolve


def model_at(server, protocol, retry_seconds=0, **fields):
    url = server.root if protocol == "anthropic" else server.url
    config = {"model": {"id": "any", "base_url": url, "api_protocol": protocol, **fields}}
    endpoint = resolve(config, os.environ).endpoints["agent"]
    return ChatModel(endpoint, RetryPolicy(retry_seconds), Servers([endpoint], retry_seconds))


def request_of(text):
    return Request([{"role": "user", "content": text}])


def ask(server, protocol, request="Reply with OK.", **fields):
    with contextlib.closing(model_at(server, protocol, **fields)) as model:
        return model.complete(request_of(request) if isinstance(request, str) else request, Meter())
