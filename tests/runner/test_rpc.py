import threading
from types import SimpleNamespace

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.servers import Servers
from pytest_taubench.llm.trial_errors import Cancelled
from pytest_taubench.runner.events import Stop
from pytest_taubench.runner.opening.preflight import PreflightResult
from pytest_taubench.runner.planning.source import Action
from pytest_taubench.runner.workers import remote, rpc
from pytest_taubench.schema.servers import Adaptations
from pytest_taubench.schema.task import TrialKey
from tests.support.runs import TASKS, conversation, coordinator_of, errored, new_run, used
from tests.support.settings import resolve

TASK = TASKS[0]


class End:
    """One end of a channel, which carries only bytes."""

    def setcallback(self, callback, endmarker=None):
        self.receive = callback

    def send(self, data):
        assert isinstance(data, bytes)
        self.other.receive(data)


@pytest.fixture
def link(tmp_path):
    near, far = End(), End()
    near.other, far.other = far, near
    preflight = PreflightResult(Servers(resolve({"model": "any"}).endpoints.values(), 1))
    coordinator, events = coordinator_of(new_run(tmp_path), preflight=preflight), []
    coordinator.subscribe(remote.serve(far, None, lambda: coordinator).announce)
    client = rpc.Client(near)
    client.subscribe(events.append)
    return SimpleNamespace(
        remote=client.proxy(remote.CoordinatorClient),
        servers=remote.remote_servers(client),
        local=coordinator,
        events=events,
        end=near,
    )


def test_calls_results_and_events_arrive_as_their_types(link):
    assert link.remote.assign(TASK, "a", "test").action is Action.PLAY
    record, simulation = errored(TASK), conversation(TASK, policy="half a pair: \ud800")
    record.usage, record.notes = used(3, cost=None), ["τ \udc00"]
    link.remote.finish(record, simulation)
    returned = link.remote.record(TASK)
    assert (returned.usage, returned.fault, returned.notes) == (
        record.usage,
        record.fault,
        record.notes,
    )
    assert link.remote.conversation(TASK).as_simulation() == simulation.as_simulation()
    assert link.remote.folder() == link.local.run.path
    link.servers.traits("agent")
    link.local.servers.learn("agent", Adaptations(dropped=["seed"]))
    assert link.servers.traits("agent").adaptations.dropped == ["seed"]


def test_an_error_on_the_other_side_comes_back_in_words(link):
    path = link.local.run.path / "simulations/shop/0.json"
    path.parent.mkdir(parents=True)
    path.write_text("{")
    with pytest.raises(Refusal, match="not valid JSON"):
        link.remote.conversation(TASK)


def test_a_dead_controller_cancels_the_call_that_waits_and_all_play(link):
    link.end.send = lambda _: threading.Thread(target=link.end.receive, args=(None,)).start()
    for _ in range(2):
        with pytest.raises(Cancelled):
            link.remote.assign(TASK, "a", "test")
    assert Stop(cancel=True) in link.events


def test_a_bug_on_the_other_side_is_no_usage_error_and_keeps_its_traceback(link):
    with pytest.raises(RuntimeError, match=r"(?s)coordinator\.py.*KeyError"):
        link.remote.definition(TrialKey("shop", "unplanned"))
