from pathlib import Path

import pytest

from pytest_taubench.runner.opening.agent_changes import PromptWatch
from pytest_taubench.schema.prompts import SentPrompts
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.runs import TASKS, new_run, passed
from tests.support.shared import read, write

RESUMED = {"category": "airline", "task": "0,1", "out": "run", "resume": True, "fail_under": 1}
HOOK = "def pytest_taubench_agent(context):\n    import shop\n    return shop.build(context)"
DECLINES = "def build(context): return lambda text: 'No.'"
RAISES = "def build(context): raise RuntimeError('broken')"


@pytest.fixture
def shop(pytester, server):
    """Writes the module that the hook imports. Doing nothing passes the two tasks."""
    server.domain = "airline"
    server.when("user", lambda seen: Say("###STOP###") if seen.own_turns else None)
    pytester.makeconftest(HOOK)
    pytester.syspathinsert()
    return lambda source: pytester.makepyfile(shop=source)


def test_a_changed_agent_is_refused_unless_it_is_accepted(run, shop):
    shop(DECLINES)
    first = run(**RESUMED)
    assert (first.status, "; agent: your own, from conftest.py [" in first.text) == (0, True)
    shop(f"# a comment\n{DECLINES}")
    assert run(**RESUMED).status == 0
    shop(RAISES)
    run(**RESUMED).refused("has changed (shop.py), and 2 results", "accept-changed-agent")
    for outcome in (run(accept_changed_agent=True, **RESUMED), run(**RESUMED)):
        assert (outcome.status, outcome.ours["run"]["agent_changes"]) == (0, ["shop.py"])
        assert "which changed during the run (shop.py)" in outcome.text


def test_an_agent_may_change_while_no_result_stands(run, shop):
    shop(RAISES)
    assert run(**RESUMED).counts() == (0, 0, 2)
    shop(DECLINES)
    mended = run(**RESUMED)
    assert (mended.status, mended.ours["run"]["agent_changes"]) == (0, [])


def test_a_changed_hook_is_refused_in_a_run_that_stored_no_files(run, shop, pytester):
    shop(DECLINES)
    run(**RESUMED)
    write("run/run.json", {k: v for k, v in read("run/run.json").items() if k != "agent_files"})
    pytester.makeconftest("def pytest_taubench_agent(context): raise RuntimeError")
    run(**RESUMED).refused("has changed (conftest.py)")


@needs("mcp")
def test_a_commands_changed_script_is_refused(run):
    Path("agent.sh").write_text("exit 1")
    config = {"task": "0", "out": "run", "resume": True, "agent_command": "sh agent.sh"}
    run(**config)
    record = read(path := "run/records/retail/0.json")
    write(path, record | {"status": "passed", "correct": True, "reward": 1.0, "fault": None})
    assert run(**config).status == 0
    Path("agent.sh").write_text("exit 2")
    run(**config).refused("has changed (agent.sh)")


def test_a_file_that_the_agent_writes_is_no_change(run, shop):
    Path("calls.txt").write_text("")
    shop("""
        def build(context):
            with open("calls.txt", "a") as log: log.write("called")
            return lambda text: "No."
    """)
    assert [run(**RESUMED).status, run(**RESUMED).status] == [0, 0]


def test_the_crashes_of_an_agent_that_finished_others_go_on_counting(run, shop, taubench):
    shop("""
        import itertools
        numbers = itertools.count()
        def build(context):
            if next(numbers) % 2: raise RuntimeError("every other one")
            return lambda text: "No."
    """)
    assert run(**RESUMED).counts() == (1, 0, 1)
    for outcome in (run(**RESUMED), run(**RESUMED)):
        assert (outcome.status, outcome.counts()) == (1, (2, 0, 0))
        assert outcome.ours["run"]["crashed_earlier"] == ["airline-1"]
        [attempt] = outcome.records["airline-1"]["earlier_faults"]
        assert "every other one" in attempt["message"]
    assert run(replay="run", category=None, judge_model=None, fail_under=1).status == 1
    assert taubench("report", "run", "--allow-errors=1").status == 0
    shop(DECLINES)
    assert run(accept_changed_agent=True, **RESUMED).status == 0


def test_crashes_that_filled_a_shard_count_in_the_merge(run, shop, taubench, monkeypatch):
    shop("import os\ndef build(context): os.environ['UP']; return lambda text: 'No.'")
    run(**RESUMED | {"shard": "1/2", "out": "first"})
    monkeypatch.setenv("UP", "1")
    for shard, out in (("1/2", "first"), ("2/2", "second")):
        run(**RESUMED | {"shard": shard, "out": out})
    merged = taubench("merge", "first", "second", "--out=whole")
    assert (merged.status, "had crashed in 1 trial" in merged.text) == (1, True)


@pytest.mark.parametrize(
    ("earlier", "now", "has_changed"),
    [
        (["Be brief.", "Be brief."], "Be kind.", True),
        (["Refund 100."] * 2, "Refund 500.", True),
        (["Session a1"], "Session b2", False),
        (["Customer 1", "Customer 2"], "Customer 3", False),
        (["It is 2026-12-31 09:15."] * 2, "It is 2027-01-01 10:00.", False),
        (["It is Thursday, December 31, 2026."] * 2, "It is Friday, January 1, 2027.", False),
        (["We open on Mon."] * 2, "We open on Tue.", True),
    ],
)
def test_a_prompt_that_holds_an_id_or_the_time_is_no_change(tmp_path, earlier, now, has_changed):
    run, records = new_run(tmp_path), []
    run.manifest.agent = "own"
    for task, text in zip(TASKS, [*earlier, now], strict=False):
        (sent := SentPrompts()).add(text, None)
        run.save_prompts(sent.texts)
        records.append(passed(task).model_copy(update={"prompts": sent.names}))
    run.records = {record.key: record for record in records[:-1]}
    assert bool(PromptWatch(run).change_in(records[-1])) == has_changed


def test_a_prompt_that_shows_its_change_only_in_play_stops_the_run(
    run, server, pytester, monkeypatch
):
    pytester.makeconftest("""
        import os
        def pytest_taubench_agent(context):
            system = {"role": "system", "content": os.environ["PROMPT"]}
            return lambda text: context.chat([system, {"role": "user", "content": text}])["content"]
    """)
    server.when("agent", Say("No."))
    config = {"task": "0,1,2,3", "out": "run", "resume": True, "max_steps": 4}
    monkeypatch.setenv("PROMPT", "Be brief.")
    run("--maxfail=2", **config)
    monkeypatch.setenv("PROMPT", "Be kind.")
    changed = run(**config)
    assert (changed.status, changed.counts()) == (2, (0, 3, 0))
    run(**config).refused("has changed (its system prompt")
    assert run(accept_changed_agent=True, **config).counts() == (0, 4, 0)
