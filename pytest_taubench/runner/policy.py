"""What is played next, and whether to play on.

The coordinator asks its one policy, and the serial loop, the prefetcher and xdist's scheduler all
follow the coordinator. A new policy is a class with these two methods, and a branch in
`choose_policy`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.schema.definition import Definitions, gold_actions
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import Task, TaskKey

MAXFAIL_REACHED = "--maxfail was reached"
_SORTED_ROUNDS = 4


class Policy(Protocol):
    def order(self, tasks: list[Task]) -> list[Task]:
        """The same trials, in the order in which to start them. It is asked once.

        Tests of different functions do not change places.
        """

    def stop_reason(self, record: TrialRecord) -> str | None:
        """Told of each trial as it finishes. With a reason, the rest are left for a resume."""


@dataclass(frozen=True)
class LongestFirst:
    """Order matters only near the end, where one long conversation would run on alone.

    The rest keep their order, so that pytest can report them as they finish.
    """

    lengths: Mapping[TaskKey, int]  # a guess
    slots: int  # how many are played at once

    def order(self, tasks: list[Task]) -> list[Task]:
        if self.slots == 1:
            return tasks
        start = max(0, len(tasks) - _SORTED_ROUNDS * self.slots)
        return tasks[:start] + sorted(tasks[start:], key=lambda task: -self.lengths[task.key])

    def stop_reason(self, record: TrialRecord) -> str | None:
        return None


class FailFast:
    """For --maxfail. pytest would count a prefetched failure only when it comes to report it."""

    def __init__(self, maxfail: int, tests: list[TrialTest]) -> None:
        self._failures_left = maxfail
        self._prefetched = {test.task: test for test in tests if test.may_prefetch}

    def order(self, tasks: list[Task]) -> list[Task]:
        return tasks

    def stop_reason(self, record: TrialRecord) -> str | None:
        test = self._prefetched.get(record.task)
        if test and (
            record.status == "error" or (record.status == "failed" and test.asserts_reward)
        ):
            self._failures_left -= 1
        return MAXFAIL_REACHED if self._failures_left <= 0 else None


@dataclass(frozen=True)
class PolicyInputs:
    settings: Settings
    definitions: Definitions
    tests: list[TrialTest]
    stored: Mapping[Task, TrialRecord]  # what a resume found
    processes: int
    maxfail: int


def choose_policy(inputs: PolicyInputs) -> Policy:
    if inputs.maxfail > 0:
        return FailFast(inputs.maxfail, inputs.tests)
    lengths = {key: len(gold_actions(each)) for key, each in inputs.definitions.items()}
    return LongestFirst(lengths, slots=inputs.processes * inputs.settings.concurrency)
