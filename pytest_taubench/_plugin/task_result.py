"""The value of the `taubench_result` fixture."""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import pytest

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import describe_exception
from pytest_taubench._util.text import one_line, printable
from pytest_taubench.config.arguments import show_command
from pytest_taubench.reports.failure import describe
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.task import TrialKey

if TYPE_CHECKING:  # listing the tests needs none of the runner
    from pytest_taubench.runner.workers.remote import CoordinatorClient


class TrialView:
    """One test's hold on a finished trial: our side of its `TaskResult`."""

    def __init__(
        self, trial: TrialKey, coordinator: "CoordinatorClient", baseline: str | None
    ) -> None:
        self.key, self.coordinator, self._baseline = trial, coordinator, baseline
        record = coordinator.record(trial)
        assert record, "ensure_result comes first"
        self.record = record
        # What `fail` raised, by which the trial's own outcome is told from any other failure.
        self.failure: BaseException | None = None
        self.failed_checks: list[str] = []
        self.has_run_checks = False

    def fail(self, failed_checks: list[str]) -> NoReturn:
        __tracebackhide__ = True
        shown = self.record.model_copy()
        shown.failed_checks = self.failed_checks = failed_checks
        conversation = self.coordinator.conversation(self.key)
        command = show_command(self.coordinator.folder(), self.key.name, self._baseline)
        rewind = self.coordinator.rewind_command(self.key)
        text = describe(shown, conversation.turns if conversation else [], command, rewind)
        self.failure = pytest.fail.Exception(text, pytrace=False)
        raise self.failure


class TaskResult:
    """A finished, graded trial. Changing what it returns changes nothing that is stored."""

    def __init__(self, trial: TrialView, check: Callable[["TaskResult"], list[object]]) -> None:
        self.task = trial.key
        self._trial, self._check = trial, check

    def __repr__(self) -> str:
        return f"<TaskResult {self.task.name} reward={self.reward}>"

    @property
    def reward(self) -> float:
        return self._trial.record.reward or 0.0

    @property
    def correct(self) -> bool:
        return self._trial.record.correct

    @functools.cached_property
    def record(self) -> Json:
        return self._trial.record.model_dump()

    @functools.cached_property
    def simulation(self) -> Json:
        return self._conversation.as_simulation()

    @functools.cached_property
    def _conversation(self) -> Conversation:
        conversation = self._trial.coordinator.conversation(self.task)
        if not conversation:
            pytest.fail(f"the run folder has lost {self.task.name}'s conversation.", pytrace=False)
        return conversation

    @functools.cached_property
    def definition(self) -> Json:
        return copy.deepcopy(self._trial.coordinator.definition(self.task))

    @property
    def messages(self) -> list[Json]:
        return list(self.simulation["messages"])

    @property
    def tool_calls(self) -> list[Json]:
        """The calls, each with name, arguments, requestor, turn, result and error."""
        return [dict(call) for call in self._conversation.calls]

    def assert_passed(self) -> None:
        """Fail, with the cause, unless the reward is 1 and every `pytest_taubench_check` holds."""
        __tracebackhide__ = True
        self.assert_checks_hold()
        if not self.correct:
            self._trial.fail([])

    def assert_checks_hold(self) -> None:
        """Fail unless every `pytest_taubench_check` holds, whatever the reward."""
        __tracebackhide__ = True
        failed_checks = list(self._trial.record.failed_checks)
        crash = None
        try:
            self._run_checks()
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            message = one_line(str(error).strip().partition("\nassert ")[0] or "assert failed", 500)
            is_meant = isinstance(error, AssertionError | pytest.fail.Exception)
            if not is_meant or "from pytest-timeout" in message:
                crash = describe_exception(error)
            elif message not in failed_checks:
                failed_checks.append(message)
        if crash:  # no verdict, so that a slip in a check cannot fail a paid result for good
            text = f"your pytest_taubench_check raised. Fix it, and resume.\n{crash}"
            pytest.fail(printable(text), pytrace=False)
        self._trial.has_run_checks = True
        if failed_checks:
            self._trial.fail(failed_checks)

    def _run_checks(self) -> None:
        record = self._trial.record
        if not (record.simulation or record.checks_pending):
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


# Set once this process is ready to play.
GET_RESULT = pytest.StashKey[Callable[[pytest.Item, TrialKey], TaskResult]]()


class Fixtures:
    @pytest.fixture
    def taubench_task(self, request: pytest.FixtureRequest) -> TrialKey:
        """The domain, task id and trial that this test is about."""
        task = getattr(request, "param", None)
        if not isinstance(task, TrialKey):
            pytest.fail(
                "taubench's fixtures need @pytest.mark.taubench on the test.", pytrace=False
            )
        return task

    @pytest.fixture
    def taubench_result(
        self, request: pytest.FixtureRequest, taubench_task: TrialKey
    ) -> TaskResult:
        """This test's graded trial. If nothing valid was measured, the test is an ERROR."""
        __tracebackhide__ = True
        if GET_RESULT not in request.config.stash:
            pytest.skip("no trial is played while only setting up")
        # It is played here, in set-up, since only then do all of pytest's reports say ERROR.
        return request.config.stash[GET_RESULT](request.node, taubench_task)
