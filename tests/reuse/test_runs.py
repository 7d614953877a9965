"""A committed baseline and reuse, through pytest."""

import json
import re
import shutil
from pathlib import Path

import pytest

from benchmarks import reuse
from tests.support.backends import append, copy_gym, edit, one_turn_customer
from tests.support.needs import needs
from tests.support.playback import RECORDINGS
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import RELEASED_RUN, TAU3_DATA, read

TASKS = "0,1,2"
GATED = {"reuse": "baseline", "baseline": "baseline", "max_drop": "1%"}


@pytest.fixture
def play(run, monkeypatch):
    monkeypatch.setenv("MODEL_VERSION", "1")
    priced = run.models("openai-chat", prices={"input": 1000, "output": 2000})

    def play(*flags, **config):
        run.server.seen.clear()
        return run(*flags, **{"task": TASKS} | priced | config)

    return play


@pytest.fixture
def first(play, taubench):
    outcome = play(out="first")
    assert taubench("baseline", "first", "baseline").status == 0
    return outcome


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def kinds(outcome):
    return {
        each["difference"]["kind"]: each["count"] for each in outcome.ours["reuse"]["differences"]
    }


@pytest.mark.parametrize("flag", ["-n2", "--taubench-concurrency=3"])
def test_an_unchanged_agent_is_green_for_nothing(first, play, server, taubench, flag):
    outcome = play(flag, "--taubench-stop-early", budget="1-tokens", out="second", **GATED)
    assert (outcome.status, server.seen, outcome.summary["cost"]) == (0, [], 0), outcome.text
    assert "it is the same agent" in outcome.text
    assert "replies were reused" in outcome.ours["leaderboard"]["reasons"][-1]
    saved = sum(role["cost"] for role in outcome.ours["reuse"]["saved"].values())
    assert saved == pytest.approx(first.summary["cost"])
    costs = outcome.ours["comparison"]["per_conversation"]["cost"]
    assert costs["now"] == pytest.approx(costs["before"]) == pytest.approx(saved / 3)
    taubench("rank", "first", "second", "--json=rank.json")
    ranked = read("rank.json")["runs"]
    assert [each["per_conversation"]["cost"] for each in ranked] == [pytest.approx(saved / 3)] * 2
    assert taubench("report", "second").status == 0
    before = files_in("baseline")
    assert "3 unchanged" in taubench("baseline", "second", "baseline").text
    assert files_in("baseline") == before


