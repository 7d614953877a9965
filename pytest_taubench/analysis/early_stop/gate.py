"""The gate of a run that stopped early."""

from pytest_taubench._util.text import percent
from pytest_taubench.analysis import checks
from pytest_taubench.analysis.early_stop.evidence import Projection
from pytest_taubench.analysis.gates import joined
from pytest_taubench.config.settings import Gates
from pytest_taubench.schema.report import Comparison, Gate, GateCheck, Verdict


def evaluate_early(gates: Gates, scored: checks.ScoredRun, projection: Projection) -> Gate:
    """The checks as the whole run would have them, with the values of the part that was played."""
    report = scored.report
    found = [checks.completeness(report), checks.error_count(gates, report)]
    for threshold, verdict in zip(gates.fail_under or (), projection.checks, strict=False):
        check = checks.score(threshold, scored)
        estimate = "no estimate yet" if check.value is None else f"about {percent(check.value)}"
        finding = f"{'be under' if verdict == 'unmet' else 'reach'} {percent(threshold.value)}"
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
