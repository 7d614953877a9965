"""A rewind plays another run's failures again, from where each began."""

import json
import shlex

import pytest

from tests.support.backends import append, copy_gym, edit, one_turn_customer
from tests.support.forks import forked_pytest
from tests.support.protocols import Say
from tests.support.scenes import (
    HISTORY,
    give_up,
    in_turn,
    make_mistakes,
    send_the_wrong_item,
    tamper,
    wrong_item,
)
from tests.support.server import error
from tests.support.shared import read, write
from tests.support.trials import telecom_task

OWN_AGENT = """
    def pytest_taubench_agent(context):
        messages = [{{"role": "system", "content": context.policy}}, *{history}]

        def agent(text):
            if messages[-1]["role"] != "tool":
                messages.append({{"role": "user", "content": text}})
            while True:
                messages.append(reply := context.chat(messages, context.tools))
                if not reply.get("tool_calls"):
                    return reply["content"]
                for call in reply["tool_calls"]:
                    result = context.call(call["function"]["name"], call["function"]["arguments"])
                    messages.append({{"role": "tool", "tool_call_id": call["id"], "content": result}})

        return agent
"""


def mend(server):
    server.intercept, server.seen = lambda _: None, []


@pytest.fixture
def broken(run, server):
    """Retail 0 fails at its last write, and 19 passes."""
    tamper(server, wrong_item)
    return run(
        task="0,19", out="broken", **run.models("openai-chat", prices={"input": 2, "output": 8})
    )


def spoken(messages):
    return [
        (each["role"], each["content"], [c["arguments"] for c in each.get("tool_calls") or ()])
        for each in messages
    ]


def test_a_mended_agent_passes_within_three_requests_and_an_unmended_one_fails(run, server, broken):
    again = run(rewind="broken")
    assert (again.outcomes, again.status) == ({"retail-0": "failed"}, 1)
    assert "rewind: 0 of 1 failure gone (0 of 1 try passed)" in again.text
    mend(server)
    fixed = run(rewind="broken", category=None, watch=True)
    assert (fixed.outcomes, fixed.status, fixed.record["live_from"]) == (
        {"retail-0": "passed"},
        0,
        10,
    )
    assert (len(server.asked("agent")), len(server.asked("user"))) == (2, 1)
    before = read(broken.records["retail-0"]["simulation"])["messages"]
    assert spoken(fixed.messages[:10]) == spoken(before[:10])
    assert "My case is <<0>>" in str(server.asked("user")[0].messages)
    assert fixed.ours["rewind"]["whole_usage"] == broken.records["retail-0"]["usage"]
    assert "it spent 3 requests and 330 tokens, where the whole conversations took 8" in fixed.text
    assert "pass rate" not in fixed.text


def test_it_goes_back_to_where_the_agents_code_first_told_its_model_otherwise(
    run, broken, taubench
):
    path = broken.folder / "records/retail/0.json"
    difference = {"kind": "message", "role": "agent", "turn": 6}
    write(path, read(path) | {"reuse": {"has_asked": True, "difference": difference}})
    assert run(rewind="broken").record["live_from"] == 4  # the call whose result was retold
    config = run.arguments()[0][0].removeprefix("--taubench-")
    assert "nothing to go on" in taubench("plan", f"--{config}").text  # a rewind is no estimate


def test_a_failure_ends_with_a_command_that_works_as_printed(run, server, pytester, taubench):
    config = json.loads(run.arguments()[0][0].partition("=")[2])
    write(
        pytester.path / "ours.json",
        config
        | {
            "fail_under": 0.5,
            "stop_early": True,
            "out": "my run",
            "shard": "1/1",
            "html": "gate.html",
        },
    )
    tamper(server, wrong_item)
    flags = [
        "--taubench-config",
        "ours.json",
        "--taubench-task",
        "0",
        "-n",
        "1",
        "--junitxml=gate.xml",
    ]
    _, text = forked_pytest(flags, pytester.path)
    command = text.partition("to try a fix from where it began:\n")[2].splitlines()[0]
    assert taubench("show", "my run", "0").text.strip().endswith(command)
    reports = {path: path.read_bytes() for path in pytester.path.glob("gate.*")}
    status, text = forked_pytest(shlex.split(command)[1:], pytester.path)
    command = text.partition("to try a fix from where it began:\n")[2].splitlines()[0]
    mend(server)
    again, text = forked_pytest(shlex.split(command)[1:], pytester.path)
    assert (status, again, "conversations took 8 requests" in text) == (1, 0, True), text
    assert (len(reports), reports) == (2, {path: path.read_bytes() for path in reports})


