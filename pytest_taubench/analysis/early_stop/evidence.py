"""Whether a run's records make its verdict sure. A live run and a stored one ask the same code."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import fmean

from pytest_taubench.analysis.baseline import baseline_tallies
from pytest_taubench.analysis.domain_changes import without_edited
from pytest_taubench.analysis.early_stop.bets import ClaimTest, ErrorTest
from pytest_taubench.analysis.early_stop.claims import Tallies, Trials, gate_claims
from pytest_taubench.analysis.reuse import has_asked_nothing, has_parted
from pytest_taubench.config.settings import Gates
from pytest_taubench.data.selection import shuffled
from pytest_taubench.schema.manifest import Manifest, RandomOrder
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Verdict
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.run import Run

_RISK = 0.05
_TRUST_IN_BASELINE = 0.5  # about the correlation between two trials of a task
RULED_OUT_ERRORS = 0.1  # of the tasks, or of the trials


@dataclass(frozen=True)
class Projection:
    """What the whole run would say."""

    checks: list[Verdict | None]  # for each threshold and then the baseline; None if not yet sure
    confidence: float | None  # None if those that are sure do not decide the gate


class Evidence:
    def __init__(
        self,
        manifest: Manifest,
        order: RandomOrder,
        gates: Gates,
        baseline: Run | None,
        checked: Collection[TrialKey],
    ) -> None:
        """Begin with no result. `checked` are the trials that the user's code has yet to see."""
        plan = [entry.key for entry in manifest.plan]
        self.order = shuffled(plan, order)
        trials = Counter(trial.task for trial in plan)
        self._baseline = baseline and without_edited(baseline, manifest)
        tallies = baseline_tallies(self._baseline) if self._baseline else {}
        self._gate_claims = gate_claims(gates, trials, tallies)
        self._has_max_drop = gates.max_drop is not None
        self._forecasts, self._by_task = _forecasts(trials, tallies), order.by_task
        self._risk = min(_RISK, gates.baseline_alpha) if baseline else _RISK
        self._allowed_errors = max(0, gates.allowed_errors(len(plan)) - len(manifest.crashed))
        self.must_be_clean = clean_trials(self.order, self._risk)
        thresholds = gates.fail_under or ()
        # A task with a threshold of its own is played whatever the verdict.
        self.must_be_played = {t for t in plan if any(each.names(t.task) for each in thresholds)}
        self._needed_for_green = {*self.must_be_clean, *self.must_be_played, *checked}
        self._start([])

    def add(self, record: TrialRecord) -> None:
        """Take a result, in any order, and again if a check of the user's has changed it."""
        trial = record.key
        if earlier := self._records.get(trial):
            if earlier.status != record.status:
                self._start((self._records | {trial: record}).values())
            return
        self._records[trial] = record
        self._green_lacks.discard(trial)
        self._measured += record.is_measured
        if self._baseline and has_parted(record, self._baseline):
            self._may_be_the_same_agent = False
        if self._baseline and has_asked_nothing(record, self._baseline):
            self._has_free_trials = True
        self._errors.learn(record)
        for test in self._tests:
            test.learn(trial.task, record)

    def projection(self) -> Projection:
        """Read the results in the planned order, no further than to the first sure verdict.

        In the order of finishing, quick passes would come before slow failures.
        """
        while not (found := self._so_far()).confidence and self._read < len(self.order):
            trial = self.order[self._read]
            if trial not in self._records:
                break
            for test in self._tests:
                test.read(trial.task, self._records[trial])
            self._read += 1
            self._errors.read(self._records[trial])
        return found

    def _start(self, records: Iterable[TrialRecord]) -> None:
        self._checks = [
            {
                verdict: [ClaimTest(claim, self._forecasts, self._by_task) for claim in claims]
                for verdict, claims in by_verdict.items()
            }
            for by_verdict in self._gate_claims
        ]
        self._tests = [test for check in self._checks for each in check.values() for test in each]
        self._errors = ErrorTest(len(self.order), self._allowed_errors, self.must_be_clean)
        self._green_lacks = set(self._needed_for_green)
        self._records: dict[TrialKey, TrialRecord] = {}
        self._measured = self._read = 0
        self._may_be_the_same_agent, self._has_free_trials = self._baseline is not None, False
        for record in records:
            self.add(record)

    def _so_far(self) -> Projection:
        if not self._measured:
            return Projection([None] * len(self._checks), confidence=None)
        certain = [_certain_verdict(check) for check in self._checks]
        likely = [each or self._won_verdict(n) for n, each in enumerate(certain)]
        if self._may_reuse_overturn(likely[-1]):
            certain[-1] = likely[-1] = None
        if self._decide(certain):
            return Projection(likely, confidence=1.0)
        return Projection(likely, 1 - self._risk if self._decide(likely) else None)

    def _may_reuse_overturn(self, verdict: Verdict | None) -> bool:
        """Whether trials that ask no model, and so are free, could give the baseline another."""
        if self._may_be_the_same_agent and verdict != "met":
            return True
        # One of them that fails where it passed is a certain drop.
        return self._has_free_trials and not self._has_max_drop and verdict != "unmet"

    def _won_verdict(self, number: int) -> Verdict | None:
        for verdict, tests in self._checks[number].items():
            # Green needs every gate to agree, but any one of them could make the run red.
            risk = self._risk / (len(self._checks) if verdict == "unmet" else 1)
            if all(test.is_sure(risk) for test in tests):
                return verdict
        return None

    def _decide(self, verdicts: list[Verdict | None]) -> bool:
        if "unmet" in verdicts:
            return True
        if None in verdicts or (self._green_lacks and "inconclusive" not in verdicts):
            return False
        return self._errors.is_settled(self._risk)


