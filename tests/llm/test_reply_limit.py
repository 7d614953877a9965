"""Our `max_tokens` never fails a model, and the user's is blamed when it leaves no room."""

import contextlib

import pytest

from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.asking.negotiation import LIMIT_PARAMS
from pytest_taubench.llm.meter import Meter
from tests.support.models import failure, model_at, request_of
from tests.support.protocols import Say
from tests.support.scenes import verdict
from tests.support.server import error
from tests.support.shared import PROTOCOLS

CAPS = [
    "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens for claude-3-5-20241022",
    "max_tokens is too large for this model",
    "The maximum tokens you requested exceeds the model limit of {most}",
]
OVERFLOWS = [
    "input length and `max_tokens` exceed context limit: {prompt} + {asked} > {context}",
    "This model's maximum context length is {context} tokens. However, you requested {total} tokens ({prompt} in the messages, {asked} in the completion).",
    "This model's maximum context length is {context} tokens. However, you requested {asked} output tokens and your prompt contains at least 1 input tokens.",
    "Please reduce the length of the messages or completion.",
]


def asked_for(seen):
    return next((seen.body[name] for name in LIMIT_PARAMS if name in seen.body), 1)


def writing(tokens, refuse=lambda asked: None):
    """A server whose model needs so many tokens for its reply."""

    def reply(seen):
        asked = asked_for(seen)
        if asked < tokens:
            return refuse(asked) or Say(reasoning="hm", cut_off=True, output_tokens=asked)
        return refuse(asked) or Say("OK", output_tokens=tokens)

    return reply


def capped(most, wording):
    return lambda asked: asked > most and error(400, wording.format(asked=asked, most=most))


def with_context(context, prompt, wording):
    def refuse(asked):
        message = wording.format(context=context, prompt=prompt, asked=asked, total=prompt + asked)
        return prompt + asked > context and error(400, message)

    return refuse


def twice(server, **fields):
    """Both replies, and how many requests the second took."""
    with contextlib.closing(model_at(server, "anthropic", **fields)) as model:
        first = model.complete(request_of("Hi"), Meter())
        server.seen.clear()
        return first.text, model.complete(request_of("Hi"), Meter()).text, len(server.seen)


def test_a_turn_of_9000_tokens_is_paid_for_once(run, server):
    server.when("agent", lambda seen: Say(cut_off=True) if asked_for(seen) < 9000 else None)
    outcome = run(task="0", **run.models("anthropic"))
    assert (outcome.status, outcome.record["notes"]) == (0, [])


@pytest.mark.parametrize("wording", CAPS)
@pytest.mark.parametrize(("most", "needed"), [(4096, 3500), (8192, 100), (64_000, 50_000)])
def test_the_limit_is_moved_to_suit_the_model_and_learnt(server, wording, most, needed):
    server.intercept = writing(needed, capped(most, wording))
    assert twice(server) == ("OK", "OK", 1)


@pytest.mark.parametrize("wording", CAPS)
def test_a_reply_past_the_models_own_limit_stays_cut_off(server, wording):
    server.intercept = writing(10**6, capped(32_000, wording))
    with contextlib.closing(model_at(server, "anthropic")) as model:
        reply = model.complete(request_of("Hi"), Meter())
        assert reply.truncated
        assert 29_000 < reply.tokens.output == model.traits.adaptations.max_tokens <= 32_000


@pytest.mark.parametrize(
    "refusal",
    [error(400, "Bad request"), error(402, "This requires more credits, or fewer max_tokens.")],
)
def test_a_higher_limit_that_is_refused_in_any_words_is_lowered_again(server, refusal):
    server.intercept = writing(20_000, lambda asked: asked > 25_000 and refusal)
    assert twice(server) == ("OK", "OK", 1)


def test_the_limit_grows_no_more_than_is_needed_and_the_record_says_so(server):
    server.intercept = writing(20_000)
    with contextlib.closing(model_at(server, "anthropic")) as model:
        model.complete(request_of("Hi"), meter := Meter())
    assert list(map(asked_for, server.seen)) == [16_384, 32_768]
    assert list(meter.notes.values()).count("asked_again") == 1


def test_the_users_limit_is_kept(server):
    server.intercept = writing(9000)
    assert twice(server, params={"max_tokens": 100}) == (None, None, 1)


@pytest.mark.parametrize("wording", OVERFLOWS)
@pytest.mark.parametrize("thinking", [0, 10_000])
def test_the_room_that_we_reserve_is_not_the_agents_overflow(server, wording, thinking):
    params = {"thinking": {"type": "enabled", "budget_tokens": thinking}}
    server.intercept = writing(thinking + 2500, with_context(thinking + 8000, 5000, wording))
    assert twice(server, params=params)[:2] == ("OK", "OK")
    assert min(map(asked_for, server.seen)) > thinking
    server.intercept = writing(1, with_context(8000, 8001, wording))
    with pytest.raises(ModelError) as raised:
        twice(server, params=params)
    assert raised.value.kind == "context_overflow"


@pytest.mark.parametrize("wording", OVERFLOWS[1:3])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_users_limit_is_blamed_if_it_alone_leaves_no_room(server, protocol, wording):
    name = "max_output_tokens" if protocol == "openai-responses" else "max_tokens"
    server.intercept = writing(1, with_context(8192, 4000, wording))
    failed = failure(server, protocol, params={name: 8000})
    assert (failed.kind, f"lower {name}" in failed.message) == ("bad_parameter", True)
    server.intercept = writing(1, with_context(8192, 9000, wording))
    assert failure(server, protocol, params={name: 8000}).kind == "context_overflow"


def test_that_is_a_usage_error(run, server):
    server.when("agent", writing(1, with_context(8192, 4000, OVERFLOWS[1])))
    run(task="0", model=run.model("agent", params={"max_tokens": 8000})).refused("lower max_tokens")


def test_later_in_a_conversation_it_is_the_agents_overflow(run, server):
    full = writing(1, with_context(8192, 4000, OVERFLOWS[1]))
    server.when("agent", lambda seen: full(seen) if seen.own_turns > 1 else None)
    outcome = run(task="0", model=run.model("agent", params={"max_tokens": 8000}))
    assert verdict(outcome)[:2] == ("failed", "context_window_exceeded")
