"""Runs in the order of time or of a tag, with the tasks that changed and those that are flaky."""

import contextlib
import datetime
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import count, some_of
from pytest_taubench.analysis import paired, run_scores
from pytest_taubench.analysis.baseline import other_conditions
from pytest_taubench.analysis.run_scores import ALPHA, Tallies
from pytest_taubench.analysis.scores import Tally, tally
from pytest_taubench.config.arguments import show_command
from pytest_taubench.schema.many_runs import (
    ChangedTask,
    Fall,
    History,
    HistoryEntry,
    Step,
    TaskHistory,
)
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.run import Run

_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Change:
    """A stretch of runs, never from the first, in which the task fared otherwise."""

    start: int
    end: int  # the first run after it
    outside: Tally
    inside: Tally
    significant: bool

    @property
    def broke(self) -> bool:
        return self.inside[0] * self.outside[1] < self.outside[0] * self.inside[1]


def is_mixed(outcomes: list[Tally]) -> bool:
    passes, trials = _sum(outcomes)
    return 0 < passes < trials


def change_in(outcomes: list[Tally]) -> Change | None:
    """Find where a task's outcomes changed. None if it is steady, or merely flaky."""
    if len(outcomes) < 2 or not is_mixed(outcomes):
        return None
    start, end = _most_unusual_stretch(outcomes)
    if start == end:
        return None
    inside, outside = _sum(outcomes[start:end]), _sum(outcomes[:start] + outcomes[end:])
    lasts, is_clean = end == len(outcomes), not (is_mixed([inside]) or is_mixed([outside]))
    if lasts and is_clean:  # of all the orders of these passes, two make such a step
        passes, trials = _sum(outcomes)
        return Change(start, end, outside, inside, 2 / math.comb(trials, passes) <= ALPHA)
    chance = _fisher(inside, outside)
    stretches = math.comb(len(outcomes), 2)  # any of which might have been the unusual one
    significant = chance * stretches <= ALPHA
    is_likely = chance <= ALPHA and inside[1] > 1 and (lasts or is_clean)
    if not (significant or is_likely):
        return None
    if not lasts and change_in(outcomes[:start] + outcomes[end:]):  # so it was not simply undone
        return Change(end, len(outcomes), inside, _sum(outcomes[end:]), significant)
    return Change(start, end, outside, inside, significant)


def _most_unusual_stretch(outcomes: list[Tally]) -> tuple[int, int]:
    """Find the stretch between the extremes of the running sum of unexpected passes."""
    passes, trials = _sum(outcomes)
    surplus = [0, *itertools.accumulate(won * trials - passes * tried for won, tried in outcomes)]
    places = range(len(surplus) - 1, 0, -1)  # the first sum equals the last, which stands for both
    start, end = sorted(extreme(places, key=surplus.__getitem__) for extreme in (min, max))
    return start, end


def _fisher(inside: Tally, outside: Tally) -> float:
    """Return the two-sided p-value of Fisher's exact test."""
    passes = inside[0] + outside[0]
    ways = [
        math.comb(inside[1], ours) * math.comb(outside[1], passes - ours)
        for ours in range(min(inside[1], passes) + 1)
    ]
    return sum(each for each in ways if each <= ways[inside[0]]) / sum(ways)


def _sum(outcomes: list[Tally]) -> Tally:
    return sum(passes for passes, _ in outcomes), sum(trials for _, trials in outcomes)


