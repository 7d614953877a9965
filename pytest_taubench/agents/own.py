"""A user's own agent in the place of the model under test."""

import contextlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import to_json_safe
from pytest_taubench.agents.context import AgentContext
from pytest_taubench.agents.thread import AgentThread
from pytest_taubench.engine import generate, participants
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.roles import BadAgentReply, bind_models, check_agent_reply
from pytest_taubench.llm.exchange import Call, Reply
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.roles import ModelRole

AgentFactory = Callable[[AgentContext], Any]

_STOP = "###STOP###"


@dataclass(frozen=True)
class OwnAgent:
    factory: AgentFactory

    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return bind_models(trial, calls_only=False)

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        thread = AgentThread(trial.meter)
        trial.cleanup.callback(thread.close)
        context = AgentContext(trial, thread, tools, policy, seed)
        agent = thread.result_of(lambda: self.factory(context))
        adapter: _Adapter
        if hasattr(agent, "generate_next_message"):
            adapter = _Tau2AgentAdapter(trial, thread, agent)
        elif callable(agent):
            adapter = _FunctionAdapter(trial, thread, agent)
        else:
            raise TrialError(
                "agent",
                "bad_parameter",
                "pytest_taubench_agent must return a function from the customer's text to the "
                f"reply, or a tau2 agent, not {type(agent).__name__}.",
            )
        if trial.settings.solo_mode:
            participants.admit_to_solo_mode(adapter)
        return adapter


class _Adapter:
    """The methods that tau2's orchestrator calls, apart from `generate_next_message`."""

    def __init__(self, trial: TrialContext, thread: AgentThread, agent: Any) -> None:
        self._trial, self._thread, self._agent = trial, thread, agent
        self._solo = trial.settings.solo_mode

    def get_init_state(self, message_history: list[Any] | None = None) -> Any:
        return self._pass_on("get_init_state", message_history=message_history)

    def set_seed(self, seed: int) -> None:
        self._pass_on("set_seed", seed)

    def stop(self, message: Any = None, state: Any = None) -> None:
        # tau2 also calls this while another role's fault passes, which must keep the blame.
        ignored = (TrialError,) if sys.exception() else ()
        with contextlib.suppress(*ignored):
            self._pass_on("stop", message, state)

    def is_stop(self, message: Any) -> bool:
        if self._solo and _STOP in (message.content or ""):
            return True
        return bool(self._pass_on("is_stop", message))

    def _pass_on(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """To the user's agent, if it is of a kind that has such methods."""
        return None

    def _message(self, reply: Reply) -> Any:
        reply.text = to_json_safe(reply.text)
        return generate.tau2_message(self._trial, check_agent_reply(reply, calls_only=False))


class _FunctionAdapter(_Adapter):
    """For a function from the customer's text to the reply."""

    _awaits_tool_result = False

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        self._trial.asked_own_agent = True
        if self._awaits_tool_result:
            self._thread.give_tool_result(message.content or "")
        else:
            text = self._trial.definition.get("ticket") if message is None else message.content
            self._thread.start(lambda: self._agent(text))
        event = self._thread.wait()
        self._awaits_tool_result = isinstance(event, Call)
        if isinstance(event, Call):
            return self._message(Reply(calls=[event])), state
        if not isinstance(event.value, str | None):
            problem = f"the agent must return its reply as text, not {type(event.value).__name__}."
            raise TrialError("agent", "bad_parameter", problem)
        return self._message(Reply(_STOP if self._solo else event.value)), state


class _Tau2AgentAdapter(_Adapter):
    """For an agent with tau2's interface, whose replies are checked as a model's are."""

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        self._trial.asked_own_agent = True
        reply, state = self._pass_on("generate_next_message", message, state)
        return self._checked(reply), state

    def _pass_on(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if not hasattr(self._agent, method):
            return None
        return self._thread.result_of(lambda: getattr(self._agent, method)(*arguments, **keywords))

    def _checked(self, message: Any) -> Any:
        made = message.tool_calls or []
        calls = [Call(call.id, call.name, json.dumps(call.arguments)) for call in made]
        if self._solo and any(call.name == "done" for call in calls):
            return self._message(Reply(_STOP))
        checked = self._message(Reply(message.content, calls, cost=message.cost))
        if self._solo and not calls and not self.is_stop(checked):
            raise BadAgentReply("text_in_solo_mode", "text in solo mode", Reply(message.content))
        return checked.model_copy(update={"usage": message.usage, "raw_data": message.raw_data})
