"""How large a run must be to settle a comparison, and what one of a given size can tell."""

import bisect
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance

from pytest_taubench.analysis import drop_bound, paired
from pytest_taubench.analysis.scores import Tally
from pytest_taubench.config.options import MAX_TRIALS
from pytest_taubench.schema.manifest import Manifest

# Of one trial about its task's own pass rate, as in published runs that have several trials.
TYPICAL_NOISE = 0.12
_MOST_TASKS = 1_000_000


@dataclass(frozen=True)
class RunSize:
    tasks: int
    trials: int  # of each task


def tasks_within_reach(manifest: Manifest) -> dict[str, int]:
    """Count, by domain, the tasks that a larger sample or limit could add up to."""
    config, planned = (
        manifest.config,
        Counter(key.domain for key in {e.key.task for e in manifest.plan}),
    )
    if config.sample_ids or manifest.pytest_filters:  # whoever picked these wants no others
        return dict(planned)
    most = config.limit if config.limit and config.sample else _MOST_TASKS
    return {
        name: max(n, min(manifest.split_sizes.get(name, n), most)) for name, n in planned.items()
    }


def trial_noise(tallies: list[Tally]) -> float | None:
    """Estimate one trial's variance about its task's pass rate. One trial each cannot tell."""
    repeated = [(passes, trials) for passes, trials in tallies if trials > 1]
    if not repeated:
        return None
    return fmean(passes * (n - passes) / (n * (n - 1)) for passes, n in repeated)


def size_to_settle(
    pairs: list[paired.Pair], planned: RunSize, available: int, max_drop: float, alpha: float
) -> RunSize | None:
    """Find the smallest run that would rule `max_drop` out or show it, at this change.

    It has more than the `available` tasks only if no number of trials would do.
    """
    changes = [paired.change(pair) for pair in pairs]
    mean, variance, tasks_by_change = fmean(changes), pvariance(changes), Counter(changes)
    baseline_trials = fmean(before[1] for before, _ in pairs)
    # The part of the variance that more trials remove. With one each, take it to be all.
    per_trial = trial_noise([tally for pair in pairs for tally in pair])
    weight = 1 / baseline_trials + 1 / planned.trials
    noise = variance if per_trial is None else min(variance, per_trial * weight)

    def settles(tasks: int, trials: int) -> bool:
        noise_left = noise * (1 / max(baseline_trials, trials) + 1 / trials) / weight
        shrink = math.sqrt(1 - (noise - noise_left) / variance) if variance else 0
        grown: dict[float, float] = defaultdict(float)
        for change, seen in tasks_by_change.items():
            grown[mean + (change - mean) * shrink] += tasks * seen / len(changes)
        is_ruled_out = drop_bound.rules_out(grown, max_drop, alpha)
        return is_ruled_out or drop_bound.shows_more_than(grown, max_drop, alpha)

    def fewest_tasks(trials: int, most: int) -> RunSize | None:
        sizes = range(planned.tasks + (trials == planned.trials), most + 1)
        first = bisect.bisect_left(sizes, True, key=lambda tasks: settles(tasks, trials))
        return RunSize(sizes[first], trials) if first < len(sizes) else None

    for trials in range(planned.trials, MAX_TRIALS + 1):
        if size := fewest_tasks(trials, max(available, planned.tasks)):
            return size
    return fewest_tasks(planned.trials, _MOST_TASKS)


def drop_to_rule_out(tasks: int, variance: float, alpha: float) -> float:
    """Find the smallest drop that an unchanged model rules out four times in five."""
    spread = math.sqrt(variance)
    bad_luck = NormalDist().inv_cdf(paired.POWER) * spread / math.sqrt(tasks)
    changes: dict[float, float] = defaultdict(float)
    for side in (-1, 1):
        changes[max(-1.0, side * spread - bad_luck)] += tasks / 2
    return -drop_bound.lower_bound(changes, alpha)
