"""Dealing tests to xdist's workers one at a time, in the schedule's order.

xdist's own scheduler deals runs of neighbours, so slow neighbours would share a worker.
"""

import contextlib
from collections.abc import Callable, Sequence

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.compat import Node
from pytest_taubench._plugin.items import in_schedule_order
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.schema.task import TrialKey


class ScheduledRun:
    """What the scheduler needs of an open run."""

    def __init__(
        self,
        coordinator: Coordinator,
        collected: Collected,
        prefetch: Callable[[Node, list[str]], None],
    ) -> None:
        self._coordinator, self._tests, self.prefetch = coordinator, collected.by_id, prefetch
        self._prefetched = {test.id: test.trial for test in collected.tests if test.may_prefetch}

    def order(self, node_ids: list[str]) -> list[int]:
        return in_schedule_order(node_ids, self._tests, self._coordinator)

    def is_prefetched(self, node_id: str) -> bool:
        return node_id in self._prefetched

    def awaits_only_its_report(self, node_id: str) -> bool:
        return node_id in self._prefetched and self._coordinator.is_done(self._prefetched[node_id])

    def play_alone(self, trials: set[TrialKey]) -> None:
        self._prefetched = {each: t for each, t in self._prefetched.items() if t not in trials}


class TaskScheduler:
    """An `xdist.scheduler.Scheduling`. A test is known by its position in the collection."""

    def __init__(self, config: pytest.Config, worker_count: int, concurrency: int) -> None:
        self.run: ScheduledRun | None = None  # nothing is dealt until the run is open
        self.config = config  # pytest-rerunfailures expects it, as xdist's schedulers have it
        self._worker_count, self._concurrency = worker_count, concurrency
        self._collections: dict[Node, list[str]] = {}
        self._node_ids: list[str] | None = None  # once the workers have agreed on them
        self._undealt: list[int] = []
        self._held: dict[Node, list[int]] = {}

    @property
    def nodes(self) -> list[Node]:
        return list(self._held)

    @property
    def collection_is_completed(self) -> bool:
        return len(self._collections) >= self._worker_count

    @property
    def has_pending(self) -> bool:
        return bool(self._undealt) or any(self._held.values())

    @property
    def tests_finished(self) -> bool:
        """A worker runs its last test only once it is told to shut down."""
        all_dealt = self.collection_is_completed and not self._undealt
        return all_dealt and all(len(held) < 2 for held in self._held.values())

    def add_node(self, node: Node) -> None:
        self._held[node] = []

    def add_node_collection(
        self, node: Node, collection: Sequence[str], group_names: object = None
    ) -> None:
        # A replacement for a dead worker is given nothing unless it has found the same tests.
        if self._node_ids is None or list(collection) == self._node_ids:
            self._collections[node] = list(collection)

    def schedule(self) -> None:
        if self._node_ids is None and self.run and self._collections_agree():
            self._node_ids = next(iter(self._collections.values()))
            self._undealt = self.run.order(self._node_ids)
        self.deal()

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        self._held[node].remove(item_index)
        self.deal()

    def mark_test_pending(self, item: str) -> None:
        assert self._node_ids is not None
        self._undealt.insert(0, self._node_ids.index(item))
        self.deal()

    def remove_pending_tests_from_node(self, node: Node, indices: Sequence[int]) -> None:
        raise NotImplementedError("only a scheduler that steals tests is told this")

    def remove_node(self, node: Node) -> str | None:
        """Deal its tests again, and return the one that it was running, if any."""
        held = self._held.pop(node)
        if not held or self._node_ids is None:
            return None
        self._undealt[:0] = held[1:]  # an early stop reads nothing past a gap
        self.deal()
        return self._node_ids[held[0]]

    def deal(self) -> None:
        """Give each next test to the least busy worker, until all are full."""
        if self.run is None or self._node_ids is None:
            return
        run, node_ids = self.run, self._node_ids

        def load_of(position: int) -> int:
            """Count a test's slots. One that is not prefetched takes the whole worker."""
            return 1 if run.is_prefetched(node_ids[position]) else self._concurrency

        loads = {}
        for node in self._ready_nodes():
            busy = [n for n in self._held[node] if not run.awaits_only_its_report(node_ids[n])]
            loads[node] = sum(map(load_of, busy))
        dealt: dict[Node, list[int]] = {}
        # A worker starts a test only once it holds the next, so each has one to spare.
        while self._undealt and loads and min(loads.values()) <= self._concurrency:
            node = min(loads, key=loads.__getitem__)
            position = self._undealt.pop(0)
            dealt.setdefault(node, []).append(position)
            loads[node] += load_of(position)
        for node, positions in dealt.items():
            self._held[node] += positions
            dealt_ids = [node_ids[position] for position in positions]
            run.prefetch(node, list(filter(run.is_prefetched, dealt_ids)))
            with contextlib.suppress(OSError):  # it has died, and xdist is about to say so
                compat.send_tests(node, positions)
        if not self._undealt:
            for node in loads:
                compat.shut_down(node)

    def _ready_nodes(self) -> list[Node]:
        collected = [node for node in self._held if node in self._collections]
        return [node for node in collected if not compat.is_shutting_down(node)]

    def _collections_agree(self) -> bool:
        """Whether all workers found the same tests. If not, report a collection error."""
        (first_node, first), *others = self._collections.items()
        for node, collection in others:
            if collection != first:
                names = f"{compat.worker_name(first_node)} and {compat.worker_name(node)}"
                only_one = sorted(set(first) ^ set(collection))
                detail = f"Only one has {only_one[0]}." if only_one else "Their order differs."
                message = f"Different tests were collected between {names}. {detail}"
                report = pytest.CollectReport(compat.worker_name(node), "failed", message, [])
                self.config.hook.pytest_collectreport(report=report)
                return False
        return True
