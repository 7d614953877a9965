import json

import pytest

from pytest_taubench.llm.errors.request_errors import RequestError


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("2", 2), ("3600", 60), ("soon", 0), ("Fri, 01 Jan 2100 00:00:00 GMT", 60)],
)
def test_retry_after_is_capped(header, seconds):
    assert RequestError.from_body(429, "", {"retry-after": header}).retry_after == seconds


def test_a_plain_word_in_a_message_names_no_parameter():
    assert RequestError("the user may not stop here", 400).named(["user", "stop"]) is None
    assert RequestError("Unknown parameter: 'stop'.", 400).named(["user", "stop"]) == "stop"


def test_geminis_delay_is_read_from_its_message():
    body = json.dumps([{"error": {"message": "Quota exceeded. Please retry in 30.6s."}}])
    assert RequestError.from_body(429, body, {}).retry_after == 30.6


def test_the_providers_own_error_is_shown_through_openrouter():
    raw = json.dumps({"error": {"message": "top_k is not for you", "param": "top_k"}})
    body = {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}
    error = RequestError.from_body(400, json.dumps(body), {})
    assert ("top_k is not for you" in str(error), error.param) == (True, "top_k")


def test_any_body_is_read_without_a_crash():
    from hypothesis import given
    from hypothesis import strategies as st

    keys = "error message detail code type metadata raw details loc failed_generation param help"
    scalars = st.none() | st.integers() | st.text(max_size=5) | st.booleans()
    values = st.recursive(
        scalars,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(keys.split()), inner, max_size=4)
        ),
    )

    @given(st.integers(200, 599), values)
    def check(status, body):
        assert str(RequestError.from_body(status, json.dumps(body), {})).startswith("HTTP ")

    check()
