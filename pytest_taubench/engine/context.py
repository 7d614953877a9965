"""One simulation's own state, and the way tau2's seams reach it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.config.settings import Settings
from pytest_taubench.llm.chat_model import ChatModel
from pytest_taubench.llm.exchange import Reply, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.task import Task

Responder = Callable[[Request], Reply]


@dataclass
class TrialContext:
    task: Task
    definition: Json
    parsed_task: Any  # tau2's Task
    settings: Settings
    data: Path
    models: dict[str, ChatModel]
    meter: Meter
    responders: dict[str, Responder] = field(default_factory=dict)
    replies: list[Json | None] = field(default_factory=list)  # raw, for the saved record
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    asked_own_agent: bool = False
    lent_model: bool = False  # to that agent, which then asked it
    tool_tables: dict[Any, Json] = field(default_factory=dict)

    @contextlib.contextmanager
    def entered(self) -> Iterator["TrialContext"]:
        token = current_trial.set(self)
        try:
            with self.cleanup:
                yield self
        finally:
            current_trial.reset(token)
            self.tool_tables.clear()


current_trial: ContextVar[TrialContext | None] = ContextVar("taubench_stage", default=None)


def replace(
    holder: Any,
    name: str,
    ours: Callable[..., Any],
    when: Callable[[TrialContext], bool] = lambda _: True,
) -> None:
    """Inside our simulations, call `ours(trial, original, ...)`. Elsewhere tau2 is unchanged."""
    original = getattr(holder, name)

    @functools.wraps(original, updated=())
    def seam(*arguments: Any, **keywords: Any) -> Any:
        trial = current_trial.get()
        if trial is None or not when(trial):
            return original(*arguments, **keywords)
        return ours(trial, original, *arguments, **keywords)

    setattr(holder, name, seam)
