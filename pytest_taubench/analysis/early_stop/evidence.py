"""Whether a run's records make its verdict sure. A live run and a stored one ask the same code."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from pytest_taubench.analysis.baseline import baseline_tallies
from pytest_taubench.analysis.early_stop.bets import ClaimTest
from pytest_taubench.analysis.early_stop.claims import Tallies, Trials, gate_conditions
from pytest_taubench.config.settings import Gates
from pytest_taubench.data.shuffle import shuffled
from pytest_taubench.schema.baseline import Baseline
from pytest_taubench.schema.manifest import Manifest, RandomOrder
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Verdict
from pytest_taubench.schema.task import Task, TaskKey
from pytest_taubench.store.reader import RunReader

_RISK = 0.05
_TRUST_IN_BASELINE = 0.5  # about the correlation between two trials of a task


@dataclass(frozen=True)
class SureVerdict:
    """What the whole run would say."""

    checks: list[Verdict | None]  # for each threshold and then the baseline; None if not yet sure
    confidence: float


class Evidence:
    def __init__(
        self, plan: list[Task], order: RandomOrder, gates: Gates, baseline: Baseline | None
    ) -> None:
        self.order = shuffled(plan, order)
        trials = Counter(task.key for task in plan)
        tallies = baseline_tallies(baseline) if baseline else {}
        forecasts = _forecasts(trials, tallies)
        self._checks = [
            {
                verdict: [ClaimTest(claim, forecasts, order.by_task) for claim in claims]
                for verdict, claims in conditions.items()
            }
            for conditions in gate_conditions(gates, trials, tallies)
        ]
        self._tests = [test for check in self._checks for each in check.values() for test in each]
        self._risk = min(_RISK, gates.baseline_alpha) if baseline else _RISK
        self._allowed_errors = gates.allowed_errors(len(plan))
        self._records: dict[Task, TrialRecord] = {}
        self._measured = self._errors = self._read = self._errors_read = 0

    def add(self, record: TrialRecord) -> None:
        """In any order. Only a trial's first record counts."""
        task = record.task
        if task in self._records:
            return
        self._records[task] = record
        self._measured += record.is_measured
        self._errors += record.status == "error"
        for test in self._tests:
            test.learn(task.key, record)

    def sure_verdict(self) -> SureVerdict | None:
        """It reads in the planned order, and no further than to the first sure verdict.

        In the order of finishing, quick passes would come before slow failures.
        """
        while not (sure := self._verdict_so_far()) and self._read < len(self.order):
            task = self.order[self._read]
            if task not in self._records:
                break
            for test in self._tests:
                test.read(task.key, self._records[task])
            self._read += 1
            self._errors_read += self._records[task].status == "error"
        return sure

    def _verdict_so_far(self) -> SureVerdict | None:
        if not self._measured:
            return None
        certain = [_certain_verdict(check) for check in self._checks]
        likely = [each or self._won_verdict(n) for n, each in enumerate(certain)]
        if self._decide(certain):
            return SureVerdict(likely, confidence=1.0)
        return SureVerdict(likely, 1 - self._risk) if self._decide(likely) else None

    def _won_verdict(self, number: int) -> Verdict | None:
        for verdict, tests in self._checks[number].items():
            # Green needs every gate to agree, but any one of them could make the run red.
            needed = (len(self._checks) if verdict == "unmet" else 1) / self._risk
            if all(test.is_certain or test.wealth >= needed for test in tests):
                return verdict
        return None

    def _decide(self, verdicts: list[Verdict | None]) -> bool:
        if "unmet" in verdicts:
            return True
        # Errors that come faster than their allowance may yet exceed it.
        keeps_pace = self._errors_read * len(self.order) <= self._allowed_errors * self._read
        return None not in verdicts and (keeps_pace or self._errors > self._allowed_errors)


def evidence_for(manifest: Manifest, gates: Gates, baseline: Baseline | None) -> Evidence | None:
    """None unless the run may stop early. A part of a run decides nothing about the whole."""
    is_part = manifest.config.is_lone_shard or manifest.source_gap
    if is_part or not (gates and manifest.config.stop_early and manifest.order and manifest.plan):
        return None
    return Evidence([entry.task for entry in manifest.plan], manifest.order, gates, baseline)


def early_verdict(run: RunReader, gates: Gates, baseline: Baseline | None) -> SureVerdict | None:
    """None for a run that is whole, or that ended for any other reason."""
    if run.manifest.stopped or len(run.records) == len(run.manifest.plan):
        return None
    evidence = evidence_for(run.manifest, gates, baseline)
    if evidence is None:
        return None
    for record in run.records.values():
        evidence.add(record)
    return evidence.sure_verdict()


def _certain_verdict(check: dict[Verdict, list[ClaimTest]]) -> Verdict | None:
    for verdict, tests in check.items():
        if all(test.is_certain for test in tests):
            return verdict
    return None


def _forecasts(trials: Trials, baseline: Tallies) -> dict[TaskKey, float]:
    rates = {key: passes / size for key, (passes, size) in baseline.items() if key in trials}
    mean = fmean(rates.values()) if rates else 0.5
    return {key: mean + _TRUST_IN_BASELINE * (rates.get(key, mean) - mean) for key in trials}