def history(found: list[Run], by: str | None) -> History:
    notices = []
    runs = sorted(found, key=lambda run: (_time_of(run), run.source))
    if by is not None:
        runs = _by_tag(runs, by)
        if lacking := [run.source for run in found if by not in run.tags]:
            notices.append(f"left out, having no tag {by}: {some_of(lacking, 5)}.")
    names = [f"{by}={run.tags[by]}" if by else Path(run.source).absolute().name for run in runs]
    names = run_scores.distinct_names(names, runs)
    tallies, rewritten = _of_latest_versions(runs)
    if rewritten:
        notices.append(
            f"the content of {count(len(rewritten), 'task')} changed ({some_of(rewritten, 5)}). "
            "Each is followed only over the runs of its latest version."
        )
    entries = _entries(runs, names, tallies)
    changed, flaky, always_failed = _tasks(dict(zip(names, runs, strict=True)), tallies)
    notices += _changed_conditions(runs, names)
    notices += [
        f"{name} stopped early, so its scores are estimates."
        for run, name in zip(runs, names, strict=True)
        if run.not_needed
    ]
    return History(
        by=by,
        notices=notices,
        runs=entries,
        changed=changed,
        flaky=flaky,
        always_failed=always_failed,
        fall=_fall(entries, tallies),
        expense=run_scores.shared_expense(entries),
    )


def number_in(value: str) -> float | None:
    """Read a tag's value as a number, if it is one."""
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return None


def _time_of(run: Run) -> float:
    try:
        return datetime.datetime.fromisoformat(run.manifest.created).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _by_tag(runs: list[Run], tag: str) -> list[Run]:
    """Sort runs by a tag's numbers or else, as with commits, by each value's first run."""
    tagged = [run for run in runs if tag in run.tags]
    if not tagged:
        if known := dict.fromkeys(key for run in runs for key in run.tags):
            raise unknown("tag", tag, known)
        raise Refusal(
            f"none of these runs has a tag. Give them one with --taubench-tag={tag}=VALUE."
        )
    values = list(dict.fromkeys(run.tags[tag] for run in tagged))
    if all(number_in(value) is not None for value in values):
        values.sort(key=float)
    elif len({_DIGITS.sub("0", value) for value in values}) == 1:
        values.sort(key=lambda value: [int(digits) for digits in _DIGITS.findall(value)])
    return sorted(tagged, key=lambda run: values.index(run.tags[tag]))


def _of_latest_versions(runs: list[Run]) -> tuple[list[Tallies], list[str]]:
    """Tally each run's tasks in their latest version, and name those that had several."""
    latest = {t.key.task: t.digests for run in runs for t in run.manifest.plan if t.digest}
    tallies: list[Tallies] = []
    rewritten: set[TaskKey] = set()
    for run in runs:
        outdated = {
            t.key.task
            for t in run.manifest.plan
            if t.digest and t.digests.differ_from(latest[t.key.task])
        }
        current = (record for record in run.measured if record.key.task not in outdated)
        tallies.append(tally({record.key: record.status == "passed" for record in current}))
        rewritten |= outdated
    return tallies, [key.name for key in latest if key in rewritten]


def _entries(runs: list[Run], names: list[str], tallies: list[Tallies]) -> list[HistoryEntry]:
    entries = []
    for position, (run, name) in enumerate(zip(runs, names, strict=True)):
        score = run_scores.score_of(run, name, {trial.task for trial in run.plan})
        steps = (_step(names[n], tallies[n], tallies[position]) for n in reversed(range(position)))
        entries.append(HistoryEntry(**dict(score), step=next(filter(None, steps), None)))
    return entries


def _step(since: str, before: Tallies, now: Tallies) -> Step | None:
    pairs = [(before[key], now[key]) for key in now if key in before]
    if not pairs:
        return None
    p_value = run_scores.two_sided_p(pairs)
    return Step(
        since=since,
        tasks=len(pairs),
        change=0.0 - paired.drop(pairs),
        p_value=p_value,
        significant=p_value <= run_scores.ALPHA,
    )


def _fall(entries: list[HistoryEntry], tallies: list[Tallies]) -> Fall | None:
    """Test the latest finished run against the best before it, as a baseline gate would."""
    finished = [(e.name, t) for e, t in zip(entries, tallies, strict=True) if not e.is_unfinished]
    if not finished:
        return None
    *earlier, (latest, now) = finished
    pairs = {name: [(each[key], now[key]) for key in now if key in each] for name, each in earlier}
    # A run of a few tasks, as made for debugging, would be the best by luck.
    enough = max(map(len, pairs.values()), default=0) / 2
    drops = {
        name: paired.drop(each) for name, each in reversed(pairs.items()) if len(each) > enough
    }
    best = max(drops, key=drops.__getitem__, default=None)
    if best is None or drops[best] <= paired.ROUNDING:
        return None
    p_value = min(1.0, paired.p_value(pairs[best]) * len(drops))  # Bonferroni's correction
    changes = {
        key.name: paired.change((before, now[key]))
        for key, before in dict(earlier)[best].items()
        if key in now
    }
    return Fall(
        worse_on=sorted((name for name in changes if changes[name] < 0), key=changes.__getitem__),
        best=best,
        latest=latest,
        tasks=len(pairs[best]),
        change=-drops[best],
        p_value=p_value,
        significant=p_value <= ALPHA,
    )


