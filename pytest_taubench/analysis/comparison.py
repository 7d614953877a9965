"""A run beside its baseline, task by task."""

import math
from collections import Counter
from collections.abc import Set

from pytest_taubench.analysis import drop_bound, paired
from pytest_taubench.analysis.baseline import baseline_tallies, mismatches
from pytest_taubench.analysis.domain_changes import domain_changes, without_edited
from pytest_taubench.analysis.effort import per_conversation
from pytest_taubench.analysis.prompt_changes import prompt_changes
from pytest_taubench.analysis.reuse import add_certain_losses, add_repeats, has_asked_nothing
from pytest_taubench.analysis.run_size import RunSize, size_to_settle, tasks_within_reach
from pytest_taubench.analysis.scores import Tally, tally
from pytest_taubench.config.options import MAX_TRIALS
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.report import Comparison, TaskChange, Verdict
from pytest_taubench.schema.task import TaskKey, TrialKey
from pytest_taubench.store.conditions import difference, patches_in_play
from pytest_taubench.store.run import Run

Pairs = dict[TaskKey, paired.Pair]


def compare(baseline: Run, run: Run, gates: Gates, not_needed: Set[TrialKey]) -> Comparison:
    baseline = without_edited(baseline, run.manifest)
    before = baseline_tallies(baseline)
    now = _tallies(run, [trial for trial in run.plan if trial not in not_needed])
    compared = [trial for trial in run.plan if trial.task in before]
    pairs = {key: (before[key], now[key]) for key in now if key in before}
    size = len(pairs) or 1
    comparison = Comparison(
        source=baseline.source,
        model=baseline.model,
        tasks=len(pairs),
        not_compared=len({trial.task for trial in run.plan} - before.keys()),
        before=sum(passes / trials for (passes, trials), _ in pairs.values()) / size,
        now=sum(passes / trials for _, (passes, trials) in pairs.values()) / size,
        alpha=gates.baseline_alpha,
        tolerance=gates.baseline_tolerance,
        max_drop=gates.max_drop,
        per_conversation=per_conversation(baseline, run),
        prompt_changes=prompt_changes(baseline, run),
        own_domains=domain_changes(baseline, run.manifest),
        accepted_differences=mismatches(baseline, run.manifest),
        unlike=None if gates.accept_baseline else _other_patches(baseline, run),
    )
    if pairs:
        tasks = len({trial.task for trial in compared})
        planned = RunSize(tasks, math.ceil(len(compared) / tasks))
        _add_test(comparison, pairs, planned, sum(tasks_within_reach(run.manifest).values()))
        add_certain_losses(comparison, baseline, run)
        add_repeats(comparison, baseline, run)
        _add_changes(comparison, pairs, run, not_needed)
        _name_telling_trials(comparison, baseline, run)
        _clear_of_chance(comparison, baseline, run)
    return comparison


def adopt_verdict(comparison: Comparison, verdict: Verdict | None) -> None:
    """Make the comparison say what the whole run would, after an early stop."""
    comparison.shown = verdict == "unmet"
    if verdict != "inconclusive":
        comparison.doubt = comparison.tasks_to_settle = comparison.trials_to_settle = None


def _tallies(run: Run, trials: list[TrialKey]) -> dict[TaskKey, Tally]:
    return tally({trial: trial in run.records and run.records[trial].correct for trial in trials})


def _other_patches(baseline: Run, run: Run) -> str | None:
    """Say how the patches differ. A fixture's show too late to refuse the baseline."""
    before, now = (patches_in_play(each.records.values()) for each in (baseline, run))
    if before is None or now is None:
        return None
    return difference("what your code patches in tau2", before, now)


def _add_test(comparison: Comparison, by_task: Pairs, planned: RunSize, available: int) -> None:
    """Add the paired test's findings. `available` counts the tasks that the run can grow to."""
    pairs, alpha = list(by_task.values()), comparison.alpha
    comparison.drop = paired.drop(pairs) + 0.0  # never -0.0
    comparison.change = 0.0 - comparison.drop
    comparison.interval = drop_bound.interval(Counter(map(paired.change, pairs)), alpha)
    comparison.p_value = paired.p_value(pairs)
    comparison.detectable_drop = paired.detectable_drop(pairs, alpha, comparison.tolerance)
    if comparison.max_drop is None:
        to_settle = _judge_by_significance(
            comparison, by_task, planned, max(available, planned.tasks)
        )
    else:
        to_settle = _judge_by_bound(comparison, by_task, planned, available, comparison.max_drop)
    if to_settle:
        comparison.tasks_to_settle = to_settle.tasks
        comparison.trials_to_settle = to_settle.tasks * to_settle.trials


