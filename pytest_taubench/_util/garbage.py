"""Sparing the garbage collector what lives as long as the process."""

import contextlib
import gc
from collections.abc import Iterator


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
