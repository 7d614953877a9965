"""One simulation's usage, notes and time limit."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Prices
from pytest_taubench.llm.exchange import Tokens
from pytest_taubench.llm.trial_errors import Cancelled, TrialError

_COUNTS = ("requests", "retries", "tokens", "input_tokens", "output_tokens", "cached_tokens")


def price(tokens: Tokens | None, prices: Prices | None) -> float | None:
    if tokens is None or prices is None:
        return None
    return (
        (tokens.input - tokens.cached - tokens.cache_written) * prices["input"]
        + tokens.cached * prices.get("cached_input", prices["input"])
        + tokens.cache_written * prices.get("cache_write", prices["input"])
        + tokens.output * prices.get("output", 0.0)
    ) / 1e6


def add_usage(total: Json, more: Json) -> None:
    """Add usage by role to `total`. One unknown cost makes the sum unknown."""
    for role, added in more.items():
        known = total.setdefault(role, dict.fromkeys(_COUNTS, 0) | {"seconds": 0.0, "cost": 0.0})
        for key, value in added.items():
            known[key] = None if None in (value, known.get(key, 0)) else known.get(key, 0) + value


def is_unseen(amounts: Json) -> bool:
    return not amounts["requests"] and amounts["cost"] is None


def total_cost(usage: Json) -> float | None:
    costs = [each["cost"] for each in usage.values()]
    return None if None in costs else sum(costs)


@dataclass
class Meter:
    timeout: float | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    on_spend: Callable[[Json], None] | None = None
    usage: Json = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)
    _lock: threading.Lock = field(default_factory=threading.Lock)  # rerankers run in threads

    def add(self, role: str, **amounts: float | None) -> None:
        with self._lock:
            add_usage(self.usage, {role: amounts})
        if self.on_spend:
            self.on_spend({role: amounts})

    def count_reply(
        self, role: str, tokens: Tokens | None, cost: float | None, seconds: float
    ) -> None:
        if tokens is None:
            self.note(f"{role}: the server reported no token usage")
            if self.on_spend:
                self.on_spend({role: {"tokens": None}})
        counted = tokens or Tokens(0, 0)
        self.add(
            role,
            requests=1,
            tokens=counted.input + counted.output,
            input_tokens=counted.input,
            output_tokens=counted.output,
            cached_tokens=counted.cached,
            seconds=seconds,
            cost=cost,
        )

    def count_unseen(self, role: str) -> None:
        """This role answered without a request of ours, so its cost is unknown, not zero."""
        with self._lock:
            add_usage(self.usage, {role: {"cost": None}})

    def note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes:
                self.notes.append(text)

    def time_left(self, role: str, at_most: float) -> float:
        """Seconds that `role` may now be waited for. Raises if that is none."""
        if self.cancelled.is_set():
            raise Cancelled
        if self.timeout is None:
            return at_most
        left = self._started + self.timeout - time.monotonic()
        if left <= 0:
            message = f"--taubench-timeout ({self.timeout:g} s) ran out waiting for the {role}"
            raise TrialError(role, "timeout", message)
        return min(left, at_most)

    def sleep(self, role: str, seconds: float) -> None:
        self.cancelled.wait(self.time_left(role, seconds))
        self.time_left(role, 0)
