"""What is played next, and whether to play on.

The coordinator asks its one schedule, and the serial loop, the prefetcher and xdist's scheduler all
follow the coordinator. A new one is a subclass of `Schedule`, and a branch in `choose_schedule`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pytest_taubench.analysis.early_stop.evidence import Evidence, evidence_for
from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.runner.planning.checks import CheckedPlan
from pytest_taubench.schema.definition import gold_actions, judged_assertions
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.run import Run

MAXFAIL_REACHED = StopReason("maxfail", "--maxfail was reached")
VERDICT_IS_SURE = StopReason("verdict_sure", "the verdict was sure")
_SORTED_ROUNDS = 4
ROUNDS_AHEAD = 4  # of a result that may stop the run


class Schedule:
    """Plays everything in the order of collection. Its subclasses do otherwise."""

    is_decided = False  # the verdict needs no more trials

    def order(self, trials: list[TrialKey]) -> list[TrialKey]:
        """Sort the trials into the order in which to start them. It is asked once.

        Tests of different functions do not change places.
        """
        return trials

    def admits(self, trial: TrialKey, in_flight: Collection[TrialKey]) -> bool:
        """Whether this trial may start now. It must, if nothing is in flight."""
        return True

    def stop_reason(self, record: TrialRecord) -> StopReason | None:
        """Take a trial that has finished or been checked, and say why to stop, if at all.

        With a reason, the rest are left for a resume.
        """
        return None


@dataclass(frozen=True)
class LongestFirst(Schedule):
    """Starts the longest of the last trials first, so that none runs on alone at the end.

    The rest keep their order, so that pytest can report them as they finish.
    """

    lengths: Mapping[TaskKey, int]  # a guess at the requests that not every task has
    slots: int  # how many are played at once

    def order(self, trials: list[TrialKey]) -> list[TrialKey]:
        if self.slots == 1:
            return trials
        start = max(0, len(trials) - _SORTED_ROUNDS * self.slots)
        return trials[:start] + sorted(trials[start:], key=lambda trial: -self.lengths[trial.task])


class FailFast(Schedule):
    """Stops at --maxfail. pytest counts a prefetched failure only when it reports it."""

    def __init__(self, maxfail: int, tests: list[TrialTest]) -> None:
        self._maxfail = maxfail
        self._failures: set[TrialKey] = set()
        self._prefetched = {test.trial: test for test in tests if test.may_prefetch}

    def stop_reason(self, record: TrialRecord) -> StopReason | None:
        test = self._prefetched.get(record.key)
        if test and (
            record.status == "error" or (record.status == "failed" and test.asserts_reward)
        ):
            self._failures.add(record.key)
        return MAXFAIL_REACHED if len(self._failures) >= self._maxfail else None


class StopWhenSure(Schedule):
    """Stops once the verdict is sure, for --taubench-stop-early."""

    def __init__(
        self,
        evidence: Evidence,
        tests: Collection[TrialTest],
        stored: Collection[TrialRecord],
        slots: int,
        other: Schedule,
    ) -> None:
        """Begin with what a resume found `stored`. The `other` schedule may stop the run too."""
        self._evidence, self._slots, self._other = evidence, slots, other
        # Where a user's function plays the trial, its checks come too late to wait for.
        self._checked_at_once = {test.trial for test in tests if test.is_first and test.runs_checks}
        # A sure verdict must not keep these from being fixed.
        errors = {record.key for record in stored if record.status == "error"}
        self._to_retry = errors & {test.trial for test in tests if test.will_play}
        self._unplayed = evidence.must_be_played & {test.trial for test in tests if test.will_play}
        # The evidence is read in its own order, whenever these are played.
        firsts = (evidence.must_be_played, evidence.must_be_clean)
        self._order = sorted(
            evidence.order, key=lambda trial: [trial not in each for each in firsts]
        )
        measured = {record.key for record in stored if record.is_measured}
        to_play = (trial for trial in self._order if trial not in measured)
        self._places = {trial: place for place, trial in enumerate(to_play)}
        for record in stored:
            if record.key not in self._to_retry:
                self._add(record)
        self._decide()

    def order(self, trials: list[TrialKey]) -> list[TrialKey]:
        wanted = set(trials)
        return [trial for trial in self._order if trial in wanted]

    def admits(self, trial: TrialKey, in_flight: Collection[TrialKey]) -> bool:
        """Whether it is near enough. No result is read before a slower one ahead of it."""
        if trial in self._to_retry or not in_flight:
            return True
        if not self._to_retry.isdisjoint(in_flight):
            return False
        earliest = min(self._places[each] for each in in_flight)
        return self._places[trial] - earliest < ROUNDS_AHEAD * self._slots

    def stop_reason(self, record: TrialRecord) -> StopReason | None:
        self._to_retry.discard(record.key)
        self._add(record)
        self._decide()
        return self._other.stop_reason(record) or (VERDICT_IS_SURE if self.is_decided else None)

    def _add(self, record: TrialRecord) -> None:
        self._unplayed.discard(record.key)
        if not (record.checks_pending and record.key in self._checked_at_once):
            self._evidence.add(record)

    def _decide(self) -> None:
        must_go_on = self._to_retry or self._unplayed
        self.is_decided = not must_go_on and self._evidence.projection().confidence is not None


def choose_schedule(
    checked: CheckedPlan, run: Run, tests: list[TrialTest], processes: int, maxfail: int
) -> Schedule:
    settings, definitions = checked.plan.settings, checked.plan.selection.definitions
    slots = processes * settings.concurrency
    fail_fast = FailFast(maxfail, tests) if maxfail > 0 else None
    tested = {test.trial for test in tests if test.will_play and test.is_users}
    if evidence := evidence_for(run.manifest, settings.gates, checked.baseline, tested):
        return StopWhenSure(evidence, tests, run.records.values(), slots, fail_fast or Schedule())
    lengths = {
        key: len(gold_actions(each)) + bool(judged_assertions(each))
        for key, each in definitions.items()
    }
    return fail_fast or LongestFirst(lengths, slots)
