"""Each failure names the turn where it began, and whose doing it was."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.origins import Finding, measure, scores
from pytest_taubench.engine.explain import causes
from pytest_taubench.engine.explain.causes import _explain
from pytest_taubench.engine.explain.notes import notes_on
from pytest_taubench.engine.explain.origins.evidence import FailureEvidence
from pytest_taubench.engine.explain.state_diff import EndState
from pytest_taubench.schema.conversation import Conversation
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.scenes import in_turn, tamper, wrong_item
from tests.support.shared import LABELLED
from tests.support.trials import play_task, telecom_task

ORDER, OTHER, DELIVERED = "#W6247578", "#W4776164", "#W2378156"  # of one customer
CARD, KEYBOARD = "credit_card_9513926", "1151293680"
ADDRESS = {"address1": "1 Elm St", "address2": "", "city": "Austin", "state": "TX"}
ADDRESS |= {"country": "USA", "zip": "73301"}


def cancel(order=ORDER, reason="no longer needed"):
    return "cancel_pending_order", {"order_id": order, "reason": reason}


def move(order=ORDER):
    return "modify_pending_order_address", {"order_id": order, **ADDRESS}


def send_back(*items, payment=CARD):
    arguments = {"item_ids": list(items or [KEYBOARD]), "payment_method_id": payment}
    return "return_delivered_order_items", {"order_id": DELIVERED, **arguments}


LOOK_UP = "get_order_details", {"order_id": DELIVERED}
SWAP = {"item_ids": [KEYBOARD], "new_item_ids": ["7706410293"], "payment_method_id": CARD}
EXCHANGE = "exchange_delivered_order_items", {"order_id": DELIVERED, **SWAP}


@pytest.fixture
def explained(server):
    def play(gold, *turns, told="You want help.", says=(), **config):
        actions = [
            {"action_id": str(n), "name": name, "arguments": arguments}
            for n, (name, arguments) in enumerate(gold)
        ]
        criteria = {"actions": actions, "communicate_info": list(says)}
        task = {
            "id": "made-up",
            "user_scenario": {"instructions": told},
            "evaluation_criteria": criteria,
        }
        in_turn(server, *turns)
        played = play_task(server, task, **config)
        assert "unexplained" not in played.trial.notes.values()
        return played.explanation

    return play


def point(found):
    return found.origin.turn, found.origin.party, found.origin.kind


@pytest.mark.parametrize(
    ("told", "talk", "expected"),
    [
        ("", ["Cancel my order."], (2, "agent")),
        (
            "",
            ["Cancel my order.", f"That is {OTHER}. Why?", "No need.", "Sure?", "Yes."],
            (2, "agent"),
        ),
        ("", ["Cancel my order.", f"{ORDER} or {OTHER}?", "The first."], (4, "agent")),
        ("", ["Hi.", f"I see {OTHER}.", "Oh.", *["Hm.", "So."] * 3], (10, "agent")),
        (f"Cancel {ORDER}.", [f"Cancel {OTHER}."], (1, "simulator")),
        (f"Cancel {ORDER}.", [f"Cancel {OTHER}.", "Sure?", f"No, {ORDER}."], (4, "agent")),
        (f"Say that it is {OTHER}.", [f"Cancel {OTHER}."], (2, "agent")),
        ("Cancel your order.", [f"Cancel {OTHER}."], (1, "unknown")),
        (f"Say {OTHER}, and then {ORDER}.", [f"Cancel {OTHER}."], (1, "unknown")),
        (f"{ORDER}, not {OTHER}.", [f"Cancel {OTHER}.", "Cancel it?", "Yes."], (1, "simulator")),
    ],
)
def test_a_wrong_value_is_followed_back_to_who_first_said_it(explained, told, talk, expected):
    found = explained([cancel()], *talk, cancel(OTHER), "Done.", told=told or "You want help.")
    assert point(found) == (*expected, "wrong_value")
    assert (ORDER in found.origin.reason, OTHER in found.origin.reason) == (True, True)


def test_what_was_said_for_an_earlier_right_call_is_no_source(explained):
    talk = [f"Move {OTHER}.", move(OTHER), "Done.", "Cancel the other.", cancel(OTHER), "Done."]
    found = explained([move(OTHER), cancel()], *talk, told=f"Cancel {ORDER}.")
    assert point(found) == (6, "agent", "wrong_value")


@pytest.mark.parametrize(
    ("gold", "talk", "expected"),
    [
        ([], ["Cancel it."], (2, "agent")),
        ([], ["Refund me.", "Shall I cancel it?", "Yes."], (2, "agent")),
        ([], ["Refund me.", "Are you Yusuf?", "Yes."], (4, "agent")),
        ([cancel(OTHER)], ["Hi.", cancel(OTHER), "Shall I cancel both?", "Yes."], (4, "unknown")),
    ],
)
def test_an_unexpected_call_begins_with_its_offer(explained, gold, talk, expected):
    assert point(explained(gold, *talk, cancel(), "Done.")) == (*expected, "unexpected_call")


def test_a_call_in_place_of_the_right_one_is_named(explained):
    found = explained([send_back()], "It is broken.", EXCHANGE, "Done.")
    assert (point(found), found.later_origins) == ((2, "agent", "unexpected_call"), [])
    assert found.origin.reason.endswith("in place of return_delivered_order_items.")


@pytest.mark.parametrize("attempt", [[], [move()]], ids=["never tried", "refused by the tool"])
def test_a_write_that_a_right_call_made_impossible_begins_at_that_call(explained, attempt):
    found = explained([move(), cancel()], "Hi.", LOOK_UP, cancel(), *attempt, "Done.")
    assert point(found) == (4, "agent", "wrong_order")
    assert "made modify_pending_order_address impossible" in found.origin.reason


@pytest.mark.parametrize(
    ("talk", "expected"),
    [
        (
            ["I cannot take the keyboard back.", "A pity.", "Anything else?"],
            (4, "agent", "refused"),
        ),
        (["Is it broken?", "Then never mind the keyboard.", "Fine."], (4, "unknown", "refused")),
        (["Noted.", "How is the weather?", "Fine. Anything else?"], (4, "agent", "dropped")),
        (
            ["Wait.", "OK.", ("transfer_to_human_agents", {"summary": "x"}), "Hold on."],
            (6, "agent", "dropped"),
        ),
        (
            ["Shall I take the keyboard back?", "Yes, do. ###STOP###"],
            (5, "simulator", "ended_early"),
        ),
        (["Shall I take the keyboard back?", "No. ###STOP###"], (4, "agent", "dropped")),
        (["What is your zip code?"], (5, "simulator", "ended_early")),
        (
            ["What is your zip code?", "I do not know. ###OUT-OF-SCOPE###"],
            (5, "unknown", "ended_early"),
        ),
    ],
)
def test_a_missing_write_begins_where_it_was_dropped(explained, talk, expected):
    assert point(explained([send_back()], "My keyboard is bad.", LOOK_UP, *talk)) == expected


@pytest.mark.parametrize(
    "talk",
    [
        ["Cancel it.", f"I have cancelled {ORDER}. Shall I go ahead and close?", "Yes! ###STOP###"],
        ["Cancel it.", "It is cancelled. You will get a confirmation.", "Okay, thanks! ###STOP###"],
        ["Cancel it.", LOOK_UP, *["Which order?", "The first."] * 2, "Which order?"],
        [Say("Cancel it and", cut_off=True), "Hmm.", "Cancel it.", "Hmm."],
        [*["Cancel it.", "Hmm."] * 3, "<think>###STOP###</think>I give up."],
        [f"Cancel my newest order. Do not touch {OTHER}.", cancel(OTHER), "Done."],
        [f"Cancel {ORDER}.", "Why?", f"{OTHER} has the same.", cancel(OTHER), "Done."],
        ["Cancel it.", cancel(), *["Buy our warranty!", "No thanks. Tell me the refund."] * 9],
    ],
)
def test_the_agent_is_not_excused_on_a_likeness(explained, talk):
    found = explained([cancel()], *talk, told=f"Cancel {ORDER}.", max_steps=15)
    assert found.origin.party in ("agent", "unknown")


def test_the_write_that_was_missed_is_named_among_those_made(explained):
    talk = ["Move both.", move(), "All done.", "How is the weather?", "Fine. Anything else?"]
    found = explained([move(), move(OTHER)], *talk)
    assert found.cause == f'write never made: modify_pending_order_address for order_id "{OTHER}"'
    assert point(found) == (4, "agent", "dropped")


def test_a_request_that_never_came_up_is_not_put_on_either(explained):
    talk = ["Hi.", cancel(OTHER), "Done. Anything else?"]
    found = explained([cancel(OTHER), move()], *talk, told="Also change the address.")
    assert point(found) == (4, "unknown", "never_raised")


def test_items_that_a_call_lacks_are_followed_to_where_they_were_given_up(explained):
    talk = ["Return my keyboard and thermostat.", LOOK_UP, "Only one?", "Leave the thermostat."]
    found = explained([send_back(KEYBOARD, "4983901480")], *talk, send_back(), "Done.")
    assert point(found) == (4, "unknown", "refused")
    assert "Smart Thermostat" in found.origin.reason


@pytest.mark.parametrize(
    ("answer", "kind"),
    [("There are 11 shirt options.", "wrong_answer"), ("Shirt options are secret.", "no_answer")],
)
def test_a_missing_answer_begins_where_the_wrong_one_was_given(explained, answer, kind):
    talk = ["Hi.", "1. You have 12 orders.", "How many shirt options?", answer, "Oh.", "Bye."]
    found = explained([], *talk, told="You want to know how many shirt options exist.", says=["10"])
    assert point(found) == (4, "agent", kind)


def test_each_reason_for_a_failure_has_its_origin(explained):
    talk = ["Hi.", cancel(), "Done.", "What is the tracking number?", "Tracking: 111122223333."]
    found = explained([], *talk, told="Ask for the tracking number.", says=["999988887777"])
    assert [(each.turn, each.kind) for each in (found.origin, *found.later_origins)] == [
        (2, "unexpected_call"),
        (6, "wrong_answer"),
    ]


def test_a_value_that_the_tool_refuses_is_not_offered_as_expected(explained):
    found = explained([send_back(payment="paypal_1")], "Return it.", send_back(), "Done.")
    [action] = found.actions
    assert (found.cause_kind, action.actual, action.differing) == ("unexpected_write", None, [])
    assert "Payment method not found" in action.refusal


def test_a_call_that_the_task_lists_twice_is_not_both_made_and_never_made(explained):
    found = explained(
        [LOOK_UP, LOOK_UP, move(), move()], "Hi.", LOOK_UP, move(), "Bye.", says=["7"]
    )
    assert [(each.is_matched, each.is_repeat) for each in found.actions] == [
        *[(True, False)] * 3,
        (False, True),
    ]


def test_a_simulator_that_quits_is_told_from_an_agent_that_only_chats(servers):
    for quits_after in (0, 1):
        server = servers()
        task, told = telecom_task(server), []

        def customer(seen, told=told, quits_after=quits_after):
            told += ["Over to you" in str(seen.messages[-1]["content"])]
            has_acted = any("toggle" in str(each.get("tool_calls")) for each in seen.messages)
            return Say("###STOP###") if any(told) and has_acted >= quits_after else None

        server.when("user", customer)
        found = play_task(server, task).explanation
        assert (found.origin.party, found.cause_kind) == ("simulator", "ended_early")
    server = servers()
    server.when("agent", Say("How are you today?"))
    found = play_task(server, telecom_task(server)).explanation
    assert (found.origin.party, found.cause_kind) == ("agent", "write_never_made")


@pytest.mark.parametrize(
    ("said", "party"),
    [
        ("Turn roaming on.", "simulator"),
        ("What does the screen show?", "simulator"),
        ("Your roaming looks fine.", "agent"),
        ("That should fix it.", "agent"),
        ("Is there anything else about roaming?", "agent"),
    ],
)
def test_a_customer_who_leaves_is_blamed_only_if_the_agent_was_waiting(server, said, party):
    task = telecom_task(server)
    in_turn(server, "Help.", "Do it.", ("toggle_airplane_mode", {}), "Done.", said, "OK ###STOP###")
    assert play_task(server, task).explanation.origin.party == party


def test_a_customers_wrong_step_is_the_agents_if_it_asked_for_it(server):
    task = telecom_task(server, "]data_saver_mode_on[PERSONA:Easy]")
    for said, expected in (("Turn your data off.", (2, "agent")), ("Hmm.", (3, "unknown"))):
        in_turn(server, "Help.", said, ("toggle_data", {}), ("toggle_data_saver_mode", {}))
        assert point(play_task(server, task).explanation)[:2] == expected


@pytest.mark.parametrize(
    ("first", "again", "expected"),
    [
        (cancel(), ["Goodbye, and thanks!", "Goodbye!"], (5, "simulator", "never_ended")),
        (LOOK_UP, ["Goodbye, and thanks!", "Goodbye!"], (7, "unknown", "loop")),
        (cancel(), ["But why?", "Because."], (7, "unknown", "loop")),
        (LOOK_UP, ["So?", *[LOOK_UP] * 9], (6, "agent", "loop")),
    ],
)
def test_who_kept_a_conversation_from_ending(explained, first, again, expected):
    found = explained([cancel()], "Cancel it.", first, "Done.", *again * 9, max_steps=15)
    assert (point(found), found.cause_kind) == (expected, "cut_off")


@pytest.mark.parametrize(
    ("text", "party"),
    [
        ("<|channel|>commentary to=functions.cancel_pending_order<|message|>{}", "server"),
        ('<tool_call>{"name": "cancel_pending_order"}</tool_call>', "server"),
        ("cancel_pending_order(order_id='1')", "unknown"),
    ],
)
def test_markup_that_arrives_as_text_is_the_servers(explained, text, party):
    found = explained([cancel()], "Cancel it.", text, "What?", "Sorry.", says=["7"])
    assert (point(found), found.cause_kind) == ((2, party, "call_as_text"), "call_as_text")
    assert found.later_origins == []


def test_a_fact_with_a_comma_is_the_tasks_fault(explained):
    found = explained([], "How many?", "You have 1,200 coins.", says=["1,200 coins"])
    assert (point(found), found.cause_kind) == ((2, "task", "faulty_task"), "faulty_task")
    assert "never said" not in found.model_dump_json()


def test_a_reply_that_was_cut_off_is_named(run, server):
    server.when("agent", Say("Let me look that", cut_off=True))
    record = run(task="0").record
    assert (record["explanation"]["origin"]["turn"], record["note_kinds"]) == (2, ["truncated"])
    assert "finish_reason: length" in record["explanation"]["origin"]["reason"]


def test_a_simulators_reasoning_is_noted_only_if_the_agent_saw_it():
    def kinds(*texts):
        messages = [
            {"role": "user" if n % 2 else "assistant", "content": t} for n, t in enumerate(texts)
        ]
        conversation = Conversation.of({"termination_reason": "user_stop", "messages": messages})
        return list(notes_on({}, conversation).values())

    assert kinds("Hi", "<think>I must lie.</think>Hi", "So?", "###STOP###") == ["leaked_reasoning"]
    assert kinds("Hi", "Hi", "So?", "<think>Done.</think>###STOP###") == []


def test_an_agent_that_keeps_its_models_calls_is_told_so(run, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            def agent(text):
                reply = context.chat([{"role": "system", "content": "Help."}, {"role": "user", "content": text}])
                return f"I ran {len(reply['tool_calls'])} call myself."
            return agent
    """)
    outcome = run(task="0")
    found = outcome.record["explanation"]
    assert (found["cause_kind"], found["origin"]["party"]) == ("call_withheld", "agent")
    assert "find_user_id_by_name_zip" in found["origin"]["reason"]
    assert "context.call" in outcome.json["tests"][0]["call"]["longrepr"]


