"""Runs whose outcomes are given, put through the product's own schedule and report."""

import heapq
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench.analysis.early_stop.claims import needs_whole_tasks
from pytest_taubench.analysis.early_stop.evidence import evidence_for
from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.config.settings import Gates
from pytest_taubench.runner.coordinating.schedule import Schedule, StopWhenSure
from pytest_taubench.schema.manifest import (
    Manifest,
    Participants,
    PlanEntry,
    RandomOrder,
)
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import Report
from pytest_taubench.schema.reuse import TrialReuse
from pytest_taubench.schema.run_config import RunConfig
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter

Outcomes = dict[TrialKey, bool | None]  # None is an error

_SETTINGS = resolve_settings({"model": "oracle"}, {}, Path())
_CONFIG = RunConfig.model_validate(_SETTINGS.public() | {"stop_early": True})


@dataclass
class SimulatedRun:
    outcomes: Outcomes
    gate_options: dict[str, object]
    before: Outcomes | None = None  # the baseline's
    seed: int = 0
    repeated: Collection[TrialKey] = ()  # those that asked no model, having the baseline's replies
    has_changed: bool = True  # anything that could affect a score

    def __post_init__(self) -> None:
        self.baseline = _baseline(self.before) if self.before else None
        self.gates = Gates.parse(self.gate_options | {"baseline": "last" if self.before else None})
        order = RandomOrder(seed=self.seed, by_task=needs_whole_tasks(self.gates))
        self.manifest = _manifest(list(self.outcomes), order)
        self.records = {trial: _record(trial, passed) for trial, passed in self.outcomes.items()}

        for trial in self.repeated:
            self.records[trial].reuse = TrialReuse()
        if self.has_changed:
            self.manifest.system_prompt_digest = "another"

    def whole(self) -> Report:
        return self.report_on(list(self.records))

    def stopped_early(
        self, slots: int = 1, seconds: Callable[[TrialRecord], float] = lambda _: 1
    ) -> Report:
        schedule = self.schedule(slots)
        waiting, started, now = schedule.order(list(self.records))[::-1], [], 0.0
        in_flight: list[tuple[float, TrialKey]] = []  # each with the time of its end
        while waiting:
            playing = [trial for _, trial in in_flight]
            if len(playing) < slots and schedule.admits(waiting[-1], playing):
                started.append(trial := waiting.pop())
                heapq.heappush(in_flight, (now + seconds(self.records[trial]), trial))
                continue
            now, trial = heapq.heappop(in_flight)
            if schedule.stop_reason(self.records[trial]):
                break
        return self.report_on(started)  # those in flight finish

    def schedule(self, slots: int = 1, stored: list[TrialRecord] | None = None) -> StopWhenSure:
        evidence = evidence_for(self.manifest, self.gates, self.baseline)
        assert evidence
        return StopWhenSure(evidence, [], stored or [], slots, Schedule())

    def report_on(self, played: list[TrialKey]) -> Report:
        run = RunWriter(Path(), self.manifest)  # which is asked to write nothing
        run.records = {trial: self.records[trial] for trial in played}
        return build_report(run, self.gates, self.baseline)


def _record(trial: TrialKey, passed: bool | None) -> TrialRecord:
    if passed is None:
        return TrialRecord.of_harness_error(trial, "worker_died", "simulated")
    return TrialRecord.new(trial, "passed" if passed else "failed", float(passed))


def _baseline(outcomes: Outcomes) -> Run:
    run = RunWriter(Path("last"), _manifest(list(outcomes), None))
    run.records = {trial: _record(trial, passed) for trial, passed in outcomes.items()}
    return run


def _manifest(plan: list[TrialKey], order: RandomOrder | None) -> Manifest:
    entries = [PlanEntry(**trial.identity(), position=n) for n, trial in enumerate(plan)]
    names = Participants(agent="llm_agent", user="user_simulator")
    return Manifest.outline(_CONFIG, names, entries).model_copy(update={"order": order})
