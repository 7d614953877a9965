"""What all processes of a run share about its servers: what was learnt, the pace, and the keys.

It lives in the controlling process. Workers reach it through `runner/workers/remote.py`.
"""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.pacing.pacer import Pacer, Permit, Ticket
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.providers.credentials import KeyHook, Keyring
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import Adaptations, Pricing, ServerInfo, ServerInfos


@dataclass(frozen=True)
class ServerTraits:
    """What a request to one role's server must know. Each process keeps a copy."""

    adaptations: Adaptations = field(default_factory=Adaptations)
    pricing: Pricing | None = None
    dimensions: int | None = None  # of an embedder's vectors
    is_paced: bool = False  # until it is, requests ask for no permit


class SharedServers(Protocol):
    """`Servers`, in this process or another."""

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
        """Returns the seconds for which the server has served nobody."""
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
