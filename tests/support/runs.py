"""Small runs in memory, for the tests that need neither pytest's session nor the engine."""

import dataclasses

from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.coordinating.schedule import LongestFirst
from pytest_taubench.runner.planning.source import TurnSource
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.manifest import Manifest, PlanEntry
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.schema.usage import RoleUsage
from pytest_taubench.store.writer import RunWriter
from tests.support.settings import resolve
from tests.support.shared import RELEASED_RUN, read

_SETTINGS = resolve({"model": "oracle"})
TASKS = [TrialKey("shop", str(number)) for number in range(4)]
DEFINITIONS = {trial.task: {"id": trial.task_id} for trial in TASKS}


def new_run(folder):
    manifest = Manifest.model_validate(read(RELEASED_RUN / "run.json"))
    manifest.plan = [PlanEntry(**task.identity(), position=n) for n, task in enumerate(TASKS)]
    manifest.config = manifest.config.with_options({"fail_under": None})
    return RunWriter(folder, manifest)


def coordinator_of(run, schedule=None, budget=None, **options):
    source = TurnSource(dataclasses.replace(_SETTINGS, budget=budget), "model")
    return Coordinator(run, DEFINITIONS, source, schedule or LongestFirst({}, slots=1), **options)


def used(tokens, role="agent", cost=0.0):
    return {role: RoleUsage(requests=1, tokens=tokens, cost=cost)}


def passed(task):
    return TrialRecord.new(task, "passed", reward=1)


def failed(task):
    return TrialRecord.new(task, "failed", reward=0)


def errored(task, role="user", kind="unavailable"):
    return TrialRecord.of_fault(task, Fault(role=role, kind=kind, message=f"{role} is {kind}"))


def store_run(folder, outcomes, *, created="2026-01-01T00:00:00+00:00", cost=0.01, **config):
    """`outcomes` gives each task's trials as letters: p passed, f failed, e errored, - never ran."""
    run = new_run(folder)
    config = {"model": {"id": folder.name}, "trials": max(map(len, outcomes.values()))} | config
    run.manifest.config, run.manifest.created = run.manifest.config.with_options(config), created
    trials = {
        TrialKey("shop", task_id, trial): letter
        for task_id, letters in outcomes.items()
        for trial, letter in enumerate(letters)
    }
    run.manifest.plan = [PlanEntry(**task.identity(), position=0, digest="1") for task in trials]
    for task, letter in trials.items():
        if letter != "-":
            record = {"p": passed, "f": failed, "e": errored}[letter](task)
            record.usage, record.seconds = used(100, cost=cost) | used(10, "user", 0.001), 2.0
            run.save_record(record)
    run.create({trial.task: {"id": trial.task_id} for trial in trials})
    return run


def conversation(task, ending="user_stop", **fields):
    return Conversation.of(
        {"task_id": task.task_id, "termination_reason": ending, "messages": [], **fields}
    )
