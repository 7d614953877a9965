"""Passing on a request that an own agent wrote, with none of our defaults or adaptations."""

import contextlib
import functools
import json
import re
from dataclasses import replace

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import ApiProtocol, Endpoint
from pytest_taubench.llm.asking.chat_model import (
    ChatModel,
    ModelError,
    limit_too_high,
    rejected_param,
)
from pytest_taubench.llm.asking.negotiation import LIMIT_PARAMS, ONLY_WITH_TOOLS, SMALLEST
from pytest_taubench.llm.dialects import DIALECTS
from pytest_taubench.llm.dialects.anthropic_messages import thinking_budget
from pytest_taubench.llm.dialects.replies import parse_reply
from pytest_taubench.llm.exchange import HttpRequest, HttpResponse, Reply, without_nones
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.servers import Adaptations

_STREAM_OPTIONS = "stream_options"
_COUNTS = re.compile(r'"usage"\s*:\s*\{')
_EVENT = re.compile(r"data:\s*(\{.*)\s*")


def relay(
    model: ChatModel, protocol: ApiProtocol, given: HttpRequest, meter: Meter, *, is_first: bool
) -> Reply:
    """Send an agent's request, and return the reply with its `response`, or raise ModelError."""
    endpoint = model.endpoint
    params = _params_left_open(endpoint, given.body) if protocol == endpoint.protocol else {}

    def ask(changes: Json) -> Reply:
        body = given.body | params | changes | {"model": endpoint.id}
        request = replace(given, body=body)
        if protocol == "openai-chat" and _streams_without_usage(body):
            return _send_asking_for_usage(model, request, meter)
        return _send(model, protocol, request, meter)

    try:
        return ask({})
    except ModelError as error:
        blamed = _blamed(error, endpoint, protocol, params)
        limit = next((name for name in LIMIT_PARAMS if name in params), None)
        if limit and is_first and not blamed:
            least = thinking_budget(given.body | params) + SMALLEST
            blamed = limit_too_high(endpoint, error, limit, lambda: ask({limit: least}))
        raise blamed or error from None


def _params_left_open(endpoint: Endpoint, body: Json) -> Json:
    """Pick those of the model's params that the agent's request says nothing about."""
    settled = {*body, "stream", _STREAM_OPTIONS}  # it could not read a stream that it did not want
    if settled.intersection(LIMIT_PARAMS):
        settled.update(LIMIT_PARAMS)
    if not body.get("tools"):
        settled.update(ONLY_WITH_TOOLS)
    params = without_nones(endpoint.params)
    return {name: value for name, value in params.items() if name not in settled}


def _send(model: ChatModel, protocol: ApiProtocol, request: HttpRequest, meter: Meter) -> Reply:
    return model.send(request, functools.partial(parse_reply, DIALECTS[protocol]), meter)


def _streams_without_usage(body: Json) -> bool:
    options = body.get(_STREAM_OPTIONS) or {}
    return (
        bool(body.get("stream")) and isinstance(options, dict) and not options.get("include_usage")
    )


def _send_asking_for_usage(model: ChatModel, request: HttpRequest, meter: Meter) -> Reply:
    """Ask a chat stream for its token counts, and spare the agent the event that has them."""
    if _STREAM_OPTIONS not in model.traits.adaptations.dropped:
        options = (request.body.get(_STREAM_OPTIONS) or {}) | {"include_usage": True}
        asking = replace(request, body=request.body | {_STREAM_OPTIONS: options})
        try:
            reply = _send(model, "openai-chat", asking, meter)
        except ModelError as error:
            names = (_STREAM_OPTIONS, "include_usage")
            if error.kind != "bad_request" or not error.last_error.named(names):
                raise
        else:
            reply.response = reply.response and _without_usage_event(reply.response)
            return reply
    reply = _send(model, "openai-chat", request, meter)
    model.adopt(Adaptations(dropped=[_STREAM_OPTIONS]), meter)
    return reply


def _without_usage_event(response: HttpResponse) -> HttpResponse:
    """Remove the last event that has counts, unless it also has a choice, as on some servers."""
    text = response.text
    if not (counts := list(_COUNTS.finditer(text))):
        return response
    event = _EVENT.match(text, text.rfind("\n", 0, counts[-1].start()) + 1)
    with contextlib.suppress(ValueError):  # the last line of an event that has several
        if event and not json.loads(event[1]).get("choices"):
            return replace(response, text=text[: event.start()] + text[event.end() :])
    return response


def _blamed(
    error: ModelError, endpoint: Endpoint, protocol: ApiProtocol, params: Json
) -> ModelError | None:
    cause = error.last_error
    if error.kind == "bad_request" and (name := cause.named(params)):
        return rejected_param(endpoint, cause, name)
    if protocol != endpoint.protocol and cause.status in (404, 405):
        fix = f"Your agent asked it in {protocol}. Have it speak {endpoint.protocol}."
        return ModelError(endpoint, cause, "bad_parameter", fix)
    return None
