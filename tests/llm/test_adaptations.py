"""Each adaptation: made when a server asks, in any of its wordings, and learnt once."""

import contextlib
import itertools
import threading
from dataclasses import replace

import pytest

from pytest_taubench.llm.asking.chat_model import ModelError
from pytest_taubench.llm.asking.embeddings import embed
from pytest_taubench.llm.errors.adaptations import ADAPTATIONS
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from tests.support.models import ask, model_at, preflight, request_of
from tests.support.protocols import Say
from tests.support.server import Http, error
from tests.support.shared import PROTOCOLS, read

SYSTEM = {"role": "system", "content": "Help."}
GREETING = {"role": "assistant", "content": "Hi!"}
USER = {"role": "user", "content": "Hello."}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CALLED = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "1"},
]


def roles(seen):
    return [message["role"] for message in seen.messages if message["role"] != "system"]


def has_reasoning(seen):
    return any(
        word in str(seen.body)
        for word in ("'reasoning_content'", "'type': 'reasoning'", "'type': 'thinking'")
    )


# The conversation, what the server cannot take, and how servers say so.
CASES = {
    "user_turn_needed": (
        [SYSTEM],
        lambda seen: "user" not in roles(seen),
        [
            error(400, "* GenerateContentRequest.contents: contents is not specified"),
            error(400, "Unable to submit request because at least one contents field is required."),
            error(500, "Jinja Exception: No user query found in messages."),
        ],
    ),
    "user_turn_first": (
        [SYSTEM, GREETING, USER],
        lambda seen: roles(seen)[0] != "user",
        [
            error(
                400,
                "A conversation must start with a user message. Try again with a conversation that starts with a user message.",
            ),
            error(400, 'messages: first message must use the "user" role'),
            error(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        ],
    ),
    "no_user_turn_after_tool": (
        [SYSTEM, USER, *CALLED, USER],
        lambda seen: ("tool", "user") in itertools.pairwise(roles(seen)),
        [
            Http(
                400,
                {
                    "object": "error",
                    "message": "Unexpected role 'user' after role 'tool'",
                    "code": "3230",
                },
            ),
            error(
                400,
                "Conversation blocks and tool result blocks cannot be provided in the same turn.",
            ),
        ],
    ),
    "reasoning_on_every_turn": (
        [SYSTEM, GREETING, USER],
        lambda seen: not has_reasoning(seen),
        [
            error(
                400,
                "Missing `reasoning_content` field in the assistant message at message index 1.",
            ),
            error(
                400, "The `reasoning_content` in the thinking mode must be passed back to the API."
            ),
            error(
                400,
                "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
            ),
        ],
    ),
    "no_reasoning_back": (
        [SYSTEM, USER, GREETING | {"native": "as the server wrote it"}, USER],
        has_reasoning,
        [
            Http(
                422,
                {
                    "detail": [
                        {
                            "loc": ["body", "messages", 2, "assistant", "reasoning_content"],
                            "msg": "Extra inputs are not permitted",
                        }
                    ]
                },
            ),
            error(400, "'messages.2' : property 'reasoning' is unsupported"),
            error(422, "Unknown field: reasoning_content"),
            error(400, "The encrypted content for item rs_1 could not be verified."),
            error(404, "Item not found. Items are not persisted when `store` is set to false."),
        ],
    ),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("adaptation", ADAPTATIONS, ids=lambda each: each.name)
def test_each_is_made_only_when_asked_and_learnt_once(server, protocol, adaptation):
    messages, cannot_take, refusals = CASES[adaptation.name]
    server.intercept = lambda seen: Say("Hi!", reasoning="a thought")
    native = ask(server, protocol).native
    request = Request(
        [each | {"native": native} if "native" in each else each for each in messages]
    )
    ask(server, protocol, request)
    if (protocol, adaptation.name) == ("anthropic", "user_turn_needed"):
        assert not cannot_take(server.seen[-1])  # that protocol has no request without a turn
        return
    assert cannot_take(server.seen[-1])
    for refusal in refusals:
        server.seen.clear()
        server.intercept = lambda seen, no=refusal: no if cannot_take(seen) else Say("OK")
        with contextlib.closing(model_at(server, protocol)) as model:
            meters = [Meter(), Meter()]
            assert [model.complete(request, meter).text for meter in meters] == ["OK", "OK"]
            assert model.traits.adaptations.conversation == [adaptation.name]
            assert not model.traits.adaptations.dropped
        assert len(server.seen) == 3
        assert [meter.notes for meter in meters] == [{f"agent: {adaptation.note}": "adapted"}] * 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_change_that_does_not_help_is_not_learnt(server, protocol):
    server.intercept = lambda seen: error(400, "'temperature'? The first message must be a user's")
    request = Request([GREETING, USER], defaults=Defaults(temperature=0))
    with contextlib.closing(model_at(server, protocol)) as model:
        with pytest.raises(ModelError):
            model.complete(request, Meter())
        learnt = model.traits.adaptations
    assert (learnt.dropped, learnt.conversation, len(server.seen)) == ([], [], 3)


@pytest.mark.parametrize(
    ("protocol", "name", "refusal"),
    [
        (
            "openai-responses",
            "include",
            error(400, "Encrypted content is not supported with this model."),
        ),
        ("anthropic", "cache_control", error(400, "This model does not support prompt caching.")),
        (
            "openai-chat",
            "seed",
            Http(
                422,
                {
                    "message": {
                        "detail": [
                            {"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}
                        ]
                    }
                },
            ),
        ),
    ],
)
def test_a_default_is_dropped_by_whichever_name(server, protocol, name, refusal):
    server.intercept = lambda seen: refusal if f"'{name}'" in str(seen.body) else None
    request = Request(request_of("Hi").messages, defaults=Defaults(seed=1, cache=True))
    assert ask(server, protocol, request).text == "OK"


def test_a_default_that_is_only_quoted_is_kept(server):
    server.intercept = lambda seen: error(400, "Bad field: 'x', value: 'set the temperature'")
    with pytest.raises(ModelError):
        ask(server, "openai-chat", Request([USER], defaults=Defaults(temperature=0)))
    assert len(server.seen) == 1


def test_of_two_that_cannot_go_together_ours_is_dropped(server):
    refusal = error(400, "`top_p` and `temperature` cannot both be specified for this model.")
    server.intercept = lambda seen: refusal if "temperature" in seen.body else Say("OK")
    ask(server, "anthropic", Request([USER], defaults=Defaults(temperature=0)), params={"top_p": 1})
    assert {"top_p", "temperature"} & server.seen[-1].body.keys() == {"top_p"}


def test_voyage_gets_no_encoding_format(server):
    refusal = Http(
        400, {"detail": "Value 'float' supplied for argument 'encoding_format' is not valid"}
    )
    server.intercept = lambda seen: refusal if "encoding_format" in seen.body else None
    with contextlib.closing(model_at(server, "openai-chat")) as model:
        meter = Meter()
        assert [len(embed(model, ["a", "b"], meter)) for _ in range(2)] == [2, 2]
    assert (len(server.seen), "encoding_format" in str(meter.notes)) == (3, True)


def test_one_worker_learns_for_all_and_a_resume_remembers(run, server):
    def strict(seen):
        if has_reasoning(seen):
            return CASES["no_reasoning_back"][2][0]
        if seen.own_turns == 1 and len(server.asked("agent")) > 1:  # the other worker waits
            learnt.wait(60)
        elif seen.own_turns > 1:
            learnt.set()
        gold = server.gold(seen)
        return Say(gold.text, gold.calls, reasoning="a thought")

    learnt = threading.Event()
    server.when("agent", strict)
    first = run("-n2", task="0,1,2,3", out="run")
    assert first.counts() == (4, 0, 0)
    assert first.ours["run"]["servers"]["agent"]["adaptations"]["conversation"] == [
        "no_reasoning_back"
    ]
    assert "refuses its own reasoning" in first.text
    for kind in ("records", "simulations"):
        (first.folder / kind / "retail/0.json").unlink()
    (first.folder / "tau2-results/retail.json").unlink()
    refused = sum(map(has_reasoning, server.seen))
    assert run(task="0,1,2,3", out="run", resume=True).counts() == (4, 0, 0)
    assert sum(map(has_reasoning, server.seen)) == refused <= 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_preflight_greets_as_the_agent_will(server, protocol):
    _, cannot_take, [refusal, *_] = CASES["user_turn_first"]
    server.intercept = lambda seen: refusal if cannot_take(seen) else None
    assert preflight(server, protocol).conversation == ["user_turn_first"]


def test_the_greeting_is_settled_before_any_conversation(run, server):
    _, cannot_take, [refusal, *_] = CASES["user_turn_first"]

    def without_our_opening(seen):
        if cannot_take(seen):
            return refusal
        if seen.model == "agent" and seen.in_simulation:
            return server.gold(replace(seen, messages=[seen.messages[0], *seen.messages[2:]]))
        return None

    server.intercept = without_our_opening
    outcome = run(task="0,1", concurrency=2)
    assert (outcome.counts(), sum(map(cannot_take, server.seen))) == ((2, 0, 0), 1)
    assert "Please begin" not in str(read(outcome.folder / "simulations/retail/0.json")["messages"])
