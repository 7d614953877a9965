"""Small runs in memory, for the tests that need neither pytest's session nor the engine."""

import dataclasses
from pathlib import Path

from pytest_taubench.analysis.report import build_report
from pytest_taubench.config.settings import Gates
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


def skipped(task):
    return TrialRecord.new(task, "skipped")


def _by_trial(outcomes):
    if isinstance(outcomes, str):
        outcomes = dict(enumerate(outcomes.split()))
    return {
        TrialKey(domain or "shop", task_id, trial): letter
        for name, letters in outcomes.items()
        for domain, _, task_id in [str(name).rpartition("/")]
        for trial, letter in enumerate(letters)
    }


def run_of(outcomes, folder=Path("run"), **config):
    """A run that is not stored. Its trials are letters: passed, failed, errored, skipped or `-`.

    `outcomes` is a word for each task, as in "pp pf e-", or words by task id or by "domain/id".
    """
    run, letters = new_run(folder), _by_trial(outcomes)
    config = {
        "model": {"id": folder.name},
        "trials": 1 + max((t.trial for t in letters), default=0),
    } | config
    run.manifest.config = run.manifest.config.with_options(config)
    run.manifest.plan = [PlanEntry(**task.identity(), position=0, digest="1") for task in letters]
    record = {"p": passed, "f": failed, "e": errored, "s": skipped}
    run.records = {task: record[letter](task) for task, letter in letters.items() if letter != "-"}
    return run


def store_run(folder, outcomes, *, created="2026-01-01T00:00:00+00:00", cost=0.01, **config):
    """As `run_of`, in a folder and with usage."""
    run = run_of(outcomes, folder, **config)
    run.manifest.created = created
    for record in list(run.records.values()):
        record.usage, record.seconds = used(100, cost=cost) | used(10, "user", 0.001), 2.0
        run.save_record(record)
    run.create({trial.task: {"id": trial.task_id} for trial in run.plan})
    return run


def report_on(run, baseline=None, **gates):
    """Each of the two is a run, or its outcomes."""
    run, baseline = (
        run_of(each) if isinstance(each, str | dict) else each for each in (run, baseline)
    )
    return build_report(run, Gates.parse(gates | {"baseline": baseline and "last"}), baseline)


def conversation(task, ending="user_stop", **fields):
    return Conversation.of(
        {"task_id": task.task_id, "termination_reason": ending, "messages": [], **fields}
    )
