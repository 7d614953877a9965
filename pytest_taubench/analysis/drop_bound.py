"""Bounds on the mean change from a baseline, with the task as the unit.

A bettor stakes a fixed share of their wealth, task by task, on each change being above a limit. If
the true mean is not above it the bets are fair at best, so the wealth reaches 1 / alpha with a
chance of at most alpha (Markov's inequality). No variance is estimated, so equal outcomes cannot
collapse the bound. See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by
betting".
"""

import math
from collections.abc import Mapping
from statistics import fmean

Changes = Mapping[float, float]  # each change in a task's pass rate, and how many tasks had it

_SPREADS = (0.2, 0.4)  # of the changes; the stakes suit these, and any other is still valid
_HIGHEST_STAKE = 0.9
_HALVINGS = 30
_MAX_EXPONENT = 700


def stakes(tasks: float, alpha: float) -> list[float]:
    """Choose the stakes. They depend on no outcome, which keeps the bets fair."""
    best_at_unit_spread = math.sqrt(2 * math.log(1 / alpha) / tasks)
    return [min(_HIGHEST_STAKE, best_at_unit_spread / spread) for spread in _SPREADS]


def log_gain(change: float, limit: float, stake: float) -> float:
    """Return one bet's gain, as a logarithm. The worst change, -1, loses the whole stake."""
    return math.log1p(stake * (change - limit) / (1 + limit))


def is_above(changes: Changes, limit: float, alpha: float) -> bool:
    """Whether the mean change is shown to be above `limit`, at confidence 1 - alpha."""
    wealths = []
    for stake in stakes(sum(changes.values()), alpha):
        gained = sum(tasks * log_gain(change, limit, stake) for change, tasks in changes.items())
        wealths.append(math.exp(min(gained, _MAX_EXPONENT)))
    return fmean(wealths) >= 1 / alpha


def rules_out(changes: Changes, drop: float, alpha: float) -> bool:
    return is_above(changes, -drop, alpha)


def shows_more_than(changes: Changes, drop: float, alpha: float) -> bool:
    return is_above(_negated(changes), drop, alpha)


def interval(changes: Changes, alpha: float) -> list[float]:
    """Bound the mean change. Each end holds at confidence 1 - alpha."""
    return [lower_bound(changes, alpha), -lower_bound(_negated(changes), alpha)]


def lower_bound(changes: Changes, alpha: float) -> float:
    low, high = -1.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if is_above(changes, middle, alpha):
            low = middle
        else:
            high = middle
    return low


def _negated(changes: Changes) -> Changes:
    return {-change: tasks for change, tasks in changes.items()}
