"""Playing tasks in this process, as the ledger orders."""

import base64
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import atomic, cache_folder
from pytest_taubench._util.secrets import scrub
from pytest_taubench.agents.choice import choose_agent
from pytest_taubench.agents.own import AgentFactory
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine import sandbox
from pytest_taubench.engine.engine import Engine
from pytest_taubench.llm.chat_model import ChatModel, connect
from pytest_taubench.llm.meter import Meter, Spend
from pytest_taubench.llm.retries import RetryPolicy
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.desk import Line
from pytest_taubench.runner.trial import FinishedTrial, grade_stored, play_and_grade
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import Task
from pytest_taubench.schema.usage import RoleUsage


@dataclass
class Player:
    settings: Settings
    roles: list[ModelRole]
    load_engine: Callable[[], Engine]
    own_agent: AgentFactory | None
    line: Line
    name: str = "main"
    remote: bool = False

    def __post_init__(self) -> None:
        self.stopping = False
        self._cancelled = threading.Event()
        self._clients: dict[ModelRole, ChatModel] = {}
        self._engine: Engine | None = None
        self._starting = threading.Lock()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def settle(self, task: Task, item: str) -> str:
        """See that the task has a record, playing it only if need be. Returns its status.

        The status is empty if the record was there already. Raises Cancelled if the run stops.
        """
        while True:
            order = self.line.ask("begin", task=task.identity(), owner=self.name, item=item)
            if order["action"] == "reuse":
                return ""
            if order["action"] == "stop" or (
                order["action"] == "wait" and self._cancelled.wait(0.1)
            ):
                raise Cancelled
            if order["action"] != "wait":
                break
        try:
            return self._carry_out(task, order)
        except BaseException:
            self.line.ask("release", task=task.identity())
            raise

    def hear(self, news: str, **details: Any) -> None:
        """News from the controller."""
        if news == "stop":
            self.stopping = True
            if details["cancel"]:
                self._cancelled.set()
        elif news == "pause" and (client := self._clients.get(details["role"])):
            client.throttle.slow_down(details["seconds"])

    def close(self) -> None:
        self.hear("stop", cancel=True)
        sandbox.remove_leftovers()
        for client in self._clients.values():
            client.close()

    def _carry_out(self, task: Task, order: Json) -> str:
        def spend(spent: Spend) -> None:
            usage = {role: amounts.model_dump() for role, amounts in spent.usage.items()}
            if not spent.is_reported:
                unknown = {role: {"tokens": None} for role in usage}
                self.line.ask("spend", task=task.identity(), usage=unknown)
            self.line.ask("spend", task=task.identity(), usage=usage)

        def save(simulation: Json) -> None:
            self.line.ask("save_conversation", task=task.identity(), simulation=simulation)

        engine = self._started()
        meter = Meter(
            self.settings.timeout,
            self._cancelled,
            spend if self.settings.budget else None,
            {role: RoleUsage(**amounts) for role, amounts in order["usage"].items()},
        )
        agent = choose_agent(self.settings, self.own_agent)
        try:
            trial = engine.new_trial(task, order["definition"], self._clients, meter)
            if order["action"] == "play":
                finished = play_and_grade(trial, agent, save)
            else:
                finished = grade_stored(trial, agent, order["simulation"])
        except pytest.fail.Exception as error:  # as from pytest-timeout; no rerun may play it again
            finished = FinishedTrial(
                TrialRecord.of_harness_error(task, "aborted", scrub(str(error))), None
            )
            finished.record.usage = meter.usage
        record, simulation = finished.record.model_dump(), finished.simulation
        self.line.ask("finish", record=record, simulation=simulation)
        return str(record["status"])

    def _started(self) -> Engine:
        with self._starting:
            if self._engine is None:
                briefing = self.line.ask("briefing", remote=self.remote)
                for name, content in briefing["embeddings"].items():
                    with atomic(cache_folder("embeddings") / name) as file:
                        file.write(base64.b64decode(content))
                self._clients = connect(
                    [self.settings.endpoints[role] for role in self.roles],
                    RetryPolicy(self.settings.retry_seconds),
                    lambda role, seconds: self.line.ask("rate_limited", role=role, seconds=seconds),
                )
                for role, learned in briefing["learned"].items():
                    self._clients[role].dropped = frozenset(learned["dropped"])
                    self._clients[role].width = learned["width"]
                self._engine = self.load_engine()
            return self._engine
