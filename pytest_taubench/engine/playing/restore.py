"""Taking a conversation up at one of its turns, for a rewind.

The orchestrator is given those turns as a task's history, which rebuilds the tools' state and each
speaker's memory. Grading sees the task as it is written, and one whole conversation.
"""

import dataclasses
from typing import Any

from pytest_taubench.backends.plays import Renaming
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.conversation import Call, Turn, messages_of
from pytest_taubench.schema.definition import initial_messages, initial_state


class CannotRestore(BaseException):
    """The trial must be played from the start. Its text says why."""


def restorable(trial: TrialContext) -> list[Turn] | None:
    """Drop turns that are no more than what the task begins with anyway."""
    given = len(initial_messages(trial.definition)) or int(not trial.settings.solo_mode)
    return trial.restored and (trial.restored if len(trial.restored) > given else [])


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


def count_restored_steps(orchestrator: Any, turns: list[Turn]) -> None:
    """Have `max_steps` and `max_errors` hold for the whole conversation."""
    spoken = [turn for turn in turns if not turn.result_of]
    # The opening is no step, and all the results of one turn's calls are one.
    orchestrator.step_count = len(spoken) - 1 + sum(bool(turn.calls) for turn in spoken)
    orchestrator.num_errors = sum(turn.error for turn in turns)


def _as_free(message: dict[str, Any]) -> dict[str, Any]:
    """tau2 sums the speakers' costs, and gives up on a message that has none."""
    return message if message["role"] == "tool" else message | {"cost": 0.0}


def _renamed(turn: Turn, renaming: Renaming) -> Turn:
    """Put in the ids that the same calls have just made, so that the conversation has one set."""
    calls = tuple(Call(call.name, renaming.applied_to(call.arguments)) for call in turn.calls)
    text = renaming.applied_to({"": turn.text})[""]
    return dataclasses.replace(turn, text=text, calls=calls)
