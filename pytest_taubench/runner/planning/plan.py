"""What the settings ask for: the engine, the data and the tasks. Nothing here spends."""

import dataclasses
import functools
import inspect
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember_agents_variables
from pytest_taubench.agents.source_files import file_name
from pytest_taubench.config.agent_command import shown_command
from pytest_taubench.config.endpoint import PROTOCOLS, Endpoint
from pytest_taubench.config.options import OPTIONS
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.catalogue import Splits, read_definitions, read_splits
from pytest_taubench.data.dataset import describe_data, find_data, in_plain_text
from pytest_taubench.data.fingerprint import files_read
from pytest_taubench.data.selection import Selection, choose_domains, named_in_category
from pytest_taubench.engine.domains.hooks import NO_HOOKS, DomainHooks
from pytest_taubench.engine.inspection.installed import deciding_files, find_engine
from pytest_taubench.runner.planning.source import TurnSource
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.definition import judged_assertions
from pytest_taubench.schema.domain import Domain, domain_named
from pytest_taubench.schema.manifest import DatasetInfo
from pytest_taubench.schema.roles import AgentKind, ModelRole, role_name
from pytest_taubench.schema.task import TrialKey

if TYPE_CHECKING:  # listing the standard tasks does not need it
    from pytest_taubench.engine.engine import Engine


@dataclasses.dataclass(frozen=True)
class UserCode:
    """What the user's conftests and plugins add to a run."""

    agent_hooks: tuple[Callable[..., Any], ...] = ()
    domain_hooks: DomainHooks = NO_HOOKS
    api_key: Callable[[Endpoint], object] | None = None


