"""A run's answer in plain words: the first lines of its page, and the last of its summary."""

from pytest_taubench._util.text import count, percent
from pytest_taubench.analysis.checks import against_threshold
from pytest_taubench.analysis.paired import ROUNDING
from pytest_taubench.config.gate_values import Threshold, thresholds
from pytest_taubench.schema.report import BASELINE, Comparison, GateCheck, Report


def answer(report: Report) -> list[str]:
    """Give a sentence for each score that a gate judges, and then one on the tasks that changed."""
    checks = {check.name: check for check in report.gate.checks} if report.gate else {}
    lines = []
    for threshold in thresholds_of(report):
        if (check := checks.get(threshold.name)) and check.value is not None:
            score = f"pass^{threshold.k}" if threshold.k else "pass rate"
            subject = f"The {score}" + (f" of {threshold.scope}" if threshold.scope else "")
            about = "about " if report.early_stop else ""
            lines.append(f"{subject} is {about}{against_threshold(check.value, threshold.value)}.")
    if (comparison := report.comparison) and comparison.tasks and BASELINE in checks:
        lines.append(_change(report, comparison, checks[BASELINE]))
        lines += _tasks(comparison)
    summary = report.summary
    if report.gate and (lacking := summary.missing + summary.errors + summary.skipped):
        lines.append(f"{count(lacking, 'trial')} had no valid result, which counts as not passed.")
    return lines


def thresholds_of(report: Report) -> tuple[Threshold, ...]:
    given = report.config.model_dump().get("fail_under")
    return thresholds("fail_under", given) if given else ()


def _change(report: Report, comparison: Comparison, check: GateCheck) -> str:
    if comparison.same_agent and not comparison.change:
        return "Nothing has changed since the baseline."
    moved = _moved(comparison.change, "points").capitalize()
    low, high = comparison.interval
    if check.verdict == "inconclusive" and (report.is_cut_short or comparison.shown):
        return f"{moved} as it stands, but that may be the missing results alone."
    if comparison.max_drop is not None:
        limit = f"the limit is {comparison.max_drop * 100:g}"
        if report.early_stop:
            return f"{moved} so far, and {limit}."
        if comparison.shown:
            return f"{moved}. At best it is {_moved(high)}, and {limit}."
        if check.met:
            return f"{moved}. At worst it is {_moved(low)}, and {limit}."
        if low > -comparison.max_drop:
            return f"{moved}, but {comparison.doubt or comparison.unlike}."
        return f"{moved}, but it could be {_moved(low)}, and {limit}."
    moved += f" ({percent(comparison.before)} to {percent(comparison.now)})"
    moved += " so far" if report.early_stop else ""
    if comparison.lost_tasks:
        return f"{moved}, and {comparison.lost_tasks} tasks that always passed now never do."
    if comparison.shown:
        return f"{moved}, which is more than chance explains."
    if not check.met:
        return f"{moved}, but {comparison.doubt or comparison.unlike}."
    if comparison.change >= 0:
        return f"{moved}."
    if comparison.drop <= comparison.tolerance + ROUNDING:
        return f"{moved}, within the tolerance of {comparison.tolerance * 100:g}."
    return f"{moved}, which may be chance."


def _moved(change: float, unit: str = "") -> str:
    if abs(change) < 0.0005:
        return "level with the baseline"
    return f"{'up' if change > 0 else 'down'} {abs(change) * 100:.1f} {unit}".strip()


def _tasks(comparison: Comparison) -> list[str]:
    worse, better = (
        sum(task.may_be_flaky for task in each) for each in (comparison.broke, comparison.fixed)
    )
    broke, fixed = len(comparison.surely_broke), len(comparison.surely_fixed)
    if not (comparison.broke or comparison.fixed):
        return []
    text = f"{count(broke, 'task') if broke else 'No task'} broke"
    if fixed:
        text += f", and {fixed} {'was' if fixed == 1 else 'were'} fixed"
    parts = [f"{n} passed {how} often" for n, how in ((worse, "less"), (better, "more")) if n]
    is_thin = any(1 in (task.before[1], task.now[1]) for task in comparison.surely_broke)
    if is_thin and not (comparison.shown or comparison.lost_on_the_same_replies):
        text += ", though one trial of a task cannot tell that from flakiness"
    others = f" Of the others, {' and '.join(parts)}, which may only be flakiness."
    return [f"{text}.{others if parts else ''}"]
