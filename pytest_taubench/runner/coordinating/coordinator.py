"""The one place that hands out trials and stores what comes back.

It lives in the controlling process and alone writes the run folder. Workers elsewhere reach it
through `remote.py`, so the budget, the stop and "never twice" hold run-wide.
"""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.files import pack_files
from pytest_taubench.llm.meter import Spend
from pytest_taubench.llm.servers import ServerTraits
from pytest_taubench.reports.advice import rewind_command
from pytest_taubench.runner.collected import TrialTest
from pytest_taubench.runner.coordinating.breakdowns import BreakdownWatch
from pytest_taubench.runner.coordinating.budget import BudgetTracker
from pytest_taubench.runner.coordinating.schedule import VERDICT_IS_SURE, Schedule
from pytest_taubench.runner.events import (
    Assignment,
    BudgetSpent,
    Event,
    Interrupt,
    ServerChanged,
    Stop,
)
from pytest_taubench.runner.opening.agent_changes import WAYS_ON, PromptWatch
from pytest_taubench.runner.opening.preflight import PreflightResult
from pytest_taubench.runner.planning.reused_run import ReusedRun
from pytest_taubench.runner.planning.source import Action, TurnSource
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import StopReason
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import ServerInfo, ServerInfos, join_servers
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import Usage, sum_usage, total_requests, total_tokens
from pytest_taubench.store.errors import cannot_write
from pytest_taubench.store.writer import RunWriter


