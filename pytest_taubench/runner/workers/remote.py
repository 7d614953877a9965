"""What a worker may ask of the controlling process. In another process, it gets a proxy of each.

A proxy takes its arguments by position.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pytest_taubench._util.documents import Json
from pytest_taubench.llm.meter import Spend
from pytest_taubench.llm.providers.base import Credential
from pytest_taubench.llm.servers import ServerTraits, SharedServers
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinating.coordinator import Coordinator
from pytest_taubench.runner.events import Assignment, Event, ServerChanged
from pytest_taubench.runner.workers import rpc
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.task import TrialKey


class Host(Protocol):
    """What can be asked before the run is open."""

    def accept_collected(self, collected: Collected, /) -> None: ...

    def packed_data(self) -> dict[str, str]: ...


class CoordinatorClient(Protocol):
    def assign(self, trial: TrialKey, worker: str, test_id: str, /) -> Assignment: ...

    def skip_if_stopped(self, trial: TrialKey, /) -> bool: ...

    def release(self, trial: TrialKey, /) -> None: ...

    def save_conversation(self, trial: TrialKey, conversation: Conversation, /) -> None: ...

    def save_prompts(self, texts: PromptTexts, /) -> None: ...

    def save_agent_output(self, trial: TrialKey, output: str, /) -> None: ...

    def finish(self, record: TrialRecord, conversation: Conversation | None, /) -> None: ...

    def record_failure(
        self, trial: TrialKey, checks: list[str], known_bad: str | None, /
    ) -> None: ...

    def record_checks_done(self, trial: TrialKey, /) -> None: ...

    def spend(self, trial: TrialKey, spend: Spend, /) -> None: ...

    def must_wait(self, trial: TrialKey, /) -> bool: ...

    def record(self, trial: TrialKey, /) -> TrialRecord | None: ...

    def conversation(self, trial: TrialKey, /) -> Conversation | None: ...

    def definition(self, trial: TrialKey, /) -> Json: ...

    def rewind_command(self, trial: TrialKey, /) -> str | None: ...

    def folder(self) -> Path: ...

    def document_vectors(self) -> dict[str, str]: ...


def prepare_calls() -> None:
    for interface in (Host, CoordinatorClient, SharedServers):
        rpc.prepare(interface)


def serve(channel: rpc.Channel, host: Host, coordinator: Callable[[], Coordinator]) -> rpc.Server:
    services: dict[type, Callable[[], object]] = {
        Host: lambda: host,
        CoordinatorClient: coordinator,
        SharedServers: lambda: coordinator().servers,
    }
    return rpc.Server(channel, services)


def remote_servers(client: rpc.Client) -> SharedServers:
    """Make a proxy that keeps each server's traits, which every request reads."""
    servers = client.proxy(SharedServers)
    get_traits, get_credential = servers.traits, servers.credential
    known: dict[ModelRole, ServerTraits] = {}

    def follow(event: Event) -> None:
        if isinstance(event, ServerChanged):
            known[event.role] = event.traits

    def traits(role: ModelRole) -> ServerTraits:
        # An event that arrives meanwhile is no older than the answer.
        return known.get(role) or known.setdefault(role, get_traits(role))

    def credential(role: ModelRole, rejected: Credential | None) -> Credential:
        found = get_credential(role, rejected)
        found.remember()
        return found

    client.subscribe(follow)
    vars(servers).update(traits=traits, credential=credential)
    return servers
