"""An agent on the gateway, in a trial and in a run: its blame, its limits and its usage."""

import contextlib
import os
import signal
import threading

import httpx2
import pytest

from pytest_taubench.llm.trial_errors import TrialError
from tests.support.protocols import Say
from tests.support.runner import until
from tests.support.server import Http, error
from tests.support.shared import read
from tests.support.trials import hook_in, model_on, play_task

PRICES = {"input": 1, "output": 2}
OVERFLOW = error(400, "maximum context length is 8192 tokens")

# A framework: it raises errors of its own, apologises, or tries once more.
AGENT = """
    import json, openai

    def pytest_taubench_agent(context):
        client = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)
        context.on_close(client.close)
        messages = [{{"role": "system", "content": context.policy}}]

        def ask():
            return client.chat.completions.create(model="agent", messages=messages, tools=context.tools)

        def agent(text):
            messages.append({{"role": "user", "content": text}})
            while True:
                try:
                    message = ask().choices[0].message
                except openai.OpenAIError:
                    {on_error}
                messages.append(message.to_dict())
                if not message.tool_calls:
                    return message.content
                for call in message.tool_calls:
                    known = {{tool["function"]["name"]: tool for tool in context.tools}}
                    known[call.function.name]
                    output = context.call(call.function.name, json.loads(call.function.arguments))
                    messages.append({{"role": "tool", "tool_call_id": call.id, "content": output}})
        return agent
"""
RAISES = AGENT.format(on_error="raise RuntimeError('the framework gave up') from None")
APOLOGISES = AGENT.format(on_error="return 'Sorry, something went wrong.'")
TRIES_AGAIN = AGENT.format(on_error="message = ask().choices[0].message")

FAULTS = [
    (OVERFLOW, 0, "context_overflow"),
    (error(400, "no such field"), None, "bad_request"),
    (error(500, "down"), None, "unavailable"),
    (Say(calls=[("get_user_details", "{")]), 0, "malformed_arguments"),
    (Say(calls=[("no_such_tool", {})]), 0, "malformed_arguments"),
    (error(400, "Failed to call a function."), 0, "malformed_arguments"),
    (Say(""), 0, "empty_reply"),
]


@pytest.mark.parametrize("conftest", [RAISES, APOLOGISES], ids=["raises", "apologises"])
@pytest.mark.parametrize(("reply", "reward", "kind"), FAULTS)
def test_the_blame_is_the_stock_agents_whatever_the_framework_does(
    server, conftest, reply, reward, kind
):
    server.when("agent", reply)
    played = play_task(server, hook=hook_in(conftest))
    assert (played.reward, played.fault.role, played.fault.kind) == (reward, "agent", kind)


IMPATIENT = """
    import asyncio, openai
    QUESTION = [{{"role": "system", "content": "Serve."}}, {{"role": "user", "content": "<<0>>"}}]

    def pytest_taubench_agent(context):
        client = openai.AsyncOpenAI(base_url=context.base_url, api_key=context.api_key, max_retries=0)
        context.on_close(client.close)
        context.on_close(ended.set)
        def gateway(messages=QUESTION):
            return client.chat.completions.create(model="agent", messages=messages)
        async def agent(text):
            {before}
            request = asyncio.ensure_future({ask})
            await asyncio.to_thread(until_it_is_kept_waiting, context)
            request.cancel()
            try:
                await request
            except asyncio.CancelledError:
                await asyncio.sleep(0.2)  # for the gateway to see that
                {after}
            return "Sorry, something went wrong."
        return agent
"""
GUARD = "await gateway([{'role': 'user', 'content': 'Is this safe?'}])"


