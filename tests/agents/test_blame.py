"""Which of an agent's requests, if any, is blamed for what the agent does next."""

import threading

import pytest

from pytest_taubench.agents.blame import Blame, fault_in
from pytest_taubench.engine.playing.roles import BadAgentReply
from pytest_taubench.llm.exchange import RawCall, Reply
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.trial_errors import TrialError

WENT_ON = "agent: it went on after a request failed (bad request)"


def blame_after(steps, meter):
    """As "ask a, refuse a". The requests a and a2 have the same body."""
    blame, owed = Blame(meter), {}
    actions = {
        "ask": lambda name: owed.update({name: blame.asked(name[0], threading.Event())}),
        "answer": lambda name: blame.answered(owed[name]),
        "botch": lambda name: blame.answered(owed[name], BadAgentReply("empty_reply", "", Reply())),
        "refuse": lambda name: blame.failed(owed[name], TrialError("agent", "bad_request", "no")),
        "abandon": lambda name: owed[name].hung_up.set(),
        "delay": lambda: meter.delays.update(["agent"]),
        "record": lambda: blame.answered(None),
        "call": blame.agent_called,
        "reply": blame.agent_replied,
    }
    for verb, *name in map(str.split, steps.split(",")):
        actions[verb](*name)
    return blame


# What happened, and then the fault if the agent replies, and the fault if it crashes.
STORIES = [
    ("call", None, "exception"),
    ("ask a, answer a", None, "exception"),
    ("ask a, answer a, call", None, "exception"),
    # A bad reply is the agent's to deal with.
    ("ask a, botch a", None, "empty_reply"),
    ("ask a, botch a, call", None, "empty_reply"),
    ("ask a, botch a, reply", None, "exception"),
    # A refusal stands until a model has answered.
    ("ask a, refuse a", "bad_request", "bad_request"),
    ("ask a, refuse a, ask b, answer b", None, "exception"),
    ("ask a, refuse a, record", None, "exception"),
    ("ask a, answer a, ask b, refuse b", None, "bad_request"),
    ("ask a, answer a, ask b, refuse b, reply", None, "exception"),
    ("ask a, answer a, call, ask b, refuse b", "bad_request", "bad_request"),
    ("ask a, answer a, reply, ask b, refuse b", "bad_request", "bad_request"),
    # An answer that is owed.
    ("ask a", "gave_up", "gave_up"),
    ("ask a, abandon a, answer a", "gave_up", "gave_up"),
    ("ask a, abandon a, refuse a", "gave_up", "gave_up"),
    ("ask a, ask b, refuse b", "gave_up", "gave_up"),
    # It may lose a race, or go on in the background, unless we have held it up.
    ("ask a, ask b, answer b, abandon a", None, "exception"),
    ("ask a, delay, ask b, answer b", "gave_up", "gave_up"),
    ("ask a, answer a, ask b", None, "exception"),
    ("delay, ask a, answer a, ask b", None, "exception"),
    ("ask a, answer a, ask b, delay", "gave_up", "gave_up"),
    ("ask a, answer a, ask b, abandon b", "gave_up", "gave_up"),
    # What becomes of it then is nothing to a later turn.
    ("ask a, answer a, ask b, reply, delay", None, "exception"),
    ("ask a, answer a, ask b, reply, refuse b", None, "exception"),
    ("ask a, answer a, ask b, reply, ask c, refuse c, answer b", "bad_request", "bad_request"),
    # Only another try of the same request makes up for one that was abandoned.
    ("ask a, delay, abandon a, ask a2, answer a2", None, "exception"),
    ("ask a, delay, abandon a, ask b, answer b", "gave_up", "gave_up"),
    ("ask a, delay, ask a2, answer a2", "gave_up", "gave_up"),
]


@pytest.mark.parametrize(("steps", "of_a_reply", "of_a_crash"), STORIES)
def test_who_is_blamed(steps, of_a_reply, of_a_crash):
    blame, raised = blame_after(steps, Meter()), None
    assert blame.cause_of(TrialError("agent", "exception", "oops")).kind == of_a_crash
    try:
        blame.agent_replied()
    except TrialError as error:
        raised = error.kind
    assert raised == of_a_reply


@pytest.mark.parametrize(
    ("steps", "notes"),
    [("ask a, answer a, ask b, refuse b, reply", [WENT_ON]), ("ask a, botch a, reply", [])],
)
def test_going_on_after_a_refusal_is_noted(steps, notes):
    blame_after(steps, meter := Meter())
    assert list(meter.notes) == notes


@pytest.mark.parametrize(("steps", "is_ours"), [("ask a", False), ("ask a, delay", True)])
def test_the_message_owns_up_to_our_delay_and_keeps_the_crash(steps, is_ours):
    message = blame_after(steps, Meter()).cause_of(TrialError("agent", "exception", "oops")).message
    assert ("we were retrying or holding back" in message) == is_ours
    assert message.endswith("\nThen: oops")


def test_a_bad_reply_is_no_refusal():
    assert blame_after("ask a, refuse a", Meter()).failure.kind == "bad_request"
    assert blame_after("ask a, botch a", Meter()).failure is None


@pytest.mark.parametrize(
    ("tools", "kind"),
    [
        ([{"function": {"name": "look"}}], None),
        ([{"function": {"name": "other"}}], "malformed_arguments"),
        ([], None),  # as when the prompt lists them
        (None, None),
    ],
)
def test_a_call_must_name_a_tool_if_any_were_offered(tools, kind):
    fault = fault_in(Reply(calls=[RawCall("1", "look", "{}")]), {"tools": tools})
    assert (fault and fault.kind) == kind
