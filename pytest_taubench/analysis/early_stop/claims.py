"""What must be true of the whole run for each gate to get each verdict.

A claim gives each task a score for every number of passes that it could end with, and says that the
whole run's scores would sum to more than zero. A verdict's claims together imply that verdict, as
far as the paired test's normal approximation holds. They need not follow from it: a run near the
boundary is played to its end.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

from pytest_taubench.analysis import drop_bound, paired
from pytest_taubench.analysis.paired import ROUNDING, Pair
from pytest_taubench.analysis.scores import Tally
from pytest_taubench.config.gate_values import Threshold
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.report import Verdict
from pytest_taubench.schema.task import TaskKey

Trials = Mapping[TaskKey, int]  # how many are planned of each task
Tallies = Mapping[TaskKey, Tally]

# Any value is valid. With this one a few broken tasks stop no run, so the verdict names them all.
_TYPICAL_SPREAD = 0.5
# A threshold's claims have no slack, so without this a run right at it would use all of the risk.
_THRESHOLD_MARGIN = 1.25


@dataclass(frozen=True)
class Claim:
    scores: dict[TaskKey, list[float]]  # by the task's number of passes
    counts_own_checks: bool = False  # as the pass rate does; the other scores go by the reward
    margin: float = 1.0  # its bet must win this many times what the risk alone asks


ClaimsByVerdict = dict[Verdict, list[Claim]]


def gate_claims(gates: Gates, trials: Trials, baseline: Tallies) -> list[ClaimsByVerdict]:
    """Make the claims of each threshold, and then those of the baseline."""
    found = [_threshold(threshold, trials) for threshold in gates.fail_under or ()]
    if gates.baseline:
        compared = _Compared({key: n for key, n in trials.items() if key in baseline}, baseline)
        if gates.max_drop is None:
            found.append(_paired_test(compared, gates.baseline_alpha, gates.baseline_tolerance))
        else:
            found.append(_max_drop(compared, gates.baseline_alpha, gates.max_drop))
    return found


def needs_whole_tasks(gates: Gates) -> bool:
    """Whether a gate learns little from one trial of a task without the others."""
    has_power = any(threshold.k not in (None, 1) for threshold in gates.fail_under or ())
    return has_power or bool(gates.baseline and gates.max_drop is not None)


def _threshold(threshold: Threshold, trials: Trials) -> ClaimsByVerdict:
    covered = {key: n for key, n in trials.items() if threshold.covers(key)}
    k, bar = threshold.k, threshold.value - ROUNDING
    if not covered or (k and k > min(covered.values())):
        return {}  # the run will have no such score

    def surplus(passes: int, planned: int) -> float:
        if k is None:
            return passes - bar * planned
        return math.comb(passes, k) / math.comb(planned, k) - bar

    def claim(sign: int) -> Claim:
        scores = {key: [sign * surplus(c, n) for c in range(n + 1)] for key, n in covered.items()}
        return Claim(scores, counts_own_checks=k is None, margin=_THRESHOLD_MARGIN)

    return {"met": [claim(1)], "unmet": [claim(-1)]}


@dataclass(frozen=True)
class _Compared:
    trials: Trials  # of the tasks that the baseline measured
    baseline: Tallies

    def endings(self, key: TaskKey) -> list[Pair]:
        """List each way in which this task could end."""
        planned = self.trials[key]
        return [(self.baseline[key], (passes, planned)) for passes in range(planned + 1)]

    def claim(self, score: Callable[[Pair], float]) -> Claim:
        return Claim({key: [score(pair) for pair in self.endings(key)] for key in self.trials})

    def no_domain_is_lost(self) -> list[Claim]:
        """Claim that something passes in each domain in which something did."""
        claims = []
        for domain in dict.fromkeys(key.domain for key in self.trials if self.baseline[key][0]):
            ours = {key: n for key, n in self.trials.items() if key.domain == domain}
            claims.append(_Compared(ours, self.baseline).claim(lambda pair: pair[1][0] - ROUNDING))
        return claims


def _paired_test(compared: _Compared, alpha: float, tolerance: float) -> ClaimsByVerdict:
    tasks, z = len(compared.trials), NormalDist().inv_cdf(1 - alpha)
    acceptable = max(tolerance, _never_significant(compared, alpha, tolerance)) + ROUNDING

    def beyond_chance(pair: Pair) -> float:
        """Score a task's drop beyond z * sqrt(mean variance / tasks), and one task more.

        The root lies under its tangent, which can be summed task by task.
        """
        # Overstated so that one trial can stand for its task: see `ClaimTest`.
        variance = max(paired.change(pair) ** 2, paired.permutation_variance(pair))
        root_at_most = (variance / _TYPICAL_SPREAD + _TYPICAL_SPREAD) / 2
        return -paired.change(pair) - z * root_at_most / math.sqrt(tasks) - 1 / tasks

    small_enough = compared.claim(lambda pair: paired.change(pair) + acceptable)
    too_large = compared.claim(lambda pair: -paired.change(pair) - tolerance - ROUNDING)
    claims: ClaimsByVerdict = {"met": [small_enough, *compared.no_domain_is_lost()]}
    if paired.is_dependable([compared.baseline[key] for key in compared.trials]):
        spare = (paired.most_lost_tasks(tasks, tolerance) + 0.5) / tasks
        few_are_lost = compared.claim(lambda pair: spare - paired.is_lost(pair))
        claims["met"].append(replace(few_are_lost, margin=math.inf))  # it must be certain
    if tasks >= paired.fewest_losses(alpha):  # fewer are too far from the normal approximation
        claims["unmet"] = [too_large, compared.claim(beyond_chance)]
    return claims


def _never_significant(compared: _Compared, alpha: float, tolerance: float) -> float:
    """Find a drop that the gate accepts however it is spread over the tasks."""
    tasks = len(compared.trials)
    if tasks < paired.fewest_losses(alpha):
        return 0.0
    by_too_few = _lost_by_chance(compared, alpha)
    # Tasks that flip in the baseline add noise, whatever this run does on them.
    least_variance = sum(
        min(map(paired.permutation_variance, compared.endings(key))) for key in compared.trials
    )
    by_noise = NormalDist().inv_cdf(1 - alpha) * math.sqrt(least_variance)
    return min(max(by_too_few, by_noise) / tasks, tolerance + paired.LARGE_DROP)


def _lost_by_chance(compared: _Compared, alpha: float) -> float:
    """Find the most tasks' worth of trials that shows nothing, however few tasks lose them."""
    before = max(compared.baseline[key][1] for key in compared.trials)
    now = max(compared.trials.values())

    def is_shown(lost: int) -> bool:
        broken, rest = divmod(lost, now)
        passes = [*[0] * broken, now - rest]
        return paired.p_value([((before, before), (each, now)) for each in passes]) <= alpha

    return (next(filter(is_shown, itertools.count(1))) - 1) / now


def _max_drop(compared: _Compared, alpha: float, max_drop: float) -> ClaimsByVerdict:
    """Make claims of the bound's own bets, whose logarithms can be summed task by task."""
    stakes = drop_bound.stakes(len(compared.trials), alpha)
    needed = math.log(1 / alpha) / len(compared.trials)

    def surplus(pair: Pair, sign: int, stake: float) -> float:
        return drop_bound.log_gain(sign * paired.change(pair), -sign * max_drop, stake) - needed

    def wins(sign: int) -> Claim:
        """Claim that the bets win. Their mean wealth is no less than its geometric mean."""
        return compared.claim(lambda pair: fmean(surplus(pair, sign, each) for each in stakes))

    def falls_short(sign: int, stake: float) -> Claim:
        return compared.claim(lambda pair: -surplus(pair, sign, stake))

    return {
        "met": [wins(1), *compared.no_domain_is_lost()],
        "unmet": [wins(-1)],
        "inconclusive": [falls_short(sign, stake) for sign in (1, -1) for stake in stakes],
    }
