from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.shared import read


def test_a_broken_vpn_stays_in_its_own_simulation(run, server):
    server.domain = "telecom"
    tasks = run.definitions("telecom")
    broken = next(name for name in tasks if "bad_vpn" in name)
    healthy = next(name for name in reversed(tasks) if "vpn" not in name)
    script = [
        Say(calls=[("connect_vpn", {})]),
        Say(calls=[("check_vpn_status", {})]),
        Say("###STOP###"),
    ]
    server.when("user", lambda seen: script[seen.own_turns])
    records = run(task=[broken, healthy], task_split="full").records.values()
    status = {r["task_id"]: read(r["simulation"])["messages"][4]["content"] for r in records}
    assert "poor" in status[broken].lower()
    assert "excellent" in status[healthy].lower()


def test_a_new_bill_does_not_crash_grading(run, server):
    server.domain = "telecom"
    calls = [
        ("refuel_data", {"customer_id": "C1002", "line_id": "L1004", "gb_amount": 1}),
        ("get_bills_for_customer", {"customer_id": "C1002"}),
    ]
    server.when("agent", lambda seen: Say(calls=calls) if seen.own_turns == 1 else Say("Hmm."))
    outcome = run(task="bf9cd8d0")
    assert not any(message.get("error") for message in outcome.messages)
    assert verdict(outcome) == ("failed", "user_stop", None, None)
