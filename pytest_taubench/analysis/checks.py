"""The checks that a gate is made of, each with its reason in words.

A check that is not met is either unmet for sure, or inconclusive. The latter has `settle`, which
says what would decide it.
"""

from collections.abc import Set
from dataclasses import dataclass

from pytest_taubench._util.text import count, percent, some_of
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.analysis.scores import summarise
from pytest_taubench.config.gate_values import Threshold
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.report import (
    BASELINE,
    COMPLETE,
    ERRORS,
    Comparison,
    GateCheck,
    Report,
    Summary,
)
from pytest_taubench.schema.roles import has_only_other_models
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store.run import Run

PLAY_THE_REST = "resume without --taubench-stop-early"
_RESUME = "finish the run with --taubench-resume"
_ALIKE = "give both runs the same patches, or add --taubench-accept-baseline"
_RETRY = "fix the cause of the errors, then add --taubench-resume"


_NEW_RUN = (
    "fix your agent's crashes and resume with --taubench-accept-changed-agent, or start a new run"
)


@dataclass(frozen=True)
class ScoredRun:
    """A run, and its report as far as that goes without the gate."""

    run: Run
    report: Report
    not_needed: Set[TrialKey]


def completeness(report: Report) -> GateCheck:
    summary, run = report.summary, report.run
    planned, finished = summary.planned, summary.needed - summary.missing
    problem = settle = None
    if not planned:
        problem, settle = "no task was selected", "select some tasks"
    elif report.is_cut_short and report.early_stop:
        problem, settle = f"{finished} of {planned} are too few for these gates", PLAY_THE_REST
    elif report.is_cut_short:
        problem, settle = f"the run was cut short, with {finished} of {planned} finished", _RESUME
    elif run.source_gap:
        problem, settle = f"the replayed run {run.source_gap}", "replay a whole run"
    elif not summary.measured:
        problem = "no task was measured"
        settle = _RETRY if summary.errors else "run the tasks that were skipped"
    elif has_only_other_models({*summary.usage, *(report.reuse.saved if report.reuse else ())}):
        problem = "your agent asked only its other models, and never the model under test"
        settle = "have your agent ask for context.model, and start a new run"
    elif report.config.is_lone_shard:
        problem = f"this is only shard {run.shard}"
        settle = "join all the shards with `taubench merge`, which gates the whole run"
    reason = problem or f"all {count(planned, 'trial')} finished"
    if summary.not_needed and not problem:
        reason = f"{finished:,} of {count(planned, 'trial')} were enough"
    if run.subset:
        reason += f", of a subset: {'; '.join(run.subset)}"
    return GateCheck(
        name=COMPLETE,
        met=problem is None,
        value=finished,
        threshold=planned,
        reason=reason,
        settle=settle,
    )


def error_count(gates: Gates, report: Report) -> GateCheck:
    errors, allowed = report.errors, gates.allowed_errors(report.summary.planned)
    reason = f"{count(errors, 'trial')} had an error, with {allowed or 'none'} allowed"
    reason = reason if errors else "no trial had an error"
    check = GateCheck(
        name=ERRORS, met=errors <= allowed, value=errors, threshold=allowed, reason=reason
    )
    if crashed := report.run.crashed_earlier:
        check.reason += f"; your agent crashed before a resume in {some_of(crashed, 5)}"
    if not check.met:
        check.settle = _NEW_RUN if len(crashed) > allowed else _RETRY
    elif report.summary.errors:
        check.reason += "; they count as failures"
    return check


def score(threshold: Threshold, scored: ScoredRun) -> GateCheck:
    value, wanted = _value(threshold, scored), threshold.value
    met, reason = False, "this run has no such score"
    if value is not None:
        met = value >= wanted - ROUNDING
        digits = 1 if met or percent(value) != percent(wanted) else 4
        reason = f"{value:.{digits}%} is {'at least' if met else 'under'} {wanted:.{digits}%}"
    return GateCheck(name=threshold.name, met=met, value=value, threshold=wanted, reason=reason)


