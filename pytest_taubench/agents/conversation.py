"""An own agent's side of one conversation, and what all those of a process share."""

import concurrent.futures
import contextlib
import copy
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, require_mcp
from pytest_taubench._util.threads import in_thread
from pytest_taubench.agents.inbox import Inbox
from pytest_taubench.agents.model_access import ModelAccess
from pytest_taubench.agents.servers.listener import Listener
from pytest_taubench.agents.servers.toolbox import Toolbox
from pytest_taubench.config.endpoint import Vendor
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.playing import generate
from pytest_taubench.llm.exchange import GREETING
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

if TYPE_CHECKING:
    from pytest_taubench.agents.servers.gateway import Gateway
    from pytest_taubench.agents.servers.mcp_server import McpServer

Guest = TypeVar("Guest")
Started = TypeVar("Started", bound=Listener[Any])


class LiveConversations:
    """This process's live conversations, and the two servers that they share."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._live: set[LiveConversation] = set()
        self._starting = threading.Lock()
        self._gateway: Gateway | None = None
        self._mcp_server: McpServer | None = None
        self._is_closed = False

    def open(self, trial: TrialContext, tools: list[Any]) -> "LiveConversation":
        conversation = LiveConversation(trial, tools, self)
        with self._lock:
            if self._is_closed:
                raise Cancelled
            self._live.add(conversation)
        trial.agent_cleanup.push(lambda raised, *_: self._end(conversation, raised is not None))
        return conversation

    def gateway(self) -> "Gateway":
        with self._starting:
            from pytest_taubench.agents.servers.gateway import Gateway

            self._gateway = self._gateway or self._started(Gateway)
            return self._gateway

    def mcp_server(self) -> "McpServer":
        with self._starting:
            if self._mcp_server is None:
                self._mcp_server = self._started(_new_mcp_server)
            return self._mcp_server

    def close(self) -> None:
        """Close all at once, since each may have a process or a callback to wait for."""
        with self._lock:
            self._is_closed = True
            live = list(self._live)
        concurrent.futures.wait([in_thread(conversation.close) for conversation in live])
        servers = (self._gateway, self._mcp_server)
        concurrent.futures.wait([in_thread(server.stop) for server in servers if server])

    def _end(self, conversation: "LiveConversation", was_interrupted: bool) -> None:
        # On a thread, so that an interrupt cannot leave it half closed.
        in_thread(lambda: conversation.close(was_interrupted=was_interrupted)).result()
        with self._lock:
            self._live.discard(conversation)

    def _started(self, server: Callable[[str], Started]) -> Started:
        if self._is_closed:
            raise Cancelled
        try:
            return server(self._host)
        except Refusal as refusal:
            raise TrialError("harness", "bad_parameter", str(refusal)) from None


def _new_mcp_server(host: str) -> "McpServer":
    require_mcp("context.mcp_url")
    from pytest_taubench.agents.servers.mcp_server import McpServer

    return McpServer(host)


class LiveConversation:
    def __init__(self, trial: TrialContext, tools: list[Any], shared: LiveConversations) -> None:
        self.trial, self._shared = trial, shared
        self.inbox = Inbox(trial.meter)
        self.history = History(trial.earlier_messages)
        self.model = ModelAccess(trial, self.inbox)
        schemas = [generate.tool_schema(trial, tool) for tool in tools]
        own_annotations = trial.live.play.session.annotations if trial.live else {}
        self.toolbox = Toolbox(schemas, self.inbox.submit, own_annotations)
        self.cleanup = contextlib.ExitStack()  # which ends the agent's thread or process
        self.has_taken_tools = False  # in any of the ways that the agent is given them
        self._tokens: dict[Listener[Any], str] = {}
        self._earlier_wrong_keys: int | None = None  # when it took the gateway's address
        self._admitting = threading.Lock()
        self._closing = threading.Lock()

    def base_url(self, vendor: Vendor) -> str:
        """Return the gateway's URL. OpenAI's SDK wants the /v1 that Anthropic's adds."""
        origin = self._shared.gateway().origin
        if self._earlier_wrong_keys is None:
            self._earlier_wrong_keys = self._shared.gateway().wrong_keys
        return f"{origin}/v1" if vendor == "openai" else origin

    def agent_replied(self) -> None:
        """Raise if the reply only covers up a request that came to nothing."""
        self.model.agent_replied()
        self._require_our_backend()
        if self._earlier_wrong_keys is None or self.trial.saw_agents_usage:
            return
        if self._shared.gateway().wrong_keys > self._earlier_wrong_keys:
            problem = (
                "the gateway refused a request for its key, and the agent replied without its "
                "model. Give each conversation's client that conversation's context.api_key."
            )
            raise TrialError("agent", "bad_request", problem)

    def api_key(self) -> str:
        return self._token(self._shared.gateway(), self.model)

    def mcp_url(self) -> str:
        self.has_taken_tools = True
        server = self._shared.mcp_server()
        return server.url(self._token(server, self.toolbox))

    def close(self, *, was_interrupted: bool = False) -> None:
        """End the agent and revoke its tokens. A second caller only waits for the first."""
        began = time.monotonic()
        with self._closing:
            self.model.close()
            self.inbox.close()
            self.cleanup.close()
            with self._admitting:
                for server, token in self._tokens.items():
                    server.revoke(token)
            if not was_interrupted:
                self.model.wait_for_stragglers()
        self.trial.meter.excuse(time.monotonic() - began)

    def _require_our_backend(self) -> None:
        """Raise if the agent runs the tools on a backend of its own, whose changes we never see."""
        live = self.trial.live
        if not live or self.has_taken_tools or live.outputs:
            return
        if called := self.trial.called_tools & live.play.session.tools.keys():
            problem = (
                f"the agent's model called {min(called)}, but the call never reached this "
                "conversation's backend, so nothing that it did could be graded. Give the agent "
                "context.backend, or context.backend.tools, in the place of its own."
            )
            raise TrialError("agent", "bad_parameter", problem)

    def _token(self, server: Listener[Guest], guest: Guest) -> str:
        with self._admitting:
            if server not in self._tokens:
                if self.trial.meter.is_dismissed("agent"):
                    raise Cancelled
                self._tokens[server] = server.admit(guest)
            return self._tokens[server]


class History:
    """The earlier turns that tau2 shows its agent, as chat-completions messages."""

    def __init__(self, turns: list[Json]) -> None:
        if turns and turns[-1]["role"] == "user":
            turns = turns[:-1]  # it is the agent's first text, or a call of the customer's
        self._messages = [generate.chat_message(t) for t in turns if _is_seen_by_the_agent(t)]
        if self._messages == [GREETING]:  # with which every other conversation begins too
            self._messages = []
        self.is_unread = bool(self._messages)

    def __bool__(self) -> bool:
        return bool(self._messages)

    def read(self) -> list[Json]:
        self.is_unread = False
        return copy.deepcopy(self._messages)

    @property
    def customers_last_text(self) -> str:
        said = (each["content"] for each in reversed(self._messages) if each["role"] == "user")
        return next(said, "")


def _is_seen_by_the_agent(turn: Json) -> bool:
    if turn["role"] == "tool":
        return bool(turn.get("requestor", "assistant") == "assistant")
    return turn["role"] == "assistant" or (turn["role"] == "user" and not turn.get("tool_calls"))
