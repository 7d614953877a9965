from tests.support.protocols import Say
from tests.support.trials import definitions, play_task, telecom_task


def test_a_broken_vpn_stays_in_its_own_simulation(server):
    server.domain = "telecom"
    tasks = definitions(server.data, "telecom")
    broken = next(name for name in tasks if "bad_vpn" in name)
    healthy = next(name for name in reversed(tasks) if "vpn" not in name)
    script = [
        Say(calls=[("connect_vpn", {})]),
        Say(calls=[("check_vpn_status", {})]),
        Say("###STOP###"),
    ]
    server.when("user", lambda seen: script[seen.own_turns])
    assert "poor" in play_task(server, broken).messages[4]["content"].lower()
    assert "excellent" in play_task(server, healthy).messages[4]["content"].lower()


def test_a_new_bill_does_not_crash_grading(server):
    calls = [
        ("refuel_data", {"customer_id": "C1002", "line_id": "L1004", "gb_amount": 1}),
        ("get_bills_for_customer", {"customer_id": "C1002"}),
    ]
    server.when("agent", lambda seen: Say(calls=calls) if seen.own_turns == 1 else Say("Hmm."))
    played = play_task(server, telecom_task(server))
    assert not any(message.get("error") for message in played.messages)
    assert played.verdict == (0, "user_stop")
