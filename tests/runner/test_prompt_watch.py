from pathlib import Path

from pytest_taubench.runner.prompt_watch import PromptWatch
from tests.support.protocols import Say
from tests.support.runs import TASKS, new_run, passed


def test_a_prompt_that_is_new_in_each_conversation_gets_no_notice(tmp_path):
    run, records = new_run(tmp_path), [passed(task) for task in TASKS]
    run.manifest.agent = "own"
    for number, record in enumerate(records):
        record.prompts = [f"system-{number:016}.txt"]
    run.records = {record.task: record for record in records[:3]}
    assert PromptWatch(run).notice(records[3]) is None
    records[1].prompts = records[0].prompts
    assert "had changed" in PromptWatch(run).notice(records[3])


def test_an_own_agents_changed_prompt_gets_a_notice_on_a_resume(run, server, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            system = {"role": "system", "content": open("prompt.md").read()}
            return lambda text: context.chat([system, {"role": "user", "content": text}])["content"]
    """)
    server.when("agent", Say("No."))
    config = {"task": "0,1,2,3", "out": "run", "resume": True}
    Path("prompt.md").write_text("Be brief.")
    assert run("-x", **config).ours["run"]["reused"] is None
    same = run("--maxfail=2", **config)
    assert (same.ours["run"]["reused"], same.ours["notices"]) == (1, [])
    Path("prompt.md").write_text("Be kind.")
    changed = run(**config)
    [notice] = changed.ours["notices"]
    assert "your own agent's system prompt had changed" in notice
    assert "2 results came from before" in notice
    assert changed.counts() == (0, 4, 0)
