"""A user's callable, or tau2 agent, in the place of the model under test."""

import contextlib
import inspect
import json
import re
import sys
from collections.abc import Callable
from typing import Any

from pytest_taubench._util.errors import describe_exception, first_of
from pytest_taubench.agents.adapter import STOP, Adapter
from pytest_taubench.agents.conversation import LiveConversation, LiveConversations
from pytest_taubench.agents.inbox import Event, ToolRequest
from pytest_taubench.agents.python.context import AgentContext
from pytest_taubench.agents.python.event_loop import SharedLoop
from pytest_taubench.agents.python.thread import AgentThread
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing.roles import BadAgentReply, bind_models
from pytest_taubench.llm.exchange import RawCall, Reply
from pytest_taubench.llm.trial_errors import Cancelled, TrialError
from pytest_taubench.schema.roles import ModelRole

AgentFactory = Callable[[AgentContext], Any]

_FIXES = {
    "different (event )?loop|Event loop is closed": (
        "An async client is tied to one event loop. Make the agent async, so that all "
        "conversations share one, or create the client in pytest_taubench_agent."
    ),
    "that same thread": (
        "Async code runs on another thread than plain code. Make the hook and the agent both "
        "async, or both plain."
    ),
}


class PythonAgent:
    def __init__(self, factory: AgentFactory, host: str, warn: Callable[[str], None]) -> None:
        self._factory = factory
        self._conversations = LiveConversations(host)
        self._loop = SharedLoop(warn)

    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return bind_models(trial, calls_only=False)

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        conversation = self._conversations.open(trial, tools)
        thread = AgentThread(trial.meter, self._loop, conversation.inbox.report)
        conversation.cleanup.callback(thread.close)
        context = AgentContext(conversation, thread, tools, policy, seed)
        thread.start(lambda: self._factory(context))
        agent = _value_returned(conversation)
        if hasattr(agent, "generate_next_message"):
            conversation.has_taken_tools = True  # its calls are messages
            return _Tau2AgentAdapter(conversation, thread, agent)
        if callable(agent):
            return _FunctionAdapter(conversation, thread, agent)
        raise TrialError(
            "agent",
            "bad_parameter",
            "pytest_taubench_agent must return a function from the customer's text to the "
            f"reply, or a tau2 agent, not {type(agent).__name__}.",
        )

    def close(self) -> None:
        self._conversations.close()
        self._loop.close()


class _PythonAdapter(Adapter):
    def __init__(self, conversation: LiveConversation, thread: AgentThread, agent: Any) -> None:
        super().__init__(conversation)
        self._thread, self._agent = thread, agent

    def _require_history_read(self) -> None:
        if self._conversation.history.is_unread:
            problem = (
                "this task begins in the middle of a conversation, and the agent replied without "
                "reading it. Give it context.history before the customer's text."
            )
            raise TrialError("agent", "history_unread", problem)


class _FunctionAdapter(_PythonAdapter):
    """The adapter of a function from the customer's text to the reply."""

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        self._trial.asked_own_agent = True
        if not self._answers_pending(message):
            text = self._text_of(message)
            self._thread.start(lambda: self._agent(text))
        event = _next_event(self._conversation)
        # A rewind begins again at once, so that little is spent in vain.
        if self._trial.restored or not isinstance(event, ToolRequest):
            self._require_history_read()
        if isinstance(event, ToolRequest):
            return self._calling(event), state
        reply = event.result()
        if not isinstance(reply, str | None):
            problem = f"the agent must return its reply as text, not {type(reply).__name__}."
            fix = " Await it." if inspect.isawaitable(reply) else ""
            raise TrialError("agent", "bad_parameter", problem + fix)
        if reply is None and not self._solo:
            self._trial.meter.note(
                "empty_reply", "your agent's function returned None, which is an empty reply"
            )
        return self._stopping() if self._solo else self._saying(reply), state


class _Tau2AgentAdapter(_PythonAdapter):
    """The adapter of an agent with tau2's interface, whose replies are checked as a model's are."""

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        self._trial.asked_own_agent = True
        reply, state = self._pass_on("generate_next_message", message, state)
        checked = self._checked(reply)
        if checked.tool_calls:
            self._model.agent_called()
        else:
            self._conversation.agent_replied()
        return checked, state

    def get_init_state(self, message_history: list[Any] | None = None) -> Any:
        if self._trial.restored and not hasattr(self._agent, "get_init_state"):
            self._require_history_read()
        return self._pass_on("get_init_state", message_history=message_history)

    def set_seed(self, seed: int) -> None:
        self._pass_on("set_seed", seed)

    def stop(self, message: Any = None, state: Any = None) -> None:
        # tau2 also calls this while another role's fault passes, which must keep the blame.
        ignored = (TrialError,) if sys.exception() else ()
        with contextlib.suppress(*ignored):
            self._pass_on("stop", message, state)

    def is_stop(self, message: Any) -> bool:
        if self._solo and STOP in (message.content or ""):
            return True
        return bool(self._pass_on("is_stop", message))

    def _pass_on(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if not hasattr(self._agent, method):
            return None
        self._thread.start(lambda: getattr(self._agent, method)(*arguments, **keywords))
        return _value_returned(self._conversation)

    def _checked(self, message: Any) -> Any:
        made = message.tool_calls or []
        calls = [RawCall(call.id, call.name, json.dumps(call.arguments)) for call in made]
        if self._solo and any(call.name == "done" for call in calls):
            return self._message(Reply(STOP))
        checked = self._message(Reply(message.content, calls, cost=message.cost))
        if self._solo and not calls and not self.is_stop(checked):
            raise BadAgentReply("text_in_solo_mode", "text in solo mode", Reply(message.content))
        return checked.model_copy(update={"usage": message.usage, "raw_data": message.raw_data})


def _next_event(conversation: LiveConversation) -> Event:
    """Wait for the agent's next call or result. If it raises, raise the error to blame."""
    event = conversation.inbox.wait()
    if isinstance(event, ToolRequest) or (error := event.exception()) is None:
        return event
    ours = _ours_within(error)
    if isinstance(ours, Cancelled) and not conversation.trial.meter.cancelled.is_set():
        problem = "the agent used the context of a conversation that is over. Use each one's own."
        raise TrialError("agent", "bad_parameter", problem)
    if ours:
        raise ours
    # It may be the agent's own endpoint that failed, so nothing valid was measured.
    problem = describe_exception(first_of(error))
    fixes = [fix for words, fix in _FIXES.items() if re.search(words, problem)]
    raised = TrialError("agent", "exception", "\n".join([problem, *fixes]))
    raise conversation.model.blame.cause_of(raised)


def _value_returned(conversation: LiveConversation) -> Any:
    """Wait for the result of a job that may call no tool."""
    event = _next_event(conversation)
    if isinstance(event, ToolRequest):
        problem = (
            f"the agent called {event.call.name} before it had a message to answer. A call is a "
            "turn of the conversation, so it works only while replying."
        )
        raise TrialError("agent", "bad_parameter", problem)
    return event.result()


def _ours_within(error: BaseException) -> TrialError | Cancelled | None:
    """Find an error of ours, which keeps its blame even from inside a task group."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_ours_within, error.exceptions)), None)
    return error if isinstance(error, TrialError | Cancelled) else None
