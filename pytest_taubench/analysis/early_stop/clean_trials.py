"""The trials that must end without an error before a run may stop early as green."""

import math

from pytest_taubench.schema.task import Task, TaskKey

RULED_OUT_ERRORS = 0.1  # of the tasks, or of the trials


def clean_trials(order: list[Task], risk: float) -> set[Task]:
    """If that share erred, these would all be clean with a chance of at most `risk`.

    An agent tends to crash on the same tasks each time, so one trial of each comes first.
    """
    firsts: dict[TaskKey, Task] = {}
    for trial in order:
        firsts.setdefault(trial.key, trial)
    chosen = set(list(firsts.values())[: _draws_needed(len(firsts), risk)])
    lacking = max(0, _draws_needed(len(order), risk) - len(chosen))
    return chosen.union([trial for trial in order if trial not in chosen][:lacking])


def _draws_needed(size: int, risk: float) -> int:
    """Without replacement, to meet one of the erring."""
    erring = max(1, math.floor(size * RULED_OUT_ERRORS))
    draws, chance_of_none = 0, 1.0
    while chance_of_none > risk:
        chance_of_none *= (size - erring - draws) / (size - draws)
        draws += 1
    return draws
