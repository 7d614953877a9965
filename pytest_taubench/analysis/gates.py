"""The gate's checks. A new gate is one more function here, listed in `evaluate`.

A check that is not met is either unmet for sure, or inconclusive. The latter has `settle`, which
says what would decide it.
"""

from collections.abc import Iterator

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import count, percent
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.config.gate_values import Threshold
from pytest_taubench.config.settings import Gates

# The flags that pick tests by how they fared before, each with its option's name in pytest.
PICKING_BY_OUTCOME = {
    "--lf": "lf",
    "--sw-skip": "stepwise_skip",
    "--sw-reset": "stepwise_reset",
    "--sw": "stepwise",
    "--testmon": "testmon",
    "--testmon-forceselect": "testmon_forceselect",
}
_RESUME = "finish the run with --taubench-resume"
_ALIKE = "give both runs the same patches, or add --taubench-accept-baseline"
_RETRY = "mend the cause of the errors, then add --taubench-resume"


def require_checkable(gates: Gates, domains: list[str], trials: int) -> None:
    for threshold in gates.fail_under or ():
        if threshold.domain and threshold.domain not in map(str.lower, domains):
            raise unknown("domain of this run in fail_under", threshold.domain, domains)
        if threshold.k and threshold.k > trials:
            raise Refusal(f"a gate on pass^{threshold.k} needs --taubench-trials={threshold.k}.")


def picked_by_outcome(subset: list[str]) -> str | None:
    """The flag that chose this subset by earlier results, if one did."""
    return next((each for each in subset if each in PICKING_BY_OUTCOME), None)


def require_fair_selection(gates: Gates, subset: list[str], run: str) -> None:
    if gates and (flag := picked_by_outcome(subset)):
        raise Refusal(
            f"a gate cannot judge {run}: {flag} picks tasks by their earlier results. "
            f"Gate a run that was made without {flag}."
        )


def evaluate(gates: Gates, report: Json, at_best: Json) -> Json | None:
    """`at_best` holds the scores and the comparison if every trial that is still open passed."""
    if not gates:
        return None
    complete, errors = _complete(report), _errors(gates, report["summary"])
    to_finish = complete.get("settle") or errors.get("settle")
    measured = report["summary"]["passed"] + report["summary"]["failed"]
    # A part of a run decides nothing about the whole, whatever its scores.
    decides = bool(measured) and not (_is_lone_shard(report) or report["run"]["source_gap"])
    checks = [complete, errors]
    for threshold in gates.fail_under or ():
        check = _threshold(threshold, report)
        if check["value"] is None:
            check["settle"] = to_finish or "run the tasks and trials that this score needs"
        elif not check["met"] and (not decides or _threshold(threshold, at_best)["met"]):
            check["settle"] = to_finish
        checks.append(check)
    for check in _baseline(report["comparison"]):
        if unlike := report["comparison"]["unlike"]:
            check |= {"met": False, "reason": f"{check['reason']}; {unlike}", "settle": _ALIKE}
        elif not check["met"] and not (decides and at_best["comparison"]["shown"]):
            check["settle"] = to_finish or _more_evidence(report["comparison"])
        checks.append(check)
    verdicts = set(map(verdict_of, checks))
    verdict = next(each for each in ("unmet", "inconclusive", "met") if each in verdicts)
    steps = [check["settle"] for check in checks if "settle" in check]
    return {
        "met": verdict == "met",
        "verdict": verdict,
        "settle": list(dict.fromkeys(steps)) if verdict == "inconclusive" else [],
        "checks": checks,
        "subset": report["run"]["subset"],
    }


def is_cut_short(report: Json) -> bool:
    """Whether a resume has something to finish."""
    run = report["run"]
    return bool(run["stopped"] or report["summary"]["missing"] > run["never_stored"])


def verdict_of(check: Json) -> str:
    if check["met"]:
        return "met"
    return "inconclusive" if "settle" in check else "unmet"