@pytest.mark.parametrize(
    ("trouble", "before", "ask", "after", "status"),
    [
        ("down", "", "gateway()", "pass", "error"),
        ("down", "", "gateway()", "raise TimeoutError", "error"),
        ("down", "", "context.achat(QUESTION)", "pass", "error"),
        ("down", GUARD, "gateway()", "pass", "error"),
        ("paced", GUARD, "gateway()", "pass", "error"),
        ("slow", "", "gateway()", "pass", "error"),
        ("slow", GUARD, "gateway()", "pass", "error"),
        ("down", GUARD, "asyncio.shield(gateway())", "pass", "error"),  # which never hangs up
        ("slow", GUARD, "asyncio.shield(gateway())", "pass", "passed"),  # in the background
        ("slow", "", "gateway()", GUARD, "passed"),  # a fallback has answered
        ("down", "", "gateway()", "mended.set(); await gateway()", "passed"),
    ],
)
def test_giving_up_on_a_reply_that_is_owed_is_an_error(server, trouble, before, ask, after, status):
    ended, mended = threading.Event(), threading.Event()

    def reply(_):
        if trouble == "slow":
            ended.wait(60)
        return error(503, "down") if trouble == "down" and not mended.is_set() else Say("No.")

    def until_it_is_kept_waiting(context):
        delays = context._conversation.trial.meter.delays
        until(lambda: server.asked("agent") if trouble == "slow" else delays["agent"])

    server.domain = "airline"  # whose first task is passed by doing nothing
    server.when("agent", reply)
    server.when("user", lambda seen: Say("###STOP###") if seen.own_turns else None)
    source = IMPATIENT.format(before=before, ask=ask, after=after)
    hook = hook_in(
        source, ended=ended, mended=mended, until_it_is_kept_waiting=until_it_is_kept_waiting
    )
    model = model_on(server, "agent", **({"rpm": 1} if trouble == "paced" else {}))
    played = play_task(server, hook=hook, retry_seconds=60, model=model)
    found = (played.reward, played.fault and played.fault.kind)
    assert found == ((None, "gave_up") if status == "error" else (1, None))


@pytest.mark.parametrize(
    "ask", ["context.chat([{'role': 'user', 'content': text}])", "context.record_usage(1, 1)"]
)
def test_an_agent_that_asks_for_ever_within_a_turn_fails(server, ask):
    hook = hook_in(f"""
        def pytest_taubench_agent(context):
            def agent(text):
                for _ in range(300):
                    try: {ask}
                    except Exception: pass
            return agent
    """)
    played = play_task(server, hook=hook)
    assert (played.reward, played.fault.kind) == (0, "too_many_requests")
    assert played.usage.requests in (100, 101)


def test_an_apology_for_a_wrong_key_is_an_error(server):
    played = play_task(server, hook=hook_in(APOLOGISES.replace("context.api_key", "'my own'")))
    assert (played.reward, "context.api_key" in played.fault.message) == (None, True)


def test_an_overflow_that_comes_as_a_reply_is_not_covered_up_by_an_apology(server):
    def hook(context):
        text = [{"type": "text", "text": "Hi"}]
        body = {"system": text, "messages": [{"role": "user", "content": text}], "max_tokens": 9}
        url, key = f"{context.base_url}/v1/messages", {"x-api-key": context.api_key}
        return lambda _: (httpx2.post(url, json=body, headers=key, verify=False), "Sorry.")[1]

    server.when("agent", Http(200, {"content": [], "stop_reason": "model_context_window_exceeded"}))
    assert play_task(server, hook=hook, protocol="anthropic").ending == "context_window_exceeded"


def test_an_agent_may_get_past_an_overflow(server):
    first = iter([OVERFLOW])
    server.when("agent", lambda seen: next(first, None))
    assert play_task(server, hook=hook_in(TRIES_AGAIN)).reward == 1


def test_only_a_request_that_explains_the_ending_is_blamed(server):
    hook = hook_in("""
        import contextlib, openai
        def pytest_taubench_agent(context):
            client = openai.OpenAI(base_url=context.base_url, api_key=context.api_key)
            context.on_close(client.close)
            def messages(text): return [{"role": "system", "content": "S"}, {"role": "user", "content": text}]
            def ask(text):
                with contextlib.suppress(openai.OpenAIError):
                    client.chat.completions.create(model="agent", messages=messages(text))
            def draw():
                with contextlib.suppress(openai.OpenAIError):
                    client.images.generate(prompt="text")
            turns = iter({
                "0": [lambda: (ask("refused"), context.chat(messages("fine")))],
                "1": [lambda: (ask("fine"), ask("refused"))],
                "2": [lambda: (ask("fine"), context.call("list_all_product_types"), ask("refused"))],
                "3": [draw],
                "4": [lambda: ask("empty"), lambda: 1 / 0],
                "5": [lambda: (ask("empty"), 1 / 0)],
            }[context.task.task_id])
            return lambda text: (next(turns, str)(), "No.")[1]
    """)
    replies = {"refused": error(400, "no"), "fine": Say("Fine."), "empty": Say("")}
    server.when("agent", lambda seen: replies[seen.messages[1]["content"]])
    server.when("user", lambda seen: Say("###STOP###" if seen.own_turns > 1 else "Help."))
    played = [play_task(server, task, hook) for task in "012345"]
    kinds = [each.fault and each.fault.kind for each in played]
    assert kinds == [None, None, "bad_request", "bad_request", "exception", "empty_reply"]
    assert played[1].notes == ["agent: it went on after a request failed (bad request)"]
    assert "POST /v1/images/generations is not served" in played[3].fault.message
    assert "Then: ZeroDivisionError" in played[5].fault.message


