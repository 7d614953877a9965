"""The turns that a task has before the agent's first, as an own agent is given them."""

import copy
import json

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.definition import initial_messages

_GREETING = {"role": "assistant", "content": "Hi! How can I help you today?"}


class History:
    """Those that tau2 shows its own agent, as chat-completions messages."""

    def __init__(self, definition: Json) -> None:
        turns = initial_messages(definition)
        if turns and turns[-1]["role"] == "user":
            turns = turns[:-1]  # it is the agent's first text, or a call of the customer's
        self._messages = [_as_chat(turn) for turn in turns if _is_seen_by_the_agent(turn)]
        if self._messages == [_GREETING]:  # with which every other conversation begins too
            self._messages = []
        self.is_unread = bool(self._messages)

    def __bool__(self) -> bool:
        return bool(self._messages)

    def read(self) -> list[Json]:
        self.is_unread = False
        return copy.deepcopy(self._messages)

    @property
    def customers_last_text(self) -> str:
        said = (each["content"] for each in reversed(self._messages) if each["role"] == "user")
        return next(said, "")


def _is_seen_by_the_agent(turn: Json) -> bool:
    if turn["role"] == "tool":
        return bool(turn.get("requestor", "assistant") == "assistant")
    return turn["role"] == "assistant" or (turn["role"] == "user" and not turn.get("tool_calls"))


def _as_chat(turn: Json) -> Json:
    message = {"role": turn["role"], "content": turn.get("content")}
    if turn["role"] == "tool":
        message["tool_call_id"] = turn["id"]
    elif calls := turn.get("tool_calls"):
        message["tool_calls"] = [
            {
                "id": call.get("id", ""),
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
            }
            for call in calls
        ]
    return message
