"""What is said of several runs, and the cells that both kinds of table have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_taubench._util.text import (
    percent,
    printable,
    rough_money,
    whole_line,
)
from pytest_taubench.reports.tables import Table, interval_in_words
from pytest_taubench.reports.terminal import aligned
from pytest_taubench.schema.many_runs import (
    Expense,
    RunScore,
)

EXPENSE_WORDS: dict[Expense, str] = {
    "cost": "cost",
    "agent_cost": "agent's cost",
    "tokens": "tokens",
}
WHY_THAT_EXPENSE: dict[Expense, str] = {
    "cost": "Cost is the mean of one conversation, with all its models.",
    "agent_cost": "Cost is the agent's alone, as the mean of one conversation, since not every run "
    "has prices for its simulator and judge.",
    "tokens": "Tokens, as the mean of one conversation, stand in for the cost, since not every run "
    "has prices for its agent.",
}
_TASKS_IN_THE_TERMINAL = 30


@dataclass(frozen=True)
class Section:
    title: str
    rows: Table
    text_columns: tuple[int, ...]  # the others hold figures
    remarks: list[str] = field(default_factory=list)
    commands: list[tuple[str, str]] = field(default_factory=list)  # each after what it is for
    is_list: bool = False  # of tasks, which the terminal cuts short
    is_of_pairs: bool = False  # each remark is about the run in its place, and the next


@dataclass(frozen=True)
class Findings:
    title: str
    answer: list[str]
    warnings: list[str]
    sections: list[Section]


def terminal_lines(findings: Findings) -> Iterator[str]:
    yield from map(whole_line, (findings.title, *findings.answer))
    for section in findings.sections:
        yield from ("", whole_line(section.title))
        shown = section.rows[: _TASKS_IN_THE_TERMINAL + 1] if section.is_list else section.rows
        yield from filter(None, aligned(shown, section.text_columns, widest=400))
        if hidden := len(section.rows) - len(shown):
            yield f"({hidden} more are in --json and --html)"
        yield from (whole_line(remark) for remark in section.remarks)
        for purpose, command in section.commands:
            yield from (f"{whole_line(purpose)}:", printable(f"  {command}"))
    if findings.warnings:
        yield ""
    yield from (whole_line(warning) for warning in findings.warnings)


def expense_in_words(run: RunScore, expense: Expense | None) -> str:
    amount = getattr(run.per_conversation, expense) if expense else None
    if amount is None:
        return "not stored"
    return f"{amount:,.0f}" if expense == "tokens" else rough_money(amount)


def p_in_words(p_value: float | None) -> str:
    return "p < 0.0001" if (p_value or 0) < 0.0001 else f"p = {p_value:.2g}"


def without_empty_columns(rows: Table) -> Table:
    used = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    return [[row[n] for n in used] for row in rows]


def powers_of(runs: Sequence[RunScore]) -> list[str]:
    """Choose the k of each column: powers of two, and the most trials that all runs have."""
    most = [len(run.pass_hat_k) for run in runs]
    wanted = {2, 4, 8, min(most), max(most)} - {0, 1}
    return [str(k) for k in sorted(wanted) if k <= max(most)] or ["1"]


def score_headings(powers: list[str]) -> list[str]:
    return ["passed", "pass rate", "95% interval", *(f"pass^{k}" for k in powers)]


def score_cells(run: RunScore, powers: list[str]) -> list[str]:
    return [
        f"{run.passed}/{run.trials}",
        percent(run.pass_rate),
        interval_in_words(run.interval),
        *(percent(run.pass_hat_k[k]) if k in run.pass_hat_k else "" for k in powers),
    ]
