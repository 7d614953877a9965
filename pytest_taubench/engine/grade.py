"""Grading a stored conversation with tau2's evaluator."""

import contextlib
import dataclasses
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.backends.interface import BackendError
from pytest_taubench.backends.script import Script, Step, setup_of
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.playing.roles import fixed_judge
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Conversation
from pytest_taubench.schema.definition import judged_assertions, reward_basis


def grade(trial: TrialContext, conversation: Conversation) -> Json:
    """Return tau2's reward_info."""
    from tau2.data_model.simulation import TerminationReason
    from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation

    if conversation.ending not in {reason.value for reason in TerminationReason}:
        # The other engine's name for an ending that scores 0.
        conversation = dataclasses.replace(conversation, ending="agent_error")
    # On tau2 0.2, ALL refuses such tasks; on the others, this type would ask the judge in vain.
    judged = "NL_ASSERTION" in reward_basis(trial.definition)
    reward_info = evaluate_simulation(
        simulation=_parse_simulation(conversation.as_simulation()),
        task=trial.parsed_task.model_copy(deep=True),
        evaluation_type=EvaluationType.ALL_WITH_NL_ASSERTIONS if judged else EvaluationType.ALL,
        solo_mode=trial.settings.solo_mode,
        domain=trial.key.domain,
    )
    return dict(reward_info.model_dump(mode="json"))


def checks_as_it_stood(trial: TrialContext, conversation: Conversation) -> Json:
    """Run the checks of a conversation that was cut off. They explain, and no judge is paid."""
    if conversation.is_complete and conversation.reward_info:
        return conversation.reward_info
    with dataclasses.replace(trial, responders={"judge": fixed_judge([])}).entered() as unjudged:
        return grade(unjudged, dataclasses.replace(conversation, ending="user_stop"))


def second_play(trial: TrialContext, conversation: Conversation) -> list[str] | None:
    """Give the results of a conversation's calls on a new backend, if the domain has one."""
    if trial.backend and trial.second_play is None and trial.log.has_words_that_may_vary:
        steps = [Step.of(call) for call in conversation.calls if call["result"] is not None]
        with contextlib.suppress(BackendError, TrialError):  # only its reuse depends on this
            played = trial.player(trial.backend).play(Script(setup_of(trial.definition), steps))
            return [output.text for output in played.outputs]
    return trial.second_play


def stored_verdicts(definition: Json, conversation: Conversation) -> list[Json] | None:
    """Return the earlier judge's verdicts, if there is one for each assertion."""
    checks = (conversation.reward_info or {}).get("nl_assertions") or []
    return checks if len(checks) == len(judged_assertions(definition)) else None


def _parse_simulation(simulation: Json) -> Any:
    from tau2.data_model.simulation import SimulationRun

    kept = ("id", "task_id", "start_time", "end_time", "duration", "termination_reason")
    # Grading reads only these, and the rest differs between tau2's formats.
    spoken = ("role", "content", "tool_calls", "id", "requestor", "error")
    messages = [
        {key: message[key] for key in spoken if key in message} | {"timestamp": None}
        for message in simulation["messages"]
    ]
    return SimulationRun(**{key: simulation[key] for key in kept}, messages=messages)
