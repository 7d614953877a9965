"""pytest's session in the controlling process, which opens a run and concludes it."""

import contextlib
import gc
from collections.abc import Generator
from functools import partial

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.execution import Execution, runner_config
from pytest_taubench._plugin.items import describe_items, in_schedule_order
from pytest_taubench._plugin.outcomes import Outcomes
from pytest_taubench._plugin.report_plugins import RecordsInReports, VerdictInReports
from pytest_taubench._plugin.settings import as_usage_error, pytest_filters
from pytest_taubench._plugin.terminal import Progress, SummarySection, say
from pytest_taubench._plugin.user_hooks import call_finished, require_hooks_loaded
from pytest_taubench._util.interpreter import gc_paused
from pytest_taubench.agents.choice import require_own_agent_can_start
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.engine.shortcuts.status import shortcut_notices
from pytest_taubench.llm.sending.network import load_clients
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.planning.checks import check_plan
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.runner.session import Invocation, RunSession
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.runner.workers.worker import TrialRunner
from pytest_taubench.schema.manifest import StopReason


class Controller:
    def __init__(self, session: pytest.Session, plan: Plan, node_ids: list[str]) -> None:
        self._session, config = session, session.config
        self._config, self._plan, self._node_ids = config, plan, node_ids
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)
        self._opened: tuple[RunSession, Outcomes] | None = None
        self._other_errors = 0
        self._uncollected_files: set[str] = set()
        self._is_distributed = compat.is_distributed(config)
        self._checked = check_plan(plan, config.invocation_params.dir)
        if self._is_distributed:
            from pytest_taubench._plugin.distributed.controller import XdistController

            xdist = XdistController(config, self._checked, self._open)
            config.pluginmanager.register(xdist, "taubench-xdist")
            # Done now, while the fork server loads the same on another core.
            load_clients(plan.endpoints)
            plan.prepared_engine()
        elif plan.plays_own_agent:
            require_own_agent_can_start(plan.settings)

    def warnings(self) -> list[str]:
        return [
            *self._plan.warnings,
            *shortcut_notices(self._checked.shortcuts, self._plan.settings),
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        aborts = session.testsfailed and not self._config.getoption("continue_on_collection_errors")
        if not self._is_distributed and not aborts:
            self._play_here(session)
        return (yield)

    def pytest_collection_modifyitems(self) -> None:
        with as_usage_error():
            require_hooks_loaded(self._config, self._plan.settings, has_collected=True)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and report.nodeid.endswith(".py"):
            self._uncollected_files.add(report.nodeid)  # which a resume must not forget
        elif report.failed:
            self._other_errors += 1

    def pytest_internalerror(self) -> None:
        if self._opened:
            reason = "pytest, or one of its plugins, met an internal error"
            self._opened[0].coordinator.stop(StopReason("internal_error", reason))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Conclude the run. This is outermost, so that every report sees our exit status."""
        command = None
        if self._opened:
            command = self._conclude(session, *self._opened)
            gc.freeze()  # which spares pytest's search for garbage at its end
        else:
            session.exitstatus = exit_status(None, SessionEnd(session.exitstatus))
        yield
        if command:
            say(self._config, f"To resume: {command}")

    def _open(self, collected: Collected, processes: int) -> Coordinator:
        """Open the run for these tests, and begin to follow what pytest reports of them."""
        config = self._config
        invocation = Invocation(
            arguments=list(map(str, config.invocation_params.args)),
            filters=pytest_filters(config, self._node_ids),
            processes=processes,
            maxfail=config.getoption("maxfail") or 0,
        )

        def warn(text: str) -> None:
            say(config, f"taubench warning: {text}")

        with as_usage_error(), gc_paused():
            ours = RunSession(self._checked, collected, invocation, self._cleanup, warn)
        coordinator = ours.coordinator
        outcomes = Outcomes(self._session, coordinator, collected, self._uncollected_files)
        config.pluginmanager.register(RecordsInReports(config, coordinator, collected))
        config.pluginmanager.register(outcomes)  # later, so that it hears of each report first
        config.pluginmanager.register(Progress(config, coordinator))
        self._opened = ours, outcomes
        return coordinator

    def _conclude(
        self, session: pytest.Session, ours: RunSession, outcomes: Outcomes
    ) -> str | None:
        """Set pytest's exit status and its reports. Return the command that resumes the run."""
        ours.coordinator.shut_down()
        ending = SessionEnd(
            status=session.exitstatus,
            reached_maxfail=bool(session.shouldfail),
            reason=str(session.shouldfail or session.shouldstop or "") or None,
            collection_errors=self._other_errors,
        )
        outcomes.finish()
        end = ours.conclude(ending, outcomes.unrun_tests, partial(call_finished, self._config))
        self._config.pluginmanager.register(VerdictInReports(self._config, end.run, end.report))
        self._config.pluginmanager.register(SummarySection(end.report))
        # `pytest.exit` may have been given a number that pytest has no name for.
        is_named = end.exit_status in set(pytest.ExitCode)
        session.exitstatus = pytest.ExitCode(end.exit_status) if is_named else end.exit_status
        return end.resume_command

    def _play_here(self, session: pytest.Session) -> None:
        plan, settings = self._plan, self._plan.settings
        collected = describe_items(session, settings)
        coordinator = self._open(collected, processes=1)
        playing = runner_config(self._config, WorkerSetup.of(plan), plan.prepared_engine)
        runner = TrialRunner(playing, coordinator, coordinator.servers)
        self._cleanup.callback(runner.close)
        coordinator.subscribe(runner.handle)
        execution = Execution(session, runner, collected)
        self._config.pluginmanager.register(execution, "taubench-execution")
        positions = in_schedule_order(
            [i.nodeid for i in session.items], collected.by_id, coordinator
        )
        ordered = [session.items[position] for position in positions]
        # Otherwise pytest reports them in its own order. An early stop needs its checks in turn.
        if settings.concurrency == 1 or settings.stop_early:
            session.items[:] = ordered
        if settings.concurrency > 1:
            execution.prefetcher.offer(item.nodeid for item in ordered)
