"""Slowing down as a whole when an endpoint answers 429, and recovering."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

_KEEP = 0.6
_GROWTH_PER_SUCCESS = 0.25


class Throttle:
    """A limit on requests in flight: cut on a 429, and raised a little by each success."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._limit = math.inf
        self._in_flight = 0
        self._cut_at = 0.0
        self._paused_until = 0.0

    @contextlib.contextmanager
    def slot(self, time_left: Callable[[], float]) -> Iterator[float]:
        """Wait for a turn, and yield when it began. `time_left` raises to give up."""
        with self._changed:
            while (pause := self._paused_until - time.monotonic()) > 0 or (
                self._in_flight + 1 > self._limit
            ):
                self._changed.wait(min(pause if pause > 0 else 0.5, 0.5, time_left()))
            self._in_flight += 1
        try:
            yield time.monotonic()
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(2)

    def succeeded(self) -> None:
        with self._changed:
            self._limit += _GROWTH_PER_SUCCESS

    def slow_down(self, pause: float, began: float | None = None) -> None:
        with self._changed:
            now = time.monotonic()
            # Requests sent before the last cut say nothing about the new limit.
            if began is not None and began >= self._cut_at:
                self._limit = max(1.0, min(self._limit, self._in_flight + 1) * _KEEP)
                self._cut_at = now
            self._paused_until = max(self._paused_until, now + pause)
