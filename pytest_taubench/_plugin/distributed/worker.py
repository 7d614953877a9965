"""An xdist worker's side of the run."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import Collection
from pytest_taubench._plugin.distributed.setup import CHANNEL, SETUP, WorkerSetup
from pytest_taubench._plugin.execution import Execution
from pytest_taubench._plugin.items import describe_items
from pytest_taubench._plugin.markers import Markers
from pytest_taubench._plugin.settings import as_usage_error
from pytest_taubench._plugin.terminal import LiveOutput
from pytest_taubench._plugin.unloaded_hooks import require_hooks_loaded
from pytest_taubench._plugin.user_hooks import agent_factory, user_code
from pytest_taubench._util import secrets
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import unpack_files
from pytest_taubench.agents.choice import choose_agent, require_own_agent_can_start
from pytest_taubench.config.agent_command import parse_command
from pytest_taubench.data.download import cached_data
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.installed import find_engine
from pytest_taubench.llm.sdks import load_sdks
from pytest_taubench.runner import remote, rpc
from pytest_taubench.runner.events import Event, Interrupt, Prefetch
from pytest_taubench.runner.host import Host
from pytest_taubench.runner.open_files import allow_open_files
from pytest_taubench.runner.worker import TrialRunner, TrialRunnerConfig


def warm_up(setup: WorkerSetup) -> None:
    """Load, in the fork server, what each worker would by itself."""
    Engine(setup.settings, setup.data).prepare(setup.domains)
    load_sdks(setup.endpoints)


class XdistWorker:
    def __init__(self, config: pytest.Config, node_ids: list[str]) -> None:
        given = compat.worker_input(config)
        self._config = config
        self._setup: WorkerSetup = pickle.loads(given.pop(SETUP))
        self._client: rpc.Client[Host] = rpc.Client(given[CHANNEL])
        self._thread = threading.current_thread()
        self._engine: Engine | None = None
        self._execution: Execution | None = None  # once the tests are collected
        for key in self._setup.keys:
            secrets.remember(key)
        if self._setup.plays_own_agent:
            secrets.remember_agents_variables(os.environ)
        if command := self._setup.settings.agent_command:
            parse_command("agent_command", command)  # for the secrets in it
        self._runner = TrialRunner(
            self._runner_config(given["workerid"]), remote.RemoteCoordinator(self._client)
        )
        config.add_cleanup(self._runner.close)
        self._client.subscribe(self._runner.handle)
        self._client.subscribe(self._handle)
        markers = Markers(self._setup.available, lambda: self._load_engine().domains())
        collection = Collection(config, self._setup.tasks, markers, node_ids)
        config.pluginmanager.register(collection, "taubench-collection")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        setup = self._setup
        with as_usage_error():
            allow_open_files(setup.settings, setup.endpoints, len(setup.tasks))
            lacks_domains = set(setup.domains) - set(self._load_engine().domains())
            has_agent = setup.settings.agent_command or user_code(self._config).agent_hooks
            if lacks_domains or (setup.plays_own_agent and not has_agent):
                raise Refusal(
                    "a worker lacks your conftest's hooks. Put it in the worker's folder."
                )
            if setup.plays_own_agent:
                require_own_agent_can_start(setup.settings)

    def pytest_collection_modifyitems(self) -> None:
        with as_usage_error():
            require_hooks_loaded(self._config, self._setup.settings, has_collected=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception():  # pytest calls this hook even while a usage error passes through
            return
        collected = describe_items(session, self._setup.settings)
        self._execution = Execution(
            session, self._runner, collected, plays_own_agent=self._setup.plays_own_agent
        )
        self._config.pluginmanager.register(self._execution, "taubench-execution")
        self._client.call(remote.SendCollected(collected))

    def _runner_config(self, name: str) -> TrialRunnerConfig:
        setup = self._setup
        own_agent = agent_factory(self._config) if setup.plays_own_agent else None
        live = LiveOutput(self._config)
        return TrialRunnerConfig(
            setup.settings,
            setup.endpoints,
            choose_agent(setup.settings, own_agent, live.warn),
            self._load_engine,
            name,
            setup.is_remote,
            aborting_errors=(pytest.fail.Exception,),
            show_turn=live.show_turn,
        )

    def _load_engine(self) -> Engine:
        if self._engine is None:
            setup = self._setup
            data = self._copy_of_data() if setup.is_remote else setup.data
            self._engine = Engine(setup.settings, data, user_code(self._config).register)
            self._engine.prepare(setup.domains)
            load_sdks(setup.endpoints)
        return self._engine

    def _copy_of_data(self) -> Path:
        ours, wanted = find_engine().info(), self._setup.engine
        if ours != wanted:
            raise Refusal(
                f"a worker has {ours} [{ours.fingerprint}], not {wanted} [{wanted.fingerprint}]. "
                "Install the same."
            )
        fingerprint = self._setup.data_fingerprint

        def fill(folder: Path) -> str:
            unpack_files(folder, self._client.call(remote.GetData()))
            return fingerprint

        return cached_data(f"copy-{fingerprint}", fill)

    def _handle(self, event: Event) -> None:
        if self._execution is None:
            return
        if isinstance(event, Prefetch):
            self._execution.prefetcher.offer(event.test_ids)
        elif isinstance(event, Interrupt) and self._execution.is_waiting_for_a_trial:
            self._end_request_in_flight()

    def _end_request_in_flight(self) -> None:
        if self._thread is threading.main_thread() and self._thread.ident:
            signal.pthread_kill(self._thread.ident, signal.SIGTERM)
