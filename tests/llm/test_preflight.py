import pytest

from pytest_taubench._util.errors import Refusal
from tests.llm.server_replies import (
    GROQ_MALFORMED,
    NO_API_VERSION,
    NO_DEPLOYMENT,
    VLLM_WITHOUT_PARSER,
    WANTS_RESPONSES,
)
from tests.support.models import failure, preflight
from tests.support.protocols import Say
from tests.support.server import Http, error
from tests.support.shared import PROTOCOLS

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def refusal(server, protocol, **fields):
    with pytest.raises(Refusal) as raised:
        preflight(server, protocol, **fields)
    return str(raised.value)


@each_protocol
@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "bad key"), " MODEL_API_KEY"),
        (error(403, "no"), " MODEL_API_KEY"),
        (error(404, "The model `any` does not exist"), "a model named 'any'"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "credit"),
        (error(400, "You have reached your specified API usage limits."), "its limits"),
        (error(429, "Limit", details={"error_code": "enforced_spend_limit_reached"}), "its limits"),
    ],
)
def test_a_refusal_gets_its_fix(server, protocol, reply, fix):
    server.intercept = lambda seen: reply
    assert fix in refusal(server, protocol)
    assert failure(server, protocol).kind == "refused"


def test_a_refusal_stops_the_run_early_or_late(run, server):
    reply = error(401, "bad key")
    server.intercept = lambda seen: reply if seen.model == "judge" else None
    run(task="19").refused("judge model", server.root, "JUDGE_MODEL_API_KEY")
    assert not server.started()
    server.intercept = lambda seen: reply if seen.model == "judge" and seen.in_simulation else None
    late = run(task="19,20")
    assert (late.status, late.counts(), late.summary["missing"]) == (2, (0, 0, 1), 1)
    assert late.text.strip().splitlines()[-1].endswith("--taubench-resume")


def test_a_wrong_url_names_the_likely_fix(server):
    missing = refusal(server, "openai-chat", base_url=server.root)
    assert f"/v1 is missing: try base_url {server.url}" in missing
    assert "/v1 is doubled" in refusal(server, "anthropic", base_url=server.url)


def test_a_server_that_is_down_is_named(run, server):
    server.stop()
    run(task="0").refused("agent model", server.url, "Is the server up?")


@each_protocol
@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (VLLM_WITHOUT_PARSER, "--tool-call-parser"),
        (WANTS_RESPONSES, 'api_protocol = "openai-responses"'),
        (error(400, "In words that we have never met"), "--tool-call-parser"),
    ],
)
def test_a_server_that_takes_no_tools_is_refused(server, protocol, reply, fix):
    server.intercept = lambda seen: reply if "tools" in seen.body else None
    assert fix in refusal(server, protocol)


@each_protocol
@pytest.mark.parametrize(
    "reply", [GROQ_MALFORMED, Say(None, cut_off=True), Say(calls=[("get_order", "{")])]
)
def test_a_malformed_or_empty_reply_shows_that_the_server_is_well(server, protocol, reply):
    server.intercept = lambda seen: reply
    preflight(server, protocol)


def test_so_does_a_choice_without_a_message(server):
    server.intercept = lambda seen: Http(
        200, {"choices": [{"finish_reason": "length", "index": 0}]}
    )
    preflight(server, "openai-chat")


def test_an_overloaded_server_is_waited_for(run, server):
    overloaded = error(529, "Overloaded", type="overloaded_error")
    server.intercept = lambda seen: (
        None if len(server.asked("agent")) > 2 or seen.model != "agent" else overloaded
    )
    assert run(task="0", retry_seconds=30, **run.models("anthropic")).status == 0


@pytest.mark.parametrize(
    ("reply", "fix"), [(NO_DEPLOYMENT, "the name of a deployment"), (NO_API_VERSION, "api-version")]
)
@each_protocol
def test_azures_404s_are_named(server, protocol, reply, fix):
    server.intercept = lambda seen: reply
    said = refusal(server, protocol)
    assert (fix in said, "/v1 is" in said) == (True, False)
