"""A run in the controlling process, from checking its plan to opening it."""

import contextlib
from collections.abc import Generator

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.conclusion import Conclusion
from pytest_taubench._plugin.execution import Execution
from pytest_taubench._plugin.invocation import arguments_to_repeat, if_fit_to_store
from pytest_taubench._plugin.items import describe_items, in_policy_order
from pytest_taubench._plugin.outcomes import Outcomes
from pytest_taubench._plugin.report_plugins import RecordsInReports
from pytest_taubench._plugin.settings import as_usage_error, pytest_filters
from pytest_taubench._plugin.terminal import LiveOutput, Progress, say
from pytest_taubench._plugin.unloaded_hooks import require_hooks_loaded
from pytest_taubench._plugin.user_hooks import agent_factory
from pytest_taubench._util.interpreter import gc_paused
from pytest_taubench.agents.choice import choose_agent, require_own_agent_can_start
from pytest_taubench.analysis.exit_status import SessionEnd, exit_status
from pytest_taubench.engine.shortcuts.status import shortcut_notices
from pytest_taubench.llm.sdks import load_sdks
from pytest_taubench.runner.checks import check_plan
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.runner.plan import Plan
from pytest_taubench.runner.policy import PolicyInputs, choose_policy
from pytest_taubench.runner.prepare import prepare_run
from pytest_taubench.runner.worker import TrialRunner, TrialRunnerConfig


class Controller:
    def __init__(self, session: pytest.Session, plan: Plan, node_ids: list[str]) -> None:
        self._session, config = session, session.config
        self._config, self._plan, self._node_ids = config, plan, node_ids
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)
        self._conclusion: Conclusion | None = None  # once the run is open
        self._other_errors = 0
        self._uncollected_files: set[str] = set()
        self._is_distributed = compat.is_distributed(config)
        self._checked = check_plan(plan, config.invocation_params.dir)
        if self._is_distributed:
            from pytest_taubench._plugin.distributed.controller import XdistController

            xdist = XdistController(config, self._checked, self._open)
            config.pluginmanager.register(xdist, "taubench-xdist")
            # Done now, while the fork server loads the same on another core.
            load_sdks(plan.endpoints)
            plan.prepared_engine()
        elif plan.plays_own_agent:
            require_own_agent_can_start(plan.settings)

    def warnings(self) -> list[str]:
        return [*self._plan.warnings, *shortcut_notices(self._checked.shortcuts)]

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
        if self._conclusion:
            reason = "pytest, or one of its plugins, met an internal error"
            self._conclusion.coordinator.stop(reason, is_breakdown=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Outermost, so that every report sees our exit status, and our line comes last."""
        last_line = None
        if self._conclusion:
            last_line = self._conclusion.conclude(session, self._other_errors)
        else:
            session.exitstatus = exit_status(None, SessionEnd(session.exitstatus))
        yield
        if last_line:
            say(self._config, last_line)

    def _open(self, collected: Collected, processes: int) -> Coordinator:
        """Prepare the run for these tests, and begin to follow what pytest reports of them."""
        config, plan = self._config, self._plan

        def warn(text: str) -> None:
            say(config, f"taubench warning: {text}")

        if warning := collected.blocker_warning():
            plan.warnings.append(warning)
            warn(warning)
        filters = pytest_filters(config, self._node_ids)
        with as_usage_error(), gc_paused():
            prepared = prepare_run(self._checked, collected, filters, self._cleanup, warn)
        arguments = arguments_to_repeat(config, plan.settings.agent_command)
        prepared.run.manifest.arguments = if_fit_to_store(arguments)
        definitions = plan.selection.definitions
        inputs = PolicyInputs(
            settings=plan.settings,
            definitions=definitions,
            tests=collected.tests,
            run=prepared.run,
            baseline=self._checked.baseline,
            processes=processes,
            maxfail=config.getoption("maxfail") or 0,
        )
        coordinator = Coordinator(
            prepared.run,
            definitions,
            choose_policy(inputs),
            collected.tests,
            plan.settings.budget,
            prepared.preflight,
            plan.replay.simulation if plan.replay else None,
            accepts_changed_agent=plan.settings.accept_changed_agent,
        )
        outcomes = Outcomes(self._session, coordinator, collected, self._uncollected_files)
        config.pluginmanager.register(RecordsInReports(config, coordinator, collected))
        config.pluginmanager.register(outcomes)  # later, so that it hears of each report first
        config.pluginmanager.register(Progress(config, coordinator))
        self._conclusion = Conclusion(config, self._checked, coordinator, outcomes)
        return coordinator

    def _play_here(self, session: pytest.Session) -> None:
        plan, settings = self._plan, self._plan.settings
        collected = describe_items(session, settings)
        coordinator = self._open(collected, processes=1)
        hook = agent_factory(self._config) if plan.plays_own_agent else None
        live = LiveOutput(self._config)
        agent = choose_agent(settings, hook, live.warn)
        runner_config = TrialRunnerConfig(
            settings,
            plan.endpoints,
            agent,
            plan.prepared_engine,
            aborting_errors=(pytest.fail.Exception,),
            show_turn=live.show_turn,
        )
        runner = TrialRunner(runner_config, coordinator)
        self._cleanup.callback(runner.close)
        coordinator.subscribe(runner.handle)
        execution = Execution(session, runner, collected, plays_own_agent=plan.plays_own_agent)
        self._config.pluginmanager.register(execution, "taubench-execution")
        positions = in_policy_order([i.nodeid for i in session.items], collected.by_id, coordinator)
        ordered = [session.items[position] for position in positions]
        # Otherwise pytest reports them in its own order. An early stop needs its checks in turn.
        if settings.concurrency == 1 or settings.stop_early:
            session.items[:] = ordered
        if settings.concurrency > 1:
            execution.prefetcher.offer(item.nodeid for item in ordered)