def _judge_by_significance(
    comparison: Comparison, by_task: Pairs, planned: RunSize, available: int
) -> RunSize | None:
    """Set `shown` and `doubt`, and return the run that would settle the doubt."""
    pairs, alpha, tolerance = list(by_task.values()), comparison.alpha, comparison.tolerance
    comparison.shown = paired.is_shown(comparison.drop, comparison.p_value, alpha, tolerance)
    if not comparison.shown and paired.shows_lost_tasks(pairs, alpha, tolerance):
        comparison.shown, comparison.lost_tasks = True, sum(map(paired.is_lost, pairs))
    if not comparison.shown:
        comparison.doubt = paired.doubt(pairs, alpha, tolerance) or _lost_domain(by_task)
    tasks = paired.tasks_to_show(pairs, alpha, tolerance) if comparison.doubt else None
    if tasks and tasks > available:  # the test is over trials, so more of those serve as well
        trials = math.ceil(tasks * planned.trials / available)
        return RunSize(available, trials) if trials <= MAX_TRIALS else None
    return RunSize(tasks, planned.trials) if tasks else None


def _judge_by_bound(
    comparison: Comparison, by_task: Pairs, planned: RunSize, available: int, max_drop: float
) -> RunSize | None:
    """Set `shown` and `doubt` by `max_drop`, and return the run that would settle it."""
    pairs, alpha = list(by_task.values()), comparison.alpha
    changes = Counter(map(paired.change, pairs))
    if drop_bound.shows_more_than(changes, max_drop, alpha):
        comparison.shown = True
    elif not drop_bound.rules_out(changes, max_drop, alpha):
        comparison.doubt = f"a drop of more than {max_drop * 100:g} points is not ruled out"
        size = size_to_settle(pairs, planned, available, max_drop, alpha)
        if size is None or size.tasks > max(available, planned.tasks):
            comparison.doubt += ", and there are too few tasks for more trials to tell"
        return size
    elif paired.lost_every_pass(pairs):
        comparison.doubt = paired.NOTHING_PASSED
    else:
        comparison.doubt = _lost_domain(by_task)
    return None


def _lost_domain(by_task: Pairs) -> str | None:
    """Name a domain in which nothing passes any more, which larger ones must not hide."""
    for domain in dict.fromkeys(key.domain for key in by_task):
        pairs = [pair for key, pair in by_task.items() if key.domain == domain]
        if paired.lost_every_pass(pairs) and paired.lost_several_trials(pairs):
            return f"nothing in {domain} passed, where the baseline did"
    return None


def _add_changes(
    comparison: Comparison, by_task: Pairs, run: Run, not_needed: Set[TrialKey]
) -> None:
    """List the tasks that broke or were fixed, whatever their unmeasured trials would do.

    Each list begins with the largest change.
    """
    at_best = tally({t: not run.is_measured(t) or run.records[t].correct for t in run.plan})
    at_worst = _tallies(run, run.plan)
    partly_played = {trial.task for trial in not_needed}
    by_size = sorted(by_task.items(), key=lambda item: -round(abs(paired.change(item[1])), 9))
    for key, (before, now) in by_size:
        change = TaskChange(name=key.name, before=list(before), now=list(now))
        if paired.change((before, at_best[key])) < 0:
            change.may_be_flaky = not paired.is_beyond_flaky((before, at_best[key]))
            comparison.broke.append(change)
        elif paired.change((before, at_worst[key])) > 0:
            change.may_be_flaky = not paired.is_beyond_flaky((at_worst[key], before))
            comparison.fixed.append(change)
        elif paired.change((before, now)) < 0 and key not in partly_played:
            comparison.not_measured.append(change)


def _clear_of_chance(comparison: Comparison, baseline: Run, run: Run) -> None:
    """Take the doubt from a task that changed on the very same replies, and put the sure first."""
    certain = {
        record.key.task_name
        for record in run.measured
        if has_asked_nothing(record, baseline) and record.correct != baseline.outcome(record.key)
    }
    for changes in (comparison.broke, comparison.fixed):
        for change in changes:
            change.may_be_flaky &= change.name not in certain
        changes.sort(key=lambda change: change.may_be_flaky)


def _name_telling_trials(comparison: Comparison, baseline: Run, run: Run) -> None:
    """Give each changed task a trial that shows the change."""
    trials: dict[str, list[TrialKey]] = {}
    for trial in run.plan:
        trials.setdefault(trial.task_name, []).append(trial)

    outcomes = (
        (comparison.broke, False),
        (comparison.fixed, True),
        (comparison.not_measured, None),
    )
    for changes, outcome in outcomes:
        for change in changes:
            showing = [trial for trial in trials[change.name] if run.outcome(trial) is outcome]
            changed = [trial for trial in showing if baseline.outcome(trial) not in (outcome, None)]
            change.test = (changed or showing or trials[change.name])[0].name
