"""A conversation as people read it. tau2's messages do not say whose call a result answers."""

from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json
from pytest_taubench.schema.explanation import Party, party_of


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json

    def __str__(self) -> str:
        return f"{self.name}({as_json(self.arguments)})"


@dataclass(frozen=True)
class Turn:
    """A message of the agent or the customer, or the result of one of their calls."""

    number: int  # its place in the conversation, from 0
    party: Party  # who spoke, or who made the call that this answers
    text: str
    calls: tuple[Call, ...] = ()
    result_of: str | None = None  # the tool's name, if this is a result
    error: bool = False


def turns_in(messages: list[Json]) -> list[Turn]:
    """Raises one of the errors that `well_formed` turns into a refusal."""
    turns = []
    party: Party = "agent"
    unanswered: list[Call] = []
    for number, message in enumerate(messages):
        text = _as_text(message.get("content"))
        if message["role"] == "tool":
            tool = unanswered.pop(0).name if unanswered else "a tool"
            turns.append(Turn(number, party, text, (), tool, bool(message.get("error"))))
        else:
            party = party_of(message["role"])
            unanswered = [
                Call(str(call["name"]), dict(call["arguments"]))
                for call in message.get("tool_calls") or []
            ]
            turns.append(Turn(number, party, text, tuple(unanswered)))
    return turns


def _as_text(content: Any) -> str:
    return (content or "") if isinstance(content, str | None) else as_json(content)
