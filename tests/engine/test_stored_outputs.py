"""Incidental text in a stored tool output never stops grading, and a real difference does."""

import json
import re
from types import SimpleNamespace

import pytest

from pytest_taubench.engine.patches import stored_outputs
from pytest_taubench.engine.patches.stored_outputs import is_same_output
from tests.support import conversations
from tests.support.protocols import Say
from tests.support.shared import read, write
from tests.support.trials import load_engine

PYDANTIC = (
    "Error: 1 validation error for UserAddress\nzip\n  Input should be a valid string "
    "[type=string_type, input_value=1, input_type=int]\n"
    "    For further information visit https://errors.pydantic.dev/2.11/v/string_type"
)
UNEXPECTED = "Error: RetailTools.cancel() got an unexpected keyword argument 'order'"


@pytest.mark.parametrize(
    ("stored", "now", "same"),
    [
        (PYDANTIC, PYDANTIC.replace("2.11", "2.13"), True),
        (PYDANTIC, PYDANTIC.replace("a valid string", "text").partition("\n    For")[0], True),
        (PYDANTIC, PYDANTIC.replace("zip", "city"), False),
        (PYDANTIC, PYDANTIC.replace("string_type", "missing"), False),
        (UNEXPECTED, f"{UNEXPECTED}. Did you mean 'order_id'?", True),
        (UNEXPECTED, UNEXPECTED.replace("RetailTools.", ""), True),
        (UNEXPECTED, UNEXPECTED.replace("'order'", "'id'"), False),
        ("Error: <Order object at 0x7f01>", "Error: <Order object at 0x7e99>", True),
        ("Refunded $25 today.", "Refunded $25.0 today.", True),
        ("Refunded $25 today.", "Refunded $25.05 today.", False),
        ('{"a": 1, "b": "key ***"}', '{"b": "key sk-123", "a": 1.0}', True),
        ('{"a": 1, "b": "key ***"}', '{"b": "key sk-123", "a": 2}', False),
        ("Error: Order not found", "Error: User not found", False),
    ],
)
def test_what_is_incidental(stored, now, same):
    assert is_same_output(stored, now) == same


@pytest.fixture
def played(run, server):
    """A pass on retail 22, whose agent first sends a zip code of the wrong type."""
    actions = run.definitions("retail")["22"]["evaluation_criteria"]["actions"]
    calls = [(action["name"], action["arguments"]) for action in actions]
    calls.insert(0, (calls[1][0], calls[1][1] | {"zip": 1}))
    server.when("agent", lambda seen: Say(calls=calls) if seen.own_turns == 1 else Say("Hmm."))
    outcome = run(task="22", out="run")
    assert outcome.status == 0
    return outcome.folder / "simulations/retail/22.json"


def test_another_pydantic_stops_neither_a_replay_nor_a_resume(run, server, played):
    text, count = re.subn(r"pydantic\.dev/[\d.]+", "pydantic.dev/2.3", played.read_text())
    played.write_text(text)
    assert (count, run(replay="run", judge_model=None).record["reward"]) == (1, 1)
    (played.parents[2] / "records/retail/22.json").unlink()
    assert (run(task="22", out="run", resume=True).status, len(server.started())) == (0, 1)


def test_a_real_difference_is_shown_whole(run, played):
    simulation = read(played)
    result = next(
        m
        for m in simulation["messages"]
        if '"fulfillments"' in (m["content"] or "") and "101 Highway" in m["content"]
    )
    now = result["content"]
    result["content"] = json.dumps(json.loads(now) | {"notes": "x" * 5000 + " the very end"})
    write(played, simulation)
    outcome = run(replay="run", judge_model=None)
    assert outcome.record["status"] == "error"
    for text in (outcome.text, outcome.record["fault"]["message"]):
        assert result["content"] in text
        assert f"{now}\n" in f"{text}\n"
    (played.parents[2] / "records/retail/22.json").unlink()
    assert run(task="22", out="run", resume=True).record["status"] == "error"
    assert read(played)["reward_info"]["reward"] == 1


def test_a_made_up_tool_never_reaches_an_engine_that_would_raise(server):
    """As forks of main from before upstream's #273 do."""
    trial, replayed = conversations.trial_of({"model": "agent"}), []
    toolkit = SimpleNamespace(
        has_tool=lambda name: name == "real", tool_type=lambda _: SimpleNamespace(value="write")
    )
    environment = SimpleNamespace(
        tools=toolkit, user_tools=None, _is_mutating_tool=None, get_response=None
    )
    load_engine(server, model="oracle")
    from tau2.data_model.message import AssistantMessage, ToolCall, ToolMessage

    calls = [ToolCall(id=name, name=name, arguments={}) for name in ("made_up", "real")]
    results = [ToolMessage(id=call.id, role="tool", content="") for call in calls]
    history = [AssistantMessage(role="assistant", tool_calls=calls), *results]
    stored_outputs.set_state(
        trial, lambda *given: replayed.extend(given[3]), environment, None, None, history
    )
    assert (replayed[0].tool_calls, replayed[1:]) == (calls[1:], results[1:])
