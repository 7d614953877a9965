"""The test that each task becomes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_taubench._plugin.task_result import TaskResult


def test_task(taubench_result: "TaskResult") -> None:
    taubench_result.assert_passed()
