"""Holding back enough of a budget for the conversations in flight to finish."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection

from pytest_taubench.schema.task import Task

# A first guess at a conversation, in its domain's largest request. Recorded ones average 15 to 32.
_REQUESTS = 50
_MARGIN = 2  # over the mean, for the few that are very long
_STILL_WAITING_SECONDS = 1.0


class Reserve:
    """Amounts are in the budget's unit. Domains are kept apart, as their costs differ."""

    def __init__(self, guessed_request: float) -> None:
        self._guessed_request = guessed_request  # until an agent has answered
        self._spent: dict[str, float] = defaultdict(float)
        self._finished: Counter[str] = Counter()
        self._largest_request: dict[str, float] = defaultdict(float)
        self._has_seen_agent: set[str] = set()
        self._waiting: dict[Task, float] = {}  # in the order of arrival, with when it last asked

    def add_requests(self, task: Task, amount: float, requests: int, *, by_agent: bool) -> None:
        self._spent[task.domain] += amount
        largest = self._largest_request[task.domain]
        self._largest_request[task.domain] = max(largest, amount / (requests or 1))
        if by_agent:
            self._has_seen_agent.add(task.domain)

    def add_finished(self, task: Task, earlier_amount: float = 0) -> None:
        """`earlier_amount` is what it spent before this session."""
        self._spent[task.domain] += earlier_amount
        self._finished[task.domain] += 1
        self._has_seen_agent.add(task.domain)

    def add_unfinished(self, domain: str, amount: float) -> None:
        self._spent[domain] += amount

    def admits(self, task: Task, in_flight: Collection[Task], left: float) -> bool:
        """Those that must wait start in the order in which they first asked.

        One may always run alone, or the end of the budget could never be used.
        """
        self._waiting[task] = now = time.monotonic()
        if not self._fits(task, in_flight, left):
            return False
        ahead = []
        for other, last_asked in self._waiting.items():
            if other == task:
                break
            if now - last_asked < _STILL_WAITING_SECONDS:  # or its worker has died
                ahead.append(other)
        if not self._fits(task, [*in_flight, *ahead], left):
            return False
        del self._waiting[task]
        return True

    def _fits(self, task: Task, others: Collection[Task], left: float) -> bool:
        domains = Counter(each.domain for each in (task, *others))
        return (
            not others or sum(n * self._expected(domain) for domain, n in domains.items()) <= left
        )

    def _expected(self, domain: str) -> float:
        """The unfinished add to the sum but not to the count, since the short ones finish first."""
        request = self._largest_request[domain]
        if domain not in self._has_seen_agent:
            request = max(request, self._guessed_request)
        return (_MARGIN * self._spent[domain] + _REQUESTS * request) / (self._finished[domain] + 1)
