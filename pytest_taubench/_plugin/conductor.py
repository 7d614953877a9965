"""A run in the controlling process, from opening its folder to its exit status."""

import contextlib
import gc
import html
import shlex
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from pytest_taubench._plugin.activation import as_usage_error, flags_picking_by_outcome
from pytest_taubench._plugin.ahead import longest_first_at_the_end
from pytest_taubench._plugin.player import Player
from pytest_taubench._plugin.reporting import Reporting
from pytest_taubench._plugin.running import Running, agent_from_hook
from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import MASK, scrub_error
from pytest_taubench._util.text import one_line, printable
from pytest_taubench.analysis.report import build_report, exit_status
from pytest_taubench.engine.engine import Engine
from pytest_taubench.llm.providers import load_sdks
from pytest_taubench.reports import tables
from pytest_taubench.reports.publish import publish
from pytest_taubench.reports.terminal import summary_lines
from pytest_taubench.runner.coordinator import Ledger
from pytest_taubench.runner.desk import Desk
from pytest_taubench.runner.plan import Planner
from pytest_taubench.runner.prepare import Opening
from pytest_taubench.schema.definition import gold_actions
from pytest_taubench.schema.task import Task

_RAN_TO_THE_END = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Modules and databases are never garbage, and searching them for it takes a second a run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


