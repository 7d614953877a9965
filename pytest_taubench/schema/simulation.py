"""Facts of a simulation, which is tau2's record of a conversation and so a plain dictionary."""

from typing import Any, TypedDict, cast

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.base import StoredModel
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.prompts import PromptName
from pytest_taubench.schema.record import Turns
from pytest_taubench.schema.roles import ModelRole
from pytest_taubench.schema.usage import RoleUsage, Usage

# tau2's endings for a conversation that says nothing about the agent.
UNGRADABLE = ("infrastructure_error", "unexpected_error", "timeout", "user_error")
# Any ending that is in neither list scores 0 without being graded.
GRADED_ENDINGS = ("user_stop", "agent_stop")


class ToolCall(TypedDict):
    """A dictionary, since `TaskResult.tool_calls` gives these to users."""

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
    notes: list[str] = []
    fault: Fault | None = None
    prompts: list[PromptName] = []


def annotation_of(simulation: Json) -> Annotation:
    return Annotation.model_validate((simulation.get("info") or {}).get("taubench") or {})


def annotated(simulation: Json, annotation: Annotation) -> Json:
    info = {**(simulation.get("info") or {}), "taubench": annotation.model_dump()}
    return simulation | {"info": info}


def is_gradable(simulation: Json) -> bool:
    return simulation["termination_reason"] not in UNGRADABLE


def valid_simulation(simulation: Any) -> Json:
    """Raises one of the errors that `well_formed` turns into a refusal."""
    if not isinstance(simulation["termination_reason"], str):
        raise ValueError("its termination reason is not text")
    if not all(isinstance(message["role"], str) for message in simulation.get("messages") or []):
        raise ValueError("a message has no role")
    annotation_of(simulation)
    return dict(simulation)


def turns_of(simulation: Json) -> Turns:
    speakers = [message["role"] for message in simulation["messages"]]
    return {
        "agent": speakers.count("assistant"),
        "user": speakers.count("user"),
        "tool_calls": sum(call["requestor"] == "assistant" for call in tool_calls(simulation)),
    }


def usage_of(simulation: Json) -> Usage:
    """Our own count if we played it, and otherwise what tau2 noted of the two speakers."""
    if ours := annotation_of(simulation).usage:
        return ours
    speakers: dict[ModelRole, str] = {"agent": "assistant", "user": "user"}
    usage: Usage = {}
    for role, speaker in speakers.items():
        said = [message for message in simulation["messages"] if message["role"] == speaker]
        if counts := [message["usage"] for message in said if message.get("usage")]:
            read = sum(each["prompt_tokens"] for each in counts)
            written = sum(each["completion_tokens"] for each in counts)
            usage[role] = RoleUsage(
                requests=len(counts),
                tokens=read + written,
                input_tokens=read,
                output_tokens=written,
                cost=simulation.get(f"{role}_cost") or None,  # tau2 writes 0 for an unknown price
            )
    return usage


def tool_calls(simulation: Json) -> list[ToolCall]:
    """Every call in order, with its turn and, if it ran, its result."""
    calls: list[ToolCall] = []
    unanswered: list[ToolCall] = []
    for turn, message in enumerate(simulation.get("messages") or []):
        if message["role"] != "tool":
            placed = {"requestor": message["role"], "turn": turn, "result": None, "error": False}
            unanswered = [cast(ToolCall, call | placed) for call in message.get("tool_calls") or []]
            calls += unanswered
        elif unanswered:
            call = unanswered.pop(0)
            call["result"] = message.get("content")
            call["error"] = bool(message.get("error"))
    return calls
