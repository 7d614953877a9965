import shutil
import subprocess
import sys
import tomllib

import pytest

from pytest_taubench.config.resolve import resolve_settings
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import ROOT

EXAMPLES = ROOT / "conftest_examples"


@pytest.fixture
def example(pytester):
    return lambda name: shutil.copytree(EXAMPLES / name, pytester.path, dirs_exist_ok=True)


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=4"])
def test_the_own_agent_example(run, server, example, flag):
    example("own_agent")
    outcome = run(flag, task="0,1,19")
    assert (outcome.counts(), outcome.ours["agent"]) == ((3, 0, 0), "own")
    assert all("our support agent" in seen.messages[0]["content"] for seen in server.asked("agent"))
    assert outcome.summary["usage"]["agent"]["requests"] == len(server.asked("agent"))


def test_an_own_agents_endpoint_is_blamed_as_ours_is(run, server, example):
    example("own_agent")
    server.when("agent", error(400, "maximum context length is 8192 tokens"))
    assert run(task="0").record["termination_reason"] == "context_window_exceeded"


@pytest.mark.parametrize(
    ("body", "status", "kind"),
    [
        ("return ''", "failed", "empty_reply"),
        ("context.call('get_user_details', '{')", "failed", "malformed_arguments"),
        ("raise OSError('my database is down')", "error", "exception"),
        ("time.sleep(30)", "error", "timeout"),
        ("return 5", "error", "bad_parameter"),
    ],
)
def test_an_own_agents_faults(run, pytester, body, status, kind):
    pytester.makeconftest(f"""
        import time
        def pytest_taubench_agent(context):
            async def agent(text):
                {body}
            return agent
    """)
    record = run(task="0", model=None, timeout=2).record
    assert (record["status"], record["fault"]["role"], record["fault"]["kind"]) == (
        status,
        "agent",
        kind,
    )


def test_an_own_agent_in_solo_mode(run, server, pytester):
    server.domain = "telecom"
    task = next(iter(run.definitions("telecom").values()))
    pytester.makeconftest(f"""
        def pytest_taubench_agent(context):
            def agent(ticket):
                assert ticket == {task["ticket"]!r}
                for action in {task["evaluation_criteria"]["actions"]!r}:
                    context.call(action["name"], action["arguments"])
            return agent
    """)
    record = run(
        task=[task["id"]], task_split="full", solo_mode=True, model=None, user_model=None
    ).record
    assert (record["status"], record["termination_reason"]) == ("passed", "agent_stop")


