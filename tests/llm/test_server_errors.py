"""Each row of the table, over HTTP on each protocol."""

import contextlib
import json

import pytest

from pytest_taubench.llm.asking.chat_model import ChatModel, ModelError
from pytest_taubench.llm.errors.server_errors import ROWS
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.pacing.throttle import Throttle
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from tests.llm.server_replies import BY_ROW
from tests.support.models import ask, endpoint_at, request_of
from tests.support.server import Http
from tests.support.shared import PROTOCOLS

# What becomes of the request, written out so that a slip in the table is caught.
OUTCOMES = {
    "malformed_arguments": "malformed_call",
    "content_filter": "output_filtered",
    "moderation": "input_moderated",
    "context_overflow": "overflow_by_type overflow",
    "bad_parameter": "tools_only_on_responses no_tool_parser",
    "bad_request": "larger_than_a_minutes_limit wants_an_adaptation parameter_not_offered forbidden_behind_a_gateway bad_request",
    "refused": "account_spent payment_required daily_limit no_such_deployment no_api_version wrong_key wrong_key_as_400 unknown_model wrong_address not_implemented",
    "retried, more slowly and fewer at once": "credit_held_by_other_requests credit_held_with_no_header too_many_at_once shared_cache_full",
    "retried, more slowly": "throttled_as_403 overloaded token_rate_as_quota throttled throttled_as_400",
    "retried": "try_again server_failed",
}


def takes_two_at_once(throttle):
    def give_up():
        raise TimeoutError

    with contextlib.suppress(TimeoutError), throttle.slot(give_up), throttle.slot(give_up):
        return True
    return False


def outcome_of(server, endpoint, reply):
    """The server gives this reply once, and is well after that."""
    replies, throttle = iter([reply]), Throttle()
    server.intercept = lambda seen: next(replies, None)
    model = ChatModel(endpoint, RetryPolicy(0), Servers([endpoint], 0), throttle)
    request = request_of("Reply with OK.")
    request.messages.extend([{"role": "assistant", "content": "OK"}, *request.messages])
    with contextlib.closing(model):
        if fault := model.complete(request, Meter()).fault:
            return fault
    pace = ", more slowly" if model.traits.is_paced else ""
    return f"retried{pace}{'' if takes_two_at_once(throttle) else ' and fewer at once'}"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_each_row(server, protocol, row):
    [expected] = [outcome for outcome, rows in OUTCOMES.items() if row.name in rows.split()]
    endpoint = endpoint_at(server, protocol, params={"max_tokens": 99})
    for reply in BY_ROW[row.name]:
        try:
            outcome = outcome_of(server, endpoint, reply)
        except ModelError as error:
            outcome = error.kind
            assert error.last_error.meaning == row.meaning, reply  # and not another row's fix
        assert outcome == expected, reply


@pytest.mark.parametrize(
    ("ending", "fault"),
    [
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "content_filter"),
        ({"finish_reason": "SAFETY", "message": {"content": "I was about"}}, "content_filter"),
        ({"finish_reason": "sensitive"}, "content_filter"),
        ({"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}, "malformed_arguments"),
        (
            {"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
            "malformed_arguments",
        ),
        (
            {"finish_reason": "error", "error": {"message": "No.", "code": "tool_use_failed"}},
            "malformed_arguments",
        ),
        ({"finish_reason": "stop"}, None),
        (
            {"finish_reason": "stop", "message": {"refusal": "No."}, "delta": {"refusal": "No."}},
            "content_filter",
        ),
        ({"finish_reason": "stop", "message": {"content": "Yes.", "refusal": "No."}}, None),
    ],
)
def test_stop_reasons_streamed_or_not(server, ending, fault):
    for body in ({"choices": [ending]}, f"data: {json.dumps({'choices': [ending]})}\n\n"):
        server.intercept = lambda seen, body=body: Http(200, body)
        assert ask(server, "openai-chat").fault == fault
    assert len(server.seen) == 2
