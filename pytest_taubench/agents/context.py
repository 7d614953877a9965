"""What a user's own agent is given."""

import copy
import json
import os
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.agents.thread import AgentThread
from pytest_taubench.engine import generate
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.llm.exchange import Call, Defaults, Request


class AgentContext:
    """What `pytest_taubench_agent` gets, for one conversation."""

    def __init__(
        self, trial: TrialContext, thread: AgentThread, tools: list[Any], policy: str, seed: int
    ) -> None:
        self.task = trial.task
        self.policy = policy
        self.seed = seed
        self.solo = trial.settings.solo_mode
        self.tools: list[Json] = copy.deepcopy([generate.tool_schema(trial, t) for t in tools])
        self.tau2_tools = list(tools)
        self.tau2_llm = generate.llm_name("agent")
        self._trial, self._thread = trial, thread

    def call(self, name: str, arguments: Json | str | None = None) -> str:
        """Run one of `tools` in the task's environment, and return its output."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        return self._thread.call_tool(Call(f"call{os.urandom(8).hex()}", name, text))

    def chat(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Ask the configured model, with our retries and usage. All in chat-completions form."""
        defaults = Defaults(
            temperature=0.0, seed=self.seed, tool_choice="auto" if tools else None, cache=True
        )
        self._trial.lent_model = True
        reply = self._trial.responders["agent"](Request(messages, tools or [], defaults))
        return generate.chat_message(generate.tau2_message(self._trial, reply))
