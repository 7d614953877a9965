"""A user's own agent in the place of the model under test.

An agent with its own loop calls tools itself, while tau2's orchestrator wants to be handed each
call. So the agent runs on a thread of its own, and a tool call blocks until tau2 has run it.
"""

import asyncio
import contextlib
import contextvars
import copy
import inspect
import json
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

from pytest_taubench._util.documents import Json, to_json_safe
from pytest_taubench._util.errors import describe_exception
from pytest_taubench.engine import patches
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.roles import BadAgentReply, check_agent_reply
from pytest_taubench.llm.exchange import Call, Defaults, Reply, Request
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

AgentFactory = Callable[["AgentContext"], Any]


class AgentContext:
    """What `pytest_taubench_agent` gets, for one conversation."""

    def __init__(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> None:
        self.task = trial.task
        self.policy = policy
        self.seed = seed
        self.solo = trial.settings.solo_mode
        self.tools: list[Json] = copy.deepcopy([patches.tool_schema(tool) for tool in tools])
        self.tau2_tools = list(tools)
        self.tau2_llm = f"{patches.MODEL_PREFIX}agent"
        self._trial = trial
        self._events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._one_call_at_a_time = threading.Lock()

    def call(self, name: str, arguments: Json | str | None = None) -> str:
        """Run one of `tools` in the task's environment, and return its output."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        with self._one_call_at_a_time:
            self._events.put(("call", Call(f"call{os.urandom(8).hex()}", name, text)))
            if (result := self._results.get()) is None:
                self._results.put(None)
                raise Cancelled
        return result

    def chat(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Ask the configured model, with our retries and usage. All in chat-completions form."""
        defaults = Defaults(0.0, self.seed, tool_choice="auto" if tools else None, cache=True)
        self._trial.lent_model = True
        reply = self._trial.responders["agent"](Request(messages, tools or [], defaults))
        return patches.chat_message(patches.tau2_message(self._trial, reply))


class OwnAgent:
    """The methods that tau2's orchestrator calls, for either kind of user's agent."""

    def __init__(self, factory: AgentFactory, context: AgentContext) -> None:
        self._context, self._trial = context, context._trial
        self._jobs: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._awaits_result = False
        self._trial.cleanup.callback(context._results.put, None)
        self._trial.cleanup.callback(self._jobs.put, None)
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._serve,), daemon=True).start()
        self._agent = self._result_of(lambda: factory(context))
        self._speaks_tau2 = hasattr(self._agent, "generate_next_message")
        if not (self._speaks_tau2 or callable(self._agent)):
            raise TrialError(
                "agent",
                "bad_parameter",
                "pytest_taubench_agent must return a function from the customer's text to the "
                f"reply, or a tau2 agent, not {type(self._agent).__name__}.",
            )

    def get_init_state(self, message_history: list[Any] | None = None) -> Any:
        return self._optional("get_init_state", message_history=message_history)

    def set_seed(self, seed: int) -> None:
        self._optional("set_seed", seed)

    def stop(self, message: Any = None, state: Any = None) -> None:
        # tau2 also calls this while another role's fault passes, which must keep the blame.
        with contextlib.suppress(TrialError) if sys.exception() else contextlib.nullcontext():
            self._optional("stop", message, state)

    def is_stop(self, message: Any) -> bool:
        if self._context.solo and "###STOP###" in (message.content or ""):
            return True
        return bool(self._optional("is_stop", message))

    def generate_next_message(self, message: Any, state: Any) -> tuple[Any, Any]:
        self._trial.asked_own_agent = True
        if self._speaks_tau2:
            reply, state = self._result_of(
                lambda: self._agent.generate_next_message(message, state)
            )
            return self._adopt(reply), state
        if self._awaits_result:
            self._context._results.put(message.content or "")
        else:
            text = self._trial.definition.get("ticket") if message is None else message.content
            self._jobs.put(lambda: self._agent(text))
        kind, value = self._next_event()
        self._awaits_result = kind == "call"
        if self._awaits_result:
            return self._message(Reply(calls=[value])), state
        if not isinstance(value, str | None):
            problem = f"the agent must return its reply as text, not {type(value).__name__}."
            raise TrialError("agent", "bad_parameter", problem)
        return self._message(Reply("###STOP###" if self._context.solo else value)), state

    def _message(self, reply: Reply) -> Any:
        reply.text = to_json_safe(reply.text)
        return patches.tau2_message(self._trial, check_agent_reply(reply, solo=False))

    def _adopt(self, message: Any) -> Any:
        made = message.tool_calls or []
        calls = [Call(call.id, call.name, json.dumps(call.arguments)) for call in made]
        if self._context.solo and any(call.name == "done" for call in calls):
            return self._message(Reply("###STOP###"))
        adopted = self._message(Reply(message.content, calls, cost=message.cost))
        if self._context.solo and not calls and not self.is_stop(adopted):
            raise BadAgentReply("text_in_solo_mode", "text in solo mode", Reply(message.content))
        return adopted.model_copy(update={"usage": message.usage, "raw_data": message.raw_data})

    def _optional(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        if self._speaks_tau2 and hasattr(self._agent, method):
            return self._result_of(lambda: getattr(self._agent, method)(*arguments, **keywords))
        return None

    def _result_of(self, job: Callable[[], Any]) -> Any:
        self._jobs.put(job)
        kind, value = self._next_event()
        if kind == "call":
            raise TrialError("agent", "bad_parameter", "context.call works only while replying.")
        return value

    def _next_event(self) -> tuple[str, Any]:
        while True:
            try:
                kind, value = self._context._events.get(
                    timeout=self._trial.meter.time_left("agent", 0.2)
                )
            except queue.Empty:
                continue
            if kind != "raised":
                return kind, value
            while isinstance(value, BaseExceptionGroup) and value.subgroup((TrialError, Cancelled)):
                value = value.subgroup((TrialError, Cancelled)).exceptions[0]  # type: ignore[union-attr]
            if isinstance(value, TrialError | Cancelled):
                raise value
            # It may be the agent's own endpoint that failed, so nothing valid was measured.
            raise TrialError("agent", "exception", describe_exception(value))

    def _serve(self) -> None:
        async def awaited(pending: Any) -> Any:
            return await pending

        runner = asyncio.Runner()  # one loop for the conversation, made only if it is needed
        while job := self._jobs.get():
            try:
                result = job()
                if inspect.isawaitable(result):
                    result = runner.run(awaited(result))
                self._context._events.put(("returned", result))
            except BaseException as error:
                self._context._events.put(("raised", error))
        runner.close()


def in_tau2s_eyes(agent: OwnAgent, *, solo: bool) -> Any:
    """In solo mode the orchestrator insists on its own agent class."""
    if solo:
        from tau2.agent.llm_agent import LLMSoloAgent

        agent.__class__ = type("OwnSoloAgent", (OwnAgent, LLMSoloAgent), {})
    return agent
