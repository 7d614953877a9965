"""A ranking and a history in words and tables, shared by the terminal and the page."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_taubench._util.text import count, money, percent, tags_in_words, whole_line
from pytest_taubench.reports.tables import Table, interval_in_words
from pytest_taubench.reports.terminal import aligned
from pytest_taubench.schema.many_runs import (
    ChangedTask,
    History,
    HistoryEntry,
    Ranking,
    RunScore,
    TaskHistory,
)

_LATEST_RUNS = 10  # whose outcomes a task's row shows
_TASKS_IN_THE_TERMINAL = 30


@dataclass(frozen=True)
class Section:
    title: str
    rows: Table
    text_columns: tuple[int, ...]  # the others hold figures
    remarks: list[str] = field(default_factory=list)
    is_list: bool = False  # of tasks, which the terminal cuts short


@dataclass(frozen=True)
class Findings:
    title: str
    warnings: list[str]
    sections: list[Section]


def terminal_lines(findings: Findings) -> Iterator[str]:
    yield whole_line(findings.title)
    for section in findings.sections:
        yield from ("", whole_line(section.title))
        shown = section.rows[: _TASKS_IN_THE_TERMINAL + 1] if section.is_list else section.rows
        yield from filter(None, aligned(shown, section.text_columns))
        if hidden := len(section.rows) - len(shown):
            yield f"({hidden} more are in --json and --html)"
        yield from (whole_line(remark) for remark in section.remarks)
    if findings.warnings:
        yield ""
    yield from (whole_line(warning) for warning in findings.warnings)


def of_ranking(ranking: Ranking) -> Findings:
    runs, powers = ranking.runs, _powers(ranking.runs)
    rows = [["rank", "model", *_score_headings(powers), "cost", "agent's cost", "tokens", "time"]]
    for run in runs:
        means = run.per_conversation
        rows.append(
            [
                str(run.rank),
                run.name,
                *_scores(run, powers),
                money(means.cost),
                money(means.agent_cost),
                "unknown" if means.tokens is None else f"{means.tokens:,.0f}",
                "unknown" if means.seconds is None else f"{means.seconds:,.1f} s",
            ]
        )
    neighbours = [
        f"{run.name} and {next_run.name} cannot be told apart (p = {run.p_value:.2f})."
        + (f" {run.name} is better than {run.beats}." if run.beats else "")
        for run, next_run in itertools.pairwise(runs)
        if not run.told_apart
    ]
    if len(runs) > 1 and not neighbours:
        neighbours = ["Each run is better than the next, at 95% confidence."]
    title = "Best first. Cost, tokens and time are the means of one conversation."
    return Findings(
        f"{count(len(runs), 'run')} on {count(ranking.tasks, 'shared task')} of "
        f"{', '.join(ranking.domains)}",
        [
            *(f"note: {notice}" for notice in ranking.notices),
            *(f"These runs are not comparable: {reason}." for reason in ranking.reasons),
        ],
        [Section(title, rows, (1,), neighbours)],
    )


def of_history(history: History) -> Findings:
    return Findings(
        f"{count(len(history.runs), 'run')} by {history.by or 'time'}",
        [f"note: {notice}" for notice in history.notices],
        [_runs_in_order(history), _changed_tasks(history), _flaky_tasks(history)],
    )


def _runs_in_order(history: History) -> Section:
    powers = _powers(history.runs)[-1:]
    figures = [*_score_headings(powers), "unmeasured", "change", "cost", "agent's cost"]
    rows = [["run", "made", "model", *figures, "tags", "path"]]
    for run in history.runs:
        costs = (run.per_conversation.cost, run.per_conversation.agent_cost)
        rows.append(
            [
                run.name,
                (run.created or "unknown")[:16].replace("T", " "),
                run.model or "your own agent",
                *_scores(run, powers),
                str(run.unmeasured or ""),
                _step(run),
                *("" if cost is None else money(cost) for cost in costs),
                tags_in_words({k: v for k, v in run.tags.items() if k != history.by}),
                run.source if history.by else "",
            ]
        )
    used = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    rows = [[row[n] for n in used] for row in rows]
    remark = (
        "A change is in points since the latest earlier run with these tasks, on those that both "
        "measured; * marks a significant one. Costs are those of one conversation."
    )
    text = tuple(n for n, name in enumerate(rows[0]) if name not in figures)
    return Section("Runs", rows, text, [remark])


def _step(run: HistoryEntry) -> str:
    if run.step is None:
        return ""
    return f"{run.step.change * 100:+z.1f}{'*' if run.step.significant else ''}"


def _changed_tasks(history: History) -> Section:
    rows = [[task.name, _what_changed(task), _outcomes(task)] for task in history.changed]
    title = f"Tasks that changed: {len(rows) or 'none'}"
    heading = [["task", "change", "passes in each run"]] if rows else []
    remarks = ["To read one: taubench show RUN TASK --against=EARLIER_RUN"] if rows else []
    return Section(title, heading + rows, (0, 1, 2), remarks, is_list=True)


def _what_changed(task: ChangedTask) -> str:
    text = f"{task.change} at {task.at}"
    if task.undone_at:
        text += f", until {task.undone_at}"
    return text if task.significant else f"{text} (too few trials to be sure)"


def _flaky_tasks(history: History) -> Section:
    rows = [[task.name, "{}/{}".format(*task.total), _outcomes(task)] for task in history.flaky]
    title = f"Tasks that are merely flaky: {len(rows) or 'none'}"
    heading = [["task", "passed", "passes in each run"]] if rows else []
    remarks = (
        ["They pass and fail, with no stretch of runs that stands out from the rest."]
        if rows
        else []
    )
    return Section(title, heading + rows, (0, 2), remarks, is_list=True)


def _outcomes(task: TaskHistory) -> str:
    cells = ["{}/{}".format(*each) if each else "-" for each in task.outcomes[-_LATEST_RUNS:]]
    return " ".join(["...", *cells] if len(task.outcomes) > _LATEST_RUNS else cells)


def _powers(runs: Sequence[RunScore]) -> list[str]:
    """Choose the k of each column: powers of two, and the most trials that all runs have."""
    most = [len(run.pass_hat_k) for run in runs]
    wanted = {2, 4, 8, min(most), max(most)} - {0, 1}
    return [str(k) for k in sorted(wanted) if k <= max(most)] or ["1"]


def _score_headings(powers: list[str]) -> list[str]:
    return ["passed", "pass rate", "95% interval", *(f"pass^{k}" for k in powers)]


def _scores(run: RunScore, powers: list[str]) -> list[str]:
    return [
        f"{run.passed}/{run.trials}",
        percent(run.pass_rate),
        interval_in_words(run.interval),
        *(percent(run.pass_hat_k[k]) if k in run.pass_hat_k else "" for k in powers),
    ]
