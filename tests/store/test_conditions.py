"""No result is reused or compared where the task, the engine or the agent differs."""

import shutil

import pytest

from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.manifest import PlanEntry
from pytest_taubench.store.conditions import changed_tasks
from tests.support.examples import EXAMPLES, edit_first_task
from tests.support.runs import TASKS
from tests.support.shared import read, write

LOCK = {"category": "smart_lock", "model": "oracle"}
NOT_COMPARED = "edited since the baseline, and so not compared: smart_lock-dead_battery"


@pytest.mark.parametrize("name", ["env_assertions", "initial_state", "ticket"])
def test_each_part_of_a_task_is_in_its_digests(tmp_path, name):
    path = shutil.copy(EXAMPLES / "tau2_classes/tasks.json", tmp_path)
    entry = PlanEntry.of(TASKS[0], task_digests(read(path)[0]))
    assert changed_tasks([entry], {entry.key.task: task_digests(read(path)[0])}) == []
    edit_first_task(path, name)
    assert changed_tasks([entry], {entry.key.task: task_digests(read(path)[0])}) == [
        "shop-0 has changed"
    ]


def test_an_edited_task_stops_a_resume_and_is_left_out_of_a_comparison(run, own_domain, taubench):
    first = run(out="run", **LOCK)
    edit_first_task(own_domain / "tasks.json", "initial_state")
    changed = "smart_lock-dead_battery has changed"
    run("-k", "new_code", out="run", resume=True, **LOCK).refused(changed)
    later = run(**LOCK).folder
    for baseline in ("run", first.report_path, "run/tau2-results/smart_lock.json"):
        assert NOT_COMPARED in taubench("compare", baseline, later).text


def test_an_edited_standard_task_is_named_too(run):
    config = {"model": "oracle", "task": "0", "data": str(run.copy_of_data("retail"))}
    run(out="run", **config)
    edit_first_task(f"{config['data']}/tau2/domains/retail/tasks.json", "ticket")
    run(out="run", resume=True, **config).refused("retail-0 has changed")
    run(baseline="run", **config).refused("retail-0 has changed")


def test_an_edited_own_domain_is_refused(run, own_domain):
    source = own_domain / "smart_lock.py"
    helper = "DIGITS = 4\ndef is_code(code):\n    return True and len(code) == DIGITS\n"
    text = source.read_text().replace("code.isdigit()", "is_code(code)") + helper
    source.write_text(text)
    config, changed = LOCK | {"limit": 1}, "the policy, tools or database of smart_lock"
    run(out="run", **config)
    source.write_text(text.replace('"Done."', '"Done."  # changes nothing\n'))
    assert run(out="run", resume=True, **config).status == 0
    for old, new in (
        ("Look the lock up", "Never look"),  # the policy
        ("len(code) == 4", "True"),  # a tool
        ('"1234"', '"54321"'),  # the database
        ("return True", "return False"),  # a helper
        ("DIGITS = 4", "DIGITS = 444"),  # its constant
    ):
        source.write_text(text.replace(old, new))
        run(out="run", resume=True, **config).refused(changed)
    source.write_text(text.replace("battery_fresh = True", "code = 'lost'"))
    [changed] = run(baseline="run", **config).ours["comparison"]["own_domains"]["end_states"]
    assert changed == {
        "name": "smart_lock-dead_battery",
        "fields": ["user.battery_fresh", "user.code"],
    }


def test_a_policy_that_tells_the_time_can_be_resumed(run, own_domain):
    source = own_domain / "smart_lock.py"
    source.write_text(
        source.read_text().replace(", POLICY,", ", POLICY + str(__import__('time').time_ns()),")
    )
    assert [run(out="run", resume=True, **LOCK).status for _ in range(2)] == [0, 0]


def test_shards_of_different_tasks_are_not_merged(run, own_domain, taubench):
    first = run(shard="1/2", **LOCK).folder
    edit_first_task(own_domain / "tasks.json", "env_assertions")
    taubench("merge", first, run(shard="2/2", **LOCK).folder, "--out=whole").refused(
        "the tasks' content"
    )


