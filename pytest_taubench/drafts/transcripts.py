"""Reading conversations: chat-completions or Anthropic messages, or a stored run's."""

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import (
    MAX_RESULTS_BYTES,
    Json,
    parse_json,
    read_text,
    to_json_safe,
)
from pytest_taubench._util.errors import Refusal
from pytest_taubench.backends.session import Output
from pytest_taubench.schema.conversation import Conversation, without_stop_tokens
from pytest_taubench.schema.explanation import Party
from pytest_taubench.store.load import read_run

_PARTIES: dict[str, Party] = {"user": "customer", "assistant": "agent"}
_KEYS_OF_A_RUN = {"simulations", "taubench", "format_version"}


@dataclasses.dataclass(frozen=True)
class Said:
    party: Party
    text: str


@dataclasses.dataclass
class Called:
    """A call of the agent's."""

    name: str
    arguments: Json
    output: Output | None = None  # None if the transcript ends first


@dataclasses.dataclass(frozen=True)
class Transcript:
    source: str
    events: list[Said | Called]
    domain: str | None = None  # these two are known of a run's
    has_failed: bool = False

    @property
    def calls(self) -> list[Called]:
        return [each for each in self.events if isinstance(each, Called)]

    @property
    def said(self) -> list[Said]:
        return [each for each in self.events if isinstance(each, Said) and each.text]

    @property
    def customers_texts(self) -> list[str]:
        return [each.text for each in self.said if each.party == "customer"]


def read_transcripts(path: Path) -> list[Transcript]:
    documents = [] if path.is_dir() else _documents(path)
    if path.is_dir() or any(isinstance(d, dict) and _KEYS_OF_A_RUN & d.keys() for d in documents):
        return list(_of_run(path))
    try:
        found = list(_conversations(documents))
        numbers = [""] if len(found) == 1 else [f" ({n})" for n in range(1, len(found) + 1)]
        transcripts = [
            Transcript(path.name + number, _events(to_json_safe(messages)))
            for number, messages in zip(numbers, found, strict=True)
        ]
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        transcripts = []
    if not transcripts:
        raise Refusal(
            f"{path} holds no conversation that can be read. Give chat-completions or Anthropic "
            'messages, as a list or under "messages", in JSON or JSON Lines.'
        )
    return transcripts


def _documents(path: Path) -> list[Any]:
    text = read_text(path, MAX_RESULTS_BYTES)
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and re.fullmatch(r"\s*(\{.*\}|\[.*\])\s*", lines[0][1]):
        return [parse_json("\n" * (n - 1) + line, str(path)) for n, line in lines]
    return [parse_json(text, str(path))]


def _conversations(items: list[Any]) -> Iterator[list[Json]]:
    """Find the lists of messages: this one itself, or those in its items."""
    if items and all(isinstance(each, dict) and "role" in each for each in items):
        yield items
        return
    for item in items:
        yield from _conversations(item if isinstance(item, list) else list(item["messages"]))


def _events(messages: list[Json]) -> list[Said | Called]:
    events: list[Said | Called] = []
    calls: dict[object, Called] = {}  # by id

    def call(call_id: object, name: str, arguments: Any) -> None:
        if isinstance(arguments := _parsed(arguments or {}), dict):  # or no tool can have run
            events.append(Called(name, arguments))
            calls[call_id] = events[-1]  # type: ignore[assignment]

    def answer(call_id: object, content: Any, is_error: object = False) -> None:
        if call_id in calls:
            calls[call_id].output = _output(_text_in(content), is_error=bool(is_error))

    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            answer(message.get("tool_call_id"), content)
        elif role in _PARTIES:
            events.append(Said(_PARTIES[role], _text_in(content).strip()))
        for each in message.get("tool_calls") or ():
            call(each.get("id"), each["function"]["name"], each["function"].get("arguments"))
        for block in content if isinstance(content, list) and role != "tool" else ():
            if block.get("type") == "tool_use":
                call(block.get("id"), block["name"], block.get("input"))
            elif block.get("type") == "tool_result":
                answer(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
    return events


def _parsed(arguments: Any) -> Any:
    return to_json_safe(Output(arguments).data) if isinstance(arguments, str) else arguments


def _text_in(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(b, dict) and "type" in b for b in content):
        return "\n".join(block["text"] for block in content if block["type"] == "text")
    return (content or "") if isinstance(content, str | None) else json.dumps(content)


def _output(text: str, *, is_error: bool) -> Output:
    """Read a result. Chat completions has no mark for an error, so the text must tell."""
    data = Output(text).data
    says_so = data.get("error") if isinstance(data, dict) else re.match(r"(?i)\s*error\b", text)
    return Output(text, is_error or bool(says_so))


def _of_run(path: Path) -> Iterator[Transcript]:
    run = read_run(path)
    run.require_conversations()
    for trial in run.plan:
        if (conversation := run.conversation(trial)) and conversation.turns:
            source, events = f"{path.name} ({trial.name})", list(_events_of(conversation))
            yield Transcript(source, events, trial.domain, run.outcome(trial) is False)


def _events_of(conversation: Conversation) -> Iterator[Said | Called]:
    for turn in conversation.turns:
        if not turn.result_of:
            yield Said(turn.party, without_stop_tokens(turn.text))
        for call in conversation.calls if turn.party == "agent" and turn.calls else ():
            if call["turn"] == turn.number and call["result"] is not None:
                output = _output(call["result"], is_error=call["error"])
                yield Called(call["name"], call["arguments"], output)
