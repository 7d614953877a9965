"""The gate's verdict. A new gate is one more function in `checks.py`, listed in `evaluate`."""

from collections.abc import Collection

from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.analysis import checks
from pytest_taubench.analysis.checks import ScoredRun
from pytest_taubench.analysis.early_stop.evidence import Projection
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.report import Comparison, Gate, GateCheck, Report, Verdict
from pytest_taubench.schema.task import TaskKey


def require_checkable(
    gates: Gates, domains: list[str], tasks: Collection[TaskKey] | None, trials: int
) -> None:
    """Refuse a threshold that this run cannot score. A stored shard gives no `tasks`."""
    scopes = [name.lower() for name in (*domains, *(task.name for task in tasks or ()))]
    for threshold in gates.fail_under or ():
        scope = threshold.scope
        may_be_elsewhere = not tasks and (scope or "").startswith(tuple(f"{s}-" for s in scopes))
        if scope and scope not in scopes and not may_be_elsewhere:
            raise unknown("domain or task of this run in fail_under", scope, scopes)
        if threshold.k and threshold.k > trials:
            raise Refusal(f"a gate on pass^{threshold.k} needs --taubench-trials={threshold.k}.")


def require_fair_selection(gates: Gates, flag: str | None, run: str) -> None:
    """Refuse to gate a run whose tests this flag picked by their earlier results."""
    if gates and flag:
        raise Refusal(
            f"a gate cannot judge {run}: {flag} picks tasks by their earlier results. "
            f"Gate a run that was made without {flag}."
        )


def evaluate(gates: Gates, now: ScoredRun, at_best: ScoredRun) -> Gate:
    """Judge the gate. `at_best` is the run if every trial that is still open passed."""
    report, best_comparison = now.report, at_best.report.comparison
    complete, errors = checks.completeness(report), checks.error_count(gates, report)
    to_finish = complete.settle or errors.settle
    # A part of a run decides nothing about the whole, whatever its scores.
    is_part = report.config.is_lone_shard or report.run.source_gap
    decides = report.summary.measured > 0 and not is_part
    found = [complete, errors]
    for threshold in gates.fail_under or ():
        check = checks.score(threshold, now)
        if check.value is None:
            check.settle = to_finish or "run the tasks and trials that this score needs"
        elif not check.met and (not decides or checks.score(threshold, at_best).met):
            check.settle = to_finish
        found.append(check)
    if report.comparison and best_comparison:
        check = checks.baseline(report.comparison)
        if not check.met and not (decides and best_comparison.shown):
            check.settle = to_finish or checks.more_evidence(report.comparison)
        if report.comparison.shown and not best_comparison.shown:
            check.reason = (
                f"{checks.rates(report.comparison)}: trials with no result may explain it"
            )
        found.append(checks.with_details(check, report.comparison))
    return joined(found, report)


def joined(found: list[GateCheck], report: Report) -> Gate:
    verdict = _worst([check.verdict for check in found])
    steps = dict.fromkeys(check.settle for check in found if check.settle)
    return Gate(
        met=verdict == "met",
        verdict=verdict,
        settle=list(steps) if verdict == "inconclusive" else [],
        checks=found,
        subset=report.run.subset,
    )


def _worst(verdicts: list[Verdict]) -> Verdict:
    if "unmet" in verdicts:
        return "unmet"
    return "inconclusive" if "inconclusive" in verdicts else "met"


def evaluate_early(gates: Gates, scored: checks.ScoredRun, projection: Projection) -> Gate:
    """Judge the gate as the whole run would, with the values of the part that was played."""
    report = scored.report
    found = [checks.completeness(report), checks.error_count(gates, report)]
    for threshold, verdict in zip(gates.fail_under or (), projection.checks, strict=False):
        check = checks.score(threshold, scored)
        estimate = "no estimate yet"
        if check.value is not None:
            estimate = f"about {checks.against_threshold(check.value, threshold.value)}"
        finding = "miss it" if verdict == "unmet" else "meet it"
        found.append(_projected(check, verdict, estimate, finding))
    if comparison := report.comparison:
        verdict = projection.checks[-1]
        estimate = f"so far {checks.rates(comparison)}" if comparison.tasks else "no estimate yet"
        finding = _finding_of_whole_run(comparison, verdict or "met")
        check = _projected(checks.baseline(comparison), verdict, estimate, finding)
        if verdict == "inconclusive":
            check.settle = checks.more_evidence(comparison)
            check.reason += f" (so far, {comparison.doubt})" if comparison.doubt else ""
        found.append(checks.with_details(check, comparison))
    return joined(found, report)


def _projected(check: GateCheck, verdict: Verdict | None, estimate: str, finding: str) -> GateCheck:
    check.met = verdict == "met"
    check.reason = f"{estimate}; the whole run {'would' if verdict else 'may or may not'} {finding}"
    check.settle = None if verdict else checks.PLAY_THE_REST
    return check


def _finding_of_whole_run(comparison: Comparison, verdict: Verdict) -> str:
    if comparison.max_drop is not None:
        verbs = {"met": "rule out", "unmet": "show", "inconclusive": "neither show nor rule out"}
        return f"{verbs[verdict]} a drop of more than {comparison.max_drop * 100:g} points"
    beyond = f" of more than {comparison.tolerance * 100:g} points" if comparison.tolerance else ""
    return f"show {'no' if verdict == 'met' else 'a'} significant drop{beyond}"
