"""Conversations that the simulator ended before the agent could finish. tau2 grades them."""

import json
import re

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.definition import initial_messages
from pytest_taubench.schema.record import ENDED_EARLY

NEVER_ASKED = f"{ENDED_EARLY}, before the agent was asked anything"
WHILE_THINKING = f"{ENDED_EARLY}, with a stop token inside its reasoning"
OUT_OF_SCOPE = f"{ENDED_EARLY}, calling it out of scope"
NOT_TRANSFERRED = f"{ENDED_EARLY}, as if transferred, although the agent spoke of no transfer"
WHILE_AGREEING = f"{ENDED_EARLY}, as it agreed and before the agent could act"

_STOP_TOKEN = re.compile("###(STOP|TRANSFER|OUT-OF-SCOPE)###")
_TAGS = "(?:think|thinking|thought|reasoning)"
_REASONING_STARTS = re.compile(rf"(?i)<{_TAGS}>|\[THINK\]")
_REASONING_ENDS = re.compile(rf"(?i)</{_TAGS}>|\[/THINK\]")
_ASKS_TO_CONFIRM = re.compile(
    r"(?i)\b((please|you|to) confirm|proceed|go ahead|shall i|should i|yes ?/ ?no)\b"
)
_AGREES = re.compile(
    r"(?i)\b(go ahead|proceed|i confirm|please do|do it)\b|^\W*(yes|sure|ok|okay|confirmed)\b"
)
_DECLINES = re.compile(
    r"(?i)^\W*no\b|(\bnot|n['\u2019]t|\bnever)\b[^.!?]{0,30}\b(proceed|go ahead)"
)


def early_ending(definition: Json, simulation: Json) -> str | None:
    """The note for a conversation that the simulator ended early."""
    given = len(initial_messages(definition)) or 1  # else tau2 opens with its greeting
    played = simulation["messages"][given:]
    if simulation["termination_reason"] != "user_stop" or not played:
        return None
    last = played[-1].get("content") or ""
    replies = [message.get("content") or "" for message in played if message["role"] == "assistant"]
    if not replies:
        return NEVER_ASKED
    said = _without_reasoning(last)
    if _STOP_TOKEN.search(last) and not _STOP_TOKEN.search(said):
        return WHILE_THINKING
    if "###OUT-OF-SCOPE###" in said:
        return OUT_OF_SCOPE
    agents_part = json.dumps(
        [[m.get("content"), m.get("tool_calls")] for m in played if m["role"] == "assistant"]
    )
    if "###TRANSFER###" in said and not re.search(r"(?i)transfer|human", agents_part):
        return NOT_TRANSFERRED
    if _ASKS_TO_CONFIRM.search(replies[-1]) and _agrees_and_stops(said):
        return WHILE_AGREEING
    return None


def _agrees_and_stops(text: str) -> bool:
    return "###STOP###" in text and bool(_AGREES.search(text)) and not _DECLINES.search(text)


def _without_reasoning(text: str) -> str:
    """Some templates write the opening tag themselves, and a token limit cuts off the other."""
    *closed, rest = _REASONING_ENDS.split(text)
    before_each = [_REASONING_STARTS.split(part) for part in closed]
    said = [parts[0] for parts in before_each if len(parts) > 1]
    return " ".join([*said, _REASONING_STARTS.split(rest)[0]])
