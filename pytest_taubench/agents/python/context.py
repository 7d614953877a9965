"""What a user's own agent is given."""

import asyncio
import copy
import functools
import json
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from pytest_taubench._util.documents import Json
from pytest_taubench._util.threads import in_thread
from pytest_taubench.agents.conversation import LiveConversation
from pytest_taubench.agents.inbox import ToolOutput, ToolRequest
from pytest_taubench.agents.python.own_tools import agents_backend
from pytest_taubench.agents.python.thread import AgentThread
from pytest_taubench.backends.interface import Backend
from pytest_taubench.engine.playing import generate
from pytest_taubench.llm.exchange import Defaults, Request, Tokens

Callback = TypeVar("Callback", bound=Callable[[], object])


class AgentContext:
    """What `pytest_taubench_agent` gets, for one conversation."""

    def __init__(
        self,
        conversation: LiveConversation,
        thread: AgentThread,
        tools: list[Any],
        policy: str,
        seed: int,
    ) -> None:
        self.task = conversation.trial.key
        self.policy = policy
        self.seed = seed
        self.solo = conversation.trial.settings.solo_mode
        self.tau2_tools = list(tools)
        self.tau2_llm = generate.llm_name("agent")
        self._conversation, self._thread = conversation, thread
        self._errors: set[str] = set()

    @functools.cached_property
    def tools(self) -> list[Json]:
        """The domain's tools, as chat-completions schemas."""
        self._conversation.has_taken_tools = True
        return copy.deepcopy(self._conversation.toolbox.schemas)

    @property
    def history(self) -> list[Json]:
        """The turns before the agent's first, as chat-completions messages. Mostly empty."""
        return self._conversation.history.read()

    @functools.cached_property
    def backend(self) -> Backend | None:
        """This conversation's tools as functions, in a domain that has a `Backend`."""
        live, self._conversation.has_taken_tools = self._conversation.trial.live, True
        return agents_backend(live, self._conversation.inbox) if live else None

    @property
    def model(self) -> str:
        """The id of the model under test."""
        return self._conversation.model.endpoint.id

    @property
    def base_url(self) -> str:
        """The gateway to that model, for a client of its protocol."""
        return self._conversation.base_url(self._conversation.model.endpoint.vendor)

    @property
    def api_key(self) -> str:
        """This conversation's key to the gateway."""
        return self._conversation.api_key()

    @property
    def mcp_url(self) -> str:
        """This conversation's `tools`, over MCP's streamable HTTP."""
        return self._conversation.mcp_url()

    def call(self, name: str, arguments: Json | str | None = None) -> str:
        """Run one of `tools` in the task's environment, and return its output."""
        return self._text_of(self._submit(name, arguments).result())

    async def acall(self, name: str, arguments: Json | str | None = None) -> str:
        """Run one of `tools` as `call` does, from async code."""
        return self._text_of(await asyncio.wrap_future(self._submit(name, arguments)))

    def is_error(self, output: str) -> bool:
        """Tell whether this output of `call` or `acall` is that of a tool that failed."""
        return output in self._errors

    def chat(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Ask the configured model, with our retries and usage. All in chat-completions form."""
        self._thread.note_if_blocking_others()
        return self._conversation.model.chat(self._request(messages, tools), threading.Event())

    async def achat(self, messages: list[Json], tools: list[Json] | None = None) -> Json:
        """Ask the configured model as `chat` does, from async code."""
        request, hung_up = self._request(messages, tools), threading.Event()
        try:
            return await asyncio.wrap_future(
                in_thread(lambda: self._conversation.model.chat(request, hung_up))
            )
        finally:
            hung_up.set()

    def record_usage(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        *,
        cached_tokens: int = 0,
        cost: float | None = None,
        requests: int = 1,
    ) -> None:
        """Count what did not pass through us. `input_tokens` includes the cached ones.

        `cost` is in US dollars. Without it, the prices of the model under test apply.
        """
        counts = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cached_tokens": cached_tokens,
            "requests": requests,
        }
        for name, count in counts.items():
            if not isinstance(count, int) or not 0 <= count < 2**53:
                raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}.")
        if cached_tokens > input_tokens:
            raise ValueError("input_tokens must include cached_tokens.")
        if cost is not None and not 0 <= (cost := float(cost)) < math.inf:
            raise ValueError(f"cost must be a number of US dollars, 0 or more, not {cost!r}.")
        tokens = Tokens(int(input_tokens), int(output_tokens), int(cached_tokens))
        self._conversation.model.record_usage(tokens, cost, int(requests))

    def on_close(self, callback: Callback) -> Callback:
        """Call `callback`, and await it if need be, however the conversation ends. Latest first."""
        if not callable(callback):
            raise TypeError("on_close takes a function, as in context.on_close(client.close).")
        self._thread.on_close(callback)
        return callback

    def _request(self, messages: list[Json], tools: list[Json] | None) -> Request:
        defaults = Defaults(
            temperature=0.0, seed=self.seed, tool_choice="auto" if tools else None, cache=True
        )
        return Request(list(messages), tools or [], defaults, is_the_agents=True)

    def _text_of(self, output: ToolOutput) -> str:
        if output.is_error:
            self._errors.add(output.text)
        return output.text

    def _submit(self, name: str, arguments: Json | str | None) -> Future[ToolOutput]:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        return self._conversation.inbox.submit(ToolRequest.of(name, text))
