"""Runs whose outcomes are given, put through the product's own policy and report."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench.analysis.early_stop.claims import needs_whole_tasks
from pytest_taubench.analysis.early_stop.evidence import evidence_for
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.config.settings import Gates
from pytest_taubench.runner.coordinating.schedule import Policy, StopWhenSure
from pytest_taubench.schema.manifest import (
    Manifest,
    Participants,
    PlanEntry,
    RandomOrder,
)
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import Task
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter

Outcomes = dict[Task, bool | None]  # None is an error

_SETTINGS = resolve_settings({"model": "oracle"}, {}, Path())
_CONFIG = RunConfig.model_validate(_SETTINGS.public() | {"stop_early": True})


@dataclass
class SimulatedRun:
    outcomes: Outcomes
    gate_options: dict[str, object]
    before: Outcomes | None = None  # the baseline's
    seed: int = 0

    def __post_init__(self) -> None:
        self.baseline = _baseline(self.before) if self.before else None
        self.gates = Gates.parse(self.gate_options | {"baseline": "last" if self.before else None})
        order = RandomOrder(seed=self.seed, by_task=needs_whole_tasks(self.gates))
        self.manifest = _manifest(list(self.outcomes), order)
        self.records = {task: _record(task, passed) for task, passed in self.outcomes.items()}

    def whole(self) -> Report:
        return self.report_on(list(self.records))

    def stopped_early(
        self, slots: int = 1, seconds: Callable[[TrialRecord], float] = lambda _: 1
    ) -> Report:
        policy = self.policy(slots)
        waiting, started, now = policy.order(list(self.records))[::-1], [], 0.0
        in_flight: list[tuple[float, Task]] = []  # each with the time of its end
        while waiting:
            playing = [task for _, task in in_flight]
            if len(playing) < slots and policy.admits(waiting[-1], playing):
                started.append(task := waiting.pop())
                heapq.heappush(in_flight, (now + seconds(self.records[task]), task))
                continue
            now, task = heapq.heappop(in_flight)
            if policy.stop_reason(self.records[task]):
                break
        return self.report_on(started)  # those in flight finish

    def policy(self, slots: int = 1, stored: list[TrialRecord] | None = None) -> StopWhenSure:
        evidence = evidence_for(self.manifest, self.gates, self.baseline)
        assert evidence
        return StopWhenSure(evidence, [], stored or [], slots, Policy())

    def report_on(self, played: list[Task]) -> Report:
        run = RunWriter(Path(), self.manifest)  # which is asked to write nothing
        run.records = {task: self.records[task] for task in played}
        return build_report(run, self.gates, self.baseline)


def _record(task: Task, passed: bool | None) -> TrialRecord:
    if passed is None:
        return TrialRecord.of_harness_error(task, "worker_died", "simulated")
    return TrialRecord.new(task, "passed" if passed else "failed", float(passed))


def _baseline(outcomes: Outcomes) -> Run:
    run = RunWriter(Path("last"), _manifest(list(outcomes), None))
    run.records = {task: _record(task, passed) for task, passed in outcomes.items()}
    return run


def _manifest(plan: list[Task], order: RandomOrder | None) -> Manifest:
    entries = [PlanEntry(**task.identity(), position=n) for n, task in enumerate(plan)]
    names = Participants(agent="llm_agent", user="user_simulator")
    return Manifest.outline(_CONFIG, names, entries).model_copy(update={"order": order})