def test_the_runs_limits_and_seed_stand_unless_they_are_given(run, server):
    run(task="0", max_steps=12, seed=7, out="cut")
    seed = server.asked("agent")[0].body["seed"]
    assert (run(rewind="cut").status, server.asked("user")[-1].body["seed"]) == (1, seed)
    raised = run(rewind="cut", max_steps=200)
    assert (raised.status, "max_steps was 12 in that run, and is now 200" in raised.text) == (
        0,
        True,
    )


def test_a_tasks_own_history_takes_no_steps(run, server):
    data = run.copy_of_data("retail")
    path = data / "tau2/domains/retail/tasks.json"
    write(path, [task | {"initial_state": {"message_history": HISTORY}} for task in read(path)])
    config = {"data": str(data), "task": "0", "max_steps": 3}
    in_turn(server, "Well?", "So.", "Hm.")
    run(out="cut", **config)
    in_turn(server, "So.", "Hm.")
    assert len(run(rewind="cut", rewind_to=4, **config).messages) == len(HISTORY) + 3


def test_a_server_that_refuses_the_earlier_turns_gets_a_whole_conversation(run, server, broken):
    mend(server)
    server.when(
        "agent", lambda seen: error(400, "No signature.") if "c00002" in str(seen.body) else None
    )
    record = run(rewind="broken").record
    assert (record["correct"], record["live_from"], record["note_kinds"]) == (
        True,
        0,
        ["from_the_start"],
    )


def test_each_failed_trial_gets_its_tries(run, server):
    make_mistakes(server, {("0", 1): send_the_wrong_item, ("1", 0): give_up, ("1", 1): give_up})
    run(task="0,1", trials=2, out="broken")
    mend(server)
    make_mistakes(server, {("0", 3): give_up})
    outcome = run("-n2", rewind="broken", trials=2, task="0,retail-1-trial1")
    assert outcome.outcomes == {
        "retail-0-trial1": "passed",
        "retail-0-trial3": "failed",
        "retail-1-trial1": "passed",
        "retail-1-trial3": "passed",
    }
    failures = outcome.ours["rewind"]["failures"]
    assert [(each["test"], each["passed"], each["tries"]) for each in failures] == [
        ("retail-0-trial1", 1, 2),
        ("retail-1-trial1", 2, 2),
    ]
    assert ("1 of 2 failures gone (3 of 4 tries passed)" in outcome.text, outcome.status) == (
        True,
        1,
    )


@pytest.mark.parametrize(("turn", "live_from"), [(0, 0), (1, 0), (2, 2), (5, 4), (12, 12)])
def test_any_turn_can_be_chosen(run, server, broken, turn, live_from):
    mend(server)
    record = run(rewind="broken", rewind_to=turn).record
    assert (record["live_from"], record["correct"]) == (live_from, turn < 12)


def test_the_limits_count_the_restored_turns(run, server):
    whole = run(task="0", max_steps=13).record
    assert (whole["correct"], run(task="0", max_steps=12, out="cut").record["correct"]) == (
        False,
        False,
    )
    for steps in (13, 14):
        rewound = run(rewind="cut", rewind_to=10, max_steps=steps).record
        assert rewound["termination_reason"] == ("max_steps" if steps == 13 else "user_stop")


@pytest.mark.parametrize("solo", [False, True])
def test_both_sides_tools_are_as_they_were(run, server, solo):
    task = telecom_task(server)["id"]
    airplane, roaming = ("toggle_airplane_mode", {}), ("toggle_roaming", {})
    config = {"task": [task], "task_split": "full"}
    in_turn(
        server,
        *([airplane, ("done", {})] if solo else ["Help.", "Do it.", airplane, "Done.", "Bye."]),
    )
    run(out="broken", solo_mode=solo, **config)
    in_turn(server, *([roaming, ("done", {})] if solo else ["And roaming.", roaming]))
    outcome = run(rewind="broken")
    assert (outcome.record["correct"], outcome.record["live_from"]) == (True, 2 if solo else 6)


