"""The baseline gate on a team's own suite: python -m benchmarks.dependable_suites

Such a suite is small, and nearly all of it passes. Every run goes through the product's own gate.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean

from benchmarks.early_stop import published_runs
from benchmarks.simulated_runs import Outcomes, SimulatedRun
from pytest_taubench.schema.task import TrialKey

TRIALS = 4
UNCHANGED_SUITES = {  # each task's chance of passing
    "15 tasks at 98%": [0.98] * 15,
    "50 tasks at 95%": [0.95] * 50,
    "12 tasks at 100% and 3 at 50%": [1.0] * 12 + [0.5] * 3,
    "15 tasks at 70%": [0.7] * 15,
}


def _played(rates: list[float], chance: random.Random) -> Outcomes:
    return {
        TrialKey("gym", str(task), trial): chance.random() < rate
        for task, rate in enumerate(rates)
        for trial in range(TRIALS)
    }


def broken_suite(tasks: int, broken: int, seed: int) -> tuple[SimulatedRun, set[str]]:
    """Every task always passed, and some now always fail. Returns their names too."""
    chance = random.Random(seed)
    failing = chance.sample(range(tasks), broken)
    now = _played([task not in failing for task in range(tasks)], chance)
    run = SimulatedRun(now, {}, _played([1.0] * tasks, chance), seed)
    return run, {f"gym-{task}" for task in failing}


def caught_share(tasks: int, broken: int, runs: int, *, early: bool) -> float:
    """Of the runs that are unmet, and name just the broken tasks."""
    caught = 0
    for seed in range(runs):
        run, names = broken_suite(tasks, broken, seed)
        report = run.stopped_early() if early else run.whole()
        assert report.gate and report.comparison
        named = {task.name for task in report.comparison.broke}
        caught += report.gate.verdict == "unmet" and named == names
    return caught / runs


def _is_unmet(run: SimulatedRun, early: bool) -> bool:
    gate = (run.stopped_early() if early else run.whole()).gate
    return gate is not None and gate.verdict == "unmet"


def unmet_share(rates: list[float], runs: int, *, early: bool = False) -> float:
    chance = random.Random(0)
    pairs = ((_played(rates, chance), _played(rates, chance)) for _ in range(runs))
    return fmean(
        _is_unmet(SimulatedRun(now, {}, before, seed), early)
        for seed, (now, before) in enumerate(pairs)
    )


def unmet_share_of_halves(outcomes: Outcomes, runs: int, *, early: bool = False) -> float:
    """Each task's trials are dealt at random to a baseline and a run of the same agent."""
    chance, unmet = random.Random(0), 0
    by_task: dict[tuple[str, str], list[bool | None]] = {}
    for trial, passed in outcomes.items():
        by_task.setdefault(trial.task, []).append(passed)
    for seed in range(runs):
        halves: tuple[Outcomes, Outcomes] = {}, {}
        for key, passes in by_task.items():
            for number, passed in enumerate(chance.sample(passes, len(passes))):
                halves[number % 2][TrialKey(*key, number // 2)] = passed
        unmet += _is_unmet(SimulatedRun(halves[0], {}, halves[1], seed), early)
    return unmet / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="of each cell")
    parser.add_argument("--outcomes", type=Path, help="add these published outcomes")
    options = parser.parse_args()
    runs, modes = options.runs, (False, True)
    rows = {
        f"{broken} of {tasks} tasks now always fail": [
            caught_share(tasks, broken, runs, early=early) for early in modes
        ]
        for tasks, broken in ((15, 1), (15, 2), (50, 4))
    }
    for name, rates in UNCHANGED_SUITES.items():
        rows[f"Unchanged: {name}"] = [unmet_share(rates, runs, early=early) for early in modes]
    if options.outcomes:
        published = published_runs(options.outcomes)
        rows["Unchanged: the worst of the published runs"] = [
            max(unmet_share_of_halves(each, runs, early=early) for each in published)
            for early in modes
        ]
    print("| Suite | Unmet | With `stop-early` |\n|---|---|---|")
    for name, shares in rows.items():
        print(f"| {name} | {' | '.join(f'{share:.2%}' for share in shares)} |")


if __name__ == "__main__":
    main()