def asks(context, text):
    """Through `chat`, as an agent that ignores what goes wrong."""
    with contextlib.suppress(Exception, TrialError):
        context.chat([{"role": "system", "content": "S"}, {"role": "user", "content": text}])


def after(server, *turns, **config):
    """Each turn is a function of the context, after which the agent says no."""

    def hook(context):
        remaining = iter(turns)
        return lambda text: (next(remaining)(context), "No.")[1]

    replies = {
        "refused": error(400, "no"),
        "down": error(401, "no"),
        "fine": Say("Fine."),
        "empty": Say(""),
    }
    server.when("agent", lambda seen: replies[seen.messages[1]["content"]])
    server.when("user", lambda seen: Say("###STOP###" if seen.own_turns == len(turns) else "Help."))
    return play_task(server, hook=hook, **config)


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (lambda c: asks(c, "empty"), None),
        (lambda c: (asks(c, "empty"), 1 / 0), "empty_reply"),
        (lambda c: (asks(c, "refused"), c.record_usage(1, 1)), None),
        (lambda c: (asks(c, "down"), asks(c, "fine")), "refused"),
        (lambda c: [asks(c, "refused") for _ in range(4)], "bad_request"),
        (lambda c: [asks(c, "empty") for _ in range(4)], "too_many_requests"),
    ],
    ids=[
        "a bad reply is ignored",
        "a bad reply leads to a crash",
        "another model answers",
        "no agent can mend it",
        "refused up to the limit",
        "bad replies up to the limit",
    ],
)
def test_the_blame_after_chat(server, turn, kind):
    fault = after(server, turn, max_requests=3).fault
    assert (fault and fault.kind) == kind


def test_messages_of_the_wrong_shape_are_not_covered_up_by_a_reply(server):
    def turn(context):
        with contextlib.suppress(KeyError):
            context.chat([{"text": "Hi"}])

    fault = after(server, turn).fault
    assert (fault.kind, "KeyError" in fault.message) == ("exception", True)


def test_requests_are_counted_anew_after_each_call_and_reply_and_not_at_the_close(server):
    def turn(context):
        context.on_close(lambda: context.record_usage(1, 1))
        asks(context, "fine")
        context.call("list_all_product_types")
        asks(context, "fine")

    played = after(server, turn, turn, max_requests=1)
    assert (played.verdict, played.usage.requests, played.notes) == ((0, "user_stop"), 6, [])


def test_nothing_is_asked_once_the_conversation_is_over(server):
    played = after(server, lambda context: context.on_close(lambda: asks(context, "fine")))
    assert (played.verdict, server.asked("agent")) == ((0, "user_stop"), [])


def test_usage_can_be_recorded_without_a_model_under_test(server):
    usage = after(server, lambda context: context.record_usage(3, 4), model=None).usage
    assert (usage.tokens, usage.cost) == (7, None)


def test_an_empty_reply_after_a_refusal_is_not_the_agents_failure(server):
    server.when("agent", error(400, "no"))
    played = play_task(server, hook=lambda context: lambda text: asks(context, text))
    assert (played.reward, played.fault.kind) == (None, "bad_request")


def test_a_limit_in_the_models_params_that_leaves_no_room_is_no_failure(run, server, pytester):
    pytester.makeconftest(RAISES)
    too_much = error(400, "The requested max_tokens exceed the maximum context length.")
    server.when("agent", lambda seen: too_much if seen.body["max_tokens"] > 100 else None)
    run(task="0", model=run.model("agent", params={"max_tokens": 32_000})).refused(
        "lower max_tokens"
    )


