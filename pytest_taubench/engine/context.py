"""One trial's own state, and the way our patches inside tau2 reach it."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.shortcut_guards import fits_the_engine
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.exchange import Reply, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.manifest import ShortcutName
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import Task

# Whatever answers tau2's prompts for a role: its model, or a script.
Responder = Callable[[Request], Reply]


@dataclass
class TrialContext:
    task: Task
    definition: Json
    parsed_task: Any  # tau2's Task
    settings: Settings
    data: Path
    models: dict[ModelRole, ChatModel]
    meter: Meter
    responders: dict[ModelRole, Responder] = field(default_factory=dict)
    raw_replies: list[Json | None] = field(default_factory=list)  # for the saved simulation
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    asked_own_agent: bool = False
    lent_model: bool = False  # to that agent, which then asked it
    tool_tables: dict[Any, Json] = field(default_factory=dict)  # a shortcut's, by toolkit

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
