"""The summary's tables, shared by the terminal, Markdown and the page."""

from pytest_taubench._util.text import money, percent, some_of
from pytest_taubench.reports.origins import how_it_began
from pytest_taubench.reports.sentences import GATE_WORDS, check_in_words
from pytest_taubench.schema.report import Report, Rewind, Scores, Summary
from pytest_taubench.schema.roles import role_name

Table = list[list[str]]  # the first row is the heading; an empty table has none


def summaries(report: Report) -> dict[str, Summary]:
    """List the table's rows, without any domain that an early stop never came to."""
    played = {name: summary for name, summary in report.domains.items() if summary.needed}
    return played | {"all tasks": report.summary} if len(report.domains) > 1 else played


def scores(report: Report) -> Table:
    """Give the scores or, for a rewind, which has none, what became of each failure."""
    if report.rewind:
        return _rewound(report.rewind)
    extras = [name for name, number in _unusual_counts(report.summary).items() if number]
    rate, reward = _labelled("pass rate", report), _labelled("mean reward", report)
    table = [["domain", "passed", *extras, rate, "95% interval", "floor", reward]]
    for name, summary in summaries(report).items():
        table.append(
            [
                name,
                f"{summary.passed}/{summary.needed}",
                *(str(_unusual_counts(summary)[extra]) for extra in extras),
                percent(summary.pass_rate),
                interval_in_words(summary.interval),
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
    if report.early_stop:  # whose verdict has its own confidence, which is not an interval's
        place = table[0].index("95% interval")
        return [[*row[:place], *row[place + 1 :]] for row in table]
    return table


def _rewound(rewind: Rewind) -> Table:
    rows = [
        [each.test, str(each.turn), f"{each.passed}/{each.tries}", "yes" if each.is_gone else "no"]
        for each in rewind.failures
    ]
    return _headed(["failure", "from turn", "tries passed", "gone"], rows)


def interval_in_words(interval: list[float]) -> str:
    low, high = interval
    return f"{low * 100:.1f}-{percent(high)}"


def reliability(report: Report) -> Table:
    powers = list(report.summary.pass_hat_k)
    if len(powers) < 2 or report.rewind:
        return []
    rows: dict[str, Scores] = dict(summaries(report))
    if means := _mean_of_several_domains(report):
        rows["mean of domains"] = means
    table = [["domain", "score", *(f"k={k}" for k in powers)]]
    for name, row in rows.items():
        for score, by_power in (("pass^k", row.pass_hat_k), ("pass@k", row.pass_at_k)):
            cells = [percent(by_power.get(k)) for k in powers]
            table.append([name, _labelled(score, report), *cells])
    return table


def usage(report: Report) -> Table:
    turns = {"agent": report.summary.turns.get("agent"), "user": report.summary.turns.get("user")}
    rows = [
        [
            role_name(role),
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


def origins(report: Report) -> Table:
    rows = [
        [each.party, how_it_began(each), str(each.count), some_of(each.tests, 4)]
        for each in report.origins.groups
    ]
    return _headed(["party", "how it began", "count", "tests"], rows)


def gate_checks(report: Report) -> Table:
    checks = report.gate.checks if report.gate else []
    rows = [[GATE_WORDS[check.verdict], check_in_words(check)] for check in checks]
    return _headed(["result", "the gate's check"], rows)


def _labelled(score: str, report: Report) -> str:
    return f"estimated {score}" if report.early_stop else score


def _headed(heading: list[str], rows: Table) -> Table:
    return [heading, *rows] if rows else []


def _unusual_counts(summary: Summary) -> dict[str, int]:
    return {
        "errors": summary.errors,
        "skipped": summary.skipped,
        "xfailed": summary.xfailed,
        "missing": summary.missing,
        "not needed": summary.not_needed,
    }


def _mean_of_several_domains(report: Report) -> Scores | None:
    return report.summary.mean_over_domains if len(report.domains) > 1 else None
