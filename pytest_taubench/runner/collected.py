"""The tests that were collected for a plan, as far as the runner needs to know them."""

import functools
from dataclasses import dataclass, field

from pytest_taubench.schema.task import TrialKey


@dataclass(frozen=True)
class TrialTest:
    """A test that asks for a trial's result."""

    id: str
    trial: TrialKey
    will_play: bool = True  # unless a mark keeps it from running
    is_users: bool = False  # as against our `test_task`
    names_its_task: bool = False  # in a marker, so an early stop must not leave it out
    is_first: bool = False  # of those that run, so it plays the trial, with its fixtures
    has_followers: bool = False  # later tests wait for that
    may_prefetch: bool = False  # its trial may be played before the test's turn
    asserts_reward: bool = False  # so it is bound to fail if the reward is not 1
    runs_checks: bool = False  # the user's `pytest_taubench_check`


@dataclass(frozen=True, order=True)
class Blocker:
    """A fixture or hook that keeps tests from being prefetched."""

    name: str  # to give --taubench-concurrency-safe
    description: str


@dataclass(frozen=True)
class Collected:
    tests: list[TrialTest]
    blockers: list[Blocker]
    users_tests: list[str] = field(default_factory=list)  # with those that ask for no trial
    has_checks: bool = False

    @functools.cached_property
    def by_id(self) -> dict[str, TrialTest]:
        return {test.id: test for test in self.tests}

    @property
    def trials(self) -> list[TrialKey]:
        return list(dict.fromkeys(test.trial for test in self.tests))

    def blocker_warning(self) -> str | None:
        if not self.blockers:
            return None
        descriptions = " or ".join(each.description for each in self.blockers)
        names = ",".join(dict.fromkeys(each.name for each in self.blockers))
        return (
            f"trials run one at a time where {descriptions} could change them. "
            f"If it cannot, give --taubench-concurrency-safe={names}"
        )
