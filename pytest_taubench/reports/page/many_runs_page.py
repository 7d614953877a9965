"""The page of a ranking or a history. Positions on its plot are shares from 0 to 1."""

import math
from collections.abc import Callable
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import percent, some_of
from pytest_taubench.analysis.history import number_in
from pytest_taubench.reports.many_runs.findings import EXPENSE_WORDS, Findings, expense_in_words
from pytest_taubench.reports.many_runs.history import breaks_in
from pytest_taubench.reports.page.document import Assets, write_document
from pytest_taubench.reports.page.task_table import task_table
from pytest_taubench.reports.page.trial_details import VIEWER_SCRIPTS
from pytest_taubench.schema.many_runs import History, Ranking, RunScore
from pytest_taubench.store.run import Run

_ASSETS = Assets(
    body=("runs.html", "trial.html"),
    styles=("base.css", "charts.css", "runs.css", "trial.css"),
    scripts=(*VIEWER_SCRIPTS, "charts.js", "scatter.js", "tasks.js", "runs.js"),
)
_LOGARITHMIC_FROM = 20  # times the cheapest
_WHISKERS = "Whiskers: 95% interval."

Scale = Callable[[float], float]


def write_page(path: Path, result: Ranking | History, findings: Findings, runs: list[Run]) -> None:
    by_source = {run.source: run for run in runs}
    first: list[str] = []
    changed_at = {}
    if isinstance(result, History):
        first = [task.name for task in (*result.changed, *result.always_failed, *result.flaky)]
        names = [run.name for run in result.runs]
        changed_at = {task.name: names.index(task.at) for task in result.changed}
    table, details = task_table({each.name: by_source[each.source] for each in result.runs}, first)
    plot = _score_in_order(result) if isinstance(result, History) else _score_against_cost(result)
    data = vars(findings) | {"plot": plot, "tasks": table, "changedAt": changed_at}
    write_document(path, _ASSETS, data, details)


def _score_against_cost(ranking: Ranking) -> Json:
    if not (expense := ranking.expense):
        caption = "No run says what it cost, or how many tokens it used."
        return {"label": "Pass rate against cost", "caption": caption, "points": []}
    amounts = {run.name: getattr(run.per_conversation, expense) for run in ranking.runs}
    scale, ticks, kind = _axis([amount for amount in amounts.values() if amount is not None])
    words, unit = EXPENSE_WORDS[expense], " tokens" if expense == "tokens" else ""
    caption = _WHISKERS
    if unknown := [name for name, amount in amounts.items() if amount is None]:
        caption += f" Left out, having no {words} stored: {some_of(unknown, 10)}."
    return {
        "label": f"Pass rate against {words}",
        "title": f"{words} of one conversation{kind}",
        "ticks": [
            {"x": scale(tick), "text": f"{tick:,.0f}" if unit else f"${tick:,g}"} for tick in ticks
        ],
        "points": [
            _point(run, scale(amounts[run.name]))
            | {"figures": f"{percent(run.pass_rate)}, {expense_in_words(run, expense)}{unit}"}
            for run in ranking.runs
            if amounts[run.name] is not None
        ],
        "caption": caption,
    }


def _score_in_order(history: History) -> Json:
    """Runs stand evenly apart, unless their tag is a number."""
    runs, tag, fall = history.runs, history.by, history.fall
    labels = [run.tags[tag] if tag else run.name for run in runs]
    places = [number for label in labels if tag and (number := number_in(label)) is not None]
    if len(places) < len(runs):
        places = list(range(len(runs)))
    span = places[-1] - places[0]
    shares = [0.05 + 0.9 * (place - places[0]) / span if span else 0.5 for place in places]
    notes: dict[str, list[str]] = {run.name: [] for run in runs}
    breaks = breaks_in(history)
    del breaks[1:-2]  # more labels than the first and the last two would crowd the axis
    for name in breaks:
        notes[name].append("break")
    if fall and fall.significant:
        notes[fall.best].append("best")
    notes[runs[-1].name] += ["latest", *["unfinished"] * runs[-1].is_unfinished]
    points = [
        _unfinished_point(run, x) if run.is_unfinished else _point(run, x)
        for run, x in zip(runs, shares, strict=True)
    ]
    caption = f"{_WHISKERS} Each run is scored on its own tasks."
    if any(run.is_unfinished for run in runs):
        caption += " A hollow point is an unfinished run, scored on the trials that it measured."
    return {
        "label": f"Pass rate by {tag or 'time'}",
        "title": tag or "runs, in the order they were made",
        "ticks": [
            {
                "x": x,
                "text": label,
                "note": ", ".join(notes[run.name]),
                "isBreak": run.name in breaks,
            }
            for run, x, label in zip(runs, shares, labels, strict=True)
        ],
        "series": [{"points": points}],
        "caption": caption,
    }


def _point(run: RunScore, x: float) -> Json:
    title = f"{run.name}: {percent(run.pass_rate)}"
    return {"name": run.name, "x": x, "y": run.pass_rate, "interval": run.interval, "title": title}


def _unfinished_point(run: RunScore, x: float) -> Json:
    title = f"{run.name}: {percent(run.rate_so_far)} so far"
    return {"x": x, "y": run.rate_so_far, "isUnfinished": True, "title": title}


def _axis(amounts: list[float]) -> tuple[Scale, list[float], str]:
    """Choose a scale, with round ticks and words for its kind."""
    least, most = min(amounts), max(amounts) or 1
    if least > 0 and most / least >= _LOGARITHMIC_FROM:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        ticks = [10.0**power for power in range(low, high + 1)]
        return lambda amount: (math.log10(amount) - low) / (high - low), ticks, " (log scale)"
    unit = 10.0 ** math.floor(math.log10(most))
    end = unit * next(step for step in (1, 2, 4, 6, 8, 10) if unit * step >= most)
    return lambda amount: amount / end, [0, end / 2, end], ""
