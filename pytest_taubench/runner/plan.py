"""What the settings ask for: the engine, the data and the tasks. Nothing here spends."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.resolve import names_download
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.catalogue import read_definitions
from pytest_taubench.data.dataset import describe_data, find_data
from pytest_taubench.data.fingerprint import files_read
from pytest_taubench.data.selection import Selection, choose_domains, select
from pytest_taubench.engine.fingerprint import deciding_files
from pytest_taubench.engine.installed import find_engine
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import BANKING, STANDARD_DOMAINS, Task

if TYPE_CHECKING:
    from pytest_taubench.engine.engine import Engine
    from pytest_taubench.store.replay_source import Stored


class Planner:
    def __init__(self, settings: Settings, hook: Any) -> None:
        """`hook` is pytest's `config.hook`."""
        self.settings = settings
        self.warnings: list[str] = []
        self.installed = find_engine()
        self.agent_hooks = [each.function for each in hook.pytest_taubench_agent.get_hookimpls()]
        self.agent = settings.built_in or ("own" if self.agent_hooks else "model")
        self.stored = self._read_replay(settings.replay) if settings.replay else None
        self._register = lambda registry: hook.pytest_taubench_register(registry=registry)

    @property
    def plays_own_agent(self) -> bool:
        """A replay only names the agent of its source."""
        return self.agent == "own" and not self.stored

    @functools.cached_property
    def data(self) -> Path:
        bundled = self.installed.bundled_data
        return find_data(self.settings.data, os.environ.get("TAU2_DATA_DIR"), bundled)

    @functools.cached_property
    def engine(self) -> "Engine":
        from pytest_taubench.engine.engine import Engine

        return Engine(self.settings, self.data, self._register)

    @functools.cached_property
    def domains(self) -> list[str]:
        return choose_domains(
            self.settings,
            self.installed.standard_domains,
            self.registered,
            self.warnings.append,
        )

    @functools.cached_property
    def selection(self) -> Selection:
        if self.stored:
            tasks = [task for task in self.stored.tasks if task.domain in self.domains]
            return select(self.settings, self.stored.definitions, tasks)
        definitions: Definitions = {}
        for domain in self.domains:
            definitions |= {(domain, task["id"]): task for task in self._definitions(domain)}
        trials = range(self.settings.trials)
        return select(
            self.settings, definitions, [Task(*k, n) for k in definitions for n in trials]
        )

    @property
    def tested(self) -> list[Task]:
        """The trials that become tests."""
        absent = self.stored.never_stored if self.stored else ()
        return [task for task in self.selection.tasks if task not in absent]

    @functools.cached_property
    def dataset(self) -> Json:
        return describe_data(self.data, self.selection.domains)

    @property
    def required_roles(self) -> list[ModelRole]:
        """The roles that must be set, whether or not each task comes to ask them."""
        settings = self.settings
        if self.stored:
            return ["judge"] if "judge" in settings.endpoints else []
        banking = BANKING in self.selection.domains
        required: dict[ModelRole, bool] = {
            "agent": self.agent == "model",
            "user": not settings.built_in and not settings.solo_mode,
            "judge": not settings.built_in,
            "embedding": banking and settings.retrieval.embeds,
            "reranker": banking and settings.retrieval.reranks,
        }
        return [role for role, needed in required.items() if needed]

    @property
    def roles(self) -> list[ModelRole]:
        """A user's own agent may ask the configured model too."""
        lends_model = self.plays_own_agent and "agent" in self.settings.endpoints
        return ["agent", *self.required_roles] if lends_model else self.required_roles

    def registered(self) -> list[str]:
        return self.engine.domains()

    def check_data(self) -> None:
        """Refuse a database or a task that the engine cannot read."""
        self.engine.prepare(self.selection.domains)
        definitions = self.selection.definitions.items()
        for domain in self.selection.domains:
            self.engine.check(domain, [task for (name, _), task in definitions if name == domain])

    def public_texts(self) -> Iterator[str]:
        """What the run is made of and named by. None of it can be a key."""
        settings, selection = self.settings, self.selection
        yield from (endpoint.id for endpoint in settings.endpoints.values())
        yield from map(str, (Path.cwd(), self.data, settings.out, settings.replay))
        yield json.dumps(list(selection.definitions.values()))
        files = [path for part in self.dataset["parts"] for path in files_read(self.data, part)]
        files += deciding_files(self.installed.package)
        files += Path(__file__).parents[1].rglob("*.py")  # our own keys and words
        yield from (path.read_text("utf-8", "replace") for path in files)
        for domain in selection.domains:
            if domain not in STANDARD_DOMAINS:
                yield from self.engine.own_domain_texts(domain)

    def _definitions(self, domain: str) -> list[Json]:
        if domain in self.installed.standard_domains:
            found = read_definitions(self.data, domain, self.settings.task_split)
        else:
            found = self.engine.registered_definitions(domain, self.settings.task_split)
        if not found:
            raise Refusal(f"{domain} has no tasks in split {self.settings.task_split!r}.")
        return found

    def _read_replay(self, path: Path) -> "Stored":
        """A replay keeps the stored run's tasks, mode and limits."""
        from pytest_taubench.store.replay_source import read_stored

        stored, settings = read_stored(path), self.settings
        domains = tuple(dict.fromkeys(task.domain.lower() for task in stored.tasks))
        asked = domains if "all" in settings.category else settings.category
        if absent := [name for name in asked if name not in domains]:
            raise Refusal(f"{path} holds no {absent[0]} tasks, only {', '.join(domains)}.")
        data = stored.config.get("data")
        self.agent = stored.agent
        self.settings = dataclasses.replace(
            settings,
            category=asked,
            trials=1 + max(task.trial for task in stored.tasks),
            solo_mode=stored.config["solo_mode"],
            max_steps=stored.config["max_steps"],
            max_errors=stored.config["max_errors"],
            data=settings.data
            or (data if data and (names_download(data) or Path(data).is_dir()) else None),
        )
        return stored
