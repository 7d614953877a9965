import contextlib
import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench._util.errors import Refusal
from pytest_taubench.engine.calculator import bounded_eval
from pytest_taubench.llm.judgements import read_rating, read_verdicts
from pytest_taubench.llm.request_errors import RequestError
from pytest_taubench.store.baselines import read_baseline
from tests.support.strategies import damaged

ASSERTIONS = [
    "Agent should tell the user the refund is $54.04.",
    "Agent should tell the user the refund is $41.64.",
]
RULING = {
    "results": [
        {"expectedOutcome": a, "reasoning": "r", "metExpectation": bool(n)}
        for n, a in enumerate(ASSERTIONS)
    ]
}
RESULTS = {
    "info": {
        "max_steps": 9,
        "max_errors": 1,
        "agent_info": {"implementation": "llm_agent", "llm": "a"},
        "user_info": {"llm": "u"},
        "environment_info": {"domain_name": "retail"},
    },
    "tasks": [
        {
            "id": "0",
            "user_scenario": {"instructions": "Hi"},
            "evaluation_criteria": {"actions": [{"name": "a", "arguments": {}}]},
        }
    ],
    "simulations": [
        {
            "task_id": "0",
            "trial": 0,
            "termination_reason": "user_stop",
            "reward_info": {"reward": 1},
            "messages": [{"role": "user"}],
        }
    ],
}


@given(
    st.permutations(RULING["results"]),
    st.sampled_from([str, str.lower, lambda text: text[:-1], lambda text: f"1. {text}"]),
    st.sampled_from(
        ["%s", "```json\n%s\n```", '<think>{"a": 1}</think> Here: %s Done {.', "\ufeff%s"]
    ),
    st.sampled_from(["fine", "```json\n{}\n```"]),
)
def test_verdicts_survive_reordering_rewording_and_wrapping(results, reword, wrapper, reasoning):
    results = [
        each | {"expectedOutcome": reword(each["expectedOutcome"]), "reasoning": reasoning}
        for each in results
    ]
    read = read_verdicts(wrapper % json.dumps({"results": results}), ASSERTIONS)
    assert [(each["expectedOutcome"], each["metExpectation"]) for each in read] == list(
        zip(ASSERTIONS, [False, True], strict=True)
    )


@given(damaged(RULING).map(json.dumps) | st.text())
def test_any_ruling_gives_one_boolean_each_or_nothing(text):
    with contextlib.suppress(ValueError):
        assert [type(each["metExpectation"]) for each in read_verdicts(text, ASSERTIONS)] == [
            bool,
            bool,
        ]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"results": RULING["results"][1:] * 2}),
        json.dumps(RULING).replace("false", '"false"'),
        json.dumps(RULING) + " or rather " + json.dumps(RULING).replace("false", "true"),
        "[" * 100_000,
    ],
    ids=["one assertion twice", "text for a boolean", "two rulings", "deep"],
)
def test_a_doubtful_ruling_is_no_verdict(text):
    with pytest.raises(ValueError, match=r"^it|^each"):
        read_verdicts(text, ASSERTIONS)


@pytest.mark.parametrize(
    "text", ['{"relevance_score": 7}', "7", "Relevance: 7/10", "On a 0-10 scale, 7."]
)
def test_ratings(text):
    assert read_rating(text) == 7


@given(results=damaged(RESULTS))
def test_any_results_file_is_read_or_refused(tmp_path_factory, results):
    path = tmp_path_factory.getbasetemp() / "fuzzed-results.json"
    path.write_text(json.dumps(results))
    with contextlib.suppress(Refusal):
        assert read_baseline(path).trials[0].correct in (True, False, None)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (
            400,
            "This model's maximum context length is 8192 tokens. However, you requested 9000",
            "context_overflow",
        ),
        (400, "Your input exceeds the context window of this model.", "context_overflow"),
        (
            400,
            "request (9010 tokens) exceeds the available context size (8192 tokens), try increasing it",
            "context_overflow",
        ),
        (
            400,
            "The input token count (1200000) exceeds the maximum number of tokens allowed",
            "context_overflow",
        ),
        (
            400,
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            "context_overflow",
        ),
        (
            400,
            "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
            "context_overflow",
        ),
        (
            400,
            "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
            "context_overflow",
        ),
        (400, "Input is too long for requested model.", "context_overflow"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096", "context_overflow"),
        (500, "litellm.ContextWindowExceededError: too much", "context_overflow"),
        (500, "Context size has been exceeded.", "unavailable"),
        (500, "context deadline exceeded", "unavailable"),
        (429, "Too many tokens, please wait before trying again.", "unavailable"),
        (
            413,
            "Request too large on tokens per minute: reduce the length of the messages",
            "unavailable",
        ),
        (503, "Too many tokens, please wait", "unavailable"),
        (413, "Request Entity Too Large", "bad_request"),
        (529, "Overloaded", "unavailable"),
        (400, "Invalid model name passed in model=x", "refused"),
        (400, "API key not valid. Please pass a valid API key.", "refused"),
        (400, "Invalid schema for function 'f'", "bad_request"),
    ],
)
def test_errors_in_any_servers_wording(status, message, kind):
    assert (
        RequestError.from_body(status, json.dumps({"error": {"message": message}}), {}).kind == kind
    )


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("2", 2), ("3600", 60), ("soon", 0), ("Fri, 01 Jan 2100 00:00:00 GMT", 60)],
)
def test_retry_after_is_capped(header, seconds):
    assert RequestError.from_body(429, "", {"retry-after": header}).retry_after == seconds


def test_a_plain_word_in_a_message_names_no_parameter():
    assert RequestError("the user may not stop here", 400).named(["user", "stop"]) is None
    assert RequestError("Unknown parameter: 'stop'.", 400).named(["user", "stop"]) == "stop"


@given(st.text("0123+-*/(). ", max_size=7))
def test_the_calculator_agrees_with_eval(expression):
    def result(evaluate):
        try:
            return evaluate(expression, {"__builtins__": None}, {})
        except Exception as error:
            return type(error)

    with warnings.catch_warnings(action="ignore"):
        assert result(bounded_eval) == result(eval)
