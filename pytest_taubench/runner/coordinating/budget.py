"""Keeping a run's spending within its budget."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection

from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.servers import ServerInfos
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import Usage, sum_usage, total_cost, total_requests, total_tokens

_OVERSHOOT = 0.2
_STALLED_SECONDS = 120.0  # a conversation may be stuck behind one that waits for it
_GUESSED_TOKENS = 20_000  # of a request, as in banking
# A first guess at a conversation, in its domain's largest request. Recorded ones average 15 to 32.
_REQUESTS = 50
_MARGIN = 2  # over the mean, for the few that are very long
_STILL_WAITING_SECONDS = 1.0


class BudgetTracker:
    def __init__(self, budget: Budget | None, servers: ServerInfos) -> None:
        self._budget = budget
        self._spent: Usage = {}
        self._lost_count = False
        self._unsaved: dict[TrialKey, Usage] = {}  # of conversations in flight, so in no file yet
        self._by_trial: dict[TrialKey, float] = defaultdict(float)
        self._latest_request: dict[TrialKey, float] = defaultdict(float)
        self._dearest_trial = 0.0
        # As the budget runs out, one conversation goes on alone, so that its cost is not wasted.
        self._favoured: TrialKey | None = None
        self._favoured_at = 0.0  # when that last spent
        self._may_favour = True
        prices = [each.pricing.tiers[0].input / 1e6 for each in servers.values() if each.pricing]
        per_token = 1 if budget and budget.in_tokens else max(prices, default=0)
        self._reserve = Reserve(_GUESSED_TOKENS * per_token)

    def add_stored(self, usage: Usage) -> None:
        self._spent = sum_usage([self._spent, _seen(usage)])

    def add_stored_record(self, record: TrialRecord) -> None:
        self.add_stored(record.usage)
        if _shows_a_cost(record):
            self._reserve.add_finished(record.key, self._amount(_seen(record.usage)) or 0)

    def add_cut_off(self, domain: str, usage: Usage) -> None:
        """Learn from a conversation that an earlier session could not finish."""
        self._reserve.add_unfinished(domain, self._amount(usage) or 0)

    def add_in_flight(self, trial: TrialKey, spend: Spend) -> None:
        if trial == self._favoured:
            self._favoured_at = time.monotonic()
        self._spent = sum_usage([self._spent, spend.usage])
        self._unsaved[trial] = sum_usage([self._unsaved.get(trial, {}), spend.usage])
        if not spend.is_reported:
            self._lost_count = True
        if amount := self._amount(spend.usage):
            requests = total_requests(spend.usage)
            self._reserve.add_requests(trial, amount, requests, by_agent="agent" in spend.usage)
            self._latest_request[trial] = amount
            self._by_trial[trial] += amount
            self._dearest_trial = max(self._dearest_trial, self._by_trial[trial])

    def finish(self, record: TrialRecord) -> None:
        self.take_unsaved(record.key)
        if record.key == self._favoured:
            self._end_favour()
        if _shows_a_cost(record):
            self._reserve.add_finished(record.key)

    def take_unsaved(self, trial: TrialKey) -> Usage:
        """Hand over what this trial has spent since it was last saved."""
        return self._unsaved.pop(trial, {})

    def take_all_unsaved(self) -> dict[TrialKey, Usage]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def holds_back(self, trial: TrialKey, in_flight: Collection[TrialKey]) -> bool:
        """Whether this conversation must wait with its next request, for another to finish."""
        return self._favoured_among(in_flight) not in (None, trial)

    def admits(self, trial: TrialKey, in_flight: Collection[TrialKey]) -> bool:
        """Whether what is left covers this conversation as well as those in flight."""
        if self._budget is None:
            return True
        left = self._budget.amount - (self._amount(self._spent) or 0)
        return self._reserve.admits(trial, in_flight, left)

    def stop_reason(self) -> str | None:
        if self._budget is None:
            return None
        amount = self._amount(self._spent)
        if self._lost_count:
            return "a server reported no usage, so the budget cannot be kept"
        if amount is None:
            return (
                "a request's cost is unknown, so the budget cannot be kept. For a service_tier or "
                "a speed, put it in the model's params, with its prices. For context.record_usage, "
                "give a cost"
            )
        if amount >= self._budget.amount:
            return f"the budget of {self._budget} is spent; raise --taubench-budget"
        return None

    def cut_off_reason(self, in_flight: Collection[TrialKey]) -> str | None:
        """Say why conversations that cost far more than was reserved must be cut off."""
        spent = self._amount(self._spent) or 0
        if self._budget is None or spent < self._budget.amount or not in_flight:
            return None
        if self._favoured_among(in_flight):
            return None
        # Each is about to send another request, which is paid for even if it is cut off.
        soon = {trial: self._latest_request[trial] for trial in in_flight}
        dearest = max(self._dearest_trial, *(self._by_trial[trial] + soon[trial] for trial in soon))
        overshoot = spent + sum(soon.values()) - self._budget.amount
        if overshoot <= max(_OVERSHOOT * self._budget.amount, dearest):
            return None
        return (
            f"the budget of {self._budget} is spent, and the conversations in flight were cut off "
            "to keep to it; raise --taubench-budget"
        )

    def _favoured_among(self, in_flight: Collection[TrialKey]) -> TrialKey | None:
        """Choose the one furthest on, once one more request of each would spend the budget."""
        is_stalled = time.monotonic() - self._favoured_at > _STALLED_SECONDS
        if self._favoured and (is_stalled or self._favoured not in in_flight):
            self._end_favour()
        if self._budget and in_flight and self._may_favour and not self._favoured:
            soon = sum(self._latest_request[trial] for trial in in_flight)
            if (self._amount(self._spent) or 0) + soon >= self._budget.amount:
                self._favoured = max(in_flight, key=self._by_trial.__getitem__)
                self._favoured_at = time.monotonic()
        return self._favoured

    def _end_favour(self) -> None:
        """End the favour. Another gets it only while some is left, which bounds the overshoot."""
        self._favoured, self._may_favour = None, self.stop_reason() is None

    def _amount(self, usage: Usage) -> float | None:
        in_tokens = self._budget and self._budget.in_tokens
        return total_tokens(usage) if in_tokens else total_cost(usage)


def _shows_a_cost(record: TrialRecord) -> bool:
    """An error may have ended it at once, and one that was reused says nothing of the next."""
    return record.is_measured and not (record.saved and not total_requests(record.usage))


def _seen(usage: Usage) -> Usage:
    """Leave out an own agent whose requests the budget cannot see."""
    return {role: amounts for role, amounts in usage.items() if not amounts.is_unseen}


class Reserve:
    """Holds back enough of a budget, in its unit, for the conversations in flight to finish."""

    def __init__(self, guessed_request: float) -> None:
        self._guessed_request = guessed_request  # until an agent has answered
        self._spent: dict[str, float] = defaultdict(float)
        self._finished: Counter[str] = Counter()
        self._largest_request: dict[str, float] = defaultdict(float)
        self._has_seen_agent: set[str] = set()
        self._waiting: dict[
            TrialKey, float
        ] = {}  # in the order of arrival, with when it last asked

    def add_requests(
        self, trial: TrialKey, amount: float, requests: int, *, by_agent: bool
    ) -> None:
        self._spent[trial.domain] += amount
        largest = self._largest_request[trial.domain]
        self._largest_request[trial.domain] = max(largest, amount / (requests or 1))
        if by_agent:
            self._has_seen_agent.add(trial.domain)

    def add_finished(self, trial: TrialKey, earlier_amount: float = 0) -> None:
        """Count a finished conversation, which spent `earlier_amount` before this session."""
        self._spent[trial.domain] += earlier_amount
        self._finished[trial.domain] += 1
        self._has_seen_agent.add(trial.domain)

    def add_unfinished(self, domain: str, amount: float) -> None:
        self._spent[domain] += amount

    def admits(self, trial: TrialKey, in_flight: Collection[TrialKey], left: float) -> bool:
        """Whether a trial may start. Those that wait start in the order of first asking.

        One may always run alone, or the end of the budget could never be used.
        """
        self._waiting[trial] = now = time.monotonic()
        if not self._fits(trial, in_flight, left):
            return False
        ahead = []
        for other, last_asked in self._waiting.items():
            if other == trial:
                break
            if now - last_asked < _STILL_WAITING_SECONDS:  # or its worker has died
                ahead.append(other)
        if not self._fits(trial, [*in_flight, *ahead], left):
            return False
        del self._waiting[trial]
        return True

    def _fits(self, trial: TrialKey, others: Collection[TrialKey], left: float) -> bool:
        domains = Counter(each.domain for each in (trial, *others))
        return (
            not others or sum(n * self._expected(domain) for domain, n in domains.items()) <= left
        )

    def _expected(self, domain: str) -> float:
        """Estimate a conversation. The unfinished add only to the sum, as short ones end first."""
        request = self._largest_request[domain]
        if domain not in self._has_seen_agent:
            request = max(request, self._guessed_request)
        return (_MARGIN * self._spent[domain] + _REQUESTS * request) / (self._finished[domain] + 1)
