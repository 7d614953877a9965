import json

import pytest

from pytest_taubench.agents.conversation import History
from tests.support.examples import EXAMPLES
from tests.support.scenes import HISTORY
from tests.support.server import error
from tests.support.trials import definitions, hook_in, play_task, telecom_task


def test_an_own_agents_endpoint_is_blamed_as_ours_is(server):
    hook = hook_in((EXAMPLES / "own_agent/conftest.py").read_text("utf-8"))
    server.when("agent", error(400, "maximum context length is 8192 tokens"))
    assert play_task(server, hook=hook).ending == "context_window_exceeded"


@pytest.mark.parametrize(
    ("body", "reward", "kind"),
    [
        ("return ''", 0, "empty_reply"),
        ("context.call('get_user_details', '{')", 0, "malformed_arguments"),
        ("raise OSError('my database is down')", None, "exception"),
        ("time.sleep(30)", None, "timeout"),
        ("return 5", None, "bad_parameter"),
    ],
)
def test_an_own_agents_faults(server, body, reward, kind):
    hook = hook_in(f"""
        import time
        def pytest_taubench_agent(context):
            async def agent(text):
                {body}
            return agent
    """)
    played = play_task(server, hook=hook, model=None, timeout=2)
    assert (played.reward, played.fault.role, played.fault.kind) == (reward, "agent", kind)


def test_an_own_agent_in_solo_mode(server):
    task = telecom_task(server)

    def hook(context):
        def agent(ticket):
            assert ticket == task["ticket"]
            for action in task["evaluation_criteria"]["actions"]:
                context.call(action["name"], action["arguments"])

        return agent

    played = play_task(server, task, hook, solo_mode=True, model=None, user_model=None)
    assert played.verdict == (1, "agent_stop")


def test_a_tau2_agent_as_the_own_agent(server):
    def hook(context):
        from tau2.agent.llm_agent import LLMAgent

        return LLMAgent(context.tau2_tools, "My policy.", llm=context.tau2_llm)

    assert play_task(server, hook=hook).reward == 1
    assert "My policy." in server.asked("agent")[0].messages[0]["content"]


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


def test_stopping_a_tau2_agent_does_not_take_another_roles_blame(server):
    server.when("user", error(401, "bad key"))
    fault = play_task(server, hook=hook_in(TAU2_AGENT)).fault
    assert (fault.role, fault.kind) == ("user", "refused")


def test_llm_args_that_would_be_lost_are_refused(run, pytester):
    pytester.makeconftest(TAU2_AGENT.replace("{}", "{'top_p': 0.3}"))
    run(task="0").refused("Move top_p to the params")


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


def test_a_tasks_history_must_be_read(server):
    def reading(context):
        return lambda text: json.dumps([context.history, text])

    task = definitions(server.data, "retail")["0"] | {"initial_state": {"message_history": HISTORY}}
    read = play_task(server, task, reading, max_steps=2)
    assert (read.reward, json.loads(read.messages[3]["content"])) == (0, [HISTORY[:-1], "Go on."])
    unread = play_task(server, task, lambda context: lambda text: "No.", max_steps=2)
    assert (unread.reward, "Give it context.history" in unread.fault.message) == (None, True)


def test_the_history_holds_what_tau2_shows_its_own_agent():
    call = {"id": "1", "name": "look", "arguments": {"key": 7}}
    turns = [
        {"role": "user", "tool_calls": [call]},
        {"role": "tool", "id": "1", "content": "theirs", "requestor": "user"},
        {"role": "user", "content": "Help."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "id": "1", "content": "ours"},
    ]
    history = History(turns)
    said, called, answered = history.read()
    assert (said, history.customers_last_text) == (turns[2], "Help.")
    assert called["tool_calls"][0]["function"] == {"name": "look", "arguments": '{"key": 7}'}
    assert answered == {"role": "tool", "content": "ours", "tool_call_id": "1"}
    assert not History({}).is_unread
