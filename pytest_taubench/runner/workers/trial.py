"""One trial, from its assignment to its record: play it or take it as stored, then grade it."""

import dataclasses
import time
from collections.abc import Callable
from typing import NoReturn

from pytest_taubench.data.digests import task_digests
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.explain.causes import explain_failure
from pytest_taubench.engine.explain.notes import notes_on
from pytest_taubench.engine.grade import grade, second_play, stored_verdicts
from pytest_taubench.engine.inspection.user_patches import user_patches
from pytest_taubench.engine.playing.play import Agent, fault_of, play
from pytest_taubench.engine.playing.roles import fixed_judge
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.conversation import Annotation, Conversation
from pytest_taubench.schema.faults import Fault
from pytest_taubench.schema.record import TrialRecord, is_correct


@dataclasses.dataclass(frozen=True)
class FinishedTrial:
    record: TrialRecord
    conversation: Conversation | None


def play_and_grade(
    trial: TrialContext, agent: Agent, save: Callable[[Conversation], None]
) -> FinishedTrial:
    """Play a trial. `save` gets it before it is graded, so that no crash can lose it."""
    started = time.monotonic()
    with trial.entered():
        trial.responders = agent.responders(trial)
        with trial.agent_cleanup:
            conversation = play(trial, agent)
            saved_usage = trial.usage, trial.meter.saved
            save(_annotated(trial, conversation))
        if (trial.usage, trial.meter.saved) != saved_usage:  # as an own agent closed
            save(_annotated(trial, conversation))
        record, conversation = _graded(trial, conversation)
    return _finished(trial, record, conversation, started)


def grade_saved(trial: TrialContext, agent: Agent, saved: Conversation) -> FinishedTrial:
    """Grade what an earlier session of this run played, with any verdicts that it paid for."""
    trial.prompts.names = saved.annotation.prompts
    trial.meter.requests = list(saved.annotation.requests)
    verdicts = stored_verdicts(trial.definition, saved)
    trial.log.turns = lambda: saved.turns
    trial.log.carry_on(saved.annotation, judging_again=verdicts is None)
    return _grade_stored(trial, agent, saved, None if verdicts is None else fixed_judge(verdicts))


def grade_recording(
    trial: TrialContext, agent: Agent, recorded: Conversation | None
) -> FinishedTrial:
    """Grade another run's conversation, with this run's judge if it has one."""
    if recorded is None:
        return _grade_stored(trial, agent, None, None)
    judge: Responder | None = None
    if "judge" not in trial.models:
        verdicts = stored_verdicts(trial.definition, recorded)
        judge = _no_judge if verdicts is None else fixed_judge(verdicts)
    finished = _grade_stored(trial, agent, dataclasses.replace(recorded, reward_info=None), judge)
    if recorded.is_gradable:
        finished.record.stored_reward = recorded.reward
    return finished


def _grade_stored(
    trial: TrialContext, agent: Agent, stored: Conversation | None, judge: Responder | None
) -> FinishedTrial:
    started = time.monotonic()
    message = "the stored run holds no finished conversation of this task"
    record = TrialRecord.of_harness_error(trial.key, "nothing_stored", message)
    if not (stored and stored.has_messages):
        return _finished(trial, record, None, started)
    if not stored.is_gradable:
        record.termination_reason = stored.ending
        unfinished = dataclasses.replace(stored, annotation=Annotation(fault=record.fault))
        return _finished(trial, record, unfinished, started)
    for kind, text in zip(stored.annotation.note_kinds, stored.annotation.notes, strict=True):
        trial.meter.note(kind, text)
    with trial.entered():
        trial.responders = agent.responders(trial)
        if judge:
            trial.responders["judge"] = judge
        record, stored = _graded(trial, stored)
    return _finished(trial, record, stored, started)


def _no_judge(_: Request) -> NoReturn:
    raise TrialError("judge", "not_set", "no verdicts are stored. Give --taubench-judge-model.")


def _graded(trial: TrialContext, conversation: Conversation) -> tuple[TrialRecord, Conversation]:
    """Return its record, and it with its reward. If grading fails, it keeps any earlier one."""
    ending = conversation.ending
    if not conversation.is_gradable:
        tau2_gave_up = Fault(role="harness", kind="aborted", message=f"tau2 ended it as {ending}")
        record = TrialRecord.of_fault(trial.key, conversation.annotation.fault or tau2_gave_up)
    else:
        try:
            reward_info = grade(trial, conversation)
        except (TrialError, Exception) as error:
            record = TrialRecord.of_fault(trial.key, fault_of(error))
        else:
            conversation = dataclasses.replace(conversation, reward_info=reward_info)
            record = _measured(trial, conversation, reward_info["reward"])
        record.turns = conversation.turn_counts
    record.termination_reason = ending
    return record, conversation


def _measured(trial: TrialContext, conversation: Conversation, reward: float) -> TrialRecord:
    record = TrialRecord.new(trial.key, "passed" if is_correct(reward) else "failed", reward)
    record.reward_info, record.fault = conversation.reward_info, conversation.annotation.fault
    for text, kind in notes_on(trial.definition, conversation).items():
        trial.meter.note(kind, text)
    if not record.correct:
        record.explanation = explain_failure(trial, conversation)
    if _keeps_requests(trial):
        trial.log.finish(reward, second_play(trial, conversation))
    return record


def _keeps_requests(trial: TrialContext) -> bool:
    return not (trial.settings.built_in or trial.settings.replay or trial.settings.rewind)


def _annotated(trial: TrialContext, conversation: Conversation) -> Conversation:
    notes = trial.notes
    if trial.is_agent_unseen:
        trial.log.note_own_client()
    is_reusable = _keeps_requests(trial) and conversation.is_gradable
    annotation = Annotation(
        usage=trial.usage,
        requests=list(trial.meter.requests),
        notes=list(notes),
        note_kinds=list(notes.values()),
        fault=conversation.annotation.fault,
        prompts=list(trial.prompts.names),
        withheld_calls=conversation.annotation.withheld_calls,
        live_from=conversation.annotation.live_from,
        reuse=trial.log.outcome(),
        exchanges=trial.log.document() if is_reusable else None,
    )
    return dataclasses.replace(conversation, annotation=annotation)


def _finished(
    trial: TrialContext, record: TrialRecord, conversation: Conversation | None, started: float
) -> FinishedTrial:
    notes = trial.notes
    record.set_digests(task_digests(trial.definition))
    record.usage, record.reuse = trial.usage, trial.log.outcome()
    record.conversation_digest = trial.log.conversation_digest
    record.notes, record.note_kinds = list(notes), list(notes.values())
    record.prompts = list(trial.prompts.names)
    record.patches = user_patches()
    record.live_from = conversation.annotation.live_from if conversation else None
    record.seconds = time.monotonic() - started
    return FinishedTrial(record, conversation and _annotated(trial, conversation))
