"""A run beside its baseline, task by task."""

from pytest_taubench.analysis import paired
from pytest_taubench.analysis.baseline import baseline_tallies, mismatches
from pytest_taubench.analysis.prompt_changes import prompt_changes
from pytest_taubench.analysis.scores import tally
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.baseline import Baseline
from pytest_taubench.schema.report import Comparison, TaskChange
from pytest_taubench.schema.task import TaskKey
from pytest_taubench.store.conditions import difference, patches_in_play
from pytest_taubench.store.reader import RunReader

Pairs = dict[TaskKey, paired.Pair]


def compare(baseline: Baseline, run: RunReader, gates: Gates) -> Comparison:
    before = baseline_tallies(baseline)
    now = tally({task: task in run.records and run.records[task].correct for task in run.plan})
    pairs = {key: (before[key], now[key]) for key in now if key in before}
    size = len(pairs) or 1
    comparison = Comparison(
        source=baseline.source,
        model=baseline.model,
        tasks=len(pairs),
        not_compared=len(now) - len(pairs),
        before=sum(passes / trials for (passes, trials), _ in pairs.values()) / size,
        now=sum(passes / trials for _, (passes, trials) in pairs.values()) / size,
        alpha=gates.baseline_alpha,
        tolerance=gates.baseline_tolerance,
        prompt_changes=prompt_changes(baseline, run),
        accepted_differences=mismatches(baseline, run.manifest),
        unlike=None if gates.accept_baseline else _other_patches(baseline, run),
    )
    if pairs:
        _add_test(comparison, pairs)
        _add_changes(comparison, pairs, run)
    return comparison


def _other_patches(baseline: Baseline, run: RunReader) -> str | None:
    """A fixture's patches show only once the tasks are played, too late to refuse the baseline."""
    before, now = baseline.patches, patches_in_play(run.records.values())
    if before is None or now is None:
        return None
    return difference("what your code patches in tau2", before, now)


def _add_test(comparison: Comparison, by_task: Pairs) -> None:
    pairs, alpha, tolerance = list(by_task.values()), comparison.alpha, comparison.tolerance
    comparison.drop = paired.drop(pairs) + 0.0  # never -0.0
    comparison.p_value = paired.p_value(pairs)
    comparison.detectable_drop = paired.detectable_drop(pairs, alpha, tolerance)
    comparison.shown = paired.is_shown(comparison.drop, comparison.p_value, alpha, tolerance)
    if not comparison.shown:
        comparison.doubt = paired.doubt(pairs, alpha, tolerance) or _lost_domain(by_task)
    if comparison.doubt:
        comparison.tasks_to_settle = paired.tasks_to_show(pairs, alpha, tolerance)


def _lost_domain(by_task: Pairs) -> str | None:
    """Larger domains must not hide the loss of a whole small one."""
    for domain in dict.fromkeys(key.domain for key in by_task):
        pairs = [pair for key, pair in by_task.items() if key.domain == domain]
        if paired.lost_every_pass(pairs) and paired.lost_several_trials(pairs):
            return f"nothing in {domain} passed, where the baseline did"
    return None


def _add_changes(comparison: Comparison, by_task: Pairs, run: RunReader) -> None:
    """A task broke only if it would have dropped even had its unmeasured trials passed."""
    at_best = tally({t: not run.is_measured(t) or run.records[t].correct for t in run.plan})
    for key, (before, now) in by_task.items():
        change = TaskChange(name=key.name, before=list(before), now=list(now))
        if paired.drop([(before, at_best[key])]) > 0:
            comparison.broke.append(change)
        elif paired.drop([(before, now)]) > 0:
            comparison.not_measured.append(change)
        elif paired.drop([(before, now)]) < 0:
            comparison.fixed.append(change)
