"""The controller's side of xdist: briefing workers, answering them, and dealing items."""

import base64
import functools
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import pytest

from pytest_taubench._plugin.distributed import forkserver
from pytest_taubench._plugin.distributed.scheduler import TaskScheduling
from pytest_taubench._plugin.distributed.worker import Orders
from pytest_taubench._plugin.task_result import VERDICT
from pytest_taubench._util import secrets
from pytest_taubench._util.documents import Json
from pytest_taubench.data.fingerprint import files_read
from pytest_taubench.runner.rpc import ControllerEnd
from pytest_taubench.schema.task import Task
from pytest_taubench.store.record_json import error_record

if TYPE_CHECKING:
    from pytest_taubench._plugin.conductor import Conductor


class Controller:
    def __init__(self, config: pytest.Config, conductor: "Conductor") -> None:
        self._config, self._conductor, self._planner = config, conductor, conductor.planner
        self._links: dict[str, ControllerEnd] = {}
        self._collected: Json = {}
        self._scheduler: TaskScheduling | None = None
        self._launcher: str | None = None
        self._suspects: set[Task] = set()
        self._tried_again: set[str] = set()
        self._dsession = cast(Any, config.pluginmanager.get_plugin("dsession"))
        # xdist's loop calls `worker_<event>` for each event on its queue.
        self._dsession.worker_taubench_top_up = lambda: self._scheduler and self._scheduler.top_up()
        conductor.listeners.append(self._announce)
        if not self._planner.settings.no_shortcuts and len(config.getoption("tx")) > 1:
            self._launcher = forkserver.start(config, self._orders(remote=False))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        for spec in specs:
            if self._launcher and spec.popen and not (spec.python or spec.via or spec.env):
                spec.python = self._launcher

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        spec, name = node.gateway.spec, node.gateway.id
        channel = node.workerinput["taubench"] = node.gateway.newchannel()
        self._links[name] = ControllerEnd(channel, self._answer)
        orders = self._orders(remote=not spec.popen or bool(spec.via))
        node.workerinput["taubench_orders"] = pickle.dumps(orders)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> TaskScheduling | None:
        conductor = self._conductor
        if config.getoption("dist") == "load":
            self._scheduler = TaskScheduling(
                config,
                log,
                self._planner.settings.concurrency,
                conductor.weight,
                lambda node_id: node_id in conductor.run_ahead,
                lambda node_id: conductor.ledger.is_done(conductor.tasks[node_id]),
                lambda node, indices: self._links[node.gateway.id].announce(
                    "assigned", indices=indices
                ),
            )
        return self._scheduler

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        # A worker whose collection raised says nothing, and its usage error is on its way.
        if not self._conductor.is_open and self._collected:
            self._conductor.open(self._collected)
            # Only our scheduler deals a task's first test first, so that none waits in vain.
            for node_id in self._collected["first_of_several"] if self._scheduler else ():
                self._conductor.desk.reserved[self._conductor.tasks[node_id]] = node_id

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        task = self._conductor.tasks.get(report.nodeid)
        if task and self._conductor.desk.reserved.get(task) == report.nodeid:
            del self._conductor.desk.reserved[task]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        conductor = self._conductor
        self._links.pop(node.gateway.id, None)
        if not conductor.is_open:
            return
        # Any of these may have killed the worker. Played alone, it takes no other with it.
        self._suspects = suspects = conductor.ledger.release_all(node.gateway.id)
        conductor.run_ahead -= {name for name, task in conductor.tasks.items() if task in suspects}
        if error:
            conductor.desk.reserved.clear()  # its items are dealt again, out of order

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> bool | None:
        if not (task := self._conductor.tasks.get(crashitem)):
            return None
        ledger = self._conductor.ledger
        report.when = "setup"  # a failure there is an ERROR in every report
        if self._scheduler and self._suspects - {task} and crashitem not in self._tried_again:
            self._tried_again.add(crashitem)
            report.outcome, report.longrepr = "passed", None  # it has only begun
            ledger.run.manifest["notices"].append(
                f"a worker died during {task.name}; its tests were run again one at a time."
            )
            self._scheduler.mark_test_pending(crashitem)
            return True
        setattr(report, VERDICT, None if ledger.is_done(task) else {"failed_checks": []})
        ledger.note_unplayed(error_record(task, "worker_died", str(report.longrepr)))
        return None

    def _announce(self, news: str, **details: Any) -> None:
        for link in list(self._links.values()):
            link.announce(news, **details)

    def _answer(self, method: str, **arguments: Any) -> Any:
        if method == "collected":
            self._collected = arguments["found"]
            return None
        if method == "data_files":
            return self._data_files
        answer = self._conductor.ask(method, **arguments)
        if method == "finish" and self._planner.settings.concurrency > 1:
            self._dsession.queue.put(("taubench_top_up", {}))
        return answer

    @functools.cached_property
    def _data_files(self) -> dict[str, str]:
        root, parts = self._planner.data, self._planner.dataset["parts"]
        return {
            path.relative_to(root).as_posix(): base64.b64encode(path.read_bytes()).decode()
            for part in parts
            for path in files_read(root, part)
        }

    def _orders(self, *, remote: bool) -> Orders:
        planner = self._planner
        packed = pickle.dumps(planner.settings)
        return Orders(
            settings=planner.settings,
            # Another machine is told only of the keys that the settings carry there anyway.
            keys=[key for key in secrets.known() if not remote or key.encode() in packed],
            tasks=planner.tested,
            available=planner.selection.available,
            domains=planner.selection.domains,
            roles=planner.roles,
            own_agent=planner.plays_own_agent,
            engine=planner.installed.public(),
            dataset=planner.dataset,
            remote=remote,
        )
