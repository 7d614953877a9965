"""The coordinator, as a worker in another process reaches it: a call for each of its methods."""

from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench.llm.meter import Spend
from pytest_taubench.runner import remote_servers
from pytest_taubench.runner.collected import Collected
from pytest_taubench.runner.coordinator import Coordinator
from pytest_taubench.runner.events import Assignment
from pytest_taubench.runner.host import Host
from pytest_taubench.runner.rpc import Client, RemoteCall
from pytest_taubench.schema.prompts import PromptTexts
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import Task


@dataclass(frozen=True)
class SendCollected(RemoteCall[Host, None]):
    collected: Collected

    def run(self, host: Host) -> None:
        host.accept_collected(self.collected)


@dataclass(frozen=True)
class GetData(RemoteCall[Host, dict[str, str]]):
    def run(self, host: Host) -> dict[str, str]:
        return host.packed_data()


@dataclass(frozen=True)
class Assign(RemoteCall[Host, Assignment]):
    task: Task
    worker: str
    test_id: str

    def run(self, host: Host) -> Assignment:
        return host.coordinator.assign(self.task, self.worker, self.test_id)


@dataclass(frozen=True)
class SkipIfStopped(RemoteCall[Host, bool]):
    task: Task

    def run(self, host: Host) -> bool:
        return host.coordinator.skip_if_stopped(self.task)


@dataclass(frozen=True)
class Release(RemoteCall[Host, None]):
    task: Task

    def run(self, host: Host) -> None:
        host.coordinator.release(self.task)


@dataclass(frozen=True)
class SaveSimulation(RemoteCall[Host, None]):
    task: Task
    simulation: Json

    def run(self, host: Host) -> None:
        host.coordinator.save_simulation(self.task, self.simulation)


@dataclass(frozen=True)
class SavePrompts(RemoteCall[Host, None]):
    texts: PromptTexts

    def run(self, host: Host) -> None:
        host.coordinator.save_prompts(self.texts)


@dataclass(frozen=True)
class SaveAgentOutput(RemoteCall[Host, None]):
    task: Task
    output: str

    def run(self, host: Host) -> None:
        host.coordinator.save_agent_output(self.task, self.output)


@dataclass(frozen=True)
class Finish(RemoteCall[Host, None]):
    record: TrialRecord
    simulation: Json | None

    def run(self, host: Host) -> None:
        host.coordinator.finish(self.record, self.simulation)
        host.trial_finished()


@dataclass(frozen=True)
class RecordFailure(RemoteCall[Host, None]):
    task: Task
    failed_checks: list[str]
    known_bad: str | None

    def run(self, host: Host) -> None:
        host.coordinator.record_failure(self.task, self.failed_checks, self.known_bad)


@dataclass(frozen=True)
class RecordChecksDone(RemoteCall[Host, None]):
    task: Task

    def run(self, host: Host) -> None:
        host.coordinator.record_checks_done(self.task)


@dataclass(frozen=True)
class AddSpend(RemoteCall[Host, None]):
    task: Task
    spend: Spend

    def run(self, host: Host) -> None:
        host.coordinator.spend(self.task, self.spend)


@dataclass(frozen=True)
class MustWait(RemoteCall[Host, bool]):
    task: Task

    def run(self, host: Host) -> bool:
        return host.coordinator.must_wait(self.task)


@dataclass(frozen=True)
class GetRecord(RemoteCall[Host, TrialRecord | None]):
    task: Task

    def run(self, host: Host) -> TrialRecord | None:
        return host.coordinator.record(self.task)


@dataclass(frozen=True)
class GetSimulation(RemoteCall[Host, Json | None]):
    task: Task

    def run(self, host: Host) -> Json | None:
        return host.coordinator.simulation(self.task)


@dataclass(frozen=True)
class GetDefinition(RemoteCall[Host, Json]):
    task: Task

    def run(self, host: Host) -> Json:
        return host.coordinator.definition(self.task)


@dataclass(frozen=True)
class GetFolder(RemoteCall[Host, str]):
    def run(self, host: Host) -> str:
        return str(host.coordinator.folder())


@dataclass(frozen=True)
class GetDocumentVectors(RemoteCall[Host, dict[str, str]]):
    def run(self, host: Host) -> dict[str, str]:
        return host.coordinator.document_vectors()


CALLS = (
    SendCollected,
    GetData,
    Assign,
    SkipIfStopped,
    Release,
    SaveSimulation,
    SavePrompts,
    SaveAgentOutput,
    Finish,
    RecordFailure,
    RecordChecksDone,
    AddSpend,
    MustWait,
    GetRecord,
    GetSimulation,
    GetDefinition,
    GetFolder,
    GetDocumentVectors,
    *remote_servers.CALLS,
)


class RemoteCoordinator:
    def __init__(self, client: Client[Host]) -> None:
        self._call = client.call
        self.servers = remote_servers.RemoteServers(client)

    def assign(self, task: Task, worker: str, test_id: str) -> Assignment:
        return self._call(Assign(task, worker, test_id))

    def skip_if_stopped(self, task: Task) -> bool:
        return self._call(SkipIfStopped(task))

    def release(self, task: Task) -> None:
        self._call(Release(task))

    def save_simulation(self, task: Task, simulation: Json) -> None:
        self._call(SaveSimulation(task, simulation))

    def save_prompts(self, texts: PromptTexts) -> None:
        self._call(SavePrompts(texts))

    def save_agent_output(self, task: Task, output: str) -> None:
        self._call(SaveAgentOutput(task, output))

    def finish(self, record: TrialRecord, simulation: Json | None) -> None:
        self._call(Finish(record, simulation))

    def record_failure(self, task: Task, failed_checks: list[str], known_bad: str | None) -> None:
        self._call(RecordFailure(task, failed_checks, known_bad))

    def record_checks_done(self, task: Task) -> None:
        self._call(RecordChecksDone(task))

    def spend(self, task: Task, spend: Spend) -> None:
        self._call(AddSpend(task, spend))

    def must_wait(self, task: Task) -> bool:
        return self._call(MustWait(task))

    def record(self, task: Task) -> TrialRecord | None:
        return self._call(GetRecord(task))

    def simulation(self, task: Task) -> Json | None:
        return self._call(GetSimulation(task))

    def definition(self, task: Task) -> Json:
        return self._call(GetDefinition(task))

    def folder(self) -> Path:
        return Path(self._call(GetFolder()))

    def document_vectors(self) -> dict[str, str]:
        return self._call(GetDocumentVectors())


# mypy checks each use against both, so they cannot drift apart.
CoordinatorClient = Coordinator | RemoteCoordinator
