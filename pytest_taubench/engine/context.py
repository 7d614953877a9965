"""One trial's own state, and the way our patches inside tau2 reach it."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.backends.plays import Play, Player
from pytest_taubench.backends.session import Output
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.inspection.shortcut_guards import fits_the_engine
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.exchange import Reply, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.reuse.log import ExchangeLog
from pytest_taubench.schema.conversation import Turn, messages_of
from pytest_taubench.schema.definition import initial_messages
from pytest_taubench.schema.domain import Domain, domain_named
from pytest_taubench.schema.manifest import ShortcutName
from pytest_taubench.schema.prompts import SentPrompts
from pytest_taubench.schema.record import Notes
from pytest_taubench.schema.roles import ModelRole, has_only_other_models
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage, Usage, sum_usage

# Whatever answers tau2's prompts for a role: its model, or a script.
Responder = Callable[[Request], Reply]

_POLL_SECONDS = 0.2
_UNSEEN_AGENT: Notes = {
    "your own agent made no request through the gateway and recorded no usage, so its tokens and "
    "its cost are unknown": "unseen_agent"
}
_ONLY_OTHER_MODELS: Notes = {
    "your own agent asked only its other models, and never the model under test": "other_models"
}


@dataclass(frozen=True)
class LiveBackend:
    """A team's backend while a conversation is played on it."""

    play: Play
    outputs: dict[str, Output] = field(default_factory=dict)  # by the call's id


@dataclass
class TrialContext:
    key: TrialKey
    definition: Json
    parsed_task: Any  # tau2's Task
    settings: Settings
    data: Path
    models: dict[ModelRole, ChatModel]
    meter: Meter
    log: ExchangeLog
    backend: BackendDomain | None = None  # if the domain is a team's `Domain`
    live: LiveBackend | None = None
    restored: list[Turn] | None = None  # in a rewind, the turns after which it goes on live
    second_play: list[str] | None = None  # its calls' results, when grading made them again
    responders: dict[ModelRole, Responder] = field(default_factory=dict)
    raw_replies: list[Json | None] = field(default_factory=list)  # for the saved simulation
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    prompts: SentPrompts = field(default_factory=SentPrompts)
    # Closed once the conversation is saved, and before it is graded.
    agent_cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    agent_output: str | None = None  # of a command
    asked_own_agent: bool = False
    saw_agents_usage: bool = False  # that agent asked its model through us, or said what it used
    called_tools: set[str] = field(default_factory=set)  # in the replies of that agent's model
    others_replies: list[Reply] = field(default_factory=list)  # of that agent's other models
    on_turn: Callable[[Turn], None] | None = None  # told of each as it happens
    tool_tables: dict[Any, Json] = field(default_factory=dict)  # a shortcut's, by toolkit

    @property
    def domain(self) -> Domain:
        return domain_named(self.key.domain)

    @property
    def turns_given(self) -> int:
        """The number of turns that nobody plays: the task's history, or else tau2's greeting."""
        return len(initial_messages(self.definition)) or int(not self.settings.solo_mode)

    @property
    def earlier_messages(self) -> list[Json]:
        """The messages that it begins after: a rewind's, or those of its task."""
        return messages_of(self.restored) if self.restored else initial_messages(self.definition)

    def player(self, backend: BackendDomain) -> Player:
        """Make a player that stops waiting for the backend once this trial must."""
        return Player(backend.declared, lambda: self.meter.time_left("harness", _POLL_SECONDS))

    @property
    def is_agent_unseen(self) -> bool:
        return self.asked_own_agent and not self.saw_agents_usage

    @property
    def usage(self) -> Usage:
        """The trial's usage. An agent that answered with no request of ours has an unknown cost."""
        unseen: Usage = {"agent": RoleUsage(cost=None)} if self.is_agent_unseen else {}
        return sum_usage([self.meter.usage, unseen])

    @property
    def notes(self) -> Notes:
        if has_only_other_models({*self.meter.usage, *self.meter.saved}):
            return self.meter.notes | _ONLY_OTHER_MODELS
        return self.meter.notes | (_UNSEEN_AGENT if self.is_agent_unseen else {})

    def note_turns_of_other_models(self, turns: list[Turn]) -> None:
        texts = {(reply.text or "").strip() for reply in self.others_replies} - {""}
        called = [call.name for reply in self.others_replies for call in reply.calls]
        for turn in (each for each in turns if each.party == "agent" and not each.result_of):
            # An MCP client may have put a prefix before a tool's name.
            has_its_call = any(name.endswith(call.name) for call in turn.calls for name in called)
            if has_its_call or turn.text.strip() in texts:
                self.meter.note("other_models", "another model wrote a turn of your agent's")

    def uses(self, shortcut: ShortcutName) -> bool:
        return not self.settings.no_shortcuts and fits_the_engine(shortcut)

    @contextlib.contextmanager
    def entered(self) -> Iterator["TrialContext"]:
        token = current_trial.set(self)
        try:
            with self.cleanup:
                yield self
        finally:
            current_trial.reset(token)
            self.tool_tables.clear()


current_trial: ContextVar[TrialContext | None] = ContextVar("taubench_trial", default=None)
