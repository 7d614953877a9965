"""In the place of tau2's `generate`: from its messages to a role's responder, and back."""

from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.shortcuts import caches
from pytest_taubench.llm.exchange import Defaults, Reply, Request, chat_call
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.roles import ModelRole

_PREFIX = "taubench/"
_ROLES: tuple[ModelRole, ...] = ("agent", "user", "judge")
_USABLE_ARGUMENTS = {"temperature", "seed", "call_name", "num_retries"}
_REPLY_INDEX = "taubench_reply"


def llm_name(role: ModelRole) -> str:
    """Return the name to give a tau2 participant as its `llm`, so that this role answers it."""
    return _PREFIX + role


def for_participant(
    trial: TrialContext,
    original: Any,
    model: str,
    messages: list[Any],
    tools: list[Any] | None = None,
    tool_choice: str | None = None,
    **keywords: Any,
) -> Any:
    role = next((each for each in _ROLES if llm_name(each) == model), None)
    if role is None:  # a user's own agent, on a model of its own
        return original(model, messages, tools=tools, tool_choice=tool_choice, **keywords)
    if role == "agent":
        if unsent := keywords.keys() - _USABLE_ARGUMENTS:
            fix = f"Move {', '.join(sorted(unsent))} to the params of --taubench-model."
            message = f"llm_args do not reach context.tau2_llm. {fix}"
            raise TrialError(role, "bad_parameter", message)
        trial.saw_agents_usage = True
    defaults = Defaults(
        temperature=keywords.get("temperature"),
        seed=keywords.get("seed"),
        tool_choice=(tool_choice or "auto") if tools else None,
        cache=role != "judge",
    )
    request = Request(
        [chat_message(message) for message in messages],
        [tool_schema(trial, tool) for tool in tools or ()],
        defaults,
    )
    return tau2_message(trial, trial.responders[role](request))


def for_judge(
    trial: TrialContext, original: Any, model: str, messages: list[Any], **keywords: Any
) -> Any:
    return for_participant(trial, original, llm_name("judge"), messages, **keywords)


def chat_message(message: Any) -> Json:
    """Convert a message of tau2's, as an object or as JSON, to the form of chat completions."""
    given = _fields(message)
    converted = {"role": given["role"], "content": given.get("content")}
    if given["role"] == "tool":
        converted["tool_call_id"] = given["id"]
    elif calls := given.get("tool_calls"):
        converted["tool_calls"] = [
            chat_call(call.get("id", ""), call["name"], call["arguments"])
            for call in map(_fields, calls)
        ]
    return converted


def _fields(value: Any) -> Json:
    return value if isinstance(value, dict) else vars(value)


def tool_schema(trial: TrialContext, tool: Any) -> Json:
    schema: Json = caches.tool_schema(tool) if trial.uses("tool_cache") else tool.openai_schema
    return schema


def tau2_message(trial: TrialContext, reply: Reply) -> Any:
    from tau2.data_model.message import AssistantMessage, ToolCall

    calls = [ToolCall(id=c.id, name=c.name, arguments=c.arguments()) for c in reply.calls]
    usage = None
    if reply.tokens:
        usage = {"completion_tokens": reply.tokens.output, "prompt_tokens": reply.tokens.input}
    # tau2 deep-copies its messages, so the raw reply joins them only when they are saved.
    trial.raw_replies.append(reply.raw)
    return AssistantMessage(
        role="assistant",
        content=reply.text,
        tool_calls=calls or None,
        cost=reply.cost,
        usage=usage,
        raw_data={_REPLY_INDEX: len(trial.raw_replies) - 1},
        generation_time_seconds=reply.seconds,
    )


def restore_raw_replies(trial: TrialContext, messages: list[Json]) -> None:
    for message in messages:
        if _REPLY_INDEX in (message.get("raw_data") or ()):
            message["raw_data"] = trial.raw_replies[message["raw_data"][_REPLY_INDEX]]
