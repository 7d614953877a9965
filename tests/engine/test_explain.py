"""An explanation points at the turn, the check and the party that decided the reward."""

import pytest

from pytest_taubench.engine.explain import early_endings
from pytest_taubench.engine.explain.actions import wrong_arguments
from pytest_taubench.schema.explanation import ExpectedAction
from tests.support.needs import needs
from tests.support.playback import RECORDINGS
from tests.support.protocols import Say
from tests.support.shared import read


def calling(server, model, *calls):
    """That side makes these calls, one in each turn, and then gives up."""
    first = 1 if model == "agent" else 0  # after tau2's greeting
    script = [*(Say(calls=[call]) for call in calls), Say("Hmm."), Say("###STOP###")]
    server.when(model, lambda seen: script[min(seen.own_turns - first, len(script) - 1 - first)])


def gold(run, domain, task):
    actions = run.definitions(domain)[task]["evaluation_criteria"]["actions"]
    return [(action["name"], action["arguments"]) for action in actions]


def marked_calls(outcome):
    turns = outcome.record["explanation"]["turns"]
    calls = [outcome.messages[turn]["tool_calls"][0] for turn in turns]
    return [(call["name"], call["arguments"]) for call in calls]


@pytest.mark.parametrize(
    "reply", ["###OUT-OF-SCOPE###", "<think>I end with ###STOP###.</think>Hello, I need help."]
)
@pytest.mark.parametrize(("domain", "status"), [("retail", "failed"), ("airline", "passed")])
def test_an_ending_before_the_agent_was_asked_is_the_simulators(run, server, reply, domain, status):
    server.when("user", Say(reply))
    outcome = run(category=domain, task="0")
    record = outcome.record
    assert (record["status"], record["notes"]) == (status, [early_endings.NEVER_ASKED])
    assert outcome.summary["ended_early"] == 1
    assert "the simulator ended 1 conversation early" in outcome.text
    if status == "failed":
        assert record["explanation"]["cause"] == "the simulator ended the conversation early"


@pytest.mark.parametrize(
    ("agent", "last", "note"),
    [
        ("Done.", "Thanks! ###STOP###", None),
        ("Anything else?", "Yes, that is all. ###STOP###", None),
        ("Shall I proceed?", "No, please don't proceed. ###STOP###", None),
        ("Done.", "<think>Time for ###STOP###</think>Bye. ###STOP###", None),
        ("Done.", "###STOP### <think>Yes, ###STOP###</think>", None),
        ("Transferring you.", "###TRANSFER###", None),
        ("Your id?", "<think>Not ###STOP### yet.</think>It is 7.", early_endings.WHILE_THINKING),
        ("Your id?", "Not ###TRANSFER### yet.</think>It is 7.", early_endings.WHILE_THINKING),
        ("Your id?", "<THINKING>I might say ###STOP### or", early_endings.WHILE_THINKING),
        ("I can confirm it. Is that all?", "Yes, thanks! ###STOP###", None),
        ("Your id?", "###TRANSFER###", early_endings.NOT_TRANSFERRED),
        ("Do you confirm?", "Sure, do it. ###STOP###", early_endings.WHILE_AGREEING),
        ("Your id?", "###OUT-OF-SCOPE###", early_endings.OUT_OF_SCOPE),
        ("Please confirm.", "Yes. ###STOP###", early_endings.WHILE_AGREEING),
    ],
)
def test_which_later_endings_are_early(agent, last, note):
    said = ["Hi!", "Help me.", agent, last]
    messages = [
        {"role": "user" if turn % 2 else "assistant", "content": text}
        for turn, text in enumerate(said)
    ]
    simulation = {"termination_reason": "user_stop", "messages": messages}
    assert early_endings.early_ending({}, simulation) == note


@pytest.mark.parametrize("zip_code", ["10001", "99999"], ids=["as the first call left it", "new"])
def test_the_call_that_should_have_set_a_field_is_blamed(run, server, zip_code):
    *right, (name, arguments) = gold(run, "retail", "22")
    wrong = (name, arguments | {"zip": zip_code})
    calling(server, "agent", *right, wrong)
    outcome = run(task="22")
    found = outcome.record["explanation"]
    assert marked_calls(outcome) == [wrong]
    assert [each["actual_by"]["turn"] for each in found["differences"]] == found["turns"]


def test_a_right_call_is_not_blamed_for_a_later_one_never_made(run, server):
    calling(server, "agent", *gold(run, "retail", "22")[:-1])
    found = run(task="22").record["explanation"]
    assert (found["cause"], found["turns"]) == ("write never made: modify_user_address", [])


def test_a_mistake_that_was_overwritten_is_not_blamed(run, server):
    calls = gold(run, "retail", "22")
    calls[1] = (calls[1][0], calls[1][1] | {"zip": "99999"})
    del calls[-2]
    calling(server, "agent", *calls)
    found = run(task="22").record["explanation"]
    assert found["cause"] == "write never made: modify_pending_order_address"
    assert found["turns"] == []


