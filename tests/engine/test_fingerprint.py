from pytest_taubench.engine.inspection.installed import find_engine, fingerprint


def append(path, text="\nEDITED = True\n"):
    path.write_bytes(path.read_bytes() + text.encode())


def test_the_fingerprint_follows_what_decides_prompts_and_rewards(fork):
    seen = {fingerprint(find_engine().package)}
    for name in ("cli.py", "utils/display.py", "metrics/agent_metrics.py"):
        append(fork / name)
    tools = fork / "domains/retail/tools.py"
    tools.write_bytes(tools.read_bytes().replace(b"\n", b"\r\n"))
    assert fingerprint(fork) in seen
    append(fork / "config.py")
    assert fingerprint(fork) in seen
    append(fork / "config.py", "DEFAULT_LLM_NL_ASSERTIONS_TEMPERATURE = 1.5\n")
    assert fingerprint(fork) not in seen
    seen.add(fingerprint(fork))
    for name in (
        "evaluator/evaluator_env.py",
        "evaluator/evaluator_nl_assertions.py",
        "orchestrator/orchestrator.py",
        "agent/llm_agent.py",
        "user/user_simulator.py",
        "domains/telecom/user_tools.py",
        "environment/toolkit.py",
        "data_model/tasks.py",
        "utils/utils.py",
    ):
        append(fork / name)
        assert fingerprint(fork) not in seen, name
        seen.add(fingerprint(fork))


def test_a_fork_that_keeps_the_version_is_told_apart(run, fork, monkeypatch):
    config = {"model": "oracle", "task": "0"}
    original = run(out="run", **config)
    append(fork / "evaluator/evaluator_env.py")
    monkeypatch.setenv("PYTHONPATH", str(fork.parent))
    forked = run(apart=True, **config)
    assert forked.ours["engine"]["version"] == original.ours["engine"]["version"]
    assert forked.ours["engine"]["fingerprint"] != original.ours["engine"]["fingerprint"]
    assert any("the engine" in reason for reason in forked.ours["leaderboard"]["reasons"])
    run(out="run", resume=True, apart=True, **config).refused("engine.fingerprint")
    for baseline in (forked.folder, forked.folder / "tau2-results/retail.json"):
        run(baseline=str(baseline), **config).refused("engine.fingerprint")