def test_a_tau2_agent_as_the_own_agent(run, server, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            from tau2.agent.llm_agent import LLMAgent
            return LLMAgent(context.tau2_tools, "My policy.", llm=context.tau2_llm)
    """)
    assert run(task="0").status == 0
    assert "My policy." in server.asked("agent")[0].messages[0]["content"]


def test_a_hook_that_loads_too_late_is_refused(run, pytester):
    pytester.makepyfile(
        **{
            "deep/er/conftest": "def pytest_taubench_agent(context): ...",
            "deep/er/test_a": "def test_a(): ...",
        }
    )
    run("deep", task="0").refused("loaded too late")


@pytest.mark.parametrize(("model", "flag", "passed"), [("oracle", "-n2", 5), ("idle", "-n0", 0)])
def test_the_own_domain_example(run, example, model, flag, passed):
    example("own_domain")
    outcome = run(flag, "-m", "smart_lock", category="smart_lock", model=model)
    assert (outcome.counts(), outcome.summary["floor"]) == ((passed, 5 - passed, 0), 0)


def test_a_domain_registered_at_import_as_a_fork_does(run, pytester, example, monkeypatch):
    example("own_domain")
    pytester.makeconftest("""
        import smart_lock
        from tau2.registry import registry
        registry.register_domain(smart_lock.get_environment, "library")
        registry.register_tasks(lambda task_split_name="base": smart_lock.get_tasks(), "library")
    """)
    synth = tomllib.loads((EXAMPLES / "tau2_synth/taubench.toml").read_text())
    outcome = run(
        **synth | {"category": "library,retail", "model": "oracle", "limit": 5}, apart=True
    )
    assert (outcome.counts(), outcome.ours["config"]["max_steps"]) == ((10, 0, 0), 500)
    assert "DEBUG" not in outcome.text


def test_the_own_checks_example(run, example):
    example("own_checks")
    outcome = run(model="oracle", task="0,10", fail_under=0.5)
    record = outcome.records["retail-10"]
    assert (record["status"], record["correct"], record["reward"]) == ("failed", True, 1)
    assert record["failed_checks"] == ["the agent handed the customer over"]
    assert (outcome.ours["gate"]["met"], outcome.status) == (True, 1)


@pytest.mark.parametrize("flag", ["-n0", "-n2", "--taubench-concurrency=4"])
def test_the_own_tests_example(run, server, example, flag):
    example("own_tests")
    server.when("agent", lambda seen: Say("") if "<<105>>" in seen.messages[2]["content"] else None)
    outcome = run(flag, "test_retail.py", task="0,64,105")
    summary = outcome.summary
    assert sorted(outcome.outcomes.values()) == ["passed"] * 2 + ["skipped"] * 2 + ["xfailed"] * 2
    assert (summary["passed"], summary["skipped"], summary["xfailed"], summary["pass_rate"]) == (
        1,
        1,
        1,
        1 / 3,
    )
    assert (outcome.status, len(server.started())) == (0, 2)


def test_xfail_does_not_excuse_an_error(run, server, example):
    example("own_tests")
    server.when("agent", error(400, "no"))
    outcome = run("test_retail.py", task="105")
    assert (outcome.status, set(outcome.outcomes.values())) == (1, {"error"})


def test_the_release_gate_example(run, taubench, pytester, example):
    example("release_gate")
    settings = resolve_settings({"config": "taubench.toml"}, {"MODEL_NAME": "m"}, pytester.path)
    assert (settings.endpoints["user"].id, len(settings.gates.fail_under)) == (
        "gpt-5.2",
        2,
    )
    for shard in (1, 2):
        flags = [
            f"--taubench-shard={shard}/2",
            f"--taubench-out=shard-{shard}",
            "--taubench-limit=2",
        ]
        offline = ["--taubench-model=oracle", f"--taubench-data={run.data}"]
        assert pytester.runpytest("--taubench-config=taubench.toml", *flags, *offline).ret == 1
    assert (
        taubench("merge", "shard-1", "shard-2", "--out=whole", "--html=whole/report.html").status
        == 0
    )


@needs("actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", EXAMPLES / "release_gate/workflow.yml"], check=True)


def test_the_dashboard_example(run):
    reports = [
        run(model=name, category="airline", task="0,1,3,4").report_path
        for name in ("idle", "oracle")
    ]
    reports.append(run("taubench::test_task[none]", task="0").report_path)  # refused
    page = subprocess.check_output(
        [sys.executable, EXAMPLES / "dashboard/dashboard.py", *reports], text=True
    )
    assert page.index("idle: 75.0%") < page.index("oracle: 100.0%")


@pytest.mark.parametrize(
    ("file", "right", "wrong", "phrase"),
    [
        ("tasks.json", '"set_code"', '"set_cod"', "Did you mean 'set_code'?"),
        ("tasks.json", '{"active": true}', '{"activ": true}', "gold action set_plan: missing"),
        (
            "tasks.json",
            '"evaluation_criteria"',
            '"evaluation_critera"',
            "Did you mean 'evaluation_criteria'?",
        ),
        ("tasks.json", '"opens_with"', '"open_with"', "Did you mean 'opens_with'?"),
        ("smart_lock.py", "AgentTools(Account())", "AgentTools(Acount())", "smart_lock.py:"),
    ],
)
def test_a_mistake_in_an_own_domain_is_refused(run, pytester, example, file, right, wrong, phrase):
    example("own_domain")
    path = pytester.path / file
    path.write_text(path.read_text().replace(right, wrong))
    run(category="smart_lock", model="oracle", apart=True).refused(phrase)


def test_an_own_agent_that_always_raises_stops_the_run_and_shows_its_frame(run, pytester):
    pytester.makeconftest(
        "import json\ndef pytest_taubench_agent(context): return lambda text: json.loads(text)"
    )
    outcome = run(limit=5, model=None)
    assert (outcome.status, outcome.counts()) == (2, (0, 0, 3))
    assert outcome.ours["causes"][0]["cause"] == "error: agent JSONDecodeError"
    assert "conftest.py:2 in <lambda>" in outcome.text


TAU2_AGENT = """
    def pytest_taubench_agent(context):
        from tau2.agent.llm_agent import LLMAgent
        class Agent(LLMAgent):
            def stop(self, message=None, state=None): message.content
        return Agent(context.tau2_tools, context.policy, llm=context.tau2_llm, llm_args={})
"""


def test_stopping_a_tau2_agent_does_not_take_another_roles_blame(run, server, pytester):
    pytester.makeconftest(TAU2_AGENT)
    server.when("user", error(401, "bad key"))
    fault = run(task="0").record["fault"]
    assert (fault["role"], fault["kind"]) == ("user", "refused")


def test_llm_args_that_would_be_lost_are_refused(run, pytester):
    pytester.makeconftest(TAU2_AGENT.replace("{}", "{'top_p': 0.3}"))
    run(task="0").refused("Move top_p to the params")


@pytest.mark.parametrize(
    ("folder", "check", "failed"),
    [
        (".", "async def pytest_taubench_check(result): assert 0, 'no'", ["no"]),
        (".", "def pytest_taubench_check(result): return False", ["a check returned False"]),
        (".", "def pytest_taubench_check(result): return True", []),
        ("tests", "def pytest_taubench_check(result): assert 0, 'no'", ["no"]),
    ],
)
def test_no_check_passes_unheard(run, pytester, folder, check, failed):
    (pytester.path / folder).mkdir(exist_ok=True)
    (pytester.path / folder / "conftest.py").write_text(check)
    outcome = run(folder, model="oracle", task="0", fail_under=0)
    assert (outcome.record["failed_checks"], outcome.status) == (failed, len(failed))


@pytest.mark.parametrize(
    "slip", ["result.nope", "__import__('pytest').skip()", "__import__('time').sleep(60)"]
)
def test_a_check_that_crashes_gives_no_verdict_until_it_is_mended(run, server, pytester, slip):
    pytester.makeconftest(f"def pytest_taubench_check(result): {slip}")
    config = {"task": "0", "out": "run", "resume": True, "apart": True}
    outcome = run("-o", "timeout_func_only=true", "--timeout=1", **config)
    assert (outcome.status, outcome.counts(), outcome.outcomes) == (
        2,
        (0, 0, 0),
        {"retail-0": "failed"},
    )
    assert ("conftest.py:1" in outcome.text, "task_test.py" in outcome.text) == (True, False)
    pytester.makeconftest("def pytest_taubench_check(result): assert result.correct")
    assert (run(**config).status, len(server.started())) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "green", "phrase"),
    [
        ("'retial'", False, "Did you mean 'retail'?"),
        ("['retail', 'airline']", False, "assert 0"),
        ("'airline'", True, "1 skipped"),
        ("tasks=['9999']", True, "names task '9999'"),
    ],
)
def test_a_marker_never_drops_a_test_silently(run, pytester, arguments, green, phrase):
    pytester.makepyfile(
        test_own=f"import pytest\n@pytest.mark.taubench({arguments})\ndef test_it(): assert 0"
    )
    outcome = run("test_own.py", model="oracle", task="0", fail_under=1)
    assert (outcome.status == 0, phrase in outcome.text) == (green, True), outcome.text


@pytest.mark.parametrize(("check", "status", "missing"), [("pass", 1, 0), ("{}['nope']", 2, 1)])
def test_xfail_neither_keeps_a_check_pending_nor_hides_its_crash(
    run, pytester, check, status, missing
):
    pytester.makeconftest(f"""
        import pytest
        def pytest_collection_modifyitems(items): items[0].add_marker(pytest.mark.xfail(strict=True))
        def pytest_taubench_check(result): {check}
    """)
    outcome = run(model="oracle", task="0")
    assert (outcome.status, outcome.summary["missing"]) == (status, missing)
    assert ("KeyError" in outcome.text) == bool(missing)


@pytest.mark.parametrize("budget", ["1usd", "1M-tokens"])
def test_an_own_agent_that_asks_its_model_itself_has_an_unknown_cost(run, pytester, budget):
    pytester.makeconftest("def pytest_taubench_agent(context): return lambda text: 'No.'")
    config = run.models("openai-chat", prices={"input": 1, "output": 1}) | {"model": None}
    config |= {"task": "0,1", "budget": budget, "out": "run", "resume": True}
    assert run("-x", **config).summary["missing"] == 1
    outcome = run(**config)
    assert (outcome.counts(), outcome.summary["cost"]) == ((0, 2, 0), None)
    assert outcome.summary["usage"]["user"]["cost"] > 0
    assert "the budget cannot see the requests that your own agent makes" in outcome.text
    assert run(**config | {"budget": "300-tokens", "out": "other"}).summary["missing"] == 1


def test_an_own_agent_that_asks_through_us_has_a_known_cost(run, example):
    example("own_agent")
    assert (
        run(task="0", **run.models("openai-chat", prices={"input": 1, "output": 1})).summary["cost"]
        > 0
    )
