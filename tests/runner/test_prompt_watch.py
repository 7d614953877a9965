from pathlib import Path

from tests.support.protocols import Say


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
