"""An xdist worker's side of the run. It reads no settings or tasks: the controller sends them."""

import base64
import pickle
import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_taubench._plugin.activation import as_usage_error
from pytest_taubench._plugin.collection import Collection
from pytest_taubench._plugin.player import Player
from pytest_taubench._plugin.running import Running, agent_from_hook
from pytest_taubench._util import secrets
from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.download import cached_data
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.installed import find_engine
from pytest_taubench.runner.rpc import WorkerEnd
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import Task


@dataclass(frozen=True)
class Orders:
    settings: Settings
    keys: list[str]
    tasks: list[Task]
    available: list[Task]
    domains: list[str]
    roles: list[ModelRole]
    own_agent: bool
    engine: Json
    dataset: Json
    remote: bool


def join_run(config: pytest.Config, node_ids: list[str]) -> None:
    given = config.workerinput  # type: ignore[attr-defined]
    orders: Orders = pickle.loads(given.pop("taubench_orders"))
    for key in orders.keys:
        secrets.remember(key)
    worker = _Worker(config, orders, WorkerEnd(given["taubench"]), given["workerid"])
    config.pluginmanager.register(worker, "taubench-worker")
    collection = Collection(config, orders.tasks, orders.available, node_ids, worker.registered)
    config.pluginmanager.register(collection, "taubench-collection")


class _Worker:
    def __init__(self, config: pytest.Config, orders: Orders, line: WorkerEnd, name: str) -> None:
        self._config, self._orders, self._line = config, orders, line
        own_agent = agent_from_hook(config) if orders.own_agent else None
        player = Player(
            orders.settings,
            orders.roles,
            lambda: self._engine,
            own_agent,
            line,
            name,
            orders.remote,
        )
        self._running = Running(config, player, lambda found: line.ask("collected", found=found))
        self._runs_on = threading.current_thread()
        line.hear = self._hear
        config.pluginmanager.register(self._running, "taubench-running")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        self._session, orders, hook = session, self._orders, self._config.hook
        with as_usage_error():
            data = self._copy_of_data() if orders.remote else Path(orders.dataset["path"])
            self._engine = Engine(
                orders.settings, data, lambda it: hook.pytest_taubench_register(registry=it)
            )
            self._engine.prepare(orders.domains)
            lacking = set(orders.domains) - set(self.registered())
            if lacking or (orders.own_agent and not hook.pytest_taubench_agent.get_hookimpls()):
                raise Refusal(
                    "a worker lacks your conftest's hooks. Put it in the worker's folder."
                )

    def registered(self) -> list[str]:
        return self._engine.domains()

    def _copy_of_data(self) -> Path:
        if (engine := find_engine().public()) != self._orders.engine:
            raise Refusal(f"a worker has {engine}, not {self._orders.engine}. Install the same.")
        fingerprint: str = self._orders.dataset["fingerprint"]

        def fill(folder: Path) -> str:
            for name, content in self._line.ask("data_files").items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(base64.b64decode(content))
            return fingerprint

        return cached_data(f"copy-{fingerprint}", fill)

    def _hear(self, news: str, **details: Any) -> None:
        if news == "assigned":
            self._running.ahead.offer(self._session.items[index] for index in details["indices"])
        elif news != "interrupt":
            self._running.player.hear(news, **details)
        elif self._running.in_simulation and self._runs_on is threading.main_thread():
            signal.pthread_kill(
                self._runs_on.ident or 0, signal.SIGTERM
            )  # ends a request in flight