def evidence_for(
    manifest: Manifest, gates: Gates, baseline: Run | None, tested: Collection[TrialKey] = ()
) -> Evidence | None:
    """Make the evidence of a run that may stop early, which a part of a run may not.

    `tested` are the trials that a test of the user's has yet to see.
    """
    is_part = manifest.config.is_lone_shard or manifest.source_gap
    if is_part or not (gates and manifest.config.stop_early and manifest.order and manifest.plan):
        return None
    checked = [entry.key for entry in manifest.plan] if manifest.has_checks else tested
    return Evidence(manifest, manifest.order, gates, baseline, checked)


def projection_of(run: Run, gates: Gates, baseline: Run | None) -> Projection | None:
    """Project an early stop's verdict. None for a run that is whole, or ended otherwise."""
    if run.manifest.stopped or len(run.records) == len(run.manifest.plan):
        return None
    evidence = evidence_for(
        run.manifest, gates, baseline, run.plan if run.manifest.unrun_tests else ()
    )
    if evidence is None:
        return None
    for record in run.records.values():
        evidence.add(record)
    found = evidence.projection()
    # It may have been sure of other gates than these. Its unplayed trials are still no failures.
    return found if found.confidence or (run.manifest.was_sure and run.records) else None


def _certain_verdict(check: dict[Verdict, list[ClaimTest]]) -> Verdict | None:
    for verdict, tests in check.items():
        if all(test.is_certain for test in tests):
            return verdict
    return None


def _forecasts(trials: Trials, baseline: Tallies) -> dict[TaskKey, float]:
    rates = {key: passes / size for key, (passes, size) in baseline.items() if key in trials}
    mean = fmean(rates.values()) if rates else 0.5
    return {key: mean + _TRUST_IN_BASELINE * (rates.get(key, mean) - mean) for key in trials}


def clean_trials(order: list[TrialKey], risk: float) -> set[TrialKey]:
    """Choose the trials that must end without an error before a run may stop as green.

    If `RULED_OUT_ERRORS` of all erred, these would be clean with a chance of at most `risk`.
    An agent tends to crash on the same tasks each time, so one trial of each comes first.
    """
    firsts: dict[TaskKey, TrialKey] = {}
    for trial in order:
        firsts.setdefault(trial.task, trial)
    chosen = set(list(firsts.values())[: _draws_needed(len(firsts), risk)])
    lacking = max(0, _draws_needed(len(order), risk) - len(chosen))
    return chosen.union([trial for trial in order if trial not in chosen][:lacking])


def _draws_needed(size: int, risk: float) -> int:
    """Count the draws, without replacement, that would meet one of the erring."""
    erring = max(1, math.floor(size * RULED_OUT_ERRORS))
    draws, chance_of_none = 0, 1.0
    while chance_of_none > risk:
        chance_of_none *= (size - erring - draws) / (size - draws)
        draws += 1
    return draws
