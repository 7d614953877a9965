"""A trial as the spans of one trace, named by OpenTelemetry's conventions for generative AI."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json
from pytest_taubench.exports.chats import prompt_of
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import owner_of, role_name
from pytest_taubench.schema.run_config import ModelConfig
from pytest_taubench.schema.usage import LoggedRequest, total_cost, total_tokens
from pytest_taubench.store.run import Run

_CLOUDS = {"azure": "azure.ai.openai", "bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
_SPEAKERS = {"agent": "agent", "user": "customer"}  # by role


@dataclass
class Span:
    name: str
    start: float  # in seconds since 1970
    end: float
    attributes: Json  # of which those that are None are left out
    is_a_request: bool = False
    error: str | None = None
    events: dict[str, Json] = field(default_factory=dict)  # at its end, by name


def spans_of(run: Run, record: TrialRecord) -> list[Span]:
    """Return the trial's span, and then its children."""
    conversation = run.conversation(record.key) or Conversation("", {})
    clock = _Clock(run.manifest.created)
    turns = conversation.turns
    children = [*_requests(run, conversation, clock), *_tool_calls(turns, clock)]
    children.sort(key=lambda span: span.end)
    stamps = [clock.read(turn.timestamp) for turn in turns if turn.timestamp]
    start = min([*stamps, *(span.start for span in children)], default=clock.read(None))
    end = max([*stamps, *(span.end for span in children)], default=start + record.seconds)
    root = Span(f"invoke_agent {record.name}", start, end, _of_trial(run, record))
    if said := [turn for turn in turns if not (turn.result_of or turn.calls)]:
        root.attributes["gen_ai.input.messages"] = as_json([_message(t, "agent") for t in said])
    if record.status == "error" and record.fault:
        root.error, root.attributes["error.type"] = record.fault.message, record.fault.kind
    if record.reward is not None:
        root.events["gen_ai.evaluation.result"] = {
            "gen_ai.evaluation.name": "reward",
            "gen_ai.evaluation.score.value": float(record.reward),
            "gen_ai.evaluation.score.label": record.status,
            "gen_ai.evaluation.explanation": record.origin.reason
            if record.origin
            else record.cause,
        }
    for span in (root, *children):
        span.attributes["gen_ai.conversation.id"] = record.name
    return [root, *children]


class _Clock:
    """Reads tau2's times, which have no zone, in the zone where the run began."""

    def __init__(self, created: str) -> None:
        self._began = datetime.datetime.now().astimezone()
        with contextlib.suppress(ValueError):
            began = datetime.datetime.fromisoformat(created)
            self._began = began if began.tzinfo else began.astimezone()

    def read(self, stamp: str | None) -> float:
        moment = self._began
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.fromisoformat(stamp or "")
        return max(0.0, moment.replace(tzinfo=moment.tzinfo or self._began.tzinfo).timestamp())


def _of_trial(run: Run, record: TrialRecord) -> Json:
    model = run.manifest.config.model
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.manifest.tau2_names.agent,
        "gen_ai.provider.name": _provider(model),
        "gen_ai.request.model": run.model,
        "taubench.test": record.name,
        "taubench.domain": record.domain,
        "taubench.task_id": record.task_id,
        "taubench.trial": record.trial,
        "taubench.status": record.status,
        "taubench.reward": record.reward,
        "taubench.termination_reason": record.termination_reason,
        "taubench.cause": record.cause,
        "taubench.tokens": total_tokens(record.usage),
        "taubench.cost": total_cost(record.usage),
    }
    if origin := record.origin:
        for key in ("turn", "party", "kind", "reason"):
            attributes[f"taubench.origin.{key}"] = getattr(origin, key)
    for role, used in record.usage.items():
        for key in () if used.is_unseen else ("requests", "input_tokens", "output_tokens", "cost"):
            attributes[f"taubench.usage.{role}.{key}"] = getattr(used, key)
    if prompt := prompt_of(record, run.prompt_texts(record.prompts)):
        tools = [{"type": "function", **tool["function"]} for tool in prompt.tools]
        attributes["gen_ai.system_instructions"] = as_json([_text(prompt.system)])
        attributes["gen_ai.tool.definitions"] = as_json(tools)
    return attributes


