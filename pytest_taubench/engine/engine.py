"""The engine, loaded and patched for one run."""

import contextlib
import dataclasses
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line
from pytest_taubench.backends.domain import BackendDomain
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.domains.hooks import NO_HOOKS, DomainHooks
from pytest_taubench.engine.domains.registered import RegisteredDomain, check_keys
from pytest_taubench.engine.environments import is_from_tau2
from pytest_taubench.engine.inspection.user_patches import is_as_shipped, user_patches
from pytest_taubench.engine.inspection.user_source import sources
from pytest_taubench.engine.loading import SERIALIZER_WARNING, import_engine, point_at
from pytest_taubench.engine.patches import table
from pytest_taubench.engine.shortcuts import databases
from pytest_taubench.llm.asking.chat_model import ChatModel
from pytest_taubench.llm.meter import Meter
from pytest_taubench.reuse.log import ExchangeLog
from pytest_taubench.schema.domain import STANDARD_DOMAINS, Domain, domain_named
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import TrialKey

_from_hooks: set[tuple[str, str]] = set()  # each entry of the registry, after its table's name


class Engine:
    def __init__(self, settings: Settings, data: Path, hooks: DomainHooks = NO_HOOKS) -> None:
        self.settings, self.data = settings, data
        import_engine(shortcuts=not settings.no_shortcuts)
        table.install("core")
        if "tau2.domains.banking_knowledge.environment" in sys.modules:  # which 0.2 lacks
            table.install("tau3")
        if "tau2.domains.telecom.environment" in sys.modules:  # which a fork may have dropped
            table.install("telecom")
        point_at(data)
        warnings.filterwarnings("ignore", SERIALIZER_WARNING, UserWarning)
        self._registry = sys.modules["tau2.registry"].registry
        self.backends: dict[str, BackendDomain] = {}
        with _registering_again(self._registry):
            self._shipped_domains = self.domains()
            hooks.register_with(self._registry)
        taken = {name.lower() for name in ("all", *STANDARD_DOMAINS, *self.domains())}
        for backend in map(BackendDomain, hooks.declared()):
            if backend.name.lower() in taken:
                raise Refusal(f"there is a domain named {backend.name} already. Rename yours.")
            taken.add(backend.name.lower())
            self.backends[backend.name] = backend

    def domains(self) -> list[str]:
        return [*self._registry.get_domains(), *self.backends]

    def domains_from_hooks(self) -> list[str]:
        """List the domains that the user's code gave, in a hook or as it was imported."""
        return [
            name
            for name in self.domains()
            if name not in self._shipped_domains
            or not is_from_tau2(self._registry.get_env_constructor(name))
        ]

    def prepare(self, domains: list[Domain]) -> None:
        """Load what these domains need, before any thread asks for it."""
        if any(domain.has_knowledge_base for domain in domains):
            table.install("banking")
            if self.settings.retrieval.searches and not self.settings.replay:
                _install_search()
        if self.settings.no_shortcuts or not is_as_shipped():
            return
        for domain in domains:
            try:
                databases.fresh_databases(domain)
            except ValueError as error:
                problem = one_line(str(error), 300)
                raise Refusal(
                    f"the {domain} database in {self.data} is damaged: {problem}"
                ) from None

    def own(self, domain: Domain) -> RegisteredDomain | BackendDomain:
        """Find a domain that is not one of the standard ones."""
        return self.backends.get(domain.name) or RegisteredDomain(domain.name, self._registry)

    def digest_of(self, domain: Domain) -> str:
        """Digest all of an own domain but its tasks: its policy, its code and its data."""
        own = self.own(domain)
        if isinstance(own, RegisteredDomain):
            return short_digest(own.defining_texts())
        return short_digest([own.defining_texts(), sources(*own.code()), own.start_digest()])

    def check(self, domain: Domain, definitions: list[Json]) -> None:
        """Refuse tasks that tau2 cannot read, or that name what an own domain lacks."""
        for definition in definitions:
            if not domain.is_standard:
                check_keys(domain.name, definition)
            _parse_task(domain.name, definition)
        if not domain.is_standard:
            self.own(domain).check_calls(definitions)

    def new_trial(
        self, trial: TrialKey, definition: Json, models: dict[ModelRole, ChatModel], meter: Meter
    ) -> TrialContext:
        settings, parsed = self.settings, _parse_task(trial.domain, definition)
        if patched := user_patches():
            meter.note("patched", f"your code has patched {', '.join(patched)}")
        if not settings.no_shortcuts and not is_as_shipped():
            settings = dataclasses.replace(settings, no_shortcuts=True)
            meter.note("patched", "no shortcut was used, since tau2's tools or grading are patched")
        backend = self.backends.get(trial.domain)
        log = ExchangeLog(domain_named(trial.domain), meter)
        return TrialContext(
            trial, definition, parsed, settings, self.data, models, meter, log, backend
        )


@contextlib.contextmanager
def _registering_again(registry: Any) -> Iterator[None]:
    """Make room for the names that a hook gave in an earlier session of this process."""
    tables = {name: table for name, table in vars(registry).items() if isinstance(table, dict)}
    earlier = {
        (name, key): tables[name].pop(key) for name, key in _from_hooks if key in tables[name]
    }
    before = {(name, key) for name, table in tables.items() for key in table}
    try:
        yield
    finally:
        for (name, key), value in earlier.items():
            tables[name].setdefault(key, value)  # as by a module that registers when imported
        _from_hooks.update({(n, key) for n, table in tables.items() for key in table} - before)


def _install_search() -> None:
    try:
        table.install("search")
    except ImportError as error:
        raise Refusal(
            f"this retrieval variant needs tau2's `knowledge` extra ({error}). "
            "Run: pip install rank-bm25"
        ) from None


def _parse_task(domain: str, definition: Json) -> Any:
    from tau2.data_model.tasks import Task as Tau2Task

    try:
        return Tau2Task.model_validate(definition).model_copy(deep=True)
    except ValueError as error:
        problem = one_line(str(error), 400)
        raise Refusal(f"{domain} task {definition['id']!r} is not valid: {problem}") from None
