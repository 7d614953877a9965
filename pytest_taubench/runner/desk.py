"""What a playing process may ask of the run, in plain JSON, so that it also works over a link."""

import base64
from collections.abc import Callable
from typing import Any, Protocol

from pytest_taubench._util.documents import Json
from pytest_taubench.runner.coordinator import Ledger
from pytest_taubench.runner.plan import Planner
from pytest_taubench.runner.prepare import Opening
from pytest_taubench.schema.task import Task


class Line(Protocol):
    """A way to the Desk: direct, or `link.WorkerEnd`."""

    def ask(self, method: str, **arguments: Any) -> Any: ...


class Desk:
    def __init__(
        self, planner: Planner, opening: Opening, ledger: Ledger, broadcast: Callable[..., None]
    ) -> None:
        self._planner, self._opening, self._ledger = planner, opening, ledger
        self._broadcast = broadcast
        # Of a task's several tests the first plays it, with its fixtures, on whichever worker.
        self.reserved: dict[Task, str] = {}

    def ask(self, method: str, **arguments: Any) -> Any:
        if "task" in arguments:
            arguments["task"] = Task.of(arguments["task"])
        return getattr(self, f"_on_{method}")(**arguments)

    def _on_briefing(self, remote: bool) -> Json:
        """What the preflight learned. A remote worker gets the document vectors too."""
        path = self._opening.embeddings if remote else None
        vectors = {path.name: base64.b64encode(path.read_bytes()).decode()} if path else {}
        return {"learned": self._opening.learned, "embeddings": vectors}

    def _on_begin(self, task: Task, owner: str, item: str) -> Json:
        playable = not (self._ledger.stopped or self._ledger.is_done(task))
        if playable and self.reserved.get(task, item) != item:
            return {"action": "wait"}
        return self._ledger.begin(task, owner)

    def _on_leaves_out(self, task: Task) -> bool:
        return self._ledger.leaves_out(task)

    def _on_save_conversation(self, task: Task, simulation: Json) -> None:
        self._ledger.save_conversation(task, simulation)

    def _on_finish(self, record: Json, simulation: Json | None) -> None:
        self._ledger.finish(record, simulation)

    def _on_release(self, task: Task) -> None:
        self._ledger.release(task)

    def _on_record(self, task: Task) -> Json | None:
        return self._ledger.run.record(task)

    def _on_simulation(self, task: Task) -> Json | None:
        return self._ledger.run.simulation(task)

    def _on_definition(self, task: Task) -> Json:
        return self._planner.selection.definition(task)

    def _on_spend(self, task: Task, usage: Json) -> None:
        self._ledger.spend(usage, task)

    def _on_rate_limited(self, role: str, seconds: float) -> None:
        self._broadcast("pause", role=role, seconds=seconds)

    def _on_enough_failures(self) -> None:
        self._ledger.stop("--maxfail was reached")