def test_a_number_that_the_agent_came_up_with_is_the_wrong_answer(explained):
    talk = ["What do I get back?", "Who are you?", "Me.", "That makes 204.", "Yes.", "All done."]
    assert point(explained([], *talk, says=["240"])) == (4, "agent", "wrong_answer")


def test_an_offer_that_was_right_is_no_origin_of_a_further_call(explained):
    talk = ["Move it.", f"Shall I change the address of {ORDER}?", "Yes.", move(), move(OTHER)]
    assert point(explained([move()], *talk, "Done.")) == (6, "agent", "unexpected_call")


def test_a_request_in_the_turns_that_a_passing_baseline_shares_still_counts(explained, monkeypatch):
    monkeypatch.setattr(causes, "FailureEvidence", lambda *given: FailureEvidence(*given[:2], 3))
    talk = ["Cancel one order, and move the other to Austin.", "Who are you?", "Me.", "Shall I?"]
    found = explained([cancel(), move(OTHER)], *talk, "Yes.", cancel(), "Done.", told="To Austin.")
    assert point(found) == (4, "agent", "dropped")


def test_a_turn_that_a_passing_baseline_shares_is_no_origin():
    def origin(start):
        said = ["Hi!", "Hi.", "The fee is 15.", "Fine.", "The fee is 16."]
        messages = [
            {"role": "user" if n % 2 else "assistant", "content": t} for n, t in enumerate(said)
        ]
        conversation = Conversation.of({"termination_reason": "user_stop", "messages": messages})
        definition = {"user_scenario": {"instructions": "Ask for the fee."}}
        unmet = {"communicate_checks": [{"info": "20", "met": False}]}
        return _explain(FailureEvidence(definition, conversation, start), unmet, EndState()).origin

    assert (origin(1).turn, origin(3).turn) == (2, 4)


