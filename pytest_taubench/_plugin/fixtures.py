"""The fixtures that users' tests, and ours, ask for."""

from collections.abc import Callable

import pytest

from pytest_taubench._plugin.task_result import TaskResult
from pytest_taubench.schema.task import Task

# Set once this process is ready to play.
GET_RESULT = pytest.StashKey[Callable[[pytest.Item, Task], TaskResult]]()


class Fixtures:
    @pytest.fixture
    def taubench_task(self, request: pytest.FixtureRequest) -> Task:
        """The domain, task id and trial that this test is about."""
        task = getattr(request, "param", None)
        if not isinstance(task, Task):
            pytest.fail(
                "taubench's fixtures need @pytest.mark.taubench on the test.", pytrace=False
            )
        return task

    @pytest.fixture
    def taubench_result(self, request: pytest.FixtureRequest, taubench_task: Task) -> TaskResult:
        """This test's graded trial. If nothing valid was measured, the test is an ERROR."""
        __tracebackhide__ = True
        if GET_RESULT not in request.config.stash:
            pytest.skip("no trial is played while only setting up")
        # It is played here, in set-up, since only then do all of pytest's reports say ERROR.
        return request.config.stash[GET_RESULT](request.node, taubench_task)
