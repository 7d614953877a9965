"""Scores of a plan. Whatever was planned stays in the denominator, unless it was not needed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from statistics import NormalDist, fmean, variance

from pytest_taubench.schema.manifest import PlanEntry
from pytest_taubench.schema.record import TrialRecord, TurnKind
from pytest_taubench.schema.report import Scores, Summary
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.schema.usage import sum_usage, total_cost

Tally = tuple[int, int]  # one task's passes and trials
_Z = NormalDist().inv_cdf(0.975)


def pass_hat_k(tallies: list[Tally], k: int) -> float:
    """Estimate, as tau2 does, the chance that k trials of a task all pass."""
    return fmean(math.comb(passes, k) / math.comb(trials, k) for passes, trials in tallies)


def pass_at_k(tallies: list[Tally], k: int) -> float:
    return 1 - pass_hat_k([(trials - passes, trials) for passes, trials in tallies], k)


def interval(tallies: list[Tally]) -> list[float]:
    """Compute Wilson's 95% interval, with a sample size taken from the spread between tasks.

    A task whose trials all agree counts once, however many trials it had.
    """
    rates = [passes / trials for passes, trials in tallies]
    mean = sum(passes for passes, _ in tallies) / sum(trials for _, trials in tallies)
    size = float(len(rates))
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


def tally(outcomes: Mapping[TrialKey, bool]) -> dict[TaskKey, Tally]:
    tallies: dict[TaskKey, Tally] = {}
    for trial, passed in outcomes.items():
        passes, trials = tallies.get(trial.task, (0, 0))
        tallies[trial.task] = (passes + passed, trials + 1)
    return tallies


def summarise(
    plan: list[PlanEntry],
    all_records: Mapping[TrialKey, TrialRecord],
    not_needed: Set[TrialKey] = frozenset(),
) -> Summary:
    planned = [entry.key for entry in plan]
    trials = [trial for trial in planned if trial not in not_needed]
    records = [all_records[trial] for trial in trials if trial in all_records]
    statuses = Counter(record.status for record in records)
    # A failed check of the user's own lowers the pass rate, but not pass^k.
    correct = _tallies(trials, {record.key for record in records if record.correct})
    passing = _tallies(trials, {record.key for record in records if record.status == "passed"})
    powers = _by_power(correct, is_estimate=bool(not_needed))
    usage = sum_usage(record.usage for record in records)
    turns: Counter[TurnKind] = Counter()
    for record in records:
        turns.update(record.turns)
    return Summary(
        planned=len(plan),
        tasks=len({trial.task for trial in planned}),
        passed=statuses["passed"],
        failed=statuses["failed"],
        errors=statuses["error"],
        skipped=statuses["skipped"],
        missing=len(trials) - len(records),
        not_needed=len(plan) - len(trials),
        xfailed=sum(r.status == "failed" and r.known_bad is not None for r in records),
        ended_early=sum("ended_early" in record.note_kinds for record in records),
        pass_rate=statuses["passed"] / (len(trials) or 1),
        mean_reward=math.fsum(record.reward or 0 for record in records) / (len(trials) or 1),
        pass_hat_k={str(k): pass_hat_k(tallies, k) for k, tallies in powers.items()},
        pass_at_k={str(k): pass_at_k(tallies, k) for k, tallies in powers.items()},
        interval=interval(passing) if passing else [0.0, 1.0],
        floor=_mean_if_known([entry.idle_passes for entry in plan]),
        usage={role: usage[role] for role in sorted(usage)},
        cost=total_cost(usage),
        turns=dict(sorted(turns.items())),
        seconds=sum(record.seconds for record in records),
        terminations=_counts(r.termination_reason for r in records if r.termination_reason),
        faults=_counts(f"{r.fault.role}:{r.fault.kind}" for r in records if r.fault),
    )


def mean_over_domains(domains: list[Summary]) -> Scores | None:
    summaries = [each for each in domains if each.needed]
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


def _by_power(tallies: list[Tally], *, is_estimate: bool) -> dict[int, list[Tally]]:
    """List for each k the tasks with k trials, if all have them, or half for an estimate."""
    powers = {}
    for k in range(1, max((trials for _, trials in tallies), default=0) + 1):
        enough = [(passes, trials) for passes, trials in tallies if trials >= k]
        if len(enough) >= len(tallies) / (2 if is_estimate else 1):
            powers[k] = enough
    return powers


def _tallies(trials: list[TrialKey], passed: set[TrialKey]) -> list[Tally]:
    return list(tally({trial: trial in passed for trial in trials}).values())


def _mean_if_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))
