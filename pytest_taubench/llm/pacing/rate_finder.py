"""Finding the rate that a server allows, from which of our requests are rate-limited.

At each of those, the allowance was used up. So the requests that were accepted between two of
them, over the time between them, give the server's rate.

A few such requests can give one that is far too low: while a sliding window is full, it admits only
as many as the preflight made a window ago. So the smaller the sample, the more we doubt it.
"""

import bisect
import math
from dataclasses import dataclass

_FIRST_RATE = 30.0  # requests a second
_SAMPLE = 20  # accepted requests to measure over
_MEMORY_SECONDS = 150.0  # over two of the usual windows
_GROWTH = 0.001  # for each request, times the number accepted in a row
_MOST_GROWTH = 0.05
# A search doubles the rate after each step in which few requests were rate-limited.
_STEP = 16
_STEP_SECONDS = 0.4  # at least, so that the server's answers can arrive
_LIMITED_TO_END_A_SEARCH = 8  # among as many requests as a step has
_FALL_THAT_STARTS_A_SEARCH = 0.7


@dataclass(frozen=True, order=True)
class Sent:
    number: int
    at: float


class RateFinder:
    def __init__(self, now: float) -> None:
        """Start a search, at the first rate-limited request."""
        self.rate = _FIRST_RATE
        self._latest = Sent(0, now)
        self._limited = [self._latest]
        self._step_began: Sent | None = self._latest  # None unless searching
        self._best = 0.0  # since the last search
        self._doubt = 1.0  # how many times too small the latest sample was

    @property
    def limited_in_a_row(self) -> int:
        """The number of rate-limited requests in a row, up to the latest of them."""
        latest = self._limited[-1].number
        numbers = (each.number for each in reversed(self._limited))
        return sum(number == latest - back for back, number in enumerate(numbers))

    @property
    def limited_since(self) -> float:
        return self._limited[-self.limited_in_a_row].at

    def send(self, at: float, *, had_to_wait: bool) -> Sent:
        """Count a request, and raise the rate if it held this one back."""
        sent = self._latest = Sent(self._latest.number + 1, at)
        if (step := self._step_began) is None:
            if had_to_wait:
                accepted_in_a_row = sent.number - self._limited[-1].number
                growth = min(_GROWTH * accepted_in_a_row * self._doubt, _MOST_GROWTH)
                self.rate *= 1 + growth * self._doubt
        elif sent.number - step.number > _STEP and at - step.at > _STEP_SECONDS:
            self._step_began = sent
            if had_to_wait:
                self.rate *= 2
        return sent

    def rate_limited(self, sent: Sent) -> None:
        bisect.insort(self._limited, sent)
        while len(self._limited) > _SAMPLE and sent.at - self._limited[0].at > _MEMORY_SECONDS:
            del self._limited[0]
        if self._step_began:
            lately = sum(each.number > sent.number - _STEP for each in self._limited)
            if lately < _LIMITED_TO_END_A_SEARCH:
                return
            self._step_began, self._best = None, 0.0
        self._measure()

    def served(self) -> None:
        """Search again if the rate has fallen far, as limits unrelated to it can wear it down."""
        if self._step_began is None and self.rate < self._best * _FALL_THAT_STARTS_A_SEARCH:
            self._step_began = self._latest
            self.rate = self._best

    def _measure(self) -> None:
        """Set the rate by the higher of a short and a long span, since either may hold a lull."""
        *earlier, latest = self._limited
        rates: list[float] = []
        for back, each in enumerate(reversed(earlier), start=1):
            accepted = latest.number - each.number - back
            is_first_sample = accepted >= _SAMPLE and not rates
            if accepted and latest.at > each.at and (is_first_sample or back == len(earlier)):
                rates.append(accepted / (latest.at - each.at))
        if not rates:
            return
        self._doubt = max(1.0, _SAMPLE / accepted)
        self.rate = max(rates) * math.sqrt(self._doubt)
        if len(rates) > 1:
            self._best = max(self._best, self.rate)