def test_a_spent_budget_ends_an_agent_that_would_ask_for_ever(run, server, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            def agent(text):
                while True: context.chat([{"role": "user", "content": text}])
            return agent
    """)
    # Of 110 tokens each: two in the preflight, the customer's, and the agent's first two.
    record = run(task="2", budget="500-tokens").record
    assert (record["fault"]["kind"], record["usage"]["agent"]["requests"]) == ("aborted", 2 + 10)


def test_usage_that_is_recorded_at_the_close_is_saved_before_grading(run, server, pytester):
    pytester.makeconftest("""
        def pytest_taubench_agent(context):
            context.on_close(lambda: context.record_usage(cost=2.5))
            return lambda text: "No."
    """)
    saved = []
    path = pytester.path / "run/simulations/retail/2.json"
    server.when("judge", lambda seen: saved.append(read(path)["info"]["taubench"]["usage"]))
    run(task="2", out="run")
    assert saved[0]["agent"]["cost"] == 2.5


def test_ctrl_c_does_not_wait_for_a_request_in_flight(run, server, pytester, held):
    def interrupt(_):
        os.kill(int((pytester.path / "pid").read_text()), signal.SIGINT)
        answered.append(held.wait(25))

    pytester.makeconftest(
        f"{RAISES}\n    import os, pathlib; pathlib.Path('pid').write_text(str(os.getpid()))"
    )
    answered = []
    server.when("agent", interrupt)
    outcome = run(task="0", apart=True)
    assert (outcome.status, answered) == (2, [])
    assert outcome.text.splitlines()[-1].startswith("To resume")


def test_a_dead_endpoint_stops_the_run(run, servers, pytester):
    pytester.makeconftest(APOLOGISES)
    (dead := servers()).stop()
    outcome = run(task="0,1", model={"id": "agent", "base_url": dead.url})
    assert (outcome.status, outcome.record["fault"]["kind"]) == (2, "unreachable")


def test_the_time_limit_holds_for_a_request_in_flight(server, held):
    server.when("agent", lambda seen: held.wait(60) and None)
    fault = play_task(server, hook=hook_in(RAISES), timeout=1.5).fault
    assert (fault.role, fault.kind) == ("agent", "timeout")


def test_the_budget_sees_the_agent_and_so_do_tau2s_results(run, pytester):
    pytester.makeconftest(RAISES)
    config = run.models("openai-chat", prices={"input": 0, "output": 0})
    config["model"]["prices"] = PRICES
    outcome = run(task="0,1", budget="0.0001usd", **config)
    assert (outcome.status, outcome.summary["missing"], outcome.ours["notices"]) == (2, 1, [])
    cost = outcome.record["usage"]["agent"]["cost"]
    assert read(outcome.record["simulation"])["agent_cost"] == pytest.approx(cost)
    assert cost == pytest.approx(6 * 120e-6)


def test_the_rate_limit_holds_for_the_agent(server):
    model = model_on(server, "agent", rpm=1)
    fault = play_task(server, hook=hook_in(RAISES), model=model, timeout=1.5).fault
    assert (fault.kind, len(server.asked("agent"))) == ("timeout", 1)


def test_the_gateway_needs_a_model(run, pytester):
    pytester.makeconftest(RAISES)
    run(task="0", model=None).refused("Give --taubench-model")


def test_recorded_usage_is_priced_and_anything_else_is_unknown(server):
    hook = hook_in("""
        USAGE = {
            "0": {"input_tokens": 30, "output_tokens": 5, "cached_tokens": 10, "requests": 2},
            "1": {"cost": 0.25},
            "2": {"input_tokens": -1},
            "3": {"cost": float("nan")},
        }
        def pytest_taubench_agent(context):
            if usage := USAGE.get(context.task.task_id):
                context.record_usage(**usage)
            if context.task.task_id == "4":
                context.on_close(lambda: context.record_usage(7, 0))
            return lambda text: "No."
    """)
    model = model_on(server, "agent", prices=PRICES | {"cached_input": 0})
    played = [play_task(server, task, hook, model=model) for task in "012345"]
    used = [each.usage for each in played]
    assert [each and (each.requests, each.tokens, each.cost) for each in used] == [
        (2, 35, 30e-6),
        (1, 0, 0.25),
        None,
        None,
        (1, 7, 7e-6),
        (0, 0, None),
    ]
    assert "input_tokens must be a whole number" in played[2].fault.message
    assert "cost must be a number" in played[3].fault.message
    assert ["its cost are unknown" in str(each.notes) for each in played[4:]] == [False, True]