def test_shards_of_different_own_agents_are_not_merged(run, pytester, taubench):
    pytester.makeconftest("def pytest_taubench_agent(context): import shop; return shop.reply")
    pytester.syspathinsert()
    for part, reply in ((1, "No."), (2, "Never.")):
        pytester.makepyfile(shop=f"def reply(text): return {reply!r}")
        run(limit=2, shard=f"{part}/2", out=f"shard{part}")
    taubench("merge", "shard1", "shard2", "--out=whole").refused("your own agent's shop.py")


def test_a_run_of_release_0_1_resumes_unless_a_task_was_edited(run, own_domain):
    """It stored no fingerprint and no `setup_digest`."""
    first = run(out="run", **LOCK)
    engine, manifest, report = first.ours["engine"], read("run/run.json"), read(first.report_path)
    records = [test["metadata"]["taubench"] for test in report["tests"]]
    for entry in (*manifest["plan"], *records):
        del entry["setup_digest"]
    for holder in (manifest, report["taubench"]):
        holder["engine"] = {key: holder["engine"][key] for key in ("name", "version")}
        del (
            holder["participants"],
            holder["dataset"]["own_domains"],
            holder["dataset"]["own_domain_details"],
        )
    for record in records:
        write(f"run/records/smart_lock/{record['task_id']}.json", record)
    write("run/run.json", manifest)
    write(first.report_path, report)
    shutil.copytree("run", "copy")
    resumed = run(out="copy", resume=True, baseline=str(first.report_path), **LOCK)
    assert (resumed.status, resumed.ours["engine"]) == (0, engine)
    edit_first_task(own_domain / "tasks.json", "env_assertions")
    for baseline in ("run", first.report_path):
        assert NOT_COMPARED in run(baseline=str(baseline), **LOCK).text
    run(out="run", resume=True, **LOCK).refused("dead_battery has changed")
    (first.folder / "tasks.json").unlink()
    run(out="run", resume=True, **LOCK).refused("dead_battery has changed")
    assert "a change in those cannot be seen" in run(baseline=str(first.report_path), **LOCK).text


def relabelled(folder, side, implementation):
    results = read(folder / "tau2-results/retail.json")
    results["info"][f"{side}_info"]["implementation"] = implementation
    write(path := f"{implementation}.json", results)
    return path


def test_an_agent_that_was_shown_the_solution_is_named_and_keeps_its_label(run, taubench, first):
    path = relabelled(first.folder, "agent", "llm_agent_gt")
    named = "llm_agent_gt, which is shown the solution"
    replayed = run(replay=path, judge_model=None, task="1")
    assert named in replayed.text
    for folder in (replayed.folder, run(replay=str(replayed.folder), judge_model=None).folder):
        info = read(folder / "tau2-results/retail.json")["info"]
        assert info["agent_info"]["implementation"] == "llm_agent_gt"
    for baseline in (path, replayed.folder, replayed.report_path):
        taubench("compare", baseline, "run").refused(named)
    assert named in taubench("compare", path, "run", "--accept-baseline").text


def test_another_agent_is_named_and_another_simulator_is_refused(run, taubench, first):
    outcome = taubench("compare", relabelled(first.folder, "agent", "my_agent"), "run")
    assert (outcome.status, "the baseline's agent is my_agent" in outcome.text) == (0, True)
    path = relabelled(first.folder, "user", "my_user")
    taubench("compare", path, "run").refused("my_user")
    assert "it is my_user" in run(replay=path, judge_model=None, task="1").text


def test_the_export_of_a_built_in_agent_is_replayed_as_one(run):
    path = run(model="oracle", task="0").folder / "tau2-results/retail.json"
    replayed = run(replay=str(path), judge_model=None)
    assert (replayed.ours["agent"], "tests no model" in replayed.text) == ("oracle", True)


def test_a_replay_is_not_resumed_on_other_conversations(run):
    config = {"replay": "source", "judge_model": None, "out": "run", "resume": True}
    run(task="0", out="source")
    assert [run(**config).status, run(**config).status] == [0, 0]
    shutil.rmtree("source")
    run(task="0", out="source")
    run(**config).refused("another conversation of retail-0")
