"""Seeded random choices. They sort by a hash, so no other task and no Python release moves one."""

from pytest_taubench._util.documents import digest
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.task import Task


def sampled(tasks: list[Task], size: int, seed: int) -> list[Task]:
    """In their given order. A larger sample holds every smaller one, so that a run can grow."""
    drawn = set(sorted(tasks, key=lambda task: digest(["sample", seed, *task.key]))[:size])
    return [task for task in tasks if task in drawn]


def shuffled(trials: list[Task], order: RandomOrder) -> list[Task]:
    def place(trial: Task) -> tuple[str, int]:
        number = None if order.by_task else trial.trial
        return digest(["order", order.seed, *trial.key, number]), trial.trial

    return sorted(trials, key=place)
