"""What a conversation took, in a run and in its baseline."""

from collections.abc import Callable, Iterable
from statistics import fmean

from pytest_taubench.schema.many_runs import ConversationMeans
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.report import MeanChange, PerConversation
from pytest_taubench.schema.roles import owner_of
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.schema.usage import agents_usage, total_cost, total_tokens
from pytest_taubench.store.run import Run

Measure = Callable[[TrialRecord], float | None]  # None if the trial does not say


def per_conversation(baseline: Run, run: Run) -> PerConversation:
    before, now = baseline.measured, run.measured

    def change_in(measure: Measure) -> MeanChange | None:
        old, new = _means_by_task(before, measure), _means_by_task(now, measure)
        shared = [key for key in old if key in new]
        if not shared:
            return None
        return MeanChange(
            before=fmean(old[key] for key in shared), now=fmean(new[key] for key in shared)
        )

    return PerConversation(
        cost=change_in(_cost), tokens=change_in(_tokens), turns=change_in(_turns)
    )


def conversation_means(trials: list[TrialRecord]) -> ConversationMeans:
    def mean(measure: Measure) -> float | None:
        by_task = _means_by_task(trials, measure)
        return fmean(by_task.values()) if by_task else None

    return ConversationMeans(
        cost=mean(_cost),
        agent_cost=mean(_agents_cost),
        tokens=mean(_tokens),
        seconds=mean(lambda trial: trial.whole_seconds or None),
    )


def _means_by_task(trials: Iterable[TrialRecord], measure: Measure) -> dict[TaskKey, float]:
    amounts: dict[TaskKey, list[float]] = {}
    for trial in trials:
        if (amount := measure(trial)) is not None:
            amounts.setdefault(trial.key.task, []).append(amount)
    return {key: fmean(each) for key, each in amounts.items()}


def _cost(trial: TrialRecord) -> float | None:
    return total_cost(trial.whole_usage) if trial.usage else None


def _agents_cost(trial: TrialRecord) -> float | None:
    is_known = "agent" in map(owner_of, trial.usage)
    return agents_usage(trial.whole_usage).cost if is_known else None


def _tokens(trial: TrialRecord) -> float | None:
    if any(amounts.is_unseen for amounts in trial.usage.values()):
        return None
    return total_tokens(trial.whole_usage) or None


def _turns(trial: TrialRecord) -> float | None:
    return trial.turns.get("agent", 0) + trial.turns.get("user", 0) if trial.turns else None
