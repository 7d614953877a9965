"""A ranking and a history in words and tables, shared by the terminal and the page."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pytest_taubench._util.text import (
    count,
    percent,
    printable,
    rough_money,
    some_of,
    tags_in_words,
    whole_line,
)
from pytest_taubench.reports.tables import Table, interval_in_words
from pytest_taubench.reports.terminal import aligned
from pytest_taubench.schema.many_runs import (
    ChangedTask,
    Expense,
    History,
    HistoryEntry,
    RankedRun,
    Ranking,
    RunScore,
    TaskHistory,
)

EXPENSE_WORDS: dict[Expense, str] = {
    "cost": "cost",
    "agent_cost": "agent's cost",
    "tokens": "tokens",
}
_WHY_THAT_EXPENSE: dict[Expense, str] = {
    "cost": "Cost is the mean of one conversation, with all its models.",
    "agent_cost": "Cost is the agent's alone, as the mean of one conversation, since not every run "
    "has prices for its simulator and judge.",
    "tokens": "Tokens, as the mean of one conversation, stand in for the cost, since not every run "
    "has prices for its agent.",
}
_RUNS_IN_A_ROW = 10  # whose outcomes a task's row shows
_TASKS_IN_THE_TERMINAL = 30
_TASKS_NAMED = 15
_COMMANDS = 3


@dataclass(frozen=True)
class Section:
    title: str
    rows: Table
    text_columns: tuple[int, ...]  # the others hold figures
    remarks: list[str] = field(default_factory=list)
    commands: list[tuple[str, str]] = field(default_factory=list)  # each after what it is for
    is_list: bool = False  # of tasks, which the terminal cuts short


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


# A ranking


def of_ranking(ranking: Ranking) -> Findings:
    runs, powers = ranking.runs, _powers(ranking.runs)
    expenses = list(dict.fromkeys(filter(None, [ranking.expense, ranking.expense and "tokens"])))
    rows = [
        [
            "rank",
            "model",
            *_score_headings(powers),
            *map(EXPENSE_WORDS.__getitem__, expenses),
            "time",
        ]
    ]
    for run in runs:
        seconds = run.per_conversation.seconds
        amounts = [expense_in_words(run, each) for each in expenses]
        time = "" if seconds is None else f"{seconds:,.1f} s"
        rows.append([str(run.rank), run.name, *_scores(run, powers), *amounts, time])
    remarks = [_WHY_THAT_EXPENSE[ranking.expense]] if ranking.expense else []
    sections = [Section("Best first", _without_empty_columns(rows), (1,), remarks)]
    if verdicts := list(itertools.starmap(_against_the_next, itertools.pairwise(runs))):
        sections.append(Section("Each against the next, at 95% confidence", [], (), verdicts))
    return Findings(
        f"{count(len(runs), 'run')} on {count(ranking.tasks, 'shared task')} of "
        f"{', '.join(ranking.domains)}",
        _best_and_cheapest(ranking),
        [
            *(f"note: {notice}" for notice in ranking.notices),
            *(f"These runs are not comparable: {reason}." for reason in ranking.reasons),
        ],
        sections,
    )


def _best_and_cheapest(ranking: Ranking) -> list[str]:
    best, expense = ranking.runs[0], ranking.expense
    level = [run.name for run in ranking.runs[1:] if run.rank == best.rank]
    text = f"The best is {best.name}, at {percent(best.pass_rate)}"
    if level:
        text += f", level with {some_of(level, 3)}"
    elif best.told_apart is False:
        text += ", but its lead may be chance"
    lines = [f"{text}."]
    cheapest = next((run for run in ranking.runs if run.name == ranking.cheapest_as_good), None)
    if cheapest and len(ranking.runs) > 1:
        unit = " tokens" if expense == "tokens" else ""
        price = f"{expense_in_words(cheapest, expense)}{unit} a conversation"
        lines.append(
            f"No cheaper run is known to be as good. It takes {price}."
            if cheapest is best
            else "The cheapest that is as good, as far as these trials can tell, is "
            f"{cheapest.name}: "
            f"{percent(cheapest.pass_rate)} for {price}, against {expense_in_words(best, expense)}."
        )
    if not ranking.comparable:
        lines.append("These runs are not comparable, as the notes say.")
    return lines


def _against_the_next(run: RankedRun, next_run: RankedRun) -> str:
    if run.told_apart is None:
        return f"{run.name} and {next_run.name} are not tested, since too few trials were measured."
    if run.told_apart:
        return f"{run.name} is better than {next_run.name} ({_p_in_words(run.p_value)})."
    text = f"{run.name} and {next_run.name} cannot be told apart ({_p_in_words(run.p_value)})."
    if differing := len(run.ahead_on) + len(run.behind_on):
        sides = (("first", run.ahead_on), ("second", run.behind_on))
        leads = [f"the {it} does better on {some_of(on, _TASKS_NAMED)}" for it, on in sides if on]
        text += f" They differ on {count(differing, 'task')}: {'; '.join(leads)}."
    return text + (f" The first is better than {run.beats}." if run.beats else "")


# A history


def of_history(history: History) -> Findings:
    return Findings(
        f"{count(len(history.runs), 'run')} by {history.by or 'time'}",
        _where_it_stands(history),
        [f"note: {notice}" for notice in history.notices],
        [
            _runs_in_order(history),
            _changed_tasks(history),
            _flaky_tasks(history),
            _never_passed(history),
        ],
    )


def _where_it_stands(history: History) -> list[str]:
    last, fall = history.runs[-1], history.fall
    text = f"passes {percent(last.pass_rate)}"
    if last.is_unfinished:
        text = f"is {_how_unfinished(last)}"
    elif last.unmeasured:
        text += f", with {count(last.unmeasured, 'unmeasured trial')} counted as not passed"
    lines = [f"The latest run, {last.name}, {text}."]
    if fall:
        subject = "That" if fall.latest == last.name else f"The latest finished one, {fall.latest},"
        text = f"{subject} is {-fall.change * 100:.1f} points under the best run, {fall.best}"
        if any(
            run.tasks != fall.tasks for run in history.runs if run.name in (fall.best, fall.latest)
        ):
            text += f", on the {count(fall.tasks, 'task')} that both measured"
        allowing = f"{_p_in_words(fall.p_value)}, allowing for its having been picked as the best"
        finding = f"a significant fall ({allowing})" if fall.significant else "which may be chance"
        lines.append(f"{text}{':' if fall.significant else ','} {finding}.")
    elif len(history.runs) > 1 and not last.is_unfinished:
        finding = "did better on the trials that both measured" if last.step else "has its tasks"
        lines.append(f"No earlier run {finding}.")
    return lines + _still_broken(history)


def _still_broken(history: History) -> list[str]:
    broken = [t for t in history.changed if t.change == "broke" and not t.undone_at]
    if not broken:
        return []
    sure = [task for task in broken if task.significant]
    (at, tasks), *others = _by_run(sure or broken)
    text = f"{'Broken' if sure else 'Perhaps broken'} since {at}: {some_of(tasks, 5)}."
    if more := sum(len(names) for _, names in others):
        text += f" Another {more} broke at {some_of([run for run, _ in others], 3)}."
    return [text]


def _by_run(tasks: list[ChangedTask]) -> list[tuple[str, list[str]]]:
    """Group the tasks by the run where they changed, the largest group first."""
    names: dict[str, list[str]] = {}
    for task in tasks:
        names.setdefault(task.at, []).append(task.name)
    return sorted(names.items(), key=lambda each: -len(each[1]))


def breaks_in(history: History) -> list[str]:
    """Name the runs at which it broke: by a significant drop, or else by the most tasks."""
    drops = [r.name for r in history.runs if r.step and r.step.significant and r.step.change < 0]
    broken = [task for task in history.changed if task.change == "broke"]
    return drops or [at for at, _ in _by_run(broken)[:1]]


def _how_unfinished(run: RunScore) -> str:
    measured = run.trials - run.unmeasured
    so_far = f", of which {percent(run.rate_so_far)} passed" if measured else ""
    return f"unfinished: it measured {measured} of {count(run.trials, 'trial')}{so_far}"


def _runs_in_order(history: History) -> Section:
    powers, expense = _powers(history.runs)[-1:], history.expense
    figures = [*_score_headings(powers), "unmeasured", "change", EXPENSE_WORDS[expense or "cost"]]
    rows = [["run", "made", "model", *figures, "tags", "path"]]
    for run in history.runs:
        scores = _scores(run, powers)
        if run.is_unfinished:
            passed = f"{run.passed}/{run.trials - run.unmeasured}"
            scores = [
                passed,
                f"{percent(run.rate_so_far)} so far",
                "unfinished",
                *("" for _ in powers),
            ]
        rows.append(
            [
                run.name,
                (run.created or "unknown")[:16].replace("T", " "),
                run.model or "your own agent",
                *scores,
                str(run.unmeasured or ""),
                _step(run),
                expense_in_words(run, expense) if expense else "",
                tags_in_words({k: v for k, v in run.tags.items() if k != history.by}),
                run.source if history.by else "",
            ]
        )
    rows = _without_empty_columns(rows)
    remark = (
        "A change is in points since the latest earlier run with these tasks, on those that both "
        "measured; * marks a significant one."
    )
    text = tuple(n for n, name in enumerate(rows[0]) if name not in figures)
    return Section("Runs", rows, text, [remark, *([_WHY_THAT_EXPENSE[expense]] if expense else [])])


def _step(run: HistoryEntry) -> str:
    if run.step is None:
        return ""
    return f"{run.step.change * 100:+z.1f}{'*' if run.step.significant else ''}"


def _changed_tasks(history: History) -> Section:
    names, tasks = [run.name for run in history.runs], history.changed
    rows = [
        [each.name, _what_changed(each), _outcomes(each, names.index(each.at))] for each in tasks
    ]
    return _of_tasks(
        "Tasks that changed",
        ["task", "change", "passes in the runs around it"],
        rows,
        "A bar stands before the run where the task changed.",
        [(f"To read a failure of {task.name}", task.command) for task in tasks[:_COMMANDS]],
    )


def _what_changed(task: ChangedTask) -> str:
    text = f"{task.change} at {task.at}"
    if task.undone_at:
        text += f", until {task.undone_at}"
    return text if task.significant else f"{text} (too few trials to be sure)"


def _flaky_tasks(history: History) -> Section:
    rows = [[task.name, "{}/{}".format(*task.total), _outcomes(task)] for task in history.flaky]
    remark = "They pass and fail, with no stretch of runs that stands out from the rest."
    return _of_tasks(
        "Tasks that are merely flaky", ["task", "passed", "passes in each run"], rows, remark, []
    )


def _never_passed(history: History) -> Section:
    rows = [[task.name, "{}/{}".format(*task.total)] for task in history.always_failed]
    return _of_tasks("Tasks that fail in every run", ["task", "passed"], rows, None, [])


def _of_tasks(
    title: str, heading: list[str], rows: Table, remark: str | None, commands: list[tuple[str, str]]
) -> Section:
    table, remarks = ([heading, *rows], [remark] if remark else []) if rows else ([], [])
    return Section(
        f"{title}: {len(rows) or 'none'}", table, (0, 1, 2), remarks, commands, is_list=True
    )


def _outcomes(task: TaskHistory, change: int | None = None) -> str:
    """List the passes in the runs around a change, or else in the latest."""
    runs = len(task.outcomes)
    end = runs if change is None else min(max(change + _RUNS_IN_A_ROW // 2, _RUNS_IN_A_ROW), runs)
    start = max(end - _RUNS_IN_A_ROW, 0)
    cells = ["{}/{}".format(*each) if each else "-" for each in task.outcomes[start:end]]
    if change is not None:
        cells.insert(change - start, "|")
    return " ".join([*["..."] * (start > 0), *cells, *["..."] * (end < runs)])


# Either


def _p_in_words(p_value: float | None) -> str:
    return "p < 0.0001" if (p_value or 0) < 0.0001 else f"p = {p_value:.2g}"


def _without_empty_columns(rows: Table) -> Table:
    used = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    return [[row[n] for n in used] for row in rows]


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
