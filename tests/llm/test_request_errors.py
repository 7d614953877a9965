import json

import pytest

from pytest_taubench.llm.request_errors import RequestError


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
