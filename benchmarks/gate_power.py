"""How often the baseline gate is red, by seeded simulation: python -m benchmarks.gate_power

Each task has its own chance of passing, drawn from Beta(0.6, 0.4): a mean of 60%, with most tasks
nearly always passed or nearly always failed. A drop scales every chance down alike.
"""

import random
from collections import Counter

from pytest_taubench.analysis import drop_bound, paired

ALPHA = 0.05
RUNS = 2000
PLANS = [
    *((tasks, trials) for tasks in (3, 6, 10, 20) for trials in (1, 4)),
    *((tasks, trials) for tasks in (50, 114) for trials in (1, 2, 4, 8)),
]
BOUND_PLANS = [  # tasks, trials and max_drop
    (20, 4, 0.1),
    (50, 4, 0.1),
    (50, 4, 0.15),
    (114, 1, 0.1),
    (114, 4, 0.05),
    (114, 4, 0.1),
    (375, 4, 0.05),
]


def simulated_pairs(
    chance: random.Random, tasks: int, trials: tuple[int, int], drop: float
) -> list[paired.Pair]:
    def tally(rate: float, size: int) -> tuple[int, int]:
        return sum(chance.random() < rate for _ in range(size)), size

    rates = [chance.betavariate(0.6, 0.4) for _ in range(tasks)]
    return [(tally(rate, trials[0]), tally(rate * (1 - drop / 0.6), trials[1])) for rate in rates]


def verdict(pairs: list[paired.Pair]) -> str:
    drop = paired.drop(pairs)
    if drop > 0 and paired.is_shown(drop, paired.p_value(pairs), ALPHA, tolerance=0):
        return "unmet"
    return "inconclusive" if paired.doubt(pairs, ALPHA, tolerance=0) else "met"


def verdicts(tasks: int, trials: tuple[int, int], drop: float, runs: int) -> Counter[str]:
    chance = random.Random(f"{tasks} {trials} {drop}")
    return Counter(verdict(simulated_pairs(chance, tasks, trials, drop)) for _ in range(runs))


def red_share(tasks: int, trials: tuple[int, int], drop: float, runs: int) -> float:
    return 1 - verdicts(tasks, trials, drop, runs)["met"] / runs


def bound_verdicts(
    tasks: int, trials: int, drop: float, max_drop: float, runs: int
) -> Counter[str]:
    """With --taubench-max-drop."""
    chance, found = random.Random(f"{tasks} {trials} {drop} {max_drop}"), Counter[str]()
    for _ in range(runs):
        pairs = simulated_pairs(chance, tasks, (trials, trials), drop)
        changes = Counter(map(paired.change, pairs))
        found["met"] += drop_bound.rules_out(changes, max_drop, ALPHA)
        found["unmet"] += drop_bound.shows_more_than(changes, max_drop, ALPHA)
    return found


def print_bound_table() -> None:
    print("| Tasks × trials | `max-drop` | Met, unchanged | Met, at the limit | Unmet, 10 beyond |")
    print("|---|---|---|---|---|")
    for tasks, trials, limit in BOUND_PLANS:
        cases = [(0, "met"), (limit, "met"), (limit + 0.1, "unmet")]
        counts = [bound_verdicts(tasks, trials, drop, limit, RUNS)[word] for drop, word in cases]
        cells = [f"{number / RUNS:.1%}" for number in counts]
        print(f"| {tasks} × {trials} | {limit:.0%} | {' | '.join(cells)} |")


def print_test_table() -> None:
    print("| Tasks | Trials | No drop | of which unmet | 5 points | 10 points | 20 points |")
    print("|---|---|---|---|---|---|---|")
    for tasks, trials in PLANS:
        unchanged = verdicts(tasks, (trials, trials), 0, RUNS)
        red, unmet = RUNS - unchanged["met"], unchanged["unmet"]
        cells = [f"{red / RUNS:.1%}", f"{unmet / RUNS:.1%}"]
        for drop in (0.05, 0.1, 0.2):
            cells.append(f"{red_share(tasks, (trials, trials), drop, RUNS):.0%}")
        print(f"| {tasks} | {trials} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_test_table()
    print()
    print_bound_table()
