"""Seeded random choices. They sort by a hash, so no other task and no Python release moves one."""

from pytest_taubench._util.documents import digest
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.task import TrialKey


def sampled(trials: list[TrialKey], size: int, seed: int) -> list[TrialKey]:
    """In their given order. A larger sample holds every smaller one, so that a run can grow."""
    drawn = set(sorted(trials, key=lambda trial: digest(["sample", seed, *trial.task]))[:size])
    return [trial for trial in trials if trial in drawn]


def shuffled(trials: list[TrialKey], order: RandomOrder) -> list[TrialKey]:
    def place(trial: TrialKey) -> tuple[str, int]:
        number = None if order.by_task else trial.trial
        return digest(["order", order.seed, *trial.task, number]), trial.trial

    return sorted(trials, key=place)
