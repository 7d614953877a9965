"""The evidence for a claim, from trials that are read in a random order.

See Waudby-Smith and Ramdas, "Confidence sequences for sampling without replacement".
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from statistics import fmean

from pytest_taubench.analysis.early_stop.claims import Claim
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TaskKey, TrialKey

_HIGHEST_STAKE = 0.9  # of the wealth
# The bettor begins as if it had seen this many values, with a mean of this many deviations.
_PRIOR_DRAWS, _PRIOR_MEAN = 100, 0.3


class Bet:
    """A bet that values drawn at random, without replacement, sum to more than zero.

    If they do not, each bet is fair at best, and the wealth ever reaches 1 / risk with a chance of
    at most that risk (Ville's inequality). That holds for any stake that is set before its draw.
    """

    def __init__(self, draws: int, lowest: float) -> None:
        self._draws, self._lowest = draws, lowest
        self._drawn, self._sum, self._squares = 0, 0.0, 0.0
        self.wealth = self.highest_wealth = 1.0

    def draw(self, value: float) -> None:
        break_even = -self._sum / (self._draws - self._drawn)  # the rest's mean, for a sum of zero
        worst_loss = break_even - self._lowest
        if worst_loss > ROUNDING:  # otherwise the claim cannot fail
            stake = min(max(0, self._kelly(break_even) * worst_loss), _HIGHEST_STAKE)
            self.wealth *= 1 + stake * (value - break_even) / worst_loss
            self.highest_wealth = max(self.highest_wealth, self.wealth)
        self._drawn += 1
        self._sum += value
        self._squares += value**2

    def _kelly(self, break_even: float) -> float:
        """Estimate the bet on which the wealth would grow fastest, from the draws so far."""
        deviations = self._squares - self._sum**2 / (self._drawn or 1)
        variance = (max(0, deviations) + 2 * self._lowest**2) / (self._drawn + 2)
        prior_sum = _PRIOR_DRAWS * _PRIOR_MEAN * math.sqrt(variance)
        edge = (self._sum + prior_sum) / (self._drawn + _PRIOR_DRAWS) - break_even
        return edge / (variance + edge**2)


class ClaimTest:
    """An error counts as whichever of a pass and a failure is worse for the claim."""

    def __init__(self, claim: Claim, forecasts: Mapping[TaskKey, float], by_task: bool) -> None:
        """Begin with `forecasts` of the tasks' pass rates. A poor one costs only trials."""
        self._claim, scores = claim, claim.scores
        self._known, self._read = _Passes(), _Passes()
        self._least = {key: min(each) for key, each in scores.items()}
        self._least_sum = sum(self._least.values())
        # One trial can stand for its task if that never overrates the task.
        self._by_trial = not by_task and all(map(_is_above_its_chord, scores.values()))
        self._draws = {key: len(each) - 1 if self._by_trial else 1 for key, each in scores.items()}
        self._offsets = self._offsets_for(forecasts)
        lowest = min(self._value(key, least) for key, least in self._least.items())
        self._bet = Bet(sum(self._draws.values()), lowest)

    @property
    def is_certain(self) -> bool:
        """Whether it holds whatever the other trials do."""
        return self._least_sum > ROUNDING / 2

    def is_sure(self, risk: float) -> bool:
        return self.is_certain or self._bet.highest_wealth >= self._claim.margin / risk

    def learn(self, key: TaskKey, record: TrialRecord) -> None:
        """Take a result, in any order, towards what is certain."""
        if scores := self._claim.scores.get(key):
            self._known.add(key, self._has_passed(record))
            least = self._known.least(key, scores)
            self._least_sum += least - self._least[key]
            self._least[key] = least

    def read(self, key: TaskKey, record: TrialRecord) -> None:
        """Bet on the next result of the planned order."""
        scores = self._claim.scores.get(key)
        if scores is None:
            return
        has_passed = self._has_passed(record)
        if self._by_trial:
            as_if_all = {True: scores[-1], False: scores[0], None: min(scores[0], scores[-1])}
            self._bet.draw(self._value(key, as_if_all[has_passed]))
            return
        self._read.add(key, has_passed)
        if self._read.trials[key] == len(scores) - 1:
            self._bet.draw(self._value(key, self._read.least(key, scores)))

    def _has_passed(self, record: TrialRecord) -> bool | None:
        if record.status == "error":
            return None
        return record.status == "passed" if self._claim.counts_own_checks else record.correct

    def _value(self, key: TaskKey, score: float) -> float:
        return score / self._draws[key] - self._offsets[key]

    def _offsets_for(self, forecasts: Mapping[TaskKey, float]) -> dict[TaskKey, float]:
        """Compute offsets that take out what could be foreseen, and sum to zero."""
        expected = {}
        for key, scores in self._claim.scores.items():
            score = scores[0] + forecasts[key] * (scores[-1] - scores[0])
            expected[key] = score / self._draws[key]
        mean = fmean(expected.values(), weights=list(self._draws.values()))
        return {key: value - mean for key, value in expected.items()}


class ErrorTest:
    """Whether the whole run's errors would be within their allowance."""

    def __init__(self, planned: int, allowed: int, must_be_clean: Collection[TrialKey]) -> None:
        self._allowed, self._unknown, self._must_be_clean = allowed, planned, must_be_clean
        self._errors, self._needs_a_bet = 0, False
        self._share = (allowed + 0.5) / planned
        self._bet = Bet(planned, lowest=self._share - 1)

    def learn(self, record: TrialRecord) -> None:
        self._unknown -= 1
        if record.status == "error":
            self._errors += 1
            self._needs_a_bet |= record.key in self._must_be_clean

    def read(self, record: TrialRecord) -> None:
        self._needs_a_bet |= record.status == "error"
        self._bet.draw(self._share - (record.status == "error"))

    def is_settled(self, risk: float) -> bool:
        """Whether errors cannot change the verdict. Rare ones would take the whole run to find."""
        if self._errors > self._allowed or self._errors + self._unknown <= self._allowed:
            return True
        return not self._needs_a_bet or self._bet.wealth >= 1 / risk


class _Passes:
    """What some trials say of each task's number of passes."""

    def __init__(self) -> None:
        self.trials: Counter[TaskKey] = Counter()
        self._passed: Counter[TaskKey] = Counter()
        self._failed: Counter[TaskKey] = Counter()

    def add(self, key: TaskKey, has_passed: bool | None) -> None:
        self.trials[key] += 1
        self._passed[key] += has_passed is True
        self._failed[key] += has_passed is False

    def least(self, key: TaskKey, scores: list[float]) -> float:
        return min(scores[self._passed[key] : len(scores) - self._failed[key]])


def _is_above_its_chord(scores: list[float]) -> bool:
    slope = (scores[-1] - scores[0]) / (len(scores) - 1)
    return all(score >= scores[0] + slope * n - ROUNDING for n, score in enumerate(scores))
