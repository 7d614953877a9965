"""What the controller gives each worker as it starts. A worker reads no settings or tasks."""

import pickle
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util import secrets
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.plan import Plan
from pytest_taubench.schema.manifest import EngineInfo
from pytest_taubench.schema.task import Task

# Our keys in xdist's `workerinput`.
CHANNEL = "taubench_channel"
SETUP = "taubench_setup"


@dataclass(frozen=True, repr=False)
class WorkerSetup:
    settings: Settings
    endpoints: list[Endpoint]
    keys: list[str]  # to redact
    tasks: list[Task]
    available: list[Task]
    domains: list[str]
    plays_own_agent: bool
    engine: EngineInfo
    data: Path  # on the controller's machine
    data_fingerprint: str
    is_remote: bool

    @classmethod
    def of(cls, plan: Plan, *, is_remote: bool) -> "WorkerSetup":
        keys = secrets.known()
        if is_remote:  # another machine is told only of the keys that the settings carry there
            packed = pickle.dumps(plan.settings)
            keys = [key for key in keys if key.encode() in packed]
        return cls(
            settings=plan.settings,
            endpoints=plan.endpoints,
            keys=keys,
            tasks=plan.tested,
            available=plan.selection.available,
            domains=plan.selection.domains,
            plays_own_agent=plan.plays_own_agent,
            engine=plan.installed.info(),
            data=plan.data,
            data_fingerprint=plan.dataset.fingerprint,
            is_remote=is_remote,
        )
