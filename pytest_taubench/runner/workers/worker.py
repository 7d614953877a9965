"""Playing trials in this process, as the coordinator assigns them."""

import contextlib
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_taubench._util.files import unpack_files
from pytest_taubench._util.secrets import scrub
from pytest_taubench.backends.session import Session
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.patches import sandbox
from pytest_taubench.engine.playing.play import Agent
from pytest_taubench.engine.playing.restore import CannotRestore, without_the_opening
from pytest_taubench.llm.asking.chat_model import ChatModel, connect
from pytest_taubench.llm.asking.embeddings import embeddings_folder
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import SharedServers
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.reuse.stored_replies import EarlierTrial
from pytest_taubench.runner.events import Assignment, BudgetSpent, Event, Stop
from pytest_taubench.runner.planning.source import Action
from pytest_taubench.runner.workers.remote import CoordinatorClient
from pytest_taubench.runner.workers.setup import WorkerSetup
from pytest_taubench.runner.workers.trial import (
    FinishedTrial,
    grade_recording,
    grade_saved,
    play_and_grade,
)
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.record import Notes, TrialRecord
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import TrialKey

_ASK_AGAIN_SECONDS = 0.1


@dataclass(frozen=True)
class TrialRunnerConfig:
    """What this process plays with."""

    setup: WorkerSetup
    agent: Agent
    load_engine: Callable[[], Engine]
    worker_name: str = "main"
    # These end one trial as an error that no rerun may play again, as pytest-timeout's does.
    aborting_errors: tuple[type[BaseException], ...] = ()
    show_turn: Callable[[TrialKey, Turn], None] | None = None  # if the settings ask to watch


class TrialRunner:
    """Plays the trials that it is assigned, on any number of threads."""

    def __init__(
        self, config: TrialRunnerConfig, coordinator: CoordinatorClient, servers: SharedServers
    ) -> None:
        self.config, self.coordinator, self._servers = config, coordinator, servers
        self.settings = config.setup.settings
        self._stopping = threading.Event()
        self._cancelled = threading.Event()
        self._budget_spent = threading.Event()
        self._models: dict[ModelRole, ChatModel] = {}
        self._engine: Engine | None = None
        self._starting = threading.Lock()
        self._saved_prompts: set[str] = set()

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def ensure_result(self, trial: TrialKey, test_id: str) -> None:
        """See that the trial has a record, playing it only if need be.

        Raises Cancelled if the run stops first.
        """
        assignment = self._assignment(trial, test_id)
        if assignment.action is Action.NOTHING:
            return
        try:
            finished = self._carry_out(trial, assignment)
            self.coordinator.finish(finished.record, finished.conversation)
        except BaseException:
            self.coordinator.release(trial)
            raise

    def handle(self, event: Event) -> None:
        if isinstance(event, Stop):
            self._stopping.set()
            if event.cancel:
                self._cancelled.set()
        elif isinstance(event, BudgetSpent):
            self._budget_spent.set()

    def cancel(self) -> None:
        self.handle(Stop(cancel=True))

    def close(self) -> None:
        self.cancel()
        self.config.agent.close()
        Session.close_all()
        sandbox.remove_leftovers()
        for model in self._models.values():
            model.close()

    def _assignment(self, trial: TrialKey, test_id: str) -> Assignment:
        while True:
            assignment = self.coordinator.assign(trial, self.config.worker_name, test_id)
            if assignment.action is Action.STOP:
                raise Cancelled
            if assignment.action is not Action.WAIT:
                return assignment
            if self._cancelled.wait(_ASK_AGAIN_SECONDS):
                raise Cancelled

    def _carry_out(
        self, key: TrialKey, assignment: Assignment, notes: Notes | None = None
    ) -> FinishedTrial:
        engine, settings, agent = self._started_engine(), self.settings, self.config.agent
        earlier = assignment.earlier
        meter = Meter(
            settings.timeout, self._cancelled, self._budget_spent, usage=assignment.earlier_usage
        )
        meter.notes |= notes or {}
        if settings.budget:
            meter.on_spend = functools.partial(self.coordinator.spend, key)
            meter.must_wait = functools.partial(self.coordinator.must_wait, key)
        try:
            trial = engine.new_trial(key, assignment.definition, self._models, meter)
            if assignment.to_restore is not None:
                trial.restored = without_the_opening(trial, assignment.to_restore)
            if earlier:
                trial.log.reuse(earlier)
            if assignment.action is Action.REPLAY:
                return grade_recording(trial, agent, assignment.conversation)
            if assignment.conversation:
                return grade_saved(trial, agent, assignment.conversation)
            finished = self._play(trial)
        except CannotRestore as problem:
            whole = replace(assignment, earlier_usage=meter.usage, to_restore=[])
            return self._carry_out(
                key, whole, {f"played from the start, since {problem}": "from_the_start"}
            )
        except self.config.aborting_errors as error:
            record = TrialRecord.of_harness_error(key, "aborted", scrub(str(error)))
            record.usage = meter.usage
            return FinishedTrial(record, None)
        if isinstance(earlier, EarlierTrial) and trial.log.took_a_change_for_an_id:
            strictly = Assignment(Action.PLAY, assignment.definition, meter.usage)
            return self._carry_out(key, replace(strictly, earlier=earlier.without_new_ids()))
        return finished

    def _play(self, trial: TrialContext) -> FinishedTrial:
        def save(conversation: Conversation) -> None:
            self.coordinator.save_conversation(trial.key, conversation)
            texts = trial.prompts.texts.copy()
            if new := {name: texts[name] for name in texts.keys() - self._saved_prompts}:
                self.coordinator.save_prompts(new)
                self._saved_prompts.update(new)

        if trial.settings.watch and self.config.show_turn:
            trial.on_turn = functools.partial(self.config.show_turn, trial.key)
        try:
            return play_and_grade(trial, self.config.agent, save)
        finally:
            if trial.agent_output is not None:
                with contextlib.suppress(Cancelled):  # the controller is gone
                    self.coordinator.save_agent_output(trial.key, trial.agent_output)

    def _started_engine(self) -> Engine:
        """Load the engine and connect the models, at the first trial and so after the preflight."""
        with self._starting:
            if self._engine is None:
                self._connect_models()
                self._engine = self.config.load_engine()
            return self._engine

    def _connect_models(self) -> None:
        if self.config.setup.is_remote:
            unpack_files(embeddings_folder(), self.coordinator.document_vectors())
        retry_policy = RetryPolicy(self.settings.retry_seconds)
        self._models = connect(self.config.setup.endpoints, retry_policy, self._servers)
