"""An own agent that asks further models by name."""

import contextlib
import json

import anthropic
import openai
import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.llm.trial_errors import TrialError
from tests.support.conversations import KEY, conversation_of, model_with_key, sdk_of
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.settings import resolve

GUARDS_KEY = "sk-the-guards-key-9876543210"
HI = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
MODEL = {"id": "m", "base_url": "http://127.0.0.1:1/v1", "api_key": KEY, "version": "1", "rpm": 5}
GUARDED = """
    import openai

    def pytest_taubench_agent(context):
        sdk = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)
        context.on_close(sdk.close)
        messages = [{"role": "system", "content": context.policy}]

        def agent(text):
            sdk.chat.completions.create(model="guard", messages=[{"role": "user", "content": text}])
            messages.append({"role": "user", "content": text})
            while True:
                reply = sdk.chat.completions.create(model=context.model, messages=messages, tools=context.tools)
                messages.append((message := reply.choices[0].message).to_dict())
                if not message.tool_calls:
                    return message.content
                for call in message.tool_calls:
                    output = context.call(call.function.name, call.function.arguments)
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
        return agent
"""


@pytest.mark.parametrize(
    "given",
    [
        {"mini": {}},
        {"mini": "mini"},
        ["mini"],
        [{"id": "mini"}],
        "mini",
        '{"mini": {"id": "mini"}}',
        '["mini"]',
        ["mini", "m"],  # the model under test is never another
    ],
)
def test_one_takes_the_server_and_key_of_the_model_under_test_but_no_more(given):
    [(name, other)] = resolve({"model": MODEL, "other_models": given}).other_models.items()
    assert (name, other.id, other.base_url, other.key) == ("mini", "mini", MODEL["base_url"], KEY)
    assert (other.version, other.rpm, other.may_be_reused) == (None, None, False)


def test_a_key_goes_only_to_its_own_host_and_may_come_from_the_environment():
    config = {"model": MODEL, "other_models": {"my-guard.2": {"base_url": "http://127.0.0.2/v1"}}}
    assert resolve(config).other_models["my-guard.2"].key is None
    environ = {"OTHER_MODELS_MY_GUARD_2_API_KEY": GUARDS_KEY}
    assert resolve(config, environ).other_models["my-guard.2"].key == GUARDS_KEY


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"id": "mini"}, "takes a name for each model"),
        (["mini", {"id": "mini"}], "has mini twice"),
        ([{"rpm": 5}], r"other_models\.id"),
        ({"mini": {"rpm": "fast"}}, r"other_models\.mini\.rpm"),
        ({"mini": {"url": "x"}}, "Did you mean 'base_url'"),
    ],
)
def test_a_wrong_one_is_refused(given, words):
    with pytest.raises(Refusal, match=words):
        resolve({"model": MODEL, "other_models": given})


def test_each_name_leads_to_its_own_server_in_its_own_protocol(shared, server, servers):
    elsewhere = servers()
    server.intercept = elsewhere.intercept = lambda seen: Say("Hello.")
    prices = {"input": 1e6, "output": 0}
    guard = model_with_key(elsewhere, "anthropic", id="small", api_key=GUARDS_KEY, prices=prices)
    config = {"model": model_with_key(server), "other_models": {"guard": guard}}
    conversation = conversation_of(shared, config)
    url, key = conversation.base_url("openai"), conversation.api_key()
    with anthropic.Anthropic(base_url=url, api_key=key) as claude, sdk_of(conversation) as gpt:
        claude.messages.create(model="guard", messages=HI, max_tokens=5)
        assert "never the model under test" in str(conversation.trial.notes)
        gpt.chat.completions.create(model="unlisted", messages=HI)
        assert [model.id for model in gpt.models.list()] == ["m", "guard"]

        [guarded], [answered] = elsewhere.seen, server.seen
        assert (guarded.model, guarded.headers["authorization"]) == (
            "small",
            f"Bearer {GUARDS_KEY}",
        )
        assert (answered.model, answered.headers["authorization"]) == ("m", f"Bearer {KEY}")
        costs = {role: used.cost for role, used in conversation.trial.usage.items()}
        assert costs == {"agent:guard": 100, "agent": None}

        elsewhere.intercept = lambda seen: error(401, f"Wrong key {GUARDS_KEY}")
        with pytest.raises(anthropic.AuthenticationError, match=r"Wrong key \*\*\*"):
            claude.messages.create(model="guard", messages=HI, max_tokens=5)
    with pytest.raises(TrialError) as raised:
        conversation.inbox.poll()
    assert (raised.value.fault.role, raised.value.fault.other_model) == ("agent", "guard")


