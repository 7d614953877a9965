"""CI ends a job with SIGTERM, and a closed terminal sends SIGHUP. Both still get reports."""

import functools
import signal
import sys
import threading
from typing import Any

import pytest


def treat_termination_as_ctrl_c(config: pytest.Config) -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    hangups = []
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        hangups.append(signal.SIGHUP)

    def interrupt(_number: int, _frame: object) -> None:
        for number in hangups:  # one often follows, and would cut the reports short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, *hangups):
        before = signal.signal(number, interrupt) or signal.SIG_DFL
        config.add_cleanup(functools.partial(_restore, number, before))


def _restore(number: int, handler: Any) -> None:
    signal.signal(number, handler)
