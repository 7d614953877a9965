"""One run among several: its name, and its scores on some of its tasks."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import some_of, tags_in_words
from pytest_taubench.analysis import paired
from pytest_taubench.analysis.effort import conversation_means
from pytest_taubench.analysis.scores import Tally, summarise, tally
from pytest_taubench.schema.manifest import REWIND, PlanEntry
from pytest_taubench.schema.many_runs import RunScore
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.run import Run

ALPHA = 0.05


def scored_runs(runs: list[Run]) -> tuple[list[Run], list[str]]:
    """Leave out the runs that are no score of their own, with a notice for each kind."""
    rewinds = [run.source for run in runs if run.manifest.picked_by == REWIND]
    left_out = f"rewinds are left out, since they play only failures: {some_of(rewinds, 5)}."
    if len(rewinds) == len(runs):
        raise Refusal(f"{left_out} Give whole runs.")
    runs, notices = _without_shards([run for run in runs if run.manifest.picked_by != REWIND])
    return runs, [left_out, *notices] if rewinds else notices


def _without_shards(runs: list[Run]) -> tuple[list[Run], list[str]]:
    """Beside their merge, shards would count twice."""
    whole = [run for run in runs if not run.manifest.config.is_lone_shard]
    shards = [run.source for run in runs if run.manifest.config.is_lone_shard]
    if not (whole and shards):
        return runs, []
    return whole, [f"shards are left out; `taubench merge` joins them: {some_of(shards, 5)}."]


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
    return RunScore(
        name=name,
        model=run.model,
        source=run.source,
        created=run.manifest.created or None,
        tags=run.tags,
        tasks=len(tallies_on(run, tasks)),
        trials=summary.needed,
        passed=summary.passed,
        unmeasured=summary.needed - summary.measured,
        pass_rate=summary.pass_rate,
        interval=summary.interval,
        pass_hat_k=summary.pass_hat_k,
        per_conversation=conversation_means([r for r in run.measured if r.key.task in tasks]),
    )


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
