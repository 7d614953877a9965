import json
import xml.etree.ElementTree as ET

import pytest

from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import PROTOCOLS, read


@pytest.mark.slow
def test_retail_on_sixteen_workers(run, server):
    outcome = run.start("-n16").wait()
    assert (outcome.status, outcome.counts()) == (0, (114, 0, 0))
    criteria = [task["evaluation_criteria"] for task in run.definitions("retail").values()]
    assert len(server.asked("judge")) == sum(bool(each["nl_assertions"]) for each in criteria) > 30
    assert len(server.seen) - sum(seen.in_simulation for seen in server.seen) == 3
    assert all(record["reward_info"]["reward"] == 1 for record in outcome.records.values())
    for line in ("taubench engine:", "taubench data:", "taubench judge: judge at http"):
        assert line in outcome.text
    assert "DEBUG" not in outcome.text


def test_the_summary_is_the_same_with_and_without_xdist(run):
    def table(*flags):
        text = run(*flags, model="idle", category="airline,retail", limit=4, trials=2).text
        return text[text.index("domain  ") : text.index("run folder")]

    assert table() == table("-n2")


def test_an_idle_model_fails_with_the_cause_and_no_traceback(run):
    outcome = run("--showlocals", model=run.model("agent-idle"), task="0,1")
    assert (outcome.status, set(outcome.outcomes.values())) == (1, {"failed"})
    for phrase in (
        "reward 0: write never made: exchange_delivered_order_items",
        "orders.#W2378156.status",
        "ended by the customer",
        "Never mind. ###STOP###",
    ):
        assert phrase in outcome.text
    assert ".py" not in outcome.text


def test_one_rejected_assertion_fails_without_a_fault(run, server):
    first, second = run.definitions("retail")["19"]["evaluation_criteria"]["nl_assertions"]
    results = [
        {"expectedOutcome": second, "reasoning": "it never came up", "metExpectation": False},
        {"expectedOutcome": first, "reasoning": "fine", "metExpectation": True},
    ]
    server.when("judge", Say(json.dumps({"results": results})))
    outcome = run(task="19")
    record = outcome.record
    assert (record["status"], record["reward"], record["fault"]) == ("failed", 0, None)
    assert record["reward_info"]["reward_breakdown"] == {"DB": 1, "NL_ASSERTION": 0}
    assert f"unmet {second}: it never came up" in outcome.text


@needs("tau3-data")
def test_the_tau3_retail_tasks_are_passed_with_their_judge_and_floor(run, server):
    outcome = run(concurrency=8)
    assert (outcome.counts(), len(server.asked("judge"))) == ((114, 0, 0), 40)
    assert (outcome.summary["floor"], outcome.ours["dataset"]["name"]) == (6 / 114, "v1.0.1")


@pytest.mark.parametrize(
    ("domain", "task", "streams", "have_tools"),
    [("retail", "19", True, {"agent"}), ("telecom", "bf9cd8d0", False, {"agent", "user"})],
)
def test_each_protocol_is_tried_with_a_tool_and_grades_the_same(
    run, server, domain, task, streams, have_tools
):
    def essence(outcome):
        turns = [(m["role"], m["content"], m.get("tool_calls")) for m in outcome.messages]
        return turns, outcome.record["reward_info"], outcome.record["usage"]["agent"]["tokens"]

    server.domain = domain
    expected = essence(run(task=task))
    for protocol in PROTOCOLS if streams else PROTOCOLS[1:]:
        outcome = run(task=task, **run.models(protocol, params={"stream": streams}))
        assert (outcome.record["status"], essence(outcome)) == ("passed", expected), protocol
    tried = [seen for seen in server.seen if not seen.in_simulation and "tools" in seen.body]
    assert {seen.model for seen in tried} == have_tools
    assert {len(seen.body["tools"]) for seen in tried} == {1}


def test_each_role_has_its_own_protocol_parameters_and_usage(run, server):
    prices = {"input": 2, "cached_input": 1, "output": 10}
    outcome = run(
        task="19",
        trials=2,
        model=run.model("agent", params={"top_k": 5, "extra_body": {"min_p": 0.1}}),
        user_model=run.model("user", "openai-responses", params={"temperature": 0.7}),
        judge_model=run.model("judge", "anthropic", prices=prices),
    )
    agent, user, judge = (server.asked(name)[0] for name in ("agent", "user", "judge"))
    expected = {"temperature": 0, "seed": 626729, "tool_choice": "auto", "top_k": 5, "min_p": 0.1}
    assert {key: agent.body[key] for key in expected} == expected
    assert server.asked("agent")[-1].body["seed"] == 373753
    assert (user.path, user.body["temperature"], user.body["store"]) == (
        "/v1/responses",
        0.7,
        False,
    )
    assert judge.path == "/v1/messages"
    usage = outcome.summary["usage"]
    assert usage["agent"]["requests"] == len(server.asked("agent"))
    assert usage["judge"]["cost"] == pytest.approx(2 * (60 * 2 + 40 * 1 + 10 * 10) / 1e6)
    assert usage["agent"]["cost"] is outcome.summary["cost"] is None


def test_an_error_is_an_error_in_every_report(run, server, pytester):
    server.when("judge", error(400, "no <b>\x1b[31m\x00"))
    outcome = run("--junitxml=junit.xml", "--html=page.html", task="0,19")
    assert outcome.outcomes == {"retail-0": "passed", "retail-19": "error"}
    assert (outcome.status, outcome.records["retail-19"]["reward"]) == (1, None)
    assert "1 passed, 1 error" in outcome.text
    assert "\x1b" not in outcome.text
    passed, errored = ET.parse(pytester.path / "junit.xml").iter("testcase")
    assert errored.find("error") is not None
    properties = {each.get("name"): each.get("value") for each in passed.iter("property")}
    assert (
        json.loads(properties["taubench_reward_info"]) == outcome.records["retail-0"]["reward_info"]
    )
    assert read(properties["taubench_simulation"])["task_id"] == "0"
    assert "reward_info" in (pytester.path / "page.html").read_text()


def test_nothing_measured_is_never_green(run, pytester):
    pytester.makepyfile(test_own="def test_own(): pass")
    assert run("test_own.py", "-k", "test_own.py", model="oracle").status == 1
    pytester.makeconftest("import pytest\ndef pytest_runtest_setup(): pytest.skip('not today')")
    outcome = run(model="oracle", limit=2)
    assert (outcome.status, outcome.summary["skipped"], outcome.summary["pass_rate"]) == (1, 2, 0)


def test_the_oracle_needs_no_sdk_and_warnings_as_errors_change_no_reward(run, pytester):
    pytester.makeconftest("""
        import sys
        def pytest_taubench_check(result):
            assert not {"openai", "anthropic"} & sys.modules.keys()
    """)
    outcome = run.start("-W", "error", model="oracle", category="airline").wait()
    assert outcome.counts() == (50, 0, 0)
