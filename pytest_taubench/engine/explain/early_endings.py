"""Conversations that the simulator ended before the agent could finish. tau2 grades them."""

import re
from typing import Literal

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.conversation import STOP_TOKEN, Conversation
from pytest_taubench.schema.definition import initial_messages

EarlyEnding = Literal[
    "never_asked", "while_thinking", "out_of_scope", "not_transferred", "while_agreeing"
]

ENDED_EARLY = "the simulator ended the conversation early"
_HOW: dict[EarlyEnding, str] = {
    "never_asked": "before the agent was asked anything",
    "while_thinking": "with a stop token inside its reasoning",
    "out_of_scope": "calling it out of scope",
    "not_transferred": "as if transferred, although the agent spoke of no transfer",
    "while_agreeing": "as it agreed and before the agent could act",
}

_TAGS = "(?:think|thinking|thought|reasoning)"
_REASONING_STARTS = re.compile(rf"(?i)<{_TAGS}>|\[THINK\]")
_REASONING_ENDS = re.compile(rf"(?i)</{_TAGS}>|\[/THINK\]")
ASKS_TO_CONFIRM = re.compile(
    r"(?i)\b((please|you|to) confirm|proceed|go ahead|shall i|should i|yes ?/ ?no)\b"
)
_AGREES = re.compile(
    r"(?i)\b(go ahead|proceed|i confirm|please do|do it)\b|^\W*(yes|sure|ok|okay|confirmed)\b"
)
_DECLINES = re.compile(
    r"(?i)^\W*no\b|(\bnot|n['\u2019]t|\bnever)\b[^.!?]{0,30}\b(proceed|go ahead)"
)


def describe_early_ending(ending: EarlyEnding) -> str:
    return f"{ENDED_EARLY}, {_HOW[ending]}"


def early_ending(definition: Json, conversation: Conversation) -> EarlyEnding | None:
    given = len(initial_messages(definition)) or 1  # else tau2 opens with its greeting
    played = conversation.turns[given:]
    if conversation.ending != "user_stop" or not played:
        return None
    last = played[-1].text
    replies = [turn for turn in played if turn.is_said_by("agent")]
    if not replies:
        return "never_asked"
    said = _without_reasoning(last)
    if STOP_TOKEN.search(last) and not STOP_TOKEN.search(said):
        return "while_thinking"
    if "###OUT-OF-SCOPE###" in said:
        return "out_of_scope"
    agents_part = " ".join(str(part) for turn in replies for part in (turn.text, *turn.calls))
    if "###TRANSFER###" in said and not re.search(r"(?i)transfer|human", agents_part):
        return "not_transferred"
    if ASKS_TO_CONFIRM.search(replies[-1].text) and "###STOP###" in said and agrees(said):
        return "while_agreeing"
    return None


def agrees(text: str) -> bool:
    return bool(_AGREES.search(text)) and not _DECLINES.search(text)


def has_reasoning(text: str) -> bool:
    return bool(_REASONING_STARTS.search(text) or _REASONING_ENDS.search(text))


def _without_reasoning(text: str) -> str:
    """Remove reasoning, even with one tag missing: a template may open it, or a limit cut it."""
    *closed, rest = _REASONING_ENDS.split(text)
    before_each = [_REASONING_STARTS.split(part) for part in closed]
    said = [parts[0] for parts in before_each if len(parts) > 1]
    return " ".join([*said, _REASONING_STARTS.split(rest)[0]])
