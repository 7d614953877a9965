"""What some trials are likely to take, going by a stored run."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from pytest_taubench.llm.exchange import Tokens
from pytest_taubench.llm.prices import price
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import Pricing
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.schema.usage import RoleUsage, total_tokens
from pytest_taubench.store.run import Run

Pricings = Mapping[ModelRole, Pricing | None]  # of each role that takes part


@dataclass
class RoleForecast:
    requests: float = 0
    tokens: float = 0
    cost: float | None = 0
    is_repriced: bool = True  # or else the stored run's cost stands

    def add(self, used: RoleUsage, pricing: Pricing | None, times: float) -> None:
        tokens = Tokens(used.input_tokens, used.output_tokens, used.cached_tokens)
        cost = price(tokens, pricing, used.requests) if pricing else used.cost
        self.requests += times * used.requests
        self.tokens += times * used.tokens
        self.cost = None if self.cost is None or cost is None else self.cost + times * cost
        self.is_repriced = pricing is not None


@dataclass
class Forecast:
    roles: dict[ModelRole, RoleForecast] = field(default_factory=dict)
    timed: int = 0  # the trials whose time is known
    timed_seconds: float = 0
    longest: float = 0  # the seconds of the slowest
    covered: int = 0  # the trials that it counts
    by_own_task: int = 0  # those of them whose task the source has
    unknown: Counter[str] = field(default_factory=Counter)  # the trials that it leaves out

    @property
    def seconds(self) -> float:
        """Of all the conversations, one after another."""
        return self.timed_seconds * self.covered / (self.timed or 1)

    @property
    def tokens(self) -> float:
        return sum(each.tokens for each in self.roles.values())

    @property
    def cost(self) -> float | None:
        costs = [each.cost for each in self.roles.values() if each.cost is not None]
        return sum(costs) if len(costs) == len(self.roles) else None


def forecast(trials: Collection[TrialKey], source: Run, pricings: Pricings) -> Forecast:
    """Estimate each trial from the source's of its task or, failing those, of its domain."""
    by_task: dict[TaskKey, list[TrialRecord]] = {}
    by_domain: dict[str, list[TrialRecord]] = {}
    for stored in source.measured:
        if total_tokens(stored.whole_usage):
            by_task.setdefault(stored.key.task, []).append(stored)
            by_domain.setdefault(stored.domain, []).append(stored)
    own = Counter(trial.task for trial in trials if trial.task in by_task)
    others = Counter(trial.domain for trial in trials if trial.task not in by_task)
    result = Forecast(by_own_task=own.total())
    for key, number in own.items():
        _add(result, number, by_task[key], pricings)
    for domain, number in others.items():
        if domain in by_domain:
            _add(result, number, by_domain[domain], pricings)
        else:
            result.unknown[domain] = number
    return result


def _add(result: Forecast, trials: int, alike: list[TrialRecord], pricings: Pricings) -> None:
    result.covered += trials
    times = trials / len(alike)
    if seconds := [stored.whole_seconds for stored in alike if stored.whole_seconds]:
        result.timed += trials
        result.timed_seconds += trials * fmean(seconds)
        result.longest = max(result.longest, *seconds)
    for stored in alike:
        for role, used in stored.whole_usage.items():
            if role in pricings and not used.is_unseen:
                result.roles.setdefault(role, RoleForecast()).add(used, pricings[role], times)
