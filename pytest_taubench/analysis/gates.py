"""The gate's checks. A new gate is one more function here, listed in `evaluate`.

A check that is not met is either unmet for sure, or inconclusive. The latter has `settle`, which
says what would decide it.
"""

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import count, percent
from pytest_taubench.analysis.early_stop.evidence import SureVerdict
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.config.gate_values import Threshold
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.manifest import picked_by_outcome
from pytest_taubench.schema.report import Comparison, Gate, GateCheck, Report, Summary, Verdict

_RESUME = "finish the run with --taubench-resume"
_PLAY_THE_REST = "resume without --taubench-stop-early"
_ALIKE = "give both runs the same patches, or add --taubench-accept-baseline"
_RETRY = "mend the cause of the errors, then add --taubench-resume"


def require_checkable(gates: Gates, domains: list[str], trials: int) -> None:
    for threshold in gates.fail_under or ():
        if threshold.domain and threshold.domain not in map(str.lower, domains):
            raise unknown("domain of this run in fail_under", threshold.domain, domains)
        if threshold.k and threshold.k > trials:
            raise Refusal(f"a gate on pass^{threshold.k} needs --taubench-trials={threshold.k}.")


def require_fair_selection(gates: Gates, subset: list[str], run: str) -> None:
    if gates and (flag := picked_by_outcome(subset)):
        raise Refusal(
            f"a gate cannot judge {run}: {flag} picks tasks by their earlier results. "
            f"Gate a run that was made without {flag}."
        )


def evaluate(gates: Gates, report: Report, at_best: Report) -> Gate:
    """`at_best` is the report if every trial that is still open passed."""
    complete, errors = _complete(report), _errors(gates, report.summary)
    to_finish = complete.settle or errors.settle
    # A part of a run decides nothing about the whole, whatever its scores.
    is_part = report.config.is_lone_shard or report.run.source_gap
    decides = report.summary.measured > 0 and not is_part
    checks = [complete, errors]
    for threshold in gates.fail_under or ():
        check = _threshold(threshold, report)
        if check.value is None:
            check.settle = to_finish or "run the tasks and trials that this score needs"
        elif not check.met and (not decides or _threshold(threshold, at_best).met):
            check.settle = to_finish
        checks.append(check)
    if report.comparison and at_best.comparison:
        check = _baseline(report.comparison)
        if not check.met and not (decides and at_best.comparison.shown):
            check.settle = to_finish or _more_evidence(report.comparison)
        checks.append(_unless_unlike(check, report.comparison))
    return _gate(checks, report)


def evaluate_early(gates: Gates, report: Report, sure: SureVerdict) -> Gate:
    """The checks as the whole run would have them, with the values of the part that was played."""
    checks = [_complete(report), _errors(gates, report.summary)]
    for threshold, verdict in zip(gates.fail_under or (), sure.checks, strict=False):
        check = _threshold(threshold, report)
        estimate = "no estimate yet" if check.value is None else f"about {percent(check.value)}"
        finding = f"{'be under' if verdict == 'unmet' else 'reach'} {percent(threshold.value)}"
        checks.append(_foreseen(check, verdict, estimate, finding))
    if comparison := report.comparison:
        verdict = sure.checks[-1]
        estimate = f"about {_rates(comparison)}" if comparison.tasks else "no estimate yet"
        finding = _finding_of_whole_run(comparison, verdict or "met")
        check = _foreseen(_baseline(comparison), verdict, estimate, finding)
        if verdict == "inconclusive":
            check.settle = _more_evidence(comparison)
        checks.append(_unless_unlike(check, comparison))
    return _gate(checks, report)


def _foreseen(check: GateCheck, verdict: Verdict | None, estimate: str, finding: str) -> GateCheck:
    check.met = verdict == "met"
    check.reason = f"{estimate}; the whole run {'would' if verdict else 'may or may not'} {finding}"
    check.settle = None if verdict else _PLAY_THE_REST
    return check


def _unless_unlike(check: GateCheck, comparison: Comparison) -> GateCheck:
    if comparison.unlike:
        check.met, check.settle = False, _ALIKE
        check.reason += f"; {comparison.unlike}"
    return check


def _gate(checks: list[GateCheck], report: Report) -> Gate:
    verdict = _worst([check.verdict for check in checks])
    steps = dict.fromkeys(check.settle for check in checks if check.settle)
    return Gate(
        met=verdict == "met",
        verdict=verdict,
        settle=list(steps) if verdict == "inconclusive" else [],
        checks=checks,
        subset=report.run.subset,
    )


def _worst(verdicts: list[Verdict]) -> Verdict:
    if "unmet" in verdicts:
        return "unmet"
    return "inconclusive" if "inconclusive" in verdicts else "met"


