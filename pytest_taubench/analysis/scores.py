"""Scores of a plan. Whatever was planned stays in the denominator."""

import math
from collections import Counter
from collections.abc import Iterable
from statistics import NormalDist, fmean, variance

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.record import ENDED_EARLY
from pytest_taubench.schema.task import Task
from pytest_taubench.store.record_json import add_usage, total_cost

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


def tally(outcomes: dict[Task, bool]) -> dict[tuple[str, str], Tally]:
    tallies: dict[tuple[str, str], Tally] = {}
    for task, passed in outcomes.items():
        passes, trials = tallies.get((task.domain, task.task_id), (0, 0))
        tallies[task.domain, task.task_id] = (passes + passed, trials + 1)
    return tallies


def summarise(plan: list[Json], records: dict[Task, Json]) -> Json:
    by_task = {task: records.get(task, {}) for task in map(Task.of, plan)}
    found = [record for record in by_task.values() if record]
    statuses = Counter(record["status"] for record in found)
    correct = list(tally({t: r.get("correct", False) for t, r in by_task.items()}).values())
    passing = list(tally({t: r.get("status") == "passed" for t, r in by_task.items()}).values())
    powers = range(1, min((trials for _, trials in correct), default=0) + 1)
    idle = [entry["idle_passes"] for entry in plan]
    usage: Json = {}
    turns: Counter[str] = Counter()
    for record in found:
        add_usage(usage, record["usage"])
        turns.update(record["turns"])
    planned = len(plan)
    faults = (f"{r['fault']['role']}:{r['fault']['kind']}" for r in found if r["fault"])
    return {
        "planned": planned,
        "tasks": len(correct),
        "passed": statuses["passed"],
        "failed": statuses["failed"],
        "errors": statuses["error"],
        "skipped": statuses["skipped"],
        "missing": planned - len(found),
        "xfailed": sum(r["status"] == "failed" and r["known_bad"] is not None for r in found),
        "ended_early": sum(any(n.startswith(ENDED_EARLY) for n in r["notes"]) for r in found),
        "pass_rate": statuses["passed"] / (planned or 1),
        "mean_reward": math.fsum(record["reward"] or 0 for record in found) / (planned or 1),
        "pass_hat_k": {str(k): pass_hat_k(correct, k) for k in powers},
        "pass_at_k": {str(k): pass_at_k(correct, k) for k in powers},
        "interval": interval(passing) if passing else [0.0, 1.0],
        "floor": fmean(idle) if idle and None not in idle else None,
        "usage": dict(sorted(usage.items())),
        "cost": total_cost(usage),
        "turns": dict(sorted(turns.items())),
        "seconds": sum(record["seconds"] for record in found),
        "terminations": _counts(r["termination_reason"] for r in found),
        "faults": _counts(faults),
    }


def mean_over_domains(summaries: list[Json]) -> Json | None:
    if not summaries:
        return None
    means: Json = {key: fmean(s[key] for s in summaries) for key in ("pass_rate", "mean_reward")}
    for key in ("pass_hat_k", "pass_at_k"):
        shared = min((each[key] for each in summaries), key=len)
        means[key] = {k: fmean(each[key][k] for each in summaries) for k in shared}
    floors = [each["floor"] for each in summaries]
    return means | {"floor": None if None in floors else fmean(floors)}


def _counts(names: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, names)).items()))
