"""Deadlines for requests. An HTTP client's timeout starts again with each byte that arrives."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

_TICK_SECONDS = 0.2


class Watchdog:
    """One thread for any number of deadlines. It runs only while there is one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[Callable[[], None], float] = {}
        self._is_running = False

    @contextlib.contextmanager
    def deadline(self, seconds: float, expire: Callable[[], None]) -> Iterator[None]:
        """Past the deadline, `expire` is called at each tick until the block ends."""
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._watch, daemon=True).start()
                self._is_running = True
            self._deadlines[expire] = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                del self._deadlines[expire]

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._is_running = False
                    return
                now = time.monotonic()
                for expire, deadline in self._deadlines.items():
                    if deadline <= now:
                        expire()
