from tests.support.protocols import Say


def test_doctor(run, server, taubench):
    def doctor(**config):
        return taubench("doctor", run.arguments(**config)[0][0])

    silent = doctor()
    assert (silent.status, "made no tool call" in silent.text) == (1, True)
    server.intercept = lambda seen: (
        Say(calls=[("get_order", {"order_id": "42"})]) if "tools" in seen.body else None
    )
    healthy = doctor()
    assert healthy.status == 0
    for phrase in (
        str(run.data.resolve()),
        "leaderboard",
        f"agent at {server.url} (openai-chat) answers, and calls tools",
    ):
        assert phrase in healthy.text
    assert "/v1 is missing" in doctor(judge_model={"id": "judge", "base_url": server.root}).text


def test_doctor_checks_the_gates_too(run, taubench):
    shown = taubench(
        "doctor", "--category=retail", "--model=oracle", f"--data={run.data}", "--baseline=no"
    )
    assert (shown.status, "PROBLEM options" in shown.text) == (1, True)
