import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.llm.asking.judgements import read_rating, read_verdicts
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