def _check(name: str, met: bool, value: float | None, threshold: float, reason: str) -> Json:
    return {"name": name, "met": met, "value": value, "threshold": threshold, "reason": reason}


def _is_lone_shard(report: Json) -> bool:
    return report["run"]["shard"] not in (None, "1/1")


def _complete(report: Json) -> Json:
    summary, run = report["summary"], report["run"]
    planned, finished = summary["planned"], summary["planned"] - summary["missing"]
    problem = settle = None
    if not planned:
        problem, settle = "no task was selected", "select some tasks"
    elif is_cut_short(report):
        problem, settle = f"the run was cut short, with {finished} of {planned} finished", _RESUME
    elif run["source_gap"]:
        problem, settle = f"the replayed run {run['source_gap']}", "replay a whole run"
    elif not summary["passed"] + summary["failed"]:
        problem = "no task was measured"
        settle = _RETRY if summary["errors"] else "run the tasks that were skipped"
    elif _is_lone_shard(report):
        problem = f"this is only shard {run['shard']}"
        settle = "join all the shards with `taubench merge`, which gates the whole run"
    reason = problem or f"all {count(planned, 'simulation')} finished"
    if run["subset"]:
        reason += f", of a subset: {'; '.join(run['subset'])}"
    check = _check("complete", not problem, finished, planned, reason)
    return check | {"settle": settle} if problem else check


def _errors(gates: Gates, summary: Json) -> Json:
    errors, allowed = summary["errors"], gates.allowed_errors(summary["planned"])
    reason = f"{count(errors, 'error')}, with {allowed} allowed"
    if errors > allowed:
        return _check("errors", False, errors, allowed, reason) | {"settle": _RETRY}
    if errors:
        reason += "; they count as failures"
    return _check("errors", True, errors, allowed, reason)


def _threshold(threshold: Threshold, report: Json) -> Json:
    domains = {name.lower(): summary for name, summary in report["domains"].items()}
    summary = domains.get(threshold.domain, {}) if threshold.domain else report["summary"]
    value = (
        summary.get("pass_hat_k", {}).get(str(threshold.k))
        if threshold.k
        else summary.get("pass_rate")
    )
    if value is None:
        return _check(threshold.name, False, None, threshold.value, "this run has no such score")
    met = value >= threshold.value - ROUNDING
    digits = 1 if met or percent(value) != percent(threshold.value) else 4
    reason = f"{value:.{digits}%} is {'at least' if met else 'under'} {threshold.value:.{digits}%}"
    return _check(threshold.name, met, value, threshold.value, reason)


def _baseline(comparison: Json | None) -> Iterator[Json]:
    if not comparison:
        return
    drop, tolerance, alpha = (comparison[key] for key in ("drop", "tolerance", "alpha"))
    if drop <= ROUNDING:
        finding = "no drop"
    elif drop <= tolerance + ROUNDING:
        finding = f"a drop of {drop * 100:.1f} points, within the tolerance of {tolerance * 100:g}"
    else:
        significance = "significant" if comparison["shown"] else "not significant"
        finding = (
            f"a drop of {drop * 100:.1f} points (tolerance {tolerance * 100:g}), "
            f"{significance} (p = {comparison['p_value']:.2g}, limit {alpha:g})"
        )
    if comparison["doubt"]:
        remark = f"but {comparison['doubt']}"
    elif comparison["detectable_drop"] is None:
        remark = "this run is too small to detect a drop reliably"
    else:
        remark = f"it could detect a drop of about {comparison['detectable_drop'] * 100:.0f} points"
    rates = f"{percent(comparison['before'])} to {percent(comparison['now'])}"
    reason = f"{rates} on {count(comparison['tasks'], 'task')}: {finding}; {remark}"
    met = not (comparison["shown"] or comparison["doubt"])
    yield _check("baseline", met, drop, tolerance, reason)


def _more_evidence(comparison: Json) -> str:
    step = "play more tasks or more trials, in the baseline and in this run"
    if tasks := comparison["tasks_to_settle"]:
        step += f" (about {tasks:,} tasks would show a drop like this one)"
    return step
