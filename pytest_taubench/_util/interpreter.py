"""Sparing Python's garbage collector and its thread switching needless work."""

import contextlib
import gc
import sys
from collections.abc import Iterator

_SWITCH_SECONDS_PER_THREAD = 0.0001
_ALLOCATIONS_PER_THREAD = 20


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Modules and databases are never garbage, and searching them for it takes a second a run.

    So whatever exists at the end is frozen, and never searched again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def tuned_for(threads: int) -> Iterator[None]:
    """Without this, a thousand conversations at once take twice the CPU.

    Each thread that waits for the interpreter wakes at every switch interval, and each full
    collection searches all conversations in flight.
    """
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(max(interval, threads * _SWITCH_SECONDS_PER_THREAD))
    if thresholds[0]:  # 0 turns collection off
        gc.set_threshold(max(thresholds[0], threads * _ALLOCATIONS_PER_THREAD))
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
