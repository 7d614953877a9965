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
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.resolve import names_download
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.catalogue import read_definitions
from pytest_taubench.data.dataset import describe_data, find_data
from pytest_taubench.data.fingerprint import files_read
from pytest_taubench.data.plain_text import in_plain_text
from pytest_taubench.data.selection import Selection, choose_domains, select
from pytest_taubench.engine.fingerprint import deciding_files
from pytest_taubench.engine.installed import find_engine
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import DatasetInfo
from pytest_taubench.schema.roles import AgentKind, ModelRole
from pytest_taubench.schema.task import (
    BANKING,
    DEFAULT_DOMAINS,
    STANDARD_DOMAINS,
    TELECOM_DOMAINS,
    Task,
    TaskKey,
)

if TYPE_CHECKING:  # listing the tests needs neither
    from pytest_taubench.engine.engine import Engine
    from pytest_taubench.store.replay_source import ReplaySource


@dataclasses.dataclass(frozen=True)
class UserCode:
    """What the user's conftests and plugins add to a run."""

    agent_hooks: tuple[Callable[..., Any], ...] = ()
    register: Callable[[Any], object] | None = None  # given tau2's registry
    api_key: Callable[[Endpoint], object] | None = None


class Plan:
    def __init__(
        self, settings: Settings, user_code: UserCode, *, prefers_own_domains: bool = False
    ) -> None:
        """With `prefers_own_domains`, any that the user registers replace the category."""
        self.user_code, self._prefers_own_domains = user_code, prefers_own_domains
        self.warnings: list[str] = []
        self.installed = find_engine()
        self.replay: ReplaySource | None = None
        is_own = settings.agent_command or user_code.agent_hooks
        self.agent: AgentKind = settings.built_in or ("own" if is_own else "model")
        if self.agent == "own":
            remember_agents_variables(os.environ)
        if settings.replay:
            from pytest_taubench.store.locate import read_replay_source

            self.replay = read_replay_source(settings.replay)
            self.agent = self.replay.agent
            settings = _as_replayed(settings, self.replay)
        self.settings = settings
        self.selection = self._select()

    @functools.cached_property
    def data(self) -> Path:
        """What the engine reads: the given folder, or a copy of it in plain UTF-8."""
        names = [name for name in self.settings.category if name != "all"]
        if "all" in self.settings.category:
            names += TELECOM_DOMAINS if self.settings.solo_mode else DEFAULT_DOMAINS
        return in_plain_text(self._given_data, set(names) & {*self.installed.standard_domains})

    @functools.cached_property
    def _given_data(self) -> Path:
        """It may have to be downloaded, so a wrong category is refused first."""
        from_environment = os.environ.get("TAU2_DATA_DIR")
        return find_data(self.settings.data, from_environment, self.installed.bundled_data)

    @functools.cached_property
    def dataset(self) -> DatasetInfo:
        dataset = describe_data(self.data, self.selection.domains)
        dataset.path = str(self._given_data)
        return dataset

    @functools.cached_property
    def engine(self) -> "Engine":
        """Loading it takes a second or more, which listing the standard tasks is spared."""
        from pytest_taubench.engine.engine import Engine

        return Engine(self.settings, self.data, self.user_code.register)

    def prepared_engine(self) -> "Engine":
        self.engine.prepare(self.selection.domains)
        return self.engine

    def registered_domains(self) -> list[str]:
        return self.engine.domains()

    @property
    def plays_own_agent(self) -> bool:
        """A replay only names the agent of its source."""
        return self.agent == "own" and not self.replay

    @property
    def own_agents_name(self) -> str:
        """Its command as far as that may be shown, or the file of the hook that is asked first."""
        if self.settings.agent_command:
            return shown_command(self.settings.agent_command)
        code = getattr(inspect.unwrap(self.user_code.agent_hooks[-1]), "__code__", None)
        return file_name(Path(code.co_filename)) if code else "pytest_taubench_agent"

    @property
    def tested(self) -> list[Task]:
        """The trials that become tests."""
        absent = self.replay.never_stored if self.replay else ()
        return [task for task in self.selection.tasks if task not in absent]

    @property
    def required_roles(self) -> list[ModelRole]:
        """The roles that must be set, whether or not each task comes to ask them."""
        settings = self.settings
        if self.replay:
            return ["judge"] if "judge" in settings.endpoints else []
        banking = BANKING in self.selection.domains
        is_required: dict[ModelRole, bool] = {
            "agent": self.agent == "model",
            "user": not settings.built_in and not settings.solo_mode,
            "judge": not settings.built_in,
            "embedding": banking and settings.retrieval.embeds,
            "reranker": banking and settings.retrieval.reranks,
        }
        return [role for role in is_required if is_required[role]]

    @property
    def roles(self) -> list[ModelRole]:
        """A user's own agent may ask the configured model too."""
        if self.plays_own_agent and "agent" in self.settings.endpoints:
            return ["agent", *self.required_roles]
        return self.required_roles

    @property
    def endpoints(self) -> list[Endpoint]:
        """Those of `roles` that are set."""
        given = self.settings.endpoints
        return [given[role] for role in self.roles if role in given]

    def check_data(self) -> None:
        """Refuse a database or a task that the engine cannot read."""
        engine, definitions = self.prepared_engine(), self.selection.definitions
        for domain in self.selection.domains:
            engine.check(domain, [definitions[key] for key in definitions if key.domain == domain])

    def data_files(self) -> list[Path]:
        return [path for part in self.dataset.parts for path in files_read(self.data, part)]

    def public_texts(self) -> Iterator[str]:
        """What the run is made of and named by. None of it can be a key."""
        settings, selection = self.settings, self.selection
        yield from (endpoint.id for endpoint in settings.endpoints.values())
        yield from map(str, (Path.cwd(), self.data, settings.out, settings.replay))
        yield json.dumps(list(selection.definitions.values()))
        our_own_words = Path(__file__).parents[1].rglob("*.py")
        for path in (*self.data_files(), *deciding_files(self.installed.package), *our_own_words):
            yield path.read_text("utf-8", "replace")
        for domain in selection.domains:
            if domain not in STANDARD_DOMAINS:
                yield from self.engine.own_domain_texts(domain)

    def _select(self) -> Selection:
        settings, standard = self.settings, self.installed.standard_domains
        domains = self.engine.domains_from_hooks() if self._prefers_own_domains else []
        domains = domains or choose_domains(
            settings, standard, self.registered_domains, self.warnings.append
        )
        if self.replay:
            tasks = [task for task in self.replay.tasks if task.domain in domains]
            return select(settings, self.replay.definitions, tasks)
        definitions: Definitions = {}
        for domain in domains:
            definitions |= {TaskKey(domain, task["id"]): task for task in self._definitions(domain)}
        tasks = [Task(*key, trial) for key in definitions for trial in range(settings.trials)]
        return select(settings, definitions, tasks)

    def _definitions(self, domain: str) -> list[Json]:
        split = self.settings.task_split
        if domain in self.installed.standard_domains:
            found = read_definitions(self.data, domain, split)
        else:
            found = self.engine.registered_definitions(domain, split)
        if not found:
            raise Refusal(f"{domain} has no tasks in split {split!r}.")
        return found


def _as_replayed(settings: Settings, source: "ReplaySource") -> Settings:
    """A replay keeps the stored run's tasks, mode and limits."""
    domains = tuple(dict.fromkeys(task.domain.lower() for task in source.tasks))
    asked = domains if "all" in settings.category else settings.category
    if absent := [name for name in asked if name not in domains]:
        raise Refusal(f"{settings.replay} holds no {absent[0]} tasks, only {', '.join(domains)}.")
    stored_data = source.config.data
    if stored_data and not (names_download(stored_data) or Path(stored_data).is_dir()):
        stored_data = None  # it was played on another machine
    return dataclasses.replace(
        settings,
        category=asked,
        trials=1 + max(task.trial for task in source.tasks),
        solo_mode=source.config.solo_mode,
        max_steps=source.config.max_steps,
        max_errors=source.config.max_errors,
        data=settings.data or stored_data,
    )
