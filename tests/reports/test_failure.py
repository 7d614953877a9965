import pytest

from tests.support.needs import needs
from tests.support.playback import RECORDINGS
from tests.support.protocols import Say
from tests.support.scenes import tamper, wrong_item


@pytest.mark.parametrize("limits", [{}, {"max_steps": 13}])
def test_a_wrong_write_shows_the_field_and_the_call(run, server, limits):
    tamper(server, wrong_item)
    outcome = run(task="0", **limits)
    found = outcome.record["explanation"]
    [field] = [
        each
        for each in found["differences"]
        if each["path"] == "orders.#W2378156.exchange_new_items.0"
    ]
    assert (field["expected"], field["actual"]) == ("7706410293", "6342039236")
    assert field["actual_by"] == {"name": "exchange_delivered_order_items", "turn": 10, "call": 4}
    assert [action["differing"] for action in found["actions"]] == [
        [],
        [],
        [],
        [],
        ["new_item_ids"],
    ]
    assert {check["kind"]: check["counts"] for check in found["checks"]} == {
        "DB": True,
        "ACTION": False,
    }
    assert found["cause"] == (
        "cut off at max_steps"
        if limits
        else "wrong arguments: exchange_delivered_order_items(new_item_ids)"
    )
    assert (
        'new_item_ids: expected ["7706410293", "7747408585"], got ["6342039236", "7747408585"]'
        in outcome.text
    )


def test_a_cut_off_conversation_costs_no_judge(run, server):
    assert run(task="19", max_steps=5).record["reward"] == 0
    assert not server.asked("judge")


def test_other_causes_are_named_and_grouped(run, server):
    cancel = ("cancel_pending_order", {"order_id": "#W4776164", "reason": "no longer needed"})
    tamper(
        server, lambda name, arguments: cancel if name.startswith("transfer") else (name, arguments)
    )
    assert run(task="10,12").ours["causes"] == [
        {
            "cause": "unexpected write: cancel_pending_order",
            "kind": "unexpected_write",
            "count": 2,
            "tests": ["retail-10", "retail-12"],
        }
    ]
    assert "unmet 4: never said" in run(model="idle", category="airline", task="3").text


def test_a_task_whose_gold_write_fails_is_called_suspect(run, server):
    server.when("agent", Say(""))
    flags = {
        name: record["explanation"]["flags"]
        for name, record in run(task="0,64,105").records.items()
    }
    assert [name for name, found in flags.items() if "suspect" in str(found)] == [
        "retail-64",
        "retail-105",
    ]


@needs("recordings", "tau3-data")
@pytest.mark.parametrize(
    ("file", "task", "cause"),
    [
        ("airline--gpt-4o", "39", "unexpected write: cancel_reservation"),
        ("retail--gpt-4o", "5", "unexpected write: exchange_delivered_order_items"),
    ],
)
def test_the_first_wrong_call_is_blamed_even_among_parallel_ones(run, file, task, cause):
    [path] = [path for path in RECORDINGS if path.stem == file]
    outcome = run(replay=str(path), category=None, judge_model=None, task=task)
    assert cause in [record["explanation"]["cause"] for record in outcome.records.values()]


def test_an_omitted_argument_is_not_shown_as_null(run, server):
    server.when("agent", Say(calls=[("exchange_delivered_order_items", {"order_id": "#W2378156"})]))
    assert (
        'payment_method_id: expected "credit_card_9513926", got (not given)' in run(task="0").text
    )
