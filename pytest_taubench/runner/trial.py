"""One trial, from its assignment to its record: play it or take it as stored, then grade it."""

import dataclasses
import time
from collections.abc import Callable
from typing import NoReturn

from pytest_taubench._util.documents import Json
from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.explain.causes import writes_calls_as_text
from pytest_taubench.engine.explain.early_endings import early_ending
from pytest_taubench.engine.explain.failure import explain_failure
from pytest_taubench.engine.grade import grade, stored_verdicts
from pytest_taubench.engine.play import Agent, fault_of, play
from pytest_taubench.engine.roles import fixed_judge
from pytest_taubench.engine.user_patches import user_patches
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.record import CALL_AS_TEXT, TrialRecord, is_correct
from pytest_taubench.schema.simulation import (
    Annotation,
    annotated,
    annotation_of,
    is_gradable,
    turns_of,
)


@dataclasses.dataclass(frozen=True)
class FinishedTrial:
    record: TrialRecord
    simulation: Json | None


def play_and_grade(
    trial: TrialContext, agent: Agent, save: Callable[[Json], None]
) -> FinishedTrial:
    """`save` gets the conversation before it is graded, so that no crash can lose it."""
    started = time.monotonic()
    with trial.entered():
        trial.responders = agent.responders(trial)
        with trial.agent_cleanup:
            simulation, fault = play(trial, agent)
            saved_usage = trial.usage
            save(_annotated(trial, simulation, fault))
        if trial.usage != saved_usage:  # as an own agent closed
            save(_annotated(trial, simulation, fault))
        record = _graded(trial, simulation, fault)
    return _finished(trial, record, _annotated(trial, simulation, fault), started)


def grade_stored(trial: TrialContext, agent: Agent, stored: Json | None) -> FinishedTrial:
    started = time.monotonic()
    if not stored or stored.get("messages") is None:
        return _finished(trial, _nothing_stored(trial), None, started)
    if not is_gradable(stored):
        record = _nothing_stored(trial)
        record.termination_reason = stored["termination_reason"]
        return _finished(trial, record, _annotated(trial, stored, record.fault), started)
    earlier = annotation_of(stored)
    for note in earlier.notes:
        trial.meter.note(note)
    if not trial.settings.replay:  # whose folder does not hold their texts
        trial.prompts.names = earlier.prompts
    # If grading fails now, a resume must not store the conversation without its old reward.
    kept_reward = None if trial.settings.replay else stored.get("reward_info")
    simulation = stored | {"reward_info": kept_reward}
    with trial.entered():
        trial.responders = agent.responders(trial)
        _reuse_verdicts(trial, stored)
        record = _graded(trial, simulation, earlier.fault)
    if trial.settings.replay:
        record.stored_reward = (stored.get("reward_info") or {}).get("reward")
    return _finished(trial, record, _annotated(trial, simulation, earlier.fault), started)


def _reuse_verdicts(trial: TrialContext, stored: Json) -> None:
    """A replay asks its judge, if it has one. A resume keeps the verdicts that were paid for."""
    if trial.settings.replay and "judge" in trial.models:
        return
    verdicts = stored_verdicts(trial.definition, stored)
    if verdicts is not None:
        trial.responders["judge"] = fixed_judge(verdicts)
    elif trial.settings.replay:
        trial.responders["judge"] = _no_judge


def _no_judge(_: Request) -> NoReturn:
    raise TrialError("judge", "not_set", "no verdicts are stored. Give --taubench-judge-model.")


def _nothing_stored(trial: TrialContext) -> TrialRecord:
    message = "the stored run holds no finished conversation of this task"
    return TrialRecord.of_harness_error(trial.task, "nothing_stored", message)


def _graded(trial: TrialContext, simulation: Json, fault: Fault | None) -> TrialRecord:
    """The reward is also put into the simulation."""
    ending = simulation["termination_reason"]
    if not is_gradable(simulation):
        tau2_gave_up = Fault(role="harness", kind="aborted", message=f"tau2 ended it as {ending}")
        record = TrialRecord.of_fault(trial.task, fault or tau2_gave_up)
    else:
        try:
            simulation["reward_info"] = grade(trial, simulation)
        except (TrialError, Exception) as error:
            record = TrialRecord.of_fault(trial.task, fault_of(error))
        else:
            record = _measured(trial, simulation, fault)
        record.turns = turns_of(simulation)
    record.termination_reason = ending
    return record


def _measured(trial: TrialContext, simulation: Json, fault: Fault | None) -> TrialRecord:
    reward = simulation["reward_info"]["reward"]
    record = TrialRecord.new(trial.task, "passed" if is_correct(reward) else "failed", reward)
    record.reward_info = simulation["reward_info"]
    record.fault = fault
    if writes_calls_as_text(simulation):
        trial.meter.note(CALL_AS_TEXT)
    if ending := early_ending(trial.definition, simulation):
        trial.meter.note(ending)
    if not record.correct:
        record.explanation = explain_failure(trial, simulation, fault)
    return record


def _annotated(trial: TrialContext, simulation: Json, fault: Fault | None) -> Json:
    prompts = list(trial.prompts.names)
    annotation = Annotation(usage=trial.usage, notes=trial.notes, fault=fault, prompts=prompts)
    return annotated(simulation, annotation)


def _finished(
    trial: TrialContext, record: TrialRecord, simulation: Json | None, started: float
) -> FinishedTrial:
    record.set_digests(task_digests(trial.definition))
    record.usage = trial.usage
    record.notes = trial.notes
    record.prompts = list(trial.prompts.names)
    record.patches = user_patches()
    record.seconds = time.monotonic() - started
    return FinishedTrial(record, simulation)
