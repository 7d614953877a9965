"""The value of the `taubench_result` fixture."""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable
from typing import NoReturn

import pytest

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import describe_exception
from pytest_taubench._util.text import one_line, printable
from pytest_taubench.engine.user_patches import user_patches
from pytest_taubench.reports.failure import describe
from pytest_taubench.runner.desk import Line
from pytest_taubench.schema.simulation import tool_calls
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import beside_the_agent, differences

VERDICT = "taubench_verdict"  # on an exception or a report: the task's own outcome, not a test's


class TaskResult:
    """A finished, graded simulation. Changing what it returns changes nothing that is stored."""

    def __init__(
        self, task: Task, line: Line, check: Callable[["TaskResult"], list[object]]
    ) -> None:
        self.task = task
        self._line, self._check = line, check
        self._record = self._fetch("record")

    def __repr__(self) -> str:
        return f"<TaskResult {self.task.name} reward={self._record['reward']}>"

    @property
    def reward(self) -> float:
        return float(self._record["reward"])

    @property
    def correct(self) -> bool:
        return bool(self._record["correct"])

    @functools.cached_property
    def record(self) -> Json:
        return self._fetch("record")

    @functools.cached_property
    def simulation(self) -> Json:
        if not (simulation := self._fetch("simulation")):
            pytest.fail(f"the run folder has lost {self.task.name}'s conversation.", pytrace=False)
        return simulation

    @functools.cached_property
    def definition(self) -> Json:
        return self._fetch("definition")

    @property
    def messages(self) -> list[Json]:
        return list(self.simulation["messages"])

    @property
    def tool_calls(self) -> list[Json]:
        """Each has name, arguments, requestor ("assistant" or "user"), turn, result and error."""
        return [dict(call) for call in tool_calls(self.simulation)]

    def assert_passed(self) -> None:
        """Fail, with the cause, unless the reward is 1 and every `pytest_taubench_check` holds."""
        __tracebackhide__ = True
        failed_checks = list(self._record["failed_checks"])
        crash = None
        try:
            self._run_checks()
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            message = one_line(str(error).strip().partition("\nassert ")[0] or "assert failed", 500)
            meant = isinstance(error, AssertionError | pytest.fail.Exception)
            if meant and "from pytest-timeout" not in message:
                failed_checks = list(dict.fromkeys([*failed_checks, message]))
            else:
                crash = describe_exception(error)
        if crash:  # no verdict, so that a slip in a check cannot fail a paid result for good
            text = f"your pytest_taubench_check raised. Mend it, and resume.\n{crash}"
            pytest.fail(printable(text), pytrace=False)
        if failed_checks or not self.correct:
            self._fail(failed_checks)

    def _run_checks(self) -> None:
        if not (self._record["simulation"] or self._record["checks_pending"]):
            return  # they ran before the conversation was lost
        answers = self._check(self)
        try:
            for answer in answers:
                answer = asyncio.run(answer) if inspect.iscoroutine(answer) else answer
                if answer is not None and answer is not True:
                    raise AssertionError(f"a check returned {answer!r}")
        finally:
            for answer in filter(inspect.iscoroutine, answers):
                answer.close()

    def _require_measured(self) -> None:
        __tracebackhide__ = True
        if self._record["status"] == "error":
            self._fail([])

    def _require_same_patches(self, *, own_agent: bool) -> None:
        """A fixture's patches show only now, too late to refuse the resume."""
        __tracebackhide__ = True
        stored, now = self._record["patches"], user_patches()
        if stored is None:
            return
        if own_agent:  # its hook may patch tau2's agent, and has not run for a stored result
            stored, now = beside_the_agent(stored), beside_the_agent(now)
        name = "what your fixtures patch in tau2"
        if changes := differences({name: stored}, {name: now}):
            text = (
                f"the stored result cannot stand: {changes[0]}. Restore them, or start a new run."
            )
            pytest.fail(printable(text), pytrace=False)

    def _fail(self, failed_checks: list[str]) -> NoReturn:
        __tracebackhide__ = True
        record = self._record | {"failed_checks": failed_checks}
        failure = pytest.fail.Exception(describe(record, self._fetch("simulation")), pytrace=False)
        setattr(failure, VERDICT, {"failed_checks": failed_checks})
        raise failure

    def _fetch(self, what: str) -> Json:
        return copy.deepcopy(self._line.ask(what, task=self.task.identity()) or {})
