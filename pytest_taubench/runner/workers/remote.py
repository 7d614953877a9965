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
from pytest_taubench.schema.task import Task


class Host(Protocol):
    """What can be asked before the run is open."""

    def accept_collected(self, collected: Collected, /) -> None: ...

    def packed_data(self) -> dict[str, str]: ...


class CoordinatorClient(Protocol):
    def assign(self, task: Task, worker: str, test_id: str, /) -> Assignment: ...

    def skip_if_stopped(self, task: Task, /) -> bool: ...

    def release(self, task: Task, /) -> None: ...

    def save_conversation(self, task: Task, conversation: Conversation, /) -> None: ...

    def save_prompts(self, texts: PromptTexts, /) -> None: ...

    def save_agent_output(self, task: Task, output: str, /) -> None: ...

    def finish(self, record: TrialRecord, conversation: Conversation | None, /) -> None: ...

    def record_failure(self, task: Task, checks: list[str], known_bad: str | None, /) -> None: ...

    def record_checks_done(self, task: Task, /) -> None: ...

    def spend(self, task: Task, spend: Spend, /) -> None: ...

    def must_wait(self, task: Task, /) -> bool: ...

    def record(self, task: Task, /) -> TrialRecord | None: ...

    def conversation(self, task: Task, /) -> Conversation | None: ...

    def definition(self, task: Task, /) -> Json: ...

    def folder(self) -> Path: ...

    def document_vectors(self) -> dict[str, str]: ...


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

    def credential(role: ModelRole, refused: Credential | None) -> Credential:
        found = get_credential(role, refused)
        found.remember()
        return found

    client.subscribe(follow)
    vars(servers).update(traits=traits, credential=credential)
    return servers
