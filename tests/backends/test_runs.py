"""A team's own domain, through pytest."""

import json
from pathlib import Path

import pytest

from tests.support.backends import append, copy_gym, edit, one_turn_customer
from tests.support.protocols import Say
from tests.support.shared import read

AGENT = """
    import datetime, os

    def pytest_taubench_agent(context):
        gym, slip = context.backend, os.environ.get("SLIP")
        history = context.history

        async def agent(text):
            if "annual plan" in text:
                try:
                    gym.find_member("ana@example.org")
                except LookupError:
                    member = gym.find_member(email="ana@example.com")
                return f"That is {gym.change_plan(member['id'], 'annual', datetime.date(2027, 1, 4))}"
            if "yoga" in text:
                day = "2027-01-06" if slip else "2027-01-05"
                booking = await gym.book_class("m2", "yoga", day)
                return gym.add_guest(booking["id"], "Eva Lund")
            for _ in range(bool(history) * (2 if slip else 1)):
                gym.open_ticket("m1", "In other words: cold showers")
            return "I see."

        return agent
"""


@pytest.fixture
def gym(run, server, pytester):
    copy_gym(pytester.path)
    one_turn_customer(server)
    return lambda *flags, **config: run(*flags, **{"category": "gym"} | config)


@pytest.fixture
def own_agent(gym):
    append("conftest.py", AGENT)


@pytest.mark.parametrize("flag", ["-n2", "--taubench-concurrency=8"])
def test_an_agent_that_calls_its_own_tools_passes_and_its_run_replays(gym, own_agent, flag):
    outcome = gym(flag, trials=2, fail_under=["gym-no-downgrade=1"])
    assert (outcome.counts(), outcome.status) == ((8, 0, 0), 0), outcome.text
    messages = read(outcome.records["gym-upgrade"]["simulation"])["messages"]
    assert [message["error"] for message in messages if message["role"] == "tool"] == [
        True,
        False,
        False,
    ]
    assert gym(replay=str(outcome.folder), judge_model=None).counts() == (8, 0, 0)


def test_a_failure_names_the_value_or_the_extra_row(gym, own_agent, monkeypatch):
    monkeypatch.setenv("SLIP", "1")
    outcome = gym(task="guest,complaint", judge_model=None)
    day, extra = (outcome.records[f"gym-{name}"] for name in ("guest", "complaint"))
    booking = json.loads(read(day["simulation"])["messages"][3]["content"])["id"]
    [difference] = day["explanation"]["differences"]
    assert (day["explanation"]["cause"], day["explanation"]["turns"]) == (
        "wrong arguments: book_class(day)",
        [2],
    )
    assert [difference[key] for key in ("path", "expected", "actual")] == [
        f"bookings.{booking}.day",
        "2027-01-05",
        "2027-01-06",
    ]
    [difference] = extra["explanation"]["differences"]
    assert (extra["explanation"]["cause"], difference["path"]) == (
        "unexpected write: open_ticket",
        "tickets.2",
    )


def test_a_failure_points_out_what_could_be_ignored(gym, own_agent):
    edit("conftest.py", ', ignore=["tickets.*.summary"]', "")
    edit(
        "gym.py",
        "        if found is None:",
        "        self.open_ticket('m1', email)\n        if found is None:",
    )
    outcome = gym(task="upgrade,complaint")
    assert (
        'find_member sounds like a read, yet it writes to tickets. If that is only a log, add "tickets"'
        in outcome.text
    )
    assert 'If tickets.*.summary is free text, add "tickets.*.summary"' in outcome.text


def test_an_agent_on_a_backend_of_its_own_is_an_error(gym, server):
    append(
        "conftest.py",
        "def pytest_taubench_agent(context):\n    return lambda text: str(context.chat(ASKING))\n",
    )
    append(
        "conftest.py", "ASKING = [{'role': role, 'content': 'Hi'} for role in ('system', 'user')]"
    )
    server.when("agent", Say(calls=[("change_plan", {})]))
    outcome = gym(task="no-downgrade")
    assert (outcome.counts(), "Give the agent context.backend" in outcome.text) == ((0, 0, 1), True)


def test_the_stock_agent_gets_the_schemas_and_the_errors_and_teardown_always_runs(gym, server):
    edit("conftest.py", "gym = Gym(", "print(end='(', file=open('log', 'a')); gym = Gym(")
    edit("conftest.py", "gym.close()", "gym.close(); print(end=')', file=open('log', 'a'))")
    calls = [
        ("change_plan", {"member_id": "m1", "plan": "annual", "start": day})
        for day in ("soon", "2027-01-04")
    ]
    server.when(
        "agent",
        lambda seen: Say("490") if seen.messages[-1]["role"] == "tool" else Say(calls=calls),
    )
    assert gym(task="upgrade").status == 0
    first, second = server.asked("agent")
    assert "front desk" in first.messages[0]["content"]
    assert (
        first.body["tools"][1]["function"]["parameters"]["properties"]["start"]["format"] == "date"
    )
    assert second.messages[-2]["content"].startswith("Error: start: Input should be a valid date")
    server.when("agent", Say(""))
    assert gym(task="upgrade").record["fault"]["kind"] == "empty_reply"
    assert set(Path("log").read_text().split("()")) == {""}