def _repeated_tasks(runs: Iterable[Run]) -> list[set[TaskKey]]:
    """List each run's tasks whose trials all repeat an earlier run's, and so show nothing new."""
    seen: set[tuple[TrialKey, str | None]] = set()
    repeated = []
    for run in runs:
        anew = {
            each.key.task
            for each in run.measured
            if not (each.saved and (each.key, each.conversation_digest) in seen)
        }
        repeated.append({each.key.task for each in run.measured} - anew)
        seen.update((each.key, each.conversation_digest) for each in run.measured)
    return repeated


def _tasks(
    runs: dict[str, Run], tallies: list[Tallies]
) -> tuple[list[ChangedTask], list[TaskHistory], list[TaskHistory]]:
    """List the changed tasks, surest first; the flaky, flakiest first; and those never passed."""
    changed, flaky, always_failed = [], [], []
    names, repeated = list(runs), _repeated_tasks(runs.values())
    for key in dict.fromkeys(key for run in tallies for key in run):
        measured: dict[str, Tally] = {}
        for name, run, repeats in zip(names, tallies, repeated, strict=True):
            # A check of the user's may fail on a conversation that it passed before.
            if key in run and not (key in repeats and run[key] in measured.values()):
                measured[name] = run[key]
        outcomes = [list(run[key]) if key in run else None for run in tallies]
        task = TaskHistory(name=key.name, outcomes=outcomes)
        if change := change_in(list(measured.values())):
            command = _command_that_shows(key, change, measured, runs)
            changed.append(_changed_task(task, change, list(measured), command))
        elif is_mixed(list(measured.values())):
            flaky.append(task)
        elif not task.total[0]:
            always_failed.append(task)
    changed.sort(key=lambda task: (not task.significant, task.change))
    flaky.sort(key=_distance_from_even)
    return changed, flaky, always_failed


def _command_that_shows(
    task: TaskKey, change: Change, measured: dict[str, Tally], runs: dict[str, Run]
) -> str:
    """Set a trial that failed beside a run that passed, as near to the change as they come."""
    names = list(measured)
    inside = names[change.start : change.end]
    outside = [*reversed(names[: change.start]), *names[change.end :]]
    worse, better = (inside, outside) if change.broke else (outside, inside)
    failing = runs[next(name for name in worse if measured[name][0] < measured[name][1])]
    passing = runs[next(name for name in better if measured[name][0])]
    failed = next(r for r in failing.measured if r.key.task == task and r.status == "failed")
    return show_command(failing.source, failed.name, passing.source)


def _changed_task(task: TaskHistory, change: Change, names: list[str], command: str) -> ChangedTask:
    return ChangedTask(
        **dict(task),
        change="broke" if change.broke else "fixed",
        at=names[change.start],
        undone_at=names[change.end] if change.end < len(names) else None,
        before=list(change.outside),
        after=list(change.inside),
        significant=change.significant,
        command=command,
    )


def _distance_from_even(task: TaskHistory) -> float:
    passes, trials = task.total
    return abs(passes / trials - 0.5)


def _changed_conditions(runs: list[Run], names: list[str]) -> list[str]:
    notices = []
    for (before, earlier), (run, name) in itertools.pairwise(zip(runs, names, strict=True)):
        if unlike := other_conditions(before.conditions, run.conditions):
            notices.append(f"{name} is not comparable with {earlier}: {'; '.join(unlike)}.")
    return notices
