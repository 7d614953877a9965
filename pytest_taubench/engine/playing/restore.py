"""Taking a conversation up at one of its turns, for a rewind.

The orchestrator is given those turns as a task's history, which rebuilds the tools' state and each
speaker's memory. Grading sees the task as it is written, and one whole conversation.
"""

import dataclasses
from typing import Any

from pytest_taubench.backends.renaming import Renaming
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.conversation import Call, Turn, messages_of
from pytest_taubench.schema.definition import initial_state
from pytest_taubench.schema.faults import Fault, FaultKind

_WHY_NOT: dict[FaultKind, str] = {
    "history_unread": "your agent does not read context.history",
    "unrepeatable": "its earlier calls no longer give what they gave",
}


class CannotRestore(BaseException):
    """The trial must be played from the start. Its text says why."""


def without_the_opening(trial: TrialContext, turns: list[Turn]) -> list[Turn]:
    """Return the turns, or none if they are no more than what the task begins with anyway."""
    return turns if len(turns) > trial.turns_given else []


def task_to_play(trial: TrialContext, environment: Any) -> Any:
    """Return tau2's task, with the restored turns as its history."""
    if not trial.restored:
        return trial.parsed_task
    if trial.backend:
        renaming = environment.restore(trial.restored)
        trial.restored = [_renamed(turn, renaming) for turn in trial.restored]
    history = [_as_free(message) for message in messages_of(trial.restored)]
    state = initial_state(trial.definition) | {"message_history": history}
    return (
        type(trial.parsed_task)
        .model_validate(trial.definition | {"initial_state": state})
        .model_copy(deep=True)
    )


def count_restored_steps(orchestrator: Any, trial: TrialContext, turns: list[Turn]) -> None:
    """Have `max_steps` and `max_errors` hold as they would for the whole conversation."""
    played = turns[trial.turns_given or 1 :]  # in solo mode, the first message is no step either
    # All the results of one turn's calls are one step.
    orchestrator.step_count = sum(
        not (t.result_of and turns[t.number - 1].result_of) for t in played
    )
    orchestrator.num_errors = sum(turn.error for turn in played)


def why_not_restored(fault: Fault, live_turns: list[Turn]) -> str | None:
    """Say why a trial with this fault must be played from the start, if it must."""
    is_first_request = not any(turn.is_said_by("agent") for turn in live_turns)
    if (fault.role, fault.kind) == ("agent", "bad_request") and is_first_request:
        return "the agent's server refused a request that went on from the earlier turns"
    return _WHY_NOT.get(fault.kind)


def _as_free(message: dict[str, Any]) -> dict[str, Any]:
    """tau2 sums the speakers' costs, and gives up on a message that has none."""
    return message if message["role"] == "tool" else message | {"cost": 0.0}


def _renamed(turn: Turn, renaming: Renaming) -> Turn:
    """Put in the ids that the same calls have just made, so that the conversation has one set."""
    calls = tuple(Call(call.name, renaming.applied_to(call.arguments)) for call in turn.calls)
    text = renaming.applied_to({"": turn.text})[""]
    return dataclasses.replace(turn, text=text, calls=calls)
