"""A conversation, read from tau2's record of it. tau2 calls that record a simulation."""

import contextlib
import functools
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Self, TypedDict, cast

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import as_json
from pytest_taubench.schema.base import UNLESS_FALSE, UNLESS_NONE, StoredModel
from pytest_taubench.schema.explanation import Party, party_of
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.record import NoteKinds, TurnCounts
from pytest_taubench.schema.reuse import TrialReuse
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.usage import LoggedRequest, RoleUsage, Usage

STOP_TOKEN = re.compile("###(STOP|TRANSFER|OUT-OF-SCOPE)###")
# tau2's endings for a conversation that says nothing about the agent.
_UNGRADABLE = ("infrastructure_error", "unexpected_error", "timeout", "user_error")
# Any ending that is in neither list scores 0 without being graded.
_COMPLETE = ("user_stop", "agent_stop")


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
    timestamp: str | None = field(default=None, compare=False)  # tau2's, in local time
    truncated: bool = field(default=False, compare=False)  # by its model's token limit

    def is_said_by(self, party: Party) -> bool:
        return self.party == party and not self.result_of


class ToolCall(TypedDict):
    """A call with its turn and its result, as `TaskResult.tool_calls` gives it to users."""

    id: str
    name: str
    arguments: Json
    requestor: str
    turn: int
    result: str | None  # None if it never ran
    error: bool


class Annotation(StoredModel):
    """What we keep inside a simulation, so that a lost record can be made again."""

    usage: Usage = {}
    requests: Annotated[list[LoggedRequest], UNLESS_FALSE] = []
    notes: list[str] = []
    note_kinds: NoteKinds = []
    fault: Fault | None = None
    prompts: list[PromptName] = []
    # The tools that an own agent's model called, and that the agent never did.
    withheld_calls: Annotated[list[str], UNLESS_FALSE] = []
    live_from: Annotated[int | None, UNLESS_NONE] = None  # in a rewind
    reuse: Annotated[TrialReuse | None, UNLESS_NONE] = None
    # A sealed `Exchanges`, which only a run that reuses this one needs to parse.
    exchanges: Annotated[Json | None, UNLESS_NONE] = None


@dataclass(frozen=True)
class Conversation:
    ending: str  # tau2's termination reason
    # tau2's messages and its other keys, which differ between engines and are stored unchanged.
    _played: Json = field(repr=False)
    reward_info: Json | None = None
    annotation: Annotation = field(default_factory=Annotation)

    @classmethod
    def of(cls, simulation: Any) -> Self:
        """Parse tau2's record. Raises one of the errors that `well_formed` turns into a refusal."""
        played = dict(simulation)
        ending, reward_info = played.pop("termination_reason"), played.pop("reward_info", None)
        if not isinstance(ending, str):
            raise ValueError("its termination reason is not text")
        if type((reward_info or {}).get("reward", 0)) not in (int, float):
            raise ValueError("a reward is not a number")
        annotation = Annotation.model_validate((played.get("info") or {}).get("taubench") or {})
        conversation = cls(ending, played, reward_info, annotation)
        _ = conversation.turns  # so that no later reader meets a malformed message
        return conversation

    def as_simulation(self) -> Json:
        """Return tau2's record, for a file, the evaluator or a user's check."""
        info = {**(self._played.get("info") or {}), "taubench": self.annotation.model_dump()}
        ours = {"termination_reason": self.ending, "reward_info": self.reward_info, "info": info}
        return self._played | ours

    @property
    def id(self) -> str | None:
        return self._played.get("id")

    @property
    def policy(self) -> str:
        return self._played.get("policy") or ""

    @property
    def reward(self) -> float | None:
        return (self.reward_info or {}).get("reward")

    @property
    def is_gradable(self) -> bool:
        return self.ending not in _UNGRADABLE

    @property
    def is_complete(self) -> bool:
        """Whether a speaker ended it, so that tau2 grades what happened."""
        return self.ending in _COMPLETE

    @property
    def has_messages(self) -> bool:
        return self._played.get("messages") is not None

    @functools.cached_property
    def turns(self) -> list[Turn]:
        return turns_in(self._messages)

    @functools.cached_property
    def calls(self) -> list[ToolCall]:
        return calls_in(self._messages)

    @property
    def turn_counts(self) -> TurnCounts:
        agents = [turn for turn in self.turns if turn.is_said_by("agent")]
        return {
            "agent": len(agents),
            "user": sum(turn.is_said_by("customer") for turn in self.turns),
            "tool_calls": sum(len(turn.calls) for turn in agents),
        }

    @property
    def seconds(self) -> float:
        duration = self._played.get("duration")
        return float(duration) if isinstance(duration, int | float) else 0.0

    @property
    def usage(self) -> Usage:
        """The usage: our own count if we played it, or else what tau2 noted of the speakers."""
        if self.annotation.usage:
            return self.annotation.usage
        speakers: dict[ModelRole, str] = {"agent": "assistant", "user": "user"}
        usage: Usage = {}
        for role, speaker in speakers.items():
            said = [message for message in self._messages if message["role"] == speaker]
            # No verdict rests on it, so usage in another shape is only unknown.
            with contextlib.suppress(TypeError, ValueError, KeyError):
                if counts := [message["usage"] for message in said if message.get("usage")]:
                    usage[role] = _summed(counts, self._played.get(f"{role}_cost"))
        return usage

    def requests_noted_by_tau2(self) -> list[LoggedRequest]:
        """Make out the speakers' requests from their messages: one for each that has usage."""
        requests = []
        for turn, message in zip(self.turns, self._messages, strict=True):
            with contextlib.suppress(TypeError, ValueError, KeyError):  # it has none
                logged = LoggedRequest(
                    role="agent" if turn.party == "agent" else "user",
                    ended=turn.timestamp or "",
                    seconds=float(message.get("generation_time_seconds") or 0),
                    input_tokens=int(message["usage"]["prompt_tokens"]),
                    output_tokens=int(message["usage"]["completion_tokens"]),
                )
                if cost := message.get("cost"):  # tau2 writes 0 for an unknown price
                    logged["cost"] = float(cost)
                requests.append(logged)
        return requests

    @property
    def _messages(self) -> list[Json]:
        return self._played.get("messages") or []


