"""Settings of the interpreter: its garbage collector, its thread switching and its imports."""

import contextlib
import gc
import importlib
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_SWITCH_SECONDS_PER_THREAD = 0.0001
_ALLOCATIONS_PER_THREAD = 20


def unhide_socketserver() -> None:
    """Import Python's own `socketserver`, which uvicorn and most agent frameworks need.

    A remote xdist worker is started as `socketserver.py`, which hides that module.
    """
    script = getattr(sys.modules["__main__"], "__file__", None) or ""
    if Path(script).name == "socketserver.py":
        sys.path.insert(0, sysconfig.get_path("stdlib"))
        importlib.import_module("socketserver")
        del sys.path[0]


class _PlainFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_taubench.") else None


def import_ours_plainly() -> Callable[[], None]:
    """Have Python load our modules ahead of pytest's hook, and return what undoes that.

    pytest would rewrite their asserts, none of which is a test's. That takes seconds after each
    fresh install, and slows every later start.
    """
    finder = _PlainFinder()
    sys.meta_path.insert(0, finder)
    return lambda: sys.meta_path.remove(finder)


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, and exempt whatever exists at the end from it for good.

    Modules and databases are never garbage, and searching them for it takes a second a run.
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
    """Switch threads and collect garbage less often, which halves the CPU at a thousand threads.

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
