"""An xdist worker's side of the run."""

import pickle
import signal
import sys
import threading

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import Collection
from pytest_taubench._plugin.distributed.packages import remember_packages
from pytest_taubench._plugin.execution import Execution, runner_config
from pytest_taubench._plugin.items import describe_items
from pytest_taubench._plugin.markers import Markers
from pytest_taubench._plugin.settings import as_usage_error
from pytest_taubench._plugin.user_hooks import require_hooks_loaded, user_code
from pytest_taubench.engine.engine import Engine
from pytest_taubench.runner.events import Event, Interrupt, Prefetch
from pytest_taubench.runner.planning.scripted_trials import fill_caches
from pytest_taubench.runner.workers import rpc
from pytest_taubench.runner.workers.remote import (
    CoordinatorClient,
    Host,
    prepare_calls,
    remote_servers,
)
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.runner.workers.worker import TrialRunner

# Our keys in xdist's `workerinput`.
CHANNEL = "taubench_channel"
SETUP = "taubench_setup"


def warm_up(setup: WorkerSetup) -> None:
    """Do in the fork server what each worker would repeat before its first trial is under way."""
    engine = setup.load_engine()
    prepare_calls()
    for domain in setup.domains:
        if domain.is_standard and not domain.has_knowledge_base:
            fill_caches(engine, domain)
    remember_packages()


class XdistWorker:
    def __init__(self, config: pytest.Config, node_ids: list[str]) -> None:
        given = compat.worker_input(config)
        self._config = config
        self._setup: WorkerSetup = pickle.loads(given.pop(SETUP))
        self._setup.remember_secrets()
        client = rpc.Client(given[CHANNEL])
        self._host = client.proxy(Host)
        self._thread = threading.current_thread()
        self._engine: Engine | None = None
        self._execution: Execution | None = None  # once the tests are collected
        playing = runner_config(config, self._setup, self._load_engine, given["workerid"])
        self._runner = TrialRunner(playing, client.proxy(CoordinatorClient), remote_servers(client))
        config.add_cleanup(self._runner.close)
        client.subscribe(self._runner.handle)
        client.subscribe(self._handle)
        markers = Markers(self._setup.available, lambda: self._load_engine().domains())
        collection = Collection(config, self._setup.trials, markers, node_ids)
        config.pluginmanager.register(collection, "taubench-collection")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        with as_usage_error():
            self._setup.require_playable(self._load_engine(), user_code(self._config))

    def pytest_collection_modifyitems(self) -> None:
        with as_usage_error():
            require_hooks_loaded(self._config, self._setup.settings, has_collected=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception():  # pytest calls this hook even while a usage error passes through
            return
        collected = describe_items(session, self._setup.settings)
        self._execution = Execution(session, self._runner, collected)
        self._config.pluginmanager.register(self._execution, "taubench-execution")
        self._host.accept_collected(collected)

    def _load_engine(self) -> Engine:
        if self._engine is None:
            self._engine = self._setup.load_engine(user_code(self._config).domain_hooks, self._host)
        return self._engine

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
