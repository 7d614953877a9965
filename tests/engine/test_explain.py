"""An explanation points at the turn, the check and the party that decided the reward."""

import pytest

from pytest_taubench.engine.explain import early_endings
from pytest_taubench.engine.explain.actions import wrong_arguments
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.explanation import ExpectedAction
from tests.support.needs import needs
from tests.support.playback import RECORDINGS
from tests.support.protocols import Say
from tests.support.shared import read
from tests.support.trials import definitions, play_task, telecom_task


def calling(server, model, *calls):
    """That side makes these calls, one in each turn, and then gives up."""
    first = 1 if model == "agent" else 0  # after tau2's greeting
    script = [*(Say(calls=[call]) for call in calls), Say("Hmm."), Say("###STOP###")]
    server.when(model, lambda seen: script[min(seen.own_turns - first, len(script) - 1 - first)])


def gold(server, domain, task):
    actions = definitions(server.data, domain)[task]["evaluation_criteria"]["actions"]
    return [(action["name"], action["arguments"]) for action in actions]


def marked_calls(played):
    calls = [played.messages[turn]["tool_calls"][0] for turn in played.explanation.turns]
    return [(call["name"], call["arguments"]) for call in calls]


def early_ending(messages, ending="user_stop"):
    return early_endings.early_ending(
        {}, Conversation.of({"termination_reason": ending, "messages": messages})
    )


@pytest.mark.parametrize(
    "reply", ["###OUT-OF-SCOPE###", "<think>I end with ###STOP###.</think>Hello, I need help."]
)
def test_an_ending_before_the_agent_was_asked_is_the_simulators(server, reply):
    server.when("user", Say(reply))
    played = play_task(server)
    assert early_ending(played.messages, played.ending) == "never_asked"
    assert played.explanation.cause == "the simulator ended the conversation early"


def test_an_early_ending_is_noted_and_counted_whatever_the_reward(run, server):
    server.when("user", Say("###OUT-OF-SCOPE###"))
    outcome = run(category="airline,retail", task="0")
    assert outcome.outcomes == {"airline-0": "passed", "retail-0": "failed"}
    for record in outcome.records.values():
        assert record["note_kinds"] == ["ended_early"]
        assert record["notes"][0].endswith("early, before the agent was asked anything")
    assert outcome.summary["ended_early"] == 2
    assert "the simulator ended 2 conversations early" in outcome.text


@pytest.mark.parametrize(
    ("agent", "last", "note"),
    [
        ("Done.", "Thanks! ###STOP###", None),
        ("Anything else?", "Yes, that is all. ###STOP###", None),
        ("Shall I proceed?", "No, please don't proceed. ###STOP###", None),
        ("Done.", "<think>Time for ###STOP###</think>Bye. ###STOP###", None),
        ("Done.", "###STOP### <think>Yes, ###STOP###</think>", None),
        ("Transferring you.", "###TRANSFER###", None),
        ("Your id?", "<think>Not ###STOP### yet.</think>It is 7.", "while_thinking"),
        ("Your id?", "Not ###TRANSFER### yet.</think>It is 7.", "while_thinking"),
        ("Your id?", "<THINKING>I might say ###STOP### or", "while_thinking"),
        ("I can confirm it. Is that all?", "Yes, thanks! ###STOP###", None),
        ("Your id?", "###TRANSFER###", "not_transferred"),
        ("Do you confirm?", "Sure, do it. ###STOP###", "while_agreeing"),
        ("Your id?", "###OUT-OF-SCOPE###", "out_of_scope"),
        ("Please confirm.", "Yes. ###STOP###", "while_agreeing"),
    ],
)
def test_which_later_endings_are_early(agent, last, note):
    said = ["Hi!", "Help me.", agent, last]
    messages = [
        {"role": "user" if turn % 2 else "assistant", "content": text}
        for turn, text in enumerate(said)
    ]
    assert early_ending(messages) == note


@pytest.mark.parametrize("zip_code", ["10001", "99999"], ids=["as the first call left it", "new"])
def test_the_call_that_should_have_set_a_field_is_blamed(server, zip_code):
    *right, (name, arguments) = gold(server, "retail", "22")
    wrong = (name, arguments | {"zip": zip_code})
    calling(server, "agent", *right, wrong)
    played = play_task(server, "22")
    found = played.explanation
    assert marked_calls(played) == [wrong]
    assert [each.actual_by.turn for each in found.differences] == found.turns


def test_a_right_call_is_not_blamed_for_a_later_one_never_made(server):
    calling(server, "agent", *gold(server, "retail", "22")[:-1])
    found = play_task(server, "22").explanation
    assert (found.cause.partition(" for ")[0], found.turns) == (
        "write never made: modify_user_address",
        [],
    )


