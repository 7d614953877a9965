"""What all processes of a run share about its servers: what was learnt, the pace, and the keys.

It lives in the controlling process. Workers reach it through `runner/workers/remote.py`.
"""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.model_fields import parse_header_value
from pytest_taubench.llm.pacing.pacer import Pacer, Permit, Ticket
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import Credential, Login
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import Adaptations, Pricing, ServerInfo, ServerInfos

KeyHook = Callable[[Endpoint], object]

_HOOK = "pytest_taubench_api_key"


@dataclass(frozen=True)
class ServerTraits:
    """What a request to one role's server must know. Each process keeps a copy."""

    adaptations: Adaptations = field(default_factory=Adaptations)
    pricing: Pricing | None = None
    dimensions: int | None = None  # of an embedder's vectors
    is_paced: bool = False  # until it is, requests ask for no permit


class SharedServers(Protocol):
    """The interface of `Servers`, in this process or another."""

    def traits(self, role: ModelRole) -> ServerTraits: ...

    def learn(self, role: ModelRole, adaptations: Adaptations) -> None: ...

    def permit(self, role: ModelRole, ticket: Ticket) -> Permit: ...

    def served(
        self, role: ModelRole, ticket: Ticket, permit: Permit, tokens: int | None
    ) -> None: ...

    def rate_limited(self, role: ModelRole, permit: Permit, retry_after: float) -> float: ...

    def credential(self, role: ModelRole, rejected: Credential | None) -> Credential: ...


class Servers:
    def __init__(
        self, endpoints: Iterable[Endpoint], retry_seconds: float, key_hook: KeyHook | None = None
    ) -> None:
        endpoints = list(endpoints)
        self._lock = threading.Lock()
        self._listeners: list[Callable[[ModelRole, ServerTraits], None]] = []
        self._keyrings = {each.role: Keyring(each, key_hook) for each in endpoints}
        self._pacers = _pacers(endpoints, retry_seconds)
        self._traits = {
            role: ServerTraits(is_paced=pacer.is_needed) for role, pacer in self._pacers.items()
        }

    def subscribe(self, listener: Callable[[ModelRole, ServerTraits], None]) -> None:
        self._listeners.append(listener)

    def traits(self, role: ModelRole) -> ServerTraits:
        return self._traits[role]

    def describe(self) -> ServerInfos:
        return {
            role: ServerInfo(adaptations=traits.adaptations, pricing=traits.pricing)
            for role, traits in self._traits.items()
        }

    def set_pricing(self, role: ModelRole, pricing: Pricing | None) -> None:
        with self._lock:
            self._change(role, replace(self._traits[role], pricing=pricing))

    def set_dimensions(self, dimensions: int) -> None:
        with self._lock:
            self._change("embedding", replace(self._traits["embedding"], dimensions=dimensions))

    def learn(self, role: ModelRole, adaptations: Adaptations) -> None:
        with self._lock:
            traits = self._traits[role]
            self._change(role, replace(traits, adaptations=traits.adaptations | adaptations))

    def permit(self, role: ModelRole, ticket: Ticket) -> Permit:
        with self._lock:
            return self._pacers[role].permit(ticket, time.monotonic())

    def served(self, role: ModelRole, ticket: Ticket, permit: Permit, tokens: int | None) -> None:
        with self._lock:
            self._pacers[role].served(ticket, permit, tokens)

    def rate_limited(self, role: ModelRole, permit: Permit, retry_after: float) -> float:
        """Pace all roles on this model, and return the seconds for which it has served nobody."""
        with self._lock:
            pacer = self._pacers[role]
            for other, its_pacer in self._pacers.items():
                if its_pacer is pacer:
                    self._change(other, replace(self._traits[other], is_paced=True))
            return pacer.rate_limited(permit, retry_after, time.monotonic())

    def credential(self, role: ModelRole, rejected: Credential | None) -> Credential:
        return self._keyrings[role].credential(rejected)

    def _change(self, role: ModelRole, traits: ServerTraits) -> None:
        if traits != self._traits[role]:
            self._traits[role] = traits
            for listener in self._listeners:
                listener(role, traits)


def _pacers(endpoints: list[Endpoint], retry_seconds: float) -> dict[ModelRole, Pacer]:
    """Roles on one model at one endpoint share a pacer, with the lowest of their ceilings."""
    pacers: dict[ModelRole, Pacer] = {}
    for model in dict.fromkeys(each.rate_limit_key for each in endpoints):
        sharing = [each for each in endpoints if each.rate_limit_key == model]
        rpm = min((each.rpm for each in sharing if each.rpm), default=None)
        tpm = min((each.tpm for each in sharing if each.tpm), default=None)
        pacer = Pacer(rpm, tpm, retry_seconds)
        pacers |= {each.role: pacer for each in sharing}
    return pacers


class Keyring:
    """A role's source of keys: the hook first, then the configured key, then the cloud's login."""

    def __init__(self, endpoint: Endpoint, hook: KeyHook | None) -> None:
        self._endpoint, self._hook = endpoint, hook
        self._lock = threading.Lock()
        self._login: Login | None = None
        self._latest: Credential | None = None

    def credential(self, rejected: Credential | None) -> Credential:
        """Return the credential. If the server has `rejected` the latest, ask its source afresh."""
        with self._lock:
            try:
                if self._login is None or (rejected is not None and rejected == self._latest):
                    self._login = self._log_in()
                self._latest = self._login()
            except Refusal:
                self._login = None
                raise
            self._latest.remember()
            return self._latest

    def _log_in(self) -> Login:
        key = self._key_from_hook() or self._endpoint.key
        if key is None:
            return provider_for(self._endpoint).log_in(self._endpoint)
        return lambda: Credential(key)

    def _key_from_hook(self) -> str | None:
        try:
            key = self._hook(self._endpoint) if self._hook else None
        except Exception as error:
            raise Refusal(f"{_HOOK} raised {describe_exception(error)}") from None
        return None if key is None else parse_header_value(f"the key from {_HOOK}", key)