class Plan:
    def __init__(
        self, settings: Settings, user_code: UserCode, *, prefers_own_domains: bool = False
    ) -> None:
        """Choose the trials. With `prefers_own_domains`, the user's replace the category."""
        self.user_code, self._prefers_own_domains = user_code, prefers_own_domains
        self.warnings: list[str] = []
        self.installed = find_engine()
        is_own = settings.agent_command or user_code.agent_hooks
        agent: AgentKind = settings.built_in or ("own" if is_own else "model")
        if agent == "own":
            remember_agents_variables(os.environ)
        self.source = TurnSource(settings, agent)
        if settings.replay:
            from pytest_taubench.runner.planning.replay import (
                ReplaySource,  # which listing is spared
            )

            self.source = ReplaySource(settings, settings.replay)
        elif settings.rewind:
            from pytest_taubench.runner.planning.rewind import RewindSource

            self.source = RewindSource(settings, agent, settings.rewind)
        self.agent, self.settings = self.source.agent, self.source.settings
        if self.settings.solo_mode and "all" in self.settings.category:
            self.warnings.append(
                "solo mode exists for the telecom domains only, so 'all' narrows to those."
            )
        self.selection = self._select()

    @functools.cached_property
    def data(self) -> Path:
        """What the engine reads: the given folder, or a copy of it in plain UTF-8."""
        names = set(named_in_category(self.settings)) & {*self.installed.standard_domains}
        return in_plain_text(self._given_data, map(domain_named, names))

    @functools.cached_property
    def _given_data(self) -> Path:
        """The data folder. It may have to be downloaded, so a wrong category is refused first."""
        from_environment = os.environ.get("TAU2_DATA_DIR")
        return find_data(self.settings.data, from_environment, self.installed.bundled_data)

    @functools.cached_property
    def dataset(self) -> DatasetInfo:
        dataset = describe_data(self.data, self.selection.domains)
        dataset.path = str(self._given_data)
        return dataset

    @functools.cached_property
    def engine(self) -> "Engine":
        """The engine. Loading it takes a second or more, which listing standard tasks is spared."""
        from pytest_taubench.engine.engine import Engine

        return Engine(self.settings, self.data, self.user_code.domain_hooks)

    def prepared_engine(self) -> "Engine":
        self.engine.prepare(self.selection.domains)
        return self.engine

    def registered_domains(self) -> list[str]:
        return self.engine.domains()

    @property
    def plays_own_agent(self) -> bool:
        """A replay only names the agent of its source."""
        return self.agent == "own" and self.source.is_live

    @property
    def own_agents_name(self) -> str:
        """Its command as far as that may be shown, or the file of the hook that is asked first."""
        if self.settings.agent_command:
            return shown_command(self.settings.agent_command)
        code = getattr(inspect.unwrap(self.user_code.agent_hooks[-1]), "__code__", None)
        return file_name(Path(code.co_filename)) if code else "pytest_taubench_agent"

    @property
    def tested(self) -> list[TrialKey]:
        """The trials that become tests."""
        return [trial for trial in self.selection.trials if trial not in self.source.never_stored]

    @property
    def required_roles(self) -> list[ModelRole]:
        roles = self.source.required_roles(self.selection.domains)
        return [role for role in roles if role != "judge" or self._wants_a_judge]

    @functools.cached_property
    def own_domains(self) -> list[Domain]:
        """The chosen domains that the user's code gives, which are not a fork's."""
        others = [domain for domain in self.selection.domains if not domain.is_standard]
        return [domain for domain in others if domain.name in self.engine.domains_from_hooks()]

    @property
    def _wants_a_judge(self) -> bool:
        """A team's own tasks need none, unless one of them is judged."""
        return (
            "judge" in self.settings.endpoints
            or self.own_domains != self.selection.domains
            or any(map(judged_assertions, self.selection.definitions.values()))
        )

    @property
    def roles(self) -> list[ModelRole]:
        """A user's own agent may ask the configured model too, and its other models."""
        if self.plays_own_agent and "agent" in self.settings.endpoints:
            others = (each.role for each in self.settings.other_models.values())
            return ["agent", *others, *self.required_roles]
        return self.required_roles

    @property
    def endpoints(self) -> list[Endpoint]:
        """The endpoints of those of `roles` that are set."""
        given = self.settings.endpoints
        return [given[role] for role in self.roles if role in given]

    def describe(self) -> list[str]:
        """Say what will run, for the top of pytest's output."""
        settings = self.settings
        lines = [
            f"engine: {self.installed.name} {self.installed.version}",
            f"data: {self.dataset.name} [{self.dataset.fingerprint}]",
        ]
        if not self.source.is_live:
            lines.append(f"replaying: {settings.replay}")
        elif settings.built_in:
            lines.append(f"agent: {settings.built_in} (checks the harness, scores no model)")
        elif self.agent == "own":
            lines.append(f"agent: your own, from {self.own_agents_name}")
        elif settings.system_prompt:
            lines.append(
                f"system prompt: {settings.system_prompt} [{settings.system_prompt_digest}]"
            )
        for endpoint in self.endpoints:
            ceilings = f", within {endpoint.ceilings}" if endpoint.ceilings else ""
            is_own_agents = endpoint.role == "agent" and self.agent == "own"
            label = "agent's model" if is_own_agents else role_name(endpoint.role)
            lines.append(f"{label}: {endpoint}{ceilings}")
        if settings.rewind:
            lines.append(f"rewinding: {settings.rewind}")
        if settings.reuse:
            lines.append(f"reusing: {settings.reuse}")
        if settings.no_shortcuts:
            lines.append("shortcuts: turned off")
        return lines

    def check_data(self) -> None:
        """Refuse a database or a task that the engine cannot read."""
        engine = self.prepared_engine()
        for domain in self.selection.domains:
            engine.check(domain, self.selection.definitions_in(domain))

    def splits_of(self, domain: Domain) -> Splits:
        if domain.name in self.installed.standard_domains:
            return read_splits(self.data, domain)
        return self.engine.own(domain).splits()

    def data_files(self) -> list[Path]:
        return [path for part in self.dataset.parts for path in files_read(self.data, part)]

    def public_texts(self) -> Iterator[str]:
        """Give what the run is made of and named by. None of it can be a key."""
        settings, selection = self.settings, self.selection
        yield from (endpoint.id for endpoint in settings.endpoints.values())
        runs = (settings.out, settings.replay, settings.reuse, settings.rewind)
        yield from map(str, (Path.cwd(), self.data, *runs))
        yield json.dumps(list(selection.definitions.values()))
        yield from ("pytest-taubench", *PROTOCOLS, *(option.key for option in OPTIONS))
        yield from StoredModel.vocabulary()
        for path in (*self.data_files(), *deciding_files(self.installed.package).values()):
            yield path.read_text("utf-8", "replace")
        for domain in selection.domains:
            if not domain.is_standard:
                yield from self.engine.own(domain).defining_texts()

    def _select(self) -> Selection:
        settings, standard = self.settings, self.installed.standard_domains
        own = self.engine.domains_from_hooks() if self._prefers_own_domains else []
        domains = list(map(domain_named, own)) or choose_domains(
            settings, standard, self.registered_domains
        )
        return self.source.select(domains, self._definitions)

    def _definitions(self, domain: Domain) -> list[Json]:
        split = self.settings.task_split
        if domain.name in self.installed.standard_domains:
            found = read_definitions(self.data, domain, split)
        else:
            found = self.engine.own(domain).definitions(split)
        if not found:
            raise Refusal(f"{domain} has no tasks in split {split!r}.")
        return found
