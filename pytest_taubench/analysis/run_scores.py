"""One run among several: its name, and its scores on some of its tasks."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import get_args

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import some_of, tags_in_words
from pytest_taubench.analysis import paired
from pytest_taubench.analysis.baseline import MAX_UNMEASURED
from pytest_taubench.analysis.effort import conversation_means
from pytest_taubench.analysis.scores import Tally, summarise, tally
from pytest_taubench.schema.manifest import REWIND, PlanEntry
from pytest_taubench.schema.many_runs import Expense, RunScore
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run

Tallies = dict[TaskKey, Tally]
ALPHA = 0.05
_NO_REWINDS = "rewinds are left out, since they play only failures"


def scored_runs(runs: list[Run], named: Collection[str]) -> tuple[list[Run], list[str]]:
    """Leave out the runs that are no score of their own, with a notice for each kind.

    `named` are the sources that the user gave one by one, and not as a folder of runs.
    """
    paths = {run.path.resolve() for run in runs}

    def is_a_copy(run: Run) -> bool:
        source = run.manifest.config.replay
        return bool(source and (run.source not in named or Path(source).resolve() in paths))

    rewinds = [run.source for run in runs if run.manifest.picked_by == REWIND]
    if len(rewinds) == len(runs):
        raise Refusal(f"{_NO_REWINDS}: {some_of(rewinds, 5)}. Give whole runs.")
    kinds: dict[str, Callable[[Run], bool]] = {
        _NO_REWINDS: lambda run: run.manifest.picked_by == REWIND,
        "shards are left out; `taubench merge` joins them": (
            lambda run: run.manifest.config.is_lone_shard
        ),
        "replays are left out, since they play nothing new": is_a_copy,
    }
    notices = []
    for why, is_of_the_kind in kinds.items():
        others = [run for run in runs if not is_of_the_kind(run)]
        if 0 < len(others) < len(runs):
            notices.append(f"{why}: {some_of([r.source for r in runs if is_of_the_kind(r)], 5)}.")
            runs = others
    return runs, notices


def shared_expense(scores: Sequence[RunScore]) -> Expense | None:
    """Choose the fullest measure of expense that all the runs have, or else that most have."""
    known = {
        kind: sum(getattr(score.per_conversation, kind) is not None for score in scores)
        for kind in get_args(Expense)
    }
    kind: Expense = max(known, key=known.__getitem__)
    return kind if known[kind] else None


def needed_trials(run: Run) -> list[PlanEntry]:
    not_needed = run.not_needed
    return [entry for entry in run.manifest.plan if entry.key not in not_needed]


def tallies_on(run: Run, tasks: Collection[TaskKey]) -> dict[TaskKey, Tally]:
    passed = {record.key for record in run.measured if record.status == "passed"}
    return tally({e.key: e.key in passed for e in needed_trials(run) if e.key.task in tasks})


def score_of(run: Run, name: str, tasks: Collection[TaskKey]) -> RunScore:
    """Score a run on these tasks, as its own report would."""
    plan = [entry for entry in run.manifest.plan if entry.key.task in tasks]
    summary = summarise(plan, run.records, run.not_needed)
    unmeasured = summary.needed - summary.measured
    return RunScore(
        name=name,
        model=run.model,
        source=run.source,
        created=run.manifest.created or None,
        tags=run.tags,
        tasks=len(tallies_on(run, tasks)),
        trials=summary.needed,
        passed=summary.passed,
        unmeasured=unmeasured,
        is_unfinished=summary.missing > 0 or unmeasured > MAX_UNMEASURED * summary.needed,
        pass_rate=summary.pass_rate,
        interval=summary.interval,
        pass_hat_k=summary.pass_hat_k,
        per_conversation=conversation_means([r for r in run.measured if r.key.task in tasks]),
    )


def has_measured_enough(score: RunScore) -> bool:
    return score.unmeasured <= MAX_UNMEASURED * score.trials


def two_sided_p(pairs: list[paired.Pair]) -> float:
    """Return a p-value for a change in either direction."""
    if paired.drop(pairs) < 0:
        pairs = [(second, first) for first, second in pairs]
    return min(1.0, 2 * paired.p_value_over_tasks(pairs))


def distinct_names(names: list[str], runs: list[Run]) -> list[str]:
    """Runs of one name are told apart by the tags that differ, or else by where they lie."""
    distinct = list(names)
    for name in [name for name, times in Counter(names).items() if times > 1]:
        places = [n for n, each in enumerate(names) if each == name]
        for place, mark in zip(places, _distinguishing([runs[n] for n in places]), strict=True):
            distinct[place] = f"{name} ({mark})"
    return distinct


def _distinguishing(runs: list[Run]) -> list[str]:
    shared = set.intersection(*(set(run.tags.items()) for run in runs))
    by_tags = [
        tags_in_words({key: value for key, value in run.tags.items() if (key, value) not in shared})
        for run in runs
    ]
    for marks in (by_tags, [Path(run.source).name for run in runs]):
        if all(marks) and len(set(marks)) == len(marks):
            return marks
    return [run.source for run in runs]
