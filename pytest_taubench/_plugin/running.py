"""The hooks and the fixture of a process that runs items: the only one, or an xdist worker."""

import sys
import warnings
from collections.abc import Callable, Generator

import pytest

from pytest_taubench._plugin.ahead import Ahead, will_play
from pytest_taubench._plugin.collection import is_ours, task_of
from pytest_taubench._plugin.interference import obstacles
from pytest_taubench._plugin.player import Player
from pytest_taubench._plugin.task_result import VERDICT, TaskResult
from pytest_taubench._util.documents import Json
from pytest_taubench.agents.own import AgentFactory
from pytest_taubench.engine.loading import SERIALIZER_WARNING
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.schema.task import Task

NOT_RUN = "not run: the run is stopping"
CHECKED = "taubench_checked"  # on a report: the user's checks have run on this task


def agent_from_hook(config: pytest.Config) -> AgentFactory:
    return lambda context: config.hook.pytest_taubench_agent(context=context)


class Running:
    def __init__(
        self, config: pytest.Config, player: Player, on_collected: Callable[[Json], None]
    ) -> None:
        self.player, self._on_collected = player, on_collected
        self.ahead = Ahead(player, config.getoption("maxfail") or 0)
        self.in_simulation = False
        self._first_tests: set[pytest.Item] = set()
        config.add_cleanup(player.close)
        # After the user's own filters, and in force between items too, when threads still play.
        options = config.known_args_namespace
        ignored = f"ignore:{SERIALIZER_WARNING}:UserWarning"
        options.pythonwarnings = [*(options.pythonwarnings or []), ignored]
        warnings.filterwarnings("ignore", SERIALIZER_WARNING, UserWarning)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception():  # pytest calls this hook even while a usage error passes through
            return
        settings = self.player.settings
        playing = [item for item in session.items if will_play(item)]
        # Of a task's several tests the first plays it, and the others find it played.
        first = {task_of(item): item for item in reversed(playing)}
        self._first_tests = set(first.values())
        shared = {first[task_of(item)] for item in playing if first[task_of(item)] is not item}
        checks = session.config.hook.pytest_taubench_check.get_hookimpls()
        in_the_way = {}
        if settings.concurrency > 1:
            in_the_way = {
                item: obstacles(item, settings.concurrency_safe) for item in first.values()
            }
            self.ahead.admit(item for item, found in in_the_way.items() if not found)
        self._on_collected(
            {
                "tasks": {
                    item.nodeid: [task.domain, task.task_id, task.trial]
                    for item in session.items
                    if (task := task_of(item))
                    and "taubench_result" in getattr(item, "fixturenames", ())
                },
                "first_of_several": [item.nodeid for item in shared],
                "checked": [item.nodeid for item in playing if checks and is_ours(item.nodeid)],
                "ahead": [item.nodeid for item, found in in_the_way.items() if not found],
                "obstacles": [
                    [each.name, each.description]
                    for each in sorted(set().union(*in_the_way.values()))
                ],
            }
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Once the run stops, a task that never began is left out, and a resume will play it."""
        task = task_of(item)
        if not task or not self.player.stopping or self.ahead.is_playing(task):
            return None
        if not will_play(item) or not self._is_left_out(task):
            return None
        self.ahead.leave(nextitem)
        item.session._setupstate.teardown_exact(nextitem)
        return True

    @pytest.fixture
    def taubench_result(self, request: pytest.FixtureRequest, taubench_task: Task) -> TaskResult:
        """This task's graded simulation. If nothing valid was measured, the test is an ERROR."""
        __tracebackhide__ = True
        # It is played here, in set-up, since only then do all of pytest's reports say ERROR.
        item = request.node
        self.in_simulation = True
        try:
            self.ahead.wait_for(item, taubench_task)
            self.player.settle(taubench_task, item.nodeid)
        except Cancelled:
            raise pytest.skip.Exception(NOT_RUN, _use_item_location=True) from None
        finally:
            self.in_simulation = False
        check = item.config.hook.pytest_taubench_check  # every loaded conftest's, wherever it is
        result = TaskResult(taubench_task, self.player.line, lambda it: check(result=it))
        result._require_measured()
        if self.player.settings.resume and item in self._first_tests:
            result._require_same_patches(own_agent=self.player.own_agent is not None)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if item.session.shouldfail or item.session.shouldstop:
            self.player.hear("stop", cancel=True)
        self.ahead.leave(nextitem)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo and call.excinfo.value
        if verdict := getattr(error, VERDICT, None):
            setattr(report, VERDICT, verdict)
        unmeasured = bool(verdict) and call.when == "setup"
        if call.when == "call" and is_ours(report.nodeid):
            setattr(report, CHECKED, bool(verdict or not call.excinfo))
            unmeasured = not getattr(report, CHECKED)
        if unmeasured and hasattr(report, "wasxfail"):
            del report.wasxfail  # xfail excuses a failure, not a broken endpoint or check
            report.outcome = "failed"
        return report

    def _is_left_out(self, task: Task) -> bool:
        try:
            return bool(self.player.line.ask("leaves_out", task=task.identity()))
        except Cancelled:  # the controller is gone
            return True
