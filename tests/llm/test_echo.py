import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_taubench.llm.errors.request_errors import RequestError
from tests.support.protocols import Say
from tests.support.server import error

SAID = [
    "Insufficient funds",
    "The bank failed to call a function.\nMy card was flagged",
    "Your prompt is too long",
    "Order not found",
    "roles must alternate",
]


def read(message, text):
    request = {"model": "m", "messages": [{"role": "user", "content": text}], "temperature": 0}
    quoted = message.format(body=json.dumps(request), python=request, text=text)
    failure = RequestError.from_body(400, json.dumps({"error": {"message": quoted}}), {})
    failure.disregard_quotes_of(request)
    return failure


@pytest.mark.parametrize("text", SAID)
@pytest.mark.parametrize("message", ["Bad body: {body}", "Bad: {python}", "Bad value '{text}'"])
def test_quoted_text_decides_nothing(message, text):
    failure = read(message, text)
    assert (failure.kind, failure.named(["temperature"])) == ("bad_request", None)
    assert text.partition("\n")[0] in str(failure)


@given(st.text())
def test_the_servers_own_words_still_do(text):
    assert read("Your credit balance is too low. Got: {body}", text).kind == "refused"


def test_a_phrase_that_the_request_happens_to_hold_is_no_quote():
    assert (
        read("Insufficient balance", "Refuse refunds on an insufficient balance.").kind == "refused"
    )


def test_it_is_that_trials_error_and_the_run_goes_on(run, server):
    def reply(seen):
        refusal = error(400, f"Cannot read {json.dumps(seen.body['messages'][2:])}")
        return refusal if "<<0>>" in seen.messages[2]["content"] else None

    server.when("agent", reply)
    server.when("user", lambda seen: Say(f"{server.gold(seen).text} {SAID[0]}"))
    assert run(task="0,1").outcomes == {"retail-0": "error", "retail-1": "passed"}
