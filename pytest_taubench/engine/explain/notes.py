"""What is worth noting in a conversation, whether it passed or failed."""

import re

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.explain.early_endings import (
    describe_early_ending,
    early_ending,
    has_reasoning,
)
from pytest_taubench.schema.conversation import Conversation, Turn
from pytest_taubench.schema.record import Notes

PASS_CALLS_ON = "Have it run its tools by context.call or context.mcp_url, or give it those tools."
# A server that parses its model's output lets none of these through.
SPECIAL_TOKEN = re.compile(r"<\|(?:tool_call|python_tag|channel|message\|>|call\|>)|\[TOOL_CALLS\]")
CALL_TAG = re.compile(r"<tool_call|<function[= _]|<invoke ")
_CALL_IN_PROSE = re.compile(
    r'"name"\s*:\s*"\w+"\s*,\s*"(arguments|parameters)"|^\W{0,12}\w+_\w+\(\w+=', re.MULTILINE
)


def notes_on(definition: Json, conversation: Conversation) -> Notes:
    notes: Notes = {}
    turns = conversation.turns
    if any(map(is_call_as_text, turns)):
        notes["the agent wrote a tool call as plain text"] = "call_as_text"
    if withheld := conversation.annotation.withheld_calls:
        text = f"the agent's model called {withheld[0]}, and your agent never passed the call on"
        notes[f"{text}. {PASS_CALLS_ON}"] = "call_withheld"
    if ending := early_ending(definition, conversation):
        notes[describe_early_ending(ending)] = "ended_early"
    for party in dict.fromkeys(turn.party for turn in turns if turn.truncated):
        role = "agent" if party == "agent" else "simulator"
        text = f"the token limit cut off a reply of the {role}. Raise max_tokens in its params."
        notes[text] = "truncated"
    # The last message ends the conversation, so the agent does not see it.
    if any(turn.is_said_by("customer") and has_reasoning(turn.text) for turn in turns[:-1]):
        text = (
            "the simulator's reasoning reached the agent, and may have given its instructions "
            "away. Turn on its server's reasoning parser."
        )
        notes[text] = "leaked_reasoning"
    return notes


def is_call_as_text(turn: Turn) -> bool:
    patterns = (SPECIAL_TOKEN, CALL_TAG, _CALL_IN_PROSE)
    return turn.is_said_by("agent") and any(each.search(turn.text) for each in patterns)
