"""Where our model layer takes litellm's place, and our environments the registry's."""

import functools
import json
import sys
import weakref
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine import calculator, environments, stored_outputs
from pytest_taubench.engine.context import TrialContext, current_trial, replace
from pytest_taubench.llm.exchange import Defaults, Reply, Request
from pytest_taubench.llm.trial_errors import TrialError

MODEL_PREFIX = "taubench/"
_SAMPLING = ("temperature", "seed")
_schemas: "weakref.WeakKeyDictionary[type, dict[tuple[Any, ...], Json]]" = (
    weakref.WeakKeyDictionary()
)


@functools.cache
def install() -> None:
    for name in ("tau2.agent.llm_agent", "tau2.user.user_simulator"):
        replace(sys.modules[name], "generate", generate)
    replace(sys.modules["tau2.evaluator.evaluator_nl_assertions"], "generate", _judge)
    evaluator = vars(sys.modules["tau2.evaluator.evaluator"])
    evaluator["registry"] = _GradingRegistry(evaluator["registry"])
    environment = sys.modules["tau2.environment.environment"].Environment
    replace(environment, "set_state", stored_outputs.set_state)
    calculator.install()


class _GradingRegistry:
    def __init__(self, registry: Any) -> None:
        self._registry = registry

    def get_env_constructor(self, domain: str) -> Any:
        if trial := current_trial.get():
            return functools.partial(environments.for_grading, trial)
        return self._registry.get_env_constructor(domain)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._registry, name)


def generate(
    trial: TrialContext,
    original: Any,
    model: str,
    messages: list[Any],
    tools: list[Any] | None = None,
    tool_choice: str | None = None,
    **keywords: Any,
) -> Any:
    if not model.startswith(MODEL_PREFIX):  # a user's own agent, on a model of its own
        return original(model, messages, tools=tools, tool_choice=tool_choice, **keywords)
    role = model.removeprefix(MODEL_PREFIX)
    if role == "agent" and (unsent := keywords.keys() - {*_SAMPLING, "call_name", "num_retries"}):
        fix = f"Move {', '.join(sorted(unsent))} to the params of --taubench-model."
        raise TrialError(role, "bad_parameter", f"llm_args do not reach context.tau2_llm. {fix}")
    trial.lent_model |= role == "agent"
    defaults = Defaults(
        temperature=keywords.get("temperature"),
        seed=keywords.get("seed"),
        tool_choice=(tool_choice or "auto") if tools else None,
        cache=role != "judge",
    )
    request = Request(
        [chat_message(message) for message in messages],
        [tool_schema(tool) for tool in tools or ()],
        defaults,
    )
    return tau2_message(trial, trial.responders[role](request))


def _judge(
    trial: TrialContext, original: Any, model: str, messages: list[Any], **keywords: Any
) -> Any:
    return generate(trial, original, f"{MODEL_PREFIX}judge", messages, **keywords)


def chat_message(message: Any) -> Json:
    converted = {"role": message.role, "content": message.content}
    if message.role == "tool":
        converted["tool_call_id"] = message.id
    elif calls := getattr(message, "tool_calls", None):
        converted["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in calls
        ]
    return converted


def tool_schema(tool: Any) -> Json:
    """Building a schema takes a millisecond, and tau2 builds each one for every request."""
    by_wording = _schemas.setdefault(tool.params, {})
    wording = (type(tool), tool.name, tool.short_desc, tool.long_desc)  # an agent may reword it
    if wording not in by_wording:
        by_wording[wording] = tool.openai_schema
    return by_wording[wording]


def tau2_message(trial: TrialContext, reply: Reply) -> Any:
    from tau2.data_model.message import AssistantMessage, ToolCall

    calls = [ToolCall(id=c.id, name=c.name, arguments=c.arguments()) for c in reply.calls]
    tokens = reply.tokens
    # tau2 deep-copies its messages, so the raw reply joins them only when they are saved.
    trial.replies.append(reply.raw)
    return AssistantMessage(
        role="assistant",
        content=reply.text,
        tool_calls=calls or None,
        cost=reply.cost,
        usage=tokens and {"completion_tokens": tokens.output, "prompt_tokens": tokens.input},
        raw_data={"taubench_reply": len(trial.replies) - 1},
        generation_time_seconds=reply.seconds,
    )