class Coordinator:
    def __init__(
        self,
        run: RunWriter,
        definitions: Definitions,
        source: TurnSource,
        schedule: Schedule,
        tests: Collection[TrialTest] = (),
        preflight: PreflightResult | None = None,
        reused: ReusedRun | None = None,
        arguments: list[str] | None = None,  # pytest's, as they may be shown
    ) -> None:
        self._arguments = arguments
        self.run = run
        self.stop_reason: StopReason | None = None
        self.finished_now: set[TrialKey] = set()  # in this session
        self.on_finish: Callable[[], None] = lambda: None  # of each trial
        self.breakdowns = BreakdownWatch(run.records)
        self._prompt_watch = PromptWatch(run)
        self._definitions, self._schedule, self._source = definitions, schedule, source
        self._preflight, self._reused = preflight or PreflightResult(), reused
        self.servers = self._preflight.servers
        self.servers.subscribe(self._server_changed)
        self._named = {test.trial for test in tests if test.names_its_task}
        self._left_out: set[TrialKey] = set()  # a test wanted it, and the stop left it unplayed
        self._lock = threading.RLock()
        self._listeners: list[Callable[[Event], None]] = []
        self._is_shut_down = False
        self._workers: dict[TrialKey, str] = {}  # who has each trial that is in flight
        self._owners: dict[TrialKey, str] = {}  # the only test that may play it
        self._budget = BudgetTracker(source.settings.budget, run.manifest.servers)
        self._budget.add_stored(run.manifest.other_usage)
        for domain, usage in run.manifest.dearest_cut_off.items():
            self._budget.add_cut_off(domain, usage)
        for record in run.records.values():
            self._budget.add_stored_record(record)
        if schedule.is_decided:  # by what a resume found
            self.stop(VERDICT_IS_SURE)
        self._keep_to_budget()

    # Deciding what is played

    @property
    def is_decided(self) -> bool:
        """Whether neither the verdict nor a test that names its task needs what is left."""
        return self._schedule.is_decided and self._named.isdisjoint(self._left_out)

    @property
    def left_some_out(self) -> bool:
        return bool(self._left_out)

    def order(self, trials: list[TrialKey]) -> list[TrialKey]:
        return self._schedule.order(trials)

    def assign(self, trial: TrialKey, worker: str, test_id: str) -> Assignment:
        with self._lock:
            if self.is_done(trial):
                return Assignment(Action.NOTHING)
            if trial in self._workers:
                return Assignment(Action.WAIT)
            if self.skip_if_stopped(trial):
                return Assignment(Action.STOP)
            if self._owners.get(trial, test_id) != test_id:
                return Assignment(Action.WAIT)
            if not all(
                each.admits(trial, self._workers) for each in (self._schedule, self._budget)
            ):
                return Assignment(Action.WAIT)
            saved = self.run.conversation(trial)
            self._workers[trial] = worker
            earlier_usage = self._earlier_usage(trial, saved)
        action, conversation = self._source.start_of(trial, saved)
        earlier = self._reused.earlier(trial) if self._reused else None
        turns = self._source.turns_to_restore(trial)
        return Assignment(
            action, self.definition(trial), earlier_usage, conversation, earlier, turns
        )

    def is_done(self, trial: TrialKey) -> bool:
        """Whether it has its result. Only a resume retries an error, so reruns raise no score."""
        return trial in self.finished_now or self.run.is_measured(trial)

    def skip_if_stopped(self, trial: TrialKey) -> bool:
        """Whether the stop leaves this trial unplayed. If so, the run counts as cut short."""
        with self._lock:
            if self._is_stopped_for(trial) and not self.is_done(trial):
                self._left_out.add(trial)
                return True
            return False

    def set_owner(self, test: TrialTest) -> None:
        """Have this test play its trial, on whichever worker. The trial's other tests wait."""
        self._owners[test.trial] = test.id

    def clear_owner(self, test: TrialTest) -> None:
        if self._owners.get(test.trial) == test.id:
            del self._owners[test.trial]

    def release(self, trial: TrialKey) -> None:
        with self._lock:
            self._workers.pop(trial, None)

    def release_worker(self, worker: str) -> set[TrialKey]:
        """Release and return the trials that a worker had in flight."""
        with self._lock:
            held = {trial for trial, holder in self._workers.items() if holder == worker}
            for trial in held:
                self.release(trial)
            return held

    # Storing what comes back

    def save_conversation(self, trial: TrialKey, conversation: Conversation) -> None:
        with self._writing():
            self.run.save_conversation(trial, conversation)
            self._budget.take_unsaved(trial)

    def save_prompts(self, texts: PromptTexts) -> None:
        with self._writing():
            self.run.save_prompts(texts)

    def save_agent_output(self, trial: TrialKey, output: str) -> None:
        with self._writing():
            self.run.save_agent_output(trial, output)

    def finish(self, record: TrialRecord, conversation: Conversation | None) -> None:
        trial = record.key
        if conversation:
            self.save_conversation(trial, conversation)
        record.checks_pending = record.is_measured and bool(self.run.manifest.has_checks)
        with self._lock:
            self._keep_earlier_faults(record)
            with self._writing():
                self.run.save_record(record)
                if change := self._prompt_watch.change_in(record):
                    self._agent_changed(change)
            self._budget.finish(record)
            self.finished_now.add(trial)
            self.release(trial)
            if breakdown := self.breakdowns.stop_reason(record):
                self.stop(StopReason("lasting_fault", breakdown))
            self._tell_schedule(trial)
        self.on_finish()

    def record_failure(
        self, trial: TrialKey, failed_checks: list[str], known_bad: str | None
    ) -> None:
        """Add what a failing test found. A check that failed once stays failed."""
        with self._lock, self._writing():
            record = self.run.whole_record(trial)
            if record is None or not record.is_measured:
                return
            checks = list(dict.fromkeys([*record.failed_checks, *failed_checks]))
            if (checks, known_bad) != (record.failed_checks, record.known_bad):
                record.failed_checks, record.known_bad = checks, known_bad
                if checks:
                    record.status = "failed"
                self.run.save_record(record)
                self._tell_schedule(trial)

    def record_checks_done(self, trial: TrialKey) -> None:
        with self._lock, self._writing():
            if (record := self.run.whole_record(trial)) and record.checks_pending:
                record.checks_pending = False
                self.run.save_record(record)
                self._tell_schedule(trial)

    def record_unplayed(self, record: TrialRecord) -> None:
        """Record a skip, or an error outside the simulation, unless the task has a result."""
        trial = record.key
        with self._lock, self._writing():
            if self.is_done(trial) or trial in self._workers:
                return
            earlier = self.run.records.get(trial)
            hides_an_error = earlier and earlier.status == "error" and record.status == "skipped"
            if not hides_an_error:
                record.usage = earlier.usage if earlier else {}
                self._keep_earlier_faults(record)
                self.run.save_record(record)
            self._tell_schedule(trial)

    def record_failed_tests(self, tests: Collection[str], teardowns: Collection[str]) -> None:
        """Store the failures of the user's own code at once, since the session may be killed."""
        manifest = self.run.manifest
        with self._lock, self._writing():
            manifest.failed_tests, manifest.failed_teardowns = sorted(tests), sorted(teardowns)
            manifest.other_failures = len(tests) + len(teardowns)
            if manifest.plan:  # a run with no trial has taken no folder
                self.run.save_manifest()

    def spend(self, trial: TrialKey, spend: Spend) -> None:
        with self._lock:
            self._budget.add_in_flight(trial, spend)
            self._keep_to_budget()

    def must_wait(self, trial: TrialKey) -> bool:
        """Whether the budget holds this trial's next request back. If not, it may cut it off."""
        with self._lock:
            self._keep_to_budget()
            return self._budget.holds_back(trial, self._workers)

    # Answering questions

    def record(self, trial: TrialKey) -> TrialRecord | None:
        return self.run.whole_record(trial)

    def conversation(self, trial: TrialKey) -> Conversation | None:
        return self.run.conversation(trial)

    def definition(self, trial: TrialKey) -> Json:
        return self._definitions[trial.task]

    def rewind_command(self, trial: TrialKey) -> str | None:
        return rewind_command(self.run, trial, self._arguments)

    def folder(self) -> Path:
        return self.run.path

    def document_vectors(self) -> dict[str, str]:
        """Pack the embedded documents, for a worker on another machine."""
        path = self._preflight.document_vectors
        return pack_files(path.parent, [path]) if path else {}

    def snapshot(self) -> RunWriter:
        """Return the run as it stands. Later results are still saved, but are not in it."""
        with self._lock:
            return self.run.without_unchecked()

    # Events, and stopping

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)
        if self.stop_reason:  # as when a resume finds its budget spent
            listener(Stop(cancel=False))

    def stop(self, reason: StopReason, *, cancel: bool = False) -> None:
        """Stop the run. The first reason stands, unless a breakdown follows a limit."""
        with self._lock:
            earlier = self.stop_reason
            outranks = earlier is None or (reason.is_breakdown and not earlier.is_breakdown)
            if outranks and not self._is_shut_down:
                self.stop_reason = reason
        if earlier is None or cancel:
            self._announce(Stop(cancel))

    def shut_down(self) -> None:
        """End the session. A resume's budget still counts what is cut off now."""
        with self._lock:
            self._is_shut_down = True
        self._announce(Stop(cancel=True))
        self._announce(Interrupt())
        with self._lock:
            dearest = self.run.manifest.dearest_cut_off
            for trial, usage in self._budget.take_all_unsaved().items():
                self._book_abandoned(usage)
                dearest[trial.domain] = max(usage, dearest.get(trial.domain, {}), key=total_tokens)

    def _is_stopped_for(self, trial: TrialKey) -> bool:
        if self._is_shut_down:
            return True
        if self.stop_reason and self.stop_reason.kind == "verdict_sure" and trial in self._named:
            return self._budget.stop_reason() is not None
        return self.stop_reason is not None

    def _earlier_usage(self, trial: TrialKey, saved: Conversation | None) -> Usage:
        """Return what earlier attempts at this trial spent, and add it to the budget if new."""
        self._book_abandoned(self._budget.take_unsaved(trial))  # as by a worker that died
        in_conversation = saved.annotation.usage if saved else {}
        if trial not in self.run.records:
            self._budget.add_stored(in_conversation)
            self._keep_to_budget()
            return in_conversation
        # Either file may be the later one.
        return max(in_conversation, self.run.records[trial].usage, key=_size_of)

    def _keep_earlier_faults(self, record: TrialRecord) -> None:
        if earlier := self.run.records.get(record.key):
            record.earlier_faults = [*earlier.earlier_faults, *filter(None, [earlier.fault])]

    def _agent_changed(self, change: str) -> None:
        manifest = self.run.manifest
        if self._source.settings.accept_changed_agent:
            manifest.agent_changes.append(change)
        elif not manifest.agent_changes:  # or the earlier results are known to be another's
            manifest.changed_prompt = change
            self.stop(
                StopReason("changed_agent", f"your own agent has changed ({change}). {WAYS_ON}")
            )
        self.run.save_manifest()

    def _book_abandoned(self, usage: Usage) -> None:
        manifest = self.run.manifest
        manifest.other_usage = sum_usage([manifest.other_usage, usage])

    def _server_changed(self, role: ModelRole, traits: ServerTraits) -> None:
        manifest = self.run.manifest
        news: ServerInfos = {role: ServerInfo(adaptations=traits.adaptations)}
        with self._lock, self._writing():
            joined = join_servers([manifest.servers, news])
            if joined != manifest.servers and not self._is_shut_down:
                manifest.servers = joined
                self.run.save_manifest()  # so that even a killed run's resume knows it
        self._announce(ServerChanged(role, traits))

    def _tell_schedule(self, trial: TrialKey) -> None:
        if reason := self._schedule.stop_reason(self.run.records[trial]):
            self.stop(reason)

    def _keep_to_budget(self) -> None:
        if reason := self._budget.cut_off_reason(self._workers):
            self.stop(StopReason("budget_cut_off", reason), cancel=True)
        elif reason := self._budget.stop_reason():
            self._announce(BudgetSpent())
            self.stop(StopReason("budget_spent", reason))

    def _announce(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.stop(
                StopReason("cannot_write", str(cannot_write(self.run.path, error))), cancel=True
            )


def _size_of(usage: Usage) -> tuple[int, int]:
    return total_requests(usage), total_tokens(usage)  # a failed request may be billed too