def against_threshold(value: float, threshold: float) -> str:
    points = abs(value - threshold) * 100
    side = "above" if value > threshold else "under"
    distance = (
        "right at" if points < 1e-6 else f"{points:.{1 if points >= 0.05 else 4}f} points {side}"
    )
    return f"{percent(value)}, {distance} the threshold of {threshold * 100:g}%"


def _value(threshold: Threshold, scored: ScoredRun) -> float | None:
    summary: Summary = scored.report.summary
    if threshold.scope:
        covered = [each for each in scored.run.manifest.plan if threshold.covers(each.key.task)]
        if all(each.key in scored.not_needed for each in covered):
            return None
        summary = summarise(covered, scored.run.records, scored.not_needed)
    return summary.pass_hat_k.get(str(threshold.k)) if threshold.k else summary.pass_rate


def baseline(comparison: Comparison) -> GateCheck:
    max_drop = comparison.max_drop
    finding = _by_significance(comparison) if max_drop is None else _by_bound(comparison, max_drop)
    if comparison.same_agent and not comparison.shown:
        finding = "it is the same agent, since its code and every conversation are as they were"
    return GateCheck(
        name=BASELINE,
        met=not (comparison.shown or comparison.doubt),
        value=comparison.drop,
        threshold=comparison.tolerance if max_drop is None else max_drop,
        reason=f"{rates(comparison)}: {finding}",
    )


def rates(comparison: Comparison) -> str:
    both = f"{percent(comparison.before)} to {percent(comparison.now)}"
    return f"{both} on {count(comparison.tasks, 'task')}"


def _by_bound(comparison: Comparison, max_drop: float) -> str:
    if comparison.doubt:
        return comparison.doubt
    finding = "shown" if comparison.shown else "ruled out"
    confidence = f"{(1 - comparison.alpha) * 100:g}% confidence"
    return f"a drop of more than {max_drop * 100:g} points is {finding}, at {confidence}"


def _by_significance(comparison: Comparison) -> str:
    drop, tolerance = comparison.drop, comparison.tolerance
    if lost := comparison.lost_on_the_same_replies:
        return f"{count(lost, 'trial')} fewer passed on the very same replies, so it was not luck"
    if comparison.lost_tasks:
        return f"{comparison.lost_tasks} tasks that always passed now fail every trial"
    if drop <= ROUNDING:
        finding = "no drop"
    elif drop <= tolerance + ROUNDING:
        finding = f"a drop of {drop * 100:.1f} points, within the tolerance of {tolerance * 100:g}"
    else:
        significance = "significant" if comparison.shown else "not significant"
        finding = (
            f"a drop of {drop * 100:.1f} points (tolerance {tolerance * 100:g}), "
            f"{significance} (p = {comparison.p_value:.2g}, limit {comparison.alpha:g})"
        )
    if comparison.shown:
        return finding
    if comparison.doubt:
        remark = f"but {comparison.doubt}"
    elif comparison.detectable_drop is None:
        remark = "this run is too small to detect a drop reliably"
    else:
        remark = (
            f"this run could detect a drop of about {comparison.detectable_drop * 100:.0f} points"
        )
    return f"{finding}; {remark}"


def with_details(check: GateCheck, comparison: Comparison) -> GateCheck:
    """Add to the baseline's check the tasks that broke, and any difference that play showed."""
    if comparison.surely_broke and not check.met:
        check.reason += f"; broke: {some_of([task.name for task in comparison.surely_broke], 10)}"
    if comparison.unlike:
        check.met, check.settle = False, _ALIKE
        check.reason += f"; {comparison.unlike}"
    return check


def more_evidence(comparison: Comparison) -> str:
    step = "play more tasks or more trials, in the baseline and in this run"
    tasks, trials = comparison.tasks_to_settle, comparison.trials_to_settle
    if not (tasks and trials):
        return step if comparison.max_drop is None else f"{step}, or change --taubench-max-drop"
    return (
        f"both runs need about {count(tasks, 'task')} with {count(trials // tasks, 'trial')} each, "
        "if the change stays as it is"
    )
