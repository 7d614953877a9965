"""The gate's checks. A new gate is one more function here, listed in `evaluate`.

A check that is not met is either unmet for sure, or inconclusive. The latter has `settle`, which
says what would decide it.
"""

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import count, percent
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.config.gate_values import Threshold
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.manifest import picked_by_outcome
from pytest_taubench.schema.report import Comparison, Gate, GateCheck, Report, Summary, Verdict

_RESUME = "finish the run with --taubench-resume"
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
        if report.comparison.unlike:
            check.met, check.settle = False, _ALIKE
            check.reason += f"; {report.comparison.unlike}"
        elif not check.met and not (decides and at_best.comparison.shown):
            check.settle = to_finish or _more_evidence(report.comparison)
        checks.append(check)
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
    planned, finished = summary.planned, summary.planned - summary.missing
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
    rates = f"{percent(comparison.before)} to {percent(comparison.now)}"
    return GateCheck(
        name="baseline",
        met=not (comparison.shown or comparison.doubt),
        value=drop,
        threshold=tolerance,
        reason=f"{rates} on {count(comparison.tasks, 'task')}: {finding}; {remark}",
    )


def _more_evidence(comparison: Comparison) -> str:
    step = "play more tasks or more trials, in the baseline and in this run"
    if comparison.tasks_to_settle:
        step += f" (about {comparison.tasks_to_settle:,} tasks would show a drop like this one)"
    return step
