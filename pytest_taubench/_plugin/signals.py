"""Ending in order on Ctrl-C, on CI's SIGTERM, and on a closed terminal's SIGHUP."""

import atexit
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Generator
from typing import Any

import pytest

_UNWINDING_SECONDS = 1.0
_PATIENCE = b"\ntaubench: writing the reports. To leave without them, press Ctrl-C again.\n"


class Signals:
    """The first ends the session. Once that is ending, a later one must not cut it short."""

    def __init__(self, config: pytest.Config) -> None:
        self._is_ending = self._was_signalled = self._has_asked_for_patience = False
        self._raised_at = -math.inf
        self._earlier: dict[int, Any] = {}
        if threading.current_thread() is not threading.main_thread():
            return
        self._is_worker = hasattr(config, "workerinput")
        self._stderr = os.dup(2)  # which pytest may be capturing by then
        hangups = [] if sys.platform == "win32" else [signal.SIGHUP]
        for number in (signal.SIGTERM, signal.SIGINT, *hangups):
            # nohup ignores hangups, and a background job Ctrl-C.
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                self._earlier[number] = signal.signal(number, self._handle) or signal.SIG_DFL
        config.add_cleanup(self._restore)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._is_ending = True
        return (yield)

    def _handle(self, number: int, _frame: object) -> None:
        self._was_signalled = True
        # If the session is not ending by now, the user's code has swallowed the first.
        if not self._is_ending and time.monotonic() > self._raised_at + _UNWINDING_SECONDS:
            self._raised_at = time.monotonic()
            raise KeyboardInterrupt
        if number != signal.SIGINT or not self._is_ending:
            return
        if self._has_asked_for_patience:
            os._exit(pytest.ExitCode.INTERRUPTED)  # each finished trial is saved already
        self._has_asked_for_patience = True
        if not self._is_worker:
            os.write(self._stderr, _PATIENCE)

    def _restore(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)
        os.close(self._stderr)
        if self._was_signalled:  # another may come while Python is shutting down
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