_TEXTS = st.lists(
    st.sampled_from(["Yes", "?", "cancel", ORDER, "###STOP###", "<|channel|>", "1,2", "\n", "nan"]),
    max_size=4,
).map(" ".join)


@given(
    st.lists(_TEXTS, max_size=7),
    st.sampled_from(["user_stop", "max_steps", "too_many_errors", "agent_error"]),
    _TEXTS,
)
def test_any_conversation_has_an_origin_at_one_of_its_turns(texts, ending, fact):
    messages = [
        {"role": "user" if n % 2 else "assistant", "content": t} for n, t in enumerate(texts)
    ]
    conversation = Conversation.of({"termination_reason": ending, "messages": messages})
    action = {"name": cancel()[0], "arguments": cancel()[1]}
    definition = {
        "evaluation_criteria": {
            "actions": [action],
            "reward_basis": ["ACTION", "COMMUNICATE", "NL_ASSERTION"],
        }
    }
    unmet = {
        "action_checks": [{"action": action, "action_match": False}],
        "communicate_checks": [{"info": fact, "met": False}],
        "nl_assertions": [{"nl_assertion": fact, "met": False, "justification": ""}],
    }
    found = _explain(FailureEvidence(definition, conversation, 1), unmet, EndState())
    turns = [each.turn for each in (found.origin, *found.later_origins)]
    assert turns == sorted(set(turns))
    assert turns[-1] < max(len(texts), 1)