def _complete(report: Report) -> GateCheck:
    summary, run = report.summary, report.run
    planned, finished = summary.planned, summary.needed - summary.missing
    problem = settle = None
    if not planned:
        problem, settle = "no task was selected", "select some tasks"
    elif report.is_cut_short:
        problem, settle = f"the run was cut short, with {finished} of {planned} finished", _RESUME
    elif run.source_gap:
        problem, settle = f"the replayed run {run.source_gap}", "replay a whole run"
    elif not summary.measured:
        problem = "no task was measured"
        settle = _RETRY if summary.errors else "run the tasks that were skipped"
    elif report.config.is_lone_shard:
        problem = f"this is only shard {run.shard}"
        settle = "join all the shards with `taubench merge`, which gates the whole run"
    reason = problem or f"all {count(planned, 'simulation')} finished"
    if summary.not_needed:
        reason = f"{finished:,} of {count(planned, 'simulation')} were enough"
    if run.subset:
        reason += f", of a subset: {'; '.join(run.subset)}"
    return GateCheck(
        name="complete",
        met=problem is None,
        value=finished,
        threshold=planned,
        reason=reason,
        settle=settle,
    )


def _errors(gates: Gates, summary: Summary) -> GateCheck:
    errors, allowed = summary.errors, gates.allowed_errors(summary.planned)
    reason = f"{count(errors, 'error')}, with {allowed} allowed"
    check = GateCheck(
        name="errors", met=errors <= allowed, value=errors, threshold=allowed, reason=reason
    )
    if not check.met:
        check.settle = _RETRY
    elif errors:
        check.reason += "; they count as failures"
    return check


def _threshold(threshold: Threshold, report: Report) -> GateCheck:
    value, wanted = _score(threshold, report), threshold.value
    met, reason = False, "this run has no such score"
    if value is not None:
        met = value >= wanted - ROUNDING
        digits = 1 if met or percent(value) != percent(wanted) else 4
        reason = f"{value:.{digits}%} is {'at least' if met else 'under'} {wanted:.{digits}%}"
    return GateCheck(name=threshold.name, met=met, value=value, threshold=wanted, reason=reason)


def _score(threshold: Threshold, report: Report) -> float | None:
    domains = {name.lower(): summary for name, summary in report.domains.items()}
    summary = domains.get(threshold.domain) if threshold.domain else report.summary
    if summary is None:
        return None
    return summary.pass_hat_k.get(str(threshold.k)) if threshold.k else summary.pass_rate


def _baseline(comparison: Comparison) -> GateCheck:
    max_drop = comparison.max_drop
    finding = _by_significance(comparison) if max_drop is None else _by_bound(comparison, max_drop)
    return GateCheck(
        name="baseline",
        met=not (comparison.shown or comparison.doubt),
        value=comparison.drop,
        threshold=comparison.tolerance if max_drop is None else max_drop,
        reason=f"{_rates(comparison)}: {finding}",
    )


def _rates(comparison: Comparison) -> str:
    rates = f"{percent(comparison.before)} to {percent(comparison.now)}"
    return f"{rates} on {count(comparison.tasks, 'task')}"


def _by_bound(comparison: Comparison, max_drop: float) -> str:
    if comparison.doubt:
        return comparison.doubt
    finding = "shown" if comparison.shown else "ruled out"
    confidence = f"{(1 - comparison.alpha) * 100:g}% confidence"
    return f"a drop of more than {max_drop * 100:g} points is {finding}, at {confidence}"


def _by_significance(comparison: Comparison) -> str:
    drop, tolerance = comparison.drop, comparison.tolerance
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
    if comparison.doubt:
        remark = f"but {comparison.doubt}"
    elif comparison.detectable_drop is None:
        remark = "this run is too small to detect a drop reliably"
    else:
        remark = f"it could detect a drop of about {comparison.detectable_drop * 100:.0f} points"
    return f"{finding}; {remark}"


def _finding_of_whole_run(comparison: Comparison, verdict: Verdict) -> str:
    if comparison.max_drop is not None:
        verbs = {"met": "rule out", "unmet": "show", "inconclusive": "neither show nor rule out"}
        return f"{verbs[verdict]} a drop of more than {comparison.max_drop * 100:g} points"
    beyond = f" of more than {comparison.tolerance * 100:g} points" if comparison.tolerance else ""
    return f"show {'no' if verdict == 'met' else 'a'} significant drop{beyond}"


def _more_evidence(comparison: Comparison) -> str:
    step = "play more tasks or more trials, in the baseline and in this run"
    tasks, trials = comparison.tasks_to_settle, comparison.trials_to_settle
    if not (tasks and trials):
        return step
    if comparison.max_drop is None:
        return f"{step} (about {tasks:,} tasks would show a drop like this one)"
    return (
        f"play about {trials:,} trials ({trials // tasks} of each of {tasks:,} tasks), in the "
        "baseline and in this run, or accept a larger --taubench-max-drop"
    )
