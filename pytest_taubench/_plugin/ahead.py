"""Running simulations ahead on threads, while pytest reports them one by one."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterable
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from pytest_taubench._plugin.collection import is_ours, task_of
from pytest_taubench._plugin.interference import is_per_test
from pytest_taubench._plugin.player import Player
from pytest_taubench.schema.task import Task

# Conversations that start together stay in step, and queue for the interpreter at every turn.
_STAGGER = 0.008


def will_play(item: pytest.Item) -> bool:
    if "taubench_result" not in getattr(item, "fixturenames", ()) or not task_of(item):
        return False
    try:
        expected = evaluate_xfail_marks(item)
        return not evaluate_skip_marks(item) and (not expected or expected.run)
    except (Exception, pytest.fail.Exception):  # a bad condition, which pytest will report
        return False


def _setting(item: pytest.Item) -> tuple[Any, ...]:
    """Items that agree in this see the same wider-scoped fixtures, once one of them is set up."""
    indices = item.callspec.indices  # type: ignore[attr-defined]
    fixtures = item._fixtureinfo.name2fixturedefs.items()  # type: ignore[attr-defined]
    wide = [name for name, found in fixtures if not is_per_test(found[-1], item)]
    return (item.parent, *((name, indices.get(name)) for name in wide))


class Ahead:
    def __init__(self, player: Player, maxfail: int) -> None:
        self._player, self._failures_left = player, maxfail
        self._changed = threading.Condition()
        self._waiting: collections.deque[pytest.Item] = collections.deque()
        self._playing: set[Task] = set()
        self._active: tuple[Any, ...] | None = None
        self._threads = 0
        self._eligible: dict[pytest.Item, tuple[Any, ...]] = {}

    def admit(self, items: Iterable[pytest.Item]) -> None:
        """Name the items that may run ahead at all."""
        self._eligible = {item: _setting(item) for item in items}

    def offer(self, items: Iterable[pytest.Item]) -> None:
        """Queue items that this process will report, in the order to start them."""
        with self._changed:
            self._waiting.extend(item for item in items if item in self._eligible)
            self._start_threads()

    def is_playing(self, task: Task) -> bool:
        return task in self._playing

    def wait_for(self, item: pytest.Item, task: Task) -> None:
        """Called in the item's set-up, so its wider-scoped fixtures are now in place."""
        with self._changed:
            self._active = self._eligible.get(item)
            self._start_threads()
            while task in self._playing or (self._threads and item in self._waiting):
                self._changed.wait(0.5)
            with contextlib.suppress(ValueError):
                self._waiting.remove(item)

    def leave(self, following: pytest.Item | None) -> None:
        """Called before an item's teardown, which may end fixtures that simulations are using."""
        with self._changed:
            if self._active is None or (following and self._shares_fixtures(following)):
                return
            self._active = None
            while self._playing and not self._player.is_cancelled:
                self._changed.wait(0.5)

    def _shares_fixtures(self, item: pytest.Item) -> bool:
        return task_of(item) is not None and _setting(item) == self._active

    def _start_threads(self) -> None:
        wanted = min(self._player.settings.concurrency, len(self._playing) + len(self._waiting))
        for delay in range(wanted - self._threads if self._active is not None else 0):
            self._threads += 1
            # Daemons, so that a request in flight cannot hold up an interrupted run.
            threading.Thread(target=self._work, args=(delay * _STAGGER,), daemon=True).start()

    def _work(self, delay: float) -> None:
        time.sleep(delay)
        while next_up := self._take():
            item, task = next_up
            try:
                status = self._player.settle(task, item.nodeid)
                judged = is_ours(item.nodeid) and not item.get_closest_marker("xfail")
                if status == "error" or (status == "failed" and judged):
                    self._count_failure()
            except BaseException:
                pass  # the item's own set-up asks again, and reports what it meets
            finally:
                with self._changed:
                    self._playing.discard(task)
                    self._changed.notify_all()

    def _take(self) -> tuple[pytest.Item, Task] | None:
        with self._changed:
            for item in self._waiting if not self._player.stopping else ():
                task = task_of(item)
                if task and self._eligible[item] == self._active and task not in self._playing:
                    self._waiting.remove(item)
                    self._playing.add(task)
                    return item, task
            self._threads -= 1
            self._changed.notify_all()
            return None

    def _count_failure(self) -> None:
        with self._changed:
            self._failures_left -= 1
            reached = self._failures_left == 0
        if reached:
            self._player.line.ask("enough_failures")


def longest_first_at_the_end(items: list[Any], weights: list[int], width: int) -> list[Any]:
    """Order matters only near the end, where one long conversation would run on alone."""
    start = max(0, len(items) - 4 * width)
    tail = sorted(range(start, len(items)), key=lambda index: -weights[index])
    return [*items[:start], *(items[index] for index in tail)]
