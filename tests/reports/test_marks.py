from pytest_taubench.reports.marks import Contrast, marks_of
from pytest_taubench.schema.conversation import Call, Turn, turns_in
from pytest_taubench.schema.explanation import Check, ExpectedAction, Explanation
from pytest_taubench.store.formats.migrations import parse_record
from tests.support.protocols import Say
from tests.support.runs import TASKS, failed
from tests.support.scenes import tamper, wrong_item
from tests.support.shared import read


def marks(outcome, change=lambda explanation: None):
    change(outcome.record["explanation"])
    record = parse_record(outcome.record)
    return marks_of(record, turns_in(read(record.simulation)["messages"]))


def test_an_unexpected_write_stands_beside_no_call(run, server):
    cancel = ("cancel_pending_order", {"order_id": "#W4776164", "reason": "no longer needed"})
    tamper(server, lambda *call: cancel if call[0].startswith("transfer") else call)
    [mark] = marks(run(task="10"))
    assert mark.label.startswith("Began here (the agent's doing): The agent called cancel_pending")
    [contrast] = mark.contrasts
    assert (contrast.expected, contrast.actual[:21]) == ("no such call", "cancel_pending_order(")


def test_a_record_of_release_0_1_is_marked_only_at_its_wrong_write(run, server):
    def as_released(explanation):
        del (
            explanation["origin"],
            explanation["turns"],
            explanation["cause_turn"],
            explanation["cause_kind"],
        )
        [right] = [each for each in explanation["actions"] if each["turn"] == 8]
        explanation["differences"][0]["actual_by"] |= {"turn": 8, "name": right["name"]}

    tamper(server, wrong_item)
    assert [mark.turn for mark in marks(run(task="0"), as_released)] == [10]


def test_what_was_never_said_marks_the_end(run):
    origin, mark = marks(run(model="idle", category="airline", task="3"))
    assert origin.turn == 2
    assert (mark.turn, mark.contrasts) == (None, [Contrast("said", "4", "never said")])


def test_a_faulty_reply_and_failed_calls_are_marked(run, server):
    server.when("agent", Say(""))
    [mark] = marks(run(task="0"))
    assert (mark.turn, mark.contrasts[0].subject) == (2, "the reply")
    server.when("agent", Say(calls=[("get_order_details", {"order_id": "none"})]))
    found = marks(run(task="0", max_errors=2))
    assert [(mark.turn, mark.contrasts[0].actual) for mark in found] == [
        (2, "Error: Order not found"),
        (4, "Error: Order not found"),
    ]


def test_a_write_that_was_never_made_is_not_blamed_on_another_call_of_its_tool():
    made = {"name": "book", "requestor": "assistant", "writes": True, "expected": {"ids": [1, 2]}}
    reordered = made | {"actual": {"ids": [2, 1]}, "turn": 0, "differing": ["ids"]}
    record = failed(TASKS[0])
    record.explanation = Explanation(
        cause="write never made: book",
        checks=[Check(kind="DB", met=False, counts=True, subject="", reason=None)],
        actions=[ExpectedAction(**reordered), ExpectedAction(**made)],
        turns=[0],
    )
    found = marks_of(record, [Turn(0, "agent", "", (Call("book", {"ids": [2, 1]}),))])
    assert [(mark.turn, mark.contrasts[0].actual) for mark in found] == [
        (None, "never made"),
        (0, "[2, 1]"),
    ]