def test_a_right_call_that_a_wrong_one_spoilt_is_not_blamed(run, server):
    name, arguments = gold(run, "retail", "0")[-1]
    half = (name, arguments | {key: arguments[key][:1] for key in ("item_ids", "new_item_ids")})
    calling(server, "agent", half, (name, arguments))
    outcome = run(task="0")
    assert marked_calls(outcome) == [half]
    assert {each["actual_by"]["turn"] for each in outcome.record["explanation"]["differences"]} == {
        2
    }


def test_of_right_calls_in_the_wrong_order_the_late_one_is_blamed(run, server):
    calls = gold(run, "retail", "22")
    calls[1], calls[-1] = calls[-1], calls[1]
    calling(server, "agent", *calls)
    assert marked_calls(run(task="22")) == calls[-1:]


def telecom_task(run, ending):
    return next(name for name in run.definitions("telecom") if name.endswith(ending))


def test_only_a_write_that_fails_a_counted_check_is_marked(run, server):
    server.domain = "telecom"
    config = {"task": [telecom_task(run, "]airplane_mode_on[PERSONA:None]")], "task_split": "full"}
    harmless, harmful = ("toggle_wifi_calling", {}), ("toggle_data", {})
    calling(server, "agent")
    calling(server, "user", harmless)
    found = run(**config).record["explanation"]
    assert any(each["actual_by"] for each in found["differences"])
    assert found["turns"] == []
    assert found["cause"] == "write never made: toggle_airplane_mode (the customer's)"
    config["task"] = [telecom_task(run, "]data_saver_mode_on[PERSONA:Easy]")]
    calling(server, "user", harmless, harmful, ("toggle_data_saver_mode", {}))
    outcome = run(**config)
    assert marked_calls(outcome) == [harmful]
    assert (
        outcome.record["explanation"]["cause"] == "unexpected write: toggle_data (the customer's)"
    )


def test_no_write_is_marked_where_the_ending_decided(run, server):
    *right, (name, arguments) = gold(run, "retail", "22")
    calling(server, "agent", (name, arguments | {"zip": "99999"}), *right)
    found = run(task="22", max_steps=5).record["explanation"]
    assert (bool(found["differences"]), found["turns"]) == (True, [])


def test_a_missed_action_says_whose_it_was(run):
    task = telecom_task(run, "]overdue_bill_suspension[PERSONA:Easy]")
    config = {"model": "idle", "category": "telecom", "task": [task], "task_split": "full"}
    text = run(**config).text
    assert "never called by the agent" in text.partition("  resume_line {")[2].splitlines()[0]
    assert "  reboot_device {}: never called by the customer" in text
    assert "customer" not in run(solo_mode=True, **config).text.replace("customer_id", "")


def test_the_customers_own_tool_errors_are_named(run, server):
    server.domain = "telecom"
    server.when("user", Say(calls=[("no_such_tool", {})]))
    outcome = run(task="bf9cd8d0", max_errors=2)
    assert "2 of the 2 failed calls were the customer's" in outcome.text


def test_the_same_items_in_another_order_are_a_known_defect(run, server):
    (name, arguments), second = gold(run, "retail", "100")
    backwards = {key: arguments[key][::-1] for key in ("item_ids", "new_item_ids")}
    calling(server, "agent", (name, arguments | backwards), second)
    outcome = run(task="100")
    assert outcome.record["reward"] == 0
    assert "known defect of the benchmark" in outcome.record["explanation"]["flags"][0]
    assert "wrong arguments" not in outcome.text
    calling(server, "agent", (name, arguments | backwards))
    assert run(task="100").record["explanation"]["cause"].startswith("write never made")


@pytest.mark.parametrize(
    ("actual", "wrong"),
    [
        ({"item_ids": [2, 1], "new_item_ids": [4, 3]}, []),
        ({"item_ids": [1, 2], "new_item_ids": [4, 3]}, ["new_item_ids"]),
        ({"item_ids": [2, 1], "new_item_ids": "43"}, ["item_ids", "new_item_ids"]),
        ({"item_ids": [2, 1], "new_item_ids": [4]}, ["item_ids", "new_item_ids"]),
    ],
)
def test_only_whole_pairs_may_change_places(actual, wrong):
    expected = {"item_ids": [1, 2], "new_item_ids": [3, 4]}
    differing = [key for key in expected if expected[key] != actual[key]]
    action = ExpectedAction(
        name="modify_pending_order_items",
        requestor="assistant",
        writes=True,
        expected=expected,
        actual=actual,
        differing=differing,
    )
    assert wrong_arguments(action) == wrong


@pytest.mark.parametrize(("domain", "task"), [("retail", "0"), ("airline", "8")])
def test_an_empty_check_is_not_shown_as_passed(run, domain, task):
    outcome = run(model="idle", category=domain, task=task)
    assert 1 in outcome.record["reward_info"]["reward_breakdown"].values()
    assert "\nchecks: DB 0\n" in outcome.text


@needs("recordings")
def test_few_real_conversations_are_taken_for_ended_early():
    simulations = [each for path in RECORDINGS for each in read(path)["simulations"]]
    passed = [each for each in simulations if each["reward_info"]["reward"] == 1]
    early = [each for each in passed if early_endings.early_ending({}, each)]
    assert len(early) <= 0.05 * len(passed) > 0
