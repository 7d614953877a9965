"""A history in words: where the latest run stands, and what became of each task."""

from pytest_taubench._util.text import (
    count,
    percent,
    some_of,
    tags_in_words,
)
from pytest_taubench.analysis.run_scores import ALPHA
from pytest_taubench.reports.many_runs.findings import (
    EXPENSE_WORDS,
    WHY_THAT_EXPENSE,
    Findings,
    Section,
    expense_in_words,
    p_in_words,
    powers_of,
    score_cells,
    score_headings,
    without_empty_columns,
)
from pytest_taubench.reports.tables import Table
from pytest_taubench.schema.many_runs import (
    ChangedTask,
    History,
    HistoryEntry,
    RunScore,
    TaskHistory,
)

_RUNS_IN_A_ROW = 10  # whose outcomes a task's row shows
_COMMANDS = 3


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
        allowing = f"{p_in_words(fall.p_value)}, allowing for its having been picked as the best"
        finding = f"a significant fall ({allowing})" if fall.significant else "which may be chance"
        lines.append(f"{text}{':' if fall.significant else ','} {finding}.")
    elif len(history.runs) > 1 and not last.is_unfinished:
        finding = "did better on the trials that both measured" if last.step else "has its tasks"
        lines.append(f"No earlier run {finding}.")
    if broken := _still_broken(history):
        return [*lines, broken]
    return lines + ([f"It fell most on {some_of(fall.worse_on, 5)}."] if fall else [])


def _still_broken(history: History) -> str | None:
    finished = [place for place, run in enumerate(history.runs) if not run.is_unfinished]
    latest = max(finished, default=0)
    broken = [t for t in _plainly_broken(history) if any(t.outcomes[latest:]) and not t.undone_at]
    if not broken:
        return None
    sure = [task for task in broken if task.significant]
    (at, tasks), *others = _by_run(sure or broken)
    text = f"{'Broken' if sure else 'Perhaps broken'} since {at}: {some_of(tasks, 5)}."
    if more := sum(len(names) for _, names in others):
        text += f" Another {more} broke at {some_of([run for run, _ in others], 3)}."
    return text


def _by_run(tasks: list[ChangedTask]) -> list[tuple[str, list[str]]]:
    """Group the tasks by the run where they changed, the largest group first."""
    names: dict[str, list[str]] = {}
    for task in tasks:
        names.setdefault(task.at, []).append(task.name)
    return sorted(names.items(), key=lambda each: -len(each[1]))


def breaks_in(history: History) -> list[str]:
    """Name the runs at which it broke: by a drop, or else by the most tasks.

    Any step might have been the one, so the test allows for their number.
    """
    steps = {run.name: run.step for run in history.runs if run.step}
    drops = [
        name
        for name, step in steps.items()
        if step.change < 0 and step.p_value * len(steps) <= ALPHA
    ]
    return drops or [at for at, _ in _by_run(_plainly_broken(history))[:1]]


def _plainly_broken(history: History) -> list[ChangedTask]:
    """List those that broke significantly, or from every pass to none. Others are often noise."""
    return [
        task
        for task in history.changed
        if task.change == "broke"
        and (task.significant or (task.before[0] == task.before[1] and not task.after[0]))
    ]


def _how_unfinished(run: RunScore) -> str:
    measured = run.trials - run.unmeasured
    so_far = f", of which {percent(run.rate_so_far)} passed" if measured else ""
    return f"unfinished: it measured {measured} of {count(run.trials, 'trial')}{so_far}"


def _runs_in_order(history: History) -> Section:
    powers, expense = powers_of(history.runs)[-1:], history.expense
    figures = [*score_headings(powers), "unmeasured", "change", EXPENSE_WORDS[expense or "cost"]]
    rows = [["run", "made", "model", *figures, "tags", "path"]]
    for run in history.runs:
        scores = score_cells(run, powers)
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
    rows = without_empty_columns(rows)
    remark = (
        "A change is in points since the latest earlier run with these tasks, on those that both "
        "measured; * marks one that is significant for tasks like these, and not only for these."
    )
    text = tuple(n for n, name in enumerate(rows[0]) if name not in figures)
    return Section("Runs", rows, text, [remark, *([WHY_THAT_EXPENSE[expense]] if expense else [])])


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