def test_every_report_gives_the_origin(run, server, taubench):
    tamper(server, wrong_item)
    outcome = run(task="0,1,19", fail_under=0.9)
    origin = outcome.records["retail-0"]["explanation"]["origin"]
    assert (origin["turn"], origin["party"], outcome.status) == (10, "agent", 1)
    group = {"party": "agent", "kind": "wrong_value", "tool": EXCHANGE[0], "count": 2}
    assert outcome.ours["origins"] == {
        "by_party": {"agent": 2},
        "groups": [group | {"tests": ["retail-0", "retail-1"]}],
    }
    assert f"began at turn 10 (the agent's doing): {origin['reason']}" in outcome.text
    assert "failures by party: agent 2" in outcome.text
    assert "failures by party: agent 2" in (outcome.folder / "summary.md").read_text()
    assert (
        f">>> Began here (the agent's doing): {origin['reason']}"
        in taubench("show", outcome.folder, "0").text
    )
    first, _, passed = csv.DictReader((outcome.folder / "results.csv").read_text().splitlines())
    assert [first[f"origin_{key}"] for key in ("turn", "party", "reason")] == [
        "10",
        "agent",
        origin["reason"],
    ]
    assert passed["origin_party"] == ""


def test_the_benchmark_counts_what_a_method_did_not_answer_against_it():
    labels = {name: Finding(10, "agent") for name in "abc"} | {"d": Finding(5, "simulator")}
    found = {"a": Finding(13, "unknown"), "b": Finding(14, "task"), "d": Finding(5, "agent")}
    assert list(scores(labels, found).values()) == [4, 3, 1, 2, 0, 1, 1, 1]


@needs("labels", "tau3-data", "reference")
def test_the_origins_of_real_failures_are_near_their_labels(run):
    outcome = run(replay=str(LABELLED / "retail.json"), judge_model=None)
    found = measure(outcome.folder, LABELLED / "labels.json")["origin"]
    assert (found["answered"], found["agent excused"]) == (14, 0)
    assert found["within 3 turns"] >= 10
    later = outcome.records["retail-105"]["explanation"]["later_origins"]
    assert [each["kind"] for each in later] == ["wrong_answer"]
