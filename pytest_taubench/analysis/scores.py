"""Scores of a plan. Whatever was planned stays in the denominator."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist, fmean, variance

from pytest_taubench.schema.manifest import PlanEntry
from pytest_taubench.schema.record import ENDED_EARLY, TrialRecord, TurnKind
from pytest_taubench.schema.report import Scores, Summary
from pytest_taubench.schema.task import Task, TaskKey
from pytest_taubench.schema.usage import sum_usage, total_cost

Tally = tuple[int, int]  # one task's passes and trials
_Z = NormalDist().inv_cdf(0.975)


def pass_hat_k(tallies: list[Tally], k: int) -> float:
    """tau2's estimate of the chance that k trials of a task all pass."""
    return fmean(math.comb(passes, k) / math.comb(trials, k) for passes, trials in tallies)


def pass_at_k(tallies: list[Tally], k: int) -> float:
    return 1 - pass_hat_k([(trials - passes, trials) for passes, trials in tallies], k)


def interval(tallies: list[Tally]) -> list[float]:
    """Wilson's 95% interval, with a sample size taken from the spread between tasks.

    A task whose trials all agree counts once, however many trials it had.
    """
    rates = [passes / trials for passes, trials in tallies]
    mean, size = fmean(rates), float(len(rates))
    if len(rates) > 1 and (spread := variance(rates)) > 0:
        effective = size * mean * (1 - mean) / spread
        size = min(max(size, effective), sum(trials for _, trials in tallies))
    centre = mean + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(mean * (1 - mean) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return [
        min(mean, max(0.0, (centre - margin) / scale)),
        max(mean, min(1.0, (centre + margin) / scale)),
    ]


def tally(outcomes: Mapping[Task, bool]) -> dict[TaskKey, Tally]:
    tallies: dict[TaskKey, Tally] = {}
    for task, passed in outcomes.items():
        passes, trials = tallies.get(task.key, (0, 0))
        tallies[task.key] = (passes + passed, trials + 1)
    return tallies


def summarise(plan: list[PlanEntry], all_records: Mapping[Task, TrialRecord]) -> Summary:
    tasks = [entry.task for entry in plan]
    records = [all_records[task] for task in tasks if task in all_records]
    statuses = Counter(record.status for record in records)
    # A failed check of the user's own lowers the pass rate, but not pass^k.
    correct = _tallies(tasks, {record.task for record in records if record.correct})
    passing = _tallies(tasks, {record.task for record in records if record.status == "passed"})
    powers = range(1, min((trials for _, trials in correct), default=0) + 1)
    usage = sum_usage(record.usage for record in records)
    turns: Counter[TurnKind] = Counter()
    for record in records:
        turns.update(record.turns)
    return Summary(
        planned=len(plan),
        tasks=len(correct),
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        skipped=statuses["skipped"],
        missing=len(plan) - len(records),
        xfailed=sum(r.status == "failed" and r.known_bad is not None for r in records),
        ended_early=sum(any(note.startswith(ENDED_EARLY) for note in r.notes) for r in records),
        pass_rate=statuses["passed"] / (len(plan) or 1),
        mean_reward=math.fsum(record.reward or 0 for record in records) / (len(plan) or 1),
        pass_hat_k={str(k): pass_hat_k(correct, k) for k in powers},
        pass_at_k={str(k): pass_at_k(correct, k) for k in powers},
        interval=interval(passing) if passing else [0.0, 1.0],
        floor=_mean_if_known([entry.idle_passes for entry in plan]),
        usage={role: usage[role] for role in sorted(usage)},
        cost=total_cost(usage),
        turns=dict(sorted(turns.items())),
        seconds=sum(record.seconds for record in records),
        terminations=_counts(r.termination_reason for r in records if r.termination_reason),
        faults=_counts(f"{r.fault.role}:{r.fault.kind}" for r in records if r.fault),
    )


def mean_over_domains(summaries: list[Summary]) -> Scores | None:
    if not summaries:
        return None
    powers = min((each.pass_hat_k for each in summaries), key=len)
    return Scores(
        pass_rate=fmean(each.pass_rate for each in summaries),
        mean_reward=fmean(each.mean_reward for each in summaries),
        pass_hat_k={k: fmean(each.pass_hat_k[k] for each in summaries) for k in powers},
        pass_at_k={k: fmean(each.pass_at_k[k] for each in summaries) for k in powers},
        floor=_mean_if_known([each.floor for each in summaries]),
    )


def _tallies(tasks: list[Task], passed: set[Task]) -> list[Tally]:
    return list(tally({task: task in passed for task in tasks}).values())


def _mean_if_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))