def _requests(run: Run, conversation: Conversation, clock: _Clock) -> list[Span]:
    logged = conversation.annotation.requests
    known = {owner_of(each["role"]) for each in logged}
    logged = logged + [e for e in conversation.requests_noted_by_tau2() if e["role"] not in known]
    spans = [_request(each, run.manifest.config.models.get(each["role"]), clock) for each in logged]
    for role, party in _SPEAKERS.items():
        own = [span for span, each in zip(spans, logged, strict=True) if each["role"] == role]
        _add_messages(sorted(own, key=lambda span: span.end), conversation.turns, party, clock)
    return spans


def _request(logged: LoggedRequest, model: ModelConfig | None, clock: _Clock) -> Span:
    operation = "embeddings" if "embedder" in logged else "chat"
    model_id = logged.get("embedder") or (model and model.id)
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _provider(model),
        "gen_ai.request.model": model_id,
        "server.address": model and urlsplit(model.base_url or "").hostname,
        "gen_ai.usage.input_tokens": logged.get("input_tokens"),
        "gen_ai.usage.output_tokens": logged.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": logged.get("cached_tokens"),
        "taubench.role": role_name(logged["role"]),
        "taubench.cost": logged.get("cost"),
        "taubench.reused": logged.get("reused"),
    }
    name, end = f"{operation} {model_id}" if model_id else operation, clock.read(logged["ended"])
    return Span(name, max(0.0, end - logged["seconds"]), end, attributes, is_a_request=True)


def _add_messages(requests: list[Span], turns: list[Turn], party: str, clock: _Clock) -> None:
    """Give each of a party's turns to its latest request, with what it had heard since its last.

    The whole history in every span would grow by the square of a conversation's length.
    """
    heard: list[Json] = []
    for turn in turns:
        if turn.party != party or turn.result_of:
            if turn.party == party or not (turn.calls or turn.result_of):
                heard.append(_message(turn, party))
            continue
        earlier = [span for span in requests if span.end <= clock.read(turn.timestamp)]
        if earlier and turn.timestamp:
            ending = "length" if turn.truncated else "tool_call" if turn.calls else "stop"
            said = _message(turn, party) | {"finish_reason": ending}
            earlier[-1].attributes |= {
                "gen_ai.input.messages": as_json(heard),
                "gen_ai.output.messages": as_json([said]),
                "taubench.turn": turn.number,
            }
            requests, heard = requests[len(earlier) :], []


def _tool_calls(turns: list[Turn], clock: _Clock) -> Iterator[Span]:
    for asking in (turn for turn in turns if turn.calls):
        start = clock.read(asking.timestamp)
        for number, call in enumerate(asking.calls, asking.number + 1):
            result = turns[number] if number < len(turns) and turns[number].result_of else None
            end = max(start, clock.read(result.timestamp)) if result else start
            error = result.text or "error" if result and result.error else None
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": _call_id(number),
                "gen_ai.tool.call.arguments": as_json(call.arguments),
                "gen_ai.tool.call.result": result and result.text,
                "error.type": error and "tool_error",
                "taubench.party": asking.party,
                "taubench.turn": asking.number,
            }
            yield Span(f"execute_tool {call.name}", start, end, attributes, error=error)
            start = end


def _message(turn: Turn, party: str) -> Json:
    """Write a turn as the model of this party has it."""
    if turn.result_of:
        part = {"type": "tool_call_response", "id": _call_id(turn.number), "response": turn.text}
        return {"role": "tool", "parts": [part]}
    calls = [
        {"type": "tool_call", "id": _call_id(number), **vars(call)}
        for number, call in enumerate(turn.calls, turn.number + 1)
    ]
    parts = [_text(turn.text), *calls] if turn.text else calls
    return {"role": "assistant" if turn.party == party else "user", "parts": parts}


def _call_id(turn_of_its_result: int) -> str:
    return f"call_{turn_of_its_result}"


def _text(text: str) -> Json:
    return {"type": "text", "content": text}


def _provider(model: ModelConfig | None) -> str | None:
    """Name whose API it speaks, as the conventions ask, whoever runs the server."""
    if model is None or model.api_protocol is None:
        return None
    vendor = "anthropic" if model.api_protocol == "anthropic" else "openai"
    return _CLOUDS.get(model.provider or "", vendor)
