"""Fewer requests at once, for a server that says it has too many."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

_KEEP = 0.6
_GROWTH_PER_SUCCESS = 0.25


class Throttle:
    """A limit on one process's requests in flight: cut when rate-limited, raised by successes."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._limit = math.inf
        self._in_flight = 0
        self._cut_at = 0.0

    @contextlib.contextmanager
    def slot(self, time_left: Callable[[], float]) -> Iterator[None]:
        """Wait for a slot, and hold it. `time_left` raises to give up."""
        with self._changed:
            while self._in_flight + 1 > self._limit:
                self._changed.wait(min(0.5, time_left()))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(2)

    def succeeded(self) -> None:
        with self._changed:
            self._limit += _GROWTH_PER_SUCCESS

    def cut(self, began: float) -> None:
        with self._changed:
            if began >= self._cut_at:  # an earlier request says nothing about the new limit
                self._limit = max(1.0, min(self._limit, self._in_flight) * _KEEP)
                self._cut_at = time.monotonic()
