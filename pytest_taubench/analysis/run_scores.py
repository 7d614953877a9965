"""One run among several: its name, and its scores on some of its tasks."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from pytest_taubench._util.text import some_of, tags_in_words
from pytest_taubench.analysis import paired
from pytest_taubench.analysis.effort import conversation_means
from pytest_taubench.analysis.scores import Tally, by_power, interval, pass_hat_k, tally
from pytest_taubench.schema.baseline import Baseline, BaselineTrial
from pytest_taubench.schema.many_runs import RunScore
from pytest_taubench.schema.task import TaskKey

ALPHA = 0.05


def without_shards(runs: list[Baseline]) -> tuple[list[Baseline], list[str]]:
    """With a notice of them. Beside its merge, a shard would count the same conversations twice."""
    whole = [run for run in runs if not run.is_lone_shard]
    shards = [run.source for run in runs if run.is_lone_shard]
    if not (whole and shards):
        return runs, []
    return whole, [f"shards are left out; `taubench merge` joins them: {some_of(shards, 5)}."]


def needed_trials(run: Baseline) -> list[BaselineTrial]:
    return [trial for trial in run.trials if not trial.not_needed]


def tallies_on(run: Baseline, tasks: Collection[TaskKey]) -> dict[TaskKey, Tally]:
    trials = (each for each in needed_trials(run) if each.task.key in tasks)
    return tally({each.task: bool(each.correct) for each in trials})


def score_of(run: Baseline, name: str, tasks: Collection[TaskKey]) -> RunScore:
    trials = [each for each in needed_trials(run) if each.task.key in tasks]
    tallies = list(tallies_on(run, tasks).values())
    passed = sum(passes for passes, _ in tallies)
    powers = by_power(tallies, is_estimate=run.stopped_early)
    return RunScore(
        name=name,
        model=run.model,
        source=run.source,
        created=run.created,
        tags=run.tags,
        tasks=len(tallies),
        trials=len(trials),
        passed=passed,
        unmeasured=sum(each.correct is None for each in trials),
        pass_rate=passed / (len(trials) or 1),
        interval=interval(tallies) if tallies else [0.0, 1.0],
        pass_hat_k={str(k): pass_hat_k(enough, k) for k, enough in powers.items()},
        per_conversation=conversation_means([t for t in trials if t.correct is not None]),
    )


def two_sided_p(pairs: list[paired.Pair]) -> float:
    """Nobody chose the direction beforehand."""
    if paired.drop(pairs) < 0:
        pairs = [(second, first) for first, second in pairs]
    return min(1.0, 2 * paired.p_value_over_tasks(pairs))


def distinct_names(names: list[str], runs: list[Baseline]) -> list[str]:
    """Runs of one name are told apart by the tags that differ, or else by where they lie."""
    distinct = list(names)
    for name in [name for name, times in Counter(names).items() if times > 1]:
        places = [n for n, each in enumerate(names) if each == name]
        for place, mark in zip(places, _distinguishing([runs[n] for n in places]), strict=True):
            distinct[place] = f"{name} ({mark})"
    return distinct


def _distinguishing(runs: list[Baseline]) -> list[str]:
    shared = set.intersection(*(set(run.tags.items()) for run in runs))
    by_tags = [
        tags_in_words({key: value for key, value in run.tags.items() if (key, value) not in shared})
        for run in runs
    ]
    for marks in (by_tags, [Path(run.source).name for run in runs]):
        if all(marks) and len(set(marks)) == len(marks):
            return marks
    return [run.source for run in runs]