def turns_in(messages: list[Json]) -> list[Turn]:
    """Read tau2's messages, which do not say whose call a result answers."""
    turns = []
    party: Party = "agent"
    unanswered: list[Call] = []
    for number, message in enumerate(messages):
        if not isinstance(message["role"], str):
            raise ValueError("a message has no role")
        text, at = _as_text(message.get("content")), _as_text(message.get("timestamp")) or None
        if message["role"] == "tool":
            tool = unanswered.pop(0).name if unanswered else "a tool"
            turns.append(Turn(number, party, text, (), tool, bool(message.get("error")), at))
        else:
            party = party_of(message["role"])
            unanswered = list(map(_as_call, message.get("tool_calls") or []))
            is_cut = _is_truncated(message)
            turns.append(Turn(number, party, text, tuple(unanswered), None, False, at, is_cut))
    return turns


def messages_of(turns: list[Turn]) -> list[Json]:
    """Write turns as tau2's messages. Their calls get new ids, of a form that any server takes."""
    messages: list[Json] = []
    unanswered: list[str] = []
    for turn in turns:
        side = "assistant" if turn.party == "agent" else "user"
        if turn.result_of:
            result = {"id": unanswered.pop(0), "requestor": side, "error": turn.error}
            messages.append({"role": "tool", "content": turn.text, **result})
            continue
        unanswered = [f"c{turn.number:05}{place:03}" for place in range(len(turn.calls))]
        calls = [
            {"id": call_id, "requestor": side, **vars(call)}
            for call_id, call in zip(unanswered, turn.calls, strict=True)
        ]
        messages.append({"role": side, "content": turn.text or None, "tool_calls": calls or None})
    return messages


def calls_in(messages: list[Json]) -> list[ToolCall]:
    """List every call in order, with its turn and, if it ran, its result."""
    calls: list[ToolCall] = []
    unanswered: list[ToolCall] = []
    for turn, message in enumerate(messages):
        if message["role"] != "tool":
            placed = {"requestor": message["role"], "turn": turn, "result": None, "error": False}
            unanswered = [cast(ToolCall, call | placed) for call in message.get("tool_calls") or []]
            calls += unanswered
        elif unanswered:
            call = unanswered.pop(0)
            call["result"] = message.get("content")
            call["error"] = bool(message.get("error"))
    return calls


def _is_truncated(message: Json) -> bool:
    """Read our own mark, or what tau2 keeps of a reply."""
    raw = message.get("raw_data")
    return bool(message.get("truncated")) or (
        isinstance(raw, dict) and raw.get("finish_reason") == "length"
    )


def _as_call(call: Json) -> Call:
    """Read a call even if its arguments are malformed, which should cost only its own trial."""
    given = call.get("arguments")
    return Call(str(call["name"]), given if isinstance(given, dict) else {"arguments": given})


def _as_text(content: Any) -> str:
    return (content or "") if isinstance(content, str | None) else as_json(content)


def _summed(counts: list[Json], cost: float | None) -> RoleUsage:
    read = sum(each["prompt_tokens"] for each in counts)
    written = sum(each["completion_tokens"] for each in counts)
    return RoleUsage(
        requests=len(counts),
        tokens=read + written,
        input_tokens=read,
        output_tokens=written,
        cost=cost or None,  # tau2 writes 0 for an unknown price
    )


def without_stop_tokens(text: str) -> str:
    return STOP_TOKEN.sub("", text).strip()
