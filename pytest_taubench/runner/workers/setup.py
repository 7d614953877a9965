"""What a process needs to play a run's trials. A worker reads no settings or tasks itself."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util import secrets
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import unpack_files
from pytest_taubench.agents.choice import require_own_agent_can_start
from pytest_taubench.config.agent_command import parse_command
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.download import cached_data
from pytest_taubench.engine.domains.hooks import NO_HOOKS, DomainHooks
from pytest_taubench.engine.engine import Engine
from pytest_taubench.engine.inspection.installed import find_engine
from pytest_taubench.llm.sending.network import load_clients
from pytest_taubench.runner.planning.open_files import allow_open_files
from pytest_taubench.runner.planning.plan import Plan, UserCode
from pytest_taubench.runner.workers.remote import Host
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import EngineInfo
from pytest_taubench.schema.task import TrialKey


@dataclass(frozen=True, repr=False)
class WorkerSetup:
    settings: Settings
    endpoints: list[Endpoint]
    keys: list[str]  # to redact
    trials: list[TrialKey]
    available: list[TrialKey]
    domains: list[Domain]
    plays_own_agent: bool
    engine: EngineInfo
    data: Path  # on the controller's machine
    data_fingerprint: str
    is_remote: bool  # on another machine, with a cache of its own

    @classmethod
    def of(cls, plan: Plan, *, is_remote: bool = False) -> "WorkerSetup":
        keys = secrets.known()
        if is_remote:  # another machine is told only of the keys that the settings carry there
            packed = pickle.dumps(plan.settings)
            keys = [key for key in keys if key.encode() in packed]
        return cls(
            settings=plan.settings,
            endpoints=plan.endpoints,
            keys=keys,
            trials=plan.tested,
            available=plan.selection.available,
            domains=plan.selection.domains,
            plays_own_agent=plan.plays_own_agent,
            engine=plan.installed.info(),
            data=plan.data,
            data_fingerprint=plan.dataset.fingerprint,
            is_remote=is_remote,
        )

    def remember_secrets(self) -> None:
        """Have this process redact what the controlling one does."""
        for key in self.keys:
            secrets.remember(key)
        if self.plays_own_agent:
            secrets.remember_agents_variables(os.environ)
        if command := self.settings.agent_command:
            parse_command("agent_command", command)

    def load_engine(self, hooks: DomainHooks = NO_HOOKS, host: Host | None = None) -> Engine:
        """Load the engine and the SDKs. On another machine, the `host` sends the data."""
        data = self._copy_of_data(host) if host and self.is_remote else self.data
        engine = Engine(self.settings, data, hooks)
        engine.prepare(self.domains)
        load_clients(self.endpoints)
        return engine

    def require_playable(self, engine: Engine, user_code: UserCode) -> None:
        allow_open_files(self.settings, self.endpoints, len(self.trials))
        lacks_domains = {domain.name for domain in self.domains} - set(engine.domains())
        has_agent = self.settings.agent_command or user_code.agent_hooks
        if lacks_domains or (self.plays_own_agent and not has_agent):
            raise Refusal("a worker lacks your conftest's hooks. Put it in the worker's folder.")
        if self.plays_own_agent:
            require_own_agent_can_start(self.settings)

    def _copy_of_data(self, host: Host) -> Path:
        ours, wanted = find_engine().info(), self.engine
        if ours != wanted:
            raise Refusal(
                f"a worker has {ours} [{ours.fingerprint}], not {wanted} [{wanted.fingerprint}]. "
                "Install the same."
            )

        def fill(folder: Path) -> str:
            unpack_files(folder, host.packed_data())
            return self.data_fingerprint

        return cached_data(f"copy-{self.data_fingerprint}", fill)
