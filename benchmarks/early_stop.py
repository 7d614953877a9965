"""What --taubench-stop-early saves, and how often it errs: python -m benchmarks.early_stop

Each task has its own chance of passing, drawn from a Beta distribution whose parameters sum to 1,
so that two trials of a task correlate by a half. Every run has new outcomes and a new order.
"""

import argparse
import json
import random
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from benchmarks.simulated_runs import Outcomes, SimulatedRun
from pytest_taubench.schema.record import TrialRecord
from pytest_taubench.schema.task import TrialKey

_DOMAINS = {50: {"airline": 50}, 114: {"retail": 114}, 164: {"airline": 50, "retail": 114}}
_SLOW_FAILURE = 3  # times a pass


@dataclass(frozen=True)
class Cell:
    gate: str
    model: str
    tasks: int
    rate: float  # the true pass rate
    options: dict[str, object] = field(default_factory=dict)
    before: float | None = None  # the baseline's rate, from which every task's chance is scaled
    trials: int = 4
    slots: int = 1

    def run(self, number: int) -> SimulatedRun:
        chance = random.Random(f"{self} {number}")
        mean = self.before or self.rate
        rates = {
            (domain, str(task)): chance.betavariate(mean, 1 - mean)
            for domain, size in _DOMAINS[self.tasks].items()
            for task in range(size)
        }

        def play(rate: float) -> Outcomes:
            trials = [TrialKey(*key, trial) for key in rates for trial in range(self.trials)]
            return {
                trial: chance.random() < _moved(rates[trial.task], mean, rate) for trial in trials
            }

        before = play(self.before) if self.before else None
        return SimulatedRun(play(self.rate), self.options, before, seed=number)


@dataclass(frozen=True)
class Result:
    played: float  # the mean share of the plan
    differs: float  # the share of runs whose verdict was not the whole run's


def _moved(chance: float, mean: float, wanted: float) -> float:
    """A drop scales every chance of passing alike, and a gain every chance of failing."""
    if wanted <= mean:
        return chance * wanted / mean
    return 1 - (1 - chance) * (1 - wanted) / (1 - mean)


def measure(runs: Iterable[SimulatedRun], slots: int = 1) -> Result:
    chance, shares, differences = random.Random(0), [], []

    def seconds(record: TrialRecord) -> float:
        return chance.lognormvariate(0, 0.5) * (1 if record.correct else _SLOW_FAILURE)

    for run in runs:
        early, whole = run.stopped_early(slots, seconds), run.whole()
        assert early.gate and whole.gate
        shares.append(early.summary.needed / early.summary.planned)
        differences.append(early.gate.verdict != whole.gate.verdict)
    return Result(fmean(shares), fmean(differences))


def measure_cell(cell: Cell, runs: int) -> Result:
    return measure(map(cell.run, range(runs)), cell.slots)


def published_runs(path: Path) -> list[Outcomes]:
    """The file lists runs, each with `outcomes`: for each task, a 0 or 1 for each trial."""
    return [
        {
            TrialKey("published", task, trial): bool(passed)
            for task, trials in run["outcomes"].items()
            for trial, passed in enumerate(trials)
        }
        for run in json.loads(path.read_text("utf-8"))
    ]


def published_cells(path: Path) -> list[tuple[Outcomes, dict[str, object], Outcomes | None]]:
    """Each run against thresholds at, just over and around its rate, and against its peers."""
    runs, cells = published_runs(path), []
    for run in runs:
        rate = fmean(map(bool, run.values()))
        for distance in (-0.15, -0.05, 0, 0.001, 0.05, 0.15):
            cells.append((run, {"fail_under": rate + distance}, None))
        for other in runs:
            if other is not run and other.keys() == run.keys():
                cells += [(run, {}, other), (run, {"max_drop": 0.15}, other)]
    return cells


def measure_published(
    cell: tuple[Outcomes, dict[str, object], Outcomes | None], runs: int
) -> Result:
    return measure(SimulatedRun(*cell, seed=seed) for seed in range(runs))


def threshold_cell(tasks: int, rate: float, **others: int) -> Cell:
    return Cell("60%", f"{rate:.0%}", tasks, rate, {"fail_under": 0.6}, **others)


def baseline_cell(rate: float, max_drop: float | None = None) -> Cell:
    gate = f"baseline of 60%, `max-drop` {max_drop:.0%}" if max_drop else "baseline of 60%"
    return Cell(gate, f"{rate:.0%}", 114, rate, {"max_drop": max_drop}, before=0.6)


_SEVERAL = {"fail_under": "0.6,airline=0.5,retail=0.5"}
CELLS = [
    *(threshold_cell(164, rate) for rate in (0.5, 0.55, 0.6, 0.65, 0.7)),
    *(threshold_cell(114, rate) for rate in (0.4, 0.8)),
    *(threshold_cell(114, rate, slots=16) for rate in (0.4, 0.6, 0.8)),
    threshold_cell(50, 0.7),
    threshold_cell(114, 0.7, trials=1),
    *(
        Cell("pass^2 of 50%", f"{rate:.0%}", 114, rate, {"fail_under": "pass^2=0.5"})
        for rate in (0.4, 0.62, 0.8)
    ),
    *(baseline_cell(rate) for rate in (0.4, 0.5, 0.55, 0.6, 0.7)),
    *(baseline_cell(rate, 0.1) for rate in (0.3, 0.5, 0.6, 0.7)),
    *(
        Cell("60%, each domain 50%, baseline of 65%", f"{rate:.0%}", 164, rate, _SEVERAL, 0.65)
        for rate in (0.45, 0.62, 0.75)
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="of each cell")
    parser.add_argument("--outcomes", type=Path, help="measure on these published outcomes instead")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        if options.outcomes:
            cells = published_cells(options.outcomes)
            results = list(pool.map(measure_published, cells, [options.runs] * len(cells)))
            worst = max(result.differs for result in results)
            print(
                f"{len(cells)} cells; the verdict differs in at most {worst:.1%} of a cell's runs"
            )
            return
        print("| Gate | Tasks × trials | True pass rate | Played | Verdict differs |")
        print("|---|---|---|---|---|")
        results = pool.map(measure_cell, CELLS, [options.runs] * len(CELLS))
        for cell, result in zip(CELLS, results, strict=True):
            plan = f"{cell.tasks} × {cell.trials}"
            if cell.slots > 1:
                plan += f", {cell.slots} at once"
            row = [cell.gate, plan, cell.model, f"{result.played:.0%}", f"{result.differs:.1%}"]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
