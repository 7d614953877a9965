"""The controller's side of xdist: setting workers up, answering them, and coping when one dies."""

import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.distributed.forkserver import FORK_SERVER, CannotFork, ForkServer
from pytest_taubench._plugin.distributed.scheduler import ScheduledRun, TaskScheduler
from pytest_taubench._plugin.distributed.worker import CHANNEL, SETUP, warm_up
from pytest_taubench._plugin.outcomes import IS_TASKS_OUTCOME
from pytest_taubench._util.files import pack_files
from pytest_taubench.engine.shortcuts.status import TURNED_OFF
from pytest_taubench.runner.collected import Collected, TrialTest
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.events import Event, Prefetch
from pytest_taubench.runner.planning.checks import CheckedPlan
from pytest_taubench.runner.workers import remote, rpc
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey

OpenRun = Callable[[Collected, int], Coordinator]  # given the tests, and the number of workers


class XdistController:
    """Sets workers up and answers them. It is the `Host` on which their calls run."""

    def __init__(self, config: pytest.Config, checked: CheckedPlan, open_run: OpenRun) -> None:
        compat.require_apis("pytest-xdist")
        self._config, self._open_run = config, open_run
        self._plan, self._shortcuts = checked.plan, checked.shortcuts
        self._worker_count = 0
        self._servers: dict[str, rpc.Server] = {}
        self._collected: Collected | None = None
        self._coordinator: Coordinator | None = None
        self._scheduler: TaskScheduler | None = None  # unless another --dist was given
        self._suspects: set[TrialKey] = set()  # what the last worker to end was playing
        self._tried_again: set[str] = set()
        self._deal_more = compat.caller_in_xdists_loop(config, self._deal)
        self._fork_server = self._open_fork_server()

    # What the workers ask

    @property
    def coordinator(self) -> Coordinator:
        assert self._coordinator, "no test is dealt before the run is open"
        return self._coordinator

    def accept_collected(self, collected: Collected) -> None:
        self._collected = self._collected or collected

    def packed_data(self) -> dict[str, str]:
        return pack_files(self._plan.data, self._plan.data_files())

    # xdist's hooks

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._worker_count = len(specs)
        if self._fork_server:
            for spec in specs:
                compat.start_with(spec, self._fork_server.command)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: compat.Node) -> None:
        setup = WorkerSetup.of(self._plan, is_remote=not compat.is_on_this_machine(node))
        node.workerinput[SETUP] = pickle.dumps(setup)
        node.workerinput[CHANNEL] = channel = compat.new_channel(node)
        self._servers[compat.worker_name(node)] = remote.serve(
            channel, self, lambda: self.coordinator
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> TaskScheduler | None:
        if config.getoption("dist") == "load":
            concurrency = self._plan.settings.concurrency
            self._scheduler = TaskScheduler(config, self._worker_count, concurrency)
        return self._scheduler

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        # A worker whose collection raised sends nothing, and its usage error is on its way.
        if self._coordinator or not self._collected:
            return
        if self._fork_server and self._fork_server.has_failed:
            self._note_not_forked("the process to fork them from could not start")
        self._coordinator = self._open_run(self._collected, self._worker_count)
        self._coordinator.subscribe(self._announce)
        if self._plan.settings.concurrency > 1:  # a trial's test may not be reported for a while
            self._coordinator.on_finish = self._deal_more
        if self._scheduler:
            self._scheduler.run = ScheduledRun(self._coordinator, self._collected, self._prefetch)
            # Only our scheduler deals a task's first test first, so that none waits in vain.
            for test in self._collected.tests:
                if test.has_followers:
                    self._coordinator.set_owner(test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if test := self._test(report.nodeid):
            self.coordinator.clear_owner(test)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: compat.Node, error: object) -> None:
        name = compat.worker_name(node)
        self._servers.pop(name, None)
        if not (self._coordinator and self._collected):
            return
        self._suspects = self._coordinator.release_worker(name)
        if self._scheduler and self._scheduler.run:
            # Any of these may have killed the worker. Played alone, it takes no other with it.
            self._scheduler.run.play_alone(self._suspects)
        if error:  # its tests are dealt again, out of order
            for test in self._collected.tests:
                self._coordinator.clear_owner(test)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> bool | None:
        test = self._test(crashitem)
        if test is None:
            return None
        report.when = "setup"  # a failure there is an ERROR in every report
        others_may_be_to_blame = bool(self._suspects - {test.trial})
        if self._scheduler and others_may_be_to_blame and crashitem not in self._tried_again:
            self._tried_again.add(crashitem)
            report.outcome, report.longrepr = "passed", None  # it has only begun
            self.coordinator.run.manifest.notices.append(
                f"a worker died during {test.trial.name}; its tests were run again one at a time."
            )
            self._scheduler.mark_test_pending(crashitem)
            return True
        setattr(report, IS_TASKS_OUTCOME, not self.coordinator.is_done(test.trial))
        record = TrialRecord.of_harness_error(test.trial, "worker_died", str(report.longrepr))
        self.coordinator.record_unplayed(record)
        return None

    def _test(self, node_id: str) -> TrialTest | None:
        return self._collected.by_id.get(node_id) if self._coordinator and self._collected else None

    def _deal(self) -> None:
        if self._scheduler:
            self._scheduler.deal()

    def _announce(self, event: Event) -> None:
        for server in list(self._servers.values()):
            server.announce(event)

    def _prefetch(self, node: compat.Node, test_ids: list[str]) -> None:
        self._servers[compat.worker_name(node)].announce(Prefetch(test_ids))

    def _open_fork_server(self) -> ForkServer | None:
        server = self._config.stash.get(FORK_SERVER, None)
        if server is None:
            return None
        if self._plan.settings.no_shortcuts:
            self._note_not_forked(TURNED_OFF)
            return None
        if isinstance(server, CannotFork):
            self._note_not_forked(str(server))
            return None
        server.open(functools.partial(warm_up, WorkerSetup.of(self._plan)))
        self._shortcuts.applied.append("forked_workers")
        return server

    def _note_not_forked(self, reason: str) -> None:
        self._shortcuts.applied = [n for n in self._shortcuts.applied if n != "forked_workers"]
        self._shortcuts.not_applied["forked_workers"] = reason