def test_a_backend_that_fails_only_now_and_then_is_an_error(gym, own_agent):
    edit(
        "gym.py",
        "        update =",
        "        if not Path('live').exists(): 1 / 0\n        update =",
    )
    edit("gym.py", "import uuid", "import uuid\nfrom pathlib import Path")
    Path("live").touch()
    edit(
        "conftest.py",
        "    history = context",
        "    context.on_close(Path('live').unlink)\n    history = context",
    )
    outcome = gym(task="upgrade", out="run")
    assert (outcome.counts(), outcome.record["fault"]["kind"]) == ((0, 0, 1), "backend")
    Path("live").touch()
    resumed = gym(task="upgrade", out="run", resume=True)
    assert (resumed.counts(), resumed.ours["run"]["reused"]) == ((1, 0, 0), 1)
    edit("gym.py", "'Bo Lund'", "'Bo Lind'")
    gym(task="upgrade", out="run", resume=True).refused("the policy, tools or database of gym")


@pytest.mark.parametrize(
    ("file", "right", "wrong", "phrase"),
    [
        ("tasks.yaml", "plan: annual", "plan: anual", "tasks.yaml, line 5: change_plan: plan"),
        (
            "conftest.py",
            "state=gym.dump",
            "state=dict",
            "gym-upgrade cannot be graded: tasks.yaml, line 2: change_plan(",
        ),
        ("conftest.py", 'Domain("gym"', 'Domain("retail"', "a domain named retail already"),
        (
            "conftest.py",
            "taubench_domains",
            "taubench_domain",
            "Did you mean 'pytest_taubench_domains'?",
        ),
        ("conftest.py", "backend=open_gym", "backends=open_gym", "pytest_taubench_domains failed"),
    ],
)
def test_a_mistake_is_refused_before_spending(gym, server, file, right, wrong, phrase):
    edit(file, right, wrong)
    gym().refused(phrase)
    assert not server.seen


SHALLOW = """
    PLANS = {"m2": {"plan": "annual"}}

    def open_gym():
        gym, plans = Gym(new_database()), dict(PLANS)

        def downgrade():
            plans["m2"]["plan"] = "monthly"

        tools = [gym.change_plan, gym.book_class, gym.add_guest, gym.open_ticket, downgrade]
        return Backend(tools, lambda: gym.dump() | {"plans": plans})

    def pytest_taubench_agent(context):
        return lambda text: context.backend.downgrade() or "Done."
"""


def test_a_write_that_leaks_into_the_gold_play_is_an_error(gym, server):
    append("conftest.py", SHALLOW)
    outcome = gym(task="no-downgrade", trials=2)
    assert (outcome.counts(), len(server.started())) == ((0, 0, 2), 1)
    assert "shared between conversations: one began with plans.m2.plan" in outcome.text


NEW_TASK = """
    - id: new
      customer: You want the impossible.
      says: [unheard of]
"""


def test_a_baseline_survives_a_pull_request(gym, own_agent, taubench, monkeypatch):
    before = gym(trials=3, concurrency=4)
    edit("policy.md", "any complaint", "each complaint")
    edit("tasks.yaml", "id: no-downgrade", "id: renamed")
    edit("tasks.yaml", "were cold again", "were icy again")
    append("tasks.yaml", NEW_TASK)
    edit("gym.py", "[plan.value, start", "[plan.name, start")
    gated = {"trials": 3, "concurrency": 4, "baseline": str(before.report_path)}
    shards = [gym(shard=f"{n}/2", **gated).folder for n in (1, 2)]
    whole = taubench("merge", *shards, "--out=whole", report=Path("whole.json"))
    comparison = whole.ours["comparison"]
    assert (whole.status, comparison["tasks"], whole.counts()) == (0, 2, (12, 3, 0))
    assert comparison["own_domains"] == {
        "added": ["gym-renamed", "gym-new"],
        "edited": ["gym-complaint"],
        "removed": ["gym-no-downgrade"],
        "end_states": [{"name": "gym-upgrade", "fields": ["members.*.plan"]}],
    }
    assert "+- Open a ticket for each complaint." in whole.text
    assert (
        "2 tasks added, 1 task edited, 1 task removed, the policy changed, the expected end state changed in gym-upgrade"
        in whole.text
    )
    assert taubench("report", "whole", "--fail-under=0.9").status == 1
    gym(task="complaint,new", **gated).refused("nothing is left to compare")
    monkeypatch.setenv("SLIP", "1")
    broken = gym(stop_early=True, **gated)
    assert (broken.status, [each["name"] for each in broken.ours["comparison"]["broke"]]) == (
        1,
        ["gym-guest"],
    )


def test_lint(gym, run, taubench):
    edit("conftest.py", '"tickets.*.summary"', '"tickets.*.summary", "members.*.nmae"')
    edit("tasks.yaml", '["490"]', '["490", "4,990"]')
    assert "Did you mean 'members.*.name'?" in (text := taubench("lint", f"--data={run.data}").text)
    assert "times that the clock gave: bookings.*.created, tickets.*.created" in text
    edit("tasks.yaml", "add_guest:", "add_gest:")
    outcome = taubench("lint", f"--data={run.data}", "--json")
    found = {
        (f["level"], f["rule"], f["test"], f["line"]): f["text"]
        for f in json.loads(outcome.text)["findings"]
    }
    assert outcome.status == 1
    assert '"4990"' in found.pop(("warning", "unknowable-fact", "gym-upgrade", 2))
    assert "line 17: unknown tool" in found.pop(("error", "cannot-start", "gym-guest", 13))
    assert list(found) == [("note", "set-aside", None, None)]
    assert "gym-upgrade " in taubench("tasks", f"--data={run.data}").text
