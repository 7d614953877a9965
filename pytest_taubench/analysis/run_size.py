"""How large a run must be to settle a comparison, and what one of a given size can tell."""

import bisect
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance

from pytest_taubench.analysis import drop_bound, paired
from pytest_taubench.analysis.scores import Tally
from pytest_taubench.config.options import MAX_TRIALS

# Of one trial about its task's own pass rate, as in published runs that have several trials.
TYPICAL_NOISE = 0.12
_MOST_TASKS = 1_000_000


@dataclass(frozen=True)
class RunSize:
    tasks: int
    trials: int  # of each task


def trial_noise(tallies: list[Tally]) -> float | None:
    """The variance of one trial about its task's own pass rate. One trial each cannot tell."""
    repeated = [(passes, trials) for passes, trials in tallies if trials > 1]
    if not repeated:
        return None
    return fmean(passes * (n - passes) / (n * (n - 1)) for passes, n in repeated)


def size_to_settle(
    pairs: list[paired.Pair], planned: RunSize, max_drop: float, alpha: float
) -> RunSize | None:
    """The smallest run that would rule `max_drop` out or show it, if the change stayed as it is.

    More trials of the same tasks come first, since a domain has no more tasks to give.
    """
    changes = [paired.change(pair) for pair in pairs]
    mean, variance, tasks_by_change = fmean(changes), pvariance(changes), Counter(changes)

    def settles(tasks: int, variance_left: float) -> bool:
        shrink = math.sqrt(variance_left / variance) if variance else 0
        grown: dict[float, float] = defaultdict(float)
        for change, seen in tasks_by_change.items():
            grown[mean + (change - mean) * shrink] += tasks * seen / len(changes)
        is_ruled_out = drop_bound.rules_out(grown, max_drop, alpha)
        return is_ruled_out or drop_bound.shows_more_than(grown, max_drop, alpha)

    noise = min(variance, _noise_in_changes(pairs) or variance)
    for trials in range(planned.trials + 1, MAX_TRIALS + 1):
        if settles(planned.tasks, variance - noise + noise * planned.trials / trials):
            return RunSize(planned.tasks, trials)
    sizes = range(planned.tasks + 1, _MOST_TASKS)
    first = bisect.bisect_left(sizes, True, key=lambda tasks: settles(tasks, variance))
    return RunSize(sizes[first], planned.trials) if first < len(sizes) else None


def drop_to_rule_out(tasks: int, variance: float, alpha: float) -> float:
    """The smallest that an unchanged model, whose changes vary so, rules out four times in five."""
    spread = math.sqrt(variance)
    bad_luck = NormalDist().inv_cdf(paired.POWER) * spread / math.sqrt(tasks)
    changes: dict[float, float] = defaultdict(float)
    for side in (-1, 1):
        changes[max(-1.0, side * spread - bad_luck)] += tasks / 2
    return -drop_bound.lower_bound(changes, alpha)


def _noise_in_changes(pairs: list[paired.Pair]) -> float | None:
    """The part of the changes' variance that more trials would remove."""
    noise = trial_noise([tally for pair in pairs for tally in pair])
    if noise is None:
        return None
    return noise * fmean(1 / before[1] + 1 / now[1] for before, now in pairs)
