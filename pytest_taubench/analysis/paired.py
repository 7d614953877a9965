"""The paired test of a run against its baseline. See `docs/explanation/statistics.md`."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist, fmean

from pytest_taubench.analysis.scores import Tally

Pair = tuple[Tally, Tally]  # one task, in the baseline and in this run
ROUNDING = 1e-9
LARGE_DROP = 0.15
_SEVERAL_TRIALS = 3
_DEPENDABLE_SHARE = 0.75
_ALPHA_OF_A_TASK = 0.05
POWER = 0.8
_NEGLIGIBLE = 1e-15
NOTHING_PASSED = "nothing passed, where the baseline did"


def change(pair: Pair) -> float:
    (passed_before, trials_before), (passed_now, trials_now) = pair
    return passed_now / trials_now - passed_before / trials_before


def drop(pairs: list[Pair]) -> float:
    return -fmean(change(pair) for pair in pairs)


def p_value(pairs: list[Pair]) -> float:
    """Return the chance of so few passes from an unchanged agent, by permuting trials.

    It asks about these tasks, so a few that break in every trial are enough.
    """
    return min(1.0, _at_most(sum(now[0] for _, now in pairs), map(_hypergeometric, pairs)))


def p_value_over_tasks(pairs: list[Pair]) -> float:
    """Return a p-value for tasks like these, as a ranking needs: signs are flipped too."""
    scale = min(math.lcm(*(trials for pair in pairs for _, trials in pair)), 120)
    changes = [round(change(pair) * scale) for pair in pairs]
    flipped = _at_most(sum(changes), ({n: 0.5, -n: 0.5} for n in changes if n))
    return min(1.0, max(flipped, p_value(pairs)))


def is_shown(dropped: float, p: float, alpha: float, tolerance: float) -> bool:
    return dropped > tolerance + ROUNDING and p <= alpha


def doubt(pairs: list[Pair], alpha: float, tolerance: float) -> str | None:
    """Say why a drop that the test does not show is still not acceptable, if it is not."""
    beyond = drop(pairs) - tolerance - ROUNDING
    if lost_every_pass(pairs):
        return NOTHING_PASSED
    if beyond > LARGE_DROP and lost_several_trials(pairs):
        return "the drop is too large to accept"
    if beyond > 0 and len(pairs) < fewest_losses(alpha):
        return "so few tasks cannot tell a drop from chance"
    return None


def is_dependable(baseline: list[Tally]) -> bool:
    """Whether a suite's tasks are meant to pass: most did, in each of several trials."""
    return fmean(passes == trials > 1 for passes, trials in baseline) >= _DEPENDABLE_SHARE


def is_lost(pair: Pair) -> bool:
    (passed_before, trials_before), (passed_now, _) = pair
    return passed_before == trials_before and not passed_now


def is_beyond_flaky(pair: Pair) -> bool:
    """Whether a task that passes less often has really broken: wholly, or beyond chance."""
    return is_lost(pair) or p_value([pair]) <= _ALPHA_OF_A_TASK + ROUNDING


def most_lost_tasks(tasks: int, tolerance: float) -> int:
    """Count the lost tasks that a dependable suite may make up for with others."""
    return max(1, int(tolerance * tasks + ROUNDING))


def shows_lost_tasks(pairs: list[Pair], alpha: float, tolerance: float) -> bool:
    """Whether a dependable suite has lost tasks beyond chance, whatever it has gained on others."""
    lost = sum(map(is_lost, pairs))
    if lost <= most_lost_tasks(len(pairs), tolerance) or not is_dependable([b for b, _ in pairs]):
        return False
    chances = (_hypergeometric(p).get(0, 0) for p in pairs if p[0][0] + p[1][0] == p[0][1])
    # A tenth of alpha, so that this adds next to nothing to the main test's false alarms.
    return _at_most(-lost, ({-1: chance, 0: 1 - chance} for chance in chances)) <= alpha / 10


def lost_every_pass(pairs: list[Pair]) -> bool:
    return any(before[0] for before, _ in pairs) and not any(now[0] for _, now in pairs)


def lost_several_trials(pairs: list[Pair]) -> bool:
    """Whether several of this run's trials were lost, at the baseline's rate for each task."""
    return sum(-change(pair) * pair[1][1] for pair in pairs) >= _SEVERAL_TRIALS - ROUNDING


def tasks_to_show(pairs: list[Pair], alpha: float, tolerance: float) -> int | None:
    """Estimate how many tasks like these would show their drop, four times in five."""
    if (dropped := drop(pairs)) <= tolerance + ROUNDING:
        return None
    spread = fmean(map(permutation_variance, pairs))
    return max(math.ceil(_z(alpha) ** 2 * spread / dropped**2), len(pairs) + 1)


def detectable_drop(pairs: list[Pair], alpha: float, tolerance: float) -> float | None:
    """Estimate the smallest drop that this run catches four times in five, if any."""
    # A real change moves one of these up as the other goes down, so their product shows the noise.
    up, down = (fmean(side(change(pair), 0) ** 2 for pair in pairs) for side in (max, min))
    noise = 2 * math.sqrt(up * down)
    trials = min(now[1] for _, now in pairs)
    smallest = smallest_drop(len(pairs), trials, noise, alpha, tolerance)
    all_lost = [(before, (0, now[1])) for before, now in pairs]
    if smallest > drop(all_lost) or p_value(all_lost) > alpha:
        return None
    return smallest


def smallest_drop(tasks: int, trials: int, noise: float, alpha: float, tolerance: float) -> float:
    """Estimate the drop that is caught four times in five. `noise` is a change's variance."""
    z, one_trial = _z(alpha), 1 / (tasks * trials)
    step = z**2 * one_trial
    smallest = (step + math.sqrt(step**2 + 4 * z**2 * noise / tasks)) / 2 + one_trial
    beyond_tolerance = tolerance + NormalDist().inv_cdf(POWER) * smallest / z
    return max(smallest, beyond_tolerance)


def fewest_losses(alpha: float) -> int:
    """Count how many tasks must lose a trial each for the test to show it."""
    return math.ceil(-math.log2(alpha))


def permutation_variance(pair: Pair) -> float:
    """Return the variance of a task's change, if its passes fall to the runs by chance."""
    (passed_before, before), (passed_now, now) = pair
    passes, trials = passed_before + passed_now, before + now
    return passes * (trials - passes) / (before * now * (trials - 1))


def _z(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)


def _hypergeometric(pair: Pair) -> dict[int, float]:
    """Give the chance of each number of a task's passes falling to this run."""
    (passed_before, before), (passed_now, now) = pair
    passes = passed_before + passed_now
    return {
        ours: math.comb(now, ours)
        * math.comb(before, passes - ours)
        / math.comb(before + now, passes)
        for ours in range(max(0, passes - before), min(now, passes) + 1)
    }


def _at_most(observed: int, terms: Iterable[dict[int, float]]) -> float:
    """Return the chance that a sum of independent terms is no more than `observed`."""
    sums = {0: 1.0}
    for term in terms:
        grown: dict[int, float] = defaultdict(float)
        for value, chance in term.items():
            for total, weight in sums.items():
                if weight > _NEGLIGIBLE:
                    grown[total + value] += weight * chance
        sums = grown
    return math.fsum(weight for total, weight in sums.items() if total <= observed)