class Conductor:
    ledger: Ledger

    def __init__(self, config: pytest.Config, planner: Planner, node_ids: list[str]) -> None:
        self._config, self.planner, self._node_ids = config, planner, node_ids
        self.tasks: dict[str, Task] = {}  # by node id
        self.run_ahead: set[str] = set()
        self.listeners: list[Callable[..., None]] = []
        self.is_open = False
        self._collection_errors = 0
        self._report: Json | None = None
        self._collected: Json = {}
        self._running: Running | None = None
        self._opening = Opening(planner, config.invocation_params.dir)
        config.add_cleanup(self._opening.held.close)
        if config.pluginmanager.has_plugin("dsession"):
            from pytest_taubench._plugin.distributed.controller import Controller

            config.pluginmanager.register(Controller(config, self), "taubench-controller")
            # Done now, while the workers' warm process loads the same on another core.
            with _gc_paused():
                endpoints = (planner.settings.endpoints[role] for role in planner.roles)
                load_sdks(endpoints)
                self._engine()
        else:
            own = agent_from_hook(config) if planner.agent == "own" else None
            player = Player(planner.settings, planner.roles, self._engine, own, self)
            self._running = Running(config, player, self._collected.update)
            self.listeners.append(player.hear)
            config.pluginmanager.register(self._running, "taubench-running")

    def ask(self, method: str, **arguments: Any) -> Any:
        return self.desk.ask(method, **arguments)

    def weight(self, node_id: str) -> int:
        """A guess at how long a task takes."""
        task = self.tasks.get(node_id)
        return len(gold_actions(self.planner.selection.definition(task))) if task else 0

    def open(self, collected: Json) -> None:
        planner, settings = self.planner, self.planner.settings
        self.tasks = {node_id: Task(*key) for node_id, key in collected["tasks"].items()}
        self.run_ahead = set(collected["ahead"])
        if obstacles := collected["obstacles"]:
            names = ",".join(dict.fromkeys(name for name, _ in obstacles))
            planner.warnings.append(
                f"tasks run one at a time where {' or '.join(text for _, text in obstacles)} could "
                f"change a simulation. If it cannot, give --taubench-concurrency-safe={names}"
            )
            self._say(f"taubench warning: {planner.warnings[-1]}")
        with as_usage_error(), _gc_paused():
            run = self._opening.open(list(dict.fromkeys(self.tasks.values())), self._narrowed_by())
        self.ledger = Ledger(
            run,
            planner.selection.definitions,
            settings.budget,
            planner.stored.simulation if planner.stored else None,
            lambda cancel: self._broadcast("stop", cancel=cancel),
        )
        self.ledger.to_be_checked = {self.tasks[node_id] for node_id in collected["checked"]}
        self.desk = Desk(planner, self._opening, self.ledger, self._broadcast)
        self._reporting = Reporting(self._config, self.ledger, self.tasks, bool(self.run_ahead))
        self._config.pluginmanager.register(self._reporting, "taubench-reporting")
        self.is_open = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        aborts = session.testsfailed and not self._config.getoption("continue_on_collection_errors")
        if self._running and not aborts:
            self.open(self._collected)
            items = session.items
            if not self._config.getoption("maxfail"):
                weights = [self.weight(item.nodeid) for item in items]
                items = longest_first_at_the_end(items, weights, self.planner.settings.concurrency)
            self._running.ahead.offer(items)
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection_errors += report.failed

    def pytest_internalerror(self) -> None:
        self._collection_errors += 1

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Outermost, so that every report sees our exit status, and our line comes last."""
        if self.is_open:
            self._conclude(session)
        elif session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        yield
        if self._report and (self._report["run"]["stopped"] or self._report["summary"]["errors"]):
            self._say(self._how_to_resume())

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._report:
            terminalreporter.section("taubench")
            for line, markup in summary_lines(self._report):
                terminalreporter.write_line(line, **markup)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_json_modifyreport(self, json_report: Json) -> None:
        if self._report:
            json_report["taubench"] = self._report

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        if self._report:
            lines = [tables.verdict(self._report)[0], *tables.how_to_settle(self._report)]
            prefix += [f"<p>taubench: {html.escape(one_line(line, 2000))}</p>" for line in lines]

    def _conclude(self, session: pytest.Session) -> None:
        ledger, settings = self.ledger, self.planner.settings
        interrupted = session.exitstatus not in _RAN_TO_THE_END
        reason = ledger.stopped or str(session.shouldfail or session.shouldstop or "")
        ledger.stop("interrupted", cancel=True)
        self._broadcast("interrupt")
        self._reporting.close_unfinished()
        ledger.book_abandoned_spend()
        run = ledger.snapshot()
        manifest = run.manifest
        if interrupted or session.shouldfail or ledger.broken or ledger.cut_short:
            manifest["stopped"] = reason or "interrupted"
        elif set(run.plan) - run.never_stored - run.records.keys():
            unchecked = len(ledger.run.records) > len(run.records)
            lack = "your checks have not run on every task" if unchecked else "results are missing"
            manifest["stopped"] = reason or lack
        manifest["failed_tests"] = sorted(self._reporting.failed_tests)
        manifest["other_failures"] = len(manifest["failed_tests"]) + self._collection_errors
        self._report = build_report(run, settings.gates, self._opening.baseline)
        try:
            publish(run, self._report, html=settings.html, into_folder=bool(run.plan))
        except Refusal as refusal:
            manifest["stopped"] = manifest["stopped"] or str(refusal)
            self._report = build_report(run, settings.gates, self._opening.baseline)
        self._reporting.add_gate_to_junit(self._report["gate"])
        session.exitstatus = self._exit_status(session, exit_status(self._report))

    def _exit_status(self, session: pytest.Session, ours: int) -> int:
        """The report's status, except where pytest's own says more."""
        if self.ledger.bad_parameter:
            return pytest.ExitCode.USAGE_ERROR
        if session.shouldfail and not self.ledger.broken:
            return pytest.ExitCode.TESTS_FAILED  # -x
        ungated_red = session.exitstatus != 0 and not self.planner.settings.gates and ours != 2
        if ungated_red or session.exitstatus not in _RAN_TO_THE_END:
            return session.exitstatus
        return pytest.ExitCode(ours)

    def _engine(self) -> Engine:
        self.planner.engine.prepare(self.planner.selection.domains)
        return self.planner.engine

    def _broadcast(self, news: str, **details: Any) -> None:
        for listener in self.listeners:
            listener(news, **details)

    def _narrowed_by(self) -> list[str]:
        option = self._config.getoption
        reasons = {
            f"-k {option('keyword')!r}": option("keyword"),
            f"-m {option('markexpr')!r}": option("markexpr"),
            "--deselect": option("deselect"),
            **dict.fromkeys(flags_picking_by_outcome(self._config)[:1], True),
            "the node ids given": self._node_ids,
        }
        return [reason for reason, given in reasons.items() if given]

    def _how_to_resume(self) -> str:
        arguments = [*self._config.invocation_params.args]
        if not self.planner.settings.out:
            arguments.append(f"--taubench-out={self.ledger.run.folder}")
        if not self.planner.settings.resume:
            arguments.append("--taubench-resume")
        if self._config.getoption("maxfail"):
            arguments.append("--maxfail=0")  # or it would stop at the stored failure again
        # Only a value that can hold a key is searched for short stand-in keys too.
        shown = [
            scrub_error(text) if "{" in text or "://" in text else text
            for text in map(str, arguments)
        ]
        command = shlex.join(["pytest", *shown])
        hint = f" (with your keys in place of {MASK})" if MASK in command else ""
        return f"To resume{hint}: {' '.join(command.splitlines())}"

    def _say(self, line: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(printable(line), yellow=True)