def test_a_mistake_that_was_overwritten_is_not_blamed(server):
    calls = gold(server, "retail", "22")
    calls[1] = (calls[1][0], calls[1][1] | {"zip": "99999"})
    del calls[-2]
    calling(server, "agent", *calls)
    found = play_task(server, "22").explanation
    assert found.cause == "write never made: modify_pending_order_address"
    assert found.turns == []


def test_a_right_call_that_a_wrong_one_spoilt_is_not_blamed(server):
    name, arguments = gold(server, "retail", "0")[-1]
    half = (name, arguments | {key: arguments[key][:1] for key in ("item_ids", "new_item_ids")})
    calling(server, "agent", half, (name, arguments))
    played = play_task(server)
    assert marked_calls(played) == [half]
    assert {each.actual_by.turn for each in played.explanation.differences} == {2}


def test_of_right_calls_in_the_wrong_order_the_late_one_is_blamed(server):
    calls = gold(server, "retail", "22")
    calls[1], calls[-1] = calls[-1], calls[1]
    calling(server, "agent", *calls)
    assert marked_calls(play_task(server, "22")) == calls[-1:]


def test_only_a_write_that_fails_a_counted_check_is_marked(server):
    harmless, harmful = ("toggle_wifi_calling", {}), ("toggle_data", {})
    calling(server, "agent")
    calling(server, "user", harmless)
    found = play_task(server, telecom_task(server, "]airplane_mode_on[PERSONA:None]")).explanation
    assert any(each.actual_by for each in found.differences)
    assert found.turns == []
    assert found.cause == "write never made: toggle_airplane_mode (the customer's)"
    calling(server, "user", harmless, harmful, ("toggle_data_saver_mode", {}))
    played = play_task(server, telecom_task(server, "]data_saver_mode_on[PERSONA:Easy]"))
    assert marked_calls(played) == [harmful]
    assert played.explanation.cause == "unexpected write: toggle_data (the customer's)"


def test_no_write_is_marked_where_the_ending_decided(server):
    *right, (name, arguments) = gold(server, "retail", "22")
    calling(server, "agent", (name, arguments | {"zip": "99999"}), *right)
    found = play_task(server, "22", max_steps=5).explanation
    assert (bool(found.differences), found.turns) == (True, [])


def test_a_missed_action_says_whose_it_was(run, server):
    task = telecom_task(server, "]overdue_bill_suspension[PERSONA:Easy]")["id"]
    config = {"model": "idle", "category": "telecom", "task": [task], "task_split": "full"}
    text = run(**config).text
    assert "never called by the agent" in text.partition("  resume_line {")[2].splitlines()[0]
    assert "  reboot_device {}: never called by the customer" in text
    assert "customer" not in run(solo_mode=True, **config).text.replace("customer_id", "")


def test_the_customers_own_tool_errors_are_named(server):
    server.when("user", Say(calls=[("no_such_tool", {})]))
    [flag] = play_task(server, telecom_task(server), max_errors=2).explanation.flags
    assert "2 of the 2 failed calls were the customer's" in flag


def test_the_same_items_in_another_order_are_a_known_defect(run, server):
    (name, arguments), second = gold(server, "retail", "100")
    backwards = {key: arguments[key][::-1] for key in ("item_ids", "new_item_ids")}
    calling(server, "agent", (name, arguments | backwards), second)
    outcome = run(task="100")
    assert outcome.record["reward"] == 0
    assert "known defect of the benchmark" in outcome.record["explanation"]["flags"][0]
    assert "known defect of the benchmark" in outcome.text
    assert "wrong arguments" not in outcome.text
    calling(server, "agent", (name, arguments | backwards))
    assert play_task(server, "100").explanation.cause.startswith("write never made")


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


def test_an_empty_check_is_not_shown_as_passed(run):
    outcome = run(
        "-k", "retail-0 or airline-8", model="idle", category="airline,retail", task="0,8"
    )
    for record in outcome.records.values():
        assert 1 in record["reward_info"]["reward_breakdown"].values()
    assert outcome.text.count("\nchecks: DB 0\n") == 2


@needs("recordings")
def test_few_real_conversations_are_taken_for_ended_early():
    simulations = [each for path in RECORDINGS for each in read(path)["simulations"]]
    passed = [each for each in simulations if each["reward_info"]["reward"] == 1]
    early = [each for each in passed if early_ending(each["messages"], each["termination_reason"])]
    assert len(early) <= 0.05 * len(passed) > 0
