from dataclasses import replace

import pytest

from pytest_taubench.llm.errors.truncation import TruncationWatch
from pytest_taubench.llm.exchange import Reply, Request, Tokens
from tests.support.models import ask
from tests.support.protocols import Say
from tests.support.shared import PROTOCOLS


@pytest.mark.parametrize("context", [4096, 10**6])
def test_a_count_that_stops_growing_is_noted(run, server, context):
    def as_ollama(seen):
        return replace(server.gold(seen), input_tokens=min(len(str(seen.body)) // 4, context))

    server.when("agent", as_ollama)
    outcome = run(task="0")
    assert outcome.status == 0
    assert ("OLLAMA_CONTEXT_LENGTH" in str(outcome.record["notes"])) == (context == 4096)
    assert ("OLLAMA_CONTEXT_LENGTH" in outcome.text) == (context == 4096)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_gives_the_whole_count(server, protocol):
    server.intercept = lambda seen: Say("OK", input_tokens=4096)
    assert ask(server, protocol).tokens.input == 4096


def noticed(*turns):
    watch, messages, seen = TruncationWatch(), [], []
    for role, tokens in turns:
        messages = [*messages, {"role": role, "content": "word " * 2000}]
        seen.append(watch.has_stopped_growing(Request(messages), Reply(tokens=Tokens(tokens, 1))))
    return seen


def test_a_count_that_is_full_from_the_start_is_noticed_and_a_stand_ins_is_not():
    assert noticed(("user", 2048), ("tool", 2048)) == [False, True]
    assert not any(noticed(("user", 100), ("tool", 100)))
    assert not any(noticed(("user", 10**6), ("tool", 10**6)))


def test_reasoning_that_is_left_out_at_a_user_turn_is_no_truncation():
    assert not any(noticed(("user", 2000), ("tool", 9000), ("user", 6000), ("tool", 8000)))
