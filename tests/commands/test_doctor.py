import re

import pytest

from tests.llm.server_replies import WANTS_RESPONSES
from tests.support.protocols import Say
from tests.support.server import error
from tests.support.shared import PROTOCOLS


def test_doctor(run, server, taubench):
    def doctor(**config):
        return taubench("doctor", run.arguments(**config)[0][0])

    silent = doctor()
    assert (silent.status, "made no tool call" in silent.text) == (1, True)
    server.intercept = lambda seen: (
        Say(calls=[("get_order", {"order_id": "42"})]) if "tools" in seen.body else None
    )
    healthy = doctor()
    assert healthy.status == 0
    for phrase in (
        str(run.data.resolve()),
        "leaderboard",
        f"agent at {server.url} (openai-chat) answers, and calls tools",
    ):
        assert phrase in healthy.text
    assert "/v1 is missing" in doctor(judge_model={"id": "judge", "base_url": server.root}).text


def test_doctor_knows_an_embedder_among_other_models_by_what_it_answers(
    run, server, taubench, pytester
):
    def serve(seen):
        if seen.model == "typo" or (seen.model == "bge-m3" and seen.messages):
            return error(404, "No such chat model.")
        return None

    server.intercept = serve
    pytester.makeconftest("def pytest_taubench_agent(context): return str")
    shown = taubench("doctor", run.arguments(other_models=["bge-m3", "embed-chat", "typo"])[0][0])
    states = re.findall(r"(?m)^(ok|PROBLEM) +agent:(\S+)", shown.text)
    assert states == [("ok", "bge-m3"), ("ok", "embed-chat"), ("PROBLEM", "typo")]


def test_doctor_checks_the_gates_too(run, taubench):
    shown = taubench(
        "doctor", "--category=retail", "--model=oracle", f"--data={run.data}", "--baseline=no"
    )
    assert (shown.status, "PROBLEM options" in shown.text) == (1, True)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_doctor_shows_each_adaptation_and_the_prices(run, server, taubench, protocol):
    def picky(seen):
        if "temperature" in seen.body:
            return error(400, "Unsupported value: 'temperature'.")
        if seen.messages[0]["role"] != "user":
            return error(400, "A conversation must start with a user message.")
        if "its thought" in str(seen.body):
            return error(422, "reasoning_content: Extra inputs are not permitted")
        return Say(calls=[("get_order", {"order_id": "42"})], reasoning="its thought")

    server.intercept = picky
    models = run.models(protocol, prices={"input": 2, "output": 8})
    shown = taubench("doctor", run.arguments(**models)[0][0])
    assert shown.status == 0, shown.text
    for phrase in ("default temperature", "user to speak first", "not sent back", "$2 in, $8 out"):
        assert phrase in shown.text


def test_doctor_makes_the_preflights_checks(run, server, taubench):
    server.intercept = lambda seen: WANTS_RESPONSES if "tools" in seen.body else None
    shown = taubench("doctor", run.arguments()[0][0])
    assert (shown.status, "openai-responses" in shown.text) == (1, True)


def test_an_own_agents_model_is_shown_but_may_be_only_a_label(run, servers, taubench, pytester):
    pytester.makeconftest("def pytest_taubench_agent(context): ...")
    label = servers()
    label.intercept = lambda seen: error(404, "The model does not exist.")
    config = {"model": {"id": "v2", "base_url": label.url}}
    shown = taubench("doctor", run.arguments(**config)[0][0])
    assert (shown.status, "PROBLEM agent" in shown.text) == (0, True)
    unusable = taubench("doctor", run.arguments(listen="192.0.2.1", **config)[0][0])
    assert (unusable.status, "cannot listen on 192.0.2.1" in unusable.text) == (1, True)
