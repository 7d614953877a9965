import pytest

from tests.llm.server_replies import (
    GROQ_MALFORMED,
    NO_API_VERSION,
    NO_DEPLOYMENT,
    VLLM_WITHOUT_PARSER,
    WANTS_RESPONSES,
)
from tests.support.protocols import Say
from tests.support.server import Http, error


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "bad key"), "JUDGE_MODEL_API_KEY"),
        (error(403, "no"), "JUDGE_MODEL_API_KEY"),
        (error(404, "The model `judge` does not exist"), "a model named 'judge'"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "credit"),
        (error(400, "You have reached your specified API usage limits."), "its limits"),
        (error(429, "Limit", details={"error_code": "enforced_spend_limit_reached"}), "its limits"),
    ],
)
def test_a_refusal_stops_the_run_early_or_late(play, server, reply, fix):
    server.intercept = lambda seen: reply if seen.model == "judge" else None
    play("19").refused("judge model", server.root, fix)
    assert not server.started()
    server.intercept = lambda seen: reply if seen.model == "judge" and seen.in_simulation else None
    late = play("19,20")
    assert (late.status, late.counts(), late.summary["missing"]) == (2, (0, 0, 1), 1)
    assert late.text.strip().splitlines()[-1].endswith("--taubench-resume")


def test_a_wrong_url_names_the_likely_fix(run, server):
    run(model={"id": "agent", "base_url": server.root}).refused(
        "/v1 is missing", f"try base_url {server.url}"
    )
    run(model=run.model("agent", "anthropic", base_url=server.url)).refused("/v1 is doubled")
    server.stop()
    run().refused("agent model", server.url, "Is the server up?")


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (VLLM_WITHOUT_PARSER, "--tool-call-parser"),
        (WANTS_RESPONSES, 'api_protocol = "openai-responses"'),
        (error(400, "In words that we have never met"), "--tool-call-parser"),
    ],
)
def test_a_server_that_takes_no_tools_is_refused_before_spending(play, server, reply, fix):
    server.intercept = lambda seen: reply if "tools" in seen.body else None
    play().refused("agent model", fix)
    assert not any(seen.in_simulation for seen in server.seen)


@pytest.mark.parametrize(
    ("domain", "task", "expected"),
    [("retail", "19", {"agent"}), ("telecom", "bf9cd8d0", {"agent", "user"})],
)
def test_each_role_that_gets_tools_is_tried_with_one(run, server, domain, task, expected):
    server.domain = domain
    run(task=task, max_steps=2)
    tried = [seen for seen in server.seen if not seen.in_simulation and "tools" in seen.body]
    assert {seen.model for seen in tried} == expected
    assert {len(seen.body["tools"]) for seen in tried} == {1}


@pytest.mark.parametrize(
    "reply", [GROQ_MALFORMED, Say(None, cut_off=True), Say(calls=[("get_order", "{")])]
)
def test_a_malformed_or_empty_reply_shows_that_the_server_is_well(play, server, reply):
    server.intercept = lambda seen: None if seen.in_simulation else reply
    assert play().status == 0


def test_so_does_a_choice_without_a_message(run, server):
    reply = Http(200, {"choices": [{"finish_reason": "length", "index": 0}]})
    server.intercept = lambda seen: None if seen.in_simulation else reply
    assert run(task="0").status == 0


def test_an_overloaded_server_is_waited_for(run, server):
    overloaded = error(529, "Overloaded", type="overloaded_error")
    server.intercept = lambda seen: (
        None if len(server.asked("agent")) > 2 or seen.model != "agent" else overloaded
    )
    assert run(task="0", retry_seconds=30, **run.models("anthropic")).status == 0


@pytest.mark.parametrize(
    ("reply", "fix"), [(NO_DEPLOYMENT, "the name of a deployment"), (NO_API_VERSION, "api-version")]
)
def test_azures_404s_are_named(play, server, reply, fix):
    server.intercept = lambda seen: reply
    outcome = play()
    outcome.refused(fix)
    assert "/v1 is" not in outcome.text
