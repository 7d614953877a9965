"""Noticing an async agent that blocks the shared loop, and sparing the others its cost."""

import asyncio
import contextlib
import inspect
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from pytest_taubench._util.errors import is_library_file, is_our_file
from pytest_taubench._util.threads import in_thread
from pytest_taubench.llm.meter import Meter

_TICK_SECONDS = 0.05
_IDLE_SHARE = 0.2  # of a core. Below it, a late loop is waiting for something, not merely busy.
# Neither is by the clock, which also runs while a busy machine keeps the loop's thread waiting.
_BLOCKED_TICKS = 4
_COMPUTING_SECONDS = 2.0  # of CPU
_STUCK_SECONDS = 20.0  # after the conversation of the agent that blocks it has ended
_FIX = (
    "Await context.acall and context.achat, use an async client, and give other slow calls to "
    "asyncio.to_thread. Or make the agent a plain function, which has a thread of its own, and "
    "can call asyncio.run"
)


@dataclass
class _Delay:
    """What has been seen since the loop last answered."""

    task: "asyncio.Task[Any] | None" = None
    holder: Meter | None = None  # whose task that is
    place: tuple[CodeType, int] | None = None  # the instruction that it was last seen at
    ticks_asleep: int = 0  # in a row, at that place
    computing: float = 0.0  # seconds, in that task
    after_the_end: float = 0.0

    @property
    def outlasts_its_holder(self) -> bool:
        return self.holder is not None and self.holder.is_dismissed("agent")


class BlockedLoopWatch:
    """A thread that finds which conversation, known by its meter, is blocking the loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, warn: Callable[[str], None]) -> None:
        self._loop, self._warn = loop, warn
        self._warnings: set[str] = set()
        self._thread_id = self._native_id = 0
        self._owners: weakref.WeakKeyDictionary[asyncio.Task[Any], Meter]
        self._owners = weakref.WeakKeyDictionary()
        self._members: set[Meter] = set()
        self._waiting: set[Meter] = set()
        self._stopped = threading.Event()
        self._delay = _Delay()
        loop.set_task_factory(self._new_task)

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    @property
    def is_stuck(self) -> bool:
        return self._delay.after_the_end >= _STUCK_SECONDS

    def start(self) -> None:
        """Start watching. Call it on the loop's thread."""
        self._thread_id, self._native_id = threading.get_ident(), threading.get_native_id()
        in_thread(self._watch)

    def stop(self) -> None:
        self._stopped.set()

    def join(self, meter: Meter) -> None:
        self._members.add(meter)

    def leave(self, meter: Meter) -> None:
        self._members.discard(meter)

    def adopt(self, task: "asyncio.Task[Any]", meter: Meter) -> None:
        """Count a task, and the tasks that it starts, as this conversation's."""
        self._owners[task] = meter

    @contextlib.contextmanager
    def waiting(self, meter: Meter) -> Iterator[None]:
        self._waiting.add(meter)
        try:
            yield
        finally:
            self._waiting.discard(meter)

    def wait_until_usable(self, meter: Meter) -> bool:
        """Wait while an ended conversation's agent holds the loop, and tell whether it let go."""
        with self.waiting(meter):
            while self._delay.outlasts_its_holder and not (self.is_stuck or self.is_stopped):
                time.sleep(_TICK_SECONDS)
        return not self.is_stuck

    def note_if_blocking_others(self, meter: Meter) -> None:
        """Note that the caller is about to block the loop, if others are using it."""
        if threading.get_ident() == self._thread_id and self._has_others(meter):
            self._note(meter, inspect.currentframe())

    def _new_task(
        self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any
    ) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        if (parent := asyncio.current_task(loop)) and (owner := self._owners.get(parent)):
            self.adopt(task, owner)
        return task

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            answered = threading.Event()
            self._loop.call_soon_threadsafe(answered.set)
            while not self.is_stopped:
                clock, cpu = time.monotonic(), time.process_time()
                if answered.wait(_TICK_SECONDS):
                    break
                self._was_late(time.monotonic() - clock, time.process_time() - cpu)
            self._delay = _Delay()

    def _was_late(self, seconds: float, cpu_seconds: float) -> None:
        delay, task = self._delay, asyncio.current_task(self._loop)
        holder = self._owners.get(task) if task else None
        if holder is None:
            return
        if task is not delay.task:
            delay.task, delay.holder = task, holder
            delay.computing = delay.after_the_end = 0.0
        frame = sys._current_frames().get(self._thread_id)  # noqa: SLF001 (documented)
        place = (frame.f_code, frame.f_lasti) if frame else None
        is_idle = cpu_seconds < _IDLE_SHARE * seconds and _is_asleep(self._native_id)
        delay.ticks_asleep = delay.ticks_asleep + 1 if is_idle and place == delay.place else 0
        delay.place = place
        delay.computing += cpu_seconds
        delay.after_the_end += seconds if delay.outlasts_its_holder else 0.0
        if not self.is_stuck:
            for meter in self._waiting - {holder}:
                meter.excuse(seconds)
        is_blocking = delay.ticks_asleep >= _BLOCKED_TICKS or delay.computing >= _COMPUTING_SECONDS
        if is_blocking and self._has_others(holder):
            self._note(holder, frame)

    def _has_others(self, meter: Meter) -> bool:
        return any(not other.is_dismissed("agent") for other in self._members - {meter})

    def _note(self, meter: Meter, frame: FrameType | None) -> None:
        """Note where the loop is blocked, and warn at once: a run that hangs has no summary."""
        places = [(each.f_code.co_filename, line) for each, line in traceback.walk_stack(frame)]
        if any(file.startswith("<frozen importlib") for file, _ in places):
            return  # an import, which happens once
        own = [
            place for place in places if not (is_library_file(place[0]) or is_our_file(place[0]))
        ]
        where = " at {}:{}".format(*own[0]) if own else ""
        text = f"an async agent held up the others, by blocking their event loop{where}. {_FIX}"
        meter.note("blocked_loop", text)
        if text not in self._warnings:
            self._warnings.add(text)
            self._warn(text)


def _is_asleep(thread_id: int) -> bool:
    """Tell whether a thread sleeps, rather than waits for a core or a disk. Only Linux tells."""
    try:
        status = Path(f"/proc/self/task/{thread_id}/stat").read_bytes()
    except OSError:
        return True
    return status.rpartition(b")")[2].split()[0] == b"S"
