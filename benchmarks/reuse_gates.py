"""The gates' error rates under reuse, by seeded simulation: python -m benchmarks.reuse_gates

Tasks pass as in `gate_power.py`. A conversation must first get as far as a tool, and then go well
from there. A pull request changes a tool that some of the tasks use: their conversations that got
that far are drawn anew from there, and all others repeat the baseline's, failures too.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass

from benchmarks import gate_power
from benchmarks.simulated_runs import Outcomes, SimulatedRun
from pytest_taubench.analysis import drop_bound, paired
from pytest_taubench.analysis.scores import tally
from pytest_taubench.schema.task import TrialKey

RUNS = 1000
TASKS, TRIALS, MAX_DROP, MEAN_RATE = 50, 4, 0.1, 0.6
CHAIN = 20
EVERYTHING = None  # in the place of a share of the tasks: a new prompt, so nothing is reused


@dataclass(frozen=True)
class Conversation:
    got_there: bool
    passed: bool


Conversations = dict[TrialKey, Conversation]


class Project:
    def __init__(self, seed: str) -> None:
        self._chance = chance = random.Random(seed)
        self._halves = {str(n): math.sqrt(chance.betavariate(0.6, 0.4)) for n in range(TASKS)}
        plan = [TrialKey("shop", task, trial) for task in self._halves for trial in range(TRIALS)]
        self.baseline = {trial: self._played(trial, got_there=None, harm=0) for trial in plan}

    def pull_request(self, share: float | None, drop: float) -> tuple[Conversations, set[TrialKey]]:
        """Change a tool of this `share` of the tasks. Return the run, and its repeated trials."""
        harm = drop / MEAN_RATE / (share or 1)
        if share is EVERYTHING:
            return {trial: self._played(trial, None, harm) for trial in self.baseline}, set()
        touched = {task for task in self._halves if self._chance.random() < share}
        anew = {
            trial: self._played(trial, True, harm)
            for trial, stored in self.baseline.items()
            if stored.got_there and trial.task_id in touched
        }
        return self.baseline | anew, self.baseline.keys() - anew.keys()

    def merge_harmless_changes(self, number: int, max_drop: float | None) -> None:
        """Each is tried until it is green, and its run becomes the next baseline."""
        while number:
            run, _ = self.pull_request(self._chance.choice([0.1, 0.3, 0.3, 1.0, EVERYTHING]), 0)
            before, now = (tally(_outcomes(each)) for each in (self.baseline, run))
            is_green = _is_green([(before[task], now[task]) for task in before], max_drop)
            if is_green:
                self.baseline, number = run, number - 1

    def _played(self, trial: TrialKey, got_there: bool | None, harm: float) -> Conversation:
        half = self._halves[trial.task_id]
        got_there = got_there or self._chance.random() < half
        return Conversation(got_there, got_there and self._chance.random() < half * (1 - harm))


def _outcomes(conversations: Conversations) -> Outcomes:
    return {trial: each.passed for trial, each in conversations.items()}


def _is_green(pairs: list[paired.Pair], max_drop: float | None) -> bool:
    if max_drop is None:
        return gate_power.verdict(pairs) == "met"
    return drop_bound.rules_out(Counter(map(paired.change, pairs)), max_drop, gate_power.ALPHA)


def error_rates(
    max_drop: float | None, share: float | None, chain: int, runs: int
) -> tuple[float, float]:
    """Return how often the whole run errs, and how often one that may stop early does.

    With no `max_drop`, the error is a harmless change that is unmet. With one, it is a drop of
    just that size that is met.
    """
    wrong, gates = ("met", {"max_drop": max_drop}) if max_drop else ("unmet", {})
    whole = early = 0
    for number in range(runs):
        project = Project(f"{max_drop} {share} {chain} {number}")
        project.merge_harmless_changes(chain, max_drop)
        now, repeated = project.pull_request(share, max_drop or 0)
        run = SimulatedRun(_outcomes(now), gates, _outcomes(project.baseline), number, repeated)
        whole += run.whole().gate.verdict == wrong
        early += run.stopped_early().gate.verdict == wrong
    return whole / runs, early / runs


if __name__ == "__main__":
    print("| Baseline | Tasks touched | Harmless, but unmet | A drop at the limit, but met |")
    print("|---|---|---|---|")
    for chain in (0, CHAIN):
        for share in (0.2, 1.0, EVERYTHING):
            rates = (error_rates(max_drop, share, chain, RUNS) for max_drop in (None, MAX_DROP))
            cells = " | ".join(f"{whole:.1%} ({early:.1%})" for whole, early in rates)
            touched = "a new prompt" if share is EVERYTHING else f"{share:.0%}"
            print(f"| {f'after {chain}' if chain else 'first'} | {touched} | {cells} |", flush=True)