@pytest.mark.parametrize(
    ("history", "live_from", "requests"), [("context.history", 10, 2), ("[]", 0, 7)]
)
def test_an_own_agent_takes_the_history_or_plays_from_the_start(
    run, server, pytester, broken, history, live_from, requests
):
    pytester.makeconftest(OWN_AGENT.format(history=history))
    mend(server)
    outcome = run(rewind="broken")
    record = outcome.record
    assert (record["correct"], record["live_from"]) == (True, live_from)
    assert record["usage"]["agent"]["requests"] == len(server.asked("agent")) == requests
    assert ("since your agent does not read context.history" in outcome.text) == (live_from == 0)
    assert outcome.ours["rewind"]["failures"][0]["from_the_start"] == (live_from == 0)


GUEST_AGENT = """
    import json, os

    def pytest_taubench_agent(context):
        results = [each["content"] for each in context.history if each["role"] == "tool"]

        async def agent(text):
            gym = context.backend
            booking = json.loads(results[0]) if results else await gym.book_class("m2", "yoga", "2027-01-05")
            return str(gym.add_guest(booking["id"], os.environ["GUEST"]))

        return agent
"""


def test_an_own_domains_new_ids_carry_over(run, server, pytester, monkeypatch):
    copy_gym(pytester.path)
    append("conftest.py", GUEST_AGENT)
    one_turn_customer(server)
    config = {"category": "gym", "task": "guest"}
    monkeypatch.setenv("GUEST", "Bo Lund")
    origin = run(out="broken", **config).record["explanation"]["origin"]
    assert origin["reason"] == 'The agent called add_guest with "Bo Lund" as name, not "Eva Lund".'
    monkeypatch.setenv("GUEST", "Eva Lund")
    fixed = run(rewind="broken", **config)
    assert (fixed.record["correct"], fixed.record["live_from"]) == (True, 4), fixed.text
    assert run(rewind="broken", model="oracle", **config).record["turns"]["tool_calls"] == 2
    edit("tasks.yaml", "Eva Lund", "Eva Berg")
    edited = run(rewind="broken", **config)
    assert (edited.record["live_from"], "changed since" in edited.text) == (0, True)


def test_a_committed_baseline_can_be_rewound(run, server, broken, taubench):
    taubench("baseline", "broken", "committed")
    mend(server)
    assert run(rewind="committed").record["live_from"] == 10


def test_a_rewind_is_never_a_score(run, server, broken, taubench):
    mend(server)
    for flags, config in ((["--taubench-fail-under=0.5"], {}), ([], {"baseline": "broken"})):
        run(*flags, rewind="broken", **config).refused("a gate cannot judge a rewind")
    run("--taubench-fail-under=0.5", "--taubench-no-gate", rewind="broken").refused(
        "Drop --taubench-fail"
    )
    assert not server.seen
    fixed = run(rewind="broken", out="fixed")
    for form in ("fixed", fixed.report_path, "fixed/tau2-results/retail.json"):
        run(task="0", baseline=str(form)).refused("cannot be a baseline")
        assert "rewinds are left out" in taubench("rank", "broken", form).text
    run(replay="fixed", fail_under=0.5).refused("a gate cannot judge")
    assert "pass rate" not in run(replay="fixed").text
    taubench("baseline", "fixed", "committed").refused("cannot be a baseline")
    taubench("report", "fixed", "--fail-under=0.5").refused("a gate cannot judge")
    taubench("history", "fixed").refused("rewinds are left out")
    assert not fixed.ours["leaderboard"]["comparable"]


def test_what_cannot_be_rewound_is_refused_before_spending(run, server, broken):
    run(task="19", out="green")
    server.seen = []
    run(rewind="green").refused("nothing to rewind")
    run(rewind="broken", task="19").refused("19 is no failure", "retail-0")
    run(rewind="broken", rewind_to=99).refused("only turns 0 to 13")
    run(rewind="broken/tau2-results/retail.json").refused("does not say where retail-0 began")
    run(rewind="broken", replay="broken").refused("cannot replay")
    run("--taubench-reuse=broken", rewind="broken").refused("cannot reuse")
    run(rewind_to=3).refused("is for a rewind")
    run(no_gate=True, fail_under=0.5).refused("only its flag")
    run(rewind="nowhere").refused("nowhere")
    assert not server.seen


def test_a_rewind_resumes(run, server, broken):
    server.when("user", Say(""))
    assert run(rewind="broken", out="again").counts() == (0, 0, 1)
    mend(server)
    run(rewind="broken", rewind_to=2, out="again", resume=True).refused("rewind_to")
    assert run(rewind="broken", out="again", resume=True).record["live_from"] == 10


def test_the_model_under_test_does_not_take_the_customers_part_over_unasked(run, broken):
    run(rewind="broken", user_model=None).refused("--taubench-user-model=user")
