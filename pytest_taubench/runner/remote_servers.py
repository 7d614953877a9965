"""The run's `Servers`, as a worker in another process reaches them."""

from dataclasses import dataclass

from pytest_taubench.llm.pacer import Permit, Ticket
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.servers import ServerTraits
from pytest_taubench.runner.events import Event, ServerChanged
from pytest_taubench.runner.host import Host
from pytest_taubench.runner.rpc import Client, RemoteCall
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.servers import Adaptations


@dataclass(frozen=True)
class GetTraits(RemoteCall[Host, ServerTraits]):
    role: ModelRole

    def run(self, host: Host) -> ServerTraits:
        return host.coordinator.servers.traits(self.role)


@dataclass(frozen=True)
class Learn(RemoteCall[Host, None]):
    role: ModelRole
    adaptations: Adaptations

    def run(self, host: Host) -> None:
        host.coordinator.servers.learn(self.role, self.adaptations)


@dataclass(frozen=True)
class GetPermit(RemoteCall[Host, Permit]):
    role: ModelRole
    ticket: Ticket

    def run(self, host: Host) -> Permit:
        return host.coordinator.servers.permit(self.role, self.ticket)


@dataclass(frozen=True)
class Served(RemoteCall[Host, None]):
    role: ModelRole
    ticket: Ticket
    permit: Permit
    tokens: int | None

    def run(self, host: Host) -> None:
        host.coordinator.servers.served(self.role, self.ticket, self.permit, self.tokens)


@dataclass(frozen=True)
class Refused(RemoteCall[Host, float]):
    role: ModelRole
    permit: Permit
    retry_after: float

    def run(self, host: Host) -> float:
        return host.coordinator.servers.refused(self.role, self.permit, self.retry_after)


@dataclass(frozen=True)
class GetCredential(RemoteCall[Host, Credential]):
    role: ModelRole
    refused: Credential | None

    def run(self, host: Host) -> Credential:
        return host.coordinator.servers.credential(self.role, self.refused)


CALLS = (GetTraits, Learn, GetPermit, Served, Refused, GetCredential)


class RemoteServers:
    def __init__(self, client: Client[Host]) -> None:
        self._call = client.call
        self._traits: dict[ModelRole, ServerTraits] = {}
        client.subscribe(self._handle)

    def traits(self, role: ModelRole) -> ServerTraits:
        if role not in self._traits:
            # An event that arrives meanwhile is no older than the answer.
            self._traits.setdefault(role, self._call(GetTraits(role)))
        return self._traits[role]

    def learn(self, role: ModelRole, adaptations: Adaptations) -> None:
        self._call(Learn(role, adaptations))

    def permit(self, role: ModelRole, ticket: Ticket) -> Permit:
        return self._call(GetPermit(role, ticket))

    def served(self, role: ModelRole, ticket: Ticket, permit: Permit, tokens: int | None) -> None:
        self._call(Served(role, ticket, permit, tokens))

    def refused(self, role: ModelRole, permit: Permit, retry_after: float) -> float:
        return self._call(Refused(role, permit, retry_after))

    def credential(self, role: ModelRole, refused: Credential | None) -> Credential:
        credential = self._call(GetCredential(role, refused))
        credential.remember()
        return credential

    def _handle(self, event: Event) -> None:
        if isinstance(event, ServerChanged):
            self._traits[event.role] = event.traits