@pytest.mark.parametrize(
    ("asked", "is_excused"),
    [
        ("guard m!", False),
        ("m! guard", False),
        ("m! guard!", False),
        ("m! guard m", True),
        ("guard! m", True),
        ("m guard!", True),
    ],
)
def test_only_the_model_under_test_makes_up_for_its_failure(shared, server, asked, is_excused):
    config = {"model": model_with_key(server), "other_models": ["guard"]}
    conversation = conversation_of(shared, config)
    with sdk_of(conversation) as sdk:
        for name in asked.split():
            server.intercept = lambda seen, name=name: (
                error(400, "No.") if "!" in name else Say("A")
            )
            with contextlib.suppress(openai.BadRequestError):
                sdk.chat.completions.create(model=name.strip("!"), messages=HI)
    with contextlib.nullcontext() if is_excused else pytest.raises(TrialError) as raised:
        conversation.model.agent_replied()
    assert is_excused or raised.value.fault.other_model is None


def test_a_gate_is_not_met_if_another_model_did_all_the_work(run, pytester):
    pytester.makeconftest(GUARDED.replace("model=context.model", "model='guard'"))
    others = {"guard": run.model("agent")}
    outcome = run(task="0", model=run.model("unasked"), other_models=others, fail_under=0.5)
    assert (outcome.counts(), outcome.ours["gate"]["verdict"]) == ((1, 0, 0), "inconclusive")
    assert "another model wrote a turn" in outcome.text


def test_a_run_reports_reuses_and_budgets_each_one(run, server, servers, pytester, taubench):
    elsewhere = servers()
    elsewhere.intercept = lambda seen: Say(f"Safe, says {GUARDS_KEY[:5]}")
    pytester.makeconftest(GUARDED)
    guard = {"base_url": elsewhere.url, "api_key": GUARDS_KEY, "version": "1"}
    prices = {"input": 1, "output": 2}

    def play(*flags, **fields):
        elsewhere.seen.clear()
        models = {"model": run.model("agent", version="1", prices=prices)}
        return run(*flags, task="0", other_models={"guard": guard | fields}, **models)

    first = play("--taubench-out=first", prices=prices)
    asked = len(elsewhere.seen)
    assert first.counts() == (1, 0, 0), first.text
    used = first.summary["usage"]["agent:guard"]
    assert (used["requests"], used["cost"]) == (asked, pytest.approx(asked * 120e-6))
    assert "agent:guard" in (first.folder / "summary.md").read_text()
    stored = "".join(path.read_text() for path in first.folder.rglob("*.json"))
    assert GUARDS_KEY not in stored + first.text + json.dumps(first.json)

    assert taubench("baseline", "first", "kept").status == 0
    again = play("--taubench-reuse=kept", "--taubench-out=again")
    assert (elsewhere.seen, again.record["reuse"]["saved"]["agent:guard"]["requests"]) == (
        [],
        asked,
    )
    changed = play("--taubench-reuse=kept", "--taubench-out=changed", version="2")
    assert len(elsewhere.seen) == asked and "agent:guard's model differs" in changed.text

    resumed = play("--taubench-out=first", "--taubench-resume", version="2")
    assert resumed.status == 4 and "other_models.guard.version was" in resumed.text
    elsewhere.intercept = lambda seen: Say("Safe.", input_tokens=1_000_000)
    spent = run(task="0,1,2", other_models={"guard": guard}, budget="1M-tokens")
    assert "is spent" in spent.ours["run"]["stopped"]