def test_it_needs_no_key_until_something_must_be_asked(first, play, server):
    hosted = {"base_url": "https://api.openai.com/v1"}
    keyless = {"model": hosted | {"id": "agent"}, "user_model": hosted | {"id": "user"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HTTPS_PROXY", server.root)  # so that no request could leave this machine
        patch.delenv("OPENAI_API_KEY", raising=False)
        assert play(**GATED, **keyless).status == 0
        play(reuse="baseline", seed=1, **keyless).refused("has no key. Set MODEL_API_KEY")
        Path("baseline/trials/retail/0.json").unlink()
        outcome = play(**GATED, **keyless)
    assert (outcome.status, server.seen) == (2, [])
    assert "has no key" in outcome.records["retail-0"]["fault"]["message"]


def test_a_model_with_no_version_is_asked_and_its_fall_shows(first, play, server, monkeypatch):
    monkeypatch.delenv("MODEL_VERSION")
    server.when("agent", Say("No."))
    outcome = play(**GATED)
    assert (outcome.status, outcome.counts(), kinds(outcome)) == (1, (0, 3, 0), {"no_version": 3})
    assert "give it a version that changes whenever it does (MODEL_VERSION)" in outcome.text


def test_errors_are_played_and_each_trial_has_its_own_replies(play, server, taubench):
    replies = iter([Say("One."), error(400, "Oops"), Say("Three.")])
    server.when("agent", lambda seen: next(replies))
    first = play(task="0", trials=3, out="first")
    assert "1 trial had no result" in taubench("baseline", "first", "baseline").text
    server.when("agent", Say("Anew."))
    outcome = play(task="0", trials=3, reuse="baseline")
    said = [read(each["simulation"])["messages"][2]["content"] for each in outcome.records.values()]
    assert (first.counts(), said) == ((0, 2, 1), ["One.", "Anew.", "Three."])
    assert kinds(outcome) == {"not_finished": 1}


def test_what_is_damaged_or_old_is_asked_and_the_summary_says_why(first, play, server, own_domain):
    edit("baseline/trials/retail/0.json", "My case is", "My own case is")
    Path("baseline/trials/retail/1.json").write_text("<<<<<<< HEAD")
    outcome = play(**GATED)
    assert (outcome.counts(), kinds(outcome)) == ((3, 0, 0), {"damaged": 2})
    assert "it is not as it was written" in outcome.text
    assert outcome.ours["gate"]["verdict"] == "inconclusive"
    Path("first/run.json").write_text("{")
    assert play(reuse="first").ours["reuse"]["wholly"] == 3
    one_turn_customer(server)
    server.when("agent", Say("No."))
    old = play(category="smart_lock", task="dead_battery", reuse=str(RELEASED_RUN))
    assert (old.counts(), kinds(old)) == ((0, 1, 0), {"no_requests": 1})


def test_a_path_that_is_no_run_is_refused_before_anything_is_spent(play, server):
    play(reuse="nowhere").refused("nowhere, which does not exist")
    Path("empty").mkdir()
    play(reuse="empty").refused("Give a run folder, a baseline")
    play(reuse="empty", out="empty").refused("both name")
    assert not server.seen


def test_shards_and_a_resume_reuse_too(first, play, server, taubench):
    for part in (1, 2):
        play(shard=f"{part}/2", out=f"shard{part}", **GATED)
        assert not server.seen
    for path in Path("shard1/records").rglob("*.json"):  # as if it was killed before grading
        path.unlink()
    for path in Path("shard1/simulations").rglob("*.json"):
        path.write_text(json.dumps(read(path) | {"reward_info": None}))
    play("--taubench-resume", shard="1/2", out="shard1", **GATED)
    merged = taubench("merge", "--out=whole", "shard1", "shard2", report=Path("whole.json"))
    assert (merged.status, server.seen, merged.ours["reuse"]["wholly"]) == (0, [], 3), merged.text
    assert merged.ours["reuse"]["saved"]["judge"]["requests"] == 1
    taubench("baseline", "whole", "next")
    for folder in ("first", "baseline", "shard1", "shard2", "whole"):
        shutil.rmtree(folder)
    assert (play(reuse="next").ours["reuse"]["wholly"], server.seen) == (3, [])


def test_the_page_and_show_have_the_baselines_conversation(first, play, server, taubench):
    shutil.rmtree("first")
    server.when("agent", Say("No."))
    play(out="second", baseline="baseline", html="page.html")
    assert (
        "exchange_delivered_order_items"
        in taubench("show", "second", "0", "--against=baseline").text
    )
    assert taubench("show", "baseline", "0").text.startswith("retail-0: passed")
    play(replay="baseline").refused("does not hold its tasks")


def test_plan_says_what_it_can_know(first, run, taubench, monkeypatch):
    def planned(**config):
        [given, *_], _ = run.arguments(**{"task": TASKS, "reuse": "baseline"} | config)
        return taubench("plan", given).text

    assert "3 trials cost nothing if their requests are as in" in planned()
    assert "nothing, unless a request has changed" in planned()
    tokens = sum(role["tokens"] for role in first.summary["usage"].values())
    assert f"tokens    about {float(f'{tokens:.3g}'):,.0f}" in planned(trials=2)
    monkeypatch.setenv("MODEL_VERSION", "2")
    assert "saves little, since model.version has changed" in planned()


@needs("recordings", "tau3-data")
def test_real_models_conversations_are_reused_whole_from_small_files(capsys, monkeypatch):
    monkeypatch.setattr(reuse, "rounds", lambda *given, deal=reuse.rounds: deal(*given)[:1])
    reuse.savings(TAU3_DATA, RECORDINGS, tools=())
    printed = capsys.readouterr().out
    assert re.search(r"none +0.0% asked again", printed)
    assert float(re.search(r"at most ([\d.]+)x", printed)[1]) <= 25 / 16


AGENT = """
    def pytest_taubench_agent(context):
        def agent(text):
            day = context.chat([{"role": "user", "content": text}])["content"]
            booking = context.call("book_class", {"member_id": "m2", "name": "yoga", "day": day})
            booked = context.chat([{"role": "user", "content": booking}])["content"]
            return context.call("add_guest", {"booking_id": booked, "name": "Eva Lund"})

        return agent
"""


def test_a_teams_agent_is_the_same_in_another_checkout_until_its_code_changes(
    play, run, server, pytester, taubench, monkeypatch
):
    def answer(seen):
        asked = seen.messages[0]["content"]
        if seen.model != "agent":
            return None
        return Say(json.loads(asked)["id"] if asked.startswith("{") else "2027-01-05")

    server.intercept = answer
    one_turn_customer(server)
    copy_gym(laptop := pytester.path / "laptop")
    append(laptop / "conftest.py", AGENT)
    gym = {"category": "gym", "task": "guest", "trials": 2, "judge_model": None}
    monkeypatch.chdir(laptop)
    assert play(out="../first", **gym).counts() == (2, 0, 0)
    taubench("baseline", "../first", "baseline")
    assert not any(each in str(files_in("baseline")) for each in (str(pytester.path), "127.0.0.1"))
    monkeypatch.chdir(laptop.rename(pytester.path / "ci"))
    outcome = play(**gym, **GATED)
    assert (outcome.status, server.seen) == (0, []), outcome.text
    edit("conftest.py", "return agent", "return None if context.policy == '' else agent")
    outcome = play(**gym, **GATED)
    assert (outcome.ours["gate"]["verdict"], server.seen) == ("inconclusive", [])
    assert "only on the paths that they took" in outcome.text
    edit("gym.py", "str(uuid.uuid4()), member_id", "str(uuid.UUID(int=0)), member_id")
    outcome = play(**gym, **GATED)  # a fixed value, in the very form of the new id before it
    assert (len(server.seen) >= 2, kinds(outcome)) == (True, {"output": 2})
    [config, *_], _ = run.arguments(reuse="baseline", **gym)
    assert "your own agent's code" in taubench("plan", config).text
