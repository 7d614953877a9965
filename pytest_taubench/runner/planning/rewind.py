"""Another run's failures, each to be played again from where it began."""

import dataclasses
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import count, some_of
from pytest_taubench.config.options import RUN_OPTIONS, parse_options
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.digests import task_digests
from pytest_taubench.data.selection import Selection, failures_named, select
from pytest_taubench.runner.planning.source import (
    ReadDefinitions,
    TurnSource,
    with_its_tasks_settings,
)
from pytest_taubench.schema.conversation import Turn
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import REWIND, Manifest, RewoundTrial
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import AgentKind
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.conditions import SIMULATOR_ID
from pytest_taubench.store.load import read_run
from pytest_taubench.store.run import Run

# Unless they are given, or an unchanged agent could pass for a mended one.
_AS_IN_THE_RUN = (
    "task_split",
    "seed",
    "max_steps",
    "max_errors",
    "max_requests",
    "retrieval_variant",
    "retrieval_kwargs",
)


def _require_a_named_simulator(settings: Settings, run: Run) -> None:
    """Refuse to let the model under test take a customer's part over from another model."""
    theirs, ours = run.conditions.get(SIMULATOR_ID), settings.endpoints.get("user")
    if theirs and ours and ours.id != theirs and not settings.simulator_named:
        raise Refusal(
            f"{theirs} played the customer in {run.source}, and {ours.id} would play it now. "
            f"Give --taubench-user-model={theirs}, or name another simulator."
        )


def _turn_retold(record: TrialRecord, otherwise: int) -> int:
    """Find the turn that the agent's code told its model otherwise than in the run it reused.

    The fault may lie in that code, which a restored turn does not pass through.
    """
    difference = record.reuse and record.reuse.difference
    if difference and (difference.kind, difference.role) == ("message", "agent"):
        return max(difference.turn - 1, 0)
    return otherwise


class RewindSource(TurnSource):
    """A failure's first try has its trial's number, and so its id and its seed."""

    def __init__(self, settings: Settings, agent: AgentKind, path: Path) -> None:
        run = self._run = read_run(path).without_unchecked()
        run.require_conversations()
        self._failures = [record.key for record in run.measured if record.status == "failed"]
        if not self._failures:
            raise Refusal(f"{path} has no failed trial, so there is nothing to rewind.")
        if settings.sample_ids:
            self._failures = failures_named(self._failures, settings.sample_ids, run.source)
        self._stride = 1 + max(trial.trial for trial in run.plan)  # between a failure's tries
        self._changed: set[TaskKey] = set()
        self._gone: list[str] = []
        settings = with_its_tasks_settings(settings, run)
        _require_a_named_simulator(settings, run)
        theirs = (
            run.conditions
            | run.agent_conditions
            | {"task_split": run.manifest.config.task_split or None}
        )
        held = {key: theirs[key] for key in _AS_IN_THE_RUN if theirs.get(key) is not None}
        self._options = parse_options(RUN_OPTIONS, held)
        unsaid = {key: value for key, value in self._options.items() if key not in settings.given}
        super().__init__(dataclasses.replace(settings, **unsaid), agent, picked_by=REWIND)

    def select(self, domains: list[Domain], read: ReadDefinitions) -> Selection:
        names = {domain.name for domain in domains}
        definitions = self._definitions(domains, read)
        failures = [trial for trial in self._failures if trial.domain in names]
        self._gone = [trial.name for trial in failures if trial.task not in definitions]
        if len(self._gone) == len(failures):
            raise Refusal(
                f"no task of split {self.settings.task_split} in {', '.join(sorted(names))} "
                f"failed in {self._run.source}. Give that run's category and split."
            )
        self._changed = {
            entry.key.task
            for entry in self._run.manifest.plan
            if entry.key.task in definitions
            and entry.digests.differ_from(task_digests(definitions[entry.key.task]))
        }
        tries = [
            dataclasses.replace(trial, trial=trial.trial + number * self._stride)
            for trial in failures
            for number in range(self.settings.trials)
            if trial.task in definitions
        ]
        selection = select(dataclasses.replace(self.settings, sample_ids=None), definitions, tries)
        for trial in selection.trials:  # so that a refusal comes before any spending
            self.turns_to_restore(trial)
        # The user's marks may name any task.
        return dataclasses.replace(selection, available=[TrialKey(*key) for key in definitions])

    def turns_to_restore(self, trial: TrialKey) -> list[Turn]:
        failure = self._failure_of(trial)
        record = self._run.records[failure]
        turn = self.settings.rewind_to
        if turn is None:
            # A check of the user's own has no origin.
            turn = 0 if record.correct else self._run.origin_turn(failure)
            turn = turn and min(turn, _turn_retold(record, turn))
        if turn is None:
            raise Refusal(
                f"{self._run.source} does not say where {failure.name} began to fail. Give "
                "--taubench-rewind-to, or rewind a replay of it, which --taubench-replay makes."
            )
        if turn == 0 or failure.task in self._changed:
            return []
        turns = self._run.turns_behind(record)
        if turn >= len(turns):
            raise Refusal(
                f"{failure.name} has only turns 0 to {len(turns) - 1}. Lower --taubench-rewind-to, "
                "or pick a failure with --taubench-task."
            )
        while turns[turn].result_of:  # a call and its result go together
            turn -= 1
        return turns[:turn]

    def describe(self, manifest: Manifest) -> None:
        manifest.picked_by = REWIND
        manifest.subset.insert(0, f"the failures of {self._run.source}")
        earlier = {entry.key: entry.rewinds for entry in self._run.manifest.plan if entry.rewinds}
        for entry in manifest.plan:
            failure = self._failure_of(entry.key)
            entry.rewinds = RewoundTrial(
                trial=failure.trial,
                turn=len(self.turns_to_restore(entry.key)),
                usage=earlier[failure].usage
                if failure in earlier
                else self._run.records[failure].whole_usage,
            )
        for key, then in self._options.items():
            if (now := getattr(self.settings, key)) != then:
                manifest.notices.append(f"{key} was {then} in that run, and is now {now}.")
        if self._gone:
            gone = f"{count(len(self._gone), 'failure')} had a task that is gone"
            manifest.notices.append(f"{gone}, and is left out: {some_of(self._gone, 5)}.")
        if changed := sorted(
            {e.key.task_name for e in manifest.plan if e.key.task in self._changed}
        ):
            manifest.notices.append(
                f"changed since, and so played from the start: {some_of(changed, 5)}."
            )

    def _failure_of(self, trial: TrialKey) -> TrialKey:
        return dataclasses.replace(trial, trial=trial.trial % self._stride)

    def _definitions(self, domains: list[Domain], read: ReadDefinitions) -> Definitions:
        """Take today's tasks, unless the run is a replay, whose source brought its own."""
        if self._run.manifest.config.replay:
            return self._run.definitions()
        return self.trials(domains, read)[0]
