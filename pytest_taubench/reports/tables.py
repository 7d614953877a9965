"""The summary's tables, shared by the terminal, Markdown and the page."""

from pytest_taubench._util.text import money, percent, some_of
from pytest_taubench.schema.report import Report, Scores, Summary, Verdict

Table = list[list[str]]  # the first row is the heading; an empty table has none

_RESULTS: dict[Verdict, str] = {"met": "met", "unmet": "NOT MET", "inconclusive": "inconclusive"}


def summaries(report: Report) -> dict[str, Summary]:
    if len(report.domains) > 1:
        return report.domains | {"all tasks": report.summary}
    return dict(report.domains)


def scores(report: Report) -> Table:
    extras = [name for name, number in _unusual_counts(report.summary).items() if number]
    table = [["domain", "passed", *extras, "pass rate", "95% interval", "floor", "mean reward"]]
    for name, summary in summaries(report).items():
        low, high = summary.interval
        table.append(
            [
                name,
                f"{summary.passed}/{summary.planned}",
                *(str(_unusual_counts(summary)[extra]) for extra in extras),
                percent(summary.pass_rate),
                f"{low * 100:.1f}-{percent(high)}",
                percent(summary.floor),
                f"{summary.mean_reward:.3f}",
            ]
        )
    if means := _mean_of_several_domains(report):
        table.append(
            [
                "mean of domains",
                "",
                *("" for _ in extras),
                percent(means.pass_rate),
                "",
                percent(means.floor),
                f"{means.mean_reward:.3f}",
            ]
        )
    return table


def reliability(report: Report) -> Table:
    powers = list(report.summary.pass_hat_k)
    if len(powers) < 2:
        return []
    rows: dict[str, Scores] = dict(summaries(report))
    if means := _mean_of_several_domains(report):
        rows["mean of domains"] = means
    table = [["domain", "score", *(f"k={k}" for k in powers)]]
    for name, row in rows.items():
        table.append([name, "pass^k", *(percent(row.pass_hat_k[k]) for k in powers)])
        table.append([name, "pass@k", *(percent(row.pass_at_k[k]) for k in powers)])
    return table


def usage(report: Report) -> Table:
    turns = {"agent": report.summary.turns.get("agent"), "user": report.summary.turns.get("user")}
    rows = [
        [
            role,
            f"{used.requests:,}",
            f"{used.retries:,}",
            "" if turns.get(role) is None else f"{turns[role]:,}",
            "unknown" if used.is_unseen else f"{used.tokens:,}",
            money(used.cost),
            f"{used.seconds:,.0f} s",
        ]
        for role, used in report.summary.usage.items()
    ]
    return _headed(["role", "requests", "retries", "turns", "tokens", "cost", "time"], rows)


def causes(report: Report) -> Table:
    rows = [[each.cause, str(each.count), some_of(each.tests, 4)] for each in report.causes]
    return _headed(["cause", "count", "tests"], rows)


def gate_checks(report: Report) -> Table:
    checks = report.gate.checks if report.gate else []
    rows = [[check.name, _RESULTS[check.verdict], check.reason] for check in checks]
    return _headed(["gate", "result", "why"], rows)


def _headed(heading: list[str], rows: Table) -> Table:
    return [heading, *rows] if rows else []


def _unusual_counts(summary: Summary) -> dict[str, int]:
    return {
        "errors": summary.errors,
        "skipped": summary.skipped,
        "xfailed": summary.xfailed,
        "missing": summary.missing,
    }


def _mean_of_several_domains(report: Report) -> Scores | None:
    return report.summary.mean_over_domains if len(report.domains) > 1 else None
