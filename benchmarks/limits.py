"""Servers' rate limits, for the benchmark's server and for the pacer's simulation.

`admit(now)` returns None if it accepts a request, and otherwise the seconds until it would.
"""

from collections import deque


class Bucket:
    def __init__(self, rate: float, burst: float) -> None:
        self.rate, self.burst = rate, burst
        self._level, self._at = burst, None

    def admit(self, now: float) -> float | None:
        if self._at is not None:
            self._level = min(self.burst, self._level + (now - self._at) * self.rate)
        self._at = now
        if self._level < 1:
            return (1 - self._level) / self.rate
        self._level -= 1
        return None


class FixedWindow:
    def __init__(self, requests: int, seconds: float) -> None:
        self.rate, self.burst, self._seconds = requests / seconds, requests, seconds
        self._window, self._used = None, 0

    def admit(self, now: float) -> float | None:
        window = now // self._seconds
        if window != self._window:
            self._window, self._used = window, 0
        if self._used >= self.burst:
            return (window + 1) * self._seconds - now
        self._used += 1
        return None


class SlidingWindow:
    def __init__(self, requests: int, seconds: float) -> None:
        self.rate, self.burst, self._seconds = requests / seconds, requests, seconds
        self._accepted: deque[float] = deque()

    def admit(self, now: float) -> float | None:
        while self._accepted and self._accepted[0] <= now - self._seconds:
            self._accepted.popleft()
        if len(self._accepted) >= self.burst:
            return self._accepted[0] + self._seconds - now
        self._accepted.append(now)
        return None


Limit = Bucket | FixedWindow | SlidingWindow


def parse_limit(text: str) -> Limit:
    """`bucket:RATE:BURST`, `window:REQUESTS:SECONDS` or `sliding:REQUESTS:SECONDS`."""
    kind, first, second = text.split(":")
    kinds = {"bucket": Bucket, "window": FixedWindow, "sliding": SlidingWindow}
    return kinds[kind](int(first), float(second))
