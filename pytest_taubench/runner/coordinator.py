"""The one place that decides what is played, and stores what comes back.

It lives in the controlling process. Workers, local or remote, reach it through `session.desk`,
so the budget, the stop and "never twice" hold for the whole run.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench.config.gate_values import Budget
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.simulation import UNGRADABLE
from pytest_taubench.schema.task import Task
from pytest_taubench.store.folder import Run, cannot_write
from pytest_taubench.store.record_json import (
    MEASURED,
    STOPS_THE_RUN,
    add_usage,
    cause_of,
    is_unseen,
    new_record,
    our_info,
)

_DEAD_AFTER = 3  # simulations in a row that one role never answered


class Ledger:
    def __init__(
        self,
        run: Run,
        definitions: Definitions,
        budget: Budget | None,
        replayed: Callable[[Task], Json | None] | None,
        on_stop: Callable[[bool], None],
    ) -> None:
        self.run = run
        self.stopped: str | None = None
        self.broken = False  # stopped by a fault, not by a limit that the user set
        self.cut_short = False
        self.bad_parameter = False
        self.spent: Json = {}
        self.finished_now = 0
        self.to_be_checked: set[Task] = set()  # by the user's `pytest_taubench_check`
        self._definitions, self._budget, self._replayed = definitions, budget, replayed
        self._on_stop = on_stop
        self._lock = threading.RLock()
        self._claims: dict[Task, str] = {}
        self._settled: set[Task] = set()
        self._unanswered: dict[str, int] = {}
        self._errored_before = {t: r["cause"] for t, r in run.records.items() if r["fault"]}
        self._unsaved_spend: dict[Task, Json] = {}
        for usage in (run.manifest["other_usage"], *(r["usage"] for r in run.records.values())):
            self.spend(_seen(usage))

    def begin(self, task: Task, owner: str) -> Json:
        """Say what to do about a task: reuse, wait, stop, grade or play."""
        with self._lock:
            if self.is_done(task):
                return {"action": "reuse"}
            if task in self._claims:
                return {"action": "wait"}
            if self.leaves_out(task):
                return {"action": "stop"}
            saved = self.run.simulation(task)
            self._claims[task] = owner
            self.book_abandoned_spend(task)  # as by a worker that died
            if saved and task not in self.run.records:
                self.spend(_seen(our_info(saved).get("usage", {})))
        # Earlier attempts were paid for too. Either file may be the later one.
        earlier = [
            each.get("usage", {})
            for each in (our_info(saved or {}), self.run.records.get(task, {}))
        ]
        order = {
            "action": "play",
            "definition": self._definitions[task.domain, task.task_id],
            "usage": max(earlier, key=lambda usage: sum(u["requests"] for u in usage.values())),
        }
        if self._replayed:
            return order | {"action": "grade", "simulation": self._replayed(task)}
        if saved and saved["termination_reason"] not in UNGRADABLE:
            return order | {"action": "grade", "simulation": saved}
        return order

    def leaves_out(self, task: Task) -> bool:
        """Whether a task that a test wants must go unplayed, because the run has stopped."""
        with self._lock:
            unplayed = bool(self.stopped) and not self.is_done(task)
            self.cut_short |= unplayed
            return unplayed

    def is_done(self, task: Task) -> bool:
        """An error is tried again only by a resume, so that reruns cannot raise a score."""
        return task in self._settled or self.run.is_measured(task)

    def snapshot(self) -> Run:
        """The run as it stands. Results that arrive later are still saved, but are not in it."""
        with self._lock:
            return self.run.finished()

    def book_abandoned_spend(self, *tasks: Task) -> None:
        """Of these tasks, or of all. A resume's budget still counts what was cut off."""
        with self._lock:
            for task in tasks or list(self._unsaved_spend):
                add_usage(self.run.manifest["other_usage"], self._unsaved_spend.pop(task, {}))

    def save_conversation(self, task: Task, simulation: Json) -> None:
        with self._writing():
            self.run.save_simulation(task, simulation)
            self._unsaved_spend.pop(task, None)

    def finish(self, record: Json, simulation: Json | None) -> None:
        task = Task.of(record)
        if simulation:
            self.save_conversation(task, simulation)
        pending = task in self.to_be_checked and record["status"] in MEASURED
        with self._lock:
            with self._writing():
                self.run.save_record(record | {"checks_pending": pending})
            self._unsaved_spend.pop(task, None)
            self._settled.add(task)
            self._claims.pop(task, None)
            self.finished_now += 1
            self._watch(record)

    def release(self, task: Task) -> None:
        with self._lock:
            self._claims.pop(task, None)

    def release_all(self, owner: str) -> set[Task]:
        with self._lock:
            released = {task for task, held in self._claims.items() if held == owner}
            for task in released:
                del self._claims[task]
            return released

    def note_unplayed(self, record: Json) -> None:
        """Record a skip, or an error outside the simulation, unless the task has a result."""
        task = Task.of(record)
        with self._lock, self._writing():
            earlier = self.run.records.get(task) or new_record(task, "skipped")
            hides_an_error = earlier["status"] == "error" and record["status"] == "skipped"
            if not (self.is_done(task) or task in self._claims or hides_an_error):
                self.run.save_record(record | {"usage": earlier["usage"]})

    def amend(self, task: Task, failed_checks: list[str], known_bad: str | None) -> None:
        """Add what the tests found. A check that failed once stays failed."""
        with self._lock, self._writing():
            if not self.run.is_measured(task) or not (record := self.run.record(task)):
                return
            checks = list(dict.fromkeys([*record["failed_checks"], *failed_checks]))
            status = "failed" if checks else record["status"]
            changes = {"failed_checks": checks, "status": status, "known_bad": known_bad}
            if record | changes != record:
                self.run.save_record(record | changes)

    def note_checked(self, task: Task) -> None:
        with self._lock, self._writing():
            if self.run.records.get(task, {}).get("checks_pending"):
                self.run.save_record((self.run.record(task) or {}) | {"checks_pending": False})

    def spend(self, usage: Json, task: Task | None = None) -> None:
        """With a task, the usage is of a conversation in flight, and is in no file yet."""
        with self._lock:
            add_usage(self.spent, usage)
            if task and all(amounts.get("tokens", 0) is not None for amounts in usage.values()):
                add_usage(self._unsaved_spend.setdefault(task, {}), usage)
            if not self._budget:
                return
            amounts = [
                u["tokens" if self._budget.in_tokens else "cost"] for u in self.spent.values()
            ]
            if None in amounts:
                self.stop("a server reported no usage, so the budget cannot be kept")
            elif sum(amounts) >= self._budget.amount:
                self.stop(f"the budget of {self._budget} is spent; raise --taubench-budget")

    def stop(self, reason: str, *, broken: bool = False, cancel: bool = False) -> None:
        """Start nothing new. With `cancel`, abandon the conversations in flight too."""
        with self._lock:
            news = cancel or not self.stopped
            if not self.stopped or (broken and not self.broken):
                self.stopped, self.broken = reason, broken
        if news:
            self._on_stop(cancel)

    def _watch(self, record: Json) -> None:
        fault = record["fault"] if record["status"] == "error" else None
        for role, usage in record["usage"].items():
            if usage["requests"] and not (fault and fault["role"] == role):
                self._unanswered[role] = 0
        if not fault:
            self._unanswered |= {"agent": 0, "sandbox": 0}  # these may make no requests of ours
            return
        role, kind = fault["role"], fault["kind"]
        never_answered = not record["usage"].get(role, {}).get("requests")
        own_agent_raised = (role, kind) == ("agent", "exception")
        silent = kind == "unavailable" or (
            never_answered and (kind == "timeout" or own_agent_raised)
        )
        # A resume plays the errored tasks back to back, and those that always err prove nothing.
        if silent and self._errored_before.get(Task.of(record)) != cause_of(record):
            self._unanswered[role] = self._unanswered.get(role, 0) + 1
        self.bad_parameter |= kind == "bad_parameter"
        if kind in STOPS_THE_RUN or self._unanswered.get(role, 0) >= _DEAD_AFTER:
            self.stop(fault["message"], broken=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.stop(str(cannot_write(self.run.folder, error)), broken=True, cancel=True)


def _seen(usage: Json) -> Json:
    """A budget counts the other roles where it cannot see an own agent's requests."""
    return {role: amounts for role, amounts in usage.items() if not is_unseen(amounts)}
