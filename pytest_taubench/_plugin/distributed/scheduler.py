"""Dealing items to xdist workers one at a time, the longest first."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling


class TaskScheduling(LoadScheduling):  # type: ignore[misc]
    """xdist deals runs of neighbours, so slow tasks that sit together would share one worker.

    A worker that runs ahead is topped up when a simulation ends, not when it is reported.
    """

    def __init__(
        self,
        config: pytest.Config,
        log: Any,
        concurrency: int,
        weight: Callable[[str], int],
        runs_ahead: Callable[[str], bool],
        is_done: Callable[[str], bool],
        announce: Callable[[Any, list[int]], None],
    ) -> None:
        super().__init__(config, log)
        self._concurrency, self._weight, self._announce = concurrency, weight, announce
        self._runs_ahead, self._is_done = runs_ahead, is_done

    def schedule(self) -> None:
        if self.collection is None:  # type: ignore[has-type]
            if not self._check_nodes_have_same_collection():
                return
            self.collection = ids = next(iter(self.node2collection.values()))
            # Only neighbours of one function change places. That spares their fixtures, and
            # keeps a task's first test ahead of those that will wait for it.
            for _, run in itertools.groupby(range(len(ids)), lambda n: _function(ids[n])):
                self.pending += sorted(run, key=lambda n: -self._weight(ids[n]))
        self.top_up()

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        self.top_up()

    def top_up(self) -> None:
        ready = [n for n in self.nodes if n in self.node2collection and not n.shutting_down]
        loads = {node: self._load(node) for node in ready} if self.pending else {}
        dealt: dict[Any, list[int]] = {}
        while self.pending and loads:
            node = min(loads, key=lambda each: loads[each])
            # A worker starts an item only once it holds the next, so each has one to spare.
            if loads[node] > self._concurrency:
                break
            dealt.setdefault(node, []).append(index := self.pending.pop(0))
            loads[node] += self._share(index)
        for node, indices in dealt.items():
            self.node2pending[node] += indices
            self._announce(node, [n for n in indices if self._runs_ahead(self.collection[n])])
            with contextlib.suppress(OSError):  # it has died, and xdist is about to say so
                node.send_runtest_some(indices)
        if self.collection is not None and not self.pending:
            for node in ready:
                node.shutdown()

    def _load(self, node: Any) -> int:
        held = self.node2pending[node]
        ids = self.collection
        playing = (n for n in held if not (self._runs_ahead(ids[n]) and self._is_done(ids[n])))
        return sum(map(self._share, playing))

    def _share(self, index: int) -> int:
        """An item that cannot run ahead takes the whole worker."""
        return 1 if self._runs_ahead(self.collection[index]) else self._concurrency


def _function(node_id: str) -> str:
    return node_id.partition("[")[0]
